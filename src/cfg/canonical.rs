//! Gives every loop a preheader, and on request a single latch and exits of its own.

use super::{Flow, can_redirect};
use crate::rtl::{BlockId, Function, HashMap, IdLists, Inst};

/// How much shape a pass needs. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LoopForm {
    /// The loop is entered from one block, which ends in a jump.
    Preheader,
    /// It has one back edge.
    SingleLatch,
    /// Each block that an exit leads to is reached only from inside every loop that the exit leaves.
    OwnExits,
}

/// Adds the empty blocks that `form` needs, and returns whether there were any. Edges of indirect
/// jumps stay, so a pass must still check each loop.
pub(crate) fn canonicalise_loops(func: &mut Function, flow: &Flow, form: LoopForm) -> bool {
    let Flow { cfg, loops, .. } = flow;
    let mut funnels = Funnels::default();
    for id in loops.all() {
        let header = loops.header(id);
        if loops.preheader(func, cfg, id).is_none() {
            let outside: Vec<_> = cfg.preds(header).iter().copied().filter(|&pred| !loops.contains(id, pred)).collect();
            funnels.add(func, &outside, header, true);
        }
        if form >= LoopForm::SingleLatch && loops.latch(cfg, id).is_none() {
            funnels.add(func, &loops.latches(cfg, id).collect::<Vec<_>>(), header, false);
        }
    }
    if funnels.apply(func) {
        // New preheaders and latches may be where exits lead.
        if form == LoopForm::OwnExits {
            dedicate_exits(func, &Flow::new(func));
        }
        return true;
    }
    form == LoopForm::OwnExits && dedicate_exits(func, flow)
}

fn dedicate_exits(func: &mut Function, Flow { cfg, loops, .. }: &Flow) -> bool {
    let mut funnels = Funnels::default();
    let mut leaving = Vec::new();
    for &block in cfg.rpo().iter().filter(|&&block| cfg.preds(block).len() > 1) {
        leaving.clear();
        let exit_from = |&pred: &BlockId| Some((loops.loop_of(pred).filter(|&id| !loops.contains(id, block))?, pred));
        leaving.extend(cfg.preds(block).iter().filter_map(exit_from));
        leaving.sort_by_key(|&(id, _)| id);
        for group in leaving.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() < cfg.preds(block).len()) {
            let sources: Vec<_> = group.iter().map(|&(_, pred)| pred).collect();
            funnels.add(func, &sources, block, false);
        }
    }
    funnels.apply(func)
}

/// New blocks that each gather some of the edges into an old one.
#[derive(Default)]
struct Funnels {
    replacement: HashMap<(BlockId, BlockId), BlockId>,
    /// Each new block, keyed by the old block that it is laid out before or after.
    before: Vec<(BlockId, BlockId)>,
    after: Vec<(BlockId, BlockId)>,
}

impl Funnels {
    fn add(&mut self, func: &mut Function, sources: &[BlockId], target: BlockId, beside_target: bool) {
        let Some(&last) = sources.last() else { return };
        if !sources.iter().all(|&source| can_redirect(func, source)) {
            return;
        }
        let funnel = func.new_block();
        func.push(funnel, Inst::jump(target).at(func[func.terminator(last)].origin));
        self.replacement.extend(sources.iter().map(|&source| ((source, target), funnel)));
        if beside_target { self.before.push((target, funnel)) } else { self.after.push((last, funnel)) }
    }

    fn apply(self, func: &mut Function) -> bool {
        if self.replacement.is_empty() {
            return false;
        }
        let before = IdLists::group(func.block_bound(), self.before.iter().copied());
        let after = IdLists::group(func.block_bound(), self.after.iter().copied());
        let mut layout = Vec::with_capacity(func.layout().len());
        for place in 0..func.layout().len() - self.before.len() - self.after.len() {
            let block = func.layout()[place];
            let terminator = func.terminator(block);
            func[terminator].map_targets(|target| *self.replacement.get(&(block, target)).unwrap_or(&target));
            layout.extend(before[block].iter().chain([&block]).chain(&after[block]));
        }
        func.set_layout(layout);
        true
    }
}
