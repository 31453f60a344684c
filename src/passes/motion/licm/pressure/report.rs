//! The remarks on a choice: each invariant, why those that could leave did not, and the pressure.

use super::{PressurePlan, UNIT};
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::choose::{Policy, State};
use crate::passes::motion::licm::invariants::{Invariant, Invariants};
use crate::passes::{Choice, ChoiceNode, ClassPressure, InstSite, Remark};

impl PressurePlan {
    pub(in super::super) fn report(&self, licm: &mut Licm<'_, '_>, invariants: &Invariants) {
        if !licm.cx.wants_remarks() {
            return;
        }
        let mut unchanged = vec![true; self.costs.inputs.len()];
        unchanged.resize(self.choice.len(), false);
        let (before, mut after) =
            (State::new(&self.costs.model, &unchanged), State::new(&self.costs.model, &self.choice));
        let mut choice = Choice::default();
        for (index, class) in licm.target.classes().iter().enumerate() {
            let (before, after) = (self.registers_needed(&before, index), self.registers_needed(&after, index));
            if before.max(after) > 0 {
                choice.pressure.push(ClassPressure {
                    class: class.name.clone(),
                    available: class.allocatable,
                    before,
                    after,
                });
            }
        }
        for (index, (invariant, &hoisted)) in invariants.list.iter().zip(self.hoisted()).enumerate() {
            let (inst, sites) = (invariant.occurrences[0].inst, invariant.occurrences.len() as u32);
            let dependencies: Vec<usize> = invariant.dependencies().collect();
            let found = Remark::note("invariant", format!("number {index}, depends on {dependencies:?}"));
            licm.report(inst, || found.figure("cost", invariant.cost).figure("sites", sites));
            let inst = InstSite::new(licm.func, licm.cx.globals, inst);
            choice.nodes.push(ChoiceNode { inst, saving: licm.saving(invariant), dependencies, hoisted });
            if !hoisted {
                let why = self.why_it_stays(licm, &mut after, index, invariant);
                invariant.occurrences.iter().for_each(|occurrence| licm.report(occurrence.inst, || why.clone()));
            }
        }
        let leaving = self.hoisted().iter().filter(|&&hoisted| hoisted).count();
        let mut remark = Remark::note("choice", format!("{leaving} of {} invariants leave", invariants.list.len()));
        remark.choice = Some(Box::new(choice));
        let frequency = licm.frequencies.block(licm.current.header);
        licm.report(None, || remark.figure("frequency", frequency));
    }

    fn registers_needed(&self, state: &State<'_>, class: usize) -> u32 {
        self.budget.demand[class].peak + self.budget.inner_inputs[class] + state.live_count(class)
    }

    fn why_it_stays(&self, licm: &Licm<'_, '_>, state: &mut State<'_>, index: usize, invariant: &Invariant) -> Remark {
        if licm.policy == Policy::Greedy {
            return Remark::declined("no-gain", "the greedy rule finds no gain in it");
        } else if invariant.occurrences.iter().all(|occurrence| licm.is_cold(occurrence)) {
            return Remark::declined("cold", "it runs no more often than the loop is entered");
        } else if index >= licm.most_hoisted() {
            return Remark::declined(
                "too-many-invariants",
                "the loop is too large to keep more values live through it",
            );
        }
        // Try hoisting it, to see what that would gain and what its register would cost.
        let (register_cost, cost) = (state.register_cost(), state.cost());
        state.put(self.costs.inputs.len() + index, true);
        let price = (state.register_cost() - register_cost) as f64 / UNIT;
        let gain = (cost - state.cost()) as f64 / UNIT + price;
        let class = licm.target.class_of(invariant.mode);
        let class = class.map(|class| (&licm.target.classes()[class], self.registers_needed(state, class)));
        state.roll_back(0);
        match class {
            Some((class, needed)) if gain > 0.0 && (licm.policy == Policy::Cut || !class.can_spill) => {
                let for_calls = self.budget.calls > 0.0 && needed <= class.allocatable;
                let when = if for_calls { " across the loop's calls" } else { "" };
                Remark::declined("pressure", format!("no `{}` register is free for it{when}", class.name))
                    .figure("needed", needed)
                    .figure("available", if for_calls { class.preserved } else { class.allocatable })
                    .figure("gain", gain)
                    .figure("price", price)
            }
            _ => Remark::declined("no-gain", "using it from a register would cost as much").figure("gain", gain),
        }
    }
}
