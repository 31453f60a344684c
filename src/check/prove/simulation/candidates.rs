//! Facts that may hold at the head of a loop. Many are guessed, and those that are inductive together are kept, as in
//! Flanagan and Leino's Houdini. They speak of places, so that they keep their meaning when a hypothesis changes.

use super::Checker;
use super::loops::{Hypothesis, Poison, Step};
use super::state::{NEW, OLD, Place, State};
use super::value::Value;
use crate::check::prove::logic::{Node, Term};
use crate::rtl::{Cond, Mode, Op};

/// A loop with more classes than this gets guesses for the first ones only.
const MOST_CLASSES: usize = 24;

/// The value of a place, if there is one, plus a constant.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Operand(Option<Place>, i64);

/// Each holds only unless an old value in it is poison, but for `Defined`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Candidate {
    Compare(Cond, Place, i64, Operand),
    /// The place is a multiple of this power of two away from the operand.
    Stride(i64, Place, Operand),
    /// Rising or else falling from its value on entry, the place has not got as far as the operand.
    Short(bool, Place, Operand),
    /// The place compares so with its value on entry.
    Monotonic(Cond, Place),
    /// A narrow counter has not wrapped, as signed or unsigned.
    NoWrap(bool, Place),
    /// The second place is the sign or zero extension of the first.
    Extends(bool, Place, Place),
    Defined(Place),
    /// The number of the trip has at most this many bits.
    Trips(u32),
}

/// What gives a candidate its meaning.
pub(super) struct Trip<'a> {
    pub(super) entry: &'a State,
    pub(super) number: Term,
    pub(super) hypothesis: &'a Hypothesis,
}

impl Trip<'_> {
    /// The head gives each place the value of the first in its class, so that is what candidates speak of.
    fn class<'a>(&'a self, place: &'a Place) -> &'a [Place] {
        let class = self.hypothesis.classes.iter().find(|class| class.contains(place));
        class.map_or(std::slice::from_ref(place), Vec::as_slice)
    }

    fn value(&self, state: &State, place: Place) -> Option<Value> {
        state.values.get(&self.class(&place)[0]).copied()
    }

    fn step(&self, place: Place) -> Option<Term> {
        let class = self.hypothesis.classes.iter().find(|class| class.contains(&place))?;
        if let Step::By(step) = self.hypothesis.shapes.get(&class[0])?.step { Some(step) } else { None }
    }
}

/// What the candidates mean, and their proofs.
impl Checker<'_> {
    /// What a counter is on a trip, if it is extended to 64 bits and has not wrapped.
    fn unwrapped(&mut self, trip: &Trip<'_>, signed: bool, place: Place) -> Option<Term> {
        let start = trip.value(trip.entry, place)?.extended(&mut self.terms, signed);
        let step = self.terms.extend(true, trip.step(place)?, Mode::I64);
        let moved = self.terms.multiply(step, trip.number);
        Some(self.terms.add(start, moved))
    }

    fn operand(
        &mut self,
        trip: &Trip<'_>,
        state: &State,
        Operand(place, offset): Operand,
        like: Value,
    ) -> Option<Value> {
        let mode = self.terms.mode(like.bits);
        let Some(place) = place else { return Some(Value::defined(self.terms.int(mode, offset))) };
        let value = trip.value(state, place).filter(|value| self.terms.mode(value.bits) == mode)?;
        Some(Value::new(self.terms.offset(value.bits, offset), value.poison))
    }

    fn meaning(&mut self, trip: &Trip<'_>, state: &State, candidate: Candidate) -> Option<Term> {
        let alternatives = match candidate {
            Candidate::Compare(cond, place, offset, other) => {
                let left = trip.value(state, place)?;
                let (right, moved) = (self.operand(trip, state, other, left)?, self.terms.offset(left.bits, offset));
                [left.poison, right.poison, self.terms.compare(cond, moved, right.bits)]
            }
            Candidate::Stride(stride, place, other) => {
                let left = trip.value(state, place)?;
                let (right, mode) = (self.operand(trip, state, other, left)?, self.terms.mode(left.bits));
                let operands = [self.terms.subtract(right.bits, left.bits), self.terms.int(mode, stride - 1)];
                let rest = self.terms.apply(Op::And, mode, &operands);
                [left.poison, right.poison, self.terms.is_zero(rest)]
            }
            Candidate::Short(rises, place, other) => {
                let (now, start) = (trip.value(state, place)?, trip.value(trip.entry, place)?);
                let end = self.operand(trip, state, other, now)?;
                let [gone, whole] = [now, end].map(|to| match rises {
                    true => self.terms.subtract(to.bits, start.bits),
                    false => self.terms.subtract(start.bits, to.bits),
                });
                [now.poison, end.poison, self.terms.less(false, gone, whole)]
            }
            Candidate::Monotonic(cond, place) => {
                let (now, start) = (trip.value(state, place)?, trip.value(trip.entry, place)?);
                [now.poison, Term::FALSE, self.terms.compare(cond, now.bits, start.bits)]
            }
            Candidate::NoWrap(signed, place) => {
                let (now, expected) = (trip.value(state, place)?, self.unwrapped(trip, signed, place)?);
                let extended = now.extended(&mut self.terms, signed);
                [now.poison, Term::FALSE, self.terms.equal(extended, expected)]
            }
            Candidate::Extends(signed, narrow, wide) => {
                let (narrow, wide) = (trip.value(state, narrow)?, trip.value(state, wide)?);
                let extended = narrow.extended(&mut self.terms, signed);
                let both = [!wide.poison, self.terms.equal(extended, wide.bits)];
                [narrow.poison, Term::FALSE, self.terms.all(&both)]
            }
            Candidate::Defined(place) => return Some(!trip.value(state, place)?.poison),
            Candidate::Trips(bits) => {
                let bound = self.terms.int(Mode::I64, 1 << bits);
                return Some(self.terms.less(false, trip.number, bound));
            }
        };
        Some(self.terms.any(&alternatives))
    }

    fn holds(&mut self, trip: &Trip<'_>, state: &State, candidate: Candidate) -> bool {
        let Some(claim) = self.meaning(trip, state, candidate) else { return false };
        if claim == Term::TRUE {
            return true;
        }
        // All but one of the alternatives are poison, and are better treated as facts.
        let (mut facts, mut alternatives) = (state.facts.clone(), self.terms.disjuncts(claim));
        alternatives
            .sort_by_key(|&each| matches!(self.terms[each], Node::Less { .. } | Node::Zero(_)) || each.is_negated());
        let last = alternatives.pop().unwrap_or(Term::FALSE);
        alternatives.iter().for_each(|&each| facts.assume(&self.terms, !each));
        facts.entail(&mut self.terms, last)
    }

    /// Adds to the head the candidates that hold on entry, and returns them.
    pub(super) fn assume_candidates(
        &mut self,
        trip: &Trip<'_>,
        arrivals: &[State],
        head: &mut State,
    ) -> Vec<Candidate> {
        let first = Trip { number: self.terms.int(Mode::I64, 0), ..*trip };
        let mut assumed = trip.hypothesis.candidates.clone();
        assumed.retain(|&candidate| match candidate {
            // The join has lost what is known of each way in.
            Candidate::Compare(..) | Candidate::Stride(..) if arrivals.len() > 1 => {
                arrivals.iter().all(|state| self.holds(&first, state, candidate))
            }
            _ => self.holds(&first, trip.entry, candidate),
        });
        let mut meanings = Vec::new();
        assumed.retain(|&candidate| self.meaning(trip, head, candidate).map(|it| meanings.push(it)).is_some());
        meanings.into_iter().for_each(|meaning| head.facts.assume(&self.terms, meaning));
        for &candidate in &assumed {
            let (signed, place, wide) = match candidate {
                Candidate::NoWrap(signed, place) => (signed, place, self.unwrapped(trip, signed, place)),
                Candidate::Extends(signed, place, wide) => (signed, place, trip.value(head, wide).map(|it| it.bits)),
                _ => continue,
            };
            for member in trip.class(&place) {
                if let Some(value) = head.values.get_mut(member) {
                    let known = &mut value.wide[usize::from(signed)];
                    *known = known.or(wide);
                }
            }
        }
        assumed
    }

    /// Those of the candidates that may not hold on the next trip.
    pub(super) fn refute_candidates(
        &mut self,
        trip: &Trip<'_>,
        mut assumed: Vec<Candidate>,
        backs: &[State],
    ) -> Vec<Candidate> {
        let next = Trip { number: self.terms.offset(trip.number, 1), ..*trip };
        assumed.retain(|&candidate| !backs.iter().all(|back| self.holds(&next, back, candidate)));
        assumed
    }
}

/// The guesses, which nothing trusts.
impl Checker<'_> {
    pub(super) fn guess_candidates(&mut self, trip: &Trip<'_>, head: &State, backs: &[State]) -> Vec<Candidate> {
        let leaders = trip.hypothesis.classes.iter().map(|class| class[0]);
        let is_integer = |place: &Place| self.terms.mode(head.values[place].bits).is_int();
        let counters: Vec<Place> = leaders.filter(is_integer).take(MOST_CLASSES).collect();
        let mut guesses = vec![Candidate::Trips(32), Candidate::Trips(63)];
        for &place in &counters {
            let is_narrow = self.terms.mode(head.values[&place].bits) < Mode::I64;
            let orders: &[Cond] = match trip.step(place).and_then(|step| self.terms.as_int(step)) {
                Some(1..) => &[Cond::Ge, Cond::Geu],
                Some(_) => &[Cond::Le, Cond::Leu],
                None => &[Cond::Ge],
            };
            guesses.extend(orders.iter().map(|&cond| Candidate::Monotonic(cond, place)));
            if trip.hypothesis.shapes[&place].poison != Poison::Same {
                guesses.push(Candidate::Defined(place));
            }
            for signed in [true, false].into_iter().filter(|_| is_narrow) {
                guesses.extend(trip.step(place).map(|_| Candidate::NoWrap(signed, place)));
                let start = trip.entry.values[&place].extended(&mut self.terms, signed);
                let step = |place: Place| trip.step(place).map(|step| self.terms.as_int(step));
                let is_wide = |wide: &&Place| {
                    wide.side() == NEW && trip.entry.values[*wide].bits == start && step(**wide) == step(place)
                };
                let twins = counters.iter().filter(is_wide).filter(|_| place.side() == OLD);
                guesses.extend(twins.map(|&wide| Candidate::Extends(signed, place, wide)));
            }
        }
        for back in backs.iter().take(2) {
            self.guess_from_tests(trip, head, back, &counters, &mut guesses);
        }
        guesses
    }

    /// A test that was passed on the way round may hold at the head.
    fn guess_from_tests(
        &mut self,
        trip: &Trip<'_>,
        head: &State,
        back: &State,
        counters: &[Place],
        guesses: &mut Vec<Candidate>,
    ) {
        let mut places: Vec<(Place, Term)> =
            head.values.keys().map(|&place| (place, back.values[&place].bits)).collect();
        places.retain(|&(place, bits)| self.terms.mode(bits).is_int() && trip.class(&place)[0] == place);
        places.sort_unstable();
        let mut tests = Vec::new();
        for fact in back.facts.iter().filter(|&fact| !head.facts.contains(fact)) {
            let Some((left, right)) = self.terms.compared(fact) else { continue };
            let cond = match self.terms[fact] {
                Node::Less { signed, .. } => {
                    if signed {
                        Cond::Lt
                    } else {
                        Cond::Ltu
                    }
                }
                _ => Cond::Eq,
            };
            let cond = if fact.is_negated() { cond.inverse() } else { cond };
            for (cond, left, right) in [(cond, left, right), (cond.swapped(), right, left)] {
                let near = |term: Term, (place, bits): (Place, Term)| {
                    let is_like = self.terms.mode(bits) == self.terms.mode(term) && self.terms.as_int(bits).is_none();
                    self.terms
                        .distance(term, bits)
                        .filter(|_| is_like)
                        .map(|offset| (offset.unsigned_abs(), place, offset))
                };
                let counter = counters.iter().filter_map(|&place| near(left, (place, back.values[&place].bits))).min();
                let bound = places.iter().filter_map(|&each| near(right, each)).min();
                let bound = bound.map(|(_, place, offset)| Operand(Some(place), offset));
                let bound = self.terms.as_int(right).map(|constant| Operand(None, constant)).or(bound);
                tests.extend(
                    counter.zip(bound).map(|((size, place, offset), bound)| (size, cond, place, offset, bound)),
                );
            }
        }
        // Of the tests of several unrolled trips, the last speaks of the next round.
        tests.sort_by_key(|test| test.0);
        let mut seen = Vec::new();
        for (_, cond, place, offset, bound) in tests.into_iter().filter(|test| test.1 != Cond::Eq) {
            if seen.contains(&(cond, place, bound)) {
                continue;
            }
            seen.push((cond, place, bound));
            let step = trip.step(place).and_then(|step| self.terms.as_int(step));
            let mut more = vec![Candidate::Compare(cond, place, offset, bound)];
            let weaker: &[Cond] = match (cond, step) {
                (Cond::Ne, Some(1..)) => &[Cond::Lt, Cond::Ltu],
                (Cond::Ne, Some(_)) => &[Cond::Gt, Cond::Gtu],
                _ if offset == 0 => &[],
                (Cond::Lt, _) => &[Cond::Lt, Cond::Le],
                (Cond::Ltu, _) => &[Cond::Ltu, Cond::Leu],
                _ => &[cond],
            };
            more.extend(weaker.iter().map(|&cond| Candidate::Compare(cond, place, 0, bound)));
            if let (Cond::Ne, Some(step), 0) = (cond, step, offset) {
                more.push(Candidate::Short(step > 0, place, bound));
            }
            if let Some(stride @ 2..) = step.map(|step| step & step.wrapping_neg()) {
                let past = match cond {
                    Cond::Le | Cond::Leu => 1,
                    Cond::Ge | Cond::Geu => -1,
                    _ => 0,
                };
                let end = Operand(bound.0, bound.1.wrapping_sub(offset).wrapping_add(past));
                more.push(Candidate::Stride(stride, place, end));
            }
            more.retain(|candidate| !guesses.contains(candidate));
            guesses.extend(more);
        }
    }
}
