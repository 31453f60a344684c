//! Interchange: moves an outer loop to the inside, so that accesses run along rows, or become invariant.
//!
//! ```text
//! for j in 0..n:                      for j in 0..n:  s[j] = b[j]
//!     s = b[j]                        for i in 0..m:
//!     for i in 0..m:                      for j in 0..n:
//!         s = f(s, a[i][j])                   s[j] = f(s[j], a[i][j])
//!         c[i][j] = s                         c[i][j] = s[j]
//! ```
//!
//! The nest need not be perfect: code before and after an inner loop gets a loop of its own, and a value that
//! passes between them gets an array. So that the array has a fixed size, the trips go in long *strips*.

use super::choice::{self, Choice, Kind, Transformation};
use super::lockstep::{Ending, GroupEmitter, LaneArrays};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::passes::claim::Reordering;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::Split;
use crate::passes::{Context, Pass, Remark, Setting};
use crate::rtl::{Function, Inst};

pub(crate) const PASS: Pass = Pass::new(
    "interchange",
    "moves an outer loop to the inside, so that accesses run along rows",
    choice::run::<Interchange>,
)
.for_loops()
.assuming_single_return()
.with_settings(&[ALWAYS]);

pub(crate) const ALWAYS: Setting =
    Setting::flag("interchange.always", false, "interchange whatever the price, and however few the trips");

/// With fewer trips, entering the new inner loops would cost more than their order saves.
pub(super) const LEAST_TRIPS: u32 = 8;

struct Interchange {
    emitter: GroupEmitter,
    split: Split,
    lanes: u32,
}

impl Transformation for Interchange {
    const KIND: Kind = Kind::Interchange;

    fn forced_lanes(cx: &Context<'_>) -> u32 {
        cx.flag(&ALWAYS).into()
    }

    fn plan<'a>(
        func: &mut Function,
        _: &Context<'_>,
        (induction, _): (&mut Induction<'a>, Alias<'a>),
        choice: Choice,
    ) -> Result<Self, Obstacle> {
        let lanes = choice.shape.lanes();
        let (emitter, split) = choice.into_emitter(func, induction)?;
        Ok(Interchange { emitter, split, lanes })
    }

    fn remark(&self) -> Remark {
        Remark::done("interchanged", "it now runs inside its inner loops")
    }

    fn install(self, func: &mut Function, cx: &Context<'_>, atoms: &Atoms) -> Reordering {
        let least_trips = if cx.flag(&ALWAYS) { 1 } else { LEAST_TRIPS };
        let claim = install_strips(func, atoms, &self.emitter, self.split, self.lanes, least_trips);
        self.emitter.retire_original(func);
        claim
    }
}

/// Makes all trips in strips of so many lanes, if there are at least `least_trips`.
pub(super) fn install_strips(
    func: &mut Function,
    atoms: &Atoms,
    emitter: &GroupEmitter,
    split: Split,
    lanes: u32,
    least_trips: u32,
) -> Reordering {
    let (stretch, domain) = (emitter.begin(func, atoms, split, least_trips), func.new_alias_domain());
    let facts = emitter.order.alias_groups(func, &emitter.lockstep.nest, domain, 1);
    let arrays = LaneArrays::new(func, &emitter.lockstep.array_sets(func), lanes);
    let first = emitter.groups(
        func,
        (atoms, &stretch),
        (lanes, Ending::Short, domain),
        stretch.exit,
        |func, place, last_lane, next| emitter.lane_loop(func, (atoms, &arrays), place, &facts, last_lane, next),
    );
    func.push(stretch.entry, Inst::jump(first).at(emitter.origin));
    let claim = emitter.claim(func, &stretch, lanes, &[]);
    stretch.finish(func, atoms, None);
    claim
}
