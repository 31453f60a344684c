//! Runs of the original that certainly never end. Unless a loop has promised otherwise, no other version may end either.

use super::input::Input;
use super::outcome::End;
use super::{Baseline, Difference, Program};
use crate::cfg::Flow;
use crate::interp::{Event, Interpreter, Stop};

/// How many other choices of the unspecified values must be endless too.
const SEEDS: u64 = 12;

impl Baseline<'_> {
    /// Whether the run that has just stopped was going round a cycle in which it may stay for ever.
    pub(super) fn is_endless(&self, interpreter: &Interpreter<'_>) -> bool {
        let state = &interpreter.state;
        let (Some(start), Some(log), Some(func)) = (state.cycle, &state.log, self.program.function(self.name)) else {
            return false;
        };
        let blocks = || {
            log[start..].iter().filter_map(|event| if let Event::Block(block) = event { Some(*block) } else { None })
        };
        let loops = Flow::new(func).loops;
        let mut around = loops.ancestors(blocks().next().and_then(|block| loops.loop_of(block)));
        !state.doubtful
            && !state.skipped_poll
            && !around.any(|id| func[loops.header(id)].hints.must_progress && blocks().all(|it| loops.contains(id, it)))
    }

    /// The first input on which only the original never ends.
    pub(super) fn ends_too_soon(&self, after: &Program<'_>, interpreter: &mut Interpreter<'_>) -> Option<Difference> {
        self.endless.iter().find_map(|input| {
            let end: End = self.run(interpreter, input, input.unspecified, self.fuel, None);
            let what = match &end {
                Err(Stop::OutOfFuel | Stop::OutOfMemory | Stop::TooDeep) => return None,
                Ok(_) => "before, it never ends; after, it returns".to_owned(),
                Err(stop) => format!("before, it never ends; after, {stop}"),
            };
            if self.program.may_move_slots(after) || !self.is_always_endless(input) {
                return None;
            }
            let arguments = input.arguments.iter().map(|&argument| input.describe(argument)).collect();
            Some(Difference { function: self.name.to_owned(), arguments, what, instruction: None })
        })
    }

    fn is_always_endless(&self, input: &Input) -> bool {
        let Ok(mut interpreter) = self.load(&self.program) else { return false };
        (0..SEEDS).all(|seed| {
            _ = self.run(&mut interpreter, input, seed, self.fuel, None);
            self.is_endless(&interpreter)
        })
    }
}
