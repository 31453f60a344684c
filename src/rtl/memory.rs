//! What is known about a memory access. The facts sit on the operand, not on the address, so they
//! survive any rewriting of the address.

use std::num::NonZeroU16;

use super::{Mode, SlotId, SymbolId, TypeId};

/// The object that an access stays inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Object {
    /// Any object that is not private.
    #[default]
    Unknown,
    /// A global datum.
    Symbol(SymbolId),
    /// A stack slot.
    Slot(SlotId),
    /// Fresh memory from one allocation site of this function, by a number of the front end's choosing.
    Allocation(u32),
    /// Whatever the parameter with this index points into.
    Argument(u32),
}

/// A source-language type, as type-based aliasing sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AliasType {
    /// For people only; it need not be unique.
    pub name: String,
    /// A struct's members by rising offset, or a scalar's more general type at offset 0, or nothing
    /// for a root. Each is defined before this type, so there is no cycle.
    pub members: Vec<(u64, TypeId)>,
}

impl AliasType {
    /// A type with these members.
    pub fn new(name: impl Into<String>, members: Vec<(u64, TypeId)>) -> AliasType {
        AliasType { name: name.into(), members }
    }
}

/// Says that an access is to the scalar of type `access` at `offset` in an object of type `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeTag {
    /// The enclosing type; `access` itself when none is known.
    pub base: TypeId,
    /// The type read or written.
    pub access: TypeId,
    /// In bytes from the start of `base`.
    pub offset: u64,
}

/// The outcome of a run-time overlap test. It holds between accesses made during one execution,
/// from entry to exit, of the loop whose [`LoopHints::alias_domain`](super::LoopHints) is `domain`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AliasGroup {
    /// Which test; unique in the function.
    pub domain: u32,
    /// This access's group, below 32.
    pub index: u8,
    /// A bit for each group of the domain that this one does not overlap.
    pub apart_from: u32,
}

/// The description of a memory operand. Its size is that of the mode read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Mem {
    /// A power of two that divides the address.
    pub align: u32,
    /// The access is an effect: it never moves, merges or disappears.
    pub volatile: bool,
    /// Nothing writes these bytes while the function runs.
    pub read_only: bool,
    /// While the function runs, only its own accesses with this same `object` touch these bytes,
    /// unless nothing writes them. No call does.
    pub private: bool,
    /// The load may reach outside its object, within a [page](Mem::PAGE) that holds part of it. The
    /// elements out there are poison. In a scalar, such bytes and poison ones have some fixed value.
    pub speculative: bool,
    /// The volatile load of an integer is a poll: in one execution of its loop it may be skipped, and give zero,
    /// up to this many times in a row.
    pub poll: Option<NonZeroU16>,
    /// The object accessed.
    pub object: Object,
    /// The source-language type accessed.
    pub type_tag: Option<TypeTag>,
    /// What a run-time test has shown.
    pub group: Option<AliasGroup>,
}

/// Some of the memory that a function touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    /// A datum, the object of one of the function's arguments, or unknown.
    pub(crate) object: Object,
    pub(crate) type_tag: Option<TypeTag>,
}

/// All that a function and its callees may read and write, but for their own slots. `None` stands for anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Regions {
    pub(crate) reads: Option<Vec<Region>>,
    pub(crate) writes: Option<Vec<Region>>,
}

impl Mem {
    /// The size in bytes of a page: where one byte of it can be read, a machine can read all.
    pub const PAGE: u64 = 4096;

    /// The description of the bytes from `offset` on.
    #[must_use]
    pub(crate) fn at_offset(self, offset: u64) -> Mem {
        Mem { align: 1 << (offset | u64::from(self.align)).trailing_zeros(), ..self }
    }

    /// Whether a load with these facts may give its value to one with the other's. A load that runs without its guard
    /// may have facts that are wrong, and passes act on them, so its value is of use only where the same are claimed.
    pub(crate) fn may_stand_for(self, other: Mem) -> bool {
        (self.type_tag.is_none() || self.type_tag == other.type_tag) && (!self.read_only || other.read_only)
    }

    /// What still holds of an access that leaves its loop, or its place among the trips of that loop.
    pub(crate) fn outside_its_loop(self) -> Mem {
        Mem { group: None, ..self }
    }
}

impl Default for Mem {
    /// An access about which nothing is known.
    fn default() -> Mem {
        Mem {
            align: 1,
            volatile: false,
            read_only: false,
            private: false,
            speculative: false,
            poll: None,
            object: Object::Unknown,
            type_tag: None,
            group: None,
        }
    }
}

/// Covers `length` bytes with the widest modes that fit, up to `widest`; gives each with its offset.
pub(crate) fn pieces(length: u64, widest: Mode) -> impl Iterator<Item = (u64, Mode)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let &mode =
            Mode::INTEGERS.iter().rfind(|&&mode| mode <= widest && u64::from(mode.bytes()) <= length - offset)?;
        offset += u64::from(mode.bytes());
        Some((offset - u64::from(mode.bytes()), mode))
    })
}
