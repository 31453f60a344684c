//! Takes a compound condition apart.

use crate::rtl::{Cond, ExprId, Function, Op};

/// `first and second` or `first or second`, written with bit operations or as a select of 0 or 1.
///
/// Where the truth of `first` is `deciding`, that of the whole is `decided`. Otherwise it is that of
/// `second`. With `and`, that is exact only if both are 0 or 1; but whatever they are, a whole whose
/// truth is not `decided` shows both that `first` is not `deciding` and the truth of `second`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Connective {
    pub(crate) first: ExprId,
    pub(crate) second: ExprId,
    pub(crate) deciding: bool,
    pub(crate) decided: bool,
}

impl Connective {
    /// The parts of the operation at the root of a tree.
    pub(crate) fn of(func: &Function, tree: ExprId) -> Option<Connective> {
        let (first, second, deciding, decided) = match (func[tree].op, func[tree].operands()) {
            (Op::And, &[first, second]) => (first, second, false, false),
            (Op::Or, &[first, second]) => (first, second, true, true),
            (Op::Select, &[first, then, otherwise]) => match (func.as_int(then), func.as_int(otherwise)) {
                (Some(value @ (0 | 1)), None) => (first, otherwise, true, value == 1),
                (None, Some(value @ (0 | 1))) => (first, then, false, value == 1),
                _ => return None,
            },
            _ => return None,
        };
        Some(Connective { first, second, deciding, decided })
    }
}

/// For `value != 0` or `value == 0`, the value and its truth where the comparison holds.
pub(crate) fn tested_against_zero(func: &Function, test: ExprId) -> Option<(ExprId, bool)> {
    match (func[test].op, func[test].operands()) {
        (Op::Cmp(cond @ (Cond::Eq | Cond::Ne)), &[value, zero]) if func.as_int(zero) == Some(0) => {
            Some((value, cond == Cond::Ne))
        }
        _ => None,
    }
}
