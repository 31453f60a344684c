//! The cycles that a trip of a scalar loop takes: the larger of its throughput and its longest carried chain.
//! Work beside a long chain is free, so parting it from that chain gains nothing.

use super::statements::Slice;
use crate::analysis::dependence::{Dependence, Dependences};
use crate::analysis::induction::{Induction, Reading};
use crate::dataflow::Def;
use crate::passes::Context;
use crate::passes::vector::price::{self, SLOTS_PER_CYCLE};
use crate::rtl::{Function, HashMap, InstId};

/// The slots for counting and branching, once the loop has been unrolled a little.
const LOOP_SLOTS: f64 = 1.0;

struct Timed {
    inst: InstId,
    slots: f64,
    latency: f64,
}

/// A value that one instruction hands to another on a later trip, in a register or in memory.
struct Carry {
    from: InstId,
    to: InstId,
    trips: f64,
}

pub(super) struct Timing {
    /// In statement order.
    insts: Vec<Timed>,
    /// The instructions of the same trip that each reads from.
    inputs: HashMap<InstId, Vec<InstId>>,
    carries: Vec<Carry>,
}

impl Timing {
    pub(super) fn new(
        func: &Function,
        cx: &Context<'_>,
        induction: &mut Induction<'_>,
        dependences: &Dependences<'_>,
    ) -> Timing {
        let (flow, chains, id) = (induction.flow, induction.chains, dependences.id);
        let mut timing = Timing { insts: Vec::new(), inputs: HashMap::default(), carries: Vec::new() };
        for &block in flow.loops.blocks(id) {
            for &inst in &func[block].insts {
                // Copies vanish, and addressing takes in what follows a counter.
                let is_free = match func[inst].as_set() {
                    Some((reg, src)) => {
                        func[src].is_leaf()
                            || induction.recurrence(func, id, func.reg(reg), block, Reading::Wrapping).is_some()
                    }
                    None => func[inst].is_terminator(),
                };
                let cost = cx.target.inst_cost(func, cx.globals, &func[inst]);
                let (slots, latency) =
                    if is_free { (0.0, 0.0) } else { (price::slots(func, &func[inst], cost), price::latency(cost)) };
                timing.insts.push(Timed { inst, slots, latency });
                for read in chains.uses(inst) {
                    let is_carried =
                        chains[read.value].def == Def::Merge && chains[read.value].block == flow.loops.header(id);
                    for &value in chains.merge_inputs(read.value).iter().chain([&read.value]) {
                        match chains[value].def {
                            Def::Inst(from) if is_carried => timing.carries.push(Carry { from, to: inst, trips: 1.0 }),
                            Def::Inst(from) => timing.inputs.entry(inst).or_default().push(from),
                            _ => {}
                        }
                    }
                }
            }
        }
        for (load, store) in dependences.pairs().filter(|(load, _)| !load.access.is_store) {
            if let Dependence::Known(distance) = dependences.between(func, induction, load, store)
                && let Some(trips) = distance.shortest_backward()
            {
                timing.carries.push(Carry { from: store.inst, to: load.inst, trips: trips as f64 });
            }
        }
        timing
    }

    /// For a loop of these instructions.
    pub(super) fn cycles(&self, slice: &Slice) -> f64 {
        let insts: Vec<&Timed> = self.insts.iter().filter(|timed| slice.insts.contains(&timed.inst)).collect();
        let slots = LOOP_SLOTS + insts.iter().map(|timed| timed.slots).sum::<f64>();
        let carries =
            self.carries.iter().filter(|carry| slice.insts.contains(&carry.from) && slice.insts.contains(&carry.to));
        carries.map(|carry| self.chain(&insts, carry) / carry.trips).fold(slots / SLOTS_PER_CYCLE, f64::max)
    }

    /// The cycles from receiving a carried value to handing on the next. The two ends are not counted: they
    /// are copies, or a load and a store that `carry` will replace by copies.
    fn chain(&self, insts: &[&Timed], carry: &Carry) -> f64 {
        let mut ready: HashMap<InstId, f64> = HashMap::from_iter([(carry.to, 0.0)]);
        for timed in insts {
            let inputs = self.inputs.get(&timed.inst).into_iter().flatten();
            let Some(start) = inputs.filter_map(|input| ready.get(input).copied()).reduce(f64::max) else { continue };
            if timed.inst == carry.from {
                return start;
            }
            ready.insert(timed.inst, start + timed.latency);
        }
        0.0
    }
}
