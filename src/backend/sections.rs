//! Chooses the ELF section of each function and datum.
//!
//! A symbol goes in the section that it names, or else in the usual one for its contents. It gets a
//! section to itself, such as `.text.main`, if the linker is to keep or discard it apart from the rest.

use std::borrow::Cow;

use super::BackendError;
use super::names::{Names, is_plain};
use crate::rtl::{Data, Globals, HashMap, Id, Symbol, SymbolId, SymbolKind};

/// What a section must allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub(crate) writable: bool,
    pub(crate) executable: bool,
    pub(crate) thread_local: bool,
    /// It holds only zeros, and takes no room in the file.
    pub(crate) bss: bool,
}

impl Kind {
    const WRITABLE: Kind = Kind { writable: true, executable: false, thread_local: false, bss: false };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Section {
    pub(crate) name: Cow<'static, str>,
    pub(crate) kind: Kind,
    /// Its comdat group.
    pub(crate) group: Option<String>,
    /// The linker must keep it even if nothing refers to it.
    pub(crate) retained: bool,
    /// If not 0, it holds constants of this size, and the linker merges equal ones.
    pub(crate) entry_size: u32,
    /// The function whose section it is kept or discarded with.
    pub(crate) linked_to: Option<SymbolId>,
    /// Whether it is in memory when the program runs.
    pub(crate) is_loaded: bool,
}

impl Section {
    pub(super) fn new(name: impl Into<Cow<'static, str>>, kind: Kind) -> Section {
        let name = name.into();
        let kind = Kind { bss: type_by_name(&name).map_or(kind.bss, |known| known == "nobits"), ..kind };
        Section { name, kind, group: None, retained: false, entry_size: 0, linked_to: None, is_loaded: true }
    }

    /// One that only tools read.
    pub(super) fn unloaded(name: impl Into<Cow<'static, str>>) -> Section {
        Section { is_loaded: false, ..Section::new(name, Kind::default()) }
    }

    pub(super) fn for_constants(size: u32) -> Section {
        Section { entry_size: size, ..Section::new(format!(".rodata.cst{size}"), Kind::default()) }
    }

    /// For the word through which exception tables find a symbol. Each has its own section: the GNU linker tells
    /// personalities apart only by section, and can then also drop a type with the last function that catches it.
    pub(super) fn for_reference(symbol: SymbolId) -> Section {
        Section::new(format!(".data.rel.ro.Lref{}", symbol.index()), Kind::WRITABLE)
    }

    /// Its ELF type, as an assembler spells it.
    pub(super) fn type_name(&self) -> &'static str {
        type_by_name(&self.name).unwrap_or(if self.kind.bss { "nobits" } else { "progbits" })
    }
}

pub(super) struct Sections<'a> {
    globals: &'a Globals,
    /// For each section that is asked for by name, what all its members need. An assembler wants the
    /// same flags each time.
    named: HashMap<&'a str, Kind>,
}

impl<'a> Sections<'a> {
    pub(super) fn new(globals: &'a Globals, names: &Names) -> Result<Sections<'a>, BackendError> {
        let mut named: HashMap<&str, Kind> = HashMap::default();
        for symbol in globals.symbols().filter(|&id| names.is_defined(id)).map(|id| &globals[id]) {
            let refusal = |cause| Err(BackendError::Symbol { name: symbol.name().into(), cause });
            if [&symbol.section, &symbol.comdat]
                .into_iter()
                .flatten()
                .any(|name| name.is_empty() || name.contains('\0'))
            {
                return refusal("the name of its section or comdat group is empty or holds a NUL");
            }
            let Some(section) = &symbol.section else { continue };
            let (_, mut own) = usual_section(symbol);
            let is_zero = matches!(&symbol.kind, SymbolKind::Data(data) if data.is_zero());
            if type_by_name(section) == Some("nobits") && !is_zero {
                return refusal("its section can hold only zeros");
            }
            own.bss = is_zero && matches!(&symbol.kind, SymbolKind::Data(data) if data.bss);
            let all = named.entry(section).or_insert(own);
            if all.thread_local != own.thread_local {
                return refusal("its section would hold both thread-local and shared contents");
            }
            all.writable |= own.writable;
            all.executable |= own.executable;
            all.bss &= own.bss;
        }
        Ok(Sections { globals, named })
    }

    /// The section of a function or a datum.
    pub(super) fn of(&self, id: SymbolId) -> Section {
        let symbol = &self.globals[id];
        let (name, kind) = match &symbol.section {
            Some(name) => (name.clone().into(), self.named[name.as_str()]),
            None => {
                let (usual, kind) = usual_section(symbol);
                (self.own_section(usual, id), kind)
            }
        };
        Section { retained: symbol.retained, ..self.in_group_of(id, name, kind) }
    }

    /// For a function's jump tables, and its pools that hold addresses.
    pub(super) fn for_tables(&self, function: SymbolId) -> Section {
        self.in_group_of(function, self.own_section(".data.rel.ro", function), Kind::WRITABLE)
    }

    /// For a function's pools that hold no address.
    pub(super) fn for_numbers(&self, function: SymbolId) -> Section {
        self.in_group_of(function, self.own_section(".rodata", function), Kind::default())
    }

    pub(super) fn for_exception_table(&self, function: SymbolId) -> Section {
        self.in_group_of(function, self.own_section(".gcc_except_table", function), Kind::default())
    }

    /// For the array that lists a constructor or destructor.
    pub(super) fn for_array(&self, name: String, function: SymbolId) -> Section {
        self.in_group_of(function, name.into(), Kind::WRITABLE)
    }

    /// For a list of places in a function, which does not itself keep the function from being discarded.
    pub(super) fn tied_to(&self, name: &'static str, function: SymbolId) -> Section {
        Section { linked_to: Some(function), ..self.in_group_of(function, name.into(), Kind::WRITABLE) }
    }

    /// A section that is discarded with a symbol's comdat group.
    fn in_group_of(&self, id: SymbolId, name: Cow<'static, str>, kind: Kind) -> Section {
        Section { group: self.globals[id].comdat.clone(), ..Section::new(name, kind) }
    }

    fn own_section(&self, usual: &'static str, id: SymbolId) -> Cow<'static, str> {
        let symbol = &self.globals[id];
        if !self.globals.separate_sections && symbol.comdat.is_none() && !symbol.retained {
            return usual.into();
        }
        // `.data.rel.ro` and `.rodata.cst8` mean something else.
        let first_word = symbol.name().split('.').next().unwrap_or_default();
        let is_reserved = matches!(first_word.trim_end_matches(|last: char| last.is_ascii_digit()), "rel" | "cst");
        if is_plain(symbol.name()) && !is_reserved {
            format!("{usual}.{}", symbol.name()).into()
        } else {
            format!("{usual}.{}", id.index()).into()
        }
    }
}

fn usual_section(symbol: &Symbol) -> (&'static str, Kind) {
    let SymbolKind::Data(data @ Data { constant, relocations, .. }) = &symbol.kind else {
        return (".text", Kind { executable: true, ..Kind::default() });
    };
    let name = match (symbol.thread_local, constant) {
        (true, _) if data.is_zero() => ".tbss",
        (true, _) => ".tdata",
        (false, true) if relocations.is_empty() => ".rodata",
        // The loader must write these addresses before it protects them.
        (false, true) => ".data.rel.ro",
        (false, false) if data.is_zero() => ".bss",
        (false, false) => ".data",
    };
    (name, Kind { writable: name != ".rodata", thread_local: symbol.thread_local, ..Kind::default() })
}

/// The type that an assembler expects of a section with this name.
fn type_by_name(name: &str) -> Option<&'static str> {
    let known = [".bss", ".tbss", ".sbss", ".init_array", ".fini_array", ".preinit_array", ".note"];
    let family = known.into_iter().find(|family| is_in_family(name, family))?;
    Some(if family.ends_with("bss") { "nobits" } else { &family[1..] })
}

/// Whether a name is `family`, or that with a dot and more after it.
pub(super) fn is_in_family(name: &str, family: &str) -> bool {
    name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
