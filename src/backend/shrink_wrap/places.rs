//! Where values are while there is no frame. Preserved registers and spill slots cannot be written yet, so
//! what the allocator puts there *waits* in a volatile register: the one that it came from, or a spare one.
//!
//! A path of the tree starts at the entry, so a register that it has not written is known to be spare.

use regalloc2::{Allocation, Function as _, Inst, OperandConstraint, OperandKind, PReg, PRegSet, RegClass};

use super::Step;
use crate::backend::code::Code;
use crate::backend::registers::{Registers, WORD};

#[derive(Clone)]
pub(super) struct Places {
    volatile: PRegSet,
    /// Those that the allocator has not used so far.
    spare: PRegSet,
    /// Each of the allocator's places that is not written yet, and the register that has its value.
    waiting: Vec<(Allocation, PReg)>,
}

impl Places {
    pub(super) fn new(registers: &Registers<'_>, withheld: PRegSet) -> Places {
        let is_free = |&register: &PReg| register != registers.scratch && !withheld.contains(register);
        let spare = registers.volatile.into_iter().filter(is_free).collect();
        Places { volatile: registers.volatile, spare, waiting: Vec::new() }
    }

    pub(super) fn waiting(&self) -> Vec<(Allocation, PReg)> {
        self.waiting.clone()
    }

    fn as_volatile(&self, place: Allocation) -> Option<PReg> {
        place.as_reg().filter(|&register| self.volatile.contains(register))
    }

    /// The register that has the value of a place.
    fn find(&self, place: Allocation) -> Option<PReg> {
        self.as_volatile(place).or_else(|| Some(self.waiting.iter().find(|entry| entry.0 == place)?.1))
    }

    fn set(&mut self, place: Allocation, holder: PReg) {
        self.waiting.retain(|entry| entry.0 != place);
        self.waiting.push((place, holder));
    }

    /// The last is the least likely to be wanted for an argument or a result.
    fn take_spare(&self, class: RegClass, busy: PRegSet) -> Option<PReg> {
        let is_free =
            |&register: &PReg| !busy.contains(register) && self.waiting.iter().all(|entry| entry.1 != register);
        self.spare.into_iter().filter(|register| register.class() == class).filter(is_free).last()
    }

    /// Moves whatever waits in a register elsewhere, before the allocator writes it.
    fn vacate(&mut self, register: PReg, busy: PRegSet, steps: &mut Vec<Step>) -> Option<()> {
        self.spare.remove(register);
        if self.waiting.iter().any(|entry| entry.1 == register) {
            let holder = self.take_spare(register.class(), busy)?;
            steps.push(Step::Copy { to: holder, from: register });
            self.waiting.iter_mut().filter(|entry| entry.1 == register).for_each(|entry| entry.1 = holder);
        }
        Some(())
    }

    /// Follows one of the allocator's moves. `None` if that takes a register and none is spare.
    pub(super) fn moved(&mut self, from: Allocation, to: Allocation, steps: &mut Vec<Step>) -> Option<()> {
        let from = self.find(from)?;
        match self.as_volatile(to) {
            None => self.set(to, from),
            Some(to) if to == from => self.spare.remove(to),
            Some(to) => {
                self.vacate(to, PRegSet::empty(), steps)?;
                steps.push(Step::Copy { to, from });
            }
        }
        Some(())
    }

    /// Follows an instruction, and gives the places of its operands.
    pub(super) fn instruction(
        &mut self,
        code: &Code,
        inst: Inst,
        allocated: &[Allocation],
        steps: &mut Vec<Step>,
    ) -> Option<Vec<Allocation>> {
        let (operands, clobbers) = (code.inst_operands(inst), code.inst_clobbers(inst));
        let is_awkward = |(operand, &place): (&regalloc2::Operand, &Allocation)| {
            let is_fixed = matches!(operand.constraint(), OperandConstraint::FixedReg(_));
            // Moves are made a word at a time here.
            let is_wide = u64::from(code.modes[operand.vreg().vreg()].bytes()) > WORD;
            is_wide || is_fixed && self.as_volatile(place).is_none()
        };
        if operands.iter().zip(allocated).any(is_awkward) || clobbers & self.volatile != clobbers {
            return None;
        }
        let mut busy = clobbers | allocated.iter().filter_map(|&place| self.as_volatile(place)).collect();
        let outputs = || operands.iter().zip(allocated).enumerate().filter(|(_, it)| it.0.kind() == OperandKind::Def);
        let written: PRegSet = outputs().filter_map(|(_, (_, &place))| self.as_volatile(place)).collect();
        for register in written | clobbers {
            self.vacate(register, busy, steps)?;
        }

        let is_read = |(operand, _): &(&regalloc2::Operand, _)| operand.kind() == OperandKind::Use;
        let mut registers: Vec<Option<PReg>> = allocated.iter().map(|&place| self.find(place)).collect();
        busy = busy | operands.iter().zip(&registers).filter(is_read).filter_map(|(_, register)| *register).collect();
        let before = self.waiting();
        for (index, (operand, &place)) in outputs() {
            if self.as_volatile(place).is_some() {
                continue;
            }
            let sharers = |holder: PReg| before.iter().filter(|entry| entry.1 == holder).count();
            let own = registers[index].filter(|&holder| self.spare.contains(holder) && sharers(holder) == 1);
            let holder = own.or_else(|| self.take_spare(operand.class(), busy))?;
            if let (OperandConstraint::Reuse(input), None) = (operand.constraint(), own) {
                steps.push(Step::Copy { to: holder, from: registers[input]? });
                registers[input] = Some(holder);
            }
            registers[index] = Some(holder);
            busy.add(holder);
            self.set(place, holder);
        }
        registers.into_iter().map(|register| register.map(Allocation::reg)).collect()
    }
}
