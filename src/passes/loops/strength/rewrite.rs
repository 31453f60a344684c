//! Carries out a plan: makes the counters, meets each need from them, and removes the old arithmetic.

use super::choose::Plan;
use super::model::{Model, Recipe};
use super::uses::{Exit, Need, Site, Survey};
use crate::analysis::induction::{Emitter, Induction};
use crate::cfg::InstEdits;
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

    pub(super) fn commit(self, func: &mut Function, edits: &mut InstEdits) {
        for (block, inst) in self.at_head {
            edits.prepend(func, block, inst);
        }
        for (anchor, inst) in self.before {
            edits.insert_before(func, anchor, inst);
        }
        for (inst, old, new) in self.replaced {
            func.map_inst_trees(inst, |func, tree| {
                func.rewrite(tree, &mut |_, node| if node == old { new } else { node })
            });
        }
        self.removed.into_iter().for_each(|inst| edits.remove(inst));
    }
}

pub(super) struct Rewriter<'a> {
    survey: &'a Survey,
    induction: &'a Induction<'a>,
    setup: Emitter,
    counters: HashMap<usize, Counter>,
    rewrite: Rewrite,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(func: &Function, survey: &'a Survey, induction: &'a Induction<'a>) -> Rewriter<'a> {
        let setup = Emitter::new(func[func.terminator(survey.preheader)].origin);
        let rewrite = Rewrite { removed: survey.arithmetic.clone(), ..Rewrite::default() };
        Rewriter { survey, induction, setup, counters: HashMap::default(), rewrite }
    }

    pub(super) fn run(mut self, func: &mut Function, model: &Model<'_>, plan: &Plan) -> Rewrite {
        let (survey, atoms) = (self.survey, &self.induction.atoms);
        let bottom = func.terminator(survey.latch);
        let origin = func[bottom].origin;
        let mut starts = Vec::new();
        for &index in &plan.counters {
            let candidate = &model.candidates[index];
            let [carrier, now, next] = [(); 3].map(|()| func.new_reg(candidate.mode));
            let start = self.setup.form(func, atoms, &candidate.value.start, candidate.mode);
            let step = self.setup.form(func, atoms, &candidate.value.step, candidate.mode);
            let stepped = func.binary(Op::Add, func.reg(now), step);
            starts.push(Inst::set(carrier, start).at(origin));
            let header = self.induction.flow.loops.header(survey.id);
            self.rewrite.at_head.push((header, Inst::set(now, func.reg(carrier)).at(origin)));
            let stepping = [Inst::set(next, stepped), Inst::set(carrier, func.reg(next))];
            self.rewrite.before.extend(stepping.map(|inst| (bottom, inst.at(origin))));
            self.counters.insert(index, Counter { now: func.reg(now), next: func.reg(next) });
        }

        let mut served = vec![None; survey.needs.len()];
        for (cluster, recipe) in model.clusters.iter().zip(&plan.recipes) {
            for &need in &cluster.needs {
                served[need] = recipe.as_ref().map(|(candidate, recipe)| (self.counters[candidate], recipe, cluster));
            }
        }
        // One emitter per block shares what is computed there; `cse` shares the rest.
        let mut body = (None, Emitter::default());
        for (need, served) in survey.needs.iter().zip(served) {
            if body.0.replace(need.block) != Some(need.block) {
                body.1 = Emitter::default();
            }
            match served {
                Some((counter, recipe, cluster)) => {
                    self.meet(func, &mut body.1, need, counter, recipe, cluster.value.start.constant);
                }
                None => self.finish_in_closed_form(func, need),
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
        need: &Need,
        counter: ExprId,
        recipe: &Recipe,
    ) -> ExprId {
        let kept = self.setup.form(func, &self.induction.atoms, &recipe.kept, need.mode);
        if recipe.factor == 0 {
            return kept;
        }
        let counter = code.resized(func, counter, need.mode, true);
        if recipe.kept.is_zero() {
            return code.scaled(func, counter, recipe.factor);
        }
        let scaled = code.scaled(func, counter, recipe.factor.wrapping_abs());
        code.binary(func, if recipe.factor < 0 { Op::Sub } else { Op::Add }, kept, scaled)
    }

    fn meet(
        &mut self,
        func: &mut Function,
        code: &mut Emitter,
        need: &Need,
        counter: Counter,
        recipe: &Recipe,
        zero: i64,
    ) {
        let origin = func[need.inst].origin;
        match need.site {
            Site::Address(access) => {
                let base = self.combine(func, code, need, counter.now, recipe);
                let offset = recipe.immediate.wrapping_add(need.value.start.constant).wrapping_sub(zero);
                self.rewrite.replaced.push((need.inst, access.address, func.with_offset(base, offset)));
            }
            Site::Operand(old) => {
                let read = if need.may_look_back() { self.at_end_of(need.block, counter) } else { counter.now };
                let sum = self.combine(func, code, need, read, recipe);
                self.rewrite.replaced.push((need.inst, old, code.offset(func, sum, recipe.immediate)));
            }
            Site::Value(reg) => {
                let sum = self.combine(func, code, need, counter.now, recipe);
                let value = code.offset(func, sum, recipe.immediate);
                code.code.push(Inst::set(reg, value));
            }
            Site::Final(reg) => {
                for (from, to) in self.later_exits(need) {
                    let mut after = Emitter::new(origin);
                    let looks_back = from == self.survey.latch && need.may_look_back();
                    let read = if looks_back { counter.next } else { counter.now };
                    let sum = self.combine(func, &mut after, need, read, recipe);
                    let mut value = after.offset(func, sum, recipe.immediate);
                    if looks_back {
                        let back = self.setup.form(func, &self.induction.atoms, &need.value.step.scaled(-1), need.mode);
                        value = after.binary(func, Op::Add, value, back);
                    }
                    after.code.push(Inst::set(reg, value).at(origin));
                    self.rewrite.at_head.extend(after.code.into_iter().map(|inst| (to, inst)));
                }
            }
        }
        self.rewrite.before.extend(code.code.drain(..).map(|inst| (need.inst, inst.at(origin))));
    }

    fn at_end_of(&self, block: BlockId, counter: Counter) -> ExprId {
        if block == self.survey.latch { counter.next } else { counter.now }
    }

    fn later_exits(&self, need: &Need) -> Vec<(BlockId, BlockId)> {
        let doms = &self.induction.flow.doms;
        self.survey.exits.iter().copied().filter(|exit| doms.dominates(need.block, exit.0)).collect()
    }

    /// A value that is wanted only after the loop's one exit is its start plus count times step.
    fn finish_in_closed_form(&mut self, func: &mut Function, need: &Need) {
        let (Site::Final(reg), Some(exit)) = (need.site, &self.survey.exit) else { return };
        let last = need.value.start.plus_scaled(&exit.exact, need.value.step.constant);
        let value = self.setup.form(func, &self.induction.atoms, &last, need.mode);
        self.rewrite.at_head.push((exit.count.outside, Inst::set(reg, value).at(func[need.inst].origin)));
    }

    fn move_test(&mut self, func: &mut Function, exit: &Exit, counter: Counter, end: ExprId) {
        let InstKind::Branch { condition, targets, .. } = func[exit.branch].kind else { return };
        let cond = if targets[0] == exit.count.inside { Cond::Ne } else { Cond::Eq };
        let test = func.cmp(cond, self.at_end_of(exit.count.block, counter), end);
        self.rewrite.replaced.push((exit.branch, condition, test));
    }
}
