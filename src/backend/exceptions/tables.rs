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

use std::collections::{BTreeMap, BTreeSet};

use crate::backend::Unit;
use crate::backend::assembly::Label;
use crate::backend::machines::put;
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

    /// Writes the tables, and gives the symbols that need a [word](write_references).
    pub(in crate::backend) fn write(&self, out: &mut String) -> Vec<SymbolId> {
        let Some(handler) = self.handlers.first() else { return Vec::new() };
        let [lsda, header, base, sites, chains] =
            ["lsda", "header", "base", "sites", "actions"].map(|name| self.label(name));
        self.unit.sections.enter_exception_table(out, self.function);
        let mut actions = Actions::default();
        let mut rows = String::new();
        // RISC-V's linker shrinks code, and older ones can mend a distance only if its size is fixed.
        let (encoding, distance) =
            if self.unit.target.abi() == Some(Abi::Lp64d) { (UDATA4, ".4byte") } else { (ULEB128, ".uleb128") };
        self.write_call_sites(&mut rows, distance, &mut actions);

        put!(out, ".balign 4; {lsda}:; .byte {OMITTED:#x}");
        let has_base = !actions.types.is_empty() || !actions.filters.is_empty();
        if has_base {
            put!(out, ".byte {INDIRECT:#x}; .uleb128 {base}-{header}; {header}:");
        } else {
            put!(out, ".byte {OMITTED:#x}");
        }
        put!(out, ".byte {encoding:#x}; .uleb128 {chains}-{sites}; {sites}:");
        out.push_str(&rows);
        put!(out, "{chains}:");
        write_bytes(out, &actions.chains);
        if has_base {
            actions.write_types(out);
            put!(out, "{base}:");
            write_bytes(out, &actions.filters);
        }
        actions.types.into_values().flatten().chain([handler.personality]).collect()
    }

    fn write_call_sites<'h>(&'h self, out: &mut String, distance: &str, actions: &mut Actions<'h>) {
        let entry = self.label("start");
        let mut write_row = |start: &str, end: &str, pad: &str, action: usize| {
            put!(out, "{distance} {start}-{entry}, {end}-{start}, {pad}; .uleb128 {action}");
        };
        // One row covers all the calls between two that have a pad.
        let (mut covered, mut has_gap) = (entry.clone(), false);
        for site in self.sites {
            let &CallSite::Handled { start, end, pad, handler } = site else {
                has_gap = true;
                continue;
            };
            let [start, end, pad] = [start, end, pad].map(|label| self.label(label.0));
            if std::mem::take(&mut has_gap) {
                write_row(&covered, &start, "0", 0);
            }
            let action = actions.add(self.unit.globals, &self.handlers[handler].clauses);
            write_row(&start, &end, &format!("{pad}-{entry}"), action);
            covered = end;
        }
        if has_gap {
            write_row(&covered, &self.label("end"), "0", 0);
        }
    }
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

    /// The entries of the types that only other functions name are zeros, as that of a catch-all is.
    fn write_types(&self, out: &mut String) {
        put!(out, ".balign 4");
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
fn reference(symbol: SymbolId) -> String {
    format!(".Lref{}", symbol.index())
}

/// Writes the words that the tables lead to. Each has its own section: the GNU linker tells personalities apart only
/// by section, and can then also drop a type with the last function that catches it.
pub(in crate::backend) fn write_references(out: &mut String, unit: &Unit<'_>, symbols: BTreeSet<SymbolId>) {
    for symbol in symbols {
        let label = reference(symbol);
        put!(out, ".section .data.rel.ro{label},\"aw\",@progbits; .balign 8");
        put!(out, "{label}: .8byte {}", unit.names.of(symbol));
    }
}
