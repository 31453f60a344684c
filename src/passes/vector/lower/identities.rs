//! SIMD operations that a target lacks, written in terms of others on the same elements.

use super::SimdBuilder;
use crate::passes::rule::{Named, Rewrite, rule, sub_rule};
use crate::passes::scalar::constant::is_plain_bound;
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

/// As many elements of twice the width, or of half of it.
fn widened(mode: Mode) -> Option<Mode> {
    Mode::int_with_bits(mode.element().bits() * 2)?.times(mode.count())
}

fn narrowed(mode: Mode) -> Option<Mode> {
    Mode::int_with_bits(mode.element().bits() / 2)?.times(mode.count())
}

/// The same bytes as integers of this width.
pub(crate) fn regrouped(mode: Mode, bits: u32) -> Option<Mode> {
    Mode::int_with_bits(bits)?.times(mode.bits() / bits).filter(|mode| mode.is_simd())
}

impl SimdBuilder<'_> {
    pub(super) fn by_identity(&mut self, expr: Expr) -> Rewrite {
        match *expr.operands() {
            [a] => self.unary_identity(expr.op, expr.mode, a),
            [a, b] => self.binary_identity(expr, a, b),
            [a, b, c] => self.ternary_identity(expr, [a, b, c]),
            _ => None,
        }
    }

    /// An operation that only moves elements does not care what they are.
    pub(super) fn as_integers(&mut self, expr: Expr) -> Rewrite {
        use Op::{Blend, Concat, Even, High, Odd, Permute, Slide, ZipHigh, ZipLow};
        let only_moves = matches!(expr.op, Blend | Concat | Even | High | Odd | Permute | Slide | ZipHigh | ZipLow);
        if !only_moves || !expr.mode.element().is_float() {
            return None;
        }
        let mut on_integers = Expr::new(expr.op, expr.mode.as_integers(), expr.operands());
        for operand in on_integers.operands_mut() {
            *operand = self.try_cast(self.mode_of(*operand).as_integers(), *operand)?;
        }
        let moved = self.attempt(on_integers)?;
        rule("SIMD moves of floats as integers", self.try_cast(expr.mode, moved)?)
    }

    /// The exponent of an `f32` is the place of the highest bit. Above it is the sign, which a set top bit brings.
    fn count_zeros(&mut self, op: Op, a: ExprId) -> Rewrite {
        const FRACTION_BITS: i64 = 23;
        const BIAS: i64 = 127;
        let mode = self.mode_of(a);
        // For `clz`, a zero soon after the highest bit keeps rounding from carrying into it.
        let shifted = if op == Op::Clz { self.try_with_int(Op::LShr, a, 8)? } else { a };
        let mask = self.try_op(if op == Op::Clz { Op::Not } else { Op::Neg }, mode, &[shifted])?;
        let kept = self.try_binary(Op::And, a, mask)?;
        let float = self.try_op(Op::SToF, Mode::F32.times(mode.count())?, &[kept])?;
        let bits = self.try_cast(mode, float)?;
        let top = self.try_with_int(Op::LShr, bits, FRACTION_BITS)?;
        let count = if op == Op::Clz {
            let most = self.func.int(mode, BIAS + 31);
            let difference = self.try_binary(Op::Sub, most, top)?;
            self.try_with_int(Op::SMax, difference, 0)?
        } else {
            let exponent = self.try_with_int(Op::And, top, 0xff)?;
            self.try_with_int(Op::Sub, exponent, BIAS)?
        };
        rule("SIMD count of zeros by an exponent", self.try_with_int(Op::UMin, count, 32)?)
    }

    fn unary_identity(&mut self, op: Op, mode: Mode, a: ExprId) -> Rewrite {
        let (from, sign) = (self.mode_of(a), mode.element().signed_min());
        match op {
            Op::Not => rule("SIMD not", self.try_with_int(Op::Xor, a, -1)?),
            Op::Neg => {
                let zero = self.func.int(mode, 0);
                rule("SIMD neg", self.try_binary(Op::Sub, zero, a)?)
            }
            Op::Abs => {
                let negated = self.try_op(Op::Neg, mode, &[a])?;
                rule("SIMD abs", self.try_binary(Op::SMax, a, negated)?)
            }
            Op::FNeg => rule("SIMD fneg", self.on_bits(Op::Xor, a, sign)?),
            Op::FAbs => rule("SIMD fabs", self.on_bits(Op::And, a, !sign)?),
            Op::Bswap => {
                let (bytes, last) = (regrouped(mode, 8)?, u64::from(mode.element().bytes() - 1));
                let order: Vec<u64> = (0..bytes.count().into()).map(|index: u64| index ^ last).collect();
                rule("SIMD bswap", self.permute_as(bytes, a, &order)?)
            }
            Op::Popcount if mode.element() != Mode::I8 => {
                let bytes = self.try_cast(regrouped(mode, 8)?, a)?;
                let counts = self.try_op(Op::Popcount, self.mode_of(bytes), &[bytes])?;
                rule("SIMD popcount", self.try_op(Op::USum, mode, &[counts])?)
            }
            Op::Clz | Op::Ctz if mode.element() == Mode::I32 => self.count_zeros(op, a),
            Op::SExt | Op::ZExt | Op::Trunc | Op::SToF | Op::UToF | Op::FToS | Op::FToU => self.convert(op, mode, a),
            Op::SSum | Op::USum => self.add_neighbours(op, mode, a),
            Op::MaskBits => self.mask_bits(a),
            Op::Any => {
                let (bits, zero) = (self.try_op(Op::MaskBits, mode, &[a])?, self.func.int(mode, 0));
                rule("SIMD any", self.try_op(Op::Cmp(Cond::Ne), mode, &[bits, zero])?)
            }
            _ if from.count() == 2 => {
                let [first, second] = [0, 1].map(|index| self.func.int(Mode::I32, index));
                let step = op.reduces_by()?;
                let pair =
                    [self.try_op(Op::Element, mode, &[a, first])?, self.try_op(Op::Element, mode, &[a, second])?];
                rule("reduction of a pair", self.try_op(step, mode, &pair)?)
            }
            _ => None,
        }
    }

    fn binary_identity(&mut self, expr: Expr, a: ExprId, b: ExprId) -> Rewrite {
        let (op, mode) = (expr.op, expr.mode);
        let ignores_special_values = expr.flags.contains(Flags::NNAN | Flags::NSZ) || is_plain_bound(self.func, op, b);
        match op {
            Op::Element if mode == Mode::I8 => {
                let (whole, index) = (self.mode_of(a), self.func.as_int(b)?);
                // Poison in the byte beside it must not spread.
                let (bytes, place) = (self.try_op(Op::Freeze, whole, &[a])?, self.func.int(Mode::I32, index / 2));
                let pairs = self.try_cast(regrouped(whole, 16)?, bytes)?;
                let pair = self.try_op(Op::Element, Mode::I16, &[pairs, place])?;
                let shifted = self.try_with_int(Op::LShr, pair, 8 * (index % 2))?;
                rule("a byte from a pair", self.try_op(Op::Trunc, mode, &[shifted])?)
            }
            Op::SMin => rule("SIMD smin", self.pick(Cond::Lt, a, b)?),
            Op::SMax => rule("SIMD smax", self.pick(Cond::Gt, a, b)?),
            Op::UMin => rule("SIMD umin", self.pick(Cond::Ltu, a, b)?),
            Op::UMax => rule("SIMD umax", self.pick(Cond::Gtu, a, b)?),
            Op::FMin if ignores_special_values => rule("SIMD fmin", self.pick(Cond::FLt, a, b)?),
            Op::FMax if ignores_special_values => rule("SIMD fmax", self.pick(Cond::FGt, a, b)?),
            Op::UAbsDiff => {
                let (greater, lesser) = (self.try_binary(Op::UMax, a, b)?, self.try_binary(Op::UMin, a, b)?);
                rule("SIMD uabd", self.try_binary(Op::Sub, greater, lesser)?)
            }
            Op::USubSat => {
                let greater = self.try_binary(Op::UMax, a, b)?;
                rule("SIMD usub_sat", self.try_binary(Op::Sub, greater, b)?)
            }
            Op::UAddSat => {
                let room = self.try_op(Op::Not, mode, &[b])?;
                let fitting = self.try_binary(Op::UMin, a, room)?;
                rule("SIMD uadd_sat", self.try_binary(Op::Add, fitting, b)?)
            }
            Op::CopySign => {
                let sign = mode.element().signed_min();
                let [magnitude, sign] = [self.on_bits(Op::And, a, !sign)?, self.on_bits(Op::And, b, sign)?];
                let [magnitude, sign] = [magnitude, sign].map(|part| self.try_cast(mode.as_integers(), part));
                let both = self.try_binary(Op::Or, magnitude?, sign?)?;
                rule("SIMD copysign", self.try_cast(mode, both)?)
            }
            Op::Cmp(cond) => self.compare(cond, mode, a, b),
            Op::Shl | Op::LShr if mode.element() == Mode::I8 => {
                rule("SIMD shift of bytes", self.shift_bytes(op, a, self.uniform(b)?)?)
            }
            Op::RotL | Op::RotR => {
                let bits = i64::from(mode.element().bits());
                let count = self.uniform(b)?.rem_euclid(bits);
                let left = if op == Op::RotL { count } else { (bits - count) % bits };
                let (high, low) = (self.try_with_int(Op::Shl, a, left)?, self.try_with_int(Op::LShr, a, bits - left)?);
                rule("SIMD rotation", self.try_binary(Op::Or, high, low)?)
            }
            Op::Even if mode.count() == 2 => rule("even of pairs", self.try_binary(Op::ZipLow, a, b)?),
            Op::Odd if mode.count() == 2 => rule("odd of pairs", self.try_binary(Op::ZipHigh, a, b)?),
            Op::Even | Op::Odd if mode.element().is_int() => [Op::UPack, Op::SPack]
                .into_iter()
                .find_map(|pack| self.or_roll_back(|builder| builder.alternate_by_packing(op, pack, [a, b]))),
            Op::SPack | Op::UPack => self.pack_by_clamping(op, mode, [a, b]),
            Op::Permute if mode.element().is_int() => {
                let halves =
                    self.func.as_elements(b)?.into_iter().flat_map(|index| [0, 1].map(|half| 2 * index + half));
                rule(
                    "permute of halves",
                    self.permute_as(regrouped(mode, mode.element().bits() / 2)?, a, &halves.collect::<Vec<u64>>())?,
                )
            }
            _ => None,
        }
    }

    fn ternary_identity(&mut self, expr: Expr, [a, b, c]: [ExprId; 3]) -> Rewrite {
        let mode = expr.mode;
        match expr.op {
            Op::Mad => {
                let product = self.try_binary(Op::FMul, a, b)?;
                rule("SIMD mad", self.try_binary(Op::FAdd, product, c)?)
            }
            Op::Select => {
                let (masks, zero) = (mode.as_integers(), self.func.int(self.mode_of(a), 0));
                let truth = self.try_op(Op::Cmp(Cond::Ne), masks.element(), &[a, zero])?;
                let ones = self.try_op(Op::Neg, masks.element(), &[truth])?;
                let mask = self.try_op(Op::Splat, masks, &[ones])?;
                rule("SIMD select", self.try_op(Op::Blend, mode, &[mask, b, c])?)
            }
            // The side that is not picked may be poison, which `and` would pass on.
            Op::Blend if mode.element().is_int() => {
                let (b, c) = (self.try_op(Op::Freeze, mode, &[b])?, self.try_op(Op::Freeze, mode, &[c])?);
                let differing = self.try_binary(Op::Xor, b, c)?;
                let flips = self.try_binary(Op::And, differing, a)?;
                rule("blend by masking", self.try_binary(Op::Xor, c, flips)?)
            }
            _ => None,
        }
    }

    /// An integer operation on the bits of floats.
    fn on_bits(&mut self, op: Op, floats: ExprId, constant: i64) -> Option<ExprId> {
        let mode = self.mode_of(floats);
        let bits = self.try_cast(mode.as_integers(), floats)?;
        let changed = self.try_with_int(op, bits, constant)?;
        self.try_cast(mode, changed)
    }

    /// `a` where the condition holds between the two, else `b`.
    pub(super) fn pick(&mut self, cond: Cond, a: ExprId, b: ExprId) -> Option<ExprId> {
        let mode = self.mode_of(a);
        let mask = self.try_op(Op::Cmp(cond), mode.as_integers(), &[a, b])?;
        self.try_op(Op::Blend, mode, &[mask, a, b])
    }

    fn compare(&mut self, cond: Cond, masks: Mode, a: ExprId, b: ExprId) -> Rewrite {
        let mut combine = |op: Op, [left, right]: [(Cond, [ExprId; 2]); 2]| {
            let left = self.try_op(Op::Cmp(left.0), masks, &left.1)?;
            let right = self.try_op(Op::Cmp(right.0), masks, &right.1)?;
            self.try_binary(op, left, right)
        };
        match cond {
            Cond::FNe => return rule("SIMD fne", combine(Op::Or, [(Cond::FLt, [a, b]), (Cond::FGt, [a, b])])?),
            Cond::FOrd => return rule("SIMD ford", combine(Op::And, [(Cond::FEq, [a, a]), (Cond::FEq, [b, b])])?),
            _ => {}
        }
        let extreme = Expr::new(if cond == Cond::Geu { Op::UMax } else { Op::UMin }, masks, &[a, b]);
        match cond {
            Cond::Geu | Cond::Leu if self.is_native(extreme) => {
                let extreme = self.attempt(extreme)?;
                rule("SIMD order by an extremum", self.try_op(Op::Cmp(Cond::Eq), masks, &[extreme, a])?)
            }
            // With their top bits flipped, unsigned numbers are in signed order.
            Cond::Ltu | Cond::Gtu => {
                let top = masks.element().signed_min();
                let flipped = [self.try_with_int(Op::Xor, a, top)?, self.try_with_int(Op::Xor, b, top)?];
                rule(
                    "SIMD unsigned order as signed",
                    self.try_op(Op::Cmp(if cond == Cond::Ltu { Cond::Lt } else { Cond::Gt }), masks, &flipped)?,
                )
            }
            _ => {
                let inverse = self.try_op(Op::Cmp(cond.inverse()), masks, &[a, b])?;
                rule("SIMD comparison by its inverse", self.try_op(Op::Not, masks, &[inverse])?)
            }
        }
    }

    /// Shifts pairs of bytes, and clears the bits that crossed from one to the other.
    fn shift_bytes(&mut self, op: Op, bytes: ExprId, count: i64) -> Option<ExprId> {
        let mode = self.mode_of(bytes);
        // Poison in one byte must not reach its neighbour.
        let frozen = self.try_op(Op::Freeze, mode, &[bytes])?;
        let pairs = self.try_cast(regrouped(mode, 16)?, frozen)?;
        let shifted = self.try_with_int(op, pairs, count)?;
        let shifted = self.try_cast(mode, shifted)?;
        self.try_with_int(Op::And, shifted, if op == Op::Shl { 0xff << count } else { 0xff >> count })
    }

    fn permute_as(&mut self, view: Mode, value: ExprId, order: &[u64]) -> Option<ExprId> {
        let (viewed, order) = (self.try_cast(view, value)?, self.func.elements(view, order));
        let permuted = self.try_binary(Op::Permute, viewed, order)?;
        self.try_cast(self.mode_of(value), permuted)
    }

    /// Extends the wanted element of each pair over the pair, so that packing clamps nothing.
    fn alternate_by_packing(&mut self, op: Op, pack: Op, operands: [ExprId; 2]) -> Rewrite {
        let mode = self.mode_of(operands[0]);
        let bits = i64::from(mode.element().bits());
        let pairs = regrouped(mode, 2 * bits as u32)?;
        let mut extended = operands;
        for value in &mut extended {
            // Poison in one element must not reach its neighbour.
            let frozen = self.try_op(Op::Freeze, mode, &[*value])?;
            let pair = self.try_cast(pairs, frozen)?;
            *value = match (pack, op) {
                (Op::UPack, Op::Even) => self.try_with_int(Op::And, pair, mode.element().mask() as i64)?,
                (Op::UPack, _) => self.try_with_int(Op::LShr, pair, bits)?,
                _ => {
                    let on_top = self.try_with_int(Op::Shl, pair, if op == Op::Even { bits } else { 0 })?;
                    sub_rule("even and odd by signed packing", self.try_with_int(Op::AShr, on_top, bits)?)
                }
            };
        }
        let packed = Expr::new(pack, mode, &extended);
        if self.is_native(packed) { rule("even and odd by packing", self.attempt(packed)?) } else { None }
    }

    fn pack_by_clamping(&mut self, op: Op, mode: Mode, mut operands: [ExprId; 2]) -> Rewrite {
        // A short mode is better packed as part of a longer one, if the target can do that.
        if let Some(packed) = self.or_roll_back(|builder| builder.doubled(Expr::new(op, mode, &operands))) {
            return Some(packed);
        }
        let element = mode.element();
        let [least, most] = match op {
            Op::SPack => [element.signed_min(), element.signed_max()],
            _ => [0, element.mask() as i64],
        };
        for value in &mut operands {
            let raised = self.try_with_int(Op::SMax, *value, least)?;
            let clamped = self.try_with_int(Op::SMin, raised, most)?;
            *value = self.try_cast(mode, clamped)?;
        }
        rule("pack by clamping", self.try_op(Op::Even, mode, &operands)?)
    }

    /// A conversion in steps, each of which doubles or halves the width, or keeps it.
    fn convert(&mut self, op: Op, mode: Mode, a: ExprId) -> Rewrite {
        let from = self.mode_of(a);
        let (to_bits, from_bits) = (mode.element().bits(), from.element().bits());
        let steps = match op {
            Op::SExt | Op::ZExt if to_bits > 2 * from_bits => rule("SIMD extension in steps", (op, widened(from)?, op)),
            Op::Trunc if from_bits > 2 * to_bits => rule("SIMD trunc in steps", (op, narrowed(from)?, op)),
            Op::Trunc => return self.low_halves(mode, a),
            Op::SToF if from_bits < to_bits => rule("SIMD stof of narrow integers", (Op::SExt, widened(from)?, op)),
            Op::UToF if from_bits < to_bits => {
                rule("SIMD utof of narrow integers", (Op::ZExt, widened(from)?, Op::SToF))
            }
            Op::FToS | Op::FToU if to_bits < from_bits => {
                rule("SIMD floats to narrow integers", (Op::FToS, widened(mode)?, Op::Trunc))
            }
            Op::FToS | Op::FToU if to_bits > from_bits => {
                rule("SIMD floats to wide integers", (Op::FExt, Mode::F64.times(mode.count())?, op))
            }
            _ => None,
        };
        let (first, middle, second) = steps?.apply();
        let between = self.try_op(first, middle, &[a])?;
        rule("SIMD conversion in two steps", self.try_op(second, mode, &[between])?)
    }

    /// Memory is little-endian, so the low half of each element is an even element of half the width.
    fn low_halves(&mut self, mode: Mode, wide: ExprId) -> Rewrite {
        let halves = self.try_cast(mode.element().times(2 * mode.count())?, wide)?;
        let by_halves = |builder: &mut Self| {
            let pair = [builder.try_op(Op::Low, mode, &[halves])?, builder.try_op(Op::High, mode, &[halves])?];
            rule("trunc from both halves", builder.try_op(Op::Even, mode, &pair)?)
        };
        let whole = |builder: &mut Self| {
            let twice = builder.try_binary(Op::Even, halves, halves)?;
            rule("trunc from the whole", builder.try_op(Op::Low, mode, &[twice])?)
        };
        match (
            self.trial(|builder| by_halves(builder).map(Named::apply)),
            self.trial(|builder| whole(builder).map(Named::apply)),
        ) {
            (Some(first), Some(second)) if first.size < second.size => by_halves(self),
            (_, Some(_)) => whole(self),
            (_, None) => by_halves(self),
        }
    }

    fn add_neighbours(&mut self, op: Op, mode: Mode, a: ExprId) -> Rewrite {
        let from = self.mode_of(a);
        let bits = from.element().bits();
        let pairs = regrouped(from, 2 * bits)?;
        if pairs != mode {
            let sums = self.try_op(op, pairs, &[a])?;
            return rule("sums of sums", self.try_op(op, mode, &[sums])?);
        }
        let times_one = Expr::new(Op::SDot, mode, &[a, self.func.int(from, 1)]);
        if op == Op::SSum && self.is_native(times_one) {
            return rule("ssum by sdot", self.attempt(times_one)?);
        }
        let (pair, shift) = (self.try_cast(mode, a)?, if op == Op::SSum { Op::AShr } else { Op::LShr });
        let even = if op == Op::SSum {
            let on_top = self.try_with_int(Op::Shl, pair, bits.into())?;
            self.try_with_int(shift, on_top, bits.into())?
        } else {
            self.try_with_int(Op::And, pair, from.element().mask() as i64)?
        };
        let odd = self.try_with_int(shift, pair, bits.into())?;
        rule("sums of pairs by shifts", self.try_binary(Op::Add, even, odd)?)
    }

    fn mask_bits(&mut self, mask: ExprId) -> Rewrite {
        let mode = self.mode_of(mask);
        let (element, count) = (mode.element(), mode.count());
        if let Some(bytes) = regrouped(mode, element.bits() / 2) {
            let packed = Expr::new(Op::SPack, bytes, &[mask, mask]);
            let sample = self.func.int(bytes, 0);
            if self.is_native(Expr::new(Op::MaskBits, Mode::I32, &[sample])) {
                let packed = self.attempt(packed)?;
                let twice = self.try_op(Op::MaskBits, Mode::I32, &[packed])?;
                return rule("mask_bits by packing", self.try_with_int(Op::And, twice, (1 << count) - 1)?);
            }
        }
        let weights: Vec<u64> = (0..count).map(|index| 1 << index).collect();
        let weights = self.func.elements(mode, &weights);
        if count > element.bits() || !self.is_native(Expr::new(Op::ReduceAdd, element, &[weights])) {
            return None;
        }
        let weighed = self.try_binary(Op::And, mask, weights)?;
        let sum = self.try_op(Op::ReduceAdd, element, &[weighed])?;
        rule(
            "mask_bits by weights",
            self.try_op(if element == Mode::I64 { Op::Trunc } else { Op::ZExt }, Mode::I32, &[sum])?,
        )
    }
}
