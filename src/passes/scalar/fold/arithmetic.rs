//! Sums, differences, products, quotients, and the float identities that IEEE 754 allows.

use super::Folder;
use crate::passes::rule::{Rewrite, rule};
use crate::passes::scalar::constant::exact_log2;
use crate::rtl::{Expr, ExprId, Flags, Mode, Op};

/// The wrap flags that survive when `(x op a) op b` becomes `x op (a op b)`: those that both
/// operations have, if the constants combine without wrapping.
fn combined_flags(mode: Mode, shared: Flags, a: i64, b: i64, combine: fn(i128, i128) -> Option<i128>) -> Flags {
    let signed = combine(a.into(), b.into()).is_some_and(|exact| exact == mode.wrap(exact as i64).into());
    let unsigned =
        combine(mode.unsigned(a).into(), mode.unsigned(b).into()).is_some_and(|exact| exact <= mode.mask().into());
    let keep = |fits: bool, flag: Flags| if fits { shared & flag } else { Flags::NONE };
    keep(signed, Flags::NSW) | keep(unsigned, Flags::NUW)
}

impl Folder<'_> {
    pub(super) fn add(&mut self, expr: Expr) -> Rewrite {
        let (mode, left, right) = (expr.mode, expr.operand(0), expr.operand(1));
        if let Some(constant) = self.int(right) {
            if constant == 0 {
                return rule("x + 0", left);
            }
            let inner = self.view(left);
            return match inner.op {
                Op::Add if !self.is_increment(left) => {
                    let first = self.int(inner.operand(1))?;
                    let flags = combined_flags(mode, expr.flags & inner.flags, first, constant, i128::checked_add);
                    rule("(x + c) + d", self.with_int(Op::Add, flags, inner.operand(0), first.wrapping_add(constant)))
                }
                Op::Sub => {
                    let combined = self.func.int(mode, self.int(inner.operand(0))?.wrapping_add(constant));
                    rule("(c - x) + d", self.binary(Op::Sub, combined, inner.operand(1)))
                }
                Op::Not if constant == 1 => rule("~x + 1", self.unary(Op::Neg, mode, inner.operand(0))),
                _ => None,
            };
        }
        [(left, right), (right, left)].into_iter().find_map(|(one, other)| {
            let inner = self.view(other);
            match inner.op {
                Op::Neg => {
                    let flags = expr.flags & inner.flags & Flags::NSW;
                    rule("x + -y", self.build(Expr::new(Op::Sub, mode, &[one, inner.operand(0)]).with_flags(flags)))
                }
                Op::Sub if inner.operand(1) == one => rule("x + (y - x)", inner.operand(0)),
                _ => None,
            }
        })
    }

    pub(super) fn subtract(&mut self, expr: Expr) -> Rewrite {
        let (mode, left, right) = (expr.mode, expr.operand(0), expr.operand(1));
        let signed = expr.flags & Flags::NSW;
        if let Some(constant) = self.int(right) {
            let flags = if constant == mode.signed_min() { Flags::NONE } else { signed };
            return rule("x - c", self.with_int(Op::Add, flags, left, constant.wrapping_neg()));
        }
        if let Some(distance) = self.distance(left, right) {
            return rule("(x + c) - (x + d)", self.func.int(mode, distance));
        }
        let (minuend, subtrahend) = (self.view(left), self.view(right));
        match (self.int(left), subtrahend.op) {
            (Some(0), _) => return rule("0 - x", self.build(Expr::new(Op::Neg, mode, &[right]).with_flags(signed))),
            (Some(-1), _) => return rule("-1 - x", self.unary(Op::Not, mode, right)),
            (Some(constant), Op::Add) if !self.is_increment(right) => {
                let combined = self.func.int(mode, constant.wrapping_sub(self.int(subtrahend.operand(1))?));
                return rule("c - (x + d)", self.binary(Op::Sub, combined, subtrahend.operand(0)));
            }
            (_, Op::Neg) => return rule("x - -y", self.binary(Op::Add, left, subtrahend.operand(0))),
            (_, Op::Sub) if subtrahend.operand(0) == left => return rule("x - (x - y)", subtrahend.operand(1)),
            _ => {}
        }
        if let Some(rest) = other_operand(&minuend, Op::Add, right) {
            return rule("(x + y) - y", rest);
        }
        if let Some(rest) = other_operand(&subtrahend, Op::Add, left) {
            return rule("x - (x + y)", self.unary(Op::Neg, mode, rest));
        }
        if minuend.op != Op::Add || !self.has_one_use(left) || !self.has_one_use(right) {
            return None;
        }
        let (first, second) = (minuend.operand(0), minuend.operand(1));
        let (kept, taken) = [(first, second), (second, first)]
            .into_iter()
            .find_map(|(shared, kept)| Some((kept, other_operand(&subtrahend, Op::Add, shared)?)))?;
        rule("(x + y) - (x + z)", self.binary(Op::Sub, kept, taken))
    }

    /// `left - right`, if they are one value plus different constants.
    pub(super) fn distance(&self, left: ExprId, right: ExprId) -> Option<i64> {
        let split = |tree: ExprId| {
            let (base, offset) = self.func.split_offset(self.definition(tree));
            if offset == 0 { (tree, 0) } else { (base, offset) }
        };
        let ((left_base, left_offset), (right_base, right_offset)) = (split(left), split(right));
        if left_base == right_base {
            Some(left_offset.wrapping_sub(right_offset))
        } else if left_base == right {
            Some(left_offset)
        } else {
            (right_base == left).then(|| right_offset.wrapping_neg())
        }
    }

    pub(super) fn multiply(&mut self, expr: Expr) -> Rewrite {
        let (mode, left) = (expr.mode, expr.operand(0));
        let factor = self.int(expr.operand(1))?;
        if factor == -1 {
            return rule("x * -1", self.build(Expr::new(Op::Neg, mode, &[left]).with_flags(expr.flags & Flags::NSW)));
        }
        if let Some(count) = exact_log2(mode, factor) {
            let flags = if factor < 0 { expr.flags.without(Flags::NSW) } else { expr.flags };
            return rule("x * 2^n", self.with_int(Op::Shl, flags, left, count));
        }
        self.merge_factors(left, factor, expr.flags)
    }

    /// `product * factor` as one multiplication, if `product` is itself a multiple of something.
    pub(super) fn merge_factors(&mut self, product: ExprId, factor: i64, flags: Flags) -> Rewrite {
        let inner = self.view(product);
        let first = match inner.op {
            _ if !self.has_one_use(product) => None,
            Op::Mul => rule("(x * c) * d", self.int(inner.operand(1))?),
            Op::Shl => {
                rule("(x << c) * d", 1 << self.shift_count(&inner).filter(|&count| count + 1 < inner.mode.bits())?)
            }
            _ => None,
        };
        Some(first?.map(|first| {
            let flags = combined_flags(inner.mode, flags & inner.flags, first, factor, i128::checked_mul);
            self.with_int(Op::Mul, flags, inner.operand(0), first.wrapping_mul(factor))
        }))
    }

    pub(super) fn divide(&mut self, expr: Expr) -> Rewrite {
        let (mode, left, right) = (expr.mode, expr.operand(0), expr.operand(1));
        let divisor = self.int(right);
        let log2 = divisor.and_then(|divisor| exact_log2(mode, divisor));
        let exact = expr.flags & Flags::EXACT;
        match (expr.op, divisor, log2) {
            (Op::SDiv | Op::UDiv, Some(1), _) => rule("x / 1", left),
            (Op::SRem, Some(1 | -1), _) => rule("x % 1", self.func.int(mode, 0)),
            (Op::SDiv, Some(-1), _) => rule("x / -1", self.unary(Op::Neg, mode, left)),
            (Op::UDiv, _, Some(count)) => rule("unsigned x / 2^n", self.with_int(Op::LShr, exact, left, count)),
            (Op::URem, Some(divisor), Some(_)) => {
                rule("unsigned x % 2^n", self.with_int(Op::And, Flags::NONE, left, divisor.wrapping_sub(1)))
            }
            (Op::SDiv, Some(2..), Some(count)) if !exact.is_empty() => {
                rule("exact x / 2^n", self.with_int(Op::AShr, exact, left, count))
            }
            // The divisor must be constant: a poison dividend fails a signed division by -1 only.
            (Op::SDiv | Op::SRem, Some(2..), _) if self.is_non_negative(left) => {
                let op = if expr.op == Op::SDiv { Op::UDiv } else { Op::URem };
                rule(
                    "signed division of a natural number",
                    self.build(Expr::new(op, mode, &[left, right]).with_flags(exact)),
                )
            }
            (Op::URem, _, _) if self.known(left).possible(mode) < self.known(right).ones => {
                rule("remainder of a smaller number", left)
            }
            _ => None,
        }
    }

    pub(super) fn integer_unary(&mut self, expr: Expr) -> Rewrite {
        let inner = self.view(expr.operand(0));
        match (expr.op, inner.op) {
            (Op::Neg, Op::Neg) | (Op::Not, Op::Not) | (Op::Bswap, Op::Bswap) => {
                rule("an involution twice", inner.operand(0))
            }
            (Op::Neg, Op::Sub) if self.has_one_use(expr.operand(0)) => {
                rule("-(x - y)", self.binary(Op::Sub, inner.operand(1), inner.operand(0)))
            }
            (Op::Abs, Op::Neg) => rule("abs(-x)", self.unary(Op::Abs, expr.mode, inner.operand(0))),
            (Op::Abs, _) if self.is_non_negative(expr.operand(0)) => rule("abs of a natural number", expr.operand(0)),
            _ => None,
        }
    }

    pub(super) fn extremum(&mut self, expr: Expr) -> Rewrite {
        let (left, right) = (expr.operand(0), expr.operand(1));
        let signed = matches!(expr.op, Op::SMin | Op::SMax);
        let [(left_least, left_most), (right_least, right_most)] =
            [left, right].map(|operand| self.known(operand).bounds(expr.mode, signed));
        let (lesser, greater) = if left == right || left_most <= right_least {
            (left, right)
        } else {
            (right_most <= left_least).then_some((right, left))?
        };
        rule("extremum of ordered operands", if matches!(expr.op, Op::SMin | Op::UMin) { lesser } else { greater })
    }

    pub(super) fn float_unary(&mut self, expr: Expr) -> Rewrite {
        let inner = self.view(expr.operand(0));
        match (expr.op, inner.op) {
            (Op::FNeg, Op::FNeg) => rule("fneg twice", inner.operand(0)),
            (Op::FAbs, Op::FNeg | Op::FAbs) => {
                rule("fabs of a change of sign", self.unary(Op::FAbs, expr.mode, inner.operand(0)))
            }
            _ => None,
        }
    }

    pub(super) fn float_binary(&mut self, expr: Expr) -> Rewrite {
        let (mode, left, right) = (expr.mode, expr.operand(0), expr.operand(1));
        let constant = self.float(right)?;
        let rules = self.target.float_rules();
        let any_zero = rules.ignore_signed_zero || expr.flags.contains(Flags::NSZ);
        let never_nan = (rules.ignore_nan && rules.ignore_infinity) || expr.flags.contains(Flags::NNAN);
        let cheaper = match expr.op {
            Op::FAdd if constant == 0.0 && (any_zero || constant.is_sign_negative()) => return rule("x + 0.0", left),
            Op::FSub if constant == 0.0 && (any_zero || constant.is_sign_positive()) => return rule("x - 0.0", left),
            Op::FMul | Op::FDiv if constant == 1.0 => return rule("x * 1.0", left),
            Op::FMul if constant == 0.0 && any_zero && never_nan => return rule("x * 0.0", right),
            Op::FMul if constant == 2.0 && self.func[left].is_leaf() => rule("x * 2.0", (Op::FAdd, left)),
            Op::FDiv if has_exact_reciprocal(mode, constant) => {
                rule("x / 2.0^n", (Op::FMul, self.func.float(mode, constant.recip())))
            }
            _ => None,
        };
        Some(cheaper?.map(|(op, operand)| self.build(Expr::new(op, mode, &[left, operand]).with_flags(expr.flags))))
    }
}

/// If `expr` is `op` of `one` and something else, in either order, that other operand.
pub(super) fn other_operand(expr: &Expr, op: Op, one: ExprId) -> Option<ExprId> {
    match *expr.operands() {
        [first, second] if expr.op == op && first == one => Some(second),
        [first, second] if expr.op == op && second == one => Some(first),
        _ => None,
    }
}

fn has_exact_reciprocal(mode: Mode, value: f64) -> bool {
    let is_normal = |value: f64| if mode == Mode::F32 { (value as f32).is_normal() } else { value.is_normal() };
    let fraction = value.to_bits() << (64 - (f64::MANTISSA_DIGITS - 1));
    fraction == 0 && is_normal(value) && is_normal(value.recip())
}
