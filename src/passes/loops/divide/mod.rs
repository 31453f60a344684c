//! Takes divisions by an invariant out of loops. Most become multiplications by a [`reciprocal`], and those of
//! a [`counter`] become additions.
//!
//! ```text
//! before:  jump loop                 before:  branch (geu %trips, 8), make, plain
//! loop:    %q = udiv %x, %d          make:    %m = RECIPROCAL OF %d
//!                                    loop:    %q = HIGH HALF OF %x * %m
//!                                    plain:   %q = udiv %x, %d
//! ```
//!
//! A reciprocal takes a division or two to make. So it is made outside as many loops as the divisor allows, and
//! where that is only one, a [guard](super::guard) sends short runs to a plain copy.

mod counter;
mod reciprocal;
#[cfg(test)]
mod tests;

use self::counter::{Movement, Window, WrappingCounter};
use self::reciprocal::{Code, Method, Reciprocal};
use super::body::{Body, Refusal, finish_copying};
use super::guard::{self, GuardedCopy, Predicates};
use super::split::{TripCount, counted_exit};
use crate::analysis::induction::{Emitter, Induction, Reading};
use crate::analysis::invariance::{is_set_outside, outermost_fixed};
use crate::analysis::trips::expected_trips;
use crate::cfg::{EditCursor, Flow, LoopForm, LoopId};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Expr, ExprId, Function, HashMap, HashSet, IndexMap, InstId, Mode, Op, Reg};

const ALWAYS: Setting = Setting::flag("divide.always", false, "make reciprocals whatever they cost");

pub(crate) const PASS: Pass = Pass::new("divide", "turns division by an invariant into multiplying or counting", run)
    .with_settings(&[ALWAYS])
    .for_loops()
    .assuming_single_return();

/// The divisions of several trips overlap, while a loop waits for the whole of a reciprocal. So a trip saves
/// only this fraction of what the costs say.
const DIVISIONS_IN_FLIGHT: f64 = 4.0;
/// The multiplications must cost no more than this share of the division, since they take more instructions
/// and registers.
const MOST_COST: f64 = 2.0 / 3.0;

/// A division of a value that varies in the loop `id` by a register that does not.
#[derive(Clone, Copy)]
struct Division {
    inst: InstId,
    block: BlockId,
    id: LoopId,
    preheader: BlockId,
    dest: Reg,
    dividend: ExprId,
    divisor: ExprId,
    signed: bool,
    is_remainder: bool,
}

/// The divisions in one loop that can share a reciprocal.
struct Group {
    divisions: Vec<Division>,
    method: Method,
    /// The loop before which it is made.
    host: LoopId,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.for_size || !has_candidate(func, &cx.flow(func)) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let chains = cx.chains(func);
    let (outlines, hotness) = (cx.outlines(func), cx.hotness(func));
    let mut induction = cx.induction(func, &flow, &chains);

    let mut counted = Vec::new();
    let mut others: IndexMap<_, Vec<Division>> = IndexMap::default();
    for division in find_divisions(func, &flow, &chains) {
        if outlines[division.id].secondary {
            continue;
        } else if hotness.importance(division.id) == 0.0 && !cx.flag(&ALWAYS) {
            report(func, cx, &flow, &division, Remark::declined(Refusal::COLD.code, Refusal::COLD.reason));
        } else if let Some(movement) = counter::movement(func, &mut induction, &division) {
            if cx.allow("counters") {
                report(func, cx, &flow, &division, counter_remark(&movement));
                counted.push((division, movement));
            }
        } else {
            others.entry((division.id, division.divisor, division.signed)).or_default().push(division);
        }
    }

    let (mut groups, mut guards, mut guarded) = (Vec::new(), Vec::new(), HashSet::default());
    for ((id, ..), divisions) in others {
        let plan = Group::new(func, cx, &mut induction, divisions.clone()).and_then(|group| {
            // One guard serves all the reciprocals of a loop.
            if let Some(trips) = group.trips_to_test(func, cx, &mut induction)?
                && !guarded.contains(&id)
            {
                guards.push(guard_trips(func, cx, &mut induction, id, outlines[id].size, trips)?);
                guarded.insert(id);
            }
            Ok(group)
        });
        let (remark, is_done) = match &plan {
            Ok(_) if cx.allow("reciprocals") => {
                (Remark::done("reciprocal", "it now multiplies by a reciprocal that is made before the loop"), true)
            }
            Ok(_) => continue,
            Err(refusal) => (Remark::declined(refusal.code, refusal.reason), false),
        };
        divisions.iter().for_each(|division| report(func, cx, &flow, division, remark.clone()));
        groups.extend(plan.ok().filter(|_| is_done));
    }
    if groups.is_empty() && counted.is_empty() {
        return Changed::Nothing;
    }

    let preheader_of = |id| flow.loops.preheader(func, &flow.cfg, id).map(|block| (id, block));
    let mut preheaders: HashMap<LoopId, BlockId> = flow.loops.all().filter_map(preheader_of).collect();
    preheaders.extend(guard::install(func, guards));
    multiply(func, &groups, &preheaders, cx.target.widest_int());
    counted.iter_mut().for_each(|(division, _)| division.preheader = preheaders[&division.id]);
    count(func, &induction, &counted);
    finish_copying(func, cx);
    Changed::ControlFlow
}

/// The register, dividend and divisor of a division of integers by a register.
fn as_division(func: &Function, inst: InstId) -> Option<(Reg, Op, ExprId, ExprId)> {
    let (dest, src) = func[inst].as_plain_set()?;
    let (op, &[dividend, divisor]) = (func[src].op, func[src].operands()) else { return None };
    let are_registers = func.as_reg(dividend).is_some() && func.as_reg(divisor).is_some();
    (op.is_division() && func[src].mode.is_int() && are_registers).then_some((dest, op, dividend, divisor))
}

fn has_candidate(func: &Function, flow: &Flow) -> bool {
    let in_loops = flow.loops.order().iter().filter(|&&block| flow.loops.loop_of(block).is_some());
    in_loops.flat_map(|&block| &func[block].insts).any(|&inst| as_division(func, inst).is_some())
}

/// In program order.
fn find_divisions(func: &Function, flow: &Flow, chains: &Chains) -> Vec<Division> {
    let division = |inst: InstId| {
        let ((dest, op, dividend, divisor), block) = (as_division(func, inst)?, chains.block_of(inst)?);
        let id = flow.loops.loop_of(block)?;
        let preheader = flow.loops.preheader(func, &flow.cfg, id)?;
        let (signed, is_remainder) = (matches!(op, Op::SDiv | Op::SRem), matches!(op, Op::SRem | Op::URem));
        let is_fixed = |leaf| is_set_outside(func, flow, chains, leaf, id);
        let division = Division { inst, block, id, preheader, dest, dividend, divisor, signed, is_remainder };
        (is_fixed(divisor) && !is_fixed(dividend)).then_some(division)
    };
    chains.insts().filter_map(division).collect()
}

fn report(func: &Function, cx: &mut Context<'_>, flow: &Flow, division: &Division, remark: Remark) {
    let globals = cx.globals;
    cx.remark(func, || remark.in_loop(func, flow.loops.header(division.id)).about(func, globals, division.inst));
}

fn counter_remark(movement: &Movement) -> Remark {
    match movement {
        Movement::Counts { .. } => Remark::done("wrapping-counter", "a counter that wraps now gives it"),
        _ => Remark::done("seldom-divided", "it now divides only when the quotient changes"),
    }
}

impl Group {
    fn new(
        func: &Function,
        cx: &Context<'_>,
        induction: &mut Induction<'_>,
        divisions: Vec<Division>,
    ) -> Result<Group, Refusal> {
        let Division { id, divisor, signed, .. } = divisions[0];
        let (target, mode, word) = (cx.target, func[divisor].mode.max(Mode::I32), cx.target.widest_int());
        let is_wide = mode < word && !may_vectorise(func, cx, induction, &divisions[0]);
        let (method, product) = match (is_wide, signed) {
            (true, false) => (Method::WideUnsigned, Op::UMulHigh),
            (true, true) => (Method::WideSigned, Op::Mul),
            (false, false) => (Method::Unsigned, Op::UMulHigh),
            (false, true) => (Method::Signed, Op::SMulHigh),
        };
        if mode > word || !target.has_op(product, word) || !target.has_op(Op::UDiv, word) {
            return Err(Refusal::new("no-instruction", "the machine lacks the arithmetic for a reciprocal"));
        }
        Ok(Group { divisions, method, host: outermost_fixed(func, induction.flow, induction.chains, divisor, id) })
    }

    /// What the reciprocal costs to make, and what it saves on one trip. The code is made on trial.
    fn price(&self, func: &mut Function, cx: &mut Context<'_>, flow: &Flow) -> Result<(f64, f64), Refusal> {
        let (target, frequencies) = (cx.target, cx.frequencies(func));
        let cost = |func: &Function, emitter: Emitter| -> f64 {
            let trees = emitter.code.iter().filter_map(|inst| Some(func[inst.as_set()?.1]));
            let work = trees.filter(|tree| !matches!(tree.op, Op::SExt | Op::ZExt | Op::Trunc | Op::Freeze));
            // The high half of a narrow product is part of an ordinary one.
            let is_narrow =
                |tree: &Expr| matches!(tree.op, Op::UMulHigh | Op::SMulHigh) && tree.mode < target.widest_int();
            let op = |tree: &Expr| if is_narrow(tree) { Op::Mul } else { tree.op };
            work.map(|tree| f64::from(target.op_cost(op(&tree), tree.mode).speed)).sum()
        };
        let mut before = Emitter::default();
        let reciprocal = self.reciprocal(func, &mut before, target.widest_int());
        let (mut saving, header) = (0.0, flow.loops.header(self.divisions[0].id));
        for division in &self.divisions {
            let mut inside = Emitter::default();
            self.result(func, &mut inside, &reciprocal, division);
            let (old, new) =
                (f64::from(target.op_cost(Op::UDiv, func[division.divisor].mode).speed), cost(func, inside));
            if new > MOST_COST * old {
                return Err(Refusal::new("fast-division", "the machine divides about as fast as it would multiply"));
            }
            saving += (old - new) * frequencies.block(division.block) / frequencies.block(header);
        }
        Ok((cost(func, before), saving / DIVISIONS_IN_FLIGHT))
    }

    /// The trips from which the reciprocal pays, if only a test at run time can tell that there are so many.
    fn trips_to_test(
        &self,
        func: &mut Function,
        cx: &mut Context<'_>,
        induction: &mut Induction<'_>,
    ) -> Result<Option<u32>, Refusal> {
        if cx.flag(&ALWAYS) {
            return Ok(None);
        }
        let (flow, id, frequencies) = (induction.flow, self.divisions[0].id, cx.frequencies(func));
        let (making, saving) = self.price(func, cx, flow)?;
        let needed = (making / saving).ceil();
        // The share of the host's trips that get to the loop counts too.
        let (mut expected, mut is_constant) = (1.0, true);
        for level in flow.loops.ancestors(Some(id)).take_while(|&level| flow.loops.encloses(self.host, level)) {
            let trips = induction.trips(func, level);
            let exit = counted_exit(func, &trips);
            expected *= exit.map_or(frequencies.trips(level), |exit| expected_trips(&frequencies, level, Some(exit)));
            is_constant &= exit.is_some_and(|exit| exit.constant().is_some());
            if let Some(parent) = flow.loops.parent(level).filter(|_| level != self.host) {
                let entries = frequencies.block(flow.loops.header(level)) / frequencies.trips(level);
                expected *= entries / frequencies.block(flow.loops.header(parent));
            }
        }
        let too_few = Refusal::new("few-trips", "too few trips divide to pay for a reciprocal");
        if self.host != id || is_constant {
            return if expected >= needed { Ok(None) } else { Err(too_few) };
        }
        let most = induction.trips(func, id).max().unwrap_or(u64::MAX).min(u16::MAX.into());
        if needed <= most as f64 { Ok(Some(needed as u32)) } else { Err(too_few) }
    }

    fn reciprocal(&self, func: &mut Function, emitter: &mut Emitter, word: Mode) -> Reciprocal {
        let Division { divisor, signed, .. } = self.divisions[0];
        let divisor = emitter.resized(func, divisor, func[divisor].mode.max(Mode::I32), signed);
        Reciprocal::new(&mut Code { func, emitter }, self.method, divisor, word)
    }

    fn result(&self, func: &mut Function, emitter: &mut Emitter, by: &Reciprocal, division: &Division) -> ExprId {
        let (mode, mut code) = (func[division.dividend].mode, Code { func, emitter });
        let dividend = code.resized(division.dividend, mode.max(Mode::I32), division.signed);
        let is_quotient = |other: &Division| !other.is_remainder && other.dividend == division.dividend;
        let result = if division.is_remainder {
            by.remainder(&mut code, dividend, self.divisions.iter().take(NEAR_DIVISIONS).any(is_quotient))
        } else {
            by.quotient(&mut code, dividend)
        };
        code.resized(result, mode, division.signed)
    }
}

/// Among so many divisions of a group, a remainder looks for a quotient that it can share.
const NEAR_DIVISIONS: usize = 16;

/// Whether the division's loop is of the plain kind that the vectoriser takes: it steps through memory, and
/// carries nothing but counters and sums that it does not otherwise read.
fn may_vectorise(func: &Function, cx: &Context<'_>, induction: &mut Induction<'_>, division: &Division) -> bool {
    let (flow, chains, id) = (induction.flow, induction.chains, division.id);
    let is_simple = flow.loops.is_innermost(id) && flow.loops.exits(&flow.cfg, id).nth(1).is_none();
    let product = if division.signed { Op::SMulHigh } else { Op::UMulHigh };
    let vector = Mode::I32.times(cx.target.simd_bytes() / Mode::I32.bytes());
    if !is_simple || !cx.allows_simd(func) || !vector.is_some_and(|mode| cx.target.has_pattern(product, mode, mode)) {
        return false;
    }
    let mut is_plain = true;
    for &block in flow.loops.blocks(id) {
        for &inst in &func[block].insts {
            is_plain &= func[inst].effects().is_none();
            func.for_each_access(&func[inst], |access| {
                is_plain &= induction.recurrence(func, id, access.address, block, Reading::Wrapping).is_some();
            });
        }
    }
    let is_counter_or_sum = |&phi: &Reg| {
        let step = induction.merged_leaves(func, id, phi).map(|[_, (next, _)]| func[chains.expand(func, next)]);
        step.is_some_and(|step| step.op.is_commutative() && step.operands().contains(&func.reg(phi)))
    };
    is_plain && induction.header_registers(func, id).iter().all(is_counter_or_sum)
}

/// Plans the test that a loop of this size makes at least so many trips.
fn guard_trips(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'_>,
    id: LoopId,
    size: usize,
    least: u32,
) -> Result<GuardedCopy, Refusal> {
    let (body, trips) = (Body::new(func, induction.flow, id)?, induction.trips(func, id));
    let count = TripCount::new(func, induction, &body, &trips)?;
    if size > cx.target.limits().unswitch_size as usize {
        return Err(Refusal::TOO_LARGE);
    }
    let mut predicates = Predicates::new(body.origin(func));
    count.require_trips(func, &mut predicates, &induction.atoms, least);
    GuardedCopy::new(func, cx, id, predicates)
}

/// Makes the reciprocals, and uses them. Loops with one host and divisor share theirs.
fn multiply(func: &mut Function, groups: &[Group], preheaders: &HashMap<LoopId, BlockId>, word: Mode) {
    let (mut edits, mut made) = (EditCursor::default(), HashMap::default());
    for group in groups {
        let first = group.divisions[0];
        let reciprocal = *made.entry((group.host, first.divisor, group.method)).or_insert_with(|| {
            let mut emitter = Emitter::default();
            let reciprocal = group.reciprocal(func, &mut emitter, word);
            emitter.code.into_iter().for_each(|inst| _ = edits.append(func, preheaders[&group.host], inst));
            reciprocal
        });
        for division in &group.divisions {
            let mut emitter = Emitter::default();
            let result = group.result(func, &mut emitter, &reciprocal, division);
            emitter.code.into_iter().for_each(|inst| _ = edits.insert_before(func, division.inst, inst));
            edits.set(func, division.inst, division.dest, result);
        }
    }
    edits.apply(func);
}

/// Rewrites the divisions of counters. All the preheaders are filled before any block is split.
fn count(func: &mut Function, induction: &Induction<'_>, counted: &[(Division, Movement)]) {
    let (mut counters, mut windows) = (IndexMap::default(), Vec::new());
    for (division, movement) in counted {
        match movement {
            Movement::Counts { start, latch } => {
                let counter = counters
                    .entry((movement, division.divisor, division.signed))
                    .or_insert_with(|| WrappingCounter::start(func, &induction.atoms, division, start, *latch));
                let result = func.reg(if division.is_remainder { counter.remainder } else { counter.quotient });
                func.map_inst_trees(division.inst, |_, _| result);
            }
            Movement::Drifts => windows.push((division, Some(Window::start(func, division)))),
            Movement::Rings => windows.push((division, None)),
        }
    }
    counters.values().for_each(|counter| counter.step(func));
    for (division, window) in windows.into_iter().rev() {
        match window {
            Some(window) => window.divide_if_outside(func, division),
            None => counter::divide_if_large(func, division),
        }
    }
}
