//! Predecessors, successors and depth-first orders.

use crate::rtl::{BlockId, Function, IdLists, IdMap};

const UNREACHED: u32 = u32::MAX;

/// The edges between the blocks that the entry reaches. Other blocks have no edge here.
#[derive(Clone, Debug)]
pub struct Cfg {
    preds: IdLists<BlockId, BlockId>,
    succs: IdLists<BlockId, BlockId>,
    rpo: Vec<BlockId>,
    rpo_number: IdMap<BlockId, u32>,
    /// Each block in depth-first preorder, with its parent's place in this list.
    pub(super) spanning_tree: Vec<(BlockId, u32)>,
}

impl Cfg {
    /// Finds the edges of a verified function.
    pub fn new(func: &Function) -> Cfg {
        let bound = func.block_bound();
        let mut edges = Vec::with_capacity(func.layout().len() * 2);
        let mut last_source = IdMap::filled(bound, None);
        for &block in func.layout() {
            func[func.terminator(block)].for_each_target(|target| {
                if last_source[target].replace(block) != Some(block) {
                    edges.push((block, target));
                }
            });
        }
        let succs = IdLists::group(bound, edges.iter().copied());

        let mut rpo_number = IdMap::filled(bound, UNREACHED);
        let mut rpo = Vec::with_capacity(func.layout().len());
        let mut spanning_tree = Vec::with_capacity(func.layout().len());
        spanning_tree.push((func.entry(), 0));
        rpo_number[func.entry()] = 0;
        // The last successor is visited first, which puts the first one first in reverse postorder.
        let mut stack = vec![(func.entry(), 0, succs[func.entry()].iter().rev())];
        while let Some((block, place, rest)) = stack.last_mut() {
            if let Some(&next) = rest.find(|&&next| rpo_number[next] == UNREACHED) {
                rpo_number[next] = 0;
                spanning_tree.push((next, *place));
                stack.push((next, spanning_tree.len() as u32 - 1, succs[next].iter().rev()));
            } else {
                rpo.push(*block);
                stack.pop();
            }
        }
        rpo.reverse();
        for (number, &block) in rpo.iter().enumerate() {
            rpo_number[block] = number as u32;
        }

        edges.clear();
        edges.extend(rpo.iter().flat_map(|&block| succs[block].iter().map(move |&target| (target, block))));
        let preds = IdLists::group(bound, edges.iter().copied());
        Cfg { preds, succs, rpo, rpo_number, spanning_tree }
    }

    /// The reachable blocks with an edge to this one, each once, in reverse postorder.
    #[inline]
    pub fn preds(&self, block: BlockId) -> &[BlockId] {
        &self.preds[block]
    }

    /// The blocks that this one has an edge to, each once, in its terminator's order.
    #[inline]
    pub fn succs(&self, block: BlockId) -> &[BlockId] {
        &self.succs[block]
    }

    /// Where `pred` stands among the predecessors of `block`. Takes logarithmic time.
    pub fn pred_index(&self, block: BlockId, pred: BlockId) -> Option<usize> {
        self.preds(block).binary_search_by_key(&self.rpo_number(pred), |&other| self.rpo_number(other)).ok()
    }

    /// The reachable blocks in reverse postorder.
    pub fn rpo(&self) -> &[BlockId] {
        &self.rpo
    }

    /// A block's place in reverse postorder; `u32::MAX` if it is unreachable.
    #[inline]
    pub fn rpo_number(&self, block: BlockId) -> u32 {
        self.rpo_number[block]
    }

    /// Whether the entry reaches this block.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rpo_number[block] != UNREACHED
    }
}
