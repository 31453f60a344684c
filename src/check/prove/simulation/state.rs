//! What is known of both versions at one point of their joint run, and when one value refines another there.
//!
//! A state may describe the old version as more defined than it is, and the new one as less. What is proved
//! of the descriptions then holds of the versions.

use super::Checker;
use super::debts::Debt;
use super::memory::Cell;
use super::value::Value;
use crate::cfg::LoopId;
use crate::check::prove::logic::{Facts, Node, Term};
use crate::rtl::{BlockId, HashMap, Mode, Reg};

pub(super) const OLD: usize = 0;
pub(super) const NEW: usize = 1;

/// How many operations that the solver does not know are looked through.
const DEPTH: u32 = 3;

/// Something that holds a value. Those of the old version sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Place {
    Reg(usize, Reg),
    /// The bytes of a [`Cell`], in one version's memory.
    Cell(usize, Term, Mode),
}

impl Place {
    pub(super) fn side(self) -> usize {
        match self {
            Place::Reg(side, _) | Place::Cell(side, ..) => side,
        }
    }
}

/// What a `freeze` gives for poison, where only one version has run it yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Frozen {
    pub(super) side: usize,
    pub(super) operand: Term,
    pub(super) choice: Term,
}

#[derive(Clone)]
pub(super) struct State {
    pub(super) values: HashMap<Place, Value>,
    /// The old version's next instruction, by its block and its place there.
    pub(super) block: BlockId,
    pub(super) next: usize,
    pub(super) facts: Facts,
    /// The last two tests that were not decided, the later first.
    pub(super) tests: [Term; 2],
    pub(super) cells: Vec<Cell>,
    pub(super) debts: Vec<Debt>,
    pub(super) frozen: Vec<Frozen>,
    /// Each new loop that is running, with the old loops that have not ended since its trip began, innermost first.
    pub(super) within: Vec<(LoopId, LoopId)>,
    /// Each new loop that is running, with the old alias domain, if any, that has held all that time.
    pub(super) domains: Vec<(LoopId, Option<u32>)>,
    /// A hash of the choices that only the new version has made since the last head of a loop.
    pub(super) route: u64,
    /// The registers that the old version has set in its block.
    pub(super) written: Vec<Reg>,
}

impl State {
    pub(super) fn new(block: BlockId) -> State {
        State {
            values: HashMap::default(),
            block,
            next: 0,
            facts: Facts::default(),
            tests: [Term::TRUE; 2],
            cells: Vec::new(),
            debts: Vec::new(),
            frozen: Vec::new(),
            within: Vec::new(),
            domains: Vec::new(),
            route: 0,
            written: Vec::new(),
        }
    }

    /// What it costs to copy.
    pub(super) fn size(&self) -> usize {
        1 + (self.values.len() + self.cells.len() + self.facts.len() / 8) / 8
    }
}

impl Checker<'_> {
    /// Whether `new` equals `old` and is not poison, unless `old` is.
    pub(super) fn refines(&mut self, facts: &Facts, old: Value, new: Value) -> bool {
        self.refines_within(facts, old, new, DEPTH)
    }

    fn refines_within(&mut self, facts: &Facts, old: Value, new: Value, depth: u32) -> bool {
        if (old.bits, old.poison) == (new.bits, new.poison) {
            return true;
        } else if self.terms.mode(old.bits) != self.terms.mode(new.bits) {
            return false;
        } else if self.is_simd_result(old) && self.is_simd_result(new) {
            return self.simd_refines(facts, old.bits, new.bits, depth);
        }
        let mut facts = facts.clone();
        facts.assume(&self.terms, !old.poison);
        facts.are_absurd()
            || self.are_equal(&facts, old.bits, new.bits, depth)
                && self.terms.disjuncts(new.poison).iter().all(|&cause| self.rules_out(&facts, cause, old.poison))
    }

    /// The causes of the old poison are known not to hold. One that is not modelled may be spelt another way.
    fn rules_out(&mut self, facts: &Facts, cause: Term, old_poison: Term) -> bool {
        if facts.entail(&mut self.terms, !cause) {
            return true;
        }
        let (Node::Breaks(operation), false) = (self.terms[cause].clone(), cause.is_negated()) else { return false };
        self.terms.disjuncts(old_poison).iter().any(|&old| match self.terms[old] {
            Node::Breaks(other) if !old.is_negated() => self.are_congruent(facts, [other, operation], true, DEPTH),
            _ => false,
        })
    }

    /// Whether the bits are the same, or a choice among those that the old flags permit.
    fn are_equal(&mut self, facts: &Facts, old: Term, new: Term, depth: u32) -> bool {
        let mode = self.terms.mode(old);
        if old == new || self.are_congruent(facts, [old, new], false, depth) {
            return true;
        }
        let is_choice = |term: Term| matches!(self.terms[term], Node::Select(..));
        let suits_solver = mode.is_int() || matches!(mode, Mode::F32 | Mode::F64) && (is_choice(old) || is_choice(new));
        if !suits_solver || mode != self.terms.mode(new) || self.terms.distance(old, new).is_some() {
            return false;
        }
        let claim = self.terms.equal(old, new);
        facts.entail(&mut self.terms, claim)
    }

    /// Whether they are the same operation on equal operands.
    fn are_congruent(&mut self, facts: &Facts, pair: [Term; 2], same_flags: bool, depth: u32) -> bool {
        let [Node::Apply { op, flags, mode, operands }, new] = pair.map(|term| self.terms[term].clone()) else {
            return false;
        };
        let Node::Apply { op: new_op, flags: new_flags, mode: new_mode, operands: mut others } = new else {
            return false;
        };
        let keeps_flags = if same_flags { flags == new_flags } else { flags.contains(new_flags) };
        if depth == 0 || (op, mode, operands.len()) != (new_op, new_mode, others.len()) || !keeps_flags {
            return false;
        }
        if op.is_commutative() && (operands[0] == others[1] || operands[1] == others[0]) {
            others.swap(0, 1);
        }
        operands.iter().zip(others).all(|(&old, new)| self.are_equal(facts, old, new, depth - 1))
    }

    /// Whether a value, with its poison, is just what an operation on SIMD values gives.
    fn is_simd_result(&self, value: Value) -> bool {
        let Node::Simd { mode, .. } = self.terms[value.bits] else { return false };
        match mode.is_simd() {
            true => value.poison == Term::FALSE,
            false => !value.poison.is_negated() && self.terms[value.poison] == Node::Breaks(value.bits),
        }
    }

    fn simd_refines(&mut self, facts: &Facts, old: Term, new: Term, depth: u32) -> bool {
        let (Node::Simd { op, flags, operands, .. }, Node::Simd { op: new_op, flags: new_flags, operands: others, .. }) =
            (self.terms[old].clone(), self.terms[new].clone())
        else {
            return false;
        };
        depth > 0
            && (op, operands.len()) == (new_op, others.len())
            && flags.contains(new_flags)
            && operands.chunks(2).zip(others.chunks(2)).all(|(old, new)| {
                self.refines_within(facts, Value::new(old[0], old[1]), Value::new(new[0], new[1]), depth - 1)
            })
    }

    /// A value without the causes of poison that are known not to hold.
    pub(super) fn simplified(&mut self, facts: &Facts, value: Value) -> Value {
        Value { poison: facts.simplify(&mut self.terms, value.poison), ..value }
    }
}
