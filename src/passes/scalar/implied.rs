//! Uses what dominating branches and the ranges of values imply. It decides branches and selects,
//! such as the guards that inversion repeats down a nest, and finds divisions that need no sign. A remainder
//! whose dividend is less than twice the divisor, as in `(i + 1) % 48`, becomes a subtraction and a select.
//!
//! ```text
//!       branch (gt %n, 0), test, exit                branch (gt %n, 0), test, exit
//! test: branch (ne %n, 0), body, exit    =>    test: jump body
//! body: %q = sdiv %n, 10                       body: %q = udiv %n, 10
//! ```

use crate::analysis::facts::{Facts, Interval};
use crate::cfg::EditCursor;
use crate::passes::loops::body::{condition_of, decide_condition};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Cond, Dest, Expr, ExprId, Function, Inst, InstKind, Op};

pub(crate) const PASS: Pass = Pass::new("implied", "removes tests that earlier branches or ranges decide", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let facts = cx.facts(func, &flow, &chains);
    let (mut decided, mut unsigned, mut wrapped) = (Vec::new(), Vec::new(), Vec::new());
    for &block in flow.loops.order() {
        // The range of a counter is slow to find, and seldom decides its own loop's back edge.
        let is_latch =
            flow.loops.loop_of(block).is_some_and(|id| flow.cfg.succs(block).contains(&flow.loops.header(id)));
        for &inst in &func[block].insts {
            if let Some(condition) = condition_of(func, inst) {
                if !(is_latch && func[inst].is_terminator())
                    && let Some(holds) = facts.decide(func, condition, block)
                    && cx.allow("conditions")
                {
                    decided.push((inst, holds));
                }
            } else if let Some((dest, src)) = func[inst].as_plain_set()
                && wraps_once(func, &facts, src, block)
                && cx.allow("remainders")
            {
                wrapped.push((inst, dest, func[src]));
            } else if let Some((dest, src)) = func[inst].as_plain_set()
                && matches!(func[src].op, Op::SDiv | Op::SRem)
                && func.as_int(func[src].operand(1)).is_some_and(|divisor| divisor > 0)
                && facts.is_non_negative(func, func[src].operand(0), block)
                && cx.allow("divisions")
            {
                unsigned.push((inst, dest, func[src]));
            }
        }
    }

    let mut changed = Changed::Instructions.when(!decided.is_empty() || !unsigned.is_empty() || !wrapped.is_empty());
    for (inst, holds) in decided {
        changed = changed.max(Changed::ControlFlow.when(func[inst].is_terminator()));
        decide_condition(func, inst, holds);
    }
    for (inst, dest, signed) in unsigned {
        let op = if signed.op == Op::SDiv { Op::UDiv } else { Op::URem };
        let src = func.intern(Expr::new(op, signed.mode, signed.operands()).with_flags(signed.flags));
        func[inst].kind = InstKind::Set { dest: Dest::Reg(dest), src };
    }
    let mut edits = EditCursor::default();
    for (inst, dest, remainder) in wrapped {
        let (dividend, divisor, less) = (remainder.operand(0), remainder.operand(1), func.new_reg(remainder.mode));
        let (difference, is_below) = (func.binary(Op::Sub, dividend, divisor), func.cmp(Cond::Lt, dividend, divisor));
        edits.insert_before(func, inst, Inst::set(less, difference));
        let chosen = func.select(is_below, dividend, func.reg(less));
        edits.set(func, inst, dest, chosen);
    }
    edits.apply(func);
    changed
}

/// Whether a tree is the remainder of a register from 0 to below twice a constant. A mask is better for a power of two.
fn wraps_once(func: &Function, facts: &Facts<'_>, tree: ExprId, block: BlockId) -> bool {
    let (Op::SRem | Op::URem, &[dividend, divisor]) = (func[tree].op, func[tree].operands()) else { return false };
    let Some(divisor @ 3..) = func.as_int(divisor) else { return false };
    func[tree].mode.is_int()
        && divisor.count_ones() > 1
        && func.as_reg(dividend).is_some()
        && facts.at(func, dividend, block).read(true).is_within(Interval::new(0, 2 * i128::from(divisor) - 1))
}
