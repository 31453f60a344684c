//! Arithmetic that source code must spell in wide integers, and that SIMD units do in narrow ones.
//!
//! | Written | Becomes |
//! |---|---|
//! | `(a + b + 1) >> 1` | `uavg` |
//! | `(a * b) >> 16` | `smulh`, `umulh` |
//! | `abs(a - b)` | `uabd` |
//! | `min(max(x, 0), 255)` | a saturating pack, or `uadd_sat` and its kin |
//! | `x * w + y * (255 - w)` | a sum that is known to fit 16 bits |
//! | `x / 1000` | a product with the reciprocal |
//!
//! Scalar code has few of these, so they are kept from values that depend on a carried one.

use super::{Graph, Kind, NodeId, bits_for, hull, mode_for};
use crate::analysis::facts::Interval;
use crate::rtl::{Cond, Flags, Mode, Op};

/// The elements for which machines have averages and saturating arithmetic.
const SHORT_MODES: [Mode; 2] = [Mode::I8, Mode::I16];

impl Graph {
    fn fit(&self, operands: [NodeId; 2], mode: Mode, is_signed: bool) -> bool {
        operands.iter().all(|&id| self[id].carried == 0 && self[id].range.is_within(Interval::of(mode, is_signed)))
    }

    fn machine(&mut self, op: Op, mode: Mode, operands: [NodeId; 2], range: Interval) -> NodeId {
        self.node(Kind::Machine(op, Flags::NONE), mode, &operands, range)
    }

    pub(super) fn shift_idiom(&mut self, shifted: NodeId, count: u32, range: Interval) -> Option<NodeId> {
        if count == 1 {
            let [a, b] = self.rounded_sum(shifted)?;
            let mode = SHORT_MODES.into_iter().find(|&mode| self.fit([a, b], mode, false))?;
            return Some(self.machine(Op::UAverage, mode, [a, b], range));
        }
        let factors = self.operands_of(shifted, Kind::Ring(Op::Mul)).filter(|_| count >= 16)?;
        let is_signed = [true, false].into_iter().find(|&is_signed| self.fit(factors, Mode::I16, is_signed))?;
        let product = self[shifted].range;
        let op = if is_signed { Op::SMulHigh } else { Op::UMulHigh };
        let high = self.machine(op, Mode::I16, factors, Interval::new(product.least >> 16, product.most >> 16));
        Some(self.shift_right(Mode::I32, high, count - 16))
    }

    /// The two terms of `a + b + 1`, however it is grouped.
    fn rounded_sum(&self, sum: NodeId) -> Option<[NodeId; 2]> {
        let [x, y] = self.operands_of(sum, Kind::Ring(Op::Add))?;
        let less_one = |id| {
            let [rest, one] = self.operands_of(id, Kind::Ring(Op::Add))?;
            (self.as_constant(one) == Some(1)).then_some(rest)
        };
        match (less_one(sum), less_one(x), less_one(y)) {
            (Some(both), ..) => self.operands_of(both, Kind::Ring(Op::Add)),
            (_, Some(a), _) => Some([a, y]),
            (.., Some(b)) => Some([x, b]),
            _ => None,
        }
    }

    /// The range of `a + b`, if two of its terms are products whose weights have a fixed total.
    pub(super) fn weighted_mean_range(&self, a: NodeId, b: NodeId) -> Option<Interval> {
        let terms_of = |id| self.operands_of::<2>(id, Kind::Ring(Op::Add)).map_or(vec![id], Vec::from);
        let terms = [terms_of(a), terms_of(b)].concat();
        let products: Vec<(usize, NodeId, NodeId)> = (0..terms.len())
            .filter_map(|place| Some((place, self.operands_of(terms[place], Kind::Ring(Op::Mul))?)))
            .flat_map(|(place, [x, y])| [(place, x, y), (place, y, x)])
            .collect();
        let mut pairs = products.iter().flat_map(|first| products.iter().map(move |second| (first, second)));
        pairs.find_map(|(&(first, x, weight), &(second, y, rest))| {
            let total = self.total_of_weights(weight, rest).filter(|_| first != second)?;
            let mean = hull(self[x].range, self[y].range).times(Interval::point(total));
            let others = (0..terms.len()).filter(|place| ![first, second].contains(place));
            Some(others.fold(mean, |sum, place| sum.plus(self[terms[place]].range)))
        })
    }

    /// The constant from which `rest` takes `weight`, if neither can be negative.
    fn total_of_weights(&self, weight: NodeId, rest: NodeId) -> Option<i128> {
        let (node, most) = (&self[rest], self[weight].range.most);
        if self[weight].is_signed() || node.is_signed() {
            return None;
        }
        match (node.kind, &node.operands[..]) {
            (Kind::Ring(Op::Sub), &[total, taken]) if taken == weight && !node.wraps => self.as_constant(total),
            (Kind::Ring(Op::Xor), &[taken, ones]) if taken == weight => {
                self.as_constant(ones).filter(|&ones| ones >= most && ones & (ones + 1) == 0)
            }
            (Kind::Wrap, &[inverse]) => {
                let [bits] = self.operands_of(inverse, Kind::Ring(Op::Not))?;
                let is_same = self.operands_of(weight, Kind::Wrap) == Some([bits]) && self[weight].mode == node.mode;
                is_same.then_some(node.mode.mask().into())
            }
            _ => None,
        }
    }

    pub(super) fn difference_idiom(&mut self, difference: NodeId, range: Interval) -> Option<NodeId> {
        let operands = self.operands_of(difference, Kind::Ring(Op::Sub))?;
        let mode = SHORT_MODES.into_iter().find(|&mode| self.fit(operands, mode, false))?;
        Some(self.machine(Op::UAbsDiff, mode, operands, range))
    }

    /// A minimum or maximum with a constant that, with any opposite one inside it, clamps to a short mode.
    pub(super) fn clamp_idiom(
        &mut self,
        op: Op,
        mode: Mode,
        [a, bound]: [NodeId; 2],
        range: Interval,
    ) -> Option<NodeId> {
        self.as_constant(bound)?;
        let opposite = Kind::Ordered(if op == Op::SMin { Op::SMax } else { Op::SMin });
        let value = match self.operands_of(a, opposite) {
            Some([value, other]) if self.as_constant(other).is_some() => value,
            _ => a,
        };
        let unclamped = self[value].range;
        let mut types = SHORT_MODES.into_iter().flat_map(|short| [(short, false), (short, true)]);
        let (short, is_signed) = types.find(|&(short, is_signed)| {
            let all = Interval::of(short, is_signed);
            range == Interval::new(unclamped.least.max(all.least), unclamped.most.min(all.most))
        })?;
        for (ring, ops) in [(Op::Add, [Op::UAddSat, Op::SAddSat]), (Op::Sub, [Op::USubSat, Op::SSubSat])] {
            if let Some(operands) = self.operands_of(value, Kind::Ring(ring))
                && self.fit(operands, short, is_signed)
            {
                return Some(self.machine(ops[usize::from(is_signed)], short, operands, range));
            }
        }
        let is_packable = self[value].carried == 0 && unclamped.is_within(Interval::of(Mode::I32, true));
        is_packable.then(|| self.node(Kind::Saturate(short, is_signed), mode.max(Mode::I32), &[value], range))
    }

    /// `x < k ? k : min(x, m)` is a clamp, as is its mirror image.
    pub(super) fn clamp_from_blend(
        &mut self,
        mode: Mode,
        mask: NodeId,
        then: NodeId,
        otherwise: NodeId,
    ) -> Option<NodeId> {
        let [low, high] = self.operands_of(mask, Kind::Ordered(Op::Cmp(Cond::Lt)))?;
        let (value, op, inner) = match (low, high) {
            (value, bound) if bound == then => (value, Op::SMax, Op::SMin),
            (bound, value) if bound == then => (value, Op::SMin, Op::SMax),
            _ => return None,
        };
        let bound = self.as_constant(then)?;
        let [clamped, other] = self.operands_of(otherwise, Kind::Ordered(inner))?;
        let are_ordered = self.as_constant(other).is_some_and(|other| (bound <= other) == (op == Op::SMax));
        (clamped == value && are_ordered).then(|| self.extreme(op, mode, otherwise, then))
    }

    /// The quotient of a whole number and a positive constant, rounded towards zero, or the remainder.
    pub(super) fn divide(&mut self, wants_remainder: bool, mode: Mode, dividend: NodeId, divisor: NodeId) -> NodeId {
        let (Interval { least, most }, by) = (self[dividend].range, self[divisor].range.least);
        let magnitude = self.abs(mode, dividend, false);
        let mut quotient = self.unsigned_quotient(mode, magnitude, by);
        if least < 0 {
            let sign = self.shift_right(mode, dividend, mode.bits() - 1);
            let flipped = self.ring(Op::Xor, mode, false, &[quotient, sign]);
            quotient = self.node(Kind::Ring(Op::Sub), mode, &[flipped, sign], Interval::new(least / by, most / by));
        }
        if !wants_remainder {
            return quotient;
        }
        let whole = Interval::new(least / by * by, most / by * by);
        let whole = self.node(Kind::Ring(Op::Mul), mode, &[quotient, divisor], whole);
        let range = Interval::new(least.clamp(1 - by, 0), most.clamp(0, by - 1));
        self.node(Kind::Ring(Op::Sub), mode, &[dividend, whole], range)
    }

    /// Multiplies by the reciprocal, rounded up (Granlund and Montgomery, "Division by invariant integers
    /// using multiplication"). The range of the dividend often lets a short one do.
    fn unsigned_quotient(&mut self, mode: Mode, dividend: NodeId, divisor: i128) -> NodeId {
        let Interval { least, most } = self[dividend].range;
        let (range, log) = (Interval::new(least / divisor, most / divisor), divisor.ilog2());
        if divisor.count_ones() == 1 || range.least == range.most {
            let shifted = self.shift_right(mode, dividend, log);
            return if divisor.count_ones() == 1 { shifted } else { self.constant(range.least) };
        }
        let element = mode_for(bits_for(self[dividend].range)).max(Mode::I16);
        if element == Mode::I64 {
            let divisor = self.constant(divisor);
            return self.machine(Op::UDiv, element, [dividend, divisor], range);
        }
        let high_half = |graph: &mut Graph, factor: i128| {
            let range = Interval::new(0, (most * factor) >> element.bits());
            let factor = graph.constant(factor);
            graph.machine(Op::UMulHigh, element, [dividend, factor], range)
        };
        let mode = mode.max(element);
        for shift in 0..=log {
            let scale = 1i128 << (element.bits() + shift);
            let factor = scale / divisor + 1;
            if (factor * divisor - scale) * most < scale {
                let high = high_half(self, factor);
                return self.shift_right(mode, high, shift);
            }
        }
        // The reciprocal needs one more bit than an element has, and that bit's share is added by hand.
        let factor = (1i128 << (element.bits() + log + 1)) / divisor + 1 - (1 << element.bits());
        let high = high_half(self, factor);
        let rest = self.node(Kind::Ring(Op::Sub), mode, &[dividend, high], Interval::new(0, most));
        let half = self.shift_right(mode, rest, 1);
        let sum = self.node(Kind::Ring(Op::Add), mode, &[half, high], Interval::new(0, most));
        self.shift_right(mode, sum, log)
    }
}
