//! The blocks of a parsed function that can run, in an order that puts definitions before uses.

use super::syntax::{Body, Instruction};

pub(super) struct Flow {
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<usize>,
    positions: Vec<Option<u32>>,
}

impl Flow {
    pub fn new(body: &Body) -> Flow {
        let mut positions = vec![None; body.blocks.len()];
        let mut order = Vec::with_capacity(body.blocks.len());
        let mut stack = vec![(0, body.exits(0).iter())];
        positions[0] = Some(0);
        while let Some((block, exits)) = stack.last_mut() {
            match exits
                .by_ref()
                .rev()
                .filter_map(|&exit| body.block_named(exit))
                .find(|&next| positions[next].is_none())
            {
                Some(next) => {
                    positions[next] = Some(0);
                    stack.push((next, body.exits(next).iter()));
                }
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        order.iter().zip(0..).for_each(|(&block, position)| positions[block] = Some(position));
        Flow { order, positions }
    }

    pub fn is_reachable(&self, block: usize) -> bool {
        self.positions[block].is_some()
    }

    /// Whether an edge between reachable blocks closes a cycle.
    pub fn is_back_edge(&self, from: usize, to: usize) -> bool {
        self.positions[to] <= self.positions[from]
    }

    /// The instructions that can run, in order.
    pub fn instructions<'b>(&'b self, body: &'b Body) -> impl Iterator<Item = &'b Instruction> {
        self.order.iter().flat_map(|&block| body.instructions_of(block))
    }
}
