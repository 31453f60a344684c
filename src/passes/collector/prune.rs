//! Drops the roots of safepoints that optimisation has made needless, so that no dead object is kept alive.
//!
//! ```text
//! call @f() safepoint(%a2 = %a, %b2 = %a, %c2 = 0, %d2 = %d)       call @f() safepoint(%a2 = %a)
//! ; nothing but safepoints reads %d2                          =>   %b2 = %a2
//!                                                                  %c2 = 0
//! ```

use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Function, IdMap, Inst, InstId, InstKind, Root};

pub(crate) const PASS: Pass = Pass::new("roots", "drops dead, null and repeated references from safepoints", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let has_roots = |&id: &InstId| func[id].roots().is_some_and(|roots| !roots.is_empty());
    let safepoints: Vec<InstId> = func.all_insts().map(|(_, id)| id).filter(has_roots).collect();
    if safepoints.is_empty() {
        return Changed::Nothing;
    }
    let (chains, globals) = (cx.chains(func), cx.globals);
    let needed = find_needed(func, &chains);
    let mut edits = EditCursor::default();
    for id in safepoints.into_iter().filter(|&id| chains.block_of(id).is_some()) {
        let InstKind::Call(mut call) = func[id].kind.clone() else { continue };
        let (listed, mut kept) = (call.safepoint.take().unwrap_or_default(), Vec::<Root>::new());
        for &root in &listed {
            let is_needed = chains.defs(id).any(|value| chains[value].reg == root.after && needed[value]);
            let twin = kept.iter().find(|other| other.before == root.before && func[root.before].is_leaf());
            let replacement = match twin {
                _ if !is_needed && func[root.before].is_leaf() => Some(func.int(func[root.after].mode(), 0)),
                _ if func.as_int(root.before) == Some(0) => Some(root.before),
                twin => twin.map(|twin| func.reg(twin.after)),
            };
            match replacement {
                Some(value) if cx.allow("dropped") => _ = edits.insert_after(func, id, Inst::set(root.after, value)),
                _ => kept.push(root),
            }
        }
        if kept.len() < listed.len() {
            let (dropped, left) = ((listed.len() - kept.len()) as u32, kept.len() as u32);
            call.safepoint = Some(kept);
            edits.replace(func, id, InstKind::Call(call));
            let remark = || Remark::done("pruned", "some references need not be shown to the collector here");
            cx.remark(func, || remark().about(func, globals, id).figure("dropped", dropped).figure("left", left));
        }
    }
    cx.finish(func, edits)
}

/// The values that something other than a root, a copy or a merge reads in the end.
fn find_needed(func: &Function, chains: &Chains) -> IdMap<ValueId, bool> {
    let mut pending = Vec::new();
    for id in chains.insts() {
        let mut need = |tree| pending.extend(func.regs_read(tree).iter().filter_map(|&reg| chains.value_read(id, reg)));
        match &func[id].kind {
            InstKind::Call(call) => {
                need(call.callee);
                call.arguments.iter().for_each(|argument| need(argument.value));
                let roots = call.safepoint.iter().flatten();
                roots.filter(|root| !func[root.before].is_leaf()).for_each(|root| need(root.before));
            }
            _ if is_copy(func, id) => {}
            _ => pending.extend(chains.uses(id).iter().map(|read| read.value)),
        }
    }
    let mut needed = IdMap::filled(chains.values().len(), false);
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut needed[value], true) {
            continue;
        }
        pending.extend(chains.merge_inputs(value));
        if let Def::Inst(id) = chains[value].def {
            let root = func[id].roots().and_then(|roots| roots.iter().find(|root| root.after == chains[value].reg));
            let source = root.map(|root| root.before).or(func[id].as_set().map(|(_, src)| src));
            pending.extend(source.and_then(|source| chains.value_read(id, func.as_reg(source)?)));
        }
    }
    needed
}

fn is_copy(func: &Function, id: InstId) -> bool {
    func[id].as_set().is_some_and(|(_, src)| func.as_reg(src).is_some())
}
