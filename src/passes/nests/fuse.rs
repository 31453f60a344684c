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

use super::lockstep::{Order, Relation};
use super::{BASE_GROWTH, are_wanted, describe, is_small};
use crate::analysis::dependence::nest::{Meeting, Nest, NestAccess, Prologue};
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading};
use crate::analysis::memory::Alias;
use crate::analysis::trips::Hotness;
use crate::cfg::{Flow, LoopForm, LoopId, clone_blocks, redirect};
use crate::passes::loops::body::{Body, Refusal, finish_copying, outline_loops, settle};
use crate::passes::loops::guard::Predicates;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::weighed_branch;
use crate::passes::scalar::copy_prop;
use crate::passes::vector::vectorize;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, Cond, Function, HashMap, HashSet, Inst, InstId, InstKind, LoopHints, Mode, Reg};

pub(crate) const PASS: Pass =
    Pass::new("fuse", "merges loops in a row that sweep the same data", run).for_loops().assuming_single_return();

const MOST_ROUNDS: usize = 3;
const MOST_FUSED: usize = 4;
const MOST_BLOCKS_BETWEEN: usize = 8;
/// A larger innermost loop would run out of registers.
const LARGEST_INNERMOST: usize = 120;
/// Overlap tests are made only for so many trips. The weights of that keep the originals worth optimising,
/// since arrays may well be the same.
const LEAST_TESTED_TRIPS: i64 = 8;
const TESTED_ODDS: [u32; 2] = [7, 1];

/// Loops in a row that can be one.
struct Fusion {
    nest: Nest,
    order: Order,
    /// The places of the loops in the nest.
    roots: Vec<usize>,
    bodies: Vec<Body>,
    /// The instructions between them that go before the fused loop, and after it.
    early: Vec<InstId>,
    late: Vec<InstId>,
    /// The copies of later loops' counters, each with the equal counter of the first.
    same_counters: HashMap<InstId, Reg>,
}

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
    let (hotness, outlines) = (Hotness::new(func, &flow, &cx.frequencies(func)), outline_loops(func, &flow));
    firsts.retain(|&id| !outlines[id].secondary && hotness.importance(id) > 0.0);
    let (chains, globals) = (cx.chains(func), cx.globals);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut planned: Vec<Fusion> = Vec::new();
    for first in firsts {
        if !seen.insert(loops.header(first)) {
            continue;
        }
        let (mut blocks, mut last, mut best) = (loops.blocks(first).to_vec(), first, None);
        while let Some((between, next)) =
            following(func, &flow, last).filter(|each| !seen.contains(&loops.header(each.1)))
        {
            blocks.extend(between.iter().chain(loops.blocks(next)));
            match Fusion::new(func, cx, &mut induction, alias, &blocks, *growth_left) {
                Ok(fusion) => (best, last) = (Some(fusion), next),
                Err(obstacle) => {
                    obstacle
                        .into_iter()
                        .for_each(|why| cx.remark(func, || why.remark(func, globals, loops.header(last))));
                    break;
                }
            }
        }
        if let Some(fusion) = best.filter(|_| cx.allow("loops")) {
            let (count, tests) = (fusion.roots.len() as u32, fusion.order.tests() as u32);
            let message = format!("it and the next {} run as one", if count == 2 { "loop" } else { "loops" });
            cx.remark(func, || {
                Remark::done("fused", message)
                    .in_loop(func, loops.header(first))
                    .figure("loops", count)
                    .figure("tests", tests)
            });
            seen.extend(fusion.nest.loops.iter().map(|each| each.exit.inside));
            *growth_left -= fusion.nest.insts(func).count();
            planned.push(fusion);
        }
    }
    let has_changed = !planned.is_empty();
    planned.into_iter().for_each(|fusion| fusion.install(func, &induction.atoms));
    drop(induction);
    if has_changed {
        finish_copying(func, cx);
    }
    has_changed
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

impl Fusion {
    /// The error is absent for loops that have nothing to do with each other.
    fn new<'a>(
        func: &mut Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'a>,
        alias: Alias<'a>,
        blocks: &[BlockId],
        growth_left: usize,
    ) -> Result<Fusion, Option<Obstacle>> {
        let (flow, nest) = (induction.flow, describe(func, induction, alias, blocks).map_err(|_| None)?);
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
        if bodies.iter().any(|body| body.is_convergent(func)) {
            return Err(Some(Refusal::CONVERGENT.into()));
        } else if size > growth_left || (are_innermost && size > LARGEST_INNERMOST) {
            return Err(Some(Refusal::TOO_LARGE.into()));
        } else if roots.iter().any(|&root| nest.is_innermost(root)) != are_innermost {
            return Err(None);
        }
        let (early, late) = place_code_between(func, flow, &nest)?;
        let order = Order::new(func, induction, alias, &nest, |prover, a, b| {
            let pair = (nest.path(a.in_loop)[0], nest.path(b.in_loop)[0]);
            if pair.0 == pair.1 {
                return Some(Relation::Kept);
            }
            match prover.meeting(a, b, &[pair]) {
                Meeting::Never => Some(Relation::Never),
                Meeting::At(distances) => distances[0].filter(|&distance| distance >= 0).map(|_| Relation::Kept),
            }
        })?;
        if are_innermost && cx.allows_simd(func) {
            let headers: Vec<BlockId> = bodies.iter().map(|body| body.header).collect();
            let in_vectors = vectorize::speedups(func, cx, &headers).len();
            if in_vectors != 0 && (in_vectors != headers.len() || reads_earlier_trip(&nest)) {
                return Err(Some(Obstacle::new(
                    "not-worth-it",
                    "fused with the next loop, it would run worse in vectors",
                )));
            }
        }
        let same_counters = same_counters(func, induction, &nest, &roots);
        Ok(Fusion { nest, order, roots, bodies, early, late, same_counters })
    }

    fn install(self, func: &mut Function, atoms: &Atoms) {
        let Fusion { nest, order, roots, bodies, .. } = &self;
        let (first, domain) = (&bodies[0], func.new_alias_domain());
        let facts = order.alias_groups(func, nest, domain, 1);
        let blocks: Vec<BlockId> =
            bodies.iter().flat_map(|body| &body.blocks).copied().filter(|block| nest.blocks.contains(block)).collect();
        let cloned = clone_blocks(func, &blocks, None);
        for &block in &blocks {
            let copy = cloned.of(block);
            let original_of: HashMap<InstId, InstId> =
                func[copy].insts.iter().copied().zip(func[block].insts.iter().copied()).collect();
            let is_in_prologue =
                |inst: InstId| nest.prologue.iter().any(|step| matches!(step, Prologue::Compute(own) if *own == inst));
            func.retain_insts(copy, |id, _| !is_in_prologue(original_of[&id]));
            for inst in func[copy].insts.clone() {
                func.map_mems(inst, |func, access| {
                    let known = nest.place_of_access(original_of[&inst], access);
                    func.intern_mem(known.map_or(func[access.mem].outside_its_loop(), |place| facts[place][0]))
                });
                if let Some(&counter) = self.same_counters.get(&original_of[&inst]) {
                    func.map_inst_trees(inst, |func, _| func.reg(counter));
                }
            }
            nest.settled.get(&block).into_iter().for_each(|&way| settle(func, copy, cloned.of(way)));
            func[copy].hints.alias_domain = None;
        }

        let (header, last) = (cloned.of(first.header), &nest.loops[roots[roots.len() - 1]].exit);
        func[header].hints.alias_domain = Some(domain);
        for (&earlier, later) in roots.iter().zip(&bodies[1..]) {
            settle(func, cloned.of(nest.loops[earlier].exit.block), cloned.of(later.header));
            (func[cloned.of(later.header)].name, func[cloned.of(later.header)].hints) = (None, LoopHints::default());
        }
        let then = |func: &Function, insts: &[InstId], next: BlockId| -> Vec<Inst> {
            insts.iter().map(|&inst| func[inst].clone()).chain([Inst::jump(next)]).collect()
        };
        let (entry, exit) = (then(func, &self.early, header), then(func, &self.late, last.outside));
        let (entry, exit) = (first.new_block(func, "fused", entry), first.new_block(func, "done", exit));
        redirect(func, cloned.of(last.block), last.outside, exit);
        redirect(func, cloned.of(last.block), cloned.of(last.inside), header);

        let originals = first.new_block(func, "apart", [Inst::jump(first.header)]);
        let mut predicates = Predicates::new(first.origin(func));
        predicates.require_for_nest(func, atoms, nest, &order.conditions);
        let mut start = predicates.emit(func, entry, originals);
        if let (1.., Some(count)) = (order.tests(), &nest.loops[0].exit.exact) {
            let mut emitter = Emitter::new(first.origin(func));
            let (count, least) =
                (emitter.form(func, atoms, count, Mode::I64), func.int(Mode::I64, LEAST_TESTED_TRIPS - 1));
            let is_long = weighed_branch(func.cmp(Cond::Geu, count, least), [start, originals], TESTED_ODDS);
            start = first.new_block(func, "enough", emitter.code.into_iter().chain([is_long]));
        }
        first.enter_at(func, start);
    }
}

/// The bytes from an access of an earlier loop to one of a later, if the two move alike.
fn gap(nest: &Nest, earlier: &NestAccess, later: &NestAccess) -> Option<Form> {
    let (from, to) = (earlier.address.as_ref()?, later.address.as_ref()?);
    let [first, second] = [earlier, later].map(|each| nest.path(each.in_loop)[0]);
    let are_alike = first < second && from.steps[first] == to.steps[second] && !from.steps[first].is_zero();
    are_alike.then(|| to.base.minus(&from.base))
}

/// Whether the last loop touches what an earlier one has touched on the same trip or the one before.
fn shares_data(nest: &Nest, last: usize) -> bool {
    nest.accesses.iter().filter(|each| nest.path(each.in_loop)[0] == last).any(|later| {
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

/// Parts the instructions between the loops into those that can go before them all and those that can go
/// after, and sees that no loop needs a register of an earlier one.
fn place_code_between(func: &Function, flow: &Flow, nest: &Nest) -> Result<(Vec<InstId>, Vec<InstId>), Obstacle> {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    // What earlier loops and late instructions read and write, and the same with the current loop.
    let (mut passed, mut so_far): ([HashSet<Reg>; 2], [HashSet<Reg>; 2]) = Default::default();
    for (block, inst) in nest.insts(func) {
        let is_between = nest.loop_of(flow, block).is_none();
        if is_between {
            passed.clone_from(&so_far);
        }
        let (read, mut written) = (func.regs_used(&func[inst]), Vec::new());
        func.for_each_write(&func[inst], |reg, _| written.push(reg));
        if written.iter().any(|&reg| nest.is_invariant(reg)) || (is_between && func[inst].is_terminator()) {
            continue;
        }
        let is_tied = read.iter().chain(&written).any(|reg| passed[1].contains(reg))
            || written.iter().any(|reg| passed[0].contains(reg));
        if is_between && nest.accesses.iter().any(|each| each.inst == inst) {
            return Err(Obstacle::new("code-between", "an access stands between it and the next loop").blaming(inst));
        } else if is_between {
            (if is_tied { &mut late } else { &mut early }).push(inst);
        } else if is_tied {
            return Err(
                Obstacle::new("dependence", "the next loop needs a value that it gives only at its end").blaming(inst)
            );
        }
        if is_tied || !is_between {
            so_far[0].extend(read);
            so_far[1].extend(written);
        }
    }
    Ok((early, late))
}

/// With one counter for all, the next round can compare the subscripts of the loops inside.
fn same_counters(func: &Function, induction: &mut Induction<'_>, nest: &Nest, roots: &[usize]) -> HashMap<InstId, Reg> {
    let (mut of_first, mut same) = (HashMap::default(), HashMap::default());
    for &root in roots {
        let id = nest.loops[root].id;
        for reg in induction.header_registers(func, id) {
            let Some(counter) = induction.counter(func, id, reg, Reading::Wrapping) else { continue };
            // Where only one of them promises not to wrap, the other must not take on its poison.
            let promises =
                [Reading::Signed, Reading::Unsigned].map(|reading| induction.counter(func, id, reg, reading).is_some());
            let key = (counter, func[reg].mode(), promises);
            if root == 0 {
                of_first.insert(key, reg);
            } else if let (Some(&first), Some(copy)) = (of_first.get(&key), induction.chains.def_inst(reg)) {
                same.insert(copy, first);
            }
        }
    }
    same
}
