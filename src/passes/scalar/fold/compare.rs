//! Comparisons and selects. A comparison becomes a constant or another comparison, never anything
//! else, so that it can stay inside a branch.

use smallvec::SmallVec;

use super::Folder;
use crate::analysis::facts::decide_by_bounds;
use crate::passes::rule::{Named, Rewrite, rule, sub_rule};
use crate::passes::scalar::constant::{self, exact_log2};
use crate::rtl::{Cond, Expr, ExprId, Flags, Linkage, Mode, Op};

/// A condition and its two operands.
type Comparison = (Cond, ExprId, ExprId);

impl Folder<'_> {
    pub(super) fn compare(&mut self, expr: Expr, cond: Cond) -> Rewrite {
        let (left, right) = (expr.operand(0), expr.operand(1));
        if cond.is_float() {
            return self.narrow_float_comparison(expr);
        }
        if let Some(outcome) = self.outcome(cond, left, right) {
            return Some(outcome.map(|holds| self.func.int(expr.mode, holds.into())));
        }
        let simpler = self.int(right).and_then(|constant| self.compare_with_constant(cond, left, constant));
        let simpler = simpler.or_else(|| self.narrow_comparison(cond, left, right))?;
        Some(simpler.map(|(cond, left, right)| self.build(Expr::new(Op::Cmp(cond), expr.mode, &[left, right]))))
    }

    /// A test of overflow follows its arithmetic, in which `x - c` becomes `x + -c`.
    pub(super) fn overflow(&mut self, expr: Expr) -> Rewrite {
        let (left, by) = (expr.operand(0), self.int(expr.operand(1))?);
        let mode = self.func[left].mode;
        if by == 0 || by == 1 && matches!(expr.op, Op::SMulOverflows | Op::UMulOverflows) {
            return rule("arithmetic that cannot overflow", self.func.int(expr.mode, 0));
        } else if expr.op != Op::SSubOverflows || by == mode.signed_min() {
            return None;
        }
        let negated = self.func.int(mode, -by);
        rule("overflow of x - c", self.func.intern(Expr::new(Op::SAddOverflows, expr.mode, &[left, negated])))
    }

    fn outcome(&self, cond: Cond, left: ExprId, right: ExprId) -> Option<Named<bool>> {
        let mode = self.func[left].mode;
        let (ours, theirs) = (self.known(left), self.known(right));
        if left == right {
            return rule("comparison of x with x", cond.holds(mode, 0, 0));
        }
        if matches!(cond, Cond::Eq | Cond::Ne) {
            let never_null = match self.func[left].op {
                Op::Slot(_) => true,
                Op::Symbol(symbol) => self.globals[symbol].linkage != Linkage::Weak,
                _ => false,
            };
            let differ = ours.ones & theirs.zeros | ours.zeros & theirs.ones != 0;
            if differ {
                return rule("equality where a bit differs", cond == Cond::Ne);
            } else if never_null && self.int(right) == Some(0) {
                return rule("an address is not null", cond == Cond::Ne);
            }
            return rule("x + c == x + d", cond.holds(mode, mode.unsigned(self.distance(left, right)?), 0));
        }
        let [ours, theirs] = [ours, theirs].map(|known| known.bounds(mode, cond.is_signed()));
        rule("order by bounds", decide_by_bounds(cond, ours, theirs)?)
    }

    fn compare_with_constant(&mut self, cond: Cond, left: ExprId, constant: i64) -> Option<Named<Comparison>> {
        let mode = self.func[left].mode;
        let equality = matches!(cond, Cond::Eq | Cond::Ne);
        if let Some((test, when_true, when_false)) = self.two_valued(left) {
            let holds = |value: i64| cond.holds(mode, mode.unsigned(value), mode.unsigned(constant));
            let Op::Cmp(inner) = test.op else { return None };
            let cond = if holds(when_true) { inner } else { inner.inverse() };
            if holds(when_true) != holds(when_false) {
                return rule("comparison of one of two constants", (cond, test.operand(0), test.operand(1)));
            } else if equality {
                return None;
            }
        }
        let inner = self.view(left);
        // Looking through a value that stays would keep its operand alive beside it.
        let dies = self.has_one_use(left) && self.is_worth_repeating(left);
        let second = inner.operands().get(1).and_then(|&operand| self.int(operand));
        let simpler = match (cond, constant, inner.op, second) {
            (Cond::Ltu, 1, ..) | (Cond::Leu, 0, ..) => rule("unsigned x < 1", (Cond::Eq, left, 0)),
            (Cond::Geu, 1, ..) | (Cond::Gtu, 0, ..) => rule("unsigned x > 0", (Cond::Ne, left, 0)),
            (Cond::Gt, -1, ..) => rule("x > -1", (Cond::Ge, left, 0)),
            (Cond::Le, -1, ..) => rule("x <= -1", (Cond::Lt, left, 0)),
            (Cond::Lt, 1, ..) => rule("x < 1", (Cond::Le, left, 0)),
            (Cond::Ge, 1, ..) => rule("x >= 1", (Cond::Gt, left, 0)),
            _ if !dies => None,
            (_, 0, Op::Sub | Op::Xor, _) if equality => {
                return rule("x - y == 0", (cond, inner.operand(0), inner.operand(1)));
            }
            (_, _, Op::Neg, _) if equality => rule("-x == c", (cond, inner.operand(0), constant.wrapping_neg())),
            (_, _, Op::Add, Some(added)) if equality => {
                rule("x + c == d", (cond, inner.operand(0), constant.wrapping_sub(added)))
            }
            (_, _, Op::Add, Some(added)) if cond.is_signed() && inner.flags.contains(Flags::NSW) => {
                let moved = constant.checked_sub(added).filter(|&moved| mode.wrap(moved) == moved)?;
                rule("x + c < d", (cond, inner.operand(0), moved))
            }
            (_, 0, Op::And, Some(mask)) if equality => {
                let shift = self.view(inner.operand(0));
                let is_idle = shift.op == Op::LShr && self.has_one_use(inner.operand(0));
                if !is_idle || !self.is_worth_repeating(inner.operand(0)) {
                    return None;
                }
                let moved = mode.wrap(mask << self.shift_count(&shift)?);
                if !self.target.is_legal_immediate(Op::And, mode, moved) {
                    return None;
                }
                let bits = self.with_int(Op::And, Flags::NONE, shift.operand(0), moved);
                rule("(x >> c) & d == 0", (cond, self.leaf(bits), 0))
            }
            (_, 0, Op::SRem, Some(divisor)) if equality && exact_log2(mode, divisor).is_some() => {
                let low_bits = self.with_int(Op::And, Flags::NONE, inner.operand(0), divisor.wrapping_sub(1));
                rule("x % 2^n == 0", (cond, self.leaf(low_bits), 0))
            }
            _ => None,
        };
        Some(simpler?.map(|(cond, left, constant)| (cond, left, self.func.int(mode, constant))))
    }

    /// The comparison that picks a value from two constants, and those: for true, then for false.
    fn two_valued(&self, value: ExprId) -> Option<(Expr, i64, i64)> {
        // Truth values pass through `bool` and back in unoptimised input, and through shifts in integers of odd widths.
        const MOST_STEPS: usize = 4;
        let (mut value, mut steps) = (value, SmallVec::<[Expr; MOST_STEPS]>::new());
        loop {
            let inner = self.view(value);
            let is_step = match (inner.op, inner.operands()) {
                (Op::Shl | Op::AShr, &[_, by]) => self.int(by).is_some(),
                (op, _) => matches!(op, Op::ZExt | Op::SExt | Op::Trunc),
            };
            if !is_step || steps.len() == MOST_STEPS {
                break;
            }
            steps.push(inner);
            value = inner.operand(0);
        }
        let inner = self.view(value);
        let (test, outcomes) = match (inner.op, inner.operands()) {
            _ if !self.is_worth_repeating(value) => return None,
            (Op::Cmp(_), _) => (inner, [1, 0]),
            (Op::Select, &[test, then, otherwise]) => (self.func[test], [self.int(then)?, self.int(otherwise)?]),
            _ => return None,
        };
        let [when_true, when_false] = outcomes.map(|outcome| {
            steps.iter().rev().try_fold(outcome, |operand, step| {
                let by = step.operands().get(1).and_then(|&by| self.int(by)).unwrap_or(0);
                let bits = [operand, by].map(|each| self.func[step.operand(0)].mode.unsigned(each));
                constant::apply(self.func, step, &bits[..step.operands().len()]).map(|bits| step.mode.wrap(bits as i64))
            })
        });
        Some((test, when_true?, when_false?))
    }

    /// Compares values before their extension, if that then goes and the target can.
    fn narrow_comparison(&mut self, cond: Cond, left: ExprId, right: ExprId) -> Option<Named<Comparison>> {
        let (extension, other) = (self.view(left), self.view(right));
        if !matches!(extension.op, Op::SExt | Op::ZExt) || !self.has_one_use(left) {
            return None;
        }
        let narrow = self.func[extension.operand(0)].mode;
        let cond = match cond {
            _ if extension.op == Op::SExt => cond,
            Cond::Lt => Cond::Ltu,
            Cond::Le => Cond::Leu,
            Cond::Gt => Cond::Gtu,
            Cond::Ge => Cond::Geu,
            _ => cond,
        };
        if !self.target.has_op(Op::Cmp(cond), narrow) {
            return None;
        }
        let right = match other.op {
            Op::Int(value) if extension.op == Op::SExt && narrow.wrap(value) == value => {
                rule("comparison of sext with c", self.func.int(narrow, value))
            }
            Op::Int(value) if extension.op == Op::ZExt && value as u64 <= narrow.mask() => {
                rule("comparison of zext with c", self.func.int(narrow, value))
            }
            op if op == extension.op && self.has_one_use(right) && self.func[other.operand(0)].mode == narrow => {
                rule("comparison of two extensions", other.operand(0))
            }
            _ => None,
        };
        Some(right?.map(|right| (cond, extension.operand(0), right)))
    }

    fn narrow_float_comparison(&mut self, expr: Expr) -> Rewrite {
        let (left, right) = (self.view(expr.operand(0)), self.view(expr.operand(1)));
        if left.op != Op::FExt || !self.has_one_use(expr.operand(0)) {
            return None;
        }
        let right = match self.float(expr.operand(1)) {
            Some(value) if f64::from(value as f32) == value => {
                rule("comparison of fext with c", self.func.float(Mode::F32, value))
            }
            _ if right.op == Op::FExt => rule("comparison of two fexts", right.operand(0)),
            _ => None,
        };
        Some(right?.map(|right| self.build(Expr::new(expr.op, expr.mode, &[left.operand(0), right]))))
    }

    pub(super) fn select(&mut self, expr: Expr) -> Rewrite {
        let (mode, then, otherwise) = (expr.mode, expr.operand(1), expr.operand(2));
        if let Some(value) = self.int(expr.operand(0)) {
            return rule("select on a constant", if value != 0 { then } else { otherwise });
        }
        if then == otherwise {
            return rule("select of equal arms", then);
        }
        let test = self.func[expr.operand(0)];
        let Op::Cmp(cond) = test.op else { return None };
        let (left, right) = (test.operand(0), test.operand(1));
        // An arm that repeats the comparison is a constant.
        let known = |arm: ExprId, holds: Cond| match self.view(arm) {
            repeat if repeat.operands() != [left, right] => None,
            repeat if repeat.op == Op::Cmp(holds) => Some(sub_rule("an arm that repeats the condition", 1)),
            repeat => (repeat.op == Op::Cmp(holds.inverse())).then(|| sub_rule("an arm that denies the condition", 0)),
        };
        let arms = [known(then, cond).or(self.int(then)), known(otherwise, cond.inverse()).or(self.int(otherwise))];
        if let (Some(one @ 1), Some(0)) | (Some(one @ 0), Some(1)) = (arms[0], arms[1]) {
            let truth = self.func.cmp(if one == 1 { cond } else { cond.inverse() }, left, right);
            let op = if mode == Mode::I32 {
                return rule("select of 1 and 0", truth);
            } else if mode > Mode::I32 {
                Op::ZExt
            } else {
                Op::Trunc
            };
            let truth = self.leaf(truth);
            return rule("select of 1 and 0 in another mode", self.unary(op, mode, truth));
        }
        // From here on the select gives `left` where `cond` holds, and `other` where it does not.
        let (cond, other) = match left {
            _ if cond.is_float() => return None,
            _ if left == then => (cond, otherwise),
            _ if left == otherwise => (cond.inverse(), then),
            _ => return None,
        };
        let negates = self.view(other).op == Op::Neg && self.view(other).operand(0) == left;
        let op = match cond {
            Cond::Gt | Cond::Ge if negates && self.int(right) == Some(0) => {
                return rule("select as abs", self.unary(Op::Abs, mode, left));
            }
            _ if other != right => None,
            Cond::Eq => return rule("x == y ? x : y", right),
            Cond::Lt | Cond::Le => rule("select as smin", Op::SMin),
            Cond::Gt | Cond::Ge => rule("select as smax", Op::SMax),
            Cond::Ltu | Cond::Leu => rule("select as umin", Op::UMin),
            Cond::Gtu | Cond::Geu => rule("select as umax", Op::UMax),
            _ => return rule("x != y ? x : y", left),
        };
        Some(op?.map(|op| self.binary(op, left, right)))
    }
}
