//! Writes `.eh_frame`, from which unwinders and debuggers learn each function's frame.

use gimli::write::{
    Address, CallFrameInstruction, CommonInformationEntry, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable,
    RelocateWriter, RelocationTarget,
};
use gimli::{DwEhPe, Encoding, Format, LittleEndian, Register};

use super::image::{Contents, FunctionCode, Image, Location, Referent, Relocation};
use super::machine::{Machine, Operation};
use super::refusal;
use crate::backend::assembly::{Assembly, Cfi, Item};
use crate::backend::sections::{Kind, Section};
use crate::backend::{BackendError, Refusal};

/// A pointer as the four-byte distance to the thing, or to a word with its address.
const RELATIVE: DwEhPe = DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);
const INDIRECT: DwEhPe = DwEhPe(RELATIVE.0 | gimli::DW_EH_PE_indirect.0);

/// [`Cfi`] in DWARF's terms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FrameStep {
    Cfa(Register, i32),
    Saved(Register, i32),
    Restored(Register),
    ToggleSigned,
    UsesBKey,
    RememberState,
    RestoreState,
}

/// The call-frame information of a function whose items start at these offsets.
pub(super) fn steps(
    machine: Machine,
    assembly: &Assembly<'_>,
    offsets: &[u32],
) -> Result<Vec<(u32, FrameStep)>, Refusal> {
    let number = |register| {
        let name = assembly.registers.word_name(register);
        machine.encoder.dwarf_register(name).map(Register).ok_or_else(|| format!("DWARF has no register `{name}`"))
    };
    let narrow = |bytes: u64| i32::try_from(bytes).map_err(|_| "its frame is too large to describe");
    let mut steps = Vec::new();
    for (item, &offset) in assembly.items.iter().zip(offsets) {
        let Item::Cfi(directive) = *item else { continue };
        let step = match directive {
            Cfi::Cfa(register, depth) => FrameStep::Cfa(number(register)?, narrow(depth)?),
            Cfi::Saved(register, depth) => FrameStep::Saved(number(register)?, -narrow(depth)?),
            Cfi::Restored(register) => FrameStep::Restored(number(register)?),
            Cfi::ToggleSigned => FrameStep::ToggleSigned,
            Cfi::UsesBKey => FrameStep::UsesBKey,
            Cfi::RememberState => FrameStep::RememberState,
            Cfi::RestoreState => FrameStep::RestoreState,
        };
        steps.push((offset, step));
    }
    Ok(steps)
}

/// Takes what gimli writes for one section. The "symbol" of an [`Address`] is the index of a section.
#[derive(Clone)]
pub(super) struct SectionWriter {
    pub(super) bytes: EndianVec<LittleEndian>,
    pub(super) relocations: Vec<gimli::write::Relocation>,
}

impl Default for SectionWriter {
    fn default() -> SectionWriter {
        SectionWriter { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for SectionWriter {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        self.relocations.push(relocation);
    }
}

pub(super) fn address(location: Location) -> Address {
    Address::Symbol { symbol: location.section, addend: location.offset as i64 }
}

impl Image {
    /// Appends `.eh_frame`, if there are functions. It has no terminator, which is the linker's to add.
    pub(crate) fn add_unwind_tables(&mut self) -> Result<(), BackendError> {
        if self.functions.is_empty() {
            return Ok(());
        }
        let mut table = FrameTable::default();
        for func in &self.functions {
            let common = table.add_cie(common_entry(self.machine, func));
            table.add_fde(common, description(func));
        }
        let mut out = EhFrame(SectionWriter::default());
        table.write_eh_frame(&mut out).map_err(refusal)?;
        let SectionWriter { bytes, relocations } = out.0;
        let mut contents = Contents::new(Section::new(".eh_frame", Kind::default()), 8, bytes.into_vec());
        mark_b_keys(&mut contents.bytes);

        let kind = self.machine.relocation(4, Operation::StoreDistance).expect("every machine has it");
        for relocation in relocations {
            let RelocationTarget::Symbol(section) = relocation.target else { unreachable!("it names only addresses") };
            let target = Referent::At(Location { section, offset: relocation.addend as u64 });
            contents.relocations.push(Relocation { offset: relocation.offset as u64, kind, target, addend: 0 });
        }
        self.sections.push(contents);
        Ok(())
    }
}

fn common_entry(machine: Machine, func: &FunctionCode) -> CommonInformationEntry {
    let facts = machine.facts;
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut entry = CommonInformationEntry::new(encoding, facts.instruction_unit, -8, Register(facts.return_address));
    entry.fde_address_encoding = RELATIVE;
    if let Some(exceptions) = func.exceptions {
        entry.personality = Some((INDIRECT, address(exceptions.personality)));
        entry.lsda_encoding = Some(RELATIVE);
    }
    entry.signal_trampoline = func.frame_steps.iter().any(|&(_, step)| step == FrameStep::UsesBKey);
    entry.add_instruction(CallFrameInstruction::Cfa(Register(facts.stack_pointer), facts.entry_depth));
    if facts.entry_depth > 0 {
        entry.add_instruction(CallFrameInstruction::Offset(Register(facts.return_address), -facts.entry_depth));
    }
    entry
}

fn description(func: &FunctionCode) -> FrameDescriptionEntry {
    let mut entry = FrameDescriptionEntry::new(address(func.entry), func.size);
    entry.lsda = func.exceptions.map(|exceptions| address(exceptions.table));
    for &(offset, step) in &func.frame_steps {
        let instruction = match step {
            FrameStep::Cfa(register, depth) => CallFrameInstruction::Cfa(register, depth),
            FrameStep::Saved(register, offset) => CallFrameInstruction::Offset(register, offset),
            FrameStep::Restored(register) => CallFrameInstruction::Restore(register),
            FrameStep::ToggleSigned => CallFrameInstruction::NegateRaState,
            FrameStep::RememberState => CallFrameInstruction::RememberState,
            FrameStep::RestoreState => CallFrameInstruction::RestoreState,
            FrameStep::UsesBKey => continue,
        };
        entry.add_instruction(offset, instruction);
    }
    entry
}

/// gimli cannot write the augmentation `B`, for return addresses that are signed with key B. So it is asked for `S`,
/// which has no data either and which we never need, and this changes the letter.
fn mark_b_keys(mut entries: &mut [u8]) {
    while let Some((length, rest)) = entries.split_first_chunk_mut() {
        let (entry, rest) = rest.split_at_mut(u32::from_le_bytes(*length) as usize);
        // A common entry has the identifier 0, a version, and then its augmentation.
        if let [0, 0, 0, 0, _, augmentation @ ..] = entry
            && let Some(letter) = augmentation.iter_mut().take_while(|letter| **letter != 0).find(|it| **it == b'S')
        {
            *letter = b'B';
        }
        entries = rest;
    }
}
