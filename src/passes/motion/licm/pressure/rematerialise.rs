//! Rematerialisation: computes a value again where it is read, so that it needs no register in between.
//! The reader takes the value's tree as an operand where the target has such an instruction, and
//! otherwise gets a fresh copy of the definition just before it.
//!
//! ```text
//!       %k = load @scale
//!       %q = add %p, 64
//! loop: %y = mul %x, %k        =>   loop: %y = mul %x, (load @scale)
//!       call @f(%q)                       %q2 = add %p, 64
//!                                         call @f(%q2)
//! ```

use smallvec::SmallVec;

use super::register_budget::RegisterBudget;
use super::spill::RELOADED;
use crate::analysis::memory::Touch;
use crate::passes::Remark;
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::invariants::{Invariant, Motion};
use crate::rtl::{Access, BlockId, ExprId, Function, Inst, InstId, Mem, Op, Reg};

/// For how many instructions a rematerialised value is kept for another reader.
const LONGEST_SHARING: usize = 2;

/// How to rematerialise a register: a tree that gives its value anywhere in the loop.
#[derive(Clone, Copy, Debug)]
pub(super) struct Remat {
    pub(super) reg: Reg,
    pub(super) tree: ExprId,
    /// Of an instruction that computes the tree.
    pub(super) cost: u32,
}

/// A block that is being rewritten.
struct NewBlock {
    id: BlockId,
    insts: Vec<InstId>,
    recent: SmallVec<[Recent; 4]>,
}

/// A `copy` of the value of `reg`, which is still near enough to be shared.
struct Recent {
    reg: Reg,
    copy: Reg,
    last_read: usize,
}

impl Licm<'_, '_> {
    /// How to compute an input again inside the loop, if that gives the same value and cannot fail.
    pub(super) fn rematerialisation(&mut self, reg: Reg) -> Option<Remat> {
        let definition = self.placement.definition(reg)?;
        self.placement.rename_merged(self.func, definition);
        let func = &*self.func;
        let (_, tree) = func[definition].as_plain_set()?;
        let is_kept = |&operand: &Reg| self.placement.is_ssa(operand) && self.target.can_copy(func[operand].mode());
        let mut is_repeatable = !func.has_freeze(tree) && !func.has_volatile(tree) && !func.has_unsafe_division(tree);
        is_repeatable &= func.regs_read(tree).iter().all(is_kept);
        func.for_each_load(tree, &mut |load| {
            is_repeatable = is_repeatable && self.is_unchanged_since(load, definition)
        });
        is_repeatable.then(|| Remat { reg, tree, cost: self.cost(&func[definition]) })
    }

    /// Whether nothing overwrites or frees what a load reads, from its instruction to the end of the loop.
    fn is_unchanged_since(&self, load: Access, inst: InstId) -> bool {
        let (func, memory, id) = (&*self.func, self.memory(), self.current.id);
        let at = memory.alias.locate(func, load).untyped();
        let is_unchanged = |positions| {
            memory.releaser(&at, &positions).is_none()
                && memory.find(func, Touch::Write, &at, &positions, None, |_| true).is_none()
        };
        is_unchanged(memory.positions(id))
            && memory.between(self.placement.position(func, inst), id).is_some_and(is_unchanged)
    }

    /// If an invariant is a constant with several readers and its class has no register to spare, how
    /// each reader would make its own copy. One that they shared would be spilled between them.
    pub(super) fn unshared_constants(&self, invariant: &Invariant, budget: &RegisterBudget) -> SmallVec<[Remat; 1]> {
        let (func, chains, mut remats) = (&*self.func, self.chains, SmallVec::new());
        if self.target.class_of(invariant.mode).is_none_or(|class| budget.spare(class) > 0) {
            return remats;
        }
        for occurrence in &invariant.occurrences {
            if let Some((reg, tree)) = func[occurrence.inst].as_plain_set()
                && occurrence.motion == Motion::Whole(reg)
                && func[tree].is_leaf()
                && !func.has_register(tree)
                && chains.ssa_value(reg).is_some_and(|value| chains.users(value).len() > 1)
            {
                remats.push(Remat { reg, tree, cost: invariant.cost });
            }
        }
        remats
    }

    /// What it costs to rematerialise a value for one reader.
    pub(super) fn remat_cost(&mut self, reader: InstId, remat: Remat) -> u32 {
        self.fold_into(reader, remat).map_or(remat.cost, |(_, extra)| extra)
    }

    /// What it costs for one reader to get a register from the frame, where a plain reload has this `cost`.
    pub(super) fn reload_cost(&mut self, reader: InstId, reg: Reg, cost: u32) -> u32 {
        let frame = self.placement.trial_register(self.func, self.target.pointer_mode());
        let tree = self.func.load(self.func[reg].mode(), self.func.reg(frame), Mem::default());
        self.remat_cost(reader, Remat { reg, tree, cost })
    }

    /// The reader with the tree in place of its register, and how much dearer that is, if it is legal and
    /// no dearer than an instruction of its own.
    fn fold_into(&mut self, reader: InstId, remat: Remat) -> Option<(Inst, u32)> {
        let (mut inst, mut reads) = (self.func[reader].clone(), 0);
        self.func.for_each_use(&inst, |reg, _| reads += u32::from(reg == remat.reg));
        if inst.effects().is_some() || inst.precise || reads > 1 && self.func.has_load(remat.tree) {
            return None;
        }
        let old = self.func.reg(remat.reg);
        let mut fold = |func: &mut Function, node| if node == old { remat.tree } else { gather_offsets(func, node) };
        inst.map_trees(|tree| self.func.rewrite(tree, &mut fold));
        if !self.is_legal(&inst) {
            return None;
        }
        let extra = self.cost(&inst).saturating_sub(self.cost(&self.func[reader]));
        (extra <= remat.cost).then_some((inst, extra))
    }

    /// Rematerialises values wherever a block reads them. `remats` is sorted by register.
    pub(super) fn rematerialise_in(&mut self, block: BlockId, remats: &[Remat]) {
        if remats.is_empty() {
            return;
        }
        let mut new = NewBlock { id: block, insts: Vec::new(), recent: SmallVec::new() };
        for index in 0..self.func[block].insts.len() {
            let inst = self.func[block].insts[index];
            self.placement.rename_merged(self.func, inst);
            self.emit(inst, remats, &mut new);
            let (now, is_call) = (new.insts.len(), self.func[inst].effects().is_some());
            new.recent.retain(|recent| !is_call && now - recent.last_read <= LONGEST_SHARING);
        }
        self.func[block].insts = new.insts;
    }

    /// Appends an instruction, after whatever it needs rematerialised. That nests only a few deep.
    fn emit(&mut self, reader: InstId, remats: &[Remat], block: &mut NewBlock) {
        let find = |reg: Reg| remats.binary_search_by_key(&reg, |remat| remat.reg).ok().map(|index| remats[index]);
        while let Some(remat) = self.func.regs_used(&self.func[reader]).into_iter().find_map(find) {
            self.placement.changed = true;
            // A copy is free, and its source may serve the next reader too, so nothing is folded into one.
            let is_copy = self.func[reader].as_set().is_some_and(|(_, src)| self.func.as_reg(src).is_some());
            let copy = if let Some(recent) = block.recent.iter_mut().find(|recent| recent.reg == remat.reg) {
                recent.last_read = block.insts.len();
                recent.copy
            } else if !is_copy && let Some((folded, _)) = self.fold_into(reader, remat) {
                self.func[reader] = folded;
                continue;
            } else {
                self.emit_copy(reader, remat, remats, block)
            };
            let value = self.func.reg(copy);
            self.func.substitute_in(reader, |reg| (reg == remat.reg).then_some(value));
        }
        block.insts.push(reader);
    }

    /// Computes a value into a new register for `reader`.
    fn emit_copy(&mut self, reader: InstId, remat: Remat, remats: &[Remat], block: &mut NewBlock) -> Reg {
        let definition = self.placement.definition(remat.reg);
        let origin = self.func[definition.unwrap_or(reader)].origin;
        let copy = self.func.new_reg_like(remat.reg);
        let inst = self.func.new_inst(Inst::set(copy, remat.tree).at(origin));
        self.placement.record_new(inst, copy, block.id, reader);
        if definition.is_none() {
            // A parameter has no instruction for the remark on its reloading to name.
            self.report(inst, || Remark::declined("reloaded", RELOADED));
        }
        self.emit(inst, remats, block);
        block.recent.push(Recent { reg: remat.reg, copy, last_read: block.insts.len() });
        copy
    }
}

/// Turns `(x + a) + b` into `x + (a + b)`, and `(x + a) + y` into `(x + y) + a`, which is how
/// addressing modes have it.
fn gather_offsets(func: &mut Function, tree: ExprId) -> ExprId {
    let (Op::Add, &[left, right]) = (func[tree].op, func[tree].operands()) else { return tree };
    let ((left, first), (right, second)) = (func.split_offset(left), func.split_offset(right));
    match func.as_int(right) {
        _ if first == 0 && second == 0 => tree,
        Some(constant) => func.with_offset(left, first.wrapping_add(second).wrapping_add(constant)),
        None => {
            let sum = func.binary(Op::Add, left, right);
            func.with_offset(sum, first.wrapping_add(second))
        }
    }
}
