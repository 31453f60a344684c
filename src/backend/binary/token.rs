//! One instruction, as an encoder reads it.
//!
//! | Assembly | Tokens |
//! |---|---|
//! | `addq $-8, %rsp` | `addq` `$` -8 `,` `%rsp` |
//! | `movq x+4@GOTPCREL(%rip), %rax` | `movq` place `@` `GOTPCREL` `(` `%rip` `)` `,` `%rax` |
//! | `ldr q0, [x16, :lo12:.Lc16_1_2]` | `ldr` `q0` `,` `[` `x16` `,` `:` `lo12` `:` place `]` |
//! | `mov v0.s[1], w2` | `mov` `v0.s` `[` 1 `]` `,` `w2` |
//! | `ld a0, %pcrel_lo(1b)(a0)` | `ld` `a0` `,` `%pcrel_lo` `(` place `)` `(` `a0` `)` |
//!
//! Expressions such as `(32-5)&31` and `x+4` are worked out already. The definitions of labels, and directives
//! for data such as `.2byte`, never reach an encoder. Other directives do, as if they were instructions.

use std::fmt;

use crate::backend::assembly::Label;
use crate::rtl::SymbolId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Word(Word),
    /// Any other character but a space, such as `,` or `[`.
    Punct(u8),
    Int(i64),
    Float(f64),
    /// An address, and what is added to it.
    Place(Place, i64),
}

/// A mnemonic, a register or the like. It starts with a letter, `_`, `.` or `%`, and goes on with letters, digits,
/// `_` and `.`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Word {
    /// Padded with zeros.
    bytes: [u8; Word::LONGEST],
    len: u8,
}

impl Word {
    pub(super) const LONGEST: usize = 16;

    /// Nothing if the text is too long.
    pub(super) const fn new(text: &[u8]) -> Option<Word> {
        if text.len() > Word::LONGEST {
            return None;
        }
        let mut bytes = [0; Word::LONGEST];
        bytes.split_at_mut(text.len()).0.copy_from_slice(text);
        Some(Word { bytes, len: text.len() as u8 })
    }

    #[inline]
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// This checks the bytes, so it is slower than [`Word::as_bytes`].
    #[inline]
    pub(super) fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

/// Something with an address. An encoder need only tell labels from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// In the function's code, or one of its tables or pools. A template's `1f` and `1b` become labels too.
    Label(Label),
    Symbol(SymbolId),
    /// A library function, a pooled constant or a label of the target's trailer, by its index among those that the
    /// function names.
    Shared(u32),
}
