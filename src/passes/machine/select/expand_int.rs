//! Integer operations in terms of simpler or wider ones. No expansion makes poison that its
//! operation would not have.

use super::legalise::Legaliser;
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op, Shape};

/// A byte, repeated across 64 bits.
const fn bytes_of(byte: u8) -> i64 {
    i64::from_ne_bytes([byte; 8])
}

impl Legaliser<'_> {
    /// The value of a node over leaves, if it is an integer operation that can be expanded.
    pub(super) fn expand_int(&mut self, expr: &Expr) -> Rewrite {
        let (mode, x) = (expr.mode, expr.operand(0));
        let y = expr.operands().get(1).copied().unwrap_or(x);
        if let Op::Cmp(cond) = expr.op {
            return self.expand_comparison(cond, mode, x, y);
        } else if expr.op == Op::Select {
            return self.expand_select(x, y, expr.operand(2));
        } else if !mode.is_int() || !self.func[x].mode.is_int() {
            return None;
        }
        let width = i64::from(mode.bits());
        match expr.op {
            Op::RotL | Op::RotR => self.rotate(expr.op, x, y),
            Op::Bswap => rule("bswap by shifts", self.swap_bytes(x)),
            Op::SMulHigh | Op::UMulHigh => {
                let Some(wide) = self.wider(mode) else {
                    return rule("high product by halves", self.high_product(expr.op, x, y));
                };
                let [x, y] = [x, y].map(|operand| self.resize(extension_for(expr.op), wide, operand));
                let product = self.binary(Op::Mul, x, y);
                let high = self.with_int(if expr.op == Op::SMulHigh { Op::AShr } else { Op::LShr }, product, width);
                rule("high product in a wider mode", self.resize(Op::ZExt, mode, high))
            }
            _ if mode < Mode::I32 && expr.op.shape() != Shape::Convert => self.widen(expr),
            Op::SMin => rule("smin by select", self.choose(Cond::Lt, [x, y], x, y)),
            Op::SMax => rule("smax by select", self.choose(Cond::Gt, [x, y], x, y)),
            Op::UMin => rule("umin by select", self.choose(Cond::Ltu, [x, y], x, y)),
            Op::UMax => rule("umax by select", self.choose(Cond::Gtu, [x, y], x, y)),
            Op::Abs => {
                let sign = self.with_int(Op::AShr, x, width - 1);
                let flipped = self.binary(Op::Xor, x, sign);
                rule("abs by the sign", self.binary(Op::Sub, flipped, sign))
            }
            Op::Not => rule("not by xor", self.with_int(Op::Xor, x, -1)),
            Op::Neg => {
                let flipped = self.unary(Op::Not, x);
                rule("neg by not", self.with_int(Op::Add, flipped, 1))
            }
            Op::SRem | Op::URem => {
                let quotient = self.binary(if expr.op == Op::SRem { Op::SDiv } else { Op::UDiv }, x, y);
                let whole = self.binary(Op::Mul, quotient, y);
                rule("remainder by division", self.binary(Op::Sub, x, whole))
            }
            Op::Clz | Op::Ctz if self.counts_by_floats => self.count_zeros_by_float(expr),
            Op::Clz => {
                let smeared = (0..width.ilog2()).fold(x, |bits, step| {
                    let shifted = self.with_int(Op::LShr, bits, 1 << step);
                    self.binary(Op::Or, bits, shifted)
                });
                let leading = self.unary(Op::Not, smeared);
                rule("clz by popcount", self.unary(Op::Popcount, leading))
            }
            Op::Ctz => {
                let (flipped, borrowed) = (self.unary(Op::Not, x), self.with_int(Op::Add, x, -1));
                let trailing = self.binary(Op::And, flipped, borrowed);
                rule("ctz by popcount", self.unary(Op::Popcount, trailing))
            }
            Op::Popcount => rule("popcount by fields", self.count_bits(x)),
            Op::UDiv => self.divide_by_constant(x, y).or_else(|| self.widen(expr)),
            _ => self.widen(expr),
        }
    }

    /// Does an operation in the next wider mode.
    fn widen(&mut self, expr: &Expr) -> Rewrite {
        let (op, mode) = (expr.op, expr.mode);
        if !matches!(op.shape(), Shape::IntUnary | Shape::IntBinary) {
            return None;
        }
        let wide = self.wider(mode)?;
        let mut operands = *expr;
        operands
            .operands_mut()
            .iter_mut()
            .for_each(|operand| *operand = self.resize(extension_for(op), wide, *operand));
        if self.precise && matches!(op, Op::SDiv | Op::SRem) {
            // `MIN / -1` overflows in the wider mode only with the dividend at its top.
            let top = self.with_int(Op::Shl, operands.operand(0), (wide.bits() - mode.bits()).into());
            sub_rule("a precise division in a wider mode", self.binary(Op::SDiv, top, operands.operand(1)));
        } else if op == Op::Ctz {
            let stopped = self.with_int(Op::Or, operands.operand(0), 1 << mode.bits());
            operands.operands_mut()[0] = sub_rule("ctz in a wider mode", stopped);
        }
        let mut result = self.op(op, wide, operands.operands());
        if op == Op::Clz {
            result =
                sub_rule("clz in a wider mode", self.with_int(Op::Sub, result, (wide.bits() - mode.bits()).into()));
        }
        rule("an operation in a wider mode", self.resize(Op::ZExt, mode, result))
    }

    fn expand_comparison(&mut self, cond: Cond, mode: Mode, x: ExprId, y: ExprId) -> Rewrite {
        let from = self.func[x].mode;
        if mode != Mode::I32 {
            let holds = self.compare(cond, x, y);
            rule("a truth value in another mode", self.resize(Op::ZExt, mode, holds))
        } else if self.target.has_pattern(Op::Cmp(cond.inverse()), mode, from) {
            let fails = self.compare(cond.inverse(), x, y);
            rule("comparison by its inverse", self.with_int(Op::Xor, fails, 1))
        } else if let Some(wide) = self.wider(from) {
            let extension = if cond.is_signed() { Op::SExt } else { Op::ZExt };
            let [x, y] = [x, y].map(|operand| self.resize(extension, wide, operand));
            rule("comparison in a wider mode", self.compare(cond, x, y))
        } else {
            None
        }
    }

    /// Picks by masking. Both arms are frozen, since a select passes on the poison of only one.
    fn expand_select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> Rewrite {
        let mode = self.func[then].mode;
        let bits = self.bits_mode(mode)?;
        let mut holds = self.emit(condition);
        if !matches!(self.func[condition].op, Op::Cmp(_) | Op::Test(_)) {
            let zero = self.func.int(self.func[holds].mode, 0);
            holds = self.compare(Cond::Ne, holds, zero);
        }
        let [then, otherwise] = [then, otherwise].map(|arm| {
            let arm = if mode == bits { arm } else { self.op(Op::Bitcast, bits, &[arm]) };
            self.unary(Op::Freeze, arm)
        });
        let holds = self.resize(Op::ZExt, bits, holds);
        let (mask, difference) = (self.unary(Op::Neg, holds), self.binary(Op::Xor, then, otherwise));
        let change = self.binary(Op::And, difference, mask);
        let picked = self.binary(Op::Xor, otherwise, change);
        rule("select by masking", if mode == bits { picked } else { self.op(Op::Bitcast, mode, &[picked]) })
    }

    /// Long multiplication, with half of the mode as a digit. No partial sum overflows.
    fn high_product(&mut self, op: Op, x: ExprId, y: ExprId) -> ExprId {
        let half = i64::from(self.func[x].mode.bits() / 2);
        let digit = (1 << half) - 1;
        let shift = if op == Op::SMulHigh { Op::AShr } else { Op::LShr };
        let [x_low, y_low] = [x, y].map(|factor| self.with_int(Op::And, factor, digit));
        let [x_high, y_high] = [x, y].map(|factor| self.with_int(shift, factor, half));
        let multiply_add = |this: &mut Self, left, right, addend| {
            let product = this.binary(Op::Mul, left, right);
            this.binary(Op::Add, product, addend)
        };
        let lowest = self.binary(Op::Mul, x_low, y_low);
        let carry = self.with_int(Op::LShr, lowest, half);
        let first = multiply_add(self, x_high, y_low, carry);
        let first_low = self.with_int(Op::And, first, digit);
        let second = multiply_add(self, x_low, y_high, first_low);
        let [first_carry, second_carry] = [first, second].map(|sum| self.with_int(shift, sum, half));
        let highest = multiply_add(self, x_high, y_high, first_carry);
        self.binary(Op::Add, highest, second_carry)
    }

    /// Passes divide trip counts by constants, which must work on a machine that cannot divide. This is
    /// the one sequence of Granlund and Montgomery that suits every divisor; `expand` knows shorter ones.
    fn divide_by_constant(&mut self, x: ExprId, divisor: ExprId) -> Rewrite {
        let mode = self.func[x].mode;
        let divisor = u128::from(mode.unsigned(self.func.as_int(divisor)?));
        let log = divisor.next_power_of_two().ilog2();
        if divisor.is_power_of_two() {
            return rule("udiv by 2^n without a divider", self.with_int(Op::LShr, x, log.into()));
        }
        let multiplier = (((1 << log) - divisor) << mode.bits()).checked_div(divisor)? + 1;
        let high = self.with_int(Op::UMulHigh, x, multiplier as i64);
        let difference = self.binary(Op::Sub, x, high);
        let half = self.with_int(Op::LShr, difference, 1);
        let sum = self.binary(Op::Add, half, high);
        rule("udiv by c without a divider", self.with_int(Op::LShr, sum, (log - 1).into()))
    }

    fn rotate(&mut self, op: Op, x: ExprId, count: ExprId) -> Rewrite {
        let mode = self.func[x].mode;
        let (opposite, shifts) =
            if op == Op::RotL { (Op::RotR, [Op::Shl, Op::LShr]) } else { (Op::RotL, [Op::LShr, Op::Shl]) };
        let back = self.unary(Op::Neg, count);
        let mut reduced = |count: ExprId| match self.func.as_int(count) {
            Some(count) => self.func.int(mode, count & i64::from(mode.bits() - 1)),
            None => self.with_int(Op::And, count, (mode.bits() - 1).into()),
        };
        let (forth, back) = (reduced(count), reduced(back));
        if self.target.has_pattern(opposite, mode, mode) {
            return rule("rotation the other way", self.binary(opposite, x, back));
        }
        let (kept, wrapped) = (self.binary(shifts[0], x, forth), self.binary(shifts[1], x, back));
        rule("rotation by shifts", self.binary(Op::Or, kept, wrapped))
    }

    /// Exchanges neighbouring bytes, then neighbouring pairs of them, and last the two halves.
    fn swap_bytes(&mut self, mut x: ExprId) -> ExprId {
        let width = i64::from(self.func[x].mode.bits());
        for (distance, mask) in [(8, 0x00ff_00ff_00ff_00ff), (16, 0x0000_ffff_0000_ffff)] {
            if 2 * distance < width {
                let (low, high) = (self.with_int(Op::And, x, mask), self.with_int(Op::LShr, x, distance));
                let (raised, lowered) = (self.with_int(Op::Shl, low, distance), self.with_int(Op::And, high, mask));
                x = self.binary(Op::Or, raised, lowered);
            }
        }
        if width == 8 { x } else { self.with_int(Op::RotL, x, width / 2) }
    }

    /// The exponent of an `f64` is the place of the highest bit. Every conversion here is exact, so none
    /// depends on the rounding mode or raises an exception.
    fn count_zeros_by_float(&mut self, expr: &Expr) -> Rewrite {
        const FRACTION_BITS: i64 = 52;
        const BIAS: i64 = 1023;
        let (mode, x, may_be_zero) = (expr.mode, expr.operand(0), !expr.flags.contains(Flags::NONZERO));
        let (width, zero) = (i64::from(mode.bits()), self.func.int(mode, 0));
        let exponent = |this: &mut Self, value: ExprId| {
            let float = this.op(Op::UToF, Mode::F64, &[value]);
            let bits = this.op(Op::Bitcast, Mode::I64, &[float]);
            let biased = this.with_int(Op::LShr, bits, FRACTION_BITS);
            this.resize(Op::ZExt, mode, biased)
        };
        let count = if expr.op == Op::Ctz {
            let negated = self.unary(Op::Neg, x);
            let lowest = self.binary(Op::And, x, negated);
            let biased = exponent(self, lowest);
            rule("ctz by an exponent", self.with_int(Op::Sub, biased, BIAS))
        } else if mode == Mode::I32 {
            let (most, biased) = (self.func.int(mode, BIAS + width - 1), exponent(self, x));
            rule("clz by an exponent", self.binary(Op::Sub, most, biased))
        } else {
            let high = self.with_int(Op::LShr, x, width / 2);
            let half = self.choose(Cond::Ne, [high, zero], high, x);
            let [in_high, in_low] = [width / 2, width].map(|bits| self.func.int(mode, BIAS + bits - 1));
            let (most, biased) = (self.choose(Cond::Ne, [high, zero], in_high, in_low), exponent(self, half));
            rule("clz by the exponent of a half", self.binary(Op::Sub, most, biased))
        };
        let all = self.func.int(mode, width);
        Some(count?.map(|count| if may_be_zero { self.choose(Cond::Eq, [x, zero], all, count) } else { count }))
    }

    /// Sums bits in fields of two, four and eight, then all the bytes by a multiplication.
    fn count_bits(&mut self, x: ExprId) -> ExprId {
        let halved = self.with_int(Op::LShr, x, 1);
        let odd = self.with_int(Op::And, halved, bytes_of(0x55));
        let pairs = self.binary(Op::Sub, x, odd);
        let upper = self.with_int(Op::LShr, pairs, 2);
        let [lower, upper] = [pairs, upper].map(|fields| self.with_int(Op::And, fields, bytes_of(0x33)));
        let nibbles = self.binary(Op::Add, lower, upper);
        let upper = self.with_int(Op::LShr, nibbles, 4);
        let sums = self.binary(Op::Add, nibbles, upper);
        let bytes = self.with_int(Op::And, sums, bytes_of(0x0f));
        let total = self.with_int(Op::Mul, bytes, bytes_of(1));
        self.with_int(Op::LShr, total, (self.func[x].mode.bits() - 8).into())
    }
}

/// The extension under which an operation gives the same low bits.
fn extension_for(op: Op) -> Op {
    let is_signed = matches!(op, Op::SDiv | Op::SRem | Op::AShr | Op::SMin | Op::SMax | Op::Abs | Op::SMulHigh);
    if is_signed { Op::SExt } else { Op::ZExt }
}
