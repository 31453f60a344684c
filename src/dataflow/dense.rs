//! The dense solver: one fact at each end of each block, in either direction, over a function or
//! one loop.

use std::fmt::Debug;

use fixedbitset::FixedBitSet;

use crate::cfg::{Flow, LoopId};
use crate::rtl::{BlockId, Function, InstId};

/// Which way facts travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// With control.
    Forward,
    /// Against it.
    Backward,
}

/// The blocks to solve over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Region {
    /// Every reachable block.
    Function,
    /// One loop, with those inside it.
    Loop(LoopId),
}

/// A dataflow problem. The solver ends if `join` and `transfer` are monotone and a fact can rise
/// only finitely often.
pub trait Problem {
    /// What is known at one point.
    type Fact: Clone + Debug;

    /// Which way facts travel.
    const DIRECTION: Direction;

    /// The fact that joining leaves unchanged, with which every block starts.
    fn bottom(&self) -> Self::Fact;

    /// The fact that enters the region: at its first block going forward, and at its exits and
    /// returns going backward.
    fn boundary(&self) -> Self::Fact {
        self.bottom()
    }

    /// Merges `other` into `fact`, and returns whether that changed it.
    fn join(&self, fact: &mut Self::Fact, other: &Self::Fact) -> bool;

    /// Carries a fact across one instruction, in the problem's direction.
    fn transfer(&self, func: &Function, inst: InstId, fact: &mut Self::Fact);

    /// Carries a fact across a whole block. Override it when a summary per block is quicker.
    fn transfer_block(&self, func: &Function, block: BlockId, fact: &mut Self::Fact) {
        let insts = func[block].insts.iter();
        match Self::DIRECTION {
            Direction::Forward => insts.for_each(|&inst| self.transfer(func, inst, fact)),
            Direction::Backward => insts.rev().for_each(|&inst| self.transfer(func, inst, fact)),
        }
    }

    /// A fact in words, for dumps.
    fn describe(&self, _func: &Function, fact: &Self::Fact) -> String {
        format!("{fact:?}")
    }
}

/// The least fixpoint of a problem. Facts inside a block are replayed with [`Problem::transfer`].
#[derive(Clone, Debug)]
pub struct Solution<Fact> {
    first_place: u32,
    starts: Vec<Fact>,
    ends: Vec<Fact>,
}

impl<Fact> Solution<Fact> {
    fn index(&self, flow: &Flow, block: BlockId) -> usize {
        flow.loops.place(block).wrapping_sub(self.first_place) as usize
    }

    /// The fact before a block's first instruction, if the block is in the region.
    pub fn at_start(&self, flow: &Flow, block: BlockId) -> Option<&Fact> {
        self.starts.get(self.index(flow, block))
    }

    /// The fact after a block's terminator, if the block is in the region.
    pub fn at_end(&self, flow: &Flow, block: BlockId) -> Option<&Fact> {
        self.ends.get(self.index(flow, block))
    }
}

/// Solves a problem by sweeping a worklist in reverse postorder, or in its reverse going backward.
pub fn solve<P: Problem>(problem: &P, func: &Function, flow: &Flow, region: Region) -> Solution<P::Fact> {
    let blocks = match region {
        Region::Function => flow.loops.order(),
        Region::Loop(id) => flow.loops.blocks(id),
    };
    let forward = P::DIRECTION == Direction::Forward;
    let first_place = flow.loops.place(blocks[0]);
    // Ranks count in the problem's direction; the mapping is its own inverse.
    let flip = |index: usize| if forward { index } else { blocks.len() - 1 - index };
    let rank_of = |block: BlockId| {
        let index = flow.loops.place(block).wrapping_sub(first_place) as usize;
        (index < blocks.len()).then(|| flip(index))
    };

    let mut inputs = vec![problem.bottom(); blocks.len()];
    let mut outputs = inputs.clone();
    let boundary = problem.boundary();
    for (rank, input) in inputs.iter_mut().enumerate() {
        let block = blocks[flip(rank)];
        let upstream = if forward { flow.cfg.preds(block) } else { flow.cfg.succs(block) };
        if upstream.is_empty() || upstream.iter().any(|&other| rank_of(other).is_none()) {
            problem.join(input, &boundary);
        }
    }

    let mut pending = FixedBitSet::with_capacity(blocks.len());
    pending.insert_range(..);
    while let Some(first) = pending.minimum() {
        for rank in first..blocks.len() {
            if !pending.contains(rank) {
                continue;
            }
            pending.remove(rank);
            let block = blocks[flip(rank)];
            outputs[rank].clone_from(&inputs[rank]);
            problem.transfer_block(func, block, &mut outputs[rank]);
            let downstream = if forward { flow.cfg.succs(block) } else { flow.cfg.preds(block) };
            for next in downstream.iter().filter_map(|&other| rank_of(other)) {
                if problem.join(&mut inputs[next], &outputs[rank]) {
                    pending.insert(next);
                }
            }
        }
    }

    if !forward {
        std::mem::swap(&mut inputs, &mut outputs);
        inputs.reverse();
        outputs.reverse();
    }
    Solution { first_place, starts: inputs, ends: outputs }
}
