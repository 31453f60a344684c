//! Relocations, by the RISC-V ELF psABI.

use object::elf::{self, RelocationType};

use super::fields::{i_type, j_type, low_part, s_type, u_type};
use crate::backend::binary::encoder::{Reach, Unencodable};

/// The field in which an instruction takes a part of an address.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// `lui` and `auipc`
    Upper,
    UpperRelative,
    Low,
    LowInStore,
    /// None: it only marks the addition of the thread pointer.
    Add,
}

pub(super) fn kind(modifier: &[u8], purpose: Use) -> Result<RelocationType, Unencodable> {
    Ok(match (purpose, modifier) {
        (Use::Upper, b"%hi") => elf::R_RISCV_HI20,
        (Use::Upper, b"%tprel_hi") => elf::R_RISCV_TPREL_HI20,
        (Use::UpperRelative, b"%pcrel_hi") => elf::R_RISCV_PCREL_HI20,
        (Use::UpperRelative, b"%got_pcrel_hi") => elf::R_RISCV_GOT_HI20,
        (Use::UpperRelative, b"%tls_ie_pcrel_hi") => elf::R_RISCV_TLS_GOT_HI20,
        (Use::UpperRelative, b"%tls_gd_pcrel_hi") => elf::R_RISCV_TLS_GD_HI20,
        (Use::Low, b"%lo") => elf::R_RISCV_LO12_I,
        (Use::Low, b"%pcrel_lo") => elf::R_RISCV_PCREL_LO12_I,
        (Use::Low, b"%tprel_lo") => elf::R_RISCV_TPREL_LO12_I,
        (Use::LowInStore, b"%lo") => elf::R_RISCV_LO12_S,
        (Use::LowInStore, b"%pcrel_lo") => elf::R_RISCV_PCREL_LO12_S,
        (Use::LowInStore, b"%tprel_lo") => elf::R_RISCV_TPREL_LO12_S,
        (Use::Add, b"%tprel_add") => elf::R_RISCV_TPREL_ADD,
        _ => return Err("the encoder knows no such relocation for this instruction"),
    })
}

pub(super) fn reach(kind: RelocationType) -> Reach {
    match kind {
        elf::R_RISCV_CALL_PLT | elf::R_RISCV_JAL => Reach::Call,
        elf::R_RISCV_PCREL_HI20 => Reach::Relative,
        elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => Reach::LowHalf,
        elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => Reach::Address,
        elf::R_RISCV_GOT_HI20 => Reach::Got,
        _ => Reach::ThreadLocal,
    }
}

pub(super) fn patch(kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable> {
    let (distance, address) = (target.wrapping_sub(at) as i64, target as i64);
    let mut fill = |offset: usize, field: u32| {
        let word = bytes.get_mut(offset..).and_then(<[u8]>::first_chunk_mut);
        let word = word.ok_or("a relocation lies outside its section")?;
        *word = (u32::from_le_bytes(*word) | field).to_le_bytes();
        Ok(())
    };
    match kind {
        elf::R_RISCV_JAL => fill(0, j_type(distance)?),
        elf::R_RISCV_CALL_PLT => {
            fill(0, u_type(distance)?)?;
            fill(4, i_type(low_part(distance))?)
        }
        elf::R_RISCV_PCREL_HI20 | elf::R_RISCV_GOT_HI20 => fill(0, u_type(distance)?),
        elf::R_RISCV_PCREL_LO12_I => fill(0, i_type(low_part(distance))?),
        elf::R_RISCV_PCREL_LO12_S => fill(0, s_type(low_part(distance))?),
        elf::R_RISCV_HI20 => fill(0, u_type(address)?),
        elf::R_RISCV_LO12_I => fill(0, i_type(low_part(address))?),
        elf::R_RISCV_LO12_S => fill(0, s_type(low_part(address))?),
        _ => Err("only a linker can fill this in"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(kind: RelocationType, words: u64, at: u64, target: u64) -> Result<u64, Unencodable> {
        let mut bytes = words.to_le_bytes();
        patch(kind, &mut bytes, at, target).map(|()| u64::from_le_bytes(bytes))
    }

    /// The expected words are those of the GNU linker.
    #[test]
    fn fields_are_those_of_a_linker() {
        assert_eq!(patched(elf::R_RISCV_JAL, 0x6f, 0x40_0000, 0x3f_9abc), Ok(0xabdf_906f));
        let cases = [
            (elf::R_RISCV_CALL_PLT, 0x0000_80e7_0000_0097, 0x40_0004, 0xaac0_80e7_11f4_6097),
            (elf::R_RISCV_PCREL_HI20, 0x0000_0517, 0x40_000c, 0x11f4_6517),
            (elf::R_RISCV_GOT_HI20, 0x0000_0517, 0x40_000c, 0x11f4_6517),
            (elf::R_RISCV_PCREL_LO12_I, 0x0005_0513, 0x40_000c, 0xaa45_0513),
            (elf::R_RISCV_PCREL_LO12_S, 0x00a5_3023, 0x40_000c, 0xaaa5_3223),
            (elf::R_RISCV_HI20, 0x0000_0537, 0x40_0018, 0x1234_6537),
            (elf::R_RISCV_LO12_I, 0x0005_0513, 0x40_001c, 0xab05_0513),
            (elf::R_RISCV_LO12_S, 0x00a5_3023, 0x40_0020, 0xaaa5_3823),
        ];
        for (kind, words, at, linked) in cases {
            assert_eq!(patched(kind, words, at, 0x1234_5ab0), Ok(linked), "{kind:x}");
        }
    }

    #[test]
    fn a_target_that_does_not_fit_is_refused() {
        let at = 1 << 40;
        // The low half is signed, so the reach of a pair is not centred on it.
        for (kind, bits, centre) in [(elf::R_RISCV_JAL, 20, at), (elf::R_RISCV_CALL_PLT, 31, at - 2048)] {
            let (first, end) = (centre - (1 << bits), centre + (1 << bits));
            let fits = [first - 2, first, end - 2, end].map(|target| patched(kind, 0, at, target).is_ok());
            assert_eq!(fits, [false, true, true, false], "{kind:x}");
        }
        assert!(patched(elf::R_RISCV_TPREL_HI20, 0, at, 0).is_err());
    }
}
