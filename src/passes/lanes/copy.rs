//! Copy propagation by the lane. A reader takes a move's source, with the two swizzles composed,
//! if the source is still there and the target lets that reader have it.
//!
//! ```text
//! %t.xy = -%a.yxzw        =>    %t.xy = -%a.yxzw
//! %r.x = fadd %t.y, %b          %r.x = fadd -%a, %b
//! ```
//!
//! The moves stay; `lane-mask` removes what is left unread.

use super::operand::Operand;
use super::sets::{LaneSet, is_no_worse, is_same_at, map_operands, value_read};
use super::{lane_pass, repeat};
use crate::cfg::{EditCursor, Flow};
use crate::dataflow::Chains;
use crate::passes::{Context, Pass};
use crate::rtl::{ExprId, Function, InstId, LaneMask, Op, Pick, Reg, Swizzle};
use crate::target::Target;

pub(crate) const PASS: Pass =
    lane_pass("lane-copy", "propagates copies lane by lane, composing swizzles", |func, cx| repeat(func, cx, step))
        .assuming_single_return();

/// What one lane of an operand is, seen through the move that set it.
#[derive(Clone, Copy)]
enum Source {
    Constant(f32),
    Lane(ExprId, Pick),
}

fn step(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    // Moves are readers too, so all is decided on the code as it was, and rewritten afterwards.
    let mut rewritten = Vec::new();
    for id in chains.insts() {
        let reader = Reader { flow: &flow, chains: &chains, target: cx.target, id };
        if chains.uses(id).iter().all(|read| LaneSet::defining(func, &chains, read.value).is_none()) {
            continue;
        }
        let mut inst = func[id].clone();
        // The target may refuse one operand and take another, so each is tried by itself.
        for turn in 0.. {
            let mut count = 0;
            let trial = map_operands(func, &inst, |func, operand, wanted| {
                let Operand::Picked { base, swizzle } = operand else { return None };
                let reg = func.as_reg(base)?;
                count += 1;
                (count == turn + 1).then(|| reader.forward(func, reg, swizzle, wanted))?
            });
            if count <= turn {
                break;
            } else if trial != inst && is_no_worse(func, cx, &inst, &trial) && cx.allow("operands") {
                inst = trial;
            }
        }
        if inst != func[id] {
            rewritten.push((id, inst));
        }
    }
    let mut edits = EditCursor::default();
    rewritten.into_iter().for_each(|(id, inst)| edits.replace(func, id, inst.kind));
    edits.apply(func)
}

struct Reader<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    target: &'a Target,
    id: InstId,
}

impl Reader<'_> {
    /// One operand for the `wanted` lanes of a swizzled register, if moves set them all from one
    /// source and from constants.
    fn forward(&self, func: &mut Function, reg: Reg, swizzle: Swizzle, wanted: LaneMask) -> Option<ExprId> {
        let mut sources = [None; 4];
        for lane in wanted.iter() {
            sources[lane as usize] = Some(self.source(func, reg, swizzle.pick(lane))?);
        }
        let base =
            sources.iter().find_map(|source| if let Some(Source::Lane(base, _)) = *source { Some(base) } else { None });
        let operand = match base {
            None => Operand::Constant(
                sources.map(|source| if let Some(Source::Constant(value)) = source { value } else { 0.0 }),
            ),
            Some(base) => {
                let [x, y, z, w] = sources.map(|source| match source {
                    None => Some(Swizzle::IDENTITY.pick(0)),
                    Some(Source::Constant(value)) => Pick::of_value(value),
                    Some(Source::Lane(other, pick)) => (other == base).then_some(pick),
                });
                Operand::Picked { base, swizzle: Swizzle::from_picks([x?, y?, z?, w?]) }
            }
        };
        Some(operand.build(func, self.target, wanted))
    }

    fn source(&self, func: &Function, reg: Reg, outer: Pick) -> Option<Source> {
        let Some(lane) = outer.lane.source() else { return Some(Source::Constant(outer.apply([0.0; 4]))) };
        let value = value_read(self.chains, self.id, reg, lane)?;
        let (from, set) = LaneSet::defining(func, self.chains, value).filter(|found| !found.1.saturate)?;
        match Operand::read(func, set.src, LaneMask::single(lane)) {
            Operand::Constant(lanes) => Some(Source::Constant(outer.apply(lanes))),
            Operand::Picked { base, swizzle } => {
                let read = (base, swizzle.reads(LaneMask::single(lane)));
                let is_move = matches!(func[base].op, Op::Reg(_) | Op::Load(_));
                let is_there = is_move && is_same_at(func, (self.flow, self.chains), read, from, self.id);
                is_there.then(|| Source::Lane(base, swizzle.pick(lane).with_signs_of(outer)))
            }
        }
    }
}
