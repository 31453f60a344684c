//! 64-bit RISC-V, by the ELF psABI's LP64D convention.

use std::fmt::Write;

use regalloc2::RegClass;

use super::{Machine, Syntax, one_step_depth, put};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
use crate::backend::registers::Registers;
use crate::rtl::Mode;

pub(super) struct RiscV64;

impl RiscV64 {
    fn transfer_saved(&self, out: &mut String, is_store: bool, registers: &Registers<'_>, frame: &Frame) {
        let top = (self.saving_depth(frame) - frame.above_saved) as i64;
        for (&register, index) in frame.saved.iter().zip(1..) {
            self.transfer(
                out,
                is_store,
                registers.whole(register),
                register.class() == RegClass::Float,
                "sp",
                top - 8 * index,
            );
        }
    }
}

impl Machine for RiscV64 {
    fn convention(&self) -> &'static Convention {
        const ARGUMENTS: [&str; 2] = ["a0 a1 a2 a3 a4 a5 a6 a7", "fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7"];
        &Convention {
            arguments: ARGUMENTS,
            results: ARGUMENTS,
            struct_return: None,
            returns_struct_address: false,
            callee: "t1",
            link: Some("ra"),
            stack_pointer: "sp",
            frame_pointer: "s0",
            base_pointer: "s11",
            extends_to: Mode::I64,
            floats_use_integers: true,
            even_pairs: [false, true],
            overflow: Overflow::Straddles,
            va_list: VaList::Pointer,
            red_zone: 0,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "\t.option pic\n",
            scratch: "t6",
            call: ["call ", "jalr "],
            tail_call: ["tail ", "jr "],
            via_linkage_table: "@plt",
            jump: "j",
            far_jump: ["jump", ", t6"],
            trap: "unimp",
            // The assembler itself makes a branch reach as far as a jump: 1 MiB, at up to 16 bytes a line.
            branch_reach: 60_000,
            jump_reach: 60_000,
            function_align: [2, 2],
            loop_align: "",
        }
    }

    fn reaches(&self, offset: i64, _: u32) -> bool {
        (-2048..2048).contains(&offset)
    }

    fn address(&self, out: &mut String, base: &str, offset: i64) {
        let _ = write!(out, "{offset}({base})");
    }

    fn copy(&self, out: &mut String, to: &str, from: &str, is_float: bool) {
        out.extend([if is_float { "\tfmv.d " } else { "\tmv " }, to, ", ", from, "\n"]);
    }

    fn transfer(&self, out: &mut String, is_store: bool, register: &str, is_float: bool, base: &str, offset: i64) {
        let mnemonic = [["ld", "sd"], ["fld", "fsd"]][usize::from(is_float)][usize::from(is_store)];
        let _ = writeln!(out, "\t{mnemonic} {register}, {offset}({base})");
    }

    fn add(&self, out: &mut String, to: &str, from: &str, offset: i64) {
        if self.reaches(offset, 0) {
            put!(out, "addi {to}, {from}, {offset}");
        } else {
            put!(out, "li t6, {offset}; add {to}, {from}, t6");
        }
    }

    fn subtract(&self, out: &mut String, to: &str, from: &str, amount: &str) {
        put!(out, "sub {to}, {from}, {amount}");
    }

    fn align_down(&self, out: &mut String, register: &str, align: u64) {
        if align <= 2048 {
            put!(out, "andi {register}, {register}, -{align}");
        } else {
            put!(out, "li t6, -{align}; and {register}, {register}, t6");
        }
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        one_step_depth(frame, 2032)
    }

    fn save(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        let depth = self.saving_depth(frame);
        if depth > 0 {
            put!(out, "addi sp, sp, -{depth}; .cfi_def_cfa_offset {depth}");
            self.transfer_saved(out, true, registers, frame);
        }
    }

    fn restore(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        let depth = self.saving_depth(frame);
        if depth > 0 {
            self.transfer_saved(out, false, registers, frame);
            put!(out, "addi sp, sp, {depth}; .cfi_def_cfa_offset 0");
        }
    }
}
