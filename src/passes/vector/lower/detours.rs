//! Long ways to do SIMD operations that a target lacks. They are tried last, but beat taking a value apart.

use super::{SimdBuilder, regrouped};
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::passes::scalar::expand::multiplier;
use crate::rtl::{Cond, Expr, ExprId, Mode, Op};

impl SimdBuilder<'_> {
    pub(super) fn detour(&mut self, expr: Expr) -> Rewrite {
        let (mode, from) = (expr.mode, self.mode_of(expr.operand(0)).element());
        if !mode.is_simd() {
            return None;
        }
        match (expr.op, mode.element(), expr.operands()) {
            (op, _, &[a, b]) if op.is_division() => self.divide_by_constant(op, a, self.uniform(b)?),
            (Op::Mul, Mode::I8, &[a, b]) => self.multiply_bytes(a, b),
            (Op::AShr, _, &[a, count]) => {
                // Flipping the shifted sign bit and taking it away copies it upwards.
                let sign = self.func.int(mode, mode.element().signed_min());
                let (shifted, sign) = (self.try_binary(Op::LShr, a, count)?, self.try_binary(Op::LShr, sign, count)?);
                let flipped = self.try_binary(Op::Xor, shifted, sign)?;
                rule("SIMD ashr by lshr", self.try_binary(Op::Sub, flipped, sign)?)
            }
            (Op::Shl, _, &[a, counts]) => {
                let factors: Vec<u64> =
                    self.func.as_elements(counts)?.into_iter().map(|count| 1 << (count % 64)).collect();
                let factors = self.func.elements(mode, &factors);
                rule("SIMD shl as a product", self.try_binary(Op::Mul, a, factors)?)
            }
            (Op::Popcount, _, &[a]) => self.count_ones(a),
            (Op::Cmp(cond @ (Cond::Eq | Cond::Ne)), Mode::I64, &[a, b]) => self.compare_in_halves(cond, a, b),
            (op @ (Op::FMin | Op::FMax), _, &[a, b]) => self.float_extreme(op, a, b),
            (Op::UToF, _, &[a]) if from == Mode::I32 => {
                // Both halves convert exactly, so only their sum is rounded.
                let (high, low) = (self.try_with_int(Op::LShr, a, 16)?, self.try_with_int(Op::And, a, 0xffff)?);
                let (high, low) = (self.try_op(Op::SToF, mode, &[high])?, self.try_op(Op::SToF, mode, &[low])?);
                let scale = self.func.float(mode, 65536.0);
                let high = self.try_binary(Op::FMul, high, scale)?;
                rule("SIMD utof in halves", self.try_binary(Op::FAdd, high, low)?)
            }
            (Op::Insert, _, &[a, element, index]) => {
                let index = self.func.as_int(index)?;
                let mask: Vec<u64> =
                    (0..mode.count().into()).map(|at: i64| if at == index { u64::MAX } else { 0 }).collect();
                let (mask, everywhere) =
                    (self.func.elements(mode.as_integers(), &mask), self.try_op(Op::Splat, mode, &[element])?);
                rule("insert by blending", self.try_op(Op::Blend, mode, &[mask, everywhere, a])?)
            }
            _ => None,
        }
    }

    /// A signed dividend is divided as its magnitude.
    fn divide_by_constant(&mut self, op: Op, dividend: ExprId, divisor: i64) -> Rewrite {
        let (mode, is_signed) = (self.mode_of(dividend), matches!(op, Op::SDiv | Op::SRem));
        if is_signed && divisor == -1 {
            // `MIN / -1` is an error, which a `precise` division must keep.
            return None;
        }
        let quotient = if is_signed {
            let magnitude = self.try_op(Op::Abs, mode, &[dividend])?;
            let quotient = self.unsigned_quotient(magnitude, divisor.unsigned_abs())?.apply();
            let zero = self.func.int(mode, 0);
            let cond = if divisor < 0 { sub_rule("SIMD division by a negative constant", Cond::Gt) } else { Cond::Lt };
            let is_negative = self.try_binary(Op::Cmp(cond), dividend, zero)?;
            let flipped = self.try_binary(Op::Xor, quotient, is_negative)?;
            rule("SIMD signed quotient by magnitudes", self.try_binary(Op::Sub, flipped, is_negative)?)?
        } else {
            self.unsigned_quotient(dividend, mode.element().unsigned(divisor))?
        };
        if matches!(op, Op::SDiv | Op::UDiv) {
            return Some(quotient);
        }
        let multiple = self.try_with_int(Op::Mul, quotient.apply(), divisor)?;
        rule("SIMD remainder from the quotient", self.try_binary(Op::Sub, dividend, multiple)?)
    }

    fn unsigned_quotient(&mut self, dividend: ExprId, divisor: u64) -> Rewrite {
        let bits = self.mode_of(dividend).element().bits();
        if divisor.is_power_of_two() {
            let shift = divisor.trailing_zeros().into();
            return rule("SIMD quotient by a shift", self.try_with_int(Op::LShr, dividend, shift)?);
        } else if divisor == 0 || divisor >> (bits - 1) != 0 {
            return None;
        }
        let (factor, shift) = multiplier(divisor, bits, bits);
        let high = self.try_with_int(Op::UMulHigh, dividend, factor as i64)?;
        if factor >> bits == 0 {
            return rule("SIMD quotient by a multiplier", self.try_with_int(Op::LShr, high, shift.into())?);
        }
        // The multiplier's top bit adds the dividend once more, halved so that the sum fits.
        let difference = self.try_binary(Op::Sub, dividend, high)?;
        let half = self.try_with_int(Op::LShr, difference, 1)?;
        let sum = self.try_binary(Op::Add, half, high)?;
        rule("SIMD quotient by a long multiplier", self.try_with_int(Op::LShr, sum, i64::from(shift) - 1)?)
    }

    /// The same bytes as integers of another width. Poison in one element must not reach its neighbour.
    fn frozen_as(&mut self, bits: u32, value: ExprId) -> Option<ExprId> {
        let mode = self.mode_of(value);
        let frozen = self.try_op(Op::Freeze, mode, &[value])?;
        self.try_cast(regrouped(mode, bits)?, frozen)
    }

    /// One product of pairs gives the even bytes, and another the odd ones.
    fn multiply_bytes(&mut self, a: ExprId, b: ExprId) -> Rewrite {
        let (mode, a, b) = (self.mode_of(a), self.frozen_as(16, a)?, self.frozen_as(16, b)?);
        let even = self.try_binary(Op::Mul, a, b)?;
        let even = self.try_with_int(Op::And, even, 0xff)?;
        let (lowered, in_place) = (self.try_with_int(Op::LShr, a, 8)?, self.try_with_int(Op::And, b, 0xff00)?);
        let odd = self.try_binary(Op::Mul, lowered, in_place)?;
        let both = self.try_binary(Op::Or, even, odd)?;
        rule("SIMD product of bytes", self.try_cast(mode, both)?)
    }

    /// Adds fields of one, two and four bits in each byte, and then the bytes.
    fn count_ones(&mut self, value: ExprId) -> Rewrite {
        let (mode, mut counts) = (self.mode_of(value), self.frozen_as(16, value)?);
        for (width, fields) in [(1, 0x5555), (2, 0x3333), (4, 0x0f0f)] {
            let shifted = self.try_with_int(Op::LShr, counts, width)?;
            let (low, high) =
                (self.try_with_int(Op::And, counts, fields)?, self.try_with_int(Op::And, shifted, fields)?);
            counts = self.try_binary(Op::Add, low, high)?;
        }
        let bytes = self.try_cast(regrouped(mode, 8)?, counts)?;
        if mode.element() == Mode::I8 {
            rule("SIMD popcount of bytes by fields", bytes)
        } else {
            rule("SIMD popcount by fields and sums", self.try_op(Op::USum, mode, &[bytes])?)
        }
    }

    /// Two elements are equal if both their halves are.
    fn compare_in_halves(&mut self, cond: Cond, a: ExprId, b: ExprId) -> Rewrite {
        let (mode, a, b) = (self.mode_of(a), self.frozen_as(32, a)?, self.frozen_as(32, b)?);
        let halves = self.try_binary(Op::Cmp(Cond::Eq), a, b)?;
        let order: Vec<u64> = (0..2 * u64::from(mode.count())).map(|place| place ^ 1).collect();
        let order = self.func.elements(self.mode_of(halves), &order);
        let swapped = self.try_binary(Op::Permute, halves, order)?;
        let both = self.try_binary(Op::And, halves, swapped)?;
        let equal = self.try_cast(mode, both)?;
        if cond == Cond::Eq {
            rule("SIMD eq in halves", equal)
        } else {
            rule("SIMD ne in halves", self.try_op(Op::Not, mode, &[equal])?)
        }
    }

    /// Picking both ways round differs only for zeros of two signs, and for NaN.
    fn float_extreme(&mut self, op: Op, a: ExprId, b: ExprId) -> Rewrite {
        let (mode, masks) = (self.mode_of(a), self.mode_of(a).as_integers());
        let (cond, merge) = if op == Op::FMin { (Cond::FLt, Op::Or) } else { (Cond::FGt, Op::And) };
        let mut or_else = |value: ExprId, other: ExprId| {
            let is_nan = self.try_op(Op::Cmp(Cond::FUno), masks, &[value, value])?;
            self.try_op(Op::Blend, mode, &[is_nan, other, value])
        };
        // Of two NaNs only one may stay: the bits that they share can be those of an infinity.
        let a = or_else(a, b)?;
        let b = or_else(b, a)?;
        let [first, second] = [self.pick(cond, a, b)?, self.pick(cond, b, a)?].map(|each| self.try_cast(masks, each));
        let merged = self.try_binary(merge, first?, second?)?;
        let extreme = self.try_cast(mode, merged)?;
        if op == Op::FMin {
            rule("SIMD fmin both ways round", extreme)
        } else {
            rule("SIMD fmax both ways round", extreme)
        }
    }
}
