//! The normal form of values. An integer is a polynomial, modulo the size of its mode, over all other terms.

use smallvec::smallvec;

use super::terms::{List, Node, Parts, Term, Terms};
use crate::rtl::{Evaluated, Flags, Mode, Op, evaluate};

/// Larger sums and products are left as they were written, so that terms stay small.
const MOST_PARTS: usize = 48;
const MOST_PRODUCTS: usize = 16;
const MOST_FACTORS: usize = 4;

impl Terms {
    pub(crate) fn int(&mut self, mode: Mode, value: i64) -> Term {
        self.intern(Node::Sum { mode, constant: mode.wrap(value), parts: Parts::new() })
    }

    /// An integer or float constant.
    pub(crate) fn constant(&mut self, mode: Mode, bits: u64) -> Term {
        if mode.is_int() { self.int(mode, bits as i64) } else { self.opaque(Op::Float(bits), mode, &[]) }
    }

    pub(crate) fn as_int(&self, term: Term) -> Option<i64> {
        match &self[term] {
            Node::Sum { constant, parts, .. } if parts.is_empty() => Some(*constant),
            _ => None,
        }
    }

    pub(crate) fn as_bits(&self, term: Term) -> Option<u64> {
        match self[term] {
            Node::Apply { op: Op::Float(bits), mode: Mode::F32 | Mode::F64, .. } => Some(bits),
            _ => self.as_int(term).map(|value| self.mode(term).unsigned(value)),
        }
    }

    /// An integer as a constant plus its parts.
    pub(crate) fn parts(&self, term: Term) -> (i64, Parts) {
        match &self[term] {
            Node::Sum { constant, parts, .. } => (*constant, parts.clone()),
            _ => (0, smallvec![(term, 1)]),
        }
    }

    /// `left - right`, if that is a constant.
    pub(crate) fn distance(&self, left: Term, right: Term) -> Option<i64> {
        let (a, b) = match (&self[left], &self[right]) {
            _ if left == right => (0, 0),
            (Node::Sum { constant: a, parts, mode }, Node::Sum { constant: b, parts: others, mode: other }) => {
                (mode == other && parts == others).then_some((*a, *b))?
            }
            (Node::Sum { constant, parts, .. }, _) if parts[..] == [(right, 1)] => (*constant, 0),
            (_, Node::Sum { constant, parts, .. }) if parts[..] == [(left, 1)] => (0, *constant),
            _ => return None,
        };
        Some(self.mode(left).wrap(a.wrapping_sub(b)))
    }

    /// The sum of a constant and multiples of any integers.
    pub(super) fn sum(&mut self, mode: Mode, mut constant: i64, addends: &[(Term, i64)]) -> Term {
        let mut parts = Parts::new();
        for &(addend, factor) in addends {
            let (more, inner) = self.parts(addend);
            constant = constant.wrapping_add(more.wrapping_mul(factor));
            parts.extend(inner.iter().map(|&(term, times)| (term, mode.wrap(times.wrapping_mul(factor)))));
        }
        parts.sort_unstable();
        parts.dedup_by(|later, kept| {
            if later.0 == kept.0 {
                kept.1 = mode.wrap(kept.1.wrapping_add(later.1));
            }
            later.0 == kept.0
        });
        parts.retain(|part| part.1 != 0);
        match (mode.wrap(constant), &parts[..]) {
            (0, &[(only, 1)]) => only,
            (constant, _) => self.intern(Node::Sum { mode, constant, parts }),
        }
    }

    pub(crate) fn add(&mut self, left: Term, right: Term) -> Term {
        let mode = self.mode(left);
        let sum = self.sum(mode, 0, &[(left, 1), (right, 1)]);
        match &self[sum] {
            Node::Sum { parts, .. } if parts.len() > MOST_PARTS => self.opaque(Op::Add, mode, &[left, right]),
            _ => sum,
        }
    }

    pub(crate) fn offset(&mut self, term: Term, offset: i64) -> Term {
        self.sum(self.mode(term), offset, &[(term, 1)])
    }

    pub(crate) fn scale(&mut self, term: Term, factor: i64) -> Term {
        self.sum(self.mode(term), 0, &[(term, factor)])
    }

    pub(crate) fn subtract(&mut self, left: Term, right: Term) -> Term {
        let negated = self.scale(right, -1);
        self.add(left, negated)
    }

    pub(crate) fn multiply(&mut self, left: Term, right: Term) -> Term {
        let (mode, (a, ours), (b, theirs)) = (self.mode(left), self.parts(left), self.parts(right));
        if ours.len() * theirs.len() > MOST_PRODUCTS {
            return self.opaque(Op::Mul, mode, &[left, right]);
        }
        let mut addends: Vec<(Term, i64)> = vec![(right, a)];
        for &(first, factor) in &ours {
            addends.push((first, factor.wrapping_mul(b)));
            for &(second, other) in &theirs {
                addends.push((self.product(mode, first, second), factor.wrapping_mul(other)));
            }
        }
        self.sum(mode, 0, &addends)
    }

    /// Of two terms that are no sums.
    fn product(&mut self, mode: Mode, first: Term, second: Term) -> Term {
        let mut factors = List::new();
        for term in [first, second] {
            match &self[term] {
                Node::Product(_, inner) => factors.extend_from_slice(inner),
                _ => factors.push(term),
            }
        }
        factors.sort_unstable();
        if factors.len() > MOST_FACTORS {
            return self.opaque(Op::Mul, mode, &[first, second]);
        }
        self.intern(Node::Product(mode, factors))
    }

    /// The low bits of an integer, in a mode that is no wider.
    pub(crate) fn truncate(&mut self, term: Term, mode: Mode) -> Term {
        if self.mode(term) == mode {
            return term;
        }
        match self[term].clone() {
            Node::Sum { constant, mut parts, .. } => {
                parts.iter_mut().for_each(|part| part.0 = self.truncate(part.0, mode));
                self.sum(mode, constant, &parts)
            }
            Node::Product(_, factors) => factors.iter().fold(self.int(mode, 1), |product, &factor| {
                let factor = self.truncate(factor, mode);
                self.multiply(product, factor)
            }),
            Node::Apply { op: op @ (Op::SExt | Op::ZExt | Op::Trunc), operands, .. } => {
                match self.mode(operands[0]) >= mode {
                    true => self.truncate(operands[0], mode),
                    false => self.extend(op == Op::SExt, operands[0], mode),
                }
            }
            _ if let Some(converted) = self.map_constants(term, mode, |value| value) => converted,
            _ => self.opaque(Op::Trunc, mode, &[term]),
        }
    }

    /// An integer in a mode that is no narrower.
    pub(crate) fn extend(&mut self, signed: bool, term: Term, mode: Mode) -> Term {
        let from = self.mode(term);
        let extended = |value: i64| if signed { value } else { from.unsigned(value) as i64 };
        match &self[term] {
            _ if from == mode => term,
            _ if let Some(value) = self.as_int(term) => self.int(mode, extended(value)),
            Node::Apply { op: Op::ZExt, operands, .. } => self.extend(false, operands[0], mode),
            Node::Apply { op: Op::SExt, operands, .. } if signed => self.extend(true, operands[0], mode),
            _ => (self.map_constants(term, mode, extended))
                .unwrap_or_else(|| self.opaque(if signed { Op::SExt } else { Op::ZExt }, mode, &[term])),
        }
    }

    /// The condition by which an integer is one constant or another, and those.
    pub(super) fn two_valued(&self, term: Term) -> Option<(Term, i64, i64)> {
        let (constant, parts) = self.parts(term);
        let &[(only, factor)] = &parts[..] else { return None };
        let Node::Select(condition, then, otherwise) = self[only] else { return None };
        let value = |arm| Some(self.mode(term).wrap(self.as_int(arm)?.wrapping_mul(factor).wrapping_add(constant)));
        Some((condition, value(then)?, value(otherwise)?))
    }

    fn map_constants(&mut self, term: Term, mode: Mode, map: impl Fn(i64) -> i64) -> Option<Term> {
        let (condition, then, otherwise) = self.two_valued(term)?;
        let (then, otherwise) = (self.int(mode, map(then)), self.int(mode, map(otherwise)));
        Some(self.select(condition, then, otherwise))
    }

    /// 1 if the condition holds, else 0.
    pub(crate) fn truth_value(&mut self, condition: Term, mode: Mode) -> Term {
        let (one, zero) = (self.int(mode, 1), self.int(mode, 0));
        self.select(condition, one, zero)
    }

    /// The condition that an integer is 1, if it is otherwise 0.
    fn as_truth(&self, term: Term) -> Option<Term> {
        match (self.as_int(term), self.two_valued(term)) {
            (Some(value @ (0 | 1)), _) => Some(Term::FALSE.negated_if(value == 1)),
            (_, Some((condition, 1, 0))) => Some(condition),
            (_, Some((condition, 0, 1))) => Some(!condition),
            _ => None,
        }
    }

    pub(crate) fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        if condition.is_negated() {
            return self.select(!condition, otherwise, then);
        } else if condition == Term::FALSE || then == otherwise {
            return otherwise;
        }
        let is_plain = self.as_int(then).is_some() && self.as_int(otherwise).is_some();
        if !is_plain && let (Some(first), Some(second)) = (self.as_truth(then), self.as_truth(otherwise)) {
            let whole = self.either(condition, first, second);
            return self.truth_value(whole, self.mode(then));
        }
        self.intern(Node::Select(condition, then, otherwise))
    }

    /// An operation to which no rule is applied.
    pub(crate) fn opaque(&mut self, op: Op, mode: Mode, operands: &[Term]) -> Term {
        self.flagged(op, Flags::NONE, mode, operands)
    }

    pub(crate) fn flagged(&mut self, op: Op, flags: Flags, mode: Mode, operands: &[Term]) -> Term {
        let mut operands = List::from_slice(operands);
        if op.is_commutative() {
            operands.sort_unstable_by_key(|&operand| (self.as_bits(operand).is_some(), operand));
        }
        self.intern(Node::Apply { op, flags, mode, operands })
    }

    /// An operation on scalars, without flags, where it neither fails nor gives poison.
    pub(crate) fn apply(&mut self, op: Op, mode: Mode, operands: &[Term]) -> Term {
        if let Some(constant) = self.fold(op, mode, operands) {
            return constant;
        }
        match *operands {
            [only] => self.unary(op, mode, only),
            [left, right] if op.is_commutative() && self.as_bits(left).is_some() => self.binary(op, mode, right, left),
            [left, right] => self.binary(op, mode, left, right),
            _ => self.opaque(op, mode, operands),
        }
    }

    fn fold(&mut self, op: Op, mode: Mode, operands: &[Term]) -> Option<Term> {
        let bits: Vec<u64> = operands.iter().map(|&operand| self.as_bits(operand)).collect::<Option<_>>()?;
        let from = self.mode(*operands.first()?);
        match evaluate(op, Flags::NONE, mode, from, &bits) {
            Evaluated::Value(bits) if mode.is_int() || matches!(mode, Mode::F32 | Mode::F64) => {
                Some(self.constant(mode, bits))
            }
            _ => None,
        }
    }

    fn unary(&mut self, op: Op, mode: Mode, operand: Term) -> Term {
        match op {
            Op::Neg => self.scale(operand, -1),
            Op::Not => self.sum(mode, -1, &[(operand, -1)]),
            Op::Abs => {
                let (zero, negated) = (self.int(mode, 0), self.scale(operand, -1));
                let is_negative = self.less(true, operand, zero);
                self.select(is_negative, negated, operand)
            }
            Op::SExt | Op::ZExt => self.extend(op == Op::SExt, operand, mode),
            Op::Trunc => self.truncate(operand, mode),
            Op::SToF | Op::UToF if self.mode(operand) < Mode::I64 => {
                let wide = self.extend(op == Op::SToF, operand, Mode::I64);
                self.opaque(Op::SToF, mode, &[wide])
            }
            _ => self.opaque(op, mode, &[operand]),
        }
    }

    fn binary(&mut self, op: Op, mode: Mode, left: Term, right: Term) -> Term {
        let (constant, width) = (self.as_int(right), i64::from(mode.bits()));
        match (op, constant) {
            (Op::Add, _) => self.add(left, right),
            (Op::Sub, _) => self.subtract(left, right),
            (Op::Mul, _) => self.multiply(left, right),
            (Op::Shl, Some(count)) if (0..width).contains(&count) => self.scale(left, 1 << count),
            (Op::SMin | Op::SMax | Op::UMin | Op::UMax, _) => {
                let (first, second) = (left.min(right), left.max(right));
                let is_less = self.less(matches!(op, Op::SMin | Op::SMax), first, second);
                self.select(is_less.negated_if(matches!(op, Op::SMax | Op::UMax)), first, second)
            }
            (Op::Or | Op::Xor | Op::LShr | Op::AShr | Op::RotL | Op::RotR, Some(0)) => left,
            (Op::And, Some(-1)) | (Op::SDiv | Op::UDiv, Some(1)) => left,
            (Op::And, Some(0)) | (Op::Or, Some(-1)) => right,
            (Op::And | Op::Or, _) if left == right => left,
            (Op::Xor, _) if left == right => self.int(mode, 0),
            (Op::Xor, Some(-1)) => self.unary(Op::Not, mode, left),
            (Op::And | Op::Or | Op::Xor, _) if let (Some(a), Some(b)) = (self.as_truth(left), self.as_truth(right)) => {
                let (then, otherwise) = match op {
                    Op::And => (b, Term::FALSE),
                    Op::Or => (Term::TRUE, b),
                    _ => (!b, b),
                };
                let whole = self.either(a, then, otherwise);
                self.truth_value(whole, mode)
            }
            (Op::RotR, Some(count)) => {
                let opposite = self.int(mode, count.wrapping_neg() & (width - 1));
                self.opaque(Op::RotL, mode, &[left, opposite])
            }
            (Op::FMul | Op::FDiv, _) if let Some(simpler) = self.scale_float(op, mode, left, right) => simpler,
            _ => self.opaque(op, mode, &[left, right]),
        }
    }

    /// Scaling by a power of two gives the same float however it is spelt.
    fn scale_float(&mut self, op: Op, mode: Mode, left: Term, right: Term) -> Option<Term> {
        let bits = self.as_bits(right)?;
        let value = if mode == Mode::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
        let factor = if op == Op::FDiv { value.recip() } else { value };
        if value.to_bits() << 12 != 0 || !(factor as f32).is_normal() {
            return None;
        }
        let bits = if mode == Mode::F32 { (factor as f32).to_bits().into() } else { factor.to_bits() };
        let constant = self.constant(mode, bits);
        Some(match factor {
            1.0 => left,
            2.0 => self.opaque(Op::FAdd, mode, &[left, left]),
            _ => self.opaque(Op::FMul, mode, &[left, constant]),
        })
    }
}
