//! Floats that have no mode. Their bits are kept in integers, so no pass need know them; only calls, which pass them as
//! floats, and x87's arithmetic are special.

use super::{Builtin, Function, InstKind, Mode, Passing};

/// A format of floats whose bits are in one `i16`, or in two `i64`s with the low bits first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FloatFormat {
    /// IEEE 754's binary16.
    Half,
    /// The upper half of an `f32`.
    BFloat,
    /// The 80 bits of x86's `long double`. The bits above them are zero.
    X87,
    /// IEEE 754's binary128, the `long double` of AArch64 and RISC-V.
    Quad,
}

/// The results of a function or a call that start a float, by rising index.
pub type ResultFormats = Vec<(usize, FloatFormat)>;

impl FloatFormat {
    /// Each format, with its word in RTL text.
    pub(super) const WORDS: [(FloatFormat, &str); 4] = [
        (FloatFormat::Half, "half"),
        (FloatFormat::BFloat, "bfloat"),
        (FloatFormat::X87, "x87"),
        (FloatFormat::Quad, "quad"),
    ];

    pub(super) fn word(self) -> &'static str {
        FloatFormat::WORDS[self as usize].1
    }

    /// The width in bits.
    pub fn bits(self) -> u32 {
        match self {
            FloatFormat::Half | FloatFormat::BFloat => 16,
            FloatFormat::X87 => 80,
            FloatFormat::Quad => 128,
        }
    }

    /// The integers that hold a value.
    pub fn modes(self) -> &'static [Mode] {
        if self.is_wide() { &[Mode::I64; 2] } else { &[Mode::I16] }
    }

    /// Whether a value takes two integers.
    pub fn is_wide(self) -> bool {
        self.bits() > 64
    }
}

/// An operation of the x87 unit, which rounds as its control word says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum X87Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    SquareRoot,
    FromF32,
    FromF64,
    ToF32,
    ToF64,
}

impl X87Op {
    const NAMES: [(X87Op, &str); 9] = [
        (X87Op::Add, "add"),
        (X87Op::Subtract, "sub"),
        (X87Op::Multiply, "mul"),
        (X87Op::Divide, "div"),
        (X87Op::SquareRoot, "sqrt"),
        (X87Op::FromF32, "from_f32"),
        (X87Op::FromF64, "from_f64"),
        (X87Op::ToF32, "to_f32"),
        (X87Op::ToF64, "to_f64"),
    ];

    pub(super) fn named(name: &str) -> Option<X87Op> {
        X87Op::NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub(super) fn name(self) -> &'static str {
        X87Op::NAMES[self as usize].1
    }

    #[cfg_attr(not(feature = "backend"), allow(dead_code, reason = "it serves the backend and the importer"))]
    pub(crate) fn inputs(self) -> &'static [Mode] {
        match self {
            X87Op::Add | X87Op::Subtract | X87Op::Multiply | X87Op::Divide => &[Mode::I64; 4],
            X87Op::SquareRoot | X87Op::ToF32 | X87Op::ToF64 => FloatFormat::X87.modes(),
            X87Op::FromF32 => &[Mode::F32],
            X87Op::FromF64 => &[Mode::F64],
        }
    }

    #[cfg_attr(not(feature = "backend"), allow(dead_code, reason = "it serves the backend and the importer"))]
    pub(crate) fn outputs(self) -> &'static [Mode] {
        match self {
            X87Op::ToF32 => &[Mode::F32],
            X87Op::ToF64 => &[Mode::F64],
            _ => FloatFormat::X87.modes(),
        }
    }
}

impl Function {
    /// Whether a float of a format that `is_wanted` enters or leaves the function, or the x87 unit works on one.
    #[cfg_attr(not(feature = "backend"), allow(dead_code, reason = "it serves the backend and the importer"))]
    pub(crate) fn has_float_format(&self, is_wanted: impl Fn(FloatFormat) -> bool) -> bool {
        let is_passed = |passing: Passing| passing.format.is_some_and(&is_wanted);
        let is_returned = |formats: &ResultFormats| formats.iter().any(|result| is_wanted(result.1));
        self.signature.params.iter().any(|param| is_passed(param.passing))
            || is_returned(&self.signature.result_formats)
            || self.all_insts().any(|(_, id)| match &self[id].kind {
                InstKind::Call(call) => {
                    is_returned(&call.result_formats) || call.arguments.iter().any(|each| is_passed(each.passing))
                }
                InstKind::Opaque(opaque) => {
                    matches!(Builtin::named(&opaque.name), Some(Builtin::X87(_))) && is_wanted(FloatFormat::X87)
                }
                _ => false,
            })
    }
}
