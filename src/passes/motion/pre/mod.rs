//! Partial redundancy elimination in loops: what only a rare path spoils is redone only after that path.
//!
//! ```text
//!                                            again: %len = load [%a]          ; hoisted by `licm`
//! loop:  %len = load [%a]                    loop:  BODY
//!        BODY                                       branch %full, slow, next
//!        branch %full, slow, next     =>     next:  REST
//! slow:  call @grow(%a)                             branch %more, loop, done
//! next:  REST                                slow:  call @grow(%a)
//!        branch %more, loop, done                   REST
//!                                                   branch %more, again, done
//! ```
//!
//! This pass only restructures, by tail duplication: a [rare path](rare_paths) leaves the loop, finishes
//! its trip in a copy, and enters the loop anew. What is left is an ordinary loop without the call, so
//! every other pass treats it as one. Whatever they put in front of it is a reload after the rare path, and
//! whatever `promote` stores on its exits is written before that path.

mod rare_paths;
mod spoiled;

use self::rare_paths::{RarePaths, Rarity};
use crate::analysis::size::block_size;
use crate::cfg::{Flow, LoopForm, LoopId, clone_blocks, redirect, split_edge};
use crate::passes::loops::body::{Body, finish_copying};
use crate::passes::{Changed, Context, Pass, Refusal, Remark};
use crate::rtl::{BlockId, Function, HashSet, InstKind, LoopHints};

pub(crate) const PASS: Pass = Pass::new("pre", "takes rare paths out of loops, so that they spoil nothing there", run)
    .for_loops()
    .assuming_single_return();

/// A larger loop is not examined. This also keeps the time linear in a deep nest.
const LARGEST_LOOP: usize = 300;
/// How many instructions may be copied for each one that the common path saves.
const COPIED_PER_SAVED: usize = 10;
/// A guess may be wrong, so it must promise to save at least this many instructions on each trip.
const LEAST_SAVED_BY_GUESS: usize = 2;

/// How to take the rare paths out of one loop.
struct Outlining {
    body: Body,
    paths: RarePaths,
    /// All that a trip may run after it has taken a rare edge.
    tail: Vec<BlockId>,
    /// The instructions of the common path that only the rare paths keep in the loop.
    saved: usize,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let outlines = cx.outlines(func);
    let mut chosen: Vec<(LoopId, Outlining)> = Vec::new();
    for id in flow.loops.all().rev() {
        let holds_chosen = chosen.last().is_some_and(|&(inner, _)| flow.loops.encloses(id, inner));
        if holds_chosen || outlines[id].secondary || outlines[id].size > LARGEST_LOOP {
            continue;
        }
        let Some(paths) = RarePaths::find(func, cx, &flow, id) else { continue };
        let header = flow.loops.header(id);
        match plan(func, cx, &flow, id, paths) {
            Ok(outlining) if cx.allow("loops") => {
                let remark = || Remark::done("outlined", "its rare paths now leave it, and enter it anew");
                cx.remark(func, || remark().in_loop(func, header).figure("saved", outlining.saved as u32));
                chosen.push((id, outlining));
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    for (_, outlining) in &chosen {
        outlining.apply(func);
    }
    if !chosen.is_empty() {
        finish_copying(func, cx);
    }
    cx.reported()
}

fn plan(
    func: &Function,
    cx: &mut Context<'_>,
    flow: &Flow,
    id: LoopId,
    paths: RarePaths,
) -> Result<Outlining, Refusal> {
    if paths.common_calls(func) {
        return Err(Refusal::new("common-call", "its common path has a call too"));
    } else if flow.loops.holds_irreducible(id) {
        return Err(Refusal::new("cannot-copy", "it holds a cycle with several ways in"));
    }
    let body = Body::new(func, flow, id)?;
    if body.is_convergent(func) {
        return Err(Refusal::CONVERGENT);
    }
    let tail = blocks_after(flow, id, &paths.edges);
    let copied = || tail.iter().copied().filter(|&block| paths.is_common(block));
    if copied().any(|block| flow.loops.loop_of(block) != Some(id)) {
        return Err(Refusal::new("too-large", "an inner loop follows the rare path, and would be copied"));
    }
    let growth: usize = copied().map(|block| block_size(func, block)).sum();
    let saved = spoiled::count(func, cx, flow, id, &paths);
    let repays_copy = growth <= COPIED_PER_SAVED * saved;
    let pays = match paths.rarity {
        // Without its call, an innermost loop can also be versioned, unrolled and rid of its checks.
        Rarity::Stated if paths.rare_calls(func) && flow.loops.is_innermost(id) => true,
        Rarity::Stated => saved > 0 && repays_copy,
        Rarity::Limit | Rarity::Equality => saved >= LEAST_SAVED_BY_GUESS && repays_copy,
    };
    if !pays {
        return Err(Refusal::new("little-gain", "its rare paths spoil too little to repay a copy"));
    } else if !cx.spend_growth(func, growth) {
        return Err(Refusal::NO_BUDGET);
    }
    Ok(Outlining { body, paths, tail, saved })
}

/// The blocks of the loop that a trip can get to from these edges.
fn blocks_after(flow: &Flow, id: LoopId, edges: &[(BlockId, BlockId)]) -> Vec<BlockId> {
    let mut reached: HashSet<BlockId> = edges.iter().map(|&(_, to)| to).collect();
    let mut blocks = flow.loops.blocks(id)[1..].to_vec();
    blocks.retain(|&block| {
        if flow.cfg.preds(block).iter().any(|pred| reached.contains(pred)) {
            reached.insert(block);
        }
        reached.contains(&block)
    });
    blocks
}

impl Outlining {
    fn apply(&self, func: &mut Function) {
        let Body { preheader, header, .. } = self.body;
        let again = split_edge(func, preheader, header);
        let copy = clone_blocks(func, &self.tail, None);
        for &block in &self.tail {
            redirect(func, copy.of(block), header, again);
        }
        for &(from, to) in &self.paths.edges {
            redirect(func, from, to, copy.of(to));
            if let (terminator, Some(odds)) = (func.terminator(from), self.paths.rarity.guessed_odds())
                && let InstKind::Branch { targets, weights: weights @ None, .. } = &mut func[terminator].kind
            {
                *weights = Some(targets.map(|target| if target == copy.of(to) { 1 } else { odds }));
            }
        }
        func[again].name = func[header].name.as_ref().map(|name| format!("{name}.again").into());
        // What a test has shown for the whole loop holds in the copy too.
        let hints = &mut func[header].hints;
        let (alias_domain, must_progress) = (hints.alias_domain.take(), hints.must_progress);
        // If the guess is wrong the loop is entered often, so nothing costly may go in front of it.
        hints.no_runtime_unroll |= self.paths.rarity == Rarity::Equality;
        func[again].hints = LoopHints { alias_domain, must_progress, ..LoopHints::default() };
    }
}
