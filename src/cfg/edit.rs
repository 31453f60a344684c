//! Small edits to edges, and batched edits to instruction lists.

use super::Cfg;
use crate::rtl::{BlockId, Function, IdMap, Inst, InstId, InstKind};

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

/// Insertions and removals that [`InstEdits::apply`] carries out in one sweep. Until then
/// every block's list, and every analysis of it, stays as it was.
///
/// An anchor is an instruction that was in a block when the batch began. It still marks its old
/// place if it is removed. Insertions at one place keep their order.
#[derive(Default)]
pub(crate) struct InstEdits {
    first: Vec<(InstId, InstId)>,
    before: Vec<(InstId, InstId)>,
    after: Vec<(InstId, InstId)>,
    removed: IdMap<InstId, bool>,
    edited: bool,
}

impl InstEdits {
    pub(crate) fn insert_before(&mut self, func: &mut Function, anchor: InstId, inst: Inst) -> InstId {
        let id = func.new_inst(inst);
        self.before.push((anchor, id));
        self.edited = true;
        id
    }

    pub(crate) fn insert_after(&mut self, func: &mut Function, anchor: InstId, inst: Inst) -> InstId {
        let id = func.new_inst(inst);
        self.after.push((anchor, id));
        self.edited = true;
        id
    }

    /// Inserts at the head of a block, ahead of whatever is inserted before its first instruction.
    pub(crate) fn prepend(&mut self, func: &mut Function, block: BlockId, inst: Inst) -> InstId {
        let id = func.new_inst(inst);
        self.first.push((func[block].insts[0], id));
        self.edited = true;
        id
    }

    /// Inserts just before the block's terminator.
    pub(crate) fn append(&mut self, func: &mut Function, block: BlockId, inst: Inst) -> InstId {
        self.insert_before(func, func.terminator(block), inst)
    }

    pub(crate) fn remove(&mut self, inst: InstId) {
        self.removed[inst] = true;
        self.edited = true;
    }

    /// Returns whether there was any edit.
    pub(crate) fn apply(mut self, func: &mut Function) -> bool {
        if !self.edited {
            return false;
        }
        if self.first.is_empty() && self.before.is_empty() && self.after.is_empty() {
            (0..func.layout().len())
                .for_each(|place| func.retain_insts(func.layout()[place], |inst, _| !self.removed[inst]));
            return true;
        }
        self.before.splice(..0, self.first.drain(..));
        // The insertions at each anchor are linked from the first on. They count from 1.
        let mut firsts = IdMap::filled(func.inst_bound(), [0u32; 2]);
        let sides = [&self.before, &self.after];
        let mut nexts = sides.map(|pairs| vec![0; pairs.len()]);
        for (side, pairs) in sides.iter().enumerate() {
            for (index, &(anchor, _)) in pairs.iter().enumerate().rev() {
                nexts[side][index] = std::mem::replace(&mut firsts[anchor][side], index as u32 + 1);
            }
        }
        let inserted = |anchor: InstId, side: usize| {
            let index = |link: u32| (link as usize).checked_sub(1);
            let nexts = &nexts[side];
            std::iter::successors(index(firsts[anchor][side]), move |&at| index(nexts[at]))
                .map(move |at| sides[side][at].1)
        };
        let untouched = |&inst: &InstId| !self.removed[inst] && firsts[inst] == [0; 2];
        let mut old = Vec::new();
        for place in 0..func.layout().len() {
            let block = func.layout()[place];
            if func[block].insts.iter().all(untouched) {
                continue;
            }
            old.clear();
            old.append(&mut func[block].insts);
            let list = &mut func[block].insts;
            let mut keep = |inst: InstId| {
                if !self.removed[inst] {
                    list.push(inst);
                }
            };
            for &inst in &old {
                inserted(inst, 0).for_each(&mut keep);
                keep(inst);
                inserted(inst, 1).for_each(&mut keep);
            }
            old.iter().filter(|&&inst| self.removed[inst]).for_each(|&inst| func.free_inst(inst));
        }
        for &(_, inst) in self.before.iter().chain(&self.after) {
            if self.removed[inst] {
                func.free_inst(inst);
            }
        }
        true
    }
}
