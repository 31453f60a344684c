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

type Names = &'static [&'static str];

/// Some passes, and the least level at which they run.
pub(super) struct Stage {
    pub(super) from: Level,
    pub(super) passes: Names,
    /// What runs only if one of `passes` has transformed something.
    pub(super) follow_up: Names,
}

impl Stage {
    const fn then(self, follow_up: Names) -> Stage {
        Stage { follow_up, ..self }
    }
}

const fn scalar(passes: Names) -> Stage {
    Stage { from: Level::O1, passes, follow_up: &[] }
}

const fn loops(passes: Names) -> Stage {
    Stage { from: Level::O2, passes, follow_up: &[] }
}

/// What comes before `select`. A pass is skipped while the function is as it last left it.
#[rustfmt::skip]
pub(super) const EARLY: &[Stage] = &[
    scalar(&["flatten", "copy-prop", "const-prop", "fold", "simplify-cfg", "cse", "copy-prop", "dse", "dce"]),
    scalar(&["split-branch", "implied"]).then(&["simplify-cfg"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(&["lane-select"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(passes::lanes::CLEAN_UP),
    loops(&["lane-split", "lane-rename"]),
    // Inversion makes bodies certain to run, which is what lets loads leave.
    loops(&["invert"]).then(&["copy-prop", "fold", "implied", "simplify-cfg"]),
    loops(&["reassociate", "licm"]).then(&["copy-prop"]),
    // Short fixed loops go first, so that the loops around them count as innermost.
    loops(&["unroll-full"]).then(&["copy-prop", "fold", "simplify-cfg", "cse", "copy-prop", "dce", "licm"]),
    // Versioning needs invariant bases and bounds, and frees more of them.
    loops(&["version"]).then(&["copy-prop", "licm"]),
    loops(&["promote"]).then(&["copy-prop"]),
    loops(&["unswitch", "peel"]).then(&["copy-prop", "fold", "implied", "simplify-cfg", "licm"]),
    loops(&["fold", "cse", "copy-prop", "dce"]),
    scalar(&["if-convert"]).then(&["simplify-cfg"]),
    // Counters are chosen before partial unrolling, which then only turns steps into offsets.
    loops(&["sink"]).then(&["copy-prop"]),
    loops(&["carry", "float-counter"]).then(&["copy-prop", "dce"]),
    loops(&["strength"]).then(&["copy-prop"]),
    loops(&["widen"]).then(&["copy-prop"]),
    loops(&["dce", "dead-loop", "unroll", "copy-prop", "fold", "simplify-cfg"]),
    scalar(passes::lanes::CLEAN_UP),
    scalar(passes::lanes::CLEAN_UP),
    scalar(&["presubtract", "expand"]),
    // A quotient and a remainder share their multiplication once both are expanded.
    scalar(&["cse"]).then(&["copy-prop"]),
    scalar(&["dce"]),
];

/// What comes after `select`.
pub(super) const LATE: &[Stage] = &[loops(&["sink", "licm"]).then(&["dce"])];
