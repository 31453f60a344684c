//! Skipping to a loop's last trip. Code after the loop may read any value of that trip, so a pass that
//! replaces the loop works out only the phis, and lets a copy of the body do the rest. Most of it is dead.
//!
//! ```text
//! loop:  %i = %phi                           %phi = %n - 1
//!        store [%a + %i], 0           =>     %i = %phi
//!        %next = add %i, 1                   %next = add %i, 1
//!        %phi = %next                        %phi = %next
//!        branch (lt %next, %n), ..           jump done
//! ```

use crate::analysis::induction::{Atoms, Emitter, Induction, Recurrence};
use crate::cfg::{Flow, LoopId};
use crate::passes::loops::body::Body;
use crate::rtl::{BlockId, ClobberSet, ExprId, Function, Inst, InstKind, Op, Reg};

/// A loop of one block that ends in a plain branch.
pub(super) struct SimpleLoop {
    pub(super) body: Body,
    pub(super) exit: BlockId,
    /// What must hold, or fail, for the loop to go on.
    pub(super) condition: ExprId,
    pub(super) stays_if: bool,
}

/// A value that one trip hands to the next.
#[derive(Clone, Copy)]
pub(super) struct Phi {
    /// The register that brings it, and the SSA register that a trip reads it from.
    pub(super) incoming: Reg,
    pub(super) reg: Reg,
    /// The leaves that the first trip gets, and the next.
    pub(super) first: ExprId,
    pub(super) next: ExprId,
}

impl SimpleLoop {
    pub(super) fn new(func: &Function, flow: &Flow, id: LoopId) -> Option<SimpleLoop> {
        let &[header] = flow.loops.blocks(id) else { return None };
        let last = &func[func.terminator(header)];
        let InstKind::Branch { condition, targets, .. } = last.kind else { return None };
        let is_plain = last.clobbers == ClobberSet::EMPTY && !last.precise && func.is_speculatable(condition);
        if !is_plain || targets[0] == targets[1] {
            return None;
        }
        let (body, stays_if) = (Body::new(func, flow, id).ok()?, targets[0] == header);
        Some(SimpleLoop { body, exit: targets[usize::from(stays_if)], condition, stays_if })
    }

    /// Its instructions but the branch.
    pub(super) fn work<'a>(&self, func: &'a Function) -> impl Iterator<Item = &'a Inst> + Clone + use<'a> {
        let insts = &func[self.body.header].insts;
        insts[..insts.len() - 1].iter().map(|&inst| &func[inst])
    }

    /// All that is carried from trip to trip, if that is in split form.
    pub(super) fn phis(&self, func: &Function, induction: &Induction<'_>, id: LoopId) -> Option<Vec<Phi>> {
        let chains = induction.chains;
        let phi = |reg: Reg| {
            let (merge, [(first, _), (next, _)]) =
                (chains.merge_behind(func, reg)?, induction.merged_leaves(func, id, reg)?);
            (chains.users(merge).len() == 1).then_some(Phi { incoming: chains[merge].reg, reg, first, next })
        };
        let phis: Vec<Phi> = induction.header_registers(func, id).into_iter().map(phi).collect::<Option<_>>()?;
        (phis.len() == chains.merges(self.body.header).len()).then_some(phis)
    }

    /// A new block that runs `code`, and then one trip without its loads and stores, and leaves.
    pub(super) fn last_trip(&self, func: &mut Function, code: Vec<Inst>) -> BlockId {
        let touches_memory = |inst: &&Inst| func.store_of(inst).is_some() || inst.any_tree(|tree| func.has_load(tree));
        let trip: Vec<Inst> = self.work(func).filter(|inst| !touches_memory(inst)).cloned().collect();
        let block = self.body.new_block(func, "last", code);
        // A call that is followed by its own return can be a jump.
        let jump = match &func[func[self.exit].insts[0]] {
            next if matches!(&next.kind, InstKind::Return(values) if values.is_empty()) => next.clone(),
            _ => Inst::jump(self.exit).at(func[func.terminator(self.body.header)].origin),
        };
        for inst in trip.into_iter().chain([jump]) {
            func.push(block, inst);
        }
        block
    }
}

impl Phi {
    /// Its value after so many back edges, given that it is this counter.
    pub(super) fn counted(
        self,
        func: &mut Function,
        emitter: &mut Emitter,
        atoms: &Atoms,
        counter: &Recurrence,
        back_edges: ExprId,
    ) -> ExprId {
        let mode = func[self.reg].mode();
        let count = emitter.resized(func, back_edges, mode, false);
        let travel = match counter.step.as_constant() {
            Some(step) => emitter.scaled(func, count, step),
            None => {
                let step = emitter.form(func, atoms, &counter.step, mode);
                // Without a back edge the step is not added, and may be poison.
                let step = emitter.frozen(func, step);
                emitter.binary(func, Op::Mul, count, step)
            }
        };
        emitter.binary(func, Op::Add, travel, self.first)
    }
}
