//! Polynomials over a function's values, modulo 2⁶⁴: the language in which starts, steps and counts
//! are written.

use smallvec::SmallVec;

use crate::rtl::{ExprId, Id, IndexMap, MemId, Mode, dense_id};

/// Larger polynomials are not worth following.
const MOST_TERMS: usize = 12;
const MOST_FACTORS: usize = 4;

dense_id! {
    pub(crate) AtomId;
}

/// A polynomial in closed form: a constant plus multiples of atoms, such as `4*sext(%n) + %p - 4`. An atom
/// is a register, or a product, extension, quotient, minimum or maximum that cannot be simplified.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    pub(crate) constant: i64,
    /// By rising atom; no coefficient is zero.
    pub(crate) terms: SmallVec<[(AtomId, i64); 3]>,
}

// The derived one would copy term by term.
impl Clone for Form {
    fn clone(&self) -> Form {
        Form { constant: self.constant, terms: SmallVec::from_slice(&self.terms) }
    }
}

impl From<i64> for Form {
    fn from(constant: i64) -> Form {
        Form { constant, terms: SmallVec::new() }
    }
}

impl From<AtomId> for Form {
    fn from(atom: AtomId) -> Form {
        Form { constant: 0, terms: smallvec::smallvec![(atom, 1)] }
    }
}

impl Form {
    /// Its value, if that is a constant.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = AtomId> {
        self.terms.iter().map(|&(atom, _)| atom)
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.terms.len() > MOST_TERMS
    }

    /// Whether sums and products of this form and `other` stay far from wrapping in every number.
    /// An exact reading is built only from such, so that it is an identity between whole numbers.
    pub(crate) fn is_tame_with(&self, other: &Form) -> bool {
        let size = |form: &Form| {
            form.terms.iter().fold(form.constant.unsigned_abs() | 1, |bits, term| bits | term.1.unsigned_abs())
        };
        size(self).saturating_mul(size(other)) < 1 << 56
    }

    /// Adds `factor` times `other`.
    pub(crate) fn add_scaled(&mut self, other: &Form, factor: i64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(atom, coefficient) in &other.terms {
            self.add_term(atom, coefficient.wrapping_mul(factor));
        }
    }

    pub(crate) fn add_term(&mut self, atom: AtomId, coefficient: i64) {
        match self.terms.binary_search_by_key(&atom, |term| term.0) {
            Ok(place) if self.terms[place].1 == coefficient.wrapping_neg() => drop(self.terms.remove(place)),
            Ok(place) => self.terms[place].1 = self.terms[place].1.wrapping_add(coefficient),
            Err(place) if coefficient != 0 => self.terms.insert(place, (atom, coefficient)),
            Err(_) => {}
        }
    }

    pub(crate) fn plus_scaled(&self, other: &Form, factor: i64) -> Form {
        let mut sum = self.clone();
        sum.add_scaled(other, factor);
        sum
    }

    pub(crate) fn plus(&self, other: &Form) -> Form {
        self.plus_scaled(other, 1)
    }

    pub(crate) fn minus(&self, other: &Form) -> Form {
        self.plus_scaled(other, -1)
    }

    pub(crate) fn scaled(&self, factor: i64) -> Form {
        Form::default().plus_scaled(self, factor)
    }

    /// The same form plus a constant.
    #[must_use]
    pub fn offset(&self, by: i64) -> Form {
        Form { constant: self.constant.wrapping_add(by), terms: self.terms.clone() }
    }

    /// The form without its constant.
    pub(crate) fn symbolic(&self) -> Form {
        Form { constant: 0, terms: self.terms.clone() }
    }

    fn mapped(&self, map: impl Fn(i64) -> i64) -> Form {
        let terms = self.terms.iter().map(|&(atom, coefficient)| (atom, map(coefficient)));
        Form { constant: map(self.constant), terms: terms.filter(|term| term.1 != 0).collect() }
    }

    /// The simplest form with the same low bits.
    pub(crate) fn wrapped(&self, mode: Mode) -> Form {
        self.mapped(|number| mode.wrap(number))
    }

    /// How many low bits are certain to be zero.
    pub(crate) fn trailing_zeros(&self) -> u32 {
        self.terms.iter().fold(self.constant, |bits, term| bits | term.1).trailing_zeros()
    }

    /// A form that gives this one when scaled by `divisor`, if every number in it divides.
    pub(crate) fn divided(&self, divisor: i64) -> Option<Form> {
        let divides = |number: i64| number.checked_rem(divisor) == Some(0);
        (divides(self.constant) && self.terms.iter().all(|term| divides(term.1)))
            .then(|| self.mapped(|number| number / divisor))
    }

    /// The constant that this is `other` times, if there is one.
    pub(crate) fn ratio(&self, other: &Form) -> Option<i64> {
        let leading = |form: &Form| form.terms.first().map_or(form.constant, |term| term.1);
        leading(self).checked_div(leading(other)).filter(|&factor| other.scaled(factor) == *self)
    }
}

/// A part of a form that is not taken apart further.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    /// An SSA register or a fixed address, extended to 64 bits.
    Leaf { leaf: ExprId, signed: bool },
    /// Two or more other atoms, in order, multiplied.
    Product(SmallVec<[AtomId; MOST_FACTORS]>),
    /// The low bits of a form, extended again.
    Extended { form: Form, from: Mode, signed: bool },
    /// The greater or the lesser of two forms, which both fit `mode`.
    Extreme { forms: Box<[Form; 2]>, greater: bool, signed: bool, mode: Mode },
    /// An unsigned quotient of a form that fits `mode`.
    Quotient { form: Form, divisor: u64, mode: Mode },
    /// Memory that a client takes to be fixed, extended to 64 bits.
    Cell { address: Form, address_mode: Mode, mode: Mode, mem: MemId, signed: bool },
}

/// The atoms of one function.
#[derive(Debug, Default)]
pub(crate) struct Atoms {
    /// Each with the place, in the loop forest's order, of the last block that defines a part of it.
    atoms: IndexMap<Atom, u32>,
}

impl Atoms {
    pub(crate) fn get(&self, id: AtomId) -> &Atom {
        self.atoms.get_index(id.index()).expect("the atom is of this function").0
    }

    /// The place of the last block that defines a part of the atom.
    pub(crate) fn place(&self, id: AtomId) -> u32 {
        self.atoms[id.index()]
    }

    pub(crate) fn last_place(&self, form: &Form) -> u32 {
        form.atoms().map(|atom| self.place(atom)).max().unwrap_or(0)
    }

    pub(crate) fn intern_at(&mut self, atom: Atom, place: u32) -> AtomId {
        let entry = self.atoms.entry(atom);
        let id = AtomId::new(entry.index());
        entry.or_insert(place);
        id
    }

    /// An atom that is made of forms.
    pub(crate) fn compound(&mut self, atom: Atom) -> Form {
        let place = match &atom {
            Atom::Leaf { .. } => 0,
            Atom::Product(factors) => factors.iter().map(|&factor| self.place(factor)).max().unwrap_or(0),
            Atom::Extended { form, .. } | Atom::Quotient { form, .. } | Atom::Cell { address: form, .. } => {
                self.last_place(form)
            }
            Atom::Extreme { forms, .. } => self.last_place(&forms[0]).max(self.last_place(&forms[1])),
        };
        self.intern_at(atom, place).into()
    }

    /// The atoms of a form, and those inside them.
    pub(crate) fn within(&self, form: &Form) -> Vec<AtomId> {
        let mut found: Vec<AtomId> = form.atoms().collect();
        let mut opened = 0;
        while let Some(&atom) = found.get(opened) {
            opened += 1;
            match self.get(atom) {
                Atom::Leaf { .. } => {}
                Atom::Product(factors) => found.extend(factors),
                Atom::Extended { form, .. } | Atom::Quotient { form, .. } | Atom::Cell { address: form, .. } => {
                    found.extend(form.atoms());
                }
                Atom::Extreme { forms, .. } => found.extend(forms.iter().flat_map(Form::atoms)),
            }
        }
        found
    }

    pub(crate) fn factors(&self, id: AtomId) -> SmallVec<[AtomId; MOST_FACTORS]> {
        if let Atom::Product(factors) = self.get(id) { factors.clone() } else { smallvec::smallvec![id] }
    }

    /// The product, unless it is too large.
    pub(crate) fn multiply(&mut self, left: &Form, right: &Form) -> Option<Form> {
        if let Some(factor) = right.as_constant() {
            return Some(left.scaled(factor));
        }
        let mut product = left.scaled(right.constant).plus_scaled(&right.symbolic(), left.constant);
        if left.terms.len() * right.terms.len() > MOST_TERMS {
            return None;
        }
        for &(first, first_coefficient) in &left.terms {
            for &(second, second_coefficient) in &right.terms {
                let mut factors = self.factors(first);
                factors.extend(self.factors(second));
                factors.sort_unstable();
                if factors.len() > MOST_FACTORS {
                    return None;
                }
                let term = self.compound(Atom::Product(factors));
                product.add_scaled(&term, first_coefficient.wrapping_mul(second_coefficient));
            }
        }
        Some(product)
    }
}
