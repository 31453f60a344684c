//! Has the policy choose for one loop, from what the loop reads, the [`room`](super::room) that it
//! leaves, and the [`values`](super::values) that compete for that room.

use smallvec::SmallVec;

use super::choose::{self, PROHIBITIVE, Policy, Price, State};
use super::graph::{Finding, Form, Graph, Invariant};
use super::undo::Recipe;
use super::values::Values;
use super::{Motion, Scope};
use crate::analysis::Demand;
use crate::analysis::pressure::{Gauge, PerClass};
use crate::cfg::LoopId;
use crate::passes::Remark;
use crate::rtl::{BlockId, Function, IdMap, InstId, LaneMask, Reg};

/// The [`Price`] of one unit of cost on every trip.
pub(super) const UNIT: f64 = 1024.0;
/// The steps that the search may take in one loop.
pub(super) const LOOP_BUDGET: usize = 60_000;
/// The further steps that a function gets for each of its instructions.
const STEPS_PER_INSTRUCTION: usize = 10;
/// How many reads in one function's tight loops are priced in detail. Without that nothing is undone.
const DETAILED_READS: usize = 4000;
/// The most that `cut` hoists from one loop, times the loop's blocks. Each value is live in each
/// block, so beyond this liveness and allocation would take quadratic time.
const MAX_VALUE_BLOCKS: usize = 100_000;
/// How many of the registers that a loop reads are remembered for the loop around it.
const MAX_INPUTS: usize = 40;

/// What the loop around a finished loop needs to know of it.
#[derive(Clone, Default)]
pub(super) struct Summary {
    /// Registers that it reads and does not set.
    pub(super) inputs: Vec<Reg>,
    /// Of its own values, its inputs left out.
    pub(super) demand: PerClass<Demand>,
    /// How often it calls, for one call of the function.
    pub(super) calls: f64,
}

/// What weighing keeps from loop to loop.
pub(super) struct Scales {
    pub(super) summaries: IdMap<LoopId, Summary>,
    pub(super) gauge: Gauge,
    /// How many of its loop's own values are live before each instruction, in the first classes.
    pub(super) crowds: IdMap<InstId, [u8; 4]>,
    /// The index in the model in hand of each register from outside.
    pub(super) indices: IdMap<Reg, Option<usize>>,
    budget: usize,
    /// For how many more reads the target may be asked what a reload or a recipe would cost.
    detailed_reads: usize,
}

impl Scales {
    pub(super) fn new(func: &Function) -> Scales {
        let budget = LOOP_BUDGET * 2 + func.inst_count() * STEPS_PER_INSTRUCTION;
        Scales {
            summaries: IdMap::default(),
            gauge: Gauge::default(),
            crowds: IdMap::default(),
            indices: IdMap::default(),
            budget,
            detailed_reads: DETAILED_READS,
        }
    }
}

/// What is to be done to a loop, and the figures behind it.
#[derive(Default)]
pub(super) struct Plan {
    /// For each invariant.
    pub(super) hoisted: Vec<bool>,
    pub(super) undone: Vec<Recipe>,
    /// The values that are to be kept in memory.
    spilled: Vec<usize>,
    /// Values of the loop that wait in memory while an inner loop runs.
    pub(super) displaced: Vec<(Reg, LoopId)>,
    /// Empty where the policy needs no model.
    pub(super) values: Values,
    pub(super) choice: Vec<bool>,
    /// Of the values that change in the loop.
    pub(super) demand: PerClass<Demand>,
    /// How many inputs of a lone inner loop are in neither the demand nor the model.
    pub(super) riders: PerClass<u32>,
    pub(super) calls: f64,
}

impl Plan {
    /// The registers to keep in memory, given that of each invariant that left.
    pub(super) fn spilled_registers(&self, results: &[Option<Reg>]) -> Vec<Reg> {
        let outside = &self.values.outside;
        let reg = |&value: &usize| {
            outside.get(value).map(|outside| outside.reg).or_else(|| *results.get(value - outside.len())?)
        };
        let mut regs: Vec<Reg> = self.spilled.iter().filter_map(reg).collect();
        regs.sort_unstable();
        regs
    }
}

/// One read, by something that stays in the loop, of a value that need not change in it.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub(super) reg: Reg,
    /// The invariant that sets the register, if the loop does.
    pub(super) invariant: Option<usize>,
    /// `None` for an inner loop.
    pub(super) reader: Option<InstId>,
    /// Executions per trip.
    pub(super) share: f64,
    /// Whether the reader is no invariant, or reads the register outside its invariant part.
    pub(super) pins: bool,
}

pub(super) fn price(cost: f64) -> Price {
    ((cost * UNIT) as Price).clamp(-PROHIBITIVE, PROHIBITIVE)
}

impl Motion<'_, '_> {
    /// How often a block runs per trip of the loop.
    pub(super) fn share(&self, scope: Scope, block: BlockId) -> f64 {
        self.frequencies().block(block) / self.frequencies().block(scope.header)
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
            plan.hoisted.iter_mut().skip(self.most_hoisted(scope)).for_each(|hoisted| *hoisted = false);
        } else {
            plan.hoisted = vec![true; count];
        }
        if !self.needs_models() {
            return plan;
        }
        let reads = self.reads(scope, graph, scales);
        let slots = self.slots(scope, graph, &reads, scales, &mut plan);
        let mut values = self.values(scope, graph, &reads, &slots, scales, false);
        let (model, first) = (&values.model, values.outside.len());
        let mut is_tight = false;
        plan.choice = match policy {
            Policy::Cut => {
                let gainful = model.gainful();
                is_tight = State::new(model, &gainful).register_cost() > 0;
                gainful
            }
            Policy::Greedy => choose::greedy(model, |value, gain| {
                let (func, globals, site) = (&*self.func, self.cx.globals, graph.invariants[value - first].sites[0]);
                let pick = || Remark::note("gain", "the greedy rule picks it").figure("gain", gain as f64);
                self.cx.remark(func, || pick().in_loop(func, scope.header).about(func, globals, site.inst));
            }),
            Policy::Free | Policy::All => [&vec![true; first], &plan.hoisted[..]].concat(),
        };
        if is_tight {
            let left = scales.detailed_reads.checked_sub(reads.len());
            let is_detailed = left.is_some() && !self.cx.for_size;
            scales.detailed_reads = left.unwrap_or(scales.detailed_reads);
            values = self.values(scope, graph, &reads, &slots, scales, is_detailed);
            let mut budget = scales.budget.min(LOOP_BUDGET + values.model.values.len() * STEPS_PER_INSTRUCTION);
            scales.budget -= budget;
            plan.choice = choose::cut(&values.model, &mut budget);
            scales.budget += budget;
            plan.choice
                .iter_mut()
                .skip(values.outside.len() + self.most_hoisted(scope))
                .for_each(|stays| *stays = false);
            let undone = values.outside.iter().zip(&plan.choice).filter(|(_, stays)| !**stays);
            plan.undone = undone.filter_map(|(outside, _)| outside.recipe).collect();
            if is_detailed {
                let staying = graph.invariants.iter().zip(&plan.choice[values.outside.len()..]).filter(|pair| !pair.1);
                plan.undone.extend(staying.flat_map(|(invariant, _)| self.crowded_constant(invariant, &slots)));
                plan.spilled = State::new(&values.model, &plan.choice).spilled();
                plan.spilled
                    .retain(|&value| !values.is_read_deeper[value] && values.model.values[value].spill < PROHIBITIVE);
            }
        }
        plan.hoisted = plan.choice[values.outside.len()..].to_vec();
        plan.values = values;
        plan
    }

    /// How many of a loop's invariants, from the first, `cut` may hoist.
    pub(super) fn most_hoisted(&self, scope: Scope) -> usize {
        (MAX_VALUE_BLOCKS / self.facts.flow.loops.blocks(scope.id).len()).max(32)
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
    pub(super) fn setter(&self, graph: &Graph, reg: Reg) -> Option<usize> {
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
                func.for_each_use(&func[inst], |reg, _| {
                    if !regs.contains(&reg) {
                        regs.push(reg);
                    }
                });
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
}
