//! The moves that register allocation adds to a function, as the backend lists them for explanations.

use crate::rtl::{BlockId, InstId, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MoveKind {
    /// A load from a spill slot, or an operand that is read from one.
    Reload,
    /// A store to one.
    Spill,
    /// A move between registers.
    Copy,
}

impl MoveKind {
    pub(crate) const ALL: [MoveKind; 3] = [MoveKind::Reload, MoveKind::Spill, MoveKind::Copy];

    /// Its name, and the same in the plural.
    pub(crate) fn words(self) -> [&'static str; 2] {
        [["reload", "reloads"], ["spill", "spills"], ["copy", "copies"]][self as usize]
    }
}

/// If it is known: a register, and the instruction that set it unless its value is a merge or a parameter.
pub(crate) type MovedValue = Option<(Reg, Option<InstId>)>;

#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub(crate) kind: MoveKind,
    /// The block that it runs with, or that its edge leaves.
    pub(crate) block: BlockId,
    /// Where that edge leads, if it runs on one edge only.
    pub(crate) edge_to: Option<BlockId>,
    pub(crate) value: MovedValue,
}
