//! Four-lane operands, with all their swizzles, negations and absolute values made one.

use crate::rtl::{ExprId, Function, LaneMask, Mode, Op, Pick, Swizzle};
use crate::target::Target;

/// The value of some lanes of a tree; the others are left open.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Constant([f32; 4]),
    /// `base` is no swizzle, negation, absolute value or constant.
    Picked {
        base: ExprId,
        swizzle: Swizzle,
    },
}

const NEGATION: Swizzle = Swizzle { negate: LaneMask::ALL, ..Swizzle::IDENTITY };
const ABSOLUTE: Swizzle = Swizzle { absolute: LaneMask::ALL, ..Swizzle::IDENTITY };

impl Operand {
    pub(super) fn read(func: &Function, tree: ExprId, wanted: LaneMask) -> Operand {
        let (mut base, mut swizzle) = (tree, Swizzle::IDENTITY);
        loop {
            let inner = match func[base].op {
                Op::Swizzle(inner) => inner,
                Op::FNeg => NEGATION,
                Op::FAbs => ABSOLUTE,
                Op::Vector(id) => return Operand::Constant(func.vector_lanes(id)).through(swizzle),
                _ if swizzle.reads(wanted).is_empty() && !func.has_volatile(base) => {
                    return Operand::Constant([0.0; 4]).through(swizzle);
                }
                _ => return Operand::Picked { base, swizzle },
            };
            (base, swizzle) = (func[base].operand(0), swizzle.after(inner));
        }
    }

    /// This, and then a swizzle.
    pub(super) fn through(self, outer: Swizzle) -> Operand {
        match self {
            Operand::Constant(lanes) => Operand::Constant(outer.picks().map(|pick| pick.apply(lanes))),
            Operand::Picked { base, swizzle } => Operand::Picked { base, swizzle: outer.after(swizzle) },
        }
    }

    pub(super) fn negated(self) -> Operand {
        self.through(NEGATION)
    }

    /// Whether it is a constant whose `wanted` lanes all pass a test.
    pub(super) fn is_all(self, wanted: LaneMask, test: impl Fn(f32) -> bool) -> bool {
        matches!(self, Operand::Constant(lanes) if wanted.iter().all(|lane| test(lanes[lane as usize])))
    }

    /// The plainest tree with this value in the `wanted` lanes. It does not depend on the others, so
    /// building what was read from a built tree gives that tree.
    pub(super) fn build(self, func: &mut Function, target: &Target, wanted: LaneMask) -> ExprId {
        let first = wanted.iter().next().unwrap_or(0);
        let filled = |lane: u8| if wanted.contains(lane) { lane } else { first };
        match self {
            Operand::Constant(lanes) => {
                let lanes = [0, 1, 2, 3].map(|lane| lanes[filled(lane) as usize]);
                match inline_swizzle(target, lanes, wanted) {
                    Some(swizzle) => {
                        let unread = func.vector([0.0; 4]);
                        func.convert(Op::Swizzle(swizzle), Mode::V4F32, unread)
                    }
                    None => func.vector(lanes),
                }
            }
            Operand::Picked { base, swizzle } => {
                let model = swizzle.pick(first);
                let in_place = |lane: u8| Pick { lane: Swizzle::IDENTITY.lanes[lane as usize], ..model };
                let is_spread = (model != in_place(first) || wanted.iter().count() > 1)
                    && wanted.iter().all(|lane| swizzle.pick(lane) == model);
                let picks = [0, 1, 2, 3].map(|lane| match lane {
                    _ if wanted.contains(lane) => swizzle.pick(lane),
                    _ if is_spread => model,
                    _ => in_place(lane),
                });
                match Swizzle::from_picks(picks) {
                    Swizzle::IDENTITY => base,
                    swizzle => func.convert(Op::Swizzle(swizzle), Mode::V4F32, base),
                }
            }
        }
    }
}

/// The native swizzle that gives these values without reading anything.
fn inline_swizzle(target: &Target, lanes: [f32; 4], wanted: LaneMask) -> Option<Swizzle> {
    let rules = target.lanes()?;
    let [x, y, z, w] = lanes.map(|value| rules.inline_pick(value));
    Some(Swizzle::from_picks([x?, y?, z?, w?])).filter(|&swizzle| rules.is_native(swizzle, wanted))
}
