//! Step 3: chooses which invariants to hoist.
//!
//! The early run goes by [`frequency`] alone. The policies that weigh pressure see only a [`Model`] of the
//! loop, never the code: [`search`] is ours, and [`greedy`](mod@greedy) is the classic one.

mod closure;
mod frequency;
mod greedy;
mod search;
mod state;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

pub(super) use greedy::greedy;
pub(super) use search::{LOOP_BUDGET, cut};
pub(super) use state::State;

/// How the set is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Policy {
    /// All that runs more often than the preheader. This is what `cut` means before `select`.
    Hot,
    /// The set that costs least, registers included.
    Cut,
    Greedy,
    /// All that may move.
    All,
}

impl Policy {
    /// The policy for the index of a word of `licm.policy`.
    pub(super) fn new(setting: u64, is_selected: bool) -> Policy {
        match setting {
            0 if is_selected => Policy::Cut,
            0 => Policy::Hot,
            1 => Policy::Greedy,
            _ => Policy::All,
        }
    }
}

/// Time, in the target's units times executions, scaled to whole numbers so that ties are exact.
pub(super) type Price = i64;

/// More than any real price, yet safe to add up.
pub(super) const PROHIBITIVE: Price = 1 << 40;

/// A value that may be live throughout the loop.
#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    /// The class that it takes a register from, if it does.
    pub(super) class: Option<usize>,
    /// What keeping it in memory costs.
    pub(super) spill: Price,
    /// Whether something that stays in the loop in any case reads it.
    pub(super) pinned: bool,
    /// `None` for a value that is computed outside the loop in any case.
    pub(super) candidate: Option<Candidate>,
}

/// A value that may be computed inside the loop or before it.
#[derive(Clone, Debug, Default)]
pub(super) struct Candidate {
    /// What computing it before the loop saves.
    pub(super) saving: Price,
    /// The earlier values that it reads, each once.
    pub(super) operands: SmallVec<[usize; 2]>,
    /// For the greedy rule, which knows no frequencies: its cost, summed over its sites.
    pub(super) cost: u32,
    /// For the greedy rule: it has one use and always runs, so it needs no register as a dependency.
    pub(super) is_private_step: bool,
    /// For the greedy rule: it is a constant in a class whose registers form a stack.
    pub(super) is_stacked_constant: bool,
}

/// The registers of one class.
#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    /// What it costs to hold a first value through the loop, a second, and so on; never falling.
    /// Calls and the loop's own temporaries make the later ones dear. Any further value is spilled.
    pub(super) prices: Vec<Price>,
    /// For the greedy rule: how many registers there are.
    pub(super) size: u32,
    /// For the greedy rule: the cost of a copy.
    pub(super) copy: u32,
    /// For the greedy rule: the cost of a spill and a reload.
    pub(super) spill_and_reload: u32,
}

/// What choosing needs to know about one loop. A choice marks the values that are computed outside
/// the loop, and with each candidate its operands.
#[derive(Clone, Debug, Default)]
pub(super) struct Model {
    pub(super) values: Vec<Value>,
    pub(super) classes: Vec<Class>,
}

impl Model {
    pub(super) fn operands(&self, value: usize) -> &[usize] {
        self.values[value].candidate.as_ref().map_or(&[], |candidate| &candidate.operands)
    }

    fn saving(&self, value: usize) -> Price {
        self.values[value].candidate.as_ref().map_or(0, |candidate| candidate.saving)
    }

    /// The choice that hoists nothing.
    pub(super) fn nothing(&self) -> Vec<bool> {
        self.values.iter().map(|value| value.candidate.is_none()).collect()
    }

    /// The choice of each candidate that saves something, and what it needs.
    pub(super) fn gainful(&self) -> Vec<bool> {
        let mut choice = self.nothing();
        for value in (0..choice.len()).rev() {
            choice[value] |= self.saving(value) > 0;
            if choice[value] {
                self.operands(value).iter().for_each(|&operand| choice[operand] = true);
            }
        }
        choice
    }
}
