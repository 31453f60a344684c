//! The remarks on each move, and on each instruction that may not move.

use super::Licm;
use super::invariants::{Invariant, Motion};
use super::legality::Refusal;
use crate::analysis::memory::Conflict;
use crate::passes::{InstSite, Remark};
use crate::rtl::{Function, InstId, Reg};

fn describe_effect(func: &Function, id: InstId) -> (&'static str, &'static str) {
    let inst = &func[id];
    let store = func.store_of(inst).map(|(store, _)| func[store.mem]);
    match inst.effects() {
        _ if inst.any_tree(|tree| func.has_volatile(tree)) || store.is_some_and(|mem| mem.volatile) => {
            ("volatile", "the access is volatile")
        }
        _ if inst.precise => ("effect", "it may trap, and the trap must stay in order"),
        _ if store.is_some() => ("effect", "it writes memory"),
        Some(effects) if effects.convergent => ("effect", "it is convergent"),
        Some(effects) if effects.writes_memory => ("effect", "it may write memory"),
        Some(_) => ("effect", "it may not return"),
        None => ("effect", "it changes the stack frame"),
    }
}

impl Licm<'_, '_> {
    /// Makes a remark on the current loop, or on an instruction in it.
    pub(super) fn report(&mut self, inst: impl Into<Option<InstId>>, make: impl FnOnce() -> Remark) {
        let (func, globals) = (&*self.func, self.cx.globals);
        self.cx.remark(func, || Remark {
            inst: inst.into().map(|inst| InstSite::new(func, globals, inst)),
            ..make().in_loop(func, self.current.header)
        });
    }

    pub(super) fn report_refusal(&mut self, inst: InstId, refusal: Refusal) {
        if !self.cx.wants_remarks() {
            return;
        }
        let (code, why) = match refusal {
            Refusal::Varies => return,
            Refusal::OperandStays(_) => ("operand-stays", "it needs a value that stays in the loop"),
            Refusal::Branch => ("branch", "it is a branch, which only unswitching can take out"),
            Refusal::Effect => describe_effect(self.func, inst),
            Refusal::NotOneResult => ("several-results", "it does not set exactly one register"),
            Refusal::PartOfRegister => ("partial-write", "it sets part of a register that is also set elsewhere"),
            Refusal::CannotCopy => ("cannot-copy", "the target cannot copy its result"),
            Refusal::HardRegister => ("hard-register", "it sets a hard register"),
            Refusal::ClobberIsLive => ("clobber", "it clobbers a register that is live before the loop"),
            Refusal::JustACopy => ("copy", "it only gives a variable its value on one path"),
            Refusal::MayAlias(conflict) => conflict.describe(self.func),
            Refusal::MayFail(_) => ("may-fail", "it can fail, and "),
            Refusal::NoSuchInstruction => ("illegal", "the target has no instruction for the result"),
        };
        let (culprit, more) = match refusal {
            Refusal::OperandStays(culprit) | Refusal::MayAlias(Conflict::With(culprit)) => (Some(culprit), ""),
            Refusal::MayFail(obstacle) => (Some(obstacle.culprit()), obstacle.describe()),
            _ => (None, ""),
        };
        let mut remark = Remark::declined(code, format!("{why}{more}"));
        remark.culprit = culprit.map(|culprit| InstSite::new(self.func, self.cx.globals, culprit));
        self.report(inst, || remark);
    }

    /// Reports a move that is about to be made.
    pub(super) fn report_hoist(&mut self, invariant: &Invariant) {
        if !self.cx.wants_remarks() {
            return;
        }
        let first = invariant.occurrences[0];
        let how = match first.motion {
            Motion::Whole(_) => "moved before the loop",
            Motion::Renamed(_) => "computed before the loop, into a new register",
            Motion::Subtree(_) => "its invariant operand is computed before the loop",
        };
        let gain = self.saving(invariant);
        self.report(first.inst, || Remark::done("hoisted", how).figure("gain", gain));
        let merged = Remark::done("merged", "it uses an equal value that is computed before the loop");
        let merged = merged.blaming(self.func, self.cx.globals, first.inst);
        invariant.occurrences[1..].iter().for_each(|repeat| self.report(repeat.inst, || merged.clone()));
    }

    /// Reports that a value is rematerialised or spilled.
    pub(super) fn report_relief(&mut self, reg: Reg, code: &'static str, why: &str) {
        self.report(self.placement.definition(reg), || Remark::done(code, why));
    }
}
