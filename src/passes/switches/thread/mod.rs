//! Threads jumps through a `switch` whose value is known on the way to it, even round a loop. A state machine
//! then keeps its state in the program counter.
//!
//! ```text
//! loop:   switch %state, [0: gap, 1: word]      gap:    ...
//! gap:    ...                                           STEP
//!         %state = 1                     =>             branch (more), word, done
//!         jump next                             word:   ...
//! next:   STEP
//!         branch (more), loop, done
//! ```
//!
//! [`web`] finds the registers through which constants reach the switch, and [`paths`] follows them: each block
//! gets a copy for each set of constants that it can be entered with. The result may be irreducible, so this
//! runs after the loop passes.

mod paths;
mod web;

use self::paths::Paths;
use self::web::Web;
use crate::cfg::LoopForm;
use crate::passes::loops::body::{Refusal, finish_copying};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ClobberSet, Function, InstKind};

pub(crate) const PASS: Pass =
    Pass::new("switch-thread", "jumps straight to the case of a switch whose value is known on the way", run)
        .assuming_single_return();

/// The instructions that may be added for each edge that no longer goes through the switch.
const GROWTH_PER_EDGE: usize = 16;
/// Each switch that is tried takes time for the whole function.
const MOST_TRIALS: usize = 8;
/// Each state's copy of the switch is made whole before it becomes a jump.
const MOST_CASES: usize = 256;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let is_switch = |&block: &BlockId| {
        let last = &func[func.terminator(block)];
        let is_plain = last.clobbers == ClobberSet::EMPTY && !last.precise;
        is_plain && matches!(&last.kind, InstKind::Switch(switch) if switch.cases.len() <= MOST_CASES)
    };
    let switches: Vec<BlockId> = func.layout().iter().copied().filter(is_switch).collect();
    if switches.is_empty() || cx.for_size || func.selected {
        return Changed::Nothing;
    }
    let (mut trials, globals) = (0, cx.globals);
    let mut flow = cx.loops_in_form(func, LoopForm::Preheader);
    for block in switches {
        if trials == MOST_TRIALS || !func.has_block(block) {
            continue;
        }
        let chains = cx.chains(func);
        let Some(mut web) = Web::new(func, &flow, &chains, block) else { continue };
        trials += 1;
        // Whether it pays shows only once selects have become branches.
        let mut trial = func.clone();
        web.branch_on_selects(&mut trial, &chains);
        let (inst, room) = (func.terminator(block), cx.growth_left(func));
        let paths = Paths::new(&trial, &web, inst, room).and_then(|paths| match paths.growth(&trial) {
            _ if paths.threaded() == 0 => Err(Refusal::new("unknown-value", "no way to it decides it")),
            growth if growth > GROWTH_PER_EDGE * paths.threaded() => Err(Refusal::TOO_LARGE),
            growth if !cx.spend_growth(func, growth) => Err(Refusal::NO_BUDGET),
            _ => Ok(paths),
        });
        match paths {
            Ok(paths) if cx.allow("switches") => {
                cx.remark(func, || {
                    let remark =
                        Remark::done("threaded", "where its value is known, control goes straight to the case");
                    remark.about(func, globals, inst).figure("copies", paths.threaded() as u32)
                });
                paths.carry_out(&mut trial);
                *func = trial;
                finish_copying(func, cx);
                flow = cx.loops_in_form(func, LoopForm::Preheader);
            }
            Ok(_) => {}
            Err(why) => cx.remark(func, || Remark::declined(why.code, why.reason).about(func, globals, inst)),
        }
    }
    cx.reported()
}
