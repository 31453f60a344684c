//! The values of a region as terms over the numbers of trips, and what the tests on the way to an access say of them.
//!
//! ```text
//! loop:  %i = %phi                     on trip k:  %i = start + k, and sext %i = sext start + k
//!        %next = add.nsw %i, 1                     start + j + 1 < %n, for each j < k
//!        %phi = %next
//!        branch (lt %next, %n), loop, done
//! ```
//!
//! Whatever is neither arithmetic nor such a counter is an unknown, so that nothing false is concluded.

use smallvec::SmallVec;

use super::region::{FARTHEST_TEST, Region, Site, start_of};
use crate::cfg::LoopId;
use crate::check::prove::logic::{Facts, Node, Term, Terms};
use crate::check::prove::{Value, operate};
use crate::dataflow::{Chains, Def, ValueId};
use crate::rtl::{BlockId, Cond, ExprId, Flags, HashMap, InstId, InstKind, MemId, Mode, Op};

/// No run lasts for 2 to the power of this many trips.
const TRIP_BITS: u32 = 56;
/// How many definitions a value is followed through.
const DEPTH: u32 = 32;

/// A choice of a trip for each loop. All but the first differ from an earlier one in one loop and those inside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct View(usize);

impl View {
    pub(super) const FIRST: View = View(0);
}

/// What one question to the solver is made from.
pub(super) struct Symbols<'a> {
    region: &'a Region<'a>,
    chains: &'a Chains,
    pub(super) terms: &'a mut Terms,
    facts: Facts,
    /// What is known not to be poison.
    defined: Facts,
    variables: u32,
    /// For each view but the first: the one that it stems from, and its own loop.
    views: Vec<(View, LoopId)>,
    trips: HashMap<(LoopId, View), Term>,
    /// By whether they are read after their loop has ended.
    values: HashMap<(ValueId, View, bool), Value>,
    depth: u32,
}

impl<'a> Symbols<'a> {
    pub(super) fn new(region: &'a Region<'a>, terms: &'a mut Terms) -> Symbols<'a> {
        let (facts, defined, views, trips, values) = Default::default();
        Symbols { region, chains: region.chains, terms, facts, defined, variables: 0, views, trips, values, depth: 0 }
    }

    pub(super) fn steps(&self) -> usize {
        self.values.len()
    }

    pub(super) fn assume(&mut self, condition: Term) {
        self.facts.assume(self.terms, condition);
    }

    /// The solver is not told of the promises against overflow, which would crowd out the tests.
    fn rule_out(&mut self, poison: Term) {
        self.defined.assume(self.terms, !poison);
        for cause in self.terms.disjuncts(poison) {
            if !matches!(self.terms[cause], Node::Overflows { .. }) {
                self.assume(!cause);
            }
        }
    }

    /// The number, from 0, of a loop's trip.
    pub(super) fn trip(&mut self, id: LoopId, view: View) -> Term {
        let key = (id, self.resolve(view, self.region.flow.loops.header(id)));
        self.trips.get(&key).copied().unwrap_or_else(|| {
            let trip = self.number(TRIP_BITS);
            self.trips.insert(key, trip);
            trip
        })
    }

    /// The view of a later trip of a loop than the first view has: by so many, or by any number.
    pub(super) fn later_view(&mut self, id: LoopId, distance: Option<u64>) -> View {
        let first = self.trip(id, View::FIRST);
        let next = self.terms.offset(first, distance.map_or(1, |trips| trips as i64));
        let more = if distance.is_some() { self.terms.int(Mode::I64, 0) } else { self.number(TRIP_BITS) };
        let later = self.terms.add(next, more);
        self.view_of_trip(View::FIRST, id, later)
    }

    /// The view of any trip of a loop, which may be that of the first view too.
    pub(super) fn any_view(&mut self, id: LoopId) -> View {
        let trip = self.number(TRIP_BITS);
        self.view_of_trip(View::FIRST, id, trip)
    }

    /// The condition that a later view is less than `width` trips of a loop after the first.
    pub(super) fn is_within(&mut self, id: LoopId, later: View, width: u64) -> Term {
        let (first, later) = (self.trip(id, View::FIRST), self.trip(id, later));
        if width == 1 || width >> TRIP_BITS != 0 {
            return Term::FALSE.negated_if(width != 1);
        }
        let (distance, width) = (self.terms.subtract(later, first), self.terms.int(Mode::I64, width as i64));
        self.terms.less(true, distance, width)
    }

    /// Whether two accesses share no byte, if both are made.
    pub(super) fn are_apart(&mut self, accesses: [(&Site, View); 2]) -> bool {
        let mut addresses = accesses.map(|(site, view)| {
            let address = self.tree(site.inst, site.access.address, view);
            self.rule_out(address.poison);
            address.bits
        });
        let sizes = accesses.map(|(site, _)| i64::from(site.access.mode.bytes()));
        if self.shows_apart(addresses, sizes) {
            return true;
        }
        accesses.iter().for_each(|&(site, view)| self.assume_tests(site.block, view));
        if self.shows_apart(addresses, sizes) {
            return true;
        }
        let mut last_trips = Vec::new();
        for (which, (site, view)) in accesses.into_iter().enumerate() {
            for id in self.region.loops_around(site.block) {
                let trip = self.trip(id, view);
                last_trips.extend(self.assume_earlier_trips(id, view).into_iter().map(|last| (which, trip, last)));
            }
        }
        if self.shows_apart(addresses, sizes) {
            return true;
        }
        for (which, trip, last) in last_trips {
            addresses[which] = self.without_product(addresses[which], trip, last).unwrap_or(addresses[which]);
        }
        self.shows_apart(addresses, sizes)
    }

    /// They overlap if the last byte of the second is less than both their sizes past the start of the first.
    fn shows_apart(&mut self, [first, second]: [Term; 2], [size, other_size]: [i64; 2]) -> bool {
        let mode = self.terms.mode(first);
        if mode != self.terms.mode(second) || !mode.is_int() {
            return false;
        }
        let last = self.terms.offset(second, other_size - 1);
        let (gap, reach) = (self.terms.subtract(last, first), self.terms.int(mode, size + other_size - 1));
        let are_apart = !self.terms.less(false, gap, reach);
        self.facts.entail(self.terms, are_apart)
    }

    /// The solver knows no products. If an address moves by a stride that is no constant, this puts in place of
    /// `stride × trip` some number from 0 to `stride × last`, once it is shown that neither can wrap.
    fn without_product(&mut self, address: Term, trip: Term, last: Term) -> Option<Term> {
        let (counted, _) = *self.terms.parts(trip).1.first().filter(|_| self.terms.mode(address) == Mode::I64)?;
        let mut stride = self.terms.int(Mode::I64, 0);
        for (part, factor) in self.terms.parts(address).1 {
            let mut others = if let Node::Product(_, all) = &self.terms[part] { all.to_vec() } else { vec![part] };
            let Some(place) = others.iter().position(|&each| each == counted) else { continue };
            others.remove(place);
            let product =
                others.iter().fold(self.terms.int(Mode::I64, factor), |all, &it| self.terms.multiply(all, it));
            stride = self.terms.add(stride, product);
        }
        let [longest, most] = [1 << 30, 1 << 32].map(|limit| self.terms.int(Mode::I64, limit));
        let premises = [
            self.terms.less(false, stride, longest),
            self.terms.less(false, last, most),
            !self.terms.less(false, last, trip),
        ];
        if self.terms.as_int(stride).is_some() || !premises.iter().all(|&it| self.facts.entail(self.terms, it)) {
            return None;
        }
        let (travel, farthest) = (self.terms.multiply(stride, trip), self.terms.multiply(stride, last));
        let (some, limit) = (self.number(62), self.terms.int(Mode::I64, 1 << 62));
        for fact in [!self.terms.less(false, farthest, some), self.terms.less(false, farthest, limit)] {
            self.assume(fact);
        }
        let start = self.terms.subtract(address, travel);
        Some(self.terms.add(start, some))
    }
}

/// Values.
impl Symbols<'_> {
    fn variable(&mut self, mode: Mode) -> Term {
        self.variables += 1;
        self.terms.intern(Node::Variable(self.variables, mode))
    }

    fn unknown(&mut self, mode: Mode) -> Value {
        let bits = self.variable(mode);
        Value::new(bits, self.terms.intern(Node::Unknown(self.variables)))
    }

    /// Any number with at most so many bits.
    fn number(&mut self, bits: u32) -> Term {
        let operands = [self.variable(Mode::I64), self.terms.int(Mode::I64, (u64::BITS - bits).into())];
        self.terms.apply(Op::LShr, Mode::I64, &operands)
    }

    fn view_of_trip(&mut self, parent: View, id: LoopId, trip: Term) -> View {
        self.views.push((parent, id));
        self.trips.insert((id, View(self.views.len())), trip);
        View(self.views.len())
    }

    /// The earliest view in which a block has the same values.
    fn resolve(&self, mut view: View, block: BlockId) -> View {
        while view != View::FIRST && !self.region.flow.loops.contains(self.views[view.0 - 1].1, block) {
            view = self.views[view.0 - 1].0;
        }
        view
    }

    /// Whether one block is in a loop of the region that the other is outside. What it computed last belongs to no
    /// trip that a view has chosen.
    fn has_ended(&self, home: BlockId, reader: BlockId) -> bool {
        let loops = &self.region.flow.loops;
        self.region.root_of(home).is_some() && loops.loop_of(home).is_some_and(|id| !loops.contains(id, reader))
    }

    fn value(&mut self, id: ValueId, reader: BlockId, view: View) -> Value {
        let (func, info) = (self.region.func, self.chains[id]);
        let (view, has_ended) = (self.resolve(view, info.block), self.has_ended(info.block, reader));
        if let Some(&known) = self.values.get(&(id, view, has_ended)) {
            return known;
        }
        self.depth += 1;
        let found = match info.def {
            _ if has_ended || self.depth > DEPTH => None,
            Def::Inst(inst) => {
                func[inst].as_set().filter(|set| set.0 == info.reg).map(|(_, src)| self.tree(inst, src, view))
            }
            Def::Merge => self.counter(id, view).or_else(|| self.follower(id, view)),
            Def::Entry => None,
        };
        self.depth -= 1;
        let value = found.unwrap_or_else(|| self.unknown(func[info.reg].mode()));
        self.values.insert((id, view, has_ended), value);
        value
    }

    fn tree(&mut self, inst: InstId, tree: ExprId, view: View) -> Value {
        let func = self.region.func;
        let (expr, mode) = (&func[tree], func[tree].mode);
        let is_integral = mode.is_int() && expr.operands().iter().all(|&operand| func[operand].mode.is_int());
        match expr.op {
            Op::Int(value) => return Value::defined(self.terms.int(mode, value)),
            Op::Symbol(_) | Op::Slot(_) => return Value::defined(self.terms.opaque(expr.op, mode, &[])),
            Op::Reg(reg)
                if is_integral
                    && let (Some(id), Some(block)) =
                        (self.chains.value_read(inst, reg), self.chains.block_of(inst)) =>
            {
                return self.value(id, block, view);
            }
            Op::Load(mem)
                if is_integral
                    && !func[mem].speculative
                    && self.region.unchanged.contains(&(inst, expr.operand(0))) =>
            {
                let address = self.tree(inst, expr.operand(0), view).bits;
                let bits = self.terms.opaque(Op::Load(MemId::new(0)), mode, &[address]);
                return Value::new(bits, self.terms.intern(Node::Breaks(bits)));
            }
            op if !is_integral || expr.is_leaf() || matches!(op, Op::Load(_)) => return self.unknown(mode),
            _ => {}
        }
        let mut operands: SmallVec<[Value; 3]> = expr.operands().iter().map(|&it| self.tree(inst, it, view)).collect();
        if expr.op == Op::Freeze {
            let (poison, choice) = (self.defined.simplify(self.terms, operands[0].poison), self.variable(mode));
            return Value::defined(self.terms.select(poison, choice, operands[0].bits));
        }
        // A counter that does not wrap is better compared as the wide number that addresses are made from.
        if let Op::Cmp(cond) = expr.op {
            let has_wide = |signed: bool| operands.iter().any(|operand| operand.wide[usize::from(signed)].is_some());
            let signed = if matches!(cond, Cond::Eq | Cond::Ne) { has_wide(true) } else { cond.is_signed() };
            if has_wide(signed) {
                operands.iter_mut().for_each(|it| *it = Value::new(it.extended(self.terms, signed), it.poison));
            }
        }
        operate(self.terms, expr.op, expr.flags, mode, &operands)
    }

    /// For a merge at the head of a loop in or around the region: that loop, its first value, and what the later ones
    /// are copies of.
    fn recurrence(&mut self, merge: ValueId, view: View) -> Option<(LoopId, Value, ValueId)> {
        let (flow, header) = (self.region.flow, self.chains[merge].block);
        let id = flow.loops.headed_by(header)?;
        if self.region.root_of(header).is_none() && !flow.loops.contains(id, start_of(self.region.claim)) {
            return None;
        }
        let input_from = |pred: BlockId| {
            let place = flow.cfg.preds(header).iter().position(|&each| each == pred)?;
            self.chains.merge_inputs(merge).get(place).copied()
        };
        let entering = self.region.way_into(header)?;
        let (first, next) = (input_from(entering)?, input_from(flow.loops.latch(&flow.cfg, id)?)?);
        Some((id, self.value(first, entering, view), self.original(next, id)))
    }

    /// The value of a merge that is always what a counter was on the trip before, or would have been.
    fn follower(&mut self, merge: ValueId, view: View) -> Option<Value> {
        let (id, start, leader) = self.recurrence(merge, view)?;
        if self.chains[leader].def != Def::Merge || self.chains[leader].block != self.chains[merge].block {
            return None;
        }
        let trip = self.trip(id, view);
        let [before_first, previous] = [self.terms.int(Mode::I64, -1), self.terms.offset(trip, -1)].map(|trip| {
            let then = self.view_of_trip(view, id, trip);
            self.counter(leader, then)
        });
        let (before_first, mut value) = (before_first.filter(|it| it.bits == start.bits)?, previous?);
        for signed in [false, true] {
            if before_first.wide[usize::from(signed)] != Some(start.extended(self.terms, signed)) {
                value.wide[usize::from(signed)] = None;
            }
        }
        let causes = [start.poison, self.unknown(Mode::I64).poison];
        Some(Value { poison: self.terms.any(&causes), ..value })
    }

    /// The value of a merge to which each trip adds the same.
    fn counter(&mut self, merge: ValueId, view: View) -> Option<Value> {
        let (flow, (id, start, next)) = (self.region.flow, self.recurrence(merge, view)?);
        if next == merge {
            return Some(start);
        }
        let (func, Def::Inst(inst)) = (self.region.func, self.chains[next].def) else { return None };
        let (_, src) = func[inst].as_set().filter(|set| set.0 == self.chains[next].reg)?;
        let (expr, mode) = (&func[src], func[src].mode);
        let read = |leaf: ExprId| self.chains.value_read(inst, func.as_reg(leaf)?);
        let is_counter = |leaf: ExprId| read(leaf).is_some_and(|value| self.original(value, id) == merge);
        let step = match (expr.op, expr.operands()) {
            (Op::Add | Op::Sub, &[left, right]) if is_counter(left) => right,
            (Op::Add, &[left, right]) if is_counter(right) => left,
            _ => return None,
        };
        let is_fixed = read(step).is_some_and(|value| !self.chains.is_defined_in(flow, value, id));
        if !(is_fixed || func.as_int(step).is_some()) || flow.loops.loop_of(self.chains[next].block) != Some(id) {
            return None;
        }

        let (step, trip) = (self.tree(inst, step, view), self.trip(id, view));
        let moved = |terms: &mut Terms, [start, step]: [Term; 2]| {
            let mode = terms.mode(start);
            let trips = terms.truncate(trip, mode);
            let travel = terms.multiply(step, trips);
            terms.apply(expr.op, mode, &[start, travel])
        };
        // Once a counter has broken its promise against wrapping, it stays poison.
        let causes = [start.poison, self.unknown(mode).poison];
        let mut value = Value::new(moved(self.terms, [start.bits, step.bits]), self.terms.any(&causes));
        for (signed, promise) in [(false, Flags::NUW), (true, Flags::NSW)] {
            if mode < Mode::I64 && expr.flags.contains(promise) {
                let wide = [start, step].map(|each| each.extended(self.terms, signed));
                value.wide[usize::from(signed)] = Some(moved(self.terms, wide));
            }
        }
        Some(value)
    }

    /// The value that another is a copy of, by copies in a loop and in none inside it.
    fn original(&self, mut value: ValueId, id: LoopId) -> ValueId {
        let (func, loops) = (self.region.func, &self.region.flow.loops);
        while let Def::Inst(inst) = self.chains[value].def
            && loops.loop_of(self.chains[value].block) == Some(id)
            && let Some((_, src)) = func[inst].as_set().filter(|set| set.0 == self.chains[value].reg)
            && let Some(source) = func.as_reg(src).and_then(|reg| self.chains.value_read(inst, reg))
        {
            value = source;
        }
        value
    }
}

/// Tests.
impl Symbols<'_> {
    /// The edges that the way to a block must have taken, from the last back.
    fn edges_before(&self, block: BlockId) -> Vec<(BlockId, BlockId)> {
        let earlier = |&block: &BlockId| self.region.way_into(block).or_else(|| self.region.flow.doms.idom(block));
        let path = std::iter::successors(Some(block), earlier).take(FARTHEST_TEST);
        let edges = path.filter_map(|to| Some((self.region.way_into(to)?, to)));
        edges.filter(|&(from, _)| !self.has_ended(from, block)).collect()
    }

    /// The condition of taking an edge, and that under which doing so is an error.
    fn test(&mut self, (from, to): (BlockId, BlockId), view: View) -> Option<[Term; 2]> {
        let inst = self.region.func.terminator(from);
        let InstKind::Branch { condition, targets, .. } = self.region.func[inst].kind else { return None };
        let tested = (targets[0] != targets[1]).then(|| self.tree(inst, condition, view))?;
        Some([self.terms.is_zero(tested.bits).negated_if(to == targets[0]), tested.poison])
    }

    fn assume_tests(&mut self, block: BlockId, view: View) {
        // Earlier tests show what a later one has frozen not to be poison.
        for edge in self.edges_before(block).into_iter().rev() {
            if let Some([holds, fails]) = self.test(edge, view) {
                self.assume(holds);
                self.rule_out(fails);
            }
        }
    }

    /// Each trip before this one has gone round. That is assumed of the last of them, and of the one on which the loop
    /// seems bound to leave by each exit. Returns the latter.
    fn assume_earlier_trips(&mut self, id: LoopId, view: View) -> Vec<Term> {
        let flow = self.region.flow;
        let (Some(latch), header) = (flow.loops.latch(&flow.cfg, id), flow.loops.header(id)) else { return Vec::new() };
        let mut edges = self.edges_before(latch);
        edges.retain(|&(from, _)| flow.loops.contains(id, from));
        edges.push((latch, header));
        edges.retain(|&(from, _)| flow.cfg.succs(from).iter().any(|&to| !flow.loops.contains(id, to)));

        let (trip, mut last_trips) = (self.trip(id, view), Vec::new());
        for edge in edges {
            let last = self.guess_last_trip(id, edge, view);
            for earlier in last.into_iter().chain([self.terms.offset(trip, -1)]) {
                let then = self.view_of_trip(view, id, earlier);
                let Some([holds, _]) = self.test(edge, then) else { continue };
                let was_made = self.terms.less(false, earlier, trip);
                let went_round = self.terms.any(&[!was_made, holds]);
                self.assume(went_round);
            }
            last_trips.extend(last);
        }
        last_trips
    }

    /// The trip on which the two sides of an exit's comparison meet. Nothing relies on this being right.
    fn guess_last_trip(&mut self, id: LoopId, edge: (BlockId, BlockId), view: View) -> Option<Term> {
        let [first, second] = [0, 1].map(|number| {
            let number = self.terms.int(Mode::I64, number);
            let then = self.view_of_trip(view, id, number);
            let [holds, _] = self.test(edge, then)?;
            let (left, right) = self.terms.compared(holds)?;
            // A loop that goes on while its bound is reached makes one trip more.
            let is_inclusive = holds.is_negated() && matches!(self.terms[holds], Node::Less { .. });
            let gap = self.terms.subtract(right, left);
            Some(self.terms.offset(gap, -i64::from(is_inclusive)))
        });
        let (gap, slope) = (first?, self.terms.distance(first?, second?).filter(|&slope| slope != 0)?);
        let mode = self.terms.mode(gap);
        let operands = [self.terms.scale(gap, slope.signum()), self.terms.int(mode, slope.wrapping_abs())];
        let trips = self.terms.apply(Op::UDiv, mode, &operands);
        Some(self.terms.extend(false, trips, Mode::I64))
    }
}
