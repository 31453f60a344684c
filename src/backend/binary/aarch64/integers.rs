//! Data processing in general registers.

use super::immediates::{below, bitmask, half_word, register_bits};
use super::operands::Operand::{self, Extend, Immediate, Int, Name, Symbol};
use super::operands::{Gpr, Operands, Shift, condition};
use super::relocations::{self, Use};
use super::{Encoded, MIXED_SIZES, OUT_OF_RANGE, UNKNOWN};
use crate::backend::binary::encoder::Code;

#[derive(Clone, Copy)]
enum Format {
    /// `add d, n, #k`, `add d, n, m, lsl #2`, `add d, n, m, sxtw`
    Arithmetic,
    /// `and d, n, #k`, `and d, n, m, ror #2`
    Logical,
    Move,
    /// `movk d, #k, lsl #16`
    MoveWide,
    /// So many registers of one size.
    Plain(usize),
    /// The same, with 64 bits only.
    Wide(usize),
    /// `smaddl xd, wn, wm, xa`
    Long,
    Reverse,
    /// `lsl d, n, m`, `lsl d, n, #k`
    Shifting(Shift),
    /// `ubfm d, n, #rotation, #top`
    Bitfield,
    /// `ubfx d, n, #low, #width`, and `ubfiz`, which moves the field the other way.
    FieldDown,
    FieldUp,
    /// `sxtb d, wn`, with the bits that it keeps.
    Extension(u32),
    /// `extr d, n, m, #k`
    Extract,
    /// `csel d, n, m, eq`
    Select,
    /// `cinc d, n, eq`, which is a select between `n` and itself.
    Conditional,
    /// `ccmp n, m, #flags, eq`
    ConditionalCompare,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    format: Format,
    bits: u32,
    /// For an alias that leaves out a zero register, the place of that among the operands.
    zero_at: Option<usize>,
}

const SUBTRACTS: u32 = 1 << 30;
const SETS_FLAGS: u32 = 1 << 29;
const INVERTS: u32 = 1 << 21;
const ADD: u32 = 0;
const AND: u32 = 0;
const ORR: u32 = 1 << 29;
const EOR: u32 = 2 << 29;
const ANDS: u32 = 3 << 29;
const MOVN: u32 = 0x1280_0000;
const MOVZ: u32 = 0x5280_0000;
const SBFM: u32 = 0x1300_0000;
const BFM: u32 = 0x3300_0000;
const UBFM: u32 = 0x5300_0000;
const EXTR: u32 = 0x1380_0000;

pub(super) fn row(mnemonic: &[u8]) -> Option<Row> {
    use Format::*;
    let alias = |of: &[u8], zero_at| Some(Row { zero_at: Some(zero_at), ..row(of)? });
    let (format, bits) = match mnemonic {
        b"add" => (Arithmetic, ADD),
        b"adds" => (Arithmetic, ADD | SETS_FLAGS),
        b"sub" => (Arithmetic, SUBTRACTS),
        b"subs" => (Arithmetic, SUBTRACTS | SETS_FLAGS),
        b"adc" => (Plain(3), 0x1a00_0000),
        b"adcs" => (Plain(3), 0x3a00_0000),
        b"sbc" => (Plain(3), 0x5a00_0000),
        b"sbcs" => (Plain(3), 0x7a00_0000),
        b"and" => (Logical, AND),
        b"ands" => (Logical, ANDS),
        b"orr" => (Logical, ORR),
        b"eor" => (Logical, EOR),
        b"bic" => (Logical, AND | INVERTS),
        b"bics" => (Logical, ANDS | INVERTS),
        b"orn" => (Logical, ORR | INVERTS),
        b"eon" => (Logical, EOR | INVERTS),
        b"mov" => (Move, 0),
        b"movn" => (MoveWide, MOVN),
        b"movz" => (MoveWide, MOVZ),
        b"movk" => (MoveWide, 0x7280_0000),
        b"madd" => (Plain(4), 0x1b00_0000),
        b"msub" => (Plain(4), 0x1b00_8000),
        b"smaddl" => (Long, 0x9b20_0000),
        b"smsubl" => (Long, 0x9b20_8000),
        b"umaddl" => (Long, 0x9ba0_0000),
        b"umsubl" => (Long, 0x9ba0_8000),
        b"smulh" => (Wide(3), 0x9b40_7c00),
        b"umulh" => (Wide(3), 0x9bc0_7c00),
        b"udiv" => (Plain(3), 0x1ac0_0800),
        b"sdiv" => (Plain(3), 0x1ac0_0c00),
        b"rbit" => (Plain(2), 0x5ac0_0000),
        b"rev16" => (Plain(2), 0x5ac0_0400),
        b"rev32" => (Wide(2), 0xdac0_0800),
        b"rev" => (Reverse, 0x5ac0_0800),
        b"clz" => (Plain(2), 0x5ac0_1000),
        b"cls" => (Plain(2), 0x5ac0_1400),
        b"lsl" | b"lslv" => (Shifting(Shift::Lsl), 0x1ac0_2000),
        b"lsr" | b"lsrv" => (Shifting(Shift::Lsr), 0x1ac0_2400),
        b"asr" | b"asrv" => (Shifting(Shift::Asr), 0x1ac0_2800),
        b"ror" | b"rorv" => (Shifting(Shift::Ror), 0x1ac0_2c00),
        b"sbfm" => (Bitfield, SBFM),
        b"bfm" => (Bitfield, BFM),
        b"ubfm" => (Bitfield, UBFM),
        b"sbfx" => (FieldDown, SBFM),
        b"bfxil" => (FieldDown, BFM),
        b"ubfx" => (FieldDown, UBFM),
        b"sbfiz" => (FieldUp, SBFM),
        b"bfi" => (FieldUp, BFM),
        b"ubfiz" => (FieldUp, UBFM),
        b"sxtb" => (Extension(8), SBFM),
        b"sxth" => (Extension(16), SBFM),
        b"sxtw" => (Extension(32), SBFM),
        b"uxtb" => (Extension(8), UBFM),
        b"uxth" => (Extension(16), UBFM),
        b"uxtw" => (Extension(32), UBFM),
        b"extr" => (Extract, EXTR),
        b"csel" => (Select, 0x1a80_0000),
        b"csinc" => (Select, 0x1a80_0400),
        b"csinv" => (Select, 0x5a80_0000),
        b"csneg" => (Select, 0x5a80_0400),
        b"cinc" => (Conditional, 0x1a80_0400),
        b"cinv" => (Conditional, 0x5a80_0000),
        b"cneg" => (Conditional, 0x5a80_0400),
        b"ccmn" => (ConditionalCompare, 0x3a40_0000),
        b"ccmp" => (ConditionalCompare, 0x7a40_0000),
        b"cmp" => return alias(b"subs", 0),
        b"cmn" => return alias(b"adds", 0),
        b"tst" => return alias(b"ands", 0),
        b"neg" => return alias(b"sub", 1),
        b"negs" => return alias(b"subs", 1),
        b"ngc" => return alias(b"sbc", 1),
        b"ngcs" => return alias(b"sbcs", 1),
        b"mvn" => return alias(b"orn", 1),
        b"cset" => return alias(b"cinc", 1),
        b"csetm" => return alias(b"cinv", 1),
        b"mul" => return alias(b"madd", 3),
        b"mneg" => return alias(b"msub", 3),
        b"smull" => return alias(b"smaddl", 3),
        b"smnegl" => return alias(b"smsubl", 3),
        b"umull" => return alias(b"umaddl", 3),
        b"umnegl" => return alias(b"umsubl", 3),
        _ => return None,
    };
    Some(Row { format, bits, zero_at: None })
}

pub(super) fn encode(Row { format, bits, zero_at }: Row, operands: &mut Operands, code: &mut Code) -> Encoded {
    if let (Some(place), Some(&Int(first))) = (zero_at, operands.first()) {
        operands.insert(place, Int(Gpr::zero(first.is_wide)))?;
    }
    let [Int(d), ref rest @ ..] = operands[..] else { return Err(UNKNOWN) };
    let width = d.width();
    match (format, rest) {
        (Format::Arithmetic, &[Int(n), ref rest @ ..]) => arithmetic(bits, d, n.sized(d.is_wide)?, rest, code),
        (Format::Logical, &[Int(n), Immediate(value)]) => {
            logical_immediate(bits & !INVERTS, d, n, if bits & INVERTS == 0 { value } else { !value })
        }
        (Format::Logical, &[Int(n), Int(m), ref shift @ ..]) => shifted(0x0a00_0000 | bits, [d, n, m], shift),
        (Format::Move, &[Int(n)]) if d.is_stack || n.is_stack => {
            arithmetic(ADD, d, n.sized(d.is_wide)?, &[Immediate(0)], code)
        }
        (Format::Move, &[Int(m)]) => copy(d, m),
        (Format::Move, &[Immediate(value)]) => move_constant(d, value),
        (Format::MoveWide, &[Immediate(half)]) => Ok(plain(bits, &[d])? | below(half, 1 << 16)? << 5),
        (Format::MoveWide, &[Immediate(half), Operand::Shift(Shift::Lsl, count)]) if count % 16 == 0 => {
            Ok(plain(bits, &[d])? | (below(count, width)? / 16) << 21 | below(half, 1 << 16)? << 5)
        }
        (Format::Wide(_), _) if !d.is_wide => Err(MIXED_SIZES),
        (Format::Plain(2) | Format::Wide(2), &[Int(n)]) => plain(bits, &[d, n]),
        (Format::Plain(3) | Format::Wide(3) | Format::Shifting(_), &[Int(n), Int(m)]) => plain(bits, &[d, n, m]),
        (Format::Plain(4), &[Int(n), Int(m), Int(a)]) => plain(bits, &[d, n, m, a]),
        (Format::Long, &[Int(n), Int(m), Int(a)]) => {
            let factors = n.sized(false)?.or_zero()? << 5 | m.sized(false)?.or_zero()? << 16;
            Ok(bits | factors | a.sized(true)?.or_zero()? << 10 | d.sized(true)?.or_zero()?)
        }
        (Format::Reverse, &[Int(n)]) => plain(bits | u32::from(d.is_wide) << 10, &[d, n]),
        (Format::Shifting(shift), &[Int(n), Immediate(count)]) => {
            let count = below(count, width)?;
            match shift {
                Shift::Lsl => bitfield(UBFM, d, n, (width - count) % width, width - 1 - count),
                Shift::Lsr => bitfield(UBFM, d, n, count, width - 1),
                Shift::Asr => bitfield(SBFM, d, n, count, width - 1),
                _ => extract([d, n, n], count),
            }
        }
        (Format::Bitfield, &[Int(n), Immediate(rotation), Immediate(top)]) => {
            bitfield(bits, d, n, below(rotation, width)?, below(top, width)?)
        }
        (Format::FieldDown | Format::FieldUp, &[Int(n), Immediate(low), Immediate(length)]) => {
            let low = below(low, width)?;
            let top = below(length.wrapping_sub(1), width - low)?;
            match format {
                Format::FieldDown => bitfield(bits, d, n, low, low + top),
                _ => bitfield(bits, d, n, (width - low) % width, top),
            }
        }
        (Format::Extension(kept), &[Int(n)]) => extension(bits, kept, d, n.sized(false)?),
        (Format::Extract, &[Int(n), Int(m), Immediate(count)]) => extract([d, n, m], below(count, width)?),
        (Format::Select, &[Int(n), Int(m), Name(name)]) => plain(bits | condition(name.as_bytes())? << 12, &[d, n, m]),
        (Format::Conditional, &[Int(n), Name(name)]) => {
            plain(bits | (condition(name.as_bytes())? ^ 1) << 12, &[d, n, n])
        }
        (Format::ConditionalCompare, &[other, Immediate(flags), Name(name)]) => {
            let other = match other {
                Int(m) => m.sized(d.is_wide)?.or_zero()? << 16,
                Immediate(value) => below(value, 32)? << 16 | 1 << 11,
                _ => return Err(UNKNOWN),
            };
            Ok(bits | d.sf() | other | condition(name.as_bytes())? << 12 | d.or_zero()? << 5 | below(flags, 16)?)
        }
        _ => Err(UNKNOWN),
    }
}

/// Fills in `sf`, and `Rd`, `Rn`, `Rm` and `Ra` as far as there are registers.
fn plain(bits: u32, registers: &[Gpr]) -> Encoded {
    let mut word = bits | registers[0].sf();
    for (register, field) in registers.iter().zip([0, 5, 16, 10]) {
        word |= register.sized(registers[0].is_wide)?.or_zero()? << field;
    }
    Ok(word)
}

fn shifted(bits: u32, registers: [Gpr; 3], shift: &[Operand]) -> Encoded {
    match *shift {
        [] => plain(bits, &registers),
        [Operand::Shift(shift, count)] if shift != Shift::Msl => {
            plain(bits | (shift as u32) << 22 | below(count, registers[0].width())? << 10, &registers)
        }
        _ => Err(UNKNOWN),
    }
}

fn arithmetic(bits: u32, d: Gpr, n: Gpr, last: &[Operand], code: &mut Code) -> Encoded {
    const IMMEDIATE: u32 = 0x1100_0000;
    const SHIFTS_BY_12: u32 = 1 << 22;
    // The forms with an immediate or an extension can name the stack pointer.
    let with_stack = |form: u32| {
        let result = if bits & SETS_FLAGS == 0 { d.or_stack() } else { d.or_zero() };
        Ok(form | d.sf() | n.or_stack()? << 5 | result?)
    };
    let extended = |m: Gpr, option: u32, count: i64| {
        let m = if d.is_wide { m } else { m.sized(false)? };
        with_stack(0x0b20_0000 | bits | m.or_zero()? << 16 | option << 13 | below(count, 5)? << 10)
    };
    // A negative immediate turns an addition into a subtraction, and the other way round.
    let immediate = |value: i64, shift: u32| {
        let bits = if value < 0 { bits ^ SUBTRACTS } else { bits };
        with_stack(IMMEDIATE | bits | shift | below(value.wrapping_abs(), 1 << 12)? << 10)
    };
    // Beside the stack pointer, a plain register is written as `uxtw` or `uxtx`.
    let (has_stack, whole) = (d.is_stack || n.is_stack, |m: Gpr| 2 + u32::from(m.is_wide));
    match *last {
        [Immediate(value)] if value != 0 && value % (1 << 12) == 0 => immediate(value >> 12, SHIFTS_BY_12),
        [Immediate(value)] | [Immediate(value), Operand::Shift(Shift::Lsl, 0)] => immediate(value, 0),
        [Immediate(value), Operand::Shift(Shift::Lsl, 12)] => immediate(value, SHIFTS_BY_12),
        [Symbol(symbol)] if bits == ADD => {
            relocations::request(code, symbol, Use::Add)?;
            immediate(0, 0)
        }
        [Symbol(symbol), Operand::Shift(Shift::Lsl, 12)] if bits == ADD => {
            relocations::request(code, symbol, Use::AddHigh)?;
            immediate(0, SHIFTS_BY_12)
        }
        [Int(m), Extend(option, count)] => extended(m, option, count.unwrap_or(0)),
        [Int(m)] if has_stack => extended(m, whole(m), 0),
        [Int(m), Operand::Shift(Shift::Lsl, count)] if has_stack => extended(m, whole(m), count),
        [_, Operand::Shift(Shift::Ror, _)] => Err(UNKNOWN),
        [Int(m), ref shift @ ..] => shifted(0x0b00_0000 | bits, [d, n, m], shift),
        _ => Err(UNKNOWN),
    }
}

fn logical_immediate(bits: u32, d: Gpr, n: Gpr, value: i64) -> Encoded {
    let mask = bitmask(register_bits(value, d.width())?, d.width()).ok_or(OUT_OF_RANGE)?;
    let result = if bits == ANDS { d.or_zero() } else { d.or_stack() };
    Ok(0x1200_0000 | bits | d.sf() | mask << 10 | n.sized(d.is_wide)?.or_zero()? << 5 | result?)
}

fn copy(d: Gpr, m: Gpr) -> Encoded {
    plain(0x0a00_0000 | ORR, &[d, Gpr::zero(d.is_wide), m])
}

/// The first of `movz`, `movn` and `orr` that can make the value.
fn move_constant(d: Gpr, value: i64) -> Encoded {
    for (bits, value) in [(MOVZ, value), (MOVN, !value)] {
        if let (Some(half), false) = (half_word(register_bits(value, d.width())?), d.is_stack) {
            return plain(bits | half << 5, &[d]);
        }
    }
    logical_immediate(ORR, d, Gpr::zero(d.is_wide), value)
}

fn bitfield(bits: u32, d: Gpr, n: Gpr, rotation: u32, top: u32) -> Encoded {
    plain(bits | u32::from(d.is_wide) << 22 | rotation << 16 | top << 10, &[d, n])
}

fn extract(registers: [Gpr; 3], count: u32) -> Encoded {
    plain(EXTR | u32::from(registers[0].is_wide) << 22 | count << 10, &registers)
}

/// Zeros need only the 32-bit instruction, which clears the upper half.
fn extension(bits: u32, kept: u32, mut d: Gpr, mut n: Gpr) -> Encoded {
    d.is_wide &= bits == SBFM;
    n.is_wide = d.is_wide;
    match bits {
        _ if kept < d.width() => bitfield(bits, d, n, 0, kept - 1),
        UBFM => copy(d, n),
        _ => Err(MIXED_SIZES),
    }
}
