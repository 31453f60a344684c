//! The encoder for Armv8.0-A with Advanced SIMD, by the Arm Architecture Reference Manual's "A64 Instruction Set Encoding".
//!
//! The kinds of an instruction's operands say which group it is in. Each group has tables that give, for a mnemonic,
//! its format and its fixed bits. Aliases become what the GNU assembler makes of them.

mod control;
mod floats;
mod immediates;
mod integers;
mod memory;
mod operands;
mod relocations;
mod simd;
mod simd_moves;
mod simd_tables;

use object::elf::{R_AARCH64_TLSDESC_CALL, RelocationType};

use self::operands::{Operand, Operands};
use super::encoder::{Code, Encoder, Reach, Unencodable};
use super::token::Token;

/// The word of an instruction.
type Encoded = Result<u32, Unencodable>;

const UNKNOWN: Unencodable = "the encoder knows no such instruction with these operands";
const OUT_OF_RANGE: Unencodable = "an operand is out of range";
const MIXED_SIZES: Unencodable = "the sizes of its registers do not suit it";

struct AArch64;

pub(super) fn encoder() -> &'static dyn Encoder {
    &AArch64
}

impl Encoder for AArch64 {
    fn encode(&self, tokens: &[Token], code: &mut Code) -> Result<(), Unencodable> {
        let [Token::Word(mnemonic), rest @ ..] = tokens else { return Err(UNKNOWN) };
        let (mnemonic, mut operands) = (mnemonic.as_bytes(), Operands::new());
        operands.read(rest)?;
        if let (b".tlsdesccall", &[Token::Place(symbol, addend)]) = (mnemonic, rest) {
            code.fixup(R_AARCH64_TLSDESC_CALL, symbol, addend);
            return Ok(());
        }
        let word = if matches!(mnemonic, [b'l', b'd', ..] | [b's', b't', ..] | [b'p', b'r', b'f', ..]) {
            memory::encode(mnemonic, &operands, code)
        } else if operands.iter().any(Operand::is_float_or_simd) {
            floats::encode(mnemonic, &operands).unwrap_or_else(|| simd::encode(mnemonic, &operands))
        } else if let Some(row) = integers::row(mnemonic) {
            integers::encode(row, &mut operands, code)
        } else {
            control::encode(mnemonic, &operands, code)
        };
        code.bytes.extend(word?.to_le_bytes());
        Ok(())
    }

    fn branch_size(&self, _: u32, _: i64) -> u8 {
        unreachable!("every branch has one form")
    }

    fn write_branch(&self, _: u32, _: u8, _: i64, _: &mut Vec<u8>) -> Result<(), Unencodable> {
        unreachable!("every branch has one form")
    }

    fn pad(&self, count: usize, out: &mut Vec<u8>) {
        out.resize(out.len() + count % 4, 0);
        (0..count / 4).for_each(|_| out.extend(control::NOP.to_le_bytes()));
    }

    fn reach(&self, kind: RelocationType) -> Reach {
        relocations::reach(kind)
    }

    fn patch(&self, kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable> {
        let word = bytes.first_chunk_mut().ok_or("a relocation lies outside its section")?;
        *word = (u32::from_le_bytes(*word) | relocations::field(kind, at, target)?).to_le_bytes();
        Ok(())
    }

    fn dwarf_register(&self, name: &str) -> Option<u16> {
        const FIRST_FLOAT: u16 = 64;
        match operands::register(name.as_bytes())? {
            Operand::Int(register) => Some(register.or_stack().ok()? as u16),
            Operand::Simd(register) => Some(FIRST_FLOAT + register.number as u16),
            _ => None,
        }
    }
}
