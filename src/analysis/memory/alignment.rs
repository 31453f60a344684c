//! What divides an address.

use crate::dataflow::Chains;
use crate::rtl::{ExprId, Function, Globals, MemId, Op};

/// How many definitions are looked through.
const DEEPEST_DEFINITION: u32 = 5;
/// No access needs more than 2 to this power.
const MOST_ZEROS: u32 = 6;

/// What an access says of its address, or what the sum that makes the address shows, if that is more.
pub(crate) fn known_align(func: &Function, globals: &Globals, chains: &Chains, address: ExprId, mem: MemId) -> u32 {
    func[mem].align.max(1 << low_zeros(func, globals, chains, address, DEEPEST_DEFINITION).min(MOST_ZEROS))
}

/// How many low bits of an integer are zero, unless it is poison.
fn low_zeros(func: &Function, globals: &Globals, chains: &Chains, value: ExprId, depth: u32) -> u32 {
    let is_defined = func.as_reg(value).and_then(|reg| chains.def_inst(reg)).is_some_and(|inst| func.has_inst(inst));
    let expr = &func[if is_defined { chains.expand(func, value) } else { value }];
    let operand = |index: usize| low_zeros(func, globals, chains, expr.operand(index), depth - 1);
    match expr.op {
        Op::Int(value) => value.trailing_zeros(),
        Op::Slot(slot) => func[slot].align.ilog2(),
        Op::Symbol(symbol) => globals[symbol].final_data().map_or(0, |data| data.align.ilog2()),
        _ if depth == 0 => 0,
        Op::Add | Op::Sub | Op::Or => operand(0).min(operand(1)),
        Op::And => operand(0).max(operand(1)),
        Op::Mul => operand(0) + operand(1),
        Op::Shl => operand(0) + func.as_int(expr.operand(1)).map_or(0, |amount| amount.clamp(0, 64) as u32),
        Op::ZExt | Op::SExt => operand(0),
        _ => 0,
    }
}
