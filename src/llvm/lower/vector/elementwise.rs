//! Element-wise instructions as SIMD operations on each chunk.

use crate::llvm::Result;
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::{Emitter, Parts};
use crate::llvm::syntax::{Instruction, Opcode, Operand};
use crate::llvm::types::Ty;
use crate::llvm::vector::Vector;
use crate::rtl::{Cond, ExprId, Flags, Mode, Op, modes_suit};

impl Lowering<'_, '_> {
    /// The chunks of the result, of any length, unless the instruction must be done lane by lane. That includes one
    /// with wrong types, which the code for scalars reports.
    pub(super) fn chunk_by_chunk(&mut self, instruction: &Instruction, operands: &[Operand]) -> Result<Option<Parts>> {
        let types = &self.unit.types;
        let (Some(result), Some(source)) = (types.vector(instruction.ty), types.vector(operands[0].ty)) else {
            return Ok(None);
        };
        // The promises about integers would only serve analyses of scalars.
        let flags = instruction.flags & (Flags::NNAN | Flags::NINF | Flags::NSZ | Flags::REASSOC | Flags::CONTRACT);
        match instruction.opcode {
            _ if source.count != result.count => Ok(None),
            Opcode::Cast(op) => self.cast_chunks(op, operands[0], source, result),
            Opcode::Select => {
                let mode = if result.is_mask() { self.mask_mode(operands)? } else { result.chunk };
                let Some(mode) = mode else { return Ok(None) };
                let inputs = self.chunks_of(operands, mode)?;
                Ok(Some(inputs.iter().map(|inputs| self.out.simd(Op::Blend, mode, inputs)).collect()))
            }
            Opcode::IntBinary(op @ (Op::And | Op::Or | Op::Xor)) if result.is_mask() => {
                let Some(mode) = self.mask_mode(operands)? else { return Ok(None) };
                let inputs = self.chunks_of(operands, mode)?;
                Ok(Some(inputs.iter().map(|inputs| self.out.binary(op, inputs[0], inputs[1])).collect()))
            }
            opcode => {
                let Some(mode) = source.chunk.filter(|_| !source.is_mask()) else { return Ok(None) };
                if !matches!(opcode, Opcode::Compare(_)) && source.element != result.element {
                    return Ok(None);
                }
                // What follows the vectors is a constant that only makes a promise.
                let vectors = operands.iter().take_while(|operand| operand.ty == operands[0].ty).count();
                let inputs = self.chunks_of(&operands[..vectors], mode)?;
                Ok(inputs.iter().map(|inputs| self.out.on_chunk(opcode, flags, inputs)).collect())
            }
        }
    }

    /// For each chunk of this mode, that of each operand.
    fn chunks_of(&mut self, operands: &[Operand], mode: Mode) -> Result<Vec<Parts>> {
        let mut inputs = Vec::new();
        for &operand in operands {
            let is_mask = self.unit.types.element(operand.ty) == Ty::I1;
            let parts = if is_mask { self.mask_for(operand, mode)? } else { self.value(operand)? };
            inputs.resize(parts.len(), Parts::new());
            inputs.iter_mut().zip(parts).for_each(|(inputs, part)| inputs.push(part));
        }
        Ok(inputs)
    }

    fn cast_chunks(&mut self, op: Op, operand: Operand, source: Vector, result: Vector) -> Result<Option<Parts>> {
        if result.is_mask() {
            if op != Op::Trunc || source.is_mask() || source.chunk.is_none() {
                return Ok(None);
            }
            let low_bits = self.int_op_with(Op::And, operand, 1)?;
            let mask = self.compare_with(Cond::Eq, low_bits, 1)?;
            return self.stored_parts(mask).map(Some);
        }
        let Some(to) = result.chunk else { return Ok(None) };
        if source.is_mask() {
            return self.extend_mask(op, operand, to);
        }
        let Some(from) = source.chunk else { return Ok(None) };
        let parts = self.value(operand)?;
        // Conversions between pointers and integers count as `zext`, whatever their widths.
        let op = match op {
            Op::ZExt if from == to && to.element().is_int() => return Ok(Some(parts)),
            Op::ZExt if from.element() > to.element() => Op::Trunc,
            _ => op,
        };
        if !modes_suit(op, to.element(), [from.element(), to.element(), to.element()]) {
            return Ok(None);
        }
        Ok(Some(self.out.convert_chunks(op, &parts, to.element(), to.count())))
    }

    fn extend_mask(&mut self, op: Op, mask: Operand, to: Mode) -> Result<Option<Parts>> {
        let is_float = to.element().is_float();
        if !matches!((op, is_float), (Op::SExt | Op::ZExt, false) | (Op::SToF | Op::UToF, true)) {
            return Ok(None);
        }
        let mut parts = self.mask_for(mask, to)?;
        if op != Op::SExt {
            let value = if op == Op::SToF { -1.0 } else { 1.0 };
            let set = if is_float { self.out.func.float(to, value) } else { self.out.func.int(to, 1) };
            let zero = self.out.func.constant(to, 0);
            parts.iter_mut().for_each(|part| *part = self.out.simd(Op::Blend, to, &[*part, set, zero]));
        }
        Ok(Some(parts))
    }
}

impl Emitter<'_> {
    /// An instruction on operands of one mode, if RTL can do it without taking them apart.
    fn on_chunk(&mut self, opcode: Opcode, flags: Flags, inputs: &[ExprId]) -> Option<ExprId> {
        let mode = self.mode(inputs[0]);
        let is_float = mode.element().is_float();
        let op = match (opcode, inputs) {
            (Opcode::Compare(cond), &[left, right]) if cond.is_float() == is_float => {
                return Some(self.truth(cond, left, right));
            }
            // No machine divides vectors of integers, but all multiply these by a reciprocal.
            (Opcode::IntBinary(op), &[_, divisor]) if op.is_division() => {
                let has_high_product = matches!(mode.element(), Mode::I16 | Mode::I32);
                (has_high_product && matches!(self.func[divisor].op, Op::Uniform(_))).then_some(op)?
            }
            (Opcode::IntBinary(op) | Opcode::Float(op), _) => op,
            (Opcode::Intrinsic(Intrinsic::MultiplyAdd), &[a, b, c]) if is_float => {
                let product = self.flagged(Op::FMul, flags | Flags::CONTRACT, a, b);
                return Some(self.flagged(Op::FAdd, flags | Flags::CONTRACT, product, c));
            }
            (Opcode::Intrinsic(Intrinsic::FunnelShift { left }), &[high, low, count]) if !is_float => {
                return Some(self.funnel_shift_chunk(left, [high, low], count));
            }
            (Opcode::Intrinsic(intrinsic), _) => simd_operation(intrinsic)?,
            _ => return None,
        };
        if inputs.len() != op.arity() || !modes_suit(op, mode, [mode; 3]) {
            return None;
        }
        let mut inputs = Parts::from_slice(inputs);
        if op.is_commutative() && !self.func.has_register(inputs[0]) {
            inputs.swap(0, 1);
        }
        Some(self.apply(op, if is_float { flags } else { Flags::NONE }, mode, &inputs))
    }

    fn funnel_shift_chunk(&mut self, left: bool, [high, low]: [ExprId; 2], count: ExprId) -> ExprId {
        let bits = i64::from(self.mode(high).element().bits());
        let ((kept, away), (other, towards)) =
            if left { ((high, Op::Shl), (low, Op::LShr)) } else { ((low, Op::LShr), (high, Op::Shl)) };
        let (moved, entering) = match self.func[count].op {
            Op::Uniform(count) if count % bits == 0 => return kept,
            Op::Uniform(count) => {
                let count = count.rem_euclid(bits);
                (self.with_int(away, kept, count), self.with_int(towards, other, bits - count))
            }
            _ => {
                // Two shifts, since one by the whole width would be poison.
                let count = self.with_int(Op::And, count, bits - 1);
                let (once, remainder) = (self.with_int(towards, other, 1), self.with_int(Op::Xor, count, bits - 1));
                (self.binary(away, kept, count), self.binary(towards, once, remainder))
            }
        };
        self.binary(Op::Or, moved, entering)
    }
}

fn simd_operation(intrinsic: Intrinsic) -> Option<Op> {
    Some(match intrinsic {
        Intrinsic::Float(op) | Intrinsic::IntBinary(op) | Intrinsic::CountBits(op) => op,
        Intrinsic::Abs => Op::Abs,
        Intrinsic::ByteSwap => Op::Bswap,
        Intrinsic::Saturating { op: Op::Add, signed: true } => Op::SAddSat,
        Intrinsic::Saturating { op: Op::Add, signed: false } => Op::UAddSat,
        Intrinsic::Saturating { op: Op::Sub, signed: true } => Op::SSubSat,
        Intrinsic::Saturating { op: Op::Sub, signed: false } => Op::USubSat,
        _ => return None,
    })
}
