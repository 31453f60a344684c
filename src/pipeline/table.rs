//! Every pass, and the order in which they run.

use super::Level;
use crate::passes::{self, Pass};

/// Every built-in pass, in the order in which each first runs.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    passes::scalar::flatten::PASS,
    passes::scalar::copy_prop::PASS,
    passes::scalar::dce::PASS,
    passes::scalar::copy_prop::TIDY,
    passes::scalar::trim::PASS,
    // scalar
    passes::scalar::const_prop::PASS,
    passes::scalar::fold::PASS,
    passes::scalar::split_branch::PASS,
    passes::scalar::simplify_cfg::PASS,
    passes::scalar::cse::PASS,
    passes::scalar::dse::PASS,
    passes::scalar::implied::PASS,
    passes::scalar::if_convert::PASS,
    passes::scalar::unselect::PASS,
    passes::loops::dead_loop::PASS,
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
    passes::motion::reassociate::PASS,
    passes::motion::licm::PASS,
    passes::motion::promote::PASS,
    passes::motion::sink::PASS,

    // induction
    passes::loops::invert::PASS,
    passes::loops::version::PASS,
    passes::loops::strength::carry::PASS,
    passes::loops::strength::float_counter::PASS,
    passes::loops::strength::PASS,
    passes::loops::widen::PASS,

    // cloning
    passes::loops::unswitch::PASS,
    passes::loops::peel::PASS,
    passes::loops::unroll::FULL_PASS,
    passes::loops::unroll::PASS,

    // machine
    passes::machine::select::PASS,
    passes::motion::delay::PASS,

    passes::machine::coalesce::PASS,
];

type Names = &'static [&'static str];

/// Some passes, and the least level at which they run.
pub(super) struct Stage {
    pub(super) from: Level,
    pub(super) passes: Names,
    /// What runs only if one of `passes` has transformed something.
    pub(super) follow_up: Names,
    /// Whether it is only for functions with four-lane registers.
    pub(super) for_lanes: bool,
}

impl Stage {
    const fn then(self, follow_up: Names) -> Stage {
        Stage { follow_up, ..self }
    }

    const fn on_lanes(self) -> Stage {
        Stage { for_lanes: true, ..self }
    }
}

const fn scalar(passes: Names) -> Stage {
    Stage { from: Level::O1, passes, follow_up: &[], for_lanes: false }
}

const fn loops(passes: Names) -> Stage {
    Stage { from: Level::O2, passes, follow_up: &[], for_lanes: false }
}

/// What comes before `select`. A pass is skipped while the function is as it last left it.
#[rustfmt::skip]
pub(super) const EARLY: &[Stage] = &[
    scalar(&["flatten", "const-prop", "split-branch", "simplify-cfg"]),
    // Inversion makes bodies certain to run, which is what lets loads leave.
    loops(&["invert"]),
    scalar(&["copy-prop", "fold", "implied", "simplify-cfg"]),
    scalar(passes::lanes::CLEAN_UP).on_lanes(),
    scalar(&["lane-select"]).on_lanes(),
    scalar(passes::lanes::CLEAN_UP).on_lanes(),
    scalar(passes::lanes::CLEAN_UP).on_lanes(),
    // What is hoisted before unrolling need not be found again in every copy, lane by lane.
    loops(&["lane-split", "lane-rename", "licm"]).on_lanes(),
    // Short fixed loops go first, so that the loops around them count as innermost.
    loops(&["unroll-full"]).then(&["copy-prop", "fold", "simplify-cfg"]),
    // An inverted test often computes one value twice, and only `tidy` sees that a merge of both is idle.
    scalar(&["cse", "tidy", "dse"]),
    loops(&["reassociate", "licm"]),
    // Versioning needs invariant bases and bounds, and frees more of them.
    loops(&["version"]).then(&["copy-prop", "licm"]),
    loops(&["promote"]).then(&["copy-prop"]),
    loops(&["unswitch"]).then(&["copy-prop", "simplify-cfg"]),
    loops(&["peel"]).then(&["copy-prop", "fold", "implied", "simplify-cfg", "licm"]),
    loops(&["cse", "trim"]),
    scalar(&["if-convert"]).then(&["simplify-cfg"]),
    // Counters are chosen before partial unrolling, which then only turns steps into offsets.
    loops(&["sink", "carry", "float-counter", "widen"]).then(&["tidy"]),
    loops(&["strength"]).then(&["tidy"]),
    loops(&["unselect"]).then(&["trim", "simplify-cfg", "copy-prop"]),
    loops(&["dead-loop", "unroll"]).then(&["simplify-cfg", "copy-prop"]),
    loops(&["fold"]),
    scalar(passes::lanes::CLEAN_UP).on_lanes(),
    scalar(passes::lanes::CLEAN_UP).on_lanes(),
    // A quotient and a remainder share their multiplication once both are expanded.
    scalar(&["presubtract", "expand", "cse", "trim"]),
    scalar(&["dce"]).on_lanes(),
];

/// What comes after `select`.
pub(super) const LATE: &[Stage] = &[loops(&["sink", "licm", "delay"])];

/// What comes last, unless our own backend follows: that skips dead definitions and rebuilds SSA.
pub(super) const HAND_BACK: &[Stage] = &[loops(&["dce"]), scalar(&["coalesce"])];
