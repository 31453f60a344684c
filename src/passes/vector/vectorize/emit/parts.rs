//! Values of several registers: splitting, joining and converting them.

use super::{Computed, Emitter, Parts};
use crate::analysis::facts::Interval;
use crate::passes::vector::lower::SimdBuilder;
use crate::passes::vector::vectorize::Obstacle;
use crate::passes::vector::vectorize::graph::mode_for;
use crate::rtl::{Expr, ExprId, Flags, Mode, Op};

impl Emitter<'_> {
    /// The mode of each part of a value with this element.
    pub(super) fn part_mode(&mut self, element: Mode) -> Mode {
        let target = self.builder.target;
        let count = self.width.min(target.simd_bytes() / element.bytes()).max(2);
        let mode = element.times(count).expect("every count up to the widest mode's has a mode");
        if !target.holds(mode) {
            self.lacks(Obstacle::NO_INSTRUCTION);
        }
        mode
    }

    pub(super) fn part_count(&mut self, element: Mode) -> usize {
        (self.width / self.part_mode(element).count()) as usize
    }

    pub(super) fn element_of(&self, parts: &[ExprId]) -> Mode {
        self.builder.mode_of(parts[0]).element()
    }

    /// A scalar in every lane.
    pub(super) fn splat(&mut self, scalar: ExprId) -> Parts {
        let element = self.builder.mode_of(scalar);
        let (mode, count) = (self.part_mode(element), self.part_count(element));
        vec![self.builder.op(Op::Splat, mode, &[scalar]); count]
    }

    /// An operation on each part of its operands, which all have the same number.
    pub(super) fn map(&mut self, op: Op, flags: Flags, element: Mode, operands: &[&[ExprId]]) -> Parts {
        let mode = self.part_mode(element);
        let apply = |index: usize| {
            let each: Parts = operands.iter().map(|parts| parts[index]).collect();
            self.builder.build(Expr::new(op, mode, &each).with_flags(flags))
        };
        (0..operands[0].len()).map(apply).collect()
    }

    /// The same lanes in parts of `count` lanes.
    fn regroup(&mut self, mut parts: Parts, count: u32) -> Parts {
        loop {
            let mode = self.builder.mode_of(parts[0]);
            let resized = |count: u32| mode.element().times(count).expect("the parts fit in registers");
            parts = match mode.count().cmp(&count) {
                std::cmp::Ordering::Equal => return parts,
                std::cmp::Ordering::Less => {
                    parts.chunks(2).map(|pair| self.builder.op(Op::Concat, resized(2 * mode.count()), pair)).collect()
                }
                std::cmp::Ordering::Greater => {
                    let halves = parts.iter().flat_map(|&part| [(Op::Low, part), (Op::High, part)]);
                    halves.map(|(op, part)| self.builder.op(op, resized(mode.count() / 2), &[part])).collect()
                }
            };
        }
    }

    /// A conversion of each element, which may change how many parts there are.
    pub(super) fn convert(&mut self, op: Op, element: Mode, parts: Parts) -> Parts {
        let (have, want) = (self.builder.mode_of(parts[0]).count(), self.part_mode(element).count());
        let mode = element.times(have.min(want)).expect("it is no wider than a part");
        let converted =
            self.regroup(parts, mode.count()).into_iter().map(|part| self.builder.op(op, mode, &[part])).collect();
        self.regroup(converted, want)
    }

    /// Integers in this range, in other elements. A narrower one takes the low bits.
    pub(super) fn resize(&mut self, value: &Computed, range: Interval, element: Mode) -> Parts {
        let mut parts = value.parts.clone();
        while self.element_of(&parts) < element {
            let wider = mode_for(2 * self.element_of(&parts).bits());
            parts = self.convert(if range.least < 0 { Op::SExt } else { Op::ZExt }, wider, parts);
        }
        while self.element_of(&parts) > element {
            let half = mode_for(self.element_of(&parts).bits() / 2);
            let packs = [(Op::SPack, true), (Op::UPack, false)].into_iter();
            let harmless =
                packs.filter(|&(_, is_signed)| value.is_exact && range.is_within(Interval::of(half, is_signed)));
            parts = self.halve(&parts, &[Op::Even].into_iter().chain(harmless.map(|pack| pack.0)).collect::<Vec<Op>>());
        }
        parts
    }

    /// Elements of half the width, by the cheapest of these: `even`, which takes low bits, and the packs.
    pub(super) fn halve(&mut self, parts: &[ExprId], ways: &[Op]) -> Parts {
        let half = mode_for(self.element_of(parts).bits() / 2);
        let (wanted, first) = (self.part_mode(half), &parts[..parts.len().min(2)]);
        let options = ways.iter().flat_map(|&op| [(op, false), (op, true)]);
        let priced = options
            .filter_map(|way| Some((self.builder.trial(|builder| halve_part(builder, way, wanted, first))?.size, way)));
        let Some((_, way)) = priced.min_by_key(|option| option.0) else {
            self.lacks(Obstacle::NO_INSTRUCTION);
            return vec![self.builder.func.int(wanted, 0); parts.len().div_ceil(2)];
        };
        parts
            .chunks(2)
            .map(|pair| halve_part(&mut self.builder, way, wanted, pair).expect("its trial passed"))
            .collect()
    }

    /// The narrowest element from `least` up in which the target can do `op` without going lane by lane.
    /// `constant` is its second operand, if that is one.
    pub(super) fn workable_element(&mut self, op: Op, least: Mode, constant: Option<i64>) -> Mode {
        let mut elements = Mode::INTEGERS.iter().copied().filter(|&element| element >= least);
        elements.find(|&element| self.sample_cost(op, element, constant).is_some()).unwrap_or(least)
    }

    /// The size of the code for one part of an operation on integers.
    pub(super) fn sample_cost(&mut self, op: Op, element: Mode, constant: Option<i64>) -> Option<u32> {
        let mode = element.times(self.width.min(self.builder.target.simd_bytes() / element.bytes()).max(2))?;
        let [first, second] = self.builder.samples(mode);
        let operands = [first, constant.map_or(second, |value| self.builder.func.int(mode, value))];
        self.builder.trial(|builder| builder.try_op(op, mode, &operands[..op.arity()])).map(|cost| cost.size)
    }
}

/// One part of `wanted` from two parts, or from one that is taken whole or `in_halves`.
fn halve_part(
    builder: &mut SimdBuilder<'_>,
    (op, in_halves): (Op, bool),
    wanted: Mode,
    parts: &[ExprId],
) -> Option<ExprId> {
    let from = builder.mode_of(parts[0]);
    let pair = match (parts, op, in_halves) {
        (&[low, high], _, false) => [low, high],
        (&[part], Op::Even, false) => return builder.try_op(Op::Trunc, wanted, &[part]),
        (&[part], _, false) => {
            let twice = builder.try_op(op, wanted.element().times(2 * wanted.count())?, &[part, part])?;
            return builder.try_op(Op::Low, wanted, &[twice]);
        }
        (&[part], Op::SPack | Op::UPack, true) if from.count() > 2 => {
            let half = from.element().times(from.count() / 2)?;
            [builder.try_op(Op::Low, half, &[part])?, builder.try_op(Op::High, half, &[part])?]
        }
        _ => return None,
    };
    if op != Op::Even {
        return builder.try_op(op, wanted, &pair);
    }
    let views = [builder.try_op(Op::Bitcast, wanted, &pair[..1])?, builder.try_op(Op::Bitcast, wanted, &pair[1..])?];
    builder.try_op(op, wanted, &views)
}
