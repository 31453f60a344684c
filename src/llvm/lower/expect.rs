//! Turns `__builtin_expect` into branch weights, for IR that LLVM's own pass for that has not seen.

use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::syntax::{Body, Instruction, Opcode, Operand, Value};
use crate::llvm::types::Ty;
use crate::rtl::Cond;

/// The weights of the expected way and of each other, as clang's optimised IR has them.
const USUAL_WEIGHTS: (u32, u32) = (2000, 1);
/// What the weights add up to when a probability is given.
const CERTAIN: f64 = 1_000_000.0;

/// The weights of a terminator that tests an expected value, in LLVM's order.
pub(super) fn weights(body: &Body, terminator: &Instruction) -> Option<Vec<u32>> {
    let (call, expected_way, ways) = match (terminator.opcode, body.operands_of(terminator)) {
        (Opcode::Branch, &[condition, _, _]) => {
            let (call, is_true) = expected_truth(body, condition)?;
            (call, usize::from(!is_true), 2)
        }
        (Opcode::Switch, &[value, _, ref cases @ ..]) => {
            let call = expect_call(body, value)?;
            let expected = call[1].as_int()?;
            let case = cases.chunks_exact(2).position(|case| case[0].as_int() == Some(expected));
            (call, case.map_or(0, |case| case + 1), cases.len() / 2 + 1)
        }
        _ => return None,
    };
    let (likely, unlikely) = match call.get(2) {
        Some(&Operand { ty: Ty::DOUBLE, value: Value::Float(bits) }) => {
            let probability = f64::from_bits(bits).clamp(0.0, 1.0);
            let share = |probability: f64| ((probability * CERTAIN) as u32).max(1);
            (share(probability), share((1.0 - probability) / (ways - 1).max(1) as f64))
        }
        _ => USUAL_WEIGHTS,
    };
    Some((0..ways).map(|way| if way == expected_way { likely } else { unlikely }).collect())
}

/// The arguments of the `llvm.expect` that gives this value.
fn expect_call<'b>(body: &'b Body, value: Operand) -> Option<&'b [Operand]> {
    let call = body.producer(value)?;
    (call.opcode == Opcode::Intrinsic(Intrinsic::Expect)).then(|| body.operands_of(call))
}

/// The same for a condition, which may compare that value with a constant, and what the condition is expected to be.
fn expected_truth<'b>(body: &'b Body, condition: Operand) -> Option<(&'b [Operand], bool)> {
    if let Some(call) = expect_call(body, condition) {
        return Some((call, call[1].as_int()? != 0));
    }
    let comparison = body.producer(condition)?;
    let (Opcode::Compare(cond @ (Cond::Eq | Cond::Ne)), &[value, constant]) =
        (comparison.opcode, body.operands_of(comparison))
    else {
        return None;
    };
    let call = expect_call(body, value)?;
    Some((call, (call[1].as_int()? == constant.as_int()?) == (cond == Cond::Eq)))
}
