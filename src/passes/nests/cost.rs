//! The one model by which the ways to run a nest are compared: cycles for each trip of its outer loop.
//!
//! A trip of any loop takes the longer of the time to issue it and that of its longest carried chain, plus
//! something for each cache line that it fetches. Sizes are unknown, so every loop makes the usual trips, and
//! every array is somewhat too large for the nearest cache.

use super::Shape;
use super::lockstep::Lockstep;
use crate::analysis::Frequencies;
use crate::analysis::dependence::nest::NestAccess;
use crate::analysis::induction::Induction;
use crate::analysis::trips::expected_trips;
use crate::passes::Context;
use crate::passes::vector::price::{self, SLOTS_PER_CYCLE};
use crate::rtl::{Flags, Function, HashMap, HashSet, InstId, InstKind, Mode, Op, Reg};

/// The slots for counting and branching, in a loop that is unrolled a little, and for entering a loop.
const LOOP_SLOTS: f64 = 1.0;
const ENTRY_SLOTS: f64 = 8.0;
/// The slots for a branch on the data, and for moving an element of a vector to or from an address of its own.
const BRANCH_SLOTS: f64 = 3.0;
const GATHER_SLOTS: f64 = 5.0;
/// The mean cycles for reading a new cache line. Writing one fetches it and then writes it back.
const LINE_CYCLES: f64 = 1.0;
/// A line that does not follow the last costs as much as so many that do, since no prefetcher sees it coming.
const UNFORESEEN_LINE: f64 = 2.0;
/// Elements this many apart are still loaded whole and shuffled.
const WIDEST_SHUFFLE: u64 = 4;

/// The bytes from one trip's address to the next. `None` if that is no constant, and so probably far.
type Stride = Option<u64>;

/// An access, as the model sees it.
struct Touch {
    is_store: bool,
    size: u64,
    /// Along its own loop, and along the outer one.
    own: Stride,
    lane: Stride,
    /// Whether the next lane makes the same load by another instruction, as in a stencil.
    has_neighbour: bool,
}

/// The longest path from a value of one trip to the same value of the next.
#[derive(Clone, Copy, Default)]
struct Chain {
    cycles: f64,
    /// Whether any such path forbids vectors, as a float sum does.
    is_ordered: bool,
}

/// The instructions of one loop, without those of the loops inside it.
#[derive(Default)]
pub(super) struct Body {
    /// Its trips for each trip of the outer loop.
    pub(super) trips: f64,
    is_shared: bool,
    is_innermost: bool,
    /// The share of its trips by which the count of one lane differs from that of the next.
    slope: f64,
    /// The slots of arithmetic that differs from lane to lane, and of the rest.
    own_slots: f64,
    common_slots: f64,
    touches: Vec<Touch>,
    /// Along its own loop, and along the outer one.
    chain: Chain,
    lane_chain: Chain,
    /// The modes of the values that each lane keeps from trip to trip, and how many of them change.
    kept: Vec<Mode>,
    changed: usize,
    /// The bytes of its widest element.
    widest: u32,
}

pub(crate) struct Model {
    pub(super) bodies: Vec<Body>,
    simd_bytes: u32,
    cache_line: u32,
}

impl Model {
    pub(super) fn new(
        func: &Function,
        cx: &Context<'_>,
        induction: &Induction<'_>,
        frequencies: &Frequencies,
        lockstep: &Lockstep,
    ) -> Model {
        let nest = &lockstep.nest;
        let mut bodies: Vec<Body> = Vec::new();
        // Loads with uniform addresses are shared once they are known to be apart from the stores.
        let mut common: HashSet<Reg> = HashSet::default();
        for (_, inst) in nest.insts(func) {
            if let Some((reg, _)) = func[inst].as_plain_set().filter(|set| induction.chains.is_ssa(set.0))
                && (lockstep.affine.get(&reg).is_some_and(|sum| sum.steps[0].is_zero())
                    || func
                        .regs_used(&func[inst])
                        .iter()
                        .all(|&read| lockstep.is_uniform(read) || common.contains(&read)))
            {
                common.insert(reg);
            }
        }
        for (place, each) in nest.loops.iter().enumerate() {
            let trips = each
                .parent
                .map_or(1.0, |parent| bodies[parent].trips * expected_trips(frequencies, each.id, Some(&each.exit)));
            let own = nest.insts(func).filter(|&(block, _)| nest.loop_of(induction.flow, block) == Some(place));
            let study = Study {
                func,
                cx,
                induction,
                lockstep,
                common: &common,
                place,
                insts: own.map(|(_, inst)| inst).collect(),
            };
            let slope = nest
                .slope(place)
                .map_or(0.0, |slope| slope.abs() as f64 / expected_trips(frequencies, each.id, Some(&each.exit)));
            bodies.push(Body { trips, slope, ..study.body() });
        }
        let simd_bytes = if cx.allows_simd(func) { cx.target.simd_bytes() } else { 0 };
        Model { bodies, simd_bytes, cache_line: cx.target.limits().cache_line }
    }

    /// How many times a loop's own instructions run for each trip of the outer loop.
    pub(crate) fn trips(&self, place: usize) -> f64 {
        self.bodies[place].trips
    }

    /// The cycles with the nest in this shape, or as it is.
    pub(crate) fn cycles(&self, shape: Option<Shape>) -> f64 {
        let cycles = |body: &Body| match shape.filter(|_| body.is_shared) {
            None => self.trip_cycles(body, None, true),
            Some(shape) => {
                let fringe = (body.slope * f64::from(shape.lanes() - 1) / 2.0).min(1.0);
                fringe * self.trip_cycles(body, None, false)
                    + (1.0 - fringe) * self.trip_cycles(body, Some(shape), true)
            }
        };
        self.bodies.iter().map(|body| body.trips * cycles(body)).sum()
    }

    /// Whether the lanes would have fringes.
    pub(super) fn is_triangular(&self) -> bool {
        self.shared_innermost().any(|body| body.slope > 0.0)
    }

    fn trip_cycles(&self, body: &Body, shape: Option<Shape>, may_vectorise: bool) -> f64 {
        let lanes = f64::from(shape.map_or(1, Shape::lanes));
        let is_inward = matches!(shape, Some(Shape::Interchange(_) | Shape::Tile(_)));
        let (mut scalar, mut vector, mut lines) = (0.0, 0.0, 0.0);
        let elements = f64::from(self.simd_bytes / body.widest);
        for touch in &body.touches {
            let along = if is_inward || matches!(shape, Some(Shape::Vectors { .. })) { touch.lane } else { touch.own };
            let is_hoisted = body.is_innermost && if is_inward { touch.lane == Some(0) } else { touch.own == Some(0) };
            let is_shared = touch.lane == Some(0) || (touch.has_neighbour && matches!(shape, Some(Shape::Jam(_))));
            let share = match () {
                () if is_hoisted && !is_inward => 0.0,
                () if is_shared => 1.0 / lanes,
                () => 1.0,
            };
            scalar += share;
            vector += share
                * match along {
                    Some(0) if !touch.is_store => 1.0,
                    Some(bytes) if bytes <= WIDEST_SHUFFLE * touch.size => {
                        (bytes.max(touch.size) / touch.size).pow(2) as f64 / elements
                    }
                    _ => GATHER_SLOTS,
                };
            lines += self.lines(touch, shape) * if touch.is_store { 2.0 } else { 1.0 };
        }
        // Unrolling would share the loop's own work among trips as well as jamming does.
        let mut work = body.own_slots + body.common_slots / lanes + LOOP_SLOTS;
        let mut chain = body.chain;
        chain.cycles /= lanes;
        let mut entry = 0.0;
        if is_inward {
            work += (body.kept.len() + body.changed) as f64;
            (chain, entry) = (body.lane_chain, ENTRY_SLOTS / lanes.min(self.bodies[1].trips));
        }
        let (scalar, vector) =
            ((scalar + work + entry) / SLOTS_PER_CYCLE, (vector + work / elements + entry) / SLOTS_PER_CYCLE);
        let issue = match shape {
            Some(Shape::Vectors { .. }) => vector.max(chain.cycles),
            _ if (is_inward || body.is_innermost) && may_vectorise && self.simd_bytes > 0 && !chain.is_ordered => {
                vector.min(scalar.max(chain.cycles))
            }
            _ => scalar.max(chain.cycles),
        };
        issue + LINE_CYCLES * lines
    }

    /// The cache lines that an access fetches on each trip. Lanes find a line again only if they are few.
    fn lines(&self, touch: &Touch, shape: Option<Shape>) -> f64 {
        if self.cache_line == 0 {
            return 0.0;
        }
        let share = |stride: Stride| stride.map_or(1.0, |bytes| (bytes as f64 / f64::from(self.cache_line)).min(1.0));
        let fetched = |stride: Stride| if share(stride) < 1.0 { share(stride) } else { UNFORESEEN_LINE };
        match shape {
            None => fetched(touch.own),
            Some(Shape::Interchange(_)) if touch.own != Some(0) => fetched(touch.lane),
            Some(shape) => fetched(touch.own) * share(touch.lane).max(1.0 / f64::from(shape.lanes())),
        }
    }

    fn shared_innermost(&self) -> impl Iterator<Item = &Body> {
        self.bodies.iter().filter(|body| body.is_shared && body.is_innermost)
    }

    /// Whether `vectorize` is likely to take an innermost loop as it is.
    pub(super) fn has_vector_loop(&self) -> bool {
        self.bodies.iter().any(|body| body.is_innermost && self.is_vector_loop(body))
    }

    fn is_vector_loop(&self, body: &Body) -> bool {
        let is_near = |touch: &Touch| touch.own.is_some_and(|bytes| bytes <= WIDEST_SHUFFLE * touch.size);
        self.simd_bytes > 0 && !body.chain.is_ordered && body.touches.iter().all(is_near)
    }

    /// Whether some accesses run along the inner loop and others along the outer, as in a transposition.
    pub(super) fn has_crossed_strides(&self) -> bool {
        let is_near = |stride: Stride| stride.is_some_and(|bytes| bytes < self.cache_line.into());
        self.shared_innermost().any(|body| {
            body.touches.iter().any(|touch| is_near(touch.lane) && !is_near(touch.own))
                && body.touches.iter().any(|touch| is_near(touch.own) && touch.own != Some(0) && !is_near(touch.lane))
        })
    }

    /// The lanes in one vector of the widest element of the shared loops, and how many such vectors hide their chains.
    pub(super) fn vectors(&self) -> Option<(u32, u32)> {
        const MOST_VECTORS: u32 = 4;
        let lanes = self.simd_bytes / self.shared_innermost().map(|body| body.widest).max()?;
        let gathers = self.shared_innermost().flat_map(|body| &body.touches).any(|touch| touch.lane.is_none());
        let has_chain = self.shared_innermost().any(|body| body.chain.cycles > 0.0);
        let count = match (gathers || self.is_triangular(), has_chain) {
            (true, _) => 1,
            (false, true) => MOST_VECTORS,
            (false, false) => 2,
        };
        (lanes >= 2).then_some((lanes, count))
    }

    /// Whether so many copies, or vectors, of what each lane keeps fit the registers.
    pub(super) fn fits_registers(&self, cx: &Context<'_>, copies: u32, are_vectors: bool) -> bool {
        /// For counters, and for values within a trip.
        const SPARE: u32 = 3;
        self.shared_innermost().all(|body| {
            let mut wanted: HashMap<Option<usize>, u32> = HashMap::default();
            for &mode in &body.kept {
                let in_vectors = are_vectors || self.is_vector_loop(body);
                let mode = if in_vectors { mode.times(self.simd_bytes / mode.bytes()).unwrap_or(mode) } else { mode };
                *wanted.entry(cx.target.class_of(mode)).or_default() += copies;
            }
            let moving = body.touches.iter().filter(|touch| touch.own != Some(0));
            let pointers = moving
                .map(|touch| if touch.lane.is_none() && !touch.has_neighbour && !touch.is_store { copies } else { 1 });
            *wanted.entry(cx.target.class_of(Mode::I64)).or_default() += pointers.sum::<u32>();
            wanted.into_iter().all(|(class, count)| {
                class.is_some_and(|class| count + SPARE <= cx.target.classes()[class].allocatable)
            })
        })
    }
}

/// Looks at the instructions of one loop.
struct Study<'a> {
    func: &'a Function,
    cx: &'a Context<'a>,
    induction: &'a Induction<'a>,
    lockstep: &'a Lockstep,
    common: &'a HashSet<Reg>,
    place: usize,
    insts: Vec<InstId>,
}

impl Study<'_> {
    fn body(&self) -> Body {
        let (func, lockstep, nest) = (self.func, self.lockstep, &self.lockstep.nest);
        let (is_shared, is_innermost) = (lockstep.is_shared[self.place], nest.is_innermost(self.place));
        let mut body = Body { is_shared, is_innermost, widest: 1, ..Body::default() };
        for &inst in &self.insts {
            match (&func[inst].kind, func[inst].as_set()) {
                (InstKind::Branch { .. }, _)
                    if !lockstep.segments.iter().any(|each| func.terminator(each.exit()) == inst) =>
                {
                    body.own_slots += BRANCH_SLOTS;
                }
                (_, Some((reg, src))) => {
                    let is_index = lockstep.affine.contains_key(&reg) && Induction::is_transparent(func, src);
                    let is_free = is_index
                        || func[src].is_leaf()
                        || matches!(func[src].op, Op::Load(_))
                        || nest.is_invariant(reg);
                    let slots = if is_free {
                        0.0
                    } else {
                        price::slots(func, &func[inst], self.cx.target.inst_cost(func, self.cx.globals, &func[inst]))
                    };
                    *if self.common.contains(&reg) { &mut body.common_slots } else { &mut body.own_slots } += slots;
                }
                _ => {}
            }
        }
        for access in self.accesses() {
            let touch = self.touch(access);
            if touch.lane != Some(0) || touch.is_store {
                body.widest = body.widest.max(access.access.mode.bytes());
            }
            if touch.own == Some(0) && !touch.is_store && touch.lane != Some(0) {
                body.kept.push(access.access.mode);
            }
            body.touches.push(touch);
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

    fn accesses(&self) -> impl Iterator<Item = &NestAccess> {
        self.lockstep.nest.accesses.iter().filter(|each| each.in_loop == self.place)
    }

    fn touch(&self, access: &NestAccess) -> Touch {
        let (is_store, size) = (access.access.is_store, access.access.mode.bytes().into());
        let is_common = |reg: &Reg| self.lockstep.is_uniform(*reg) || self.common.contains(reg);
        let Some(address) = &access.address else {
            return Touch { is_store, size, own: None, lane: None, has_neighbour: false };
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
        Touch {
            is_store,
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
