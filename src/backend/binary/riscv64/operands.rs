//! Reads an instruction's operands from its tokens.

use std::ops::Deref;

use crate::backend::binary::encoder::Unencodable;
use crate::backend::binary::token::Token::{self, Punct};
use crate::backend::binary::token::{Place, Word};

pub(super) const ZERO: u32 = 0;
pub(super) const RA: u32 = 1;
pub(super) const SP: u32 = 2;
pub(super) const T1: u32 = 6;

/// An address is read as its parts, so that `8(a0)` is an immediate and a base.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Int(u32),
    Float(u32),
    Immediate(i64),
    Base(u32),
    Symbol(Place, i64),
    /// `%pcrel_hi(x+4)`
    Part(Word, Place, i64),
    /// A rounding mode, a control register or the like.
    Name(Word),
}

pub(super) struct Operands {
    list: [Operand; 5],
    len: usize,
}

impl Deref for Operands {
    type Target = [Operand];

    fn deref(&self) -> &[Operand] {
        &self.list[..self.len]
    }
}

impl Operands {
    pub(super) fn new() -> Operands {
        Operands { list: [Operand::Int(ZERO); 5], len: 0 }
    }

    pub(super) fn read(&mut self, mut tokens: &[Token]) -> Result<(), Unencodable> {
        const MALFORMED: Unencodable = "an operand is malformed";
        while !tokens.is_empty() {
            let (operand, rest) = operand(tokens).ok_or(MALFORMED)?;
            self.push(operand)?;
            tokens = match rest {
                [] => rest,
                [Punct(b'('), ..] if matches!(operand, Operand::Immediate(_) | Operand::Part(..)) => rest,
                // A base that stands alone has no offset.
                [Punct(b','), next @ ..] if matches!(next, [Punct(b'('), ..]) => {
                    self.push(Operand::Immediate(0))?;
                    next
                }
                [Punct(b','), next @ ..] if !next.is_empty() => next,
                _ => return Err(MALFORMED),
            };
        }
        Ok(())
    }

    fn push(&mut self, operand: Operand) -> Result<(), Unencodable> {
        *self.list.get_mut(self.len).ok_or("it has too many operands")? = operand;
        self.len += 1;
        Ok(())
    }
}

/// The first operand, and the tokens after it.
fn operand(tokens: &[Token]) -> Option<(Operand, &[Token])> {
    Some(match *tokens {
        [Token::Word(modifier), Punct(b'('), Token::Place(place, addend), Punct(b')'), ref rest @ ..] => {
            (Operand::Part(modifier, place, addend), rest)
        }
        [Token::Word(word), ref rest @ ..] => (register(word.as_bytes()).unwrap_or(Operand::Name(word)), rest),
        [Token::Int(value), ref rest @ ..] => (Operand::Immediate(value), rest),
        [Punct(b'('), Token::Word(base), Punct(b')'), ref rest @ ..] => match register(base.as_bytes())? {
            Operand::Int(base) => (Operand::Base(base), rest),
            _ => return None,
        },
        // Any call may go through the linkage table, so the mark adds nothing.
        [Token::Place(place, addend), Punct(b'@'), Token::Word(mark), ref rest @ ..] if mark.as_bytes() == b"plt" => {
            (Operand::Symbol(place, addend), rest)
        }
        [Token::Place(place, addend), ref rest @ ..] => (Operand::Symbol(place, addend), rest),
        _ => return None,
    })
}

pub(super) fn register(name: &[u8]) -> Option<Operand> {
    use Operand::{Float, Int};
    let (letters, digits) = name.split_at(name.iter().position(u8::is_ascii_digit).unwrap_or(name.len()));
    let number = match *digits {
        [] => return named_register(name).map(Int),
        [ones] => u32::from(ones - b'0'),
        [tens @ b'1'..=b'3', ones @ b'0'..=b'9'] => u32::from(10 * (tens - b'0') + (ones - b'0')),
        _ => return None,
    };
    Some(match (letters, number) {
        (b"a", 0..=7) => Int(10 + number),
        (b"t", 0..=2) => Int(5 + number),
        (b"t", 3..=6) => Int(25 + number),
        (b"s", 0..=1) => Int(8 + number),
        (b"s", 2..=11) => Int(16 + number),
        (b"x", 0..=31) => Int(number),
        (b"fa", 0..=7) => Float(10 + number),
        (b"ft", 0..=7) => Float(number),
        (b"ft", 8..=11) => Float(20 + number),
        (b"fs", 0..=1) => Float(8 + number),
        (b"fs", 2..=11) => Float(16 + number),
        (b"f", 0..=31) => Float(number),
        _ => return None,
    })
}

fn named_register(name: &[u8]) -> Option<u32> {
    Some(match name {
        b"zero" => ZERO,
        b"ra" => RA,
        b"sp" => SP,
        b"gp" => 3,
        b"tp" => 4,
        b"fp" => 8,
        _ => return None,
    })
}
