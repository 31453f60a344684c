//! The registers that a function keeps from the allocator: the frame and base pointers where its frame needs
//! them, and those that the source reserves.

use regalloc2::{OperandConstraint, PReg, PRegSet, RegClass};

use super::code::{Code, Kind};
use super::frame::STACK_ALIGN;
use super::registers::FEWEST_REGISTERS;
use super::{Refusal, Unit};
use crate::rtl::{Function, Query};

#[derive(Clone, Copy)]
pub(super) struct Pointers {
    /// The frame pointer, if the function sets it.
    pub(super) frame: Option<PReg>,
    /// It points to a frame record: the caller's frame pointer and the return address, side by side.
    /// Otherwise it keeps the stack pointer of just after the prologue.
    pub(super) has_record: bool,
    /// The stack pointer leaves the bottom of the frame, so only the frame pointer leads back to the top.
    pub(super) stack_moves: bool,
    /// What the prologue rounds the stack pointer down to, if it does.
    pub(super) realign: Option<u64>,
    /// Keeps the realigned stack pointer, if that moves again.
    pub(super) base: Option<PReg>,
    /// All that the allocator must leave alone.
    pub(super) withheld: PRegSet,
}

impl Pointers {
    /// For a frame that is aligned to at least `least_align`.
    pub(super) fn needed(unit: &Unit<'_>, func: &Function, code: &Code, least_align: u64) -> Result<Self, Refusal> {
        let (registers, attributes) = (&unit.registers, &unit.globals[func.symbol].attributes);
        let grows = code.has(|kind| matches!(kind, Kind::Allocate { .. } | Kind::RestoreStack));
        let aligns = code.slots().map(|slot| func[slot].align).chain(attributes.align_stack);
        let align = aligns.map(u64::from).fold(least_align, u64::max);
        let is_realigned = align > STACK_ALIGN || attributes.align_stack.is_some();
        let has_record = attributes.frame_pointer.covers(code.calls()) || code.asks(&[Query::FrameAddress]);
        let stack_moves = grows || is_realigned;
        let mut pointers = Pointers {
            frame: (has_record || stack_moves).then_some(registers.frame_pointer),
            has_record,
            stack_moves,
            realign: is_realigned.then_some(align),
            base: (grows && is_realigned).then_some(registers.base_pointer),
            withheld: PRegSet::empty(),
        };
        super::preserve_none::check_base_pointer(code, func, pointers.base)?;
        for name in &attributes.reserved_registers {
            let register = registers.named(unit.target, name);
            pointers.withheld.add(register.ok_or_else(|| format!("it reserves {name:?}, which is no register"))?);
        }
        if pointers.withheld != PRegSet::empty() {
            pointers.check_reserved(unit, code)?;
        }
        pointers.in_use().for_each(|register| pointers.withheld.add(register));
        if attributes.reserve_frame_pointer {
            pointers.withheld.add(registers.frame_pointer);
        }
        for inst in &code.insts {
            if let Kind::Assembly(statement) = &inst.kind
                && let Some(register) = (statement.named & pointers.withheld).into_iter().next()
            {
                let name = registers.word_name(register);
                return Err(format!("its inline assembly needs `{name}`, which is reserved or points to the frame"));
            }
        }
        Ok(pointers)
    }

    /// Those that the prologue sets, and so must save.
    pub(super) fn in_use(self) -> impl Iterator<Item = PReg> {
        self.frame.into_iter().chain(self.base)
    }

    /// Refuses a reserved register that the convention, the frame or an instruction cannot do without.
    fn check_reserved(self, unit: &Unit<'_>, code: &Code) -> Result<(), Refusal> {
        let registers = &unit.registers;
        let mut needed: PRegSet = self.in_use().chain([registers.scratch]).collect();
        if let Some(link) = registers.link
            && code.calls()
        {
            needed.add(link);
        }
        for operand in &code.operands {
            if let OperandConstraint::FixedReg(register) = operand.constraint() {
                needed.add(register);
            }
        }
        for pattern in code.insts.iter().filter(|inst| matches!(inst.kind, Kind::Pattern { .. })) {
            needed.union_from(code.clobber_sets[pattern.clobbers as usize]);
        }
        if let Some(register) = (needed & self.withheld).into_iter().next() {
            return Err(format!("it needs the register `{}`, which is reserved", registers.word_name(register)));
        }
        let allocatable = registers.volatile | registers.preserved;
        let left = |class| {
            allocatable.into_iter().filter(|&each| each.class() == class && !self.withheld.contains(each)).count()
        };
        if left(RegClass::Int).min(left(RegClass::Float)) < FEWEST_REGISTERS + self.in_use().count() {
            return Err("it reserves too many registers".into());
        }
        Ok(())
    }
}
