//! Evaluation at compile time, shared by the passes that find constants.

use crate::rtl::{BlockId, Cond, Evaluated, Expr, ExprId, Flags, Function, InstKind, Mode, Op, Reg, Shape, evaluate};

/// The exponent of a constant that is a power of two when read as unsigned.
pub(super) fn exact_log2(mode: Mode, value: i64) -> Option<i64> {
    let value = mode.unsigned(value);
    value.is_power_of_two().then(|| value.trailing_zeros().into())
}

/// The bits of one node, from those of its operands. An operation that fails, gives poison whatever
/// its flags, or makes a NaN, whose bits are the machine's choice, is left for run time.
pub(super) fn apply(func: &Function, expr: &Expr, operands: &[u64]) -> Option<u64> {
    if !expr.mode.is_int() && !expr.mode.is_float() {
        return None;
    }
    let from = expr.operands().first().map_or(expr.mode, |&operand| func[operand].mode);
    let Evaluated::Value(bits) = evaluate(expr.op, Flags::NONE, expr.mode, from, operands) else { return None };
    let is_nan = match expr.mode {
        Mode::F32 => f32::from_bits(bits as u32).is_nan(),
        Mode::F64 => f64::from_bits(bits).is_nan(),
        _ => false,
    };
    let moves_bits = expr.op.shape() == Shape::Leaf || matches!(expr.op, Op::Bitcast | Op::FNeg | Op::FAbs);
    (!is_nan || moves_bits).then_some(bits)
}

/// The bits of a tree, if the registers that `value_of` knows decide them.
pub(crate) fn value_of_tree(func: &Function, tree: ExprId, value_of: &impl Fn(Reg) -> Option<u64>) -> Option<u64> {
    let expr = &func[tree];
    match (expr.op, expr.operands()) {
        (Op::Reg(reg), _) => value_of(reg),
        (Op::Int(value), _) => Some(expr.mode.unsigned(value)),
        (Op::Load(_), _) => None,
        (Op::Select, &[condition, then, otherwise]) => match value_of_tree(func, condition, value_of) {
            Some(truth) => value_of_tree(func, if truth != 0 { then } else { otherwise }, value_of),
            None => {
                let bits = value_of_tree(func, then, value_of)?;
                (value_of_tree(func, otherwise, value_of)? == bits).then_some(bits)
            }
        },
        (_, operands) => {
            let mut bits = [0; 3];
            for (slot, &operand) in bits.iter_mut().zip(operands) {
                *slot = value_of_tree(func, operand, value_of)?;
            }
            apply(func, expr, &bits[..operands.len()])
        }
    }
}

/// Where a conditional terminator goes, if the registers that `value_of` knows decide it.
pub(crate) fn decided_target(
    func: &Function,
    terminator: &InstKind,
    value_of: &impl Fn(Reg) -> Option<u64>,
) -> Option<BlockId> {
    let value = |tree: ExprId| if func.has_volatile(tree) { None } else { value_of_tree(func, tree, value_of) };
    match terminator {
        InstKind::Branch { condition, targets, .. } => Some(targets[usize::from(value(*condition)? == 0)]),
        InstKind::Switch(switch) => {
            let tested = func[switch.value].mode.wrap(value(switch.value)? as i64);
            Some(switch.cases.iter().find(|case| case.0 == tested).map_or(switch.default, |case| case.1))
        }
        InstKind::Table { index, targets } => targets.get(usize::try_from(value(*index)?).ok()?).copied(),
        _ => None,
    }
}

/// Whether this operand of `fmin` or `fmax` is a constant that is the right result whenever the other does not beat
/// it. NaN is not, nor is the zero that loses to the other zero.
pub(crate) fn is_plain_bound(func: &Function, op: Op, bound: ExprId) -> bool {
    let bits = match (op, func[bound].op) {
        (Op::FMin | Op::FMax, Op::Float(bits)) => bits,
        (Op::FMin | Op::FMax, Op::Uniform(bits)) => bits as u64,
        _ => return false,
    };
    let mode = func[bound].mode.element();
    let losing_zero = if op == Op::FMin { 0 } else { 1 << (mode.bits() - 1) };
    bits != losing_zero && Cond::FOrd.holds(mode, bits, bits)
}
