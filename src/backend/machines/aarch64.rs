//! AArch64, by the Procedure Call Standard for the Arm 64-bit Architecture.

use regalloc2::PReg;

use super::{Machine, Reach, Syntax, one_step_depth};
use crate::backend::assembly::Operand::{
    self, Immediate, Memory, Named, PostIndexed, PreIndexed, Register, Relocated, Shifted,
};
use crate::backend::assembly::{Address, Assembly, Cfi, Label};
use crate::backend::convention::{Convention, Overflow, VaList};
use crate::backend::frame::{Frame, Key};
use crate::backend::hardening::{Arrival, Hardening};
use crate::backend::registers::WORD;
use crate::rtl::{Mode, SymbolId};

pub(super) struct AArch64;

/// The immediate of an `add` has twelve bits, and may be shifted left by twelve.
const LOW_IMMEDIATE: u64 = 0xfff;
const HIGH_IMMEDIATE: u64 = LOW_IMMEDIATE << 12;

/// One or two saved registers that one instruction moves.
struct Group {
    low: PReg,
    high: Option<PReg>,
    /// From the stack pointer.
    offset: i64,
}

impl Group {
    fn store(&self, out: &mut Assembly<'_>, memory: Operand, depth: u64) {
        self.transfer(out, ["str", "stp"], memory);
        let low_depth = depth - self.offset as u64;
        out.cfi(Cfi::Saved(self.low, low_depth));
        if let Some(high) = self.high {
            out.cfi(Cfi::Saved(high, low_depth - WORD));
        }
    }

    fn load(&self, out: &mut Assembly<'_>, memory: Operand) {
        self.transfer(out, ["ldr", "ldp"], memory);
        self.high.into_iter().chain([self.low]).for_each(|register| out.cfi(Cfi::Restored(register)));
    }

    fn transfer(&self, out: &mut Assembly<'_>, [single, pair]: [&'static str; 2], memory: Operand) {
        match self.high {
            None => out.inst(single, [self.low.into(), memory]),
            Some(high) => out.inst(pair, [self.low.into(), high.into(), memory]),
        }
    }
}

impl AArch64 {
    /// The saved registers from the lowest address up, in pairs where two of a class are neighbours.
    fn groups(&self, frame: &Frame) -> Vec<Group> {
        let mut saved = frame.saved_depths().rev().peekable();
        let mut groups = Vec::new();
        while let Some((low, depth)) = saved.next() {
            let high = saved.next_if(|high| high.0.class() == low.class()).map(|high| high.0);
            groups.push(Group { low, high, offset: (self.saving_depth(frame) - depth) as i64 });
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
            scratch: "x16",
            stack_pointer: "sp",
            frame_pointer: "x29",
            record_depth: 2 * WORD,
            base_pointer: "x28",
            extends_to: Mode::I32,
            floats_use_integers: false,
            even_pairs: [true, true],
            overflow: Overflow::Exhausts,
            least_vector: WORD,
            va_list: VaList::Tops,
            red_zone: 0,
        }
    }

    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            header: "",
            immediate: "#",
            indirect: "",
            has_brackets: true,
            call: ["bl", "blr"],
            tail_call: ["b", "br"],
            untracked_call: "blr",
            via_linkage_table: "",
            jump: "b",
            // The shortest branch is the test of one bit.
            reach: Some(Reach { branch: 1 << 15, jump: 1 << 27, longest_instruction: 4 }),
            function_align: [4, 4],
            loop_align: None,
        }
    }

    fn hardening(&self) -> &'static Hardening {
        &Hardening {
            property: 0xc000_0000,
            landing_pads: Some(1),
            shadow_stack: Some(4),
            signed_returns: Some(2),
            guard_registers: &["sp_el0", "tpidr_el0", "tpidrro_el0", "tpidr_el1", "tpidr_el2", "tpidr_el3"],
            has_fentry: false,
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

    fn copy(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, mode: Mode) {
        if mode.is_simd() {
            return out.inst("mov", [Operand::Vector(to), Operand::Vector(from)]);
        }
        out.inst(if mode.is_int() { "mov" } else { "fmov" }, [Register(to, mode), Register(from, mode)]);
    }

    fn load(&self, out: &mut Assembly<'_>, to: PReg, from: Address, mode: Mode) {
        out.inst("ldr", [Register(to, mode), Memory(from)]);
    }

    fn store(&self, out: &mut Assembly<'_>, to: Address, from: PReg, mode: Mode) {
        out.inst("str", [Register(from, mode), Memory(to)]);
    }

    fn add(&self, out: &mut Assembly<'_>, to: PReg, Address { base, offset }: Address) {
        let (mnemonic, amount) = (if offset < 0 { "sub" } else { "add" }, offset.abs());
        let (high, low) = (amount & HIGH_IMMEDIATE as i64, amount & LOW_IMMEDIATE as i64);
        if amount != high + low {
            let scratch = out.registers.scratch;
            out.inst("mov", [scratch.into(), Immediate(amount & 0xffff)]);
            out.inst("movk", [scratch.into(), Shifted(amount >> 16, 16)]);
            out.inst(mnemonic, [to.into(), base.into(), scratch.into()]);
        } else if high == 0 || low == 0 {
            out.inst(mnemonic, [to.into(), base.into(), Immediate(amount)]);
        } else {
            out.inst(mnemonic, [to.into(), base.into(), Immediate(high)]);
            out.inst(mnemonic, [to.into(), to.into(), Immediate(low)]);
        }
    }

    fn first_step(&self, amount: u64) -> u64 {
        let takes_two_immediates = (LOW_IMMEDIATE + 1..=HIGH_IMMEDIATE | LOW_IMMEDIATE).contains(&amount);
        if takes_two_immediates { amount & HIGH_IMMEDIATE } else { amount }
    }

    fn subtract(&self, out: &mut Assembly<'_>, to: PReg, from: PReg, amount: PReg) {
        out.inst("sub", [to.into(), from.into(), amount.into()]);
    }

    fn align_down(&self, out: &mut Assembly<'_>, register: PReg, align: u64) {
        // `and` can write the stack pointer, but not read it.
        let mut source = register;
        if register == out.registers.stack_pointer {
            source = out.registers.scratch;
            self.copy(out, source, register, Mode::I64);
        }
        out.inst("and", [register.into(), source.into(), Immediate(-(align as i64))]);
    }

    fn thread_local_address(&self, out: &mut Assembly<'_>, symbol: SymbolId) {
        // The symbol's descriptor names a routine, which gives its offset from the thread pointer.
        let [x0, x1] = [0, 1].map(|index| out.registers.arguments[0][index]);
        out.inst("adrp", [x0.into(), Relocated(":tlsdesc:", symbol, "")]);
        out.inst("ldr", [x1.into(), Relocated("[x0, :tlsdesc_lo12:", symbol, "]")]);
        out.inst("add", [x0.into(), x0.into(), Relocated(":tlsdesc_lo12:", symbol, "")]);
        out.inst(".tlsdesccall", [Relocated("", symbol, "")]);
        out.inst("blr", [x1.into()]);
        out.inst("mrs", [x1.into(), Named("tpidr_el0")]);
        out.inst("add", [x0.into(), x0.into(), x1.into()]);
    }

    fn breakpoint(&self, out: &mut Assembly<'_>) {
        out.inst("brk", [Immediate(0xf000)]);
    }

    fn prefetch(&self, out: &mut Assembly<'_>, address: Address, for_write: bool, locality: usize) {
        let reads = ["pldl1strm", "pldl3keep", "pldl2keep", "pldl1keep"];
        let writes = ["pstl1strm", "pstl3keep", "pstl2keep", "pstl1keep"];
        let kind = if for_write { writes[locality] } else { reads[locality] };
        out.inst("prfm", [Named(kind), Memory(address)]);
    }

    fn trap(&self, out: &mut Assembly<'_>) {
        out.inst("brk", [Immediate(1000)]);
    }

    fn save_vector_argument(&self, out: &mut Assembly<'_>, index: usize, to: Address) {
        out.inst("str", [Named(["q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7"][index]), Memory(to)]);
    }

    fn touch_stack(&self, out: &mut Assembly<'_>) {
        out.inst("ldr", [Named("xzr"), Memory(out.on_stack(0))]);
    }

    fn branch_unless_above(&self, out: &mut Assembly<'_>, left: PReg, right: PReg, to: Label) {
        out.inst("cmp", [left.into(), right.into()]);
        out.inst("b.ls", [Operand::Label(to)]);
    }

    fn load_thread_word(&self, out: &mut Assembly<'_>, to: PReg, base: &'static str, offset: i32) {
        out.inst("mrs", [to.into(), Named(base)]);
        let word = self.in_reach(out, Address { base: to, offset: offset.into() }, Mode::I64.bytes());
        self.load(out, to, word, Mode::I64);
    }

    /// `xpaclri` strips only the link register, which the epilogue will load again.
    fn load_return_address(&self, out: &mut Assembly<'_>, to: PReg, saved: Address) {
        out.inst("ldr", [Named("x30"), Memory(saved)]);
        out.inst("xpaclri", []);
        out.inst("mov", [to.into(), Named("x30")]);
    }

    // These, and `xpaclri`, do nothing on a processor that lacks their extension.
    fn landing_pad(&self, out: &mut Assembly<'_>, arrival: Arrival) {
        out.inst("bti", [Named(if arrival == Arrival::Call { "c" } else { "j" })]);
    }

    /// `bti c` takes a jump only through `x16` or `x17`.
    fn jump_to_landing_pad(&self, out: &mut Assembly<'_>, callee: PReg) {
        self.copy(out, out.registers.scratch, callee, Mode::I64);
        out.inst("br", [Operand::Indirect(out.registers.scratch)]);
    }

    fn sign_return_address(&self, out: &mut Assembly<'_>, key: Key) {
        out.inst(if key == Key::A { "paciasp" } else { "pacibsp" }, []);
    }

    fn authenticate_return_address(&self, out: &mut Assembly<'_>, key: Key) {
        out.inst(if key == Key::A { "autiasp" } else { "autibsp" }, []);
    }

    fn saving_depth(&self, frame: &Frame) -> u64 {
        one_step_depth(frame, 240)
    }

    /// A group at the very bottom moves the stack pointer as it is stored.
    fn save(&self, out: &mut Assembly<'_>, frame: &Frame) {
        let (depth, groups) = (self.saving_depth(frame), self.groups(frame));
        let lowered = out.on_stack(-(depth as i64));
        match groups.first() {
            _ if depth == 0 => return,
            Some(bottom @ Group { offset: 0, .. }) => bottom.store(out, PreIndexed(lowered), depth),
            _ => self.add(out, lowered.base, lowered),
        }
        out.stack_depth(depth);
        for group in groups.iter().filter(|group| group.offset != 0) {
            group.store(out, Memory(out.on_stack(group.offset)), depth);
        }
        self.link_frame_record(out, frame, depth);
    }

    fn restore(&self, out: &mut Assembly<'_>, frame: &Frame) {
        let (depth, groups) = (self.saving_depth(frame), self.groups(frame));
        for group in groups.iter().filter(|group| group.offset != 0) {
            group.load(out, Memory(out.on_stack(group.offset)));
        }
        let raised = out.on_stack(depth as i64);
        match groups.first() {
            _ if depth == 0 => return,
            Some(bottom @ Group { offset: 0, .. }) => bottom.load(out, PostIndexed(raised)),
            _ => self.add(out, raised.base, raised),
        }
        out.stack_depth(0);
    }
}
