//! Turns a select on `a or b`, or on `a and b`, into two selects. Each then takes its comparison
//! straight from the flags, and no truth value is put in a register.

use crate::cfg::InstEdits;
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{Cond, ExprId, Function, Inst, InstId, Op};

/// Returns whether anything changed.
pub(super) fn split(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let is_select = |&id: &InstId| func[id].as_plain_set().is_some_and(|(_, src)| func[src].op == Op::Select);
    let selects: Vec<InstId> = func.all_insts().map(|pair| pair.1).filter(is_select).collect();
    if selects.is_empty() {
        return false;
    }
    let (chains, mut edits) = (cx.chains(func), InstEdits::default());
    for id in selects {
        let Some((dest, src)) = func[id].as_set() else { continue };
        let &[condition, then, otherwise] = func[src].operands() else { continue };
        let is_cheap =
            cx.target.has_op(Op::Select, func[src].mode) && func[then].is_leaf() && func[otherwise].is_leaf();
        let Some((op, [first, second])) = junction(func, &chains, id, condition).filter(|_| is_cheap) else { continue };
        let (partial, inner) = (func.new_reg(func[src].mode), func.select(second, then, otherwise));
        edits.insert_before(func, id, Inst::set(partial, inner).at(func[id].origin));
        let arms = if op == Op::And { [func.reg(partial), otherwise] } else { [then, func.reg(partial)] };
        func[id].kind = Inst::set(dest, func.select(first, arms[0], arms[1])).kind;
        cx.count("selects split", 1);
    }
    edits.apply(func)
}

/// The operation and the two truth values that only this select, in the same block, combines.
fn junction(func: &Function, chains: &Chains, id: InstId, mut condition: ExprId) -> Option<(Op, [ExprId; 2])> {
    if let (Op::Cmp(Cond::Ne), &[left, right]) = (func[condition].op, func[condition].operands())
        && func.as_int(right) == Some(0)
    {
        condition = left;
    }
    let reg = func.as_reg(condition)?;
    let expr = &func[chains.expand(func, condition)];
    let (op, parts) = match (expr.op, expr.operands()) {
        (Op::And | Op::Or, &[first, second]) => (expr.op, [first, second]),
        (Op::Select, &[first, second, no]) if func.as_int(no) == Some(0) => (Op::And, [first, second]),
        (Op::Select, &[first, yes, second]) if func.as_int(yes) == Some(1) => (Op::Or, [first, second]),
        _ => return None,
    };
    let is_truth = |&part: &ExprId| matches!(func[chains.expand(func, part)].op, Op::Cmp(_));
    let is_local = chains.block_of(chains.def_inst(reg)?) == chains.block_of(id);
    (parts.iter().all(is_truth) && is_local && chains.users(chains.stable_value(reg)?).len() == 1)
        .then_some((op, parts))
}
