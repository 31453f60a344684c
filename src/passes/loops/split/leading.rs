//! Splits in which a copy of the whole loop makes the leading trips, and the loop itself makes the rest.
//!
//! ```text
//! before:  jump loop               before:  %left = TRIPS
//! loop:    BODY                             branch (any), copy, loop
//!          branch MORE, loop, done copy:    BODY
//!                                           %left = add %left, -1
//!                                           branch (ne %left, 0), copy, last
//!                                  last:    branch MORE, loop, done
//!                                  loop:    BODY
//!                                           branch MORE, loop, done
//! ```
//!
//! The copy ends after a [computed number of trips](leading_trips), as above, or when a trip
//! [first gets to some block](trips_until).

use super::{Rounds, TripCount};
use crate::analysis::induction::{Atoms, Emitter};
use crate::cfg::{Cloned, clone_blocks, redirect};
use crate::passes::loops::body::{Body, settle};
use crate::passes::loops::guard::Predicates;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, Op};

impl TripCount {
    /// The trips numbered from 0 to `last`, an unsigned leaf, as far as the loop makes them. There are
    /// none unless `any` holds.
    pub(crate) fn up_to(
        &self,
        func: &mut Function,
        emitter: &mut Emitter,
        atoms: &Atoms,
        last: ExprId,
        any: ExprId,
    ) -> Rounds {
        let mode = self.mode.max(func[last].mode);
        let back_edges = self.emit(func, emitter, atoms, 0);
        let [last, back_edges] = [last, back_edges].map(|leaf| emitter.resized(func, leaf, mode, false));
        let sooner = emitter.binary(func, Op::UMin, last, back_edges);
        // This may wrap to zero, from which counting down still takes the right time.
        Rounds { count: emitter.offset(func, sooner, 1), any, odds: super::ENOUGH_ODDS }
    }

    /// Adds the predicate that the counted exit allows at least so many trips.
    pub(crate) fn require_trips(&self, func: &mut Function, predicates: &mut Predicates, atoms: &Atoms, trips: u32) {
        let back_edges = self.emit(func, &mut predicates.emitter, atoms, 0);
        let least = func.int(self.mode, i64::from(trips) - 1);
        predicates.require(func, Cond::Geu, back_edges, least);
    }
}

/// Makes a copy of the loop run the first trips, which must be no more than the count. The counted exit must be
/// the loop's only back edge too. `body` gets the loop's new preheader.
pub(crate) fn leading_trips(
    func: &mut Function,
    body: &mut Body,
    count: &TripCount,
    rounds: &Rounds,
    expected_trips: f64,
) -> Cloned {
    let copy = clone_blocks(func, &body.blocks, None);
    let (header, test) = (copy.of(body.header), func[func.terminator(count.exit.block)].clone());
    let rest = body.new_block(func, "rest", [Inst::jump(body.header)]);
    let enter = body.new_block(func, "leading", [Inst::jump(header)]);
    let last = body.new_block(func, "last", [Inst::branch(rounds.any, rest, rest)]);
    let (start, latch) = rounds.count_down(func, body, [enter, rest], [header, last], expected_trips);

    // Reports know a loop by the origin of its exit test.
    let (countdown, last_test) = (func.terminator(latch), func.terminator(last));
    func[countdown].origin = test.origin;
    func[last_test] = test;
    redirect(func, last, body.header, rest);
    settle(func, copy.of(count.exit.block), latch);
    body.enter_at(func, start);
    body.preheader = rest;
    copy
}

/// Makes a copy of `blocks`, which are those that a trip can get to without passing `goal`, run the trips until
/// one would go to `goal`. That trip goes to `instead`. Returns the copy's header, and a new block from which
/// the loop itself can be entered.
pub(crate) fn trips_until(
    func: &mut Function,
    body: &Body,
    blocks: &[BlockId],
    [goal, instead]: [BlockId; 2],
) -> (BlockId, BlockId) {
    let copy = clone_blocks(func, blocks, None);
    for &block in blocks {
        redirect(func, copy.of(block), goal, instead);
    }
    body.enter_at(func, copy.of(body.header));
    (copy.of(body.header), body.new_block(func, "rest", [Inst::jump(body.header)]))
}
