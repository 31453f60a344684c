//! Restates terms for a second trip of a loop, so that one claim can speak of two trips.

use super::terms::{Node, Term, Terms};
use crate::rtl::HashMap;

/// Below this depth a term is taken to be unknown on the second trip.
const DEPTH: u32 = 10;

pub(crate) struct Later {
    /// The variables up to this number are the same on both trips.
    shared: u32,
    known: HashMap<Term, Term>,
}

impl Later {
    pub(crate) fn new(shared: u32) -> Later {
        Later { shared, known: HashMap::default() }
    }

    pub(crate) fn of(&mut self, terms: &mut Terms, term: Term) -> Term {
        self.restate(terms, term, DEPTH)
    }

    fn restate(&mut self, terms: &mut Terms, term: Term, depth: u32) -> Term {
        if terms.newest_variable(term) <= self.shared {
            return term;
        } else if term.is_negated() {
            return !self.restate(terms, !term, depth);
        } else if let Some(&known) = self.known.get(&term) {
            return known;
        }
        let node = terms[term].clone();
        let is_open = depth > 0 && node.is_interpreted();
        let operands = node.operands().into_iter().filter(|_| is_open);
        let operands: Vec<Term> = operands.map(|operand| self.restate(terms, operand, depth - 1)).collect();
        let later = match node {
            _ if !is_open => terms.intern(Node::Later(term)),
            Node::Sum { mode, constant, parts } => {
                let addends: Vec<_> = operands.into_iter().zip(parts.iter().map(|part| part.1)).collect();
                terms.sum(mode, constant, &addends)
            }
            Node::Apply { op, mode, .. } => terms.apply(op, mode, &operands),
            Node::Select(..) => terms.select(operands[0], operands[1], operands[2]),
            Node::Any(_) => terms.any(&operands),
            Node::Zero(_) => terms.is_zero(operands[0]),
            Node::Less { signed, .. } => terms.less(signed, operands[0], operands[1]),
            Node::Overflows { op, signed, .. } => terms.overflows(op, signed, operands[0], operands[1]),
            _ => terms.intern(Node::Later(term)),
        };
        self.known.insert(term, later);
        later
    }
}
