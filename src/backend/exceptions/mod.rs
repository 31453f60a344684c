//! Exceptions, as the Itanium C++ ABI has them: a call that returns pays nothing, and tables lead the unwinder to the
//! *pad* of one that throws.
//!
//! ```text
//!        call @f() handler(%threw, %e, %s) ...           start:  call f
//!        branch %threw, failed, next             =>      end:    MOVES
//!                                                        next:   ...
//!                                                        pad:    MOVES
//!                                                                jump failed
//! ```
//!
//! The block of such a call ends in a branch that is no code. The allocator takes it for any other, and may put
//! moves between the call and the branch, as the convention may put reloads. The pad starts with a copy of all that.

pub(super) mod tables;

use std::borrow::Cow;

use regalloc2::{Block, Function as _, Inst, Operand, OperandConstraint, OperandKind, VReg};
use smallvec::SmallVec;

use super::Refusal;
use super::code::{Code, Exit, Kind};
use super::float_steps::FloatStep;
use super::lower::Lowering;
use crate::cfg::{UnwindEdge, split_unwind_edges};
use crate::rtl::{self, Effects, Function, Handler, HashMap, InstId, InstKind, Mode, Opaque};

/// The opaque instruction at the start of a pad, which sets the exception and the selector.
pub(super) const LANDING: &str = "loophoist.landing";

/// The calls of a function that had a handler, numbered from zero.
#[derive(Default)]
pub(super) struct Handlers {
    pub(super) list: Vec<Handler>,
    /// The number of each such call, which is also that of the branch after it and of its [`LANDING`].
    numbers: HashMap<InstId, usize>,
}

impl Handlers {
    /// Gives each call that has a handler a pad, and ends its block with a branch to that.
    pub(super) fn make_pads(func: &mut Cow<'_, Function>) -> Result<Handlers, Refusal> {
        let mut handlers = Handlers::default();
        if func.personality().is_none() {
            return Ok(handlers);
        }
        let func = func.to_mut();
        for UnwindEdge { call, jump, handler, returned, thrown } in split_unwind_edges(func, |_| true) {
            if func[handler.exception].mode() != Mode::I64 {
                return Err("the address of an exception must be an `i64`".into());
            }
            let landing = Opaque::new(LANDING, &[], &[handler.exception, handler.selector], Effects::NONE, 0);
            let landing = func.new_inst(rtl::Inst::from(InstKind::Opaque(Box::new(landing))));
            func[thrown].insts.insert(0, landing);
            let (condition, weights) = (func.int(Mode::I32, 0), Some(Handler::WEIGHTS));
            func[jump].kind = InstKind::Branch { condition, targets: [thrown, returned], weights };
            handlers.numbers.extend([call, jump, landing].map(|id| (id, handlers.list.len())));
            handlers.list.push(handler);
        }
        Ok(handlers)
    }

    #[inline]
    pub(super) fn number(&self, id: InstId) -> Option<usize> {
        self.numbers.get(&id).copied()
    }
}

impl Lowering<'_> {
    /// The unwinder leaves the exception and the selector in the first two registers for integer results. So a call
    /// with a pad defines both, whether it has such results or not.
    pub(super) fn define_exception(&mut self, call: InstId, operands: &mut SmallVec<[Operand; 12]>) {
        let Some(number) = self.handlers.number(call) else { return };
        let arrivals = [0, 1].map(|index| {
            let register = self.unit.registers.results[0][index];
            let is_there = |operand: &&Operand| {
                operand.kind() == OperandKind::Def && operand.constraint() == OperandConstraint::FixedReg(register)
            };
            if let Some(result) = operands.iter().find(is_there) {
                return result.vreg();
            }
            let vreg = self.new_vreg(Mode::I64);
            operands.push(Operand::reg_fixed_def(vreg, register));
            vreg
        });
        self.arrivals.insert(number, arrivals);
    }

    /// Gives those two registers values of their own, so that no move for the handler's sake comes before the pad.
    pub(super) fn landing(&mut self, id: InstId) {
        let number = self.handlers.number(id).expect("each landing has a call");
        let outputs: SmallVec<[VReg; 2]> = self.values.outputs(id).map(|value| self.vreg(value)).collect();
        let registers = &self.unit.registers.results[0];
        let uses =
            self.arrivals[&number].into_iter().zip(registers).map(|(vreg, &at)| Operand::reg_fixed_use(vreg, at));
        let defs = outputs.into_iter().zip(registers).map(|(vreg, &at)| Operand::reg_fixed_def(vreg, at));
        let operands: SmallVec<[Operand; 4]> = uses.chain(defs).collect();
        self.simple(Kind::Define, &operands);
    }
}

impl Code {
    /// The call of a block whose first target is that call's pad, with the number of its handler.
    pub(super) fn handled_call(&self, block: usize) -> Option<(Inst, usize)> {
        let Exit::Unwind { handler } = self.blocks[block].exit else { return None };
        let mut insts = self.block_insns(Block::new(block)).iter().rev();
        Some((insts.find(|inst| matches!(self.insts[inst.index()].kind, Kind::Call { .. }))?, handler))
    }

    /// Whether an instruction after a call runs on the way to its handler too. A callee that throws leaves no result
    /// on the x87 stack.
    pub(super) fn is_copied_to_pad(&self, inst: Inst) -> bool {
        !self.is_branch(inst) && !matches!(self.insts[inst.index()].kind, Kind::FloatStep(FloatStep::Pop))
    }

    /// If a block is a pad, the block of its call, and that call.
    pub(super) fn call_of_pad(&self, pad: usize) -> Option<(usize, Inst)> {
        let &[block] = self.block_preds(Block::new(pad)) else { return None };
        let (call, _) = self.handled_call(block.index())?;
        (self.targets(block.index())[0].index() == pad).then_some((block.index(), call))
    }
}
