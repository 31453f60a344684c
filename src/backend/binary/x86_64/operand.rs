//! The operands of an instruction, read from its tokens in AT&T syntax.

use crate::backend::binary::encoder::Unencodable;
use crate::backend::binary::token::{Place, Token};

const MOST_OPERANDS: usize = 4;
const MALFORMED: Unencodable = "an operand is neither a register, an immediate nor an address";

/// The registers of one kind and width. The first four also stand for an operand size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bank {
    Byte,
    Word,
    Long,
    Quad,
    Xmm,
    Ymm,
    X87,
}

#[derive(Clone, Copy)]
pub(super) struct Register {
    pub(super) bank: Bank,
    pub(super) number: u8,
    /// `%ah` to `%bh`, whose numbers mean `%spl` to `%dil` after a REX prefix.
    pub(super) is_high_byte: bool,
}

/// What follows a symbol's `@`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Modifier {
    None,
    Plt,
    GotPcRel,
    GotTpOff,
    TlsGd,
    TlsLd,
    TpOff,
    DtpOff,
}

const MODIFIERS: [(&str, Modifier); 7] = [
    ("plt", Modifier::Plt),
    ("gotpcrel", Modifier::GotPcRel),
    ("gottpoff", Modifier::GotTpOff),
    ("tlsgd", Modifier::TlsGd),
    ("tlsld", Modifier::TlsLd),
    ("tpoff", Modifier::TpOff),
    ("dtpoff", Modifier::DtpOff),
];

/// An immediate or a displacement: a number, which may be added to a symbol.
#[derive(Clone, Copy, Default)]
pub(super) struct Value {
    pub(super) number: i64,
    pub(super) symbol: Option<(Place, Modifier)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    /// The prefix that chooses it.
    pub(super) segment: Option<u8>,
    pub(super) displacement: Value,
    pub(super) is_rip_relative: bool,
    pub(super) base: Option<Register>,
    pub(super) index: Option<Register>,
    /// How far the index is shifted left.
    pub(super) shift: u8,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Immediate(Value),
    Memory(Memory),
}

/// Sources come first, and the destination last.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    list: [Operand; MOST_OPERANDS],
    count: usize,
}

impl Operands {
    pub(super) fn parse(mut tokens: &[Token]) -> Result<Operands, Unencodable> {
        let mut operands = Operands { list: [Operand::Immediate(Value::default()); MOST_OPERANDS], count: 0 };
        while !tokens.is_empty() {
            if operands.count > 0 && !eat(&mut tokens, b',') {
                return Err(MALFORMED);
            }
            *operands.list.get_mut(operands.count).ok_or("it has too many operands")? = operand(&mut tokens)?;
            operands.count += 1;
        }
        Ok(operands)
    }

    #[inline]
    pub(super) fn as_slice(&self) -> &[Operand] {
        &self.list[..self.count]
    }

    /// The same with an immediate in front, if there is room.
    pub(super) fn after_immediate(mut self, number: u8) -> Option<Operands> {
        self.list.copy_within(..MOST_OPERANDS - 1, 1);
        self.list[0] = Operand::Immediate(Value { number: number.into(), symbol: None });
        self.count += 1;
        (self.count <= MOST_OPERANDS).then_some(self)
    }
}

impl Memory {
    pub(super) fn is_displacement_only(&self) -> bool {
        self.segment.is_none() && !self.is_rip_relative && self.base.is_none() && self.index.is_none()
    }
}

impl Register {
    /// The register with a name such as `%eax`, `%r9b` or `%ymm3`.
    pub(super) fn named(name: &[u8]) -> Option<Register> {
        let (bank, number) = match *name.strip_prefix(b"%")? {
            [b'x', b'm', b'm', ref digits @ ..] => (Bank::Xmm, below_sixteen(digits)?),
            [b'y', b'm', b'm', ref digits @ ..] => (Bank::Ymm, below_sixteen(digits)?),
            [b'r', ref rest @ ..] if rest.first()?.is_ascii_digit() => {
                let (bank, digits) = match rest.split_last()? {
                    (b'b', digits) => (Bank::Byte, digits),
                    (b'w', digits) => (Bank::Word, digits),
                    (b'd', digits) => (Bank::Long, digits),
                    _ => (Bank::Quad, rest),
                };
                (bank, below_sixteen(digits).filter(|&number| number >= 8)?)
            }
            [b'r', first, second] => (Bank::Quad, first_eight([first, second])?),
            [b'e', first, second] => (Bank::Long, first_eight([first, second])?),
            [first, second, b'l'] => (Bank::Byte, first_eight([first, second]).filter(|&number| number >= 4)?),
            [first, b'l'] => (Bank::Byte, first_eight([first, b'x'])?),
            [first, b'h'] => {
                return Some(Register {
                    bank: Bank::Byte,
                    number: first_eight([first, b'x'])? + 4,
                    is_high_byte: true,
                });
            }
            [b's', b't'] => (Bank::X87, 0),
            [first, second] => (Bank::Word, first_eight([first, second])?),
            _ => return None,
        };
        Some(Register { bank, number, is_high_byte: false })
    }

    pub(super) fn is_vector(self) -> bool {
        matches!(self.bank, Bank::Xmm | Bank::Ymm)
    }
}

fn first_eight(name: [u8; 2]) -> Option<u8> {
    [b"ax", b"cx", b"dx", b"bx", b"sp", b"bp", b"si", b"di"].iter().position(|known| **known == name).map(|at| at as u8)
}

fn below_sixteen(digits: &[u8]) -> Option<u8> {
    match *digits {
        [digit @ b'0'..=b'9'] => Some(digit - b'0'),
        [b'1', digit @ b'0'..=b'5'] => Some(10 + digit - b'0'),
        _ => None,
    }
}

/// Steps over this character, if it comes next.
#[inline]
pub(super) fn eat(tokens: &mut &[Token], mark: u8) -> bool {
    let is_next = matches!(tokens.first(), Some(&Token::Punct(next)) if next == mark);
    if is_next {
        *tokens = &tokens[1..];
    }
    is_next
}

fn operand(tokens: &mut &[Token]) -> Result<Operand, Unencodable> {
    if eat(tokens, b'$') {
        return Ok(Operand::Immediate(value(tokens)?.ok_or(MALFORMED)?));
    }
    if let [Token::Word(name), Token::Punct(b':'), rest @ ..] = tokens {
        let segment = match name.as_bytes() {
            b"%fs" => 0x64,
            b"%gs" => 0x65,
            _ => return Err("the only segments are `%fs` and `%gs`"),
        };
        *tokens = rest;
        return Ok(Operand::Memory(Memory { segment: Some(segment), ..memory(tokens)? }));
    }
    match (register(tokens)?, *tokens) {
        (
            Some(top @ Register { bank: Bank::X87, .. }),
            [Token::Punct(b'('), Token::Int(number @ 0..8), Token::Punct(b')'), rest @ ..],
        ) => {
            *tokens = rest;
            Ok(Operand::Register(Register { number: *number as u8, ..top }))
        }
        (Some(register), _) => Ok(Operand::Register(register)),
        (None, _) => memory(tokens).map(Operand::Memory),
    }
}

#[inline]
fn register(tokens: &mut &[Token]) -> Result<Option<Register>, Unencodable> {
    let [Token::Word(name), rest @ ..] = tokens else { return Ok(None) };
    *tokens = rest;
    Register::named(name.as_bytes()).map(Some).ok_or("it names an unknown register")
}

fn value(tokens: &mut &[Token]) -> Result<Option<Value>, Unencodable> {
    let (value, rest) = match **tokens {
        [Token::Int(number), ref rest @ ..] => (Value { number, symbol: None }, rest),
        [Token::Place(place, number), Token::Punct(b'@'), Token::Word(name), ref rest @ ..] => {
            let known = MODIFIERS.iter().find(|known| known.0.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
            let modifier = known.ok_or("what follows `@` is no known relocation")?.1;
            (Value { number, symbol: Some((place, modifier)) }, rest)
        }
        [Token::Place(place, number), ref rest @ ..] => (Value { number, symbol: Some((place, Modifier::None)) }, rest),
        _ => return Ok(None),
    };
    *tokens = rest;
    Ok(Some(value))
}

/// `DISPLACEMENT(BASE, INDEX, SCALE)`, of which most parts may be left out.
fn memory(tokens: &mut &[Token]) -> Result<Memory, Unencodable> {
    let displacement = value(tokens)?;
    let mut memory = Memory { displacement: displacement.unwrap_or_default(), ..Memory::default() };
    if !eat(tokens, b'(') {
        return displacement.map(|_| memory).ok_or(MALFORMED);
    }
    if let [Token::Word(name), Token::Punct(b')'), rest @ ..] = tokens
        && name.as_bytes() == b"%rip"
    {
        *tokens = rest;
        return Ok(Memory { is_rip_relative: true, ..memory });
    }
    memory.base = register(tokens)?;
    if eat(tokens, b',') {
        memory.index = Some(register(tokens)?.ok_or(MALFORMED)?);
        if let [Token::Punct(b','), Token::Int(scale), rest @ ..] = tokens {
            let shift = [1, 2, 4, 8].iter().position(|known| known == scale);
            memory.shift = shift.ok_or("a scale is 1, 2, 4 or 8")? as u8;
            *tokens = rest;
        }
    }
    if !eat(tokens, b')') {
        return Err(MALFORMED);
    }
    let scalar_index = memory.index.filter(|index| !index.is_vector());
    match (memory.base.map(|base| base.bank), scalar_index.map(|index| index.bank)) {
        _ if scalar_index.is_some_and(|index| index.number == 4) => Err("the stack pointer cannot be an index"),
        (None, None) if memory.index.is_none() => Err(MALFORMED),
        (None | Some(Bank::Quad), None | Some(Bank::Quad)) | (None | Some(Bank::Long), None | Some(Bank::Long)) => {
            Ok(memory)
        }
        _ => Err("the registers of an address must all have 64 bits, or all 32"),
    }
}
