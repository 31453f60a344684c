//! Lowers the opaque instructions that have machine code.

use regalloc2::{Operand, VReg};

use super::Refusal;
use super::code::{Callee, Kind};
use super::lower::Lowering;
use crate::rtl::{Builtin, BulkOp, Dest, ExprId, InstId, Mode, Opaque, Query, StackGuard, StackProtector};

impl Lowering<'_> {
    pub(super) fn thread_guard(&mut self, id: InstId) {
        let protector = &self.unit.globals[self.func.symbol].attributes.stack_protector;
        let Some(StackProtector { guard: StackGuard::Thread { register, offset }, .. }) = protector else {
            unreachable!("only such a protector adds this instruction");
        };
        let register = self.unit.machine.hardening().guard_register(register).expect("the register was checked");
        self.simple(Kind::ThreadGuard { register, offset: *offset }, &[Operand::reg_def(self.only_output(id))]);
    }

    pub(super) fn builtin(&mut self, id: InstId, builtin: Builtin, opaque: &Opaque) -> Result<(), Refusal> {
        let (func, Opaque { inputs, outputs, .. }) = (self.func, opaque);
        let is_copy = |(&output, &input): (&Dest, &ExprId)| matches!(output, Dest::Reg(reg) if func[reg].mode() == func[input].mode);
        let is_well_formed = match builtin {
            Builtin::Assembly => outputs.len() <= inputs.len() && outputs.iter().zip(inputs).all(is_copy),
            Builtin::Atomic(atomic) => return self.atomic(id, atomic, opaque),
            Builtin::Breakpoint => inputs.is_empty() && outputs.is_empty(),
            Builtin::X87(_) => false,
            Builtin::Query(query) => {
                let frames: &[Mode] = if query == Query::ReturnAddressOf { &[Mode::I64] } else { &[] };
                inputs.iter().map(|&input| func[input].mode).eq(frames.iter().copied())
                    && matches!(outputs[..], [Dest::Reg(only)] if func[only].mode() == Mode::I64)
            }
            Builtin::ReturnAddress => {
                inputs.is_empty() && matches!(outputs[..], [Dest::Reg(only)] if func[only].mode() == Mode::I64)
            }
            Builtin::Bulk(op) => {
                let source = if op == BulkOp::Fill { Mode::I32 } else { Mode::I64 };
                inputs.iter().map(|&input| func[input].mode).eq([Mode::I64, source, Mode::I64]) && outputs.is_empty()
            }
            Builtin::Prefetch { .. } => {
                matches!(inputs[..], [only] if func[only].mode == Mode::I64) && outputs.is_empty()
            }
        };
        if !is_well_formed {
            return Err(self.no_instruction(id));
        }
        let inputs: Vec<VReg> = inputs.iter().map(|&input| self.leaf(id, input)).collect::<Result<_, _>>()?;
        if let Builtin::Bulk(op) = builtin {
            self.library_call(Callee::Library(op.library_name().into()), &inputs, None);
            return Ok(());
        }
        if let Builtin::Query(query) = builtin {
            self.query(query, self.only_output(id), &inputs);
            return Ok(());
        }
        let mut operands = Vec::new();
        for (index, &input) in inputs.iter().enumerate() {
            // What assembly only reads may as well be in a spill slot.
            let is_only_read = builtin == Builtin::Assembly && index >= outputs.len();
            operands.push(if is_only_read { Operand::any_use(input) } else { Operand::reg_use(input) });
        }
        for (index, result) in self.values.outputs(id).map(|value| self.vreg(value)).enumerate() {
            let is_tied = builtin == Builtin::Assembly;
            operands.push(if is_tied { Operand::reg_reuse_def(result, index) } else { Operand::reg_def(result) });
        }
        self.simple(Kind::Builtin(builtin), &operands);
        Ok(())
    }
}
