//! Stack probes: the stack is touched as it grows, so that it cannot step over its guard page.
//!
//! A function leaves at most a quarter of the probe interval untouched above the stack pointer, and one step
//! is at most a half. So two touches are never an interval apart, even when one is the caller's.

use regalloc2::PReg;

use super::assembly::{Assembly, Item};
use super::machines::Machine;
use crate::rtl::Mode;

/// The shortest interval, a quarter of which has room for all the registers that a prologue saves.
pub(super) const SHORTEST_INTERVAL: u32 = 1024;
/// The longest step, which every machine subtracts with one instruction and no scratch register.
const LONGEST_STEP: u64 = 2048;
/// More steps than this become a loop.
pub(super) const MOST_UNROLLED_STEPS: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Probes {
    /// The bytes between two touches.
    pub(super) step: u64,
}

impl Probes {
    pub(super) fn new(interval: u32) -> Probes {
        Probes { step: LONGEST_STEP.min(1 << (interval / 2).ilog2()) }
    }

    /// The largest frame that needs no probe.
    pub(super) fn largest_untouched(self) -> u64 {
        self.step / 2
    }

    /// Lowers the stack pointer to the address in `goal`. The call-frame information must not rest on it meanwhile.
    pub(super) fn descend(self, out: &mut Assembly<'_>, machine: &dyn Machine, goal: PReg) {
        let (stack, again, done) = (out.registers.stack_pointer, out.new_label(), out.new_label());
        out.items.push(Item::Label(again));
        machine.add(out, stack, out.on_stack(-(self.step as i64)));
        machine.branch_unless_above(out, stack, goal, done);
        machine.touch_stack(out);
        out.items.extend([Item::Jump(again), Item::Label(done)]);
        machine.copy(out, stack, goal, Mode::I64);
        machine.touch_stack(out);
    }
}
