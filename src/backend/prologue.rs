//! Entering and leaving a function. A signal or a profiler may unwind from any instruction, so each one that
//! moves the stack pointer, saves a register or restores one is followed at once by its call-frame information.

use regalloc2::PReg;

use super::assembly::{Address, Assembly, Cfi, Item, Operand};
use super::convention::VECTOR_ARGUMENT;
use super::frame::{Frame, STACK_ALIGN};
use super::hardening::Arrival;
use super::machines::Machine;
use super::probes::MOST_UNROLLED_STEPS;
use crate::rtl::{FunctionAttributes, Mode};

/// What comes before the frame: room for a tracer's patch, a landing pad, and the call of `__fentry__`.
pub(super) fn entry(out: &mut Assembly<'_>, machine: &dyn Machine, attributes: &FunctionAttributes, has_pad: bool) {
    patchable_nops(out, attributes.patchable_prefix);
    out.entry = out.items.len();
    if attributes.sign_with_b_key && machine.hardening().signed_returns.is_some() {
        out.cfi(Cfi::UsesBKey);
    }
    if has_pad {
        machine.landing_pad(out, Arrival::Call);
    }
    patchable_nops(out, attributes.patchable_entry);
    if attributes.fentry {
        out.inst(machine.syntax().call[0], [Operand::Library("__fentry__".into())]);
    }
}

fn patchable_nops(out: &mut Assembly<'_>, count: Option<u32>) {
    let Some(count @ 1..) = count else { return };
    if out.patch_site.is_none() {
        let site = out.new_label();
        out.items.push(Item::Label(site));
        out.patch_site = Some(site);
    }
    (0..count).for_each(|_| out.inst("nop", []));
}

pub(super) fn prologue(out: &mut Assembly<'_>, machine: &dyn Machine, frame: &Frame) {
    let (stack, pointers) = (out.registers.stack_pointer, frame.pointers);
    if let Some(key) = frame.signing_key {
        machine.sign_return_address(out, key);
        out.cfi(Cfi::ToggleSigned);
    }
    machine.save(out, frame);
    lower_stack(out, machine, frame);
    if let Some(pointer) = pointers.frame
        && pointers.stack_moves
    {
        if !pointers.has_record {
            machine.copy(out, pointer, stack, Mode::I64);
        }
        out.cfi(Cfi::Cfa(pointer, frame.pointer_depth));
    }
    match (pointers.realign, frame.probes) {
        (Some(align), Some(probes)) if align > STACK_ALIGN => {
            let goal = out.registers.scratch;
            machine.copy(out, goal, stack, Mode::I64);
            machine.align_down(out, goal, align);
            probes.descend(out, machine, goal);
        }
        (Some(align), _) => machine.align_down(out, stack, align),
        (None, _) => {}
    }
    if let Some(base) = pointers.base {
        machine.copy(out, base, stack, Mode::I64);
    }
    // This cannot wait for the allocator, which takes a float argument to be a scalar.
    for &(index, address) in &frame.vector_arguments {
        let address = machine.in_reach(out, address, VECTOR_ARGUMENT as u32);
        machine.save_vector_argument(out, index, address);
    }
}

/// Takes the stack pointer from the saved registers to the bottom of the frame.
fn lower_stack(out: &mut Assembly<'_>, machine: &dyn Machine, frame: &Frame) {
    let mut depth = machine.saving_depth(frame);
    match frame.probes_for_size() {
        None => move_stack(out, machine, depth, frame.size),
        Some(probes) if frame.size - depth <= MOST_UNROLLED_STEPS * probes.step => {
            while depth < frame.size {
                let next = frame.size.min(depth + probes.step);
                move_stack(out, machine, depth, next);
                machine.touch_stack(out);
                depth = next;
            }
        }
        Some(probes) => {
            let bottom = out.registers.scratch;
            machine.add(out, bottom, out.on_stack(depth as i64 - frame.size as i64));
            out.cfi(Cfi::Cfa(bottom, frame.size));
            probes.descend(out, machine, bottom);
            out.stack_depth(frame.size);
        }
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

/// Takes `size` bytes at run time, and puts their address in `result`. The room for outgoing arguments moves below them.
pub(super) fn allocate(
    out: &mut Assembly<'_>,
    machine: &dyn Machine,
    frame: &Frame,
    [result, size]: [PReg; 2],
    align: u32,
) {
    let (stack, outgoing) = (out.registers.stack_pointer, frame.outgoing as i64);
    machine.subtract(out, result, stack, size);
    machine.align_down(out, result, STACK_ALIGN.max(align.into()));
    let bottom = Address { base: result, offset: -outgoing };
    match frame.probes {
        None => machine.add(out, stack, bottom),
        Some(probes) if outgoing == 0 => probes.descend(out, machine, result),
        Some(probes) => {
            machine.add(out, result, bottom);
            probes.descend(out, machine, result);
            machine.add(out, result, out.on_stack(outgoing));
        }
    }
}

/// Gives back the frame, if it has been made, and then has `leave` write the return or the tail call.
pub(super) fn epilogue(
    out: &mut Assembly<'_>,
    machine: &dyn Machine,
    frame: Option<&Frame>,
    leave: impl FnOnce(&mut Assembly<'_>),
) {
    let Some(frame) = frame.filter(|frame| frame.size > out.registers.entry_depth() || frame.signing_key.is_some())
    else {
        return leave(out);
    };
    // More of the body may follow, where the frame still stands.
    out.cfi(Cfi::RememberState);
    let depth = machine.saving_depth(frame);
    if frame.pointers.stack_moves {
        machine.add(out, out.registers.stack_pointer, frame.top.plus(-(depth as i64)));
        out.stack_depth(depth);
    } else {
        move_stack(out, machine, frame.size, depth);
    }
    machine.restore(out, frame);
    if let Some(key) = frame.signing_key {
        machine.authenticate_return_address(out, key);
        out.cfi(Cfi::ToggleSigned);
    }
    leave(out);
    out.cfi(Cfi::RestoreState);
}
