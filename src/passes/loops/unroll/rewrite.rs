//! Carries out a plan. Copies are made from the last backwards, each leading to the one after it, and
//! the loop's own blocks are edited only once no more are needed.

use super::Unrolled;
use super::plan::{Shape, UnrollPlan};
use crate::analysis::induction::ExitCount;
use crate::cfg::{clone_blocks, redirect};
use crate::passes::loops::body::Body;
use crate::passes::loops::split::{Rounds, first_trips, mark_remainder, weigh_exit, weighed_branch};
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstKind, LoopHints, Op, UnrollHint};

impl UnrollPlan {
    pub(super) fn carry_out(mut self, func: &mut Function, body: &Body) -> Unrolled {
        body.push_before(func, std::mem::take(&mut self.set_up));
        let mut remainder = None;
        match &self.shape {
            Shape::Full(exits) => {
                unroll_fully(func, body, exits, self.factor);
                return Unrolled::Full { trips: self.factor };
            }
            Shape::KeepingTests(_) => {
                let second = body.copy_trips(func, self.factor - 1, &[], body.header);
                body.link_original(func, &[], second);
            }
            Shape::Even { exit, before } => {
                first_trips(func, body, *before, &staying(exit));
                self.multiply_body(func, body, exit);
            }
            Shape::Prologue { exit, left_over } => {
                weigh_exit(func, exit, self.expected);
                if self.unroll_remainder {
                    self.straight_prologue(func, body, exit, *left_over);
                } else {
                    remainder = Some(self.prologue_loop(func, body, *left_over));
                }
                self.multiply_body(func, body, exit);
            }
            Shape::Epilogue { exit, rounds } => {
                weigh_exit(func, exit, f64::from(self.factor) / 2.0);
                let rest = if self.unroll_remainder {
                    self.straight_epilogue(func, body, exit)
                } else {
                    *remainder.insert(remainder_loop(func, body).0)
                };
                self.counted_rounds(func, body, exit, rounds, rest);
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
        let second = body.copy_trips(func, self.factor - 2, &staying(exit), last);
        body.link_original(func, &staying(exit), second);
    }

    /// One trip if bit 0 of the count is set, then two if bit 1 is, and so on. Any of these runs may
    /// end the loop, so the last trip of each keeps the test.
    fn straight_prologue(&self, func: &mut Function, body: &Body, exit: &ExitCount, left_over: ExprId) {
        let mut next = body.header;
        for bit in (0..self.factor.next_power_of_two().ilog2()).rev() {
            let last = body.copy_trip(func, &[], next);
            let first = body.copy_trips(func, (1 << bit) - 1, &staying(exit), last);
            let (set, _, is_set) = masked(func, left_over, 1 << bit);
            next = body.new_block(func, "rest", [set, weighed_branch(is_set, [first, next], [1, 1])]);
        }
        body.enter_at(func, next);
    }

    /// Returns the header of the new loop.
    fn prologue_loop(&self, func: &mut Function, body: &Body, left_over: ExprId) -> BlockId {
        let (header, blocks) = remainder_loop(func, body);
        let (set, count, any) = masked(func, left_over, (self.factor.next_power_of_two() - 1).into());
        body.push_before(func, [set.at(body.origin(func))]);
        let (rounds, ways) = (Rounds { count, any, odds: [self.factor - 1, 1] }, [header, body.header]);
        let (start, latch) = rounds.count_down(func, body, ways, ways, f64::from(self.factor) / 2.0);
        blocks.into_iter().for_each(|block| redirect(func, block, header, latch));
        body.enter_at(func, start);
        header
    }

    /// The first block of the trips after the unrolled loop, each of which has every test.
    fn straight_epilogue(&self, func: &mut Function, body: &Body, exit: &ExitCount) -> BlockId {
        let most = self.factor - u32::from(exit.inside == body.header);
        let last = body.copy_trip(func, &[(exit.block, exit.outside)], exit.outside);
        body.copy_trips(func, most - 1, &[], last)
    }

    /// Fills the loop with copies that do not test the exit, and ends it by a counter of its own.
    fn counted_rounds(&self, func: &mut Function, body: &Body, exit: &ExitCount, rounds: &Rounds, rest: BlockId) {
        let mut after = rest;
        if exit.inside == body.header {
            // The rounds may have made every trip. The test that the last of them left out will tell.
            let mut test = func[func.terminator(exit.block)].clone();
            test.map_targets(|target| if target == body.header { rest } else { target });
            after = body.new_block(func, "done", [test]);
        }
        let (start, latch) =
            rounds.count_down(func, body, [body.header, rest], [body.header, after], self.expected_rounds());
        body.enter_at(func, start);
        let second = body.copy_trips(func, self.factor - 1, &staying(exit), latch);
        body.link_original(func, &staying(exit), second);
    }
}

/// Settles an exit's test, for a trip that cannot leave there.
fn staying(exit: &ExitCount) -> [(BlockId, BlockId); 1] {
    [(exit.block, exit.inside)]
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

/// A copy of the whole loop, marked as a remainder: its header and all its blocks.
fn remainder_loop(func: &mut Function, body: &Body) -> (BlockId, Vec<BlockId>) {
    let cloned = clone_blocks(func, &body.blocks, None);
    mark_remainder(func, cloned.of(body.header));
    (cloned.of(body.header), body.blocks.iter().map(|&block| cloned.of(block)).collect())
}

/// An instruction that takes some bits of a value, those bits, and the condition that any is set.
fn masked(func: &mut Function, value: ExprId, mask: i64) -> (Inst, ExprId, ExprId) {
    let mode = func[value].mode;
    let (bits, zero) = (func.new_reg(mode), func.int(mode, 0));
    let set = Inst::set(bits, func.binary_int(Op::And, value, mask));
    (set, func.reg(bits), func.cmp(Cond::Ne, func.reg(bits), zero))
}
