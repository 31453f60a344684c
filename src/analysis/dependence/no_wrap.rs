//! Narrow indices that are affine only as long as they do not wrap, as `a[n - 1 - i]` is without `nsw`.

use super::{Bound, NEAR};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atom, Form, Induction, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::rtl::{Function, Mode};

/// What a client must test before it relies on an address: that `last`, the index on the last trip if it
/// never wraps, lies in `range`. With at most 2³² trips, computing it cannot overflow.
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
