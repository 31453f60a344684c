//! Proves that one version of a function refines another whose control flow, arithmetic and stores may differ.
//!
//! Both versions are run together on unknown inputs. The new one leads, and whenever it enters a block that has a
//! *partner*, the old one must be able to reach that partner having had the same effects.
//!
//! ```text
//! old                                   new
//! test: branch (lt %i, %n), body, done  guard: branch (lt %i, %n), body, done     partner: test
//! body: store [%a + 4 * %i], 0          body:  store [%p], 0                      at its head %i = k, %p = %a + 4k,
//!       %i = add %i, 1                         %p = add %p, 4                       and %i < %n, on trip k
//!       jump test                       test:  branch (ne %p, %end), body, done
//! ```
//!
//! | Part | Does | Trusted |
//! |---|---|---|
//! | [`witness`] | finds each block's partner | no |
//! | [`candidates`] | guesses facts about each loop | no |
//! | [`value`], [`state`] | what operations give, and when one value refines another | yes |
//! | [`walk`], [`effects`], [`memory`], [`debts`] | the steps of the two versions | yes |
//! | [`groups`] | the claims that accesses are apart | yes |
//! | [`joins`], [`loops`] | merges states, and weakens the claims at a loop's head until they are inductive | yes |
//!
//! Each trip of a new loop takes the old version at least one block further, so no endless run is added. What may fail
//! in the new version is a *debt*, which the old one must pay, by failing too, before anything is observed.

mod candidates;
mod debts;
mod effects;
mod groups;
mod joins;
mod loops;
mod memory;
mod state;
pub(super) mod value;
mod walk;
mod witness;

use std::collections::BTreeSet;

use self::debts::Claims;
use self::loops::Hypothesis;
use self::memory::Write;
use self::state::{NEW, OLD, Place, State};
use self::value::Value;
use super::layout::check_frames;
use super::logic::{Facts, Node, Term, Terms};
use super::terms::Side;
use super::{Kinship, Proof, Unproved, require};
use crate::analysis::memory::Alias;
use crate::cfg::LoopId;
use crate::dataflow::Liveness;
use crate::rtl::{BlockId, Function, Globals, HashMap, HashSet, IdMap, IndexMap, InstId, Mode, PassingKind};
use crate::target::Target;

/// A proof may take this many steps per instruction, which keeps it linear.
const STEPS_PER_INSTRUCTION: usize = 1500;
/// Each level of a nest is a level of recursion.
const DEEPEST_NEST: u32 = 24;

/// Something that was not shown. It does not matter if its path turns out to be impossible.
struct Doubt {
    unproved: Unproved,
    facts: Facts,
    tests: [Term; 2],
}

/// One proof under way. Each pair holds the old version's part, then the new one's.
struct Checker<'a> {
    sides: [Side<'a>; 2],
    liveness: [Liveness; 2],
    globals: &'a Globals,
    /// About the old version.
    alias: Alias<'a>,
    kinship: Kinship,
    new_has_lifetimes: bool,
    moves_accesses: bool,
    partners: IdMap<BlockId, Option<BlockId>>,
    terms: Terms,
    /// How many variables there are.
    variables: u32,
    /// The states that wait at each block of the new version, and the order in which they came.
    arrivals: IdMap<BlockId, Vec<State>>,
    trail: Vec<BlockId>,
    hypotheses: HashMap<BlockId, Hypothesis>,
    /// Whether facts about loops and joins are tried. Most proofs need none, and they are slow.
    is_thorough: bool,
    /// The outermost loops in which the first attempt had doubts.
    doubted: HashSet<LoopId>,
    doubts: Vec<Doubt>,
    claims: Claims,
    /// The new loops whose alias groups the old version does not vouch for.
    newly_grouped: BTreeSet<LoopId>,
    writes: IndexMap<Write, ()>,
    /// The volatile and trapping operations of the old instruction that the new one has yet to repeat.
    observed: Vec<effects::Observed>,
    /// The new instruction that is being run.
    current: Option<InstId>,
    steps: usize,
    most_steps: usize,
}

pub(super) fn simulate(sides: [Side<'_>; 2], kinship: Kinship, globals: &Globals, target: &Target) -> Proof {
    let [old, new] = sides;
    check_frames(old.func, new.func)?;
    sides.into_iter().try_for_each(|side| check_supported(side, target))?;
    let mut checker = Checker {
        sides,
        partners: witness::partners(old.func, new, kinship)?,
        liveness: sides.map(|side| Liveness::new(side.func, &side.analysis.flow)),
        globals,
        alias: Alias::new(globals, &old.analysis.flow, &old.analysis.chains, true),
        kinship,
        new_has_lifetimes: new.func.has_lifetimes(),
        moves_accesses: witness::moves_accesses(sides, kinship),
        terms: Terms::new(),
        variables: 0,
        arrivals: IdMap::default(),
        trail: Vec::new(),
        hypotheses: HashMap::default(),
        is_thorough: false,
        doubted: HashSet::default(),
        doubts: Vec::new(),
        claims: Claims::default(),
        newly_grouped: BTreeSet::new(),
        writes: IndexMap::default(),
        observed: Vec::new(),
        current: None,
        steps: 0,
        most_steps: STEPS_PER_INSTRUCTION * (old.func.inst_count().max(new.func.inst_count()) + 100),
    };
    if checker.attempt().is_ok() {
        return checker.check_groups();
    }
    checker.is_thorough = true;
    let loops = &new.analysis.flow.loops;
    for (&header, hypothesis) in &mut checker.hypotheses {
        hypothesis.start_afresh();
        let is_doubted = loops.ancestors(loops.loop_of(header)).any(|id| checker.doubted.contains(&id));
        if !is_doubted && !checker.doubted.is_empty() {
            hypothesis.candidates.clear();
        }
    }
    checker.attempt()?;
    checker.check_groups()
}

fn check_supported(side: Side<'_>, target: &Target) -> Proof {
    let (func, loops) = (side.func, &side.analysis.flow.loops);
    require(!func.has_lane_regs(), "it has four-lane registers", None)?;
    require(!func.calls_returns_twice(), "a call may return twice", None)?;
    require(!loops.has_irreducible(), "a cycle has several ways in", None)?;
    require(loops.all().all(|id| loops.depth(id) <= DEEPEST_NEST), "its loops nest too deeply", None)?;
    let moves_stack = |(_, id): (BlockId, InstId)| super::layout::moves_stack(func, &func[id], target);
    require(!func.all_insts().any(moves_stack), "it sets the stack or frame pointer", None)
}

impl<'a> Checker<'a> {
    fn func(&self, side: usize) -> &'a Function {
        self.sides[side].func
    }

    fn attempt(&mut self) -> Proof {
        (self.variables, self.arrivals, self.claims) = (0, IdMap::default(), Claims::default());
        self.doubts.clear();
        let state = self.entry_state();
        self.arrivals[self.sides[NEW].func.entry()].push(state);
        self.run_blocks(self.sides[NEW].analysis.flow.loops.order(), None)?;
        self.dismiss_doubts()?;
        self.claims.check()
    }

    /// Whatever an unset register holds in the new version, it may hold in the old one.
    fn entry_state(&mut self) -> State {
        let (mut state, mut unset) = (State::new(self.func(OLD).entry()), HashMap::default());
        for side in [OLD, NEW] {
            let Side { func, analysis } = self.sides[side];
            let live: Vec<_> = self.liveness[side].live_in(&analysis.flow, func.entry()).collect();
            for (reg, _) in live {
                let mode = func[reg].mode();
                let bits = *unset.entry((reg, mode)).or_insert_with(|| self.variable(mode));
                state.values.insert(Place::Reg(side, reg), Value::defined(bits));
            }
        }
        for (old, new) in self.func(OLD).signature.params.iter().zip(&self.func(NEW).signature.params) {
            let value = self.unknown_value(self.func(OLD)[old.reg].mode());
            state.values.extend([(Place::Reg(OLD, old.reg), value), (Place::Reg(NEW, new.reg), value)]);
            let extent = match old.passing.kind {
                PassingKind::ByValue { size, align } => (size.into(), align),
                _ => (old.dereferenceable, 1),
            };
            self.claims.readable.insert(value.bits, extent);
        }
        state
    }

    fn variable(&mut self, mode: Mode) -> Term {
        self.variables += 1;
        self.terms.intern(Node::Variable(self.variables, mode))
    }

    fn unknown_condition(&mut self) -> Term {
        self.variables += 1;
        self.terms.intern(Node::Unknown(self.variables))
    }

    fn unknown_value(&mut self, mode: Mode) -> Value {
        let bits = self.variable(mode);
        Value::new(bits, if mode.is_simd() { Term::FALSE } else { self.unknown_condition() })
    }

    fn spend(&mut self, steps: usize) -> Proof {
        self.steps += steps;
        require(self.steps + self.terms.work() <= self.most_steps, "the proof takes too long", None)
    }

    fn unproved(&self, why: &'static str) -> Unproved {
        Unproved { why, inst: self.current }
    }

    fn require(&self, holds: bool, why: &'static str) -> Proof {
        require(holds, why, self.current)
    }

    /// Notes what was not shown. The path may go on, so that guesses can be made from the rest of it.
    fn doubt(&mut self, state: &State, unproved: Unproved) {
        if !state.facts.are_absurd() {
            self.doubts.push(Doubt { unproved, facts: state.facts.clone(), tests: state.tests });
        }
    }

    fn demand(&mut self, state: &State, holds: bool, why: &'static str) {
        if !holds {
            self.doubt(state, self.unproved(why));
        }
    }

    /// Whether one of the last tests on a path cannot have gone as it did.
    fn is_impossible(&mut self, facts: &Facts, tests: [Term; 2]) -> bool {
        tests.iter().any(|&test| test != Term::TRUE && facts.exclude(&mut self.terms, test))
    }

    fn dismiss_doubts(&mut self) -> Proof {
        for Doubt { unproved, facts, tests } in std::mem::take(&mut self.doubts) {
            self.spend(1)?;
            if !self.is_impossible(&facts, tests) {
                return Err(unproved);
            }
        }
        Ok(())
    }
}
