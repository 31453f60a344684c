//! Weighs the share of a loop's instructions that unrolling saves against the code that it adds.

use super::estimate::Estimate;
use super::policy::Candidate;
use crate::analysis::induction::ExitCount;
use crate::passes::vector::price::SLOTS_PER_CYCLE;
use crate::target::{AddressShape, Target};

/// The share of a loop's work that each instruction added by partial unrolling must save.
const PRICE_OF_GROWTH: f64 = 0.001;
/// The share that full unrolling must save if its copies fill `full_unroll_size`. Fewer must save less.
const PRICE_OF_FULL_SIZE: f64 = 0.1;
/// What it costs, in instructions, to enter a loop and to leave it: first values and a missed branch.
const LOOP_OVERHEAD: f64 = 12.0;
/// A loop that may leave on any trip gains little by full unrolling. It may have this many trips at most,
/// and fill one part in this many of `full_unroll_size`.
const MOST_UNCERTAIN_TRIPS: usize = 4;
const UNCERTAIN_SIZE_DIVISOR: usize = 5;
/// A hint lets the copies fill `full_unroll_size` this many times.
const REQUESTED_SIZE_FACTOR: usize = 4;
/// A loop that follows a constant table, such as one of the steps to a square's neighbours, gains more than its
/// instructions show: the entries fold into what reads them, and each copy's branches are predicted apart. It may have so many trips, and fill
/// `full_unroll_size` so many times.
const MOST_TABLE_TRIPS: usize = 9;
const TABLE_SIZE_FACTOR: usize = 3;
/// The instructions that test one bit of the count in a prologue.
const BIT_TEST: f64 = 2.0;

pub(super) fn full_unrolling_pays(target: &Target, candidate: &Candidate) -> bool {
    let Candidate { estimate, .. } = candidate;
    let Some(max) = candidate.trips.max() else { return false };
    let trips = usize::try_from(max).unwrap_or(usize::MAX).saturating_add(1);
    let size = trips.saturating_mul(estimate.full_copy.max(1));
    let limit = target.limits().full_unroll_size as usize;
    let makes_every_trip = |exit: &ExitCount| exit.max == max && (exit.constant().is_some() || exit.max_or_zero);
    if trips == 1 || size <= estimate.size {
        return true;
    } else if candidate.is_requested {
        return size <= limit * REQUESTED_SIZE_FACTOR;
    } else if candidate.follows_table && trips <= MOST_TABLE_TRIPS && candidate.trips.exits.iter().any(makes_every_trip)
    {
        return size <= limit * TABLE_SIZE_FACTOR;
    } else if estimate.is_slow || size > limit {
        return false;
    } else if !candidate.trips.exits.iter().any(makes_every_trip) {
        return trips <= MOST_UNCERTAIN_TRIPS && size <= limit / UNCERTAIN_SIZE_DIVISOR;
    }
    let rolled = (trips * estimate.size) as f64 + LOOP_OVERHEAD;
    let gain = 1.0 - size as f64 / rolled;
    let cost = PRICE_OF_FULL_SIZE * size as f64 / limit as f64;
    gain >= cost
}

/// What it takes to price each factor for one loop.
pub(super) struct PartialCost<'a> {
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

impl<'a> PartialCost<'a> {
    pub(super) fn new(
        target: &'a Target,
        estimate: &'a Estimate,
        exit: &'a ExitCount,
        trips: f64,
        importance: f64,
    ) -> Self {
        // The slots that go by while a trip waits for a hash count as overhead, since a round waits only once.
        let idle = (estimate.hash_cycles * SLOTS_PER_CYCLE - estimate.size as f64).max(0.0);
        let test = if target.fuses_compare_and_branch() { 1 } else { 2 };
        // Where an address takes an index or an offset but not both, unrolling brings the sums back.
        let overhead = |offset: u32| {
            let folds =
                target.is_legal_address(AddressShape { offset: offset.into(), scale: 1 }, target.pointer_mode());
            (estimate.increments + test + if folds { 0 } else { estimate.streams }) as f64
        };
        let (rolled, unrolled) = (overhead(0) + idle, overhead(target.pointer_mode().bytes()) + idle);
        PartialCost { target, estimate, exit, rolled, unrolled, trips, importance }
    }

    /// The factor whose gain most exceeds its cost for a body of this size, if there is one.
    pub(super) fn best_factor(&self, size: usize) -> Option<u32> {
        let limits = self.target.limits();
        let work = size.saturating_sub(self.estimate.increments + self.estimate.streams + 1).max(1);
        let fits = |&factor: &u32| {
            f64::from(factor) * 2.0 <= self.trips && factor as usize * work <= limits.partial_unroll_size as usize
        };
        let needs_no_division = |factor: &u32| factor.is_power_of_two() || self.exit.constant().is_some();
        let factors = (2..=limits.max_unroll_factor).take_while(fits).filter(needs_no_division);
        let profits = factors.map(|factor| (factor, self.profit(factor, work as f64)));
        let (factor, profit) = profits.max_by(|a, b| a.1.total_cmp(&b.1))?;
        (profit > 0.0).then_some(factor)
    }

    /// The gain less the cost, where `work` is the instructions of a trip that every copy keeps.
    fn profit(&self, factor: u32, work: f64) -> f64 {
        let (bits_tested, extra_copies) = match self.exit.constant() {
            _ if self.exit.multiple.is_multiple_of(factor.into()) => (0, 0),
            Some(back_edges) => (0, (back_edges.wrapping_add(1) % u64::from(factor)) as u32),
            None => (factor.ilog2(), factor - 1),
        };
        // Each bit is set half the time, and then its trips have a test and increments of their own.
        let prologue = f64::from(bits_tested) * (BIT_TEST + self.unrolled / 2.0);
        let saved_per_trip = self.rolled - self.unrolled / f64::from(factor) - prologue / self.trips;
        let gain = saved_per_trip / (work + self.rolled) * self.importance;
        let cost = PRICE_OF_GROWTH * f64::from(factor - 1 + extra_copies) * work;
        gain - cost
    }
}
