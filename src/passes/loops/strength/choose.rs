//! Chooses the set of counters: a local search over sets of candidates, each use taking its
//! cheapest formula, with a price on registers beyond those to spare.

use super::model::{CostModel, Formula};
use crate::analysis::induction::Form;

/// A set of candidates is a bit mask.
pub(super) const MOST_CANDIDATES: usize = 64;
/// Instructions per trip for each register that the loop does not have.
const SPILL_COST: f32 = 1.0;
/// Breaks ties towards fewer registers.
const REGISTER_COST: f32 = 0.03;
/// A test for inequality is the easier one to count and unroll, so it wins ties.
const OLD_TEST_COST: f32 = 0.05;
/// For a group that no counter of the set can serve: more than any real cost, so that the search mends it first.
const UNSERVED_COST: f32 = 1000.0;
/// A smaller improvement is rounding.
const LEAST_IMPROVEMENT: f32 = 1e-4;
/// Exchanges are quadratic in number, so with more than this only additions and removals are tried.
const MOST_EXCHANGES: u32 = 200;

/// Which counters a loop gets, and how they serve it.
pub(super) struct CounterPlan {
    pub(super) counters: Vec<usize>,
    /// For each group that is still needed, its candidate and formula.
    pub(super) formulas: Vec<Option<(usize, Formula)>>,
    /// The candidate that the exit test moves to, and its last value.
    pub(super) test: Option<(usize, Form)>,
    pub(super) cost: f32,
}

/// A formula or a moved test, with the number of the invariant that it keeps in a register.
struct Offer<T> {
    what: T,
    cost: f32,
    invariant: Option<usize>,
}

struct Search<'a> {
    model: &'a CostModel<'a>,
    upkeep: Vec<(f32, i32)>,
    /// By group.
    formulas: Vec<Offers<Formula>>,
    tests: Offers<Form>,
    /// Scratch: the invariants counted so far.
    counted: Vec<usize>,
}

fn members(set: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// What each candidate offers for one purpose, the best first.
struct Offers<T>(Vec<(usize, Offer<T>)>);

impl<T> Offers<T> {
    fn new(by_candidate: impl Iterator<Item = Option<Offer<T>>>) -> Offers<T> {
        let price = |offer: &Offer<T>| offer.cost + if offer.invariant.is_some() { REGISTER_COST } else { 0.0 };
        let mut offers: Vec<_> = by_candidate.enumerate().filter_map(|(index, offer)| Some((index, offer?))).collect();
        offers.sort_by(|a, b| price(&a.1).total_cmp(&price(&b.1)));
        Offers(offers)
    }
}

fn cheapest<T>(offers: &Offers<T>, set: u64) -> Option<(usize, &Offer<T>)> {
    offers.0.iter().find(|(candidate, _)| set >> candidate & 1 != 0).map(|(candidate, offer)| (*candidate, offer))
}

pub(super) fn choose(model: &CostModel<'_>) -> Option<CounterPlan> {
    let mut search = Search::new(model);
    let all = u64::MAX >> (64 - model.candidates.len());
    // One start has a counter for every group; the other adds counters only while some use has none.
    let own =
        search.formulas.iter().filter_map(|offers| cheapest(offers, all)).fold(0, |set, offer| set | 1 << offer.0);
    let starts = [own, 0].map(|start| search.descend(start, all));
    let (set, _) = starts.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    search.plan(set)
}

impl<'a> Search<'a> {
    fn new(model: &'a CostModel<'a>) -> Search<'a> {
        let mut invariants: Vec<Form> = Vec::new();
        let mut number = |form: &Form| {
            (!form.is_zero()).then(|| {
                invariants.iter().position(|known| known == form).unwrap_or_else(|| {
                    invariants.push(form.clone());
                    invariants.len() - 1
                })
            })
        };
        let mut formulas = Vec::new();
        for group in &model.groups {
            let offers = model.candidates.iter().map(|candidate| model.formula(group, candidate));
            let offers = offers
                .map(|found| found.map(|what| Offer { cost: what.cost, invariant: number(&what.invariant), what }));
            formulas.push(Offers::new(offers));
        }
        let tests = model.candidates.iter().map(|candidate| model.moved_test(candidate));
        let tests =
            Offers::new(tests.map(|found| found.map(|(what, cost)| Offer { cost, invariant: number(&what), what })));
        let upkeep = model.candidates.iter().map(|candidate| model.upkeep(candidate)).collect();
        Search { model, upkeep, formulas, tests, counted: Vec::new() }
    }

    /// Takes the best single addition, removal or exchange until none helps.
    fn descend(&mut self, start: u64, all: u64) -> (u64, f32) {
        let mut best = (start, self.cost(start, f32::INFINITY));
        loop {
            let (set, before) = best;
            let can_exchange = set.count_ones() * (all & !set).count_ones() <= MOST_EXCHANGES;
            let leaving = members(if can_exchange { set } else { 0 });
            let exchanges = leaving.flat_map(|old| members(all & !set).map(move |new| 1 << old | 1 << new));
            for next in members(all).map(|one| 1 << one).chain(exchanges).map(|change: u64| set ^ change) {
                let cost = self.cost(next, best.1);
                if cost < best.1 - LEAST_IMPROVEMENT {
                    best = (next, cost);
                }
            }
            if best.1 >= before {
                return best;
            }
        }
    }

    /// Only a cost below `bound` is exact.
    fn cost(&mut self, set: u64, bound: f32) -> f32 {
        let moved = self.cost_with(set, true, bound);
        moved.min(self.cost_with(set, false, bound.min(moved)))
    }

    fn cost_with(&mut self, set: u64, moves_test: bool, bound: f32) -> f32 {
        self.counted.clear();
        let (mut cost, mut registers) = (0.0, 0);
        if moves_test {
            let Some((_, offer)) = cheapest(&self.tests, set) else { return f32::INFINITY };
            cost += offer.cost;
            self.counted.extend(offer.invariant);
        } else {
            cost += self.model.test_cost() + OLD_TEST_COST;
            registers += 1;
        }
        for (upkeep, taken) in members(set).map(|candidate| self.upkeep[candidate]) {
            cost += upkeep;
            registers += taken;
        }
        for (group, offers) in self.model.groups.iter().zip(&self.formulas) {
            if cost >= bound {
                return cost;
            } else if !(moves_test && group.for_exit) {
                let offer = cheapest(offers, set).map(|found| found.1);
                cost += offer.map_or(UNSERVED_COST, |offer| offer.cost);
                let invariant = offer.and_then(|offer| offer.invariant).filter(|number| !self.counted.contains(number));
                self.counted.extend(invariant);
            }
        }
        registers += self.counted.len() as i32;
        cost + REGISTER_COST * registers as f32
            + SPILL_COST * (registers - self.model.spare_registers.max(0)).max(0) as f32
    }

    fn plan(&mut self, set: u64) -> Option<CounterPlan> {
        let [moved, kept] = [true, false].map(|moves_test| self.cost_with(set, moves_test, f32::INFINITY));
        let (moves_test, cost) = (moved < kept, moved.min(kept));
        let test = if moves_test { cheapest(&self.tests, set) } else { None };
        let test = test.map(|(candidate, offer)| (candidate, offer.what.clone()));
        let mut formulas = Vec::new();
        for (group, offers) in self.model.groups.iter().zip(&self.formulas) {
            let is_needed = !(moves_test && group.for_exit);
            let formula = if is_needed { Some(cheapest(offers, set)?) } else { None };
            formulas.push(formula.map(|(candidate, offer)| (candidate, offer.what.clone())));
        }
        Some(CounterPlan { counters: members(set).collect(), formulas, test, cost })
    }
}
