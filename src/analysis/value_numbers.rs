//! Value numbering: trees get one number if they apply the same operations to operands with the same
//! numbers, in either order where operands commute. The client says what number a register has.

use crate::rtl::{Dest, ExprId, Flags, Function, HashMap, Inst, InstKind, Mode, Op, Reg, dense_id};

dense_id! {
    /// Those of leaves are even and need no table; all others are odd.
    pub(crate) Number;
}

impl Number {
    /// The number of a constant, or of a register that has one value wherever the client looks.
    pub(crate) fn of_leaf(leaf: ExprId) -> Number {
        Number(leaf.0 * 2)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Operation(Op, Mode, Flags, [Number; 3]),
    Variant(Number, u32),
}

#[derive(Default)]
pub(crate) struct ValueNumbers {
    nodes: HashMap<Node, Number>,
    /// Calls and opaque instructions, with numbers in place of their trees.
    insts: HashMap<(InstKind, Mode), Number>,
    count: usize,
}

impl ValueNumbers {
    pub(crate) fn with_capacity(operations: usize) -> ValueNumbers {
        ValueNumbers { nodes: HashMap::with_capacity_and_hasher(operations, Default::default()), ..Self::default() }
    }

    fn fresh(count: &mut usize) -> Number {
        *count += 1;
        Number::new(*count * 2 - 1)
    }

    fn intern(&mut self, node: Node) -> Number {
        *self.nodes.entry(node).or_insert_with(|| Self::fresh(&mut self.count))
    }

    /// A number for each `tag`, such as for each of the values that one register holds in turn.
    pub(crate) fn variant(&mut self, number: Number, tag: u32) -> Number {
        self.intern(Node::Variant(number, tag))
    }

    /// The number of a tree whose root had these `flags`. A client that keeps only the flags that
    /// equal operations share gives none.
    pub(crate) fn of_tree(
        &mut self,
        func: &Function,
        tree: ExprId,
        flags: Flags,
        of_reg: &impl Fn(&mut ValueNumbers, Reg) -> Number,
    ) -> Number {
        let expr = &func[tree];
        if expr.is_leaf() {
            return func.as_reg(tree).map_or(Number::of_leaf(tree), |reg| of_reg(self, reg));
        }
        let (mut op, mut operands) = (expr.op, [Number(0); 3]);
        for (number, &operand) in operands.iter_mut().zip(expr.operands()) {
            *number = self.of_tree(func, operand, func[operand].flags, of_reg);
        }
        if operands[0] > operands[1] && (op.is_commutative() || matches!(op, Op::Cmp(_))) {
            operands.swap(0, 1);
            if let Op::Cmp(cond) = &mut op {
                *cond = cond.swapped();
            }
        }
        self.intern(Node::Operation(op, expr.mode, flags, operands))
    }

    /// The number of what an instruction without effects puts in its one register, of this mode. The
    /// flags of a root are left out, and a write to part of a register equals no other.
    pub(crate) fn of_inst(
        &mut self,
        func: &Function,
        inst: &Inst,
        mode: Mode,
        of_reg: &impl Fn(&mut ValueNumbers, Reg) -> Number,
    ) -> Number {
        if let Some((_, src)) = inst.as_set() {
            return self.of_tree(func, src, Flags::NONE, of_reg);
        }
        let mut is_whole = true;
        inst.for_each_dest(|dest| is_whole &= matches!(dest, Dest::Reg(_)));
        if !is_whole {
            return Self::fresh(&mut self.count);
        }
        let mut shape = inst.clone();
        shape.map_trees(|tree| ExprId(self.of_tree(func, tree, func[tree].flags, of_reg).0));
        shape.map_dest_regs(|_| Reg(0));
        *self.insts.entry((shape.kind, mode)).or_insert_with(|| Self::fresh(&mut self.count))
    }
}
