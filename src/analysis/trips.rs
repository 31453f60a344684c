//! The one estimate of how long a loop runs and how much it matters, for every pass that weighs a
//! gain on each trip against a cost on each entry, or against more code.
//!
//! These are guesses, and may decide only what pays. [`Induction::trips`] has what is proved.
//!
//! [`Induction::trips`]: super::induction::Induction::trips

use super::Frequencies;
use super::induction::{ExitCount, Induction, Reading};
use super::size::block_size;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::User;
use crate::rtl::{BlockId, Function, IdMap, InstKind, Op};

/// The trips expected of a loop whose count is known only at run time: enough to pay for a few
/// instructions of set-up, and too few to pay for many.
const USUAL_TRIPS: f64 = 32.0;
/// The instructions that a call from an outermost loop is taken to execute.
const WORK_OF_CALL: f64 = 3000.0;
/// A loop with less than this share of the work of its function's hottest part is cold.
const COLD_SHARE: f64 = 0.005;

/// How many trips a loop is expected to make each time that it is entered, given the `count` of its
/// exit if it has one. Branch weights can raise the guess, and a proved maximum lowers it.
pub(crate) fn expected_trips(frequencies: &Frequencies, id: LoopId, count: Option<&ExitCount>) -> f64 {
    let guess = frequencies.trips(id).max(USUAL_TRIPS);
    let Some(count) = count else { return guess };
    match count.constant() {
        Some(back_edges) => back_edges as f64 + 1.0,
        None => guess.min(count.max as f64 + 1.0),
    }
}

/// The trips expected of a loop that shifts by a counter with a step of several bits, as one that refills a buffer of bits
/// does. It starts anywhere in the word and must end within it, so that is half of the steps that fit.
pub(crate) fn trips_within_shifts(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> f64 {
    let (Flow { cfg, doms, loops }, chains) = (induction.flow, induction.chains);
    let latch = loops.latch(cfg, id);
    // A shift that a test guards, by a branch or a select, says nothing of the other trips.
    let is_on_every_trip = |&block: &BlockId| latch.is_some_and(|latch| doms.dominates(block, latch));
    let is_select = |user: &User| match *user {
        User::Inst(inst) => func[inst].as_set().is_some_and(|(_, src)| func[src].op == Op::Select),
        User::Merge(_) => false,
    };
    let mut fewest = f64::INFINITY;
    for block in loops.own_blocks(id).filter(is_on_every_trip) {
        for (dest, src) in func[block].insts.iter().filter_map(|&inst| func[inst].as_set()) {
            if !matches!(func[src].op, Op::Shl | Op::LShr | Op::AShr)
                || !func[src].mode.is_int()
                || chains.ssa_value(dest).is_some_and(|value| chains.users(value).iter().all(is_select))
            {
                continue;
            }
            let count = chains.expand(func, func[src].operand(1));
            let count = if matches!(func[count].op, Op::ZExt | Op::SExt) {
                func[count].operand(0)
            } else {
                func[src].operand(1)
            };
            let counter =
                func.as_reg(count).and_then(|_| induction.recurrence(func, id, count, block, Reading::Wrapping));
            if let Some(step) =
                counter.and_then(|counter| counter.step.as_constant()).filter(|step| step.unsigned_abs() > 1)
            {
                fewest = fewest.min((f64::from(func[src].mode.bits()) / step.unsigned_abs() as f64 / 2.0).max(1.0));
            }
        }
    }
    fewest
}

/// How a function's work is spread over its loops.
#[derive(Debug)]
pub(crate) struct Hotness {
    work: IdMap<LoopId, f64>,
    importance: IdMap<LoopId, f64>,
}

impl Hotness {
    /// Takes time in proportion to the code in loops.
    pub(crate) fn new(func: &Function, Flow { loops, .. }: &Flow, frequencies: &Frequencies) -> Hotness {
        let has_call = |block: BlockId| func[block].insts.iter().any(|&id| matches!(func[id].kind, InstKind::Call(_)));
        let mut work = IdMap::filled(loops.len(), 0.0);
        let mut is_secondary = IdMap::filled(loops.len(), false);
        for id in loops.all() {
            let inherited = loops.parent(id).is_some_and(|parent| is_secondary[parent]);
            is_secondary[id] = inherited || func[loops.header(id)].hints.secondary;
        }
        // The hottest part is an innermost loop, or else a call that an outermost loop repeats.
        let mut hottest: f64 = 0.0;
        for id in loops.all().rev() {
            for block in loops.own_blocks(id) {
                work[id] += block_size(func, block) as f64 * frequencies.block(block);
                if loops.depth(id) == 1 && has_call(block) {
                    hottest = hottest.max(frequencies.block(block) * WORK_OF_CALL);
                }
            }
            if loops.is_innermost(id) && !is_secondary[id] {
                hottest = hottest.max(work[id]);
            }
            if let Some(parent) = loops.parent(id) {
                work[parent] += work[id];
            }
        }
        let mut importance = IdMap::filled(loops.len(), 0.0);
        for id in loops.all() {
            // In a function that runs once, a loop outside the nests only sets things up.
            let sets_up = func.runs_once && loops.depth(id) == 1 && work[id] < hottest;
            let share = (work[id] / hottest).min(frequencies.block(loops.header(id))).min(1.0);
            if !sets_up && share >= COLD_SHARE {
                // Estimates of frequency are rough, so only the root of the share counts.
                importance[id] = share.sqrt();
            }
        }
        Hotness { work, importance }
    }

    /// The instructions that a loop executes in one call of the function, inner loops included.
    pub(crate) fn work(&self, id: LoopId) -> f64 {
        self.work[id]
    }

    /// How much a loop matters to its function, from 0 for a cold loop to 1 for the hottest.
    pub(crate) fn importance(&self, id: LoopId) -> f64 {
        self.importance[id]
    }
}
