//! Atomic instructions. RTL's work on integers, so any other value travels as its bits. An update that RTL lacks is a loop:
//!
//! ```text
//!         %seen = atomic load relaxed(%p)
//! again:  %old = %seen
//!         %new = bitcast (fadd (bitcast %old), %x)
//!         %seen = atomic compare_exchange seq_cst(%p, %old, %new)
//!         branch (eq %seen, %old), done, again
//! ```

use super::emit::Parts;
use super::integer::Int;
use super::{Lowered, Lowering, Outcome};
use crate::llvm::atomic::{AtomicAccess, Update};
use crate::llvm::fault::BUILD_ELSEWHERE;
use crate::llvm::syntax::{Instruction, Opcode, Operand, Span, Value};
use crate::llvm::types::{Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{
    Atomic, AtomicOp, Cond, Effects, ExprId, Id, Inst, InstKind, Mem, MemoryOrder, Mode, Object, Op, Reg, SlotId,
};

/// The memory that an instruction works on.
#[derive(Clone, Copy)]
struct Cell {
    address: ExprId,
    bits: u32,
    means: Means,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Means {
    Instructions,
    /// For 16 bytes, where all that the machine has is a compare-and-exchange.
    Pair,
    /// libatomic.
    Library,
}

impl Lowering<'_, '_> {
    pub(super) fn atomic(&mut self, access: AtomicAccess, at: &Instruction, operands: &[Operand]) -> Result<Outcome> {
        let AtomicAccess { update, order, align } = access;
        if order != MemoryOrder::Relaxed {
            self.unit.synchronising.push(self.header.symbol);
        }
        if let Update::Native(fence @ (AtomicOp::Fence | AtomicOp::SignalFence)) = update {
            self.out.push(Atomic::new(fence, order).inst(&[], &[]));
            return Ok((Parts::new(), None));
        }
        let ty = operands.get(1).map_or(at.ty, |value| value.ty);
        let cell = self.atomic_cell(operands[0], ty, align)?;
        let old = match update {
            Update::Native(AtomicOp::Load) => self.atomic_load(cell, order),
            Update::Native(AtomicOp::CompareExchange) => {
                let (expected, new) = (self.int(operands[1])?, self.int(operands[2])?);
                let Int { mut limbs, bits } = self.compare_exchange(cell, order, &expected, &new);
                let succeeded = self.out.compare(Cond::Eq, &Int { bits, limbs: limbs.clone() }, &expected);
                limbs.push(self.out.leaf(succeeded));
                return Ok((limbs, Some(succeeded)));
            }
            Update::Native(op) if cell.means == Means::Instructions => {
                let input = self.bits_of(at, operands[1], cell)?;
                self.atomic_inst(cell, Atomic::new(op, order), &input.limbs)
            }
            _ => self.update_in_loop(cell, access, at, operands[1])?,
        };
        Ok((if at.ty == Ty::VOID { Parts::new() } else { self.value_with_bits(at, &old)? }, None))
    }

    fn atomic_cell(&mut self, pointer: Operand, ty: Ty, align: Option<u32>) -> Result<Cell> {
        let size = self.unit.types.layout(ty)?.size;
        let has_padding = matches!(self.unit.types[ty], Type::Int(bits) if u64::from(bits) != 8 * size);
        if !matches!(size, 1 | 2 | 4 | 8 | 16) || has_padding {
            return Err(Fault::unsupported(
                "an atomic value of other than 1, 2, 4, 8 or 16 whole bytes",
                BUILD_ELSEWHERE,
            ));
        }
        let features = &self.unit.globals[self.header.symbol].attributes.features;
        let means = match self.unit.types.machine.name {
            _ if align.is_some_and(|align| u64::from(align) < size) => Means::Library,
            Some("riscv64") if features.get("a") == Some(false) => Means::Library,
            _ if size <= 8 => Means::Instructions,
            Some("aarch64") => Means::Pair,
            Some("x86_64") if features.get("cx16") == Some(true) => Means::Pair,
            _ => Means::Library,
        };
        Ok(Cell { address: self.word(pointer)?, bits: 8 * size as u32, means })
    }

    fn atomic_inst(&mut self, cell: Cell, atomic: Atomic, values: &[ExprId]) -> Int {
        let inputs: Vec<ExprId> = [cell.address].iter().chain(values).copied().collect();
        let results: Vec<Reg> = (0..atomic.op.arity().1).map(|_| self.out.new_reg(cell.limb_mode())).collect();
        self.out.push(atomic.inst(&inputs, &results));
        Int { bits: cell.bits, limbs: results.into_iter().map(|reg| self.out.func.reg(reg)).collect() }
    }

    fn atomic_load(&mut self, cell: Cell, order: MemoryOrder) -> Int {
        let zero = self.out.int(cell.bits, 0);
        match cell.means {
            Means::Instructions => self.atomic_inst(cell, Atomic::new(AtomicOp::Load, order), &[]),
            Means::Pair => self.compare_exchange(cell, order, &zero, &zero),
            Means::Library => self.call_libatomic("__atomic_load", cell, &[&zero], &[order]),
        }
    }

    /// Gives what was in memory.
    fn compare_exchange(&mut self, cell: Cell, order: MemoryOrder, expected: &Int, new: &Int) -> Int {
        let op = match cell.means {
            Means::Instructions => AtomicOp::CompareExchange,
            Means::Pair => AtomicOp::CompareExchangePair,
            Means::Library => {
                let on_failure = match order {
                    MemoryOrder::Release => MemoryOrder::Relaxed,
                    MemoryOrder::AcqRel => MemoryOrder::Acquire,
                    _ => order,
                };
                return self.call_libatomic("__atomic_compare_exchange", cell, &[expected, new], &[order, on_failure]);
            }
        };
        self.atomic_inst(cell, Atomic::new(op, order), &[&expected.limbs[..], &new.limbs[..]].concat())
    }

    /// Its functions for any size take each value by address. Gives what the first value is afterwards.
    fn call_libatomic(&mut self, name: &str, cell: Cell, values: &[&Int], orders: &[MemoryOrder]) -> Int {
        let (size, mode) = (cell.bits / 8, cell.limb_mode());
        let slots: Vec<SlotId> = values.iter().map(|_| self.out.func.new_slot(size.into(), size)).collect();
        let mut arguments = vec![self.out.func.int(self.pointer, size.into()), cell.address];
        for (value, &slot) in values.iter().zip(&slots) {
            for (index, &limb) in value.limbs.iter().enumerate() {
                let (address, mem) = self.limb_in_slot(slot, index, mode);
                let mem = self.out.func.intern_mem(mem);
                self.out.push(Inst::store(address, mem, limb));
            }
            arguments.push(self.out.func.slot_address(self.pointer, slot));
        }
        arguments.extend(orders.iter().map(|&order| self.out.func.int(Mode::I32, number_in_c(order))));
        let arguments: Vec<&[ExprId]> = arguments.chunks(1).collect();
        self.library_call(name, &arguments, &[], Effects { may_throw: false, ..Effects::UNKNOWN });
        let mut limbs = Parts::new();
        for index in 0..values[0].limbs.len() {
            let (address, mem) = self.limb_in_slot(slots[0], index, mode);
            let load = self.out.func.load(mode, address, mem);
            limbs.push(self.out.assign(load));
        }
        Int { bits: cell.bits, limbs }
    }

    fn limb_in_slot(&mut self, slot: SlotId, index: usize, mode: Mode) -> (ExprId, Mem) {
        let start = self.out.func.slot_address(self.pointer, slot);
        let mem = Mem { align: mode.bytes(), object: Object::Slot(slot), ..Mem::default() };
        (self.out.func.with_offset(start, 8 * index as i64), mem)
    }

    /// Gives what was in memory.
    fn update_in_loop(&mut self, cell: Cell, access: AtomicAccess, at: &Instruction, input: Operand) -> Result<Int> {
        let first = self.atomic_load(cell, MemoryOrder::Relaxed);
        let latest: Vec<Reg> = first.limbs.iter().map(|_| self.out.new_reg(cell.limb_mode())).collect();
        let carried = self.phi_regs.len()..self.phi_regs.len() + latest.len();
        self.phi_regs.extend(&latest);
        latest.iter().zip(first.limbs).for_each(|(&reg, limb)| self.out.push(Inst::set(reg, limb)));
        let [again, done] = [(); 2].map(|()| self.out.func.new_block());
        self.out.push(Inst::jump(again));

        self.enter(again);
        let old = Int { bits: cell.bits, limbs: self.read_phi_regs(carried) };
        let new = self.updated(cell, access.update, at, &old, input)?;
        let seen = self.compare_exchange(cell, access.order, &old, &new);
        let condition = self.out.compare(Cond::Eq, &seen, &old);
        latest.iter().zip(seen.limbs).for_each(|(&reg, limb)| self.out.push(Inst::set(reg, limb)));
        self.out.push(InstKind::Branch { condition, targets: [done, again], weights: Some([SUCCESS_ODDS, 1]) });
        self.enter(done);
        Ok(old)
    }

    /// The bits that replace `old`.
    fn updated(&mut self, cell: Cell, update: Update, at: &Instruction, old: &Int, input: Operand) -> Result<Int> {
        if let Some(opcode) = update.on_floats() {
            let old = self.value_with_bits(at, old)?;
            let old = self.stand_in(at, at.ty, &old);
            let (new, _) = self.compute(&Instruction { opcode, ..*at }, &[old, input])?;
            let new = self.stand_in(at, at.ty, &new);
            return self.bits_of(at, new, cell);
        }
        if matches!(update, Update::Native(AtomicOp::Store | AtomicOp::Exchange)) {
            return self.bits_of(at, input, cell);
        }
        let input = self.int(input)?;
        let out = &mut self.out;
        Ok(match update {
            Update::Native(op) => {
                let combined = out.combine(op.arithmetic().expect("the others do not come here"), old, &input);
                if op == AtomicOp::Nand { out.combine_int(Op::Xor, &combined, -1) } else { combined }
            }
            Update::IncrementWrapping => {
                let (next, zero) = (out.combine_int(Op::Add, old, 1), out.int(cell.bits, 0));
                let is_below = out.compare(Cond::Ltu, old, &input);
                out.choose(is_below, &next, &zero)
            }
            Update::DecrementWrapping => {
                // Zero wraps round to the largest number, so one test serves both ends.
                let next = out.combine_int(Op::Sub, old, 1);
                out.combine(Op::UMin, &next, &input)
            }
            _ => {
                let otherwise = if update == Update::SubtractIfAble { old.clone() } else { out.int(cell.bits, 0) };
                let (difference, is_enough) = (out.combine(Op::Sub, old, &input), out.compare(Cond::Geu, old, &input));
                out.choose(is_enough, &difference, &otherwise)
            }
        })
    }

    /// An operand for a value that has no name in the input. It borrows that of the instruction's result.
    fn stand_in(&mut self, at: &Instruction, ty: Ty, parts: &[ExprId]) -> Operand {
        let local = at.result.expect("an instruction with a value has a result");
        let start = self.parts.len();
        self.parts.extend_from_slice(parts);
        self.values[local.index()] = Some(Lowered { parts: Span::new(start..self.parts.len()), folded: None });
        Operand { ty, value: Value::Local(local) }
    }

    fn bits_of(&mut self, at: &Instruction, value: Operand, cell: Cell) -> Result<Int> {
        let ty = self.unit.types.intern(Type::Int(cell.bits));
        Ok(Int { bits: cell.bits, limbs: self.reinterpreted(at, value, ty)? })
    }

    fn value_with_bits(&mut self, at: &Instruction, bits: &Int) -> Result<Parts> {
        let ty = self.unit.types.intern(Type::Int(bits.bits));
        let bits = self.stand_in(at, ty, &bits.limbs);
        self.reinterpreted(at, bits, at.ty)
    }

    fn reinterpreted(&mut self, at: &Instruction, value: Operand, ty: Ty) -> Result<Parts> {
        let cast = Instruction { opcode: Opcode::Cast(Op::Bitcast), ty, ..*at };
        let (parts, _) = self.compute(&cast, &[value])?;
        self.check_type(ty, &parts)?;
        Ok(parts)
    }
}

/// Against one failure of a compare-and-exchange.
const SUCCESS_ODDS: u32 = 15;

impl Cell {
    fn limb_mode(self) -> Mode {
        Mode::int_with_bits(self.bits).unwrap_or(Mode::I64)
    }
}

/// The value of `memory_order_*`.
fn number_in_c(order: MemoryOrder) -> i64 {
    match order {
        MemoryOrder::Relaxed => 0,
        MemoryOrder::Acquire => 2,
        MemoryOrder::Release => 3,
        MemoryOrder::AcqRel => 4,
        MemoryOrder::SeqCst => 5,
    }
}
