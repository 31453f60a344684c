//! Entering and leaving the frame. A signal or a profiler may unwind from any instruction, so each one that
//! moves the stack pointer, saves a register or restores one is followed at once by its call-frame information.

use super::assembly::{Address, Assembly, Cfi};
use super::convention::VECTOR_ARGUMENT;
use super::frame::{Frame, STACK_ALIGN};
use super::machines::Machine;
use crate::rtl::Mode;

pub(super) fn prologue(out: &mut Assembly<'_>, machine: &dyn Machine, frame: &Frame) {
    let stack = out.registers.stack_pointer;
    machine.save(out, frame);
    move_stack(out, machine, machine.saving_depth(frame), frame.size);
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
    // This cannot wait for the allocator, which takes a float argument to be a scalar.
    for &(index, address) in &frame.vector_arguments {
        let address = machine.in_reach(out, address, VECTOR_ARGUMENT as u32);
        machine.save_vector_argument(out, index, address);
    }
}

/// Takes the stack pointer from one depth below the CFA to another, with a row of the unwind table for each step.
fn move_stack(out: &mut Assembly<'_>, machine: &dyn Machine, mut depth: u64, goal: u64) {
    while depth != goal {
        let step = machine.first_step(depth.abs_diff(goal));
        let next = if depth < goal { depth + step } else { depth - step };
        machine.add(out, out.registers.stack_pointer, out.on_stack(depth as i64 - next as i64));
        out.stack_depth(next);
        depth = next;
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
    if let Some(base) = frame.pointers.frame {
        machine.add(out, stack, Address { base, offset: (frame.size - depth) as i64 });
        out.stack_depth(depth);
    } else {
        move_stack(out, machine, frame.size, depth);
    }
    machine.restore(out, frame);
    leave(out);
    out.cfi(Cfi::RestoreState);
}
