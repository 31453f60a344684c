//! Gathers all that a module is refused for, so that one run can report it.

use super::fault::quoted_symbol;
use super::lexer::{Kind, Lexer, Token, unescape_text};
use super::metadata::{Field, Metadata, Node};
use super::unit::Unit;
use super::{Fault, MAX_NESTING, Result};
use crate::rtl::{HashSet, IndexMap};
use crate::source::Diagnostic;

/// How many of the functions and globals that use a construct are named.
const MOST_OCCURRENCES: usize = 3;

/// Why LLVM IR was not imported.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{first}")]
#[non_exhaustive]
pub struct ImportError {
    /// The first fault.
    pub first: Diagnostic,
    /// Each construct that is refused, in the order found. It is empty if the first fault is all that is known, as
    /// in IR that is not valid.
    pub refusals: Vec<Refusal>,
}

impl From<Diagnostic> for ImportError {
    fn from(first: Diagnostic) -> ImportError {
        ImportError { first, refusals: Vec::new() }
    }
}

/// A construct of valid IR that is not translated.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// What it is.
    pub message: String,
    /// The way round.
    pub help: String,
    /// How many functions, globals and other top-level statements use it.
    pub count: usize,
    /// Its first use in the first few of those.
    pub occurrences: Vec<Occurrence>,
}

/// One use of a refused construct.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Occurrence {
    /// In bytes, in the IR; see [`Diagnostic::at`].
    pub offset: usize,
    /// The function or global, demangled and in backquotes.
    pub symbol: Option<String>,
    /// The file and line of the source, if there is debug information.
    pub source: Option<(String, u32)>,
}

#[derive(Default)]
struct Uses {
    /// The offsets of the top-level statements.
    statements: HashSet<u32>,
    /// For the first few: that offset, and the fault's own.
    first: Vec<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Refusals {
    first: Option<Fault>,
    by_message_and_help: IndexMap<(String, &'static str), Uses>,
}

impl Refusals {
    /// Keeps a refusal in the top-level statement at this offset, so that reading may go on. Other faults come back.
    pub fn note(&mut self, fault: Fault, statement: u32) -> Result<()> {
        let fault = fault.at(statement);
        let Some((message, help)) = fault.as_refusal() else { return Err(fault) };
        let uses = self.by_message_and_help.entry((message.to_owned(), help)).or_default();
        if uses.statements.insert(statement) && uses.first.len() < MOST_OCCURRENCES {
            uses.first.push((statement, fault.offset().unwrap_or(statement)));
        }
        self.first.get_or_insert(fault);
        Ok(())
    }

    pub fn into_error(self, unit: &Unit<'_>) -> Option<ImportError> {
        let first = self.first?.into_diagnostic(unit.text);
        let refusals = self.by_message_and_help.into_iter().map(|((message, help), uses)| Refusal {
            message,
            help: help.to_owned(),
            count: uses.statements.len(),
            occurrences: uses.first.iter().map(|&(statement, offset)| occurrence(unit, statement, offset)).collect(),
        });
        Some(ImportError { first, refusals: refusals.collect() })
    }
}

fn occurrence(unit: &Unit<'_>, statement: u32, offset: u32) -> Occurrence {
    let name = rest_of_line(unit.text, statement).find(|token| token.kind == Kind::Global);
    let source_at = |offset| {
        let mut tokens = rest_of_line(unit.text, offset);
        tokens.find(|token| token.kind == Kind::Metadata && token.text == "dbg")?;
        source_line(&unit.metadata, Node(tokens.next()?.number()?))
    };
    Occurrence {
        offset: offset as usize,
        symbol: name.map(|name| quoted_symbol(&unescape_text(name.text))),
        source: source_at(offset).or_else(|| source_at(statement)),
    }
}

/// The tokens from an offset to the end of its line. The `to label` of a call counts as part of that.
fn rest_of_line(text: &str, offset: u32) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(text, offset);
    let first = lexer.take();
    let rest = std::iter::from_fn(move || (!lexer.token.starts_line || lexer.word() == "to").then(|| lexer.take()));
    [first].into_iter().chain(rest)
}

/// The place of an instruction, a function or a global. For inlined code it is the call in the function that is named.
fn source_line(metadata: &Metadata<'_>, node: Node) -> Option<(String, u32)> {
    let mut fields = metadata.fields(node);
    for _ in 0..MAX_NESTING {
        let Some(outer) = fields.get("inlinedAt").node().or(fields.get("var").node()) else { break };
        fields = metadata.fields(outer);
    }
    let line = u32::try_from(fields.get("line").int()?).ok().filter(|&line| line > 0)?;
    let file = match fields.get("file") {
        Field::Node(file) => file,
        _ => metadata.fields(fields.get("scope").node()?).get("file").node()?,
    };
    let name = unescape_text(metadata.fields(file).get("filename").text()?).replace(char::is_control, "?");
    Some((name, line))
}
