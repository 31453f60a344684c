//! Machine modes: the size and kind of a value.

use std::fmt;

/// The size and kind of a value. Addresses and truth values are integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Mode {
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// An IEEE 754 single.
    F32,
    /// An IEEE 754 double.
    F64,
    /// The outcome of [`Op::Compare`](super::Op::Compare).
    Flags,
    /// Four lanes of singles.
    V4F32,
}

impl Mode {
    /// Every mode.
    pub const ALL: &[Mode] =
        &[Mode::I8, Mode::I16, Mode::I32, Mode::I64, Mode::F32, Mode::F64, Mode::Flags, Mode::V4F32];
    /// The integer modes, narrowest first.
    pub const INTEGERS: &[Mode] = &[Mode::I8, Mode::I16, Mode::I32, Mode::I64];

    /// The name in RTL text.
    pub fn name(self) -> &'static str {
        ["i8", "i16", "i32", "i64", "f32", "f64", "flags", "v4f32"][self as usize]
    }

    /// The mode with this name.
    pub fn from_name(name: &str) -> Option<Mode> {
        Mode::ALL.iter().copied().find(|mode| mode.name() == name)
    }

    /// The integer mode of exactly this width.
    pub fn int_with_bits(bits: u32) -> Option<Mode> {
        Mode::INTEGERS.iter().copied().find(|mode| mode.bits() == bits)
    }

    /// The width in bytes.
    #[inline]
    pub fn bytes(self) -> u32 {
        [1, 2, 4, 8, 4, 8, 1, 16][self as usize]
    }

    /// The width in bits.
    #[inline]
    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// Whether this is an integer mode.
    #[inline]
    pub fn is_int(self) -> bool {
        self <= Mode::I64
    }

    /// Whether this is a scalar floating-point mode.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Mode::F32 | Mode::F64)
    }

    /// How many lanes a value has: four or one.
    #[inline]
    pub fn lanes(self) -> u8 {
        if self == Mode::V4F32 { 4 } else { 1 }
    }

    /// The bits that a scalar of this mode occupies; also its largest unsigned value.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> 64u32.saturating_sub(self.bits())
    }

    /// The low bits of `value`, sign-extended: the form in which constants are kept.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        let unused = 64u32.saturating_sub(self.bits());
        value << unused >> unused
    }

    /// The low bits of `value`, zero-extended.
    #[inline]
    pub fn unsigned(self, value: i64) -> u64 {
        value as u64 & self.mask()
    }

    /// The largest signed value.
    pub fn signed_max(self) -> i64 {
        (self.mask() >> 1) as i64
    }

    /// The smallest signed value.
    pub fn signed_min(self) -> i64 {
        !self.signed_max()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
