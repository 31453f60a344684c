//! `math.h`, integer arithmetic of `stdlib.h`, and the compiler's routines for 128-bit integers.

use super::{Answer, Call, Reply, Routine, give};
use crate::interp::value::float_value;
use crate::interp::{Cause, Value};
use crate::rtl::{Evaluated, Flags, Mode, Op, evaluate};

/// A function of numbers. Singles are computed as doubles and then rounded.
#[derive(Clone, Copy)]
pub(in crate::interp) enum Formula {
    /// The same as an operation of RTL.
    Operation(Op),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    NextAfter,
    /// Rounds, and gives an integer.
    Whole(fn(f64) -> f64),
    Scale,
    /// `frexp`, which stores an exponent.
    Normalise,
    /// `modf`, which stores the whole part.
    Split,
    SineAndCosine,
    Abs,
    /// On two 128-bit integers, each passed as two halves.
    Wide(fn(u128, u128) -> Option<u128>),
    WideToFloat {
        signed: bool,
    },
    FloatToWide {
        signed: bool,
    },
}

pub(super) fn find(name: &str) -> Option<Routine> {
    let single = || Some((of_floats(name.strip_suffix('f')?)?, Mode::F32));
    let found = of_floats(name).map(|formula| (formula, Mode::F64)).or_else(single).or_else(|| of_integers(name));
    found.map(|(formula, mode)| Routine::Maths(formula, mode))
}

fn of_floats(name: &str) -> Option<Formula> {
    use Formula::{Binary, Operation, Unary, Whole};
    Some(match name {
        "sqrt" => Operation(Op::Sqrt),
        "fabs" => Operation(Op::FAbs),
        "floor" => Operation(Op::Floor),
        "ceil" => Operation(Op::Ceil),
        "fmin" => Operation(Op::FMin),
        "fmax" => Operation(Op::FMax),
        "copysign" => Operation(Op::CopySign),
        "fma" => Operation(Op::Fma),
        "exp2" => Operation(Op::Exp2),
        "log2" => Operation(Op::Log2),
        "trunc" => Unary(libm::trunc),
        "round" => Unary(libm::round),
        "rint" | "nearbyint" | "roundeven" => Unary(libm::rint),
        "sin" => Unary(libm::sin),
        "cos" => Unary(libm::cos),
        "tan" => Unary(libm::tan),
        "asin" => Unary(libm::asin),
        "acos" => Unary(libm::acos),
        "atan" => Unary(libm::atan),
        "sinh" => Unary(libm::sinh),
        "cosh" => Unary(libm::cosh),
        "tanh" => Unary(libm::tanh),
        "asinh" => Unary(libm::asinh),
        "acosh" => Unary(libm::acosh),
        "atanh" => Unary(libm::atanh),
        "exp" => Unary(libm::exp),
        "exp10" => Unary(libm::exp10),
        "expm1" => Unary(libm::expm1),
        "log" => Unary(libm::log),
        "log10" => Unary(libm::log10),
        "log1p" => Unary(libm::log1p),
        "cbrt" => Unary(libm::cbrt),
        "erf" => Unary(libm::erf),
        "erfc" => Unary(libm::erfc),
        "tgamma" => Unary(libm::tgamma),
        "lgamma" => Unary(libm::lgamma),
        "pow" => Binary(libm::pow),
        "atan2" => Binary(libm::atan2),
        "hypot" => Binary(libm::hypot),
        "fmod" => Binary(libm::fmod),
        "remainder" => Binary(libm::remainder),
        "fdim" => Binary(libm::fdim),
        "nextafter" => Formula::NextAfter,
        "lround" | "llround" => Whole(libm::round),
        "lrint" | "llrint" => Whole(libm::rint),
        "ldexp" | "scalbn" => Formula::Scale,
        "frexp" => Formula::Normalise,
        "modf" => Formula::Split,
        "sincos" => Formula::SineAndCosine,
        _ => return None,
    })
}

fn of_integers(name: &str) -> Option<(Formula, Mode)> {
    use Formula::{FloatToWide, Wide, WideToFloat};
    let formula = match name {
        "abs" | "labs" | "llabs" => Formula::Abs,
        "__multi3" => Wide(|a, b| Some(a.wrapping_mul(b))),
        "__udivti3" => Wide(u128::checked_div),
        "__umodti3" => Wide(u128::checked_rem),
        "__divti3" => Wide(|a, b| (a as i128).checked_div(b as i128).map(i128::cast_unsigned)),
        "__modti3" => Wide(|a, b| (a as i128).checked_rem(b as i128).map(i128::cast_unsigned)),
        "__floattidf" | "__floattisf" => WideToFloat { signed: true },
        "__floatuntidf" | "__floatuntisf" => WideToFloat { signed: false },
        "__fixdfti" | "__fixsfti" => FloatToWide { signed: true },
        "__fixunsdfti" | "__fixunssfti" => FloatToWide { signed: false },
        _ => return None,
    };
    Some((formula, if name.contains("sf") { Mode::F32 } else { Mode::F64 }))
}

impl Formula {
    pub(super) fn apply(self, mode: Mode, call: &mut Call<'_, '_>) -> Answer {
        // Most of these may run where the program would not have, so poison is no error.
        let stores = matches!(self, Formula::Normalise | Formula::Split | Formula::SineAndCosine);
        if !stores && call.arguments.iter().any(|argument| argument.is_poison()) {
            return Ok(Reply::Poison);
        }
        let float = |index| call.bits(index).map(|bits| float_value(mode, bits).unwrap_or_default());
        let wide = |index| Ok::<_, Cause>(u128::from(call.bits(index)?) | u128::from(call.bits(index + 1)?) << 64);
        let give_wide = |value: u128| Ok(Reply::Bits([value as u64, (value >> 64) as u64]));
        let result = match self {
            Formula::Operation(op) => {
                let operands = (0..op.arity()).map(|index| call.bits(index)).collect::<Result<Vec<_>, _>>()?;
                let Evaluated::Value(bits) = evaluate(op, Flags::NONE, mode, mode, &operands) else {
                    return Ok(Reply::Poison);
                };
                return give(bits);
            }
            Formula::Unary(function) => function(float(0)?),
            Formula::Binary(function) => function(float(0)?, float(1)?),
            Formula::NextAfter if mode == Mode::F32 => libm::nextafterf(float(0)? as f32, float(1)? as f32).into(),
            Formula::NextAfter => libm::nextafter(float(0)?, float(1)?),
            Formula::Whole(round) => return give(round(float(0)?) as i64 as u64),
            Formula::Scale => libm::ldexp(float(0)?, call.int(1)? as i32),
            Formula::Normalise => {
                let ((fraction, exponent), at) = (libm::frexp(float(0)?), call.bits(1)?);
                call.memory_mut().store(at, Value::int(Mode::I32, exponent.into()))?;
                fraction
            }
            Formula::Split => {
                let ((fraction, whole), at) = (libm::modf(float(0)?), call.bits(1)?);
                call.memory_mut().store(at, Value::float(mode, whole))?;
                fraction
            }
            Formula::SineAndCosine => {
                let (angle, sine, cosine) = (float(0)?, call.bits(1)?, call.bits(2)?);
                call.memory_mut().store(sine, Value::float(mode, libm::sin(angle)))?;
                call.memory_mut().store(cosine, Value::float(mode, libm::cos(angle)))?;
                0.0
            }
            Formula::Abs => return give(call.int(0)?.unsigned_abs()),
            Formula::Wide(function) => return give_wide(function(wide(0)?, wide(2)?).ok_or(Cause::Division)?),
            Formula::WideToFloat { signed } => match (signed, mode) {
                (true, Mode::F32) => (wide(0)? as i128 as f32).into(),
                (false, Mode::F32) => (wide(0)? as f32).into(),
                (true, _) => wide(0)? as i128 as f64,
                (false, _) => wide(0)? as f64,
            },
            Formula::FloatToWide { signed: true } => return give_wide(float(0)? as i128 as u128),
            Formula::FloatToWide { signed: false } => return give_wide(float(0)? as u128),
        };
        give(Value::float(mode, result).bits().unwrap_or_default())
    }
}
