//! Reads inline assembly.

use super::Parsed;
use super::cursor::list;
use super::function::Body;
use crate::rtl::{InlineAssembly, InstKind, Reg};

impl Body<'_, '_> {
    /// What follows `asm`, as in `intel_syntax "inc $0" "=r,0"(%x)`.
    pub(super) fn assembly(&mut self, results: &[Reg]) -> Parsed<InstKind> {
        let cursor = &mut self.outer.cursor;
        let (intel_syntax, uses_stack) = (cursor.eat("intel_syntax"), cursor.eat("uses_stack"));
        let assembly =
            InlineAssembly { intel_syntax, uses_stack, ..InlineAssembly::new(cursor.string()?, cursor.string()?) };
        cursor.expect("(")?;
        let inputs = list!(self.outer.cursor, ")", self.tree(None)?);
        Ok(assembly.inst(&inputs, results, InlineAssembly::VOLATILE).kind)
    }
}
