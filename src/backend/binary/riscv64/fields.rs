//! Constants as the fields of instructions.

use super::OUT_OF_RANGE;
use crate::backend::binary::encoder::Unencodable;

type Field = Result<u32, Unencodable>;

/// Whether a value is a signed number of so many bits.
pub(super) fn fits(value: i64, width: u32) -> bool {
    matches!(value >> (width - 1), 0 | -1)
}

/// A value from 0 to `end`, less one.
pub(super) fn below(value: i64, end: u32) -> Field {
    u32::try_from(value).ok().filter(|&value| value < end).ok_or(OUT_OF_RANGE)
}

/// Lays ranges of a value's bits side by side, from bit `top` of the result down. So the manual's `imm[5|9:7]` is
/// `[(5, 5), (9, 7)]`.
#[inline]
pub(super) fn scatter<const N: usize>(value: i64, top: u32, ranges: [(u32, u32); N]) -> u32 {
    let (mut field, mut place) = (0, top + 1);
    for (high, low) in ranges {
        let width = high - low + 1;
        place -= width;
        field |= ((value >> low) as u32 & ((1 << width) - 1)) << place;
    }
    field
}

/// The low twelve bits with their sign, which leaves a multiple of 4096 for `lui` or `auipc`.
pub(super) fn low_part(value: i64) -> i64 {
    value << 52 >> 52
}

pub(super) fn i_type(value: i64) -> Field {
    if fits(value, 12) { Ok(scatter(value, 31, [(11, 0)])) } else { Err(OUT_OF_RANGE) }
}

pub(super) fn s_type(value: i64) -> Field {
    if fits(value, 12) { Ok(scatter(value, 31, [(11, 5)]) | scatter(value, 11, [(4, 0)])) } else { Err(OUT_OF_RANGE) }
}

pub(super) const OUT_OF_REACH: Unencodable = "its target is out of reach";

/// What is left of a value without its [`low_part`].
pub(super) fn u_type(value: i64) -> Field {
    let high = value.wrapping_sub(low_part(value));
    if fits(high, 32) { Ok(high as u32) } else { Err(OUT_OF_REACH) }
}

pub(super) fn b_type(distance: i64) -> Field {
    let field = scatter(distance, 31, [(12, 12), (10, 5)]) | scatter(distance, 11, [(4, 1), (11, 11)]);
    if fits(distance, 13) && distance % 2 == 0 { Ok(field) } else { Err(OUT_OF_REACH) }
}

pub(super) fn j_type(distance: i64) -> Field {
    let field = scatter(distance, 31, [(20, 20), (10, 1), (11, 11), (19, 12)]);
    if fits(distance, 21) && distance % 2 == 0 { Ok(field) } else { Err(OUT_OF_REACH) }
}

/// `rd`, `rs1` and `rs2` of an instruction, whether or not it has them.
pub(super) fn registers(word: u32) -> [u32; 3] {
    [7, 15, 20].map(|field| word >> field & 31)
}
