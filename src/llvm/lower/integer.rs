//! Arithmetic on integers of any width.
//!
//! One of up to 64 bits is in one register; a wider one is in 64-bit limbs. Bits above the width
//! are always zero, so signed operations on odd widths extend the sign first.

use smallvec::smallvec;

use super::emit::{Emitter, Parts};
use crate::llvm::types::Scalar;
use crate::rtl::{Cond, ExprId, Flags, Mode, Op};

#[derive(Clone, Debug)]
pub(super) struct Int {
    pub bits: u32,
    /// The least significant first.
    pub limbs: Parts,
}

impl Int {
    #[inline]
    pub fn single(bits: u32, value: ExprId) -> Int {
        Int { bits, limbs: smallvec![value] }
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        Scalar::Int(self.bits).mode()
    }

    #[inline]
    pub fn low(&self) -> ExprId {
        self.limbs[0]
    }

    pub fn top(&self) -> ExprId {
        self.limbs[self.limbs.len() - 1]
    }

    /// How many bits of the top register are not part of the value.
    #[inline]
    pub fn padding(&self) -> u32 {
        self.mode().bits() * self.limbs.len() as u32 - self.bits
    }

    /// Whether RTL has a mode of exactly this width.
    #[inline]
    pub fn is_native(&self) -> bool {
        self.bits == self.mode().bits()
    }
}

impl Emitter<'_> {
    /// The constant whose limbs `limb` gives.
    pub fn int_from(&mut self, bits: u32, limb: impl Fn(usize) -> u64) -> Int {
        let scalar = Scalar::Int(bits);
        let limbs = (0..scalar.parts()).map(|index| {
            let width = (bits - index as u32 * 64).min(64);
            self.func.constant(scalar.mode(), limb(index) & u64::MAX >> (64 - width))
        });
        Int { bits, limbs: limbs.collect() }
    }

    pub fn int(&mut self, bits: u32, value: i64) -> Int {
        self.int_from(bits, |index| if index == 0 { value } else { value >> 63 } as u64)
    }

    /// The least and the greatest value of a width.
    pub fn limits(&mut self, bits: u32, signed: bool) -> (Int, Int) {
        let sign = |index| u64::from(signed && index == (bits as usize - 1) / 64) << ((bits - 1) % 64);
        (self.int_from(bits, sign), self.int_from(bits, |index| !sign(index)))
    }

    /// The integer in the low `bits` of these registers.
    pub fn masked(&mut self, bits: u32, limbs: Parts) -> Int {
        let mut value = Int { bits, limbs };
        if value.padding() > 0 {
            let top = value.limbs.len() - 1;
            value.limbs[top] = self.with_int(Op::And, value.top(), (value.mode().mask() >> value.padding()) as i64);
        }
        value
    }

    /// The registers of an integer, with its sign copied into the padding.
    pub fn sign_filled(&mut self, value: &Int) -> Parts {
        let (mut limbs, padding) = (value.limbs.clone(), value.padding());
        let top = limbs.len() - 1;
        if let Some(constant) = self.func.as_int(limbs[top]) {
            limbs[top] = self.func.int(value.mode(), value.mode().wrap(constant << padding) >> padding);
        } else if value.bits == 1 {
            limbs[top] = self.unary(Op::Neg, limbs[top]);
        } else {
            let raised = self.with_int(Op::Shl, limbs[top], padding);
            limbs[top] = self.with_int(Op::AShr, raised, padding);
        }
        limbs
    }

    /// The registers of an integer, ready for an operation that reads them whole.
    pub fn filled(&mut self, value: &Int, signed: bool) -> Parts {
        if signed && value.padding() > 0 { self.sign_filled(value) } else { value.limbs.clone() }
    }

    /// Extends or truncates to `bits`.
    pub fn resize(&mut self, value: &Int, bits: u32, signed: bool, flags: Flags) -> Int {
        let (target, widens) = (Scalar::Int(bits), bits > value.bits);
        if bits == value.bits {
            return value.clone();
        }
        let keeps_flags = value.is_native() && bits == target.mode().bits();
        let mut limbs = self.filled(value, signed && widens);
        limbs[0] = self.resize_part(limbs[0], target.mode(), signed, if keeps_flags { flags } else { Flags::NONE });
        if limbs.len() < target.parts() {
            let extension = self.extension_limb(limbs[limbs.len() - 1], signed);
            limbs.resize(target.parts(), extension);
        }
        limbs.truncate(target.parts());
        let is_clean = if widens { !signed } else { flags.contains(Flags::NUW) };
        if is_clean { Int { bits, limbs } } else { self.masked(bits, limbs) }
    }

    pub fn extend(&mut self, value: &Int, bits: u32, signed: bool) -> Int {
        self.resize(value, bits, signed, Flags::NONE)
    }

    /// Any binary operation but a division wider than 64 bits, which needs a call.
    pub fn arithmetic(&mut self, op: Op, flags: Flags, left: &Int, right: &Int) -> Int {
        let bits = left.bits;
        if left.is_native() {
            return Int::single(bits, self.flagged(op, flags, left.low(), right.low()));
        }
        let picks_left = match op {
            Op::SMin => Some(Cond::Lt),
            Op::SMax => Some(Cond::Gt),
            Op::UMin => Some(Cond::Ltu),
            Op::UMax => Some(Cond::Gtu),
            _ => None,
        };
        if let Some(cond) = picks_left {
            let condition = self.compare(cond, left, right);
            return self.choose(condition, left, right);
        }
        let is_signed_division = matches!(op, Op::SDiv | Op::SRem);
        let (a, b) = (self.filled(left, is_signed_division || op == Op::AShr), self.filled(right, is_signed_division));
        let limbs = match op {
            Op::Add | Op::Sub if bits > 64 => self.wide_sum(op, &a, &b),
            Op::Mul if bits > 64 => self.wide_product(&a, &b),
            Op::Shl | Op::LShr | Op::AShr if bits > 64 => self.wide_shift(op, &a, b[0]),
            _ => a.iter().zip(&b).map(|(&a, &b)| self.binary(op, a, b)).collect(),
        };
        let is_clean = matches!(op, Op::And | Op::Or | Op::Xor | Op::LShr | Op::UDiv | Op::URem);
        if is_clean { Int { bits, limbs } } else { self.masked(bits, limbs) }
    }

    pub fn combine(&mut self, op: Op, left: &Int, right: &Int) -> Int {
        self.arithmetic(op, Flags::NONE, left, right)
    }

    pub fn combine_int(&mut self, op: Op, left: &Int, right: impl Into<i64>) -> Int {
        let right = self.int(left.bits, right.into());
        self.combine(op, left, &right)
    }

    /// A condition, which may be a comparison that is not yet in a register.
    pub fn compare(&mut self, cond: Cond, left: &Int, right: &Int) -> ExprId {
        let (a, b) = (self.filled(left, cond.is_signed()), self.filled(right, cond.is_signed()));
        if left.bits > 64 { self.wide_compare(cond, &a, &b) } else { self.test(cond, a[0], b[0]) }
    }

    pub fn compare_int(&mut self, cond: Cond, left: &Int, right: i64) -> ExprId {
        let right = self.int(left.bits, right);
        self.compare(cond, left, &right)
    }

    pub fn choose(&mut self, condition: ExprId, then: &Int, otherwise: &Int) -> Int {
        Int { bits: then.bits, limbs: self.select_parts(condition, &then.limbs, &otherwise.limbs) }
    }
}
