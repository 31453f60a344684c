//! The remarks of `licm`: each invariant, each move, and why each of the others stayed.

use super::choose::{Policy, State};
use super::graph::{Form, Graph, Invariant};
use super::weigh::{Plan, UNIT};
use super::{Motion, Scope};
use crate::analysis::memory::Conflict;
use crate::analysis::must_execute::Obstacle;
use crate::passes::{Choice, ChoiceNode, ClassPressure, InstSite, Remark};
use crate::rtl::{Function, InstId};

/// Why an instruction with invariant operands may not leave its loop.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// It reads the result of this instruction, which stays.
    Operand(InstId),
    Branch,
    Effect,
    NotOneResult,
    PartOfRegister,
    CannotCopy,
    HardRegister,
    ClobberIsLive,
    JustACopy,
    MayAlias(Conflict),
    MayFail(Obstacle),
    Illegal,
}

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

impl Motion<'_, '_> {
    fn say(&mut self, scope: Scope, inst: InstId, remark: Remark) {
        let remark = remark.in_loop(self.func, scope.header).about(self.func, self.cx.globals, inst);
        self.cx.remark(self.func, || remark);
    }

    pub(super) fn refuse(&mut self, scope: Scope, inst: InstId, refusal: Refusal) {
        if !self.cx.wants_remarks() {
            return;
        }
        let (code, why) = match refusal {
            Refusal::Operand(_) => ("operand-stays", "it needs a value that stays in the loop"),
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
            Refusal::Illegal => ("illegal", "the target has no instruction for the result"),
        };
        let (culprit, more) = match refusal {
            Refusal::Operand(culprit) | Refusal::MayAlias(Conflict::With(culprit)) => (Some(culprit), ""),
            Refusal::MayFail(obstacle) => (Some(obstacle.culprit()), obstacle.describe()),
            _ => (None, ""),
        };
        let mut remark = Remark::declined(code, format!("{why}{more}"));
        remark.culprit = culprit.map(|culprit| InstSite::new(self.func, self.cx.globals, culprit));
        self.say(scope, inst, remark);
    }

    /// Reports a move that is about to be made.
    pub(super) fn announce(&mut self, scope: Scope, invariant: &Invariant) {
        if !self.cx.wants_remarks() {
            return;
        }
        let first = invariant.sites[0];
        let how = match first.form {
            Form::InPlace(_) => "moved before the loop",
            Form::Renamed(_) => "computed before the loop, into a new register",
            Form::Part(_) => "its invariant operand is computed before the loop",
        };
        self.say(scope, first.inst, Remark::done("hoisted", how).figure("gain", self.saving(scope, invariant)));
        for site in &invariant.sites[1..] {
            let remark = Remark::done("merged", "it uses an equal value that is computed before the loop");
            self.say(scope, site.inst, remark.blaming(self.func, self.cx.globals, first.inst));
        }
    }

    /// Reports the graph, the choice, and why each invariant that is not in it stays.
    pub(super) fn report(&mut self, scope: Scope, graph: &Graph, plan: &Plan) {
        if !self.cx.wants_remarks() {
            return;
        }
        let (model, target) = (&plan.values.model, self.cx.target);
        let first = model.values.len() - graph.invariants.len();
        let mut state = State::new(model, &[vec![true; first], vec![false; graph.invariants.len()]].concat());
        let needed =
            |state: &State<'_>, class: usize| plan.demand[class].peak + state.live_count(class) + plan.riders[class];
        let before: Vec<u32> = (0..model.classes.len()).map(|class| needed(&state, class)).collect();
        state.set(&plan.choice);

        let mut choice = Choice::default();
        for (index, (class, before)) in target.classes().iter().zip(before).enumerate() {
            let after = needed(&state, index);
            if before.max(after) > 0 {
                choice.pressure.push(ClassPressure {
                    class: class.name.clone(),
                    available: class.allocatable,
                    before,
                    after,
                });
            }
        }
        for (index, invariant) in graph.invariants.iter().enumerate() {
            let (inst, saving) = (invariant.sites[0].inst, self.saving(scope, invariant));
            let dependencies: Vec<usize> = invariant.dependencies().collect();
            let found = Remark::note("invariant", format!("number {index}, depends on {dependencies:?}"));
            self.say(scope, inst, found.figure("cost", invariant.cost).figure("sites", invariant.sites.len() as u32));
            let site = InstSite::new(self.func, self.cx.globals, inst);
            choice.nodes.push(ChoiceNode { inst: site, saving, dependencies, hoisted: plan.hoisted[index] });
            if plan.hoisted[index] {
                continue;
            }
            let (registers, cost) = (state.register_cost(), state.cost());
            state.put(first + index, true);
            let price = (state.register_cost() - registers) as f64 / UNIT;
            let gain = (cost - state.cost()) as f64 / UNIT + price;
            let class = target.class_of(invariant.mode).map(|class| (&target.classes()[class], needed(&state, class)));
            state.roll_back(0);
            let is_cold = |site: &super::graph::Site| {
                self.frequencies().block(site.block) <= self.frequencies().block(scope.preheader)
            };
            let remark = match class {
                _ if self.facts.policy == Policy::Greedy => {
                    Remark::declined("no-gain", "the greedy rule finds no gain in it")
                }
                _ if invariant.sites.iter().all(is_cold) => {
                    Remark::declined("cold", "it runs no more often than the loop is entered")
                }
                _ if index >= self.most_hoisted(scope) => {
                    Remark::declined("too-many-invariants", "the loop is too large to keep more values live through it")
                }
                Some((class, needed)) if gain > 0.0 && (self.facts.policy == Policy::Cut || !class.can_spill) => {
                    let has_calls = plan.calls > 0.0 && needed <= class.allocatable;
                    let when = if has_calls { " across the loop's calls" } else { "" };
                    Remark::declined("pressure", format!("no `{}` register is free for it{when}", class.name))
                        .figure("needed", needed)
                        .figure("available", if has_calls { class.preserved } else { class.allocatable })
                        .figure("gain", gain)
                        .figure("price", price)
                }
                _ => Remark::declined("no-gain", "using it from a register would cost as much").figure("gain", gain),
            };
            invariant.sites.iter().for_each(|site| self.say(scope, site.inst, remark.clone()));
        }
        let hoisted = plan.hoisted.iter().filter(|&&hoisted| hoisted).count();
        let mut remark = Remark::note("choice", format!("{hoisted} of {} invariants leave", plan.hoisted.len()));
        remark.choice = Some(Box::new(choice));
        let remark =
            remark.in_loop(self.func, scope.header).figure("frequency", self.frequencies().block(scope.header));
        self.cx.remark(self.func, || remark);
    }
}
