//! Random statements: assignments and branches.

use super::expr::{ANY, DIVISIONS};
use super::{DEEPEST_NEST, Generator, Known};
use crate::rtl::{BlockId, Cond, Dest, Expr, ExprId, Flags, Inst, InstKind, Mode, Op, Reg, Switch};

/// Past this size only simple statements are added.
const LARGE: usize = 160;
const DEEPEST_BRANCH: usize = 4;

impl Generator<'_> {
    pub(super) fn statements(&mut self, most: i64) {
        for _ in 0..self.random.between(1, most) {
            self.statement();
        }
    }

    pub(super) fn statement(&mut self) {
        if self.nesting >= DEEPEST_BRANCH || self.func.inst_count() > LARGE || self.random.percent(55) {
            return self.simple_statement();
        }
        let (wild, looping) = (usize::from(self.is_wild), usize::from(self.depth() > 0));
        self.choose(&[
            (9, |generator| generator.two_ways(0)),
            (6, |generator| generator.two_ways(ANY)),
            (if self.depth() < DEEPEST_NEST { 6 } else { 0 }, Self::any_loop),
            (looping * 5, Self::first_trip),
            (looping * (2 + wild * 6), Self::early_exit),
            (2 + wild * 5, Self::guarded_division),
            (1 + wild * 4, Self::guarded_load),
            (3, Self::overwritten_store),
            (3, Self::repeated_test),
            (wild * 3, Self::many_ways),
            (wild * 2, Self::set_on_one_path),
            (wild, Self::impossible_store),
            (looping * wild * 4, Self::guarded_poison),
            (looping * 4, Self::rare_path),
            (8, Self::module_call),
            (wild * 22, Self::effect),
        ]);
    }

    /// A statement without a branch.
    pub(super) fn simple_statement(&mut self) {
        let wild = usize::from(self.is_wild);
        self.choose(&[
            (9, Self::map_element),
            (8, Self::update_cell),
            (6, Self::accumulate_load),
            (3, Self::store_anywhere),
            (6, Self::invariant),
            (9, Self::mixed_sum),
            (12, Self::float_of_counter),
            (4 + wild * 8, Self::assignment),
            (1 + wild * 3, Self::exchange),
            (wild * 2, Self::partial_write),
            (wild * 4, Self::clobbering),
            (wild, Self::frozen),
            (if self.has_lanes { 40 } else { 0 }, Self::lane_writes),
        ]);
    }

    pub(super) fn variable_where(&mut self, test: impl Fn(Mode) -> bool) -> Option<Reg> {
        let found: Vec<Reg> = self.variables.iter().copied().filter(|&reg| test(self.func[reg].mode())).collect();
        (!found.is_empty()).then(|| self.random.pick(&found))
    }

    pub(super) fn scalar_variable(&mut self) -> (Reg, Mode) {
        let reg = self.variable_where(|mode| mode != Mode::V4F32).unwrap_or(self.variables[0]);
        (reg, self.func[reg].mode())
    }

    /// Makes a scalar count towards the function's results.
    pub(super) fn accumulate(&mut self, tree: ExprId) {
        let mode = self.func[tree].mode;
        let reg = self.variable_where(|own| own == mode).unwrap_or(self.variables[0]);
        let value = self.converted(tree, self.func[reg].mode());
        let mut so_far = self.func.reg(reg);
        if self.func[reg].mode().is_int() && self.random.percent(15) {
            // A polynomial hash.
            so_far = self.func.binary_int(Op::Mul, so_far, self.random.pick(&[31, 33, 127, 101]));
            so_far = self.combined(so_far, value);
        }
        let sum = self.combined(so_far, value);
        self.set(reg, sum);
    }

    /// Puts a value in a fresh register for later statements to read.
    pub(super) fn remember(&mut self, tree: ExprId, varies_at: usize) {
        let tree = self.compute(tree);
        self.known.push(Known { tree, varies_at, is_index: false });
    }

    fn invariant(&mut self) {
        let ((_, mode), within) = (self.scalar_variable(), self.outer());
        for _ in 0..self.random.between(1, 3) {
            let tree = self.expr(mode, 2, within);
            self.remember(tree, within);
        }
        if let Some(last) = self.known.last()
            && self.random.percent(85)
        {
            self.accumulate(last.tree);
        }
    }

    /// `(variant + invariant) + invariant`, whose invariants can be brought together.
    fn mixed_sum(&mut self) {
        let (mode, op) =
            (self.random.pick(&self.ints), self.random.pick(&[Op::Add, Op::Add, Op::Mul, Op::Xor, Op::And]));
        let depth = self.depth();
        let counter = self.find(|known, expr| known.varies_at == depth && expr.mode == mode && expr.is_leaf());
        let mut sum = counter.unwrap_or_else(|| self.register(mode, ANY));
        for _ in 0..self.random.between(2, 3) {
            let within = self.outer();
            let term = self.register(mode, within);
            let op = if op == Op::Add && self.random.percent(25) { Op::Sub } else { op };
            let operands = if self.random.percent(75) { [sum, term] } else { [term, sum] };
            sum = self.operation(op, &operands);
        }
        self.accumulate(sum);
    }

    /// Sets a variable, often to an invariant, which its earlier readers must not see.
    fn assignment(&mut self) {
        let ((reg, mode), height) = (self.scalar_variable(), self.random.below(4));
        let within = if self.random.percent(40) { self.outer() } else { ANY };
        let tree = self.expr(mode, height, within);
        if self.random.percent(50) {
            self.accumulate(self.func.reg(reg));
        }
        self.set(reg, tree);
    }

    fn exchange(&mut self) {
        let (first, mode) = self.scalar_variable();
        let Some(second) = self.variable_where(|own| own == mode).filter(|&second| second != first) else { return };
        let (old_first, old_second) = (self.func.reg(first), self.func.reg(second));
        if self.is_wild && self.random.percent(40) {
            let other = if self.random.percent(50) { old_first } else { self.expr(mode, 1, 0) };
            let own = if self.random.percent(50) { old_second } else { self.expr(mode, 1, 0) };
            self.push(InstKind::Parallel([(Dest::Reg(first), own), (Dest::Reg(second), other)].into()));
        } else {
            let saved = self.compute(old_first);
            self.set(first, old_second);
            self.set(second, saved);
        }
    }

    fn partial_write(&mut self) {
        let narrow = self.random.pick(&self.ints);
        let Some(reg) = self.variable_where(|mode| mode.is_int() && mode > narrow) else { return };
        let within = if self.random.percent(60) { self.outer() } else { ANY };
        let src = self.expr(narrow, 1, within);
        self.push(InstKind::Set { dest: Dest::Low(reg), src });
    }

    /// An invariant that clobbers a hard register, which is live before it and set again after it.
    fn clobbering(&mut self) {
        let hard: Vec<Reg> = self.variables.iter().copied().filter(|&reg| self.func[reg].is_hard()).collect();
        if hard.is_empty() {
            return self.assignment();
        }
        let (victim, within) = (self.random.pick(&hard), self.outer());
        let (saved, tree) = (self.compute(self.func.reg(victim)), self.expr(Mode::I32, 2, within));
        let result = self.func.new_reg(Mode::I32);
        let mut inst = Inst::set(result, tree);
        inst.clobbers = self.func.clobber_set(&[victim]);
        self.push(inst);
        self.set(victim, saved);
        self.accumulate(self.func.reg(result));
    }

    /// A value that is often poison, frozen, and used so that only two different values would show.
    fn frozen(&mut self) {
        let (any, large) = (self.register(Mode::I32, 0), self.func.int(Mode::I32, i64::from(i32::MAX) - 3));
        let risky = self.func.flagged(Op::Add, Flags::NSW, any, large);
        let frozen = self.func.unary(Op::Freeze, risky);
        let frozen = self.compute(frozen);
        let other = self.register(Mode::I32, ANY);
        let masked = self.func.binary(Op::Xor, other, frozen);
        let masked = self.compute(masked);
        self.simple_statement();
        let unmasked = self.func.binary(Op::Xor, masked, frozen);
        self.accumulate(unmasked);
    }

    fn two_ways(&mut self, within: usize) {
        let within = if within == ANY { ANY } else { self.outer() };
        let mut condition = self.condition(within);
        if self.is_wild && self.random.percent(15) {
            condition = self.through_flags(condition);
        } else if self.random.percent(15) {
            let (op, other) = (self.random.pick(&[Op::And, Op::Or]), self.condition(ANY));
            condition = self.func.binary(op, condition, other);
        }
        if self.random.percent(45) {
            return self.when(condition, |generator| generator.statements(2));
        }
        let [then, otherwise, join] = [(); 3].map(|()| self.func.new_block());
        self.branch(condition, then, otherwise);
        self.arms(&[then, otherwise], join);
    }

    fn through_flags(&mut self, condition: ExprId) -> ExprId {
        let expr = self.func[condition];
        let Op::Cmp(cond) = expr.op else { return condition };
        let has_patterns = self.target.has_pattern(Op::Compare, Mode::Flags, self.func[expr.operand(0)].mode)
            && self.target.has_pattern(Op::Test(cond), Mode::I32, Mode::Flags);
        if self.target.abi().is_some() || !has_patterns {
            return condition;
        }
        let Some(class) = self.target.class_of(Mode::Flags) else { return condition };
        let Some(name) = self.target.classes()[class].register_names().next() else { return condition };
        let flags = self.func.hard_reg(Mode::Flags, name);
        let comparison = self.func.intern(Expr::new(Op::Compare, Mode::Flags, expr.operands()));
        self.set(flags, comparison);
        self.func.convert(Op::Test(cond), Mode::I32, self.func.reg(flags))
    }

    fn arms(&mut self, arms: &[BlockId], join: BlockId) {
        for (index, &arm) in arms.iter().enumerate() {
            self.block = arm;
            self.scoped(|generator| generator.statements(2));
            let falls_through = arms.len() > 2 && self.random.percent(25);
            self.jump(if falls_through && index + 1 < arms.len() { arms[index + 1] } else { join }, join);
        }
    }

    fn many_ways(&mut self) {
        let within = if self.random.percent(40) { self.outer() } else { ANY };
        let mode = self.random.pick(&self.ints);
        let value = self.register(mode, within);
        let [first, second, third, join] = [(); 4].map(|()| self.func.new_block());
        let exit = self.loops.last().map_or(join, |open| open.exit);
        let choices = [first, second, third, first, second, join, exit];
        let targets: Vec<BlockId> = (0..self.random.pick(&[2, 4, 8])).map(|_| self.random.pick(&choices)).collect();
        if self.random.percent(25) {
            let index = self.func.binary_int(Op::And, value, targets.len() as i64 - 1);
            self.push(InstKind::Table { index, targets: targets.into() });
        } else {
            let (lowest, gap) = (self.random.between(-2, 2), self.random.pick(&[1, 1, 1, 3]));
            let cases = (0..).map(|case| lowest + case * gap).zip(targets).collect();
            self.push(InstKind::Switch(Box::new(Switch::new(value, cases, third))));
        }
        self.arms(&[first, second, third], join);
    }

    /// `break` or `continue`, of any loop around, or `return`.
    fn early_exit(&mut self) {
        let within = if self.random.percent(20) { self.outer() } else { ANY };
        let condition = self.condition(within);
        let from = if self.random.percent(70) { self.depth() - 1 } else { 0 };
        let open = self.random.pick(&self.loops[from..]);
        match self.random.below(8) {
            0..3 => self.leave_if(condition, open.exit),
            3..6 => self.leave_if(condition, open.latch),
            way => self.when(condition, |generator| {
                generator.simple_statement();
                if way == 6 {
                    generator.leave()
                } else {
                    generator.push(Inst::jump(open.exit))
                }
                generator.block = generator.func.new_block();
            }),
        }
    }

    /// Something that only the first trip does.
    pub(super) fn first_trip(&mut self) {
        let Some(&open) = self.loops.last() else { return };
        let is_first = self.func.cmp(Cond::Eq, self.func.reg(open.counter), open.start);
        self.when(is_first, Self::simple_statement);
    }

    /// Runs `fill` only where the guard holds: in a branch, or after an exit.
    pub(super) fn guarded(&mut self, guard: ExprId, fill: impl FnOnce(&mut Self)) {
        let open = match self.loops.last() {
            Some(&open) if self.random.percent(40) => open,
            _ => return self.when(guard, fill),
        };
        let (next, away) = (self.func.new_block(), self.random.pick(&[open.exit, open.latch]));
        self.branch(guard, next, away);
        self.block = next;
        fill(self);
    }

    /// An invariant that is zero now and then.
    pub(super) fn risky_divisor(&mut self, mode: Mode) -> ExprId {
        let within = self.outer();
        let any = self.register(mode, within);
        let masked = self.func.binary_int(Op::And, any, self.random.pick(&[1, 3, 6]));
        if self.random.percent(50) { self.compute(masked) } else { masked }
    }

    pub(super) fn division_by(&mut self, divisor: ExprId) -> ExprId {
        let (dividend, op) = (self.leaf(self.func[divisor].mode, 0), self.random.pick(DIVISIONS));
        self.func.binary(op, dividend, divisor)
    }

    fn guarded_division(&mut self) {
        let mode = self.random.pick(&self.ints);
        let (divisor, cond) = match self.random.percent(50) {
            true => (self.risky_divisor(mode), Cond::Ne),
            false => (self.register(mode, 0), Cond::Gt),
        };
        let (zero, quotient) = (self.func.int(mode, 0), self.division_by(divisor));
        let guard = self.func.cmp(cond, divisor, zero);
        self.guarded(guard, |generator| {
            if generator.random.percent(70) {
                return generator.accumulate(quotient);
            }
            // A test that may fail, and so cannot be made before the loop.
            let condition = generator.func.cmp(Cond::Gt, quotient, zero);
            generator.when(condition, Self::simple_statement);
        });
    }

    /// A branch on an invariant that is poison whenever the branch is not reached.
    fn guarded_poison(&mut self) {
        let (fixed, varying) = (self.register(Mode::I32, 0), self.register(Mode::I32, self.depth()));
        let [large, limit] = [i64::from(i32::MAX) - 3, 4].map(|value| self.func.int(Mode::I32, value));
        let (larger, risky) =
            (self.func.binary(Op::SMax, fixed, varying), self.func.flagged(Op::Add, Flags::NSW, fixed, large));
        let (guard, is_odd) = (self.func.cmp(Cond::Lt, larger, limit), self.func.binary_int(Op::And, risky, 1));
        self.when(guard, |generator| generator.when(is_odd, Self::simple_statement));
    }

    fn set_on_one_path(&mut self) {
        let condition = self.condition(ANY);
        let (condition, reg) = (self.compute(condition), self.func.new_reg(Mode::I32));
        self.when(condition, |generator| {
            let within = generator.outer();
            let tree = generator.expr(Mode::I32, 2, within);
            generator.set(reg, tree);
        });
        self.simple_statement();
        self.when(condition, |generator| generator.accumulate(generator.func.reg(reg)));
    }
}
