//! The analyses against their definitions, worked out in the plainest way.

use std::collections::{BTreeSet, HashMap, HashSet};

use loophoist::cfg::Flow;
use loophoist::dataflow::dense::{self, Problem as _, Region};
use loophoist::dataflow::{Chains, Def, Definition, Liveness, ReachingDefinitions, ValueId, sparse};
use loophoist::rtl::{BlockId, Function, Id, InstId, Reg};
use quickcheck::TestResult;

use crate::random::{Seed, holds};

fn successors(func: &Function, block: BlockId) -> Vec<BlockId> {
    let mut targets = Vec::new();
    func[func.terminator(block)].for_each_target(|target| targets.push(target));
    targets
}

/// The blocks that paths from `start` reach without entering `avoided`.
fn reached(func: &Function, start: BlockId, avoided: Option<BlockId>) -> HashSet<BlockId> {
    let (mut seen, mut open) = (HashSet::new(), vec![start]);
    while let Some(block) = open.pop() {
        if Some(block) != avoided && seen.insert(block) {
            open.extend(successors(func, block));
        }
    }
    seen
}

fn agree<T: PartialEq + std::fmt::Debug>(what: impl std::fmt::Debug, found: T, expected: T) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{what:?}: found {found:?}, expected {expected:?}")) }
}

/// Checks a generated function, with some of its edges led elsewhere so that any graph can come up.
fn on_any_graph(seed: Seed, check: fn(&Function, &Flow) -> Result<(), String>) -> TestResult {
    seed.module_has(|module| {
        let Some(mut func) = module.functions.first().cloned() else { return Ok(()) };
        let (blocks, mut state) = (func.layout().to_vec(), seed.0 | 1);
        for &block in &blocks {
            let terminator = func.terminator(block);
            func[terminator].map_targets(|target| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                if state >> 60 < seed.0 % 4 { blocks[1 + (state >> 32) as usize % (blocks.len() - 1)] } else { target }
            });
        }
        check(&func, &Flow::new(&func))
    })
}

#[test]
fn dominators_and_loops_agree_with_their_definitions() {
    fn check(func: &Function, flow: &Flow) -> Result<(), String> {
        let all = reached(func, func.entry(), None);
        for &first in &all {
            let without = reached(func, func.entry(), Some(first));
            let dominated = |block: &BlockId| !without.contains(block);
            let latches: Vec<_> =
                all.iter().filter(|&block| dominated(block) && successors(func, *block).contains(&first)).collect();
            agree(("header", first), flow.loops.headed_by(first).is_some(), !latches.is_empty())?;
            for &second in &all {
                agree(("dominates", first, second), flow.doms.dominates(first, second), dominated(&second))?;
                if let Some(id) = flow.loops.headed_by(first) {
                    let onward = reached(func, second, Some(first));
                    let is_inside = second == first || latches.iter().any(|latch| onward.contains(latch));
                    agree(("holds", first, second), flow.loops.contains(id, second), is_inside)?;
                }
            }
        }
        Ok(())
    }
    holds(200, (|seed| on_any_graph(seed, check)) as fn(Seed) -> TestResult);
}

#[test]
fn liveness_is_the_naive_fixpoint() {
    fn check(func: &Function, flow: &Flow) -> Result<(), String> {
        let mut live_in: HashMap<BlockId, BTreeSet<(Reg, u8)>> = HashMap::new();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in func.layout().iter().rev() {
                let after = successors(func, block);
                let mut live: BTreeSet<_> =
                    after.iter().filter_map(|next| live_in.get(next)).flatten().copied().collect();
                for &inst in func[block].insts.iter().rev() {
                    func.for_each_write(&func[inst], |reg, lanes| {
                        lanes.iter().for_each(|lane| _ = live.remove(&(reg, lane)))
                    });
                    func.for_each_use(&func[inst], |reg, lanes| live.extend(lanes.iter().map(|lane| (reg, lane))));
                }
                changed |= live_in.insert(block, live.clone()) != Some(live);
            }
        }
        let liveness = Liveness::new(func, flow);
        flow.cfg.rpo().iter().try_for_each(|&block| {
            let found =
                liveness.live_in(flow, block).flat_map(|(reg, lanes)| lanes.iter().map(move |lane| (reg, lane)));
            agree(block, &found.collect(), &live_in[&block])
        })
    }
    holds(200, (|seed| on_any_graph(seed, check)) as fn(Seed) -> TestResult);
}

/// The writes of a lane, by index, from which a path leads to just before an instruction; `None` is the entry.
fn writes_behind(
    func: &Function,
    flow: &Flow,
    block: BlockId,
    place: usize,
    lane: (Reg, u8),
) -> BTreeSet<Option<usize>> {
    let (mut found, mut seen, mut open) = (BTreeSet::new(), HashSet::new(), vec![(block, place)]);
    while let Some((block, end)) = open.pop() {
        let writes = |inst: &&InstId| {
            let mut writes = false;
            func.for_each_write(&func[**inst], |reg, lanes| writes |= reg == lane.0 && lanes.contains(lane.1));
            writes
        };
        match func[block].insts[..end].iter().rfind(writes) {
            Some(inst) => _ = found.insert(Some(inst.index())),
            None if block == func.entry() => _ = found.insert(None),
            None => open.extend(
                flow.cfg
                    .preds(block)
                    .iter()
                    .filter(|&&pred| seen.insert(pred))
                    .map(|&pred| (pred, func[pred].insts.len())),
            ),
        }
    }
    found
}

#[test]
fn chains_and_reaching_definitions_agree_with_a_search() {
    fn check(func: &Function, flow: &Flow) -> Result<(), String> {
        let (chains, problem) = (Chains::new(func, flow), ReachingDefinitions::new(func));
        let solution = dense::solve(&problem, func, flow, Region::Function);
        for &block in flow.cfg.rpo() {
            let mut fact = solution.at_start(flow, block).ok_or("a block has no fact")?.clone();
            for (place, &inst) in func[block].insts.iter().enumerate() {
                for read in chains.uses(inst) {
                    let expected = writes_behind(func, flow, block, place, (read.reg, read.lane));
                    let is_read = |each: &Definition| (each.reg, each.lane) == (read.reg, read.lane);
                    let reaching = problem.definitions(&fact).filter(is_read).map(|each| each.inst.map(Id::index));
                    agree(("reaching", read), &reaching.collect(), &expected)?;
                    let (mut chained, mut seen, mut open) = (BTreeSet::new(), HashSet::new(), vec![read.value]);
                    while let Some(value) = open.pop() {
                        match chains[value].def {
                            Def::Inst(inst) => _ = chained.insert(Some(inst.index())),
                            Def::Entry => _ = chained.insert(None),
                            _ => open.extend(chains.merge_inputs(value).iter().filter(|&&input| seen.insert(input))),
                        }
                    }
                    agree(("chained", read), chained, expected)?;
                }
                problem.transfer(func, inst, &mut fact);
            }
        }
        Ok(())
    }
    holds(200, (|seed| on_any_graph(seed, check)) as fn(Seed) -> TestResult);
}

/// Which of the first 64 registers' entry values each value is computed from.
struct Sources<'a>(&'a Chains);

impl sparse::Problem for Sources<'_> {
    type Fact = u64;

    fn bottom(&self) -> u64 {
        0
    }

    fn entry(&mut self, value: ValueId) -> u64 {
        1 << (self.0[value].reg.index() % 64)
    }

    fn transfer(&mut self, inst: InstId, _: ValueId, facts: &sparse::Facts<u64>) -> u64 {
        self.0.uses(inst).iter().fold(0, |sources, read| sources | facts[read.value])
    }

    fn join(&mut self, _: ValueId, known: &u64, incoming: &u64) -> u64 {
        known | incoming
    }
}

#[test]
fn the_sparse_solver_finds_the_naive_fixpoint() {
    fn check(func: &Function, flow: &Flow) -> Result<(), String> {
        use sparse::Problem;
        let chains = Chains::new(func, flow);
        let (mut problem, mut facts, mut changed) = (Sources(&chains), sparse::Facts::default(), true);
        while std::mem::take(&mut changed) {
            for value in chains.values() {
                let fact = match chains[value].def {
                    Def::Entry => problem.entry(value),
                    Def::Inst(inst) => problem.transfer(inst, value, &facts),
                    _ => chains.merge_inputs(value).iter().fold(0, |sources, &input| sources | facts[input]),
                };
                changed |= std::mem::replace(&mut facts[value], fact) != fact;
            }
        }
        let solution = sparse::solve(&mut problem, func, flow, &chains);
        chains.values().try_for_each(|value| agree(chains[value], solution.facts[value], facts[value]))
    }
    holds(200, (|seed| on_any_graph(seed, check)) as fn(Seed) -> TestResult);
}
