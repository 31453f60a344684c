//! The one model by which the ways to run a nest are compared: cycles for each trip of its outer loop.
//!
//! A trip of any loop takes the longer of the time to issue it and that of its longest carried chain, plus
//! something for each cache line that it fetches. Sizes are unknown, so every loop makes the usual trips, and
//! every array is somewhat too large for the nearest cache.
//!
//! `summary.rs` reads the loops, and `lanes.rs` says which shapes to try.

mod lanes;
mod summary;

use self::summary::{AccessSummary, LoopSummary, Stride, summarise};
use super::Shape;
use super::lockstep::Lockstep;
use crate::analysis::Frequencies;
use crate::analysis::induction::Induction;
use crate::passes::Context;
use crate::passes::vector::price::SLOTS_PER_CYCLE;
use crate::rtl::Function;

/// The slots for counting and branching, in a loop that is unrolled a little, and for entering a loop.
const LOOP_SLOTS: f64 = 1.0;
const ENTRY_SLOTS: f64 = 8.0;
/// The slots for moving an element of a vector to or from an address of its own.
const GATHER_SLOTS: f64 = 5.0;
/// The mean cycles for reading a new cache line. Writing one fetches it and then writes it back.
const LINE_CYCLES: f64 = 1.0;
/// A line that does not follow the last costs as much as so many that do, since no prefetcher sees it coming.
const UNFORESEEN_LINE: f64 = 2.0;
/// Elements this many apart are still loaded whole and shuffled.
const WIDEST_SHUFFLE: u64 = 4;

pub(crate) struct Model {
    /// By the places of the loops.
    bodies: Vec<LoopSummary>,
    simd_bytes: u32,
    cache_line: u32,
}

impl Model {
    pub(super) fn new(
        func: &Function,
        cx: &Context<'_>,
        induction: &Induction<'_>,
        frequencies: &Frequencies,
        lockstep: &Lockstep,
    ) -> Model {
        let bodies = summarise(func, cx, induction, frequencies, lockstep);
        let simd_bytes = if cx.allows_simd(func) { cx.target.simd_bytes() } else { 0 };
        Model { bodies, simd_bytes, cache_line: cx.target.limits().cache_line }
    }

    /// How many times a loop's own instructions run for each trip of the outer loop.
    pub(crate) fn trips(&self, place: usize) -> f64 {
        self.bodies[place].trips
    }

    /// The cycles with the nest in this shape, or as it is.
    pub(crate) fn cycles(&self, shape: Option<Shape>) -> f64 {
        let cycles = |body: &LoopSummary| match shape.filter(|_| body.is_shared) {
            None => self.trip_cycles(body, None, true),
            Some(shape) => {
                let fringe = (body.slope * f64::from(shape.lanes() - 1) / 2.0).min(1.0);
                fringe * self.trip_cycles(body, None, false)
                    + (1.0 - fringe) * self.trip_cycles(body, Some(shape), true)
            }
        };
        self.bodies.iter().map(|body| body.trips * cycles(body)).sum()
    }

    /// The cycles for one trip of a loop, in one lane.
    fn trip_cycles(&self, body: &LoopSummary, shape: Option<Shape>, mut may_vectorise: bool) -> f64 {
        let lanes = f64::from(shape.map_or(1, Shape::lanes));
        let is_inward = shape.is_some_and(Shape::is_loop);
        let (mut scalar, mut vector, mut lines) = (0.0, 0.0, 0.0);
        let elements = f64::from(self.simd_bytes / body.widest);
        for access in &body.accesses {
            let along =
                if is_inward || matches!(shape, Some(Shape::Vectors { .. })) { access.lane } else { access.own };
            // A mask covers only consecutive elements.
            may_vectorise &= !access.is_masked || along == Some(access.size);
            let share = share_of_lane(body, access, shape);
            scalar += share;
            vector += share * vector_slots(access, along, elements);
            lines += self.lines(access, shape) * if access.is_store { 2.0 } else { 1.0 };
        }
        // Unrolling would share the loop's own work among trips as well as jamming does.
        let mut work = body.own_slots + body.common_slots / lanes + LOOP_SLOTS;
        let mut chain = body.chain;
        chain.cycles /= lanes;
        let mut entry = 0.0;
        if is_inward {
            work += (body.kept.len() + body.changed) as f64;
            (chain, entry) = (body.lane_chain, ENTRY_SLOTS / lanes.min(self.bodies[1].trips));
        }
        let (scalar, vector) =
            ((scalar + work + entry) / SLOTS_PER_CYCLE, (vector + work / elements + entry) / SLOTS_PER_CYCLE);
        let issue = match shape {
            Some(Shape::Vectors { .. }) => vector.max(chain.cycles),
            _ if (is_inward || body.is_innermost) && may_vectorise && self.simd_bytes > 0 && !chain.is_ordered => {
                vector.min(scalar.max(chain.cycles))
            }
            _ => scalar.max(chain.cycles),
        };
        issue + LINE_CYCLES * lines
    }

    /// The cache lines that an access fetches on each trip. Lanes find a line again only if they are few.
    fn lines(&self, access: &AccessSummary, shape: Option<Shape>) -> f64 {
        if self.cache_line == 0 {
            return 0.0;
        }
        let share = |stride: Stride| stride.map_or(1.0, |bytes| (bytes as f64 / f64::from(self.cache_line)).min(1.0));
        let fetched = |stride: Stride| if share(stride) < 1.0 { share(stride) } else { UNFORESEEN_LINE };
        match shape {
            None => fetched(access.own),
            Some(Shape::Interchange(_)) if access.own != Some(0) => fetched(access.lane),
            Some(shape) => fetched(access.own) * share(access.lane).max(1.0 / f64::from(shape.lanes())),
        }
    }
}

/// How much of an access is left for each lane, once it is hoisted or shared where it can be.
fn share_of_lane(body: &LoopSummary, access: &AccessSummary, shape: Option<Shape>) -> f64 {
    let is_hoisted = body.is_innermost && access.own == Some(0) && !shape.is_some_and(Shape::is_loop);
    let is_shared = access.lane == Some(0) || (access.has_neighbour && matches!(shape, Some(Shape::Jam(_))));
    if access.is_masked {
        1.0
    } else if is_hoisted {
        0.0
    } else if is_shared {
        1.0 / f64::from(shape.map_or(1, Shape::lanes))
    } else {
        1.0
    }
}

/// The slots for each element of an access, in vectors of so many elements that lie `along` apart.
fn vector_slots(access: &AccessSummary, along: Stride, elements: f64) -> f64 {
    match along {
        Some(0) if !access.is_store => 1.0,
        Some(bytes) if bytes <= WIDEST_SHUFFLE * access.size => {
            (bytes.max(access.size) / access.size).pow(2) as f64 / elements
        }
        _ => GATHER_SLOTS,
    }
}
