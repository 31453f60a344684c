//! Works out how a loop can be unrolled as asked. A plan holds all that it needs from the analyses,
//! so many can be made before any is carried out.

use super::{Factor, Remainder, UnrollOptions};
use crate::analysis::induction::{Emitter, ExitCount, Induction, Trips};
use crate::passes::Refusal;
use crate::passes::loops::body::Body;
use crate::passes::loops::split::{Rounds, Tail, TripCount, can_settle};
use crate::rtl::{ExprId, Function, Inst};

/// The most instructions that unrolling one loop may make, whoever asks.
const LARGEST_RESULT: u64 = 1 << 18;

const NO_MAXIMUM: Refusal = Refusal::new("unknown-count", "no bound on its trips is known");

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
    /// In a loop that counts its own rounds, and then the rest.
    Epilogue { exit: ExitCount, rounds: Rounds },
}

pub(super) struct UnrollPlan {
    pub(super) shape: Shape,
    pub(super) factor: u32,
    pub(super) unroll_remainder: bool,
    /// How many trips the loop is expected to make.
    pub(super) expected: f64,
    /// Computes the counts, before the loop.
    pub(super) set_up: Vec<Inst>,
}

impl UnrollPlan {
    pub(super) fn new(
        func: &mut Function,
        induction: &Induction<'_>,
        body: &Body,
        trips: &Trips,
        expected: f64,
        options: &UnrollOptions,
    ) -> Result<UnrollPlan, Refusal> {
        let exits: Vec<ExitCount> = trips.exits.iter().filter(|exit| can_settle(func, exit)).cloned().collect();
        let most_trips = exits.iter().map(|exit| exit.max.saturating_add(1)).min();
        let copies = match options.factor {
            Factor::Full => most_trips.ok_or(NO_MAXIMUM)?,
            Factor::By(0 | 1) => return Err(Refusal::new("factor-one", "the factor is less than 2")),
            Factor::By(factor) => most_trips.map_or(factor.into(), |most| most.min(factor.into())),
        };
        if copies.saturating_mul(body.insts(func).count() as u64) > LARGEST_RESULT {
            return Err(Refusal::TOO_LARGE);
        }
        let factor = copies as u32;
        let mut emitter = Emitter::new(body.origin(func));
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
        Ok(UnrollPlan { shape, factor, unroll_remainder: options.unroll_remainder, expected, set_up: emitter.code })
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
    let count = TripCount::new(func, induction, body, trips)?;
    let (exit, wide_factor) = (count.exit.clone(), u64::from(factor));
    if exit.multiple.is_multiple_of(wide_factor) {
        Ok(Shape::Even { exit, before: 0 })
    } else if options.remainder == Remainder::None {
        Err(Refusal::new("no-remainder", "it may have no remainder"))
    } else if body.is_convergent(func) {
        Err(Refusal::new("convergent", "a convergent operation forbids a remainder"))
    } else if let (Some(back_edges), Remainder::Prologue) = (exit.constant(), options.remainder) {
        Ok(Shape::Even { exit, before: ((back_edges % wide_factor + 1) % wide_factor) as u32 })
    } else if induction.is_expensive(&count.back_edges) && !options.expensive_count {
        Err(Refusal::new("expensive-count", "counting its trips takes a division"))
    } else if options.remainder == Remainder::Prologue {
        Ok(Shape::Prologue { exit, left_over: count.left_over(func, emitter, &induction.atoms, factor) })
    } else {
        // A last trip that leaves halfway through belongs to the remainder.
        let tail = if exit.inside == body.header { Tail::MayBeEmpty } else { Tail::AtLeastOne };
        Ok(Shape::Epilogue { exit, rounds: count.groups(func, emitter, &induction.atoms, factor, tail) })
    }
}
