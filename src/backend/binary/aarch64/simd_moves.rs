//! The instructions of Advanced SIMD that make constants, or move elements and bytes about.

use super::immediates::{below, byte_mask, small_float};
use super::operands::Operand::{self, Float, Immediate, Int, List, Simd};
use super::operands::{Element, Extent, Fpr, Shape, Shift};
use super::simd_tables::SCALAR;
use super::{Encoded, MIXED_SIZES, OUT_OF_RANGE};
use crate::backend::binary::encoder::Unencodable;

const COPY: u32 = 0x0e00_0400;
const Q: u32 = 1 << 30;
/// The bit `op`.
const OP: u32 = 1 << 29;

/// Nothing if it is none of these.
pub(super) fn encode(mnemonic: &[u8], operands: &[Operand]) -> Result<Option<u32>, Unencodable> {
    Ok(Some(match (mnemonic, operands) {
        (b"mov", &[Simd(d), Simd(n)]) => on_bytes(0x0ea0_1c00, [d, n, n])?,
        (b"ext", &[Simd(d), Simd(n), Simd(m), Immediate(start)]) => {
            let length = if d.shape.extent == Extent::Full { 16 } else { 8 };
            on_bytes(0x2e00_0000 | below(start, length)? << 11, [d, n, m])?
        }
        (b"tbl" | b"tbx", &[Simd(d), List(n, count), Simd(m)]) => {
            require(n.shape == Shape { size: 0, extent: Extent::Full })?;
            let bits = 0x0e00_0000 | (count - 1) << 13 | u32::from(mnemonic == b"tbx") << 12;
            on_bytes(bits, [d, Fpr { shape: d.shape, ..n }, m])?
        }
        (b"dup" | b"mov", &[Simd(d), Operand::Element(n)]) if d.shape.extent == Extent::Scalar => {
            require(d.shape.size == n.size)?;
            COPY | SCALAR | place(n) | n.number << 5 | d.number
        }
        (b"dup", &[Simd(d), Operand::Element(n)]) => {
            require(d.shape.size == n.size && is_vector(d.shape))?;
            COPY | d.shape.q() | place(n) | n.number << 5 | d.number
        }
        (b"dup", &[Simd(d), Int(n)]) => {
            require(is_vector(d.shape))?;
            let n = n.sized(d.shape.size == 3)?.or_zero()?;
            COPY | d.shape.q() | 1 << (16 + d.shape.size) | 1 << 11 | n << 5 | d.number
        }
        (b"ins" | b"mov", &[Operand::Element(d), Int(n)]) => {
            COPY | Q | place(d) | 3 << 11 | n.sized(d.size == 3)?.or_zero()? << 5 | d.number
        }
        (b"ins" | b"mov", &[Operand::Element(d), Operand::Element(n)]) => {
            require(d.size == n.size)?;
            COPY | Q | OP | place(d) | n.index << (11 + n.size) | n.number << 5 | d.number
        }
        (b"smov", &[Int(d), Operand::Element(n)]) => {
            require(8 << n.size < d.width())?;
            COPY | d.sf() >> 1 | place(n) | 5 << 11 | n.number << 5 | d.or_zero()?
        }
        (b"umov" | b"mov", &[Int(d), Operand::Element(n)]) => {
            require(mnemonic == b"umov" || n.size >= 2)?;
            COPY | d.sf() >> 1 | place(n) | 7 << 11 | n.number << 5 | d.sized(n.size == 3)?.or_zero()?
        }
        (b"fmov", &[Simd(d), Float(value)]) => {
            require(d.shape.size >= 2 && is_vector(d.shape))?;
            constant(if d.shape.size == 3 { OP } else { 0 }, 0xf, small_float(value)?, d)
        }
        (b"movi", &[Simd(d), Immediate(value)]) if d.shape.size == 3 => {
            require(d.shape.extent != Extent::Half)?;
            constant(OP, 0xe, byte_mask(value)?, d)
        }
        (b"movi" | b"mvni" | b"orr" | b"bic", &[Simd(d), Immediate(value), ref shift @ ..]) => {
            shifted_byte(mnemonic, d, value, shift)?
        }
        _ => return Ok(None),
    }))
}

fn require(sizes_suit: bool) -> Result<(), Unencodable> {
    if sizes_suit { Ok(()) } else { Err(MIXED_SIZES) }
}

/// Whether it has several elements.
fn is_vector(shape: Shape) -> bool {
    shape.extent == Extent::Full || (shape.extent == Extent::Half && shape.size < 3)
}

/// `imm5`, whose lowest set bit gives the size, and the rest the index.
fn place(element: Element) -> u32 {
    (2 * element.index + 1) << (16 + element.size)
}

fn on_bytes(bits: u32, [d, n, m]: [Fpr; 3]) -> Encoded {
    require(d.shape.size == 0 && is_vector(d.shape) && n.shape == d.shape && m.shape == d.shape)?;
    Ok(bits | d.shape.q() | m.number << 16 | n.number << 5 | d.number)
}

fn constant(op: u32, cmode: u32, byte: u32, d: Fpr) -> u32 {
    0x0f00_0400 | d.shape.q() | op | (byte >> 5) << 16 | cmode << 12 | (byte & 31) << 5 | d.number
}

/// One byte of each element, which is set, inverted, or combined with what is there.
fn shifted_byte(mnemonic: &[u8], d: Fpr, value: i64, shift: &[Operand]) -> Encoded {
    require(is_vector(d.shape))?;
    let (shift, count) = match *shift {
        [] => (Shift::Lsl, 0),
        [Operand::Shift(shift, count)] if count % 8 == 0 => (shift, below(count / 8, 1 << d.shape.size)?),
        _ => return Err(OUT_OF_RANGE),
    };
    let (inverts, combines) = (matches!(mnemonic, b"mvni" | b"bic"), matches!(mnemonic, b"orr" | b"bic"));
    let cmode = match (d.shape.size, shift, count) {
        (0, Shift::Lsl, _) if !inverts && !combines => 0xe,
        (1, Shift::Lsl, _) => 0x8 | count << 1 | u32::from(combines),
        (2, Shift::Lsl, _) => count << 1 | u32::from(combines),
        (2, Shift::Msl, 1 | 2) if !combines => 0xc | (count - 1),
        _ => return Err(MIXED_SIZES),
    };
    let byte = below(if (-128..0).contains(&value) { value + 256 } else { value }, 256)?;
    Ok(constant(if inverts { OP } else { 0 }, cmode, byte, d))
}
