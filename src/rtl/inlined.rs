//! The calls through which inlined instructions came into a function. They are for messages and line tables.

use std::sync::Arc;

use super::{Function, NameId, Origin};

/// The most calls that one origin keeps, so that a tower of wrappers takes linear room.
const DEEPEST: usize = 32;

/// A call that was replaced by the body of its callee.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct InlinedCall {
    /// The name of the function that was called.
    pub callee: Arc<str>,
    /// The source file of the call.
    pub file: Option<NameId>,
    /// From 1; 0 when unknown.
    pub line: u32,
    /// From 1; 0 when unknown.
    pub column: u32,
}

impl InlinedCall {
    /// A call of this function at the position of `call`.
    pub fn new(callee: &str, call: Origin) -> InlinedCall {
        InlinedCall { callee: callee.into(), file: call.file, line: call.line, column: call.column }
    }
}

/// Inlined calls.
impl Function {
    /// The calls that brought an instruction of this origin here. The first is that of the function in whose source
    /// the instruction stands, and the last stands in this function's own.
    pub fn inlined_calls(&self, origin: Origin) -> &[InlinedCall] {
        let index = (origin.inlined as usize).checked_sub(1);
        index.and_then(|index| self.inlined.values.get(index)).map_or(&[], Vec::as_slice)
    }

    /// The origin with these [inlined calls](Function::inlined_calls). Of more than 32, some in the middle are dropped.
    pub fn with_inlined_calls(&mut self, origin: Origin, mut calls: Vec<InlinedCall>) -> Origin {
        if calls.len() > DEEPEST {
            calls.drain(DEEPEST / 2..calls.len() - DEEPEST / 2);
        }
        Origin { inlined: if calls.is_empty() { 0 } else { self.inlined.intern(calls) as u32 + 1 }, ..origin }
    }
}
