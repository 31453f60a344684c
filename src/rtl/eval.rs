//! The value of each operation on known operands. The interpreter and the folder both use it, so
//! they cannot disagree.

use super::{Cond, Flags, Mode, Op, Shape};

/// What an operation gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluated {
    /// These bits, zero-extended from the result's mode.
    Value(u64),
    /// Poison: a promise was broken, or the result is out of range.
    Poison,
    /// No result: a division fails, or the operation is not a function of scalar operands.
    Error,
}

use Evaluated::{Error, Poison, Value};

// The bits of a value of mode `flags`.
const EQUAL: u64 = 1;
const LESS: u64 = 2;
const BELOW: u64 = 4;
const UNORDERED: u64 = 8;

/// Applies `op`, whose result has `mode` and whose first operand has `operand_mode`, to operands
/// that are not poison. Values are bits, zero-extended from their mode.
///
/// An operation that works lane by lane on `v4f32` takes and gives one lane. Loads, addresses,
/// registers and operations across lanes give [`Evaluated::Error`]. Arithmetic makes only one NaN,
/// the positive quiet one.
#[inline]
pub fn evaluate(op: Op, flags: Flags, mode: Mode, operand_mode: Mode, operands: &[u64]) -> Evaluated {
    let lane_mode = |mode| if mode == Mode::V4F32 { Mode::F32 } else { mode };
    let (mode, from) = (lane_mode(mode), lane_mode(operand_mode));
    let operand = |index: usize| operands.get(index).copied().unwrap_or(0);
    let (a, b, c) = (operand(0), operand(1), operand(2));
    let result = match (op, op.shape()) {
        (Op::Int(value), _) => Value(mode.unsigned(value)),
        (Op::Float(bits), _) => Value(bits),
        (Op::Cmp(cond), _) => Value(cond.holds(from, a, b).into()),
        (Op::Test(cond), _) => Value(cond.accepts(a).into()),
        (Op::Compare, _) => Value(compare(from, a, b)),
        (Op::Select, _) => return without_forbidden(flags, mode, if a & from.mask() != 0 { b } else { c }),
        (Op::Freeze, _) => Value(a),
        (_, Shape::Compare) if let Some((op, signed)) = op.tested_arithmetic() => {
            let promise = if signed { Flags::NSW } else { Flags::NUW };
            Value((integer_binary(op, promise, from, a & from.mask(), b & from.mask()) == Poison).into())
        }
        (_, Shape::IntBinary) => return integer_binary(op, flags, mode, a & mode.mask(), b & mode.mask()),
        (_, Shape::IntUnary) => return integer_unary(op, flags, mode, a & mode.mask()),
        (_, Shape::FloatUnary | Shape::FloatBinary | Shape::FloatTernary) => float_arithmetic(op, mode, a, b, c),
        (_, Shape::Convert) => convert(op, flags, mode, from, a & from.mask()),
        _ => Error,
    };
    match result {
        Value(_) if flags.is_empty() => result,
        Value(_) if operands.iter().any(|&bits| without_forbidden(flags, from, bits) == Poison) => Poison,
        Value(bits) => without_forbidden(flags, mode, bits),
        _ => result,
    }
}

/// Clamps the bits of an `f32` to `[0, 1]`, as a saturating write does. NaN and -0 become +0.
pub fn saturate(bits: u32) -> u32 {
    let value = f32::from_bits(bits);
    if value > 0.0 { value.min(1.0).to_bits() } else { 0 }
}

impl Cond {
    /// Whether the condition holds between two values of `mode`, given as bits.
    #[inline]
    pub fn holds(self, mode: Mode, a: u64, b: u64) -> bool {
        self.accepts(compare(mode, a, b))
    }

    #[inline]
    fn accepts(self, outcome: u64) -> bool {
        let (any_of, wanted) = match self {
            Cond::Eq | Cond::FEq => (EQUAL, true),
            Cond::Ne | Cond::FUne => (EQUAL, false),
            Cond::Lt | Cond::FLt => (LESS, true),
            Cond::Ge | Cond::FUge => (LESS, false),
            Cond::Le | Cond::FLe => (LESS | EQUAL, true),
            Cond::Gt | Cond::FUgt => (LESS | EQUAL, false),
            Cond::Ltu => (BELOW, true),
            Cond::Geu => (BELOW, false),
            Cond::Leu => (BELOW | EQUAL, true),
            Cond::Gtu => (BELOW | EQUAL, false),
            Cond::FUeq => (EQUAL | UNORDERED, true),
            Cond::FNe => (EQUAL | UNORDERED, false),
            Cond::FUlt => (LESS | UNORDERED, true),
            Cond::FGe => (LESS | UNORDERED, false),
            Cond::FUle => (LESS | EQUAL | UNORDERED, true),
            Cond::FGt => (LESS | EQUAL | UNORDERED, false),
            Cond::FUno => (UNORDERED, true),
            Cond::FOrd => (UNORDERED, false),
        };
        (outcome & any_of != 0) == wanted
    }
}

#[inline]
fn compare(mode: Mode, a: u64, b: u64) -> u64 {
    let bit = |set: bool, bit: u64| if set { bit } else { 0 };
    if mode.is_float() {
        let (a, b) = (to_float(mode, a), to_float(mode, b));
        bit(a == b, EQUAL) | bit(a < b, LESS | BELOW) | bit(a.is_nan() || b.is_nan(), UNORDERED)
    } else {
        let (a, b) = (mode.wrap(a as i64), mode.wrap(b as i64));
        bit(a == b, EQUAL) | bit(a < b, LESS) | bit((a as u64) < b as u64, BELOW)
    }
}

/// The value, unless it is a NaN or an infinity that the flags rule out.
fn without_forbidden(flags: Flags, mode: Mode, bits: u64) -> Evaluated {
    let forbidden = mode.is_float() && {
        let value = to_float(mode, bits);
        flags.contains(Flags::NNAN) && value.is_nan() || flags.contains(Flags::NINF) && value.is_infinite()
    };
    if forbidden { Poison } else { Value(bits) }
}

#[inline]
fn integer_binary(op: Op, flags: Flags, mode: Mode, a: u64, b: u64) -> Evaluated {
    let (signed_a, signed_b) = (mode.wrap(a as i64), mode.wrap(b as i64));
    let (wide_a, wide_b) = (i128::from(signed_a), i128::from(signed_b));
    let bits = u64::from(mode.bits());
    let promised = |flag: Flags, kept: bool, result: u64| {
        if flags.contains(flag) && !kept { Poison } else { Value(result & mode.mask()) }
    };
    let wrapping = |signed: i128, unsigned: u128| {
        if flags.contains(Flags::NUW) && unsigned > u128::from(mode.mask()) {
            return Poison;
        }
        promised(Flags::NSW, i128::from(mode.wrap(signed as i64)) == signed, signed as u64)
    };
    let rotate = |count: u64| a << count | a >> ((bits - count) % bits);
    let result = match op {
        Op::Add => return wrapping(wide_a + wide_b, u128::from(a) + u128::from(b)),
        Op::Sub => return wrapping(wide_a - wide_b, u128::from(a).wrapping_sub(b.into())),
        Op::Mul => return wrapping(wide_a * wide_b, u128::from(a) * u128::from(b)),
        Op::SMulHigh => ((wide_a * wide_b) >> bits) as u64,
        Op::UMulHigh => ((u128::from(a) * u128::from(b)) >> bits) as u64,
        Op::SDiv | Op::SRem | Op::UDiv | Op::URem if b == 0 => return Error,
        Op::SDiv | Op::SRem if signed_a == mode.signed_min() && signed_b == -1 => return Error,
        Op::SDiv => return promised(Flags::EXACT, signed_a % signed_b == 0, (signed_a / signed_b) as u64),
        Op::UDiv => return promised(Flags::EXACT, a.is_multiple_of(b), a / b),
        Op::SRem => (signed_a % signed_b) as u64,
        Op::URem => a % b,
        Op::And => a & b,
        Op::Or => return promised(Flags::DISJOINT, a & b == 0, a | b),
        Op::Xor => a ^ b,
        Op::Shl | Op::LShr | Op::AShr if b >= bits => return Poison,
        Op::Shl => return wrapping(wide_a << b, u128::from(a) << b),
        Op::LShr => return promised(Flags::EXACT, a >> b << b == a, a >> b),
        Op::AShr => return promised(Flags::EXACT, a >> b << b == a, (signed_a >> b) as u64),
        Op::RotL => rotate(b % bits),
        Op::RotR => rotate((bits - b % bits) % bits),
        Op::SMin => signed_a.min(signed_b) as u64,
        Op::SMax => signed_a.max(signed_b) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        _ => return Error,
    };
    Value(result & mode.mask())
}

fn integer_unary(op: Op, flags: Flags, mode: Mode, a: u64) -> Evaluated {
    let signed = mode.wrap(a as i64);
    let unused = 64 - mode.bits();
    let result = match op {
        Op::Neg | Op::Abs if flags.contains(Flags::NSW) && signed == mode.signed_min() => return Poison,
        Op::Clz | Op::Ctz if flags.contains(Flags::NONZERO) && a == 0 => return Poison,
        Op::Neg => a.wrapping_neg(),
        Op::Not => !a,
        Op::Abs => signed.unsigned_abs(),
        Op::Clz => (a.leading_zeros() - unused).into(),
        Op::Ctz => a.trailing_zeros().min(mode.bits()).into(),
        Op::Popcount => a.count_ones().into(),
        Op::Bswap => a.swap_bytes() >> unused,
        _ => return Error,
    };
    Value(result & mode.mask())
}

#[inline]
fn to_float(mode: Mode, bits: u64) -> f64 {
    if mode == Mode::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

#[inline]
fn from_float(mode: Mode, value: f64) -> u64 {
    match (mode, value.is_nan()) {
        (Mode::F32, true) => 0x7fc0_0000,
        (Mode::F32, false) => (value as f32).to_bits().into(),
        (_, true) => 0x7ff8 << 48,
        (_, false) => value.to_bits(),
    }
}

/// Singles are computed as doubles and rounded again, which is exact for the basic operations
/// because a double has more than twice their precision.
#[inline]
fn float_arithmetic(op: Op, mode: Mode, a_bits: u64, b_bits: u64, c_bits: u64) -> Evaluated {
    let (a, b, c) = (to_float(mode, a_bits), to_float(mode, b_bits), to_float(mode, c_bits));
    let sign = 1 << (mode.bits() - 1);
    let rounded = |value: f64| to_float(mode, from_float(mode, value));
    let result = match op {
        Op::FNeg => return Value(a_bits ^ sign),
        Op::FAbs => return Value(a_bits & !sign),
        Op::CopySign => return Value(a_bits & !sign | b_bits & sign),
        Op::PickNegative => return Value(if a < 0.0 { b_bits } else { c_bits }),
        Op::FMin if a == b => return Value(a_bits | b_bits),
        Op::FMax if a == b => return Value(a_bits & b_bits),
        Op::FMin | Op::FMax if a.is_nan() => b,
        Op::FMin if b < a => b,
        Op::FMax if b > a => b,
        Op::FMin | Op::FMax => a,
        Op::FAdd => a + b,
        Op::FSub => a - b,
        Op::FMul => a * b,
        Op::FDiv => a / b,
        Op::SetLess => u8::from(a < b).into(),
        Op::SetGreaterEqual => u8::from(a >= b).into(),
        Op::Sqrt => a.sqrt(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Fract => a - a.floor(),
        Op::Recip => 1.0 / a,
        Op::RecipSqrt => 1.0 / rounded(a.abs().sqrt()),
        Op::Exp2 => libm::exp2(a),
        Op::Log2 => libm::log2(a),
        Op::Fma if mode == Mode::F32 => libm::fmaf(a as f32, b as f32, c as f32).into(),
        Op::Fma => libm::fma(a, b, c),
        Op::Mad => rounded(a * b) + c,
        _ => return Error,
    };
    Value(from_float(mode, result))
}

#[inline]
fn convert(op: Op, flags: Flags, mode: Mode, from: Mode, a: u64) -> Evaluated {
    let signed = from.wrap(a as i64);
    let whole_within = |low: i128, high: i128| {
        let value = to_float(from, a);
        let whole = value as i128;
        if !value.is_nan() && (low..=high).contains(&whole) { Value(whole as u64 & mode.mask()) } else { Poison }
    };
    match op {
        Op::ZExt | Op::UToF if flags.contains(Flags::NNEG) && signed < 0 => Poison,
        Op::Trunc if flags.contains(Flags::NSW) && mode.wrap(signed) != signed => Poison,
        Op::Trunc if flags.contains(Flags::NUW) && a > mode.mask() => Poison,
        Op::SExt => Value(mode.unsigned(signed)),
        Op::ZExt | Op::Trunc | Op::Bitcast => Value(a & mode.mask()),
        Op::FExt | Op::FNarrow => Value(from_float(mode, to_float(from, a))),
        // Straight to a single: going through a double would round twice.
        Op::SToF if mode == Mode::F32 => Value((signed as f32).to_bits().into()),
        Op::UToF if mode == Mode::F32 => Value((a as f32).to_bits().into()),
        Op::SToF => Value((signed as f64).to_bits()),
        Op::UToF => Value((a as f64).to_bits()),
        Op::FToS => whole_within(mode.signed_min().into(), mode.signed_max().into()),
        Op::FToU => whole_within(0, mode.mask().into()),
        _ => Error,
    }
}
