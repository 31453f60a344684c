//! Vectors in memory: bit-packed ones, masked accesses, and lanes at a varying index.

use super::same_type;
use crate::llvm::fault::BUILD_ELSEWHERE;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::Parts;
use crate::llvm::lower::memory::Place;
use crate::llvm::syntax::{Access, Opcode, Operand};
use crate::llvm::types::Ty;
use crate::llvm::vector::{Addressing, SIMD_BYTES, Vector};
use crate::llvm::{Fault, Result};
use crate::rtl::{Inst, Mem, Op};

impl Lowering<'_, '_> {
    /// Whether an access of this type must go through [`Lowering::load_packed`] or [`Lowering::store_packed`].
    pub(in crate::llvm::lower) fn has_packed_bits(&mut self, ty: Ty) -> Result<bool> {
        if !self.unit.types.has_vectors {
            return Ok(false);
        }
        self.unit.types.scalars(ty)?;
        Ok(self.unit.types.holds_vector(ty, &|vector| self.unit.types.is_bit_packed(vector)))
    }

    /// In memory a bit-packed vector is the integer with its bits.
    fn packed_integer(&mut self, ty: Ty) -> Result<Option<Ty>> {
        if !self.unit.types.is_bit_packed(ty) {
            return Ok(None);
        }
        let bits = self.unit.types.total_bits(ty)?;
        Ok(Some(self.integer(bits)))
    }

    pub(in crate::llvm::lower) fn load_packed(&mut self, place: &Place, ty: Ty) -> Result<Parts> {
        if let Some(integer) = self.packed_integer(ty)? {
            let bits = self.load_at(place, integer)?;
            let bits = self.operand(integer, &bits)?;
            return self.reinterpret(bits, ty).and_then(|vector| self.value(vector));
        }
        let mut parts = Parts::new();
        for index in 0..self.unit.types.member_count(ty).unwrap_or(0) {
            let (offset, member) = self.unit.types.member(ty, index)?;
            parts.extend(self.load_at(&place.at(offset), member)?);
        }
        Ok(parts)
    }

    pub(in crate::llvm::lower) fn store_packed(&mut self, place: &Place, value: Operand) -> Result<()> {
        if let Some(integer) = self.packed_integer(value.ty)? {
            let bits = self.reinterpret(value, integer)?;
            return self.store_at(place, bits);
        }
        let parts = self.value(value)?;
        let mut rest = &parts[..];
        for index in 0..self.unit.types.member_count(value.ty).unwrap_or(0) {
            let (offset, member) = self.unit.types.member(value.ty, index)?;
            let (own, later) = rest.split_at(self.unit.types.modes(member)?.len());
            let member = self.operand(member, own)?;
            self.store_at(&place.at(offset), member)?;
            rest = later;
        }
        Ok(())
    }

    /// The address of a new stack slot for a value of this type, and how to access it.
    pub(super) fn temporary(&mut self, ty: Ty, most_align: u32) -> Result<(Operand, Access)> {
        let layout = self.unit.types.layout(ty)?;
        let align = layout.align.min(most_align);
        let slot = self.out.func.new_slot(layout.size, align);
        let address = self.out.func.slot_address(self.pointer, slot);
        Ok((self.operand(Ty::POINTER, &[address])?, Access::new(align, false)))
    }

    /// The address of an element of an array.
    pub(super) fn element_address(&mut self, base: Operand, element: Ty, index: Operand) -> Result<Operand> {
        same_type(base.ty, Ty::POINTER)?;
        let size = Operand::int(self.unit.types.layout(element)?.size as i64);
        self.operate(Opcode::Address { offset: 0 }, Ty::POINTER, &[base, index, size])
    }

    pub(super) fn extract_through_memory(&mut self, operand: Operand, index: Operand) -> Result<Operand> {
        let vector = self.shape(operand.ty)?;
        let (buffer, access) = self.temporary(operand.ty, SIMD_BYTES)?;
        self.store(access, operand, buffer)?;
        // A wrong index gives poison, but a wrong address is an error.
        let index = self.convert(Op::ZExt, index, Ty::I64)?;
        let index = self.operate(Opcode::Freeze, Ty::I64, &[index])?;
        let clamp = if vector.count.is_power_of_two() { Op::And } else { Op::UMin };
        let index = self.int_op_with(clamp, index, i64::from(vector.count) - 1)?;
        let address = self.element_address(buffer, vector.element, index)?;
        let align = self.unit.types.layout(vector.element)?.align.min(access.align);
        self.operate(Opcode::Load(Access::new(align, false)), vector.element, &[address])
    }

    fn masked_shape(&mut self, ty: Ty, mask: Operand) -> Result<Vector> {
        same_type(mask.ty, self.unit.types.shaped_like(ty, Ty::I1))?;
        if self.unit.types.is_bit_packed(ty) {
            return Err(Fault::unsupported("a masked access to elements of an odd width", BUILD_ELSEWHERE));
        }
        self.shape(ty)
    }

    /// The lanes that the mask leaves out come from `otherwise`.
    pub(super) fn masked_load(
        &mut self,
        addressing: Addressing,
        pointer: Operand,
        mask: Operand,
        otherwise: Operand,
    ) -> Result<Operand> {
        let (vector, access) = (self.masked_shape(otherwise.ty, mask)?, Access::new(1, false));
        if let (Addressing::Consecutive, Some(chunk)) = (addressing, vector.chunk) {
            let (place, mut parts) = (self.place(pointer, access)?, self.value(otherwise)?);
            for ((part, mask), index) in parts.iter_mut().zip(self.mask_for(mask, chunk)?).zip(0..) {
                let (address, mem) = self.operand_at(&place, index * u64::from(chunk.bytes()));
                let address = self.out.func.binary(Op::Masked, address, mask);
                let load = self.out.func.load(chunk, address, mem);
                let loaded = self.out.assign(load);
                *part = self.out.simd(Op::Blend, chunk, &[mask, loaded, *part]);
            }
            return self.operand(otherwise.ty, &parts);
        }
        let mut lanes = self.lanes(otherwise)?;
        for (lane, (is_set, address)) in lanes.iter_mut().zip(self.lane_addresses(addressing, pointer, mask, vector)?) {
            let loaded = self.operate(Opcode::Load(access), vector.element, &[address])?;
            *lane = self.choose_scalar(is_set, loaded, *lane)?;
        }
        self.vector_from(&lanes)
    }

    pub(super) fn masked_store(
        &mut self,
        addressing: Addressing,
        value: Operand,
        pointer: Operand,
        mask: Operand,
    ) -> Result<()> {
        let (vector, access) = (self.masked_shape(value.ty, mask)?, Access::new(1, false));
        if let (Addressing::Consecutive, Some(chunk)) = (addressing, vector.chunk) {
            let (place, parts) = (self.place(pointer, access)?, self.value(value)?);
            for ((part, mask), index) in parts.into_iter().zip(self.mask_for(mask, chunk)?).zip(0..) {
                let (address, mem) = self.operand_at(&place, index * u64::from(chunk.bytes()));
                let address = self.out.func.binary(Op::Masked, address, mask);
                let mem = self.out.func.intern_mem(Mem { read_only: false, ..mem });
                self.out.push(Inst::store(address, mem, part));
            }
            return Ok(());
        }
        let lanes = self.lanes(value)?;
        let addresses = self.lane_addresses(addressing, pointer, mask, vector)?;
        lanes.into_iter().zip(addresses).try_for_each(|(lane, (_, address))| self.store(access, lane, address))
    }

    /// Whether each lane is accessed, and where. One that is not gets the address of a slot that does not matter, so
    /// that no branch is needed.
    fn lane_addresses(
        &mut self,
        addressing: Addressing,
        pointer: Operand,
        mask: Operand,
        vector: Vector,
    ) -> Result<Vec<(Operand, Operand)>> {
        let (scratch, _) = self.temporary(vector.element, SIMD_BYTES)?;
        let (pointers, mut position) = (self.lanes_or_repeats(pointer, vector.count)?, Operand::int(0));
        let mut addresses = Vec::new();
        for ((is_set, base), number) in self.lanes(mask)?.into_iter().zip(pointers).zip(0..) {
            let address = match addressing {
                Addressing::Consecutive => self.element_address(base, vector.element, Operand::int(number))?,
                Addressing::Scattered => base,
                Addressing::Compressed => {
                    let (here, step) = (position, self.convert(Op::ZExt, is_set, Ty::I64)?);
                    position = self.int_op(Op::Add, here, step)?;
                    self.element_address(base, vector.element, here)?
                }
            };
            addresses.push((is_set, self.choose_scalar(is_set, address, scratch)?));
        }
        Ok(addresses)
    }

    /// As [`Lowering::choose`], with no code for a constant condition.
    fn choose_scalar(&mut self, condition: Operand, then: Operand, otherwise: Operand) -> Result<Operand> {
        same_type(then.ty, otherwise.ty)?;
        match condition.as_int() {
            Some(constant) => Ok(if constant != 0 { then } else { otherwise }),
            None => self.choose(condition, then, otherwise),
        }
    }
}
