//! Arithmetic on runs of 64-bit limbs, the least significant first.

use smallvec::smallvec;

use super::emit::{Emitter, Parts};
use crate::rtl::{Cond, ExprId, Mode, Op};

impl Emitter<'_> {
    /// The limb that goes above `top` to extend it.
    pub fn extension_limb(&mut self, top: ExprId, signed: bool) -> ExprId {
        match self.func.as_int(top) {
            _ if !signed => self.func.int(Mode::I64, 0),
            Some(constant) => self.func.int(Mode::I64, constant >> 63),
            None => {
                let sign = self.with_int(Op::AShr, top, 63);
                self.sign_limbs.insert(sign, top);
                sign
            }
        }
    }

    /// A sum or a difference, as long as `left`; a shorter `right` is extended with zeros.
    pub fn wide_sum(&mut self, op: Op, left: &[ExprId], right: &[ExprId]) -> Parts {
        let zero = self.func.int(Mode::I64, 0);
        let mut carry = zero;
        let limbs = left.iter().enumerate().map(|(index, &limb)| {
            let (partial, first) = self.step_with_carry(op, limb, right.get(index).copied().unwrap_or(zero));
            let (total, second) = self.step_with_carry(op, partial, carry);
            carry = self.binary(Op::Or, first, second);
            total
        });
        limbs.collect()
    }

    fn step_with_carry(&mut self, op: Op, left: ExprId, right: ExprId) -> (ExprId, ExprId) {
        let result = self.binary(op, left, right);
        if self.func.as_int(right) == Some(0) || (op == Op::Add && self.func.as_int(left) == Some(0)) {
            return (result, self.func.int(Mode::I64, 0));
        }
        let carry = self.truth(Cond::Ltu, if op == Op::Add { result } else { left }, right);
        (result, self.fit(carry, Mode::I64))
    }

    pub fn wide_product(&mut self, left: &[ExprId], right: &[ExprId]) -> Parts {
        if let (&[a, a_top], &[b, b_top]) = (left, right)
            && self.is_sign_of(a_top, a)
            && self.is_sign_of(b_top, b)
        {
            return smallvec![self.binary(Op::Mul, a, b), self.binary(Op::SMulHigh, a, b)];
        }
        let mut product: Parts = smallvec![self.func.int(Mode::I64, 0); left.len()];
        for (row, &a) in left.iter().enumerate() {
            for (position, &b) in (row..left.len()).zip(right) {
                let term = [self.binary(Op::Mul, a, b), self.binary(Op::UMulHigh, a, b)];
                let sum = self.wide_sum(Op::Add, &product[position..], &term);
                product[position..].copy_from_slice(&sum);
            }
        }
        product
    }

    fn is_sign_of(&self, top: ExprId, low: ExprId) -> bool {
        match self.func.as_int(low) {
            Some(constant) => self.func.as_int(top) == Some(constant >> 63),
            None => self.sign_limbs.get(&top) == Some(&low),
        }
    }

    /// Shifts by whole limbs, and then by the rest of the count.
    pub fn wide_shift(&mut self, op: Op, value: &[ExprId], count: ExprId) -> Parts {
        // In this order, limbs move towards the start whichever way the shift goes.
        let in_order = |limbs: &[ExprId]| -> Parts {
            if op == Op::Shl { limbs.iter().rev().copied().collect() } else { limbs.into() }
        };
        let fill = self.extension_limb(value[value.len() - 1], op == Op::AShr);
        let moved = |limbs: &Parts, by: usize| -> Parts {
            (0..limbs.len()).map(|index| limbs.get(index + by).copied().unwrap_or(fill)).collect()
        };
        let mut limbs = in_order(value);
        if let Some(constant) = self.func.as_int(count) {
            limbs = moved(&limbs, (constant as u32 / 64) as usize);
        } else {
            for by in (0..).map(|power| 1 << power).take_while(|&by| by < value.len()) {
                let bit = self.with_int(Op::And, count, by as i64 * 64);
                let is_set = self.test_int(Cond::Ne, bit, 0);
                limbs = self.select_parts(is_set, &moved(&limbs, by), &limbs);
            }
        }
        let rest = self.with_int(Op::And, count, 63);
        let (away, towards) = if op == Op::Shl { (Op::Shl, Op::LShr) } else { (Op::LShr, Op::Shl) };
        for index in 0..limbs.len() - 1 {
            let (kept, entering) =
                (self.binary(away, limbs[index], rest), self.shift_by_remainder(towards, limbs[index + 1], rest));
            limbs[index] = self.binary(Op::Or, kept, entering);
        }
        limbs[value.len() - 1] = self.binary(op, limbs[value.len() - 1], rest);
        in_order(&limbs)
    }

    /// Shifts by `64 - count`, which for a count of 0 gives 0 and not poison.
    fn shift_by_remainder(&mut self, op: Op, limb: ExprId, count: ExprId) -> ExprId {
        match self.func.as_int(count) {
            Some(0) => count,
            Some(constant) => self.with_int(op, limb, 64 - constant),
            None => {
                let (once, remainder) = (self.with_int(op, limb, 1), self.with_int(Op::Xor, count, 63));
                self.binary(op, once, remainder)
            }
        }
    }

    pub fn wide_compare(&mut self, cond: Cond, left: &[ExprId], right: &[ExprId]) -> ExprId {
        let unsigned = match cond {
            Cond::Lt | Cond::Ltu => Cond::Ltu,
            Cond::Le | Cond::Leu => Cond::Leu,
            Cond::Gt | Cond::Gtu => Cond::Gtu,
            Cond::Ge | Cond::Geu => Cond::Geu,
            _ => {
                let mut differences = self.func.int(Mode::I64, 0);
                for (&a, &b) in left.iter().zip(right) {
                    let difference = self.binary(Op::Xor, a, b);
                    differences = self.binary(Op::Or, differences, difference);
                }
                return self.test_int(cond, differences, 0);
            }
        };
        let mut holds = self.truth(unsigned, left[0], right[0]);
        for index in 1..left.len() {
            let here = self.truth(if index == left.len() - 1 { cond } else { unsigned }, left[index], right[index]);
            let equal = self.test(Cond::Eq, left[index], right[index]);
            holds = self.select(equal, holds, here);
        }
        holds
    }
}
