//! The edit cursor, through which a pass changes instructions.
//!
//! It gives a new instruction the origin of the one that it is put beside, and records each edit, so
//! that what a pass reports is what it did and the chains can be brought up to date.

use smallvec::SmallVec;

use crate::rtl::{BlockId, Dest, ExprId, Function, IdMap, Inst, InstId, InstKind, Origin, Reg};

/// A batch of edits. Rewriting an instruction takes effect at once. Insertions and removals wait for
/// [`EditCursor::apply`], and until then every block's list stays as it was.
///
/// An anchor is an instruction that was in a block when the batch began. It still marks its old
/// place if it is removed. Insertions at one place keep their order.
#[derive(Default)]
pub(crate) struct EditCursor {
    first: Vec<(InstId, InstId)>,
    before: Vec<(InstId, InstId)>,
    after: Vec<(InstId, InstId)>,
    removed: IdMap<InstId, bool>,
    removes: bool,
    rewritten: Vec<InstId>,
    moves_edges: bool,
}

/// Stores a new instruction, with the anchor's origin unless it has its own.
fn stamped(func: &mut Function, anchor: InstId, inst: Inst) -> InstId {
    let origin = if inst.origin == Origin::default() { func[anchor].origin } else { inst.origin };
    func.new_inst(inst.at(origin))
}

fn targets_of(inst: &Inst) -> SmallVec<[BlockId; 2]> {
    let mut targets = SmallVec::new();
    inst.for_each_target(|target| targets.push(target));
    targets
}

impl EditCursor {
    pub(crate) fn insert_before(&mut self, func: &mut Function, anchor: InstId, inst: Inst) -> InstId {
        let id = stamped(func, anchor, inst);
        self.before.push((anchor, id));
        id
    }

    pub(crate) fn insert_after(&mut self, func: &mut Function, anchor: InstId, inst: Inst) -> InstId {
        let id = stamped(func, anchor, inst);
        self.after.push((anchor, id));
        id
    }

    /// Inserts at the head of a block, ahead of whatever is inserted before its first instruction.
    pub(crate) fn prepend(&mut self, func: &mut Function, block: BlockId, inst: Inst) -> InstId {
        let anchor = func[block].insts[0];
        let id = stamped(func, anchor, inst);
        self.first.push((anchor, id));
        id
    }

    /// Inserts just before the block's terminator.
    pub(crate) fn append(&mut self, func: &mut Function, block: BlockId, inst: Inst) -> InstId {
        self.insert_before(func, func.terminator(block), inst)
    }

    pub(crate) fn remove(&mut self, inst: InstId) {
        self.removed[inst] = true;
        self.removes = true;
    }

    /// Changes what an instruction does.
    pub(crate) fn replace(&mut self, func: &mut Function, inst: InstId, kind: InstKind) {
        let old = targets_of(&func[inst]);
        func[inst].kind = kind;
        self.moves_edges |= old != targets_of(&func[inst]);
        self.rewritten.push(inst);
    }

    /// Makes an instruction set `dest` from `src`.
    pub(crate) fn set(&mut self, func: &mut Function, inst: InstId, dest: Reg, src: ExprId) {
        self.replace(func, inst, InstKind::Set { dest: Dest::Reg(dest), src });
    }

    /// Replaces each tree of an instruction.
    pub(crate) fn map_trees(
        &mut self,
        func: &mut Function,
        inst: InstId,
        replace: impl FnMut(&mut Function, ExprId) -> ExprId,
    ) {
        if func.map_inst_trees(inst, replace) {
            self.rewritten.push(inst);
        }
    }

    /// Replaces the registers that an instruction reads, where `replace` gives a value.
    pub(crate) fn substitute(
        &mut self,
        func: &mut Function,
        inst: InstId,
        mut replace: impl FnMut(Reg) -> Option<ExprId>,
    ) {
        self.map_trees(func, inst, |func, tree| func.substitute(tree, &mut replace));
    }

    /// Replaces the registers that an instruction sets.
    pub(crate) fn rename_dests(&mut self, func: &mut Function, inst: InstId, mut rename: impl FnMut(Reg) -> Reg) {
        func[inst].map_dest_regs(|old| {
            let new = rename(old);
            if new != old {
                self.rewritten.push(inst);
            }
            new
        });
    }

    /// Whether a terminator may now lead elsewhere.
    pub(crate) fn moves_edges(&self) -> bool {
        self.moves_edges
    }

    /// The instructions rewritten in place, unless there are new ones too.
    pub(crate) fn rewritten_only(&self) -> Option<&[InstId]> {
        (!self.inserts()).then_some(&self.rewritten)
    }

    fn inserts(&self) -> bool {
        !self.first.is_empty() || !self.before.is_empty() || !self.after.is_empty()
    }

    /// Whether there has been no edit.
    pub(crate) fn is_empty(&self) -> bool {
        !self.inserts() && !self.removes && self.rewritten.is_empty()
    }

    /// Carries out the insertions and removals in one sweep, and returns whether there was any edit.
    pub(crate) fn apply(self, func: &mut Function) -> bool {
        let edited = !self.is_empty();
        if self.inserts() {
            self.rebuild_lists(func);
        } else if self.removes {
            for place in 0..func.layout().len() {
                func.retain_insts(func.layout()[place], |inst, _| !self.removed[inst]);
            }
        }
        edited
    }

    fn rebuild_lists(mut self, func: &mut Function) {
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
    }
}
