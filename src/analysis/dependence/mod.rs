//! Dependences between the memory accesses of a loop.
//!
//! ```text
//! loop:  %x = load.i32 [%a + 4*%i]            reference 0: span 0 = {%a, +, 4}, offset 0
//!        store.i32 [%a + 4*%i + 8], %x        reference 1: span 0, offset 8
//!        store.i32 [%b + 4*%i], %x            reference 2: span 1 = {%b, +, 4}, offset 0
//! ```
//!
//! Each load or store is a [`Reference`]. Those whose addresses are a constant apart form a [`Span`],
//! so that one run-time test serves them all. [`Dependences::between`] relates two references. Above,
//! 1 writes what 0 reads two trips later, and nothing is known about 2 until `%a` and `%b` are compared.
//!
//! A client that runs several trips at once, statement by statement, needs only this:
//!
//! ```text
//! let dependences = Dependences::new(func, induction, alias, id)?;
//! if dependences.barrier(func).is_some() { give up }
//! let tests = dependences.tests_for_group(func, induction, trips, |place| place)?;   // or the pair that forbids it
//! for test in &tests { predicates.require_passes(func, atoms, &dependences, test) }
//! dependences.address(reference)                                      // start and step, if affine
//! ```
//!
//! All is relative to one loop. [`nest`] relates accesses over several.

mod distance;
pub(crate) mod nest;
mod no_wrap;
mod overlap_test;
#[cfg(test)]
mod tests;

pub(crate) use distance::Dependence;
use no_wrap::{NoWrap, assume_no_wrap};
pub(crate) use overlap_test::OverlapTest;

use super::facts::Interval;
use super::induction::{ExitCount, Form, Induction, Reading, Recurrence};
use super::memory::{Alias, Location};
use crate::cfg::{Flow, LoopId};
use crate::rtl::{Access, BlockId, Function, Inst, InstId, InstKind, Mode};

/// Offsets within a span stay below this, and so do the steps of a span that can be tested. Their sums
/// then cannot overflow.
const NEAR: i64 = 1 << 20;
/// Clients compare all pairs of references.
const MOST_REFERENCES: usize = 256;

/// One load or store of the loop.
pub(crate) struct Reference {
    pub(crate) inst: InstId,
    pub(crate) block: BlockId,
    pub(crate) access: Access,
    pub(crate) location: Location,
    /// Whether every trip that takes the back edge makes it.
    pub(crate) every_trip: bool,
    /// Whether even a trip that leaves the loop makes it, unless there is a [barrier](is_barrier).
    pub(crate) must_execute: bool,
    /// Its place among the spans.
    pub(crate) span: usize,
    /// The first byte that it can touch, from its span's base.
    pub(crate) offset: i64,
    /// How many bytes from there: its width, or more in a [table](Span::is_table).
    pub(crate) extent: i64,
}

impl Reference {
    /// The references of a loop with one latch, in statement order, not yet given their spans.
    pub(crate) fn all(func: &Function, flow: &Flow, alias: Alias<'_>, id: LoopId) -> Option<Vec<Reference>> {
        let latch = flow.loops.latch(&flow.cfg, id)?;
        let exiting: Vec<BlockId> = flow.loops.exits(&flow.cfg, id).map(|(from, _)| from).collect();
        let mut references = Vec::new();
        for &block in flow.loops.blocks(id) {
            let every_trip = flow.doms.dominates(block, latch);
            let must_execute = every_trip && exiting.iter().all(|&from| flow.doms.dominates(block, from));
            for &inst in &func[block].insts {
                func.for_each_access(&func[inst], |access| {
                    let location = alias.locate(func, access);
                    let (span, offset, extent) = (0, 0, access.mode.bytes().into());
                    references.push(Reference {
                        inst,
                        block,
                        access,
                        location,
                        every_trip,
                        must_execute,
                        span,
                        offset,
                        extent,
                    });
                });
                if references.len() > MOST_REFERENCES {
                    return None;
                }
            }
        }
        Some(references)
    }

    /// Whether the two would share a byte if their spans had one base.
    pub(crate) fn offsets_meet(&self, other: &Reference) -> bool {
        self.offset < other.offset + other.extent && other.offset < self.offset + self.extent
    }
}

/// References whose addresses are a constant apart. All that are not affine share one span with no base.
pub(crate) struct Span {
    /// What the offsets of its references count from. The step is in bytes.
    pub(crate) base: Option<Recurrence>,
    /// Whether its addresses also add an index that is no counter but has known bounds, as in `t[x & 15]`.
    pub(crate) is_table: bool,
    /// The least offset that a trip touches, and one past the greatest.
    pub(crate) first: i64,
    pub(crate) end: i64,
    /// Whether the first trip is certain to touch it, so that its base is not poison.
    pub(crate) must_execute: bool,
}

impl Span {
    /// The bytes by which it moves on each trip, if that is a constant.
    pub(crate) fn step(&self) -> Option<i64> {
        self.base.as_ref()?.step.as_constant()
    }

    /// Whether each of its references touches the same bytes on every trip.
    pub(crate) fn is_cell(&self) -> bool {
        !self.is_table && self.step() == Some(0)
    }
}

/// A bound on the back edges that a loop takes: the count of the first counted exit that every trip tests.
pub(crate) struct Bound {
    pub(crate) exit: ExitCount,
    /// Its exact count.
    pub(crate) back_edges: Form,
    /// Whether the loop has no other exit.
    pub(crate) is_reached: bool,
    /// Whether no other exit comes before it. Otherwise the count may be poison in a loop that leaves at once.
    pub(crate) comes_first: bool,
}

/// The references of one loop.
pub(crate) struct Dependences<'a> {
    pub(crate) id: LoopId,
    /// In statement order: no trip makes a later one before an earlier one, inner loops aside.
    pub(crate) references: Vec<Reference>,
    pub(crate) spans: Vec<Span>,
    /// Absent if the count is unknown or takes a division.
    pub(crate) bound: Option<Bound>,
    /// What all else that is said here takes for granted.
    pub(crate) no_wraps: Vec<NoWrap>,
    flow: &'a Flow,
    alias: Alias<'a>,
}

impl<'a> Dependences<'a> {
    /// Describes a loop for a client that will test [`Dependences::no_wraps`]. `None` if it has several latches, or too many references to compare.
    pub(crate) fn new(func: &Function, induction: &mut Induction<'a>, alias: Alias<'a>, id: LoopId) -> Option<Self> {
        let references = Reference::all(func, induction.flow, alias, id)?;
        Some(Dependences::describe(func, induction, alias, id, references, true))
    }

    /// Describes a loop, taking nothing for granted, for a client that has looked at the references first.
    pub(crate) fn of_references(
        func: &Function,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
        references: Vec<Reference>,
    ) -> Self {
        Dependences::describe(func, induction, alias, id, references, false)
    }

    /// Describes some accesses of a nest as the lanes of its outermost loop see them, given the address of
    /// each from lane to lane. Only [`nest`] can say whether they meet.
    pub(crate) fn across_lanes<'n>(
        flow: &'a Flow,
        alias: Alias<'a>,
        id: LoopId,
        accesses: impl Iterator<Item = (&'n nest::NestAccess, Option<Recurrence>)>,
    ) -> Self {
        let (mut references, mut spans) = (Vec::new(), Vec::new());
        for (&nest::NestAccess { inst, block, access, location, .. }, address) in accesses {
            let (every_trip, must_execute, extent) = (false, false, access.mode.bytes().into());
            let mut reference =
                Reference { inst, block, access, location, every_trip, must_execute, span: 0, offset: 0, extent };
            join_span(&mut spans, &mut reference, address.map(|address| (address, Interval::point(0))));
            references.push(reference);
        }
        Dependences { id, references, spans, bound: None, no_wraps: Vec::new(), flow, alias }
    }

    fn describe(
        func: &Function,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
        mut references: Vec<Reference>,
        may_assume: bool,
    ) -> Self {
        let (mut bound, mut spans, mut no_wraps) = (find_bound(func, induction, id), Vec::new(), Vec::new());
        // What is assumed is tested against the count as it is.
        bound.take_if(|bound| may_assume && !bound.comes_first);
        if bound.is_none()
            && may_assume
            && let Some((assumed, assumptions)) = no_wrap::assume_count(func, induction, id)
        {
            (bound, no_wraps) = (Some(assumed), assumptions);
        }
        for reference in &mut references {
            let mut address = split_address(func, induction, id, reference);
            if let (Some((base, rest)), Some(bound)) = (&mut address, &bound)
                && may_assume
                && bound.is_reached
                && func[reference.access.address].mode == Mode::I64
            {
                let (mut new_base, mut new_rest) = (base.clone(), rest.clone());
                let assumptions = assume_no_wrap(func, induction, (id, bound), (&mut new_base, &mut new_rest));
                if new_rest.is_zero() {
                    (*base, *rest) = (new_base, new_rest);
                    no_wraps.extend(assumptions);
                }
            }
            let bounded = address.map(|(base, rest)| (base, induction.interval(func, &rest, reference.block)));
            let near = Interval::new((-NEAR).into(), NEAR.into());
            join_span(&mut spans, reference, bounded.filter(|(_, index)| index.is_within(near)));
        }
        Dependences { id, references, spans, bound, no_wraps, flow: induction.flow, alias }
    }

    /// The first instruction that is a [barrier](is_barrier). The references say nothing about those.
    pub(crate) fn barrier(&self, func: &Function) -> Option<InstId> {
        let mut insts = self.flow.loops.blocks(self.id).iter().flat_map(|&block| &func[block].insts).copied();
        insts.find(|&inst| is_barrier(func, &func[inst]))
    }

    /// The address of a reference on each trip. `None` if it is not affine.
    pub(crate) fn address(&self, reference: &Reference) -> Option<Recurrence> {
        let span = &self.spans[reference.span];
        let base = span.base.as_ref()?;
        (!span.is_table).then(|| Recurrence { start: base.start.offset(reference.offset), step: base.step.clone() })
    }

    /// The base of a span whose bytes over the whole loop can be worked out before it.
    pub(crate) fn bounded_base(&self, span: usize) -> Option<&Recurrence> {
        let base = self.spans[span].base.as_ref()?;
        // A count that must be frozen can only lengthen a span.
        let rises = base.step.as_constant().is_some_and(|step| step > 0);
        let is_bounded = base.step.is_zero() || self.bound.as_ref().is_some_and(|bound| bound.comes_first || rises);
        let is_gentle = base.step.as_constant().is_none_or(|step| step.unsigned_abs() < NEAR as u64);
        (is_bounded && is_gentle).then_some(base)
    }

    /// Whether alias analysis lets two references meet, on any two trips. It trusts type tags, which show
    /// only that a store cannot feed a load.
    pub(crate) fn may_alias(&self, func: &Function, a: &Reference, b: &Reference) -> bool {
        self.alias.may_overlap_in(func, &a.location, &b.location, self.id)
    }
}

/// Whether an instruction can end a trip, be seen from outside, or touch memory that has no address.
pub(crate) fn is_barrier(func: &Function, inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Frame(_))
        || inst.precise
        || inst.effects().is_some_and(|effects| effects.is_observable() || effects.reads_memory)
        || inst.any_tree(|tree| func.has_volatile(tree))
        || func.store_of(inst).is_some_and(|(store, _)| func[store.mem].volatile)
}

fn find_bound(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<Bound> {
    let flow = induction.flow;
    let trips = induction.trips(func, id);
    let exit = trips.exits.into_iter().next()?;
    let comes_first = flow.loops.exits(&flow.cfg, id).all(|(from, _)| flow.doms.dominates(exit.block, from));
    let back_edges = exit.exact.clone().filter(|count| !induction.is_expensive(count))?;
    Some(Bound { exit, back_edges, is_reached: trips.exit_edges == 1, comes_first })
}

/// An address as a recurrence, and the rest that is added to it.
fn split_address(
    func: &Function,
    induction: &mut Induction<'_>,
    id: LoopId,
    reference: &Reference,
) -> Option<(Recurrence, Form)> {
    let address = reference.access.address;
    let form = induction.form(func, address, reference.block, Reading::Wrapping)?;
    Some(induction.partly_over_loop(func, id, &form, Some(func[address].mode)))
}

/// Puts a reference in the span that its address is near, or in a new one.
fn join_span(spans: &mut Vec<Span>, reference: &mut Reference, address: Option<(Recurrence, Interval)>) {
    let (mut base, mut is_table) = (None, false);
    if let Some((mut recurrence, index)) = address {
        // Offsets must be small, so whole multiples of `NEAR` stay in the base.
        let offset = recurrence.start.constant % NEAR;
        recurrence.start.constant -= offset;
        reference.offset = offset + index.least as i64;
        reference.extent += (index.most - index.least) as i64;
        (base, is_table) = (Some(recurrence), index.least != index.most);
    }
    reference.span =
        spans.iter().position(|span| span.base == base && span.is_table == is_table).unwrap_or(spans.len());
    if reference.span == spans.len() {
        spans.push(Span { base, is_table, first: reference.offset, end: reference.offset, must_execute: false });
    }
    let span = &mut spans[reference.span];
    span.first = span.first.min(reference.offset);
    span.end = span.end.max(reference.offset + reference.extent);
    span.must_execute |= reference.must_execute;
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
