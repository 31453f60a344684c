//! The hard limit on hoisting, for register classes that cannot spill, such as a shader's.
//!
//! Choosing only estimates pressure, and counts on spills to absorb its errors. Here a loop's peak is
//! measured in full, and each value that hoisting keeps live through the loop adds one.

use smallvec::smallvec;

use super::Licm;
use super::invariants::{Invariant, Invariants, Motion, Status};
use crate::analysis::Pressure;
use crate::analysis::pressure::PerClass;
use crate::cfg::LoopId;
use crate::dataflow::{Chains, User};
use crate::rtl::IdMap;

pub(super) struct RegisterLimit {
    /// Before any hoisting; `None` if the target can spill all that it allocates.
    pressure: Option<Pressure>,
    /// The most that hoisting from the loops inside each loop has added to its peak.
    added: IdMap<LoopId, PerClass<u32>>,
}

impl RegisterLimit {
    pub(super) fn new(Licm { func, cx, target, flow, .. }: &mut Licm<'_, '_>) -> RegisterLimit {
        let has_limit = target.classes().iter().any(|class| !class.can_spill && class.allocatable > 0);
        RegisterLimit {
            pressure: has_limit.then(|| Pressure::new(func, flow, &cx.liveness(func), target)),
            added: IdMap::filled(flow.loops.len(), smallvec![0; target.classes().len()]),
        }
    }

    /// Takes out of the `chosen` invariants those for which there is no register.
    pub(super) fn enforce(&mut self, licm: &Licm<'_, '_>, invariants: &Invariants, chosen: &mut [bool]) {
        let Some(pressure) = &self.pressure else { return };
        let (id, classes) = (licm.current.id, licm.target.classes());
        let class_of = |index: usize| licm.target.class_of(invariants.list[index].mode);
        // How many reads of each invariant are still in the loop.
        let mut reads: Vec<u32> =
            invariants.list.iter().map(|each| has_staying_reader(licm.chains, invariants, each).into()).collect();
        invariants.list.iter().flat_map(Invariant::dependencies).for_each(|needed| reads[needed] += 1);

        let mut added = self.added[id].clone();
        for (index, invariant) in invariants.list.iter().enumerate() {
            chosen[index] &= invariant.dependencies().all(|needed| chosen[needed]);
            if !chosen[index] {
                continue;
            }
            // The result takes a register, and an operand that loses its last reader gives one back.
            let mut after = added.clone();
            if let Some(class) = class_of(index) {
                after[class] += 1;
            }
            for needed in invariant.dependencies() {
                reads[needed] -= 1;
                if let (0, Some(class)) = (reads[needed], class_of(needed)) {
                    after[class] -= 1;
                }
            }
            let fits = |class: usize| pressure.of(id)[class].demand.peak + after[class] <= classes[class].allocatable;
            chosen[index] = class_of(index).is_none_or(|class| classes[class].can_spill || fits(class));
            if chosen[index] {
                added = after;
            } else {
                invariant.dependencies().for_each(|needed| reads[needed] += 1);
            }
        }
        if let Some(parent) = licm.flow.loops.parent(id) {
            self.added[parent].iter_mut().zip(added).for_each(|(most, own)| *most = own.max(*most));
        }
    }
}

/// Whether an invariant has a reader that stays in the loop whatever is chosen.
fn has_staying_reader(chains: &Chains, invariants: &Invariants, invariant: &Invariant) -> bool {
    let can_leave = |user: &User| match *user {
        User::Inst(user) => {
            matches!(invariants.status(user), Status::Hoistable(_, Motion::Whole(_) | Motion::Renamed(_)))
        }
        User::Merge(_) => false,
    };
    invariant.occurrences.iter().any(|occurrence| {
        let mut users = chains.defs(occurrence.inst).flat_map(|value| chains.users(value)).peekable();
        !matches!(occurrence.motion, Motion::Whole(_)) || users.peek().is_none() || !users.all(can_leave)
    })
}
