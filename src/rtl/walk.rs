//! Walking and rewriting instructions: the registers and memory that they read and write.

use smallvec::SmallVec;

use super::{
    Dest, ExprId, Function, IdMap, Inst, InstId, InstKind, LaneMask, Lifetime, Mem, MemId, Mode, Op, Reg, SlotId,
    SymbolId,
};

/// One read or write of memory by a load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The first byte.
    pub address: ExprId,
    /// What is known about it.
    pub mem: MemId,
    /// The mode moved, which gives the size.
    pub mode: Mode,
    /// Whether it writes.
    pub is_store: bool,
}

/// Reads and writes.
impl Function {
    /// Visits each register that the `wanted` lanes of a tree depend on, with the lanes read, which
    /// may be none. A register that appears twice is visited twice.
    #[inline]
    pub fn for_each_read(&self, tree: ExprId, wanted: LaneMask, visit: &mut impl FnMut(Reg, LaneMask)) {
        match self.scalar_regs(tree) {
            Some(regs) => regs.iter().for_each(|&reg| visit(reg, LaneMask::X)),
            None => self.walk_reads(tree, wanted, visit),
        }
    }

    fn walk_reads(&self, tree: ExprId, wanted: LaneMask, visit: &mut dyn FnMut(Reg, LaneMask)) {
        let expr = &self[tree];
        if let Op::Reg(reg) = expr.op {
            return visit(reg, if expr.mode == Mode::V4F32 { wanted } else { LaneMask::X });
        }
        let wanted = expr.lanes_read(wanted);
        for &operand in expr.operands() {
            self.walk_reads(operand, wanted, visit);
        }
    }

    /// Visits each register that an instruction reads, with the lanes read. A write to the low bits
    /// of a register reads it; a write to some lanes does not, as each lane has its own life.
    #[inline]
    pub fn for_each_use(&self, inst: &Inst, mut visit: impl FnMut(Reg, LaneMask)) {
        match self.scalar_uses(inst) {
            Some(trees) => trees.into_iter().flatten().for_each(|&reg| visit(reg, LaneMask::X)),
            None => self.walk_uses(inst, &mut visit),
        }
    }

    /// The registers that an instruction reads, each once.
    #[inline]
    pub(crate) fn regs_used(&self, inst: &Inst) -> SmallVec<[Reg; 4]> {
        let mut regs = SmallVec::new();
        self.for_each_use(inst, |reg, _| {
            if !regs.contains(&reg) {
                regs.push(reg);
            }
        });
        regs
    }

    /// The registers that a tree reads, each once.
    pub(crate) fn regs_read(&self, tree: ExprId) -> SmallVec<[Reg; 4]> {
        self.regs_used(&Inst::set(Reg(0), tree))
    }

    /// The registers of each tree, for the usual instructions, which need no walk.
    #[inline(always)]
    pub(crate) fn scalar_uses(&self, inst: &Inst) -> Option<[&[Reg]; 2]> {
        match inst.kind {
            InstKind::Set { dest: Dest::Reg(_), src: tree } | InstKind::Branch { condition: tree, .. } => {
                Some([self.scalar_regs(tree)?, &[]])
            }
            InstKind::Set { dest: Dest::Mem { address, .. }, src } => {
                Some([self.scalar_regs(src)?, self.scalar_regs(address)?])
            }
            InstKind::Jump(_) => Some([&[], &[]]),
            _ => None,
        }
    }

    fn walk_uses(&self, inst: &Inst, mut visit: &mut dyn FnMut(Reg, LaneMask)) {
        let mut visit_set = |dest: Dest, src: ExprId| {
            let wanted = if let Dest::Lanes { mask, .. } = dest { mask } else { LaneMask::ALL };
            self.for_each_read(src, wanted, &mut visit);
            match dest {
                Dest::Low(reg) => visit(reg, LaneMask::X),
                Dest::Mem { address, .. } => self.for_each_read(address, LaneMask::ALL, &mut visit),
                Dest::Reg(_) | Dest::Lanes { .. } => {}
            }
        };
        match &inst.kind {
            InstKind::Set { dest, src } => visit_set(*dest, *src),
            InstKind::Parallel(sets) => sets.iter().for_each(|&(dest, src)| visit_set(dest, src)),
            _ => {
                inst.for_each_tree(|tree| self.for_each_read(tree, LaneMask::ALL, &mut visit));
                inst.for_each_dest(|dest| {
                    if let Dest::Low(reg) = dest {
                        visit(reg, LaneMask::X);
                    }
                });
            }
        }
    }

    /// Visits each register that an instruction sets, with the lanes set. Clobbers are left out.
    #[inline]
    pub fn for_each_def(&self, inst: &Inst, mut visit: impl FnMut(Reg, LaneMask)) {
        inst.for_each_dest(|dest| match dest {
            Dest::Reg(reg) | Dest::Low(reg) => visit(reg, LaneMask::of(self[reg].mode())),
            Dest::Lanes { reg, mask, .. } => visit(reg, mask),
            Dest::Mem { .. } => {}
        });
    }

    /// Visits each register that an instruction clobbers, then each that it sets.
    #[inline]
    pub fn for_each_write(&self, inst: &Inst, mut visit: impl FnMut(Reg, LaneMask)) {
        for &reg in &self[inst.clobbers] {
            visit(reg, LaneMask::of(self[reg].mode()));
        }
        self.for_each_def(inst, visit);
    }

    /// Visits each load in a tree, inner ones first.
    #[inline]
    pub fn for_each_load(&self, tree: ExprId, visit: &mut impl FnMut(Access)) {
        if self.has_load(tree) {
            self.walk_loads(tree, visit);
        }
    }

    fn walk_loads(&self, tree: ExprId, visit: &mut impl FnMut(Access)) {
        let expr = &self[tree];
        expr.operands().iter().for_each(|&operand| self.for_each_load(operand, visit));
        if let Op::Load(mem) = expr.op {
            visit(Access { address: expr.operand(0), mem, mode: expr.mode, is_store: false });
        }
    }

    /// The store that an instruction makes, and the value stored.
    #[inline]
    pub fn store_of(&self, inst: &Inst) -> Option<(Access, ExprId)> {
        let as_store = |dest: Dest, src: ExprId| match dest {
            Dest::Mem { address, mem } => Some((Access { address, mem, mode: self[src].mode, is_store: true }, src)),
            _ => None,
        };
        match &inst.kind {
            InstKind::Set { dest, src } => as_store(*dest, *src),
            InstKind::Parallel(sets) => sets.iter().find_map(|&(dest, src)| as_store(dest, src)),
            _ => None,
        }
    }

    /// Visits an instruction's loads and then its store. What a call, an opaque instruction or a
    /// frame operation does to memory is not among them.
    #[inline]
    pub fn for_each_access(&self, inst: &Inst, mut visit: impl FnMut(Access)) {
        inst.for_each_tree(|tree| self.for_each_load(tree, &mut visit));
        if let Some((store, _)) = self.store_of(inst) {
            visit(store);
        }
    }

    /// Whether it is an error to come to this block, so that a pass may take it that nothing does. A trap is no error.
    pub(crate) fn is_dead_end(&self, block: super::BlockId) -> bool {
        matches!(self[self[block].insts[0]], Inst { kind: InstKind::Unreachable, precise: false, .. })
    }

    /// Whether an instruction must stay even if the registers that it sets are never read.
    #[inline]
    pub fn has_effect(&self, inst: &Inst) -> bool {
        let by_kind = match &inst.kind {
            InstKind::Set { .. } | InstKind::Parallel(_) => self.store_of(inst).is_some(),
            _ => inst.effects().is_none_or(|effects| effects.is_observable() || effects.hint),
        };
        by_kind || inst.precise || inst.any_tree(|tree| self.has_volatile(tree))
    }

    /// Visits each leaf of each tree of an instruction.
    pub(crate) fn for_each_leaf(&self, inst: &Inst, mut visit: impl FnMut(Op)) {
        inst.for_each_tree(|tree| self.walk_leaves(tree, &mut visit));
    }

    fn walk_leaves(&self, tree: ExprId, visit: &mut impl FnMut(Op)) {
        let expr = &self[tree];
        if expr.is_leaf() {
            visit(expr.op);
        }
        if let Op::Pool(pool) = expr.op {
            self.pool(pool).iter().for_each(|&entry| self.walk_leaves(entry, visit));
        }
        expr.operands().iter().for_each(|&operand| self.walk_leaves(operand, visit));
    }

    /// The slots whose address some instruction takes, in order.
    pub(crate) fn used_slots(&self) -> Vec<SlotId> {
        if self.slots().len() == 0 {
            return Vec::new();
        }
        let mut is_used = IdMap::filled(self.slots().len(), false);
        for (_, id) in self.all_insts().filter(|&(_, id)| Lifetime::marked_by(&self[id]).is_none()) {
            self.for_each_leaf(&self[id], |leaf| {
                if let Op::Slot(slot) = leaf {
                    is_used[slot] = true;
                }
            });
        }
        self.slots().filter(|&slot| is_used[slot]).collect()
    }

    /// The symbol that an instruction calls by name.
    #[inline]
    pub(crate) fn direct_callee(&self, inst: &Inst) -> Option<SymbolId> {
        match &inst.kind {
            InstKind::Call(call) if let Op::Symbol(symbol) = self[call.callee].op => Some(symbol),
            _ => None,
        }
    }

    /// Whether the function has a call that may return twice.
    pub fn calls_returns_twice(&self) -> bool {
        self.all_insts().any(|(_, inst)| self[inst].effects().is_some_and(|effects| effects.returns_twice))
    }
}

/// Rewriting.
impl Function {
    /// Rebuilds a tree from the leaves up, passing every node through `replace`.
    pub fn rewrite(&mut self, tree: ExprId, replace: &mut impl FnMut(&mut Function, ExprId) -> ExprId) -> ExprId {
        let rebuilt = self.map_operands(tree, |func, operand| func.rewrite(operand, replace));
        replace(self, rebuilt)
    }

    /// The same node over replaced operands.
    #[inline]
    pub fn map_operands(&mut self, tree: ExprId, mut replace: impl FnMut(&mut Function, ExprId) -> ExprId) -> ExprId {
        let mut expr = self[tree];
        let mut changed = false;
        for operand in expr.operands_mut() {
            let new = replace(self, *operand);
            changed |= new != *operand;
            *operand = new;
        }
        if changed { self.intern(expr) } else { tree }
    }

    /// Replaces the registers of a tree for which `replace` gives a value.
    pub fn substitute(&mut self, tree: ExprId, replace: &mut impl FnMut(Reg) -> Option<ExprId>) -> ExprId {
        match self[tree].op {
            Op::Reg(reg) => replace(reg).unwrap_or(tree),
            _ if !self.has_register(tree) => tree,
            _ => self.map_operands(tree, |func, operand| func.substitute(operand, replace)),
        }
    }

    /// Replaces each tree of a stored instruction, which `replace` must not look at meanwhile.
    /// Returns whether any changed.
    pub fn map_inst_trees(&mut self, id: InstId, mut replace: impl FnMut(&mut Function, ExprId) -> ExprId) -> bool {
        let mut inst = Inst::from(std::mem::replace(&mut self[id].kind, InstKind::Unreachable));
        let mut changed = false;
        inst.map_trees(|tree| {
            let new = replace(self, tree);
            changed |= new != tree;
            new
        });
        self[id].kind = inst.kind;
        changed
    }

    /// Replaces the registers that the trees of a stored instruction read. Returns whether any changed.
    pub fn substitute_in(&mut self, id: InstId, mut replace: impl FnMut(Reg) -> Option<ExprId>) -> bool {
        self.map_inst_trees(id, |func, tree| func.substitute(tree, &mut replace))
    }

    /// Replaces the description of every load and store.
    pub(crate) fn map_all_mems(&mut self, mut replace: impl FnMut(Mem) -> Mem) {
        let insts: Vec<InstId> = self.all_insts().map(|(_, id)| id).collect();
        for id in insts {
            self.map_mems(id, |func, access| func.intern_mem(replace(func[access.mem])));
        }
    }

    /// Replaces the description of each load and store of a stored instruction.
    pub fn map_mems(&mut self, id: InstId, mut replace: impl FnMut(&mut Function, Access) -> MemId) {
        let store = self.store_of(&self[id]).map(|(store, _)| replace(self, store));
        self.map_inst_trees(id, |func, tree| {
            if !func.has_load(tree) {
                return tree;
            }
            func.rewrite(tree, &mut |func, node| {
                let mut expr = func[node];
                let Op::Load(mem) = expr.op else { return node };
                let load = Access { address: expr.operand(0), mem, mode: expr.mode, is_store: false };
                expr.op = Op::Load(replace(func, load));
                func.intern(expr)
            })
        });
        let retag = |dest: &mut Dest| {
            if let (Dest::Mem { mem, .. }, Some(new)) = (dest, store) {
                *mem = new;
            }
        };
        match &mut self[id].kind {
            InstKind::Set { dest, .. } => retag(dest),
            InstKind::Parallel(sets) => sets.iter_mut().for_each(|(dest, _)| retag(dest)),
            _ => {}
        }
    }
}
