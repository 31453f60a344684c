//! Chooses the ELF section of each function and datum.
//!
//! A symbol goes in the section that it names, or else in the usual one for its contents. It gets a
//! section to itself, such as `.text.main`, if the linker is to keep or discard it apart from the rest.

use std::borrow::Cow;

use super::BackendError;
use super::names::{Names, is_plain, write_string};
use crate::rtl::{Data, Globals, HashMap, Id, Symbol, SymbolId, SymbolKind};

/// What a section must allow.
#[derive(Clone, Copy, Default)]
struct Kind {
    writable: bool,
    executable: bool,
    thread_local: bool,
    /// It holds only zeros, and takes no room in the file.
    bss: bool,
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

    /// Switches to the section of a function or a datum.
    pub(super) fn enter(&self, out: &mut String, id: SymbolId) {
        let symbol = &self.globals[id];
        let (name, kind) = match &symbol.section {
            Some(name) => (name.into(), self.named[name.as_str()]),
            None => {
                let (usual, kind) = usual_section(symbol);
                (self.own_section(usual, id), kind)
            }
        };
        write_directive(out, &name, kind, symbol.comdat.as_deref(), symbol.retained);
    }

    /// Switches to the section for a function's jump tables, which must be discarded with it.
    pub(super) fn enter_tables(&self, out: &mut String, function: SymbolId) {
        let name = self.own_section(".data.rel.ro", function);
        let kind = Kind { writable: true, ..Kind::default() };
        write_directive(out, &name, kind, self.globals[function].comdat.as_deref(), false);
    }

    /// Switches to the section for a function's pools that hold no address.
    pub(super) fn enter_numbers(&self, out: &mut String, function: SymbolId) {
        let name = self.own_section(".rodata", function);
        write_directive(out, &name, Kind::default(), self.globals[function].comdat.as_deref(), false);
    }

    /// Switches to the section for a function's exception table, which must be discarded with it.
    pub(super) fn enter_exception_table(&self, out: &mut String, function: SymbolId) {
        let name = self.own_section(".gcc_except_table", function);
        write_directive(out, &name, Kind::default(), self.globals[function].comdat.as_deref(), false);
    }

    /// Switches to the array that lists a constructor or destructor, which must be discarded with it.
    pub(super) fn enter_array(&self, out: &mut String, name: &str, function: SymbolId) {
        let kind = Kind { writable: true, ..Kind::default() };
        write_directive(out, name, kind, self.globals[function].comdat.as_deref(), false);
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
    let is_in = |family: &&str| name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let family = known.into_iter().find(is_in)?;
    Some(if family.ends_with("bss") { "nobits" } else { &family[1..] })
}

fn write_directive(out: &mut String, name: &str, kind: Kind, group: Option<&str>, retained: bool) {
    out.push_str("\t.section ");
    if name.strip_prefix('.').is_some_and(is_plain) {
        out.push_str(name);
    } else {
        write_string(out, name.as_bytes());
    }
    out.push_str(",\"a");
    let flags = [
        (kind.writable, 'w'),
        (kind.executable, 'x'),
        (kind.thread_local, 'T'),
        (group.is_some(), 'G'),
        (retained, 'R'),
    ];
    out.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1));
    out.extend(["\",@", type_by_name(name).unwrap_or(if kind.bss { "nobits" } else { "progbits" })]);
    if let Some(group) = group {
        out.push(',');
        write_string(out, group.as_bytes());
        out.push_str(",comdat");
    }
    out.push('\n');
}
