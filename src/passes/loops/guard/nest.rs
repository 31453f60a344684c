//! The predicates under which what is said of a [`Nest`] holds.

use super::Predicates;
use crate::analysis::dependence::nest::{Condition, Extent, Nest, Prologue, Rows, SMALL_BITS, STRIDE_BITS};
use crate::analysis::induction::{Atoms, Form};
use crate::rtl::{Cond, Expr, ExprId, Function, Mode, Op};

impl Predicates {
    /// Runs the nest's prologue, which sets the nest's own registers, and then tests the conditions.
    pub(crate) fn require_for_nest(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        nest: &Nest,
        conditions: &[Condition],
    ) {
        for &step in &nest.prologue {
            match step {
                Prologue::Compute(inst) => {
                    let id = func.new_inst(func[inst].clone());
                    func.map_mems(id, |func, access| func.intern_mem(func[access.mem].outside_its_loop()));
                    self.emitter.code.push(func[id].clone());
                    func.free_inst(id);
                }
                Prologue::Require(condition, holds) => self.require_outcome(func, condition, holds),
            }
        }
        // An access that no trip makes may have poison in its address.
        self.may_meet_poison = true;
        let (mut strides, mut numbers) = (Vec::new(), Vec::new());
        for condition in conditions {
            match condition {
                Condition::Stride(form) => strides.push(form.clone()),
                Condition::Small(form) => numbers.push(form.offset(1 << SMALL_BITS)),
                _ => {}
            }
        }
        self.require_bits(func, atoms, &strides, STRIDE_BITS);
        self.require_bits(func, atoms, &numbers, SMALL_BITS + 1);
        let signs = conditions
            .iter()
            .filter_map(|each| if let Condition::NonNegative(form) = each { Some(form.clone()) } else { None });
        self.require_bits(func, atoms, &signs.collect::<Vec<Form>>(), i64::BITS - 1);
        for condition in conditions {
            if let Condition::Apart(apart) = condition {
                self.require_apart(func, atoms, &apart.0, apart.1.as_ref());
            }
        }
    }

    /// Tests a branch's own comparison where it has one, so that the loops behind it can still be counted.
    fn require_outcome(&mut self, func: &mut Function, condition: ExprId, holds: bool) {
        let (cond, left, right) = match (func[condition].op, func[condition].operands()) {
            (Op::Cmp(cond), &[left, right]) => (cond, left, right),
            _ => (Cond::Ne, condition, func.int(func[condition].mode, 0)),
        };
        let (left, right) = (self.emitter.leaf(func, left), self.emitter.leaf(func, right));
        self.require(func, if holds { cond } else { cond.inverse() }, left, right);
    }

    /// One test that no form has a bit set from this one up.
    fn require_bits(&mut self, func: &mut Function, atoms: &Atoms, forms: &[Form], bits: u32) {
        let mut all = None;
        for form in forms {
            let value = self.emitter.form(func, atoms, form, Mode::I64);
            let value = self.emitter.frozen(func, value);
            all = Some(all.map_or(value, |all| self.emitter.binary(func, Op::Or, all, value)));
        }
        if let Some(all) = all {
            let (count, zero) = (func.int(Mode::I64, bits.into()), func.int(Mode::I64, 0));
            let high = self.emitter.binary(func, Op::LShr, all, count);
            self.require(func, Cond::Eq, high, zero);
        }
    }

    /// Two extents overlap just when the last byte of the first, counted from the start of the second and
    /// wrapping, is below the sum of their lengths less one.
    fn require_apart(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        [first, second]: &[Extent; 2],
        rows: Option<&Rows>,
    ) {
        let last = first.low.plus(&first.length).minus(&second.low).offset(-1);
        let last = self.emitter.form(func, atoms, &last, Mode::I64);
        let lengths = self.emitter.form(func, atoms, &first.length.plus(&second.length).offset(-1), Mode::I64);
        let Some(rows) = rows else { return self.require(func, Cond::Geu, last, lengths) };
        let [start, step, last_row, scale] = [&rows.start, &rows.step, &rows.last, &rows.scale]
            .map(|form| self.emitter.form(func, atoms, form, Mode::I64));
        let mem = func.intern_mem(func[rows.mem].outside_its_loop());
        self.require_for_each(func, last_row, |func, emitter, row| {
            let offset = emitter.binary(func, Op::Mul, row, step);
            let entry = emitter.binary(func, Op::Add, start, offset);
            let loaded = func.intern(Expr::new(Op::Load(mem), rows.mode, &[entry]));
            let loaded = emitter.leaf(func, loaded);
            let wide = emitter.resized(func, loaded, Mode::I64, rows.is_signed);
            let pointer = emitter.binary(func, Op::Mul, wide, scale);
            (Cond::Geu, emitter.binary(func, Op::Add, pointer, last), lengths)
        });
    }
}
