//! The run-time tests in front of a versioned loop.

use super::plan::Pair;
use super::spans::{Footprint, Relay, Span};
use crate::analysis::facts::{Guard, Interval};
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading};
use crate::cfg::LoopId;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstId, InstKind, Mode, Op, Origin};

/// A chain of tests, each with the code that it needs. The fast loop runs if all hold.
pub(super) struct Guards {
    emitter: Emitter,
    pub(super) tests: Vec<(Vec<Inst>, ExprId)>,
    /// Whether all that the tests compare must be frozen.
    pub(super) may_meet_poison: bool,
}

/// The bytes of a span over all trips: `low` and `length`, which has a part that is no form if the
/// step is not a constant.
struct Extent {
    low: Form,
    length: Form,
    travel: Option<ExprId>,
}

impl Guards {
    pub(super) fn new(origin: Origin) -> Guards {
        Guards { emitter: Emitter::new(origin), tests: Vec::new(), may_meet_poison: false }
    }

    fn require(&mut self, func: &mut Function, cond: Cond, left: ExprId, right: ExprId) {
        let [left, right] =
            [left, right].map(|side| if self.may_meet_poison { self.emitter.frozen(func, side) } else { side });
        let test = func.cmp(cond, left, right);
        if self.tests.iter().all(|known| known.1 != test) {
            self.tests.push((std::mem::take(&mut self.emitter.code), test));
        }
    }

    /// Requires a leaf to be so small that the product of two such cannot come near wrapping.
    fn require_small(&mut self, func: &mut Function, leaf: ExprId, pointer: Mode) {
        let limit = func.int(func[leaf].mode, (1 << (pointer.bits() / 2 - 2)) - 1);
        self.require(func, Cond::Leu, leaf, limit);
    }

    fn extent(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        footprint: &Footprint,
        span: &Span,
        mode: Mode,
    ) -> Option<Extent> {
        let base = span.base.as_ref()?;
        let mut extent =
            Extent { low: base.start.offset(span.first), length: (span.end - span.first).into(), travel: None };
        if base.step.is_zero() {
            return Some(extent);
        }
        let (count, exit) = footprint.exit.as_ref()?;
        let step = base.step.as_constant();
        let stride = step.map_or(1 << (mode.bits() / 2 - 2), |step| u128::from(step.unsigned_abs()));
        if u128::from(exit.max) * stride > 1 << (mode.bits() - 3) {
            let count = self.emitter.form(func, atoms, count, Mode::I64);
            let limit = func.int(Mode::I64, ((1 << (mode.bits() - 3)) / stride).min(i32::MAX as u128) as i64);
            self.require(func, Cond::Leu, count, limit);
        }
        if let Some(step) = step {
            extent.length.add_scaled(count, step.abs());
            extent.low.add_scaled(count, step.min(0));
        } else {
            // A negative step fails this, and takes the original loop.
            let step = self.emitter.form(func, atoms, &base.step, mode);
            let step = self.emitter.frozen(func, step);
            self.require_small(func, step, mode);
            let count = self.emitter.form(func, atoms, count, mode);
            extent.travel = Some(self.emitter.binary(func, Op::Mul, step, count));
        }
        Some(extent)
    }

    /// Two spans overlap just when the last byte of the first, counted from the start of the second
    /// and wrapping, is below the sum of their lengths less one. So one comparison tests it.
    pub(super) fn require_apart(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        footprint: &Footprint,
        pair: Pair,
    ) -> Option<()> {
        let mode = func[footprint.touches.first()?.access.address].mode;
        let mut spans = <[usize; 2]>::from(pair).map(|span| &footprint.spans[span]);
        spans.sort_by_key(|span| !span.is_cell());
        let first = self.extent(func, atoms, footprint, spans[0], mode)?;
        let second = self.extent(func, atoms, footprint, spans[1], mode)?;
        let mut sum = |form: Form, travels: &[Option<ExprId>]| {
            let leaf = self.emitter.form(func, atoms, &form.offset(-1), mode);
            travels.iter().flatten().fold(leaf, |sum, &travel| self.emitter.binary(func, Op::Add, sum, travel))
        };
        let mut last = sum(first.low.plus(&first.length).minus(&second.low), &[first.travel]);
        let lengths = sum(first.length.plus(&second.length), &[first.travel, second.travel]);
        if !self.may_meet_poison && !spans.iter().all(|span| span.is_certain) {
            last = self.emitter.frozen(func, last);
        }
        self.require(func, Cond::Geu, last, lengths);
        Some(())
    }

    /// Requires a relay to start with what its cell holds. `cse` usually proves that.
    pub(super) fn require_current(&mut self, func: &mut Function, footprint: &Footprint, relay: &Relay) -> Option<()> {
        let (_, load) = func[footprint.touches[relay.touch].inst].as_set()?;
        let held = self.emitter.leaf(func, load);
        let difference = self.emitter.binary(func, Op::Xor, held, relay.first);
        let zero = func.int(func[held].mode, 0);
        self.require(func, Cond::Eq, difference, zero);
        Some(())
    }

    /// Requires the bound of a [`WrapRisk`] to be low enough, and gives a bound for the fast loop
    /// that is equal but plainly so.
    pub(super) fn require_no_wrap(&mut self, func: &mut Function, risk: &WrapRisk) -> (Vec<Inst>, ExprId) {
        let bound = self.emitter.frozen(func, risk.bound);
        let highest = func.int(func[bound].mode, risk.highest);
        let (cond, least) = if risk.signed { (Cond::Le, Op::SMin) } else { (Cond::Leu, Op::UMin) };
        self.require(func, cond, bound, highest);
        let plain = self.emitter.binary(func, least, bound, highest);
        (std::mem::take(&mut self.emitter.code), plain)
    }
}

/// An exit test that cannot be counted only because a high bound would let its counter wrap.
pub(super) struct WrapRisk {
    pub(super) branch: InstId,
    pub(super) bound: ExprId,
    highest: i64,
    signed: bool,
}

impl WrapRisk {
    pub(super) fn find(func: &Function, induction: &mut Induction<'_>, id: LoopId, latch: BlockId) -> Option<WrapRisk> {
        let (flow, chains) = (induction.flow, induction.chains);
        let branch = func.terminator(latch);
        let InstKind::Branch { condition, .. } = func[branch].kind else { return None };
        let &[fact] = &induction.ranges.guards_on_edge(func, latch, flow.loops.header(id))[..] else { return None };
        let rises = |fact: &Guard| matches!(fact.cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu);
        let Guard { cond, left, right: bound } = [fact, fact.swapped()].into_iter().find(rises)?;
        let wide = func[chains.expand(func, left)];
        let (counter, counter_signed) = match wide.op {
            Op::SExt | Op::ZExt => (wide.operand(0), wide.op == Op::SExt),
            _ => (left, cond.is_signed()),
        };
        let recurrence = induction.recurrence(func, id, counter, latch, Reading::Wrapping)?;
        let step = recurrence.step.as_constant().filter(|step| (1..=64).contains(step))?;
        let highest = Interval::of(func[counter].mode, counter_signed).most - i128::from(step)
            + i128::from(matches!(cond, Cond::Lt | Cond::Ltu));
        let is_outside = !chains.is_defined_in(flow, chains.stable_value(func.as_reg(bound)?)?, id);
        let helps = matches!(func[condition].op, Op::Cmp(_))
            && recurrence.start.terms.is_empty()
            && func[counter].mode < Mode::I64
            && induction.ranges.at(func, bound, latch).read(cond.is_signed()).most > highest
            && induction.trips(func, id).exits.is_empty();
        (is_outside && helps).then_some(WrapRisk { branch, bound, highest: highest as i64, signed: cond.is_signed() })
    }
}
