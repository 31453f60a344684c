//! 64-bit RISC-V, by the ELF psABI's LP64D convention.

use regalloc2::PReg;

use super::{Machine, Reach, Syntax, one_step_depth};
use crate::backend::assembly::Operand::{self, Immediate, Library, Memory, Named, Symbol};
use crate::backend::assembly::{Address, Assembly, Cfi, Label};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
use crate::backend::hardening::Hardening;
use crate::backend::registers::word_mode;
use crate::rtl::{Mode, SymbolId};

pub(super) struct RiscV64;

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
            scratch: "t6",
            stack_pointer: "sp",
            frame_pointer: "s0",
            record_depth: 0,
            base_pointer: "s11",
            extends_to: Mode::I64,
            floats_use_integers: true,
            even_pairs: [false, true],
            overflow: Overflow::Straddles,
            least_vector: 8,
            va_list: VaList::Pointer,
            red_zone: 0,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "\t.option pic\n",
            immediate: "",
            indirect: "",
            has_brackets: false,
            call: ["call", "jalr"],
            tail_call: ["tail", "jr"],
            untracked_call: "jalr",
            via_linkage_table: "@plt",
            jump: "j",
            // The assembler itself makes a branch reach as far as a jump, and expands `li` and the like.
            reach: Some(Reach { branch: 1 << 20, jump: 1 << 20, longest_instruction: 16 }),
            function_align: [2, 2],
            loop_align: None,
        }
    }

    fn hardening(&self) -> &'static Hardening {
        &Hardening {
            property: 0xc000_0000,
            landing_pads: None,
            shadow_stack: None,
            signed_returns: None,
            guard_registers: &["tp"],
            has_fentry: false,
        }
    }

    fn reaches(&self, offset: i64, _: u32) -> bool {
        (-2048..2048).contains(&offset)
    }

    fn copy(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, mode: Mode) {
        out.inst(if mode.is_int() { "mv" } else { "fmv.d" }, [to.into(), from.into()]);
    }

    fn load(&self, out: &mut Assembly<'_>, to: PReg, from: Address, mode: Mode) {
        out.inst(if mode.is_int() { "ld" } else { "fld" }, [to.into(), Memory(from)]);
    }

    fn store(&self, out: &mut Assembly<'_>, to: Address, from: PReg, mode: Mode) {
        out.inst(if mode.is_int() { "sd" } else { "fsd" }, [from.into(), Memory(to)]);
    }

    fn add(&self, out: &mut Assembly<'_>, to: PReg, sum: Address) {
        if self.reaches(sum.offset, 0) {
            out.inst("addi", [to.into(), sum.base.into(), Immediate(sum.offset)]);
        } else {
            let scratch = out.registers.scratch;
            out.inst("li", [scratch.into(), Immediate(sum.offset)]);
            out.inst("add", [to.into(), sum.base.into(), scratch.into()]);
        }
    }

    fn subtract(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, amount: PReg) {
        out.inst("sub", [to.into(), from.into(), amount.into()]);
    }

    fn align_down(&self, out: &mut Assembly<'_>, register: PReg, align: u64) {
        let (mask, scratch) = (-(align as i64), out.registers.scratch);
        if self.reaches(mask, 0) {
            out.inst("andi", [register.into(), register.into(), Immediate(mask)]);
        } else {
            out.inst("srli", [scratch.into(), register.into(), Immediate(align.ilog2().into())]);
            out.inst("slli", [register.into(), scratch.into(), Immediate(align.ilog2().into())]);
        }
    }

    fn thread_local_address(&self, out: &mut Assembly<'_>, symbol: SymbolId) {
        out.inst("la.tls.gd", [out.registers.arguments[0][0].into(), Symbol(symbol, 0)]);
        out.inst("call", [Library("__tls_get_addr".into())]);
    }

    fn breakpoint(&self, out: &mut Assembly<'_>) {
        out.inst("ebreak", []);
    }

    fn prefetch(&self, out: &mut Assembly<'_>, address: Address, for_write: bool, _: usize) {
        // Zicbop's `prefetch.r` and `prefetch.w`, spelled as the hints that any assembler and machine take.
        let kind = if for_write { 3 } else { 1 };
        out.inst("ori", [Operand::Named("zero"), address.base.into(), Immediate(address.offset + kind)]);
    }

    fn trap(&self, out: &mut Assembly<'_>) {
        out.inst("unimp", []);
    }

    fn far_jump(&self, out: &mut Assembly<'_>, to: Label) {
        out.inst("jump", [Operand::Label(to), out.registers.scratch.into()]);
    }

    fn touch_stack(&self, out: &mut Assembly<'_>) {
        out.inst("ld", [Named("zero"), Memory(out.on_stack(0))]);
    }

    fn branch_unless_above(&self, out: &mut Assembly<'_>, left: PReg, right: PReg, to: Label) {
        out.inst("bgeu", [right.into(), left.into(), Operand::Label(to)]);
    }

    fn load_thread_word(&self, out: &mut Assembly<'_>, to: PReg, base: &'static str, offset: i32) {
        out.inst("mv", [to.into(), Named(base)]);
        let word = self.in_reach(out, Address { base: to, offset: offset.into() }, Mode::I64.bytes());
        self.load(out, to, word, Mode::I64);
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        one_step_depth(frame, 2032)
    }

    fn save(&self, out: &mut Assembly<'_>, frame: &Frame) {
        let (stack, depth) = (out.registers.stack_pointer, self.saving_depth(frame));
        if depth > 0 {
            self.add(out, stack, out.on_stack(-(depth as i64)));
            out.stack_depth(depth);
        }
        for (register, kept_at) in frame.saved_depths() {
            self.store(out, out.on_stack((depth - kept_at) as i64), register, word_mode(register.class()));
            out.cfi(Cfi::Saved(register, kept_at));
        }
        self.link_frame_record(out, frame, depth);
    }

    fn restore(&self, out: &mut Assembly<'_>, frame: &Frame) {
        let (stack, depth) = (out.registers.stack_pointer, self.saving_depth(frame));
        for (register, kept_at) in frame.saved_depths() {
            self.load(out, register, out.on_stack((depth - kept_at) as i64), word_mode(register.class()));
            out.cfi(Cfi::Restored(register));
        }
        if depth > 0 {
            self.add(out, stack, out.on_stack(depth as i64));
            out.stack_depth(0);
        }
    }
}
