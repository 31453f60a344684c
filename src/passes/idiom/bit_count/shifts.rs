//! Values that move by the same number of bits on each trip of a loop. `x >>= 4` makes one, and so does
//! `x >> i` for a counter `i`.

use crate::analysis::induction::{Emitter, Induction, Reading};
use crate::analysis::invariance::is_set_outside;
use crate::cfg::LoopId;
use crate::passes::idiom::last_trip::Phi;
use crate::rtl::{Expr, ExprId, Function, Mode, Op};

/// On trip `t`, counted from 0, this is `base` shifted by `offset + stride × t`. Both are below its width.
#[derive(Clone, Copy)]
pub(super) struct Shifting {
    /// An invariant leaf.
    pub(super) base: ExprId,
    pub(super) op: Op,
    pub(super) stride: u32,
    pub(super) offset: u32,
}

pub(super) fn unary(func: &mut Function, emitter: &mut Emitter, op: Op, operand: ExprId) -> ExprId {
    let tree = func.unary(op, operand);
    emitter.leaf(func, tree)
}

pub(super) fn with_int(func: &mut Function, emitter: &mut Emitter, op: Op, left: ExprId, right: i64) -> ExprId {
    let tree = func.binary_int(op, left, right);
    emitter.leaf(func, tree)
}

impl Shifting {
    pub(super) fn on_first_trip(&self, func: &mut Function, emitter: &mut Emitter) -> ExprId {
        if self.offset == 0 { self.base } else { with_int(func, emitter, self.op, self.base, self.offset.into()) }
    }

    /// Its value after so many back edges, which are at most `most`.
    pub(super) fn after(&self, func: &mut Function, emitter: &mut Emitter, back_edges: ExprId, most: u64) -> ExprId {
        let (first, mode) = (self.on_first_trip(func, emitter), func[self.base].mode);
        let width = i64::from(mode.bits());
        if most.saturating_mul(self.stride.into()) < width as u64 {
            let trips = emitter.resized(func, back_edges, mode, false);
            let amount = emitter.scaled(func, trips, self.stride.into());
            return emitter.binary(func, self.op, first, amount);
        }
        // A shift by the whole width is poison, so it is made in two halves.
        let trips = with_int(func, emitter, Op::UMin, back_edges, width);
        let amount = emitter.scaled(func, trips, self.stride.into());
        let amount = with_int(func, emitter, Op::UMin, amount, width);
        let amount = emitter.resized(func, amount, mode, false);
        let half = with_int(func, emitter, Op::LShr, amount, 1);
        let (rest, halfway) = (emitter.binary(func, Op::Sub, amount, half), emitter.binary(func, self.op, first, half));
        emitter.binary(func, self.op, halfway, rest)
    }
}

/// Reads the definitions in a loop of one block.
pub(super) struct Shifts<'a, 'b> {
    pub(super) func: &'a Function,
    pub(super) induction: &'a mut Induction<'b>,
    pub(super) id: LoopId,
    pub(super) phis: &'a [Phi],
}

impl Shifts<'_, '_> {
    pub(super) fn definition(&self, leaf: ExprId) -> Expr {
        self.func[self.induction.chains.expand(self.func, leaf)]
    }

    pub(super) fn is_invariant(&self, leaf: ExprId) -> bool {
        let Induction { flow, chains, .. } = *self.induction;
        self.func[leaf].is_leaf() && is_set_outside(self.func, flow, chains, leaf, self.id)
    }

    pub(super) fn phi(&self, leaf: ExprId) -> Option<Phi> {
        self.phis.iter().copied().find(|phi| self.func.reg(phi.reg) == leaf)
    }

    /// How often a register is read.
    pub(super) fn reads(&self, leaf: ExprId) -> usize {
        let chains = self.induction.chains;
        self.func.as_reg(leaf).and_then(|reg| chains.ssa_value(reg)).map_or(0, |value| chains.users(value).len())
    }

    fn constant_shift(&self, shift: &Expr) -> Option<u32> {
        let is_shift = matches!(shift.op, Op::Shl | Op::LShr | Op::AShr) && shift.mode.is_int();
        let amount = u32::try_from(self.func.as_int(*shift.operands().get(1)?)?).ok()?;
        (is_shift && (1..shift.mode.bits()).contains(&amount)).then_some(amount)
    }

    pub(super) fn of_phi(&self, phi: Phi) -> Option<Shifting> {
        let next = self.definition(phi.next);
        let stride = self.constant_shift(&next)?;
        (next.operand(0) == self.func.reg(phi.reg)).then_some(Shifting {
            base: phi.first,
            op: next.op,
            stride,
            offset: 0,
        })
    }

    pub(super) fn of(&mut self, leaf: ExprId) -> Option<Shifting> {
        if let Some(phi) = self.phi(leaf) {
            return self.of_phi(phi);
        }
        let shift = self.definition(leaf);
        if !matches!(shift.op, Op::Shl | Op::LShr | Op::AShr) || !shift.mode.is_int() {
            return None;
        } else if let Some(offset) = self.constant_shift(&shift) {
            let inner = self.of_phi(self.phi(shift.operand(0))?)?;
            return (inner.op == shift.op).then_some(Shifting { offset, ..inner });
        } else if !self.is_invariant(shift.operand(0)) {
            return None;
        }
        let header = self.induction.flow.loops.header(self.id);
        let amount = self.induction.recurrence(self.func, self.id, shift.operand(1), header, Reading::Wrapping)?;
        let [offset, stride] = [amount.start, amount.step].map(|form| u32::try_from(form.as_constant()?).ok());
        let (offset, stride, width) = (offset?, stride?, shift.mode.bits());
        let word = Shifting { base: shift.operand(0), op: shift.op, stride, offset };
        (offset < width && (1..width).contains(&stride)).then_some(word)
    }

    /// The word whose lowest bit a leaf is, if that word moves down by one bit on each trip.
    pub(super) fn lowest_bit(&mut self, leaf: ExprId) -> Option<Shifting> {
        let masked = self.definition(self.unconverted(leaf));
        if masked.op != Op::And || self.func.as_int(masked.operand(1)) != Some(1) {
            return None;
        }
        self.of(self.unconverted(masked.operand(0))).filter(|word| word.op != Op::Shl && word.stride == 1)
    }

    /// A value with the same lowest byte.
    fn unconverted(&self, leaf: ExprId) -> ExprId {
        let source = self.definition(leaf);
        if matches!(source.op, Op::ZExt | Op::SExt | Op::Trunc) { source.operand(0) } else { leaf }
    }

    /// For `parity ^= 1`, the constant.
    pub(super) fn toggled_bits(&self, phi: Phi) -> Option<i64> {
        let next = self.definition(phi.next);
        if next.op == Op::Xor && next.operand(0) == self.func.reg(phi.reg) {
            self.func.as_int(next.operand(1))
        } else {
            None
        }
    }

    /// For `sum += x & 1` or `parity ^= x & 1`, the operation and `x`. Nothing else may read the phi.
    pub(super) fn tally(&mut self, phi: Phi) -> Option<(Op, Shifting)> {
        let (next, own) = (self.definition(phi.next), self.func.reg(phi.reg));
        if !matches!(next.op, Op::Add | Op::Xor) || self.reads(own) != 1 || next.mode > Mode::I64 {
            return None;
        }
        let side = next.operands().iter().position(|&operand| operand == own)?;
        Some((next.op, self.lowest_bit(next.operand(1 - side))?))
    }
}
