//! Inlining at a call that has a handler: each exception that would have left the callee now goes to that handler.
//!
//! ```text
//! call @g() handler(%t, %e, %s) [catch @a]          call @h() handler(%t1, %e, %s) [catch @a]
//! branch %t, failed, next                           branch %t1, failed, more
//!                                            more:  call @k() handler(%t2, %e2, %s2) [cleanup, catch @a]
//! g:     call @h()                       =>         branch %t2, tidy, next
//!        call @k() handler(...) [cleanup]    tidy:  ...
//!        ...                                        %e = %e2
//! tidy:  ...                                        %s = %s2
//!        call @_Unwind_Resume(%e2, %s2) resume      jump failed
//! ```
//!
//! The unwinder looks at each frame once, so a handler of the callee must ask for the caller's exceptions too.

use super::Refusal;
use crate::rtl::{BlockId, Clause, Function, Handler, Inst, InstKind, SymbolId};

/// What a callee does with exceptions.
#[derive(Default)]
pub(super) struct Throws {
    pub personality: Option<SymbolId>,
    /// It may throw one that no handler could be given: from an opaque instruction, or without its selector.
    is_uncatchable: bool,
    /// It has a filter that lets some exceptions pass.
    has_filter: bool,
}

impl Throws {
    pub fn new(func: &Function) -> Throws {
        let mut throws = Throws::default();
        for (_, id) in func.all_insts() {
            throws.is_uncatchable |= match &func[id].kind {
                InstKind::Call(call) => call.resumes && call.arguments.len() < 2,
                InstKind::Opaque(opaque) => opaque.effects.may_throw,
                _ => false,
            };
            if let Some(handler) = func[id].handler() {
                throws.personality = Some(handler.personality);
                throws.has_filter |= handler.clauses.iter().any(|clause| is_filter(clause) && !clause.matches_all());
            }
        }
        throws
    }

    /// Checks that the callee can take the place of a call in a function with this personality.
    pub fn check_call(&self, call: &Inst, personality: Option<SymbolId>) -> Result<(), Refusal> {
        if self.personality.zip(personality).is_some_and(|(own, callers)| own != callers) {
            return Err(("exceptions", "the callee's handlers have another personality"));
        }
        let Some(handler) = call.handler() else { return Ok(()) };
        if self.is_uncatchable {
            Err(("exceptions", "the callee may throw where the call's handler could not be put"))
        } else if self.has_filter && handler.clauses.iter().any(is_filter) {
            Err(("exceptions", "the callee could not tell its own filter from the call's"))
        } else {
            Ok(())
        }
    }
}

fn is_filter(clause: &Clause) -> bool {
    matches!(clause, Clause::Filter(_))
}

/// Adds an instruction of the callee to `block`, such that whatever it throws and `outer` asks for leads to `unwound`.
/// Gives the block in which the copy goes on.
pub(super) fn push_under(
    func: &mut Function,
    block: BlockId,
    mut inst: Inst,
    outer: &Handler,
    unwound: BlockId,
) -> BlockId {
    let origin = inst.origin;
    let mut branch = None;
    match &mut inst.kind {
        InstKind::Call(call) if call.resumes => {
            let values = call.arguments.iter().map(|argument| argument.value);
            for (reg, value) in [outer.exception, outer.selector].into_iter().zip(values) {
                func.push(block, Inst::set(reg, value).at(origin));
            }
            func.push(block, Inst::jump(unwound).at(origin));
            // Nothing leads to what follows.
            return func.new_block();
        }
        InstKind::Call(call) if call.effects.may_throw => match &mut call.handler {
            Some(inner) => add_clauses(&mut inner.clauses, &outer.clauses),
            None => {
                let handler = Handler { threw: func.new_reg_like(outer.threw), ..outer.clone() };
                let next = func.new_block();
                branch = Some((handler.branch(func, unwound, next), next));
                call.handler = Some(Box::new(handler));
            }
        },
        _ => {}
    }
    func.push(block, inst);
    let Some((branch, next)) = branch else { return block };
    func.push(block, branch.at(origin));
    next
}

fn add_clauses(inner: &mut Vec<Clause>, outer: &[Clause]) {
    if inner.iter().any(Clause::matches_all) {
        return;
    }
    for clause in outer {
        if !inner.contains(clause) {
            inner.push(clause.clone());
        }
    }
}
