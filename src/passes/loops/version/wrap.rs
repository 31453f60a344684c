//! A loop that cannot be counted only because a high bound would let its narrow counter wrap.
//!
//! ```text
//! loop:  %i:i16 = add %i, 1                       before:  branch (le %n, 65535), fast, slow
//!        branch (lt (zext.i32 %i), %n), loop, ..  fast:    %bound = smin %n, 65535
//!                                                 loop:    %i:i16 = add %i, 1
//!                                                          branch (lt (zext.i32 %i), %bound), loop, ..
//! ```
//!
//! The minimum changes nothing, but shows the range to every later pass.

use crate::analysis::facts::{Guard, Interval};
use crate::analysis::induction::{Induction, Reading};
use crate::cfg::LoopId;
use crate::passes::loops::guard::Predicates;
use crate::rtl::{Cond, ExprId, Function, InstId, InstKind, Mode, Op};

/// With a longer step, too few trips fit the narrow counter for the copy to pay.
const LONGEST_STEP: i64 = 64;

pub(super) struct WrapRisk {
    branch: InstId,
    bound: ExprId,
    /// The highest bound under which the counter cannot wrap.
    highest: i64,
    signed: bool,
}

impl WrapRisk {
    pub(super) fn find(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<WrapRisk> {
        let (flow, chains) = (induction.flow, induction.chains);
        let latch = flow.loops.latch(&flow.cfg, id)?;
        let branch = func.terminator(latch);
        let InstKind::Branch { condition, .. } = func[branch].kind else { return None };
        let &[fact] = &induction.facts.guards_on_edge(func, latch, flow.loops.header(id))[..] else { return None };
        let rises = |fact: &Guard| matches!(fact.cond, Cond::Lt | Cond::Le | Cond::Ltu | Cond::Leu);
        let Guard { cond, left, right: bound } = [fact, fact.swapped()].into_iter().find(rises)?;
        let wide = func[chains.expand(func, left)];
        let (counter, counter_signed) = match wide.op {
            Op::SExt | Op::ZExt => (wide.operand(0), wide.op == Op::SExt),
            _ => (left, cond.is_signed()),
        };
        let recurrence = induction.recurrence(func, id, counter, latch, Reading::Wrapping)?;
        let step = recurrence.step.as_constant().filter(|step| (1..=LONGEST_STEP).contains(step))?;
        let is_strict = matches!(cond, Cond::Lt | Cond::Ltu);
        let highest = Interval::of(func[counter].mode, counter_signed).most - i128::from(step) + i128::from(is_strict);
        let is_invariant = !chains.is_defined_in(flow, chains.ssa_value(func.as_reg(bound)?)?, id);
        let helps = is_invariant
            && matches!(func[condition].op, Op::Cmp(_))
            && recurrence.start.terms.is_empty()
            && func[counter].mode < Mode::I64
            && induction.facts.at(func, bound, latch).read(cond.is_signed()).most > highest
            && induction.trips(func, id).exits.is_empty();
        helps.then_some(WrapRisk { branch, bound, highest: highest as i64, signed: cond.is_signed() })
    }

    /// Requires the bound to be low enough, and gives the one for the fast loop.
    pub(super) fn require_low_bound(&self, func: &mut Function, predicates: &mut Predicates) -> ExprId {
        let bound = predicates.emitter.frozen(func, self.bound);
        let highest = func.int(func[bound].mode, self.highest);
        let (cond, minimum) = if self.signed { (Cond::Le, Op::SMin) } else { (Cond::Leu, Op::UMin) };
        predicates.require(func, cond, bound, highest);
        predicates.emitter.binary(func, minimum, bound, highest)
    }

    pub(super) fn replace_bound(&self, func: &mut Function, bound: ExprId) {
        func.map_inst_trees(self.branch, |func, test| {
            func.map_operands(test, |_, leaf| if leaf == self.bound { bound } else { leaf })
        });
    }
}
