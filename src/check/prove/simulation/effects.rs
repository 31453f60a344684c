//! Matches the effects of the two versions, and runs what only one of them has.

use smallvec::SmallVec;

use super::state::{Frozen, NEW, OLD, Place, State};
use super::value::Value;
use super::walk::Goal;
use super::{Checker, Proof};
use crate::cfg::Flow;
use crate::check::prove::Kinship;
use crate::check::prove::logic::Term;
use crate::check::prove::memory::changes_memory_unseen;
use crate::check::prove::values::{claims_no_more, dests, same_dest, same_kind};
use crate::rtl::{BlockId, Dest, Expr, Function, HashSet, Inst, InstId, InstKind, Lifetime, Mem, Op, Reg};

const DIFFERS: &str = "it uses a value that is not shown to be the same";

/// A volatile load, or a load or division whose failure is a trap.
pub(super) struct Observed {
    expr: Expr,
    operands: SmallVec<[Value; 2]>,
    result: Value,
}

fn is_observed(func: &Function, inst: &Inst) -> bool {
    let mut observed = inst.precise;
    func.for_each_access(inst, |access| observed |= func[access.mem].volatile);
    observed
}

fn is_plain_store(func: &Function, inst: &Inst) -> bool {
    func.store_of(inst).is_some() && !is_observed(func, inst)
}

/// Whether an observed access is the same in all but its facts, of which it has no more.
fn is_same_access(old: Mem, new: Mem) -> bool {
    let Mem { align, read_only, type_tag, group, .. } = old;
    claims_no_more(&old, &new) && new.group.is_none() && old == Mem { align, read_only, type_tag, group, ..new }
}

impl Checker<'_> {
    /// A guess at whether an old effect has no match, so that it need not wait for one.
    pub(super) fn is_deleted(&self, block: BlockId, id: InstId) -> bool {
        let new = self.func(NEW);
        let is_gone = !new.has_inst(id) || new[id].as_plain_set().is_some() && !new.has_effect(&new[id]);
        self.kinship == Kinship::Edited && new.has_block(block) && is_gone && !self.func(OLD)[id].is_terminator()
    }

    /// A guess at whether the new version has yet to run what comes before an old instruction.
    pub(super) fn is_ahead(&self, id: InstId) -> bool {
        let chains = &self.sides[OLD].analysis.chains;
        self.current.is_some_and(|new| {
            self.func(OLD).has_inst(new)
                && chains.block_of(new) == chains.block_of(id)
                && chains.position(new) < chains.position(id)
        })
    }

    /// A guess at whether two effects match.
    pub(super) fn are_alike(&self, old: InstId, new: InstId) -> bool {
        let ((before, old), (after, new)) =
            ((self.func(OLD), &self.func(OLD)[old]), (self.func(NEW), &self.func(NEW)[new]));
        same_kind(old, new) && is_plain_store(before, old) == is_plain_store(after, new)
    }

    /// Runs an old instruction that the new version can do without, and returns whether it is one.
    pub(super) fn run_alone(&mut self, state: &mut State, id: InstId) -> Proof<bool> {
        let (func, inst) = (self.func(OLD), &self.func(OLD)[id]);
        if is_plain_store(func, inst) {
            if let Some(store) = self.assign(state, OLD, id)? {
                self.store_old(state, id, store, None)?;
            }
            return Ok(true);
        }
        let is_idle = inst.effects().is_some_and(|effects| !effects.is_observable()) && !is_observed(func, inst);
        // Without its start, the end of a lifetime would mean more.
        if !is_idle || inst.is_terminator() || Lifetime::marked_by(inst).is_some() && self.new_has_lifetimes {
            return Ok(false);
        }
        self.inputs(state, OLD, id)?;
        self.set_outputs(state, &[(OLD, inst)])?;
        Ok(true)
    }

    /// If the old version is in the header of a loop that the new one has lost, which must end and has no effect, forgets
    /// what that loop sets and gives its one exit.
    pub(super) fn skip_idle_loop(&mut self, state: &mut State, goal: Goal) -> Option<BlockId> {
        let (func, Flow { cfg, loops, .. }) = (self.func(OLD), &self.sides[OLD].analysis.flow);
        let id = loops.headed_by(state.block).filter(|_| self.kinship == Kinship::Edited)?;
        let (new, exit) = (self.sides[NEW], loops.exits(cfg, id).next()?.1);
        let is_lost = new.func.has_block(state.block)
            && !new.func.has_inst(func.terminator(state.block))
            && new.analysis.flow.loops.headed_by(state.block).is_none()
            && !matches!(goal, Goal::Block(block) if loops.contains(id, block));
        let insts = || loops.blocks(id).iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
        let is_idle = |inst: &Inst| match inst.kind {
            InstKind::Jump(_) | InstKind::Branch { .. } => !is_observed(func, inst),
            _ => inst.as_set().is_some() && !func.has_effect(inst),
        };
        let must_end = || loops.nest(id).all(|inner| func[loops.header(inner)].hints.must_progress);
        if !(is_lost && must_end() && insts().all(is_idle) && loops.exits(cfg, id).all(|edge| edge.1 == exit)) {
            return None;
        }
        let mut written = HashSet::default();
        insts().for_each(|inst| func.for_each_write(inst, |reg, _| _ = written.insert(reg)));
        for inst in insts() {
            // A copy from outside that has been made already changes nothing.
            let value = |reg: Reg| state.values.get(&Place::Reg(OLD, reg));
            let copy = inst.as_plain_set().and_then(|(dest, src)| Some((dest, func.as_reg(src)?)));
            if !copy.is_some_and(|(dest, source)| !written.contains(&source) && value(dest) == value(source)) {
                func.for_each_write(inst, |reg, _| _ = state.values.remove(&Place::Reg(OLD, reg)));
            }
        }
        Some(exit)
    }

    /// Runs a new effect, and the old one that matches it. Returns the states in which both go on.
    pub(super) fn match_effect(&mut self, mut state: State, new: InstId) -> Proof<Vec<State>> {
        let (func, mut store) = (self.func(NEW), None);
        if is_plain_store(func, &func[new]) {
            match self.start_store(&mut state, new) {
                Ok(None) => return Ok(vec![state]),
                Ok(unmatched) => store = unmatched,
                Err(unproved) => {
                    self.doubt(&state, unproved);
                    return Ok(Vec::new());
                }
            }
        }
        let mut states = self.advance(state, Goal::Effect(new))?;
        states.retain_mut(|state| {
            let old = self.func(OLD)[state.block].insts[state.next];
            state.next += 1;
            let outcome = match store {
                Some(store) => self.match_store(state, old, (new, store)),
                None => self.match_other(state, old, new),
            };
            outcome.map_err(|unproved| self.doubt(state, unproved)).is_ok() && !func[new].is_terminator()
        });
        Ok(states)
    }

    /// Gives the address and the value of a new store, unless it needs no match and has been made.
    fn start_store(&mut self, state: &mut State, new: InstId) -> Proof<Option<[Value; 2]>> {
        let store = self.assign(state, NEW, new)?.ok_or(self.unproved("it stores nothing"))?;
        let has_twin = self.kinship == Kinship::Edited && self.func(OLD)[state.block].insts[state.next] == new;
        let is_made = !has_twin && self.store_late(state, new, store)?;
        Ok((!is_made).then_some(store))
    }

    fn match_store(&mut self, state: &mut State, old: InstId, new: (InstId, [Value; 2])) -> Proof {
        let store = self.assign(state, OLD, old)?.ok_or(self.unproved("it stores nothing"))?;
        self.store_old(state, old, store, Some(new))
    }

    fn match_other(&mut self, state: &mut State, old_id: InstId, new_id: InstId) -> Proof {
        let ((before, after), mismatch) =
            ((self.func(OLD), self.func(NEW)), "it does not match an effect of the original");
        let (old, new) = (&before[old_id], &after[new_id]);
        let (old_dests, new_dests) = (dests(old), dests(new));
        let same = |(&old, &new): (&Dest, &Dest)| match (old, new) {
            (Dest::Mem { mem: old, .. }, Dest::Mem { mem: new, .. }) => is_same_access(before[old], after[new]),
            _ => same_dest((before, old), (after, new)),
        };
        let same_dests = old_dests.len() == new_dests.len() && old_dests.iter().zip(&new_dests).all(same);
        let goes_on_or_returns = !new.is_terminator() || matches!(new.kind, InstKind::Return(_));
        self.require(same_dests && old.precise == new.precise && goes_on_or_returns, mismatch)?;

        // What the old instruction does before its effect may pay a debt, unless it may trap first.
        if is_observed(before, old) {
            self.settle(state);
        }
        self.show_memory(state, old, is_observed(before, old))?;
        self.observed.clear();
        let is_set = matches!(old.kind, InstKind::Set { .. } | InstKind::Parallel(_));
        let mut inputs = [SmallVec::<[Value; 4]>::new(), SmallVec::new()];
        for (side, id) in [(OLD, old_id), (NEW, new_id)] {
            inputs[side] = match is_set {
                true => self.assign(state, side, id)?.into_iter().flatten().collect(),
                false => self.inputs(state, side, id)?,
            };
            self.observed.reverse();
        }
        self.require(self.observed.is_empty() && inputs[OLD].len() == inputs[NEW].len(), mismatch)?;
        let is_same = inputs[OLD].iter().zip(&inputs[NEW]).all(|(&old, &new)| self.refines(&state.facts, old, new));
        self.demand(state, is_same, DIFFERS);
        if before.has_effect(old) {
            self.settle(state);
        }
        if changes_memory_unseen(old) || Lifetime::marked_by(old).is_some() || is_observed(before, old) {
            self.disturb(state, old_id);
        }
        if !is_set {
            self.set_outputs(state, &[(OLD, old), (NEW, new)])?;
        }
        if old.effects().is_some_and(|effects| effects.never_returns) {
            self.fails_if(state, OLD, Term::TRUE);
        }
        Ok(())
    }

    /// Gives the same unknown results to instructions with like destinations.
    fn set_outputs(&mut self, state: &mut State, insts: &[(usize, &Inst)]) -> Proof {
        let mut results = Vec::new();
        for &(side, inst) in insts {
            self.clobber(state, side, inst);
            for (index, dest) in dests(inst).into_iter().enumerate() {
                let Dest::Reg(reg) = dest else { return Err(self.unproved("it sets part of a register")) };
                if index == results.len() {
                    results.push(self.unknown_value(self.func(side)[reg].mode()));
                }
                state.values.insert(Place::Reg(side, reg), results[index]);
            }
        }
        Ok(())
    }

    /// Runs an operation that both versions must make, in the same order.
    pub(super) fn observe(&mut self, state: &State, side: usize, expr: &Expr, operands: &[Value]) -> Proof<Value> {
        if side == OLD {
            let result = self.unknown_value(expr.mode);
            self.observed.push(Observed { expr: *expr, operands: operands.into(), result });
            return Ok(result);
        }
        let differs = self.unproved("its volatile loads or its traps differ");
        let old = self.observed.pop().ok_or(differs)?;
        let is_alike = match (old.expr.op, expr.op) {
            (Op::Load(old), Op::Load(new)) => is_same_access(self.func(OLD)[old], self.func(NEW)[new]),
            (old_op, op) => old_op == op && old.expr.flags.contains(expr.flags),
        };
        self.require(is_alike && old.expr.mode == expr.mode, differs.why)?;
        let is_same = old.operands.iter().zip(operands).all(|(&old, &new)| self.refines(&state.facts, old, new));
        self.demand(state, is_same, DIFFERS);
        Ok(old.result)
    }

    /// Each new `freeze` may make any choice. An old one may repeat that of a new one: an earlier one, or the next.
    pub(super) fn freeze(&mut self, state: &mut State, side: usize, operand: Value) -> Term {
        let (mode, poison) = (self.terms.mode(operand.bits), state.facts.simplify(&mut self.terms, operand.poison));
        let other = state.frozen.iter().position(|frozen| frozen.side != side && frozen.operand == operand.bits);
        let choice = match other {
            Some(index) if side == NEW => state.frozen.remove(index).choice,
            Some(index) => state.frozen[index].choice,
            None => {
                let choice = self.variable(mode);
                state.frozen.push(Frozen { side, operand: operand.bits, choice });
                choice
            }
        };
        if mode.is_simd() { choice } else { self.terms.select(poison, choice, operand.bits) }
    }
}
