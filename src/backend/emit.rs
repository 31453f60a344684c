//! Writes the assembly of one allocated function.

use std::fmt::Write;

use regalloc2::{Block, Edit, Function as _, Inst, InstOrEdit, Output, RegClass, VReg};
use smallvec::SmallVec;

use super::code::{Arg, Callee, Code, Exit, Kind, Meaning, part};
use super::data::{self, Constant};
use super::frame::{Frame, STACK_ALIGN};
use super::layout::Layout;
use super::machines::put;
use super::print::{BlockLabel, Printer, Sides, own_args, spill_place};
use super::{Compiled, Unit};
use crate::rtl::{Function, HashSet, Mode};
use crate::target::{RESULTS, Rule};

/// The most instructions in a block that is copied in place of a jump to it.
const LARGEST_COPY: u32 = 4;
/// The jump must account for this share of the runs of that block.
const COPY_SHARE: f64 = 0.05;
/// A loop is aligned if it runs this often in each call.
const ALIGNED_FREQUENCY: f64 = 4.0;

/// What the condition flags are known to hold.
#[derive(Clone, Default, PartialEq)]
enum Flags {
    #[default]
    Unknown,
    /// The comparison of a value with zero.
    Of(VReg, Mode),
    /// What this text leaves, when its registers hold these values.
    After(String, SmallVec<[VReg; 2]>),
}

struct Emitter<'a> {
    unit: &'a Unit<'a>,
    number: usize,
    code: &'a Code,
    allocation: &'a Output,
    frame: &'a Frame,
    layout: &'a Layout,
    out: String,
    constants: Vec<Constant>,
    flags: Flags,
    /// For each block, how many edges lead to it.
    entrances: Vec<u32>,
    /// For each block, its offset in `out` when the function was last written.
    offsets: Vec<usize>,
    /// If some jumps may not reach, the line on which each block began in a first draft.
    lines: Option<Vec<usize>>,
    /// The block being written, and the one that follows it.
    at: (usize, Option<usize>),
    far_labels: usize,
}

pub(super) fn emit(
    unit: &Unit<'_>,
    number: usize,
    func: &Function,
    code: &Code,
    allocation: &Output,
    frame: &Frame,
) -> Compiled {
    let layout = Layout::new(code, allocation);
    let mut entrances = vec![0; code.blocks.len()];
    for &block in &layout.order {
        (0..code.targets(block).len()).for_each(|index| entrances[layout.target(code, block, index)] += 1);
    }
    let mut this = Emitter {
        unit,
        number,
        code,
        allocation,
        frame,
        layout: &layout,
        out: String::with_capacity(24 * code.insts.len() + 256),
        constants: Vec::new(),
        flags: Flags::Unknown,
        entrances,
        offsets: vec![0; code.blocks.len()],
        lines: None,
        at: (0, None),
        far_labels: 0,
    };
    this.function(func);
    // Every line has at least two characters, so most functions need no count.
    let reach = unit.machine.syntax().branch_reach;
    if this.out.len() / 2 > reach && this.out.lines().count() > reach {
        let (mut lines, mut line, mut counted) = (vec![0; code.blocks.len()], 0, 0);
        for &block in &layout.order {
            line += this.out[counted..this.offsets[block]].lines().count();
            (lines[block], counted) = (line, this.offsets[block]);
        }
        this.lines = Some(lines);
        this.out.clear();
        this.function(func);
    }
    Compiled { text: this.out, constants: this.constants }
}

/// Blocks and jumps.
impl Emitter<'_> {
    fn function(&mut self, func: &Function) {
        let (unit, code, name) = (self.unit, self.code, self.unit.names.of(func.symbol));
        data::write_section(&mut self.out, &unit.globals[func.symbol], ".text", "ax", "progbits");
        data::write_linkage(&mut self.out, unit, func.symbol);
        let usual = unit.machine.syntax().function_align[usize::from(unit.options.for_size)];
        put!(self.out, ".type {name},@function; .balign {}", unit.globals[func.symbol].function_align.max(usual));
        self.out.extend([name, ":\n\t.cfi_startproc\n"]);
        self.prologue();
        let aligned = self.loop_tops();
        for (place, &block) in self.layout.order.iter().enumerate() {
            let falls_in = self.at.1 == Some(block) && self.leads_to(self.at.0, block);
            if self.entrances[block] != 1 || !falls_in {
                self.flags = Flags::Unknown;
            }
            self.at = (block, self.layout.order.get(place + 1).copied());
            self.offsets[block] = self.out.len();
            if aligned[block] {
                self.out.push_str(unit.machine.syntax().loop_align);
            }
            code.blocks[block].label.iter().for_each(|&label| self.out.extend([unit.names.of(label), ":\n"]));
            if self.entrances[block] > 0 {
                let _ = writeln!(self.out, "{}:", self.label(block));
            }
            self.block(block);
        }
        // The label of a block that nothing reaches still needs an address.
        let placed: HashSet<_> = code.blocks.iter().filter_map(|block| block.label).collect();
        for label in func.layout().iter().filter_map(|&block| func[block].label).filter(|label| !placed.contains(label))
        {
            put!(self.out, "{}: {}", unit.names.of(label), unit.machine.syntax().trap);
        }
        put!(self.out, ".cfi_endproc; .size {name},.-{name}");
        self.tables();
    }

    /// Whether a block ends in a branch, of which one side is `to`. A copy of it leaves the same flags.
    fn leads_to(&self, from: usize, to: usize) -> bool {
        self.code.blocks[from].exit == Exit::Branch
            && (0..2).any(|index| self.layout.target(self.code, from, index) == to)
    }

    /// The blocks of hot inner loops to which control goes backwards.
    fn loop_tops(&self) -> Vec<bool> {
        let (code, mut seen) = (self.code, vec![false; self.code.blocks.len()]);
        let mut tops = vec![false; code.blocks.len()];
        for &from in self.layout.order.iter().filter(|_| !self.unit.options.for_size) {
            seen[from] = true;
            let block = &code.blocks[from];
            for index in (0..code.targets(from).len()).filter(|_| block.in_innermost_loop && block.exit != Exit::Table)
            {
                let to = self.layout.target(code, from, index);
                let is_hot = block.frequency >= ALIGNED_FREQUENCY.max(code.blocks[to].frequency / 2.0);
                tops[to] |= seen[to] && is_hot && code.blocks[to].loop_depth == block.loop_depth;
            }
        }
        tops
    }

    fn tables(&mut self) {
        for &block in self.layout.order.iter().filter(|&&block| self.code.blocks[block].exit == Exit::Table) {
            put!(self.out, ".section .data.rel.ro,\"aw\",@progbits; .balign 8; {}_table:", self.label(block));
            for index in 0..self.code.targets(block).len() {
                put!(self.out, ".8byte {}", self.label(self.layout.target(self.code, block, index)));
            }
        }
    }

    fn label(&self, block: usize) -> BlockLabel {
        BlockLabel(self.number, block)
    }

    /// Whether a block may be more than `reach` lines from the one being written.
    fn is_beyond(&self, to: usize, reach: usize) -> bool {
        let (block, next) = self.at;
        self.lines.as_ref().is_some_and(|lines| {
            let end = next.map_or(lines[block] + 4 * self.layout.sizes[block] as usize, |next| lines[next]);
            lines[to].abs_diff(lines[block]).max(lines[to].abs_diff(end)) > reach
        })
    }

    fn jump(&mut self, to: usize) {
        let syntax = self.unit.machine.syntax();
        if self.at.1 != Some(to) {
            let [before, after] =
                if self.is_beyond(to, syntax.jump_reach) { syntax.far_jump } else { [syntax.jump, ""] };
            put!(self.out, "{before} {}{after}", self.label(to));
        }
    }

    fn block(&mut self, block: usize) {
        for step in self.allocation.block_insts_and_edits(self.code, Block::new(block)) {
            match step {
                InstOrEdit::Inst(inst) => self.instruction(block, inst),
                InstOrEdit::Edit(edit) => self.edit(edit),
            }
        }
    }

    /// Whether to write a copy of `to` rather than a jump to it.
    fn is_worth_copying(&self, from: usize, to: usize) -> bool {
        let (source, target) = (&self.code.blocks[from], &self.code.blocks[to]);
        let size = self.layout.sizes[to] + if target.exit == Exit::Leave { self.frame.saved.len() as u32 } else { 0 };
        let gains = match target.exit {
            Exit::Jump => false,
            Exit::Leave => true,
            _ => source.loop_depth > 0 && source.loop_depth <= target.loop_depth,
        };
        let is_hot =
            !source.is_cold && (source.frequency >= COPY_SHARE * target.frequency || target.exit != Exit::Branch);
        gains && is_hot && size <= LARGEST_COPY && self.at.1 != Some(to) && !self.unit.options.for_size
    }

    fn branch(&mut self, block: usize, inst: Inst) {
        let sides = [0, 1].map(|index| self.layout.target(self.code, block, index));
        let is_inverted = match self.at.1 {
            next if next == Some(sides[0]) => true,
            next if next == Some(sides[1]) => false,
            _ => self.code.blocks[block].taken < 0.5,
        };
        let reach = self.unit.machine.syntax().branch_reach;
        let (taken, other) = (sides[usize::from(is_inverted)], sides[usize::from(!is_inverted)]);
        let mut labels = sides.map(|side| self.label(side));
        if self.is_beyond(taken, reach) {
            // The opposite branch hops over a jump, which reaches further.
            self.far_labels += 1;
            let hop = self.label(self.code.blocks.len() + self.far_labels);
            labels[usize::from(!is_inverted)] = hop;
            self.pattern(inst, Sides { labels, is_inverted: !is_inverted });
            let next = self.at.1.take();
            self.jump(taken);
            self.at.1 = next;
            let _ = writeln!(self.out, "{hop}:");
        } else {
            self.pattern(inst, Sides { labels, is_inverted });
        }
        self.jump(other);
    }
}

/// Instructions.
impl Emitter<'_> {
    fn edit(&mut self, &Edit::Move { from, to }: &Edit) {
        let (machine, registers) = (self.unit.machine, &self.unit.registers);
        let (register, slot, is_store) = match (from.as_reg(), to.as_reg()) {
            (Some(from), Some(to)) => {
                return machine.copy(
                    &mut self.out,
                    registers.whole(to),
                    registers.whole(from),
                    to.class() == RegClass::Float,
                );
            }
            (Some(from), None) => (from, to, true),
            (None, Some(to)) => (to, from, false),
            (None, None) => return,
        };
        let (base, offset) = spill_place(self.frame, slot);
        let (mut base, mut offset) = (registers.whole(base), offset);
        if !machine.reaches(offset, 8) {
            machine.add(&mut self.out, machine.syntax().scratch, base, offset);
            (base, offset) = (machine.syntax().scratch, 0);
        }
        machine.transfer(
            &mut self.out,
            is_store,
            registers.whole(register),
            register.class() == RegClass::Float,
            base,
            offset,
        );
    }

    fn instruction(&mut self, block: usize, inst: Inst) {
        let (unit, machine, syntax) = (self.unit, self.unit.machine, self.unit.machine.syntax());
        let (code, places) = (self.code, self.allocation.inst_allocs(inst));
        let register = |index: usize| places[index].as_reg().map_or("", |register| unit.registers.whole(register));
        let stack = unit.registers.whole(unit.registers.stack_pointer);
        let machine_inst = &code.insts[inst.index()];
        match &machine_inst.kind {
            Kind::Define => return,
            Kind::Pattern { .. } if machine_inst.is_branch && code.blocks[block].exit == Exit::Branch => {
                return self.branch(block, inst);
            }
            Kind::Pattern { .. } => {
                return self.pattern(inst, Sides { labels: [self.label(block); 2], is_inverted: false });
            }
            Kind::Call { callee, floats } => {
                floats.iter().for_each(|&floats| machine.count_floats(&mut self.out, floats));
                self.call(callee, syntax.call, register);
            }
            Kind::TailCall { callee } => self.leave(|this| this.call(callee, syntax.tail_call, register)),
            Kind::Return => self.leave(|this| put!(this.out, "ret")),
            Kind::Trap => put!(self.out, "{}", syntax.trap),
            Kind::Allocate { align } => {
                machine.subtract(&mut self.out, register(0), stack, register(1));
                machine.align_down(&mut self.out, register(0), STACK_ALIGN.max((*align).into()));
                machine.add(&mut self.out, stack, register(0), -(self.frame.outgoing as i64));
            }
            Kind::SaveStack => machine.copy(&mut self.out, register(0), stack, false),
            Kind::RestoreStack => machine.copy(&mut self.out, stack, register(0), false),
            Kind::Jump => {
                self.flags = Flags::Unknown;
                let to = self.layout.target(code, block, 0);
                if self.is_worth_copying(block, to) { self.block(to) } else { self.jump(to) }
            }
        }
        self.flags = Flags::Unknown;
    }

    /// `mnemonics` has what goes before a symbol, and what goes before a register.
    fn call<'r>(&mut self, callee: &Callee, mnemonics: [&str; 2], register: impl Fn(usize) -> &'r str) {
        let unit = self.unit;
        let via_table = unit.machine.syntax().via_linkage_table;
        match callee {
            Callee::Symbol(symbol) if unit.globals[*symbol].is_near() => {
                put!(self.out, "{}{}", mnemonics[0], unit.names.of(*symbol));
            }
            Callee::Symbol(symbol) => put!(self.out, "{}{}{via_table}", mnemonics[0], unit.names.of(*symbol)),
            Callee::Library(name) => put!(self.out, "{}{name}{via_table}", mnemonics[0]),
            Callee::Indirect(operand) => put!(self.out, "{}{}", mnemonics[1], register(usize::from(*operand))),
        }
    }

    fn pattern(&mut self, inst: Inst, sides: Sides) {
        let (unit, code) = (self.unit, self.code);
        let Kind::Pattern { rule, args, reads_memory } = &code.insts[inst.index()].kind else { return };
        let (rule, args, operands) =
            (unit.target.grammar.rule(*rule), part(&code.args, args), code.inst_operands(inst));
        let slot_is_in_scratch = self.reach_slot(args, rule.is_pair());
        let (places, constants) = (self.allocation.inst_allocs(inst), &mut self.constants);
        let mut printer = Printer { unit, frame: self.frame, places, sides, slot_is_in_scratch, constants };
        let vregs = |args: &[Arg]| -> SmallVec<[VReg; 2]> {
            let vreg = |arg: &Arg| {
                if let Meaning::Operand(index) = arg.meaning { Some(operands[usize::from(index)].vreg()) } else { None }
            };
            args.iter().filter_map(vreg).collect()
        };
        for (index, arg) in args.iter().enumerate().rev() {
            let Meaning::Form { rule: form, len } = arg.meaning else { continue };
            let (form, own): (&Rule, _) = (unit.target.grammar.rule(form), own_args(&args[index + 1..], len));
            if form.setup.is_empty() || (form.notes.tests_zero && self.flags == Flags::Of(vregs(own)[0], own[0].mode)) {
                continue;
            }
            let start = self.out.len();
            printer.lines(&mut self.out, &form.setup, own, false);
            let (text, read) = (&self.out[start..], vregs(own));
            match &self.flags {
                _ if form.notes.keeps_flags => {}
                _ if *reads_memory || !rule.notes.keeps_flags => self.flags = Flags::Unknown,
                Flags::After(known, values) if known == text && *values == read => self.out.truncate(start),
                _ => self.flags = Flags::After(text.into(), read),
            }
        }
        printer.lines(&mut self.out, &rule.text, args, sides.is_inverted);
        if rule.notes.sets_flags {
            let result = args.iter().rfind(|arg| arg.name == RESULTS[0]).map(std::slice::from_ref).unwrap_or_default();
            self.flags = vregs(result).first().map_or(Flags::Unknown, |&vreg| Flags::Of(vreg, result[0].mode));
        } else if !rule.notes.keeps_flags {
            self.flags = Flags::Unknown;
        }
    }

    /// Puts the address of the instruction's slot in the scratch register, if no offset reaches it.
    fn reach_slot(&mut self, args: &[Arg], is_pair: bool) -> bool {
        let (machine, registers) = (self.unit.machine, &self.unit.registers);
        args.iter().any(|arg| {
            let Meaning::Slot(slot, addend, size) = arg.meaning else { return false };
            let (base, offset) = self.frame.place(slot);
            let offset = offset + i64::from(addend);
            let is_far =
                !if is_pair { machine.pair_reaches(offset, size.into()) } else { machine.reaches(offset, size.into()) };
            if is_far {
                machine.add(&mut self.out, machine.syntax().scratch, registers.whole(base), offset);
            }
            is_far
        })
    }
}

/// Entering and leaving the frame.
impl Emitter<'_> {
    fn prologue(&mut self) {
        let (unit, frame, out) = (self.unit, self.frame, &mut self.out);
        let (machine, stack) = (unit.machine, unit.registers.whole(unit.registers.stack_pointer));
        let entered = machine.saving_depth(frame);
        machine.save(out, &unit.registers, frame);
        for (index, &register) in frame.saved.iter().enumerate() {
            put!(
                out,
                ".cfi_offset {}, -{}",
                unit.registers.whole(register),
                frame.above_saved + 8 * (index as u64 + 1)
            );
        }
        if entered < frame.size {
            machine.add(out, stack, stack, entered as i64 - frame.size as i64);
            put!(out, ".cfi_def_cfa_offset {}", frame.size);
        }
        if let Some(anchor) = frame.pointers.anchor.map(|anchor| unit.registers.whole(anchor)) {
            machine.copy(out, anchor, stack, false);
            put!(out, ".cfi_def_cfa_register {anchor}");
        }
        if frame.pointers.align > STACK_ALIGN {
            machine.align_down(out, stack, frame.pointers.align);
        }
        frame.pointers.base.iter().for_each(|&base| machine.copy(out, unit.registers.whole(base), stack, false));
    }

    /// Gives back the frame, and then writes the instruction that leaves.
    fn leave(&mut self, last: impl FnOnce(&mut Self)) {
        let (unit, frame, out) = (self.unit, self.frame, &mut self.out);
        let (machine, stack) = (unit.machine, unit.registers.whole(unit.registers.stack_pointer));
        if frame.saved.is_empty() && frame.size == if unit.registers.link.is_none() { 8 } else { 0 } {
            return last(self);
        }
        put!(out, ".cfi_remember_state");
        let entered = machine.saving_depth(frame);
        if entered < frame.size || frame.pointers.anchor.is_some() {
            let from = frame.pointers.anchor.map_or(stack, |anchor| unit.registers.whole(anchor));
            machine.add(out, stack, from, (frame.size - entered) as i64);
            put!(out, ".cfi_def_cfa {stack}, {entered}");
        }
        machine.restore(out, &unit.registers, frame);
        last(self);
        put!(self.out, ".cfi_restore_state");
    }
}
