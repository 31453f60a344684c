//! Works out how a loop can be unrolled as asked. A plan holds all that it needs from the analyses,
//! so many can be made before any is carried out.

use super::{Factor, Remainder, UnrollOptions};
use crate::analysis::induction::{Emitter, ExitCount, Induction, Trips};
use crate::passes::Refusal;
use crate::passes::loops::body::Body;
use crate::rtl::{Cond, ExprId, Function, Inst, InstKind, Mode, Op};

/// The most instructions that unrolling one loop may make, whoever asks.
const LARGEST_RESULT: u64 = 1 << 18;

pub(super) const NO_MAXIMUM: Refusal = Refusal::new("unknown-count", "no bound on its trips is known");
pub(super) const NO_COUNT: Refusal = Refusal::new("unknown-count", "its trips cannot be counted before it starts");
pub(super) const TOO_LARGE: Refusal = Refusal::new("too-large", "the copies would be too large");

/// How the copies are arranged.
pub(super) enum Shape {
    /// One after another, with the exits that have a count.
    Full(Vec<ExitCount>),
    /// In a loop, each with every exit test, for this reason.
    KeepingTests(Refusal),
    /// In a loop whose last copy alone tests `exit`. `before` trips come first, and leave a multiple
    /// of the factor.
    Even { exit: ExitCount, before: u32 },
    /// Likewise, after a number of trips that is known only at run time: `left_over`, or its low bits
    /// if the factor is a power of two.
    Prologue { exit: ExitCount, left_over: ExprId },
    /// In a loop that runs `rounds` times, and then the rest. `rounds` is not zero if `enough`.
    Epilogue { exit: ExitCount, rounds: ExprId, enough: ExprId },
}

pub(super) struct Plan {
    pub(super) shape: Shape,
    pub(super) factor: u32,
    pub(super) unroll_remainder: bool,
    /// How many trips the loop is expected to make.
    pub(super) expected: f64,
    /// Computes the counts, before the loop.
    pub(super) set_up: Vec<Inst>,
}

/// The exit whose tests are dropped: of those with a count, the one that must leave soonest.
pub(super) fn counted_exit<'a>(func: &Function, trips: &'a Trips) -> Option<&'a ExitCount> {
    trips.exits.iter().rev().filter(|exit| exit.exact.is_some() && can_settle(func, exit)).min_by_key(|exit| exit.max)
}

fn can_settle(func: &Function, exit: &ExitCount) -> bool {
    let test = &func[func.terminator(exit.block)];
    !test.precise && !test.any_tree(|tree| func.has_volatile(tree))
}

impl Plan {
    pub(super) fn new(
        func: &mut Function,
        induction: &Induction<'_>,
        body: &Body,
        trips: &Trips,
        expected: f64,
        options: &UnrollOptions,
    ) -> Result<Plan, Refusal> {
        let exits: Vec<ExitCount> = trips.exits.iter().filter(|exit| can_settle(func, exit)).cloned().collect();
        let most_trips = exits.iter().map(|exit| exit.max.saturating_add(1)).min();
        let copies = match options.factor {
            Factor::Full => most_trips.ok_or(NO_MAXIMUM)?,
            Factor::By(0 | 1) => return Err(Refusal::new("factor-one", "the factor is less than 2")),
            Factor::By(factor) => most_trips.map_or(factor.into(), |most| most.min(factor.into())),
        };
        if copies.saturating_mul(body.insts(func).count() as u64) > LARGEST_RESULT {
            return Err(TOO_LARGE);
        }
        let factor = copies as u32;
        let mut emitter = Emitter::new(func[func.terminator(body.preheader)].origin);
        let shape = if most_trips == Some(copies) {
            Shape::Full(exits)
        } else {
            partial_shape(func, induction, body, trips, factor, options, &mut emitter)
                .unwrap_or_else(Shape::KeepingTests)
        };
        let expected = match trips.only_exit().and_then(ExitCount::constant) {
            Some(back_edges) => back_edges as f64 + 1.0,
            None => expected.min(most_trips.unwrap_or(u64::MAX) as f64),
        };
        Ok(Plan { shape, factor, unroll_remainder: options.unroll_remainder, expected, set_up: emitter.code })
    }

    /// How many copies of the body there will be, the remainder's included.
    pub(super) fn copies(&self) -> usize {
        let remainder = match self.shape {
            Shape::Full(_) | Shape::KeepingTests(_) => 0,
            Shape::Even { before, .. } => before,
            Shape::Prologue { .. } if self.unroll_remainder => self.factor.next_power_of_two() - 1,
            Shape::Epilogue { .. } if self.unroll_remainder => self.factor,
            _ => 1,
        };
        (self.factor + remainder) as usize
    }
}

fn partial_shape(
    func: &mut Function,
    induction: &Induction<'_>,
    body: &Body,
    trips: &Trips,
    factor: u32,
    options: &UnrollOptions,
    emitter: &mut Emitter,
) -> Result<Shape, Refusal> {
    let exit = counted_exit(func, trips).ok_or(NO_COUNT)?.clone();
    let (count, wide_factor) = (exit.exact.clone().ok_or(NO_COUNT)?, u64::from(factor));
    if exit.multiple.is_multiple_of(wide_factor) {
        return Ok(Shape::Even { exit, before: 0 });
    } else if options.remainder == Remainder::None {
        return Err(Refusal::new("no-remainder", "it may have no remainder"));
    } else if body.is_convergent(func) {
        return Err(Refusal::new("convergent", "a convergent operation forbids a remainder"));
    } else if let Some(back_edges) = exit.constant().filter(|_| options.remainder == Remainder::Prologue) {
        return Ok(Shape::Even { exit, before: ((back_edges % wide_factor + 1) % wide_factor) as u32 });
    } else if induction.is_expensive(&count) && !options.expensive_count {
        return Err(Refusal::new("expensive-count", "counting its trips takes a division"));
    }

    // The loop may stop before it gets to the test, and then the count may be poison.
    let may_stop = |inst: &Inst| inst.precise || inst.effects().is_some_and(|effects| !effects.falls_through());
    let is_innermost = induction
        .flow
        .loops
        .headed_by(body.header)
        .is_some_and(|id| induction.flow.loops.is_innermost(id) && !induction.flow.loops.holds_irreducible(id));
    let reaches_test = trips.exit_edges == 1 && is_innermost && !body.insts(func).any(may_stop);
    let InstKind::Branch { condition, .. } = func[func.terminator(exit.block)].kind else { return Err(NO_COUNT) };
    let compared = func[induction.chains.expand(func, condition)].operands().first().map(|&left| func[left].mode);
    let mode = if exit.max < u32::MAX.into() && compared != Some(Mode::I64) { Mode::I32 } else { Mode::I64 };
    let mut emit = |func: &mut Function, plus: i64| {
        let value = emitter.form(func, &induction.atoms, &count.offset(plus), mode);
        if reaches_test { value } else { emitter.frozen(func, value) }
    };

    // The number of trips may wrap to zero, which only a power of two still divides.
    let by = func.int(mode, factor.into());
    if options.remainder == Remainder::Prologue {
        let left_over = if factor.is_power_of_two() {
            emit(func, 1)
        } else {
            let back_edges = emit(func, 0);
            let short = emitter.binary(func, Op::URem, back_edges, by);
            let up_to_factor = emitter.offset(func, short, 1);
            emitter.binary(func, Op::URem, up_to_factor, by)
        };
        return Ok(Shape::Prologue { exit, left_over });
    }
    // A last trip that leaves halfway through belongs to the remainder.
    let back_edges = emit(func, 0);
    let least = i64::from(factor) - i64::from(exit.inside == body.header);
    let spare = emitter.offset(func, back_edges, -least);
    let more_rounds = emitter.binary(func, Op::UDiv, spare, by);
    let rounds = emitter.offset(func, more_rounds, 1);
    let least = func.int(mode, least);
    Ok(Shape::Epilogue { exit, rounds, enough: func.cmp(Cond::Geu, back_edges, least) })
}
