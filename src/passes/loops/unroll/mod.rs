//! Loop unrolling. [`unroll_loop`] does what it is told to one loop; the passes `unroll-full` and
//! `unroll` decide for every loop of a function. `docs/passes/unroll.md` describes both.
//!
//! ```text
//! loop:  BODY                        before:  branch (and %trips, 1), odd, loop
//!        branch (more), loop, done   odd:     BODY
//!                                             branch (more), loop, done
//!                                    loop:    BODY
//!                                             BODY
//!                                             branch (more), loop, done
//! ```
//!
//! Copies set the same registers as the original. `copy-prop`, `fold`, `simplify-cfg`, `cse` and
//! `dce` then rename them apart, turn increments into offsets and join the blocks.

mod cost;
mod estimate;
mod pass;
mod plan;
mod policy;
mod rewrite;

pub(crate) use pass::{FULL_PASS, PASS};

use self::plan::UnrollPlan;
use crate::analysis::Frequencies;
use crate::passes::loops::body::{find_loop, finish_copying};
use crate::passes::{Context, Refusal};
use crate::rtl::{BlockId, Function};

/// How many copies of its body a loop gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Factor {
    /// One for every trip that it can make, so that no loop is left.
    Full,
    /// This many, or as for [`Factor::Full`] if it cannot make more trips than that.
    By(u32),
}

/// Where the trips go that are left over when the factor does not divide the count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// Before the loop, which keeps its own exit test and needs no new register.
    Prologue,
    /// After it, so that its counters keep their first values. It gets a counter of its own.
    Epilogue,
    /// Nowhere: every copy keeps each exit test that the count does not decide.
    None,
}

/// What [`unroll_loop`] is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnrollOptions {
    /// How many copies.
    pub factor: Factor,
    /// Where trips that are left over go. Where there can be no remainder, every test stays.
    pub remainder: Remainder,
    /// Whether the remainder is straight-line code, not a loop.
    pub unroll_remainder: bool,
    /// Whether a count may be computed with a division.
    pub expensive_count: bool,
}

impl UnrollOptions {
    /// This factor, with an unrolled prologue and no division.
    pub fn new(factor: Factor) -> UnrollOptions {
        UnrollOptions { factor, remainder: Remainder::Prologue, unroll_remainder: true, expensive_count: false }
    }
}

/// What became of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unrolled {
    /// It is as it was.
    Unmodified(Refusal),
    /// It is still a loop, with the same header.
    Partial {
        /// The copies of the body in it.
        factor: u32,
        /// The header of the loop that makes the remaining trips, if there is one.
        remainder: Option<BlockId>,
    },
    /// It is a loop no more.
    Full {
        /// The copies of the body.
        trips: u32,
    },
}

/// Unrolls the loop that `header` heads, whatever its hints and the growth budget say.
///
/// Trip counts are found only in flat code that `copy-prop` has seen. Even if the loop is
/// unmodified, loops may have gained empty preheaders and latches.
pub fn unroll_loop(func: &mut Function, cx: &mut Context<'_>, header: BlockId, options: &UnrollOptions) -> Unrolled {
    let planned = find_loop(func, cx, header).and_then(|(id, body)| {
        let (flow, chains) = (cx.flow(func), cx.chains(func));
        let mut induction = cx.induction(func, &flow, &chains);
        let trips = induction.trips(func, id);
        let expected = Frequencies::new(func, &flow).trips(id);
        UnrollPlan::new(func, &induction, &body, &trips, expected, options).map(|plan| (plan, body))
    });
    match planned {
        Err(refusal) => Unrolled::Unmodified(refusal),
        Ok((plan, body)) => {
            let unrolled = plan.carry_out(func, &body);
            finish_copying(func, cx);
            unrolled
        }
    }
}
