//! What holds only as long as a counter does not wrap: that `a[n - 1 - i]` is affine without `nsw`, and that
//! an unsigned `i <= n` ends.

use super::{Bound, NEAR};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atom, ExitCount, Form, Induction, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::rtl::{Cond, Function, InstKind, Mode, Op};

/// What a client must test before it relies on an address or a count: that `last`, such as the index on
/// the last trip if it never wraps, lies in `range`. With at most 2³² trips, computing it cannot overflow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NoWrap {
    pub(crate) last: Form,
    pub(crate) range: Interval,
}

/// Moves the 32-bit indices that step evenly from the `rest` of an address into its `base`.
pub(super) fn assume_no_wrap(
    func: &Function,
    induction: &mut Induction<'_>,
    (id, bound): (LoopId, &Bound),
    (base, rest): (&mut Recurrence, &mut Form),
) -> Vec<NoWrap> {
    let (flow, mut assumptions) = (induction.flow, Vec::new());
    let Some(latch) = flow.loops.latch(&flow.cfg, id) else { return assumptions };
    for (atom, scale) in rest.terms.clone() {
        if let &Atom::Leaf { leaf, signed } = induction.atoms.get(atom)
            && func[leaf].mode == Mode::I32
            && let Some(index) = induction.recurrence(func, id, leaf, latch, Reading::Wrapping)
            && let Some(step) = index.step.as_constant().filter(|step| step.abs() < NEAR)
        {
            let first = induction.extended(func, &index.start, Mode::I32, signed, flow.loops.header(id));
            base.start.add_scaled(&first, scale);
            base.step.add_scaled(&index.step, scale);
            rest.add_term(atom, scale.wrapping_neg());
            let last = first.plus_scaled(&bound.back_edges, step);
            assumptions.push(NoWrap { last, range: Interval::of(Mode::I32, signed) });
        }
    }
    assumptions
}

/// The count of a loop's only exit, if its counter starts short of the limit and can pass that without wrapping.
pub(super) fn assume_count(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<(Bound, Vec<NoWrap>)> {
    let flow = induction.flow;
    let (&[entering, latch], exits) = (flow.cfg.preds(flow.loops.header(id)), flow.loops.exits(&flow.cfg, id)) else {
        return None;
    };
    let [(block, outside)] = exits.collect::<Vec<_>>()[..] else { return None };
    let InstKind::Branch { condition, targets, .. } = func[func.terminator(block)].kind else { return None };
    let test = func[induction.chains.expand(func, condition)];
    let Op::Cmp(cond) = test.op else { return None };
    let (inside, mode) = (targets[usize::from(targets[0] == outside)], func[test.operand(0)].mode);
    if block != latch || !matches!(mode, Mode::I32 | Mode::I64) || induction.widest_int != Mode::I64 {
        return None;
    }
    let cond = if inside == targets[0] { cond } else { cond.inverse() };
    let [left, right] = [0, 1].map(|side| induction.recurrence(func, id, test.operand(side), block, Reading::Wrapping));
    let (cond, counter, limit) = match (left?, right?) {
        (left, right) if right.step.is_zero() => (cond, left, right.start),
        (left, right) if left.step.is_zero() => (cond.swapped(), right, left.start),
        _ => return None,
    };
    let step = counter.step.wrapped(mode).as_constant().filter(|step| (1 - NEAR..NEAR).contains(step))?;
    let is_strict = match cond {
        Cond::Lt | Cond::Ltu | Cond::Le | Cond::Leu if step > 0 => matches!(cond, Cond::Lt | Cond::Ltu),
        Cond::Gt | Cond::Gtu | Cond::Ge | Cond::Geu if step < 0 => matches!(cond, Cond::Gt | Cond::Gtu),
        _ => return None,
    };
    // Numbers up to here are the same signed and unsigned, and so are their differences.
    let small = Interval::new(0, 1 << 62);
    let whole = if mode == Mode::I64 { small } else { Interval::of(mode, cond.is_signed()) };
    let [start, limit] = [counter.start, limit].map(|form| match mode {
        Mode::I64 => form,
        _ => induction.extended(func, &form, mode, cond.is_signed(), entering),
    });
    let distance = limit.minus(&start).scaled(step.signum()).offset(-i64::from(is_strict));
    let back_edges = induction.quotient(func, &distance, step.unsigned_abs(), Mode::I64, entering).offset(1);
    let room = Interval::new(whole.least - i128::from(step.min(0)), whole.most - i128::from(step.max(0)));
    let mut assumptions = vec![NoWrap { last: limit, range: room }, NoWrap { last: distance, range: small }];
    if mode == Mode::I64 {
        assumptions.push(NoWrap { last: start, range: small });
    }
    let (exact, max) = (Some(back_edges.clone()), (whole.most - whole.least) as u64 / step.unsigned_abs() + 1);
    let exit = ExitCount { block, outside, inside, exact, max, max_or_zero: false, multiple: 1 };
    (!induction.is_expensive(&back_edges))
        .then_some((Bound { exit, back_edges, is_reached: true, comes_first: true }, assumptions))
}
