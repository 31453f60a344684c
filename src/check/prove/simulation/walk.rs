//! Runs the new version block by block, and takes the old one along.

use smallvec::SmallVec;

use super::state::{NEW, OLD, Place, State};
use super::value::{Value, division_fails, operate};
use super::{Checker, Proof};
use crate::cfg::LoopId;
use crate::check::prove::logic::Term;
use crate::interp::digest;
use crate::rtl::{BlockId, Dest, ExprId, Inst, InstId, InstKind, Mode, Op, PoolId, Reg};

/// The most paths that are followed apart, through blocks without a partner.
const MOST_PATHS: usize = 64;

/// How far the old version is to run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// Into this block of its own.
    Block(BlockId),
    /// Up to the effect that matches this new instruction.
    Effect(InstId),
}

/// Where a terminator may go, and when.
type Ways = SmallVec<[(Term, BlockId); 2]>;

impl Checker<'_> {
    /// Runs the blocks of a loop, or of the whole function, in an order in which only back edges lead backwards.
    pub(super) fn run_blocks(&mut self, mut blocks: &[BlockId], own: Option<LoopId>) -> Proof {
        let loops = &self.sides[NEW].analysis.flow.loops;
        while let Some(&block) = blocks.first() {
            let mut states = std::mem::take(&mut self.arrivals[block]);
            if let Some(inner) = loops.headed_by(block).filter(|&id| Some(id) != own) {
                let doubts = self.doubts.len();
                self.run_loop(inner, states)?;
                if own.is_none() && self.is_thorough {
                    self.dismiss_doubts()?;
                } else if own.is_none() && self.doubts.len() > doubts {
                    self.doubted.insert(inner);
                }
                blocks = &blocks[loops.blocks(inner).len()..];
                continue;
            }
            if self.partners[block].is_some() && states.len() > 1 && loops.headed_by(block).is_none() {
                states = self.join_by_route(block, states)?;
            }
            self.require(states.len() <= MOST_PATHS, "too many paths stay apart")?;
            states.into_iter().try_for_each(|state| self.run_block(block, state))?;
            blocks = &blocks[1..];
        }
        Ok(())
    }

    fn run_block(&mut self, block: BlockId, state: State) -> Proof {
        let insts = &self.func(NEW)[block].insts;
        let mut open = vec![(state, 0)];
        while let Some((mut state, place)) = open.pop() {
            self.current = Some(insts[place]);
            self.spend(1)?;
            match self.step(&mut state, insts[place]) {
                _ if state.facts.are_absurd() => {}
                Err(unproved) => self.doubt(&state, unproved),
                Ok(true) => open.push((state, place + 1)),
                Ok(false) if let Some(ways) = self.leave(&mut state, insts[place]) => {
                    self.follow(block, state, ways)?
                }
                Ok(false) => open.extend(self.match_effect(state, insts[place])?.into_iter().map(|it| (it, place + 1))),
            }
        }
        Ok(())
    }

    /// Runs a new instruction, unless it is a terminator or an effect. Returns whether it did.
    fn step(&mut self, state: &mut State, id: InstId) -> Proof<bool> {
        self.run_ahead(state)?;
        let (func, inst) = (self.func(NEW), &self.func(NEW)[id]);
        let is_plain = matches!(inst.kind, InstKind::Set { .. } | InstKind::Parallel(_)) && !func.has_effect(inst);
        if is_plain {
            self.assign(state, NEW, id)?;
        }
        Ok(is_plain)
    }

    /// Runs the old version up to its next effect or terminator. Going first lets it show what is safe.
    fn run_ahead(&mut self, state: &mut State) -> Proof {
        let func = self.func(OLD);
        loop {
            let id = func[state.block].insts[state.next];
            let is_plain = matches!(func[id].kind, InstKind::Set { .. } | InstKind::Parallel(_));
            if is_plain && !func.has_effect(&func[id]) {
                self.assign(state, OLD, id)?;
            } else if !self.is_deleted(state.block, id) || self.is_ahead(id) || !self.run_alone(state, id)? {
                return Ok(());
            }
            state.next += 1;
            self.steps += 1;
        }
    }

    /// The values of an instruction's trees, in the order in which it evaluates them.
    pub(super) fn inputs(&mut self, state: &mut State, side: usize, id: InstId) -> Proof<SmallVec<[Value; 4]>> {
        let mut trees = SmallVec::<[ExprId; 4]>::new();
        self.func(side)[id].for_each_tree(|tree| trees.push(tree));
        trees.into_iter().map(|tree| self.evaluate(state, side, id, tree)).collect()
    }

    /// Runs an instruction that sets registers. If it stores too, that is left to the caller, who gets the address and
    /// the value.
    pub(super) fn assign(&mut self, state: &mut State, side: usize, id: InstId) -> Proof<Option<[Value; 2]>> {
        let (inst, mut inputs) = (&self.func(side)[id], self.inputs(state, side, id)?.into_iter());
        self.clobber(state, side, inst);
        let (mut dests, mut store) = (SmallVec::<[Dest; 2]>::new(), None);
        inst.for_each_dest(|dest| dests.push(dest));
        for dest in dests {
            match (dest, inputs.next()) {
                (Dest::Reg(reg), Some(value)) => self.set(state, side, reg, value),
                (Dest::Mem { .. }, Some(value)) => store = inputs.next().map(|address| [address, value]),
                _ => return Err(self.unproved("it sets part of a register")),
            }
        }
        Ok(store)
    }

    pub(super) fn clobber(&mut self, state: &mut State, side: usize, inst: &Inst) {
        for &reg in &self.func(side)[inst.clobbers] {
            state.values.remove(&Place::Reg(side, reg));
        }
    }

    /// Where the new version sets a register to what refines the old one's value, that takes its place. What is computed
    /// from it is then the same term in both, and each rewrite is proved by itself.
    fn set(&mut self, state: &mut State, side: usize, reg: Reg, mut value: Value) {
        if side == OLD {
            state.written.push(reg);
        } else if let Some(&old) = state.values.get(&Place::Reg(OLD, reg))
            && old.bits != value.bits
            && state.written.contains(&reg)
            && self.refines(&state.facts, old, value)
        {
            value = old;
        }
        state.values.insert(Place::Reg(side, reg), value);
    }

    fn evaluate(&mut self, state: &mut State, side: usize, id: InstId, tree: ExprId) -> Proof<Value> {
        let func = self.func(side);
        let (expr, mode) = (&func[tree], func[tree].mode);
        let mut operands = SmallVec::<[Value; 3]>::new();
        for &operand in expr.operands() {
            operands.push(self.evaluate(state, side, id, operand)?);
        }
        let bits = match expr.op {
            _ if mode == Mode::V4F32 => return Err(self.unproved("it has four-lane values")),
            Op::Reg(reg) => {
                let value = state.values.get(&Place::Reg(side, reg)).copied();
                return value.ok_or(self.unproved("it reads a register whose value is not known"));
            }
            Op::Int(value) => self.terms.int(mode, value),
            Op::Elements(_) => {
                let elements = func.as_elements(tree).unwrap_or_default();
                let elements: Vec<Term> = elements.iter().map(|&bits| self.terms.int(Mode::I64, bits as i64)).collect();
                self.terms.opaque(Op::Concat, mode, &elements)
            }
            Op::Pool(pool) => {
                let entries = func.pool(pool).iter().map(|&entry| Ok(self.evaluate(state, side, id, entry)?.bits));
                let entries: Vec<Term> = entries.collect::<Proof<_>>()?;
                self.terms.opaque(Op::Pool(PoolId::new(0)), mode, &entries)
            }
            Op::Float(_) | Op::Uniform(_) | Op::Symbol(_) | Op::Slot(_) => self.terms.opaque(expr.op, mode, &[]),
            _ if expr.is_leaf() => return Err(self.unproved("it has a constant of an unknown kind")),
            Op::Load(mem) if func[mem].volatile || func[id].precise => {
                return self.observe(state, side, expr, &operands);
            }
            Op::Load(_) => return self.load(state, side, id, tree, operands[0]),
            Op::Freeze => self.freeze(state, side, operands[0]),
            op if op.is_division() && func[id].precise => return self.observe(state, side, expr, &operands),
            op => {
                if op.is_division() {
                    let failure = division_fails(&mut self.terms, op, mode, [operands[0], operands[1]]);
                    self.fails_if(state, side, failure);
                }
                let mut result = operate(&mut self.terms, op, expr.flags, mode, &operands);
                if op == Op::Trunc && self.is_thorough && self.terms.mode(operands[0].bits) == Mode::I64 {
                    // What is left of a counter that has been widened is often extended again.
                    let restored = result.extended(&mut self.terms, true);
                    let fits = self.terms.equal(restored, operands[0].bits);
                    result.wide[1] =
                        result.wide[1].or(state.facts.entail(&mut self.terms, fits).then_some(operands[0].bits));
                }
                return Ok(result);
            }
        };
        Ok(Value::defined(bits))
    }

    /// Where a terminator may go, if it is one that only chooses a block.
    fn ways(&mut self, state: &mut State, side: usize, id: InstId) -> Proof<Option<Ways>> {
        let (func, inst) = (self.func(side), &self.func(side)[id]);
        let (cases, default): (Vec<_>, _) = match &inst.kind {
            _ if inst.precise || inst.any_tree(|tree| func.has_volatile(tree)) => return Ok(None),
            &InstKind::Jump(target) => (Vec::new(), Some(target)),
            InstKind::Branch { targets, .. } => (vec![(Op::Int(0), targets[1])], Some(targets[0])),
            InstKind::Switch(switch) => {
                (switch.cases.iter().map(|&(value, target)| (Op::Int(value), target)).collect(), Some(switch.default))
            }
            InstKind::Table { targets, index } if targets.len() as u64 <= func[*index].mode.mask() => {
                ((0..).map(Op::Int).zip(targets.iter().copied()).collect(), None)
            }
            InstKind::IndirectJump { targets, .. } => {
                let case = |&target: &BlockId| Some((Op::Symbol(func[target].label?), target));
                (targets.iter().map(case).collect::<Option<_>>().ok_or(self.unproved("a label is missing"))?, None)
            }
            _ => return Ok(None),
        };
        let (mut ways, mut any_case) = (Ways::new(), Vec::new());
        if let Some(&tested) = self.inputs(state, side, id)?.first() {
            self.fails_if(state, side, tested.poison);
            let mode = self.terms.mode(tested.bits);
            for (case, target) in cases {
                let condition = match case {
                    Op::Int(0) => self.terms.is_zero(tested.bits),
                    _ => {
                        let case = match case {
                            Op::Int(value) => self.terms.int(mode, value),
                            label => self.terms.opaque(label, mode, &[]),
                        };
                        self.terms.equal(tested.bits, case)
                    }
                };
                any_case.push(condition);
                ways.push((condition, target));
            }
        }
        let no_case = !self.terms.any(&any_case);
        match default {
            Some(target) => ways.push((no_case, target)),
            None => self.fails_if(state, side, no_case),
        }
        self.clobber(state, side, inst);
        self.steps += ways.len();
        ways.retain(|way| !state.facts.show(&self.terms, !way.0));
        if let Some(&certain) = ways.iter().find(|way| state.facts.show(&self.terms, way.0)) {
            return Ok(Some(Ways::from_elem((Term::TRUE, certain.1), 1)));
        }
        ways.sort_by_key(|way| self.sides[side].analysis.flow.loops.place(way.1));
        let gather =
            |same: &[(Term, BlockId)]| (self.terms.any(&same.iter().map(|way| way.0).collect::<Vec<_>>()), same[0].1);
        Ok(Some(ways.chunk_by(|a, b| a.1 == b.1).map(gather).collect()))
    }

    /// The ways out of a new block. A failure to find them is a doubt, and leaves none.
    fn leave(&mut self, state: &mut State, id: InstId) -> Option<Ways> {
        self.ways(state, NEW, id).unwrap_or_else(|unproved| {
            self.doubt(state, unproved);
            Some(Ways::new())
        })
    }

    /// The state on each way.
    fn fork(&mut self, mut state: State, ways: Ways) -> Proof<Vec<(State, BlockId)>> {
        // The old version may not choose by what the new one will do, once that can depend on the choice.
        state.frozen.retain(|frozen| frozen.side == NEW);
        self.spend(state.size() * ways.len().saturating_sub(1))?;
        let mut forks: Vec<_> = std::iter::repeat_n(state, ways.len()).zip(ways.iter().map(|way| way.1)).collect();
        for ((state, _), &(condition, _)) in forks.iter_mut().zip(&ways).filter(|(_, way)| way.0 != Term::TRUE) {
            state.facts.assume(&self.terms, condition);
            state.tests = [condition, state.tests[0]];
        }
        Ok(forks)
    }

    fn follow(&mut self, block: BlockId, state: State, ways: Ways) -> Proof {
        let is_own_choice = self.partners[block].is_none() && ways.len() > 1;
        for (mut state, target) in self.fork(state, ways)? {
            if is_own_choice {
                state.route = digest((state.route, block, target));
            }
            let arrived = match self.partners[target] {
                Some(partner) => self.advance(state, Goal::Block(partner))?,
                None => vec![state],
            };
            for state in arrived.into_iter().filter(|state| !state.facts.are_absurd()) {
                self.arrivals[target].push(state);
                self.trail.push(target);
            }
        }
        Ok(())
    }

    /// Runs the old version to a goal, on each path that it may take. It goes round no loop on the way.
    pub(super) fn advance(&mut self, state: State, goal: Goal) -> Proof<Vec<State>> {
        let loops = &self.sides[OLD].analysis.flow.loops;
        let (mut open, mut arrived) = (vec![state], Vec::new());
        while let Some(mut state) = open.pop() {
            self.spend(1)?;
            let outcome = self.run_to_terminator(&mut state, goal);
            let from = state.block;
            let mut ways = match outcome {
                _ if state.facts.are_absurd() => continue,
                Ok(Some(ways)) => ways,
                Ok(None) => {
                    arrived.push(state);
                    continue;
                }
                Err(unproved) => {
                    self.doubt(&state, unproved);
                    continue;
                }
            };
            let is_on_course = |to: BlockId| match goal {
                Goal::Block(block) if to == block => true,
                Goal::Block(block) if loops.place(to) > loops.place(block) => {
                    let around = loops.headed_by(block).is_some_and(|id| loops.contains(id, to));
                    around && loops.place(to) > loops.place(from)
                }
                _ => loops.place(to) > loops.place(from),
            };
            // A way that is off course becomes a doubt, which is looked into only if it lasts.
            if ways.iter().filter(|way| is_on_course(way.1)).count() > 1 {
                ways.retain(|way| !state.facts.entail(&mut self.terms, !way.0));
            }
            for (mut state, to) in self.fork(state, ways)? {
                self.enter_old(&mut state, to);
                if goal == Goal::Block(to) {
                    arrived.push(state);
                } else if is_on_course(to) {
                    open.push(state);
                } else if !self.leads_to_error(to) {
                    self.doubt(&state, self.unproved("the original may go another way"));
                }
            }
            self.require(open.len() + arrived.len() <= MOST_PATHS, "too many paths stay apart")?;
        }
        Ok(arrived)
    }

    /// Whether an old block soon comes to `unreachable`, with no effect before that.
    fn leads_to_error(&self, block: BlockId) -> bool {
        let func = self.func(OLD);
        let first_effect =
            |block: BlockId| func[block].insts.iter().map(|&id| &func[id]).find(|inst| func.has_effect(inst));
        let next = |inst: &&Inst| if let InstKind::Jump(to) = inst.kind { first_effect(to) } else { None };
        let mut path = std::iter::successors(first_effect(block), next).take(MOST_PATHS);
        path.any(|inst| inst.kind == InstKind::Unreachable && !inst.precise)
    }

    /// Gives the ways out of the old block, or none if the goal is in it.
    fn run_to_terminator(&mut self, state: &mut State, goal: Goal) -> Proof<Option<Ways>> {
        let func = self.func(OLD);
        loop {
            self.run_ahead(state)?;
            let id = func[state.block].insts[state.next];
            if func[id].kind == InstKind::Unreachable && !func[id].precise {
                self.fails_if(state, OLD, Term::TRUE);
                return Ok(None);
            } else if let Some(exit) = self.skip_idle_loop(state, goal) {
                return Ok(Some(Ways::from_elem((Term::TRUE, exit), 1)));
            } else if let Some(ways) = self.ways(state, OLD, id)? {
                return Ok(Some(ways));
            } else if matches!(goal, Goal::Effect(new) if self.are_alike(id, new)) {
                return Ok(None);
            }
            let has_run = self.run_alone(state, id)?;
            self.require(has_run, "it does not match an effect of the original")?;
            state.next += 1;
        }
    }

    fn enter_old(&mut self, state: &mut State, block: BlockId) {
        let (func, loops) = (self.func(OLD), &self.sides[OLD].analysis.flow.loops);
        for left in loops.ancestors(loops.loop_of(state.block)).take_while(|&id| !loops.contains(id, block)) {
            state.within.retain(|pair| pair.1 != left);
            if let Some(domain) = func[loops.header(left)].hints.alias_domain {
                self.forget_domain(state, domain);
            }
        }
        (state.block, state.next) = (block, 0);
        state.written.clear();
    }
}
