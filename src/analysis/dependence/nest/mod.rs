//! Dependences in a nest of counted loops whose sizes may be known only at run time.
//!
//! ```text
//! for i in 0..m:                     a[i*n + j]      %a + 8n × trip(i) + 8 × trip(j)
//!     for j in 1..n:                 a[i*n + j - 1]  the same, less 8
//!         a[i*n + j] += a[i*n + j - 1]               they meet at distances (0, 1), as 0 <= j < n
//! ```
//!
//! A *place* is an index into [`Nest::loops`] or [`Nest::accesses`]. The outermost loop has place 0.
//!
//! | Step | File |
//! |---|---|
//! | the loops, the accesses, and what is invariant once the inner loops are known to be entered | here |
//! | addresses and counts as sums over the numbers of trips | `affine.rs` |
//! | the least and greatest value of such a sum, and what must be tested for that to hold | `conditions.rs` |
//! | subscripts recovered from an address, and the distances that they give | `subscripts.rs` |
//! | inner loops whose counts follow the outermost counter | `triangles.rs` |

mod affine;
mod conditions;
mod subscripts;
mod triangles;

pub(crate) use affine::Affine;
pub(crate) use conditions::{Condition, Extent, Prover, Rows, SMALL_BITS, STRIDE_BITS};
pub(crate) use subscripts::Meeting;

use super::is_barrier;
use crate::analysis::induction::{ExitCount, Induction, Reading};
use crate::analysis::memory::{Alias, Location, Overlap};
use crate::cfg::{Flow, LoopId};
use crate::rtl::{Access, BlockId, ExprId, Function, HashMap, HashSet, InstId, InstKind, Mode, Reg};

/// Clients compare all pairs of accesses, and look at a loop once for each loop around it.
pub(crate) const MOST_LOOPS: usize = 8;
const MOST_INSTRUCTIONS: usize = 400;
const MOST_ACCESSES: usize = 64;

/// Why some blocks are no nest that can be described.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Irregular {
    TooLarge,
    /// An instruction that pins the order of all that comes before it.
    Effect(InstId),
    /// The header of a loop that has another exit than a counted one at its bottom.
    Uncounted(BlockId),
    /// An instruction with a hard register, flags, lanes, or an address of less than 64 bits.
    Operand(InstId),
}

pub(crate) struct NestLoop {
    pub(crate) id: LoopId,
    pub(crate) parent: Option<usize>,
    /// It is exact, and its block is the latch.
    pub(crate) exit: ExitCount,
    pub(crate) back_edges: Option<Affine>,
    /// Whether its trips are numbered from the last, in the addresses of accesses.
    pub(crate) counts_down: bool,
}

pub(crate) struct NestAccess {
    pub(crate) inst: InstId,
    pub(crate) block: BlockId,
    pub(crate) access: Access,
    pub(crate) location: Location,
    /// The place of its innermost loop.
    pub(crate) in_loop: usize,
    pub(crate) address: Option<Affine>,
    /// Whether it is a load that a store of the nest may feed.
    pub(crate) may_be_fed: bool,
}

/// A step that the first trip is certain to take, or that is harmless, and that can be taken before it.
#[derive(Clone, Copy)]
pub(crate) enum Prologue {
    Compute(InstId),
    /// The condition of a branch, and the outcome that leads into an inner loop.
    Require(ExprId, bool),
}

/// All that it says holds only after its [prologue](Nest::prologue), and under [`Prover::conditions`].
pub(crate) struct Nest {
    /// Each after those around it.
    pub(crate) loops: Vec<NestLoop>,
    /// Those that can be reached once branches are settled, in an order that only back edges go against.
    pub(crate) blocks: Vec<BlockId>,
    /// The *settled* branches, each with the way that it goes: tests that enter an inner loop, which the guard
    /// makes once for all trips, and branches that have only one target.
    pub(crate) settled: HashMap<BlockId, BlockId>,
    pub(crate) prologue: Vec<Prologue>,
    /// In statement order, without the loads of the prologue.
    pub(crate) accesses: Vec<NestAccess>,
    /// The blocks that every trip of their loops passes.
    certain: HashSet<BlockId>,
    /// The registers that it sets, other than in the prologue.
    varying: HashSet<Reg>,
    /// The 32-bit indices that addresses take not to wrap.
    indices: Vec<Affine>,
    /// Sums that must not be negative for the settled tests to go their way, on any trip that is not left out.
    margins: Vec<Affine>,
    /// Whether the first and the last trip of the outermost loop are left out of all that is said here.
    pub(crate) left_out: [bool; 2],
}

impl Nest {
    /// Describes a loop, or several in a row with the blocks between them. `blocks` are in the forest's order.
    pub(crate) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        alias: Alias<'_>,
        blocks: &[BlockId],
    ) -> Result<Nest, Irregular> {
        let varying = written_registers(func, blocks)?;
        let (loops, reached, settled, prologue, accesses, certain, indices, margins, left_out) = Default::default();
        let mut nest =
            Nest { loops, blocks: reached, settled, prologue, accesses, certain, varying, indices, margins, left_out };
        nest.find_loops(func, induction, blocks)?;
        nest.find_accesses(func, induction.flow, alias, blocks)?;
        nest.find_prologue(func, induction, blocks);

        for place in 0..nest.loops.len() {
            let exit = nest.loops[place].exit.clone();
            let count = exit.exact.filter(|count| !induction.is_expensive(count));
            nest.loops[place].back_edges =
                count.and_then(|count| nest.affine(func, induction, &count, exit.block, Mode::I64));
        }
        for place in 0..nest.accesses.len() {
            let (address, block) = (nest.accesses[place].access.address, nest.accesses[place].block);
            let form = induction.form(func, address, block, Reading::Wrapping);
            nest.accesses[place].address = form.and_then(|form| nest.address(func, induction, &form, block));
        }
        Ok(nest)
    }

    fn find_loops(
        &mut self,
        func: &Function,
        induction: &mut Induction<'_>,
        blocks: &[BlockId],
    ) -> Result<(), Irregular> {
        let flow = induction.flow;
        for (header, id) in blocks.iter().filter_map(|&block| Some((block, flow.loops.headed_by(block)?))) {
            if self.loops.len() == MOST_LOOPS {
                return Err(Irregular::TooLarge);
            }
            let trips = induction.trips(func, id);
            let is_regular = !flow.loops.holds_irreducible(id) && flow.loops.preheader(func, &flow.cfg, id).is_some();
            match trips.only_exit() {
                Some(exit) if is_regular && exit.exact.is_some() && exit.inside == header => {
                    let parent = flow.loops.parent(id).and_then(|parent| self.place_of(parent));
                    self.loops.push(NestLoop { id, parent, exit: exit.clone(), back_edges: None, counts_down: false });
                }
                _ => return Err(Irregular::Uncounted(header)),
            }
        }
        Ok(())
    }

    fn find_accesses(
        &mut self,
        func: &Function,
        flow: &Flow,
        alias: Alias<'_>,
        blocks: &[BlockId],
    ) -> Result<(), Irregular> {
        let mut accesses = Vec::new();
        for &block in blocks {
            let in_loop = self.loop_of(flow, block).unwrap_or(0);
            for &inst in &func[block].insts {
                func.for_each_access(&func[inst], |access| {
                    let location = alias.locate(func, access);
                    accesses.push(NestAccess {
                        inst,
                        block,
                        access,
                        location,
                        in_loop,
                        address: None,
                        may_be_fed: false,
                    });
                });
            }
        }
        if accesses.len() > MOST_ACCESSES {
            return Err(Irregular::TooLarge);
        } else if let Some(narrow) = accesses.iter().find(|each| func[each.access.address].mode != Mode::I64) {
            return Err(Irregular::Operand(narrow.inst));
        }
        let stores: Vec<Location> =
            accesses.iter().filter(|each| each.access.is_store).map(|each| each.location).collect();
        for load in accesses.iter_mut().filter(|each| !each.access.is_store) {
            load.may_be_fed = stores.iter().any(|store| self.may_overlap(func, alias, [store, &load.location], None));
        }
        self.accesses = accesses;
        Ok(())
    }

    /// Whether alias analysis lets two accesses meet, on any two trips. `around` is a loop whose tests count.
    pub(crate) fn may_overlap(
        &self,
        func: &Function,
        alias: Alias<'_>,
        [a, b]: [&Location; 2],
        around: Option<LoopId>,
    ) -> bool {
        let moves = |base: ExprId| func.regs_read(base).iter().any(|reg| self.varying.contains(reg));
        (a.base == b.base && a.base.is_some_and(moves)) || alias.overlap(func, a, b, around) != Overlap::No
    }

    /// Sizes and pointers are often loaded only behind the test that enters an inner loop, where invariant
    /// motion must leave them. With that test made first, they are invariants like any other.
    fn find_prologue(&mut self, func: &Function, induction: &mut Induction<'_>, blocks: &[BlockId]) {
        let (flow, chains) = (induction.flow, induction.chains);
        let mut reached: HashSet<BlockId> = blocks[..1].iter().copied().collect();
        // The farthest place that an edge so far leads to. Blocks before it can be passed by.
        let mut farthest = 0;
        for (place, &block) in blocks.iter().enumerate() {
            if !reached.contains(&block) {
                continue;
            }
            self.blocks.push(block);
            let is_certain = farthest <= place;
            if is_certain {
                self.certain.insert(block);
            }
            for &inst in &func[block].insts {
                let Some((reg, src)) = func[inst].as_plain_set() else { continue };
                let is_fed = self.accesses.iter().any(|each| each.inst == inst && each.may_be_fed);
                // The original nest runs the prologue again, and a `freeze` might then give what was never tested.
                let can_run_first = (is_certain && !func.has_freeze(src)) || func.is_speculatable(src);
                if chains.is_ssa(reg) && self.is_invariant_tree(func, src) && !is_fed && can_run_first {
                    self.varying.remove(&reg);
                    self.prologue.push(Prologue::Compute(inst));
                    self.accesses.retain(|each| each.inst != inst);
                }
            }
            let is_jump = matches!(func[func.terminator(block)].kind, InstKind::Jump(_));
            match *flow.cfg.succs(block) {
                [only] if !is_jump => _ = self.settled.insert(block, only),
                _ if is_certain => self.settle_entry_test(func, flow, block),
                _ => {}
            }
            for &next in self.successors(flow, block) {
                let ahead = blocks[place + 1..].iter().position(|&later| later == next);
                farthest = farthest.max(ahead.map_or(0, |ahead| place + 1 + ahead));
            }
            // What is behind such a test is reached, but not for certain on the first trip.
            if is_certain && !self.settled.contains_key(&block) {
                self.settle_triangle_test(func, induction, block);
            }
            reached.extend(self.successors(flow, block));
        }
        self.accesses.retain(|each| reached.contains(&each.block));
    }

    fn settle_entry_test(&mut self, func: &Function, flow: &Flow, block: BlockId) {
        if let Some((condition, holds, way)) = self.entry_test(func, flow, block)
            && self.is_invariant_tree(func, condition)
        {
            self.settled.insert(block, way);
            self.prologue.push(Prologue::Require(condition, holds));
        }
    }

    /// The condition of a branch that leads into a loop one way, that outcome, and where it goes.
    fn entry_test(&self, func: &Function, flow: &Flow, block: BlockId) -> Option<(ExprId, bool, BlockId)> {
        let InstKind::Branch { condition, targets, .. } = func[func.terminator(block)].kind else { return None };
        let enters = targets.map(|target| {
            let leads_to = |each: &NestLoop| flow.doms.dominates(target, flow.loops.header(each.id));
            flow.cfg.preds(target).len() == 1 && self.loops.iter().any(leads_to)
        });
        let is_latch = self.loops.iter().any(|each| each.exit.block == block);
        let is_test = enters[0] != enters[1] && !is_latch && !func.has_load(condition);
        is_test.then_some((condition, enters[0], targets[usize::from(enters[1])]))
    }

    pub(crate) fn successors<'a>(&'a self, flow: &'a Flow, block: BlockId) -> &'a [BlockId] {
        self.settled.get(&block).map_or(flow.cfg.succs(block), std::slice::from_ref)
    }

    /// Whether a register is set before the nest, or by its prologue.
    pub(crate) fn is_invariant(&self, reg: Reg) -> bool {
        !self.varying.contains(&reg)
    }

    fn is_invariant_tree(&self, func: &Function, tree: ExprId) -> bool {
        func.regs_read(tree).iter().all(|&reg| self.is_invariant(reg))
    }

    /// The place of an access of an instruction, given that access or a copy's.
    pub(crate) fn place_of_access(&self, inst: InstId, access: Access) -> Option<usize> {
        let is_same = |own: Access| Access { mem: access.mem, ..own } == access;
        self.accesses.iter().position(|each| each.inst == inst && is_same(each.access))
    }

    fn place_of(&self, id: LoopId) -> Option<usize> {
        self.loops.iter().position(|each| each.id == id)
    }

    /// The place of a block's innermost loop.
    pub(crate) fn loop_of(&self, flow: &Flow, block: BlockId) -> Option<usize> {
        self.place_of(flow.loops.loop_of(block)?)
    }

    /// The place of a loop and of each around it, from the outside in.
    pub(crate) fn path(&self, innermost: usize) -> Vec<usize> {
        let mut path: Vec<usize> = std::iter::successors(Some(innermost), |&place| self.loops[place].parent).collect();
        path.reverse();
        path
    }

    /// The innermost loop of which one execution holds the whole nest. Its alias groups, and those of the loops
    /// around it, hold between any two trips.
    pub(crate) fn scope(&self, flow: &Flow) -> Option<LoopId> {
        if self.has_one_root() { Some(self.loops[0].id) } else { flow.loops.parent(self.loops[0].id) }
    }

    /// Whether it is one loop with those inside it, and not several in a row.
    fn has_one_root(&self) -> bool {
        self.loops[1..].iter().all(|each| each.parent.is_some())
    }

    /// The place of the outermost loop around an access.
    pub(crate) fn root_of(&self, access: &NestAccess) -> usize {
        self.path(access.in_loop)[0]
    }

    pub(crate) fn is_innermost(&self, place: usize) -> bool {
        self.loops.iter().all(|each| each.parent != Some(place))
    }

    pub(crate) fn insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = (BlockId, InstId)> + 'a {
        self.blocks.iter().flat_map(|&block| func[block].insts.iter().map(move |&inst| (block, inst)))
    }
}

/// The registers that the blocks set, if nothing in them keeps its place among other trips.
fn written_registers(func: &Function, blocks: &[BlockId]) -> Result<HashSet<Reg>, Irregular> {
    let mut written = HashSet::default();
    for (count, &id) in blocks.iter().flat_map(|&block| &func[block].insts).enumerate() {
        let inst = &func[id];
        if count == MOST_INSTRUCTIONS {
            return Err(Irregular::TooLarge);
        } else if is_barrier(func, inst) {
            return Err(Irregular::Effect(id));
        }
        let is_plain = |reg: Reg| !func[reg].is_hard() && (func[reg].mode().is_int() || func[reg].mode().is_float());
        let mut are_plain = func[inst.clobbers].is_empty();
        func.for_each_write(inst, |reg, _| {
            are_plain &= is_plain(reg);
            written.insert(reg);
        });
        if !are_plain {
            return Err(Irregular::Operand(id));
        }
    }
    Ok(written)
}
