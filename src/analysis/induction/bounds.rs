//! Bounds on forms, and forms that are simpler because of them.

use super::{Atom, AtomId, Form, Induction, Reading};
use crate::analysis::facts::Interval;
use crate::rtl::{BlockId, Cond, ExprId, Function, Mode, Op};

impl Induction<'_> {
    /// The values that a form would have in `block` if nothing wrapped.
    pub(crate) fn interval(&self, func: &Function, form: &Form, block: BlockId) -> Interval {
        form.terms.iter().fold(Interval::point(form.constant.into()), |sum, &(atom, coefficient)| {
            sum.plus(self.atom_interval(func, atom, block).times(Interval::point(coefficient.into())))
        })
    }

    /// The values that a form's 64 bits have in `block`.
    pub(crate) fn interval_as(&self, func: &Function, form: &Form, block: BlockId, signed: bool) -> Interval {
        let (ideal, whole) = (self.interval(func, form, block), Interval::of(Mode::I64, signed));
        if ideal.is_within(whole) { ideal } else { whole }
    }

    fn atom_interval(&self, func: &Function, atom: AtomId, block: BlockId) -> Interval {
        match self.atoms.get(atom) {
            &Atom::Leaf { leaf, signed } => self.facts.at(func, leaf, block).read(signed),
            Atom::Product(factors) => factors
                .iter()
                .fold(Interval::point(1), |product, &factor| product.times(self.atom_interval(func, factor, block))),
            &Atom::Extended { from: mode, signed, .. } | &Atom::Cell { mode, signed, .. } => Interval::of(mode, signed),
            Atom::Extreme { forms, greater, signed, .. } => {
                let [first, second] = forms.each_ref().map(|form| self.interval_as(func, form, block, *signed));
                let pick = if *greater { i128::max } else { i128::min };
                Interval::new(pick(first.least, second.least), pick(first.most, second.most))
            }
            Atom::Quotient { form, divisor, .. } => {
                let whole = self.interval_as(func, form, block, false);
                Interval::new(whole.least / i128::from(*divisor), whole.most / i128::from(*divisor))
            }
        }
    }

    /// As [`Induction::interval`], with the lower end raised by the comparisons that dominate `block`.
    pub(crate) fn guarded_interval(&mut self, func: &Function, form: &Form, block: BlockId) -> Interval {
        let mut interval = self.interval(func, form, block);
        if interval.least > 0 || form.terms.is_empty() {
            return interval;
        }
        for fact in self.facts.guards_at(block).collect::<Vec<_>>() {
            let falling = matches!(fact.cond, Cond::Gt | Cond::Ge | Cond::Gtu | Cond::Geu);
            let fact = if falling { fact.swapped() } else { fact };
            let gap = match fact.cond {
                Cond::Lt | Cond::Ltu => 1,
                Cond::Le | Cond::Leu => 0,
                _ => continue,
            };
            let reading = Reading::exact(fact.cond.is_signed());
            let [Some(less), Some(more)] = [fact.left, fact.right].map(|side| self.form(func, side, block, reading))
            else {
                continue;
            };
            let difference = more.minus(&less);
            if let Some(factor @ 1..0x1_0000) = form.symbolic().ratio(&difference.symbolic())
                && less.is_tame_with(&more)
            {
                let least = i128::from(factor) * i128::from(gap - difference.constant) + i128::from(form.constant);
                interval = interval.meet(Interval::new(least, interval.most));
            }
        }
        interval
    }

    /// The low bits of a form, read as signed or unsigned.
    pub(crate) fn extended(&mut self, func: &Function, form: &Form, from: Mode, signed: bool, block: BlockId) -> Form {
        let form = form.wrapped(from);
        if self.guarded_interval(func, &form, block).is_within(Interval::of(from, signed)) {
            return form;
        }
        match form.as_constant() {
            Some(value) if from != Mode::I64 => (from.unsigned(value) as i64).into(),
            _ => self.atoms.compound(Atom::Extended { form, from, signed }),
        }
    }

    /// The quotient of a form's 64 bits, read as unsigned. They must fit `mode`, in which code computes it.
    pub(crate) fn quotient(&mut self, func: &Function, form: &Form, divisor: u64, mode: Mode, block: BlockId) -> Form {
        if let Some(value) = form.as_constant() {
            return ((value as u64 / divisor) as i64).into();
        }
        match i64::try_from(divisor).ok().and_then(|divisor| form.divided(divisor)) {
            Some(exact) if divisor == 1 => exact,
            Some(exact) if self.guarded_interval(func, form, block).is_within(Interval::of(Mode::I64, false)) => exact,
            _ => self.atoms.compound(Atom::Quotient { form: form.clone(), divisor, mode }),
        }
    }

    /// A form's value, given that of each register and address in it. `None` if one is not given.
    pub fn evaluate(&self, func: &Function, form: &Form, value_of: &dyn Fn(ExprId) -> Option<i64>) -> Option<i64> {
        let evaluate = |form: &Form| self.evaluate(func, form, value_of);
        let extend =
            |value: i64, from: Mode, signed: bool| if signed { from.wrap(value) } else { from.unsigned(value) as i64 };
        form.terms.iter().try_fold(form.constant, |sum, &(atom, coefficient)| {
            let value = match self.atoms.get(atom) {
                &Atom::Leaf { leaf, signed } => {
                    extend(func.as_int(leaf).or_else(|| value_of(leaf))?, func[leaf].mode, signed)
                }
                Atom::Product(factors) => factors
                    .iter()
                    .try_fold(1i64, |product, &factor| Some(product.wrapping_mul(evaluate(&factor.into())?)))?,
                Atom::Extended { form, from, signed } => extend(evaluate(form)?, *from, *signed),
                Atom::Extreme { forms, greater, signed, .. } => {
                    let (first, second) = (evaluate(&forms[0])?, evaluate(&forms[1])?);
                    let is_less = if *signed { first < second } else { (first as u64) < second as u64 };
                    if is_less == *greater { second } else { first }
                }
                Atom::Quotient { form, divisor, .. } => (evaluate(form)? as u64 / divisor) as i64,
                Atom::Cell { .. } => return None,
            };
            Some(sum.wrapping_add(value.wrapping_mul(coefficient)))
        })
    }

    /// Whether computing the form takes a division.
    pub fn is_expensive(&self, form: &Form) -> bool {
        form.terms.iter().any(|&(atom, _)| match self.atoms.get(atom) {
            Atom::Quotient { form, divisor, .. } => !divisor.is_power_of_two() || self.is_expensive(form),
            Atom::Extended { form, .. } => self.is_expensive(form),
            Atom::Product(factors) => factors.iter().any(|&factor| self.is_expensive(&factor.into())),
            Atom::Extreme { forms, .. } => forms.iter().any(|form| self.is_expensive(form)),
            Atom::Leaf { .. } | Atom::Cell { .. } => false,
        })
    }
}

/// The operation that gives the greater or the lesser of two integers.
pub(super) fn extreme_op(greater: bool, signed: bool) -> Op {
    [[Op::UMin, Op::SMin], [Op::UMax, Op::SMax]][usize::from(greater)][usize::from(signed)]
}
