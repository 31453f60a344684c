//! Values that are polynomials in the number of the trip, as the sums of counters are.
//!
//! ```text
//! loop:  %i = phi(0, %i + 1)          {0, +, 1}           n
//!        %s = phi(%a, %s + %i)        {%a, +, 0, +, 1}    %a + C(n, 2)
//! ```
//!
//! These are the chains of recurrences of Bachmann, Wang and Zima. Their coefficients multiply the binomials
//! `C(n, k)`, so sums and products of them need no division, and hold modulo any power of two.

use super::{Atom, AtomId, Atoms, Emitter, Form, Induction, Reading};
use crate::cfg::LoopId;
use crate::rtl::{BlockId, ExprId, Function, Mode, Op, Reg};

/// Enough for the sum of a counter's fourth powers.
const HIGHEST_DEGREE: usize = 5;
/// How many phis one query follows. This also ends the search where phis feed each other.
const MOST_PHIS: u32 = 24;

/// On trip `n`, counted from 0, the low bits of a value are those of the sum of `coefficients[k] × C(n, k)`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Polynomial {
    coefficients: Vec<Form>,
    /// Atoms that the value is computed from on every trip, so that it is poison if they are.
    operands: Vec<AtomId>,
}

impl Polynomial {
    fn new(coefficients: Vec<Form>) -> Polynomial {
        Polynomial { coefficients, operands: Vec::new() }
    }

    pub(crate) fn degree(&self) -> usize {
        self.coefficients.iter().rposition(|form| !form.is_zero()).unwrap_or(0)
    }

    fn add_scaled(&mut self, index: usize, form: &Form, factor: i64) {
        if self.coefficients.len() <= index {
            self.coefficients.resize(index + 1, Form::default());
        }
        self.coefficients[index].add_scaled(form, factor);
    }

    /// `C(n, a) × C(n, b)` is the sum over `k` of `C(k, a) × C(a, k - b) × C(n, k)`.
    fn times(&self, other: &Polynomial, atoms: &mut Atoms) -> Option<Polynomial> {
        if self.degree() + other.degree() > HIGHEST_DEGREE {
            return None;
        }
        let mut product = Polynomial::default();
        for (a, left) in self.coefficients.iter().enumerate().take(self.degree() + 1) {
            for (b, right) in other.coefficients.iter().enumerate().take(other.degree() + 1) {
                let both = atoms.multiply(left, right)?;
                for k in a.max(b)..=a + b {
                    product.add_scaled(k, &both, choose(k, a) * choose(a, k - b));
                }
            }
        }
        Some(product)
    }

    /// Whether the value does not depend on all of a coefficient from the first trip on. Poison in that would
    /// survive its product with 0.
    fn may_add_poison(&self, atoms: &Atoms, coefficient: &Form) -> bool {
        let is_new = |atom: &AtomId| matches!(atoms.get(*atom), Atom::Leaf { .. }) && !self.operands.contains(atom);
        atoms.within(coefficient).iter().any(is_new)
    }

    /// The same values by the number of the trip counted from 1, in which sums mostly have fewer terms.
    pub(crate) fn counted_from_one(&self, atoms: &Atoms) -> Option<Polynomial> {
        if self.coefficients.iter().any(|form| self.may_add_poison(atoms, form)) {
            return None;
        }
        let mut shifted = self.clone();
        for k in (1..shifted.coefficients.len()).rev() {
            shifted.coefficients[k - 1] = shifted.coefficients[k - 1].minus(&shifted.coefficients[k]);
        }
        Some(shifted)
    }

    /// A leaf that holds the value on the trip with this number, an unsigned leaf that is at least as wide as `mode`.
    pub(crate) fn emit(
        &self,
        func: &mut Function,
        emitter: &mut Emitter,
        atoms: &Atoms,
        trip: ExprId,
        mode: Mode,
    ) -> ExprId {
        let mut sum = emitter.form(func, atoms, &self.coefficients[0], mode);
        for (k, coefficient) in self.coefficients.iter().enumerate().skip(1).filter(|(_, form)| !form.is_zero()) {
            let mut factor = emitter.form(func, atoms, coefficient, mode);
            if self.may_add_poison(atoms, coefficient) {
                factor = emitter.frozen(func, factor);
            }
            let binomial = emit_binomial(func, emitter, trip, k as i64, mode);
            let term = match func.as_int(factor) {
                Some(constant) => emitter.scaled(func, binomial, constant),
                None => emitter.binary(func, Op::Mul, binomial, factor),
            };
            sum = emitter.binary(func, Op::Add, sum, term);
        }
        sum
    }
}

fn choose(n: usize, k: usize) -> i64 {
    (0..k as i64).fold(1, |so_far, index| so_far * (n as i64 - index) / (index + 1))
}

/// The number whose product with an odd one is 1, modulo 2⁶⁴. Each of Newton's steps doubles the 3 bits that are
/// right at first.
pub(crate) fn odd_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

/// The low bits of `C(n, k)`, for `k` from 1. An exact division by an odd number is a product with its inverse.
/// The twos of `k!` are taken out of the even factors of `n (n - 1) ..`, which leaves `C(n / 2, k / 2)` of those.
fn emit_binomial(func: &mut Function, emitter: &mut Emitter, n: ExprId, k: i64, mode: Mode) -> ExprId {
    let low = emitter.resized(func, n, mode, false);
    if k == 1 {
        return low;
    }
    let half = emitter.binary_int(func, Op::LShr, n, 1);
    let mut product = emit_binomial(func, emitter, half, k / 2, mode);
    let before = emitter.offset(func, low, -1);
    let greatest_odd = emitter.binary_int(func, Op::Or, before, 1);
    let mut factors: Vec<_> = (0..k / 2).map(|index| emitter.offset(func, greatest_odd, -2 * index)).collect();
    if k % 2 == 1 {
        factors.push(emitter.offset(func, low, 1 - k));
    }
    for factor in factors {
        product = emitter.binary(func, Op::Mul, product, factor);
    }
    emitter.scaled(func, product, odd_inverse((1..=k as u64).step_by(2).product()) as i64)
}

/// One query, about the low bits of values in one loop.
struct Query {
    id: LoopId,
    mode: Mode,
    phis_left: u32,
}

impl Induction<'_> {
    /// The polynomial of an integer tree that is evaluated in `block`, a block of the loop.
    pub(crate) fn polynomial(
        &mut self,
        func: &Function,
        id: LoopId,
        tree: ExprId,
        block: BlockId,
    ) -> Option<Polynomial> {
        let form = self.form(func, tree, block, Reading::Wrapping)?;
        let mut query = Query { id, mode: func[tree].mode, phis_left: MOST_PHIS };
        let mut polynomial = self.polynomial_of_form(func, &mut query, &form)?;
        polynomial.operands = [&form, &polynomial.coefficients[0]].map(|form| self.atoms.within(form)).concat();
        Some(polynomial)
    }

    fn polynomial_of_form(&mut self, func: &Function, query: &mut Query, form: &Form) -> Option<Polynomial> {
        let mut sum = Polynomial::new(vec![form.constant.into()]);
        for &(atom, coefficient) in &form.wrapped(query.mode).terms {
            let mut product = Polynomial::new(vec![1.into()]);
            for factor in self.atoms.factors(atom) {
                product = self.polynomial_of_atom(func, query, factor)?.times(&product, &mut self.atoms)?;
            }
            for (index, part) in product.coefficients.iter().enumerate() {
                sum.add_scaled(index, part, coefficient);
            }
        }
        sum.coefficients.iter_mut().for_each(|form| *form = form.wrapped(query.mode));
        (!sum.coefficients.iter().any(Form::is_too_large)).then_some(sum)
    }

    fn polynomial_of_atom(&mut self, func: &Function, query: &mut Query, atom: AtomId) -> Option<Polynomial> {
        if let Some(affine) = self.over_loop(func, query.id, &atom.into(), Some(query.mode)) {
            return Some(Polynomial::new(vec![affine.start, affine.step]));
        }
        match *self.atoms.get(atom) {
            // The extension of a sum that may wrap is no polynomial.
            Atom::Leaf { leaf, .. } if query.mode <= func[leaf].mode => {
                self.polynomial_of_sum(func, query, func.as_reg(leaf)?)
            }
            _ => None,
        }
    }

    /// The polynomial of a phi of the header, if each trip adds a polynomial to it.
    fn polynomial_of_sum(&mut self, func: &Function, query: &mut Query, reg: Reg) -> Option<Polynomial> {
        query.phis_left = query.phis_left.checked_sub(1)?;
        let [(first, entering), (next, latch)] = self.merged_leaves(func, query.id, reg)?;
        let own = self.form(func, func.reg(reg), latch, Reading::Wrapping)?;
        let step = self.form(func, next, latch, Reading::Wrapping)?.minus(&own);
        // A phi that is scaled on each trip, as a hash is, grows faster than any polynomial.
        if step.wrapped(query.mode).atoms().any(|atom| own.atoms().any(|itself| itself == atom)) {
            return None;
        }
        let mut sum = self.polynomial_of_form(func, query, &step)?;
        sum.coefficients.insert(0, self.form(func, first, entering, Reading::Wrapping)?);
        (sum.degree() <= HIGHEST_DEGREE).then_some(sum)
    }
}
