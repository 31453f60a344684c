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
use crate::rtl::{Dest, ExprId, Flags, Function, HashMap, Inst, InstKind, Mode, Op, Reg};

impl Invariants {
    /// If an invariant already computes `key`, gives it a further occurrence, whose tree is `root`.
    pub(super) fn merge_with_equal(
        &mut self,
        func: &Function,
        key: Key,
        repeat: Occurrence,
        root: Option<ExprId>,
    ) -> bool {
        let Some(index) = self.numbering.class(key) else { return false };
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
    pub(super) fn add(&mut self, key: Key, invariant: Invariant) {
        let (index, first) = (self.list.len(), invariant.occurrences[0]);
        self.numbering.found_class(key, index);
        self.record(first.inst, Status::Hoistable(index, first.motion));
        self.list.push(invariant);
    }
}

/// Numbers of classes are odd, and numbers of trees even.
type Number = u32;

#[derive(Default)]
pub(super) struct Numbering {
    trees: HashMap<(Op, Mode, Flags, [Number; 3]), Number>,
    /// Calls and opaque instructions, with numbers for their trees.
    others: HashMap<(InstKind, Mode), Number>,
    /// The class that computes each numbered thing.
    classes: Vec<Option<usize>>,
}

/// What an invariant computes, up to equivalence.
#[derive(Clone, Copy)]
pub(super) struct Key(Number);

impl Numbering {
    pub(super) fn clear(&mut self) {
        // A table that one huge loop has grown would be slow to clear for each small one.
        if self.trees.capacity() > 256 {
            *self = Numbering::default();
        }
        self.trees.clear();
        self.others.clear();
        self.classes.clear();
    }

    fn fresh(classes: &mut Vec<Option<usize>>) -> Number {
        classes.push(None);
        (classes.len() as Number - 1) * 2
    }

    fn number(&mut self, func: &Function, tree: ExprId, flags: Flags, operands: &[Operand]) -> Number {
        let expr = &func[tree];
        if let Op::Reg(reg) = expr.op {
            let mut sources = operands.iter().filter(|operand| operand.reg == reg).map(|operand| operand.set_by);
            // Lanes that are set apart stay in their own register, which then names the value.
            if let Some(Some(class)) = sources.next().filter(|_| expr.mode.lanes() == 1) {
                return class as Number * 2 + 1;
            } else if expr.mode.lanes() > 1 {
                let classes = operands.iter().filter(|operand| operand.reg == reg).filter_map(|operand| operand.set_by);
                let name = self.intern((expr.op, expr.mode, flags, [0; 3]));
                return classes
                    .fold(name, |name, class| self.intern((expr.op, expr.mode, flags, [name, class as Number, 1])));
            }
        }
        let mut numbers = [0; 3];
        for (number, &operand) in numbers.iter_mut().zip(expr.operands()) {
            *number = self.number(func, operand, func[operand].flags, operands);
        }
        let mut op = expr.op;
        if numbers[0] > numbers[1] && (op.is_commutative() || matches!(op, Op::Cmp(_))) {
            numbers.swap(0, 1);
            if let Op::Cmp(cond) = &mut op {
                *cond = cond.swapped();
            }
        }
        self.intern((op, expr.mode, flags, numbers))
    }

    fn intern(&mut self, node: (Op, Mode, Flags, [Number; 3])) -> Number {
        *self.trees.entry(node).or_insert_with(|| Self::fresh(&mut self.classes))
    }

    /// The key of a tree. The flags of its root are left out, as a class keeps those that all share.
    pub(super) fn of_tree(&mut self, func: &Function, tree: ExprId, operands: &[Operand]) -> Key {
        Key(self.number(func, tree, Flags::NONE, operands))
    }

    /// The key of an instruction that sets one register.
    pub(super) fn of_inst(&mut self, func: &Function, inst: &Inst, mode: Mode, operands: &[Operand]) -> Key {
        if let Some((_, src)) = inst.as_set() {
            return self.of_tree(func, src, operands);
        }
        let mut whole = true;
        inst.for_each_dest(|dest| whole &= matches!(dest, Dest::Reg(_)));
        if !whole {
            return Key(Self::fresh(&mut self.classes));
        }
        let mut shape = inst.clone();
        shape.map_trees(|tree| ExprId(self.number(func, tree, func[tree].flags, operands)));
        shape.map_dest_regs(|_| Reg(0));
        Key(*self.others.entry((shape.kind, mode)).or_insert_with(|| Self::fresh(&mut self.classes)))
    }

    /// The class that already computes this.
    pub(super) fn class(&self, Key(number): Key) -> Option<usize> {
        let index = number as usize / 2;
        if number % 2 == 1 { Some(index) } else { self.classes[index] }
    }

    pub(super) fn found_class(&mut self, Key(number): Key, class: usize) {
        self.classes[number as usize / 2] = Some(class);
    }
}
