//! Float arithmetic, conversions and intrinsics.

use smallvec::{SmallVec, smallvec};

use super::Lowering;
use super::emit::Parts;
use super::integer::Int;
use super::operation::check_support_width;
use crate::llvm::syntax::Operand;
use crate::llvm::types::{Scalar, Ty};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, Effects, ExprId, Flags, Mem, Mode, Object, Op};

impl Lowering<'_, '_> {
    pub(super) fn float_mode(&self, ty: Ty) -> Result<Mode> {
        match self.unit.types.scalar(ty)? {
            Scalar::Float(mode) => Ok(mode),
            Scalar::Int(_) | Scalar::Simd(_) => Err(Fault::new("this needs a float, not an integer")),
        }
    }

    pub(super) fn float(&mut self, operand: Operand) -> Result<ExprId> {
        self.float_mode(operand.ty)?;
        Ok(self.value(operand)?[0])
    }

    /// Floats that must all have one type.
    fn floats(&mut self, operands: &[Operand]) -> Result<Parts> {
        if operands.iter().any(|operand| operand.ty != operands[0].ty) {
            return Err(Fault::new("these operands must have one type"));
        }
        operands.iter().map(|&operand| self.float(operand)).collect()
    }

    pub(super) fn float_operation(&mut self, op: Op, flags: Flags, operands: &[Operand]) -> Result<Parts> {
        Ok(smallvec![match self.floats(&operands[..op.arity()])?[..] {
            [left, right] => self.out.flagged(op, flags, left, right),
            ref others => self.out.apply(op, flags, self.out.mode(others[0]), others),
        }])
    }

    /// `llvm.fmuladd` may be fused or not.
    pub(super) fn multiply_add(&mut self, flags: Flags, operands: &[Operand]) -> Result<Parts> {
        let (values, flags) = (self.floats(&operands[..3])?, flags | Flags::CONTRACT);
        let product = self.out.flagged(Op::FMul, flags, values[0], values[1]);
        Ok(smallvec![self.out.flagged(Op::FAdd, flags, product, values[2])])
    }

    pub(super) fn nan_propagating(&mut self, op: Op, operands: &[Operand]) -> Result<Parts> {
        let ordered = self.float_operation(op, Flags::NONE, operands)?[0];
        let (left, right) = (self.float(operands[0])?, self.float(operands[1])?);
        let (is_nan, nan) = (self.out.test(Cond::FUno, left, right), self.out.binary(Op::FAdd, left, right));
        Ok(smallvec![self.out.select(is_nan, nan, ordered)])
    }

    pub(super) fn int_to_float(&mut self, op: Op, flags: Flags, source: Operand, ty: Ty) -> Result<ExprId> {
        let (value, mode, signed) = (self.int(source)?, self.float_mode(ty)?, op == Op::SToF);
        if value.bits > 64 {
            let name = format!("__float{}ti{}", if signed { "" } else { "un" }, support_suffix(mode));
            let limbs = self.support_integer(&value, signed)?;
            return Ok(self.library_call(&name, &[&limbs], &[mode], Effects::NONE)[0]);
        }
        // Machines convert from 32 or 64 bits, and most cheaply from a signed integer.
        let whole = self.out.extend(&value, if value.bits > 32 { 64 } else { 32 }, signed);
        let is_signed = signed || whole.bits > value.bits || flags.contains(Flags::NNEG);
        Ok(self.out.convert(if is_signed { Op::SToF } else { Op::UToF }, mode, whole.low()))
    }

    pub(super) fn float_to_int(&mut self, value: ExprId, bits: u32, signed: bool) -> Result<Int> {
        if bits > 64 {
            check_support_width(bits)?;
            let name = format!("__fix{}{}ti", if signed { "" } else { "uns" }, support_suffix(self.out.mode(value)));
            let limbs = self.library_call(&name, &[&[value]], &[Mode::I64; 2], Effects::NONE);
            return Ok(self.out.masked(bits, limbs));
        }
        let mode = if bits > 32 { Mode::I64 } else { Mode::I32 };
        let whole = self.out.convert(if signed || bits < mode.bits() { Op::FToS } else { Op::FToU }, mode, value);
        Ok(self.out.extend(&Int::single(mode.bits(), whole), bits, false))
    }

    pub(super) fn saturating_cast(&mut self, source: Operand, bits: u32, signed: bool) -> Result<Int> {
        let value = self.float(source)?;
        let mut result = self.float_to_int(value, bits, signed)?;
        let (least, greatest) = self.out.limits(bits, signed);
        let (zero, past_greatest) = (self.out.int(bits, 0), libm::ldexp(1.0, bits as i32 - i32::from(signed)));
        let cases = [
            (Cond::FGe, past_greatest, greatest),
            (Cond::FLt, if signed { -past_greatest } else { 0.0 }, least),
            (Cond::FUno, 0.0, zero),
        ];
        for (cond, bound, replacement) in cases {
            let bound = self.out.func.float(self.out.mode(value), bound);
            let applies = self.out.test(cond, value, bound);
            result = self.out.choose(applies, &replacement, &result);
        }
        Ok(result)
    }

    /// `llvm.is.fpclass`. Each class is a range of bit patterns, and neighbours are tested as one.
    pub(super) fn float_class(&mut self, source: Operand, classes: i64) -> Result<ExprId> {
        let value = self.float(source)?;
        let (mode, fraction) = if self.out.mode(value) == Mode::F32 { (Mode::I32, 23) } else { (Mode::I64, 52) };
        let (sign, least_normal) = (1u128 << (mode.bits() - 1), 1u128 << fraction);
        let infinity = sign - least_normal;
        // Zero, subnormal, normal, infinite, signalling NaN and quiet NaN, and the bit that asks for each.
        let bounds = [0, 1, least_normal, infinity, infinity + 1, infinity + least_normal / 2, sign];
        let mut ranges: Vec<(u128, u128)> = Vec::new();
        for (base, class_bits) in [(0, [6, 7, 8, 9, 0, 1]), (sign, [5, 4, 3, 2, 0, 1])] {
            for (range, _) in bounds.windows(2).zip(class_bits).filter(|&(_, bit)| classes >> bit & 1 != 0) {
                match ranges.last_mut() {
                    Some(last) if last.1 == base + range[0] => last.1 = base + range[1],
                    _ => ranges.push((base + range[0], base + range[1])),
                }
            }
        }
        let (bits, mut found) = (self.out.reinterpret(value, mode), self.out.func.int(Mode::I32, 0));
        for (start, end) in ranges {
            let distance = self.out.with_int(Op::Sub, bits, start as i64);
            let last = self.out.func.int(mode, (end - start - 1) as i64);
            let inside = self.out.truth(Cond::Leu, distance, last);
            found = self.out.binary(Op::Or, found, inside);
        }
        Ok(found)
    }

    /// Calls the maths library's function for the type of the first operand. `errno` is not kept in order.
    pub(super) fn maths_call(&mut self, name: &str, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let name = maths_name(name, self.float_mode(operands[0].ty)?);
        self.pure_call(&name, ty, operands)
    }

    pub(super) fn power_of_int(&mut self, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let name = format!("__powi{}2", support_suffix(self.float_mode(ty)?));
        self.pure_call(&name, ty, operands)
    }

    fn pure_call(&mut self, name: &str, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let values = operands.iter().map(|&operand| self.value(operand)).collect::<Result<SmallVec<[Parts; 2]>>>()?;
        let arguments: SmallVec<[&[ExprId]; 2]> = values.iter().map(|value| &value[..]).collect();
        let result = self.unit.types.scalar(ty)?.mode();
        Ok(self.library_call(name, &arguments, &[result], Effects::NONE))
    }

    /// `frexp` and `modf`, whose second result comes back through a slot.
    pub(super) fn maths_call_with_output(&mut self, name: &str, ty: Ty, operand: Operand) -> Result<Parts> {
        let (value, (_, second)) = (self.float(operand)?, self.unit.types.member(ty, 1)?);
        let (mode, output) = (self.out.mode(value), self.unit.types.scalar(second)?.mode());
        let slot = self.out.func.new_slot(output.bytes().into(), output.bytes());
        let address = self.out.func.slot_address(self.pointer, slot);
        let effects = Effects { writes_memory: true, only_arguments: true, ..Effects::NONE };
        let mut results = self.library_call(&maths_name(name, mode), &[&[value], &[address]], &[mode], effects);
        let load = self.out.func.load(
            output,
            address,
            Mem { align: output.bytes(), object: Object::Slot(slot), ..Mem::default() },
        );
        results.push(self.out.assign(load));
        Ok(results)
    }
}

fn maths_name(name: &str, mode: Mode) -> String {
    format!("{name}{}", if mode == Mode::F32 { "f" } else { "" })
}

/// How the names in the compiler's support library spell a float mode.
fn support_suffix(mode: Mode) -> &'static str {
    if mode == Mode::F32 { "sf" } else { "df" }
}
