//! Whether loops in a row may be fused, and whether that pays.

use super::registers::{place_code_between, same_counters};
use crate::analysis::dependence::nest::{Meeting, Nest, NestAccess, Prover};
use crate::analysis::induction::{Form, Induction};
use crate::analysis::memory::Alias;
use crate::analysis::trips::Hotness;
use crate::passes::loops::body::{Body, Refusal};
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::nests::describe;
use crate::passes::nests::lockstep::{Order, Relation};
use crate::passes::vector::vectorize;
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, Function, HashMap, InstId, Reg};

const MOST_FUSED: usize = 4;
/// A larger innermost loop would run out of registers.
const LARGEST_INNERMOST: usize = 120;

/// Loops in a row that can be one.
pub(super) struct Fusion {
    pub(super) nest: Nest,
    pub(super) order: Order,
    /// The places of the loops in the nest.
    pub(super) roots: Vec<usize>,
    pub(super) bodies: Vec<Body>,
    /// The instructions between them that go before the fused loop, and after it.
    pub(super) early: Vec<InstId>,
    pub(super) late: Vec<InstId>,
    /// The copies of later loops' counters, each with the equal counter of the first.
    pub(super) same_counters: HashMap<InstId, Reg>,
}

impl Fusion {
    pub(super) fn remark(&self) -> Remark {
        let count = self.roots.len() as u32;
        let message = format!("it and the next {} run as one", if count == 2 { "loop" } else { "loops" });
        Remark::done("fused", message).figure("loops", count).figure("tests", self.order.tests() as u32)
    }
}

/// The analyses of one round, and the instructions that it may still add.
pub(super) struct Planner<'a, 'b> {
    pub(super) induction: &'a mut Induction<'b>,
    pub(super) alias: Alias<'b>,
    pub(super) hotness: &'a Hotness,
    pub(super) growth_left: usize,
}

impl Planner<'_, '_> {
    /// `blocks` are those of the loops and between them. All loops but the last are known to fuse. The error is
    /// absent for loops that have nothing to do with each other.
    pub(super) fn plan(
        &mut self,
        func: &mut Function,
        cx: &mut Context<'_>,
        blocks: &[BlockId],
    ) -> Result<Fusion, Option<Obstacle>> {
        let flow = self.induction.flow;
        let nest = describe(func, self.induction, self.alias, blocks).map_err(|_| None)?;
        let roots: Vec<usize> = (0..nest.loops.len()).filter(|&place| nest.loops[place].parent.is_none()).collect();
        let (first, last) = (&nest.loops[0], roots[roots.len() - 1]);
        let is_straight =
            |&block: &BlockId| nest.loop_of(flow, block).is_some() || nest.successors(flow, block).len() == 1;
        let is_in_row = blocks.iter().all(is_straight) && nest.blocks.contains(&nest.loops[last].exit.block);
        if !is_in_row || roots.len() > MOST_FUSED || !shares_data(&nest, last) {
            return Err(None);
        } else if first.back_edges.is_none() || first.back_edges != nest.loops[last].back_edges {
            return Err(Some(Obstacle::new("other-count", "the next loop is not known to make as many trips")));
        }
        let bodies = roots.iter().map(|&root| Body::new(func, flow, nest.loops[root].id));
        let bodies = bodies.collect::<Result<Vec<Body>, Refusal>>().map_err(Obstacle::from)?;
        let (size, are_innermost) = (nest.insts(func).count(), nest.loops.len() == roots.len());
        if size > self.growth_left || (are_innermost && size > LARGEST_INNERMOST) {
            return Err(Some(Refusal::TOO_LARGE.into()));
        } else if roots.iter().any(|&root| nest.is_innermost(root)) != are_innermost {
            return Err(None);
        }
        let (early, late) = place_code_between(func, flow, &nest)?;
        let order = Order::new(func, self.induction, self.alias, &nest, |prover, a, b| relate(&nest, prover, a, b))?;
        if are_innermost && cx.allows_simd(func) && self.loses_vectors(func, cx, &nest) {
            let reason = "fused with the next loop, it would run worse in vectors";
            return Err(Some(Obstacle::new("not-worth-it", reason)));
        }
        let same_counters = same_counters(func, self.induction, &nest, &roots);
        Ok(Fusion { nest, order, roots, bodies, early, late, same_counters })
    }

    /// Whether one of some innermost loops would run in vectors alone, and not as well with the others.
    fn loses_vectors(&mut self, func: &mut Function, cx: &mut Context<'_>, nest: &Nest) -> bool {
        let speedup = |id| vectorize::speedup(func, cx, self.induction, self.alias, self.hotness, id);
        let in_vectors = nest.loops.iter().map(|each| each.id).filter_map(speedup).count();
        in_vectors != 0 && (in_vectors != nest.loops.len() || reads_earlier_trip(nest))
    }
}

/// `None` if `b`, in a later loop than `a`, may meet it on an earlier trip, and so would come first.
fn relate(nest: &Nest, prover: &mut Prover<'_, '_>, a: &NestAccess, b: &NestAccess) -> Option<Relation> {
    let pair = (nest.root_of(a), nest.root_of(b));
    if pair.0 == pair.1 {
        return Some(Relation::Kept);
    }
    match prover.meeting(a, b, &[pair]) {
        Meeting::Never => Some(Relation::Never),
        Meeting::At(distances) => (distances[0]? >= 0).then_some(Relation::Kept),
    }
}

/// The bytes from an access of an earlier loop to one of a later, if the two move alike.
fn gap(nest: &Nest, earlier: &NestAccess, later: &NestAccess) -> Option<Form> {
    let (from, to) = (earlier.address.as_ref()?, later.address.as_ref()?);
    let [first, second] = [earlier, later].map(|each| nest.root_of(each));
    let are_alike = first < second && from.steps[first] == to.steps[second] && !from.steps[first].is_zero();
    are_alike.then(|| to.base.minus(&from.base))
}

/// Whether the last loop touches what an earlier one has touched on the same trip or the one before.
fn shares_data(nest: &Nest, last: usize) -> bool {
    nest.accesses.iter().filter(|each| nest.root_of(each) == last).any(|later| {
        let is_near =
            |gap: Form| gap.is_zero() || later.address.as_ref().is_some_and(|to| gap.plus(&to.steps[last]).is_zero());
        nest.accesses.iter().any(|earlier| gap(nest, earlier, later).is_some_and(is_near))
    })
}

/// A vector load that straddles two recent stores has to wait for them.
fn reads_earlier_trip(nest: &Nest) -> bool {
    let stores = nest.accesses.iter().filter(|each| each.access.is_store);
    let mut gaps = stores.flat_map(|store| nest.accesses.iter().filter_map(move |later| gap(nest, store, later)));
    gaps.any(|gap| gap.as_constant().is_some_and(|bytes| bytes != 0))
}
