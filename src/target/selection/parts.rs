//! The template of a selected instruction, with its forms, suffixes and constants filled in.

use super::{Operand, OperandKind, Selection};
use crate::rtl::{BlockId, ExprId, Mode, Op};
use crate::target::shown::Shown;
use crate::target::template::{Label, Piece, Show};

/// A piece of one machine instruction. What is not text or a number is for your backend to spell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Part<'a> {
    /// Fixed text, which may be only a part of a word.
    Text(&'a str),
    /// An integer, or the bits of a float.
    Number(i64),
    /// The value of a float, for `{k.decimal}`.
    Float(f64),
    /// The register of an input, output or temporary, by its name for a value of this mode.
    Register(&'a Operand<'a>, Mode),
    /// Only that register's number, for a `{}` in a suffix.
    RegisterNumber(&'a Operand<'a>),
    /// The address of a symbol or a pool, or the offset of a stack slot; and what is added to it.
    Address(ExprId, i32),
    /// The register from which this stack slot's offset counts.
    SlotBase(ExprId),
    /// The address of a constant in read-only memory: its mode, and the bits of each element.
    Pooled(Mode, Vec<u64>),
    /// The label of a block that a branch goes to.
    Label(BlockId),
    /// The label of the instruction's jump table.
    Table,
}

/// What an enclosing template asks of a form.
#[derive(Clone, Copy, Default)]
struct Context {
    is_inverted: bool,
    mode: Option<Mode>,
}

/// The machine instructions so far. The last one is still being written.
struct Lines<'a>(Vec<Vec<Part<'a>>>);

impl<'a> Lines<'a> {
    fn start(&mut self) {
        self.0.push(Vec::new());
    }

    fn push(&mut self, part: Part<'a>) {
        if !matches!(part, Part::Text("")) {
            self.0.last_mut().expect("an instruction has been started").push(part);
        }
    }
}

impl Selection<'_> {
    /// The machine instructions of the template, after those that its forms need first. A branch goes to its first
    /// target if the condition holds, and otherwise falls through.
    ///
    /// There are none for a conversion that leaves its operand's bits as they are, or a pattern without a template.
    pub fn instructions(&self) -> Vec<Vec<Part<'_>>> {
        self.lines(Context::default())
    }

    /// The same, but a branch goes to its second target unless the condition holds. Nothing if this is no branch, or
    /// its template has no choice such as `{e|ne}` with which to invert it.
    pub fn inverted_branch(&self) -> Option<Vec<Vec<Part<'_>>>> {
        (self.sides.is_some() && self.has_choice()).then(|| self.lines(Context { is_inverted: true, mode: None }))
    }

    fn has_choice(&self) -> bool {
        self.rule.text.iter().any(|piece| matches!(piece, Piece::Choice(_))) || self.forms().any(Selection::has_choice)
    }

    fn lines(&self, context: Context) -> Vec<Vec<Part<'_>>> {
        let mut lines = Lines(Vec::new());
        self.setups(&mut lines);
        lines.start();
        self.template(&mut lines, &self.rule.text, context);
        lines.0.retain(|line| !line.is_empty());
        lines.0
    }

    /// The setup of an inner form comes before that of the form around it.
    fn setups<'s>(&'s self, lines: &mut Lines<'s>) {
        for form in self.forms().rev() {
            form.setups(lines);
            lines.start();
            form.template(lines, &form.rule.setup, Context::default());
        }
    }

    fn template<'s>(&'s self, lines: &mut Lines<'s>, template: &'s [Piece], context: Context) {
        let side = |index: usize| Part::Label(self.sides.expect("only a branch names its sides")[index]);
        for piece in template {
            match piece {
                Piece::Text(text) => lines.push(Part::Text(text)),
                Piece::Break => lines.start(),
                Piece::Choice(texts) => lines.push(Part::Text(&texts[usize::from(context.is_inverted)])),
                Piece::Label(Label::To) => lines.push(side(usize::from(context.is_inverted))),
                Piece::Label(Label::True) => lines.push(side(0)),
                Piece::Label(Label::False) => lines.push(side(1)),
                Piece::Label(Label::Table) => lines.push(Part::Table),
                &Piece::Operand(name, show) => {
                    // An alternative of a form has no result, though its text may name one.
                    if let Some(operand) = self.operand(name.into()) {
                        self.hole(lines, operand, show, context);
                    }
                }
            }
        }
    }

    fn hole<'s>(&'s self, lines: &mut Lines<'s>, operand: &'s Operand<'s>, show: Show, mut context: Context) {
        if let Show::As(mode) | Show::SuffixAs(_, mode) = show {
            context.mode = Some(mode);
        }
        let mode = context.mode.unwrap_or(operand.mode);
        match (&operand.kind, show) {
            (_, Show::Suffix(table) | Show::SuffixAs(table, _)) => {
                let text = self.target.grammar.suffix(table, mode);
                let Some((before, after)) = text.split_once("{}") else { return lines.push(Part::Text(text)) };
                lines.push(Part::Text(before));
                lines.push(Part::RegisterNumber(operand));
                lines.push(Part::Text(after));
            }
            (OperandKind::Form(form), _) => {
                context.is_inverted ^= show == Show::Inverted;
                form.template(lines, &form.rule.text, context);
            }
            (&OperandKind::Constant(tree), _) => lines.push(self.constant(tree, show)),
            (&OperandKind::Address { base, .. }, Show::Base) => lines.push(Part::SlotBase(base)),
            (&OperandKind::Address { base, addend }, _) => lines.push(Part::Address(base, addend)),
            _ => lines.push(Part::Register(operand, mode)),
        }
    }

    fn constant(&self, tree: ExprId, show: Show) -> Part<'static> {
        let mode = self.func[tree].mode;
        let shown = match self.func[tree].op {
            Op::Int(value) | Op::Uniform(value) => show.constant(value, mode),
            Op::Float(bits) => show.constant(bits as i64, mode),
            _ => show.elements(&self.func.as_elements(tree).unwrap_or_default(), mode),
        };
        match shown {
            Shown::Number(number) => Part::Number(number),
            Shown::Float(value) => Part::Float(value),
            Shown::Pooled(elements) => Part::Pooled(mode, elements.into_vec()),
        }
    }
}
