//! Decides whether to unroll a loop and how far, from hints, the target's limits, the share of a trip
//! that unrolling saves, and register pressure.

use std::cell::OnceCell;

use super::cost::{PartialCost, full_unrolling_pays};
use super::estimate::{Estimate, resumes, sums_narrow_rows};
use super::plan::{Shape, UnrollPlan};
use super::{Factor, Remainder, UnrollOptions};
use crate::analysis::induction::{CachedInduction, ExitCount, Trips};
use crate::analysis::trips::{Hotness, expected_trips, trips_within_shifts};
use crate::analysis::{Frequencies, Pressure};
use crate::cfg::{Flow, LoopId};
use crate::passes::loops::body::{Body, Outline, outline_loops};
use crate::passes::loops::shorten::hash_cycles;
use crate::passes::loops::split::counted_exit;
use crate::passes::loops::unswitch::invariant_tests;
use crate::passes::{Context, Refusal, Setting};
use crate::rtl::{Function, IdMap, UnrollHint, VectorHint};

const FACTOR: Setting =
    Setting::number("unroll.factor", 0, 1024, "copies of every innermost loop; 0 lets the pass choose");
const REMAINDER: Setting =
    Setting::choice("unroll.remainder", &["auto", "prologue", "epilogue", "none"], "where trips that are left over go");
const UNROLL_REMAINDER: Setting =
    Setting::flag("unroll.unroll-remainder", true, "make the remainder straight-line code, not a loop");
const EXPENSIVE_COUNT: Setting =
    Setting::flag("unroll.expensive-count", false, "allow a division for counting trips at run time");
pub(super) const SETTINGS: &[Setting] = &[FACTOR, REMAINDER, UNROLL_REMAINDER, EXPENSIVE_COUNT];

/// In a larger function, measuring pressure takes longer than the few loops that can grow are worth.
const LARGEST_MEASURED: usize = 20_000;
/// A value without a register adds a store and a load to the body.
const SPILL_SIZE: usize = 2;
/// A loop that follows a table may grow by so many times what is left of the budget.
const TABLE_OVERDRAFT: usize = 2;
/// An exit that is taken on at most this share of the trips leaves the runs long.
const RARE_EXIT: f64 = 0.01;
/// An inner loop is incidental if it is entered on less than this share of the trips of the loop around it.
const INCIDENTAL_SHARE: f64 = 0.4;

pub(super) struct Policy<'a> {
    flow: &'a Flow,
    induction: CachedInduction<'a>,
    frequencies: &'a Frequencies,
    pressure: OnceCell<Pressure>,
    hotness: OnceCell<Hotness>,
    /// Sizes include what is planned so far.
    outlines: IdMap<LoopId, Outline>,
    /// Whether a loop may be left. If not, this is the early pass.
    partly: bool,
}

/// One loop under study.
pub(super) struct Candidate {
    id: LoopId,
    pub(super) trips: Trips,
    pub(super) estimate: Estimate,
    /// Whether a hint or a setting asks for unrolling, so that it need not pay.
    pub(super) is_requested: bool,
    /// Whether it is hot, reads constant data by a counter, and has no call that every trip makes.
    pub(super) follows_table: bool,
}

/// The vectoriser puts the same hint on its own loops, which are not scalar.
fn must_stay_scalar(func: &Function, body: &Body) -> bool {
    func[body.header].hints.vectorize == VectorHint::Disable
        && !body.insts(func).any(|inst| inst.any_tree(|tree| func[tree].mode.is_simd()))
}

impl<'a> Policy<'a> {
    pub(super) fn new(
        func: &Function,
        induction: CachedInduction<'a>,
        frequencies: &'a Frequencies,
        partly: bool,
    ) -> Self {
        let (flow, (pressure, hotness)) = (induction.flow, Default::default());
        Policy { flow, induction, frequencies, pressure, hotness, outlines: outline_loops(func, flow), partly }
    }

    /// Plans for one loop, and takes what that adds from the growth budget.
    pub(super) fn decide(
        &mut self,
        func: &mut Function,
        cx: &mut Context<'_>,
        id: LoopId,
        keeps_inner_loops: bool,
    ) -> Result<(UnrollPlan, Body), Refusal> {
        let requested = self.requested_factor(func, cx, id)?;
        let is_requested = requested.is_some() || func[self.flow.loops.header(id)].hints.unroll == UnrollHint::Enable;
        let (candidate, body) = self.study(func, cx, id, is_requested)?;
        let factor = match requested {
            Some(factor) => factor,
            None if keeps_inner_loops && !is_requested && !candidate.follows_table => {
                return Err(Refusal::TOO_LARGE);
            }
            None if full_unrolling_pays(cx.target, &candidate) => Factor::Full,
            None if !self.partly => return Err(Refusal::TOO_LARGE),
            None => match self.choose_factor(func, cx, &candidate) {
                Ok(factor) => Factor::By(factor),
                Err(_) if is_requested => Factor::By(2),
                Err(refusal) => return Err(refusal),
            },
        };
        let options = UnrollOptions {
            factor,
            remainder: self.choose_remainder(func, cx, &candidate),
            // Outside a loop, nothing would tell `slp` that the copies must stay scalar.
            unroll_remainder: cx.flag(&UNROLL_REMAINDER) && !must_stay_scalar(func, &body),
            expensive_count: cx.flag(&EXPENSIVE_COUNT),
        };
        let plan =
            UnrollPlan::new(func, &self.induction, &body, &candidate.trips, self.frequencies.trips(id), &options)?;

        let old_size = candidate.estimate.size;
        let new_size = match plan.shape {
            Shape::Full(_) => plan.copies() * candidate.estimate.full_copy,
            _ if !self.partly => return Err(Refusal::TOO_LARGE),
            Shape::KeepingTests(refusal) if !is_requested => return Err(refusal),
            _ => plan.copies() * old_size,
        };
        let mut growth = new_size.saturating_sub(old_size);
        // Much of what follows a table will fold, and one such loop may take all that is left.
        if candidate.follows_table && growth <= TABLE_OVERDRAFT * cx.growth_left(func) {
            growth = growth.min(cx.growth_left(func));
        }
        if !cx.spend_growth(func, growth) {
            return Err(Refusal::NO_BUDGET);
        }
        for outer in self.flow.loops.ancestors(Some(id)) {
            self.outlines[outer].size = self.outlines[outer].size + new_size - old_size;
        }
        Ok((plan, body))
    }

    /// The factor that the loop's hint names, or else the setting.
    fn requested_factor(&self, func: &Function, cx: &Context<'_>, id: LoopId) -> Result<Option<Factor>, Refusal> {
        let forced = cx.setting(&FACTOR) as u32;
        match func[self.flow.loops.header(id)].hints.unroll {
            UnrollHint::Disable | UnrollHint::Count(0 | 1) => {
                Err(Refusal::new("disabled", "a hint forbids it, or it is unrolled already"))
            }
            UnrollHint::Full => Ok(Some(Factor::Full)),
            UnrollHint::Count(factor) => Ok(Some(Factor::By(factor))),
            _ if forced > 0 && self.partly && self.flow.loops.is_innermost(id) => Ok(Some(Factor::By(forced))),
            _ => Ok(None),
        }
    }

    /// Measures a loop, unless something that is quicker to find out rules it out.
    fn study(
        &mut self,
        func: &Function,
        cx: &mut Context<'_>,
        id: LoopId,
        is_requested: bool,
    ) -> Result<(Candidate, Body), Refusal> {
        let (outline, limits) = (self.outlines[id], cx.target.limits());
        if !is_requested && outline.secondary {
            return Err(Refusal::SECONDARY);
        } else if !is_requested && outline.size > limits.full_unroll_size as usize {
            return Err(Refusal::TOO_LARGE);
        } else if outline.size > cx.growth_left(func) + limits.peel_size as usize {
            return Err(Refusal::NO_BUDGET);
        }
        let body = Body::new(func, self.flow, id)?;
        let trips = self.induction.trips(func, id);
        if !self.partly && !is_requested {
            let can_unswitch =
                |&block| invariant_tests(func, self.flow, self.induction.chains, block, id).next().is_some();
            if trips.max().is_none_or(|max| max >= limits.full_unroll_size.into()) {
                return Err(Refusal::TOO_LARGE);
            } else if self.flow.loops.is_innermost(id) && body.blocks.iter().any(can_unswitch) {
                return Err(Refusal::new("too-early", "its copies would be too large to unswitch"));
            }
            let count = trips.only_exit().and_then(ExitCount::constant).map(|back_edges| back_edges + 1);
            let may_vectorise = cx.allows_simd(func) && func[body.header].hints.vectorize != VectorHint::Disable;
            if may_vectorise && count.is_some_and(|count| sums_narrow_rows(func, &mut self.induction, id, count)) {
                return Err(Refusal::new("too-early", "it is better off in vectors"));
            }
        }
        let mut estimate = Estimate::new(func, cx.globals, &mut self.induction, id, &body, outline.size);
        if self.partly {
            estimate.hash_cycles = hash_cycles(func, cx.target, &self.induction, id);
        }
        let follows_table = estimate.is_led_by_table && self.importance(func, id) > 0.0 && !self.always_calls(func, id);
        Ok((Candidate { id, trips, estimate, is_requested, follows_table }, body))
    }

    fn choose_factor(&mut self, func: &Function, cx: &mut Context<'_>, candidate: &Candidate) -> Result<u32, Refusal> {
        let Candidate { id, ref trips, ref estimate, .. } = *candidate;
        let exit = counted_exit(func, trips).ok_or(Refusal::NO_COUNT)?;
        let importance = self.importance(func, id);
        if estimate.is_slow {
            return Err(Refusal::new("slow-body", "a call or a volatile access outweighs its exit test"));
        } else if importance == 0.0 {
            return Err(Refusal::new("cold", "it runs too seldom to be worth more code"));
        } else if self.often_leaves_early(id, exit) && resumes(func, &mut self.induction, id) {
            return Err(Refusal::new("resumes", "it searches on from where it stopped, so its runs are short"));
        } else if self.often_leaves_early(id, exit) && self.is_incidental(id) {
            return Err(Refusal::new(
                "incidental",
                "it is a search that most trips around it skip, so likely a short one",
            ));
        }
        let mut expected = expected_trips(self.frequencies, id, Some(exit));
        if exit.constant().is_none() {
            expected = expected.min(trips_within_shifts(func, &mut self.induction, id));
        }
        let cost = PartialCost::new(cx.target, estimate, exit, expected, importance);
        if cost.best_factor(estimate.size).is_none() {
            return Err(Refusal::new("little-gain", "it would save too little for the code that it adds"));
        }
        // Each copy repeats the spill code too, which makes the body larger and the gain smaller.
        let with_spills = estimate.size + SPILL_SIZE * self.spills(func, cx, id) as usize;
        cost.best_factor(with_spills).ok_or(Refusal::new("pressure", "it has too few registers as it is"))
    }

    fn is_incidental(&self, id: LoopId) -> bool {
        let runs = |id: LoopId| self.frequencies.block(self.flow.loops.header(id));
        let entries = runs(id) / self.frequencies.trips(id);
        self.flow.loops.parent(id).is_some_and(|outer| entries < INCIDENTAL_SHARE * runs(outer))
    }

    fn importance(&self, func: &Function, id: LoopId) -> f64 {
        self.hotness.get_or_init(|| Hotness::new(func, self.flow, self.frequencies)).importance(id)
    }

    fn always_calls(&self, func: &Function, id: LoopId) -> bool {
        let Flow { cfg, doms, loops, .. } = self.flow;
        let on_every_trip = |&block: &_| loops.latch(cfg, id).is_some_and(|latch| doms.dominates(block, latch));
        let blocks = loops.own_blocks(id).filter(on_every_trip);
        blocks.flat_map(|block| &func[block].insts).any(|&inst| func[inst].makes_call())
    }

    /// Whether an exit other than the counted one is likely to end a run.
    fn often_leaves_early(&self, id: LoopId, counted: &ExitCount) -> bool {
        let mut others = self.flow.loops.exits(&self.flow.cfg, id).filter(|&(from, _)| from != counted.block);
        others.any(|(from, to)| self.frequencies.probability(self.flow, from, to) > RARE_EXIT)
    }

    fn choose_remainder(&self, func: &Function, cx: &mut Context<'_>, candidate: &Candidate) -> Remainder {
        let is_constant = counted_exit(func, &candidate.trips).is_some_and(|exit| exit.constant().is_some());
        if func[self.flow.loops.header(candidate.id)].hints.no_runtime_unroll && !is_constant {
            return Remainder::None;
        }
        // In the order of the setting's words.
        let named = [None, Some(Remainder::Prologue), Some(Remainder::Epilogue), Some(Remainder::None)];
        named[cx.setting(&REMAINDER) as usize].unwrap_or_else(|| {
            // An epilogue makes the low bits of a counter constant in each copy, but takes a register.
            if candidate.estimate.masks_counter && !is_constant && self.has_spare_register(func, cx, candidate.id) {
                Remainder::Epilogue
            } else {
                Remainder::Prologue
            }
        })
    }

    fn pressure(&self, func: &Function, cx: &mut Context<'_>) -> &Pressure {
        self.pressure.get_or_init(|| Pressure::new(func, self.flow, &cx.liveness(func), cx.target))
    }

    fn has_spare_register(&self, func: &Function, cx: &mut Context<'_>, id: LoopId) -> bool {
        let Some(class) = cx.target.class_of(cx.target.pointer_mode()) else { return false };
        self.pressure(func, cx).of(id)[class].needed() < cx.target.classes()[class].allocatable
    }

    /// How many values of the loop get no register.
    fn spills(&self, func: &Function, cx: &mut Context<'_>, id: LoopId) -> u32 {
        if func.inst_count() > LARGEST_MEASURED {
            return 0;
        }
        let classes = cx.target.classes().iter().zip(self.pressure(func, cx).of(id));
        classes.map(|(class, pressure)| pressure.needed().saturating_sub(class.allocatable)).sum()
    }
}
