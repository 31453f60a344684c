//! The algebra and spelling of swizzles, lane by lane.

use std::fmt::{self, Display, Formatter, Write};

use super::{Expr, ExprId, Function, Lane, LaneMask, Mode, Op, Shape, Swizzle};

/// What a swizzle does for one lane of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pick {
    pub(crate) lane: Lane,
    pub(crate) absolute: bool,
    pub(crate) negate: bool,
}

impl Pick {
    /// The lanes that are constants, with their values.
    pub(crate) const CONSTANTS: [(Lane, f32); 3] = [(Lane::Zero, 0.0), (Lane::One, 1.0), (Lane::Half, 0.5)];

    pub(crate) fn plain(lane: Lane) -> Pick {
        Pick { lane, absolute: false, negate: false }
    }

    /// The constant lane with exactly this value, if there is one.
    pub(crate) fn of_value(value: f32) -> Option<Pick> {
        let (lane, _) = Pick::CONSTANTS.into_iter().find(|constant| constant.1 == value.abs())?;
        Some(Pick { lane, absolute: false, negate: value.is_sign_negative() })
    }

    pub(crate) fn keeps_sign(self) -> bool {
        !self.absolute && !self.negate
    }

    /// This, and then the signs of `outer`. An outer absolute value cancels an inner negation.
    pub(crate) fn with_signs_of(self, outer: Pick) -> Pick {
        let negate = outer.negate ^ (self.negate && !outer.absolute);
        Pick { lane: self.lane, absolute: self.absolute || outer.absolute, negate }
    }

    /// What it gives from an operand with these lanes.
    pub(crate) fn apply(self, operand: [f32; 4]) -> f32 {
        let constant = Pick::CONSTANTS.into_iter().find(|constant| constant.0 == self.lane);
        let value = constant.map_or_else(|| operand[self.lane as usize % 4], |constant| constant.1);
        let value = if self.absolute { value.abs() } else { value };
        if self.negate { -value } else { value }
    }
}

impl Swizzle {
    pub(crate) fn from_picks(picks: [Pick; 4]) -> Swizzle {
        let mask = |has: fn(Pick) -> bool| LaneMask::those(|lane| has(picks[lane as usize]));
        Swizzle {
            lanes: picks.map(|pick| pick.lane),
            absolute: mask(|pick| pick.absolute),
            negate: mask(|pick| pick.negate),
        }
    }

    pub(crate) fn pick(self, lane: u8) -> Pick {
        Pick {
            lane: self.lanes[lane as usize],
            absolute: self.absolute.contains(lane),
            negate: self.negate.contains(lane),
        }
    }

    pub(crate) fn picks(self) -> [Pick; 4] {
        [0, 1, 2, 3].map(|lane| self.pick(lane))
    }

    /// The one swizzle that does `inner` and then this.
    pub(crate) fn after(self, inner: Swizzle) -> Swizzle {
        Swizzle::from_picks(
            self.picks().map(|outer| outer.lane.source().map_or(outer, |lane| inner.pick(lane).with_signs_of(outer))),
        )
    }

    /// As it is spelled around an operand: `-|base.wzyx|`, or `base.{-x, y, 0, 1}` if signs differ.
    pub(crate) fn around(self, base: &dyn Display) -> impl Display {
        let signed = |out: &mut Formatter<'_>, pick: Pick, value: &dyn Display| {
            let (minus, bar) = (if pick.negate { "-" } else { "" }, if pick.absolute { "|" } else { "" });
            write!(out, "{minus}{bar}{value}{bar}")
        };
        fmt::from_fn(move |out| {
            if [self.negate, self.absolute].iter().any(|&mask| !mask.is_empty() && mask != LaneMask::ALL) {
                write!(out, "{base}.")?;
                for (separator, pick) in ["{", ", ", ", ", ", "].into_iter().zip(self.picks()) {
                    out.write_str(separator)?;
                    signed(out, pick, &pick.lane.letter())?;
                }
                return out.write_char('}');
            }
            let shown = match self.lanes {
                lanes if lanes == Swizzle::IDENTITY.lanes && self != Swizzle::IDENTITY => 0,
                [first, ..] if self.lanes == [first; 4] && first.source().is_some() => 1,
                _ => 4,
            };
            let letters: String = self.lanes[..shown].iter().map(|lane| lane.letter()).collect();
            signed(out, self.pick(0), &format_args!("{base}{}{letters}", if shown == 0 { "" } else { "." }))
        })
    }

    /// Whether the `wanted` lanes are lanes of the operand, with their signs as they are.
    pub(crate) fn only_rearranges(self, wanted: LaneMask) -> bool {
        wanted.iter().map(|lane| self.pick(lane)).all(|pick| pick.keeps_sign() && pick.lane.source().is_some())
    }
}

impl Lane {
    const ALL: [Lane; 7] = [Lane::X, Lane::Y, Lane::Z, Lane::W, Lane::Zero, Lane::One, Lane::Half];

    pub(crate) fn letter(self) -> char {
        ['x', 'y', 'z', 'w', '0', '1', 'h'][self as usize]
    }

    pub(crate) fn from_letter(letter: char) -> Option<Lane> {
        Lane::ALL.into_iter().find(|lane| lane.letter() == letter)
    }
}

impl LaneMask {
    /// As a write mask is spelled, such as `xz`.
    pub(crate) fn letters(self) -> impl Display {
        fmt::from_fn(move |out| self.iter().try_for_each(|lane| out.write_char(Lane::ALL[lane as usize].letter())))
    }

    /// The lanes that pass a test.
    pub(crate) fn those(mut test: impl FnMut(u8) -> bool) -> LaneMask {
        LaneMask::from_bits((0..4).map(|lane| u8::from(test(lane)) << lane).sum())
    }
}

impl Expr {
    /// The lanes of its four-lane operands that the `wanted` lanes of its value depend on.
    #[inline]
    pub(crate) fn lanes_read(&self, wanted: LaneMask) -> LaneMask {
        match self.op {
            Op::Extract(lane) => LaneMask::single(lane),
            _ if self.mode != Mode::V4F32 => LaneMask::ALL,
            Op::Swizzle(swizzle) => swizzle.reads(wanted),
            Op::Dot3 if !wanted.is_empty() => LaneMask::XYZ,
            op if op.shape() == Shape::Dot && !wanted.is_empty() => LaneMask::ALL,
            _ => wanted,
        }
    }
}

impl Function {
    /// Splits off the swizzle at the root of a four-lane tree, which is the identity if there is none.
    pub(crate) fn split_swizzle(&self, tree: ExprId) -> (ExprId, Swizzle) {
        match self[tree].op {
            Op::Swizzle(swizzle) => (self[tree].operand(0), swizzle),
            _ => (tree, Swizzle::IDENTITY),
        }
    }
}
