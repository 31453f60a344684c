//! Loops along arrays that keep the place of the best element, sum up blocks, or overwrite a cell that they read.

use super::Generator;
use super::memory::Array;
use crate::rtl::{Cond, ExprId, Flags, Mode, Op};

impl Generator<'_> {
    /// `for (i = 0; i < bound; i++) body(i)`.
    fn plain_loop(&mut self, bound: ExprId, body: impl FnOnce(&mut Self, ExprId)) {
        let [zero, one] = [0, 1].map(|number| self.func.int(Mode::I32, number));
        let counter = self.fresh(zero);
        let index = self.func.reg(counter);
        let test = self.func.cmp(Cond::Lt, index, bound);
        self.bare_loop(true, test, |generator| {
            body(generator, index);
            let next = generator.func.flagged(Op::Add, Flags::NSW, index, one);
            generator.set(counter, next);
        });
    }

    fn load_element(&mut self, array: Array, index: ExprId) -> ExprId {
        let address = self.element_at(array, index, false);
        self.func.load(array.mode, address, array.mem)
    }

    /// `if (a[i] < a[at]) at = i`. Now and then the two sides are not alike, or the loop stores.
    pub(super) fn place_of_best(&mut self) {
        let (array, extent, zero) =
            (self.random.pick(&self.arrays[..4]), self.extent(Mode::I32), self.func.int(Mode::I32, 0));
        let place = self.fresh(zero);
        self.plain_loop(extent, |generator, index| {
            let (at, other) = (generator.func.reg(place), generator.func.binary_int(Op::Xor, index, 1));
            let rival = if generator.random.percent(10) { other } else { index };
            let [best, rival] = [at, rival].map(|index| generator.load_element(array, index));
            let conds = if array.mode.is_int() { [Cond::Lt, Cond::Geu] } else { [Cond::FLt, Cond::FUge] };
            let wins = generator.func.cmp(generator.random.pick(&conds), rival, best);
            let [then, otherwise] = generator.random.pick(&[[index, at], [at, index]]);
            let next = generator.func.select(wins, then, otherwise);
            generator.set(place, next);
            if generator.random.percent(10) {
                generator.simple_statement();
            }
        });
        self.accumulate(self.func.reg(place));
    }

    /// Adds up rows of a fixed length, or their distances from the first.
    pub(super) fn block_sum(&mut self) {
        let array = self.random.pick(&self.arrays[..4]);
        if !array.mode.is_int() || array.mode > Mode::I32 {
            return;
        }
        let (rows, length) = (self.extent(Mode::I32), self.func.int(Mode::I32, self.random.pick(&[8, 8, 16])));
        let (first, is_distance) = (self.func.int(Mode::I32, 5), self.random.percent(50));
        let total = self.fresh(first);
        self.plain_loop(rows, |generator, row| {
            let start = generator.func.binary_int(Op::And, row, 6);
            generator.plain_loop(length, |generator, column| {
                let index = generator.func.flagged(Op::Add, Flags::NSW, start, column);
                let [own, other] = [index, column].map(|index| {
                    let element = generator.load_element(array, index);
                    if array.mode == Mode::I32 { element } else { generator.func.convert(Op::ZExt, Mode::I32, element) }
                });
                let difference = generator.func.binary(Op::Sub, own, other);
                let term = if is_distance { generator.func.unary(Op::Abs, difference) } else { own };
                let sum = generator.func.binary(Op::Add, generator.func.reg(total), term);
                generator.set(total, sum);
            });
        });
        self.accumulate(self.func.reg(total));
    }

    /// `a[i] += a[k]`.
    pub(super) fn relax_row(&mut self) {
        let (array, extent, place) = (self.array_to_write(), self.extent(Mode::I32), self.extent(Mode::I32));
        self.plain_loop(extent, |generator, index| {
            let [own, fixed] = [index, place].map(|index| generator.load_element(array, index));
            let sum = generator.func.binary(if array.mode.is_int() { Op::Add } else { Op::FAdd }, own, fixed);
            let address = generator.element_at(array, index, false);
            generator.store(address, array.mem, sum);
        });
        self.accumulate_load();
    }
}
