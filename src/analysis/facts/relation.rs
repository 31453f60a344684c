//! When one integer comparison, or the bounds of its operands, decides another.

use crate::rtl::Cond;

/// The least and the greatest value that an integer may have.
pub(crate) type Bounds = (i128, i128);

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;

/// The orders of its operands under which an integer condition holds.
fn accepted(cond: Cond) -> u8 {
    match cond {
        Cond::Eq => EQUAL,
        Cond::Ne => LESS | GREATER,
        Cond::Lt | Cond::Ltu => LESS,
        Cond::Le | Cond::Leu => LESS | EQUAL,
        Cond::Gt | Cond::Gtu => GREATER,
        _ => GREATER | EQUAL,
    }
}

fn decide(cond: Cond, possible: u8) -> Option<bool> {
    match possible & accepted(cond) {
        0 => Some(false),
        both => (both == possible).then_some(true),
    }
}

/// The outcome of an integer comparison between values with these bounds, which are signed if it is.
pub(crate) fn decide_by_bounds(cond: Cond, left: Bounds, right: Bounds) -> Option<bool> {
    let when = |possible: bool, order: u8| if possible { order } else { 0 };
    let meet = left.0 <= right.1 && right.0 <= left.1;
    decide(cond, when(left.0 < right.1, LESS) | when(meet, EQUAL) | when(left.1 > right.0, GREATER))
}

/// The outcome of `asked` where `known` holds between the same operands.
pub(crate) fn decide_by_relation(known: Cond, asked: Cond) -> Option<bool> {
    if known == asked || known == asked.inverse() {
        return Some(known == asked);
    }
    let mixed = (known.is_signed() && asked.is_unsigned()) || (known.is_unsigned() && asked.is_signed());
    if mixed || known.is_float() || asked.is_float() { None } else { decide(asked, accepted(known)) }
}
