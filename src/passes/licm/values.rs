//! Builds the [`Model`] of a loop: each value that may live through it, what hoisting it saves, and
//! what spilling it costs.

use smallvec::SmallVec;

use super::choose::{Candidate, Class, Model, PROHIBITIVE, Policy, Price, Value};
use super::graph::{Form, Graph};
use super::undo::Recipe;
use super::weigh::{Read, Scales, price};
use super::{Motion, Scope};
use crate::analysis::pressure::class_of;
use crate::rtl::{IdMap, InstKind, LaneMask, Reg};

/// How many recomputed values may feed one another.
const MAX_RECIPE_DEPTH: u8 = 3;

impl Motion<'_, '_> {
    /// The model, and with `undoing` a recipe for each value from outside that is a candidate too.
    pub(super) fn model(
        &mut self,
        scope: Scope,
        graph: &Graph,
        reads: &[Read],
        slots: &[Vec<Price>],
        scales: &mut Scales,
        undoing: bool,
    ) -> (Model, Vec<(usize, Recipe)>) {
        let mut builder =
            Builder { scope, undoing, indices: &mut scales.indices, outside: Vec::new(), values: Vec::new() };
        for read in reads.iter().filter(|read| read.invariant.is_none()) {
            builder.outside_value(self, read.reg, MAX_RECIPE_DEPTH);
        }
        for &(reg, _) in
            graph.invariants.iter().flat_map(|invariant| &invariant.operands).filter(|operand| operand.1.is_none())
        {
            builder.outside_value(self, reg, 0);
        }
        let Builder { indices, mut outside, mut values, .. } = builder;
        let (target, entry) = (self.cx.target, self.share(scope, scope.preheader));
        let costs = |class: Option<usize>| class.map(|class| &target.classes()[class]);
        let spilled_at_entry = |class| costs(class).map_or(0, |costs| price(entry * f64::from(costs.spill.speed)));
        values.iter_mut().for_each(|value| value.spill = spilled_at_entry(value.class));

        let first = values.len();
        for invariant in &graph.invariants {
            let class = target.class_of(invariant.mode);
            let operands =
                invariant.operands.iter().filter_map(|&(reg, set)| set.map(|set| first + set).or(indices[reg]));
            let mut operands: SmallVec<[usize; 2]> = operands.collect();
            operands.sort_unstable();
            operands.dedup();
            let mut value = Value { class, spill: spilled_at_entry(class), ..Value::default() };
            for site in invariant.sites.iter().filter(|site| !matches!(site.form, Form::InPlace(_))) {
                value.pinned = true;
                value.spill += costs(class)
                    .map_or(0, |costs| price(self.share(scope, site.block) * f64::from(costs.reload.speed)));
            }
            value.candidate = Some(Candidate {
                saving: price(self.saving(scope, invariant)),
                cost: invariant.sites.iter().fold(0, |sum: u32, site| sum.saturating_add(site.saves)),
                is_private_step: false,
                is_stacked_constant: operands.is_empty() && costs(class).is_some_and(|costs| costs.is_stack),
                operands,
            });
            values.push(value);
        }

        let mut read_counts = vec![0u32; values.len()];
        let riders_are_free = self.has_lone_child(scope) && self.facts.policy != Policy::Greedy;
        for read in reads {
            let Some(index) = read.invariant.map(|invariant| first + invariant).or(indices[read.reg]) else { continue };
            let value = &mut values[index];
            read_counts[index] += 1;
            value.pinned |= read.pins;
            value.spill += costs(value.class).map_or(0, |costs| price(read.share * f64::from(costs.reload.speed)));
            match (read.reader, outside.get_mut(index), &mut value.candidate) {
                (None, outside, _) => {
                    outside.into_iter().for_each(|outside| outside.recipe = None);
                    value.class = value.class.filter(|_| !riders_are_free);
                }
                (Some(reader), Some(Outside { recipe: Some(recipe), .. }), Some(candidate)) => {
                    let alone = self.cost(&self.func[recipe.definition]);
                    let folded = self.folded(reader, *recipe).map(|inst| self.cost(&inst));
                    let extra = folded.map_or(alone, |cost| cost.saturating_sub(self.cost(&self.func[reader])));
                    candidate.saving += price(read.share * f64::from(extra));
                    outside[index].share += read.share;
                }
                _ => {}
            }
        }
        for (index, invariant) in (first..).zip(&graph.invariants) {
            values[index]
                .candidate
                .iter_mut()
                .for_each(|c| c.is_private_step = invariant.certain && read_counts[index] == 1);
        }
        self.discount_copies(graph, reads, &read_counts[first..], &mut values[first..]);
        self.settle_recipes(&mut outside, &mut values);
        outside.iter().for_each(|outside| indices[outside.reg] = None);

        for (value, class) in values.iter_mut().filter_map(|value| value.class.map(|class| (value, class))) {
            value.spill = if target.classes()[class].can_spill { value.spill.min(PROHIBITIVE) } else { PROHIBITIVE };
        }
        let classes = target.classes().iter().zip(slots).map(|(class, slots)| Class {
            slots: slots.clone(),
            size: class.allocatable,
            copy: class.copy.speed,
            spill_and_reload: class.spill.speed + class.reload.speed,
        });
        let recipes = outside.iter().enumerate().filter_map(|(index, outside)| Some((index, outside.recipe?)));
        (Model { values, classes: classes.collect() }, recipes.collect())
    }

    /// A value with one reader that needs it in a register of its own is computed straight into that
    /// register. Hoisting it leaves a copy.
    fn discount_copies(&self, graph: &Graph, reads: &[Read], read_counts: &[u32], values: &mut [Value]) {
        for read in reads.iter().filter(|read| read.pins) {
            let (Some(index), Some(reader)) = (read.invariant, read.reader) else { continue };
            let reader = &self.func[reader];
            let is_copied = matches!(reader.kind, InstKind::Call(_))
                || reader.as_set().is_some_and(|(_, src)| self.func.as_reg(src).is_some());
            let invariant = &graph.invariants[index];
            if let Some(candidate) = &mut values[index].candidate
                && is_copied
                && read_counts[index] as usize <= invariant.sites.len()
            {
                candidate.saving -= price(read.share * f64::from(self.copy_cost(invariant.mode)));
            }
        }
    }

    /// Charges each recipe for the recipes that read it, and fixes the values that have lost theirs.
    fn settle_recipes(&self, outside: &mut [Outside], values: &mut [Value]) {
        for index in (0..outside.len()).rev() {
            let Some(recipe) = outside[index].recipe else {
                values[index].candidate = None;
                continue;
            };
            let (share, cost) = (outside[index].share, self.cost(&self.func[recipe.definition]));
            let Some(candidate) = &mut values[index].candidate else { continue };
            // On a tie the value stays where it is.
            candidate.saving += 1 + price(outside[index].inherited * f64::from(cost));
            let share = share + outside[index].inherited;
            for operand in candidate.operands.clone() {
                outside[operand].inherited += share;
                let reload = values[operand].class.map_or(0, |class| self.cx.target.classes()[class].reload.speed);
                values[operand].spill += price(share * f64::from(reload));
            }
        }
    }
}

/// A value from outside the loop.
struct Outside {
    reg: Reg,
    recipe: Option<Recipe>,
    /// How many recipes lie beneath its own, that included.
    height: u8,
    /// Reads per trip by instructions of the loop, and by recipes.
    share: f64,
    inherited: f64,
}

/// Numbers the values from outside the loop, each after those that its recipe reads.
struct Builder<'a> {
    scope: Scope,
    undoing: bool,
    indices: &'a mut IdMap<Reg, Option<usize>>,
    outside: Vec<Outside>,
    values: Vec<Value>,
}

impl Builder<'_> {
    fn outside_value(&mut self, motion: &mut Motion<'_, '_>, reg: Reg, depth: u8) -> usize {
        if let Some(index) = self.indices[reg] {
            return index;
        }
        let recipe = (self.undoing && depth > 0).then(|| motion.recipe(self.scope, reg)).flatten();
        let mut regs = SmallVec::<[Reg; 2]>::new();
        if let Some(recipe) = recipe {
            motion.func.for_each_read(recipe.tree, LaneMask::ALL, &mut |reg, _| {
                regs.extend((!regs.contains(&reg)).then_some(reg))
            });
        }
        let operands: SmallVec<[usize; 2]> =
            regs.into_iter().map(|reg| self.outside_value(motion, reg, depth - 1)).collect();
        let height = 1 + operands.iter().map(|&operand| self.outside[operand].height).max().unwrap_or(0);
        let recipe = recipe.filter(|_| height <= MAX_RECIPE_DEPTH);
        let candidate = recipe.map(|_| Candidate { operands, ..Candidate::default() });
        self.values.push(Value { class: class_of(motion.func, motion.cx.target, reg), candidate, ..Value::default() });
        self.outside.push(Outside {
            reg,
            recipe,
            height: if recipe.is_some() { height } else { 0 },
            share: 0.0,
            inherited: 0.0,
        });
        *self.indices[reg].insert(self.values.len() - 1)
    }
}
