//! Splits the invariant lanes off an instruction in a loop, so that `licm` can hoist them. Here only
//! `%v.x` changes in the loop:
//!
//! ```text
//! %t.xy = fmul %v, %k          %t.y = fmul %v, %k
//! %u = fadd %t.y, %c     =>    %t.x = fmul %v, %k
//!                              %u = fadd %t.y, %c
//! ```
//!
//! An instruction costs the same for one lane as for four, so this alone gains nothing. It is done
//! where another instruction, all of whose lanes are invariant, depends on those lanes.

use super::lane_pass;
use super::sets::{LaneSet, is_repeatable, value_read};
use crate::analysis::invariance::Invariance;
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, IdMap, Inst, InstId, LaneMask};

pub(crate) const PASS: Pass =
    lane_pass("lane-split", "splits invariant lanes off instructions in loops", run).for_loops();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let is_pure = |inst: &Inst| LaneSet::of(func, inst).is_some_and(|set| is_repeatable(func, set.src));
    let invariance = Invariance::new(func, &flow, &chains, is_pure);
    let loop_of = |block| flow.loops.loop_of(block);
    let is_invariant =
        |value: ValueId| loop_of(chains[value].block).is_some_and(|id| invariance.is_invariant(value, id));
    let mut is_wanted = IdMap::filled(chains.values().len(), false);
    let mut edits = EditCursor::default();
    for id in chains.insts().rev() {
        let Some(set) = LaneSet::of(func, &func[id]) else { continue };
        let is_whole = chains.defs(id).all(is_invariant);
        let leaving = chains.defs(id).filter(|&value| is_invariant(value) && (is_whole || is_wanted[value]));
        let lanes = leaving.fold(LaneMask::NONE, |mask, value| mask | LaneMask::single(chains[value].lane));
        if lanes.is_empty() || !is_whole && reads_own_lanes(&chains, id, &set) {
            continue;
        }
        for_each_value_read(func, &chains, (id, &set), lanes, |value| {
            is_wanted[value] |= loop_of(chains[value].block) == chains.block_of(id).and_then(loop_of);
        });
        if !is_whole && cx.allow("split") {
            edits.insert_before(func, id, LaneSet { mask: lanes, ..set }.kind().into());
            edits.replace(func, id, LaneSet { mask: set.mask & !lanes, ..set }.kind());
        }
    }
    cx.finish(func, edits)
}

/// Whether one half of the instruction could overwrite what the other reads.
fn reads_own_lanes(chains: &Chains, id: InstId, set: &LaneSet) -> bool {
    chains.uses(id).iter().any(|read| read.reg == set.reg && set.mask.contains(read.lane))
}

fn for_each_value_read(
    func: &Function,
    chains: &Chains,
    (id, set): (InstId, &LaneSet),
    lanes: LaneMask,
    mut visit: impl FnMut(ValueId),
) {
    func.for_each_read(set.src, lanes, &mut |reg, lanes| {
        lanes.iter().filter_map(|lane| value_read(chains, id, reg, lane)).for_each(&mut visit);
    });
}
