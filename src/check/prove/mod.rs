//! Proves, for all inputs, that one version of a function refines another.
//!
//! A quick proof, in this file, serves when they have the same control flow, arithmetic and effects. Any other change is
//! left to [`simulation`]. Before either, [`spills`] are undone. For the quick one, both versions are read as terms over
//! parameters, results of effects, and merges at joins and loop heads. The proof has three parts:
//!
//! 1. [`layout`] pairs the blocks, and the effects in each, so that the versions run in step.
//! 2. [`values`] shows that every input of every effect, branch and return *refines* its partner:
//!    it is equal unless the partner is poison. A claim about two merges is taken as an invariant and
//!    checked on each incoming edge, which is induction over the run.
//! 3. [`safety`] shows that whatever can fail in the second version fails only where the first would.
//!
//! It uses no code of any pass. It trusts control-flow analysis, the chains and alias analysis.
//! Identifiers that both versions share guide its choices, and are never taken as evidence.

mod layout;
pub(super) mod logic;
mod memory;
mod safety;
mod simulation;
mod spills;
mod terms;
mod values;

use self::layout::Layout;
use self::safety::Fallible;
pub(super) use self::simulation::value::{Value, operate};
use self::terms::{Item, Side};
use crate::analysis::memory::Alias;
use crate::cfg::Flow;
use crate::dataflow::ValueId;
use crate::rtl::{BlockId, Function, Globals, HashMap, HashSet, IdMap, InstId};
use crate::target::Target;

/// Searches through the graph may take this many steps per instruction, which keeps a proof linear.
const STEPS_PER_INSTRUCTION: usize = 400;

/// Why there is no proof. The two versions may still behave alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}")]
#[non_exhaustive]
pub struct Unproved {
    /// What could not be shown.
    pub why: &'static str,
    /// The instruction of the second version that it is about.
    pub inst: Option<InstId>,
}

type Proof<T = ()> = Result<T, Unproved>;

fn require(holds: bool, why: &'static str, inst: impl Into<Option<InstId>>) -> Proof {
    if holds { Ok(()) } else { Err(Unproved { why, inst: inst.into() }) }
}

/// How the second version came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinship {
    /// By editing a copy of the first, so that blocks and instructions kept their identifiers.
    Edited,
    /// In any other way, such as from another file. Blocks are then paired by their names, and `loop.1` is taken
    /// for a copy of `loop`.
    Separate,
}

/// Tries to prove that `after` refines `before` for all inputs. Both must verify against `globals`.
///
/// It covers moving, merging and deleting computations, loads and stores, copying and joining blocks, dropping tests that
/// are decided, linear arithmetic and new counters. The order of the trips and of the effects must stay.
pub fn prove(
    before: &Function,
    after: &Function,
    kinship: Kinship,
    globals: &Globals,
    target: &Target,
) -> Result<(), Unproved> {
    Prover::default().prove(before, after, kinship, globals, target)
}

/// Proves one step after another, and analyses each version only once.
#[derive(Default)]
pub(super) struct Prover {
    /// The analysis of the last `after`.
    latest: Option<terms::Analysis>,
}

impl Prover {
    /// Call this unless the next `before` is the last `after`.
    pub(super) fn forget(&mut self) {
        self.latest = None;
    }

    pub(super) fn prove(
        &mut self,
        before: &Function,
        after: &Function,
        kinship: Kinship,
        globals: &Globals,
        target: &Target,
    ) -> Proof {
        let old = self.latest.take().unwrap_or_else(|| terms::Analysis::new(before, Flow::new(before), target));
        let unspilled = spills::in_registers(before, after);
        let after = unspilled.as_ref().unwrap_or(after);
        let new = terms::Analysis::new(after, Flow::new(after), target);
        let sides = [Side { func: before, analysis: &old }, Side { func: after, analysis: &new }];
        let layout = Layout::new(before, after, kinship, target);
        let quick = layout.and_then(|layout| Attempt::prove(sides, &layout, kinship, globals));
        let proof = quick.or_else(|_| simulation::simulate(sides, kinship, globals, target));
        self.latest = unspilled.is_none().then_some(new);
        proof
    }
}

impl Attempt<'_> {
    fn prove([before, after]: [Side<'_>; 2], layout: &Layout, kinship: Kinship, globals: &Globals) -> Proof {
        let mut attempt = Attempt {
            before,
            after,
            alias: Alias::new(globals, &before.analysis.flow, &before.analysis.chains, true),
            layout,
            kinship,
            pending: Vec::new(),
            partner: IdMap::filled(after.analysis.chains.values().len(), None),
            claimed: HashSet::default(),
            choices: HashMap::default(),
            twins: Vec::new(),
            visits: IdMap::filled(after.func.block_bound(), 0),
            search: 0,
            steps_left: STEPS_PER_INSTRUCTION * (before.func.inst_count() + 100),
        };
        attempt.claim_effects()?;
        attempt.settle()?;
        attempt.check_safety()
    }
}

/// A place between two effects, in the blocks of the second version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Point {
    block: BlockId,
    /// How many of the block's effects come before it.
    segment: u32,
}

/// One proof under way. In every pair, the first version's part comes first.
struct Attempt<'a> {
    before: Side<'a>,
    after: Side<'a>,
    /// About the first version.
    alias: Alias<'a>,
    layout: &'a Layout,
    kinship: Kinship,
    /// Claims not yet checked, each with the instruction of the second version that needs it.
    pending: Vec<(Item, Item, InstId)>,
    /// The first claim about each value of the second version; any others are in `claimed`.
    partner: IdMap<ValueId, Option<ValueId>>,
    claimed: HashSet<(Item, Item)>,
    /// What stands for each unspecified value of the first version.
    choices: HashMap<terms::Term, terms::Term>,
    /// Operations that can fail and whose operands are claimed to correspond.
    twins: Vec<(Fallible, Fallible)>,
    /// The last search to have come to each block.
    visits: IdMap<BlockId, u32>,
    search: u32,
    steps_left: usize,
}

impl Attempt<'_> {
    fn old_point(&self, inst: InstId) -> Point {
        let point = self.before.point(inst);
        Point { block: self.layout.new_block(point.block), ..point }
    }

    /// Whether every path to `second` passes `first`.
    fn dominates(&self, first: Point, second: Point) -> bool {
        match first.block == second.block {
            true => first.segment <= second.segment,
            false => self.after.analysis.flow.doms.dominates(first.block, second.block),
        }
    }

    fn spend(&mut self, steps: usize) -> Proof {
        require(steps <= self.steps_left, "the proof takes too long", None)?;
        self.steps_left -= steps;
        Ok(())
    }
}
