//! Turns a select on `a or b`, or on `a and b`, into two selects. Each then takes its comparison
//! straight from the flags, and no truth value is put in a register.

use crate::analysis::facts::{Connective, tested_against_zero};
use crate::cfg::EditCursor;
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::passes::rule::sub_rule;
use crate::rtl::{ExprId, Function, IdMap, Inst, InstId, Mode, Op, Reg};

/// Returns whether anything changed.
pub(super) fn split(func: &mut Function, cx: &mut Context<'_>) -> bool {
    // Chains are dear, and few functions have such a select.
    let (mut is_junction, mut selects) = (IdMap::filled(func.reg_bound(), false), Vec::new());
    for (_, id) in func.all_insts() {
        let Some((dest, src)) = func[id].as_plain_set() else { continue };
        if func[src].op == Op::Select && tested_register(func, func[src].operand(0)).is_some_and(|reg| is_junction[reg])
        {
            selects.push(id);
        }
        is_junction[dest] = matches!(func[src].op, Op::And | Op::Or | Op::Select);
    }
    if selects.is_empty() {
        return false;
    }
    let (chains, mut edits) = (cx.chains(func), EditCursor::default());
    for id in selects {
        let Some((dest, src)) = func[id].as_set() else { continue };
        let &[condition, then, otherwise] = func[src].operands() else { continue };
        let is_cheap = cx.target.has_pattern(Op::Select, func[src].mode, Mode::I32)
            && func[then].is_leaf()
            && func[otherwise].is_leaf();
        let Some(Connective { first, second, deciding, .. }) =
            (if is_cheap { junction(func, &chains, id, condition) } else { None })
        else {
            continue;
        };
        let (partial, inner) = (func.new_reg(func[src].mode), func.select(second, then, otherwise));
        edits.insert_before(func, id, Inst::set(partial, inner).at(func[id].origin));
        let arms = if deciding {
            sub_rule("select on a or b", [then, func.reg(partial)])
        } else {
            sub_rule("select on a and b", [func.reg(partial), otherwise])
        };
        func[id].kind = Inst::set(dest, func.select(first, arms[0], arms[1])).kind;
        cx.count("selects split", 1);
    }
    edits.apply(func)
}

/// The register that a condition asks to be other than zero.
fn tested_register(func: &Function, condition: ExprId) -> Option<Reg> {
    let value = if let Some((value, true)) = tested_against_zero(func, condition) { value } else { condition };
    func.as_reg(value)
}

/// The two truth values that only this select, in the same block, combines.
fn junction(func: &Function, chains: &Chains, id: InstId, condition: ExprId) -> Option<Connective> {
    let reg = tested_register(func, condition)?;
    let parts = Connective::of(func, chains.expand(func, func.reg(reg)))?;
    let is_truth = |part: ExprId| matches!(func[chains.expand(func, part)].op, Op::Cmp(_));
    let is_plain = parts.deciding == parts.decided && is_truth(parts.first) && is_truth(parts.second);
    let is_local = chains.block_of(chains.def_inst(reg)?) == chains.block_of(id);
    (is_plain && is_local && chains.users(chains.ssa_value(reg)?).len() == 1).then_some(parts)
}
