//! The layout of a stack frame.
//!
//! ```text
//!   the caller's stack arguments
//!   ---------------------------------------------------  the top, which is the CFA
//!   the return address, if a call pushes it; or saved argument registers
//!   saved registers, starting with the frame record
//!   the stack protector's canary
//!   slots, with arrays and large ones highest
//!   spill slots
//!   stack arguments for calls
//!   ---------------------------------------------------  the bottom: the stack pointer after the prologue
//! ```

use regalloc2::{Allocation, Edit, Output, PReg, PRegSet};

use super::assembly::Address;
use super::code::{Code, Kind};
use super::pointers::Pointers;
use super::prepare::Prepared;
use super::probes::Probes;
use super::registers::WORD;
use super::spills::Spills;
use super::{Refusal, Unit};
use crate::rtl::{Builtin, IdMap, Query, SlotId};

/// What the stack pointer is a multiple of at each call.
pub(super) const STACK_ALIGN: u64 = 16;
/// The largest frame, which leaves room for offsets within 32 bits.
pub(super) const LARGEST_FRAME: u64 = 1 << 30;

pub(super) fn too_large(subject: &str) -> Refusal {
    format!("{subject} more than {} MiB of the stack", LARGEST_FRAME >> 20)
}

/// One of AArch64's two keys for return addresses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    A,
    B,
}

/// A depth is a distance in bytes below the top of the frame.
pub(super) struct Frame {
    pub(super) pointers: Pointers,
    /// The registers to save, from the highest address down.
    pub(super) saved: Vec<PReg>,
    /// The depth at which they start.
    above_saved: u64,
    /// The depth of the bottom.
    pub(super) size: u64,
    /// The depth that the frame pointer points to.
    pub(super) pointer_depth: u64,
    /// The bytes for the stack arguments of calls.
    pub(super) outgoing: u64,
    pub(super) probes: Option<Probes>,
    pub(super) signing_key: Option<Key>,
    pub(super) spills: Spills,
    /// Where a variadic function saves the float register with each index.
    pub(super) vector_arguments: Vec<(usize, Address)>,
    /// This and the other addresses hold throughout the body.
    pub(super) top: Address,
    pub(super) return_address: Address,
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
        let (func, registers, convention) = (&*prepared.func, &unit.registers, unit.machine.convention());
        let (attributes, calls) = (&unit.globals[func.symbol].attributes, code.calls());
        let saves_link = calls
            || pointers.has_record
            || code.has(|kind| matches!(kind, Kind::Builtin(Builtin::ReturnAddress)))
            || code.asks(&[Query::ReturnAddressSlot, Query::ReturnAddressOf]);
        let link = if saves_link { registers.link } else { None };
        let written = written_registers(code, allocation) & super::preserve_none::kept(unit, func.signature.convention);
        let saved: Vec<PReg> = link.into_iter().chain(pointers.in_use()).chain(written).collect();
        // On every machine the return address comes first, whether a call pushes it or the prologue saves it.
        let above_record = prepared.below_incoming.next_multiple_of(STACK_ALIGN);
        let above_saved = above_record + registers.entry_depth();
        let saved_end = above_saved + WORD * saved.len() as u64;

        let outgoing = prepared.outgoing.map_or(0, |slot| func[slot].size.next_multiple_of(STACK_ALIGN));
        let spills_start = outgoing.next_multiple_of(spills.align);
        let (offsets, locals) = place_slots(prepared, code, spills_start + spills.size)?;
        let whole = (saved_end + locals).next_multiple_of(STACK_ALIGN);
        let red_zone = if attributes.no_red_zone { 0 } else { convention.red_zone };
        let fits_red_zone = locals == 0 || whole - saved_end <= red_zone;
        let size =
            if !calls && !pointers.stack_moves && fits_red_zone && convention.red_zone > 0 { saved_end } else { whole };

        let pointer_depth = if pointers.has_record { above_record + convention.record_depth } else { size };
        let on_stack = |offset| Address { base: registers.stack_pointer, offset };
        let top = match pointers.frame {
            Some(base) if pointers.stack_moves => Address { base, offset: pointer_depth as i64 },
            _ => on_stack(size as i64),
        };
        let bottom = match (pointers.realign, pointers.base) {
            (None, _) => top.plus(-(whole as i64)),
            (Some(_), None) => on_stack(0),
            (Some(_), Some(base)) => Address { base, offset: 0 },
        };
        // The slot for outgoing arguments is always at the stack pointer.
        let mut slots = IdMap::filled(0, on_stack(0));
        offsets.into_iter().for_each(|(slot, offset)| slots[slot] = bottom.plus(offset as i64));
        if let Some(slot) = prepared.incoming {
            slots[slot] = top;
        }
        let key = if attributes.sign_with_b_key { Key::B } else { Key::A };
        let place_argument = |&(index, slot, offset): &(usize, SlotId, i64)| (index, slots[slot].plus(offset));
        Ok(Frame {
            pointers,
            saved,
            above_saved,
            size,
            pointer_depth,
            outgoing,
            probes: attributes.probe_stack.map(Probes::new),
            signing_key: attributes.sign_return_address.covers(saves_link).then_some(key),
            spills,
            vector_arguments: prepared.vector_arguments.iter().map(place_argument).collect(),
            top,
            return_address: top.plus(-((above_record + WORD) as i64)),
            first_spill_slot: bottom.plus(spills_start as i64),
            slots,
        })
    }

    pub(super) fn slot(&self, slot: SlotId) -> Address {
        self.slots[slot]
    }

    pub(super) fn spill_slot(&self, place: Allocation) -> Address {
        self.first_spill_slot.plus(self.spills.offsets[place.index()] as i64)
    }

    /// Each saved register, with the depth at which it is kept.
    pub(super) fn saved_depths(&self) -> impl DoubleEndedIterator<Item = (PReg, u64)> {
        self.saved.iter().enumerate().map(|(index, &register)| (register, self.above_saved + WORD * (index as u64 + 1)))
    }

    /// The depth at which the saved registers end.
    pub(super) fn saved_end(&self) -> u64 {
        self.above_saved + WORD * self.saved.len() as u64
    }

    /// The probes, if the fixed part of the frame is large enough to need them.
    pub(super) fn probes_for_size(&self) -> Option<Probes> {
        self.probes.filter(|probes| self.size > probes.largest_untouched())
    }
}

/// Gives each slot in use an offset from the bottom of the frame, from `start` up. Also says where they end.
fn place_slots(prepared: &Prepared<'_>, code: &Code, start: u64) -> Result<(Vec<(SlotId, u64)>, u64), Refusal> {
    let func = &*prepared.func;
    let mut slots: Vec<SlotId> = code.slots().chain(prepared.vector_arguments.iter().map(|saved| saved.1)).collect();
    slots.retain(|&slot| Some(slot) != prepared.incoming && Some(slot) != prepared.outgoing);
    // Small slots go first, where short offsets reach them. An array that overflows meets the canary before a scalar.
    slots.sort_unstable_by_key(|&slot| (Some(slot) == prepared.canary, func[slot].array, func[slot].size, slot));
    slots.dedup();
    let (mut offsets, mut end) = (Vec::with_capacity(slots.len()), start);
    for slot in slots {
        let offset = end.min(LARGEST_FRAME).next_multiple_of(func[slot].align.into());
        offsets.push((slot, offset));
        end = offset.saturating_add(func[slot].size.max(1));
    }
    if end > LARGEST_FRAME { Err(too_large("its frame takes")) } else { Ok((offsets, end)) }
}

fn written_registers(code: &Code, allocation: &Output) -> PRegSet {
    let moved_to = allocation.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let mut written: PRegSet = allocation.allocs.iter().chain(moved_to).filter_map(|place| place.as_reg()).collect();
    code.clobber_sets.iter().for_each(|&set| written.union_from(set));
    written
}
