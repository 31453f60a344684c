//! The encoder for RV64GC with Zba, Zbb, Zbs and Zicond, by the RISC-V Instruction Set Manual.
//!
//! A pseudo-instruction is first [expanded](pseudo) as the GNU assembler does it. Each real one gets its 32 bits from
//! its row of the [table], and is then [compressed] if it has a 16-bit form. Nothing is left for a linker to relax.

mod branches;
mod compressed;
mod fields;
mod formats;
mod operands;
mod pseudo;
mod relocations;
mod table;

use object::elf::RelocationType;

use self::operands::{Operand, Operands};
use super::encoder::{Code, Encoder, Reach, Unencodable};
use super::token::Token;

const UNKNOWN: Unencodable = "the encoder knows no such instruction with these operands";
const OUT_OF_RANGE: Unencodable = "an operand is out of range";

struct RiscV64 {
    /// Whether it uses 16-bit instructions, unless an `.option` says otherwise.
    compresses: bool,
}

pub(super) fn encoder(compressed: bool) -> &'static dyn Encoder {
    if compressed { &RiscV64 { compresses: true } } else { &RiscV64 { compresses: false } }
}

/// Where instructions go.
struct Writer<'a> {
    code: &'a mut Code,
    compresses: bool,
}

impl Writer<'_> {
    /// Appends an instruction in its shortest form.
    fn put(&mut self, word: u32) {
        match if self.compresses { compressed::compress(word) } else { None } {
            Some(half) => self.code.bytes.extend(half.to_le_bytes()),
            None => self.put_whole(word),
        }
    }

    fn put_whole(&mut self, word: u32) {
        self.code.bytes.extend(word.to_le_bytes());
    }
}

impl RiscV64 {
    /// The state is a stack of bits, whose lowest says that compression is not as this encoder has it by default.
    fn option(&self, tokens: &[Token], state: &mut u64) -> Result<(), Unencodable> {
        let [Token::Word(option), rest @ ..] = tokens else { return Err(UNKNOWN) };
        *state = match option.as_bytes() {
            b"arch" if rest.chunks(3).all(adds_known_extension) => *state,
            _ if !rest.is_empty() => return Err("the encoder knows no such option"),
            b"push" => *state << 1 | *state & 1,
            b"pop" => *state >> 1,
            b"rvc" => *state & !1 | u64::from(!self.compresses),
            b"norvc" => *state & !1 | u64::from(self.compresses),
            b"pic" | b"relax" | b"norelax" => *state,
            _ => return Err("the encoder knows no such option"),
        };
        Ok(())
    }
}

/// Such as `, +zbb`, which the assembler needs before it takes those instructions. They are always taken here.
fn adds_known_extension(tokens: &[Token]) -> bool {
    let [Token::Punct(b','), Token::Punct(b'+'), Token::Word(name)] = tokens else { return false };
    matches!(name.as_bytes(), b"zba" | b"zbb" | b"zbs" | b"zicond")
}

impl Encoder for RiscV64 {
    fn encode(&self, tokens: &[Token], code: &mut Code) -> Result<(), Unencodable> {
        let [Token::Word(mnemonic), rest @ ..] = tokens else { return Err(UNKNOWN) };
        if mnemonic.as_bytes() == b".option" {
            return self.option(rest, &mut code.state);
        }
        let mut operands = Operands::new();
        operands.read(rest)?;
        let compresses = self.compresses != (code.state & 1 == 1);
        Writer { code, compresses }.instruction(mnemonic.as_bytes(), &operands)
    }

    fn branch_size(&self, branch: u32, distance: i64) -> u8 {
        branches::size(branch, distance)
    }

    fn write_branch(&self, branch: u32, size: u8, distance: i64, out: &mut Vec<u8>) -> Result<(), Unencodable> {
        branches::write(branch, size, distance, out)
    }

    fn pad(&self, count: usize, out: &mut Vec<u8>) {
        out.resize(out.len() + count % 2, 0);
        if count % 4 >= 2 {
            out.extend(compressed::NOP.to_le_bytes());
        }
        (0..count / 4).for_each(|_| out.extend(table::ADDI.to_le_bytes()));
    }

    fn reach(&self, kind: RelocationType) -> Reach {
        relocations::reach(kind)
    }

    fn patch(&self, kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable> {
        relocations::patch(kind, bytes, at, target)
    }

    fn dwarf_register(&self, name: &str) -> Option<u16> {
        const FIRST_FLOAT: u16 = 32;
        match operands::register(name.as_bytes())? {
            Operand::Int(number) => Some(number as u16),
            Operand::Float(number) => Some(FIRST_FLOAT + number as u16),
            _ => None,
        }
    }
}
