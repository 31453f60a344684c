//! The run-time tests that settle unknown dependences: at most one for each pair of spans.

use std::ops::RangeInclusive;

use super::{Dependence, Dependences, NEAR, Reference};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atom, Induction};
use crate::rtl::Function;

/// A comparison of two spans that can be made before the loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OverlapTest {
    /// By their places, the lesser first.
    pub(crate) spans: [usize; 2],
    /// With `None`, the spans must share no byte over the whole loop. Otherwise they have equal steps, and
    /// the second base less the first must lie outside this range. That needs no count, and lets a loop
    /// work in place.
    pub(crate) harmful_gaps: Option<RangeInclusive<i64>>,
}

impl OverlapTest {
    /// The test that two spans share no byte. Both must be [bounded](Dependences::bounded_base).
    pub(crate) fn disjoint(a: usize, b: usize) -> OverlapTest {
        OverlapTest { spans: [a.min(b), a.max(b)], harmful_gaps: None }
    }
}

impl Dependences<'_> {
    /// The tests under which `trips` trips may run at once: each reference for all of them, and then the
    /// next. `runs_at` orders the references by their places; the identity is statement order. The error
    /// is a pair that forbids it, the earlier first.
    pub(crate) fn tests_for_group(
        &self,
        func: &Function,
        induction: &Induction<'_>,
        trips: u32,
        runs_at: impl Fn(usize) -> usize,
    ) -> Result<Vec<OverlapTest>, (&Reference, &Reference)> {
        let mut tests: Vec<OverlapTest> = Vec::new();
        let runs_at = |reference| self.references.element_offset(reference).map(&runs_at);
        for (earlier, later) in self.pairs() {
            // The one that now runs second must not have come first in any of the group's trips.
            let is_swapped = runs_at(later) < runs_at(earlier);
            let (first, second) = if is_swapped { (later, earlier) } else { (earlier, later) };
            let is_settled = match self.between(func, induction, earlier, later) {
                Dependence::Independent => true,
                Dependence::Known(distance) if is_swapped => {
                    *distance.trips.end() < 0 || *distance.trips.start() >= trips.into()
                }
                Dependence::Known(distance) => distance.shortest_backward().is_none_or(|most| most >= trips.into()),
                // A load may pass a store that cannot feed it.
                Dependence::Unknown => !first.access.is_store && !self.may_alias(func, first, second),
            };
            if is_settled {
                continue;
            } else if self.gap(earlier, later).is_some() && self.spans[earlier.span].step().is_some() {
                return Err((earlier, later));
            }
            let test = self.distance_test(first, second, u32::from(!is_swapped)..=trips - 1);
            let test = test.or_else(|| self.disjoint_test(func, induction, earlier, later)).ok_or((earlier, later))?;
            match tests.iter_mut().find(|known| known.spans == test.spans) {
                None => tests.push(test),
                Some(known) => {
                    let both = known.harmful_gaps.take().zip(test.harmful_gaps);
                    known.harmful_gaps = both.map(|(a, b)| *a.start().min(b.start())..=*a.end().max(b.end()));
                }
            }
        }
        Ok(tests)
    }

    /// The test that two references never meet, unless there is none that is likely to pass.
    pub(crate) fn disjoint_test(
        &self,
        func: &Function,
        induction: &Induction<'_>,
        a: &Reference,
        b: &Reference,
    ) -> Option<OverlapTest> {
        let (first, second) = (&self.spans[a.span], &self.spans[b.span]);
        let same_start = self.bounded_base(a.span)?.start == self.bounded_base(b.span)?.start;
        let meet_at_once = same_start && first.first < second.end && second.first < first.end;
        let is_swept =
            self.seems_swept(func, induction, a.span, b.span) || self.seems_swept(func, induction, b.span, a.span);
        (!meet_at_once && !is_swept).then(|| OverlapTest::disjoint(a.span, b.span))
    }

    /// Whether a cell seems to lie in the row that a span sweeps, as `row[k]` does in `row[i]`: it is some elements
    /// ahead of the start, by a number that has no part in the trip count, or whose range is within a constant one.
    /// A loop from which trips have been peeled may be rid of the one that meets the cell.
    pub(crate) fn seems_swept(&self, func: &Function, induction: &Induction<'_>, cell: usize, row: usize) -> bool {
        let (cell, row, header) = (&self.spans[cell], &self.spans[row], self.flow.loops.header(self.id));
        let (Some(at), Some(sweep), Some(bound)) = (&cell.base, &row.base, &self.bound) else { return false };
        let ahead = at.start.minus(&sweep.start);
        let [(index, scale)] = ahead.terms[..] else { return false };
        let is_plain = matches!(induction.atoms.get(index), Atom::Leaf { .. }) && !func[header].hints.peeled;
        if !cell.is_cell() || row.step() != Some(scale) || !is_plain {
            return false;
        }
        let Some(back_edges) = bound.back_edges.as_constant() else {
            return !induction.atoms.within(&bound.back_edges).contains(&index);
        };
        let travel = i128::from(back_edges) * i128::from(scale);
        let bytes = induction.interval(func, &ahead, header);
        bytes.is_within(Interval::new(travel.min(0), travel.max(0)))
    }

    /// The test that `later` does not touch what `earlier` touches some number of `trips` after it.
    fn distance_test(&self, earlier: &Reference, later: &Reference, trips: RangeInclusive<u32>) -> Option<OverlapTest> {
        let (first, second) = (&self.spans[earlier.span], &self.spans[later.span]);
        let step = first.step()?;
        let (nearest, reach) = (step * i64::from(*trips.start()), step.checked_mul((*trips.end()).into())?);
        if second.step() != Some(step) || earlier.span == later.span || reach.unsigned_abs() >= NEAR as u64 {
            return None;
        }
        // The gaps from the base of `earlier` to that of `later` at which the two would meet.
        let least = nearest.min(reach) + earlier.offset - (later.offset + later.extent - 1);
        let most = nearest.max(reach) + (earlier.offset + earlier.extent - 1) - later.offset;
        let harmful_gaps = if earlier.span < later.span { least..=most } else { -most..=-least };
        Some(OverlapTest { harmful_gaps: Some(harmful_gaps), ..OverlapTest::disjoint(earlier.span, later.span) })
    }
}
