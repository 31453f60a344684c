//! Uses what dominating branches and the ranges of values imply. It decides branches and selects,
//! such as the guards that inversion repeats down a nest, and finds divisions that need no sign.

use super::relation::{decide_by_bounds, decide_by_relation};
use crate::analysis::ranges::{Fact, Ranges};
use crate::passes::body::{condition_of, decide_condition};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Dest, Expr, ExprId, Function, InstKind, Op};

pub(crate) const PASS: Pass = Pass::new("implied", "removes tests that earlier branches or ranges decide", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let ranges = Ranges::new(func, &flow, &chains);
    let (mut decided, mut unsigned) = (Vec::new(), Vec::new());
    for &block in flow.loops.order() {
        // The range of a counter is slow to find, and seldom decides its own loop's back edge.
        let is_latch =
            flow.loops.loop_of(block).is_some_and(|id| flow.cfg.succs(block).contains(&flow.loops.header(id)));
        for &inst in &func[block].insts {
            if let Some(condition) = condition_of(func, inst).filter(|_| !is_latch || !func[inst].is_terminator()) {
                let holds = outcome(func, &ranges, chains.expand(func, condition), block);
                decided.extend(holds.filter(|_| cx.allow("conditions")).map(|holds| (inst, holds)));
            } else if let Some((dest, src)) = func[inst].as_plain_set()
                && matches!(func[src].op, Op::SDiv | Op::SRem)
                && func.as_int(func[src].operand(1)).is_some_and(|divisor| divisor > 0)
                && ranges.at(func, func[src].operand(0), block).read(true).least >= 0
                && cx.allow("divisions")
            {
                unsigned.push((inst, dest, func[src]));
            }
        }
    }

    let mut changed = Changed::Instructions.when(!decided.is_empty() || !unsigned.is_empty());
    for (inst, holds) in decided {
        changed = changed.max(Changed::ControlFlow.when(func[inst].is_terminator()));
        decide_condition(func, inst, holds);
    }
    for (inst, dest, signed) in unsigned {
        let op = if signed.op == Op::SDiv { Op::UDiv } else { Op::URem };
        let src = func.intern(Expr::new(op, signed.mode, signed.operands()).with_flags(signed.flags));
        func[inst].kind = InstKind::Set { dest: Dest::Reg(dest), src };
    }
    changed
}

fn outcome(func: &Function, ranges: &Ranges<'_>, test: ExprId, block: BlockId) -> Option<bool> {
    let (Op::Cmp(cond), &[left, right]) = (func[test].op, func[test].operands()) else { return None };
    if cond.is_float() {
        return None;
    }
    let facts = ranges.facts_at(block).flat_map(|fact| [fact, fact.swapped()]);
    let mut related = facts.filter(|&Fact { left: one, right: other, .. }| (one, other) == (left, right));
    related.find_map(|fact| decide_by_relation(fact.cond, cond)).or_else(|| {
        let [left, right] = [left, right].map(|side| ranges.at(func, side, block));
        let in_order = |signed: bool| {
            let [left, right] = [left, right].map(|range| range.read(signed));
            decide_by_bounds(cond, (left.least, left.most), (right.least, right.most))
        };
        let as_signed = if cond.is_unsigned() { None } else { in_order(true) };
        as_signed.or_else(|| if cond.is_signed() { None } else { in_order(false) })
    })
}
