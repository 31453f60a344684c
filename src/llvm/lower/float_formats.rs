//! `half`, `bfloat`, `x86_fp80` and `fp128`, for which RTL has no mode. A value is the integer of its bits, so memory, phis
//! and aggregates need nothing new.
//!
//! Signs, comparisons and most conversions are [integer operations](super::float_bits). The 16-bit formats compute in `f32`,
//! whose precision is enough for the second rounding to do no harm. `x86_fp80` computes in opaque instructions, and `fp128`
//! in the compiler's support library.

use smallvec::{SmallVec, smallvec};

use super::emit::Parts;
use super::float_bits::FloatBits;
use super::integer::Int;
use super::{Lowering, Outcome};
use crate::llvm::encoding::Encoding;
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::syntax::{Instruction, Opcode, Operand};
use crate::llvm::types::{Scalar, Ty};
use crate::llvm::{Fault, Result};
use crate::rtl::{
    Argument, Builtin, Call, Cond, Effects, ExprId, Extension, Flags, FloatFormat, InstKind, Mem, Mode, Object, Op,
    Passing, PassingKind, X87Op,
};

/// The leaves of an argument or a result of a library function, and the format if they are a wide float.
type Passed = (Parts, Option<FloatFormat>);

impl Lowering<'_, '_> {
    /// Does an instruction that computes with such floats. Gives nothing for any other.
    #[inline]
    pub(super) fn formatted_operation(
        &mut self,
        instruction: &Instruction,
        operands: &[Operand],
    ) -> Result<Option<Outcome>> {
        let types = &self.unit.types;
        let first = operands.first().and_then(|operand| types.float_format(operand.ty));
        match (instruction.opcode, first) {
            (Opcode::Cast(op), _) if first.or(types.float_format(instruction.ty)).is_some() => {
                Ok(self.formatted_cast(op, operands[0], instruction.ty)?.map(|parts| (parts, None)))
            }
            (_, Some(format)) => Ok(self.in_format(format, instruction, operands)?.map(|parts| (parts, None))),
            _ => Ok(None),
        }
    }

    fn in_format(
        &mut self,
        format: FloatFormat,
        instruction: &Instruction,
        operands: &[Operand],
    ) -> Result<Option<Parts>> {
        let ty = instruction.ty;
        let intrinsic = match instruction.opcode {
            Opcode::Intrinsic(intrinsic) => intrinsic,
            Opcode::Float(op) => Intrinsic::Float(op),
            Opcode::FloatRemainder => Intrinsic::Library("fmod"),
            Opcode::Compare(cond) if cond.is_float() => {
                let values = self.all_in(format, operands)?;
                return Ok(Some(smallvec![self.out.compare_floats(cond, &values[0], &values[1])]));
            }
            Opcode::Compare(_) | Opcode::IntBinary(_) => return Err(Fault::new("this needs an integer, not a float")),
            _ => return Ok(None),
        };
        let first = self.all_in(format, &operands[..1])?.remove(0);
        Ok(Some(match intrinsic {
            Intrinsic::Float(op) => {
                let values = self.all_in(format, &operands[..op.arity()])?;
                self.formatted_arithmetic(format, op, &values)?.limbs
            }
            Intrinsic::MultiplyAdd => {
                let mut values = self.all_in(format, &operands[..3])?;
                values[1].bits = self.formatted_arithmetic(format, Op::FMul, &values[..2])?;
                self.formatted_arithmetic(format, Op::FAdd, &values[1..])?.limbs
            }
            Intrinsic::NanPropagating(op) => {
                let values = self.all_in(format, &operands[..2])?;
                self.out.extreme(op, &values[0], &values[1], true).limbs
            }
            Intrinsic::FloatClass => smallvec![self.out.is_in_classes(&first, operands[1].as_int().unwrap_or(0))],
            Intrinsic::SaturatingCast { signed } => self.saturate(&first, self.int_bits(ty)?, signed).limbs,
            Intrinsic::Library(name) => self.formatted_call(&self.maths_name(name, format), ty, operands)?,
            Intrinsic::LibraryWithOutput(name) => self.formatted_call_with_output(name, format, ty, operands[0])?,
            Intrinsic::PowerOfInt => {
                self.formatted_call(&format!("__powi{}2", support_suffix(format)), ty, operands)?
            }
            Intrinsic::SinCos => {
                let mut parts = self.formatted_call(&self.maths_name("sin", format), operands[0].ty, operands)?;
                parts.extend(self.formatted_call(&self.maths_name("cos", format), operands[0].ty, operands)?);
                parts
            }
            _ => return Ok(None),
        }))
    }

    fn all_in(&mut self, format: FloatFormat, operands: &[Operand]) -> Result<Vec<FloatBits>> {
        if operands.iter().any(|operand| operand.ty != operands[0].ty) {
            return Err(Fault::new("these operands must have one type"));
        }
        operands
            .iter()
            .map(|&operand| Ok(FloatBits { encoding: Encoding::of(format), bits: self.int(operand)? }))
            .collect()
    }

    fn formatted_arithmetic(&mut self, format: FloatFormat, op: Op, values: &[FloatBits]) -> Result<Int> {
        let (first, sign) = (&values[0], values[0].encoding.sign());
        match op {
            Op::FNeg => return Ok(self.out.combine_wide(Op::Xor, &first.bits, sign)),
            Op::FAbs => return Ok(self.out.magnitude(first)),
            Op::CopySign => {
                let (magnitude, sign) =
                    (self.out.magnitude(first), self.out.combine_wide(Op::And, &values[1].bits, sign));
                return Ok(self.out.combine(Op::Or, &magnitude, &sign));
            }
            Op::FMin | Op::FMax => return Ok(self.out.extreme(op, first, &values[1], false)),
            Op::Fma if format == FloatFormat::BFloat => {
                return Err(Fault::unsupported("`llvm.fma` on `bfloat`", "convert the operands to `float` first"));
            }
            _ if !format.is_wide() => return Ok(self.narrow_arithmetic(op, values)),
            _ => {}
        }
        let (x87, name) = match op {
            Op::FAdd => (Some(X87Op::Add), "__addtf3".into()),
            Op::FSub => (Some(X87Op::Subtract), "__subtf3".into()),
            Op::FMul => (Some(X87Op::Multiply), "__multf3".into()),
            Op::FDiv => (Some(X87Op::Divide), "__divtf3".into()),
            Op::Sqrt => (Some(X87Op::SquareRoot), self.maths_name("sqrt", format)),
            _ => (None, self.maths_name(op.name(), format)),
        };
        let limbs = match x87 {
            Some(x87) if format == FloatFormat::X87 => {
                let inputs: Parts = values.iter().flat_map(|value| value.bits.limbs.clone()).collect();
                self.x87(x87, &inputs)
            }
            _ => {
                let arguments: Vec<Passed> =
                    values.iter().map(|value| (value.bits.limbs.clone(), Some(format))).collect();
                self.call_with_formats(&name, &arguments, format.modes(), Some(format), Effects::NONE)
            }
        };
        Ok(Int { bits: format.bits(), limbs })
    }

    fn narrow_arithmetic(&mut self, op: Op, values: &[FloatBits]) -> Int {
        let mut operands: Parts = values.iter().map(|value| self.out.widen_to_f32(value)).collect();
        // A fused result needs more spare bits than `f32` has.
        if op == Op::Fma {
            operands.iter_mut().for_each(|operand| *operand = self.out.convert(Op::FExt, Mode::F64, *operand));
        }
        let result = self.out.apply(op, Flags::NONE, self.out.mode(operands[0]), &operands);
        self.round_native(result, values[0].encoding)
    }

    fn round_native(&mut self, value: ExprId, to: Encoding) -> Int {
        let mode = self.out.mode(value);
        let bits = Int::single(mode.bits(), self.out.reinterpret(value, mode.as_integers()));
        self.out.round_to_16_bits(&FloatBits { encoding: Encoding::of_mode(mode), bits }, to)
    }

    fn x87(&mut self, op: X87Op, inputs: &[ExprId]) -> Parts {
        self.builtin(Builtin::X87(op), inputs, op.outputs(), Effects::NONE)
    }

    fn saturate(&mut self, value: &FloatBits, bits: u32, signed: bool) -> Int {
        let (encoding, mut result) = (value.encoding, self.out.float_bits_to_int(value, bits));
        let ((least, greatest), zero) = (self.out.limits(bits, signed), self.out.int(bits, 0));
        let past_greatest = encoding.power_of_two(i64::from(bits) - i64::from(signed));
        let lowest = if signed { encoding.sign() | past_greatest } else { 0 };
        for (cond, bound, replacement) in
            [(Cond::FGe, past_greatest, greatest), (Cond::FLe, lowest, least), (Cond::FUno, 0, zero)]
        {
            let bound = FloatBits { encoding, bits: self.out.wide_constant(encoding.bits, bound) };
            let applies = self.out.compare_floats(cond, value, &bound);
            result = self.out.choose(applies, &replacement, &result);
        }
        result
    }
}

/// Conversions.
impl Lowering<'_, '_> {
    fn formatted_cast(&mut self, op: Op, source: Operand, ty: Ty) -> Result<Option<Parts>> {
        let types = &self.unit.types;
        if op == Op::Bitcast && types.member_count(source.ty).or(types.member_count(ty)).is_some() {
            return Ok(None);
        }
        let (from, to) = (types.float_format(source.ty), types.float_format(ty));
        let (before, after) = (types.scalar(source.ty)?, types.scalar(ty)?);
        let is_float = |format: Option<FloatFormat>, scalar| format.is_some() || matches!(scalar, Scalar::Float(_));
        let are_floats = is_float(from, before) && is_float(to, after);
        let limbs = self.value(source)?;
        let bits = Int { bits: before.bits(), limbs };
        Ok(Some(match (op, from, to) {
            (Op::Bitcast, ..) if before == after => bits.limbs,
            (Op::SToF | Op::UToF, _, Some(to)) if !are_floats => {
                self.out.int_to_float_bits(&bits, op == Op::SToF, Encoding::of(to)).limbs
            }
            (Op::FToS | Op::FToU, Some(from), _) if !are_floats => {
                self.out.float_bits_to_int(&FloatBits { encoding: Encoding::of(from), bits }, after.bits()).limbs
            }
            (Op::FExt, ..) if are_floats && before.bits() < after.bits() => self.widen(bits, from, to, after.mode()),
            (Op::FNarrow, ..) if are_floats && before.bits() > after.bits() => {
                self.narrow(bits, from, to, after.mode())
            }
            _ => return Err(Fault::new("this conversion does not suit its types")),
        }))
    }

    /// A float without a format is in `value`'s one leaf, or gets `mode`.
    fn widen(&mut self, value: Int, from: Option<FloatFormat>, to: Option<FloatFormat>, mode: Mode) -> Parts {
        let native = match from {
            Some(FloatFormat::X87) => {
                return self.call_with_formats(
                    "__extendxftf2",
                    &[(value.limbs, from)],
                    &[Mode::I64; 2],
                    to,
                    Effects::NONE,
                );
            }
            Some(narrow) => self.out.widen_to_f32(&FloatBits { encoding: Encoding::of(narrow), bits: value }),
            None => value.low(),
        };
        let is_single = self.out.mode(native) == Mode::F32;
        match to {
            Some(FloatFormat::X87) => self.x87(if is_single { X87Op::FromF32 } else { X87Op::FromF64 }, &[native]),
            Some(quad) => {
                let name = if is_single { "__extendsftf2" } else { "__extenddftf2" };
                self.call_with_formats(name, &[(smallvec![native], None)], quad.modes(), to, Effects::NONE)
            }
            None if mode == Mode::F32 => smallvec![native],
            None => smallvec![self.out.convert(Op::FExt, mode, native)],
        }
    }

    /// As for [`Lowering::widen`].
    fn narrow(&mut self, value: Int, from: Option<FloatFormat>, to: Option<FloatFormat>, mode: Mode) -> Parts {
        let name = match (from, to) {
            (None, Some(to)) => return self.round_native(value.low(), Encoding::of(to)).limbs,
            (Some(from), Some(to)) if !to.is_wide() => {
                let value = FloatBits { encoding: Encoding::of(from), bits: value };
                return self.out.round_to_16_bits(&value, Encoding::of(to)).limbs;
            }
            (Some(FloatFormat::X87), _) => {
                return self.x87(if mode == Mode::F32 { X87Op::ToF32 } else { X87Op::ToF64 }, &value.limbs);
            }
            (_, Some(_)) => "__trunctfxf2",
            _ if mode == Mode::F32 => "__trunctfsf2",
            _ => "__trunctfdf2",
        };
        let own = [mode];
        self.call_with_formats(name, &[(value.limbs, from)], to.map_or(&own, |to| to.modes()), to, Effects::NONE)
    }
}

/// Calls. The 16-bit formats use the functions for `float`.
impl Lowering<'_, '_> {
    /// Which of the registers in which a value of this type travels start such a float.
    pub(super) fn travel_formats(&mut self, ty: Ty) -> Result<SmallVec<[(usize, FloatFormat); 2]>> {
        let Some(count) = self.unit.types.member_count(ty) else {
            return Ok(self.unit.types.float_format(ty).map(|format| (0, format)).into_iter().collect());
        };
        // A vector has such registers only if it travels as its lanes.
        if self.unit.types.vector(ty).is_some() && !self.travel_modes(ty)?.iter().all(|mode| mode.is_int()) {
            return Ok(SmallVec::new());
        }
        let (mut formats, mut start) = (SmallVec::new(), 0);
        for index in 0..count {
            let (_, member) = self.unit.types.member(ty, index)?;
            formats.extend(self.travel_formats(member)?.into_iter().map(|(place, format)| (start + place, format)));
            start += self.travel_modes(member)?.len();
        }
        Ok(formats)
    }

    fn maths_name(&self, stem: &str, format: FloatFormat) -> String {
        match format {
            FloatFormat::Quad if self.unit.types.machine.has_x87() => format!("{stem}f128"),
            _ if format.is_wide() => format!("{stem}l"),
            _ => format!("{stem}f"),
        }
    }

    fn library_argument(&mut self, operand: Operand) -> Result<Passed> {
        Ok(match self.unit.types.float_format(operand.ty) {
            Some(narrow) if !narrow.is_wide() => {
                let value = self.all_in(narrow, &[operand])?.remove(0);
                (smallvec![self.out.widen_to_f32(&value)], None)
            }
            format => (self.value(operand)?, format),
        })
    }

    /// The scalar that a library function gives in place of this type.
    fn library_scalar(&self, ty: Ty) -> Result<(Scalar, Option<FloatFormat>)> {
        Ok(match self.unit.types.float_format(ty) {
            Some(narrow) if !narrow.is_wide() => (Scalar::Float(Mode::F32), None),
            format => (self.unit.types.scalar(ty)?, format),
        })
    }

    fn library_result(&mut self, parts: Parts, ty: Ty) -> Parts {
        match self.unit.types.float_format(ty) {
            Some(narrow) if !narrow.is_wide() => self.round_native(parts[0], Encoding::of(narrow)).limbs,
            _ => parts,
        }
    }

    fn formatted_call(&mut self, name: &str, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let arguments = operands.iter().map(|&operand| self.library_argument(operand)).collect::<Result<Vec<_>>>()?;
        self.call_giving(name, &arguments, ty, Effects::NONE)
    }

    /// `frexp` and `modf`, whose second result comes back through a slot.
    fn formatted_call_with_output(
        &mut self,
        stem: &str,
        format: FloatFormat,
        ty: Ty,
        operand: Operand,
    ) -> Result<Parts> {
        const WIDEST: u32 = 16;
        let (_, second) = self.unit.types.member(ty, 1)?;
        let slot = self.out.func.new_slot(WIDEST.into(), WIDEST);
        let address = self.out.func.slot_address(self.pointer, slot);
        let arguments = [self.library_argument(operand)?, (smallvec![address], None)];
        let effects = Effects { writes_memory: true, only_arguments: true, ..Effects::NONE };
        let mut parts = self.call_giving(&self.maths_name(stem, format), &arguments, operand.ty, effects)?;
        let mem = Mem { align: WIDEST, object: Object::Slot(slot), ..Mem::default() };
        let output = self.load_scalar(self.library_scalar(second)?.0, address, mem);
        parts.extend(self.library_result(output, second));
        Ok(parts)
    }

    /// Loads a scalar whose last register is filled by a whole number of bytes that some mode has.
    pub(super) fn load_scalar(&mut self, scalar: Scalar, address: ExprId, mem: Mem) -> Parts {
        let mut parts = Parts::new();
        for start in (0..scalar.bits()).step_by(64) {
            let narrower = Mode::int_with_bits(scalar.bits() - start).filter(|_| start > 0);
            let (address, offset) = (self.out.func.with_offset(address, (start / 8).into()), (start / 8).into());
            let load = self.out.func.load(narrower.unwrap_or(scalar.mode()), address, mem.at_offset(offset));
            let part = self.out.assign(load);
            parts.push(self.out.fit(part, scalar.mode()));
        }
        parts
    }

    fn call_giving(&mut self, name: &str, arguments: &[Passed], ty: Ty, effects: Effects) -> Result<Parts> {
        let (scalar, format) = self.library_scalar(ty)?;
        let parts = self.call_with_formats(name, arguments, &vec![scalar.mode(); scalar.parts()], format, effects);
        Ok(self.library_result(parts, ty))
    }

    fn call_with_formats(
        &mut self,
        name: &str,
        arguments: &[Passed],
        results: &[Mode],
        result_format: Option<FloatFormat>,
        effects: Effects,
    ) -> Parts {
        let symbol = self.unit.library_function(name);
        let mut call = Call::new(self.out.func.symbol_address(self.pointer, symbol), &[], &[], effects);
        for (parts, format) in arguments {
            let first = call.arguments.len();
            call.arguments.extend(parts.iter().map(|&value| Argument { value, passing: Passing::default() }));
            let Some(Argument { value, passing }) = call.arguments.get_mut(first) else { continue };
            if format.is_some() {
                (passing.kind, passing.format) = (PassingKind::Group { parts: 2, align: 16 }, *format);
            } else if self.out.mode(*value) == Mode::I32 {
                passing.extension = Extension::Sign;
            }
        }
        call.results = results.iter().map(|&mode| self.out.new_reg(mode)).collect();
        call.result_formats.extend(result_format.map(|format| (0, format)));
        let parts = call.results.iter().map(|&reg| self.out.func.reg(reg)).collect();
        self.out.push(InstKind::Call(Box::new(call)));
        parts
    }
}

/// How the names in the compiler's support library spell the format that is computed in.
fn support_suffix(format: FloatFormat) -> &'static str {
    match format {
        FloatFormat::X87 => "xf",
        FloatFormat::Quad => "tf",
        FloatFormat::Half | FloatFormat::BFloat => "sf",
    }
}
