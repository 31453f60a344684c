//! Strip mining of polls: a loop whose poll may be skipped makes most of its trips in a copy without it.
//!
//! ```text
//!                                                  before: %trips = back edges of the loop
//! loop:  BODY                                      again:  %left = umin %trips, 1024
//!        %flag = load [@flag] {poll 1024}                  %trips = %trips - %left - 1
//!        branch %flag, slow, next           =>             branch %left, strip, loop
//! next:  branch %more, loop, done                  strip:  BODY
//!                                                          branch (--%left), strip, loop
//!                                                  loop:   the trip as it was, which goes back to `again`
//! ```
//!
//! The strip is a counted loop with no poll, which can run in vectors. `pre` has taken the slow path out of
//! the loop already.

use std::num::NonZeroU16;

use crate::analysis::induction::{Emitter, Induction, Reading};
use crate::analysis::trips::expected_trips;
use crate::cfg::{LoopForm, LoopId, clone_blocks, redirect};
use crate::passes::loops::body::{Body, finish_copying, settle};
use crate::passes::loops::split::{Rounds, TripCount};
use crate::passes::{Changed, Context, Pass, Refusal, Remark};
use crate::rtl::{BlockId, Cond, Function, Inst, InstId, LoopHints, Op, Reg, UnrollHint};

pub(crate) const PASS: Pass =
    Pass::new("polls", "makes a poll that may be skipped once per so many trips", run).for_loops();

/// The weights of there being a trip for the strip, and of there being none.
const STRIP_ODDS: [u32; 2] = [15, 1];
/// Longer strips are a multiple of this, so that vectors and unrolled copies leave no trips over.
const ROUND_STRIP: u16 = 64;

struct StripMining {
    body: Body,
    count: TripCount,
    /// The most trips in a strip.
    length: u16,
    expected_trips: f64,
    /// The phi register and the step of each counter.
    counters: Vec<(Reg, i64)>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if !func.has_polls() {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, outlines) = (cx.chains(func), cx.outlines(func));
    let mut induction = cx.induction(func, &flow, &chains);
    let mut chosen = Vec::new();
    for id in flow.loops.all().filter(|&id| flow.loops.is_innermost(id) && !outlines[id].secondary) {
        let insts = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
        let Some(most_skipped) = insts.filter_map(|&inst| skips_allowed(func, inst)).min() else { continue };
        let header = flow.loops.header(id);
        match plan(func, cx, &mut induction, id, most_skipped.get(), outlines[id].size) {
            Ok(mining) if cx.allow("loops") => {
                let remark = || Remark::done("strip-mined", "it polls between strips of trips");
                cx.remark(func, || remark().in_loop(func, header).figure("trips", mining.length));
                chosen.push(mining);
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    chosen.iter().for_each(|mining| mining.apply(func, &induction));
    drop(induction);
    if !chosen.is_empty() {
        finish_copying(func, cx);
    }
    cx.reported()
}

/// How many times in a row an instruction's polls may be skipped, if it has any.
fn skips_allowed(func: &Function, inst: InstId) -> Option<NonZeroU16> {
    let mut allowed = Vec::new();
    func[inst].for_each_tree(|tree| func.for_each_load(tree, &mut |load| allowed.extend(func[load.mem].poll)));
    allowed.into_iter().min()
}

fn plan(
    func: &Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'_>,
    id: LoopId,
    most_skipped: u16,
    size: usize,
) -> Result<StripMining, Refusal> {
    let (flow, body) = (induction.flow, Body::new(func, induction.flow, id)?);
    if body.is_convergent(func) {
        return Err(Refusal::CONVERGENT);
    }
    let latch = flow.loops.latch(&flow.cfg, id).ok_or(Refusal::NO_COUNT)?;
    let polls = |&block: &BlockId| func[block].insts.iter().any(|&inst| skips_allowed(func, inst).is_some());
    if flow.loops.holds_irreducible(id)
        || body.blocks.iter().any(|block| polls(block) && !flow.doms.dominates(*block, latch))
    {
        return Err(Refusal::new("conditional", "a trip need not poll, so the last of a strip might not"));
    }
    let trips = induction.trips(func, id);
    let count = TripCount::new(func, induction, &body, &trips)?;
    if !cx.spend_growth(func, size) {
        return Err(Refusal::NO_BUDGET);
    }
    let length = if most_skipped > ROUND_STRIP { most_skipped / ROUND_STRIP * ROUND_STRIP } else { most_skipped };
    let expected_trips = expected_trips(&cx.frequencies(func), id, Some(&count.exit)).min(length.into());
    let mut counters = Vec::new();
    for reg in induction.header_registers(func, id) {
        let recurrence = induction.recurrence(func, id, func.reg(reg), body.header, Reading::Wrapping);
        let phi = induction.chains.merge_behind(func, reg).map(|merge| induction.chains[merge].reg);
        counters.extend(phi.zip(recurrence.and_then(|recurrence| recurrence.step.as_constant())));
    }
    Ok(StripMining { body, count, length, expected_trips, counters })
}

impl StripMining {
    fn apply(&self, func: &mut Function, induction: &Induction<'_>) {
        let (body, header) = (&self.body, self.body.header);
        let mut emitter = Emitter::new(body.origin(func));
        let back_edges = self.count.emit(func, &mut emitter, &induction.atoms, 0);
        let mode = func[back_edges].mode;
        let [trips, strip] = ["trips", "strip"].map(|name| func.named_reg(mode, name));
        emitter.code.push(Inst::set(trips, back_edges).at(body.origin(func)));
        body.push_before(func, emitter.code);

        let copy = clone_blocks(func, &body.blocks, Some(header));
        let zero = func.int(mode, 0);
        let rounds =
            Rounds { count: func.reg(strip), any: func.cmp(Cond::Ne, func.reg(strip), zero), odds: STRIP_ODDS };
        let [enter, done] = self.around_strip(func, strip, copy.of(header));
        let (start, latch) =
            rounds.count_down(func, body, [enter, header], [copy.of(header), done], self.expected_trips);
        // Reports know a loop by the origin of its exit test.
        let (test, model) = (func.terminator(latch), func.terminator(self.count.exit.block));
        func[test].origin = func[model].origin;
        settle(func, copy.of(self.count.exit.block), copy.of(self.count.exit.inside));

        let shorter = func.binary_int(Op::UMin, func.reg(trips), self.length.into());
        let after_strip = func.binary(Op::Sub, func.reg(trips), func.reg(strip));
        let after_poll = func.binary_int(Op::Add, func.reg(trips), -1);
        let code = [Inst::set(strip, shorter), Inst::set(trips, after_strip), Inst::set(trips, after_poll)];
        let again = body.new_block(func, "strips", code.into_iter().chain([Inst::jump(start)]));
        for &block in &body.blocks {
            skip_polls(func, copy.of(block));
            redirect(func, copy.of(block), copy.of(header), latch);
            redirect(func, block, header, again);
        }
        body.enter_at(func, again);

        let hints = std::mem::take(&mut func[header].hints);
        func[copy.of(header)].hints = LoopHints { alias_domain: None, ..hints };
        func[again].hints =
            LoopHints { alias_domain: hints.alias_domain, unroll: UnrollHint::Disable, ..Default::default() };
        // Only the strip keeps the loop's name, by which remarks know it.
        func[header].name = None;
    }

    /// The blocks before and after a strip of so many `trips`. They step each counter over the whole strip at once,
    /// so that the strip need keep only those that it uses itself.
    fn around_strip(&self, func: &mut Function, trips: Reg, first_block: BlockId) -> [BlockId; 2] {
        let (mut emitter, mut afterwards) = (Emitter::new(self.body.origin(func)), Vec::new());
        for &(counter, step) in &self.counters {
            let trips = emitter.resized(func, func.reg(trips), func[counter].mode(), false);
            let travel = emitter.scaled(func, trips, step);
            afterwards.push(Inst::set(counter, emitter.binary(func, Op::Add, func.reg(counter), travel)));
        }
        emitter.code.push(Inst::jump(first_block));
        afterwards.push(Inst::jump(self.body.header));
        [self.body.new_block(func, "strip", emitter.code), self.body.new_block(func, "stripped", afterwards)]
    }
}

/// Makes each poll of a block read zero.
fn skip_polls(func: &mut Function, block: BlockId) {
    for inst in func[block].insts.clone() {
        func.map_inst_trees(inst, |func, tree| {
            func.rewrite(tree, &mut |func, node| match func[node].op {
                Op::Load(mem) if func[mem].poll.is_some() && !func.has_volatile(func[node].operand(0)) => {
                    func.int(func[node].mode, 0)
                }
                _ => node,
            })
        });
    }
}
