//! Exceptions: finds the call that catches one, and ends the calls above it.
//!
//! There is no personality routine here. An exception has just one type, which a clause must name to match it.

use super::value::Cell;
use super::{Cause, Interpreter, Stop, Value};
use crate::rtl::{Clause, Globals, Handler, SymbolId};

/// What a filter gives. Any negative number would do.
const FILTERED: i32 = -1;

impl Interpreter<'_> {
    /// Hands an exception to the innermost call that asks for it. Any other stop stands.
    pub(super) fn catch(&mut self, stop: Stop) -> Result<(), Stop> {
        let Stop::Trap(fault) = &stop else { return Err(stop) };
        let Cause::Exception { address, kind } = fault.cause else { return Err(stop) };
        let catcher = self.frames.iter().enumerate().rev().find_map(|(depth, frame)| {
            let call = &self.functions[frame.function][frame.code.insts[frame.next - 1]];
            Some((depth, select(self.globals, call.handler()?, kind)?))
        });
        let Some((depth, selector)) = catcher else { return Err(stop) };
        self.state.exception_kinds.insert(address, kind);
        self.unwind(depth + 1);
        let frame = &mut self.frames[depth];
        frame.search = None;
        let cells = &mut self.cells[frame.base..];
        for result in frame.code.results_before(frame.next) {
            result.write(cells, Value::poison(result.mode));
        }
        let caught = [1, address, u64::from(selector as u32)];
        for (at, bits) in frame.code.handlers[&(frame.next - 1)].into_iter().zip(caught) {
            cells[at as usize] = Cell::of(bits);
        }
        Ok(())
    }

    /// Throws an exception that has been caught before.
    pub(super) fn resumed(&self, exception: Value) -> Stop {
        let Some(address) = exception.bits() else { return Cause::Poison("an exception").into() };
        match self.state.exception_kinds.get(&address) {
            Some(&kind) => Stop::exception(address, kind),
            None => Cause::Other("what is resumed is no exception").into(),
        }
    }
}

/// The selector that a handler gets for an exception of this type, if it asks for that.
fn select(globals: &Globals, handler: &Handler, kind: Option<SymbolId>) -> Option<i32> {
    let is_named = |clause: &Clause| kind.is_some_and(|kind| clause.types().contains(&kind));
    let matched = handler.clauses.iter().find_map(|clause| match clause {
        Clause::Catch(symbol) if is_named(clause) => globals.selector(*symbol),
        Clause::CatchAll => Some(Handler::CATCH_ALL),
        Clause::Filter(_) if !is_named(clause) => Some(FILTERED),
        _ => None,
    });
    matched.or(handler.clauses.contains(&Clause::Cleanup).then_some(0))
}
