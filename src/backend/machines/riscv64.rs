//! 64-bit RISC-V, by the ELF psABI's LP64D convention.

use regalloc2::PReg;

use super::{Machine, Reach, Syntax, one_step_depth};
use crate::backend::assembly::Operand::{self, Immediate, Library, Memory, Symbol};
use crate::backend::assembly::{Address, Assembly, Cfi, Label};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::Frame;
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
            immediate: "",
            indirect: "",
            has_brackets: false,
            call: ["call", "jalr"],
            tail_call: ["tail", "jr"],
            via_linkage_table: "@plt",
            jump: "j",
            // The assembler itself makes a branch reach as far as a jump, and expands `li` and the like.
            reach: Some(Reach { branch: 1 << 20, jump: 1 << 20, longest_instruction: 16 }),
            function_align: [2, 2],
            loop_align: "",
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
        self.with_constant(out, ["addi", "add"], to, sum.base, sum.offset);
    }

    fn subtract(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, amount: PReg) {
        out.inst("sub", [to.into(), from.into(), amount.into()]);
    }

    fn align_down(&self, out: &mut Assembly<'_>, register: PReg, align: u64) {
        self.with_constant(out, ["andi", "and"], register, register, -(align as i64));
    }

    fn thread_local_address(&self, out: &mut Assembly<'_>, symbol: SymbolId) {
        out.inst("la.tls.gd", [out.registers.arguments[0][0].into(), Symbol(symbol, 0)]);
        out.inst("call", [Library("__tls_get_addr".into())]);
    }

    fn trap(&self, out: &mut Assembly<'_>) {
        out.inst("unimp", []);
    }

    fn far_jump(&self, out: &mut Assembly<'_>, to: Label) {
        out.inst("jump", [Operand::Label(to), out.registers.scratch.into()]);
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

impl RiscV64 {
    /// The first mnemonic takes an immediate. The second is for a constant that needs the scratch register.
    fn with_constant(&self, out: &mut Assembly<'_>, mnemonics: [&'static str; 2], to: PReg, from: PReg, value: i64) {
        let scratch = out.registers.scratch;
        if self.reaches(value, 0) {
            out.inst(mnemonics[0], [to.into(), from.into(), Immediate(value)]);
        } else {
            out.inst("li", [scratch.into(), Immediate(value)]);
            out.inst(mnemonics[1], [to.into(), from.into(), scratch.into()]);
        }
    }
}
