//! Lays out everything but code: data, tables, pools, constants and constructors.
//!
//! It goes to an [`Output`], which spells it as directives or stores it as bytes.

use std::collections::BTreeSet;
use std::fmt;

use super::Unit;
use super::assembly::{Assembly, Label};
use super::code::StackMap;
use super::sections::Section;
use crate::rtl::{Data, ExprId, Function, Mode, Op, Relocation, Symbol, SymbolId, SymbolKind};

/// The priority of a constructor that states none.
const DEFAULT_PRIORITY: u32 = 65535;
/// The most entries of a pool on one line.
const ENTRIES_PER_LINE: usize = 16;

pub(super) trait Output {
    /// What follows goes at the end of this section.
    fn enter(&mut self, section: Section);
    fn align(&mut self, bytes: u32);
    fn define_label(&mut self, label: Label);
    /// Aligns a datum and defines its symbol.
    fn start_datum(&mut self, id: SymbolId, data: &Data, align: u32);
    /// Defines a symbol that takes no room of its own: an alias, an indirect function or a common datum.
    fn define_without_room(&mut self, id: SymbolId);
    /// Each takes `size` bytes.
    fn values(&mut self, size: u32, values: &[Value]);
    /// These bytes, and then zeros to make `count` in all.
    fn bytes(&mut self, bytes: &[u8], count: u64);
    /// The text and a NUL.
    fn c_string(&mut self, text: &'static str);
    /// Defines a constant's label, and stores it.
    fn define_constant(&mut self, constant: Constant);
    /// Defines the word through which exception tables find a symbol.
    fn define_reference(&mut self, symbol: SymbolId);
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    Int(i64),
    /// A number that reads best in hexadecimal.
    Bits(u64),
    Label(Label),
    Symbol(SymbolId),
    /// `symbol + addend - minus`.
    Sum {
        symbol: SymbolId,
        addend: i64,
        minus: Option<SymbolId>,
    },
}

/// A constant in read-only memory. It displays as its label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Constant {
    pub(super) bytes: u32,
    /// The lowest first.
    words: [u64; Mode::WIDEST as usize / 8],
}

impl Constant {
    /// A SIMD constant is padded to 16 bytes, since an instruction may read as many whatever its mode.
    pub(super) fn new(mode: Mode, elements: impl Iterator<Item = u64>) -> Constant {
        let mut constant =
            Constant { bytes: mode.bytes().max(if mode.is_simd() { 16 } else { 4 }), words: Default::default() };
        for (place, element) in (0..).step_by(mode.element().bits() as usize).zip(elements) {
            constant.words[place / 64] |= (element & mode.element().mask()) << (place % 64);
        }
        constant
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.words[..self.bytes.div_ceil(8) as usize]
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, ".Lc{}", self.bytes)?;
        self.words().iter().try_for_each(|word| write!(out, "_{word:x}"))
    }
}

/// Whether the linker allocates the symbol, as the largest of all that have its name.
pub(super) fn is_common(symbol: &Symbol) -> bool {
    symbol.common && !symbol.thread_local && matches!(&symbol.kind, SymbolKind::Data(data) if data.is_zero())
}

/// What follows all functions, which name these constants and need [words](Output::define_reference) for these symbols.
pub(super) fn write_module(
    out: &mut impl Output,
    unit: &Unit<'_>,
    constants: BTreeSet<Constant>,
    references: BTreeSet<SymbolId>,
) {
    let globals = unit.globals;
    for symbol in references {
        out.enter(Section::for_reference(symbol));
        out.align(8);
        out.define_reference(symbol);
    }
    super::hardening::write_property_note(out, unit);
    for id in globals.symbols() {
        match &globals[id].kind {
            SymbolKind::Data(data) if !is_common(&globals[id]) => write_datum(out, unit, id, data),
            SymbolKind::Data(_) => out.define_without_room(id),
            _ => {}
        }
    }
    // An assembler gives an alias the type that its target has by then.
    let is_alias = |&id: &SymbolId| matches!(globals[id].kind, SymbolKind::Alias(_) | SymbolKind::Indirect(_));
    globals.symbols().filter(is_alias).for_each(|id| out.define_without_room(id));
    let mut size = 0;
    for constant in constants {
        if std::mem::replace(&mut size, constant.bytes) != constant.bytes {
            out.enter(Section::for_constants(size));
            out.align(size);
        }
        out.define_constant(constant);
    }
    for (section, list) in [("init_array", &globals.constructors), ("fini_array", &globals.destructors)] {
        for &(priority, symbol) in list {
            let suffix = if priority < DEFAULT_PRIORITY { format!(".{priority:05}") } else { String::new() };
            out.enter(unit.sections.for_array(format!(".{section}{suffix}"), symbol));
            out.align(8);
            out.values(8, &[Value::Symbol(symbol)]);
        }
    }
}

/// A large array starts on a cache line, so that no vector of a loop over it straddles two. In a named section its
/// neighbours may count on having no gap, and each thread would pay for the gap before thread-local data.
fn alignment(unit: &Unit<'_>, id: SymbolId, data: &Data) -> u32 {
    const CACHE_LINE: u32 = 64;
    /// The gap is then an eighth of the size at most.
    const LARGE: u64 = 8 * CACHE_LINE as u64;
    let symbol = &unit.globals[id];
    let may_move = symbol.section.is_none() && !symbol.thread_local && !unit.options.for_size;
    if may_move && data.size >= LARGE { data.align.max(CACHE_LINE) } else { data.align }
}

fn write_datum(out: &mut impl Output, unit: &Unit<'_>, id: SymbolId, data: &Data) {
    let stored = |offset: u64| offset.min(data.bytes.len() as u64) as usize;
    out.enter(unit.sections.of(id));
    out.start_datum(id, data, alignment(unit, id, data));
    let mut done = 0;
    for &Relocation { offset, mode, symbol, addend, minus } in &data.relocations {
        out.bytes(&data.bytes[stored(done)..stored(offset)], offset - done);
        out.values(mode.bytes(), &[Value::Sum { symbol, addend, minus }]);
        done = offset + u64::from(mode.bytes());
    }
    // Empty data get addresses of their own, except in a named section, where they may mark a place.
    let end = data.size.max(unit.globals[id].section.is_none().into());
    out.bytes(&data.bytes[stored(done)..stored(end)], end - done);
}

/// Lists the first `nop` that a tracer may patch. It must come straight after the function's code.
pub(super) fn write_patch_site(out: &mut impl Output, unit: &Unit<'_>, function: SymbolId, assembly: &Assembly<'_>) {
    if let Some(site) = assembly.patch_site {
        out.enter(unit.sections.tied_to("__patchable_function_entries", function));
        out.align(8);
        out.values(8, &[Value::Label(site)]);
    }
}

/// A function's jump tables, stack maps and pools.
pub(super) fn write_tables(out: &mut impl Output, unit: &Unit<'_>, func: &Function, assembly: &Assembly<'_>) {
    for (table, entries) in &assembly.tables {
        out.enter(unit.sections.for_tables(func.symbol));
        out.align(8);
        out.define_label(*table);
        entries.iter().for_each(|&entry| out.values(8, &[Value::Label(entry)]));
    }
    // The linker gathers these into one array, between `__start_loophoist_stack_maps` and its `__stop_`.
    for &(return_address, StackMap { offset, count }) in &assembly.stack_maps {
        // An assembler gives a tied section the group of the one before.
        out.enter(unit.sections.of(func.symbol));
        out.enter(unit.sections.tied_to("loophoist_stack_maps", func.symbol));
        out.align(8);
        out.values(8, &[Value::Label(return_address)]);
        out.values(4, &[Value::Int(offset.into()), Value::Int(count.into())]);
    }
    for (&pool, &label) in &assembly.pools {
        write_pool(out, unit, func, func.pool(pool), label);
    }
}

fn write_pool(out: &mut impl Output, unit: &Unit<'_>, func: &Function, entries: &[ExprId], label: Label) {
    if entries.iter().any(|&entry| func.as_symbol_offset(entry).is_some()) {
        out.enter(unit.sections.for_tables(func.symbol));
    } else {
        out.enter(unit.sections.for_numbers(func.symbol));
    }
    let size = func[entries[0]].mode.bytes();
    out.align(size);
    out.define_label(label);
    let value = |&entry: &ExprId| match (func[entry].op, func.as_symbol_offset(entry)) {
        (_, Some((symbol, offset))) => Value::Sum { symbol, addend: offset, minus: None },
        (Op::Float(bits), _) => Value::Bits(bits),
        _ => Value::Int(func.as_int(entry).unwrap_or_default()),
    };
    for line in entries.chunks(ENTRIES_PER_LINE) {
        out.values(size, &line.iter().map(value).collect::<Vec<_>>());
    }
}
