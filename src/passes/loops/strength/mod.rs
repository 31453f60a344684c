//! Strength reduction: gives each loop the set of counters that its target likes best, in place of
//! its multiplications, extensions and address arithmetic.
//!
//! `uses` finds what the counters are needed for, `model` prices each need on each possible counter,
//! `choose` picks the set, and `rewrite` carries it out. Inner loops go first, and what they need
//! before they start becomes a need of the loop around them.

pub(crate) mod carry;
mod choose;
pub(crate) mod float_counter;
mod model;
mod rewrite;
mod uses;

use self::model::Model;
use self::uses::Survey;
use crate::analysis::induction::Induction;
use crate::analysis::trips::expected_trips;
use crate::cfg::{InstEdits, LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{Function, IdMap};

pub(crate) const PASS: Pass = Pass::new("strength", "replaces index arithmetic by the best set of counters", run)
    .for_loops()
    .with_settings(&[LEVELS]);

const LEVELS: Setting =
    Setting::number("strength.levels", 2, 8, "how many levels of a nest to reduce, from the inside");

/// The search is cubic in the number of clusters, so a loop with more keeps its counters.
const MOST_NEEDS: usize = 256;
const MOST_CLUSTERS: usize = 28;
const MOST_EXITS: usize = 32;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let mut height = IdMap::filled(flow.loops.len(), 0u64);
    for (id, parent) in flow.loops.all().rev().filter_map(|id| Some((id, flow.loops.parent(id)?))) {
        height[parent] = height[parent].max(height[id] + 1);
    }
    for level in 0..cx.setting(&LEVELS) {
        let mut loops = flow.loops.all().filter(|&id| height[id] == level).peekable();
        if loops.peek().is_none() {
            break;
        }
        let chains = cx.chains(func);
        let mut induction = cx.induction(func, &flow, &chains);
        let few_exits = |&id: &LoopId| flow.loops.exits(&flow.cfg, id).nth(MOST_EXITS).is_none();
        let surveys: Vec<_> = loops.filter(few_exits).filter_map(|id| Survey::new(func, &mut induction, id)).collect();
        let rewrites: Vec<_> = surveys.iter().filter_map(|survey| reduce(func, cx, survey, &induction)).collect();
        let mut edits = InstEdits::default();
        let changed = !rewrites.is_empty();
        rewrites.into_iter().for_each(|rewrite| rewrite.commit(func, &mut edits));
        edits.apply(func);
        cx.invalidate(Changed::Instructions.when(changed));
    }
    cx.reported()
}

fn reduce(
    func: &mut Function,
    cx: &mut Context<'_>,
    survey: &Survey,
    induction: &Induction<'_>,
) -> Option<rewrite::Rewrite> {
    let header = induction.flow.loops.header(survey.id);
    let decline = |cx: &mut Context<'_>, func: &Function, code, why: &str| {
        cx.remark(func, || Remark::declined(code, why).in_loop(func, header));
        None
    };
    let trips = expected_trips(&cx.frequencies(func), survey.id, survey.exit.as_ref().map(|exit| &exit.count)) as f32;
    let model =
        (survey.needs.len() <= MOST_NEEDS).then(|| Model::new(func, survey, induction, cx.target, trips, !cx.for_size));
    let is_small =
        |model: &Model<'_>| model.clusters.len() <= MOST_CLUSTERS && model.candidates.len() <= choose::MOST_CANDIDATES;
    let Some(model) = model.filter(is_small) else {
        return decline(cx, func, "too-large", "it has too many different uses of its counters to search");
    };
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
        let message = format!("{} uses share the counters: {}{test}", survey.needs.len(), counters.join("; "));
        Remark::done("reduced", message).in_loop(func, header).figure("cost", plan.cost)
    });
    Some(rewrite)
}
