//! Unnamed arguments. Every `va_list` made here says that the argument registers are used up, so
//! that a program's `va_arg` finds all of them where the ABI puts arguments on the stack.

use super::memory::Area;
use super::{Cause, Memory, Stop, Value};
use crate::rtl::{Mode, Passing, PassingKind};
use crate::target::{Abi, Target};

/// How a target lays out unnamed arguments.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    abi: Option<Abi>,
    pointer: Mode,
}

impl Layout {
    pub(super) fn of(target: &Target) -> Layout {
        Layout { abi: target.abi(), pointer: target.pointer_mode() }
    }

    /// Where a scalar of this mode starts, at `offset` or after it.
    pub(super) fn align(self, offset: u64, mode: Mode) -> u64 {
        offset.wrapping_add(offset.wrapping_neg() % u64::from(mode.bytes().max(self.pointer.bytes())))
    }

    /// Puts the arguments in a new stack object, and returns its address.
    pub(super) fn spill(self, memory: &mut Memory, values: &[Value], passing: &[Passing]) -> Result<u64, Stop> {
        let kind = |index: usize| passing.get(index).map_or(PassingKind::Plain, |passing| passing.kind);
        let mut offsets = Vec::with_capacity(values.len());
        let (mut end, mut packed_until) = (0u64, 0);
        for (index, value) in values.iter().enumerate() {
            let (size, align) = match kind(index) {
                PassingKind::ByValue { size, align } => (size, align),
                PassingKind::Group { align, .. } => (value.mode().bytes(), align.into()),
                _ => (value.mode().bytes(), 1),
            };
            if index >= packed_until {
                end = self.align(end, value.mode()).next_multiple_of(align.max(1).into());
            }
            if let PassingKind::Group { parts, .. } = kind(index) {
                packed_until = index + usize::from(parts);
            }
            offsets.push(end);
            end += u64::from(size);
        }
        let area = memory.add(Area::Stack, self.align(end, self.pointer), 16)?;
        for (index, (&value, offset)) in values.iter().zip(offsets).enumerate() {
            match kind(index) {
                PassingKind::ByValue { size, .. } => memory.copy(area + offset, address_in(value)?, size.into())?,
                _ => memory.store(area + offset, value)?,
            }
        }
        Ok(area)
    }

    /// Fills the `va_list` at `list` for the arguments at `area`.
    pub(super) fn start(self, memory: &mut Memory, list: u64, area: u64) -> Result<(), Cause> {
        // System V: both offsets at the end of the save area. AAPCS64: both offsets zero.
        let words: &[u64] = match self.abi {
            Some(Abi::SysV) => &[48 | 176 << 32, area, 0],
            Some(Abi::Aapcs64) => &[area, 0, 0, 0],
            _ => &[area],
        };
        let mut places = (0..).map(|index| list.wrapping_add(index * 8)).zip(words);
        places.try_for_each(|(address, &word)| memory.store(address, Value::from_bits(self.pointer, word)))
    }

    /// The address of the next argument of a `va_list` that was passed to a function.
    pub(super) fn next_argument(self, memory: &Memory, passed: u64) -> Result<u64, Cause> {
        match self.abi {
            Some(Abi::SysV) => address_in(memory.load(passed.wrapping_add(8), self.pointer)?),
            Some(Abi::Aapcs64) => address_in(memory.load(passed, self.pointer)?),
            _ => Ok(passed),
        }
    }
}

pub(super) fn address_in(value: Value) -> Result<u64, Cause> {
    value.bits().ok_or(Cause::Poison("an address"))
}
