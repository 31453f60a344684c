//! A loop whose trips are counted beforehand: choosing how many go in a group, and installing the groups.

use super::accesses::Shape;
use super::arrange::Arranged;
use super::body::LoopBody;
use super::carried::Role;
use super::demand::Demand;
use super::emit::Emitter;
use super::graph::{Kind, NodeId};
use super::{Obstacle, Study, WIDTH, masked};
use crate::analysis::dependence::{OverlapTest, Reference};
use crate::analysis::induction::{self, Atoms, Induction};
use crate::analysis::trips::{expected_trips, trips_within_shifts};
use crate::passes::Context;
use crate::passes::claim::Reordering;
use crate::passes::loops::guard::Predicates;
use crate::passes::loops::split::{Split, Tail};
use crate::passes::vector::lower::SimdBuilder;
use crate::rtl::{BlockId, Cond, Function, Inst, Mode, Object, Origin, Reg, UnrollHint, VectorHint};

/// The most trips in a group, and the most registers that one value of a group may take.
const WIDEST: u32 = 64;
const MOST_PARTS: u32 = 8;
/// The most overlap tests before one loop.
const MOST_TESTS: usize = 16;
/// The cycles for each of those, and for counting the groups and resuming the loop.
const TEST_CYCLES: f64 = 0.75;
const SPLIT_CYCLES: f64 = 3.0;
/// Estimates are rough, so vector code must take at most this share of the time, and wider code this
/// share of the time of narrower code.
const SHARE_OF_SCALAR: f64 = 0.85;
const SHARE_OF_NARROWER: f64 = 0.92;
const SHARE_OF_NARROWER_IN_NEST: f64 = 0.65;
/// Groups this wide leave a short loop most of its trips.
const LEAST_WIDE_IN_NEST: u32 = 8;
/// The share of the wait for a loop's results in which the core finds no other work.
const EXPOSED_WAIT: f64 = 0.5;
/// The trips that repay that wait are tested for if they fill more than so many groups.
const LEAST_TESTED_GROUPS: f64 = 1.5;
/// The loops that take most of a program's time make this many times the usual trips.
const LONG_LOOP: f64 = 4.0;
/// A load that straddles two recent stores waits about so many cycles for them, and a store is recent for
/// so many trips.
const STALL_CYCLES: f64 = 20.0;
const STALL_TRIPS: u32 = 32;

/// One width, with its code and its price.
struct Candidate {
    width: u32,
    arranged: Arranged,
    tests: Vec<OverlapTest>,
    /// The cycles of a trip, with its share of the set-up.
    cycles: f64,
    /// With fewer trips, the wait for the results after the last group would eat up the gain.
    least_trips: f64,
}

/// The groups that will go in front of a loop. It needs no analysis once made, other than the atoms.
pub(super) struct Groups {
    split: Split,
    tail: Tail,
    predicates: Predicates,
    /// The loop's registers whose last values the code gives, in the order of its results.
    wanted: Vec<Reg>,
    arranged: Arranged,
    expected_trips: f64,
    claim: Reordering,
    pub(super) width: u32,
    /// How many times as fast as the loop they are thought to be.
    pub(super) speedup: f64,
}

struct Planner<'a, 'b> {
    study: &'a Study<'b>,
    induction: &'a Induction<'b>,
    demand: Demand,
    wanted: Vec<(NodeId, Mode)>,
    /// The most trips that groups can make, and how many the loop is taken to make if that is known.
    most_trips: u64,
    known_trips: Option<f64>,
    expected_trips: f64,
    is_width_given: bool,
}

impl Groups {
    /// Plans groups of at most `widest` trips.
    pub(super) fn new<'b>(
        func: &mut Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'b>,
        study: &Study<'b>,
        split: Split,
        widest: u32,
    ) -> Result<Groups, Obstacle> {
        let (body, exit) = (&study.body, &split.count.exit);
        let node_of = |reg: Reg| body.of_reg.get(&reg).copied().ok_or(Obstacle::ODD_REGISTER);
        // Of a value whose lanes are out of order, only the result of the last trip can be recovered.
        let is_scrambled =
            |index: usize| matches!(study.roles.of_carried[index], Role::Reduction(_) | Role::Contender(_));
        let scrambled = (0..body.carried.len()).filter(|&index| is_scrambled(index));
        let is_result = |id: NodeId| scrambled.clone().any(|index| body.carried[index].next == id);
        let is_in_order = |id: NodeId| scrambled.clone().all(|index| body.graph[id].carried >> index & 1 == 0);
        let can_skip =
            split.wanted(Tail::MayBeEmpty).all(|reg| node_of(reg).is_ok_and(|id| is_result(id) || is_in_order(id)));
        let tail = split.possible(if can_skip && !study.plan.reads_past_last_field() {
            Tail::MayBeEmpty
        } else {
            Tail::AtLeastOne
        });
        let mut regs: Vec<Reg> = split.wanted(tail).collect();
        regs.sort_unstable();
        regs.dedup();
        let wanted: Vec<(NodeId, Mode)> =
            regs.iter().map(|&reg| Ok((node_of(reg)?, func[reg].mode()))).collect::<Result<_, Obstacle>>()?;
        let in_order: Vec<NodeId> = wanted.iter().map(|each| each.0).filter(|&id| !is_result(id)).collect();

        let is_remainder = func[split.body.header].hints.secondary;
        let usual_trips = expected_trips(&cx.frequencies(func), study.dependences.id, Some(exit));
        let mut expected_trips = (LONG_LOOP * usual_trips).min(exit.max as f64 + 1.0);
        if exit.constant().is_none() {
            expected_trips = expected_trips.min(trips_within_shifts(func, induction, study.dependences.id));
        }
        let hint = func[split.body.header].hints.vectorize;
        let planner = Planner {
            study,
            induction,
            demand: Demand::new(body, &study.roles, &study.plan, &study.dependences, &in_order),
            wanted,
            most_trips: exit.max.saturating_add(u64::from(tail == Tail::MayBeEmpty)).min(widest.into()),
            known_trips: exit.constant().map(|back_edges| back_edges as f64 + 1.0),
            expected_trips,
            is_width_given: cx.setting(&WIDTH) != 0 || matches!(hint, VectorHint::Width(_)),
        };
        let Candidate { width, arranged, tests, cycles, least_trips } = planner.choose(func, cx, hint)?;

        let expected_trips = if is_remainder { f64::from(2 * width) } else { expected_trips };

        let mut predicates = Predicates::new(split.body.origin(func));
        if study.roles.counts_trips && exit.max >= i32::MAX as u64 {
            let mode = cx.target.widest_int();
            let (count, most) = (
                predicates.emitter.form(func, &induction.atoms, &split.count.back_edges, mode),
                func.int(mode, i32::MAX.into()),
            );
            predicates.require(func, Cond::Ltu, count, most);
        }
        let is_priced = !planner.is_width_given && hint != VectorHint::Enable && planner.known_trips.is_none();
        if is_priced && least_trips > LEAST_TESTED_GROUPS * f64::from(width) {
            let mode = cx.target.widest_int();
            let count = predicates.emitter.form(func, &induction.atoms, &split.count.back_edges, mode);
            let least = func.int(mode, least_trips.min(expected_trips).max(1.0) as i64 - 1);
            predicates.require(func, Cond::Geu, count, least);
        }
        predicates.require_no_wraps(func, &induction.atoms, &study.dependences);
        tests.iter().for_each(|test| predicates.require_passes(func, &induction.atoms, &study.dependences, test));
        Ok(Groups {
            claim: study.claim(split.body.header, width),
            split,
            tail,
            predicates,
            wanted: regs,
            arranged,
            expected_trips,
            width,
            speedup: study.scalar_cycles / cycles,
        })
    }

    /// Whether no trip is ever left for the loop itself.
    pub(super) fn makes_all_trips(&self) -> bool {
        let trips = self.split.count.exit.constant().map(|back_edges| back_edges.wrapping_add(1));
        self.tail == Tail::MayBeEmpty
            && self.tests() == 0
            && trips.is_some_and(|it| it.is_multiple_of(self.width.into()))
    }

    /// Whether one group makes all trips, and has lanes to combine afterwards.
    pub(super) fn is_lone_sum(&self) -> bool {
        self.makes_all_trips() && self.split.count.exit.max < self.width.into() && !self.arranged.code.after.is_empty()
    }

    pub(super) fn tests(&self) -> usize {
        self.predicates.count()
    }

    /// The instructions that it adds.
    pub(super) fn size(&self) -> usize {
        self.arranged.size() + self.predicates.size()
    }

    pub(super) fn install(self, func: &mut Function, cx: &Context<'_>, atoms: &Atoms) -> Reordering {
        let Groups {
            split,
            tail,
            predicates,
            wanted,
            arranged: Arranged { before, code },
            expected_trips,
            width,
            claim,
            ..
        } = self;
        let origin = split.body.origin(func);
        let remainder = split.body.header;
        let mut groups = split.insert(func, atoms, width, tail, predicates, expected_trips.max(f64::from(width)));
        func[remainder].hints.vectorize = VectorHint::Disable;
        let hints = &mut func[groups.body].hints;
        hints.vectorize = VectorHint::Disable;
        // The width was chosen with the overhead of the loop in mind, and the tail is long enough.
        hints.no_runtime_unroll |= hints.unroll == UnrollHint::None;

        let mut entry = compute_invariants(func, atoms, &code.invariants, origin);
        entry.extend(before.into_iter().map(|each| each.inst));
        entry.extend(code.carried.iter().map(|carried| Inst::set(carried.reg, carried.first).at(origin)));
        let mut trips = Vec::new();
        for (recurrence, reg) in &code.counters {
            trips.push(Inst::set(*reg, groups.counter(func, atoms, recurrence, func[*reg].mode())).at(origin));
        }
        trips.extend(code.body.into_iter().map(|each| each.inst));
        trips.extend(code.carried.iter().map(|carried| Inst::set(carried.reg, carried.next).at(origin)));
        append(func, groups.preheader, entry);
        append(func, groups.body, trips);
        append(func, groups.exit, code.after.into_iter().map(|each| each.inst));
        let (guard, body) = (Some(groups.preheader), groups.body);
        groups.finish(func, atoms, |_, reg| code.results[wanted.binary_search(&reg).expect("it was wanted")]);
        masked::expand(func, cx, body);
        Reordering { guard, ..claim }
    }
}

/// Instructions that give registers the values of invariant forms.
pub(super) fn compute_invariants(
    func: &mut Function,
    atoms: &Atoms,
    invariants: &[(induction::Form, Reg)],
    origin: Origin,
) -> Vec<Inst> {
    let mut emitter = induction::Emitter::new(origin);
    for (form, reg) in invariants {
        let value = emitter.form(func, atoms, form, func[*reg].mode());
        emitter.code.push(Inst::set(*reg, value).at(origin));
    }
    emitter.code
}

fn append(func: &mut Function, block: BlockId, insts: impl IntoIterator<Item = Inst>) {
    insts.into_iter().for_each(|inst| _ = func.push_before_terminator(block, inst));
}

impl Planner<'_, '_> {
    fn choose(&self, func: &mut Function, cx: &Context<'_>, hint: VectorHint) -> Result<Candidate, Obstacle> {
        let asked = match (hint, cx.setting(&WIDTH) as u32) {
            (VectorHint::Width(width), _) | (_, width @ 2..) => Some(1 << width.clamp(2, WIDEST).ilog2()),
            _ => None,
        };
        let is_priced = asked.is_none() && hint != VectorHint::Enable;
        if is_priced && self.is_all_serial() {
            return Err(Obstacle::new("not-worth-it", "all of its work waits for the trip before"));
        }
        if is_priced && self.known_trips.is_none() && self.reads_small_slot(func, cx.target.simd_bytes()) {
            return Err(Obstacle::FEW_TRIPS);
        }
        let [narrowest, widest] =
            self.study.elements().map(|element| (cx.target.simd_bytes() / element.bytes()).max(2));
        let mut width = asked.unwrap_or(narrowest.min(widest * MOST_PARTS));
        let mut best = loop {
            match self.candidate(func, cx, width) {
                Ok(candidate) => break candidate,
                // Fewer trips may keep within a dependence's distance, or within the loop's count.
                Err(obstacle) if width > 2 && obstacle.may_yield_to_fewer_trips() => width /= 2,
                Err(obstacle) => return Err(obstacle),
            }
        };
        if asked.is_none() {
            let is_full_width = width == narrowest;
            if (narrowest > widest || !self.study.plan.groups.is_empty() || self.known_trips.is_some())
                && width > 2
                && let Ok(narrower) = self.candidate(func, cx, width / 2)
                && best.cycles > SHARE_OF_NARROWER * narrower.cycles
            {
                best = narrower;
            } else if is_full_width
                && 2 * width <= WIDEST.min(widest * MOST_PARTS)
                && self.may_gain_from_more(&best)
                && let Ok(wider) = self.candidate(func, cx, 2 * width)
                && wider.cycles <= self.share_of_narrower(2 * width) * best.cycles
            {
                best = wider;
            }
        }
        if is_priced && best.cycles > SHARE_OF_SCALAR * self.study.scalar_cycles {
            let Study { body, roles, .. } = self.study;
            let mut carried = body.carried.iter().zip(&roles.of_carried);
            let has_float_chain =
                carried.any(|(carried, role)| *role == Role::Serial && body.graph[carried.node].is_float());
            return Err(Obstacle::no_gain(has_float_chain, [self.study.scalar_cycles, best.cycles]));
        }
        Ok(best)
    }

    /// Whether nothing would be computed in vectors, so that no width is worth pricing.
    fn is_all_serial(&self) -> bool {
        let LoopBody { graph, accesses, .. } = &self.study.body;
        accesses.is_empty() && graph.ids().all(|id| self.demand.bits[id] == 0)
    }

    /// Whether it reads through an array on the stack that one vector would hold. Its trips are then few, and a vector load would wait for
    /// the stores that have just filled the array.
    fn reads_small_slot(&self, func: &Function, vector_bytes: u32) -> bool {
        let Study { dependences, plan, .. } = self.study;
        dependences.references.iter().zip(&plan.shapes).any(|(Reference { access, location, .. }, shape)| {
            let Object::Slot(slot) = location.mem.object else { return false };
            !access.is_store && matches!(shape, Shape::Consecutive { .. }) && func[slot].size <= vector_bytes.into()
        })
    }

    /// Whether all accesses run backwards, and nothing depends on which lane makes which trip.
    fn may_mirror(&self) -> bool {
        let Study { body, roles, plan, .. } = self.study;
        let is_blind = |id: NodeId| {
            let is_counter = matches!(body.graph[id].kind, Kind::Counter(_));
            !(self.demand.by_lanes[id] || is_counter && self.demand.bits[id] > 0)
        };
        let is_total = |&(id, _): &(NodeId, Mode)| body.carried.iter().any(|carried| carried.next == id);
        let runs_back = |shape: &Shape| {
            matches!(shape, Shape::Uniform | Shape::Merged { .. } | Shape::Consecutive { is_reversed: true })
        };
        plan.shapes.iter().all(runs_back)
            && roles.of_carried.iter().all(|role| matches!(role, Role::Reduction(_)))
            && self.wanted.iter().all(is_total)
            && body.graph.ids().all(is_blind)
    }

    /// The inner loop of a nest is often short, and wide groups would then leave it most of its trips.
    fn share_of_narrower(&self, width: u32) -> f64 {
        let is_nested = self.induction.flow.loops.parent(self.study.dependences.id).is_some();
        let may_be_short = is_nested && self.known_trips.is_none() && width >= LEAST_WIDE_IN_NEST;
        if may_be_short { SHARE_OF_NARROWER_IN_NEST } else { SHARE_OF_NARROWER }
    }

    /// Two vectors in a group halve the overhead of the loop and of its chains, and gain nothing else.
    fn may_gain_from_more(&self, candidate: &Candidate) -> bool {
        const SMALL_BODY: usize = 24;
        candidate.arranged.code.body.len() <= SMALL_BODY && candidate.cycles < self.study.scalar_cycles
    }

    /// The cycles of a group in which a load reads what a store wrote a few trips before.
    fn stall_cycles(&self, cx: &Context<'_>, load: &Reference, store: &Reference, width: u32) -> f64 {
        let size = load.access.mode.bytes();
        let vector = i64::from((width * size).min(cx.target.simd_bytes()));
        match self.study.dependences.gap(load, store) {
            Some(gap) if !load.access.is_store && gap % vector != 0 => {
                STALL_CYCLES * f64::from(width * size) / gap.abs() as f64
            }
            _ => 0.0,
        }
    }

    fn candidate(&self, func: &mut Function, cx: &Context<'_>, width: u32) -> Result<Candidate, Obstacle> {
        let Study { dependences, plan, scalar_cycles, .. } = self.study;
        if u64::from(width) > self.most_trips {
            return Err(Obstacle::FEW_TRIPS);
        }
        let tests_for = |trips| dependences.tests_for_group(func, self.induction, trips, |index| plan.runs_at[index]);
        let mut tests = tests_for(width)
            .map_err(|(earlier, later)| Obstacle::DEPENDENCE.about(later.inst).blaming(earlier.inst))?;
        let mut stall = 0.0;
        if !self.is_width_given && width < STALL_TRIPS {
            // A short distance is safe but slow. Test for a long one, or put a known one in the price.
            match tests_for(STALL_TRIPS) {
                Ok(wider) => tests = wider,
                Err((earlier, later)) => stall = self.stall_cycles(cx, earlier, later, width),
            }
        }
        if tests.len() > MOST_TESTS {
            return Err(Obstacle::new(
                "many-tests",
                "too many pairs of its arrays may overlap; `restrict` would rule that out",
            ));
        }
        let mut emitter = Emitter::new(SimdBuilder::new(func, cx.target, cx.globals), self.study, &self.demand, width);
        emitter.is_mirrored = self.may_mirror();
        emitter.is_only_group = self.known_trips.is_some_and(|trips| trips < f64::from(2 * width));
        emitter.group();
        let code = emitter.finish(&self.wanted)?;
        let arranged = Arranged::new(func, code);

        let setup = arranged.setup_cycles(func) + TEST_CYCLES * tests.len() as f64 + SPLIT_CYCLES;
        let (group, lanes) = (arranged.cycles(func, cx.target).max(stall), f64::from(width));
        let cycles = match self.known_trips {
            Some(trips) => (setup + (trips / lanes).floor() * group + trips % lanes * scalar_cycles) / trips,
            // Narrower groups will take short counts, so only long ones are judged here.
            None => setup / self.expected_trips + group / lanes,
        };
        let least_trips = EXPOSED_WAIT * arranged.final_latency(func) / (scalar_cycles - group / lanes);
        Ok(Candidate { width, arranged, tests, cycles, least_trips })
    }
}
