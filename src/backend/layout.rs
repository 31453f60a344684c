//! The order of blocks in the output, chosen after allocation so that few jumps are executed.
//!
//! Blocks are joined into chains along their edges (Pettis and Hansen, "Profile guided code
//! positioning"). Edges that would otherwise cost a jump go first; a branch costs the same
//! instruction whether it is taken or not.

use regalloc2::Output;

use super::code::{Code, Exit};

/// A block that runs less often than this, for each run of the block that it jumps to, stands aside.
const RARE_SHARE: f64 = 0.12;
/// A loop is aligned if it runs this often in each call.
const ALIGNED_FREQUENCY: f64 = 4.0;

/// How much it matters that an edge falls through, the most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    SavesJump,
    SavesLittle,
    BackEdge,
}

pub(super) struct Layout {
    /// The blocks that are emitted, in order.
    pub(super) order: Vec<usize>,
    /// For each block, where control really goes: past any block that only jumps.
    destinations: Vec<usize>,
    /// For each block, its instructions and moves.
    pub(super) sizes: Vec<u32>,
}

impl Layout {
    pub(super) fn new(code: &Code, allocation: &Output) -> Layout {
        let mut edits = allocation.edits.iter().peekable();
        let size_of = |block: &super::code::CodeBlock| {
            let moves = std::iter::from_fn(|| edits.next_if(|edit| edit.0.inst().index() < block.insts.end as usize));
            block.insts.len() as u32 + moves.count() as u32
        };
        let sizes = code.blocks.iter().map(size_of).collect();
        let mut layout = Layout { order: Vec::new(), destinations: Vec::new(), sizes };
        layout.thread_jumps(code);
        layout.chain(code, 0, |_| true);
        layout
    }

    /// Where a block's edge with this index really leads.
    pub(super) fn target(&self, code: &Code, block: usize, index: usize) -> usize {
        self.destinations[code.targets(block)[index].index()]
    }

    pub(super) fn targets(&self, code: &Code, block: usize) -> impl Iterator<Item = usize> {
        code.targets(block).iter().map(|target| self.destinations[target.index()])
    }

    /// For each block, how many edges lead to it.
    pub(super) fn edges_into(&self, code: &Code) -> Vec<u32> {
        let mut counts = vec![0; code.blocks.len()];
        self.order.iter().flat_map(|&block| self.targets(code, block)).for_each(|to| counts[to] += 1);
        counts
    }

    /// For each block, whether a jump table or a jump to a computed address may lead to it.
    pub(super) fn indirect_targets(&self, code: &Code) -> Vec<bool> {
        let mut is_target: Vec<bool> = code.blocks.iter().map(|block| block.label.is_some()).collect();
        for &from in self.order.iter().filter(|&&block| code.blocks[block].exit == Exit::Table) {
            self.targets(code, from).for_each(|to| is_target[to] = true);
        }
        is_target
    }

    /// For each block, whether a hot inner loop jumps backwards to it.
    pub(super) fn hot_loop_tops(&self, code: &Code) -> Vec<bool> {
        let (mut seen, mut tops) = (vec![false; code.blocks.len()], vec![false; code.blocks.len()]);
        for &from in &self.order {
            seen[from] = true;
            let block = &code.blocks[from];
            if !block.in_innermost_loop || block.exit == Exit::Table {
                continue;
            }
            for to in self.targets(code, from) {
                let is_hot = block.frequency >= ALIGNED_FREQUENCY.max(code.blocks[to].frequency / 2.0);
                tops[to] |= seen[to] && is_hot && code.blocks[to].loop_depth == block.loop_depth;
            }
        }
        tops
    }

    /// For each block, whether one of these leads to it, or a label whose address is taken.
    pub(super) fn reached_from(&self, code: &Code, starts: impl Iterator<Item = usize>) -> Vec<bool> {
        let labelled = (0..code.blocks.len()).filter(|&block| code.blocks[block].label.is_some());
        let (mut pending, mut is_reached): (Vec<usize>, _) =
            (starts.chain(labelled).collect(), vec![false; code.blocks.len()]);
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(self.targets(code, block));
            }
        }
        is_reached
    }

    /// Lays out only what these blocks lead to, and begins with the first of them unless that is inside a loop.
    pub(super) fn start_at(&mut self, code: &Code, starts: &[usize]) {
        let is_reached = self.reached_from(code, starts.iter().copied());
        self.chain(code, starts[0], |block| is_reached[block]);
    }

    fn thread_jumps(&mut self, code: &Code) {
        let is_empty = |block: usize| {
            block != 0
                && self.sizes[block] == 1
                && code.blocks[block].exit == Exit::Jump
                && code.blocks[block].label.is_none()
        };
        let mut known: Vec<Option<usize>> = vec![None; code.blocks.len()];
        let mut path = Vec::new();
        for start in 0..code.blocks.len() {
            let mut at = start;
            while known[at].is_none() && is_empty(at) {
                // Until the end is found, it leads to itself, which is right for a cycle of empty blocks.
                known[at] = Some(at);
                path.push(at);
                at = code.targets(at)[0].index();
            }
            let end = *known[at].get_or_insert(at);
            path.drain(..).for_each(|block| known[block] = Some(end));
        }
        self.destinations = known.into_iter().flatten().collect();
    }

    /// The edges along which control may fall through, the most deserving first.
    fn edges(&self, code: &Code) -> Vec<(usize, usize)> {
        let mut edges = Vec::new();
        for (from, block) in code.blocks.iter().enumerate().filter(|&(from, _)| self.destinations[from] == from) {
            let mut add = |rank: Rank, weight: f64, to| edges.push((rank, weight, from, to));
            match block.exit {
                Exit::Jump => {
                    let to = self.target(code, from, 0);
                    let is_rare = block.frequency < RARE_SHARE * code.blocks[to].frequency;
                    add(if is_rare { Rank::SavesLittle } else { Rank::SavesJump }, block.frequency, to);
                }
                Exit::Branch => {
                    let sides = [0, 1].map(|index| self.target(code, from, index));
                    // The branch at the bottom of a loop is the one to take, so its way out is like a jump.
                    let forward_rank =
                        if sides.iter().all(|&to| to > from) { Rank::SavesLittle } else { Rank::SavesJump };
                    for (to, chance) in sides.into_iter().zip([block.taken, 1.0 - block.taken]) {
                        add(if to <= from { Rank::BackEdge } else { forward_rank }, block.frequency * chance, to);
                    }
                }
                Exit::Unwind { .. } => add(Rank::SavesJump, block.frequency, self.target(code, from, 1)),
                _ => {}
            }
        }
        edges.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        edges.into_iter().map(|edge| (edge.2, edge.3)).collect()
    }

    fn chain(&mut self, code: &Code, start: usize, is_kept: impl Fn(usize) -> bool) {
        let count = code.blocks.len();
        let (mut next, mut follows) = (vec![None; count], vec![false; count]);
        // For the first and the last block of a chain, its other end.
        let mut other_end: Vec<usize> = (0..count).collect();
        let may_fall = |&(from, to): &(usize, usize)| is_kept(from) && (to != start || code.blocks[to].loop_depth > 0);
        for (from, to) in self.edges(code).into_iter().filter(may_fall) {
            if next[from].is_none() && !follows[to] && other_end[from] != to {
                (next[from], follows[to]) = (Some(to), true);
                let (first, last) = (other_end[from], other_end[to]);
                (other_end[first], other_end[last]) = (last, first);
            }
        }
        let mut heads: Vec<usize> = (0..count)
            .filter(|&block| self.destinations[block] == block && !follows[block] && is_kept(block))
            .collect();
        let chain_from = |head| std::iter::successors(Some(head), |&block: &usize| next[block]);
        heads.sort_by_cached_key(|&head| (head != start, chain_from(head).all(|block| code.blocks[block].is_cold)));
        self.order = heads.into_iter().flat_map(chain_from).collect();
    }
}
