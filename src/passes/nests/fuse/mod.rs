//! Fusion: merges loops in a row that make as many trips, so that one uses what another has just touched.
//!
//! ```text
//! for i in 0..n:  t[i] = f(a[i])          for i in 0..n:
//! for i in 0..n:  b[i] = g(t[i])              t[i] = f(a[i])
//!                                             b[i] = g(t[i])      ; `cse` will not load it again
//! ```
//!
//! No trip of a later loop may touch what a later trip of an earlier loop does, if either stores. Two nests
//! are fused from the outside in, one level in each round. The originals stay for when a test fails.
//!
//! | Step | File |
//! |---|---|
//! | which loops stand in a row | here |
//! | whether they may be one, and whether that pays | `plan.rs` |
//! | the registers that they share, and the code between them | `registers.rs` |
//! | the fused loop and its guard | `emit.rs` |

mod emit;
mod plan;
mod registers;

use self::plan::{Fusion, Planner};
use super::{BASE_GROWTH, are_wanted, is_small};
use crate::cfg::{Flow, LoopForm, LoopId};
use crate::passes::loops::body::finish_copying;
use crate::passes::scalar::copy_prop;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Function, HashSet, InstKind};

pub(crate) const PASS: Pass =
    Pass::new("fuse", "merges loops in a row that sweep the same data", run).for_loops().assuming_single_return();

/// Each round fuses one level of a pair of nests.
const MOST_ROUNDS: usize = 3;
const MOST_BLOCKS_BETWEEN: usize = 8;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (mut seen, mut growth_left) = (HashSet::default(), BASE_GROWTH);
    for _ in 0..MOST_ROUNDS {
        if !are_wanted(cx) || !round(func, cx, &mut seen, &mut growth_left) {
            break;
        }
        let changed = (copy_prop::PASS.run)(func, cx);
        cx.invalidate(changed);
    }
    cx.reported()
}

/// `seen` has the headers of the loops that earlier rounds have dealt with.
fn round(func: &mut Function, cx: &mut Context<'_>, seen: &mut HashSet<BlockId>, growth_left: &mut usize) -> bool {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let loops = &flow.loops;
    let is_new = |&id: &LoopId| !seen.contains(&loops.header(id));
    let mut firsts: Vec<LoopId> =
        loops.all().filter(is_new).filter(|&id| following(func, &flow, id).is_some()).collect();
    if firsts.is_empty() {
        return false;
    }
    let (hotness, outlines) = (cx.hotness(func), cx.outlines(func));
    firsts.retain(|&id| !outlines[id].secondary && hotness.importance(id) > 0.0);
    let chains = cx.chains(func);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut planner = Planner { induction: &mut induction, alias, hotness: &hotness, growth_left: *growth_left };
    let mut planned: Vec<Fusion> = Vec::new();
    for first in firsts {
        if seen.insert(loops.header(first))
            && let Some(fusion) = longest_row(func, cx, &mut planner, first, seen)
            && cx.allow("loops")
        {
            cx.remark(func, || fusion.remark().in_loop(func, loops.header(first)));
            seen.extend(fusion.nest.loops.iter().map(|each| loops.header(each.id)));
            planner.growth_left -= fusion.nest.insts(func).count();
            planned.push(fusion);
        }
    }
    *growth_left = planner.growth_left;
    let has_changed = !planned.is_empty();
    let claims = planned.into_iter().map(|fusion| fusion.install(func, &induction.atoms)).collect();
    cx.claim(func, claims);
    drop(induction);
    if has_changed {
        finish_copying(func, cx);
    }
    has_changed
}

/// The fusion of a loop with as many of those that follow it as possible.
fn longest_row(
    func: &mut Function,
    cx: &mut Context<'_>,
    planner: &mut Planner<'_, '_>,
    first: LoopId,
    seen: &HashSet<BlockId>,
) -> Option<Fusion> {
    let (flow, globals) = (planner.induction.flow, cx.globals);
    let (mut blocks, mut last, mut longest) = (flow.loops.blocks(first).to_vec(), first, None);
    while let Some((between, next)) = following(func, flow, last)
        && !seen.contains(&flow.loops.header(next))
    {
        blocks.extend(between.iter().chain(flow.loops.blocks(next)));
        match planner.plan(func, cx, &blocks) {
            Ok(fusion) => (longest, last) = (Some(fusion), next),
            Err(Some(obstacle)) => {
                cx.remark(func, || obstacle.remark(func, globals, flow.loops.header(last)));
                break;
            }
            Err(None) => break,
        }
    }
    longest
}

/// The loop that comes straight after one, with the blocks on the way there.
fn following(func: &Function, flow: &Flow, id: LoopId) -> Option<(Vec<BlockId>, LoopId)> {
    let loops = &flow.loops;
    let mut exits = is_small(flow, id).then(|| loops.exits(&flow.cfg, id))?;
    let ((_, mut block), None) = (exits.next()?, exits.next()) else { return None };
    let mut between = Vec::new();
    while between.len() < MOST_BLOCKS_BETWEEN
        && loops.loop_of(block) == loops.parent(id)
        && loops.headed_by(block).is_none()
    {
        between.push(block);
        block = match func[func.terminator(block)].kind {
            InstKind::Jump(next) => next,
            // The way into a loop is the one through its preheader.
            InstKind::Branch { targets, .. } => targets.into_iter().find(|&way| match *flow.cfg.succs(way) {
                [header] => loops.headed_by(header).is_some_and(|next| !loops.contains(next, way)),
                _ => false,
            })?,
            _ => return None,
        };
    }
    let next = loops
        .headed_by(block)
        .filter(|&next| loops.parent(next) == loops.parent(id) && next != id && is_small(flow, next))?;
    Some((between, next))
}
