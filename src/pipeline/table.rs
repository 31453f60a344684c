//! Every pass, and the order in which they run.

use super::Level;
use crate::passes::{self, Pass};

/// Every built-in pass, in the order in which each first runs.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    passes::flatten::PASS,
    passes::copy_prop::PASS,
    passes::dce::PASS,
    // scalar
    passes::scalar::const_prop::PASS,
    passes::scalar::fold::PASS,
    passes::scalar::split_branch::PASS,
    passes::scalar::simplify_cfg::PASS,
    passes::scalar::cse::PASS,
    passes::scalar::dse::PASS,
    passes::scalar::implied::PASS,
    passes::scalar::if_convert::PASS,
    passes::scalar::dead_loop::PASS,
    passes::scalar::expand::PASS,

    // lanes
    passes::lanes::rename::PASS,
    passes::lanes::mask::PASS,
    passes::lanes::fold::PASS,
    passes::lanes::copy::PASS,
    passes::lanes::cse::PASS,
    passes::lanes::combine::PASS,
    passes::lanes::select::PASS,
    passes::lanes::split::PASS,
    passes::lanes::presubtract::PASS,

    // motion
    passes::reassociate::PASS,
    passes::licm::PASS,
    passes::promote::PASS,
    passes::sink::PASS,

    // induction
    passes::invert::PASS,
    passes::version::PASS,
    passes::strength::carry::PASS,
    passes::strength::float_counter::PASS,
    passes::strength::PASS,
    passes::widen::PASS,

    // cloning
    passes::unswitch::PASS,
    passes::peel::PASS,
    passes::unroll::FULL_PASS,
    passes::unroll::PASS,

    // machine
    passes::select::PASS,

    passes::coalesce::PASS,
];

/// The passes of one stage, and the least level at which it runs.
pub(super) struct Stage {
    pub(super) from: Level,
    pub(super) passes: &'static [&'static str],
}

const fn scalar(passes: &'static [&'static str]) -> Stage {
    Stage { from: Level::O1, passes }
}

const fn loops(passes: &'static [&'static str]) -> Stage {
    Stage { from: Level::O2, passes }
}

/// What comes before `select`. A pass is skipped while the function is as it last left it.
#[rustfmt::skip]
pub(super) const EARLY: &[Stage] = &[
    scalar(&["flatten", "copy-prop", "const-prop", "fold", "simplify-cfg", "cse", "copy-prop", "dse", "dce"]),
    scalar(&["split-branch", "implied", "simplify-cfg"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(&["lane-select"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(passes::lanes::CLEAN_UP),
    loops(&["lane-split", "lane-rename"]),
    // Inversion makes bodies certain to run, which is what lets loads leave.
    loops(&["invert", "copy-prop", "fold", "implied", "simplify-cfg", "reassociate", "licm", "copy-prop"]),
    // Short fixed loops go first, so that the loops around them count as innermost.
    loops(&["unroll-full", "copy-prop", "fold", "simplify-cfg", "cse", "copy-prop", "dce", "licm"]),
    // Versioning needs invariant bases and bounds, and frees more of them.
    loops(&["version", "copy-prop", "licm", "promote", "copy-prop", "unswitch", "peel", "copy-prop"]),
    loops(&["fold", "implied", "simplify-cfg", "cse", "copy-prop", "dce"]),
    scalar(&["if-convert", "simplify-cfg"]),
    // Counters are chosen before partial unrolling, which then only turns steps into offsets.
    loops(&["licm", "sink", "copy-prop", "carry", "float-counter", "copy-prop", "dce"]),
    loops(&["strength", "copy-prop", "widen", "copy-prop", "dce", "dead-loop"]),
    loops(&["unroll", "copy-prop", "fold", "simplify-cfg"]),
    // A quotient and a remainder share their multiplication once both are expanded.
    scalar(&["expand", "cse", "copy-prop"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(passes::lanes::CLEAN_UP),
    scalar(&["presubtract"]),
    scalar(&["dce"]),
];

/// What comes after `select`.
pub(super) const LATE: &[Stage] = &[loops(&["sink", "licm", "dce"])];
