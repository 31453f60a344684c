//! Checks that each `musttail` call can be a jump.

use crate::llvm::syntax::{Body, Instruction, Opcode};
use crate::llvm::{Fault, Result};
use crate::rtl::{Function, Op};

/// `func` is what has been made of `body`.
pub(super) fn check(body: &Body, func: &Function) -> Result<()> {
    if !body.calls.iter().any(|site| site.must_tail) {
        return Ok(());
    }
    let must_tail = |it: &Instruction| matches!(it.opcode, Opcode::Call(site) if body.calls[site as usize].must_tail);
    let refusal = |rule: &str| Fault::new(format!("a `musttail` call must {rule}"));
    let mut first = None;
    for (index, call) in body.instructions.iter().enumerate().filter(|(_, instruction)| must_tail(instruction)) {
        first = first.or(Some(call.offset));
        if !returns_result(body, call, &body.instructions[index + 1..]) {
            return Err(refusal("be followed only by the return of its result").at(call.offset));
        }
    }
    let checked = func.must_tail_calls().try_for_each(|(block, place)| func.check_must_tail(block, place));
    checked.map_err(|rule| refusal(rule).at(first.unwrap_or_default()))
}

/// With typed pointers, a cast may come between.
fn returns_result(body: &Body, call: &Instruction, rest: &[Instruction]) -> bool {
    let takes = |user: &Instruction, from: &Instruction| {
        body.operands_of(user).first().map(|operand| operand.as_local()) == from.result.map(Some)
    };
    match rest {
        [cast, exit, ..] if cast.opcode == Opcode::Cast(Op::Bitcast) && cast.ty == call.ty => {
            exit.opcode == Opcode::Return && takes(cast, call) && takes(exit, cast)
        }
        [exit, ..] => exit.opcode == Opcode::Return && takes(exit, call),
        [] => false,
    }
}
