//! Several trips of an outer loop, the *lanes*, made in step: they enter each inner loop together and share its trips.
//!
//! ```text
//! for i in 0..m:            for i in 0..m, N at a time:
//!     BEFORE(i)                 for each lane: BEFORE(i + lane)
//!     for j in 0..n:            for j in 0..n:
//!         BODY(i, j)                for each lane: BODY(i + lane, j)
//!     AFTER(i)                  for each lane: AFTER(i + lane)
//! ```
//!
//! The code between two branches that all lanes take alike is a *segment*. "For each lane" is copies of it in
//! `jam`, a loop in `interchange` and `tile`, and vector code in `vectorize-outer`. All else is common to them:
//!
//! | Step | File |
//! |---|---|
//! | the segments, and the values that are *uniform*, or the same in all lanes | `segments.rs` |
//! | what each segment computes, needs and hands on | `values.rs` |
//! | whether the new order keeps every dependence | `order.rs` |
//! | the loop of groups, the shared control flow, and a copy of a segment | `emit.rs` |
//! | a loop over the lanes, with arrays for what segments hand on | `strips.rs` |
//! | the trips of a triangular loop that only some lanes make | `fringe.rs` |
//! | the new order, as a claim for the checker | `claim.rs` |

mod claim;
mod emit;
mod fringe;
mod order;
mod segments;
mod strips;
mod values;

pub(crate) use emit::{Ending, GroupEmitter};
pub(crate) use order::{Order, Relation};
pub(crate) use strips::LaneArrays;

use crate::analysis::dependence::nest::{Affine, Nest};
use crate::analysis::induction::Induction;
use crate::dataflow::Liveness;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::{Split, Tail};
use crate::rtl::{BlockId, Function, HashMap, HashSet, InstId, Reg};

/// Blocks with one way in, at the first, and one way out, at the last.
#[derive(Default)]
pub(crate) struct Segment {
    pub(crate) blocks: Vec<BlockId>,
    /// Those that each lane passes exactly once.
    pub(crate) certain: Vec<BlockId>,
    /// The place in the nest of the loop that the first and last are in.
    pub(crate) in_loop: usize,
    /// The instructions that each lane runs, other than terminators.
    pub(crate) work: HashSet<InstId>,
    /// The affine registers that they read.
    pub(crate) indices: Vec<Reg>,
    /// The registers with a value for each lane that it takes from other segments, and leaves for them.
    pub(crate) inputs: Vec<Reg>,
    pub(crate) outputs: Vec<Reg>,
    /// All such registers that are live at its end.
    live_out: Vec<Reg>,
    /// The places of the triangular loops' segments whose [fringes](fringe) it makes, before and after its own work.
    pub(crate) fringes: [Option<usize>; 2],
}

/// A nest, seen as the lanes of its outermost loop would run it. It needs no analysis once made, other than the atoms.
pub(crate) struct Lockstep {
    pub(crate) nest: Nest,
    pub(crate) segments: Vec<Segment>,
    /// For each loop, whether the lanes share its trips. Any other lies within a segment.
    pub(crate) is_shared: Vec<bool>,
    /// The registers that may differ from lane to lane. Those that are not affine are *data*.
    varying: HashSet<Reg>,
    /// The integers that can be worked out from the numbers of trips and from uniform values.
    pub(crate) affine: HashMap<Reg, Affine>,
    /// The copies at the head of the outer loop of what each lane takes from the one before. Only the last
    /// segment reads them, so they move there.
    serial: Vec<InstId>,
    /// Whether the last segment must run lane after lane, and leave registers as the last lane does.
    pub(crate) ends_in_order: bool,
}

impl Lockstep {
    /// Shares the loops that are at most `depth` inside the outermost.
    pub(crate) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        liveness: &Liveness,
        mut nest: Nest,
        depth: usize,
    ) -> Result<(Lockstep, Split), Obstacle> {
        let id = nest.loops[0].id;
        let trips = induction.trips(func, id);
        let split = Split::new(func, induction, id, &trips)?;
        if split.possible(Tail::MayBeEmpty) != Tail::MayBeEmpty {
            return Err(Obstacle::NOT_IN_FORM);
        }
        nest.align_triangles(&mut induction.atoms);
        let (segments, is_shared, varying, affine, serial) = Default::default();
        let mut lockstep = Lockstep { nest, segments, is_shared, varying, affine, serial, ends_in_order: false };
        lockstep.find_segments(func, induction, depth)?;
        lockstep.find_fringes(induction.flow)?;
        lockstep.find_affine(func, induction);
        lockstep.find_work(func, induction, liveness, &split)?;
        Ok((lockstep, split))
    }

    pub(crate) fn is_uniform(&self, reg: Reg) -> bool {
        !self.varying.contains(&reg)
    }

    /// Whether a register needs a place for each lane's value.
    pub(crate) fn is_data(&self, reg: Reg) -> bool {
        self.varying.contains(&reg) && !self.affine.contains_key(&reg)
    }

    pub(crate) fn segment_of(&self, block: BlockId) -> usize {
        self.segments.iter().position(|segment| segment.blocks.contains(&block)).expect("the block is of the nest")
    }

    pub(crate) fn last_segment(&self) -> usize {
        self.segments.len() - 1
    }
}

impl Segment {
    pub(crate) fn exit(&self) -> BlockId {
        self.blocks[self.blocks.len() - 1]
    }

    pub(crate) fn insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = InstId> + 'a {
        self.blocks.iter().flat_map(|&block| &func[block].insts).copied()
    }
}

impl Obstacle {
    pub(crate) const RAGGED: Obstacle =
        Obstacle::new("ragged", "the trips of an inner loop differ too much from one of its own to the next");
    const NOT_IN_FORM: Obstacle = Obstacle::new("not-in-form", "it sets a register that cannot be renamed");
}
