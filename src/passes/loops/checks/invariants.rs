//! The values of a nest that are invariant if its checks pass and its stores miss some cells.
//!
//! ```text
//! loop: branch (eq %a, 0), fail, ok
//! ok:   %length = load [%a]             ; safe only below the check, and perhaps hit by the store
//!       store [%p + 4*%i], 0
//! ```
//!
//! `licm` can move none of this. A guard can: it makes the check, the load and a test for overlap, in that order.

use crate::analysis::memory::{Conflict, Location, MemoryIndex, Touch};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, Def, Use, ValueId};
use crate::rtl::{ExprId, Function, HashMap, HashSet, InstId, MemId, Op, Reg};

/// A load whose address is invariant.
pub(super) struct Cell {
    pub(super) address: ExprId,
    pub(super) mem: MemId,
    pub(super) location: Location,
    /// The stores that a test must show to miss it.
    pub(super) stores: Vec<InstId>,
}

pub(super) struct Invariants {
    /// The SSA registers that the nest sets to the same value on every trip.
    pub(super) regs: HashSet<Reg>,
    pub(super) cells: HashMap<InstId, Cell>,
    /// The loads that are not invariant only because of a writer, each with that.
    pub(super) overwritten: HashMap<InstId, InstId>,
}

impl Invariants {
    /// `untestable` are stores for which there is no test.
    pub(super) fn new(
        func: &Function,
        flow: &Flow,
        chains: &Chains,
        index: &MemoryIndex<'_>,
        id: LoopId,
        untestable: &[InstId],
    ) -> Invariants {
        let mut this =
            Invariants { regs: HashSet::default(), cells: HashMap::default(), overwritten: HashMap::default() };
        for &inst in flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts) {
            let Some((reg, src)) = func[inst].as_plain_set() else { continue };
            let is_invariant = |read: &Use| {
                chains.is_ssa(read.reg)
                    && (this.regs.contains(&read.reg) || !chains.is_defined_in(flow, read.value, id))
            };
            let is_scalar = func[src].mode.is_int() || func[src].mode.is_float();
            if chains.is_ssa(reg)
                && is_scalar
                && chains.uses(inst).iter().all(is_invariant)
                && (func.is_speculatable(src) || this.add_cell(func, index, id, inst, untestable))
            {
                this.regs.insert(reg);
            }
        }
        this
    }

    /// Returns whether the instruction is a load that tests can show to be invariant.
    fn add_cell(
        &mut self,
        func: &Function,
        index: &MemoryIndex<'_>,
        id: LoopId,
        load: InstId,
        untestable: &[InstId],
    ) -> bool {
        let Some((_, src)) = func[load].as_set() else { return false };
        if !matches!(func[src].op, Op::Load(_)) || func.has_volatile(src) || !func.is_speculatable(func[src].operand(0))
        {
            return false;
        }
        let mut access = None;
        func.for_each_load(src, &mut |each| access = Some(each));
        let Some(access) = access else { return false };
        let (location, mut stores) = (index.alias.locate(func, access), Vec::new());
        let conflict =
            index.find(func, Touch::Write, &location, &index.positions(id), Some(id), |(store, other, _)| {
                if !stores.contains(&store) {
                    stores.push(store);
                }
                other.base == location.base || untestable.contains(&store)
            });
        match conflict {
            None => _ = self.cells.insert(load, Cell { address: access.address, mem: access.mem, location, stores }),
            Some(Conflict::With(writer)) => _ = self.overwritten.insert(load, writer),
            Some(Conflict::TooMany) => {}
        }
        conflict.is_none()
    }

    /// The instructions of the nest from which these values are computed, in order. The walk goes through phis,
    /// and ends at loads that are not invariant.
    pub(super) fn slice(
        &self,
        func: &Function,
        flow: &Flow,
        chains: &Chains,
        id: LoopId,
        roots: &[ValueId],
    ) -> Vec<InstId> {
        let (mut pending, mut seen, mut slice) = (roots.to_vec(), HashSet::default(), Vec::new());
        while let Some(value) = pending.pop() {
            if !chains.is_defined_in(flow, value, id) || !seen.insert(value) {
                continue;
            }
            pending.extend(chains.merge_inputs(value));
            if let Def::Inst(inst) = chains[value].def {
                slice.push(inst);
                if self.cells.contains_key(&inst) || !func[inst].any_tree(|tree| func.has_load(tree)) {
                    pending.extend(chains.uses(inst).iter().map(|read| read.value));
                }
            }
        }
        slice.sort_by_key(|&inst| chains.position(inst));
        slice.dedup();
        slice
    }

    pub(super) fn includes(&self, func: &Function, inst: InstId) -> bool {
        func[inst].as_set().is_some_and(|(reg, _)| self.regs.contains(&reg))
    }
}
