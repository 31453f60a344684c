//! Steps through tokens, and words errors.

use std::borrow::Cow;

use super::Parsed;
use crate::rtl::Mode;
use crate::rtl::text::spelling::unquote;
use crate::rtl::text::token::{Kind, Token, tokenise};
use crate::source::{Diagnostic, nearest};

/// How much of a token an error quotes.
const QUOTED_LENGTH: usize = 40;

pub(super) struct Cursor<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    position: usize,
    line: u32,
    line_start: u32,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Parsed<Self> {
        Ok(Cursor { text, tokens: tokenise(text)?, position: 0, line: 1, line_start: 0 })
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.tokens[self.position]
    }

    /// The token after the next.
    pub(super) fn peek_second(&self) -> Token<'a> {
        self.tokens[(self.position + 1).min(self.tokens.len() - 1)]
    }

    /// Every token not yet taken; the last is [`Kind::End`].
    pub(super) fn rest(&self) -> &[Token<'a>] {
        &self.tokens[self.position..]
    }

    pub(super) fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        if token.kind == Kind::Newline {
            self.line += 1;
            self.line_start = token.offset + token.text.len() as u32;
        }
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// The line and column of the next token, if only ASCII precedes it on its line.
    pub(super) fn line_and_column(&self) -> (u32, u32) {
        (self.line, self.peek().offset.saturating_sub(self.line_start) + 1)
    }

    /// Returns the first token that is no line break, without taking it.
    pub(super) fn skip_newlines(&mut self) -> Token<'a> {
        while self.peek().kind == Kind::Newline {
            self.next();
        }
        self.peek()
    }

    /// Takes this word or punctuation, if it is next.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.position += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn take(&mut self, kind: Kind, description: &str) -> Parsed<Token<'a>> {
        if self.peek().kind == kind { Ok(self.next()) } else { Err(self.expected(description)) }
    }

    pub(super) fn at_end_of_line(&self) -> bool {
        matches!(self.peek().kind, Kind::Newline | Kind::End)
    }

    pub(super) fn end_of_line(&mut self) -> Parsed<()> {
        if self.at_end_of_line() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    /// Steps to the next item of a list that `close` ends, and says whether there is one. Lists may
    /// span lines and end in a comma.
    pub(super) fn next_item(&mut self, close: &str, is_first: bool) -> Parsed<bool> {
        let unexpected = (self.peek(), self.skip_newlines()).0;
        if !is_first && self.peek().text != close && !self.eat(",") {
            return Err(self.expected_at(unexpected, &format!("`,` or `{close}`")));
        }
        self.skip_newlines();
        Ok(!self.eat(close))
    }

    pub(super) fn mode(&mut self) -> Parsed<Mode> {
        let mode = Mode::from_name(self.peek().text);
        let mode = mode.ok_or_else(|| self.unknown("a mode", Mode::ALL.iter().map(|mode| mode.name())))?;
        self.next();
        Ok(mode)
    }

    pub(super) fn string(&mut self) -> Parsed<Cow<'a, str>> {
        let token = self.take(Kind::String, "a string")?;
        self.name_of(token)
    }

    /// A word, or any name in quotes.
    pub(super) fn name(&mut self, description: &str) -> Parsed<Cow<'a, str>> {
        if self.peek().kind == Kind::String {
            self.string()
        } else {
            Ok(self.take(Kind::Word, description)?.text.into())
        }
    }

    /// The name in a token, without sigil, quotes or escapes.
    pub(super) fn name_of(&self, token: Token<'a>) -> Parsed<Cow<'a, str>> {
        let has_sigil = !matches!(token.kind, Kind::String | Kind::Word);
        unquote(&token.text[usize::from(has_sigil)..]).ok_or_else(|| self.bad_escape(token))
    }

    pub(super) fn bad_escape(&self, token: Token<'a>) -> Diagnostic {
        self.error_at(token.offset, "this string has a wrong escape")
            .with_help(r#"the escapes are \\, \", \0, \n, \t, \xHH and \u{H}; a name must be UTF-8"#)
    }

    pub(super) fn error_at(&self, offset: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.text, offset as usize, message)
    }

    /// An error that starts by quoting the token.
    pub(super) fn error_about(&self, token: Token<'a>, complaint: &str) -> Diagnostic {
        self.error_at(token.offset, format!("{} {complaint}", describe(token)))
    }

    pub(super) fn expected(&self, description: &str) -> Diagnostic {
        self.expected_at(self.peek(), description)
    }

    fn expected_at(&self, token: Token<'a>, description: &str) -> Diagnostic {
        self.error_at(token.offset, format!("expected {description}, found {}", describe(token)))
    }

    /// As [`Cursor::expected`], with the nearest of the `known` words as advice.
    pub(super) fn unknown<'k>(&self, description: &str, known: impl IntoIterator<Item = &'k str>) -> Diagnostic {
        let word = self.peek().text.split('.').next().unwrap_or_default();
        suggest(self.expected(description), word, known)
    }
}

/// Adds the nearest of the `known` words to an error, if one is near.
pub(super) fn suggest<'k>(error: Diagnostic, word: &str, known: impl IntoIterator<Item = &'k str>) -> Diagnostic {
    match nearest(word, known) {
        Some(near) => error.with_help(format!("did you mean `{}`?", near.escape_debug())),
        None => error,
    }
}

fn describe(token: Token<'_>) -> String {
    match token.kind {
        Kind::Newline => "the end of the line".to_owned(),
        Kind::End => "the end of the text".to_owned(),
        _ => {
            let shown = &token.text[..token.text.floor_char_boundary(QUOTED_LENGTH)];
            let ellipsis = if shown.len() < token.text.len() { "..." } else { "" };
            format!("`{}{ellipsis}`", shown.replace(char::is_control, "\u{fffd}"))
        }
    }
}

/// Reads the items of a list up to and including `close`; its opening token has been taken.
macro_rules! list {
    ($cursor:expr, $close:literal, $item:expr) => {{
        let mut items = Vec::new();
        while $cursor.next_item($close, items.is_empty())? {
            let item = $item;
            items.push(item);
        }
        items
    }};
}
pub(super) use list;
