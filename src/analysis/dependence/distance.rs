//! What the addresses of two references show: that they never meet, or on which trips they do.

use std::ops::RangeInclusive;

use super::{Dependences, NEAR, Reference, gcd};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Form, Induction};
use crate::rtl::{Function, Mode};

/// How two references relate, of which one at least is a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dependence {
    /// They share no byte on any two trips.
    Independent,
    Known(Distance),
    /// An [`OverlapTest`](super::OverlapTest) may settle it.
    Unknown,
}

/// Where the later of two references, in statement order, is from the earlier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Distance {
    /// Its address less the earlier one's, within one trip.
    pub(crate) bytes: i64,
    /// It shares a byte with the earlier one when it runs this many trips after it. A positive number is a
    /// *forward* dependence, which follows statement order, and a negative one is *backward*.
    pub(crate) trips: RangeInclusive<i64>,
}

impl Distance {
    /// The fewest trips that a backward dependence crosses. No more than that may run at once.
    pub(crate) fn shortest_backward(&self) -> Option<u64> {
        (*self.trips.start() < 0).then(|| (*self.trips.end()).min(-1).unsigned_abs())
    }
}

impl Dependences<'_> {
    /// Each pair of references with a store in it, the earlier first. A store is also paired with itself.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Reference, &Reference)> {
        let references = &self.references;
        let pairs =
            references.iter().enumerate().flat_map(move |(place, a)| references[place..].iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.access.is_store || b.access.is_store)
    }

    /// Relates one of the [pairs](Dependences::pairs). A store may give bytes a new type, so type tags do
    /// not make a pair independent.
    pub(crate) fn between(
        &self,
        func: &Function,
        induction: &Induction<'_>,
        earlier: &Reference,
        later: &Reference,
    ) -> Dependence {
        if !self.alias.may_overlap_in(func, &earlier.location.untyped(), &later.location.untyped(), self.id) {
            return Dependence::Independent;
        }
        match self.distance(func, earlier, later) {
            Some(distance) if distance.trips.is_empty() => Dependence::Independent,
            Some(distance) => Dependence::Known(distance),
            None if self.never_meet(func, induction, earlier, later) => Dependence::Independent,
            None => Dependence::Unknown,
        }
    }

    /// The address of `b` less that of `a`, if that is the same constant on every trip.
    pub(crate) fn gap(&self, a: &Reference, b: &Reference) -> Option<i64> {
        let (first, second) = (&self.spans[a.span], &self.spans[b.span]);
        let (from, to) = (first.base.as_ref()?, second.base.as_ref()?);
        let in_step = !first.is_table && !second.is_table && from.step == to.step && from.start.terms == to.start.terms;
        in_step.then(|| to.start.constant.wrapping_sub(from.start.constant).wrapping_add(b.offset - a.offset))
    }

    /// Solves `-later.extent < bytes + step × trips < earlier.extent` for `trips`.
    fn distance(&self, func: &Function, earlier: &Reference, later: &Reference) -> Option<Distance> {
        let bytes = func[earlier.access.address].mode.wrap(self.gap(earlier, later)?);
        let step = self.spans[earlier.span].step()?;
        if !self.stays_within_lap(func, earlier) {
            return None;
        }
        let least = 1 - i128::from(later.extent) - i128::from(bytes);
        let most = i128::from(earlier.extent) - 1 - i128::from(bytes);
        let (least, most) = if step < 0 { (-most, -least) } else { (least, most) };
        let longest = i128::from(self.bound.as_ref().map_or(u64::MAX, |bound| bound.exit.max)).min(i64::MAX.into());
        let (first, last) = match i128::from(step).abs() {
            0 if least <= 0 && 0 <= most => (-longest, longest),
            0 => (1, 0),
            stride => ((least + stride - 1).div_euclid(stride).max(-longest), most.div_euclid(stride).min(longest)),
        };
        let (first, last) = if first <= last { (first as i64, last as i64) } else { (1, 0) };
        Some(Distance { bytes, trips: first..=last })
    }

    /// Whether the addresses of two references with different bases show that they share no byte.
    pub(crate) fn never_meet(&self, func: &Function, induction: &Induction<'_>, a: &Reference, b: &Reference) -> bool {
        self.lies_below(func, induction, a, b)
            || self.lies_below(func, induction, b, a)
            || self.interleave(func, induction, a, b)
    }

    /// Whether the count shows that a reference moves over only a small part of the address space.
    fn moves_little(&self, func: &Function, reference: &Reference) -> bool {
        let back_edges = self.bound.as_ref().map_or(u64::MAX, |bound| bound.exit.max);
        let travel = |step: i64| u128::from(back_edges) * u128::from(step.unsigned_abs());
        self.spans[reference.span]
            .step()
            .is_some_and(|step| travel(step) <= far(func[reference.access.address].mode) as u128)
    }

    /// Whether a reference cannot go round the address space and come back to bytes that it has passed.
    /// With 64 bits and a small step, no run lasts that long.
    fn stays_within_lap(&self, func: &Function, reference: &Reference) -> bool {
        let is_slow = self.spans[reference.span].step().is_some_and(|step| step.unsigned_abs() < NEAR as u64);
        is_slow && func[reference.access.address].mode == Mode::I64 || self.moves_little(func, reference)
    }

    /// The address of a reference on the trip on which it is greatest, or least.
    fn extreme_address(&self, func: &Function, reference: &Reference, greatest: bool) -> Option<Form> {
        let span = &self.spans[reference.span];
        let (start, step) = (span.base.as_ref()?.start.offset(reference.offset), span.step()?);
        if !self.stays_within_lap(func, reference) {
            return None;
        } else if step == 0 || (step < 0) == greatest {
            return Some(start);
        }
        // A count that the loop need not reach may be so large that the product wraps.
        let bound = self.bound.as_ref().filter(|bound| bound.comes_first)?;
        (bound.is_reached || self.moves_little(func, reference)).then(|| start.plus_scaled(&bound.back_edges, step))
    }

    /// Whether all that `low` touches lies below all that `high` does, as `a[i]` and `a[n + i]` for `i < n`.
    fn lies_below(&self, func: &Function, induction: &Induction<'_>, low: &Reference, high: &Reference) -> bool {
        let (Some(last), Some(first)) =
            (self.extreme_address(func, low, true), self.extreme_address(func, high, false))
        else {
            return false;
        };
        let room = first.minus(&last.offset(low.extent));
        let room = induction.interval(func, &room, self.flow.loops.header(self.id));
        room.is_within(Interval::new(0, far(func[low.access.address].mode)))
    }

    /// The GCD test: whether two references fall on different parts of elements of one size, as two
    /// fields of the structs of one array do, whichever elements those are.
    fn interleave(&self, func: &Function, induction: &Induction<'_>, a: &Reference, b: &Reference) -> bool {
        let (first, second) = (&self.spans[a.span], &self.spans[b.span]);
        let (Some(from), Some(to), Some(first_step), Some(second_step)) =
            (&first.base, &second.base, first.step(), second.step())
        else {
            return false;
        };
        let gap = to.start.minus(&from.start);
        let coefficients = gap.terms.iter().map(|&(_, coefficient)| coefficient).chain([first_step, second_step]);
        let mut period = coefficients.fold(0, |common, number| gcd(common, number.unsigned_abs()));
        let far = far(func[a.access.address].mode);
        let cannot_wrap = self.moves_little(func, a)
            && self.moves_little(func, b)
            && induction.interval(func, &gap, self.flow.loops.header(self.id)).is_within(Interval::new(-far, far));
        if !cannot_wrap {
            // Only a power of two survives wrapping.
            period &= period.wrapping_neg();
        }
        let Ok(period @ 1..NEAR) = i64::try_from(period) else { return false };
        let ahead = (gap.constant % period + b.offset - a.offset).rem_euclid(period);
        ahead >= a.extent && period - ahead >= b.extent
    }
}

/// An eighth of the address space. A sum of a few such distances cannot wrap.
fn far(pointer: Mode) -> i128 {
    1 << (pointer.bits() - 3)
}
