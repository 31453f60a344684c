//! Loop distribution: the statements of a loop that could run in vectors get a loop of their own, apart from
//! those that wait for the trip before.
//!
//! ```text
//! loop:  store [%b + 4*%i], F(load [%a + 4*%i])     first:   store [%b + 4*%i], F(load [%a + 4*%i])
//!        %hash = xor (mul %hash, 3), %i                      branch (more), first, again
//!        store [%c + 4*%i], %hash                   again:   %i = 0
//!        branch (more), loop, done                  loop:    %hash = xor (mul %hash, 3), %i
//!                                                            store [%c + 4*%i], %hash
//!                                                            branch (more), loop, done
//! ```
//!
//! Two loops are slower than one unless vectors repay it. So the pass first parts the loops of a scratch copy
//! of the function, and asks the vectoriser what it would make of each.

mod partition;
mod statements;
mod time;

use self::partition::DependenceGraph;
use self::statements::{Slice, Statements};
use self::time::Timing;
use super::body::{Body, Refusal, finish_copying, settle};
use super::guard::{self, GuardedCopy, Predicates};
use crate::analysis::dependence::{Dependences, OverlapTest, Reference};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::cfg::{LoopForm, LoopId, clone_blocks, redirect};
use crate::passes::claim::{Reordering, Turn};
use crate::passes::scalar::copy_prop;
use crate::passes::vector::vectorize;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, ExprId, Function, HashMap, Inst, InstId, Reg};

pub(crate) const PASS: Pass =
    Pass::new("distribute", "parts a loop, so that its parallel statements can run in vectors", run)
        .for_loops()
        .in_family("vectorize")
        .with_settings(&[ALWAYS]);

const ALWAYS: Setting =
    Setting::flag("distribute.always", false, "part every loop that can be parted, whatever the price");

/// Each statement's slice may be as large as the loop.
const LARGEST_LOOP: usize = 400;
const MOST_LOOPS: usize = 4;
const MOST_TESTS: usize = 16;
/// The cycles for an overlap test, and for entering and leaving one more loop.
const TEST_CYCLES: f64 = 1.5;
const LOOP_CYCLES: f64 = 4.0;
/// Those are paid however short a run is, so a loop of unknown count must repay them in this many trips.
const SHORT_RUN: f64 = 8.0;
/// The new loops must take at most this share of the time, as they also pass over memory more often.
const SHARE_OF_WHOLE: f64 = 0.8;
/// No trial is made for a loop that would not gain even if vectors were this many times as fast.
const BEST_SPEEDUP: f64 = 16.0;

/// One of the new loops.
struct Part {
    slice: Slice,
    is_parallel: bool,
    /// For a trip, as scalar code.
    cycles: f64,
}

struct DistributionPlan<'a> {
    body: Body,
    /// The loop's one exit, as its latch and the block after it.
    exit: (BlockId, BlockId),
    first_values: Vec<(Reg, ExprId)>,
    parts: Vec<Part>,
    dependences: Dependences<'a>,
    tests: Vec<OverlapTest>,
    /// For a trip: of the loop as it is, and of its share of the tests and the further loops.
    whole_cycles: f64,
    overhead_cycles: f64,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let always = cx.flag(&ALWAYS);
    if cx.for_size || !always && !cx.allows_simd(func) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let innermost = loops.all().filter(|&id| loops.is_innermost(id) && !loops.holds_irreducible(id));
    let hotness = cx.hotness(func);
    let hot = innermost.filter(|&id| always || hotness.importance(id) > 0.0);
    let mut plans: Vec<_> = hot.filter_map(|id| DistributionPlan::new(func, cx, &mut induction, alias, id)).collect();
    if !always {
        plans = keep_profitable(func, cx, plans);
    }

    let (mut chosen, mut guards) = (Vec::new(), Vec::new());
    for plan in plans {
        let (header, count, tests) = (plan.body.header, plan.parts.len() as u32, plan.tests.len() as u32);
        match plan.pay_for(func, cx, &induction.atoms) {
            Ok(guard) if cx.allow("loops") => {
                let remark =
                    || Remark::done("distributed", format!("it is now {count} loops, so that vectors can be used"));
                cx.remark(func, || remark().in_loop(func, header).figure("loops", count).figure("tests", tests));
                guards.extend(guard);
                chosen.push(plan);
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    if chosen.is_empty() {
        return Changed::Nothing;
    }
    let preheaders = guard::install(func, guards);
    cx.claim(func, chosen.iter().map(|plan| plan.claim(func)).collect());
    for plan in &chosen {
        plan.carry_out(func, preheaders.get(&plan.dependences.id).copied().unwrap_or(plan.body.preheader));
    }
    finish_copying(func, cx);
    Changed::ControlFlow
}

/// The plans whose loops, with the parallel ones in vectors, beat the whole loop with or without vectors.
fn keep_profitable<'a>(
    func: &Function,
    cx: &mut Context<'_>,
    plans: Vec<DistributionPlan<'a>>,
) -> Vec<DistributionPlan<'a>> {
    let decline = |cx: &mut Context<'_>, plan: &DistributionPlan<'_>, code, reason| {
        cx.remark(func, || Refusal::new(code, reason).remark(func, plan.body.header));
    };
    let (plans, hopeless): (Vec<_>, Vec<_>) = plans.into_iter().partition(DistributionPlan::could_gain);
    for plan in &hopeless {
        decline(cx, plan, "mostly-serial", "too little of its time goes on statements that could run in vectors");
    }
    if plans.is_empty() {
        return plans;
    }

    let (mut trial, mut trial_cx) = (func.clone(), cx.scratch());
    let originals: Vec<BlockId> = plans.iter().map(|plan| plan.body.header).collect();
    let before = vectorize::speedups(&mut trial, &mut trial_cx, &originals);
    let headers: Vec<Vec<BlockId>> = plans.iter().map(|plan| plan.carry_out(&mut trial, plan.body.preheader)).collect();
    finish_copying(&mut trial, &mut trial_cx);
    trial_cx.run(&copy_prop::TIDY, &mut trial);
    let after = vectorize::speedups(&mut trial, &mut trial_cx, &headers.concat());

    let speedup = |found: &HashMap<BlockId, f64>, header| found.get(&header).copied().unwrap_or(1.0);
    let mut kept = Vec::new();
    for (plan, headers) in plans.into_iter().zip(headers) {
        let whole = plan.whole_cycles / speedup(&before, plan.body.header);
        let parted = plan.parted_cycles(|part| speedup(&after, headers[part]));
        if !headers.iter().any(|header| after.contains_key(header)) {
            decline(cx, &plan, "no-vectors", "none of its parts would run in vectors");
        } else if parted > SHARE_OF_WHOLE * whole {
            decline(cx, &plan, "not-worth-it", "its parts would be no faster than the whole");
        } else {
            kept.push(plan);
        }
    }
    kept
}

impl<'a> DistributionPlan<'a> {
    /// A way to part a counted loop, if there is one that gives some loop only parallel statements.
    fn new(
        func: &Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
    ) -> Option<Self> {
        let flow = induction.flow;
        let (header, latch) = (flow.loops.header(id), flow.loops.latch(&flow.cfg, id)?);
        if func[header].hints.secondary || flow.loops.size(func, id) > LARGEST_LOOP {
            return None;
        }
        let trips = induction.trips(func, id);
        let exit = trips.only_exit().filter(|exit| exit.block == latch && exit.exact.is_some())?;
        let references = Reference::all(func, flow, alias, id)?;
        if !references.iter().any(|reference| reference.access.is_store) {
            return None;
        }
        let dependences = Dependences::of_references(func, induction, alias, id, references);
        if dependences.barrier(func).is_some() {
            return None;
        }
        let Statements { slices, first_values } = Statements::new(func, induction, id, latch)?;
        let graph = DependenceGraph::new(func, induction, &dependences, &slices);
        let partitions = graph.partition(&slices);
        if partitions.len() < 2 {
            return None;
        }
        let tests = graph.tests(&partitions);
        let is_pointer_sized = |address: ExprId| func[address].mode == cx.target.pointer_mode();
        let can_test = tests.len() <= MOST_TESTS
            && dependences.references.iter().all(|each| is_pointer_sized(each.access.address));
        if partitions.len() > MOST_LOOPS || !can_test {
            let refusal = Refusal::new("too-entangled", "parting it would take too many loops or overlap tests");
            cx.remark(func, || refusal.remark(func, header));
            return None;
        }
        let body = Body::new(func, flow, id).ok().filter(|body| !body.is_convergent(func))?;

        let timing = Timing::new(func, cx, induction, &dependences);
        let mut whole = Slice::default();
        slices.iter().for_each(|slice| whole.absorb(slice));
        let parts: Vec<Part> = partitions
            .into_iter()
            .map(|each| Part { cycles: timing.cycles(&each.slice), slice: each.slice, is_parallel: each.is_parallel })
            .collect();
        let per_entry = TEST_CYCLES * tests.len() as f64 + LOOP_CYCLES * (parts.len() - 1) as f64;
        let overhead_cycles = per_entry / exit.constant().map_or(SHORT_RUN, |back_edges| back_edges as f64 + 1.0);
        let (exit, whole_cycles) = ((latch, exit.outside), timing.cycles(&whole));
        Some(DistributionPlan { body, exit, first_values, parts, dependences, tests, whole_cycles, overhead_cycles })
    }

    /// The cycles of a trip of all the parts, given the speed-up of each by its place.
    fn parted_cycles(&self, speedup: impl Fn(usize) -> f64) -> f64 {
        let cycles = self.parts.iter().enumerate().map(|(place, part)| part.cycles / speedup(place));
        self.overhead_cycles + cycles.sum::<f64>()
    }

    fn could_gain(&self) -> bool {
        let at_best = self.parted_cycles(|place| if self.parts[place].is_parallel { BEST_SPEEDUP } else { 1.0 });
        at_best <= SHARE_OF_WHOLE * self.whole_cycles
    }

    /// Takes the growth from the budget, and plans the guard if there are tests.
    fn pay_for(
        &self,
        func: &mut Function,
        cx: &mut Context<'_>,
        atoms: &Atoms,
    ) -> Result<Option<GuardedCopy>, Refusal> {
        let size: usize = self.parts.iter().map(|part| part.slice.insts.len()).sum();
        if !cx.spend_growth(func, size.saturating_sub(self.body.insts(func).count())) {
            return Err(Refusal::NO_BUDGET);
        } else if self.tests.is_empty() {
            return Ok(None);
        }
        let mut predicates = Predicates::new(self.body.origin(func));
        for test in &self.tests {
            predicates.require_passes(func, atoms, &self.dependences, test);
        }
        GuardedCopy::new(func, cx, self.dependences.id, predicates).map(Some)
    }

    /// All trips are one group, and each part is a stage.
    fn claim(&self, func: &Function) -> Reordering {
        let mut claim = Reordering::new(vec![self.body.header], u64::MAX);
        for &inst in self.body.blocks.iter().flat_map(|&block| &func[block].insts) {
            for (stage, _) in self.parts.iter().enumerate().filter(|(_, part)| part.slice.insts.contains(&inst)) {
                claim.add(func, inst, Turn::at(stage, 0));
            }
        }
        claim
    }

    /// Makes a copy of the loop for each part but the last, which keeps the original. Returns their headers.
    fn carry_out(&self, func: &mut Function, preheader: BlockId) -> Vec<BlockId> {
        let (body, (latch, after)) = (&self.body, self.exit);
        let (last, earlier) = self.parts.split_last().expect("there are two parts at least");
        let (mut headers, mut entering) = (Vec::new(), preheader);
        for part in earlier {
            let copy = clone_blocks(func, &body.blocks, None);
            self.keep_only(func, &part.slice, |block| copy.of(block));
            let restarts = self.first_values.iter().map(|&(reg, first)| Inst::set(reg, first));
            let again = body.new_block(func, "again", restarts.chain([Inst::jump(body.header)]));
            redirect(func, entering, body.header, copy.of(body.header));
            redirect(func, copy.of(latch), after, again);
            headers.push(copy.of(body.header));
            entering = again;
        }
        self.keep_only(func, &last.slice, |block| block);
        headers.push(body.header);
        headers
    }

    /// Deletes from the loop, or from a copy of it, the instructions that are not in a slice.
    fn keep_only(&self, func: &mut Function, slice: &Slice, copy_of: impl Fn(BlockId) -> BlockId) {
        for &block in &self.body.blocks {
            let originals: Vec<InstId> = func[block].insts.clone();
            let mut originals = originals.iter();
            func.retain_insts(copy_of(block), |_, inst| {
                originals.next().is_some_and(|original| slice.insts.contains(original)) || inst.is_terminator()
            });
            if !slice.has_branches && block != self.exit.0 {
                // Every way through the body passes all of the slice, so any will do.
                let mut way = None;
                func[func.terminator(copy_of(block))].for_each_target(|target| way = Some(target));
                settle(func, copy_of(block), way.expect("it leads on to the latch"));
            }
        }
    }
}
