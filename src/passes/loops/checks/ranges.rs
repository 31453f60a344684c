//! Tests, made before a nest, that a condition holds for every value of a [`Sweep`].
//!
//! ```text
//! %at = %k + 2*%i, for %i from 0 to %last       branch (leu %last, 2^55), .., plain
//! branch (geu %at, %length), fail, ok           %high = add %k, (shl %last, 1)
//!                                               branch (leu %k, %high), .., plain        ; it does not wrap
//!                                               branch (ltu %high, %length), .., plain
//! ```
//!
//! Each count and step is first tested against a limit, so that the distance from the lowest value to the highest is
//! computed without overflow. A value that does not wrap on the way meets its bounds at the ends.

use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atoms, Form, Guess, MOST_MOVES, Move, Sweep};
use crate::passes::loops::guard::Predicates;
use crate::rtl::{Cond, Expr, ExprId, Function, Mode, Op};

/// Steps up to this long share one limit on their count, and so one test.
const USUAL_STEP: i64 = 16;

pub(super) struct RangeTests<'a> {
    pub(super) func: &'a mut Function,
    pub(super) predicates: &'a mut Predicates,
    pub(super) atoms: &'a Atoms,
    /// The mode of distances.
    pub(super) wide: Mode,
}

/// The values from `low` to `low + length`, modulo the size of their mode.
#[derive(Clone, Copy)]
struct Stretch {
    low: ExprId,
    /// In the wide mode, and less than a quarter of its range.
    length: ExprId,
}

/// How far one move may go, so that all of them can be added to any narrower value.
fn longest_move(wide: Mode) -> i64 {
    wide.signed_max() / 2 / MOST_MOVES as i64
}

/// The limit on both a step that is no constant and its count.
fn longest_factor(wide: Mode) -> i64 {
    longest_move(wide).isqrt()
}

/// The constant that a move adds, or else that by which its step is multiplied.
fn factor(each: &Move) -> Option<i64> {
    each.step.as_constant().map_or(Some(each.scale), |step| each.mode.wrap(step).checked_mul(each.scale))
}

/// Whether there are tests for a sweep.
pub(super) fn is_testable(sweep: &Sweep, wide: Mode) -> bool {
    let is_short =
        |each: &Move| factor(each).is_some_and(|by| (1..longest_factor(wide) as u64).contains(&by.unsigned_abs()));
    sweep.mode <= wide
        && sweep.moves.iter().all(is_short)
        && sweep.extended.iter().all(|part| is_testable(&part.0, wide))
}

impl RangeTests<'_> {
    fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        match (op, self.func.as_int(left), self.func.as_int(right)) {
            (Op::Add | Op::Sub, _, Some(0)) => left,
            (Op::Add, Some(0), _) => right,
            _ => self.predicates.emitter.binary(self.func, op, left, right),
        }
    }

    fn resized(&mut self, leaf: ExprId, mode: Mode, signed: bool) -> ExprId {
        self.predicates.emitter.resized(self.func, leaf, mode, signed)
    }

    pub(super) fn require(&mut self, cond: Cond, left: ExprId, right: ExprId) {
        let (mode, constants) = (self.func[left].mode, self.func.as_int(left).zip(self.func.as_int(right)));
        if !constants.is_some_and(|(left, right)| cond.holds(mode, mode.unsigned(left), mode.unsigned(right))) {
            self.predicates.require(self.func, cond, left, right);
        }
    }

    /// A number in the wide mode that is required to be at most `limit`. It is frozen, since the first trip may
    /// fail a check without having read it.
    fn limited(&mut self, form: &Form, mode: Mode, limit: i64) -> ExprId {
        let value = self.predicates.emitter.form(self.func, self.atoms, form, mode);
        let value = self.predicates.emitter.frozen(self.func, value);
        let (value, most) = (self.resized(value, self.wide, false), self.func.int(self.wide, limit));
        if mode.mask() > limit as u64 {
            self.require(Cond::Leu, value, most);
        }
        value
    }

    /// Requires a guessed exit test to pass on the first trip, or else to fail on the last.
    pub(super) fn require_outcome(&mut self, guess: &Guess, is_first: bool) {
        let (cond, forms) = if is_first { (guess.cond, &guess.first) } else { (guess.cond.inverse(), &guess.last) };
        let [left, right] =
            forms.each_ref().map(|form| self.predicates.emitter.form(self.func, self.atoms, form, guess.mode));
        self.require(cond, left, right);
    }

    /// Requires a count not to be zero, by the test that moves of usual steps need anyway.
    pub(super) fn require_some(&mut self, count: &Form) {
        self.limited(&count.offset(-1), self.wide, longest_move(self.wide) / USUAL_STEP);
    }

    /// How far a move goes, and whether that is downwards.
    fn distance(&mut self, each: &Move) -> (ExprId, bool) {
        let (wide, by) = (self.wide, factor(each).expect("the sweep is testable"));
        if let Some(guess) = &each.guess {
            self.require_outcome(guess, false);
        }
        if each.step.as_constant().is_some() {
            let times = self.limited(&each.times, wide, longest_move(wide) / by.abs().max(USUAL_STEP));
            return (self.predicates.emitter.scaled(self.func, times, by.abs()), by < 0);
        }
        // Unknowns are taken to be positive, as widths and strides are.
        let falls = each.step.terms.iter().all(|term| term.1 < 0);
        let step = each.step.scaled(if falls { -1 } else { 1 });
        let step = self.limited(&step, each.mode, longest_factor(wide) / by.abs());
        let times = self.limited(&each.times, wide, longest_factor(wide));
        let product = self.binary(Op::Mul, step, times);
        (self.predicates.emitter.scaled(self.func, product, by.abs()), falls != (by < 0))
    }

    fn stretch(&mut self, sweep: &Sweep) -> Stretch {
        for (narrow, signed) in &sweep.extended {
            self.require_no_wrap(narrow, *signed);
        }
        let mut low = self.predicates.emitter.form(self.func, self.atoms, &sweep.first, sweep.mode);
        let mut length = self.func.int(self.wide, 0);
        for each in &sweep.moves {
            let (distance, falls) = self.distance(each);
            length = self.binary(Op::Add, length, distance);
            if falls {
                let distance = self.resized(distance, sweep.mode, false);
                low = self.binary(Op::Sub, low, distance);
            }
        }
        Stretch { low, length }
    }

    /// The lowest and the highest value in the wide mode. They are those of a narrower sweep only if the highest
    /// fits its mode.
    fn wide_ends(&mut self, sweep: &Sweep, signed: bool) -> [ExprId; 2] {
        let Stretch { low, length } = self.stretch(sweep);
        let low = self.resized(low, self.wide, signed);
        let high = self.binary(Op::Add, low, length);
        let starts_low = self.func.as_int(low).is_some_and(|low| (0..=self.wide.signed_max() / 2).contains(&low));
        if sweep.mode == self.wide && !starts_low {
            self.require(if signed { Cond::Le } else { Cond::Leu }, low, high);
        }
        [low, high]
    }

    /// Requires that the values do not wrap, and gives the lowest and the highest.
    pub(super) fn require_no_wrap(&mut self, sweep: &Sweep, signed: bool) -> [ExprId; 2] {
        let ends = self.wide_ends(sweep, signed);
        if sweep.mode < self.wide {
            let most = self.func.int(self.wide, Interval::of(sweep.mode, signed).most as i64);
            self.require(if signed { Cond::Le } else { Cond::Leu }, ends[1], most);
        }
        ends.map(|end| self.resized(end, sweep.mode, signed))
    }

    /// The value of a sweep that does not move.
    pub(super) fn value(&mut self, sweep: &Sweep) -> ExprId {
        self.stretch(sweep).low
    }

    /// Requires `value cond bound` of every value. The condition is any on integers but equality.
    pub(super) fn require_always(&mut self, values: &Sweep, cond: Cond, bound: ExprId) {
        let signed = cond.is_signed();
        match cond {
            Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu => {
                let ([_, high], bound) = (self.wide_ends(values, signed), self.resized(bound, self.wide, signed));
                self.require(cond, high, bound);
            }
            Cond::Ne => {
                let Stretch { low, length } = self.stretch(values);
                let ahead = self.binary(Op::Sub, bound, low);
                let ahead = self.resized(ahead, self.wide, false);
                self.require(Cond::Gtu, ahead, length);
            }
            _ => {
                let [low, _] = self.require_no_wrap(values, signed);
                self.require(cond, low, bound);
            }
        }
    }

    /// Requires that a test of overflow on two leaves gives 0. It is spelt out, as the target may lack it.
    pub(super) fn require_fits(&mut self, test: Op, operands: [ExprId; 2]) {
        let spelt = self.func.spell_overflow(&Expr::new(test, Mode::I32, &operands), self.wide);
        let spelt = self.func[spelt.expect("it is a test of overflow")];
        let Op::Cmp(fails) = spelt.op else { unreachable!("a test is spelt as a comparison") };
        let [left, right] = [0, 1].map(|side| self.predicates.emitter.tree(self.func, spelt.operand(side)));
        self.require(fails.inverse(), left, right);
    }

    /// Requires that no store of `stored` bytes at these addresses touches the `loaded` bytes at `cell`.
    pub(super) fn require_misses(&mut self, addresses: &Sweep, stored: u32, cell: ExprId, loaded: u32) {
        // Two spans overlap just when the last byte of one, counted from the start of the other and wrapping,
        // is below the sum of their lengths less one.
        let Stretch { low, length } = self.stretch(addresses);
        let cell = self.predicates.emitter.tree(self.func, cell);
        let last = self.predicates.emitter.offset(self.func, cell, i64::from(loaded) - 1);
        let ahead = self.binary(Op::Sub, last, low);
        let ahead = self.resized(ahead, self.wide, false);
        let lengths = self.predicates.emitter.offset(self.func, length, i64::from(loaded + stored) - 1);
        self.require(Cond::Geu, ahead, lengths);
    }
}
