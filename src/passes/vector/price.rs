//! The time that straight-line code takes, by which scalar and vector code are compared.
//!
//! A target's costs are latencies, which matter only along a chain that a loop carries. Elsewhere an
//! instruction costs the *slots* that it takes in a core that starts several each cycle.

use crate::rtl::{Function, Inst, Op};
use crate::target::Cost;

pub(crate) const SLOTS_PER_CYCLE: f64 = 4.0;

/// In cycles.
pub(crate) fn latency(cost: Cost) -> f64 {
    f64::from(cost.speed) / f64::from(Cost::SIMPLE.speed)
}

pub(crate) fn slots(func: &Function, inst: &Inst, cost: Cost) -> f64 {
    let op = inst.as_set().map(|(_, src)| func[src].op);
    // A divider starts an operation about four times within its latency.
    if op.is_some_and(|op| op.is_division() || matches!(op, Op::FDiv | Op::Sqrt)) {
        return latency(cost);
    }
    // Fewer units serve what takes more than a cycle, and a long pattern is several instructions.
    let instructions = (f64::from(cost.size) / 4.5).round();
    latency(cost).min(1.5).max(instructions)
}
