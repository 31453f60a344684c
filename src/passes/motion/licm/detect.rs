//! Step 1: finds the invariants that can leave a loop.
//!
//! ```text
//! loop: %a = mul %x, %y          ; hoistable: its operands are set before the loop
//!       %b = add %a, 1           ; hoistable, if `%a` is hoisted
//!       %c = load %p             ; stays: the store may overwrite it
//!       %d = add %c, %b          ; stays: it needs `%c`
//!       store %q, %i             ; varies
//! ```
//!
//! Blocks are visited after their dominators, so the verdict on an operand is known before its readers
//! are looked at.

use smallvec::smallvec;

use super::Licm;
use super::choose::Policy;
use super::invariants::{Invariant, Invariants, Motion, Occurrence, Operand, Operands, Status};
use super::legality::{Point, Refusal};
use crate::analysis::must_execute::may_stop;
use crate::dataflow::{Def, User};
use crate::rtl::{Flags, InstId, InstKind, Mode, Reg};

impl Licm<'_, '_> {
    /// Fills `invariants` from the loop's own blocks. Equal ones are merged as they are met.
    pub(super) fn detect_and_merge(&mut self, invariants: &mut Invariants) {
        invariants.clear();
        for block in self.own_blocks() {
            let mut earlier_stop = None;
            for index in 0..self.func[block].insts.len() {
                let inst = self.func[block].insts[index];
                self.placement.rename_merged(self.func, inst);
                if !matches!(self.func[inst].kind, InstKind::Jump(_)) {
                    self.examine(Point { block, inst, earlier_stop }, invariants);
                }
                if earlier_stop.is_none() && may_stop(&self.func[inst]) {
                    earlier_stop = Some(inst);
                }
            }
        }
    }

    /// Adds the instruction to the invariants, or failing that a part of it.
    fn examine(&mut self, at: Point, invariants: &mut Invariants) {
        match self.add_instruction(at, invariants) {
            Ok(()) => return,
            Err(Refusal::Varies) => {}
            Err(refusal) => {
                invariants.record(at.inst, Status::Stays);
                self.report_refusal(at.inst, refusal);
            }
        }
        self.add_best_subtree(at, invariants);
    }

    fn add_instruction(&self, at: Point, invariants: &mut Invariants) -> Result<(), Refusal> {
        if self.invariance.has_varying_operand(at.inst, self.current.id) {
            return Err(Refusal::Varies);
        }
        let inst = &self.func[at.inst];
        let operands = self.hoistable_operands(at.inst, &self.func.regs_used(inst), invariants)?;
        let (reg, motion) = self.motion_of(inst)?;
        let mode = self.func[reg].mode();
        let cost = self.cost_to_compute(at.inst, mode, motion);
        let saves = if motion == Motion::Renamed(reg) { self.saved_by_renaming(at.inst, mode, cost)? } else { cost };
        let occurrence = Occurrence { inst: at.inst, block: at.block, motion, saves };

        // A repeat of an invariant need not be safe to move, as it is the first occurrence that moves.
        let key = invariants.numbering.of_inst(self.func, inst, mode, &operands);
        let root = inst.as_set().map(|(_, src)| src);
        if invariants.merge_with_equal(self.func, key, occurrence, root) {
            return Ok(());
        }
        let speculation = self.check_instruction(at)?;
        let flags = root.map_or(Flags::NONE, |root| self.func[root].flags);
        let (occurrences, must_execute) = (smallvec![occurrence], self.obstacle(at).is_none());
        invariants.add(key, Invariant { occurrences, operands, mode, cost, flags, must_execute, speculation });
        Ok(())
    }

    /// Where these registers, which `reader` reads, come from, if each is set before the loop or can be.
    pub(super) fn hoistable_operands(
        &self,
        reader: InstId,
        regs: &[Reg],
        invariants: &Invariants,
    ) -> Result<Operands, Refusal> {
        let (mut operands, mut refusal) = (Operands::new(), None);
        for &reg in regs {
            match self.add_operand(reader, reg, invariants, &mut operands) {
                Ok(()) => {}
                // An operand that varies outranks one that merely stays, which would earn a remark.
                Err(Refusal::Varies) => return Err(Refusal::Varies),
                Err(stays) => refusal = Some(stays),
            }
        }
        refusal.map_or(Ok(operands), Err)
    }

    fn add_operand(
        &self,
        reader: InstId,
        reg: Reg,
        found: &Invariants,
        operands: &mut Operands,
    ) -> Result<(), Refusal> {
        let set_by = |definition: InstId| match found.status(definition) {
            _ if !self.placement.is_inside(definition, self.current.id) => Ok(None),
            Status::Hoistable(index, Motion::Whole(set) | Motion::Renamed(set)) if set == reg => Ok(Some(index)),
            Status::Stays if self.func[definition].effects().is_none() => Err(Refusal::OperandStays(definition)),
            _ => Err(Refusal::Varies),
        };
        if self.placement.is_ssa(reg) {
            let set_by = self.placement.definition(reg).map_or(Ok(None), set_by)?;
            operands.push(Operand { reg, set_by });
            return Ok(());
        }
        // Calls and frame operations move the stack pointer without saying so.
        if self.hard_register(reg).is_some_and(|hard| hard.is_stack_pointer) {
            return Err(Refusal::Varies);
        }
        // The register is set in several places, and each lane that is read may come from another.
        let values = || self.placement.values_read(reader, reg);
        for value in values() {
            let set_by = match value.def {
                Def::Inst(definition) => {
                    // One new register cannot stand for lanes from several definitions.
                    let is_renamed = matches!(found.status(definition), Status::Hoistable(_, Motion::Renamed(_)));
                    if is_renamed && values().any(|other| other.def != value.def) {
                        return Err(Refusal::Varies);
                    }
                    set_by(definition)?
                }
                Def::Merge if self.flow.loops.contains(self.current.id, value.block) => return Err(Refusal::Varies),
                Def::Merge | Def::Entry => None,
            };
            if !operands.contains(&Operand { reg, set_by }) {
                operands.push(Operand { reg, set_by });
            }
        }
        Ok(())
    }

    fn cost_to_compute(&self, inst: InstId, mode: Mode, motion: Motion) -> u32 {
        // The early run hoists a hot instruction whatever it costs, so it need not match patterns.
        let is_rough = self.policy == Policy::Hot && matches!(motion, Motion::Whole(_));
        match self.func[inst].as_set() {
            Some((_, src)) if is_rough && !self.func[src].is_leaf() => {
                self.target.op_cost(self.func[src].op, mode).speed
            }
            _ => self.cost(&self.func[inst]),
        }
    }

    /// What hoisting into a new register saves. The copy that stays behind is needed where values merge.
    fn saved_by_renaming(&self, inst: InstId, mode: Mode, cost: u32) -> Result<u32, Refusal> {
        let users = || self.chains.defs(inst).flat_map(|value| self.chains.users(value));
        let is_merge = |user: &User| matches!(user, User::Merge(_));
        let is_copy = self.func[inst].as_set().is_some_and(|(_, src)| match self.func.selected {
            true => self.func.as_reg(src).is_some(),
            false => self.func[src].is_leaf(),
        });
        if is_copy && users().all(is_merge) {
            return Err(Refusal::JustACopy);
        }
        Ok(if users().any(is_merge) { cost.saturating_sub(self.copy_cost(mode)) } else { cost })
    }

    pub(super) fn copy_cost(&self, mode: Mode) -> u32 {
        self.target.class_of(mode).map_or(0, |class| self.target.classes()[class].copy.speed)
    }
}
