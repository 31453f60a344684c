//! Simplifies each four-lane instruction by itself: operands get one swizzle, constants become
//! inline where the target has them, and operations with constant operands reduce.
//!
//! ```text
//! %r = mad %a, <-1.0>, %b    =>    %r = fadd -%a, %b
//! ```

use super::lane_pass;
use super::operand::Operand;
use super::sets::{is_no_worse, map_operands};
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{
    self, Dest, Evaluated, Expr, ExprId, Flags, Function, Inst, InstId, InstKind, LaneMask, Mode, Op, Shape,
};
use crate::target::{Target, is_presubtraction};

pub(crate) const PASS: Pass = lane_pass("lane-fold", "inlines constants, and reduces operations with 0 and 1", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut edits = EditCursor::default();
    let insts: Vec<InstId> =
        func.all_insts().map(|pair| pair.1).filter(|&id| Target::has_lanes(func, &func[id])).collect();
    for id in insts {
        let old = func[id].clone();
        let mut new =
            map_operands(func, &old, |func, operand, wanted| Some(simplify(func, cx.target, operand, wanted)));
        fold_saturation(func, cx.target, &mut new);
        if new != old && !old.precise && is_no_worse(func, cx, &old, &new) && cx.allow("simplified") {
            edits.replace(func, id, new.kind);
        }
    }
    cx.finish(func, edits)
}

fn fold_saturation(func: &mut Function, target: &Target, inst: &mut Inst) {
    if let InstKind::Set { dest: Dest::Lanes { mask, saturate: saturate @ true, .. }, src } = &mut inst.kind
        && let Operand::Constant(lanes) = Operand::read(func, *src, *mask)
    {
        let clamped = lanes.map(|value| f32::from_bits(rtl::saturate(value.to_bits())));
        (*src, *saturate) = (Operand::Constant(clamped).build(func, target, *mask), false);
    }
}

fn simplify(func: &mut Function, target: &Target, operand: Operand, wanted: LaneMask) -> ExprId {
    let simple = match operand {
        Operand::Picked { base, swizzle } if !func.has_volatile(base) && !is_presubtraction(func, base) => {
            let read = swizzle.reads(wanted);
            let base = operation(func, target, base, read);
            Operand::read(func, base, read).through(swizzle)
        }
        _ => operand,
    };
    simple.build(func, target, wanted)
}

fn operation(func: &mut Function, target: &Target, tree: ExprId, wanted: LaneMask) -> ExprId {
    let read = func[tree].lanes_read(wanted);
    let tree = func.map_operands(tree, |func, operand| match func[operand].mode {
        Mode::V4F32 => simplify(func, target, Operand::read(func, operand, read), read),
        _ => fold_address(func, operand),
    });
    let expr = func[tree];
    if !matches!(expr.op.shape(), Shape::FloatUnary | Shape::FloatBinary | Shape::FloatTernary) {
        return tree;
    }
    let mut operands: Vec<Operand> =
        expr.operands().iter().map(|&operand| Operand::read(func, operand, wanted)).collect();
    if let Some(constant) = evaluate(&expr, &operands, wanted) {
        return constant.build(func, target, wanted);
    }
    let mut op = Some(expr.op);
    let rules = Identities::new(target, expr.flags, wanted);
    while let Some(reduced) = op.and_then(|op| rules.reduce(op, &operands)) {
        (op, operands) = reduced;
    }
    let operands: Vec<ExprId> = operands.iter().map(|operand| operand.build(func, target, wanted)).collect();
    op.map_or(operands[0], |op| func.intern(Expr::new(op, Mode::V4F32, &operands).with_flags(expr.flags)))
}

/// Gathers the constant parts of a scalar operand, which unrolling leaves in indexed addresses.
fn fold_address(func: &mut Function, tree: ExprId) -> ExprId {
    func.rewrite(tree, &mut |func, node| {
        let expr = func[node];
        let (Shape::IntBinary, &[left, right]) = (expr.op.shape(), expr.operands()) else { return node };
        match (func.as_int(left), func.as_int(right)) {
            (Some(left), Some(right)) => {
                match rtl::evaluate(expr.op, expr.flags, expr.mode, expr.mode, &[left as u64, right as u64]) {
                    Evaluated::Value(bits) => func.constant(expr.mode, bits),
                    _ => node,
                }
            }
            (None, Some(more)) if expr.op == Op::Add && expr.flags.is_empty() => {
                let (base, offset) = func.split_offset(left);
                func.with_offset(base, offset.wrapping_add(more))
            }
            _ => node,
        }
    })
}

fn evaluate(expr: &Expr, operands: &[Operand], wanted: LaneMask) -> Option<Operand> {
    let mut result = [0.0; 4];
    for lane in wanted.iter().map(usize::from) {
        let bits_of = |operand: &Operand| {
            if let Operand::Constant(lanes) = operand { Some(lanes[lane].to_bits().into()) } else { None }
        };
        let bits: Vec<u64> = operands.iter().map(bits_of).collect::<Option<_>>()?;
        let Evaluated::Value(bits) = rtl::evaluate(expr.op, expr.flags, Mode::V4F32, Mode::V4F32, &bits) else {
            return None;
        };
        result[lane] = f32::from_bits(bits as u32);
    }
    Some(Operand::Constant(result))
}

/// Which identities hold for the `wanted` lanes of one operation.
struct Identities {
    wanted: LaneMask,
    ignores_zero_sign: bool,
    /// `x * 0` is 0 only without NaN, infinity and -0.
    zero_absorbs: bool,
}

impl Identities {
    fn new(target: &Target, flags: Flags, wanted: LaneMask) -> Identities {
        let rules = target.float_rules();
        let ignores_zero_sign = rules.ignore_signed_zero || flags.contains(Flags::NSZ);
        let is_finite =
            (rules.ignore_nan || flags.contains(Flags::NNAN)) && (rules.ignore_infinity || flags.contains(Flags::NINF));
        Identities { wanted, ignores_zero_sign, zero_absorbs: is_finite && ignores_zero_sign }
    }

    /// `x + -0` is always `x`, but `-0 + 0` is not `-0`.
    fn adds_nothing(&self, term: Operand) -> bool {
        term.is_all(self.wanted, |value| value == 0.0 && (value.is_sign_negative() || self.ignores_zero_sign))
    }

    /// The product, if it takes no multiplication.
    fn product(&self, left: Operand, right: Operand) -> Option<Operand> {
        [(left, right), (right, left)].into_iter().find_map(|(other, factor)| {
            let is = |constant: f32| factor.is_all(self.wanted, |value| value == constant);
            (is(1.0).then_some(other))
                .or_else(|| is(-1.0).then(|| other.negated()))
                .or_else(|| (self.zero_absorbs && is(0.0)).then_some(Operand::Constant([0.0; 4])))
        })
    }

    /// A simpler operation with its operands, or no operation and the result.
    fn reduce(&self, op: Op, operands: &[Operand]) -> Option<(Option<Op>, Vec<Operand>)> {
        Some(match (op, operands) {
            (Op::FSub, &[left, right]) => (Some(Op::FAdd), vec![left, right.negated()]),
            (Op::FAdd, &[left, right]) if self.adds_nothing(right) => (None, vec![left]),
            (Op::FAdd, &[left, right]) if self.adds_nothing(left) => (None, vec![right]),
            (Op::FMul, &[left, right]) => (None, vec![self.product(left, right)?]),
            (Op::Mad, &[left, right, term]) if self.adds_nothing(term) => (Some(Op::FMul), vec![left, right]),
            (Op::Mad, &[left, right, term]) => (Some(Op::FAdd), vec![self.product(left, right)?, term]),
            _ => return None,
        })
    }
}
