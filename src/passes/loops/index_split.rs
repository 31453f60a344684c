//! Index-set splitting: a loop is cut where a test of its counter changes its answer, so that neither part
//! makes the test.
//!
//! ```text
//! loop:  branch (lt %i, %k), low, high     first:  LOW                  ; min(%k, trips) times
//! low:   LOW                                       branch .., first, last
//!        jump next                         last:   branch (more), loop, done
//! high:  HIGH                              loop:   HIGH
//! next:  branch (more), loop, done                 branch (more), loop, done
//! ```
//!
//! The test may be that of a branch or a select, or the one inside a minimum or maximum. If the cut is next to
//! an end of the loop, this peels first or last trips. A test for equality holds on one trip at most, which
//! runs between the two parts.
//!
//! A loop that stores to `row[j]` and loads `row[k]` is cut at `j == k` too. Neither part then overwrites what it
//! loads, so both can run in vectors.

use super::body::{Body, Outline, Refusal, condition_of, decide_condition, finish_copying, settle};
use super::split::{TripCount, first_trips, leading_trips, mark_remainder};
use crate::analysis::dependence::{Dependences, Reference};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading};
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::Alias;
use crate::analysis::trips::expected_trips;
use crate::cfg::{LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Cond, ExprId, Function, InstId, InstKind, Mode, Op};

pub(crate) const PASS: Pass = Pass::new("split", "cuts loops where a test of their counter changes", run).for_loops();

/// A part with no more trips than this is not worth a loop of its own, or any more code.
const FEW_TRIPS: i64 = 3;
/// Finding the cut and entering a second loop take about as long as this many tests.
const LEAST_TRIPS: f64 = 12.0;
/// The least share of a loop's work that the tests must be, for each copy of its body.
const LEAST_SHARE: f64 = 0.03;
/// A comparison and a branch.
const TEST_SIZE: f64 = 2.0;
/// Only so many tests of one loop are compared with each other.
const MOST_TESTS: usize = 16;

/// A comparison of a counter that does not wrap with an invariant.
#[derive(Clone)]
struct CounterTest {
    inst: InstId,
    /// Where copies of the instruction are found.
    block: BlockId,
    place: usize,
    /// `start ahead bound` holds on the leading trips, and on no later one.
    start: Form,
    ahead: Cond,
    bound: Form,
    stride: i64,
    /// The mode that is compared, and one in which `start` and `bound` can be.
    compared: Mode,
    mode: Mode,
    /// The test's outcome on the leading trips.
    leading_outcome: bool,
    is_equality: bool,
    /// Whether the instruction makes no test, but loads a cell that the loop overwrites when the two sides are equal.
    is_load: bool,
}

impl CounterTest {
    fn is_rising(&self) -> bool {
        matches!(self.ahead, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu)
    }

    fn is_strict(&self) -> bool {
        matches!(self.ahead, Cond::Lt | Cond::Gt | Cond::Ltu | Cond::Gtu)
    }

    /// How far the counter can move and still be on a leading trip. It is negative if there is none.
    fn distance(&self) -> Form {
        self.bound.minus(&self.start).scaled(if self.is_rising() { 1 } else { -1 }).offset(-i64::from(self.is_strict()))
    }

    fn cuts_like(&self, other: &CounterTest) -> bool {
        self.stride == other.stride && self.distance() == other.distance()
    }
}

/// Where the cut falls.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    /// After this many trips, which are few.
    NearStart(u32),
    /// At most this many trips, which are few, before the end.
    NearEnd(i64),
    Anywhere,
}

struct SplitPlan {
    body: Body,
    count: TripCount,
    /// They all change at the cut.
    tests: Vec<CounterTest>,
    cut: Cut,
    expected_trips: f64,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let mut induction = cx.induction(func, &flow, &chains);
    let innermost = loops.all().filter(|&id| loops.is_innermost(id));
    let mut found: Vec<_> = innermost.map(|id| (id, counter_tests(func, &mut induction, id))).collect();
    if cx.allows_simd(func) {
        for (id, tests) in found.iter_mut().filter(|(_, tests)| tests.is_empty()) {
            tests.extend(swept_load(func, &mut induction, cx.alias(&flow, &chains), *id));
        }
    }
    found.retain(|(_, tests)| !tests.is_empty());
    if found.is_empty() {
        return Changed::Nothing;
    }

    let frequencies = cx.frequencies(func);
    let (outlines, hotness) = (cx.outlines(func), cx.hotness(func));
    let mut plans = Vec::new();
    for (id, tests) in found {
        let runs = |like: &CounterTest| -> f64 {
            tests.iter().filter(|test| test.cuts_like(like)).map(|test| frequencies.block(test.block)).sum()
        };
        let Some(best) = tests.iter().rev().max_by(|a, b| runs(a).total_cmp(&runs(b))) else { continue };
        let mut alike = vec![best.clone()];
        alike.extend(tests.iter().filter(|test| test.inst != best.inst && test.cuts_like(best)).cloned());
        let share = if best.is_load { 1.0 } else { TEST_SIZE * runs(best) / hotness.work(id).max(f64::MIN_POSITIVE) };
        let plan = if outlines[id].secondary {
            Err(Refusal::SECONDARY)
        } else if hotness.importance(id) == 0.0 {
            Err(Refusal::COLD)
        } else {
            SplitPlan::new(func, cx, &mut induction, id, alike)
        };
        let plan = plan.and_then(|plan| plan.pay(func, cx, outlines[id], share).map(|()| plan));
        let (header, globals) = (loops.header(id), cx.globals);
        match plan {
            Ok(plan) if cx.allow("loops") => {
                cx.remark(func, || plan.remark().in_loop(func, header).about(func, globals, best.inst));
                plans.push(plan);
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header).about(func, globals, best.inst)),
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }
    for plan in plans {
        plan.carry_out(func, &induction.atoms);
    }
    finish_copying(func, cx);
    Changed::ControlFlow
}

/// The comparison that an instruction makes. A minimum or maximum gives its first operand where that holds.
fn comparison_in(func: &Function, induction: &Induction<'_>, inst: InstId) -> Option<(Cond, ExprId, ExprId)> {
    let tree = match condition_of(func, inst) {
        Some(condition) => induction.chains.expand(func, condition),
        None => func[inst].as_plain_set().map(|set| set.1).filter(|&src| is_extreme(func, src))?,
    };
    let cond = match func[tree].op {
        Op::Cmp(cond) => cond,
        _ if condition_of(func, inst).is_some() => return None,
        Op::SMin => Cond::Lt,
        Op::SMax => Cond::Gt,
        Op::UMin => Cond::Ltu,
        _ => Cond::Gtu,
    };
    let (left, right) = (func[tree].operand(0), func[tree].operand(1));
    func[left].mode.is_int().then_some((cond, left, right))
}

fn is_extreme(func: &Function, tree: ExprId) -> bool {
    matches!(func[tree].op, Op::SMin | Op::SMax | Op::UMin | Op::UMax) && func.is_speculatable(tree)
}

/// Makes an instruction do what it does for this outcome of its [comparison](comparison_in).
fn decide(func: &mut Function, inst: InstId, holds: bool) {
    match func[inst].kind {
        InstKind::Set { dest, src } if is_extreme(func, src) => {
            func[inst].kind = InstKind::Set { dest, src: func[src].operand(usize::from(!holds)) };
        }
        _ => decide_condition(func, inst, holds),
    }
}

/// The loop's tests of counters, other than its exits.
fn counter_tests(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Vec<CounterTest> {
    let flow = induction.flow;
    let mut tests = Vec::new();
    for &block in flow.loops.blocks(id) {
        let leaves = flow.cfg.succs(block).iter().any(|&next| !flow.loops.contains(id, next));
        for place in 0..func[block].insts.len() - usize::from(leaves) {
            if tests.len() < MOST_TESTS {
                tests.extend(counter_test(func, induction, id, block, place));
            }
        }
    }
    tests
}

fn counter_test(
    func: &Function,
    induction: &mut Induction<'_>,
    id: LoopId,
    block: BlockId,
    place: usize,
) -> Option<CounterTest> {
    let inst = func[block].insts[place];
    let (cond, left, right) = comparison_in(func, induction, inst)?;
    let is_equality = matches!(cond, Cond::Eq | Cond::Ne);
    let mut read = |signed: bool| {
        let left = induction.recurrence(func, id, left, block, Reading::exact(signed))?;
        Some((signed, left, induction.recurrence(func, id, right, block, Reading::exact(signed))?))
    };
    let (signed, left_side, right_side) =
        if is_equality { read(true).or_else(|| read(false))? } else { read(cond.is_signed())? };
    let (cond, moving, fixed) =
        if right_side.step.is_zero() { (cond, left_side, right_side) } else { (cond.swapped(), right_side, left_side) };
    let step = moving.step.as_constant().filter(|&step| step != 0 && i16::try_from(step).is_ok())?;
    if !fixed.step.is_zero() || !moving.start.is_tame_with(&1.into()) || !fixed.start.is_tame_with(&1.into()) {
        return None;
    }
    let holds_when_below = matches!(cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu);
    let (ahead, leading_outcome) = if is_equality {
        let below = if signed { Cond::Lt } else { Cond::Ltu };
        (if step > 0 { below } else { below.swapped() }, cond == Cond::Ne)
    } else if holds_when_below == (step > 0) {
        (cond, true)
    } else {
        (cond.inverse(), false)
    };

    // A term that is on both sides has no say in the cut, and must not bring its poison there.
    let shares_term = moving.start.atoms().any(|atom| fixed.start.atoms().any(|other| other == atom));
    let (start, bound, ahead, signed) = if shares_term {
        (Form::default(), fixed.start.minus(&moving.start), as_signed(ahead), true)
    } else {
        (moving.start, fixed.start, ahead, signed)
    };

    // The forms equal the operands only on trips that get to the test, and only where those are not poison. So
    // the start, above all, need not fit the mode that is compared.
    let preheader = induction.flow.loops.preheader(func, &induction.flow.cfg, id)?;
    let ranges = [&start, &bound].map(|form| induction.interval(func, form, preheader));
    let fit = |mode, signed| ranges.iter().all(|range| range.is_within(Interval::of(mode, signed)));
    let (compared, wide) = (func[left].mode, induction.widest_int);
    let (mode, ahead) = if fit(compared, signed) {
        (compared, ahead)
    } else if compared < wide && fit(wide, true) {
        (wide, as_signed(ahead))
    } else {
        return None;
    };
    let stride = step.abs();
    Some(CounterTest {
        inst,
        block,
        place,
        start,
        ahead,
        bound,
        stride,
        compared,
        mode,
        leading_outcome,
        is_equality,
        is_load: false,
    })
}

/// The load of a fixed cell in the row that a loop stores to, if the loop only goes along rows and carries only counters.
fn swept_load<'a>(func: &Function, induction: &mut Induction<'a>, alias: Alias<'a>, id: LoopId) -> Option<CounterTest> {
    let (flow, chains) = (induction.flow, induction.chains);
    let has_fixed_load = |&inst: &InstId| {
        let load = func[inst].as_set().filter(|&(_, src)| matches!(func[src].op, Op::Load(_)));
        load.is_some_and(|(_, src)| is_set_outside(func, flow, chains, src, id))
    };
    if !flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts).any(has_fixed_load) {
        return None;
    }
    let phis = induction.header_registers(func, id);
    let is_counter = |phi| induction.counter(func, id, phi, Reading::Wrapping).is_some();
    if flow.loops.holds_irreducible(id) || !phis.into_iter().all(is_counter) {
        return None;
    }
    let dependences = Dependences::new(func, induction, alias, id)?;
    let is_simple = |each: &Reference| {
        let span = &dependences.spans[each.span];
        if span.is_cell() { !each.access.is_store } else { !span.is_table && span.step() == Some(each.extent) }
    };
    if dependences.barrier(func).is_some() || !dependences.references.iter().all(is_simple) {
        return None;
    }
    let (cell, row) = dependences
        .pairs()
        .flat_map(|(a, b)| [(a, b), (b, a)])
        .find(|(cell, row)| dependences.seems_swept(func, induction, cell.span, row.span))?;
    let mode = func[cell.access.address].mode;
    Some(CounterTest {
        inst: cell.inst,
        block: cell.block,
        place: 0,
        start: dependences.address(row)?.start,
        ahead: Cond::Ltu,
        bound: dependences.address(cell)?.start,
        stride: row.extent,
        compared: mode,
        mode,
        leading_outcome: false,
        is_equality: true,
        is_load: true,
    })
}

fn as_signed(cond: Cond) -> Cond {
    match cond {
        Cond::Ltu => Cond::Lt,
        Cond::Leu => Cond::Le,
        Cond::Gtu => Cond::Gt,
        Cond::Geu => Cond::Ge,
        _ => cond,
    }
}

impl SplitPlan {
    fn new(
        func: &Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'_>,
        id: LoopId,
        tests: Vec<CounterTest>,
    ) -> Result<SplitPlan, Refusal> {
        let body = Body::new(func, induction.flow, id)?;
        let trips = induction.trips(func, id);
        let count = TripCount::new(func, induction, &body, &trips)?;
        if body.is_convergent(func) {
            return Err(Refusal::CONVERGENT);
        } else if count.exit.inside != body.header {
            return Err(Refusal::new("not-in-form", "its trips are not counted at the bottom"));
        }
        let (distance, stride) = (tests[0].distance(), tests[0].stride);
        let leading = distance.as_constant().map(|distance| distance.div_euclid(stride).max(-1) + 1);
        let trailing = if stride == 1 { count.back_edges.minus(&distance).as_constant() } else { None };
        let cut = match (leading, trailing) {
            _ if tests[0].is_load => Cut::Anywhere,
            (Some(trips @ ..=FEW_TRIPS), _) => Cut::NearStart(trips as u32),
            (_, Some(trips @ 0..=FEW_TRIPS)) => Cut::NearEnd(trips),
            _ => Cut::Anywhere,
        };
        let expected_trips = expected_trips(&cx.frequencies(func), id, Some(&count.exit));
        Ok(SplitPlan { body, count, tests, cut, expected_trips })
    }

    /// The trips between the two parts, on which a test for equality may hold.
    fn middle_trips(&self) -> u32 {
        self.tests.iter().any(|test| test.is_equality).into()
    }

    /// Takes the copies from the growth budget, if they are worth saving this share of the loop's work.
    fn pay(&self, func: &Function, cx: &mut Context<'_>, outline: Outline, share: f64) -> Result<(), Refusal> {
        let copies = match self.cut {
            Cut::NearStart(trips) => trips + self.middle_trips(),
            Cut::NearEnd(_) => 1,
            Cut::Anywhere => 1 + self.middle_trips(),
        };
        let growth = copies as usize * outline.size;
        let has_call = self.body.insts(func).any(|inst| matches!(inst.kind, InstKind::Call(_)));
        if growth > cx.target.limits().unswitch_size as usize {
            Err(Refusal::TOO_LARGE)
        } else if growth > 0 && (share < LEAST_SHARE * f64::from(copies) || has_call) {
            Err(Refusal::new("little-gain", "the test is too small a part of the loop's work"))
        } else if growth > 0 && self.expected_trips < LEAST_TRIPS {
            Err(Refusal::new("few-trips", "the loop makes too few trips to pay for a second one"))
        } else if cx.spend_growth(func, growth) {
            Ok(())
        } else {
            Err(Refusal::NO_BUDGET)
        }
    }

    fn remark(&self) -> Remark {
        match self.cut {
            _ if self.tests[0].is_load => Remark::done("split", "the loop is now cut where it overwrites this cell"),
            Cut::NearStart(_) => Remark::done("peeled-first", "the first trips run apart, which settles this test"),
            Cut::NearEnd(_) => Remark::done("peeled-last", "the last trips run apart, which settles this test"),
            Cut::Anywhere => Remark::done("split", "the loop is now cut where this test changes"),
        }
    }

    fn carry_out(mut self, func: &mut Function, atoms: &Atoms) {
        let peeled = match self.cut {
            Cut::NearStart(trips) => trips,
            Cut::NearEnd(_) | Cut::Anywhere => {
                self.make_leading_loop(func, atoms);
                0
            }
        };
        if let Cut::NearEnd(trips) = self.cut {
            mark_remainder(func, self.body.header);
            // The count is known modulo 2⁶⁴, which settles it only where the numbers are much smaller.
            if trips <= 1 && self.tests[0].compared < Mode::I64 && self.count.exit.max <= u32::MAX.into() {
                settle(func, self.count.exit.block, self.count.exit.outside);
            }
            self.tests.retain(|test| !test.is_equality);
        }
        first_trips(func, &self.body, peeled + self.middle_trips(), &[]);
        for test in self.tests.iter().filter(|test| !test.is_load) {
            decide(func, test.inst, test.leading_outcome == test.is_equality);
        }
    }

    fn make_leading_loop(&mut self, func: &mut Function, atoms: &Atoms) {
        let (test, mut emitter) = (&self.tests[0], Emitter::new(self.body.origin(func)));
        // The loop might not have made the test, so its operands may be poison.
        let [start, bound] = [&test.start, &test.bound].map(|form| {
            let leaf = emitter.form(func, atoms, form, test.mode);
            emitter.frozen(func, leaf)
        });
        let (low, high) = if test.is_rising() { (start, bound) } else { (bound, start) };
        let gap = emitter.binary(func, Op::Sub, high, low);
        let distance = emitter.offset(func, gap, -i64::from(test.is_strict()));
        let distance = emitter.resized(func, distance, test.mode.max(Mode::I32), false);
        let last = emitter.binary_int(func, Op::UDiv, distance, test.stride);
        let any = func.cmp(test.ahead, start, bound);
        let rounds = self.count.up_to(func, &mut emitter, atoms, last, any);
        self.body.push_before(func, emitter.code);

        let copy = leading_trips(func, &mut self.body, &self.count, &rounds, self.expected_trips);
        if self.tests[0].is_load {
            [self.body.header, copy.of(self.body.header)].into_iter().for_each(|part| func[part].hints.peeled = true);
            return;
        }
        for test in &self.tests {
            decide(func, func[copy.of(test.block)].insts[test.place], test.leading_outcome);
        }
    }
}
