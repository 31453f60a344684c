//! Removes the bounds, null and overflow checks of safe languages. A check that fails does so on the same trip,
//! with the same values, after the same stores, since the original loop is what makes that trip.
//!
//! ```text
//! loop: branch (ge %i, %n), done, body        before: branch (eq %a, 0), plain, next
//! body: branch (eq %a, 0), null, ok           next:   %length = load [%a]
//! ok:   %length = load [%a]                           branch (gtu %n, %length), plain, loop
//!       branch (geu %i, %length), range, use  loop:   branch (ge %i, %n), done, use
//! use:  ...                                   use:    ...
//!                                             plain:  the loop as it was
//! ```
//!
//! | Step | File |
//! |---|---|
//! | what counts as a check | `find.rs` |
//! | those that cannot fail go | `prove.rs`, `precise.rs` |
//! | those that a test before the nest can stand for go from a [guarded copy](super::guard) | `guarded/`, `invariants.rs`, `ranges.rs`, `widen.rs` |
//! | failing that, the trips before the first failure run in a [copy](super::split) without them | `safe_trips.rs` |

mod find;
mod guarded;
mod invariants;
mod precise;
mod prove;
mod ranges;
mod safe_trips;
mod widen;

use std::sync::Arc;

use self::find::{Check, Checks, Stay};
pub(crate) use self::find::{has_checks, is_failing_edge};
use self::guarded::GuardPlan;
use self::safe_trips::SafeTrips;
use super::body::{Body, Refusal, finish_copying};
use super::guard::{self, GuardedCopy};
use super::split::first_trips;
use crate::analysis::must_execute::MustExecute;
use crate::analysis::trips::Hotness;
use crate::cfg::{Flow, LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Function};

pub(crate) const PASS: Pass = Pass::new("checks", "removes bounds, null and overflow checks", run)
    .assuming_single_return()
    .with_settings(&[LARGEST]);

const LARGEST: Setting = Setting::number("checks.size", 400, 4000, "the most instructions in a nest that is copied");

/// A guard goes before at most this many loops of a nest.
const DEEPEST_NEST: usize = 3;

/// What is to be done to one innermost loop.
enum Remedy {
    Guard(Box<GuardPlan>),
    Split(SafeTrips),
    /// Its first trip goes in front, and shows the next run of the pass which loads are safe.
    Peel(Body),
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if !find::may_have_checks(func, &cx.flow(func)) {
        return Changed::Nothing;
    }
    cx.loops_in_form(func, LoopForm::SingleLatch);
    let cleared = precise::clear_safe_accesses(func, cx);
    cx.invalidate(cleared);
    let proved = prove::run(func, cx);
    cx.invalidate(proved);
    if !cx.flow(func).loops.is_empty() {
        remove_from_loops(func, cx);
    }
    cx.reported()
}

fn remove_from_loops(func: &mut Function, cx: &mut Context<'_>) {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (loops, outlines) = (&flow.loops, cx.outlines(func));
    let (checks, hotness) = (Checks::new(func, cx), cx.hotness(func));
    let mut candidates: Vec<LoopId> =
        loops.all().filter(|&id| loops.is_innermost(id) && !outlines[id].secondary).collect();
    // The hottest loops get the growth budget first.
    candidates.sort_by(|&a, &b| hotness.importance(b).total_cmp(&hotness.importance(a)));

    let survey = Survey { flow: &flow, checks, hotness, must_execute: MustExecute::new(func, &flow) };
    let (mut guards, mut remedies) = (Vec::new(), Vec::new());
    for id in candidates {
        match survey.choose(func, cx, id, &mut guards) {
            Ok(remedy) => remedies.extend(remedy),
            Err(refusal) => survey.explain_all(func, cx, id, Stay::from(refusal)),
        }
    }
    for id in loops
        .all()
        .filter(|&id| !loops.is_innermost(id) && !outlines[id].secondary && cx.wants_remarks())
        .collect::<Vec<_>>()
    {
        let is_guarded = |remedy: &Remedy| matches!(remedy, Remedy::Guard(plan) if loops.encloses(plan.host, id));
        if !remedies.iter().any(is_guarded) {
            survey.explain_all(func, cx, id, Stay::OUTER);
        }
    }
    if remedies.is_empty() {
        return;
    }
    let preheaders = guard::install(func, guards);
    for remedy in remedies {
        match remedy {
            Remedy::Guard(plan) => plan.apply(func, &preheaders),
            Remedy::Split(split) => split.apply(func),
            Remedy::Peel(body) => {
                first_trips(func, &body, 1, &[]);
                func[body.header].hints.peeled = true;
            }
        }
    }
    finish_copying(func, cx);
}

/// What the decisions about all loops of a function share.
struct Survey<'a> {
    flow: &'a Flow,
    checks: Checks,
    hotness: Arc<Hotness>,
    must_execute: MustExecute,
}

impl Survey<'_> {
    fn choose(
        &self,
        func: &mut Function,
        cx: &mut Context<'_>,
        id: LoopId,
        guards: &mut Vec<GuardedCopy>,
    ) -> Result<Option<Remedy>, Refusal> {
        let (flow, header) = (self.flow, self.flow.loops.header(id));
        let has_precise =
            flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts).any(|&inst| func[inst].precise);
        if self.checks.own(flow, id).next().is_none() && !has_precise {
            return Ok(None);
        }
        let body = self.copyable(func, cx, id)?;
        if self.hotness.importance(id) == 0.0 {
            return Err(Refusal::new("cold", "its loop runs too seldom to be worth a copy"));
        }
        let plan = GuardPlan::new(func, cx, self, id, id);
        let size = flow.loops.size(func, id);
        if (plan.needs_first_trip || precise::needs_first_trip(func, cx, id))
            && !func[header].hints.peeled
            && cx.spend_growth(func, size)
        {
            let why = "its first trip now comes first, and shows which loads are safe";
            return Ok(Self::decide(func, cx, header, Remark::done("peeled", why)).then_some(Remedy::Peel(body)));
        }
        if let Some(split) = SafeTrips::new(func, cx, self, id, body, &plan) {
            if !cx.spend_growth(func, size) {
                return Err(Refusal::NO_BUDGET);
            }
            let remark = Remark::done("safe-trips", "the trips in which its checks cannot fail run without them");
            if !Self::decide(func, cx, header, remark.figure("checks", split.checks.len() as u32)) {
                return Ok(None);
            }
            for check in self.checks.own(flow, id).filter(|check| split.checks.contains(&check.inst)) {
                explain(
                    func,
                    cx,
                    flow,
                    check,
                    Remark::done("split", "it is made only after the trips that must pass it"),
                );
            }
            plan.explain_stays(func, cx, flow, &split.checks);
            return Ok(Some(Remedy::Split(split)));
        }
        let mut plan = self.outermost(func, cx, id, plan);
        if plan.removed.is_empty() {
            plan.explain_stays(func, cx, flow, &[]);
            return Ok(None);
        } else if !plan.pays {
            return Err(Refusal::new("little-gain", "its loop is too short to repay a test before it"));
        }
        let (predicates, host) = (plan.take_predicates(), flow.loops.header(plan.host));
        let remark = Remark::done("guarded", "tests before the loop stand for checks in it");
        let remark = remark.figure("checks", plan.removed.len() as u32).figure("tests", predicates.count() as u32);
        let guard = GuardedCopy::new(func, cx, plan.host, predicates)?;
        if !Self::decide(func, cx, host, remark) {
            return Ok(None);
        }
        plan.explain(func, cx, flow);
        guards.push(guard);
        Ok(Some(Remedy::Guard(Box::new(plan))))
    }

    /// Whether a change to a loop may go ahead. If so, it is counted and reported.
    fn decide(func: &Function, cx: &mut Context<'_>, header: BlockId, remark: Remark) -> bool {
        let is_allowed = cx.allow(remark.code);
        if is_allowed {
            cx.remark(func, || remark.in_loop(func, header));
        }
        is_allowed
    }

    fn copyable(&self, func: &Function, cx: &Context<'_>, id: LoopId) -> Result<Body, Refusal> {
        let loops = &self.flow.loops;
        if loops.size(func, id) as u64 > cx.setting(&LARGEST) {
            return Err(Refusal::TOO_LARGE);
        } else if loops.holds_irreducible(id) || loops.latch(&self.flow.cfg, id).is_none() {
            return Err(Refusal::new("cannot-copy", "its loop has a cycle with several ways in or round"));
        }
        let body = Body::new(func, self.flow, id)?;
        if body.is_convergent(func) { Err(Refusal::CONVERGENT) } else { Ok(body) }
    }

    /// The plan whose guard is furthest out, of those that do as much for the innermost loop as its own.
    fn outermost(&self, func: &mut Function, cx: &mut Context<'_>, id: LoopId, mut plan: GuardPlan) -> GuardPlan {
        let loops = &self.flow.loops;
        for outer in loops.ancestors(loops.parent(id)).take(DEEPEST_NEST - 1) {
            // Another loop in the nest would lose its own guard whenever this one failed.
            let has_sibling = loops.children(outer).nth(1).is_some();
            if plan.removed.is_empty() || has_sibling || self.copyable(func, cx, outer).is_err() {
                break;
            }
            let wider = GuardPlan::new(func, cx, self, id, outer);
            let is_affordable = loops.size(func, outer) + wider.size() <= cx.growth_left(func);
            if !is_affordable || !plan.removed.iter().all(|check| wider.removes(check.inst)) {
                break;
            }
            plan = wider;
        }
        plan
    }

    fn explain_all(&self, func: &Function, cx: &mut Context<'_>, id: LoopId, stay: Stay) {
        for check in self.checks.own(self.flow, id) {
            explain(func, cx, self.flow, check, stay.remark(func, cx.globals));
        }
    }
}

/// Records what became of a check.
fn explain(func: &Function, cx: &mut Context<'_>, flow: &Flow, check: &Check, remark: Remark) {
    let globals = cx.globals;
    cx.remark(func, || match flow.loops.loop_of(check.block) {
        Some(id) => remark.about(func, globals, check.inst).in_loop(func, flow.loops.header(id)),
        None => remark.about(func, globals, check.inst),
    });
}
