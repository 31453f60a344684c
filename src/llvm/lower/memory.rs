//! Addresses, loads, stores, `alloca`, and copies and fills of memory.

use smallvec::{SmallVec, smallvec};

use super::emit::Parts;
use super::{Lowering, Outcome};
use crate::llvm::Result;
use crate::llvm::frame::Home;
use crate::llvm::syntax::{Access, Instruction, Operand, Value};
use crate::llvm::types::{Scalar, Ty};
use crate::rtl::{Cond, Effects, ExprId, Flags, FrameOp, Inst, InstKind, Mem, Mode, Op, pieces};

/// The start of an access, and what is known about it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    base: ExprId,
    offset: i64,
    mem: Mem,
}

impl Place {
    /// The place so many bytes further on.
    pub fn at(self, offset: u64) -> Place {
        Place { offset: self.offset.wrapping_add(offset as i64), mem: self.mem.at_offset(offset), ..self }
    }
}

/// Where the bytes of a copy or a fill come from.
#[derive(Clone, Copy)]
enum Source {
    Memory(Place),
    Pattern(ExprId),
}

impl Lowering<'_, '_> {
    /// A pointer as a leaf and a constant.
    pub(super) fn base_and_offset(&mut self, pointer: Operand) -> Result<(ExprId, i64)> {
        Ok(match (pointer.value, self.folded(pointer)) {
            (Value::Address(symbol, offset), _) => (self.out.func.symbol_address(self.pointer, symbol), offset),
            (_, Some(sum)) if pointer.ty == Ty::POINTER => self.out.func.split_offset(sum),
            _ => (self.word(pointer)?, 0),
        })
    }

    /// Adds the scaled indices first and all constants last, where an access can take them in.
    pub(super) fn address_arithmetic(&mut self, flags: Flags, offset: i64, operands: &[Operand]) -> Result<Outcome> {
        let (mut base, earlier) = self.base_and_offset(operands[0])?;
        // The promise about the sum does not survive taking an earlier constant out of it.
        let sum_flags = if earlier == 0 { flags & Flags::NUW } else { Flags::NONE };
        for term in operands[1..].chunks_exact(2) {
            let (index, scale) = (self.int(term[0])?, term[1].as_int().unwrap_or(0));
            let index = self.out.extend(&index, self.pointer.bits(), true).low();
            let (op, amount) =
                if scale.count_ones() == 1 { (Op::Shl, scale.trailing_zeros().into()) } else { (Op::Mul, scale) };
            let amount = self.out.func.int(self.pointer, amount);
            let scaled = self.out.flagged(op, flags, index, amount);
            base = self.out.flagged(Op::Add, sum_flags, base, scaled);
        }
        let offset = self.pointer.wrap(earlier.wrapping_add(offset));
        if offset == 0 {
            return Ok((smallvec![base], None));
        }
        let offset = self.out.func.int(self.pointer, offset);
        let sum = self.out.func.flagged(Op::Add, sum_flags, base, offset);
        Ok((smallvec![self.out.assign(sum)], Some(sum)))
    }

    pub(super) fn place(&mut self, pointer: Operand, access: Access) -> Result<Place> {
        let (base, offset) = self.base_and_offset(pointer)?;
        let mut mem = self.provenance.access(pointer, self.unit);
        (mem.align, mem.volatile) = (access.align, access.volatile);
        mem.read_only = (mem.read_only || access.invariant) && !access.volatile;
        mem.type_tag = access.type_tag.and_then(|node| self.unit.metadata.type_tag(node, &mut self.unit.globals));
        Ok(Place { base, offset, mem })
    }

    /// The address and description of the bytes from `offset` on.
    pub(super) fn operand_at(&mut self, place: &Place, offset: u64) -> (ExprId, Mem) {
        let address = self.out.func.with_offset(place.base, place.offset.wrapping_add(offset as i64));
        (address, place.mem.at_offset(offset))
    }

    pub(super) fn load_piece(&mut self, place: &Place, offset: u64, mode: Mode) -> ExprId {
        let (address, mem) = self.operand_at(place, offset);
        let load = self.out.func.load(mode, address, mem);
        self.out.assign(load)
    }

    fn store_piece(&mut self, place: &Place, offset: u64, value: ExprId) {
        let (address, mem) = self.operand_at(place, offset);
        let mem = self.out.func.intern_mem(Mem { read_only: false, ..mem });
        self.out.push(Inst::store(address, mem, value));
    }

    fn cell_phi_regs(&mut self, cell: usize) -> Result<std::ops::Range<usize>> {
        let (ty, variable) = self.frame.cells[cell];
        self.phi_regs_of(self.body.locals.len() + cell, ty, variable)
    }

    pub(super) fn load(&mut self, access: Access, ty: Ty, pointer: Operand) -> Result<Parts> {
        if let Some(cell) = self.frame.cell(pointer) {
            let phi_regs = self.cell_phi_regs(cell)?;
            return Ok(self.read_phi_regs(phi_regs));
        }
        let place = self.place(pointer, access)?;
        self.load_at(&place, ty)
    }

    pub(super) fn load_at(&mut self, &place: &Place, ty: Ty) -> Result<Parts> {
        if self.has_packed_bits(ty)? {
            return self.load_packed(&place, ty);
        }
        let mut parts = Parts::new();
        for (start, scalar) in self.unit.types.scalars(ty)? {
            let mode = scalar.mode();
            if scalar.bits() == mode.bits() {
                parts.push(self.load_piece(&place, start, mode));
                continue;
            }
            // Only the type's own bytes may be touched.
            let mut limbs: Parts = smallvec![self.out.func.int(mode, 0); scalar.parts()];
            for (offset, piece) in pieces(scalar.bytes(), mode) {
                let (limb, loaded) = (&mut limbs[offset as usize / 8], self.load_piece(&place, start + offset, piece));
                let extended = self.out.fit(loaded, mode);
                let shifted = self.out.with_int(Op::Shl, extended, offset as i64 % 8 * 8);
                *limb = self.out.flagged(Op::Or, Flags::DISJOINT, *limb, shifted);
            }
            // An `i1` is only ever loaded from where one was stored, as 0 or 1.
            let is_clean = scalar == Scalar::Int(1) || scalar.bits() % 8 == 0;
            parts.extend(if is_clean { limbs } else { self.out.masked(scalar.bits(), limbs).limbs });
        }
        Ok(parts)
    }

    pub(super) fn store(&mut self, access: Access, value: Operand, pointer: Operand) -> Result<()> {
        if let Some(cell) = self.frame.cell(pointer) {
            let phi_regs = self.cell_phi_regs(cell)?;
            return self.write_phi_regs(phi_regs, value);
        }
        let place = self.place(pointer, access)?;
        self.store_at(&place, value)
    }

    pub(super) fn store_at(&mut self, &place: &Place, value: Operand) -> Result<()> {
        if self.has_packed_bits(value.ty)? {
            return self.store_packed(&place, value);
        }
        let parts = self.value(value)?;
        let mut limbs = &parts[..];
        for (start, scalar) in self.unit.types.scalars(value.ty)? {
            if scalar.bits() == scalar.mode().bits() {
                self.store_piece(&place, start, limbs[0]);
            } else {
                for (offset, piece) in pieces(scalar.bytes(), scalar.mode()) {
                    let shifted = self.out.with_int(Op::LShr, limbs[offset as usize / 8], offset as i64 % 8 * 8);
                    let narrowed = self.out.fit(shifted, piece);
                    self.store_piece(&place, start + offset, narrowed);
                }
            }
            limbs = &limbs[scalar.parts()..];
        }
        Ok(())
    }

    pub(super) fn alloca(&mut self, instruction: &Instruction, element_size: u64, align: u32) -> Result<ExprId> {
        Ok(match instruction.result.map_or(Home::Elsewhere, |result| self.frame.home(result)) {
            Home::Slot(slot) => self.out.func.slot_address(self.pointer, slot),
            // Nothing uses the address of a variable that lives in registers.
            Home::Registers(_) => self.out.func.int(self.pointer, 0),
            Home::Elsewhere => {
                let count = self.word(self.body.operands_of(instruction)[0])?;
                let size = self.out.with_int(Op::Mul, count, element_size as i64);
                let dest = self.out.new_reg(self.pointer);
                self.out.push(InstKind::Frame(FrameOp::Allocate { dest, size, align }));
                self.out.func.reg(dest)
            }
        })
    }

    fn widest_piece(&self, access: Access) -> Mode {
        match Mode::int_with_bits(access.align.saturating_mul(8)) {
            Some(aligned) if self.body.strict_align => aligned.min(self.pointer),
            _ => self.pointer,
        }
    }

    /// Copies a few bytes. If they may overlap, all loads come before the first store.
    pub(super) fn copy_inline(
        &mut self,
        operands: &[Operand],
        access: Access,
        length: u64,
        may_overlap: bool,
    ) -> Result<()> {
        // Later passes cannot tell that the two sides are apart, and can join only loads with no store between.
        const PIECES_AT_ONCE: usize = 4;
        let (to, from) = (self.place(operands[0], access)?, self.place(operands[1], access)?);
        let mut waiting: SmallVec<[(u64, ExprId); 8]> = SmallVec::new();
        for (offset, mode) in pieces(length, self.widest_piece(access)) {
            waiting.push((offset, self.load_piece(&from, offset, mode)));
            if !may_overlap && waiting.len() == PIECES_AT_ONCE {
                waiting.drain(..).for_each(|(offset, value)| self.store_piece(&to, offset, value));
            }
        }
        waiting.into_iter().for_each(|(offset, value)| self.store_piece(&to, offset, value));
        Ok(())
    }

    /// A word with this byte in each of its bytes.
    fn repeated(&mut self, byte: Operand) -> Result<ExprId> {
        const EVERY_BYTE: i64 = i64::from_le_bytes([1; 8]);
        let byte = self.word(byte)?;
        Ok(match self.out.func.as_int(byte) {
            Some(byte) => self.out.func.int(self.pointer, byte.wrapping_mul(EVERY_BYTE)),
            None => self.out.with_int(Op::Mul, byte, EVERY_BYTE),
        })
    }

    pub(super) fn fill_inline(&mut self, operands: &[Operand], access: Access, length: u64) -> Result<()> {
        let (to, pattern) = (self.place(operands[0], access)?, self.repeated(operands[1])?);
        for (offset, mode) in pieces(length, self.widest_piece(access)) {
            let value = self.out.fit(pattern, mode);
            self.store_piece(&to, offset, value);
        }
        Ok(())
    }

    /// Copies or fills any length without a call: one loop does whole words, and another the bytes left.
    pub(super) fn bulk_loops(&mut self, operands: &[Operand], access: Access) -> Result<()> {
        let (to, length) = (self.place(operands[0], access)?, self.word(operands[2])?);
        let source = match operands[1].ty {
            Ty::POINTER => Source::Memory(self.place(operands[1], access)?),
            _ => Source::Pattern(self.repeated(operands[1])?),
        };
        let (counter, zero) = (self.out.new_reg(self.pointer), self.out.func.int(self.pointer, 0));
        self.phi_regs.push(counter);
        self.out.push(Inst::set(counter, zero));
        for mode in [self.widest_piece(access), Mode::I8] {
            let [head, body, exit] = [(); 3].map(|()| self.out.func.new_block());
            self.out.push(Inst::jump(head));
            self.enter(head);
            let done = self.out.assign(self.out.func.reg(counter));
            let end = self.out.with_int(Op::And, length, -i64::from(mode.bytes()));
            let has_more = self.out.test(Cond::Ltu, done, end);
            self.out.push(Inst::branch(has_more, body, exit));
            self.enter(body);
            let value = match source {
                Source::Memory(from) => {
                    let from = self.advanced(from, done, mode);
                    self.load_piece(&from, 0, mode)
                }
                Source::Pattern(pattern) => self.out.fit(pattern, mode),
            };
            let to = self.advanced(to, done, mode);
            self.store_piece(&to, 0, value);
            let next = self.out.with_int(Op::Add, done, mode.bytes());
            self.out.push(Inst::set(counter, next));
            self.out.push(Inst::jump(head));
            self.enter(exit);
        }
        Ok(())
    }

    /// The place that is further on by a multiple of the size of `mode`.
    fn advanced(&mut self, place: Place, distance: ExprId, mode: Mode) -> Place {
        let mem = Mem { align: place.mem.align.min(mode.bytes()), ..place.mem };
        Place { base: self.out.binary(Op::Add, place.base, distance), mem, ..place }
    }

    /// Calls `memcpy`, `memmove` or `memset`.
    pub(super) fn bulk_call(&mut self, name: &str, operands: &[Operand], volatile: bool) -> Result<()> {
        let (to, source, length) = (self.word(operands[0])?, self.int(operands[1])?.low(), self.word(operands[2])?);
        let reads_memory = operands[1].ty == Ty::POINTER;
        let source = if reads_memory { source } else { self.out.fit(source, Mode::I32) };
        let exact =
            Effects { reads_memory, writes_memory: true, only_arguments: true, may_fail: true, ..Effects::NONE };
        self.library_call(name, &[&[to], &[source], &[length]], &[], if volatile { Effects::UNKNOWN } else { exact });
        Ok(())
    }
}
