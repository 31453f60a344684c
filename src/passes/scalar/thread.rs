//! Jump threading: an edge that brings constants which decide a short block's branch gets its own
//! copy of that block, without the branch. `&&`, `||` and inlined tests leave such edges.
//!
//! Only blocks that start no cycle are copied, which cannot give a loop a second way in.

use smallvec::SmallVec;

use super::constant::{decided_target, value_of_tree};
use crate::cfg::{Flow, can_redirect, redirect};
use crate::passes::Context;
use crate::rtl::{BlockId, ClobberSet, Function, Inst, InstKind, Reg};

/// The most instructions copied for one edge, copies of registers and the branch aside.
const MOST_COPIED: usize = 3;
const LONGEST_BLOCK: usize = 12;
/// The most instructions searched for the constant that an edge brings.
const LOOK_BACK: usize = 16;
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
            let target = target_from(func, pred, block);
            let target = target.filter(|&target| loops.headed_by(target).is_none() || is_short(func, block, 0));
            let Some(target) = target.filter(|_| cx.allow("threaded jumps")) else { continue };
            let copy = copies.iter().find(|copy| copy.0 == target).map(|copy| copy.1).unwrap_or_else(|| {
                let copy = copy_with_jump(func, block, target);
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

/// The constant that a register holds at the end of a block, if one of its last instructions sets it.
fn constant_at_end(func: &Function, block: BlockId, reg: Reg) -> Option<u64> {
    let writes = |inst: &Inst| {
        let mut found = false;
        func.for_each_write(inst, |written, _| found |= written == reg);
        found
    };
    let last = func[block].insts.iter().rev().take(LOOK_BACK).map(|&inst| &func[inst]).find(|inst| writes(inst))?;
    value_of_tree(func, last.as_plain_set()?.1, &|_| None)
}

/// Where `block` goes when it is entered from `pred`, if that is certain.
fn target_from(func: &Function, pred: BlockId, block: BlockId) -> Option<BlockId> {
    let mut sets: SmallVec<[(Reg, Option<u64>); LONGEST_BLOCK]> = SmallVec::new();
    for &inst in &func[block].insts {
        let value_of = |reg: Reg| match sets.iter().rfind(|set| set.0 == reg) {
            Some(set) => set.1,
            None => constant_at_end(func, pred, reg),
        };
        let Some((dest, src)) = func[inst].as_set() else { return decided_target(func, &func[inst].kind, &value_of) };
        let value = value_of_tree(func, src, &value_of);
        sets.push((dest, value));
    }
    None
}

fn copy_with_jump(func: &mut Function, block: BlockId, target: BlockId) -> BlockId {
    let copy = func.new_block();
    func[copy].name = func[block].name.clone();
    for place in 0..func[block].insts.len() {
        let mut inst = func[func[block].insts[place]].clone();
        if inst.is_terminator() {
            inst.kind = InstKind::Jump(target);
        }
        func.push(copy, inst);
    }
    copy
}
