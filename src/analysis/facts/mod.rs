//! The one answer to "is `a < b` here?". It draws on three things:
//!
//! - *guards*, the comparisons that dominating branches have made;
//! - the *ranges* of both sides, from their definitions, counters included;
//! - for a phi, the guards on each edge into it.
//!
//! For a check, [`order`] also follows chains of these.
//!
//! A query looks a bounded way back, so it takes bounded time. Its answer is the same whatever was
//! asked before.

mod connective;
mod interval;
mod order;
mod ranges;
mod relation;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

pub(crate) use self::connective::{Connective, tested_against_zero};
pub(crate) use self::interval::{Interval, Range};
pub(crate) use self::relation::{decide_by_bounds, decide_by_relation};
use crate::cfg::Flow;
use crate::dataflow::{Chains, ValueId};
use crate::rtl::{BlockId, Cond, ExprId, Function, HashMap, IdMap, InstKind, Op};

/// Only the nearest guards count.
const MOST_GUARDS: usize = 16;
/// How many levels of `and` and `or` a branch's condition is taken apart.
const DEEPEST_CONNECTIVE: u32 = 2;
/// A phi with more inputs is not looked through.
const MOST_PHI_INPUTS: usize = 4;

/// A comparison of two integer constants or SSA registers that is known to hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    pub(crate) cond: Cond,
    pub(crate) left: ExprId,
    pub(crate) right: ExprId,
}

impl Guard {
    pub(crate) fn swapped(self) -> Guard {
        Guard { cond: self.cond.swapped(), left: self.right, right: self.left }
    }

    /// The outcome of a comparison of the same operands.
    pub(crate) fn decides(self, cond: Cond, left: ExprId, right: ExprId) -> Option<bool> {
        let same = [self, self.swapped()].into_iter().find(|guard| (guard.left, guard.right) == (left, right))?;
        decide_by_relation(same.cond, cond)
    }
}

/// A guard that dominates some blocks.
#[derive(Debug)]
struct Link {
    guard: Guard,
    /// Its two sides, and what each is an extension of.
    subjects: [ExprId; 4],
    /// The guard before it.
    earlier: Option<u32>,
}

impl Link {
    fn new(func: &Function, chains: &Chains, guard: Guard, earlier: Option<u32>) -> Link {
        let narrow = |side: ExprId| match func[chains.expand(func, side)] {
            wide if matches!(wide.op, Op::SExt | Op::ZExt) => wide.operand(0),
            _ => side,
        };
        Link { guard, subjects: [guard.left, guard.right, narrow(guard.left), narrow(guard.right)], earlier }
    }
}

/// The part of [`Facts`] that outlives a pass.
#[derive(Debug)]
pub(crate) struct FactTables {
    guards: Vec<Link>,
    nearest_guard: IdMap<BlockId, Option<u32>>,
    /// By value, and by how many definitions were looked through.
    ranges: Mutex<HashMap<(ValueId, u32), Range>>,
}

impl FactTables {
    pub(crate) fn new(func: &Function, flow: &Flow, chains: &Chains) -> FactTables {
        let (mut guards, mut nearest_guard) = (Vec::new(), IdMap::filled(func.block_bound(), None));
        for &block in flow.loops.order() {
            let mut nearest = flow.doms.idom(block).and_then(|parent| nearest_guard[parent]);
            let mut ways_in = flow.cfg.preds(block).iter().filter(|&&pred| !flow.doms.dominates(block, pred));
            if let (Some(&pred), None) = (ways_in.next(), ways_in.next()) {
                for guard in guards_on_edge(func, chains, pred, block) {
                    guards.push(Link::new(func, chains, guard, nearest));
                    nearest = Some(guards.len() as u32 - 1);
                }
            }
            nearest_guard[block] = nearest;
        }
        FactTables { guards, nearest_guard, ranges: Mutex::default() }
    }

    fn ranges(&self) -> MutexGuard<'_, HashMap<(ValueId, u32), Range>> {
        self.ranges.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn guards_on_edge(func: &Function, chains: &Chains, from: BlockId, to: BlockId) -> SmallVec<[Guard; 2]> {
    let mut guards = SmallVec::new();
    if let InstKind::Branch { condition, targets, .. } = func[func.terminator(from)].kind
        && targets[0] != targets[1]
        && func[func.terminator(from)].fallback() != Some(to)
    {
        add_guards(func, chains, (condition, targets[0] == to), DEEPEST_CONNECTIVE, &mut guards);
    }
    guards
}

/// Adds what a condition's outcome shows.
fn add_guards(
    func: &Function,
    chains: &Chains,
    (condition, holds): (ExprId, bool),
    depth: u32,
    guards: &mut SmallVec<[Guard; 2]>,
) {
    let test = chains.expand(func, condition);
    let is_usable = |leaf: ExprId| func[leaf].is_leaf() && chains.is_ssa_tree(func, leaf);
    if let (Op::Cmp(cond), &[left, right]) = (func[test].op, func[test].operands()) {
        if !cond.is_float() && is_usable(left) && is_usable(right) {
            guards.push(Guard { cond: if holds { cond } else { cond.inverse() }, left, right });
        }
    } else if let Some(parts) = Connective::of(func, test)
        && holds != parts.decided
        && depth > 0
    {
        add_guards(func, chains, (parts.first, !parts.deciding), depth - 1, guards);
        add_guards(func, chains, (parts.second, holds), depth - 1, guards);
    }
}

/// Answers questions about the integers of one function.
pub(crate) struct Facts<'a> {
    pub(super) flow: &'a Flow,
    pub(super) chains: &'a Chains,
    tables: Arc<FactTables>,
}

impl<'a> Facts<'a> {
    pub(crate) fn new(func: &Function, flow: &'a Flow, chains: &'a Chains) -> Facts<'a> {
        Facts::with_tables(flow, chains, Arc::new(FactTables::new(func, flow, chains)))
    }

    pub(crate) fn with_tables(flow: &'a Flow, chains: &'a Chains, tables: Arc<FactTables>) -> Facts<'a> {
        Facts { flow, chains, tables }
    }

    /// The nearest guards that hold throughout a block.
    pub(crate) fn guards_at(&self, block: BlockId) -> impl Iterator<Item = Guard> {
        self.links_at(block).map(|link| link.guard)
    }

    /// Those of them that compare `leaf`, or an extension of it.
    fn guards_about(&self, leaf: ExprId, block: BlockId) -> impl Iterator<Item = Guard> {
        self.links_at(block).filter(move |link| link.subjects.contains(&leaf)).map(|link| link.guard)
    }

    fn links_at(&self, block: BlockId) -> impl Iterator<Item = &Link> {
        let FactTables { guards, nearest_guard, .. } = &*self.tables;
        let link = move |index: Option<u32>| Some(&guards[index? as usize]);
        std::iter::successors(link(nearest_guard[block]), move |later| link(later.earlier)).take(MOST_GUARDS)
    }

    /// What taking an edge shows.
    pub(crate) fn guards_on_edge(&self, func: &Function, from: BlockId, to: BlockId) -> SmallVec<[Guard; 2]> {
        guards_on_edge(func, self.chains, from, to)
    }

    /// The outcome of a comparison, or of the register that holds one, if it is the same whenever `block` runs.
    pub(crate) fn decide(&self, func: &Function, condition: ExprId, block: BlockId) -> Option<bool> {
        let test = &func[self.chains.expand(func, condition)];
        let (Op::Cmp(cond), &[left, right]) = (test.op, test.operands()) else { return None };
        self.compare(func, cond, left, right, block)
    }

    /// Whether `left cond right` holds whenever `block` runs, or never does.
    pub(crate) fn compare(
        &self,
        func: &Function,
        cond: Cond,
        left: ExprId,
        right: ExprId,
        block: BlockId,
    ) -> Option<bool> {
        if cond.is_float() {
            return None;
        }
        let by_guards = self.guards_at(block).find_map(|guard| guard.decides(cond, left, right));
        by_guards
            .or_else(|| self.at(func, left, block).compare(cond, self.at(func, right, block)))
            .or_else(|| self.compare_phi(func, cond, left, right))
            .or_else(|| self.compare_phi(func, cond.swapped(), right, left))
    }

    /// Whether the top bit of an integer is clear whenever `block` runs.
    pub(crate) fn is_non_negative(&self, func: &Function, tree: ExprId, block: BlockId) -> bool {
        self.at(func, tree, block).signed.least >= 0
    }

    /// Whether a leaf is a constant, or an SSA register that is set on the way to a block.
    fn is_set_before(&self, func: &Function, leaf: ExprId, block: BlockId) -> bool {
        let Some(reg) = func.as_reg(leaf) else { return func.as_int(leaf).is_some() };
        let made = self.chains.ssa_value(reg).map(|value| self.chains[value].block);
        made.is_some_and(|made| made != block && self.flow.doms.dominates(made, block))
    }

    /// Compares a phi with a value from before it by the guards on its edges. So a loop's counter is known
    /// to be below its bound after an early exit, as an inlined search asks.
    fn compare_phi(&self, func: &Function, cond: Cond, phi: ExprId, bound: ExprId) -> Option<bool> {
        let Facts { flow, chains, .. } = *self;
        let merge = chains.merge_behind(func, func.as_reg(phi)?)?;
        let (home, inputs) = (chains[merge].block, chains.merge_inputs(merge));
        if !self.is_set_before(func, bound, home) || inputs.len() > MOST_PHI_INPUTS {
            return None;
        }
        let mut outcomes = inputs.iter().zip(flow.cfg.preds(home)).map(|(&input, &pred)| {
            let value = chains.leaf_behind(func, input)?;
            if chains[input].block != pred {
                return None;
            }
            if func.as_int(value).is_some() && func.as_int(bound).is_some() {
                return self.anywhere(func, value).compare(cond, self.anywhere(func, bound));
            }
            let mut guards = self.guards_on_edge(func, pred, home).into_iter().chain(self.guards_at(pred));
            guards.find_map(|guard| guard.decides(cond, value, bound))
        });
        let first = outcomes.next()??;
        outcomes.all(|other| other == Some(first)).then_some(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_does_not_depend_on_earlier_queries() {
        let steps: String = (1..20).map(|step| format!("%x{step} = add %x{}, 1\n", step - 1)).collect();
        let text = format!("rtl 1\nfunction @f(%a:i32) -> i32 {{\n%x0 = and %a, 7\n{steps}return %x19\n}}");
        let module = crate::rtl::parse(&text).unwrap();
        let (func, flow) = (&module.functions[0], Flow::new(&module.functions[0]));
        let chains = Chains::new(func, &flow);
        let regs: Vec<_> = chains.insts().filter_map(|inst| func[inst].as_set()).map(|(reg, _)| reg).collect();
        let range = |facts: &Facts<'_>, reg| facts.at(func, func.reg(reg), func.entry()).signed;
        let alone: Vec<_> = regs.iter().map(|&reg| range(&Facts::new(func, &flow, &chains), reg)).collect();
        assert_eq!(alone[3], Interval::new(3, 10));
        let [forwards, backwards] = [(); 2].map(|()| Facts::new(func, &flow, &chains));
        assert!(regs.iter().map(|&reg| range(&forwards, reg)).eq(alone.iter().copied()));
        assert!(regs.iter().rev().map(|&reg| range(&backwards, reg)).eq(alone.iter().rev().copied()));
    }
}
