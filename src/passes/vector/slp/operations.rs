//! Packs of like operations, whose operands are packs in turn.

use super::seeds::is_element;
use super::tree::{Grower, Packed};
use crate::passes::vector::lower::{SimdBuilder, float_flags};
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

/// How many operations deep two values are compared to put commutative operands in order.
const LOOK_AHEAD: usize = 2;

/// How well two values suit neighbouring lanes.
const ADJACENT_LOADS: u32 = 5;
const SAME_VALUE: u32 = 4;
const CONSTANTS: u32 = 3;
const LOADS_OF_ONE_STREAM: u32 = 2;
const SAME_OPERATION: u32 = 1;

/// The right operand with which an integer operation gives its left one.
fn identity(op: Op) -> Option<i64> {
    match op {
        Op::Add | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr => Some(0),
        Op::Mul => Some(1),
        _ => None,
    }
}

/// The operation that may take turns with this one, as in a complex product.
fn partner(op: Op) -> Option<Op> {
    match op {
        Op::Add => Some(Op::Sub),
        Op::Sub => Some(Op::Add),
        Op::FAdd => Some(Op::FSub),
        Op::FSub => Some(Op::FAdd),
        _ => None,
    }
}

/// The float flags that every lane has. The promises about integers are dropped.
fn common_flags(exprs: &[Expr]) -> Flags {
    float_flags(exprs.iter().fold(exprs[0].flags, |flags, expr| flags & expr.flags))
}

/// A mask with elements of another width.
fn resized(builder: &mut SimdBuilder<'_>, mask: ExprId, mode: Mode) -> Option<ExprId> {
    let op = if builder.mode_of(mask).bytes() < mode.bytes() { Op::SExt } else { Op::Trunc };
    builder.try_op(op, mode, &[mask])
}

impl Grower<'_> {
    pub(super) fn operation(&mut self, mode: Mode, lanes: &[ExprId]) -> Option<Packed> {
        let own: Vec<Option<Expr>> = lanes.iter().map(|&lane| self.block.operation(self.builder.func, lane)).collect();
        let occurrences = |op: Op| own.iter().flatten().filter(|expr| expr.op == op).count();
        let op = own.iter().flatten().map(|expr| expr.op).max_by_key(|&op| occurrences(op))?;
        let (mut exprs, mut replaced) = (Vec::new(), Vec::new());
        for (&lane, own) in lanes.iter().zip(&own) {
            if let Some(expr) = own.filter(|expr| expr.op == op || Some(expr.op) == partner(op)) {
                exprs.push(expr);
                replaced.push(lane);
            } else {
                // `x` beside `y + 1` is `x + 0`.
                let neutral = self.builder.func.int(mode.element(), identity(op)?);
                exprs.push(Expr::new(op, mode.element(), &[lane, neutral]));
            }
        }
        // A lane that feeds its neighbour, as in a running sum, comes up again at every depth, and stays scalar.
        let is_recurrence = replaced.iter().any(|lane| self.enclosing.contains(lane));
        if 2 * replaced.len() < lanes.len() || is_recurrence {
            return None;
        }
        self.enclosing.extend(&replaced);
        let packed = self.in_every_lane(mode, op, exprs);
        replaced.iter().for_each(|lane| _ = self.enclosing.remove(lane));
        let packed = packed?;
        self.holding(packed, lanes);
        Some(self.replacing(packed, &replaced))
    }

    fn in_every_lane(&mut self, mode: Mode, op: Op, exprs: Vec<Expr>) -> Option<Packed> {
        match op {
            Op::Select => self.selection(mode, &exprs),
            Op::Cmp(_) => {
                let mask = self.comparison(mode, exprs)?;
                let ones = self.value(mask);
                self.try_add(&[mask], &[], |builder| builder.try_op(Op::Neg, mode, &[ones]))
            }
            _ if op.tests_overflow() => None,
            _ => self.arithmetic(mode, op, exprs),
        }
    }

    /// The pack of the operands at one index.
    fn operand(&mut self, exprs: &[Expr], index: usize) -> Option<Packed> {
        let lanes: Vec<ExprId> = exprs.iter().map(|expr| expr.operand(index)).collect();
        let (func, mode) = (&*self.builder.func, self.builder.mode_of(lanes[0]));
        if !is_element(mode) || lanes.iter().any(|&lane| func[lane].mode != mode || !func[lane].is_leaf()) {
            return None;
        }
        self.pack(&lanes)
    }

    /// `op` in every lane. If some lanes have its partner, both are done and the results blended.
    fn arithmetic(&mut self, mode: Mode, op: Op, mut exprs: Vec<Expr>) -> Option<Packed> {
        self.order_operands(&mut exprs);
        let operands: Vec<Packed> = (0..op.arity()).map(|index| self.operand(&exprs, index)).collect::<Option<_>>()?;
        let values: Vec<ExprId> = operands.iter().map(|&operand| self.value(operand)).collect();
        let vector = |op: Op| Expr::new(op, mode, &values).with_flags(common_flags(&exprs));
        self.try_add(&operands, &[], |builder| {
            let result = builder.attempt(vector(op))?;
            let Some(other) = exprs.iter().find(|expr| expr.op != op) else { return Some(result) };
            let other = builder.attempt(vector(other.op))?;
            let picks: Vec<u64> = exprs.iter().map(|expr| if expr.op == op { u64::MAX } else { 0 }).collect();
            let picks = builder.func.elements(mode.as_integers(), &picks);
            builder.try_op(Op::Blend, mode, &[picks, result, other])
        })
    }

    /// The mask of comparisons with one condition, in the mode `masks`.
    fn comparison(&mut self, masks: Mode, mut exprs: Vec<Expr>) -> Option<Packed> {
        let Op::Cmp(cond) = exprs[0].op else { return None };
        self.order_operands(&mut exprs);
        let operands = [self.operand(&exprs, 0)?, self.operand(&exprs, 1)?];
        let [left, right] = operands.map(|operand| self.value(operand));
        self.try_add(&operands, &[], |builder| {
            let compare = |cond: Cond, values: [ExprId; 2]| {
                Expr::new(Op::Cmp(cond), builder.mode_of(left).as_integers(), &values).with_flags(common_flags(&exprs))
            };
            let (direct, swapped) = (compare(cond, [left, right]), compare(cond.swapped(), [right, left]));
            let is_swapped = !builder.is_native(direct) && builder.is_native(swapped);
            let mask = builder.attempt(if is_swapped { swapped } else { direct })?;
            resized(builder, mask, masks)
        })
    }

    /// The mask of the lanes whose condition is not zero.
    fn mask(&mut self, masks: Mode, conditions: &[ExprId]) -> Option<Packed> {
        let func = &mut *self.builder.func;
        let tests: Vec<Expr> = conditions.iter().filter_map(|&each| self.block.operation(func, each)).collect();
        if tests.len() == conditions.len()
            && tests.iter().all(|test| matches!(test.op, Op::Cmp(_)) && test.op == tests[0].op)
        {
            let mask = self.comparison(masks, tests)?;
            return Some(self.replacing(mask, conditions));
        }
        let is_nonzero =
            |&each: &ExprId| Expr::new(Op::Cmp(Cond::Ne), Mode::I32, &[each, func.int(func[each].mode, 0)]);
        let tests = conditions.iter().map(is_nonzero).collect();
        self.comparison(masks, tests)
    }

    fn selection(&mut self, mode: Mode, exprs: &[Expr]) -> Option<Packed> {
        let conditions: Vec<ExprId> = exprs.iter().map(|expr| expr.operand(0)).collect();
        let operands = [self.mask(mode.as_integers(), &conditions)?, self.operand(exprs, 1)?, self.operand(exprs, 2)?];
        let values = operands.map(|operand| self.value(operand));
        self.try_add(&operands, &[], |builder| builder.try_op(Op::Blend, mode, &values))
    }

    /// Swaps the operands of commutative lanes where they then go better with those of a neighbour. A lane
    /// that cannot swap, if there is one, sets the order for the rest.
    fn order_operands(&self, exprs: &mut [Expr]) {
        let fixed = exprs.iter().position(|expr| !expr.op.is_commutative()).unwrap_or(0);
        for lane in (fixed + 1..exprs.len()).chain((0..fixed).rev()) {
            if !exprs[lane].op.is_commutative() {
                continue;
            }
            let (lower, upper) = if lane > fixed { (lane - 1, lane) } else { (lane, lane + 1) };
            let [straight, crossed] = self.pairings(&exprs[lower], &exprs[upper], LOOK_AHEAD);
            if crossed > straight {
                exprs[lane].operands_mut().swap(0, 1);
            }
        }
    }

    /// How well the operands of two binary operations go together as they are, and with one pair swapped.
    fn pairings(&self, lower: &Expr, upper: &Expr, depth: usize) -> [u32; 2] {
        let likeness = |left: usize, right: usize| self.likeness(lower.operand(left), upper.operand(right), depth);
        [likeness(0, 0) + likeness(1, 1), likeness(0, 1) + likeness(1, 0)]
    }

    /// How well `upper` suits the lane after that of `lower`.
    fn likeness(&self, lower: ExprId, upper: ExprId, depth: usize) -> u32 {
        let func = &*self.builder.func;
        if lower == upper {
            return SAME_VALUE;
        }
        if !func.has_register(lower) && !func.has_register(upper) {
            return CONSTANTS;
        }
        if let Some((lower, upper)) = self.block.load_of(lower).zip(self.block.load_of(upper)) {
            return match lower.place.elements_to(upper.place) {
                Some(1 | -1) => ADJACENT_LOADS,
                Some(_) => LOADS_OF_ONE_STREAM,
                None => SAME_OPERATION,
            };
        }
        let Some((lower, upper)) = self.block.operation(func, lower).zip(self.block.operation(func, upper)) else {
            return 0;
        };
        if lower.op != upper.op {
            return 0;
        }
        let pairs = lower.operands().iter().zip(upper.operands());
        let below = match depth {
            0 => 0,
            _ if lower.op.is_commutative() => self.pairings(&lower, &upper, depth - 1).into_iter().fold(0, u32::max),
            _ => pairs.map(|(&left, &right)| self.likeness(left, right, depth - 1)).sum(),
        };
        SAME_OPERATION + below
    }
}
