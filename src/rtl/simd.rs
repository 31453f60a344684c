//! SIMD values in trees: their constants, masked addresses, and the modes that each operation takes.

use super::{ElementsId, Expr, ExprId, Function, Id, Mode, Op, Shape, modes_suit};

/// SIMD values.
impl Function {
    /// Whether the function has made any SIMD register or expression.
    #[inline]
    pub fn has_simd(&self) -> bool {
        self.has_simd
    }

    /// The SIMD constant whose elements have these bits. The verifier checks their number.
    pub fn elements(&mut self, mode: Mode, bits: &[u64]) -> ExprId {
        let bits: Vec<u64> = bits.iter().map(|bits| bits & mode.element().mask()).collect();
        if bits.len() == mode.count() as usize && bits.iter().all(|&each| each == bits[0]) {
            return self.constant(mode, bits[0]);
        }
        let id = ElementsId::new(self.simd_constants.intern(bits));
        self.intern(Expr::new(Op::Elements(id), mode, &[]))
    }

    /// The bits of each element, zero-extended, if the tree is a SIMD constant.
    pub fn as_elements(&self, tree: ExprId) -> Option<Vec<u64>> {
        let mode = self[tree].mode;
        match self[tree].op {
            Op::Uniform(value) => Some(vec![mode.element().unsigned(value); mode.count() as usize]),
            Op::Elements(id) => Some(self.simd_constants.values[id.index()].clone()),
            _ => None,
        }
    }

    /// The plain address and the mask, if the address is [masked](Op::Masked).
    #[inline]
    pub fn split_mask(&self, address: ExprId) -> Option<(ExprId, ExprId)> {
        match (self[address].op, self[address].operands()) {
            (Op::Masked, &[plain, mask]) => Some((plain, mask)),
            _ => None,
        }
    }
}

/// Whether an operation can have these modes, of which some are SIMD. Operands that it does not have
/// are given the mode of the result.
pub(super) fn simd_modes_suit(op: Op, result: Mode, operands: [Mode; 3]) -> bool {
    let [first, second, third] = operands;
    let (element, count) = (result.element(), result.count());
    let is_uniform = operands == [result; 3];
    let is_mask = |mode: Mode| mode.is_simd() && mode.element().is_int();
    let halves = first.element() == element && first.count() == 2 * count && result.is_simd();
    let adds_up = is_mask(first) && is_mask(result) && first.bytes() == result.bytes() && first.count() > count;
    match op {
        Op::Reg(_) | Op::Uniform(_) | Op::Elements(_) => true,
        Op::Load(_) => first.is_int(),
        Op::Splat => first == element,
        Op::Select => first.is_int() && [second, third] == [result; 2],
        Op::Bitcast => first.is_simd() && result.is_simd() && first != result && first.bytes() == result.bytes(),
        Op::Cmp(cond) => {
            first == second && result == first.as_integers() && cond.is_float() == first.element().is_float()
        }
        Op::Blend => first == result.as_integers() && [second, third] == [result; 2],
        Op::Element => first.is_simd() && result == first.element() && second.is_int(),
        Op::Insert => result.is_simd() && first == result && second == element && third.is_int(),
        Op::Low => result.is_simd() && first.element() == element && first.count() > count,
        Op::High => halves,
        Op::Concat => first.is_simd() && first == second && first.element().times(2 * first.count()) == Some(result),
        Op::ZipLow | Op::ZipHigh | Op::Even | Op::Odd | Op::Slide => is_uniform,
        Op::Permute => first == result && second == result.as_integers(),
        Op::MaskBits | Op::Any => is_mask(first) && result == Mode::I32,
        Op::Masked => result.is_int() && first == result && is_mask(second),
        Op::ReduceAdd | Op::ReduceSMin | Op::ReduceSMax | Op::ReduceUMin | Op::ReduceUMax => {
            is_mask(first) && result == first.element()
        }
        Op::UAverage | Op::UAbsDiff | Op::SAddSat | Op::UAddSat | Op::SSubSat | Op::USubSat => {
            is_uniform && element < Mode::I64
        }
        Op::SPack | Op::UPack => packs(result, first) && first == second,
        Op::SSum | Op::USum => adds_up,
        Op::SDot => adds_up && first == second,
        _ if op.shape() == Shape::Leaf || op.tests_overflow() => false,
        _ => operands.iter().all(|mode| mode.count() == count) && modes_suit(op, element, operands.map(Mode::element)),
    }
}

/// Whether `narrow` has twice the integers of `wide`, at half the width.
fn packs(narrow: Mode, wide: Mode) -> bool {
    let are_integers = narrow.element().is_int() && wide.element().is_int();
    are_integers && wide.is_simd() && narrow.bytes() == wide.bytes() && narrow.count() == 2 * wide.count()
}
