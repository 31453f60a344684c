//! Brings values back into a loop where they would otherwise be spilled across it: each reader gets
//! the value's tree as an operand where the target has such an instruction, or else a fresh copy of
//! the definition just before it.

use smallvec::SmallVec;

use super::{Motion, Scope};
use crate::analysis::alias::Touch;
use crate::passes::Remark;
use crate::rtl::{ExprId, Function, Inst, InstId, LaneMask, Op, Reg};

/// A value from outside the loop, with the instruction and tree that compute it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    pub(super) reg: Reg,
    pub(super) definition: InstId,
    pub(super) tree: ExprId,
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
        let (func, memory) = (&*self.func, &self.facts.memory);
        let (_, tree) = func[definition].as_plain_set()?;
        let mut repeatable = !func.has_freeze(tree) && !func.has_volatile(tree) && !func.has_unsafe_division(tree);
        func.for_each_read(tree, LaneMask::ALL, &mut |operand, _| {
            repeatable &= self.places.is_stable(operand) && self.cx.target.can_copy(func[operand].mode());
        });
        func.for_each_load(tree, &mut |load| {
            let at = memory.alias.locate(func, load);
            let is_kept = |range| {
                memory.releaser(&at, &range).is_none()
                    && memory.find(func, Touch::Write, &at, &range, None, |_| true).is_none()
            };
            repeatable = repeatable
                && is_kept(memory.positions(scope.id))
                && memory.between(self.places.position(func, definition), scope.id).is_some_and(is_kept);
        });
        repeatable.then_some(Recipe { reg, definition, tree })
    }

    /// The reader with the recipe's tree in place of its register, if that is legal and pays.
    pub(super) fn folded(&mut self, reader: InstId, recipe: Recipe) -> Option<Inst> {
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
        let apart = self.cost(&self.func[reader]) + self.cost(&self.func[recipe.definition]);
        (self.is_legal(&inst) && self.cost(&inst) <= apart).then_some(inst)
    }

    /// Recomputes these values, each listed after those that it reads, wherever the loop reads them.
    pub(super) fn undo(&mut self, scope: Scope, recipes: &[Recipe]) {
        let mut recipes: Vec<Recipe> = recipes.iter().copied().take_while(|_| self.cx.allow("recomputed")).collect();
        if recipes.is_empty() {
            return;
        }
        for recipe in &recipes {
            let (func, globals) = (&*self.func, self.cx.globals);
            self.cx.remark(func, || {
                Remark::done("recomputed", "no register is free for it, and this is cheaper than a spill")
                    .in_loop(func, scope.header)
                    .about(func, globals, recipe.definition)
            });
        }
        recipes.sort_by_key(|recipe| recipe.reg);
        for block in self.facts.flow.loops.own_blocks(scope.id) {
            let mut insts = Vec::with_capacity(self.func[block].insts.len() + 4);
            for index in 0..self.func[block].insts.len() {
                self.supply(self.func[block].insts[index], block, &recipes, &mut insts);
            }
            self.func[block].insts = insts;
        }
    }

    /// Lists an instruction, after whatever it needs recomputed. Recipes nest only a few deep.
    fn supply(&mut self, reader: InstId, block: crate::rtl::BlockId, recipes: &[Recipe], insts: &mut Vec<InstId>) {
        loop {
            let mut wanted = SmallVec::<[Recipe; 2]>::new();
            self.func.for_each_use(&self.func[reader], |reg, _| {
                wanted.extend(recipes.binary_search_by_key(&reg, |recipe| recipe.reg).ok().map(|index| recipes[index]));
            });
            let Some(&recipe) = wanted.first() else { return insts.push(reader) };
            self.places.changed = true;
            if let Some(folded) = self.folded(reader, recipe) {
                self.func[reader] = folded;
                continue;
            }
            let fresh = self.func.new_reg_like(recipe.reg);
            let copy = self.func.new_inst(Inst::set(fresh, recipe.tree).at(self.func[recipe.definition].origin));
            self.places.record_new(copy, fresh, block, recipe.definition);
            self.supply(copy, block, recipes, insts);
            let value = self.func.reg(fresh);
            self.func.substitute_in(reader, |reg| (reg == recipe.reg).then_some(value));
        }
    }
}
