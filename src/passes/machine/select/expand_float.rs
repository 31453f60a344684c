//! Float operations, comparisons and conversions in terms of simpler ones, bit for bit.

use super::legalise::Legaliser;
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::passes::scalar::constant::is_plain_bound;
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

impl Legaliser<'_> {
    /// The value of a node over leaves, if it is a float operation that can be expanded.
    pub(super) fn expand_float(&mut self, expr: &Expr) -> Rewrite {
        let (mode, x) = (expr.mode, expr.operand(0));
        let [y, z] = [1, 2].map(|index| expr.operands().get(index).copied().unwrap_or(x));
        match expr.op {
            Op::Cmp(cond) => return self.expand_float_comparison(cond, x, y),
            Op::SToF | Op::UToF => return self.int_to_float(expr.op, mode, x),
            Op::FToS | Op::FToU => return self.float_to_int(expr.op, mode, x),
            _ if !mode.is_float() => return None,
            _ => {}
        }
        let (zero, one) = (self.func.float(mode, 0.0), self.func.float(mode, 1.0));
        let sign = 1 << (mode.bits() - 1);
        let needs_bits = matches!(expr.op, Op::FMin | Op::FMax | Op::FNeg | Op::FAbs | Op::CopySign);
        if needs_bits && self.bits_mode(mode).is_none() {
            return None;
        }
        match expr.op {
            Op::FMin | Op::FMax => rule("fmin and fmax by select", self.extreme(expr)),
            Op::FNeg => rule("fneg on bits", self.on_bits(x, |this, bits| this.with_int(Op::Xor, bits, sign))),
            Op::FAbs => rule("fabs on bits", self.on_bits(x, |this, bits| this.with_int(Op::And, bits, !sign))),
            Op::CopySign => {
                let signed = self.on_bits(x, |this, bits| {
                    let model = this.op(Op::Bitcast, this.func[bits].mode, &[y]);
                    let (magnitude, sign) = (this.with_int(Op::And, bits, !sign), this.with_int(Op::And, model, sign));
                    this.binary(Op::Or, magnitude, sign)
                });
                rule("copysign on bits", signed)
            }
            Op::SetLess => rule("slt by select", self.choose(Cond::FLt, [x, y], one, zero)),
            Op::SetGreaterEqual => rule("sge by select", self.choose(Cond::FGe, [x, y], one, zero)),
            Op::PickNegative => rule("pickneg by select", self.choose(Cond::FLt, [x, zero], y, z)),
            Op::Recip => rule("rcp by division", self.binary(Op::FDiv, one, x)),
            Op::RecipSqrt => {
                let magnitude = self.unary(Op::FAbs, x);
                let root = self.unary(Op::Sqrt, magnitude);
                rule("rsq by division", self.binary(Op::FDiv, one, root))
            }
            Op::Fract => {
                let whole = self.unary(Op::Floor, x);
                rule("fract by floor", self.binary(Op::FSub, x, whole))
            }
            Op::Mad => {
                let product = self.binary(Op::FMul, x, y);
                rule("mad in two steps", self.binary(Op::FAdd, product, z))
            }
            _ => None,
        }
    }

    /// Changes a float by way of the integer with the same bits.
    fn on_bits(&mut self, x: ExprId, change: impl FnOnce(&mut Self, ExprId) -> ExprId) -> ExprId {
        let mode = self.func[x].mode;
        let bits = self.op(Op::Bitcast, if mode == Mode::F32 { Mode::I32 } else { Mode::I64 }, &[x]);
        let changed = change(self, bits);
        self.op(Op::Bitcast, mode, &[changed])
    }

    /// The lesser or greater of two floats. Equal ones differ at most in the sign of zero.
    fn extreme(&mut self, expr: &Expr) -> ExprId {
        let (x, y) = (expr.operand(0), expr.operand(1));
        let (cond, merge) = if expr.op == Op::FMin { (Cond::FLt, Op::Or) } else { (Cond::FGt, Op::And) };
        let y_is_plain = is_plain_bound(self.func, expr.op, y);
        let mut result = self.choose(cond, [x, y], x, y);
        if !y_is_plain && !expr.flags.contains(Flags::NNAN) {
            result = sub_rule("an extremum ignores NaN", self.choose(Cond::FUno, [y, y], x, result));
        }
        if !y_is_plain && !expr.flags.contains(Flags::NSZ) {
            let merged = self.on_bits(x, |this, bits| {
                let other = this.op(Op::Bitcast, this.func[bits].mode, &[y]);
                this.binary(merge, bits, other)
            });
            result = sub_rule("an extremum orders zeros", self.choose(Cond::FEq, [x, y], merged, result));
        }
        result
    }

    /// The comparisons that are not `feq`, `flt`, `fle` or their inverses.
    fn expand_float_comparison(&mut self, cond: Cond, x: ExprId, y: ExprId) -> Rewrite {
        let halves = match cond {
            Cond::FOrd | Cond::FUno => rule("ford by feq", (Op::And, [(Cond::FEq, x, x), (Cond::FEq, y, y)])),
            Cond::FNe | Cond::FUeq => rule("fne by flt", (Op::Or, [(Cond::FLt, x, y), (Cond::FLt, y, x)])),
            _ => None,
        };
        Some(halves?.map(|(op, parts)| {
            let [first, second] = parts.map(|(cond, left, right)| self.compare(cond, left, right));
            let holds = self.binary(op, first, second);
            if matches!(cond, Cond::FOrd | Cond::FNe) { holds } else { self.with_int(Op::Xor, holds, 1) }
        }))
    }

    fn int_to_float(&mut self, op: Op, mode: Mode, x: ExprId) -> Rewrite {
        let from = self.func[x].mode;
        if let Some(wide) = self.wider(from) {
            let x = self.resize(if op == Op::SToF { Op::SExt } else { Op::ZExt }, wide, x);
            return rule("to a float from a wider integer", self.op(Op::SToF, mode, &[x]));
        } else if op == Op::SToF {
            return None;
        }
        if (from, mode) == (Mode::I32, Mode::F64) {
            // Every `i32` is exact here, so the value can be moved into the signed range and back.
            let lowered = self.with_int(Op::Xor, x, from.signed_min());
            let converted = self.op(Op::SToF, mode, &[lowered]);
            let top = self.func.float(mode, -(from.signed_min() as f64));
            return rule("utof by a bias", self.binary(Op::FAdd, converted, top));
        }
        // A huge value is halved, with the lost bit kept in the lowest so that it rounds the same.
        let zero = self.func.int(from, 0);
        let (half, lost) = (self.with_int(Op::LShr, x, 1), self.with_int(Op::And, x, 1));
        let half = self.binary(Op::Or, half, lost);
        let signed = self.choose(Cond::Lt, [x, zero], half, x);
        let converted = self.op(Op::SToF, mode, &[signed]);
        let doubled = self.binary(Op::FAdd, converted, converted);
        rule("utof by halving", self.choose(Cond::Lt, [x, zero], doubled, converted))
    }

    fn float_to_int(&mut self, op: Op, mode: Mode, x: ExprId) -> Rewrite {
        if let Some(wide) = self.wider(mode) {
            let wide = self.op(Op::FToS, wide, &[x]);
            return rule("from a float to a wider integer", self.resize(Op::ZExt, mode, wide));
        } else if op == Op::FToS {
            return None;
        }
        let top = self.func.float(self.func[x].mode, -(mode.signed_min() as f64));
        let excess = self.binary(Op::FSub, x, top);
        let [small, excess] = [x, excess].map(|value| self.op(Op::FToS, mode, &[value]));
        let large = self.with_int(Op::Xor, excess, mode.signed_min());
        rule("ftou by a bias", self.choose(Cond::FLt, [x, top], small, large))
    }
}
