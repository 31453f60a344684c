//! Tiling: moves a short strip of an outer loop's trips inward, so that they use a cache line before it is lost.
//!
//! ```text
//! for i in 0..m:                      if n lines outgrow the cache:
//!     for j in 0..n:                      for each strip of 16 trips of i:
//!         b[j][i] = a[i][j]                   for j in 0..n:
//!                                                 for i in the strip:  b[j][i] = a[i][j]
//!                                     else the nest as it was
//! ```
//!
//! There are two kinds of reuse. Above, neighbouring trips of the outer loop share *lines*, and the strip goes
//! innermost. In a product of matrices every trip reads the same *data*, and the strip goes just inside the
//! next loop, so that the passes that follow still find the inner loops that they would have.

use super::choice::{self, Choice, Kind, Transformation, outer_loops};
use super::interchange::{LEAST_TRIPS, install_strips};
use super::lockstep::{GroupEmitter, Lockstep};
use super::{BASE_GROWTH, describe};
use crate::analysis::dependence::nest::{Condition, Nest, NestAccess, Prover};
use crate::analysis::induction::{Atoms, Form, Induction};
use crate::analysis::memory::Alias;
use crate::cfg::LoopId;
use crate::passes::claim::Reordering;
use crate::passes::loops::body::finish_copying;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::Split;
use crate::passes::scalar::copy_prop;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{Function, Object};

pub(crate) const PASS: Pass = Pass::new("tile", "runs a nest in strips whose data stay in the cache", run)
    .for_loops()
    .assuming_single_return()
    .with_settings(&[SIZE]);

pub(crate) const SIZE: Setting = Setting::number(
    "tile.size",
    0,
    256,
    "strips of this many trips, whatever the price and the sizes; 0 lets those decide",
);

/// The trips in a strip: a line of 4-byte elements, and few enough rows for a cache's ways and prefetchers.
pub(super) const LANES: u32 = 16;
/// Data that take this share of a cache are taken to outgrow it, since other data pass through it too.
const SHARE_OF_CACHE: i64 = 2;

struct Tile {
    emitter: GroupEmitter,
    split: Split,
    lanes: u32,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.target.limits().second_cache_kib != 0 || cx.setting(&SIZE) != 0 {
        tile_for_data(func, cx);
    }
    if cx.reported() != Changed::Nothing {
        let changed = (copy_prop::PASS.run)(func, cx);
        cx.invalidate(changed);
    }
    choice::run::<Tile>(func, cx)
}

/// Tiling for lines.
impl Transformation for Tile {
    const KIND: Kind = Kind::Tile;

    fn forced_lanes(cx: &Context<'_>) -> u32 {
        cx.setting(&SIZE) as u32
    }

    fn plan<'a>(
        func: &mut Function,
        cx: &Context<'_>,
        (induction, _): (&mut Induction<'a>, Alias<'a>),
        mut choice: Choice,
    ) -> Result<Tile, Obstacle> {
        let (lanes, limits, nest) = (choice.shape.lanes(), cx.target.limits(), &choice.lockstep.nest);
        let innermost =
            (0..nest.loops.len()).find(|&place| choice.lockstep.is_shared[place] && nest.is_innermost(place));
        let count = innermost
            .and_then(|place| nest.loops[place].back_edges.as_ref())
            .filter(|count| count.is_constant_over_trips());
        if let (Some(count), 0) = (count, cx.setting(&SIZE))
            && nest.varying_in(func, &induction.atoms, &count.base).is_empty()
        {
            // The price offers this shape only where the target gives both sizes.
            let lines = 1024 * i64::from(limits.first_cache_kib) / i64::from(limits.cache_line) / SHARE_OF_CACHE;
            choice.order.conditions.extend(outgrows(func, induction, nest, count.base.offset(-lines))?);
            choice.order.tests_size = true;
        }
        let (emitter, split) = choice.into_emitter(func, induction)?;
        Ok(Tile { emitter, split, lanes })
    }

    fn remark(&self) -> Remark {
        Remark::done("tiled", format!("where its data outgrow the cache, it runs in strips of {}", self.lanes))
            .figure("strip", self.lanes)
    }

    fn install(self, func: &mut Function, cx: &Context<'_>, atoms: &Atoms) -> Reordering {
        let least_trips = if cx.setting(&SIZE) == 0 { LEAST_TRIPS } else { 1 };
        install_strips(func, atoms, &self.emitter, self.split, self.lanes, least_trips)
    }
}

const FITS: Obstacle = Obstacle::new("fits", "its data fit the cache");

/// The conditions under which `excess` is not negative.
fn outgrows(
    func: &Function,
    induction: &mut Induction<'_>,
    nest: &Nest,
    excess: Form,
) -> Result<Vec<Condition>, Obstacle> {
    let mut prover = Prover::new(func, induction, nest).ok_or(FITS)?;
    prover.require(Condition::NonNegative(excess)).ok_or(FITS)?;
    Ok(prover.conditions)
}

fn tile_for_data(func: &mut Function, cx: &mut Context<'_>) {
    let mut candidates = outer_loops(func, cx, cx.setting(&SIZE) != 0);
    let flow = cx.flow(func);
    candidates.retain(|&(id, _)| flow.loops.children(id).any(|inner| !flow.loops.is_innermost(inner)));
    if candidates.is_empty() {
        return;
    }
    let (chains, globals) = (cx.chains(func), cx.globals);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let (mut planned, mut growth_left): (Vec<(LoopId, Tile)>, usize) = (Vec::new(), BASE_GROWTH);
    for (id, _) in candidates {
        let (header, size) = (flow.loops.header(id), flow.loops.size(func, id));
        // Outer loops come first.
        if size > growth_left || planned.last().is_some_and(|last| flow.loops.encloses(last.0, id)) {
            continue;
        }
        match plan_for_data(func, cx, &mut induction, alias, id) {
            Ok(tile) if cx.allow("nests") => {
                cx.remark(func, || {
                    tile.remark().in_loop(func, header).figure("tests", tile.emitter.order.tests() as u32)
                });
                growth_left -= size;
                planned.push((id, tile));
            }
            Err(Some(obstacle)) => cx.remark(func, || obstacle.remark(func, globals, header)),
            _ => {}
        }
    }
    let has_changed = !planned.is_empty();
    let claims = planned.into_iter().map(|(_, tile)| tile.install(func, cx, &induction.atoms)).collect();
    cx.claim(func, claims);
    drop(induction);
    if has_changed {
        finish_copying(func, cx);
    }
}

/// The error is absent if there is no reuse to be had.
fn plan_for_data<'a>(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    id: LoopId,
) -> Result<Tile, Option<Obstacle>> {
    let nest = describe(func, induction, alias, induction.flow.loops.blocks(id)).map_err(|_| None)?;
    let reread = nest.accesses.iter().position(|access| is_reread(&nest, access)).ok_or(None)?;
    let (lockstep, split) = Lockstep::new(func, induction, &cx.liveness(func), nest, 1).map_err(|_| None)?;
    let lanes = if cx.setting(&SIZE) == 0 { LANES } else { cx.setting(&SIZE) as u32 };
    let mut order = lockstep.order(func, induction, alias, lanes, 0)?;
    if cx.setting(&SIZE) == 0 {
        let (nest, room) = (&lockstep.nest, 1024 * i64::from(cx.target.limits().second_cache_kib) / SHARE_OF_CACHE);
        if let Object::Symbol(symbol) = nest.accesses[reread].location.mem.object
            && cx.globals[symbol].final_data().is_some_and(|data| data.size < room as u64)
        {
            return Err(Some(FITS));
        }
        let extent = Prover::new(func, induction, nest).and_then(|mut prover| prover.extent(&nest.accesses[reread]));
        order.conditions.extend(outgrows(func, induction, nest, extent.ok_or(None)?.length.offset(-room))?);
        order.tests_size = true;
    }
    Ok(Tile { emitter: GroupEmitter::new(func, induction, lockstep, order)?, split, lanes })
}

/// Whether each trip of the outer loop sweeps the same array, by the next loop and by one inside that.
fn is_reread(nest: &Nest, access: &NestAccess) -> bool {
    let (Some(address), [outer, next, inner @ ..]) = (&access.address, &nest.path(access.in_loop)[..]) else {
        return false;
    };
    let moves = |&place: &usize| !address.steps[place].is_zero();
    !moves(outer) && moves(next) && inner.iter().any(moves)
}
