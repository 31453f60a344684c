//! Finds the parts of a loop that do the same on every trip that gets to them.
//!
//! ```text
//! loop:  branch (varies), then, next
//! then:  %d = load [%p]                 ; a part: these two instructions
//!        %q = sdiv %a, %d
//!        branch (gt %m, 0), inner, next ; a part: from this branch to `next`
//! inner: ...
//!        branch .., inner, next
//! ```
//!
//! The [invariance analysis](crate::analysis::invariance) asks whether one value is the same on all trips, which the
//! phis of an inner loop never are. A region is invariant if all that *enters* it is, whatever happens inside. Its
//! code need not be safe to run early, only sure to do the same again: a check that passed once passes always.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

use super::accumulator::{Accumulator, Region};
use crate::analysis::memory::{Conflict, Location, MemoryIndex, MemorySsa, reads_unnamed};
use crate::analysis::must_execute::may_stop;
use crate::cfg::{Flow, LoopId, can_clone};
use crate::dataflow::{Chains, ValueId};
use crate::rtl::{BlockId, ClobberSet, Function, HashSet, IdMap, Inst, InstId, InstKind, Reg};

/// The most blocks in a region. Each block of a loop may start one, so this keeps the search linear.
const MOST_BLOCKS: usize = 64;

/// Code in one of a loop's own blocks, or after it, with invariant inputs and no effect.
pub(super) enum Part {
    /// Some instructions of the block, in order, which set SSA registers.
    Insts(Vec<InstId>),
    /// The block's terminator, and these blocks. They are left only for `join`, or with the whole loop.
    Region { blocks: Vec<BlockId>, join: BlockId, accumulator: Option<Accumulator> },
}

/// Why code is not invariant.
#[derive(Clone, Copy)]
pub(super) enum Obstacle {
    /// It has a varying input or an effect, or is no region.
    Varies,
    /// Only that this instruction reads what the loop may write.
    MayAlias(InstId, Conflict),
}

pub(super) struct PartFinder<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    memory_ssa: MemorySsa<'a>,
    memory: OnceCell<MemoryIndex<'a>>,
    /// The values that are the same on each trip of the innermost loop that defines them.
    is_fixed: IdMap<ValueId, bool>,
    /// The one varying register that the region under study has been found to copy.
    seed: Cell<Option<Reg>>,
}

/// Whether running the instruction again, on the same registers and memory, can only set the same results again.
pub(super) fn is_repeatable(func: &Function, inst: &Inst) -> bool {
    let by_kind = match inst.kind {
        InstKind::Frame(_) | InstKind::IndirectJump { .. } => false,
        _ => inst.effects().is_none_or(|effects| !effects.is_observable() && !effects.hint),
    };
    // Calls and frame operations change hard registers without saying so.
    let mut are_pseudos = inst.clobbers == ClobberSet::EMPTY;
    if func.has_hard_regs() {
        func.for_each_use(inst, |reg, _| are_pseudos &= !func[reg].is_hard());
        func.for_each_def(inst, |reg, _| are_pseudos &= !func[reg].is_hard());
    }
    by_kind && are_pseudos && func.store_of(inst).is_none() && !inst.any_tree(|tree| func.has_volatile(tree))
}

impl<'a> PartFinder<'a> {
    pub(super) fn new(func: &'a Function, flow: &'a Flow, chains: &'a Chains, memory_ssa: MemorySsa<'a>) -> Self {
        PartFinder {
            func,
            flow,
            chains,
            memory_ssa,
            memory: OnceCell::new(),
            is_fixed: IdMap::default(),
            seed: Cell::new(None),
        }
    }

    fn is_fixed(&self, value: ValueId, id: LoopId) -> bool {
        let is_own = self.flow.loops.loop_of(self.chains[value].block) == Some(id);
        !self.chains.is_defined_in(self.flow, value, id) || is_own && self.is_fixed[value]
    }

    /// What in the loop may write memory that the instruction reads. With `moves`, its addresses may vary.
    fn writer(&self, inst: InstId, id: LoopId, moves: bool) -> Option<Conflict> {
        let (func, memory) = (self.func, || self.memory.get_or_init(|| self.memory_ssa.index(self.func)));
        let mut writer = if reads_unnamed(&func[inst]) { memory().feeder_in(func, &func[inst], id) } else { None };
        func.for_each_access(&func[inst], |load| {
            let at = memory().alias.locate(func, load);
            let at = if moves { Location { base: None, ..at } } else { at };
            writer = writer.or_else(|| memory().writer_in(func, &at, id));
        });
        writer
    }

    /// The invariant instructions of one of the loop's own blocks, but for copies into phis. Blocks must be asked
    /// about after their dominators, and before any region that they start.
    pub(super) fn invariant_insts(&mut self, block: BlockId, id: LoopId) -> Vec<InstId> {
        let (func, chains) = (self.func, self.chains);
        let mut found = Vec::new();
        for &inst in &func[block].insts {
            // A freeze that stays in the loop may give another value on each trip.
            let is_invariant = !func[inst].is_terminator()
                && chains.uses(inst).iter().all(|read| self.is_fixed(read.value, id))
                && is_repeatable(func, &func[inst])
                && !func[inst].any_tree(|tree| func.has_freeze(tree))
                && self.writer(inst, id, false).is_none();
            let is_ssa = |value: ValueId| chains.is_ssa(chains[value].reg);
            let can_move = chains.defs(inst).all(is_ssa) && chains.uses(inst).iter().all(|read| is_ssa(read.value));
            // An SSA register counts only if it can move along with its readers.
            if is_invariant && (can_move || !chains.defs(inst).any(is_ssa)) {
                chains.defs(inst).for_each(|value| self.is_fixed[value] = true);
                found.extend(can_move.then_some(inst));
            }
        }
        found
    }

    /// The smallest invariant region that starts with the terminator of one of the loop's own blocks.
    pub(super) fn region_after(&self, entry: BlockId, id: LoopId) -> Result<Part, Obstacle> {
        let (func, Flow { cfg, loops, .. }) = (self.func, self.flow);
        let enters_loop =
            cfg.succs(entry).iter().any(|&next| loops.loop_of(next) != Some(id) && loops.contains(id, next));
        let forks = cfg.succs(entry).iter().filter(|&&next| loops.contains(id, next)).nth(1).is_some();
        let mut inside = HashSet::default();
        self.seed.set(None);
        if !(enters_loop || forks) || !self.is_closed(func.terminator(entry), &inside, id) {
            return Err(Obstacle::Varies);
        }

        // Blocks join in the forest's order, until all ways lead to one block of the loop itself. Going back to the
        // header comes last.
        let header = loops.header(id);
        let rank = |block: BlockId| (if block == header { u32::MAX } else { loops.place(block) }, block);
        let onward = |from: BlockId| cfg.succs(from).iter().copied().filter(|&next| loops.contains(id, next));
        let mut open: BTreeSet<_> = onward(entry).map(rank).collect();
        let mut blocks = Vec::new();
        let join = loop {
            let (_, block) = open.pop_first().ok_or(Obstacle::Varies)?;
            if open.is_empty() && loops.loop_of(block) == Some(id) {
                break block;
            }
            inside.insert(block);
            blocks.push(block);
            let is_closed = |&inst: &InstId| self.is_closed(inst, &inside, id);
            if blocks.len() > MOST_BLOCKS || !func[block].insts.iter().all(is_closed) {
                return Err(Obstacle::Varies);
            }
            open.extend(onward(block).filter(|next| !inside.contains(next)).map(rank));
        };

        let is_member = |block: &BlockId| *block == entry || inside.contains(block);
        let has_one_entry = blocks.iter().all(|&block| cfg.preds(block).iter().all(is_member));
        let defs = blocks.iter().flat_map(|&block| &func[block].insts).flat_map(|&inst| self.chains.defs(inst));
        let written = defs.map(|value| self.chains[value].reg).collect();
        let region = Region { entry, blocks: &blocks, inside: &inside, join, written: &written };
        if !has_one_entry || can_clone(func, &blocks).is_err() || !self.merges_are_closed(&region, id) {
            return Err(Obstacle::Varies);
        }
        let trace =
            |seed| Accumulator::trace(func, self.flow, self.chains, (&region, id), seed).ok_or(Obstacle::Varies);
        let accumulator = self.seed.get().map(trace).transpose()?;
        let insts = blocks.iter().flat_map(|&block| &func[block].insts).copied();
        for inst in insts.chain([func.terminator(entry)]) {
            if let Some(writer) = self.writer(inst, id, true) {
                return Err(Obstacle::MayAlias(inst, writer));
            }
        }
        Ok(Part::Region { blocks, join, accumulator })
    }

    fn is_known(&self, value: ValueId, inside: &HashSet<BlockId>, id: LoopId) -> bool {
        inside.contains(&self.chains[value].block) || self.is_fixed(value, id)
    }

    /// Whether a value is a copy of the seed. The first varying register that is copied becomes that.
    fn copies_seed(&self, value: ValueId) -> bool {
        let source = self.chains.leaf_behind(self.func, value).and_then(|leaf| self.func.as_reg(leaf));
        self.seed.set(self.seed.get().or(source));
        source.is_some() && source == self.seed.get()
    }

    /// Whether an instruction is repeatable, and reads only invariants, what these blocks define, or the seed.
    fn is_closed(&self, inst: InstId, inside: &HashSet<BlockId>, id: LoopId) -> bool {
        let is_known = self.chains.uses(inst).iter().all(|read| self.is_known(read.value, inside, id));
        is_repeatable(self.func, &self.func[inst])
            && (is_known || self.chains.defs(inst).any(|value| self.copies_seed(value)))
    }

    /// Whether nothing that varies enters the region through a merge, or passes through it in a register that only
    /// some of its paths set. The seed may, if the entry block copies it.
    fn merges_are_closed(&self, region: &Region<'_>, id: LoopId) -> bool {
        let chains = self.chains;
        let is_closed = |(&input, pred): (&ValueId, &BlockId)| {
            (*pred != region.entry && !region.inside.contains(pred))
                || self.is_known(input, region.inside, id)
                || chains[input].block == region.entry && self.copies_seed(input)
        };
        region.blocks.iter().chain([&region.join]).all(|&block| {
            let merges = chains.merges(block).iter().filter(|&&merge| region.written.contains(&chains[merge].reg));
            merges.flat_map(|&merge| chains.merge_inputs(merge).iter().zip(self.flow.cfg.preds(block))).all(is_closed)
        })
    }
}

/// Those of a block's invariant instructions that could run at its start. Errors may be reordered, but neither
/// with an instruction that may stop, nor such an instruction with an effect.
pub(super) fn leading_insts(func: &Function, block: BlockId, invariant: &[InstId]) -> Vec<InstId> {
    let (mut leading, mut follows_effect) = (Vec::new(), false);
    for &inst in &func[block].insts {
        let is_invariant = invariant.get(leading.len()) == Some(&inst);
        if may_stop(&func[inst]) && (follows_effect || !is_invariant) {
            break;
        } else if is_invariant {
            leading.push(inst);
        } else {
            follows_effect |= func.has_effect(&func[inst]);
        }
    }
    leading
}
