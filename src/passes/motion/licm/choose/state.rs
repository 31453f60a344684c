//! The true cost of a choice, kept up to date as single values go in and out of it.

use super::{Model, Price};
use crate::rtl::{IdLists, dense_id};

dense_id! {
    Index;
}

/// The values of one class that are live throughout the loop.
#[derive(Clone, Default)]
struct Live {
    /// The spill costs of all of the class's values, dearest first.
    spills: Vec<Price>,
    /// A bit for each of those.
    bits: Vec<u64>,
    count: u32,
    total_spill: Price,
    /// The cost of their registers, unless it is out of date.
    cost: Option<Price>,
}

/// A choice and its cost.
pub(in super::super) struct State<'a> {
    model: &'a Model,
    users: IdLists<Index, usize>,
    ranks: Vec<usize>,
    choice: Vec<bool>,
    /// For each value, its readers that are in the loop.
    readers: Vec<u32>,
    classes: Vec<Live>,
    saved: Price,
    /// The values flipped since the last commit.
    log: Vec<usize>,
    pending: Vec<usize>,
    /// Steps taken so far.
    pub(super) work: usize,
}

impl<'a> State<'a> {
    pub(in super::super) fn new(model: &'a Model, choice: &[bool]) -> State<'a> {
        let count = model.values.len();
        let reads =
            (0..count).flat_map(|user| model.operands(user).iter().map(move |&value| (Index::new(value), user)));
        let users = IdLists::group(count, reads);
        let mut by_spill: Vec<usize> = (0..count).collect();
        by_spill.sort_by_key(|&value| -model.values[value].spill);
        let (mut classes, mut ranks) = (vec![Live::default(); model.classes.len()], vec![0; count]);
        for value in by_spill {
            if let Some(class) = model.values[value].class {
                ranks[value] = classes[class].spills.len();
                classes[class].spills.push(model.values[value].spill);
            }
        }
        classes.iter_mut().for_each(|live| live.bits.resize(live.spills.len().div_ceil(64), 0));
        let readers =
            (0..count).map(|value| users[Index::new(value)].len() as u32 + u32::from(model.values[value].pinned));
        let (readers, log, pending) = (readers.collect(), Vec::new(), Vec::new());
        let mut state =
            State { model, users, ranks, choice: model.nothing(), readers, classes, saved: 0, log, pending, work: 0 };
        (0..count).for_each(|value| state.update(value));
        state.set(choice);
        state
    }

    pub(super) fn choice(&self) -> &[bool] {
        &self.choice
    }

    pub(super) fn users(&self, value: usize) -> &[usize] {
        &self.users[Index::new(value)]
    }

    pub(super) fn is_live(&self, value: usize) -> bool {
        self.choice[value] && self.readers[value] > 0
    }

    /// The values that are live throughout the loop.
    pub(in super::super) fn live_values(&self) -> Vec<usize> {
        (0..self.choice.len()).filter(|&value| self.is_live(value)).collect()
    }

    /// How many values of the class are live throughout the loop.
    pub(in super::super) fn live_count(&self, class: usize) -> u32 {
        self.classes[class].count
    }

    fn update(&mut self, value: usize) {
        let Some(class) = self.model.values[value].class else { return };
        let (rank, is_live) = (self.ranks[value], self.is_live(value));
        let live = &mut self.classes[class];
        let (word, bit) = (&mut live.bits[rank / 64], 1 << (rank % 64));
        if (*word & bit != 0) != is_live {
            *word ^= bit;
            live.count = if is_live { live.count + 1 } else { live.count - 1 };
            live.total_spill += if is_live { live.spills[rank] } else { -live.spills[rank] };
            live.cost = None;
        }
    }

    fn flip(&mut self, value: usize) {
        let hoisted = !self.choice[value];
        self.choice[value] = hoisted;
        self.saved += if hoisted { self.model.saving(value) } else { -self.model.saving(value) };
        self.update(value);
        for &operand in self.model.operands(value) {
            self.readers[operand] = if hoisted { self.readers[operand] - 1 } else { self.readers[operand] + 1 };
            self.update(operand);
        }
        self.work += 1;
    }

    /// Replaces the whole choice.
    pub(in super::super) fn set(&mut self, choice: &[bool]) {
        for (value, &hoisted) in choice.iter().enumerate() {
            if self.choice[value] != hoisted {
                self.flip(value);
            }
        }
        self.log.clear();
    }

    /// Hoists a candidate with what it needs, or puts it in the loop with all that needs it.
    pub(in super::super) fn put(&mut self, value: usize, hoisted: bool) {
        self.pending.push(value);
        while let Some(value) = self.pending.pop() {
            self.work += 1;
            if self.choice[value] != hoisted {
                self.flip(value);
                self.log.push(value);
                self.pending.extend(if hoisted { self.model.operands(value) } else { &self.users[Index::new(value)] });
            }
        }
    }

    /// A point to [roll back](State::roll_back) to.
    pub(in super::super) fn mark(&self) -> usize {
        self.log.len()
    }

    pub(in super::super) fn roll_back(&mut self, mark: usize) {
        while self.log.len() > mark
            && let Some(value) = self.log.pop()
        {
            self.flip(value);
        }
    }

    /// What holding the live values of a class costs: the dearest to spill get the cheapest registers,
    /// and each pays for its register or for its spill, whichever is less.
    pub(super) fn class_cost(&mut self, class: usize) -> Price {
        let live = &mut self.classes[class];
        *live.cost.get_or_insert_with(|| {
            let (mut cost, mut prices) = (live.total_spill, self.model.classes[class].prices.iter());
            for (index, mut word) in live.bits.iter().copied().enumerate() {
                self.work += 1;
                while word != 0 {
                    let spill = live.spills[index * 64 + word.trailing_zeros() as usize];
                    let Some(price) = prices.next().filter(|&&price| price < spill) else { return cost };
                    cost -= spill - price;
                    word &= word - 1;
                }
            }
            cost
        })
    }

    /// The live values for which a spill is cheaper than the register that they would get.
    pub(in super::super) fn spilled(&self) -> Vec<usize> {
        let mut live = self.live_values();
        live.sort_by_key(|&value| self.ranks[value]);
        let mut prices: Vec<_> = self.model.classes.iter().map(|class| class.prices.iter()).collect();
        live.retain(|&index| {
            let value = &self.model.values[index];
            value.class.is_some_and(|class| prices[class].next().is_none_or(|&price| price >= value.spill))
        });
        live
    }

    pub(in super::super) fn register_cost(&mut self) -> Price {
        (0..self.classes.len()).map(|class| self.class_cost(class)).sum()
    }

    /// What the registers cost, less what is saved.
    pub(in super::super) fn cost(&mut self) -> Price {
        self.register_cost() - self.saved
    }
}
