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
//! A loop gets one plain copy however many passes guard it: later predicates join the guard that is there.
//! Predicates that are invariant in a loop around are tested before that, if it has a guard or is little
//! more than the inner loop.
//!
//! A pass that [splits the trips](super::split) needs no new copy. It gives its predicates to the split, and
//! the loop that makes the remaining trips makes them all when one fails.

mod nest;
mod predicates;

pub(crate) use predicates::Predicates;

use super::body::{Body, Refusal};
use crate::cfg::{Flow, LoopId, clone_blocks, redirect, split_edge};
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{BlockId, Function, HashMap, Inst, InstKind, Reg};

/// A nest is copied in place of its innermost loop if it is at most this many times as large.
const LARGEST_NEST_RATIO: usize = 2;
/// How many blocks before a loop are searched for its guard.
const FARTHEST_GUARD: usize = 16;

/// Where control goes when a predicate fails.
enum Fallback {
    /// To the plain copy of an earlier guard, which this block leads to.
    Existing(BlockId),
    /// To a new copy of these blocks. The others are the headers among them.
    Copy { blocks: Vec<BlockId>, headers: Vec<BlockId> },
}

/// Predicates, and the place where they are to be tested.
pub(crate) struct GuardedCopy {
    predicates: Predicates,
    /// The loop that they go before: the one that needs them, or one around it.
    host: LoopId,
    preheader: BlockId,
    header: BlockId,
    fallback: Fallback,
}

impl GuardedCopy {
    /// Plans to test the predicates before a loop, and takes what that adds from the growth budget.
    pub(crate) fn new(
        func: &mut Function,
        cx: &mut Context<'_>,
        id: LoopId,
        mut predicates: Predicates,
    ) -> Result<GuardedCopy, Refusal> {
        if predicates.never_hold {
            return Err(Refusal::new("never-holds", "a test before the loop would always fail"));
        }
        let (flow, chains) = (cx.flow(func), cx.chains(func));
        let hosts = possible_hosts(func, &flow, &chains, id, &predicates);
        let joined = hosts.iter().rev().find_map(|&host| Some((host, find_fallback(func, cx, host)?)));
        let (host, fallback, copied) = if let Some((host, entry)) = joined {
            (host, Fallback::Existing(entry), 0)
        } else {
            let room = cx.growth_left(func).saturating_sub(predicates.size());
            let (host, body) = choose_copied(func, &flow, &hosts, room)?;
            let headers = flow.loops.nest(host).map(|inner| flow.loops.header(inner)).collect();
            (host, Fallback::Copy { blocks: body.blocks, headers }, flow.loops.size(func, host))
        };
        let preheader = flow.loops.preheader(func, &flow.cfg, host).expect("both ways above need one");
        if !cx.spend_growth(func, copied + predicates.size()) {
            return Err(Refusal::NO_BUDGET);
        }
        if host != id {
            predicates.freeze(func);
        }
        Ok(GuardedCopy { predicates, host, preheader, header: flow.loops.header(host), fallback })
    }

    /// The block that leads to the plain copy, which is made if need be.
    fn plain_entry(&self, func: &mut Function) -> BlockId {
        let (blocks, headers) = match &self.fallback {
            Fallback::Existing(entry) => return *entry,
            Fallback::Copy { blocks, headers } => (blocks, headers),
        };
        let plain = clone_blocks(func, blocks, None);
        for &header in headers {
            func[plain.of(header)].hints.secondary = true;
        }
        let (entry, origin) = (func.new_block(), func[func.terminator(self.preheader)].origin);
        func.push(entry, Inst::jump(plain.of(self.header)).at(origin));
        entry
    }
}

/// A loop and those around it in which the predicates are invariant, from the inside out.
fn possible_hosts(func: &Function, flow: &Flow, chains: &Chains, id: LoopId, predicates: &Predicates) -> Vec<LoopId> {
    let Some(inputs) = predicates.inputs(func) else { return vec![id] };
    let is_invariant =
        |reg: Reg, outer: LoopId| chains.ssa_value(reg).is_some_and(|value| !chains.is_defined_in(flow, value, outer));
    let around = flow.loops.ancestors(flow.loops.parent(id));
    let around = around.take_while(|&outer| inputs.iter().all(|&reg| is_invariant(reg, outer)));
    [id].into_iter().chain(around).collect()
}

/// The outermost host that is worth copying, within `room` instructions. Failing that, the innermost.
fn choose_copied(func: &Function, flow: &Flow, hosts: &[LoopId], room: usize) -> Result<(LoopId, Body), Refusal> {
    let copyable = |id| match Body::new(func, flow, id)? {
        body if body.is_convergent(func) => Err(Refusal::CONVERGENT),
        body => Ok((id, body)),
    };
    let mut chosen = copyable(hosts[0])?;
    let largest = room.min(LARGEST_NEST_RATIO * flow.loops.size(func, hosts[0]));
    for &outer in &hosts[1..] {
        // Another loop in the nest would lose its own optimisations whenever these predicates failed.
        let has_sibling = flow.loops.children(outer).nth(1).is_some();
        if has_sibling || flow.loops.size(func, outer) > largest {
            break;
        }
        let Ok(wider) = copyable(outer) else { break };
        chosen = wider;
    }
    Ok(chosen)
}

/// The fallback of a guard before a loop, if control could as well go there from the loop's preheader:
/// the code between them has no effect, and changes no register that the fallback reads.
fn find_fallback(func: &Function, cx: &mut Context<'_>, id: LoopId) -> Option<BlockId> {
    let flow = cx.flow(func);
    let mut block = flow.loops.preheader(func, &flow.cfg, id)?;
    let mut written = Vec::new();
    for _ in 0..FARTHEST_GUARD {
        for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
            let only_chooses = matches!(inst.kind, InstKind::Jump(_) | InstKind::Branch { .. })
                && !inst.precise
                && !inst.any_tree(|tree| func.has_volatile(tree));
            if !only_chooses && (inst.as_set().is_none() || func.has_effect(inst)) {
                return None;
            }
            func.for_each_write(inst, |reg, _| written.push(reg));
        }
        let &[pred] = flow.cfg.preds(block) else { return None };
        if let Some(fallback) = func[func.terminator(pred)].fallback().filter(|&fallback| fallback != block) {
            let liveness = cx.liveness(func);
            let is_intact = !written.iter().any(|&reg| liveness.is_live_in(&flow, fallback, reg));
            // A second way into a loop would cost it its preheader.
            return (is_intact && flow.loops.headed_by(fallback).is_none()).then_some(fallback);
        }
        block = pred;
    }
    None
}

/// Makes the tests and the plain copies. Guards with one host share a copy. Returns the new preheader of
/// each host.
pub(crate) fn install(func: &mut Function, mut guards: Vec<GuardedCopy>) -> HashMap<LoopId, BlockId> {
    // Outer loops go first, so that their copies hold no guards.
    guards.sort_by_key(|guard| guard.host);
    let (mut preheaders, mut plain_entries) = (HashMap::default(), HashMap::default());
    for guard in guards {
        let plain_entry = *plain_entries.entry(guard.host).or_insert_with(|| guard.plain_entry(func));
        let preheader = *preheaders.get(&guard.host).unwrap_or(&guard.preheader);
        let fast_entry = split_edge(func, preheader, guard.header);
        let first_test = guard.predicates.emit(func, fast_entry, plain_entry);
        redirect(func, preheader, fast_entry, first_test);
        preheaders.insert(guard.host, fast_entry);
    }
    preheaders
}
