//! Sends each intrinsic to the code that expands it.

use smallvec::smallvec;

use super::emit::Parts;
use super::integer::Int;
use super::{Lowering, Outcome};
use crate::llvm::assembly::Assembly;
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::syntax::{Access, Instruction, Operand, Value};
use crate::llvm::types::Ty;
use crate::llvm::unit::Helper;
use crate::llvm::{Fault, Result};
use crate::rtl::{
    Builtin, BulkOp, Effects, ExprId, Flags, FrameOp, Inst, InstKind, Lifetime, Mem, Mode, Object, Op, Opaque, Reg,
};

/// In the units of target files.
const INSTRUCTION_COST: u32 = 4;

impl Lowering<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        instruction: &Instruction,
        operands: &[Operand],
    ) -> Result<Outcome> {
        let &Instruction { ty, flags, .. } = instruction;
        let parts = match intrinsic {
            Intrinsic::Ignored if ty == Ty::VOID => Parts::new(),
            Intrinsic::Ignored => self.value(Operand { ty, value: Value::Zero })?,
            Intrinsic::Lifetime(mark) => self.lifetime(mark, operands)?,
            Intrinsic::DeclareScopes(list) => {
                self.scopes.declarations.extend(list.map(|list| (self.out.block, list)));
                Parts::new()
            }
            Intrinsic::Identity | Intrinsic::Expect => {
                let value = self.value(operands[0])?;
                return Ok((value, if ty == operands[0].ty { self.folded(operands[0]) } else { None }));
            }
            Intrinsic::Assembly(assembly) => self.assembly(assembly, operands)?,
            Intrinsic::MachineAssembly(site) => self.machine_assembly(site, ty, operands)?,
            Intrinsic::DebugTrap => self.builtin(Builtin::Breakpoint, &[], &[], Effects::UNKNOWN),
            Intrinsic::Canonicalize => self.canonicalize(operands[0])?,
            Intrinsic::ArithmeticFence => self.arithmetic_fence(operands[0])?,
            Intrinsic::SaturatingShift { signed } => self.saturating_shift(signed, operands[0], operands[1])?,
            Intrinsic::Machine(intrinsic) => self.machine_intrinsic(intrinsic, ty, operands)?,
            Intrinsic::Vector(intrinsic) => self.vector_intrinsic(intrinsic, instruction, operands)?,
            Intrinsic::ObjectSize if self.unit.keeps_builtins && ty == Ty::I64 => self.object_size(operands)?,
            Intrinsic::Prefetch => self.prefetch(operands)?,
            Intrinsic::Trap => {
                let symbol = self.unit.helper(Helper::Trap);
                self.call_symbol(symbol, &[], &[], Effects::UNKNOWN)
            }
            Intrinsic::Library(name) => self.maths_call(name, ty, operands)?,
            Intrinsic::LibraryWithOutput(name) => self.maths_call_with_output(name, ty, operands[0])?,
            Intrinsic::SinCos => {
                let [sine, cosine] = ["sin", "cos"].map(|name| self.maths_call(name, operands[0].ty, operands));
                smallvec![sine?[0], cosine?[0]]
            }
            Intrinsic::PowerOfInt => self.power_of_int(ty, operands)?,
            Intrinsic::Float(op) => self.float_operation(op, flags, operands)?,
            Intrinsic::MultiplyAdd => self.multiply_add(flags, operands)?,
            Intrinsic::NanPropagating(op) => self.nan_propagating(op, operands)?,
            Intrinsic::FloatClass => smallvec![self.float_class(operands[0], operands[1].as_int().unwrap_or(0))?],
            Intrinsic::WithOverflow { op, signed } => {
                let [left, right] = self.ints(operands)?;
                let (Int { mut limbs, .. }, overflowed) = match op.overflow_test(signed) {
                    Some(test) if left.is_native() && self.unit.keeps_builtins => {
                        let result = self.out.combine(op, &left, &right);
                        (result, self.out.apply(test, Flags::NONE, Mode::I32, &[left.low(), right.low()]))
                    }
                    _ => self.out.with_overflow(op, signed, &left, &right),
                };
                limbs.push(self.out.leaf(overflowed));
                return Ok((limbs, Some(overflowed)));
            }
            Intrinsic::Query(query) => self.query(query, operands)?,
            Intrinsic::ClearCache => self.clear_cache(operands)?,
            Intrinsic::VaArg => self.va_arg(operands[0], ty)?,
            Intrinsic::StackSave => {
                let mark = self.out.new_reg(self.pointer);
                self.out.push(InstKind::Frame(FrameOp::Save(mark)));
                smallvec![self.out.func.reg(mark)]
            }
            Intrinsic::StackRestore | Intrinsic::VaStart => {
                let frame_op = if intrinsic == Intrinsic::VaStart { FrameOp::VaStart } else { FrameOp::Restore };
                let address = self.word(operands[0])?;
                self.out.push(Inst::from(InstKind::Frame(frame_op(address))));
                Parts::new()
            }
            Intrinsic::MemCopy { .. } | Intrinsic::MemSet { .. } | Intrinsic::VaCopy => {
                self.bulk_memory(intrinsic, operands).map(|()| Parts::new())?
            }
            Intrinsic::TypeSelector => self.type_selector(operands[0])?,
            Intrinsic::LoadRelative | Intrinsic::PointerMask => {
                let (pointer, second) = (self.word(operands[0])?, self.int(operands[1])?);
                let second = self.out.extend(&second, self.pointer.bits(), true).low();
                if intrinsic == Intrinsic::PointerMask {
                    return Ok((smallvec![self.out.binary(Op::And, pointer, second)], None));
                }
                let address = self.out.binary(Op::Add, pointer, second);
                let entry = self.out.func.load(Mode::I32, address, Mem { align: 4, ..Mem::default() });
                let entry = self.out.assign(entry);
                let distance = self.out.resize_part(entry, self.pointer, true, Flags::NONE);
                smallvec![self.out.binary(Op::Add, pointer, distance)]
            }
            _ => self.integer_intrinsic(intrinsic, self.int_bits(ty)?, operands)?.limbs,
        };
        Ok((parts, None))
    }

    pub(super) fn builtin(&mut self, builtin: Builtin, inputs: &[ExprId], outputs: &[Mode], effects: Effects) -> Parts {
        let outputs: Vec<Reg> = outputs.iter().map(|&mode| self.out.new_reg(mode)).collect();
        let cost = if builtin == Builtin::Assembly { 0 } else { INSTRUCTION_COST };
        self.out.push(InstKind::Opaque(Box::new(Opaque::new(builtin.to_string(), inputs, &outputs, effects, cost))));
        outputs.into_iter().map(|reg| self.out.func.reg(reg)).collect()
    }

    /// The answer waits for the inliner. Checks that then cannot fail become calls of the plain functions.
    fn object_size(&mut self, operands: &[Operand]) -> Result<Parts> {
        for op in BulkOp::ALL {
            self.unit.library_function(op.library_name());
        }
        let wants_minimum = operands[1].as_int() != Some(0);
        let inputs = [self.word(operands[0])?, self.out.func.int(Mode::I64, if wants_minimum { 0 } else { -1 })];
        let size = self.out.new_reg(Mode::I64);
        self.out.push(InstKind::Opaque(Box::new(Opaque::new(Opaque::OBJECT_SIZE, &inputs, &[size], Effects::NONE, 0))));
        Ok(smallvec![self.out.func.reg(size)])
    }

    /// Older IR passes a size before the pointer.
    fn lifetime(&mut self, mark: Lifetime, operands: &[Operand]) -> Result<Parts> {
        let address = self.word(operands[operands.len() - 1])?;
        if self.unit.keeps_builtins && matches!(self.out.func[address].op, Op::Slot(_)) {
            self.out.push(mark.mark(address));
        } else if self.out.func.has_register(address) {
            self.has_stray_lifetime = true;
        }
        Ok(Parts::new())
    }

    fn prefetch(&mut self, operands: &[Operand]) -> Result<Parts> {
        let [Some(access @ 0..=1), Some(locality @ 0..=3), Some(cache @ 0..=1)] =
            [1, 2, 3].map(|at| operands[at].as_int())
        else {
            return Err(Fault::new("a prefetch needs constants for its access, locality and cache"));
        };
        // Few machines can prefetch code.
        let is_data = cache == 1;
        if is_data {
            let (base, offset) = self.base_and_offset(operands[0])?;
            let (address, offset) = match Builtin::prefetch_offset(offset) {
                Some(offset) => (base, offset),
                None => (self.word(operands[0])?, 0),
            };
            let builtin = Builtin::Prefetch { for_write: access == 1, locality: locality as u8, offset };
            self.builtin(builtin, &[address], &[], Effects { hint: true, ..Effects::NONE });
        }
        Ok(Parts::new())
    }

    fn assembly(&mut self, assembly: Assembly, operands: &[Operand]) -> Result<Parts> {
        for (address, value) in assembly.stores.into_iter().flatten() {
            let access = Access::new(1, false);
            self.store(access, operands[usize::from(value)], operands[usize::from(address)])?;
        }
        let tied = assembly.result.map_or(Ok(Parts::new()), |tied| self.value(operands[usize::from(tied)]))?;
        // Its inputs must be computed: that is how a benchmark keeps its work.
        let mut inputs = tied.clone();
        for &operand in operands.iter().filter(|operand| operand.as_local().is_some()) {
            let parts = self.value(operand)?;
            inputs.extend(parts.into_iter().filter(|part| !tied.contains(part)));
        }
        let effects =
            Effects { reads_memory: assembly.is_barrier, writes_memory: assembly.is_barrier, ..Effects::NONE };
        if self.unit.keeps_builtins {
            let outputs: Vec<Mode> = inputs[..tied.len()].iter().map(|&input| self.out.mode(input)).collect();
            return Ok(self.builtin(Builtin::Assembly, &inputs, &outputs, effects));
        }
        if assembly.is_barrier {
            inputs.into_iter().for_each(|input| self.store_for_nothing(input));
            let symbol = self.unit.helper(Helper::Barrier);
            self.call_symbol(symbol, &[], &[], effects);
        }
        Ok(tied)
    }

    /// Makes sure that a value is computed, by a volatile store to a slot that nothing reads.
    fn store_for_nothing(&mut self, value: ExprId) {
        if self.out.func.has_register(value) {
            let size = self.out.mode(value).bytes();
            let slot = self.out.func.new_slot(size.into(), size);
            let mem = Mem { align: size, volatile: true, object: Object::Slot(slot), ..Mem::default() };
            let (address, mem) = (self.out.func.slot_address(self.pointer, slot), self.out.func.intern_mem(mem));
            self.out.push(Inst::store(address, mem, value));
        }
    }

    fn integer_intrinsic(&mut self, intrinsic: Intrinsic, bits: u32, operands: &[Operand]) -> Result<Int> {
        let second_is_set = operands.get(1).and_then(|operand| operand.as_int()).is_some_and(|value| value != 0);
        let promised = |flag| if second_is_set { flag } else { Flags::NONE };
        Ok(match intrinsic {
            Intrinsic::ObjectSize => self.out.int(bits, if second_is_set { 0 } else { -1 }),
            Intrinsic::SaturatingCast { signed } => self.saturating_cast(operands[0], bits, signed)?,
            Intrinsic::IntBinary(op) => {
                let [left, right] = self.ints(operands)?;
                self.out.combine(op, &left, &right)
            }
            Intrinsic::Saturating { op, signed } => {
                let [left, right] = self.ints(operands)?;
                self.out.saturating(op, signed, &left, &right)
            }
            Intrinsic::ThreeWayCompare { signed } => {
                let [left, right] = self.ints(operands)?;
                self.out.three_way_compare(signed, &left, &right, bits)
            }
            Intrinsic::Abs => self.int(operands[0]).map(|value| self.out.absolute(&value, promised(Flags::NSW)))?,
            Intrinsic::CountBits(op) => {
                self.int(operands[0]).map(|value| self.out.count_bits(op, &value, promised(Flags::NONZERO)))?
            }
            Intrinsic::ByteSwap | Intrinsic::BitReverse => {
                self.int(operands[0]).map(|value| self.out.reverse(&value, intrinsic == Intrinsic::BitReverse))?
            }
            Intrinsic::FunnelShift { left } => self.funnel_shift(left, operands)?,
            _ => self.out.int(bits, 0),
        })
    }

    fn funnel_shift(&mut self, left: bool, operands: &[Operand]) -> Result<Int> {
        let [high, low, count] = self.ints(operands)?;
        if high.is_native() && high.limbs == low.limbs {
            return Ok(self.out.combine(if left { Op::RotL } else { Op::RotR }, &high, &count));
        }
        let (bits, width) = (high.bits, self.out.int(high.bits, high.bits.into()));
        let count = match operands[2].as_int() {
            Some(constant @ 0..) => self.out.int(bits, constant % i64::from(bits)),
            _ if bits.is_power_of_two() => self.out.combine_int(Op::And, &count, bits - 1),
            _ => self.arithmetic(Op::URem, Flags::NONE, &count, &width)?,
        };
        Ok(self.out.funnel_shift(left, &high, &low, &count))
    }

    fn bulk_memory(&mut self, intrinsic: Intrinsic, operands: &[Operand]) -> Result<()> {
        let volatile = operands.get(3).is_some_and(|flag| flag.as_int() != Some(0));
        let access = |align| Access::new(align, volatile);
        match (intrinsic, intrinsic.inline_length(operands, self.body.strict_align)) {
            (Intrinsic::MemCopy { may_overlap, align, .. }, Some(length)) => {
                self.copy_inline(operands, access(align), length, may_overlap)
            }
            (
                Intrinsic::MemCopy { may_call: false, align, .. } | Intrinsic::MemSet { may_call: false, align },
                None,
            ) => self.bulk_loops(operands, access(align)),
            (Intrinsic::MemCopy { may_overlap, .. }, None) => {
                self.bulk_call(if may_overlap { "memmove" } else { "memcpy" }, operands, volatile)
            }
            (Intrinsic::MemSet { align, .. }, Some(length)) => self.fill_inline(operands, access(align), length),
            (Intrinsic::MemSet { .. }, None) => self.bulk_call("memset", operands, volatile),
            _ => self.copy_inline(operands, access(self.pointer.bytes()), self.unit.types.machine.va_list_size, false),
        }
    }
}
