//! Prints what precedes the functions: the target, types, symbols and data.

use std::fmt::{self, Display, Formatter, Write};

use super::attributes::frame_attributes;
use super::{flag, separated};
use crate::rtl::text::spelling::{Spelled, is_bare, write_byte};
use crate::rtl::{Data, Globals, Id, IdMap, Linkage, Module, Relocation, Symbol, SymbolKind, TlsModel, TypeId};

const BYTES_PER_LINE: usize = 48;
/// The shortest run of zeros that is written as a count.
const LONG_ZEROS: usize = 16;

pub(super) fn declarations(out: &mut Formatter<'_>, module: &Module) -> fmt::Result {
    let globals = &module.globals;
    if let Some(target) = &globals.target {
        writeln!(out, "target {}", Spelled::Word(target))?;
    }
    if globals.separate_sections {
        writeln!(out, "separate_sections")?;
    }
    if let Some(source) = &globals.source {
        let others = source.elsewhere.iter().map(|(&file, directory)| (&globals[file], directory));
        for (file, directory) in [(source.file.as_str(), &source.directory)].into_iter().chain(others) {
            writeln!(out, "source {} in {}", Spelled::String(file), Spelled::String(directory))?;
        }
    }
    for line in &globals.assembly {
        writeln!(out, "asm {}", Spelled::String(line))?;
    }
    let mut protections = globals.protections;
    for (word, _) in protections.switches().into_iter().filter(|switch| *switch.1) {
        writeln!(out, "protection {word}")?;
    }
    for id in globals.types() {
        write!(out, "type {} {}", type_name(globals, id), Spelled::String(&globals[id].name))?;
        if !globals[id].members.is_empty() {
            out.write_str(" [")?;
            separated(out, &globals[id].members, |out, &(offset, member)| {
                write!(out, "{offset}: {}", type_name(globals, member))
            })?;
            out.write_str("]")?;
        }
        out.write_str("\n")?;
    }
    let mut has_body = IdMap::filled(globals.symbols().len(), false);
    module.functions.iter().for_each(|func| has_body[func.symbol] = true);
    for id in globals.symbols().filter(|&id| !has_body[id]) {
        symbol(out, globals, &globals[id])?;
    }
    for id in globals.exception_types() {
        writeln!(out, "exception {}", Spelled::Symbol(globals[id].name()))?;
    }
    for (word, list) in [("constructor", &globals.constructors), ("destructor", &globals.destructors)] {
        for &(priority, id) in list {
            writeln!(out, "{word} {} priority {priority}", Spelled::Symbol(globals[id].name()))?;
        }
    }
    Ok(())
}

/// Names of types may repeat, so the index is part of the spelling.
pub(super) fn type_name(globals: &Globals, id: TypeId) -> impl Display {
    fmt::from_fn(move |out| match globals[id].name.rsplit(' ').next().filter(|word| is_bare(word)) {
        Some(word) => write!(out, "!{word}.{}", id.index()),
        None => write!(out, "!{}", id.index()),
    })
}

pub(super) fn symbol_attributes(out: &mut Formatter<'_>, globals: &Globals, symbol: &Symbol) -> fmt::Result {
    flag(out, symbol.linkage == Linkage::Internal, "internal")?;
    flag(out, symbol.linkage == Linkage::Weak, "weak")?;
    flag(out, symbol.dso_local, "dso_local")?;
    flag(out, symbol.hidden, "hidden")?;
    flag(out, symbol.protected, "protected")?;
    flag(out, symbol.interposable, "interposable")?;
    flag(out, symbol.common, "common")?;
    flag(out, symbol.retained, "retained")?;
    flag(out, symbol.thread_local, "thread_local")?;
    for (model, word) in TlsModel::WORDS {
        flag(out, symbol.thread_local && symbol.tls_model == Some(model), word)?;
    }
    if symbol.kind == SymbolKind::Function && symbol.function_align > 1 {
        write!(out, " align {}", symbol.function_align)?;
    }
    keyed_string(out, "section", symbol.section.as_deref())?;
    keyed_string(out, "comdat", symbol.comdat.as_deref())?;
    let mut attributes = symbol.attributes.clone();
    keyed_string(out, "cpu", attributes.cpu.as_deref())?;
    if !attributes.features.is_empty() {
        keyed_string(out, "features", Some(&attributes.features.to_string()))?;
    }
    attributes.switches().try_for_each(|(word, is_on)| flag(out, *is_on, word))?;
    frame_attributes(out, globals, &symbol.attributes)
}

fn keyed_string(out: &mut Formatter<'_>, key: &str, text: Option<&str>) -> fmt::Result {
    text.map_or(Ok(()), |text| write!(out, " {key} {}", Spelled::String(text)))
}

fn symbol(out: &mut Formatter<'_>, globals: &Globals, symbol: &Symbol) -> fmt::Result {
    let keyword = match symbol.kind {
        SymbolKind::Function => "declare",
        SymbolKind::Data(_) => "data",
        SymbolKind::ExternalData => "extern",
        SymbolKind::Label => "label",
        SymbolKind::Alias(_) => "alias",
        SymbolKind::Indirect(_) => "ifunc",
    };
    write!(out, "{keyword} {}", Spelled::Symbol(symbol.name()))?;
    symbol_attributes(out, globals, symbol)?;
    if let Some(target) = symbol.defined_by() {
        write!(out, " = {}", Spelled::Symbol(globals[target].name()))?;
    }
    if let SymbolKind::Alias(alias) = symbol.kind {
        if alias.offset != 0 {
            write!(out, " + {}", alias.offset)?;
        }
        alias.size.map_or(Ok(()), |size| write!(out, " size {size}"))?;
    }
    if let SymbolKind::Data(data) = &symbol.kind {
        flag(out, data.constant, "constant")?;
        flag(out, data.unescaped, "unescaped")?;
        flag(out, data.bss, "bss")?;
        write!(out, " size {} align {}", data.size, data.align)?;
        match &contents(globals, data)?[..] {
            [] => {}
            [only] => write!(out, " = [{only}]")?,
            items => write!(out, " = [\n  {},\n]", items.join(",\n  "))?,
        }
    }
    out.write_str("\n")
}

/// An address over zeros is an item in its place; any other is put at its offset afterwards.
fn contents(globals: &Globals, data: &Data) -> Result<Vec<String>, fmt::Error> {
    let mut items = Vec::new();
    let mut overlays = Vec::new();
    let mut done = 0;
    for relocation in &data.relocations {
        let start = relocation.offset as usize;
        let end = start.saturating_add(relocation.mode.bytes() as usize);
        let over_zeros = data.bytes.get(start..end).is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0));
        if over_zeros && start >= done {
            byte_items(&mut items, &data.bytes[done..start])?;
            items.push(address(globals, relocation).to_string());
            done = end;
        } else {
            overlays.push(format!("at {start} {}", address(globals, relocation)));
        }
    }
    byte_items(&mut items, &data.bytes[done..])?;
    items.append(&mut overlays);
    Ok(items)
}

fn byte_items(items: &mut Vec<String>, mut bytes: &[u8]) -> fmt::Result {
    while !bytes.is_empty() {
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        if zeros >= LONG_ZEROS {
            items.push(format!("zero {zeros}"));
            bytes = &bytes[zeros..];
            continue;
        }
        let (line, rest) = bytes.split_at(bytes.len().min(BYTES_PER_LINE));
        let mut item = String::from('"');
        line.iter().try_for_each(|&byte| write_byte(&mut item, byte))?;
        item.write_char('"')?;
        items.push(item);
        bytes = rest;
    }
    Ok(())
}

fn address(globals: &Globals, relocation: &Relocation) -> impl Display {
    fmt::from_fn(move |out| {
        write!(out, "{} {}", relocation.mode, Spelled::Symbol(globals[relocation.symbol].name()))?;
        if relocation.addend != 0 {
            write!(out, " {} {}", if relocation.addend < 0 { '-' } else { '+' }, relocation.addend.unsigned_abs())?;
        }
        relocation.minus.map_or(Ok(()), |minus| write!(out, " - {}", Spelled::Symbol(globals[minus].name())))
    })
}
