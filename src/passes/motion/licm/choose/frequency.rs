//! The choice of the early run, which asks only how often code runs and never whether registers suffice.

use super::Policy;
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::invariants::{Invariant, Invariants, Motion, Occurrence};
use crate::rtl::BlockId;

/// The most that is hoisted from one loop, times the loop's blocks. Each value is live in each
/// block, so beyond this liveness and allocation would take quadratic time.
const MAX_VALUE_BLOCKS: usize = 100_000;
/// So many may leave a loop of any size.
const ALWAYS_ALLOWED: usize = 32;

impl Licm<'_, '_> {
    /// Chooses each invariant that saves time, and all that it needs.
    pub(in super::super) fn choose_ignoring_pressure(&self, invariants: &Invariants) -> Vec<bool> {
        let mut chosen = vec![self.policy == Policy::All; invariants.list.len()];
        if self.policy == Policy::All {
            return chosen;
        }
        for (index, invariant) in invariants.list.iter().enumerate().rev() {
            // Even an instruction that costs nothing is worth moving, as it hides that its readers are invariant.
            let first = &invariant.occurrences[0];
            let is_hot = matches!(first.motion, Motion::Whole(_)) && !self.is_cold(first);
            chosen[index] |= is_hot || self.saving(invariant) > 0.0;
            if chosen[index] {
                invariant.dependencies().for_each(|needed| chosen[needed] = true);
            }
        }
        chosen.iter_mut().skip(self.most_hoisted()).for_each(|chosen| *chosen = false);
        chosen
    }

    /// How often a block runs for each trip of the loop.
    pub(in super::super) fn per_trip(&self, block: BlockId) -> f64 {
        self.frequencies.block(block) / self.frequencies.block(self.current.header)
    }

    pub(in super::super) fn is_cold(&self, occurrence: &Occurrence) -> bool {
        self.frequencies.block(occurrence.block) <= self.frequencies.block(self.current.preheader)
    }

    /// The time per trip that hoisting an invariant saves; less than nothing in a cold block.
    pub(in super::super) fn saving(&self, invariant: &Invariant) -> f64 {
        let inside: f64 =
            invariant.occurrences.iter().map(|each| f64::from(each.saves) * self.per_trip(each.block)).sum();
        inside - f64::from(invariant.cost) * self.per_trip(self.current.preheader)
    }

    /// How many of the loop's invariants, from the first, may be hoisted.
    pub(in super::super) fn most_hoisted(&self) -> usize {
        (MAX_VALUE_BLOCKS / self.flow.loops.blocks(self.current.id).len()).max(ALWAYS_ALLOWED)
    }
}
