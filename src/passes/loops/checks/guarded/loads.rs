//! Moves into the guard the loads that its predicates need, and tests that no store of the nest changes them. An error
//! is a store that may hit such a load, and for which there is no test.

use super::Walk;
use crate::analysis::induction::Sweep;
use crate::analysis::invariance::is_set_outside;
use crate::analysis::memory::Speculation;
use crate::dataflow::ValueId;
use crate::passes::loops::checks::invariants::Cell;
use crate::rtl::{InstId, Mem};

/// The most pairs of a cell and a store that one guard tests.
const MOST_OVERLAP_TESTS: usize = 24;

impl Walk<'_, '_> {
    pub(super) fn values_read(&self, inst: InstId) -> Vec<ValueId> {
        self.chains.uses(inst).iter().map(|read| read.value).collect()
    }

    /// What the exit tests read, whose counts a sweep has.
    pub(super) fn counts_read(&self, sweep: &Sweep) -> Vec<ValueId> {
        let tests = sweep.moves.iter().filter_map(|each| each.counted_at);
        tests.flat_map(|block| self.values_read(self.func.terminator(block))).collect()
    }

    /// The invariant instructions behind these values that are not in the guard yet. The error is a load that
    /// cannot go there.
    pub(super) fn needed(&self, roots: &[ValueId]) -> Result<Vec<InstId>, InstId> {
        let mut slice = self.invariants.slice(self.func, self.flow, self.chains, self.plan.host, roots);
        slice.retain(|&inst| self.invariants.includes(self.func, inst) && !self.is_hoisted.contains(&inst));
        let is_unsafe = |load: &&InstId| {
            self.invariants.cells.contains_key(*load) && !self.reached.contains(*load) && self.proof(**load).is_none()
        };
        slice.iter().find(is_unsafe).copied().map_or(Ok(slice.clone()), Err)
    }

    /// As [`Walk::needed`], for a check's sake. It notes whether a first trip in front of the nest would help.
    pub(super) fn insist(&mut self, roots: &[ValueId]) -> Result<Vec<InstId>, InstId> {
        self.needed(roots).inspect_err(|&load| {
            let latch = self.flow.loops.latch(&self.flow.cfg, self.plan.host).zip(self.chains.block_of(load));
            self.plan.needs_first_trip |= latch.is_some_and(|(latch, block)| self.flow.doms.dominates(block, latch));
        })
    }

    /// The proof that a load is safe before the nest, whether or not the nest would make it.
    fn proof(&self, load: InstId) -> Option<Speculation> {
        let at = &self.invariants.cells[&load].location;
        let is_outside =
            at.base.is_some_and(|base| is_set_outside(self.func, self.flow, self.chains, base, self.plan.host));
        self.index.speculatable_before(self.func, at, self.plan.host, &self.survey.must_execute).filter(|_| is_outside)
    }

    /// Moves instructions into the guard, for the sake of the instruction `now`.
    pub(super) fn hoist(&mut self, insts: &[InstId], now: InstId) -> Result<(), InstId> {
        for &inst in insts {
            if !self.is_hoisted.insert(inst) {
                continue;
            }
            let (Some(block), mut copy) = (self.chains.block_of(inst), self.func[inst].clone()) else { continue };
            if let Some(cell) = self.invariants.cells.get(&inst) {
                let proof = if self.reached.contains(&inst) { None } else { self.proof(inst) };
                copy.map_trees(|load| {
                    // The tests of an earlier guard hold only inside the loop.
                    let (mem, mode) = (Mem { group: None, ..self.func[cell.mem] }, self.func[load].mode);
                    self.func.load(mode, cell.address, proof.map_or(mem, |proof| proof.limit(mem)))
                });
                self.untested.extend(cell.stores.iter().map(|&store| (inst, store)));
            }
            self.plan.predicates.emitter.code.push(copy);
            self.plan.hoisted.push((block, inst));
            self.test_overlaps(now)?;
        }
        Ok(())
    }

    /// Requires the stores up to `now` to miss the hoisted loads. So no later load in the guard reads through a
    /// pointer, or past a check, that the first trip would have changed by then.
    pub(super) fn test_overlaps(&mut self, now: InstId) -> Result<(), InstId> {
        let chains = self.chains;
        while let Some((load, store)) = self.next_untested(now) {
            let (Some((access, _)), Some(block)) = (self.func.store_of(&self.func[store]), chains.block_of(store))
            else {
                return Err(store);
            };
            let (addresses, cell) =
                (self.sweep(access.address, block).map_err(|_| store)?, &self.invariants.cells[&load]);
            self.overlap_tests += 1;
            if self.overlap_tests > MOST_OVERLAP_TESTS || self.func[cell.address].mode != addresses.mode {
                return Err(store);
            }
            let regs = self.func.regs_read(access.address);
            let mut roots: Vec<ValueId> = regs.iter().filter_map(|&reg| chains.value_read(store, reg)).collect();
            roots.extend(self.counts_read(&addresses));
            let needed = self.insist(&roots).map_err(|_| store)?;
            self.hoist(&needed, store)?;
            self.tests().require_misses(&addresses, access.mode.bytes(), cell.address, cell.location.size);
        }
        Ok(())
    }

    /// Takes the pair whose store comes first, if that is not after `now`.
    fn next_untested(&mut self, now: InstId) -> Option<(InstId, InstId)> {
        let (position, place) = self.untested.iter().map(|&(_, store)| self.chains.position(store)).zip(0..).min()?;
        (position <= self.chains.position(now)).then(|| self.untested.remove(place))
    }

    /// Hoists the other fields of the objects that the guard reads, such as the pointer beside a length, if the
    /// stores that may hit them are being tested anyway. That saves `version` a guard of its own.
    pub(super) fn hoist_neighbours(&mut self) -> Result<(), InstId> {
        let (cells, blocks) = (&self.invariants.cells, self.flow.loops.blocks(self.plan.host));
        let last = self.func.terminator(blocks[blocks.len() - 1]);
        let read: Vec<_> = self.plan.hoisted.iter().filter_map(|(_, inst)| cells.get(inst)).collect();
        let loads: Vec<InstId> = blocks.iter().flat_map(|&block| &self.func[block].insts).copied().collect();
        for (load, cell) in loads.into_iter().filter_map(|load| Some((load, cells.get(&load)?))) {
            let is_beside = |other: &&Cell| other.location.base == cell.location.base && other.stores == cell.stores;
            if read.iter().any(is_beside)
                && self.overlap_tests + cell.stores.len() <= MOST_OVERLAP_TESTS
                && let Ok(needed) = self.needed(&self.chains.defs(load).collect::<Vec<_>>())
                && needed == [load]
            {
                self.hoist(&needed, last)?;
            }
        }
        Ok(())
    }
}
