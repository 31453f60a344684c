//! Unroll-and-jam: unrolls an outer loop, and merges the copies of its inner loops.
//!
//! ```text
//! for i in 0..m:                      for i in 0..m, two at a time:
//!     s = 0                               s0 = 0; s1 = 0
//!     for j in 0..n:                      for j in 0..n:
//!         s += a[i][j] * x[j]                 t = x[j]
//!     y[i] = s                                s0 += a[i][j] * t; s1 += a[i + 1][j] * t
//!                                         y[i] = s0; y[i + 1] = s1
//!                                     the nest as it was, for the last trip
//! ```
//!
//! Each sum keeps its order, but no longer waits for the other. The copies say which of their accesses never
//! meet, so `cse`, `dse` and `promote` can then keep in registers what they share.

use super::choice::{self, Choice, Kind, Transformation};
use super::lockstep::{Ending, GroupEmitter};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::passes::claim::Reordering;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::Split;
use crate::passes::{Context, Pass, Remark, Setting};
use crate::rtl::{Function, HashMap, Inst, Reg};

pub(crate) const PASS: Pass =
    Pass::new("jam", "unrolls an outer loop, and merges the copies of its inner loops", choice::run::<Jam>)
        .for_loops()
        .assuming_single_return()
        .with_settings(&[FACTOR]);

pub(crate) const FACTOR: Setting =
    Setting::number("jam.factor", 0, 8, "this many copies, whatever the price; 0 lets the price decide");

struct Jam {
    emitter: GroupEmitter,
    split: Split,
    copies: u32,
}

impl Transformation for Jam {
    const KIND: Kind = Kind::Jam;

    fn forced_lanes(cx: &Context<'_>) -> u32 {
        cx.setting(&FACTOR) as u32
    }

    fn plan<'a>(
        func: &mut Function,
        _: &Context<'_>,
        (induction, _): (&mut Induction<'a>, Alias<'a>),
        choice: Choice,
    ) -> Result<Jam, Obstacle> {
        let copies = choice.shape.lanes();
        let (emitter, split) = choice.into_emitter(func, induction)?;
        Ok(Jam { emitter, split, copies })
    }

    fn remark(&self) -> Remark {
        Remark::done("jammed", format!("{} of its trips share each run of its inner loops", self.copies))
            .figure("factor", self.copies)
    }

    fn install(self, func: &mut Function, _: &Context<'_>, atoms: &Atoms) -> Reordering {
        let Jam { emitter, split, copies } = self;
        let (stretch, domain) = (emitter.begin(func, atoms, split, copies), func.new_alias_domain());
        let facts = emitter.order.alias_groups(func, &emitter.lockstep.nest, domain, copies as usize);
        let mut homes: HashMap<(Reg, u32), Reg> = HashMap::default();
        let first = emitter.groups(
            func,
            (atoms, &stretch),
            (copies, Ending::Leave, domain),
            stretch.exit,
            |func, place, _, mut next| {
                let segment = &emitter.lockstep.segments[place];
                for lane in (0..copies).rev().filter(|_| emitter.has_work(place)) {
                    let mut home = |func: &mut Function, reg: Reg| {
                        *homes.entry((reg, lane)).or_insert_with(|| func.new_reg_like(reg))
                    };
                    let (mut before, mut after) = (Vec::new(), Vec::new());
                    for &reg in &segment.inputs {
                        let home = home(func, reg);
                        before.push(Inst::set(reg, func.reg(home)));
                    }
                    for &reg in &segment.outputs {
                        after.push(Inst::set(home(func, reg), func.reg(reg)));
                    }
                    next = emitter.copy_segment(
                        func,
                        atoms,
                        (place, lane),
                        |access| facts[access][lane as usize],
                        [before, after],
                        next,
                    );
                }
                next
            },
        );
        func.push(stretch.entry, Inst::jump(first).at(emitter.origin));
        let claim = emitter.claim(func, &stretch, copies, &[]);
        stretch.finish(func, atoms, Some([copies - 1, 1]));
        emitter.retire_original(func);
        claim
    }
}
