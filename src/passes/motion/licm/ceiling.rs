//! The hard limit on hoisting, for register classes that cannot spill.
//!
//! The choice of invariants estimates pressure, and counts on spills to absorb its errors. Here a
//! loop's peak is measured in full, and each value that hoisting keeps live through it adds one.

use smallvec::smallvec;

use super::graph::{Finding, Form, Graph};
use super::weigh::Plan;
use crate::analysis::Pressure;
use crate::analysis::pressure::PerClass;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, Liveness, User};
use crate::rtl::{Function, IdMap};
use crate::target::Target;

pub(super) struct Ceiling<'a> {
    target: &'a Target,
    flow: &'a Flow,
    chains: &'a Chains,
    pressure: Pressure,
    /// The most that hoisting from the loops inside each loop has added to its peak.
    added: IdMap<LoopId, PerClass<u32>>,
}

impl<'a> Ceiling<'a> {
    /// Nothing if the target can spill all that it allocates.
    pub(super) fn new(func: &Function, target: &'a Target, flow: &'a Flow, chains: &'a Chains) -> Option<Self> {
        target.classes().iter().any(|class| !class.can_spill && class.allocatable > 0).then(|| Ceiling {
            target,
            flow,
            chains,
            pressure: Pressure::new(func, flow, &Liveness::new(func, flow), target),
            added: IdMap::filled(flow.loops.len(), smallvec![0; target.classes().len()]),
        })
    }

    /// Takes out of a plan the invariants for which there is no register. Inner loops must come first.
    pub(super) fn enforce(&mut self, id: LoopId, graph: &Graph, plan: &mut Plan) {
        let classes = self.target.classes();
        let class_of = |index: usize| self.target.class_of(graph.invariants[index].mode);
        // How many reads of each invariant are still in the loop.
        let mut reads: Vec<u32> =
            (0..graph.invariants.len()).map(|index| self.has_fixed_reader(graph, index).into()).collect();
        graph.invariants.iter().flat_map(|invariant| invariant.dependencies()).for_each(|needed| reads[needed] += 1);

        let mut added = self.added[id].clone();
        for (index, invariant) in graph.invariants.iter().enumerate() {
            if !plan.hoisted[index] || invariant.dependencies().any(|needed| !plan.hoisted[needed]) {
                plan.hoisted[index] = false;
                continue;
            }
            let mut after = added.clone();
            class_of(index).into_iter().for_each(|class| after[class] += 1);
            for needed in invariant.dependencies() {
                reads[needed] -= 1;
                class_of(needed).filter(|_| reads[needed] == 0).into_iter().for_each(|class| after[class] -= 1);
            }
            let fits =
                |class: usize| self.pressure.of(id)[class].demand.peak + after[class] <= classes[class].allocatable;
            if class_of(index).is_none_or(|class| classes[class].can_spill || fits(class)) {
                added = after;
            } else {
                invariant.dependencies().for_each(|needed| reads[needed] += 1);
                plan.hoisted[index] = false;
            }
        }
        plan.choice.iter_mut().rev().zip(plan.hoisted.iter().rev()).for_each(|(chosen, &hoisted)| *chosen = hoisted);
        if let Some(parent) = self.flow.loops.parent(id) {
            self.added[parent].iter_mut().zip(added).for_each(|(most, own)| *most = own.max(*most));
        }
    }

    /// Whether something other than a whole invariant reads an invariant.
    fn has_fixed_reader(&self, graph: &Graph, index: usize) -> bool {
        let leaves = |user: &User| match *user {
            User::Inst(reader) => {
                matches!(graph.finding(reader), Finding::Site(_, Form::InPlace(_) | Form::Renamed(_)))
            }
            User::Merge(_) => false,
        };
        graph.invariants[index].sites.iter().any(|site| {
            let mut users = self.chains.defs(site.inst).flat_map(|value| self.chains.users(value)).peekable();
            !matches!(site.form, Form::InPlace(_)) || users.peek().is_none() || !users.all(leaves)
        })
    }
}
