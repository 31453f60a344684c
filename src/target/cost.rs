//! What instructions cost, and the questions that passes ask before there are instructions.

use std::ops::{Add, AddAssign, Mul};

use super::{Abi, Target};
use crate::rtl::{ExprId, Function, Globals, Inst, InstKind, Mode, Op};

/// The price of some code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// Time, where a simple one-cycle instruction takes 4.
    pub speed: u32,
    /// In bytes.
    pub size: u32,
}

impl Cost {
    /// Nothing.
    pub const ZERO: Cost = Cost { speed: 0, size: 0 };
    /// A typical one-cycle instruction.
    pub const SIMPLE: Cost = Cost { speed: 4, size: 4 };
}

impl Add for Cost {
    type Output = Cost;

    #[inline]
    fn add(self, other: Cost) -> Cost {
        Cost { speed: self.speed.saturating_add(other.speed), size: self.size.saturating_add(other.size) }
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Cost) {
        *self = *self + other;
    }
}

impl Mul<u32> for Cost {
    type Output = Cost;

    fn mul(self, times: u32) -> Cost {
        Cost { speed: self.speed.saturating_mul(times), size: self.size.saturating_mul(times) }
    }
}

/// An address of the form `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressShape {
    /// In bytes.
    pub offset: i64,
    /// 0 when there is no index.
    pub scale: u64,
}

/// Legality and cost.
impl Target {
    /// Whether the machine has this instruction.
    pub fn is_legal(&self, func: &Function, _globals: &Globals, inst: &Inst) -> bool {
        !inst.any_tree(|tree| func.tree_size(tree) > 4)
    }

    /// The cost of the instruction's pattern, or, if it is not legal, an estimate of what it becomes.
    pub fn inst_cost(&self, func: &Function, _globals: &Globals, inst: &Inst) -> Cost {
        fn tree(target: &Target, func: &Function, id: ExprId) -> Cost {
            let own = if func[id].is_leaf() { Cost::ZERO } else { target.op_cost(func[id].op, func[id].mode) };
            func[id].operands().iter().fold(own, |sum, &operand| sum + tree(target, func, operand))
        }
        let mut cost =
            if let InstKind::Opaque(op) = &inst.kind { Cost { speed: op.cost, size: 4 } } else { Cost::ZERO };
        inst.for_each_tree(|id| cost += tree(self, func, id));
        cost.max(Cost::SIMPLE)
    }

    /// The cost of one operation on registers, whose result has this mode; for a comparison, whose
    /// operands have. It is an estimate where the machine lacks the operation.
    pub fn op_cost(&self, op: Op, mode: Mode) -> Cost {
        let cycles = match op {
            _ if op.is_division() => 20,
            Op::FDiv | Op::Sqrt => 14,
            Op::Mul | Op::SMulHigh | Op::UMulHigh => 3,
            Op::Load(_) => 2,
            _ if mode.is_float() => 4,
            _ => 1,
        };
        Cost { speed: 4 * cycles, size: 4 }
    }

    /// Whether a pattern does this operation, so that it needs no expansion. Modes are as for
    /// [`Target::op_cost`].
    pub fn has_op(&self, op: Op, _mode: Mode) -> bool {
        op != Op::Select || self.abi != Some(Abi::Lp64d)
    }

    /// The cost of putting the constant with these bits in a register.
    pub fn constant_cost(&self, mode: Mode, _bits: u64) -> Cost {
        if mode.is_float() { Cost::SIMPLE * 2 } else { Cost::SIMPLE }
    }

    /// Whether the operation can take this constant as its right operand at no further cost.
    pub fn is_legal_immediate(&self, _op: Op, _mode: Mode, value: i64) -> bool {
        (-2048..2048).contains(&value)
    }

    /// Whether loads and stores of this mode can use such an address.
    pub fn is_legal_address(&self, shape: AddressShape, access: Mode) -> bool {
        let small = (-2048..2048).contains(&shape.offset);
        match self.abi {
            Some(Abi::SysV) => i32::try_from(shape.offset).is_ok() && matches!(shape.scale, 0 | 1 | 2 | 4 | 8),
            Some(Abi::Aapcs64) if shape.scale != 0 => {
                shape.offset == 0 && (shape.scale == 1 || shape.scale == access.bytes().into())
            }
            _ => small && shape.scale == 0,
        }
    }

    /// Whether a load or store of this mode can also add `step` to its address register.
    pub fn allows_post_increment(&self, _access: Mode, step: i64) -> bool {
        self.abi == Some(Abi::Aapcs64) && (-256..256).contains(&step)
    }

    /// Whether an add or subtract also sets what a branch needs to compare its result with zero.
    pub fn compares_with_zero_free(&self) -> bool {
        matches!(self.abi, Some(Abi::SysV | Abi::Aapcs64))
    }

    /// Whether one instruction compares two registers and branches.
    pub fn fuses_compare_and_branch(&self) -> bool {
        !self.compares_with_zero_free()
    }

    /// Whether this extension of a value just computed in `from` needs no instruction.
    pub fn extension_is_free(&self, op: Op, from: Mode, to: Mode) -> bool {
        (from, to) == (Mode::I32, Mode::I64) && (op == Op::SExt) == (self.abi == Some(Abi::Lp64d))
    }
}
