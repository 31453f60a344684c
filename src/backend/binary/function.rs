//! Encodes one function, with its tables and pools.

use super::encoder::{Code, Fixup, Gap, Position, Reach, Unencodable};
use super::image::{FunctionCode, Location};
use super::layout::Layout;
use super::lexer::Lexer;
use super::machine::Machine;
use super::part::{Field, Part, Shared, Use};
use super::token::Place;
use super::trailer::Trailer;
use super::unwind;
use crate::backend::assembly::{Assembly, Item, Label};
use crate::backend::data::{self, Output};
use crate::backend::exceptions::tables::{EncodedTables, Tables};
use crate::backend::lines::Lines;
use crate::backend::print::Printer;
use crate::backend::{Refusal, Unit, walk};
use crate::rtl::{Function, FunctionAttributes, Handler, HashSet, SymbolId};

/// A function as bytes. Its code is the first fragment of the part.
pub(crate) struct Encoded {
    pub(super) part: Part,
    /// All labels are below this.
    pub(super) label_count: usize,
    /// Its locations are filled in when it gets its place.
    pub(super) code: FunctionCode,
    /// Its exception table, and its personality routine.
    pub(super) exceptions: Option<(Label, SymbolId)>,
}

pub(super) fn encode(
    unit: &Unit<'_>,
    machine: Machine,
    trailer: &Trailer,
    func: &Function,
    assembly: &Assembly<'_>,
    handlers: &[Handler],
) -> Result<Encoded, Refusal> {
    let (symbol, mut part) = (func.symbol, Part::default());
    let (code, positions) = encode_items(unit, machine, trailer, symbol, assembly, &mut part)?;
    let layout = Layout::new(machine, &code)?;
    part.enter(unit.sections.of(symbol));
    part.align(unit.function_align(symbol));
    write_code(machine, &code, &layout, &mut part)?;

    // Where each item starts, and the last ends, from the entry.
    let entry = layout.offset(positions[assembly.entry]);
    let offsets: Vec<u32> = positions.iter().map(|&position| layout.offset(position).wrapping_sub(entry)).collect();
    let offset_of = |label: Label| layout.offset(code.labels[label.0].unwrap_or_default()) - entry;
    let size = offsets[assembly.items.len()];

    let definitions = &mut part.last().definitions;
    definitions.push((Place::Symbol(symbol), entry.into()));
    for (item, &position) in assembly.items.iter().zip(&positions) {
        if let Item::Symbol(block) = *item {
            definitions.push((Place::Symbol(block), layout.offset(position).into()));
        }
    }

    data::write_patch_site(&mut part, unit, symbol, assembly);
    let tables = Tables { unit, function: symbol, number: 0, handlers, sites: &assembly.call_sites };
    let table_label = Label(code.labels.len());
    let exceptions = tables.encode(offset_of, size).map(|tables| {
        part.enter(unit.sections.for_exception_table(symbol));
        part.define_label(table_label);
        write_exception_table(&mut part, &tables);
        (table_label, tables.personality)
    });
    data::write_tables(&mut part, unit, func, assembly);

    let function_code = FunctionCode {
        symbol,
        entry: Location::default(),
        size,
        frame_steps: unwind::steps(machine, assembly, &offsets)?,
        stack_maps: assembly.stack_maps.iter().map(|&(label, map)| (offset_of(label), map)).collect(),
        origins: assembly.sources().map(|(item, it)| (offsets[item], it.origin, it.may_trap)).collect(),
        lines: Lines::new(unit, func, assembly, |item| offsets[item] as usize),
        exceptions: None,
    };
    Ok(Encoded { part, label_count: table_label.0 + 1, code: function_code, exceptions })
}

/// The code, and the position of each item and of the end.
fn encode_items(
    unit: &Unit<'_>,
    machine: Machine,
    trailer: &Trailer,
    symbol: SymbolId,
    assembly: &Assembly<'_>,
    part: &mut Part,
) -> Result<(Code, Vec<Position>), Refusal> {
    let bytes = Vec::with_capacity(5 * assembly.items.len());
    let code = Code { bytes, labels: vec![None; assembly.label_count], ..Code::default() };
    let mut lexer = Lexer::new(machine.encoder, trailer, part, code);
    let mut positions = Vec::with_capacity(assembly.items.len() + 1);
    for (index, item) in assembly.items.iter().enumerate() {
        let code = &mut lexer.code;
        if index == assembly.entry
            && let Some((padding, hash)) = unit.type_hash(symbol)
        {
            code.bytes.resize(code.bytes.len() + padding as usize, 0);
            code.bytes.extend([FunctionAttributes::TYPE_HASH_MARK, hash].into_iter().flat_map(u32::to_le_bytes));
        }
        positions.push(code.position());
        match *item {
            Item::Label(label) => code.labels[label.0] = Some(code.position()),
            Item::AlignLoop => {
                if let Some((align, most)) = unit.machine.syntax().loop_align {
                    code.gaps.push((code.bytes.len() as u32, Gap::Align { align, most }));
                }
            }
            // A mere barrier to the optimiser needs no assembler.
            Item::Text { ref text, .. } if text.trim().is_empty() => {}
            Item::Text { .. } => return Err("it has inline assembly, which only an assembler can read".into()),
            _ => walk::instructions(unit, assembly, item, &mut lexer),
        }
        if let Some(fault) = lexer.fault {
            return Err(unencodable(unit, assembly, item, fault));
        }
    }
    if lexer.awaits_label() {
        return Err("a template of the target names a numeric label that none defines".into());
    }
    positions.push(lexer.code.position());
    Ok((lexer.code, positions))
}

fn unencodable(unit: &Unit<'_>, assembly: &Assembly<'_>, item: &Item, fault: Unencodable) -> Refusal {
    let mut printer = Printer::new(unit, 0, 0);
    walk::instructions(unit, assembly, item, &mut printer);
    format!("cannot encode `{}`: {fault}", printer.out.trim().replace("\n\t", "; "))
}

/// Fills the part's last fragment. A field that depends only on a distance within the code is settled here.
fn write_code(machine: Machine, code: &Code, layout: &Layout, part: &mut Part) -> Result<(), Unencodable> {
    let fragment = part.last();
    fragment.bytes = layout.bytes(machine, code)?;
    fragment.size = fragment.bytes.len() as u64;
    for &(_, gap) in &code.gaps {
        if let Gap::Align { align, .. } = gap {
            fragment.align = fragment.align.max(align);
        }
    }
    let offset_of = |label: usize| code.labels[label].map(|position| u64::from(layout.offset(position)));
    let labels = (0..code.labels.len()).filter_map(|label| Some((Place::Label(Label(label)), offset_of(label)?)));
    fragment.definitions.extend(labels);

    let in_code = |fixup: &Fixup| if let Place::Label(label) = fixup.place { offset_of(label.0) } else { None };
    // A low half finds its value through the relocation of its high half, so that must stay.
    let is_low_half =
        |fixup: &&Fixup| matches!(fixup.place, Place::Label(_)) && machine.reach(fixup.kind) == Reach::LowHalf;
    let high_halves: HashSet<u64> = code.fixups.iter().filter(is_low_half).filter_map(in_code).collect();
    for fixup @ &Fixup { at, kind, place, addend } in &code.fixups {
        let offset = u64::from(layout.offset(at));
        if let Some(target) = in_code(fixup)
            && matches!(machine.reach(kind), Reach::Relative | Reach::Call)
            && !high_halves.contains(&offset)
        {
            machine.patch(kind, &mut fragment.bytes[offset as usize..], offset, target.wrapping_add_signed(addend))?;
        } else {
            fragment.uses.push(Use { offset, field: Field::Instruction(kind), place, addend });
        }
    }
    Ok(())
}

fn write_exception_table(part: &mut Part, tables: &EncodedTables) {
    part.append(&tables.bytes);
    part.place_of(Shared::Reference(tables.personality));
    for &(offset, symbol) in &tables.types {
        let place = part.place_of(Shared::Reference(symbol));
        part.last().uses.push(Use { offset: offset as u64, field: Field::Distance, place, addend: 0 });
    }
}
