//! Strength reduction: gives each loop the set of counters that its target likes best, in place of
//! its multiplications, extensions and address arithmetic.
//!
//! ```text
//! loop:  %at = add %a, (mul %i, 12)        before:  %end = add %a, (mul %n, 12)
//!        store.i32 [%at], 0                         %p = %a
//!        %i = add %i, 1                    loop:    store.i32 [%p], 0
//!        branch (lt %i, %n), loop, done             %p = add %p, 12
//!                                                   branch (ne %p, %end), loop, done
//! ```
//!
//! `uses` finds the uses of induction variables, `model` prices each use on each candidate counter,
//! `choose` picks the set, and `rewrite` carries it out. Inner loops go first, and what they compute
//! before they start becomes a use in the loop around them.

pub(crate) mod carry;
pub(crate) mod carry_best;
mod choose;
pub(crate) mod float_counter;
mod model;
mod rewrite;
mod uses;

use self::model::CostModel;
use self::uses::LoopUses;
use crate::analysis::induction::Induction;
use crate::analysis::must_execute::MustExecute;
use crate::analysis::trips::expected_trips;
use crate::cfg::{EditCursor, LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{Function, IdMap, VectorHint};

pub(crate) const PASS: Pass = Pass::new("strength", "replaces index arithmetic by the best set of counters", run)
    .for_loops()
    .with_settings(&[LEVELS]);

const LEVELS: Setting =
    Setting::number("strength.levels", 2, 8, "how many levels of a nest to reduce, from the inside");

/// The search is cubic in the number of groups, so a loop with more keeps its counters.
const MOST_USES: usize = 256;
const MOST_GROUPS: usize = 28;
const MOST_EXITS: usize = 32;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    // Innermost loops have height 0.
    let mut height = IdMap::filled(flow.loops.len(), 0u64);
    for (id, parent) in flow.loops.all().rev().filter_map(|id| Some((id, flow.loops.parent(id)?))) {
        height[parent] = height[parent].max(height[id] + 1);
    }
    // Rewriting counters moves no branch, call or trap, so this holds for every level.
    let must_execute = MustExecute::new(func, &flow);
    for level in 0..cx.setting(&LEVELS) {
        let mut loops = flow.loops.all().filter(|&id| height[id] == level).peekable();
        if loops.peek().is_none() {
            break;
        }
        let chains = cx.chains(func);
        let mut induction = cx.induction(func, &flow, &chains);
        let few_exits = |&id: &LoopId| flow.loops.exits(&flow.cfg, id).nth(MOST_EXITS).is_none();
        let surveys: Vec<_> =
            loops.filter(few_exits).filter_map(|id| LoopUses::new(func, &mut induction, id)).collect();
        let rewrites: Vec<_> =
            surveys.iter().filter_map(|survey| reduce(func, cx, survey, &induction, &must_execute)).collect();
        let mut edits = EditCursor::default();
        rewrites.into_iter().for_each(|rewrite| rewrite.commit(func, &mut edits));
        cx.invalidate(Changed::Instructions.when(edits.apply(func)));
    }
    cx.reported()
}

fn reduce(
    func: &mut Function,
    cx: &mut Context<'_>,
    survey: &LoopUses,
    induction: &Induction<'_>,
    must_execute: &MustExecute,
) -> Option<rewrite::Rewrite> {
    let header = induction.flow.loops.header(survey.id);
    let decline = |cx: &mut Context<'_>, func: &Function, code, why: &str| {
        cx.remark(func, || Remark::declined(code, why).in_loop(func, header));
        None
    };
    let (frequencies, hints) = (cx.frequencies(func), func[header].hints);
    let follows_vectors = hints.secondary && hints.vectorize == VectorHint::Disable;
    let count = survey.exit.as_ref().map(|exit| &exit.count);
    let trips =
        if follows_vectors { frequencies.trips(survey.id) } else { expected_trips(&frequencies, survey.id, count) }
            as f32;
    let too_large = "it has too many different uses of its counters to search";
    if survey.uses.len() > MOST_USES {
        return decline(cx, func, "too-large", too_large);
    }
    let model = CostModel::new(func, survey, induction, must_execute, cx.target, trips, !cx.for_size);
    if model.groups.len() > MOST_GROUPS || model.candidates.len() > choose::MOST_CANDIDATES {
        return decline(cx, func, "too-large", too_large);
    }
    let plan = choose::choose(&model)?;
    let rewrite = rewrite::Rewriter::new(func, survey, induction).run(func, &model, &plan);
    let is_in_closed_form = survey.exit.as_ref().is_some_and(|exit| exit.is_only) && survey.has_final_value();
    if plan.test.is_none() && !is_in_closed_form && !rewrite.shortens_trip(func, survey.preheader) {
        return decline(cx, func, "counters-kept", "its counters are already the cheapest");
    }
    if cx.for_size && rewrite.grows_code(func) {
        return decline(cx, func, "code-size", "better counters would need more code");
    }
    if !cx.allow("loops") {
        return None;
    }
    cx.count("exit tests moved", plan.test.is_some().into());
    let globals = cx.globals;
    cx.remark(func, || {
        let show = |form| induction.show(func, globals, form);
        let counters = plan.counters.iter().map(|&index| &model.candidates[index].value);
        let counters: Vec<_> =
            counters.map(|value| format!("from {} by {}", show(&value.start), show(&value.step))).collect();
        let test = plan.test.as_ref().map_or_else(String::new, |(_, end)| format!("; it now ends at {}", show(end)));
        let message = format!("{} uses share the counters: {}{test}", survey.uses.len(), counters.join("; "));
        Remark::done("reduced", message).in_loop(func, header).figure("cost", plan.cost)
    });
    Some(rewrite)
}
