//! The vector code for one segment of an outer loop. To the emitter it is a loop of one group: a counter is
//! an affine integer at the first lane, and what other segments hand over comes in registers of vectors.

use super::Stage;
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::passes::Context;
use crate::passes::nests::lockstep::{GroupEmitter, Relation};
use crate::passes::vector::lower::SimdBuilder;
use crate::passes::vector::price::{self, SLOTS_PER_CYCLE};
use crate::passes::vector::vectorize::accesses::AccessPlan;
use crate::passes::vector::vectorize::arrange::Arranged;
use crate::passes::vector::vectorize::body::LoopBody;
use crate::passes::vector::vectorize::carried::Roles;
use crate::passes::vector::vectorize::counted::compute_invariants;
use crate::passes::vector::vectorize::demand::Demand;
use crate::passes::vector::vectorize::emit::Emitter;
use crate::passes::vector::vectorize::graph::NodeId;
use crate::passes::vector::vectorize::{Obstacle, Study};
use crate::rtl::{Access, Function, Inst, InstId, Origin, Reg};

pub(super) struct SegmentStudy<'a> {
    study: Study<'a>,
    demand: Demand,
    /// The place in the nest of each access.
    places: Vec<usize>,
    outputs: Vec<(Reg, NodeId)>,
}

pub(super) struct SegmentCode {
    arranged: Arranged,
    /// The register that gets each of the code's results.
    homes: Vec<Reg>,
    /// Each access, with its rank in the order of the code.
    pub(super) ranks: Vec<(InstId, Access, u32)>,
}

impl<'a> SegmentStudy<'a> {
    pub(super) fn new(
        func: &mut Function,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        emitter: &GroupEmitter,
        place: usize,
    ) -> Result<Self, Obstacle> {
        let (lockstep, nest) = (&emitter.lockstep, &emitter.lockstep.nest);
        let segment = &lockstep.segments[place];
        let places: Vec<usize> =
            (0..nest.accesses.len()).filter(|&each| segment.work.contains(&nest.accesses[each].inst)).collect();
        let mut addresses = Vec::new();
        for access in places.iter().map(|&each| &nest.accesses[each]) {
            let address =
                access.address.as_ref().filter(|address| lockstep.can_rebuild(func, &induction.atoms, address));
            addresses.push((access, address.and_then(|address| emitter.across_lanes(func, induction, address))));
        }
        let dependences = Dependences::across_lanes(induction.flow, alias, nest.loops[0].id, addresses.into_iter());
        let (mut body, outputs) = LoopBody::of_segment(func, induction, &dependences, emitter, segment)?;
        let mut plan = AccessPlan::new(func, alias, &dependences, &mut body);
        let roles = Roles::new(func, &mut body, 0);
        plan.finish(&dependences, &body, &roles)?;

        // No trip is kept back for the original loop, so none would show that bytes after the last field exist.
        debug_assert!(!plan.reads_past_last_field());

        // Fields that are loaded or stored together may have passed other accesses of their own lane.
        for (first, second) in (0..places.len()).flat_map(|second| (0..second).map(move |first| (first, second))) {
            let may_meet = matches!(
                emitter.order.relation(places[first], places[second]),
                Some(Relation::SameLane | Relation::Kept)
            );
            if may_meet && plan.runs_at[second] < plan.runs_at[first] {
                let [first, second] = [first, second].map(|each| dependences.references[each].inst);
                return Err(Obstacle::DEPENDENCE.about(second).blaming(first));
            }
        }
        let wanted: Vec<NodeId> = outputs.iter().map(|output| output.1).collect();
        let demand = Demand::new(&body, &roles, &plan, &dependences, &wanted);
        Ok(SegmentStudy {
            study: Study { dependences, body, roles, plan, scalar_cycles: 0.0 },
            demand,
            places,
            outputs,
        })
    }

    pub(super) fn emit(
        &mut self,
        func: &mut Function,
        cx: &Context<'_>,
        stage: &mut Stage,
    ) -> Result<SegmentCode, Obstacle> {
        for (mem, &place) in self.study.plan.mems.iter_mut().zip(&self.places) {
            mem.group = stage.facts[place][0].group;
        }
        let mut emitter =
            Emitter::new(SimdBuilder::new(func, cx.target, cx.globals), &self.study, &self.demand, stage.width);
        let mut home = |emitter: &mut Emitter<'_>, reg: Reg| {
            stage.homes.entry(reg).or_insert_with(|| emitter.registers_like(reg)).clone()
        };
        for &reg in &self.study.body.inputs {
            let parts = home(&mut emitter, reg);
            emitter.inputs.push(parts);
        }
        emitter.group();
        let mut homes = Vec::new();
        for &(reg, node) in &self.outputs {
            homes.extend(home(&mut emitter, reg));
            let parts = emitter.value(node, emitter.builder.func[reg].mode());
            emitter.code.results.extend(parts);
        }
        emitter.end_body();
        let code = emitter.into_code()?;
        Ok(SegmentCode { arranged: Arranged::new(func, code), homes, ranks: self.study.ranks().collect() })
    }
}

impl SegmentCode {
    /// The cycles to issue it, invariant parts included.
    pub(super) fn cycles(&self, func: &Function) -> f64 {
        let all = self
            .arranged
            .before
            .iter()
            .chain(&self.arranged.code.body)
            .filter(|each| each.inst.as_set().is_none_or(|set| !func[set.1].is_leaf()));
        all.map(|each| price::slots(func, &each.inst, each.cost)).sum::<f64>() / SLOTS_PER_CYCLE
    }

    pub(super) fn into_insts(self, func: &mut Function, atoms: &Atoms, origin: Origin) -> Vec<Inst> {
        let Arranged { before, code } = self.arranged;
        let counters = code.counters.into_iter().map(|(counter, reg)| (counter.start, reg));
        let forms: Vec<_> = code.invariants.into_iter().chain(counters).collect();
        let mut insts = compute_invariants(func, atoms, &forms, origin);
        insts.extend(before.into_iter().map(|each| each.inst));
        insts.extend(code.carried.iter().map(|carried| Inst::set(carried.reg, carried.first)));
        insts.extend(code.body.into_iter().map(|each| each.inst));
        insts.extend(self.homes.into_iter().zip(code.results).map(|(home, part)| Inst::set(home, part)));
        insts
    }
}
