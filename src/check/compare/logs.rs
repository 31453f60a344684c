//! The logs of a baseline's runs, for checks that look at what a run did on its way.

use super::input::Input;
use super::{Baseline, Difference};
use crate::interp::Event;

/// A run that has had no error and broken no alias fact, as far as it went.
pub(crate) struct LoggedRun<'a> {
    pub(crate) log: &'a [Event],
    function: &'a str,
    input: &'a Input,
}

impl LoggedRun<'_> {
    pub(crate) fn difference(&self, what: String, instruction: String) -> Difference {
        let arguments = self.input.arguments.iter().map(|&argument| self.input.describe(argument)).collect();
        Difference { function: self.function.to_owned(), arguments, what, instruction: Some(instruction) }
    }
}

impl Baseline<'_> {
    /// Repeats the conclusive runs of a function, and those that only ran out of fuel.
    pub(crate) fn for_each_log(&self, mut visit: impl FnMut(LoggedRun<'_>)) {
        let Ok(mut interpreter) = self.load(&self.program) else { return };
        for input in self.runs.iter().map(|run| &run.0).chain(&self.unfinished) {
            _ = self.run(&mut interpreter, input, input.unspecified, self.fuel, None);
            if let (None, Some(log)) = (self.audit(&self.program, input, &interpreter, true), &interpreter.state.log) {
                visit(LoggedRun { log, function: self.name, input });
            }
        }
    }
}
