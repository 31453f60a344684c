//! Versioning: where only a possible overlap or wrap keeps a loop from being optimised, tests for it
//! once, in a [guard](super::guard).
//!
//! ```text
//! loop:  %k = load.i32 [%scale]        before:  branch (%scale is outside %a[0..%n]), loop, plain
//!        store.i32 [%a + 4*%i], %k     loop:    alias_domain 0
//!        ...                                    %k = load.i32 [%scale] {group 0 of 0 apart 0x2}
//!                                               store.i32 [%a + 4*%i] {group 1 of 0 apart 0x1}, %k
//!                                               ...
//!                                      plain:   the loop as it was
//! ```
//!
//! This pass only establishes facts, as [`AliasGroup`]s on the fast loop's accesses or as a bound
//! whose range is known. `licm`, `promote` and `strength` then do the work. Where the addresses
//! alone show that there is no overlap, the groups are given with no test and no copy.
//!
//! A *span* is the accesses whose addresses are a constant apart, and tests compare spans. A *cell* is the
//! bytes of an access whose address is invariant. A *secondary* loop is a fallback or a remainder.

mod assumptions;
mod plan;
mod wrap;

use self::assumptions::Footprint;
use self::plan::{OverlapPlan, Planner};
use self::wrap::WrapRisk;
use super::guard::{self, GuardedCopy, Predicates};
use crate::analysis::dependence::{OverlapTest, Reference, is_barrier};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::analysis::trips::expected_trips;
use crate::cfg::{LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{AliasGroup, BlockId, ExprId, Function, Inst};

pub(crate) const PASS: Pass =
    Pass::new("version", "tests for overlap or wrap once, and keeps the loop as a fallback", run)
        .for_loops()
        .with_settings(&[MOST_TESTS, LARGEST]);

const MOST_TESTS: Setting = Setting::number("version.tests", 8, 64, "the most overlap tests before one loop");
const LARGEST: Setting = Setting::number("version.size", 200, 2000, "the most instructions in a versioned loop");

/// Planning compares all pairs of accesses, and keeps sets of them in one word.
const MOST_ACCESSES: usize = 64;
/// An [`AliasGroup`] has a bit for each span.
const MOST_SPANS: usize = u32::BITS as usize;
/// A copy of the loop must save at least this share of it.
const LEAST_SHARE: f32 = 0.05;

/// What the fast loop is told once the guard stands.
enum Fact<'a> {
    NoOverlap(Box<Footprint<'a>>, OverlapPlan),
    /// With the bound that shows it.
    NoWrap(WrapRisk, ExprId),
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let innermost = loops.all().filter(|&id| loops.is_innermost(id));
    let mut wanted: Vec<_> =
        innermost.filter_map(|id| Some((id, examine(func, cx, &mut induction, alias, id)?))).collect();
    // The deepest loops get the growth budget first.
    wanted.sort_by_key(|&(id, _)| std::cmp::Reverse(loops.depth(id)));

    let (mut guards, mut facts) = (Vec::new(), Vec::new());
    for (id, (fact, predicates)) in wanted {
        let (header, tests) = (loops.header(id), predicates.count() as u32);
        let guard = match (tests > 0).then(|| GuardedCopy::new(func, cx, id, predicates)).transpose() {
            Ok(guard) => guard,
            Err(refusal) => {
                cx.remark(func, || Remark::declined("not-copied", refusal.reason).in_loop(func, header));
                continue;
            }
        };
        let (kind, message) = match fact {
            Fact::NoOverlap(..) if tests == 0 => ("proven apart", "its addresses show that its accesses never overlap"),
            Fact::NoOverlap(..) => ("for overlap", "a test before the loop shows that its accesses do not overlap"),
            Fact::NoWrap(..) => ("for wrap", "a test before the loop shows that its counter cannot wrap"),
        };
        if cx.allow(kind) {
            cx.remark(func, || Remark::done("versioned", message).in_loop(func, header).figure("tests", tests));
            guards.extend(guard);
            facts.push((header, fact));
        }
    }

    let changed = if guards.is_empty() { Changed::Instructions.when(!facts.is_empty()) } else { Changed::ControlFlow };
    guard::install(func, guards);
    for (header, fact) in facts {
        match fact {
            Fact::NoOverlap(footprint, plan) => assign_groups(func, header, &footprint, &plan),
            Fact::NoWrap(risk, bound) => risk.replace_bound(func, bound),
        }
    }
    changed
}

/// Finds a fact that would help an innermost loop, and the predicates that establish it.
fn examine<'a>(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    id: LoopId,
) -> Option<(Fact<'a>, Predicates)> {
    let (flow, globals) = (induction.flow, cx.globals);
    let (header, preheader) = (flow.loops.header(id), flow.loops.preheader(func, &flow.cfg, id)?);
    if func[header].hints.secondary || flow.loops.holds_irreducible(id) {
        return None;
    }
    let references = Reference::all(func, flow, alias, id);
    if references.as_ref().is_some_and(Vec::is_empty) {
        return None;
    }
    let mut insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
    if let Some(&culprit) = insts.find(|&&inst| is_barrier(func, &func[inst]) && !only_polls(&func[inst])) {
        let why = "it has a call or another effect that no test can rule out";
        cx.remark(func, || Remark::declined("effect", why).in_loop(func, header).blaming(func, globals, culprit));
        return None;
    }
    let fits = flow.loops.size(func, id) as u64 <= cx.setting(&LARGEST);
    let Some(references) = references.filter(|references| fits && references.len() <= MOST_ACCESSES) else {
        cx.remark(func, || Remark::declined("too-large", "it is too large to copy").in_loop(func, header));
        return None;
    };

    let mut predicates = Predicates::new(func[func.terminator(preheader)].origin);
    let fact = if let Some((footprint, plan)) = plan_overlap_tests(func, cx, induction, alias, id, references) {
        require_no_overlap(func, &induction.atoms, &mut predicates, &footprint, &plan);
        Fact::NoOverlap(Box::new(footprint), plan)
    } else {
        let risk = WrapRisk::find(func, induction, id)?;
        let bound = risk.require_low_bound(func, &mut predicates);
        Fact::NoWrap(risk, bound)
    };
    Some((fact, predicates))
}

/// Whether a barrier's only effect is a volatile load. That stays in both copies, and hides no write.
fn only_polls(inst: &Inst) -> bool {
    inst.as_plain_set().is_some()
}

fn plan_overlap_tests<'a>(
    func: &Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    id: LoopId,
    references: Vec<Reference>,
) -> Option<(Footprint<'a>, OverlapPlan)> {
    let loops = &induction.flow.loops;
    let has_store = references.iter().any(|reference| reference.access.is_store);
    let is_pointer_sized = |reference: &Reference| func[reference.access.address].mode == cx.target.pointer_mode();
    // A second domain would take the place of the first.
    let has_domain = func[loops.header(id)].hints.alias_domain.is_some();
    if !has_store || has_domain || references.len() < 2 || !references.iter().all(is_pointer_sized) {
        return None;
    }
    let most_tests = if cx.for_size { 0 } else { cx.setting(&MOST_TESTS) as usize };
    let mut footprint = Footprint::new(func, induction, alias, id, references, most_tests > 0);
    let planner = Planner { func, induction, footprint: &footprint };
    let count = footprint.dependences.bound.as_ref().map(|bound| &bound.exit);
    let trips = expected_trips(&cx.frequencies(func), id, count) as f32;
    let mut plan = planner.plan(most_tests, trips);
    let cost_of_copy = LEAST_SHARE * loops.size(func, id) as f32;
    if !plan.pairs.tested.is_empty() && plan.gain < cost_of_copy {
        plan = OverlapPlan { forgone: plan.gain, ..planner.plan(0, trips) };
    }
    explain_losses(func, cx, loops.header(id), &plan);
    // A plan that leans on a phi of loads has confirmed its cell.
    let confirmed = footprint.load_phis.iter().copied().filter(|phi| planner.confirms(&plan, phi.reference));
    footprint.load_phis = confirmed.collect();
    (!plan.pairs.all.is_empty() && footprint.dependences.spans.len() <= MOST_SPANS).then_some((footprint, plan))
}

fn explain_losses(func: &Function, cx: &mut Context<'_>, header: BlockId, plan: &OverlapPlan) {
    let globals = cx.globals;
    if let Some((inst, culprit)) = plan.obstacle {
        let remark =
            || Remark::declined("untestable", "no test before the loop can rule out an overlap with this access");
        cx.remark(func, || remark().in_loop(func, header).about(func, globals, inst).blaming(func, globals, culprit));
    }
    if plan.forgone > 0.0 {
        let remark =
            || Remark::declined("not-worth-it", "the overlap tests and the copy would cost more than they save");
        cx.remark(func, || remark().in_loop(func, header).figure("gain", plan.forgone));
    }
}

fn require_no_overlap(
    func: &mut Function,
    atoms: &Atoms,
    predicates: &mut Predicates,
    footprint: &Footprint<'_>,
    plan: &OverlapPlan,
) {
    let dependences = &footprint.dependences;
    predicates.may_meet_poison = footprint.reads_stale;
    for phi in &footprint.load_phis {
        phi.require_current(func, predicates, &dependences.references[phi.reference]);
    }
    for &(first, second) in &plan.pairs.tested {
        predicates.require_passes(func, atoms, dependences, &OverlapTest::disjoint(first, second));
    }
}

/// Gives each span an alias group, and each phi of loads its first value for good.
fn assign_groups(func: &mut Function, header: BlockId, footprint: &Footprint<'_>, plan: &OverlapPlan) {
    let domain = func.new_alias_domain();
    func[header].hints.alias_domain = Some(domain);
    let mut apart_from = [0u32; MOST_SPANS];
    for &(first, second) in &plan.pairs.all {
        apart_from[first] |= 1 << second;
        apart_from[second] |= 1 << first;
    }
    for &Reference { inst, access, span, .. } in &footprint.dependences.references {
        if apart_from[span] != 0 {
            let mut mem = func[access.mem];
            mem.group = Some(AliasGroup { domain, index: span as u8, apart_from: apart_from[span] });
            let tagged = func.intern_mem(mem);
            func.map_mems(inst, |_, other| if other == access { tagged } else { other.mem });
        }
    }
    for phi in &footprint.load_phis {
        func.map_inst_trees(phi.copy, |_, _| phi.first);
    }
}
