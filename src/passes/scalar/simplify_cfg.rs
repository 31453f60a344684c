//! Tidies the control-flow graph: decided branches, empty blocks, blocks that can be joined, and
//! blocks that nothing reaches. It also [threads jumps](super::thread).
//!
//! ```text
//!        %x = add %a, 1                  %x = add %a, 1
//!        branch 1, empty, never    =>    return %x
//! empty: jump last
//! last:  return %x
//! ```
//!
//! Loops keep their shape. A header is never bypassed, so nested loops never come to share one, and
//! a preheader stays even when it is empty.

use super::constant::decided_target;
use super::thread::thread_jumps;
use crate::cfg::{Cfg, Flow, can_redirect, remove_unreachable};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ClobberSet, Cond, Function, IdMap, Inst, InstId, InstKind, LoopHints};

pub(crate) const PASS: Pass =
    Pass::new("simplify-cfg", "removes decided branches and empty blocks, joins blocks and threads jumps", run);

/// An *assumption* is a branch straight to `unreachable`. This keeps them until `checks` and `implied` have read them.
pub(crate) const EARLY: Pass =
    Pass::new("simplify-early", "as simplify-cfg, but keeps branches that state assumptions", |func, cx| {
        simplify(func, cx, true)
    })
    .in_family("simplify-cfg");

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let forgot = forget_selectors(func, cx);
    cx.invalidate(forgot);
    simplify(func, cx, false).max(forgot)
}

/// Only the inliner reads the selector of an exception that is resumed, and it uses [`EARLY`].
fn forget_selectors(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = false;
    for place in 0..func.layout().len() {
        if let [.., id, _] = func[func.layout()[place]].insts[..]
            && !func[id].any_tree(|tree| !func[tree].is_leaf())
            && let InstKind::Call(call) = &mut func[id].kind
            && call.resumes
            && call.arguments.len() > 1
            && cx.allow("selectors")
        {
            call.arguments.truncate(1);
            changed = true;
        }
    }
    Changed::Instructions.when(changed)
}

fn simplify(func: &mut Function, cx: &mut Context<'_>, keeps_assumptions: bool) -> Changed {
    let decided = end_at_failures(func, cx) | simplify_terminators(func, cx, keeps_assumptions);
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
        simplify_terminators(func, cx, keeps_assumptions);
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

/// Ends a block at its first call that never returns.
fn end_at_failures(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let mut changed = false;
    for place in 0..func.layout().len() {
        let block = func.layout()[place];
        let insts = &func[block].insts;
        let is_final = |&inst: &InstId| func[inst].effects().is_some_and(|effects| effects.never_returns);
        let Some(last) = insts.iter().position(is_final) else { continue };
        if func[insts[last + 1]].kind != InstKind::Unreachable && cx.allow("dead ends") {
            let origin = func[insts[last]].origin;
            for inst in func[block].insts.split_off(last + 1) {
                func.free_inst(inst);
            }
            func.push(block, Inst::from(InstKind::Unreachable).at(origin));
            changed = true;
        }
    }
    changed
}

fn simplify_terminators(func: &mut Function, cx: &mut Context<'_>, keeps_assumptions: bool) -> bool {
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
        let is_kept =
            keeps_assumptions && matches!(inst.kind, InstKind::Branch { targets, .. } if targets[0] != targets[1]);
        let only_way = || if is_kept { None } else { only_way(func, inst) };
        let simpler = match (decided_target(func, &inst.kind, &|_| None).or_else(only_way), &inst.kind) {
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

/// The only block that a terminator can go to without an error.
fn only_way(func: &Function, terminator: &Inst) -> Option<BlockId> {
    let (mut only, mut several) = (None, false);
    terminator.for_each_target(|target| {
        if !several && !func.is_dead_end(target) {
            several = *only.get_or_insert(target) != target;
        }
    });
    if several { None } else { only }
}

/// Where a block goes, if its terminator does nothing but jump.
fn jump_target(func: &Function, block: BlockId) -> Option<BlockId> {
    match func[func.terminator(block)] {
        Inst { kind: InstKind::Jump(target), clobbers: ClobberSet::EMPTY, .. } => Some(target),
        _ => None,
    }
}

fn bypass_empty_blocks(func: &mut Function, cx: &mut Context<'_>, flow: &Flow) -> bool {
    let Flow { cfg, loops, .. } = flow;
    let mut leads_to: IdMap<BlockId, Option<BlockId>> = IdMap::default();
    let mut any = false;
    for &block in loops.order()[1..].iter().rev() {
        let (Some(target), 1) = (jump_target(func, block), func[block].insts.len()) else { continue };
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
    if !any {
        return false;
    }
    for place in 0..func.layout().len() {
        let terminator = func.terminator(func.layout()[place]);
        func[terminator].map_targets(|target| leads_to[target].unwrap_or(target));
    }
    true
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
