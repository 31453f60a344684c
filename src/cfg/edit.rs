//! Small edits to edges.

use super::Cfg;
use crate::rtl::{BlockId, Function, Inst, InstKind};

/// Whether the edges out of this block may be split or led elsewhere.
pub(crate) fn can_redirect(func: &Function, from: BlockId) -> bool {
    !matches!(func[func.terminator(from)].kind, InstKind::IndirectJump { .. })
}

/// Leads every edge from `from` to `old` to `new` instead.
pub(crate) fn redirect(func: &mut Function, from: BlockId, old: BlockId, new: BlockId) {
    let terminator = func.terminator(from);
    func[terminator].map_targets(|target| if target == old { new } else { target });
}

/// Puts a new block, last in the layout, on the edges from `from` to `to`.
pub(crate) fn split_edge(func: &mut Function, from: BlockId, to: BlockId) -> BlockId {
    let between = func.new_block();
    let origin = func[func.terminator(from)].origin;
    func.push(between, Inst::jump(to).at(origin));
    redirect(func, from, to, between);
    between
}

/// Moves a block's instructions from `place` on to a new block, last in the layout, and jumps there instead.
pub(crate) fn split_block(func: &mut Function, block: BlockId, place: usize) -> BlockId {
    let (rest, origin) = (func.new_block(), func[func[block].insts[place]].origin);
    func[rest].insts = func[block].insts.split_off(place);
    func.push(block, Inst::jump(rest).at(origin));
    rest
}

/// Deletes the blocks that `cfg` does not reach. One whose address is taken is emptied instead.
/// Returns whether anything changed.
pub(crate) fn remove_unreachable(func: &mut Function, cfg: &Cfg) -> bool {
    if cfg.rpo().len() == func.layout().len() {
        return false;
    }
    let mut layout = func.layout().to_vec();
    layout.retain(|&block| cfg.is_reachable(block) || func[block].label.is_some());
    let mut changed = layout.len() != func.layout().len();
    for &block in layout.iter().filter(|&&block| !cfg.is_reachable(block)) {
        if func[func[block].insts[0]].kind != InstKind::Unreachable {
            func.retain_insts(block, |_, _| false);
            func.push(block, InstKind::Unreachable.into());
            changed = true;
        }
    }
    func.set_layout(layout);
    changed
}
