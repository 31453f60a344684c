//! Solves an exit test on bits for the number of back edges.
//!
//! | The loop goes on while | It counts |
//! |---|---|
//! | `x >> t != 0`, `x >> t > 127`, `1 << t < x` | the length of `x`, by `clz` |
//! | `x << t != 0` | its length from the other end, by `ctz` |
//! | `(x >> t) & 1` or `x & (1 << t)` stays the same | a run of equal bits, by `ctz` |
//! | `x << t` keeps its sign | the same from the top, by `clz` |
//! | `x &= x - 1` leaves a bit | `popcount` |

use super::shifts::{Shifting, Shifts, unary, with_int};
use crate::analysis::induction::Emitter;
use crate::passes::idiom::last_trip::{Phi, SimpleLoop};
use crate::rtl::{Cond, Expr, ExprId, Flags, Function, Mode, Op, Reg};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The loop goes on while the word has a set bit beyond those that it has passed.
    Length,
    /// It goes on while the next bit is this.
    Run(bool),
    /// It goes on while this phi has a set bit, of which it clears one on each trip.
    Population(Reg),
}

#[derive(Clone, Copy)]
pub(super) struct BitCount {
    kind: Kind,
    /// An invariant leaf.
    pub(super) word: ExprId,
    /// Before anything is counted, the word is raised by `smax` or `umax` to this number, which is then taken away.
    floor: Option<(Op, i64)>,
    /// Whether the bits are passed from the top down.
    from_top: bool,
    /// How many have been passed at the first test, and how many more at each later one.
    offset: u32,
    stride: u32,
    is_nonzero: bool,
    /// For some words the loop would run for ever, or until a shift is poison.
    pub(super) may_not_end: bool,
}

impl BitCount {
    fn of(kind: Kind, word: &Shifting) -> BitCount {
        let Shifting { base, op, stride, offset } = *word;
        let from_top = op == Op::Shl;
        BitCount { kind, word: base, floor: None, from_top, offset, stride, is_nonzero: false, may_not_end: false }
    }

    pub(super) fn new(shifts: &mut Shifts<'_, '_>, simple: &SimpleLoop) -> Option<BitCount> {
        let (func, test) = (shifts.func, shifts.definition(simple.condition));
        let (cond, left, right) = match test.op {
            Op::Cmp(cond) if !cond.is_float() => (cond, test.operand(0), Some(test.operand(1))),
            _ => (Cond::Ne, simple.condition, None),
        };
        let cond = if simple.stays_if { cond } else { cond.inverse() };
        let constant = right.map_or(Some(0), |right| func.as_int(right));
        let by_constant = constant.and_then(|constant| BitCount::against_constant(shifts, cond, left, constant));
        let mut count = by_constant
            .or_else(|| BitCount::below_bound(shifts, cond, left, right?))
            .or_else(|| BitCount::below_bound(shifts, cond.swapped(), right?, left))?;

        let range = shifts.induction.facts.at(func, count.word, simple.body.preheader);
        count.is_nonzero = count.floor.is_none() && (range.read(false).least > 0 || range.read(true).most < 0);
        if count.floor == Some((Op::SMax, 0)) && range.read(true).least >= 0 {
            count.floor = None;
        }
        count.may_not_end &= !(count.kind == Kind::Run(false) && count.offset == 0 && count.is_nonzero);
        (count.offset < func[count.word].mode.bits()).then_some(count)
    }

    fn against_constant(shifts: &mut Shifts<'_, '_>, cond: Cond, value: ExprId, constant: i64) -> Option<BitCount> {
        if let Some(word) = shifts.of(value) {
            return BitCount::of_shifting(shifts, cond, &word, constant);
        } else if !matches!((cond, constant), (Cond::Eq | Cond::Ne, 0)) {
            return None;
        } else if let Some(word) = shifts.lowest_bit(value) {
            // Only a logical shift is sure to bring a zero in the end.
            let may_not_end = cond == Cond::Eq || word.op == Op::AShr;
            return Some(BitCount { may_not_end, ..BitCount::of(Kind::Run(cond == Cond::Ne), &word) });
        }
        if cond == Cond::Eq { BitCount::under_mask(shifts, value) } else { BitCount::population(shifts, value) }
    }

    fn of_shifting(shifts: &Shifts<'_, '_>, cond: Cond, word: &Shifting, constant: i64) -> Option<BitCount> {
        let (func, length) = (shifts.func, BitCount::of(Kind::Length, word));
        if word.op == Op::Shl {
            let run = |bit: bool| {
                (word.stride == 1).then(|| BitCount { may_not_end: !bit, ..BitCount::of(Kind::Run(bit), word) })
            };
            return match (cond, constant) {
                (Cond::Ne, 0) => Some(length),
                (Cond::Gt, -1) | (Cond::Ge, 0) => run(false),
                (Cond::Lt, 0) | (Cond::Le, -1) => run(true),
                _ => None,
            };
        }
        let least: i64 = match cond {
            Cond::Ne if constant == 0 => 1,
            Cond::Gt | Cond::Gtu => constant.checked_add(1)?,
            Cond::Ge | Cond::Geu => constant,
            _ => return None,
        };
        let least = u64::try_from(least).ok().filter(|least: &u64| least.is_power_of_two())?;
        let length = BitCount { offset: word.offset + least.ilog2(), ..length };
        let header = shifts.induction.flow.loops.header(shifts.id);
        let is_natural = || shifts.induction.facts.is_non_negative(func, word.base, header);
        Some(match (word.op, cond.is_signed()) {
            (Op::LShr, true) if word.offset > 0 => length,
            (_, true) => BitCount { floor: Some((Op::SMax, 0)), ..length },
            (Op::AShr, false) => BitCount { may_not_end: !is_natural(), ..length },
            _ => length,
        })
    }

    /// `1 << t` is below a bound, as when looking for the next power of two.
    fn below_bound(shifts: &mut Shifts<'_, '_>, cond: Cond, value: ExprId, bound: ExprId) -> Option<BitCount> {
        let (power, offset) = BitCount::one_bit(shifts, value).filter(|(word, _)| word.op == Op::Shl)?;
        let floor = match cond {
            Cond::Lt => Some((Op::SMax, 1)),
            Cond::Ltu => Some((Op::UMax, 1)),
            Cond::Le => Some((Op::SMax, 0)),
            Cond::Leu => None,
            _ => return None,
        };
        let is_positive = offset + 1 < shifts.func[bound].mode.bits();
        let count = BitCount { word: bound, floor, from_top: false, offset, ..BitCount::of(Kind::Length, &power) };
        (is_positive && shifts.is_invariant(bound)).then_some(BitCount { may_not_end: true, ..count })
    }

    /// `x & mask` is zero, for a mask of one bit that moves.
    fn under_mask(shifts: &mut Shifts<'_, '_>, value: ExprId) -> Option<BitCount> {
        let masked = shifts.definition(value);
        if masked.op != Op::And {
            return None;
        }
        let side = masked.operands().iter().position(|&operand| shifts.is_invariant(operand))?;
        let (mask, offset) =
            BitCount::one_bit(shifts, masked.operand(1 - side)).filter(|(mask, _)| mask.stride == 1)?;
        let (word, from_top) = (masked.operand(side), mask.op == Op::LShr);
        Some(BitCount { word, from_top, offset, may_not_end: true, ..BitCount::of(Kind::Run(false), &mask) })
    }

    /// A value that is one moving bit, and how many bits that has behind it on the first trip.
    fn one_bit(shifts: &mut Shifts<'_, '_>, value: ExprId) -> Option<(Shifting, u32)> {
        let word = shifts.of(value).filter(|word| word.op != Op::AShr)?;
        let mode = shifts.func[word.base].mode;
        let bit = Some(mode.unsigned(shifts.func.as_int(word.base)?)).filter(|bits| bits.is_power_of_two())?.ilog2();
        Some((word, word.offset + if word.op == Op::Shl { bit } else { mode.bits() - 1 - bit }))
    }

    /// `x &= x - 1`, where the test reads the new value.
    fn population(shifts: &Shifts<'_, '_>, value: ExprId) -> Option<BitCount> {
        let (func, cleared) = (shifts.func, shifts.definition(value));
        let phi = shifts.phis.iter().find(|phi| phi.next == value && cleared.op == Op::And)?;
        let own = func.reg(phi.reg);
        let less = cleared.operand(1 - cleared.operands().iter().position(|&operand| operand == own)?);
        let is_decrement = func.split_offset(shifts.induction.chains.expand(func, less)) == (own, -1);
        let word = Shifting { base: phi.first, op: Op::LShr, stride: 1, offset: 0 };
        let is_unseen = shifts.reads(own) == 2 && shifts.reads(less) == 1;
        (is_decrement && is_unseen).then(|| BitCount::of(Kind::Population(phi.reg), &word))
    }

    pub(super) fn operation(&self) -> Op {
        match (self.kind, self.from_top) {
            (Kind::Population(_), _) => Op::Popcount,
            (Kind::Length, false) | (Kind::Run(_), true) => Op::Clz,
            (Kind::Length, true) | (Kind::Run(_), false) => Op::Ctz,
        }
    }

    pub(super) fn most_back_edges(&self, func: &Function) -> u64 {
        (func[self.word].mode.bits() - self.offset).div_ceil(self.stride).into()
    }

    /// Half of the bits matter in a usual word and half of those are set. Runs of equal bits are short.
    pub(super) fn usual_trips(&self, func: &Function) -> u64 {
        match self.kind {
            Kind::Length => self.most_back_edges(func) / 2 + 1,
            Kind::Population(_) => self.most_back_edges(func) / 4,
            Kind::Run(_) => 2,
        }
    }

    pub(super) fn empties(&self, phi: Phi) -> bool {
        self.kind == Kind::Population(phi.reg)
    }

    /// Whether the loop goes on until the lowest bit of `word` has been each set bit of its base.
    pub(super) fn outlasts(&self, word: &Shifting) -> bool {
        let is_same = (self.kind, self.word, self.floor) == (Kind::Length, word.base, None) && !self.from_top;
        // With an arithmetic shift, that needs a word without a sign, as a loop that ends shows.
        let is_logical = word.op == Op::LShr || self.may_not_end;
        is_same && is_logical && self.stride == 1 && self.offset <= word.offset + 1
    }

    /// Computes the count, as an `i32`.
    pub(super) fn back_edges(&self, func: &mut Function, emitter: &mut Emitter) -> ExprId {
        let (mut word, width) = (self.word, func[self.word].mode.bits());
        if let Some((op, floor)) = self.floor {
            let raised = with_int(func, emitter, op, word, floor);
            word = emitter.offset(func, raised, -floor);
        }
        let count = |func: &mut Function, emitter: &mut Emitter, word: ExprId, flags: Flags| {
            let tree = func.intern(Expr::new(self.operation(), func[word].mode, &[word]).with_flags(flags));
            let count = emitter.leaf(func, tree);
            emitter.resized(func, count, Mode::I32, false)
        };
        match self.kind {
            Kind::Population(_) if self.is_nonzero => {
                let bits = count(func, emitter, word, Flags::NONE);
                emitter.offset(func, bits, -1)
            }
            Kind::Population(_) => {
                let less = emitter.offset(func, word, -1);
                let rest = emitter.binary(func, Op::And, word, less);
                count(func, emitter, rest, Flags::NONE)
            }
            Kind::Run(bit) => {
                let op = if self.from_top { Op::Shl } else { Op::LShr };
                let rest = Shifting { base: word, op, stride: 1, offset: self.offset }.on_first_trip(func, emitter);
                let (rest, flags) =
                    if bit { (unary(func, emitter, Op::Not, rest), Flags::NONE) } else { (rest, Flags::NONZERO) };
                count(func, emitter, rest, flags)
            }
            Kind::Length => {
                // Setting the last bit that has been passed keeps the length from being less than the offset.
                if self.offset > u32::from(self.is_nonzero) {
                    let bit = if self.from_top { width - self.offset } else { self.offset - 1 };
                    word = with_int(func, emitter, Op::Or, word, 1 << bit);
                }
                let flags = if self.offset > 0 || self.is_nonzero { Flags::NONZERO } else { Flags::NONE };
                let zeros = count(func, emitter, word, flags);
                let whole = func.int(Mode::I32, (width - self.offset + self.stride - 1).into());
                let rounded_up = emitter.binary(func, Op::Sub, whole, zeros);
                match self.stride {
                    1 => rounded_up,
                    stride if stride.is_power_of_two() => {
                        with_int(func, emitter, Op::LShr, rounded_up, stride.ilog2().into())
                    }
                    stride => with_int(func, emitter, Op::UDiv, rounded_up, stride.into()),
                }
            }
        }
    }
}
