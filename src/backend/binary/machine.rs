//! A machine's encoder, and what its ELF and DWARF supplements say about data and frames.

use object::elf::{self, RelocationType};

use super::encoder::{Encoder, Reach, Unencodable};
use super::{aarch64, riscv64, x86_64};
use crate::backend::Unit;
use crate::target::Abi;

#[derive(Clone, Copy)]
pub(super) struct Machine {
    pub(super) abi: Abi,
    pub(super) encoder: &'static dyn Encoder,
    pub(super) facts: &'static Facts,
    /// Whether RISC-V's two-byte instructions may be used.
    pub(super) is_compressed: bool,
}

pub(super) struct Facts {
    pub(super) elf_machine: elf::Machine,
    /// The size of every instruction is a multiple of this.
    pub(super) instruction_unit: u8,
    /// DWARF's numbers.
    pub(super) stack_pointer: u16,
    pub(super) return_address: u16,
    /// How many bytes a call pushes.
    pub(super) entry_depth: i32,
    /// The relocations of data, each with its size and what it does.
    data: &'static [(RelocationType, u32, Operation)],
}

/// What a relocation does to a field of data.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    StoreAddress,
    StoreDistance,
    AddAddress,
    SubtractAddress,
}

use Operation::{AddAddress, StoreAddress, StoreDistance, SubtractAddress};

const X86_64: Facts = Facts {
    elf_machine: elf::EM_X86_64,
    instruction_unit: 1,
    stack_pointer: 7,
    return_address: 16,
    entry_depth: 8,
    data: &[
        (elf::R_X86_64_PC32, 4, StoreDistance),
        (elf::R_X86_64_64, 8, StoreAddress),
        (elf::R_X86_64_32, 4, StoreAddress),
        (elf::R_X86_64_16, 2, StoreAddress),
        (elf::R_X86_64_8, 1, StoreAddress),
        (elf::R_X86_64_PC64, 8, StoreDistance),
        (elf::R_X86_64_PC16, 2, StoreDistance),
        (elf::R_X86_64_PC8, 1, StoreDistance),
    ],
};

const AARCH64: Facts = Facts {
    elf_machine: elf::EM_AARCH64,
    instruction_unit: 4,
    stack_pointer: 31,
    return_address: 30,
    entry_depth: 0,
    data: &[
        (elf::R_AARCH64_ABS64, 8, StoreAddress),
        (elf::R_AARCH64_ABS32, 4, StoreAddress),
        (elf::R_AARCH64_ABS16, 2, StoreAddress),
        (elf::R_AARCH64_PREL64, 8, StoreDistance),
        (elf::R_AARCH64_PREL32, 4, StoreDistance),
        (elf::R_AARCH64_PREL16, 2, StoreDistance),
    ],
};

const RISCV64: Facts = Facts {
    elf_machine: elf::EM_RISCV,
    instruction_unit: 2,
    stack_pointer: 2,
    return_address: 1,
    entry_depth: 0,
    data: &[
        (elf::R_RISCV_64, 8, StoreAddress),
        (elf::R_RISCV_32, 4, StoreAddress),
        (elf::R_RISCV_32_PCREL, 4, StoreDistance),
        (elf::R_RISCV_ADD64, 8, AddAddress),
        (elf::R_RISCV_ADD32, 4, AddAddress),
        (elf::R_RISCV_ADD16, 2, AddAddress),
        (elf::R_RISCV_ADD8, 1, AddAddress),
        (elf::R_RISCV_SUB64, 8, SubtractAddress),
        (elf::R_RISCV_SUB32, 4, SubtractAddress),
        (elf::R_RISCV_SUB16, 2, SubtractAddress),
        (elf::R_RISCV_SUB8, 1, SubtractAddress),
    ],
};

impl Machine {
    pub(super) fn new(unit: &Unit<'_>) -> Option<Machine> {
        let abi = unit.target.abi()?;
        let is_compressed = abi == Abi::Lp64d && !unit.forbids("c");
        let (encoder, facts) = match abi {
            Abi::SysV => (x86_64::encoder(), &X86_64),
            Abi::Aapcs64 => (aarch64::encoder(), &AARCH64),
            Abi::Lp64d => (riscv64::encoder(is_compressed), &RISCV64),
        };
        Some(Machine { abi, encoder, facts, is_compressed })
    }

    /// The relocation that does this to a field of so many bytes.
    pub(super) fn relocation(self, bytes: u32, operation: Operation) -> Option<RelocationType> {
        self.facts.data.iter().find(|each| (each.1, each.2) == (bytes, operation)).map(|each| each.0)
    }

    /// The relocation that stores an address in so many bytes.
    pub(super) fn absolute(self, bytes: u32) -> Option<RelocationType> {
        self.relocation(bytes, StoreAddress)
    }

    fn of_data(self, kind: RelocationType) -> Option<(u32, Operation)> {
        self.facts.data.iter().find(|each| each.0 == kind).map(|each| (each.1, each.2))
    }

    pub(super) fn reach(self, kind: RelocationType) -> Reach {
        match self.of_data(kind) {
            Some((_, StoreDistance)) => Reach::Relative,
            Some(_) => Reach::Address,
            None => self.encoder.reach(kind),
        }
    }

    pub(super) fn patch(self, kind: RelocationType, bytes: &mut [u8], at: u64, target: u64) -> Result<(), Unencodable> {
        let Some((size, operation)) = self.of_data(kind) else { return self.encoder.patch(kind, bytes, at, target) };
        let (field, mut old) = (&mut bytes[..size as usize], [0; 8]);
        old[..field.len()].copy_from_slice(field);
        let unused = 64 - 8 * size;
        let distance = target.wrapping_sub(at) as i64;
        let value = match operation {
            StoreAddress if target << unused >> unused == target => target,
            StoreDistance if distance << unused >> unused == distance => distance as u64,
            AddAddress => u64::from_le_bytes(old).wrapping_add(target),
            SubtractAddress => u64::from_le_bytes(old).wrapping_sub(target),
            StoreAddress | StoreDistance => return Err("an address or a distance does not fit in its field"),
        };
        field.copy_from_slice(&value.to_le_bytes()[..size as usize]);
        Ok(())
    }

    /// Appends padding to code. Data before it may have left a part of an instruction's room, which gets zeros.
    pub(super) fn pad(self, count: usize, out: &mut Vec<u8>) {
        let odd = count % usize::from(self.facts.instruction_unit);
        out.resize(out.len() + odd, 0);
        self.encoder.pad(count - odd, out);
    }
}
