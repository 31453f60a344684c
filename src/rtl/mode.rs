//! Machine modes: the size and kind of a value.

use std::fmt;

macro_rules! modes {
    ($($(#[$doc:meta])* $mode:ident $name:literal $bytes:literal;)*
     | $($simd:ident $simd_name:literal $element:ident $count:literal;)*) => {
        /// The size and kind of a value. Addresses and truth values are integers.
        ///
        /// A SIMD mode such as `i32x4` is one value of several elements. It is not [`Mode::V4F32`], the
        /// register of a shader core, whose lanes are written and live apart.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Mode {
            $($(#[$doc])* $mode,)*
            $(#[doc = concat!("A SIMD value of ", $count, " [`Mode::", stringify!($element), "`] elements.")] $simd,)*
        }

        impl Mode {
            /// Every mode.
            pub const ALL: &[Mode] = &[$(Mode::$mode,)* $(Mode::$simd,)*];
            /// The SIMD modes.
            pub const SIMD: &[Mode] = &[$(Mode::$simd,)*];
            /// The modes that are not SIMD; they come first in [`Mode::ALL`].
            pub(crate) const BASIC: &[Mode] = &[$(Mode::$mode,)*];

            /// The name in RTL text.
            pub fn name(self) -> &'static str {
                [$($name,)* $($simd_name,)*][self as usize]
            }

            /// The width in bytes.
            #[inline]
            pub const fn bytes(self) -> u32 {
                const BASIC: &[u8] = &[$($bytes,)*];
                const BYTES: &[u8] = &[$($bytes,)* $(BASIC[Mode::$element as usize] * $count,)*];
                BYTES[self as usize] as u32
            }

            /// The mode of each element of a SIMD mode; any other mode itself.
            #[inline]
            pub fn element(self) -> Mode {
                match self {
                    $(Mode::$simd => Mode::$element,)*
                    _ => self,
                }
            }

            /// How many elements a SIMD value has; one for any other.
            #[inline]
            pub fn count(self) -> u32 {
                match self {
                    $(Mode::$simd => $count,)*
                    _ => 1,
                }
            }

            /// The mode of `count` elements of this scalar mode, if there is one; for one, this mode.
            pub fn times(self, count: u32) -> Option<Mode> {
                match (self, count) {
                    $((Mode::$element, $count) => Some(Mode::$simd),)*
                    (_, 1) => Some(self),
                    _ => None,
                }
            }
        }
    };
}

modes! {
    /// An 8-bit integer.
    I8 "i8" 1;
    /// A 16-bit integer.
    I16 "i16" 2;
    /// A 32-bit integer.
    I32 "i32" 4;
    /// A 64-bit integer.
    I64 "i64" 8;
    /// An IEEE 754 single.
    F32 "f32" 4;
    /// An IEEE 754 double.
    F64 "f64" 8;
    /// The outcome of [`Op::Compare`](super::Op::Compare).
    Flags "flags" 1;
    /// Four lanes of singles.
    V4F32 "v4f32" 16;
    |
    I8X2 "i8x2" I8 2;
    I8X4 "i8x4" I8 4;
    I8X8 "i8x8" I8 8;
    I8X16 "i8x16" I8 16;
    I8X32 "i8x32" I8 32;
    I16X2 "i16x2" I16 2;
    I16X4 "i16x4" I16 4;
    I16X8 "i16x8" I16 8;
    I16X16 "i16x16" I16 16;
    I32X2 "i32x2" I32 2;
    I32X4 "i32x4" I32 4;
    I32X8 "i32x8" I32 8;
    I64X2 "i64x2" I64 2;
    I64X4 "i64x4" I64 4;
    F32X2 "f32x2" F32 2;
    F32X4 "f32x4" F32 4;
    F32X8 "f32x8" F32 8;
    F64X2 "f64x2" F64 2;
    F64X4 "f64x4" F64 4;
}

impl Mode {
    /// The integer modes, narrowest first.
    pub const INTEGERS: &[Mode] = &[Mode::I8, Mode::I16, Mode::I32, Mode::I64];
    /// The width in bytes of the widest mode.
    pub(crate) const WIDEST: u32 = 32;

    /// The mode with this name.
    pub fn from_name(name: &str) -> Option<Mode> {
        Mode::ALL.iter().copied().find(|mode| mode.name() == name)
    }

    /// The integer mode of exactly this width.
    pub fn int_with_bits(bits: u32) -> Option<Mode> {
        Mode::INTEGERS.iter().copied().find(|mode| mode.bits() == bits)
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

    /// Whether this is a SIMD mode.
    #[inline]
    pub fn is_simd(self) -> bool {
        self > Mode::V4F32
    }

    /// The mode of integers with as many elements of the same width: that of a comparison's mask.
    pub fn as_integers(self) -> Mode {
        Mode::int_with_bits(self.element().bits()).and_then(|element| element.times(self.count())).unwrap_or(self)
    }

    /// How many lanes, which may be written apart, a value has: four or one. A SIMD value has one.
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
