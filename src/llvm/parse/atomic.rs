//! Atomic loads and stores, `atomicrmw`, `cmpxchg` and `fence`.

use super::Parser;
use crate::llvm::atomic::{AtomicAccess, Update};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::Kind;
use crate::llvm::syntax::Opcode;
use crate::llvm::types::{Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{Atomic, AtomicOp, MemoryOrder};

impl Parser<'_> {
    /// Reads what follows the first word, and for a load or a store `atomic`. No atomic operation is ever merged or
    /// dropped, so `volatile` adds nothing; and a strong `cmpxchg` will do for a weak one.
    pub(super) fn atomic(&mut self, word: &str) -> Result<(Opcode, Ty)> {
        if word == "cmpxchg" {
            self.lexer.eat_word("weak");
        }
        self.lexer.eat_word("volatile");
        let (mut update, ty) = self.atomic_operands(word)?;
        if self.is_for_one_thread()? && word == "fence" {
            update = Update::Native(AtomicOp::SignalFence);
        }
        let mut order = self.memory_order()?;
        if word == "cmpxchg" {
            order = covering(order, self.memory_order()?);
        }
        if let Update::Native(op) = update {
            Atomic::new(op, order).check_order().map_err(Fault::new)?;
        }
        Ok((Opcode::Atomic(AtomicAccess { update, order, align: None }), ty))
    }

    fn atomic_operands(&mut self, word: &str) -> Result<(Update, Ty)> {
        Ok(match word {
            "fence" => (Update::Native(AtomicOp::Fence), Ty::VOID),
            "load" => {
                let ty = self.ty()?;
                self.push_next(Ty::POINTER)?;
                (Update::Native(AtomicOp::Load), ty)
            }
            "store" => {
                let value = self.operand()?;
                self.push_next(Ty::POINTER)?;
                self.pending.push(value);
                (Update::Native(AtomicOp::Store), Ty::VOID)
            }
            "cmpxchg" => {
                let ty = self.address_and_value()?;
                self.push_next(ty)?;
                let outcome = self.unit.types.intern(Type::Struct { fields: [ty, Ty::I1].into(), packed: false });
                (Update::Native(AtomicOp::CompareExchange), outcome)
            }
            _ => {
                let name = self.lexer.expect_kind(Kind::Word, "an atomic operation")?.text;
                let unknown =
                    || Fault::unsupported(format_args!("the atomic operation {}", quoted(name)), BUILD_ELSEWHERE);
                (Update::named(name).ok_or_else(unknown)?, self.address_and_value()?)
            }
        })
    }

    /// Gives the type of the value.
    fn address_and_value(&mut self) -> Result<Ty> {
        self.push_typed(Ty::POINTER)?;
        self.lexer.expect(b',')?;
        Ok(self.push_operand()?.ty)
    }

    /// Reads any `syncscope`. The whole system includes every scope, so only the narrowest is worth knowing.
    fn is_for_one_thread(&mut self) -> Result<bool> {
        if !self.lexer.eat_word("syncscope") {
            return Ok(false);
        }
        self.lexer.expect(b'(')?;
        let scope = self.lexer.expect_kind(Kind::String, "the name of a scope")?.text;
        self.lexer.expect(b')')?;
        Ok(scope == "singlethread")
    }

    fn memory_order(&mut self) -> Result<MemoryOrder> {
        let order = match self.lexer.word() {
            "unordered" | "monotonic" => MemoryOrder::Relaxed,
            "acquire" => MemoryOrder::Acquire,
            "release" => MemoryOrder::Release,
            "acq_rel" => MemoryOrder::AcqRel,
            "seq_cst" => MemoryOrder::SeqCst,
            _ => return Err(self.lexer.expected("an ordering such as `acquire`")),
        };
        self.lexer.advance();
        Ok(order)
    }
}

/// The weakest order that is as strong as those for the success and for the failure of a `cmpxchg`.
fn covering(success: MemoryOrder, failure: MemoryOrder) -> MemoryOrder {
    match (success, failure) {
        (_, MemoryOrder::SeqCst) => MemoryOrder::SeqCst,
        (MemoryOrder::Relaxed, MemoryOrder::Acquire) => MemoryOrder::Acquire,
        (MemoryOrder::Release, MemoryOrder::Acquire) => MemoryOrder::AcqRel,
        _ => success,
    }
}
