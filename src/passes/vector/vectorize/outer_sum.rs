//! When one group makes all trips of a loop, as for a row of a block of pixels, most of the work left is adding up
//! the lanes of its sum. If the loop around it only adds those totals, it can add the vectors instead.
//!
//! ```text
//! rows:  %v = ...                          rows:  %v = ...
//!        %t = SUM OF LANES %v       =>            %all = add %all, %v
//!        %s = add %s, %t                          %s = add %first, (SUM OF LANES %all)
//! ```
//!
//! Nothing in the loop then reads `%s`, so `sink` takes the sum of lanes to the exit.

use crate::analysis::induction::Emitter;
use crate::analysis::invariance::is_set_outside;
use crate::cfg::{EditCursor, Flow, LoopForm, LoopId};
use crate::dataflow::{Chains, User};
use crate::passes::scalar::{const_prop, copy_prop, simplify_cfg};
use crate::passes::{Context, Remark};
use crate::rtl::{Expr, ExprId, Function, Inst, Op, Reg};

/// The most scalar operations between a vector and the sum of its lanes.
const DEEPEST: u32 = 4;

/// Dissolves the loops that make one group, and then gives the loops around them their vector sums.
pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) {
    for pass in [copy_prop::PASS, const_prop::PASS, simplify_cfg::PASS, copy_prop::TIDY] {
        let changed = (pass.run)(func, cx);
        cx.invalidate(changed);
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let (induction, mut edits) = (cx.induction(func, &flow, &chains), EditCursor::default());
    for id in loops.all().filter(|&id| loops.is_innermost(id) && !loops.holds_irreducible(id)) {
        for phi in induction.header_registers(func, id) {
            let Some([(first, preheader), (next, latch)]) = induction.merged_leaves(func, id, phi) else { continue };
            let Some((next, total)) = only_sum(func, &flow, &chains, id, phi, next) else { continue };
            let (Some(vector), Some(sum)) = (summed_vector(func, &chains, total, DEEPEST), chains.def_inst(next))
            else {
                continue;
            };
            if !is_set_outside(func, &flow, &chains, first, id) || !cx.allow("sums") {
                continue;
            }
            let (header, mode) = (loops.header(id), func[vector].mode);
            cx.remark(func, || {
                Remark::done("summed", "it adds vectors, and their lanes only once").in_loop(func, header)
            });
            let ([carried, so_far], zero) = ([(); 2].map(|()| func.new_reg(mode)), func.int(mode, 0));
            let mut emitter = Emitter::new(func[sum].origin);
            let all = emitter.binary(func, Op::Add, func.reg(so_far), vector);
            let total = with_vector(func, &chains, &mut emitter, total, [vector, all]);
            edits.append(func, preheader, Inst::set(carried, zero));
            edits.prepend(func, header, Inst::set(so_far, func.reg(carried)));
            edits.append(func, latch, Inst::set(carried, all));
            emitter.code.into_iter().for_each(|inst| _ = edits.insert_before(func, sum, inst));
            let whole = func.binary(Op::Add, total, first);
            edits.set(func, sum, next, whole);
        }
    }
    drop(induction);
    let changed = cx.finish(func, edits);
    cx.invalidate(changed);
}

/// The next value of a phi and the term that it adds, if the loop reads neither for anything else.
fn only_sum(
    func: &Function,
    flow: &Flow,
    chains: &Chains,
    id: LoopId,
    phi: Reg,
    next: ExprId,
) -> Option<(Reg, ExprId)> {
    let (sum, next) = (func[chains.expand(func, next)], func.as_reg(next)?);
    let term = match (sum.op, sum.operands()) {
        (Op::Add, &[own, term] | &[term, own]) if own == func.reg(phi) && sum.mode.is_int() => term,
        _ => return None,
    };
    let only_hands_on = |user: &User| {
        let User::Inst(user) = *user else { return false };
        let is_phi_copy = func[user].as_set().is_some_and(|(dest, src)| !chains.is_ssa(dest) && func[src].is_leaf());
        is_phi_copy || chains.block_of(user).is_none_or(|block| !flow.loops.contains(id, block))
    };
    let is_private = chains.users(chains.ssa_value(phi)?).len() == 1
        && chains.users(chains.ssa_value(next)?).iter().all(only_hands_on);
    is_private.then_some((next, term))
}

/// The one vector of which a scalar is a sum of elements.
fn summed_vector(func: &Function, chains: &Chains, scalar: ExprId, depth: u32) -> Option<ExprId> {
    let (expr, depth) = (func[chains.expand(func, scalar)], depth.checked_sub(1)?);
    match (expr.op, expr.operands()) {
        (Op::Trunc, &[wide]) => summed_vector(func, chains, wide, depth),
        (Op::Add, &[left, right]) => {
            let vector = summed_vector(func, chains, left, depth)?;
            (summed_vector(func, chains, right, depth)? == vector).then_some(vector)
        }
        (Op::Element | Op::ReduceAdd, &[vector, ..]) if func[vector].is_leaf() => {
            let wider = std::iter::successors(Some(vector), |&half| with_halves_added(func, chains, half));
            wider.last().filter(|_| expr.op == Op::ReduceAdd || func.as_int(expr.operand(1)).is_some())
        }
        _ => None,
    }
}

/// The vector whose two halves this one is the sum of.
fn with_halves_added(func: &Function, chains: &Chains, vector: ExprId) -> Option<ExprId> {
    let sum = func[chains.expand(func, vector)];
    let (Op::Add, &[low, high]) = (sum.op, sum.operands()) else { return None };
    let [low, high] = [low, high].map(|half| func[chains.expand(func, half)]);
    let are_halves = (low.op, high.op) == (Op::Low, Op::High) && low.operand(0) == high.operand(0);
    are_halves.then(|| low.operand(0)).filter(|&whole| func[whole].is_leaf())
}

/// The same sum of the elements of another vector, with no promise about wrapping.
fn with_vector(
    func: &mut Function,
    chains: &Chains,
    emitter: &mut Emitter,
    tree: ExprId,
    [old, new]: [ExprId; 2],
) -> ExprId {
    if tree == old {
        return new;
    }
    let expr = func[chains.expand(func, tree)];
    if expr.is_leaf() {
        return tree;
    }
    let operands: Vec<ExprId> =
        expr.operands().iter().map(|&operand| with_vector(func, chains, emitter, operand, [old, new])).collect();
    let copy = func.intern(Expr::new(expr.op, expr.mode, &operands));
    emitter.leaf(func, copy)
}
