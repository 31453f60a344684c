//! Rare intrinsics, written in terms of other LLVM instructions, so that they take every type that those do.

use super::Lowering;
use super::emit::Parts;
use crate::llvm::Result;
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::syntax::{Opcode, Operand};
use crate::rtl::{Cond, Op};

impl Lowering<'_, '_> {
    /// A number stays as it is, and a signalling NaN becomes quiet.
    pub(super) fn canonicalize(&mut self, value: Operand) -> Result<Parts> {
        let result = self.operate(Opcode::Intrinsic(Intrinsic::NanPropagating(Op::FMin)), value.ty, &[value, value])?;
        self.value(result)
    }

    /// No pass looks through a `freeze` to regroup what is on its two sides.
    pub(super) fn arithmetic_fence(&mut self, value: Operand) -> Result<Parts> {
        self.operate(Opcode::Freeze, value.ty, &[value]).and_then(|frozen| self.value(frozen))
    }

    /// Bits were lost if shifting back does not give the value again.
    pub(super) fn saturating_shift(&mut self, signed: bool, value: Operand, count: Operand) -> Result<Parts> {
        let shifted = self.int_op(Op::Shl, value, count)?;
        let restored = self.int_op(if signed { Op::AShr } else { Op::LShr }, shifted, count)?;
        let (fits, mut limit) = (self.compare(Cond::Eq, restored, value)?, self.uniform(value.ty, -1)?);
        if signed {
            let last = i64::from(self.int_bits(self.unit.types.element(value.ty))?) - 1;
            let (greatest, sign) = (self.int_op_with(Op::LShr, limit, 1)?, self.int_op_with(Op::AShr, value, last)?);
            limit = self.int_op(Op::Xor, greatest, sign)?;
        }
        self.choose(fits, shifted, limit).and_then(|result| self.value(result))
    }
}
