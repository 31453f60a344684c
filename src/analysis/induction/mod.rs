//! Induction variables and trip counts.
//!
//! ```text
//! loop:  %i:i32 = phi(0, %next)                    {0, +, 1}
//!        %at:i64 = add %a, (mul (sext %i), 4)      {%a, +, 4}
//!        %next = add.nsw %i, 1                     {1, +, 1}
//!        branch (lt %next, %n), loop, done         sext(%n) - 1 back edges, where %n > 0
//! ```
//!
//! Each integer is described by a [`Form`]: a polynomial over SSA registers, seen through additions,
//! multiplications, shifts, extensions and truncations. Relative to one loop, a form whose only changing
//! parts are that loop's counters is an affine [`Recurrence`], `{start, +, step}`, as in LLVM's scalar
//! evolution. Its start and step are forms again, so they can be recurrences of the loop around it.
//!
//! A form that relies on a no-wrap flag is equal to its value unless that is poison. The analysis
//! sees most after `copy-prop`, and needs a loop to have one latch and one way in.

mod bounds;
mod cache;
mod emit;
mod form;
mod polynomial;
mod print;
mod simulate;
mod sweep;
mod trips;
mod values;

pub(crate) use cache::{CachedInduction, InductionMemo};
pub(crate) use emit::Emitter;
pub use form::Form;
pub(crate) use form::{Atom, AtomId, Atoms};
pub(crate) use polynomial::{Polynomial, odd_inverse};
pub(crate) use sweep::{Guess, Level, MOST_MOVES, Move, NoSweep, Sweep};
pub use trips::{ExitCount, Trips};

use super::facts::{Facts, Interval};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::rtl::{BlockId, ExprId, Function, HashMap, HashSet, InstId, Mode, Op, Reg};

/// What a form says about the bits of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reading {
    /// They are the form's low bits; it may wrap.
    Wrapping,
    /// Read as signed, they are the form itself.
    Signed,
    /// Read as unsigned, they are the form itself.
    Unsigned,
}

impl Reading {
    /// [`Reading::Signed`] or [`Reading::Unsigned`].
    pub fn exact(signed: bool) -> Reading {
        if signed { Reading::Signed } else { Reading::Unsigned }
    }
}

/// An affine recurrence: a value that is `start + step × n` on trip `n`, counted from 0. Both are invariant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Recurrence {
    /// The value on the first trip.
    pub start: Form,
    /// What each trip adds; zero for an invariant.
    pub step: Form,
}

/// The answers given so far.
#[derive(Debug, Default)]
struct Answers {
    forms: HashMap<(Reg, Reading), Form>,
    counters: HashMap<(Reg, Reading), Option<Recurrence>>,
    trips: HashMap<LoopId, Trips>,
}

/// The analysis of one function. It works on demand and remembers its answers. Every method must be
/// given the function that it was made for, with the instructions that it had then.
pub struct Induction<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) chains: &'a Chains,
    pub(crate) facts: Facts<'a>,
    pub(crate) atoms: Atoms,
    /// The target's widest integer mode. The count of a counter that fits it can be computed in it.
    pub(crate) widest_int: Mode,
    known: Answers,
    /// What is known without assumptions, while there are some.
    set_aside: Answers,
    /// Definitions that are described as [`Atom::Cell`]s, each with the load that reads its cell.
    fixed_loads: HashMap<InstId, InstId>,
    /// Registers that are taken to be set before every loop.
    invariants: HashSet<Reg>,
}

impl<'a> Induction<'a> {
    /// Prepares to answer questions, in time linear in the number of blocks.
    pub fn new(func: &Function, flow: &'a Flow, chains: &'a Chains) -> Induction<'a> {
        Induction::with_facts(Facts::new(func, flow, chains), Mode::I64)
    }

    fn with_facts(facts: Facts<'a>, widest_int: Mode) -> Induction<'a> {
        let (atoms, known, set_aside, fixed_loads) = Default::default();
        Induction {
            flow: facts.flow,
            chains: facts.chains,
            facts,
            widest_int,
            atoms,
            known,
            set_aside,
            fixed_loads,
            invariants: HashSet::default(),
        }
    }

    /// An analysis of its own for one nest, in which these registers are invariant wherever they are set. The
    /// caller must make that true, and move the definitions that a form needs to where it is computed.
    pub(crate) fn with_invariants(facts: Facts<'a>, widest_int: Mode, invariants: HashSet<Reg>) -> Induction<'a> {
        Induction { invariants, ..Induction::with_facts(facts, widest_int) }
    }

    /// Takes a definition to give on every trip what `load`, usually itself, would give before the loop.
    /// The caller must make that true, and say so before asking about anything that reads it.
    pub(crate) fn assume_fixed(&mut self, definition: InstId, load: InstId) {
        if self.fixed_loads.is_empty() {
            self.set_aside = std::mem::take(&mut self.known);
        }
        self.fixed_loads.insert(definition, load);
    }

    /// Ends what was [assumed](Induction::assume_fixed). Forms given out so far keep their meaning.
    pub(crate) fn drop_assumptions(&mut self) {
        if !self.fixed_loads.is_empty() {
            self.known = std::mem::take(&mut self.set_aside);
            self.fixed_loads.clear();
        }
    }

    /// The recurrence of an integer tree that is evaluated in `block`, a block of the loop.
    /// With an exact reading, an answer also says that the value does not wrap from trip to trip.
    pub fn recurrence(
        &mut self,
        func: &Function,
        id: LoopId,
        tree: ExprId,
        block: BlockId,
        reading: Reading,
    ) -> Option<Recurrence> {
        let form = self.form(func, tree, block, reading)?;
        self.over_loop(func, id, &form, (reading == Reading::Wrapping).then_some(func[tree].mode))
    }

    /// Whether a form whose parts dominate some block of the loop is invariant in it.
    pub(crate) fn is_fixed(&self, form: &Form, id: LoopId) -> bool {
        self.atoms.last_place(form) < self.flow.loops.place(self.flow.loops.header(id))
    }

    /// Splits a form into start and step. With `low_bits`, only the bits of that mode matter.
    pub(crate) fn over_loop(
        &mut self,
        func: &Function,
        id: LoopId,
        form: &Form,
        low_bits: Option<Mode>,
    ) -> Option<Recurrence> {
        let (recurrence, rest) = self.partly_over_loop(func, id, form, low_bits);
        rest.is_zero().then_some(recurrence)
    }

    /// As [`Induction::over_loop`], with the terms that are no recurrence set apart.
    pub(crate) fn partly_over_loop(
        &mut self,
        func: &Function,
        id: LoopId,
        form: &Form,
        low_bits: Option<Mode>,
    ) -> (Recurrence, Form) {
        let (mut start, mut step, mut rest) = (Form::from(form.constant), Form::default(), Form::default());
        for &(atom, coefficient) in &form.terms {
            if self.is_fixed(&atom.into(), id) {
                start.add_term(atom, coefficient);
            } else if let Some(part) = self.atom_over_loop(func, id, atom, low_bits)
                && (low_bits.is_some()
                    || *form == atom.into()
                    || form.is_tame_with(&part.start) && form.is_tame_with(&part.step))
            {
                start.add_scaled(&part.start, coefficient);
                step.add_scaled(&part.step, coefficient);
            } else {
                rest.add_term(atom, coefficient);
            }
        }
        if let Some(mode @ (Mode::I8 | Mode::I16 | Mode::I32)) = low_bits {
            (start, step, rest) = (start.wrapped(mode), step.wrapped(mode), rest.wrapped(mode));
        }
        (Recurrence { start, step }, rest)
    }

    fn atom_over_loop(
        &mut self,
        func: &Function,
        id: LoopId,
        atom: AtomId,
        low_bits: Option<Mode>,
    ) -> Option<Recurrence> {
        let mut fixed = self.atoms.factors(atom);
        let changing = fixed.remove(fixed.iter().position(|&factor| !self.is_fixed(&factor.into(), id))?);
        if !fixed.iter().all(|&factor| self.is_fixed(&factor.into(), id)) {
            return None;
        }
        let &Atom::Leaf { leaf, signed } = self.atoms.get(changing) else { return None };
        let may_wrap = low_bits.is_some_and(|mode| mode <= func[leaf].mode);
        let reading = if may_wrap { Reading::Wrapping } else { Reading::exact(signed) };
        let mut counter = self.counter(func, id, func.as_reg(leaf)?, reading)?;
        for factor in fixed.into_iter().map(Form::from) {
            counter.start = self.atoms.multiply(&counter.start, &factor)?;
            counter.step = self.atoms.multiply(&counter.step, &factor)?;
        }
        Some(counter)
    }

    /// The phis of a loop's header: the registers that are copied from its merges.
    pub(crate) fn header_registers(&self, func: &Function, id: LoopId) -> Vec<Reg> {
        let set = func[self.flow.loops.header(id)].insts.iter().filter_map(|&inst| func[inst].as_set());
        set.map(|(reg, _)| reg).filter(|&reg| self.chains.merge_behind(func, reg).is_some()).collect()
    }

    /// For a phi of the loop's header, its inputs on entry and on the back edge, each with its predecessor.
    pub(crate) fn merged_leaves(&self, func: &Function, id: LoopId, reg: Reg) -> Option<[(ExprId, BlockId); 2]> {
        let header = self.flow.loops.header(id);
        let merge = self.chains.merge_behind(func, reg).filter(|&merge| self.chains[merge].block == header)?;
        let (&[entering, latch], &[first, next]) = (self.flow.cfg.preds(header), self.chains.merge_inputs(merge))
        else {
            return None;
        };
        Some([(self.chains.leaf_behind(func, first)?, entering), (self.chains.leaf_behind(func, next)?, latch)])
    }

    /// The recurrence of a phi of the loop's header, if it is a basic induction variable.
    pub(crate) fn counter(&mut self, func: &Function, id: LoopId, reg: Reg, reading: Reading) -> Option<Recurrence> {
        if !func[reg].mode().is_int() {
            return None;
        }
        let leaves = self.merged_leaves(func, id, reg)?;
        if let Some(known) = self.known.counters.get(&(reg, reading)) {
            return known.clone();
        }
        // A counter that leads back to itself is none.
        self.known.counters.insert((reg, reading), None);
        let found = self.find_counter(func, id, reg, leaves, reading);
        self.known.counters.insert((reg, reading), found.clone());
        found
    }

    fn find_counter(
        &mut self,
        func: &Function,
        id: LoopId,
        reg: Reg,
        [(first, entering), (next, latch)]: [(ExprId, BlockId); 2],
        reading: Reading,
    ) -> Option<Recurrence> {
        let (own, mode) = (func.reg(reg), func[reg].mode());
        let start = self.form(func, first, entering, reading)?;
        let step = self.form(func, next, latch, reading)?.minus(&self.form(func, own, latch, reading)?);
        let step = if reading == Reading::Wrapping { step.wrapped(mode) } else { step };
        if self.is_fixed(&step, id) {
            return Some(Recurrence { start, step });
        }
        if reading == Reading::Wrapping {
            // A phi that is given another counter's next value trails that one by a trip.
            let ahead = self.recurrence(func, id, next, latch, reading)?;
            let is_in_step = ahead.start.minus(&ahead.step).minus(&start).wrapped(mode).is_zero();
            return is_in_step.then_some(Recurrence { start, step: ahead.step });
        }
        // The increment may wrap, but perhaps only when the loop is about to end.
        let by = self.counter(func, id, reg, Reading::Wrapping)?.step.as_constant()?;
        let signed = reading == Reading::Signed;
        let before = self.facts.on_edge(func, own, latch, self.flow.loops.header(id)).read(signed);
        let fits = before.plus(Interval::point(by.into())).is_within(Interval::of(mode, signed));
        fits.then(|| Recurrence { start, step: by.into() })
    }

    /// Whether the tree is an operation that forms see through, wrapping aside.
    pub(crate) fn is_transparent(func: &Function, tree: ExprId) -> bool {
        use Op::{Add, Mul, Neg, Not, Or, Reg, SExt, Shl, Sub, Trunc, ZExt};
        func[tree].mode.is_int()
            && matches!(func[tree].op, Add | Sub | Mul | Shl | Neg | Not | Or | SExt | ZExt | Trunc | Reg(_))
    }
}
