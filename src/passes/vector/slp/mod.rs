//! Packs like operations of one block into SIMD operations: superword-level parallelism, after Larsen and
//! Amarasinghe (PLDI 2000), grown bottom-up from the stores.
//!
//! ```text
//! %x = load.f32 [%p]
//! %y = load.f32 [%p + 4]                  %v = load.f32x2 [%p]
//! %a = fmul %x, %k              =>        %ks = splat %k
//! %b = fmul %k, %y                        %w = fmul %v, %ks
//! store [%q], %a                          store [%q], %w
//! store [%q + 4], %b
//! ```
//!
//! A *pack* is a list of scalars, one for each *lane* of a vector.
//!
//! | Step | File |
//! |---|---|
//! | which accesses are neighbours | `address.rs` |
//! | runs of adjacent stores, and reductions | `seeds.rs` |
//! | where an access may move | `order.rs` |
//! | the code for a seed and all that it reads | `tree.rs`, `operations.rs`, `loads.rs` |
//! | what instructions cost | `block.rs` |
//! | which trees pay, and which scalars die | `plan.rs` |

pub(crate) mod address;
mod block;
mod loads;
mod operations;
mod order;
mod plan;
mod seeds;
mod tree;

use self::block::Block;
use self::plan::Plan;
use crate::analysis::induction::Induction;
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Function, VectorHint};

pub(crate) const PASS: Pass = Pass::new("slp", "packs like operations of one block into SIMD operations", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let candidates: Vec<BlockId> = func.layout().iter().copied().filter(|&id| seeds::may_have_any(func, id)).collect();
    if candidates.is_empty() || !cx.allows_simd(func) {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut induction = cx.induction(func, &flow, &chains);
    let (mut edits, mut claims) = (EditCursor::default(), Vec::new());
    for id in candidates {
        // The scalar copy of a vector loop, or the fallback of a versioned one, runs little.
        let hints = flow.loops.loop_of(id).map(|around| func[flow.loops.header(around)].hints);
        if hints.is_some_and(|hints| hints.secondary || hints.vectorize == VectorHint::Disable) {
            continue;
        }
        let Some((block, plan)) = plan_block(func, cx, &mut induction, id) else { continue };
        if plan.is_empty() || cx.allow("blocks") {
            plan.report(func, cx, &block);
            claims.extend((!plan.is_empty()).then(|| plan.claim(func, id)));
            plan.apply(func, &block, &mut edits);
        }
    }
    drop(induction);
    cx.claim(func, claims);
    cx.finish(func, edits)
}

/// The [slots](super::price) that the pass would save each time that a block runs. The block stays as it is.
pub(super) fn saved_slots(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'_>,
    id: BlockId,
) -> f64 {
    if cx.for_size || !seeds::may_have_any(func, id) {
        return 0.0;
    }
    plan_block(func, cx, induction, id).map_or(0.0, |(_, plan)| plan.gain())
}

fn plan_block<'a, 'c: 'a, 'i: 'a>(
    func: &mut Function,
    cx: &mut Context<'c>,
    induction: &mut Induction<'i>,
    id: BlockId,
) -> Option<(Block<'a>, Plan)> {
    // Unreachable code has no chains.
    induction.chains.block_of(func.terminator(id))?;
    let runs = seeds::store_runs(func, induction.chains, id);
    let reductions = seeds::reductions(func, induction.chains, id);
    if runs.is_empty() && reductions.is_empty() {
        return None;
    }
    let block = Block::new(func, cx, induction, id);
    let plan = Plan::new(func, &block, &runs, &reductions);
    Some((block, plan))
}
