//! Loop unswitching: a branch, select or switch whose outcome cannot change in a loop is tested once
//! before it, and each outcome gets its own version of the loop.
//!
//! ```text
//! loop:  branch (gt %k, 0), extra, rest    before:  branch (gt (freeze %k), 0), with, without
//! extra: EXTRA                             with:    EXTRA
//! rest:  REST                                       REST
//!        branch (more), loop, done                  branch (more), with, done
//!                                          without: REST
//!                                                   branch (more), without, done
//! ```
//!
//! Either version may be the hot one and each relies on its outcome, so this is no guarded copy.

use crate::analysis::induction::Emitter;
use crate::analysis::must_execute::MustExecute;
use crate::analysis::size::block_size;
use crate::cfg::{Flow, LoopForm, LoopId, clone_blocks};
use crate::dataflow::Chains;
use crate::passes::loops::body::{Body, condition_of, decide_condition, find_loop, finish_copying, settle};
use crate::passes::{Changed, Context, Pass, Refusal, Remark};
use crate::rtl::{BlockId, Expr, ExprId, Flags, Function, HashSet, IdMap, Inst, InstId, InstKind, LaneMask, Op};

pub(crate) const PASS: Pass = Pass::new("unswitch", "moves tests that cannot change out of loops", run).for_loops();

/// Each round takes one test out of each nest.
const ROUNDS: usize = 3;
/// The least share of a loop's work that the test must be.
const LEAST_SHARE: f64 = 0.02;
/// Growth up to this is worth it for any test.
const SLIGHT_GROWTH: usize = 6;
/// A comparison and a branch.
const TEST_SIZE: f64 = 2.0;

/// Tests the condition of `test` once before the loop that `header` heads. `test` is a branch, a
/// switch or a select in the loop. The loop's blocks are replaced; the result is the first block of
/// each version. Even on a refusal, loops may have gained empty preheaders and latches.
pub fn unswitch_loop(
    func: &mut Function,
    cx: &mut Context<'_>,
    header: BlockId,
    test: InstId,
) -> Result<Vec<BlockId>, Refusal> {
    let (id, body) = find_loop(func, cx, header)?;
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let is_inside = func.has_inst(test) && chains.block_of(test).is_some_and(|block| flow.loops.contains(id, block));
    let tested = if is_inside { tested_tree(func, test) } else { None };
    let Some(tested) = tested.filter(|&tree| is_invariant(func, &flow, &chains, test, tree, id)) else {
        return Err(Refusal::new("not-invariant", "the instruction is no test that is fixed in the loop"));
    };
    let must_execute = MustExecute::new(func, &flow);
    let headers = UnswitchPlan::new(func, &flow, &chains, &must_execute, id, body, (test, tested))?.carry_out(func);
    finish_copying(func, cx);
    Ok(headers)
}

/// What a branch, select or switch tests, if that could be tested early.
fn tested_tree(func: &Function, inst: InstId) -> Option<ExprId> {
    let tree = match &func[inst].kind {
        InstKind::Switch(switch) if func.is_speculatable(switch.value) && !func[inst].precise => switch.value,
        _ => condition_of(func, inst)?,
    };
    // The test before the loop may freeze its registers, which only plain numbers allow.
    let mut are_numbers = true;
    func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
        are_numbers &= func[reg].mode().is_int() || func[reg].mode().is_float();
    });
    (are_numbers && func.has_register(tree)).then_some(tree)
}

fn is_invariant(func: &Function, flow: &Flow, chains: &Chains, inst: InstId, tree: ExprId, id: LoopId) -> bool {
    let mut invariant = true;
    func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
        invariant &= chains.value_read(inst, reg).is_some_and(|value| !chains.is_defined_in(flow, value, id));
    });
    invariant
}

/// The tests in a block that are invariant in a loop around it.
pub(super) fn invariant_tests<'a>(
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    block: BlockId,
    id: LoopId,
) -> impl Iterator<Item = (InstId, ExprId)> {
    let tested = func[block].insts.iter().filter_map(|&inst| Some((inst, tested_tree(func, inst)?)));
    tested.filter(move |&(inst, tree)| is_invariant(func, flow, chains, inst, tree, id))
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    for round in 0..ROUNDS {
        let flow = cx.loops_in_form(func, LoopForm::Preheader);
        let chains = cx.chains(func);
        let plans = choose(func, cx, &flow, &chains, round == 0);
        if plans.is_empty() {
            break;
        }
        for plan in plans {
            plan.carry_out(func);
        }
        finish_copying(func, cx);
    }
    cx.reported()
}

/// Plans for loops of which none holds another, the most frequent tests first.
fn choose(func: &mut Function, cx: &mut Context<'_>, flow: &Flow, chains: &Chains, reports: bool) -> Vec<UnswitchPlan> {
    let loops = &flow.loops;
    let mut tests = Vec::new();
    for (block, inner) in loops.order().iter().filter_map(|&block| Some((block, loops.loop_of(block)?))) {
        tests.extend(invariant_tests(func, flow, chains, block, inner).map(|test| (block, inner, test)));
    }
    if tests.is_empty() {
        return Vec::new();
    }
    let frequencies = cx.frequencies(func);
    let (outlines, must_execute) = (cx.outlines(func), MustExecute::new(func, flow));
    let hotness = cx.hotness(func);
    tests.sort_by(|a, b| frequencies.block(b.0).total_cmp(&frequencies.block(a.0)));

    let limit = cx.target.limits().unswitch_size as usize;
    let mut plans = Vec::new();
    let mut is_taken = IdMap::filled(loops.len(), false);
    for (block, inner, (inst, tree)) in tests {
        if is_taken[inner] {
            continue;
        }
        // The test leaves as many loops as it can for little more code.
        let most = limit.min(2 * outlines[inner].size + SLIGHT_GROWTH);
        let outer = loops.ancestors(loops.parent(inner)).take_while(|&id| {
            !is_taken[id] && outlines[id].size <= most && is_invariant(func, flow, chains, inst, tree, id)
        });
        let id = outer.last().unwrap_or(inner);
        let plan = if outlines[id].secondary {
            Err(Refusal::SECONDARY)
        } else if outlines[id].size > limit {
            Err(Refusal::new("too-large", "the loop is too large to copy"))
        } else {
            Body::new(func, flow, id)
                .and_then(|body| UnswitchPlan::new(func, flow, chains, &must_execute, id, body, (inst, tree)))
        };
        let share = TEST_SIZE * frequencies.block(block) / hotness.work(id).max(f64::MIN_POSITIVE);
        let plan = plan.and_then(|plan| {
            pay_for(func, cx, plan.size(func).saturating_sub(outlines[id].size), share).map(|()| plan)
        });
        let kind = if matches!(func[inst].kind, InstKind::Switch(_)) { "switches" } else { "conditions" };
        let (header, globals) = (loops.header(id), cx.globals);
        match plan {
            Ok(plan) if cx.allow(kind) => {
                let versions = plan.versions.len() as u32;
                let remark = || {
                    Remark::done("unswitched", "it is now tested once, before the loop").figure("versions", versions)
                };
                cx.remark(func, || remark().in_loop(func, header).about(func, globals, inst));
                loops.nest(id).chain(loops.ancestors(Some(id))).for_each(|id| is_taken[id] = true);
                plans.push(plan);
            }
            Err(refusal) if reports => cx.remark(func, || refusal.remark(func, header).about(func, globals, inst)),
            _ => {}
        }
    }
    plans
}

/// Takes the growth from the budget, if it is worth saving this share of the loop's work.
fn pay_for(func: &Function, cx: &mut Context<'_>, growth: usize, share: f64) -> Result<(), Refusal> {
    if growth > cx.target.limits().unswitch_size as usize {
        Err(Refusal::new("too-large", "its versions would be too large"))
    } else if growth > SLIGHT_GROWTH && share < LEAST_SHARE {
        Err(Refusal::new("little-gain", "the test is too small a part of the loop's work"))
    } else if cx.spend_growth(func, growth) {
        Ok(())
    } else {
        Err(Refusal::NO_BUDGET)
    }
}

/// An instruction whose outcome the test decides. Copies of it are found by block and place.
#[derive(Clone, Copy)]
struct Decided {
    block: BlockId,
    place: usize,
    /// Whether its condition is the test's inverse.
    is_opposite: bool,
}

/// What a test gives in one version.
#[derive(Clone, Copy)]
enum Outcome {
    Holds(bool),
    /// The switch goes to this block.
    Case(BlockId),
}

struct UnswitchPlan {
    body: Body,
    test: InstId,
    tested: ExprId,
    decided: Vec<Decided>,
    /// Each outcome, with the blocks that can then run.
    versions: Vec<(Outcome, Vec<BlockId>)>,
    /// Whether the loop is certain to make the test, so that it cannot be poison.
    must_execute: bool,
}

impl UnswitchPlan {
    fn new(
        func: &Function,
        flow: &Flow,
        chains: &Chains,
        must_execute: &MustExecute,
        id: LoopId,
        body: Body,
        (test, tested): (InstId, ExprId),
    ) -> Result<UnswitchPlan, Refusal> {
        if body.is_convergent(func) {
            return Err(Refusal::CONVERGENT);
        }
        let is_switch = matches!(func[test].kind, InstKind::Switch(_));
        let opposes = |other: ExprId| match (func[tested].op, func[other].op) {
            (Op::Cmp(ours), Op::Cmp(theirs)) => {
                ours.inverse() == theirs && func[tested].operands() == func[other].operands()
            }
            _ => false,
        };
        let mut decided = Vec::new();
        for &block in &body.blocks {
            for (place, &inst) in func[block].insts.iter().enumerate() {
                let alike = condition_of(func, inst).filter(|&other| {
                    !is_switch
                        && (other == tested || opposes(other))
                        && is_invariant(func, flow, chains, inst, other, id)
                });
                if inst == test || alike.is_some() {
                    decided.push(Decided { block, place, is_opposite: alike.is_some_and(|other| other != tested) });
                }
            }
        }
        let outcomes = match chains.block_of(test) {
            Some(block) if is_switch => flow.cfg.succs(block).iter().map(|&way| Outcome::Case(way)).collect(),
            _ => vec![Outcome::Holds(true), Outcome::Holds(false)],
        };
        // A select on poison is no error, so only a branch or a switch shows that its condition is not poison.
        let must_execute = func[test].is_terminator() && must_execute.holds_for(flow, chains, test, id);
        let mut plan = UnswitchPlan { body, test, tested, decided, versions: Vec::new(), must_execute };
        plan.versions = outcomes.into_iter().map(|outcome| (outcome, plan.reached(func, flow, id, outcome))).collect();
        Ok(plan)
    }

    /// The blocks of the loop that can run under an outcome.
    fn reached(&self, func: &Function, flow: &Flow, id: LoopId, outcome: Outcome) -> Vec<BlockId> {
        let mut blocks = vec![self.body.header];
        let mut seen: HashSet<BlockId> = blocks.iter().copied().collect();
        let mut done = 0;
        while let Some(&block) = blocks.get(done) {
            done += 1;
            let decided =
                self.decided.iter().find(|entry| entry.block == block && entry.place + 1 == func[block].insts.len());
            let only = match (decided, outcome, &func[func.terminator(block)].kind) {
                (Some(_), Outcome::Case(way), _) => Some(way),
                (Some(entry), Outcome::Holds(holds), InstKind::Branch { targets, .. }) => {
                    Some(targets[usize::from(holds == entry.is_opposite)])
                }
                _ => None,
            };
            let ways = if only.is_some() { only.as_slice() } else { flow.cfg.succs(block) };
            blocks.extend(ways.iter().filter(|&&way| flow.loops.contains(id, way) && seen.insert(way)));
        }
        blocks
    }

    /// The size of all versions together, less the tests that they lose.
    fn size(&self, func: &Function) -> usize {
        let blocks = self.versions.iter().flat_map(|version| &version.1);
        blocks.map(|&block| block_size(func, block)).sum::<usize>().saturating_sub(self.versions.len() - 1)
    }

    /// Returns the first block of each version. The loop's own blocks are left unreachable.
    fn carry_out(self, func: &mut Function) -> Vec<BlockId> {
        let mut headers = Vec::new();
        for (outcome, blocks) in &self.versions {
            let cloned = clone_blocks(func, blocks, None);
            for &Decided { block, place, is_opposite } in
                self.decided.iter().filter(|entry| cloned.of(entry.block) != entry.block)
            {
                match *outcome {
                    Outcome::Holds(holds) => {
                        decide_condition(func, func[cloned.of(block)].insts[place], holds != is_opposite)
                    }
                    Outcome::Case(way) => settle(func, cloned.of(block), cloned.of(way)),
                }
            }
            headers.push(cloned.of(self.body.header));
        }

        let mut emitter = Emitter::new(func[self.test].origin);
        let tested = match func[self.tested] {
            _ if self.must_execute => self.tested,
            // A comparison of frozen leaves can stay inside the branch.
            Expr { op: Op::Cmp(_), flags: Flags::NONE, .. } if func.tree_size(self.tested) == 3 => {
                func.map_operands(self.tested, |func, leaf| emitter.frozen(func, leaf))
            }
            _ => emitter.frozen(func, self.tested),
        };
        let mut choice = Inst::from(match &func[self.test].kind {
            InstKind::Switch(switch) => InstKind::Switch(switch.clone()),
            &InstKind::Branch { weights, .. } => {
                InstKind::Branch { condition: tested, targets: [headers[0], headers[1]], weights }
            }
            _ => Inst::branch(tested, headers[0], headers[1]).kind,
        });
        choice.map_trees(|_| tested);
        choice.map_targets(|target| {
            let version =
                self.versions.iter().position(|version| matches!(version.0, Outcome::Case(way) if way == target));
            version.map_or(target, |version| headers[version])
        });
        emitter.code.push(choice);
        let start = self.body.new_block(func, "test", emitter.code);
        self.body.enter_at(func, start);
        headers
    }
}
