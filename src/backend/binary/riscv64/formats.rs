//! Puts the operands of a real instruction in its fields.

use super::fields::{below, i_type, s_type};
use super::operands::Operand::{self, Base, Float, Immediate, Int, Name, Part, Symbol};
use super::relocations::{self, Use};
use super::table::{self, Class, Format};
use super::{UNKNOWN, Writer};
use crate::backend::binary::encoder::Unencodable;

type Field = Result<u32, Unencodable>;

impl Writer<'_> {
    pub(super) fn real(&mut self, mnemonic: &[u8], operands: &[Operand]) -> Result<(), Unencodable> {
        let (format, bits) = table::row(mnemonic).ok_or(UNKNOWN)?;
        let fields = match (format, operands) {
            (Format::Registers(..), &[Int(d), Int(a), Int(b), part @ Part(..)]) if bits == table::ADD => {
                return self.with_part(bits | d << 7 | a << 15 | b << 20, part, Use::Add);
            }
            (Format::Registers(result, sources, count), _) => registers(operands, result, sources, count)?,
            (Format::Rounded(result, sources, count, _), &[ref others @ .., Name(mode)]) => {
                registers(others, result, sources, count)? | rounding(mode.as_bytes())? << 12
            }
            (Format::Rounded(result, sources, count, mode), _) => {
                registers(operands, result, sources, count)? | mode << 12
            }
            (Format::Immediate, &[Int(d), Int(a), value]) => return self.with_low(bits | d << 7 | a << 15, value),
            (Format::Shift(width), &[Int(d), Int(a), Immediate(count)]) => {
                d << 7 | a << 15 | below(count, width)? << 20
            }
            (Format::Upper, &[Int(d), Immediate(value)]) => d << 7 | below(value, 1 << 20)? << 12,
            (Format::Upper, &[Int(d), part]) => {
                let purpose = if bits == table::LUI { Use::Upper } else { Use::UpperRelative };
                return self.with_part(bits | d << 7, part, purpose);
            }
            (Format::Load(class), &[d, offset, Base(base)]) => {
                return self.with_low(bits | number(d, class)? << 7 | base << 15, offset);
            }
            (Format::Load(Class::Int), &[Int(d), Symbol(place, addend)]) => {
                return self.relative(d, place, addend, bits | d << 7, Use::Low);
            }
            (Format::Load(Class::Float), &[Float(d), Symbol(place, addend), Int(scratch)]) => {
                return self.relative(scratch, place, addend, bits | d << 7, Use::Low);
            }
            (Format::Store(class), &[value, Immediate(offset), Base(base)]) => {
                number(value, class)? << 20 | base << 15 | s_type(offset)?
            }
            (Format::Store(class), &[value, part, Base(base)]) => {
                return self.with_part(bits | number(value, class)? << 20 | base << 15, part, Use::LowInStore);
            }
            (Format::Store(class), &[value, Symbol(place, addend), Int(scratch)]) => {
                return self.relative(scratch, place, addend, bits | number(value, class)? << 20, Use::LowInStore);
            }
            (Format::Branch, &[Int(a), Int(b), Symbol(place, addend)]) => {
                return self.branch(bits | a << 15 | b << 20, place, addend);
            }
            (Format::Jump, &[Int(link), Symbol(place, addend)]) => return self.branch(bits | link << 7, place, addend),
            (Format::JumpRegister, &[Int(link), offset, Base(base)] | &[Int(link), Int(base), offset]) => {
                return self.with_low(bits | link << 7 | base << 15, offset);
            }
            (Format::LoadReserved, &[Int(d), Immediate(0), Base(base)]) => d << 7 | base << 15,
            (Format::Atomic, &[Int(d), Int(value), Immediate(0), Base(base)]) => d << 7 | base << 15 | value << 20,
            (Format::Control, &[Int(d), name, Int(a)]) => d << 7 | a << 15 | control_register(name)? << 20,
            (Format::ControlImmediate, &[Int(d), name, Immediate(value)]) => {
                d << 7 | below(value, 32)? << 15 | control_register(name)? << 20
            }
            (Format::Fence, &[Name(before), Name(after)]) => {
                accesses(before.as_bytes())? << 24 | accesses(after.as_bytes())? << 20
            }
            (Format::Fence, []) => accesses(b"iorw")? << 24 | accesses(b"iorw")? << 20,
            (Format::Bare, []) => 0,
            _ => return Err(UNKNOWN),
        };
        self.put(bits | fields);
        Ok(())
    }

    /// An instruction whose last field is twelve bits of a constant or of an address.
    fn with_low(&mut self, word: u32, value: Operand) -> Result<(), Unencodable> {
        let Immediate(value) = value else { return self.with_part(word, value, Use::Low) };
        self.put(word | i_type(value)?);
        Ok(())
    }

    fn with_part(&mut self, word: u32, part: Operand, purpose: Use) -> Result<(), Unencodable> {
        let Part(modifier, place, addend) = part else { return Err(UNKNOWN) };
        self.code.fixup(relocations::kind(modifier.as_bytes(), purpose)?, place, addend);
        self.put_whole(word);
        Ok(())
    }
}

fn number(register: Operand, class: Class) -> Field {
    match (register, class) {
        (Int(number), Class::Int) | (Float(number), Class::Float) => Ok(number),
        _ => Err(UNKNOWN),
    }
}

/// `rd`, and so many of `rs1`, `rs2` and `rs3`.
fn registers(operands: &[Operand], result: Class, sources: Class, count: usize) -> Field {
    if operands.len() != 1 + count {
        return Err(UNKNOWN);
    }
    let mut fields = number(operands[0], result)? << 7;
    for (&source, field) in operands[1..].iter().zip([15, 20, 27]) {
        fields |= number(source, sources)? << field;
    }
    Ok(fields)
}

fn rounding(name: &[u8]) -> Field {
    Ok(match name {
        b"rne" => 0,
        b"rtz" => 1,
        b"rdn" => 2,
        b"rup" => 3,
        b"rmm" => 4,
        b"dyn" => 7,
        _ => return Err("the encoder knows no such rounding mode"),
    })
}

/// Some of `iorw`, in that order.
fn accesses(mut letters: &[u8]) -> Field {
    let mut set = 0;
    for letter in *b"iorw" {
        let rest = letters.strip_prefix(&[letter]);
        set = set << 1 | u32::from(rest.is_some());
        letters = rest.unwrap_or(letters);
    }
    if letters.is_empty() { Ok(set) } else { Err(UNKNOWN) }
}

fn control_register(operand: Operand) -> Field {
    let name = match operand {
        Immediate(number) => return below(number, 1 << 12),
        Name(name) => name,
        _ => return Err(UNKNOWN),
    };
    Ok(match name.as_bytes() {
        b"fflags" => 1,
        b"frm" => 2,
        b"fcsr" => 3,
        b"cycle" => 0xc00,
        b"time" => 0xc01,
        b"instret" => 0xc02,
        _ => return Err("the encoder knows no such control register"),
    })
}
