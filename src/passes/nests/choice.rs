//! Picks, for each nest, the loop whose trips are to run in step and the shape of its lanes.
//!
//! The passes run in the order of [`Kind`]. Each weighs its own shape against those of the passes still to
//! come, and takes only the nests for which its own is best.

use super::cost::Model;
use super::lockstep::{GroupEmitter, Lockstep, Order, Relation};
use super::{BASE_GROWTH, Shape, are_wanted, describe, is_small};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::cfg::{LoopForm, LoopId};
use crate::passes::claim::Reordering;
use crate::passes::loops::body::{Refusal, finish_copying};
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::Split;
use crate::passes::{Changed, Context, Remark};
use crate::rtl::{Function, IdMap, LoopHints, UnrollHint, VectorHint};

/// Estimates are rough, so a new shape must take at most this share of the time.
pub(crate) const SHARE_OF_ORIGINAL: f64 = 0.85;
/// More copies than this hide no more latency on the machines of today, and leave more trips over.
const MOST_COPIES: u32 = 4;
/// The bytes of stack for what the lanes of an interchanged loop hand on, and its lanes if that is nothing.
const ARRAY_BYTES: u32 = 4096;
const LONGEST_STRIP: u32 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Interchange,
    Tile,
    Vectors,
    Jam,
}

/// A loop, and a shape that is right for it.
pub(crate) struct Choice {
    pub(crate) lockstep: Lockstep,
    pub(crate) split: Split,
    pub(crate) order: Order,
    pub(crate) shape: Shape,
    pub(crate) model: Model,
    /// For vectors, whether the last segment runs lane after lane.
    pub(crate) ends_in_order: bool,
}

/// What one of the passes adds to the common steps.
pub(crate) trait Transformation: Sized {
    const KIND: Kind;

    /// The lanes that a setting asks for whatever the price, or 0.
    fn forced_lanes(cx: &Context<'_>) -> u32;

    /// Does all that needs the analyses, and edits no block.
    fn plan<'a>(
        func: &mut Function,
        cx: &Context<'_>,
        analyses: (&mut Induction<'a>, Alias<'a>),
        choice: Choice,
    ) -> Result<Self, Obstacle>;

    fn remark(&self) -> Remark;

    fn install(self, func: &mut Function, cx: &Context<'_>, atoms: &Atoms) -> Reordering;
}

impl Shape {
    fn kind(self) -> Kind {
        match self {
            Shape::Interchange(_) => Kind::Interchange,
            Shape::Tile(_) => Kind::Tile,
            Shape::Vectors { .. } => Kind::Vectors,
            Shape::Jam(_) => Kind::Jam,
        }
    }
}

impl Choice {
    fn speedup(&self) -> f64 {
        self.model.cycles(None) / self.model.cycles(Some(self.shape))
    }

    /// The instructions that it adds, about.
    fn size(&self, func: &Function) -> usize {
        let copies = match self.shape {
            Shape::Jam(copies) => copies,
            Shape::Vectors { count, .. } => count + 1,
            _ => 1,
        };
        let work: usize = self.lockstep.segments.iter().map(|segment| segment.work.len()).sum();
        self.lockstep.nest.insts(func).count() + copies as usize * work + 4 * self.order.conditions.len()
    }

    pub(crate) fn into_emitter(
        self,
        func: &mut Function,
        induction: &mut Induction<'_>,
    ) -> Result<(GroupEmitter, Split), Obstacle> {
        Ok((GroupEmitter::new(func, induction, self.lockstep, self.order)?, self.split))
    }
}

/// The outer loops that are worth a look, each with its work.
pub(super) fn outer_loops(func: &mut Function, cx: &mut Context<'_>, is_forced: bool) -> Vec<(LoopId, f64)> {
    let flow = cx.flow(func);
    if !are_wanted(cx) || !flow.loops.all().any(|id| !flow.loops.is_innermost(id) && is_small(&flow, id)) {
        return Vec::new();
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (hotness, outlines) = (cx.hotness(func), cx.outlines(func));
    // Nothing in a nest that has been left for a few trips is worth reordering again. Its groups have a domain.
    let mut is_retired = IdMap::filled(flow.loops.len(), false);
    for id in flow.loops.all() {
        let hints = func[flow.loops.header(id)].hints;
        let is_left = is_reordered(hints) && hints.alias_domain.is_none();
        is_retired[id] = is_left || flow.loops.parent(id).is_some_and(|parent| is_retired[parent]);
    }
    let is_wanted = |&id: &LoopId| {
        let is_retired = is_retired[id] || is_reordered(func[flow.loops.header(id)].hints);
        let is_hot = is_forced || hotness.importance(id) > 0.0;
        !flow.loops.is_innermost(id) && is_small(&flow, id) && !outlines[id].secondary && !is_retired && is_hot
    };
    flow.loops.all().filter(is_wanted).map(|id| (id, hotness.work(id))).collect()
}

fn is_reordered(hints: LoopHints) -> bool {
    hints.unroll == UnrollHint::Disable && hints.vectorize == VectorHint::Disable
}

pub(crate) fn run<T: Transformation>(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let forced = T::forced_lanes(cx);
    let mut candidates = outer_loops(func, cx, forced != 0);
    // Each pass has its own word to say about a nest that it declines.
    if forced == 0 && !cx.wants_remarks() {
        candidates.retain(|(id, _)| !cx.hopeless_nests().contains(id));
    }
    if candidates.is_empty() {
        return cx.reported();
    }
    let (flow, chains, globals) = (cx.flow(func), cx.chains(func), cx.globals);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut choices = Vec::new();
    for (id, work) in candidates {
        let choice = choose(func, cx, &mut induction, alias, id, (T::KIND, forced));
        if choice.is_err() && forced == 0 && T::KIND == Kind::Interchange {
            cx.hopeless_nests().insert(id);
        }
        match choice {
            Ok(choice) => choices.push((work * (1.0 - 1.0 / choice.speedup()), id, choice)),
            Err(Some(obstacle)) => cx.remark(func, || obstacle.remark(func, globals, flow.loops.header(id))),
            Err(None) => {}
        }
    }
    // One loop of a nest is taken: the one that saves most.
    choices.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut is_taken, mut planned) = (IdMap::filled(flow.loops.len(), false), Vec::new());
    let mut growth_left = BASE_GROWTH + func.inst_count();
    for (_, id, choice) in choices {
        if flow.loops.nest(id).any(|inner| is_taken[inner]) {
            continue;
        }
        if choice.shape.kind() == T::KIND {
            let (header, size) = (flow.loops.header(id), choice.size(func));
            let (speedup, tests) = (choice.speedup(), choice.order.tests() as u32);
            let plan = if size <= growth_left {
                T::plan(func, cx, (&mut induction, alias), choice)
            } else {
                Err(Refusal::NO_BUDGET.into())
            };
            match plan {
                Ok(plan) if cx.allow("nests") => {
                    cx.remark(func, || {
                        plan.remark().in_loop(func, header).figure("tests", tests).figure("speedup", speedup)
                    });
                    growth_left -= size;
                    planned.push(plan);
                }
                Ok(_) => {}
                Err(obstacle) => {
                    cx.remark(func, || obstacle.remark(func, globals, header));
                    continue;
                }
            }
        }
        flow.loops.nest(id).for_each(|inner| is_taken[inner] = true);
    }
    let has_changed = !planned.is_empty();
    let claims = planned.into_iter().map(|plan| plan.install(func, cx, &induction.atoms)).collect();
    cx.claim(func, claims);
    drop(induction);
    if has_changed {
        finish_copying(func, cx);
    }
    cx.reported()
}

/// The best shape for one loop, of those from `kind` on. The error is what `kind` has to say about the loop.
fn choose<'a>(
    func: &Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    id: LoopId,
    (kind, forced): (Kind, u32),
) -> Result<Choice, Option<Obstacle>> {
    // What stops every shape is said once.
    let said_once = |obstacle| (kind == Kind::Interchange || forced != 0).then_some(obstacle);
    let nest = describe(func, induction, alias, induction.flow.loops.blocks(id)).map_err(said_once)?;
    let (lockstep, split) = Lockstep::new(func, induction, &cx.liveness(func), nest, usize::MAX).map_err(said_once)?;
    let frequencies = cx.frequencies(func);
    let model = Model::new(func, cx, induction, &frequencies, &lockstep);

    let as_it_is = model.cycles(None);
    let mut shapes = shapes(func, cx, &lockstep, &model, forced);
    shapes.retain(|shape| if forced == 0 { shape.kind() >= kind } else { shape.kind() == kind });
    shapes.sort_by(|a, b| model.cycles(Some(*a)).total_cmp(&model.cycles(Some(*b))));
    let mut own_obstacle = None;
    for shape in shapes {
        let cycles = model.cycles(Some(shape));
        let checked = if forced != 0 || cycles <= SHARE_OF_ORIGINAL * as_it_is {
            check(func, induction, alias, &lockstep, &model, shape)
        } else {
            Err(Obstacle::new("not-worth-it", "the nest would be no faster so")
                .comparing([("cycles", as_it_is), ("new cycles", cycles)]))
        };
        match checked {
            Ok((order, ends_in_order)) => return Ok(Choice { lockstep, split, order, shape, model, ends_in_order }),
            Err(obstacle) if shape.kind() == kind => own_obstacle = own_obstacle.or(Some(obstacle)),
            Err(_) => {}
        }
    }
    Err(own_obstacle)
}

/// The shapes that the target and the hints allow, each with its likeliest number of lanes.
fn shapes(func: &Function, cx: &Context<'_>, lockstep: &Lockstep, model: &Model, forced: u32) -> Vec<Shape> {
    let (hints, most_trips) = (func[lockstep.nest.blocks[0]].hints, lockstep.nest.loops[0].exit.max.saturating_add(1));
    let bytes_per_lane: u32 = lockstep.array_sets(func).iter().map(|set| func[set[0]].mode().bytes()).sum();
    let longest = ARRAY_BYTES.checked_div(bytes_per_lane).unwrap_or(LONGEST_STRIP).max(2);
    let vectors = if hints.vectorize == VectorHint::Disable { None } else { model.vectors() };
    if forced != 0 {
        let mut shapes = vec![Shape::Interchange(longest), Shape::Tile(forced), Shape::Jam(forced)];
        let width: u32 = 1 << forced.max(2).ilog2();
        shapes
            .extend(vectors.map(|(lanes, _)| Shape::Vectors { count: width.div_ceil(lanes), lanes: lanes.min(width) }));
        return shapes;
    }
    let mut shapes = Vec::new();
    if most_trips >= super::interchange::LEAST_TRIPS.into() {
        shapes.push(Shape::Interchange(longest));
        let knows_cache = cx.target.limits().first_cache_kib != 0 && cx.target.limits().cache_line != 0;
        if knows_cache && (model.has_crossed_strides() || model.is_triangular()) {
            shapes.push(Shape::Tile(super::tile::LANES.min(longest)));
        }
    }
    let halving = |most: u32| std::iter::successors(Some(most), |&count| (count > 1).then_some(count / 2));
    if let Some((lanes, most)) = vectors {
        let fits = |&count: &u32| {
            u64::from(count * lanes) <= most_trips && (count == 1 || model.fits_registers(cx, count, true))
        };
        shapes.extend(halving(most).find(fits).map(|count| Shape::Vectors { count, lanes }));
    }
    if hints.unroll != UnrollHint::Disable {
        let fits =
            |&copies: &u32| copies > 1 && u64::from(copies) <= most_trips && model.fits_registers(cx, copies, false);
        shapes.extend(halving(MOST_COPIES).find(fits).map(Shape::Jam));
    }
    shapes
}

/// The order of a shape's accesses, and whether its last segment runs lane after lane.
fn check(
    func: &Function,
    induction: &mut Induction<'_>,
    alias: Alias<'_>,
    lockstep: &Lockstep,
    model: &Model,
    shape: Shape,
) -> Result<(Order, bool), Obstacle> {
    let mut order = |first_in_order: usize| lockstep.order(func, induction, alias, shape.lanes(), first_in_order);
    if shape.kind() == Kind::Vectors {
        let in_vectors = if lockstep.ends_in_order { None } else { order(lockstep.segments.len()).ok() };
        return in_vectors.map_or_else(|| Ok((order(lockstep.last_segment())?, true)), |order| Ok((order, false)));
    }
    let order = order(0)?;
    // Copies of accesses that may meet would need so many tests that the inner loop would stay scalar.
    let accesses = &lockstep.nest.accesses;
    let is_unsettled = |(a, b, relation): &(usize, usize, Relation)| {
        let gap = accesses[*a].address.as_ref().zip(accesses[*b].address.as_ref()).and_then(|(a, b)| a.gap_to(b));
        let is_innermost = |place: usize| lockstep.nest.is_innermost(accesses[place].in_loop);
        *relation == Relation::Kept && gap.is_none() && is_innermost(*a) && is_innermost(*b)
    };
    match order.relations().filter(is_unsettled).min_by_key(|&(a, b, _)| (a, b)) {
        Some((a, b, _)) if shape.kind() == Kind::Jam && model.has_vector_loop() => {
            let reason = "copies of these two accesses may meet, which would keep the inner loop out of vectors";
            Err(Obstacle::new("dependence", reason).about(accesses[b].inst).blaming(accesses[a].inst))
        }
        _ => Ok((order, true)),
    }
}
