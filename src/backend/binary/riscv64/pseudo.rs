//! Pseudo-instructions, as the GNU assembler expands them in position-independent code for RV64GC.

use object::elf::{self, RelocationType};

use super::fields::{fits, low_part};
use super::operands::Operand::{self, Base, Immediate, Int, Name, Part, Symbol};
use super::operands::{RA, T1, ZERO};
use super::relocations::{self, Use};
use super::table::{ADDI, AUIPC, JALR, LOAD};
use super::{UNKNOWN, Writer};
use crate::backend::binary::encoder::Unencodable;
use crate::backend::binary::token::{Place, Word};

type Written = Result<(), Unencodable>;

const LD: u32 = LOAD | 3 << 12;

impl Writer<'_> {
    pub(super) fn instruction(&mut self, mnemonic: &[u8], operands: &[Operand]) -> Written {
        let zero = Int(ZERO);
        match (mnemonic, operands) {
            (b"li", &[Int(d), Immediate(value)]) if fits(value, 12) => {
                self.real(b"addi", &[Int(d), zero, Immediate(value)])
            }
            (b"li", &[Int(d), Immediate(value)]) => self.constant(d, value),
            (b"nop", []) => self.real(b"addi", &[zero, zero, Immediate(0)]),
            // The GNU assembler does not see that this could be a compressed `li`.
            (b"mv", &[Int(d), Int(ZERO)]) => self.uncompressed(b"addi", &[Int(d), zero, Immediate(0)]),
            (b"mv", &[d, a]) => self.real(b"addi", &[d, a, Immediate(0)]),
            (b"not", &[d, a]) => self.real(b"xori", &[d, a, Immediate(-1)]),
            (b"neg", &[d, a]) => self.real(b"sub", &[d, zero, a]),
            (b"negw", &[d, a]) => self.real(b"subw", &[d, zero, a]),
            (b"sext.b", &[d, a]) => self.extend(b"srai", d, a, 8),
            (b"sext.h", &[d, a]) => self.extend(b"srai", d, a, 16),
            (b"sext.w", &[d, a]) => self.real(b"addiw", &[d, a, Immediate(0)]),
            (b"zext.b", &[d, a]) => self.real(b"andi", &[d, a, Immediate(255)]),
            (b"zext.h", &[d, a]) => self.extend(b"srli", d, a, 16),
            (b"zext.w", &[d, a]) => self.extend(b"srli", d, a, 32),
            (b"seqz", &[d, a]) => self.real(b"sltiu", &[d, a, Immediate(1)]),
            (b"snez", &[d, a]) => self.real(b"sltu", &[d, zero, a]),
            (b"sltz", &[d, a]) => self.real(b"slt", &[d, a, zero]),
            (b"sgtz", &[d, a]) => self.real(b"slt", &[d, zero, a]),
            (b"sgt", &[d, a, b]) => self.real(b"slt", &[d, b, a]),
            (b"sgtu", &[d, a, b]) => self.real(b"sltu", &[d, b, a]),
            (_, &[_, _, Immediate(_) | Part(..)]) if let Some(real) = with_immediate(mnemonic) => {
                self.real(real, operands)
            }

            (b"fmv.s", &[d, a]) => self.real(b"fsgnj.s", &[d, a, a]),
            (b"fmv.d", &[d, a]) => self.real(b"fsgnj.d", &[d, a, a]),
            (b"fneg.s", &[d, a]) => self.real(b"fsgnjn.s", &[d, a, a]),
            (b"fneg.d", &[d, a]) => self.real(b"fsgnjn.d", &[d, a, a]),
            (b"fabs.s", &[d, a]) => self.real(b"fsgnjx.s", &[d, a, a]),
            (b"fabs.d", &[d, a]) => self.real(b"fsgnjx.d", &[d, a, a]),
            (b"fgt.s", &[d, a, b]) => self.real(b"flt.s", &[d, b, a]),
            (b"fgt.d", &[d, a, b]) => self.real(b"flt.d", &[d, b, a]),
            (b"fge.s", &[d, a, b]) => self.real(b"fle.s", &[d, b, a]),
            (b"fge.d", &[d, a, b]) => self.real(b"fle.d", &[d, b, a]),

            (b"beqz", &[a, to]) => self.real(b"beq", &[a, zero, to]),
            (b"bnez", &[a, to]) => self.real(b"bne", &[a, zero, to]),
            (b"bltz", &[a, to]) => self.real(b"blt", &[a, zero, to]),
            (b"bgez", &[a, to]) => self.real(b"bge", &[a, zero, to]),
            (b"bgtz", &[a, to]) => self.real(b"blt", &[zero, a, to]),
            (b"blez", &[a, to]) => self.real(b"bge", &[zero, a, to]),
            (b"bgt", &[a, b, to]) => self.real(b"blt", &[b, a, to]),
            (b"ble", &[a, b, to]) => self.real(b"bge", &[b, a, to]),
            (b"bgtu", &[a, b, to]) => self.real(b"bltu", &[b, a, to]),
            (b"bleu", &[a, b, to]) => self.real(b"bgeu", &[b, a, to]),
            (b"j", &[to]) => self.real(b"jal", &[zero, to]),
            (b"jal", &[to]) => self.real(b"jal", &[Int(RA), to]),
            (b"ret", []) => self.real(b"jalr", &[zero, Immediate(0), Base(RA)]),
            (b"jr", &[Int(to)]) => self.real(b"jalr", &[zero, Immediate(0), Base(to)]),
            (b"jalr", &[Int(to)]) => self.real(b"jalr", &[Int(RA), Immediate(0), Base(to)]),
            // Only the short spellings are compressed.
            (b"jalr", &[link, Int(to)]) => self.uncompressed(b"jalr", &[link, Immediate(0), Base(to)]),
            (b"jal" | b"jalr", _) => self.uncompressed(mnemonic, operands),
            (b"call", &[to]) => self.far_jump(RA, RA, to),
            (b"tail", &[to]) => self.far_jump(ZERO, T1, to),
            (b"jump", &[to, Int(scratch)]) => self.far_jump(ZERO, scratch, to),

            (b"lla", &[d, symbol]) => self.address(d, symbol, elf::R_RISCV_PCREL_HI20, ADDI),
            (b"la", &[d, symbol]) => self.address(d, symbol, elf::R_RISCV_GOT_HI20, LD),
            (b"la.tls.ie", &[d, symbol]) => self.address(d, symbol, elf::R_RISCV_TLS_GOT_HI20, LD),
            (b"la.tls.gd", &[d, symbol]) => self.address(d, symbol, elf::R_RISCV_TLS_GD_HI20, ADDI),

            (b"csrr", &[d, name]) => self.real(b"csrrs", &[d, name, zero]),
            (b"csrw", &[name, a]) => self.real(b"csrrw", &[zero, name, a]),
            (b"frflags", &[d]) => self.read_control(d, b"fflags"),
            (b"frrm", &[d]) => self.read_control(d, b"frm"),
            (b"frcsr", &[d]) => self.read_control(d, b"fcsr"),
            (b"rdcycle", &[d]) => self.read_control(d, b"cycle"),
            (b"rdtime", &[d]) => self.read_control(d, b"time"),
            (b"rdinstret", &[d]) => self.read_control(d, b"instret"),
            _ => self.real(mnemonic, operands),
        }
    }

    fn uncompressed(&mut self, mnemonic: &[u8], operands: &[Operand]) -> Written {
        Writer { code: self.code, compresses: false }.real(mnemonic, operands)
    }

    fn read_control(&mut self, d: Operand, name: &[u8]) -> Written {
        self.real(b"csrrs", &[d, Name(Word::new(name).ok_or(UNKNOWN)?), Int(ZERO)])
    }

    /// A 32-bit constant is its upper and its lower part. A longer one is a shorter one, shifted, and its lower part.
    fn constant(&mut self, d: u32, value: i64) -> Written {
        let low = low_part(value);
        let high = value.wrapping_sub(low);
        let (mut sum, mut add) = (Int(d), &b"addiw"[..]);
        if !fits(value, 32) {
            let shift = high.trailing_zeros();
            self.constant(d, high >> shift)?;
            self.real(b"slli", &[sum, sum, Immediate(shift.into())])?;
            add = b"addi";
        } else if high != 0 {
            self.real(b"lui", &[sum, Immediate(high >> 12 & 0xf_ffff)])?;
        } else {
            sum = Int(ZERO);
        }
        if low == 0 { Ok(()) } else { self.real(add, &[Int(d), sum, Immediate(low)]) }
    }

    /// Keeps so many low bits, by a shift to the top and this shift back.
    fn extend(&mut self, back: &[u8], d: Operand, a: Operand, kept: i64) -> Written {
        self.real(b"slli", &[d, a, Immediate(64 - kept)])?;
        self.real(back, &[d, d, Immediate(64 - kept)])
    }

    fn far_jump(&mut self, link: u32, scratch: u32, to: Operand) -> Written {
        let Symbol(place, addend) = to else { return Err(UNKNOWN) };
        self.code.fixup(elf::R_RISCV_CALL_PLT, place, addend);
        self.put_whole(AUIPC | scratch << 7);
        self.put_whole(JALR | link << 7 | scratch << 15);
        Ok(())
    }

    /// Computes an address, or loads it from the global offset table.
    fn address(&mut self, d: Operand, symbol: Operand, high: RelocationType, low: u32) -> Written {
        let (Int(d), Symbol(place, addend)) = (d, symbol) else { return Err(UNKNOWN) };
        self.pair(d, (high, place, addend), low | d << 7, Use::Low)
    }

    /// Accesses a symbol by way of `base`. The access lacks its base and its offset.
    pub(super) fn relative(&mut self, base: u32, place: Place, addend: i64, access: u32, purpose: Use) -> Written {
        self.pair(base, (elf::R_RISCV_PCREL_HI20, place, addend), access, purpose)
    }

    /// An `auipc`, and an instruction that adds the low half. That one's relocation names the first, not the symbol.
    fn pair(&mut self, base: u32, high: (RelocationType, Place, i64), low: u32, purpose: Use) -> Written {
        let label = self.code.label_here();
        self.code.fixup(high.0, high.1, high.2);
        self.put_whole(AUIPC | base << 7);
        self.code.fixup(relocations::kind(b"%pcrel_lo", purpose)?, Place::Label(label), 0);
        self.put_whole(low | base << 15);
        Ok(())
    }
}

/// What an operation on two registers stands for if the second is a constant.
fn with_immediate(mnemonic: &[u8]) -> Option<&'static [u8]> {
    Some(match mnemonic {
        b"add" => b"addi",
        b"addw" => b"addiw",
        b"and" => b"andi",
        b"or" => b"ori",
        b"xor" => b"xori",
        b"slt" => b"slti",
        b"sltu" => b"sltiu",
        b"sll" => b"slli",
        b"srl" => b"srli",
        b"sra" => b"srai",
        b"sllw" => b"slliw",
        b"srlw" => b"srliw",
        b"sraw" => b"sraiw",
        _ => return None,
    })
}
