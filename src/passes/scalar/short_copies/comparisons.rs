//! A short `memcmp` or `bcmp` becomes loads, if all that matters is whether its two sides are equal.
//!
//! ```text
//! %r = call @memcmp(%p, %q, 6)            %a = xor (load.i32 [%p]), (load.i32 [%q])
//! branch (eq %r, 0), same, other    =>    %b = xor (load.i16 [%p + 4]), (load.i16 [%q + 4])
//!                                         %r = ne (or %a, (zext %b)), 0
//! ```

use super::{facts_of, is_address, plain_call};
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, User};
use crate::passes::Context;
use crate::rtl::{Cond, ExprId, Function, Inst, InstId, Mode, Op, Reg, pieces};

/// Each piece is two loads and two operations, and the library would stop at the first difference.
const MOST_PIECES: usize = 4;

pub(super) struct Comparison {
    pub(super) call: InstId,
    result: Reg,
    sides: [ExprId; 2],
    pieces: Vec<(u64, Mode)>,
}

impl Comparison {
    pub(super) fn new(func: &Function, cx: &Context<'_>, id: InstId) -> Option<Comparison> {
        let (call, callee, [left, right, length]) = plain_call(func, cx, id)?;
        let (&[result], "memcmp" | "bcmp") = (&call.results[..], callee.name()) else { return None };
        let attributes = &cx.globals[func.symbol].attributes;
        let is_library = !cx.defines_library && !attributes.no_builtins && !call.effects.writes_memory;
        if !is_library
            || func[result].mode() != Mode::I32
            || !is_address(func, cx, left)
            || !is_address(func, cx, right)
        {
            return None;
        }
        let widest = if attributes.strict_align { Mode::I8 } else { cx.target.pointer_mode() };
        let pieces: Vec<_> = pieces(u64::try_from(func.as_int(length)?).ok()?, widest).take(MOST_PIECES + 1).collect();
        let most = if cx.for_size { 1 } else { MOST_PIECES };
        (1..=most).contains(&pieces.len()).then_some(Comparison { call: id, result, sides: [left, right], pieces })
    }

    /// Whether the result is only tested for zero.
    pub(super) fn is_for_equality(&self, func: &Function, chains: &Chains) -> bool {
        let only_tests = |user: &User| match *user {
            User::Inst(inst) => !func[inst].any_tree(|tree| self.needs_more_than_zero(func, tree)),
            User::Merge(_) => false,
        };
        chains.ssa_value(self.result).is_some_and(|value| chains.users(value).iter().all(only_tests))
    }

    fn needs_more_than_zero(&self, func: &Function, tree: ExprId) -> bool {
        match (func[tree].op, func[tree].operands()) {
            (Op::Reg(reg), _) => reg == self.result,
            (Op::Cmp(Cond::Eq | Cond::Ne), &[left, right]) if func[left].is_leaf() && func.as_int(right) == Some(0) => {
                false
            }
            (_, operands) => operands.iter().any(|&operand| self.needs_more_than_zero(func, operand)),
        }
    }

    pub(super) fn expand(&self, func: &mut Function, edits: &mut EditCursor) {
        let mut compute = |func: &mut Function, tree: ExprId| {
            let reg = func.new_reg(func[tree].mode);
            edits.insert_before(func, self.call, Inst::set(reg, tree));
            func.reg(reg)
        };
        let (widest, mut differences) = (self.pieces[0].1, None);
        for &(offset, mode) in &self.pieces {
            let [left, right] = self.sides.map(|base| {
                let address = func.with_offset(base, offset as i64);
                let load = func.load(mode, address, facts_of(func, base).at_offset(offset));
                compute(func, load)
            });
            let mut tree = func.binary(Op::Xor, left, right);
            if mode != widest {
                let narrow = compute(func, tree);
                tree = func.convert(Op::ZExt, widest, narrow);
            }
            if let Some(earlier) = differences {
                let difference = compute(func, tree);
                tree = func.binary(Op::Or, earlier, difference);
            }
            differences = Some(compute(func, tree));
        }
        let zero = func.int(widest, 0);
        let test = func.cmp(Cond::Ne, differences.unwrap_or(zero), zero);
        edits.insert_before(func, self.call, Inst::set(self.result, test));
        edits.remove(self.call);
    }
}
