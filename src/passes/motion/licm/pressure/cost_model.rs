//! Builds the [`Model`] of a loop: each value that may live through it, what computing that value
//! before the loop saves, and what spilling it costs.
//!
//! Inputs and invariants are alike in the model. An invariant is computed in the loop and may be hoisted;
//! an input is computed before it and may be rematerialised.

use smallvec::SmallVec;

use super::register_budget::RegisterBudget;
use super::rematerialise::Remat;
use super::{Read, Weigher, price};
use crate::analysis::pressure::class_of;
use crate::passes::motion::licm::Licm;
use crate::passes::motion::licm::choose::{Candidate, Class, Model, PROHIBITIVE, Policy, Price, State, Value};
use crate::passes::motion::licm::invariants::{Invariant, Invariants, Motion, Operand};
use crate::rtl::{HashMap, Reg};

/// How many rematerialised values may feed one another.
const MAX_REMAT_DEPTH: u8 = 3;
/// From this many reloads on, a second register pays where the machine loads two values at once.
const PAIRED_RELOADS: usize = 4;

/// How much is asked of the target, which takes time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// Every reload costs the same, and no input can be rematerialised.
    Rough,
    /// Each reload and rematerialisation is priced by what its reader can take as an operand.
    Exact,
}

/// A model, and what its values stand for: first the inputs, then the invariants.
#[derive(Default)]
pub(super) struct CostModel {
    pub(super) model: Model,
    /// Each after those that its rematerialisation reads.
    pub(super) inputs: Vec<Input>,
    /// For each value.
    pub(super) usage: Vec<Usage>,
}

/// A register that is set before the loop.
pub(super) struct Input {
    pub(super) reg: Reg,
    pub(super) remat: Option<Remat>,
    /// The length of the longest chain of rematerialisations that ends in its own.
    depth: u8,
    /// Reads per trip by the loop's instructions, and by the rematerialisations of other inputs.
    direct_reads: f64,
    indirect_reads: f64,
}

/// How a value is read.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    reads: usize,
    pub(super) by_inner_loop: bool,
    /// How often per trip a reload, or a rematerialisation, would need a register where none is free.
    crowded_reloads: f64,
    crowded_remats: f64,
}

impl CostModel {
    pub(super) fn new(
        licm: &mut Licm<'_, '_>,
        weigher: &mut Weigher,
        invariants: &Invariants,
        reads: &[Read],
        budget: &RegisterBudget,
        detail: Detail,
    ) -> CostModel {
        let mut builder = Builder { licm, weigher, invariants, budget, detail, costs: CostModel::default() };
        let remat_depth = if detail == Detail::Exact { MAX_REMAT_DEPTH } else { 0 };
        for read in reads.iter().filter(|read| read.invariant.is_none()) {
            builder.add_input(read.reg, remat_depth);
        }
        for operand in invariants.list.iter().flat_map(|invariant| &invariant.operands) {
            if operand.set_by.is_none() {
                builder.add_input(operand.reg, 0);
            }
        }
        invariants.list.iter().for_each(|invariant| builder.add_invariant(invariant));
        builder.costs.usage = vec![Usage::default(); builder.costs.model.values.len()];
        reads.iter().for_each(|read| builder.add_read(read));
        builder.adjust_for_readers(reads);
        builder.charge_remat_operands();
        builder.add_classes();
        if detail == Detail::Exact {
            builder.credit_unshared_constants(reads);
            builder.reserve_scratch_registers();
        }
        for input in &builder.costs.inputs {
            builder.weigher.input_indices[input.reg] = None;
        }
        builder.costs
    }

    fn add_saving(&mut self, value: usize, saving: Price) {
        if let Some(candidate) = &mut self.model.values[value].candidate {
            candidate.saving += saving;
        }
    }
}

struct Builder<'b, 'a, 'cx> {
    licm: &'b mut Licm<'a, 'cx>,
    weigher: &'b mut Weigher,
    invariants: &'b Invariants,
    budget: &'b RegisterBudget,
    detail: Detail,
    costs: CostModel,
}

impl Builder<'_, '_, '_> {
    /// The index of an input, which is added if it is new. It may be rematerialised `depth` levels deep.
    fn add_input(&mut self, reg: Reg, depth: u8) -> usize {
        if let Some(index) = self.weigher.input_indices[reg] {
            return index;
        }
        let mut input = Input { reg, remat: None, depth: 0, direct_reads: 0.0, indirect_reads: 0.0 };
        let mut value = Value { class: class_of(self.licm.func, self.licm.target, reg), ..Value::default() };
        if depth > 0
            && let Some(remat) = self.licm.rematerialisation(reg)
        {
            let regs = self.licm.func.regs_read(remat.tree);
            let operands: SmallVec<[usize; 2]> = regs.into_iter().map(|reg| self.add_input(reg, depth - 1)).collect();
            let below = operands.iter().map(|&operand| self.costs.inputs[operand].depth).max().unwrap_or(0);
            if below < MAX_REMAT_DEPTH {
                (input.remat, input.depth) = (Some(remat), below + 1);
                value.candidate = Some(Candidate { operands, ..Candidate::default() });
            }
        }
        self.costs.inputs.push(input);
        self.costs.model.values.push(value);
        *self.weigher.input_indices[reg].insert(self.costs.inputs.len() - 1)
    }

    /// The index of the value in a register, given the invariant that sets it if one does.
    fn index_of(&self, reg: Reg, invariant: Option<usize>) -> Option<usize> {
        invariant.map(|invariant| self.costs.inputs.len() + invariant).or(self.weigher.input_indices[reg])
    }

    fn plain_reload(&self, class: Option<usize>) -> u32 {
        class.map_or(0, |class| self.licm.target.classes()[class].reload.speed)
    }

    fn add_invariant(&mut self, invariant: &Invariant) {
        let (licm, class) = (&*self.licm, self.licm.target.class_of(invariant.mode));
        let mut operands: SmallVec<[usize; 2]> =
            invariant.operands.iter().filter_map(|&Operand { reg, set_by }| self.index_of(reg, set_by)).collect();
        operands.sort_unstable();
        operands.dedup();
        let mut value = Value { class, ..Value::default() };
        // Unless an occurrence moves whole, what is left of it reads the hoisted value.
        for occurrence in invariant.occurrences.iter().filter(|each| !matches!(each.motion, Motion::Whole(_))) {
            value.pinned = true;
            value.spill += price(licm.per_trip(occurrence.block) * f64::from(self.plain_reload(class)));
        }
        value.candidate = Some(Candidate {
            saving: price(licm.saving(invariant)),
            cost: invariant.occurrences.iter().fold(0, |sum: u32, each| sum.saturating_add(each.saves)),
            is_private_step: false,
            is_stacked_constant: operands.is_empty()
                && class.is_some_and(|class| licm.target.classes()[class].is_stack),
            operands,
        });
        self.costs.model.values.push(value);
    }

    /// Adds what one read would cost if its value were spilled or rematerialised.
    fn add_read(&mut self, read: &Read) {
        let Some(index) = self.index_of(read.reg, read.invariant) else { return };
        let class = self.costs.model.values[index].class;
        let plain_reload = self.plain_reload(class);
        let (mut reload, mut remat_folds) = (plain_reload, false);
        match read.reader {
            // An inner loop is finished, and nothing is rematerialised in it now.
            None => {
                self.costs.usage[index].by_inner_loop = true;
                if let Some(input) = self.costs.inputs.get_mut(index) {
                    (input.remat, self.costs.model.values[index].candidate) = (None, None);
                }
            }
            Some(reader) if self.detail == Detail::Exact => {
                reload = self.licm.reload_cost(reader, read.reg, plain_reload);
                if let Some(remat) = self.costs.inputs.get(index).and_then(|input| input.remat) {
                    let extra = self.licm.remat_cost(reader, remat);
                    self.costs.add_saving(index, price(read.per_trip * f64::from(extra)));
                    self.costs.inputs[index].direct_reads += read.per_trip;
                    remat_folds = extra < remat.cost;
                }
            }
            Some(_) => {}
        }
        let is_crowded = read.stays && class.is_some_and(|class| self.is_full_at(read, class));
        let (value, usage) = (&mut self.costs.model.values[index], &mut self.costs.usage[index]);
        value.pinned |= read.stays;
        value.spill += price(read.per_trip * f64::from(reload));
        usage.reads += 1;
        if is_crowded && reload == plain_reload {
            usage.crowded_reloads += read.per_trip;
        }
        if is_crowded && !remat_folds {
            usage.crowded_remats += read.per_trip;
        }
    }

    /// Whether a class has no free register just before a read, once all that it can spare is taken.
    fn is_full_at(&self, read: &Read, class: usize) -> bool {
        let Some(reader) = read.reader else { return false };
        let taken = |&live: &u8| usize::from(live) + self.budget.spare(class);
        self.weigher.live_before[reader].get(class).is_none_or(|live| taken(live) >= self.budget.prices[class].len())
    }

    /// Corrects the figures of the invariants that have few readers.
    fn adjust_for_readers(&mut self, reads: &[Read]) {
        let (func, first) = (&*self.licm.func, self.costs.inputs.len());
        for (index, invariant) in (first..).zip(&self.invariants.list) {
            if let Some(candidate) = &mut self.costs.model.values[index].candidate {
                candidate.is_private_step = invariant.must_execute && self.costs.usage[index].reads == 1;
            }
        }
        // A value whose one reader is a call or a copy is computed straight into the register where
        // it is wanted. Hoisting it leaves a copy in its place.
        for read in reads.iter().filter(|read| read.stays) {
            let (Some(index), Some(reader)) = (read.invariant, read.reader) else { continue };
            let is_copy = func[reader].as_set().is_some_and(|(_, src)| func.as_reg(src).is_some());
            let is_call = func[reader].makes_call();
            let invariant = &self.invariants.list[index];
            if (is_copy || is_call) && self.costs.usage[first + index].reads <= invariant.occurrences.len() {
                let copy = read.per_trip * f64::from(self.licm.copy_cost(invariant.mode));
                self.costs.add_saving(first + index, -price(copy));
            }
        }
    }

    /// Rematerialising an input reads its operands in the loop, so each of those gains that many reads.
    fn charge_remat_operands(&mut self) {
        for index in (0..self.costs.inputs.len()).rev() {
            let Input { remat: Some(remat), direct_reads, indirect_reads, .. } = self.costs.inputs[index] else {
                continue;
            };
            // The 1 settles a tie in favour of leaving the value where it is.
            self.costs.add_saving(index, 1 + price(indirect_reads * f64::from(remat.cost)));
            let reads = direct_reads + indirect_reads;
            for operand in self.costs.model.operands(index).to_vec() {
                let reload = self.plain_reload(self.costs.model.values[operand].class);
                self.costs.inputs[operand].indirect_reads += reads;
                self.costs.model.values[operand].spill += price(reads * f64::from(reload));
            }
        }
    }

    /// Adds the registers, and the store before the loop that every spill needs.
    fn add_classes(&mut self) {
        let (licm, classes) = (&*self.licm, self.licm.target.classes());
        let budget_has_inner_inputs = licm.has_one_inner_loop() && licm.policy != Policy::Greedy;
        for (value, usage) in self.costs.model.values.iter_mut().zip(&self.costs.usage) {
            if usage.by_inner_loop && budget_has_inner_inputs {
                value.class = None;
            }
            if let Some(class) = value.class.map(|class| &classes[class]) {
                let store = price(licm.per_trip(licm.current.preheader) * f64::from(class.spill.speed));
                value.spill = if class.can_spill { PROHIBITIVE.min(value.spill + store) } else { PROHIBITIVE };
            }
        }
        self.costs.model.classes.extend(classes.iter().zip(&self.budget.prices).map(|(class, prices)| Class {
            prices: prices.clone(),
            size: class.allocatable,
            copy: class.copy.speed,
            spill_and_reload: class.spill.speed + class.reload.speed,
        }));
    }

    /// If an [unshared constant](Licm::unshared_constants) stays, each reader makes its own. So hoisting
    /// it saves that work, and not the one instruction that makes it now.
    fn credit_unshared_constants(&mut self, reads: &[Read]) {
        let (first, mut remats) = (self.costs.inputs.len(), HashMap::default());
        for invariant in &self.invariants.list {
            remats.extend(
                self.licm.unshared_constants(invariant, self.budget).iter().map(|&each| (each.reg, (each, true))),
            );
        }
        for read in reads {
            let (Some(index), Some(reader)) = (read.invariant, read.reader) else { continue };
            let Some((remat, is_first_read)) = remats.get_mut(&read.reg) else { continue };
            let mut saving = read.per_trip * f64::from(self.licm.remat_cost(reader, *remat));
            if std::mem::take(is_first_read) {
                let occurrences = &self.invariants.list[index].occurrences;
                let own = occurrences.iter().find(|each| each.motion == Motion::Whole(read.reg));
                saving -= own.map_or(0.0, |own| f64::from(own.saves) * self.licm.per_trip(own.block));
            }
            self.costs.add_saving(first + index, price(saving));
        }
    }

    /// Whatever is rematerialised or reloaded passes through a register too. One is set aside for that,
    /// unless enough values are read only where a register is free in any case.
    fn reserve_scratch_registers(&mut self) {
        let (costs, target) = (&mut self.costs, self.licm.target);
        let live = State::new(&costs.model, &costs.model.gainful()).live_values();
        for (class, registers) in target.classes().iter().enumerate() {
            let live = || live.iter().filter(|&&value| costs.model.values[value].class == Some(class));
            let excess = live().count().saturating_sub(self.budget.spare(class));
            let uncrowded = live().filter(|&&value| costs.usage[value].crowded_reloads == 0.0).count();
            let prices = &mut costs.model.classes[class].prices;
            if excess == 0 || prices.last() != Some(&PROHIBITIVE) {
                continue;
            }
            let loads_pairs = excess >= PAIRED_RELOADS && target.grammar.has_pairs();
            let reserved = usize::from(uncrowded < excess) + usize::from(loads_pairs);
            if reserved > 0 {
                prices.drain(..reserved.min(prices.len()));
                continue;
            }
            // With none set aside, a crowded read must push another value out and fetch it back.
            let eviction = f64::from(registers.spill.speed + registers.reload.speed);
            for index in 0..costs.usage.len() {
                let (value, usage) = (&mut costs.model.values[index], costs.usage[index]);
                if value.class == Some(class) {
                    value.spill = PROHIBITIVE.min(value.spill + price(usage.crowded_reloads * eviction));
                    costs.add_saving(index, price(usage.crowded_remats * eviction));
                }
            }
        }
    }
}
