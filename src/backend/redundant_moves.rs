//! Redundant move elimination across blocks. regalloc2 does it only within a block, so it may spill or copy a
//! loop's invariant on every trip. It may also read a slot whose value is still in a register.
//!
//! ```text
//! loop:  slot0 = r1         ; r1 never changes         slot0 = r1
//!        r2 = add r2, slot0                     =>   loop:  r2 = add r2, r1
//! ```

use fixedbitset::FixedBitSet;
use regalloc2::{
    Allocation, Block, Edit, Function as _, Inst, InstOrEdit, OperandConstraint, OperandKind, Output, PRegSet,
    ProgPoint,
};

use super::code::Code;
use super::spills::{REGISTERS, place_number};

/// With more blocks times places than this, the moves stay as they are.
const LARGEST_PROBLEM: usize = 1 << 20;
/// So they do if a solution takes more sweeps than this.
const MOST_SWEEPS: usize = 10;
/// In a list of what each place holds: nothing known.
const UNKNOWN: u32 = u32::MAX;

/// One effect on the registers and spill slots, which are numbered together.
#[derive(Clone, Copy)]
enum Step {
    /// By the operand with this index among the allocator's, of this instruction.
    Read {
        place: u32,
        value: u32,
        operand: u32,
        inst: Inst,
    },
    Write {
        place: u32,
        value: u32,
    },
    /// The move with this index among the allocator's.
    Move {
        from: u32,
        to: u32,
        index: u32,
    },
}

struct Moves<'a> {
    code: &'a Code,
    places: Vec<Allocation>,
    steps: Vec<Step>,
    /// For each block, its first step; one more at the end.
    starts: Vec<usize>,
    deleted: FixedBitSet,
}

pub(super) fn eliminate(code: &Code, output: &mut Output) {
    let has_split = output.num_spillslots > 0 || output.stats.splits > 0;
    if !has_split || code.blocks.len() * (REGISTERS + output.num_spillslots) > LARGEST_PROBLEM {
        return;
    }
    let mut moves = Moves::new(code, output);
    let mut on_entry = moves.delete_redundant();
    if on_entry.as_ref().is_some_and(|on_entry| moves.hoist_from_headers(on_entry, output)) {
        moves = Moves::new(code, output);
        on_entry = moves.delete_redundant();
    }
    if let Some(on_entry) = on_entry {
        moves.forward_spills(on_entry, output);
    }
    moves.propagate_copies(output);
    moves.delete_dead();
    remove_edits(output, &moves.deleted);
}

fn remove_edits(output: &mut Output, removed: &FixedBitSet) {
    let mut indices = 0..;
    output.edits.retain(|_| indices.next().is_some_and(|index| !removed.contains(index)));
}

/// Whether this is a register that the instruction leaves alone.
fn is_spare(code: &Code, output: &Output, inst: Inst, place: Allocation) -> bool {
    let mut operands = code.inst_operands(inst).iter().zip(output.inst_allocs(inst));
    place.as_reg().is_some_and(|register| !code.inst_clobbers(inst).contains(register))
        && !operands.any(|(each, &at)| each.kind() == OperandKind::Def && at == place)
}

/// Whether an operand, given by its index among the allocator's, may be in any register of its class.
fn takes_any_register(code: &Code, output: &Output, inst: Inst, operand: u32) -> bool {
    let (operands, own) = (code.inst_operands(inst), (operand - output.inst_alloc_offsets[inst.index()]) as usize);
    matches!(operands[own].constraint(), OperandConstraint::Reg | OperandConstraint::Any)
        && operands.iter().all(|each| each.constraint() != OperandConstraint::Reuse(own))
}

fn holds_same(held: &[u32], first: u32, second: u32) -> bool {
    held[first as usize] != UNKNOWN && held[first as usize] == held[second as usize]
}

impl Step {
    /// Updates the value that each place holds.
    #[inline]
    fn apply(self, held: &mut [u32]) {
        match self {
            Step::Read { place, value, .. } | Step::Write { place, value } => held[place as usize] = value,
            Step::Move { from, to, .. } => held[to as usize] = held[from as usize],
        }
    }
}

impl<'a> Moves<'a> {
    fn new(code: &'a Code, output: &Output) -> Self {
        // Only the places that moves touch matter, so only they get a number.
        let (mut numbers, mut places) = (vec![None; REGISTERS + output.num_spillslots], Vec::new());
        for place in output.edits.iter().flat_map(|&(_, Edit::Move { from, to })| [from, to]) {
            numbers[place_number(place)].get_or_insert_with(|| {
                places.push(place);
                places.len() as u32 - 1
            });
        }
        let (mut steps, mut starts, mut indices) = (Vec::with_capacity(output.allocs.len()), vec![0], 0..);
        let mut writes = Vec::new();
        for block in (0..code.blocks.len()).map(Block::new) {
            for item in output.block_insts_and_edits(code, block) {
                match item {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        let ends = numbers[place_number(from)].zip(numbers[place_number(to)]).zip(indices.next());
                        steps.extend(ends.map(|((from, to), index)| Step::Move { from, to, index }));
                    }
                    InstOrEdit::Inst(inst) => {
                        let (operands, places) = (code.inst_operands(inst), output.inst_allocs(inst));
                        let first = output.inst_alloc_offsets[inst.index()];
                        for ((each, &at), operand) in operands.iter().zip(places).zip(first..) {
                            let Some(place) = numbers[place_number(at)] else { continue };
                            let value = each.vreg().vreg() as u32;
                            match each.kind() {
                                OperandKind::Use => steps.push(Step::Read { place, value, operand, inst }),
                                OperandKind::Def => writes.push(Step::Write { place, value }),
                            }
                        }
                        let clobbers = code.inst_clobbers(inst);
                        if clobbers != PRegSet::empty() {
                            let clobbered = clobbers.into_iter().filter_map(|each| numbers[each.index()]);
                            steps.extend(clobbered.map(|place| Step::Write { place, value: UNKNOWN }));
                        }
                        steps.append(&mut writes);
                    }
                }
            }
            starts.push(steps.len());
        }
        Moves { code, places, steps, starts, deleted: FixedBitSet::with_capacity(output.edits.len()) }
    }

    fn steps_of(&self, block: usize) -> &[Step] {
        &self.steps[self.starts[block]..self.starts[block + 1]]
    }

    /// Deletes moves of a value to a place that holds it on every path. No place holds a value on
    /// the first path to its definition, so none holds a stale one from an earlier trip of a loop.
    /// Returns what each place holds on entry to each block, if that has settled.
    fn delete_redundant(&mut self) -> Option<Vec<Option<Vec<u32>>>> {
        let count = self.code.blocks.len();
        let mut on_entry: Vec<Option<Vec<u32>>> = vec![None; count];
        on_entry[0] = Some(vec![UNKNOWN; self.places.len()]);
        let (mut stale, mut held) = (vec![true; count], Vec::new());
        let mut redundant = self.deleted.clone();
        for _ in 0..MOST_SWEEPS {
            for block in 0..count {
                let (true, Some(entry)) = (std::mem::take(&mut stale[block]), &on_entry[block]) else { continue };
                held.clone_from(entry);
                for &step in self.steps_of(block) {
                    if let Step::Move { from, to, index } = step {
                        redundant.set(index as usize, holds_same(&held, from, to));
                    }
                    step.apply(&mut held);
                }
                for next in self.code.block_succs(Block::new(block)).iter().map(|next| next.index()) {
                    stale[next] |= on_entry[next].is_none();
                    for (known, &value) in on_entry[next].get_or_insert_with(|| held.clone()).iter_mut().zip(&held) {
                        if *known != value && *known != UNKNOWN {
                            (*known, stale[next]) = (UNKNOWN, true);
                        }
                    }
                }
            }
            if !stale.contains(&true) {
                self.deleted = redundant;
                return Some(on_entry);
            }
        }
        None
    }

    /// Puts before a loop each move of its header that only the first trip needs. Returns whether
    /// there was any, which makes the steps out of date.
    fn hoist_from_headers(&self, on_entry: &[Option<Vec<u32>>], output: &mut Output) -> bool {
        let code = self.code;
        let (mut removed, mut added) = (FixedBitSet::with_capacity(output.edits.len()), Vec::new());
        for header in (0..code.blocks.len()).map(Block::new) {
            let (preds, steps) = (code.block_preds(header), self.steps_of(header.index()));
            if preds.iter().all(|&pred| pred < header) || !steps.iter().any(|step| matches!(step, Step::Move { .. })) {
                continue;
            }
            let on_exit = |latch: &Block| {
                let mut held = on_entry[latch.index()].clone()?;
                self.steps_of(latch.index()).iter().for_each(|step| step.apply(&mut held));
                Some(held)
            };
            let latches: Option<Vec<_>> = preds.iter().filter(|&&pred| pred >= header).map(on_exit).collect();
            let entries = preds.iter().filter(|&&pred| pred < header);
            let has_preheaders = entries.clone().all(|&entry| code.block_succs(entry).len() == 1);
            let (Some(latches), true) = (latches, has_preheaders) else { continue };
            let mut written = FixedBitSet::with_capacity(self.places.len());
            let mut read = written.clone();
            for &step in steps {
                match step {
                    Step::Read { place, .. } => read.insert(place as usize),
                    Step::Write { place, .. } => written.insert(place as usize),
                    Step::Move { from, to, index } => {
                        let is_free = !written[from as usize] && !written[to as usize] && !read[to as usize];
                        if is_free && latches.iter().all(|held| holds_same(held, from, to)) {
                            removed.insert(index as usize);
                            let ends = entries.clone().map(|&entry| ProgPoint::before(code.block_insns(entry).last()));
                            added.extend(ends.map(|end| (end, output.edits[index as usize].1.clone())));
                        }
                        read.insert(from as usize);
                        written.insert(to as usize);
                    }
                }
            }
        }
        if added.is_empty() {
            return false;
        }
        remove_edits(output, &removed);
        output.edits.append(&mut added);
        output.edits.sort_by_key(|edit| edit.0);
        true
    }

    /// Has an operand that is in a slot come from a register that holds the same, if its instruction
    /// leaves that register alone.
    fn forward_spills(&mut self, on_entry: Vec<Option<Vec<u32>>>, output: &mut Output) {
        let (code, places) = (self.code, &self.places);
        let registers: Vec<usize> = (0..places.len()).filter(|&place| places[place].is_reg()).collect();
        for (block, mut held) in on_entry.into_iter().enumerate().filter_map(|(block, held)| Some((block, held?))) {
            let steps = &mut self.steps[self.starts[block]..self.starts[block + 1]];
            let reads_slot =
                |step: &Step| matches!(*step, Step::Read { place, .. } if places[place as usize].is_stack());
            let end = steps.iter().rposition(reads_slot).map_or(0, |last| last + 1);
            for step in &mut steps[..end] {
                match *step {
                    Step::Read { place, value, operand, inst } => {
                        held[place as usize] = value;
                        let holds =
                            |&other: &usize| held[other] == value && is_spare(code, output, inst, places[other]);
                        if places[place as usize].is_stack()
                            && let Some(other) = registers.iter().copied().find(holds)
                        {
                            output.allocs[operand as usize] = places[other];
                            *step = Step::Read { place: other as u32, value, operand, inst };
                        }
                    }
                    other => other.apply(&mut held),
                }
            }
        }
    }

    /// Has an operand that its block has copied between registers come from the original, so that the
    /// copy may go unread.
    fn propagate_copies(&mut self, output: &mut Output) {
        let (code, places) = (self.code, &self.places);
        // Each as (original, copy).
        let mut copies: Vec<(u32, u32)> = Vec::new();
        for block in self.starts.windows(2) {
            copies.clear();
            for step in &mut self.steps[block[0]..block[1]] {
                match *step {
                    Step::Read { place, value, operand, inst } => {
                        if let Some(&(original, _)) = copies.iter().find(|copy| copy.1 == place)
                            && takes_any_register(code, output, inst, operand)
                            && is_spare(code, output, inst, places[original as usize])
                        {
                            output.allocs[operand as usize] = places[original as usize];
                            *step = Step::Read { place: original, value, operand, inst };
                        }
                    }
                    Step::Write { place, .. } => copies.retain(|copy| copy.0 != place && copy.1 != place),
                    Step::Move { index, .. } if self.deleted.contains(index as usize) => {}
                    Step::Move { from, to, .. } => {
                        copies.retain(|copy| copy.0 != to && copy.1 != to);
                        if places[from as usize].is_reg() && places[to as usize].is_reg() {
                            copies.push((from, to));
                        }
                    }
                }
            }
        }
    }

    /// Deletes moves to places that are not read again.
    fn delete_dead(&mut self) {
        let count = self.code.blocks.len();
        let mut live = FixedBitSet::with_capacity(self.places.len());
        let (mut on_exit, mut stale) = (vec![live.clone(); count], vec![true; count]);
        let mut unread = self.deleted.clone();
        for _ in 0..MOST_SWEEPS {
            for block in (0..count).rev() {
                if !std::mem::take(&mut stale[block]) {
                    continue;
                }
                live.clone_from(&on_exit[block]);
                for &step in self.steps_of(block).iter().rev() {
                    match step {
                        Step::Read { place, .. } => live.insert(place as usize),
                        Step::Write { place, .. } => live.remove(place as usize),
                        Step::Move { index, .. } if self.deleted.contains(index as usize) => {}
                        Step::Move { from, to, index } => {
                            let is_read = live.contains(to as usize);
                            unread.set(index as usize, !is_read);
                            live.remove(to as usize);
                            if is_read {
                                live.insert(from as usize);
                            }
                        }
                    }
                }
                for previous in self.code.block_preds(Block::new(block)).iter().map(|previous| previous.index()) {
                    stale[previous] |= !live.is_subset(&on_exit[previous]);
                    on_exit[previous].union_with(&live);
                }
            }
            if !stale.contains(&true) {
                self.deleted = unread;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use regalloc2::{Operand, PReg, RegClass, SpillSlot, VReg};

    use super::super::code::{CodeBlock, MachineInst, since};
    use super::*;
    use crate::rtl::{Function, Mode, SymbolId};

    /// Allocated code. `def 0 a` and `use 0 a` put value 0 in register `a`, `clobber a` destroys that, and
    /// `move a s` copies it to the one slot. What is joined by commas is one instruction.
    /// Returns the code as it is after tidying.
    fn tidied(blocks: &[(&str, &[usize])]) -> Vec<String> {
        let register = |name: &str| PReg::new(usize::from(name.as_bytes()[0] - b'a'), RegClass::Int);
        let place =
            |name| if name == "s" { Allocation::stack(SpillSlot::new(0)) } else { Allocation::reg(register(name)) };
        let name = |place: Allocation| place.as_reg().map_or('s', |register| (b'a' + register.hw_enc() as u8) as char);
        let mut code = Code::new(&Function::new(SymbolId::new(0)), vec![Mode::I64; 4]);
        let mut output = Output { num_spillslots: 1, ..Output::default() };
        for (index, &(text, succs)) in blocks.iter().enumerate() {
            let first_inst = code.insts.len();
            for inst in text.split("; ").chain(["jump"]) {
                if let ["move", from, to] = *inst.split(' ').collect::<Vec<_>>() {
                    let point = ProgPoint::before(Inst::new(code.insts.len()));
                    output.edits.push((point, Edit::Move { from: place(from), to: place(to) }));
                    continue;
                }
                let (first, mut clobbers) = (code.operands.len(), PRegSet::empty());
                for part in inst.split(", ") {
                    match *part.split(' ').collect::<Vec<_>>() {
                        ["clobber", at] => clobbers.add(register(at)),
                        [kind, value, at] => {
                            let value = VReg::new(value.parse().unwrap(), RegClass::Int);
                            code.operands.push(if kind == "def" {
                                Operand::reg_def(value)
                            } else {
                                Operand::any_use(value)
                            });
                            output.allocs.push(place(at));
                        }
                        _ => {}
                    }
                }
                output.inst_alloc_offsets.push(first as u32);
                let (operands, set) = (since(first, &code.operands), code.clobber_sets.len() as u32);
                code.clobber_sets.push(clobbers);
                code.insts.push(MachineInst { clobbers: set, ..MachineInst::define(operands) });
            }
            let preds: Vec<usize> = (0..blocks.len()).filter(|&pred| blocks[pred].1.contains(&index)).collect();
            let [succs, preds] = [succs, &preds].map(|list| {
                code.blocks_listed.extend(list.iter().copied().map(Block::new));
                since(code.blocks_listed.len() - list.len(), &code.blocks_listed)
            });
            code.blocks.push(CodeBlock { insts: since(first_inst, &code.insts), succs, preds, ..CodeBlock::default() });
        }
        eliminate(&code, &mut output);
        let show = |item: InstOrEdit<'_>| match item {
            InstOrEdit::Edit(&Edit::Move { from, to }) => format!("{}>{} ", name(from), name(to)),
            InstOrEdit::Inst(inst) => output.inst_allocs(inst).iter().map(|&at| format!("{} ", name(at))).collect(),
        };
        let block = |block| output.block_insts_and_edits(&code, Block::new(block)).map(show).collect::<String>();
        (0..blocks.len()).map(|index| block(index).trim_end().to_owned()).collect()
    }

    #[test]
    fn a_reload_goes_only_if_its_register_is_intact_on_every_path() {
        let diamond =
            |arm| tidied(&[("def 0 a; move a s", &[1, 2]), (arm, &[3]), ("", &[3]), ("move s a; use 0 a", &[])]);
        assert_eq!(diamond(""), ["a", "", "", "a"]);
        assert_eq!(diamond("clobber a"), ["a a>s", "", "", "s>a a"]);
        assert_eq!(diamond("def 1 a"), ["a a>s", "a", "", "s>a a"]);
    }

    #[test]
    fn a_value_of_the_last_trip_is_not_taken_for_this_trips() {
        let body = "def 0 a; move a s; clobber a; use 0 s";
        assert_eq!(tidied(&[("", &[1]), (body, &[2, 3]), ("", &[1]), ("", &[])])[1], "a a>s s");
    }

    #[test]
    fn a_move_leaves_a_loop_only_if_nothing_there_disturbs_it() {
        let looped = |body| tidied(&[("def 0 s; def 1 a", &[1]), (body, &[2, 3]), ("", &[1]), ("", &[])]);
        assert_eq!(looped("move s a; use 0 a")[..2], ["s a s>a", "a"]);
        assert_eq!(looped("move s a; use 0 a; clobber a")[..2], ["s a", "s>a a"]);
        // On the first trip the register holds a merged value that is read before the move.
        assert_eq!(looped("use 2 a; move s a; use 0 a")[..2], ["s a", "a s>a a"]);
    }

    #[test]
    fn an_operand_is_not_redirected_to_a_register_that_its_instruction_writes() {
        let after = |moved: &str, last: &str| tidied(&[(&format!("def 0 a; move a {moved}; {last}"), &[])]).remove(0);
        assert_eq!(after("s", "use 0 s"), "a a");
        assert_eq!(after("s", "use 0 s, def 1 a"), "a a>s s a");
        assert_eq!(after("b", "use 0 b"), "a a");
        assert_eq!(after("b", "use 0 b, clobber a"), "a a>b b");
    }
}
