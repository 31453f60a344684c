//! What is known on a path, and what follows from it.

use super::solver;
use super::terms::{List, Node, Term, Terms};

/// How far into nested conditions a look-up goes.
const DEPTH: u32 = 3;
/// The most facts that one question to the solver takes in each round.
const MOST_CLOSED: usize = 16;
const MOST_OPEN: usize = 6;

/// Conditions that all hold, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts(Vec<Term>);

impl Facts {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Term> {
        self.0.iter().copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn contains(&self, condition: Term) -> bool {
        self.0.binary_search(&condition).is_ok()
    }

    /// Whether they have been seen to contradict each other.
    pub(crate) fn are_absurd(&self) -> bool {
        self.0.first() == Some(&Term::FALSE)
    }

    pub(crate) fn assume(&mut self, terms: &Terms, condition: Term) {
        match &terms[condition] {
            Node::Any(list) if condition.is_negated() => list.iter().for_each(|&each| self.assume(terms, !each)),
            _ => {
                let fact = if self.contains(!condition) { Term::FALSE } else { condition };
                if let Err(place) = self.0.binary_search(&fact) {
                    self.0.insert(place, fact);
                }
            }
        }
    }

    /// Keeps what the others hold too.
    pub(crate) fn intersect(&mut self, others: &Facts) {
        self.0.retain(|&fact| others.contains(fact));
    }

    /// Whether a condition is among them, or is plainly made of those that are.
    pub(crate) fn show(&self, terms: &Terms, condition: Term) -> bool {
        self.show_within(terms, condition, DEPTH)
    }

    fn show_within(&self, terms: &Terms, condition: Term, depth: u32) -> bool {
        match &terms[condition] {
            _ if condition == Term::TRUE || self.contains(condition) => true,
            Node::Any(list) if depth > 0 => match condition.is_negated() {
                true => list.iter().all(|&each| self.show_within(terms, !each, depth - 1)),
                false => list.iter().any(|&each| self.show_within(terms, each, depth - 1)),
            },
            _ => false,
        }
    }

    /// A condition without the alternatives that they plainly rule out.
    pub(crate) fn simplify(&self, terms: &mut Terms, condition: Term) -> Term {
        if condition == Term::FALSE {
            return condition;
        }
        let mut open = terms.disjuncts(condition);
        let count = open.len();
        open.retain(|each| !self.show(terms, !*each));
        if open.len() == count { condition } else { terms.any(&open) }
    }

    /// Whether a claim follows from them.
    pub(crate) fn entail(&self, terms: &mut Terms, claim: Term) -> bool {
        if self.are_absurd() || self.show(terms, claim) {
            return true;
        }
        let counterexample = self.simplify(terms, !claim);
        counterexample != Term::TRUE && terms.disjuncts(counterexample).iter().all(|&each| self.exclude(terms, each))
    }

    /// Whether the solver finds that a condition cannot hold with them. It gets the nearest facts first.
    pub(crate) fn exclude(&self, terms: &mut Terms, condition: Term) -> bool {
        terms.solver_steps += self.len() / 4;
        let mut rest: Vec<Term> = self.iter().rev().map(|fact| self.simplify(terms, fact)).collect();
        let (mut chosen, mut leaves) = (vec![condition], List::from_slice(terms.leaves(condition)));
        let mut asked = 0;
        for round in 0..3 {
            let unknown =
                |fact: Term, leaves: &List| terms.leaves(fact).iter().filter(|&leaf| !leaves.contains(leaf)).count();
            if round > 0 {
                let mut open: Vec<Term> = rest.clone();
                open.retain(|&fact| (1..terms.leaves(fact).len()).contains(&unknown(fact, &leaves)));
                // Most promises against overflow are about addresses, and say little.
                open.sort_by_key(|&fact| (matches!(terms[fact], Node::Overflows { .. }), unknown(fact, &leaves)));
                open.truncate(MOST_OPEN);
                open.iter().for_each(|&fact| leaves.extend_from_slice(terms.leaves(fact)));
                rest.retain(|fact| !open.contains(fact));
                chosen.extend(open);
            }
            let mut closed: Vec<Term> = rest.iter().copied().filter(|&fact| unknown(fact, &leaves) == 0).collect();
            closed.sort_by_key(|&fact| matches!(terms[fact], Node::Overflows { .. }));
            closed.truncate(MOST_CLOSED);
            rest.retain(|fact| !closed.contains(fact));
            chosen.extend(closed);
            if std::mem::replace(&mut asked, chosen.len()) == chosen.len() {
                return false;
            } else if is_contradictory(terms, &chosen) {
                return true;
            }
        }
        false
    }
}

fn is_contradictory(terms: &mut Terms, conditions: &[Term]) -> bool {
    if let Some(&answer) = terms.answers.get(conditions) {
        return answer;
    }
    let problem = super::translate::translate(terms, conditions);
    let (answer, steps) = solver::refute(&problem);
    terms.solver_steps += steps;
    terms.answers.insert(conditions.to_vec(), answer);
    answer
}
