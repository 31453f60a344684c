//! The importer's own error: one pointer wide, and placed by byte offset until it is reported.

use crate::source::Diagnostic;

pub(super) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(super) struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    offset: Option<u32>,
    message: String,
    help: Option<&'static str>,
    /// The name of the function that it is in.
    function: Option<String>,
}

pub(super) const USUAL_EXCEPTIONS: &str = "compile for Linux's usual exceptions, which unwind by DWARF tables";
pub(super) const BUILD_ELSEWHERE: &str =
    "move it into a function in a file that another compiler builds, and call that";

impl Fault {
    #[cold]
    pub(super) fn new(message: impl Into<String>) -> Fault {
        Fault(Box::new(Details { offset: None, message: message.into(), help: None, function: None }))
    }

    /// Valid IR that is not translated, with the way round it.
    #[cold]
    pub(super) fn unsupported(construct: impl std::fmt::Display, help: &'static str) -> Fault {
        Fault::with_help(format!("{construct} is not supported"), help)
    }

    #[cold]
    pub(super) fn with_help(message: String, help: &'static str) -> Fault {
        let mut fault = Fault::new(message);
        fault.0.help = Some(help);
        fault
    }

    /// Places it, unless it has a more exact place already.
    pub(super) fn at(mut self, offset: u32) -> Fault {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(super) fn in_function(mut self, name: &str) -> Fault {
        self.0.function = Some(name.to_owned());
        self
    }

    pub(super) fn offset(&self) -> Option<u32> {
        self.0.offset
    }

    /// The message and the way round, if it is about valid IR that is not translated.
    pub(super) fn as_refusal(&self) -> Option<(&str, &'static str)> {
        Some((&self.0.message, self.0.help?))
    }

    pub(super) fn into_diagnostic(self, text: &str) -> Diagnostic {
        let Details { offset, mut message, help, function } = *self.0;
        if let Some(name) = function {
            message = format!("in function {}: {message}", quoted_symbol(&name));
        }
        let diagnostic = match offset {
            Some(offset) => Diagnostic::at(text, offset as usize, message),
            None => Diagnostic::whole(message),
        };
        Diagnostic { help: help.map(String::from), ..diagnostic }
    }
}

const LONGEST_QUOTE: usize = 200;

/// Text from the input, short and without control characters, for a message.
pub(super) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
    let printable: String = shown.chars().map(|each| if each.is_control() { '?' } else { each }).collect();
    format!("`{printable}{}`", if shown.len() < text.len() { "..." } else { "" })
}

/// As [`quoted`], for a symbol's name, which is shown as its C++ or Rust source has it.
pub(crate) fn quoted_symbol(name: &str) -> String {
    // Rust's older scheme is a part of C++'s, so it is tried first. It also takes the names of C++ variables.
    if let Ok(path) = rustc_demangle::try_demangle(name) {
        return quoted(&format!("{path:#}"));
    }
    // A short name may stand for a huge one, of which only the start is wanted.
    struct Start(String);
    impl std::fmt::Write for Start {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > LONGEST_QUOTE { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let mut start = Start(String::new());
    let is_demangled = name.starts_with("_Z")
        && cpp_demangle::Symbol::new(name).is_ok_and(|symbol| {
            symbol.structured_demangle(&mut start, &cpp_demangle::DemangleOptions::new()).is_ok()
                || start.0.len() > LONGEST_QUOTE
        });
    quoted(if is_demangled { &start.0 } else { name })
}
