//! Triangular loops. The lanes share the trips that all of them make, and each makes the rest, its *fringe*, alone.
//!
//! ```text
//! for i in 0..n:                      for i in 0..n, N at a time:
//!     for k in 0..i:                      for k in 0..i:
//!         BODY(i, k)                          for each lane: BODY(i + lane, k)
//!     AFTER(i)                            for each lane:
//!                                             for k in i..i + lane: BODY(i + lane, k)
//!                                             AFTER(i + lane)
//! ```
//!
//! The fringe belongs to the segment after the loop. If the lanes end together, as in `for k in i..n`, the
//! loop's trips are numbered from its end, and the fringe belongs to the segment before it.

use super::{GroupEmitter, Lockstep, Segment};
use crate::analysis::dependence::nest::Affine;
use crate::analysis::induction::{Atoms, Emitter};
use crate::cfg::Flow;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::{mark_remainder, weighed_branch};
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, Mem, Mode, Op};

/// The weights of a fringe's making another trip, and none.
const FRINGE_ODDS: [u32; 2] = [1, 1];

impl Lockstep {
    pub(super) fn find_fringes(&mut self, flow: &Flow) -> Result<(), Obstacle> {
        for place in 1..self.last_segment() {
            let segment = &self.segments[place];
            if self.nest.slope(segment.in_loop).is_none() {
                continue;
            }
            let (each, next) = (&self.nest.loops[segment.in_loop], self.segments[place + 1].blocks[0]);
            let is_whole_loop = (segment.blocks[0], segment.exit()) == (each.exit.inside, each.exit.block);
            let leads_to_next = each.exit.outside == next && self.predecessors(flow, next).count() == 1;
            let follows_last = flow.cfg.succs(self.segments[place - 1].exit()) == [each.exit.inside];
            match (is_whole_loop, each.counts_down) {
                (true, true) if follows_last => self.segments[place - 1].fringes[1] = Some(place),
                (true, false) if leads_to_next => self.segments[place + 1].fringes[0] = Some(place),
                _ => return Err(Obstacle::RAGGED),
            }
        }
        Ok(())
    }

    /// Whether a segment reads what the last trip of a triangular loop left, which differs from lane to lane.
    pub(super) fn outlives_triangle(&self, sum: &Affine, segment: &Segment) -> bool {
        let is_other_triangle = |place: usize| place != segment.in_loop && self.nest.slope(place).is_some();
        sum.steps.iter().enumerate().any(|(place, step)| !step.is_zero() && is_other_triangle(place))
    }
}

impl GroupEmitter {
    /// Works out the back edges of the lane that takes fewest.
    pub(super) fn common_count(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        inner: usize,
        last_lane: ExprId,
    ) -> Vec<Inst> {
        let mut emitter = Emitter::new(self.origin);
        let mut count = emitter.form(func, atoms, &self.counts[&inner].start, Mode::I64);
        if let Some(slope @ ..0) = self.lockstep.nest.slope(inner) {
            let fewer = emitter.scaled(func, last_lane, slope);
            count = emitter.binary(func, Op::Add, count, fewer);
        }
        emitter.code.push(Inst::set(self.common_counts[inner], count));
        emitter.code
    }

    /// A loop over one lane's own trips of the segment at this place, and its first block.
    pub(super) fn fringe(
        &self,
        func: &mut Function,
        atoms: &Atoms,
        (place, lane): (usize, u32),
        facts: &impl Fn(usize) -> Mem,
        next: BlockId,
    ) -> BlockId {
        let inner = self.lockstep.segments[place].in_loop;
        let (trip, count, mut emitter) = (self.trips[inner], &self.counts[&inner], Emitter::new(self.origin));
        let own = emitter.form(func, atoms, &count.start.plus_scaled(&count.step, lane.into()), Mode::I64);
        let (common, latch) = (func.reg(self.common_counts[inner]), func.new_block());
        let (first, step, goes_on) = if self.lockstep.nest.loops[inner].counts_down {
            (own, -1, func.cmp(Cond::Gt, func.reg(trip), common))
        } else {
            (emitter.offset(func, common, 1), 1, func.cmp(Cond::Le, func.reg(trip), own))
        };
        let header = self.copy_work(func, atoms, (place, lane), facts, latch);
        mark_remainder(func, header);
        let (stepped, test) =
            (func.binary_int(Op::Add, func.reg(trip), step), weighed_branch(goes_on, [header, next], FRINGE_ODDS));
        self.fill(func, latch, [Inst::set(trip, stepped), test.clone()]);
        self.block(func, emitter.code.into_iter().chain([Inst::set(trip, first), test]))
    }
}
