//! Lowers calls: their fixed registers, what they clobber, and when one may be a jump.

use regalloc2::{Operand, OperandConstraint, OperandKind, PReg, VReg};
use smallvec::SmallVec;

use super::Lowering;
use crate::backend::code::{Callee, Exit, Kind};
use crate::backend::{Refusal, preserve_none};
use crate::rtl::{BulkOp, Call, CallingConvention, InstId, InstKind, Op, Opaque, Symbol};

impl Lowering<'_> {
    /// Whether all that follows a call is to return its results just as they are.
    pub(super) fn is_tail_call(&self, id: InstId, call: &Call, rest: &[InstId]) -> bool {
        let (func, values) = (self.func, self.values);
        let is_ordinary = self.allows_tail_calls && call.named_arguments.is_none() && !call.no_tail && !call.no_track;
        let keeps_enough = call.convention == CallingConvention::C || call.convention == func.signature.convention;
        if !is_ordinary || !keeps_enough {
            return false;
        }
        let Some(&last) = rest.iter().find(|&&next| !values.needs_no_code(next)) else { return false };
        let InstKind::Return(returned) = &func[last].kind else { return false };
        returned.is_empty() || returned.iter().map(|&value| values.read(last, value)).eq(values.outputs(id).map(Some))
    }

    /// The same for a fill or a copy, which has no result.
    pub(super) fn jumps_to_library(&self, opaque: &Opaque, rest: &[InstId]) -> bool {
        let last = rest.iter().find(|&&next| !self.values.needs_no_code(next));
        let returns = last.is_some_and(|&last| matches!(&self.func[last].kind, InstKind::Return(it) if it.is_empty()));
        self.allows_tail_calls && returns && BulkOp::of_opaque(&opaque.name).is_some()
    }

    pub(super) fn library_tail_call(&mut self, id: InstId) -> Result<(), Refusal> {
        self.instruction(id)?;
        self.current().exit = Exit::Leave;
        let call = self.code.insts.last_mut().expect("the call has just been lowered");
        if let Kind::Call { callee, .. } = call.kind.clone() {
            (call.kind, call.clobbers) = (Kind::TailCall { callee }, 0);
        }
        Ok(())
    }

    pub(super) fn call(&mut self, id: InstId, call: &Call, is_tail: bool) -> Result<(), Refusal> {
        let (func, registers) = (self.func, &self.unit.registers);
        let places = &self.prepared.argument_registers[self.prepared.arguments[id] as usize..];
        let mut operands: SmallVec<[Operand; 12]> = SmallVec::new();
        for (argument, &register) in call.arguments.iter().zip(places) {
            operands.push(Operand::reg_fixed_use(self.leaf(id, argument.value)?, register));
        }
        let floats = operands.iter().filter(|operand| operand.class() == regalloc2::RegClass::Float).count() as u8;
        let callee = match func[call.callee].op {
            Op::Symbol(symbol) if is_called_by_name(&self.unit.globals[symbol]) => Callee::Symbol(symbol),
            _ => {
                // An epilogue, or a count of float arguments, would overwrite some registers first.
                let is_fixed =
                    call.must_tail || (is_tail || call.named_arguments.is_some()) && self.has_callee_register;
                let address = self.leaf(id, call.callee)?;
                operands.push(if is_fixed {
                    Operand::reg_fixed_use(address, registers.callee)
                } else {
                    Operand::reg_use(address)
                });
                let index = operands.len() as u16 - 1;
                if call.no_track { Callee::Untracked(index) } else { Callee::Indirect(index) }
            }
        };
        if is_tail {
            self.simple(Kind::TailCall { callee }, &operands);
            return Ok(());
        }
        let results: SmallVec<[VReg; 2]> = self.values.outputs(id).map(|value| self.vreg(value)).collect();
        operands.extend(self.in_result_registers(&results, Operand::reg_fixed_def)?);
        self.define_exception(id, &mut operands);
        let floats = call.named_arguments.is_some().then_some(floats);
        let (returns_twice, stack_map) = (call.effects.returns_twice, self.prepared.stack_maps.get(&id).copied());
        self.push_call(Kind::Call { callee, floats, returns_twice, stack_map }, &operands, call.convention);
        Ok(())
    }

    /// Calls a function of the C library whose few arguments all fit in registers.
    pub(in crate::backend) fn library_call(&mut self, callee: Callee, inputs: &[VReg], result: Option<VReg>) {
        let registers = &self.unit.registers;
        let mut operands = in_order(inputs, &registers.arguments, Operand::reg_fixed_use);
        operands.extend(in_order(result.as_slice(), &registers.results, Operand::reg_fixed_def));
        self.push_call(
            Kind::Call { callee, floats: None, returns_twice: false, stack_map: None },
            &operands,
            CallingConvention::C,
        );
    }

    fn push_call(&mut self, kind: Kind, operands: &[Operand], convention: CallingConvention) {
        let mut clobbered = preserve_none::clobbered(self.unit, convention);
        if self.is_crossed {
            let floats = self
                .unit
                .registers
                .preserved
                .into_iter()
                .filter(|register| register.class() == regalloc2::RegClass::Float);
            clobbered.union_from(floats.collect());
        }
        for operand in operands.iter().filter(|operand| operand.kind() == OperandKind::Def) {
            if let OperandConstraint::FixedReg(register) = operand.constraint() {
                clobbered.remove(register);
            }
        }
        self.code.operands.extend(operands);
        self.push(kind, self.code.operands.len() - operands.len(), clobbered);
    }

    pub(super) fn in_result_registers(&self, vregs: &[VReg], fix: Fix) -> Result<SmallVec<[Operand; 4]>, Refusal> {
        let operands = in_order(vregs, &self.unit.registers.results, fix);
        if operands.len() < vregs.len() {
            return Err(format!("{} results do not fit in the registers for results", vregs.len()));
        }
        Ok(operands)
    }
}

fn is_called_by_name(callee: &Symbol) -> bool {
    !callee.thread_local && (callee.is_near() || !callee.attributes.no_plt)
}

pub(super) type Fix = fn(VReg, PReg) -> Operand;

/// Gives each value the next register of its class, as long as there is one.
fn in_order(vregs: &[VReg], registers: &[Vec<PReg>; 2], fix: Fix) -> SmallVec<[Operand; 4]> {
    let mut free = [registers[0].iter(), registers[1].iter()];
    vregs.iter().filter_map(|&vreg| Some(fix(vreg, *free[vreg.class() as usize].next()?))).collect()
}
