//! Builds the [`Model`] of a loop: each value that may live through it, what hoisting it saves, and
//! what spilling it costs.

use smallvec::{SmallVec, smallvec};

use super::choose::{Candidate, Class, Model, PROHIBITIVE, Policy, Price, State, Value};
use super::graph::{Form, Graph, Invariant};
use super::undo::Recipe;
use super::weigh::{Read, Scales, price};
use super::{Motion, Scope};
use crate::analysis::pressure::{PerClass, class_of};
use crate::rtl::{HashMap, IdMap, InstId, InstKind, LaneMask, Reg};

/// How many recomputed values may feed one another.
const MAX_RECIPE_DEPTH: u8 = 3;

/// From this many reloads on, a second register pays where the machine loads two values at once.
const PAIRED_RELOADS: usize = 4;

/// A model, and what its values stand for.
#[derive(Default)]
pub(super) struct Values {
    pub(super) model: Model,
    /// The first values. The rest are the invariants.
    pub(super) outside: Vec<Outside>,
    /// For each value, whether an inner loop reads it.
    pub(super) is_read_deeper: Vec<bool>,
}

impl Motion<'_, '_> {
    /// The model of a loop. If registers are `tight`, values from outside are candidates too, and
    /// each reload is priced by what the target can fold.
    pub(super) fn values(
        &mut self,
        scope: Scope,
        graph: &Graph,
        reads: &[Read],
        slots: &[Vec<Price>],
        scales: &mut Scales,
        tight: bool,
    ) -> Values {
        let mut builder =
            Builder { scope, tight, indices: &mut scales.indices, outside: Vec::new(), values: Vec::new() };
        for read in reads.iter().filter(|read| read.invariant.is_none()) {
            builder.outside_value(self, read.reg, MAX_RECIPE_DEPTH);
        }
        for operand in graph.invariants.iter().flat_map(|invariant| &invariant.operands).filter(|o| o.1.is_none()) {
            builder.outside_value(self, operand.0, 0);
        }
        let first = builder.values.len();
        graph.invariants.iter().for_each(|invariant| builder.invariant_value(self, invariant));
        let rooms: PerClass<usize> =
            slots.iter().map(|slots| slots.partition_point(|&slot| slot < PROHIBITIVE)).collect();
        let is_full = |reader: InstId, class: usize| {
            let live = scales.crowds[reader].get(class).map_or(usize::MAX, |&live| live.into());
            live.saturating_add(rooms[class]) >= slots[class].len()
        };
        let Reads { counts: read_counts, is_read_deeper, squeezes } = builder.count_reads(self, reads, is_full);
        let Builder { indices, mut outside, mut values, .. } = builder;
        outside.iter().for_each(|outside| indices[outside.reg] = None);
        for ((value, invariant), &count) in values[first..].iter_mut().zip(&graph.invariants).zip(&read_counts[first..])
        {
            value
                .candidate
                .iter_mut()
                .for_each(|candidate| candidate.is_private_step = invariant.certain && count == 1);
        }
        self.discount_copies(graph, reads, &read_counts[first..], &mut values[first..]);
        if tight {
            self.charge_crowded_constants(scope, graph, reads, slots, &mut values[first..]);
        }
        self.settle_recipes(&mut outside, &mut values);

        let (classes, entry) = (self.cx.target.classes(), self.share(scope, scope.preheader));
        let riders_are_free = self.has_lone_child(scope) && self.facts.policy != Policy::Greedy;
        for (value, &is_rider) in values.iter_mut().zip(&is_read_deeper) {
            value.class = value.class.filter(|_| !(is_rider && riders_are_free));
            if let Some(class) = value.class.map(|class| &classes[class]) {
                let spill = value.spill + price(entry * f64::from(class.spill.speed));
                value.spill = if class.can_spill { spill.min(PROHIBITIVE) } else { PROHIBITIVE };
            }
        }
        let classes = classes.iter().zip(slots).map(|(class, slots)| Class {
            slots: slots.clone(),
            size: class.allocatable,
            copy: class.copy.speed,
            spill_and_reload: class.spill.speed + class.reload.speed,
        });
        let mut model = Model { values, classes: classes.collect() };
        if tight {
            self.leave_room_to_reload(&mut model, &rooms, &squeezes);
        }
        Values { model, outside, is_read_deeper }
    }

    /// Whatever is recomputed or reloaded passes through a register too. One is set aside for that,
    /// unless enough values are read only where a register is free in any case.
    fn leave_room_to_reload(&self, model: &mut Model, rooms: &[usize], squeezes: &[Squeeze]) {
        let (gainful, target) = (model.gainful(), self.cx.target);
        let mut counts: PerClass<(usize, usize)> = smallvec![(0, 0); rooms.len()];
        let state = State::new(model, &gainful);
        for (index, value) in model.values.iter().enumerate().filter(|value| state.is_live(value.0)) {
            let Some(class) = value.class else { continue };
            counts[class].0 += 1;
            counts[class].1 += usize::from(squeezes[index].reloaded == 0.0);
        }
        for (class, (live, easy)) in counts.into_iter().enumerate() {
            let (over, slots) = (live.saturating_sub(rooms[class]), &mut model.classes[class].slots);
            if over == 0 || slots.last() != Some(&PROHIBITIVE) {
                continue;
            }
            let reserved = usize::from(easy < over) + usize::from(over >= PAIRED_RELOADS && target.grammar.has_pairs());
            slots.drain(..reserved.min(slots.len()));
            let eviction = f64::from(target.classes()[class].spill.speed + target.classes()[class].reload.speed);
            for (value, squeeze) in model.values.iter_mut().zip(squeezes) {
                if value.class == Some(class) && reserved == 0 {
                    value.spill = (value.spill + price(squeeze.reloaded * eviction)).min(PROHIBITIVE);
                    value.candidate.iter_mut().for_each(|each| each.saving += price(squeeze.recomputed * eviction));
                }
            }
        }
    }

    fn plain_reload(&self, class: Option<usize>) -> u32 {
        class.map_or(0, |class| self.cx.target.classes()[class].reload.speed)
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

    /// A crowded constant that stays is made by each of its readers, so hoisting it saves that much.
    fn charge_crowded_constants(
        &mut self,
        scope: Scope,
        graph: &Graph,
        reads: &[Read],
        slots: &[Vec<Price>],
        values: &mut [Value],
    ) {
        let recipes = graph.invariants.iter().flat_map(|invariant| self.crowded_constant(invariant, slots));
        let mut recipes: HashMap<Reg, (Recipe, bool)> = recipes.map(|recipe| (recipe.reg, (recipe, true))).collect();
        for read in reads {
            let (Some((recipe, is_first)), Some(index), Some(reader)) =
                (recipes.get_mut(&read.reg), read.invariant, read.reader)
            else {
                continue;
            };
            let mut saving = read.share * f64::from(self.extra_cost(reader, *recipe));
            if std::mem::take(is_first) {
                let site = graph.invariants[index].sites.iter().find(|site| site.form == Form::InPlace(read.reg));
                saving -= site.map_or(0.0, |site| f64::from(site.saves) * self.share(scope, site.block));
            }
            values[index].candidate.iter_mut().for_each(|candidate| candidate.saving += price(saving));
        }
    }

    /// Charges each recipe for the recipes that read it, and fixes the values that have lost theirs.
    fn settle_recipes(&self, outside: &mut [Outside], values: &mut [Value]) {
        for index in (0..outside.len()).rev() {
            let Some(recipe) = outside[index].recipe else {
                values[index].candidate = None;
                continue;
            };
            let (share, cost) = (outside[index].share, recipe.cost);
            let Some(candidate) = &mut values[index].candidate else { continue };
            // On a tie the value stays where it is.
            candidate.saving += 1 + price(outside[index].inherited * f64::from(cost));
            let share = share + outside[index].inherited;
            for operand in candidate.operands.clone() {
                outside[operand].inherited += share;
                let reload = self.plain_reload(values[operand].class);
                values[operand].spill += price(share * f64::from(reload));
            }
        }
    }
}

/// A value from outside the loop.
pub(super) struct Outside {
    pub(super) reg: Reg,
    pub(super) recipe: Option<Recipe>,
    /// How many recipes lie beneath its own, that included.
    height: u8,
    /// Reads per trip by instructions of the loop, and by recipes.
    share: f64,
    inherited: f64,
}

/// How often per trip a value would need a register where none is free.
#[derive(Clone, Copy, Default)]
struct Squeeze {
    reloaded: f64,
    recomputed: f64,
}

/// How each value is read.
struct Reads {
    counts: Vec<u32>,
    is_read_deeper: Vec<bool>,
    squeezes: Vec<Squeeze>,
}

/// Numbers the values from outside the loop, each after those that its recipe reads.
struct Builder<'a> {
    scope: Scope,
    tight: bool,
    indices: &'a mut IdMap<Reg, Option<usize>>,
    outside: Vec<Outside>,
    values: Vec<Value>,
}

impl Builder<'_> {
    fn invariant_value(&mut self, motion: &mut Motion<'_, '_>, invariant: &Invariant) {
        let (first, class) = (self.outside.len(), motion.cx.target.class_of(invariant.mode));
        let operands =
            invariant.operands.iter().filter_map(|&(reg, set)| set.map(|set| first + set).or(self.indices[reg]));
        let mut operands: SmallVec<[usize; 2]> = operands.collect();
        operands.sort_unstable();
        operands.dedup();
        let mut value = Value { class, ..Value::default() };
        for site in invariant.sites.iter().filter(|site| !matches!(site.form, Form::InPlace(_))) {
            value.pinned = true;
            value.spill += price(motion.share(self.scope, site.block) * f64::from(motion.plain_reload(class)));
        }
        let is_stack = class.is_some_and(|class| motion.cx.target.classes()[class].is_stack);
        value.candidate = Some(Candidate {
            saving: price(motion.saving(self.scope, invariant)),
            cost: invariant.sites.iter().fold(0, |sum: u32, site| sum.saturating_add(site.saves)),
            is_private_step: false,
            is_stacked_constant: operands.is_empty() && is_stack,
            operands,
        });
        self.values.push(value);
    }

    /// Adds what each read would cost if its value were spilled or recomputed. `is_full` says whether
    /// a class has no register to spare just before an instruction.
    fn count_reads(
        &mut self,
        motion: &mut Motion<'_, '_>,
        reads: &[Read],
        is_full: impl Fn(InstId, usize) -> bool,
    ) -> Reads {
        let count = self.values.len();
        let mut found = Reads {
            counts: vec![0; count],
            is_read_deeper: vec![false; count],
            squeezes: vec![Squeeze::default(); count],
        };
        for read in reads {
            let invariant = read.invariant.map(|invariant| self.outside.len() + invariant);
            let Some(index) = invariant.or(self.indices[read.reg]) else { continue };
            let (value, mut outside) = (&mut self.values[index], self.outside.get_mut(index));
            let plain = motion.plain_reload(value.class);
            let (mut reload, mut recipe_folds) = (plain, false);
            found.counts[index] += 1;
            value.pinned |= read.pins;
            match read.reader {
                None => {
                    found.is_read_deeper[index] = true;
                    outside.iter_mut().for_each(|outside| outside.recipe = None);
                }
                Some(reader) if self.tight => {
                    reload = motion.reload_cost(reader, read.reg, plain).min(plain);
                    if let (Some(Outside { recipe: Some(recipe), share, .. }), Some(candidate)) =
                        (outside, &mut value.candidate)
                    {
                        let extra = motion.extra_cost(reader, *recipe);
                        candidate.saving += price(read.share * f64::from(extra));
                        *share += read.share;
                        recipe_folds = extra < recipe.cost;
                    }
                }
                Some(_) => {}
            }
            value.spill += price(read.share * f64::from(reload));
            if read.pins && read.reader.zip(value.class).is_some_and(|(reader, class)| is_full(reader, class)) {
                found.squeezes[index].reloaded += if reload < plain { 0.0 } else { read.share };
                found.squeezes[index].recomputed += if recipe_folds { 0.0 } else { read.share };
            }
        }
        found
    }

    fn outside_value(&mut self, motion: &mut Motion<'_, '_>, reg: Reg, depth: u8) -> usize {
        if let Some(index) = self.indices[reg] {
            return index;
        }
        let recipe = (self.tight && depth > 0).then(|| motion.recipe(self.scope, reg)).flatten();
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
