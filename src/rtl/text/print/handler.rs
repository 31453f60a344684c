//! Prints the handler of a call.

use std::fmt::{self, Formatter, Write};

use super::{Show, separated};
use crate::rtl::text::spelling::Spelled;
use crate::rtl::{Clause, Handler, InstId, SymbolId};

impl Show<'_> {
    pub(super) fn handler(&self, out: &mut Formatter<'_>, handler: &Handler, id: Option<InstId>) -> fmt::Result {
        let name = |symbol: SymbolId| Spelled::Symbol(self.globals[symbol].name());
        out.write_str(" handler(")?;
        separated(out, handler.regs(), |out, reg| self.set_register(out, reg, id))?;
        write!(out, ") {} [", name(handler.personality))?;
        separated(out, &handler.clauses, |out, clause| match clause {
            Clause::Catch(symbol) => write!(out, "catch {}", name(*symbol)),
            Clause::CatchAll => out.write_str("catch_all"),
            Clause::Cleanup => out.write_str("cleanup"),
            Clause::Filter(types) => {
                out.write_str("filter(")?;
                separated(out, types, |out, &symbol| write!(out, "{}", name(symbol)))?;
                out.write_char(')')
            }
        })?;
        out.write_char(']')
    }
}
