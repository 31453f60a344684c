//! A loop as a region to copy: what the passes that copy loops share.

use std::fmt;

use crate::analysis::Frequencies;
use crate::analysis::size::block_size;
use crate::cfg::{Flow, LoopForm, LoopId, can_clone, clone_blocks, redirect, remove_unreachable};
use crate::passes::{Changed, Context, Remark};
use crate::rtl::{BlockId, ExprId, Function, IdMap, Inst, InstId, InstKind, Op, Origin};

/// Why a loop was left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of reason, for programs, as in a [`Remark`].
    pub code: &'static str,
    /// The reason, for people.
    pub reason: &'static str,
}

impl Refusal {
    pub(crate) const NO_BUDGET: Refusal = Refusal::new("no-budget", "the function may not grow that much");
    pub(crate) const NO_COUNT: Refusal = Refusal::new("unknown-count", "its trips cannot be counted before it starts");
    pub(crate) const TOO_LARGE: Refusal = Refusal::new("too-large", "the copies would be too large");
    pub(crate) const CONVERGENT: Refusal =
        Refusal::new("convergent", "a convergent operation must not come under a new condition");
    pub(crate) const COLD: Refusal = Refusal::new("cold", "it does little of its function's work");
    pub(crate) const SECONDARY: Refusal = Refusal::new("secondary", "it is a remainder or a fallback");

    pub(crate) const fn new(code: &'static str, reason: &'static str) -> Refusal {
        Refusal { code, reason }
    }

    pub(crate) fn remark(self, func: &Function, header: BlockId) -> Remark {
        Remark::declined(self.code, self.reason).in_loop(func, header)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.reason)
    }
}

impl std::error::Error for Refusal {}

/// A loop that can be copied. It needs no analysis once made, so many loops can be edited in turn.
pub(crate) struct Body {
    pub(crate) preheader: BlockId,
    pub(crate) header: BlockId,
    pub(crate) blocks: Vec<BlockId>,
}

impl Body {
    pub(crate) fn new(func: &Function, flow: &Flow, id: LoopId) -> Result<Body, Refusal> {
        let blocks = flow.loops.blocks(id);
        can_clone(func, blocks).map_err(|reason| Refusal::new("cannot-copy", reason))?;
        let preheader = flow.loops.preheader(func, &flow.cfg, id);
        let preheader = preheader.ok_or(Refusal::new("cannot-copy", "a computed goto enters it"))?;
        Ok(Body { preheader, header: flow.loops.header(id), blocks: blocks.to_vec() })
    }

    pub(crate) fn insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = &'a Inst> {
        self.blocks.iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst])
    }

    pub(crate) fn is_convergent(&self, func: &Function) -> bool {
        self.insts(func).any(|inst| inst.effects().is_some_and(|effects| effects.convergent))
    }

    /// Copies one trip, whose back edges lead to `next`, and gives its first block. Each `settled`
    /// block of the copy jumps to the block paired with it, both named by their originals.
    pub(crate) fn copy_trip(&self, func: &mut Function, settled: &[(BlockId, BlockId)], next: BlockId) -> BlockId {
        let cloned = clone_blocks(func, &self.blocks, Some(self.header));
        for &block in &self.blocks {
            weigh_leaving(func, cloned.of(block), func.terminator(block));
        }
        self.link(func, |block| cloned.of(block), settled, next);
        // Only the loop itself keeps its name, by which remarks know it.
        func[cloned.of(self.header)].name = None;
        cloned.of(self.header)
    }

    /// The first of `count` [copies](Body::copy_trip) in a row.
    pub(crate) fn copy_trips(
        &self,
        func: &mut Function,
        count: u32,
        settled: &[(BlockId, BlockId)],
        next: BlockId,
    ) -> BlockId {
        (0..count).fold(next, |next, _| self.copy_trip(func, settled, next))
    }

    /// Does to the loop itself what [`Body::copy_trip`] does to a copy. No copy may be made afterwards.
    pub(crate) fn link_original(&self, func: &mut Function, settled: &[(BlockId, BlockId)], next: BlockId) {
        self.link(func, |block| block, settled, next);
    }

    fn link(
        &self,
        func: &mut Function,
        of: impl Fn(BlockId) -> BlockId,
        settled: &[(BlockId, BlockId)],
        next: BlockId,
    ) {
        for &(block, way) in settled {
            settle(func, of(block), of(way));
        }
        for &block in &self.blocks {
            redirect(func, of(block), of(self.header), next);
        }
    }

    /// Makes the code before the loop go to `start`.
    pub(crate) fn enter_at(&self, func: &mut Function, start: BlockId) {
        redirect(func, self.preheader, self.header, start);
    }

    /// The source position for new code round the loop.
    pub(crate) fn origin(&self, func: &Function) -> Origin {
        func[func.terminator(self.preheader)].origin
    }

    /// Adds instructions at the end of the preheader.
    pub(crate) fn push_before(&self, func: &mut Function, insts: impl IntoIterator<Item = Inst>) {
        for inst in insts {
            func.push_before_terminator(self.preheader, inst);
        }
    }

    /// A new block with these instructions, at the loop's source position.
    pub(crate) fn new_block(&self, func: &mut Function, name: &str, insts: impl IntoIterator<Item = Inst>) -> BlockId {
        let (block, origin) = (func.new_block(), self.origin(func));
        func[block].name = Some(format!("{}.{name}", func[self.header].name.as_deref().unwrap_or("loop")).into());
        for inst in insts {
            func.push(block, inst.at(origin));
        }
        block
    }
}

/// A copy of a trip may end up outside the loop, where nothing else would show that its exits are
/// unlikely. An exit is a target that the copy shares with its `original`.
fn weigh_leaving(func: &mut Function, copy: BlockId, original: InstId) {
    let terminator = func.terminator(copy);
    let (InstKind::Branch { targets: old, weights: None, .. }, &InstKind::Branch { condition, targets, .. }) =
        (&func[original].kind, &func[terminator].kind)
    else {
        return;
    };
    let leaves = [0, 1].map(|side| targets[side] == old[side]);
    let is_doomed = targets.iter().any(|&target| func[func.terminator(target)].kind == InstKind::Unreachable);
    if leaves[0] != leaves[1] && !is_doomed {
        let weights = Some(leaves.map(|leaves| if leaves { 1 } else { Frequencies::STAY_ODDS }));
        func[terminator].kind = InstKind::Branch { condition, targets, weights };
    }
}

/// Makes a block's terminator a jump to one of its targets.
pub(crate) fn settle(func: &mut Function, block: BlockId, way: BlockId) {
    let terminator = func.terminator(block);
    func[terminator].kind = InstKind::Jump(way);
}

/// The condition of a branch, or of the select that an instruction consists of, if it is one integer
/// and testing it has no effect and cannot fail.
pub(crate) fn condition_of(func: &Function, inst: InstId) -> Option<ExprId> {
    let (condition, whole) = match func[inst].kind {
        InstKind::Branch { condition, .. } => (condition, condition),
        InstKind::Set { src, .. } if func[src].op == Op::Select => (func[src].operand(0), src),
        _ => return None,
    };
    (func[condition].mode.is_int() && func.is_speculatable(whole) && !func[inst].precise).then_some(condition)
}

/// Makes an instruction that has a [condition](condition_of) do what it does for this outcome.
pub(crate) fn decide_condition(func: &mut Function, inst: InstId, holds: bool) {
    func[inst].kind = match func[inst].kind {
        InstKind::Branch { targets, .. } => InstKind::Jump(targets[usize::from(!holds)]),
        InstKind::Set { dest, src } => InstKind::Set { dest, src: func[src].operand(if holds { 1 } else { 2 }) },
        _ => return,
    };
}

/// What the policies know about a loop before they look closely.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outline {
    /// By [`block_size`], inner loops included.
    pub(crate) size: usize,
    /// It or a loop around it is a remainder or a fallback.
    pub(crate) secondary: bool,
}

pub(crate) fn outline_loops(func: &Function, flow: &Flow) -> IdMap<LoopId, Outline> {
    let loops = &flow.loops;
    let mut outlines = IdMap::filled(loops.len(), Outline::default());
    for id in loops.all() {
        let inherited = loops.parent(id).is_some_and(|parent| outlines[parent].secondary);
        outlines[id].secondary = inherited || func[loops.header(id)].hints.secondary;
    }
    for id in loops.all().rev() {
        outlines[id].size += loops.own_blocks(id).map(|block| block_size(func, block)).sum::<usize>();
        if let Some(parent) = loops.parent(id) {
            outlines[parent].size += outlines[id].size;
        }
    }
    outlines
}

/// For a library call: gives loops their preheaders and latches, and finds the one with this header.
pub(crate) fn find_loop(func: &mut Function, cx: &mut Context<'_>, header: BlockId) -> Result<(LoopId, Body), Refusal> {
    let not_a_loop = Refusal::new("not-a-loop", "the block heads no loop");
    // The caller may have edited the function since the context last saw it.
    cx.invalidate(Changed::ControlFlow);
    if !func.has_block(header) || cx.flow(func).loops.headed_by(header).is_none() {
        return Err(not_a_loop);
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let id = flow.loops.headed_by(header).ok_or(not_a_loop)?;
    Ok((id, Body::new(func, &flow, id)?))
}

/// Ends a round of copying: drops the blocks that it left unreachable, and lays the rest out in order.
pub(crate) fn finish_copying(func: &mut Function, cx: &mut Context<'_>) {
    cx.invalidate(Changed::ControlFlow);
    func.selected = false;
    let flow = cx.flow(func);
    remove_unreachable(func, &flow.cfg);
    let labelled = func.layout().iter().filter(|&&block| !flow.cfg.is_reachable(block));
    func.set_layout(flow.loops.order().iter().chain(labelled).copied().collect());
}
