//! Tests for overflow, and their spelling in plainer operations.
//!
//! ```text
//! %sum = add %a, %b
//! branch (saddo %a, %b), fail, next
//! ```
//!
//! The test stands apart from the arithmetic, so that passes see an ordinary `add`. The backend joins the
//! two again where one instruction does both.

use super::{Cond, Expr, ExprId, Function, Mode, Op};

/// Each test, with the arithmetic that it is about and whether it reads that as signed.
const TESTS: [(Op, Op, bool); 6] = [
    (Op::SAddOverflows, Op::Add, true),
    (Op::UAddOverflows, Op::Add, false),
    (Op::SSubOverflows, Op::Sub, true),
    (Op::USubOverflows, Op::Sub, false),
    (Op::SMulOverflows, Op::Mul, true),
    (Op::UMulOverflows, Op::Mul, false),
];

impl Op {
    /// The test of whether `add`, `sub` or `mul` overflows, as signed or as unsigned.
    pub fn overflow_test(self, signed: bool) -> Option<Op> {
        TESTS.iter().find(|test| (test.1, test.2) == (self, signed)).map(|test| test.0)
    }

    /// For a test of overflow, the arithmetic that it is about, and whether it reads that as signed.
    #[inline]
    pub fn tested_arithmetic(self) -> Option<(Op, bool)> {
        match self {
            Op::SAddOverflows => Some((Op::Add, true)),
            Op::UAddOverflows => Some((Op::Add, false)),
            Op::SSubOverflows => Some((Op::Sub, true)),
            Op::USubOverflows => Some((Op::Sub, false)),
            Op::SMulOverflows => Some((Op::Mul, true)),
            Op::UMulOverflows => Some((Op::Mul, false)),
            _ => None,
        }
    }

    /// Whether it is a test of overflow.
    #[inline]
    pub fn tests_overflow(self) -> bool {
        self.tested_arithmetic().is_some()
    }
}

impl Function {
    /// A test of overflow, such as [`Op::SAddOverflows`], that gives 0 or 1 as an `i32`.
    pub fn overflows(&mut self, test: Op, left: ExprId, right: ExprId) -> ExprId {
        self.intern(Expr::new(test, Mode::I32, &[left, right]))
    }

    /// A comparison that equals a test of overflow on leaves, and has no integer wider than them or than `widest`.
    pub(crate) fn spell_overflow(&mut self, test: &Expr, widest: Mode) -> Option<ExprId> {
        let ((op, signed), a, b) = (test.op.tested_arithmetic()?, test.operand(0), test.operand(1));
        let (mode, result) = (self[a].mode, self.binary(op, a, b));
        let (zero, extension) = (self.int(mode, 0), if signed { Op::SExt } else { Op::ZExt });
        let (cond, left, right) = match (op, signed, self.as_int(b)) {
            (Op::Add, false, _) => (Cond::Ltu, result, a),
            (Op::Sub, false, _) => (Cond::Ltu, a, b),
            (Op::Add | Op::Sub, _, Some(by)) => {
                (if (by > 0) == (op == Op::Add) { Cond::Lt } else { Cond::Gt }, result, a)
            }
            _ if mode < widest => {
                let [a, b, wrapped] = [a, b, result].map(|value| self.convert(extension, widest, value));
                (Cond::Ne, self.binary(op, a, b), wrapped)
            }
            // The result must fall just when the second operand says that it should.
            (Op::Add | Op::Sub, ..) => {
                let should_fall = if op == Op::Add { Cond::Lt } else { Cond::Gt };
                (Cond::Ne, self.cmp(Cond::Lt, result, a), self.cmp(should_fall, b, zero))
            }
            (_, true, _) => {
                let sign = self.binary_int(Op::AShr, result, i64::from(mode.bits()) - 1);
                (Cond::Ne, self.binary(Op::SMulHigh, a, b), sign)
            }
            (_, false, _) => (Cond::Ne, self.binary(Op::UMulHigh, a, b), zero),
        };
        Some(self.intern(Expr::new(Op::Cmp(cond), test.mode, &[left, right])))
    }
}
