//! Writes a minimum or maximum as a select where a neighbouring select compares the same operands, as in
//! a search for the least element and its place. One comparison then serves both.

use crate::passes::Context;
use crate::passes::rule::sub_rule;
use crate::rtl::{Cond, ExprId, Function, Inst, InstId, Op};

/// How far apart the two may be.
const REACH: usize = 3;

/// Returns whether anything changed.
pub(super) fn share_comparisons(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let mut rewrites = Vec::new();
    for insts in func.layout().iter().map(|&block| &func[block].insts) {
        for (place, &id) in insts.iter().enumerate() {
            let Some((dest, src)) = func[id].as_plain_set() else { continue };
            let (op, mode) = (func[src].op, func[src].mode);
            // An operation that is as cheap as a select compares for nothing.
            if matches!(op, Op::SMin | Op::SMax | Op::UMin | Op::UMax)
                && cx.target.has_op(Op::Select, mode)
                && cx.target.op_cost(op, mode).speed >= cx.target.op_cost(Op::Select, mode).speed
            {
                let near = &insts[place.saturating_sub(REACH)..insts.len().min(place + REACH + 1)];
                rewrites
                    .extend(near.iter().find_map(|&other| as_select(func, src, other)).map(|parts| (id, dest, parts)));
            }
        }
    }
    rewrites.retain(|_| cx.allow("shared comparisons"));
    for &(id, dest, [condition, then, otherwise]) in &rewrites {
        let select = sub_rule("an extremum that shares a comparison", func.select(condition, then, otherwise));
        func[id].kind = Inst::set(dest, select).kind;
    }
    !rewrites.is_empty()
}

/// The operands of a select that equals `extreme`, and has the condition of the `other` instruction.
fn as_select(func: &Function, extreme: ExprId, other: InstId) -> Option<[ExprId; 3]> {
    let (_, select) = func[other].as_set().filter(|set| func[set.1].op == Op::Select)?;
    let (condition, extreme) = (func[select].operand(0), &func[extreme]);
    let (Op::Cmp(cond), &[left, right]) = (func[condition].op, func[condition].operands()) else { return None };
    let is_signed = matches!(extreme.op, Op::SMin | Op::SMax);
    let is_alike = if is_signed { cond.is_signed() } else { cond.is_unsigned() }
        && (extreme.operands() == [left, right] || extreme.operands() == [right, left])
        && func[left].is_leaf()
        && func[right].is_leaf();
    let takes_left =
        matches!(cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu) == matches!(extreme.op, Op::SMin | Op::UMin);
    is_alike.then_some(if takes_left { [condition, left, right] } else { [condition, right, left] })
}
