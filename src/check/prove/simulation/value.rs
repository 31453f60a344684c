//! What each operation gives: its bits, and the condition under which it is poison or fails.

use smallvec::SmallVec;

use crate::check::prove::logic::{Node, Term, Terms};
use crate::rtl::{Cond, Flags, Mode, Op, Shape};

/// The flags that allow several results. The others are promises.
const PERMISSIONS: [Flags; 3] = [Flags::NSZ, Flags::REASSOC, Flags::CONTRACT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// They matter only where it is not poison.
    pub(crate) bits: Term,
    /// Never, for a SIMD value, whose bits say which elements are.
    pub(crate) poison: Term,
    /// Terms that equal its zero and its sign extension to 64 bits, unless it is poison. They carry what
    /// is known against wrapping, so that `sext (add.nsw a, b)` is `sext a + sext b` without a proof.
    pub(crate) wide: [Option<Term>; 2],
}

impl Value {
    pub(crate) fn new(bits: Term, poison: Term) -> Value {
        Value { bits, poison, wide: [None; 2] }
    }

    pub(crate) fn defined(bits: Term) -> Value {
        Value::new(bits, Term::FALSE)
    }

    pub(crate) fn extended(self, terms: &mut Terms, signed: bool) -> Term {
        self.wide[usize::from(signed)].unwrap_or_else(|| terms.extend(signed, self.bits, Mode::I64))
    }
}

/// Any operation on values alone, where it does not fail.
pub(crate) fn operate(terms: &mut Terms, op: Op, flags: Flags, mode: Mode, operands: &[Value]) -> Value {
    if is_simd(terms, mode, operands) {
        let bits = simd(terms, op, flags, mode, operands);
        return Value::new(bits, if mode.is_simd() { Term::FALSE } else { terms.intern(Node::Breaks(bits)) });
    }
    let bits: SmallVec<[Term; 3]> = operands.iter().map(|operand| operand.bits).collect();
    let mut poisons = broken_promises(terms, op, flags, mode, &bits);
    let mut result = match (op, operands) {
        (Op::Select, &[test, then, otherwise]) => {
            let condition = !terms.is_zero(test.bits);
            poisons.extend([test.poison, terms.either(condition, then.poison, otherwise.poison)]);
            Value::defined(match permissions(flags) {
                Flags::NONE => terms.select(condition, then.bits, otherwise.bits),
                permitted => terms.flagged(op, permitted, mode, &bits),
            })
        }
        _ => {
            poisons.extend(operands.iter().map(|operand| operand.poison));
            strict(terms, op, flags, mode, operands, &bits)
        }
    };
    result.poison = terms.any(&poisons);
    result
}

/// When a division fails.
pub(super) fn division_fails(terms: &mut Terms, op: Op, mode: Mode, [dividend, divisor]: [Value; 2]) -> Term {
    if mode.is_simd() {
        let operation = simd(terms, op, Flags::NONE, mode, &[dividend, divisor]);
        return terms.intern(Node::Breaks(operation));
    }
    let mut causes = vec![divisor.poison, terms.is_zero(divisor.bits)];
    if matches!(op, Op::SDiv | Op::SRem) {
        let (least, minus_one) = (terms.int(mode, mode.signed_min()), terms.int(mode, -1));
        let is_least = terms.equal(dividend.bits, least);
        let both = [terms.any(&[dividend.poison, is_least]), terms.equal(divisor.bits, minus_one)];
        causes.push(terms.all(&both));
    }
    terms.any(&causes)
}

fn permissions(flags: Flags) -> Flags {
    PERMISSIONS.into_iter().fold(Flags::NONE, |all, flag| all | flags & flag)
}

fn is_simd(terms: &Terms, mode: Mode, operands: &[Value]) -> bool {
    mode.is_simd() || operands.iter().any(|operand| terms.mode(operand.bits).is_simd())
}

fn simd(terms: &mut Terms, op: Op, flags: Flags, mode: Mode, operands: &[Value]) -> Term {
    let mut operands = SmallVec::<[Value; 3]>::from_slice(operands);
    if op.is_commutative() {
        operands.sort_unstable_by_key(|operand| operand.bits);
    }
    let operands = operands.iter().flat_map(|operand| [operand.bits, operand.poison]).collect();
    terms.intern(Node::Simd { op, flags, mode, operands })
}

/// The result of an operation that is poison whenever an operand is.
fn strict(terms: &mut Terms, op: Op, flags: Flags, mode: Mode, operands: &[Value], bits: &[Term]) -> Value {
    if let Some(condition) = test(terms, op, bits) {
        return Value::defined(terms.truth_value(condition, mode));
    }
    if let Op::SExt | Op::ZExt = op {
        let wide = operands[0].extended(terms, op == Op::SExt || flags.contains(Flags::NNEG));
        let mut result = Value::defined(terms.truncate(wide, mode));
        if mode < Mode::I64 {
            result.wide = [(op == Op::ZExt).then_some(wide), Some(wide)];
        }
        return result;
    }
    let mut result = Value::defined(match permissions(flags) {
        Flags::NONE => terms.apply(op, mode, bits),
        permitted => terms.flagged(op, permitted, mode, bits),
    });
    for (signed, promise) in [(false, Flags::NUW), (true, Flags::NSW)] {
        if mode < Mode::I64 && flags.contains(promise) {
            let wide: SmallVec<[Term; 2]> = operands.iter().map(|operand| operand.extended(terms, signed)).collect();
            result.wide[usize::from(signed)] = match op {
                Op::Add | Op::Sub | Op::Mul | Op::Neg => Some(terms.apply(op, Mode::I64, &wide)),
                Op::Shl if terms.as_int(bits[1]).is_some() => Some(terms.apply(op, Mode::I64, &wide)),
                Op::Trunc => Some(wide[0]),
                _ => None,
            };
        }
    }
    result
}

/// The condition that an operation tests, if it gives a truth value.
fn test(terms: &mut Terms, op: Op, bits: &[Term]) -> Option<Term> {
    match (op, bits) {
        (Op::Cmp(cond), &[left, right]) => Some(terms.compare(cond, left, right)),
        (Op::Test(cond), &[flags]) => match terms[flags].clone() {
            Node::Apply { op: Op::Compare, operands, .. } if cond.is_float() != terms.mode(operands[0]).is_int() => {
                Some(terms.compare(cond, operands[0], operands[1]))
            }
            _ => None,
        },
        (_, &[left, right]) => op.tested_arithmetic().map(|(op, signed)| terms.overflows(op, signed, left, right)),
        _ => None,
    }
}

/// The conditions under which an operation on scalars makes poison of its own.
fn broken_promises(terms: &mut Terms, op: Op, flags: Flags, mode: Mode, bits: &[Term]) -> SmallVec<[Term; 6]> {
    let mut broken = SmallVec::new();
    let is_total = match op.shape() {
        Shape::Convert => {
            use Op::{Bitcast, FExt, FNarrow, SExt, SToF, Test, Trunc, UToF, ZExt};
            matches!(op, SExt | ZExt | Trunc | FExt | FNarrow | SToF | UToF | Bitcast | Test(_))
        }
        _ => !op.is_simd_only(),
    };
    if let Op::Shl | Op::LShr | Op::AShr = op {
        let width = terms.int(mode, mode.bits().into());
        broken.push(terms.compare(Cond::Geu, bits[1], width));
    } else if !is_total {
        let operation = terms.opaque(op, mode, bits);
        broken.push(terms.intern(Node::Breaks(operation)));
    }
    if flags.is_empty() {
        return broken;
    }
    for &(flag, _) in Flags::NAMED.iter().filter(|(flag, _)| flags.contains(*flag) && !PERMISSIONS.contains(flag)) {
        broken.push(breach(terms, op, flag, mode, bits).unwrap_or_else(|| {
            let operation = terms.flagged(op, flag, mode, bits);
            terms.intern(Node::Breaks(operation))
        }));
    }
    broken
}

/// When one promise about integers is broken.
fn breach(terms: &mut Terms, op: Op, flag: Flags, mode: Mode, bits: &[Term]) -> Option<Term> {
    let (first, signed) = (*bits.first()?, flag == Flags::NSW);
    let from = terms.mode(first);
    if !from.is_int() {
        return None;
    }
    let zero = terms.int(from, 0);
    let count =
        bits.get(1).and_then(|&count| terms.as_int(count)).filter(|count| (0..mode.bits().into()).contains(count));
    Some(match (flag, op) {
        (Flags::NSW | Flags::NUW, Op::Add | Op::Sub | Op::Mul) => terms.overflows(op, signed, first, bits[1]),
        (Flags::NSW | Flags::NUW, Op::Shl) => {
            let factor = terms.int(mode, 1 << count.filter(|&count| count + 1 < mode.bits().into())?);
            terms.overflows(Op::Mul, signed, first, factor)
        }
        (Flags::NSW, Op::Neg | Op::Abs) => terms.overflows(Op::Sub, true, zero, first),
        (Flags::NSW | Flags::NUW, Op::Trunc) => {
            let narrow = terms.truncate(first, mode);
            let restored = terms.extend(signed, narrow, from);
            !terms.equal(restored, first)
        }
        (Flags::EXACT, Op::LShr | Op::AShr) => {
            let mask = terms.int(mode, !(-1 << count?));
            let lost = terms.apply(Op::And, mode, &[first, mask]);
            !terms.is_zero(lost)
        }
        (Flags::EXACT, Op::SDiv | Op::UDiv) => {
            let rest = terms.apply(if op == Op::SDiv { Op::SRem } else { Op::URem }, mode, bits);
            !terms.is_zero(rest)
        }
        (Flags::DISJOINT, Op::Or) => {
            let shared = terms.apply(Op::And, mode, bits);
            !terms.is_zero(shared)
        }
        (Flags::NNEG, Op::ZExt | Op::UToF) => terms.less(true, first, zero),
        (Flags::NONZERO, Op::Clz | Op::Ctz) => terms.is_zero(first),
        _ => return None,
    })
}
