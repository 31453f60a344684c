//! From allocated [`Code`] to [`Assembly`]: blocks in their final order, with the frame, the allocator's
//! moves and the jumps that are still needed.

use regalloc2::{Allocation, Block, Edit, Function as _, Inst, InstOrEdit, OperandKind, Output};

use super::Unit;
use super::assembly::{Address, Assembly, Cfi, Item, Label, Operand, Targets};
use super::code::{Arg, Callee, Code, Exit, Kind, Meaning, part, since};
use super::exceptions::tables::CallSite;
use super::flags::{Applied, Flags};
use super::frame::Frame;
use super::hardening::Arrival;
use super::layout::Layout;
use super::origins::Source;
use super::prologue::{allocate, entry, epilogue, prologue};
use super::registers::word_mode;
use super::shrink_wrap::{Entrance, Node, ShrinkWrap, Step, Way};
use super::simd::exits_with_upper_halves;
use super::spills::first_move;
use super::tails::{TailMerger, Tails};
use crate::rtl::{Builtin, Function, HashSet, IndexMap, Mode};

/// Tail duplication copies a block in place of a jump to it. This is the most instructions in such a block.
const LARGEST_COPY: u32 = 4;
/// Each copy of an indirect jump is predicted by itself, which is worth more code.
const LARGEST_DISPATCH: u32 = 10;
/// A handler that has less than this share of the dispatches uses the shared jump.
const DISPATCH_SHARE: f64 = 0.0005;
/// The jump must account for this share of the runs of that block.
const COPY_SHARE: f64 = 0.15;
/// A block gets its own copy of a return if it runs in this share of the calls.
const RETURN_SHARE: f64 = 0.2;

struct Emitter<'a> {
    unit: &'a Unit<'a>,
    func: &'a Function,
    code: &'a Code,
    allocation: &'a Output,
    frame: &'a Frame,
    layout: Layout,
    tails: Tails,
    out: Assembly<'a>,
    flags: Flags<'a>,
    /// The block that follows the one being written.
    next: Option<usize>,
    has_landing_pads: bool,
    /// The calls and returns before which the upper halves of registers are cleared.
    clearing: HashSet<Inst>,
    /// While a block is written without its frame: where the current instruction's operands are.
    frameless: Option<Vec<Allocation>>,
}

pub(super) fn emit<'a>(
    unit: &'a Unit<'a>,
    func: &'a Function,
    code: &'a Code,
    allocation: &'a Output,
    frame: &'a Frame,
) -> Assembly<'a> {
    let out = Assembly {
        registers: &unit.registers,
        items: Vec::with_capacity(2 * code.insts.len() + allocation.edits.len()),
        args: Vec::with_capacity(code.args.len()),
        operands: Vec::new(),
        tables: Vec::new(),
        pools: IndexMap::default(),
        // Each block has the label with its own number, and another for its jump table.
        label_count: 2 * code.blocks.len(),
        entry: 0,
        patch_site: None,
        stack_maps: Vec::new(),
        call_sites: Vec::new(),
        source: Source::default(),
    };
    let mut layout = Layout::new(code, allocation);
    let wrap = ShrinkWrap::plan(unit, func, code, allocation, frame, &layout);
    let starts: Vec<usize> = wrap.iter().flat_map(|wrap| &wrap.entrances).map(|entrance| entrance.block).collect();
    if wrap.is_some() {
        layout.start_at(code, &starts);
    }
    let attributes = &unit.globals[func.symbol].attributes;
    let has_landing_pads = attributes.landing_pads || unit.globals.protections.landing_pads;
    let clearing = exits_with_upper_halves(code, allocation, &frame.spills);
    let mut emitter = Emitter {
        unit,
        func,
        code,
        allocation,
        frame,
        layout,
        tails: Tails::default(),
        out,
        flags: Flags::Unknown,
        next: None,
        has_landing_pads,
        clearing,
        frameless: None,
    };
    entry(&mut emitter.out, unit.machine, attributes, has_landing_pads && !attributes.no_entry_pad);
    if let Some(wrap) = &wrap {
        emitter.tree(wrap, &starts);
    } else {
        prologue(&mut emitter.out, unit.machine, frame);
        emitter.blocks(&[]);
    }
    emitter.unreachable_labels();
    emitter.out
}

/// Blocks and jumps.
impl Emitter<'_> {
    /// Writes those that have a frame. Code that has just made it leads to `starts`.
    fn blocks(&mut self, starts: &[usize]) {
        let code = self.code;
        let mut edges_into = self.layout.edges_into(code);
        starts.iter().for_each(|&start| edges_into[start] += 1);
        let (loop_tops, indirect_targets) = (self.layout.hot_loop_tops(code), self.layout.indirect_targets(code));
        self.merge_tails(|block| block == 0 || starts.contains(&block) || loop_tops[block] || indirect_targets[block]);
        let order = self.layout.order.clone();
        for (place, &block) in order.iter().enumerate() {
            // The flags last along the fall-through side of a branch, if nothing else leads there.
            let falls_in = place > 0 && self.layout.targets(code, order[place - 1]).any(|to| to == block);
            if !falls_in || edges_into[block] != 1 || code.blocks[order[place - 1]].exit != Exit::Branch {
                self.flags = Flags::Unknown;
            }
            if loop_tops[block] && !self.unit.options.for_size {
                self.out.items.push(Item::AlignLoop);
            }
            self.out.items.extend(code.blocks[block].label.map(Item::Symbol));
            if edges_into[block] > 0 {
                self.out.items.push(Item::Label(Label(block)));
            }
            self.start_source(block);
            // The unwinder comes to a pad by an indirect jump.
            let thrower = code.call_of_pad(block);
            if (indirect_targets[block] || thrower.is_some()) && self.has_landing_pads {
                self.unit.machine.landing_pad(&mut self.out, Arrival::Jump);
            }
            if let Some((from, call)) = thrower {
                self.steps(from, Some(call));
            }
            if code.blocks[block].exit == Exit::Table {
                let entries = self.layout.targets(code, block).map(Label).collect();
                self.out.tables.push((self.table_label(block), entries));
            }
            self.next = order.get(place + 1).copied();
            self.block(block);
        }
    }

    /// A block stays whole if it `is_entered` in a special way, or if a copy of its target takes the place of its jump.
    fn merge_tails(&mut self, is_entered: impl Fn(usize) -> bool) {
        let code = self.code;
        let may_cut = |block: usize| {
            code.blocks[block].exit == Exit::Jump
                && !is_entered(block)
                && code.call_of_pad(block).is_none()
                && !self.is_worth_copying(block, self.layout.target(code, block, 0))
        };
        let may_cut: Vec<bool> = (0..code.blocks.len()).map(may_cut).collect();
        let merger = TailMerger { func: self.func, code, allocation: self.allocation, spills: &self.frame.spills };
        self.tails = merger.merge(&mut self.layout, &mut self.out, &may_cut);
    }

    /// The label of a block that nothing reaches still needs an address.
    fn unreachable_labels(&mut self) {
        let func = self.func;
        let placed: HashSet<_> = self.code.blocks.iter().filter_map(|block| block.label).collect();
        let labels = func.layout().iter().filter_map(|&block| func[block].label);
        for label in labels.filter(|label| !placed.contains(label)) {
            self.out.items.push(Item::Symbol(label));
            self.unit.machine.trap(&mut self.out);
        }
    }

    fn table_label(&self, block: usize) -> Label {
        Label(self.code.blocks.len() + block)
    }

    fn block(&mut self, block: usize) {
        self.steps(block, None);
    }

    /// Writes a block, or only what is between the instruction `after` and the block's terminator.
    fn steps(&mut self, block: usize, after: Option<Inst>) {
        let mut next_move = first_move(self.code, self.allocation, Block::new(block));
        let mut has_started = after.is_none();
        let mut upcoming = self.code.block_insns(Block::new(block)).first();
        self.start_source(block);
        let shares_tails = self.code.blocks[block].exit == Exit::Jump && !self.tails.entries.is_empty();
        for (place, step) in self.allocation.block_insts_and_edits(self.code, Block::new(block)).enumerate() {
            if shares_tails && let Some(&tail) = self.tails.cuts.get(&(block, place)) {
                self.flags = Flags::Unknown;
                return self.out.items.push(Item::Jump(tail));
            } else if shares_tails && let Some(labels) = self.tails.entries.get(&(block, place)) {
                self.flags = Flags::Unknown;
                self.out.items.extend(labels.iter().copied().map(Item::Label));
            }
            if let InstOrEdit::Inst(inst) = step {
                upcoming = inst.next();
            }
            match step {
                InstOrEdit::Inst(inst) if !has_started => has_started = after == Some(inst),
                InstOrEdit::Inst(inst) if after.is_some() && !self.code.is_copied_to_pad(inst) => {}
                InstOrEdit::Inst(inst) => self.instruction(block, inst),
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    if has_started {
                        self.work_for(upcoming);
                        self.allocator_move(from, to, self.frame.spills.move_modes[next_move]);
                    }
                    next_move += 1;
                }
            }
        }
    }

    fn jump(&mut self, to: usize) {
        if self.next != Some(to) {
            self.out.items.push(Item::Jump(Label(to)));
        }
    }

    /// Whether to write a copy of `to` rather than a jump to it.
    fn is_worth_copying(&self, from: usize, to: usize) -> bool {
        let (source, target) = (&self.code.blocks[from], &self.code.blocks[to]);
        let restores = if target.exit == Exit::Leave { self.frame.saved.len() as u32 } else { 0 };
        let largest = if target.exit == Exit::Indirect { LARGEST_DISPATCH } else { LARGEST_COPY };
        let is_small = self.layout.sizes[to] + restores <= largest && !self.code.has_assembly(to);
        let gains = match target.exit {
            Exit::Jump | Exit::Unwind { .. } => false,
            Exit::Leave => source.frequency >= RETURN_SHARE,
            Exit::Indirect => true,
            Exit::Table => source.loop_depth > 0 && source.loop_depth <= target.loop_depth,
            // Elsewhere the saved jump is too small a part of the time.
            Exit::Branch => {
                source.in_innermost_loop && source.loop_depth <= target.loop_depth && source.frequency >= 1.0
            }
        };
        let is_hot = target.exit == Exit::Indirect && source.frequency >= DISPATCH_SHARE * target.frequency
            || !source.is_cold && (source.frequency >= COPY_SHARE * target.frequency || target.exit != Exit::Branch);
        gains && is_hot && is_small && self.next != Some(to) && !self.unit.options.for_size
    }

    fn branch(&mut self, block: usize, inst: Inst) {
        let sides = [0, 1].map(|index| self.layout.target(self.code, block, index));
        // Both ways may have lost all their code to the allocator.
        let only_reads = self.code.inst_operands(inst).iter().all(|operand| operand.kind() == OperandKind::Use);
        let may_fail = matches!(self.code.insts[inst.index()].kind, Kind::Pattern { reads_memory: true, .. });
        if sides[0] == sides[1] && only_reads && !may_fail {
            return self.jump(sides[0]);
        }
        let is_inverted = match self.next {
            next if next == Some(sides[0]) => true,
            next if next == Some(sides[1]) => false,
            _ => self.code.blocks[block].taken < 0.5,
        };
        self.pattern(inst, Targets::Branch { sides: sides.map(Label), is_inverted });
        self.jump(sides[usize::from(!is_inverted)]);
    }
}

/// The blocks that run before the frame is made.
impl Emitter<'_> {
    /// Each branch falls through to its likelier side, and the likeliest entrance into the body.
    fn tree(&mut self, wrap: &ShrinkWrap, starts: &[usize]) {
        let labels: Vec<Label> = wrap.entrances.iter().map(|_| self.out.new_label()).collect();
        let place_of = |entrance: &Entrance| wrap.entrances.iter().position(|known| known == entrance).unwrap_or(0);
        let (mut is_written, mut pending) = (vec![false; labels.len()], Vec::new());
        self.frameless_block(&wrap.root, &mut pending, |entrance| labels[place_of(entrance)]);
        let mut falls_in = true;
        while let Some((way, label)) = pending.pop() {
            match way {
                Way::Frameless(node) => {
                    // A branch on floats may also jump to the side that it falls into.
                    self.out.items.push(Item::Label(label));
                    self.frameless_block(node, &mut pending, |entrance| labels[place_of(entrance)]);
                    falls_in = !node.ways.is_empty();
                    continue;
                }
                Way::Framed(entrance) if !std::mem::replace(&mut is_written[place_of(entrance)], true) => {
                    self.out.items.push(Item::Label(label));
                    self.entrance(entrance, (place_of(entrance) == 0).then_some(starts));
                }
                Way::Framed(_) => self.out.items.extend(falls_in.then_some(Item::Jump(label))),
            }
            falls_in = false;
        }
    }

    /// Leaves the block's ways on `pending`, with the one that it falls into last.
    fn frameless_block<'w>(
        &mut self,
        node: &'w Node,
        pending: &mut Vec<(&'w Way, Label)>,
        label_of: impl Fn(&Entrance) -> Label,
    ) {
        let first = pending.len();
        for way in &node.ways {
            pending
                .push((way, if let Way::Framed(entrance) = way { label_of(entrance) } else { self.out.new_label() }));
        }
        self.flags = Flags::Unknown;
        self.start_source(node.block);
        for step in &node.steps {
            let inst = match step {
                &Step::Copy { to, from } => {
                    self.out.come_from(Source { may_trap: false, ..self.out.source });
                    self.unit.machine.copy(&mut self.out, to, from, word_mode(to.class()));
                    continue;
                }
                Step::Inst(inst, places) => {
                    self.frameless = Some(places.clone());
                    *inst
                }
            };
            match pending[first..] {
                [(_, then), (_, otherwise)] if self.code.is_branch(inst) => {
                    let is_inverted = self.code.blocks[node.block].taken >= 0.5;
                    self.pattern(inst, Targets::Branch { sides: [then, otherwise], is_inverted });
                    if is_inverted {
                        pending.swap(first, first + 1);
                    }
                }
                [_] if self.code.is_branch(inst) => {}
                _ => self.instruction(node.block, inst),
            }
        }
        self.frameless = None;
    }

    /// Makes the frame. The body follows if its `starts` are given.
    fn entrance(&mut self, entrance: &Entrance, starts: Option<&[usize]>) {
        self.out.cfi(Cfi::RememberState);
        self.start_source(entrance.block);
        prologue(&mut self.out, self.unit.machine, self.frame);
        for &(to, from) in &entrance.moves {
            self.allocator_move(Allocation::reg(from), to, word_mode(from.class()));
        }
        self.next = starts.map(|_| self.layout.order[0]);
        self.jump(entrance.block);
        if let Some(starts) = starts {
            self.blocks(starts);
        }
        self.out.cfi(Cfi::RestoreState);
    }

    fn places(&self, inst: Inst) -> &[Allocation] {
        self.frameless.as_deref().unwrap_or_else(|| self.allocation.inst_allocs(inst))
    }
}

/// Where code comes from.
impl Emitter<'_> {
    /// What follows is a move or a jump for this instruction, and cannot trap.
    fn work_for(&mut self, inst: Inst) {
        let origin = self.code.insts[inst.index()].source.map_or(self.out.source.origin, |id| self.func[id].origin);
        self.out.come_from(Source { origin, may_trap: false });
    }

    /// The first moves of a block must not count for whichever block lies before it.
    fn start_source(&mut self, block: usize) {
        let mut insts = self.code.block_insns(Block::new(block)).iter();
        if let Some(first) = insts.find(|inst| self.code.insts[inst.index()].source.is_some()) {
            self.work_for(first);
        }
    }
}

/// Instructions.
impl Emitter<'_> {
    fn allocator_move(&mut self, from: Allocation, to: Allocation, mode: Mode) {
        let machine = self.unit.machine;
        match (from.as_reg(), to.as_reg()) {
            (Some(from), Some(to)) => machine.copy(&mut self.out, to, from, mode),
            (Some(from), None) => {
                let slot = machine.in_reach(&mut self.out, self.frame.spill_slot(to), mode.bytes());
                machine.store(&mut self.out, slot, from, mode);
            }
            (None, Some(to)) => {
                let slot = machine.in_reach(&mut self.out, self.frame.spill_slot(from), mode.bytes());
                machine.load(&mut self.out, to, slot, mode);
            }
            (None, None) => unreachable!("the allocator makes no move between slots"),
        }
    }

    fn instruction(&mut self, block: usize, inst: Inst) {
        self.work_for(inst);
        let (machine, stack, out) = (self.unit.machine, self.unit.registers.stack_pointer, &mut self.out);
        let (code, places) = (self.code, self.frameless.as_deref().unwrap_or(self.allocation.inst_allocs(inst)));
        let frame = self.frameless.is_none().then_some(self.frame);
        let register = |index: usize| places[index].as_reg().expect("the operand was constrained to a register");
        let call = |out: &mut Assembly<'_>, [direct, indirect]: [&'static str; 2], callee: &Callee| match callee {
            Callee::Symbol(symbol) => out.inst(direct, [Operand::Function(*symbol)]),
            Callee::Library(name) => out.inst(direct, [Operand::Library(name.clone())]),
            Callee::ThreadLocal(symbol) => machine.thread_local_address(out, *symbol),
            Callee::Indirect(operand) => out.inst(indirect, [Operand::Indirect(register(usize::from(*operand)))]),
            Callee::Untracked(operand) => {
                out.inst(machine.syntax().untracked_call, [Operand::Indirect(register(usize::from(*operand)))]);
            }
        };
        if self.clearing.contains(&inst) {
            machine.clear_upper_halves(out);
        }
        if !matches!(code.insts[inst.index()].kind, Kind::Pattern { .. } | Kind::Jump | Kind::Define) {
            out.come_from(Source::of(self.func, code, inst));
        }
        match &code.insts[inst.index()].kind {
            Kind::Define | Kind::Builtin(Builtin::Assembly) => return,
            Kind::Builtin(Builtin::Bulk(_)) => unreachable!("it is lowered as a call"),
            Kind::Builtin(Builtin::X87(_)) => unreachable!("it is lowered as a step"),
            Kind::FloatStep(step) => step.emit(out, machine, register),
            Kind::Builtin(Builtin::Query(query)) => super::queries::emit(out, self.unit, self.frame, *query, register),
            Kind::Builtin(Builtin::Atomic(_)) => unreachable!("it is lowered as a sequence"),
            Kind::Assembly(statement) => {
                super::inline_assembly::write(self.unit, out, self.func.symbol, self.frame, statement, places);
            }
            &Kind::Atomic(sequence) => super::atomics::emit(self.unit, out, sequence, places),
            Kind::Builtin(Builtin::Breakpoint) => machine.breakpoint(out),
            &Kind::Builtin(Builtin::Prefetch { for_write, locality, offset }) => {
                machine.prefetch(out, Address { base: register(0), offset: offset.into() }, for_write, locality.into());
            }
            Kind::Pattern { .. } => {
                return match code.blocks[block].exit {
                    Exit::Branch if code.is_branch(inst) => self.branch(block, inst),
                    Exit::Table if code.is_branch(inst) => self.pattern(inst, Targets::Table(self.table_label(block))),
                    _ => self.pattern(inst, Targets::None),
                };
            }
            Kind::Call { callee, floats, returns_twice, stack_map } => {
                if let Some(floats) = *floats {
                    machine.count_floats(out, floats);
                }
                if let Some((_, handler)) = code.handled_call(block).filter(|handled| handled.0 == inst) {
                    let (start, end, pad) = (out.new_label(), out.new_label(), Label(code.targets(block)[0].index()));
                    out.items.push(Item::Label(start));
                    call(out, machine.syntax().call, callee);
                    out.items.push(Item::Label(end));
                    out.call_sites.push(CallSite::Handled { start, end, pad, handler });
                } else {
                    call(out, machine.syntax().call, callee);
                    out.call_sites.push(CallSite::Unhandled);
                }
                if let Some(stack_map) = *stack_map {
                    let return_address = out.new_label();
                    out.items.push(Item::Label(return_address));
                    out.stack_maps.push((return_address, stack_map));
                }
                // `longjmp` comes back by an indirect jump.
                if *returns_twice && self.has_landing_pads {
                    machine.landing_pad(out, Arrival::Jump);
                }
            }
            &Kind::TailCall { callee: Callee::Indirect(operand) } if self.has_landing_pads => {
                epilogue(out, machine, frame, |out| machine.jump_to_landing_pad(out, register(operand.into())));
            }
            Kind::TailCall { callee } => {
                epilogue(out, machine, frame, |out| call(out, machine.syntax().tail_call, callee));
            }
            Kind::Return => epilogue(out, machine, frame, |out| out.inst("ret", [])),
            Kind::Trap => machine.trap(out),
            Kind::Allocate { align } => allocate(out, machine, self.frame, [register(0), register(1)], *align),
            Kind::Builtin(Builtin::ReturnAddress) => {
                let saved = machine.in_reach(out, self.frame.return_address, Mode::I64.bytes());
                machine.load_return_address(out, register(0), saved);
            }
            Kind::ThreadGuard { register: base, offset } => machine.load_thread_word(out, register(0), base, *offset),
            Kind::SaveStack => machine.copy(out, register(0), stack, Mode::I64),
            Kind::RestoreStack => machine.copy(out, stack, register(0), Mode::I64),
            Kind::Jump => {
                self.flags = Flags::Unknown;
                // If there are two targets, only the unwinder goes to the first.
                let to = self.layout.target(code, block, code.targets(block).len() - 1);
                if self.is_worth_copying(block, to) { self.block(to) } else { self.jump(to) }
            }
        }
        self.flags = Flags::Unknown;
    }

    fn pattern(&mut self, inst: Inst, targets: Targets) {
        let (grammar, code) = (&self.unit.target.grammar, self.code);
        let Kind::Pattern { rule, ref args, reads_memory } = code.insts[inst.index()].kind else { return };
        let pattern =
            Applied { rule: grammar.rule(rule), args: part(&code.args, args), operands: code.inst_operands(inst) };
        let first = self.out.args.len();
        for arg in pattern.args {
            let meaning = self.operand(inst, arg, pattern.rule.is_pair());
            self.out.args.push(Arg { name: arg.name, mode: arg.mode, meaning });
        }
        self.out.come_from(Source::of(self.func, code, inst));
        // The setup of an inner form comes before that of the form around it.
        for (index, arg) in pattern.args.iter().enumerate().rev() {
            let Meaning::Form { rule, len } = arg.meaning else { continue };
            let own = index + 1..index + 1 + usize::from(len);
            let form = Applied { rule: grammar.rule(rule), args: &pattern.args[own.clone()], ..pattern };
            if self.flags.need_setup(form, pattern.rule, reads_memory) {
                self.out.items.push(Item::Setup { rule, args: (first + own.start) as u32..(first + own.end) as u32 });
            }
        }
        self.out.items.push(Item::Pattern { rule, args: since(first, &self.out.args), targets });
        self.flags.step(pattern);
        self.work_for(inst);
    }

    fn operand(&mut self, inst: Inst, arg: &Arg, is_pair: bool) -> Operand {
        match arg.meaning {
            Meaning::Operand(index) => {
                let place = self.places(inst)[usize::from(index)];
                match place.as_reg() {
                    Some(register) => Operand::Register(register, arg.mode),
                    None => Operand::Memory(self.frame.spill_slot(place)),
                }
            }
            Meaning::Constant(value) => Operand::Immediate(value),
            Meaning::Elements(index) => Operand::Elements(self.code.elements[index as usize][..].into()),
            Meaning::Symbol(symbol, addend) => Operand::Symbol(symbol, addend),
            Meaning::Pool(pool) => Operand::Label(self.out.pool_label(pool)),
            Meaning::Slot(slot, addend, size) => {
                let (machine, address) = (self.unit.machine, self.frame.slot(slot).plus(addend.into()));
                Operand::Slot(if !is_pair {
                    machine.in_reach(&mut self.out, address, size.into())
                } else if machine.pair_reaches(address.offset, size.into()) {
                    address
                } else {
                    machine.in_scratch(&mut self.out, address)
                })
            }
            Meaning::Form { rule, len } => Operand::Form { rule, len },
        }
    }
}
