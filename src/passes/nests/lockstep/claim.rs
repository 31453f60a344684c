//! States the order in which lanes in step make their accesses, for the checker.

use super::GroupEmitter;
use crate::analysis::dependence::nest::Prologue;
use crate::passes::claim::{Reordering, SharedLoop, Turn};
use crate::passes::loops::split::Stretch;
use crate::rtl::{Access, Function, InstId};

/// Each segment is a stage. Its uniform loads come first, and then the code for the lanes.
const UNIFORM: u32 = 0;
const LANES: u32 = 1;

impl GroupEmitter {
    /// `in_vectors` has the accesses that are made for all lanes at once, each with its rank in its segment.
    pub(crate) fn claim(
        &self,
        func: &Function,
        stretch: &Stretch,
        lanes: u32,
        in_vectors: &[(InstId, Access, u32)],
    ) -> Reordering {
        let (segments, nest) = (&self.lockstep.segments, &self.lockstep.nest);
        let mut claim = Reordering::new(vec![nest.blocks[0]], lanes.into());
        (claim.guard, claim.left_out) = (Some(stretch.passed), nest.left_out);
        for step in &nest.prologue {
            if let Prologue::Compute(inst) = *step {
                claim.add(func, inst, Turn::First);
            }
        }
        for (stage, segment) in segments.iter().enumerate() {
            let header = segment.blocks[0];
            if segment.in_loop != 0 && nest.loops[segment.in_loop].exit.inside == header {
                let host = segments.iter().position(|other| other.fringes.contains(&Some(stage)));
                let fringe = host.map(|host| Turn::at(host, LANES));
                claim.shared.push(SharedLoop { header, stage: stage as u32, fringe });
            }
            for inst in segment.insts(func) {
                if self.is_shared_work(func, inst) {
                    let rank = if self.phi_copies.contains(&inst) { Turn::LAST_RANK } else { UNIFORM };
                    claim.add(func, inst, Turn::at(stage, rank));
                } else if in_vectors.iter().any(|each| each.0 == inst) {
                    let own = in_vectors.iter().filter(|each| each.0 == inst);
                    claim.turns.extend(own.map(|&(_, access, rank)| (inst, access, Turn::at(stage, LANES + rank))));
                } else if segment.work.contains(&inst) || func[inst].is_terminator() {
                    claim.add(func, inst, Turn::at(stage, LANES));
                }
            }
        }
        claim
    }
}
