//! Tells that a logged run will never end, by finding it in the same state twice, as in Brent's algorithm.

use super::State;
use super::host::Event;
use super::value::Cell;

/// A state that a stretch of steps without calls has been in.
#[derive(Default)]
pub(super) struct Landmark {
    step: usize,
    cells: Vec<Cell>,
    /// How many effects and unspecified values there had been, and how long the log was.
    counts: [u64; 2],
    logged: usize,
    /// How many blocks have been entered in the stretch.
    blocks: u64,
}

/// Most stretches are shorter than this, and cost no copy.
const FIRST_LANDMARK: u64 = 64;

impl State {
    /// Call this on entering a block. If it is true, `cycle` says where the part of the log starts that would repeat.
    pub(super) fn has_come_round(&mut self, landmark: &mut Landmark, step: usize, cells: &[Cell]) -> bool {
        let (log, counts) = (self.log.as_deref().unwrap_or_default(), [self.trace.count, self.choices]);
        if landmark.blocks >= FIRST_LANDMARK
            && (step, counts) == (landmark.step, landmark.counts)
            && cells == landmark.cells
        {
            if !log[landmark.logged..].iter().any(|event| matches!(event, Event::Access(touch) if touch.is_store)) {
                self.cycle = Some(landmark.logged);
                return true;
            }
            // Memory may differ, so there is no use in looking again before the next landmark.
            landmark.step = usize::MAX;
        }
        landmark.blocks += 1;
        if landmark.blocks >= FIRST_LANDMARK && landmark.blocks.is_power_of_two() {
            *landmark = Landmark { step, cells: cells.to_vec(), counts, logged: log.len(), ..*landmark };
        }
        false
    }
}
