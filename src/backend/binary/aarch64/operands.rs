//! Reads an instruction's operands from its tokens.

use std::ops::Deref;

use super::{Encoded, MIXED_SIZES};
use crate::backend::binary::encoder::Unencodable;
use crate::backend::binary::token::Token::{self, Int, Punct};
use crate::backend::binary::token::{Place, Word};

const MALFORMED: Unencodable = "an operand is malformed";

/// An address is read as its parts, so that `[x1, w2, sxtw #3]` is three operands and then [`Operand::End`].
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Int(Gpr),
    Simd(Fpr),
    /// `v1.s[2]`
    Element(Element),
    /// `{v1.4s, v2.4s}`: the first register, and how many there are.
    List(Fpr, u32),
    /// `{v1.s, v2.s}[3]`
    ElementList(Element, u32),
    Immediate(i64),
    Float(f64),
    Shift(Shift, i64),
    /// The `option` field, and the amount if one is written.
    Extend(u32, Option<i64>),
    /// The number of the register that opens an address.
    Base(u32),
    /// `]` and `]!`
    End,
    EndWithWriteback,
    Symbol(Symbolic),
    /// A condition, a system register or the like.
    Name(Word),
}

/// A general register. Number 31 is the zero register in some fields, and the stack pointer in others.
#[derive(Clone, Copy)]
pub(super) struct Gpr {
    number: u32,
    pub(super) is_wide: bool,
    pub(super) is_stack: bool,
}

/// A float or SIMD register.
#[derive(Clone, Copy)]
pub(super) struct Fpr {
    pub(super) number: u32,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    /// The logarithm of an element's bytes, here and wherever else this encoder has a size.
    pub(super) size: u32,
    pub(super) extent: Extent,
}

/// How much of a register the elements fill.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Half,
    Full,
    Scalar,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) number: u32,
    pub(super) size: u32,
    pub(super) index: u32,
}

/// In the order of the `shift` field. `msl` shifts in ones.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
    Msl,
}

/// `:lo12:x+4`
#[derive(Clone, Copy)]
pub(super) struct Symbolic {
    pub(super) modifier: Option<Word>,
    pub(super) place: Place,
    pub(super) addend: i64,
}

impl Operand {
    pub(super) fn is_float_or_simd(&self) -> bool {
        matches!(self, Operand::Simd(_) | Operand::Element(_))
    }
}

impl Gpr {
    pub(super) fn zero(is_wide: bool) -> Gpr {
        Gpr { number: 31, is_wide, is_stack: false }
    }

    /// Its number, for a field that can name the zero register.
    pub(super) fn or_zero(self) -> Encoded {
        if self.is_stack { Err("the stack pointer cannot stand there") } else { Ok(self.number) }
    }

    /// Its number, for a field that can name the stack pointer.
    pub(super) fn or_stack(self) -> Encoded {
        if self.number == 31 && !self.is_stack { Err("the zero register cannot stand there") } else { Ok(self.number) }
    }

    pub(super) fn sized(self, is_wide: bool) -> Result<Gpr, Unencodable> {
        if self.is_wide == is_wide { Ok(self) } else { Err(MIXED_SIZES) }
    }

    pub(super) fn width(self) -> u32 {
        if self.is_wide { 64 } else { 32 }
    }

    /// The bit that makes most instructions work on 64 bits.
    pub(super) fn sf(self) -> u32 {
        u32::from(self.is_wide) << 31
    }
}

impl Shape {
    /// The bit that makes an instruction work on a whole register.
    pub(super) fn q(self) -> u32 {
        u32::from(self.extent == Extent::Full) << 30
    }
}

pub(super) struct Operands {
    list: [Operand; Operands::MOST],
    len: usize,
}

impl Deref for Operands {
    type Target = [Operand];

    fn deref(&self) -> &[Operand] {
        &self.list[..self.len]
    }
}

impl Operands {
    const MOST: usize = 6;

    pub(super) fn new() -> Operands {
        Operands { list: [Operand::End; Operands::MOST], len: 0 }
    }

    pub(super) fn read(&mut self, mut tokens: &[Token]) -> Result<(), Unencodable> {
        while !tokens.is_empty() {
            let (operand, rest) = operand(tokens).ok_or(MALFORMED)?;
            self.insert(self.len, operand)?;
            tokens = match rest {
                [] | [Punct(b']'), ..] => rest,
                [Punct(b','), Punct(b']'), ..] | [Punct(b',')] => return Err(MALFORMED),
                [Punct(b','), next @ ..] => next,
                _ => return Err(MALFORMED),
            };
        }
        Ok(())
    }

    pub(super) fn insert(&mut self, place: usize, operand: Operand) -> Result<(), Unencodable> {
        if self.len == Operands::MOST || place > self.len {
            return Err("it has the wrong number of operands");
        }
        self.list.copy_within(place..self.len, place + 1);
        self.list[place] = operand;
        self.len += 1;
        Ok(())
    }
}

/// The first operand, and the tokens after it.
fn operand(tokens: &[Token]) -> Option<(Operand, &[Token])> {
    let unmarked = tokens.strip_prefix(&[Punct(b'#')]).unwrap_or(tokens);
    Some(match *unmarked {
        [Token::Word(word), Punct(b'['), Int(index), Punct(b']'), ref rest @ ..] => {
            (Operand::Element(element(word.as_bytes(), index)?), rest)
        }
        [Token::Word(word), ref rest @ ..] => match register(word.as_bytes()) {
            Some(register) => (register, rest),
            None => named(word, rest)?,
        },
        [Int(value), ref rest @ ..] => (Operand::Immediate(value), rest),
        [Token::Float(value), ref rest @ ..] => (Operand::Float(value), rest),
        [Punct(b'['), Token::Word(base), ref rest @ ..] => match register(base.as_bytes())? {
            Operand::Int(base) if base.is_wide => (Operand::Base(base.or_stack().ok()?), rest),
            _ => return None,
        },
        [Punct(b']'), Punct(b'!'), ref rest @ ..] => (Operand::EndWithWriteback, rest),
        [Punct(b']'), ref rest @ ..] => (Operand::End, rest),
        [Token::Place(place, addend), ref rest @ ..] => {
            (Operand::Symbol(Symbolic { modifier: None, place, addend }), rest)
        }
        [Punct(b':'), Token::Word(modifier), Punct(b':'), Token::Place(place, addend), ref rest @ ..] => {
            (Operand::Symbol(Symbolic { modifier: Some(modifier), place, addend }), rest)
        }
        [Punct(b'{'), Token::Word(first), ref rest @ ..] => list(first.as_bytes(), rest)?,
        _ => return None,
    })
}

/// A shift or an extension, with its amount, or else some other name.
fn named(word: Word, tokens: &[Token]) -> Option<(Operand, &[Token])> {
    let (amount, rest) = match *tokens {
        [Punct(b'#'), Int(amount), ref rest @ ..] | [Int(amount), ref rest @ ..] => (Some(amount), rest),
        _ => (None, tokens),
    };
    let operand = match word.as_bytes() {
        b"lsl" => Operand::Shift(Shift::Lsl, amount?),
        b"lsr" => Operand::Shift(Shift::Lsr, amount?),
        b"asr" => Operand::Shift(Shift::Asr, amount?),
        b"ror" => Operand::Shift(Shift::Ror, amount?),
        b"msl" => Operand::Shift(Shift::Msl, amount?),
        &[sign @ (b'u' | b's'), b'x', b't', size] => {
            Operand::Extend(4 * u32::from(sign == b's') + place_in(b"bhwx", size)?, amount)
        }
        _ => return Some((Operand::Name(word), tokens)),
    };
    Some((operand, rest))
}

/// Neighbouring registers of one shape, of which the first has been read.
fn list<'a>(first: &[u8], mut tokens: &'a [Token]) -> Option<(Operand, &'a [Token])> {
    let ((number, suffix), mut count) = (vector(first)?, 1);
    while let [Punct(b','), Token::Word(next), rest @ ..] = tokens {
        if count == 4 || vector(next.as_bytes())? != ((number + count) % 32, suffix) {
            return None;
        }
        (tokens, count) = (rest, count + 1);
    }
    match *tokens {
        [Punct(b'}'), Punct(b'['), Int(index), Punct(b']'), ref rest @ ..] => {
            Some((Operand::ElementList(element(first, index)?, count), rest))
        }
        [Punct(b'}'), ref rest @ ..] => Some((Operand::List(Fpr { number, shape: arrangement(suffix)? }, count), rest)),
        _ => None,
    }
}

pub(super) fn register(name: &[u8]) -> Option<Operand> {
    let general = |number, is_wide, is_stack| Some(Operand::Int(Gpr { number, is_wide, is_stack }));
    match *name {
        [b's', b'p'] => general(31, true, true),
        [b'w', b's', b'p'] => general(31, false, true),
        [b'f', b'p'] => general(29, true, false),
        [b'l', b'r'] => general(30, true, false),
        [size @ (b'w' | b'x'), b'z', b'r'] => general(31, size == b'x', false),
        [size @ (b'w' | b'x'), ref digits @ ..] => general(number(digits).filter(|&it| it < 31)?, size == b'x', false),
        [b'v', ..] => {
            let (number, suffix) = vector(name)?;
            Some(Operand::Simd(Fpr { number, shape: arrangement(suffix)? }))
        }
        [size, ref digits @ ..] => {
            let (number, size) = (number(digits)?, place_in(b"bhsdq", size)?);
            Some(Operand::Simd(Fpr { number, shape: Shape { size, extent: Extent::Scalar } }))
        }
        [] => None,
    }
}

/// The number in `v12.4s`, and what follows the dot.
fn vector(name: &[u8]) -> Option<(u32, &[u8])> {
    let (name, dot) = (name.strip_prefix(b"v")?, place_in(name, b'.')? as usize);
    Some((number(&name[..dot - 1])?, &name[dot..]))
}

fn arrangement(suffix: &[u8]) -> Option<Shape> {
    let (size, extent) = match suffix {
        b"8b" => (0, Extent::Half),
        b"16b" => (0, Extent::Full),
        b"4h" => (1, Extent::Half),
        b"8h" => (1, Extent::Full),
        b"2s" => (2, Extent::Half),
        b"4s" => (2, Extent::Full),
        b"1d" => (3, Extent::Half),
        b"2d" => (3, Extent::Full),
        _ => return None,
    };
    Some(Shape { size, extent })
}

fn element(name: &[u8], index: i64) -> Option<Element> {
    let (number, suffix) = vector(name)?;
    let size = if let [letter] = *suffix { place_in(b"bhsd", letter)? } else { arrangement(suffix)?.size };
    Some(Element { number, size, index: u32::try_from(index).ok().filter(|&index| index < 16 >> size)? })
}

fn number(digits: &[u8]) -> Option<u32> {
    let number = match *digits {
        [ones @ b'0'..=b'9'] => ones - b'0',
        [tens @ b'1'..=b'3', ones @ b'0'..=b'9'] => 10 * (tens - b'0') + (ones - b'0'),
        _ => return None,
    };
    (number < 32).then_some(number.into())
}

fn place_in(letters: &[u8], letter: u8) -> Option<u32> {
    letters.iter().position(|&each| each == letter).map(|place| place as u32)
}

/// The `cond` field. Its lowest bit inverts it.
pub(super) fn condition(name: &[u8]) -> Encoded {
    Ok(match name {
        b"eq" => 0,
        b"ne" => 1,
        b"hs" | b"cs" => 2,
        b"lo" | b"cc" => 3,
        b"mi" => 4,
        b"pl" => 5,
        b"vs" => 6,
        b"vc" => 7,
        b"hi" => 8,
        b"ls" => 9,
        b"ge" => 10,
        b"lt" => 11,
        b"gt" => 12,
        b"le" => 13,
        _ => return Err("the encoder knows no such condition"),
    })
}
