//! Lists at each safepoint the references that live across it, as LLVM's `RewriteStatepointsForGC` does.
//!
//! ```text
//! references %p
//! %q = add %p, 16                %q = add %p, 16
//!                                %base = %p
//!                          =>    %offset = sub %q, %base
//! call @poll() safepoint         call @poll() safepoint(%p = %p, %base = %base)
//!                                %q = add %base, %offset
//! %x = load [%q]                 %x = load [%q]
//! ```
//!
//! What a pass derives from the new `%p` cannot be made from the old one, so no pointer that a pass invents
//! lives across a safepoint. One that the input itself has *derived* crosses as a base and an offset. Its base
//! is in a register of its own, which is set wherever the pointer is, and is null while that holds a mere number.

use std::collections::BTreeSet;

use crate::cfg::{EditCursor, Flow};
use crate::dataflow::Liveness;
use crate::rtl::{Cond, Dest, ExprId, Function, IdLists, IdMap, Inst, InstId, InstKind, Mem, Op, Reg, Root};

/// Does nothing to a function without marked references. Afterwards no register is marked.
pub(crate) fn list_references(func: &mut Function) {
    if func.references.is_empty() {
        return;
    }
    let references = std::mem::take(&mut func.references);
    let mut lister = Lister::new(func, &references);
    lister.weaken_facts(func);
    let crossings = lister.crossings(func);
    if crossings.is_empty() {
        return;
    }
    func.selected = false;
    let mut edits = EditCursor::default();
    let derived = crossings.iter().flat_map(|(_, live)| live).copied().filter(|&reg| !lister.is_reference[reg]);
    let bases = lister.add_bases(func, derived.collect());
    lister.set_bases(func, &mut edits);
    // The collector must never be shown a register that has not been set.
    let is_param = |func: &Function, reg: Reg| func.signature.params.iter().any(|param| param.reg == reg);
    for reg in references.into_iter().chain(bases) {
        if !is_param(func, reg) {
            let (null, entry) = (func.int(func[reg].mode(), 0), func.entry());
            edits.prepend(func, entry, Inst::set(reg, null));
        }
    }
    for (safepoint, live) in crossings {
        live.into_iter().for_each(|reg| lister.carry_across(func, &mut edits, safepoint, reg));
    }
    edits.apply(func);
}

/// The operands of a tree that it may point into the same object as.
fn sources(func: &Function, tree: ExprId) -> &[ExprId] {
    let operands = func[tree].operands();
    let constant = || func.as_int(operands[1]);
    match func[tree].op {
        Op::Add | Op::UMin | Op::UMax => operands,
        Op::Select => &operands[1..],
        Op::Sub | Op::Freeze => &operands[..1],
        // These align a pointer, or change the tag in its low bits.
        Op::And if constant().is_some_and(|mask| mask < 0) => &operands[..1],
        Op::Or | Op::Xor if constant().is_some() => &operands[..1],
        _ => &[],
    }
}

fn for_each_source(func: &Function, tree: ExprId, visit: &mut impl FnMut(Reg)) {
    func.as_reg(tree).into_iter().for_each(&mut *visit);
    sources(func, tree).iter().for_each(|&source| for_each_source(func, source, visit));
}

/// Each register that an instruction sets, with the tree that it gets, if there is one.
fn definitions(inst: &Inst) -> Vec<(Reg, Option<ExprId>)> {
    let mut found = Vec::new();
    inst.for_each_dest(|dest| {
        let src = match &inst.kind {
            InstKind::Set { src, .. } => Some(*src),
            InstKind::Parallel(sets) => sets.iter().find(|set| set.0 == dest).map(|set| set.1),
            _ => None,
        };
        // A write to the low bits leaves a pointer in its object.
        if let Dest::Reg(reg) = dest {
            found.push((reg, src));
        }
    });
    found
}

struct Lister {
    is_reference: IdMap<Reg, bool>,
    /// References, and the registers that may hold something derived from one.
    may_point: IdMap<Reg, bool>,
    /// What each register may be derived from.
    origins: IdLists<Reg, Reg>,
    bases: IdMap<Reg, Option<Reg>>,
}

impl Lister {
    fn new(func: &Function, references: &[Reg]) -> Lister {
        let mut edges = Vec::new();
        for (_, id) in func.all_insts() {
            for (reg, src) in definitions(&func[id]) {
                src.into_iter().for_each(|src| for_each_source(func, src, &mut |source| edges.push((source, reg))));
            }
        }
        let derivatives = IdLists::group(func.reg_bound(), edges.iter().copied());
        let origins = IdLists::group(func.reg_bound(), edges.iter().map(|&(source, reg)| (reg, source)));
        let (mut is_reference, mut may_point) = (IdMap::default(), IdMap::<Reg, bool>::default());
        references.iter().for_each(|&reg| is_reference[reg] = true);
        let mut pending = references.to_vec();
        while let Some(reg) = pending.pop() {
            if !std::mem::replace(&mut may_point[reg], true) {
                pending.extend(&derivatives[reg]);
            }
        }
        Lister { is_reference, may_point, origins, bases: IdMap::default() }
    }

    fn points(&self, func: &Function, tree: ExprId) -> bool {
        let mut found = false;
        for_each_source(func, tree, &mut |reg| found |= self.may_point[reg]);
        found
    }

    /// The collector writes objects and the references in them, whatever the program itself does. So an access
    /// to either must not pass a safepoint.
    fn weaken_facts(&self, func: &mut Function) {
        for param in func.signature.params.iter_mut().filter(|param| self.is_reference[param.reg]) {
            param.no_alias = false;
        }
        for id in func.all_insts().map(|(_, id)| id).collect::<Vec<_>>() {
            let mut moves_reference = func.store_of(&func[id]).is_some_and(|(_, value)| self.points(func, value));
            func.for_each_def(&func[id], |reg, _| moves_reference |= self.is_reference[reg]);
            func.map_mems(id, |func, access| {
                if !moves_reference && !self.points(func, access.address) {
                    return access.mem;
                }
                func.intern_mem(Mem { read_only: false, private: false, ..func[access.mem] })
            });
        }
    }

    /// Each safepoint, with the references and derived pointers that live across it.
    fn crossings(&self, func: &Function) -> Vec<(InstId, Vec<Reg>)> {
        let flow = Flow::new(func);
        let liveness = Liveness::among(func, &flow, |reg| self.may_point[reg]);
        let mut crossings = Vec::new();
        for &block in flow.loops.order() {
            if !func[block].insts.iter().any(|&id| func[id].roots().is_some()) {
                continue;
            }
            let mut live: BTreeSet<Reg> = liveness.live_out(&flow, block).map(|live| live.0).collect();
            for &id in func[block].insts.iter().rev() {
                func.for_each_write(&func[id], |reg, _| _ = live.remove(&reg));
                if func[id].roots().is_some() {
                    crossings.push((id, live.iter().copied().collect()));
                }
                func.for_each_use(&func[id], |reg, _| live.extend(self.may_point[reg].then_some(reg)));
            }
        }
        crossings
    }

    /// Makes a base for each of these derived pointers, and for those that they come from.
    fn add_bases(&mut self, func: &mut Function, mut pending: Vec<Reg>) -> Vec<Reg> {
        let mut added = Vec::new();
        while let Some(reg) = pending.pop() {
            if self.may_point[reg] && !self.is_reference[reg] && self.bases[reg].is_none() {
                let base = func.named_reg(func[reg].mode(), "base");
                self.bases[reg] = Some(base);
                added.push(base);
                pending.extend(&self.origins[reg]);
            }
        }
        added
    }

    /// Sets each base wherever its pointer is set.
    fn set_bases(&self, func: &mut Function, edits: &mut EditCursor) {
        for id in func.all_insts().map(|(_, id)| id).collect::<Vec<_>>() {
            if definitions(&func[id]).iter().all(|&(reg, _)| self.bases[reg].is_none()) {
                continue;
            }
            self.name_conditions(func, edits, id);
            for (reg, src) in definitions(&func[id]) {
                let Some(base) = self.bases[reg] else { continue };
                let mut new = func.int(func[reg].mode(), 0);
                if let Some(tree) = src.and_then(|src| self.base_of(func, edits, id, src)) {
                    // The instruction may overwrite what the base is computed from.
                    new = computed_before(func, edits, id, tree);
                }
                edits.insert_after(func, id, Inst::set(base, new));
            }
        }
    }

    /// A select of pointers needs a second one of their bases, and both must see one outcome of the condition.
    fn name_conditions(&self, func: &mut Function, edits: &mut EditCursor, id: InstId) {
        let mut inst = func[id].clone();
        inst.map_trees(|tree| {
            func.rewrite(tree, &mut |func, node| {
                let expr = func[node];
                if expr.op != Op::Select || !self.points(func, node) || func[expr.operand(0)].is_leaf() {
                    return node;
                }
                let condition = func.new_reg(func[expr.operand(0)].mode);
                let set = Inst { precise: func[id].precise, ..Inst::set(condition, expr.operand(0)) };
                edits.insert_before(func, id, set);
                func.select(func.reg(condition), expr.operand(1), expr.operand(2))
            })
        });
        edits.replace(func, id, inst.kind);
    }

    /// The base of a tree that the instruction `id` evaluates. `None` if it is always a mere number.
    fn base_of(&self, func: &mut Function, edits: &mut EditCursor, id: InstId, tree: ExprId) -> Option<ExprId> {
        if let Some(reg) = func.as_reg(tree) {
            return if self.is_reference[reg] { Some(tree) } else { self.bases[reg].map(|base| func.reg(base)) };
        } else if !self.points(func, tree) {
            return None;
        }
        let (expr, null) = (func[tree], func.int(func[tree].mode, 0));
        let mut operand = |func: &mut Function, index: usize| self.base_of(func, edits, id, expr.operand(index));
        let base = match expr.op {
            Op::Select => {
                let [first, second] = [1, 2].map(|index| operand(func, index).unwrap_or(null));
                func.select(expr.operand(0), first, second)
            }
            // Only one of the two can be in an object, or else both are in the same.
            Op::Add | Op::UMin | Op::UMax => match (operand(func, 0), operand(func, 1)) {
                (Some(first), Some(second)) => func.binary(Op::Or, first, second),
                (first, second) => return first.or(second),
            },
            // The distance between two pointers is a number.
            Op::Sub => match (operand(func, 0)?, operand(func, 1)) {
                (first, Some(second)) => {
                    let is_number = func.cmp(Cond::Eq, second, null);
                    func.select(is_number, first, null)
                }
                (first, None) => return Some(first),
            },
            _ => return operand(func, 0),
        };
        Some(computed_before(func, edits, id, base))
    }

    fn carry_across(&self, func: &mut Function, edits: &mut EditCursor, safepoint: InstId, reg: Reg) {
        let reference = self.bases[reg].unwrap_or(reg);
        if reference != reg {
            let offset = func.binary(Op::Sub, func.reg(reg), func.reg(reference));
            let offset = computed_before(func, edits, safepoint, offset);
            let moved = func.binary(Op::Add, func.reg(reference), offset);
            edits.insert_after(func, safepoint, Inst::set(reg, moved));
        }
        let root = Root::new(func.reg(reference), reference);
        func[safepoint].roots_mut().expect("it is a safepoint").push(root);
    }
}

fn computed_before(func: &mut Function, edits: &mut EditCursor, anchor: InstId, tree: ExprId) -> ExprId {
    let reg = func.new_reg(func[tree].mode);
    edits.insert_before(func, anchor, Inst::set(reg, tree));
    func.reg(reg)
}
