//! What a run did at its branches and comparisons, from which the checker draws further inputs.

use super::State;
use super::code::Step;
use super::execute::Running;
use crate::rtl::{BlockId, HashMap, HashSet, InstId, Mode};

/// How many cases of a switch count as comparisons.
const MOST_CASES: usize = 32;

/// A comparison: the index of its function, its step there, and which case it is of a switch.
pub(crate) type Site = (usize, usize, usize);

#[derive(Default)]
pub(crate) struct Coverage {
    /// The ways that branches went: a function's index, a terminator, and the block that came next.
    pub(crate) edges: HashSet<(usize, InstId, BlockId)>,
    /// Recorded only in a run that is logged.
    pub(crate) comparisons: HashMap<Site, Approach>,
}

/// How near the two sides of a comparison came in a run.
#[derive(Clone, Copy)]
pub(crate) struct Approach {
    /// Bit 2 is set if they were ever equal, bits 1 and 3 if the left was one less or one more, and bits
    /// 0 and 4 if it was further off.
    pub(crate) relations: u8,
    /// The left less the right, when they were nearest.
    pub(crate) gap: i128,
}

/// A value's place among those of its mode, such that neighbours differ by one. Floats have one too.
pub(crate) fn ordinal(mode: Mode, bits: u64) -> i128 {
    let sign = 1 << (mode.bits().clamp(1, 64) - 1);
    match (bits & sign != 0, mode.is_int()) {
        (false, _) => bits.into(),
        (true, true) => i128::from(bits) - 2 * i128::from(sign),
        (true, false) => -i128::from(bits ^ sign),
    }
}

impl State {
    pub(super) fn note_comparison(&mut self, site: Site, mode: Mode, is_unsigned: bool, [a, b]: [u64; 2]) {
        let (Some(coverage), Some(_)) = (&mut self.coverage, &self.log) else { return };
        let gap = if is_unsigned { i128::from(a) - i128::from(b) } else { ordinal(mode, a) - ordinal(mode, b) };
        let approach = coverage.comparisons.entry(site).or_insert(Approach { relations: 0, gap });
        approach.relations |= 1 << (gap.clamp(-2, 2) + 2);
        if gap.abs() < approach.gap.abs() {
            approach.gap = gap;
        }
    }

    /// Notes that the branch at `step`, which tested these values, goes on to the step `next`.
    #[cold]
    pub(super) fn note_branch(&mut self, call: &Running<'_>, step: usize, tested: [u64; 2], next: usize) {
        if let (Some(coverage), Step::Charge { block, .. }) = (&mut self.coverage, &call.code.steps[next]) {
            coverage.edges.insert((call.function, call.code.insts[step], *block));
        }
        match call.code.steps[step] {
            Step::Branch { cond, mode, .. } => {
                self.note_comparison((call.function, step, 0), mode, cond.is_unsigned(), tested)
            }
            Step::Dispatch { table, .. } if self.log.is_some() => {
                for (case, &(value, _)) in call.code.tables[table as usize].iter().take(MOST_CASES).enumerate() {
                    self.note_comparison((call.function, step, case), Mode::I64, true, [tested[0], value]);
                }
            }
            _ => {}
        }
    }
}
