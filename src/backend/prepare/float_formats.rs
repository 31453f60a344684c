//! Moves the bits of floats that have no mode between integers and the places where the conventions want them.
//!
//! | Format | x86-64 | AArch64 | RISC-V |
//! |---|---|---|---|
//! | `half`, `bfloat` | the low bits of a float register | the same | the same, with ones above them |
//! | `quad` | a whole float register | the same | as a 128-bit integer |
//! | `x87` | arguments on the stack, results on the x87 stack | | |

use smallvec::SmallVec;

use super::Preparer;
use crate::backend::convention::{Assigner, Location};
use crate::backend::float_steps::{FloatStep, QUAD};
use crate::backend::{Refusal, Unit};
use crate::rtl::{
    Argument, Builtin, Call, Dest, Effects, ExprId, FloatFormat, Function, Inst, InstId, InstKind, Mode, Op, Opaque,
    Param, Passing, PassingKind, Reg, ResultFormats, X87Op,
};
use crate::target::Abi;

/// The depth of the x87 stack.
const MOST_X87_RESULTS: usize = 8;
/// The size and alignment of a wide float in memory.
const WIDE: u32 = 16;

/// Refuses what the machine cannot do with `x87` values.
pub(super) fn check(unit: &Unit<'_>, func: &Function) -> Result<(), Refusal> {
    if !func.has_float_format(|format| format == FloatFormat::X87) {
        return Ok(());
    }
    if unit.target.abi() != Some(Abi::SysV) {
        return Err("only x86-64 has `x87` floats".into());
    }
    let fit = |formats: &ResultFormats| formats.len() <= MOST_X87_RESULTS;
    let is_sound = |(_, id): (_, InstId)| match &func[id].kind {
        InstKind::Call(call) => fit(&call.result_formats),
        InstKind::Opaque(opaque) if let Some(Builtin::X87(op)) = Builtin::named(&opaque.name) => {
            let whole = |dest: &Dest| if let Dest::Reg(reg) = *dest { Some(func[reg].mode()) } else { None };
            opaque.inputs.iter().map(|&input| func[input].mode).eq(op.inputs().iter().copied())
                && opaque.outputs.iter().map(whole).eq(op.outputs().iter().copied().map(Some))
        }
        _ => true,
    };
    if !fit(&func.signature.result_formats) || !func.all_insts().all(is_sound) {
        return Err("its `x87` results do not fit in registers, or an `x87` operation has the wrong modes".into());
    }
    Ok(())
}

/// The mode and the passing of the one value that the convention places for a float.
fn as_one_value(format: FloatFormat, passing: Passing) -> (Mode, Passing) {
    let parts = if let PassingKind::Group { parts, .. } = passing.kind { parts.div_ceil(2) } else { 1 };
    match format {
        FloatFormat::Half | FloatFormat::BFloat => (Mode::F32, passing),
        FloatFormat::Quad => (QUAD, Passing { kind: PassingKind::Group { parts, align: WIDE as u8 }, ..passing }),
        FloatFormat::X87 => (Mode::I64, Passing { kind: PassingKind::ByValue { size: WIDE, align: WIDE }, ..passing }),
    }
}

/// Each method on an argument or a parameter returns whether that is part of such a float, and so has been dealt with.
impl Preparer<'_, '_> {
    pub(super) fn float_parameter(&mut self, params: &[Param], index: usize) -> bool {
        let Some(format) = self.unlike_integers(params[index].passing.format) else {
            return index > 0 && self.takes_next(params[index - 1].passing);
        };
        let parts: SmallVec<[Reg; 2]> = params[index..][..format.modes().len()].iter().map(|part| part.reg).collect();
        let (mode, passing) = as_one_value(format, params[index].passing);
        match self.named.place(mode, passing, true) {
            Location::Register(register) if register.class() == regalloc2::RegClass::Int => {
                self.out.params.push((parts[0], register));
            }
            Location::Register(register) => {
                let whole = self.func().new_reg(mode);
                self.out.params.push((whole, register));
                self.unpack(whole, &parts);
            }
            Location::Stack(start) => self.load_parts(format, &parts, |this, at| this.incoming(start as i64 + at)),
        }
        true
    }

    pub(super) fn float_argument(
        &mut self,
        call: &Call,
        index: usize,
        assigner: &mut Assigner<'_>,
        in_registers: &mut impl Extend<Argument>,
    ) -> bool {
        let arguments = &call.arguments;
        let Some(format) = self.unlike_integers(arguments[index].passing.format) else {
            return index > 0 && self.takes_next(arguments[index - 1].passing);
        };
        let parts: SmallVec<[ExprId; 2]> =
            arguments[index..][..format.modes().len()].iter().map(|it| it.value).collect();
        let (mode, passing) = as_one_value(format, arguments[index].passing);
        match assigner.place(mode, passing, call.named_arguments.is_none_or(|named| index < named as usize)) {
            Location::Register(register) => {
                let value = if register.class() == regalloc2::RegClass::Int { parts[0] } else { self.pack(&parts) };
                in_registers.extend([Argument { value, passing: Passing::default() }]);
                self.out.argument_registers.push(register);
            }
            Location::Stack(start) => {
                for (offset, part) in (start..).step_by(8).zip(parts) {
                    let address = self.outgoing(offset, self.mode_of(part).bytes());
                    self.store(address, part);
                }
            }
        }
        true
    }

    /// The registers in which the results of a call arrive. Those on the x87 stack have none.
    pub(super) fn float_results(&mut self, call: &Call) -> SmallVec<[Reg; 2]> {
        std::mem::swap(&mut self.before, &mut self.after);
        let (mut results, mut done) = (SmallVec::new(), 0);
        for &(start, format) in &call.result_formats {
            let Some(format) = self.unlike_integers(Some(format)) else { continue };
            results.extend_from_slice(&call.results[done..start]);
            done = start + format.modes().len();
            if format == FloatFormat::X87 {
                self.step(FloatStep::Pop, None, None);
                self.load_parts(format, &call.results[start..done], Self::scratch);
            } else {
                let whole = self.func().new_reg(as_one_value(format, Passing::default()).0);
                self.unpack(whole, &call.results[start..done]);
                results.push(whole);
            }
        }
        results.extend_from_slice(&call.results[done..]);
        std::mem::swap(&mut self.before, &mut self.after);
        results
    }

    /// Leaves the values that a return has in registers. The last float goes on the x87 stack first.
    pub(super) fn return_floats(&mut self, values: &mut SmallVec<[ExprId; 4]>, formats: &ResultFormats) {
        for &(start, format) in formats.iter().rev() {
            let Some(format) = self.unlike_integers(Some(format)) else { continue };
            let parts: SmallVec<[ExprId; 2]> = values.drain(start..start + format.modes().len()).collect();
            if format == FloatFormat::X87 {
                self.store_in_scratch(&parts);
                self.step(FloatStep::Push, None, None);
            } else {
                values.insert(start, self.pack(&parts));
            }
        }
    }

    pub(super) fn x87_operation(&mut self, id: InstId, op: X87Op, opaque: &Opaque) {
        self.store_in_scratch(&opaque.inputs);
        self.func()[id].kind = self.step_kind(FloatStep::X87(op), None, None);
        std::mem::swap(&mut self.before, &mut self.after);
        let outputs: SmallVec<[Reg; 2]> = opaque.outputs.iter().filter_map(|dest| dest.reg()).collect();
        self.load_parts(FloatFormat::X87, &outputs, Self::scratch);
        std::mem::swap(&mut self.before, &mut self.after);
    }

    /// The format, unless its floats travel just as their bits would.
    fn unlike_integers(&self, format: Option<FloatFormat>) -> Option<FloatFormat> {
        format.filter(|&format| format != FloatFormat::Quad || !self.unit.machine.convention().floats_use_integers)
    }

    fn takes_next(&self, passing: Passing) -> bool {
        self.unlike_integers(passing.format).is_some_and(FloatFormat::is_wide)
    }

    /// A float register with the bits of a `half`, a `bfloat` or a `quad`.
    fn pack(&mut self, parts: &[ExprId]) -> ExprId {
        let &[narrow] = parts else {
            self.store_in_scratch(parts);
            let whole = self.func().new_reg(QUAD);
            self.step(FloatStep::LoadQuad, None, Some(whole));
            return self.out.func.reg(whole);
        };
        let mut bits = self.convert(Op::ZExt, Mode::I64, narrow);
        if self.unit.target.abi() == Some(Abi::Lp64d) {
            let ones = self.func().int(Mode::I64, !0xffff);
            let ones = self.in_register(ones);
            bits = self.func().binary(Op::Or, bits, ones);
        }
        let bits = self.convert(Op::Trunc, Mode::I32, bits);
        self.convert(Op::Bitcast, Mode::F32, bits)
    }

    /// Undoes [`Preparer::pack`].
    fn unpack(&mut self, whole: Reg, parts: &[Reg]) {
        let whole = self.out.func.reg(whole);
        if let &[narrow] = parts {
            let bits = self.convert(Op::Bitcast, Mode::I32, whole);
            let low = self.func().convert(Op::Trunc, Mode::I16, bits);
            self.before.push(Inst::set(narrow, low));
        } else {
            self.step(FloatStep::StoreQuad, Some(whole), None);
            self.load_parts(FloatFormat::Quad, parts, Self::scratch);
        }
    }

    fn load_parts(&mut self, format: FloatFormat, parts: &[Reg], address_of: impl Fn(&mut Self, i64) -> ExprId) {
        for (offset, &part) in (0..).step_by(8).zip(parts) {
            let (address, mode) = (address_of(self, offset), self.out.func[part].mode());
            let value = if format == FloatFormat::X87 && offset > 0 {
                let top = self.load(Mode::I16, address);
                self.convert(Op::ZExt, mode, top)
            } else {
                self.load(mode, address)
            };
            self.before.push(Inst::set(part, value));
        }
    }

    /// An address in the slot that every step works on, which has room for two floats.
    fn scratch(&mut self, offset: i64) -> ExprId {
        let slot = self.float_scratch.unwrap_or_else(|| self.func().new_slot((2 * WIDE).into(), WIDE));
        self.float_scratch = Some(slot);
        self.address(slot, offset)
    }

    fn store_in_scratch(&mut self, words: &[ExprId]) {
        for (offset, &word) in (0..).step_by(8).zip(words) {
            let address = self.scratch(offset);
            self.store(address, word);
        }
    }

    fn step(&mut self, step: FloatStep, input: Option<ExprId>, output: Option<Reg>) {
        let kind = self.step_kind(step, input, output);
        self.before.push(kind.into());
    }

    fn step_kind(&mut self, step: FloatStep, input: Option<ExprId>, output: Option<Reg>) -> InstKind {
        let address = self.scratch(0);
        let inputs: SmallVec<[ExprId; 2]> = [self.in_register(address)].into_iter().chain(input).collect();
        InstKind::Opaque(Box::new(Opaque::new(step.name(), &inputs, output.as_slice(), Effects::UNKNOWN, 0)))
    }
}
