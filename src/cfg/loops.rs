//! The forest of natural loops. A cycle with several ways in is no loop: its blocks belong to the
//! loop around it, which is marked as holding an irreducible region.

use std::ops::Range;

use super::{Cfg, Dominators};
use crate::rtl::{BlockId, Function, Id, IdLists, IdMap, InstKind, dense_id};

dense_id! {
    /// A loop. Each is numbered before the loops inside it, and those follow it without a gap.
    pub LoopId;
}

#[derive(Clone, Debug)]
struct Loop {
    header: BlockId,
    parent: Option<LoopId>,
    depth: u32,
    /// Its blocks' places in the forest's order.
    places: Range<u32>,
    /// One past the number of the last loop inside it.
    end: u32,
    holds_irreducible: bool,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    innermost: Option<LoopId>,
    place: u32,
    irreducible_entry: bool,
}

/// Every natural loop of a function, and how they nest.
#[derive(Clone, Debug)]
pub struct LoopForest {
    loops: Vec<Loop>,
    members: IdMap<BlockId, Member>,
    order: Vec<BlockId>,
    irreducible: bool,
}

impl LoopForest {
    /// Finds the loops. Back edges to one header make one loop.
    pub fn new(func: &Function, cfg: &Cfg, doms: &Dominators) -> LoopForest {
        let outside = Member { innermost: None, place: u32::MAX, irreducible_entry: false };
        let members = IdMap::filled(func.block_bound(), outside);
        let order = Vec::with_capacity(cfg.rpo().len());
        let mut forest = LoopForest { loops: Vec::new(), members, order, irreducible: false };
        forest.arrange(func, cfg, doms);
        for &block in cfg.rpo() {
            let retreats = |&pred: &BlockId| cfg.rpo_number(pred) >= cfg.rpo_number(block);
            for &pred in cfg.preds(block).iter().rev().take_while(|pred| retreats(pred)) {
                if !doms.dominates(block, pred) {
                    forest.mark_irreducible(pred, block);
                }
            }
        }
        forest
    }

    /// Lays the blocks out in reverse postorder, but with each loop drawn together at its header.
    fn arrange(&mut self, func: &Function, cfg: &Cfg, doms: &Dominators) {
        let (owner, is_header) = enclosing_headers(func, cfg, doms);
        let entry = func.entry();
        let owned = cfg.rpo().iter().map(|&block| (owner[block].unwrap_or(entry), block));
        let contents = IdLists::group(func.block_bound(), owned);
        let mut stack = vec![(None::<LoopId>, contents[entry].iter())];
        while let Some((current, rest)) = stack.last_mut() {
            let (mut innermost, place) = (*current, self.order.len() as u32);
            let Some(&block) = rest.next() else {
                if let Some(finished) = innermost {
                    self.loops[finished.index()].places.end = place;
                    self.loops[finished.index()].end = self.loops.len() as u32;
                }
                stack.pop();
                continue;
            };
            if is_header[block] {
                let (parent, depth) = (innermost, stack.len() as u32);
                innermost = Some(LoopId::new(self.loops.len()));
                let places = place..place;
                self.loops.push(Loop { header: block, parent, depth, places, end: 0, holds_irreducible: false });
                stack.push((innermost, contents[block].iter()));
            }
            self.members[block] = Member { innermost, place, irreducible_entry: false };
            self.order.push(block);
        }
    }

    fn mark_irreducible(&mut self, from: BlockId, to: BlockId) {
        self.irreducible = true;
        self.members[to].irreducible_entry = true;
        let mut around = self.ancestors(self.loop_of(to)).find(|&id| self.contains(id, from));
        while let Some(id) = around.filter(|&id| !self.holds_irreducible(id)) {
            self.loops[id.index()].holds_irreducible = true;
            around = self.parent(id);
        }
    }

    /// Every loop, outer before inner. Reversed, it is inner before outer.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + Clone + use<> {
        (0..self.loops.len()).map(LoopId::new)
    }

    /// A loop and all inside it, outer before inner.
    pub fn nest(&self, id: LoopId) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + Clone + use<> {
        (id.index()..self.loops[id.index()].end as usize).map(LoopId::new)
    }

    /// The loops directly inside this one.
    pub fn children(&self, id: LoopId) -> impl Iterator<Item = LoopId> {
        let end = self.loops[id.index()].end;
        let within = move |next: u32| (next < end).then_some(LoopId(next));
        std::iter::successors(within(id.0 + 1), move |child| within(self.loops[child.index()].end))
    }

    /// `innermost` and each loop around it, from the inside out.
    pub fn ancestors(&self, innermost: Option<LoopId>) -> impl Iterator<Item = LoopId> {
        std::iter::successors(innermost, |&id| self.parent(id))
    }

    /// How many loops there are.
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    /// Whether there is no loop.
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// The block through which every trip starts.
    #[inline]
    pub fn header(&self, id: LoopId) -> BlockId {
        self.loops[id.index()].header
    }

    /// The loop directly around this one.
    #[inline]
    pub fn parent(&self, id: LoopId) -> Option<LoopId> {
        self.loops[id.index()].parent
    }

    /// 1 for an outermost loop.
    #[inline]
    pub fn depth(&self, id: LoopId) -> u32 {
        self.loops[id.index()].depth
    }

    /// How many loops hold this block.
    #[inline]
    pub fn block_depth(&self, block: BlockId) -> u32 {
        self.loop_of(block).map_or(0, |id| self.depth(id))
    }

    /// Whether no loop is inside this one.
    pub fn is_innermost(&self, id: LoopId) -> bool {
        self.loops[id.index()].end == id.0 + 1
    }

    /// The innermost loop that holds this block.
    #[inline]
    pub fn loop_of(&self, block: BlockId) -> Option<LoopId> {
        self.members[block].innermost
    }

    /// The loop whose header this block is.
    #[inline]
    pub fn headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.loop_of(block).filter(|&id| self.header(id) == block)
    }

    /// Whether the block is in the loop or one inside it. Constant time.
    #[inline]
    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.loops[id.index()].places.contains(&self.members[block].place)
    }

    /// Whether `inner` is `outer` or inside it. Constant time.
    #[inline]
    pub fn encloses(&self, outer: LoopId, inner: LoopId) -> bool {
        (outer.0..self.loops[outer.index()].end).contains(&inner.0)
    }

    /// The reachable blocks, with each loop contiguous and each block after its dominators. Only
    /// back edges and edges to an [irreducible entry](Self::is_irreducible_entry) lead backwards.
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// A block's place in [`LoopForest::order`]; `u32::MAX` if it is unreachable.
    #[inline]
    pub fn place(&self, block: BlockId) -> u32 {
        self.members[block].place
    }

    /// A loop's blocks, those of inner loops too, in [`LoopForest::order`]: the header first.
    #[inline]
    pub fn blocks(&self, id: LoopId) -> &[BlockId] {
        let places = &self.loops[id.index()].places;
        &self.order[places.start as usize..places.end as usize]
    }

    /// A loop's blocks outside its inner loops, which cost no time to skip.
    pub fn own_blocks(&self, id: LoopId) -> impl Iterator<Item = BlockId> {
        let Range { start: mut place, end } = self.loops[id.index()].places;
        std::iter::from_fn(move || {
            while place < end {
                let block = self.order[place as usize];
                match self.loop_of(block) {
                    Some(inner) if inner != id => place = self.loops[inner.index()].places.end,
                    _ => {
                        place += 1;
                        return Some(block);
                    }
                }
            }
            None
        })
    }

    /// The sources of the loop's back edges.
    pub fn latches(&self, cfg: &Cfg, id: LoopId) -> impl Iterator<Item = BlockId> {
        cfg.preds(self.header(id)).iter().copied().filter(move |&pred| self.contains(id, pred))
    }

    /// The source of the loop's back edge, if there is just one.
    pub fn latch(&self, cfg: &Cfg, id: LoopId) -> Option<BlockId> {
        only(self.latches(cfg, id))
    }

    /// The one block from which the loop is entered, if that ends in a plain jump.
    pub fn preheader(&self, func: &Function, cfg: &Cfg, id: LoopId) -> Option<BlockId> {
        only(cfg.preds(self.header(id)).iter().copied().filter(|&pred| !self.contains(id, pred)))
            .filter(|&pred| matches!(func[func.terminator(pred)].kind, InstKind::Jump(_)))
    }

    /// The edges that leave the loop, as (inside, outside). Takes time in proportion to its blocks.
    pub fn exits(&self, cfg: &Cfg, id: LoopId) -> impl Iterator<Item = (BlockId, BlockId)> {
        let edges = self.blocks(id).iter().flat_map(|&from| cfg.succs(from).iter().map(move |&to| (from, to)));
        edges.filter(move |&(_, to)| !self.contains(id, to))
    }

    /// How many instructions the loop has, those of inner loops too.
    pub fn size(&self, func: &Function, id: LoopId) -> usize {
        self.blocks(id).iter().map(|&block| func[block].insts.len()).sum()
    }

    /// Whether a cycle with several ways in lies within the loop.
    pub fn holds_irreducible(&self, id: LoopId) -> bool {
        self.loops[id.index()].holds_irreducible
    }

    /// Whether the function has a cycle with several ways in.
    pub fn has_irreducible(&self) -> bool {
        self.irreducible
    }

    /// Whether an edge that is no back edge closes a cycle at this block. Every cycle passes such a
    /// block or takes a back edge.
    #[inline]
    pub fn is_irreducible_entry(&self, block: BlockId) -> bool {
        self.members[block].irreducible_entry
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    if let (first, None) = (items.next(), items.next()) { first } else { None }
}

/// For each block, the header of the innermost loop around it other than its own, and whether it
/// is a header. Inner loops are found first and collapse into their headers.
fn enclosing_headers(
    func: &Function,
    cfg: &Cfg,
    doms: &Dominators,
) -> (IdMap<BlockId, Option<BlockId>>, IdMap<BlockId, bool>) {
    let mut owner = IdMap::filled(func.block_bound(), None);
    let mut collapsed_into = owner.clone();
    let mut is_header = IdMap::filled(func.block_bound(), false);
    let mut pending = Vec::new();
    for &header in cfg.rpo().iter().rev() {
        pending.extend(cfg.preds(header).iter().filter(|&&pred| doms.dominates(header, pred)));
        is_header[header] = !pending.is_empty();
        while let Some(mut block) = pending.pop() {
            while block != header {
                let Some(outer) = collapsed_into[block].replace(header) else {
                    owner[block] = Some(header);
                    pending.extend(cfg.preds(block));
                    break;
                };
                block = outer;
            }
        }
    }
    (owner, is_header)
}
