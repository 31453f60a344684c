//! Step 4: moves the chosen invariants to the preheader, each by its [`Motion`].
//!
//! ```text
//!            in the loop                    before the loop      left in the loop
//! Whole      %x = mul %a, %b                %x = mul %a, %b
//! Renamed    %v = mul %a, %b                %x = mul %a, %b      %v = %x
//! Subtree    %s = add %s, (load %p)         %x = load %p         %s = add %s, %x
//! ```
//!
//! Each edit is built aside and checked against the target first, so one that is refused leaves
//! nothing behind.

use smallvec::{SmallVec, smallvec};

use super::Licm;
use super::choose::Policy;
use super::invariants::{Invariant, Invariants, Motion, Occurrence, Operand, Status};
use super::legality::Refusal;
use super::subtrees::with_tree_replaced;
use crate::analysis::memory::{MAX_STEPS, Speculation};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Def, User};
use crate::rtl::{BlockId, Dest, ExprId, Flags, Function, Inst, InstId, InstKind, Reg};

/// The loop depth beyond which invariants skip levels.
const DEEP: u32 = 6;

impl Licm<'_, '_> {
    /// Returns, for each invariant that has left, the register that now holds it.
    pub(super) fn hoist(&mut self, invariants: &Invariants, chosen: &[bool]) -> Vec<Option<Reg>> {
        let mut results = vec![None; chosen.len()];
        if !chosen.contains(&true) {
            return results;
        }
        for (index, invariant) in invariants.list.iter().enumerate() {
            if chosen[index] && invariant.dependencies().all(|needed| results[needed].is_some()) {
                results[index] = self.compute_before_loop(invariant, &results);
            }
        }
        // Subtrees are replaced first, as each is known by a tree that must still read the old registers.
        for subtrees in [true, false] {
            for (invariant, &result) in invariants.list.iter().zip(&results) {
                let Some(result) = result else { continue };
                for occurrence in &invariant.occurrences {
                    if matches!(occurrence.motion, Motion::Subtree(_)) == subtrees {
                        self.use_result(occurrence, result);
                    }
                }
            }
        }
        let has_left = |inst| matches!(invariants.status(inst), Status::Hoistable(index, Motion::Whole(_)) if results[index].is_some());
        for block in self.own_blocks() {
            self.func[block].insts.retain(|&inst| !has_left(inst));
        }
        results
    }

    /// Puts an invariant's first occurrence before the loop, and returns the register that it sets there.
    fn compute_before_loop(&mut self, invariant: &Invariant, results: &[Option<Reg>]) -> Option<Reg> {
        let first = invariant.occurrences[0];
        let (result, inst) = self.hoisted_instruction(invariant, results);
        let is_legal = inst.kind == self.func[first.inst].kind || self.is_legal(&inst);
        let copy_is_legal = match first.motion {
            Motion::Renamed(reg) => self.is_legal(&Inst::set(reg, self.func.reg(result))),
            Motion::Whole(_) | Motion::Subtree(_) => true,
        };
        if !is_legal || !copy_is_legal {
            self.report_refusal(first.inst, Refusal::NoSuchInstruction);
            return None;
        } else if !self.cx.allow("hoisted") {
            return None;
        }
        self.cx.count("merged", invariant.occurrences.len() as u64 - 1);
        self.report_hoist(invariant);

        let destination = self.destination(&inst);
        let moved = if let Motion::Whole(_) = first.motion {
            self.func[first.inst] = inst;
            self.placement.record_move(first.inst, destination);
            first.inst
        } else {
            let new = self.func.new_inst(inst);
            self.placement.record_new(new, result, destination, first.inst);
            new
        };
        self.drop_inner_facts(moved, invariant.speculation);
        let insts = &mut self.func[destination].insts;
        insts.insert(insts.len() - 1, moved);
        Some(result)
    }

    /// The instruction that computes an invariant from the `results` of earlier ones, and what it sets.
    fn hoisted_instruction(&mut self, invariant: &Invariant, results: &[Option<Reg>]) -> (Reg, Inst) {
        let (func, first) = (&mut *self.func, invariant.occurrences[0]);
        let mut inst = func[first.inst].clone();
        let result = match first.motion {
            Motion::Whole(reg) => reg,
            Motion::Renamed(reg) => func.new_reg_like(reg),
            Motion::Subtree(tree) => {
                let result = func.new_reg(invariant.mode);
                inst = Inst::set(result, tree).at(inst.origin);
                result
            }
        };
        inst.map_dest_regs(|_| result);
        for &Operand { reg, set_by } in &invariant.operands {
            if let Some(hoisted) = set_by.and_then(|index| results[index])
                && hoisted != reg
            {
                let value = func.reg(hoisted);
                inst.map_trees(|tree| func.substitute(tree, &mut |read| (read == reg).then_some(value)));
            }
        }
        if let InstKind::Set { dest: Dest::Reg(_), src } = &mut inst.kind
            && func[*src].flags != invariant.flags
        {
            *src = func.intern(func[*src].with_flags(invariant.flags));
        }
        (result, inst)
    }

    /// The block that a hoisted instruction goes to: as a rule, the preheader. In a deep nest, arithmetic
    /// that would be hoisted again from every level skips them, as looking at it in each takes quadratic time.
    fn destination(&self, inst: &Inst) -> BlockId {
        let (func, Flow { cfg, loops, .. }, current) = (&*self.func, self.flow, self.current);
        let may_skip = loops.depth(current.id) > DEEP && matches!(self.policy, Policy::Hot | Policy::All);
        if !may_skip || !inst.as_plain_set().is_some_and(|(_, src)| func.is_speculatable(src)) {
            return current.preheader;
        }
        let operands = func.regs_used(inst);
        let can_leave = |&id: &LoopId| operands.iter().all(|&reg| !self.placement.is_set_in(func, reg, id));
        let outermost = loops.ancestors(loops.parent(current.id)).take_while(can_leave).last();
        match outermost.and_then(|id| loops.preheader(func, cfg, id)) {
            Some(outer) if self.frequencies.block(outer) < self.frequencies.block(current.preheader) => outer,
            _ => current.preheader,
        }
    }

    /// Makes an occurrence use the hoisted value instead of computing it.
    fn use_result(&mut self, occurrence: &Occurrence, result: Reg) {
        let (inst, value) = (occurrence.inst, self.func.reg(result));
        match occurrence.motion {
            Motion::Whole(reg) if reg == result => {}
            Motion::Whole(reg) => self.placement.record_merge(inst, reg, result),
            Motion::Renamed(reg) => {
                self.bypass_copy(inst, reg, result);
                self.replace_if_legal(inst, Inst::set(reg, value).at(self.func[inst].origin));
            }
            Motion::Subtree(tree) => self.replace_tree(inst, tree, value),
        }
    }

    /// Lets the instructions that see only this definition of `reg` read `result` instead.
    fn bypass_copy(&mut self, definition: InstId, reg: Reg, result: Reg) {
        let chains = self.chains;
        let values = chains.defs(definition).filter(|&value| chains[value].reg == reg);
        for &user in values.flat_map(|value| chains.users(value)) {
            if let User::Inst(user) = user
                && self.placement.values_read(user, reg).all(|value| value.def == Def::Inst(definition))
            {
                self.replace_tree(user, self.func.reg(reg), self.func.reg(result));
            }
        }
    }

    fn replace_tree(&mut self, inst: InstId, old: ExprId, new: ExprId) {
        let changed = with_tree_replaced(self.func, inst, old, new);
        self.replace_if_legal(inst, changed);
    }

    fn replace_if_legal(&mut self, inst: InstId, new: Inst) {
        if self.is_legal(&new) {
            self.func[inst] = new;
        }
    }

    /// Takes from a hoisted instruction's loads what held only inside the loop, or only under a guard.
    fn drop_inner_facts(&mut self, inst: InstId, speculation: Option<Speculation>) {
        if !self.func[inst].any_tree(|tree| self.func.has_load(tree)) {
            return;
        }
        let (alias, outer) = (self.memory().alias, self.flow.loops.parent(self.current.id));
        self.func.map_mems(inst, |func, load| {
            let mut mem = func[load.mem];
            mem.group = mem.group.filter(|group| alias.domain_holds(func, group.domain, outer));
            func.intern_mem(speculation.map_or(mem, |proof| proof.limit(mem)))
        });
        if speculation.is_some() {
            self.drop_offset_flags(inst);
        }
    }

    /// A speculated load was proved safe at a base plus a constant. No step from that base to the
    /// address may now make poison, so each loses its no-wrap flags.
    fn drop_offset_flags(&mut self, load: InstId) {
        let is_offset = |func: &Function, tree: ExprId| func.split_offset(tree).0 != tree;
        let mut pending: SmallVec<[(InstId, usize); 4]> = smallvec![(load, 0)];
        while let Some((inst, steps)) = pending.pop() {
            self.placement.rename_merged(self.func, inst);
            self.func.map_inst_trees(inst, |func, tree| {
                func.rewrite(tree, &mut |func, node| match is_offset(func, node) {
                    true => func.intern(func[node].with_flags(Flags::NONE)),
                    false => node,
                })
            });
            for reg in self.func.regs_used(&self.func[inst]) {
                if steps < MAX_STEPS
                    && let Some(step) = self.placement.definition(reg)
                    && let Some((_, src)) = self.func[step].as_set()
                    && (self.func[src].is_leaf() || is_offset(self.func, src))
                {
                    pending.push((step, steps + 1));
                }
            }
        }
    }
}
