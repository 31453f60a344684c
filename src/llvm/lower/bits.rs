//! The integer intrinsics, for any width.

use super::emit::{Emitter, Parts};
use super::integer::Int;
use crate::rtl::{Cond, ExprId, Flags, Mode, Op};

impl Emitter<'_> {
    pub fn absolute(&mut self, value: &Int, flags: Flags) -> Int {
        if value.is_native() {
            return Int::single(value.bits, self.apply(Op::Abs, flags, value.mode(), &[value.low()]));
        }
        let zero = self.int(value.bits, 0);
        let (negated, is_negative) = (self.combine(Op::Sub, &zero, value), self.compare(Cond::Lt, value, &zero));
        self.choose(is_negative, &negated, value)
    }

    /// Leading zeros, trailing zeros or set bits.
    pub fn count_bits(&mut self, op: Op, value: &Int, flags: Flags) -> Int {
        let mode = value.mode();
        if value.is_native() {
            return Int::single(value.bits, self.apply(op, flags, mode, &[value.low()]));
        }
        // The limb where counting starts comes last, and overrides the others unless it is zero.
        let mut limbs = value.limbs.clone();
        if op == Op::Ctz {
            limbs.reverse();
        }
        let mut count = self.unary(op, limbs[0]);
        for &limb in &limbs[1..] {
            let own = self.unary(op, limb);
            let sum = self.binary(Op::Add, count, own);
            let is_zero = self.test_int(Cond::Eq, limb, 0);
            count = if op == Op::Popcount { sum } else { self.select(is_zero, sum, own) };
        }
        count = match op {
            Op::Clz => self.with_int(Op::Sub, count, value.padding()),
            Op::Ctz => self.with_int(Op::UMin, count, value.bits),
            _ => count,
        };
        self.extend(&Int::single(mode.bits(), count), value.bits, false)
    }

    /// Reverses the order of the bytes, or of all the bits.
    pub fn reverse(&mut self, value: &Int, bits_too: bool) -> Int {
        let mut limbs = Parts::new();
        for &limb in value.limbs.iter().rev() {
            let mut limb = if value.mode() == Mode::I8 { limb } else { self.unary(Op::Bswap, limb) };
            let swaps: &[_] = if bits_too { &[(4, 0x0f), (2, 0x33), (1, 0x55)] } else { &[] };
            for &(distance, byte) in swaps {
                let mask = i64::from_le_bytes([byte; 8]);
                let (low, high) = (self.with_int(Op::And, limb, mask), self.with_int(Op::LShr, limb, distance));
                let (raised, lowered) = (self.with_int(Op::Shl, low, distance), self.with_int(Op::And, high, mask));
                limb = self.binary(Op::Or, raised, lowered);
            }
            limbs.push(limb);
        }
        let whole = Int { bits: value.bits + value.padding(), limbs };
        Int { bits: value.bits, ..self.combine_int(Op::LShr, &whole, value.padding()) }
    }

    /// One half of `high:low` shifted by `count`, which is less than the width.
    pub fn funnel_shift(&mut self, left: bool, high: &Int, low: &Int, count: &Int) -> Int {
        let bits = high.bits;
        let ((kept, away), (other, towards)) =
            if left { ((high, Op::Shl), (low, Op::LShr)) } else { ((low, Op::LShr), (high, Op::Shl)) };
        let entering = match self.func.as_int(count.low()) {
            Some(0) => return kept.clone(),
            Some(constant) => self.combine_int(towards, other, i64::from(bits) - constant),
            None => {
                let (once, last) = (self.combine_int(towards, other, 1), self.int(bits, (bits - 1).into()));
                let remainder = self.combine(if bits.is_power_of_two() { Op::Xor } else { Op::Sub }, &last, count);
                self.combine(towards, &once, &remainder)
            }
        };
        let kept = self.combine(away, kept, count);
        self.arithmetic(Op::Or, Flags::DISJOINT, &kept, &entering)
    }

    /// The wrapped result, and the condition that it is not the true one.
    pub fn with_overflow(&mut self, op: Op, signed: bool, left: &Int, right: &Int) -> (Int, ExprId) {
        let result = self.combine(op, left, right);
        let overflowed = match (op, signed) {
            (Op::Add, false) => self.compare(Cond::Ltu, &result, left),
            (Op::Sub, false) => self.compare(Cond::Ltu, left, right),
            (Op::Add | Op::Sub, true) => {
                let changed = self.combine(Op::Xor, &result, left);
                let opposed = self.combine(Op::Xor, if op == Op::Add { &result } else { left }, right);
                let both = self.combine(Op::And, &changed, &opposed);
                self.compare_int(Cond::Lt, &both, 0)
            }
            _ if left.bits == 64 => {
                let high = self.binary(if signed { Op::SMulHigh } else { Op::UMulHigh }, left.low(), right.low());
                let expected = self.extension_limb(result.low(), signed);
                self.test(Cond::Ne, high, expected)
            }
            _ => {
                let [a, b, wrapped] = [left, right, &result].map(|value| self.extend(value, 2 * left.bits, signed));
                let exact = self.combine(Op::Mul, &a, &b);
                self.compare(Cond::Ne, &exact, &wrapped)
            }
        };
        (result, overflowed)
    }

    pub fn saturating(&mut self, op: Op, signed: bool, left: &Int, right: &Int) -> Int {
        let (result, overflowed) = self.with_overflow(op, signed, left, right);
        let (least, greatest) = self.limits(left.bits, signed);
        let limit = match (signed, op) {
            (true, _) => {
                let is_negative = self.compare_int(Cond::Lt, left, 0);
                self.choose(is_negative, &least, &greatest)
            }
            (false, Op::Add) => greatest,
            (false, _) => least,
        };
        self.choose(overflowed, &limit, &result)
    }

    /// -1, 0 or 1, in `bits` bits.
    pub fn three_way_compare(&mut self, signed: bool, left: &Int, right: &Int, bits: u32) -> Int {
        let [above, below] = if signed { [Cond::Gt, Cond::Lt] } else { [Cond::Gtu, Cond::Ltu] }.map(|cond| {
            let condition = self.compare(cond, left, right);
            self.leaf(condition)
        });
        let difference = self.binary(Op::Sub, above, below);
        self.extend(&Int::single(32, difference), bits, true)
    }
}
