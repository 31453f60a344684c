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
    pub(super) fn of(op: Op, mut operands: impl Iterator<Item = Inferred>) -> Inferred {
        match op {
            Op::Int(_) | Op::Cmp(_) | Op::Test(_) => Inferred::Open(Mode::I32),
            Op::Uniform(_) | Op::Elements(_) | Op::MaskBits | Op::Any => Inferred::Open(Mode::I32),
            Op::Float(_) => Inferred::Open(Mode::F64),
            Op::Insert | Op::Permute | Op::Masked => operands.next().unwrap_or(Inferred::Open(Mode::I32)),
            Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) => Inferred::Open(ADDRESS),
            Op::Vector(_) | Op::Swizzle(_) | Op::Splat => Inferred::Known(Mode::V4F32),
            Op::Extract(_) | Op::FNarrow => Inferred::Known(Mode::F32),
            Op::FExt => Inferred::Known(Mode::F64),
            Op::Compare => Inferred::Known(Mode::Flags),
            _ if op.tests_overflow() => Inferred::Open(Mode::I32),
            _ => operands
                .skip(usize::from(matches!(op, Op::Select | Op::Blend)))
                .fold(Inferred::Open(Mode::I32), Inferred::join),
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
    matches!(op, Load(_) | SExt | ZExt | Trunc | SToF | UToF | FToS | FToU | Bitcast) || regroups(op)
}

/// Whether a SIMD operation gives other elements, or another number of them, than its operands have.
fn regroups(op: Op) -> bool {
    use Op::{Concat, Element, High, Low, SDot, SPack, SSum, UPack, USum};
    use Op::{ReduceAdd, ReduceSMax, ReduceSMin, ReduceUMax, ReduceUMin};
    matches!(op, Element | Low | High | Concat | SPack | UPack | SSum | USum | SDot)
        || matches!(op, ReduceAdd | ReduceSMin | ReduceSMax | ReduceUMin | ReduceUMax)
}

/// The mode that an operation with a result of `mode` asks of its first operand. Later operands are
/// asked for [`later_operand_mode`].
pub(super) fn first_operand_mode(op: Op, mode: Mode, operands: impl Iterator<Item = Inferred>) -> Option<Mode> {
    match op {
        Op::Load(_) => Some(ADDRESS),
        Op::Swizzle(_) | Op::Extract(_) => Some(Mode::V4F32),
        Op::Splat if mode.is_simd() => Some(mode.element()),
        Op::FExt | Op::Splat => Some(Mode::F32),
        Op::Blend => Some(mode.as_integers()),
        _ if regroups(op) || matches!(op, Op::MaskBits | Op::Any) => None,
        _ => match op.shape() {
            Shape::Convert | Shape::Select => None,
            Shape::Compare => operands.reduce(Inferred::join).map(|both| both.resolve(None)),
            _ => Some(mode),
        },
    }
}

/// The mode asked of the operand at `index`, when the first has the mode `first`.
pub(super) fn later_operand_mode(op: Op, index: usize, mode: Mode, first: Mode) -> Mode {
    match (op, index) {
        (Op::Element, _) | (Op::Insert, 2) => Mode::I32,
        (Op::Insert, _) => mode.element(),
        (Op::Permute, _) => mode.as_integers(),
        _ if op.shape() == Shape::Compare || regroups(op) => first,
        _ => mode,
    }
}
