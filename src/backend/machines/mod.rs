//! What each machine needs beyond its target file: a calling convention, and the few instructions
//! that make frames and move registers.

mod aarch64;
mod riscv64;
mod x86_64;

use regalloc2::PReg;

use super::assembly::{Address, Assembly, Item, Label, Operand};
use super::convention::Convention;
use super::frame::{Frame, Key};
use super::hardening::{Arrival, Hardening};
use crate::rtl::{Mode, SymbolId};
use crate::target::Abi;

/// Appends formatted instructions, with `; ` between them in the format, one on each line.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        // No name in assembly holds a `;`, so each one separates instructions.
        text.split("; ").for_each(|line| $out.extend(["\t", line, "\n"]))
    }};
}
pub(super) use put;

/// The fixed words of an assembly language.
pub(super) struct Syntax {
    /// The first lines of a file.
    pub(super) header: &'static str,
    /// What goes before an immediate, and before the register of an indirect call.
    pub(super) immediate: &'static str,
    pub(super) indirect: &'static str,
    /// Whether an address is `[base, #offset]`, rather than `offset(base)`.
    pub(super) has_brackets: bool,
    /// The mnemonics for a symbol, and for a register.
    pub(super) call: [&'static str; 2],
    pub(super) tail_call: [&'static str; 2],
    /// For a register whose target needs no landing pad.
    pub(super) untracked_call: &'static str,
    /// What follows a callee that may be in another linked image.
    pub(super) via_linkage_table: &'static str,
    pub(super) jump: &'static str,
    /// Nothing if the assembler makes every branch reach.
    pub(super) reach: Option<Reach>,
    /// In bytes: for speed, and for size.
    pub(super) function_align: [u32; 2],
    /// In bytes: the alignment of a hot loop, and the most padding to spend on it.
    pub(super) loop_align: Option<(u32, u32)>,
}

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) branch: usize,
    pub(super) jump: usize,
    /// The most that the assembler makes of one instruction of a template.
    pub(super) longest_instruction: usize,
}

/// No method changes the condition flags, apart from those that move or probe the stack. One that does nothing
/// by default is only called on a machine whose [`Hardening`] or [`Convention`] has a use for it.
pub(super) trait Machine: Sync {
    fn convention(&self) -> &'static Convention;

    fn syntax(&self) -> &'static Syntax;

    fn hardening(&self) -> &'static Hardening;

    /// Whether an access of `size` bytes can have this offset; for size 0, whether an add can.
    fn reaches(&self, offset: i64, size: u32) -> bool;

    /// The same for two neighbouring accesses that one instruction makes.
    fn pair_reaches(&self, offset: i64, size: u32) -> bool {
        self.reaches(offset, size)
    }

    /// The same address, by way of the scratch register if an access of `size` bytes cannot have its offset.
    fn in_reach(&self, out: &mut Assembly<'_>, address: Address, size: u32) -> Address {
        if self.reaches(address.offset, size) { address } else { self.in_scratch(out, address) }
    }

    fn in_scratch(&self, out: &mut Assembly<'_>, address: Address) -> Address {
        self.add(out, out.registers.scratch, address);
        Address { base: out.registers.scratch, offset: 0 }
    }

    fn copy(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, mode: Mode);

    /// The offset of the address is in reach, here and for a store.
    fn load(&self, out: &mut Assembly<'_>, to: PReg, from: Address, mode: Mode);

    fn store(&self, out: &mut Assembly<'_>, to: Address, from: PReg, mode: Mode);

    /// Computes any address within a frame, perhaps by way of the scratch register.
    fn add(&self, out: &mut Assembly<'_>, to: PReg, sum: Address);

    /// The part of `amount` that [`Machine::add`] can add to the stack pointer while writing it only once.
    fn first_step(&self, amount: u64) -> u64 {
        amount
    }

    /// `to` is neither of the other two.
    fn subtract(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, amount: PReg);

    fn align_down(&self, out: &mut Assembly<'_>, register: PReg, align: u64);

    fn trap(&self, out: &mut Assembly<'_>);

    /// Whether its divisions trap by themselves, for a divisor of zero and for a quotient that does not fit.
    fn division_traps(&self) -> bool {
        false
    }

    /// Raises `SIGTRAP`.
    fn breakpoint(&self, out: &mut Assembly<'_>);

    /// The locality is from 0 to 3, as for [`Builtin::Prefetch`](crate::rtl::Builtin).
    fn prefetch(&self, out: &mut Assembly<'_>, address: Address, for_write: bool, locality: usize);

    /// Calls the loader for the address of a thread-local symbol, which comes in the first result register.
    /// Linkers know these instructions by heart, and put a quicker model's in their place where they can.
    fn thread_local_address(&self, out: &mut Assembly<'_>, symbol: SymbolId);

    /// A jump beyond [`Reach::jump`], if the machine has one.
    fn far_jump(&self, out: &mut Assembly<'_>, to: Label) {
        out.items.push(Item::Jump(to));
    }

    /// Tells a variadic callee how many float registers hold arguments, if it must be told.
    fn count_floats(&self, _out: &mut Assembly<'_>, _count: u8) {}

    /// Stores all of the float argument register with this index, on a machine that passes unnamed floats in them.
    fn save_vector_argument(&self, _out: &mut Assembly<'_>, _index: usize, _to: Address) {}

    /// How far below the top of the frame the stack pointer is after [`Machine::save`].
    fn saving_depth(&self, frame: &Frame) -> u64;

    /// Lowers the stack pointer and saves registers, with call-frame information.
    fn save(&self, out: &mut Assembly<'_>, frame: &Frame);

    /// Undoes [`Machine::save`].
    fn restore(&self, out: &mut Assembly<'_>, frame: &Frame);

    /// Puts the frame record, if there is one, at the head of the chain. The stack pointer is at this depth.
    fn link_frame_record(&self, out: &mut Assembly<'_>, frame: &Frame, depth: u64) {
        if !frame.pointers.has_record {
            return;
        }
        match depth - frame.pointer_depth {
            0 => self.copy(out, out.registers.frame_pointer, out.registers.stack_pointer, Mode::I64),
            offset => self.add(out, out.registers.frame_pointer, out.on_stack(offset as i64)),
        }
    }

    /// Reads the word at the stack pointer, only for the fault that this may cause.
    fn touch_stack(&self, out: &mut Assembly<'_>);

    /// Compares two addresses. The label is a few instructions away.
    fn branch_unless_above(&self, out: &mut Assembly<'_>, left: PReg, right: PReg, to: Label);

    /// Loads from an offset of one of [`Hardening::guard_registers`].
    fn load_thread_word(&self, out: &mut Assembly<'_>, to: PReg, base: &'static str, offset: i32);

    /// Loads the saved return address, without any signature.
    fn load_return_address(&self, out: &mut Assembly<'_>, to: PReg, saved: Address) {
        self.load(out, to, saved, Mode::I64);
    }

    fn clear_upper_halves(&self, _out: &mut Assembly<'_>) {}

    fn landing_pad(&self, _out: &mut Assembly<'_>, _arrival: Arrival) {}

    /// An indirect tail call to a function that starts with a landing pad for calls.
    fn jump_to_landing_pad(&self, out: &mut Assembly<'_>, callee: PReg) {
        out.inst(self.syntax().tail_call[1], [Operand::Indirect(callee)]);
    }

    fn sign_return_address(&self, _out: &mut Assembly<'_>, _key: Key) {}

    fn authenticate_return_address(&self, _out: &mut Assembly<'_>, _key: Key) {}
}

pub(super) fn for_abi(abi: Abi, uses_vex: bool) -> &'static dyn Machine {
    match abi {
        Abi::SysV if uses_vex => &x86_64::X86_64 { uses_vex: true },
        Abi::SysV => &x86_64::X86_64 { uses_vex: false },
        Abi::Lp64d => &riscv64::RiscV64,
        Abi::Aapcs64 => &aarch64::AArch64,
    }
}

/// The whole frame if offsets up to `reach` cover it and it needs no probe, else only the part with the saved registers.
fn one_step_depth(frame: &Frame, reach: u64) -> u64 {
    let is_one_step = frame.size <= reach && frame.probes_for_size().is_none();
    if is_one_step { frame.size } else { frame.saved_end().next_multiple_of(super::frame::STACK_ALIGN) }
}
