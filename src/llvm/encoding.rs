//! How the bits of a float are laid out, and the literals of the formats that have no mode.

use crate::rtl::{FloatFormat, Mode};

/// From the top: a sign, a biased exponent, perhaps the significand's leading bit, and the fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Encoding {
    pub bits: u32,
    /// How many bits follow the leading one.
    pub fraction: u32,
    /// Only x87's format stores it.
    pub has_leading_bit: bool,
}

impl Encoding {
    pub fn of(format: FloatFormat) -> Encoding {
        let fraction = match format {
            FloatFormat::Half => 10,
            FloatFormat::BFloat => 7,
            FloatFormat::X87 => 63,
            FloatFormat::Quad => 112,
        };
        Encoding { bits: format.bits(), fraction, has_leading_bit: format == FloatFormat::X87 }
    }

    pub fn of_mode(mode: Mode) -> Encoding {
        Encoding { bits: mode.bits(), fraction: if mode == Mode::F32 { 23 } else { 52 }, has_leading_bit: false }
    }

    /// The place of the exponent's lowest bit.
    pub fn exponent_shift(self) -> u32 {
        self.fraction + u32::from(self.has_leading_bit)
    }

    pub fn bias(self) -> i64 {
        (1 << (self.bits - self.exponent_shift() - 2)) - 1
    }

    /// The exponent field of infinities and NaNs.
    pub fn top_exponent(self) -> i64 {
        2 * self.bias() + 1
    }

    pub fn sign(self) -> u128 {
        1 << (self.bits - 1)
    }

    /// The bit that makes a NaN quiet.
    pub fn quiet(self) -> u128 {
        1 << (self.fraction - 1)
    }

    /// For an exponent in the normal range; infinity for one above it.
    pub fn power_of_two(self, exponent: i64) -> u128 {
        let field = exponent.saturating_add(self.bias()).min(self.top_exponent()) as u128;
        field << self.exponent_shift() | u128::from(self.has_leading_bit) << self.fraction
    }

    pub fn infinity(self) -> u128 {
        self.power_of_two(i64::MAX)
    }

    /// The bits of a double's value, if this encoding has that.
    fn exactly(self, value: f64) -> Option<u128> {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value == 0.0 {
            return Some(sign);
        } else if !value.is_finite() {
            return Some(sign | self.infinity() | if value.is_nan() { self.quiet() } else { 0 });
        }
        let (from_a_half, exponent) = libm::frexp(value.abs());
        let field = i64::from(exponent) - 1 + self.bias();
        let significand = libm::ldexp(from_a_half, (i64::from(self.fraction) + field.min(1)) as i32);
        let stored = significand as u128 & ((1 << self.exponent_shift()) - 1);
        let is_exact = field < self.top_exponent() && significand >= 1.0 && significand.fract() == 0.0;
        is_exact.then(|| sign | (field.max(0) as u128) << self.exponent_shift() | stored)
    }
}

/// The bits of a literal: hexadecimal after the format's letter, or a double that the format holds exactly.
pub(super) fn literal_bits(text: &str, format: FloatFormat) -> Option<u128> {
    let prefix = match format {
        FloatFormat::Half => "0xH",
        FloatFormat::BFloat => "0xR",
        FloatFormat::X87 => "0xK",
        FloatFormat::Quad => "0xL",
    };
    if let Some(digits) = text.strip_prefix(prefix) {
        let is_whole = digits.len() == format.bits() as usize / 4 && digits.bytes().all(|it| it.is_ascii_hexdigit());
        let bits = u128::from_str_radix(digits, 16).ok().filter(|_| is_whole)?;
        // The low word of an `fp128` is written first.
        return Some(if format == FloatFormat::Quad { bits.rotate_left(64) } else { bits });
    }
    let value = match text.strip_prefix("0x") {
        Some(digits) => f64::from_bits(u64::from_str_radix(digits, 16).ok()?),
        None => text.parse().ok()?,
    };
    Encoding::of(format).exactly(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_exact_or_refused() {
        use FloatFormat::*;
        for (text, format, bits) in [
            ("-1.5", Half, Some(0xbe00)),
            ("65504.0", Half, Some(0x7bff)),
            ("0x3E70000000000000", Half, Some(1)),
            ("0x3E60000000000000", Half, None),
            ("65536.0", Half, None),
            ("0.1", BFloat, None),
            ("0xR3F80", BFloat, Some(0x3f80)),
            ("0xH3C00", BFloat, None),
            ("3.0", X87, Some(0x4000_c000 << 48)),
            ("0xK3FFF80", X87, None),
            ("0xL00000000000000013FFF000000000000", Quad, Some(0x3fff << 112 | 1)),
        ] {
            assert_eq!(literal_bits(text, format), bits, "{text}");
        }
    }
}
