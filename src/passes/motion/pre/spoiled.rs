//! Estimates what a loop's rare paths spoil: the instructions of the common path that `licm` and `promote`
//! could remove if those paths were not there, and cannot as it is. It decides only what pays.

use super::rare_paths::RarePaths;
use crate::analysis::memory::{Alias, Location, Overlap};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::Context;
use crate::rtl::{Access, BlockId, Function, HashMap, HashSet, InstId};

/// How a value changes from trip to trip, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Never,
    OnRarePaths,
    OnCommonPath,
}

struct Survey<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    alias: Alias<'a>,
    id: LoopId,
    paths: &'a RarePaths,
    changes: HashMap<ValueId, Change>,
}

pub(super) fn count(func: &Function, cx: &mut Context<'_>, flow: &Flow, id: LoopId, paths: &RarePaths) -> usize {
    let chains = cx.chains(func);
    let alias = cx.alias(flow, &chains);
    let mut survey = Survey { func, flow, chains: &chains, alias, id, paths, changes: HashMap::default() };
    let mut spoiled = 0;
    for &block in &paths.common {
        for &merge in chains.merges(block) {
            survey.changes.insert(merge, survey.change_of_merge(merge));
        }
        for &inst in &func[block].insts {
            let (change, is_spoiled) = survey.examine(inst);
            survey.changes.extend(chains.defs(inst).map(|value| (value, change)));
            spoiled += usize::from(is_spoiled);
        }
    }
    spoiled
}

impl Survey<'_> {
    fn change_of(&self, value: ValueId) -> Change {
        match self.changes.get(&value) {
            Some(&change) => change,
            None if self.chains.is_defined_in(self.flow, value, self.id) => Change::OnCommonPath,
            None => Change::Never,
        }
    }

    /// What a merge gets from the blocks of the common path.
    fn common_inputs(&self, merge: ValueId) -> impl Iterator<Item = ValueId> {
        let inputs = self.chains.merge_inputs(merge).iter().zip(self.flow.cfg.preds(self.chains[merge].block));
        inputs.filter(|&(_, &pred)| self.paths.is_common(pred)).map(|(&input, _)| input)
    }

    fn change_of_merge(&self, merge: ValueId) -> Change {
        let inputs: Vec<ValueId> = self.common_inputs(merge).collect();
        match inputs[..] {
            _ if self.chains[merge].block == self.flow.loops.header(self.id) => {
                if self.only_goes_round(merge) {
                    Change::OnRarePaths
                } else {
                    Change::OnCommonPath
                }
            }
            [only] => self.change_of(only).max(Change::OnRarePaths),
            _ => Change::OnCommonPath,
        }
    }

    /// Whether the common path brings a merge of the header nothing but copies of itself.
    fn only_goes_round(&self, merge: ValueId) -> bool {
        let (func, chains) = (self.func, self.chains);
        let mut pending: Vec<ValueId> = self.common_inputs(merge).collect();
        let mut seen = HashSet::from_iter([merge]);
        while let Some(value) = pending.pop() {
            match chains[value].def {
                _ if !seen.insert(value) => {}
                _ if !chains.is_defined_in(self.flow, value, self.id) => return false,
                Def::Merge if chains[value].block != chains[merge].block => pending.extend(self.common_inputs(value)),
                Def::Inst(inst) if func[inst].as_set().is_some_and(|(_, src)| func.as_reg(src).is_some()) => {
                    pending.extend(chains.uses(inst).iter().map(|read| read.value));
                }
                _ => return false,
            }
        }
        true
    }

    /// How an instruction's results change, and whether only the rare paths keep it in the loop.
    fn examine(&self, id: InstId) -> (Change, bool) {
        let (func, inst) = (self.func, &self.func[id]);
        if let Some((store, _)) = func.store_of(inst) {
            return (Change::OnCommonPath, self.is_spoiled_cell(id, store));
        }
        let Some((_, src)) = inst.as_plain_set().filter(|_| !func.has_effect(inst)) else {
            return (Change::OnCommonPath, false);
        };
        let operands = self.chains.uses(id).iter().map(|read| self.change_of(read.value));
        let mut change = operands.max().unwrap_or(Change::Never);
        let mut reads_cell = false;
        func.for_each_load(src, &mut |load| {
            if change != Change::OnCommonPath {
                change = change.max(self.change_of_memory(&self.alias.locate(func, load)));
                reads_cell |= self.is_spoiled_cell(id, load);
            }
        });
        (change, reads_cell || change == Change::OnRarePaths && !func[src].is_leaf())
    }

    fn insts<'b>(&'b self, blocks: &'b [BlockId]) -> impl Iterator<Item = InstId> {
        blocks.iter().flat_map(|&block| self.func[block].insts.iter().copied())
    }

    fn writers<'b>(&'b self, blocks: &'b [BlockId], at: &'b Location) -> impl Iterator<Item = InstId> {
        self.insts(blocks).filter(|&inst| self.alias.may_write(self.func, &self.func[inst], at, Some(self.id)))
    }

    fn change_of_memory(&self, at: &Location) -> Change {
        if self.writers(&self.paths.common, at).next().is_some() {
            Change::OnCommonPath
        } else if self.writers(self.paths.rare_blocks(), at).next().is_some() {
            Change::OnRarePaths
        } else {
            Change::Never
        }
    }

    /// Whether an access is to a cell that the common path alone could keep in a register.
    fn is_spoiled_cell(&self, inst: InstId, access: Access) -> bool {
        let (func, alias) = (self.func, self.alias);
        let is_steady =
            |reg| self.chains.value_read(inst, reg).is_some_and(|value| self.change_of(value) != Change::OnCommonPath);
        if func[access.mem].volatile || !func.regs_read(access.address).into_iter().all(is_steady) {
            return false;
        }
        let at = alias.locate(func, access);
        let is_exact = |writer: InstId| {
            let stored = func.store_of(&func[writer]).map(|(store, _)| alias.locate(func, store));
            stored.is_some_and(|stored| alias.overlap(func, &stored, &at, None) == Overlap::Exact)
        };
        self.writers(&self.paths.common, &at).all(is_exact)
            && !self.writers(self.paths.rare_blocks(), &at).all(is_exact)
    }
}
