//! A module as machine code and data in memory, before it has addresses. An object file is written from it, and a
//! JIT loads it.

use object::elf::RelocationType;

use super::encoder::Reach;
use super::machine::Machine;
use super::unwind::FrameStep;
use crate::backend::code::StackMap;
use crate::backend::lines::Lines;
use crate::backend::sections::Section;
use crate::rtl::{IdMap, Origin, SymbolId};

pub(crate) struct Image {
    pub(super) machine: Machine,
    pub(crate) sections: Vec<Contents>,
    /// Where each function, datum, alias and label is. An indirect function is at its resolver. Imports and common
    /// symbols have nothing.
    pub(crate) definitions: IdMap<SymbolId, Option<Definition>>,
    /// The library functions that the code calls and the module has no symbol for.
    pub(crate) libraries: Vec<Box<str>>,
    /// In the module's order.
    pub(crate) functions: Vec<FunctionCode>,
}

/// A section and what it holds.
pub(crate) struct Contents {
    pub(crate) section: Section,
    pub(crate) align: u64,
    /// Zeros follow the bytes, up to this size.
    pub(crate) size: u64,
    pub(crate) bytes: Vec<u8>,
    /// In the order of their offsets.
    pub(crate) relocations: Vec<Relocation>,
}

impl Contents {
    pub(super) fn new(section: Section, align: u64, bytes: Vec<u8>) -> Contents {
        Contents { section, align, size: bytes.len() as u64, bytes, relocations: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location {
    /// An index of [`Image::sections`].
    pub(crate) section: usize,
    pub(crate) offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition {
    pub(crate) at: Location,
    pub(crate) size: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub(crate) offset: u64,
    pub(crate) kind: RelocationType,
    pub(crate) target: Referent,
    pub(crate) addend: i64,
}

/// What a relocation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Referent {
    Symbol(SymbolId),
    /// An index of [`Image::libraries`].
    Library(usize),
    /// Something without a symbol, such as a label or a pooled constant.
    At(Location),
}

/// What is known of a function's code. Offsets count from its entry.
pub(crate) struct FunctionCode {
    pub(crate) symbol: SymbolId,
    pub(crate) entry: Location,
    pub(crate) size: u32,
    pub(super) frame_steps: Vec<(u32, FrameStep)>,
    /// The return address of each safepoint, and where its roots are.
    pub(crate) stack_maps: Vec<(u32, StackMap)>,
    /// Where each run of code starts, where it came from, and whether it may trap. It lasts to the next.
    pub(crate) origins: Vec<(u32, Origin, bool)>,
    pub(super) lines: Option<Lines>,
    pub(super) exceptions: Option<Exceptions>,
}

#[derive(Clone, Copy)]
pub(super) struct Exceptions {
    pub(super) table: Location,
    /// The word that holds the address of the personality routine.
    pub(super) personality: Location,
}

impl FunctionCode {
    /// Whether a collector or an exception must be able to find its frame.
    pub(crate) fn is_walked(&self) -> bool {
        !self.stack_maps.is_empty() || self.exceptions.is_some()
    }
}

impl Image {
    /// How any of its relocations finds its value.
    pub(crate) fn reach(&self, kind: RelocationType) -> Reach {
        self.machine.reach(kind)
    }

    /// Fills in any of its relocations, of code or of data, as [`Encoder::patch`](super::encoder::Encoder::patch) does.
    pub(crate) fn patch(
        &self,
        kind: RelocationType,
        bytes: &mut [u8],
        at: u64,
        target: u64,
    ) -> Result<(), &'static str> {
        self.machine.patch(kind, bytes, at, target)
    }
}
