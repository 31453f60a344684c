//! The code for the instructions that read the frame pointer, the thread pointer and the cycle counter.

use regalloc2::{Operand, PReg, PRegSet, VReg};

use super::Unit;
use super::assembly::Operand::{Immediate, Named};
use super::assembly::{Address, Assembly};
use super::code::{Code, Kind};
use super::frame::Frame;
use super::lower::Lowering;
use super::registers::WORD;
use crate::rtl::{Builtin, Function, InstKind, Mode, Query};
use crate::target::Abi;

/// Whether the function's frame must stand during all its calls, since they may be given an address in it.
pub(super) fn exposes_frame(func: &Function) -> bool {
    func.all_insts().any(|(_, id)| {
        let InstKind::Opaque(opaque) = &func[id].kind else { return false };
        matches!(Builtin::named(&opaque.name), Some(Builtin::Query(query)) if query.exposes_frame())
    })
}

impl Code {
    pub(super) fn asks(&self, queries: &[Query]) -> bool {
        self.has(|kind| matches!(kind, Kind::Builtin(Builtin::Query(query)) if queries.contains(query)))
    }
}

impl Lowering<'_> {
    /// The result is the first operand.
    pub(super) fn query(&mut self, query: Query, result: VReg, inputs: &[VReg]) {
        let (first, mut clobbered) = (self.code.operands.len(), PRegSet::empty());
        if query == Query::CycleCounter && self.unit.target.abi() == Some(Abi::SysV) {
            let [rax, rdx] = [0, 1].map(|index| self.unit.registers.results[0][index]);
            self.code.operands.push(Operand::reg_fixed_def(result, rax));
            clobbered.add(rdx);
        } else {
            self.code.operands.push(Operand::reg_def(result));
        }
        self.code.operands.extend(inputs.iter().map(|&input| Operand::reg_use(input)));
        self.push(Kind::Builtin(Builtin::Query(query)), first, clobbered);
    }
}

/// `register` gives the register of each operand.
pub(super) fn emit(
    out: &mut Assembly<'_>,
    unit: &Unit<'_>,
    frame: &Frame,
    query: Query,
    register: impl Fn(usize) -> PReg,
) {
    let (machine, to) = (unit.machine, register(0));
    match (query, unit.target.abi()) {
        (Query::FrameAddress, _) => machine.copy(out, to, unit.registers.frame_pointer, Mode::I64),
        (Query::ReturnAddressSlot, _) => machine.add(out, to, frame.return_address),
        (Query::ReturnAddressOf, _) => {
            let offset = machine.convention().record_depth as i64 - WORD as i64;
            machine.load_return_address(out, to, Address { base: register(1), offset });
        }
        // The thread's block starts with its own address.
        (Query::ThreadPointer, Some(Abi::SysV)) => machine.load_thread_word(out, to, "fs", 0),
        (Query::ThreadPointer, Some(Abi::Aapcs64)) => out.inst("mrs", [to.into(), Named("tpidr_el0")]),
        (Query::ThreadPointer, _) => out.inst("mv", [to.into(), Named("tp")]),
        (Query::CycleCounter, Some(Abi::SysV)) => {
            out.inst("rdtsc", []);
            out.inst("shlq", [Immediate(32), Named("%rdx")]);
            out.inst("orq", [Named("%rdx"), to.into()]);
        }
        (Query::CycleCounter, Some(Abi::Aapcs64)) => out.inst("mrs", [to.into(), Named("cntvct_el0")]),
        (Query::CycleCounter, _) => out.inst("rdcycle", [to.into()]),
    }
}
