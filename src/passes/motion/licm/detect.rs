//! Finds the invariants of a loop: instructions with no effect, whose operands come from outside or
//! from invariants, whose memory nothing in the loop writes, and that are safe to run before it.

use smallvec::{SmallVec, smallvec};

use super::choose::Policy;
use super::graph::{Finding, Form, Graph, Invariant, Operand, Site};
use super::merge::Key;
use super::report::Refusal;
use super::{Motion, Scope};
use crate::analysis::memory::{Speculation, reads_unnamed};
use crate::analysis::must_execute::{Obstacle, may_stop};
use crate::dataflow::{Def, User};
use crate::passes::scalar::dce::moves_frame;
use crate::rtl::{BlockId, Dest, ExprId, Flags, Inst, InstId, InstKind, Mode, Reg};
use crate::target::HardRegister;

pub(super) type Operands = SmallVec<[Operand; 2]>;

/// Why an operand is not invariant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Variant {
    Changes,
    /// It is set by this instruction, which must stay.
    Stays(InstId),
}

/// An instruction in one of the loop's own blocks.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) scope: Scope,
    pub(super) block: BlockId,
    pub(super) inst: InstId,
    /// The first instruction before it in its block that may not fall through.
    stop: Option<InstId>,
}

impl Motion<'_, '_> {
    /// Fills the graph with the invariants in the loop's own blocks.
    pub(super) fn detect(&mut self, scope: Scope, graph: &mut Graph) {
        graph.clear();
        for block in self.facts.flow.loops.own_blocks(scope.id) {
            let mut stop = None;
            for index in 0..self.func[block].insts.len() {
                let inst = self.func[block].insts[index];
                self.places.refresh(self.func, inst);
                self.examine(Point { scope, block, inst, stop }, graph);
                stop = stop.or(may_stop(&self.func[inst]).then_some(inst));
            }
        }
    }

    /// What may keep the first trip from getting to a point.
    pub(super) fn obstacle(&self, at: Point) -> Option<Obstacle> {
        self.certainty().before_block(at.block).or(at.stop.map(Obstacle::Stop))
    }

    fn examine(&mut self, at: Point, graph: &mut Graph) {
        if matches!(self.func[at.inst].kind, InstKind::Jump(_)) {
            return;
        }
        if self.plainly_varies(at, graph) {
            return self.detect_part(at, graph);
        }
        let (mut operands, mut variant) = (Operands::new(), None);
        self.func.for_each_use(&self.func[at.inst], |reg, _| {
            if variant != Some(Variant::Changes) {
                variant = self.add_operand(at, graph, reg, &mut operands).err().or(variant);
            }
        });
        let refusal = match variant {
            Some(Variant::Changes) => None,
            Some(Variant::Stays(culprit)) => Some(Refusal::Operand(culprit)),
            None => match self.admit(at, graph, operands) {
                Ok(()) => return,
                Err(refusal) => Some(refusal),
            },
        };
        if let Some(refusal) = refusal {
            graph.record(at.inst, Finding::Stays);
            self.refuse(at.scope, at.inst, refusal);
        }
        self.detect_part(at, graph);
    }

    /// Whether the instruction reads a stable register that changes in the loop, as most do.
    #[inline]
    fn plainly_varies(&self, at: Point, graph: &Graph) -> bool {
        let Some([regs, _]) = self.func.scalar_uses(&self.func[at.inst]) else { return false };
        let varies = |definition| graph.finding(definition) == Finding::Varies;
        regs.iter().any(|&reg| {
            self.places.is_stable(reg)
                && self.places.is_set_in(self.func, reg, at.scope.id)
                && self.places.definition(reg).is_some_and(varies)
        })
    }

    /// Adds a register that the instruction reads to its operands, if it is invariant.
    pub(super) fn add_operand(
        &self,
        at: Point,
        graph: &Graph,
        reg: Reg,
        operands: &mut Operands,
    ) -> Result<(), Variant> {
        let by_definition = |def: InstId| match graph.finding(def) {
            _ if !self.places.is_inside(def, at.scope.id) => Ok(None),
            Finding::Site(class, Form::InPlace(set) | Form::Renamed(set)) if set == reg => Ok(Some(class)),
            Finding::Stays if self.func[def].effects().is_none() => Err(Variant::Stays(def)),
            _ => Err(Variant::Changes),
        };
        let mut add = |class: Option<usize>| {
            if !operands.contains(&(reg, class)) {
                operands.push((reg, class));
            }
        };
        if self.places.is_stable(reg) {
            let inside = self.places.is_set_in(self.func, reg, at.scope.id).then(|| self.places.definition(reg));
            return inside.flatten().map_or(Ok(None), by_definition).map(add);
        }
        let (mut first, mut mixed, mut renamed) = (None, false, false);
        for read in self.places.reads(at.inst, reg) {
            let value = &self.facts.chains[read.value];
            add(match value.def {
                Def::Inst(def) => {
                    renamed |= matches!(graph.finding(def), Finding::Site(_, Form::Renamed(_)));
                    by_definition(def)?
                }
                _ if self.facts.flow.loops.contains(at.scope.id, value.block) => return Err(Variant::Changes),
                _ => None,
            });
            mixed |= *first.get_or_insert(value.def) != value.def;
        }
        // Calls and frame operations move the stack pointer without saying so.
        let is_stack_pointer = self.hard_register(reg).is_some_and(|hard| hard.is_stack_pointer);
        if mixed && renamed || is_stack_pointer { Err(Variant::Changes) } else { Ok(()) }
    }

    pub(super) fn hard_register(&self, reg: Reg) -> Option<HardRegister> {
        self.cx.target.hard_register(self.func[reg].name().filter(|_| self.func[reg].is_hard())?)
    }

    pub(super) fn cost(&self, inst: &Inst) -> u32 {
        self.cx.target.inst_cost(self.func, self.cx.globals, inst).speed
    }

    /// Whether the function may hold this instruction.
    pub(super) fn is_legal(&self, inst: &Inst) -> bool {
        !self.func.selected || self.cx.target.is_legal(self.func, self.cx.globals, inst)
    }

    pub(super) fn copy_cost(&self, mode: Mode) -> u32 {
        self.cx.target.class_of(mode).map_or(0, |class| self.cx.target.classes()[class].copy.speed)
    }

    /// Adds a whole instruction with invariant operands to the graph.
    fn admit(&mut self, at: Point, graph: &mut Graph, operands: Operands) -> Result<(), Refusal> {
        let (reg, form) = self.form_of(at)?;
        let (inst, mode) = (&self.func[at.inst], self.func[reg].mode());
        // Where all that is hot moves anyway, asking for the exact pattern is a waste of time.
        let root_op = inst.as_set().map(|set| self.func[set.1].op).filter(|op| op.arity() > 0);
        let cost = match root_op.filter(|_| self.facts.policy == Policy::Free && form == Form::InPlace(reg)) {
            Some(op) => self.cx.target.op_cost(op, mode).speed,
            None => self.cost(inst),
        };
        let mut saves = cost;
        if form == Form::Renamed(reg) {
            let chains = self.facts.chains;
            let users = || chains.defs(at.inst).flat_map(|value| chains.users(value));
            let is_trivial =
                |src: ExprId| self.func.as_reg(src).is_some() || !self.func.selected && self.func[src].is_leaf();
            if inst.as_set().is_some_and(|set| is_trivial(set.1)) && users().all(|user| matches!(user, User::Merge(_)))
            {
                return Err(Refusal::JustACopy);
            } else if users().any(|user| matches!(user, User::Merge(_))) {
                saves = cost.saturating_sub(self.copy_cost(mode));
            }
        }
        let key = graph.numbering.of_inst(self.func, inst, mode, &operands);
        let site = Site { inst: at.inst, block: at.block, form, saves };
        let root = inst.as_set().map(|set| set.1);
        if self.join(graph, key, site, root) {
            return Ok(());
        }
        if let Some(conflict) = reads_unnamed(inst).then(|| self.memory().visible_writer_in(at.scope.id)).flatten() {
            return Err(Refusal::MayAlias(conflict));
        } else if let Some(obstacle) =
            self.obstacle(at).filter(|_| inst.effects().is_some_and(|e| e.may_fail || e.reads_memory))
        {
            return Err(Refusal::MayFail(obstacle));
        }
        let mut proof = Ok(None);
        inst.for_each_tree(|tree| proof = proof.and_then(|known| self.check_tree(at, tree, known)));
        let flags = root.map_or(Flags::NONE, |root| self.func[root].flags);
        let (certain, proof) = (self.obstacle(at).is_none(), proof?);
        Self::found(graph, key, Invariant { sites: smallvec![site], operands, mode, cost, flags, certain, proof });
        Ok(())
    }

    /// Makes the site a member of the class that already computes its value, if there is one.
    pub(super) fn join(&self, graph: &mut Graph, key: Key, site: Site, root: Option<ExprId>) -> bool {
        let Some(class) = graph.numbering.class(key) else { return false };
        let invariant = &mut graph.invariants[class];
        if let Some(root) = root.filter(|&root| self.func.as_reg(root).is_none()) {
            invariant.flags = invariant.flags & self.func[root].flags;
        }
        invariant.sites.push(site);
        graph.record(site.inst, Finding::Site(class, site.form));
        true
    }

    pub(super) fn found(graph: &mut Graph, key: Key, invariant: Invariant) {
        let (class, site) = (graph.invariants.len(), invariant.sites[0]);
        graph.numbering.found_class(key, class);
        graph.record(site.inst, Finding::Site(class, site.form));
        graph.invariants.push(invariant);
    }

    /// The register that the instruction sets, and how the instruction could move.
    fn form_of(&self, at: Point) -> Result<(Reg, Form), Refusal> {
        let (func, inst) = (&*self.func, &self.func[at.inst]);
        if inst.is_terminator() {
            return Err(Refusal::Branch);
        } else if func.has_effect(inst) || moves_frame(func, self.cx.target, inst) {
            return Err(Refusal::Effect);
        }
        let mut dests = SmallVec::<[Dest; 2]>::new();
        inst.for_each_dest(|dest| dests.push(dest));
        let (reg, form) = match *dests {
            [Dest::Reg(reg)] if self.places.is_stable(reg) => (reg, Form::InPlace(reg)),
            [Dest::Reg(reg)] => (reg, Form::Renamed(reg)),
            [Dest::Lanes { reg, mask, .. }] if mask.iter().all(|lane| self.places.is_stable_lane(reg, lane)) => {
                (reg, Form::InPlace(reg))
            }
            [_] => return Err(Refusal::PartOfRegister),
            _ => return Err(Refusal::NotOneResult),
        };
        if !self.cx.target.can_copy(func[reg].mode()) {
            return Err(Refusal::CannotCopy);
        } else if func[reg].is_hard() {
            return Err(Refusal::HardRegister);
        }
        let is_live = |&clobbered: &Reg| {
            self.facts.liveness.as_ref().is_none_or(|live| live.is_live_in(self.facts.flow, at.scope.header, clobbered))
        };
        if func[inst.clobbers].iter().any(is_live) { Err(Refusal::ClobberIsLive) } else { Ok((reg, form)) }
    }

    /// Checks that a tree with invariant registers gives the same value before the loop, and adds no
    /// error there. Returns the `known` proof, weakened by that of each load that might not have run.
    pub(super) fn check_tree(
        &self,
        at: Point,
        tree: ExprId,
        known: Option<Speculation>,
    ) -> Result<Option<Speculation>, Refusal> {
        let (func, facts, id) = (&*self.func, self.facts, at.scope.id);
        if func.has_volatile(tree) {
            return Err(Refusal::Effect);
        } else if let Some(obstacle) = func.has_unsafe_division(tree).then(|| self.obstacle(at)).flatten() {
            return Err(Refusal::MayFail(obstacle));
        }
        let mut outcome = Ok(known);
        func.for_each_load(tree, &mut |load| {
            outcome = outcome.and_then(|known| {
                let location = self.facts.alias.locate(func, load);
                if let Some(conflict) = self.memory().writer_in(func, &location, id) {
                    return Err(Refusal::MayAlias(conflict));
                }
                let Some(obstacle) = self.obstacle(at) else { return Ok(known) };
                let is_certain = |inst| self.certainty().is_certain(facts.flow, facts.chains, inst, id);
                let proof = self.memory().readable_before(func, &location, id, is_certain);
                proof.map(|proof| Some(proof.and(known))).ok_or(Refusal::MayFail(obstacle))
            });
        });
        outcome
    }
}
