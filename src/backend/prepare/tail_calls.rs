//! The arguments of a call that must be a jump. Those on the stack take the place of the function's own.
//!
//! Scalar parameters were all loaded on entry, so they can be overwritten at once. A parameter that is passed by value is
//! still read from there, so a call with such arguments lays them out in a slot first, and then copies that.

use regalloc2::PReg;

use super::Preparer;
use crate::backend::convention::{Assigner, VaList};
use crate::backend::float_steps::QUAD;
use crate::backend::frame::STACK_ALIGN;
use crate::backend::registers::WORD;
use crate::rtl::{Argument, Call, InstId, InstKind, Mode, Passing, PassingKind, Reg};

impl Preparer<'_, '_> {
    pub(super) fn must_tail_call(&mut self, id: InstId, call: &Call) {
        let (usual, room) = (self.out.outgoing, self.named.stack_size());
        let is_copied = |argument: &Argument| matches!(argument.passing.kind, PassingKind::ByValue { .. });
        let staging = call.arguments.iter().any(is_copied).then(|| self.func().new_slot(room, STACK_ALIGN as u32));
        self.out.outgoing = staging.or(self.out.incoming);
        self.call(id, call);
        if let Some(slot) = staging {
            self.out.outgoing = self.out.incoming;
            let source = self.address(slot, 0);
            self.copy_to_stack(0, source, room as u32, WORD as u32);
        }
        self.out.outgoing = usual;
        if call.named_arguments.is_some() {
            self.pass_on_unnamed(id);
        }
    }

    /// Refuses a call whose arguments, placed as `arguments` has, do not fit where the function's parameters are.
    pub(super) fn check_room(&mut self, call: &Call, arguments: &Assigner<'_>) {
        let is_alike = (arguments.taken, arguments.stack_size()) == (self.named.taken, self.named.stack_size());
        if arguments.stack_size() > self.named.stack_size() {
            self.refusal = Some("a `musttail` call has more arguments on the stack than its function".into());
        } else if call.named_arguments.is_some() && !is_alike {
            self.refusal = Some("a variadic `musttail` call must have the named arguments of its function".into());
        }
    }

    /// Hands on each register that may hold an unnamed argument. Those on the stack stay where they are.
    fn pass_on_unnamed(&mut self, id: InstId) {
        let ([integers, floats], va_list) = (&self.unit.registers.arguments, self.unit.machine.convention().va_list);
        let mut unnamed: Vec<(PReg, Mode)> =
            integers.iter().skip(self.named.taken[0]).map(|&it| (it, Mode::I64)).collect();
        if va_list != VaList::Pointer {
            unnamed.extend(floats.iter().skip(self.named.taken[1]).map(|&register| (register, QUAD)));
        }
        if va_list == VaList::Offsets {
            // It counts the float registers among them.
            unnamed.push((self.unit.registers.results[0][0], Mode::I64));
        }
        for (register, mode) in unnamed {
            let reg = self.on_entry(register, mode);
            let value = self.out.func.reg(reg);
            if let InstKind::Call(call) = &mut self.func()[id].kind {
                call.arguments.push(Argument { value, passing: Passing::default() });
            }
            self.out.argument_registers.push(register);
        }
    }

    /// What holds the value that a register had on entry.
    fn on_entry(&mut self, register: PReg, mode: Mode) -> Reg {
        if let Some(&(reg, _)) = self.out.params.iter().find(|param| param.1 == register) {
            return reg;
        }
        let reg = self.func().new_reg(mode);
        self.out.params.push((reg, register));
        reg
    }
}
