//! Loop inversion, or rotation: turns a top-tested loop into a guarded, bottom-tested one, by copying its
//! chain of header conditions in front of it. The body is then certain to run, and a trip needs one branch.
//!
//! ```text
//! test:  branch (lt %i, %n), body, done    guard:  branch (lt %i, %n), body, done
//! body:  BODY                              body:   BODY
//!        jump test                         test:   branch (lt %i, %n), body, done
//! ```

use super::checks::is_failing_edge;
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
        if exit_and_next(func, &flow, id, header).is_none() {
            continue;
        }
        let tests = Tests::new(func, &flow, id);
        if tests.is_bottom_tested() {
            continue;
        }
        match tests.condition_chain(cx) {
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

/// The exit tests of one loop.
struct Tests<'a> {
    func: &'a Function,
    flow: &'a Flow,
    id: LoopId,
    /// Whether some exit is no check. If none is, they all count as the loop's own.
    has_ordinary_exit: bool,
}

impl<'a> Tests<'a> {
    fn new(func: &'a Function, flow: &'a Flow, id: LoopId) -> Tests<'a> {
        let is_ordinary = |block| {
            exit_and_next(func, flow, id, block).is_some_and(|(exit, _)| !is_failing_edge(func, flow, block, exit))
        };
        Tests { func, flow, id, has_ordinary_exit: flow.loops.own_blocks(id).any(is_ordinary) }
    }

    fn is_check(&self, block: BlockId, exit: BlockId) -> bool {
        self.has_ordinary_exit && is_failing_edge(self.func, self.flow, block, exit)
    }

    /// Whether nothing but copies lies between a test of the loop and its back edge.
    fn is_last_test(&self, block: BlockId) -> bool {
        let Tests { func, flow, id, .. } = *self;
        let header = flow.loops.header(id);
        let leads_straight_back = |next: BlockId| work(func, next) == 0 && flow.cfg.succs(next) == [header];
        exit_and_next(func, flow, id, block)
            .is_some_and(|(exit, next)| !self.is_check(block, exit) && (next == header || leads_straight_back(next)))
    }

    fn is_bottom_tested(&self) -> bool {
        let Flow { cfg, loops, .. } = self.flow;
        loops
            .latches(cfg, self.id)
            .all(|latch| self.is_last_test(latch) || matches!(cfg.preds(latch), &[test] if self.is_last_test(test)))
    }

    /// The tests at the top, and the checks among them.
    fn condition_chain(&self, cx: &Context<'_>) -> Result<Chain, &'static str> {
        let Tests { func, flow, id, .. } = *self;
        let mut room = if cx.for_size { 0 } else { cx.target.limits().invert_size as usize };
        let (mut block, mut passed) = (flow.loops.header(id), Vec::new());
        let (mut chain, mut first_exit) = (None, None);
        let refusal = loop {
            let Some((exit, next)) = exit_and_next(func, flow, id, block) else { break "it is not tested at the top" };
            let is_check = self.is_check(block, exit);
            if !is_check && *first_exit.get_or_insert(exit) != exit
                || flow.cfg.preds(next).len() > 1
                || self.is_last_test(block)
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
            passed.push(block);
            if !is_check {
                chain = Some(Chain { tests: passed.clone(), body: next });
            }
            block = next;
        };
        chain.ok_or(refusal)
    }
}
