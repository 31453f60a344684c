//! What each machine supplies to make bytes, and the buffer that it fills.

use object::elf::RelocationType;

use super::token::{Place, Token};
use crate::backend::assembly::Label;

/// Why an instruction cannot be encoded. The caller shows the instruction beside it.
pub(super) type Unencodable = &'static str;

pub(super) trait Encoder: Sync {
    /// Appends one instruction, or those that the GNU assembler makes of it. There is at least one token.
    fn encode(&self, tokens: &[Token], code: &mut Code) -> Result<(), Unencodable>;

    /// The size of the shortest form of a [branch](Code::branch) whose label is `distance` bytes after its first
    /// byte, or of the longest form if none reaches. A branch starts at its size for distance 0, and only grows.
    fn branch_size(&self, branch: u32, distance: i64) -> u8;

    /// Appends the form of a branch that has this size, which may be longer than the distance needs.
    fn write_branch(&self, branch: u32, size: u8, distance: i64, out: &mut Vec<u8>) -> Result<(), Unencodable>;

    /// Appends this many bytes that do nothing when they run.
    fn pad(&self, count: usize, out: &mut Vec<u8>);

    /// How a relocation that this encoder makes finds its value.
    fn reach(&self, kind: RelocationType) -> Reach;

    /// Fills in a relocation that this encoder makes, as a linker would. `bytes` start at its offset, whose address
    /// is `at`, and go on to the section's end. `target` includes the addend; [`Reach`] says what else it may be.
    /// It fails if the value does not fit.
    fn patch(&self, kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable>;

    /// DWARF's number for a register, by the assembler's name for all of it, such as `%rbx`, `d8` or `fs0`.
    fn dwarf_register(&self, name: &str) -> Option<u16>;
}

/// What a relocation depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Only the distance to the target, so one to a label in the same code needs no linker.
    Relative,
    /// The same, for a call or a jump, which may go by way of a stub.
    Call,
    /// The target's address, or its page.
    Address,
    /// The address of a word that holds the symbol's address. That, plus the addend, is the target to patch with.
    Got,
    /// RISC-V's `%pcrel_lo`, which names the label of its `auipc`. It is patched with the `at` and the target of the
    /// relocation at that label.
    LowHalf,
    /// Where a thread-local symbol is, which only a linker knows.
    ThreadLocal,
}

/// A field that holds an address, or a part of one, which is not known yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fixup {
    pub(super) at: Position,
    pub(super) kind: RelocationType,
    pub(super) place: Place,
    pub(super) addend: i64,
}

/// A point in code whose gaps have no size yet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    /// How many of [`Code::bytes`] come before it.
    pub(super) bytes: u32,
    /// How many of [`Code::gaps`] do.
    pub(super) gaps: u32,
}

/// Bytes whose number depends on the layout.
#[derive(Clone, Copy, Debug)]
pub(super) enum Gap {
    Branch {
        branch: u32,
        to: Label,
    },
    /// Padding to a multiple of `align`, unless that takes more than `most` bytes.
    Align {
        align: u32,
        most: u32,
    },
}

/// The code of one function, before layout.
#[derive(Default)]
pub(super) struct Code {
    /// An encoder appends to these.
    pub(super) bytes: Vec<u8>,
    pub(super) fixups: Vec<Fixup>,
    /// Each with how many of the bytes come before it.
    pub(super) gaps: Vec<(u32, Gap)>,
    /// Where each label is, once it has been defined.
    pub(super) labels: Vec<Option<Position>>,
    /// For the encoder's own use, such as for `.option`. It is 0 at the start of a function.
    pub(super) state: u64,
}

impl Code {
    /// Where the next byte goes.
    #[inline]
    pub(super) fn position(&self) -> Position {
        Position { bytes: self.bytes.len() as u32, gaps: self.gaps.len() as u32 }
    }

    /// Asks for a relocation at the next byte. The addend is ELF's, so on x86-64 it allows for the bytes from there
    /// to the instruction's end. The field itself is to be zero.
    #[inline]
    pub(super) fn fixup(&mut self, kind: RelocationType, place: Place, addend: i64) {
        self.fixups.push(Fixup { at: self.position(), kind, place, addend });
    }

    /// Appends a branch that has forms of several sizes, in place of its bytes. `branch` is whatever the encoder needs
    /// to write it later, such as its condition and registers. A branch with one form is bytes and a fixup.
    #[inline]
    pub(super) fn branch(&mut self, branch: u32, to: Label) {
        self.gaps.push((self.bytes.len() as u32, Gap::Branch { branch, to }));
    }

    /// Defines a new label at the next byte, as for the `auipc` that `lla` stands for.
    pub(super) fn label_here(&mut self) -> Label {
        self.labels.push(Some(self.position()));
        Label(self.labels.len() - 1)
    }
}
