//! Reads numbers. A literal has no value until its mode is known.

use super::Parsed;
use super::cursor::{Cursor, list};
use crate::rtl::Mode;
use crate::rtl::text::token::{Kind, Token};

#[derive(Clone, Copy)]
pub(super) struct Literal<'a> {
    token: Token<'a>,
    negative: bool,
    /// The token is the bits of a float.
    raw: bool,
}

impl Literal<'_> {
    pub(super) fn is_integer(self) -> bool {
        self.token.kind == Kind::Integer && !self.raw
    }

    fn magnitude(self) -> Option<u64> {
        magnitude(self.token.text)
    }
}

/// The value of an integer token, if it fits.
pub(super) fn magnitude(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

impl<'a> Cursor<'a> {
    pub(super) fn at_literal(&self) -> bool {
        let token = if self.peek().text == "-" { self.peek_second() } else { self.peek() };
        matches!(token.kind, Kind::Integer | Kind::Float) || matches!(token.text, "inf" | "nan" | "bits")
    }

    pub(super) fn literal(&mut self) -> Parsed<Literal<'a>> {
        if !self.at_literal() {
            return Err(self.expected("a number"));
        }
        let negative = self.eat("-");
        if !self.eat("bits") {
            return Ok(Literal { token: self.next(), negative, raw: false });
        }
        self.expect("(")?;
        let token = self.take(Kind::Integer, "the bits of a float")?;
        self.expect(")")?;
        Ok(Literal { token, negative, raw: true })
    }

    /// The bits of a literal in a scalar mode. An integer may fit as signed or as unsigned.
    pub(super) fn bits_of(&self, literal: Literal<'a>, mode: Mode) -> Parsed<u64> {
        let text = literal.token.text;
        let sign = u64::from(literal.negative) << (mode.bits() - 1).min(63);
        let bits = match mode {
            Mode::F32 | Mode::F64 if literal.raw => {
                literal.magnitude().filter(|&bits| bits <= mode.mask()).map(|bits| bits ^ sign)
            }
            Mode::F32 => text.parse::<f32>().ok().map(|value| u64::from(value.to_bits()) ^ sign),
            Mode::F64 => text.parse::<f64>().ok().map(|value| value.to_bits() ^ sign),
            _ if !mode.is_int() || !literal.is_integer() => None,
            _ if literal.negative => literal.magnitude().filter(|&size| size <= sign).map(u64::wrapping_neg),
            _ => literal.magnitude().filter(|&size| size <= mode.mask()),
        };
        bits.ok_or_else(|| self.error_about(literal.token, &format!("is not a value of mode {mode}")))
    }

    /// An integer, sign-extended from its mode.
    pub(super) fn integer(&mut self, mode: Mode) -> Parsed<i64> {
        let literal = self.literal()?;
        Ok(mode.wrap(self.bits_of(literal, mode)? as i64))
    }

    pub(super) fn unsigned<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let token = self.take(Kind::Integer, "a whole number")?;
        let value = Literal { token, negative: false, raw: false }.magnitude();
        value.and_then(|value| T::try_from(value).ok()).ok_or_else(|| self.error_about(token, "is too large here"))
    }

    /// The number after a keyword.
    pub(super) fn keyed<T: TryFrom<u64>>(&mut self, keyword: &str) -> Parsed<T> {
        self.expect(keyword)?;
        self.unsigned()
    }

    pub(super) fn lane_value(&self, literal: Literal<'a>) -> Parsed<f32> {
        Ok(f32::from_bits(self.bits_of(literal, Mode::F32)? as u32))
    }

    /// Four lanes, or one for all, in angle brackets.
    pub(super) fn vector(&mut self) -> Parsed<[f32; 4]> {
        let open = self.peek();
        self.expect("<")?;
        match list!(self, ">", self.literal().and_then(|literal| self.lane_value(literal))?)[..] {
            [all] => Ok([all; 4]),
            [x, y, z, w] => Ok([x, y, z, w]),
            _ => Err(self.error_at(open.offset, "a four-lane constant has four numbers, or one for all lanes")),
        }
    }
}
