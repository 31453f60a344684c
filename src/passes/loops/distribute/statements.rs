//! A loop as *statements*: each store or prefetch, and each value that is read after the loop, with the slice
//! of instructions that it needs. Slices may share instructions, which each loop then computes for itself.

use crate::analysis::induction::{Induction, Reading};
use crate::cfg::LoopId;
use crate::dataflow::{Def, User, ValueId};
use crate::rtl::{BlockId, ExprId, Function, HashSet, InstId, Reg};

/// Sets of statements are kept in one word.
const MOST_STATEMENTS: usize = 64;

/// Instructions of a loop that need no others of it.
#[derive(Clone, Default)]
pub(super) struct Slice {
    pub(super) insts: HashSet<InstId>,
    /// Whether it needs the branches inside the loop. It then holds them all.
    pub(super) has_branches: bool,
    /// Whether it computes a register from its value on the trip before, other than a counter.
    pub(super) has_recurrence: bool,
}

impl Slice {
    pub(super) fn absorb(&mut self, other: &Slice) {
        self.insts.extend(&other.insts);
        self.has_branches |= other.has_branches;
        self.has_recurrence |= other.has_recurrence;
    }
}

pub(super) struct Statements {
    /// In the order of the instructions that they end in. Each includes the exit test.
    pub(super) slices: Vec<Slice>,
    /// The registers through which values enter a trip, with what the first trip gets.
    pub(super) first_values: Vec<(Reg, ExprId)>,
}

struct Slicer<'a> {
    induction: &'a Induction<'a>,
    id: LoopId,
    latch: BlockId,
    /// The phis of the header that feed themselves and are no counters.
    recurrences: Vec<ValueId>,
}

impl Statements {
    /// Takes apart a loop in split form whose one exit is at its latch. `None` if it has fewer than two
    /// statements or too many, or if its exit test needs more than counters.
    pub(super) fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        id: LoopId,
        latch: BlockId,
    ) -> Option<Statements> {
        let (flow, chains) = (induction.flow, induction.chains);
        let is_read_after = |value: ValueId| {
            chains.users(value).iter().any(|&user| match user {
                User::Inst(inst) => chains.block_of(inst).is_some_and(|block| !flow.loops.contains(id, block)),
                User::Merge(merge) => !chains.is_defined_in(flow, merge, id),
            })
        };
        let blocks = flow.loops.blocks(id);
        let has_effect = |inst: InstId| func.has_effect(&func[inst]) && !func[inst].is_terminator();
        let is_root = |&inst: &InstId| has_effect(inst) || chains.defs(inst).any(is_read_after);
        let insts = blocks.iter().flat_map(|&block| &func[block].insts).copied();
        let roots: Vec<InstId> = insts.clone().filter(is_root).collect();
        if !(2..=MOST_STATEMENTS).contains(&roots.len()) {
            return None;
        }

        let (mut first_values, mut recurrences) = (Vec::new(), Vec::new());
        for reg in induction.header_registers(func, id) {
            let (merge, [(first, _), _]) = (chains.merge_behind(func, reg)?, induction.merged_leaves(func, id, reg)?);
            first_values.push((chains[merge].reg, first));
            if induction.counter(func, id, reg, Reading::Wrapping).is_none() {
                recurrences.push(merge);
            }
        }
        // A later loop must not overwrite what an earlier one leaves for the code after them.
        let written: Vec<Reg> = insts.flat_map(|inst| chains.defs(inst)).map(|value| chains[value].reg).collect();
        let is_set_twice = |value: ValueId| written.iter().filter(|&&reg| reg == chains[value].reg).count() > 1;
        // Each loop starts these registers afresh, so they must be all that is carried, and dead afterwards.
        let is_restarted = |value: ValueId| first_values.iter().any(|&(reg, _)| reg == chains[value].reg);
        let mut outputs = roots.iter().flat_map(|&inst| chains.defs(inst)).filter(|&value| is_read_after(value));
        if !chains.merges(blocks[0]).iter().copied().all(is_restarted)
            || blocks.iter().flat_map(|&block| chains.merges(block)).copied().any(is_read_after)
            || outputs.any(|value| is_restarted(value) || is_set_twice(value))
        {
            return None;
        }

        let mut slicer = Slicer { induction, id, latch, recurrences: Vec::new() };
        recurrences.retain(|&phi| slicer.feeds_itself(func, phi));
        slicer.recurrences = recurrences;
        let exit = slicer.slice(func, func.terminator(latch));
        if exit.has_recurrence || exit.insts.iter().any(|&inst| func[inst].any_tree(|tree| func.has_load(tree))) {
            return None;
        }
        Some(Statements { slices: roots.into_iter().map(|root| slicer.slice(func, root)).collect(), first_values })
    }
}

impl Slicer<'_> {
    /// Whether a phi's next value needs its last. One that only delays a value by a trip does not.
    fn feeds_itself(&self, func: &Function, phi: ValueId) -> bool {
        let chains = self.induction.chains;
        let Def::Inst(copy) = chains[chains.merge_inputs(phi)[1]].def else { return true };
        self.slice(func, copy).insts.iter().flat_map(|&inst| chains.uses(inst)).any(|read| read.value == phi)
    }

    /// An instruction and the exit test, with all that they need.
    fn slice(&self, func: &Function, root: InstId) -> Slice {
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        let (mut slice, mut seen) = (Slice::default(), HashSet::default());
        let (mut insts, mut values) = (vec![root, func.terminator(self.latch)], Vec::new());
        loop {
            let mut needs_branches = false;
            if let Some(inst) = insts.pop() {
                if slice.insts.insert(inst) {
                    values.extend(chains.uses(inst).iter().map(|read| read.value));
                    needs_branches = chains.block_of(inst).is_some_and(|block| !flow.doms.dominates(block, self.latch));
                }
            } else if let Some(value) = values.pop() {
                if chains.is_defined_in(flow, value, self.id) && seen.insert(value) {
                    if let Def::Inst(inst) = chains[value].def {
                        insts.push(inst);
                    } else {
                        values.extend(chains.merge_inputs(value));
                        slice.has_recurrence |= self.recurrences.contains(&value);
                        needs_branches = chains[value].block != flow.loops.header(self.id);
                    }
                }
            } else {
                return slice;
            }
            if needs_branches && !slice.has_branches {
                slice.has_branches = true;
                insts.extend(flow.loops.blocks(self.id).iter().map(|&block| func.terminator(block)));
            }
        }
    }
}
