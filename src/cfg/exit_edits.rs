//! Batched insertion of instructions on edges.

use super::{Cfg, split_edge};
use crate::rtl::{BlockId, Function, InstId};

/// Instructions to run on edges that [can be redirected](super::can_redirect), each edge's in order.
#[derive(Default)]
pub(crate) struct ExitEdits {
    insts: Vec<((BlockId, BlockId), InstId)>,
}

impl ExitEdits {
    /// Adds an instruction that is in no block.
    pub(crate) fn push(&mut self, edge: (BlockId, BlockId), inst: InstId) {
        self.insts.push((edge, inst));
    }

    /// Puts them at the head of the edge's target, or of a new block if the target has other
    /// predecessors. Returns whether there is a new block.
    pub(crate) fn apply(mut self, func: &mut Function, cfg: &Cfg) -> bool {
        let blocks = func.layout().len();
        self.insts.sort_by_key(|&((from, to), _)| (cfg.rpo_number(from), cfg.rpo_number(to)));
        for group in self.insts.chunk_by(|a, b| a.0 == b.0) {
            let (from, to) = group[0].0;
            let block = if cfg.preds(to).len() == 1 { to } else { split_edge(func, from, to) };
            func[block].insts.splice(..0, group.iter().map(|entry| entry.1));
        }
        func.layout().len() != blocks
    }
}
