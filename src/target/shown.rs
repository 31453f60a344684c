//! What the hole of a template makes of a constant.

use smallvec::SmallVec;

use super::template::Show;
use crate::rtl::Mode;

pub(crate) enum Shown {
    Number(i64),
    Float(f64),
    /// The address of these elements in read-only memory. They have the constant's mode.
    Pooled(SmallVec<[u64; 8]>),
}

impl Show {
    /// A scalar, or a SIMD constant with this value in every element. A float counts by its bits.
    #[inline]
    pub(crate) fn constant(self, value: i64, mode: Mode) -> Shown {
        let bits = mode.element().unsigned(value);
        match self {
            Show::Negated => Shown::Number(value.wrapping_neg()),
            Show::Log2 => Shown::Number(bits.checked_ilog2().unwrap_or(0).into()),
            Show::Exp2 => Shown::Number(1i64.wrapping_shl(value as u32)),
            Show::Ones => Shown::Number(bits.count_ones().into()),
            Show::Decimal if mode.element() == Mode::F32 => Shown::Float(f32::from_bits(bits as u32).into()),
            Show::Decimal => Shown::Float(f64::from_bits(bits)),
            Show::Pool | Show::Quad | Show::Signs | Show::Within | Show::Across => {
                self.elements(&[bits; Mode::WIDEST as usize][..mode.count() as usize], mode)
            }
            _ => Shown::Number(value),
        }
    }

    /// A constant by its elements, of which a scalar has one.
    pub(crate) fn elements(self, elements: &[u64], mode: Mode) -> Shown {
        let packed = |width: u32, field: &dyn Fn(u64) -> u64| {
            Shown::Number(elements.iter().rev().fold(0, |all, &each| all << width | field(each)) as i64)
        };
        let picks = |(place, &index): (u64, &u64)| {
            let is_within = (place ^ index) & 16 == 0;
            if is_within == (self == Show::Within) { index & 15 } else { 0x80 }
        };
        match self {
            Show::Quad => packed(2, &|each| each & 3),
            Show::Signs => packed(1, &|each| each >> (mode.element().bits() - 1)),
            Show::Within | Show::Across => Shown::Pooled((0..).zip(elements).map(picks).collect()),
            _ => Shown::Pooled(elements.into()),
        }
    }
}
