//! Linear expressions and formulas over unbounded integers. Arithmetic that would overflow gives no result.

/// An unknown integer between two bounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unknown {
    pub(super) least: i128,
    pub(super) most: i128,
    /// Whether it counts how often something has wrapped round. It then has few values, and large factors.
    pub(super) counts_wraps: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Linear {
    /// Unknowns in rising order, each with a factor that is not zero.
    pub(super) parts: Vec<(usize, i128)>,
    pub(super) constant: i128,
}

#[derive(Clone, Debug)]
pub(super) enum Formula {
    NotNegative(Linear),
    Zero(Linear),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

/// Formulas that are all said to hold.
#[derive(Default)]
pub(super) struct Problem {
    pub(super) unknowns: Vec<Unknown>,
    pub(super) formulas: Vec<Formula>,
}

/// Numbers stay this far inside an `i128`, so that they can be negated, or moved by a machine integer.
fn bounded(value: i128) -> Option<i128> {
    (value.unsigned_abs() < 1 << 126).then_some(value)
}

/// `sum + a × b`
pub(super) fn add_product(sum: i128, a: i128, b: i128) -> Option<i128> {
    bounded(sum.checked_add(a.checked_mul(b)?)?)
}

impl Linear {
    pub(super) fn constant(constant: i128) -> Linear {
        Linear { parts: Vec::new(), constant }
    }

    pub(super) fn unknown(index: usize) -> Linear {
        Linear { parts: vec![(index, 1)], constant: 0 }
    }

    /// The offset must be about the size of a machine integer.
    pub(super) fn offset(&self, offset: i128) -> Linear {
        Linear { parts: self.parts.clone(), constant: self.constant + offset }
    }

    pub(super) fn negated(&self) -> Linear {
        Linear { parts: self.parts.iter().map(|&(index, factor)| (index, -factor)).collect(), constant: -self.constant }
    }

    pub(super) fn times(&self, factor: i128) -> Option<Linear> {
        Linear::default().plus(self, factor)
    }

    /// `self + other × factor`
    pub(super) fn plus(&self, other: &Linear, factor: i128) -> Option<Linear> {
        let (mut parts, mut ours) = (Vec::with_capacity(self.parts.len() + other.parts.len()), &self.parts[..]);
        for &(index, times) in &other.parts {
            let mut known = 0;
            while let [first, rest @ ..] = ours
                && first.0 <= index
            {
                if first.0 == index {
                    known = first.1
                } else {
                    parts.push(*first)
                }
                ours = rest;
            }
            let sum = add_product(known, times, factor)?;
            if sum != 0 {
                parts.push((index, sum));
            }
        }
        parts.extend_from_slice(ours);
        Some(Linear { parts, constant: add_product(self.constant, other.constant, factor)? })
    }

    pub(super) fn factor_of(&self, index: usize) -> i128 {
        self.parts.iter().find(|part| part.0 == index).map_or(0, |part| part.1)
    }

    /// Its least and its greatest value.
    pub(super) fn range(&self, unknowns: &[Unknown]) -> Option<(i128, i128)> {
        let (mut low, mut high) = (self.constant, self.constant);
        for &(index, factor) in &self.parts {
            let Unknown { least, most, .. } = unknowns[index];
            let (lowering, raising) = if factor > 0 { (least, most) } else { (most, least) };
            (low, high) = (add_product(low, factor, lowering)?, add_product(high, factor, raising)?);
        }
        Some((low, high))
    }

    /// Divides by the common divisor of the factors, rounding the constant down. Returns whether that was exact.
    pub(super) fn reduce(&mut self) -> bool {
        let mut divisor = 0;
        for &(_, factor) in &self.parts {
            let mut other = factor.abs();
            while other != 0 {
                (divisor, other) = (other, divisor % other);
            }
            if divisor == 1 {
                return true;
            }
        }
        if divisor == 0 {
            return self.constant == 0;
        }
        let is_exact = self.constant % divisor == 0;
        self.parts.iter_mut().for_each(|part| part.1 /= divisor);
        self.constant = self.constant.div_euclid(divisor);
        is_exact
    }
}
