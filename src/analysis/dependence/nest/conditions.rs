//! What an argument about a nest takes for granted and must be tested before it, and the bounds that follow.
//!
//! Addresses are known only modulo 2⁶⁴. With strides below 2²⁶ and counts below 2³², no sum of sixteen of
//! their products wraps, and the rest of the argument is about whole numbers.

use super::{Affine, Nest, NestAccess};
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atom, Form, Induction};
use crate::rtl::{Function, MemId, Mode, Op};

pub(crate) const STRIDE_BITS: u32 = 26;
pub(crate) const SMALL_BITS: u32 = 32;
/// The most by which a triangular count may change from one outer trip to the next.
const STEEPEST_COUNT: u64 = 16;
/// Accesses this many bytes apart share an extent, and so a test.
pub(super) const NEAR: i64 = 4096;
/// A test that only sizes below this could pass is not worth making.
const LEAST_LIKELY_SIZE: i64 = 8;

/// The bytes that an access touches over the whole nest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) low: Form,
    pub(crate) length: Form,
}

/// The entries of a table that picks rows: pointers, or numbers that are then scaled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rows {
    /// The address of the first, and of each from the one before.
    pub(crate) start: Form,
    pub(crate) step: Form,
    /// The number of the last, from 0.
    pub(crate) last: Form,
    pub(crate) mem: MemId,
    pub(crate) mode: Mode,
    pub(crate) is_signed: bool,
    /// The bytes by which one more in an entry moves its row.
    pub(crate) scale: Form,
}

/// Each form is read as a signed 64-bit number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// It is not negative, and has at most [`STRIDE_BITS`].
    Stride(Form),
    /// It has at most [`SMALL_BITS`] besides its sign.
    Small(Form),
    NonNegative(Form),
    /// The two share no byte. With rows, the first counts from each of them in turn.
    Apart(Box<([Extent; 2], Option<Rows>)>),
}

/// Argues about one nest, and collects what the arguments need.
pub(crate) struct Prover<'a, 'b> {
    pub(super) func: &'a Function,
    pub(super) induction: &'a mut Induction<'b>,
    pub(super) nest: &'a Nest,
    /// Bounds on sizes come before what relies on them.
    pub(crate) conditions: Vec<Condition>,
    /// Whether the second access of a pair makes no more trips of its innermost loop than the first one's
    /// trip of the outermost would.
    pub(super) shares_count: bool,
}

impl<'a, 'b> Prover<'a, 'b> {
    /// `None` if an index of the nest may wrap, or a settled test fail, and no test can rule that out.
    pub(crate) fn new(func: &'a Function, induction: &'a mut Induction<'b>, nest: &'a Nest) -> Option<Self> {
        let mut prover = Prover { func, induction, nest, conditions: Vec::new(), shares_count: false };
        for index in &nest.indices {
            let [least, most] = prover.small_bounds(index)?;
            prover.require(Condition::NonNegative(least))?;
            prover.require(Condition::NonNegative(Form::from(i64::from(i32::MAX)).minus(&most)))?;
        }
        nest.margins.iter().try_for_each(|margin| prover.require_margin(margin))?;
        Some(prover)
    }

    /// Runs an argument, and forgets what it needed if it fails.
    pub(super) fn attempt<T>(&mut self, argue: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let known = self.conditions.len();
        let result = argue(self);
        if result.is_none() {
            self.conditions.truncate(known);
        }
        result
    }

    /// What the tests before the nest show of a form.
    pub(super) fn interval(&mut self, form: &Form) -> Interval {
        self.induction.guarded_interval(self.func, form, self.nest.blocks[0])
    }

    /// Takes a condition for granted. `None` if it is certain or likely to fail.
    pub(crate) fn require(&mut self, condition: Condition) -> Option<()> {
        let bounded = match &condition {
            Condition::Stride(form) => Some((form, Interval::new(0, (1 << STRIDE_BITS) - 1))),
            Condition::Small(form) => Some((form, Interval::new(-1 << SMALL_BITS, (1 << SMALL_BITS) - 1))),
            Condition::NonNegative(form) => Some((form, Interval::new(0, i64::MAX.into()))),
            Condition::Apart(_) => None,
        };
        if let Some((form, allowed)) = bounded {
            let known = self.interval(form);
            let only_falls = form.terms.iter().all(|term| term.1 < 0) && form.constant < LEAST_LIKELY_SIZE - 1;
            if known.is_within(allowed) {
                return Some(());
            } else if known.most < allowed.least || known.least > allowed.most || (allowed.least == 0 && only_falls) {
                return None;
            }
        }
        if !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
        Some(())
    }

    pub(super) fn is_invariant(&self, form: &Form) -> bool {
        self.nest.varying_in(self.func, &self.induction.atoms, form).is_empty()
    }

    /// The term of a form that grows fastest with the sizes, by its place, and its degree.
    pub(super) fn leading(&self, form: &Form) -> Option<(usize, usize)> {
        let degrees = form.atoms().map(|atom| self.induction.atoms.factors(atom).len());
        degrees.enumerate().max_by_key(|&(_, degree)| degree)
    }

    /// The sign that a form has if sizes are positive and large.
    pub(super) fn likely_sign(&self, form: &Form) -> i64 {
        self.leading(form).map_or(form.constant, |(place, _)| form.terms[place].1).signum()
    }

    /// The least and the greatest value of a sum whose steps may be those of several runs through the nest,
    /// one after another. Each trip goes to the end of its range, the innermost first, since that range may
    /// depend on the trips around it.
    pub(super) fn bounds(&mut self, sum: &Affine) -> Option<[Form; 2]> {
        Some([self.bound(sum.clone(), -1)?, self.bound(sum.clone(), 1)?])
    }

    /// As [`Prover::bounds`], for a sum that must not wrap by its base either.
    pub(super) fn small_bounds(&mut self, sum: &Affine) -> Option<[Form; 2]> {
        self.require(Condition::Small(sum.base.clone()))?;
        self.bounds(sum)
    }

    fn bound(&mut self, mut rest: Affine, direction: i64) -> Option<Form> {
        let loops = &self.nest.loops;
        while let Some(step) = rest.steps.pop() {
            let (place, sign) = (rest.steps.len() % loops.len(), self.likely_sign(&step));
            self.require(Condition::Stride(step.scaled(sign)))?;
            if sign != direction {
                continue;
            }
            let count = loops[place].back_edges.as_ref().filter(|count| self.is_invariant(&count.base))?;
            self.require(Condition::Small(count.base.clone()))?;
            rest.base = rest.base.plus(&self.induction.atoms.multiply(&step, &count.base)?);
            let first_of_run = rest.steps.len() - place;
            for (outer, slope) in count.steps[..place].iter().enumerate() {
                let is_shared = outer == 0 && self.shares_count && self.nest.is_innermost(place);
                let slope = slope.as_constant().filter(|slope| slope.unsigned_abs() <= STEEPEST_COUNT)?;
                rest.steps[if is_shared { 0 } else { first_of_run + outer }].add_scaled(&step, slope);
            }
        }
        Some(rest.base)
    }

    /// The bytes that an access and its near neighbours touch.
    pub(crate) fn extent(&mut self, access: &NestAccess) -> Option<Extent> {
        let address = access.address.as_ref()?;
        let (mut first, mut end) = (0, 0);
        for other in &self.nest.accesses {
            if let Some(gap) = other.address.as_ref().and_then(|other| address.gap_to(other))
                && (-NEAR..NEAR).contains(&gap)
            {
                (first, end) = (gap.min(first), end.max(gap + i64::from(other.access.mode.bytes())));
            }
        }
        let [least, most] = self.bounds(&Affine { base: Form::default(), steps: address.steps.clone() })?;
        Some(Extent { low: address.base.plus(&least).offset(first), length: most.minus(&least).offset(end - first) })
    }

    /// Requires that two accesses share no byte on any trips. One may go through a table of rows.
    pub(super) fn require_apart(&mut self, a: &NestAccess, b: &NestAccess) -> Option<()> {
        let mut extents = [self.extent(a)?, self.extent(b)?];
        // In a fixed order, so that a pair of arrays is tested once.
        extents.sort_by_key(|extent| (self.is_invariant(&extent.low), extent.low.terms.clone(), extent.low.constant));
        let rows = if self.is_invariant(&extents[0].low) { None } else { Some(self.take_row(&mut extents[0].low)?) };
        if !extents.iter().all(|extent| self.is_invariant(&extent.low)) {
            return None;
        }
        self.require(Condition::Apart(Box::new((extents, rows))))
    }

    /// Takes out of an address the term of a value that each trip of one loop loads from a table.
    fn take_row(&mut self, address: &mut Form) -> Option<Rows> {
        let (func, nest) = (self.func, self.nest);
        let &(term, coefficient) = address.terms.iter().find(|term| !self.is_invariant(&term.0.into()))?;
        let atom = self.induction.atoms.factors(term).into_iter().find(|&factor| !self.is_invariant(&factor.into()))?;
        let scale = self.without_factors(term, atom)?.scaled(coefficient);
        let &Atom::Leaf { leaf, signed } = self.induction.atoms.get(atom) else { return None };
        let inst = self.induction.chains.def_inst(func.as_reg(leaf)?)?;
        let value = func[func[inst].as_set()?.1];
        let is_value = |each: &&NestAccess| {
            each.inst == inst && value.op == Op::Load(each.access.mem) && value.operand(0) == each.access.address
        };
        let load = nest.accesses.iter().find(is_value).filter(|load| !load.may_be_fed)?;
        let entry = load.address.as_ref().filter(|entry| self.is_invariant(&entry.base))?;
        let moving: Vec<usize> = (0..entry.steps.len()).filter(|&place| !entry.steps[place].is_zero()).collect();
        let [place] = moving[..] else { return None };
        // The test reads every entry up to the last, so some run of the loop must too.
        if !nest.certain.contains(&load.block) || !self.is_invariant(&scale) {
            return None;
        }
        let count = nest.loops[place].back_edges.as_ref().filter(|count| self.is_invariant(&count.base))?;
        let is_rectangle =
            |outer: usize| nest.loops[outer].back_edges.as_ref().is_some_and(Affine::is_constant_over_trips);
        if (0..place).any(|outer| !count.steps[outer].is_zero() && !is_rectangle(outer)) {
            return None;
        }
        let [_, last] = self.bounds(count)?;
        address.add_term(term, coefficient.wrapping_neg());
        let (start, step) = (entry.base.clone(), entry.steps[place].clone());
        Some(Rows { start, step, last, mem: load.access.mem, mode: load.access.mode, is_signed: signed, scale })
    }
}
