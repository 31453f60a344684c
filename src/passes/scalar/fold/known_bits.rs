//! The bits of an integer that are the same on every run where it is not poison.

use crate::rtl::{Expr, Flags, Mode, Op};

/// Bits known to be clear and bits known to be set. None lies outside the value's mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct KnownBits {
    pub(super) zeros: u64,
    pub(super) ones: u64,
}

fn sign_bit(mode: Mode) -> u64 {
    mode.mask() ^ (mode.mask() >> 1)
}

/// The lowest `count` bits.
fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).unwrap_or(0).wrapping_sub(1)
}

impl KnownBits {
    pub(super) const NONE: KnownBits = KnownBits { zeros: 0, ones: 0 };

    pub(super) fn constant(mode: Mode, value: i64) -> KnownBits {
        KnownBits { zeros: mode.unsigned(!value), ones: mode.unsigned(value) }
    }

    /// Of any unsigned value up to `limit`.
    fn at_most(mode: Mode, limit: u64) -> KnownBits {
        KnownBits { zeros: mode.mask() & !low_bits(64 - limit.leading_zeros()), ones: 0 }
    }

    /// What holds of a value that is either this one or `other`.
    pub(super) fn either(self, other: KnownBits) -> KnownBits {
        KnownBits { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// Of the lowest `count` bits only.
    pub(super) fn below(self, count: u32) -> KnownBits {
        self.map(|bits| bits & low_bits(count))
    }

    pub(super) fn as_constant(self, mode: Mode) -> Option<u64> {
        (self.zeros | self.ones == mode.mask()).then_some(self.ones)
    }

    /// The bits that may be set, which is also the largest unsigned value.
    pub(super) fn possible(self, mode: Mode) -> u64 {
        !self.zeros & mode.mask()
    }

    pub(super) fn is_non_negative(self, mode: Mode) -> bool {
        self.zeros & sign_bit(mode) != 0
    }

    /// The least and the greatest value.
    pub(super) fn bounds(self, mode: Mode, signed: bool) -> (i128, i128) {
        let (least, greatest) = (self.ones, self.possible(mode));
        if !signed {
            return (least.into(), greatest.into());
        }
        let open_sign = (least ^ greatest) & sign_bit(mode);
        (mode.wrap((least | open_sign) as i64).into(), mode.wrap((greatest & !open_sign) as i64).into())
    }

    fn complement(self) -> KnownBits {
        KnownBits { zeros: self.ones, ones: self.zeros }
    }

    fn map(self, change: impl Fn(u64) -> u64) -> KnownBits {
        KnownBits { zeros: change(self.zeros), ones: change(self.ones) }
    }

    /// The carry into a bit is known if it is the same in the least sum and in the greatest.
    fn sum(self, other: KnownBits, carry: u64) -> KnownBits {
        let greatest = (!self.zeros).wrapping_add(!other.zeros).wrapping_add(carry);
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let never_carries = !(greatest ^ self.zeros ^ other.zeros);
        let always_carries = least ^ self.ones ^ other.ones;
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & (never_carries | always_carries);
        KnownBits { zeros: !least & known, ones: least & known }
    }

    /// Of the integer result of `expr`, from its operands. `from` is the mode of the first.
    pub(super) fn of(expr: &Expr, from: Mode, [a, b, c]: [KnownBits; 3]) -> KnownBits {
        let mode = expr.mode;
        let count = b.as_constant(mode).filter(|&count| count < mode.bits().into()).map(|count| count as u32);
        let both_non_negative = a.is_non_negative(mode) && b.is_non_negative(mode);
        let (most_a, most_b) = (a.possible(mode), b.possible(mode));
        let mut known = match (expr.op, count) {
            (Op::Cmp(_) | Op::Test(_), _) => KnownBits::at_most(mode, 1),
            (op, _) if op.tests_overflow() => KnownBits::at_most(mode, 1),
            (Op::And, _) => KnownBits { zeros: a.zeros | b.zeros, ones: a.ones & b.ones },
            (Op::Or, _) => KnownBits { zeros: a.zeros & b.zeros, ones: a.ones | b.ones },
            (Op::Xor, _) => {
                KnownBits { zeros: a.zeros & b.zeros | a.ones & b.ones, ones: a.zeros & b.ones | a.ones & b.zeros }
            }
            (Op::Not, _) => a.complement(),
            (Op::Add, _) => a.sum(b, 0),
            (Op::Sub, _) => a.sum(b.complement(), 1),
            (Op::Mul, _) => {
                let high = KnownBits::at_most(mode, most_a.saturating_mul(most_b)).zeros;
                KnownBits { zeros: high | low_bits(a.zeros.trailing_ones() + b.zeros.trailing_ones()), ones: 0 }
            }
            (Op::Shl, Some(count)) => KnownBits { zeros: a.zeros << count | low_bits(count), ones: a.ones << count },
            (Op::LShr, Some(count)) => KnownBits { zeros: !(most_a >> count), ones: a.ones >> count },
            (Op::AShr, Some(count)) => a.map(|bits| (mode.wrap(bits as i64) >> count) as u64),
            (Op::LShr, None) => KnownBits::at_most(mode, most_a),
            (Op::UDiv, _) => KnownBits::at_most(mode, most_a / b.ones.max(1)),
            (Op::URem, _) => KnownBits::at_most(mode, most_a.min(most_b.saturating_sub(1))),
            (Op::UMin, _) => KnownBits::at_most(mode, most_a.min(most_b)),
            (Op::SMax, _) => KnownBits { zeros: a.either(b).zeros | (a.zeros | b.zeros) & sign_bit(mode), ones: 0 },
            (Op::SMin | Op::UMax, _) => a.either(b),
            (Op::Select, _) => b.either(c),
            (Op::Clz | Op::Ctz | Op::Popcount, _) => KnownBits::at_most(mode, mode.bits().into()),
            (Op::ZExt, _) if expr.flags.contains(Flags::NNEG) => {
                KnownBits { zeros: a.zeros | !(from.mask() >> 1), ones: a.ones & !sign_bit(from) }
            }
            (Op::ZExt, _) => KnownBits { zeros: a.zeros | !from.mask(), ones: a.ones },
            (Op::SExt, _) => a.map(|bits| from.wrap(bits as i64) as u64),
            (Op::Trunc, _) => a,
            _ => KnownBits::NONE,
        };
        let keeps_sign = match expr.op {
            Op::Add | Op::Mul => both_non_negative,
            Op::Shl => a.is_non_negative(mode),
            op => op == Op::Abs,
        };
        if keeps_sign && expr.flags.contains(Flags::NSW) {
            known.zeros |= sign_bit(mode) & !known.ones;
        }
        known.map(|bits| bits & mode.mask())
    }
}
