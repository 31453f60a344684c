//! What each SIMD operation means, as scalar operations on its elements.
//!
//! The interpreter runs these steps, the folder computes them, and `select` emits them for a machine
//! that lacks the operation, so the three cannot disagree.

use super::{Cond, Flags, Mode, Op};

/// Somewhere to put scalar operations.
pub(crate) trait ScalarCode {
    /// A scalar.
    type Value: Copy;

    fn constant(&mut self, mode: Mode, bits: u64) -> Self::Value;

    /// The bits of a value that is a constant.
    fn known(&self, value: Self::Value) -> Option<u64>;

    /// One operation; `modes` are those of its result and of its first operand.
    fn apply(&mut self, op: Op, flags: Flags, modes: [Mode; 2], operands: &[Self::Value]) -> Self::Value;

    /// `value`, or poison unless the unsigned `checked`, plus `bias`, is below `bound`. Only an
    /// interpreter need look: anything may stand for poison.
    fn require(&mut self, value: Self::Value, _checked: (Mode, Self::Value), _bias: u64, _bound: u64) -> Self::Value {
        value
    }
}

/// The elements of the result of `op`, from those of its operands. A scalar has one element. `modes` are
/// those of the result and of the first operand. Loads and leaves are the caller's.
pub(crate) fn by_elements<C: ScalarCode>(
    code: &mut C,
    op: Op,
    flags: Flags,
    [mode, from]: [Mode; 2],
    operands: &[Vec<C::Value>],
) -> Vec<C::Value> {
    let (count, a) = (mode.count() as usize, &operands[0][..]);
    let b = operands.get(1).map_or(&[][..], Vec::as_slice);
    let both = |index: usize| if index < a.len() { a[index] } else { b[index - a.len()] };
    let picking = |index_of: &dyn Fn(usize) -> usize| (0..count).map(|index| both(index_of(index))).collect();
    let mut code = Scalars { code, to: mode.element(), from: from.element() };
    match op {
        Op::Splat => picking(&|_| 0),
        Op::Low | Op::Concat => picking(&|index| index),
        Op::High => picking(&|index| count + index),
        Op::ZipLow => picking(&|index| index % 2 * count + index / 2),
        Op::ZipHigh => picking(&|index| index % 2 * count + (count + index) / 2),
        Op::Even => picking(&|index| 2 * index),
        Op::Odd => picking(&|index| 2 * index + 1),
        Op::Slide => picking(&|index| count - 1 + index),
        Op::Element => vec![a[code.index(b[0])]],
        Op::Insert => {
            let place = code.index(operands[2][0]);
            picking(&|index| if index == place { count } else { index })
        }
        Op::Permute => b.iter().map(|&index| code.look_up(a, index)).collect(),
        Op::Bitcast => code.regroup(a),
        Op::MaskBits | Op::Any => vec![code.mask_bits(op, a)],
        Op::SPack | Op::UPack => a.iter().chain(b).map(|&value| code.narrow(value, op == Op::SPack)).collect(),
        Op::SSum | Op::USum | Op::SDot => {
            let terms: Vec<C::Value> = (0..a.len()).map(|index| code.term(op, a[index], b.get(index))).collect();
            terms.chunks(a.len() / count).map(|terms| code.reduce(Op::Add, terms)).collect()
        }
        _ => match op.reduces_by() {
            Some(step) => vec![code.reduce(step, a)],
            // The condition of a `select` is one scalar for all elements.
            None => (0..count)
                .map(|index| {
                    let each: Vec<C::Value> = operands.iter().map(|operand| operand[index % operand.len()]).collect();
                    code.element(op, flags, &each)
                })
                .collect(),
        },
    }
}

impl Op {
    /// The operation that this reduction applies between elements.
    pub(crate) fn reduces_by(self) -> Option<Op> {
        Op::REDUCTIONS.iter().find(|pair| pair.0 == self).map(|pair| pair.1)
    }

    /// Each reduction, with the operation that it applies.
    pub(crate) const REDUCTIONS: [(Op, Op); 5] = [
        (Op::ReduceAdd, Op::Add),
        (Op::ReduceSMin, Op::SMin),
        (Op::ReduceSMax, Op::SMax),
        (Op::ReduceUMin, Op::UMin),
        (Op::ReduceUMax, Op::UMax),
    ];
}

/// The code, and the modes of an element of the result and of the first operand.
struct Scalars<'a, C> {
    code: &'a mut C,
    to: Mode,
    from: Mode,
}

impl<C: ScalarCode> Scalars<'_, C> {
    fn binary(&mut self, op: Op, mode: Mode, left: C::Value, right: C::Value) -> C::Value {
        self.code.apply(op, Flags::NONE, [mode; 2], &[left, right])
    }

    fn with_int(&mut self, op: Op, mode: Mode, left: C::Value, right: i64) -> C::Value {
        let right = self.code.constant(mode, mode.unsigned(right));
        self.binary(op, mode, left, right)
    }

    fn convert(&mut self, op: Op, [to, from]: [Mode; 2], value: C::Value) -> C::Value {
        if to == from { value } else { self.code.apply(op, Flags::NONE, [to, from], &[value]) }
    }

    /// The verifier has seen that it is a constant.
    fn index(&self, value: C::Value) -> usize {
        self.code.known(value).unwrap_or(0) as usize
    }

    fn element(&mut self, op: Op, flags: Flags, operands: &[C::Value]) -> C::Value {
        let Scalars { to, from, .. } = *self;
        match (op, operands) {
            (Op::Cmp(_), _) => {
                let truth = self.code.apply(op, flags, [to, from], operands);
                self.code.apply(Op::Neg, Flags::NONE, [to; 2], &[truth])
            }
            (Op::Blend, &[mask, ..]) => {
                let picked = self.code.apply(Op::Select, flags, [to, from], operands);
                self.code.require(picked, (from, mask), 1, 2)
            }
            (Op::UAbsDiff, &[a, b]) => {
                let (greater, lesser) = (self.binary(Op::UMax, to, a, b), self.binary(Op::UMin, to, a, b));
                self.binary(Op::Sub, to, greater, lesser)
            }
            (Op::UAverage, &[a, b]) => {
                let (either, differing) = (self.binary(Op::Or, to, a, b), self.binary(Op::Xor, to, a, b));
                let half = self.with_int(Op::LShr, to, differing, 1);
                self.binary(Op::Sub, to, either, half)
            }
            (Op::SAddSat, &[a, b]) => self.saturating(Op::Add, Op::SExt, a, b),
            (Op::UAddSat, &[a, b]) => self.saturating(Op::Add, Op::ZExt, a, b),
            (Op::SSubSat, &[a, b]) => self.saturating(Op::Sub, Op::SExt, a, b),
            (Op::USubSat, &[a, b]) => self.saturating(Op::Sub, Op::ZExt, a, b),
            _ => self.code.apply(op, flags, [to, from], operands),
        }
    }

    fn saturating(&mut self, op: Op, extension: Op, a: C::Value, b: C::Value) -> C::Value {
        let (to, wide) = (self.to, if self.to < Mode::I32 { Mode::I32 } else { Mode::I64 });
        let [a, b] = [a, b].map(|value| self.convert(extension, [wide, to], value));
        let exact = self.binary(op, wide, a, b);
        Scalars { code: self.code, to, from: wide }.narrow(exact, extension == Op::SExt)
    }

    /// A signed value, clamped to the range of the result's element.
    fn narrow(&mut self, value: C::Value, is_signed: bool) -> C::Value {
        let Scalars { to, from, .. } = *self;
        let (least, most) = if is_signed { (to.signed_min(), to.signed_max()) } else { (0, to.mask() as i64) };
        let raised = self.with_int(Op::SMax, from, value, least);
        let clamped = self.with_int(Op::SMin, from, raised, most);
        self.convert(Op::Trunc, [to, from], clamped)
    }

    /// One term of a widening sum.
    fn term(&mut self, op: Op, value: C::Value, factor: Option<&C::Value>) -> C::Value {
        let (extension, modes) = (if op == Op::USum { Op::ZExt } else { Op::SExt }, [self.to, self.from]);
        let wide = self.convert(extension, modes, value);
        let Some(&factor) = factor else { return wide };
        let factor = self.convert(extension, modes, factor);
        self.binary(Op::Mul, self.to, wide, factor)
    }

    fn reduce(&mut self, op: Op, values: &[C::Value]) -> C::Value {
        values[1..].iter().fold(values[0], |all, &value| self.binary(op, self.to, all, value))
    }

    fn mask_bits(&mut self, op: Op, mask: &[C::Value]) -> C::Value {
        let mut bits = Vec::with_capacity(mask.len());
        for (index, &element) in mask.iter().enumerate() {
            let element = self.code.require(element, (self.from, element), 1, 2);
            let resize = if self.from < Mode::I32 { Op::SExt } else { Op::Trunc };
            let word = self.convert(resize, [Mode::I32, self.from], element);
            bits.push(self.with_int(Op::And, Mode::I32, word, if op == Op::Any { 1 } else { 1 << index }));
        }
        self.reduce(Op::Or, &bits)
    }

    fn look_up(&mut self, table: &[C::Value], index: C::Value) -> C::Value {
        let (to, mode) = (self.to, self.to.as_integers());
        if let Some(&known) = self.code.known(index).and_then(|index| table.get(index as usize)) {
            return known;
        }
        let mut picked = table[0];
        for (place, &entry) in (0..).zip(table).skip(1) {
            let place = self.code.constant(mode, place);
            let is_here = self.code.apply(Op::Cmp(Cond::Eq), Flags::NONE, [Mode::I32, mode], &[index, place]);
            picked = self.code.apply(Op::Select, Flags::NONE, [to, Mode::I32], &[is_here, entry, picked]);
        }
        self.code.require(picked, (mode, index), 0, table.len() as u64)
    }

    /// The same bytes as elements of another mode, the lowest first.
    fn regroup(&mut self, values: &[C::Value]) -> Vec<C::Value> {
        let (to, from) = (self.to.as_integers(), self.from.as_integers());
        let words: Vec<C::Value> =
            values.iter().map(|&value| self.convert(Op::Bitcast, [from, self.from], value)).collect();
        let mut regrouped = Vec::new();
        if to <= from {
            for &word in &words {
                for shift in (0..from.bits()).step_by(to.bits() as usize) {
                    let shifted = if shift == 0 { word } else { self.with_int(Op::LShr, from, word, shift.into()) };
                    regrouped.push(self.convert(Op::Trunc, [to, from], shifted));
                }
            }
        } else {
            for pieces in words.chunks((to.bits() / from.bits()) as usize) {
                let mut word = self.convert(Op::ZExt, [to, from], pieces[0]);
                for (place, &piece) in (0..).zip(pieces).skip(1) {
                    let wide = self.convert(Op::ZExt, [to, from], piece);
                    let shifted = self.with_int(Op::Shl, to, wide, place * i64::from(from.bits()));
                    word = self.binary(Op::Or, to, word, shifted);
                }
                regrouped.push(word);
            }
        }
        regrouped.into_iter().map(|word| self.convert(Op::Bitcast, [self.to, to], word)).collect()
    }
}
