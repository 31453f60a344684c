//! Sparse conditional constant propagation: finds the values that are constant on every path that
//! can be taken, around loops too, and the branches that they decide.
//!
//! ```text
//!        %k = 1                                         %k = 1
//! loop:  branch (eq %k, 1), next, reset          loop:  jump next
//! reset: %k = 2                            =>    reset: %k = 2
//! next:  %x = add %x, %k                         next:  %x = add %x, 1
//!        branch %x, loop, exit                          branch %x, loop, exit
//! ```

use super::constant::{decided_target, value_of_tree};
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::sparse::{self, Facts, Problem};
use crate::dataflow::{Chains, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ExprId, Function, InstId, InstKind, Reg};

pub(crate) const PASS: Pass =
    Pass::new("const-prop", "propagates constants through branches and loops", run).assuming_single_return();

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Unreached,
    Constant(u64),
    Varies,
}

struct Constants<'a> {
    func: &'a Function,
    chains: &'a Chains,
    /// The parameters that are taken to have these bits.
    given: &'a [(Reg, u64)],
}

/// The constant that an instruction reads from a register.
fn constant_read(chains: &Chains, facts: &Facts<Fact>, inst: InstId, reg: Reg) -> Option<u64> {
    if let Fact::Constant(bits) = facts[chains.value_read(inst, reg)?] { Some(bits) } else { None }
}

impl Problem for Constants<'_> {
    type Fact = Fact;

    fn bottom(&self) -> Fact {
        Fact::Unreached
    }

    fn entry(&mut self, value: ValueId) -> Fact {
        let given = self.given.iter().find(|given| given.0 == self.chains[value].reg);
        given.map_or(Fact::Varies, |given| Fact::Constant(given.1))
    }

    fn transfer(&mut self, inst: InstId, value: ValueId, facts: &Facts<Fact>) -> Fact {
        let Some((dest, src)) = self.func[inst].as_set() else { return Fact::Varies };
        if dest != self.chains[value].reg || facts[value] == Fact::Varies {
            return Fact::Varies;
        }
        match value_of_tree(self.func, src, &|reg| constant_read(self.chains, facts, inst, reg)) {
            Some(bits) => self.join(value, &facts[value], &Fact::Constant(bits)),
            None => Fact::Varies,
        }
    }

    fn join(&mut self, _merge: ValueId, known: &Fact, incoming: &Fact) -> Fact {
        match (*known, *incoming) {
            (Fact::Unreached, fact) | (fact, Fact::Unreached) => fact,
            (first, second) if first == second => first,
            _ => Fact::Varies,
        }
    }

    fn only_target(&mut self, terminator: InstId, facts: &Facts<Fact>) -> Option<BlockId> {
        decided_target(self.func, &self.func[terminator].kind, &|reg| {
            constant_read(self.chains, facts, terminator, reg)
        })
    }
}

/// The instructions that would still have work to do if these parameters had these bits.
pub(crate) fn survivors(func: &Function, flow: &Flow, chains: &Chains, given: &[(Reg, u64)]) -> Vec<InstId> {
    let mut problem = Constants { func, chains, given };
    let solution = sparse::solve(&mut problem, func, flow, chains);
    let survives = |&inst: &InstId| {
        let is_reached = chains.block_of(inst).is_some_and(|block| solution.reached[block]);
        let is_constant = chains.defs(inst).any(|value| matches!(solution.facts[value], Fact::Constant(_)));
        is_reached && !is_constant && problem.only_target(inst, &solution.facts).is_none()
    };
    chains.insts().filter(survives).collect()
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let solution = sparse::solve(&mut Constants { func, chains: &chains, given: &[] }, func, &flow, &chains);
    let facts = &solution.facts;
    let mut edits = EditCursor::default();
    for inst in chains.insts() {
        let reads_constant = chains.uses(inst).iter().any(|read| matches!(facts[read.value], Fact::Constant(_)));
        let reached = || chains.block_of(inst).is_some_and(|block| solution.reached[block]);
        if !reads_constant || !reached() || func[inst].precise {
            continue;
        }
        let value_of = |reg| constant_read(&chains, facts, inst, reg);
        match decided_target(func, &func[inst].kind, &value_of) {
            Some(target) if cx.allow("branches") => edits.replace(func, inst, InstKind::Jump(target)),
            None if cx.allow("instructions") => {
                edits.map_trees(func, inst, |func, tree| with_constants(func, tree, &value_of))
            }
            _ => {}
        }
    }
    cx.finish(func, edits)
}

/// The tree as one constant, or else with constants for the registers that `value_of` knows.
fn with_constants(func: &mut Function, tree: ExprId, value_of: &impl Fn(Reg) -> Option<u64>) -> ExprId {
    match value_of_tree(func, tree, value_of) {
        Some(bits) if !func.has_volatile(tree) => func.constant(func[tree].mode, bits),
        _ => func.rewrite(tree, &mut |func, node| {
            func.as_reg(node).and_then(value_of).map_or(node, |bits| func.constant(func[node].mode, bits))
        }),
    }
}
