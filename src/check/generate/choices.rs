//! Loops whose branches and selects depend on one another, as they do after inlining.

use super::expr::ANY;
use super::{Generator, OpenLoop};
use crate::rtl::{Cond, ExprId, Flags, Mode, Op};

impl Generator<'_> {
    fn comparison(&mut self, left: ExprId, right: ExprId) -> ExprId {
        self.func.cmp(self.random.pick(&Cond::ALL[..10]), left, right)
    }

    /// `for (bit = 128; bit; bit >>= 1)`, and others whose counter is no recurrence.
    pub(super) fn shifting_loop(&mut self) {
        let (first, op, by, cond, bound) = self.random.pick(&[
            (128, Op::LShr, 1, Cond::Ne, 0),
            (4, Op::AShr, 1, Cond::Gt, 0),
            (1, Op::Shl, 2, Cond::Le, 64),
            (1 << 29, Op::Shl, 1, Cond::Ne, 0),
            (2, Op::Mul, 3, Cond::Ltu, 200),
            (900, Op::UDiv, 10, Cond::Gtu, 0),
        ]);
        let (counter, start) = (self.func.named_reg(Mode::I32, "bit"), self.func.int(Mode::I32, first));
        let [header, latch, exit] = [(); 3].map(|()| self.func.new_block());
        let (value, bound) = (self.func.reg(counter), self.func.int(Mode::I32, bound));
        self.set(counter, start);
        self.jump(header, header);
        self.body(OpenLoop { exit, latch, counter, start }, false, |generator| {
            generator.accumulate(value);
            generator.statement();
        });
        let (next, goes_on) = (self.func.binary_int(op, value, by), self.func.cmp(cond, value, bound));
        self.set(counter, next);
        self.branch(goes_on, header, exit);
        self.block = exit;
    }

    /// A search, after which the counter is compared with its bound again.
    pub(super) fn search_loop(&mut self) {
        let (bound, wanted, mut place) = (self.extent(Mode::I32), self.leaf(Mode::I32, 0), None);
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                let element = generator.load(false, Mode::I32, ANY);
                let found = generator.comparison(element, wanted);
                generator
                    .loops
                    .last()
                    .map(|open| open.exit)
                    .into_iter()
                    .for_each(|exit| generator.leave_if(found, exit));
                place = Some(counter);
            },
        );
        let again = self.comparison(place.unwrap_or(bound), bound);
        self.when(again, Self::simple_statement);
    }

    /// Keeps the best of some scores and its place, with selects on one condition.
    pub(super) fn best_loop(&mut self) {
        let (best, place) = (self.func.named_reg(Mode::I32, "best"), self.func.named_reg(Mode::I32, "place"));
        let (bound, first) = (self.extent(Mode::I32), self.leaf(Mode::I32, 0));
        [best, place].into_iter().for_each(|reg| self.set(reg, first));
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                let (element, limit) = (generator.load(false, Mode::I32, ANY), generator.leaf(Mode::I32, 0));
                let mut score = generator.compute(element);
                if generator.random.percent(40) {
                    let (slow, is_wanted) =
                        (generator.func.binary_int(Op::SDiv, score, 7), generator.comparison(score, limit));
                    let chosen = generator.func.select(is_wanted, slow, limit);
                    score = generator.compute(chosen);
                }
                let mut wins = generator.comparison(score, generator.func.reg(best));
                if generator.random.percent(60) {
                    let (op, other) = (generator.random.pick(&[Op::And, Op::Or]), generator.comparison(score, limit));
                    let both = generator.func.flagged(op, Flags::NONE, wins, other);
                    wins = generator.compute(both);
                }
                for (reg, value) in [(place, counter), (best, score)] {
                    let kept = generator.func.select(wins, value, generator.func.reg(reg));
                    generator.set(reg, kept);
                }
            },
        );
        [best, place].into_iter().for_each(|reg| self.accumulate(self.func.reg(reg)));
    }

    /// A test that is made again where its ways meet, or whose ways each leave a comparison's result.
    pub(super) fn repeated_test(&mut self) {
        let (left, right) = (self.register(Mode::I32, ANY), self.leaf(Mode::I32, ANY));
        let (test, mut again) = (self.comparison(left, right), self.comparison(left, right));
        if self.random.percent(50) {
            self.when(test, Self::simple_statement);
        } else {
            let truth = self.func.named_reg(Mode::I32, "truth");
            let [then, otherwise, join] = [(); 3].map(|()| self.func.new_block());
            self.branch(test, then, otherwise);
            for way in [then, otherwise] {
                self.block = way;
                let other = self.leaf(Mode::I32, ANY);
                let result = self.comparison(left, other);
                self.set(truth, result);
                self.jump(join, join);
            }
            again = self.func.reg(truth);
        }
        self.when(again, Self::simple_statement);
    }
}
