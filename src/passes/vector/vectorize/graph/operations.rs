//! The operations of RTL as nodes. Each takes and gives the signed reading of an RTL value.

use super::{Graph, Kind, MASK, NodeId, bits_for, hull, mode_for};
use crate::analysis::facts::Interval;
use crate::passes::vector::lower::float_flags;
use crate::rtl::{Cond, Expr, Flags, Mode, Op};

impl Graph {
    /// The node for an operation whose first operand has the mode `from`. A division must be safe in
    /// every lane.
    pub(in crate::passes::vector) fn operation(&mut self, expr: &Expr, from: Mode, operands: &[NodeId]) -> NodeId {
        let (op, mode, first) = (expr.op, expr.mode, operands[0]);
        let all_unsigned = Interval::of(mode.as_integers(), false);
        match op {
            Op::Cmp(cond) => {
                let mask = self.comparison(cond, expr.flags, from, [first, operands[1]]);
                self.truth(mask)
            }
            Op::Select => {
                let mask = self.nonzero(from, first);
                self.blend(mode, mask, operands[1], operands[2])
            }
            Op::SExt => first,
            Op::ZExt => self.wrap(first, from, false),
            Op::Trunc => self.wrap(first, mode, true),
            Op::UToF => {
                let unsigned = self.wrap(first, from, false);
                self.any(Kind::Convert(Op::SToF), mode, &[unsigned])
            }
            Op::FToU => {
                let unsigned = self.node(Kind::Convert(Op::FToS), mode, operands, all_unsigned);
                self.wrap(unsigned, mode, true)
            }
            Op::SToF | Op::FToS | Op::FExt | Op::FNarrow | Op::Bitcast => self.any(Kind::Convert(op), mode, operands),
            _ if mode.is_float() => self.any(Kind::Machine(op, float_flags(expr.flags)), mode, operands),
            _ => self.integer_operation(expr, operands),
        }
    }

    /// The mask of a comparison. An unordered one is the inverse of an ordered one.
    pub(in crate::passes::vector) fn comparison(
        &mut self,
        cond: Cond,
        flags: Flags,
        mode: Mode,
        [a, b]: [NodeId; 2],
    ) -> NodeId {
        match cond {
            Cond::FGt | Cond::FGe => self.comparison(cond.swapped(), flags, mode, [b, a]),
            Cond::FUeq | Cond::FUne | Cond::FUlt | Cond::FUle | Cond::FUgt | Cond::FUge | Cond::FUno => {
                let inverse = self.comparison(cond.inverse(), flags, mode, [a, b]);
                self.not(inverse)
            }
            _ if cond.is_float() => self.node(Kind::Machine(Op::Cmp(cond), float_flags(flags)), mode, &[a, b], MASK),
            Cond::Ltu | Cond::Leu | Cond::Gtu | Cond::Geu => {
                let signed =
                    [(Cond::Ltu, Cond::Lt), (Cond::Leu, Cond::Le), (Cond::Gtu, Cond::Gt), (Cond::Geu, Cond::Ge)];
                let signed = signed.iter().find(|pair| pair.0 == cond).map_or(cond, |pair| pair.1);
                let [a, b] = [a, b].map(|id| self.wrap(id, mode, false));
                self.compare(signed, mode, a, b)
            }
            _ => self.compare(cond, mode, a, b),
        }
    }

    fn integer_operation(&mut self, expr: &Expr, operands: &[NodeId]) -> NodeId {
        let (op, mode, cannot_wrap) = (expr.op, expr.mode, expr.flags.contains(Flags::NSW));
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let count = self.as_constant(last).filter(|count| (0..mode.bits().into()).contains(count));
        let is_unsigned = matches!(op, Op::LShr | Op::UMin | Op::UMax | Op::UDiv | Op::URem);
        let [a, b] = [first, last].map(|id| self.wrap(id, mode, !is_unsigned));
        let exact = match (op, count) {
            (Op::And | Op::Or | Op::Xor, _) => match (self.truth_mask(a), self.truth_mask(b)) {
                (Some(a), Some(b)) => {
                    let both = self.combine(op, a, b);
                    self.truth(both)
                }
                _ => self.ring(op, mode, true, operands),
            },
            (Op::Add, _) => self.sum(mode, cannot_wrap, a, b),
            (Op::Neg, _) => match self.operands_of(a, Kind::Ring(Op::Neg)) {
                Some([twice]) => twice,
                None => self.ring(op, mode, cannot_wrap, operands),
            },
            (Op::Sub | Op::Mul | Op::Not, _) | (Op::Shl, Some(_)) => self.ring(op, mode, cannot_wrap, operands),
            (Op::LShr | Op::AShr, Some(count)) => self.shift_right(mode, a, count as u32),
            (Op::SMin | Op::UMin, _) => self.extreme(Op::SMin, mode, a, b),
            (Op::SMax | Op::UMax, _) => self.extreme(Op::SMax, mode, a, b),
            (Op::Abs, _) => self.abs(mode, a, cannot_wrap),
            _ if op.is_division() && self.as_constant(b).is_some_and(|divisor| divisor > 0) => {
                self.divide(matches!(op, Op::SRem | Op::URem), mode, a, b)
            }
            // Only the quotient takes the divisor's sign.
            (Op::SDiv | Op::SRem, _)
                if let Some(divisor @ ..-1) = self.as_constant(b)
                    && divisor > mode.signed_min().into() =>
            {
                let magnitude = self.constant(-divisor);
                let result = self.divide(op == Op::SRem, mode, a, magnitude);
                if op == Op::SDiv { self.ring(Op::Neg, mode, true, &[result]) } else { result }
            }
            (Op::Clz | Op::Ctz | Op::Popcount, _) => {
                self.node(Kind::Machine(op, Flags::NONE), mode, operands, Interval::new(0, mode.bits().into()))
            }
            // Poison may become anything that the narrowest element can hold.
            (Op::Freeze, _) => {
                let narrow = mode_for(bits_for(self[a].range));
                self.node(Kind::Machine(op, Flags::NONE), narrow, operands, Interval::of(narrow, self[a].is_signed()))
            }
            _ => self.any(Kind::Machine(op, Flags::NONE), mode, operands),
        };
        self.wrap(exact, mode, true)
    }

    /// Adding a truth value is taking away its mask.
    pub(in crate::passes::vector) fn sum(&mut self, mode: Mode, cannot_wrap: bool, a: NodeId, b: NodeId) -> NodeId {
        match [a, b].map(|id| self.operands_of(id, Kind::Ring(Op::Neg))) {
            [_, Some([negated])] => self.ring(Op::Sub, mode, cannot_wrap, &[a, negated]),
            [Some([negated]), _] => self.ring(Op::Sub, mode, cannot_wrap, &[b, negated]),
            _ => self.ring(Op::Add, mode, cannot_wrap, &[a, b]),
        }
    }

    pub(super) fn shift_right(&mut self, mode: Mode, id: NodeId, count: u32) -> NodeId {
        let Interval { least, most } = self[id].range;
        let range = Interval::new(least >> count, most >> count);
        if count == 0 {
            return id;
        } else if range.least == range.most {
            return self.constant(range.least);
        }
        // Any further only copies the sign.
        let count = count.min(mode_for(bits_for(self[id].range)).bits() - 1);
        self.shift_idiom(id, count, range).unwrap_or_else(|| self.node(Kind::ShiftRight(count), mode, &[id], range))
    }

    /// The lesser of two whole numbers for `smin`, and the greater for `smax`.
    pub(in crate::passes::vector) fn extreme(&mut self, op: Op, mode: Mode, a: NodeId, b: NodeId) -> NodeId {
        let [x, y] = [a, b].map(|id| self[id].range);
        if x.most <= y.least || y.most <= x.least {
            let is_first_lesser = x.most <= y.least;
            return if is_first_lesser == (op == Op::SMin) { a } else { b };
        } else if self.as_constant(a).is_some() {
            return self.extreme(op, mode, b, a);
        }
        let pick = if op == Op::SMin { i128::min } else { i128::max };
        let range = Interval::new(pick(x.least, y.least), pick(x.most, y.most));
        self.clamp_idiom(op, mode, [a, b], range).unwrap_or_else(|| self.node(Kind::Ordered(op), mode, &[a, b], range))
    }

    pub(super) fn abs(&mut self, mode: Mode, id: NodeId, cannot_wrap: bool) -> NodeId {
        if !self[id].is_signed() {
            return id;
        }
        let most = hull(self[id].range, self[id].range.negated()).most;
        let range = Interval::new(0, if cannot_wrap { most.min(mode.signed_max().into()) } else { most });
        self.difference_idiom(id, range).unwrap_or_else(|| self.node(Kind::Ordered(Op::Abs), mode, &[id], range))
    }
}
