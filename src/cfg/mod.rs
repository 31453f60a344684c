//! Control flow: edges, dominators, the loop forest, and edits that keep a function well formed.

mod canonical;
mod clone;
mod cursor;
mod dominators;
mod edges;
mod edit;
mod exit_edits;
mod loops;
mod traps;
mod unwind_edge;

pub(crate) use canonical::{LoopForm, canonicalise_loops};
pub(crate) use clone::{Cloned, can_clone, clone_blocks};
pub(crate) use cursor::EditCursor;
pub use dominators::Dominators;
pub use edges::Cfg;
pub(crate) use edit::{can_redirect, redirect, remove_unreachable, split_block, split_edge};
pub(crate) use exit_edits::ExitEdits;
pub use loops::{LoopForest, LoopId};
#[cfg(feature = "backend")]
pub(crate) use traps::has_testable_failure;
pub(crate) use traps::spell_traps;
pub(crate) use unwind_edge::{UnwindEdge, split_unwind_edges};

use crate::rtl::Function;

/// The control-flow analyses of one function. They hold until an edge or a block changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flow {
    /// Edges and reverse postorder.
    pub cfg: Cfg,
    /// The dominator tree.
    pub doms: Dominators,
    /// The loops.
    pub loops: LoopForest,
}

impl Flow {
    /// Analyses a verified function, in about linear time.
    pub fn new(func: &Function) -> Flow {
        let cfg = Cfg::new(func);
        let doms = Dominators::new(func, &cfg);
        let loops = LoopForest::new(func, &cfg, &doms);
        Flow { cfg, doms, loops }
    }
}
