//! Chooses a factor by weighing the share of a loop's instructions that it saves against the code
//! that it adds.

use super::estimate::Estimate;
use crate::analysis::induction::ExitCount;
use crate::target::{AddressShape, Target};

/// The share of a loop's work that each instruction added to the code must save.
const PRICE_OF_GROWTH: f64 = 0.001;
/// The instructions that test one bit of the count in a prologue.
const RUNG_TEST: f64 = 2.0;

pub(super) struct Bargain<'a> {
    target: &'a Target,
    estimate: &'a Estimate,
    exit: &'a ExitCount,
    /// The instructions for counters, addresses and the exit test: per trip now, and per round afterwards.
    rolled: f64,
    unrolled: f64,
    trips: f64,
    /// How much the loop matters to its function, from 0 to 1.
    importance: f64,
}

impl<'a> Bargain<'a> {
    pub(super) fn new(
        target: &'a Target,
        estimate: &'a Estimate,
        exit: &'a ExitCount,
        trips: f64,
        importance: f64,
    ) -> Self {
        let test = if target.fuses_compare_and_branch() { 1 } else { 2 };
        // Where an address takes an index or an offset but not both, unrolling brings the sums back.
        let overhead = |offset: i64| {
            let folds = target.is_legal_address(AddressShape { offset, scale: 1 }, target.pointer_mode());
            (estimate.increments + test + if folds { 0 } else { estimate.streams }) as f64
        };
        Bargain { target, estimate, exit, rolled: overhead(0), unrolled: overhead(8), trips, importance }
    }

    /// The factor that is worth most for a body of this size, if any is worth its code.
    pub(super) fn best_factor(&self, size: usize) -> Option<u32> {
        let limits = self.target.limits();
        let work = size.saturating_sub(self.estimate.increments + self.estimate.streams + 1).max(1);
        let fits = |&factor: &u32| {
            f64::from(factor) * 2.0 <= self.trips && factor as usize * work <= limits.partial_unroll_size as usize
        };
        let factors = (2..=limits.max_unroll_factor).take_while(fits);
        let needs_no_division = factors.filter(|factor| factor.is_power_of_two() || self.exit.constant().is_some());
        let worths = needs_no_division.map(|factor| (factor, self.worth(factor, work as f64)));
        worths.filter(|worth| worth.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|best| best.0)
    }

    fn worth(&self, factor: u32, work: f64) -> f64 {
        let (rungs, left_over) = match self.exit.constant() {
            _ if self.exit.multiple.is_multiple_of(factor.into()) => (0, 0),
            Some(back_edges) => (0, (back_edges.wrapping_add(1) % u64::from(factor)) as u32),
            None => (factor.ilog2(), factor - 1),
        };
        // Each rung of a prologue is tested, and taken half the time.
        let set_up = f64::from(rungs) * (RUNG_TEST + self.unrolled / 2.0) / self.trips;
        let saved = (self.rolled - self.unrolled / f64::from(factor) - set_up) / (work + self.rolled);
        saved * self.importance - PRICE_OF_GROWTH * f64::from(factor - 1 + left_over) * work
    }
}
