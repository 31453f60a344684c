//! How much room a loop's own values, calls and inner loops leave for values that live through it.

use smallvec::{SmallVec, smallvec};

use super::choose::{PROHIBITIVE, Price};
use super::graph::Graph;
use super::weigh::{Plan, Read, Scales, price};
use super::{Motion, Scope};
use crate::analysis::Demand;
use crate::analysis::pressure::class_of;
use crate::cfg::LoopId;
use crate::rtl::{InstKind, Reg};

/// A block that runs on this share of the trips may not spill; a rarer one spills at its own cost.
const HOT_SHARE: f64 = 0.4;
/// How many live registers are looked at in one place, which keeps the time linear.
const MAX_LIVE: usize = 256;

impl Motion<'_, '_> {
    pub(super) fn entry_share(&self, scope: Scope, inner: LoopId) -> f64 {
        self.share(scope, self.facts.flow.loops.header(inner)) / self.frequencies().trips(inner)
    }

    /// For each class, what it costs to hold each further value through the loop. Every block, call
    /// and inner loop leaves room for some; one more must be reloaded each time that it is passed.
    pub(super) fn slots(
        &self,
        scope: Scope,
        graph: &Graph,
        reads: &[Read],
        scales: &mut Scales,
        plan: &mut Plan,
    ) -> Vec<Vec<Price>> {
        let (func, flow, target) = (&*self.func, self.facts.flow, self.cx.target);
        let classes = target.classes();
        let mut slots: Vec<Vec<Price>> = classes.iter().map(|class| vec![0; class.allocatable as usize]).collect();
        plan.demand = smallvec![Demand::default(); classes.len()];
        plan.riders = smallvec![0; classes.len()];
        let Some(liveness) = &self.facts.liveness else { return slots };
        let variant_class = |reg: Reg| {
            let varies = self.places.is_set_in(func, reg, scope.id) && self.setter(graph, reg).is_none();
            if varies { class_of(func, target, reg) } else { None }
        };
        let mut narrow = |demand: &[Demand], passes: f64, calls: f64| {
            for (((class, slots), demand), whole) in classes.iter().zip(&mut slots).zip(demand).zip(&mut plan.demand) {
                whole.cover(*demand, 0);
                let in_calls = demand.across_calls.map(|live| (class.preserved.saturating_sub(live), calls));
                for (room, times) in
                    in_calls.into_iter().chain([(class.allocatable.saturating_sub(demand.peak), passes)])
                {
                    if let Some(slot) = slots.get_mut(room as usize) {
                        *slot = (*slot + price(times * f64::from(class.reload.speed))).min(PROHIBITIVE);
                    }
                }
            }
        };
        let mut all_calls = 0.0;
        for block in flow.loops.own_blocks(scope.id) {
            let demand = scales.gauge.measure(
                func,
                block,
                liveness.live_out(flow, block).take(MAX_LIVE),
                classes.len(),
                variant_class,
                |inst, live| {
                    scales.crowds[inst] = std::array::from_fn(|class| live.get(class).map_or(0, |&n| n.min(255) as u8))
                },
            );
            let share = self.share(scope, block);
            let calls = func[block].insts.iter().filter(|&&inst| matches!(func[inst].kind, InstKind::Call(_))).count();
            narrow(&demand, if share >= HOT_SHARE { f64::INFINITY } else { share * 2.0 }, share * calls as f64);
            all_calls += share * calls as f64;
        }
        let trip = self.frequencies().block(scope.header);
        for inner in flow.loops.children(scope.id) {
            let summary = &scales.summaries[inner];
            let inputs = summary.inputs.iter().map(|&reg| self.places.current(reg));
            let live = liveness.live_in(flow, flow.loops.header(inner)).take(MAX_LIVE).map(|live| live.0);
            let passing = live.filter(|&reg| variant_class(reg).is_some());
            let passing: SmallVec<[Reg; 8]> = passing
                .filter(|reg| !self.places.is_set_in(func, *reg, inner) && !summary.inputs.contains(reg))
                .collect();
            plan.displaced.extend(self.displaced(scope, inner, summary, &passing));
            let mut demand = summary.demand.clone();
            demand.resize(classes.len(), Demand::default());
            let is_alone = self.has_lone_child(scope);
            let inputs =
                inputs.filter_map(|reg| if is_alone { class_of(func, target, reg) } else { variant_class(reg) });
            for class in inputs.chain(passing.into_iter().filter_map(variant_class)) {
                let before = demand[class];
                demand[class].cover(before, 1);
            }
            let share = self.entry_share(scope, inner);
            narrow(&demand, share, share.min(summary.calls / trip));
            all_calls += summary.calls / trip;
        }
        plan.calls = all_calls * trip;
        // What a lone inner loop reads is counted in its own summary's inputs, not in this demand.
        for (class, demand) in plan.demand.iter_mut().enumerate().filter(|_| self.has_lone_child(scope)) {
            let riders =
                reads.iter().filter(|read| read.reader.is_none() && class_of(func, target, read.reg) == Some(class));
            plan.riders[class] = demand.peak.min(riders.count() as u32);
            demand.peak -= plan.riders[class];
        }
        for (slots, class) in slots.iter_mut().zip(classes) {
            // What is reloaded anywhere must be stored too. On a tie it is better that we do both.
            let store = price(self.share(scope, scope.preheader) * f64::from(class.spill.speed)) + 1;
            slots
                .iter_mut()
                .find(|slot| **slot > 0)
                .into_iter()
                .for_each(|first| *first = (*first + store).min(PROHIBITIVE));
            (1..slots.len()).for_each(|index| slots[index] = (slots[index] + slots[index - 1]).min(PROHIBITIVE));
        }
        slots
    }

    pub(super) fn has_lone_child(&self, scope: Scope) -> bool {
        self.facts.flow.loops.children(scope.id).take(2).count() == 1
    }
}
