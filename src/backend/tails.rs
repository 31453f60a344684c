//! Tail merging, or cross-jumping: where blocks end with the same instructions and go to the same place, one of them
//! keeps those, and the others jump into it.
//!
//! ```text
//! a:    call f                      a:    call f
//!       mov rbx, rax                      jump tail
//!       jump join          =>       b:    call g
//! b:    call g                      tail: mov rbx, rax
//!       mov rbx, rax                join:
//! join:
//! ```
//!
//! The block that falls through keeps its tail, so that no path runs more jumps. Without one, only blocks outside the
//! innermost loops share theirs. Calls and precise instructions are never shared, since their addresses tell where they are from.

use regalloc2::{Block, Edit, Inst, InstOrEdit, Output};

use super::assembly::{Assembly, Label};
use super::code::{Code, Exit, Kind, part};
use super::layout::Layout;
use super::spills::{Spills, first_move};
use crate::rtl::{Function, HashMap};

/// A block is compared with at most this many others.
const MOST_HOSTS: usize = 12;
/// A further jump must save this many instructions.
const LEAST_FOR_JUMP: usize = 2;

/// A *step* is a move or an instruction, and is named by its block and its place there.
#[derive(Default)]
pub(super) struct Tails {
    /// The steps in whose place there is a jump.
    pub(super) cuts: HashMap<(usize, usize), Label>,
    /// The labels that come before steps.
    pub(super) entries: HashMap<(usize, usize), Vec<Label>>,
}

#[derive(Clone, Copy)]
enum Step {
    /// By its index among the allocator's.
    Move(usize),
    Inst(Inst),
}

pub(super) struct TailMerger<'a> {
    pub(super) func: &'a Function,
    pub(super) code: &'a Code,
    pub(super) allocation: &'a Output,
    pub(super) spills: &'a Spills,
}

impl TailMerger<'_> {
    /// Only blocks that pass `may_cut` lose their tails. One that loses all its steps leaves the layout.
    pub(super) fn merge(&self, layout: &mut Layout, out: &mut Assembly<'_>, may_cut: &[bool]) -> Tails {
        let code = self.code;
        // Each with its target, and whether it needs a jump to get there.
        let mut ends: Vec<(usize, bool, usize)> = Vec::new();
        for (place, &block) in layout.order.iter().enumerate() {
            if code.blocks[block].exit == Exit::Jump && layout.sizes[block] > 1 {
                let target = layout.target(code, block, 0);
                ends.push((target, layout.order.get(place + 1) != Some(&target), block));
            }
        }
        // The likelier block should be the one that keeps its tail.
        let frequency = |block: usize| code.blocks[block].frequency;
        ends.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(frequency(b.2).total_cmp(&frequency(a.2))));
        let (mut tails, mut is_gone) = (Tails::default(), vec![false; code.blocks.len()]);
        for group in ends.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
            let mut hosts: Vec<(usize, bool, Vec<Step>)> = Vec::new();
            for &(_, jumps, block) in group {
                let steps = self.steps(block);
                let shared = |(host, host_jumps, others): &(usize, bool, Vec<Step>)| {
                    let count =
                        steps.iter().rev().zip(others.iter().rev()).take_while(|(a, b)| self.is_same(**a, **b)).count();
                    let is_worth_jump = count >= LEAST_FOR_JUMP && !code.blocks[block].in_innermost_loop;
                    let pays = count == steps.len() || !host_jumps || is_worth_jump;
                    (count > 0 && pays).then_some((count, *host, others.len() - count))
                };
                let best = if jumps && may_cut[block] {
                    hosts.iter().rev().filter_map(shared).max_by_key(|it| it.0)
                } else {
                    None
                };
                match best {
                    Some((count, host, place)) if count == steps.len() => {
                        is_gone[block] = true;
                        tails.entries.entry((host, place)).or_default().push(Label(block));
                    }
                    Some((count, host, place)) => {
                        let label = out.new_label();
                        tails.cuts.insert((block, steps.len() - count), label);
                        tails.entries.entry((host, place)).or_default().push(label);
                    }
                    None if hosts.len() < MOST_HOSTS => hosts.push((block, jumps, steps)),
                    None => {}
                }
            }
        }
        layout.order.retain(|&block| !is_gone[block]);
        tails
    }

    /// All but the jump.
    fn steps(&self, block: usize) -> Vec<Step> {
        let mut moves = first_move(self.code, self.allocation, Block::new(block))..;
        let mut steps = Vec::new();
        for step in self.allocation.block_insts_and_edits(self.code, Block::new(block)) {
            match step {
                InstOrEdit::Inst(inst) => steps.push(Step::Inst(inst)),
                InstOrEdit::Edit(_) => steps.extend(moves.next().map(Step::Move)),
            }
        }
        steps.pop();
        steps
    }

    fn is_same(&self, first: Step, second: Step) -> bool {
        let code = self.code;
        match (first, second) {
            (Step::Move(first), Step::Move(second)) => {
                let parts = |index: usize| {
                    let Edit::Move { from, to } = self.allocation.edits[index].1;
                    (from, to, self.spills.move_modes[index])
                };
                parts(first) == parts(second)
            }
            (Step::Inst(first), Step::Inst(second)) => {
                let parts = |inst: Inst| {
                    let own = &code.insts[inst.index()];
                    let Kind::Pattern { rule, args, .. } = &own.kind else { return None };
                    let is_precise = own.source.is_some_and(|id| self.func[id].precise);
                    (!is_precise).then(|| (*rule, part(&code.args, args), self.allocation.inst_allocs(inst)))
                };
                parts(first).is_some_and(|first| Some(first) == parts(second))
            }
            _ => false,
        }
    }
}
