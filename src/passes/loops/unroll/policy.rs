//! Decides which loops to unroll and how far, from hints, the target's limits, the share of a trip
//! that unrolling saves, and register pressure. The hottest loops get the growth budget first.

use std::cell::OnceCell;

use super::estimate::{Estimate, resumes};
use super::factor::Bargain;
use super::plan::{Shape, UnrollPlan};
use super::{Factor, Remainder, UnrollOptions};
use crate::analysis::induction::{CachedInduction, ExitCount, Trips};
use crate::analysis::size::inst_size;
use crate::analysis::trips::{Hotness, expected_trips};
use crate::analysis::{Frequencies, Pressure};
use crate::cfg::{Flow, LoopForm, LoopId};
use crate::dataflow::Liveness;
use crate::passes::loops::body::{Body, Outline, finish_copying, outline_loops};
use crate::passes::loops::split::counted_exit;
use crate::passes::loops::unswitch::fixed_tests;
use crate::passes::{Changed, Context, Pass, Refusal, Remark, Setting};
use crate::rtl::{BlockId, Function, IdMap, UnrollHint};

const FACTOR: Setting =
    Setting::number("unroll.factor", 0, 1024, "copies of every innermost loop; 0 lets the pass choose");
const REMAINDER: Setting =
    Setting::choice("unroll.remainder", &["auto", "prologue", "epilogue", "none"], "where trips that are left over go");
const UNROLL_REMAINDER: Setting =
    Setting::flag("unroll.unroll-remainder", true, "make the remainder straight-line code, not a loop");
const EXPENSIVE_COUNT: Setting =
    Setting::flag("unroll.expensive-count", false, "allow a division for counting trips at run time");

pub(crate) const FULL_PASS: Pass =
    Pass::new("unroll-full", "replaces short counted loops by copies of their bodies", |func, cx| run(func, cx, false))
        .in_family("unroll")
        .for_loops();

pub(crate) const PASS: Pass =
    Pass::new("unroll", "makes several trips per test of a loop's exit", |func, cx| run(func, cx, true))
        .with_settings(&[FACTOR, REMAINDER, UNROLL_REMAINDER, EXPENSIVE_COUNT])
        .for_loops();

/// Up to this many trips, a loop is unrolled fully even if they are only a bound, or its copies shed little.
const FEW_TRIPS: u64 = 4;
/// In a larger function, measuring pressure takes longer than the few loops that can grow are worth.
const LARGEST_MEASURED: usize = 20_000;

fn run(func: &mut Function, cx: &mut Context<'_>, partly: bool) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let frequencies = cx.frequencies(func);
    let mut policy = Policy {
        flow: &flow,
        induction: cx.induction(func, &flow, &chains),
        frequencies: &frequencies,
        pressure: OnceCell::new(),
        outlines: outline_loops(func, &flow),
        hotness: OnceCell::new(),
        partly,
    };

    // Inner loops are hotter than those around them, so they come first.
    let mut order: Vec<LoopId> = loops.all().collect();
    let mut heat = IdMap::filled(loops.len(), f64::MAX);
    for id in loops.all().rev() {
        heat[id] = loops.children(id).map(|child| heat[child]).fold(frequencies.block(loops.header(id)), f64::min);
    }
    order.sort_by(|&a, &b| heat[b].total_cmp(&heat[a]).then(loops.depth(b).cmp(&loops.depth(a))));

    let mut plans = Vec::new();
    let mut is_gone = IdMap::filled(loops.len(), false);
    for id in order {
        let header = loops.header(id);
        let is_flat = loops.children(id).all(|child| is_gone[child]);
        if !is_flat && matches!(func[header].hints.unroll, UnrollHint::None | UnrollHint::Disable) {
            continue;
        }
        match policy.decide(func, cx, id) {
            Ok((plan, body)) if cx.allow(kind_of(&plan)) => {
                cx.remark(func, || describe(&plan).in_loop(func, header));
                is_gone[id] = is_flat && matches!(plan.shape, Shape::Full(_));
                plans.push((id, plan, body));
            }
            Err(refusal) if partly => cx.remark(func, || refusal.remark(func, header)),
            _ => {}
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }

    // The blocks that unrolling has added to each loop that is itself to be unrolled.
    let mut added: IdMap<LoopId, Option<Vec<BlockId>>> = IdMap::default();
    plans.iter().for_each(|plan| added[plan.0] = Some(Vec::new()));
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
    finish_copying(func, cx);
    Changed::ControlFlow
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

struct Policy<'a> {
    flow: &'a Flow,
    induction: CachedInduction<'a>,
    frequencies: &'a Frequencies,
    pressure: OnceCell<Pressure>,
    /// Sizes include what is planned so far.
    outlines: IdMap<LoopId, Outline>,
    hotness: OnceCell<Hotness>,
    partly: bool,
}

/// One loop under study.
struct Candidate {
    id: LoopId,
    size: usize,
    trips: Trips,
    estimate: Estimate,
}

impl Policy<'_> {
    fn decide(&mut self, func: &mut Function, cx: &mut Context<'_>, id: LoopId) -> Result<(UnrollPlan, Body), Refusal> {
        let (loops, outline) = (&self.flow.loops, self.outlines[id]);
        let hints = func[loops.header(id)].hints;
        let forced =
            Some(cx.setting(&FACTOR) as u32).filter(|&factor| factor > 0 && self.partly && loops.is_innermost(id));
        let asked = match hints.unroll {
            UnrollHint::Disable | UnrollHint::Count(0 | 1) => {
                return Err(Refusal::new("disabled", "a hint forbids it, or it is unrolled already"));
            }
            UnrollHint::Full => Some(Factor::Full),
            UnrollHint::Count(factor) => Some(Factor::By(factor)),
            _ => forced.map(Factor::By),
        };
        let is_wanted = asked.is_some() || hints.unroll == UnrollHint::Enable;
        if !is_wanted && outline.secondary {
            return Err(Refusal::SECONDARY);
        } else if !is_wanted && outline.size > cx.target.limits().full_unroll_size as usize {
            return Err(Refusal::TOO_LARGE);
        } else if outline.size > cx.growth_left(func) + cx.target.limits().peel_size as usize {
            return Err(Refusal::NO_BUDGET);
        }
        let body = Body::new(func, self.flow, id)?;
        let trips = self.induction.trips(func, id);
        let is_short = trips.max().is_some_and(|max| max < cx.target.limits().full_unroll_size.into());
        if !self.partly && !is_short && !is_wanted {
            return Err(Refusal::TOO_LARGE);
        }
        let has_fixed_test = |&block| fixed_tests(func, self.flow, self.induction.chains, block, id).next().is_some();
        if !self.partly && !is_wanted && body.blocks.iter().any(has_fixed_test) {
            return Err(Refusal::new("too-early", "its copies would be too large to unswitch"));
        }
        let mut estimate = Estimate::new(func, cx.globals, &mut self.induction, id, &body);
        let own_size: usize = body.insts(func).map(|inst| inst_size(func, inst)).sum();
        estimate.full_copy = (estimate.full_copy + outline.size).saturating_sub(own_size);
        let candidate = Candidate { id, size: outline.size, trips, estimate };

        let factor = match asked {
            Some(factor) => factor,
            None if self.suits_full(cx, &candidate, is_wanted) => Factor::Full,
            None if !self.partly => return Err(Refusal::TOO_LARGE),
            None => Factor::By(self.choose_factor(func, cx, &candidate, is_wanted)?),
        };
        let is_constant = counted_exit(func, &candidate.trips).is_some_and(|exit| exit.constant().is_some());
        let remainder = match cx.setting(&REMAINDER) {
            _ if hints.no_runtime_unroll && !is_constant => Remainder::None,
            0 if candidate.estimate.masks_counter && !is_constant && self.spare_registers(func, cx, id) > 0 => {
                Remainder::Epilogue
            }
            0 | 1 => Remainder::Prologue,
            2 => Remainder::Epilogue,
            _ => Remainder::None,
        };
        let (unroll_remainder, expensive_count) = (cx.flag(&UNROLL_REMAINDER), cx.flag(&EXPENSIVE_COUNT));
        let options = UnrollOptions { factor, remainder, unroll_remainder, expensive_count };
        let plan =
            UnrollPlan::new(func, &self.induction, &body, &candidate.trips, self.frequencies.trips(id), &options)?;
        let new_size = match plan.shape {
            Shape::Full(_) => plan.copies() * candidate.estimate.full_copy,
            _ if !self.partly => return Err(Refusal::TOO_LARGE),
            Shape::KeepingTests(refusal) if !is_wanted => return Err(refusal),
            _ => plan.copies() * outline.size,
        };
        if !cx.spend_growth(func, new_size.saturating_sub(outline.size)) {
            return Err(Refusal::NO_BUDGET);
        }
        for outer in loops.ancestors(Some(id)) {
            self.outlines[outer].size = self.outlines[outer].size + new_size - outline.size;
        }
        Ok((plan, body))
    }

    fn suits_full(&self, cx: &Context<'_>, candidate: &Candidate, is_wanted: bool) -> bool {
        let Some(trips) = candidate.trips.max().and_then(|max| usize::try_from(max).ok()?.checked_add(1)) else {
            return false;
        };
        let is_exact = |exit: &ExitCount| {
            Some(exit.max) == candidate.trips.max() && (exit.constant().is_some() || exit.max_or_zero)
        };
        let (size, limit) =
            (trips.saturating_mul(candidate.estimate.full_copy.max(1)), cx.target.limits().full_unroll_size as usize);
        if trips == 1 || size <= candidate.size {
            true
        } else if is_wanted {
            size <= limit * 4
        } else if candidate.trips.exits.iter().any(is_exact) && !candidate.estimate.is_slow {
            // A third of the room is for any loop; the rest is for those that shed much of each trip.
            let shed = candidate.size.saturating_sub(candidate.estimate.full_copy) as f64 / candidate.size as f64;
            size <= limit / 3 || (size <= limit && (shed >= 0.1 || trips as u64 <= FEW_TRIPS))
        } else {
            trips as u64 <= FEW_TRIPS && size <= limit / 5 && !candidate.estimate.is_slow
        }
    }

    fn pressure(&self, func: &Function, cx: &Context<'_>) -> &Pressure {
        self.pressure.get_or_init(|| Pressure::new(func, self.flow, &Liveness::new(func, self.flow), cx.target))
    }

    /// How many integer registers the loop leaves free.
    fn spare_registers(&self, func: &Function, cx: &Context<'_>, id: LoopId) -> u32 {
        cx.target.class_of(cx.target.pointer_mode()).map_or(0, |class| {
            cx.target.classes()[class].allocatable.saturating_sub(self.pressure(func, cx).of(id)[class].needed())
        })
    }

    fn choose_factor(
        &mut self,
        func: &Function,
        cx: &Context<'_>,
        candidate: &Candidate,
        is_wanted: bool,
    ) -> Result<u32, Refusal> {
        let Candidate { id, ref trips, ref estimate, .. } = *candidate;
        let least = if is_wanted { Ok(2) } else { Err(Refusal::TOO_LARGE) };
        let Some(exit) = counted_exit(func, trips) else { return least.or(Err(Refusal::NO_COUNT)) };
        let importance = self.hotness.get_or_init(|| Hotness::new(func, self.flow, self.frequencies)).importance(id);
        if estimate.is_slow {
            return least.or(Err(Refusal::new("slow-body", "a call or a volatile access outweighs its exit test")));
        } else if importance == 0.0 {
            return least.or(Err(Refusal::new("cold", "it runs too seldom to be worth more code")));
        } else if trips.exit_edges > 1 && resumes(func, &mut self.induction, id) {
            return least
                .or(Err(Refusal::new("resumes", "it searches on from where it stopped, so its runs are short")));
        }
        let bargain =
            Bargain::new(cx.target, estimate, exit, expected_trips(self.frequencies, id, Some(exit)), importance);
        if bargain.best_factor(candidate.size).is_none() {
            return least.or(Err(Refusal::new("little-gain", "it would save too little for the code that it adds")));
        }
        // Each copy repeats the spill code too, which makes the body larger and the gain smaller.
        let factor = bargain.best_factor(candidate.size + 2 * self.spills(func, cx, id) as usize);
        factor.map_or(least.or(Err(Refusal::new("pressure", "it has too few registers as it is"))), Ok)
    }

    /// How many values of the loop get no register.
    fn spills(&self, func: &Function, cx: &Context<'_>, id: LoopId) -> u32 {
        if func.inst_count() > LARGEST_MEASURED {
            return 0;
        }
        let classes = cx.target.classes().iter().zip(self.pressure(func, cx).of(id));
        classes.map(|(class, pressure)| pressure.needed().saturating_sub(class.allocatable)).sum()
    }
}
