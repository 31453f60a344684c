//! Which modes the text may leave out. The parser infers by these rules, and the printer writes a
//! mode wherever they would go wrong.

use crate::rtl::{Mode, Op, Shape};

/// The mode of an address that nothing else decides.
pub(super) const ADDRESS: Mode = Mode::I64;

/// What a tree says about its own mode.
#[derive(Clone, Copy)]
pub(super) enum Inferred {
    /// It has this mode wherever it stands.
    Known(Mode),
    /// It takes the mode that its place asks for, and failing that this one.
    Open(Mode),
}

impl Inferred {
    /// For an operation without a written mode that is no register and [needs](needs_mode) none.
    pub(super) fn of(op: Op, operands: impl Iterator<Item = Inferred>) -> Inferred {
        match op {
            Op::Int(_) | Op::Cmp(_) | Op::Test(_) => Inferred::Open(Mode::I32),
            Op::Float(_) => Inferred::Open(Mode::F64),
            Op::Symbol(_) | Op::Slot(_) => Inferred::Open(ADDRESS),
            Op::Vector(_) | Op::Swizzle(_) | Op::Splat => Inferred::Known(Mode::V4F32),
            Op::Extract(_) | Op::FNarrow => Inferred::Known(Mode::F32),
            Op::FExt => Inferred::Known(Mode::F64),
            Op::Compare => Inferred::Known(Mode::Flags),
            _ => operands.skip(usize::from(op == Op::Select)).fold(Inferred::Open(Mode::I32), Inferred::join),
        }
    }

    /// For two trees that must have one mode.
    pub(super) fn join(self, other: Inferred) -> Inferred {
        match (self, other) {
            (Inferred::Open(left), Inferred::Open(right)) => Inferred::Open(left.max(right)),
            (Inferred::Known(_), _) => self,
            _ => other,
        }
    }

    /// The mode in a place that asks for `wanted`.
    pub(super) fn resolve(self, wanted: Option<Mode>) -> Mode {
        match self {
            Inferred::Known(mode) => mode,
            Inferred::Open(mode) => wanted.unwrap_or(mode),
        }
    }
}

/// Whether the operands say nothing about the mode of the result.
pub(super) fn needs_mode(op: Op) -> bool {
    use Op::{Bitcast, FToS, FToU, Load, SExt, SToF, Trunc, UToF, ZExt};
    matches!(op, Load(_) | SExt | ZExt | Trunc | SToF | UToF | FToS | FToU | Bitcast)
}

/// The mode that an operation with a result of `mode` asks of its first operand. Later operands are
/// asked for [`later_operand_mode`].
pub(super) fn first_operand_mode(op: Op, mode: Mode, operands: impl Iterator<Item = Inferred>) -> Option<Mode> {
    match op {
        Op::Load(_) => Some(ADDRESS),
        Op::Swizzle(_) | Op::Extract(_) => Some(Mode::V4F32),
        Op::FExt | Op::Splat => Some(Mode::F32),
        _ => match op.shape() {
            Shape::Convert | Shape::Select => None,
            Shape::Compare => operands.reduce(Inferred::join).map(|both| both.resolve(None)),
            _ => Some(mode),
        },
    }
}

/// The mode asked of every operand but the first, which has the mode `first`.
pub(super) fn later_operand_mode(op: Op, mode: Mode, first: Mode) -> Mode {
    if op.shape() == Shape::Compare { first } else { mode }
}
