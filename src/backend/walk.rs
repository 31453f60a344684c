//! Takes instructions apart into pieces, filling in the target file's templates.
//!
//! The pieces go to a [`Sink`], which spells them as text or encodes them as bytes.

use super::Unit;
use super::assembly::{Address, Assembly, Item, Label, Operand, Targets};
use super::code::{Arg, Span, part};
use super::data::Constant;
use crate::rtl::{Mode, SymbolId};
use crate::target::{self, Piece, Show, Shown};

/// What takes the pieces of instructions, in the order of their text.
pub(super) trait Sink {
    fn start_instruction(&mut self);
    fn end_instruction(&mut self);
    /// Fixed text, which may be only a part of a word.
    fn text(&mut self, text: &str);
    fn number(&mut self, value: i64);
    fn float(&mut self, value: f64);
    fn symbol(&mut self, symbol: SymbolId, addend: i32);
    /// A function of the C library.
    fn library(&mut self, name: &str);
    fn label(&mut self, label: Label);
    /// The address of a constant in read-only memory.
    fn constant(&mut self, constant: Constant);
}

/// Gives the sink the instructions of a pattern, a setup, a single instruction or a jump. Other items have none.
pub(super) fn instructions(unit: &Unit<'_>, assembly: &Assembly<'_>, item: &Item, sink: &mut impl Sink) {
    let (mut walker, grammar) = (Walker { unit, assembly, sink }, &unit.target.grammar);
    match *item {
        Item::Pattern { rule, ref args, targets } => walker.pattern(&grammar.rule(rule).text, args, targets),
        Item::Setup { rule, ref args } => walker.pattern(&grammar.rule(rule).setup, args, Targets::None),
        Item::Inst { mnemonic, ref operands } => walker.inst(mnemonic, part(&assembly.operands, operands)),
        Item::Jump(to) => walker.inst(unit.machine.syntax().jump, &[Operand::Label(to)]),
        _ => {}
    }
}

/// What an enclosing template asks of a form.
#[derive(Clone, Copy, Default)]
struct Context {
    is_inverted: bool,
    mode: Option<Mode>,
}

struct Walker<'a, S> {
    unit: &'a Unit<'a>,
    assembly: &'a Assembly<'a>,
    sink: &'a mut S,
}

/// The backend's own instructions.
impl<S: Sink> Walker<'_, S> {
    fn inst(&mut self, mnemonic: &str, operands: &[Operand]) {
        self.sink.start_instruction();
        self.sink.text(mnemonic);
        for (index, operand) in operands.iter().enumerate() {
            self.sink.text(if index == 0 { " " } else { ", " });
            self.operand(operand);
        }
        self.sink.end_instruction();
    }

    fn texts<const N: usize>(&mut self, texts: [&str; N]) {
        texts.into_iter().for_each(|text| self.sink.text(text));
    }

    fn number_after<const N: usize>(&mut self, texts: [&str; N], value: i64) {
        self.texts(texts);
        self.sink.number(value);
    }

    fn operand(&mut self, operand: &Operand) {
        let (unit, syntax) = (self.unit, self.unit.machine.syntax());
        let name = |register| unit.registers.word_name(register);
        match *operand {
            Operand::Register(register, mode) => self.sink.text(unit.registers.name(register, mode)),
            Operand::Immediate(value) => self.number_after([syntax.immediate], value),
            Operand::Shifted(value, bits) => {
                self.number_after(["#"], value);
                self.number_after([", lsl #"], bits.into());
            }
            Operand::Memory(Address { base, offset }) if syntax.has_brackets => {
                self.number_after(["[", name(base), ", #"], offset);
                self.sink.text("]");
            }
            Operand::Memory(Address { base, offset }) => {
                self.sink.number(offset);
                self.texts(["(", name(base), ")"]);
            }
            Operand::Named(name) => self.sink.text(name),
            Operand::Segment(segment, offset) => self.number_after(["%", segment, ":"], offset.into()),
            Operand::PreIndexed(Address { base, offset }) => {
                self.number_after(["[", name(base), ", #"], offset);
                self.sink.text("]!");
            }
            Operand::PostIndexed(Address { base, offset }) => self.number_after(["[", name(base), "], #"], offset),
            Operand::Symbol(symbol, addend) => self.sink.symbol(symbol, addend),
            Operand::Relocated(before, symbol, after) => {
                self.sink.text(before);
                self.sink.symbol(symbol, 0);
                self.sink.text(after);
            }
            Operand::Function(symbol) => {
                self.sink.symbol(symbol, 0);
                if !unit.globals[symbol].is_near() {
                    self.sink.text(syntax.via_linkage_table);
                }
            }
            Operand::Library(ref name) => {
                self.sink.library(name);
                self.sink.text(syntax.via_linkage_table);
            }
            Operand::Indirect(register) => self.texts([syntax.indirect, name(register)]),
            Operand::Label(label) => self.sink.label(label),
            Operand::Vector(register) => self.texts(["v", unit.registers.number(register), ".16b"]),
            Operand::Slot(_) | Operand::Form { .. } | Operand::Elements(_) => unreachable!("only a template has these"),
        }
    }
}

/// Templates of the target file.
impl<S: Sink> Walker<'_, S> {
    fn pattern(&mut self, template: &[Piece], args: &Span, targets: Targets) {
        if template.is_empty() {
            return;
        }
        let is_inverted = matches!(targets, Targets::Branch { is_inverted: true, .. });
        self.sink.start_instruction();
        self.template(template, part(&self.assembly.args, args), targets, Context { is_inverted, mode: None });
        self.sink.end_instruction();
    }

    fn template(&mut self, template: &[Piece], args: &[Arg<Operand>], targets: Targets, context: Context) {
        for piece in template {
            match piece {
                Piece::Text(text) => self.sink.text(text),
                Piece::Break => {
                    self.sink.end_instruction();
                    self.sink.start_instruction();
                }
                Piece::Choice(texts) => self.sink.text(&texts[usize::from(context.is_inverted)]),
                Piece::Operand(name, show) => self.hole(args, *name, *show, context),
                Piece::Label(which) => self.sink.label(match (targets, which) {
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
                        self.texts([before, unit.registers.number(register), after]);
                    }
                    _ => self.sink.text(text),
                }
            }
            (Operand::Elements(elements), _) => self.constant(show.elements(elements, arg.mode), arg.mode),
            (&Operand::Register(register, _), _) => self.sink.text(unit.registers.name(register, mode)),
            (&Operand::Immediate(value), _) => self.constant(show.constant(value, arg.mode), arg.mode),
            (Operand::Slot(address), Show::Base) => self.sink.text(unit.registers.word_name(address.base)),
            (Operand::Slot(address), _) => self.sink.number(address.offset),
            (&Operand::Form { rule, len }, _) => {
                context.is_inverted ^= show == Show::Inverted;
                self.template(&unit.target.grammar.rule(rule).text, &rest[..len.into()], Targets::None, context);
            }
            (other, _) => self.operand(other),
        }
    }

    fn constant(&mut self, shown: Shown, mode: Mode) {
        match shown {
            Shown::Number(number) => self.sink.number(number),
            Shown::Float(value) => self.sink.float(value),
            Shown::Pooled(elements) => self.sink.constant(Constant::new(mode, elements.into_iter())),
        }
    }
}
