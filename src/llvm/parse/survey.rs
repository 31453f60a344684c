//! Looks through a function that has been refused, for whatever else in it is.

use super::Parser;
use crate::llvm::lexer::{Kind, Lexer};
use crate::llvm::refusals::Refusals;
use crate::llvm::syntax::{BasicBlock, Local, Span};

impl Parser<'_> {
    /// Reads each line of the function at `function` by itself. A line that makes no sense so is passed over.
    pub(in crate::llvm) fn survey(&mut self, function: u32, refusals: &mut Refusals) {
        let mut lines = Lexer::new(self.unit.text, function);
        if lines.word() != "define" {
            return;
        }
        let mut after = lines.clone();
        if after.skip_statement().is_err() {
            return;
        }
        lines.advance();
        while lines.token.offset < after.token.offset {
            let token = lines.take();
            if token.starts_line && matches!(token.kind, Kind::Local | Kind::Word) {
                self.restart_at(token.offset);
                self.pending.clear();
                let mut block =
                    BasicBlock { label: Local::new(0), instructions: Span::default(), weights: None, loop_hints: None };
                if let Err(fault) = self.statement(&mut block) {
                    _ = refusals.note(fault.at(token.offset), function);
                }
            }
        }
    }
}
