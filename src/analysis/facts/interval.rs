//! Intervals of whole numbers, and the two that describe the bits of an integer.

use super::decide_by_bounds;
use crate::rtl::{Cond, Mode};

/// The whole numbers from `least` to `most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) least: i128,
    pub(crate) most: i128,
}

impl Interval {
    pub(crate) fn new(least: i128, most: i128) -> Interval {
        Interval { least, most }
    }

    pub(crate) fn point(value: i128) -> Interval {
        Interval::new(value, value)
    }

    /// Every value of a mode, read as signed or as unsigned.
    pub(crate) fn of(mode: Mode, signed: bool) -> Interval {
        if signed {
            Interval::new(mode.signed_min().into(), mode.signed_max().into())
        } else {
            Interval::new(0, mode.mask().into())
        }
    }

    pub(crate) fn is_within(self, outer: Interval) -> bool {
        outer.least <= self.least && self.most <= outer.most
    }

    /// Where nothing is in both, no execution gets here, and either will do.
    pub(crate) fn meet(self, other: Interval) -> Interval {
        let both = Interval::new(self.least.max(other.least), self.most.min(other.most));
        if both.least <= both.most { both } else { self }
    }

    fn hull(self, other: Interval) -> Interval {
        Interval::new(self.least.min(other.least), self.most.max(other.most))
    }

    pub(crate) fn plus(self, other: Interval) -> Interval {
        Interval::new(self.least.saturating_add(other.least), self.most.saturating_add(other.most))
    }

    pub(crate) fn times(self, other: Interval) -> Interval {
        let by =
            |factor| Interval::point(product(self.least, factor)).hull(Interval::point(product(self.most, factor)));
        by(other.least).hull(by(other.most))
    }

    /// The outcome of an integer comparison of a value in this with one in `other`. Both are read as it reads them.
    pub(crate) fn compare(self, cond: Cond, other: Interval) -> Option<bool> {
        decide_by_bounds(cond, (self.least, self.most), (other.least, other.most))
    }

    pub(crate) fn negated(self) -> Interval {
        Interval::point(self.most.saturating_neg()).hull(Interval::point(self.least.saturating_neg()))
    }
}

/// Saturates. Most factors fit a word, and then one instruction multiplies them.
fn product(left: i128, right: i128) -> i128 {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => i128::from(left) * i128::from(right),
        _ => left.saturating_mul(right),
    }
}

/// What is known about an integer, in both readings of its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(super) signed: Interval,
    pub(super) unsigned: Interval,
}

impl Range {
    pub(super) fn full(mode: Mode) -> Range {
        Range { signed: Interval::of(mode, true), unsigned: Interval::of(mode, false) }
    }

    pub(crate) fn read(self, signed: bool) -> Interval {
        if signed { self.signed } else { self.unsigned }
    }

    /// The outcome of an integer comparison of a value in this with one in `other`.
    pub(super) fn compare(self, cond: Cond, other: Range) -> Option<bool> {
        let as_signed = if cond.is_unsigned() { None } else { self.signed.compare(cond, other.signed) };
        let as_unsigned = if cond.is_signed() { None } else { self.unsigned.compare(cond, other.unsigned) };
        as_signed.or(as_unsigned)
    }

    /// Narrows one reading, and the other with it when all values have one sign.
    pub(super) fn limited(mut self, mode: Mode, signed: bool, to: Interval) -> Range {
        let (own, other) =
            if signed { (&mut self.signed, &mut self.unsigned) } else { (&mut self.unsigned, &mut self.signed) };
        *own = own.meet(to);
        let reread = own.plus(Interval::point(if signed { 1 } else { -1 } << mode.bits()));
        if let Some(same) = [*own, reread].into_iter().find(|each| each.is_within(Interval::of(mode, !signed))) {
            *other = other.meet(same);
        }
        self
    }

    pub(super) fn hull(self, other: Range) -> Range {
        Range { signed: self.signed.hull(other.signed), unsigned: self.unsigned.hull(other.unsigned) }
    }
}
