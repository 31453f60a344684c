//! The arithmetic of Advanced SIMD. Its operands choose one of the [tables](super::simd_tables), and the row says how
//! their shapes must be related.

use super::immediates::below;
use super::operands::Operand::{self, Float, Immediate, Simd};
use super::operands::{Element, Extent, Fpr, Shape};
use super::simd_tables::{self as tables, Direction, Row, Widths};
use super::{Encoded, MIXED_SIZES, OUT_OF_RANGE, UNKNOWN, simd_moves};
use crate::backend::binary::encoder::Unencodable;

pub(super) fn encode(mnemonic: &[u8], operands: &[Operand]) -> Encoded {
    if let Some(word) = simd_moves::encode(mnemonic, operands)? {
        return Ok(word);
    }
    // A last `2` asks for the upper half of the narrow operands.
    let (stem, is_upper) = match mnemonic {
        b"zip2" | b"uzp2" | b"trn2" | b"rev32" => (mnemonic, false),
        [stem @ .., b'2'] => (stem, true),
        _ => (mnemonic, false),
    };
    let [Simd(d), Simd(n), ref rest @ ..] = *operands else { return Err(UNKNOWN) };
    let registers = Registers { d, n, is_upper };
    match *rest {
        [Simd(m)] => {
            let row = tables::three_same(stem).or_else(|| tables::three_different(stem)).ok_or(UNKNOWN)?;
            let (word, key) = registers.fit(row, Some(m.shape))?;
            Ok(word | row.size_field(key) | m.number << 16)
        }
        [Operand::Element(m)] => registers.by_element(tables::by_element(stem).ok_or(UNKNOWN)?, m),
        [] => match stem {
            b"sxtl" => registers.shift(b"sshll", 0),
            b"uxtl" => registers.shift(b"ushll", 0),
            _ => registers.unary(tables::two_registers(stem).or_else(|| tables::across(stem)).ok_or(UNKNOWN)?),
        },
        [Immediate(0) | Float(0.0)] if let Some(row) = tables::against_zero(stem) => registers.unary(row),
        [Immediate(count)] if stem == b"shll" && count == 8 << n.shape.size => registers.unary(tables::SHLL),
        [Immediate(count)] => registers.shift(stem, count),
        _ => Err(UNKNOWN),
    }
}

/// The first two operands.
#[derive(Clone, Copy)]
struct Registers {
    d: Fpr,
    n: Fpr,
    is_upper: bool,
}

impl Registers {
    /// Checks the shapes, with that of a third register if there is one. Gives the word without its size, and the
    /// shape that it names: that of the operands with the narrowest elements.
    fn fit(self, row: Row, m: Option<Shape>) -> Result<(u32, Shape), Unencodable> {
        let (d, n) = (self.d.shape, self.n.shape);
        let key = match row.widths {
            Widths::Narrow => d,
            Widths::Wide => m.ok_or(UNKNOWN)?,
            _ => n,
        };
        let is_scalar = key.extent == Extent::Scalar;
        let wide = Shape { size: key.size + 1, extent: if is_scalar { Extent::Scalar } else { Extent::Full } };
        let expected = match row.widths {
            Widths::Same => [key, key, key],
            Widths::Long => [wide, key, key],
            Widths::Wide => [wide, wide, key],
            Widths::Narrow => [key, wide, wide],
            Widths::Pairs => [Shape { size: wide.size, ..key }, key, key],
            Widths::Across => [Shape { extent: Extent::Scalar, ..key }, key, key],
            Widths::AcrossLong => [Shape { extent: Extent::Scalar, ..wide }, key, key],
        };
        let has_halves = matches!(row.widths, Widths::Long | Widths::Wide | Widths::Narrow);
        let suits_suffix = self.is_upper == (has_halves && key.extent == Extent::Full);
        if !row.takes(key) || !suits_suffix || expected != [d, n, m.unwrap_or(expected[2])] {
            return Err(MIXED_SIZES);
        }
        let extent = if is_scalar { tables::SCALAR } else { key.q() };
        Ok((row.bits | extent | self.n.number << 5 | self.d.number, key))
    }

    fn unary(self, row: Row) -> Encoded {
        let (word, key) = self.fit(row, None)?;
        Ok(word | row.size_field(key))
    }

    fn by_element(self, row: Row, m: Element) -> Encoded {
        let (word, key) = self.fit(row, None)?;
        if m.size != key.size {
            return Err(MIXED_SIZES);
        } else if m.size == 1 && m.number >= 16 {
            return Err(OUT_OF_RANGE);
        }
        // `H:L:M` counts half-words. For wider elements `M` is free, and is the top bit of the register.
        let place = m.index << (m.size - 1);
        Ok(word | key.size << 22 | (place / 4) << 11 | (place % 4) << 20 | m.number << 16)
    }

    /// `immh:immb` holds the element's width and the count together.
    fn shift(self, stem: &[u8], count: i64) -> Encoded {
        let (row, direction) = tables::shift(stem).ok_or(UNKNOWN)?;
        let (word, key) = self.fit(row, None)?;
        let width = 8 << key.size;
        let field = match direction {
            Direction::Left => width + below(count, width)?,
            Direction::Right => 2 * width - 1 - below(count.wrapping_sub(1), width)?,
        };
        Ok(word | field << 16)
    }
}
