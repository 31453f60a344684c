//! Checks the [claims](Reordering) of the passes that change the order of accesses, which no proof of refinement covers.
//!
//! A *dependence* is two accesses to one byte, of which one at least is a store. A claim is right if, whenever its guard
//! passes, the new order reverses none. It is checked on the original code, with the guard leading to that in place of
//! the new code: by [`proof`] for all inputs, or else by [`trace`] for those of some runs.
//!
//! Neither uses the dependence, induction or range analysis. Neither sees the new code, so a claim that holds does not
//! show that the pass has done as it claims.

mod groups;
mod proof;
mod region;
mod symbols;
#[cfg(test)]
mod tests;
mod trace;

pub(super) use self::groups::prove_groups;
use self::region::{Region, start_of};
use super::compare::{Baseline, Program};
use super::{CheckOptions, Difference};
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::passes::claim::{Claims, Reordering};
use crate::rtl::{Function, Globals, Inst};
use crate::target::Target;

/// What has been found of one claim.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    Proved,
    /// Some run has made its accesses in a group, and none has shown it to be wrong.
    Traced,
    Unknown,
    Refuted(Difference),
}

/// The original code, behind the guards of some claims.
pub(super) struct Subject<'a> {
    func: Function,
    flow: Flow,
    chains: Chains,
    globals: &'a Globals,
    claims: &'a [Reordering],
}

impl<'a> Subject<'a> {
    pub(super) fn new(claims: &'a Claims, globals: &'a Globals) -> Subject<'a> {
        let mut func = claims.func.clone();
        for claim in &claims.reorderings {
            if let Some(guard) = claim.guard {
                func.retain_insts(guard, |_, _| false);
                func.push(guard, Inst::jump(start_of(claim)));
            }
        }
        let flow = Flow::new(&func);
        Subject { chains: Chains::new(&func, &flow), flow, func, globals, claims: &claims.reorderings }
    }

    /// `None` if the claim does not fit the code, or moves an access past an effect that has no address.
    fn region(&self, claim: &'a Reordering) -> Option<Region<'_>> {
        Region::new(&self.func, (&self.flow, &self.chains), self.globals, claim).filter(Region::keeps_effects)
    }

    /// For each claim, whether it is proved or as yet unknown.
    pub(super) fn prove(&self) -> Vec<Verdict> {
        let is_proved = |claim| self.region(claim).is_some_and(|region| proof::holds(&region, self.globals));
        self.claims.iter().map(|claim| if is_proved(claim) { Verdict::Proved } else { Verdict::Unknown }).collect()
    }

    /// Settles the unknown verdicts by runs of the function, which has this index in its program.
    pub(super) fn trace(
        &self,
        verdicts: &mut [Verdict],
        (program, index): (&Program<'_>, usize),
        target: &Target,
        options: &CheckOptions,
    ) {
        let open = self.claims.iter().zip(verdicts).filter(|(_, verdict)| **verdict == Verdict::Unknown);
        let mut open: Vec<_> = open.filter_map(|(claim, verdict)| Some((self.region(claim)?, verdict))).collect();
        if open.is_empty() {
            return;
        }
        let program = program.with(index, &self.func);
        Baseline::of_function(&program, index, target, options).for_each_log(|run| {
            for (region, verdict) in open.iter_mut().filter(|each| !matches!(each.1, Verdict::Refuted(_))) {
                match trace::check(region, run.log) {
                    Ok(true) => **verdict = Verdict::Traced,
                    Ok(false) => {}
                    Err(fault) => {
                        let (what, inst) = fault.describe(&self.func, program.globals);
                        **verdict = Verdict::Refuted(run.difference(what, inst));
                    }
                }
            }
        });
    }
}
