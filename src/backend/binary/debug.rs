//! Adds the sections of [line tables](crate::backend::lines) to an image.

use gimli::write::{DebugLine, FileId, LineProgram, LineString, RelocationTarget};
use gimli::{Encoding, Format, LineEncoding};

use super::image::{Contents, Image, Location, Referent, Relocation};
use super::machine::Machine;
use super::refusal;
use super::unwind::{SectionWriter, address};
use crate::backend::BackendError;
use crate::backend::lines::dwarf::{Dwarf, Files, Hole, Mark, Table, VERSION};
use crate::backend::lines::{AFTER_PROLOGUE, Lines};
use crate::backend::sections::Section;
use crate::rtl::Globals;

impl Image {
    /// Appends them if any function has lines.
    pub(super) fn add_line_tables(&mut self, globals: &Globals) -> Result<(), BackendError> {
        let described = self.functions.iter().filter_map(|func| Some((func.entry, func.lines.as_ref()?)));
        let (entries, functions): (Vec<Location>, Vec<&Lines>) = described.unzip();
        let Some(Dwarf { files, tables }) = Dwarf::new(globals, &functions) else { return Ok(()) };
        let location = |Mark { function, row }| {
            let (entry, lines) = (entries[function], functions[function]);
            let offset = lines.rows.get(row).map_or(lines.end, |row| row.offset);
            Location { offset: entry.offset + offset as u64, ..entry }
        };
        let first = self.sections.len();
        for (table, mut contents) in tables {
            let mut relocations = Vec::with_capacity(contents.holes.len());
            for (at, hole) in contents.holes {
                let target = match hole {
                    Hole::Address(mark) => location(mark),
                    Hole::Offset(table, offset) => Location { section: first + table as usize, offset: offset as u64 },
                    Hole::Distance(from, to, size) => {
                        let distance = location(to).offset - location(from).offset;
                        contents.bytes[at..at + size].copy_from_slice(&distance.to_le_bytes()[..size]);
                        continue;
                    }
                };
                relocations.push(absolute(self.machine, at, hole.size(), target));
            }
            let contents = Contents::new(Section::unloaded(table.name()), 1, contents.bytes);
            self.sections.push(Contents { relocations, ..contents });
        }
        self.sections.push(line_program(self.machine, &files, &entries, &functions)?);
        Ok(())
    }
}

fn absolute(machine: Machine, at: usize, size: usize, target: Location) -> Relocation {
    let kind = machine.absolute(size as u32).expect("every machine has those of four and eight bytes");
    Relocation { offset: at as u64, kind, target: Referent::At(target), addend: 0 }
}

/// Each function is a sequence of its own, since a linker may move or drop it.
fn line_program(
    machine: Machine,
    files: &Files,
    entries: &[Location],
    functions: &[&Lines],
) -> Result<Contents, BackendError> {
    let encoding = Encoding { format: Format::Dwarf32, version: VERSION, address_size: 8 };
    let string = |text: &str| LineString::String(text.into());
    // This version takes the directory and the main file from the unit.
    let mut program = LineProgram::new(encoding, LineEncoding::default(), string(""), None, string(""), None);
    let directory = program.default_directory();
    let ids: Vec<FileId> = files.paths().map(|path| program.add_file(string(path), directory, None)).collect();
    for (&entry, lines) in entries.iter().zip(functions) {
        program.begin_sequence(Some(address(entry)));
        for (index, row) in lines.rows.iter().enumerate() {
            let state = program.row();
            (state.address_offset, state.prologue_end) = (row.offset as u64, index == AFTER_PROLOGUE);
            state.file = ids[files.number(row.position) - 1];
            (state.line, state.column) = (row.position.line.into(), row.position.column.into());
            program.generate_row();
        }
        program.end_sequence(lines.end as u64);
    }

    let mut out = DebugLine(SectionWriter::default());
    program.write(&mut out, encoding, &mut Default::default(), &mut Default::default()).map_err(refusal)?;
    let mut contents = Contents::new(Section::unloaded(Table::Line.name()), 1, out.0.bytes.into_vec());
    for relocation in out.0.relocations {
        let RelocationTarget::Symbol(section) = relocation.target else { unreachable!("it names only addresses") };
        let target = Location { section, offset: relocation.addend as u64 };
        contents.relocations.push(absolute(machine, relocation.offset, 8, target));
    }
    Ok(contents)
}
