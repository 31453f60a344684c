//! The guarded copy: a loop runs under predicates that a pass may then rely on, and a plain copy of it
//! runs when one fails.
//!
//! ```text
//! before:  jump loop              before:  branch (geu %gap, %length), fast, slow
//! loop:    BODY                   fast:    jump loop
//!          branch .., loop, done  loop:    BODY                 ; the original, for the pass to change
//!                                          branch .., loop, done
//!                                 slow:    jump plain
//!                                 plain:   secondary            ; later passes spend no code on it
//!                                          BODY
//!                                          branch .., plain, done
//! ```
//!
//! A pass plans a guard for each of its loops, installs them all, and only then changes the loops:
//!
//! ```text
//! let mut predicates = Predicates::new(origin);
//! predicates.require(func, Cond::Leu, count, limit);             // or `require_passes`, for overlap
//! guards.push(GuardedCopy::new(func, cx, id, predicates)?);            // spends the growth
//! ...
//! let preheaders = guard::install(func, guards);                 // the new one of each guarded loop
//! ```
//!
//! A pass that [splits the trips](super::split) needs no copy. It gives its predicates to the split, and
//! the loop that makes the remaining trips makes them all when one fails.

mod predicates;

pub(crate) use predicates::Predicates;

use super::body::{Body, Refusal};
use crate::cfg::{LoopId, clone_blocks, redirect, split_edge};
use crate::passes::Context;
use crate::rtl::{BlockId, Function, HashMap, Inst};

/// Predicates, and the loop in front of which they are to be tested.
pub(crate) struct GuardedCopy {
    predicates: Predicates,
    /// The loop that is copied: the one that needs the predicates, or one around it.
    host: LoopId,
    body: Body,
    /// The headers of the host and of the loops inside it.
    headers: Vec<BlockId>,
}

impl GuardedCopy {
    /// Plans to test the predicates before a loop, and takes what that adds from the growth budget.
    pub(crate) fn new(
        func: &mut Function,
        cx: &mut Context<'_>,
        id: LoopId,
        mut predicates: Predicates,
    ) -> Result<GuardedCopy, Refusal> {
        let flow = cx.flow(func);
        let host = id;
        let body = Body::new(func, &flow, host)?;
        if body.is_convergent(func) {
            return Err(Refusal::CONVERGENT);
        } else if !cx.spend_growth(func, flow.loops.size(func, host) + predicates.size()) {
            return Err(Refusal::NO_BUDGET);
        }
        let headers = flow.loops.nest(host).map(|inner| flow.loops.header(inner)).collect();
        Ok(GuardedCopy { predicates, host, body, headers })
    }

    /// Copies the loop, and returns the block that leads to the copy.
    fn copy_loop(&self, func: &mut Function) -> BlockId {
        let plain = clone_blocks(func, &self.body.blocks, None);
        for &header in &self.headers {
            func[plain.of(header)].hints.secondary = true;
        }
        let (entry, origin) = (func.new_block(), self.body.origin(func));
        func.push(entry, Inst::jump(plain.of(self.body.header)).at(origin));
        entry
    }
}

/// Makes the tests and the plain copies. Guards of one loop share a copy. Returns the new preheader of each
/// loop that has one.
pub(crate) fn install(func: &mut Function, mut guards: Vec<GuardedCopy>) -> HashMap<LoopId, BlockId> {
    // Outer loops go first, so that their copies hold no guards.
    guards.sort_by_key(|guard| guard.host);
    let (mut preheaders, mut plain_entries) = (HashMap::default(), HashMap::default());
    for mut guard in guards {
        let plain_entry = *plain_entries.entry(guard.host).or_insert_with(|| guard.copy_loop(func));
        guard.body.preheader = *preheaders.get(&guard.host).unwrap_or(&guard.body.preheader);
        let fast_entry = split_edge(func, guard.body.preheader, guard.body.header);
        let first_test = guard.predicates.emit(func, fast_entry, plain_entry);
        redirect(func, guard.body.preheader, fast_entry, first_test);
        preheaders.insert(guard.host, fast_entry);
    }
    preheaders
}
