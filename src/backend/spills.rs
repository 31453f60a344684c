//! The mode of each of the allocator's moves, and the size and place of each spill slot.
//!
//! The allocator says only from where to where a move goes, and a float register may hold a scalar or a much
//! wider vector. So each value is followed from its definition through the moves that carry it.

use regalloc2::{Allocation, Block, Edit, Function as _, InstOrEdit, OperandKind, Output, PReg, ProgPoint};

use super::code::Code;
use super::registers::{WORD, word_mode};
use crate::rtl::Mode;

/// Where registers and spill slots are numbered together, the integer and float registers come first.
pub(super) const REGISTERS: usize = 2 * (PReg::MAX + 1);

pub(super) fn place_number(place: Allocation) -> usize {
    place.as_reg().map_or(REGISTERS + place.index(), PReg::index)
}

/// The index, among the allocator's moves, of a block's first.
pub(super) fn first_move(code: &Code, allocation: &Output, block: Block) -> usize {
    let start = ProgPoint::before(code.block_insns(block).first());
    allocation.edits.partition_point(|edit| edit.0 < start)
}

pub(super) struct Spills {
    pub(super) move_modes: Vec<Mode>,
    /// For each slot, its distance from the start of the spill area.
    pub(super) offsets: Vec<u64>,
    /// Of the whole area, in bytes.
    pub(super) size: u64,
    pub(super) align: u64,
}

impl Spills {
    pub(super) fn new(code: &Code, allocation: &Output) -> Spills {
        // A scalar moves with its whole word, since the bits above it may stand for an extension.
        let word_of = |(_, Edit::Move { from, to }): &(ProgPoint, Edit)| {
            word_mode(from.as_reg().or(to.as_reg()).expect("the allocator makes no move between slots").class())
        };
        let mut move_modes: Vec<Mode> = allocation.edits.iter().map(word_of).collect();
        let mut sizes = vec![WORD; allocation.num_spillslots];
        if code.modes.iter().any(|&mode| is_wide(mode)) {
            follow_wide_values(code, allocation, &mut move_modes, &mut sizes);
        }
        let mut spills = Spills { move_modes, offsets: Vec::with_capacity(sizes.len()), size: 0, align: WORD };
        for size in sizes {
            let offset = spills.size.next_multiple_of(size);
            spills.offsets.push(offset);
            spills.size = offset + size;
            spills.align = spills.align.max(size);
        }
        spills
    }
}

fn is_wide(mode: Mode) -> bool {
    u64::from(mode.bytes()) > WORD
}

/// A live value is in the same place on every path to a block, so one path to each block is enough. The walk
/// goes depth first, and undoes what a block did to the places before it turns to that block's sibling.
fn follow_wide_values(code: &Code, allocation: &Output, move_modes: &mut [Mode], slot_sizes: &mut [u64]) {
    let mut held = vec![Mode::I64; REGISTERS + slot_sizes.len()];
    let mut undo_log: Vec<(usize, Mode)> = Vec::new();
    let mut is_seen = vec![false; code.blocks.len()];
    let mut stack = vec![(code.entry_block(), 0)];
    while let Some((block, log_length)) = stack.pop() {
        undo_log.drain(log_length..).rev().for_each(|(place, mode)| held[place] = mode);
        let mut write = |held: &mut [Mode], place: Allocation, mode: Mode| {
            let number = place_number(place);
            undo_log.push((number, std::mem::replace(&mut held[number], mode)));
            if place.is_stack() {
                slot_sizes[place.index()] = slot_sizes[place.index()].max(mode.bytes().into());
            }
        };
        let mut index = first_move(code, allocation, block);
        for step in allocation.block_insts_and_edits(code, block) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    let mode = held[place_number(from)];
                    write(&mut held, to, mode);
                    if is_wide(mode) {
                        move_modes[index] = mode;
                    }
                    index += 1;
                }
                InstOrEdit::Inst(inst) => {
                    for (operand, &place) in code.inst_operands(inst).iter().zip(allocation.inst_allocs(inst)) {
                        if operand.kind() == OperandKind::Def {
                            write(&mut held, place, code.modes[operand.vreg().vreg()]);
                        }
                    }
                }
            }
        }
        for &next in code.block_succs(block) {
            if !std::mem::replace(&mut is_seen[next.index()], true) {
                stack.push((next, undo_log.len()));
            }
        }
    }
}
