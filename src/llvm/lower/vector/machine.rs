//! The [intrinsics of one machine](MachineIntrinsic) that RTL can express.

use super::same_type;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::Parts;
use crate::llvm::syntax::{Access, Opcode, Operand, Value};
use crate::llvm::types::Ty;
use crate::llvm::vector::{Addressing, FIXED, MachineIntrinsic};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, Flags, Mode, Op, modes_suit};

pub(super) fn wrong_arguments() -> Fault {
    Fault::new("this call does not have the types of its intrinsic")
}

fn zero(ty: Ty) -> Operand {
    Operand { ty, value: Value::Zero }
}

impl Lowering<'_, '_> {
    pub(in crate::llvm::lower) fn machine_intrinsic(
        &mut self,
        intrinsic: MachineIntrinsic,
        ty: Ty,
        operands: &[Operand],
    ) -> Result<Parts> {
        use MachineIntrinsic::*;
        let result = match (intrinsic, operands) {
            (Fixed(row), _) => return self.fixed_assembly(&FIXED[usize::from(row)], ty, operands),
            (X86(mnemonic, form), _) => return self.x86_instruction(mnemonic, form, ty, operands),
            (Neon(mnemonic, form), _) => return self.neon_instruction(mnemonic, form, ty, operands),
            (LookUp, &[ref table @ .., indices]) => self.look_up(table, indices)?,
            (Simd(op), &[left, right]) => self.whole_operation(op, ty, &[left, right])?,
            (SumOfDifferences, &[left, right]) => {
                let differences = self.whole_operation(Op::UAbsDiff, left.ty, &[left, right])?;
                self.whole_operation(Op::USum, ty, &[differences])?
            }
            (SignBits, &[vector]) => {
                let (signs, bits) = (self.signs(vector)?, self.integer(self.shape(vector.ty)?.count));
                let bits = self.reinterpret(signs, bits)?;
                self.convert(Op::ZExt, bits, ty)?
            }
            (Shift(op), &[vector, count]) => self.shift_all(op, vector, count)?,
            (BlendBySign, &[otherwise, then, mask]) => {
                let signs = self.signs(mask)?;
                same_type(mask.ty, then.ty)?;
                self.choose(signs, then, otherwise)?
            }
            (TestZero { inverts }, &[left, right]) => {
                let left = if inverts { self.int_op_with(Op::Xor, left, -1)? } else { left };
                let common = self.int_op(Op::And, left, right)?;
                let bytes = self.unit.types.vector_of(self.unit.types.total_bits(common.ty)?.div_ceil(8), Ty::I8);
                let bytes = self.reinterpret(common, bytes)?;
                let are_zero = self.compare_with(Cond::Eq, bytes, 0)?;
                let all = self.reduce(Opcode::IntBinary(Op::And), Flags::NONE, are_zero)?;
                self.convert(Op::ZExt, all, ty)?
            }
            (CompareFirst(cond), &[left, right]) => {
                let (left, right) = (self.lanes(left)?[0], self.lanes(right)?[0]);
                let holds = self.compare(cond, left, right)?;
                self.convert(Op::ZExt, holds, ty)?
            }
            (MaskedLoad, &[pointer, mask]) => {
                let signs = self.signs(mask)?;
                self.masked_load(Addressing::Consecutive, pointer, signs, zero(ty))?
            }
            (MaskedStore, &[pointer, mask, value]) => {
                let signs = self.signs(mask)?;
                return self.masked_store(Addressing::Consecutive, value, pointer, signs).map(|()| Parts::new());
            }
            (Gather, &[otherwise, base, indices, mask, scale]) => self.gather(otherwise, base, indices, mask, scale)?,
            (WithCarry(op), &[carry, left, right]) => return self.with_carry(op, carry, left, right),
            (Across { op: Op::FAdd, .. }, &[vector]) => self.pairwise_sum(vector)?,
            (Across { op, signed, widens }, &[vector]) => {
                let extension = if signed { Op::SExt } else { Op::ZExt };
                let vector = if widens { self.convert(extension, vector, ty)? } else { vector };
                let all = self.reduce(Opcode::IntBinary(op), Flags::NONE, vector)?;
                self.convert(extension, all, ty)?
            }
            (LoadVectors { interleaved }, &[pointer]) => return self.load_vectors(interleaved, ty, pointer),
            (StoreVectors { interleaved }, &[ref vectors @ .., pointer]) if !vectors.is_empty() => {
                let count = self.shape(vectors[0].ty)?.count * vectors.len() as u32;
                let all = if interleaved { self.interleave(vectors)? } else { self.pick_lanes(vectors, 0..count)? };
                return self.store(Access::new(1, false), all, pointer).map(|()| Parts::new());
            }
            _ => return Err(wrong_arguments()),
        };
        same_type(result.ty, ty)?;
        self.value(result)
    }

    /// The one SIMD mode that holds all of a vector.
    fn whole_mode(&self, ty: Ty) -> Result<Mode> {
        let vector = self.shape(ty)?;
        let mode = self.unit.types.element_mode(vector.element).and_then(|element| element.times(vector.count));
        mode.filter(|mode| mode.is_simd()).ok_or_else(wrong_arguments)
    }

    /// An operation that only SIMD values have, however its vectors are kept.
    fn whole_operation(&mut self, op: Op, ty: Ty, operands: &[Operand]) -> Result<Operand> {
        let mode = self.whole_mode(ty)?;
        let (mut modes, mut inputs) = ([mode; 3], Parts::new());
        for (&operand, mode) in operands.iter().zip(&mut modes) {
            *mode = self.whole_mode(operand.ty)?;
            let parts = self.value(operand)?;
            inputs.push(self.out.regroup(&parts, mode.count())[0]);
        }
        if !modes_suit(op, mode, modes) {
            return Err(wrong_arguments());
        }
        let result = self.out.simd(op, mode, &inputs);
        self.vector_in(ty, &[result])
    }

    /// The mask of the lanes whose top bit is set.
    fn signs(&mut self, vector: Operand) -> Result<Operand> {
        let integer = self.integer(self.unit.types.total_bits(self.shape(vector.ty)?.element)?);
        let integers = self.convert(Op::Bitcast, vector, integer)?;
        self.compare_with(Cond::Lt, integers, 0)
    }

    fn shift_all(&mut self, op: Op, vector: Operand, count: Operand) -> Result<Operand> {
        let shape = self.shape(vector.ty)?;
        let last = i64::from(self.int_bits(shape.element)?) - 1;
        same_type(count.ty, Ty::I32)?;
        let counts = match count.as_int() {
            Some(constant) if (0..=last).contains(&constant) => return self.int_op_with(op, vector, constant),
            _ => {
                let clamped = self.int_op_with(Op::UMin, count, last)?;
                let clamped = self.convert(Op::ZExt, clamped, shape.element)?;
                self.splat(clamped, shape.count)?
            }
        };
        let shifted = self.int_op(op, vector, counts)?;
        if op == Op::AShr {
            return Ok(shifted);
        }
        let is_in_range = self.compare_with(Cond::Leu, count, last)?;
        self.choose(is_in_range, shifted, zero(vector.ty))
    }

    /// There may be more indices than lanes, or fewer; the lanes past the last index become zero.
    fn gather(
        &mut self,
        otherwise: Operand,
        base: Operand,
        indices: Operand,
        mask: Operand,
        scale: Operand,
    ) -> Result<Operand> {
        let lanes = self.shape(otherwise.ty)?.count;
        let count = lanes.min(self.shape(indices.ty)?.count);
        let [otherwise, indices, mask] = [otherwise, indices, mask].map(|vector| self.pick_lanes(&[vector], 0..count));
        same_type(base.ty, Ty::POINTER)?;
        let (signs, pointers) = (self.signs(mask?)?, self.unit.types.vector_of(count, Ty::POINTER));
        let scale = Operand::int(scale.as_int().ok_or_else(wrong_arguments)?);
        let pointers = self.operate(Opcode::Address { offset: 0 }, pointers, &[base, indices?, scale])?;
        let loaded = self.masked_load(Addressing::Scattered, pointers, signs, otherwise?)?;
        self.pick_lanes(&[loaded, zero(loaded.ty)], (0..lanes).map(|lane| lane.min(count)))
    }

    /// The carry as a byte, and then the result.
    fn with_carry(&mut self, op: Op, carry: Operand, left: Operand, right: Operand) -> Result<Parts> {
        let (ty, bits) = (left.ty, self.int_bits(left.ty)?);
        let (wide, carry) = (self.integer(2 * bits), self.compare_with(Cond::Ne, carry, 0)?);
        let [left, right, carry] = [left, right, carry].map(|term| self.convert(Op::ZExt, term, wide));
        let partial = self.int_op(op, left?, right?)?;
        let exact = self.int_op(op, partial, carry?)?;
        let excess = self.int_op_with(Op::LShr, exact, bits.into())?;
        let carry = self.int_op_with(Op::And, excess, 1)?;
        let (carry, result) = (self.convert(Op::Trunc, carry, Ty::I8)?, self.convert(Op::Trunc, exact, ty)?);
        Ok(self.value(carry)?.into_iter().chain(self.value(result)?).collect())
    }

    /// Adds neighbours until one float is left, which is the order in which NEON rounds.
    fn pairwise_sum(&mut self, vector: Operand) -> Result<Operand> {
        let mut terms = self.lanes(vector)?;
        while terms.len() > 1 {
            let add = |pair: &[Operand]| match *pair {
                [left, right] => self.combine(Opcode::Float(Op::FAdd), Flags::NONE, left, right),
                _ => Err(wrong_arguments()),
            };
            terms = terms.chunks(2).map(add).collect::<Result<_>>()?;
        }
        Ok(terms[0])
    }

    fn load_vectors(&mut self, interleaved: bool, ty: Ty, pointer: Operand) -> Result<Parts> {
        let (results, access) = (self.results_of(ty), Access::new(1, false));
        if !interleaved {
            return self.load(access, ty, pointer);
        }
        let (vector, factor) = (self.shape(results[0])?, results.len() as u32);
        let all = self.unit.types.checked_vector(u64::from(vector.count) * u64::from(factor), vector.element)?;
        let all = self.unit.types.intern(all);
        let all = self.operate(Opcode::Load(access), all, &[pointer])?;
        self.deinterleave(all, factor)
    }
}
