//! What a pass that changes the order of accesses claims about them, for `check` to verify. Nothing else reads a claim.

use crate::rtl::{Access, BlockId, Function, InstId};

/// When an access is made within its group. Accesses with equal turns keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    /// Once, before all groups.
    First,
    /// By `stage`, and then by `rank`. Without a loop, a stage is the index of an instruction in its block, and
    /// that instruction itself has the last rank.
    At { stage: u32, rank: u32 },
}

impl Turn {
    pub(crate) const LAST_RANK: u32 = u32::MAX;

    pub(crate) fn at(stage: usize, rank: u32) -> Turn {
        Turn::At { stage: stage as u32, rank }
    }
}

/// An inner loop whose trips all lanes of a group make together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedLoop {
    pub(crate) header: BlockId,
    /// The first of its stages.
    pub(crate) stage: u32,
    /// If the lanes' counts differ, when each makes its spare trips. With an earlier stage, those are its first ones.
    pub(crate) fringe: Option<Turn>,
}

/// A new order for the accesses of some code, which is claimed to reverse no dependence.
///
/// The trips of a loop are made in groups of `width`, and within a group the accesses go by their turns:
///
/// ```text
/// for i:  A(i); B(i)       width 2, B's turn before A's:      B(0) B(1) A(0) A(1)  B(2) B(3) A(2) A(3)
/// ```
#[derive(Clone, Debug)]
pub(crate) struct Reordering {
    /// The headers of the loops whose trips are grouped. If there are several, equal trips of them are in one group.
    pub(crate) loops: Vec<BlockId>,
    /// The blocks between those loops, or the one block that is reordered without any.
    pub(crate) blocks: Vec<BlockId>,
    pub(crate) width: u64,
    /// The block that is reached when the tests before the loop have passed. With none, the order always applies.
    pub(crate) guard: Option<BlockId>,
    pub(crate) shared: Vec<SharedLoop>,
    /// Whether the first trip, and the last, are made apart from the groups.
    pub(crate) left_out: [bool; 2],
    /// Whether some trips may be made a second time.
    pub(crate) repeats: bool,
    /// A load may have several turns, or none if it is dead.
    pub(crate) turns: Vec<(InstId, Access, Turn)>,
}

impl Reordering {
    pub(crate) fn new(loops: Vec<BlockId>, width: u64) -> Reordering {
        let (blocks, shared, turns) = Default::default();
        Reordering { loops, blocks, width, guard: None, shared, left_out: [false; 2], repeats: false, turns }
    }

    /// Gives a turn to each access of an instruction.
    pub(crate) fn add(&mut self, func: &Function, inst: InstId, turn: Turn) {
        func.for_each_access(&func[inst], |access| self.turns.push((inst, access, turn)));
    }
}

/// The reorderings of one round of a pass.
#[derive(Clone, Debug)]
pub(crate) struct Claims {
    /// The function at a moment when it had both the guards and the original code.
    pub(crate) func: Function,
    pub(crate) reorderings: Vec<Reordering>,
}
