//! Chooses the symbols of an ELF object, and the one that each relocation names.

use object::elf::{self, SymbolBind, SymbolInfo, SymbolOther, SymbolType};

use super::encoder::Reach;
use super::image::{Image, Location, Referent, Relocation};
use crate::backend::{Unit, data};
use crate::rtl::{HashMap, IdMap, Linkage, SymbolId, SymbolKind};
use crate::target::Abi;

/// What places without a name are called, where a relocation needs a symbol. Tools hide names that start so.
const NAMELESS: &[u8] = b".L0";

#[derive(Clone, Copy)]
pub(super) enum Home {
    Undefined,
    Absolute,
    Common,
    /// An index of the image's sections.
    Section(usize),
    /// The section that lists the comdat group with this index.
    Group(usize),
}

pub(super) struct Symbol<'a> {
    pub(super) name: &'a [u8],
    pub(super) info: SymbolInfo,
    pub(super) other: SymbolOther,
    pub(super) home: Home,
    pub(super) value: u64,
    pub(super) size: u64,
}

/// Each method that asks for a symbol adds it if need be, and gives its index in the list.
pub(super) struct Symbols<'a> {
    unit: &'a Unit<'a>,
    image: &'a Image,
    pub(super) list: Vec<Symbol<'a>>,
    of_module: IdMap<SymbolId, Option<usize>>,
    of_sections: Vec<Option<usize>>,
    of_others: HashMap<Referent, usize>,
}

impl<'a> Symbols<'a> {
    /// Starts with all that the module defines under a name.
    pub(super) fn new(unit: &'a Unit<'a>, image: &'a Image, source: Option<&'a [u8]>) -> Symbols<'a> {
        let mut symbols = Symbols {
            unit,
            image,
            list: Vec::new(),
            of_module: IdMap::filled(unit.globals.symbols().len(), None),
            of_sections: vec![None; image.sections.len()],
            of_others: HashMap::default(),
        };
        if let Some(name) = source {
            symbols.add(name, elf::STB_LOCAL, elf::STT_FILE, Home::Absolute, 0);
        }
        if image.machine.abi == Abi::Aapcs64 {
            symbols.add_mapping_symbols();
        }
        for id in unit.globals.symbols().filter(|&id| unit.names.is_defined(id) && !unit.names.is_private(id)) {
            symbols.of_symbol(id);
        }
        symbols
    }

    fn add(&mut self, name: &'a [u8], bind: SymbolBind, kind: SymbolType, home: Home, value: u64) -> usize {
        let (info, other) = (SymbolInfo::new(bind, kind), SymbolOther::default());
        self.list.push(Symbol { name, info, other, home, value, size: 0 });
        self.list.len() - 1
    }

    /// On AArch64, `$x` and `$d` tell code from data, for disassemblers and for linkers that work round errata.
    fn add_mapping_symbols(&mut self) {
        let (globals, image) = (self.unit.globals, self.image);
        let mut marks = Vec::new();
        for id in globals.symbols() {
            let Some(at) = image.definitions[id].map(|definition| definition.at) else { continue };
            match globals[id].kind {
                SymbolKind::Data(_) if image.sections[at.section].section.kind.executable => marks.push((at, b"$d")),
                SymbolKind::Function => {
                    let before = |bytes: u64| Location { offset: at.offset.saturating_sub(bytes), ..at };
                    let hash_size = self.unit.type_hash(id).map_or(0, |(padding, _)| u64::from(padding) + 8);
                    let nops = u64::from(globals[id].attributes.patchable_prefix.unwrap_or(0));
                    marks.extend((nops > 0).then_some((before(hash_size + 4 * nops), b"$x")));
                    marks.extend((hash_size > 0).then_some((before(hash_size), b"$d")));
                    marks.push((at, b"$x"));
                }
                _ => {}
            }
        }
        marks.sort();
        marks.dedup_by_key(|&mut (at, name)| (at.section, name));
        for (at, name) in marks {
            self.add(name, elf::STB_LOCAL, elf::STT_NOTYPE, Home::Section(at.section), at.offset);
        }
    }

    fn of_symbol(&mut self, id: SymbolId) -> usize {
        if let Some(index) = self.of_module[id] {
            return index;
        }
        let (names, symbol) = (&self.unit.names, &self.unit.globals[id]);
        let name = if names.is_private(id) { names.of(id) } else { symbol.name() };
        let (home, value, size) = match (self.image.definitions[id], &symbol.kind) {
            (Some(definition), _) => (Home::Section(definition.at.section), definition.at.offset, definition.size),
            (None, SymbolKind::Data(data)) => (Home::Common, data.align.into(), data.size.max(1)),
            (None, _) => (Home::Undefined, 0, 0),
        };
        let bind = match (home, symbol.linkage) {
            (Home::Common, _) => elf::STB_GLOBAL,
            (Home::Section(_), _) if names.is_private(id) => elf::STB_LOCAL,
            (Home::Section(_), Linkage::Internal) => elf::STB_LOCAL,
            (_, Linkage::Weak) => elf::STB_WEAK,
            _ => elf::STB_GLOBAL,
        };
        let visibility = match bind {
            elf::STB_LOCAL => elf::STV_DEFAULT,
            _ if symbol.hidden => elf::STV_HIDDEN,
            _ if symbol.protected => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        };
        let (info, other) =
            (SymbolInfo::new(bind, self.type_of(id)), SymbolOther::default().with_visibility(visibility));
        self.list.push(Symbol { name: name.as_bytes(), info, other, home, value, size });
        *self.of_module[id].insert(self.list.len() - 1)
    }

    fn type_of(&self, id: SymbolId) -> SymbolType {
        let symbol = &self.unit.globals[id];
        match &symbol.kind {
            _ if symbol.thread_local => elf::STT_TLS,
            SymbolKind::Function if self.unit.names.is_defined(id) => elf::STT_FUNC,
            SymbolKind::Data(_) => elf::STT_OBJECT,
            SymbolKind::Alias(alias) => self.type_of(alias.target),
            SymbolKind::Indirect(_) => elf::STT_GNU_IFUNC,
            _ => elf::STT_NOTYPE,
        }
    }

    /// The symbol that names a comdat group: the module's own if it defines one so named.
    pub(super) fn of_group(&mut self, name: &'a str, group: usize) -> usize {
        let (globals, names) = (self.unit.globals, &self.unit.names);
        let is_fit = |&id: &SymbolId| names.is_defined(id) && !names.is_private(id) && !data::is_common(&globals[id]);
        match globals.find(name).filter(is_fit) {
            Some(id) => self.of_symbol(id),
            None => self.add(name.as_bytes(), elf::STB_LOCAL, elf::STT_NOTYPE, Home::Group(group), 0),
        }
    }

    /// The symbol and the addend of a relocation. A place without a name counts from its section's start if it may.
    pub(super) fn of_relocation(&mut self, relocation: &Relocation) -> (usize, i64) {
        let Relocation { kind, target, addend, .. } = *relocation;
        let image = self.image;
        let is_plain = || matches!(image.reach(kind), Reach::Relative | Reach::Call | Reach::Address);
        let at = match target {
            Referent::Symbol(id) => {
                let is_nameless = self.unit.names.is_private(id) && self.type_of(id) != elf::STT_GNU_IFUNC;
                match image.definitions[id] {
                    Some(definition) if is_nameless && is_plain() => definition.at,
                    _ => return (self.of_symbol(id), addend),
                }
            }
            Referent::Library(index) => {
                let name = image.libraries[index].as_bytes();
                return (self.of_other(target, name, elf::STB_GLOBAL, Home::Undefined, 0), addend);
            }
            Referent::At(at) => at,
        };
        // The linker finds a constant that it has merged by the symbol alone, as the addend may lead outside it.
        if image.sections[at.section].section.entry_size != 0 || !is_plain() {
            return (self.of_other(target, NAMELESS, elf::STB_LOCAL, Home::Section(at.section), at.offset), addend);
        }
        let symbol = self.of_sections[at.section]
            .unwrap_or_else(|| self.add(b"", elf::STB_LOCAL, elf::STT_SECTION, Home::Section(at.section), 0));
        self.of_sections[at.section] = Some(symbol);
        (symbol, addend.wrapping_add_unsigned(at.offset))
    }

    fn of_other(&mut self, target: Referent, name: &'a [u8], bind: SymbolBind, home: Home, value: u64) -> usize {
        let known = self.of_others.get(&target).copied();
        let index = known.unwrap_or_else(|| self.add(name, bind, elf::STT_NOTYPE, home, value));
        self.of_others.insert(target, index);
        index
    }
}
