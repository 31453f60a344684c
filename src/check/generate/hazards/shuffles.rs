//! SIMD values in the input, as intrinsics and vector types give them: mostly moves of elements.

use super::Scene;
use crate::rtl::{Expr, ExprId, Mem, Mode, Op};

const MODES: &[Mode] =
    &[Mode::I8X16, Mode::I16X4, Mode::I16X8, Mode::I32X2, Mode::I32X4, Mode::I32X8, Mode::I64X2, Mode::I64X4];
const BINARY: &[Op] = &[Op::ZipLow, Op::ZipHigh, Op::Even, Op::Odd, Op::Slide, Op::Add, Op::Xor, Op::SMin];

impl Scene<'_, '_> {
    pub(super) fn shuffles(&mut self) {
        let generator = &mut *self.generator;
        let mode = generator.random.pick(MODES);
        let loaded = generator.func.load(mode, self.other, Mem::default());
        let bits: Vec<u64> = (0..mode.count()).map(|_| generator.random.bits()).collect();
        let mut values = vec![generator.func.elements(mode, &bits), generator.compute(loaded)];
        for _ in 0..self.generator.random.between(2, 6) {
            let next = self.shuffled(mode, &values);
            values.push(self.generator.compute(next));
        }
        let last = values[values.len() - 1];
        let element = self.element_of(last);
        self.generator.accumulate(element);
        self.generator.store(self.other, Mem::default(), last);
    }

    fn any_index(&mut self, mode: Mode) -> ExprId {
        self.generator.func.int(Mode::I32, self.generator.random.below(mode.count() as usize) as i64)
    }

    fn element_of(&mut self, vector: ExprId) -> ExprId {
        let mode = self.generator.func[vector].mode;
        let index = self.any_index(mode);
        let element = self.generator.func.intern(Expr::new(Op::Element, mode.element(), &[vector, index]));
        self.generator.compute(element)
    }

    /// An operation on the last of the values, or on any.
    fn shuffled(&mut self, mode: Mode, values: &[ExprId]) -> ExprId {
        let (last, any) = (values[values.len() - 1], self.generator.random.pick(values));
        let scalar = if self.generator.random.percent(50) {
            self.element_of(any)
        } else {
            self.generator.leaf(mode.element(), 0)
        };
        let (index, generator) = (self.any_index(mode), &mut *self.generator);
        let expr = match generator.random.below(8) {
            0 => Expr::new(Op::Splat, mode, &[scalar]),
            1..4 => Expr::new(Op::Insert, mode, &[last, scalar, index]),
            4 => {
                let order: Vec<u64> =
                    (0..mode.count()).map(|_| generator.random.below(mode.count() as usize) as u64).collect();
                Expr::new(Op::Permute, mode, &[last, generator.func.elements(mode, &order)])
            }
            _ => Expr::new(generator.random.pick(BINARY), mode, &[last, any]),
        };
        generator.func.intern(expr)
    }
}
