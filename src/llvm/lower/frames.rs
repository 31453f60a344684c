//! The intrinsics that ask about frames, the thread and the processor.

use super::Lowering;
use super::emit::Parts;
use crate::llvm::syntax::Operand;
use crate::llvm::{Fault, Result};
use crate::rtl::{Builtin, Effects, ExprId, Mem, Mode, Query};

/// The most that clang accepts.
const MOST_CALLERS: i64 = 0xffff;

impl Lowering<'_, '_> {
    pub(super) fn query(&mut self, query: Query, operands: &[Operand]) -> Result<Parts> {
        let (builtin, address) = (Builtin::Query(query), [self.pointer]);
        Ok(match query {
            Query::FrameAddress => Parts::from_slice(&[self.frame_address(operands[0])?]),
            Query::ReturnAddressOf if operands[0].as_int() == Some(0) => {
                self.builtin(Builtin::ReturnAddress, &[], &address, Effects::NONE)
            }
            Query::ReturnAddressOf => {
                let frame = self.frame_address(operands[0])?;
                self.builtin(
                    builtin,
                    &[frame],
                    &address,
                    Effects { reads_memory: true, may_fail: true, ..Effects::NONE },
                )
            }
            Query::ReturnAddressSlot | Query::ThreadPointer => self.builtin(builtin, &[], &address, Effects::NONE),
            // It keeps its place among the accesses that it may be timing.
            Query::CycleCounter => self.builtin(
                builtin,
                &[],
                &[Mode::I64],
                Effects { reads_memory: true, writes_memory: true, ..Effects::NONE },
            ),
        })
    }

    /// Follows the chain of frame records, which is whole only if the callers keep a frame pointer.
    fn frame_address(&mut self, depth: Operand) -> Result<ExprId> {
        let Some(depth @ 0..=MOST_CALLERS) = depth.as_int() else {
            return Err(Fault::new(format!("the depth of a frame must be a constant from 0 to {MOST_CALLERS}")));
        };
        // RISC-V's frame pointer is just above its record.
        let offset = if self.unit.types.machine.name == Some("riscv64") { -16 } else { 0 };
        let mut frame = self.builtin(Builtin::Query(Query::FrameAddress), &[], &[self.pointer], Effects::NONE)[0];
        for _ in 0..depth {
            let address = self.out.func.with_offset(frame, offset);
            let load = self.out.func.load(self.pointer, address, Mem { align: self.pointer.bytes(), ..Mem::default() });
            frame = self.out.assign(load);
        }
        Ok(frame)
    }

    /// `llvm.clear_cache`. x86 keeps its instruction cache true by itself.
    pub(super) fn clear_cache(&mut self, operands: &[Operand]) -> Result<Parts> {
        let (start, end, all_threads) =
            (self.word(operands[0])?, self.word(operands[1])?, self.out.func.int(self.pointer, 0));
        Ok(match self.unit.types.machine.name {
            Some("aarch64") => self.library_call("__clear_cache", &[&[start], &[end]], &[], Effects::UNKNOWN),
            Some("riscv64") => {
                self.library_call("__riscv_flush_icache", &[&[start], &[end], &[all_threads]], &[], Effects::UNKNOWN)
            }
            _ => Parts::new(),
        })
    }
}
