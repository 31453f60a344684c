//! Replaces division, remainder and multiplication by constants with cheaper operations, where the
//! target's costs say that they are. It runs late, so that loop analyses see the plain forms.
//!
//! ```text
//! %q:i64 = udiv %x, 3    =>    %high = umulh %x, 0xaaaaaaaaaaaaaaab
//!                              %q = lshr %high, 1
//! ```
//!
//! A remainder by a variable is taken from the quotient, if its block makes that too.
//!
//! Division follows Granlund and Montgomery, "Division by Invariant Integers using Multiplication".

use super::constant::exact_log2;
use crate::analysis::induction::odd_inverse;
use crate::cfg::EditCursor;
use crate::passes::rule::{Named, Rewrite, rule, sub_rule};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Expr, ExprId, Flags, Function, HashSet, Inst, InstId, Mode, Op};
use crate::target::{Cost, Target};

pub(crate) const PASS: Pass = Pass::new("expand", "divides and multiplies by constants in cheaper ways", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let is_candidate = |&inst: &InstId| {
        func[inst].as_plain_set().is_some_and(|(_, src)| match (func[src].op, func[src].operands()) {
            (Op::ZExt, _) => func[src].flags.contains(Flags::NNEG),
            (op, &[left, right]) => {
                (op.is_division() || op == Op::Mul) && func.as_reg(left).is_some() && func.as_int(right).is_some()
            }
            _ => false,
        })
    };
    let candidates: Vec<InstId> = func.all_insts().map(|pair| pair.1).filter(is_candidate).collect();
    let mut edits = EditCursor::default();
    if !cx.for_size {
        share_quotients(func, cx, &mut edits);
    }
    for inst in candidates {
        let Some((dest, src)) = func[inst].as_set() else { continue };
        let expr = func[src];
        let mut code = Sequence { func, target: cx.target, insts: Vec::new(), cost: Cost::ZERO };
        let result = match expr.op {
            Op::ZExt => code.free_extension(&expr),
            Op::Mul => code.product(cx, &expr),
            _ => code.division(&expr),
        };
        let Sequence { mut insts, cost, .. } = code;
        let old = cx.target.op_cost(expr.op, expr.mode);
        let cheaper = if cx.for_size { cost.size <= old.size } else { cost.speed < old.speed || insts.is_empty() };
        if let Some(mut src) = result.map(Named::apply)
            && cheaper
            && cx.allow(expr.op.name())
        {
            // The last step sets the result itself.
            if let Some((reg, value)) = insts.last().and_then(Inst::as_set)
                && func.reg(reg) == src
            {
                src = value;
                insts.pop();
            }
            for part in insts {
                edits.insert_before(func, inst, part);
            }
            edits.set(func, inst, dest, src);
        }
    }
    cx.finish(func, edits)
}

/// Writes `x % y` as `x - x / y * y` where the block has `x / y` too, for `cse` to make the two quotients one.
fn share_quotients(func: &mut Function, cx: &mut Context<'_>, edits: &mut EditCursor) {
    let by_variable = |(block, inst): (BlockId, InstId)| {
        let (dest, src) = func[inst].as_plain_set()?;
        let expr = func[src];
        let is_flat = expr.operands().iter().all(|&operand| func[operand].is_leaf());
        (expr.op.is_division() && expr.mode.is_int() && is_flat && func.as_reg(expr.operand(1)).is_some())
            .then_some((block, inst, dest, expr))
    };
    let divisions: Vec<_> = func.all_insts().filter_map(by_variable).collect();
    let made: HashSet<_> =
        divisions.iter().map(|(block, .., it)| (*block, it.op, it.operand(0), it.operand(1))).collect();
    for (block, inst, dest, remainder) in divisions {
        let (mode, dividend, divisor) = (remainder.mode, remainder.operand(0), remainder.operand(1));
        let divide = match remainder.op {
            Op::SRem => Op::SDiv,
            Op::URem => Op::UDiv,
            _ => continue,
        };
        let cost = |op| cx.target.op_cost(op, mode).speed;
        let is_cheaper = cost(Op::Mul) + cost(Op::Sub) < cost(remainder.op);
        if made.contains(&(block, divide, dividend, divisor)) && is_cheaper && cx.allow("remainders") {
            let mut code = Sequence { func, target: cx.target, insts: Vec::new(), cost: Cost::ZERO };
            let quotient = code.binary(divide, dividend, divisor);
            let multiple = code.binary(Op::Mul, quotient, divisor);
            code.insts.into_iter().for_each(|part| _ = edits.insert_before(func, inst, part));
            let rest = rule("x % y beside x / y", func.binary(Op::Sub, dividend, multiple));
            rest.into_iter().for_each(|rest| edits.set(func, inst, dest, rest.apply()));
        }
    }
}

/// The multiplier, of up to `bits + 1` bits, and the final shift that divide numbers of `precision`
/// bits by `divisor`, which is at most 2 to the 63rd.
pub(crate) fn multiplier(divisor: u64, bits: u32, precision: u32) -> (u128, u32) {
    let mut shift = 64 - (divisor - 1).leading_zeros();
    let scale = 1u128 << (bits + shift);
    let mut low = scale / u128::from(divisor);
    let mut high = (scale + (scale >> precision)) / u128::from(divisor);
    while low / 2 < high / 2 && shift > 0 {
        (low, high, shift) = (low / 2, high / 2, shift - 1);
    }
    (high, shift)
}

/// Instructions on trial, and their cost.
struct Sequence<'a> {
    func: &'a mut Function,
    target: &'a Target,
    insts: Vec<Inst>,
    cost: Cost,
}

impl Sequence<'_> {
    fn emit(&mut self, tree: ExprId, cost: Cost) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        self.insts.push(Inst::set(reg, tree));
        self.cost += cost;
        self.func.reg(reg)
    }

    fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        let tree = self.func.binary(op, left, right);
        self.emit(tree, self.target.op_cost(op, self.func[left].mode))
    }

    fn with_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        let right = self.func.int(self.func[left].mode, right);
        self.binary(op, left, right)
    }

    fn shift(&mut self, op: Op, value: ExprId, count: u32) -> ExprId {
        if count == 0 { value } else { self.with_int(op, value, count.into()) }
    }

    fn unary(&mut self, op: Op, mode: Mode, value: ExprId) -> ExprId {
        let free = op == Op::Trunc || self.target.extension_is_free(op, self.func[value].mode, mode);
        let tree = self.func.convert(op, mode, value);
        self.emit(tree, if free { Cost::ZERO } else { self.target.op_cost(op, mode) })
    }

    /// Either extension suits a value that is not negative, so take the one that costs nothing.
    fn free_extension(&mut self, expr: &Expr) -> Rewrite {
        let is_free = |op| self.target.extension_is_free(op, self.func[expr.operand(0)].mode, expr.mode);
        if !is_free(Op::SExt) || is_free(Op::ZExt) {
            return None;
        }
        rule("the extension that is free", self.func.convert(Op::SExt, expr.mode, expr.operand(0)))
    }

    /// A product as one shift and one addition or subtraction.
    fn product(&mut self, cx: &Context<'_>, expr: &Expr) -> Rewrite {
        let (mode, value, factor) = (expr.mode, expr.operand(0), self.func.as_int(expr.operand(1))?);
        let (op, count) = [(Op::Add, factor.wrapping_sub(1)), (Op::Sub, factor.wrapping_add(1))]
            .into_iter()
            .find_map(|(op, near)| Some((op, exact_log2(mode, near)?)))?;
        let shifted = self.func.binary_int(Op::Shl, value, count);
        let whole = self.func.binary(op, shifted, value);
        let fused = self.target.is_legal(self.func, cx.globals, &Inst::set(self.func.as_reg(value)?, whole));
        // A second instruction is worth it only where multiplying is slow, so it counts three times.
        let shifted = self.emit(shifted, if fused { Cost::ZERO } else { self.target.op_cost(Op::Shl, mode) * 3 });
        rule("x * (2^n ± 1)", self.binary(op, shifted, value))
    }

    fn division(&mut self, expr: &Expr) -> Rewrite {
        let (mode, dividend, divisor) = (expr.mode, expr.operand(0), self.func.as_int(expr.operand(1))?);
        let signed = matches!(expr.op, Op::SDiv | Op::SRem);
        let magnitude = if signed { divisor.unsigned_abs() } else { mode.unsigned(divisor) };
        if magnitude < 2 || (!signed && divisor < 0) {
            return None;
        }
        let twos = magnitude.trailing_zeros();
        let quotient = if expr.flags.contains(Flags::EXACT) {
            let odd_part = self.shift(if signed { Op::AShr } else { Op::LShr }, dividend, twos);
            rule("exact division", self.with_int(Op::Mul, odd_part, odd_inverse(magnitude >> twos) as i64))
        } else if !signed {
            self.unsigned_quotient(dividend, magnitude)
        } else if magnitude.is_power_of_two() {
            // A negative dividend is raised by `magnitude - 1`, so that the shift rounds towards zero.
            let sign = if twos == 1 { dividend } else { self.shift(Op::AShr, dividend, mode.bits() - 1) };
            let bias = self.shift(Op::LShr, sign, mode.bits() - twos);
            let raised = self.binary(Op::Add, dividend, bias);
            if expr.op == Op::SRem {
                let multiple = self.with_int(Op::And, raised, (magnitude as i64).wrapping_neg());
                return rule("signed x % 2^n", self.binary(Op::Sub, dividend, multiple));
            }
            rule("signed x / 2^n", self.shift(Op::AShr, raised, twos))
        } else {
            self.signed_quotient(dividend, magnitude)
        };
        Some(quotient?.map(|quotient| match expr.op {
            Op::SRem | Op::URem => {
                let multiple = self.with_int(Op::Mul, quotient, magnitude as i64);
                sub_rule("x % c from x / c", self.binary(Op::Sub, dividend, multiple))
            }
            _ if divisor < 0 => sub_rule("x / -c", self.unary(Op::Neg, mode, quotient)),
            _ => quotient,
        }))
    }

    /// A mode in which the product of two values of `mode` fits, if the machine has one.
    fn double_mode(&self, mode: Mode) -> Option<Mode> {
        let wide = Mode::int_with_bits((mode.bits() * 2).max(32))?;
        (wide <= self.target.pointer_mode() && self.target.has_op(Op::Mul, wide)).then_some(wide)
    }

    /// `value * factor`, less its low half and `shift` more bits. The factor is unsigned and fits the mode.
    fn high_product(&mut self, value: ExprId, factor: u128, shift: u32, signed: bool) -> Rewrite {
        let mode = self.func[value].mode;
        let (extend, multiply, shift_down) =
            if signed { (Op::SExt, Op::SMulHigh, Op::AShr) } else { (Op::ZExt, Op::UMulHigh, Op::LShr) };
        if let Some(wide) = self.double_mode(mode) {
            let value = self.unary(extend, wide, value);
            let product = self.with_int(Op::Mul, value, factor as i64);
            let high = self.shift(shift_down, product, mode.bits() + shift);
            return rule("a multiplier in a double mode", self.unary(Op::Trunc, mode, high));
        }
        let mut high = self.target.has_op(multiply, mode).then(|| self.with_int(multiply, value, factor as i64))?;
        if signed && mode.wrap(factor as i64) < 0 {
            high = sub_rule("a multiplier that reads as negative", self.binary(Op::Add, high, value));
        }
        rule("a multiplier in a high product", self.shift(shift_down, high, shift))
    }

    fn signed_quotient(&mut self, dividend: ExprId, divisor: u64) -> Rewrite {
        let bits = self.func[dividend].mode.bits();
        let (factor, shift) = multiplier(divisor, bits, bits - 1);
        let floor = self.high_product(dividend, factor, shift, true)?.apply();
        let is_negative = self.shift(Op::LShr, dividend, bits - 1);
        rule("signed x / c", self.binary(Op::Add, floor, is_negative))
    }

    fn unsigned_quotient(&mut self, dividend: ExprId, divisor: u64) -> Rewrite {
        let (mode, twos) = (self.func[dividend].mode, divisor.trailing_zeros());
        let bits = mode.bits();
        if divisor.is_power_of_two() {
            return rule("unsigned x / 2^n, late", self.shift(Op::LShr, dividend, twos));
        }
        let (factor, shift) = multiplier(divisor, bits, bits);
        if factor >> bits == 0 {
            return rule("unsigned x / c", self.high_product(dividend, factor, shift, false)?.apply());
        }
        if let Some(wide) = self.double_mode(mode).filter(|&wide| self.target.has_op(Op::UMulHigh, wide)) {
            // A reciprocal of twice the width is exact without a shift.
            let dividend = self.unary(Op::ZExt, wide, dividend);
            let quotient = self.with_int(Op::UMulHigh, dividend, (wide.mask() / divisor + 1) as i64);
            return rule("unsigned x / c by a long reciprocal", self.unary(Op::Trunc, mode, quotient));
        }
        if twos > 0 {
            let (factor, shift) = multiplier(divisor >> twos, bits, bits - twos);
            let odd_part = self.shift(Op::LShr, dividend, twos);
            return rule("unsigned x / even c", self.high_product(odd_part, factor, shift, false)?.apply());
        }
        // The multiplier's top bit adds the dividend once more, halved so that the sum fits.
        let high = self.high_product(dividend, factor - (1 << bits), 0, false)?.apply();
        let difference = self.binary(Op::Sub, dividend, high);
        let half = self.shift(Op::LShr, difference, 1);
        let sum = self.binary(Op::Add, half, high);
        rule("unsigned x / c by a multiplier with one bit more", self.shift(Op::LShr, sum, shift - 1))
    }
}
