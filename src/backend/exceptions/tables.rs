//! Writes the *language-specific data* of a function, in `.gcc_except_table`, which its personality routine reads.
//!
//! | Part | Holds |
//! |---|---|
//! | call sites | stretches of code, in order, each with its pad and its first action |
//! | actions | chains of numbers: the index of a type, a negative offset of a filter, or 0 for a clean-up |
//! | types | going backwards from the *base*, and counted from 1, the distance to a word with each type's address |
//! | filters | going forwards from the base, lists of indices of types that end in 0 |
//!
//! A type's index is its selector, since the routine hands that to the pad. The table needs no relocation at load
//! time: the addresses of types and routines, which may be in another image, are in words of their own.

use std::collections::BTreeMap;

use crate::backend::Unit;
use crate::backend::assembly::Label;
use crate::backend::data::Output;
use crate::backend::machines::put;
use crate::backend::print::Printer;
use crate::rtl::{Clause, Globals, Handler, HashMap, Id, SymbolId};
use crate::target::Abi;

/// DWARF's encodings of pointers: none, LEB128, four bytes, and the four-byte distance to a word with the address.
const OMITTED: u8 = 0xff;
const ULEB128: u8 = 0x01;
const UDATA4: u8 = 0x03;
const INDIRECT: u8 = 0x9b;
/// The same distance, to the thing itself.
const RELATIVE: u8 = 0x1b;

/// The calls of a function, in the order of their code.
pub(in crate::backend) enum CallSite {
    /// One that has a pad, between two labels.
    Handled { start: Label, end: Label, pad: Label, handler: usize },
    /// One without. The routine ends the program at a call that no row covers.
    Unhandled,
}

/// The tables of one function.
pub(in crate::backend) struct Tables<'a> {
    pub(in crate::backend) unit: &'a Unit<'a>,
    pub(in crate::backend) function: SymbolId,
    /// The function's place in the module.
    pub(in crate::backend) number: usize,
    pub(in crate::backend) handlers: &'a [Handler],
    pub(in crate::backend) sites: &'a [CallSite],
}

impl Tables<'_> {
    fn label(&self, name: impl std::fmt::Display) -> String {
        format!(".L{}_{name}", self.number)
    }

    fn spell(&self, point: Point) -> String {
        match point {
            Point::Start => self.label("start"),
            Point::End => self.label("end"),
            Point::Label(label) => self.label(label.0),
        }
    }

    /// RISC-V's linker shrinks code, so its assembler may refuse any distance between labels in LEB128.
    fn has_fixed_distances(&self) -> bool {
        self.unit.target.abi() == Some(Abi::Lp64d)
    }

    /// What follows `.cfi_startproc`.
    pub(in crate::backend) fn write_start(&self, out: &mut String) {
        let Some(handler) = self.handlers.first() else { return };
        put!(out, ".cfi_personality {INDIRECT:#x}, {}", reference(handler.personality));
        put!(out, ".cfi_lsda {RELATIVE:#x}, {}; {}:", self.label("lsda"), self.label("start"));
    }

    /// What follows the function's last instruction.
    pub(in crate::backend) fn write_end(&self, out: &mut String) {
        if !self.handlers.is_empty() {
            put!(out, "{}:", self.label("end"));
        }
    }

    /// Writes the tables, and gives the symbols that need a [word](Output::define_reference).
    pub(in crate::backend) fn write(&self, printer: &mut Printer<'_>) -> Vec<SymbolId> {
        let Some(handler) = self.handlers.first() else { return Vec::new() };
        let [lsda, header, base, sites, chains] =
            ["lsda", "header", "base", "sites", "actions"].map(|name| self.label(name));
        let mut actions = Actions::default();
        let rows = self.rows(&mut actions);
        let (mut encoding, mut distance) = (ULEB128, ".uleb128");
        let (mut sites_size, mut to_base) = (format!("{chains}-{sites}"), format!("{base}-{header}"));
        if self.has_fixed_distances() {
            let size: usize = rows.iter().map(|row| 3 * 4 + unsigned_size(row.action)).sum();
            let rest = 1 + unsigned_size(size) + size + actions.chains.len() + actions.types_size();
            (encoding, distance, sites_size, to_base) = (UDATA4, ".4byte", size.to_string(), rest.to_string());
        }

        printer.enter(self.unit.sections.for_exception_table(self.function));
        let out = &mut printer.out;
        put!(out, "{lsda}:; .byte {OMITTED:#x}");
        if !actions.has_base() {
            put!(out, ".byte {OMITTED:#x}");
        } else {
            put!(out, ".byte {INDIRECT:#x}; .uleb128 {to_base}; {header}:");
        }
        put!(out, ".byte {encoding:#x}; .uleb128 {sites_size}; {sites}:");
        let entry = self.label("start");
        for &Row { start, end, pad, action } in &rows {
            let [start, end, pad] = [start, end, pad].map(|point| self.spell(point));
            put!(out, "{distance} {start}-{entry}, {end}-{start}, {pad}-{entry}; .uleb128 {action}");
        }
        put!(out, "{chains}:");
        write_bytes(out, &actions.chains);
        actions.write_types(out);
        put!(out, "{base}:");
        write_bytes(out, &actions.filters);
        actions.types.into_values().flatten().chain([handler.personality]).collect()
    }

    /// The same tables as bytes, given how far from the function's entry each label is, and its size.
    #[cfg(feature = "obj")]
    pub(in crate::backend) fn encode(&self, offset_of: impl Fn(Label) -> u32, size: u32) -> Option<EncodedTables> {
        let personality = self.handlers.first()?.personality;
        let mut actions = Actions::default();
        let mut sites = Vec::new();
        for Row { start, end, pad, action } in self.rows(&mut actions) {
            let [start, end, pad] = [start, end, pad].map(|point| match point {
                Point::Start => 0,
                Point::End => size,
                Point::Label(label) => offset_of(label),
            });
            for distance in [start, end - start, pad] {
                if self.has_fixed_distances() {
                    sites.extend(distance.to_le_bytes());
                } else {
                    push_unsigned(&mut sites, distance.into());
                }
            }
            push_unsigned(&mut sites, action as u64);
        }

        let mut bytes = vec![OMITTED, if actions.has_base() { INDIRECT } else { OMITTED }];
        if actions.has_base() {
            let to_base = 1 + unsigned_size(sites.len()) + sites.len() + actions.chains.len() + actions.types_size();
            push_unsigned(&mut bytes, to_base as u64);
        }
        bytes.push(if self.has_fixed_distances() { UDATA4 } else { ULEB128 });
        push_unsigned(&mut bytes, sites.len() as u64);
        bytes.extend(sites.iter().chain(&actions.chains));
        let base = bytes.len() + actions.types_size();
        bytes.resize(base, 0);
        bytes.extend(&actions.filters);
        let types =
            actions.types.iter().rev().filter_map(|(&index, &symbol)| Some((base - 4 * index as usize, symbol?)));
        Some(EncodedTables { bytes, types: types.collect(), personality })
    }

    fn rows<'h>(&'h self, actions: &mut Actions<'h>) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for site in self.sites {
            match *site {
                CallSite::Handled { start, end, pad, handler } => {
                    let [start, end, pad] = [start, end, pad].map(Point::Label);
                    if let Some(gap) = rows.last_mut().filter(|row| row.pad == Point::Start) {
                        gap.end = start;
                    }
                    let action = actions.add(self.unit.globals, &self.handlers[handler].clauses);
                    rows.push(Row { start, end, pad, action });
                }
                // One row covers all the calls between two that have a pad.
                CallSite::Unhandled if rows.last().is_some_and(|row| row.pad == Point::Start) => {}
                CallSite::Unhandled => {
                    let start = rows.last().map_or(Point::Start, |row| row.end);
                    rows.push(Row { start, end: Point::End, pad: Point::Start, action: 0 });
                }
            }
        }
        rows
    }
}

#[cfg(feature = "obj")]
pub(in crate::backend) struct EncodedTables {
    pub(in crate::backend) bytes: Vec<u8>,
    /// The offsets of the four-byte fields that are to hold the distance to the word with a type's address.
    pub(in crate::backend) types: Vec<(usize, SymbolId)>,
    pub(in crate::backend) personality: SymbolId,
}

/// A place in the function's code.
#[derive(Clone, Copy, PartialEq)]
enum Point {
    Start,
    End,
    Label(Label),
}

/// A row of the table of call sites.
struct Row {
    start: Point,
    end: Point,
    /// The function's start stands for none.
    pad: Point,
    action: usize,
}

#[derive(Default)]
struct Actions<'a> {
    chains: Vec<u8>,
    filters: Vec<u8>,
    /// By selector; a catch-all has no symbol.
    types: BTreeMap<i32, Option<SymbolId>>,
    known: HashMap<&'a [Clause], usize>,
}

impl<'a> Actions<'a> {
    /// The action for these clauses: one more than the offset of their chain, or 0 for a mere clean-up.
    fn add(&mut self, globals: &Globals, clauses: &'a [Clause]) -> usize {
        if let Some(&action) = self.known.get(clauses) {
            return action;
        }
        let mut numbers: Vec<i64> = clauses.iter().filter_map(|clause| self.number_of(globals, clause)).collect();
        if numbers.is_empty() {
            return 0;
        }
        // Rust's routine reads only the first of a chain, so a clean-up must not hide a catch.
        numbers.extend(clauses.contains(&Clause::Cleanup).then_some(0));
        let action = self.chains.len() + 1;
        for (place, &number) in numbers.iter().enumerate() {
            push_signed(&mut self.chains, number);
            // The distance from this byte to the next link, or 0 for none.
            self.chains.push(u8::from(place + 1 < numbers.len()));
        }
        self.known.insert(clauses, action);
        action
    }

    fn number_of(&mut self, globals: &Globals, clause: &Clause) -> Option<i64> {
        match clause {
            Clause::Cleanup => None,
            Clause::Catch(symbol) => Some(self.index_of(globals, Some(*symbol))),
            Clause::CatchAll => Some(self.index_of(globals, None)),
            Clause::Filter(types) => {
                let offset = self.filters.len() as i64;
                for &symbol in types {
                    let index = self.index_of(globals, Some(symbol));
                    push_unsigned(&mut self.filters, index as u64);
                }
                self.filters.push(0);
                Some(-1 - offset)
            }
        }
    }

    fn index_of(&mut self, globals: &Globals, symbol: Option<SymbolId>) -> i64 {
        let selector = symbol.and_then(|symbol| globals.selector(symbol)).unwrap_or(Handler::CATCH_ALL);
        self.types.insert(selector, symbol);
        selector.into()
    }

    fn has_base(&self) -> bool {
        !self.types.is_empty() || !self.filters.is_empty()
    }

    fn types_size(&self) -> usize {
        self.types.last_key_value().map_or(0, |(&index, _)| 4 * index as usize)
    }

    /// The entries of the types that only other functions name are zeros, as that of a catch-all is.
    fn write_types(&self, out: &mut String) {
        let mut types = self.types.iter().rev().peekable();
        while let Some((&index, &symbol)) = types.next() {
            match symbol {
                Some(symbol) => put!(out, ".4byte {}-.", reference(symbol)),
                None => put!(out, ".4byte 0"),
            }
            let unused = index - 1 - types.peek().map_or(0, |next| *next.0);
            if unused > 0 {
                put!(out, ".zero {}", 4 * unused);
            }
        }
    }
}

/// How many bytes a number takes in LEB128.
fn unsigned_size(value: usize) -> usize {
    value.checked_ilog2().unwrap_or(0) as usize / 7 + 1
}

fn push_unsigned(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn push_signed(bytes: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8 & 0x7f);
}

fn write_bytes(out: &mut String, bytes: &[u8]) {
    if !bytes.is_empty() {
        put!(out, ".byte {}", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(", "));
    }
}

/// The label of the word that holds a symbol's address.
pub(in crate::backend) fn reference(symbol: SymbolId) -> String {
    format!(".Lref{}", symbol.index())
}
