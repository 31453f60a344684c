//! The two passes: they plan for every loop, the hottest first, and then carry the plans out.

use super::estimate::is_load_of_constant;
use super::plan::{Shape, UnrollPlan};
use super::policy::{Policy, SETTINGS};
use crate::analysis::Frequencies;
use crate::cfg::{LoopForest, LoopForm, LoopId};
use crate::passes::loops::body::{Body, finish_copying};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Function, Globals, IdMap, UnrollHint};

pub(crate) const FULL_PASS: Pass =
    Pass::new("unroll-full", "replaces short counted loops by copies of their bodies", |func, cx| run(func, cx, false))
        .in_family("unroll")
        .for_loops();

pub(crate) const PASS: Pass =
    Pass::new("unroll", "makes several trips per test of a loop's exit", |func, cx| run(func, cx, true))
        .with_settings(SETTINGS)
        .for_loops();

fn run(func: &mut Function, cx: &mut Context<'_>, partly: bool) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, frequencies, loops) = (cx.chains(func), cx.frequencies(func), &flow.loops);
    let mut policy = Policy::new(func, cx.induction(func, &flow, &chains), &frequencies, partly);
    let mut plans = Vec::new();
    let mut is_gone = IdMap::filled(loops.len(), false);
    for id in hottest_first(loops, &frequencies) {
        let header = loops.header(id);
        let is_innermost = loops.children(id).all(|child| is_gone[child]);
        let is_asked_for = !matches!(func[header].hints.unroll, UnrollHint::None | UnrollHint::Disable);
        if !is_innermost && !is_asked_for && (partly || !reads_constant_data(func, cx.globals, loops, id)) {
            continue;
        }
        match policy.decide(func, cx, id, !is_innermost) {
            Ok((plan, body)) if cx.allow(kind_of(&plan)) => {
                cx.remark(func, || describe(&plan).in_loop(func, header));
                is_gone[id] = is_innermost && matches!(plan.shape, Shape::Full(_));
                plans.push((id, plan, body));
            }
            // What `unroll-full` declines gets another look, so only `unroll` says why.
            Err(refusal) if partly => cx.remark(func, || refusal.remark(func, header)),
            _ => {}
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }
    carry_out(func, loops, plans);
    finish_copying(func, cx);
    Changed::ControlFlow
}

/// Whether a loop's own blocks do. No other loop is unrolled with loops inside it, unless a hint asks.
fn reads_constant_data(func: &Function, globals: &Globals, loops: &LoopForest, id: LoopId) -> bool {
    let mut sets = loops.own_blocks(id).flat_map(|block| &func[block].insts).filter_map(|&inst| func[inst].as_set());
    sets.any(|(_, src)| is_load_of_constant(func, globals, src))
}

/// The order in which loops get the growth budget. None comes before a loop inside it.
fn hottest_first(loops: &LoopForest, frequencies: &Frequencies) -> Vec<LoopId> {
    let mut heat = IdMap::filled(loops.len(), f64::MAX);
    for id in loops.all().rev() {
        heat[id] = loops.children(id).map(|child| heat[child]).fold(frequencies.block(loops.header(id)), f64::min);
    }
    let mut order: Vec<LoopId> = loops.all().collect();
    order.sort_by(|&a, &b| heat[b].total_cmp(&heat[a]).then(loops.depth(b).cmp(&loops.depth(a))));
    order
}

/// The blocks that unrolling adds to an inner loop are copied again if an outer one is unrolled.
fn carry_out(func: &mut Function, loops: &LoopForest, plans: Vec<(LoopId, UnrollPlan, Body)>) {
    // `Some` for each loop that is still to be unrolled.
    let mut added: IdMap<LoopId, Option<Vec<BlockId>>> = IdMap::default();
    for (id, ..) in &plans {
        added[*id] = Some(Vec::new());
    }
    for (id, plan, mut body) in plans {
        let mut new_blocks = added[id].take().unwrap_or_default();
        body.blocks.extend(&new_blocks);
        let old_blocks = func.layout().len();
        plan.carry_out(func, &body);
        new_blocks.extend(&func.layout()[old_blocks..]);
        if let Some(outer) = loops.ancestors(Some(id)).find(|&outer| added[outer].is_some()) {
            added[outer].get_or_insert_default().extend(new_blocks);
        }
    }
}

fn kind_of(plan: &UnrollPlan) -> &'static str {
    match plan.shape {
        Shape::Full(_) => "full",
        Shape::KeepingTests(_) | Shape::Even { .. } => "partial",
        Shape::Prologue { .. } | Shape::Epilogue { .. } => "run-time",
    }
}

fn describe(plan: &UnrollPlan) -> Remark {
    let factor = plan.factor;
    let message = match &plan.shape {
        Shape::Full(_) => format!("unrolled fully, into {factor} trips"),
        Shape::KeepingTests(refusal) => format!("unrolled by {factor} with every exit test, as {refusal}"),
        Shape::Even { before: 0, .. } => format!("unrolled by {factor}, which divides its trips"),
        Shape::Even { before, .. } => format!("unrolled by {factor}, after {before} of its trips"),
        Shape::Prologue { .. } => format!("unrolled by {factor}, with a prologue"),
        Shape::Epilogue { .. } => format!("unrolled by {factor}, with an epilogue"),
    };
    Remark::done(kind_of(plan), message).figure("factor", factor)
}
