//! SIMD operations that need no instruction: those on constants, and those that undo one another.

use super::SimdBuilder;
use crate::passes::rule::{Named, Rewrite, rule};
use crate::rtl::{Evaluated, Expr, ExprId, Flags, Mode, Op, ScalarCode, by_elements, evaluate};

/// Computes at compile time. `None` stands for a result that is left for run time.
struct Constants;

impl ScalarCode for Constants {
    type Value = Option<u64>;

    fn constant(&mut self, _: Mode, bits: u64) -> Option<u64> {
        Some(bits)
    }

    fn known(&self, value: Option<u64>) -> Option<u64> {
        value
    }

    fn apply(&mut self, op: Op, _: Flags, [mode, from]: [Mode; 2], operands: &[Option<u64>]) -> Option<u64> {
        let operands: Vec<u64> = operands.iter().copied().collect::<Option<_>>()?;
        // The bits of a NaN are the machine's choice.
        let may_make_nan = mode.is_float() && !matches!(op, Op::Bitcast | Op::Select | Op::Freeze);
        match evaluate(op, Flags::NONE, mode, from, &operands) {
            Evaluated::Value(bits) if !may_make_nan => Some(bits),
            _ => None,
        }
    }
}

impl SimdBuilder<'_> {
    /// The bits of each element of a constant; a scalar has one.
    pub(crate) fn constant_elements(&self, value: ExprId) -> Option<Vec<u64>> {
        match self.func[value].op {
            Op::Int(number) => Some(vec![self.mode_of(value).unsigned(number)]),
            Op::Float(bits) => Some(vec![bits]),
            _ => self.func.as_elements(value),
        }
    }

    /// The value of every element, if they are one constant.
    pub(super) fn uniform(&self, value: ExprId) -> Option<i64> {
        if let Op::Uniform(number) = self.func[value].op { Some(number) } else { self.func.as_int(value) }
    }

    pub(super) fn simplify(&mut self, expr: Expr) -> Rewrite {
        self.fold_constants(expr).or_else(|| self.drop_identity(expr)).or_else(|| self.cancel(expr))
    }

    /// The leaf that is the result, if the operation's constants decide that.
    pub(crate) fn without_code(&mut self, expr: Expr) -> Option<ExprId> {
        self.fold_constants(expr).or_else(|| self.drop_identity(expr)).map(Named::apply)
    }

    fn fold_constants(&mut self, expr: Expr) -> Rewrite {
        let known = |&operand: &ExprId| Some(self.constant_elements(operand)?.into_iter().map(Some).collect());
        let operands: Vec<Vec<Option<u64>>> = expr.operands().iter().map(known).collect::<Option<_>>()?;
        let modes = [expr.mode, self.mode_of(expr.operand(0))];
        if !modes[0].is_simd() && !modes[1].is_simd() {
            let bits = Constants.apply(expr.op, expr.flags, modes, &operands.concat())?;
            return rule("constant elements", self.func.constant(expr.mode, bits));
        }
        let elements = by_elements(&mut Constants, expr.op, expr.flags, modes, &operands);
        let bits: Vec<u64> = elements.into_iter().collect::<Option<_>>()?;
        rule("constant vectors", self.func.elements(expr.mode, &bits))
    }

    fn drop_identity(&mut self, expr: Expr) -> Rewrite {
        let (first, last) = (expr.operand(0), expr.operand(expr.operands().len() - 1));
        let bits = i64::from(expr.mode.element().bits());
        match (expr.op, self.uniform(last)) {
            (Op::Bitcast | Op::Low | Op::SExt | Op::ZExt | Op::Trunc, _) if self.mode_of(first) == expr.mode => {
                rule("a conversion to the same mode", first)
            }
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr, Some(0)) => {
                rule("0 as an identity", first)
            }
            (Op::Mul, Some(1)) | (Op::And, Some(-1)) => rule("1 or -1 as an identity", first),
            // The result is poison, and no machine has such an instruction.
            (Op::Shl | Op::LShr | Op::AShr, Some(count)) if !(0..bits).contains(&count) => {
                rule("a shift out of range", first)
            }
            (Op::Blend, _) if self.uniform(first) == Some(-1) || expr.operand(1) == last => {
                rule("blend of the first side", expr.operand(1))
            }
            (Op::Blend, _) if self.uniform(first) == Some(0) => rule("blend of the second side", last),
            (Op::Permute, _) if self.func.as_elements(last)?.into_iter().eq(0..expr.mode.count().into()) => {
                rule("permute in order", first)
            }
            _ => None,
        }
    }

    fn cancel(&mut self, expr: Expr) -> Rewrite {
        let inner = self.definition(expr.operand(0))?;
        let half = u64::from(inner.mode.count() / 2);
        match (expr.op, inner.op) {
            (Op::Not, Op::Not) => rule("SIMD not twice", inner.operand(0)),
            (Op::Bitcast, Op::Bitcast) if expr.mode.is_simd() => {
                rule("bitcast twice", self.try_cast(expr.mode, inner.operand(0))?)
            }
            (Op::Low, Op::Low | Op::Concat) => {
                rule("low of low or concat", self.try_op(Op::Low, expr.mode, &[inner.operand(0)])?)
            }
            (Op::High, Op::Concat) => rule("high of concat", inner.operand(1)),
            (Op::Low | Op::High, Op::Splat) => {
                rule("part of a splat", self.try_op(Op::Splat, expr.mode, inner.operands())?)
            }
            (Op::Element, Op::Splat) => rule("element of a splat", inner.operand(0)),
            (Op::Element, Op::Concat) => {
                let index = self.func.as_int(expr.operand(1))? as u64;
                let place = self.func.int(Mode::I32, (index % half) as i64);
                rule(
                    "element of concat",
                    self.try_op(Op::Element, expr.mode, &[inner.operand((index / half) as usize), place])?,
                )
            }
            (Op::Element, Op::Insert) if self.func.as_int(inner.operand(2)) == self.func.as_int(expr.operand(1)) => {
                rule("element at an insert", inner.operand(1))
            }
            (Op::Element, Op::Insert) => rule(
                "element beside an insert",
                self.try_op(Op::Element, expr.mode, &[inner.operand(0), expr.operand(1)])?,
            ),
            (Op::Concat, Op::Low) => {
                let (whole, high) = (inner.operand(0), self.definition(expr.operand(1))?);
                if high.op == Op::High && high.operand(0) == whole { rule("concat of its halves", whole) } else { None }
            }
            (Op::Blend, Op::Not) => rule(
                "blend on not",
                self.try_op(Op::Blend, expr.mode, &[inner.operand(0), expr.operand(2), expr.operand(1)])?,
            ),
            _ => None,
        }
    }
}
