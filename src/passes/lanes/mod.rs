//! Passes on four-lane values, which work lane by lane. Each is skipped for a function without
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

use super::{Changed, Context, Pass};
use crate::rtl::Function;

/// A pass that is skipped without four-lane registers, in the family of all but `lane-select`.
const fn lane_pass(
    name: &'static str,
    summary: &'static str,
    run: fn(&mut Function, &mut Context<'_>) -> Changed,
) -> Pass {
    Pass { on_lanes: true, ..Pass::new(name, summary, run).in_family("lanes") }
}

/// One round of clean-up. Each pass makes work for the others, so the schedule has several rounds.
pub(crate) const CLEAN_UP: &[Pass] =
    &[rename::PASS, mask::PASS, fold::PASS, copy::PASS, fold::PASS, cse::PASS, copy::PASS, mask::PASS, combine::PASS];

/// Repeats a step, which returns whether it changed instructions, while it does. Each step shortens
/// every chain that it works on, so a few are enough, and the limit keeps the time linear.
fn repeat(func: &mut Function, cx: &mut Context<'_>, step: fn(&mut Function, &mut Context<'_>) -> bool) -> Changed {
    const MOST_STEPS: usize = 8;
    for _ in 0..MOST_STEPS {
        if !step(func, cx) {
            break;
        }
        cx.invalidate(Changed::Instructions);
    }
    cx.reported()
}
