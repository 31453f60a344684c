//! Divides a loop into its common path and its rare paths.
//!
//! An edge is rare if its branch's weights say so. Without weights, one that leads to a call is guessed
//! to be rare if it is taken when two values are equal, or when a cell has reached a limit:
//!
//! ```text
//! %used = load [%buffer]
//! branch (geu %used, %room), slow, next      ; `slow` calls, and `next` stores to [%buffer]
//! ```

use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::{Alias, Overlap};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{Access, BlockId, Cond, ExprId, Function, HashSet, InstKind, Op};

/// A side of a branch is rare if the other is at least this many times likelier.
const RARE_ODDS: u32 = 32;
/// The odds against a guessed equality.
const EQUALITY_ODDS: u32 = 8;
/// Through how many operations a test is followed back to a cell.
const FARTHEST_CELL: u32 = 3;

/// Why an edge is taken to be rare, from the least sure reason to the surest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rarity {
    Equality,
    Limit,
    Stated,
}

impl Rarity {
    /// The odds against the edge, unless its branch has weights.
    pub(super) fn guessed_odds(self) -> Option<u32> {
        match self {
            Rarity::Equality => Some(EQUALITY_ODDS),
            Rarity::Limit => Some(RARE_ODDS),
            Rarity::Stated => None,
        }
    }
}

pub(super) struct RarePaths {
    /// Those that lead off the common path and stay in the loop.
    pub(super) edges: Vec<(BlockId, BlockId)>,
    /// That of the least sure edge.
    pub(super) rarity: Rarity,
    /// The blocks that a trip can reach without a rare edge, and the others. Both are in the loop's order.
    pub(super) common: Vec<BlockId>,
    rare: Vec<BlockId>,
    is_common: HashSet<BlockId>,
}

impl RarePaths {
    /// `None` if the loop has no rare path, or cannot go round without one.
    pub(super) fn find(func: &Function, cx: &mut Context<'_>, flow: &Flow, id: LoopId) -> Option<RarePaths> {
        let (blocks, header) = (flow.loops.blocks(id), flow.loops.header(id));
        let calling: Vec<BlockId> = blocks.iter().copied().filter(|&block| calls(func, block)).collect();
        let (mut edges, mut rarity) = (Vec::new(), Rarity::Stated);
        let mut is_common = HashSet::from_iter([header]);
        let mut goes_round = false;
        for &block in blocks {
            if !is_common.contains(&block) {
                continue;
            }
            let rare_side = rare_side(func, cx, flow, id, block, &calling);
            for &next in flow.cfg.succs(block).iter().filter(|&&next| flow.loops.contains(id, next)) {
                match rare_side {
                    Some((side, why)) if side == next => {
                        edges.push((block, next));
                        rarity = rarity.min(why);
                    }
                    _ if next == header => goes_round = true,
                    _ => _ = is_common.insert(next),
                }
            }
        }
        if edges.is_empty() || !goes_round {
            return None;
        }
        let (common, rare) = blocks.iter().copied().partition(|block| is_common.contains(block));
        Some(RarePaths { edges, rarity, common, rare, is_common })
    }

    pub(super) fn is_common(&self, block: BlockId) -> bool {
        self.is_common.contains(&block)
    }

    pub(super) fn rare_blocks(&self) -> &[BlockId] {
        &self.rare
    }

    pub(super) fn common_calls(&self, func: &Function) -> bool {
        self.common.iter().any(|&block| calls(func, block))
    }

    pub(super) fn rare_calls(&self, func: &Function) -> bool {
        self.rare.iter().any(|&block| calls(func, block))
    }
}

/// Whether the block has a call or an opaque instruction that must stay in order.
fn calls(func: &Function, block: BlockId) -> bool {
    func[block].insts.iter().any(|&inst| func[inst].effects().is_some_and(|effects| effects.is_observable()))
}

/// The rare one of two targets that are both in the loop. `calling` has the loop's blocks that call.
fn rare_side(
    func: &Function,
    cx: &mut Context<'_>,
    flow: &Flow,
    id: LoopId,
    block: BlockId,
    calling: &[BlockId],
) -> Option<(BlockId, Rarity)> {
    let InstKind::Branch { condition, targets, weights } = func[func.terminator(block)].kind else { return None };
    if flow.loops.loop_of(block) != Some(id) || !targets.iter().all(|&target| flow.loops.contains(id, target)) {
        return None;
    }
    // A block that the common path gets to anyway would gain nothing by a copy.
    let is_apart = |side: usize| targets[0] != targets[1] && flow.cfg.preds(targets[side]).len() == 1;
    if let Some(weights) = weights {
        let is_rare = |side: usize| weights[side] <= weights[1 - side] / RARE_ODDS && weights[1 - side] > 0;
        return (0..2).find(|&side| is_rare(side) && is_apart(side)).map(|side| (targets[side], Rarity::Stated));
    }
    let leads_to_call = |side| is_apart(side) && calling.iter().any(|&call| flow.doms.dominates(targets[side], call));
    let side = (0..2).find(|&side| leads_to_call(side) && !leads_to_call(1 - side))?;
    let chains = cx.chains(func);
    let test = chains.expand(func, condition);
    let Op::Cmp(cond) = func[test].op else { return None };
    let cond = if side == 0 { cond } else { cond.inverse() };
    let cells = Cells { func, flow, chains: &chains, alias: cx.alias(flow, &chains), id };
    if cond != Cond::Ne && !cond.is_float() && cells.reads_one(test, FARTHEST_CELL) {
        Some((targets[side], Rarity::Limit))
    } else {
        (cond == Cond::Eq).then_some((targets[side], Rarity::Equality))
    }
}

/// The invariant addresses that a loop stores to.
struct Cells<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    alias: Alias<'a>,
    id: LoopId,
}

impl Cells<'_> {
    /// Whether a tree's value comes from a cell, through at most `steps` definitions.
    fn reads_one(&self, tree: ExprId, steps: u32) -> bool {
        let (func, mut found) = (self.func, false);
        func.for_each_load(tree, &mut |load| found |= self.is_cell(load));
        let comes_from_cell = |reg| {
            let source = self.chains.def_inst(reg).and_then(|inst| func[inst].as_set());
            source.is_some_and(|(_, src)| self.reads_one(src, steps - 1))
        };
        found || steps > 0 && !func.has_load(tree) && func.regs_read(tree).into_iter().any(comes_from_cell)
    }

    fn is_cell(&self, load: Access) -> bool {
        let Cells { func, flow, chains, alias, id } = *self;
        let at = alias.locate(func, load);
        let insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
        let mut stores = insts.filter_map(|&inst| func.store_of(&func[inst]));
        at.base.is_some_and(|base| is_set_outside(func, flow, chains, base, id))
            && stores.any(|(store, _)| alias.overlap(func, &alias.locate(func, store), &at, None) == Overlap::Exact)
    }
}
