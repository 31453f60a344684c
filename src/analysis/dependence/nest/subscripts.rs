//! The trips on which two accesses of a nest meet.
//!
//! They meet where the difference of their addresses is zero. That one equation is split into one for each
//! subscript (*delinearisation*): `8n × Δi + 8 × Δj = 0` means `Δi = 0` and `Δj = 0`, provided that
//! `|8 × Δj| < 8n`. The proviso is proved or becomes a [`Condition`].

use super::conditions::NEAR;
use super::{Affine, Condition, NestAccess, Prover};
use crate::analysis::dependence::gcd;
use crate::analysis::induction::{Atom, AtomId, Form, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::rtl::Mode;

/// How many strides are tried as the length of a row, for each subscript.
const MOST_ROW_LENGTHS: usize = 3;
/// A gap of fewer steps than this is taken to be one within a row.
const SHORTEST_ROW: u64 = 16;
/// A counter with a step below this cannot go round the address space in any run that ends.
const SLOW_STEP: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Meeting {
    Never,
    /// For each pair of loops asked about, the trip of the second access less that of the first, where known.
    At(Vec<Option<i64>>),
}

impl Prover<'_, '_> {
    /// Relates two accesses by their addresses. `loops` pairs loops around `a` with loops around `b`.
    pub(crate) fn meeting(&mut self, a: &NestAccess, b: &NestAccess, loops: &[(usize, usize)]) -> Meeting {
        let anywhere = Meeting::At(vec![None; loops.len()]);
        let (Some(first), Some(second)) = (&a.address, &b.address) else { return anywhere };
        let gap = second.base.minus(&first.base);
        if !self.is_invariant(&first.base) || !self.is_invariant(&second.base) || self.parts_arrays(&gap) {
            return self.attempt(|this| this.require_apart(a, b)).map_or(anywhere, |()| Meeting::Never);
        }
        let gap = self.with_one_counter(&gap).unwrap_or(gap);
        let steps = first.steps.iter().map(|step| step.scaled(-1)).chain(second.steps.iter().cloned()).collect();
        let difference = Affine { base: gap, steps };

        // Every difference is the same modulo `period`, which is a power of two, and so survives wrapping.
        let forms = difference.steps.iter().cloned().chain([difference.base.symbolic()]);
        let period = 1i64 << forms.map(|form| form.trailing_zeros()).min().unwrap_or(0).min(62);
        let (ahead, sizes) = (difference.base.constant.rem_euclid(period), [a, b].map(|each| each.access.mode.bytes()));
        let [size_of_a, size_of_b] = sizes.map(i64::from);
        if ahead >= size_of_a && period - ahead >= size_of_b {
            return Meeting::Never;
        } else if ahead != 0 || size_of_a.max(size_of_b) > period {
            return anywhere;
        }
        let equations = self.split(difference);
        self.solve(equations, loops)
    }

    /// Whether `b`, in a loop with a [slope](super::Nest::slope), never meets `a` on the trips of that loop that
    /// `a`'s own outer trip would make too. So `x[k]` for `k < i` never meets `x[i]`, whichever trip reads it.
    pub(crate) fn misses_on_common_trips(&mut self, a: &NestAccess, b: &NestAccess) -> bool {
        self.shares_count = true;
        let misses = self.attempt(|this| (this.meeting(a, b, &[]) == Meeting::Never).then_some(())).is_some();
        self.shares_count = false;
        misses
    }

    /// Requires that two accesses of one object never meet, if they seem to keep to different rows of it, or to
    /// different arrays of a structure.
    pub(crate) fn require_own_parts(&mut self, a: &NestAccess, b: &NestAccess) -> Option<()> {
        let (first, second) = (a.address.as_ref()?, b.address.as_ref()?);
        let gap = second.base.minus(&first.base);
        let gap = self.with_one_counter(&gap).unwrap_or(gap);
        let steps = first.steps.iter().chain(&second.steps).map(Form::as_constant).collect::<Option<Vec<i64>>>()?;
        let shortest_row = steps.iter().map(|step| step.unsigned_abs().saturating_mul(SHORTEST_ROW)).max()?;
        let is_far = match gap.as_constant() {
            // Neighbours share an extent.
            Some(bytes) => {
                bytes.unsigned_abs() >= shortest_row.max(if first.steps == second.steps { NEAR as u64 } else { 0 })
            }
            None => gap.terms.len() == 1 && gap.atoms().all(|atom| self.outer_counter(atom).is_none()),
        };
        if is_far { self.attempt(|this| this.require_apart(a, b)) } else { None }
    }

    /// Whether the gap between two addresses seems to hold a pointer. Only the choice of a test rests on this.
    pub(crate) fn parts_arrays(&self, gap: &Form) -> bool {
        gap.terms.iter().any(|&(atom, coefficient)| {
            coefficient.unsigned_abs() == 1
                && matches!(*self.induction.atoms.get(atom), Atom::Leaf { leaf, .. } if self.func[leaf].mode == Mode::I64)
        })
    }

    /// Inversion often leaves `t` and `t + 1` as two counters of a loop around the nest. Where a gap has both,
    /// this writes one by the other, so that the rows that they pick are seen to be neighbours.
    fn with_one_counter(&mut self, gap: &Form) -> Option<Form> {
        let factors: Vec<AtomId> = gap.atoms().flat_map(|atom| self.induction.atoms.factors(atom)).collect();
        let counters: Vec<_> = factors.into_iter().filter_map(|atom| Some((atom, self.outer_counter(atom)?))).collect();
        let pairs = counters.iter().flat_map(|first| counters.iter().map(move |second| (first, second)));
        let (kept, dropped, ahead) =
            pairs.filter(|(first, second)| first.0 < second.0).find_map(|(first, second)| {
                let ((kept, (id, own)), (dropped, (other_id, other))) = (first, second);
                let ahead = other.start.minus(&own.start).as_constant()?;
                (id == other_id && own.step == other.step).then_some((*kept, *dropped, ahead))
            })?;
        let mut rewritten = Form::from(gap.constant);
        for &(atom, coefficient) in &gap.terms {
            let term = match self.without_factors(atom, dropped) {
                Some(rest) => self.induction.atoms.multiply(&rest, &Form::from(kept).offset(ahead))?,
                None => atom.into(),
            };
            rewritten.add_scaled(&term, coefficient);
        }
        Some(rewritten)
    }

    fn outer_counter(&mut self, atom: AtomId) -> Option<(LoopId, Recurrence)> {
        let (func, loops, chains) = (self.func, &self.induction.flow.loops, self.induction.chains);
        let &Atom::Leaf { leaf, signed } = self.induction.atoms.get(atom) else { return None };
        let reg = func.as_reg(leaf)?;
        let id = loops.headed_by(chains[chains.ssa_value(reg)?].block)?;
        let reading = if func[leaf].mode == Mode::I64 { Reading::Wrapping } else { Reading::exact(signed) };
        Some((id, self.induction.counter(func, id, reg, reading)?))
    }

    /// Sums that are all zero where `difference` is, from the subscript that moves fastest to the slowest.
    fn split(&mut self, mut difference: Affine) -> Vec<Affine> {
        let mut equations = Vec::new();
        loop {
            let lengths = self.row_lengths(&difference);
            let split = lengths.iter().find_map(|length| self.attempt(|this| this.split_at(&difference, length)));
            let Some((rows, columns)) = split else { break };
            equations.push(columns);
            difference = rows;
        }
        equations.push(difference);
        equations
    }

    /// The strides of a sum other than its unit, the shortest first.
    fn row_lengths(&self, sum: &Affine) -> Vec<Form> {
        let strides = sum.steps.iter().filter(|step| !step.is_zero());
        let mut strides: Vec<Form> = strides.map(|step| step.scaled(self.likely_sign(step))).collect();
        strides.sort_by_key(|stride| match self.leading(stride) {
            None => (0, 0, stride.constant),
            Some((place, degree)) => {
                (degree, stride.terms.len() + usize::from(stride.constant != 0), stride.terms[place].1)
            }
        });
        strides.dedup();
        let has_unit = strides.first().is_some_and(|stride| stride.as_constant().is_some());
        strides.into_iter().skip(has_unit.into()).take(MOST_ROW_LENGTHS).collect()
    }

    /// Writes a sum as `rows × length + columns`, where the columns stay within one row.
    fn split_at(&mut self, sum: &Affine, length: &Form) -> Option<(Affine, Affine)> {
        let (whole, rest) = self.divide(&sum.base, length)?;
        let (mut rows, mut columns) =
            (Affine { base: whole, steps: Vec::new() }, Affine { base: rest, steps: Vec::new() });
        for step in &sum.steps {
            let (whole, rest) = self.divide(step, length)?;
            rows.steps.push(whole);
            columns.steps.push(rest);
        }
        self.require(Condition::Stride(length.clone()))?;
        for bound in self.small_bounds(&rows)? {
            self.require(Condition::Small(bound))?;
        }
        let [least, most] = self.small_bounds(&columns)?;
        self.require(Condition::NonNegative(length.minus(&most).offset(-1)))?;
        self.require(Condition::NonNegative(length.plus(&least).offset(-1)))?;
        Some((rows, columns))
    }

    /// The quotient and remainder of two polynomials. Any pair that adds up is right; a small remainder is useful.
    fn divide(&mut self, dividend: &Form, divisor: &Form) -> Option<(Form, Form)> {
        let mut quotient = Form::default();
        match self.leading(divisor) {
            None => {
                let by = divisor.constant;
                quotient.constant = dividend.constant.checked_add(by / 2)?.checked_div_euclid(by)?;
                for &(atom, coefficient) in dividend.terms.iter().filter(|term| term.1.checked_rem(by) == Some(0)) {
                    quotient.add_term(atom, coefficient / by);
                }
            }
            Some((place, _)) => {
                let (lead, by) = divisor.terms[place];
                for &(atom, coefficient) in dividend.terms.iter().filter(|term| term.1.checked_rem(by) == Some(0)) {
                    if let Some(rest) = self.without_factors(atom, lead) {
                        quotient.add_scaled(&rest, coefficient / by);
                    }
                }
            }
        }
        let remainder = dividend.minus(&self.induction.atoms.multiply(&quotient, divisor)?);
        Some((quotient, remainder))
    }

    /// A product without the factors of another, if it has them all.
    pub(super) fn without_factors(&mut self, product: AtomId, divisor: AtomId) -> Option<Form> {
        let atoms = &mut self.induction.atoms;
        let mut factors = atoms.factors(product);
        for wanted in atoms.factors(divisor) {
            factors.remove(factors.iter().position(|&factor| factor == wanted)?);
        }
        factors.into_iter().try_fold(Form::from(1), |rest, factor| atoms.multiply(&rest, &factor.into()))
    }

    /// Each distance that one equation gives is put into the others, which may then give more.
    fn solve(&mut self, mut equations: Vec<Affine>, loops: &[(usize, usize)]) -> Meeting {
        let second_run = self.nest.loops.len();
        let mut distances = vec![None; loops.len()];
        for _ in 0..loops.len() {
            for (&(of_a, of_b), distance) in loops.iter().zip(&mut distances).filter(|(_, known)| known.is_none()) {
                let pair = (of_a, second_run + of_b);
                let Some((gap, step)) = equations.iter().find_map(|each| as_distance(each, pair)) else { continue };
                if gap % step != 0 {
                    return Meeting::Never;
                }
                *distance = Some(-gap / step);
                for equation in &mut equations {
                    let of_second = std::mem::take(&mut equation.steps[pair.1]);
                    equation.base.add_scaled(&of_second, -gap / step);
                    equation.steps[pair.0].add_scaled(&of_second, 1);
                }
            }
        }
        if equations.iter().any(|equation| self.attempt(|this| this.prove_not_zero(equation)).is_some()) {
            return Meeting::Never;
        }
        Meeting::At(distances)
    }

    /// Banerjee's test and the GCD test.
    fn prove_not_zero(&mut self, sum: &Affine) -> Option<()> {
        let [least, most] = self.small_bounds(sum)?;
        for positive in [least, most.scaled(-1)] {
            let known = self.interval(&positive);
            if known.least > 0 && known.most <= i64::MAX.into() {
                return Some(());
            }
        }
        let steps = sum.steps.iter().map(Form::as_constant).collect::<Option<Vec<i64>>>()?;
        let period = steps.into_iter().fold(0, |common, step| gcd(common, step.unsigned_abs()));
        (sum.base.as_constant()?.unsigned_abs().checked_rem(period)? != 0).then_some(())
    }
}

/// An equation as `gap + step × (second trip - first trip)`, for one pair of its steps.
fn as_distance(equation: &Affine, (first, second): (usize, usize)) -> Option<(i64, i64)> {
    let (gap, step) = (equation.base.as_constant()?, equation.steps[second].as_constant()?);
    let is_only_pair = equation.steps.iter().filter(|step| !step.is_zero()).count() == 2;
    let is_tame = (1..SLOW_STEP).contains(&step.unsigned_abs()) && gap.unsigned_abs() < SLOW_STEP * SLOW_STEP;
    (is_only_pair && is_tame && equation.steps[first].as_constant() == Some(-step)).then_some((gap, step))
}
