//! Instructions that compute a value.

use smallvec::smallvec;

use super::emit::Parts;
use super::integer::Int;
use super::{Lowering, Outcome};
use crate::llvm::fault::BUILD_ELSEWHERE;
use crate::llvm::syntax::{Instruction, Opcode, Operand};
use crate::llvm::types::{Scalar, Ty};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, Effects, Flags, Mode, Op};

impl<'l> Lowering<'l, '_> {
    pub(super) fn operation(&mut self, instruction: &'l Instruction) -> Result<Outcome> {
        self.compute(instruction, self.body.operands_of(instruction))
    }

    pub(super) fn compute(&mut self, instruction: &Instruction, operands: &[Operand]) -> Result<Outcome> {
        if let Some(outcome) = self.formatted_operation(instruction, operands)? {
            return Ok(outcome);
        }
        let &Instruction { opcode, ty, flags, .. } = instruction;
        if let Some(parts) = self.vector_operation(instruction, operands)? {
            return Ok((parts, None));
        }
        let parts = match opcode {
            Opcode::IntBinary(op) => return self.int_binary(op, flags, operands),
            Opcode::Compare(cond) => return self.comparison(cond, operands),
            Opcode::Cast(op) => return self.cast(op, flags, operands[0], ty),
            Opcode::Address { offset } => return self.address_arithmetic(flags, offset, operands),
            Opcode::Freeze => return self.freeze(operands[0]),
            Opcode::Intrinsic(intrinsic) => return self.intrinsic(intrinsic, instruction, operands),
            Opcode::Atomic(access) => return self.atomic(access, instruction, operands),
            Opcode::Load(access) => self.load(access, ty, operands[0])?,
            Opcode::Store(access) => self.store(access, operands[0], operands[1]).map(|()| Parts::new())?,
            Opcode::LandingPad(_) => self.landing_pad(instruction)?,
            Opcode::Invoke | Opcode::Resume => Parts::new(),
            Opcode::Phi => self.phi(instruction)?,
            Opcode::Call(site) => self.call(&self.body.calls[site as usize], ty, operands)?,
            Opcode::Alloca { element_size, align, .. } => smallvec![self.alloca(instruction, element_size, align)?],
            Opcode::Float(op) => self.float_operation(op, flags, operands)?,
            Opcode::FloatRemainder => self.maths_call("fmod", ty, operands)?,
            Opcode::Truth(value) => self.out.int(1, value.into()).limbs,
            Opcode::Select => {
                let (condition, then, otherwise) =
                    (self.condition(operands[0])?, self.value(operands[1])?, self.value(operands[2])?);
                self.out.select_parts(condition, &then, &otherwise)
            }
            Opcode::Extract(first) => {
                let (whole, count) = (self.value(operands[0])?, self.unit.types.modes(ty)?.len());
                let is_last_truth = ty == Ty::I1 && first as usize + 1 == whole.len();
                return Ok((
                    whole[first as usize..][..count].into(),
                    if is_last_truth { self.folded(operands[0]) } else { None },
                ));
            }
            Opcode::Insert(first) => {
                let (mut whole, member) = (self.value(operands[0])?, self.value(operands[1])?);
                whole[first as usize..][..member.len()].copy_from_slice(&member);
                whole
            }
            Opcode::ExtractElement | Opcode::InsertElement | Opcode::Shuffle(_) => unreachable!("it has vectors"),
            Opcode::AssemblyGoto(_) => Parts::new(),
            Opcode::Return | Opcode::Branch | Opcode::Switch | Opcode::IndirectBranch | Opcode::Unreachable => {
                Parts::new()
            }
        };
        Ok((parts, None))
    }

    fn int_binary(&mut self, op: Op, flags: Flags, operands: &[Operand]) -> Result<Outcome> {
        if let (Op::Xor, Ty::I1, Some(-1)) = (op, operands[0].ty, operands[1].as_int())
            && let Some(condition) = self.folded(operands[0])
            && let mut inverse = self.out.func[condition]
            && let Op::Cmp(cond) = inverse.op
        {
            inverse.op = Op::Cmp(cond.inverse());
            let inverse = self.out.func.intern(inverse);
            return Ok(self.truth_outcome(inverse));
        }
        let (left, right) = (self.int(operands[0])?, self.int(operands[1])?);
        Ok((self.arithmetic(op, flags, &left, &right)?.limbs, None))
    }

    pub(super) fn arithmetic(&mut self, op: Op, flags: Flags, left: &Int, right: &Int) -> Result<Int> {
        let (name, signed) = match op {
            Op::SDiv if left.bits > 64 => ("__divti3", true),
            Op::UDiv if left.bits > 64 => ("__udivti3", false),
            Op::SRem if left.bits > 64 => ("__modti3", true),
            Op::URem if left.bits > 64 => ("__umodti3", false),
            _ => return Ok(self.out.arithmetic(op, flags, left, right)),
        };
        let (a, b) = (self.support_integer(left, signed)?, self.support_integer(right, signed)?);
        let limbs = self.library_call(name, &[&a, &b], &[Mode::I64; 2], Effects { may_fail: true, ..Effects::NONE });
        Ok(self.out.masked(left.bits, limbs))
    }

    /// A wide integer as the 128 bits that the compiler's support library takes.
    pub(super) fn support_integer(&mut self, value: &Int, signed: bool) -> Result<Parts> {
        check_support_width(value.bits)?;
        Ok(self.out.filled(value, signed))
    }

    fn comparison(&mut self, cond: Cond, operands: &[Operand]) -> Result<Outcome> {
        let condition = if cond.is_float() {
            let (left, right) = (self.float(operands[0])?, self.float(operands[1])?);
            self.out.test(cond, left, right)
        } else {
            let (left, right) = (self.int(operands[0])?, self.int(operands[1])?);
            self.out.compare(cond, &left, &right)
        };
        Ok(self.truth_outcome(condition))
    }

    fn cast(&mut self, op: Op, flags: Flags, source: Operand, ty: Ty) -> Result<Outcome> {
        let parts = match op {
            Op::Bitcast if source.ty == ty => return Ok((self.value(source)?, self.folded(source))),
            Op::Bitcast => self.bitcast(source, ty)?,
            Op::Trunc | Op::ZExt | Op::SExt => {
                let (value, bits) = (self.int(source)?, self.int_bits(ty)?);
                self.out.resize(&value, bits, op == Op::SExt, flags).limbs
            }
            Op::SToF | Op::UToF => smallvec![self.int_to_float(op, flags, source, ty)?],
            Op::FToS | Op::FToU => {
                let (value, bits) = (self.float(source)?, self.int_bits(ty)?);
                self.float_to_int(value, bits, op == Op::FToS)?.limbs
            }
            _ => {
                let (value, mode) = (self.float(source)?, self.float_mode(ty)?);
                smallvec![self.out.convert(op, mode, value)]
            }
        };
        Ok((parts, None))
    }

    fn bitcast(&mut self, source: Operand, ty: Ty) -> Result<Parts> {
        let types = &self.unit.types;
        let (from, to) = (types.scalar(source.ty)?, types.scalar(ty)?);
        if from.bits() != to.bits() {
            return Err(Fault::new("a `bitcast` needs two types of one size"));
        }
        let value = self.value(source)?[0];
        Ok(smallvec![self.out.reinterpret(value, to.mode())])
    }

    fn freeze(&mut self, operand: Operand) -> Result<Outcome> {
        // Freezing the operands of a comparison instead lets a branch still take it whole.
        if let Some(mut comparison) = self.folded(operand).map(|tree| self.out.func[tree])
            && operand.ty == Ty::I1
            && matches!(comparison.op, Op::Cmp(_))
        {
            comparison.operands_mut().iter_mut().for_each(|side| *side = self.out.freeze(*side));
            let condition = self.out.func.intern(comparison);
            return Ok(self.truth_outcome(condition));
        }
        let (mut parts, mut frozen) = (self.value(operand)?.into_iter(), Parts::new());
        for (_, scalar) in self.unit.types.scalars(operand.ty)? {
            let limbs = parts.by_ref().take(scalar.parts()).map(|part| self.out.freeze(part)).collect();
            frozen.extend(if let Scalar::Int(bits) = scalar { self.out.masked(bits, limbs).limbs } else { limbs });
        }
        Ok((frozen, None))
    }
}

pub(super) fn check_support_width(bits: u32) -> Result<()> {
    if bits > 128 {
        return Err(Fault::unsupported(
            format_args!("dividing an `i{bits}`, or converting it to or from a float,"),
            BUILD_ELSEWHERE,
        ));
    }
    Ok(())
}
