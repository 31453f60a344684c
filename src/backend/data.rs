//! Everything in an assembly file but code: data, pool constants, constructors and linkage.

use std::collections::BTreeSet;
use std::fmt;

use super::Unit;
use super::machines::put;
use super::names::write_string;
use crate::rtl::{Data, HashSet, Linkage, Mode, Relocation, Symbol, SymbolId, SymbolKind};

/// A run of zeros this long gets a directive of its own.
const LONG_ZEROS: usize = 16;
/// The most bytes on one line.
const LINE: usize = 64;
/// The priority of a constructor that states none.
const DEFAULT_PRIORITY: u32 = 65535;

/// A constant in read-only memory. It displays as its label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Constant {
    pub(super) bytes: u32,
    pub(super) bits: u64,
}

impl fmt::Display for Constant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, ".Lc{}_{:x}", self.bytes, self.bits)
    }
}

pub(super) fn write(out: &mut String, unit: &Unit<'_>, constants: &BTreeSet<Constant>) {
    let globals = unit.globals;
    let mut writable = HashSet::default();
    for symbol in globals.symbols().map(|id| &globals[id]) {
        if matches!(&symbol.kind, SymbolKind::Data(data) if !data.constant || !data.relocations.is_empty()) {
            writable.extend(symbol.section.as_deref());
        }
    }
    for id in globals.symbols() {
        match &globals[id].kind {
            SymbolKind::Data(data) => write_datum(out, unit, id, data, &writable),
            _ if !unit.names.is_defined(id) && globals[id].linkage == Linkage::Weak => write_linkage(out, unit, id),
            _ => {}
        }
    }
    let mut size = 0;
    for constant in constants {
        if std::mem::replace(&mut size, constant.bytes) != constant.bytes {
            put!(out, ".section .rodata.cst{size},\"aM\",@progbits,{size}; .balign {size}");
        }
        put!(out, "{constant}: .{size}byte {:#x}", constant.bits);
    }
    for (section, list) in [("init_array", &globals.constructors), ("fini_array", &globals.destructors)] {
        for &(priority, symbol) in list {
            let suffix = if priority < DEFAULT_PRIORITY { format!(".{priority:05}") } else { String::new() };
            put!(out, ".section .{section}{suffix},\"aw\",@{section}; .balign 8; .8byte {}", unit.names.of(symbol));
        }
    }
    out.push_str(&unit.target.trailer);
    put!(out, ".section .note.GNU-stack,\"\",@progbits");
}

pub(super) fn write_linkage(out: &mut String, unit: &Unit<'_>, id: SymbolId) {
    let (symbol, name) = (&unit.globals[id], unit.names.of(id));
    match symbol.linkage {
        Linkage::Internal => return,
        Linkage::Global => put!(out, ".globl {name}"),
        Linkage::Weak => put!(out, ".weak {name}"),
    }
    if symbol.hidden {
        put!(out, ".hidden {name}");
    }
}

/// Switches to the section that a symbol asks for, or else to the `usual` one.
pub(super) fn write_section(out: &mut String, symbol: &Symbol, usual: &str, flags: &str, kind: &str) {
    out.push_str("\t.section ");
    match &symbol.section {
        Some(section) => write_string(out, section.as_bytes()),
        None => out.push_str(usual),
    }
    out.extend([",\"", flags, "\",@", kind, "\n"]);
}

/// The type that an assembler expects of a section with this name.
fn section_type(name: &str) -> &'static str {
    let known = [".bss", ".tbss", ".init_array", ".fini_array", ".preinit_array", ".note"];
    let is_in = |family: &&str| name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    match known.into_iter().find(is_in) {
        Some(".bss" | ".tbss") => "nobits",
        Some(family) => &family[1..],
        None => "progbits",
    }
}

/// All data in a named section must give it the same flags, so it is among the `writable` if any needs that.
fn write_datum(out: &mut String, unit: &Unit<'_>, id: SymbolId, data: &Data, writable: &HashSet<&str>) {
    let (symbol, name) = (&unit.globals[id], unit.names.of(id));
    let is_zero = data.relocations.is_empty() && data.bytes.iter().all(|&byte| byte == 0);
    let (section, flags, kind) = match (symbol.thread_local, data.constant) {
        (true, _) if is_zero => (".tbss", "awT", "nobits"),
        (true, _) => (".tdata", "awT", "progbits"),
        (false, true) if data.relocations.is_empty() => (".rodata", "a", "progbits"),
        // The loader must write these addresses before it protects them.
        (false, true) => (".data.rel.ro", "aw", "progbits"),
        (false, false) if is_zero => (".bss", "aw", "nobits"),
        (false, false) => (".data", "aw", "progbits"),
    };
    let named = symbol.section.as_deref();
    let flags = if flags == "a" && named.is_some_and(|name| writable.contains(name)) { "aw" } else { flags };
    write_section(out, symbol, section, flags, named.map_or(kind, section_type));
    write_linkage(out, unit, id);
    put!(out, ".type {name},@object; .size {name},{}; .balign {}", data.size, data.align);
    out.extend([name, ":\n"]);
    let mut done = 0;
    for relocation in &data.relocations {
        write_bytes(out, data, done, relocation.offset);
        write_address(out, unit, relocation);
        done = relocation.offset + u64::from(relocation.mode.bytes());
    }
    // Empty data get addresses of their own, except in a named section, where they may mark a place.
    write_bytes(out, data, done, data.size.max(named.is_none().into()));
}

fn write_address(out: &mut String, unit: &Unit<'_>, relocation: &Relocation) {
    let directive =
        if relocation.mode == Mode::I8 { "byte".into() } else { format!("{}byte", relocation.mode.bytes()) };
    let (name, minus) = (unit.names.of(relocation.symbol), relocation.minus.map(|minus| unit.names.of(minus)));
    put!(
        out,
        ".{directive} {name}{:+}{}{}",
        relocation.addend,
        if minus.is_some() { "-" } else { "" },
        minus.unwrap_or("")
    );
}

fn write_bytes(out: &mut String, data: &Data, mut start: u64, end: u64) {
    let stored = &data.bytes[..data.bytes.len().min(end as usize)];
    while start < end {
        let rest = stored.get(start as usize..).unwrap_or_default();
        let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
        if zeros == rest.len() || zeros >= LONG_ZEROS {
            let count = if zeros == rest.len() { end - start } else { zeros as u64 };
            put!(out, ".zero {count}");
            start += count;
        } else {
            let line = &rest[..rest.len().min(LINE)];
            out.push_str("\t.ascii ");
            write_string(out, line);
            out.push('\n');
            start += line.len() as u64;
        }
    }
}
