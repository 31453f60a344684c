//! Parts the two ways on from a call that has a handler, for those who make its edges themselves.
//!
//! ```text
//! call @f() handler(%threw, %e, %s) ...                   call @f()
//! %phi = %x                                     returned: %threw = 0
//! branch %threw, failed, next            =>               %phi = %x
//!                                                         jump next
//!                                               thrown:   %threw = 1
//!                                                         %phi = %x
//!                                                         jump failed
//! ```
//!
//! Where the block does not end so, both ways jump to the rest of it.

use super::split_block;
use crate::rtl::{BlockId, Cond, Function, Handler, Inst, InstId, InstKind, Lifetime, Mode, Op, Reg};

/// A call that has lost its handler, and is the last instruction of its block but for a jump to `returned`.
#[cfg_attr(not(feature = "backend"), expect(dead_code, reason = "only a backend follows the way that returns"))]
pub(crate) struct UnwindEdge {
    pub(crate) call: InstId,
    pub(crate) jump: InstId,
    pub(crate) handler: Handler,
    pub(crate) returned: BlockId,
    /// Nothing leads here yet. What does must set the exception and the selector.
    pub(crate) thrown: BlockId,
}

/// Parts the ways on from each call that has a handler and is `wanted`.
pub(crate) fn split_unwind_edges(func: &mut Function, wanted: impl Fn(InstId) -> bool) -> Vec<UnwindEdge> {
    let mut edges = Vec::new();
    for block in func.layout().to_vec() {
        // From the end, so that no instruction moves twice.
        for place in (0..func[block].insts.len()).rev() {
            let call = func[block].insts[place];
            if wanted(call)
                && let Some(handler) = func[call].take_handler()
            {
                edges.push(split(func, block, place, handler));
            }
        }
    }
    edges
}

fn split(func: &mut Function, block: BlockId, place: usize, handler: Handler) -> UnwindEdge {
    let call = func[block].insts[place];
    let origin = func[call].origin;
    let rest = split_block(func, block, place + 1);
    let [returned, thrown] = [(); 2].map(|()| func.new_block());
    let jump = func.terminator(block);
    func[jump] = Inst::jump(returned).at(origin);

    let one = func.int(Mode::I32, 1);
    let mut on_throw = vec![Inst::set(handler.threw, one).at(origin)];
    let mut on_return = handler.without_exception(func).map(|set| set.at(origin)).to_vec();
    let mut next = [rest; 2];
    if let Some(sides) = sides_of_test(func, rest, handler.threw) {
        for &id in func[rest].insts.split_last().map_or(&[][..], |(_, before)| before) {
            on_throw.push(func[id].clone());
            on_return.push(func[id].clone());
        }
        // It stays in the layout, but nothing reaches it.
        func.retain_insts(rest, |_, _| false);
        func.push(rest, InstKind::Unreachable.into());
        next = sides;
    }
    on_throw.push(Inst::jump(next[0]).at(origin));
    on_return.push(Inst::jump(next[1]).at(origin));
    if func[call].effects().is_some_and(|effects| effects.never_returns) {
        on_return = vec![Inst::from(InstKind::Unreachable).at(origin)];
    }
    on_throw.into_iter().for_each(|inst| _ = func.push(thrown, inst));
    on_return.into_iter().for_each(|inst| _ = func.push(returned, inst));
    UnwindEdge { call, jump, handler, returned, thrown }
}

/// Where a block goes if `threw` is 1 on entry, and where if it is 0, provided that it is simple enough to copy.
fn sides_of_test(func: &Function, block: BlockId, threw: Reg) -> Option<[BlockId; 2]> {
    let (&last, before) = func[block].insts.split_last()?;
    let is_simple = |inst: &Inst| match inst.kind {
        InstKind::Set { dest, .. } => dest.reg() != Some(threw) && !func[inst.clobbers].contains(&threw),
        _ => Lifetime::marked_by(inst).is_some(),
    };
    let InstKind::Branch { condition, targets: [then, otherwise], .. } = func[last].kind else { return None };
    if !before.iter().all(|&id| is_simple(&func[id])) {
        return None;
    }
    let test = &func[condition];
    let holds_on_throw = match test.op {
        Op::Reg(reg) if reg == threw => true,
        Op::Cmp(cond @ (Cond::Eq | Cond::Ne))
            if func.as_reg(test.operand(0)) == Some(threw) && func.as_int(test.operand(1)) == Some(0) =>
        {
            cond == Cond::Ne
        }
        _ => return None,
    };
    Some(if holds_on_throw { [then, otherwise] } else { [otherwise, then] })
}
