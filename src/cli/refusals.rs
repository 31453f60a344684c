//! Shows all that a file is refused for, with one message for each kind of construct.

use annotate_snippets::{Element, Group, Level, Message, Origin};

use super::failure::{Failure, place};
use super::input::Source;
use crate::backend::BackendError;
use crate::llvm::{ImportError, Occurrence, quoted_symbol};
use crate::pipeline;
use crate::rtl::IndexMap;
use crate::source::{Diagnostic, with_line_feeds};

/// This many kinds are shown with their places and advice. Any others get a line each.
const MOST_IN_FULL: usize = 10;
/// How many functions are named for one cause.
const MOST_FUNCTIONS: usize = 3;

/// For IR that the user gave, whose lines are shown.
pub(super) fn in_ir(ir: &Source, error: &ImportError) -> Failure {
    if error.refusals.is_empty() {
        return ir.failure(&error.first);
    }
    let text = with_line_feeds(&ir.text);
    describe(error, |first| place(&ir.name, &text, &Diagnostic::at(&text, first.offset, "")))
}

/// For IR that we had clang make from the file `name`, and that the user never sees.
pub(super) fn in_source(name: &str, error: &ImportError) -> Failure {
    if error.refusals.is_empty() {
        return Failure::in_file(name, "", &Diagnostic { line: 0, ..error.first.clone() });
    }
    describe(error, |_| Origin::path(name).into())
}

fn describe<'a>(error: &'a ImportError, place_of: impl Fn(&Occurrence) -> Element<'a>) -> Failure {
    let (in_full, others) = error.refusals.split_at(error.refusals.len().min(MOST_IN_FULL));
    let mut groups = Vec::new();
    for refusal in in_full {
        let group = Group::with_title(Level::ERROR.primary_title(&refusal.message))
            .elements(refusal.occurrences.first().map(&place_of))
            .elements(refusal.occurrences.iter().filter_map(whereabouts))
            .elements(and_more(refusal.count - refusal.occurrences.len()))
            .element(Level::HELP.message(&refusal.help));
        groups.push(group);
    }
    if !others.is_empty() {
        let lines = others.iter().map(|refusal| Level::NOTE.message(&refusal.message));
        groups.push(Group::with_title(Level::ERROR.primary_title("there is more that is refused")).elements(lines));
    }
    Failure::all(groups)
}

fn whereabouts<'a>(occurrence: &Occurrence) -> Option<Message<'a>> {
    let mut text = format!("in {}", occurrence.symbol.as_ref()?);
    if let Some((file, line)) = &occurrence.source {
        text += &format!(", at {file}:{line}");
    }
    Some(Level::NOTE.message(text))
}

fn and_more<'a>(count: usize) -> Option<Message<'a>> {
    (count > 0).then(|| Level::NOTE.message(format!("and in {count} more")))
}

pub(super) fn by_backend(errors: Vec<BackendError>) -> Failure {
    let mut by_cause: IndexMap<String, Vec<String>> = IndexMap::default();
    for error in errors {
        let BackendError::Function { name, cause } = error else { return error.into() };
        by_cause.entry(cause).or_default().push(name);
    }
    let groups = by_cause.iter().map(|(cause, names)| {
        let named = names.iter().take(MOST_FUNCTIONS);
        Group::with_title(Level::ERROR.primary_title(format!("cannot compile a function: {cause}")))
            .elements(named.map(|name| Level::NOTE.message(format!("in {}", quoted_symbol(name)))))
            .elements(and_more(names.len().saturating_sub(MOST_FUNCTIONS)))
    });
    Failure::all(groups.collect())
}

pub(super) fn by_pass(error: pipeline::Error) -> Failure {
    match error {
        pipeline::Error::Pass { pass, function, cause } => {
            Failure::new(format_args!("in {}, pass `{pass}`: {cause}", quoted_symbol(&function)))
        }
        error => error.into(),
    }
}
