//! Spells a function's [`Assembly`] as text for the GNU assembler.

use std::fmt::Write;

use super::assembly::{Address, Assembly, Cfi, Item, Label, Operand, Targets};
use super::code::{Arg, Span, StackMap, part};
use super::data::{self, Constant};
use super::exceptions::tables::Tables;
use super::machines::put;
use super::{Compiled, Unit};
use crate::rtl::{ExprId, Function, FunctionAttributes, Handler, Mode, Op, SymbolId};
use crate::target::{self, Piece, Show};

/// What an enclosing template asks of a form.
#[derive(Clone, Copy, Default)]
struct Context {
    is_inverted: bool,
    mode: Option<Mode>,
}

struct Printer<'a> {
    unit: &'a Unit<'a>,
    assembly: &'a Assembly<'a>,
    /// The function's place in the module, which keeps its labels apart from those of others.
    number: usize,
    out: String,
    constants: Vec<Constant>,
}

pub(super) fn print(
    unit: &Unit<'_>,
    number: usize,
    func: &Function,
    assembly: &Assembly<'_>,
    handlers: &[Handler],
) -> Compiled {
    let out = String::with_capacity(24 * assembly.items.len() + 256);
    let mut printer = Printer { unit, assembly, number, out, constants: Vec::new() };
    let exceptions = Tables { unit, function: func.symbol, number, handlers, sites: &assembly.call_sites };
    printer.function(func.symbol, &exceptions);
    let references = exceptions.write(&mut printer.out);
    printer.tables(func.symbol);
    printer.stack_maps(func.symbol);
    printer.pools(func);
    let entries = assembly.pools.keys().flat_map(|&pool| func.pool(pool));
    let pooled = entries.filter_map(|&entry| Some(func.as_symbol_offset(entry)?.0));
    let operands = assembly.operands.iter().chain(assembly.args.iter().map(|arg| &arg.meaning));
    let named = operands.filter_map(Operand::symbol).chain(pooled);
    let imports = named.filter(|&symbol| !unit.names.is_defined(symbol)).collect();
    Compiled { text: printer.out, constants: printer.constants, imports, references, rules: assembly.rules().collect() }
}

/// Items.
impl Printer<'_> {
    fn function(&mut self, symbol: SymbolId, exceptions: &Tables<'_>) {
        let (unit, name) = (self.unit, self.unit.names.of(symbol));
        unit.sections.enter(&mut self.out, symbol);
        data::write_linkage(&mut self.out, unit, symbol);
        let usual = unit.machine.syntax().function_align[usize::from(unit.options.for_size)];
        put!(self.out, ".type {name},@function; .balign {}", unit.globals[symbol].function_align.max(usual));
        let (prefix, body) = self.assembly.items.split_at(self.assembly.entry);
        prefix.iter().for_each(|item| self.item(item));
        if let Some(hash) = unit.globals[symbol].attributes.type_hash {
            let padding = unit.globals[symbol].function_align.saturating_sub(8);
            put!(self.out, ".fill {padding}; .4byte {:#x}, {hash:#x}", FunctionAttributes::TYPE_HASH_MARK);
        }
        self.out.extend([name, ":\n\t.cfi_startproc\n"]);
        exceptions.write_start(&mut self.out);
        body.iter().for_each(|item| self.item(item));
        exceptions.write_end(&mut self.out);
        put!(self.out, ".cfi_endproc; .size {name},.-{name}");
        if let Some(site) = self.assembly.patch_site {
            // The flags tie the entry to the function's section and group, so the linker drops both or neither.
            put!(self.out, ".section __patchable_function_entries,\"awo?\",@progbits,{name}; .balign 8");
            self.inst(".8byte", &[Operand::Label(site)]);
        }
    }

    fn tables(&mut self, function: SymbolId) {
        for (table, entries) in &self.assembly.tables {
            self.unit.sections.enter_tables(&mut self.out, function);
            put!(self.out, ".balign 8");
            self.item(&Item::Label(*table));
            entries.iter().for_each(|&entry| self.inst(".8byte", &[Operand::Label(entry)]));
        }
    }

    fn pools(&mut self, func: &Function) {
        const ENTRIES_PER_LINE: usize = 16;
        for (&pool, &label) in &self.assembly.pools {
            let (unit, entries) = (self.unit, func.pool(pool));
            if entries.iter().any(|&entry| func.as_symbol_offset(entry).is_some()) {
                unit.sections.enter_tables(&mut self.out, func.symbol);
            } else {
                unit.sections.enter_numbers(&mut self.out, func.symbol);
            }
            let size = func[entries[0]].mode.bytes();
            put!(self.out, ".balign {size}");
            self.item(&Item::Label(label));
            let directive = if size == 1 { "byte".to_owned() } else { format!("{size}byte") };
            let spell = |&entry: &ExprId| match (func[entry].op, func.as_symbol_offset(entry)) {
                (_, Some((symbol, offset))) => format!("{}{offset:+}", unit.names.of(symbol)),
                (Op::Float(bits), _) => format!("{bits:#x}"),
                _ => func.as_int(entry).unwrap_or_default().to_string(),
            };
            for line in entries.chunks(ENTRIES_PER_LINE) {
                put!(self.out, ".{directive} {}", line.iter().map(spell).collect::<Vec<_>>().join(", "));
            }
        }
    }

    /// The linker gathers these into one array, between `__start_loophoist_stack_maps` and its `__stop_`.
    fn stack_maps(&mut self, function: SymbolId) {
        for &(return_address, StackMap { offset, count }) in &self.assembly.stack_maps {
            let name = self.unit.names.of(function);
            self.unit.sections.enter(&mut self.out, function);
            put!(self.out, ".section loophoist_stack_maps,\"awo?\",@progbits,{name}; .balign 8");
            self.inst(".8byte", &[Operand::Label(return_address)]);
            put!(self.out, ".4byte {offset}, {count}");
        }
    }

    fn item(&mut self, item: &Item) {
        let (unit, grammar) = (self.unit, &self.unit.target.grammar);
        match *item {
            Item::Pattern { rule, ref args, targets } => self.pattern(&grammar.rule(rule).text, args, targets),
            Item::Setup { rule, ref args } => self.pattern(&grammar.rule(rule).setup, args, Targets::None),
            Item::Inst { mnemonic, ref operands } => self.inst(mnemonic, part(&self.assembly.operands, operands)),
            Item::Text { ref text, .. } => self.out.extend(["\t", text, "\n"]),
            Item::Jump(to) => self.inst(unit.machine.syntax().jump, &[Operand::Label(to)]),
            Item::Label(label) => {
                self.label(label);
                self.out.push_str(":\n");
            }
            Item::Symbol(symbol) => self.out.extend([unit.names.of(symbol), ":\n"]),
            Item::AlignLoop => self.out.push_str(unit.machine.syntax().loop_align),
            Item::Cfi(directive) => self.cfi(directive),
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

    fn inst(&mut self, mnemonic: &str, operands: &[Operand]) {
        self.out.extend(["\t", mnemonic]);
        for (index, operand) in operands.iter().enumerate() {
            self.out.push_str(if index == 0 { " " } else { ", " });
            self.operand(operand);
        }
        self.out.push('\n');
    }

    fn operand(&mut self, operand: &Operand) {
        let (unit, syntax, out) = (self.unit, self.unit.machine.syntax(), &mut self.out);
        let name = |register| unit.registers.word_name(register);
        match *operand {
            Operand::Register(register, mode) => out.push_str(unit.registers.name(register, mode)),
            Operand::Immediate(value) => _ = write!(out, "{}{value}", syntax.immediate),
            Operand::Shifted(value, bits) => _ = write!(out, "#{value}, lsl #{bits}"),
            Operand::Memory(Address { base, offset }) if syntax.has_brackets => {
                _ = write!(out, "[{}, #{offset}]", name(base));
            }
            Operand::Memory(Address { base, offset }) => _ = write!(out, "{offset}({})", name(base)),
            Operand::Named(name) => out.push_str(name),
            Operand::Segment(segment, offset) => _ = write!(out, "%{segment}:{offset}"),
            Operand::PreIndexed(Address { base, offset }) => _ = write!(out, "[{}, #{offset}]!", name(base)),
            Operand::PostIndexed(Address { base, offset }) => _ = write!(out, "[{}], #{offset}", name(base)),
            Operand::Symbol(symbol, 0) => out.push_str(unit.names.of(symbol)),
            Operand::Symbol(symbol, addend) => _ = write!(out, "{}{addend:+}", unit.names.of(symbol)),
            Operand::Relocated(before, symbol, after) => out.extend([before, unit.names.of(symbol), after]),
            Operand::Function(symbol) if unit.globals[symbol].is_near() => out.push_str(unit.names.of(symbol)),
            Operand::Function(symbol) => out.extend([unit.names.of(symbol), syntax.via_linkage_table]),
            Operand::Library(ref name) => out.extend([name, syntax.via_linkage_table]),
            Operand::Indirect(register) => out.extend([syntax.indirect, name(register)]),
            Operand::Label(label) => self.label(label),
            Operand::Vector(register) => out.extend(["v", unit.registers.number(register), ".16b"]),
            Operand::Slot(_) | Operand::Form { .. } | Operand::Elements(_) => unreachable!("only a template has these"),
        }
    }

    fn label(&mut self, label: Label) {
        let _ = write!(self.out, ".L{}_{}", self.number, label.0);
    }
}

/// Templates of the target file.
impl Printer<'_> {
    fn pattern(&mut self, template: &[Piece], args: &Span, targets: Targets) {
        if template.is_empty() {
            return;
        }
        let is_inverted = matches!(targets, Targets::Branch { is_inverted: true, .. });
        self.out.push('\t');
        self.template(template, part(&self.assembly.args, args), targets, Context { is_inverted, mode: None });
        self.out.push('\n');
    }

    fn template(&mut self, template: &[Piece], args: &[Arg<Operand>], targets: Targets, context: Context) {
        for piece in template {
            match piece {
                Piece::Text(text) => self.out.push_str(text),
                Piece::Break => self.out.push_str("\n\t"),
                Piece::Choice(texts) => self.out.push_str(&texts[usize::from(context.is_inverted)]),
                Piece::Operand(name, show) => self.hole(args, *name, *show, context),
                Piece::Label(which) => self.label(match (targets, which) {
                    (Targets::Branch { sides, is_inverted }, target::Label::To) => sides[usize::from(is_inverted)],
                    (Targets::Branch { sides, .. }, target::Label::True) => sides[0],
                    (Targets::Branch { sides, .. }, _) => sides[1],
                    (Targets::Table(table), _) => table,
                    (Targets::None, _) => unreachable!("only the templates of jumps may name labels"),
                }),
            }
        }
    }

    fn hole(&mut self, mut args: &[Arg<Operand>], name: u8, show: Show, mut context: Context) {
        let (arg, rest) = loop {
            let Some((arg, rest)) = args.split_first() else { return };
            if arg.name == name {
                break (arg, rest);
            }
            args = if let Operand::Form { len, .. } = arg.meaning { &rest[len.into()..] } else { rest };
        };
        if let Show::As(mode) | Show::SuffixAs(_, mode) = show {
            context.mode = Some(mode);
        }
        let (unit, mode) = (self.unit, context.mode.unwrap_or(arg.mode));
        match (&arg.meaning, show) {
            (meaning, Show::Suffix(table) | Show::SuffixAs(table, _)) => {
                let text = unit.target.grammar.suffix(table, mode);
                match (meaning, text.split_once("{}")) {
                    (&Operand::Register(register, _), Some((before, after))) => {
                        self.out.extend([before, unit.registers.number(register), after]);
                    }
                    _ => self.out.push_str(text),
                }
            }
            (Operand::Elements(elements), _) => self.elements(elements, arg.mode, show),
            (&Operand::Register(register, _), _) => self.out.push_str(unit.registers.name(register, mode)),
            (&Operand::Immediate(value), _) => self.constant(value, arg.mode, show),
            (Operand::Slot(address), Show::Base) => self.out.push_str(unit.registers.word_name(address.base)),
            (Operand::Slot(address), _) => _ = write!(self.out, "{}", address.offset),
            (&Operand::Form { rule, len }, _) => {
                context.is_inverted ^= show == Show::Inverted;
                self.template(&unit.target.grammar.rule(rule).text, &rest[..len.into()], Targets::None, context);
            }
            (other, _) => self.operand(other),
        }
    }

    fn constant(&mut self, value: i64, mode: Mode, show: Show) {
        let (out, bits) = (&mut self.out, mode.element().unsigned(value));
        let _ = match show {
            Show::Negated => write!(out, "{}", value.wrapping_neg()),
            Show::Log2 => write!(out, "{}", bits.checked_ilog2().unwrap_or(0)),
            Show::Exp2 => write!(out, "{}", 1i64.wrapping_shl(value as u32)),
            Show::Ones => write!(out, "{}", bits.count_ones()),
            Show::Decimal if mode.element() == Mode::F32 => write!(out, "{:?}", f64::from(f32::from_bits(bits as u32))),
            Show::Decimal => write!(out, "{:?}", f64::from_bits(bits)),
            Show::Pool | Show::Quad | Show::Signs | Show::Within | Show::Across => {
                return self.elements(&vec![bits; mode.count() as usize], mode, show);
            }
            _ => write!(out, "{value}"),
        };
    }

    /// A constant by its elements, of which a scalar has one.
    fn elements(&mut self, elements: &[u64], mode: Mode, show: Show) {
        let packed = |width: u32, field: &dyn Fn(u64) -> u64| {
            elements.iter().rev().fold(0, |all, &each| all << width | field(each))
        };
        let picks = |(place, &index): (u64, &u64)| {
            let is_within = (place ^ index) & 16 == 0;
            if is_within == (show == Show::Within) { index & 15 } else { 0x80 }
        };
        let mut pooled = |elements: &[u64]| {
            self.constants.push(Constant::new(mode, elements));
            Constant::new(mode, elements).to_string()
        };
        let text = match show {
            Show::Quad => packed(2, &|each| each & 3).to_string(),
            Show::Signs => packed(1, &|each| each >> (mode.element().bits() - 1)).to_string(),
            Show::Within | Show::Across => pooled(&(0..).zip(elements).map(picks).collect::<Vec<u64>>()),
            _ => pooled(elements),
        };
        self.out.push_str(&text);
    }
}
