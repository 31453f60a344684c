//! How vectors cross from one function to another, as LLVM's own backends pass them.
//!
//! | Vector | x86-64 | AArch64 |
//! |---|---|---|
//! | a power of two of elements | as many registers as it fills | the same |
//! | under 8 bytes | the low part of a register | integers are widened until it has 8 |
//! | of `i1` | elements are widened until it has 16 bytes | until it has 8 |
//! | three floats, and the like | as the next power of two, if that fills one register | the same |
//!
//! Any other vector, and every one on RISC-V, is passed as its lanes. A result that needs too many registers is
//! returned through a hidden pointer.

use smallvec::SmallVec;

use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::Parts;
use crate::llvm::syntax::{Access, CallSite, Opcode, Operand};
use crate::llvm::types::{Ty, Type};
use crate::llvm::vector::SIMD_BYTES;
use crate::llvm::{Fault, Result};
use crate::rtl::{Argument, Call, Extension, Mode, Op, Param, Passing, PassingKind, Reg};

/// The bytes of the shortest vector that AArch64 has registers for.
const SHORT_NEON_BYTES: u32 = 8;

#[derive(Clone, Copy)]
enum Travel {
    Lanes,
    /// As the `double` with its bits. `<2 x float>` does, so that plain C needs no SIMD.
    Double,
    /// As so many elements of this type, in registers of this mode.
    Registers {
        count: u32,
        element: Ty,
        mode: Mode,
    },
}

impl Lowering<'_, '_> {
    fn is_aarch64(&self) -> bool {
        self.unit.types.machine.name == Some("aarch64")
    }

    fn travel(&mut self, ty: Ty) -> Result<Travel> {
        let (vector, widest) = (self.shape(ty)?, self.unit.types.vector_unit.argument_bytes);
        let bits = self.unit.types.total_bits(vector.element)?;
        let least = if self.is_aarch64() { SHORT_NEON_BYTES } else { SIMD_BYTES };
        match (vector.count, bits) {
            (2, _) if vector.element == Ty::FLOAT => return Ok(Travel::Double),
            (1, 64) if self.is_aarch64() => return Ok(Travel::Double),
            _ if widest == 0 || bits > 64 => return Ok(Travel::Lanes),
            (1, _) if !self.is_aarch64() || bits < 8 || !bits.is_power_of_two() => return Ok(Travel::Lanes),
            _ => {}
        }
        let (count, is_float) =
            (vector.count.next_power_of_two().max(2), matches!(self.unit.types[vector.element], Type::Float { .. }));
        let is_odd = self.unit.types.is_bit_packed(ty);
        let mut element_bits = bits.next_power_of_two().max(8);
        if is_odd || self.is_aarch64() && !is_float && vector.count > 1 && vector.count == count {
            element_bits = element_bits.max(8 * least / count);
        }
        let element = match vector.element {
            Ty::FLOAT | Ty::DOUBLE | Ty::POINTER => vector.element,
            _ => self.integer(element_bits),
        };
        let bytes = count * element_bits / 8;
        let fills_register = (least..=widest).contains(&bytes) || is_float && bytes < least;
        if vector.count > 1 && vector.count < count && (is_odd || !fills_register) || is_odd && bytes > widest {
            return Ok(Travel::Lanes);
        }
        let lanes = bytes.min(widest) * 8 / element_bits;
        let mode = self.unit.types.element_mode(element).and_then(|element| element.times(lanes));
        let mode = mode.ok_or_else(|| {
            let help = "pass its address, or compile without AVX-512";
            Fault::unsupported("passing a vector in a register of 64 bytes", help)
        })?;
        Ok(Travel::Registers { count, element, mode })
    }

    /// The mode of each register in which a vector travels.
    pub(in crate::llvm::lower) fn vector_travel_modes(&mut self, ty: Ty) -> Result<SmallVec<[Mode; 8]>> {
        let vector = self.shape(ty)?;
        Ok(match self.travel(ty)? {
            Travel::Lanes => self.travel_modes(vector.element)?.repeat(vector.count as usize).into(),
            Travel::Double => SmallVec::from_slice(&[Mode::F64]),
            Travel::Registers { count, mode, .. } => SmallVec::from_elem(mode, (count / mode.count()) as usize),
        })
    }

    pub(in crate::llvm::lower) fn send_vector(&mut self, operand: Operand) -> Result<Parts> {
        let vector = self.shape(operand.ty)?;
        match self.travel(operand.ty)? {
            Travel::Lanes => {
                let mut sent = Parts::new();
                for lane in self.lanes(operand)? {
                    sent.extend(self.send(lane, Extension::None)?);
                }
                Ok(sent)
            }
            Travel::Double => self.reinterpret(operand, Ty::DOUBLE).and_then(|double| self.value(double)),
            Travel::Registers { count, element, mode } => {
                let is_float = matches!(self.unit.types[vector.element], Type::Float { .. });
                let mut sent = self.convert(if is_float { Op::Bitcast } else { Op::SExt }, operand, element)?;
                if count > vector.count {
                    let picks: Vec<Option<u32>> =
                        (0..count).map(|lane| (lane < vector.count).then_some(lane)).collect();
                    sent = self.shuffle(&[sent], &picks)?;
                }
                let parts = self.value(sent)?;
                Ok(self.out.regroup(&parts, mode.count()))
            }
        }
    }

    pub(in crate::llvm::lower) fn receive_vector(&mut self, ty: Ty, regs: &[Reg]) -> Result<Parts> {
        let vector = self.shape(ty)?;
        let parts: Parts = regs.iter().map(|&reg| self.out.func.reg(reg)).collect();
        let received = match self.travel(ty)? {
            Travel::Lanes => {
                let mut lanes = Parts::new();
                for regs in regs.chunks(regs.len() / vector.count as usize) {
                    lanes.extend(self.receive(vector.element, Extension::None, regs)?);
                }
                self.vector_in(ty, &lanes)?
            }
            Travel::Double => self.operand(Ty::DOUBLE, &parts).and_then(|double| self.reinterpret(double, ty))?,
            Travel::Registers { count, element, .. } => {
                let sent = self.unit.types.vector_of(count, element);
                let mut sent = self.vector_in(sent, &parts)?;
                if count > vector.count {
                    sent = self.pick_lanes(&[sent], 0..vector.count)?;
                }
                let is_float = matches!(self.unit.types[vector.element], Type::Float { .. });
                self.convert(if is_float { Op::Bitcast } else { Op::Trunc }, sent, vector.element)?
            }
        };
        self.value(received)
    }

    /// Whether a result with vectors in it needs more registers than the convention has.
    fn is_returned_in_memory(&mut self, ty: Ty) -> Result<bool> {
        if !self.unit.types.has_vectors {
            return Ok(false);
        }
        let modes = self.travel_modes(ty)?;
        if !self.unit.types.holds_vector(ty, &|_| true) {
            return Ok(false);
        }
        let integers = modes.iter().filter(|mode| mode.is_int()).count();
        let others = modes.len() - integers;
        let is_vector = matches!(self.unit.types[ty], Type::Vector(..));
        let is_three_floats = is_vector && modes.len() == 3 && modes.iter().all(|mode| mode.is_float());
        Ok(match self.unit.types.machine.name {
            // LLVM returns the third on the stack of the x87.
            Some("x86_64") if is_three_floats => {
                let help = "return four elements, or compile with AVX2";
                return Err(Fault::unsupported("a result of three doubles in a vector", help));
            }
            Some("aarch64") => integers > 8 || others > 8,
            Some("riscv64") => modes.len() > 2,
            _ => integers > 3 || others > 4,
        })
    }

    /// Gives the function a hidden first parameter if its result needs one. Tells what is left to return.
    pub(in crate::llvm::lower) fn take_result_address(&mut self) -> Result<Ty> {
        if !self.is_returned_in_memory(self.header.result)? {
            return Ok(self.header.result);
        }
        let reg = self.out.new_reg(self.pointer);
        self.out.func.signature.params.push(Param { passing: struct_return(), ..Param::new(reg) });
        self.result_address = Some(self.operand(Ty::POINTER, &[self.out.func.reg(reg)])?);
        Ok(Ty::VOID)
    }

    /// Stores the result if it goes through memory, and otherwise gives it back.
    pub(in crate::llvm::lower) fn store_result(&mut self, value: Option<Operand>) -> Result<Option<Operand>> {
        let (Some(value), Some(address)) = (value, self.result_address) else { return Ok(value) };
        self.store(Access::new(1, false), value, address).map(|()| None)
    }

    /// Gives a call without arguments the address for its result, if that goes through memory.
    pub(in crate::llvm::lower) fn pass_result_address(
        &mut self,
        call: &mut Call,
        site: &CallSite,
        ty: Ty,
    ) -> Result<Option<Operand>> {
        if !self.is_returned_in_memory(ty)? {
            return Ok(None);
        }
        if site.must_tail {
            return Err(Fault::unsupported(
                "`musttail` with a result this large",
                "return the vectors through a pointer",
            ));
        }
        let (buffer, _) = self.temporary(ty, Mode::WIDEST)?;
        call.arguments.push(Argument { value: self.value(buffer)?[0], passing: struct_return() });
        let effects = &mut call.effects;
        effects.only_arguments |= !effects.reads_memory && !effects.writes_memory;
        effects.writes_memory = true;
        Ok(Some(buffer))
    }

    pub(in crate::llvm::lower) fn load_result(&mut self, ty: Ty, buffer: Operand) -> Result<Parts> {
        let align = self.unit.types.layout(ty)?.align.min(Mode::WIDEST);
        self.operate(Opcode::Load(Access::new(align, false)), ty, &[buffer]).and_then(|result| self.value(result))
    }
}

fn struct_return() -> Passing {
    Passing { kind: PassingKind::StructReturn, ..Passing::default() }
}
