//! Loops that only fill or copy blocks of memory become calls of `memset`, `memcpy` and `memmove`.
//!
//! ```text
//! loop:  store.i32 [%a + 4*%i], 0                    branch (geu %n, 6) , call, loop
//!        %i = add %i, 1                   =>  call:  opaque loophoist.memset(%a, 0, 4*%n)
//!        branch (lt %i, %n), loop, done              jump done
//!                                             loop:  as it was, for runs too short to repay a call
//! ```
//!
//! [`blocks`] finds the blocks, and this file weighs them and makes the calls.

mod blocks;

use self::blocks::{Block, Blocks, Source};
use super::last_trip::{Phi, SimpleLoop};
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading, Recurrence};
use crate::analysis::memory::Alias;
use crate::cfg::{LoopForm, LoopId, redirect, split_edge};
use crate::passes::loops::body::{Refusal, finish_copying};
use crate::passes::loops::guard::Predicates;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{Builtin, BulkOp, Cond, Effects, Function, Inst, InstKind, Mode, Opaque};
use crate::target::Cost;

pub(crate) const PASS: Pass = Pass::new("idiom", "turns loops that fill or copy memory into library calls", run)
    .for_loops()
    .with_settings(&[ALWAYS]);

const ALWAYS: Setting = Setting::flag("idiom.always", false, "call the library for every fill and copy, however short");

/// A loop that is left with fewer trips than this is not worth unrolling.
const FEW_TRIPS: u64 = 16;
/// A loop of known count with fewer vectors than this becomes straight-line code, which beats any call.
const FEW_VECTORS: u64 = 8;
const MOST_TESTS: usize = 4;
/// About what a call executes for a short block.
const CALL_INSTRUCTIONS: u32 = 24;

struct BulkPlan<'a> {
    simple: SimpleLoop,
    dependences: Dependences<'a>,
    found: Blocks,
    counters: Vec<(Phi, Recurrence)>,
    back_edges: Form,
    /// The fewest trips for which the calls are made, unless they are for all.
    least_trips: Option<u64>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if !cx.backend_follows {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let (chains, mut candidates) = (cx.chains(func), Vec::new());
    for id in flow.loops.all().filter(|&id| !func[flow.loops.header(id)].hints.secondary) {
        let simple = SimpleLoop::new(func, &flow, id);
        candidates.extend(simple.filter(|it| blocks::only_moves(func, &flow, &chains, id, it)).map(|it| (id, it)));
    }
    if candidates.is_empty() {
        return Changed::Nothing;
    }
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut plans = Vec::new();
    for (id, simple) in candidates {
        let header = simple.body.header;
        match BulkPlan::new(func, cx, &mut induction, alias, id, simple) {
            Ok(plan) if cx.allow("loops") => {
                cx.remark(func, || plan.remark().in_loop(func, header));
                plans.push(plan);
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }
    for plan in &plans {
        plan.carry_out(func, &induction.atoms);
    }
    drop(induction);
    finish_copying(func, cx);
    Changed::ControlFlow
}

impl<'a> BulkPlan<'a> {
    fn new(
        func: &Function,
        cx: &Context<'_>,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
        simple: SimpleLoop,
    ) -> Result<BulkPlan<'a>, Refusal> {
        let dependences = Dependences::new(func, induction, alias, id).ok_or(Refusal::TOO_LARGE)?;
        let bound = dependences.bound.as_ref().ok_or(Refusal::NO_COUNT)?;
        let found = Blocks::new(func, induction, &dependences)?;
        let phis = simple.phis(func, induction, id);
        let counter = |phi: Phi| Some((phi, induction.counter(func, id, phi.reg, Reading::Wrapping)?));
        let counters = phis.and_then(|phis| phis.into_iter().map(counter).collect::<Option<Vec<_>>>());
        let counters = counters.ok_or(Refusal::new("other-work", "it computes more than counters beside"))?;
        if cx.globals[func.symbol].attributes.no_builtins {
            return Err(Refusal::new("no-builtins", "the function may not be given calls of the C library"));
        } else if cx.defines_library {
            return Err(Refusal::new("is-library", "the module defines a function that would be called"));
        }

        let has_tests = found.test_count() > 0 || !dependences.no_wraps.is_empty();
        let known = induction.interval_as(func, &bound.back_edges, simple.body.preheader, false);
        let (fewest, most) = (known.least as u64, bound.exit.max.min(known.most as u64));
        let least_trips = if cx.flag(&ALWAYS) { 0 } else { break_even(func, cx, &found, [fewest, most])? };
        // A test keeps the loop beside the call.
        let least_trips = (fewest.saturating_add(1) < least_trips && !cx.for_size).then_some(least_trips);
        if found.test_count() > MOST_TESTS || has_tests && cx.for_size {
            return Err(Refusal::new(
                "may-overlap",
                "its blocks may overlap, and testing that would take too much code",
            ));
        }
        let back_edges = bound.back_edges.clone();
        Ok(BulkPlan { simple, dependences, found, counters, back_edges, least_trips })
    }

    fn remark(&self) -> Remark {
        let names: Vec<String> = self.found.blocks.iter().map(|it| format!("`{}`", it.op().library_name())).collect();
        let from = self.least_trips.map_or(String::new(), |trips| format!(" if it has {trips} trips or more"));
        Remark::done("library-call", format!("it is done by {}{from}", names.join(" and ")))
            .figure("tests", self.found.test_count() as u32)
    }

    fn carry_out(&self, func: &mut Function, atoms: &Atoms) {
        let (body, origin) = (&self.simple.body, self.simple.body.origin(func));
        let mut predicates = Predicates::new(origin);
        predicates.require_no_wraps(func, atoms, &self.dependences);
        for test in &self.found.tests {
            predicates.require_passes(func, atoms, &self.dependences, test);
        }
        for block in &self.found.blocks {
            if let Some(lead) = block.untested_lead() {
                let [lead, length] = [lead, block.length(&self.back_edges)]
                    .map(|form| predicates.emitter.form(func, atoms, &form, Mode::I64));
                predicates.require(func, Cond::Geu, lead, length);
            }
        }
        let has_tests = predicates.count() > 0;

        let emitter = &mut predicates.emitter;
        for block in &self.found.blocks {
            let call = self.call(func, emitter, atoms, block);
            emitter.code.push(call.at(func[block.store].origin));
        }
        let back_edges = emitter.form(func, atoms, &self.back_edges, Mode::I64);
        let mut last_values = Vec::new();
        for (phi, counter) in &self.counters {
            last_values.push(Inst::set(phi.incoming, phi.counted(func, emitter, atoms, counter, back_edges)));
        }
        let calls = self.simple.last_trip(func, last_values);
        let plain = split_edge(func, body.preheader, body.header);
        let mut start = predicates.emit(func, calls, plain);

        if let Some(trips) = self.least_trips {
            let mut emitter = Emitter::new(origin);
            let count = emitter.form(func, atoms, &self.back_edges.offset(1), Mode::I64);
            // The count may be poison where it rests on a test that is yet to be made.
            let count = if self.dependences.no_wraps.is_empty() { count } else { emitter.frozen(func, count) };
            let least = func.int(Mode::I64, trips as i64);
            emitter.code.push(Inst::branch(func.cmp(Cond::Geu, count, least), start, plain));
            start = body.new_block(func, "length", emitter.code);
            func[body.header].hints.secondary |= trips <= FEW_TRIPS && !has_tests;
        }
        redirect(func, body.preheader, plain, start);
    }

    fn call(&self, func: &mut Function, emitter: &mut Emitter, atoms: &Atoms, block: &Block) -> Inst {
        // A falling loop ends at the lowest address.
        let lowest = |first: &Form| first.plus_scaled(&self.back_edges, block.step.min(0));
        let to = emitter.form(func, atoms, &lowest(&block.to), Mode::I64);
        let source = match &block.source {
            &Source::Constant(byte) => func.int(Mode::I32, byte.into()),
            &Source::Register(byte) => emitter.resized(func, byte, Mode::I32, false),
            Source::Memory { from, .. } => emitter.form(func, atoms, &lowest(from), Mode::I64),
        };
        let length = emitter.form(func, atoms, &block.length(&self.back_edges), Mode::I64);
        let reads_memory = block.op() != BulkOp::Fill;
        let effects =
            Effects { reads_memory, writes_memory: true, only_arguments: true, may_fail: true, ..Effects::NONE };
        let cost = Cost::SIMPLE.speed * CALL_INSTRUCTIONS;
        let call = Opaque::new(Builtin::Bulk(block.op()).to_string(), &[to, source, length], &[], effects, cost);
        InstKind::Opaque(Box::new(call)).into()
    }
}

/// The fewest trips for which the library is quicker than the loop, given the fewest and the most back edges
/// that it takes.
fn break_even(func: &Function, cx: &Context<'_>, found: &Blocks, [fewest, most]: [u64; 2]) -> Result<u64, Refusal> {
    let limits = cx.target.limits();
    let (library_bytes, library_trips) = (u64::from(limits.library_bytes), u64::from(limits.library_trips));
    let bytes = found.blocks.iter().map(|block| block.step.unsigned_abs()).sum::<u64>();
    // In the time of one of its accesses, the loop falls behind by what the library does beyond that access.
    let lag = (library_bytes * found.stores).saturating_sub(bytes);
    if lag == 0 {
        return Err(Refusal::new("no-gain", "the library moves no more bytes at a time than it does"));
    }
    let trips = (library_trips * library_bytes * found.blocks.len() as u64).div_ceil(lag);
    let has_vectors = cx.allows_simd(func) && !cx.for_size;
    if has_vectors && found.test_count() > 0 {
        return Err(Refusal::new("may-overlap", "its blocks may overlap, and vectors need them less far apart"));
    }
    let is_unrolled = has_vectors
        && fewest == most
        && most.saturating_add(1) < FEW_VECTORS * u64::from(cx.target.simd_bytes()) / bytes;
    // A loop that can only just reach the count would pay for the test on most runs.
    if is_unrolled || most.saturating_add(1) < if fewest == most { trips } else { 2 * trips } {
        return Err(Refusal::new("too-short", "it is too short to repay a call"));
    }
    Ok(trips)
}
