//! Spells sections, data and linkage as directives for the GNU assembler.

use std::fmt::Write;

use super::assembly::Label;
use super::data::{Constant, Output, Value};
use super::exceptions::tables::reference;
use super::machines::put;
use super::names::{is_plain, write_string};
use super::print::Printer;
use super::sections::Section;
use super::walk::Sink;
use crate::rtl::{Data, IdMap, Linkage, SymbolId, SymbolKind};
use crate::target::Abi;

/// A run of zeros this long gets a directive of its own.
const LONG_ZEROS: usize = 16;
/// The most bytes on one line.
const LINE: usize = 64;

impl Printer<'_> {
    /// The first lines of the file. RISC-V's assembler is told what the functions' features forbid it.
    pub(super) fn header(&mut self) {
        self.out.push_str(self.unit.machine.syntax().header);
        if self.unit.target.abi() != Some(Abi::Lp64d) {
            return;
        }
        for (feature, option) in [("c", "norvc"), ("relax", "norelax")] {
            if self.unit.forbids(feature) {
                put!(self.out, ".option {option}");
            }
        }
    }

    pub(super) fn trailer(&mut self) {
        self.out.push_str(&self.unit.target.trailer);
        put!(self.out, ".section .note.GNU-stack,\"\",@progbits");
    }

    /// Describes the undefined symbols. An unused one gets no visibility, or the linker would demand it.
    pub(super) fn imports(&mut self, used_by_code: impl Iterator<Item = SymbolId>) {
        let (unit, globals) = (self.unit, self.unit.globals);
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
                self.linkage(id);
            } else if is_used[id] {
                self.visibility(id);
            }
        }
    }

    pub(super) fn linkage(&mut self, id: SymbolId) {
        let name = self.unit.names.of(id);
        match self.unit.globals[id].linkage {
            Linkage::Internal => return,
            Linkage::Global => put!(self.out, ".globl {name}"),
            Linkage::Weak => put!(self.out, ".weak {name}"),
        }
        self.visibility(id);
    }

    fn visibility(&mut self, id: SymbolId) {
        let (symbol, name) = (&self.unit.globals[id], self.unit.names.of(id));
        if symbol.hidden {
            put!(self.out, ".hidden {name}");
        } else if symbol.protected {
            put!(self.out, ".protected {name}");
        }
    }
}

impl Output for Printer<'_> {
    fn enter(&mut self, section: Section) {
        let (out, name) = (&mut self.out, &*section.name);
        if let Some(function) = section.linked_to {
            // `?` asks for the group of the section before, which is the function's.
            return put!(out, ".section {name},\"awo?\",@progbits,{}", self.unit.names.of(function));
        }
        out.push_str("\t.section ");
        if name.strip_prefix('.').is_some_and(is_plain) {
            out.push_str(name);
        } else {
            write_string(out, name.as_bytes());
        }
        out.push_str(",\"");
        let flags = [
            (section.is_loaded, 'a'),
            (section.kind.writable, 'w'),
            (section.kind.executable, 'x'),
            (section.kind.thread_local, 'T'),
            (section.entry_size != 0, 'M'),
            (section.group.is_some(), 'G'),
            (section.retained, 'R'),
        ];
        out.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1));
        out.extend(["\",@", section.type_name()]);
        if section.entry_size != 0 {
            _ = write!(out, ",{}", section.entry_size);
        }
        if let Some(group) = &section.group {
            out.push(',');
            write_string(out, group.as_bytes());
            out.push_str(",comdat");
        }
        out.push('\n');
    }

    fn align(&mut self, bytes: u32) {
        _ = writeln!(self.out, "\t.balign {bytes}");
    }

    fn define_label(&mut self, label: Label) {
        self.label(label);
        self.out.push_str(":\n");
    }

    fn start_datum(&mut self, id: SymbolId, data: &Data, align: u32) {
        let name = self.unit.names.of(id);
        self.linkage(id);
        put!(self.out, ".type {name},@object; .size {name},{}; .balign {align}", data.size);
        self.out.extend([name, ":\n"]);
    }

    fn define_without_room(&mut self, id: SymbolId) {
        let (names, name) = (&self.unit.names, self.unit.names.of(id));
        match &self.unit.globals[id].kind {
            SymbolKind::Data(data) => {
                put!(self.out, ".comm {name},{},{}", data.size.max(1), data.align);
                self.visibility(id);
            }
            SymbolKind::Alias(alias) => {
                // The assembler copies the target's type, and its size unless one is given.
                self.linkage(id);
                put!(self.out, ".set {name},{}{:+}", names.of(alias.target), alias.offset);
                alias.size.into_iter().for_each(|size| put!(self.out, ".size {name},{size}"));
            }
            &SymbolKind::Indirect(resolver) => {
                self.linkage(id);
                put!(self.out, ".type {name},@gnu_indirect_function; .set {name},{}", names.of(resolver));
            }
            _ => {}
        }
    }

    fn values(&mut self, size: u32, values: &[Value]) {
        let names = &self.unit.names;
        _ = if size == 1 { write!(self.out, "\t.byte") } else { write!(self.out, "\t.{size}byte") };
        for (index, &value) in values.iter().enumerate() {
            self.out.push_str(if index == 0 { " " } else { ", " });
            match value {
                Value::Int(value) => self.number(value),
                Value::Bits(bits) => _ = write!(self.out, "{bits:#x}"),
                Value::Label(label) => self.label(label),
                Value::Symbol(symbol) => self.symbol(symbol, 0),
                Value::Sum { symbol, addend, minus } => {
                    _ = write!(self.out, "{}{addend:+}", names.of(symbol));
                    self.out.extend(minus.into_iter().flat_map(|minus| ["-", names.of(minus)]));
                }
            }
        }
        self.out.push('\n');
    }

    fn bytes(&mut self, mut bytes: &[u8], mut count: u64) {
        while count > 0 {
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            if zeros == bytes.len() {
                return put!(self.out, ".zero {count}");
            }
            let taken = if zeros >= LONG_ZEROS { zeros } else { bytes.len().min(LINE) };
            if zeros >= LONG_ZEROS {
                put!(self.out, ".zero {zeros}");
            } else {
                self.out.push_str("\t.ascii ");
                write_string(&mut self.out, &bytes[..taken]);
                self.out.push('\n');
            }
            bytes = &bytes[taken..];
            count -= taken as u64;
        }
    }

    fn c_string(&mut self, text: &'static str) {
        put!(self.out, ".asciz \"{text}\"");
    }

    fn define_constant(&mut self, constant: Constant) {
        let words: Vec<String> = constant.words().iter().map(|word| format!("{word:#x}")).collect();
        put!(self.out, "{constant}: .{}byte {}", constant.bytes.min(8), words.join(", "));
    }

    fn define_reference(&mut self, symbol: SymbolId) {
        put!(self.out, "{}: .8byte {}", reference(symbol), self.unit.names.of(symbol));
    }
}
