//! Instruction selection: makes every instruction one that the target has, as cheaply as it can.
//!
//! 1. [`junctions`], [`extremes`], [`switch`] and [`indirect`] rewrite choices that no machine makes at once.
//! 2. [`legalise`] leaves one operation per instruction, and expands those that the target lacks.
//!    Where a misaligned access would fault, [`misaligned`] splits it.
//! 3. [`loads`] and [`fold`] merge definitions into their users where one pattern covers both.
//! 4. [`operands`] gives constants and addresses that fit no pattern instructions of their own.
//! 5. [`order`] ends the life of a counter's old value before the new one begins.
//! 6. [`clobbers`] lists the hard registers that the chosen patterns destroy.
//! 7. [`unmatched`] refuses the function if the target lacks a pattern that it needs.

mod clobbers;
mod dispatch;
mod expand_float;
mod expand_int;
mod extremes;
mod fold;
mod indirect;
mod junctions;
mod legalise;
mod loads;
pub(crate) mod misaligned;
mod operands;
mod order;
mod switch;
mod unmatched;

use crate::cfg::remove_unreachable;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::Function;

pub(crate) const PASS: Pass =
    Pass::new("select", "makes every instruction one that the target has", run).keeping_legal();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    cx.invalidate(Changed::ControlFlow.when(remove_unreachable(func, &flow.cfg)));
    let mended = crate::passes::lanes::select::run(func, cx);
    cx.invalidate(mended);
    let split = crate::passes::vector::legalise::run(func, cx);
    cx.invalidate(Changed::Instructions.when(split));
    if cx.failure.is_some() {
        return cx.reported();
    }
    // Without patterns there is nothing to choose from, and every instruction is legal.
    if cx.target.pattern_count() > 0 {
        let split = junctions::split(func, cx) | extremes::share_comparisons(func, cx);
        cx.invalidate(Changed::Instructions.when(split));
        dispatch::factor_indexing(func, cx);
        let merged = indirect::merge(func, cx);
        cx.invalidate(Changed::ControlFlow.when(merged));
        let lowered = switch::lower(func, cx);
        cx.invalidate(Changed::ControlFlow.when(lowered));
        let mut legalised = legalise::run(func, cx);
        cx.invalidate(Changed::Instructions.when(legalised));
        if misaligned::alignments(func, cx).is_some_and(|aligns| misaligned::split(func, cx, &aligns)) {
            legalise::run(func, cx);
            legalised = true;
        }
        legalised |= loads::widen(func, cx);
        cx.invalidate(Changed::Instructions.when(legalised));
        let folded = fold::run(func, cx);
        let finished = operands::run(func, cx, &folded.incomplete) | order::run(func, cx);
        cx.invalidate(Changed::Instructions.when(folded.changed | finished));
        let listed = clobbers::run(func, cx);
        cx.invalidate(Changed::Instructions.when(listed));
        // Searching takes time, and a target with a backend has all that the steps above add.
        let may_have_unmatched = folded.has_unmatched || cx.target.abi().is_none();
        if may_have_unmatched && unmatched::refuse(func, cx) {
            return cx.reported();
        }
    }
    func.selected = true;
    cx.reported()
}
