//! Orders statements by their dependences, and gathers them into loops, after Allen and Kennedy.
//!
//! Statements on one cycle of dependences must stay together. Those components are put in topological
//! order, and neighbours of one kind, parallel or serial, share a loop.

use std::collections::BTreeSet;

use super::statements::Slice;
use crate::analysis::dependence::{Dependence, Dependences, OverlapTest};
use crate::analysis::induction::Induction;
use crate::rtl::{Function, InstId};

/// A set of statements, a bit for each.
type Set = u64;

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..Set::BITS as usize).filter(move |&index| set >> index & 1 != 0)
}

/// The statements of one of the new loops.
pub(super) struct Partition {
    statements: Set,
    pub(super) slice: Slice,
    /// Whether no trip of it waits for the one before.
    pub(super) is_parallel: bool,
}

pub(super) struct DependenceGraph {
    /// For each statement, those that must not be in an earlier loop than it.
    successors: Vec<Set>,
    /// Those among them that it reaches by a backward dependence, which vectors would break.
    backward: Vec<Set>,
    /// Statements that are taken to be independent, and the test that would show it.
    untested: Vec<(Set, Set, OverlapTest)>,
}

impl DependenceGraph {
    pub(super) fn new(
        func: &Function,
        induction: &Induction<'_>,
        dependences: &Dependences<'_>,
        slices: &[Slice],
    ) -> Self {
        let holders = |inst: InstId| -> Set {
            let holding = slices.iter().enumerate().filter(|(_, slice)| slice.insts.contains(&inst));
            holding.map(|(index, _)| 1 << index).sum()
        };
        let mut graph = DependenceGraph {
            successors: vec![0; slices.len()],
            backward: vec![0; slices.len()],
            untested: Vec::new(),
        };
        // Two copies of a `freeze` need not agree, so the statements that share one stay together.
        let insts = induction.flow.loops.blocks(dependences.id).iter().flat_map(|&block| &func[block].insts);
        for &inst in insts.filter(|&&inst| func[inst].any_tree(|tree| func.has_freeze(tree))) {
            let sharing = holders(inst);
            members(sharing).for_each(|from| graph.successors[from] |= sharing);
        }
        for (earlier, later) in dependences.pairs() {
            let (is_forward, is_backward) = match dependences.between(func, induction, earlier, later) {
                Dependence::Independent => continue,
                Dependence::Known(distance) => (*distance.trips.end() >= 0, *distance.trips.start() < 0),
                Dependence::Unknown => match dependences.disjoint_test(func, induction, earlier, later) {
                    Some(test) => {
                        graph.untested.push((holders(earlier.inst), holders(later.inst), test));
                        continue;
                    }
                    None => (true, true),
                },
            };
            let (first, second) = (holders(earlier.inst), holders(later.inst));
            if is_forward {
                members(first).for_each(|from| graph.successors[from] |= second);
            }
            if is_backward {
                for from in members(second) {
                    graph.successors[from] |= first;
                    graph.backward[from] |= first;
                }
            }
        }
        graph
    }

    /// For each statement, all that it reaches, itself included.
    fn closure(&self) -> Vec<Set> {
        let mut reached: Vec<Set> = self.successors.iter().enumerate().map(|(index, set)| set | 1 << index).collect();
        for via in 0..reached.len() {
            let onward = reached[via];
            reached.iter_mut().filter(|set| **set >> via & 1 != 0).for_each(|set| *set |= onward);
        }
        reached
    }

    fn has_backward_dependence(&self, within: Set) -> bool {
        members(within).any(|from| self.backward[from] & within != 0)
    }

    /// The new loops, in the order in which they must run.
    pub(super) fn partition(&self, slices: &[Slice]) -> Vec<Partition> {
        let reached = self.closure();
        let ancestors = |index: usize| -> Set {
            (0..slices.len()).filter(|&other| reached[other] >> index & 1 != 0).map(|other| 1 << other).sum()
        };
        let is_parallel =
            |set: Set| !self.has_backward_dependence(set) && members(set).all(|index| !slices[index].has_recurrence);
        let ancestors: Vec<Set> = (0..slices.len()).map(ancestors).collect();
        let mut partitions: Vec<Partition> = Vec::new();
        let mut left = Set::MAX >> (Set::BITS as usize - slices.len());
        while left != 0 {
            // The components that nothing which is left must precede.
            let is_ready = |&index: &usize| ancestors[index] & left & !reached[index] == 0;
            let ready: Vec<Set> =
                members(left).filter(is_ready).map(|index| ancestors[index] & reached[index]).collect();
            let fits_last = |component: Set| match partitions.last() {
                Some(last) if last.is_parallel => is_parallel(last.statements | component),
                Some(_) => !is_parallel(component),
                None => false,
            };
            let joining = ready.iter().copied().find(|&component| fits_last(component));
            let component = joining.unwrap_or(ready[0]);
            if joining.is_none() {
                partitions.push(Partition {
                    statements: 0,
                    slice: Slice::default(),
                    is_parallel: is_parallel(component),
                });
            }
            let last = partitions.last_mut().expect("there is one by now");
            last.statements |= component;
            members(component).for_each(|index| last.slice.absorb(&slices[index]));
            left &= !component;
        }
        partitions
    }

    /// The tests for the accesses that these loops would part.
    pub(super) fn tests(&self, partitions: &[Partition]) -> Vec<OverlapTest> {
        let stay_together = |set: Set| partitions.iter().any(|partition| set & !partition.statements == 0);
        let parted = self.untested.iter().filter(|(first, second, _)| !stay_together(first | second));
        let pairs: BTreeSet<[usize; 2]> = parted.map(|(.., test)| test.spans).collect();
        pairs.into_iter().map(|[first, second]| OverlapTest::disjoint(first, second)).collect()
    }
}
