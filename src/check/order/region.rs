//! The code that a claim is about: its accesses, their turns, and what their alias facts say.

use crate::analysis::memory::{Alias, Location, Overlap};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::claim::{Reordering, SharedLoop, Turn};
use crate::rtl::{Access, BlockId, ExprId, Function, Globals, HashMap, HashSet, Inst, InstId, InstKind};

/// A proof may take this many steps per access, which keeps it linear.
const STEPS_PER_ACCESS: usize = 20_000;
/// How many blocks before an access are searched for tests.
pub(super) const FARTHEST_TEST: usize = 64;

pub(super) fn start_of(claim: &Reordering) -> BlockId {
    *claim.loops.first().unwrap_or_else(|| &claim.blocks[0])
}

/// An access of the original code.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) access: Access,
    /// Its facts alone, so that alias analysis has no say about addresses.
    pub(super) at: Location,
    /// The earliest and the latest of its turns, if it has any.
    pub(super) turns: Option<[Turn; 2]>,
}

/// The code that one claim is about.
pub(super) struct Region<'a> {
    pub(super) func: &'a Function,
    pub(super) flow: &'a Flow,
    pub(super) chains: &'a Chains,
    alias: Alias<'a>,
    pub(super) claim: &'a Reordering,
    /// The loops whose trips are grouped.
    pub(super) roots: Vec<LoopId>,
    /// In the order of the code.
    pub(super) sites: Vec<Site>,
    /// The instructions that no access may pass: for each, how many sites come before it, and its own turn.
    pinned: Vec<(usize, Turn)>,
    /// The loads, by instruction and address, that read what memory held when the region was entered.
    pub(super) unchanged: HashSet<(InstId, ExprId)>,
}

impl<'a> Region<'a> {
    pub(super) fn new(
        func: &'a Function,
        (flow, chains): (&'a Flow, &'a Chains),
        globals: &'a Globals,
        claim: &'a Reordering,
    ) -> Option<Region<'a>> {
        let (loops, alias) = (&flow.loops, Alias::new(globals, flow, chains, true));
        let roots: Vec<LoopId> = claim.loops.iter().map(|&header| loops.headed_by(header)).collect::<Option<_>>()?;
        let has_loops = claim.shared.iter().all(|shared| loops.headed_by(shared.header).is_some());
        if !has_loops || roots.iter().any(|&id| loops.holds_irreducible(id)) {
            return None;
        }
        let mut blocks = claim.blocks.clone();
        blocks.extend(roots.iter().flat_map(|&id| loops.blocks(id)));
        blocks.sort_by_key(|&block| loops.place(block));

        let mut turns = HashMap::default();
        for &(inst, access, turn) in &claim.turns {
            let [earliest, latest] = turns.entry((inst, access.address, access.is_store)).or_insert([turn; 2]);
            (*earliest, *latest) = (turn.min(*earliest), turn.max(*latest));
        }
        let (mut sites, mut pinned) = (Vec::new(), Vec::new());
        for block in blocks {
            for (index, &inst) in func[block].insts.iter().enumerate() {
                if is_pinned(func, &func[inst]) {
                    pinned.push((sites.len(), Turn::at(index, Turn::LAST_RANK)));
                }
                func.for_each_access(&func[inst], |access| {
                    let at = Location { base: None, offset: 0, size: 1, mem: alias.locate(func, access).mem };
                    let turns = turns.get(&(inst, access.address, access.is_store)).copied();
                    sites.push(Site { inst, block, access, at, turns });
                });
            }
        }
        let mut region =
            Region { func, flow, chains, alias, claim, roots, sites, pinned, unchanged: HashSet::default() };
        if region.pinned.is_empty() && !region.roots.is_empty() {
            region.unchanged = region.unchanged_loads();
        }
        Some(region)
    }

    pub(super) fn most_steps(&self) -> usize {
        STEPS_PER_ACCESS * (self.sites.len() + 10)
    }

    pub(super) fn keeps_effects(&self) -> bool {
        self.pinned.iter().all(|&(earlier, own)| {
            self.roots.is_empty()
                && self.sites[..earlier].iter().flat_map(|site| site.turns).all(|[_, latest]| latest < own)
                && self.sites[earlier..].iter().flat_map(|site| site.turns).all(|[earliest, _]| earliest >= own)
        })
    }

    /// Whether their facts allow a dependence from one access to a later one.
    pub(super) fn may_depend(&self, earlier: &Site, later: &Site) -> bool {
        let loops = &self.flow.loops;
        let scope = match self.roots[..] {
            [] => loops.loop_of(earlier.block),
            [only] => Some(only),
            [first, ..] => loops.parent(first),
        };
        // Types show only that a store cannot feed a load.
        let at = if later.access.is_store { earlier.at.untyped() } else { earlier.at };
        (earlier.access.is_store || later.access.is_store)
            && self.alias.overlap(self.func, &at, &later.at, scope) != Overlap::No
    }

    /// Those of the region that none of its stores can feed, and those after the last effect on the way to it.
    fn unchanged_loads(&self) -> HashSet<(InstId, ExprId)> {
        let (func, mut loads) = (self.func, HashSet::default());
        let (stores, own): (Vec<&Site>, Vec<&Site>) = self.sites.iter().partition(|site| site.access.is_store);
        for load in own.into_iter().filter(|load| !stores.iter().any(|store| self.may_depend(store, load))) {
            loads.insert((load.inst, load.access.address));
        }
        let only_pred = |&block: &BlockId| if let &[pred] = self.flow.cfg.preds(block) { Some(pred) } else { None };
        let path = std::iter::successors(self.way_into(start_of(self.claim)), only_pred).take(FARTHEST_TEST);
        let is_quiet = |inst: &&InstId| func.store_of(&func[**inst]).is_none() && !is_pinned(func, &func[**inst]);
        for &inst in path.flat_map(|block| func[block].insts.iter().rev()).take_while(is_quiet) {
            func.for_each_access(&func[inst], |load| _ = loads.insert((inst, load.address)));
        }
        loads
    }

    /// The one block that control comes to a block from, other than round a loop. The claim speaks only of
    /// executions that come through its guard.
    pub(super) fn way_into(&self, block: BlockId) -> Option<BlockId> {
        if block == start_of(self.claim) && self.claim.guard.is_some() {
            return self.claim.guard;
        }
        let Flow { cfg, doms, .. } = self.flow;
        let mut ways = cfg.preds(block).iter().copied().filter(|&pred| !doms.dominates(block, pred));
        let first = ways.next()?;
        ways.next().is_none().then_some(first)
    }

    pub(super) fn root_of(&self, block: BlockId) -> Option<LoopId> {
        self.roots.iter().copied().find(|&id| self.flow.loops.contains(id, block))
    }

    pub(super) fn contains(&self, block: BlockId) -> bool {
        self.root_of(block).is_some() || self.claim.blocks.contains(&block)
    }

    /// The loops of the region around a block, from the outside in.
    pub(super) fn loops_around(&self, block: BlockId) -> Vec<LoopId> {
        let loops = &self.flow.loops;
        let is_inside = |&id: &LoopId| self.root_of(loops.header(id)).is_some();
        let mut around: Vec<LoopId> = loops.ancestors(loops.loop_of(block)).take_while(is_inside).collect();
        around.reverse();
        around
    }

    pub(super) fn shared(&self, id: LoopId) -> Option<&'a SharedLoop> {
        self.claim.shared.iter().find(|shared| shared.header == self.flow.loops.header(id))
    }
}

/// Whether no access may pass an instruction, whatever its address.
fn is_pinned(func: &Function, inst: &Inst) -> bool {
    let mut is_volatile = false;
    func.for_each_access(inst, |access| is_volatile |= func[access.mem].volatile);
    is_volatile
        || inst.precise
        || matches!(inst.kind, InstKind::Frame(_))
        || inst.effects().is_some_and(|effects| effects.is_observable() || effects.reads_memory)
}
