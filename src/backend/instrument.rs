//! Writes out, as RTL, the code that a function's attributes put around its body: calls of profiling hooks, and the
//! stack protector. This comes after the passes, which would take the protector's check for a dead one.
//!
//! ```text
//! entry:                       entry:
//!   ...                          store [#canary], load [@guard]
//!   return %x          =>        ...
//!                                branch (ne (load [#canary]), (load [@guard])), smashed, intact
//!                              intact:
//!                                return %x
//!                              smashed:
//!                                call @__stack_chk_fail()
//!                                unreachable
//! ```

use std::borrow::Cow;

use super::{Refusal, Unit};
use crate::rtl::{
    BlockId, Builtin, Call, Cond, Effects, ExprId, Function, Inst, InstId, InstKind, Mem, Mode, Opaque, SlotId,
    StackGuard, StackProtector, SymbolId,
};

/// The opaque instruction that loads the guard of the stack protector from the thread's own memory.
pub(super) const THREAD_GUARD: &str = "loophoist.thread_guard";

/// The function with all that added, and the slot of its canary if it has one.
pub(super) fn instrument<'f>(
    unit: &Unit<'_>,
    func: &'f Function,
) -> Result<(Cow<'f, Function>, Option<SlotId>), Refusal> {
    refuse_opaque(unit, func)?;
    let attributes = &unit.globals[func.symbol].attributes;
    let has_hooks =
        attributes.mcount.is_some() || !attributes.entry_hooks.is_empty() || !attributes.exit_hooks.is_empty();
    if !has_hooks && attributes.stack_protector.is_none() {
        return Ok((Cow::Borrowed(func), None));
    }
    let is_return = |&block: &BlockId| matches!(func[func.terminator(block)].kind, InstKind::Return(_));
    let returns: Vec<BlockId> = func.layout().iter().copied().filter(is_return).collect();
    let mut this = Instrumenter { func: func.clone(), pending: Vec::new() };

    if let Some(mcount) = attributes.mcount {
        let caller = this.opaque(Builtin::ReturnAddress);
        this.call(mcount, &[caller]);
    }
    attributes.entry_hooks.iter().for_each(|&hook| this.call_hook(hook));
    this.insert(func.entry(), 0);
    for &block in &returns {
        attributes.exit_hooks.iter().for_each(|&hook| this.call_hook(hook));
        this.insert_at_end(block);
    }
    let canary = attributes.stack_protector.as_ref().map(|protector| this.protect(protector, &returns));
    Ok((Cow::Owned(this.func), canary))
}

/// After this, the only opaque instructions are those that the backend or the target knows.
fn refuse_opaque(unit: &Unit<'_>, func: &Function) -> Result<(), Refusal> {
    for (_, id) in func.all_insts() {
        if let InstKind::Opaque(opaque) = &func[id].kind
            && opaque.assembly.is_none()
            && Builtin::named(&opaque.name).is_none()
            && !unit.target.has_opaque(&opaque.name)
        {
            let advice = "give it a pattern in the target file's table `[opaque]`";
            return Err(format!("opaque instruction {:?} has no machine code; {advice}", opaque.name));
        }
    }
    Ok(())
}

struct Instrumenter {
    func: Function,
    /// Instructions that are in no block yet.
    pending: Vec<InstId>,
}

impl Instrumenter {
    fn protect(&mut self, protector: &StackProtector, returns: &[BlockId]) -> SlotId {
        let slot = self.func.new_slot(Mode::I64.bytes().into(), Mode::I64.bytes());
        let canary = self.func.slot_address(Mode::I64, slot);
        let (guard, mem) = (self.guard(protector), self.func.intern_mem(volatile_word()));
        self.push(Inst::store(canary, mem, guard));
        self.insert(self.func.entry(), 0);

        let smashed = self.func.new_block();
        self.call(protector.on_failure, &[]);
        self.push(InstKind::Unreachable.into());
        self.insert(smashed, 0);
        for &block in returns {
            // The guard is read afresh: a copy kept in the frame could be overwritten along with the canary.
            let (found, guard) = (self.load(canary), self.guard(protector));
            self.insert_at_end(block);
            let (intact, exit) = (self.func.new_block(), self.func.terminator(block));
            let tail = self.exit_place(block)..self.func[block].insts.len() - 1;
            self.func[intact].insts = self.func[block].insts.drain(tail).collect();
            self.func.push(intact, self.func[exit].clone());
            let condition = self.func.cmp(Cond::Ne, found, guard);
            self.func[exit] = Inst::branch(condition, smashed, intact);
        }
        slot
    }

    fn guard(&mut self, protector: &StackProtector) -> ExprId {
        match protector.guard {
            StackGuard::Symbol(symbol) => {
                let address = self.address_of(symbol);
                self.load(address)
            }
            StackGuard::Thread { .. } => self.opaque(THREAD_GUARD),
        }
    }

    fn call_hook(&mut self, hook: SymbolId) {
        let (function, caller) = (self.address_of(self.func.symbol), self.opaque(Builtin::ReturnAddress));
        self.call(hook, &[function, caller]);
    }

    fn call(&mut self, callee: SymbolId, arguments: &[ExprId]) {
        let mut call = Call::new(self.func.symbol_address(Mode::I64, callee), arguments, &[], Effects::UNKNOWN);
        call.no_tail = true;
        self.push(InstKind::Call(Box::new(call)).into());
    }

    fn opaque(&mut self, name: impl ToString) -> ExprId {
        let result = self.func.new_reg(Mode::I64);
        self.push(InstKind::Opaque(Box::new(Opaque::new(name.to_string(), &[], &[result], Effects::NONE, 0))).into());
        self.func.reg(result)
    }

    fn address_of(&mut self, symbol: SymbolId) -> ExprId {
        let address = self.func.symbol_address(Mode::I64, symbol);
        self.in_register(address)
    }

    fn load(&mut self, address: ExprId) -> ExprId {
        let load = self.func.load(Mode::I64, address, volatile_word());
        self.in_register(load)
    }

    fn in_register(&mut self, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(Mode::I64);
        self.push(Inst::set(reg, tree));
        self.func.reg(reg)
    }

    fn push(&mut self, inst: Inst) {
        self.pending.push(self.func.new_inst(inst));
    }

    fn insert(&mut self, block: BlockId, place: usize) {
        self.func[block].insts.splice(place..place, self.pending.drain(..));
    }

    fn insert_at_end(&mut self, block: BlockId) {
        self.insert(block, self.exit_place(block));
    }

    /// The place at which a block leaves the function: that of its return, or of a call that must be a jump.
    fn exit_place(&self, block: BlockId) -> usize {
        let insts = &self.func[block].insts;
        insts.iter().position(|&id| self.func[id].must_tail()).unwrap_or(insts.len() - 1)
    }
}

fn volatile_word() -> Mem {
    Mem { align: Mode::I64.bytes(), volatile: true, ..Mem::default() }
}
