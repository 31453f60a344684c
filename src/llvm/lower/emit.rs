//! Appends flat RTL: every operation gets a register of its own, set once.

use smallvec::SmallVec;

use crate::rtl::{BlockId, Cond, Expr, ExprId, Flags, Function, HashMap, Id, Inst, Mode, Op, Origin, Reg};

/// The leaves that hold one value.
pub(super) type Parts = SmallVec<[ExprId; 4]>;

pub(super) struct Emitter<'a> {
    pub func: Function,
    pub block: BlockId,
    pub origin: Origin,
    /// For new registers; empty for none.
    pub name: &'a str,
    /// For each limb that only extends the sign of another, that other.
    pub sign_limbs: HashMap<ExprId, ExprId>,
    /// For each vector of `i1` that was converted to the usual form of its type, what it was before.
    pub original_masks: HashMap<Parts, Parts>,
}

impl<'a> Emitter<'a> {
    pub fn new(mut func: Function) -> Emitter<'a> {
        let (sign_limbs, original_masks) = Default::default();
        Emitter { block: func.new_block(), func, origin: Origin::default(), name: "", sign_limbs, original_masks }
    }

    #[inline]
    pub fn mode(&self, value: ExprId) -> Mode {
        self.func[value].mode
    }

    #[inline]
    pub fn push(&mut self, inst: impl Into<Inst>) {
        self.func.push(self.block, inst.into().at(self.origin));
    }

    #[inline]
    pub fn new_reg(&mut self, mode: Mode) -> Reg {
        if self.name.is_empty() { self.func.new_reg(mode) } else { self.func.named_reg(mode, self.name) }
    }

    /// A new register with the value that a tree has now.
    #[inline]
    pub fn assign(&mut self, tree: ExprId) -> ExprId {
        let reg = self.new_reg(self.mode(tree));
        self.push(Inst::set(reg, tree));
        self.func.reg(reg)
    }

    /// A leaf for the value of a tree.
    #[inline]
    pub fn leaf(&mut self, tree: ExprId) -> ExprId {
        if self.func[tree].is_leaf() { tree } else { self.assign(tree) }
    }

    #[inline]
    pub fn apply(&mut self, op: Op, flags: Flags, mode: Mode, operands: &[ExprId]) -> ExprId {
        let tree = self.func.intern(Expr::new(op, mode, operands).with_flags(flags));
        self.assign(tree)
    }

    pub fn unary(&mut self, op: Op, operand: ExprId) -> ExprId {
        self.apply(op, Flags::NONE, self.mode(operand), &[operand])
    }

    pub fn convert(&mut self, op: Op, mode: Mode, operand: ExprId) -> ExprId {
        self.apply(op, Flags::NONE, mode, &[operand])
    }

    fn is_constant(&self, value: ExprId) -> bool {
        matches!(self.func[value].op, Op::Int(_) | Op::Float(_))
    }

    /// A binary operation. Those that the expansion of wide integers makes needless are left out.
    pub fn flagged(&mut self, op: Op, flags: Flags, left: ExprId, right: ExprId) -> ExprId {
        let (left, right) = if op.is_commutative() && self.is_constant(left) { (right, left) } else { (left, right) };
        match (op, self.func.as_int(left), self.func.as_int(right)) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr, _, Some(0))
            | (Op::Shl | Op::LShr | Op::AShr, Some(0), _)
            | (Op::And, _, Some(-1))
            | (Op::Mul, _, Some(1)) => left,
            (Op::And | Op::Mul | Op::UMulHigh, _, Some(0)) => right,
            (Op::And, Some(a), Some(b)) => self.func.int(self.mode(left), a & b),
            _ => self.apply(op, flags, self.mode(left), &[left, right]),
        }
    }

    pub fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.flagged(op, Flags::NONE, left, right)
    }

    pub fn with_int(&mut self, op: Op, left: ExprId, right: impl Into<i64>) -> ExprId {
        let right = self.func.int(self.mode(left), right.into());
        self.binary(op, left, right)
    }

    /// Extends or truncates an integer to `mode`.
    pub fn resize_part(&mut self, value: ExprId, mode: Mode, signed: bool, flags: Flags) -> ExprId {
        let from = self.mode(value);
        match self.func.as_int(value) {
            _ if from == mode => value,
            Some(constant) => self.func.int(mode, if signed { constant } else { from.unsigned(constant) as i64 }),
            None if mode < from => self.apply(Op::Trunc, flags & (Flags::NSW | Flags::NUW), mode, &[value]),
            None if signed => self.convert(Op::SExt, mode, value),
            None => self.apply(Op::ZExt, flags & Flags::NNEG, mode, &[value]),
        }
    }

    /// Zero-extends or truncates an integer to `mode`.
    pub fn fit(&mut self, value: ExprId, mode: Mode) -> ExprId {
        self.resize_part(value, mode, false, Flags::NONE)
    }

    /// A comparison, not yet in a register: a branch or a select can take it as it is.
    pub fn test(&mut self, cond: Cond, left: ExprId, right: ExprId) -> ExprId {
        if self.is_constant(left) {
            self.func.cmp(cond.swapped(), right, left)
        } else {
            self.func.cmp(cond, left, right)
        }
    }

    pub fn test_int(&mut self, cond: Cond, left: ExprId, right: impl Into<i64>) -> ExprId {
        let right = self.func.int(self.mode(left), right.into());
        self.test(cond, left, right)
    }

    /// 0 or 1, in a register.
    pub fn truth(&mut self, cond: Cond, left: ExprId, right: ExprId) -> ExprId {
        let test = self.test(cond, left, right);
        self.assign(test)
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        if then == otherwise {
            return then;
        }
        self.apply(Op::Select, Flags::NONE, self.mode(then), &[condition, then, otherwise])
    }

    pub fn select_parts(&mut self, condition: ExprId, then: &[ExprId], otherwise: &[ExprId]) -> Parts {
        then.iter().zip(otherwise).map(|(&then, &otherwise)| self.select(condition, then, otherwise)).collect()
    }

    pub fn freeze(&mut self, value: ExprId) -> ExprId {
        if self.func.has_register(value) { self.unary(Op::Freeze, value) } else { value }
    }

    /// The same bits in a mode of the same size.
    pub fn reinterpret(&mut self, value: ExprId, mode: Mode) -> ExprId {
        if self.mode(value) == mode { value } else { self.convert(Op::Bitcast, mode, value) }
    }

    /// Deletes unused arithmetic: comparisons and offsets that were folded into all their users, and
    /// the unused limbs of wide integers. `order` puts definitions before uses, except for `phi_regs`.
    pub fn sweep(&mut self, order: impl DoubleEndedIterator<Item = BlockId>, phi_regs: impl Iterator<Item = Reg>) {
        let func = &mut self.func;
        let mut used = vec![false; func.reg_bound()];
        phi_regs.for_each(|reg| used[reg.index()] = true);
        let mut dead = vec![false; func.inst_bound()];
        for block in order.rev() {
            let mut any_dead = false;
            for &id in func[block].insts.iter().rev() {
                if func[id].as_set().is_some_and(|(reg, value)| !used[reg.index()] && func.is_speculatable(value)) {
                    (dead[id.index()], any_dead) = (true, true);
                } else {
                    func.for_each_use(&func[id], |reg, _| used[reg.index()] = true);
                }
            }
            if any_dead {
                func.retain_insts(block, |id, _| !dead[id.index()]);
            }
        }
    }
}
