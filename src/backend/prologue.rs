//! Entering and leaving the frame.

use super::assembly::{Address, Assembly, Cfi};
use super::frame::{Frame, STACK_ALIGN};
use super::machines::Machine;
use crate::rtl::Mode;

pub(super) fn prologue(out: &mut Assembly<'_>, machine: &dyn Machine, frame: &Frame) {
    let stack = out.registers.stack_pointer;
    machine.save(out, frame);
    for (register, depth) in frame.saved_depths() {
        out.cfi(Cfi::Saved(register, depth));
    }
    let rest = frame.size - machine.saving_depth(frame);
    if rest > 0 {
        machine.add(out, stack, out.on_stack(-(rest as i64)));
        out.stack_depth(frame.size);
    }
    if let Some(pointer) = frame.pointers.frame {
        machine.copy(out, pointer, stack, Mode::I64);
        out.cfi(Cfi::Cfa(pointer, frame.size));
    }
    if frame.pointers.align > STACK_ALIGN {
        machine.align_down(out, stack, frame.pointers.align);
    }
    if let Some(base) = frame.pointers.base {
        machine.copy(out, base, stack, Mode::I64);
    }
}

/// Gives back the frame, and then has `leave` write the return or the tail call.
pub(super) fn epilogue(
    out: &mut Assembly<'_>,
    machine: &dyn Machine,
    frame: &Frame,
    leave: impl FnOnce(&mut Assembly<'_>),
) {
    if frame.size == out.registers.entry_depth() {
        return leave(out);
    }
    // More of the body may follow, where the frame still stands.
    out.cfi(Cfi::RememberState);
    let (stack, depth) = (out.registers.stack_pointer, machine.saving_depth(frame));
    if depth < frame.size || frame.pointers.frame.is_some() {
        let base = frame.pointers.frame.unwrap_or(stack);
        machine.add(out, stack, Address { base, offset: (frame.size - depth) as i64 });
        out.stack_depth(depth);
    }
    machine.restore(out, frame);
    leave(out);
    out.cfi(Cfi::RestoreState);
}
