//! SIMD operations that a target has only for more elements, or only for fewer.

use super::SimdBuilder;
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::rtl::{Expr, ExprId, Mode, Op};

fn twice(mode: Mode) -> Option<Mode> {
    mode.element().times(2 * mode.count())
}

fn half(mode: Mode) -> Option<Mode> {
    mode.element().times(mode.count() / 2).filter(|mode| mode.is_simd())
}

/// Whether the result's first half comes from the first operand alone, and its second from the second.
fn joins_operands(op: Op) -> bool {
    matches!(op, Op::Even | Op::Odd | Op::SPack | Op::UPack)
}

impl SimdBuilder<'_> {
    fn join(&mut self, low: ExprId, high: ExprId) -> Option<ExprId> {
        self.try_op(Op::Concat, twice(self.mode_of(low))?, &[low, high])
    }

    /// Both halves of a SIMD value. A scalar operand serves both halves as it is.
    fn split(&mut self, value: ExprId) -> Option<[ExprId; 2]> {
        if !self.mode_of(value).is_simd() {
            return Some([value; 2]);
        }
        let mode = half(self.mode_of(value))?;
        Some([self.try_op(Op::Low, mode, &[value])?, self.try_op(Op::High, mode, &[value])?])
    }

    /// The operation on twice the elements. They are repeats, so a division meets no new divisor.
    pub(super) fn doubled(&mut self, expr: Expr) -> Rewrite {
        let (op, mode) = (expr.op, expr.mode);
        let widest = mode.max(self.mode_of(expr.operand(0)));
        if matches!(op, Op::Low | Op::High | Op::Concat | Op::ReduceAdd) || !self.target.holds(twice(widest)?) {
            return None;
        }
        if joins_operands(op) || op == Op::Slide {
            let both = self.join(expr.operand(0), expr.operand(1))?;
            let result = self.try_op(op, twice(mode)?, &[both, both])?;
            return rule(
                "both operands in one register",
                self.try_op(if op == Op::Slide { Op::High } else { Op::Low }, mode, &[result])?,
            );
        }
        let mut wide = expr;
        for operand in wide.operands_mut() {
            if self.mode_of(*operand).is_simd() {
                *operand = self.join(*operand, *operand)?;
            }
        }
        if !mode.is_simd() {
            let result = self.attempt(wide)?;
            let wanted = (1 << self.mode_of(expr.operand(0)).count()) - 1;
            let result = if op == Op::MaskBits { self.try_with_int(Op::And, result, wanted)? } else { result };
            return rule("a scalar from twice the elements", result);
        }
        wide.mode = twice(mode)?;
        if op == Op::ZipHigh {
            wide.op = Op::ZipLow;
        }
        let result = self.attempt(wide)?;
        rule("twice the elements", self.try_op(if op == Op::ZipHigh { Op::High } else { Op::Low }, mode, &[result])?)
    }

    pub(super) fn in_halves(&mut self, expr: Expr) -> Rewrite {
        if matches!(expr.op, Op::Low | Op::High | Op::Concat | Op::Permute) {
            return None;
        }
        if !expr.mode.is_simd() {
            return self.scalar_from_halves(expr);
        }
        let mode = half(expr.mode)?;
        let mut halves = Vec::new();
        for &operand in expr.operands() {
            halves.push(self.split(operand)?);
        }
        let side = |index: usize| halves.iter().map(|pair| pair[index]).collect::<Vec<ExprId>>();
        let (ops, operands) = match expr.op {
            op if joins_operands(op) => {
                sub_rule("a half from each operand", ([op; 2], [halves[0].to_vec(), halves[1].to_vec()]))
            }
            Op::ZipLow => sub_rule("zip_low of halves", ([Op::ZipLow, Op::ZipHigh], [side(0), side(0)])),
            Op::ZipHigh => sub_rule("zip_high of halves", ([Op::ZipLow, Op::ZipHigh], [side(1), side(1)])),
            Op::Slide => {
                sub_rule("slide of halves", ([Op::Slide; 2], [vec![halves[0][1], halves[1][0]], halves[1].to_vec()]))
            }
            Op::Insert => {
                let (mut pair, (which, index)) = (halves[0], self.place_in_half(expr.operand(2), mode)?);
                pair[which] = self.try_op(Op::Insert, mode, &[pair[which], expr.operand(1), index])?;
                return rule("insert in a half", self.join(pair[0], pair[1])?);
            }
            op => ([op; 2], [side(0), side(1)]),
        };
        let low = self.attempt(Expr::new(ops[0], mode, &operands[0]).with_flags(expr.flags))?;
        let high = self.attempt(Expr::new(ops[1], mode, &operands[1]).with_flags(expr.flags))?;
        rule("an operation on each half", self.join(low, high)?)
    }

    /// Which half an index lies in, and its index there.
    fn place_in_half(&mut self, index: ExprId, half: Mode) -> Option<(usize, ExprId)> {
        let (index, count) = (self.func.as_int(index)?, i64::from(half.count()));
        Some(((index / count) as usize, self.func.int(Mode::I32, index % count)))
    }

    fn scalar_from_halves(&mut self, expr: Expr) -> Rewrite {
        let (whole, mode) = (expr.operand(0), expr.mode);
        let half = half(self.mode_of(whole))?;
        if expr.op == Op::Element {
            let (which, index) = self.place_in_half(expr.operand(1), half)?;
            let side = self.try_op([Op::Low, Op::High][which], half, &[whole])?;
            return rule("element of a half", self.try_op(Op::Element, mode, &[side, index])?);
        }
        let [low, high] = self.split(whole)?;
        if expr.op == Op::MaskBits {
            let (low, high) = (self.try_op(expr.op, mode, &[low])?, self.try_op(expr.op, mode, &[high])?);
            let high = self.try_with_int(Op::Shl, high, half.count().into())?;
            return rule("mask_bits of halves", self.try_binary(Op::Or, low, high)?);
        }
        let step = if expr.op == Op::Any { Op::Or } else { expr.op.reduces_by()? };
        let both = self.try_binary(step, low, high)?;
        rule("reduction of halves", self.try_op(expr.op, mode, &[both])?)
    }
}
