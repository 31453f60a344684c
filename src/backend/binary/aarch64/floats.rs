//! Scalar floats, and their conversions from and to general registers.

use super::immediates::{below, small_float};
use super::operands::Operand::{self, Float, Immediate, Int, Name, Simd};
use super::operands::{Extent, Fpr, Gpr, condition};
use super::{Encoded, MIXED_SIZES, UNKNOWN};

#[derive(Clone, Copy)]
enum Format {
    /// So many registers of one size.
    Plain(usize),
    Move,
    /// `fcvt d0, s1`
    Resize,
    /// `fcmp n, m`, `fcmp n, #0.0`
    Compare,
    /// `fccmp n, m, #flags, eq`
    ConditionalCompare,
    /// `fcsel d, n, m, eq`
    Select,
    ToInteger,
    FromInteger,
}

/// The fixed bits of all but the fused operations.
const FLOAT: u32 = 0x1e20_0000;

fn row(mnemonic: &[u8]) -> Option<(Format, u32)> {
    let unary = |opcode: u32| (Format::Plain(2), FLOAT | 0x4000 | opcode << 15);
    let binary = |opcode: u32| (Format::Plain(3), FLOAT | 0x800 | opcode << 12);
    let to_integer = |rounding: u32, opcode: u32| (Format::ToInteger, FLOAT | rounding << 19 | opcode << 16);
    Some(match mnemonic {
        b"fmov" => (Format::Move, FLOAT),
        b"fabs" => unary(1),
        b"fneg" => unary(2),
        b"fsqrt" => unary(3),
        b"fcvt" => (Format::Resize, FLOAT | 0x4000 | 4 << 15),
        b"frintn" => unary(8),
        b"frintp" => unary(9),
        b"frintm" => unary(10),
        b"frintz" => unary(11),
        b"frinta" => unary(12),
        b"frintx" => unary(14),
        b"frinti" => unary(15),
        b"fmul" => binary(0),
        b"fdiv" => binary(1),
        b"fadd" => binary(2),
        b"fsub" => binary(3),
        b"fmax" => binary(4),
        b"fmin" => binary(5),
        b"fmaxnm" => binary(6),
        b"fminnm" => binary(7),
        b"fnmul" => binary(8),
        b"fmadd" => (Format::Plain(4), 0x1f00_0000),
        b"fmsub" => (Format::Plain(4), 0x1f00_8000),
        b"fnmadd" => (Format::Plain(4), 0x1f20_0000),
        b"fnmsub" => (Format::Plain(4), 0x1f20_8000),
        b"fcmp" => (Format::Compare, FLOAT | 0x2000),
        b"fcmpe" => (Format::Compare, FLOAT | 0x2010),
        b"fccmp" => (Format::ConditionalCompare, FLOAT | 0x400),
        b"fccmpe" => (Format::ConditionalCompare, FLOAT | 0x410),
        b"fcsel" => (Format::Select, FLOAT | 0xc00),
        b"fcvtns" => to_integer(0, 0),
        b"fcvtnu" => to_integer(0, 1),
        b"fcvtas" => to_integer(0, 4),
        b"fcvtau" => to_integer(0, 5),
        b"fcvtps" => to_integer(1, 0),
        b"fcvtpu" => to_integer(1, 1),
        b"fcvtms" => to_integer(2, 0),
        b"fcvtmu" => to_integer(2, 1),
        b"fcvtzs" => to_integer(3, 0),
        b"fcvtzu" => to_integer(3, 1),
        b"scvtf" => (Format::FromInteger, FLOAT | 2 << 16),
        b"ucvtf" => (Format::FromInteger, FLOAT | 3 << 16),
        _ => return None,
    })
}

/// Nothing if it is none of these. It may still be an instruction of Advanced SIMD, which shares many mnemonics.
pub(super) fn encode(mnemonic: &[u8], operands: &[Operand]) -> Option<Encoded> {
    if operands.iter().any(|operand| matches!(operand, Simd(register) if register.shape.extent != Extent::Scalar)) {
        return None;
    }
    let (format, bits) = row(mnemonic)?;
    Some(match (format, operands) {
        (Format::Plain(2), &[Simd(d), Simd(n)]) => plain(bits, &[(d, 0), (n, 5)]),
        (Format::Plain(3), &[Simd(d), Simd(n), Simd(m)]) => plain(bits, &[(d, 0), (n, 5), (m, 16)]),
        (Format::Plain(4), &[Simd(d), Simd(n), Simd(m), Simd(a)]) => plain(bits, &[(d, 0), (n, 5), (m, 16), (a, 10)]),
        (Format::Move, _) => copy(operands),
        (Format::Resize, &[Simd(d), Simd(n)]) => resize(bits, d, n),
        (Format::Compare, &[Simd(n), Simd(m)]) => plain(bits, &[(n, 5), (m, 16)]),
        (Format::Compare, &[Simd(n), Float(0.0) | Immediate(0)]) => plain(bits | 8, &[(n, 5)]),
        (Format::ConditionalCompare, &[Simd(n), Simd(m), Immediate(flags), Name(name)]) => {
            condition(name.as_bytes()).and_then(|cond| plain(bits | cond << 12 | below(flags, 16)?, &[(n, 5), (m, 16)]))
        }
        (Format::Select, &[Simd(d), Simd(n), Simd(m), Name(name)]) => {
            condition(name.as_bytes()).and_then(|cond| plain(bits | cond << 12, &[(d, 0), (n, 5), (m, 16)]))
        }
        (Format::ToInteger, &[Int(d), Simd(n)]) => convert(bits, (d, 0), (n, 5)),
        (Format::ToInteger, &[Int(d), Simd(n), Immediate(fraction)]) if mnemonic.starts_with(b"fcvtz") => {
            fixed_point(bits, d, fraction).and_then(|bits| convert(bits, (d, 0), (n, 5)))
        }
        (Format::FromInteger, &[Simd(d), Int(n)]) => convert(bits, (n, 5), (d, 0)),
        (Format::FromInteger, &[Simd(d), Int(n), Immediate(fraction)]) => {
            fixed_point(bits, n, fraction).and_then(|bits| convert(bits, (n, 5), (d, 0)))
        }
        _ => return None,
    })
}

/// Fills in the type, and puts each register in the field that starts at that bit.
fn plain(bits: u32, registers: &[(Fpr, u32)]) -> Encoded {
    let size = registers[0].0.shape.size;
    if !matches!(size, 2 | 3) || registers.iter().any(|(register, _)| register.shape.size != size) {
        return Err(MIXED_SIZES);
    }
    Ok(registers.iter().fold(bits | (size - 2) << 22, |word, (register, field)| word | register.number << field))
}

fn convert(bits: u32, (integer, field): (Gpr, u32), float: (Fpr, u32)) -> Encoded {
    plain(bits | integer.sf() | integer.or_zero()? << field, &[float])
}

/// The conversion whose integer has so many bits after the point.
fn fixed_point(bits: u32, integer: Gpr, fraction: i64) -> Encoded {
    Ok(bits & !(1 << 21) | (63 - below(fraction.wrapping_sub(1), integer.width())?) << 10)
}

fn resize(bits: u32, d: Fpr, n: Fpr) -> Encoded {
    let kind = |register: Fpr| match register.shape.size {
        _ if d.shape == n.shape => Err(MIXED_SIZES),
        1 => Ok(3),
        2 => Ok(0),
        3 => Ok(1),
        _ => Err(MIXED_SIZES),
    };
    Ok(bits | kind(n)? << 22 | kind(d)? << 15 | n.number << 5 | d.number)
}

fn copy(operands: &[Operand]) -> Encoded {
    match *operands {
        [Simd(d), Simd(n)] => plain(FLOAT | 0x4000, &[(d, 0), (n, 5)]),
        [Simd(d), Float(value)] => plain(FLOAT | 0x1000 | small_float(value)? << 13, &[(d, 0)]),
        [Int(d), Simd(n)] => convert(FLOAT | 6 << 16, (d.sized(n.shape.size == 3)?, 0), (n, 5)),
        [Simd(d), Int(n)] => convert(FLOAT | 7 << 16, (n.sized(d.shape.size == 3)?, 5), (d, 0)),
        [Int(d), Operand::Element(n)] if (n.size, n.index) == (3, 1) => {
            Ok(0x9eae_0000 | n.number << 5 | d.sized(true)?.or_zero()?)
        }
        [Operand::Element(d), Int(n)] if (d.size, d.index) == (3, 1) => {
            Ok(0x9eaf_0000 | n.sized(true)?.or_zero()? << 5 | d.number)
        }
        _ => Err(UNKNOWN),
    }
}
