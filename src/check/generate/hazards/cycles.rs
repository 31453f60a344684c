//! Cycles without an effect, which some inputs never leave.

use super::Scene;
use crate::check::generate::expr::DIVISIONS;
use crate::rtl::{BlockId, Cond, Mode, Op};

impl Scene<'_, '_> {
    /// A loop that ends, and may promise to, inside a cycle that need not. The cycle may test at its top, and may have
    /// a second way in that a pass can remove. What follows it may fail.
    pub(super) fn idle_cycle(&mut self) {
        let [first, wanted] = [7, 1].map(|mask| {
            let any = self.generator.any_argument(Mode::I32);
            let low = self.generator.func.binary_int(Op::And, any, mask);
            self.generator.compute(low)
        });
        let (rest, generator) = (self.variable(first), &mut *self.generator);
        let [outer, inner, after, done]: [BlockId; 4] = std::array::from_fn(|_| generator.func.new_block());
        let (left, zero) = (generator.func.reg(rest), generator.func.int(Mode::I32, 0));
        let (goes_on, tests_first) = (generator.func.cmp(Cond::Ne, left, wanted), generator.random.percent(30));
        if generator.random.percent(60) {
            let (known, unknown) = (generator.compute(zero), generator.known[0].tree);
            let way = generator.func.cmp(Cond::Ne, generator.random.pick(&[known, known, unknown]), zero);
            let ways = generator.random.pick(&[[outer, inner], [inner, outer]]);
            generator.branch(way, ways[0], ways[1]);
            generator.block = outer;
        } else {
            generator.jump(outer, outer);
        }
        if tests_first {
            generator.branch(goes_on, inner, done);
            generator.block = inner;
        } else {
            generator.jump(inner, inner);
        }

        generator.func[inner].hints.must_progress = generator.random.percent(80);
        let (halved, has_more) =
            (generator.func.binary_int(Op::LShr, left, 1), generator.func.cmp(Cond::Ne, left, zero));
        generator.set(rest, halved);
        generator.branch(has_more, inner, after);
        generator.block = after;
        if tests_first {
            generator.jump(outer, done);
        } else {
            generator.branch(goes_on, outer, done);
            generator.block = done;
        }
        if generator.random.percent(50) {
            // The divisor is zero just when the cycle is never left.
            let divisor = generator.func.binary_int(Op::Xor, wanted, 1);
            let quotient = generator.func.binary(generator.random.pick(DIVISIONS), first, divisor);
            generator.accumulate(quotient);
        }
    }
}
