//! Loops for the passes that take more than single invariants out: invariant inner loops, guarded invariants,
//! divisions by an invariant, tests of the counter, and sums that have a closed form.

use super::expr::ANY;
use super::{DEEPEST_NEST, Generator};
use crate::rtl::{Cond, Effects, ExprId, Flags, Mode, Op};

impl Generator<'_> {
    pub(super) fn hoisting_loop(&mut self) {
        self.choose(&[
            (if self.depth() + 2 <= DEEPEST_NEST { 3 } else { 0 }, Self::invariant_nest),
            (3, Self::guarded_invariants),
            (3, Self::dividing_loop),
            (3, Self::loop_with_cut),
            (2, Self::series),
        ]);
    }

    fn loop_over(&mut self, bound: ExprId, fill: impl FnOnce(&mut Self, ExprId)) {
        self.simple_loop(|_| bound, fill);
    }

    /// A test that some trips pass.
    fn data_test(&mut self, counter: ExprId) -> ExprId {
        let source = if self.random.percent(50) { counter } else { self.load(false, Mode::I32, ANY) };
        self.func.binary_int(Op::And, source, self.random.pick(&[1, 2, 4, 6]))
    }

    /// Runs `fill` on some trips or on all, perhaps after an effect.
    fn sometimes(&mut self, counter: ExprId, chance_of_guard: usize, fill: impl FnOnce(&mut Self)) {
        if self.random.percent(35) {
            self.simple_statement();
        }
        if self.random.percent(chance_of_guard) {
            let test = self.data_test(counter);
            self.guarded(test, fill);
        } else {
            fill(self);
        }
    }

    /// An inner loop that sums an array afresh on each outer trip, unless something in the nest disturbs it.
    fn invariant_nest(&mut self) {
        let [outer, inner] = [(); 2].map(|()| self.extent(Mode::I32));
        let (array, level) = (self.long_array(false), self.depth());
        self.loop_over(outer, |generator, counter| {
            generator.sometimes(counter, 35, |generator| {
                let within = if generator.random.percent(35) { ANY } else { level };
                let (total, first) =
                    (generator.func.named_reg(array.mode, "total"), generator.leaf(array.mode, within));
                generator.set(total, first);
                generator.loop_over(inner, |generator, index| {
                    let address = generator.element_at(array, index, false);
                    let element = generator.func.load(array.mode, address, array.mem);
                    let sum = generator.combined(generator.func.reg(total), element);
                    generator.set(total, sum);
                });
                generator.accumulate(generator.func.reg(total));
            });
        });
    }

    /// Invariants that may fail, behind a test of the data.
    fn guarded_invariants(&mut self) {
        let (bound, level) = (self.extent(Mode::I32), self.depth());
        self.loop_over(bound, |generator, counter| {
            generator.sometimes(counter, 90, |generator| {
                let mode = generator.random.pick(&generator.ints);
                let loaded = generator.random.percent(60);
                let input = if loaded { generator.load(false, mode, level) } else { generator.register(mode, level) };
                let mut value = generator.compute(input);
                if generator.random.percent(60) {
                    let dividend = generator.leaf(mode, level);
                    let divisor = if loaded { generator.func.binary_int(Op::Or, value, 1) } else { value };
                    let op = generator.any_division();
                    let quotient = generator.func.binary(op, dividend, divisor);
                    value = generator.compute(quotient);
                } else if generator.random.percent(50) {
                    let (argument, result) = (generator.converted(value, Mode::I32), generator.func.new_reg(Mode::I32));
                    generator.call("partial", &[argument], &[result], Effects { may_fail: true, ..Effects::NONE });
                    value = generator.func.reg(result);
                }
                generator.accumulate(value);
            });
        });
    }

    fn any_division(&mut self) -> Op {
        self.random.pick(&[Op::UDiv, Op::URem, Op::SDiv, Op::SRem])
    }

    /// Divisions of data, of a counter, or of the index of a ring, by one invariant.
    fn dividing_loop(&mut self) {
        let (bound, mode) = (self.extent(Mode::I32), self.random.pick(&self.ints));
        let any = self.register(mode, self.depth());
        let scale = self.func.int(mode, self.random.pick(&[1, 1, -1, 0x1234_5677, 1 << (mode.bits() - 2)]));
        let scaled = self.func.binary(Op::Mul, any, scale);
        let divisor = if self.random.percent(50) { self.func.binary_int(Op::Or, scaled, 1) } else { scaled };
        let (divisor, ring, shift) = (self.compute(divisor), self.func.named_reg(mode, "ring"), self.leaf(mode, 0));
        self.set(ring, shift);
        self.loop_over(bound, |generator, counter| {
            generator.sometimes(counter, 25, |generator| {
                let (index, is_ring) = (generator.converted(counter, mode), generator.random.percent(15));
                let dividend = match generator.random.below(6) {
                    _ if is_ring => generator.func.binary_int(Op::Add, generator.func.reg(ring), 1),
                    0 => index,
                    1 => generator.func.binary(Op::Add, index, shift),
                    2 => generator.func.binary(Op::Sub, shift, index),
                    _ => generator.load(false, mode, ANY),
                };
                let dividend = generator.compute(dividend);
                for _ in 0..generator.random.between(1, 2) {
                    let op = generator.any_division();
                    let result = generator.func.binary(op, dividend, divisor);
                    generator.set(ring, result);
                    generator.accumulate(generator.func.reg(ring));
                }
            });
        });
    }

    /// A loop that tests its counter, against the loop's own bound or some other invariant.
    fn loop_with_cut(&mut self) {
        let (bound, level) = (self.extent(Mode::I32), self.depth());
        self.loop_over(bound, |generator, counter| {
            for _ in 0..generator.random.between(1, 2) {
                let near_end = generator.func.int(Mode::I32, generator.random.between(-3, 0));
                let cut = match generator.random.percent(35) {
                    true => generator.func.flagged(Op::Add, Flags::NSW, bound, near_end),
                    false => generator.leaf(Mode::I32, level),
                };
                let factor = generator.func.int(Mode::I32, generator.random.pick(&[1, 1, 1, -1, 2, -3]));
                let mut moving = generator.func.flagged(Op::Mul, Flags::NSW, counter, factor);
                if generator.random.percent(25) {
                    let offset = generator.leaf(Mode::I32, level);
                    moving = generator.operation(Op::Add, &[moving, offset]);
                }
                if generator.random.percent(20) {
                    let op = generator.random.pick(&[Op::SMin, Op::SMax, Op::UMin, Op::UMax]);
                    let clamped = generator.func.binary(op, moving, cut);
                    generator.accumulate(clamped);
                } else {
                    let test = generator.func.cmp(generator.random.pick(&Cond::ALL[..10]), moving, cut);
                    generator.when(test, Self::simple_statement);
                }
            }
        });
    }

    /// Sums of powers of the counter, and sums of those sums.
    fn series(&mut self) {
        let (bound, mode, level) = (self.extent(Mode::I32), self.random.pick(&self.ints), self.depth());
        let sums = ["sum", "sum_of_sums"].map(|name| self.func.named_reg(mode, name));
        for sum in sums {
            let first = self.leaf(mode, ANY);
            self.set(sum, first);
        }
        self.loop_over(bound, |generator, counter| {
            let (index, mut term) = (generator.converted(counter, mode), generator.leaf(mode, level));
            for _ in 0..generator.random.between(0, 4) {
                let op = generator.random.pick(&[Op::Mul, Op::Mul, Op::Add, Op::Sub]);
                term = generator.operation(op, &[term, index]);
            }
            for sum in sums {
                let more = generator.func.binary(Op::Add, generator.func.reg(sum), term);
                generator.set(sum, more);
                term = generator.func.reg(sum);
            }
        });
        let shown = self.random.pick(&sums);
        self.accumulate(self.func.reg(shown));
    }
}
