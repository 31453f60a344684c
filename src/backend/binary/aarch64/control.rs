//! Branches, addresses relative to the code, hints, barriers and system registers.

use super::immediates::below;
use super::operands::Operand::{self, Immediate, Int, Name, Symbol};
use super::operands::condition;
use super::relocations::{self, Use};
use super::{Encoded, UNKNOWN};
use crate::backend::binary::encoder::Code;

/// Hint number 0.
pub(super) const NOP: u32 = 0xd503_201f;

pub(super) fn encode(mnemonic: &[u8], operands: &[Operand], code: &mut Code) -> Encoded {
    match *operands {
        [ref others @ .., Symbol(symbol)] => {
            let (word, purpose) = with_label(mnemonic, others)?;
            relocations::request(code, symbol, purpose)?;
            Ok(word)
        }
        [] => match mnemonic {
            b"ret" => Ok(0xd65f_03c0),
            b"isb" => Ok(0xd503_3fdf),
            b"clrex" => Ok(0xd503_3f5f),
            _ => Ok(NOP | hint(mnemonic)? << 5),
        },
        [Int(target)] => {
            let bits = match mnemonic {
                b"br" => 0xd61f_0000,
                b"blr" => 0xd63f_0000,
                b"ret" => 0xd65f_0000,
                _ => return Err(UNKNOWN),
            };
            Ok(bits | target.sized(true)?.or_zero()? << 5)
        }
        [Immediate(number)] => match mnemonic {
            b"brk" => Ok(0xd420_0000 | below(number, 1 << 16)? << 5),
            b"hlt" => Ok(0xd440_0000 | below(number, 1 << 16)? << 5),
            b"svc" => Ok(0xd400_0001 | below(number, 1 << 16)? << 5),
            b"udf" => below(number, 1 << 16),
            b"hint" => Ok(NOP | below(number, 1 << 7)? << 5),
            _ => Err(UNKNOWN),
        },
        [Name(option)] => match (mnemonic, option.as_bytes()) {
            (b"dmb", option) => Ok(0xd503_30bf | barrier(option)? << 8),
            (b"dsb", option) => Ok(0xd503_309f | barrier(option)? << 8),
            (b"bti", b"c") => Ok(NOP | 34 << 5),
            (b"bti", b"j") => Ok(NOP | 36 << 5),
            (b"bti", b"jc") => Ok(NOP | 38 << 5),
            _ => Err(UNKNOWN),
        },
        [Int(t), Name(name)] if mnemonic == b"mrs" => {
            Ok(0xd530_0000 | system_register(name.as_bytes())? | t.sized(true)?.or_zero()?)
        }
        [Name(name), Int(t)] if mnemonic == b"msr" => {
            Ok(0xd510_0000 | system_register(name.as_bytes())? | t.sized(true)?.or_zero()?)
        }
        _ => Err(UNKNOWN),
    }
}

/// An instruction whose last operand, which is left out here, is an address.
fn with_label(mnemonic: &[u8], operands: &[Operand]) -> Result<(u32, Use), &'static str> {
    let if_not_zero = u32::from(mnemonic.ends_with(b"nz")) << 24;
    Ok(match (mnemonic, operands) {
        (b"b", []) => (0x1400_0000, Use::Jump),
        (b"bl", []) => (0x9400_0000, Use::Call),
        ([b'b', b'.', name @ ..] | [b'b', name @ ..], []) => (0x5400_0000 | condition(name)?, Use::Branch),
        (b"cbz" | b"cbnz", &[Int(t)]) => (0x3400_0000 | if_not_zero | t.sf() | t.or_zero()?, Use::Branch),
        (b"tbz" | b"tbnz", &[Int(t), Immediate(bit)]) => {
            let bit = below(bit, t.width())?;
            (0x3600_0000 | if_not_zero | (bit / 32) << 31 | (bit % 32) << 19 | t.or_zero()?, Use::TestBit)
        }
        (b"adr", &[Int(d)]) => (0x1000_0000 | d.sized(true)?.or_zero()?, Use::Near),
        (b"adrp", &[Int(d)]) => (0x9000_0000 | d.sized(true)?.or_zero()?, Use::Page),
        _ => return Err(UNKNOWN),
    })
}

fn hint(mnemonic: &[u8]) -> Encoded {
    Ok(match mnemonic {
        b"nop" => 0,
        b"yield" => 1,
        b"wfe" => 2,
        b"wfi" => 3,
        b"sev" => 4,
        b"sevl" => 5,
        b"xpaclri" => 7,
        b"csdb" => 20,
        b"paciasp" => 25,
        b"pacibsp" => 27,
        b"autiasp" => 29,
        b"autibsp" => 31,
        b"bti" => 32,
        _ => return Err(UNKNOWN),
    })
}

/// The domain, and then which accesses are ordered.
fn barrier(option: &[u8]) -> Encoded {
    let (domain, accesses) = match option {
        [b'o', b's', b'h', rest @ ..] => (0, rest),
        [b'n', b's', b'h', rest @ ..] => (1, rest),
        [b'i', b's', b'h', rest @ ..] => (2, rest),
        b"sy" => (3, &[][..]),
        rest => (3, rest),
    };
    match accesses {
        b"ld" => Ok(domain << 2 | 1),
        b"st" => Ok(domain << 2 | 2),
        b"" => Ok(domain << 2 | 3),
        _ => Err(UNKNOWN),
    }
}

fn system_register(name: &[u8]) -> Encoded {
    let [op1, crn, crm, op2] = match name {
        b"sp_el0" => [0, 4, 1, 0],
        b"nzcv" => [3, 4, 2, 0],
        b"fpcr" => [3, 4, 4, 0],
        b"fpsr" => [3, 4, 4, 1],
        b"tpidr_el0" => [3, 13, 0, 2],
        b"tpidrro_el0" => [3, 13, 0, 3],
        b"tpidr_el1" => [0, 13, 0, 4],
        b"tpidr_el2" => [4, 13, 0, 2],
        b"tpidr_el3" => [6, 13, 0, 2],
        b"cntfrq_el0" => [3, 14, 0, 0],
        b"cntvct_el0" => [3, 14, 0, 2],
        _ => return Err("the encoder knows no such system register"),
    };
    // `op0` is 3 for all of these.
    Ok(1 << 19 | op1 << 16 | crn << 12 | crm << 8 | op2 << 5)
}
