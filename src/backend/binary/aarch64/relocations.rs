//! Relocations, by "ELF for the Arm 64-bit Architecture".

use object::elf::{self, RelocationType};

use super::Encoded;
use super::immediates::signed;
use super::operands::Symbolic;
use crate::backend::binary::encoder::{Code, Reach, Unencodable};
use crate::backend::binary::token::Word;

/// The field in which an instruction takes an address.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Jump,
    Call,
    Branch,
    TestBit,
    /// `adr` and `adrp`
    Near,
    Page,
    /// The immediate of an `add`, and one that is shifted by twelve.
    Add,
    AddHigh,
    /// The offset of an access of this size.
    Offset(u32),
    Literal,
}

/// By the size of the access.
const LOW_OFFSETS: [RelocationType; 5] = [
    elf::R_AARCH64_LDST8_ABS_LO12_NC,
    elf::R_AARCH64_LDST16_ABS_LO12_NC,
    elf::R_AARCH64_LDST32_ABS_LO12_NC,
    elf::R_AARCH64_LDST64_ABS_LO12_NC,
    elf::R_AARCH64_LDST128_ABS_LO12_NC,
];

/// Asks for the relocation of the next instruction.
pub(super) fn request(code: &mut Code, symbol: Symbolic, purpose: Use) -> Result<(), Unencodable> {
    let kind = match (purpose, symbol.modifier.as_ref().map_or(&[][..], Word::as_bytes)) {
        (Use::Jump, b"") => elf::R_AARCH64_JUMP26,
        (Use::Call, b"") => elf::R_AARCH64_CALL26,
        (Use::Branch, b"") => elf::R_AARCH64_CONDBR19,
        (Use::TestBit, b"") => elf::R_AARCH64_TSTBR14,
        (Use::Literal, b"") => elf::R_AARCH64_LD_PREL_LO19,
        (Use::Near, b"") => elf::R_AARCH64_ADR_PREL_LO21,
        (Use::Page, b"" | b"pg_hi21") => elf::R_AARCH64_ADR_PREL_PG_HI21,
        (Use::Page, b"got") => elf::R_AARCH64_ADR_GOT_PAGE,
        (Use::Page, b"gottprel") => elf::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21,
        (Use::Page, b"tlsdesc") => elf::R_AARCH64_TLSDESC_ADR_PAGE21,
        (Use::Add, b"lo12") => elf::R_AARCH64_ADD_ABS_LO12_NC,
        (Use::Add, b"tprel_lo12") => elf::R_AARCH64_TLSLE_ADD_TPREL_LO12,
        (Use::Add, b"tprel_lo12_nc") => elf::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC,
        (Use::Add, b"tlsdesc_lo12") => elf::R_AARCH64_TLSDESC_ADD_LO12,
        (Use::AddHigh, b"tprel_hi12") => elf::R_AARCH64_TLSLE_ADD_TPREL_HI12,
        (Use::Offset(size), b"lo12") => LOW_OFFSETS[size as usize],
        (Use::Offset(3), b"got_lo12") => elf::R_AARCH64_LD64_GOT_LO12_NC,
        (Use::Offset(3), b"gottprel_lo12") => elf::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
        (Use::Offset(3), b"tlsdesc_lo12") => elf::R_AARCH64_TLSDESC_LD64_LO12,
        _ => return Err("the encoder knows no such relocation for this instruction"),
    };
    code.fixup(kind, symbol.place, symbol.addend);
    Ok(())
}

pub(super) fn reach(kind: RelocationType) -> Reach {
    match kind {
        elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CALL26 => Reach::Call,
        elf::R_AARCH64_CONDBR19
        | elf::R_AARCH64_TSTBR14
        | elf::R_AARCH64_LD_PREL_LO19
        | elf::R_AARCH64_ADR_PREL_LO21 => Reach::Relative,
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADD_ABS_LO12_NC => Reach::Address,
        _ if LOW_OFFSETS.contains(&kind) => Reach::Address,
        elf::R_AARCH64_ADR_GOT_PAGE | elf::R_AARCH64_LD64_GOT_LO12_NC => Reach::Got,
        _ => Reach::ThreadLocal,
    }
}

/// The bits that a relocation adds to the instruction at `at`.
pub(super) fn field(kind: RelocationType, at: u64, target: u64) -> Encoded {
    let fit = |value, scale, width| signed(value, scale, width).map_err(|_| "its target is out of reach");
    let distance = target.wrapping_sub(at) as i64;
    let split = |field: u32| (field & 3) << 29 | (field >> 2) << 5;
    let in_page = |size: usize| match target as u32 & 0xfff {
        offset if offset % (1 << size) == 0 => Ok((offset >> size) << 10),
        _ => Err("its target is not aligned for the access"),
    };
    match kind {
        elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CALL26 => fit(distance, 2, 26),
        elf::R_AARCH64_CONDBR19 | elf::R_AARCH64_LD_PREL_LO19 => Ok(fit(distance, 2, 19)? << 5),
        elf::R_AARCH64_TSTBR14 => Ok(fit(distance, 2, 14)? << 5),
        elf::R_AARCH64_ADR_PREL_LO21 => fit(distance, 0, 21).map(split),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_GOT_PAGE => {
            fit((target >> 12).wrapping_sub(at >> 12) as i64, 0, 21).map(split)
        }
        elf::R_AARCH64_ADD_ABS_LO12_NC => in_page(0),
        elf::R_AARCH64_LD64_GOT_LO12_NC => in_page(3),
        _ => in_page(LOW_OFFSETS.iter().position(|&low| low == kind).ok_or("only a linker can fill this in")?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected words are those of the GNU linker, for instructions from address 0x400000 on.
    #[test]
    fn fields_are_those_of_a_linker() {
        let cases = [
            (elf::R_AARCH64_JUMP26, 0x1400_0000, 0x3f_9abc, 0x17ff_e6af),
            (elf::R_AARCH64_CALL26, 0x9400_0000, 0x4a_bcd8, 0x9402_af35),
            (elf::R_AARCH64_CONDBR19, 0x5400_0000, 0x4a_bcd8, 0x5455_e680),
            (elf::R_AARCH64_TSTBR14, 0x3608_0000, 0x3f_9abc, 0x360c_d580),
            (elf::R_AARCH64_LD_PREL_LO19, 0x5800_0000, 0x4a_bcd8, 0x5855_e640),
            (elf::R_AARCH64_ADR_PREL_LO21, 0x1000_0000, 0x31_2347, 0x7089_1980),
            (elf::R_AARCH64_ADR_PREL_PG_HI21, 0x9000_0000, 0x1234_5ab0, 0xb008_fa20),
            (elf::R_AARCH64_ADD_ABS_LO12_NC, 0x9100_0000, 0x1234_5ab0, 0x912a_c000),
            (LOW_OFFSETS[0], 0x3940_0000, 0x1234_5ab0, 0x396a_c000),
            (LOW_OFFSETS[1], 0x7940_0000, 0x1234_5ab0, 0x7955_6000),
            (LOW_OFFSETS[2], 0xb940_0000, 0x1234_5ab0, 0xb94a_b000),
            (LOW_OFFSETS[3], 0xf940_0000, 0x1234_5ab0, 0xf945_5800),
            (LOW_OFFSETS[4], 0x3dc0_0000, 0x1234_5ab0, 0x3dc2_ac00),
            (elf::R_AARCH64_ADR_GOT_PAGE, 0x9000_0000, 0x1234_5ab0, 0xb008_fa20),
            (elf::R_AARCH64_LD64_GOT_LO12_NC, 0xf940_0000, 0x1234_5ab0, 0xf945_5800),
        ];
        for (at, (kind, word, target, linked)) in (0x40_0000..).step_by(4).zip(cases) {
            assert_eq!(field(kind, at, target).map(|field| word | field), Ok(linked), "{kind:x}");
        }
    }

    #[test]
    fn a_target_that_does_not_fit_is_refused() {
        let reaches = [
            (elf::R_AARCH64_TSTBR14, 15),
            (elf::R_AARCH64_CONDBR19, 20),
            (elf::R_AARCH64_CALL26, 27),
            (elf::R_AARCH64_ADR_GOT_PAGE, 32),
        ];
        let at = 1 << 40;
        for (kind, bits) in reaches {
            let (first, end) = (at - (1 << bits), at + (1 << bits));
            let fits = [first - 4, first, end - 4, end].map(|target| field(kind, at, target).is_ok());
            assert_eq!(fits, [false, true, true, false], "{kind:x}");
        }
        assert!(field(LOW_OFFSETS[4], at, at + 8).is_err());
        assert!(field(elf::R_AARCH64_TLSDESC_ADD_LO12, at, at).is_err());
    }
}
