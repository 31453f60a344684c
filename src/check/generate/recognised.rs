//! Code for the passes that recognise idioms, and near misses of it.

use super::Generator;
use super::expr::ANY;
use super::memory::Array;
use crate::rtl::{BlockId, Cond, ExprId, Flags, InstKind, Mem, Mode, Op, Reg, Switch};

impl Generator<'_> {
    pub(super) fn idiom(&mut self) {
        let has_bytes = usize::from(self.ints.contains(&Mode::I8));
        let idioms: [super::Weighted<Self>; 9] = [
            (3, Self::place_of_best),
            (1, Self::block_sum),
            (1, Self::relax_row),
            (4, Self::fill_or_copy),
            (4, Self::bit_loop),
            (2 * has_bytes, Self::word_from_bytes),
            (2 * has_bytes, Self::bytes_from_word),
            (3, Self::picking_switch),
            (3, Self::state_machine),
        ];
        if self.random.percent(30) {
            let bound = self.func.int(Mode::I32, 3);
            self.simple_loop(|_| bound, |generator, _| generator.choose(&idioms));
        } else {
            self.choose(&idioms);
        }
    }

    pub(super) fn fresh(&mut self, first: ExprId) -> Reg {
        let reg = self.func.new_reg(self.func[first].mode);
        self.set(reg, first);
        reg
    }

    fn step(&mut self, reg: Reg, op: Op, by: i64) {
        let next = self.func.binary_int(op, self.func.reg(reg), by);
        self.set(reg, next);
    }

    /// `while (test) body` or `do body while (test)`.
    pub(super) fn bare_loop(&mut self, is_top_tested: bool, test: ExprId, body: impl FnOnce(&mut Self)) {
        let [header, exit] = [(); 2].map(|()| self.func.new_block());
        self.func[header].hints.must_progress = self.random.percent(70);
        self.jump(header, header);
        if is_top_tested {
            let inside = self.func.new_block();
            self.branch(test, inside, exit);
            self.block = inside;
            body(self);
            self.jump(header, exit);
        } else {
            body(self);
            self.branch(test, header, exit);
            self.block = exit;
        }
    }

    pub(super) fn array_to_write(&mut self) -> Array {
        let array = self.random.pick(&self.arrays[..4]);
        if array.mem.read_only { self.arrays[0] } else { array }
    }

    /// One or two statements such as `a[i] = 0` or `a[2*i + 1] = b[2*i]`, up or down.
    fn fill_or_copy(&mut self) {
        let (extent, zero) = (self.extent(Mode::I32), self.func.int(Mode::I32, 0));
        let (is_rising, fields) = (self.random.percent(65), self.random.pick(&[1, 1, 1, 2]));
        let counter = self.fresh(if is_rising { zero } else { extent });
        let index = self.func.reg(counter);
        let test =
            if is_rising { self.func.cmp(Cond::Lt, index, extent) } else { self.func.cmp(Cond::Gt, index, zero) };
        let flags = self.random.pick(&[Flags::NSW, Flags::NSW, Flags::NONE]);
        let element = move |generator: &mut Self, array: Array, distance: i64| {
            let [fields, distance] = [fields, distance].map(|number| generator.func.int(Mode::I32, number));
            let scaled = generator.func.flagged(Op::Mul, flags, index, fields);
            let index = generator.func.flagged(Op::Add, flags, scaled, distance);
            generator.element_at(array, index, false)
        };
        let statement = move |generator: &mut Self| {
            let (to, other) = (generator.array_to_write(), generator.random.pick(&generator.arrays[..4]));
            let from = if other.mode == to.mode { other } else { to };
            let (is_copy, distance) = (generator.random.percent(55), generator.random.pick(&[0, 1, -1, 2, -3, 40]));
            let bits = generator.random.pick(&[0, 0, u64::MAX, 0x2020_2020_2020_2020, 1]);
            let mut value = generator.func.constant(to.mode, bits);
            if generator.random.percent(30) {
                let any = generator.register(to.mode, ANY);
                value = generator.compute(any);
            }
            for field in 0..if generator.random.percent(90) { fields } else { 1 } {
                if is_copy {
                    let address = element(generator, from, field + distance);
                    value = generator.func.load(to.mode, address, from.mem);
                }
                let address = element(generator, to, field);
                generator.store(address, to.mem, value);
            }
        };
        self.bare_loop(true, test, |generator| {
            (0..generator.random.pick(&[1, 1, 1, 2])).for_each(|_| statement(generator));
            let step = generator.func.int(Mode::I32, if is_rising { 1 } else { -1 });
            let next = generator.func.flagged(Op::Add, Flags::NSW, index, step);
            generator.set(counter, next);
        });
        self.accumulate(index);
        self.accumulate_load();
    }

    /// A loop that shifts or clears the bits of a word until a test of them fails.
    fn bit_loop(&mut self) {
        let mode = self.random.pick(&self.ints);
        let (width, any, shape) = (i64::from(mode.bits()), self.register(mode, ANY), self.random.below(9));
        let spread = self.func.binary_int(Op::Mul, any, self.random.pick(&[1, 1, 0x0123_4567_89ab_cdef, -16]));
        let (zero, one) = (self.func.int(mode, 0), self.func.int(mode, 1));
        // The loop must end, so a run of zeros needs a one, and a bound must be in reach.
        let first = match shape {
            3 | 7 => self.func.binary_int(Op::Or, spread, 1 << (width - 2)),
            4 => self.func.binary_int(Op::Or, spread, 2),
            6 => self.func.binary_int(Op::LShr, spread, 3),
            _ => spread,
        };
        let given = self.compute(first);
        let start = self.leaf(Mode::I32, 0);
        let (word, count, tally) =
            (self.fresh(if matches!(shape, 6 | 7) { one } else { given }), self.fresh(start), self.fresh(zero));
        let (value, stride) = (self.func.reg(word), self.random.pick(&[1, 1, 1, 3, 4, 7]));
        let (low, masked) = (self.func.binary_int(Op::And, value, 1), self.func.binary(Op::And, value, given));
        let limit = self.func.int(mode, self.random.pick(&[0, 1, 2, 15, 16]));
        let order = self.random.pick(&[Cond::Gt, Cond::Ge, Cond::Gtu]);
        let (cond, left, right, op, by) = match shape {
            0 => (Cond::Ne, value, zero, self.random.pick(&[Op::LShr, Op::LShr, Op::Shl]), stride),
            1 if order == Cond::Gtu => (order, value, limit, Op::LShr, stride),
            1 => (
                if limit == zero { Cond::Gt } else { order },
                value,
                limit,
                self.random.pick(&[Op::LShr, Op::AShr]),
                stride,
            ),
            2 => (Cond::Ne, low, zero, Op::LShr, 1),
            3 => (Cond::Eq, low, zero, self.random.pick(&[Op::LShr, Op::AShr]), 1),
            4 => (self.random.pick(&[Cond::Ge, Cond::Lt]), value, zero, Op::Shl, 1),
            5 => (Cond::Ne, value, zero, Op::And, 0),
            6 => (self.random.pick(&[Cond::Lt, Cond::Le, Cond::Ltu, Cond::Leu]), value, given, Op::Shl, 1),
            7 => (Cond::Eq, masked, zero, Op::Shl, 1),
            _ => {
                let trips = self.extent(Mode::I32);
                let end = self.func.binary(Op::Add, start, trips);
                (Cond::Lt, self.func.reg(count), self.compute(end), self.random.pick(&[Op::LShr, Op::AShr]), 1)
            }
        };
        let (test, is_top_tested) = (self.func.cmp(cond, left, right), self.random.percent(60));
        let tallies = self.random.pick(&[None, None, Some(Op::Add), Some(Op::Xor)]).or((shape == 8).then_some(Op::Add));
        self.bare_loop(is_top_tested, test, |generator| {
            if let Some(op) = tallies {
                let sum = generator.func.binary(op, generator.func.reg(tally), low);
                generator.set(tally, sum);
            }
            let by = if op == Op::And {
                generator.func.binary_int(Op::Add, value, -1)
            } else {
                generator.func.int(mode, by)
            };
            let next = generator.func.binary(op, value, by);
            generator.set(word, next);
            let op = if shape != 8 && generator.random.percent(15) { Op::Xor } else { Op::Add };
            generator.step(count, op, if shape == 8 { 1 } else { stride });
        });
        for reg in [count, tally, word] {
            self.accumulate(self.func.reg(reg));
        }
    }

    /// The addresses of some bytes of an array, with the shift of each. Now and then one is out of place.
    fn byte_places(&mut self, array: Array, mode: Mode) -> Vec<(ExprId, Mem, i64)> {
        let count = self.random.pick(&[2, 2, 3, 4, 4, 8]).min(i64::from(mode.bytes()));
        let (is_reversed, start) = (self.random.percent(50), self.random.pick(&[0, 0, 1, 8]));
        let lowest = self.random.between(0, i64::from(mode.bytes()) - count);
        let mut places = Vec::new();
        for index in 0..count {
            let offset = start + if self.random.percent(4) { index + 1 } else { index };
            let mem =
                Mem { align: 1 << (offset | i64::from(array.mem.align)).trailing_zeros(), type_tag: None, ..array.mem };
            let shift = lowest + if is_reversed { count - 1 - index } else { index };
            let place = self.random.below(places.len() + 1);
            places.insert(place, (self.func.with_offset(array.base, offset), mem, 8 * shift));
        }
        places
    }

    fn word_from_bytes(&mut self) {
        let (array, mode) = (self.random.pick(&self.arrays[..4]), self.random.pick(&self.ints));
        let (mut word, register) = (self.func.int(mode, 0), self.register(mode, ANY));
        let is_swap = self.random.percent(20);
        for (address, mem, shift) in self.byte_places(array, mode) {
            let offset = self.func.split_offset(address).1.rem_euclid(mode.bytes().into());
            let shifted = self.func.binary_int(Op::LShr, register, 8 * offset);
            let byte = match is_swap {
                true => self.converted(shifted, Mode::I8),
                false => self.func.load(Mode::I8, address, mem),
            };
            let extension = if self.random.percent(95) { Op::ZExt } else { Op::SExt };
            let wide = if mode == Mode::I8 { byte } else { self.func.convert(extension, mode, byte) };
            let placed = self.func.binary_int(Op::Shl, wide, shift);
            let joined = self.func.binary(self.random.pick(&[Op::Or, Op::Or, Op::Add, Op::Xor]), word, placed);
            word = self.compute(joined);
            if self.random.percent(8) {
                self.simple_statement();
            }
        }
        self.accumulate(word);
    }

    fn bytes_from_word(&mut self) {
        let (array, mode) = (self.array_to_write(), self.random.pick(&self.ints));
        let any = self.register(mode, ANY);
        let word = self.compute(any);
        for (address, mem, shift) in self.byte_places(array, mode) {
            let shifted = self.func.binary_int(self.random.pick(&[Op::LShr, Op::LShr, Op::AShr]), word, shift);
            let byte = self.converted(shifted, Mode::I8);
            self.store(address, mem, byte);
            if self.random.percent(8) {
                self.simple_statement();
            }
        }
    }

    /// A switch on `value` with a new block for each of these cases, and one more for the default.
    fn switch_on(&mut self, value: ExprId, cases: &[i64]) -> Vec<BlockId> {
        let arms: Vec<BlockId> = (0..=cases.len()).map(|_| self.func.new_block()).collect();
        let shares = self.random.pick(&[usize::MAX, usize::MAX, 2]);
        let cases =
            cases.iter().enumerate().map(|(place, &case)| (self.func[value].mode.wrap(case), arms[place % shares]));
        let switch = Switch::new(value, cases.collect(), arms[arms.len() - 1]);
        self.push(InstKind::Switch(Box::new(switch)));
        arms
    }

    fn picking_switch(&mut self) {
        let (mode, (_, picked)) = (self.random.pick(&self.ints), self.scalar_variable());
        let any = self.register(mode, ANY);
        let masked = self.func.binary_int(Op::And, any, self.random.pick(&[-1, -1, 3, 15]));
        let (value, mut case) = (self.compute(masked), self.random.pick(&[-1, -1, 0, -4, 124]));
        let widest_gap = self.random.pick(&[1, 1, 3, 12]);
        let mut next_case = |generator: &mut Self| {
            case += generator.random.between(1, widest_gap);
            case
        };
        let cases: Vec<i64> = (0..self.random.between(3, 9)).map(|_| next_case(self)).collect();
        let (first, base) = (self.leaf(picked, ANY), self.register(picked, ANY));
        let (result, base, join, kind) =
            (self.fresh(first), self.compute(base), self.func.new_block(), self.random.below(5));
        let arms = self.switch_on(value, &cases);
        for (place, &arm) in arms.iter().enumerate() {
            self.block = arm;
            let constant = match kind {
                0 if picked.is_int() => self.func.int(picked, 3 * cases.get(place).unwrap_or(&0) - 7),
                1 if picked.is_int() => self.func.int(picked, self.random.between(0, 1)),
                _ => self.constant(picked),
            };
            let value = if kind == 2 && picked.is_int() { self.func.binary(Op::Add, base, constant) } else { constant };
            match self.random.below(if place == cases.len() { 4 } else { 30 }) {
                0 => self.scoped(Self::simple_statement),
                1 => {}
                _ => self.set(result, value),
            }
            self.jump(join, join);
        }
        self.accumulate(self.func.reg(result));
    }

    /// A short switch that picks constants, in a loop that may or may not run in vectors.
    pub(super) fn switch_in_loop(&mut self) {
        let bound = self.extent(Mode::I32);
        self.simple_loop(
            |_| bound,
            |generator, _| {
                // Only in narrow modes would vectors beat a table.
                let mode = generator.random.pick(&[Mode::I8, Mode::I16, Mode::I32]);
                let (value, join) = (generator.load(false, mode, ANY), generator.func.new_block());
                let (result, count) = (generator.func.new_reg(mode), generator.random.between(3, 4));
                for arm in generator.switch_on(value, &(1..=count).collect::<Vec<_>>()) {
                    generator.block = arm;
                    let constant = generator.constant(mode);
                    generator.set(result, constant);
                    generator.jump(join, join);
                }
                generator.accumulate(generator.func.reg(result));
                if generator.random.percent(60) {
                    generator.simple_statement();
                }
            },
        );
    }

    /// A loop whose switch mostly sets its own next value.
    fn state_machine(&mut self) {
        let (states, bound) = (self.random.between(2, 4), self.extent(Mode::I32));
        let first = self.leaf(Mode::I32, 0);
        let state = self.fresh(first);
        let arm = |generator: &mut Self, counter: ExprId| {
            let [one, other] = [(); 2].map(|()| generator.func.int(Mode::I32, generator.random.between(0, states)));
            let (bit, own) = (generator.func.binary_int(Op::And, counter, 2), generator.func.reg(state));
            let condition = if generator.random.percent(50) { bit } else { generator.condition(ANY) };
            let next = match generator.random.below(12) {
                0 => generator.func.binary_int(Op::And, counter, 3),
                1 => generator.func.binary_int(Op::Add, own, 1),
                2..6 => generator.func.select(condition, one, generator.random.pick(&[own, other])),
                _ => one,
            };
            generator.simple_statement();
            if generator.random.percent(25) {
                generator.when(condition, |generator| generator.set(state, next));
            } else {
                generator.set(state, next);
            }
        };
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                let (join, cases) = (generator.func.new_block(), (0..states).collect::<Vec<_>>());
                for block in generator.switch_on(generator.func.reg(state), &cases) {
                    generator.block = block;
                    generator.scoped(|generator| arm(generator, counter));
                    generator.jump(join, join);
                }
            },
        );
        self.accumulate(self.func.reg(state));
    }
}
