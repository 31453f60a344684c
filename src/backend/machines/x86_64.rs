//! x86-64, by the System V ABI's AMD64 supplement.

use std::fmt::Write;

use super::{Machine, Syntax, put};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
use crate::backend::registers::Registers;
use crate::rtl::Mode;

pub(super) struct X86_64;

impl Machine for X86_64 {
    fn convention(&self) -> &'static Convention {
        &Convention {
            arguments: ["rdi rsi rdx rcx r8 r9", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7"],
            results: ["rax rdx rcx rsi rdi r8 r9 r11", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7"],
            struct_return: None,
            returns_struct_address: true,
            callee: "r11",
            link: None,
            stack_pointer: "rsp",
            frame_pointer: "rbp",
            base_pointer: "r15",
            extends_to: Mode::I32,
            floats_use_integers: false,
            even_pairs: [false, false],
            overflow: Overflow::Skips,
            va_list: VaList::Offsets,
            red_zone: 128,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "",
            scratch: "",
            call: ["call ", "call *"],
            tail_call: ["jmp ", "jmp *"],
            via_linkage_table: "@PLT",
            jump: "jmp",
            far_jump: ["jmp", ""],
            trap: "ud2",
            branch_reach: usize::MAX,
            jump_reach: usize::MAX,
            function_align: [16, 1],
            loop_align: "\t.p2align 4,,10\n",
        }
    }

    fn reaches(&self, _: i64, _: u32) -> bool {
        true
    }

    fn address(&self, out: &mut String, base: &str, offset: i64) {
        let _ = write!(out, "{offset}({base})");
    }

    fn copy(&self, out: &mut String, to: &str, from: &str, is_float: bool) {
        out.extend([if is_float { "\tmovaps " } else { "\tmovq " }, from, ", ", to, "\n"]);
    }

    fn transfer(&self, out: &mut String, is_store: bool, register: &str, is_float: bool, base: &str, offset: i64) {
        let mnemonic = if is_float { "movsd" } else { "movq" };
        let _ = if is_store {
            writeln!(out, "\t{mnemonic} {register}, {offset}({base})")
        } else {
            writeln!(out, "\t{mnemonic} {offset}({base}), {register}")
        };
    }

    fn add(&self, out: &mut String, to: &str, from: &str, offset: i64) {
        if to == from { put!(out, "addq ${offset}, {to}") } else { put!(out, "leaq {offset}({from}), {to}") }
    }

    fn subtract(&self, out: &mut String, to: &str, from: &str, amount: &str) {
        put!(out, "movq {from}, {to}; subq {amount}, {to}");
    }

    fn align_down(&self, out: &mut String, register: &str, align: u64) {
        put!(out, "andq $-{align}, {register}");
    }

    fn count_floats(&self, out: &mut String, count: u8) {
        put!(out, "movb ${count}, %al");
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        frame.saved_end()
    }

    fn save(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        for &register in &frame.saved {
            out.extend(["\tpushq ", registers.whole(register), "\n\t.cfi_adjust_cfa_offset 8\n"]);
        }
    }

    fn restore(&self, out: &mut String, registers: &Registers<'_>, frame: &Frame) {
        for &register in frame.saved.iter().rev() {
            out.extend(["\tpopq ", registers.whole(register), "\n\t.cfi_adjust_cfa_offset -8\n"]);
        }
    }
}
