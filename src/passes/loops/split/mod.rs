//! The split of a loop's trips: some run in special code in front of it, and the loop makes the rest.
//!
//! ```text
//! before:  jump loop               before:  %left = udiv %trips, 4
//! loop:    BODY                             branch (geu %trips, 4), group, loop
//!          branch .., loop, done   group:   FOUR TRIPS
//!                                           %left = add %left, -1
//!                                           branch (ne %left, 0), group, rest
//!                                  rest:    branch (any trips remain), loop, done
//!                                  loop:    BODY
//!                                           branch .., loop, done
//! ```
//!
//! | The special code is | Made by | For |
//! |---|---|---|
//! | a fixed number of copies of the body | [`first_trips`] | `peel`, and `unroll` with a constant count |
//! | copies that run a computed number of times | [`TripCount`] and [`Rounds`] | the remainders of `unroll` |
//! | a new loop with a body of the client's own | [`Split`] | vectors |
//! | any code that says how many trips it has made | [`Stretch`] | nests |
//! | a copy of the whole loop | [`leading_trips`] and [`trips_until`] | `split`, `first-need` and `hoist-regions` |
//!
//! Copies set the loop's own registers, so the loop resumes after them by itself.

mod groups;
mod leading;
mod stretch;
#[cfg(test)]
mod tests;

pub(crate) use groups::{Split, Tail, outputs_of};
pub(crate) use leading::{leading_trips, trips_until};
pub(crate) use stretch::Stretch;

use super::body::{Body, Refusal};
use crate::analysis::frequency::is_failure;
use crate::analysis::induction::{Atoms, Emitter, ExitCount, Form, Induction, Trips};
use crate::analysis::must_execute::may_stop;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstKind, Mode, Op, UnrollHint};

/// The weights of there being trips enough for one group, and too few.
const ENOUGH_ODDS: [u32; 2] = [7, 1];

/// Runs the first trips as copies of the body. `settled` is as for [`Body::copy_trip`].
pub(crate) fn first_trips(func: &mut Function, body: &Body, trips: u32, settled: &[(BlockId, BlockId)]) {
    let start = body.copy_trips(func, trips, settled, body.header);
    body.enter_at(func, start);
}

/// Whether a copy of the body may leave out an exit's test when it knows the outcome.
pub(crate) fn can_settle(func: &Function, exit: &ExitCount) -> bool {
    let test = &func[func.terminator(exit.block)];
    !test.precise && !test.any_tree(|tree| func.has_volatile(tree))
}

/// The exit by which trips are counted: of those with a count, the one that must leave soonest. A check that
/// fails is no end of the loop, so it counts only if nothing else does.
pub(crate) fn counted_exit<'a>(func: &Function, trips: &'a Trips) -> Option<&'a ExitCount> {
    let counted = trips.exits.iter().rev().filter(|exit| exit.exact.is_some() && can_settle(func, exit));
    counted.min_by_key(|exit| (is_failure(func, exit.outside), exit.max))
}

/// The count of a loop's trips, ready to be computed in front of it.
pub(crate) struct TripCount {
    pub(crate) exit: ExitCount,
    pub(crate) back_edges: Form,
    /// Holds the back edges. The trips are one more, and may wrap to zero in it.
    mode: Mode,
    /// The count may be poison if the loop can stop before it gets to the test.
    may_be_poison: bool,
}

impl TripCount {
    pub(crate) fn new(func: &Function, induction: &Induction<'_>, body: &Body, trips: &Trips) -> Result<Self, Refusal> {
        let exit = counted_exit(func, trips).ok_or(Refusal::NO_COUNT)?.clone();
        let (Some(back_edges), InstKind::Branch { condition, .. }) =
            (exit.exact.clone(), &func[func.terminator(exit.block)].kind)
        else {
            return Err(Refusal::NO_COUNT);
        };
        let compared = func[induction.chains.expand(func, *condition)].operands().first().map(|&left| func[left].mode);
        let mode = match compared {
            Some(Mode::I64) => Mode::I64,
            _ if exit.max < u32::MAX.into() => Mode::I32,
            _ => induction.widest_int,
        };
        let loops = &induction.flow.loops;
        let has_no_cycle = |id| loops.is_innermost(id) && !loops.holds_irreducible(id);
        let reaches_test = trips.exit_edges == 1
            && loops.headed_by(body.header).is_some_and(has_no_cycle)
            && !body.insts(func).any(may_stop);
        Ok(TripCount { exit, back_edges, mode, may_be_poison: !reaches_test })
    }

    /// The back edges plus a constant.
    pub(crate) fn emit(&self, func: &mut Function, emitter: &mut Emitter, atoms: &Atoms, plus: i64) -> ExprId {
        let value = emitter.form(func, atoms, &self.back_edges.offset(plus), self.mode);
        if self.may_be_poison { emitter.frozen(func, value) } else { value }
    }

    /// Whether the trips fit the mode of the count, as the back edges always do.
    pub(crate) fn trips_fit(&self) -> bool {
        self.exit.max < self.mode.mask()
    }

    /// The trips modulo `size`. If that is a power of two, the caller must still take the low bits.
    pub(crate) fn left_over(&self, func: &mut Function, emitter: &mut Emitter, atoms: &Atoms, size: u32) -> ExprId {
        // The trips may wrap to zero, which only a power of two still divides.
        if size.is_power_of_two() {
            return self.emit(func, emitter, atoms, 1);
        }
        let (back_edges, size) = (self.emit(func, emitter, atoms, 0), func.int(self.mode, size.into()));
        let one_short = emitter.binary(func, Op::URem, back_edges, size);
        let up_to_size = emitter.offset(func, one_short, 1);
        emitter.binary(func, Op::URem, up_to_size, size)
    }

    /// The whole groups of `size` trips, which is at least 2, that leave the given tail.
    pub(crate) fn groups(
        &self,
        func: &mut Function,
        emitter: &mut Emitter,
        atoms: &Atoms,
        size: u32,
        tail: Tail,
    ) -> Rounds {
        let by = func.int(self.mode, size.into());
        let plus = i64::from(tail == Tail::MayBeEmpty);
        if tail == Tail::AtLeastOne || self.exit.max < self.mode.mask() {
            let trips = self.emit(func, emitter, atoms, plus);
            let count = emitter.binary(func, Op::UDiv, trips, by);
            return Rounds { count, any: func.cmp(Cond::Geu, trips, by), odds: ENOUGH_ODDS };
        }
        // The trips may wrap, so the first group is taken off before dividing.
        let (back_edges, least) = (self.emit(func, emitter, atoms, 0), i64::from(size) - 1);
        let after_first = emitter.offset(func, back_edges, -least);
        let more = emitter.binary(func, Op::UDiv, after_first, by);
        let least = func.int(self.mode, least);
        Rounds { count: emitter.offset(func, more, 1), any: func.cmp(Cond::Geu, back_edges, least), odds: ENOUGH_ODDS }
    }
}

/// How often some special code is to run.
pub(crate) struct Rounds {
    /// It means something only if `any` holds, and is then not zero.
    pub(crate) count: ExprId,
    pub(crate) any: ExprId,
    /// The weights of `any`.
    pub(crate) odds: [u32; 2],
}

impl Rounds {
    /// A block that sets a new counter and goes to `enter`, or to `skip` if there are no rounds. And a
    /// latch that counts it down, and goes back to `header` or on to `done`.
    pub(crate) fn count_down(
        &self,
        func: &mut Function,
        body: &Body,
        [enter, skip]: [BlockId; 2],
        [header, done]: [BlockId; 2],
        expected: f64,
    ) -> (BlockId, BlockId) {
        let mode = func[self.count].mode;
        let (left, zero) = (func.named_reg(mode, "left"), func.int(mode, 0));
        let lower = Inst::set(left, func.binary_int(Op::Add, func.reg(left), -1));
        let more = func.cmp(Cond::Ne, func.reg(left), zero);
        let latch = body.new_block(func, "next", [lower, weighed_branch(more, [header, done], staying_odds(expected))]);
        let start = [Inst::set(left, self.count), weighed_branch(self.any, [enter, skip], self.odds)];
        (body.new_block(func, "enough", start), latch)
    }
}

/// Marks a loop as making only the few trips that are left over, so that no pass spends code on it.
pub(crate) fn mark_remainder(func: &mut Function, header: BlockId) {
    let hints = &mut func[header].hints;
    (hints.secondary, hints.unroll) = (true, UnrollHint::Disable);
}

pub(crate) fn weighed_branch(condition: ExprId, targets: [BlockId; 2], weights: [u32; 2]) -> Inst {
    InstKind::Branch { condition, targets, weights: Some(weights) }.into()
}

/// The weights of staying in and of leaving a loop that makes this many trips.
fn staying_odds(trips: f64) -> [u32; 2] {
    const LEAVING: u32 = 8;
    [((trips - 1.0).clamp(1.0, 1e6) * f64::from(LEAVING)) as u32, LEAVING]
}

/// Makes the exit's weights, and those of later copies, say that it is taken once in `trips` tests. A failure stays cold.
pub(crate) fn weigh_exit(func: &mut Function, exit: &ExitCount, trips: f64) {
    if is_failure(func, exit.outside) {
        return;
    }
    let terminator = func.terminator(exit.block);
    if let InstKind::Branch { targets, weights, .. } = &mut func[terminator].kind {
        let [staying, leaving] = staying_odds(trips);
        *weights = Some(if targets[0] == exit.inside { [staying, leaving] } else { [leaving, staying] });
    }
}
