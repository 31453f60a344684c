//! Plans the guard of a nest. One walk takes the nest's instructions in order, and turns each check that it can into
//! predicates that hold just when it passes on every trip.
//!
//! The order is what makes loads safe. A load moves into the guard only after the predicates for all that could keep
//! the first trip from it, and only once the stores before it are shown to miss every cell that has been read.

use super::find::{Check, Condition, Stay};
use super::invariants::{Cell, Invariants};
use super::ranges::{RangeTests, is_testable};
use super::widen::WideCounters;
use super::{Survey, explain};
use crate::analysis::facts::Guard;
use crate::analysis::induction::{ExitCount, Induction, Level, Sweep};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::{MemoryIndex, Speculation};
use crate::analysis::must_execute::may_stop;
use crate::analysis::trips::expected_trips;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, ValueId};
use crate::passes::loops::guard::Predicates;
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, Cond, ExprId, Function, HashMap, HashSet, InstId, InstKind, Mem, Op, Origin};

/// The instructions that a trip saves for each check that goes: a comparison and a branch.
const CHECK_COST: f64 = 2.0;
/// The most pairs of a cell and a store that one guard tests, and the most stores that are found to have no test.
const MOST_OVERLAP_TESTS: usize = 24;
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

/// How a check is to be tested.
enum Test {
    /// On the values that its operands always have.
    Once(Condition),
    /// On the operand with this index, which moves, and the other, which does not.
    Throughout(Condition, usize, Box<[Sweep; 2]>),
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

/// Checks.
impl Walk<'_, '_> {
    fn tests(&mut self) -> RangeTests<'_> {
        let (atoms, wide) = (&self.induction.atoms, self.induction.widest_int);
        RangeTests { func: self.func, predicates: &mut self.plan.predicates, atoms, wide }
    }

    fn sweep(&mut self, tree: ExprId, block: BlockId) -> Result<Sweep, Stay> {
        let sweep = self.induction.sweep(self.func, tree, block, self.nest)?;
        if is_testable(&sweep, self.induction.widest_int) { Ok(sweep) } else { Err(Stay::VARIES) }
    }

    fn is_invariant(&self, leaf: ExprId) -> bool {
        let is_outside = |value: ValueId| !self.chains.is_defined_in(self.flow, value, self.plan.host);
        self.func
            .as_reg(leaf)
            .is_none_or(|reg| self.invariants.regs.contains(&reg) || self.chains.ssa_value(reg).is_some_and(is_outside))
    }

    /// The tests that would stand for a check, and the instructions that they need.
    fn prepare(&mut self, check: &Check) -> Result<(Vec<Test>, Vec<InstId>), Stay> {
        let mut roots: Vec<ValueId> =
            check.operands().filter_map(|leaf| self.chains.ssa_value(self.func.as_reg(leaf)?)).collect();
        let tests: Result<Vec<Test>, Stay> =
            check.conditions.iter().map(|&each| self.test_for(each, check.block)).collect();
        let tests = tests.map_err(|stay| self.blame_writer(stay, &roots))?;
        for test in &tests {
            if let Test::Throughout(_, moving, sweeps) = test {
                roots.extend(self.counts_read(&sweeps[*moving]));
            }
        }
        if let Some(test) = self.foreseeable_guard(check.block) {
            return Err(Stay::CONDITIONAL.blaming(test));
        }
        let needed = self.insist(&roots).map_err(|load| Stay::MAY_FAIL.blaming(load))?;
        Ok((tests, needed))
    }

    fn test_for(&mut self, condition: Condition, block: BlockId) -> Result<Test, Stay> {
        let [left, right] = condition.operands().ok_or(Stay::VARIES)?;
        if self.is_invariant(left) && self.is_invariant(right) {
            return Ok(Test::Once(condition));
        }
        let sweeps = Box::new([self.sweep(left, block)?, self.sweep(right, block)?]);
        match (sweeps.each_ref().map(|sweep| sweep.moves.is_empty()), condition) {
            ([false, false], _) => Err(Stay::BOTH_MOVE),
            (_, Condition::Holds(Guard { cond: Cond::Eq, .. })) => Err(Stay::VARIES),
            ([is_left_fixed, _], _) => Ok(Test::Throughout(condition, usize::from(is_left_fixed), sweeps)),
        }
    }

    /// A better reason for a check to stay, if a value that it reads or a count is invariant but for some writer.
    fn blame_writer(&self, stay: Stay, roots: &[ValueId]) -> Stay {
        let mut roots = roots.to_vec();
        if stay.why == Stay::UNCOUNTED.why {
            let exits =
                self.flow.loops.exits(&self.flow.cfg, self.nest[0].id).filter(|exit| !self.survey.checks.ends(exit.0));
            roots = exits.flat_map(|(from, _)| self.values_read(self.func.terminator(from))).collect();
        }
        let slice = self.invariants.slice(self.func, self.flow, self.chains, self.plan.host, &roots);
        let writer = slice.iter().find_map(|inst| self.invariants.overwritten.get(inst));
        writer.map_or(stay, |&writer| Stay::OVERWRITTEN.blaming(writer))
    }

    /// A branch on counters or invariants that may skip a block. It is likely to be what keeps an index in range,
    /// as in `if i > 0 { a[i - 1] }`, so a test of all trips would always fail.
    fn foreseeable_guard(&mut self, mut block: BlockId) -> Option<InstId> {
        let (flow, nest, home) = (self.flow, self.nest, self.flow.loops.loop_of(block));
        while block != flow.loops.header(self.plan.host) {
            let (above, id) = (flow.doms.idom(block)?, flow.loops.loop_of(block)?);
            let (test, is_skipped) =
                (self.func.terminator(above), !flow.doms.dominates(block, flow.loops.latch(&flow.cfg, id)?));
            let leaves = flow.cfg.succs(above).iter().any(|&next| !flow.loops.contains(id, next));
            if let InstKind::Branch { condition, .. } = self.func[test].kind
                && is_skipped
                && !leaves
            {
                let operands = self.func[self.chains.expand(self.func, condition)].operands().to_vec();
                let sweeps: Result<Vec<_>, _> =
                    operands.iter().map(|&leaf| self.induction.sweep(self.func, leaf, above, nest)).collect();
                // An invariant test in a loop around decides only whether there is any inner loop to speed up.
                if sweeps.is_ok_and(|sweeps| Some(id) == home || sweeps.iter().any(|sweep| !sweep.moves.is_empty())) {
                    return Some(test);
                }
            }
            block = above;
        }
        None
    }

    fn require(&mut self, test: Test) {
        let mut tests = self.tests();
        match test {
            Test::Once(Condition::Holds(Guard { cond, left, right })) => tests.require(cond, left, right),
            Test::Once(Condition::Fits(op, operands)) => tests.require_fits(op, operands),
            Test::Throughout(Condition::Holds(Guard { cond, .. }), moving, sweeps) => {
                let bound = tests.value(&sweeps[1 - moving]);
                tests.require_always(&sweeps[moving], if moving == 0 { cond } else { cond.swapped() }, bound);
            }
            Test::Throughout(Condition::Fits(op, _), moving, sweeps) => {
                // With one operand fixed, the true result only rises or only falls with the other.
                let (mut operands, signed) =
                    ([tests.value(&sweeps[1 - moving]); 2], op.tested_arithmetic().is_some_and(|it| it.1));
                for end in tests.require_no_wrap(&sweeps[moving], signed) {
                    operands[moving] = end;
                    tests.require_fits(op, operands);
                }
            }
            Test::Once(Condition::Other) | Test::Throughout(Condition::Other, ..) => unreachable!("it has no operands"),
        }
    }

    /// A checked index is often all that showed a narrow counter not to wrap. Its extension becomes a counter.
    fn widen_indices(&mut self) {
        let (flow, chains, id) = (self.flow, self.chains, self.nest[0].id);
        let checked: Vec<ExprId> = self.plan.removed.iter().flat_map(Check::operands).collect();
        let roots: Vec<ValueId> =
            checked.iter().filter_map(|&leaf| chains.ssa_value(self.func.as_reg(leaf)?)).collect();
        let slice = self.invariants.slice(self.func, flow, chains, self.plan.host, &roots);
        for &block in flow.loops.blocks(id) {
            for inst in self.func[block].insts.clone() {
                let Some((_, src)) = self.func[inst].as_plain_set() else { continue };
                let (op @ (Op::SExt | Op::ZExt), &[narrow]) = (self.func[src].op, self.func[src].operands()) else {
                    continue;
                };
                if !checked.contains(&narrow) && !slice.contains(&inst) {
                    continue;
                }
                let Ok(sweep) = self.sweep(narrow, block) else { continue };
                let has_count = self.needed(&self.counts_read(&sweep)).is_ok_and(|needed| needed.is_empty());
                if has_count && self.plan.counters.add(self.func, &mut self.induction, id, inst) {
                    self.tests().require_no_wrap(&sweep, op == Op::SExt);
                }
            }
        }
    }
}

/// Loads.
impl Walk<'_, '_> {
    fn values_read(&self, inst: InstId) -> Vec<ValueId> {
        self.chains.uses(inst).iter().map(|read| read.value).collect()
    }

    /// What the exit tests read, whose counts a sweep has.
    fn counts_read(&self, sweep: &Sweep) -> Vec<ValueId> {
        let tests = sweep.moves.iter().filter_map(|each| each.counted_at);
        tests.flat_map(|block| self.values_read(self.func.terminator(block))).collect()
    }

    /// The invariant instructions behind these values that are not in the guard yet. The error is a load that
    /// cannot go there.
    fn needed(&self, roots: &[ValueId]) -> Result<Vec<InstId>, InstId> {
        let mut slice = self.invariants.slice(self.func, self.flow, self.chains, self.plan.host, roots);
        slice.retain(|&inst| self.invariants.includes(self.func, inst) && !self.is_hoisted.contains(&inst));
        let is_unsafe = |load: &&InstId| {
            self.invariants.cells.contains_key(*load) && !self.reached.contains(*load) && self.proof(**load).is_none()
        };
        slice.iter().find(is_unsafe).copied().map_or(Ok(slice.clone()), Err)
    }

    /// As [`Walk::needed`], for a check's sake. It notes whether a first trip in front of the nest would help.
    fn insist(&mut self, roots: &[ValueId]) -> Result<Vec<InstId>, InstId> {
        self.needed(roots).inspect_err(|&load| {
            let latch = self.flow.loops.latch(&self.flow.cfg, self.plan.host).zip(self.chains.block_of(load));
            self.plan.needs_first_trip |= latch.is_some_and(|(latch, block)| self.flow.doms.dominates(block, latch));
        })
    }

    /// The proof that a load is safe before the nest, whether or not the nest would make it.
    fn proof(&self, load: InstId) -> Option<Speculation> {
        let at = &self.invariants.cells[&load].location;
        let is_outside =
            at.base.is_some_and(|base| is_set_outside(self.func, self.flow, self.chains, base, self.plan.host));
        self.index.speculatable_before(self.func, at, self.plan.host, &self.survey.must_execute).filter(|_| is_outside)
    }

    /// Moves instructions into the guard, for the sake of the instruction `now`.
    fn hoist(&mut self, insts: &[InstId], now: InstId) -> Result<(), InstId> {
        for &inst in insts {
            if !self.is_hoisted.insert(inst) {
                continue;
            }
            let (Some(block), mut copy) = (self.chains.block_of(inst), self.func[inst].clone()) else { continue };
            if let Some(cell) = self.invariants.cells.get(&inst) {
                let proof = if self.reached.contains(&inst) { None } else { self.proof(inst) };
                copy.map_trees(|load| {
                    // The tests of an earlier guard hold only inside the loop.
                    let (mem, mode) = (Mem { group: None, ..self.func[cell.mem] }, self.func[load].mode);
                    self.func.load(mode, cell.address, proof.map_or(mem, |proof| proof.limit(mem)))
                });
                self.untested.extend(cell.stores.iter().map(|&store| (inst, store)));
            }
            self.plan.predicates.emitter.code.push(copy);
            self.plan.hoisted.push((block, inst));
            self.test_overlaps(now)?;
        }
        Ok(())
    }

    /// Requires the stores up to `now` to miss the hoisted loads. So no later load in the guard reads through a
    /// pointer, or past a check, that the first trip would have changed by then.
    fn test_overlaps(&mut self, now: InstId) -> Result<(), InstId> {
        let chains = self.chains;
        while let Some((load, store)) = self.next_untested(now) {
            let (Some((access, _)), Some(block)) = (self.func.store_of(&self.func[store]), chains.block_of(store))
            else {
                return Err(store);
            };
            let (addresses, cell) =
                (self.sweep(access.address, block).map_err(|_| store)?, &self.invariants.cells[&load]);
            self.overlap_tests += 1;
            if self.overlap_tests > MOST_OVERLAP_TESTS || self.func[cell.address].mode != addresses.mode {
                return Err(store);
            }
            let regs = self.func.regs_read(access.address);
            let mut roots: Vec<ValueId> = regs.iter().filter_map(|&reg| chains.value_read(store, reg)).collect();
            roots.extend(self.counts_read(&addresses));
            let needed = self.insist(&roots).map_err(|_| store)?;
            self.hoist(&needed, store)?;
            self.tests().require_misses(&addresses, access.mode.bytes(), cell.address, cell.location.size);
        }
        Ok(())
    }

    /// Takes the pair whose store comes first, if that is not after `now`.
    fn next_untested(&mut self, now: InstId) -> Option<(InstId, InstId)> {
        let (position, place) = self.untested.iter().map(|&(_, store)| self.chains.position(store)).zip(0..).min()?;
        (position <= self.chains.position(now)).then(|| self.untested.remove(place))
    }

    /// Hoists the other fields of the objects that the guard reads, such as the pointer beside a length, if the
    /// stores that may hit them are being tested anyway. That saves `version` a guard of its own.
    fn hoist_neighbours(&mut self) -> Result<(), InstId> {
        let (cells, blocks) = (&self.invariants.cells, self.flow.loops.blocks(self.plan.host));
        let last = self.func.terminator(blocks[blocks.len() - 1]);
        let read: Vec<_> = self.plan.hoisted.iter().filter_map(|(_, inst)| cells.get(inst)).collect();
        let loads: Vec<InstId> = blocks.iter().flat_map(|&block| &self.func[block].insts).copied().collect();
        for (load, cell) in loads.into_iter().filter_map(|load| Some((load, cells.get(&load)?))) {
            let is_beside = |other: &&Cell| other.location.base == cell.location.base && other.stores == cell.stores;
            if read.iter().any(is_beside)
                && self.overlap_tests + cell.stores.len() <= MOST_OVERLAP_TESTS
                && let Ok(needed) = self.needed(&self.chains.defs(load).collect::<Vec<_>>())
                && needed == [load]
            {
                self.hoist(&needed, last)?;
            }
        }
        Ok(())
    }
}
