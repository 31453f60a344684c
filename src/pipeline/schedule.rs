//! The order in which passes run, as data.

use self::Form::{Any, Flat, Selected, Split};
use super::Level;
use crate::passes::Pass;
use crate::passes::collector::{polls, prune};
use crate::passes::idiom::{bit_count, bulk, bytes};
use crate::passes::lanes::{self, CLEAN_UP};
use crate::passes::loops::shorten;
use crate::passes::loops::strength::{self, carry, carry_best, float_counter};
use crate::passes::loops::{checks, closed_form, divide, end_flag, index_split};
use crate::passes::loops::{dead_loop, distribute, invert, peel, unroll, unswitch, version, widen};
use crate::passes::machine::{coalesce, contract, select};
use crate::passes::module::tail_recursion;
use crate::passes::motion::{delay, licm, once, pre, promote, reassociate, sink};
use crate::passes::nests::{fuse, interchange, jam, tile};
use crate::passes::scalar::copy_prop::{PASS as COPY_PROP, TIDY};
use crate::passes::scalar::{const_prop, cse, dce, dse, expand, flatten, fold, if_convert, implied};
use crate::passes::scalar::{join_loads, short_copies, split_slots};
use crate::passes::scalar::{overflow, simplify_cfg, simplify_cfg::PASS as SIMPLIFY_CFG, split_branch, trim, unselect};
use crate::passes::switches;
use crate::passes::vector::{self, slp, vectorize};

/// A shape of RTL. Every pass is right on any function that verifies, but finds less outside its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// Whatever verifies.
    Any,
    /// One operation per instruction, as `flatten` leaves it.
    Flat,
    /// Flat, and SSA but for the copies that stand for phis, as `copy-prop` leaves it. The few
    /// instructions that jump threading copies are an exception until the next `copy-prop`.
    Split,
    /// Every instruction is one that the target has.
    Selected,
}

/// Some passes that run together. A pass is skipped while the function is as that pass last left it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Stage {
    /// What it runs, in order.
    pub passes: &'static [Pass],
    /// What runs after them if one of them reports a change.
    pub follow_up: &'static [Pass],
    /// The form that it is written for.
    pub needs: Form,
    /// The form that it leaves, given that one.
    pub leaves: Form,
    /// The least level at which it runs.
    pub from: Level,
    /// Whether it is skipped for a function that had no loop at the first such stage.
    pub for_loops: bool,
    /// Whether it is skipped for a function without four-lane registers.
    pub for_lanes: bool,
    /// Whether it is skipped for a function whose loops had no branch to a failure and no `precise` instruction at
    /// the first such stage.
    pub for_checks: bool,
    /// Whether it is skipped when our own backend follows.
    pub for_embedders: bool,
}

impl Stage {
    /// A stage from `-O1` on, which needs and keeps this form.
    pub const fn scalar(needs: Form, passes: &'static [Pass]) -> Stage {
        let (for_loops, for_lanes, for_checks, for_embedders) = (false, false, false, false);
        Stage {
            passes,
            follow_up: &[],
            needs,
            leaves: needs,
            from: Level::O1,
            for_loops,
            for_lanes,
            for_checks,
            for_embedders,
        }
    }

    /// A stage from `-O2` on for functions with loops, which needs and keeps this form.
    pub const fn loops(needs: Form, passes: &'static [Pass]) -> Stage {
        Stage { from: Level::O2, for_loops: true, ..Stage::scalar(needs, passes) }
    }

    /// The same stage with this [follow-up](Stage::follow_up).
    #[must_use]
    pub const fn then(self, follow_up: &'static [Pass]) -> Stage {
        Stage { follow_up, ..self }
    }

    /// The same stage, [leaving](Stage::leaves) this form.
    #[must_use]
    pub const fn leaving(self, leaves: Form) -> Stage {
        Stage { leaves, ..self }
    }

    const fn on_checks(self) -> Stage {
        Stage { for_checks: true, ..self }
    }

    const fn on_lanes(self) -> Stage {
        Stage { for_lanes: true, ..self }
    }
}

/// A reordered nest works its indices out afresh, and has new invariants and shared loads.
const AFTER_NESTS: &[Pass] =
    &[SIMPLIFY_CFG, COPY_PROP, fold::PASS, cse::PASS, TIDY, dse::PASS, reassociate::PASS, licm::PASS];

/// `checks` runs again, since the first trip that it has peeled or the guard that it has made may open more.
const AFTER_CHECKS: &[Pass] =
    &[flatten::PASS, COPY_PROP, fold::PASS, SIMPLIFY_CFG, cse::PASS, TIDY, checks::PASS, flatten::PASS, COPY_PROP];

/// `end-flag` takes up to three steps, and each must be folded before the next.
#[rustfmt::skip]
const AFTER_END_FLAG: &[Pass] =
    &[TIDY, fold::PASS, end_flag::PASS, TIDY, fold::PASS, end_flag::PASS, TIDY, SIMPLIFY_CFG, COPY_PROP, fold::PASS, SIMPLIFY_CFG];

/// Restores split form after loops have been copied or removed, and hoists what that has freed.
const AFTER_RESHAPING: &[Pass] = &[SIMPLIFY_CFG, TIDY, fold::PASS, SIMPLIFY_CFG, TIDY, licm::PASS];

/// The stages that run unless [`Options`](super::Options) name others.
#[rustfmt::skip]
pub const SCHEDULE: &[Stage] = &[
    Stage::scalar(Any, &[flatten::PASS, const_prop::PASS, split_branch::PASS, simplify_cfg::EARLY]).leaving(Flat),
    Stage::scalar(Flat, &[tail_recursion::PASS]).then(&[flatten::PASS, SIMPLIFY_CFG]),
    // Checks go while loops are still tested at the top, where a bound is one load and not a phi of two.
    Stage::loops(Flat, &[COPY_PROP, split_branch::PASS, overflow::FIND, fold::PASS, cse::PASS, TIDY]).on_checks(),
    Stage::loops(Flat, &[end_flag::PASS]).on_checks().then(AFTER_END_FLAG),
    Stage::loops(Flat, &[pre::PASS]).on_checks().then(&[COPY_PROP, simplify_cfg::EARLY, cse::PASS, TIDY]),
    Stage::loops(Flat, &[checks::PASS]).on_checks().then(AFTER_CHECKS),
    Stage::loops(Flat, &[SIMPLIFY_CFG]).on_checks(),
    // Inversion makes bodies certain to run, which is what lets loads leave.
    Stage::loops(Flat, &[invert::PASS]),
    Stage::scalar(Flat, &[COPY_PROP, overflow::FIND, fold::PASS, implied::PASS, SIMPLIFY_CFG]).leaving(Split),
    // Only now can the parts of a condition be found, if they read variables that are set more than once.
    Stage::loops(Split, &[split_branch::PASS]).then(&[COPY_PROP, fold::PASS]),
    Stage::loops(Split, &[end_flag::PASS]).then(AFTER_END_FLAG),
    Stage::scalar(Split, CLEAN_UP).on_lanes(),
    Stage::scalar(Split, &[lanes::select::PASS]).on_lanes(),
    Stage::scalar(Split, CLEAN_UP).on_lanes(),
    Stage::scalar(Split, CLEAN_UP).on_lanes(),
    // What is hoisted before unrolling need not be found again in every copy, lane by lane.
    Stage::loops(Split, &[lanes::split::PASS, lanes::rename::PASS, licm::PASS]).on_lanes(),
    // Without its switches and its loops over bits, a body may be one block.
    Stage::scalar(Split, &[switches::lookup::EARLY_PASS]).then(&[SIMPLIFY_CFG, COPY_PROP, fold::PASS]),
    Stage::loops(Split, &[bit_count::PASS]).then(&[TIDY, fold::PASS, SIMPLIFY_CFG]),
    // Short fixed loops go first, so that the loops around them count as innermost.
    Stage::loops(Split, &[unroll::FULL_PASS]).then(&[COPY_PROP, fold::PASS, implied::PASS, SIMPLIFY_CFG]),
    // Full unrolling leaves constant offsets into small arrays.
    Stage::scalar(Split, &[short_copies::PASS, split_slots::PASS]).then(&[TIDY, fold::PASS]),
    // Scalars that it frees may turn out to be constants, which make more vectors so.
    Stage::scalar(Split, &[vector::fold::PASS]).then(&[TIDY, fold::PASS, vector::fold::PASS, TIDY]),
    // An inverted test often computes one value twice, and only `tidy` sees that a phi of both is idle.
    Stage::scalar(Split, &[cse::PASS, TIDY, dse::PASS]),
    Stage::scalar(Split, &[prune::PASS]).then(&[TIDY]),
    // Once its rare paths are outside it, a loop is an ordinary one to every pass below.
    Stage::loops(Split, &[pre::PASS]).then(&[COPY_PROP, SIMPLIFY_CFG, cse::PASS, TIDY]),
    // Unrolling has laid the bytes side by side, and reassociation would mix them with other terms.
    Stage::scalar(Split, &[bytes::PASS]).then(&[TIDY, fold::PASS]),
    Stage::loops(Split, &[reassociate::PASS, licm::PASS]),
    // Inner loops that need not run go before nests are reordered.
    Stage::loops(Split, &[closed_form::PASS]).then(AFTER_RESHAPING),
    // Each run takes one region out of one loop of a nest.
    Stage::loops(Split, &[once::REGIONS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[once::REGIONS]).then(AFTER_RESHAPING),
    // A nest is reordered while it is whole, before tests and copies of its inner loops come between them.
    Stage::loops(Split, &[interchange::PASS]).then(AFTER_NESTS),
    Stage::loops(Split, &[tile::PASS]).then(AFTER_NESTS),
    Stage::loops(Split, &[vectorize::outer::PASS]).then(AFTER_NESTS),
    Stage::loops(Split, &[fuse::PASS]).then(AFTER_NESTS),
    Stage::loops(Split, &[jam::PASS]).then(AFTER_NESTS),
    // Versioning needs invariant bases and bounds, and frees more of them. A guard may turn out to be decided.
    Stage::loops(Split, &[version::PASS]).then(&[COPY_PROP, fold::PASS, implied::PASS, SIMPLIFY_CFG, COPY_PROP, licm::PASS]),
    Stage::loops(Split, &[promote::PASS]).then(&[COPY_PROP]),
    // A load that an invariant test guarded is now certain to run.
    Stage::loops(Split, &[unswitch::PASS]).then(&[COPY_PROP, SIMPLIFY_CFG, licm::PASS]),
    // A store that has been made once is safe to make on the exits.
    Stage::loops(Split, &[peel::PASS]).then(&[COPY_PROP, fold::PASS, implied::PASS, SIMPLIFY_CFG, licm::PASS, promote::PASS, COPY_PROP]),
    // By now more lengths are in registers, and more loops are counted.
    Stage { from: Level::O2, ..Stage::scalar(Split, &[checks::PASS]) }.then(AFTER_CHECKS),
    Stage::loops(Split, &[polls::PASS]).then(&[const_prop::PASS, SIMPLIFY_CFG, COPY_PROP, fold::PASS]),
    // What is still guarded now is behind a test that varies. One invariant may wait for another.
    Stage::loops(Split, &[once::FIRST_NEED]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[once::FIRST_NEED]).then(AFTER_RESHAPING),
    // A range has two ends, and a nest of sums closes from the inside.
    Stage::loops(Split, &[index_split::PASS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[index_split::PASS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[closed_form::PASS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[closed_form::PASS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[divide::PASS]).then(AFTER_RESHAPING),
    Stage::loops(Split, &[cse::PASS, trim::PASS]),
    Stage::scalar(Split, &[if_convert::PASS]).then(&[SIMPLIFY_CFG, COPY_PROP]),
    Stage::loops(Split, &[carry_best::PASS]).then(&[TIDY]),
    Stage::loops(Split, &[bulk::PASS]).then(&[TIDY, fold::PASS, SIMPLIFY_CFG]),
    Stage::loops(Split, &[distribute::PASS]).then(&[COPY_PROP, SIMPLIFY_CFG, COPY_PROP]),
    // Vectors need the invariants out and the body simple, and leave their counters to the passes below.
    Stage::loops(Split, &[vectorize::PASS]).then(&[COPY_PROP, fold::PASS, SIMPLIFY_CFG, licm::PASS]),
    // Any earlier, the loads that it moves into branches would need masks. A known value may decide the next test.
    Stage { from: Level::O2, ..Stage::scalar(Split, &[join_loads::PASS]) }.then(&[TIDY, SIMPLIFY_CFG, COPY_PROP]),
    Stage::scalar(Split, &[switches::lookup::PASS]).then(&[SIMPLIFY_CFG, COPY_PROP, fold::PASS]),
    // Counters are chosen before partial unrolling, which then only turns steps into offsets.
    Stage::loops(Split, &[sink::PASS, carry::PASS, float_counter::PASS, widen::PASS]).then(&[TIDY]),
    Stage::loops(Split, &[strength::PASS]).then(&[TIDY]),
    Stage::loops(Split, &[unselect::PASS]).then(&[trim::PASS, SIMPLIFY_CFG, COPY_PROP]),
    // A threaded state machine is no loop that the passes above could work on.
    Stage { from: Level::O2, ..Stage::scalar(Split, &[switches::thread::PASS]) }
        .then(&[TIDY, fold::PASS, SIMPLIFY_CFG, TIDY]),
    Stage::loops(Split, &[dead_loop::PASS, unroll::PASS]).then(&[SIMPLIFY_CFG, TIDY]),
    Stage::loops(Split, &[fold::PASS]),
    // An unrolled hash has several steps to take as one.
    Stage::loops(Split, &[shorten::PASS]).then(&[trim::PASS]),
    // Unrolled bodies are straight-line code too. Invariant splats are left for the last `licm`.
    Stage { from: Level::O2, ..Stage::scalar(Split, &[slp::PASS]) }.then(&[COPY_PROP]),
    Stage::scalar(Split, CLEAN_UP).on_lanes(),
    Stage::scalar(Split, CLEAN_UP).on_lanes(),
    Stage::scalar(Split, &[overflow::SPELL]).then(&[fold::PASS]),
    // A quotient and a remainder share their multiplication once both are expanded.
    Stage::scalar(Split, &[lanes::presubtract::PASS, expand::PASS, cse::PASS, contract::PASS, trim::PASS]),
    Stage::scalar(Split, &[dce::PASS]).on_lanes(),
    Stage::scalar(Split, &[prune::PASS]).then(&[TIDY]),
    Stage { from: Level::O2, ..Stage::scalar(Split, &[select::PASS]).leaving(Selected) },
    Stage::loops(Selected, &[sink::PASS, licm::PASS, delay::PASS]),
    // Our own backend skips dead definitions, and reads phis as block parameters.
    Stage { for_embedders: true, ..Stage::loops(Selected, &[dce::PASS]) },
    Stage { for_embedders: true, ..Stage::scalar(Any, &[coalesce::PASS]) },
];
