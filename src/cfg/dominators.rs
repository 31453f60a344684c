//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression ("A Fast Algorithm for
//! Finding Dominators in a Flowgraph", 1979). Unreachable blocks dominate nothing and have no dominator.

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
        while !self.dominates(first, second)
            && let Some(parent) = self.idom(first)
        {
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
    let places = || (0..tree.len() as u32).collect::<Vec<u32>>();
    let ancestor = tree.iter().map(|node| node.1).collect();
    let mut forest = Forest { ancestor, semi: places(), least: places(), path: Vec::new() };
    let mut idom = vec![0; tree.len()];
    // The places whose semidominator each place is, as linked lists that end in 0.
    let (mut first_waiting, mut next_waiting) = (vec![0; tree.len()], vec![0; tree.len()]);
    for place in (0..tree.len()).rev() {
        let mut waiting = first_waiting[place] as usize;
        while waiting != 0 {
            // This is the dominator, or a place that has the same one.
            let least = forest.least_above(waiting, place);
            idom[waiting] = if forest.semi[least] < place as u32 { least } else { place } as u32;
            waiting = next_waiting[waiting] as usize;
        }
        for &pred in cfg.preds(tree[place].0) {
            let least = forest.least_above(place_of[pred] as usize, place);
            forest.semi[place] = forest.semi[place].min(forest.semi[least]);
        }
        next_waiting[place] = std::mem::replace(&mut first_waiting[forest.semi[place] as usize], place as u32);
    }
    for place in 1..tree.len() {
        if idom[place] != forest.semi[place] {
            idom[place] = idom[idom[place] as usize];
        }
    }
    idom
}

/// The spanning tree's edges from the places that have been visited, which are the later ones.
struct Forest {
    ancestor: Vec<u32>,
    semi: Vec<u32>,
    /// The place with the least semidominator on the compressed path from each place up to `ancestor`.
    least: Vec<u32>,
    path: Vec<usize>,
}

impl Forest {
    /// The place with the least semidominator among `start` and those of its ancestors that come after `current`.
    fn least_above(&mut self, start: usize, current: usize) -> usize {
        let mut at = start;
        while at > current && self.ancestor[at] as usize > current {
            self.path.push(at);
            at = self.ancestor[at] as usize;
        }
        while let Some(below) = self.path.pop() {
            if self.semi[self.least[at] as usize] < self.semi[self.least[below] as usize] {
                self.least[below] = self.least[at];
            }
            self.ancestor[below] = self.ancestor[at];
            at = below;
        }
        self.least[start] as usize
    }
}
