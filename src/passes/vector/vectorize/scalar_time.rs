//! The time of one trip of the loop as it is, which vector code must beat.

use super::body::LoopBody;
use super::graph::Kind;
use crate::analysis::Frequencies;
use crate::analysis::induction::{Induction, Reading};
use crate::cfg::LoopId;
use crate::passes::vector::price::{self, SLOTS_PER_CYCLE};
use crate::rtl::{Function, Globals, Id, InstKind, Op};
use crate::target::{Cost, Target};

/// The slots for counting and branching, once the loop has been unrolled a little.
const LOOP_SLOTS: f64 = 1.0;
/// The slots for a branch on the data, with something for the times that it is guessed wrong.
const BRANCH_SLOTS: f64 = 3.0;

/// In cycles. `packed` has the slots that `slp` would save in each block of the loop.
pub(super) fn trip_cycles(
    func: &Function,
    (target, globals): (&Target, &Globals),
    (induction, frequencies): (&mut Induction<'_>, &Frequencies),
    id: LoopId,
    body: &LoopBody,
    packed: &[f64],
) -> f64 {
    let (flow, chains) = (induction.flow, induction.chains);
    let (header, latch) = (flow.loops.header(id), flow.loops.latch(&flow.cfg, id));
    let mut slots = LOOP_SLOTS;
    for (&block, saved) in flow.loops.blocks(id).iter().zip(packed) {
        let share = (frequencies.block(block) / frequencies.block(header)).min(1.0);
        slots -= share * saved;
        for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
            slots += share
                * match (&inst.kind, inst.as_set()) {
                    (InstKind::Branch { .. }, _) if Some(block) != latch => BRANCH_SLOTS,
                    (InstKind::Switch(switch), _) => BRANCH_SLOTS * switch.cases.len() as f64,
                    _ if inst.is_terminator() => 0.0,
                    (_, Some((reg, src))) => {
                        let expr = &func[src];
                        let extends_load = matches!(expr.op, Op::SExt | Op::ZExt)
                            && func.has_load(chains.expand(func, expr.operand(0)));
                        // Addressing takes in what follows a counter.
                        let is_affine = expr.mode.is_int()
                            && induction.recurrence(func, id, func.reg(reg), block, Reading::Wrapping).is_some();
                        if expr.is_leaf() || extends_load || is_affine {
                            0.0
                        } else {
                            price::slots(func, inst, target.inst_cost(func, globals, inst))
                        }
                    }
                    _ => 1.0,
                };
        }
    }
    (0..body.carried.len()).map(|index| chain_cycles(target, body, index)).fold(slots / SLOTS_PER_CYCLE, f64::max)
}

/// The cycles from a carried value to its next.
fn chain_cycles(target: &Target, body: &LoopBody, index: usize) -> f64 {
    let mut ready: Vec<f64> = Vec::new();
    for node in body.graph.ids().map(|id| &body.graph[id]) {
        let cost = match node.kind {
            _ if node.carried >> index & 1 == 0 => Cost::ZERO,
            Kind::Ring(op) | Kind::Ordered(op) | Kind::Machine(op, _) | Kind::Convert(op) => {
                target.op_cost(op, node.mode)
            }
            // A blend may have been a branch, which nothing waits for.
            Kind::Carried(_) | Kind::Wrap | Kind::Blend => Cost::ZERO,
            _ => Cost::SIMPLE,
        };
        ready.push(
            node.operands.iter().map(|operand| ready[operand.index()]).fold(0.0, f64::max) + price::latency(cost),
        );
    }
    ready[body.carried[index].next.index()]
}
