//! Builds the [`Model`] of a loop from its invariants, block frequencies and register pressure, and
//! has the policy choose.

use smallvec::{SmallVec, smallvec};

use super::choose::{self, Candidate, Class, Model, PROHIBITIVE, Policy, Price, State, Value};
use super::graph::{Finding, Form, Graph, Invariant};
use super::undo::Recipe;
use super::{Motion, Scope};
use crate::analysis::Demand;
use crate::analysis::pressure::{Gauge, PerClass, class_of};
use crate::cfg::LoopId;
use crate::passes::Remark;
use crate::rtl::{BlockId, Function, IdMap, InstId, InstKind, LaneMask, Reg};

/// The [`Price`] of one unit of cost on every trip.
pub(super) const UNIT: f64 = 1024.0;
/// The steps that the search may take in one loop.
pub(super) const LOOP_BUDGET: usize = 60_000;
/// The further steps that a function gets for each of its instructions.
const STEPS_PER_INSTRUCTION: usize = 40;
/// How many of the registers that a loop reads are remembered for the loop around it.
const MAX_INPUTS: usize = 40;
/// How many recomputed values may feed one another.
const MAX_RECIPE_DEPTH: u8 = 3;
/// A block that runs on this share of the trips may not spill; a rarer one spills at its own cost.
const HOT_SHARE: f64 = 0.4;

/// What the loop around a finished loop needs to know of it.
#[derive(Clone, Default)]
struct Summary {
    /// Registers that it reads and does not set.
    inputs: Vec<Reg>,
    /// Of its own values, its inputs left out.
    demand: PerClass<Demand>,
    /// How often it calls, for one call of the function.
    calls: f64,
}

/// What weighing keeps from loop to loop.
pub(super) struct Scales {
    summaries: IdMap<LoopId, Summary>,
    gauge: Gauge,
    /// The index in the model in hand of each register from outside.
    indices: IdMap<Reg, Option<usize>>,
    budget: usize,
}

impl Scales {
    pub(super) fn new(func: &Function) -> Scales {
        let budget = LOOP_BUDGET * 2 + func.inst_count() * STEPS_PER_INSTRUCTION;
        Scales { summaries: IdMap::default(), gauge: Gauge::default(), indices: IdMap::default(), budget }
    }
}

/// What is to be done to a loop, and the figures behind it.
#[derive(Default)]
pub(super) struct Plan {
    /// For each invariant.
    pub(super) hoisted: Vec<bool>,
    pub(super) undone: Vec<Recipe>,
    /// Its last values are the invariants. It is empty where the policy needs none.
    pub(super) model: Model,
    pub(super) choice: Vec<bool>,
    /// Of the values that change in the loop.
    pub(super) demand: PerClass<Demand>,
    /// How many inputs of a lone inner loop are in neither the demand nor the model.
    pub(super) riders: PerClass<u32>,
    pub(super) calls: f64,
}

/// One read, by something that stays in the loop, of a value that need not change in it.
#[derive(Clone, Copy)]
struct Read {
    reg: Reg,
    /// The invariant that sets the register, if the loop does.
    invariant: Option<usize>,
    /// `None` for an inner loop.
    reader: Option<InstId>,
    /// Executions per trip.
    share: f64,
    /// Whether the reader is no invariant, or reads the register outside its invariant part.
    pins: bool,
}

fn price(cost: f64) -> Price {
    ((cost * UNIT) as Price).clamp(-PROHIBITIVE, PROHIBITIVE)
}

impl Motion<'_, '_> {
    /// How often a block runs per trip of the loop.
    fn share(&self, scope: Scope, block: BlockId) -> f64 {
        self.facts.frequencies.block(block) / self.facts.frequencies.block(scope.header)
    }

    /// The time per trip that hoisting an invariant saves; less than nothing in a cold block.
    pub(super) fn saving(&self, scope: Scope, invariant: &Invariant) -> f64 {
        let inside: f64 =
            invariant.sites.iter().map(|site| f64::from(site.saves) * self.share(scope, site.block)).sum();
        inside - f64::from(invariant.cost) * self.share(scope, scope.preheader)
    }

    pub(super) fn plan(&mut self, scope: Scope, graph: &Graph, scales: &mut Scales) -> Plan {
        let (policy, count) = (self.facts.policy, graph.invariants.len());
        let mut plan = Plan::default();
        if policy == Policy::Free {
            plan.hoisted = vec![false; count];
            for (index, invariant) in graph.invariants.iter().enumerate().rev() {
                // An instruction that the target prices at nothing still hides its users' invariance.
                let is_hot = self.share(scope, invariant.sites[0].block) > self.share(scope, scope.preheader);
                let moves_whole = matches!(invariant.sites[0].form, Form::InPlace(_));
                if plan.hoisted[index] || is_hot && moves_whole || self.saving(scope, invariant) > 0.0 {
                    plan.hoisted[index] = true;
                    invariant.dependencies().for_each(|needed| plan.hoisted[needed] = true);
                }
            }
        } else {
            plan.hoisted = vec![true; count];
        }
        if !self.needs_models() {
            return plan;
        }
        let reads = self.reads(scope, graph, scales);
        let slots = self.slots(scope, graph, &reads, scales, &mut plan);
        let (mut model, mut recipes) = self.model(scope, graph, &reads, &slots, scales, false);
        let first = |model: &Model| model.values.len() - count;
        plan.choice = match policy {
            Policy::Cut => {
                let gainful = model.gainful();
                if State::new(&model, &gainful).register_cost() == 0 {
                    gainful
                } else {
                    (model, recipes) = self.model(scope, graph, &reads, &slots, scales, !self.cx.for_size);
                    let mut budget = scales.budget.min(LOOP_BUDGET + model.values.len() * STEPS_PER_INSTRUCTION);
                    scales.budget -= budget;
                    let choice = choose::cut(&model, &mut budget);
                    scales.budget += budget;
                    choice
                }
            }
            Policy::Greedy => choose::greedy(&model, |value, gain| {
                let (func, globals, site) =
                    (&*self.func, self.cx.globals, graph.invariants[value - first(&model)].sites[0]);
                let pick = || Remark::note("gain", "the greedy rule picks it").figure("gain", gain as f64);
                self.cx.remark(func, || pick().in_loop(func, scope.header).about(func, globals, site.inst));
            }),
            Policy::Free | Policy::All => [&vec![true; first(&model)], &plan.hoisted[..]].concat(),
        };
        plan.hoisted = plan.choice[first(&model)..].to_vec();
        plan.undone = recipes.into_iter().filter(|recipe| !plan.choice[recipe.0]).map(|recipe| recipe.1).collect();
        plan.model = model;
        plan
    }

    fn needs_models(&self) -> bool {
        matches!(self.facts.policy, Policy::Cut | Policy::Greedy) || self.cx.wants_remarks()
    }

    /// Remembers what the loop around this one will need.
    pub(super) fn summarise(&mut self, scope: Scope, plan: &Plan, scales: &mut Scales) {
        if !self.needs_models() || self.facts.flow.loops.parent(scope.id).is_none() {
            return;
        }
        for block in self.facts.flow.loops.own_blocks(scope.id) {
            (0..self.func[block].insts.len())
                .for_each(|index| self.places.refresh(self.func, self.func[block].insts[index]));
        }
        let mut inputs = Vec::new();
        for read in self.reads(scope, &Graph::default(), scales) {
            if inputs.len() < MAX_INPUTS && !inputs.contains(&read.reg) {
                inputs.push(read.reg);
            }
        }
        scales.summaries[scope.id] = Summary { inputs, demand: plan.demand.clone(), calls: plan.calls };
    }

    /// The invariant that sets a register.
    fn setter(&self, graph: &Graph, reg: Reg) -> Option<usize> {
        match graph.finding(self.places.definition(reg)?) {
            Finding::Site(invariant, Form::InPlace(_)) => Some(invariant),
            _ => None,
        }
    }

    fn reads(&self, scope: Scope, graph: &Graph, scales: &Scales) -> Vec<Read> {
        let (func, loops) = (&*self.func, &self.facts.flow.loops);
        let mut reads = Vec::new();
        let mut add = |reg: Reg, reader: Option<InstId>, share: f64, pins: bool| {
            let invariant = self.setter(graph, reg);
            if invariant.is_some() || !self.places.is_set_in(func, reg, scope.id) {
                reads.push(Read { reg, invariant, reader, share, pins });
            }
        };
        let mut regs = SmallVec::<[Reg; 4]>::new();
        for block in loops.own_blocks(scope.id) {
            let share = self.share(scope, block);
            for &inst in &func[block].insts {
                regs.clear();
                func.for_each_use(&func[inst], |reg, _| regs.extend((!regs.contains(&reg)).then_some(reg)));
                for &reg in &regs {
                    let pins = match graph.finding(inst) {
                        Finding::Site(_, Form::Part(tree)) => {
                            let mut in_part = false;
                            func.for_each_read(tree, LaneMask::ALL, &mut |read, _| in_part |= read == reg);
                            !in_part
                        }
                        finding => !matches!(finding, Finding::Site(..)),
                    };
                    add(reg, Some(inst), share, pins);
                }
            }
        }
        for inner in loops.children(scope.id) {
            let share = self.entry_share(scope, inner);
            scales.summaries[inner].inputs.iter().for_each(|&reg| add(self.places.current(reg), None, share, true));
        }
        reads
    }

    fn entry_share(&self, scope: Scope, inner: LoopId) -> f64 {
        self.share(scope, self.facts.flow.loops.header(inner)) / self.facts.frequencies.trips(inner)
    }

    /// For each class, what it costs to hold each further value through the loop. Every block, call
    /// and inner loop leaves room for some; one more must be reloaded each time that it is passed.
    fn slots(
        &self,
        scope: Scope,
        graph: &Graph,
        reads: &[Read],
        scales: &mut Scales,
        plan: &mut Plan,
    ) -> Vec<Vec<Price>> {
        let (func, flow, target) = (&*self.func, self.facts.flow, self.cx.target);
        let classes = target.classes();
        let mut slots: Vec<Vec<Price>> = classes.iter().map(|class| vec![0; class.allocatable as usize]).collect();
        plan.demand = smallvec![Demand::default(); classes.len()];
        plan.riders = smallvec![0; classes.len()];
        let Some(liveness) = &self.facts.liveness else { return slots };
        let variant_class = |reg: Reg| {
            let varies = self.places.is_set_in(func, reg, scope.id) && self.setter(graph, reg).is_none();
            if varies { class_of(func, target, reg) } else { None }
        };
        let mut narrow = |demand: &[Demand], passes: f64, calls: f64| {
            for (((class, slots), demand), whole) in classes.iter().zip(&mut slots).zip(demand).zip(&mut plan.demand) {
                whole.cover(*demand, 0);
                let in_calls = demand.across_calls.map(|live| (class.preserved.saturating_sub(live), calls));
                for (room, times) in
                    in_calls.into_iter().chain([(class.allocatable.saturating_sub(demand.peak), passes)])
                {
                    if let Some(slot) = slots.get_mut(room as usize) {
                        *slot = (*slot + price(times * f64::from(class.reload.speed))).min(PROHIBITIVE);
                    }
                }
            }
        };
        let mut all_calls = 0.0;
        for block in flow.loops.own_blocks(scope.id) {
            let demand =
                scales.gauge.measure(func, block, liveness.live_out(flow, block), classes.len(), variant_class);
            let share = self.share(scope, block);
            let calls = func[block].insts.iter().filter(|&&inst| matches!(func[inst].kind, InstKind::Call(_))).count();
            narrow(&demand, if share >= HOT_SHARE { f64::INFINITY } else { share * 2.0 }, share * calls as f64);
            all_calls += share * calls as f64;
        }
        let trip = self.facts.frequencies.block(scope.header);
        for inner in flow.loops.children(scope.id) {
            let summary = &scales.summaries[inner];
            let inputs = summary.inputs.iter().map(|&reg| self.places.current(reg));
            let live = liveness.live_in(flow, flow.loops.header(inner)).map(|live| live.0);
            let passing = live.filter(|reg| !summary.inputs.contains(reg) && !self.places.is_set_in(func, *reg, inner));
            let mut demand = summary.demand.clone();
            demand.resize(classes.len(), Demand::default());
            let is_alone = self.has_lone_child(scope);
            let inputs =
                inputs.filter_map(|reg| if is_alone { class_of(func, target, reg) } else { variant_class(reg) });
            for class in inputs.chain(passing.filter_map(variant_class)) {
                let before = demand[class];
                demand[class].cover(before, 1);
            }
            let share = self.entry_share(scope, inner);
            narrow(&demand, share, share.min(summary.calls / trip));
            all_calls += summary.calls / trip;
        }
        plan.calls = all_calls * trip;
        // What a lone inner loop reads is counted in its own summary's inputs, not in this demand.
        for (class, demand) in plan.demand.iter_mut().enumerate().filter(|_| self.has_lone_child(scope)) {
            let riders =
                reads.iter().filter(|read| read.reader.is_none() && class_of(func, target, read.reg) == Some(class));
            plan.riders[class] = demand.peak.min(riders.count() as u32);
            demand.peak -= plan.riders[class];
        }
        for slots in &mut slots {
            (1..slots.len()).for_each(|index| slots[index] = (slots[index] + slots[index - 1]).min(PROHIBITIVE));
        }
        slots
    }

    fn has_lone_child(&self, scope: Scope) -> bool {
        self.facts.flow.loops.children(scope.id).take(2).count() == 1
    }

    /// The model, and with `undoing` a recipe for each value from outside that is a candidate too.
    fn model(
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
