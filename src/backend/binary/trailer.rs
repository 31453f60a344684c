//! Reads a target file's `trailer`, which holds the constants that its templates name.
//!
//! It may have labels, `.section`, `.p2align`, `.balign`, `.zero`, and numbers after `.quad` and the like.

use super::expression::parse_int;
use super::part::{Part, Shared};
use crate::backend::data::{Output, Value};
use crate::backend::sections::{Kind, Section};

/// In bytes.
const LARGEST_ALIGNMENT: u32 = 1 << 16;

#[derive(Default)]
pub(super) struct Trailer {
    labels: Vec<Box<str>>,
    pub(super) part: Part,
}

/// How many bytes each number takes after a directive.
pub(super) fn size_of_directive(directive: &str) -> Option<u32> {
    match directive {
        ".byte" => Some(1),
        ".2byte" | ".short" | ".hword" => Some(2),
        ".4byte" | ".long" | ".int" => Some(4),
        ".8byte" | ".quad" => Some(8),
        _ => None,
    }
}

impl Trailer {
    pub(super) fn read(text: &str) -> Result<Trailer, String> {
        let mut trailer = Trailer::default();
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', '/'])) {
            for statement in line.split(';') {
                let refusal = || format!("only an assembler can read `{}` in its trailer", statement.trim());
                trailer.statement(statement.trim()).ok_or_else(refusal)?;
            }
        }
        Ok(trailer)
    }

    /// The index of a label.
    #[inline]
    pub(super) fn find(&self, name: &[u8]) -> Option<usize> {
        self.labels.iter().position(|label| label.as_bytes() == name)
    }

    /// Whether it is there only for templates to name.
    pub(super) fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    fn statement(&mut self, mut text: &str) -> Option<()> {
        let has_section = !self.part.fragments.is_empty();
        while has_section && let Some((label, rest)) = text.split_once(':') {
            let place = self.part.place_of(Shared::Named(self.labels.len()));
            self.part.define(place);
            self.labels.push(label.into());
            text = rest.trim_start();
        }
        let (directive, operands) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let operands = operands.split(',').map(str::trim);
        let numbers = || operands.clone().map(|number| parse_int(number.as_bytes())).collect::<Option<Vec<_>>>();
        let number = || u32::try_from(<[i64; 1]>::try_from(numbers()?).ok()?[0]).ok();
        match directive {
            "" => {}
            ".section" => self.part.enter(section(&operands.collect::<Vec<_>>())?),
            _ if !has_section => return None,
            ".p2align" => self.align(1u32.checked_shl(number()?)?)?,
            ".balign" => self.align(number()?)?,
            ".zero" => self.part.bytes(&[], number()?.into()),
            _ => {
                let size = size_of_directive(directive)?;
                numbers()?.into_iter().for_each(|number| self.part.values(size, &[Value::Int(number)]));
            }
        }
        Some(())
    }

    fn align(&mut self, bytes: u32) -> Option<()> {
        (bytes.is_power_of_two() && bytes <= LARGEST_ALIGNMENT).then(|| self.part.align(bytes))
    }
}

fn section(operands: &[&str]) -> Option<Section> {
    let (name, writable, entry_size) = match *operands {
        [name] if name.starts_with(".rodata") => (name, false, 0),
        [name, "\"a\""] | [name, "\"a\"", "@progbits"] => (name, false, 0),
        [name, "\"aw\""] | [name, "\"aw\"", "@progbits"] => (name, true, 0),
        [name, "\"aM\"", "@progbits", size] => (name, false, size.parse().ok()?),
        _ => return None,
    };
    let section = Section::new(name.trim_matches('"').to_owned(), Kind { writable, ..Kind::default() });
    (!section.kind.bss && !name.contains('\0')).then_some(Section { entry_size, ..section })
}
