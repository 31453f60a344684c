//! The `cut` policy. Registers have no one price: they are free until a class is full. So it
//! searches for each class's price by minimum cuts, and then improves each cut, and the sets of the
//! other policies, against the true cost.

use super::closure::Network;
use super::{Model, Price, State, greedy};

/// The steps that the search may take in one loop.
pub(in super::super) const LOOP_BUDGET: usize = 60_000;
/// How many times the range of each price is halved.
const PRICE_STEPS: usize = 7;

/// A change to a choice.
#[derive(Clone, Copy)]
enum Move {
    /// Hoist this candidate, or put it back.
    Toggle(usize),
    /// Hoist all that reads this value, which frees its register.
    Free(usize),
}

/// The best choice found within about `budget` steps, which it takes from the budget. It is never
/// worse than the greedy choice, or than hoisting everything or nothing.
pub(in super::super) fn cut(model: &Model, budget: &mut usize) -> Vec<bool> {
    let gainful = model.gainful();
    let mut state = State::new(model, &gainful);
    if state.register_cost() == 0 && (0..gainful.len()).all(|value| !gainful[value] || model.saving(value) >= 0) {
        return gainful;
    }
    let mut for_cuts = *budget / 2;
    *budget -= for_cuts;
    let mut choices = price_search(model, &mut state, &mut for_cuts);
    *budget += for_cuts;
    choices.extend([gainful, model.nothing(), greedy(model, |_, _| {}), vec![true; model.values.len()]]);
    let mut starts: Vec<(Price, Vec<bool>)> = Vec::new();
    for choice in choices {
        if starts.iter().all(|start| start.1 != choice) {
            state.set(&choice);
            starts.push((state.cost(), choice));
        }
    }
    starts.sort_by_key(|start| start.0);

    let is_candidate = |&value: &usize| model.values[value].candidate.is_some();
    let can_free = |&value: &usize| !model.values[value].pinned && state.users(value).len() > 1;
    let values = 0..model.values.len();
    let moves: Vec<Move> =
        values.clone().filter(is_candidate).map(Move::Toggle).chain(values.filter(can_free).map(Move::Free)).collect();
    let mut search = Search { state, moves, budget: *budget };
    search.state.work = 0;
    let mut best = starts[0].clone();
    // Choices whose pairs of moves have been tried.
    let mut explored: Vec<Vec<bool>> = Vec::new();
    for (_, start) in &starts {
        search.state.set(start);
        loop {
            while search.improve_singly() {}
            if explored.iter().any(|choice| choice == search.state.choice()) {
                break;
            }
            explored.push(search.state.choice().to_vec());
            if !search.improve_by_pair() {
                break;
            }
        }
        if search.state.cost() < best.0 {
            best = (search.state.cost(), search.state.choice().to_vec());
        }
        if search.is_spent() {
            break;
        }
    }
    *budget = budget.saturating_sub(search.state.work);
    best.1
}

/// The cuts met while bisecting for the least prices at which every class fits.
pub(super) fn price_search(model: &Model, state: &mut State<'_>, budget: &mut usize) -> Vec<Vec<bool>> {
    let mut cuts = Vec::new();
    // With less than a few steps for each value, not even one cut would finish.
    if *budget < model.values.len() * 8 {
        return cuts;
    }
    let dearest = |class| model.values.iter().filter(|v| v.class == Some(class)).map(|v| v.spill).max().unwrap_or(0);
    // The first midpoint is then the dearest spill, above which no value keeps its register.
    let mut ranges: Vec<(Price, Price)> = (0..model.classes.len())
        .map(|class| (0, if state.class_cost(class) > 0 { dearest(class) * 2 } else { 0 }))
        .collect();
    let mut network = Network::new(model);
    for _ in 0..PRICE_STEPS {
        let prices: Vec<Price> = ranges.iter().map(|range| range.0.midpoint(range.1)).collect();
        let Some(choice) = network.best_choice(&prices, budget) else { break };
        state.set(&choice);
        cuts.push(choice);
        let mut can_rise = false;
        for (class, range) in ranges.iter_mut().enumerate() {
            let fits = state.class_cost(class) == 0;
            can_rise |= range.1 > 0 && (fits || prices[class] < dearest(class));
            *if fits { &mut range.1 } else { &mut range.0 } = prices[class];
        }
        if !can_rise {
            // Every value already pays its own spill cost, so only lower prices give other cuts.
            ranges.iter_mut().zip(&prices).for_each(|(range, &price)| *range = (0, price));
        }
    }
    cuts
}

struct Search<'a> {
    state: State<'a>,
    moves: Vec<Move>,
    budget: usize,
}

impl Search<'_> {
    fn is_spent(&self) -> bool {
        self.state.work >= self.budget
    }

    /// Makes a move, and returns whether it changed anything.
    fn make(&mut self, index: usize) -> bool {
        let (mark, state) = (self.state.mark(), &mut self.state);
        state.work += 1;
        match self.moves[index] {
            Move::Toggle(value) => state.put(value, !state.choice()[value]),
            Move::Free(value) if state.is_live(value) => {
                (0..state.users(value).len()).for_each(|user| state.put(state.users(value)[user], true));
            }
            Move::Free(_) => {}
        }
        state.mark() != mark
    }

    /// Keeps a move if it brings the cost below `bound`.
    fn try_move(&mut self, index: usize, bound: Price) -> bool {
        let mark = self.state.mark();
        let is_better = self.make(index) && self.state.cost() < bound;
        if !is_better {
            self.state.roll_back(mark);
        }
        is_better
    }

    /// One sweep that keeps every move that helps.
    fn improve_singly(&mut self) -> bool {
        let mut improved = false;
        for index in 0..self.moves.len() {
            let cost = self.state.cost();
            improved |= !self.is_spent() && self.try_move(index, cost);
        }
        improved
    }

    /// Makes the first pair of moves that helps.
    fn improve_by_pair(&mut self) -> bool {
        let (cost, mark) = (self.state.cost(), self.state.mark());
        for first in 0..self.moves.len() {
            if self.is_spent() {
                break;
            } else if self.make(first) && (first..self.moves.len()).any(|second| self.try_move(second, cost)) {
                return true;
            }
            self.state.roll_back(mark);
        }
        false
    }
}
