//! The invariants of one loop, as a graph of what each needs. All four steps share these types.

use smallvec::SmallVec;

use super::merge::Numbering;
use crate::analysis::memory::Speculation;
use crate::rtl::{BlockId, ExprId, Flags, IdMap, InstId, Mode, Reg};

/// The invariants that may leave one loop. The tables are reused from loop to loop.
#[derive(Default)]
pub(super) struct Invariants {
    /// Each comes after those that it depends on, and is known by its index here.
    pub(super) list: Vec<Invariant>,
    pub(super) numbering: Numbering,
    statuses: IdMap<InstId, Status>,
    recorded: Vec<InstId>,
}

/// One value, which the loop computes in one place or in several.
#[derive(Clone, Debug)]
pub(super) struct Invariant {
    /// The first is the one that moves. The others will read its result.
    pub(super) occurrences: SmallVec<[Occurrence; 1]>,
    /// Those of the first occurrence.
    pub(super) operands: Operands,
    pub(super) mode: Mode,
    /// Of computing it once.
    pub(super) cost: u32,
    /// The flags, such as `nsw`, that all occurrences have on the outermost operation.
    pub(super) flags: Flags,
    /// Whether it runs whenever the loop is entered.
    pub(super) must_execute: bool,
    /// If it loads and need not execute, the proof that the load cannot fail.
    pub(super) speculation: Option<Speculation>,
}

/// One place where the loop computes an invariant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Occurrence {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) motion: Motion,
    /// By how much the loop's code gets cheaper here.
    pub(super) saves: u32,
}

/// How an invariant leaves the instruction that computes it. [`hoist`](super::hoist) shows each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Motion {
    /// The instruction moves as it is, since nothing else sets this register.
    Whole(Reg),
    /// It is computed into a new register, and a copy to this one stays behind.
    Renamed(Reg),
    /// This tree is computed into a new register, which the instruction then reads.
    Subtree(ExprId),
}

/// A register that an invariant reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand {
    pub(super) reg: Reg,
    /// The invariant that sets it; `None` if it is set before the loop.
    pub(super) set_by: Option<usize>,
}

pub(super) type Operands = SmallVec<[Operand; 2]>;

/// What an instruction of the loop was found to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Status {
    #[default]
    Varies,
    /// Its operands are invariant, but it must stay.
    Stays,
    /// It is an occurrence of this invariant.
    Hoistable(usize, Motion),
}

impl Invariant {
    /// The invariants that must leave if this one does.
    pub(super) fn dependencies(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|operand| operand.set_by)
    }
}

impl Invariants {
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.numbering = Numbering::default();
        self.recorded.drain(..).for_each(|inst| self.statuses[inst] = Status::Varies);
    }

    pub(super) fn status(&self, inst: InstId) -> Status {
        self.statuses[inst]
    }

    pub(super) fn record(&mut self, inst: InstId, status: Status) {
        self.statuses[inst] = status;
        self.recorded.push(inst);
    }
}
