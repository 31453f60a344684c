//! What is wrong with a target file, and where.

use std::fmt;

use super::Target;
use crate::source::nearest;

/// Why a target could not be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct TargetError {
    /// The file, or the name that was asked for.
    pub file: String,
    /// From 1; 0 when the fault is on no one line.
    pub line: u32,
    /// The key at fault; empty when there is none.
    pub key: String,
    /// What is wrong.
    pub cause: String,
    /// What may have been meant, or what to do.
    pub suggestion: Option<String>,
}

impl fmt::Display for TargetError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.file.escape_debug())?;
        if self.line != 0 {
            write!(out, ":{}", self.line)?;
        }
        if !self.key.is_empty() {
            write!(out, ": key `{}`", self.key.escape_debug())?;
        }
        write!(out, ": {}", self.cause)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(out, "; {suggestion}"))
    }
}

/// A cause and a suggestion that do not have their place yet.
#[derive(Debug)]
pub(super) struct Fault {
    cause: String,
    suggestion: Option<String>,
}

impl Fault {
    pub(super) fn new(cause: impl Into<String>) -> Fault {
        Fault { cause: cause.into(), suggestion: None }
    }

    pub(super) fn suggest(self, suggestion: impl Into<String>) -> Fault {
        Fault { suggestion: Some(suggestion.into()), ..self }
    }

    /// As [`Fault::suggest`], unless there is a suggestion already.
    pub(super) fn or_suggest(self, suggestion: String) -> Fault {
        if self.suggestion.is_some() { self } else { self.suggest(suggestion) }
    }

    /// Says that `name` is not a known `what`, and offers the nearest one that is.
    pub(super) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Fault {
        let suggestion = nearest(name, known).map(|near| format!("did you mean `{}`?", near.escape_debug()));
        Fault { cause: format!("unknown {what} `{}`", name.escape_debug()), suggestion }
    }

    /// Places the fault in a file as a whole.
    pub(super) fn in_file(self, file: &str) -> TargetError {
        TargetError { file: file.into(), line: 0, key: String::new(), cause: self.cause, suggestion: self.suggestion }
    }
}

/// The file being read.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) path: &'a str,
    pub(super) text: &'a str,
    /// A test validates the patterns of the built-in files, so that no run pays for it.
    pub(super) is_builtin: bool,
}

impl<'a> Source<'a> {
    pub(super) fn new(path: &'a str, text: &'a str) -> Self {
        Source { path, text, is_builtin: Target::builtin_text(path) == Some(text) }
    }

    /// Places a fault at a key that is `offset` bytes into the file.
    pub(super) fn error(self, offset: usize, key: &str, fault: Fault) -> TargetError {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32;
        TargetError { line, key: key.into(), ..fault.in_file(self.path) }
    }
}
