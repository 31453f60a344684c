//! The alias groups of the new version, which say that accesses are apart during one execution of a loop.
//!
//! Either the old version says so too, of a loop that runs all that time, or it [follows](prove_groups) from the addresses
//! and from the tests before the loop. This asks nothing of the dependence analysis that made the groups.

use super::state::State;
use super::{Checker, Proof, Unproved};
use crate::cfg::LoopId;
use crate::check::order::prove_groups;
use crate::rtl::{Access, AliasGroup, InstId, Mem};

impl Checker<'_> {
    /// The facts of a new access that the old version must share, with its group in the old version's domain.
    pub(super) fn new_facts(&mut self, state: &State, inst: InstId, access: Access) -> Mem {
        let [_, new] = self.sides;
        let (facts, loops) = (new.func[access.mem], &new.analysis.flow.loops);
        let Some(group) = facts.group else { return facts };
        let around = loops.ancestors(new.analysis.chains.block_of(inst).and_then(|block| loops.loop_of(block)));
        let is_tested = |&id: &LoopId| new.func[loops.header(id)].hints.alias_domain == Some(group.domain);
        let Some(tested) = around.filter(is_tested).last() else { return Mem { group: None, ..facts } };
        let group = match state.domains.iter().find(|pair| pair.0 == tested) {
            Some(&(_, Some(domain))) => Some(AliasGroup { domain, ..group }),
            Some((_, None)) => {
                self.newly_grouped.insert(tested);
                None
            }
            None => {
                self.demand(state, false, "the original leaves its loop");
                None
            }
        };
        Mem { group, ..facts }
    }

    /// Shows the groups that the old version does not vouch for.
    pub(super) fn check_groups(&self) -> Proof {
        let [_, new] = self.sides;
        self.newly_grouped.iter().try_for_each(|&id| {
            let proof = prove_groups(new.func, (&new.analysis.flow, &new.analysis.chains), self.globals, id);
            proof.map_err(|inst| Unproved { why: "it claims that two accesses are apart", inst: Some(inst) })
        })
    }
}
