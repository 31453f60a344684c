//! Joins the parts of a module into an [`Image`]: first each fragment gets its place, then each use its relocation.

use std::collections::BTreeSet;

use super::function::Encoded;
use super::image::{Contents, Definition, Exceptions, Image, Location, Referent, Relocation};
use super::machine::{Machine, Operation};
use super::part::{Field, Fragment, Part, Shared, Use};
use super::refusal;
use super::token::Place;
use super::trailer::Trailer;
use crate::backend::sections::{Kind, Section, is_in_family};
use crate::backend::{BackendError, Unit, data};
use crate::rtl::{HashMap, IdMap, Linkage, SymbolAlias, SymbolId, SymbolKind};

/// The most bytes that all sections may hold, apart from those that are only zeros. Code could not reach across more.
const MOST_STORED: u64 = 1 << 32;

/// Where a part has gone.
struct Placed {
    fragments: Vec<Location>,
    labels: Vec<Location>,
}

struct Joiner<'a> {
    unit: &'a Unit<'a>,
    image: Image,
    /// The index of each section, without regard to its kind.
    sections: HashMap<Section, usize>,
    shared: HashMap<&'a Shared, Referent>,
    stored: u64,
}

pub(super) fn join(
    unit: &Unit<'_>,
    machine: Machine,
    trailer: &Trailer,
    functions: Vec<Encoded>,
) -> Result<Image, BackendError> {
    let (mut constants, mut references, mut needs_trailer) = (BTreeSet::new(), BTreeSet::new(), !trailer.has_labels());
    for shared in functions.iter().flat_map(|func| func.part.shared.keys()) {
        match *shared {
            Shared::Constant(constant) => _ = constants.insert(constant),
            Shared::Reference(symbol) => _ = references.insert(symbol),
            Shared::Named(_) => needs_trailer = true,
            Shared::Library(_) => {}
        }
    }
    let mut rest = Part::default();
    data::write_module(&mut rest, unit, constants, references);
    let mut parts: Vec<(&Part, usize)> = functions.iter().map(|func| (&func.part, func.label_count)).collect();
    parts.push((&rest, 0));
    parts.extend(needs_trailer.then_some((&trailer.part, 0)));

    let definitions = IdMap::filled(unit.globals.symbols().len(), None);
    let image = Image { machine, sections: Vec::new(), definitions, libraries: Vec::new(), functions: Vec::new() };
    let mut joiner = Joiner { unit, image, sections: HashMap::default(), shared: HashMap::default(), stored: 0 };
    let placed = parts.iter().map(|&(part, labels)| joiner.place(part, labels)).collect::<Result<Vec<_>, _>>()?;
    joiner.complete_definitions(&functions);
    for (&(part, _), placed) in parts.iter().zip(&placed) {
        joiner.relocate(part, placed)?;
    }

    let word_of = |symbol| match joiner.shared.get(&Shared::Reference(symbol)) {
        Some(&Referent::At(word)) => word,
        _ => unreachable!("every personality has been given a word"),
    };
    let exceptions = functions.iter().zip(&placed).map(|(func, placed)| {
        func.exceptions
            .map(|(table, routine)| Exceptions { table: placed.labels[table.0], personality: word_of(routine) })
    });
    let exceptions: Vec<_> = exceptions.collect();
    let mut image = joiner.finish();
    for (Encoded { mut code, .. }, exceptions) in functions.into_iter().zip(exceptions) {
        code.entry = image.definitions[code.symbol].map(|definition| definition.at).unwrap_or_default();
        code.exceptions = exceptions;
        image.functions.push(code);
    }
    Ok(image)
}

/// Places.
impl<'a> Joiner<'a> {
    fn place(&mut self, part: &'a Part, label_count: usize) -> Result<Placed, BackendError> {
        let mut placed = Placed { fragments: Vec::new(), labels: vec![Location::default(); label_count] };
        for fragment in &part.fragments {
            let start = self.append(fragment)?;
            placed.fragments.push(start);
            for &(place, offset) in &fragment.definitions {
                let at = Location { offset: start.offset + offset, ..start };
                match place {
                    Place::Label(label) => placed.labels[label.0] = at,
                    Place::Symbol(symbol) => self.image.definitions[symbol] = Some(Definition { at, size: 0 }),
                    Place::Shared(index) => _ = self.shared.insert(part.shared_at(index), Referent::At(at)),
                }
            }
        }
        Ok(placed)
    }

    fn finish(self) -> Image {
        self.image
    }

    fn section(&mut self, section: &Section) -> usize {
        let (sections, kind) = (&mut self.image.sections, with_implied_flags(section));
        let index = *self.sections.entry(Section { kind: Kind::default(), ..section.clone() }).or_insert_with(|| {
            sections.push(Contents::new(Section { kind, ..section.clone() }, 1, Vec::new()));
            sections.len() - 1
        });
        // A symbol may ask by name for a section that others get as their usual one.
        let all = &mut sections[index].section.kind;
        all.writable |= kind.writable;
        all.executable |= kind.executable;
        all.bss &= kind.bss;
        index
    }

    fn append(&mut self, fragment: &Fragment) -> Result<Location, BackendError> {
        let section = self.section(&fragment.section);
        let contents = &mut self.image.sections[section];
        let too_large = || refusal(format_args!("section {:?} is too large", fragment.section.name));
        let offset = contents.size.checked_next_multiple_of(fragment.align.into()).ok_or_else(too_large)?;
        let end = offset.checked_add(fragment.size).filter(|&end| end <= i64::MAX as u64).ok_or_else(too_large)?;
        let padding = offset - contents.size;
        (contents.align, contents.size) = (contents.align.max(fragment.align.into()), end);
        if contents.section.kind.bss {
            return Ok(Location { section, offset });
        }

        let bytes = &mut contents.bytes;
        self.stored += end - bytes.len() as u64;
        if self.stored > MOST_STORED {
            return Err(too_large());
        }
        if contents.section.kind.executable && padding > 0 {
            self.image.machine.pad(padding as usize, bytes);
        }
        bytes.resize(offset as usize, 0);
        let mut done = 0;
        for &(before, zeros) in &fragment.zeros {
            bytes.extend_from_slice(&fragment.bytes[done..before]);
            bytes.resize(bytes.len() + zeros as usize, 0);
            done = before;
        }
        bytes.extend_from_slice(&fragment.bytes[done..]);
        Ok(Location { section, offset })
    }

    /// Gives functions and data their sizes, and then aliases and indirect functions their definitions.
    fn complete_definitions(&mut self, functions: &[Encoded]) {
        let (globals, definitions) = (self.unit.globals, &mut self.image.definitions);
        let data = globals.symbols().filter_map(|id| match &globals[id].kind {
            SymbolKind::Data(data) => Some((id, data.size)),
            _ => None,
        });
        for (id, size) in functions.iter().map(|func| (func.code.symbol, func.code.size.into())).chain(data) {
            if let Some(definition) = &mut definitions[id] {
                definition.size = size;
            }
        }
        for id in globals.symbols() {
            let (target, offset, size) = match globals[id].kind {
                SymbolKind::Alias(SymbolAlias { target, offset, size }) => (target, offset, size),
                SymbolKind::Indirect(resolver) => (resolver, 0, None),
                _ => continue,
            };
            definitions[id] = definitions[target].map(|Definition { at, size: whole }| Definition {
                at: Location { offset: at.offset.wrapping_add_signed(offset), ..at },
                size: size.unwrap_or(whole),
            });
        }
    }
}

/// Relocations.
impl<'a> Joiner<'a> {
    fn relocate(&mut self, part: &'a Part, placed: &Placed) -> Result<(), BackendError> {
        for (fragment, start) in part.fragments.iter().zip(&placed.fragments) {
            for &Use { offset, field, place, addend } in &fragment.uses {
                let at = Location { offset: start.offset + offset, ..*start };
                let target = match place {
                    Place::Label(label) => Referent::At(placed.labels[label.0]),
                    Place::Symbol(symbol) => Referent::Symbol(symbol),
                    Place::Shared(index) => self.referent(part.shared_at(index)),
                };
                let is_done = match field {
                    Field::Instruction(kind) => {
                        let relocation = Relocation { offset: at.offset, kind, target, addend };
                        self.image.sections[at.section].relocations.push(relocation);
                        true
                    }
                    Field::Distance => self.add(at, 4, Operation::StoreDistance, target, addend),
                    Field::Data { size, minus: None } => self.add(at, size, Operation::StoreAddress, target, addend),
                    Field::Data { size, minus: Some(minus) } => self.difference(at, size, target, addend, minus),
                };
                if !is_done {
                    return Err(self.without_relocation(fragment, offset));
                }
            }
        }
        Ok(())
    }

    /// Only a library function has not been given a place. As in assembly, it is the module's symbol of that name.
    fn referent(&mut self, shared: &'a Shared) -> Referent {
        let (unit, libraries) = (self.unit, &mut self.image.libraries);
        *self.shared.entry(shared).or_insert_with(|| {
            let Shared::Library(name) = shared else { unreachable!("all that the functions name has been written") };
            if let Some(symbol) = unit.globals.find(name).filter(|&symbol| !unit.names.is_private(symbol)) {
                return Referent::Symbol(symbol);
            }
            libraries.push(name.clone());
            Referent::Library(libraries.len() - 1)
        })
    }

    /// Adds a relocation of data, if the machine has it.
    fn add(&mut self, at: Location, size: u32, operation: Operation, target: Referent, addend: i64) -> bool {
        let Some(kind) = self.image.machine.relocation(size, operation) else { return false };
        self.image.sections[at.section].relocations.push(Relocation { offset: at.offset, kind, target, addend });
        true
    }

    /// Stores `target + addend - minus`, if there is a way.
    fn difference(&mut self, at: Location, size: u32, target: Referent, addend: i64, minus: SymbolId) -> bool {
        let location = |symbol: SymbolId| self.image.definitions[symbol].map(|definition| definition.at);
        let from = location(minus);
        let is_from_here = from.is_some_and(|from| from.section == at.section);
        if let (Referent::Symbol(plus), Some(from)) = (target, from)
            && let Some(to) = location(plus).filter(|to| to.section == from.section)
            && !(is_from_here && self.unit.globals[plus].linkage == Linkage::Weak)
        {
            let value = to.offset.wrapping_sub(from.offset).wrapping_add_signed(addend);
            let field = &mut self.image.sections[at.section].bytes[at.offset as usize..][..size as usize];
            field.copy_from_slice(&value.to_le_bytes()[..size as usize]);
            return true;
        }
        if self.add(at, size, Operation::AddAddress, target, addend) {
            return self.add(at, size, Operation::SubtractAddress, Referent::Symbol(minus), 0);
        }
        let Some(from) = from else { return false };
        let addend = addend.wrapping_add_unsigned(at.offset.wrapping_sub(from.offset));
        is_from_here && self.add(at, size, Operation::StoreDistance, target, addend)
    }

    fn without_relocation(&self, fragment: &Fragment, offset: u64) -> BackendError {
        let holder = match fragment.definitions.first() {
            Some(&(Place::Symbol(symbol), _)) => self.unit.globals[symbol].name(),
            _ => &fragment.section.name,
        };
        refusal(format_args!("this machine has no relocation for the address at offset {offset} of {holder:?}"))
    }
}

/// A section's kind, with what an assembler adds for its name, unless it asks for something else.
fn with_implied_flags(section: &Section) -> Kind {
    let is_in = |families: &[&str]| families.iter().any(|family| is_in_family(&section.name, family));
    let mut kind = section.kind;
    if !kind.executable {
        kind.writable |= is_in(&[".data", ".bss", ".tdata", ".tbss", ".init_array", ".fini_array", ".preinit_array"]);
    }
    if !kind.writable {
        kind.executable |= is_in(&[".text"]) || matches!(&*section.name, ".init" | ".fini");
    }
    kind
}
