//! Checks the alias groups of the new version, which say that accesses are apart during one execution of a loop.
//!
//! Either the old version says so too, of a loop that runs all that time, or it follows from the addresses and from the
//! tests before the loop. This asks nothing of the dependence analysis that made the groups.

use super::Checker;
use super::state::{OLD, State};
use crate::cfg::LoopId;
use crate::check::prove::Unproved;
use crate::check::prove::logic::{Facts, Later, Term};
use crate::rtl::{Access, AliasGroup, InstId, Mem};

/// A new access with a group that the old version does not vouch for.
pub(super) struct Grouped {
    tested: LoopId,
    inst: InstId,
    address: Term,
    access: Access,
    group: AliasGroup,
    facts: Facts,
}

impl Grouped {
    fn is_said_to_miss(&self, other: &Grouped) -> bool {
        let has = |groups: u32, index: u8| groups.checked_shr(index.into()).is_some_and(|bits| bits & 1 != 0);
        let are_apart = has(self.group.apart_from, other.group.index) || has(other.group.apart_from, self.group.index);
        are_apart && (self.access.is_store || other.access.is_store)
    }
}

impl Checker<'_> {
    /// The facts of a new access that the old version must share, with its group in the old version's domain.
    pub(super) fn new_facts(&mut self, state: &State, inst: InstId, access: Access, address: Term) -> Mem {
        let [_, new] = self.sides;
        let (facts, loops) = (new.func[access.mem], &new.analysis.flow.loops);
        let Some(group) = facts.group else { return facts };
        let around = loops.ancestors(new.analysis.chains.block_of(inst).and_then(|block| loops.loop_of(block)));
        let is_tested = |&id: &LoopId| new.func[loops.header(id)].hints.alias_domain == Some(group.domain);
        let Some(tested) = around.filter(is_tested).last() else { return Mem { group: None, ..facts } };
        let group = match state.domains.iter().find(|pair| pair.0 == tested) {
            Some(&(_, Some(domain))) => Some(AliasGroup { domain, ..group }),
            Some((_, None)) => {
                self.claims.grouped.push(Grouped { tested, inst, address, access, group, facts: state.facts.clone() });
                None
            }
            None => {
                self.demand(state, false, "the original leaves its loop");
                None
            }
        };
        Mem { group, ..facts }
    }

    /// Shows that the groups of a loop are apart on any two trips. Only the variables up to `shared` are older than it.
    pub(super) fn check_groups(&mut self, id: LoopId, shared: u32) {
        let accesses: Vec<Grouped> = self.claims.grouped.extract_if(.., |each| each.tested == id).collect();
        let mut later = Later::new(shared);
        for (index, second) in accesses.iter().enumerate() {
            let address = later.of(&mut self.terms, second.address);
            let known: Vec<Term> = second.facts.iter().map(|fact| later.of(&mut self.terms, fact)).collect();
            for first in accesses[..=index].iter().filter(|first| first.is_said_to_miss(second)) {
                let mut facts = first.facts.clone();
                known.iter().for_each(|&fact| facts.assume(&self.terms, fact));
                // They overlap if the last byte of the second is less than both their sizes past the start of the first.
                let [size, other_size] = [first, second].map(|each| i64::from(each.access.mode.bytes()));
                let (mode, last) = (self.terms.mode(address), self.terms.offset(address, other_size - 1));
                let (gap, reach) =
                    (self.terms.subtract(last, first.address), self.terms.int(mode, size + other_size - 1));
                let overlap = self.terms.less(false, gap, reach);
                if !self.is_thorough || self.spend(facts.len()).is_err() || !facts.entail(&mut self.terms, !overlap) {
                    let why = "it claims that two accesses are apart";
                    return self.doubt(&State::new(self.func(OLD).entry()), Unproved { why, inst: Some(second.inst) });
                }
            }
        }
    }
}
