//! Values of one trip: any expression, or one of the forms that SIMD units have instructions for.

use super::{Kernel, resized};
use crate::check::generate::Weighted;
use crate::check::generate::expr::{ANY, DIVISIONS};
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

impl Kernel<'_, '_> {
    pub(super) fn value(&mut self, mode: Mode) -> ExprId {
        let is_float = usize::from(mode.is_float());
        let has_floats = usize::from(!self.generator.floats.is_empty());
        let choices: &[Weighted<Self, ExprId>] = &[
            (4, Self::varying),
            (10, Self::any_expression),
            (2, Self::average),
            (3, Self::scaled_product),
            (2, Self::absolute_difference),
            (4, Self::clamped),
            (3, Self::quotient),
            (2 * has_floats, Self::rounded),
            (8 * is_float, Self::product_and_sum),
        ];
        let value = self.generator.weighted(choices)(self);
        let value = self.share(value);
        self.generator.converted(value, mode)
    }

    fn any_expression(&mut self) -> ExprId {
        let (varying, mode) = (self.varying(), self.element());
        let generator = &mut *self.generator;
        let (varying, height) = (generator.converted(varying, mode), generator.random.between(1, 3) as usize);
        self.share(varying);
        self.generator.expr(mode, height, ANY)
    }

    /// Two narrow integers, widened as C would before it computes with them, and their own mode.
    fn widened_pair(&mut self) -> ([ExprId; 2], Mode) {
        let generator = &mut *self.generator;
        let narrow = generator.random.pick(&generator.ints).min(generator.random.pick(&generator.ints));
        let wide = if generator.random.percent(75) { Mode::I32 } else { generator.pointer }.max(narrow);
        let usual = generator.random.pick(&[Op::SExt, Op::ZExt, Op::ZExt]);
        let pair = [(); 2].map(|()| {
            let is_loaded = self.generator.nesting == 0 && self.generator.random.percent(75);
            let value = if is_loaded { self.load(narrow) } else { self.generator.leaf(narrow, ANY) };
            let extension = if self.generator.random.percent(10) { Op::SExt } else { usual };
            let value = resized(self.generator, value, extension, wide);
            self.generator.compute(value)
        });
        (pair, narrow)
    }

    fn shifted_right(&mut self, value: ExprId, count: i64) -> ExprId {
        let generator = &mut *self.generator;
        let count = count % i64::from(generator.func[value].mode.bits());
        generator.func.binary_int(generator.random.pick(&[Op::LShr, Op::AShr]), value, count)
    }

    fn average(&mut self) -> ExprId {
        let ([a, b], _) = self.widened_pair();
        let generator = &mut *self.generator;
        let sum = generator.func.binary(Op::Add, a, b);
        let rounded = generator.func.binary_int(Op::Add, sum, generator.random.pick(&[1, 1, 1, 0, 2]));
        self.shifted_right(rounded, 1)
    }

    /// A term of a dot product.
    pub(super) fn product(&mut self) -> ExprId {
        let ([a, b], _) = self.widened_pair();
        self.generator.func.binary(Op::Mul, a, b)
    }

    fn scaled_product(&mut self) -> ExprId {
        let (product, count) = (self.product(), self.generator.random.pick(&[7, 8, 15, 16, 16, 16, 17, 31, 32, 40]));
        self.shifted_right(product, count)
    }

    pub(super) fn absolute_difference(&mut self) -> ExprId {
        let ([a, b], _) = self.widened_pair();
        let difference = self.generator.func.binary(Op::Sub, a, b);
        self.generator.func.unary(Op::Abs, difference)
    }

    /// A sum, difference or product, kept within the limits of its operands' mode, or nearly those.
    fn clamped(&mut self) -> ExprId {
        let ([a, b], narrow) = self.widened_pair();
        let generator = &mut *self.generator;
        let exact = generator.func.binary(generator.random.pick(&[Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul]), a, b);
        let (exact, mode) = (generator.compute(exact), generator.func[a].mode);
        let (least, most) =
            generator.random.pick(&[(0, narrow.mask() as i64), (narrow.signed_min(), narrow.signed_max())]);
        let most = most - i64::from(generator.random.percent(10));
        let [least, most] = [least, most].map(|limit| generator.func.int(mode, limit));
        let (lowered, is_low) =
            (generator.func.binary(Op::SMin, exact, most), generator.func.cmp(Cond::Lt, exact, least));
        let clamped = match generator.random.below(5) {
            0 => lowered,
            1 => generator.func.binary(Op::SMax, exact, least),
            2 => generator.func.select(is_low, least, lowered),
            _ => generator.func.binary(Op::SMax, lowered, least),
        };
        if generator.random.percent(60) { resized(generator, clamped, Op::SExt, narrow) } else { clamped }
    }

    /// By a constant, or by whatever a test shows to be positive.
    fn quotient(&mut self) -> ExprId {
        let ([dividend, divisor], _) = self.widened_pair();
        let generator = &mut *self.generator;
        let (op, mode) = (generator.random.pick(DIVISIONS), generator.func[dividend].mode);
        if generator.random.percent(80) {
            let by = generator.random.pick(&[1, 2, 3, 7, 10, 16, 19, 100, 255, 641, 1000, 65535, -3]);
            return generator.func.binary_int(op, dividend, by);
        }
        let (quotient, zero) = (generator.func.new_reg(mode), generator.func.int(mode, 0));
        let (is_positive, division) =
            (generator.func.cmp(Cond::Gt, divisor, zero), generator.func.binary(op, dividend, divisor));
        generator.set(quotient, dividend);
        generator.when(is_positive, |generator| generator.set(quotient, division));
        generator.func.reg(quotient)
    }

    /// A float, as an integer where one can hold it.
    fn rounded(&mut self) -> ExprId {
        let (value, generator) = (self.varying(), &mut *self.generator);
        let (from, to) = (generator.random.pick(&generator.floats), generator.random.pick(&generator.ints));
        let float = generator.converted(value, from);
        let float = generator.compute(float);
        let (op, limit) = generator.random.pick(&[(Op::FToS, to.signed_max() as f64), (Op::FToU, to.mask() as f64)]);
        let func = &mut generator.func;
        let (magnitude, limit) = (func.unary(Op::FAbs, float), func.float(from, limit));
        let rounded = func.convert(op, to, if op == Op::FToU { magnitude } else { float });
        let (fits, zero) = (func.cmp(Cond::FLt, magnitude, limit), func.int(to, 0));
        func.select(fits, rounded, zero)
    }

    /// `a * b + c`, which may be fused.
    fn product_and_sum(&mut self) -> ExprId {
        let (value, generator) = (self.varying(), &mut *self.generator);
        let mode = generator.random.pick(&generator.floats);
        let (a, b, c) = (generator.converted(value, mode), generator.leaf(mode, ANY), generator.leaf(mode, ANY));
        let product = generator.func.flagged(Op::FMul, Flags::CONTRACT, a, b);
        let (op, terms) =
            (generator.random.pick(&[Op::FAdd, Op::FSub]), generator.random.pick(&[[product, c], [c, product]]));
        generator.func.intern(Expr::new(op, mode, &terms).with_flags(Flags::CONTRACT))
    }
}
