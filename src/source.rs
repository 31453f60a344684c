//! What every reader shares: turning a file's bytes into text, telling what the text is, and
//! saying where it is wrong.

use std::borrow::Cow;
use std::fmt;

/// The largest input, in bytes.
pub const MAX_FILE_SIZE: usize = 1 << 30;

/// Why an input was refused, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Diagnostic {
    /// From 1; 0 when it is about the whole input.
    pub line: u32,
    /// In characters, from 1; 0 when unknown.
    pub column: u32,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error at this line and column.
    pub fn new(line: u32, column: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic { line, column, message: message.into(), help: None }
    }

    /// An error about the whole input.
    pub fn whole(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(0, 0, message)
    }

    /// An error at a byte offset in `text`. It takes time in proportion to the text.
    pub fn at(text: &str, offset: usize, message: impl Into<String>) -> Diagnostic {
        let text = with_line_feeds(text);
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        Diagnostic::new(line as u32, column as u32, message)
    }

    /// The same error with advice.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Diagnostic {
        Diagnostic { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.column) {
            (0, _) => {}
            (line, 0) => write!(out, "line {line}: ")?,
            (line, column) => write!(out, "line {line}, column {column}: ")?,
        }
        out.write_str(&self.message)?;
        self.help.as_ref().map_or(Ok(()), |help| write!(out, " ({help})"))
    }
}

/// The languages that loophoist reads programs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// LLVM IR text.
    Llvm,
    /// RTL text.
    Rtl,
}

const FROM_C: &str = "run `clang -O1 -S -emit-llvm FILE.c` and pass the `.ll` file, or use `loophoist cc`";
const FROM_RUST: &str = "run `rustc --emit=llvm-ir FILE.rs` and pass the `.ll` file";
const FROM_BITCODE: &str = "run `llvm-dis FILE.bc` and pass the `.ll` file, or give clang `-S` with `-emit-llvm`";

/// The first bytes of binary files that are often passed by mistake.
const BINARIES: &[(&[u8], &str, &str)] = &[
    (b"BC\xC0\xDE", "LLVM bitcode", FROM_BITCODE),
    (b"\xDE\xC0\x17\x0B", "LLVM bitcode", FROM_BITCODE),
    (b"\x7FELF", "an object file or executable", FROM_C),
    (b"\xCF\xFA\xED\xFE", "an object file or executable", FROM_C),
    (b"!<arch>\n", "an archive of object files", FROM_C),
];

/// The first characters of text in other languages.
const OTHER_LANGUAGES: &[(&[&str], &str, &str)] = &[
    (&["#![", "#[", "use ", "fn ", "pub ", "mod "], "Rust source", FROM_RUST),
    (&[".text", ".file", ".section", ".globl", ".attribute", ".arch"], "assembly", FROM_C),
    (&["#", "//", "/*", "typedef ", "static ", "extern ", "struct ", "const ", "enum "], "C source", FROM_C),
    (&["int ", "void ", "char ", "long ", "short ", "unsigned ", "float ", "double "], "C source", FROM_C),
];

pub(crate) fn too_large() -> Diagnostic {
    Diagnostic::whole(format!("the file is over the limit of {} MiB", MAX_FILE_SIZE >> 20))
}

/// The text of a file: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    if bytes.len() > MAX_FILE_SIZE {
        return Err(too_large());
    }
    if let Some((_, what, help)) = BINARIES.iter().find(|(magic, ..)| bytes.starts_with(magic)) {
        return Err(Diagnostic::whole(format!("this is {what}, not text")).with_help(*help));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let message = format!("these bytes are not {} text", encoding.name());
        return Err(Diagnostic::at(&text, offset, message).with_help("save the file as UTF-8"));
    }
    Ok(text)
}

/// The text with a line feed for each carriage return that ends a line by itself. Offsets stay the same.
pub(crate) fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') {
        return Cow::Borrowed(text);
    }
    let pieces: Vec<String> = text.split("\r\n").map(|piece| piece.replace('\r', "\n")).collect();
    Cow::Owned(pieces.join("\r\n"))
}

/// The language of a program, told from its first line that is neither blank nor a `;` comment.
/// Text that is plainly in another language is refused, with what to run instead.
pub fn kind_of(text: &str) -> Result<Kind, Diagnostic> {
    let Some(line) =
        text.split(['\n', '\r']).map(str::trim_start).find(|line| !line.is_empty() && !line.starts_with(';'))
    else {
        return Err(Diagnostic::whole("the file is empty, or holds only comments").with_help(FROM_C));
    };
    if line.contains('\0') {
        return Err(Diagnostic::whole("this is not text: it holds zero bytes").with_help("save the file as UTF-8"));
    }
    if line.split_whitespace().next() == Some("rtl") {
        return Ok(Kind::Rtl);
    }
    match OTHER_LANGUAGES.iter().find(|(starts, ..)| starts.iter().any(|start| line.starts_with(start))) {
        Some((_, what, help)) => {
            Err(Diagnostic::whole(format!("this looks like {what}, not LLVM IR or RTL")).with_help(*help))
        }
        None => Ok(Kind::Llvm),
    }
}

/// The known word that a mistyped one most likely stands for, if any is near.
pub(crate) fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Measuring the distance takes time in proportion to the product of the lengths.
    const LONGEST: usize = 64;
    let plausible = known.into_iter().filter(|word| word.len().max(typed.len()) <= LONGEST);
    let (distance, word) = plausible.map(|word| (strsim::damerau_levenshtein(typed, word), word)).min()?;
    (distance <= 1 + typed.len() / 3).then_some(word)
}
