//! Writes an [`Image`] as a relocatable ELF file.
//!
//! This uses the `object` crate's low-level writer, as the other knows neither linked sections nor entry sizes.

use object::write::StringId;
use object::write::elf::{AttributesWriter, FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, elf};

use super::elf_symbols::{Home, Symbol, Symbols};
use super::image::{Contents, Image};
use super::machine::Machine;
use crate::backend::Unit;
use crate::backend::sections::Section;
use crate::rtl::IndexMap;
use crate::target::Abi;

/// A section's own alignment is for its address. In the file this much is enough.
const FILE_ALIGN: u64 = 16;
const RELOCATION_SIZE: u64 = size_of::<elf::Rela64<Endianness>>() as u64;
const RISCV_ATTRIBUTES: &str = ".riscv.attributes";
/// The attribute that lists RISC-V's extensions.
const TAG_RISCV_ARCH: u64 = 5;

/// The header of a section in the file: its index and name, and where its contents start.
#[derive(Clone, Copy)]
struct Slot {
    index: SectionIndex,
    name: StringId,
    offset: u64,
}

struct Group {
    /// An index of the symbols.
    signature: usize,
    /// Indices of the image's sections.
    members: Vec<usize>,
}

/// What goes into the file.
struct File<'a> {
    image: &'a Image,
    symbols: Vec<Symbol<'a>>,
    /// The indices of the symbols in the file's order, which has the local ones first.
    order: Vec<usize>,
    groups: Vec<Group>,
    /// For each section, the symbol and the addend of each relocation.
    relocations: Vec<Vec<(usize, i64)>>,
    relocation_names: Vec<String>,
}

/// Where it goes.
struct Slots {
    groups: Vec<Slot>,
    sections: Vec<Slot>,
    relocations: Vec<Option<Slot>>,
    /// For each symbol, its index in the file and its name.
    symbols: Vec<(u32, Option<StringId>)>,
}

pub(super) fn write(unit: &Unit<'_>, mut image: Image, source: Option<&[u8]>) -> object::write::Result<Vec<u8>> {
    // Without this section the linker would make the stack executable.
    image.sections.push(Contents::new(Section::unloaded(".note.GNU-stack"), 1, Vec::new()));
    if image.machine.abi == Abi::Lp64d {
        image.sections.push(Contents::new(Section::unloaded(RISCV_ATTRIBUTES), 1, riscv_attributes(image.machine)));
    }
    let file = File::new(unit, &image, source);
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);
    let slots = file.reserve(&mut writer)?;
    writer.write_file_header(&file.header())?;
    file.write_contents(&mut writer, &slots);
    file.write_section_headers(&mut writer, &slots);
    Ok(bytes)
}

fn riscv_attributes(machine: Machine) -> Vec<u8> {
    let compressed = if machine.is_compressed { "_c2p0" } else { "" };
    let mut writer = AttributesWriter::new(Endianness::Little);
    writer.start_subsection(b"riscv");
    writer.start_subsubsection(elf::Tag_File);
    writer.write_attribute_tag(TAG_RISCV_ARCH);
    writer.write_attribute_string(format!("rv64i2p1_m2p0_a2p1_f2p2_d2p2{compressed}_zicsr2p0_zifencei2p0").as_bytes());
    writer.end_subsubsection();
    writer.end_subsection();
    writer.data()
}

fn is_local(symbol: &Symbol<'_>) -> bool {
    symbol.info.st_bind() == elf::STB_LOCAL
}

impl<'a> File<'a> {
    fn new(unit: &'a Unit<'a>, image: &'a Image, source: Option<&'a [u8]>) -> File<'a> {
        let mut symbols = Symbols::new(unit, image, source);
        let mut groups: IndexMap<&str, Group> = IndexMap::default();
        let (mut relocations, mut relocation_names) = (Vec::new(), Vec::new());
        for (index, contents) in image.sections.iter().enumerate() {
            if let Some(name) = &contents.section.group {
                let count = groups.len();
                let new = || Group { signature: symbols.of_group(name, count), members: Vec::new() };
                groups.entry(name).or_insert_with(new).members.push(index);
            }
            relocations.push(contents.relocations.iter().map(|each| symbols.of_relocation(each)).collect());
            relocation_names.push(format!(".rela{}", contents.section.name));
        }
        let symbols = symbols.list;
        let mut order: Vec<usize> = (0..symbols.len()).collect();
        order.sort_by_key(|&index| !is_local(&symbols[index]));
        File { image, symbols, order, groups: groups.into_values().collect(), relocations, relocation_names }
    }

    /// How many sections a group has, with those of their relocations.
    fn group_size(&self, group: &Group) -> usize {
        group.members.len() + group.members.iter().filter(|&&member| !self.relocations[member].is_empty()).count()
    }

    fn reserve<'w>(&'w self, writer: &mut Writer<'w>) -> object::write::Result<Slots> {
        writer.reserve_file_header();
        let slot = |writer: &mut Writer<'w>, name: &'w str, offset| Slot {
            index: writer.reserve_section_index(),
            name: writer.add_section_name(name.as_bytes()),
            offset,
        };
        let symbols = vec![(0, None); self.symbols.len()];
        let mut slots = Slots { groups: Vec::new(), sections: Vec::new(), relocations: Vec::new(), symbols };
        for group in &self.groups {
            let offset = writer.reserve_comdat(self.group_size(group));
            slots.groups.push(slot(writer, ".group", offset));
        }
        for (contents, relocation_name) in self.image.sections.iter().zip(&self.relocation_names) {
            let offset = writer.reserve(stored_size(contents), contents.align.min(FILE_ALIGN));
            slots.sections.push(slot(writer, &contents.section.name, offset));
            slots.relocations.push((!contents.relocations.is_empty()).then(|| {
                let offset = writer.reserve_relocations(contents.relocations.len(), true);
                slot(writer, relocation_name, offset)
            }));
        }

        writer.reserve_null_symbol_index();
        for &index in &self.order {
            let Symbol { name, home, .. } = self.symbols[index];
            let name = (!name.is_empty()).then(|| writer.add_string(name));
            slots.symbols[index] = (writer.reserve_symbol_index(slots.section_of(home)).0, name);
        }
        writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        if writer.symtab_shndx_needed() {
            writer.reserve_symtab_shndx_section_index();
        }
        writer.reserve_symtab_shndx();
        writer.require_strtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();
        Ok(slots)
    }

    fn header(&self) -> FileHeader {
        let machine = self.image.machine;
        let has_gnu_extensions = self.image.sections.iter().any(|contents| contents.section.retained)
            || self.symbols.iter().any(|symbol| symbol.info.st_type() == elf::STT_GNU_IFUNC);
        let e_flags = match machine.abi {
            Abi::Lp64d if machine.is_compressed => elf::EF_RISCV_FLOAT_ABI_DOUBLE | elf::EF_RISCV_RVC,
            Abi::Lp64d => elf::EF_RISCV_FLOAT_ABI_DOUBLE,
            _ => elf::FileFlags(0),
        };
        let os_abi = if has_gnu_extensions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE };
        let e_machine = machine.facts.elf_machine;
        FileHeader { os_abi, abi_version: 0, e_type: elf::ET_REL, e_machine, e_entry: 0, e_flags }
    }

    fn write_contents(&self, writer: &mut Writer<'_>, slots: &Slots) {
        for group in &self.groups {
            writer.write_comdat_header();
            for &member in &group.members {
                writer.write_comdat_entry(slots.sections[member].index);
                slots.relocations[member].into_iter().for_each(|slot| writer.write_comdat_entry(slot.index));
            }
        }
        for (index, contents) in self.image.sections.iter().enumerate() {
            let start = slots.sections[index].offset;
            writer.pad_until(start);
            writer.write(&contents.bytes);
            writer.pad_until(start + stored_size(contents));
            let Some(slot) = slots.relocations[index] else { continue };
            writer.pad_until(slot.offset);
            for (relocation, &(symbol, r_addend)) in contents.relocations.iter().zip(&self.relocations[index]) {
                let (r_offset, r_sym, r_type) = (relocation.offset, slots.symbols[symbol].0, relocation.kind);
                writer.write_relocation(true, &Rel { r_offset, r_sym, r_type, r_addend });
            }
        }
        writer.write_null_symbol();
        for &index in &self.order {
            let Symbol { info, other, home, value, size, .. } = self.symbols[index];
            let st_shndx = match home {
                Home::Absolute => elf::SHN_ABS,
                Home::Common => elf::SHN_COMMON,
                _ => elf::SHN_UNDEF,
            };
            writer.write_symbol(&Sym {
                section: slots.section_of(home).map(|section| section.0),
                st_name: writer.string_offset(slots.symbols[index].1),
                st_info: info,
                st_other: other,
                st_shndx,
                st_value: value,
                st_size: size,
            });
        }
        writer.write_symtab_shndx();
        writer.write_strtab();
        writer.write_shstrtab();
    }

    fn write_section_headers(&self, writer: &mut Writer<'_>, slots: &Slots) {
        writer.write_null_section_header();
        let symbol_table = writer.symtab_index();
        for (group, slot) in self.groups.iter().zip(&slots.groups) {
            let signature = object::write::elf::SymbolIndex(slots.symbols[group.signature].0);
            writer.write_comdat_section_header(slot.name, symbol_table, signature, slot.offset, self.group_size(group));
        }
        for (index, Contents { section, align, size, relocations, .. }) in self.image.sections.iter().enumerate() {
            let slot = slots.sections[index];
            let linked = section.linked_to.and_then(|function| self.image.definitions[function]);
            writer.write_section_header(&SectionHeader {
                sh_name: writer.section_name_offset(Some(slot.name)),
                sh_type: section_type(section),
                sh_flags: section_flags(section),
                sh_offset: slot.offset,
                sh_size: *size,
                sh_link: linked.map_or(0, |function| slots.sections[function.at.section].index.0),
                sh_addralign: *align,
                sh_entsize: if section.type_name().ends_with("_array") { 8 } else { section.entry_size.into() },
                ..SectionHeader::default()
            });
            let Some(Slot { name, offset, .. }) = slots.relocations[index] else { continue };
            writer.write_section_header(&SectionHeader {
                sh_name: writer.section_name_offset(Some(name)),
                sh_type: elf::SHT_RELA,
                sh_flags: if section.group.is_some() {
                    elf::SHF_INFO_LINK | elf::SHF_GROUP
                } else {
                    elf::SHF_INFO_LINK
                },
                sh_offset: offset,
                sh_size: relocations.len() as u64 * RELOCATION_SIZE,
                sh_link: symbol_table.0,
                sh_info: slot.index.0,
                sh_addralign: 8,
                sh_entsize: RELOCATION_SIZE,
                ..SectionHeader::default()
            });
        }
        writer.write_symtab_section_header(1 + self.symbols.iter().filter(|symbol| is_local(symbol)).count() as u32);
        writer.write_symtab_shndx_section_header();
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
    }
}

impl Slots {
    fn section_of(&self, home: Home) -> Option<SectionIndex> {
        match home {
            Home::Section(index) => Some(self.sections[index].index),
            Home::Group(index) => Some(self.groups[index].index),
            Home::Undefined | Home::Absolute | Home::Common => None,
        }
    }
}

fn stored_size(contents: &Contents) -> u64 {
    if contents.section.kind.bss { 0 } else { contents.size }
}

fn section_type(section: &Section) -> elf::SectionType {
    match section.type_name() {
        _ if !section.is_loaded && section.name == RISCV_ATTRIBUTES => elf::SHT_RISCV_ATTRIBUTES,
        "nobits" => elf::SHT_NOBITS,
        "init_array" => elf::SHT_INIT_ARRAY,
        "fini_array" => elf::SHT_FINI_ARRAY,
        "preinit_array" => elf::SHT_PREINIT_ARRAY,
        "note" if section.is_loaded => elf::SHT_NOTE,
        _ => elf::SHT_PROGBITS,
    }
}

fn section_flags(section: &Section) -> elf::SectionFlags {
    let flags = [
        (section.is_loaded, elf::SHF_ALLOC),
        (section.kind.writable, elf::SHF_WRITE),
        (section.kind.executable, elf::SHF_EXECINSTR),
        (section.kind.thread_local, elf::SHF_TLS),
        (section.entry_size != 0, elf::SHF_MERGE),
        (section.group.is_some(), elf::SHF_GROUP),
        (section.retained, elf::SHF_GNU_RETAIN),
        (section.linked_to.is_some(), elf::SHF_LINK_ORDER),
    ];
    flags.into_iter().filter(|flag| flag.0).fold(elf::SectionFlags(0), |all, flag| all | flag.1)
}
