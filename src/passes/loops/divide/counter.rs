//! Divisions of a value that moves by one, whose quotient therefore seldom changes.
//!
//! ```text
//! loop:  %r = urem %i, %d          loop:  ...                          ; %r starts as the first remainder
//!        ...                              %r = add %r, 1
//!        %i = add %i, 1                   branch (eq %r, %d), wrap, next
//!                                  wrap:  %r = 0
//! ```
//!
//! That needs a counter that is never negative and does not wrap. The other two forms need no proof, since they
//! still divide whenever a cheap test fails.

use super::Division;
use super::reciprocal::Code;
use crate::analysis::facts::Interval;
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading};
use crate::cfg::split_block;
use crate::dataflow::Chains;
use crate::passes::loops::split::weighed_branch;
use crate::rtl::{BlockId, Cond, ExprId, Flags, Function, Inst, Mode, Op, Origin, Reg};

/// The weights of the quotient's staying and changing. The divisor is unknown, but seldom tiny.
const ODDS: [u32; 2] = [31, 1];
/// Through how many phis a remainder may come round to be the next dividend.
const MOST_PHIS: u32 = 3;

/// How the dividend moves.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Movement {
    /// Up by one on each trip, from this start, which is not negative. The loop has this latch.
    Counts { start: Form, latch: BlockId },
    /// Up or down by one on each trip, but it may wrap or be negative.
    Drifts,
    /// It is one more than an earlier remainder, as the index of a ring buffer is.
    Rings,
}

pub(super) fn movement(func: &Function, induction: &mut Induction<'_>, division: &Division) -> Option<Movement> {
    let (flow, chains) = (induction.flow, induction.chains);
    let Division { id, block, dividend, signed, .. } = *division;
    let sum = func[chains.expand(func, dividend)];
    if division.is_remainder
        && sum.op == Op::Add
        && func.as_int(sum.operand(1)) == Some(1)
        && may_hold(func, chains, sum.operand(0), division.dest, MOST_PHIS)
    {
        return Some(Movement::Rings);
    }
    let step = induction.recurrence(func, id, dividend, block, Reading::Wrapping)?.step.as_constant()?;
    if step.unsigned_abs() != 1 {
        return None;
    }
    let natural = Interval::new(0, Interval::of(func[dividend].mode, signed).most);
    if let Some(exact) = induction.recurrence(func, id, dividend, block, Reading::exact(signed))
        && exact.step.as_constant() == Some(1)
        && induction.interval(func, &exact.start, division.preheader).is_within(natural)
        && let Some(latch) = flow.loops.latch(&flow.cfg, id).filter(|&latch| flow.loops.loop_of(latch) == Some(id))
        // The new test would come between a comparison and a branch on its flags.
        && func.regs_used(&func[func.terminator(latch)]).iter().all(|&reg| func[reg].mode() != Mode::Flags)
    {
        return Some(Movement::Counts { start: exact.start, latch });
    }
    Some(Movement::Drifts)
}

/// Whether a leaf is the register, or a phi that can get its value.
fn may_hold(func: &Function, chains: &Chains, leaf: ExprId, reg: Reg, phis: u32) -> bool {
    let merge = func.as_reg(leaf).and_then(|own| chains.merge_behind(func, own));
    let inputs = merge.map_or(&[][..], |merge| chains.merge_inputs(merge));
    let mut sources = inputs.iter().take(4).filter_map(|&input| chains.leaf_behind(func, input));
    leaf == func.reg(reg) || phis > 0 && sources.any(|source| may_hold(func, chains, source, reg, phis - 1))
}

/// A remainder and a quotient that are stepped along with their dividend.
pub(super) struct WrappingCounter {
    pub(super) remainder: Reg,
    pub(super) quotient: Reg,
    period: ExprId,
    /// 1, or -1 for a negative divisor.
    quotient_step: ExprId,
    latch: BlockId,
}

impl WrappingCounter {
    /// Gives the two their first values, in the preheader.
    pub(super) fn start(func: &mut Function, atoms: &Atoms, division: &Division, start: &Form, latch: BlockId) -> Self {
        let (mode, origin) = (func[division.dividend].mode, func[division.inst].origin);
        let mut emitter = Emitter::new(origin);
        // The loop may never divide, so either operand may be poison.
        let [first, divisor] =
            [emitter.form(func, atoms, start, mode), division.divisor].map(|leaf| emitter.frozen(func, leaf));
        let (remainder, quotient) = (func.named_reg(mode, "remainder"), func.named_reg(mode, "quotient"));
        let mut code = Code { func, emitter: &mut emitter };
        let period = code.safe_magnitude(divisor, division.signed);
        let sign = if division.signed { code.sign(divisor) } else { code.func.int(mode, 0) };
        let quotient_step = code.op_int(Op::Or, sign, 1);
        let (first_remainder, first_quotient) = if start.is_zero() {
            (first, first)
        } else {
            let whole = code.op(Op::UDiv, first, period);
            let multiple = code.op(Op::Mul, whole, period);
            (code.op(Op::Sub, first, multiple), code.with_sign(whole, sign))
        };
        let firsts = [Inst::set(remainder, first_remainder), Inst::set(quotient, first_quotient)];
        for inst in emitter.code.into_iter().chain(firsts) {
            func.push_before_terminator(division.preheader, inst.at(origin));
        }
        WrappingCounter { remainder, quotient, period, quotient_step, latch }
    }

    /// Steps them at the end of each trip. The latch's terminator moves to a new block.
    pub(super) fn step(&self, func: &mut Function) {
        let (remainder, origin) = (func.reg(self.remainder), func[func.terminator(self.latch)].origin);
        let [zero, one] = [0, 1].map(|value| func.int(func[remainder].mode, value));
        let next = split_block(func, self.latch, func[self.latch].insts.len() - 1);
        let stepped = func.flagged(Op::Add, Flags::NUW, remainder, one);
        func.push_before_terminator(self.latch, Inst::set(self.remainder, stepped).at(origin));
        let more = func.binary(Op::Add, func.reg(self.quotient), self.quotient_step);
        let wrap = vec![Inst::set(self.remainder, zero), Inst::set(self.quotient, more)];
        let stays = func.cmp(Cond::Ne, remainder, self.period);
        unless(func, [self.latch, next], stays, wrap, origin);
    }
}

/// Makes `from`, which jumps to `to`, run some code on the way unless the condition holds, as it mostly does.
fn unless(func: &mut Function, [from, to]: [BlockId; 2], usual: ExprId, code: Vec<Inst>, origin: Origin) {
    let rare = func.new_block();
    for inst in code.into_iter().chain([Inst::jump(to)]) {
        func.push(rare, inst.at(origin));
    }
    let terminator = func.terminator(from);
    func[terminator] = weighed_branch(usual, [to, rare], ODDS).at(origin);
}

/// Ends the division's block just before it, and makes it a copy of `result`. Returns the block that it then starts.
fn replace_by_copy(func: &mut Function, division: &Division, result: Reg) -> BlockId {
    let place = func[division.block].insts.iter().rposition(|&inst| inst == division.inst);
    func[division.inst].kind = Inst::set(division.dest, func.reg(result)).kind;
    split_block(func, division.block, place.expect("later divisions of a block are rewritten first"))
}

/// `%r = %x; if %x is not in 0..%d: %r = rem %x, %d`.
pub(super) fn divide_if_large(func: &mut Function, division: &Division) {
    let (mode, origin) = (func[division.dividend].mode, func[division.inst].origin);
    let op = if division.signed { Op::SRem } else { Op::URem };
    let (remainder, mut emitter) = (func.named_reg(mode, "remainder"), Emitter::new(origin));
    let dividend = emitter.frozen(func, division.dividend);
    let limit =
        if division.signed { emitter.binary_int(func, Op::SMax, division.divisor, 0) } else { division.divisor };
    let next = replace_by_copy(func, division, remainder);
    for inst in emitter.code.into_iter().chain([Inst::set(remainder, dividend).at(origin)]) {
        func.push_before_terminator(division.block, inst);
    }
    let (is_small, divided) = (func.cmp(Cond::Ltu, dividend, limit), func.binary(op, dividend, division.divisor));
    unless(func, [division.block, next], is_small, vec![Inst::set(remainder, divided)], origin);
}

/// The dividends from `base` on that share the last quotient found. At first there are none.
pub(super) struct Window {
    base: Reg,
    length: Reg,
    quotient: Reg,
}

impl Window {
    pub(super) fn start(func: &mut Function, division: &Division) -> Window {
        let (mode, origin) = (func[division.dividend].mode, func[division.inst].origin);
        let [base, length, quotient] = ["base", "window", "quotient"].map(|name| {
            let (reg, zero) = (func.named_reg(mode, name), func.int(mode, 0));
            func.push_before_terminator(division.preheader, Inst::set(reg, zero).at(origin));
            reg
        });
        Window { base, length, quotient }
    }

    /// `%r = %x - base; if %r is not in the window: divide, and move the window there`.
    pub(super) fn divide_if_outside(&self, func: &mut Function, division: &Division) {
        let Division { divisor, signed, block, .. } = *division;
        let (mode, origin) = (func[divisor].mode, func[division.inst].origin);
        let (remainder, mut emitter) = (func.named_reg(mode, "remainder"), Emitter::new(origin));
        let dividend = emitter.frozen(func, division.dividend);
        let offset = func.binary(Op::Sub, dividend, func.reg(self.base));
        let next = replace_by_copy(func, division, if division.is_remainder { remainder } else { self.quotient });
        for inst in emitter.code.drain(..).chain([Inst::set(remainder, offset).at(origin)]) {
            func.push_before_terminator(block, inst);
        }

        let mut code = Code { func, emitter: &mut emitter };
        let quotient = code.op(if signed { Op::SDiv } else { Op::UDiv }, dividend, divisor);
        let base = code.op(Op::Mul, quotient, divisor);
        let left = code.op(Op::Sub, dividend, base);
        // The window ends before the dividend would wrap. A negative one rounds the other way, and gets none.
        let room = code.int_op(Op::Sub, if signed { mode.signed_max() } else { -1 }, base);
        let magnitude = if signed { code.unary(Op::Abs, divisor) } else { divisor };
        let mut length = code.op(Op::UMin, magnitude, room);
        if signed {
            let sign = code.sign(dividend);
            let is_natural = code.unary(Op::Not, sign);
            length = code.op(Op::And, length, is_natural);
        }
        let moved = [(self.quotient, quotient), (self.base, base), (self.length, length), (remainder, left)];
        emitter.code.extend(moved.map(|(reg, leaf)| Inst::set(reg, leaf)));
        let is_inside = func.cmp(Cond::Ltu, func.reg(remainder), func.reg(self.length));
        unless(func, [block, next], is_inside, emitter.code, origin);
    }
}
