//! Why a command failed, and how that is shown.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use crate::source::{Diagnostic, with_line_feeds};

const REFUSED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// An error, ready to be shown. Any [`std::error::Error`] converts to one with `?`.
pub(super) struct Failure {
    status: u8,
    /// With colours, which the stream drops if it should.
    text: String,
}

impl Failure {
    /// Refused input or a failed check.
    pub(super) fn new(message: impl Display) -> Failure {
        Failure::render(Group::with_title(Level::ERROR.primary_title(message.to_string())))
    }

    /// Wrong usage.
    pub(super) fn usage(message: impl Display) -> Failure {
        Failure { status: WRONG_USAGE, ..Failure::new(message) }
    }

    /// A failed read or write. A closed pipe means that the reader has seen enough, which is no error.
    pub(super) fn io(action: impl Display, error: &io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure { status: 0, text: String::new() },
            _ => Failure::new(format_args!("cannot {action}: {error}")),
        }
    }

    /// A fault in the file `name`, shown with its line of `text`.
    pub(super) fn in_file(name: &str, text: &str, diagnostic: &Diagnostic) -> Failure {
        let text = with_line_feeds(text);
        let group = Group::with_title(Level::ERROR.primary_title(&diagnostic.message));
        let help = diagnostic.help.as_deref().map(|help| Level::HELP.message(help));
        Failure::render(group.element(place(name, &text, diagnostic)).elements(help))
    }

    /// Several errors, one after the other.
    pub(super) fn all(groups: Vec<Group<'_>>) -> Failure {
        Failure { status: REFUSED, text: groups.into_iter().map(|group| Failure::render(group).text).collect() }
    }

    /// A program that we ran has failed, and has said why.
    pub(super) fn already_told() -> Failure {
        Failure { status: REFUSED, text: String::new() }
    }

    pub(super) fn with_note(mut self, note: impl Display) -> Failure {
        self.text += &Failure::render(Group::with_title(Level::NOTE.primary_title(note.to_string()))).text;
        self
    }

    fn render(group: Group<'_>) -> Failure {
        Failure { status: REFUSED, text: Renderer::styled().render(&[group]) + "\n" }
    }

    /// Writes it to standard error, and returns the exit status.
    pub(super) fn report(self) -> ExitCode {
        // With standard error closed there is nobody left to tell.
        let _ = anstream::stderr().write_all(self.text.as_bytes());
        self.status.into()
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::new(error)
    }
}

/// Points at the place of a diagnostic in `text`, whose lines end in line feeds.
pub(super) fn place<'a>(name: &'a str, text: &'a str, diagnostic: &Diagnostic) -> Element<'a> {
    let (number, column) = (diagnostic.line as usize, diagnostic.column as usize);
    match number.checked_sub(1).and_then(|index| text.lines().nth(index)) {
        Some(line) => {
            let span = AnnotationKind::Primary.span(word_at(line, column));
            Snippet::source(line).path(name).line_start(number).annotation(span).into()
        }
        None if number > 0 => Origin::path(name).line(number).char_column(column.max(1)).into(),
        None => Origin::path(name).into(),
    }
}

/// The bytes of the word that starts at a column, or of the whole line for column 0.
fn word_at(line: &str, column: usize) -> std::ops::Range<usize> {
    let Some(index) = column.checked_sub(1) else { return line.len() - line.trim_start().len()..line.len() };
    let mut letters = line.char_indices().skip(index);
    let start = letters.next().map_or(line.len(), |(offset, _)| offset);
    let end = letters.find(|&(_, letter)| !letter.is_alphanumeric() && !"_.".contains(letter));
    start..end.map_or(line.len(), |(offset, _)| offset)
}
