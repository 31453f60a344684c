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
}

pub(super) const NO_VECTORS: &str = "compile with `-fno-vectorize -fno-slp-vectorize` (rustc: `-C no-vectorize-loops \
     -C no-vectorize-slp`), and keep vector types in a file that another compiler builds";
pub(super) const NO_EXCEPTIONS: &str = "compile with `-fno-exceptions` (rustc: `-C panic=abort`)";
pub(super) const ONLY_DOUBLE: &str =
    "use `float` or `double`, or keep this code in a file that another compiler builds";
pub(super) const BUILD_ELSEWHERE: &str =
    "move it into a function in a file that another compiler builds, and call that";

impl Fault {
    #[cold]
    pub(super) fn new(message: impl Into<String>) -> Fault {
        Fault(Box::new(Details { offset: None, message: message.into(), help: None }))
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
        self.0.message = format!("in function {}: {}", quoted(name), self.0.message);
        self
    }

    pub(super) fn into_diagnostic(self, text: &str) -> Diagnostic {
        let Details { offset, message, help } = *self.0;
        let diagnostic = match offset {
            Some(offset) => Diagnostic::at(text, offset as usize, message),
            None => Diagnostic::whole(message),
        };
        Diagnostic { help: help.map(String::from), ..diagnostic }
    }
}

/// Text from the input, short and without control characters, for a message.
pub(super) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(200)];
    let printable: String = shown.chars().map(|each| if each.is_control() { '?' } else { each }).collect();
    format!("`{printable}{}`", if shown.len() < text.len() { "..." } else { "" })
}
