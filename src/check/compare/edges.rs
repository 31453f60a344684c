//! Moves what a run touches up against an end of its buffers, so that an access just beyond it is an error.

use super::Baseline;
use super::input::Input;
use super::outcome::{End, is_defined};
use crate::interp::{Event, Interpreter};
use crate::rtl::PassingKind;

/// So many runs keep their room, from which the search for boundaries can go further.
const ROOMY_RUNS: usize = 6;

impl Baseline<'_> {
    /// Given the run that the interpreter has just made, gives the one to keep, which it has then made last.
    pub(super) fn at_edge(&self, input: Input, end: End, interpreter: &mut Interpreter<'_>) -> (Input, End) {
        let turn = self.runs.len();
        if turn < ROOMY_RUNS || turn % 4 == 3 || !is_defined(&end) {
            return (input, end);
        }
        let distances = self.room(&input, interpreter, turn % 4 == 1);
        if distances.iter().all(|&distance| distance == 0) {
            return (input, end);
        }
        let moved = input.shifted(&distances, self.target.pointer_mode());
        let end = self.run(interpreter, &moved, moved.unspecified, self.fuel, Some(Default::default()));
        if is_defined(&end) && self.audit(&self.program, &moved, interpreter, true).is_none() {
            return (moved, end);
        }
        let end = self.run(interpreter, &input, input.unspecified, self.fuel, Some(Default::default()));
        (input, end)
    }

    /// For each buffer, how far its contents can move towards its start or its end.
    fn room(&self, input: &Input, interpreter: &Interpreter<'_>, towards_start: bool) -> Vec<i64> {
        let params = self.program.function(self.name).map_or(&[][..], |func| &func.signature.params);
        let log = interpreter.state.log.as_deref().unwrap_or_default();
        let room = |buffer: std::ops::Range<u64>| {
            let (mut low, mut high, mut align) = (buffer.end, buffer.start, 1);
            for event in log {
                let Event::Access(touch) = event else { continue };
                if touch.object == buffer.start {
                    let mem = &self.program.functions[touch.function][touch.mem];
                    (low, high) = (low.min(touch.address), high.max(touch.address + u64::from(touch.mode.bytes())));
                    align = align.max(u64::from(mem.align));
                }
            }
            if low >= high {
                return 0;
            }
            for (param, argument) in params.iter().zip(&input.arguments) {
                let Some(pointer) = argument.bits().filter(|pointer| buffer.contains(pointer)) else { continue };
                let copied = if let PassingKind::ByValue { size, .. } = param.passing.kind { size.into() } else { 0 };
                let promised = param.dereferenceable.max(copied);
                // A pass may name an object by an argument, which must then point into it.
                (low, high) = (low.min(pointer), high.max(pointer.saturating_add(promised)));
            }
            match towards_start {
                true => -(((low - buffer.start) / align * align) as i64),
                false => (buffer.end.saturating_sub(high) / align * align) as i64,
            }
        };
        input.buffer_ranges().map(room).collect()
    }
}
