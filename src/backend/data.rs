//! Everything in an assembly file but code: data, pool constants, constructors and linkage.

use std::collections::BTreeSet;
use std::fmt;

use super::Unit;
use super::machines::put;
use super::names::write_string;
use crate::rtl::{Data, IdMap, Linkage, Mode, Relocation, Symbol, SymbolId, SymbolKind};
use crate::target::Abi;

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
    /// The lowest first.
    words: [u64; Mode::WIDEST as usize / 8],
}

impl Constant {
    /// A SIMD constant is padded to 16 bytes, since an instruction may read as many whatever its mode.
    pub(super) fn new(mode: Mode, elements: &[u64]) -> Constant {
        let mut constant =
            Constant { bytes: mode.bytes().max(if mode.is_simd() { 16 } else { 4 }), words: Default::default() };
        for (place, element) in (0..).step_by(mode.element().bits() as usize).zip(elements) {
            constant.words[place / 64] |= (element & mode.element().mask()) << (place % 64);
        }
        constant
    }

    fn words(&self) -> &[u64] {
        &self.words[..self.bytes.div_ceil(8) as usize]
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, ".Lc{}", self.bytes)?;
        self.words().iter().try_for_each(|word| write!(out, "_{word:x}"))
    }
}

/// The first lines of the file. RISC-V's assembler is told what the functions' features forbid it.
pub(super) fn write_header(out: &mut String, unit: &Unit<'_>) {
    out.push_str(unit.machine.syntax().header);
    if unit.target.abi() != Some(Abi::Lp64d) {
        return;
    }
    for (feature, option) in [("c", "norvc"), ("relax", "norelax")] {
        if unit.globals.symbols().any(|id| unit.globals[id].attributes.features.get(feature) == Some(false)) {
            put!(out, ".option {option}");
        }
    }
}

/// Describes the undefined symbols. An unused one gets no visibility, or the linker would demand it.
pub(super) fn write_imports(out: &mut String, unit: &Unit<'_>, used_by_code: impl Iterator<Item = SymbolId>) {
    let globals = unit.globals;
    let mut is_used = IdMap::filled(globals.symbols().len(), false);
    used_by_code.for_each(|id| is_used[id] = true);
    globals.constructors.iter().chain(&globals.destructors).for_each(|&(_, id)| is_used[id] = true);
    for id in globals.symbols() {
        if let SymbolKind::Data(data) = &globals[id].kind {
            data.relocations.iter().for_each(|relocation| is_used[relocation.symbol] = true);
        }
    }
    for id in globals.symbols().filter(|&id| !unit.names.is_defined(id)) {
        if globals[id].linkage == Linkage::Weak {
            write_linkage(out, unit, id);
        } else if is_used[id] {
            write_visibility(out, &globals[id], unit.names.of(id));
        }
    }
}

pub(super) fn write(out: &mut String, unit: &Unit<'_>, constants: &BTreeSet<Constant>) {
    let globals = unit.globals;
    for id in globals.symbols() {
        let (symbol, name) = (&globals[id], unit.names.of(id));
        match &symbol.kind {
            SymbolKind::Data(data) if symbol.common && data.is_zero() && !symbol.thread_local => {
                put!(out, ".comm {name},{},{}", data.size.max(1), data.align);
                write_visibility(out, symbol, name);
            }
            SymbolKind::Data(data) => write_datum(out, unit, id, data),
            SymbolKind::Alias(alias) => {
                // The assembler copies the target's type, and its size unless one is given.
                write_linkage(out, unit, id);
                put!(out, ".set {name},{}{:+}", unit.names.of(alias.target), alias.offset);
                alias.size.into_iter().for_each(|size| put!(out, ".size {name},{size}"));
            }
            &SymbolKind::Indirect(resolver) => {
                write_linkage(out, unit, id);
                put!(out, ".type {name},@gnu_indirect_function; .set {name},{}", unit.names.of(resolver));
            }
            _ => {}
        }
    }
    let mut size = 0;
    for constant in constants {
        if std::mem::replace(&mut size, constant.bytes) != constant.bytes {
            put!(out, ".section .rodata.cst{size},\"aM\",@progbits,{size}; .balign {size}");
        }
        let words: Vec<String> = constant.words().iter().map(|word| format!("{word:#x}")).collect();
        put!(out, "{constant}: .{}byte {}", size.min(8), words.join(", "));
    }
    for (section, list) in [("init_array", &globals.constructors), ("fini_array", &globals.destructors)] {
        for &(priority, symbol) in list {
            let suffix = if priority < DEFAULT_PRIORITY { format!(".{priority:05}") } else { String::new() };
            unit.sections.enter_array(out, &format!(".{section}{suffix}"), symbol);
            put!(out, ".balign 8; .8byte {}", unit.names.of(symbol));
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
    write_visibility(out, symbol, name);
}

fn write_visibility(out: &mut String, symbol: &Symbol, name: &str) {
    if symbol.hidden {
        put!(out, ".hidden {name}");
    } else if symbol.protected {
        put!(out, ".protected {name}");
    }
}

fn write_datum(out: &mut String, unit: &Unit<'_>, id: SymbolId, data: &Data) {
    let name = unit.names.of(id);
    unit.sections.enter(out, id);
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
    write_bytes(out, data, done, data.size.max(unit.globals[id].section.is_none().into()));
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
