//! Makes [tokens](super::token) of the pieces of each instruction, and hands them to the encoder.

use std::io::Write;

use super::encoder::{Code, Encoder, Unencodable};
use super::expression::{fold, parse_int};
use super::part::{Part, Shared};
use super::token::{Place, Token, Word};
use super::trailer::{Trailer, size_of_directive};
use crate::backend::assembly::Label;
use crate::backend::data::Constant;
use crate::backend::walk::Sink;
use crate::rtl::SymbolId;

pub(super) struct Lexer<'a> {
    encoder: &'a dyn Encoder,
    trailer: &'a Trailer,
    /// It numbers the places that functions share.
    part: &'a mut Part,
    pub(super) code: Code,
    /// The first thing that went wrong.
    pub(super) fault: Option<Unencodable>,
    tokens: Vec<Token>,
    /// The word or number that the next piece may continue.
    word: Vec<u8>,
    /// Whether the last piece was a number, which is the last token.
    follows_number: bool,
    has_operator: bool,
    numeric_labels: Vec<NumericLabel>,
}

/// What `1b` and `1f` mean at present.
struct NumericLabel {
    number: i64,
    before: Option<Label>,
    after: Option<Label>,
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.'
}

impl<'a> Lexer<'a> {
    pub(super) fn new(encoder: &'a dyn Encoder, trailer: &'a Trailer, part: &'a mut Part, code: Code) -> Lexer<'a> {
        Lexer {
            encoder,
            trailer,
            part,
            code,
            fault: None,
            tokens: Vec::with_capacity(32),
            word: Vec::with_capacity(32),
            follows_number: false,
            has_operator: false,
            numeric_labels: Vec::new(),
        }
    }

    /// Whether a template has named a label such as `1f` that none has defined since.
    pub(super) fn awaits_label(&self) -> bool {
        self.numeric_labels.iter().any(|label| label.after.is_some())
    }

    fn push(&mut self, token: Token) {
        self.end_word();
        self.follows_number = false;
        self.tokens.push(token);
    }

    fn push_shared(&mut self, shared: Shared) {
        let place = self.part.place_of(shared);
        self.push(Token::Place(place, 0));
    }

    #[inline]
    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        match self.read_word() {
            Ok(token) => self.tokens.push(token),
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
        self.word.clear();
    }

    fn read_word(&mut self) -> Result<Token, Unencodable> {
        if self.word[0].is_ascii_digit() || self.word[0] == b'-' {
            return self.read_number().ok_or("it has a malformed number, or names a numeric label that is not defined");
        }
        if let Some(index) = self.trailer.find(&self.word) {
            return Ok(Token::Place(self.part.place_of(Shared::Named(index)), 0));
        }
        Word::new(&self.word).map(Token::Word).ok_or("it has an unknown word")
    }

    fn read_number(&mut self) -> Option<Token> {
        if let Some(value) = parse_int(&self.word) {
            return Some(Token::Int(value));
        }
        let (&direction, digits) = self.word.split_last()?;
        if direction != b'b' && direction != b'f' {
            return str::from_utf8(&self.word).ok()?.parse().ok().map(Token::Float);
        }
        let index = self.numeric_label(parse_int(digits)?);
        let numeric = &mut self.numeric_labels[index];
        if direction == b'f' && numeric.after.is_none() {
            numeric.after = Some(Label(self.code.labels.len()));
            self.code.labels.push(None);
        }
        let label = if direction == b'f' { numeric.after } else { numeric.before };
        Some(Token::Place(Place::Label(label?), 0))
    }

    fn numeric_label(&mut self, number: i64) -> usize {
        self.numeric_labels.iter().position(|label| label.number == number).unwrap_or_else(|| {
            self.numeric_labels.push(NumericLabel { number, before: None, after: None });
            self.numeric_labels.len() - 1
        })
    }

    fn define_numeric_label(&mut self, number: i64) {
        let index = self.numeric_label(number);
        let label = self.numeric_labels[index].after.take().unwrap_or_else(|| self.code.label_here());
        self.code.labels[label.0] = Some(self.code.position());
        self.numeric_labels[index].before = Some(label);
    }

    /// Whether the word is a float up to the sign of its exponent, as `1.5e` is.
    fn awaits_exponent(&self) -> bool {
        matches!(self.word[..], [b'0'..=b'9', .., b'e' | b'E']) && parse_int(&self.word).is_none()
    }

    fn punctuation(&mut self, byte: u8) {
        self.end_word();
        match (byte, &self.tokens[..]) {
            (b':', &[Token::Int(number)]) => {
                self.define_numeric_label(number);
                self.tokens.clear();
            }
            (b';' | b'\n', _) => self.end_instruction(),
            _ => {
                self.has_operator |=
                    matches!(byte, b'+' | b'-' | b'*' | b'/' | b'&' | b'|' | b'^' | b'~' | b'<' | b'>');
                self.tokens.push(Token::Punct(byte));
            }
        }
    }

    fn encode(&mut self) -> Result<(), Unencodable> {
        if let [Token::Word(directive), values @ ..] = &self.tokens[..]
            && directive.as_bytes()[0] == b'.'
            && let Some(size) = size_of_directive(directive.as_str())
        {
            for value in values.split(|&token| token == Token::Punct(b',')) {
                let [Token::Int(value)] = value else { return Err("only numbers can be stored among instructions") };
                self.code.bytes.extend(&value.to_le_bytes()[..size as usize]);
            }
            return Ok(());
        }
        self.encoder.encode(&self.tokens, &mut self.code)
    }
}

impl Sink for Lexer<'_> {
    fn start_instruction(&mut self) {}

    fn end_instruction(&mut self) {
        self.end_word();
        if self.has_operator {
            fold(&mut self.tokens);
        }
        if self.fault.is_none() && !self.tokens.is_empty() {
            self.fault = self.encode().err();
        }
        self.tokens.clear();
        (self.follows_number, self.has_operator) = (false, false);
    }

    fn text(&mut self, text: &str) {
        let Some(&first) = text.as_bytes().first() else { return };
        // As in `{k}.0`, the number turns out to be the start of something longer.
        if std::mem::take(&mut self.follows_number)
            && is_in_word(first)
            && let Some(Token::Int(value)) = self.tokens.pop()
        {
            _ = write!(self.word, "{value}");
        }
        for &byte in text.as_bytes() {
            match byte {
                _ if is_in_word(byte) => self.word.push(byte),
                b' ' | b'\t' => self.end_word(),
                b'%' => {
                    self.end_word();
                    self.word.push(byte);
                }
                b'+' | b'-' if self.awaits_exponent() => self.word.push(byte),
                _ => self.punctuation(byte),
            }
        }
    }

    fn number(&mut self, value: i64) {
        if value >= 0 && !self.word.is_empty() {
            _ = write!(self.word, "{value}");
            return;
        }
        if value < 0 && (!self.word.is_empty() || matches!(self.tokens.last(), Some(Token::Place(..)))) {
            // As in `{s}{k}`, its sign joins it to what comes before.
            self.punctuation(b'+');
        }
        self.push(Token::Int(value));
        self.follows_number = true;
    }

    fn float(&mut self, value: f64) {
        self.push(Token::Float(value));
    }

    fn symbol(&mut self, symbol: SymbolId, addend: i32) {
        self.push(Token::Place(Place::Symbol(symbol), addend.into()));
    }

    fn library(&mut self, name: &str) {
        self.push_shared(Shared::Library(name.into()));
    }

    fn label(&mut self, label: Label) {
        self.push(Token::Place(Place::Label(label), 0));
    }

    fn constant(&mut self, constant: Constant) {
        self.push_shared(Shared::Constant(constant));
    }
}
