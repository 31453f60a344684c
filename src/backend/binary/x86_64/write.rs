//! Writes an instruction's bytes: prefixes, opcode, ModRM, SIB, displacement and immediate.

use object::elf::{self, RelocationType};

use super::fields::{Fields, Rm};
use super::form::{B, Form, Map};
use super::operand::{Bank, Memory, Modifier, Value};
use crate::backend::binary::encoder::{Code, Unencodable};

pub(super) const OPERAND_SIZE: u8 = 0x66;
const ADDRESS_SIZE: u8 = 0x67;
pub(super) const LOCK: u8 = 0xf0;
pub(super) const REX: u8 = 0x40;
pub(super) const REX_W: u8 = 8;
const REX_R: u8 = 4;

/// In the `r/m` field, that a SIB byte follows; as an index, that there is none.
const ESCAPE: u8 = 4;
/// As a base without a displacement, that a 32-bit displacement stands in its place.
const NO_BASE: u8 = 5;

const WRONG_RELOCATION: Unencodable = "what follows `@` does not suit the operand";

/// The prefixes that are words before the mnemonic.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefixes {
    /// That of `notrack`.
    pub(super) segment: Option<u8>,
    pub(super) has_operand_size: bool,
    pub(super) repeat: Option<u8>,
    pub(super) is_locked: bool,
    /// The bits that `rex64` sets.
    pub(super) rex: u8,
}

/// `condition` is added to the opcode.
pub(super) fn instruction(
    code: &mut Code,
    prefixes: Prefixes,
    form: &Form,
    condition: u8,
    fields: &Fields<'_>,
) -> Result<(), Unencodable> {
    let memory = if let Rm::Memory(memory) = fields.rm { Some(memory) } else { None };
    let segment = memory.and_then(|memory| memory.segment);
    if prefixes.is_locked && memory.is_none() {
        return Err("`lock` needs an operand in memory");
    } else if prefixes.segment.is_some() && segment.is_some() {
        return Err("it has two segment prefixes");
    }
    code.bytes.extend(prefixes.segment.or(segment));
    if memory.is_some_and(has_narrow_address) {
        code.bytes.push(ADDRESS_SIZE);
    }
    let rex = rex_bits(form, fields) | prefixes.rex;
    let has_rex = rex != 0 || fields.needs_rex;
    if fields.is_vex {
        vex_prefix(&mut code.bytes, prefixes, form, fields, rex)?;
    } else if has_rex && fields.has_high_byte {
        return Err("`%ah`, `%bh`, `%ch` and `%dh` cannot be named beside a REX prefix");
    } else {
        legacy_prefixes(&mut code.bytes, prefixes, form, fields, has_rex.then_some(REX | rex))?;
    }

    let is_wider_than_bytes = form.sizes & B != 0 && fields.size != Some(Bank::Byte);
    let opcode = form.opcode + condition + u8::from(is_wider_than_bytes) + (fields.in_opcode & 7);
    code.bytes.push(opcode);
    code.bytes.extend(form.last_byte);
    match fields.rm {
        Rm::Absent => {}
        Rm::Register(number) => code.bytes.push(three_fields(3, fields.reg, number)),
        Rm::Memory(memory) => {
            let through_got = match form.map == Map::Primary && is_relaxable(opcode, fields) {
                true if has_rex => elf::R_X86_64_REX_GOTPCRELX,
                true => elf::R_X86_64_GOTPCRELX,
                false => elf::R_X86_64_GOTPCREL,
            };
            address(code, fields, memory, through_got)?;
        }
    }
    immediate(code, fields)
}

/// W, R, X and B, which a VEX prefix has too.
fn rex_bits(form: &Form, fields: &Fields<'_>) -> u8 {
    let is_wide = form.has_w || (fields.size == Some(Bank::Quad) && !form.is_quad_by_default);
    let [index, base] = match fields.rm {
        Rm::Absent => [0, fields.in_opcode],
        Rm::Register(number) => [0, number],
        Rm::Memory(memory) => [memory.index, memory.base].map(|register| register.map_or(0, |each| each.number)),
    };
    u8::from(is_wide) << 3 | (fields.reg >> 3) << 2 | (index >> 3) << 1 | base >> 3
}

fn legacy_prefixes(
    out: &mut Vec<u8>,
    prefixes: Prefixes,
    form: &Form,
    fields: &Fields<'_>,
    rex: Option<u8>,
) -> Result<(), Unencodable> {
    if prefixes.repeat.is_some() && form.prefix != 0 {
        return Err("a repeat prefix would make it another instruction");
    }
    if prefixes.has_operand_size || fields.size == Some(Bank::Word) {
        out.push(OPERAND_SIZE);
    }
    if form.prefix != 0 {
        out.push(form.prefix);
    }
    out.extend(prefixes.repeat);
    if prefixes.is_locked {
        out.push(LOCK);
    }
    out.extend(rex);
    match form.map {
        Map::Primary => {}
        Map::Of0F => out.push(0x0f),
        Map::Of0F38 => out.extend([0x0f, 0x38]),
        Map::Of0F3A => out.extend([0x0f, 0x3a]),
    }
    Ok(())
}

/// Its registers are stored inverted. The short form has only R, and only for the first map.
fn vex_prefix(
    out: &mut Vec<u8>,
    prefixes: Prefixes,
    form: &Form,
    fields: &Fields<'_>,
    rex: u8,
) -> Result<(), Unencodable> {
    if prefixes.has_operand_size || prefixes.repeat.is_some() || prefixes.is_locked || prefixes.rex != 0 {
        return Err("an instruction with a VEX prefix can have no such prefix");
    }
    let implied_prefix = match form.prefix {
        0x66 => 1,
        0xf3 => 2,
        0xf2 => 3,
        _ => 0,
    };
    let last = (!fields.vvvv & 15) << 3 | u8::from(fields.is_ymm == Some(true)) << 2 | implied_prefix;
    if form.map == Map::Of0F && rex & !REX_R == 0 {
        out.extend([0xc5, (!rex & REX_R) << 5 | last]);
    } else {
        out.extend([0xc4, !rex << 5 | form.map as u8, (rex & REX_W) << 4 | last]);
    }
    Ok(())
}

/// A ModRM or SIB byte.
fn three_fields(top: u8, middle: u8, bottom: u8) -> u8 {
    top << 6 | (middle & 7) << 3 | bottom & 7
}

fn has_narrow_address(memory: &Memory) -> bool {
    [memory.base, memory.index].into_iter().flatten().any(|register| register.bank == Bank::Long)
}

/// Whether a linker may rewrite the instruction to do without the global offset table: the ABI lists a load, `test`,
/// the eight binary operations, `call` and `jmp`.
fn is_relaxable(opcode: u8, fields: &Fields<'_>) -> bool {
    let is_listed = matches!((opcode, fields.reg), (0x8b | 0x85, _) | (0xff, 2 | 4)) || opcode & !0x38 == 3;
    is_listed && fields.size != Some(Bank::Word)
}

/// The ModRM byte, and whatever else an address needs.
fn address(
    code: &mut Code,
    fields: &Fields<'_>,
    memory: &Memory,
    through_got: RelocationType,
) -> Result<(), Unencodable> {
    let Value { number, symbol } = memory.displacement;
    let displacement = i32::try_from(number).map_err(|_| "its displacement does not fit in 32 bits")?;
    let base = memory.base.map_or(NO_BASE, |base| base.number & 7);
    let (mode, bytes) = match displacement {
        _ if memory.base.is_none() => (0, 4),
        0 if symbol.is_none() && base != NO_BASE => (0, 0),
        -128..=127 if symbol.is_none() => (1, 1),
        _ => (2, 4),
    };
    if memory.is_rip_relative || (memory.base.is_some() && memory.index.is_none() && base != ESCAPE) {
        code.bytes.push(three_fields(mode, fields.reg, base));
    } else {
        let index = memory.index.map_or(ESCAPE, |index| index.number);
        code.bytes.extend([three_fields(mode, fields.reg, ESCAPE), three_fields(memory.shift, index, base)]);
    }

    let Some((place, modifier)) = symbol else {
        code.bytes.extend_from_slice(&displacement.to_le_bytes()[..bytes]);
        return Ok(());
    };
    if memory.is_rip_relative {
        let kind = match modifier {
            Modifier::None => elf::R_X86_64_PC32,
            Modifier::Plt => elf::R_X86_64_PLT32,
            Modifier::GotPcRel => through_got,
            Modifier::GotTpOff => elf::R_X86_64_GOTTPOFF,
            Modifier::TlsGd => elf::R_X86_64_TLSGD,
            Modifier::TlsLd => elf::R_X86_64_TLSLD,
            Modifier::TpOff | Modifier::DtpOff => return Err(WRONG_RELOCATION),
        };
        // `%rip` is the end of the instruction.
        code.fixup(kind, place, number - 4 - i64::from(fields.immediate_bytes));
    } else {
        code.fixup(absolute(modifier, !has_narrow_address(memory))?, place, number);
    }
    code.bytes.extend([0; 4]);
    Ok(())
}

fn immediate(code: &mut Code, fields: &Fields<'_>) -> Result<(), Unencodable> {
    let Value { mut number, symbol } = fields.immediate;
    if let Some((place, modifier)) = symbol {
        let kind = match (fields.immediate_bytes, modifier) {
            (8, Modifier::None) => elf::R_X86_64_64,
            (8, _) => return Err(WRONG_RELOCATION),
            _ => absolute(modifier, fields.size == Some(Bank::Quad))?,
        };
        code.fixup(kind, place, std::mem::take(&mut number));
    }
    code.bytes.extend_from_slice(&number.to_le_bytes()[..fields.immediate_bytes.into()]);
    Ok(())
}

/// The relocation of a 32-bit field that does not count from `%rip`.
fn absolute(modifier: Modifier, is_sign_extended: bool) -> Result<RelocationType, Unencodable> {
    match modifier {
        Modifier::None if is_sign_extended => Ok(elf::R_X86_64_32S),
        Modifier::None => Ok(elf::R_X86_64_32),
        Modifier::TpOff => Ok(elf::R_X86_64_TPOFF32),
        Modifier::DtpOff => Ok(elf::R_X86_64_DTPOFF32),
        _ => Err(WRONG_RELOCATION),
    }
}
