//! Random expressions. `within` is the deepest loop in which a result may change, so a value below
//! the current depth asks for an invariant.

use super::{Generator, Known};
use crate::interp::Value;
use crate::rtl::{Cond, Expr, ExprId, Flags, Mode, Op};

/// Asks for anything in scope.
pub(super) const ANY: usize = usize::MAX;

const COMMON: &[Op] = &[Op::Add, Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Mul, Op::And, Op::Or, Op::Xor];
const RARE: &[Op] = &[Op::SMin, Op::SMax, Op::UMin, Op::UMax, Op::RotL, Op::RotR, Op::SMulHigh, Op::UMulHigh];
const UNARY: &[Op] = &[Op::Neg, Op::Neg, Op::Not, Op::Not, Op::Abs, Op::Clz, Op::Ctz, Op::Popcount, Op::Bswap];
pub(super) const DIVISIONS: &[Op] = &[Op::SDiv, Op::UDiv, Op::SRem, Op::URem];

impl Generator<'_> {
    /// Something in scope that passes the test, the latest more likely.
    pub(super) fn find(&mut self, test: impl Fn(&Known, &Expr) -> bool) -> Option<ExprId> {
        let found: Vec<ExprId> =
            self.known.iter().filter(|known| test(known, &self.func[known.tree])).map(|known| known.tree).collect();
        let from = if self.random.percent(35) { found.len().saturating_sub(2) } else { 0 };
        (!found.is_empty()).then(|| self.random.pick(&found[from..]))
    }

    /// What `within` is for an invariant of the innermost loop, or of one around it.
    pub(super) fn outer(&mut self) -> usize {
        if self.random.percent(50) { 0 } else { self.depth().saturating_sub(1) }
    }

    pub(super) fn constant(&mut self, mode: Mode) -> ExprId {
        let wild = self.is_wild;
        if mode == Mode::V4F32 {
            let lanes = [(); 4].map(|()| self.random.pick(&[0.0, 1.0, 1.0, -1.0, 0.5, 2.0, -0.25, 3.0]));
            return if self.random.percent(50) { self.func.vector([lanes[0]; 4]) } else { self.func.vector(lanes) };
        }
        let value = match self.random.below(10) {
            0..4 if mode.is_float() => Value::float(mode, self.random.pick(&[0.0, -0.0, 1.0, -1.0, 2.0, 0.5])),
            0 => Value::from_bits(mode, self.random.bits()),
            1 => Value::from_bits(mode, 1 << self.random.below(mode.bits() as usize)),
            _ => self.random.value(mode, wild),
        };
        self.func.constant(mode, value.bits().unwrap_or_default())
    }

    /// A register if there is one of this mode; else a conversion of one, or a constant.
    pub(super) fn register(&mut self, mode: Mode, within: usize) -> ExprId {
        let usable = |known: &Known, expr: &Expr| known.varies_at <= within && expr.is_leaf();
        let own = self.find(|known, expr| usable(known, expr) && expr.mode == mode);
        match own {
            Some(tree) if !mode.is_int() || self.random.percent(80) => tree,
            _ if mode == Mode::V4F32 => self.constant(mode),
            _ => match self.find(|known, expr| usable(known, expr) && expr.mode.is_int()) {
                Some(tree) => self.converted(tree, mode),
                None => self.constant(mode),
            },
        }
    }

    pub(super) fn leaf(&mut self, mode: Mode, within: usize) -> ExprId {
        if self.random.percent(25) { self.constant(mode) } else { self.register(mode, within) }
    }

    /// A value in another scalar mode. A float becomes an integer only through a comparison here.
    pub(super) fn converted(&mut self, tree: ExprId, mode: Mode) -> ExprId {
        let from = self.func[tree].mode;
        let op = match (from.is_int(), mode.is_int()) {
            _ if from == mode => return tree,
            (true, true) if from < mode => self.random.pick(&[Op::SExt, Op::SExt, Op::ZExt]),
            (true, true) => Op::Trunc,
            (true, false) => self.random.pick(&[Op::SToF, Op::SToF, Op::SToF, Op::UToF]),
            (false, false) if from < mode => Op::FExt,
            (false, false) => Op::FNarrow,
            (false, true) => {
                let limit = self.constant(from);
                let truth = self.func.cmp(Cond::FLt, tree, limit);
                return self.converted(truth, mode);
            }
        };
        let flags = match op {
            Op::ZExt => self.promise(&[Flags::NNEG], 10),
            Op::Trunc => self.promise(&[Flags::NSW, Flags::NUW], 5),
            _ => Flags::NONE,
        };
        self.func.intern(Expr::new(op, mode, &[tree]).with_flags(flags))
    }

    fn promise(&mut self, flags: &[Flags], chance: usize) -> Flags {
        if self.random.percent(chance) { self.random.pick(flags) } else { Flags::NONE }
    }

    fn flags_for(&mut self, op: Op) -> Flags {
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::Shl => {
                self.promise(&[Flags::NSW, Flags::NSW, Flags::NSW, Flags::NUW, Flags::NSW | Flags::NUW], 22)
            }
            Op::Neg | Op::Abs => self.promise(&[Flags::NSW], 30),
            Op::LShr | Op::AShr | Op::SDiv | Op::UDiv => self.promise(&[Flags::EXACT], 3),
            Op::Or => self.promise(&[Flags::DISJOINT], 5),
            Op::Clz | Op::Ctz => self.promise(&[Flags::NONZERO], 20),
            _ => Flags::NONE,
        }
    }

    /// An operation whose result has the mode of its last operand, perhaps with a promise.
    pub(super) fn operation(&mut self, op: Op, operands: &[ExprId]) -> ExprId {
        let (mode, flags) = (self.func[operands[operands.len() - 1]].mode, self.flags_for(op));
        self.func.intern(Expr::new(op, mode, operands).with_flags(flags))
    }

    /// A tree that cannot fail and reads no memory, of at most this height.
    pub(super) fn expr(&mut self, mode: Mode, height: usize, within: usize) -> ExprId {
        if height == 0 {
            return self.leaf(mode, within);
        }
        let earlier = self.find(|known, expr| known.varies_at <= within && expr.mode == mode && !expr.is_leaf());
        if let Some(earlier) = earlier
            && self.random.percent(22)
        {
            return self.lookalike(earlier);
        }
        let tree = match mode {
            Mode::V4F32 => self.lane_expr(height, within),
            _ if self.random.percent(7) => {
                let operands = [self.condition(within), self.operand(mode, height, within), self.leaf(mode, within)];
                self.operation(Op::Select, &operands)
            }
            _ if mode.is_float() => self.float_expr(mode, height, within),
            _ => self.int_expr(mode, height, within),
        };
        if self.func.tree_size(tree) <= 8 {
            self.known.push(Known { tree, varies_at: within, is_index: false });
        }
        tree
    }

    pub(super) fn operand(&mut self, mode: Mode, height: usize, within: usize) -> ExprId {
        let lower = self.random.below(height);
        if lower == 0 { self.register(mode, within) } else { self.expr(mode, lower, within) }
    }

    /// An earlier tree again, or one that a careless merge would take for it.
    fn lookalike(&mut self, tree: ExprId) -> ExprId {
        let mut expr = self.func[tree];
        let swappable = !expr.op.is_division() && !matches!(expr.op, Op::Shl | Op::LShr | Op::AShr);
        match self.random.below(4) {
            0 if expr.operands().len() == 2 && swappable => expr.operands_mut().reverse(),
            1 if expr.flags.is_empty() && matches!(expr.op, Op::Add | Op::Sub | Op::Mul) => {
                expr.flags = self.random.pick(&[Flags::NSW, Flags::NUW]);
            }
            1 | 2 => expr.flags = Flags::NONE,
            _ => {}
        }
        // Zeros of the other sign.
        for operand in expr.operands_mut() {
            let mode = self.func[*operand].mode;
            if let Op::Float(bits) = self.func[*operand].op
                && bits << (65 - mode.bits()) == 0
            {
                *operand = self.func.constant(mode, bits ^ 1 << (mode.bits() - 1));
            }
        }
        self.func.intern(expr)
    }

    fn int_expr(&mut self, mode: Mode, height: usize, within: usize) -> ExprId {
        let left = self.operand(mode, height, within);
        let width = i64::from(mode.bits());
        let (op, right) = match self.random.below(if self.is_wild { 21 } else { 15 }) {
            0..7 => (self.random.pick(COMMON), self.operand(mode, height, within)),
            7..11 => (self.random.pick(COMMON), self.constant(mode)),
            11 | 12 => {
                let count = self.random.pick(&[1, 2, 3, 4, width - 1, width / 2]);
                (self.random.pick(&[Op::Shl, Op::LShr, Op::AShr]), self.func.int(mode, count))
            }
            13 => {
                let divisor =
                    self.random.pick(&[2, 3, 4, 5, 7, 10, 16, -2, -3, 100, mode.signed_max(), mode.signed_min()]);
                (self.random.pick(DIVISIONS), self.func.int(mode, divisor))
            }
            14 => {
                let other = self.random.pick(&self.ints);
                let inner = self.expr(other, height - 1, within);
                return self.converted(inner, mode);
            }
            15 => {
                let count = self.register(mode, within);
                let count =
                    if self.random.percent(85) { self.func.binary_int(Op::And, count, width - 1) } else { count };
                (self.random.pick(&[Op::Shl, Op::LShr, Op::AShr]), count)
            }
            16 | 17 => (self.random.pick(RARE), self.leaf(mode, within)),
            18 => {
                let truth = self.condition(within);
                return self.converted(truth, mode);
            }
            19 if !self.floats.is_empty() => {
                let from = self.random.pick(&self.floats);
                let (float, op) = (self.register(from, within), self.random.pick(&[Op::FToS, Op::FToS, Op::FToU]));
                return self.func.convert(op, mode, float);
            }
            _ => {
                let op = self.random.pick(UNARY);
                return self.operation(op, &[left]);
            }
        };
        self.operation(op, &[left, right])
    }

    fn float_expr(&mut self, mode: Mode, height: usize, within: usize) -> ExprId {
        let left = self.operand(mode, height, within);
        let binary = [Op::FAdd, Op::FAdd, Op::FSub, Op::FMul, Op::FMul, Op::FDiv];
        match self.random.below(10) {
            0..4 => {
                let (op, right) = (self.random.pick(&binary), self.operand(mode, height, within));
                self.operation(op, &[left, right])
            }
            4..7 => {
                let (op, right) = (self.random.pick(&binary), self.constant(mode));
                self.operation(op, &[left, right])
            }
            7 => {
                let modes = if self.random.percent(50) { &self.floats } else { &self.ints };
                let other = self.random.pick(modes);
                let inner = self.operand(other, height, within);
                self.converted(inner, mode)
            }
            _ => {
                let op = self.random.pick(&[Op::FNeg, Op::FNeg, Op::FAbs, Op::Sqrt]);
                self.operation(op, &[left])
            }
        }
    }

    /// A comparison that goes either way often enough.
    pub(super) fn condition(&mut self, within: usize) -> ExprId {
        let earlier = self.find(|known, expr| known.varies_at <= within && matches!(expr.op, Op::Cmp(_)));
        if let Some(earlier) = earlier
            && self.random.percent(15)
        {
            return earlier;
        }
        let is_float = !self.floats.is_empty() && self.random.percent(10);
        let mode = self.random.pick(if is_float { &self.floats } else { &self.ints });
        let cond = self.random.pick(if is_float { &Cond::ALL[10..] } else { &Cond::ALL[..10] });
        let mut left = self.register(mode, within);
        let right = match self.random.below(4) {
            0 if !is_float => {
                left = self.func.binary_int(Op::And, left, self.random.between(1, 3));
                self.func.int(mode, 1)
            }
            1 if !is_float => self.func.int(mode, self.random.between(0, 6)),
            _ => self.leaf(mode, within),
        };
        let mut tree = self.func.cmp(cond, left, right);
        if !is_float && self.random.percent(6) {
            let test = self.random.pick(&[Op::Add, Op::Sub, Op::Mul]).overflow_test(self.random.percent(50));
            tree = test.map_or(tree, |test| self.func.overflows(test, left, right));
        }
        self.known.push(Known { tree, varies_at: within, is_index: false });
        tree
    }
}
