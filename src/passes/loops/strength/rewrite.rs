//! Carries out a plan: makes the counters, computes each use from them, and removes the old arithmetic.

use super::choose::CounterPlan;
use super::model::{CostModel, Formula};
use super::uses::{Exit, IvUse, LoopUses, Site};
use crate::analysis::induction::{Emitter, Induction};
use crate::cfg::EditCursor;
use crate::rtl::{BlockId, Cond, ExprId, Function, HashMap, Inst, InstId, InstKind, Op};

/// A counter's value at the top of a trip, and after its step at the bottom.
#[derive(Clone, Copy)]
struct Counter {
    now: ExprId,
    next: ExprId,
}

/// The edits for one loop, held back so that their size can be judged.
#[derive(Default)]
pub(super) struct Rewrite {
    at_head: Vec<(BlockId, Inst)>,
    before: Vec<(InstId, Inst)>,
    /// In this instruction, this tree becomes that one.
    replaced: Vec<(InstId, ExprId, ExprId)>,
    removed: Vec<InstId>,
}

impl Rewrite {
    /// Whether it adds more work than it removes; copies count for nothing.
    pub(super) fn grows_code(&self, func: &Function) -> bool {
        let works = |inst: &Inst| inst.as_set().is_none_or(|(_, src)| func.as_reg(src).is_none());
        let added = self.at_head.iter().map(|edit| &edit.1).chain(self.before.iter().map(|edit| &edit.1));
        added.filter(|inst| works(inst)).count() > self.removed.iter().filter(|&&inst| works(&func[inst])).count()
    }

    /// Whether a trip does less arithmetic afterwards; copies and truncations count for nothing.
    pub(super) fn shortens_trip(&self, func: &Function, preheader: BlockId) -> bool {
        let works =
            |inst: &Inst| inst.as_set().is_none_or(|(_, src)| !func[src].is_leaf() && func[src].op != Op::Trunc);
        let added = self.before.iter().filter(|edit| edit.0 != func.terminator(preheader) && works(&edit.1));
        added.count() < self.removed.iter().filter(|&&inst| works(&func[inst])).count()
    }

    pub(super) fn commit(self, func: &mut Function, edits: &mut EditCursor) {
        for (block, inst) in self.at_head {
            edits.prepend(func, block, inst);
        }
        for (anchor, inst) in self.before {
            edits.insert_before(func, anchor, inst);
        }
        for (inst, old, new) in self.replaced {
            edits.map_trees(func, inst, |func, tree| {
                func.rewrite(tree, &mut |_, node| if node == old { new } else { node })
            });
        }
        self.removed.into_iter().for_each(|inst| edits.remove(inst));
    }
}

pub(super) struct Rewriter<'a> {
    survey: &'a LoopUses,
    induction: &'a Induction<'a>,
    setup: Emitter,
    counters: HashMap<usize, Counter>,
    rewrite: Rewrite,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(func: &Function, survey: &'a LoopUses, induction: &'a Induction<'a>) -> Rewriter<'a> {
        let setup = Emitter::new(func[func.terminator(survey.preheader)].origin);
        let rewrite = Rewrite { removed: survey.arithmetic.clone(), ..Rewrite::default() };
        Rewriter { survey, induction, setup, counters: HashMap::default(), rewrite }
    }

    pub(super) fn run(mut self, func: &mut Function, model: &CostModel<'_>, plan: &CounterPlan) -> Rewrite {
        let (survey, atoms) = (self.survey, &self.induction.atoms);
        let bottom = func.terminator(survey.latch);
        let origin = func[bottom].origin;
        let mut starts = Vec::new();
        for &index in &plan.counters {
            let candidate = &model.candidates[index];
            let [phi_reg, now, next] = [(); 3].map(|()| func.new_reg(candidate.mode));
            let start = self.setup.form(func, atoms, &candidate.value.start, candidate.mode);
            let step = self.setup.form(func, atoms, &candidate.value.step, candidate.mode);
            let stepped = func.binary(Op::Add, func.reg(now), step);
            starts.push(Inst::set(phi_reg, start).at(origin));
            let header = self.induction.flow.loops.header(survey.id);
            self.rewrite.at_head.push((header, Inst::set(now, func.reg(phi_reg)).at(origin)));
            let stepping = [Inst::set(next, stepped), Inst::set(phi_reg, func.reg(next))];
            self.rewrite.before.extend(stepping.map(|inst| (bottom, inst.at(origin))));
            self.counters.insert(index, Counter { now: func.reg(now), next: func.reg(next) });
        }

        let mut served = vec![None; survey.uses.len()];
        for (group, formula) in model.groups.iter().zip(&plan.formulas) {
            for &iv_use in &group.uses {
                served[iv_use] =
                    formula.as_ref().map(|(candidate, formula)| (self.counters[candidate], formula, group));
            }
        }
        // One emitter per block shares what is computed there; `cse` shares the rest.
        let (mut code, mut current_block) = (Emitter::default(), None);
        for (iv_use, served) in survey.uses.iter().zip(served) {
            if current_block != Some(iv_use.block) {
                (code, current_block) = (Emitter::default(), Some(iv_use.block));
            }
            match served {
                Some((counter, formula, group)) => {
                    self.rewrite_use(func, &mut code, iv_use, counter, formula, group.value.start.constant);
                }
                None => self.finish_in_closed_form(func, iv_use),
            }
        }
        if let Some(((candidate, end), exit)) = plan.test.as_ref().zip(survey.exit.as_ref()) {
            let end = self.setup.form(func, atoms, end, model.candidates[*candidate].mode);
            self.move_test(func, exit, self.counters[candidate], end);
        }
        let entry = func.terminator(survey.preheader);
        self.rewrite.before.extend(self.setup.code.into_iter().chain(starts).map(|inst| (entry, inst)));
        self.rewrite
    }

    /// `factor × counter + kept`, which leaves the immediate to the caller.
    fn combine(
        &mut self,
        func: &mut Function,
        code: &mut Emitter,
        iv_use: &IvUse,
        counter: ExprId,
        formula: &Formula,
    ) -> ExprId {
        let invariant = self.setup.form(func, &self.induction.atoms, &formula.invariant, iv_use.mode);
        if formula.factor == 0 {
            return invariant;
        }
        let counter = code.resized(func, counter, iv_use.mode, true);
        if formula.invariant.is_zero() {
            return code.scaled(func, counter, formula.factor);
        }
        let scaled = code.scaled(func, counter, formula.factor.wrapping_abs());
        code.binary(func, if formula.factor < 0 { Op::Sub } else { Op::Add }, invariant, scaled)
    }

    /// Computes one use. `zero` is the constant of the use that has offset 0 in its group.
    fn rewrite_use(
        &mut self,
        func: &mut Function,
        code: &mut Emitter,
        iv_use: &IvUse,
        counter: Counter,
        formula: &Formula,
        zero: i64,
    ) {
        let origin = func[iv_use.inst].origin;
        match iv_use.site {
            Site::Address(access) => {
                let base = self.combine(func, code, iv_use, counter.now, formula);
                let offset = formula.immediate.wrapping_add(iv_use.value.start.constant).wrapping_sub(zero);
                self.rewrite.replaced.push((iv_use.inst, access.address, func.with_offset(base, offset)));
            }
            Site::Operand(old) => {
                let read = if iv_use.may_look_back() { self.at_end_of(iv_use.block, counter) } else { counter.now };
                let sum = self.combine(func, code, iv_use, read, formula);
                self.rewrite.replaced.push((iv_use.inst, old, code.offset(func, sum, formula.immediate)));
            }
            Site::Value(reg) => {
                let sum = self.combine(func, code, iv_use, counter.now, formula);
                let value = code.offset(func, sum, formula.immediate);
                code.code.push(Inst::set(reg, value));
            }
            Site::Final(reg) => {
                for (from, to) in self.later_exits(iv_use) {
                    let mut after = Emitter::new(origin);
                    let looks_back = from == self.survey.latch && iv_use.may_look_back();
                    let read = if looks_back { counter.next } else { counter.now };
                    let sum = self.combine(func, &mut after, iv_use, read, formula);
                    let mut value = after.offset(func, sum, formula.immediate);
                    if looks_back {
                        let back =
                            self.setup.form(func, &self.induction.atoms, &iv_use.value.step.scaled(-1), iv_use.mode);
                        value = after.binary(func, Op::Add, value, back);
                    }
                    after.code.push(Inst::set(reg, value).at(origin));
                    self.rewrite.at_head.extend(after.code.into_iter().map(|inst| (to, inst)));
                }
            }
        }
        self.rewrite.before.extend(code.code.drain(..).map(|inst| (iv_use.inst, inst.at(origin))));
    }

    fn at_end_of(&self, block: BlockId, counter: Counter) -> ExprId {
        if block == self.survey.latch { counter.next } else { counter.now }
    }

    fn later_exits(&self, iv_use: &IvUse) -> Vec<(BlockId, BlockId)> {
        let doms = &self.induction.flow.doms;
        self.survey.exits.iter().copied().filter(|exit| doms.dominates(iv_use.block, exit.0)).collect()
    }

    /// A value that is wanted only after the loop's one exit is its start plus count times step.
    fn finish_in_closed_form(&mut self, func: &mut Function, iv_use: &IvUse) {
        let (Site::Final(reg), Some(exit)) = (iv_use.site, &self.survey.exit) else { return };
        let last = iv_use.value.start.plus_scaled(&exit.exact, iv_use.value.step.constant);
        let value = self.setup.form(func, &self.induction.atoms, &last, iv_use.mode);
        self.rewrite.at_head.push((exit.count.outside, Inst::set(reg, value).at(func[iv_use.inst].origin)));
    }

    fn move_test(&mut self, func: &mut Function, exit: &Exit, counter: Counter, end: ExprId) {
        let InstKind::Branch { condition, targets, .. } = func[exit.branch].kind else { return };
        let cond = if targets[0] == exit.count.inside { Cond::Ne } else { Cond::Eq };
        let test = func.cmp(cond, self.at_end_of(exit.count.block, counter), end);
        self.rewrite.replaced.push((exit.branch, condition, test));
    }
}
