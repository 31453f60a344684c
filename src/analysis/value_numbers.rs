//! Value numbering: trees get one number if they apply the same operations to operands with the same
//! numbers, in either order where operands commute. The client says what number a register has.

use crate::rtl::{ExprId, Flags, Function, HashMap, Mode, Op, Reg, dense_id};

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
}

impl ValueNumbers {
    pub(crate) fn with_capacity(operations: usize) -> ValueNumbers {
        ValueNumbers { nodes: HashMap::with_capacity_and_hasher(operations, Default::default()) }
    }

    fn intern(&mut self, node: Node) -> Number {
        let next = Number::new(self.nodes.len() * 2 + 1);
        *self.nodes.entry(node).or_insert(next)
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
}
