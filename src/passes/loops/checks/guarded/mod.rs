//! Plans the guard of a nest. One walk takes the nest's instructions in order, and turns each check that it can into
//! predicates that hold just when it passes on every trip.
//!
//! The order is what makes loads safe. A load moves into the guard only after the predicates for all that could keep
//! the first trip from it, and only once the stores before it are shown to miss every cell that has been read.

mod conditions;
mod loads;

use super::find::{Check, Stay};
use super::invariants::Invariants;
use super::widen::WideCounters;
use super::{Survey, explain};
use crate::analysis::induction::{ExitCount, Induction, Level};
use crate::analysis::memory::MemoryIndex;
use crate::analysis::must_execute::may_stop;
use crate::analysis::trips::expected_trips;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::loops::guard::Predicates;
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, Function, HashMap, HashSet, InstId, Origin};

/// The instructions that a trip saves for each check that goes: a comparison and a branch.
const CHECK_COST: f64 = 2.0;
/// The walk starts again for each store that turns out to have no test. After this many, none is tested.
const MOST_UNTESTABLE: usize = 8;

pub(super) struct GuardPlan {
    /// The loop before which the guard goes.
    pub(super) host: LoopId,
    pub(super) removed: Vec<Check>,
    pub(super) stays: Vec<(Check, Stay)>,
    /// Whether the trips save more than the guard costs.
    pub(super) pays: bool,
    /// Whether a check stays for want of a load that every whole trip makes.
    pub(super) needs_first_trip: bool,
    pub(super) is_counted: bool,
    predicates: Predicates,
    /// The instructions that the guard runs in place of the nest, each with its block.
    hoisted: Vec<(BlockId, InstId)>,
    counters: WideCounters,
}

impl GuardPlan {
    /// Plans a guard before `host` for the nest from there down to `innermost`.
    pub(super) fn new(
        func: &mut Function,
        cx: &mut Context<'_>,
        survey: &Survey<'_>,
        innermost: LoopId,
        host: LoopId,
    ) -> GuardPlan {
        let (flow, chains) = (survey.flow, cx.chains(func));
        let index = cx.memory(func, flow, &chains).index(func);
        let (mut untestable, mut needs_first_trip) = (Vec::new(), false);
        loop {
            let invariants = Invariants::new(func, flow, &chains, &index, host, &untestable);
            let facts = cx.facts(func, flow, &chains);
            let mut induction = Induction::with_invariants(facts, cx.target.widest_int(), invariants.regs.clone());
            let ids = flow.loops.ancestors(Some(innermost)).take_while(|&id| flow.loops.encloses(host, id));
            let nest: Vec<Level> = ids.map(|id| survey.checks.level(func, &mut induction, id)).collect();
            let mut predicates = Predicates::new(func[func.terminator(flow.loops.header(host))].origin);
            predicates.may_meet_poison = true;
            let plan = GuardPlan {
                host,
                removed: Vec::new(),
                stays: Vec::new(),
                pays: false,
                needs_first_trip,
                is_counted: nest[0].exit.is_some(),
                predicates,
                hoisted: Vec::new(),
                counters: WideCounters::default(),
            };
            let mut walk = Walk {
                func,
                survey,
                flow,
                chains: &chains,
                index: &index,
                induction,
                invariants: &invariants,
                nest: &nest,
                plan,
                detour: None,
                reached: HashSet::default(),
                is_hoisted: HashSet::default(),
                untested: Vec::new(),
                overlap_tests: 0,
            };
            let outcome = walk.run();
            needs_first_trip = walk.plan.needs_first_trip;
            match outcome {
                Ok(()) => return walk.finish(cx),
                Err(store) if untestable.len() < MOST_UNTESTABLE => untestable.push(store),
                Err(_) => {
                    untestable = flow.loops.blocks(host).iter().flat_map(|&block| &func[block].insts).copied().collect()
                }
            }
        }
    }

    pub(super) fn removes(&self, inst: InstId) -> bool {
        self.removed.iter().any(|check| check.inst == inst)
    }

    pub(super) fn size(&self) -> usize {
        self.predicates.size()
    }

    pub(super) fn take_predicates(&mut self) -> Predicates {
        std::mem::replace(&mut self.predicates, Predicates::new(Origin::default()))
    }

    /// Changes the nest, once its guard stands. `preheaders` are the new ones of guarded loops.
    pub(super) fn apply(self, func: &mut Function, preheaders: &HashMap<LoopId, BlockId>) {
        self.removed.iter().for_each(|check| check.remove(func));
        for (block, inst) in self.hoisted {
            func.retain_insts(block, |other, _| other != inst);
        }
        self.counters.apply(func, preheaders);
    }

    pub(super) fn explain(&self, func: &Function, cx: &mut Context<'_>, flow: &Flow) {
        for check in &self.removed {
            explain(
                func,
                cx,
                flow,
                check,
                Remark::done("hoisted", "a test before the loop shows that it passes on every trip"),
            );
        }
        self.explain_stays(func, cx, flow, &[]);
    }

    /// Says why checks stay, but for those that have gone in another way.
    pub(super) fn explain_stays(&self, func: &Function, cx: &mut Context<'_>, flow: &Flow, gone: &[InstId]) {
        for (check, stay) in self.stays.iter().filter(|(check, _)| !gone.contains(&check.inst)) {
            explain(func, cx, flow, check, stay.remark(func, cx.globals));
        }
    }
}

struct Walk<'w, 'a> {
    func: &'w mut Function,
    survey: &'w Survey<'a>,
    flow: &'a Flow,
    chains: &'a Chains,
    index: &'w MemoryIndex<'a>,
    induction: Induction<'a>,
    invariants: &'w Invariants,
    nest: &'w [Level],
    plan: GuardPlan,
    /// The furthest place to which the first trip may have jumped, and the instruction that would take it there.
    detour: Option<(u32, InstId)>,
    /// The loads that the first trip is certain to make, if the predicates so far hold.
    reached: HashSet<InstId>,
    is_hoisted: HashSet<InstId>,
    /// Each hoisted load with a store that has yet to be shown to miss it.
    untested: Vec<(InstId, InstId)>,
    overlap_tests: usize,
}

/// The walk. Its error is a store that may hit a hoisted load, and for which there is no test.
impl Walk<'_, '_> {
    fn run(&mut self) -> Result<(), InstId> {
        let (flow, checks) = (self.flow, &self.survey.checks);
        for &block in flow.loops.blocks(self.plan.host) {
            let mut only_way = None;
            for inst in self.func[block].insts.clone() {
                let is_reached = self.detour.is_none_or(|(place, _)| place <= flow.loops.place(block));
                if is_reached && self.invariants.cells.contains_key(&inst) {
                    self.reached.insert(inst);
                }
                if let Some(check) = checks.of(block).iter().find(|check| check.inst == inst) {
                    match self.prepare(check) {
                        Ok((tests, needed)) => {
                            self.hoist(&needed, inst)?;
                            tests.into_iter().for_each(|test| self.require(test));
                            self.plan.removed.push(check.clone());
                            only_way = check.passes;
                            continue;
                        }
                        Err(stay) => self.plan.stays.push((check.clone(), stay)),
                    }
                }
                if may_stop(&self.func[inst]) {
                    self.note_detour(u32::MAX, inst);
                }
                self.test_overlaps(inst)?;
            }
            let only_way = if only_way.is_none() { self.require_entry(block)? } else { only_way };
            for &next in flow.cfg.succs(block).iter().filter(|&&next| only_way.is_none_or(|way| way == next)) {
                let goes_on =
                    flow.loops.contains(self.plan.host, next) && flow.loops.place(next) > flow.loops.place(block);
                self.note_detour(if goes_on { flow.loops.place(next) } else { u32::MAX }, self.func.terminator(block));
            }
        }
        self.hoist_neighbours()
    }

    fn note_detour(&mut self, place: u32, culprit: InstId) {
        if self.detour.is_none_or(|(known, _)| known < place) {
            self.detour = Some((place, culprit));
        }
    }

    /// If a block ends in the test at the top of its loop, requires that to pass once, and gives where it leads.
    fn require_entry(&mut self, block: BlockId) -> Result<Option<BlockId>, InstId> {
        let (loops, test) = (&self.flow.loops, self.func.terminator(block));
        let level = self.nest.iter().find(|level| level.exit.as_ref().is_some_and(|exit| exit.block == block));
        let Some(level @ Level { exit: Some(exit @ ExitCount { exact: Some(count), .. }), guess, .. }) = level else {
            return Ok(None);
        };
        let is_at_top = exit.inside != loops.header(level.id);
        let (true, Ok(needed)) =
            (is_at_top && self.induction.is_count_fixed(level, self.plan.host), self.needed(&self.values_read(test)))
        else {
            return Ok(None);
        };
        self.hoist(&needed, test)?;
        match guess {
            Some(guess) => self.tests().require_outcome(guess, true),
            None => self.tests().require_some(count),
        }
        Ok(Some(exit.inside))
    }

    fn finish(mut self, cx: &mut Context<'_>) -> GuardPlan {
        let (flow, frequencies) = (self.flow, cx.frequencies(self.func));
        let runs = |block: BlockId| -> f64 {
            let around = self.nest.iter().filter(|level| flow.loops.contains(level.id, block));
            around.map(|level| expected_trips(&frequencies, level.id, level.exit.as_ref())).product()
        };
        let gain: f64 = self.plan.removed.iter().map(|check| CHECK_COST * runs(check.block)).sum();
        self.plan.pays = gain >= self.plan.predicates.size() as f64;
        self.widen_indices();
        self.plan
    }
}
