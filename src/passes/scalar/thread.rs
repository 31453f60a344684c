//! Jump threading: an edge that decides a short block's branch gets its own copy of that block, without
//! the branch.
//!
//! ```text
//! found: %hit = 1                      found: %hit = 1
//!        jump test               =>           jump yes
//! test:  branch %hit, yes, no          test:  branch %hit, yes, no
//! ```
//!
//! The edge may bring constants, or have made the same test, as after `&&`, `||` and inlined tests. An
//! edge that brings a comparison's result gets a copy too, whose branch can then compare. Only blocks
//! that start no cycle are copied, which cannot give a loop a second way in.

use smallvec::SmallVec;

use super::constant::{decided_target, value_of_tree};
use crate::analysis::facts::decide_by_relation;
use crate::cfg::{Cfg, Flow, can_redirect, redirect};
use crate::passes::Context;
use crate::rtl::{BlockId, ClobberSet, Cond, ExprId, Function, Inst, InstKind, Op, Reg};

/// The most instructions copied for one edge, copies of registers and the branch aside.
const MOST_COPIED: usize = 3;
const LONGEST_BLOCK: usize = 16;
/// The most instructions searched for the constant that an edge brings.
const LOOK_BACK: usize = 16;
/// The most instructions between a test and its repeat.
const FARTHEST_TEST: usize = 48;
/// A terminator with more successors is not copied for, nor redirected: each time would scan them all.
const MOST_SUCCESSORS: usize = 64;

/// Returns whether any edge changed. Blocks may be left unreachable.
pub(super) fn thread_jumps(func: &mut Function, cx: &mut Context<'_>, flow: &Flow) -> bool {
    let Flow { cfg, loops, .. } = flow;
    let most_copied = if cx.for_size { 0 } else { MOST_COPIED };
    let mut changed = false;
    for &block in cfg.rpo().iter().filter(|&&block| !loops.is_irreducible_entry(block)) {
        let is_choice = cfg.preds(block).len() > 1 && (2..=MOST_SUCCESSORS).contains(&cfg.succs(block).len());
        if !is_choice || loops.headed_by(block).is_some() || !is_short(func, block, most_copied) {
            continue;
        }
        let mut copies: SmallVec<[(BlockId, BlockId); 2]> = SmallVec::new();
        for &pred in cfg.preds(block) {
            if cfg.succs(pred).len() > MOST_SUCCESSORS || !can_redirect(func, pred) {
                continue;
            }
            // Copying a latch's operations would give a counter two increments.
            let target = target_from(func, pred, block).or_else(|| target_by_earlier_test(func, cfg, pred, block));
            let target = target.filter(|&target| loops.headed_by(target).is_none() || is_short(func, block, 0));
            let Some(target) = target else {
                let closes_loop = cfg.succs(block).iter().any(|&next| loops.headed_by(next).is_some());
                if !cx.for_size && !closes_loop && brings_comparison(func, pred, block) && cx.allow("threaded jumps") {
                    let copy = copy_block(func, block);
                    redirect(func, pred, block, copy);
                    changed = true;
                }
                continue;
            };
            if !cx.allow("threaded jumps") {
                continue;
            }
            let copy = copies.iter().find(|copy| copy.0 == target).map(|copy| copy.1).unwrap_or_else(|| {
                let copy = copy_block(func, block);
                let last = func.terminator(copy);
                func[last].kind = InstKind::Jump(target);
                copies.push((target, copy));
                copy
            });
            redirect(func, pred, block, copy);
            changed = true;
        }
    }
    changed
}

fn is_short(func: &Function, block: BlockId, most_copied: usize) -> bool {
    let Some((&last, body)) = func[block].insts.split_last().filter(|split| split.1.len() < LONGEST_BLOCK) else {
        return false;
    };
    let mut copied = 0;
    for &inst in body {
        let Some((_, src)) = func[inst].as_plain_set() else { return false };
        copied += usize::from(!func[src].is_leaf());
    }
    let is_plain = func[last].clobbers == ClobberSet::EMPTY && !func[last].precise;
    is_plain && copied <= most_copied
}

fn writes(func: &Function, inst: &Inst, reg: Reg) -> bool {
    let mut found = false;
    func.for_each_write(inst, |written, _| found |= written == reg);
    found
}

/// What one of a block's last instructions leaves in a register.
fn last_set(func: &Function, block: BlockId, reg: Reg) -> Option<ExprId> {
    let mut insts = func[block].insts.iter().rev().take(LOOK_BACK).map(|&inst| &func[inst]);
    Some(insts.find(|inst| writes(func, inst, reg))?.as_plain_set()?.1)
}

/// Where `block` goes when it is entered from `pred`, if that is certain.
fn target_from(func: &Function, pred: BlockId, block: BlockId) -> Option<BlockId> {
    let mut sets: SmallVec<[(Reg, Option<u64>); LONGEST_BLOCK]> = SmallVec::new();
    for &inst in &func[block].insts {
        let value_of = |reg: Reg| match sets.iter().rfind(|set| set.0 == reg) {
            Some(set) => set.1,
            None => value_of_tree(func, last_set(func, pred, reg)?, &|_| None),
        };
        let Some((dest, src)) = func[inst].as_set() else { return decided_target(func, &func[inst].kind, &value_of) };
        let value = value_of_tree(func, src, &value_of);
        sets.push((dest, value));
    }
    None
}

/// The leaf that has, before an instruction, the value that `leaf` has after it.
fn before(func: &Function, inst: &Inst, leaf: ExprId) -> Option<ExprId> {
    match func.as_reg(leaf) {
        Some(reg) if writes(func, inst, reg) => {
            inst.as_plain_set().filter(|&(dest, src)| dest == reg && func[src].is_leaf()).map(|set| set.1)
        }
        _ => Some(leaf),
    }
}

/// Whether two pairs of operands are the same, or the last instructions of a block have copied them from the same.
fn are_equal_at_end(func: &Function, block: BlockId, first: &[ExprId], second: [ExprId; 2]) -> bool {
    let origin = |mut leaf: ExprId| {
        for (distance, &inst) in func[block].insts.iter().rev().enumerate().take(LOOK_BACK) {
            match before(func, &func[inst], leaf) {
                Some(earlier) => leaf = earlier,
                None => return (leaf, distance),
            }
        }
        (leaf, LOOK_BACK)
    };
    first.iter().zip(second).all(|(&first, second)| first == second || origin(first) == origin(second))
}

/// Where `block` goes, if the only way to it through `pred` has compared the same values, or those that they copy.
fn target_by_earlier_test(func: &Function, cfg: &Cfg, pred: BlockId, block: BlockId) -> Option<BlockId> {
    let InstKind::Branch { condition, targets, .. } = func[func.terminator(block)].kind else { return None };
    let (Op::Cmp(asked), operands) = (func[condition].op, func[condition].operands()) else { return None };
    if operands.iter().any(|&operand| !func[operand].is_leaf()) {
        return None;
    }
    func.scalar_regs(condition)?;
    let mut operands = [operands[0], operands[1]];
    let (mut from, mut to, mut distance) = (pred, block, 0);
    loop {
        distance += func[to].insts.len();
        if distance > FARTHEST_TEST {
            return None;
        }
        for &inst in func[to].insts.iter().rev() {
            operands = [before(func, &func[inst], operands[0])?, before(func, &func[inst], operands[1])?];
        }
        let last = &func[func.terminator(from)];
        if let InstKind::Branch { condition: earlier, targets: ways, .. } = last.kind
            && let Op::Cmp(tested) = func[earlier].op
            && are_equal_at_end(func, from, func[earlier].operands(), operands)
            && ways[0] != ways[1]
            && last.fallback() != Some(to)
            && operands.iter().chain(func[earlier].operands()).all(|&it| before(func, last, it) == Some(it))
            && let Some(holds) = decide_by_relation(if ways[0] == to { tested } else { tested.inverse() }, asked)
        {
            return Some(targets[usize::from(!holds)]);
        }
        let &[above] = cfg.preds(from) else { return None };
        (from, to) = (above, from);
    }
}

/// Whether `block` only copies or converts registers and tests one in which `pred` has just put a comparison's result.
fn brings_comparison(func: &Function, pred: BlockId, block: BlockId) -> bool {
    let InstKind::Branch { condition, .. } = func[func.terminator(block)].kind else { return false };
    let (Op::Cmp(Cond::Eq | Cond::Ne), &[mut value, zero]) = (func[condition].op, func[condition].operands()) else {
        return false;
    };
    if func.as_int(zero) != Some(0) || !matches!(func[func.terminator(pred)].kind, InstKind::Jump(_)) {
        return false;
    }
    // A C `bool` is narrowed before the merge, and widened and masked after it.
    let mut conversions = 0;
    for home in [block, pred] {
        for _ in 0..MOST_COPIED {
            let Some(src) = func.as_reg(value).and_then(|reg| last_set(func, home, reg)) else { break };
            let is_conversion = match func[src].op {
                Op::And => func.as_int(func[src].operand(1)) == Some(1),
                op => matches!(op, Op::ZExt | Op::Trunc),
            };
            conversions += usize::from(is_conversion && home == block);
            value = if is_conversion { func[src].operand(0) } else { src };
        }
    }
    matches!(func[value].op, Op::Cmp(_)) && is_short(func, block, conversions)
}

fn copy_block(func: &mut Function, block: BlockId) -> BlockId {
    let copy = func.new_block();
    func[copy].name = func[block].name.clone();
    func[copy].copy_of = Some(block);
    for place in 0..func[block].insts.len() {
        func.push(copy, func[func[block].insts[place]].clone());
    }
    copy
}
