//! Uses what dominating branches and the ranges of values imply. It decides branches and selects,
//! such as the guards that inversion repeats down a nest, and finds divisions that need no sign.
//!
//! ```text
//!       branch (gt %n, 0), test, exit                branch (gt %n, 0), test, exit
//! test: branch (ne %n, 0), body, exit    =>    test: jump body
//! body: %q = sdiv %n, 10                       body: %q = udiv %n, 10
//! ```

use crate::passes::loops::body::{condition_of, decide_condition};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Dest, Expr, Function, InstKind, Op};

pub(crate) const PASS: Pass = Pass::new("implied", "removes tests that earlier branches or ranges decide", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let facts = cx.facts(func, &flow, &chains);
    let (mut decided, mut unsigned) = (Vec::new(), Vec::new());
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
                && matches!(func[src].op, Op::SDiv | Op::SRem)
                && func.as_int(func[src].operand(1)).is_some_and(|divisor| divisor > 0)
                && facts.is_non_negative(func, func[src].operand(0), block)
                && cx.allow("divisions")
            {
                unsigned.push((inst, dest, func[src]));
            }
        }
    }

    let mut changed = Changed::Instructions.when(!decided.is_empty() || !unsigned.is_empty());
    for (inst, holds) in decided {
        changed = changed.max(Changed::ControlFlow.when(func[inst].is_terminator()));
        decide_condition(func, inst, holds);
    }
    for (inst, dest, signed) in unsigned {
        let op = if signed.op == Op::SDiv { Op::UDiv } else { Op::URem };
        let src = func.intern(Expr::new(op, signed.mode, signed.operands()).with_flags(signed.flags));
        func[inst].kind = InstKind::Set { dest: Dest::Reg(dest), src };
    }
    changed
}
