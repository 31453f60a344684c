//! Division by multiplying with a reciprocal that is made at run time.
//!
//! ```text
//! loop:  %q = udiv %x, %d      =>    before:  %m:i64 = udiv -1, (zext (umax %d, 1))
//!                                    loop:    %q = trunc (umulh (add (zext %x), 1), %m)
//! ```
//!
//! The forms are from Granlund and Montgomery, "Division by Invariant Integers using Multiplication", and Lemire,
//! Kaser and Kurz, "Faster Remainder by Direct Computation". Each holds for every divisor but 0, and making one
//! cannot fail even for that.

use crate::analysis::induction::Emitter;
use crate::passes::rule::sub_rule;
use crate::rtl::{Cond, ExprId, Function, Mode, Op};

/// How a quotient of `x` is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// In a register of twice the width: the high half of `(x + 1) × factor`.
    WideUnsigned,
    /// In a register of twice the width: `(x × factor) >> shift`, plus one if that is negative.
    WideSigned,
    /// In the mode of `x`, as whole registers and vectors need. The factor has one bit more, which is added separately.
    Unsigned,
    /// The same with a sign.
    Signed,
}

/// Arithmetic on leaves, as flat instructions.
pub(super) struct Code<'a> {
    pub(super) func: &'a mut Function,
    pub(super) emitter: &'a mut Emitter,
}

impl Code<'_> {
    pub(super) fn op(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.emitter.binary(self.func, op, left, right)
    }

    pub(super) fn op_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        self.emitter.binary_int(self.func, op, left, right)
    }

    /// An operation with a constant on its left.
    pub(super) fn int_op(&mut self, op: Op, left: i64, right: ExprId) -> ExprId {
        let left = self.func.int(self.func[right].mode, left);
        self.op(op, left, right)
    }

    pub(super) fn unary(&mut self, op: Op, operand: ExprId) -> ExprId {
        let tree = self.func.unary(op, operand);
        self.emitter.leaf(self.func, tree)
    }

    pub(super) fn resized(&mut self, leaf: ExprId, mode: Mode, signed: bool) -> ExprId {
        self.emitter.resized(self.func, leaf, mode, signed)
    }

    /// -1 for a negative number, and else 0.
    pub(super) fn sign(&mut self, leaf: ExprId) -> ExprId {
        self.op_int(Op::AShr, leaf, self.bits(leaf) - 1)
    }

    /// The value, negated if `sign` is -1.
    pub(super) fn with_sign(&mut self, value: ExprId, sign: ExprId) -> ExprId {
        let flipped = self.op(Op::Xor, value, sign);
        self.op(Op::Sub, flipped, sign)
    }

    /// The magnitude of a frozen divisor, or 1 for 0: what any unsigned number can be divided by.
    pub(super) fn safe_magnitude(&mut self, divisor: ExprId, signed: bool) -> ExprId {
        let magnitude = if signed { self.unary(Op::Abs, divisor) } else { divisor };
        self.op_int(Op::UMax, magnitude, 1)
    }

    /// 1 if the comparison holds, and else 0, in the mode of its operands.
    fn truth(&mut self, cond: Cond, left: ExprId, right: ExprId) -> ExprId {
        let tree = self.func.cmp(cond, left, right);
        let holds = self.emitter.leaf(self.func, tree);
        self.resized(holds, self.func[left].mode, false)
    }

    fn bits(&self, leaf: ExprId) -> i64 {
        self.func[leaf].mode.bits().into()
    }

    /// The logarithm, rounded up.
    fn ceiling_log(&mut self, leaf: ExprId) -> ExprId {
        let less = self.op_int(Op::Add, leaf, -1);
        let zeros = self.unary(Op::Clz, less);
        self.int_op(Op::Sub, self.bits(leaf), zeros)
    }

    /// For a divisor `d` of `w` bits, shifted until its top bit is set: `(2^2w - 1) / d - 2^w`.
    fn full_reciprocal(&mut self, divisor: ExprId, word: Mode) -> ExprId {
        let (mode, zeros) = (self.func[divisor].mode, self.unary(Op::Clz, divisor));
        let shifted = self.op(Op::Shl, divisor, zeros);
        if mode == word {
            return sub_rule("a reciprocal by long division", self.long_division(shifted));
        }
        let wide = self.resized(shifted, word, false);
        let quotient = self.int_op(Op::UDiv, -1, wide);
        self.resized(quotient, mode, false)
    }

    /// The same for a whole register. There is no division of two registers by one, so it is done as by hand, with
    /// two digits of half a register each.
    fn long_division(&mut self, divisor: ExprId) -> ExprId {
        let half = self.bits(divisor) / 2;
        let digit_mask = (1 << half) - 1;
        let (high, low) = (self.op_int(Op::LShr, divisor, half), self.op_int(Op::And, divisor, digit_mask));
        // Every further digit of the dividend is all ones.
        let bring_down = |code: &mut Self, rest| {
            let shifted = code.op_int(Op::Shl, rest, half);
            code.op_int(Op::Or, shifted, digit_mask)
        };
        let digit = |code: &mut Self, rest| {
            // A guess from the divisor's high digit is too large by at most two.
            let guess = code.op(Op::UDiv, rest, high);
            let taken = code.op(Op::Mul, guess, high);
            let left = code.op(Op::Sub, rest, taken);
            let (available, needed) = (bring_down(code, left), code.op(Op::Mul, guess, low));
            let lacking = code.op(Op::Sub, needed, available);
            let (once, again) = (code.truth(Cond::Gtu, needed, available), code.truth(Cond::Gtu, lacking, divisor));
            let twice = code.op(Op::And, once, again);
            let excess = code.op(Op::Add, once, twice);
            code.op(Op::Sub, guess, excess)
        };
        let top = self.unary(Op::Not, divisor);
        let first = digit(self, top);
        let (whole, taken) = (bring_down(self, top), self.op(Op::Mul, first, divisor));
        let rest = self.op(Op::Sub, whole, taken);
        let (second, first) = (digit(self, rest), self.op_int(Op::Shl, first, half));
        self.op(Op::Or, first, second)
    }
}

/// What is made before the loop. Whatever no division reads is left for `dce`.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal {
    method: Method,
    divisor: ExprId,
    /// In the mode in which products are made.
    factor: ExprId,
    shift: ExprId,
    /// The first shift of `Unsigned`, or the sign of the divisor.
    extra: ExprId,
}

impl Reciprocal {
    /// `word` is the mode of a whole register, which is that of the divisor or twice as wide.
    pub(super) fn new(code: &mut Code<'_>, method: Method, divisor: ExprId, word: Mode) -> Reciprocal {
        // The loop may never divide, so the divisor may be poison.
        let divisor = code.emitter.frozen(code.func, divisor);
        let d = code.safe_magnitude(divisor, matches!(method, Method::WideSigned | Method::Signed));
        let (factor, shift, extra) = match method {
            Method::WideUnsigned => {
                let wide = code.resized(d, word, false);
                (code.int_op(Op::UDiv, -1, wide), d, d)
            }
            Method::WideSigned => {
                // The factor is `2^shift / d + 1`, with the divisor's sign.
                let (wide, sign) = (code.resized(d, word, false), code.sign(divisor));
                let log = code.ceiling_log(wide);
                let shift = code.op_int(Op::Add, log, code.bits(d) - 1);
                let power = code.int_op(Op::Shl, 1, shift);
                let rounded_down = code.op(Op::UDiv, power, wide);
                let (factor, wide_sign) = (code.op_int(Op::Add, rounded_down, 1), code.resized(sign, word, true));
                (code.with_sign(factor, wide_sign), shift, sign)
            }
            Method::Unsigned => {
                // For a power of two the factor wraps to 0, and the shifts do all the work.
                let (reciprocal, log) = (code.full_reciprocal(d, word), code.ceiling_log(d));
                let first_shift = code.op_int(Op::UMin, log, 1);
                (code.op_int(Op::Add, reciprocal, 1), code.op(Op::Sub, log, first_shift), first_shift)
            }
            Method::Signed => Self::signed(code, d, divisor, word),
        };
        Reciprocal { method, divisor, factor, shift, extra }
    }

    /// With `l` the logarithm rounded up, and at least 1, the factor is `2^(w - 1 + l) / d + 1`, less `2^w`.
    fn signed(code: &mut Code<'_>, d: ExprId, divisor: ExprId, word: Mode) -> (ExprId, ExprId, ExprId) {
        let (mode, at_least_two) = (code.func[d].mode, code.op_int(Op::UMax, d, 2));
        let (reciprocal, log) = (code.full_reciprocal(d, word), code.ceiling_log(at_least_two));
        // The reciprocal of a power of two is all ones, and should count as 0, or for 1 as twice all ones.
        let (all_ones, one) = (code.func.int(mode, -1), code.func.int(mode, 1));
        let is_power = code.truth(Cond::Eq, reciprocal, all_ones);
        let reciprocal = code.op(Op::Add, reciprocal, is_power);
        let (half, is_more) = (code.op_int(Op::LShr, reciprocal, 1), code.truth(Cond::Ne, d, one));
        let top = code.op_int(Op::Shl, is_more, code.bits(d) - 1);
        let rounded_down = code.op(Op::Or, half, top);
        (code.op_int(Op::Add, rounded_down, 1), code.op_int(Op::Add, log, -1), code.sign(divisor))
    }

    pub(super) fn quotient(&self, code: &mut Code<'_>, x: ExprId) -> ExprId {
        let Reciprocal { method, factor, shift, extra, .. } = *self;
        let (mode, word) = (code.func[x].mode, code.func[factor].mode);
        let quotient = match method {
            Method::WideUnsigned => {
                let wide = code.resized(x, word, false);
                let raised = code.op_int(Op::Add, wide, 1);
                sub_rule("a wide unsigned reciprocal", code.op(Op::UMulHigh, raised, factor))
            }
            Method::WideSigned => {
                let wide = code.resized(x, word, true);
                let product = code.op(Op::Mul, wide, factor);
                let (floor, sign) = (code.op(Op::AShr, product, shift), code.sign(product));
                sub_rule("a wide signed reciprocal", code.op(Op::Sub, floor, sign))
            }
            Method::Unsigned => {
                let high = code.op(Op::UMulHigh, x, factor);
                let difference = code.op(Op::Sub, x, high);
                let half = code.op(Op::LShr, difference, extra);
                let sum = code.op(Op::Add, half, high);
                sub_rule("an unsigned reciprocal", code.op(Op::LShr, sum, shift))
            }
            Method::Signed => {
                let high = code.op(Op::SMulHigh, x, factor);
                let sum = code.op(Op::Add, high, x);
                let (floor, sign) = (code.op(Op::AShr, sum, shift), code.sign(x));
                let quotient = code.op(Op::Sub, floor, sign);
                sub_rule("a signed reciprocal", code.with_sign(quotient, extra))
            }
        };
        code.resized(quotient, mode, false)
    }

    /// With `has_quotient`, the quotient is wanted too, and `cse` will share it.
    pub(super) fn remainder(&self, code: &mut Code<'_>, x: ExprId, has_quotient: bool) -> ExprId {
        let (mode, word) = (code.func[x].mode, code.func[self.factor].mode);
        if self.method == Method::WideUnsigned && !has_quotient {
            // The low half of the product is the fraction `x / d`. `licm` hoists what does not depend on `x`.
            let (wide, rounded_up) = (code.resized(x, word, false), code.op_int(Op::Add, self.factor, 1));
            let (fraction, divisor) = (code.op(Op::Mul, wide, rounded_up), code.resized(self.divisor, word, false));
            let remainder = code.op(Op::UMulHigh, fraction, divisor);
            return sub_rule("a remainder from the fraction", code.resized(remainder, mode, false));
        }
        let quotient = self.quotient(code, x);
        let multiple = code.op(Op::Mul, quotient, self.divisor);
        sub_rule("a remainder from the reciprocal quotient", code.op(Op::Sub, x, multiple))
    }
}
