//! Makes a counted loop of an inclusive range that is walked with a flag, as iterators do so as not to step past
//! the largest integer.
//!
//! ```text
//! loop: %done = select (ltu %i, %last), %was, 1         loop: BODY
//!       %next = select (ltu %i, %last), %step, %i  =>         branch (ltu %i, %last), back, exit
//!       BODY                                            back: %i = %step
//!       branch (ne %done, 0), exit, back
//! back: %i = %next
//! ```
//!
//! Going round shows which way the flag's test went, so each value that comes round is one arm of its select. The
//! flag then never changes, and the passes that follow fold it away. The iterator's other test, `%next <= %last`,
//! goes too, as `%i < %last` implies it. An iterator that branches is first given selects. One run makes one of these
//! three steps.

use super::body::condition_of;
use crate::analysis::facts::Guard;
use crate::cfg::{EditCursor, Flow, LoopId};
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstId, InstKind, Op};

pub(crate) const PASS: Pass =
    Pass::new("end-flag", "counts loops that end by a flag, as inclusive ranges do", run).for_loops();

/// An iterator tests its flag and its counter.
const TESTS_OF_ITERATOR: usize = 2;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut edits = EditCursor::default();
    for id in flow.loops.all() {
        let (header, Some(latch)) = (flow.loops.header(id), flow.loops.latch(&flow.cfg, id)) else { continue };
        let facts = cx.facts(func, &flow, &chains);
        let on_edge = facts.guards_on_edge(func, latch, header);
        let mut tested = on_edge.iter().copied().chain(facts.guards_at(latch).take(TESTS_OF_ITERATOR));
        if let Some(join) = tested.find_map(|guard| join_of_flag(func, &flow, &chains, id, guard))
            && phis_to_selects(func, cx, &mut edits, join)
        {
            continue;
        }
        if let [guard] = on_edge[..]
            && let Some(condition) = condition_of(func, func.terminator(latch))
            && matches!(func[condition].op, Op::Cmp(_))
            && facts
                .guards_at(latch)
                .take(TESTS_OF_ITERATOR)
                .any(|earlier| [earlier.left, earlier.right].contains(&guard.right))
            && flow.cfg.preds(latch).len() == 1
            && facts.proves(func, guard, latch)
            && cx.allow("exits")
        {
            cx.remark(func, || {
                Remark::done("implied", "an earlier exit test implies its last one").in_loop(func, header)
            });
            edits.replace(func, func.terminator(latch), InstKind::Jump(header));
            continue;
        }
        let choices = choices_in_latch(func, &flow, &chains, latch, header);
        if choices.is_empty() {
            continue;
        }
        let in_latch = with_consequences(func, &chains, facts.guards_at(latch).collect());
        let going_round = [in_latch.clone(), with_consequences(func, &chains, on_edge.to_vec())].concat();
        let mut has_changed = false;
        for (reader, leaf, choice) in choices {
            let known = if func[reader].is_terminator() { &in_latch } else { &going_round };
            if let Some(holds) = known.iter().find_map(|&guard| choice.outcome(guard))
                && cx.allow("values")
            {
                let arm = choice.arm(func, holds);
                let arm = leaf_before(func, &mut edits, reader, arm);
                let reg = func.as_reg(leaf);
                edits.substitute(func, reader, |read| (Some(read) == reg).then_some(arm));
                has_changed = true;
            }
        }
        if has_changed {
            cx.remark(func, || {
                Remark::done("resolved", "going round decides its choices of next values").in_loop(func, header)
            });
        }
    }
    cx.finish(func, edits)
}

/// If a guard tests a flag against zero, the block of the loop where a way that sets it meets one that keeps it.
fn join_of_flag(func: &Function, flow: &Flow, chains: &Chains, id: LoopId, guard: Guard) -> Option<BlockId> {
    let merge = chains.merge_behind(func, func.as_reg(guard.left)?)?;
    let (join, &[first, second]) = (chains[merge].block, chains.merge_inputs(merge)) else { return None };
    let arms = [chains.leaf_behind(func, first)?, chains.leaf_behind(func, second)?];
    let is_set = |arm: ExprId| func.as_int(arm).is_some_and(|value| value != 0);
    let is_kept = |arm: ExprId| {
        let phi = func.as_reg(arm).and_then(|reg| chains.merge_behind(func, reg));
        phi.is_some_and(|phi| chains[phi].block == flow.loops.header(id)) || func.as_int(arm) == Some(0)
    };
    let is_flag = guard.cond == Cond::Eq
        && func.as_int(guard.right) == Some(0)
        && arms.into_iter().any(is_set)
        && arms.into_iter().any(is_kept);
    (is_flag && flow.loops.loop_of(join) == Some(id) && join != flow.loops.header(id)).then_some(join)
}

/// Makes selects of the phis where the two ways of a branch meet, if those ways do nothing but step a counter.
fn phis_to_selects(func: &mut Function, cx: &mut Context<'_>, edits: &mut EditCursor, join: BlockId) -> bool {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let (Some(fork), &[first, second]) = (flow.doms.idom(join), flow.cfg.preds(join)) else { return false };
    let InstKind::Branch { condition, targets, .. } = func[func.terminator(fork)].kind else { return false };
    let is_step = |src: ExprId| {
        func[src].op == Op::Add && func.as_int(func[src].operand(1)).is_some() && chains.is_ssa_tree(func, src)
    };
    let is_arm = |block: BlockId| {
        let work = func[block]
            .insts
            .iter()
            .filter(|&&inst| !func[inst].as_plain_set().is_some_and(|(_, src)| func[src].is_leaf()));
        let mut work = work.filter(|&&inst| !matches!(func[inst].kind, InstKind::Jump(_)));
        let is_short = work.next().is_none_or(|&inst| func[inst].as_plain_set().is_some_and(|(_, src)| is_step(src)))
            && work.next().is_none();
        block == fork || flow.cfg.preds(block) == [fork] && is_short
    };
    if !is_arm(first)
        || !is_arm(second)
        || condition_of(func, func.terminator(fork)).is_none()
        || !chains.is_ssa_tree(func, condition)
    {
        return false;
    }
    let is_at_hand = |func: &Function, tree: ExprId| {
        let is_before = |value: ValueId| flow.doms.dominates(chains[value].block, fork);
        func.regs_read(tree).into_iter().all(|reg| chains.ssa_value(reg).is_some_and(is_before))
    };
    let first_holds = targets[0] == if first == fork { join } else { first };
    let mut selects = Vec::new();
    for &copy in &func[join].insts {
        let Some(merge) = func[copy].as_plain_set().and_then(|(reg, _)| chains.merge_behind(func, reg)) else {
            continue;
        };
        let arms = [0, 1].map(|edge| {
            let leaf = chains.leaf_behind(func, chains.merge_inputs(merge)[edge])?;
            [leaf, chains.expand(func, leaf)].into_iter().find(|&tree| is_at_hand(func, tree))
        });
        let ([Some(first), Some(second)], true) = (arms, func[chains[merge].reg].mode().is_int()) else { return false };
        selects.push((copy, if first_holds { [first, second] } else { [second, first] }));
    }
    if !cx.allow("joins") {
        return false;
    }
    for (copy, arms) in selects {
        let [then, otherwise] = arms.map(|arm| leaf_before(func, edits, copy, arm));
        edits.map_trees(func, copy, |func, _| func.select(condition, then, otherwise));
    }
    true
}

/// A leaf that holds the value of a flat tree just before an instruction.
fn leaf_before(func: &mut Function, edits: &mut EditCursor, reader: InstId, tree: ExprId) -> ExprId {
    if func[tree].is_leaf() {
        return tree;
    }
    let reg = func.new_reg(func[tree].mode);
    edits.insert_before(func, reader, Inst::set(reg, tree));
    func.reg(reg)
}

/// The choices that the latch sends round the loop or tests, each with its reader and its register.
fn choices_in_latch(
    func: &Function,
    flow: &Flow,
    chains: &Chains,
    latch: BlockId,
    header: BlockId,
) -> Vec<(InstId, ExprId, Choice)> {
    let mut read = Vec::new();
    let is_in_loop = |block: BlockId| flow.loops.loop_of(block) == flow.loops.headed_by(header);
    for &merge in chains.merges(header) {
        let value = flow.cfg.pred_index(header, latch).map(|edge| chains.merge_inputs(merge)[edge]);
        // A copy that also serves an exit must stay as it is.
        if let Some(value) = value.filter(|&value| is_in_loop(chains[value].block) && chains.users(value).len() == 1)
            && let (Def::Inst(copy), Some(leaf)) = (chains[value].def, chains.leaf_behind(func, value))
        {
            read.push((copy, leaf));
        }
    }
    let test = func.terminator(latch);
    read.extend(func.regs_used(&func[test]).into_iter().map(|reg| (test, func.reg(reg))));
    read.into_iter().filter_map(|(reader, leaf)| Some((reader, leaf, Choice::of(func, chains, leaf)?))).collect()
}

/// Adds to some guards the comparisons that the values of flags give away.
fn with_consequences(func: &Function, chains: &Chains, mut known: Vec<Guard>) -> Vec<Guard> {
    for place in 0..known.len() {
        let Guard { cond, left, right } = known[place];
        let (Some(Choice { test, arms: Arms::Either(arms) }), Some(constant)) =
            (Choice::of(func, chains, left), func.as_int(right))
        else {
            continue;
        };
        let mode = func[left].mode;
        let is_ruled_out = |arm: ExprId| {
            func.as_int(arm).is_some_and(|arm| !cond.holds(mode, mode.unsigned(arm), mode.unsigned(constant)))
        };
        match arms.map(is_ruled_out) {
            [false, true] => known.push(test),
            [true, false] => known.push(Guard { cond: test.cond.inverse(), ..test }),
            _ => {}
        }
    }
    known
}

/// A value that depends on a comparison of integers.
#[derive(Clone, Copy)]
struct Choice {
    test: Guard,
    arms: Arms,
}

#[derive(Clone, Copy)]
enum Arms {
    /// The first if the test holds, else the second.
    Either([ExprId; 2]),
    /// This, plus one if the test holds.
    Stepped(ExprId),
    /// The test's own 1 or 0, in the mode of this register.
    Truth(ExprId),
}

impl Choice {
    fn of(func: &Function, chains: &Chains, leaf: ExprId) -> Option<Choice> {
        let comparison = |tree: ExprId| {
            let mut expr = &func[chains.expand(func, tree)];
            if matches!(expr.op, Op::ZExt | Op::Trunc) {
                expr = &func[chains.expand(func, expr.operand(0))];
            }
            let (Op::Cmp(cond), &[left, right]) = (expr.op, expr.operands()) else { return None };
            func[left].mode.is_int().then_some(Guard { cond, left, right })
        };
        let expr = &func[chains.expand(func, leaf)];
        match (expr.op, expr.operands()) {
            _ if !expr.mode.is_int() => None,
            (Op::Select, &[test, then, otherwise]) => {
                Some(Choice { test: comparison(test)?, arms: Arms::Either([then, otherwise]) })
            }
            (Op::Add, &[first, second]) => [(first, second), (second, first)]
                .into_iter()
                .find_map(|(base, step)| Some(Choice { test: comparison(step)?, arms: Arms::Stepped(base) })),
            _ => Some(Choice { test: comparison(leaf)?, arms: Arms::Truth(leaf) }),
        }
    }

    fn outcome(&self, known: Guard) -> Option<bool> {
        known.decides(self.test.cond, self.test.left, self.test.right)
    }

    fn arm(&self, func: &mut Function, holds: bool) -> ExprId {
        match self.arms {
            Arms::Either(arms) => arms[usize::from(!holds)],
            Arms::Stepped(base) => func.with_offset(base, holds.into()),
            Arms::Truth(leaf) => func.int(func[leaf].mode, holds.into()),
        }
    }
}
