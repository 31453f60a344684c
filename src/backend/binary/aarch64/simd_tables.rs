//! The opcodes of Advanced SIMD, with a table for each of the manual's classes of encoding.

use super::operands::{Extent, Shape};

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) bits: u32,
    pub(super) widths: Widths,
    /// Four bits for each size of element, one for each [`Extent`].
    shapes: u32,
    /// The size of element for which the `size` field is zero.
    least_size: u32,
}

/// How the shapes of the operands are related.
#[derive(Clone, Copy)]
pub(super) enum Widths {
    Same,
    /// `saddl v0.4s, v1.4h, v2.4h`
    Long,
    /// `saddw v0.4s, v1.4s, v2.4h`
    Wide,
    /// `addhn v0.4h, v1.4s, v2.4s`
    Narrow,
    /// `saddlp v0.2s, v1.4h`
    Pairs,
    /// `addv h0, v1.4h`
    Across,
    /// `saddlv s0, v1.4h`
    AcrossLong,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Left,
    Right,
}

/// The bits that turn an instruction on vectors into the same on scalars.
pub(super) const SCALAR: u32 = 0x5000_0000;
/// The bit `U`, which mostly means unsigned, and the high bit of `size`, which among floats is part of the opcode.
const U: u32 = 1 << 29;
const A: u32 = 1 << 23;

const fn shape(size: u32, extent: Extent) -> u32 {
    1 << (4 * size + extent as u32)
}

/// Vectors of bytes, half-words, words and doublewords; and one scalar of each.
const B: u32 = shape(0, Extent::Half) | shape(0, Extent::Full);
const H: u32 = B << 4;
const S: u32 = B << 8;
const D: u32 = shape(3, Extent::Full);
const ONE_B: u32 = shape(0, Extent::Scalar);
const ONE_H: u32 = ONE_B << 4;
const ONE_S: u32 = ONE_B << 8;
const ONE_D: u32 = ONE_B << 12;
const BHS: u32 = B | H | S;
const VECTORS: u32 = BHS | D;
const WITH_ONE_D: u32 = VECTORS | ONE_D;
const ANY: u32 = WITH_ONE_D | ONE_B | ONE_H | ONE_S;
const ANY_BHS: u32 = BHS | ONE_B | ONE_H | ONE_S;
const ANY_HS: u32 = H | S | ONE_H | ONE_S;
const FLOATS: u32 = S | D;
const ANY_FLOAT: u32 = FLOATS | ONE_S | ONE_D;

impl Row {
    const fn new(bits: u32, widths: Widths, shapes: u32) -> Row {
        Row { bits, widths, shapes, least_size: 0 }
    }

    const fn float(bits: u32, widths: Widths, shapes: u32) -> Row {
        Row { bits, widths, shapes, least_size: 2 }
    }

    pub(super) fn takes(self, key: Shape) -> bool {
        self.shapes & shape(key.size, key.extent) != 0
    }

    pub(super) fn size_field(self, key: Shape) -> u32 {
        (key.size - self.least_size) << 22
    }
}

/// A mnemonic without its `s` or `u`, and the bit that says which.
fn by_sign(mnemonic: &[u8]) -> Option<(&[u8], u32)> {
    match mnemonic {
        [b's', stem @ ..] => Some((stem, 0)),
        [b'u', stem @ ..] => Some((stem, U)),
        _ => None,
    }
}

/// With the permutations, which have the same operands.
pub(super) fn three_same(mnemonic: &[u8]) -> Option<Row> {
    let integer = |more: u32, opcode: u32, shapes| Row::new(0x0e20_0400 | more | opcode << 11, Widths::Same, shapes);
    let float = |more: u32, opcode: u32, shapes| Row::float(0x0e20_0400 | more | opcode << 11, Widths::Same, shapes);
    let logic = |more: u32, size: u32| integer(more | size << 22, 0x03, B);
    let permute = |opcode: u32| Row::new(0x0e00_0800 | opcode << 12, Widths::Same, VECTORS);
    Some(match mnemonic {
        b"and" => logic(0, 0),
        b"bic" => logic(0, 1),
        b"orr" => logic(0, 2),
        b"orn" => logic(0, 3),
        b"eor" => logic(U, 0),
        b"bsl" => logic(U, 1),
        b"bit" => logic(U, 2),
        b"bif" => logic(U, 3),
        b"cmgt" => integer(0, 0x06, WITH_ONE_D),
        b"cmhi" => integer(U, 0x06, WITH_ONE_D),
        b"cmge" => integer(0, 0x07, WITH_ONE_D),
        b"cmhs" => integer(U, 0x07, WITH_ONE_D),
        b"add" => integer(0, 0x10, WITH_ONE_D),
        b"sub" => integer(U, 0x10, WITH_ONE_D),
        b"cmtst" => integer(0, 0x11, WITH_ONE_D),
        b"cmeq" => integer(U, 0x11, WITH_ONE_D),
        b"mla" => integer(0, 0x12, BHS),
        b"mls" => integer(U, 0x12, BHS),
        b"mul" => integer(0, 0x13, BHS),
        b"pmul" => integer(U, 0x13, B),
        b"sqdmulh" => integer(0, 0x16, ANY_HS),
        b"sqrdmulh" => integer(U, 0x16, ANY_HS),
        b"addp" => integer(0, 0x17, VECTORS),
        b"fmaxnm" => float(0, 0x18, FLOATS),
        b"fminnm" => float(A, 0x18, FLOATS),
        b"fmaxnmp" => float(U, 0x18, FLOATS),
        b"fminnmp" => float(U | A, 0x18, FLOATS),
        b"fmla" => float(0, 0x19, FLOATS),
        b"fmls" => float(A, 0x19, FLOATS),
        b"fadd" => float(0, 0x1a, FLOATS),
        b"fsub" => float(A, 0x1a, FLOATS),
        b"faddp" => float(U, 0x1a, FLOATS),
        b"fabd" => float(U | A, 0x1a, ANY_FLOAT),
        b"fmulx" => float(0, 0x1b, ANY_FLOAT),
        b"fmul" => float(U, 0x1b, FLOATS),
        b"fcmeq" => float(0, 0x1c, ANY_FLOAT),
        b"fcmge" => float(U, 0x1c, ANY_FLOAT),
        b"fcmgt" => float(U | A, 0x1c, ANY_FLOAT),
        b"facge" => float(U, 0x1d, ANY_FLOAT),
        b"facgt" => float(U | A, 0x1d, ANY_FLOAT),
        b"fmax" => float(0, 0x1e, FLOATS),
        b"fmin" => float(A, 0x1e, FLOATS),
        b"fmaxp" => float(U, 0x1e, FLOATS),
        b"fminp" => float(U | A, 0x1e, FLOATS),
        b"frecps" => float(0, 0x1f, ANY_FLOAT),
        b"frsqrts" => float(A, 0x1f, ANY_FLOAT),
        b"fdiv" => float(U, 0x1f, FLOATS),
        b"uzp1" => permute(1),
        b"trn1" => permute(2),
        b"zip1" => permute(3),
        b"uzp2" => permute(5),
        b"trn2" => permute(6),
        b"zip2" => permute(7),
        _ => match by_sign(mnemonic)? {
            (b"hadd", sign) => integer(sign, 0x00, BHS),
            (b"qadd", sign) => integer(sign, 0x01, ANY),
            (b"rhadd", sign) => integer(sign, 0x02, BHS),
            (b"hsub", sign) => integer(sign, 0x04, BHS),
            (b"qsub", sign) => integer(sign, 0x05, ANY),
            (b"shl", sign) => integer(sign, 0x08, WITH_ONE_D),
            (b"qshl", sign) => integer(sign, 0x09, ANY),
            (b"rshl", sign) => integer(sign, 0x0a, WITH_ONE_D),
            (b"qrshl", sign) => integer(sign, 0x0b, ANY),
            (b"max", sign) => integer(sign, 0x0c, BHS),
            (b"min", sign) => integer(sign, 0x0d, BHS),
            (b"abd", sign) => integer(sign, 0x0e, BHS),
            (b"aba", sign) => integer(sign, 0x0f, BHS),
            (b"maxp", sign) => integer(sign, 0x14, BHS),
            (b"minp", sign) => integer(sign, 0x15, BHS),
            _ => return None,
        },
    })
}

pub(super) fn three_different(mnemonic: &[u8]) -> Option<Row> {
    use Widths::{Long, Narrow, Wide};
    let row = |more: u32, opcode: u32, widths, shapes| Row::new(0x0e20_0000 | more | opcode << 12, widths, shapes);
    Some(match mnemonic {
        b"addhn" => row(0, 4, Narrow, BHS),
        b"raddhn" => row(U, 4, Narrow, BHS),
        b"subhn" => row(0, 6, Narrow, BHS),
        b"rsubhn" => row(U, 6, Narrow, BHS),
        b"sqdmlal" => row(0, 9, Long, ANY_HS),
        b"sqdmlsl" => row(0, 11, Long, ANY_HS),
        b"sqdmull" => row(0, 13, Long, ANY_HS),
        b"pmull" => row(0, 14, Long, B),
        _ => match by_sign(mnemonic)? {
            (b"addl", sign) => row(sign, 0, Long, BHS),
            (b"addw", sign) => row(sign, 1, Wide, BHS),
            (b"subl", sign) => row(sign, 2, Long, BHS),
            (b"subw", sign) => row(sign, 3, Wide, BHS),
            (b"abal", sign) => row(sign, 5, Long, BHS),
            (b"abdl", sign) => row(sign, 7, Long, BHS),
            (b"mlal", sign) => row(sign, 8, Long, BHS),
            (b"mlsl", sign) => row(sign, 10, Long, BHS),
            (b"mull", sign) => row(sign, 12, Long, BHS),
            _ => return None,
        },
    })
}

const fn miscellaneous(more: u32, opcode: u32) -> u32 {
    0x0e20_0800 | more | opcode << 12
}

/// It shifts by an element's width, so it has no field for a count.
pub(super) const SHLL: Row = Row::new(miscellaneous(U, 0x13), Widths::Long, BHS);

pub(super) fn two_registers(mnemonic: &[u8]) -> Option<Row> {
    use Widths::{Long, Narrow, Pairs, Same};
    let integer = |more, opcode, widths, shapes| Row::new(miscellaneous(more, opcode), widths, shapes);
    let float = |more, opcode, shapes| Row::float(miscellaneous(more, opcode), Same, shapes);
    Some(match mnemonic {
        b"rev64" => integer(0, 0x00, Same, BHS),
        b"rev32" => integer(U, 0x00, Same, B | H),
        b"rev16" => integer(0, 0x01, Same, B),
        b"saddlp" => integer(0, 0x02, Pairs, BHS),
        b"uaddlp" => integer(U, 0x02, Pairs, BHS),
        b"suqadd" => integer(0, 0x03, Same, ANY),
        b"usqadd" => integer(U, 0x03, Same, ANY),
        b"cls" => integer(0, 0x04, Same, BHS),
        b"clz" => integer(U, 0x04, Same, BHS),
        b"cnt" => integer(0, 0x05, Same, B),
        b"not" | b"mvn" => integer(U, 0x05, Same, B),
        b"rbit" => integer(U | 1 << 22, 0x05, Same, B),
        b"sadalp" => integer(0, 0x06, Pairs, BHS),
        b"uadalp" => integer(U, 0x06, Pairs, BHS),
        b"sqabs" => integer(0, 0x07, Same, ANY),
        b"sqneg" => integer(U, 0x07, Same, ANY),
        b"abs" => integer(0, 0x0b, Same, WITH_ONE_D),
        b"neg" => integer(U, 0x0b, Same, WITH_ONE_D),
        b"xtn" => integer(0, 0x12, Narrow, BHS),
        b"sqxtun" => integer(U, 0x12, Narrow, ANY_BHS),
        b"sqxtn" => integer(0, 0x14, Narrow, ANY_BHS),
        b"uqxtn" => integer(U, 0x14, Narrow, ANY_BHS),
        b"fcvtn" => Row { least_size: 1, ..integer(0, 0x16, Narrow, H | S) },
        b"fcvtl" => Row { least_size: 1, ..integer(0, 0x17, Long, H | S) },
        b"fabs" => float(A, 0x0f, FLOATS),
        b"fneg" => float(U | A, 0x0f, FLOATS),
        b"frintn" => float(0, 0x18, FLOATS),
        b"frintp" => float(A, 0x18, FLOATS),
        b"frinta" => float(U, 0x18, FLOATS),
        b"frintm" => float(0, 0x19, FLOATS),
        b"frintz" => float(A, 0x19, FLOATS),
        b"frintx" => float(U, 0x19, FLOATS),
        b"frinti" => float(U | A, 0x19, FLOATS),
        b"fcvtns" => float(0, 0x1a, ANY_FLOAT),
        b"fcvtps" => float(A, 0x1a, ANY_FLOAT),
        b"fcvtnu" => float(U, 0x1a, ANY_FLOAT),
        b"fcvtpu" => float(U | A, 0x1a, ANY_FLOAT),
        b"fcvtms" => float(0, 0x1b, ANY_FLOAT),
        b"fcvtzs" => float(A, 0x1b, ANY_FLOAT),
        b"fcvtmu" => float(U, 0x1b, ANY_FLOAT),
        b"fcvtzu" => float(U | A, 0x1b, ANY_FLOAT),
        b"fcvtas" => float(0, 0x1c, ANY_FLOAT),
        b"fcvtau" => float(U, 0x1c, ANY_FLOAT),
        b"scvtf" => float(0, 0x1d, ANY_FLOAT),
        b"ucvtf" => float(U, 0x1d, ANY_FLOAT),
        b"frecpe" => float(A, 0x1d, ANY_FLOAT),
        b"frsqrte" => float(U | A, 0x1d, ANY_FLOAT),
        b"fsqrt" => float(U | A, 0x1f, FLOATS),
        _ => return None,
    })
}

pub(super) fn against_zero(mnemonic: &[u8]) -> Option<Row> {
    let integer = |more, opcode| Row::new(miscellaneous(more, opcode), Widths::Same, WITH_ONE_D);
    let float = |more, opcode| Row::float(miscellaneous(A | more, opcode), Widths::Same, ANY_FLOAT);
    Some(match mnemonic {
        b"cmgt" => integer(0, 0x08),
        b"cmge" => integer(U, 0x08),
        b"cmeq" => integer(0, 0x09),
        b"cmle" => integer(U, 0x09),
        b"cmlt" => integer(0, 0x0a),
        b"fcmgt" => float(0, 0x0c),
        b"fcmge" => float(U, 0x0c),
        b"fcmeq" => float(0, 0x0d),
        b"fcmle" => float(U, 0x0d),
        b"fcmlt" => float(0, 0x0e),
        _ => return None,
    })
}

/// Reductions of four elements or more, and those of a pair.
pub(super) fn across(mnemonic: &[u8]) -> Option<Row> {
    use Widths::{Across, AcrossLong};
    let bits = |more: u32, opcode: u32| 0x0e30_0800 | more | opcode << 12;
    let integer = |more, opcode, widths| Row::new(bits(more, opcode), widths, B | H | shape(2, Extent::Full));
    let float = |more, opcode| Row::float(bits(U | more, opcode), Across, shape(2, Extent::Full));
    let float_pair = |more, opcode| Row::float(bits(SCALAR | U | more, opcode), Across, shape(2, Extent::Half) | D);
    Some(match mnemonic {
        b"saddlv" => integer(0, 0x03, AcrossLong),
        b"uaddlv" => integer(U, 0x03, AcrossLong),
        b"smaxv" => integer(0, 0x0a, Across),
        b"umaxv" => integer(U, 0x0a, Across),
        b"sminv" => integer(0, 0x1a, Across),
        b"uminv" => integer(U, 0x1a, Across),
        b"addv" => integer(0, 0x1b, Across),
        b"fmaxnmv" => float(0, 0x0c),
        b"fminnmv" => float(A, 0x0c),
        b"fmaxv" => float(0, 0x0f),
        b"fminv" => float(A, 0x0f),
        b"addp" => Row::new(bits(SCALAR, 0x1b), Across, D),
        b"fmaxnmp" => float_pair(0, 0x0c),
        b"fminnmp" => float_pair(A, 0x0c),
        b"faddp" => float_pair(0, 0x0d),
        b"fmaxp" => float_pair(0, 0x0f),
        b"fminp" => float_pair(A, 0x0f),
        _ => return None,
    })
}

pub(super) fn by_element(mnemonic: &[u8]) -> Option<Row> {
    use Widths::{Long, Same};
    let row = |more: u32, opcode: u32, widths, shapes| Row::new(0x0f00_0000 | more | opcode << 12, widths, shapes);
    Some(match mnemonic {
        b"mla" => row(U, 0, Same, H | S),
        b"fmla" => row(0, 1, Same, ANY_FLOAT),
        b"smlal" => row(0, 2, Long, H | S),
        b"umlal" => row(U, 2, Long, H | S),
        b"sqdmlal" => row(0, 3, Long, ANY_HS),
        b"mls" => row(U, 4, Same, H | S),
        b"fmls" => row(0, 5, Same, ANY_FLOAT),
        b"smlsl" => row(0, 6, Long, H | S),
        b"umlsl" => row(U, 6, Long, H | S),
        b"sqdmlsl" => row(0, 7, Long, ANY_HS),
        b"mul" => row(0, 8, Same, H | S),
        b"fmul" => row(0, 9, Same, ANY_FLOAT),
        b"fmulx" => row(U, 9, Same, ANY_FLOAT),
        b"smull" => row(0, 10, Long, H | S),
        b"umull" => row(U, 10, Long, H | S),
        b"sqdmull" => row(0, 11, Long, ANY_HS),
        b"sqdmulh" => row(0, 12, Same, ANY_HS),
        b"sqrdmulh" => row(0, 13, Same, ANY_HS),
        _ => return None,
    })
}

/// Shifts by a constant, and conversions of fixed-point numbers.
pub(super) fn shift(mnemonic: &[u8]) -> Option<(Row, Direction)> {
    use Widths::{Long, Narrow, Same};
    let row = |more: u32, opcode: u32, widths, shapes| Row::new(0x0f00_0400 | more | opcode << 11, widths, shapes);
    let left = |more, opcode, widths, shapes| (row(more, opcode, widths, shapes), Direction::Left);
    let right = |more, opcode, widths, shapes| (row(more, opcode, widths, shapes), Direction::Right);
    Some(match mnemonic {
        b"sri" => right(U, 0x08, Same, WITH_ONE_D),
        b"shl" => left(0, 0x0a, Same, WITH_ONE_D),
        b"sli" => left(U, 0x0a, Same, WITH_ONE_D),
        b"sqshlu" => left(U, 0x0c, Same, ANY),
        b"shrn" => right(0, 0x10, Narrow, BHS),
        b"sqshrun" => right(U, 0x10, Narrow, ANY_BHS),
        b"rshrn" => right(0, 0x11, Narrow, BHS),
        b"sqrshrun" => right(U, 0x11, Narrow, ANY_BHS),
        b"fcvtzs" => right(0, 0x1f, Same, ANY_FLOAT),
        b"fcvtzu" => right(U, 0x1f, Same, ANY_FLOAT),
        _ => match by_sign(mnemonic)? {
            (b"shr", sign) => right(sign, 0x00, Same, WITH_ONE_D),
            (b"sra", sign) => right(sign, 0x02, Same, WITH_ONE_D),
            (b"rshr", sign) => right(sign, 0x04, Same, WITH_ONE_D),
            (b"rsra", sign) => right(sign, 0x06, Same, WITH_ONE_D),
            (b"qshl", sign) => left(sign, 0x0e, Same, ANY),
            (b"qshrn", sign) => right(sign, 0x12, Narrow, ANY_BHS),
            (b"qrshrn", sign) => right(sign, 0x13, Narrow, ANY_BHS),
            (b"shll", sign) => left(sign, 0x14, Long, BHS),
            (b"cvtf", sign) => right(sign, 0x1c, Same, ANY_FLOAT),
            _ => return None,
        },
    })
}
