//! Uses what dominating branches and the ranges of values imply. It decides branches and selects,
//! such as the guards that inversion repeats down a nest, and finds divisions that need no sign.

use super::relation::{decide_by_bounds, decide_by_relation};
use crate::analysis::ranges::{Fact, Ranges};
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::passes::loops::body::{condition_of, decide_condition};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Cond, Dest, Expr, ExprId, Function, InstKind, Op};

pub(crate) const PASS: Pass = Pass::new("implied", "removes tests that earlier branches or ranges decide", run);

/// A merge with more inputs is not looked through.
const MOST_EDGES: usize = 4;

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
                let test = chains.expand(func, condition);
                let holds = outcome(func, &ranges, test, block)
                    .or_else(|| outcome_on_every_edge(func, &flow, &chains, &ranges, test));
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
    by_facts(ranges.facts_at(block), cond, left, right).or_else(|| {
        let [left, right] = [left, right].map(|side| ranges.at(func, side, block));
        let in_order = |signed: bool| {
            let [left, right] = [left, right].map(|range| range.read(signed));
            decide_by_bounds(cond, (left.least, left.most), (right.least, right.most))
        };
        let as_signed = if cond.is_unsigned() { None } else { in_order(true) };
        as_signed.or_else(|| if cond.is_signed() { None } else { in_order(false) })
    })
}

/// Compares a merge with a value from before it by the tests on its edges. So a loop's counter is known
/// to be below its bound after an early exit, as an inlined search asks.
fn outcome_on_every_edge(
    func: &Function,
    flow: &Flow,
    chains: &Chains,
    ranges: &Ranges<'_>,
    test: ExprId,
) -> Option<bool> {
    let (Op::Cmp(cond), &[left, right]) = (func[test].op, func[test].operands()) else { return None };
    let by_edges = |cond: Cond, merged: ExprId, bound: ExprId| {
        let merge = chains.merge_behind(func, func.as_reg(merged)?)?;
        let (home, inputs) = (chains[merge].block, chains.merge_inputs(merge));
        let is_earlier = match func.as_reg(bound) {
            Some(reg) => {
                let made = chains[chains.stable_value(reg)?].block;
                made != home && flow.doms.dominates(made, home)
            }
            None => func.as_int(bound).is_some(),
        };
        if !is_earlier || cond.is_float() || inputs.len() > MOST_EDGES {
            return None;
        }
        let mut outcomes = inputs.iter().zip(flow.cfg.preds(home)).map(|(&input, &pred)| {
            let is_set_last = chains[input].block == pred;
            let value = chains.leaf_behind(func, input).filter(|_| is_set_last)?;
            if let (Some(value), Some(bound)) = (func.as_int(value), func.as_int(bound)) {
                let read = |value: i64| {
                    if cond.is_unsigned() { i128::from(func[merged].mode.unsigned(value)) } else { value.into() }
                };
                return decide_by_bounds(cond, (read(value), read(value)), (read(bound), read(bound)));
            }
            let facts = ranges.facts_on_edge(func, pred, home).into_iter().chain(ranges.facts_at(pred));
            by_facts(facts, cond, value, bound)
        });
        let first = outcomes.next()??;
        outcomes.all(|other| other == Some(first)).then_some(first)
    };
    by_edges(cond, left, right).or_else(|| by_edges(cond.swapped(), right, left))
}

fn by_facts(facts: impl Iterator<Item = Fact>, cond: Cond, left: ExprId, right: ExprId) -> Option<bool> {
    let mut related =
        facts.flat_map(|fact| [fact, fact.swapped()]).filter(|fact| (fact.left, fact.right) == (left, right));
    related.find_map(|fact| decide_by_relation(fact.cond, cond))
}
