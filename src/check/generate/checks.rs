//! The checks of a safe language. Most pass, and some fail on a later trip, where the failure shows its values
//! and the memory so far.

use super::Generator;
use super::expr::ANY;
use crate::rtl::{BlockId, Cond, Effects, ExprId, Inst, InstKind, Mode, Op};

const CHECKED: &[Op] = &[Op::Add, Op::Add, Op::Sub, Op::Mul];

impl Generator<'_> {
    pub(super) fn check(&mut self) {
        self.choose(&[
            (12, Self::bounds_check),
            (3, Self::memory_size_check),
            (3, Self::overflow_check),
            (2, Self::null_check),
            (2, Self::capacity_check),
            (1, Self::inclusive_range),
        ]);
    }

    /// Goes on only if the condition is false. Otherwise it reports these values, and mostly never comes back.
    fn fail_if(&mut self, condition: ExprId, values: &[ExprId]) {
        let [failure, next] = [(); 2].map(|()| self.func.new_block());
        let is_fatal = self.random.percent(85);
        if is_fatal {
            self.branch(condition, failure, next);
        } else {
            self.rare_branch(condition, failure, next);
        }
        self.block = failure;
        self.call("fail", values, &[], if is_fatal { Effects::NEVER_RETURNS } else { Effects::UNKNOWN });
        if is_fatal && self.random.percent(10) {
            self.catch(None);
            self.leave();
        } else if is_fatal && self.random.percent(70) {
            self.push(InstKind::Unreachable);
        } else {
            self.leave();
        }
        self.block = next;
    }

    fn rare_branch(&mut self, condition: ExprId, rare: BlockId, usual: BlockId) {
        self.push(InstKind::Branch { condition, targets: [rare, usual], weights: Some([1, 2000]) });
    }

    /// A counter, scaled and moved without promises, so that it may wrap.
    fn checked_index(&mut self) -> ExprId {
        let mut index = self.index(ANY);
        let mode = self.func[index].mode;
        if self.random.percent(15) {
            let by = self.random.pick(&[2, 3, -1, mode.signed_max() / 2 + 2]);
            index = self.func.binary_int(Op::Mul, index, by);
        }
        index = match self.random.below(12) {
            0..3 => self.func.binary_int(Op::Add, index, self.random.between(1, 8)),
            3 => {
                let other = self.extent(mode);
                self.func.binary(Op::Add, index, other)
            }
            4 => {
                let mask = self.extent(mode);
                self.func.binary(self.random.pick(&[Op::And, Op::UMin]), index, mask)
            }
            5 => self.func.binary_int(Op::Add, index, mode.signed_max() - self.random.between(0, 12)),
            _ => index,
        };
        self.compute(index)
    }

    /// A number near the usual trip counts, which is often in memory that the loop may write.
    fn length(&mut self, mode: Mode) -> ExprId {
        let base = if self.random.percent(45) {
            let loaded = self.load(true, mode, 0);
            self.func.binary_int(Op::And, loaded, 31)
        } else {
            self.extent(mode)
        };
        let length = self.func.binary_int(Op::Add, base, self.random.pick(&[0, 0, 1, 4, 9, 40, 40, 90]));
        self.compute(length)
    }

    fn bounds_check(&mut self) {
        let mut index = self.checked_index();
        if self.random.percent(25) {
            let wide = self.converted(index, self.pointer);
            index = self.compute(wide);
        }
        let length = self.length(self.func[index].mode);
        let cond = self.random.pick(&[Cond::Geu, Cond::Geu, Cond::Geu, Cond::Ge, Cond::Gt, Cond::Gtu, Cond::Eq]);
        if cond.is_signed() && self.random.percent(50) {
            let least = self.func.int(self.func[index].mode, self.random.pick(&[0, 0, -3]));
            let is_below = self.func.cmp(Cond::Lt, index, least);
            self.fail_if(is_below, &[index]);
        }
        let is_outside = self.func.cmp(cond, index, length);
        self.fail_if(is_outside, &[index, length]);
        if self.random.percent(40) {
            let extended = self.converted(index, self.pointer);
            self.accumulate(extended);
        }
    }

    /// As WebAssembly checks a narrow address and a size against its linear memory.
    fn memory_size_check(&mut self) {
        let index = self.checked_index();
        if self.func[index].mode >= self.pointer {
            return self.accumulate(index);
        }
        let address = self.func.convert(Op::ZExt, self.pointer, index);
        let (address, size) = (self.compute(address), self.length(self.pointer));
        let end = self.func.binary_int(Op::Add, address, 4);
        let is_outside = self.func.cmp(Cond::Gtu, end, size);
        self.fail_if(is_outside, &[address]);
        self.accumulate(address);
    }

    fn overflow_check(&mut self) {
        let (left, op, signed) = (self.checked_index(), self.random.pick(CHECKED), self.random.percent(65));
        let mode = self.func[left].mode;
        let right = match self.random.below(4) {
            0 => self.func.int(mode, mode.signed_max() / self.random.between(1, 12) - self.random.between(0, 12)),
            1 => self.func.int(mode, self.random.between(-2, 3)),
            2 => self.extent(mode),
            _ => self.register(mode, ANY),
        };
        let right = self.compute(right);
        let result = self.func.binary(op, left, right);
        let result = self.compute(result);
        let overflows = if (op, signed) == (Op::Add, true) && self.random.percent(40) {
            let [first, second] = [left, right].map(|term| self.func.binary(Op::Xor, result, term));
            let (both, zero) = (self.func.binary(Op::And, first, second), self.func.int(mode, 0));
            self.func.cmp(Cond::Lt, both, zero)
        } else {
            self.func.overflows(op.overflow_test(signed).expect("it can overflow"), left, right)
        };
        let shown = self.random.pick(&[left, left, result]);
        self.fail_if(overflows, &[shown]);
        self.accumulate(result);
    }

    /// A load that is safe only below its check, and that gives a length.
    fn null_check(&mut self) {
        let Some(pointer) = self.nullable.map(|reg| self.func.reg(reg)) else { return };
        let null = self.func.int(self.pointer, 0);
        let is_null = self.func.cmp(Cond::Eq, pointer, null);
        self.fail_if(is_null, &[]);
        let (index, field) = (self.checked_index(), self.func.load(Mode::I32, pointer, Default::default()));
        let length = self.func.binary_int(Op::Or, field, 8);
        let length = self.converted(length, self.func[index].mode);
        let is_outside = self.func.cmp(Cond::Geu, index, length);
        self.fail_if(is_outside, &[index]);
    }

    /// A rare call that comes back, as when a vector grows.
    fn capacity_check(&mut self) {
        let used = self.checked_index();
        let capacity = self.extent(self.func[used].mode);
        let (is_full, [grow, next]) =
            (self.func.cmp(Cond::Eq, used, capacity), [(); 2].map(|()| self.func.new_block()));
        self.rare_branch(is_full, grow, next);
        self.block = grow;
        self.call("grow", &[used], &[], Effects::UNKNOWN);
        self.jump(next, next);
    }

    /// A short loop that ends by a flag, perhaps at the largest integer.
    fn inclusive_range(&mut self) {
        let mode = self.random.pick(&self.ints);
        let (length, top) = (self.extent(mode), self.random.pick(&[0, -8]));
        let length = self.func.binary_int(Op::And, length, 7);
        let last = self.func.binary_int(Op::Add, length, top);
        let (last, [counter, done]) = (self.compute(last), [mode, Mode::I32].map(|mode| self.func.new_reg(mode)));
        let (first, [no, yes]) = (self.func.int(mode, top + 1), [0, 1].map(|truth| self.func.int(Mode::I32, truth)));
        let [header, exit] = [(); 2].map(|()| self.func.new_block());
        self.set(counter, first);
        self.set(done, no);
        self.jump(header, header);
        let (value, flag) = (self.func.reg(counter), self.func.reg(done));
        let [is_past, has_more] = [Cond::Gtu, Cond::Ltu].map(|cond| self.func.cmp(cond, value, last));
        self.leave_if(flag, exit);
        self.leave_if(is_past, exit);
        self.accumulate(value);
        let stepped = self.func.binary_int(Op::Add, value, 1);
        let (flag, next) = (self.func.select(has_more, flag, yes), self.func.select(has_more, stepped, value));
        self.set(done, flag);
        self.set(counter, next);
        self.push(Inst::jump(header));
        self.block = exit;
        self.accumulate(value);
    }
}
