//! Exceptions: calls that catch them, and the edge to the code that handles them.
//!
//! ```text
//!         %r:i32 = call @f(%a) handler(%threw, %exception, %selector) @personality [catch @error, cleanup]
//!         branch %threw, failed, next weights(1, 1048576)
//! ```
//!
//! A call that catches an exception sets three more registers, and control goes on with the next instruction. So the
//! edge is an ordinary branch, which any pass may split, copy, thread or move code across. Only the backend joins the
//! two again, so that a call that returns pays nothing.

use super::{BlockId, Call, Effects, ExprId, Function, Globals, Inst, InstKind, Mode, Reg, SymbolId};

/// The routine of the system's unwinder that goes on with an exception.
pub(crate) const RESUME: &str = "_Unwind_Resume";

/// One kind of exception that a [`Handler`] asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clause {
    /// One of this [type](Globals::add_exception_type). The selector is the type's.
    Catch(SymbolId),
    /// Any. The selector is [`Handler::CATCH_ALL`].
    CatchAll,
    /// One that is of none of these types. The selector is negative.
    Filter(Vec<SymbolId>),
    /// One that no other clause matches, wherever this stands. The selector is 0, and the exception must be resumed.
    Cleanup,
}

impl Clause {
    /// The types that it names.
    pub fn types(&self) -> &[SymbolId] {
        match self {
            Clause::Catch(symbol) => std::slice::from_ref(symbol),
            Clause::Filter(types) => types,
            Clause::CatchAll | Clause::Cleanup => &[],
        }
    }

    /// Whether it leaves no exception for the clauses after it.
    pub(crate) fn matches_all(&self) -> bool {
        *self != Clause::Cleanup && self.types().is_empty()
    }
}

/// Which exceptions a call catches, and the registers in which it says so.
///
/// Inlining adds the clauses of the calls around. So the code that `threw` leads to must
/// [resume](Call::resumes) an exception whose selector it does not know.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Handler {
    /// An `i32`: 0 if the callee returned. It is 1 if an exception was caught, and the call's results are then poison.
    pub threw: Reg,
    /// The address of the exception, or poison if there is none.
    pub exception: Reg,
    /// An `i32` that tells which clause matched, or poison if there is no exception.
    pub selector: Reg,
    /// The language's routine that compares an exception with the clauses. A function has only one.
    pub personality: SymbolId,
    /// The first that matches counts. An exception that matches none unwinds further.
    pub clauses: Vec<Clause>,
}

impl Handler {
    /// The selector of [`Clause::CatchAll`].
    pub const CATCH_ALL: i32 = 1;
    /// The weights of the branch on `threw`.
    pub(crate) const WEIGHTS: [u32; 2] = [1, 1 << 20];

    /// A handler with fresh registers, for a machine whose addresses have the mode `pointer`.
    pub fn new(func: &mut Function, pointer: Mode, personality: SymbolId, clauses: Vec<Clause>) -> Handler {
        Handler {
            threw: func.named_reg(Mode::I32, "threw"),
            exception: func.named_reg(pointer, "exception"),
            selector: func.named_reg(Mode::I32, "selector"),
            personality,
            clauses,
        }
    }

    /// The branch that leads to `thrown`, which is cold, if an exception was caught.
    pub fn branch(&self, func: &Function, thrown: BlockId, returned: BlockId) -> Inst {
        let (condition, weights) = (func.reg(self.threw), Some(Handler::WEIGHTS));
        InstKind::Branch { condition, targets: [thrown, returned], weights }.into()
    }

    #[inline]
    pub(crate) fn regs(&self) -> [Reg; 3] {
        [self.threw, self.exception, self.selector]
    }

    pub(super) fn regs_mut(&mut self) -> [&mut Reg; 3] {
        [&mut self.threw, &mut self.exception, &mut self.selector]
    }

    /// The instructions that set its registers as a call that returns may.
    pub(crate) fn without_exception(&self, func: &mut Function) -> [Inst; 3] {
        self.regs().map(|reg| Inst::set(reg, func.int(func[reg].mode(), 0)))
    }
}

impl Call {
    /// A call that [resumes](Call::resumes) an exception. `callee` is the unwinder's routine for that.
    pub fn resume(callee: ExprId, exception: ExprId, selector: ExprId) -> Call {
        Call { resumes: true, ..Call::new(callee, &[exception, selector], &[], Effects::NEVER_RETURNS) }
    }
}

impl Inst {
    /// The handler of a call that has one.
    #[inline]
    pub fn handler(&self) -> Option<&Handler> {
        if let InstKind::Call(call) = &self.kind { call.handler.as_deref() } else { None }
    }

    pub(crate) fn take_handler(&mut self) -> Option<Handler> {
        if let InstKind::Call(call) = &mut self.kind { call.handler.take().map(|handler| *handler) } else { None }
    }
}

impl Function {
    /// The personality of its handlers, if it has any.
    pub fn personality(&self) -> Option<SymbolId> {
        self.all_insts().find_map(|(_, id)| Some(self[id].handler()?.personality))
    }

    /// Whether a block ends by resuming an exception.
    pub(crate) fn resumes_in(&self, block: BlockId) -> bool {
        let [.., last, _] = self[block].insts[..] else { return false };
        matches!(&self[last].kind, InstKind::Call(call) if call.resumes)
    }

    /// Whether a block has a call that can only go on to its handler, as a `throw` or a panic does. It is a guide, and
    /// may miss a handler that was given to a stored call.
    #[inline]
    pub(crate) fn throws_in(&self, block: BlockId) -> bool {
        let throws =
            |inst: &Inst| matches!(&inst.kind, InstKind::Call(it) if it.handler.is_some() && it.effects.never_returns);
        self.has_handlers && self[block].insts.iter().any(|&id| throws(&self[id]))
    }
}

impl Globals {
    /// Makes a symbol a type that [clauses](Clause) may name, and gives its selector. That is the same throughout the
    /// module, so inlining renumbers nothing.
    pub fn add_exception_type(&mut self, symbol: SymbolId) -> i32 {
        selector_at(self.exception_types.insert_full(symbol, ()).0)
    }

    /// The selector of a symbol that is a type of exceptions.
    pub fn selector(&self, symbol: SymbolId) -> Option<i32> {
        self.exception_types.get_index_of(&symbol).map(selector_at)
    }

    /// Every type of exceptions, in the order of their selectors.
    pub fn exception_types(&self) -> impl ExactSizeIterator<Item = SymbolId> {
        self.exception_types.keys().copied()
    }
}

fn selector_at(place: usize) -> i32 {
    Handler::CATCH_ALL + 1 + place as i32
}
