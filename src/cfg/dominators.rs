//! The dominator tree, by the Semi-NCA algorithm (Georgiadis, "Linear-Time Algorithms for
//! Dominators and Related Problems", 2005). Unreachable blocks dominate nothing and have no dominator.

use super::Cfg;
use crate::rtl::{BlockId, Function, IdMap};

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    parent: Option<BlockId>,
    /// The subtree is `preorder[first..first + size]`.
    first: u32,
    size: u32,
}

/// Which blocks lie on every path from the entry to which.
#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: IdMap<BlockId, Node>,
    preorder: Vec<BlockId>,
}

impl Dominators {
    /// Builds the tree.
    pub fn new(func: &Function, cfg: &Cfg) -> Dominators {
        let mut nodes = IdMap::filled(func.block_bound(), Node::default());
        for (place, parent) in immediate_dominators(func, cfg).into_iter().enumerate().skip(1) {
            nodes[cfg.spanning_tree[place].0].parent = Some(cfg.spanning_tree[parent as usize].0);
        }
        for &block in cfg.rpo().iter().rev() {
            nodes[block].size += 1;
            if let Some(parent) = nodes[block].parent {
                nodes[parent].size += nodes[block].size;
            }
        }
        let mut preorder = cfg.rpo().to_vec();
        let mut handed_out = IdMap::filled(func.block_bound(), 1u32);
        for &block in cfg.rpo() {
            if let Some(parent) = nodes[block].parent {
                nodes[block].first = nodes[parent].first + handed_out[parent];
                handed_out[parent] += nodes[block].size;
            }
            preorder[nodes[block].first as usize] = block;
        }
        Dominators { nodes, preorder }
    }

    /// The nearest other block that dominates this one.
    #[inline]
    pub fn idom(&self, block: BlockId) -> Option<BlockId> {
        self.nodes[block].parent
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself. Constant time.
    #[inline]
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        let (outer, inner) = (&self.nodes[dominator], &self.nodes[block]);
        inner.size != 0 && inner.first.wrapping_sub(outer.first) < outer.size
    }

    /// The reachable blocks, each followed at once by all that it dominates. A block also comes
    /// after the sources of its forward edges.
    pub fn preorder(&self) -> &[BlockId] {
        &self.preorder
    }

    /// The nearest block that dominates both. Takes time in proportion to its distance from `first`.
    pub fn common_dominator(&self, mut first: BlockId, second: BlockId) -> BlockId {
        while let Some(parent) = self.idom(first).filter(|_| !self.dominates(first, second)) {
            first = parent;
        }
        first
    }
}

/// For each place in the depth-first spanning tree, the place of its immediate dominator.
fn immediate_dominators(func: &Function, cfg: &Cfg) -> Vec<u32> {
    let tree = &cfg.spanning_tree;
    let mut place_of = IdMap::filled(func.block_bound(), 0u32);
    for (place, &(block, _)) in tree.iter().enumerate() {
        place_of[block] = place as u32;
    }
    let mut idom: Vec<u32> = tree.iter().map(|node| node.1).collect();
    let mut ancestor = idom.clone();
    let mut semi: Vec<u32> = (0..tree.len() as u32).collect();
    // The least semidominator on the compressed path from each place up to `ancestor`.
    let mut least = semi.clone();
    let mut path = Vec::new();
    for place in (1..tree.len()).rev() {
        for &pred in cfg.preds(tree[place].0) {
            let start = place_of[pred] as usize;
            let mut at = start;
            while at > place && ancestor[at] as usize > place {
                path.push(at);
                at = ancestor[at] as usize;
            }
            while let Some(below) = path.pop() {
                least[below] = least[below].min(least[at]);
                ancestor[below] = ancestor[at];
                at = below;
            }
            semi[place] = semi[place].min(least[start]);
        }
        least[place] = semi[place];
    }
    for place in 1..tree.len() {
        while idom[place] > semi[place] {
            idom[place] = idom[idom[place] as usize];
        }
    }
    idom
}
