//! The passes that reorder the trips of a nest of loops. `docs/passes/nests.md` has an example of each.
//!
//! All but `fuse` run several trips of an outer loop in [step](lockstep), and differ in the [`Shape`] that they
//! give to the lanes. [`choice`] picks a loop and a shape for each nest, by the model in [`cost`].

pub(crate) mod choice;
mod cost;
pub(crate) mod fuse;
pub(crate) mod interchange;
pub(crate) mod jam;
pub(crate) mod lockstep;
pub(crate) mod tile;

use crate::analysis::dependence::nest::{Irregular, MOST_LOOPS, Nest};
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::cfg::{Flow, LoopId};
use crate::passes::Context;
use crate::passes::loops::obstacle::Obstacle;
use crate::rtl::{BlockId, Function, Mode};

/// The instructions that one of these passes may add to a function, beyond as many as it has.
const BASE_GROWTH: usize = 600;

/// How the lanes of an outer loop run through its inner loops, and how many they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// In an innermost loop of their own, which is as long as it can be.
    Interchange(u32),
    /// In a loop so short that the cache holds what all its trips touch.
    Tile(u32),
    /// In so many vectors of so many lanes.
    Vectors { count: u32, lanes: u32 },
    /// In copies.
    Jam(u32),
}

impl Shape {
    /// Whether the lanes are the trips of a new inner loop.
    fn is_loop(self) -> bool {
        matches!(self, Shape::Interchange(_) | Shape::Tile(_))
    }

    pub(crate) fn lanes(self) -> u32 {
        match self {
            Shape::Interchange(lanes) | Shape::Tile(lanes) | Shape::Jam(lanes) => lanes,
            Shape::Vectors { count, lanes } => count * lanes,
        }
    }
}

/// Whether the passes on nests may run at all. Their reasoning about sizes needs 64 bits, and their arrays a stack.
fn are_wanted(cx: &Context<'_>) -> bool {
    !cx.for_size
        && cx.target.pointer_mode() == Mode::I64
        && cx.target.widest_int() == Mode::I64
        && cx.target.has_slots()
}

/// Whether a loop is small enough to be looked at, in constant time.
fn is_small(flow: &Flow, id: LoopId) -> bool {
    const MOST_BLOCKS: usize = 64;
    flow.loops.nest(id).len() <= MOST_LOOPS && flow.loops.blocks(id).len() <= MOST_BLOCKS
}

fn describe(
    func: &Function,
    induction: &mut Induction<'_>,
    alias: Alias<'_>,
    blocks: &[BlockId],
) -> Result<Nest, Obstacle> {
    Nest::new(func, induction, alias, blocks).map_err(|irregular| match irregular {
        Irregular::TooLarge => Obstacle::new("too-large", "the nest is too large"),
        Irregular::Effect(inst) => {
            Obstacle::new("effect", "it has a call or another effect that must keep its order").blaming(inst)
        }
        Irregular::Uncounted(header) => {
            let reason = "a loop of the nest may leave early, or its trips cannot be counted before it starts";
            Obstacle::new("unknown-count", reason).blaming(func.terminator(header))
        }
        Irregular::Operand(inst) => {
            Obstacle::new("not-scalar", "it works on vectors, flags or hard registers").blaming(inst)
        }
    })
}
