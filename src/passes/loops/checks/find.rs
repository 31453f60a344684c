//! What counts as a check: a branch to a failure, a cold exit from a loop, or a `precise` division.

use smallvec::{SmallVec, smallvec};

use crate::analysis::facts::{Guard, tested_against_zero};
use crate::analysis::frequency::{doomed_blocks, is_failure, odds_against};
use crate::analysis::induction::{ExitCount, Induction, Level, NoSweep};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::loops::body::settle;
use crate::passes::{Context, Refusal, Remark};
use crate::rtl::{BlockId, Cond, ExprId, Function, Globals, IdMap, InstId, InstKind, Op};

/// An exit is cold if staying is this many times likelier.
const COLD_ODDS: f64 = 32.0;
/// Less will do for one that leads to a call, such as that which grows a vector.
const CALL_ODDS: f64 = 8.0;

/// Something that must be so of SSA leaves for a check to pass.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Holds(Guard),
    /// This test of overflow gives 0.
    Fits(Op, [ExprId; 2]),
    /// It is nothing that the pass can read.
    Other,
}

#[derive(Clone)]
pub(super) struct Check {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) conditions: SmallVec<[Condition; 2]>,
    /// Where a branch goes if it passes.
    pub(super) passes: Option<BlockId>,
    /// Whether the program cannot go on after it fails.
    pub(super) is_fatal: bool,
}

impl Check {
    /// Takes the check to pass.
    pub(super) fn remove(&self, func: &mut Function) {
        match self.passes {
            Some(next) => settle(func, self.block, next),
            None => func[self.inst].precise = false,
        }
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = ExprId> {
        self.conditions.iter().filter_map(|condition| condition.operands()).flatten()
    }
}

impl Condition {
    pub(super) fn operands(self) -> Option<[ExprId; 2]> {
        match self {
            Condition::Holds(guard) => Some([guard.left, guard.right]),
            Condition::Fits(_, operands) => Some(operands),
            Condition::Other => None,
        }
    }
}

/// Why a check stays.
#[derive(Clone, Copy)]
pub(super) struct Stay {
    pub(super) why: Refusal,
    culprit: Option<InstId>,
}

impl Stay {
    pub(super) const VARIES: Stay =
        Stay::new("varies", "it tests a value that is no counter, and changes from trip to trip");
    pub(super) const UNCOUNTED: Stay = Stay::new("unknown-count", "the trips of its loop cannot be counted beforehand");
    pub(super) const BOTH_MOVE: Stay = Stay::new("both-move", "both of its operands change from trip to trip");
    pub(super) const CONDITIONAL: Stay =
        Stay::new("conditional", "a test may keep it from the trips on which it would fail");
    pub(super) const OVERWRITTEN: Stay = Stay::new("may-alias", "it needs a load whose memory the loop may overwrite");
    pub(super) const MAY_FAIL: Stay =
        Stay::new("may-fail", "it needs a load that is not known to be safe before the loop");
    pub(super) const OUTER: Stay =
        Stay::new("outer-loop", "it is outside the innermost loop, and not worth a copy of the nest");

    const fn new(code: &'static str, reason: &'static str) -> Stay {
        Stay { why: Refusal::new(code, reason), culprit: None }
    }

    pub(super) fn blaming(self, culprit: InstId) -> Stay {
        Stay { culprit: Some(culprit), ..self }
    }

    pub(super) fn remark(self, func: &Function, globals: &Globals) -> Remark {
        let remark = Remark::declined(self.why.code, self.why.reason);
        self.culprit.into_iter().fold(remark, |remark, culprit| remark.blaming(func, globals, culprit))
    }
}

impl From<Refusal> for Stay {
    fn from(why: Refusal) -> Stay {
        Stay { why, culprit: None }
    }
}

impl From<NoSweep> for Stay {
    fn from(why: NoSweep) -> Stay {
        if why == NoSweep::Uncounted { Stay::UNCOUNTED } else { Stay::VARIES }
    }
}

/// Whether some loop has a branch to a failure, or a `precise` instruction. It needs no form and no chains.
pub(crate) fn has_checks(func: &Function, flow: &Flow) -> bool {
    flow.loops.order().iter().filter(|&&block| flow.loops.loop_of(block).is_some()).any(|&block| {
        flow.cfg.succs(block).iter().any(|&next| is_failure(func, next))
            || func[block].insts.iter().any(|&inst| func[inst].precise)
    })
}

/// Whether the function is worth a closer look.
pub(super) fn may_have_checks(func: &Function, flow: &Flow) -> bool {
    flow.loops.order().iter().any(|&block| {
        func[func.terminator(block)].kind == InstKind::Unreachable
            || func.throws_in(block)
            || flow.cfg.succs(block).iter().any(|&next| is_cold_exit(func, flow, block, next))
            || func[block].insts.iter().any(|&inst| func[inst].precise)
    })
}

/// Whether an edge looks like the failure of a check. It needs no form and no chains.
pub(crate) fn is_failing_edge(func: &Function, flow: &Flow, from: BlockId, to: BlockId) -> bool {
    is_failure(func, to) || is_cold_exit(func, flow, from, to)
}

fn is_cold_exit(func: &Function, flow: &Flow, from: BlockId, to: BlockId) -> bool {
    let calls = || func[to].insts.iter().any(|&inst| matches!(func[inst].kind, InstKind::Call(_)));
    flow.loops.loop_of(from).is_some_and(|id| !flow.loops.contains(id, to))
        && odds_against(func, from, to).is_some_and(|odds| odds >= COLD_ODDS || odds >= CALL_ODDS && calls())
}

/// The checks of a function.
pub(super) struct Checks {
    by_block: IdMap<BlockId, Vec<Check>>,
}

impl Checks {
    pub(super) fn new(func: &mut Function, cx: &mut Context<'_>) -> Checks {
        let (flow, chains) = (cx.flow(func), cx.chains(func));
        let (doomed, mut by_block) = (doomed_blocks(func, &flow.cfg), IdMap::<_, Vec<Check>>::default());
        for &block in flow.loops.order() {
            let precise: Vec<InstId> = func[block].insts.iter().copied().filter(|&inst| func[inst].precise).collect();
            for inst in precise {
                by_block[block].extend(division(func, &chains, block, inst));
            }
            by_block[block].extend(branch(func, &flow, &chains, &doomed, block));
        }
        // A loop whose every exit is cold is just long. Its likeliest exit is its own, and no check.
        for id in flow.loops.all() {
            let exits =
                flow.loops.own_blocks(id).flat_map(|from| flow.cfg.succs(from).iter().map(move |&to| (from, to)));
            let exits: Vec<_> = exits.filter(|&(_, to)| !flow.loops.contains(id, to)).collect();
            let is_check = |from: BlockId| by_block[from].last().is_some_and(|check| check.passes.is_some());
            let rarity = |&(from, to): &(BlockId, BlockId)| {
                let odds = odds_against(func, from, to).unwrap_or(0.0) as u64;
                (is_check(from), doomed[to], odds, !flow.cfg.succs(from).contains(&flow.loops.header(id)))
            };
            if let Some((from, _)) = exits.iter().copied().min_by_key(rarity).filter(|&(from, _)| is_check(from)) {
                by_block[from].pop();
            }
        }
        Checks { by_block }
    }

    /// Those of one block, in order.
    pub(super) fn of(&self, block: BlockId) -> &[Check] {
        &self.by_block[block]
    }

    /// Those in a loop, and not in a loop inside it.
    pub(super) fn own<'a>(&'a self, flow: &'a Flow, id: LoopId) -> impl Iterator<Item = &'a Check> {
        flow.loops.own_blocks(id).flat_map(|block| self.of(block))
    }

    pub(super) fn ends(&self, block: BlockId) -> bool {
        self.of(block).last().is_some_and(|check| check.passes.is_some())
    }

    /// A loop with the exit that bounds its trips: a counted one that is no check.
    pub(super) fn level(&self, func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Level {
        let widest = induction.widest_int.mask();
        let is_own = |exit: &ExitCount| exit.exact.is_some() && exit.max <= widest && !self.ends(exit.block);
        let exit = induction.trips(func, id).exits.into_iter().filter(is_own).min_by_key(|exit| exit.max);
        let flow = induction.flow;
        let mut uncounted = flow.loops.exits(&flow.cfg, id).filter(|&(from, _)| exit.is_none() && !self.ends(from));
        let guessed = uncounted.find_map(|(from, to)| induction.guess_count(func, id, from, to));
        guessed.unwrap_or(Level { id, exit: exit.clone(), guess: None })
    }
}

fn is_ssa_leaf(func: &Function, chains: &Chains, tree: ExprId) -> bool {
    func[tree].is_leaf() && chains.is_ssa_tree(func, tree)
}

fn branch(
    func: &Function,
    flow: &Flow,
    chains: &Chains,
    doomed: &IdMap<BlockId, bool>,
    block: BlockId,
) -> Option<Check> {
    let inst = func.terminator(block);
    let InstKind::Branch { condition, targets, .. } = func[inst].kind else { return None };
    if func[inst].precise || func[inst].has_fallback || func.has_volatile(condition) || doomed[block] {
        return None;
    }
    // A handler in the loop may catch what a failure throws. That is no check.
    let stays = |to: BlockId| flow.loops.loop_of(block).is_some_and(|id| flow.loops.contains(id, to));
    let fails = |&side: &usize| {
        doomed[targets[side]] && !stays(targets[side]) || is_cold_exit(func, flow, block, targets[side])
    };
    let failing = [0, 1].into_iter().filter(fails).max_by_key(|&side| doomed[targets[side]])?;
    if func.is_dead_end(targets[failing]) {
        // It is an assumption, which will simply be dropped.
        return None;
    }
    let test = chains.expand(func, condition);
    let overflow = tested_against_zero(func, test).filter(|&(_, truth)| truth == (failing == 0));
    let overflow = overflow.map(|(value, _)| chains.expand(func, value)).filter(|&tree| func[tree].op.tests_overflow());
    let expr = &func[overflow.unwrap_or(test)];
    let condition = match (expr.op, expr.operands()) {
        (_, operands) if !operands.iter().all(|&operand| is_ssa_leaf(func, chains, operand)) => Condition::Other,
        (Op::Cmp(cond), &[left, right]) => {
            Condition::Holds(Guard { cond: if failing == 0 { cond.inverse() } else { cond }, left, right })
        }
        (op, &[left, right]) if overflow.is_some() => Condition::Fits(op, [left, right]),
        _ => Condition::Other,
    };
    let (passes, is_fatal) = (Some(targets[1 - failing]), doomed[targets[failing]]);
    Some(Check { inst, block, conditions: smallvec![condition], passes, is_fatal })
}

/// A `precise` division passes unless its divisor is 0, or perhaps if that is -1.
fn division(func: &mut Function, chains: &Chains, block: BlockId, inst: InstId) -> Option<Check> {
    let expr = func[func[inst].as_set()?.1];
    let &[dividend, divisor] = expr.operands() else { return None };
    if !expr.op.is_division()
        || !expr.mode.is_int()
        || !func.is_speculatable(dividend)
        || !is_ssa_leaf(func, chains, divisor)
    {
        return None;
    }
    let harmful: &[i64] = if matches!(expr.op, Op::SDiv | Op::SRem) { &[0, -1] } else { &[0] };
    let differs =
        |&value: &i64| Condition::Holds(Guard { cond: Cond::Ne, left: divisor, right: func.int(expr.mode, value) });
    Some(Check { inst, block, conditions: harmful.iter().map(differs).collect(), passes: None, is_fatal: true })
}
