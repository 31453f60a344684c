//! All the values that an integer takes in a nest of loops, in terms of what is known before the nest.
//!
//! ```text
//! for %i in 1..%h:  for %j in 0..%w:  %at = %i * %w + %j
//!
//! first: %w     moves: 1, up to %w - 1 times;  %w, up to %h - 2 times
//! ```
//!
//! The sum is modulo the size of the value's mode, so it needs no promise against wrapping.

use super::{Atom, AtomId, ExitCount, Form, Induction, Reading};
use crate::analysis::facts::Guard;
use crate::cfg::LoopId;
use crate::rtl::{BlockId, Cond, ExprId, Function, InstKind, Mode, Op};

/// With this many moves, each of a limited length, their sum cannot overflow.
pub(crate) const MOST_MOVES: usize = 8;
/// A wider constant mask is there to clear a sign or a tag, and says nothing of the indices to expect.
const WIDEST_MASK: i64 = 0xffff;

/// A loop of a nest, and the exit that bounds its trips.
pub(crate) struct Level {
    pub(crate) id: LoopId,
    pub(crate) exit: Option<ExitCount>,
    /// If the count is only a guess, what a client must test before it relies on that.
    pub(crate) guess: Option<Guess>,
}

/// An exit test at both ends of a guessed count. However the counter may wrap, a test that fails after that many
/// trips shows that the loop makes no more.
#[derive(Clone)]
pub(crate) struct Guess {
    /// The loop goes on while this holds.
    pub(crate) cond: Cond,
    pub(crate) mode: Mode,
    /// Its operands on the first trip, and on the last.
    pub(crate) first: [Form; 2],
    pub(crate) last: [Form; 2],
}

/// `scale × step`, added from 0 to `times` times.
#[derive(Clone)]
pub(crate) struct Move {
    /// Only its bits in `mode` count.
    pub(crate) step: Form,
    pub(crate) mode: Mode,
    pub(crate) scale: i64,
    /// Unsigned. It may be anything if the value is computed on no trip but the first.
    pub(crate) times: Form,
    /// The block whose exit gives `times`, unless a mask does.
    pub(crate) counted_at: Option<BlockId>,
    pub(crate) guess: Option<Guess>,
}

/// A value is `first` plus some of each of the moves.
pub(crate) struct Sweep {
    pub(crate) mode: Mode,
    pub(crate) first: Form,
    pub(crate) moves: Vec<Move>,
    /// The narrower values that it extends, each as signed or not. A client must test that they do not wrap.
    pub(crate) extended: Vec<(Sweep, bool)>,
}

/// Why a value has no [`Sweep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoSweep {
    /// It is not made of counters, invariants and masked values.
    Varies,
    /// It moves in a loop whose trips are not known before the nest.
    Uncounted,
}

impl Induction<'_> {
    /// The values of an integer tree that is evaluated in `block`. `nest` is a loop and some of those around it,
    /// from the inside out.
    pub(crate) fn sweep(
        &mut self,
        func: &Function,
        tree: ExprId,
        block: BlockId,
        nest: &[Level],
    ) -> Result<Sweep, NoSweep> {
        let (flow, mode, outermost) = (self.flow, func[tree].mode, nest[nest.len() - 1].id);
        let mut sweep = Sweep { mode, first: Form::default(), moves: Vec::new(), extended: Vec::new() };
        let mut form = self.form(func, tree, block, Reading::Wrapping).ok_or(NoSweep::Varies)?;
        for level in nest.iter().filter(|level| flow.loops.contains(level.id, block)) {
            let (recurrence, rest) = self.partly_over_loop(func, level.id, &form, Some(mode));
            for &(atom, scale) in &rest.terms {
                self.add_atom(func, &mut sweep, (atom, scale), block, nest)?;
            }
            if !recurrence.step.is_zero() {
                let times = self.trips_before(level, block).filter(|_| self.is_count_fixed(level, outermost));
                let (times, counted_at) =
                    (times.ok_or(NoSweep::Uncounted)?, level.exit.as_ref().map(|exit| exit.block));
                sweep.moves.push(Move {
                    step: recurrence.step,
                    mode,
                    scale: 1,
                    times,
                    counted_at,
                    guess: level.guess.clone(),
                });
            }
            form = recurrence.start;
        }
        sweep.first.add_scaled(&form, 1);
        let is_fixed = sweep.moves.iter().all(|each| self.is_fixed(&each.step, outermost));
        let is_usable = is_fixed && self.is_fixed(&sweep.first, outermost) && sweep.moves.len() <= MOST_MOVES;
        if is_usable { Ok(sweep) } else { Err(NoSweep::Varies) }
    }

    /// Whether a loop's count can be computed, and tested, before a loop that is or holds it.
    pub(crate) fn is_count_fixed(&self, level: &Level, outer: LoopId) -> bool {
        let mut operands = level.guess.iter().flat_map(|guess| guess.first.iter().chain(&guess.last));
        let count = level.exit.as_ref().and_then(|exit| exit.exact.as_ref());
        count.is_some_and(|count| self.is_fixed(count, outer)) && operands.all(|form| self.is_fixed(form, outer))
    }

    /// Counts the exit at the end of `block` as if nothing wrapped, and the loop were entered with trips to make.
    pub(crate) fn guess_count(
        &mut self,
        func: &Function,
        id: LoopId,
        block: BlockId,
        outside: BlockId,
    ) -> Option<Level> {
        let (flow, wide) = (self.flow, self.widest_int);
        let InstKind::Branch { condition, targets, .. } = func[func.terminator(block)].kind else { return None };
        let (inside, latch) = (targets[usize::from(targets[0] == outside)], flow.loops.latch(&flow.cfg, id)?);
        let is_one_test = matches!(func[self.chains.expand(func, condition)].op, Op::Cmp(_));
        let [Guard { cond, left, right }] = self.facts.guards_on_edge(func, block, inside)[..] else { return None };
        let mode = func[left].mode;
        if !is_one_test || mode > wide || flow.loops.loop_of(block) != Some(id) || !flow.doms.dominates(block, latch) {
            return None;
        }
        let [left, right] = [left, right].map(|side| self.recurrence(func, id, side, block, Reading::Wrapping));
        let sides = [left?, right?];
        let steps = [sides[0].step.as_constant()?, sides[1].step.as_constant()?];
        let closing = mode.wrap(steps[0].wrapping_sub(steps[1]));
        let (stride, rises) = (closing.checked_abs().filter(|&stride| stride != 0)?, closing > 0);
        let slack = match cond {
            Cond::Ne => 0,
            Cond::Lt | Cond::Ltu if rises => stride - 1,
            Cond::Le | Cond::Leu if rises => stride,
            Cond::Gt | Cond::Gtu if !rises => stride - 1,
            Cond::Ge | Cond::Geu if !rises => stride,
            _ => return None,
        };
        let first = sides.map(|side| side.start);
        let form = first[1].minus(&first[0]).scaled(closing.signum()).offset(slack).wrapped(mode);
        let distance =
            if mode < wide { self.atoms.compound(Atom::Extended { form, from: mode, signed: false }) } else { form };
        let count = if stride == 1 {
            distance
        } else {
            self.atoms.compound(Atom::Quotient { form: distance, divisor: stride as u64, mode: wide })
        };
        let last = [0, 1].map(|side| first[side].plus_scaled(&count, steps[side]));
        let exit =
            ExitCount { block, outside, inside, exact: Some(count), max: mode.mask(), max_or_zero: false, multiple: 1 };
        Some(Level { id, exit: Some(exit), guess: Some(Guess { cond, mode, first, last }) })
    }

    /// The most trips that a loop can have finished when a block of it runs.
    fn trips_before(&self, level: &Level, block: BlockId) -> Option<Form> {
        let exit = level.exit.as_ref()?;
        let follows_test = block != exit.block && self.flow.doms.dominates(exit.block, block);
        Some(exit.exact.as_ref()?.offset(-i64::from(follows_test)))
    }

    /// Adds a term that is no counter: the extension of a narrower sweep, or a masked value.
    fn add_atom(
        &mut self,
        func: &Function,
        sweep: &mut Sweep,
        (atom, scale): (AtomId, i64),
        block: BlockId,
        nest: &[Level],
    ) -> Result<(), NoSweep> {
        let &Atom::Leaf { leaf, signed } = self.atoms.get(atom) else { return Err(NoSweep::Varies) };
        if func[leaf].mode >= sweep.mode {
            let times = self.mask_limit(func, leaf, block, nest[nest.len() - 1].id).ok_or(NoSweep::Varies)?;
            sweep.moves.push(Move { step: 1.into(), mode: sweep.mode, scale, times, counted_at: None, guess: None });
            return Ok(());
        }
        let narrow = self.sweep(func, leaf, block, nest)?;
        sweep.first.add_scaled(&self.extended(func, &narrow.first, narrow.mode, signed, block), scale);
        for each in &narrow.moves {
            sweep.moves.push(Move { scale: each.scale.checked_mul(scale).ok_or(NoSweep::Varies)?, ..each.clone() });
        }
        sweep.extended.push((narrow, signed));
        Ok(())
    }

    /// The greatest value that an invariant mask, minimum or modulus leaves a register, as unsigned.
    fn mask_limit(&mut self, func: &Function, leaf: ExprId, block: BlockId, id: LoopId) -> Option<Form> {
        let (_, src) = func[self.chains.def_inst(func.as_reg(leaf)?)?].as_set()?;
        let (limits, less) = match (func[src].op, func[src].operands()) {
            (Op::And | Op::UMin, both) => (both, 0),
            (Op::URem, [_, modulus @ ..]) => (modulus, 1),
            _ => return None,
        };
        limits.iter().find_map(|&limit| {
            let is_telling = |mask: i64| (0..=WIDEST_MASK).contains(&mask);
            if func[src].op == Op::And && !func.as_int(limit).is_none_or(is_telling) {
                return None;
            }
            let form = self.form(func, limit, block, Reading::Unsigned)?;
            self.is_fixed(&form, id).then(|| form.offset(-less))
        })
    }
}
