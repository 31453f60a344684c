//! Trip counts. Every count is of *back edges*: the trips completed before the one that leaves. The
//! number of trips is one more, which can be 2⁶⁴.

use super::{Atom, Form, Induction, Reading, odd_inverse};
use crate::analysis::facts::{Guard, Interval};
use crate::cfg::LoopId;
use crate::rtl::{BlockId, Cond, Function, InstKind, Mode, Op};

/// What is known about one exit that is tested once on every trip.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExitCount {
    /// The block whose branch leaves.
    pub block: BlockId,
    /// Where it leaves to.
    pub outside: BlockId,
    /// Where it goes otherwise.
    pub inside: BlockId,
    /// How often the test passes before it first fails, as an unsigned 64-bit number. Another exit
    /// may leave sooner. It can be poison if the loop never reaches the test.
    pub exact: Option<Form>,
    /// The test fails after passing at most this often.
    pub max: u64,
    /// It passes exactly `max` times, or not at all.
    pub max_or_zero: bool,
    /// Divides the number of trips, `exact + 1`.
    pub multiple: u64,
}

impl ExitCount {
    /// The exact count, if that is a constant.
    pub fn constant(&self) -> Option<u64> {
        self.exact.as_ref()?.as_constant().map(|count| count as u64)
    }
}

/// What is known about how often a loop runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trips {
    /// The exits that are certain to be taken in the end, in the order in which a trip meets them.
    pub exits: Vec<ExitCount>,
    /// How many edges leave the loop, counted or not.
    pub exit_edges: usize,
}

impl Trips {
    /// The most back edges taken. With `None` the loop is not known to end.
    pub fn max(&self) -> Option<u64> {
        self.exits.iter().map(|exit| exit.max).min()
    }

    /// The count of the loop's only exit.
    pub fn only_exit(&self) -> Option<&ExitCount> {
        self.exits.first().filter(|_| self.exit_edges == 1)
    }
}

struct Count {
    exact: Option<Form>,
    max: u64,
    max_or_zero: bool,
}

/// A test that keeps the loop going: `fact.left` moves by `step`, and `fact.right` is fixed.
struct Test {
    id: LoopId,
    fact: Guard,
    block: BlockId,
    /// The block before the loop, whose facts hold on entry.
    entering: BlockId,
    mode: Mode,
    start: Form,
    step: i64,
    bound: Form,
}

impl Induction<'_> {
    /// Counts a loop's exits. It takes time in proportion to the loop's blocks.
    pub fn trips(&mut self, func: &Function, id: LoopId) -> Trips {
        if let Some(known) = self.known.trips.get(&id) {
            return known.clone();
        }
        let flow = self.flow;
        let mut trips = Trips::default();
        for (block, outside) in flow.loops.exits(&flow.cfg, id) {
            trips.exit_edges += 1;
            trips.exits.extend(self.count_exit(func, id, block, outside));
        }
        self.known.trips.insert(id, trips.clone());
        trips
    }

    fn count_exit(&mut self, func: &Function, id: LoopId, block: BlockId, outside: BlockId) -> Option<ExitCount> {
        let flow = self.flow;
        let &[entering, latch] = flow.cfg.preds(flow.loops.header(id)) else { return None };
        let InstKind::Branch { condition, targets, .. } = func[func.terminator(block)].kind else { return None };
        if flow.loops.loop_of(block) != Some(id) || !flow.doms.dominates(block, latch) {
            return None;
        }
        let inside = targets[usize::from(targets[0] == outside)];
        let is_one_test = matches!(func[self.chains.expand(func, condition)].op, Op::Cmp(_));
        let guards = self.facts.guards_on_edge(func, block, inside);
        let counts = guards.into_iter().filter_map(|guard| self.count(func, id, guard, block, entering));
        let Count { exact, max, max_or_zero } = match counts.min_by_key(|count| count.max) {
            Some(count) if is_one_test => count,
            // One part of a compound test gives only a maximum.
            Some(count) => Count { exact: None, max: count.max, max_or_zero: false },
            None => {
                let count = self.simulate(func, id, condition, inside == targets[0])?;
                Count { exact: Some(Form::from(count as i64)), max: count, max_or_zero: false }
            }
        };
        let multiple = exact.as_ref().map_or(1, |exact| match exact.offset(1).as_constant() {
            Some(trips @ 1..) => trips as u64,
            _ => 1 << exact.offset(1).trailing_zeros().min(32),
        });
        Some(ExitCount { block, outside, inside, exact, max, max_or_zero, multiple })
    }

    fn count(&mut self, func: &Function, id: LoopId, fact: Guard, block: BlockId, entering: BlockId) -> Option<Count> {
        let [left, right] =
            [fact.left, fact.right].map(|side| self.recurrence(func, id, side, block, Reading::Wrapping));
        let (left, right, mode) = (left?, right?, func[fact.left].mode);
        let step = left.step.minus(&right.step).wrapped(mode).as_constant().filter(|&step| step != 0)?;
        let test = match (fact.cond, left.step.is_zero(), right.step.is_zero()) {
            (Cond::Ne | Cond::Eq, ..) | (_, _, true) => {
                Test { id, fact, block, entering, mode, start: left.start, step, bound: right.start }
            }
            (_, true, _) => {
                let (fact, step) = (fact.swapped(), mode.wrap(step.wrapping_neg()));
                Test { id, fact, block, entering, mode, start: right.start, step, bound: left.start }
            }
            _ => return self.count_closing(func, id, fact, [block, entering]),
        };
        let mut count = match test.fact.cond {
            Cond::Ne => self.count_until_equal(func, &test)?,
            Cond::Eq => Count { exact: None, max: 1, max_or_zero: true },
            _ => self.count_while_ordered(func, &test)?,
        };
        if let Some(exact) = &count.exact {
            let most = exact
                .as_constant()
                .map_or_else(|| self.interval_as(func, exact, entering, false).most as u64, |constant| constant as u64);
            count.max_or_zero &= most >= count.max;
            count.max = count.max.min(most);
        }
        Some(count)
    }

    /// Counts two counters that approach each other without wrapping, as in `i < j; i++, j--`.
    fn count_closing(
        &mut self,
        func: &Function,
        id: LoopId,
        fact: Guard,
        [block, entering]: [BlockId; 2],
    ) -> Option<Count> {
        let fact = if matches!(fact.cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu) { fact } else { fact.swapped() };
        let (mode, wide, reading) = (func[fact.left].mode, self.widest_int, Reading::exact(fact.cond.is_signed()));
        let (low, high) = (
            self.recurrence(func, id, fact.left, block, reading)?,
            self.recurrence(func, id, fact.right, block, reading)?,
        );
        let stride = low.step.minus(&high.step).as_constant().filter(|stride| (1..1 << 20).contains(stride))?;
        // The distance must fit the wide mode with room for the slack, as it does between small or natural numbers.
        let natural = Interval::new(0, i128::from(mode.signed_max()) - 1);
        let is_strict = fact.cond == Cond::Lt;
        if mode > wide || mode == wide && !(is_strict && self.interval(func, &low.start, entering).is_within(natural)) {
            return None;
        } else if mode == wide {
            let forms = Box::new([high.start, low.start.clone()]);
            let top = self.atoms.compound(Atom::Extreme { forms, greater: true, signed: true, mode });
            let exact =
                Some(self.quotient(func, &top.minus(&low.start).offset(stride - 1), stride as u64, wide, entering));
            let max = (mode.signed_max() as u64).div_ceil(stride as u64);
            return Some(Count { exact, max, max_or_zero: false });
        }
        let slack = stride - i64::from(matches!(fact.cond, Cond::Lt | Cond::Ltu));
        let forms = Box::new([high.start.minus(&low.start).offset(slack), Form::default()]);
        let distance = self.atoms.compound(Atom::Extreme { forms, greater: true, signed: true, mode: wide });
        let exact = Some(self.quotient(func, &distance, stride as u64, wide, entering));
        Some(Count { exact, max: (mode.mask() + slack as u64) / stride as u64, max_or_zero: false })
    }

    /// Solves `start + step × n = bound`, modulo the mode's size.
    fn count_until_equal(&mut self, func: &Function, test: &Test) -> Option<Count> {
        let Test { mode, entering, .. } = *test;
        let distance = test.bound.minus(&test.start).scaled(test.step.signum()).wrapped(mode);
        let stride = test.step.unsigned_abs();
        let twos = stride.trailing_zeros();
        // Otherwise the bound may be stepped over.
        if distance.trailing_zeros() < twos {
            return None;
        }
        let scaled = distance.scaled(odd_inverse(stride >> twos) as i64);
        let scaled = if mode == Mode::I64 { scaled } else { self.extended(func, &scaled, mode, false, entering) };
        let exact = self.quotient(func, &scaled, 1 << twos, mode.max(self.widest_int), entering);
        Some(Count { exact: Some(exact), max: mode.mask() >> twos, max_or_zero: false })
    }

    /// Counts a counter that moves towards its bound and cannot wrap before it gets there.
    fn count_while_ordered(&mut self, func: &Function, test: &Test) -> Option<Count> {
        let Test { id, fact, block, entering, mode, step, .. } = *test;
        let (signed, rising) =
            (fact.cond.is_signed(), matches!(fact.cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu));
        let inclusive = matches!(fact.cond, Cond::Le | Cond::Leu | Cond::Ge | Cond::Geu);
        if rising != (step > 0) {
            return None;
        }
        let mut exactly = |side, wrapping: &Form, step: i64| {
            let exact = self.recurrence(func, id, side, block, Reading::exact(signed));
            match exact.filter(|exact| exact.step.as_constant() == Some(step)) {
                Some(exact) => (exact.start, true),
                None => (self.extended(func, wrapping, mode, signed, entering), false),
            }
        };
        let ((start, never_wraps), (bound, _)) =
            (exactly(fact.left, &test.start, step), exactly(fact.right, &test.bound, 0));
        let whole = Interval::of(mode, signed);
        let starts = whole.meet(self.interval(func, &start, entering));
        let bounds = self.facts.at(func, fact.right, block).read(signed).meet(self.interval(func, &bound, entering));

        let stride = step.unsigned_abs();
        // With this added to the distance, dividing by the stride gives the count.
        let slack = i128::from(stride) - i128::from(!inclusive);
        let (overshoot, longest) = if rising {
            (bounds.most + slack, bounds.most - starts.least)
        } else {
            (bounds.least - slack, starts.most - bounds.least)
        };
        let max = u64::try_from((longest + slack).max(0) / i128::from(stride)).ok()?;
        if starts.least == starts.most && bounds.least == bounds.most {
            let last = starts.least + i128::from(max) * i128::from(step);
            let exact = Some(Form::from(max as i64));
            return Interval::point(last).is_within(whole).then_some(Count { exact, max, max_or_zero: false });
        }
        if !never_wraps && !Interval::point(overshoot).is_within(whole) {
            return None;
        }

        let direction = step.signum();
        let mut distance = bound.minus(&start).scaled(direction);
        let shortest = if rising { bounds.least - starts.most } else { starts.least - bounds.most };
        let is_ahead = shortest + slack >= 0
            || start.is_tame_with(&bound) && self.guarded_interval(func, &distance, entering).least + slack >= 0;
        let gap = test.bound.minus(&test.start).scaled(direction).wrapped(mode).as_constant();
        // The mode in which code would compute the count.
        let wide = mode.max(self.widest_int);
        let fits = longest + slack <= wide.mask().into() && slack <= wide.signed_max().into();
        // Unless the bound is known to be ahead, the loop may leave at once, so the distance is clamped.
        if fits && !is_ahead && mode < wide {
            let forms = Box::new([distance.offset(slack as i64), Form::default()]);
            let clamped = self.atoms.compound(Atom::Extreme { forms, greater: true, signed: true, mode: wide });
            distance = clamped.offset(-slack as i64);
        } else if !is_ahead && !inclusive {
            let forms = Box::new([bound, start.clone()]);
            let clamped = self.atoms.compound(Atom::Extreme { forms, greater: rising, signed, mode: wide });
            distance = clamped.minus(&start).scaled(direction);
        }
        let is_computable = fits && (is_ahead || mode < wide || !inclusive);
        let exact = is_computable.then(|| self.quotient(func, &distance.offset(slack as i64), stride, wide, entering));
        // A bound a fixed way ahead of the start is reached in fixed time, unless it has wrapped.
        if let (Some(gap), false) = (gap, is_ahead) {
            let fixed = (i128::from(mode.unsigned(gap)) + slack) / i128::from(stride);
            if fixed <= max.into() {
                return Some(Count { exact, max: fixed as u64, max_or_zero: true });
            }
        }
        Some(Count { exact, max, max_or_zero: false })
    }
}
