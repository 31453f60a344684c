//! Checks the [claims](Reordering) of the passes that change the order of accesses, which no proof of refinement covers.
//!
//! A *dependence* is two accesses to one byte, of which one at least is a store. A claim is right if, whenever its guard
//! passes, the new order reverses none. It is checked on the original code, with the guard leading to that in place of
//! the new code: by [`proof`] for all inputs, or else by [`trace`] for those of some runs.
//!
//! Neither uses the dependence, induction or range analysis. Neither sees the new code, so a claim that holds does not
//! show that the pass has done as it claims.

mod proof;
mod symbols;
#[cfg(test)]
mod tests;
mod trace;

use super::compare::{Baseline, Program};
use super::{CheckOptions, Difference};
use crate::cfg::{Flow, LoopId};
use crate::passes::claim::{Claims, Reordering, SharedLoop, Turn};
use crate::rtl::{Access, BlockId, Function, Globals, Inst, InstId, InstKind};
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
    claims: &'a [Reordering],
}

impl<'a> Subject<'a> {
    pub(super) fn new(claims: &'a Claims) -> Subject<'a> {
        let mut func = claims.func.clone();
        for claim in &claims.reorderings {
            if let Some(guard) = claim.guard {
                func.retain_insts(guard, |_, _| false);
                func.push(guard, Inst::jump(start_of(claim)));
            }
        }
        Subject { flow: Flow::new(&func), func, claims: &claims.reorderings }
    }

    /// For each claim, whether it is proved or as yet unknown.
    pub(super) fn prove(&self, globals: &Globals) -> Vec<Verdict> {
        let chains = crate::dataflow::Chains::new(&self.func, &self.flow);
        let is_proved = |claim| Region::new(self, claim).is_some_and(|region| proof::holds(&region, &chains, globals));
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
        let mut open: Vec<_> = open.filter_map(|(claim, verdict)| Some((Region::new(self, claim)?, verdict))).collect();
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

fn start_of(claim: &Reordering) -> BlockId {
    *claim.loops.first().unwrap_or_else(|| &claim.blocks[0])
}

/// An access of the original code.
#[derive(Clone, Copy)]
struct Site {
    inst: InstId,
    block: BlockId,
    access: Access,
    /// The earliest and the latest of its turns, if it has any.
    turns: Option<[Turn; 2]>,
}

/// The code that one claim is about.
struct Region<'a> {
    func: &'a Function,
    flow: &'a Flow,
    claim: &'a Reordering,
    /// The loops whose trips are grouped.
    roots: Vec<LoopId>,
    /// In the order of the code.
    sites: Vec<Site>,
}

impl<'a> Region<'a> {
    /// `None` if the claim does not fit the code, or moves an access past an effect that has no address.
    fn new(subject: &'a Subject<'_>, claim: &'a Reordering) -> Option<Region<'a>> {
        let (func, flow, loops) = (&subject.func, &subject.flow, &subject.flow.loops);
        let roots: Vec<LoopId> = claim.loops.iter().map(|&header| loops.headed_by(header)).collect::<Option<_>>()?;
        let mut blocks = claim.blocks.clone();
        blocks.extend(roots.iter().flat_map(|&id| loops.blocks(id)));
        blocks.sort_by_key(|&block| loops.place(block));

        let mut turns = crate::rtl::HashMap::default();
        for &(inst, access, turn) in &claim.turns {
            let [earliest, latest] = turns.entry((inst, access.address, access.is_store)).or_insert([turn; 2]);
            (*earliest, *latest) = (turn.min(*earliest), turn.max(*latest));
        }
        let (mut sites, mut pinned) = (Vec::new(), Vec::new());
        for block in blocks {
            for (index, &inst) in func[block].insts.iter().enumerate() {
                if is_pinned(func, &func[inst]) {
                    pinned.push((sites.len(), Turn::at(index, Turn::LAST_RANK)));
                }
                func.for_each_access(&func[inst], |access| {
                    let turns = turns.get(&(inst, access.address, access.is_store)).copied();
                    sites.push(Site { inst, block, access, turns });
                });
            }
        }
        let is_respected = |&(earlier, own): &(usize, Turn)| {
            sites[..earlier].iter().flat_map(|site| site.turns).all(|[_, latest]| latest < own)
                && sites[earlier..].iter().flat_map(|site| site.turns).all(|[earliest, _]| earliest >= own)
        };
        let keeps_effects = if roots.is_empty() { pinned.iter().all(is_respected) } else { pinned.is_empty() };
        let has_loops = claim.shared.iter().all(|shared| loops.headed_by(shared.header).is_some());
        let is_reducible = roots.iter().all(|&id| !loops.holds_irreducible(id));
        (keeps_effects && has_loops && is_reducible).then_some(Region { func, flow, claim, roots, sites })
    }

    fn root_of(&self, block: BlockId) -> Option<LoopId> {
        self.roots.iter().copied().find(|&id| self.flow.loops.contains(id, block))
    }

    fn contains(&self, block: BlockId) -> bool {
        self.root_of(block).is_some() || self.claim.blocks.contains(&block)
    }

    /// The loops of the region around a block, from the outside in.
    fn loops_around(&self, block: BlockId) -> Vec<LoopId> {
        let loops = &self.flow.loops;
        let is_inside = |&id: &LoopId| self.root_of(loops.header(id)).is_some();
        let mut around: Vec<LoopId> = loops.ancestors(loops.loop_of(block)).take_while(is_inside).collect();
        around.reverse();
        around
    }

    fn shared(&self, id: LoopId) -> Option<&'a SharedLoop> {
        self.claim.shared.iter().find(|shared| shared.header == self.flow.loops.header(id))
    }
}

/// Whether no access may pass an instruction, whatever its address.
fn is_pinned(func: &Function, inst: &Inst) -> bool {
    let mut is_volatile = false;
    func.for_each_access(inst, |access| is_volatile |= func[access.mem].volatile);
    is_volatile
        || inst.precise
        || matches!(inst.kind, InstKind::Frame(_))
        || inst.effects().is_some_and(|effects| effects.is_observable() || effects.reads_memory)
}
