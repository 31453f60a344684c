//! The rest of step 1: finds an invariant inside an instruction that must itself stay, such as the
//! source of a store, a memory operand, or part of an address.
//!
//! ```text
//! loop: %s = add %s, (load %p)      ; `load %p` can leave, though the sum cannot
//! ```

use smallvec::{SmallVec, smallvec};

use super::Licm;
use super::invariants::{Invariant, Invariants, Motion, Occurrence};
use super::legality::Point;
use crate::rtl::{Dest, ExprId, Function, Inst, InstId, InstKind, Op};

/// The instruction with `new` wherever it had the tree `old`.
pub(super) fn with_tree_replaced(func: &mut Function, inst: InstId, old: ExprId, new: ExprId) -> Inst {
    let mut changed = func[inst].clone();
    changed.map_trees(|tree| func.rewrite(tree, &mut |_, node| if node == old { new } else { node }));
    changed
}

/// Whether flat form keeps a tree like this inside its user, where it is expected to cost nothing.
fn folds_into_user(func: &Function, tree: ExprId) -> bool {
    let expr = &func[tree];
    let is_light = matches!(expr.op, Op::Cmp(_) | Op::Swizzle(_)) || func.split_offset(tree).0 != tree;
    is_light && expr.operands().iter().all(|&operand| func[operand].is_leaf())
}

/// A quick test that passes over most instructions: those with nothing inside that is worth taking out.
fn is_flat(func: &Function, inst: &Inst) -> bool {
    let is_plain = |tree: ExprId| matches!(func[tree].op, Op::Reg(_) | Op::Int(_));
    let is_free = |tree: ExprId| !func.selected && (func[tree].is_leaf() || folds_into_user(func, tree));
    match inst.kind {
        InstKind::Set { dest: Dest::Reg(reg), src } => {
            !func[reg].is_hard() && func[src].operands().iter().all(|&operand| is_plain(operand) || is_free(operand))
        }
        InstKind::Set { dest: Dest::Mem { address, .. }, src } => func[src].is_leaf() && is_free(address),
        InstKind::Branch { condition, .. } => is_free(condition),
        _ => false,
    }
}

impl Licm<'_, '_> {
    /// Adds the subtree that saves most. Taking one per instruction keeps the edits independent.
    pub(super) fn add_best_subtree(&mut self, at: Point, invariants: &mut Invariants) {
        let inst = &self.func[at.inst];
        if inst.precise || self.cx.for_size || is_flat(self.func, inst) {
            return;
        }
        // Each tree to look at, and whether it is all that the instruction stores or sets.
        let mut pending = SmallVec::<[(ExprId, bool); 4]>::new();
        match inst.as_set() {
            Some((reg, _)) if self.hard_register(reg).is_some_and(|hard| !hard.copyable) => return,
            Some((reg, src)) if self.func[reg].is_hard() => pending.push((src, true)),
            Some((_, src)) => pending.extend(self.func[src].operands().iter().map(|&operand| (operand, false))),
            None => {
                let stored = self.func.store_of(inst).map(|(_, value)| value);
                inst.for_each_tree(|tree| pending.push((tree, Some(tree) == stored)));
            }
        }
        let saves = |invariant: &Invariant| invariant.occurrences[0].saves;
        let mut best: Option<(ExprId, Invariant)> = None;
        while let Some((tree, is_source)) = pending.pop() {
            if self.may_cost_something(at, tree, is_source)
                && let Some(found) = self.subtree_as_invariant(at, tree, invariants)
            {
                if best.as_ref().is_none_or(|(_, best)| saves(&found) > saves(best)) {
                    best = Some((tree, found));
                }
            } else {
                pending.extend(self.func[tree].operands().iter().map(|&operand| (operand, false)));
            }
        }
        let Some((tree, invariant)) = best else { return };
        let key = invariants.numbering.of_tree(self.func, tree, &invariant.operands);
        if !invariants.merge_with_equal(self.func, key, invariant.occurrences[0], Some(tree)) {
            invariants.add(key, invariant);
        }
    }

    fn may_cost_something(&self, at: Point, tree: ExprId, is_source: bool) -> bool {
        let func = &*self.func;
        match func[tree].op {
            // The symbol that a call names.
            Op::Symbol(_) if func[at.inst].effects().is_some() => false,
            Op::Float(_) | Op::Vector(_) | Op::Symbol(_) | Op::Pool(_) => func.selected,
            // An address and its mask are no value.
            Op::Masked => false,
            _ if func[tree].is_leaf() => false,
            // A register and an offset that the instruction already takes as its address.
            Op::Add if !is_source && func.as_reg(func.split_offset(tree).0).is_some() => false,
            _ => func.selected || is_source || !folds_into_user(func, tree),
        }
    }

    /// The tree as an invariant, if it is one and taking it out saves time or a register.
    fn subtree_as_invariant(&mut self, at: Point, tree: ExprId, invariants: &Invariants) -> Option<Invariant> {
        let (mode, flags) = (self.func[tree].mode, self.func[tree].flags);
        let operands = self.hoistable_operands(at.inst, &self.func.regs_read(tree), invariants).ok()?;
        if !self.target.can_copy(mode) {
            return None;
        }
        let speculation = self.check_trees(at, &[tree]).ok()?;

        // Price the two instructions that the one would become.
        let trial = self.placement.trial_register(self.func, mode);
        let hoisted = Inst::set(trial, tree);
        let staying = with_tree_replaced(self.func, at.inst, tree, self.func.reg(trial));
        let saves = self.cost(&self.func[at.inst]).checked_sub(self.cost(&staying))?;
        let pays = saves > 0 || operands.len() > 1;
        if !pays || !self.is_legal(&staying) || !self.is_legal(&hoisted) {
            return None;
        }
        let occurrences =
            smallvec![Occurrence { inst: at.inst, block: at.block, motion: Motion::Subtree(tree), saves }];
        let (cost, must_execute) = (self.cost(&hoisted), self.obstacle(at).is_none());
        Some(Invariant { occurrences, operands, mode, cost, flags, must_execute, speculation })
    }
}
