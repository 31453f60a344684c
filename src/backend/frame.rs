//! The layout of a stack frame. From the top down: the caller's stack arguments, the return address
//! or saved argument registers, saved registers, slots, spill slots, and arguments for calls.

use regalloc2::{Allocation, Edit, Output, PReg, PRegSet};

use super::assembly::Address;
use super::code::{Code, Kind};
use super::prepare::Prepared;
use super::registers::WORD;
use super::spills::Spills;
use super::{Refusal, Unit};
use crate::rtl::{Function, IdMap, SlotId};

/// What the stack pointer is a multiple of at each call.
pub(super) const STACK_ALIGN: u64 = 16;
/// The largest frame, which leaves room for offsets within 32 bits.
pub(super) const LARGEST_FRAME: u64 = 1 << 30;

pub(super) fn too_large(subject: &str) -> Refusal {
    format!("{subject} more than {} MiB of the stack", LARGEST_FRAME >> 20)
}

/// The registers that a frame needs besides the stack pointer.
#[derive(Clone, Copy)]
pub(super) struct Pointers {
    /// Keeps the stack pointer of just after the prologue, if that changes afterwards.
    pub(super) frame: Option<PReg>,
    /// Keeps the realigned stack pointer, if that changes too.
    pub(super) base: Option<PReg>,
    /// The alignment of the most aligned slot.
    pub(super) align: u64,
}

impl Pointers {
    pub(super) fn needed(unit: &Unit<'_>, func: &Function, code: &Code, least_align: u64) -> Pointers {
        let grows = code.insts.iter().any(|inst| matches!(inst.kind, Kind::Allocate { .. } | Kind::RestoreStack));
        let align = code.slots().map(|slot| u64::from(func[slot].align)).fold(least_align, u64::max);
        let is_realigned = align > STACK_ALIGN;
        Pointers {
            frame: (grows || is_realigned).then_some(unit.registers.frame_pointer),
            base: (grows && is_realigned).then_some(unit.registers.base_pointer),
            align,
        }
    }

    pub(super) fn reserved(self) -> impl Iterator<Item = PReg> {
        self.frame.into_iter().chain(self.base)
    }
}

pub(super) struct Frame {
    pub(super) pointers: Pointers,
    /// The registers to save, from the highest address down.
    pub(super) saved: Vec<PReg>,
    /// The bytes between the top of the frame and the saved registers.
    pub(super) above_saved: u64,
    /// The bytes between the top of the frame and the stack pointer, after the prologue.
    pub(super) size: u64,
    /// The bytes for the stack arguments of calls.
    pub(super) outgoing: u64,
    pub(super) spills: Spills,
    /// Where a variadic function saves the float register with each index.
    pub(super) vector_arguments: Vec<(usize, Address)>,
    first_spill_slot: Address,
    slots: IdMap<SlotId, Address>,
}

impl Frame {
    pub(super) fn new(
        unit: &Unit<'_>,
        prepared: &Prepared<'_>,
        code: &Code,
        allocation: &Output,
        pointers: Pointers,
        spills: Spills,
    ) -> Result<Frame, Refusal> {
        let (func, registers) = (&*prepared.func, &unit.registers);
        let calls = code.insts.iter().any(|inst| matches!(inst.kind, Kind::Call { .. }));
        let written = written_registers(code, allocation) & registers.preserved;
        let link = if calls { registers.link } else { None };
        let saved: Vec<PReg> = link.into_iter().chain(pointers.reserved()).chain(written).collect();
        let above_saved = registers.entry_depth() + prepared.below_incoming.next_multiple_of(STACK_ALIGN);

        let outgoing = prepared.outgoing.map_or(0, |slot| func[slot].size.next_multiple_of(STACK_ALIGN));
        let spills_start = outgoing.next_multiple_of(spills.align);
        let mut end = spills_start + spills.size;
        let mut slots: Vec<SlotId> =
            code.slots().chain(prepared.vector_arguments.iter().map(|saved| saved.1)).collect();
        slots.retain(|&slot| Some(slot) != prepared.incoming && Some(slot) != prepared.outgoing);
        // Small slots go first, where short offsets reach them.
        slots.sort_unstable_by_key(|&slot| (func[slot].size, slot));
        slots.dedup();
        let mut offsets = Vec::with_capacity(slots.len());
        for &slot in &slots {
            let offset = end.min(LARGEST_FRAME).next_multiple_of(func[slot].align.into());
            offsets.push(offset);
            end = offset.saturating_add(func[slot].size.max(1));
        }
        if end > LARGEST_FRAME {
            return Err(too_large("its frame takes"));
        }

        let top = above_saved + WORD * saved.len() as u64;
        let whole = (top + end).next_multiple_of(STACK_ALIGN);
        let is_leaf = !calls && pointers.frame.is_none();
        let red_zone = unit.machine.convention().red_zone;
        let size = if is_leaf && red_zone > 0 && (end == 0 || whole - top <= red_zone) { top } else { whole };
        let shift = size as i64 - whole as i64;
        let unaligned_base = pointers.frame.unwrap_or(registers.stack_pointer);
        let base = if pointers.align > STACK_ALIGN {
            pointers.base.unwrap_or(registers.stack_pointer)
        } else {
            unaligned_base
        };
        let bottom = Address { base, offset: shift };
        // The slot for outgoing arguments is always at the stack pointer.
        let mut places = IdMap::filled(0, Address { base: registers.stack_pointer, offset: 0 });
        slots.into_iter().zip(offsets).for_each(|(slot, offset)| places[slot] = bottom.plus(offset as i64));
        if let Some(slot) = prepared.incoming {
            places[slot] = Address { base: unaligned_base, offset: size as i64 };
        }
        let vector_arguments =
            prepared.vector_arguments.iter().map(|&(index, slot, offset)| (index, places[slot].plus(offset))).collect();
        let first_spill_slot = bottom.plus(spills_start as i64);
        Ok(Frame {
            pointers,
            saved,
            above_saved,
            size,
            outgoing,
            spills,
            vector_arguments,
            first_spill_slot,
            slots: places,
        })
    }

    pub(super) fn slot(&self, slot: SlotId) -> Address {
        self.slots[slot]
    }

    pub(super) fn spill_slot(&self, place: Allocation) -> Address {
        self.first_spill_slot.plus(self.spills.offsets[place.index()] as i64)
    }

    /// Each saved register, and how far below the top of the frame it is kept.
    pub(super) fn saved_depths(&self) -> impl DoubleEndedIterator<Item = (PReg, u64)> {
        self.saved.iter().enumerate().map(|(index, &register)| (register, self.above_saved + WORD * (index as u64 + 1)))
    }

    /// The bytes between the top of the frame and the end of the saved registers.
    pub(super) fn saved_end(&self) -> u64 {
        self.above_saved + WORD * self.saved.len() as u64
    }
}

fn written_registers(code: &Code, allocation: &Output) -> PRegSet {
    let moved_to = allocation.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let mut written: PRegSet = allocation.allocs.iter().chain(moved_to).filter_map(|place| place.as_reg()).collect();
    code.clobber_sets.iter().for_each(|&set| written.union_from(set));
    written
}
