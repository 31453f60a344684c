//! Gathers the samples of patterns into one module of RTL text.

use std::fmt::Write;

use crate::check::native::program::Program;
use crate::rtl::{HashSet, Module};

#[derive(Default)]
pub(crate) struct SavedSamples {
    /// The samples so far, without the first line of a module.
    text: String,
    count: usize,
    /// The lines of their assembly, without what differs from one sample to the next.
    seen: HashSet<String>,
}

impl SavedSamples {
    /// Keeps a sample if its assembly has a line that no earlier one had.
    pub(super) fn offer(&mut self, module: &Module, program: &Program, pattern: &str) {
        let known = self.seen.len();
        for line in program.assembly.replace(&program.stem(), "").lines() {
            if !self.seen.contains(line) {
                self.seen.insert(line.to_owned());
            }
        }
        if self.seen.len() == known {
            return;
        }
        self.count += 1;
        let mut module = module.clone();
        for id in module.globals.symbols() {
            let name = format!("{}_{}", module.globals[id].name(), self.count);
            module.globals.rename(id, name);
        }
        let text = module.to_string();
        let (_, body) = text.split_once('\n').unwrap_or_default();
        _ = write!(self.text, "\n; {}\n{body}", pattern.escape_debug());
    }

    /// The samples since the last call.
    pub(crate) fn take_module(&mut self) -> String {
        Module::default().to_string() + &std::mem::take(&mut self.text)
    }
}
