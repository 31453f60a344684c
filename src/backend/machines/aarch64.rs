//! AArch64, by the Procedure Call Standard for the Arm 64-bit Architecture.

use std::fmt::Write;

use super::{Machine, Syntax, one_step_depth, put};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
use crate::backend::registers::Registers;
use crate::rtl::Mode;

pub(super) struct AArch64;

/// One or two saved registers that one instruction moves.
struct Saved {
    /// What follows `ld` or `st` in the mnemonic, and then the registers.
    text: String,
    /// From the stack pointer.
    offset: u64,
}

impl AArch64 {
    /// The saved registers from the lowest address up, in pairs where two of a class are neighbours.
    fn saved(&self, registers: &Registers<'_>, frame: &Frame) -> Vec<Saved> {
        let (mut rest, mut offset) = (&frame.saved[..], self.saving_depth(frame) - frame.saved_end());
        let mut groups = Vec::new();
        while let Some((&low, others)) = rest.split_last() {
            let high = others.last().filter(|high| high.class() == low.class());
            let text = match high {
                Some(&high) => format!("p {}, {}", registers.whole(low), registers.whole(high)),
                None => format!("r {}", registers.whole(low)),
            };
            groups.push(Saved { text, offset });
            rest = &others[..others.len() - usize::from(high.is_some())];
            offset += if high.is_some() { 16 } else { 8 };
        }
        groups
    }
}

impl Machine for AArch64 {
    fn convention(&self) -> &'static Convention {
        const ARGUMENTS: [&str; 2] = ["x0 x1 x2 x3 x4 x5 x6 x7", "d0 d1 d2 d3 d4 d5 d6 d7"];
        &Convention {
            arguments: ARGUMENTS,
            results: ARGUMENTS,
            struct_return: Some("x8"),
            returns_struct_address: false,
            callee: "x9",
            link: Some("x30"),
            stack_pointer: "sp",
            frame_pointer: "x29",
            base_pointer: "x28",
            extends_to: Mode::I32,
            floats_use_integers: false,
            even_pairs: [true, true],
            overflow: Overflow::Exhausts,
            va_list: VaList::Tops,
            red_zone: 0,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "",
            scratch: "x16",
            call: ["bl ", "blr "],
            tail_call: ["b ", "br "],
            via_linkage_table: "",
            jump: "b",
            far_jump: ["b", ""],
            trap: "brk #1000",
            // A test of one bit reaches 8,192 instructions.
            branch_reach: 4000,
            jump_reach: usize::MAX,
            function_align: [4, 4],
            loop_align: "",
        }
    }

    fn reaches(&self, offset: i64, size: u32) -> bool {
        let unit = i64::from(size.max(1));
        (offset % unit == 0 && (0..4096).contains(&(offset / unit))) || (size > 0 && (-256..256).contains(&offset))
    }

    fn pair_reaches(&self, offset: i64, size: u32) -> bool {
        let unit = i64::from(size.max(1));
        offset % unit == 0 && (-64..64).contains(&(offset / unit))
    }

    fn address(&self, out: &mut String, base: &str, offset: i64) {
        let _ = write!(out, "[{base}, #{offset}]");
    }

    fn copy(&self, out: &mut String, to: &str, from: &str, is_float: bool) {
        out.extend([if is_float { "\tfmov " } else { "\tmov " }, to, ", ", from, "\n"]);
    }

    fn transfer(&self, out: &mut String, is_store: bool, register: &str, _: bool, base: &str, offset: i64) {
        let _ = writeln!(out, "\t{} {register}, [{base}, #{offset}]", if is_store { "str" } else { "ldr" });
    }

    fn add(&self, out: &mut String, to: &str, from: &str, offset: i64) {
        let (mnemonic, amount) = (if offset < 0 { "sub" } else { "add" }, offset.unsigned_abs());
        let (high, low) = (amount & !0xfff, amount & 0xfff);
        if high == 0 || (low == 0 && amount < 1 << 24) {
            put!(out, "{mnemonic} {to}, {from}, #{amount}");
        } else if amount < 1 << 24 {
            put!(out, "{mnemonic} {to}, {from}, #{high}; {mnemonic} {to}, {to}, #{low}");
        } else {
            put!(
                out,
                "mov x16, #{}; movk x16, #{}, lsl #16; {mnemonic} {to}, {from}, x16",
                amount & 0xffff,
                amount >> 16
            );
        }
    }

    fn subtract(&self, out: &mut String, to: &str, from: &str, amount: &str) {
        put!(out, "sub {to}, {from}, {amount}");
    }

    fn align_down(&self, out: &mut String, register: &str, align: u64) {
        if register == "sp" {
            put!(out, "mov x16, sp; and sp, x16, #-{align}");
        } else {
            put!(out, "and {register}, {register}, #-{align}");
        }
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        one_step_depth(frame, 240)
    }

    fn save(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        let (depth, groups) = (self.saving_depth(frame), self.saved(registers, frame));
        match groups.first() {
            Some(Saved { text, offset: 0 }) => put!(out, "st{text}, [sp, #-{depth}]!; .cfi_def_cfa_offset {depth}"),
            _ if depth > 0 => put!(out, "sub sp, sp, #{depth}; .cfi_def_cfa_offset {depth}"),
            _ => {}
        }
        for Saved { text, offset } in groups.iter().filter(|group| group.offset != 0) {
            put!(out, "st{text}, [sp, #{offset}]");
        }
    }

    fn restore(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        let (depth, groups) = (self.saving_depth(frame), self.saved(registers, frame));
        for Saved { text, offset } in groups.iter().filter(|group| group.offset != 0) {
            put!(out, "ld{text}, [sp, #{offset}]");
        }
        match groups.first() {
            Some(Saved { text, offset: 0 }) => put!(out, "ld{text}, [sp], #{depth}; .cfi_def_cfa_offset 0"),
            _ if depth > 0 => put!(out, "add sp, sp, #{depth}; .cfi_def_cfa_offset 0"),
            _ => {}
        }
    }
}
