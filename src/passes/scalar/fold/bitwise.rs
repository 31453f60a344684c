//! Logic, shifts, rotations and changes of width.

use super::Folder;
use super::arithmetic::other_operand;
use crate::passes::rule::{Rewrite, rule};
use crate::rtl::{Expr, ExprId, Flags, Op};

impl Folder<'_> {
    pub(super) fn logic(&mut self, expr: Expr) -> Rewrite {
        let (op, mode, left, right) = (expr.op, expr.mode, expr.operand(0), expr.operand(1));
        if left == right {
            return rule("logic on equal operands", if op == Op::Xor { self.func.int(mode, 0) } else { left });
        }
        for (one, other) in [(left, right), (right, left)] {
            let (ours, theirs) = (self.known(one), self.known(other));
            let changed = match op {
                Op::And => ours.possible(mode) & !theirs.ones,
                Op::Or => theirs.possible(mode) & !ours.ones,
                _ => theirs.possible(mode),
            };
            if changed == 0 {
                return rule("logic that changes no bit", one);
            }
            if let Some(rest) = other_operand(&self.view(one), op, other) {
                return rule("logic with one operand twice", if op == Op::Xor { rest } else { one });
            }
        }
        match self.int(right) {
            Some(constant) => self.logic_with_constant(expr, constant),
            None if op == Op::Or => self.rotation(left, right).or_else(|| self.rotation(right, left)),
            None => None,
        }
    }

    fn logic_with_constant(&mut self, expr: Expr, constant: i64) -> Rewrite {
        let (op, mode, left) = (expr.op, expr.mode, expr.operand(0));
        let inner = self.view(left);
        let first = inner.operands().get(1).and_then(|&operand| self.int(operand));
        let merged = match (op, inner.op, first) {
            (Op::Xor, _, _) if constant == -1 => return rule("x ^ -1", self.unary(Op::Not, mode, left)),
            (Op::Xor, Op::Cmp(cond), _) if constant == 1 && self.is_worth_repeating(left) => {
                return rule("comparison ^ 1", self.build(Expr::new(Op::Cmp(cond.inverse()), mode, inner.operands())));
            }
            (Op::And, Op::And, Some(first)) => rule("(x & c) & d", first & constant),
            (Op::Or, Op::Or, Some(first)) => rule("(x | c) | d", first | constant),
            (Op::Xor, Op::Xor, Some(first)) => rule("(x ^ c) ^ d", first ^ constant),
            (Op::And, Op::Or | Op::Xor, Some(first)) if first & constant == 0 => {
                rule("a mask that hides a change", constant)
            }
            // The count of a shift that is written as `(64 - n) & 63`.
            (Op::And, Op::Sub, _) if constant & constant.wrapping_add(1) == 0 && self.has_one_use(left) => {
                if self.int(inner.operand(0))? & constant != 0 {
                    return None;
                }
                let negated = self.unary(Op::Neg, mode, inner.operand(1));
                let negated = self.leaf(negated);
                return rule("(c - x) & low bits", self.with_int(Op::And, Flags::NONE, negated, constant));
            }
            // As a sum it joins addresses and counters.
            (Op::Or, _, _) if self.target.is_legal_immediate(Op::Add, mode, constant) && constant > 0 => {
                let disjoint = self.known(left).possible(mode) & mode.unsigned(constant) == 0;
                if !disjoint && !expr.flags.contains(Flags::DISJOINT) {
                    return None;
                }
                return rule("disjoint x | c", self.with_int(Op::Add, Flags::NSW | Flags::NUW, left, constant));
            }
            _ => None,
        };
        Some(merged?.map(|merged| self.with_int(op, Flags::NONE, inner.operand(0), merged)))
    }

    /// `high | low` as a rotation, if they are opposite shifts of one value.
    fn rotation(&mut self, high: ExprId, low: ExprId) -> Rewrite {
        let (high, low) = (self.view(high), self.view(low));
        if (high.op, low.op) != (Op::Shl, Op::LShr) || high.operand(0) != low.operand(0) {
            return None;
        }
        let (mode, value, up, down) = (high.mode, high.operand(0), high.operand(1), low.operand(1));
        if !self.target.has_op(Op::RotL, mode) && !self.target.has_op(Op::RotR, mode) {
            return None;
        }
        let width = i64::from(mode.bits());
        let unmasked = |count: ExprId| {
            let inner = self.view(count);
            if inner.op == Op::And && self.int(inner.operand(1)) == Some(width - 1) { inner.operand(0) } else { count }
        };
        let complements = |count: ExprId, other: ExprId| {
            let inner = self.view(unmasked(other));
            match (inner.op, inner.operands()) {
                (Op::Neg, &[negated]) => unmasked(negated) == unmasked(count),
                (Op::Sub, &[combined, taken]) => {
                    self.int(combined) == Some(width) && unmasked(taken) == unmasked(count)
                }
                _ => self.int(count).zip(self.int(other)).is_some_and(|(a, b)| a.wrapping_add(b) == width),
            }
        };
        if complements(up, down) {
            rule("shifts that rotate left", self.binary(Op::RotL, value, unmasked(up)))
        } else if complements(down, up) {
            rule("shifts that rotate right", self.binary(Op::RotR, value, unmasked(down)))
        } else {
            None
        }
    }

    /// The count of a shift, if it is a constant below the width.
    pub(super) fn shift_count(&self, shift: &Expr) -> Option<u32> {
        u32::try_from(self.int(shift.operand(1))?).ok().filter(|&count| count < shift.mode.bits())
    }

    pub(super) fn shift(&mut self, expr: Expr) -> Rewrite {
        let (op, mode, left) = (expr.op, expr.mode, expr.operand(0));
        if self.int(left) == Some(0) || self.int(expr.operand(1)) == Some(0) {
            return rule("a shift of 0 or by 0", left);
        }
        if op == Op::AShr && self.is_non_negative(left) {
            return rule(
                "ashr of a natural number",
                self.build(Expr::new(Op::LShr, mode, expr.operands()).with_flags(expr.flags)),
            );
        }
        let (count, inner) = (self.shift_count(&expr)?, self.view(left));
        if (op, inner.op) == (Op::Shl, Op::Mul) && count + 1 < mode.bits() {
            return rule("(x * c) << d", self.merge_factors(left, 1 << count, expr.flags)?.apply());
        }
        if !matches!(inner.op, Op::Shl | Op::LShr | Op::AShr) {
            return None;
        }
        let (value, first) = (inner.operand(0), self.shift_count(&inner)?);
        let round_trip = match (inner.op, op) {
            (Op::Shl, Op::Shl) | (Op::LShr, Op::LShr) | (Op::AShr, Op::AShr) => {
                return match first + count {
                    combined if combined < mode.bits() => {
                        rule("two shifts one way", self.with_int(op, expr.flags & inner.flags, value, combined.into()))
                    }
                    _ if op == Op::AShr => rule(
                        "two shifts that leave the sign",
                        self.with_int(op, Flags::NONE, value, (mode.bits() - 1).into()),
                    ),
                    _ => rule("two shifts that leave nothing", self.func.int(mode, 0)),
                };
            }
            _ if first != count => None,
            (Op::Shl, Op::AShr) => rule("signed (x << c) >> c", (Flags::NSW, None)),
            (Op::Shl, Op::LShr) => rule("unsigned (x << c) >> c", (Flags::NUW, Some((mode.mask() >> count) as i64))),
            (_, Op::Shl) => rule("(x >> c) << c", (Flags::EXACT, Some(-1 << count))),
            _ => None,
        };
        let (lossless, kept) = round_trip?.apply();
        if inner.flags.contains(lossless) {
            return rule("opposite shifts that lose no bit", value);
        }
        let mask = kept.filter(|&mask| self.target.is_legal_immediate(Op::And, mode, mode.wrap(mask)))?;
        rule("opposite shifts as a mask", self.with_int(Op::And, Flags::NONE, value, mask))
    }

    pub(super) fn convert(&mut self, expr: Expr) -> Rewrite {
        let (op, mode, operand) = (expr.op, expr.mode, expr.operand(0));
        let inner = self.view(operand);
        let source = inner.operands().first().copied().unwrap_or(operand);
        let source_mode = self.func[source].mode;
        let resized = |extension: Op| if source_mode > mode { Op::Trunc } else { extension };
        let direct = match (op, inner.op) {
            (Op::Bitcast, Op::Bitcast) | (Op::FNarrow, Op::FExt) => return rule("a conversion undone", source),
            (Op::SExt | Op::ZExt, Op::ZExt) => rule("extension of zext", (Op::ZExt, inner.flags)),
            (Op::SExt, Op::SExt) | (Op::Trunc, Op::Trunc) => {
                rule("sext or trunc twice", (op, expr.flags & inner.flags))
            }
            (Op::Trunc, Op::SExt | Op::ZExt) if source_mode > mode => {
                rule("trunc below an extension", (Op::Trunc, Flags::NONE))
            }
            (Op::Trunc, Op::SExt | Op::ZExt) => rule("trunc within an extension", (inner.op, inner.flags)),
            (Op::Trunc, Op::And) if self.int(inner.operand(1)).is_some_and(|mask| mode.wrap(mask) == -1) => {
                rule("trunc of a wider mask", (Op::Trunc, Flags::NONE))
            }
            (Op::SExt | Op::ZExt, Op::Trunc) if self.undoes(&expr, &inner).is_some() => {
                rule("extension of a lossless trunc", (resized(self.undoes(&expr, &inner)?), Flags::NONE))
            }
            (Op::SExt | Op::ZExt, _) if expr.flags.is_empty() && self.is_non_negative(operand) => {
                let extension = Expr::new(Op::ZExt, mode, &[operand]).with_flags(Flags::NNEG);
                return rule("extension of a natural number", self.func.intern(extension));
            }
            (Op::UToF, _) if expr.flags.contains(Flags::NNEG) || self.is_non_negative(operand) => {
                return rule("utof of a natural number", self.unary(Op::SToF, mode, operand));
            }
            _ => None,
        };
        Some(direct?.map(|(op, flags)| {
            if source_mode == mode { source } else { self.build(Expr::new(op, mode, &[source]).with_flags(flags)) }
        }))
    }

    /// If `extension` puts back just the bits that `truncation` dropped, the kind of extension that does.
    fn undoes(&self, extension: &Expr, truncation: &Expr) -> Option<Op> {
        let (source, narrow) = (truncation.operand(0), truncation.mode);
        let most = self.known(source).possible(self.func[source].mode);
        let signed = extension.op == Op::SExt || extension.flags.contains(Flags::NNEG);
        if signed && (truncation.flags.contains(Flags::NSW) || most <= narrow.mask() >> 1) {
            return Some(Op::SExt);
        }
        (extension.op == Op::ZExt && (truncation.flags.contains(Flags::NUW) || most <= narrow.mask()))
            .then_some(Op::ZExt)
    }
}
