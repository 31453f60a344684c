//! Shows that no error is added: each operation of the second version that can fail has a *twin* in
//! the first, with corresponding operands, that has run already or is certain to run.
//!
//! "Certain to run" is decided here by a search of its own, and not by `analysis::must_execute`. The passes
//! rely on that analysis, so a proof that used it would repeat its mistakes instead of finding them.

use smallvec::SmallVec;

use super::memory::{Meeting, as_load, changes_memory_unseen, reads_memory};
use super::terms::Node;
use super::values::claims_no_more;
use super::{Attempt, Kinship, Point, Proof, require};
use crate::analysis::memory::Location;
use crate::rtl::{BlockId, ExprId, Function, HashMap, Inst, InstId, InstKind, LaneMask, Mem, Object, Op};

/// A load or a division in an instruction, or else the call or opaque instruction itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fallible {
    pub(super) inst: InstId,
    pub(super) tree: Option<ExprId>,
}

impl From<Node> for Fallible {
    fn from(node: Node) -> Fallible {
        Fallible { inst: node.inst, tree: Some(node.tree) }
    }
}

type Fallibles = SmallVec<[Fallible; 2]>;

/// The accesses of the first version, by their base.
type Accesses = HashMap<ExprId, Vec<(InstId, Location)>>;

/// What can fail in an instruction, in the order in which it runs. An effect itself is left out, as
/// it has its partner.
fn fallibles(func: &Function, inst: InstId) -> Fallibles {
    fn add(func: &Function, inst: InstId, tree: ExprId, found: &mut Fallibles) {
        if func.has_load(tree) || func.has_unsafe_division(tree) {
            let expr = &func[tree];
            expr.operands().iter().for_each(|&operand| add(func, inst, operand, found));
            let is_harmless = || func.as_int(expr.operand(1)).is_some_and(|divisor| divisor != 0 && divisor != -1);
            if matches!(expr.op, Op::Load(_)) || expr.op.is_division() && !is_harmless() {
                found.push(Fallible { inst, tree: Some(tree) });
            }
        }
    }
    let mut found = Fallibles::new();
    func[inst].for_each_tree(|tree| add(func, inst, tree, &mut found));
    if func[inst]
        .effects()
        .is_some_and(|effects| !effects.is_observable() && (effects.may_fail || reads_memory(&func[inst])))
    {
        found.push(Fallible { inst, tree: None });
    }
    found
}

fn may_stop(inst: &Inst) -> bool {
    inst.precise
        || matches!(inst.kind, InstKind::Return(_))
        || inst.effects().is_some_and(|effects| !effects.falls_through())
}

impl Attempt<'_> {
    /// Volatile loads, and all that can fail in a precise instruction, are part of the effect.
    pub(super) fn claim_observed_operations(&mut self, old: InstId, new: InstId) -> Proof {
        let observed = |func: &Function, inst: InstId| {
            let is_precise = func[inst].precise;
            let is_volatile = |tree| as_load(func, tree).is_some_and(|load| func[load.mem].volatile);
            let any = is_precise || func[inst].any_tree(|tree| func.has_volatile(tree));
            let mut found = if any { fallibles(func, inst) } else { Fallibles::new() };
            found.retain(|each| each.tree.is_some_and(|tree| is_precise || is_volatile(tree)));
            found
        };
        let (old_ones, new_ones) = (observed(self.before.func, old), observed(self.after.func, new));
        let alike = old_ones.len() == new_ones.len()
            && old_ones.iter().zip(&new_ones).all(|(&old, &new)| self.are_alike(old, new));
        require(alike, "its volatile loads or its traps differ", new)?;
        old_ones.into_iter().zip(new_ones).try_for_each(|(old, new)| self.claim_operands(old, new))
    }

    fn are_alike(&self, old: Fallible, new: Fallible) -> bool {
        let (before, after) = (self.before.func, self.after.func);
        let Some((old, new)) = old.tree.zip(new.tree) else { return old.tree == new.tree };
        before[old].mode == after[new].mode
            && match (before[old].op, after[new].op) {
                (Op::Load(old), Op::Load(new)) => before[old].volatile == after[new].volatile,
                (old, new) => old == new,
            }
    }

    fn claim_operands(&mut self, old: Fallible, new: Fallible) -> Proof {
        let Some((old_tree, new_tree)) = old.tree.zip(new.tree) else {
            self.claim_inputs(old.inst, new.inst)?;
            return self.check_call_sees_same_memory(old.inst, new.inst);
        };
        let mut operands = self.before.func[old_tree].operands().iter().zip(self.after.func[new_tree].operands());
        operands.try_for_each(|(&first, &second)| self.claim_trees((old.inst, first), (new.inst, second), LaneMask::X))
    }

    pub(super) fn check_safety(&mut self) -> Proof {
        let chains = &self.after.analysis.chains;
        let mut twins = std::mem::take(&mut self.twins);
        twins.sort_unstable_by_key(|(_, new)| chains.position(new.inst));
        let (mut rest, mut accesses) = (&twins[..], None);
        for inst in chains.insts() {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|(_, new)| new.inst == inst).count());
            for (index, new) in fallibles(self.after.func, inst).into_iter().enumerate() {
                let mut safe = false;
                for &(old, _) in own.iter().filter(|twin| twin.1 == new) {
                    safe = safe || self.are_alike(old, new) && self.is_covered_by(old, new, &mut accesses)?;
                }
                // Its value may be unused, so that no claim has led to a twin.
                for old in if safe { Vec::new() } else { self.likely_twins(new, index) } {
                    if !safe && self.is_covered_by(old, new, &mut accesses)? {
                        self.claim_operands(old, new)?;
                        safe = true;
                    }
                }
                require(safe, "it may fail where the original does not", inst)?;
            }
        }
        self.settle()
    }

    fn likely_twins(&self, new: Fallible, index: usize) -> Vec<Fallible> {
        let before = self.before;
        let same_id = Some(new.inst).filter(|&id| self.kinship == Kinship::Edited && before.func.has_inst(id));
        let same_id = same_id.filter(|&id| before.analysis.chains.block_of(id).is_some());
        let mut found: Vec<Fallible> =
            same_id.and_then(|id| fallibles(before.func, id).get(index).copied()).into_iter().collect();
        found.retain(|&old| self.are_alike(old, new));
        if found.is_empty() {
            let here = self.after.point(new.inst);
            let insts = self.layout.old_block(here.block).map_or(&[][..], |block| &before.func[block].insts);
            let nearby = insts
                .iter()
                .filter(|&&inst| self.old_point(inst) == here)
                .flat_map(|&inst| fallibles(before.func, inst));
            found.extend(nearby.filter(|&old| self.are_alike(old, new) && self.has_same_shape(old, new)).take(1));
        }
        found
    }

    /// Whether `new` cannot fail unless the first version does, given that its operands are those of `old`.
    fn is_covered_by(&mut self, old: Fallible, new: Fallible, accesses: &mut Option<Accesses>) -> Proof<bool> {
        let (before, after) = (self.before.func, self.after.func);
        let here = self.after.point(new.inst);
        if before[old.inst].precise {
            // Its failure is no error, so it excuses only the same trap.
            return Ok(after[new.inst].precise && self.old_point(old.inst) == here);
        }
        let loads = old.tree.and_then(|tree| as_load(before, tree)).zip(new.tree.and_then(|tree| as_load(after, tree)));
        let Some((old_load, new_load)) = loads else { return self.runs_whenever(old.inst, here, None) };
        let (old_facts, new_facts) = (before[old_load.mem], after[new_load.mem]);
        if claims_no_more(&old_facts, &new_facts) && self.old_point(old.inst) == here {
            return Ok(true);
        }
        let at = self.alias.locate(before, old_load);
        if claims_no_more(&old_facts, &new_facts) && self.runs_whenever(old.inst, here, Some(&at))? {
            return Ok(true);
        }
        // The load may be new on this path. Only its alignment can be held against it there.
        let keeps_facts = claims_no_more(&Mem { align: new_facts.align, ..old_facts }, &new_facts);
        let (Some(base), true) = (at.base, keeps_facts) else { return Ok(false) };
        if self.alias.always_readable(before, &at).is_some_and(|proof| proof.align >= new_facts.align) {
            return Ok(true);
        }
        let accesses = accesses.get_or_insert_with(|| self.accesses_by_base());
        for (inst, other) in accesses.get(&base).into_iter().flatten() {
            self.spend(1)?;
            let distance = at.offset.wrapping_sub(other.offset);
            let is_aligned = other.mem.align >= new_facts.align && distance % i64::from(new_facts.align) == 0;
            let is_inside = (0..=i64::from(other.size) - i64::from(at.size)).contains(&distance);
            if is_inside && is_aligned && !before[*inst].precise && self.runs_whenever(*inst, here, Some(&at))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn accesses_by_base(&self) -> Accesses {
        let (func, mut accesses) = (self.before.func, Accesses::default());
        for inst in self.before.analysis.chains.insts() {
            func.for_each_access(&func[inst], |access| {
                let at = self.alias.locate(func, access);
                at.base.into_iter().for_each(|base| accesses.entry(base).or_default().push((inst, at)));
            });
        }
        accesses
    }

    /// Whether an instruction of the first version has run, or is certain to, when control is at a
    /// point. If it has, the memory that it accessed must still exist.
    fn runs_whenever(&mut self, old: InstId, here: Point, accessed: Option<&Location>) -> Proof<bool> {
        let (before, there) = (self.before.func, self.old_point(old));
        if !self.dominates(there, here) {
            return self.is_certain_to_reach(here, there);
        }
        if accessed.is_none_or(|at| matches!(at.mem.object, Object::Symbol(_) | Object::Slot(_)) || at.mem.read_only) {
            return Ok(true);
        }
        let meet = |effect| if changes_memory_unseen(&before[effect]) { Meeting::Blocks } else { Meeting::Passes };
        Ok(self.source_of(here, Some(there), meet)?.is_some())
    }

    /// Whether every path from a point gets to the goal, without a stop and without an endless cycle.
    fn is_certain_to_reach(&mut self, from: Point, goal: Point) -> Proof<bool> {
        let (before, flow) = (self.before.func, &self.after.analysis.flow);
        self.search += 1;
        let (mut open, mut cycles, mut is_heard) = (vec![from], Vec::<BlockId>::new(), Vec::new());
        while let Some(Point { block, segment }) = open.pop() {
            let arrives = block == goal.block && segment <= goal.segment;
            let effects = self.old_effects(block);
            let passed = &effects
                [(segment as usize).min(effects.len())..if arrives { goal.segment as usize } else { effects.len() }];
            if passed.iter().any(|&effect| may_stop(&before[effect])) {
                return Ok(false);
            }
            if passed.iter().any(|&effect| is_io(before, &before[effect])) {
                is_heard.push(block);
            }
            self.spend(1 + passed.len())?;
            if arrives {
                continue;
            }
            for &next in flow.cfg.succs(block) {
                if next == from.block {
                    return Ok(false);
                } else if flow.cfg.rpo_number(next) <= flow.cfg.rpo_number(block) {
                    cycles.push(next);
                }
                if std::mem::replace(&mut self.visits[next], self.search) != self.search {
                    open.push(Point { block: next, segment: 0 });
                }
            }
        }
        // A loop that must make progress, and does nothing that counts as such, ends.
        let ends = |&header: &BlockId| {
            let must_progress = self.layout.old_block(header).is_some_and(|old| before[old].hints.must_progress);
            flow.loops.headed_by(header).is_some_and(|id| {
                must_progress
                    && !flow.loops.is_irreducible_entry(header)
                    && !is_heard.iter().any(|&block| flow.loops.contains(id, block))
            })
        };
        Ok(cycles.iter().all(ends))
    }
}

fn is_io(func: &Function, inst: &Inst) -> bool {
    let mut volatile = false;
    func.for_each_access(inst, |access| volatile |= func[access.mem].volatile);
    volatile || inst.effects().is_some()
}
