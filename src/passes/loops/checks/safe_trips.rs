//! Runs the trips before the first failure in a copy without the checks, and leaves the rest to the loop.
//!
//! ```text
//! loop: branch (geu %i, %n), done, room           before: %left = umin (%n - %i), (%capacity - %used)
//! room: branch (eq %used, %capacity), grow, push          branch (ne %left, 0), safe, loop
//! push: PUSH                                      safe:   PUSH
//!       jump loop                                         %left = add %left, -1
//!                                                         branch (ne %left, 0), safe, loop
//!                                                 loop:   as it was
//! ```
//!
//! This suits a loop that is meant to fail a check now and then, as when a vector is full, and one that has no count
//! of its own. A guard for all trips would have to send those to the plain copy.

use super::Survey;
use super::find::Check;
use super::guarded::GuardPlan;
use crate::analysis::induction::{Emitter, ExitCount};
use crate::analysis::trips::expected_trips;
use crate::cfg::{LoopId, clone_blocks, redirect};
use crate::passes::Context;
use crate::passes::loops::body::{Body, settle};
use crate::passes::loops::split::{Rounds, can_settle, mark_remainder};
use crate::rtl::{BlockId, Cond, Function, Inst, InstId, Op};

/// The weights of there being safe trips, and none.
const ODDS: [u32; 2] = [31, 1];

pub(super) struct SafeTrips {
    body: Body,
    latch: BlockId,
    /// The exits that the copy does not test.
    exits: Vec<ExitCount>,
    /// The branches of those that are checks.
    pub(super) checks: Vec<InstId>,
    set_up: Vec<Inst>,
    rounds: Rounds,
    expected: f64,
}

impl SafeTrips {
    /// Plans the split, if it suits the loop better than the guard does.
    pub(super) fn new(
        func: &mut Function,
        cx: &mut Context<'_>,
        survey: &Survey<'_>,
        id: LoopId,
        body: Body,
        guard: &GuardPlan,
    ) -> Option<SafeTrips> {
        let (flow, chains) = (survey.flow, cx.chains(func));
        let mut induction = cx.induction(func, flow, &chains);
        let (wide, mut exits) = (induction.widest_int, induction.trips(func, id).exits);
        exits.retain(|exit| {
            let is_cheap = exit.exact.as_ref().is_some_and(|count| !induction.is_expensive(count));
            is_cheap && exit.max <= wide.mask() && can_settle(func, exit)
        });
        let is_counted = |check: &&Check| exits.iter().any(|exit| check.passes.is_some() && exit.block == check.block);
        let counted: Vec<&Check> = survey.checks.own(flow, id).filter(is_counted).collect();
        let may_go_on = counted.iter().any(|check| !check.is_fatal);
        // The guard goes first if it removes more. The next run of the pass can then split what is left.
        let guard_does_more = guard.pays && !guard.removed.iter().all(|check| is_counted(&check));
        // The copy has a test of its own, so it must be rid of two.
        if exits.len() < 2 || counted.is_empty() || guard_does_more || guard.is_counted && !may_go_on {
            return None;
        }

        let mut emitter = Emitter::new(body.origin(func));
        let mut least = None;
        for count in exits.iter().filter_map(|exit| exit.exact.as_ref()) {
            // A count is poison only if its test is never reached, and then another is 0 or the first trip leaves.
            let count = emitter.form(func, &induction.atoms, count, wide);
            let count = emitter.frozen(func, count);
            least = Some(least.map_or(count, |least| emitter.binary(func, Op::UMin, least, count)));
        }
        let (count, zero) = (least?, func.int(wide, 0));
        let rounds = Rounds { count, any: func.cmp(Cond::Ne, count, zero), odds: ODDS };
        let expected = expected_trips(&cx.frequencies(func), id, exits.iter().min_by_key(|exit| exit.max));
        let (latch, checks) = (flow.loops.latch(&flow.cfg, id)?, counted.iter().map(|check| check.inst).collect());
        (expected > emitter.code.len() as f64).then_some(SafeTrips {
            body,
            latch,
            exits,
            checks,
            set_up: emitter.code,
            rounds,
            expected,
        })
    }

    pub(super) fn apply(self, func: &mut Function) {
        let SafeTrips { body, latch, exits, set_up, rounds, expected, .. } = self;
        body.push_before(func, set_up);
        let copy = clone_blocks(func, &body.blocks, None);
        let header = copy.of(body.header);
        let enter = body.new_block(func, "safe", [Inst::jump(header)]);
        let rest = body.new_block(func, "rest", [Inst::jump(body.header)]);
        let (start, count_down) = rounds.count_down(func, &body, [enter, rest], [header, rest], expected);
        for exit in &exits {
            settle(func, copy.of(exit.block), copy.of(exit.inside));
        }
        redirect(func, copy.of(latch), header, count_down);
        body.enter_at(func, start);
        mark_remainder(func, body.header);
    }
}
