//! Removes the checks that cannot fail, and notes that checked arithmetic does not wrap.
//!
//! ```text
//!       branch (lt %i, %n), body, done              branch (lt %i, %n), body, done
//! body: %next = add %i, 1                     body: %next = add.nsw %i, 1
//!       %over = saddo %i, 1              =>         jump ok
//!       branch (ne %over, 0), fail, ok
//! ```

use super::explain;
use super::find::{Check, Checks, Condition};
use crate::analysis::facts::Facts;
use crate::cfg::Flow;
use crate::dataflow::{Chains, User, ValueId};
use crate::passes::{Changed, Context, Remark};
use crate::rtl::{ExprId, Flags, Function, InstId, Op};

/// A value with more users is not searched for the arithmetic that a check is about.
const MOST_USERS: usize = 64;

pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (checks, flow, chains) = (Checks::new(func, cx), cx.flow(func), cx.chains(func));
    let facts = cx.facts(func, &flow, &chains);
    let (mut proved, mut promised) = (Vec::new(), Vec::new());
    for check in flow.loops.order().iter().flat_map(|&block| checks.of(block)) {
        if let [Condition::Fits(test, operands)] = check.conditions[..] {
            promised.extend(checked_arithmetic(func, &flow, &chains, check, test, operands));
        }
        if cannot_fail(func, &facts, check) && cx.allow("proved") {
            explain(func, cx, &flow, check, Remark::done("proved", "it cannot fail, and is gone"));
            proved.push(check);
        }
    }
    promised.retain(|_| cx.allow("promises"));
    for &(inst, flag) in &promised {
        func.map_inst_trees(inst, |func, src| func.intern(func[src].with_flags(func[src].flags | flag)));
    }
    proved.iter().for_each(|check| check.remove(func));
    Changed::ControlFlow.when(!proved.is_empty()).max(Changed::Instructions.when(!promised.is_empty()))
}

fn cannot_fail(func: &Function, facts: &Facts<'_>, check: &Check) -> bool {
    check.conditions.iter().all(|&condition| match condition {
        Condition::Holds(guard) => facts.proves(func, guard, check.block),
        Condition::Fits(test, operands) => facts.proves_fit(func, test, operands, check.block),
        Condition::Other => false,
    })
}

/// The instruction whose overflow a check tests, and the flag that it lacks, if its result is read only once the
/// check has passed. That lets a checked counter be counted.
fn checked_arithmetic(
    func: &Function,
    flow: &Flow,
    chains: &Chains,
    check: &Check,
    test: Op,
    [left, right]: [ExprId; 2],
) -> Option<(InstId, Flags)> {
    let (op, signed) = test.tested_arithmetic()?;
    let flag = if signed { Flags::NSW } else { Flags::NUW };
    let users = chains.users(chains.ssa_value(func.as_reg(left).or(func.as_reg(right))?)?);
    users.iter().take(MOST_USERS).find_map(|&user| {
        let User::Inst(inst) = user else { return None };
        let (reg, src) = func[inst].as_plain_set()?;
        let expr = &func[src];
        let is_tested = expr.operands() == [left, right] || op.is_commutative() && expr.operands() == [right, left];
        let is_wanted = expr.op == op && is_tested && !expr.flags.contains(flag);
        (is_wanted && is_read_only_after(func, flow, chains, chains.ssa_value(reg)?, check)).then_some((inst, flag))
    })
}

fn is_read_only_after(func: &Function, flow: &Flow, chains: &Chains, value: ValueId, check: &Check) -> bool {
    let Some(passes) = check.passes else { return false };
    // A copy for a phi stands before the branch, though it is for one edge.
    let feeds_only_passing_edge = |copy: InstId| {
        let is_on_edge = |user: &User| matches!(*user, User::Merge(merge) if chains[merge].block == passes);
        chains.block_of(copy) == Some(check.block)
            && func[copy].as_plain_set().is_some_and(|(_, src)| func[src].is_leaf())
            && chains.defs(copy).all(|copied| chains.users(copied).iter().all(is_on_edge))
    };
    let has_passed = |inst: InstId| {
        flow.cfg.preds(passes).len() == 1
            && chains.block_of(inst).is_some_and(|block| flow.doms.dominates(passes, block))
    };
    let users = chains.users(value);
    users.len() <= MOST_USERS
        && users
            .iter()
            .all(|&user| matches!(user, User::Inst(inst) if has_passed(inst) || feeds_only_passing_edge(inst)))
}
