//! What integer operations can do to the bits of a float in any encoding: tests, comparisons and conversions. They round to
//! nearest, with ties to even, and need no library.

use smallvec::smallvec;

use super::emit::Emitter;
use super::integer::Int;
use crate::llvm::encoding::Encoding;
use crate::rtl::{Cond, ExprId, Flags, FloatFormat, Mode, Op};

/// A float as an integer of its width.
#[derive(Clone)]
pub(super) struct FloatBits {
    pub encoding: Encoding,
    pub bits: Int,
}

/// Signs and classes. A truth value is an `i32` that is 0 or 1.
impl Emitter<'_> {
    /// The constant whose low bits are those of `value`.
    pub fn wide_constant(&mut self, bits: u32, value: u128) -> Int {
        self.int_from(bits, |index| value.checked_shr(64 * index as u32).unwrap_or(0) as u64)
    }

    pub fn combine_wide(&mut self, op: Op, left: &Int, right: u128) -> Int {
        let right = self.wide_constant(left.bits, right);
        self.combine(op, left, &right)
    }

    fn holds(&mut self, cond: Cond, left: &Int, right: u128) -> ExprId {
        let right = self.wide_constant(left.bits, right);
        let test = self.compare(cond, left, &right);
        self.leaf(test)
    }

    /// `count` bits from `shift` on, as an `i64`.
    fn field(&mut self, value: &Int, shift: u32, count: u32) -> ExprId {
        let word = self.fit(value.limbs[shift as usize / 64], Mode::I64);
        let lowered = self.with_int(Op::LShr, word, shift % 64);
        self.with_int(Op::And, lowered, (1i64 << count) - 1)
    }

    fn is_negative(&mut self, value: &FloatBits) -> ExprId {
        let sign = self.field(&value.bits, value.encoding.bits - 1, 1);
        self.fit(sign, Mode::I32)
    }

    fn exponent_field(&mut self, FloatBits { encoding, bits }: &FloatBits) -> ExprId {
        self.field(bits, encoding.exponent_shift(), encoding.top_exponent().count_ones())
    }

    pub fn magnitude(&mut self, value: &FloatBits) -> Int {
        self.combine_wide(Op::And, &value.bits, value.encoding.sign() - 1)
    }

    /// x87 takes a number whose exponent needs a leading one, and that has none, as a signalling NaN.
    fn is_malformed(&mut self, value: &FloatBits) -> ExprId {
        let zero = self.func.int(Mode::I64, 0);
        if !value.encoding.has_leading_bit {
            return self.fit(zero, Mode::I32);
        }
        let exponent = self.exponent_field(value);
        let (needs_one, lacks_one) =
            (self.truth(Cond::Ne, exponent, zero), self.truth(Cond::Ge, value.bits.low(), zero));
        self.binary(Op::And, needs_one, lacks_one)
    }

    pub fn is_nan(&mut self, value: &FloatBits) -> ExprId {
        let magnitude = self.magnitude(value);
        let (is_above, is_malformed) =
            (self.holds(Cond::Gtu, &magnitude, value.encoding.infinity()), self.is_malformed(value));
        self.binary(Op::Or, is_above, is_malformed)
    }

    /// `llvm.is.fpclass`.
    pub fn is_in_classes(&mut self, value: &FloatBits, classes: i64) -> ExprId {
        let (encoding, magnitude, is_negative) = (value.encoding, self.magnitude(value), self.is_negative(value));
        let (infinity, least_normal) = (encoding.infinity(), 1 << encoding.exponent_shift());
        // Zero, subnormal, normal, infinite, signalling NaN and quiet NaN, and the bits that ask for each by its sign.
        let bounds = [0, 1, least_normal, infinity, infinity + 1, infinity + encoding.quiet(), encoding.sign()];
        let mut found = self.func.int(Mode::I32, 0);
        for (range, class_bits) in bounds.windows(2).zip([[6, 5], [7, 4], [8, 3], [9, 2], [0, 0], [1, 1]]) {
            let [positive, negative] = class_bits.map(|bit| self.func.int(Mode::I32, classes >> bit & 1));
            let distance = self.combine_wide(Op::Sub, &magnitude, range[0]);
            let (is_inside, is_wanted) =
                (self.holds(Cond::Ltu, &distance, range[1] - range[0]), self.select(is_negative, negative, positive));
            let counts = self.binary(Op::And, is_inside, is_wanted);
            found = self.binary(Op::Or, found, counts);
        }
        let (is_malformed, as_signalling) = (self.is_malformed(value), self.func.int(Mode::I32, classes & 1));
        self.select(is_malformed, as_signalling, found)
    }
}

/// Order.
impl Emitter<'_> {
    /// A signed integer in the order of the values, if none is a NaN. Both zeros give 0, unless they are to be told apart.
    fn rank(&mut self, value: &FloatBits, orders_zeros: bool) -> Int {
        let (magnitude, start) = (self.magnitude(value), self.int(value.bits.bits, -i64::from(orders_zeros)));
        let (negated, is_negative) = (self.combine(Op::Sub, &start, &magnitude), self.is_negative(value));
        self.choose(is_negative, &negated, &magnitude)
    }

    pub fn compare_floats(&mut self, cond: Cond, left: &FloatBits, right: &FloatBits) -> ExprId {
        let (relation, if_unordered) = match cond {
            Cond::FEq | Cond::FUeq => (Some(Cond::Eq), cond == Cond::FUeq),
            Cond::FNe | Cond::FUne => (Some(Cond::Ne), cond == Cond::FUne),
            Cond::FLt | Cond::FUlt => (Some(Cond::Lt), cond == Cond::FUlt),
            Cond::FLe | Cond::FUle => (Some(Cond::Le), cond == Cond::FUle),
            Cond::FGt | Cond::FUgt => (Some(Cond::Gt), cond == Cond::FUgt),
            Cond::FGe | Cond::FUge => (Some(Cond::Ge), cond == Cond::FUge),
            _ => (None, cond == Cond::FUno),
        };
        let if_ordered = match relation {
            Some(relation) => {
                let (left, right) = (self.rank(left, false), self.rank(right, false));
                let test = self.compare(relation, &left, &right);
                self.leaf(test)
            }
            None => self.func.int(Mode::I32, (!if_unordered).into()),
        };
        let (first, second) = (self.is_nan(left), self.is_nan(right));
        let (is_unordered, if_unordered) =
            (self.binary(Op::Or, first, second), self.func.int(Mode::I32, if_unordered.into()));
        self.select(is_unordered, if_unordered, if_ordered)
    }

    /// [`Op::FMin`] or [`Op::FMax`], for which -0 is below +0. Of a NaN and a number it gives the one that is asked for.
    pub fn extreme(&mut self, op: Op, left: &FloatBits, right: &FloatBits, keeps_nan: bool) -> Int {
        let (first, second) = (self.rank(left, true), self.rank(right, true));
        let takes_left = self.compare(if op == Op::FMin { Cond::Lt } else { Cond::Gt }, &first, &second);
        let mut result = self.choose(takes_left, &left.bits, &right.bits);
        for (own, other) in [(left, right), (right, left)] {
            let is_nan = self.is_nan(own);
            result = self.choose(is_nan, if keeps_nan { &own.bits } else { &other.bits }, &result);
        }
        result
    }
}

/// Conversions.
impl Emitter<'_> {
    /// The power of two that the leading bit of the significand stands for, as an `i64`, and the significand.
    fn unpack(&mut self, value: &FloatBits) -> (ExprId, Int) {
        let (encoding, field) = (value.encoding, self.exponent_field(value));
        let at_least_one = self.with_int(Op::UMax, field, 1);
        let whole = self.extend(&value.bits, encoding.bits.next_multiple_of(64), false);
        let stored = self.combine_wide(Op::And, &whole, (1 << encoding.exponent_shift()) - 1);
        let (normal, is_normal) =
            (self.combine_wide(Op::Or, &stored, 1 << encoding.fraction), self.test_int(Cond::Ne, field, 0));
        (self.with_int(Op::Sub, at_least_one, encoding.bias()), self.choose(is_normal, &normal, &stored))
    }

    /// Moves the bit at `from` to the place `to`, in an integer of `bits`. What falls off the bottom is lost.
    fn realign(&mut self, value: &Int, from: u32, to: u32, bits: u32) -> Int {
        let lowered = self.combine_int(Op::LShr, value, from.saturating_sub(to));
        let resized = self.extend(&lowered, bits, false);
        self.combine_int(Op::Shl, &resized, to.saturating_sub(from))
    }

    fn with_sign(&mut self, magnitude: &Int, is_negative: ExprId) -> Int {
        let sign = self.extend(&Int::single(32, is_negative), magnitude.bits, false);
        let sign = self.combine_int(Op::Shl, &sign, magnitude.bits - 1);
        self.combine(Op::Or, magnitude, &sign)
    }

    /// The `f32` with the value of a `half` or a `bfloat`.
    pub fn widen_to_f32(&mut self, value: &FloatBits) -> ExprId {
        let (from, to) = (value.encoding, Encoding::of_mode(Mode::F32));
        if from == Encoding::of(FloatFormat::BFloat) {
            let bits = self.realign(&value.bits, from.fraction, to.fraction, 32);
            return self.reinterpret(bits.low(), Mode::F32);
        }
        let magnitude = self.magnitude(value);
        let moved = self.realign(&magnitude, from.fraction, to.fraction, 32);
        let mut bits = self.combine_int(Op::Add, &moved, (to.bias() - from.bias()) << to.fraction);
        // A subnormal half is its own bits times the least one, and that product is exact.
        let count = self.fit(magnitude.low(), Mode::I32);
        let least = self.func.float(Mode::F32, libm::ldexp(1.0, 1 - from.bias() as i32 - from.fraction as i32));
        let count = self.convert(Op::SToF, Mode::F32, count);
        let product = self.binary(Op::FMul, count, least);
        let subnormal = Int::single(32, self.reinterpret(product, Mode::I32));
        let special = [
            (Cond::Ltu, 1 << from.fraction, subnormal),
            (Cond::Eq, from.infinity(), self.wide_constant(32, to.infinity())),
            (Cond::Gtu, from.infinity(), self.combine_wide(Op::Or, &moved, to.infinity() | to.quiet())),
        ];
        for (cond, bound, replacement) in special {
            let applies = self.holds(cond, &magnitude, bound);
            bits = self.choose(applies, &replacement, &bits);
        }
        let is_negative = self.is_negative(value);
        let bits = self.with_sign(&bits, is_negative);
        self.reinterpret(bits.low(), Mode::F32)
    }

    /// Rounds a wider float to a `half` or a `bfloat`.
    pub fn round_to_16_bits(&mut self, value: &FloatBits, to: Encoding) -> Int {
        // With the leading bit here nothing overflows, and the longest shift leaves less than a half.
        const LEADING: u32 = 61;
        let (from, (exponent, whole)) = (value.encoding, self.unpack(value));
        let lost = self.combine_wide(Op::And, &whole, (1 << from.fraction.saturating_sub(LEADING)) - 1);
        let sticky = self.holds(Cond::Ne, &lost, 0);
        let (kept, sticky) = (self.realign(&whole, from.fraction, LEADING, 64).low(), self.fit(sticky, Mode::I64));
        let significand = self.binary(Op::Or, kept, sticky);

        // The leading bit will add the last one to the exponent field. Below the normal range, more bits are dropped.
        let field = self.with_int(Op::Add, exponent, to.bias() - 1);
        let (shortfall, usual) =
            (self.with_int(Op::SMin, field, 0), self.func.int(Mode::I64, (LEADING - to.fraction).into()));
        let dropped = self.binary(Op::Sub, usual, shortfall);
        let dropped = self.with_int(Op::UMin, dropped, 63);
        let rounded = self.shift_to_nearest(significand, dropped);
        let field = self.with_int(Op::SMax, field, 0);
        let field = self.with_int(Op::Shl, field, to.fraction);
        let sum = self.binary(Op::Add, field, rounded);
        let number = self.with_int(Op::UMin, sum, to.infinity() as i64);

        let payload = self.with_int(Op::LShr, kept, LEADING - to.fraction);
        let (nan, is_nan) = (self.with_int(Op::Or, payload, (to.infinity() | to.quiet()) as i64), self.is_nan(value));
        let magnitude = self.select(is_nan, nan, number);
        let (magnitude, is_negative) = (self.fit(magnitude, Mode::I16), self.is_negative(value));
        self.with_sign(&Int::single(16, magnitude), is_negative)
    }

    /// Adds just under a half, or a whole half if the result would be odd, and then shifts right.
    fn shift_to_nearest(&mut self, value: ExprId, count: ExprId) -> ExprId {
        let (truncated, one) = (self.binary(Op::LShr, value, count), self.func.int(Mode::I64, 1));
        let (unit, is_odd) = (self.binary(Op::Shl, one, count), self.binary(Op::And, truncated, one));
        let below_unit = self.binary(Op::Sub, unit, one);
        let below_half = self.binary(Op::LShr, below_unit, one);
        let addend = self.binary(Op::Add, below_half, is_odd);
        let sum = self.binary(Op::Add, value, addend);
        self.binary(Op::LShr, sum, count)
    }

    /// Truncates towards zero. A value that fits neither as signed nor as unsigned gives any result, or poison.
    pub fn float_bits_to_int(&mut self, value: &FloatBits, bits: u32) -> Int {
        let (width, (exponent, significand)) = (bits.next_multiple_of(64), self.unpack(value));
        let at_top = self.realign(&significand, value.encoding.fraction, width - 1, width);
        let top = self.func.int(Mode::I64, (width - 1).into());
        let count = Int::single(64, self.binary(Op::Sub, top, exponent));
        let (count, zero) = (self.extend(&count, width, false), self.int(width, 0));
        let (shifted, is_below_one) = (self.combine(Op::LShr, &at_top, &count), self.test_int(Cond::Lt, exponent, 0));
        let magnitude = self.choose(is_below_one, &zero, &shifted);
        let (negated, is_negative) = (self.combine(Op::Sub, &zero, &magnitude), self.is_negative(value));
        let whole = self.choose(is_negative, &negated, &magnitude);
        self.extend(&whole, bits, false)
    }

    pub fn int_to_float_bits(&mut self, value: &Int, signed: bool, to: Encoding) -> Int {
        let mut magnitude = self.extend(value, value.bits.next_multiple_of(64), signed);
        let mut is_negative = self.func.int(Mode::I32, 0);
        if signed {
            is_negative = self.holds(Cond::Lt, &magnitude, 0);
            magnitude = self.absolute(&magnitude, Flags::NONE);
        }
        let odd = self.combine_int(Op::Or, &magnitude, 1);
        let zeros = self.count_bits(Op::Clz, &odd, Flags::NONE);
        let normalised = self.combine(Op::Shl, &magnitude, &zeros);
        let (top, width) = (magnitude.bits - 1, to.bits.next_multiple_of(64));
        let mut significand = self.realign(&normalised, top, to.fraction, width);
        if top > to.fraction {
            // The bits that were dropped go to the top, where more than a half rounds up, and so does a half and an odd one.
            let (rest, half) = (self.combine_int(Op::Shl, &normalised, to.fraction + 1), self.limits(top + 1, true).0);
            let is_odd = self.combine_int(Op::And, &significand, 1);
            let is_odd = self.extend(&is_odd, rest.bits, false);
            let rest = self.combine(Op::Or, &rest, &is_odd);
            let rounds_up = self.compare(Cond::Gtu, &rest, &half);
            let carry = Int::single(32, self.leaf(rounds_up));
            let carry = self.extend(&carry, width, false);
            significand = self.combine(Op::Add, &significand, &carry);
        }
        // The leading bit adds the last one to the exponent field.
        let greatest = self.func.int(Mode::I64, i64::from(top) + to.bias() - 1);
        let field = Int::single(64, self.binary(Op::Sub, greatest, zeros.low()));
        let field = self.realign(&field, 0, to.fraction, width);
        let mut number = self.combine(Op::Add, &field, &significand);
        if i64::from(top) >= to.bias() {
            number = self.combine_wide(Op::UMin, &number, to.infinity());
        }
        if to.has_leading_bit {
            let field = self.combine_int(Op::LShr, &number, to.fraction).low();
            number.limbs = smallvec![self.with_int(Op::Or, number.low(), i64::MIN), field];
        }
        let (number, zero) = (self.extend(&number, to.bits, false), self.int(to.bits, 0));
        let (number, is_zero) = (self.with_sign(&number, is_negative), self.holds(Cond::Eq, &magnitude, 0));
        self.choose(is_zero, &zero, &number)
    }
}
