//! Removes instructions that nothing observable depends on, cycles of them included.

use super::{Changed, Context, Pass};
use crate::dataflow::{Def, ValueId};
use crate::rtl::{Function, IdMap, Inst, InstId};
use crate::target::Target;

pub(crate) const PASS: Pass =
    Pass::new("dce", "removes instructions whose results are never used", run).keeping_legal();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let chains = cx.chains(func);
    let mut needed = IdMap::filled(func.inst_bound(), false);
    let mut seen = IdMap::filled(chains.values().len(), false);
    let mut pending: Vec<ValueId> = Vec::new();
    let reads = |inst: InstId| chains.uses(inst).iter().map(|read| read.value);
    for root in chains.insts() {
        if !func.has_effect(&func[root]) && !moves_frame(func, cx.target, &func[root]) {
            continue;
        }
        needed[root] = true;
        pending.extend(reads(root));
        while let Some(value) = pending.pop() {
            match chains[value].def {
                Def::Inst(inst) if !std::mem::replace(&mut needed[inst], true) => pending.extend(reads(inst)),
                Def::Merge if !std::mem::replace(&mut seen[value], true) => pending.extend(chains.merge_inputs(value)),
                _ => {}
            }
        }
    }

    // Dead instructions may read one another, so they go as one transformation.
    if chains.insts().all(|inst| needed[inst]) || !cx.allow("sweeps") {
        return Changed::Nothing;
    }
    let before = func.inst_count();
    for &block in cx.flow(func).loops.order() {
        func.retain_insts(block, |inst, _| needed[inst]);
    }
    cx.count("removed", (before - func.inst_count()) as u64);
    Changed::Instructions
}

/// Whether the instruction writes the stack or frame pointer, which every frame access reads unseen.
pub(crate) fn moves_frame(func: &Function, target: &Target, inst: &Inst) -> bool {
    let mut found = false;
    if func.has_hard_regs() {
        func.for_each_def(inst, |reg, _| {
            let hard = func[reg].name().filter(|_| func[reg].is_hard()).and_then(|name| target.hard_register(name));
            found |= hard.is_some_and(|hard| hard.is_stack_pointer || hard.is_frame_pointer);
        });
    }
    found
}
