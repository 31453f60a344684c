//! Write masks and swizzles of four-lane values.

use std::ops::{BitAnd, BitOr, Not};

/// A set of lanes. A scalar has the single lane [`LaneMask::X`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneMask(u8);

impl LaneMask {
    /// No lane.
    pub const NONE: LaneMask = LaneMask(0);
    /// The first lane.
    pub const X: LaneMask = LaneMask(1);
    /// The first three lanes.
    pub const XYZ: LaneMask = LaneMask(7);
    /// All four lanes.
    pub const ALL: LaneMask = LaneMask(15);

    /// The lanes whose bits are set; bit 0 is `x`.
    pub const fn from_bits(bits: u8) -> LaneMask {
        LaneMask(bits & 15)
    }

    /// One lane, counted from 0.
    pub fn single(lane: u8) -> LaneMask {
        LaneMask(1 << (lane & 3))
    }

    /// Every lane that a value of this mode has.
    #[inline]
    pub fn of(mode: super::Mode) -> LaneMask {
        if mode.lanes() == 4 { LaneMask::ALL } else { LaneMask::X }
    }

    /// A bit per lane.
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether there is no lane.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `lane` is in the set.
    #[inline]
    pub fn contains(self, lane: u8) -> bool {
        self.0 >> (lane & 3) & 1 != 0
    }

    /// The lanes, in order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = u8> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lane = (rest != 0).then(|| rest.trailing_zeros() as u8)?;
            rest &= rest - 1;
            Some(lane)
        })
    }
}

impl BitOr for LaneMask {
    type Output = LaneMask;
    fn bitor(self, other: LaneMask) -> LaneMask {
        LaneMask(self.0 | other.0)
    }
}

impl BitAnd for LaneMask {
    type Output = LaneMask;
    fn bitand(self, other: LaneMask) -> LaneMask {
        LaneMask(self.0 & other.0)
    }
}

impl Not for LaneMask {
    type Output = LaneMask;
    fn not(self) -> LaneMask {
        LaneMask::from_bits(!self.0)
    }
}

/// Where one lane of a swizzle comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lane {
    /// The operand's first lane.
    X,
    /// Its second lane.
    Y,
    /// Its third lane.
    Z,
    /// Its fourth lane.
    W,
    /// The constant 0.
    Zero,
    /// The constant 1.
    One,
    /// The constant 0.5.
    Half,
}

impl Lane {
    /// The operand's lane that this reads, unless it is a constant.
    pub fn source(self) -> Option<u8> {
        (self as u8 <= Lane::W as u8).then_some(self as u8)
    }
}

/// Picks each lane, then takes its absolute value, then negates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle {
    /// The source of each result lane.
    pub lanes: [Lane; 4],
    /// The result lanes that lose their sign.
    pub absolute: LaneMask,
    /// The result lanes that are then negated.
    pub negate: LaneMask,
}

impl Swizzle {
    /// Changes nothing.
    pub const IDENTITY: Swizzle = Swizzle::new([Lane::X, Lane::Y, Lane::Z, Lane::W]);

    /// Picks lanes and leaves their signs.
    pub const fn new(lanes: [Lane; 4]) -> Swizzle {
        Swizzle { lanes, absolute: LaneMask::NONE, negate: LaneMask::NONE }
    }

    /// The operand's lanes that the `wanted` result lanes come from.
    pub fn reads(self, wanted: LaneMask) -> LaneMask {
        let sources = wanted.iter().filter_map(|lane| self.lanes[lane as usize].source());
        sources.fold(LaneMask::NONE, |mask, lane| mask | LaneMask::single(lane))
    }
}
