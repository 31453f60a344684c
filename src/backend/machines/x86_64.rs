//! x86-64, by the System V ABI's AMD64 supplement.

use regalloc2::PReg;

use super::{Machine, Syntax};
use crate::backend::assembly::Operand::{self, Immediate, Library, Memory, Named, Register, Relocated, Segment};
use crate::backend::assembly::{Address, Assembly, Cfi, Label};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
use crate::backend::hardening::{Arrival, Hardening};
use crate::backend::registers::WORD;
use crate::rtl::{Mode, SymbolId};

pub(super) struct X86_64 {
    pub(super) uses_vex: bool,
}

impl X86_64 {
    /// The mnemonic that copies a register of this mode, or else loads or stores it.
    fn move_of(&self, mode: Mode, is_copy: bool) -> &'static str {
        let in_vex = match mode {
            _ if mode.is_int() => return "movq",
            _ if is_copy => "vmovaps",
            _ if mode.is_simd() => "vmovups",
            _ => "vmovsd",
        };
        if self.uses_vex { in_vex } else { &in_vex[1..] }
    }
}

impl Machine for X86_64 {
    fn convention(&self) -> &'static Convention {
        &Convention {
            arguments: ["rdi rsi rdx rcx r8 r9", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7"],
            results: ["rax rdx rcx rsi rdi r8 r9 r11", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7"],
            struct_return: None,
            returns_struct_address: true,
            callee: "r11",
            link: None,
            scratch: "r11",
            stack_pointer: "rsp",
            frame_pointer: "rbp",
            record_depth: 2 * WORD,
            base_pointer: "r15",
            extends_to: Mode::I32,
            floats_use_integers: false,
            even_pairs: [false, false],
            overflow: Overflow::Skips,
            least_vector: 16,
            va_list: VaList::Offsets,
            red_zone: 128,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "",
            immediate: "$",
            indirect: "*",
            has_brackets: false,
            call: ["call", "call"],
            tail_call: ["jmp", "jmp"],
            untracked_call: "notrack call",
            via_linkage_table: "@PLT",
            jump: "jmp",
            reach: None,
            function_align: [16, 1],
            loop_align: Some((16, 10)),
        }
    }

    fn hardening(&self) -> &'static Hardening {
        &Hardening {
            property: 0xc000_0002,
            landing_pads: Some(1),
            shadow_stack: Some(2),
            signed_returns: None,
            guard_registers: &["fs", "gs"],
            has_fentry: true,
        }
    }

    fn reaches(&self, _: i64, _: u32) -> bool {
        true
    }

    fn copy(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, mode: Mode) {
        out.inst(self.move_of(mode, true), [Register(from, mode), Register(to, mode)]);
    }

    fn load(&self, out: &mut Assembly<'_>, to: PReg, from: Address, mode: Mode) {
        out.inst(self.move_of(mode, false), [Memory(from), Register(to, mode)]);
    }

    fn store(&self, out: &mut Assembly<'_>, to: Address, from: PReg, mode: Mode) {
        out.inst(self.move_of(mode, false), [Register(from, mode), Memory(to)]);
    }

    fn add(&self, out: &mut Assembly<'_>, to: PReg, sum: Address) {
        if to == sum.base {
            out.inst("addq", [Immediate(sum.offset), to.into()]);
        } else {
            out.inst("leaq", [Memory(sum), to.into()]);
        }
    }

    fn subtract(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, amount: PReg) {
        self.copy(out, to, from, Mode::I64);
        out.inst("subq", [amount.into(), to.into()]);
    }

    fn align_down(&self, out: &mut Assembly<'_>, register: PReg, align: u64) {
        out.inst("andq", [Immediate(-(align as i64)), register.into()]);
    }

    fn thread_local_address(&self, out: &mut Assembly<'_>, symbol: SymbolId) {
        // The idle prefixes make room for the longest replacement.
        out.inst("data16 leaq", [Relocated("", symbol, "@tlsgd(%rip)"), out.registers.arguments[0][0].into()]);
        out.inst(".2byte", [Named("0x6666")]);
        out.inst("rex64", []);
        out.inst("call", [Library("__tls_get_addr".into())]);
    }

    fn breakpoint(&self, out: &mut Assembly<'_>) {
        out.inst("int3", []);
    }

    fn prefetch(&self, out: &mut Assembly<'_>, address: Address, _: bool, locality: usize) {
        // Not every x86-64 has `prefetchw`.
        let mnemonic = ["prefetchnta", "prefetcht2", "prefetcht1", "prefetcht0"][locality];
        out.inst(mnemonic, [Memory(address)]);
    }

    fn division_traps(&self) -> bool {
        true
    }

    fn trap(&self, out: &mut Assembly<'_>) {
        out.inst("ud2", []);
    }

    fn count_floats(&self, out: &mut Assembly<'_>, count: u8) {
        let rax = out.registers.results[0][0];
        out.inst("movb", [Immediate(count.into()), Register(rax, Mode::I8)]);
    }

    fn save_vector_argument(&self, out: &mut Assembly<'_>, index: usize, to: Address) {
        out.inst("movaps", [out.registers.arguments[1][index].into(), Memory(to)]);
    }

    fn touch_stack(&self, out: &mut Assembly<'_>) {
        out.inst("testq", [out.registers.stack_pointer.into(), Memory(out.on_stack(0))]);
    }

    fn branch_unless_above(&self, out: &mut Assembly<'_>, left: PReg, right: PReg, to: Label) {
        out.inst("cmpq", [right.into(), left.into()]);
        out.inst("jbe", [Operand::Label(to)]);
    }

    fn load_thread_word(&self, out: &mut Assembly<'_>, to: PReg, base: &'static str, offset: i32) {
        out.inst("movq", [Segment(base, offset), to.into()]);
    }

    fn clear_upper_halves(&self, out: &mut Assembly<'_>) {
        out.inst("vzeroupper", []);
    }

    fn landing_pad(&self, out: &mut Assembly<'_>, _: Arrival) {
        out.inst("endbr64", []);
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        frame.saved_end()
    }

    fn save(&self, out: &mut Assembly<'_>, frame: &Frame) {
        for (register, depth) in frame.saved_depths() {
            out.inst("pushq", [register.into()]);
            out.stack_depth(depth);
            out.cfi(Cfi::Saved(register, depth));
            if register == out.registers.frame_pointer {
                self.link_frame_record(out, frame, depth);
            }
        }
    }

    fn restore(&self, out: &mut Assembly<'_>, frame: &Frame) {
        for (register, depth) in frame.saved_depths().rev() {
            out.inst("popq", [register.into()]);
            out.stack_depth(depth - WORD);
            out.cfi(Cfi::Restored(register));
        }
    }
}
