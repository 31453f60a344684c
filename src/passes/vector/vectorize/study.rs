//! All that is known of a loop before a width is chosen.

use super::Obstacle;
use super::accesses::AccessPlan;
use super::body::LoopBody;
use super::carried::Roles;
use super::scalar_time::trip_cycles;
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::cfg::LoopId;
use crate::passes::Context;
use crate::passes::claim::{Reordering, Turn};
use crate::passes::vector::slp;
use crate::rtl::{Access, BlockId, Function, InstId, Mode};

/// The most instructions in a loop that is looked at.
const LARGEST_LOOP: usize = 400;

pub(super) struct Study<'a> {
    pub(super) dependences: Dependences<'a>,
    pub(super) body: LoopBody,
    pub(super) roles: Roles,
    pub(super) plan: AccessPlan,
    /// Of one trip as it is, once `slp` has packed what it can.
    pub(super) scalar_cycles: f64,
}

impl<'a> Study<'a> {
    pub(super) fn new(
        func: &mut Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        id: LoopId,
    ) -> Result<Study<'a>, Obstacle> {
        if induction.flow.loops.size(func, id) > LARGEST_LOOP {
            return Err(Obstacle::TOO_LARGE);
        }
        let dependences = Dependences::new(func, induction, alias, id).ok_or(Obstacle::TOO_LARGE)?;
        if let Some(culprit) = dependences.barrier(func) {
            return Err(Obstacle::CALL.blaming(culprit));
        }
        let mut body = LoopBody::new(func, induction, &dependences)?;
        let mut plan = AccessPlan::new(func, alias, &dependences, &mut body);
        let observed = plan.observed(&body);
        let blocks = induction.flow.loops.blocks(id);
        let packed: Vec<f64> = blocks.iter().map(|&block| slp::saved_slots(func, cx, induction, block)).collect();
        let frequencies = cx.frequencies(func);
        let scalar_cycles = trip_cycles(func, (cx.target, cx.globals), (induction, &frequencies), id, &body, &packed);
        let roles = Roles::new(func, &mut body, observed);
        plan.finish(&dependences, &body, &roles)?;
        Ok(Study { dependences, body, roles, plan, scalar_cycles })
    }

    /// Each access, with its rank in the order of a group.
    pub(super) fn ranks(&self) -> impl Iterator<Item = (InstId, Access, u32)> {
        let references = self.dependences.references.iter();
        references.zip(&self.plan.runs_at).map(|(reference, &rank)| (reference.inst, reference.access, rank as u32))
    }

    /// The order of groups of `width` trips, as yet without a guard.
    pub(super) fn claim(&self, header: BlockId, width: u32) -> Reordering {
        let turns = self.ranks().map(|(inst, access, rank)| (inst, access, Turn::at(0, rank))).collect();
        Reordering { turns, ..Reordering::new(vec![header], width.into()) }
    }

    /// The narrowest and the widest element that it loads, stores or carries.
    pub(super) fn elements(&self) -> [Mode; 2] {
        let accessed = self.dependences.references.iter().map(|reference| reference.access.mode);
        let modes = accessed
            .chain(self.body.carried.iter().map(|carried| self.body.graph[carried.node].mode))
            .map(Mode::as_integers);
        [modes.clone().min().unwrap_or(Mode::I32), modes.max().unwrap_or(Mode::I32)]
    }
}
