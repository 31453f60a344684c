//! The generic intrinsics that work across lanes.

use super::same_type;
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::Parts;
use crate::llvm::syntax::{Instruction, Opcode, Operand};
use crate::llvm::types::Ty;
use crate::llvm::vector::{Addressing, SIMD_BYTES, VectorIntrinsic};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, Flags, Op, Shape};

/// The instruction for a binary operation of RTL.
fn binary(op: Op) -> Opcode {
    if op.shape() == Shape::IntBinary { Opcode::IntBinary(op) } else { Opcode::Float(op) }
}

impl Lowering<'_, '_> {
    pub(in crate::llvm::lower) fn vector_intrinsic(
        &mut self,
        intrinsic: VectorIntrinsic,
        instruction: &Instruction,
        operands: &[Operand],
    ) -> Result<Parts> {
        use VectorIntrinsic::*;
        let &Instruction { ty, flags, .. } = instruction;
        let result = match (intrinsic, operands) {
            (Reduce(op @ (Op::FAdd | Op::FMul)), &[start, vector]) if flags.contains(Flags::REASSOC) => {
                let rest = self.reduce(binary(op), flags, vector)?;
                self.combine(binary(op), flags, start, rest)?
            }
            (Reduce(op @ (Op::FAdd | Op::FMul)), &[start, vector]) => {
                let lanes = self.lanes(vector)?;
                self.fold(binary(op), flags, start, &lanes)?
            }
            (Reduce(op), &[vector]) => self.reduce(binary(op), flags, vector)?,
            (ReduceNanPropagating(op), &[vector]) => {
                self.reduce(Opcode::Intrinsic(Intrinsic::NanPropagating(op)), flags, vector)?
            }
            (PartialSum(op), &[sums, terms]) => {
                let (count, all) = (self.shape(sums.ty)?.count, self.shape(terms.ty)?.count);
                let slice = |start: u32| self.pick_lanes(&[terms], start..start + count);
                let slices = (0..all).step_by(count as usize).map(slice).collect::<Result<Vec<_>>>()?;
                self.fold(binary(op), flags, sums, &slices)?
            }
            // Up to LLVM 21, the alignment comes before the mask.
            (Load(addressing), &[pointer, .., mask, otherwise]) => {
                self.masked_load(addressing, pointer, mask, otherwise)?
            }
            (Store(addressing), &[value, pointer, .., mask]) => {
                return self.masked_store(addressing, value, pointer, mask).map(|()| Parts::new());
            }
            (Deinterleave, &[vector]) => return self.deinterleave(vector, self.results_of(ty).len() as u32),
            (Interleave, _) => self.interleave(operands)?,
            (Compress, &[vector, mask, otherwise]) => self.compress(vector, mask, otherwise)?,
            (Step, _) => self.shape(ty).and_then(|vector| self.step(vector.element, vector.count))?,
            (ActiveLaneMask, &[base, bound]) => {
                // `base + lane < bound`, where the sum does not wrap.
                let (count, opcode) = (self.shape(ty)?.count, Intrinsic::Saturating { op: Op::Sub, signed: false });
                let room = self.combine(Opcode::Intrinsic(opcode), Flags::NONE, bound, base)?;
                let room = self.convert(Op::ZExt, room, Ty::I64)?;
                let room = self.int_op_with(Op::UMin, room, count.into())?;
                let room = self.convert(Op::Trunc, room, Ty::I32)?;
                let (numbers, rooms) = (self.step(Ty::I32, count)?, self.splat(room, count)?);
                self.compare(Cond::Lt, numbers, rooms)?
            }
            (FirstSet, &[vector, ..]) => self.first_set(vector, ty)?,
            (LastActive, &[vector, mask, otherwise]) => {
                let lanes = self.lanes(vector)?;
                let are_set = self.lanes_or_repeats(mask, lanes.len() as u32)?;
                let mut pairs = are_set.into_iter().zip(lanes);
                pairs.try_fold(otherwise, |last, (is_set, lane)| self.choose(is_set, lane, last))?
            }
            _ => self.rearrange(intrinsic, ty, operands)?,
        };
        same_type(result.ty, ty)?;
        self.value(result)
    }

    /// The intrinsics that are shuffles.
    fn rearrange(&mut self, intrinsic: VectorIntrinsic, ty: Ty, operands: &[Operand]) -> Result<Operand> {
        use VectorIntrinsic::*;
        let count = self.shape(ty)?.count;
        let position = |index: Operand| {
            let position = index.as_int().and_then(|index| i16::try_from(index).ok()).map(i32::from);
            position.ok_or_else(|| Fault::new("the position in a vector must be a constant that lies inside it"))
        };
        // A place before the first lane wraps to one that `shuffle` reports.
        let window = |start: i32| (start..start + count as i32).map(i32::cast_unsigned);
        match (intrinsic, operands) {
            (Reverse, &[vector]) => self.pick_lanes(&[vector], (0..count).rev()),
            (Splice, &[first, second, start]) => {
                let start = position(start)?;
                self.pick_lanes(&[first, second], window(if start < 0 { count as i32 + start } else { start }))
            }
            (SpliceRight, &[first, second, distance]) => {
                self.pick_lanes(&[first, second], window(count as i32 - position(distance)?))
            }
            (ExtractSubvector, &[vector, start]) => self.pick_lanes(&[vector], window(position(start)?)),
            (InsertSubvector, &[vector, part, start]) => {
                let (length, start) = (self.shape(part.ty)?.count, position(start)?);
                let within_part = |lane: u32| u32::try_from(lane as i32 - start).ok().filter(|&lane| lane < length);
                let placed = self.shuffle(&[part], &(0..count).map(within_part).collect::<Vec<_>>())?;
                let picks = (0..count).map(|lane| if within_part(lane).is_some() { count + lane } else { lane });
                self.pick_lanes(&[vector, placed], picks)
            }
            _ => Err(Fault::new("this call has the wrong number of arguments")),
        }
    }

    pub(super) fn interleave(&mut self, vectors: &[Operand]) -> Result<Operand> {
        let (count, factor) = (self.shape(vectors[0].ty)?.count, vectors.len() as u32);
        self.pick_lanes(vectors, (0..count * factor).map(|place| place % factor * count + place / factor))
    }

    /// The parts of a struct of `factor` vectors.
    pub(super) fn deinterleave(&mut self, vector: Operand, factor: u32) -> Result<Parts> {
        let (count, mut parts) = (self.shape(vector.ty)?.count, Parts::new());
        for first in 0..factor {
            let field = self.pick_lanes(&[vector], (first..count).step_by(factor as usize))?;
            parts.extend(self.value(field)?);
        }
        Ok(parts)
    }

    fn fold(&mut self, step: Opcode, flags: Flags, start: Operand, terms: &[Operand]) -> Result<Operand> {
        terms.iter().try_fold(start, |all, &term| self.combine(step, flags, all, term))
    }

    /// Joins all lanes, in any order.
    pub(super) fn reduce(&mut self, step: Opcode, flags: Flags, mut operand: Operand) -> Result<Operand> {
        loop {
            let vector = self.shape(operand.ty)?;
            match (step, vector.is_mask()) {
                (Opcode::IntBinary(Op::Or | Op::UMax | Op::SMin), true) => return self.any_set(operand),
                (Opcode::IntBinary(Op::And | Op::UMin | Op::SMax | Op::Mul), true) => {
                    let clear = self.int_op_with(Op::Xor, operand, -1)?;
                    let any_clear = self.any_set(clear)?;
                    return self.int_op_with(Op::Xor, any_clear, -1);
                }
                (Opcode::IntBinary(Op::Add), true) => return self.reduce(Opcode::IntBinary(Op::Xor), flags, operand),
                _ => {}
            }
            let Some(chunk) = vector.chunk else {
                let lanes = self.lanes(operand)?;
                return self.fold(step, flags, lanes[0], &lanes[1..]);
            };
            if let Some(&(reduction, _)) = Op::REDUCTIONS.iter().find(|pair| Opcode::IntBinary(pair.1) == step)
                && chunk.count() == vector.count
                && chunk.element().is_int()
            {
                let whole = self.value(operand)?;
                let result = self.out.simd(reduction, chunk.element(), &whole);
                return self.operand(vector.element, &[result]);
            }
            let half = vector.count / 2;
            let (low, high) = (self.pick_lanes(&[operand], 0..half)?, self.pick_lanes(&[operand], half..2 * half)?);
            operand = self.combine(step, flags, low, high)?;
        }
    }

    /// The number of lanes before the first that is not zero.
    fn first_set(&mut self, vector: Operand, ty: Ty) -> Result<Operand> {
        let shape = self.shape(vector.ty)?;
        let mask = if shape.is_mask() { vector } else { self.compare_with(Cond::Ne, vector, 0)? };
        // Lanes after the first that is set may be poison.
        let mask = self.operate(Opcode::Freeze, mask.ty, &[mask])?;
        let integer = self.integer(shape.count);
        let bits = self.reinterpret(mask, integer)?;
        let zeros = self.operate(Opcode::Intrinsic(Intrinsic::CountBits(Op::Ctz)), integer, &[bits])?;
        self.convert(Op::ZExt, zeros, ty)
    }

    fn compress(&mut self, vector: Operand, mask: Operand, otherwise: Operand) -> Result<Operand> {
        same_type(vector.ty, otherwise.ty)?;
        let (buffer, access) = self.temporary(vector.ty, SIMD_BYTES)?;
        self.store(access, otherwise, buffer)?;
        self.masked_store(Addressing::Compressed, vector, buffer, mask)?;
        self.operate(Opcode::Load(access), vector.ty, &[buffer])
    }
}
