//! Splits RTL text into tokens.

use logos::Logos;

use super::spelling::lane_suffix_start;
use crate::source::{Diagnostic, MAX_FILE_SIZE, too_large};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\f]+")]
#[logos(skip(r";[^\r\n]*", allow_greedy = true))]
#[logos(subpattern bare = r"[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)*")]
#[logos(subpattern quoted = r#""([^"\\\n]|\\[^\n])*""#)]
pub(super) enum Kind {
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z0-9_]+)*")]
    Word,
    #[regex(r"[%$]((?&bare)|(?&quoted))")]
    Register,
    #[regex(r"@([A-Za-z0-9_.$]+|(?&quoted))")]
    Symbol,
    #[regex(r"#(?&bare)")]
    Slot,
    #[regex(r"!(?&bare)")]
    Type,
    #[regex(r"(?&quoted)")]
    String,
    #[regex(r"[0-9]+|0x[0-9A-Fa-f]+")]
    Integer,
    #[regex(r"[0-9]+(\.[0-9]+([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")]
    Float,
    /// The lanes of a swizzle or a write mask, such as `.xyz`.
    #[regex(r"\.[a-z0-9]+")]
    Lanes,
    #[regex(r"[-+*=,:|<>()\[\]{}]|->|<<|\.\.\.|\.\{")]
    Punctuation,
    #[regex(r"\r\n|\r|\n")]
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// In bytes from the start of the input.
    pub(super) offset: u32,
}

/// Every token of the text, and then [`Kind::End`].
pub(super) fn tokenise(text: &str) -> Result<Vec<Token<'_>>, Diagnostic> {
    if text.len() > MAX_FILE_SIZE {
        return Err(too_large());
    }
    let mut tokens = Vec::with_capacity(text.len() / 4);
    let mut push = |kind, start: usize, end| tokens.push(Token { kind, text: &text[start..end], offset: start as u32 });
    for (kind, span) in Kind::lexer(text).spanned() {
        let kind = kind.map_err(|()| stray_character(text, span.start))?;
        let lanes = if kind == Kind::Register { lane_suffix_start(&text[span.clone()]) } else { None };
        if let Some(dot) = lanes {
            push(kind, span.start, span.start + dot);
            push(Kind::Lanes, span.start + dot, span.end);
        } else {
            push(kind, span.start, span.end);
        }
    }
    let end = text.trim_end().len();
    push(Kind::End, end, end);
    Ok(tokens)
}

fn stray_character(text: &str, offset: usize) -> Diagnostic {
    let mut rest = text[offset..].chars();
    let message = match (rest.next().unwrap_or_default(), rest.next()) {
        ('"', _) | ('%' | '$' | '@', Some('"')) => "this string does not end on its line".to_owned(),
        (sigil @ ('%' | '$' | '@' | '#' | '!'), _) => format!("`{sigil}` must be followed by a name"),
        (other, _) => format!("unexpected character {other:?}"),
    };
    Diagnostic::at(text, offset, message)
}
