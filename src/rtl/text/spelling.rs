//! How names, strings, lanes and attributes are spelled, for the printer and the parser alike.

use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::rtl::{Effects, Lane};

/// Where the dot is, if a register token ends in lanes. `%v.xy` and `%v.0001` do; `%i.1` does not.
pub(super) fn lane_suffix_start(token: &str) -> Option<usize> {
    let (name, suffix) = token.rsplit_once('.')?;
    let all_lanes = suffix.len() <= 4 && suffix.chars().all(|letter| Lane::from_letter(letter).is_some());
    (all_lanes && (suffix.len() == 4 || suffix.contains(['x', 'y', 'z', 'w']))).then_some(name.len())
}

/// The word for each way in which effects differ from [`Effects::NONE`], and the field that it flips.
pub(super) fn effect_words(effects: &mut Effects) -> [(&'static str, &mut bool, bool); 10] {
    [
        ("reads", &mut effects.reads_memory, true),
        ("writes", &mut effects.writes_memory, true),
        ("only_arguments", &mut effects.only_arguments, true),
        ("may_not_return", &mut effects.always_returns, false),
        ("never_returns", &mut effects.never_returns, true),
        ("may_throw", &mut effects.may_throw, true),
        ("returns_twice", &mut effects.returns_twice, true),
        ("convergent", &mut effects.convergent, true),
        ("may_fail", &mut effects.may_fail, true),
        ("hint", &mut effects.hint, true),
    ]
}

/// Whether a name is words of letters, digits and `_`, joined by dots.
pub(super) fn is_bare(name: &str) -> bool {
    name.split('.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

/// Whether a name is the kind that registers without one are given.
pub(super) fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// A name as it appears in text, in quotes if it needs them.
pub(super) enum Spelled<'a> {
    Register(&'a str),
    Symbol(&'a str),
    Word(&'a str),
    String(&'a str),
}

impl fmt::Display for Spelled<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, bare) = match *self {
            Spelled::Register(name) => (name, is_bare(name) && !is_number(name) && lane_suffix_start(name).is_none()),
            Spelled::Symbol(name) => {
                out.write_char('@')?;
                (
                    name,
                    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)),
                )
            }
            Spelled::Word(name) => (name, is_bare(name) && !name.starts_with(|first: char| first.is_ascii_digit())),
            Spelled::String(name) => (name, false),
        };
        if bare {
            return out.write_str(name);
        }
        out.write_char('"')?;
        for letter in name.chars() {
            match letter {
                '\0'..='\x7f' => write_byte(out, letter as u8)?,
                _ if letter.is_alphanumeric() => out.write_char(letter)?,
                _ => write!(out, "{}", letter.escape_unicode())?,
            }
        }
        out.write_char('"')
    }
}

/// Writes one byte of a string.
pub(super) fn write_byte(out: &mut impl Write, byte: u8) -> fmt::Result {
    match byte {
        b'"' | b'\\' => write!(out, "\\{}", byte as char),
        b'\0' => out.write_str("\\0"),
        b'\n' => out.write_str("\\n"),
        b'\t' => out.write_str("\\t"),
        b' '..=b'~' => out.write_char(byte as char),
        _ => write!(out, "\\x{byte:02x}"),
    }
}

/// The bytes that a string token stands for, unless it has a wrong escape.
pub(super) fn unescape(quoted: &str) -> Option<Vec<u8>> {
    let mut rest = &quoted[1..quoted.len() - 1];
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let (letter, after) = escape.split_at_checked(1)?;
        rest = after;
        match letter {
            "\"" | "\\" => bytes.extend(letter.bytes()),
            "0" => bytes.push(0),
            "n" => bytes.push(b'\n'),
            "t" => bytes.push(b'\t'),
            "x" => {
                let (digits, after) = rest.split_at_checked(2)?;
                bytes.push(u8::from_str_radix(digits, 16).ok()?);
                rest = after;
            }
            "u" => {
                let (digits, after) = rest.strip_prefix('{')?.split_once('}')?;
                let letter = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
                bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
                rest = after;
            }
            _ => return None,
        }
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}

/// The name that a bare or quoted spelling stands for, unless it is not text.
pub(super) fn unquote(spelling: &str) -> Option<Cow<'_, str>> {
    if spelling.starts_with('"') {
        String::from_utf8(unescape(spelling)?).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(spelling))
    }
}
