//! Merges the states that meet at a block.
//!
//! The places whose values differ from edge to edge are put in *classes*, and each class gets one unknown value. On every
//! edge, the old members of a class equal its first member, and the new ones refine it.

use super::memory::remove_cell;
use super::state::{NEW, OLD, Place, State};
use super::value::Value;
use super::{Checker, Proof};
use crate::check::prove::logic::Term;
use crate::rtl::{BlockId, HashMap, Mode};

/// The most classes to which the solver compares one place.
const MOST_COMPARED: usize = 3;
/// A join of more edges keeps no fact about where a value came from.
const MOST_CASES: usize = 4;
const MOST_ROUTES: usize = 4;

pub(super) type Class = Vec<Place>;

/// The place with the same name in the other version.
fn twin(place: Place) -> Place {
    match place {
        Place::Reg(side, reg) => Place::Reg(1 - side, reg),
        Place::Cell(side, address, mode) => Place::Cell(1 - side, address, mode),
    }
}

fn all_same<T: PartialEq>(mut items: impl Iterator<Item = T>) -> bool {
    items.next().is_none_or(|first| items.all(|item| item == first))
}

impl Checker<'_> {
    /// Forgets the registers that nothing reads from the head of a block on.
    pub(super) fn prune(&self, block: BlockId, state: &mut State) {
        state.values.retain(|&place, _| match place {
            Place::Reg(side, reg) => {
                let block = if side == OLD { state.block } else { block };
                self.liveness[side].is_live_in(&self.sides[side].analysis.flow, block, reg)
            }
            _ => true,
        });
    }

    /// Keeps apart, while they are few, the states on which only the new version has chosen differently. What such a
    /// choice has shown, as that an odd number of trips is left, is needed until the next loop.
    pub(super) fn join_by_route(&mut self, block: BlockId, mut states: Vec<State>) -> Proof<Vec<State>> {
        // A debt on a path that cannot be taken would be charged to the others.
        states.retain(|state| state.debts.is_empty() || !self.is_impossible(&state.facts, state.tests));
        states.sort_by_key(|state| state.route);
        if states.chunk_by(|a, b| a.route == b.route).count() > MOST_ROUTES {
            states.iter_mut().for_each(|state| state.route = 0);
        }
        states.chunk_by_mut(|a, b| a.route == b.route).map(|same| self.join(block, same)).collect()
    }

    /// In each state the old version is at the head of the block's partner.
    pub(super) fn join(&mut self, block: BlockId, states: &mut [State]) -> Proof<State> {
        self.spend(states.iter().map(State::size).sum())?;
        self.prune(block, &mut states[0]);
        if states.len() == 1 {
            return Ok(states[0].clone());
        }
        states.iter_mut().for_each(|state| self.pay_by_facts(state));
        self.share_dirty_cells(states);
        let mut joined = states[0].clone();
        states[1..].iter().for_each(|other| meet(&mut joined, other));
        let tests = joined.tests.map(|test| if joined.facts.contains(test) { test } else { Term::TRUE });
        joined.tests = tests;

        let edges: Vec<&State> = states.iter().collect();
        let mut differing = Class::new();
        joined.values.retain(|place, value| {
            let is_everywhere = edges.iter().all(|edge| edge.values.contains_key(place));
            if is_everywhere && edges.iter().any(|edge| edge.values[place] != *value) {
                differing.push(*place);
                return false;
            }
            is_everywhere
        });
        let classes = self.split(&differing, &edges);
        for class in &classes {
            let known =
                self.fixed_twin(class, &edges, &joined).or_else(|| self.extension(class, &classes, &edges, &joined));
            let value = known.unwrap_or_else(|| self.merge(class[0], &edges, &mut joined));
            joined.values.extend(class.iter().map(|&place| (place, value)));
        }
        Ok(joined)
    }

    /// No dirty cell may be forgotten.
    fn share_dirty_cells(&mut self, states: &mut [State]) {
        let cells = states.iter().flat_map(|state| &state.cells);
        let dirty: Vec<_> =
            cells.filter(|cell| cell.history.dirt.is_some()).map(|cell| (cell.address, cell.mode)).collect();
        states.iter_mut().for_each(|state| self.add_missing_cells(state, &dirty));
    }

    /// The value of the other version's place of the same name, if that is one on all edges and can stand for a class.
    fn fixed_twin(&mut self, class: &Class, edges: &[&State], joined: &State) -> Option<Value> {
        let side = class[0].side();
        if class.iter().any(|place| place.side() != side) {
            return None;
        }
        let is_fixed = |place: &Place| all_same(edges.iter().map(|edge| edge.values.get(place)));
        let fixed = *class.iter().map(|&place| twin(place)).filter(is_fixed).find_map(|it| joined.values.get(&it))?;
        let suits = edges.iter().all(|edge| match side {
            OLD => self.refines(&edge.facts, edge.values[&class[0]], fixed),
            _ => self.refines(&edge.facts, fixed, edge.values[&class[0]]),
        });
        suits.then_some(fixed)
    }

    /// The value of a class of the new version alone, if on each edge it is an old class extended to 64 bits.
    fn extension(&mut self, class: &Class, classes: &[Class], edges: &[&State], joined: &State) -> Option<Value> {
        if class[0].side() == OLD || self.terms.mode(edges[0].values[&class[0]].bits) != Mode::I64 {
            return None;
        }
        let is_narrow = |place: &Place| place.side() == OLD && self.terms.mode(edges[0].values[place].bits) < Mode::I64;
        let narrow: Vec<Place> = classes.iter().map(|class| class[0]).filter(is_narrow).collect();
        let (place, signed) =
            narrow.into_iter().flat_map(|it| [(it, true), (it, false)]).find(|&(place, signed)| {
                edges.iter().all(|edge| {
                    let (old, new) = (edge.values[&place], edge.values[&class[0]]);
                    let extended = Value::new(old.extended(&mut self.terms, signed), old.poison);
                    (self.is_thorough || extended.bits == new.bits) && self.refines(&edge.facts, extended, new)
                })
            })?;
        let old = *joined.values.get(&place)?;
        Some(Value::new(old.extended(&mut self.terms, signed), old.poison))
    }

    /// A value that is that of a place on each edge.
    fn merge(&mut self, place: Place, edges: &[&State], joined: &mut State) -> Value {
        let values = self.values_on(place, edges);
        let mut merged = values[0];
        if !all_same(values.iter().map(|value| value.poison)) {
            let mut shared = self.terms.disjuncts(merged.poison);
            shared.retain(|cause| values.iter().all(|value| self.terms.disjuncts(value.poison).contains(cause)));
            shared.push(self.unknown_condition());
            merged.poison = self.terms.any(&shared);
        }
        if !all_same(values.iter().map(|value| (value.bits, value.wide))) {
            merged.wide = [None; 2];
        }
        if !all_same(values.iter().map(|value| value.bits)) {
            let mode = self.terms.mode(merged.bits);
            merged.bits = self.variable(mode);
            if self.is_thorough && mode.is_int() && edges.len() <= MOST_CASES {
                let mut cases = Vec::new();
                for (edge, value) in edges.iter().zip(values) {
                    let is_this = self.terms.equal(merged.bits, value.bits);
                    cases.push(self.terms.all(&[edge.tests[0], is_this]));
                }
                let origin = self.terms.any(&cases);
                joined.facts.assume(&self.terms, origin);
            }
        }
        merged
    }

    fn values_on(&mut self, place: Place, edges: &[&State]) -> Vec<Value> {
        edges.iter().map(|edge| self.simplified(&edge.facts, edge.values[&place])).collect()
    }

    /// Parts places, which have values on all the edges, into classes.
    pub(super) fn split(&mut self, places: &[Place], edges: &[&State]) -> Vec<Class> {
        let mut places = places.to_vec();
        places.sort_unstable_by_key(|&place| (place.side(), place));
        let (mut classes, mut leaders) = (Vec::<Class>::new(), Vec::<Vec<Value>>::new());
        let mut by_values = HashMap::<Vec<(Term, Term)>, usize>::default();
        for place in places {
            let values = self.values_on(place, edges);
            let key: Vec<_> = values.iter().map(|value| (value.bits, value.poison)).collect();
            let found = match by_values.get(&key) {
                None if place.side() == NEW => self.refined_class(place, &values, &classes, &leaders, edges),
                found => found.copied(),
            };
            let index = found.unwrap_or_else(|| {
                classes.push(Class::new());
                leaders.push(values);
                classes.len() - 1
            });
            classes[index].push(place);
            by_values.insert(key, index);
        }
        classes
    }

    /// A class with an old member that a new place refines.
    fn refined_class(
        &mut self,
        place: Place,
        values: &[Value],
        classes: &[Class],
        leaders: &[Vec<Value>],
        edges: &[&State],
    ) -> Option<usize> {
        self.steps += classes.len() / 4;
        let mut likely = Vec::new();
        for (index, (class, leader)) in classes.iter().zip(leaders).enumerate() {
            let distances = || leader.iter().zip(values).map(|(old, new)| self.terms.distance(old.bits, new.bits));
            let is_possible = class[0].side() == OLD
                && self.terms.mode(leader[0].bits) == self.terms.mode(values[0].bits)
                && distances().all(|distance| distance.is_none_or(|distance| distance == 0));
            if is_possible {
                let (unlike, is_twin) = (distances().filter(Option::is_none).count(), class.contains(&twin(place)));
                let is_taken = class.iter().any(|member| member.side() == NEW);
                if unlike == 0 || is_twin || !is_taken {
                    likely.push((unlike > 0, !is_twin, unlike, index));
                }
            }
        }
        likely.sort_unstable();
        likely.into_iter().take(MOST_COMPARED).map(|each| each.3).find(|&index| {
            let mut pairs = edges.iter().zip(&leaders[index]).zip(values);
            pairs.all(|((edge, &old), &new)| self.refines(&edge.facts, old, new))
        })
    }

    pub(super) fn add_missing_cells(&mut self, state: &mut State, cells: &[(Value, Mode)]) {
        for &(address, mode) in cells {
            if !state.values.contains_key(&Place::Cell(OLD, address.bits, mode)) {
                self.add_cell(state, address, mode, false);
            }
        }
    }
}

/// Keeps what holds in both states, their values aside.
fn meet(joined: &mut State, other: &State) {
    joined.facts.intersect(&other.facts);
    joined.frozen.retain(|frozen| other.frozen.contains(frozen));
    joined.within.retain(|pair| other.within.contains(pair));
    joined.domains.retain(|pair| other.domains.contains(pair));
    for debt in &other.debts {
        if !joined.debts.contains(debt) {
            joined.debts.push(*debt);
        }
    }
    let cells: HashMap<_, _> = other.cells.iter().map(|cell| (cell.key(), cell)).collect();
    for index in (0..joined.cells.len()).rev() {
        let cell = &mut joined.cells[index];
        let Some(theirs) = cells.get(&cell.key()) else {
            remove_cell(joined, index);
            continue;
        };
        cell.meet(theirs);
    }
}
