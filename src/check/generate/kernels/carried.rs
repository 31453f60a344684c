//! Statements that hand a value from one trip to the next.

use super::{Kernel, resized};
use crate::rtl::{Cond, ExprId, Flags, Mode, Op, Reg};

const INTEGER_REDUCTIONS: &[Op] =
    &[Op::Add, Op::Add, Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or, Op::Xor, Op::SMin, Op::SMax, Op::UMin, Op::UMax];
const FLOAT_REDUCTIONS: &[Op] = &[Op::FAdd, Op::FAdd, Op::FSub, Op::FMul, Op::FMin, Op::FMax];
const INTEGER_ORDERS: &[Cond] = &[Cond::Lt, Cond::Le, Cond::Gt, Cond::Ge, Cond::Ltu, Cond::Leu, Cond::Gtu, Cond::Geu];
const FLOAT_ORDERS: &[Cond] = &[Cond::FLt, Cond::FLe, Cond::FGt, Cond::FGe, Cond::FUlt, Cond::FUge];

impl Kernel<'_, '_> {
    /// A register that has a value before the loop, and is shown after it.
    fn carried(&mut self, mode: Mode) -> (Reg, ExprId) {
        let generator = &mut *self.generator;
        let first = match generator.random.below(3) {
            0 if mode.is_int() => generator.func.int(mode, -1),
            1 => generator.register(mode, 0),
            _ => generator.constant(mode),
        };
        let reg = self.before_loop(first);
        self.generator.variables.push(reg);
        (reg, self.generator.func.reg(reg))
    }

    /// One or two terms are added to a total, or taken into it in some other way.
    pub(super) fn reduction(&mut self) {
        let mode = self.element();
        let (reg, total) = self.carried(mode);
        let op = self.generator.random.pick(if mode.is_float() { FLOAT_REDUCTIONS } else { INTEGER_REDUCTIONS });
        let may_reorder = matches!(op, Op::FAdd | Op::FSub | Op::FMul) && self.generator.random.percent(60);
        let flags = if may_reorder { Flags::REASSOC } else { Flags::NONE };
        for _ in 0..self.generator.random.pick(&[1, 1, 1, 2]) {
            let term = match self.generator.random.below(6) {
                0 if op == Op::Add => self.product(),
                1 if op == Op::Add => self.absolute_difference(),
                2 if op == Op::Add => self.condition(),
                _ => self.value(mode),
            };
            let term = self.generator.converted(term, mode);
            let mut next = self.generator.func.flagged(op, flags, total, term);
            if self.generator.random.percent(20) {
                let condition = self.condition();
                next = self.generator.func.select(condition, next, total);
            }
            self.generator.set(reg, next);
        }
    }

    /// The counter in some mode, or any value of this trip.
    fn place_or_value(&mut self) -> ExprId {
        let mode = self.element();
        if mode.is_int() && self.generator.random.percent(70) {
            return resized(self.generator, self.trip, Op::SExt, mode);
        }
        let value = self.value(mode);
        self.generator.compute(value)
    }

    /// Gives each register its value where the condition holds, by a branch or by selects.
    fn replace_where(&mut self, condition: ExprId, replacements: &[(Reg, ExprId)]) {
        let generator = &mut *self.generator;
        let condition = generator.compute(condition);
        if generator.random.percent(40) {
            return generator
                .when(condition, |generator| replacements.iter().for_each(|&(reg, new)| generator.set(reg, new)));
        }
        for &(reg, new) in replacements {
            let chosen = generator.func.select(condition, new, generator.func.reg(reg));
            generator.set(reg, chosen);
        }
    }

    pub(super) fn last_match(&mut self) {
        let (new, condition) = (self.place_or_value(), self.condition());
        let (reg, _) = self.carried(self.generator.func[new].mode);
        self.replace_where(condition, &[(reg, new)]);
    }

    /// The least or greatest value, and perhaps where it was or what went with it.
    pub(super) fn best_and_place(&mut self) {
        let mode = self.element();
        let score = if self.generator.random.percent(60) { self.load(mode) } else { self.value(mode) };
        let (score, (reg, best)) = (self.generator.compute(score), self.carried(mode));
        let mut replacements = vec![(reg, score)];
        for _ in 0..self.generator.random.pick(&[0, 1, 1, 2]) {
            let new = self.place_or_value();
            replacements.push((self.carried(self.generator.func[new].mode).0, new));
        }
        let random = &mut self.generator.random;
        let cond = random.pick(if mode.is_float() { FLOAT_ORDERS } else { INTEGER_ORDERS });
        let [left, right] = random.pick(&[[score, best], [best, score]]);
        let wins = self.generator.func.cmp(cond, left, right);
        self.replace_where(wins, &replacements);
    }

    /// Later statements see what a value was one trip ago, or two.
    pub(super) fn previous_value(&mut self) {
        let mode = self.element();
        let chain: Vec<(Reg, ExprId)> =
            (0..self.generator.random.pick(&[1, 1, 2])).map(|_| self.carried(mode)).collect();
        let oldest = self.generator.compute(chain[0].1);
        if self.generator.random.percent(50) {
            self.store(oldest);
        }
        let new = if self.generator.random.percent(60) { self.load(mode) } else { self.value(mode) };
        for (place, &(reg, _)) in chain.iter().enumerate() {
            self.generator.set(reg, chain.get(place + 1).map_or(new, |newer| newer.1));
        }
        self.share(oldest);
        self.map();
    }

    /// A counter of any mode and step, which may wrap.
    pub(super) fn second_counter(&mut self) {
        let mode = self.generator.random.pick(&self.generator.ints);
        let (reg, counter) = self.carried(mode);
        self.share(counter);
        let step = self.generator.leaf(mode, 0);
        let next = self.generator.func.binary(Op::Add, counter, step);
        self.generator.set(reg, next);
        self.map();
    }

    /// A value that depends on itself in any way at all.
    pub(super) fn recurrence(&mut self) {
        let mode = self.element();
        let (reg, old) = self.carried(mode);
        let old = self.share(old);
        let other = self.value(mode);
        let next = self.generator.combined(other, old);
        self.generator.set(reg, next);
    }
}
