//! Versioning: where only a possible overlap or wrap keeps a loop from being optimised, tests for it
//! once, and keeps a copy of the loop as the fallback.
//!
//! This pass only establishes facts, as [`AliasGroup`]s on the fast loop's accesses or as a bound
//! whose range is known. `licm`, `promote` and `strength` then do the work. Where the addresses
//! alone show that there is no overlap, the groups are given with no test and no copy.

mod guards;
mod plan;
mod spans;

use self::guards::{Guards, WrapRisk};
use self::plan::{Plan, Planner};
use self::spans::Footprint;
use crate::analysis::induction::Induction;
use crate::analysis::trips::expected_trips;
use crate::cfg::{Flow, LoopForm, LoopId, can_clone, clone_blocks, redirect};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{AliasGroup, BlockId, Function, Inst, InstKind};

pub(crate) const PASS: Pass =
    Pass::new("version", "tests for overlap or wrap once, and keeps the loop as a fallback", run)
        .for_loops()
        .with_settings(&[MOST_TESTS, LARGEST]);

const MOST_TESTS: Setting = Setting::number("version.tests", 8, 64, "the most overlap tests before one loop");
const LARGEST: Setting = Setting::number("version.size", 200, 2000, "the most instructions in a versioned loop");

/// Planning compares all pairs of accesses, and keeps sets of them in one word.
const MOST_ACCESSES: usize = 64;
/// A copy of the loop must save at least this share of it.
const LEAST_SHARE: f32 = 0.05;
const FAST_WEIGHTS: [u32; 2] = [2000, 1];

enum Subject {
    Overlap(Box<Footprint>, Plan),
    Wrap(WrapRisk),
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let chains = cx.chains(func);
    let mut induction = cx.induction(func, &flow, &chains);
    let innermost = flow.loops.all().filter(|&id| flow.loops.is_innermost(id));
    let mut subjects: Vec<_> = innermost.filter_map(|id| Some((id, examine(func, cx, &mut induction, id)?))).collect();
    // The deepest loops get the growth budget first.
    subjects.sort_by_key(|&(id, _)| std::cmp::Reverse(flow.loops.depth(id)));
    let preheaders: Vec<_> = subjects.iter().map(|&(id, _)| flow.loops.preheader(func, &flow.cfg, id)).collect();
    let mut changed = Changed::Nothing;
    for ((id, subject), preheader) in subjects.iter().zip(preheaders) {
        let done = preheader.and_then(|preheader| apply(func, cx, &induction, *id, preheader, subject));
        changed = changed.max(done.unwrap_or(Changed::Nothing));
    }
    changed
}

fn examine(func: &Function, cx: &mut Context<'_>, induction: &mut Induction<'_>, id: LoopId) -> Option<Subject> {
    let (flow, globals) = (induction.flow, cx.globals);
    let (header, latch) = (flow.loops.header(id), flow.loops.latch(&flow.cfg, id)?);
    let (hints, size) = (func[header].hints, flow.loops.size(func, id));
    let mut insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
    let (mut accesses, mut stores, mut pointer_sized) = (0, 0, true);
    for &inst in insts.clone() {
        func.for_each_access(&func[inst], |access| {
            accesses += 1;
            stores += usize::from(access.is_store);
            pointer_sized &= func[access.address].mode == cx.target.pointer_mode();
        });
    }
    if hints.secondary || hints.alias_domain.is_some() || accesses == 0 || flow.loops.holds_irreducible(id) {
        return None;
    }
    if let Some(&culprit) = insts.find(|&&inst| is_disturbing(func, &func[inst])) {
        let why = "it has a call or another effect that no test can rule out";
        cx.remark(func, || Remark::declined("effect", why).in_loop(func, header).blaming(func, globals, culprit));
        return None;
    }
    if size as u64 > cx.setting(&LARGEST) || accesses > MOST_ACCESSES {
        cx.remark(func, || Remark::declined("too-large", "it is too large to copy").in_loop(func, header));
        return None;
    }
    if stores > 0 && accesses > 1 && pointer_sized {
        let alias = cx.alias(flow, induction.chains);
        let most_tests = if cx.for_size { 0 } else { cx.setting(&MOST_TESTS) as usize };
        let mut footprint = Footprint::new(func, induction, alias, id, latch, most_tests > 0);
        induction.drop_assumptions();
        let planner = Planner { func, induction, alias, footprint: &footprint };
        let trips = expected_trips(&cx.frequencies(func), id, footprint.exit.as_ref().map(|exit| &exit.1)) as f32;
        let mut plan = planner.plan(most_tests, trips);
        if !plan.tested.is_empty() && plan.gain < LEAST_SHARE * size as f32 {
            plan = Plan { forgone: plan.gain, ..planner.plan(0, trips) };
        }
        explain_losses(func, cx, header, &plan);
        // A plan that leans on a relay has confirmed its cell.
        footprint.relays =
            footprint.relays.iter().copied().filter(|relay| planner.confirms(&plan, relay.touch)).collect();
        if !plan.apart.is_empty() && footprint.spans.len() <= u32::BITS as usize {
            return Some(Subject::Overlap(Box::new(footprint), plan));
        }
    }
    WrapRisk::find(func, induction, id, latch).map(Subject::Wrap)
}

/// Whether an instruction can end a trip, be seen from outside, or touch memory that has no address.
fn is_disturbing(func: &Function, inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Frame(_))
        || inst.precise
        || inst.effects().is_some_and(|effects| effects.is_observable() || effects.reads_memory)
        || inst.any_tree(|tree| func.has_volatile(tree))
        || func.store_of(inst).is_some_and(|(store, _)| func[store.mem].volatile)
}

fn explain_losses(func: &Function, cx: &mut Context<'_>, header: BlockId, plan: &Plan) {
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

fn apply(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &Induction<'_>,
    id: LoopId,
    preheader: BlockId,
    subject: &Subject,
) -> Option<Changed> {
    let flow = induction.flow;
    let header = flow.loops.header(id);
    let mut guards = Guards::new(func[func.terminator(preheader)].origin);
    let mut plain_bound = None;
    match subject {
        Subject::Overlap(footprint, plan) => {
            guards.may_meet_poison = footprint.reads_stale;
            footprint.relays.iter().try_for_each(|relay| guards.require_current(func, footprint, relay))?;
            plan.tested.iter().try_for_each(|&pair| guards.require_apart(func, &induction.atoms, footprint, pair))?;
        }
        Subject::Wrap(risk) => plain_bound = Some(guards.require_no_wrap(func, risk)),
    }
    let tests = guards.tests.len();
    let growth = flow.loops.size(func, id) + guards.tests.iter().map(|test| test.0.len() + 1).sum::<usize>();
    let is_affordable =
        |cx: &mut Context<'_>| cx.spend_growth(func, growth).then_some(()).ok_or("the growth budget is spent");
    if tests > 0
        && let Err(why) = can_clone(func, flow.loops.blocks(id)).and_then(|()| is_affordable(cx))
    {
        cx.remark(func, || Remark::declined("not-copied", why).in_loop(func, header));
        return None;
    }
    let (kind, message) = match subject {
        Subject::Overlap(..) if tests == 0 => ("proven apart", "its addresses show that its accesses never overlap"),
        Subject::Overlap(..) => ("for overlap", "a test before the loop shows that its accesses do not overlap"),
        Subject::Wrap(_) => ("for wrap", "a test before the loop shows that its counter cannot wrap"),
    };
    if !cx.allow(kind) {
        return None;
    }
    cx.remark(func, || Remark::done("versioned", message).in_loop(func, header).figure("tests", tests as u32));
    let fast_entry = (tests > 0).then(|| add_fallback(func, flow, id, preheader, guards));
    match (subject, fast_entry.zip(plain_bound)) {
        (Subject::Overlap(footprint, plan), _) => {
            assign_groups(func, header, footprint, plan);
            for relay in &footprint.relays {
                func.map_inst_trees(relay.copy, |_, _| relay.first);
            }
        }
        (Subject::Wrap(risk), Some((entry, (code, bound)))) => {
            for inst in code {
                func.push_before_terminator(entry, inst);
            }
            func.map_inst_trees(risk.branch, |func, test| {
                func.map_operands(test, |_, leaf| if leaf == risk.bound { bound } else { leaf })
            });
        }
        (Subject::Wrap(_), None) => {}
    }
    Some(if tests > 0 { Changed::ControlFlow } else { Changed::Instructions })
}

/// Copies the loop, and chains the guards between the preheader and the two. Returns the original's
/// new preheader.
fn add_fallback(func: &mut Function, flow: &Flow, id: LoopId, preheader: BlockId, guards: Guards) -> BlockId {
    let (header, origin) = (flow.loops.header(id), func[func.terminator(preheader)].origin);
    let fallback = clone_blocks(func, flow.loops.blocks(id), None).of(header);
    func[fallback].hints.secondary = true;
    let [fast_entry, slow_entry] = [header, fallback].map(|target| {
        let entry = func.new_block();
        func.push(entry, Inst::jump(target).at(origin));
        entry
    });
    let first = guards.tests.into_iter().rev().fold(fast_entry, |next, (code, condition)| {
        let block = func.new_block();
        let branch = InstKind::Branch { condition, targets: [next, slow_entry], weights: Some(FAST_WEIGHTS) };
        for inst in code.into_iter().chain([Inst::from(branch).at(origin)]) {
            func.push(block, inst);
        }
        block
    });
    redirect(func, preheader, header, first);
    fast_entry
}

fn assign_groups(func: &mut Function, header: BlockId, footprint: &Footprint, plan: &Plan) {
    let domain = func.new_alias_domain();
    func[header].hints.alias_domain = Some(domain);
    let mut apart_from = vec![0u32; footprint.spans.len()];
    for &(first, second) in &plan.apart {
        apart_from[first] |= 1 << second;
        apart_from[second] |= 1 << first;
    }
    for touch in footprint.touches.iter().filter(|touch| apart_from[touch.span] != 0) {
        let mut mem = func[touch.access.mem];
        mem.group = Some(AliasGroup { domain, index: touch.span as u8, apart_from: apart_from[touch.span] });
        let tagged = func.intern_mem(mem);
        func.map_mems(touch.inst, |_, access| if access == touch.access { tagged } else { access.mem });
    }
}
