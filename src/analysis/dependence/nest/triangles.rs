//! Inner loops whose counts follow the outermost counter, as in `for i in 0..n { for k in 0..i { .. } }`.
//!
//! The test that enters such a loop is not invariant, but it fails at most on the first or the last trip, as
//! `0 < i` does. With that trip left out it can be settled like any other.

use super::{Affine, Condition, Nest, Prover};
use crate::analysis::induction::{Atoms, Form, Induction, Reading};
use crate::rtl::{BlockId, Cond, Function, Mode, Op};

/// The most by which a count may change from one outer trip to the next.
const STEEPEST: u64 = 2;

impl Nest {
    /// By how much an innermost loop's count changes from one trip of the outermost to the next, if it does.
    pub(crate) fn slope(&self, place: usize) -> Option<i64> {
        let slope = self.loops[place].back_edges.as_ref()?.steps[0].as_constant()?;
        (self.is_innermost(place) && (1..=STEEPEST).contains(&slope.unsigned_abs())).then_some(slope)
    }

    /// Settles a test that enters an inner loop, if it compares two sums that move steadily with the outermost loop.
    /// Their difference is the *margin* by which it holds. `None` if the test stays.
    pub(super) fn settle_triangle_test(
        &mut self,
        func: &Function,
        induction: &mut Induction<'_>,
        block: BlockId,
    ) -> Option<()> {
        if !self.has_one_root() {
            return None;
        }
        let (condition, holds, way) = self.entry_test(func, induction.flow, block)?;
        let test = func[induction.chains.expand(func, condition)];
        let Op::Cmp(cond) = test.op else { return None };
        let reading = if func[test.operand(0)].mode == Mode::I64 { Reading::Wrapping } else { Reading::Signed };
        let [left, right] = [0, 1].map(|side| {
            let form = induction.form(func, test.operand(side), block, reading)?;
            let sum = self.affine(func, induction, &form, block, Mode::I64)?;
            let is_steady = sum.steps[0].as_constant().is_some_and(|step| step.unsigned_abs() <= STEEPEST);
            let is_plain = sum.steps[1..].iter().all(Form::is_zero)
                && self.varying_in(func, &induction.atoms, &sum.base).is_empty();
            (is_steady && is_plain).then_some(sum)
        });
        let (left, right) = (left?, right?);
        let (less, more, is_strict) = match if holds { cond } else { cond.inverse() } {
            Cond::Lt | Cond::Ltu => (left, right, true),
            Cond::Le | Cond::Leu => (left, right, false),
            Cond::Gt | Cond::Gtu => (right, left, true),
            Cond::Ge | Cond::Geu => (right, left, false),
            Cond::Ne if right.base.is_zero() && right.is_constant_over_trips() => (right, left, true),
            _ => return None,
        };
        let mut margin = more;
        margin.add_scaled(&less, -1);
        margin.base = margin.base.offset(-i64::from(is_strict));

        let (step, last) =
            (margin.steps[0].as_constant().filter(|&step| step != 0)?, self.loops[0].exit.exact.as_ref()?);
        let least = if step > 0 { margin.base.clone() } else { margin.base.plus_scaled(last, step) };
        match least.as_constant() {
            Some(least) if least < -step.abs() => return None,
            Some(..0) => self.left_out[usize::from(step < 0)] = true,
            _ => {}
        }
        // Between small numbers that are not negative, signed and unsigned comparisons agree.
        self.margins.extend([less, margin]);
        self.settled.insert(block, way);
        Some(())
    }

    /// Numbers the trips of each such loop from its end, if that brings more of its accesses in line with those of
    /// the next outer trip, as it does in `for k in i..n`.
    pub(crate) fn align_triangles(&mut self, atoms: &mut Atoms) {
        for place in (1..self.loops.len()).filter(|&place| self.slope(place).is_some()).collect::<Vec<usize>>() {
            let addresses: Vec<Option<Affine>> = self.accesses.iter().map(|each| each.address.clone()).collect();
            let turned: Vec<Option<Affine>> =
                addresses.iter().map(|address| self.numbered_from_end(atoms, address.as_ref()?, place)).collect();
            let in_line = |addresses: &[Option<Affine>]| -> usize {
                let steps = addresses.iter().flatten().filter_map(|address| address.steps[0].as_constant());
                steps.map(|step| 1 + usize::from(step == 0)).sum()
            };
            if in_line(&turned) > in_line(&addresses) {
                self.loops[place].counts_down = true;
                self.accesses.iter_mut().zip(turned).for_each(|(access, address)| access.address = address);
            }
        }
    }

    /// A sum from [`Nest::affine`], with trips numbered as they now are in addresses.
    pub(crate) fn aligned(&self, atoms: &mut Atoms, sum: Affine) -> Option<Affine> {
        let mut turned = (0..self.loops.len()).filter(|&place| self.loops[place].counts_down);
        turned.try_fold(sum, |sum, place| self.numbered_from_end(atoms, &sum, place))
    }

    /// Puts `count - trip` for `trip`.
    fn numbered_from_end(&self, atoms: &mut Atoms, sum: &Affine, place: usize) -> Option<Affine> {
        let mut turned = sum.clone();
        turned.add_scaled(&self.loops[place].back_edges.as_ref()?.times(atoms, &sum.steps[place])?, 1);
        turned.steps[place] = sum.steps[place].scaled(-1);
        Some(turned)
    }
}

impl Prover<'_, '_> {
    /// Requires that a margin is not negative at either end of the outermost loop, and so nowhere between.
    pub(super) fn require_margin(&mut self, margin: &Affine) -> Option<()> {
        let ([first, last], step) = (self.nest.left_out.map(i64::from), margin.steps[0].as_constant()?);
        let back_edges = self.nest.loops[0].exit.exact.as_ref()?;
        self.require(Condition::Small(back_edges.clone()))?;
        self.require(Condition::Small(margin.base.clone()))?;
        self.require(Condition::NonNegative(margin.base.offset(step * first)))?;
        self.require(Condition::NonNegative(margin.base.plus_scaled(&back_edges.offset(-last), step)))
    }
}
