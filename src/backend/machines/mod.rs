//! What each machine needs beyond its target file: a calling convention, and the few instructions
//! that make frames and move registers.

mod aarch64;
mod riscv64;
mod x86_64;

use super::convention::Convention;
use super::frame::Frame;
use super::registers::Registers;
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
    /// A register that is never allocated, if the machine needs one for far offsets.
    pub(super) scratch: &'static str,
    /// What goes before a symbol, and what goes before a register.
    pub(super) call: [&'static str; 2],
    pub(super) tail_call: [&'static str; 2],
    /// What follows a callee that may be in another linked image.
    pub(super) via_linkage_table: &'static str,
    pub(super) jump: &'static str,
    /// What goes before and after a label that `jump` may not reach.
    pub(super) far_jump: [&'static str; 2],
    pub(super) trap: &'static str,
    /// How many lines a branch and a jump are sure to reach, even once others have grown far forms.
    pub(super) branch_reach: usize,
    pub(super) jump_reach: usize,
    /// In bytes: for speed, and for size.
    pub(super) function_align: [u32; 2],
    /// The line before a hot loop.
    pub(super) loop_align: &'static str,
}

/// Registers are given by their whole names. No method changes the condition flags, apart from
/// [`Machine::subtract`] and [`Machine::align_down`], and [`Machine::add`] on the stack pointer.
pub(super) trait Machine: Sync {
    fn convention(&self) -> &'static Convention;

    fn syntax(&self) -> &'static Syntax;

    /// Whether an access of `size` bytes can have this offset; for size 0, whether an add can.
    fn reaches(&self, offset: i64, size: u32) -> bool;

    /// The same for two neighbouring accesses that one instruction makes.
    fn pair_reaches(&self, offset: i64, size: u32) -> bool {
        self.reaches(offset, size)
    }

    /// Writes a memory operand.
    fn address(&self, out: &mut String, base: &str, offset: i64);

    fn copy(&self, out: &mut String, to: &str, from: &str, is_float: bool);

    /// The instruction that loads or stores a whole register, at an offset that is in reach.
    fn transfer(&self, out: &mut String, is_store: bool, register: &str, is_float: bool, base: &str, offset: i64);

    /// Adds any offset within a frame, perhaps by way of the scratch register.
    fn add(&self, out: &mut String, to: &str, from: &str, offset: i64);

    /// `to` is neither of the other two.
    fn subtract(&self, out: &mut String, to: &str, from: &str, amount: &str);

    fn align_down(&self, out: &mut String, register: &str, align: u64);

    /// Tells a variadic callee how many float registers hold arguments, if it must be told.
    fn count_floats(&self, _out: &mut String, _count: u8) {}

    /// How far below the top of the frame the stack pointer is after [`Machine::save`].
    fn saving_depth(&self, frame: &Frame) -> u64;

    /// Lowers the stack pointer and saves registers, keeping the call-frame address up to date.
    fn save(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame);

    /// Undoes [`Machine::save`].
    fn restore(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame);
}

pub(super) fn for_abi(abi: Abi) -> &'static dyn Machine {
    match abi {
        Abi::SysV => &x86_64::X86_64,
        Abi::Lp64d => &riscv64::RiscV64,
        Abi::Aapcs64 => &aarch64::AArch64,
    }
}

/// The whole frame if offsets up to `reach` cover it, else only the part with the saved registers.
fn one_step_depth(frame: &Frame, reach: u64) -> u64 {
    if frame.size <= reach { frame.size } else { frame.saved_end().next_multiple_of(super::frame::STACK_ALIGN) }
}
