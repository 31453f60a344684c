//! The sparse solver: one fact per value, carried along the [`Chains`]. It is optimistic and
//! conditional, after Wegman and Zadeck: code counts only once an edge to it may be taken.

use fixedbitset::FixedBitSet;

use super::{Chains, Def, User, ValueId};
use crate::cfg::Flow;
use crate::rtl::{BlockId, Function, IdLists, IdMap, InstId};

/// The fact of each value.
pub type Facts<Fact> = IdMap<ValueId, Fact>;

/// A problem over values. The solver ends if each fact can change only finitely often.
pub trait Problem {
    /// What is known about one value.
    type Fact: Clone + PartialEq;

    /// The fact of a value that nothing has reached yet.
    fn bottom(&self) -> Self::Fact;

    /// The fact of a parameter or an unset register.
    fn entry(&mut self, value: ValueId) -> Self::Fact;

    /// The fact of a value that `inst` makes, from those of its [uses](Chains::uses).
    fn transfer(&mut self, inst: InstId, value: ValueId, facts: &Facts<Self::Fact>) -> Self::Fact;

    /// The fact of `merge`, so far `known`, once `incoming` arrives over one of its edges.
    fn join(&mut self, merge: ValueId, known: &Self::Fact, incoming: &Self::Fact) -> Self::Fact;

    /// The one block that a terminator is certain to go to, if the facts decide it.
    fn only_target(&mut self, _terminator: InstId, _facts: &Facts<Self::Fact>) -> Option<BlockId> {
        None
    }

    /// Whether every value that the block's instructions make keeps the bottom fact, so that they
    /// need not be evaluated.
    fn skips(&self, _block: BlockId) -> bool {
        false
    }
}

/// The fixpoint of a problem.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<Fact> {
    /// The fact of each value.
    pub facts: Facts<Fact>,
    /// Whether control may reach each block.
    pub reached: IdMap<BlockId, bool>,
}

/// Which edges out of a block may be taken.
#[derive(Clone, Copy, PartialEq)]
enum Leaves {
    Never,
    Only(BlockId),
    Anywhere,
}

struct Solver<'a, P: Problem> {
    problem: &'a mut P,
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    solution: Solution<P::Fact>,
    leaves: IdMap<BlockId, Leaves>,
    /// Instructions by position. A sweep takes them in order, so most are evaluated once.
    pending: FixedBitSet,
    /// No instruction from this position on has been evaluated yet.
    frontier: u32,
    changed: Vec<ValueId>,
    /// Each value that is an input of a merge, with the merge and the predecessor that it comes from.
    edges: IdLists<ValueId, (ValueId, BlockId)>,
}

/// Solves a problem over the whole function.
pub fn solve<P: Problem>(problem: &mut P, func: &Function, flow: &Flow, chains: &Chains) -> Solution<P::Fact> {
    let mut facts = IdMap::filled(chains.values().len(), problem.bottom());
    let mut edges = Vec::new();
    for value in chains.values() {
        match chains[value].def {
            Def::Entry => facts[value] = problem.entry(value),
            Def::Merge => {
                let inputs = chains.merge_inputs(value).iter().zip(flow.cfg.preds(chains[value].block));
                edges.extend(inputs.map(|(&input, &pred)| (input, (value, pred))));
            }
            Def::Inst(_) => {}
        }
    }
    let insts: Vec<InstId> = chains.insts().collect();
    let mut solver = Solver {
        problem,
        func,
        flow,
        chains,
        solution: Solution { facts, reached: IdMap::filled(func.block_bound(), false) },
        leaves: IdMap::filled(func.block_bound(), Leaves::Never),
        pending: FixedBitSet::with_capacity(insts.len()),
        frontier: 0,
        changed: Vec::new(),
        edges: IdLists::group(chains.values().len(), edges.iter().copied()),
    };
    solver.reach(func.entry());
    while let Some(first) = solver.pending.minimum() {
        for (position, &inst) in insts.iter().enumerate().skip(first) {
            if solver.pending.contains(position) {
                solver.pending.remove(position);
                solver.frontier = solver.frontier.max(position as u32 + 1);
                solver.evaluate(inst);
                solver.spread();
            }
        }
    }
    solver.solution
}

impl<P: Problem> Solver<'_, P> {
    fn reach(&mut self, block: BlockId) {
        if !std::mem::replace(&mut self.solution.reached[block], true) {
            let insts = &self.func[block].insts;
            let end = self.chains.position(insts[0]) as usize + insts.len();
            // The terminator leads on to other blocks in any case.
            let count = if self.problem.skips(block) { 1 } else { insts.len() };
            self.pending.insert_range(end - count..end);
        }
    }

    fn update(&mut self, value: ValueId, fact: P::Fact) {
        if self.solution.facts[value] != fact {
            self.solution.facts[value] = fact;
            self.changed.push(value);
        }
    }

    fn join(&mut self, merge: ValueId, input: ValueId) {
        let facts = &self.solution.facts;
        let fact = self.problem.join(merge, &facts[merge], &facts[input]);
        self.update(merge, fact);
    }

    fn evaluate(&mut self, inst: InstId) {
        for value in self.chains.defs(inst) {
            let fact = self.problem.transfer(inst, value, &self.solution.facts);
            self.update(value, fact);
        }
        if self.func[inst].is_terminator()
            && let Some(block) = self.chains.block_of(inst)
        {
            self.leave(block, inst);
        }
    }

    /// Takes the edges out of a block that its terminator may now take.
    fn leave(&mut self, block: BlockId, inst: InstId) {
        let before = self.leaves[block];
        if before == Leaves::Anywhere {
            return;
        }
        match self.problem.only_target(inst, &self.solution.facts) {
            Some(target) if before == Leaves::Only(target) => {}
            Some(target) if before == Leaves::Never => {
                self.leaves[block] = Leaves::Only(target);
                self.take_edge(block, target);
            }
            _ => {
                self.leaves[block] = Leaves::Anywhere;
                self.flow.cfg.succs(block).iter().for_each(|&target| self.take_edge(block, target));
            }
        }
    }

    fn take_edge(&mut self, from: BlockId, to: BlockId) {
        self.reach(to);
        let merges = self.chains.merges(to);
        if !merges.is_empty()
            && let Some(index) = self.flow.cfg.pred_index(to, from)
        {
            merges.iter().for_each(|&merge| self.join(merge, self.chains.merge_inputs(merge)[index]));
        }
    }

    /// Passes changed facts on to merges at once, and queues the instructions that read them.
    fn spread(&mut self) {
        while let Some(value) = self.changed.pop() {
            // Readers beyond the frontier will be evaluated in any case. Most problems never need the users.
            let first_reader = match self.chains[value].def {
                Def::Inst(inst) => self.chains.position(inst) + 1,
                Def::Merge | Def::Entry => self.chains.position(self.func[self.chains[value].block].insts[0]),
            };
            let users = if first_reader < self.frontier { self.chains.users(value) } else { &[] };
            for &user in users {
                if let User::Inst(inst) = user
                    && self.chains.block_of(inst).is_some_and(|block| self.solution.reached[block])
                {
                    self.pending.insert(self.chains.position(inst) as usize);
                }
            }
            for index in 0..self.edges[value].len() {
                let (merge, pred) = self.edges[value][index];
                if [Leaves::Anywhere, Leaves::Only(self.chains[merge].block)].contains(&self.leaves[pred]) {
                    self.join(merge, value);
                }
            }
        }
    }
}
