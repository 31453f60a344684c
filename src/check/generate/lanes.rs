//! Random four-lane code, in the shapes that shader compilers leave behind.

use super::Generator;
use super::expr::ANY;
use crate::rtl::{Dest, Expr, ExprId, InstKind, Lane, LaneMask, Mode, Op, Swizzle};

const SOURCES: &[Lane] = &[Lane::X, Lane::Y, Lane::Z, Lane::W];
const OPERATIONS: &[Op] = &[
    Op::FAdd,
    Op::FAdd,
    Op::FAdd,
    Op::FSub,
    Op::FSub,
    Op::FMul,
    Op::FMul,
    Op::FMul,
    Op::Mad,
    Op::Mad,
    Op::FMin,
    Op::FMax,
    Op::Dot3,
    Op::Dot4,
    Op::SetLess,
    Op::SetGreaterEqual,
    Op::PickNegative,
    Op::Fract,
];

impl Generator<'_> {
    fn some_lanes(&mut self, chance: usize) -> LaneMask {
        match self.random.percent(chance) {
            true if self.random.percent(50) => LaneMask::ALL,
            true => LaneMask::from_bits(self.random.bits() as u8),
            false => LaneMask::NONE,
        }
    }

    fn swizzled(&mut self, tree: ExprId) -> ExprId {
        let mut swizzle = Swizzle::IDENTITY;
        match self.random.below(6) {
            0 | 1 => return tree,
            2 => swizzle.lanes = [self.random.pick(SOURCES); 4],
            3 => swizzle.lanes = [(); 4].map(|()| self.random.pick(SOURCES)),
            4 => swizzle.lanes[self.random.below(4)] = self.random.pick(&[Lane::Zero, Lane::One, Lane::Half]),
            _ => {}
        }
        (swizzle.absolute, swizzle.negate) = (self.some_lanes(20), self.some_lanes(40));
        self.func.unary(Op::Swizzle(swizzle), tree)
    }

    fn lane_operand(&mut self, height: usize, within: usize) -> ExprId {
        let nested = height > 1 && self.random.percent(20);
        let tree = if nested { self.lane_expr(height - 1, within) } else { self.leaf(Mode::V4F32, within) };
        self.swizzled(tree)
    }

    pub(super) fn lane_expr(&mut self, height: usize, within: usize) -> ExprId {
        let op = self.random.pick(OPERATIONS);
        let mut operands: Vec<ExprId> = (0..op.arity()).map(|_| self.lane_operand(height, within)).collect();
        match self.random.below(8) {
            0 | 1 => return operands[0],
            // `1 - x` and its near misses, which some machines fold into a reader.
            2 if matches!(op, Op::FAdd | Op::FSub) => {
                operands[0] = self.func.vector([self.random.pick(&[1.0, 1.0, -1.0]); 4])
            }
            _ => {}
        }
        self.func.intern(Expr::new(op, Mode::V4F32, &operands))
    }

    /// One operation per instruction, each on the result of the last, as in `1 - x`, a product and a
    /// sum, or a clamp. Some are repeated, and some go through a variable, which may be their source.
    fn lane_chain(&mut self) {
        const STEPS: &[&[(Op, Option<f32>)]] = &[
            &[(Op::FSub, Some(1.0)), (Op::FMul, None)],
            &[(Op::FMul, None), (Op::FAdd, None)],
            &[(Op::FMax, Some(0.0)), (Op::FMin, Some(1.0))],
            &[(Op::FMin, Some(1.0)), (Op::FMax, Some(0.0))],
        ];
        let within = if self.random.percent(50) { self.outer() } else { ANY };
        let mut value = self.register(Mode::V4F32, within);
        for &(op, constant) in self.random.pick(STEPS) {
            let other = match constant {
                Some(constant) => self.func.vector([constant; 4]),
                None => self.lane_operand(1, within),
            };
            let operand = if self.random.percent(30) { self.swizzled(value) } else { value };
            let src = self.func.binary(op, other, operand);
            for _ in 0..if self.random.percent(15) { 2 } else { 1 } {
                value = if self.random.percent(30) { self.write_lanes(src) } else { self.compute(src) };
            }
        }
        let result = self.swizzled(value);
        self.write_lanes(result);
    }

    /// A value of which one lane changes in the loop, and a result that depends only on another lane.
    fn partly_invariant(&mut self) {
        let (reg, [fixed, factor, term]) =
            (self.func.new_reg(Mode::V4F32), [(); 3].map(|()| self.register(Mode::V4F32, 0)));
        let (lane, src) = (self.random.below(4), self.register(Mode::V4F32, ANY));
        self.set(reg, fixed);
        self.push(InstKind::Set {
            dest: Dest::Lanes { reg, mask: LaneMask::single(lane as u8), saturate: false },
            src,
        });
        let product = self.func.binary(Op::FMul, self.func.reg(reg), factor);
        let product = self.compute(product);
        let swizzle = Swizzle { lanes: [SOURCES[(lane + self.random.below(4)) % 4]; 4], ..Swizzle::IDENTITY };
        let picked = self.func.unary(Op::Swizzle(swizzle), product);
        let sum = self.func.binary(Op::FAdd, picked, term);
        let sum = self.compute(sum);
        let both = self.func.binary(Op::FMax, sum, product);
        self.write_lanes(both);
    }

    /// Sets some lanes of a variable, and returns all of it.
    fn write_lanes(&mut self, src: ExprId) -> ExprId {
        let Some(reg) = self.variable_where(|mode| mode == Mode::V4F32) else { return self.compute(src) };
        let (mask, saturate) = (LaneMask::from_bits(self.random.between(1, 15) as u8), self.random.percent(20));
        self.push(InstKind::Set { dest: Dest::Lanes { reg, mask, saturate }, src });
        self.func.reg(reg)
    }

    /// A few writes in a row, so that later ones read what earlier ones made.
    pub(super) fn lane_writes(&mut self) {
        if self.random.percent(50) {
            return self.lane_chain();
        } else if self.depth() > 0 && self.random.percent(25) {
            return self.partly_invariant();
        }
        for _ in 0..self.random.between(1, 3) {
            let within = if self.random.percent(30) { self.outer() } else { ANY };
            let src = self.expr(Mode::V4F32, 2, within);
            let Some(reg) = self.variable_where(|mode| mode == Mode::V4F32) else { return };
            match self.random.below(4) {
                0 => self.set(reg, src),
                1 => self.remember(src, within),
                _ => _ = self.write_lanes(src),
            }
        }
    }
}
