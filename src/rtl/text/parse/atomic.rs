//! Reads atomic operations and fences.

use super::Parsed;
use super::cursor::list;
use super::function::Body;
use crate::rtl::text::infer::ADDRESS;
use crate::rtl::{Atomic, AtomicOp, InstKind, MemoryOrder, Reg};

impl Body<'_, '_> {
    /// What follows `atomic`, as in `add relaxed(%p, 1)`.
    pub(super) fn atomic(&mut self, results: &[Reg]) -> Parsed<InstKind> {
        let op = self.one_of("an atomic operation", &AtomicOp::WORDS)?;
        let order = self.one_of("a memory order", &MemoryOrder::WORDS)?;
        let mut inputs = Vec::new();
        if !op.is_fence() {
            let value_mode = results.first().map(|&reg| self.func[reg].mode());
            self.outer.cursor.expect("(")?;
            list!(self.outer.cursor, ")", {
                let wanted = if inputs.is_empty() { Some(ADDRESS) } else { value_mode };
                inputs.push(self.tree(wanted)?);
            });
        }
        Ok(Atomic::new(op, order).inst(&inputs, results).kind)
    }

    fn one_of<T: Copy>(&mut self, description: &str, words: &[(T, &'static str)]) -> Parsed<T> {
        let cursor = &mut self.outer.cursor;
        match words.iter().find(|entry| cursor.eat(entry.1)) {
            Some(entry) => Ok(entry.0),
            None => Err(cursor.unknown(description, words.iter().map(|entry| entry.1))),
        }
    }
}
