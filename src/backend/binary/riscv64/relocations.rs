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
