//! Spells a function's [`Assembly`] as text for the GNU assembler.

use std::fmt::Write;

use super::assembly::{Assembly, Cfi, Item, Label, Operand};
use super::data::{self, Constant, Output};
use super::exceptions::tables::Tables;
use super::lines::Lines;
use super::machines::put;
use super::walk::{self, Sink};
use super::{Compiled, Unit};
use crate::rtl::{Function, FunctionAttributes, Handler, SymbolId};

pub(super) struct Printer<'a> {
    pub(super) unit: &'a Unit<'a>,
    /// The function's place in the module, which keeps its labels apart from those of others.
    number: usize,
    pub(super) out: String,
    constants: Vec<Constant>,
}

pub(super) fn print(
    unit: &Unit<'_>,
    number: usize,
    func: &Function,
    assembly: &Assembly<'_>,
    handlers: &[Handler],
) -> Compiled {
    let mut printer = Printer::new(unit, number, 24 * assembly.items.len() + 256);
    let exceptions = Tables { unit, function: func.symbol, number, handlers, sites: &assembly.call_sites };
    let offsets = printer.function(func.symbol, assembly, &exceptions);
    let lines = Lines::new(unit, func, assembly, |item| offsets[item]);
    data::write_patch_site(&mut printer, unit, func.symbol, assembly);
    let references = exceptions.write(&mut printer);
    data::write_tables(&mut printer, unit, func, assembly);
    let entries = assembly.pools.keys().flat_map(|&pool| func.pool(pool));
    let pooled = entries.filter_map(|&entry| Some(func.as_symbol_offset(entry)?.0));
    let operands = assembly.operands.iter().chain(assembly.args.iter().map(|arg| &arg.meaning));
    let named = operands.filter_map(Operand::symbol).chain(pooled);
    let imports = named.filter(|&symbol| !unit.names.is_defined(symbol)).collect();
    Compiled {
        text: printer.out,
        lines,
        constants: printer.constants,
        imports,
        references,
        rules: assembly.rules().collect(),
    }
}

impl<'a> Printer<'a> {
    /// With room for this many bytes.
    pub(super) fn new(unit: &'a Unit<'a>, number: usize, capacity: usize) -> Printer<'a> {
        Printer { unit, number, out: String::with_capacity(capacity), constants: Vec::new() }
    }

    /// If the module is to have lines, returns where the text of each item starts, and the last ends.
    fn function(&mut self, symbol: SymbolId, assembly: &Assembly<'_>, exceptions: &Tables<'_>) -> Vec<usize> {
        let (unit, name) = (self.unit, self.unit.names.of(symbol));
        self.enter(unit.sections.of(symbol));
        self.linkage(symbol);
        put!(self.out, ".type {name},@function; .balign {}", unit.function_align(symbol));
        let (prefix, body) = assembly.items.split_at(assembly.entry);
        prefix.iter().for_each(|item| self.item(assembly, item));
        if let Some((padding, hash)) = unit.type_hash(symbol) {
            put!(self.out, ".fill {padding}; .4byte {:#x}, {hash:#x}", FunctionAttributes::TYPE_HASH_MARK);
        }
        self.out.extend([name, ":\n\t.cfi_startproc\n"]);
        exceptions.write_start(&mut self.out);
        let mut offsets = Vec::new();
        if unit.globals.source.is_some() {
            offsets.resize(assembly.entry + 1, self.out.len());
        }
        for item in body {
            self.item(assembly, item);
            offsets.extend(unit.globals.source.is_some().then_some(self.out.len()));
        }
        exceptions.write_end(&mut self.out);
        put!(self.out, ".cfi_endproc; .size {name},.-{name}");
        offsets
    }

    fn item(&mut self, assembly: &Assembly<'_>, item: &Item) {
        let unit = self.unit;
        match *item {
            Item::Pattern { .. } | Item::Setup { .. } | Item::Inst { .. } | Item::Jump(_) => {
                walk::instructions(unit, assembly, item, self);
            }
            Item::Text { ref text, .. } => self.out.extend(["\t", text, "\n"]),
            Item::Label(label) => self.define_label(label),
            Item::Symbol(symbol) => self.out.extend([unit.names.of(symbol), ":\n"]),
            Item::AlignLoop => {
                if let Some((align, most)) = unit.machine.syntax().loop_align {
                    _ = writeln!(self.out, "\t.p2align {},,{most}", align.ilog2());
                }
            }
            Item::Cfi(directive) => self.cfi(directive),
            Item::Source(_) => {}
        }
    }

    fn cfi(&mut self, directive: Cfi) {
        let name = |register| self.unit.registers.word_name(register);
        let _ = match directive {
            Cfi::Cfa(register, offset) => writeln!(self.out, "\t.cfi_def_cfa {}, {offset}", name(register)),
            Cfi::Saved(register, depth) => writeln!(self.out, "\t.cfi_offset {}, -{depth}", name(register)),
            Cfi::Restored(register) => writeln!(self.out, "\t.cfi_restore {}", name(register)),
            Cfi::ToggleSigned => writeln!(self.out, "\t.cfi_negate_ra_state"),
            Cfi::UsesBKey => writeln!(self.out, "\t.cfi_b_key_frame"),
            Cfi::RememberState => writeln!(self.out, "\t.cfi_remember_state"),
            Cfi::RestoreState => writeln!(self.out, "\t.cfi_restore_state"),
        };
    }
}

impl Sink for Printer<'_> {
    fn start_instruction(&mut self) {
        self.out.push('\t');
    }

    fn end_instruction(&mut self) {
        self.out.push('\n');
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    fn number(&mut self, value: i64) {
        _ = write!(self.out, "{value}");
    }

    fn float(&mut self, value: f64) {
        _ = write!(self.out, "{value:?}");
    }

    fn symbol(&mut self, symbol: SymbolId, addend: i32) {
        self.out.push_str(self.unit.names.of(symbol));
        if addend != 0 {
            _ = write!(self.out, "{addend:+}");
        }
    }

    fn library(&mut self, name: &str) {
        self.out.push_str(name);
    }

    fn label(&mut self, label: Label) {
        _ = write!(self.out, ".L{}_{}", self.number, label.0);
    }

    fn constant(&mut self, constant: Constant) {
        self.constants.push(constant);
        _ = write!(self.out, "{constant}");
    }
}
