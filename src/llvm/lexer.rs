//! Splits LLVM IR text into borrowed tokens, with one token of look-ahead.

use std::borrow::Cow;

use super::fault::quoted;
use super::{Fault, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a type such as `i32`, or `...`.
    Word,
    /// An integer or a float, in any notation.
    Number,
    /// `"text"`, with its escapes still in.
    String,
    /// `name:`, as a block's label or a field's key.
    Label,
    /// `%name`.
    Local,
    /// `@name`.
    Global,
    /// `!name`, `!12`, `!"text"` or a lone `!`.
    Metadata,
    /// `$name`.
    Comdat,
    /// `#12` or `#dbg_value`.
    Hash,
    /// Any other character.
    Mark(u8),
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// Without its sigil, quotes or colon.
    pub text: &'a str,
    pub offset: u32,
    pub quoted: bool,
    pub starts_line: bool,
}

impl Token<'_> {
    /// The number of `%12`, `!12`, `#12` or `12:`.
    #[inline]
    pub fn number(&self) -> Option<u32> {
        if self.quoted || self.text.is_empty() || self.text.len() > 9 {
            return None;
        }
        self.text.bytes().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0')))
    }
}

const fn byte_set(members: &[u8], alphanumeric: bool) -> [bool; 256] {
    let mut set = [false; 256];
    let mut index = 0;
    while index < 256 {
        set[index] = alphanumeric && (index >= 0x80 || (index as u8).is_ascii_alphanumeric());
        index += 1;
    }
    index = 0;
    while index < members.len() {
        set[members[index] as usize] = true;
        index += 1;
    }
    set
}

static IN_NAME: [bool; 256] = byte_set(b"-$._+", true);
static STRUCTURAL: [bool; 256] = byte_set(b"()[]{}\";\n\r", false);

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    source: &'a str,
    /// Just past `token`.
    position: usize,
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, offset: u32) -> Lexer<'a> {
        let token = Token { kind: Kind::End, text: "", offset, quoted: false, starts_line: true };
        let mut lexer = Lexer { source, position: offset as usize, token };
        lexer.advance();
        lexer
    }

    /// The offset of the next quote from `from` on, or of the end.
    fn next_quote(&self, from: usize) -> usize {
        self.source[from..].find('"').map_or(self.source.len(), |distance| from + distance)
    }

    fn line_end(&self, from: usize) -> usize {
        from + self.source.as_bytes()[from..].iter().take_while(|&&byte| !is_line_end(byte)).count()
    }

    pub fn advance(&mut self) {
        let bytes = self.source.as_bytes();
        let mut at = self.position;
        let mut starts_line = false;
        let first = loop {
            match bytes.get(at) {
                Some(b' ' | b'\t') => at += 1,
                Some(b'\n' | b'\r') => (starts_line, at) = (true, at + 1),
                Some(b';') => at = self.line_end(at),
                Some(&byte) => break byte,
                None => {
                    self.position = at;
                    self.token =
                        Token { kind: Kind::End, text: "", offset: at as u32, quoted: false, starts_line: true };
                    return;
                }
            }
        };
        let (mut kind, start) = match first {
            b'%' => (Kind::Local, at + 1),
            b'@' => (Kind::Global, at + 1),
            b'!' => (Kind::Metadata, at + 1),
            b'#' => (Kind::Hash, at + 1),
            b'$' => (Kind::Comdat, at + 1),
            b'"' => (Kind::String, at),
            b'0'..=b'9' | b'-' | b'+' => (Kind::Number, at),
            _ if IN_NAME[first as usize] => (Kind::Word, at),
            _ => {
                self.position = at + 1;
                self.token = Token { kind: Kind::Mark(first), text: "", offset: at as u32, quoted: false, starts_line };
                return;
            }
        };
        let quoted = bytes.get(start) == Some(&b'"');
        let (mut text, mut end) = if quoted {
            let close = self.next_quote(start + 1);
            if close == bytes.len() {
                kind = Kind::Mark(b'"');
            }
            (&self.source[start + 1..close], bytes.len().min(close + 1))
        } else {
            let length = bytes[start..].iter().take_while(|&&byte| IN_NAME[byte as usize]).count();
            (&self.source[start..start + length], start + length)
        };
        if start == at && bytes.get(end) == Some(&b':') {
            (kind, end) = (Kind::Label, end + 1);
        } else if kind == Kind::Comdat && !quoted && bytes.get(end) == Some(&b':') {
            // A label may start with `$` too.
            (kind, text, end) = (Kind::Label, &self.source[at..end], end + 1);
        }
        self.position = end;
        self.token = Token { kind, text, offset: at as u32, quoted, starts_line };
    }

    #[inline]
    pub fn take(&mut self) -> Token<'a> {
        let token = self.token;
        self.advance();
        token
    }

    /// The current word, or nothing if the token is of another kind.
    #[inline]
    pub fn word(&self) -> &'a str {
        if self.token.kind == Kind::Word { self.token.text } else { "" }
    }

    #[inline]
    pub fn is_at(&self, mark: u8) -> bool {
        self.token.kind == Kind::Mark(mark)
    }

    #[inline]
    fn advance_if(&mut self, found: bool) -> bool {
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    pub fn eat(&mut self, mark: u8) -> bool {
        self.advance_if(self.is_at(mark))
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word)
    }

    /// Takes a comma that leads to another operand, and not to an alignment or to metadata.
    #[inline]
    pub fn eat_operand_comma(&mut self) -> bool {
        let rest = || self.source.as_bytes()[self.position..].trim_ascii_start();
        let ends_operands = |rest: &[u8]| rest.starts_with(b"!") || rest.starts_with(b"a");
        self.advance_if(self.is_at(b',') && !ends_operands(rest()))
    }

    #[inline]
    pub fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{}`", mark as char))) }
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    #[inline]
    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.token.kind == kind { Ok(self.take()) } else { Err(self.expected(what)) }
    }

    pub fn unsigned(&mut self) -> Result<u64> {
        let number = if self.token.kind == Kind::Number { self.token.text.parse().ok() } else { None };
        number.ok_or_else(|| self.expected("a whole number")).inspect(|_| self.advance())
    }

    pub fn alignment(&mut self) -> Result<u32> {
        let offset = self.token.offset;
        let align = u32::try_from(self.unsigned()?).ok().filter(|align| align.is_power_of_two());
        align.ok_or_else(|| Fault::new("an alignment must be a power of two, up to 2^31").at(offset))
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Fault {
        let found = match self.token.kind {
            Kind::End => "the end of the file".to_owned(),
            Kind::Mark(b'"') => "a string that is never closed".to_owned(),
            Kind::Mark(byte) if byte.is_ascii_control() => format!("the control character U+{byte:04X}"),
            _ => quoted(&self.source[self.token.offset as usize..self.position]),
        };
        Fault::new(format!("expected {what}, found {found}")).at(self.token.offset)
    }

    /// The offset of the brace that closes the one at `open`. Function bodies are most of a file
    /// and have few of the bytes that matter here, so whole blocks of bytes are tested at once.
    fn closing_brace(&self, open: usize) -> Option<usize> {
        const BLOCK: usize = 32;
        let matters = |&byte: &u8| (byte == b'{') | (byte == b'}') | (byte == b'"') | (byte == b';');
        let (bytes, mut at, mut depth) = (self.source.as_bytes(), open, 0u32);
        loop {
            let (blocks, _) = bytes.get(at..)?.as_chunks::<BLOCK>();
            at += BLOCK
                * blocks.iter().take_while(|block| !block.iter().fold(false, |any, byte| any | matters(byte))).count();
            at += bytes[at..].iter().position(matters)?;
            match bytes[at] {
                b'{' => depth += 1,
                b'}' if depth == 1 => return Some(at),
                b'}' => depth -= 1,
                b'"' => at = self.next_quote(at + 1),
                _ => at = self.line_end(at),
            }
            at += 1;
        }
    }

    /// Skips from the current token, without making tokens, until `done` accepts a closing bracket
    /// or a line end that is outside all brackets.
    fn skip_until(&mut self, done: impl Fn(u8) -> bool) -> Result<()> {
        let bytes = self.source.as_bytes();
        let (mut at, mut depth) = (self.token.offset as usize, 0u32);
        loop {
            at += bytes[at..].iter().take_while(|&&byte| !STRUCTURAL[byte as usize]).count();
            let Some(&(mut byte)) = bytes.get(at) else { break };
            match byte {
                b'{' => match self.closing_brace(at) {
                    Some(close) => (at, byte) = (close, b'}'),
                    None => (at, depth) = (bytes.len() - 1, depth + 1),
                },
                b'(' | b'[' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                b'"' => at = self.next_quote(at + 1).min(bytes.len() - 1),
                b';' => at = self.line_end(at) - 1,
                _ => {}
            }
            if depth == 0 && done(byte) {
                at += usize::from(!is_line_end(byte));
                break;
            }
            at += 1;
        }
        if depth > 0 {
            return Err(
                Fault::new("the file ends before the brackets opened from here on are closed").at(self.token.offset)
            );
        }
        self.position = at;
        self.advance();
        Ok(())
    }

    /// Skips the rest of the line, and further lines while a bracket is open.
    pub fn skip_statement(&mut self) -> Result<()> {
        self.skip_until(is_line_end)
    }

    /// Skips a bracketed group, if one opens here with `open`.
    pub fn skip_group(&mut self, open: u8) -> Result<()> {
        if self.is_at(open) { self.skip_until(|byte| matches!(byte, b')' | b']' | b'}')) } else { Ok(()) }
    }
}

/// The bytes that a quoted string stands for.
pub(super) fn unescape(text: &str) -> Cow<'_, [u8]> {
    let mut rest = text.as_bytes();
    if !rest.contains(&b'\\') {
        return Cow::Borrowed(rest);
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match *rest {
            [] => return Cow::Owned(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high, low, ..] => match (digit(high), digit(low)) {
                (Some(high), Some(low)) => ((high * 16 + low) as u8, 3),
                _ => (b'\\', 1),
            },
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// A quoted name or string as text, for people.
pub(super) fn unescape_text(text: &str) -> Cow<'_, str> {
    match unescape(text) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}
