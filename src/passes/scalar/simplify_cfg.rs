//! Tidies the control-flow graph: decided branches, empty blocks, blocks that can be joined, and
//! blocks that nothing reaches.
//!
//! Loops keep their shape. A header is never bypassed, so nested loops never come to share one, and
//! a preheader stays even when it is empty.

use super::constant::decided_target;
use super::thread::thread_jumps;
use crate::cfg::{Cfg, Flow, can_redirect, remove_unreachable};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ClobberSet, Cond, Function, IdMap, InstKind, LoopHints};

pub(crate) const PASS: Pass =
    Pass::new("simplify-cfg", "removes decided branches and empty blocks, joins blocks and threads jumps", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let decided = simplify_terminators(func, cx);
    cx.invalidate(Changed::ControlFlow.when(decided));
    let flow = cx.flow(func);
    let mut changed = remove_unreachable(func, &flow.cfg);
    for &block in flow.cfg.rpo() {
        if func[block].hints != LoopHints::default() && flow.loops.headed_by(block).is_none() {
            // Its loop is gone, and a later one that it comes to head is another.
            func[block].hints = LoopHints::default();
            cx.invalidate(Changed::Instructions);
        }
    }

    let mut rewired = thread_jumps(func, cx, &flow);
    if bypass_empty_blocks(func, cx, &flow) {
        simplify_terminators(func, cx);
        rewired = true;
    }
    if rewired {
        let cfg = Cfg::new(func);
        remove_unreachable(func, &cfg);
        join_blocks(func, cx, &cfg);
    } else {
        changed |= join_blocks(func, cx, &flow.cfg);
    }
    Changed::ControlFlow.when(changed || rewired)
}

fn simplify_terminators(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let mut changed = false;
    for place in 0..func.layout().len() {
        let id = func.terminator(func.layout()[place]);
        let inst = &func[id];
        if !matches!(inst.kind, InstKind::Branch { .. } | InstKind::Switch(_) | InstKind::Table { .. })
            || inst.precise
            || inst.any_tree(|tree| func.has_volatile(tree))
        {
            continue;
        }
        // A way that is an error need not be offered.
        let is_dead_end = |block: BlockId| matches!(func[func[block].insts[0]].kind, InstKind::Unreachable);
        let (mut only, mut several) = (None, false);
        inst.for_each_target(|target| {
            several |= !several && !is_dead_end(target) && *only.get_or_insert(target) != target;
        });
        let simpler = match (decided_target(func, &inst.kind, &|_| None).or(only.filter(|_| !several)), &inst.kind) {
            (Some(target), _) => InstKind::Jump(target),
            (None, InstKind::Switch(switch)) if switch.cases.len() == 1 && func[switch.value].is_leaf() => {
                let (value, (case, target), default) = (switch.value, switch.cases[0], switch.default);
                let weights = <[u32; 2]>::try_from(&switch.weights[..]).ok();
                let case = func.int(func[value].mode, case);
                InstKind::Branch { condition: func.cmp(Cond::Eq, value, case), targets: [target, default], weights }
            }
            _ => continue,
        };
        if cx.allow("branches") {
            func[id].kind = simpler;
            changed = true;
        }
    }
    changed
}

/// Where a block goes, if its terminator does nothing but jump.
fn jump_target(func: &Function, block: BlockId) -> Option<BlockId> {
    let inst = &func[func.terminator(block)];
    if let InstKind::Jump(target) = inst.kind {
        Some(target).filter(|_| inst.clobbers == ClobberSet::EMPTY)
    } else {
        None
    }
}

fn bypass_empty_blocks(func: &mut Function, cx: &mut Context<'_>, flow: &Flow) -> bool {
    let Flow { cfg, loops, .. } = flow;
    let mut leads_to: IdMap<BlockId, Option<BlockId>> = IdMap::default();
    let mut any = false;
    for &block in loops.order()[1..].iter().rev() {
        let Some(target) = jump_target(func, block).filter(|_| func[block].insts.len() == 1) else { continue };
        let starts_cycle = loops.headed_by(block).is_some() || loops.is_irreducible_entry(block);
        // A preheader, or a latch that gathers several edges.
        let shapes_loop =
            loops.headed_by(target).is_some_and(|id| !loops.contains(id, block) || cfg.preds(block).len() > 1);
        let is_fixed = func[block].label.is_some() || !cfg.preds(block).iter().all(|&pred| can_redirect(func, pred));
        if !starts_cycle && !shapes_loop && !is_fixed && cx.allow("empty blocks") {
            leads_to[block] = Some(leads_to[target].unwrap_or(target));
            any = true;
        }
    }
    for place in (0..func.layout().len()).filter(|_| any) {
        let terminator = func.terminator(func.layout()[place]);
        func[terminator].map_targets(|target| leads_to[target].unwrap_or(target));
    }
    any
}

/// Appends each block to its only predecessor, if that has no other way to go.
fn join_blocks(func: &mut Function, cx: &mut Context<'_>, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in cfg.rpo() {
        if func[block].insts.is_empty() {
            continue;
        }
        while let Some(next) = jump_target(func, block)
            && cfg.preds(next).len() == 1
            && func[next].label.is_none()
            && cx.allow("joined blocks")
        {
            func.free_inst(func.terminator(block));
            let rest = std::mem::take(&mut func[next].insts);
            func[block].insts.pop();
            func[block].insts.extend(rest);
            changed = true;
        }
    }
    if changed {
        func.set_layout(func.layout().iter().copied().filter(|&block| !func[block].insts.is_empty()).collect());
    }
    changed
}
