//! Reads the attributes that shape a function's frame, and the protections of a module.

use super::{Parsed, Parser};
use crate::rtl::text::token::Kind;
use crate::rtl::{Mode, Scope, StackGuard, StackProtector, SymbolId};

impl Parser<'_> {
    /// Takes one attribute that has a value, if one is next.
    pub(super) fn frame_attribute(&mut self, id: SymbolId) -> Parsed<bool> {
        let word = self.cursor.peek().text;
        let attributes = &mut self.globals[id].attributes;
        if let Some((_, number)) = attributes.numbers().find(|number| number.0 == word) {
            *number = Some(self.cursor.keyed(word)?);
        } else if let Some((_, scope)) = attributes.scopes().find(|scope| scope.0 == word) {
            self.cursor.next();
            let known = Scope::WORDS.into_iter().find(|known| self.cursor.eat(known.1));
            *scope = known.ok_or_else(|| self.cursor.expected("`all` or `non_leaf`"))?.0;
        } else if self.cursor.eat("reserve") {
            attributes.reserved_registers.push(self.cursor.string()?.into_owned());
        } else if self.cursor.eat("stack_protector") {
            self.globals[id].attributes.stack_protector = Some(self.stack_protector()?);
        } else if matches!(word, "mcount" | "entry_hook" | "exit_hook") {
            self.cursor.next();
            let (hook, attributes) = (self.symbol()?, &mut self.globals[id].attributes);
            match word {
                "mcount" => attributes.mcount = Some(hook),
                "entry_hook" => attributes.entry_hooks.push(hook),
                _ => attributes.exit_hooks.push(hook),
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn stack_protector(&mut self) -> Parsed<StackProtector> {
        let on_failure = self.symbol()?;
        self.cursor.expect("guard")?;
        let guard = if self.cursor.peek().kind == Kind::String {
            let register = self.cursor.string()?.into_owned();
            StackGuard::Thread { register, offset: self.cursor.integer(Mode::I32)? as i32 }
        } else {
            StackGuard::Symbol(self.symbol()?)
        };
        Ok(StackProtector { on_failure, guard })
    }

    /// What follows `protection`.
    pub(super) fn protection(&mut self) -> Parsed<()> {
        let word = self.cursor.peek().text;
        let switches = self.globals.protections.switches();
        let words = switches.each_ref().map(|switch| switch.0);
        let found = switches.into_iter().find(|switch| switch.0 == word);
        *found.ok_or_else(|| self.cursor.unknown("a protection", words))?.1 = true;
        self.cursor.next();
        Ok(())
    }
}
