//! Loop inversion, or rotation: turns a top-tested loop into a guarded, bottom-tested one, by copying its
//! chain of header conditions in front of it. The body is then certain to run, and a trip needs one branch.
//!
//! ```text
//! test:  branch (lt %i, %n), body, done    guard:  branch (lt %i, %n), body, done
//! body:  BODY                              body:   BODY
//!        jump test                         test:   branch (lt %i, %n), body, done
//! ```

use crate::cfg::{Flow, LoopForm, LoopId, can_clone, clone_blocks, redirect};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Function, InstId, InstKind};

pub(crate) const PASS: Pass =
    Pass::new("invert", "turns top-tested loops into guarded bottom-tested ones", run).for_loops();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let mut plans = Vec::new();
    for id in flow.loops.all() {
        let header = flow.loops.header(id);
        let Some(preheader) = flow.loops.preheader(func, &flow.cfg, id) else { continue };
        if exit_and_next(func, &flow, id, header).is_none() || is_bottom_tested(func, &flow, id) {
            continue;
        }
        match condition_chain(func, &flow, cx, id) {
            Ok(chain) if cx.allow("inverted") => {
                cx.remark(func, || Remark::done("inverted", "the exit test moved to the bottom").in_loop(func, header));
                plans.push((preheader, chain));
            }
            Ok(_) => {}
            Err(why) => cx.remark(func, || Remark::declined("not-inverted", why).in_loop(func, header)),
        }
    }
    for (preheader, Chain { tests, body }) in &plans {
        func[*body].hints = std::mem::take(&mut func[tests[0]].hints);
        let guard = clone_blocks(func, tests, None).of(tests[0]);
        redirect(func, *preheader, tests[0], guard);
    }
    Changed::ControlFlow.when(!plans.is_empty())
}

struct Chain {
    /// The header and the tests that follow it.
    tests: Vec<BlockId>,
    /// The new header.
    body: BlockId,
}

/// The outer and the inner successor of a block that ends in a test of the loop.
fn exit_and_next(func: &Function, flow: &Flow, id: LoopId, block: BlockId) -> Option<(BlockId, BlockId)> {
    let InstKind::Branch { targets: [first, second], .. } = func[func.terminator(block)].kind else { return None };
    [(first, second), (second, first)].into_iter().find(|&(exit, _)| !flow.loops.contains(id, exit))
}

/// The instructions of a block that will cost something: not its copies or its terminator.
fn work(func: &Function, block: BlockId) -> usize {
    let is_copy = |&inst: &InstId| func[inst].as_set().is_some_and(|(_, src)| func[src].is_leaf());
    func[block].insts.iter().filter(|inst| !is_copy(inst)).count() - 1
}

/// Whether nothing but copies lies between a test of the loop and its back edge.
fn is_last_test(func: &Function, flow: &Flow, id: LoopId, block: BlockId) -> bool {
    let header = flow.loops.header(id);
    let leads_straight_back = |next: BlockId| work(func, next) == 0 && flow.cfg.succs(next) == [header];
    exit_and_next(func, flow, id, block).is_some_and(|(_, next)| next == header || leads_straight_back(next))
}

fn is_bottom_tested(func: &Function, flow: &Flow, id: LoopId) -> bool {
    flow.loops.latches(&flow.cfg, id).all(|latch| {
        is_last_test(func, flow, id, latch)
            || matches!(flow.cfg.preds(latch), &[test] if is_last_test(func, flow, id, test))
    })
}

fn condition_chain(func: &Function, flow: &Flow, cx: &Context<'_>, id: LoopId) -> Result<Chain, &'static str> {
    let mut room = if cx.for_size { 0 } else { cx.target.limits().invert_size as usize };
    let mut chain = Chain { tests: Vec::new(), body: flow.loops.header(id) };
    let mut first_exit = None;
    let refusal = loop {
        let block = chain.body;
        let Some((exit, next)) = exit_and_next(func, flow, id, block) else { break "it is not tested at the top" };
        if *first_exit.get_or_insert(exit) != exit
            || flow.cfg.preds(next).len() > 1
            || is_last_test(func, flow, id, block)
        {
            break "no body follows its test";
        }
        if let Err(why) = can_clone(func, &[block]) {
            break why;
        }
        if func[block].insts.iter().any(|&inst| func[inst].effects().is_some_and(|effects| effects.convergent)) {
            break "its test has a convergent operation";
        }
        let Some(left) = room.checked_sub(work(func, block) + 1) else { break "its test is too large to copy" };
        room = left;
        chain.tests.push(block);
        chain.body = next;
    };
    if chain.tests.is_empty() { Err(refusal) } else { Ok(chain) }
}
