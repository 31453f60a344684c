//! The counters that a loop could have, and what each use costs on each of them. Costs are in
//! instructions per trip.

use super::uses::{IvUse, LoopUses, Site};
use crate::analysis::induction::{AtomId, Form, Induction, Recurrence};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::LoopId;
use crate::dataflow::Def;
use crate::rtl::{BlockId, Function, HashSet, InstId, Mode, Op, UnrollHint};
use crate::target::{AddressShape, Target};

/// How many trips share one step, once a small loop is unrolled.
const USUAL_UNROLLING: f32 = 3.0;
/// Registers left for values that live within a trip.
const TEMPORARIES: usize = 2;
/// The share of trips on which a use under a condition is taken to run.
const CONDITIONAL_WEIGHT: f32 = 0.5;
/// A step that an access makes by post-increment still takes a part of an issue slot.
const POST_INCREMENT_COST: f32 = 0.2;
/// Tie-breakers. A plain base is shorter than an indexed one and never slower, and a value that is in a
/// register already is better than one that an outer loop must compute.
const INDEXED_COST: f32 = 0.02;
const UNREADY_COST: f32 = 0.002;
/// A multiplication counts as half an instruction, and a whole one for each so many units of its cost.
const COST_PER_INSTRUCTION: f32 = 8.0;
/// With a step below a page, an address cannot pass over unmapped memory and wrap round.
const PAGE: u64 = 1 << 12;

/// Uses that one register serves: accesses a constant apart, or one value.
pub(super) struct UseGroup {
    pub(super) uses: Vec<usize>,
    /// That of the use which gets offset 0.
    pub(super) value: Recurrence,
    pub(super) mode: Mode,
    /// The mode accessed, for addresses.
    pub(super) access: Option<Mode>,
    /// Whether it is just for the exit test, and so goes if that moves.
    pub(super) for_exit: bool,
    has_offsets: bool,
    /// How often it runs per trip.
    weight: f32,
    must_execute: bool,
}

/// A counter that the loop could have.
#[derive(Clone, PartialEq)]
pub(super) struct Candidate {
    pub(super) value: Recurrence,
    pub(super) mode: Mode,
}

/// A group as `factor × counter + rest`.
#[derive(Clone)]
pub(super) struct Formula {
    pub(super) factor: i64,
    /// What is kept in a register through the loop; zero for nothing.
    pub(super) invariant: Form,
    /// What is left of the rest as an immediate.
    pub(super) immediate: i64,
    pub(super) cost: f32,
}

pub(super) struct CostModel<'a> {
    survey: &'a LoopUses,
    induction: &'a Induction<'a>,
    target: &'a Target,
    pub(super) groups: Vec<UseGroup>,
    pub(super) candidates: Vec<Candidate>,
    /// Atoms that cannot be poison unless the loop fails on its first trip anyway.
    not_poison: HashSet<AtomId>,
    must_execute: &'a MustExecute,
    /// Whether nothing but its exits can end a trip.
    has_no_call_or_trap: bool,
    /// The cost of an instruction that unrolling shares between trips.
    shared: f32,
    /// The cost of an instruction before the loop.
    setup: f32,
    /// How many registers counters and their invariants can have for free.
    pub(super) spare_registers: i32,
}

impl<'a> CostModel<'a> {
    pub(super) fn new(
        func: &Function,
        survey: &'a LoopUses,
        induction: &'a Induction<'a>,
        must_execute: &'a MustExecute,
        target: &'a Target,
        trips: f32,
        may_unroll: bool,
    ) -> CostModel<'a> {
        let loops = &induction.flow.loops;
        let mut insts = loops.blocks(survey.id).iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
        let has_call = insts.clone().any(|inst| inst.effects().is_some());
        let has_no_call_or_trap =
            !has_call && !insts.any(|inst| inst.precise || inst.any_tree(|tree| func.has_volatile(tree)));
        let hints = func[loops.header(survey.id)].hints;
        let size = loops.size(func, survey.id).saturating_sub(survey.arithmetic.len());
        let will_unroll = may_unroll
            && has_no_call_or_trap
            && survey.exit.is_some()
            && loops.is_innermost(survey.id)
            && !hints.secondary
            && hints.unroll != UnrollHint::Disable
            && 2 * size <= target.limits().partial_unroll_size as usize;
        let class = target.class_of(target.pointer_mode()).map(|class| &target.classes()[class]);
        let available = class.map_or(0, |class| if has_call { class.preserved } else { class.allocatable });
        let replaced = survey.arithmetic.iter().copied().chain(survey.exit.as_ref().map(|exit| exit.branch)).collect();
        let busy = registers_needed(func, induction, survey.id, &replaced) + if has_call { 0 } else { TEMPORARIES };
        let mut model = CostModel {
            survey,
            induction,
            must_execute,
            target,
            groups: Vec::new(),
            candidates: Vec::new(),
            not_poison: HashSet::default(),
            has_no_call_or_trap,
            shared: if will_unroll { 1.0 / USUAL_UNROLLING } else { 1.0 },
            setup: 1.0 / trips,
            spare_registers: available as i32 - busy as i32,
        };
        survey.uses.iter().enumerate().for_each(|(index, iv_use)| model.add_use(index, iv_use));
        if let Some(exit) = survey.exit.as_ref().filter(|exit| model.must_execute(exit.count.block)) {
            model.not_poison.extend(exit.exact.terms.iter().map(|term| term.0));
        }
        model.add_candidates();
        model
    }

    /// Whether the first trip is certain to get through this block.
    fn must_execute(&self, block: BlockId) -> bool {
        self.has_no_call_or_trap && self.must_execute.reaches(self.induction.flow, block, self.survey.id)
    }

    fn has_address(&self, offset: i64, scale: i64, access: Mode) -> bool {
        scale >= 0 && self.target.is_legal_address(AddressShape { offset, scale: scale as u64 }, access)
    }

    fn add_use(&mut self, index: usize, iv_use: &IvUse) {
        let access = if let Site::Address(access) = iv_use.site { Some(access.mode) } else { None };
        let is_final = matches!(iv_use.site, Site::Final(_));
        if is_final && self.survey.exit.as_ref().is_some_and(|exit| exit.is_only) && iv_use.value.step.terms.is_empty()
        {
            return;
        }
        let for_exit = self.survey.exit.as_ref().is_some_and(|exit| exit.branch == iv_use.inst);
        let every_trip = self.induction.flow.doms.dominates(iv_use.block, self.survey.latch);
        let weight = if is_final {
            self.setup
        } else if every_trip {
            1.0
        } else {
            CONDITIONAL_WEIGHT
        };
        let must_execute = access.is_some() && self.must_execute(iv_use.block);
        if must_execute {
            self.not_poison.extend(iv_use.value.start.terms.iter().map(|term| term.0));
        }
        let mut value = iv_use.value.clone();
        if iv_use.block == self.survey.latch && matches!(iv_use.site, Site::Operand(_)) && iv_use.may_look_back() {
            // The latch's test comes after the counters' steps.
            value.start = value.start.minus(&value.step);
        }
        let near = access.and_then(|access| {
            self.groups.iter().rposition(|group| {
                let gap = value.start.constant.wrapping_sub(group.value.start.constant);
                (group.access.is_some() && group.mode == iv_use.mode && group.value.step == value.step)
                    && group.value.start.terms == value.start.terms
                    && self.has_address(gap, 0, access)
            })
        });
        if let Some(group) = near.map(|near| &mut self.groups[near]) {
            group.uses.push(index);
            group.has_offsets |= group.value != value;
            group.weight = group.weight.max(weight);
            group.must_execute |= must_execute;
        } else {
            let (uses, mode) = (vec![index], iv_use.mode);
            self.groups.push(UseGroup {
                uses,
                value,
                mode,
                access,
                for_exit,
                has_offsets: false,
                weight,
                must_execute,
            });
        }
    }

    /// Each use itself, the old counters, a scaled index for each address, and counters that end at zero.
    fn add_candidates(&mut self) {
        let counter = |start: Form, step: Form, mode| Candidate { value: Recurrence { start, step }, mode };
        let own = self.groups.iter().map(|group| Candidate { value: group.value.clone(), mode: group.mode });
        let old = self.survey.counters.iter().map(|(value, mode)| Candidate { value: value.clone(), mode: *mode });
        let mut found: Vec<Candidate> = own.chain(old).filter(|each| !each.value.step.is_zero()).collect();
        let mut steps = vec![(Form::from(-1), self.target.pointer_mode())];
        for group in self.groups.iter().filter(|group| !group.value.step.is_zero()) {
            let Some(access) = group.access else { continue };
            let width = i64::from(access.bytes());
            let scale = if self.has_address(0, width, access) { width } else { 1 };
            let step = group.value.step.divided(scale).unwrap_or_else(|| group.value.step.clone());
            found.push(counter(Form::default(), step.clone(), group.mode));
            // The part of the address that a scaled index covers, such as an old counter made wide.
            let mut index = Form::default();
            if scale > 1 {
                for &(atom, by) in group.value.start.terms.iter().filter(|&&(_, by)| by % scale == 0) {
                    index.add_term(atom, by / scale);
                }
            }
            found.push(counter(index, step.clone(), group.mode));
            steps.push((step, group.mode));
        }
        for (step, mode) in steps {
            let to_zero = self.travel(&step).map(|travel| counter(travel.scaled(-1).wrapped(mode), step, mode));
            found.extend(to_zero);
        }
        for candidate in found {
            if !self.candidates.contains(&candidate) {
                self.candidates.push(candidate);
            }
        }
    }

    /// How far a counter with this step has moved when the exit test fails.
    fn travel(&self, step: &Form) -> Option<Form> {
        let exit = self.survey.exit.as_ref()?;
        Some(exit.exact.offset((exit.count.block == self.survey.latch).into()).scaled(step.as_constant()?))
    }

    /// Whether the counter is poison only where this form is, or the loop fails anyway.
    fn can_serve(&self, candidate: &Candidate, form: &Form) -> bool {
        let is_shared = |atom| self.not_poison.contains(&atom) || form.terms.iter().any(|term| term.0 == atom);
        candidate.value.start.terms.iter().all(|term| is_shared(term.0))
    }

    /// What it takes to compute a form before the loop. What is fixed in the loop around is free.
    fn setup_cost(&self, form: &Form) -> f32 {
        let outer = self.induction.flow.loops.parent(self.survey.id);
        let is_new = |atom: AtomId| outer.is_none_or(|outer| !self.induction.is_fixed(&atom.into(), outer));
        let new = form.terms.iter().filter(|term| is_new(term.0));
        let steps: usize = new.map(|term| 1 + usize::from(term.1.unsigned_abs() != 1)).sum();
        let is_ready = form.constant == 0 && matches!(form.terms[..], [(_, 1)]);
        if is_ready {
            0.0
        } else {
            (steps + usize::from(form.constant != 0 && steps > 0)) as f32 * self.setup + UNREADY_COST
        }
    }

    /// The cost of having a counter, and the registers that it takes.
    pub(super) fn upkeep(&self, candidate: &Candidate) -> (f32, i32) {
        let start = self.setup + self.setup_cost(&candidate.value.start);
        let Some(step) = candidate.value.step.as_constant() else {
            return (1.0 + start + self.setup_cost(&candidate.value.step), 2);
        };
        let is_post_increment = self.groups.iter().any(|group| {
            group.value == candidate.value
                && (group.weight >= 1.0 && !group.has_offsets)
                && group.access.is_some_and(|access| self.target.allows_post_increment(access, step))
        });
        let registers = 2 - i32::from(self.target.is_legal_immediate(Op::Add, candidate.mode, step));
        (start + self.shared * if is_post_increment { POST_INCREMENT_COST } else { 1.0 }, registers)
    }

    /// How a counter can serve a group, if it can.
    pub(super) fn formula(&self, group: &UseGroup, candidate: &Candidate) -> Option<Formula> {
        let factor = group.value.step.ratio(&candidate.value.step.wrapped(group.mode))?;
        if candidate.mode < group.mode || !self.can_serve(candidate, &group.value.start) {
            return None;
        }
        let rest = group.value.start.plus_scaled(&candidate.value.start, factor.wrapping_neg()).wrapped(group.mode);
        let scaling = match factor {
            1 => 0.0,
            _ if factor.unsigned_abs().is_power_of_two() => 1.0,
            _ => self.target.op_cost(Op::Mul, group.mode).speed as f32 / COST_PER_INSTRUCTION + 0.5,
        };
        let (immediate, work) = if let Some(access) = group.access {
            let is_indexed = !rest.terms.is_empty() || !self.has_address(rest.constant, 0, access);
            let takes_offset = self.has_address(rest.constant, if is_indexed { factor } else { 0 }, access);
            let takes_any = self.has_address(access.bytes().into(), factor, access);
            let work = match is_indexed {
                false => scaling,
                true if takes_any => INDEXED_COST,
                true if self.has_address(0, factor, access) => f32::from(group.has_offsets || self.shared < 1.0),
                true => 1.0 + scaling,
            };
            let is_shared = candidate.value.step.terms.is_empty();
            (if takes_offset { rest.constant } else { 0 }, work * if is_shared { self.shared } else { 1.0 })
        } else {
            let is_immediate =
                rest.terms.is_empty() && self.target.is_legal_immediate(Op::Add, group.mode, rest.constant);
            let is_narrowed =
                candidate.mode > group.mode && self.target.extension_is_free(Op::SExt, group.mode, candidate.mode);
            let work = (scaling + f32::from(!rest.is_zero())).max(is_narrowed.into());
            let work = if group.for_exit { work * self.shared } else { work.max(1.0 - self.shared) };
            (if is_immediate { rest.constant } else { 0 }, work)
        };
        let invariant = rest.offset(immediate.wrapping_neg());
        Some(Formula { factor, immediate, cost: work * group.weight + self.setup_cost(&invariant), invariant })
    }

    /// The cost of the old exit test, its operands aside.
    pub(super) fn test_cost(&self) -> f32 {
        if self.target.fuses_compare_and_branch() { 0.0 } else { self.shared }
    }

    /// The value at which a counter could end the loop, and the cost of testing for it.
    pub(super) fn moved_test(&self, candidate: &Candidate) -> Option<(Form, f32)> {
        let exit = self.survey.exit.as_ref()?;
        let end = candidate.value.start.plus(&self.travel(&candidate.value.step)?).wrapped(candidate.mode);
        // The counter must not come to its last value early. One that walks through memory on every
        // trip cannot, as no object fills the address space.
        let distance = u128::from(exit.count.max) * u128::from(candidate.value.step.constant.unsigned_abs());
        let walks_memory = |group: &UseGroup| {
            let small_step = group.value.step.as_constant().is_some_and(|step| step.unsigned_abs() < PAGE);
            (group.must_execute && small_step && group.mode == candidate.mode)
                && group.value.step.ratio(&candidate.value.step).is_some_and(|factor| factor != 0)
        };
        let stays_apart =
            distance <= candidate.mode.mask().into() || exit.is_only && self.groups.iter().any(walks_memory);
        let is_free = end.is_zero() && exit.count.block == self.survey.latch && self.target.compares_with_zero_free();
        let cost = if is_free { 0.0 } else { self.test_cost() + self.setup_cost(&end) };
        (stays_apart && self.can_serve(candidate, &exit.exact)).then_some((end, cost))
    }
}

/// Roughly how many integer registers a loop holds throughout, less those of `replaced`: the values
/// that it reads from outside, those that it carries, and the most that an inner loop needs.
fn registers_needed(func: &Function, induction: &Induction<'_>, id: LoopId, replaced: &HashSet<InstId>) -> usize {
    let (flow, chains) = (induction.flow, induction.chains);
    let lasts = |value| {
        let is_phi = chains[value].def == Def::Merge && chains[value].block == flow.loops.header(id);
        is_phi || !chains.is_defined_in(flow, value, id)
    };
    let insts = flow.loops.own_blocks(id).flat_map(|block| &func[block].insts);
    let reads = insts.filter(|inst| !replaced.contains(*inst)).flat_map(|&inst| chains.uses(inst));
    let held: HashSet<_> =
        reads.filter(|read| func[read.reg].mode().is_int() && lasts(read.value)).map(|read| read.reg).collect();
    held.len()
        + flow.loops.children(id).map(|inner| registers_needed(func, induction, inner, replaced)).max().unwrap_or(0)
}
