//! Checks the calls that catch or resume exceptions.

use super::function::Verifier;
use super::{Checked, VerifyErrorKind as Fault, ensure, symbol_exists};
use crate::rtl::{Call, Clause, Handler, Mode, SymbolKind};

impl Verifier<'_> {
    pub(super) fn handler_ids(&self, handler: &Handler) -> Checked {
        let types = handler.clauses.iter().flat_map(Clause::types).copied();
        types.chain([handler.personality]).try_for_each(|symbol| symbol_exists(self.globals, symbol))
    }

    pub(super) fn exceptions(&mut self, call: &Call) -> Checked {
        if call.resumes {
            self.resume(call)?;
        }
        let Some(handler) = &call.handler else { return Ok(()) };
        ensure(call.effects.may_throw, Fault::Malformed("a call with a handler must have the effect `may_throw`"))?;
        ensure(!call.must_tail, Fault::Malformed("a `must_tail` call can have no handler"))?;
        ensure(!handler.clauses.is_empty(), Fault::Empty("the list of clauses"))?;
        let [threw, exception, selector] = handler.regs().map(|reg| self.func[reg].mode());
        ensure(threw == Mode::I32, Fault::Mismatch { expected: Mode::I32, found: threw })?;
        exception_modes(exception, selector)?;
        let is_function = self.globals[handler.personality].kind == SymbolKind::Function;
        ensure(is_function, Fault::SymbolKind("a function, to be a personality"))?;
        let is_only = *self.personality.get_or_insert(handler.personality) == handler.personality;
        ensure(is_only, Fault::Malformed("all handlers of a function must have one personality"))?;
        let mut types = handler.clauses.iter().flat_map(Clause::types);
        let are_declared = types.all(|&symbol| self.globals.selector(symbol).is_some());
        ensure(are_declared, Fault::SymbolKind("declared by an `exception` line, to be named in a clause"))
    }

    fn resume(&self, call: &Call) -> Checked {
        let is_last = call.handler.is_none() && call.results.is_empty();
        ensure(is_last, Fault::Malformed("a call that resumes has no results and no handler"))?;
        match call.arguments[..] {
            [exception] => exception_modes(self.func[exception.value].mode, Mode::I32),
            [exception, selector] => exception_modes(self.func[exception.value].mode, self.func[selector.value].mode),
            _ => Err(Fault::Malformed("a call that resumes takes an exception and its selector")),
        }
    }
}

fn exception_modes(exception: Mode, selector: Mode) -> Checked {
    ensure(exception.is_int(), Fault::Mode("an address", exception))?;
    ensure(selector == Mode::I32, Fault::Mismatch { expected: Mode::I32, found: selector })
}
