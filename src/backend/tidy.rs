//! Deletes moves that the allocator need not have made. regalloc2 looks for them only within a
//! block, so it may store a loop's invariant to its spill slot on every trip.

use fixedbitset::FixedBitSet;
use regalloc2::{Allocation, Block, Edit, Function as _, InstOrEdit, OperandKind, Output, PReg};

use super::code::Code;

/// With more blocks times places than this, the moves stay as they are.
const LARGEST_PROBLEM: usize = 1 << 20;
/// So they do if a solution takes more sweeps than this.
const MOST_SWEEPS: usize = 10;
/// In a list of what each place holds: nothing known.
const UNKNOWN: u32 = u32::MAX;
/// The integer and float registers come before the spill slots.
const REGISTERS: usize = 2 * (PReg::MAX + 1);

/// One effect on the registers and spill slots, which are numbered together.
#[derive(Clone, Copy)]
enum Step {
    Read {
        place: u32,
        value: u32,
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

struct Tidier<'a> {
    code: &'a Code,
    places: usize,
    steps: Vec<Step>,
    /// For each block, its first step; one more at the end.
    starts: Vec<usize>,
    deleted: FixedBitSet,
}

pub(super) fn delete_idle_moves(code: &Code, output: &mut Output) {
    if output.num_spillslots == 0 || code.blocks.len() * (REGISTERS + output.num_spillslots) > LARGEST_PROBLEM {
        return;
    }
    let mut tidier = Tidier::new(code, output);
    tidier.delete_repeats();
    tidier.delete_unread();
    let mut indices = 0..;
    output.edits.retain(|_| indices.next().is_some_and(|index| !tidier.deleted.contains(index)));
}

impl<'a> Tidier<'a> {
    fn new(code: &'a Code, output: &Output) -> Self {
        // Only the places that moves touch matter, so only they get a number.
        let raw = |place: Allocation| place.as_reg().map_or(REGISTERS + place.index(), PReg::index);
        let (mut numbers, mut places) = (vec![None; REGISTERS + output.num_spillslots], 0);
        for place in output.edits.iter().flat_map(|&(_, Edit::Move { from, to })| [from, to]) {
            numbers[raw(place)].get_or_insert_with(|| {
                places += 1;
                places - 1
            });
        }
        let (mut steps, mut starts, mut indices) = (Vec::new(), vec![0], 0..);
        for block in (0..code.blocks.len()).map(Block::new) {
            for item in output.block_insts_and_edits(code, block) {
                match item {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        let ends = numbers[raw(from)].zip(numbers[raw(to)]).zip(indices.next());
                        steps.extend(ends.map(|((from, to), index)| Step::Move { from, to, index }));
                    }
                    InstOrEdit::Inst(inst) => {
                        let operands = code.inst_operands(inst).iter().zip(output.inst_allocs(inst));
                        let of_kind = |kind| {
                            let wanted = operands.clone().filter(move |(operand, _)| operand.kind() == kind);
                            wanted.filter_map(|(operand, &at)| Some((numbers[raw(at)]?, operand.vreg().vreg() as u32)))
                        };
                        let clobbered = code.inst_clobbers(inst).into_iter().filter_map(|each| numbers[each.index()]);
                        steps.extend(of_kind(OperandKind::Use).map(|(place, value)| Step::Read { place, value }));
                        steps.extend(clobbered.map(|place| Step::Write { place, value: UNKNOWN }));
                        steps.extend(of_kind(OperandKind::Def).map(|(place, value)| Step::Write { place, value }));
                    }
                }
            }
            starts.push(steps.len());
        }
        Tidier { code, places: places as usize, steps, starts, deleted: FixedBitSet::with_capacity(output.edits.len()) }
    }

    fn steps_of(&self, block: usize) -> &[Step] {
        &self.steps[self.starts[block]..self.starts[block + 1]]
    }

    /// Deletes moves of a value to a place that holds it on every path. No place holds a value on
    /// the first path to its definition, so none holds a stale one from an earlier trip of a loop.
    fn delete_repeats(&mut self) {
        let count = self.code.blocks.len();
        let mut on_entry: Vec<Option<Vec<u32>>> = vec![None; count];
        on_entry[0] = Some(vec![UNKNOWN; self.places]);
        let (mut stale, mut held) = (vec![true; count], Vec::new());
        let mut repeats = self.deleted.clone();
        for _ in 0..MOST_SWEEPS {
            for block in 0..count {
                let (true, Some(entry)) = (std::mem::take(&mut stale[block]), &on_entry[block]) else { continue };
                held.clone_from(entry);
                for &step in self.steps_of(block) {
                    match step {
                        Step::Read { place, value } | Step::Write { place, value } => held[place as usize] = value,
                        Step::Move { from, to, index } => {
                            let value = held[from as usize];
                            repeats.set(index as usize, value != UNKNOWN && held[to as usize] == value);
                            held[to as usize] = value;
                        }
                    }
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
                self.deleted = repeats;
                return;
            }
        }
    }

    /// Deletes moves to places that are not read again.
    fn delete_unread(&mut self) {
        let count = self.code.blocks.len();
        let mut live = FixedBitSet::with_capacity(self.places);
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
                            live.extend(is_read.then_some(from as usize));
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
