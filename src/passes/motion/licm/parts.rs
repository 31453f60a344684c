//! Finds the invariant part of an instruction that must itself stay: the source of a store or of a
//! write to a hard register, a memory operand, or part of an address.

use smallvec::{SmallVec, smallvec};

use super::Motion;
use super::detect::{Operands, Point};
use super::graph::{Form, Graph, Invariant, Site};
use crate::rtl::{Dest, ExprId, Function, Inst, InstKind, LaneMask, Op, Reg};

/// The instruction with `new` wherever it had the tree `old`.
pub(super) fn with_tree_replaced(func: &mut Function, inst: &Inst, old: ExprId, new: ExprId) -> Inst {
    let mut changed = inst.clone();
    changed.map_trees(|tree| func.rewrite(tree, &mut |_, node| if node == old { new } else { node }));
    changed
}

/// Whether flat form keeps a tree like this inside its user, where it is expected to cost nothing.
fn folds_into_user(func: &Function, tree: ExprId) -> bool {
    let expr = &func[tree];
    let is_light = matches!(expr.op, Op::Cmp(_) | Op::Swizzle(_)) || func.split_offset(tree).0 != tree;
    is_light && expr.operands().iter().all(|&operand| func[operand].is_leaf())
}

impl Motion<'_, '_> {
    /// Adds to the graph the part that saves most. One per instruction keeps the edits independent.
    pub(super) fn detect_part(&mut self, at: Point, graph: &mut Graph) {
        let inst = &self.func[at.inst];
        if inst.precise || self.cx.for_size {
            return;
        }
        if inst.as_set().is_some_and(|(reg, src)| self.is_plain_operation(reg, src)) {
            return;
        }
        // Before `select`, flat code keeps nothing inside an instruction that is worth taking out.
        let is_flat = |tree: ExprId| self.func[tree].is_leaf() || folds_into_user(self.func, tree);
        let has_no_part = match inst.kind {
            InstKind::Set { dest: Dest::Reg(reg), src } => {
                !self.func[reg].is_hard() && self.func[src].operands().iter().all(|&operand| is_flat(operand))
            }
            InstKind::Set { dest: Dest::Mem { address, .. }, src } => self.func[src].is_leaf() && is_flat(address),
            InstKind::Branch { condition, .. } => is_flat(condition),
            _ => false,
        };
        if has_no_part && !self.func.selected {
            return;
        }
        let mut trees = SmallVec::<[(ExprId, bool); 4]>::new();
        match inst.as_set() {
            Some((reg, _)) if self.hard_register(reg).is_some_and(|hard| !hard.copyable) => {}
            Some((reg, src)) if !self.func[reg].is_hard() => {
                trees.extend(self.func[src].operands().iter().map(|&t| (t, false)))
            }
            _ => {
                let source = inst.as_set().map(|set| set.1).or(self.func.store_of(inst).map(|store| store.1));
                inst.for_each_tree(|tree| trees.push((tree, Some(tree) == source)));
            }
        }
        let mut best: Option<(ExprId, Invariant)> = None;
        while let Some((tree, is_source)) = trees.pop() {
            let expr = self.func[tree];
            let is_worth_a_look = match expr.op {
                Op::Symbol(_) if self.func[at.inst].effects().is_some() => false,
                Op::Float(_) | Op::Vector(_) | Op::Symbol(_) => self.func.selected,
                _ if expr.is_leaf() => false,
                // A register and an offset that one instruction already takes as its address.
                Op::Add if !is_source && self.func.as_reg(self.func.split_offset(tree).0).is_some() => false,
                _ => self.func.selected || is_source || !folds_into_user(self.func, tree),
            };
            match is_worth_a_look.then(|| self.as_part(at, graph, tree)).flatten() {
                Some(part) if best.as_ref().is_none_or(|best| part.sites[0].saves > best.1.sites[0].saves) => {
                    best = Some((tree, part));
                }
                Some(_) => {}
                None => trees.extend(expr.operands().iter().map(|&operand| (operand, false))),
            }
        }
        if let Some((tree, part)) = best {
            let key = graph.numbering.of_tree(self.func, tree, &part.operands);
            if !self.join(graph, key, part.sites[0], Some(tree)) {
                Self::found(graph, key, part);
            }
        }
    }

    /// Whether a pseudo register is set from one operation on registers and integers, as most are.
    fn is_plain_operation(&self, reg: Reg, src: ExprId) -> bool {
        let is_plain = |&operand: &ExprId| matches!(self.func[operand].op, Op::Reg(_) | Op::Int(_));
        !self.func[reg].is_hard() && self.func[src].operands().iter().all(is_plain)
    }

    /// The tree as an invariant, if it is one and taking it out saves time or a register.
    fn as_part(&mut self, at: Point, graph: &Graph, tree: ExprId) -> Option<Invariant> {
        let (mut operands, mut invariant) = (Operands::new(), true);
        self.func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
            invariant = invariant && self.add_operand(at, graph, reg, &mut operands).is_ok();
        });
        let (mode, flags) = (self.func[tree].mode, self.func[tree].flags);
        if !invariant || !self.cx.target.can_copy(mode) {
            return None;
        }
        let proof = self.check_tree(at, tree, None).ok()?;
        let trial = self.places.trial_register(self.func, mode);
        let (old, reads_trial) = (self.func[at.inst].clone(), self.func.reg(trial));
        let (alone, rest) = (Inst::set(trial, tree), with_tree_replaced(self.func, &old, tree, reads_trial));
        let saves = self.cost(&old).checked_sub(self.cost(&rest)).filter(|&saves| saves > 0 || operands.len() > 1)?;
        if !self.is_legal(&rest) || !self.is_legal(&alone) {
            return None;
        }
        let sites = smallvec![Site { inst: at.inst, block: at.block, form: Form::Part(tree), saves }];
        let (cost, certain) = (self.cost(&alone), self.obstacle(at).is_none());
        Some(Invariant { sites, operands, mode, cost, flags, certain, proof })
    }
}
