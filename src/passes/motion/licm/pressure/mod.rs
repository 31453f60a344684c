//! The late run: chooses with register pressure in mind, and relieves the pressure that remains.
//!
//! A value that is computed before a loop and read inside it holds a register on every trip. Those are
//! the loop's *inputs*, and each hoist makes another. When they do not all fit, some invariants stay, and
//! an input is [rematerialised](rematerialise) or [spilled](spill), whichever is cheaper.
//!
//! [`register_budget`] finds how many registers the loop can spare, and [`cost_model`] what each value
//! would gain from one. [`choose`] then works on those figures alone.

mod cost_model;
mod register_budget;
mod rematerialise;
mod report;
mod spill;

use std::sync::Arc;

use self::cost_model::{CostModel, Detail};
use self::register_budget::RegisterBudget;
use self::rematerialise::Remat;
use self::spill::SpillSlots;
use super::Licm;
use super::choose::{self, LOOP_BUDGET, PROHIBITIVE, Policy, Price, State};
use super::invariants::{Invariants, Motion, Status};
use crate::analysis::Demand;
use crate::analysis::pressure::{Gauge, PerClass};
use crate::cfg::LoopId;
use crate::dataflow::Liveness;
use crate::passes::Remark;
use crate::rtl::{IdMap, InstId, Reg};

/// The [`Price`] of one unit of cost on every trip.
const UNIT: f64 = 1024.0;
/// The further steps of search that a function gets for each of its instructions.
const STEPS_PER_INSTRUCTION: usize = 10;
/// How many reads in one function may be priced [exactly](Detail::Exact).
const EXACT_READS: usize = 4000;
/// How many of a loop's inputs are remembered for the loop around it.
const MAX_INPUTS: usize = 40;

fn price(cost: f64) -> Price {
    ((cost * UNIT) as Price).clamp(-PROHIBITIVE, PROHIBITIVE)
}

/// What weighing keeps from loop to loop.
pub(super) struct Weigher {
    liveness: Arc<Liveness>,
    finished: IdMap<LoopId, Summary>,
    spill_slots: SpillSlots,
    /// What is left of the function's allowances, which keep compile time linear.
    search_steps: usize,
    exact_reads: usize,
    gauge: Gauge,
    /// How many of its loop's own values are live before each instruction, in the first few classes.
    live_before: IdMap<InstId, [u8; 4]>,
    /// The index of each input in the cost model that is being built.
    input_indices: IdMap<Reg, Option<usize>>,
}

/// What the loop around a finished loop needs to know of it.
#[derive(Clone, Default)]
struct Summary {
    inputs: Vec<Reg>,
    /// Of its own values, its inputs left out.
    demand: PerClass<Demand>,
    /// How often it calls, for one call of the function.
    calls: f64,
}

/// One read in the loop of an input or an invariant.
#[derive(Clone, Copy)]
struct Read {
    reg: Reg,
    /// The invariant that sets the register; `None` for an input.
    invariant: Option<usize>,
    /// `None` for an inner loop.
    reader: Option<InstId>,
    per_trip: f64,
    /// Whether this read stays in the loop whatever is hoisted.
    stays: bool,
}

/// What is to be done to a loop, and the figures behind it.
pub(super) struct PressurePlan {
    budget: RegisterBudget,
    costs: CostModel,
    /// For each value of the cost model, whether it is computed before the loop.
    choice: Vec<bool>,
    rematerialised: Vec<Remat>,
    /// The values of the cost model that are kept in memory.
    spilled: Vec<usize>,
}

impl PressurePlan {
    /// For each invariant, whether it leaves.
    pub(super) fn hoisted(&self) -> &[bool] {
        &self.choice[self.costs.inputs.len()..]
    }

    pub(super) fn hoisted_mut(&mut self) -> &mut [bool] {
        &mut self.choice[self.costs.inputs.len()..]
    }
}

impl Weigher {
    /// Nothing if the policy ignores pressure, unless remarks need the figures.
    pub(super) fn if_needed(licm: &mut Licm<'_, '_>) -> Option<Weigher> {
        let is_needed = matches!(licm.policy, Policy::Cut | Policy::Greedy) || licm.cx.wants_remarks();
        is_needed.then(|| Weigher {
            liveness: licm.cx.liveness(licm.func),
            finished: IdMap::default(),
            spill_slots: SpillSlots::default(),
            search_steps: LOOP_BUDGET * 2 + licm.func.inst_count() * STEPS_PER_INSTRUCTION,
            exact_reads: EXACT_READS,
            gauge: Gauge::default(),
            live_before: IdMap::default(),
            input_indices: IdMap::default(),
        })
    }

    /// Has the policy choose for the current loop.
    pub(super) fn choose(&mut self, licm: &mut Licm<'_, '_>, invariants: &Invariants) -> PressurePlan {
        let reads = self.reads(licm, invariants);
        let budget = RegisterBudget::new(licm, self, invariants, &reads);
        let costs = CostModel::new(licm, self, invariants, &reads, &budget, Detail::Rough);
        let first_invariant = costs.inputs.len();
        let choice = match licm.policy {
            Policy::Cut => costs.model.gainful(),
            Policy::Greedy => choose::greedy(&costs.model, |value, gain| {
                let inst = invariants.list[value - first_invariant].occurrences[0].inst;
                licm.report(inst, || Remark::note("gain", "the greedy rule picks it").figure("gain", gain as f64));
            }),
            Policy::Hot | Policy::All => {
                [vec![true; first_invariant], licm.choose_ignoring_pressure(invariants)].concat()
            }
        };
        let mut plan = PressurePlan { budget, costs, choice, rematerialised: Vec::new(), spilled: Vec::new() };
        // In most loops all that gains anything fits, and there is nothing to search for.
        if licm.policy == Policy::Cut && State::new(&plan.costs.model, &plan.choice).register_cost() > 0 {
            self.search(licm, invariants, &reads, &mut plan);
        }
        plan
    }

    /// Plans again for a loop that is short of registers.
    fn search(&mut self, licm: &mut Licm<'_, '_>, invariants: &Invariants, reads: &[Read], plan: &mut PressurePlan) {
        let is_exact = reads.len() <= self.exact_reads && !licm.cx.for_size;
        if is_exact {
            self.exact_reads -= reads.len();
            plan.costs = CostModel::new(licm, self, invariants, reads, &plan.budget, Detail::Exact);
        }
        let CostModel { model, inputs, usage } = &plan.costs;
        let mut steps = self.search_steps.min(LOOP_BUDGET + model.values.len() * STEPS_PER_INSTRUCTION);
        self.search_steps -= steps;
        plan.choice = choose::cut(model, &mut steps);
        self.search_steps += steps;
        plan.choice.iter_mut().skip(inputs.len() + licm.most_hoisted()).for_each(|chosen| *chosen = false);
        if !is_exact {
            return;
        }
        for value in (0..plan.choice.len()).filter(|&value| !plan.choice[value]) {
            match value.checked_sub(inputs.len()) {
                None => plan.rematerialised.extend(inputs[value].remat),
                Some(index) => {
                    plan.rematerialised.extend(licm.unshared_constants(&invariants.list[index], &plan.budget))
                }
            }
        }
        plan.spilled = State::new(model, &plan.choice).spilled();
        plan.spilled.retain(|&value| !usage[value].by_inner_loop && model.values[value].spill < PROHIBITIVE);
    }

    /// Carries out the rest of a plan, once its invariants have been hoisted into `results`.
    pub(super) fn relieve_pressure(&mut self, licm: &mut Licm<'_, '_>, plan: &PressurePlan, results: &[Option<Reg>]) {
        let mut remats = plan.rematerialised.clone();
        remats.retain(|_| licm.cx.allow("recomputed"));
        for remat in &remats {
            licm.report_relief(remat.reg, "recomputed", "no register is free for it, and this is cheaper than a spill");
        }
        let inputs = &plan.costs.inputs;
        let register_of = |&value: &usize| match value.checked_sub(inputs.len()) {
            None => Some(inputs[value].reg),
            Some(invariant) => results[invariant],
        };
        remats.extend(self.spill_slots.spill_inputs(licm, plan.spilled.iter().filter_map(register_of).collect()));
        remats.sort_by_key(|remat| remat.reg);
        licm.own_blocks().for_each(|block| licm.rematerialise_in(block, &remats));
        self.spill_slots.spill_around_inner_loops(licm, &plan.budget.evicted);
        if licm.flow.loops.parent(licm.current.id).is_some() {
            self.summarise(licm, &plan.budget);
        }
    }

    /// Remembers what the loop around this one will need.
    fn summarise(&mut self, licm: &mut Licm<'_, '_>, budget: &RegisterBudget) {
        for block in licm.own_blocks() {
            for index in 0..licm.func[block].insts.len() {
                licm.placement.rename_merged(licm.func, licm.func[block].insts[index]);
            }
        }
        let mut inputs = Vec::new();
        for read in self.reads(licm, &Invariants::default()) {
            if inputs.len() < MAX_INPUTS && !inputs.contains(&read.reg) {
                inputs.push(read.reg);
            }
        }
        self.finished[licm.current.id] = Summary { inputs, demand: budget.demand.clone(), calls: budget.calls };
    }

    /// Every read of an input or an invariant by the loop's own instructions, and then by its inner loops.
    fn reads(&self, licm: &Licm<'_, '_>, invariants: &Invariants) -> Vec<Read> {
        let (func, mut reads) = (&*licm.func, Vec::new());
        let mut add = |reg: Reg, reader: Option<InstId>, per_trip: f64, stays: bool| {
            let invariant = licm.invariant_setting(invariants, reg);
            if invariant.is_some() || !licm.placement.is_set_in(func, reg, licm.current.id) {
                reads.push(Read { reg, invariant, reader, per_trip, stays });
            }
        };
        for block in licm.own_blocks() {
            let per_trip = licm.per_trip(block);
            for &inst in &func[block].insts {
                for reg in func.regs_used(&func[inst]) {
                    let stays = match invariants.status(inst) {
                        Status::Hoistable(_, Motion::Subtree(tree)) => !func.regs_read(tree).contains(&reg),
                        Status::Hoistable(..) => false,
                        Status::Varies | Status::Stays => true,
                    };
                    add(reg, Some(inst), per_trip, stays);
                }
            }
        }
        for inner in licm.flow.loops.children(licm.current.id) {
            for &reg in &self.finished[inner].inputs {
                add(licm.placement.leader(reg), None, licm.entries_per_trip(inner), true);
            }
        }
        reads
    }
}

impl Licm<'_, '_> {
    /// The invariant whose instruction sets an SSA register.
    fn invariant_setting(&self, invariants: &Invariants, reg: Reg) -> Option<usize> {
        match invariants.status(self.placement.definition(reg)?) {
            Status::Hoistable(invariant, Motion::Whole(_)) => Some(invariant),
            _ => None,
        }
    }

    /// How often an inner loop is entered for each trip of this one.
    fn entries_per_trip(&self, inner: LoopId) -> f64 {
        self.per_trip(self.flow.loops.header(inner)) / self.frequencies.trips(inner)
    }

    fn has_one_inner_loop(&self) -> bool {
        self.flow.loops.children(self.current.id).take(2).count() == 1
    }
}
