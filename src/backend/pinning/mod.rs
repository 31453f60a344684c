//! Pinning: gives each variable of an interpreter or a state machine one place for the whole function.
//!
//! A *hub* is a block that many paths go through: the dispatch of an interpreter, or an entry to an irreducible
//! cycle. regalloc2 splits lives along the order of blocks, so a variable that lives round a hub is in another place
//! in each handler, and is moved on every edge:
//!
//! ```text
//! add:  r1 = slot 0                          add:  r3 = add r3, slot 1
//!       r3 = add r3, slot 1                        jump *r4
//!       slot 2 = r1                   =>
//!       jump hub
//! hub:  jump *r4
//! ```
//!
//! So the values that merge with each other are joined into [webs], and each web that is live at a hub gets a
//! [home](homes): a register that is withheld from regalloc2, or a slot. regalloc2 allocates what is left of the
//! [rewritten](rewrite) code. The result is an allocation of the original code, which its checker can prove right.
//! It is used only if its moves cost less than those of the usual one.

mod homes;
mod rewrite;
mod webs;

use regalloc2::{Block, Edit, Function as _, InstOrEdit, Output, PRegSet};

use self::homes::Homes;
use self::rewrite::Rewritten;
use self::webs::Webs;
use super::code::Code;

/// Pinning is not tried unless moves cost at least this share of the instructions.
const LEAST_SHARE: f64 = 0.04;
/// How many integer registers are left to regalloc2 in each attempt. Fewer suit short handlers, and more suit loops.
const REGISTERS_LEFT: [usize; 2] = [5, 8];
/// What a move to or from a slot and an operand in a slot cost, beside a move between registers.
const MEMORY_MOVE: f64 = 1.5;
const MEMORY_OPERAND: f64 = 0.5;

/// The registers that may be allocated: those that a call may overwrite, and the others.
#[derive(Clone, Copy)]
pub(super) struct Allocatable {
    pub(super) volatile: PRegSet,
    pub(super) preserved: PRegSet,
}

/// Replaces `output` with a cheaper allocation, if pinning gives one. `allocate` runs regalloc2 on some code
/// without some registers.
pub(super) fn improve(
    code: &Code,
    registers: Allocatable,
    output: &mut Output,
    mut allocate: impl FnMut(&Code, PRegSet) -> Option<Output>,
) {
    if !code.blocks.iter().any(|block| block.is_hub) {
        return;
    }
    let work: f64 = code.blocks.iter().map(|block| block.frequency * block.insts.len() as f64).sum();
    let mut least = cost(code, output);
    if least < LEAST_SHARE * work {
        return;
    }
    let mut last_withheld = None;
    let webs = Webs::new(code);
    for left in REGISTERS_LEFT {
        let homes = Homes::choose(code, &webs, registers, left);
        if last_withheld.replace(homes.withheld) == Some(homes.withheld) {
            continue;
        }
        let rewritten = Rewritten::new(code, &webs, &homes);
        let Some(rest) = allocate(&rewritten.code, homes.withheld) else { continue };
        let mut pinned = rewritten.allocation_of(code, &rest, homes.slots);
        super::redundant_moves::eliminate(code, &mut pinned);
        let price = cost(code, &pinned);
        log::debug!("with {left} registers left, pinning makes the moves cost {price:.1} against {least:.1}");
        if price < least {
            (*output, least) = (pinned, price);
        }
    }
}

/// What the moves and the operands in slots cost, for one call of the function.
fn cost(code: &Code, output: &Output) -> f64 {
    let of_step = |step: InstOrEdit<'_>| match step {
        InstOrEdit::Edit(Edit::Move { from, to }) if from.is_reg() && to.is_reg() => 1.0,
        InstOrEdit::Edit(_) => MEMORY_MOVE,
        InstOrEdit::Inst(inst) => {
            MEMORY_OPERAND * output.inst_allocs(inst).iter().filter(|place| place.is_stack()).count() as f64
        }
    };
    let of_block = |block: usize| output.block_insts_and_edits(code, Block::new(block)).map(of_step).sum::<f64>();
    (0..code.num_blocks()).map(|block| code.blocks[block].frequency * of_block(block)).sum()
}
