//! What the summaries say of the shapes that are worth pricing, and of how many lanes to give them.

use super::summary::{AccessSummary, LoopSummary, Stride};
use super::{Model, WIDEST_SHUFFLE};
use crate::passes::Context;
use crate::rtl::{HashMap, Mode};

impl Model {
    /// Whether the lanes would have fringes.
    pub(in crate::passes::nests) fn is_triangular(&self) -> bool {
        self.shared_innermost().any(|body| body.slope > 0.0)
    }

    fn shared_innermost(&self) -> impl Iterator<Item = &LoopSummary> {
        self.bodies.iter().filter(|body| body.is_shared && body.is_innermost)
    }

    /// Whether `vectorize` is likely to take an innermost loop as it is.
    pub(in crate::passes::nests) fn has_vector_loop(&self) -> bool {
        self.bodies.iter().any(|body| body.is_innermost && self.is_vector_loop(body))
    }

    fn is_vector_loop(&self, body: &LoopSummary) -> bool {
        let is_near = |access: &AccessSummary| access.own.is_some_and(|bytes| bytes <= WIDEST_SHUFFLE * access.size);
        self.simd_bytes > 0 && !body.chain.is_ordered && body.accesses.iter().all(is_near)
    }

    /// Whether some accesses run along the inner loop and others along the outer, as in a transposition.
    pub(in crate::passes::nests) fn has_crossed_strides(&self) -> bool {
        let is_near = |stride: Stride| stride.is_some_and(|bytes| bytes < self.cache_line.into());
        self.shared_innermost().any(|body| {
            body.accesses.iter().any(|access| is_near(access.lane) && !is_near(access.own))
                && body
                    .accesses
                    .iter()
                    .any(|access| is_near(access.own) && access.own != Some(0) && !is_near(access.lane))
        })
    }

    /// The lanes in one vector of the widest element of the shared loops, and how many such vectors hide their chains.
    pub(in crate::passes::nests) fn vectors(&self) -> Option<(u32, u32)> {
        const MOST_VECTORS: u32 = 4;
        let lanes = self.simd_bytes / self.shared_innermost().map(|body| body.widest).max()?;
        let gathers = self.shared_innermost().flat_map(|body| &body.accesses).any(|access| access.lane.is_none());
        let has_chain = self.shared_innermost().any(|body| body.chain.cycles > 0.0);
        let count = match (gathers || self.is_triangular(), has_chain) {
            (true, _) => 1,
            (false, true) => MOST_VECTORS,
            (false, false) => 2,
        };
        (lanes >= 2).then_some((lanes, count))
    }

    /// Whether so many copies, or vectors, of what each lane keeps fit the registers.
    pub(in crate::passes::nests) fn fits_registers(&self, cx: &Context<'_>, copies: u32, are_vectors: bool) -> bool {
        /// For counters, and for values within a trip.
        const SPARE: u32 = 3;
        self.shared_innermost().all(|body| {
            let mut wanted: HashMap<Option<usize>, u32> = HashMap::default();
            for &mode in &body.kept {
                let in_vectors = are_vectors || self.is_vector_loop(body);
                let mode = if in_vectors { mode.times(self.simd_bytes / mode.bytes()).unwrap_or(mode) } else { mode };
                *wanted.entry(cx.target.class_of(mode)).or_default() += copies;
            }
            let moving = body.accesses.iter().filter(|access| access.own != Some(0));
            let pointers =
                moving.map(
                    |access| {
                        if access.lane.is_none() && !access.has_neighbour && !access.is_store { copies } else { 1 }
                    },
                );
            *wanted.entry(cx.target.class_of(Mode::I64)).or_default() += pointers.sum::<u32>();
            wanted.into_iter().all(|(class, count)| {
                class.is_some_and(|class| count + SPARE <= cx.target.classes()[class].allocatable)
            })
        })
    }
}
