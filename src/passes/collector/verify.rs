//! Checks that no stale pointer is used: one that comes from a reference, and has lived across a safepoint.
//!
//! ```text
//! %q = add %p, 16
//! call @poll() safepoint(%p = %p)
//! %x = load [%q]                  ; wrong: the object may have moved
//! ```
//!
//! A stale pointer may still be a number. A pass may well compute an index after a safepoint as the distance
//! between two of them. So it is an error only as an address, as a root, or as an argument or result.

use std::collections::BTreeSet;

use crate::cfg::Flow;
use crate::dataflow::{Chains, User, ValueId};
use crate::rtl::{BlockId, ExprId, Function, IdMap, InstId, InstKind, Op, Reg};

/// The first instruction found that uses a stale pointer.
pub(crate) fn find_stale_use(func: &Function) -> Option<InstId> {
    if !func.all_insts().any(|(_, id)| func[id].roots().is_some_and(|roots| !roots.is_empty())) {
        return None;
    }
    let flow = Flow::new(func);
    let chains = Chains::new(func, &flow);
    let verifier = Verifier { func, chains: &chains, is_pointer: find_pointers(func, &chains) };
    let mut on_entry: IdMap<BlockId, Held> = IdMap::default();
    let mut is_queued = IdMap::filled(func.block_bound(), true);
    let mut pending: Vec<BlockId> = flow.loops.order().iter().rev().copied().collect();
    while let Some(block) = pending.pop() {
        is_queued[block] = false;
        let mut held = on_entry[block].clone();
        for &id in &func[block].insts {
            if verifier.uses_stale(id, &held) {
                return Some(id);
            }
            verifier.step(id, &mut held);
        }
        for &next in flow.cfg.succs(block) {
            if on_entry[next].absorb(&held) && !std::mem::replace(&mut is_queued[next], true) {
                pending.push(next);
            }
        }
    }
    None
}

/// The registers that may hold pointers at some place, and those of them that may be stale.
#[derive(Clone, Default)]
struct Held {
    pointers: BTreeSet<Reg>,
    stale: BTreeSet<Reg>,
}

impl Held {
    /// Returns whether anything was new.
    fn absorb(&mut self, other: &Held) -> bool {
        let before = self.pointers.len() + self.stale.len();
        self.pointers.extend(&other.pointers);
        self.stale.extend(&other.stale);
        self.pointers.len() + self.stale.len() > before
    }
}

/// The register that a tree is a constant away from, or an index where that is plainly one.
fn base_register(func: &Function, tree: ExprId) -> Option<Reg> {
    let expr = &func[tree];
    let is_index = |operand: ExprId| matches!(func[operand].op, Op::Int(_) | Op::Shl | Op::Mul | Op::SExt | Op::ZExt);
    match expr.op {
        Op::Reg(reg) => Some(reg),
        Op::Masked | Op::Freeze => base_register(func, expr.operand(0)),
        Op::Add | Op::Sub if is_index(expr.operand(1)) => base_register(func, expr.operand(0)),
        Op::Add if is_index(expr.operand(0)) => base_register(func, expr.operand(1)),
        _ => None,
    }
}

/// The values that safepoints read and make, and those that are derived from them.
fn find_pointers(func: &Function, chains: &Chains) -> IdMap<ValueId, bool> {
    let mut pending = Vec::new();
    for id in chains.insts() {
        for root in func[id].roots().unwrap_or_default() {
            pending.extend(func.as_reg(root.before).and_then(|reg| chains.value_read(id, reg)));
            pending.extend(chains.defs(id).filter(|&value| chains[value].reg == root.after));
        }
    }
    let mut is_pointer = IdMap::filled(chains.values().len(), false);
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut is_pointer[value], true) {
            continue;
        }
        for &user in chains.users(value) {
            match user {
                User::Merge(merge) => pending.push(merge),
                User::Inst(id) => {
                    let base = func[id].as_set().and_then(|(_, src)| base_register(func, src));
                    pending.extend(chains.defs(id).next_back().filter(|_| base == Some(chains[value].reg)));
                }
            }
        }
    }
    is_pointer
}

struct Verifier<'a> {
    func: &'a Function,
    chains: &'a Chains,
    is_pointer: IdMap<ValueId, bool>,
}

impl Verifier<'_> {
    fn is_stale(&self, tree: ExprId, held: &Held) -> bool {
        base_register(self.func, tree).is_some_and(|reg| held.stale.contains(&reg))
    }

    fn uses_stale(&self, id: InstId, held: &Held) -> bool {
        let (func, inst) = (self.func, &self.func[id]);
        let hands_on = matches!(inst.kind, InstKind::Call(_) | InstKind::Return(_));
        let mut found = hands_on && inst.any_tree(|tree| self.is_stale(tree, held));
        func.for_each_access(inst, |access| found |= self.is_stale(access.address, held));
        found
    }

    fn step(&self, id: InstId, held: &mut Held) {
        let (chains, inst) = (self.chains, &self.func[id]);
        let makes_stale = inst.as_set().is_some_and(|(_, src)| self.is_stale(src, held));
        if let Some(roots) = inst.roots() {
            held.stale.extend(&held.pointers);
            held.stale.extend(roots.iter().filter_map(|root| self.func.as_reg(root.before)));
        }
        for value in chains.defs(id) {
            let reg = chains[value].reg;
            for (set, holds) in [(&mut held.pointers, self.is_pointer[value]), (&mut held.stale, makes_stale)] {
                _ = if holds { set.insert(reg) } else { set.remove(&reg) };
            }
        }
    }
}
