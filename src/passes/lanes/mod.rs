//! Passes on four-lane values, which work lane by lane. Each returns at once on a function without
//! four-lane registers. `docs/passes/lanes.md` describes them.

pub(crate) mod combine;
pub(crate) mod copy;
pub(crate) mod cse;
pub(crate) mod fold;
pub(crate) mod mask;
mod operand;
pub(crate) mod presubtract;
pub(crate) mod rename;
pub(crate) mod select;
mod sets;
pub(crate) mod split;

use super::{Changed, Context};
use crate::rtl::Function;

/// The name that disables all of them but `lane-select`.
const FAMILY: &str = "lanes";

/// One round of clean-up. Each pass makes work for the others, so the schedule has several rounds.
pub(crate) const CLEAN_UP: &[&str] = &[
    "lane-rename",
    "lane-mask",
    "lane-fold",
    "lane-copy",
    "lane-fold",
    "lane-cse",
    "lane-copy",
    "lane-mask",
    "lane-combine",
];

/// Repeats a step, which returns whether it changed instructions, while it does. Each step shortens
/// every chain that it works on, so a few are enough, and the limit keeps the time linear.
fn repeat(func: &mut Function, cx: &mut Context<'_>, step: fn(&mut Function, &mut Context<'_>) -> bool) -> Changed {
    const MOST_STEPS: usize = 8;
    // A value need not be in its register when a call returns for the second time.
    if func.has_lane_regs() && !func.calls_returns_twice() {
        for _ in 0..MOST_STEPS {
            if !step(func, cx) {
                break;
            }
            cx.invalidate(Changed::Instructions);
        }
    }
    Changed::Nothing
}
