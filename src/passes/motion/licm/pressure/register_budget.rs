//! How many registers a loop can spare for values that live through it, and what each further one costs.
//!
//! Every block, call and inner loop leaves some registers free. A value beyond those must be reloaded each
//! time that the place is passed. With 15 registers, 11 live at the peak, and a call on one trip in ten that
//! preserves 2 more, two values are free, two cost a tenth of a reload each, and a fifth must be spilled.

use smallvec::{SmallVec, smallvec};

use super::spill::evicted_by;
use super::{Read, Weigher, price};
use crate::analysis::Demand;
use crate::analysis::pressure::{PerClass, class_of};
use crate::cfg::LoopId;
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::choose::{PROHIBITIVE, Price};
use crate::passes::motion::licm::invariants::Invariants;
use crate::rtl::{BlockId, Reg};
use crate::target::RegClass;

/// A block that runs on this share of the trips may not spill; a rarer one spills at its own cost. It is just
/// under a half, so that both arms of an even branch count.
const HOT_SHARE: f64 = 0.4;
/// How many live registers are looked at in one place, which keeps the time linear.
const MAX_LIVE: usize = 256;

pub(super) struct RegisterBudget {
    /// For each class, the price of holding a first value through the loop, a second, and so on.
    pub(super) prices: Vec<Vec<Price>>,
    /// Of the values that vary in the loop.
    pub(super) demand: PerClass<Demand>,
    /// How many inputs an only inner loop has. They are in `prices` already, and not in `demand`.
    pub(super) inner_inputs: PerClass<u32>,
    /// How often the loop calls, for one call of the function.
    pub(super) calls: f64,
    /// The loop's own values for which an inner loop leaves no register.
    pub(super) evicted: Vec<(Reg, LoopId)>,
}

impl RegisterBudget {
    pub(super) fn new(licm: &Licm<'_, '_>, weigher: &mut Weigher, invariants: &Invariants, reads: &[Read]) -> Self {
        let classes = licm.target.classes();
        let mut budget = RegisterBudget {
            prices: classes.iter().map(|class| vec![0; class.allocatable as usize]).collect(),
            demand: smallvec![Demand::default(); classes.len()],
            inner_inputs: smallvec![0; classes.len()],
            calls: 0.0,
            evicted: Vec::new(),
        };
        for block in licm.own_blocks() {
            budget.add_block(licm, weigher, invariants, block);
        }
        for inner in licm.flow.loops.children(licm.current.id) {
            budget.add_inner_loop(licm, weigher, invariants, inner);
        }
        if licm.has_one_inner_loop() {
            // The loop around this one will meet these among this one's inputs, so it must not count them twice.
            let inner_reads = reads.iter().filter(|read| read.reader.is_none());
            for class in inner_reads.filter_map(|read| class_of(licm.func, licm.target, read.reg)) {
                if budget.demand[class].peak > 0 {
                    budget.demand[class].peak -= 1;
                    budget.inner_inputs[class] += 1;
                }
            }
        }
        for (prices, class) in budget.prices.iter_mut().zip(classes) {
            // What is reloaded anywhere must be stored too. On a tie it is better that we do both.
            if let Some(first) = prices.iter_mut().find(|price| **price > 0) {
                *first += price(licm.per_trip(licm.current.preheader) * f64::from(class.spill.speed)) + 1;
            }
            // A place with no register for one value has none for the later ones either.
            let mut total = 0;
            for price in prices {
                total = PROHIBITIVE.min(total + *price);
                *price = total;
            }
        }
        budget
    }

    /// How many values of a class can live through the loop with no spill in a hot block.
    pub(super) fn spare(&self, class: usize) -> usize {
        self.prices[class].partition_point(|&price| price < PROHIBITIVE)
    }

    fn add_block(&mut self, licm: &Licm<'_, '_>, weigher: &mut Weigher, invariants: &Invariants, block: BlockId) {
        let (func, classes) = (&*licm.func, licm.target.classes());
        let live_out = weigher.liveness.live_out(licm.flow, block).take(MAX_LIVE);
        let class = |reg| class_if_varying(licm, invariants, reg);
        let demand = weigher.gauge.measure(func, block, live_out, classes.len(), class, |inst, live| {
            weigher.live_before[inst] = std::array::from_fn(|class| live.get(class).map_or(0, |&n| n.min(255) as u8));
        });
        let per_trip = licm.per_trip(block);
        let calls = func[block].insts.iter().filter(|&&inst| func[inst].makes_call()).count();
        // A value that gives way in a rare block is stored there and reloaded.
        let reloads = if per_trip >= HOT_SHARE { f64::INFINITY } else { per_trip * 2.0 };
        self.charge(classes, &demand, reloads, per_trip * calls as f64);
        self.calls += licm.frequencies.block(block) * calls as f64;
    }

    fn add_inner_loop(&mut self, licm: &Licm<'_, '_>, weigher: &Weigher, invariants: &Invariants, inner: LoopId) {
        let (func, classes, summary) = (&*licm.func, licm.target.classes(), &weigher.finished[inner]);
        let class = |reg| class_if_varying(licm, invariants, reg);
        let live_in = weigher.liveness.live_in(licm.flow, licm.flow.loops.header(inner)).take(MAX_LIVE);
        let is_untouched = |reg: Reg| !licm.placement.is_set_in(func, reg, inner) && !summary.inputs.contains(&reg);
        let passing: SmallVec<[Reg; 8]> =
            live_in.map(|(reg, _)| reg).filter(|&reg| class(reg).is_some() && is_untouched(reg)).collect();
        self.evicted.extend(evicted_by(licm, inner, summary, &passing).into_iter().map(|reg| (reg, inner)));

        // The inputs of an only inner loop are sure of their registers. Those of several must compete.
        let is_only = licm.has_one_inner_loop();
        let inputs = summary.inputs.iter().map(|&reg| licm.placement.leader(reg));
        let inputs = inputs.filter_map(|reg| if is_only { class_of(func, licm.target, reg) } else { class(reg) });
        let mut demand = summary.demand.clone();
        demand.resize(classes.len(), Demand::default());
        for class in inputs.chain(passing.into_iter().filter_map(class)) {
            let before = demand[class];
            demand[class].cover(before, 1);
        }
        let entries = licm.entries_per_trip(inner);
        let calls = summary.calls / licm.frequencies.block(licm.current.header);
        self.charge(classes, &demand, entries, entries.min(calls));
        self.calls += summary.calls;
    }

    /// Charges the first value that does not fit beside a place's `demand` for so many `reloads` per trip,
    /// and the first that does not fit across its `calls` for one at each.
    fn charge(&mut self, classes: &[RegClass], demand: &[Demand], reloads: f64, calls: f64) {
        for (index, (class, demand)) in classes.iter().zip(demand).enumerate() {
            self.demand[index].cover(*demand, 0);
            let mut add = |free: u32, reloads: f64| {
                if let Some(next) = self.prices[index].get_mut(free as usize) {
                    *next = PROHIBITIVE.min(*next + price(reloads * f64::from(class.reload.speed)));
                }
            };
            add(class.allocatable.saturating_sub(demand.peak), reloads);
            if let Some(live) = demand.across_calls {
                add(class.preserved.saturating_sub(live), calls);
            }
        }
    }
}

/// The class of a register that the loop sets to a value that is no invariant.
fn class_if_varying(licm: &Licm<'_, '_>, invariants: &Invariants, reg: Reg) -> Option<usize> {
    let is_set = licm.placement.is_set_in(licm.func, reg, licm.current.id);
    if is_set && licm.invariant_setting(invariants, reg).is_none() {
        class_of(licm.func, licm.target, reg)
    } else {
        None
    }
}
