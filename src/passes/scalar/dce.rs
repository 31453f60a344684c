//! Dead-code elimination: removes instructions that nothing observable depends on, cycles of them included.
//!
//! ```text
//! loop: %unused = add %unused, 1          loop:
//!       %n = sub %n, 1              =>          %n = sub %n, 1
//!       branch %n, loop, exit                   branch %n, loop, exit
//! ```

use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, IdMap, Inst, InstId};
use crate::target::Target;

pub(crate) const PASS: Pass =
    Pass::new("dce", "removes instructions whose results are never used", run).keeping_legal();

/// The instructions that something observable depends on.
pub(super) fn find_needed(func: &Function, target: &Target, chains: &Chains) -> IdMap<InstId, bool> {
    let mut needed = IdMap::filled(func.inst_bound(), false);
    let mut is_read = IdMap::filled(chains.values().len(), false);
    let mut pending: Vec<ValueId> = Vec::new();
    // Going backwards meets nearly every reader before what it reads. Merges are followed at once,
    // and so is what they lead to further on.
    for (inst, uses) in chains.insts_with_uses().rev() {
        let is_root = || func.has_effect(&func[inst]) || moves_frame(func, target, &func[inst]);
        if !needed[inst] && !is_root() {
            continue;
        }
        needed[inst] = true;
        pending.extend(uses.iter().map(|read| read.value));
        while let Some(value) = pending.pop() {
            match chains[value].def {
                Def::Inst(def) if !needed[def] => {
                    needed[def] = true;
                    if chains.position(def) > chains.position(inst) {
                        pending.extend(chains.uses(def).iter().map(|read| read.value));
                    }
                }
                Def::Merge if !is_read[value] => {
                    is_read[value] = true;
                    pending.extend(chains.merge_inputs(value));
                }
                _ => {}
            }
        }
    }
    needed
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let chains = cx.chains(func);
    let needed = find_needed(func, cx.target, &chains);
    // Dead instructions may read one another, so they go as one transformation.
    if chains.insts().all(|inst| needed[inst]) || !cx.allow("sweeps") {
        return Changed::Nothing;
    }
    let mut edits = EditCursor::default();
    for inst in chains.insts().filter(|&inst| !needed[inst]) {
        cx.count("removed", 1);
        edits.remove(inst);
    }
    cx.finish(func, edits)
}

/// Whether the instruction writes the stack or frame pointer, which every frame access reads unseen.
pub(crate) fn moves_frame(func: &Function, target: &Target, inst: &Inst) -> bool {
    let mut found = false;
    if func.has_hard_regs() {
        func.for_each_def(inst, |reg, _| {
            let hard = func[reg].name().and_then(|name| target.hard_register(name));
            found |= func[reg].is_hard() && hard.is_some_and(|hard| hard.is_stack_pointer || hard.is_frame_pointer);
        });
    }
    found
}
