//! Integers as sums over the numbers of a nest's trips.

use super::Nest;
use crate::analysis::induction::{Atom, AtomId, Atoms, Form, Induction, Reading};
use crate::rtl::{BlockId, Function, Mode, Reg};

/// `base + Σ steps[l] × trip(l)`, modulo 2⁶⁴, where the trips of each loop are numbered from 0. The steps are
/// invariant in the nest. The base keeps whatever else varies, such as a pointer loaded from a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Affine {
    pub(crate) base: Form,
    /// By the places of the loops.
    pub(crate) steps: Vec<Form>,
}

impl Affine {
    pub(super) fn add_scaled(&mut self, other: &Affine, factor: i64) {
        self.base.add_scaled(&other.base, factor);
        self.steps.iter_mut().zip(&other.steps).for_each(|(step, more)| step.add_scaled(more, factor));
    }

    pub(super) fn times(&self, atoms: &mut Atoms, factor: &Form) -> Option<Affine> {
        let steps = self.steps.iter().map(|step| atoms.multiply(step, factor)).collect::<Option<_>>()?;
        Some(Affine { base: atoms.multiply(&self.base, factor)?, steps })
    }

    pub(crate) fn is_constant_over_trips(&self) -> bool {
        self.steps.iter().all(Form::is_zero)
    }

    /// The bytes from this to another address, if they are the same on all trips.
    pub(crate) fn gap_to(&self, other: &Affine) -> Option<i64> {
        if self.steps == other.steps { other.base.minus(&self.base).as_constant() } else { None }
    }
}

impl Nest {
    /// The registers that a form reads and that are not invariant.
    pub(crate) fn varying_in(&self, func: &Function, atoms: &Atoms, form: &Form) -> Vec<Reg> {
        let register = |atom: AtomId| match *atoms.get(atom) {
            Atom::Leaf { leaf, .. } => func.as_reg(leaf),
            _ => None,
        };
        atoms.within(form).into_iter().filter_map(register).filter(|&reg| !self.is_invariant(reg)).collect()
    }

    /// A form that is evaluated in `block`, of which only the low `bits` matter.
    pub(crate) fn affine(
        &self,
        func: &Function,
        induction: &mut Induction<'_>,
        form: &Form,
        block: BlockId,
        bits: Mode,
    ) -> Option<Affine> {
        let form = by_bits(func, induction, form, block);
        let mut sum = Affine { base: form.constant.into(), steps: vec![Form::default(); self.loops.len()] };
        for (atom, coefficient) in form.terms {
            let is_invariant = |&factor: &AtomId| self.varying_in(func, &induction.atoms, &factor.into()).is_empty();
            let (fixed, changing): (Vec<_>, Vec<_>) = induction.atoms.factors(atom).into_iter().partition(is_invariant);
            let counter =
                if let [only] = changing[..] { self.counter(func, induction, only, block, bits) } else { None };
            let Some(mut term) = counter else {
                sum.base.add_term(atom, coefficient);
                continue;
            };
            for factor in fixed {
                term = term.times(&mut induction.atoms, &factor.into())?;
            }
            sum.add_scaled(&term, coefficient);
        }
        Some(Affine { base: sum.base.wrapped(bits), steps: sum.steps.iter().map(|step| step.wrapped(bits)).collect() })
    }

    /// An atom that is a counter of one of the loops around `block`.
    fn counter(
        &self,
        func: &Function,
        induction: &mut Induction<'_>,
        atom: AtomId,
        block: BlockId,
        bits: Mode,
    ) -> Option<Affine> {
        let (loops, chains) = (&induction.flow.loops, induction.chains);
        let &Atom::Leaf { leaf, signed } = induction.atoms.get(atom) else { return None };
        let reg = func.as_reg(leaf)?;
        let id = loops.headed_by(chains[chains.ssa_value(reg)?].block).filter(|&id| loops.contains(id, block))?;
        let place = self.place_of(id)?;
        let reading = if bits <= func[leaf].mode { Reading::Wrapping } else { Reading::exact(signed) };
        let recurrence = induction.counter(func, id, reg, reading)?;
        if !self.varying_in(func, &induction.atoms, &recurrence.step).is_empty() {
            return None;
        }
        let mut counter = self.affine(func, induction, &recurrence.start, block, bits)?;
        counter.steps[place] = recurrence.step;
        Some(counter)
    }

    /// As [`Nest::affine`], and an index that is affine unless it wraps, as an unsigned `i*n + j` is, is taken not to.
    pub(super) fn address(
        &mut self,
        func: &Function,
        induction: &mut Induction<'_>,
        form: &Form,
        block: BlockId,
    ) -> Option<Affine> {
        let mut address = self.affine(func, induction, form, block, Mode::I64)?;
        for (atom, scale) in address.base.terms.clone() {
            if let &Atom::Leaf { leaf, .. } = induction.atoms.get(atom)
                && func[leaf].mode == Mode::I32
                && let Some(low_bits) = induction.form(func, leaf, block, Reading::Wrapping)
                && let Some(index) = self.affine(func, induction, &low_bits, block, Mode::I32)
                && !index.is_constant_over_trips()
                && self.varying_in(func, &induction.atoms, &index.base).is_empty()
            {
                address.base.add_term(atom, scale.wrapping_neg());
                address.add_scaled(&index, scale);
                self.indices.push(index);
            }
        }
        Some(address)
    }
}

/// An exact reading stops at a 64-bit sum that may wrap, as counts do at `i + 1`. Modulo 2⁶⁴ that does not matter.
fn by_bits(func: &Function, induction: &mut Induction<'_>, form: &Form, block: BlockId) -> Form {
    let mut opened = Form::from(form.constant);
    for &(atom, coefficient) in &form.terms {
        let bits = match *induction.atoms.get(atom) {
            Atom::Leaf { leaf, .. } if func[leaf].mode == Mode::I64 => {
                induction.form(func, leaf, block, Reading::Wrapping)
            }
            _ => None,
        };
        opened.add_scaled(&bits.unwrap_or(atom.into()), coefficient);
    }
    opened
}
