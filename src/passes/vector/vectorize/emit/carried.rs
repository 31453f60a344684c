//! Counters, sums and the other values that one group hands to the next, and their values after the last.

use super::{CarriedRegister, Computed, Emitter, Parts};
use crate::analysis::facts::Interval;
use crate::passes::vector::lower::{SimdBuilder, regrouped};
use crate::passes::vector::vectorize::carried::{Contest, Reduction, Role, identity_of};
use crate::passes::vector::vectorize::graph::{Kind, MASK, NodeId};
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

/// In the group.
impl Emitter<'_> {
    /// A register that starts with this value, and the value that it has at the top of the group.
    fn new_register(&mut self, first: ExprId) -> ExprId {
        let reg = self.builder.func.new_reg(self.builder.mode_of(first));
        let value = self.builder.read(reg);
        self.code.carried.push(CarriedRegister { reg, first, next: value });
        value
    }

    /// The values at the top of the group of a carried value's registers, which start with `first`.
    fn registers(&mut self, index: usize, first: impl FnOnce(&mut Self) -> Parts) -> Parts {
        if let Some((_, values)) = self.registers.get(&index) {
            return values.clone();
        }
        let (first, start) = (first(self), self.code.carried.len());
        let values: Parts = first.into_iter().map(|part| self.new_register(part)).collect();
        self.registers.insert(index, (start, values.clone()));
        values
    }

    fn hand_on(&mut self, index: usize, parts: &[ExprId]) {
        let registers = &mut self.code.carried[self.registers[&index].0..];
        registers.iter_mut().zip(parts).for_each(|(register, &part)| register.next = part);
    }

    /// The parts that a carried value has at the end of the group.
    fn handed_on(&self, index: usize) -> Parts {
        let (start, values) = &self.registers[&index];
        self.code.carried[*start..start + values.len()].iter().map(|register| register.next).collect()
    }

    pub(super) fn scalar_register(&mut self, index: usize) -> ExprId {
        self.registers(index, |this| vec![this.body.carried[index].first])[0]
    }

    /// The low bits of a counter in each lane. Only the first part has a register.
    pub(super) fn vector_counter(&mut self, index: usize, element: Mode) -> Parts {
        let (counter, mode) = (&self.body.counters[index], self.part_mode(element));
        let times_step = |this: &mut Self, trips: u32| {
            let scalar = this.invariant(&counter.step.scaled(trips.into()).wrapped(element), element);
            this.splat(scalar)[0]
        };
        let (start, step) = (self.invariant(&counter.start.wrapped(element), element), times_step(self, 1));
        let lanes = self.builder.func.elements(mode, &(0..mode.count().into()).collect::<Vec<u64>>());
        let (start, offsets) = (self.splat(start)[0], self.builder.binary(Op::Mul, lanes, step));
        let first = self.builder.binary(Op::Add, start, offsets);
        let (value, register) = (self.new_register(first), self.code.carried.len() - 1);
        let mut parts = Parts::new();
        for trips in (0..=self.width).step_by(mode.count() as usize) {
            let distance = times_step(self, trips);
            parts.push(self.builder.binary(Op::Add, value, distance));
        }
        self.code.carried[register].next = parts.pop().unwrap_or(value);
        parts
    }

    /// The value that each lane gets from the trip before it, or that it keeps for itself.
    pub(super) fn carried_value(&mut self, index: usize) -> Parts {
        let carried = &self.body.carried[index];
        if self.roles.of_carried[index] != Role::Previous {
            return self.registers(index, |this| this.splat(carried.first));
        }
        let mut before = self.registers(index, |this| this.splat(carried.first)[..1].to_vec())[0];
        let next = self.value(carried.next, self.body.graph[carried.node].mode);
        self.hand_on(index, &next[next.len() - 1..]);
        next.into_iter()
            .map(|part| self.builder.binary(Op::Slide, std::mem::replace(&mut before, part), part))
            .collect()
    }

    pub(super) fn advance_carried(&mut self) {
        for (index, carried) in self.body.carried.iter().enumerate() {
            let mode = self.body.graph[carried.node].mode;
            self.builder.origin = self.body.graph[carried.next].origin;
            match self.roles.of_carried[index] {
                Role::Reduction(reduction) => self.accumulate(index, mode, reduction),
                Role::Previous => {}
                Role::Contender(_) => {
                    self.computed(carried.node);
                    let next = self.value(carried.next, mode);
                    self.hand_on(index, &next);
                }
                Role::Serial => {
                    self.scalar_register(index);
                    // Lane by lane, so that each finds the one before it made.
                    let lanes: Parts = (0..self.width).map(|lane| self.lane_as(carried.next, lane, mode)).collect();
                    self.hand_on(index, &lanes[lanes.len() - 1..]);
                }
            }
        }
    }

    /// Combines the terms of the group first, so that only one operation waits for the group before.
    fn accumulate(&mut self, index: usize, element: Mode, Reduction { op, flags, mut term }: Reduction) {
        let mut last_op = op;
        if op == Op::Add
            && let Some([negated]) = self.body.graph.operands_of(term, Kind::Ring(Op::Neg))
        {
            (last_op, term) = (Op::Sub, negated);
        }
        let narrow_sums = if op == Op::Add { self.narrow_sums(index, term, element) } else { None };
        let terms = narrow_sums.unwrap_or_else(|| self.value(term, element));
        let is_accumulated_for_free = element.is_int() && terms.len() <= 2;
        let terms = if is_accumulated_for_free {
            terms
        } else {
            vec![self.fold_parts(terms, |builder, a, b| step(builder, op, flags, a, b))]
        };
        let mode = self.builder.mode_of(terms[0]);
        // A minimum has no harmless value under every promise, and may as well start from the first one.
        let first = |this: &mut Self| match op {
            Op::FMin | Op::FMax => vec![this.builder.op(Op::Splat, mode, &[this.body.carried[index].first])],
            _ => vec![this.builder.func.constant(mode, identity_of(op, element))],
        };
        let so_far = self.registers(index, first)[0];
        let starts_afresh = self.is_only_group && last_op == Op::Add;
        let all = (!starts_afresh).then_some(so_far).into_iter().chain(terms);
        let next = all.reduce(|so_far, term| step(&mut self.builder, last_op, flags, so_far, term)).unwrap_or(so_far);
        self.hand_on(index, &[next]);
    }

    /// Parts whose elements add up to the sum of a narrow term, without extending each lane by itself.
    fn narrow_sums(&mut self, index: usize, term: NodeId, element: Mode) -> Option<Parts> {
        let graph = &self.body.graph;
        let is_short = |&factor: &NodeId| graph[factor].range.is_within(Interval::of(Mode::I16, true));
        if let Some(factors) = graph.operands_of::<2>(term, Kind::Ring(Op::Mul))
            && factors.iter().all(is_short)
            && element == Mode::I32
        {
            let shorts = self.part_mode(Mode::I16);
            let (mode, samples) = (regrouped(shorts, 32)?, self.builder.samples(shorts));
            if self.builder.is_native(Expr::new(Op::SDot, mode, &samples)) {
                let [a, b] = factors.map(|factor| self.value(factor, Mode::I16));
                return Some(a.into_iter().zip(b).map(|(a, b)| self.builder.op(Op::SDot, mode, &[a, b])).collect());
            }
        }
        let Computed { parts, is_exact: true } = self.computed(term) else { return None };
        let op = if graph[term].is_signed() { Op::SSum } else { Op::USum };
        let is_half_full = op == Op::USum && self.builder.mode_of(parts[0]) == Mode::I8X8 && parts.len() == 1;
        if is_half_full
            && element >= Mode::I32
            && let Some(padded) = self.padded(term, parts[0])
        {
            self.padded_sums |= 1 << index;
            return Some(vec![self.builder.op(op, Mode::I64X2, &[padded])]);
        }
        let from = self.builder.mode_of(parts[0]);
        let mode = regrouped(from, element.bits()).filter(|_| from.element() < element)?;
        // A machine may be quicker at sums in wider elements than the total's.
        let mut ways = vec![mode];
        ways.extend(regrouped(from, 64).filter(|_| op == Op::USum && element == Mode::I32));
        let mut cost_of =
            |sums: Mode| self.builder.trial(|builder| builder.try_op(op, sums, &parts[..1])).map(|cost| cost.size);
        ways.retain(|&sums| cost_of(sums).is_some());
        let sums = ways.into_iter().min_by_key(|&sums| cost_of(sums))?;
        Some(parts.into_iter().map(|part| self.builder.op(op, sums, &[part])).collect())
    }

    /// Eight bytes and as many zeros, if the machine sums sixteen in one step. A difference has its operands padded,
    /// so that it can be part of that step.
    fn padded(&mut self, term: NodeId, bytes: ExprId) -> Option<ExprId> {
        let [sample, _] = self.builder.samples(Mode::I8X16);
        if !self.builder.is_native(Expr::new(Op::USum, Mode::I64X2, &[sample])) {
            return None;
        }
        let (node, zeros) = (&self.body.graph[term], self.builder.func.int(Mode::I8X8, 0));
        if !matches!(node.kind, Kind::Machine(Op::UAbsDiff, _)) {
            return self.builder.try_op(Op::Concat, Mode::I8X16, &[bytes, zeros]);
        }
        let [a, b] = [0, 1].map(|place| {
            let operand = self.value(node.operands[place], Mode::I8)[0];
            self.builder.try_op(Op::Concat, Mode::I8X16, &[operand, zeros])
        });
        self.builder.try_op(Op::UAbsDiff, Mode::I8X16, &[a?, b?])
    }

    /// Combines parts in pairs until one is left.
    pub(super) fn fold_parts(
        &mut self,
        mut parts: Parts,
        combine: impl Fn(&mut SimdBuilder<'_>, ExprId, ExprId) -> ExprId,
    ) -> ExprId {
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| combine(&mut self.builder, pair[0], pair[1])).collect();
        }
        parts[0]
    }
}

fn step(builder: &mut SimdBuilder<'_>, op: Op, flags: Flags, a: ExprId, b: ExprId) -> ExprId {
    builder.build(Expr::new(op, builder.mode_of(a), &[a, b]).with_flags(flags))
}

/// Which of two values a leader would keep.
fn better(builder: &mut SimdBuilder<'_>, beats: Cond, a: ExprId, b: ExprId) -> ExprId {
    let mode = builder.mode_of(a);
    let wins = builder.op(Op::Cmp(beats), mode.as_integers(), &[a, b]);
    builder.op(if mode.is_simd() { Op::Blend } else { Op::Select }, mode, &[wins, a, b])
}

/// After the last group.
impl Emitter<'_> {
    /// The carried value that is not in lanes' order and whose next value this node is.
    fn scrambled(&self, id: NodeId) -> Option<(usize, Role)> {
        let mut carried = self.body.carried.iter().zip(self.roles.of_carried.iter().copied()).enumerate();
        let found = carried
            .find(|(_, (carried, role))| carried.next == id && matches!(role, Role::Reduction(_) | Role::Contender(_)));
        found.map(|(index, (_, role))| (index, role))
    }

    /// Emits what the last value of a node needs of the group itself.
    pub(super) fn prepare_last_value(&mut self, id: NodeId) {
        if self.is_serial(id) {
            self.lane(id, self.width - 1);
        } else if self.scrambled(id).is_none() {
            self.computed(id);
        }
    }

    pub(super) fn last_value(&mut self, id: NodeId, mode: Mode) -> ExprId {
        let value = match self.scrambled(id) {
            Some((index, Role::Reduction(Reduction { op, flags, .. }))) => {
                let (totals, first) = (self.handed_on(index), self.body.carried[index].first);
                // Padding leaves a sum of eight bytes alone in the first of two elements.
                let is_padded = self.padded_sums >> index & 1 != 0;
                let lanes = if is_padded { self.builder.element(totals[0], 0) } else { self.reduce(totals, op, flags) };
                let lanes = self.resize_scalar(lanes, false, self.builder.mode_of(first));
                step(&mut self.builder, op, flags, first, lanes)
            }
            Some((index, Role::Contender(contest))) => self.winner(&self.roles.contests[contest], index),
            _ if self.is_serial(id) => self.lane(id, self.width - 1),
            _ => {
                let parts = self.computed(id).parts;
                self.extract(&parts, self.width - 1)
            }
        };
        self.resize_scalar(value, self.body.graph[id].is_signed(), mode)
    }

    fn reduce(&mut self, parts: Parts, op: Op, flags: Flags) -> ExprId {
        let Some(&(across, _)) = Op::REDUCTIONS.iter().find(|pair| pair.1 == op) else {
            return self.reduce_by(parts, |builder, a, b| step(builder, op, flags, a, b));
        };
        let all = self.fold_parts(parts, |builder, a, b| step(builder, op, flags, a, b));
        self.builder.op(across, self.builder.mode_of(all).element(), &[all])
    }

    fn reduce_by(&mut self, parts: Parts, combine: impl Fn(&mut SimdBuilder<'_>, ExprId, ExprId) -> ExprId) -> ExprId {
        let mut all = self.fold_parts(parts, &combine);
        while self.builder.mode_of(all).is_simd() {
            let mode = self.builder.mode_of(all);
            let [low, high] = match mode.element().times(mode.count() / 2).filter(|half| half.is_simd()) {
                Some(half) => [Op::Low, Op::High].map(|op| self.builder.op(op, half, &[all])),
                None => [0, 1].map(|index| self.builder.element(all, index)),
            };
            all = combine(&mut self.builder, low, high);
        }
        all
    }

    /// The value of one member of a contest in the lane that wins.
    fn winner(&mut self, contest: &Contest, member: usize) -> ExprId {
        let values = self.handed_on(member);
        let best = contest.leader.map(|(leader, beats)| {
            let lanes = self.handed_on(leader);
            (self.reduce_by(lanes.clone(), |builder, a, b| better(builder, beats, a, b)), lanes, beats)
        });
        let is_leader = contest.leader.is_some_and(|leader| leader.0 == member);
        let clock = match (contest.clock, &best) {
            (Some(clock), _) if !is_leader || self.element_of(&values).is_float() => clock,
            (_, best) => return best.as_ref().expect("a contest has a leader or a clock").0,
        };

        let mut times = self.handed_on(clock);
        let element = self.element_of(&times);
        let (op, never) =
            if contest.keeps_first { (Op::SMin, element.signed_max()) } else { (Op::SMax, element.signed_min()) };
        let mut has_lost = self.splat_int(element, 0);
        if let Some((best, lanes, beats)) = best {
            let (best, masks) = (self.splat(best), self.element_of(&lanes).as_integers());
            let parts = self.map(Op::Cmp(beats), Flags::NONE, masks, &[&best, &lanes]);
            has_lost = self.resize(&Computed { parts, is_exact: true }, MASK, element);
            let never = self.splat_int(element, never);
            times = self.map(Op::Blend, Flags::NONE, element, &[&has_lost, &never, &times]);
        }
        let time = self.reduce(times.clone(), op, Flags::NONE);
        if member == clock {
            return time;
        }

        // Lanes that share a time were never replaced, and hold one value.
        let (time, zeros) = (self.splat(time), self.splat_int(element, 0));
        let is_then = self.map(Op::Cmp(Cond::Eq), Flags::NONE, element, &[&times, &time]);
        let has_won = self.map(Op::Blend, Flags::NONE, element, &[&has_lost, &zeros, &is_then]);
        let (mode, integers) = (self.element_of(&values), self.element_of(&values).as_integers());
        let has_won = self.resize(&Computed { parts: has_won, is_exact: true }, MASK, integers);
        let (bits, zeros) = (self.map(Op::Bitcast, Flags::NONE, integers, &[&values]), self.splat_int(integers, 0));
        let only_winner = self.map(Op::Blend, Flags::NONE, integers, &[&has_won, &bits, &zeros]);
        let winner = self.reduce(only_winner, Op::Or, Flags::NONE);
        self.builder.cast(mode, winner)
    }

    fn splat_int(&mut self, element: Mode, value: i64) -> Parts {
        let scalar = self.builder.func.int(element, value);
        self.splat(scalar)
    }
}
