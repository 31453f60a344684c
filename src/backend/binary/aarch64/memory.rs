//! Loads and stores.

use super::immediates::{below, signed};
use super::operands::Operand::{
    self, Base, ElementList, End, EndWithWriteback, Extend, Immediate, Int, List, Name, Simd, Symbol,
};
use super::operands::{Extent, Gpr, Shift};
use super::relocations::{self, Use};
use super::{Encoded, MIXED_SIZES, OUT_OF_RANGE, UNKNOWN};
use crate::backend::binary::encoder::{Code, Unencodable};

const LOADS: u32 = 1 << 22;
const IS_SIMD: u32 = 1 << 26;

/// The register that an access moves, or what stands in its field.
#[derive(Clone, Copy)]
struct Data {
    number: u32,
    size: u32,
    /// [`IS_SIMD`] or nothing.
    class: u32,
}

impl Data {
    fn whole(operand: Operand) -> Result<Data, Unencodable> {
        match operand {
            Int(t) => Ok(Data { number: t.or_zero()?, size: 2 + u32::from(t.is_wide), class: 0 }),
            Simd(t) if t.shape.extent == Extent::Scalar => {
                Ok(Data { number: t.number, size: t.shape.size, class: IS_SIMD })
            }
            _ => Err(UNKNOWN),
        }
    }

    /// The low byte or half of a 32-bit register if the mnemonic has a size, and otherwise all of any.
    fn sized(operand: Operand, size: Option<u32>) -> Result<Data, Unencodable> {
        match (operand, size) {
            (_, None) => Data::whole(operand),
            (Int(t), Some(size @ (0 | 1))) => Ok(Data { number: t.sized(false)?.or_zero()?, size, class: 0 }),
            _ => Err(UNKNOWN),
        }
    }
}

pub(super) fn encode(mnemonic: &[u8], operands: &[Operand], code: &mut Code) -> Encoded {
    let (stem, size) = match mnemonic {
        b"ldpsw" => (mnemonic, None),
        [stem @ .., b'b'] => (stem, Some(0)),
        [stem @ .., b'h'] => (stem, Some(1)),
        [stem @ .., b'w'] => (stem, Some(2)),
        _ => (mnemonic, None),
    };
    let loads = if stem.starts_with(b"ld") { LOADS } else { 0 };
    let is_unscaled = matches!(stem, [_, _, b'u', ..] | b"prfum");
    match (stem, size, operands) {
        (b"ldr", None, &[t, Symbol(symbol)]) => {
            let t = Data::whole(t)?;
            relocations::request(code, symbol, Use::Literal)?;
            Ok(0x1800_0000 | t.size.checked_sub(2).ok_or(MIXED_SIZES)? << 30 | t.class | t.number)
        }
        (b"ldr" | b"ldur" | b"str" | b"stur", _, &[t, Base(base), ref address @ ..]) => {
            let t = Data::sized(t, size)?;
            single(loads | (t.size / 4) << 23, t, base, address, is_unscaled, code)
        }
        (b"ldrs" | b"ldurs", Some(size), &[Int(t), Base(base), ref address @ ..]) if size < 2 || t.is_wide => {
            let (opc, t) = (3 - u32::from(t.is_wide), Data { number: t.or_zero()?, size, class: 0 });
            single(opc << 22, t, base, address, is_unscaled, code)
        }
        (b"prfm" | b"prfum", None, &[kind, Base(base), ref address @ ..]) if matches!(address, [.., End]) => {
            single(2 << 22, Data { number: prefetch(kind)?, size: 3, class: 0 }, base, address, is_unscaled, code)
        }
        (b"ldp" | b"stp" | b"ldnp" | b"stnp" | b"ldpsw", None, &[t, u, Base(base), ref address @ ..]) => {
            Ok(loads | base << 5 | pair(stem, [Data::whole(t)?, Data::whole(u)?], address)?)
        }
        (&[_, _, count @ b'1'..=b'4', ref suffix @ ..], None, &[list, Base(base), End, ref step @ ..]) => {
            let (bits, bytes) = structures(u32::from(count - b'0'), suffix, loads != 0, list)?;
            let step = match *step {
                [] => 0,
                [Immediate(step)] if step == i64::from(bytes) => 1 << 23 | 31 << 16,
                [Int(m)] if !m.is_stack => 1 << 23 | m.sized(true)?.or_stack()? << 16,
                _ => return Err(OUT_OF_RANGE),
            };
            Ok(bits | loads | step | base << 5)
        }
        (_, _, &[ref registers @ .., Base(base), End] | &[ref registers @ .., Base(base), Immediate(0), End]) => {
            Ok(ordered(stem, size, registers)? | base << 5)
        }
        _ => Err(UNKNOWN),
    }
}

/// One register. `address` is what follows the base. An offset that cannot be scaled turns `ldr` into `ldur`.
fn single(opc: u32, t: Data, base: u32, address: &[Operand], is_unscaled: bool, code: &mut Code) -> Encoded {
    const SCALED: u32 = 1 << 24;
    let indexed = |index: Gpr, option: u32, count: Option<i64>| {
        let scales = match count {
            Some(count) if count == i64::from(t.size) => 1,
            None | Some(0) => 0,
            _ => return Err(OUT_OF_RANGE),
        };
        Ok(0x0020_0800 | index.sized(option & 1 == 1)?.or_zero()? << 16 | option << 13 | scales << 12)
    };
    let mode = match *address {
        [End] if is_unscaled => 0,
        [Immediate(offset), End] => match below(offset >> t.size, 1 << 12) {
            Ok(units) if offset % (1 << t.size) == 0 && !is_unscaled => SCALED | units << 10,
            _ => signed(offset, 0, 9)? << 12,
        },
        _ if is_unscaled => return Err(UNKNOWN),
        [End] => SCALED,
        [End, Immediate(step)] => 0x400 | signed(step, 0, 9)? << 12,
        [Immediate(step), EndWithWriteback] => 0xc00 | signed(step, 0, 9)? << 12,
        [Int(index), End] => indexed(index, 3, None)?,
        [Int(index), Operand::Shift(Shift::Lsl, count), End] => indexed(index, 3, Some(count))?,
        [Int(index), Extend(option @ (2 | 6 | 7), count), End] => indexed(index, option, count)?,
        [Symbol(symbol), End] => {
            relocations::request(code, symbol, Use::Offset(t.size))?;
            SCALED
        }
        _ => return Err(UNKNOWN),
    };
    Ok(0x3800_0000 | (t.size % 4) << 30 | t.class | opc | mode | base << 5 | t.number)
}

fn pair(stem: &[u8], [t, u]: [Data; 2], address: &[Operand]) -> Encoded {
    let (opc, size) = match (stem, t.class, t.size) {
        _ if (t.size, t.class) != (u.size, u.class) => return Err(MIXED_SIZES),
        (b"ldpsw", 0, 3) => (1, 2),
        (b"ldpsw", ..) | (_, _, 0 | 1) => return Err(MIXED_SIZES),
        (_, 0, size) => (2 * (size - 2), size),
        (_, _, size) => (size - 2, size),
    };
    let is_temporal = !stem.ends_with(b"np");
    let (mode, offset) = match *address {
        [End] => (2 * u32::from(is_temporal), 0),
        [Immediate(offset), End] => (2 * u32::from(is_temporal), offset),
        [End, Immediate(step)] if is_temporal => (1, step),
        [Immediate(step), EndWithWriteback] if is_temporal => (3, step),
        _ => return Err(UNKNOWN),
    };
    Ok(0x2800_0000 | opc << 30 | t.class | mode << 23 | signed(offset, size, 7)? << 15 | u.number << 10 | t.number)
}

/// Accesses that acquire, release or are exclusive. An exclusive store has a register for its status first.
fn ordered(stem: &[u8], size: Option<u32>, registers: &[Operand]) -> Encoded {
    let (bits, has_status, is_pair) = match stem {
        b"ldar" => (0x08df_fc00, false, false),
        b"stlr" => (0x089f_fc00, false, false),
        b"ldxr" => (0x085f_7c00, false, false),
        b"ldaxr" => (0x085f_fc00, false, false),
        b"stxr" => (0x0800_7c00, true, false),
        b"stlxr" => (0x0800_fc00, true, false),
        b"ldxp" => (0x087f_0000, false, true),
        b"ldaxp" => (0x087f_8000, false, true),
        b"stxp" => (0x0820_0000, true, true),
        b"stlxp" => (0x0820_8000, true, true),
        _ => return Err(UNKNOWN),
    };
    let (status, moved) = match *registers {
        [Int(status), ref moved @ ..] if has_status => (status.sized(false)?.or_zero()?, moved),
        _ => (0, registers),
    };
    let (t, second) = match *moved {
        [Int(t)] if !is_pair => (Data::sized(Int(t), size)?, 0),
        [Int(t), Int(u)] if is_pair && size.is_none() => (Data::whole(Int(t))?, u.sized(t.is_wide)?.or_zero()?),
        _ => return Err(UNKNOWN),
    };
    Ok(bits | t.size << 30 | status << 16 | second << 10 | t.number)
}

/// `ld1` to `st4`, for structures of so many members. Also gives the bytes that are moved.
fn structures(members: u32, suffix: &[u8], loads: bool, list: Operand) -> Result<(u32, u32), Unencodable> {
    let one_structure = 0x0d00_0000 | ((members - 1) % 2) << 21 | ((members - 1) / 2) << 13;
    match (suffix, list) {
        (b"", List(first, count)) => {
            let (size, is_full) = (first.shape.size, first.shape.extent == Extent::Full);
            let opcode = match members {
                1 => [7, 10, 6, 2][count as usize - 1],
                _ if members == count && (size < 3 || is_full) => 4 * (4 - members),
                _ => return Err(UNKNOWN),
            };
            let bits = 0x0c00_0000 | first.shape.q() | opcode << 12 | size << 10 | first.number;
            Ok((bits, count * if is_full { 16 } else { 8 }))
        }
        (b"", ElementList(first, count)) if count == members => {
            // `Q:S:size` is the element's offset in bytes, and one more for eight bytes.
            let place = first.index << first.size | u32::from(first.size == 3);
            let bits = one_structure | (place / 8) << 30 | first.size.min(2) << 14 | (place % 8) << 10 | first.number;
            Ok((bits, count << first.size))
        }
        (b"r", List(first, count)) if count == members && loads => {
            let bits = one_structure | first.shape.q() | 3 << 14 | first.shape.size << 10 | first.number;
            Ok((bits, count << first.shape.size))
        }
        _ => Err(UNKNOWN),
    }
}

/// Such as `pldl1keep`: the access to come, the level of cache, and whether the data are used again.
fn prefetch(kind: Operand) -> Encoded {
    let name = match kind {
        Immediate(number) => return below(number, 32),
        Name(name) => name,
        _ => return Err(UNKNOWN),
    };
    let &[b'p', first, second, b'l', level @ b'1'..=b'3', ref policy @ ..] = name.as_bytes() else {
        return Err(UNKNOWN);
    };
    let access = [*b"ld", *b"li", *b"st"].iter().position(|&each| each == [first, second]).ok_or(UNKNOWN)?;
    let policy = [b"keep", b"strm"].iter().position(|&each| each == policy).ok_or(UNKNOWN)?;
    Ok((access as u32) << 3 | u32::from(level - b'1') << 1 | policy as u32)
}
