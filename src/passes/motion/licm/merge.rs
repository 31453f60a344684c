//! Step 2: merges invariants that compute the same value, which is then hoisted once and is worth the
//! sum of its occurrences.
//!
//! ```text
//! loop: %x = mul %a, %b          ; invariant 0
//!       %y = mul %b, %a          ; invariant 0 too, as `mul` commutes
//!       %u = add.nsw %x, 1       ; invariant 1
//!       %v = add %y, 1           ; invariant 1 too, which loses its `nsw`
//! ```
//!
//! This is value numbering in which an operand that an invariant sets is known by that invariant.

use super::invariants::{Invariant, Invariants, Occurrence, Operand, Status};
use crate::analysis::value_numbers::{Number, ValueNumbers};
use crate::rtl::{ExprId, Flags, Function, HashMap, Inst, Mode, Reg};

impl Invariants {
    /// If an invariant already computes `key`, gives it a further occurrence, whose tree is `root`.
    pub(super) fn merge_with_equal(
        &mut self,
        func: &Function,
        key: Number,
        repeat: Occurrence,
        root: Option<ExprId>,
    ) -> bool {
        let Some(&index) = self.numbering.invariants.get(&key) else { return false };
        let invariant = &mut self.list[index];
        // A copy of an invariant is an occurrence too, and takes no flags from it.
        if let Some(root) = root.filter(|&root| func.as_reg(root).is_none()) {
            invariant.flags = invariant.flags & func[root].flags;
        }
        invariant.occurrences.push(repeat);
        self.record(repeat.inst, Status::Hoistable(index, repeat.motion));
        true
    }

    /// Adds an invariant that is equal to no earlier one.
    pub(super) fn add(&mut self, key: Number, invariant: Invariant) {
        let (index, first) = (self.list.len(), invariant.occurrences[0]);
        self.numbering.of_invariant.push(key);
        self.numbering.invariants.insert(key, index);
        self.record(first.inst, Status::Hoistable(index, first.motion));
        self.list.push(invariant);
    }
}

/// What the invariants of one loop compute.
#[derive(Default)]
pub(super) struct Numbering {
    numbers: ValueNumbers,
    /// The number of each invariant, and the reverse.
    of_invariant: Vec<Number>,
    invariants: HashMap<Number, usize>,
}

impl Numbering {
    /// The number of a register that an invariant reads.
    fn of_reg<'a>(
        known: &'a [Number],
        func: &'a Function,
        operands: &'a [Operand],
    ) -> impl Fn(&mut ValueNumbers, Reg) -> Number {
        move |numbers, reg| {
            let mut setters = operands.iter().filter(|operand| operand.reg == reg).filter_map(|operand| operand.set_by);
            let own = Number::of_leaf(func.reg(reg));
            if func[reg].mode().lanes() == 1 {
                setters.next().map_or(own, |invariant| known[invariant])
            } else {
                // Lanes that are set apart stay in their own register, which then names the value.
                setters.fold(own, |number, invariant| numbers.variant(number, invariant as u32))
            }
        }
    }

    /// The flags of the root are left out, as an invariant keeps those that all its occurrences share.
    pub(super) fn of_tree(&mut self, func: &Function, tree: ExprId, operands: &[Operand]) -> Number {
        self.numbers.of_tree(func, tree, Flags::NONE, &Self::of_reg(&self.of_invariant, func, operands))
    }

    /// The number of an instruction that sets one register.
    pub(super) fn of_inst(&mut self, func: &Function, inst: &Inst, mode: Mode, operands: &[Operand]) -> Number {
        self.numbers.of_inst(func, inst, mode, &Self::of_reg(&self.of_invariant, func, operands))
    }
}
