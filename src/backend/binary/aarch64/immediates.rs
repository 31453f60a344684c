//! Constants as the fields of instructions.

use super::{Encoded, OUT_OF_RANGE};

/// A value from 0 to `end`, less one.
pub(super) fn below(value: i64, end: u32) -> Encoded {
    u32::try_from(value).ok().filter(|&value| value < end).ok_or(OUT_OF_RANGE)
}

/// A multiple of `1 << scale`, in those units, as a signed field of this width.
pub(super) fn signed(value: i64, scale: u32, width: u32) -> Encoded {
    let units = value >> scale;
    let fits = units << scale == value && matches!(units >> (width - 1), 0 | -1);
    if fits { Ok(units as u32 & ((1 << width) - 1)) } else { Err(OUT_OF_RANGE) }
}

/// The bits that a register of this width gets. For 32 bits, the value may be signed or unsigned.
pub(super) fn register_bits(value: i64, width: u32) -> Result<u64, &'static str> {
    match (width, value >> 32) {
        (64, _) => Ok(value as u64),
        (_, 0 | -1) => Ok((value as u32).into()),
        _ => Err(OUT_OF_RANGE),
    }
}

/// `hw:imm16` of a wide move, if all the set bits are in one aligned half-word.
pub(super) fn half_word(bits: u64) -> Option<u32> {
    let place = if bits == 0 { 0 } else { bits.trailing_zeros() / 16 };
    let half = u16::try_from(bits >> (16 * place)).ok()?;
    Some(place << 16 | u32::from(half))
}

/// `N:immr:imms` of a logical immediate, which repeats an element that is one run of ones, rotated right.
pub(super) fn bitmask(bits: u64, width: u32) -> Option<u32> {
    let bits = if width == 32 { bits << 32 | bits } else { bits };
    if bits == 0 || bits == u64::MAX {
        return None;
    }
    let size = [2, 4, 8, 16, 32].into_iter().find(|&size| bits.rotate_right(size) == bits).unwrap_or(64);
    let start = (bits & !bits.rotate_left(1)).trailing_zeros();
    let element = bits.rotate_right(start) & (u64::MAX >> (64 - size));
    let ones = element.trailing_ones();
    if element >> ones != 0 {
        return None;
    }
    // The high bits of `imms` give the size: a run of ones and then a zero.
    let size_and_ones = (!(2 * size - 1) & 0x3f) | (ones - 1);
    Some(u32::from(size == 64) << 12 | ((size - start) % size) << 6 | size_and_ones)
}

/// The eight bits of a float with three bits of exponent and four of fraction.
pub(super) fn small_float(value: f64) -> Encoded {
    let bits = value.to_bits();
    let fits = bits.trailing_zeros() >= 48 && matches!(bits >> 54 & 0x1ff, 0x100 | 0x0ff);
    if fits { Ok((bits >> 63 << 7 | bits >> 48 & 0x7f) as u32) } else { Err(OUT_OF_RANGE) }
}

/// A bit for each byte of a value whose bytes are all zeros or all ones.
pub(super) fn byte_mask(value: i64) -> Encoded {
    value.to_be_bytes().into_iter().try_fold(0, |mask, byte| match byte {
        0 | 0xff => Ok(mask << 1 | u32::from(byte & 1)),
        _ => Err(OUT_OF_RANGE),
    })
}
