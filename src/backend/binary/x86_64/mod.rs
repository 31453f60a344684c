//! The x86-64 encoder. Of several encodings it picks the one that the GNU assembler does.
//!
//! [`operand`] reads the tokens, [`table`] has the [forms](form) of each mnemonic, [`fields`] finds the first that the
//! operands fit, and [`write`](mod@write) makes the bytes. Direct jumps and calls are done here.

mod fields;
mod form;
mod operand;
mod table;
mod write;

use object::elf::{self, RelocationType};

use self::fields::{Fields, Spelling};
use self::form::Scheme;
use self::operand::{Bank, Modifier, Operand, Operands, Register, Value};
use self::write::Prefixes;
use super::encoder::{Code, Encoder, Reach, Unencodable};
use super::token::{Place, Token};

/// Beside the sixteen conditions, the branch that is always taken.
const ALWAYS: u32 = 16;
const SHORT_BRANCH: u8 = 2;

/// The instructions of 1 to 11 bytes that do nothing.
const NOPS: [&[u8]; 11] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

struct X86_64;

pub(super) fn encoder() -> &'static dyn Encoder {
    &X86_64
}

impl Encoder for X86_64 {
    fn encode(&self, mut tokens: &[Token], code: &mut Code) -> Result<(), Unencodable> {
        let (mut prefixes, count) = (Prefixes::default(), tokens.len());
        let mnemonic = loop {
            let [Token::Word(word), rest @ ..] = tokens else { return Err("it has no mnemonic") };
            tokens = rest;
            match add_prefix(&mut prefixes, word.as_bytes()) {
                // On a line of its own, a prefix is a byte before whatever comes next.
                Some(byte) if count == 1 => {
                    code.bytes.push(byte);
                    return Ok(());
                }
                Some(_) => {}
                None => break word.as_bytes(),
            }
        };
        let has_prefix = tokens.len() + 1 < count;
        let is_jump_or_call = matches!(mnemonic, [b'j', ..] | b"call" | b"callq");
        if !is_jump_or_call || operand::eat(&mut tokens, b'*') {
            from_table(code, prefixes, mnemonic, &Operands::parse(tokens)?)
        } else if has_prefix {
            Err("a prefix of a direct jump or call must have a line of its own")
        } else {
            direct(code, mnemonic, &Operands::parse(tokens)?)
        }
    }

    fn branch_size(&self, branch: u32, distance: i64) -> u8 {
        match branch {
            _ if i8::try_from(distance - i64::from(SHORT_BRANCH)).is_ok() => SHORT_BRANCH,
            ALWAYS => 5,
            _ => 6,
        }
    }

    fn write_branch(&self, branch: u32, size: u8, distance: i64, out: &mut Vec<u8>) -> Result<(), Unencodable> {
        const TOO_FAR: Unencodable = "its label is too far away";
        let offset = distance - i64::from(size);
        if size == SHORT_BRANCH {
            let opcode = if branch == ALWAYS { 0xeb } else { 0x70 + branch as u8 };
            out.extend([opcode, i8::try_from(offset).map_err(|_| TOO_FAR)? as u8]);
        } else {
            far_opcode(branch, out);
            out.extend(i32::try_from(offset).map_err(|_| TOO_FAR)?.to_le_bytes());
        }
        Ok(())
    }

    fn pad(&self, mut count: usize, out: &mut Vec<u8>) {
        while count > 0 {
            let nop = NOPS[count.min(NOPS.len()) - 1];
            out.extend_from_slice(nop);
            count -= nop.len();
        }
    }

    fn reach(&self, kind: RelocationType) -> Reach {
        match kind {
            elf::R_X86_64_PC32 => Reach::Relative,
            elf::R_X86_64_PLT32 => Reach::Call,
            elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_64 => Reach::Address,
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => Reach::Got,
            _ => Reach::ThreadLocal,
        }
    }

    fn patch(&self, kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable> {
        let (value, size) = match (self.reach(kind), kind) {
            (Reach::ThreadLocal, _) => return Err("only a linker knows where a thread-local symbol is"),
            (_, elf::R_X86_64_64) => (Some(target), 8),
            (_, elf::R_X86_64_32) => (u32::try_from(target).ok().map(u64::from), 4),
            (reach, _) => {
                let value = if reach == Reach::Address { target } else { target.wrapping_sub(at) };
                (i32::try_from(value as i64).ok().map(|_| value), 4)
            }
        };
        let value = value.ok_or("the address is beyond the reach of 32 bits")?;
        bytes[..size].copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }

    fn dwarf_register(&self, name: &str) -> Option<u16> {
        const FIRST_EIGHT: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
        const XMM0: u16 = 17;
        let Register { bank, number, .. } = Register::named(name.as_bytes())?;
        match bank {
            Bank::Quad => Some(FIRST_EIGHT.get(usize::from(number)).copied().unwrap_or(number.into())),
            Bank::Xmm | Bank::Ymm => Some(XMM0 + u16::from(number)),
            _ => None,
        }
    }
}

/// If the word is a prefix, adds it and returns its byte.
fn add_prefix(prefixes: &mut Prefixes, word: &[u8]) -> Option<u8> {
    Some(match word {
        b"rep" | b"repe" | b"repz" => *prefixes.repeat.insert(0xf3),
        b"repne" | b"repnz" => *prefixes.repeat.insert(0xf2),
        b"notrack" => *prefixes.segment.insert(0x3e),
        b"lock" => {
            prefixes.is_locked = true;
            write::LOCK
        }
        b"data16" => {
            prefixes.has_operand_size = true;
            write::OPERAND_SIZE
        }
        b"rex64" => {
            prefixes.rex = write::REX_W;
            write::REX | write::REX_W
        }
        _ => return None,
    })
}

/// The last letter of a mnemonic may be an operand size or a part of its name. In `movq` the operands decide which.
fn from_table(code: &mut Code, prefixes: Prefixes, mnemonic: &[u8], operands: &Operands) -> Result<(), Unencodable> {
    let suffixed = match mnemonic {
        [stem @ .., b'b'] => Some((stem, Some(Bank::Byte))),
        [stem @ .., b'w'] => Some((stem, Some(Bank::Word))),
        [stem @ .., b'l'] => Some((stem, Some(Bank::Long))),
        [stem @ .., b'q'] => Some((stem, Some(Bank::Quad))),
        _ => None,
    };
    let mut failure = "the instruction is unknown";
    for (stem, suffix) in suffixed.into_iter().chain([(mnemonic, None)]) {
        let Some(found) = table::find(stem) else { continue };
        failure = "the instruction has no form with such operands, or an immediate is out of range";
        let with_predicate;
        let operands = match found.predicate {
            Some(predicate) => {
                with_predicate = operands.after_immediate(predicate).ok_or(failure)?;
                with_predicate.as_slice()
            }
            None => operands.as_slice(),
        };
        for form in found.forms.iter().filter(|form| !found.adds_vex || form.scheme == Scheme::Both) {
            let spelling = Spelling { suffix, is_vex: found.adds_vex || form.scheme == Scheme::Vex };
            if let Some(fields) = Fields::fit(form, spelling, operands) {
                return write::instruction(code, prefixes, form, found.condition, &fields);
            }
        }
    }
    Err(failure)
}

/// A jump or a call to a label or a symbol.
fn direct(code: &mut Code, mnemonic: &[u8], operands: &Operands) -> Result<(), Unencodable> {
    let branch = match mnemonic {
        b"jmp" => Some(ALWAYS),
        [b'j', name @ ..] => Some(table::condition(name).ok_or("the instruction is unknown")?.into()),
        _ => None,
    };
    let (place, modifier, addend) = match operands.as_slice() {
        [Operand::Memory(memory)]
            if let Value { number, symbol: Some((place, modifier @ (Modifier::None | Modifier::Plt))) } =
                memory.displacement
                && memory.is_displacement_only() =>
        {
            (place, modifier, number)
        }
        _ => return Err("it needs a label or a symbol, or `*` before a register or memory"),
    };
    match (branch, place, addend) {
        (Some(branch), Place::Label(label), 0) => {
            code.branch(branch, label);
            return Ok(());
        }
        (Some(branch), ..) => far_opcode(branch, &mut code.bytes),
        (None, ..) => code.bytes.push(0xe8),
    }
    // A stub can stand for a function, but not for a place within one.
    let may_use_stub = modifier == Modifier::Plt || (addend == 0 && !matches!(place, Place::Label(_)));
    code.fixup(if may_use_stub { elf::R_X86_64_PLT32 } else { elf::R_X86_64_PC32 }, place, addend.wrapping_sub(4));
    code.bytes.extend([0; 4]);
    Ok(())
}

/// That of a jump with a 32-bit distance.
fn far_opcode(branch: u32, out: &mut Vec<u8>) {
    if branch == ALWAYS { out.push(0xe9) } else { out.extend([0x0f, 0x80 + branch as u8]) }
}
