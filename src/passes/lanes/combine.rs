//! Merges a four-lane instruction into its only reader, later in the same block.
//!
//! ```text
//! %t = fmul %a, %b    =>    %r = mad %a, %b, %c
//! %r = fadd %t, %c
//! ```
//!
//! - An operation and a move of its result, saturating or not, become the operation.
//! - A product and a sum become `mad`, which rounds twice as they did.
//! - `fmax` with 0 and then `fmin` with 1 become a saturation.

use super::operand::Operand;
use super::sets::{LaneSet, is_no_worse, is_repeatable, is_same_at, readers, value_read};
use super::{lane_pass, repeat};
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def};
use crate::passes::{Context, Pass};
use crate::rtl::{
    Dest, Expr, ExprId, Flags, Function, IdMap, Inst, InstId, InstKind, LaneMask, Mode, Op, Shape, Swizzle,
};
use crate::target::Target;

pub(crate) const PASS: Pass =
    lane_pass("lane-combine", "merges moves, sums and clamps with the operation before them", |func, cx| {
        repeat(func, cx, step)
    })
    .assuming_single_return();

fn step(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut edits = EditCursor::default();
    // The chains no longer describe an instruction that has been merged into.
    let mut is_merged = IdMap::filled(func.inst_bound(), false);
    for first in chains.insts() {
        let Some(set) = LaneSet::of(func, &func[first]).filter(|set| is_repeatable(func, set.src)) else { continue };
        let Some(&[second]) = readers(&chains, first).as_deref() else { continue };
        if is_merged[first]
            || is_merged[second]
            || chains.block_of(first) != chains.block_of(second)
            || func[second].precise
        {
            continue;
        }
        let InstKind::Set { dest, src } = func[second].kind else { continue };
        let pair = Pair { chains: &chains, target: cx.target, first, set, second, dest };
        let Some(kind) = (func[src].mode == Mode::V4F32).then(|| pair.merge(func, src)).flatten() else { continue };
        let merged = Inst { kind, ..func[second].clone() };
        let speed = |inst| cx.target.inst_cost(func, cx.globals, inst).speed;
        if is_same_at(func, (&flow, &chains), (set.src, set.mask), first, second)
            && is_no_worse(func, cx, &func[second], &merged)
            && speed(&merged) < speed(&func[first]) + speed(&func[second])
            && cx.allow("merged")
        {
            edits.replace(func, second, merged.kind);
            is_merged[second] = true;
            edits.remove(first);
        }
    }
    edits.apply(func)
}

struct Pair<'a> {
    chains: &'a Chains,
    target: &'a Target,
    first: InstId,
    set: LaneSet,
    second: InstId,
    dest: Dest,
}

impl Pair<'_> {
    /// What the second instruction, whose value is `src`, becomes.
    fn merge(&self, func: &mut Function, src: ExprId) -> Option<InstKind> {
        let wanted = self.dest.lanes();
        if let Some(swizzle) = self.swizzle_of_result(func, src) {
            let src = self.rearranged(func, swizzle)?;
            return self.finish(src, self.set.saturate);
        }
        let expr = func[src];
        let &[left, right] = expr.operands() else { return None };
        let (swizzle, other) = [(left, right), (right, left)]
            .into_iter()
            .find_map(|(result, other)| Some((self.swizzle_of_result(func, result)?, other)))
            .filter(|&(_, other)| !self.set.saturate && !self.reads_result(func, other))?;
        let inner = func[self.set.src];
        let &[a, b] = inner.operands() else { return None };
        let read = |tree| Operand::read(func, tree, self.set.mask);
        match (inner.op, expr.op) {
            (Op::FMul, Op::FAdd) if !func.has_volatile(other) => {
                // The absolute value of a product is that of both factors; its sign is that of one.
                let factors =
                    [read(a).through(swizzle), read(b).through(Swizzle { negate: LaneMask::NONE, ..swizzle })];
                let [a, b] = factors.map(|factor| factor.build(func, self.target, wanted));
                let mad = Expr::new(Op::Mad, Mode::V4F32, &[a, b, other]).with_flags(inner.flags & expr.flags);
                self.finish(func.intern(mad), false)
            }
            (Op::FMax, Op::FMin) | (Op::FMin, Op::FMax) if swizzle.only_rearranges(wanted) => {
                // Taking the minimum first turns NaN into 1, where saturation gives 0.
                let ignores_nan = self.target.float_rules().ignore_nan || inner.flags.contains(Flags::NNAN);
                let (first, second) =
                    if inner.op == Op::FMax { (0f32, 1f32) } else { ignores_nan.then_some((1.0, 0.0))? };
                let is = |operand: Operand, lanes, bound: f32| {
                    operand.is_all(lanes, |value| value.to_bits() == bound.to_bits())
                };
                let (value, _) =
                    [(a, b), (b, a)].into_iter().find(|&(_, bound)| is(read(bound), self.set.mask, first))?;
                let value =
                    is(Operand::read(func, other, wanted), wanted, second).then(|| read(value).through(swizzle))?;
                self.finish(value.build(func, self.target, wanted), true)
            }
            _ => None,
        }
    }

    fn finish(&self, src: ExprId, saturate: bool) -> Option<InstKind> {
        let dest =
            if saturate { Dest::Lanes { reg: self.dest.reg()?, mask: self.dest.lanes(), saturate } } else { self.dest };
        Some(InstKind::Set { dest, src })
    }

    /// The swizzle, if every lane of this operand of the second instruction is a result of the first.
    fn swizzle_of_result(&self, func: &Function, tree: ExprId) -> Option<Swizzle> {
        let wanted = self.dest.lanes();
        let Operand::Picked { base, swizzle } = Operand::read(func, tree, wanted) else { return None };
        let is_result = |lane: u8| swizzle.lanes[lane as usize].source().is_some_and(|source| self.is_result(source));
        let in_address = matches!(self.dest, Dest::Mem { address, .. } if self.reads_result(func, address));
        (func.as_reg(base) == Some(self.set.reg) && wanted.iter().all(is_result) && !in_address).then_some(swizzle)
    }

    fn is_result(&self, lane: u8) -> bool {
        value_read(self.chains, self.second, self.set.reg, lane)
            .is_some_and(|value| self.chains[value].def == Def::Inst(self.first))
    }

    fn reads_result(&self, func: &Function, tree: ExprId) -> bool {
        let mut reads = false;
        func.for_each_read(tree, self.dest.lanes(), &mut |reg, lanes| {
            reads |= reg == self.set.reg && lanes.iter().any(|lane| self.is_result(lane));
        });
        reads
    }

    /// The first instruction's value, computed straight into the lanes that a swizzle moves it to.
    fn rearranged(&self, func: &mut Function, swizzle: Swizzle) -> Option<ExprId> {
        let (src, wanted) = (self.set.src, self.dest.lanes());
        let mut moved = |func: &mut Function, tree| {
            Operand::read(func, tree, self.set.mask).through(swizzle).build(func, self.target, wanted)
        };
        match (func[src].op, func[src].op.shape()) {
            _ if !swizzle.only_rearranges(wanted) => None,
            (Op::Splat, _) | (_, Shape::Dot) => Some(src),
            (Op::Reg(_) | Op::Vector(_) | Op::Load(_) | Op::Swizzle(_), _) => Some(moved(func, src)),
            (_, Shape::FloatUnary | Shape::FloatBinary | Shape::FloatTernary) => {
                Some(func.map_operands(src, &mut moved))
            }
            _ => None,
        }
    }
}
