//! Moves the chosen invariants to the preheader. Each edit is built aside and checked against the
//! target first, so one that is refused leaves nothing behind.

use smallvec::{SmallVec, smallvec};

use super::choose::Policy;
use super::graph::{Form, Graph, Invariant, Site};
use super::parts::with_tree_replaced;
use super::report::Refusal;
use super::{Motion, Scope};
use crate::analysis::memory::{MAX_STEPS, Speculation};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Def, User};
use crate::rtl::{BlockId, Dest, ExprId, Flags, Inst, InstId, InstKind, Reg};

/// The loop depth beyond which invariants skip levels.
const DEEP: u32 = 6;

impl Motion<'_, '_> {
    /// Returns the register of each invariant that left.
    pub(super) fn hoist(&mut self, scope: Scope, graph: &Graph, chosen: &[bool]) -> Vec<Option<Reg>> {
        if !chosen.contains(&true) {
            return Vec::new();
        }
        let mut results: Vec<Option<Reg>> = Vec::with_capacity(chosen.len());
        let mut leavers = Vec::new();
        for (invariant, &is_chosen) in graph.invariants.iter().zip(chosen) {
            let is_ready = is_chosen && invariant.dependencies().all(|class| results[class].is_some());
            let moved = is_ready.then(|| self.hoist_one(scope, invariant, &results, &mut leavers)).flatten();
            results.push(moved);
        }
        // Sites are rewritten last, as a part is known by a tree that must still read the old registers.
        for parts in [true, false] {
            for (invariant, result) in graph.invariants.iter().zip(&results) {
                let Some(result) = *result else { continue };
                let sites = invariant.sites.iter().filter(|site| matches!(site.form, Form::Part(_)) == parts);
                sites.for_each(|site| self.use_result(site, result, &mut leavers));
            }
        }
        leavers.sort_unstable();
        for block in self.facts.flow.loops.own_blocks(scope.id) {
            self.func[block].insts.retain(|inst| leavers.binary_search(inst).is_err());
        }
        results
    }

    /// Computes an invariant before the loop, and returns its register.
    fn hoist_one(
        &mut self,
        scope: Scope,
        invariant: &Invariant,
        results: &[Option<Reg>],
        leavers: &mut Vec<InstId>,
    ) -> Option<Reg> {
        let site = invariant.sites[0];
        let mut inst = self.func[site.inst].clone();
        let result = match site.form {
            Form::InPlace(reg) => reg,
            Form::Renamed(reg) => self.func.new_reg_like(reg),
            Form::Part(tree) => {
                let result = self.func.new_reg(invariant.mode);
                inst = Inst::set(result, tree).at(inst.origin);
                result
            }
        };
        inst.map_dest_regs(|_| result);
        let renames = invariant.operands.iter().filter_map(|&(reg, class)| Some((reg, results[class?]?)));
        let renames: SmallVec<[_; 2]> =
            renames.filter(|(old, new)| old != new).map(|(old, new)| (old, self.func.reg(new))).collect();
        if !renames.is_empty() {
            let mut renamed = |reg| renames.iter().find(|rename| rename.0 == reg).map(|rename| rename.1);
            inst.map_trees(|tree| self.func.substitute(tree, &mut renamed));
        }
        if let InstKind::Set { dest: Dest::Reg(_), src } = &mut inst.kind
            && self.func[*src].flags != invariant.flags
        {
            *src = self.func.intern(self.func[*src].with_flags(invariant.flags));
        }
        let copy_is_legal = |reg| self.is_legal(&Inst::set(reg, self.func.reg(result)));
        let is_unchanged = inst.kind == self.func[site.inst].kind;
        if !is_unchanged && !self.is_legal(&inst) || matches!(site.form, Form::Renamed(reg) if !copy_is_legal(reg)) {
            self.refuse(scope, site.inst, Refusal::Illegal);
            return None;
        }
        if !self.cx.allow("hoisted") {
            return None;
        }
        self.cx.count("merged", invariant.sites.len() as u64 - 1);
        self.announce(scope, invariant);
        let landing = self.landing(scope, &inst);
        let moved = if let Form::InPlace(_) = site.form {
            self.func[site.inst] = inst;
            self.places.record_move(site.inst, result, landing);
            leavers.push(site.inst);
            site.inst
        } else {
            let moved = self.func.new_inst(inst);
            self.places.record_new(moved, result, landing, site.inst);
            moved
        };
        self.drop_inner_facts(scope, moved, invariant.proof);
        let insts = &mut self.func[landing].insts;
        insts.insert(insts.len() - 1, moved);
        Some(result)
    }

    /// The block that a hoisted instruction goes to. In a deep nest, arithmetic that would be hoisted
    /// again from every level skips them, as looking at it in each takes quadratic time.
    fn landing(&self, scope: Scope, inst: &Inst) -> BlockId {
        let (func, Flow { cfg, loops, .. }) = (&*self.func, self.facts.flow);
        let skips = loops.depth(scope.id) > DEEP && matches!(self.facts.policy, Policy::Free | Policy::All);
        if !skips || !inst.as_plain_set().is_some_and(|(_, src)| func.is_total(src)) {
            return scope.preheader;
        }
        let mut regs = SmallVec::<[Reg; 3]>::new();
        func.for_each_use(inst, |reg, _| regs.push(reg));
        let is_invariant = |&id: &LoopId| regs.iter().all(|&reg| !self.places.is_set_in(func, reg, id));
        let outermost = loops.ancestors(loops.parent(scope.id)).take_while(is_invariant).last();
        let frequency = |block| self.frequencies().block(block);
        let preheader = outermost.and_then(|id| loops.preheader(func, cfg, id));
        preheader.filter(|&block| frequency(block) < frequency(scope.preheader)).unwrap_or(scope.preheader)
    }

    /// Takes from an instruction's loads what held only inside the loop, or only under a guard.
    fn drop_inner_facts(&mut self, scope: Scope, inst: InstId, proof: Option<Speculation>) {
        if !self.func[inst].any_tree(|tree| self.func.has_load(tree)) {
            return;
        }
        let (alias, around) = (self.facts.alias, self.facts.flow.loops.parent(scope.id));
        self.func.map_mems(inst, |func, load| {
            let mut mem = func[load.mem];
            mem.group = mem.group.filter(|group| alias.domain_holds(func, group.domain, around));
            func.intern_mem(proof.map_or(mem, |proof| proof.limit(mem)))
        });
        if proof.is_some() {
            self.drop_offset_flags(inst);
        }
    }

    /// A proof is about a base and a constant, so no step from one to the address may make poison.
    fn drop_offset_flags(&mut self, load: InstId) {
        let mut pending: SmallVec<[(InstId, usize); 4]> = smallvec![(load, 0)];
        while let Some((inst, steps)) = pending.pop() {
            self.places.refresh(self.func, inst);
            self.func.map_inst_trees(inst, |func, tree| {
                func.rewrite(tree, &mut |func, node| match func.split_offset(node).0 == node {
                    true => node,
                    false => func.intern(func[node].with_flags(Flags::NONE)),
                })
            });
            let func = &*self.func;
            func.for_each_use(&func[inst], |reg, _| {
                let is_step = |&(_, src): &(Reg, ExprId)| func[src].is_leaf() || func.split_offset(src).0 != src;
                let step =
                    self.places.definition(reg).filter(|&step| func[step].as_set().as_ref().is_some_and(is_step));
                pending.extend(step.filter(|_| steps < MAX_STEPS).map(|step| (step, steps + 1)));
            });
        }
    }

    /// Makes a site use the hoisted value instead of computing it.
    fn use_result(&mut self, site: &Site, result: Reg, leavers: &mut Vec<InstId>) {
        let (old, value) = (self.func[site.inst].clone(), self.func.reg(result));
        let new = match site.form {
            Form::InPlace(reg) if reg == result => return,
            Form::InPlace(reg) => {
                self.places.record_merge(site.inst, reg, result);
                return leavers.push(site.inst);
            }
            Form::Renamed(reg) => {
                self.bypass_copy(site.inst, reg, result);
                Inst::set(reg, value).at(old.origin)
            }
            Form::Part(tree) => with_tree_replaced(self.func, &old, tree, value),
        };
        self.replace_if_legal(site.inst, new);
    }

    /// Lets the instructions that see only this definition of `reg` read `result` instead.
    fn bypass_copy(&mut self, definition: InstId, reg: Reg, result: Reg) {
        let (chains, value) = (self.facts.chains, self.func.reg(result));
        for user in chains.defs(definition).filter(|&made| chains[made].reg == reg).flat_map(|made| chains.users(made))
        {
            let &User::Inst(user) = user else { continue };
            if self.places.reads(user, reg).all(|read| chains[read.value].def == Def::Inst(definition)) {
                let mut new = self.func[user].clone();
                new.map_trees(|tree| self.func.substitute(tree, &mut |read| (read == reg).then_some(value)));
                self.replace_if_legal(user, new);
            }
        }
    }

    fn replace_if_legal(&mut self, inst: InstId, new: Inst) {
        if self.is_legal(&new) {
            self.func[inst] = new;
        }
    }
}
