//! Interned terms, and the normal form of conditions.
//!
//! A term is a bit pattern or a condition. It is total and never poison: where an operation would fail or give poison,
//! its term has some value that depends only on the operands.

use std::ops::{Index, Not};

use smallvec::{SmallVec, smallvec};

use crate::rtl::{Cond, Flags, HashMap, IndexMap, Mode, Op};

/// A term that depends on more unknowns than this counts as one itself.
const MOST_LEAVES: usize = 12;

/// Equal nodes have equal identifiers. The low bit negates a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Term(u32);

impl Term {
    pub(crate) const FALSE: Term = Term(0);
    pub(crate) const TRUE: Term = Term(1);

    pub(crate) fn is_negated(self) -> bool {
        self.0 & 1 != 0
    }

    pub(crate) fn positive(self) -> Term {
        Term(self.0 & !1)
    }

    pub(crate) fn negated_if(self, negate: bool) -> Term {
        Term(self.0 ^ u32::from(negate))
    }
}

impl Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        Term(self.0 ^ 1)
    }
}

pub(crate) type List = SmallVec<[Term; 4]>;
/// Terms that are no sums, in order, each with its factor.
pub(crate) type Parts = SmallVec<[(Term, i64); 3]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// An unknown value, numbered from 1.
    Variable(u32, Mode),
    /// Modulo the size of its mode. An integer constant has no parts.
    Sum {
        mode: Mode,
        constant: i64,
        parts: Parts,
    },
    Product(Mode, List),
    Apply {
        op: Op,
        flags: Flags,
        mode: Mode,
        operands: List,
    },
    /// The second term if the condition holds, else the third.
    Select(Term, Term, Term),
    /// An operation on SIMD values, whose poison is part of them. Each operand is its bits and then its poison.
    Simd {
        op: Op,
        flags: Flags,
        mode: Mode,
        operands: List,
    },

    /// An unknown condition, numbered as variables are.
    Unknown(u32),
    /// Some of these conditions hold.
    Any(List),
    Zero(Term),
    Less {
        signed: bool,
        left: Term,
        right: Term,
    },
    Floats(Cond, Term, Term),
    /// The true sum, difference or product does not fit.
    Overflows {
        op: Op,
        signed: bool,
        left: Term,
        right: Term,
    },
    /// This operation gives poison or fails, for a reason that is not modelled.
    Breaks(Term),
}

impl Node {
    pub(super) fn operands(&self) -> List {
        match self {
            Node::Variable(..) | Node::Unknown(_) => List::new(),
            Node::Sum { parts, .. } => parts.iter().map(|part| part.0).collect(),
            Node::Product(_, operands)
            | Node::Apply { operands, .. }
            | Node::Simd { operands, .. }
            | Node::Any(operands) => operands.clone(),
            &Node::Select(condition, then, otherwise) => smallvec![condition, then, otherwise],
            &(Node::Zero(term) | Node::Breaks(term)) => smallvec![term],
            &(Node::Less { left, right, .. } | Node::Floats(_, left, right) | Node::Overflows { left, right, .. }) => {
                smallvec![left, right]
            }
        }
    }

    /// Whether the solver knows how it depends on its operands.
    pub(super) fn is_interpreted(&self) -> bool {
        match self {
            Node::Apply { op, .. } => {
                use Op::{AShr, And, LShr, Or, SDiv, SExt, SRem, Trunc, UDiv, URem, Xor, ZExt};
                matches!(op, SExt | ZExt | Trunc | And | Or | Xor | LShr | AShr | SDiv | UDiv | SRem | URem)
            }
            Node::Sum { .. } | Node::Select(..) | Node::Any(_) | Node::Zero(_) => true,
            Node::Less { .. } | Node::Overflows { .. } => true,
            _ => false,
        }
    }
}

struct Summary {
    mode: Mode,
    newest_variable: u32,
    leaves: List,
}

pub(crate) struct Terms {
    nodes: IndexMap<Node, Summary>,
    /// What was compared, for each test of equality. It only helps to guess invariants.
    compared: HashMap<Term, (Term, Term)>,
    /// Whether each conjunction that the solver has seen is contradictory.
    pub(super) answers: HashMap<Vec<Term>, bool>,
    /// The steps that the solver has taken.
    pub(super) solver_steps: usize,
}

impl Index<Term> for Terms {
    type Output = Node;

    /// The node of a term, or of what it negates.
    fn index(&self, term: Term) -> &Node {
        self.entry(term).0
    }
}

impl Terms {
    pub(crate) fn new() -> Terms {
        let (compared, answers) = (HashMap::default(), HashMap::default());
        let mut terms = Terms { nodes: IndexMap::default(), compared, answers, solver_steps: 0 };
        terms.intern(Node::Any(List::new()));
        terms
    }

    fn entry(&self, term: Term) -> (&Node, &Summary) {
        self.nodes.get_index(term.0 as usize / 2).expect("a term is used only with the table that made it")
    }

    /// The term for a node as it stands.
    pub(crate) fn intern(&mut self, node: Node) -> Term {
        if let Some(index) = self.nodes.get_index_of(&node) {
            return Term(2 * index as u32);
        }
        let (term, operands) = (Term(2 * self.nodes.len() as u32), node.operands());
        let mode = match node {
            Node::Variable(_, mode) | Node::Sum { mode, .. } | Node::Product(mode, _) => mode,
            Node::Apply { mode, .. } | Node::Simd { mode, .. } => mode,
            Node::Select(_, like, _) => self.mode(like),
            _ => Mode::Flags,
        };
        let newest_variable = match node {
            Node::Variable(number, _) | Node::Unknown(number) => number,
            _ => operands.iter().map(|&operand| self.newest_variable(operand)).max().unwrap_or(0),
        };
        let mut leaves = List::new();
        if node.is_interpreted() {
            operands.iter().for_each(|&operand| leaves.extend_from_slice(self.leaves(operand)));
            leaves.sort_unstable();
            leaves.dedup();
        }
        if !node.is_interpreted() || leaves.len() > MOST_LEAVES {
            leaves = smallvec![term];
        }
        self.nodes.insert(node, Summary { mode, newest_variable, leaves });
        term
    }

    /// A measure of the time and memory spent so far.
    pub(crate) fn work(&self) -> usize {
        self.nodes.len() + self.solver_steps
    }

    pub(crate) fn mode(&self, term: Term) -> Mode {
        self.entry(term).1.mode
    }

    /// The highest number of a variable in it; 0 for none.
    pub(crate) fn newest_variable(&self, term: Term) -> u32 {
        self.entry(term).1.newest_variable
    }

    /// The parts that the solver takes as unknowns.
    pub(super) fn leaves(&self, term: Term) -> &[Term] {
        &self.entry(term).1.leaves
    }
}

/// Conditions.
impl Terms {
    /// The conditions of which one holds just when this one does.
    pub(crate) fn disjuncts(&self, condition: Term) -> List {
        match &self[condition] {
            Node::Any(list) if !condition.is_negated() => list.clone(),
            _ => smallvec![condition],
        }
    }

    pub(crate) fn any(&mut self, conditions: &[Term]) -> Term {
        let mut list = List::new();
        for &condition in conditions.iter().filter(|&&condition| condition != Term::FALSE) {
            list.extend(self.disjuncts(condition));
        }
        list.sort_unstable();
        list.dedup();
        match list[..] {
            [] => Term::FALSE,
            [only] => only,
            _ if list[0] == Term::TRUE || list.windows(2).any(|pair| pair[0] == !pair[1]) => Term::TRUE,
            _ => self.intern(Node::Any(list)),
        }
    }

    pub(crate) fn all(&mut self, conditions: &[Term]) -> Term {
        let negations: List = conditions.iter().map(|&condition| !condition).collect();
        !self.any(&negations)
    }

    /// The condition that is `then` where the first holds, and `otherwise` elsewhere.
    pub(crate) fn either(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        if then == otherwise {
            return then;
        } else if then == Term::TRUE || otherwise == Term::TRUE {
            let (decided, other) = if then == Term::TRUE { (condition, otherwise) } else { (!condition, then) };
            return self.any(&[decided, other]);
        }
        let ways = [self.all(&[condition, then]), self.all(&[!condition, otherwise])];
        self.any(&ways)
    }

    pub(crate) fn is_zero(&mut self, term: Term) -> Term {
        match self[term].clone() {
            Node::Sum { constant, parts, .. } if parts.is_empty() => Term::FALSE.negated_if(constant == 0),
            Node::Apply { op: Op::SExt | Op::ZExt, operands, .. } => self.is_zero(operands[0]),
            _ if let Some((condition, then, otherwise)) = self.two_valued(term) => {
                self.either(condition, Term::FALSE.negated_if(then == 0), Term::FALSE.negated_if(otherwise == 0))
            }
            Node::Sum { parts, .. } if parts[0].1 < 0 => {
                let negated = self.scale(term, -1);
                self.intern(Node::Zero(negated))
            }
            _ => self.intern(Node::Zero(term)),
        }
    }

    /// Whether two integers are equal.
    pub(crate) fn equal(&mut self, left: Term, right: Term) -> Term {
        let difference = self.subtract(left, right);
        let condition = self.is_zero(difference);
        self.compared.insert(condition.positive(), (left, right));
        condition
    }

    /// The two integers that a condition was last made to compare.
    pub(crate) fn compared(&self, condition: Term) -> Option<(Term, Term)> {
        match self[condition] {
            Node::Less { left, right, .. } => Some((left, right)),
            Node::Zero(_) => self.compared.get(&condition.positive()).copied(),
            _ => None,
        }
    }

    pub(crate) fn less(&mut self, signed: bool, left: Term, right: Term) -> Term {
        let mode = self.mode(left);
        let (least, most) = if signed { (mode.signed_min(), mode.signed_max()) } else { (0, -1) };
        match (self.as_int(left), self.as_int(right)) {
            (Some(a), Some(b)) => Term::FALSE.negated_if(if signed { a < b } else { (a as u64) < b as u64 }),
            (a, b) if left == right || a == Some(most) || b == Some(least) => Term::FALSE,
            (Some(constant), _) => {
                let next = self.int(mode, constant.wrapping_add(1));
                !self.less(signed, right, next)
            }
            (_, Some(1)) if !signed => self.is_zero(left),
            _ => self.intern(Node::Less { signed, left, right }),
        }
    }

    pub(crate) fn compare(&mut self, cond: Cond, left: Term, right: Term) -> Term {
        let signed = cond.is_signed();
        match cond {
            Cond::Eq => self.equal(left, right),
            Cond::Ne => !self.equal(left, right),
            Cond::Lt | Cond::Ltu => self.less(signed, left, right),
            Cond::Ge | Cond::Geu => !self.less(signed, left, right),
            Cond::Gt | Cond::Gtu => self.less(signed, right, left),
            Cond::Le | Cond::Leu => !self.less(signed, right, left),
            _ if let (Some(a), Some(b)) = (self.as_bits(left), self.as_bits(right)) => {
                Term::FALSE.negated_if(cond.holds(self.mode(left), a, b))
            }
            _ if left > right => self.compare(cond.swapped(), right, left),
            // This is what `freeze` gives. The solver does not look inside a comparison of floats.
            _ if let Node::Select(poison, choice, value) = self[right]
                && matches!(self[choice], Node::Variable(..)) =>
            {
                let [then, otherwise] = [choice, value].map(|right| self.compare(cond, left, right));
                self.either(poison, then, otherwise)
            }
            _ if cond > cond.inverse() => !self.intern(Node::Floats(cond.inverse(), left, right)),
            _ => self.intern(Node::Floats(cond, left, right)),
        }
    }

    /// Whether `add`, `sub` or `mul` overflows.
    pub(crate) fn overflows(&mut self, op: Op, signed: bool, left: Term, right: Term) -> Term {
        let mode = self.mode(left);
        let read = |value: i64| if signed { i128::from(value) } else { mode.unsigned(value).into() };
        match (op, self.as_int(left), self.as_int(right)) {
            (_, Some(a), Some(b)) => {
                let exact = match op {
                    Op::Add => read(a).checked_add(read(b)),
                    Op::Sub => read(a).checked_sub(read(b)),
                    _ => read(a).checked_mul(read(b)),
                };
                Term::FALSE.negated_if(exact.is_none_or(|exact| read(mode.wrap(exact as i64)) != exact))
            }
            (_, _, Some(0)) | (Op::Mul, _, Some(1)) => Term::FALSE,
            (Op::Add | Op::Mul, a, None) if a.is_some() || left > right => self.overflows(op, signed, right, left),
            (Op::Sub, _, Some(b)) if signed && b != mode.signed_min() => {
                let negated = self.int(mode, -b);
                self.overflows(Op::Add, signed, left, negated)
            }
            // As an equation, this ties the narrow product to the wide one.
            (Op::Mul, _, None) if mode < Mode::I64 => {
                let product = self.multiply(left, right);
                let [a, b, wrapped] = [left, right, product].map(|term| self.extend(signed, term, Mode::I64));
                let exact = self.multiply(a, b);
                !self.equal(wrapped, exact)
            }
            _ => self.intern(Node::Overflows { op, signed, left, right }),
        }
    }
}
