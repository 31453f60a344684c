//! A loop that only reads, until it finds something: vectors skip the trips that would find nothing.
//!
//! ```text
//! loop:  %c = load.i8 [%p + %i]          probe:  branch (the vector crosses a page), one, look
//!        branch (eq %c, 10), found, ..   look:   %m = eq load.i8x32 [%p + %i] {speculative}, 10
//!                                                branch (any %m), hit, next
//!                                        next:   %i = add %i, 32, and back to probe
//!                                        one:    ONE TRIP, and back to probe
//!                                        hit:    %i = add %i, (ctz (mask_bits %m))
//!                                        loop:   as it was: it leaves at once, or makes the last trips
//! ```
//!
//! The array may end where the search does. A vector that starts at a byte which the loop would read, and
//! stays in that byte's page, cannot fault.

use super::accesses::Shape;
use super::arrange::Arranged;
use super::counted::compute_invariants;
use super::demand::Demand;
use super::emit::Emitter;
use super::graph::NodeId;
use super::{Obstacle, Study, WIDTH, masked};
use crate::analysis::induction::{self, Atoms, Form, Induction, Reading, Recurrence};
use crate::passes::Context;
use crate::passes::claim::Reordering;
use crate::passes::loops::body::Body;
use crate::passes::loops::split::{counted_exit, mark_remainder, weighed_branch};
use crate::passes::vector::lower::SimdBuilder;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, LoopHints, Mem, Mode, Op, Reg, UnrollHint, VectorHint};

/// The weights of going on and of stopping.
const GOING_ODDS: [u32; 2] = [7, 1];
/// The cycles of the tests round one vector, and the share of the scalar time that a search may take. It
/// often ends within its first vector, so the gain must be large.
const PROBE_CYCLES: f64 = 2.0;
const SHARE_OF_SCALAR: f64 = 0.4;

pub(super) struct Search {
    body: Body,
    /// The registers through which the counters enter a trip.
    counters: Vec<(Reg, Recurrence)>,
    /// The back edges after which a counted exit leaves.
    bound: Option<Form>,
    /// The first address that a group reads from each array, and how many bytes from there.
    reads: Vec<(ExprId, i64)>,
    /// Its results are whether any lane leaves, and which does first.
    arranged: Arranged,
    claim: Reordering,
    pub(super) width: u32,
    pub(super) speedup: f64,
}

impl Search {
    pub(super) fn new<'b>(
        func: &mut Function,
        cx: &Context<'_>,
        induction: &mut Induction<'b>,
        study: &mut Study<'b>,
    ) -> Result<Search, Obstacle> {
        let (flow, chains, id) = (induction.flow, induction.chains, study.dependences.id);
        let trips = induction.trips(func, id);
        let counted = counted_exit(func, &trips).filter(|exit| exit.max <= cx.target.pointer_mode().mask());
        let exits: Vec<_> = study
            .body
            .exits
            .iter()
            .filter(|exit| counted.is_none_or(|counted| counted.block != exit.0))
            .copied()
            .collect();
        let comes_first = |block: BlockId| exits.iter().all(|exit| flow.doms.dominates(block, exit.0));
        let references = &study.dependences.references;
        for ((reference, shape), access) in references.iter().zip(&study.plan.shapes).zip(&study.body.accesses) {
            let is_plain = matches!(shape, Shape::Uniform | Shape::Consecutive { is_reversed: false });
            if reference.access.is_store {
                return Err(Obstacle::new(
                    "early-exit",
                    "it stores, and may leave early; find the end in a loop of its own",
                )
                .about(reference.inst));
            } else if !is_plain || access.mask.is_some() || !comes_first(reference.block) {
                return Err(Obstacle::new(
                    "early-exit",
                    "it may leave early, so this load cannot be made ahead of time",
                )
                .about(reference.inst));
            }
        }
        if !study.body.carried.is_empty()
            || !study.dependences.no_wraps.is_empty()
            || references.is_empty()
            || exits.is_empty()
        {
            return Err(Obstacle::new(
                "unknown-count",
                "its trips cannot be counted before it starts; find the end in a loop of its own",
            ));
        } else if !masked::has_pages(cx.target) {
            return Err(Obstacle::new(
                "no-pages",
                "it may leave early, and the target does not say how far it is safe to read ahead",
            ));
        }
        let element = study.elements()[0];
        let width = cx.target.simd_bytes() / element.bytes();
        if width < 2 || counted.is_some_and(|exit| exit.max < width.into()) {
            return Err(Obstacle::FEW_TRIPS);
        }

        let graph = &mut study.body.graph;
        let leaves = exits[1..].iter().fold(exits[0].1, |any, exit| graph.combine(Op::Or, any, exit.1));
        let (arranged, reads) = emit_probe(func, cx, study, leaves, element, width)?;
        let cycles = (arranged.cycles(func, cx.target) + PROBE_CYCLES) / f64::from(width);
        let is_asked_for = func[flow.loops.header(id)].hints.vectorize != VectorHint::None || cx.setting(&WIDTH) > 1;
        let is_too_slow = !is_asked_for && cycles > SHARE_OF_SCALAR * study.scalar_cycles;
        if !arranged.code.carried.is_empty() || is_too_slow {
            return Err(Obstacle::no_gain(false, [study.scalar_cycles, cycles]));
        }
        let mut counters = Vec::new();
        for reg in induction.header_registers(func, id) {
            let counter = chains.merge_behind(func, reg).zip(induction.counter(func, id, reg, Reading::Wrapping));
            counters
                .push(counter.map(|(phi, recurrence)| (chains[phi].reg, recurrence)).ok_or(Obstacle::ODD_REGISTER)?);
        }
        let (body, bound) = (Body::new(func, flow, id)?, counted.and_then(|exit| exit.exact.clone()));
        let claim = study.claim(body.header, width);
        Ok(Search { body, counters, bound, reads, arranged, claim, width, speedup: study.scalar_cycles / cycles })
    }

    pub(super) fn size(&self, func: &Function) -> usize {
        self.arranged.size() + self.body.insts(func).count() + 3 * self.reads.len()
    }

    pub(super) fn install(self, func: &mut Function, atoms: &Atoms, mode: Mode) -> Reordering {
        let Search { body, counters, bound, reads, arranged: Arranged { before, code }, claim, width, .. } = self;
        let (origin, skipped) = (body.origin(func), func.named_reg(mode, "skipped"));
        let after_skipped = |func: &mut Function, values: &mut dyn Iterator<Item = (Reg, &Recurrence)>| -> Vec<Inst> {
            let mut emitter = induction::Emitter::new(origin);
            for (reg, Recurrence { start, step }) in values {
                let mode = func[reg].mode();
                let (start, trips) =
                    (emitter.form(func, atoms, start, mode), emitter.resized(func, func.reg(skipped), mode, false));
                let step = emitter.form(func, atoms, step, mode);
                let travel = emitter.binary(func, Op::Mul, trips, step);
                let value = emitter.binary(func, Op::Add, start, travel);
                emitter.code.push(Inst::set(reg, value));
            }
            emitter.code
        };
        let resuming = |func: &mut Function, to: BlockId, name: &str| {
            let copies = after_skipped(func, &mut counters.iter().map(|(reg, recurrence)| (*reg, recurrence)));
            body.new_block(func, name, copies.into_iter().chain([Inst::jump(to)]))
        };
        let resume = resuming(func, body.header, "resume");
        let probe = body.new_block(func, "probe", []);
        func[probe].hints = LoopHints {
            unroll: UnrollHint::Disable,
            vectorize: VectorHint::Disable,
            peeled: true,
            ..LoopHints::default()
        };

        // The counted exit must let the whole of a group pass.
        let mut entry = induction::Emitter::new(origin);
        let count = bound.map(|bound| {
            let count = entry.form(func, atoms, &bound, mode);
            entry.frozen(func, count)
        });
        let last = count.map(|count| entry.offset(func, count, -i64::from(width)));
        let advancing = |func: &mut Function, by: u32, name: &str| {
            let further = Inst::set(skipped, func.binary_int(Op::Add, func.reg(skipped), by.into()));
            let more = last.map(|last| func.cmp(Cond::Leu, func.reg(skipped), last));
            body.new_block(
                func,
                name,
                [further, more.map_or(Inst::jump(probe), |more| weighed_branch(more, [probe, resume], GOING_ODDS))],
            )
        };
        let (next, again) = (advancing(func, width, "next"), advancing(func, 1, "again"));
        let one_trip = body.copy_trip(func, &[], again);
        let crossing = resuming(func, one_trip, "crossing");

        let mut finding = induction::Emitter::new(origin);
        let lane = finding.resized(func, code.results[1], mode, false);
        let found = Inst::set(skipped, func.binary(Op::Add, func.reg(skipped), lane));
        let hit = body.new_block(
            func,
            "hit",
            code.after.into_iter().map(|each| each.inst).chain(finding.code).chain([found, Inst::jump(resume)]),
        );
        let none = func.int(Mode::I32, 0);
        let has_hit =
            weighed_branch(func.cmp(Cond::Ne, code.results[0], none), [hit, next], [GOING_ODDS[1], GOING_ODDS[0]]);
        let look = body.new_block(func, "look", []);
        code.body
            .into_iter()
            .map(|each| each.inst)
            .chain([has_hit.at(origin)])
            .for_each(|inst| _ = func.push(look, inst));
        let first_test = reads.iter().fold(look, |then, &(address, bytes)| {
            let mut emitter = induction::Emitter::new(origin);
            masked::page_test(func, &mut emitter, address, bytes, [then, crossing]);
            body.new_block(func, "page", emitter.code)
        });
        let pointers = after_skipped(func, &mut code.counters.iter().map(|(recurrence, reg)| (*reg, recurrence)));
        pointers.into_iter().chain([Inst::jump(first_test)]).for_each(|inst| _ = func.push(probe, inst.at(origin)));

        let mut setup = compute_invariants(func, atoms, &code.invariants, origin);
        setup.extend(
            before.into_iter().map(|each| each.inst).chain([Inst::set(skipped, func.int(mode, 0)), Inst::jump(probe)]),
        );
        let (start, least) = (body.new_block(func, "search", setup), func.int(mode, width.into()));
        let enough =
            count.map(|count| weighed_branch(func.cmp(Cond::Geu, count, least), [start, body.header], GOING_ODDS));
        let first = body.new_block(func, "enough", entry.code.into_iter().chain([enough.unwrap_or(Inst::jump(start))]));
        body.enter_at(func, first);
        mark_remainder(func, body.header);
        func[body.header].hints.vectorize = VectorHint::Disable;
        Reordering { guard: Some(start), ..claim }
    }
}

/// The code that looks at `width` trips, and what it reads.
fn emit_probe(
    func: &mut Function,
    cx: &Context<'_>,
    study: &Study<'_>,
    leaves: NodeId,
    element: Mode,
    width: u32,
) -> Result<(Arranged, Vec<(ExprId, i64)>), Obstacle> {
    let demand = Demand::new(&study.body, &study.roles, &study.plan, &study.dependences, &[leaves]);
    let mut emitter = Emitter::new(SimdBuilder::new(func, cx.target, cx.globals), study, &demand, width);
    emitter.is_speculative = true;
    emitter.group();
    let mut reads = Vec::new();
    for (place, span) in study.dependences.spans.iter().enumerate() {
        let references = study.dependences.references.iter();
        let first = references.enumerate().find(|(_, each)| each.span == place && each.offset == span.first);
        if let (Some((index, _)), Some(step @ 1..)) = (first, span.step()) {
            reads.push((emitter.address(index, 0), span.end - span.first + step * i64::from(width - 1)));
        }
    }
    // References far apart would hardly ever share a page.
    if reads.iter().any(|read| read.1 > Mem::PAGE as i64 / 16) {
        return Err(Obstacle::new("early-exit", "it may leave early, and reads places that are far apart"));
    }
    let mask = emitter.value(leaves, element)[0];
    let any = emitter.builder.op(Op::Any, Mode::I32, &[mask]);
    emitter.end_body();
    let bits = emitter.builder.op(Op::MaskBits, Mode::I32, &[mask]);
    emitter.code.results = vec![any, emitter.builder.op(Op::Ctz, Mode::I32, &[bits])];
    emitter.code.results.extend(reads.iter().map(|read| emitter.builder.func.split_offset(read.0).0));
    let code = emitter.into_code()?;
    Ok((Arranged::new(func, code), reads))
}
