//! Brings values back into a loop where they would otherwise be spilled across it: each reader gets
//! the value's tree as an operand where the target has such an instruction, or else a fresh copy of
//! the definition just before it. A value that is cheaper to reload than to compute is brought back
//! in the same way from a stack slot, so that the allocator does not spill a busier one instead.

use smallvec::SmallVec;

use super::choose::{PROHIBITIVE, Price};
use super::graph::{Form, Invariant};
use super::{Motion, Scope};
use crate::analysis::memory::Touch;
use crate::passes::Remark;
use crate::rtl::{BlockId, ExprId, Function, Inst, InstId, LaneMask, Mem, Object, Op, Reg};

/// The size at which a slot for spilled values is full.
const SLOT_SIZE: u64 = 128;

/// For how many instructions a value that was brought back is kept for another reader.
const LONGEST_SHARING: usize = 2;

const RELOADED: &str = "no register is free for it, so the loop reads it from the stack";

/// A value from outside the loop, with the tree that gives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    pub(super) reg: Reg,
    pub(super) tree: ExprId,
    pub(super) cost: u32,
}

/// A block's new list of instructions.
#[derive(Default)]
struct Supplied {
    insts: Vec<InstId>,
    /// Each register that was brought back, its stand-in, and the place of that one's last reader.
    recent: SmallVec<[(Reg, Reg, usize); 4]>,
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

impl Motion<'_, '_> {
    /// How to compute a value from outside the loop again anywhere inside it.
    pub(super) fn recipe(&mut self, scope: Scope, reg: Reg) -> Option<Recipe> {
        let definition = self.places.definition(reg)?;
        self.places.refresh(self.func, definition);
        let func = &*self.func;
        let (_, tree) = func[definition].as_plain_set()?;
        let mut repeatable = !func.has_freeze(tree) && !func.has_volatile(tree) && !func.has_unsafe_division(tree);
        func.for_each_read(tree, LaneMask::ALL, &mut |operand, _| {
            repeatable &= self.places.is_stable(operand) && self.cx.target.can_copy(func[operand].mode());
        });
        func.for_each_load(tree, &mut |load| {
            let memory = self.memory();
            let at = memory.alias.locate(func, load).untyped();
            let is_kept = |range| {
                memory.releaser(&at, &range).is_none()
                    && memory.find(func, Touch::Write, &at, &range, None, |_| true).is_none()
            };
            repeatable = repeatable
                && is_kept(memory.positions(scope.id))
                && memory.between(self.places.position(func, definition), scope.id).is_some_and(is_kept);
        });
        repeatable.then(|| Recipe { reg, tree, cost: self.cost(&func[definition]) })
    }

    /// How each reader would make its own copy of a shared constant, in a loop that has no register to
    /// spare. One that they shared would be spilled between them.
    pub(super) fn crowded_constant(&self, invariant: &Invariant, slots: &[Vec<Price>]) -> impl Iterator<Item = Recipe> {
        let (func, chains, cost) = (&*self.func, self.facts.chains, invariant.cost);
        let is_crowded = |class: usize| slots[class].first().is_none_or(|&slot| slot >= PROHIBITIVE);
        let is_crowded = self.cx.target.class_of(invariant.mode).is_some_and(is_crowded);
        invariant.sites.iter().filter(move |_| is_crowded).filter_map(move |site| {
            let (reg, tree) = func[site.inst].as_plain_set().filter(|set| site.form == Form::InPlace(set.0))?;
            let is_constant = func[tree].is_leaf() && !func.has_register(tree);
            (is_constant && chains.users(chains.stable_value(reg)?).len() > 1).then_some(Recipe { reg, tree, cost })
        })
    }

    /// How much dearer an instruction gets if a register that it reads is in the frame.
    pub(super) fn reload_cost(&mut self, reader: InstId, reg: Reg, cost: u32) -> u32 {
        let frame = self.places.trial_register(self.func, self.cx.target.pointer_mode());
        let tree = self.func.load(self.func[reg].mode(), self.func.reg(frame), Mem::default());
        self.extra_cost(reader, Recipe { reg, tree, cost })
    }

    /// How much dearer an instruction gets if it follows a recipe instead of reading a register.
    pub(super) fn extra_cost(&mut self, reader: InstId, recipe: Recipe) -> u32 {
        let folded = self.folded(reader, recipe);
        folded.map_or(recipe.cost, |(_, extra)| extra)
    }

    /// How to reload a value from a slot that is filled where the value is made, if that is no hotter
    /// than the loop.
    fn slot_recipe(&mut self, scope: Scope, reg: Reg) -> Option<Recipe> {
        let frequency = |block| self.frequencies().block(block);
        let home = self.places.definition(reg).and_then(|inst| self.places.block(inst)).unwrap_or(self.func.entry());
        (frequency(home) <= frequency(scope.header)).then(|| self.stored_recipe(reg))?
    }

    /// How to reload a value from a slot that is filled where the value is made.
    pub(super) fn stored_recipe(&mut self, reg: Reg) -> Option<Recipe> {
        if !self.places.is_stable(reg) || self.func[reg].mode().lanes() > 1 {
            return None;
        }
        let tree = self.places.reload_of(reg).or_else(|| self.spill(reg))?;
        Some(Recipe { reg, tree, cost: self.cost(&Inst::set(reg, tree)) })
    }

    /// Gives a register a place in the frame, and returns its load. Values of one mode lie side by
    /// side, where some machines load two at once.
    fn spill(&mut self, reg: Reg) -> Option<ExprId> {
        let (mode, func) = (self.func[reg].mode(), &mut *self.func);
        let slot = self.places.open_slots[mode as usize].filter(|&slot| func[slot].size < SLOT_SIZE);
        let slot =
            *self.places.open_slots[mode as usize].insert(slot.unwrap_or_else(|| func.new_slot(0, mode.bytes())));
        let (start, offset) = (func.slot_address(self.cx.target.pointer_mode(), slot), func[slot].size);
        func[slot].size += u64::from(mode.bytes());
        let address = func.with_offset(start, offset as i64);
        let mem = Mem { align: mode.bytes(), private: true, object: Object::Slot(slot), ..Mem::default() };
        let (load, store) = (func.load(mode, address, mem), Inst::store(address, func.intern_mem(mem), func.reg(reg)));
        let can_spill = self.is_legal(&Inst::set(reg, load)) && self.is_legal(&store) && self.cx.allow("reloaded");
        can_spill.then(|| self.places.record_spill(reg, load, store))?;
        Some(load)
    }

    pub(super) fn report_undone(&mut self, scope: Scope, reg: Reg, code: &'static str, why: &str) {
        let (func, globals, definition) = (&*self.func, self.cx.globals, self.places.definition(reg));
        self.cx.remark(func, || {
            let remark = Remark::done(code, why).in_loop(func, scope.header);
            definition.into_iter().fold(remark, |remark, inst| remark.about(func, globals, inst))
        });
    }

    /// The reader with the recipe's tree in place of its register, if that is legal and pays, and how
    /// much dearer it is.
    fn folded(&mut self, reader: InstId, recipe: Recipe) -> Option<(Inst, u32)> {
        let (mut inst, mut reads) = (self.func[reader].clone(), 0);
        self.func.for_each_use(&inst, |reg, _| reads += u32::from(reg == recipe.reg));
        if inst.effects().is_some() || inst.precise || reads > 1 && self.func.has_load(recipe.tree) {
            return None;
        }
        let old = self.func.reg(recipe.reg);
        inst.map_trees(|tree| {
            self.func
                .rewrite(tree, &mut |func, node| if node == old { recipe.tree } else { gather_offsets(func, node) })
        });
        let extra = self.is_legal(&inst).then(|| self.cost(&inst).saturating_sub(self.cost(&self.func[reader])))?;
        (extra <= recipe.cost).then_some((inst, extra))
    }

    /// Follows the recipes, and reloads the `spilled` registers, wherever the loop's own blocks read them.
    pub(super) fn undo(&mut self, scope: Scope, recipes: &[Recipe], spilled: &[Reg]) {
        let mut recipes: Vec<Recipe> = recipes.iter().copied().take_while(|_| self.cx.allow("recomputed")).collect();
        for recipe in &recipes {
            self.report_undone(
                scope,
                recipe.reg,
                "recomputed",
                "no register is free for it, and this is cheaper than a spill",
            );
        }
        for &reg in spilled {
            if let Some(recipe) = self.slot_recipe(scope, reg) {
                self.report_undone(scope, reg, "reloaded", RELOADED);
                recipes.push(recipe);
            }
        }
        recipes.sort_by_key(|recipe| recipe.reg);
        self.facts.flow.loops.own_blocks(scope.id).for_each(|block| self.supply_block(scope, block, &recipes));
    }

    /// Follows recipes, which are in the order of their registers, throughout a block.
    pub(super) fn supply_block(&mut self, scope: Scope, block: BlockId, recipes: &[Recipe]) {
        if recipes.is_empty() {
            return;
        }
        let mut out = Supplied::default();
        for index in 0..self.func[block].insts.len() {
            let inst = self.func[block].insts[index];
            self.places.refresh(self.func, inst);
            self.supply(scope, inst, block, recipes, &mut out);
            let (now, is_call) = (out.insts.len(), self.func[inst].effects().is_some());
            out.recent.retain(|known| !is_call && now - known.2 <= LONGEST_SHARING);
        }
        self.func[block].insts = out.insts;
    }

    /// Lists an instruction, after whatever it needs recomputed. Recipes nest only a few deep.
    fn supply(&mut self, scope: Scope, reader: InstId, block: BlockId, recipes: &[Recipe], out: &mut Supplied) {
        loop {
            let mut wanted = SmallVec::<[Recipe; 2]>::new();
            self.func.for_each_use(&self.func[reader], |reg, _| {
                wanted.extend(recipes.binary_search_by_key(&reg, |recipe| recipe.reg).ok().map(|index| recipes[index]));
            });
            let Some(&recipe) = wanted.first() else { return out.insts.push(reader) };
            self.places.changed = true;
            if let Some(known) = out.recent.iter_mut().find(|known| known.0 == recipe.reg) {
                known.2 = out.insts.len();
                let value = self.func.reg(known.1);
                self.func.substitute_in(reader, |reg| (reg == recipe.reg).then_some(value));
                continue;
            }
            // A copy is free, and its source may serve the next reader too.
            let is_copy = self.func[reader].as_set().is_some_and(|(_, src)| self.func.as_reg(src).is_some());
            if let Some((folded, _)) = self.folded(reader, recipe).filter(|_| !is_copy) {
                self.func[reader] = folded;
                continue;
            }
            let origin = self.func[self.places.definition(recipe.reg).unwrap_or(reader)].origin;
            let fresh = self.func.new_reg_like(recipe.reg);
            let copy = self.func.new_inst(Inst::set(fresh, recipe.tree).at(origin));
            self.places.record_new(copy, fresh, block, reader);
            if self.places.definition(recipe.reg).is_none() {
                // A parameter has no instruction for the remark on its reloading to name.
                let (func, globals) = (&*self.func, self.cx.globals);
                let remark = || Remark::declined("reloaded", RELOADED);
                self.cx.remark(func, || remark().in_loop(func, scope.header).about(func, globals, copy));
            }
            self.supply(scope, copy, block, recipes, out);
            out.recent.push((recipe.reg, fresh, out.insts.len()));
            let value = self.func.reg(fresh);
            self.func.substitute_in(reader, |reg| (reg == recipe.reg).then_some(value));
        }
    }
}
