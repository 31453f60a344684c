//! Turns the initialiser of a global into bytes and relocations.

use super::lexer::unescape;
use super::syntax::{Body, Opcode, Operand, Value};
use super::types::Scalar;
use super::unit::Unit;
use super::{Fault, MAX_INITIALISED_BYTES, Result};
use crate::rtl::{Data, Mode, Op, Relocation, SymbolId};

/// Writes a constant at `offset`. The parser has checked it against its type, and bounded its depth.
pub(super) fn write(unit: &mut Unit, body: &Body, data: &mut Data, offset: u64, constant: Operand) -> Result<()> {
    match constant.value {
        Value::Zero => Ok(()),
        Value::Aggregate(members) if unit.types.is_bit_packed(constant.ty) => {
            let bytes = packed_bits(unit, body, &body.operands[members.range()])?;
            write_bytes(unit, data, offset, &bytes)
        }
        Value::Bytes(text) => write_bytes(unit, data, offset, &unescape(&unit.text[text.range()])),
        Value::Aggregate(members) => body.operands[members.range()].iter().zip(0..).try_for_each(|(&member, index)| {
            let (start, _) = unit.types.member(constant.ty, index)?;
            write(unit, body, data, offset + start, member)
        }),
        Value::Int(_) | Value::Wide(_) => {
            let bits = unit.types.scalar(constant.ty)?.bits();
            (0..bits.div_ceil(64)).try_for_each(|index| {
                let limb = body.limb(constant.value, index as usize).unwrap_or(0);
                write_bits(unit, data, offset + u64::from(index) * 8, limb, (bits - index * 64).min(64))
            })
        }
        Value::Float(bits) => write_bits(unit, data, offset, bits, unit.types.scalar(constant.ty)?.bits()),
        Value::Address(..) | Value::Expression(_) | Value::Local(_) | Value::Leaves(_) => {
            let mode = Mode::int_with_bits(unit.types.scalar(constant.ty)?.bits());
            match (mode, evaluate(unit, body, constant)) {
                (Some(mode), Some(Sum { plus: None, minus: None, addend })) => {
                    write_bits(unit, data, offset, addend as u64, mode.bits())
                }
                (Some(mode), Some(Sum { plus: Some(symbol), minus, addend })) => {
                    unit.facts[symbol].escapes = true;
                    data.relocations.push(Relocation { offset, mode, symbol, addend, minus });
                    Ok(())
                }
                _ => {
                    Err(Fault::unsupported("an initialiser that a linker cannot work out", "set the value at run time"))
                }
            }
        }
    }
}

/// The bytes of a vector whose elements follow each other with no bit between them.
fn packed_bits(unit: &Unit, body: &Body, lanes: &[Operand]) -> Result<Vec<u8>> {
    let width = unit.types.scalar(lanes[0].ty)?.bits() as usize;
    let mut bytes = vec![0; (width * lanes.len()).div_ceil(8)];
    for place in 0..width * lanes.len() {
        let (lane, bit) = (lanes[place / width].value, place % width);
        let limb = body.limb(lane, bit / 64).or((lane == Value::Zero).then_some(0));
        let limb = limb.ok_or_else(|| Fault::unsupported("this element of a vector", "set the value at run time"))?;
        bytes[place / 8] |= ((limb >> (bit % 64) & 1) as u8) << (place % 8);
    }
    Ok(bytes)
}

fn write_bits(unit: &mut Unit, data: &mut Data, offset: u64, value: u64, bits: u32) -> Result<()> {
    let bytes = (value & u64::MAX >> (64 - bits)).to_le_bytes();
    write_bytes(unit, data, offset, &bytes[..bits.div_ceil(8) as usize])
}

/// Members come by rising offset, so this only ever appends.
fn write_bytes(unit: &mut Unit, data: &mut Data, offset: u64, bytes: &[u8]) -> Result<()> {
    if bytes.iter().all(|&byte| byte == 0) {
        return Ok(());
    }
    unit.initialised_bytes += (offset + bytes.len() as u64).saturating_sub(data.bytes.len() as u64);
    if unit.initialised_bytes > MAX_INITIALISED_BYTES {
        return Err(Fault::new(format!("initialised data is over the limit of {} MiB", MAX_INITIALISED_BYTES >> 20)));
    }
    data.bytes.resize(offset as usize, 0);
    data.bytes.extend_from_slice(bytes);
    Ok(())
}

/// `plus - minus + addend`.
struct Sum {
    plus: Option<SymbolId>,
    minus: Option<SymbolId>,
    addend: i64,
}

impl Sum {
    fn number(addend: i64) -> Sum {
        Sum { plus: None, minus: None, addend }
    }

    fn add(self, other: Sum) -> Option<Sum> {
        let at_most_one = |a: Option<SymbolId>, b: Option<SymbolId>| a.and(b).is_none().then_some(a.or(b));
        let (plus, minus) = (at_most_one(self.plus, other.plus)?, at_most_one(self.minus, other.minus)?);
        let addend = self.addend.wrapping_add(other.addend);
        Some(if plus == minus { Sum::number(addend) } else { Sum { plus, minus, addend } })
    }

    fn negated(self) -> Sum {
        Sum { plus: self.minus, minus: self.plus, addend: self.addend.wrapping_neg() }
    }
}

fn evaluate(unit: &Unit, body: &Body, constant: Operand) -> Option<Sum> {
    let expression = match constant.value {
        Value::Zero => return Some(Sum::number(0)),
        Value::Int(value) => return Some(Sum::number(value)),
        Value::Address(symbol, addend) => return Some(Sum { plus: Some(symbol), minus: None, addend }),
        Value::Expression(index) => &body.constants[index as usize],
        _ => return None,
    };
    let value = |operand| evaluate(unit, body, operand);
    match (expression.opcode, body.operands_of(expression)) {
        (Opcode::IntBinary(Op::Add), &[left, right]) => value(left)?.add(value(right)?),
        (Opcode::IntBinary(Op::Sub), &[left, right]) => value(left)?.add(value(right)?.negated()),
        (Opcode::Address { offset }, &[base]) => value(base)?.add(Sum::number(offset)),
        (Opcode::Cast(Op::Trunc | Op::ZExt), &[source]) => {
            let Scalar::Int(from @ ..=64) = unit.types.scalar(source.ty).ok()? else { return None };
            match value(source)? {
                sum if unit.types.scalar(constant.ty).ok()?.bits() <= from => Some(sum),
                Sum { plus: None, minus: None, addend } => Some(Sum::number(addend & (u64::MAX >> (64 - from)) as i64)),
                _ => None,
            }
        }
        _ => None,
    }
}
