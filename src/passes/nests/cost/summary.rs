//! What the price needs to know of each loop of a nest: its work, the strides of its accesses, and its chains.

use crate::analysis::Frequencies;
use crate::analysis::dependence::nest::NestAccess;
use crate::analysis::induction::Induction;
use crate::analysis::trips::expected_trips;
use crate::passes::Context;
use crate::passes::nests::lockstep::Lockstep;
use crate::passes::vector::price;
use crate::rtl::{Flags, Function, HashMap, HashSet, InstId, InstKind, Mode, Op, Reg};

/// The slots for a branch on the data.
const BRANCH_SLOTS: f64 = 3.0;

/// The bytes from one trip's address to the next. `None` if that is no constant, and so probably far.
pub(super) type Stride = Option<u64>;

/// An access, as the model sees it.
pub(super) struct AccessSummary {
    pub(super) is_store: bool,
    /// Whether it is a store that only some trips make. Vectors need a mask for it, and no register can stand in for its cell.
    pub(super) is_masked: bool,
    pub(super) size: u64,
    /// Along its own loop, and along the outer one.
    pub(super) own: Stride,
    pub(super) lane: Stride,
    /// Whether the next lane makes the same load by another instruction, as in a stencil.
    pub(super) has_neighbour: bool,
}

/// The longest path from a value of one trip to the same value of the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    pub(super) cycles: f64,
    /// Whether any such path forbids vectors, as a float sum does.
    pub(super) is_ordered: bool,
}

/// The instructions of one loop, without those of the loops inside it.
#[derive(Default)]
pub(super) struct LoopSummary {
    /// Its trips for each trip of the outer loop.
    pub(super) trips: f64,
    pub(super) is_shared: bool,
    pub(super) is_innermost: bool,
    /// The share of its trips by which the count of one lane differs from that of the next.
    pub(super) slope: f64,
    /// The slots of arithmetic that differs from lane to lane, and of the rest.
    pub(super) own_slots: f64,
    pub(super) common_slots: f64,
    pub(super) accesses: Vec<AccessSummary>,
    /// Along its own loop, and along the outer one.
    pub(super) chain: Chain,
    pub(super) lane_chain: Chain,
    /// The modes of the values that each lane keeps from trip to trip, and how many of them change.
    pub(super) kept: Vec<Mode>,
    pub(super) changed: usize,
    /// The bytes of its widest element.
    pub(super) widest: u32,
}

/// A summary of each loop, by its place in the nest.
pub(super) fn summarise(
    func: &Function,
    cx: &Context<'_>,
    induction: &Induction<'_>,
    frequencies: &Frequencies,
    lockstep: &Lockstep,
) -> Vec<LoopSummary> {
    let (nest, common) = (&lockstep.nest, common_registers(func, induction, lockstep));
    let mut summaries: Vec<LoopSummary> = Vec::new();
    for (place, each) in nest.loops.iter().enumerate() {
        let own_trips = expected_trips(frequencies, each.id, Some(&each.exit));
        let trips = each.parent.map_or(1.0, |parent| summaries[parent].trips * own_trips);
        let slope = nest.slope(place).map_or(0.0, |slope| slope.abs() as f64 / own_trips);
        let own = nest.insts(func).filter(|&(block, _)| nest.loop_of(induction.flow, block) == Some(place));
        let insts = own.map(|(_, inst)| inst).collect();
        let reader = LoopReader { func, cx, induction, lockstep, common: &common, place, insts };
        summaries.push(LoopSummary { trips, slope, ..reader.summary() });
    }
    summaries
}

/// The values that later passes will compute once for all lanes. Unlike the uniform ones, they include loads with
/// uniform addresses that only the guard shows to be apart from the stores.
fn common_registers(func: &Function, induction: &Induction<'_>, lockstep: &Lockstep) -> HashSet<Reg> {
    let mut common = HashSet::default();
    for (_, inst) in lockstep.nest.insts(func) {
        let Some((reg, _)) = func[inst].as_plain_set().filter(|set| induction.chains.is_ssa(set.0)) else { continue };
        let is_common_index = lockstep.affine.get(&reg).is_some_and(|sum| sum.steps[0].is_zero());
        let is_common = |read: &Reg| lockstep.is_uniform(*read) || common.contains(read);
        if is_common_index || func.regs_used(&func[inst]).iter().all(is_common) {
            common.insert(reg);
        }
    }
    common
}

/// Looks at the instructions of one loop.
struct LoopReader<'a> {
    func: &'a Function,
    cx: &'a Context<'a>,
    induction: &'a Induction<'a>,
    lockstep: &'a Lockstep,
    common: &'a HashSet<Reg>,
    place: usize,
    insts: Vec<InstId>,
}

impl LoopReader<'_> {
    fn summary(&self) -> LoopSummary {
        let (func, lockstep, nest) = (self.func, self.lockstep, &self.lockstep.nest);
        let (is_shared, is_innermost) = (lockstep.is_shared[self.place], nest.is_innermost(self.place));
        let mut body = LoopSummary { is_shared, is_innermost, widest: 1, ..LoopSummary::default() };
        for &inst in &self.insts {
            if func[inst].as_set().is_some_and(|(reg, _)| self.common.contains(&reg)) {
                body.common_slots += self.slots(inst);
            } else {
                body.own_slots += self.slots(inst);
            }
        }
        for access in self.accesses() {
            let strided = self.summarise_access(access);
            if strided.lane != Some(0) || strided.is_store {
                body.widest = body.widest.max(access.access.mode.bytes());
            }
            if strided.own == Some(0) && !strided.is_store && strided.lane != Some(0) {
                body.kept.push(access.access.mode);
            }
            body.accesses.push(strided);
        }
        let mut inputs: Vec<Reg> = lockstep
            .segments
            .iter()
            .filter(|each| each.in_loop == self.place)
            .flat_map(|each| each.inputs.clone())
            .collect();
        inputs.sort_unstable();
        inputs.dedup();
        body.kept.extend(inputs.iter().map(|&reg| func[reg].mode()));
        body.widest = body.kept.iter().map(|mode| mode.bytes()).fold(body.widest, u32::max);
        (body.chain, body.lane_chain) = (self.memory_chain(self.place), self.memory_chain(0));

        let (chains, header) = (self.induction.chains, nest.loops[self.place].exit.inside);
        for phi in chains.merges(header).iter().map(|&merge| chains[merge].reg).filter(|phi| inputs.contains(phi)) {
            body.changed += 1;
            body.chain = body.chain.or(self.path(phi, |inst| func[inst].as_set().is_some_and(|set| set.0 == phi)));
        }
        body
    }

    /// The issue slots of an instruction. Accesses and shared branches are priced elsewhere, and indices fold away.
    fn slots(&self, inst: InstId) -> f64 {
        let (func, lockstep) = (self.func, self.lockstep);
        if let InstKind::Branch { .. } = func[inst].kind {
            let is_shared = lockstep.segments.iter().any(|each| func.terminator(each.exit()) == inst);
            return if is_shared { 0.0 } else { BRANCH_SLOTS };
        }
        let Some((reg, src)) = func[inst].as_set() else { return 0.0 };
        let is_index = lockstep.affine.contains_key(&reg) && Induction::is_transparent(func, src);
        if is_index || func[src].is_leaf() || matches!(func[src].op, Op::Load(_)) || lockstep.nest.is_invariant(reg) {
            return 0.0;
        }
        price::slots(func, &func[inst], self.cx.target.inst_cost(func, self.cx.globals, &func[inst]))
    }

    fn accesses(&self) -> impl Iterator<Item = &NestAccess> {
        self.lockstep.nest.accesses.iter().filter(|each| each.in_loop == self.place)
    }

    fn summarise_access(&self, access: &NestAccess) -> AccessSummary {
        let (is_store, size) = (access.access.is_store, access.access.mode.bytes().into());
        let latch = self.lockstep.nest.loops[self.place].exit.block;
        let is_masked = is_store && !self.induction.flow.doms.dominates(access.block, latch);
        let is_common = |reg: &Reg| self.lockstep.is_uniform(*reg) || self.common.contains(reg);
        let Some(address) = &access.address else {
            return AccessSummary { is_store, is_masked, size, own: None, lane: None, has_neighbour: false };
        };
        let varying = self.lockstep.nest.varying_in(self.func, &self.induction.atoms, &address.base);
        let is_set_here =
            |&reg: &Reg| self.induction.chains.def_inst(reg).is_some_and(|inst| self.insts.contains(&inst));
        let stride = |place: usize, is_known: bool| {
            if is_known { address.steps[place].as_constant().map(i64::unsigned_abs) } else { None }
        };
        let next_lane = address.base.plus(&address.steps[0]);
        let is_next = |other: &NestAccess| {
            other.address.as_ref().is_some_and(|other| other.steps == address.steps && other.base == next_lane)
        };
        AccessSummary {
            is_store,
            is_masked,
            size,
            own: stride(self.place, !varying.iter().any(is_set_here)),
            lane: stride(0, varying.iter().all(is_common)),
            has_neighbour: !is_store && self.accesses().any(is_next),
        }
    }

    /// The chain from a load to a store of what the next trip of some loop loads.
    fn memory_chain(&self, along: usize) -> Chain {
        let mut longest = Chain::default();
        for (load, store) in self.accesses().flat_map(|load| self.accesses().map(move |store| (load, store))) {
            if let (Some(from), Some(to), Some((loaded, _))) =
                (&load.address, &store.address, self.func[load.inst].as_set())
                && store.access.is_store
                && from.steps == to.steps
                && from.base.plus(&from.steps[along]) == to.base
            {
                let mut chain = self.path(loaded, |inst| inst == store.inst);
                chain.is_ordered |= !from.steps[along].is_zero();
                longest = longest.or(chain);
            }
        }
        longest
    }

    /// The longest path from a register to an instruction that ends a chain.
    fn path(&self, from: Reg, ends: impl Fn(InstId) -> bool) -> Chain {
        let func = self.func;
        let mut ready: HashMap<Reg, Chain> = [(from, Chain::default())].into_iter().collect();
        let mut longest = Chain::default();
        for &inst in &self.insts {
            let inputs = func.regs_used(&func[inst]).into_iter().filter_map(|reg| ready.get(&reg).copied());
            let Some(mut chain) = inputs.reduce(Chain::or) else { continue };
            if ends(inst) {
                longest = longest.or(chain);
            } else if let Some((reg, src)) = func[inst].as_set() {
                let expr = &func[src];
                let can_regroup = match expr.op {
                    Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor | Op::SMin | Op::SMax | Op::UMin | Op::UMax => true,
                    Op::Select | Op::Cmp(_) | Op::FMin | Op::FMax | Op::Reg(_) => true,
                    _ => expr.flags.contains(Flags::REASSOC),
                };
                chain.is_ordered |= !can_regroup;
                if !expr.is_leaf() {
                    chain.cycles += price::latency(self.cx.target.inst_cost(func, self.cx.globals, &func[inst]));
                }
                ready.insert(reg, chain);
            }
        }
        longest
    }
}

impl Chain {
    fn or(self, other: Chain) -> Chain {
        Chain { cycles: self.cycles.max(other.cycles), is_ordered: self.is_ordered || other.is_ordered }
    }
}
