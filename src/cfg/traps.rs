//! Spells the failure of a `precise` instruction as a test and a trap, for a machine that would carry on.
//!
//! ```text
//! %q = udiv %a, %b precise    =>         branch (eq %b, 0), trap, next
//!                                  next: %q = udiv %a, %b
//!                                  trap: unreachable precise
//! ```
//!
//! Each instruction gets a trap of its own, with its origin. Tests compare registers, so a selected function stays so.

use crate::rtl::{AtomicOp, BlockId, Cond, ExprId, Function, Inst, InstId, InstKind, Mode, Op, Opaque, Origin};

/// Whether an instruction is precise and may fail in a way that a test can foresee. No test foresees a bad access.
#[cfg(feature = "backend")]
pub(crate) fn has_testable_failure(func: &Function, inst: &Inst) -> bool {
    inst.precise
        && match &inst.kind {
            InstKind::Table { .. } | InstKind::IndirectJump { .. } => true,
            InstKind::Opaque(opaque) => atomic_size(func, opaque) > 1,
            _ => inst.any_tree(|tree| func.has_unsafe_division(tree)),
        }
}

/// Puts tests before the instructions that are chosen, each of which has a testable failure.
pub(crate) fn spell_traps(func: &mut Function, is_chosen: impl Fn(&Function, &Inst) -> bool) {
    for mut block in func.layout().to_vec() {
        for id in std::mem::take(&mut func[block].insts) {
            if is_chosen(func, &func[id]) {
                let (trap, origin) = (func.new_block(), func[id].origin);
                func.push(trap, Inst { precise: true, ..Inst::from(InstKind::Unreachable).at(origin) });
                let mut tests = Tests { func, block, trap, origin };
                tests.instruction(id);
                block = tests.block;
            }
            func[block].insts.push(id);
        }
    }
}

/// The bytes that an instruction accesses atomically.
fn atomic_size(func: &Function, opaque: &Opaque) -> u32 {
    match opaque.atomic().map(|atomic| atomic.op) {
        None | Some(AtomicOp::Fence | AtomicOp::SignalFence) => 0,
        Some(AtomicOp::CompareExchangePair) => 2 * Mode::I64.bytes(),
        Some(AtomicOp::Load) => opaque.outputs[0].reg().map_or(0, |reg| func[reg].mode().bytes()),
        Some(_) => func[opaque.inputs[1]].mode.bytes(),
    }
}

/// The tests for one instruction.
struct Tests<'a> {
    func: &'a mut Function,
    /// Where control is if all tests so far have passed. It has no terminator yet.
    block: BlockId,
    trap: BlockId,
    origin: Origin,
}

impl Tests<'_> {
    fn instruction(&mut self, id: InstId) {
        let mut inst = self.func[id].clone();
        match &mut inst.kind {
            InstKind::Table { index, targets } => {
                *index = self.register(*index);
                let count = self.constant(*index, targets.len() as i64);
                self.trap_if(Cond::Geu, *index, count);
            }
            InstKind::IndirectJump { address, targets } => {
                *address = self.register(*address);
                self.is_listed(*address, targets);
            }
            InstKind::Opaque(opaque) => {
                let (size, address) = (atomic_size(self.func, opaque), self.register(opaque.inputs[0]));
                let low_bits = self.func.binary_int(Op::And, address, (size - 1).into());
                let low_bits = self.register(low_bits);
                let zero = self.func.int(self.func[low_bits].mode, 0);
                return self.trap_if(Cond::Ne, low_bits, zero);
            }
            _ => inst.for_each_tree(|tree| self.divisions(tree)),
        }
        inst.precise = self.func.store_of(&inst).is_some()
            || inst.effects().is_some()
            || inst.any_tree(|tree| self.func.has_load(tree));
        self.func[id] = inst;
    }

    fn is_listed(&mut self, address: ExprId, targets: &[BlockId]) {
        let listed = self.func.new_block();
        for &target in targets {
            let Some(label) = self.func[target].label else { continue };
            let label = self.func.symbol_address(self.func[address].mode, label);
            let label = self.register(label);
            self.branch(Cond::Eq, address, label, listed);
        }
        self.func.push(self.block, Inst::jump(self.trap).at(self.origin));
        self.block = listed;
    }

    fn divisions(&mut self, tree: ExprId) {
        if !self.func.has_unsafe_division(tree) {
            return;
        }
        let expr = self.func[tree];
        expr.operands().iter().for_each(|&operand| self.divisions(operand));
        if !expr.op.is_division() {
            return;
        }
        let (divisor, zero) = (self.register(expr.operand(1)), self.func.int(expr.mode, 0));
        self.trap_if(Cond::Eq, divisor, zero);
        if matches!(expr.op, Op::SDiv | Op::SRem) {
            let (fits, minus_one) = (self.func.new_block(), self.constant(divisor, -1));
            self.branch(Cond::Ne, divisor, minus_one, fits);
            let least = self.constant(divisor, i64::MIN >> (64 - expr.mode.bits()));
            let dividend = self.register(expr.operand(0));
            self.trap_if(Cond::Eq, dividend, least);
            self.func.push(self.block, Inst::jump(fits).at(self.origin));
            self.block = fits;
        }
    }

    fn trap_if(&mut self, cond: Cond, left: ExprId, right: ExprId) {
        self.branch(cond, left, right, self.trap);
    }

    /// Goes to `then` if the comparison holds, and otherwise on in a new block.
    fn branch(&mut self, cond: Cond, left: ExprId, right: ExprId, then: BlockId) {
        let (condition, next) = (self.func.cmp(cond, left, right), self.func.new_block());
        self.func.push(self.block, Inst::branch(condition, then, next).at(self.origin));
        self.block = next;
    }

    /// A register with a constant in the mode of `model`.
    fn constant(&mut self, model: ExprId, value: i64) -> ExprId {
        let constant = self.func.int(self.func[model].mode, value);
        self.register(constant)
    }

    fn register(&mut self, tree: ExprId) -> ExprId {
        if self.func.as_reg(tree).is_some() {
            return tree;
        }
        let (reg, precise) = (self.func.new_reg(self.func[tree].mode), !self.func.is_speculatable(tree));
        self.func.push(self.block, Inst { precise, ..Inst::set(reg, tree).at(self.origin) });
        self.func.reg(reg)
    }
}
