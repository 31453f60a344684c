//! Divergence: which registers may differ from lane to lane, and so which branches all lanes take alike.
//!
//! Each depends on the other, since a value that is set under a branch that lanes take differently varies
//! too. Both start out as hopeful as can be, and give way until they agree.

use super::{Lockstep, Segment};
use crate::analysis::dependence::nest::Affine;
use crate::analysis::induction::{Atoms, Induction};
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::passes::loops::obstacle::Obstacle;
use crate::rtl::{BlockId, Function, InstId, Reg};

impl Lockstep {
    pub(super) fn find_segments(
        &mut self,
        func: &Function,
        induction: &Induction<'_>,
        depth: usize,
    ) -> Result<(), Obstacle> {
        let (flow, chains) = (induction.flow, induction.chains);
        self.varying = chains.merges(self.nest.blocks[0]).iter().map(|&merge| chains[merge].reg).collect();
        loop {
            let known = self.varying.len();
            self.partition(func, induction, depth);
            for place in 0..self.segments.len() {
                self.spread_variation(func, chains, place);
            }
            if self.varying.len() == known {
                break;
            }
        }
        if !self.is_shared[1..].contains(&true) {
            return Err(Obstacle::RAGGED);
        } else if !self.segments.iter().all(|segment| self.is_closed(flow, segment)) {
            return Err(Obstacle::new("tangled", "its trips part and join again around an inner loop"));
        }
        Ok(())
    }

    /// Whether all lanes would do the same.
    pub(super) fn is_uniform_inst(&self, func: &Function, inst: InstId) -> bool {
        (func[inst].as_plain_set().is_some() || func[inst].is_terminator())
            && func.regs_used(&func[inst]).iter().all(|&reg| self.is_uniform(reg))
            && !self.nest.accesses.iter().any(|each| each.inst == inst && each.may_be_fed)
    }

    /// Whether a sum can be computed in any lane, wherever its parts are at hand.
    pub(crate) fn can_rebuild(&self, func: &Function, atoms: &Atoms, sum: &Affine) -> bool {
        self.nest.varying_in(func, atoms, &sum.base).into_iter().all(|reg| self.is_uniform(reg))
            && sum.steps.iter().zip(&self.is_shared).all(|(step, &is_shared)| is_shared || step.is_zero())
    }

    /// Whether the lanes make the same trips of a loop, or all but a [fringe](super::fringe).
    fn has_common_trips(&self, func: &Function, atoms: &Atoms, place: usize) -> bool {
        let each = &self.nest.loops[place];
        let is_uniform = |count: &Affine| {
            (count.steps[0].is_zero() || self.nest.slope(place).is_some()) && self.can_rebuild(func, atoms, count)
        };
        self.is_uniform_inst(func, func.terminator(each.exit.block)) || each.back_edges.as_ref().is_some_and(is_uniform)
    }

    /// A segment grows until no path is still open, and then ends at the first branch or join that is shared.
    fn partition(&mut self, func: &Function, induction: &Induction<'_>, depth: usize) {
        let (flow, blocks) = (induction.flow, self.nest.blocks.clone());
        self.is_shared = (0..self.nest.loops.len()).map(|place| place == 0).collect();
        self.segments.clear();
        let (mut segment, mut farthest) = (Segment::default(), 0);
        for (place, &block) in blocks.iter().enumerate() {
            let in_loop = self.nest.loop_of(flow, block).unwrap_or(0);
            if segment.blocks.is_empty() {
                segment.in_loop = in_loop;
            }
            segment.blocks.push(block);
            let is_certain = farthest <= place && in_loop == segment.in_loop;
            if is_certain {
                segment.certain.push(block);
            }
            let ends = is_certain
                && match *self.nest.successors(flow, block) {
                    _ if block == self.nest.loops[in_loop].exit.block => true,
                    [next] => match self.nest.loop_of(flow, next).filter(|&inner| inner != in_loop) {
                        Some(inner) => {
                            let is_near = self.nest.path(inner).len() <= depth.saturating_add(1);
                            self.is_shared[inner] = is_near && self.has_common_trips(func, &induction.atoms, inner);
                            self.is_shared[inner]
                        }
                        None => blocks.get(place + 1) != Some(&next) || self.predecessors(flow, next).count() > 1,
                    },
                    _ => self.is_uniform_inst(func, func.terminator(block)),
                };
            if ends || place + 1 == blocks.len() {
                self.segments.push(std::mem::take(&mut segment));
            } else {
                let places = self
                    .nest
                    .successors(flow, block)
                    .iter()
                    .filter_map(|next| blocks.iter().position(|each| each == next));
                farthest = places.fold(farthest, usize::max);
            }
        }
    }

    pub(super) fn predecessors<'a>(&'a self, flow: &'a Flow, block: BlockId) -> impl Iterator<Item = BlockId> + 'a {
        let leads_here =
            move |pred: &BlockId| self.nest.blocks.contains(pred) && self.nest.successors(flow, *pred).contains(&block);
        flow.cfg.preds(block).iter().copied().filter(leads_here)
    }

    fn is_closed(&self, flow: &Flow, segment: &Segment) -> bool {
        let (blocks, inner) = (&segment.blocks, segment.blocks.len() - 1);
        segment.certain.contains(&segment.exit())
            && self.is_shared[segment.in_loop]
            && blocks[1..].iter().all(|&block| self.predecessors(flow, block).all(|pred| blocks.contains(&pred)))
            && blocks[..inner]
                .iter()
                .flat_map(|&block| self.nest.successors(flow, block))
                .all(|next| blocks[1..].contains(next))
    }

    /// Uniform instructions run once for all lanes: before the segment, or after it if they set a phi
    /// register. One that could not move so is taken to vary.
    fn spread_variation(&mut self, func: &Function, chains: &Chains, place: usize) {
        let mut phis_set: Vec<Reg> = Vec::new();
        // A lane makes a fringe by itself, with no help from uniform code.
        let is_triangular = self.nest.slope(self.segments[place].in_loop).is_some();
        for block in self.segments[place].blocks.clone() {
            let is_certain = self.segments[place].certain.contains(&block) && !is_triangular;
            for &inst in &func[block].insts {
                let read = func.regs_used(&func[inst]);
                let may_be_stale = |&reg: &Reg| {
                    phis_set.contains(&reg) || (is_triangular && !chains.is_ssa(reg) && !self.nest.is_invariant(reg))
                };
                self.varying.extend(read.into_iter().filter(may_be_stale));
                let is_uniform = is_certain && self.is_uniform_inst(func, inst);
                func.for_each_write(&func[inst], |reg, _| {
                    if !is_uniform && !self.nest.is_invariant(reg) {
                        self.varying.insert(reg);
                    }
                    if !chains.is_ssa(reg) {
                        phis_set.push(reg);
                    }
                });
            }
        }
    }
}
