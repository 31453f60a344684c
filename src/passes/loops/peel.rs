//! Loop peeling: the first trips run as copies before the loop, when the loop is simpler without them.
//!
//! ```text
//! loop:  branch (eq %i, 0), first, rest    before:  FIRST
//! first: FIRST                                      REST
//! rest:  REST                                       branch (more), loop, done
//!        branch (more), loop, done         loop:    REST
//!                                                   branch (more), loop, done
//! ```

use crate::analysis::facts::decide_by_bounds;
use crate::analysis::induction::{CachedInduction, Reading};
use crate::cfg::{LoopForm, LoopId};
use crate::dataflow::User;
use crate::passes::loops::body::{Body, condition_of, decide_condition, find_loop, finish_copying};
use crate::passes::loops::split::first_trips;
use crate::passes::{Changed, Context, Pass, Refusal, Remark, Setting};
use crate::rtl::{BlockId, ExprId, Function, InstId, Op, Reg};

const COUNT: Setting =
    Setting::number("peel.count", 0, 64, "trips peeled from every innermost loop; 0 lets the pass choose");

pub(crate) const PASS: Pass = Pass::new("peel", "takes first trips out of loops that are simpler without them", run)
    .with_settings(&[COUNT])
    .for_loops();

/// The most trips that the pass chooses to peel.
const MOST_TRIPS: u32 = 3;

/// Runs the first `trips` trips of the loop that `header` heads as copies before it, each with all
/// its exit tests. Even on a refusal, loops may have gained empty preheaders and latches.
pub fn peel_loop(func: &mut Function, cx: &mut Context<'_>, header: BlockId, trips: u8) -> Result<(), Refusal> {
    let (_, body) = find_loop(func, cx, header)?;
    peel(func, &body, trips.into());
    finish_copying(func, cx);
    Ok(())
}

fn peel(func: &mut Function, body: &Body, trips: u32) {
    first_trips(func, body, trips, &[]);
    func[body.header].hints.peeled = true;
}

/// What peeling gains in one loop.
#[derive(Default)]
struct Gain {
    trips: u32,
    reason: &'static str,
    /// Branches and selects, with the outcome of their conditions on every later trip.
    settled: Vec<(InstId, bool)>,
}

impl Gain {
    fn note(&mut self, trips: u32, reason: &'static str) {
        if trips > self.trips {
            (self.trips, self.reason) = (trips, reason);
        }
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, loops) = (cx.chains(func), &flow.loops);
    let outlines = cx.outlines(func);
    let mut finder = GainFinder { induction: cx.induction(func, &flow, &chains) };
    let (limit, forced) = (cx.target.limits().peel_size as usize, cx.setting(&COUNT) as u32);
    let mut chosen = Vec::new();
    for id in loops.all().filter(|&id| loops.is_innermost(id)) {
        let (header, outline) = (loops.header(id), outlines[id]);
        // A loop that is only somewhat too large is still examined, for the sake of the remark.
        let is_hopeless = outline.secondary || outline.size > 2 * limit;
        if func[header].hints.peeled || forced == 0 && is_hopeless {
            continue;
        }
        let mut gain = finder.gain(func, cx, id);
        gain.note(forced, "as `peel.count` asks");
        if gain.trips == 0 {
            continue;
        }
        let growth = gain.trips as usize * outline.size;
        let body = match Body::new(func, &flow, id) {
            Ok(_) if forced == 0 && growth > limit => Err(Refusal::TOO_LARGE),
            Ok(_) if !cx.spend_growth(func, growth) => Err(Refusal::NO_BUDGET),
            body => body,
        };
        match body {
            Ok(body) if cx.allow("loops") => {
                let message = || format!("{} of its trips now come first, {}", gain.trips, gain.reason);
                cx.remark(func, || Remark::done("peeled", message()).figure("trips", gain.trips).in_loop(func, header));
                chosen.push((body, gain));
            }
            Ok(_) => {}
            Err(refusal) => cx.remark(func, || refusal.remark(func, header)),
        }
    }
    for (body, gain) in &chosen {
        peel(func, body, gain.trips);
        gain.settled.iter().for_each(|&(inst, holds)| decide_condition(func, inst, holds));
    }
    if !chosen.is_empty() {
        finish_copying(func, cx);
    }
    cx.reported()
}

struct GainFinder<'a> {
    induction: CachedInduction<'a>,
}

impl GainFinder<'_> {
    fn gain(&mut self, func: &Function, cx: &mut Context<'_>, id: LoopId) -> Gain {
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        let mut gain = Gain::default();
        let Some(latch) = flow.loops.latch(&flow.cfg, id) else { return gain };
        for reg in self.induction.header_registers(func, id) {
            if let Some(trips) = self.trips_until_invariant(func, id, reg)
                && self.frees_work(func, id, reg)
            {
                gain.note(trips, "which makes a value invariant");
            }
        }
        let mut past_exit = false;
        for &block in flow.loops.blocks(id) {
            let leaves = flow.cfg.succs(block).iter().any(|&next| !flow.loops.contains(id, next));
            for &inst in &func[block].insts {
                let is_exit_test = leaves && func[inst].is_terminator();
                if !is_exit_test
                    && let Some(test) = condition_of(func, inst)
                    && let Some((trips, holds)) = self.trips_until_settled(func, id, test, block)
                {
                    gain.note(trips, "which settles a condition");
                    gain.settled.push((inst, holds));
                }
                if past_exit
                    && flow.doms.dominates(block, latch)
                    && chains.uses(inst).iter().all(|read| !chains.is_defined_in(flow, read.value, id))
                    && self.fails_only_once(func, cx, id, inst)
                {
                    gain.note(1, "which makes an invariant that can fail certain to have run");
                }
            }
            past_exit |= leaves;
        }
        gain
    }

    /// After how many trips a phi of the header holds one value for good.
    fn trips_until_invariant(&self, func: &Function, id: LoopId, mut reg: Reg) -> Option<u32> {
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        for trips in 1..=MOST_TRIPS {
            let [_, (next, _)] = self.induction.merged_leaves(func, id, reg)?;
            match func.as_reg(next) {
                Some(source) if chains.is_defined_in(flow, chains.ssa_value(source)?, id) => reg = source,
                _ => return Some(trips),
            }
        }
        None
    }

    /// Whether some work of the loop depends on nothing that changes but this register.
    fn frees_work(&self, func: &Function, id: LoopId, reg: Reg) -> bool {
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        chains.ssa_value(reg).into_iter().flat_map(|value| chains.users(value)).any(|&user| {
            let User::Inst(inst) = user else { return false };
            let is_work = func[inst].as_set().is_some_and(|(_, src)| !func[src].is_leaf());
            let is_alone =
                chains.uses(inst).iter().all(|read| read.reg == reg || !chains.is_defined_in(flow, read.value, id));
            let tests_it = condition_of(func, inst).is_some_and(|test| {
                func[test].operands().iter().all(|&side| side == func.reg(reg) || !func.has_register(side))
            });
            chains.block_of(inst).is_some_and(|block| flow.loops.contains(id, block))
                && (is_work && is_alone || tests_it)
        })
    }

    /// After how many trips a comparison of a counter has one outcome for good, and that outcome.
    fn trips_until_settled(
        &mut self,
        func: &Function,
        id: LoopId,
        test: ExprId,
        block: BlockId,
    ) -> Option<(u32, bool)> {
        let test = func[test];
        let Op::Cmp(cond) = test.op else { return None };
        let reading = Reading::exact(!cond.is_unsigned());
        let mut side = |index| self.induction.recurrence(func, id, test.operand(index), block, reading);
        let (left, right) = (side(0)?, side(1)?);
        let step = i128::from(left.step.as_constant()?) - i128::from(right.step.as_constant()?);
        let gap = i128::from(left.start.constant) - i128::from(right.start.constant);
        // Constants near the ends of 64 bits may have wrapped.
        let is_small = |form: i64| i32::try_from(form).is_ok();
        if step == 0
            || left.start.terms != right.start.terms
            || !is_small(left.start.constant)
            || !is_small(right.start.constant)
        {
            return None;
        }
        (0..=MOST_TRIPS).find_map(|trips| {
            let now = gap + step * i128::from(trips);
            let later = if step > 0 { (now, i128::MAX) } else { (i128::MIN, now) };
            Some((trips, decide_by_bounds(cond, later, (0, 0))?))
        })
    }

    /// Whether an instruction with invariant operands stays in the loop only because it can fail.
    fn fails_only_once(&self, func: &Function, cx: &mut Context<'_>, id: LoopId, inst: InstId) -> bool {
        let Some((_, src)) = func[inst].as_plain_set().filter(|set| !func.has_volatile(set.1)) else { return false };
        let (flow, chains) = (self.induction.flow, self.induction.chains);
        let alias = cx.alias(flow, chains);
        let mut can_fail = func.has_unsafe_division(src);
        let mut is_invariant = true;
        func.for_each_load(src, &mut |load| {
            let at = alias.locate(func, load);
            can_fail |= alias.always_readable(func, &at).is_none();
            is_invariant &= cx.memory(func, flow, chains).index(func).writer_in(func, &at, id).is_none();
        });
        can_fail && is_invariant
    }
}
