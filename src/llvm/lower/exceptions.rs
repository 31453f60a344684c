//! `invoke`, `landingpad` and `resume`.
//!
//! ```text
//! %r = invoke i32 @f() to label %next unwind label %pad           %r = call @f() handler(%threw, %e, %s) ...
//!                                                                 branch %threw, thrown, returned
//!                                                    =>  thrown:  %pad.e = %e
//! pad:                                                            %pad.s = %s
//!   %both = landingpad { ptr, i32 } cleanup                       jump pad
//! ```
//!
//! A `landingpad` is like a phi, which each `invoke` that leads to it feeds.

use smallvec::smallvec;

use super::Lowering;
use super::emit::Parts;
use crate::llvm::syntax::{CallSite, Instruction, Opcode, Operand};
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{Call, Handler, Id, Inst, InstKind, Mode, RESUME, SymbolKind};

impl Lowering<'_, '_> {
    /// Adds a call. If it is that of an `invoke`, what follows goes in a block that only a return leads to.
    pub(super) fn push_call(&mut self, site: &CallSite, mut call: Call) -> Result<()> {
        let body = self.body;
        let Some(block) = site.invoked_in.filter(|_| call.effects.may_throw) else {
            self.out.push(InstKind::Call(Box::new(call)));
            return Ok(());
        };
        let label = body.exits(block)[1];
        let pad = body.block_named(label);
        let first = pad.and_then(|pad| body.instructions_of(pad).iter().find(|each| each.opcode != Opcode::Phi));
        let Some(landing @ &Instruction { opcode: Opcode::LandingPad(clauses), .. }) = first else {
            return Err(Fault::new("an `invoke` must unwind to a block that starts with `landingpad`"));
        };
        let personality = self.header.personality.filter(|&it| self.unit.globals[it].kind == SymbolKind::Function);
        let personality = personality.ok_or_else(|| Fault::new("an `invoke` needs a function as its `personality`"))?;
        let clauses = body.landing_pads[clauses as usize].clone();
        let handler = Handler::new(&mut self.out.func, self.pointer, personality, clauses);
        let [thrown, returned] = [(); 2].map(|()| self.out.func.new_block());
        let (branch, caught) =
            (handler.branch(&self.out.func, thrown, returned), [handler.exception, handler.selector]);
        call.handler = Some(Box::new(handler));
        self.out.push(InstKind::Call(Box::new(call)));
        self.out.push(branch);

        self.enter(thrown);
        for (place, reg) in self.landing_regs(landing)?.zip(caught) {
            self.out.push(Inst::set(self.phi_regs[place], self.out.func.reg(reg)));
        }
        self.feed_phis(block, pad)?;
        self.out.push(Inst::jump(self.target(label)?));
        self.enter(returned);
        Ok(())
    }

    fn landing_regs(&mut self, landing: &Instruction) -> Result<std::ops::Range<usize>> {
        let result = landing.result.ok_or_else(wrong_type)?;
        self.check_exception_type(landing.ty)?;
        self.phi_regs_of(result.index(), landing.ty, result)
    }

    fn check_exception_type(&mut self, ty: Ty) -> Result<()> {
        if self.unit.types.modes(ty)?[..] == [self.pointer, Mode::I32] { Ok(()) } else { Err(wrong_type()) }
    }

    pub(super) fn landing_pad(&mut self, landing: &Instruction) -> Result<Parts> {
        let regs = self.landing_regs(landing)?;
        Ok(self.read_phi_regs(regs))
    }

    pub(super) fn resume(&mut self, exception: Operand) -> Result<()> {
        self.check_exception_type(exception.ty)?;
        let (parts, routine) = (self.value(exception)?, self.unit.library_function(RESUME));
        let callee = self.out.func.symbol_address(self.pointer, routine);
        self.out.push(InstKind::Call(Box::new(Call::resume(callee, parts[0], parts[1]))));
        self.out.push(InstKind::Unreachable);
        Ok(())
    }

    /// `llvm.eh.typeid.for`.
    pub(super) fn type_selector(&mut self, ty: Operand) -> Result<Parts> {
        let symbol = self.unit.exception_type(ty)?;
        let selector = symbol.and_then(|symbol| self.unit.globals.selector(symbol)).unwrap_or(Handler::CATCH_ALL);
        Ok(smallvec![self.out.func.int(Mode::I32, selector.into())])
    }
}

fn wrong_type() -> Fault {
    Fault::new("an exception must have the type `{ ptr, i32 }`")
}
