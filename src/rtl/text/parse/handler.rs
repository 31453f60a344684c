//! Reads the handler of a call.

use super::Parsed;
use super::cursor::list;
use super::function::Body;
use crate::rtl::text::infer::ADDRESS;
use crate::rtl::{Clause, Handler, Mode, Reg};

impl Body<'_, '_> {
    /// `(%threw, %exception, %selector) @personality [CLAUSES]`.
    pub(super) fn handler(&mut self) -> Parsed<Handler> {
        let threw = self.reg_after("(", Mode::I32)?;
        let exception = self.reg_after(",", ADDRESS)?;
        let selector = self.reg_after(",", Mode::I32)?;
        self.outer.cursor.expect(")")?;
        let personality = self.outer.symbol()?;
        self.outer.cursor.expect("[")?;
        let clauses = list!(self.outer.cursor, "]", self.clause()?);
        Ok(Handler { threw, exception, selector, personality, clauses })
    }

    fn reg_after(&mut self, mark: &str, usual: Mode) -> Parsed<Reg> {
        self.outer.cursor.expect(mark)?;
        let token = self.reg_token()?;
        self.reg_or(token, usual)
    }

    fn clause(&mut self) -> Parsed<Clause> {
        let outer = &mut *self.outer;
        if outer.cursor.eat("cleanup") {
            Ok(Clause::Cleanup)
        } else if outer.cursor.eat("catch_all") {
            Ok(Clause::CatchAll)
        } else if outer.cursor.eat("catch") {
            outer.symbol().map(Clause::Catch)
        } else if outer.cursor.eat("filter") {
            outer.cursor.expect("(")?;
            Ok(Clause::Filter(list!(outer.cursor, ")", outer.symbol()?)))
        } else {
            Err(outer.cursor.unknown("a clause", ["catch", "catch_all", "filter", "cleanup"]))
        }
    }
}
