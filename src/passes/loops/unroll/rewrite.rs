//! Carries out a plan. Copies are made from the last backwards, each leading to the one after it, and
//! the loop's own blocks are edited only once no more are needed.

use super::Unrolled;
use super::plan::{Plan, Shape};
use crate::analysis::induction::ExitCount;
use crate::cfg::{clone_blocks, redirect};
use crate::passes::loops::body::Body;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstKind, LoopHints, Op, UnrollHint};

impl Plan {
    pub(super) fn carry_out(mut self, func: &mut Function, body: &Body) -> Unrolled {
        for inst in std::mem::take(&mut self.set_up) {
            func.push_before_terminator(body.preheader, inst);
        }
        let mut remainder = None;
        match &self.shape {
            Shape::Full(exits) => {
                unroll_fully(func, body, exits, self.factor);
                return Unrolled::Full { trips: self.factor };
            }
            Shape::KeepingTests(_) => {
                let second = (1..self.factor).fold(body.header, |next, _| body.copy_trip(func, &[], next));
                body.link_original(func, &[], second);
            }
            Shape::Even { exit, before } => {
                let start = untested_trips(func, body, exit, *before, body.header);
                body.enter_at(func, start);
                self.multiply_body(func, body, exit);
            }
            Shape::Prologue { exit, left_over } => {
                weigh_exit(func, exit, self.expected);
                let start = if self.unroll_remainder {
                    self.ladder(func, body, exit, *left_over)
                } else {
                    self.prologue_loop(func, body, *left_over, &mut remainder)
                };
                body.enter_at(func, start);
                self.multiply_body(func, body, exit);
            }
            Shape::Epilogue { exit, rounds, enough } => {
                weigh_exit(func, exit, f64::from(self.factor) / 2.0);
                let rest = self.epilogue(func, body, exit, &mut remainder);
                self.counted_rounds(func, body, exit, *rounds, *enough, rest);
            }
        }
        func[body.header].hints.unroll = UnrollHint::Disable;
        Unrolled::Partial { factor: self.factor, remainder }
    }

    fn expected_rounds(&self) -> f64 {
        self.expected / f64::from(self.factor)
    }

    /// Fills the loop with copies, of which only the last tests the exit.
    fn multiply_body(&self, func: &mut Function, body: &Body, exit: &ExitCount) {
        weigh_exit(func, exit, self.expected_rounds());
        let last = body.copy_trip(func, &[], body.header);
        let second = untested_trips(func, body, exit, self.factor - 2, last);
        body.link_original(func, &[(exit.block, exit.inside)], second);
    }

    /// One trip if bit 0 of the count is set, then two if bit 1 is, and so on. Any of these rungs may
    /// end the loop, so the last trip of each keeps the test.
    fn ladder(&self, func: &mut Function, body: &Body, exit: &ExitCount, left_over: ExprId) -> BlockId {
        let mut next = body.header;
        for bit in (0..self.factor.next_power_of_two().ilog2()).rev() {
            let last = body.copy_trip(func, &[], next);
            let rung = untested_trips(func, body, exit, (1 << bit) - 1, last);
            let (set, _, is_set) = masked(func, left_over, 1 << bit);
            next = body.new_block(func, "rest", [set, weighed_branch(is_set, [rung, next], [1, 1])]);
        }
        next
    }

    fn prologue_loop(
        &self,
        func: &mut Function,
        body: &Body,
        left_over: ExprId,
        made: &mut Option<BlockId>,
    ) -> BlockId {
        let (header, blocks) = remainder_loop(func, body);
        let (set, trips, any) = masked(func, left_over, (self.factor.next_power_of_two() - 1).into());
        let (start, latch) = count_down(func, body, trips, [header, body.header], f64::from(self.factor) / 2.0);
        blocks.into_iter().for_each(|block| redirect(func, block, header, latch));
        *made = Some(header);
        body.new_block(func, "rest", [set, start, weighed_branch(any, [header, body.header], [self.factor - 1, 1])])
    }

    /// The trips after the unrolled loop, each with every test.
    fn epilogue(&self, func: &mut Function, body: &Body, exit: &ExitCount, made: &mut Option<BlockId>) -> BlockId {
        if !self.unroll_remainder {
            return *made.insert(remainder_loop(func, body).0);
        }
        let most = self.factor - u32::from(exit.inside == body.header);
        let last = body.copy_trip(func, &[(exit.block, exit.outside)], exit.outside);
        (1..most).fold(last, |next, _| body.copy_trip(func, &[], next))
    }

    /// Fills the loop with copies that do not test the exit, and ends it by a counter of its own.
    fn counted_rounds(
        &self,
        func: &mut Function,
        body: &Body,
        exit: &ExitCount,
        rounds: ExprId,
        enough: ExprId,
        rest: BlockId,
    ) {
        let after = if exit.inside == body.header {
            let mut test = func[func.terminator(exit.block)].clone();
            test.map_targets(|target| if target == body.header { rest } else { target });
            body.new_block(func, "done", [test])
        } else {
            rest
        };
        let (start, latch) = count_down(func, body, rounds, [body.header, after], self.expected_rounds());
        let guard = body.new_block(func, "enough", [start, weighed_branch(enough, [body.header, rest], [7, 1])]);
        body.enter_at(func, guard);
        let second = untested_trips(func, body, exit, self.factor - 1, latch);
        body.link_original(func, &[(exit.block, exit.inside)], second);
    }
}

fn unroll_fully(func: &mut Function, body: &Body, exits: &[ExitCount], trips: u32) {
    let settled = |trip: u32| -> Vec<(BlockId, BlockId)> {
        let way = |exit: &ExitCount| match exit.constant() {
            _ if u64::from(trip) == exit.max => Some(exit.outside),
            Some(count) => Some(if u64::from(trip) == count { exit.outside } else { exit.inside }),
            None => (exit.max_or_zero && trip > 0).then_some(exit.inside),
        };
        exits.iter().filter_map(|exit| Some((exit.block, way(exit)?))).collect()
    };
    // The last trip always leaves before its back edge.
    let never = body.new_block(func, "end", [InstKind::Unreachable.into()]);
    let second = (1..trips).rev().fold(never, |next, trip| body.copy_trip(func, &settled(trip), next));
    body.link_original(func, &settled(0), second);
    func[body.header].hints = LoopHints::default();
}

/// The first of `count` trips that cannot take the exit and then go on to `next`.
fn untested_trips(func: &mut Function, body: &Body, exit: &ExitCount, count: u32, next: BlockId) -> BlockId {
    (0..count).fold(next, |next, _| body.copy_trip(func, &[(exit.block, exit.inside)], next))
}

/// A copy of the whole loop, marked as a remainder: its header and all its blocks.
fn remainder_loop(func: &mut Function, body: &Body) -> (BlockId, Vec<BlockId>) {
    let cloned = clone_blocks(func, &body.blocks, None);
    let hints = &mut func[cloned.of(body.header)].hints;
    (hints.secondary, hints.unroll) = (true, UnrollHint::Disable);
    (cloned.of(body.header), body.blocks.iter().map(|&block| cloned.of(block)).collect())
}

/// An instruction that starts a counter, and a block that lowers it and goes to the first target
/// until it reaches zero.
fn count_down(func: &mut Function, body: &Body, from: ExprId, targets: [BlockId; 2], expected: f64) -> (Inst, BlockId) {
    let counter = func.named_reg(func[from].mode, "left");
    let lowered = func.binary_int(Op::Add, func.reg(counter), -1);
    let zero = func.int(func[from].mode, 0);
    let more = func.cmp(Cond::Ne, func.reg(counter), zero);
    let latch =
        body.new_block(func, "next", [Inst::set(counter, lowered), weighed_branch(more, targets, odds(expected))]);
    (Inst::set(counter, from), latch)
}

/// An instruction that takes some bits of a value, those bits, and the condition that any is set.
fn masked(func: &mut Function, value: ExprId, mask: i64) -> (Inst, ExprId, ExprId) {
    let mode = func[value].mode;
    let (bits, zero) = (func.new_reg(mode), func.int(mode, 0));
    let set = Inst::set(bits, func.binary_int(Op::And, value, mask));
    (set, func.reg(bits), func.cmp(Cond::Ne, func.reg(bits), zero))
}

fn weighed_branch(condition: ExprId, targets: [BlockId; 2], weights: [u32; 2]) -> Inst {
    InstKind::Branch { condition, targets, weights: Some(weights) }.into()
}

/// The weights of staying in and of leaving a loop that makes this many trips.
fn odds(trips: f64) -> [u32; 2] {
    const LEAVING: u32 = 8;
    [((trips - 1.0).clamp(1.0, 1e6) * f64::from(LEAVING)) as u32, LEAVING]
}

/// Makes the exit's weights, and those of later copies, say that it is taken once in `trips` tests.
fn weigh_exit(func: &mut Function, exit: &ExitCount, trips: f64) {
    let terminator = func.terminator(exit.block);
    if let InstKind::Branch { targets, weights, .. } = &mut func[terminator].kind {
        let [staying, leaving] = odds(trips);
        *weights = Some(if targets[0] == exit.inside { [staying, leaving] } else { [leaving, staying] });
    }
}
