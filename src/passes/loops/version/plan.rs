//! Decides which spans are worth telling apart: what each would free, against what its tests cost.

use std::collections::BTreeSet;

use super::assumptions::Footprint;
use crate::analysis::dependence::Reference;
use crate::analysis::induction::Induction;
use crate::rtl::{Function, InstId};

/// Instructions for one test, and as many again, as it may fail and it costs code.
const TEST_COST: f32 = 9.0;
/// A hoisted load usually takes some arithmetic with it.
const LOAD_GAIN: f32 = 1.5;
/// A promoted store becomes a copy, which vanishes.
const STORE_GAIN: f32 = 1.0;
/// A phi of loads is read by the body, and is usually the loop's bound too.
const LOAD_PHI_GAIN: f32 = 3.0;
/// A load that an earlier trip has made can be carried, or is shared after unrolling.
const REUSE_GAIN: f32 = 0.7;
/// An access under a condition is taken to run on one trip in this many.
const CONDITIONAL_PERIOD: f32 = 3.0;

/// Two spans, the lesser index first.
pub(super) type Pair = (usize, usize);

/// Pairs of spans that are known not to overlap in the fast loop.
#[derive(Clone, Default)]
pub(super) struct Separated {
    pub(super) all: BTreeSet<Pair>,
    /// Those that take a test. For the others, the addresses show it.
    pub(super) tested: BTreeSet<Pair>,
}

#[derive(Default)]
pub(super) struct OverlapPlan {
    pub(super) pairs: Separated,
    /// Instructions saved per trip.
    pub(super) gain: f32,
    /// An access that would have gained, and the one that cannot be told apart from it.
    pub(super) obstacle: Option<(InstId, InstId)>,
    /// The gain that was left because its tests cost more.
    pub(super) forgone: f32,
}

/// The loads of a span, or its stores, that would gain. They need the same tests.
struct Candidate {
    span: usize,
    is_store: bool,
    references: Vec<usize>,
    gain: f32,
}

pub(super) struct Planner<'a> {
    pub(super) func: &'a Function,
    pub(super) induction: &'a Induction<'a>,
    pub(super) footprint: &'a Footprint<'a>,
}

impl Planner<'_> {
    /// Takes candidates from the best down, each if it repays the tests that it adds.
    pub(super) fn plan(&self, most_tests: usize, trips: f32) -> OverlapPlan {
        let references = &self.footprint.dependences.references;
        let mut plan = OverlapPlan::default();
        for candidate in self.candidates() {
            let (mut pairs, mut queued) = (plan.pairs.clone(), Vec::new());
            let obstacle = candidate.references.iter().find_map(|&index| {
                let culprit = self.isolate(index, false, &mut pairs, &mut queued).err()?;
                Some((references[index].inst, culprit))
            });
            let cost = (pairs.tested.len() - plan.pairs.tested.len()) as f32 * TEST_COST;
            if obstacle.is_some() {
                plan.obstacle = plan.obstacle.or(obstacle);
            } else if pairs.tested.len() > most_tests || candidate.gain * trips < cost {
                plan.forgone += candidate.gain;
            } else {
                plan.pairs = pairs;
                plan.gain += candidate.gain;
            }
        }
        plan
    }

    /// Whether a plan shows that a load, which was assumed to be invariant, is so.
    pub(super) fn confirms(&self, plan: &OverlapPlan, load: usize) -> bool {
        let mut needed = plan.pairs.clone();
        self.isolate(load, true, &mut needed, &mut Vec::new()).is_ok() && needed.all.len() == plan.pairs.all.len()
    }

    fn candidates(&self) -> Vec<Candidate> {
        let mut candidates: Vec<Candidate> = Vec::new();
        for (index, reference) in self.footprint.dependences.references.iter().enumerate() {
            let (span, is_store, gain) = (reference.span, reference.access.is_store, self.gain(index));
            if gain == 0.0 {
                continue;
            }
            match candidates.iter_mut().find(|known| (known.span, known.is_store) == (span, is_store)) {
                Some(known) => {
                    known.gain += gain;
                    known.references.push(index);
                }
                None => candidates.push(Candidate { span, is_store, references: vec![index], gain }),
            }
        }
        candidates.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        candidates
    }

    /// What a trip saves once nothing in another span can meet this reference.
    fn gain(&self, index: usize) -> f32 {
        let dependences = &self.footprint.dependences;
        let (references, reference) = (&dependences.references, &dependences.references[index]);
        let (span, is_store) = (&dependences.spans[reference.span], reference.access.is_store);
        let is_same = |other: &Reference| {
            (other.span, other.offset, other.access.is_store) == (reference.span, reference.offset, is_store)
        };
        if dependences.bounded_base(reference.span).is_none()
            || reference.location.mem.volatile
            || references[..index].iter().any(is_same)
            || self.conflicts(reference).all(|other| other.span == reference.span)
        {
            return 0.0;
        } else if self.footprint.load_phis.iter().any(|phi| is_same(&references[phi.reference])) {
            return LOAD_GAIN + LOAD_PHI_GAIN;
        }
        let is_just_ahead = |other: &Reference| {
            let lead = other.offset - reference.offset;
            other.span == reference.span && span.step().is_some_and(|step| lead == step || lead == 2 * step)
        };
        let gain = if span.is_cell() {
            if is_store { STORE_GAIN } else { LOAD_GAIN }
        } else if !is_store && !span.is_table && references.iter().any(is_just_ahead) {
            REUSE_GAIN
        } else {
            0.0
        };
        if reference.every_trip { gain } else { gain / CONDITIONAL_PERIOD }
    }

    /// The other references that may meet this one, where either is a store.
    fn conflicts<'r>(&'r self, reference: &'r Reference) -> impl Iterator<Item = &'r Reference> {
        let dependences = &self.footprint.dependences;
        dependences.references.iter().filter(move |other| {
            (reference.access.is_store || other.access.is_store)
                && !std::ptr::eq(reference, *other)
                && dependences.may_alias(self.func, reference, other)
        })
    }

    /// Adds the pairs that keep all conflicts from a reference, and in turn from the assumed loads that those
    /// pairs lean on, unless they have been `queued` already. The error is an access that cannot be kept away.
    fn isolate(
        &self,
        index: usize,
        is_assumed: bool,
        pairs: &mut Separated,
        queued: &mut Vec<usize>,
    ) -> Result<(), InstId> {
        let dependences = &self.footprint.dependences;
        let mut pending = vec![(index, is_assumed)];
        while let Some((index, is_assumed)) = pending.pop() {
            let reference = &dependences.references[index];
            let mut spans_used = BTreeSet::from_iter(is_assumed.then_some(reference.span));
            for other in self.conflicts(reference) {
                let pair = (reference.span.min(other.span), reference.span.max(other.span));
                if other.span == reference.span {
                    if dependences.bounded_base(other.span).is_none() || is_assumed && reference.offsets_meet(other) {
                        return Err(other.inst);
                    }
                } else if pairs.all.insert(pair) {
                    spans_used.extend([pair.0, pair.1]);
                    if self.is_proven_apart(pair) {
                        continue;
                    } else if dependences.disjoint_test(self.func, self.induction, reference, other).is_none() {
                        return Err(other.inst);
                    }
                    pairs.tested.insert(pair);
                }
            }
            for load in spans_used.into_iter().flat_map(|span| self.footprint.loads_behind(self.induction, span)) {
                if !queued.contains(&load) {
                    queued.push(load);
                    pending.push((load, true));
                }
            }
        }
        Ok(())
    }

    fn is_proven_apart(&self, (first, second): Pair) -> bool {
        let dependences = &self.footprint.dependences;
        let misses_second = |reference: &Reference| {
            let mut others = self.conflicts(reference).filter(|other| other.span == second);
            others.all(|other| dependences.never_meet(self.func, self.induction, reference, other))
        };
        [first, second].iter().all(|&span| dependences.bounded_base(span).is_some())
            && dependences.references.iter().filter(|reference| reference.span == first).all(misses_second)
    }
}
