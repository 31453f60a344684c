//! Removes loops that are known to end, have no effect, and leave nothing for later code.
//!
//! ```text
//! loop:  %i = add.nsw %i, 1                loop:  jump done
//!        branch (lt %i, %n), loop, done    done:  return
//! done:  return
//! ```

use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::scalar::dce::moves_frame;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ClobberSet, Function, IdMap, Inst, InstId, InstKind};
use crate::target::Target;

pub(crate) const PASS: Pass = Pass::new("dead-loop", "removes loops that end and have no effect", run).for_loops();

/// Whether an instruction does anything but set registers and choose the next block.
pub(super) fn has_action(func: &Function, target: &Target, inst: &Inst) -> bool {
    match inst.kind {
        InstKind::Jump(_) | InstKind::Branch { .. } | InstKind::Switch(_) | InstKind::Table { .. } => {
            inst.precise || inst.clobbers != ClobberSet::EMPTY || inst.any_tree(|tree| func.has_volatile(tree))
        }
        _ => func.has_effect(inst) || moves_frame(func, target, inst),
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let loops = &flow.loops;
    let mut is_idle = IdMap::filled(loops.len(), true);
    for id in loops.all().rev() {
        is_idle[id] = loops.children(id).all(|child| is_idle[child])
            && !loops.holds_irreducible(id)
            && !loops
                .own_blocks(id)
                .flat_map(|block| &func[block].insts)
                .any(|&inst| has_action(func, cx.target, &func[inst]));
    }
    if !loops.all().any(|id| is_idle[id]) {
        return Changed::Nothing;
    }

    let outputs = Outputs::new(func, &flow, &chains);
    // Counting trips is slow, so it is done only within loops that could go.
    for id in loops.all() {
        is_idle[id] &= !outputs.computes[id] || loops.parent(id).is_some_and(|parent| is_idle[parent]);
    }
    let mut induction = cx.induction(func, &flow, &chains);
    let mut ends = IdMap::filled(loops.len(), false);
    for id in loops.all().rev().filter(|&id| is_idle[id]) {
        ends[id] = loops.children(id).all(|child| ends[child])
            && (func[loops.header(id)].hints.must_progress || induction.trips(func, id).max().is_some());
    }
    let mut removed: Option<LoopId> = None;
    for id in loops.all().filter(|&id| is_idle[id] && !outputs.computes[id]) {
        if removed.is_some_and(|outer| loops.encloses(outer, id)) {
            continue;
        }
        let header = loops.header(id);
        let Some((exit, kept)) = outputs.way_out(&flow, &chains, id) else { continue };
        if !ends[id] {
            let reason = "the loop has no effect, but is not known to end";
            cx.remark(func, || Remark::declined("may-not-end", reason).in_loop(func, header));
        } else if cx.allow("loops") {
            cx.remark(func, || Remark::done("removed", "the loop has no effect").in_loop(func, header));
            let mut insts: Vec<Inst> = kept.iter().map(|&inst| func[inst].clone()).collect();
            insts.push(Inst::jump(exit).at(func[func.terminator(header)].origin));
            func.retain_insts(header, |_, _| false);
            for inst in insts {
                func.push(header, inst);
            }
            removed = Some(id);
        }
    }
    Changed::ControlFlow.when(removed.is_some())
}

/// What loops hand to the code after them.
struct Outputs {
    /// Whether a value that the loop works out is read after it.
    computes: IdMap<LoopId, bool>,
    /// The loop's copies of values from outside, into registers that are read after it.
    copies: IdMap<LoopId, Vec<InstId>>,
}

impl Outputs {
    fn new(func: &Function, flow: &Flow, chains: &Chains) -> Outputs {
        let loops = &flow.loops;
        let mut outputs = Outputs { computes: IdMap::filled(loops.len(), false), copies: IdMap::default() };
        let mut note = |value: ValueId, reader: BlockId| {
            let left = loops.ancestors(loops.loop_of(chains[value].block));
            for id in left.take_while(|&id| !loops.contains(id, reader)) {
                let is_outside = |inst: InstId| {
                    func[inst].as_plain_set().is_some_and(|(_, src)| func[src].is_leaf())
                        && chains
                            .uses(inst)
                            .iter()
                            .all(|read| chains.is_ssa(read.reg) && !chains.is_defined_in(flow, read.value, id))
                };
                match chains[value].def {
                    Def::Inst(inst) if is_outside(inst) => outputs.copies[id].push(inst),
                    _ => outputs.computes[id] = true,
                }
            }
        };
        for &block in loops.order() {
            chains
                .merges(block)
                .iter()
                .flat_map(|&merge| chains.merge_inputs(merge))
                .for_each(|&input| note(input, block));
            func[block].insts.iter().flat_map(|&inst| chains.uses(inst)).for_each(|read| note(read.value, block));
        }
        outputs
    }

    /// The one block that the loop leads to, and the copies that are made before every exit.
    fn way_out(&self, flow: &Flow, chains: &Chains, id: LoopId) -> Option<(BlockId, Vec<InstId>)> {
        let mut copies = self.copies[id].clone();
        copies.sort_unstable_by_key(|&inst| chains.position(inst));
        copies.dedup();
        let (first, exit) = flow.loops.exits(&flow.cfg, id).next()?;
        let is_only = |(from, to): (BlockId, BlockId)| to == exit && (copies.is_empty() || from == first);
        flow.loops.exits(&flow.cfg, id).all(is_only).then_some((exit, copies))
    }
}
