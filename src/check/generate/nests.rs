//! Functions for the passes on nests: a few nests in a row over matrices that may overlap.
//!
//! Each matrix has a usual pair of loops for its subscripts, so that many nests may be reordered. Now and then a
//! subscript is shifted, reversed or taken from another loop, which gives dependences in every direction, and
//! a row is shorter than the loop that runs along it.

use super::Generator;
use super::memory::Array;
use crate::interp::Value;
use crate::rtl::{Cond, Data, ExprId, Flags, Mem, Mode, Object, Op, Reg};

/// The most trips of the loops at each depth, in some order.
const MOST_TRIPS: [i64; 3] = [19, 9, 4];
/// No subscript is as large as this, and no row is longer.
const SIDE: i64 = 24;
/// A matrix in the pool starts at most so many elements in.
const LARGEST_SHIFT: i64 = 63;

#[derive(Clone, Copy)]
struct Matrix {
    array: Array,
    row_length: ExprId,
    /// Pointers to its rows, through which it is then reached.
    rows: Option<Array>,
    /// The depths of the loops that usually give its row and its column.
    subscripts: [Option<usize>; 2],
}

struct Nests<'a, 'b> {
    generator: &'a mut Generator<'b>,
    element: Mode,
    /// The mode of counters and sizes, and what their arithmetic promises.
    index: Mode,
    flags: Flags,
    /// The trips at each depth, and memory that holds them too.
    sizes: Vec<ExprId>,
    cells: Array,
    matrices: Vec<Matrix>,
    /// Those of the open loops.
    counters: Vec<ExprId>,
    /// The sums that may be read and set here.
    sums: Vec<Reg>,
}

pub(super) fn function(generator: &mut Generator<'_>) {
    for name in ["n", "m", "k"] {
        generator.scalar_param(Mode::I32, name);
    }
    let (result, zero) = (generator.func.named_reg(Mode::I32, "result"), generator.func.int(Mode::I32, 0));
    generator.set(result, zero);
    generator.variables.push(result);
    let is_float = !generator.floats.is_empty() && generator.random.percent(50);
    let element = generator.random.pick(if is_float { &generator.floats } else { &generator.ints });
    let index = generator.random.pick(&[Mode::I32, Mode::I32, generator.pointer]);
    let flags = if generator.random.percent(80) { Flags::NSW } else { Flags::NONE };
    let cells = filled(generator, index, MOST_TRIPS.len() as i64);
    let (sizes, matrices, counters, sums) = Default::default();
    let mut nests = Nests { generator, element, index, flags, sizes, cells, matrices, counters, sums };
    nests.declare();
    let (total, first) = (nests.generator.func.named_reg(element, "total"), nests.generator.constant(element));
    nests.generator.set(total, first);
    nests.generator.variables.push(total);
    let depth = nests.generator.random.pick(&[1, 2, 2, 2, 2, 3, 3]);
    for _ in 0..nests.generator.random.pick(if depth == 1 { &[2, 3][..] } else { &[1, 1, 2] }) {
        nests.counted_loop(depth);
    }
    generator.finish();
}

/// A datum of small numbers.
fn filled(generator: &mut Generator<'_>, mode: Mode, length: i64) -> Array {
    let mut data = Data::zeroed(length as u64 * u64::from(mode.bytes()), 8);
    for _ in 0..length {
        let number = generator.random.between(-40, 40);
        let value = if mode.is_float() { Value::float(mode, number as f64 / 7.0) } else { Value::int(mode, number) };
        data.bytes.extend(&value.bits().unwrap_or_default().to_le_bytes()[..mode.bytes() as usize]);
    }
    let symbol = generator.datum(&format!("a{}", generator.globals.symbols().count()), data);
    let mem = Mem { align: mode.bytes(), object: Object::Symbol(symbol), ..Mem::default() };
    Array { base: generator.func.symbol_address(generator.pointer, symbol), mode, mem, length: None }
}

/// Sizes and matrices.
impl Nests<'_, '_> {
    fn percent(&mut self, chance: usize) -> bool {
        self.generator.random.percent(chance)
    }

    fn number(&mut self, value: i64) -> ExprId {
        self.generator.func.int(self.index, value)
    }

    fn arithmetic(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.generator.func.flagged(op, self.flags, left, right)
    }

    /// A number from 0 to `most` that depends on the arguments, and of which no range is known.
    fn unknown(&mut self, most: i64) -> ExprId {
        let generator = &mut *self.generator;
        let [first, second] = [(); 2].map(|()| generator.known[generator.random.below(3)].tree);
        let spread = generator.func.binary_int(Op::Mul, second, generator.random.between(3, 30));
        let mixed = generator.func.binary(Op::Add, first, spread);
        let mut small = generator.func.binary_int(Op::URem, mixed, most + 1);
        if self.index != Mode::I32 {
            small = generator.func.convert(Op::ZExt, self.index, small);
        }
        let hidden = generator.func.unary(Op::Freeze, small);
        generator.compute(hidden)
    }

    fn declare(&mut self) {
        let turn = self.generator.random.below(MOST_TRIPS.len());
        for depth in 0..MOST_TRIPS.len() {
            let most = MOST_TRIPS[(depth + turn) % MOST_TRIPS.len()];
            let size = if self.percent(10) { self.number(most) } else { self.unknown(most) };
            let address = self.cell(depth);
            self.generator.store(address, self.cells.mem, size);
            self.sizes.push(size);
        }
        let pool = filled(self.generator, self.element, 3 * SIDE * SIDE + LARGEST_SHIFT);
        for place in 0..self.generator.random.between(2, 4) {
            let mut array = pool;
            match self.generator.random.below(10) {
                0..3 => array = filled(self.generator, self.element, SIDE * SIDE),
                3 => {}
                // A pointer that is apart from the others in some runs, and lies on them in the rest.
                _ => {
                    let (is_apart, shift) = (self.unknown(3), self.unknown(LARGEST_SHIFT));
                    let apart = self.number(place % 3 * SIDE * SIDE);
                    let start = self.generator.func.select(is_apart, apart, shift);
                    let address = self.generator.element_at(pool, start, false);
                    let pointer = self.generator.func.unary(Op::Freeze, address);
                    array.base = self.generator.compute(pointer);
                }
            }
            let usual = [
                [Some(0), Some(1)],
                [Some(1), Some(0)],
                [Some(1), Some(0)],
                [Some(2), Some(0)],
                [Some(2), Some(1)],
                [Some(0), Some(2)],
                [None, Some(0)],
                [None, Some(1)],
                [None, None],
                [Some(0), None],
            ];
            let subscripts = self.generator.random.pick(&usual);
            let row_length = match self.generator.random.below(10) {
                0..3 => self.number(SIDE),
                3..5 => self.unknown(SIDE),
                _ => self.sizes[subscripts[1].unwrap_or(0)],
            };
            let rows = if self.percent(12) { Some(self.table_of_rows(array, row_length)) } else { None };
            self.matrices.push(Matrix { array, row_length, rows, subscripts });
        }
    }

    fn cell(&mut self, depth: usize) -> ExprId {
        self.generator.func.with_offset(self.cells.base, depth as i64 * i64::from(self.index.bytes()))
    }

    fn table_of_rows(&mut self, array: Array, row_length: ExprId) -> Array {
        let table = filled(self.generator, self.generator.pointer, SIDE);
        let (first, end) = (self.number(0), self.number(SIDE));
        self.run_loop([first, end], false, |nests, row| {
            let start = nests.arithmetic(Op::Mul, row, row_length);
            let (entry, pointer) =
                (nests.generator.element_at(table, row, false), nests.generator.element_at(array, start, false));
            nests.generator.store(entry, table.mem, pointer);
        });
        table
    }

    fn subscript(&mut self, usual: Option<usize>) -> ExprId {
        let depth = if self.percent(8) { Some(self.generator.random.below(MOST_TRIPS.len())) } else { usual };
        let Some(&counter) = depth.and_then(|depth| self.counters.get(depth)) else { return self.number(0) };
        match self.generator.random.below(40) {
            0 => {
                let last = self.number(SIDE - 1);
                self.arithmetic(Op::Sub, last, counter)
            }
            by @ 1..5 => {
                let by = self.number(by as i64);
                self.arithmetic(Op::Add, counter, by)
            }
            _ => counter,
        }
    }

    fn address(&mut self, matrix: Matrix) -> ExprId {
        let [row, column] = matrix.subscripts.map(|usual| self.subscript(usual));
        let is_unsigned = self.flags == Flags::NONE;
        if let Some(table) = matrix.rows {
            let entry = self.generator.element_at(table, row, is_unsigned);
            let base = self.generator.func.load(table.mode, entry, table.mem);
            return self.generator.element_at(Array { base, ..matrix.array }, column, is_unsigned);
        }
        let start = self.arithmetic(Op::Mul, row, matrix.row_length);
        let index = self.arithmetic(Op::Add, start, column);
        self.generator.element_at(matrix.array, index, is_unsigned)
    }
}

/// Loops and statements.
impl Nests<'_, '_> {
    /// Counts from `first` up to `end`, or down over the same numbers.
    fn run_loop(&mut self, [first, end]: [ExprId; 2], falls: bool, fill: impl FnOnce(&mut Self, ExprId)) {
        let counter = self.generator.func.new_reg(self.index);
        let (value, step) = (self.generator.func.reg(counter), self.number(if falls { -1 } else { 1 }));
        let start = if falls { self.arithmetic(Op::Add, end, step) } else { first };
        let next = self.arithmetic(Op::Add, value, step);
        let generator = &mut *self.generator;
        let goes_on =
            if falls { generator.func.cmp(Cond::Ge, value, first) } else { generator.func.cmp(Cond::Lt, value, end) };
        let [body, exit] = [(); 2].map(|()| generator.func.new_block());
        generator.set(counter, start);
        generator.branch(goes_on, body, exit);
        generator.block = body;
        fill(self, value);
        self.generator.set(counter, next);
        self.generator.branch(goes_on, body, exit);
        self.generator.block = exit;
    }

    /// A loop with this many levels, itself included.
    fn counted_loop(&mut self, levels: usize) {
        let depth = self.counters.len();
        let (mut first, mut end) = (self.number(0), self.sizes[depth]);
        if self.percent(20) {
            let address = self.cell(depth);
            let loaded = self.generator.func.load(self.index, address, self.cells.mem);
            end = self.generator.compute(loaded);
        }
        match self.generator.random.below(20) {
            0..3 if depth > 0 => first = self.near_outer_counter(),
            3..6 if depth > 0 => end = self.near_outer_counter(),
            6 => first = self.number(1),
            _ => {}
        }
        let falls = self.percent(8);
        self.run_loop([first, end], falls, |nests, counter| {
            nests.counters.push(counter);
            let outer_sums = nests.sums.len();
            if levels == 1 {
                (0..nests.generator.random.between(1, 2)).for_each(|_| nests.statement());
            } else {
                nests.around_inner_loops(levels - 1);
            }
            if depth == 0 && nests.percent(15) {
                let total = nests.generator.variables[1];
                let value = nests.combined(nests.generator.func.reg(total));
                nests.generator.set(total, value);
            }
            nests.sums.truncate(outer_sums);
            nests.counters.pop();
        });
    }

    fn near_outer_counter(&mut self) -> ExprId {
        let (counter, one) = (self.generator.random.pick(&self.counters), self.number(1));
        let next = self.arithmetic(Op::Add, counter, one);
        let bound = self.generator.random.pick(&[counter, next]);
        self.generator.compute(bound)
    }

    fn around_inner_loops(&mut self, levels: usize) {
        let has_sum = self.percent(65);
        if has_sum {
            let (sum, first) = (self.generator.func.named_reg(self.element, "sum"), self.operand());
            self.generator.set(sum, first);
            self.sums.push(sum);
        }
        for _ in 0..self.generator.random.pick(&[1, 1, 1, 2]) {
            if self.percent(15) {
                self.statement();
            }
            self.counted_loop(levels);
        }
        if let Some(&sum) = self.sums.last().filter(|_| has_sum) {
            let (matrix, value) = (self.written(), self.combined(self.generator.func.reg(sum)));
            let address = self.address(matrix);
            self.generator.store(address, matrix.array.mem, value);
        }
    }

    /// Most stores go to one matrix, so that most of the others are only read.
    fn written(&mut self) -> Matrix {
        if self.percent(75) { self.matrices[0] } else { self.generator.random.pick(&self.matrices) }
    }

    fn operand(&mut self) -> ExprId {
        match self.generator.random.below(12) {
            0 => self.generator.constant(self.element),
            1 if !self.sums.is_empty() => self.generator.func.reg(self.generator.random.pick(&self.sums)),
            2 => {
                let counter = self.generator.random.pick(&self.counters);
                self.generator.converted(counter, self.element)
            }
            choice => {
                let matrix = self.generator.random.pick(&self.matrices[usize::from(choice > 3)..]);
                let address = self.address(matrix);
                self.generator.func.load(self.element, address, matrix.array.mem)
            }
        }
    }

    /// An operation on a value and another, whose order and number of runs both show in its result.
    fn combined(&mut self, value: ExprId) -> ExprId {
        let (other, is_float) = (self.operand(), self.element.is_float());
        let func = &mut self.generator.func;
        match self.generator.random.below(4) {
            0 => {
                let is_less = func.cmp(if is_float { Cond::FLt } else { Cond::Lt }, other, value);
                func.select(is_less, other, value)
            }
            1 => func.binary(if is_float { Op::FSub } else { Op::Sub }, other, value),
            2 if !is_float => {
                let thrice = func.binary_int(Op::Mul, value, 3);
                func.binary(Op::Xor, thrice, other)
            }
            _ => func.binary(if is_float { Op::FAdd } else { Op::Add }, value, other),
        }
    }

    /// A test of the data, or for the edge of a matrix.
    fn condition(&mut self) -> ExprId {
        if self.percent(50) {
            let (counter, zero) = (self.counters[self.counters.len() - 1], self.number(0));
            return self.generator.func.cmp(self.generator.random.pick(&[Cond::Eq, Cond::Ne]), counter, zero);
        }
        let (left, right) = (self.operand(), self.operand());
        self.generator.func.cmp(if self.element.is_float() { Cond::FGt } else { Cond::Gt }, left, right)
    }

    fn statement(&mut self) {
        if self.percent(22) {
            let condition = self.condition();
            let [then, join] = [(); 2].map(|()| self.generator.func.new_block());
            self.generator.branch(condition, then, join);
            self.generator.block = then;
            self.statement();
            return self.generator.jump(join, join);
        }
        if !self.sums.is_empty() && self.percent(70) {
            let sum = self.generator.random.pick(&self.sums);
            let value = self.combined(self.generator.func.reg(sum));
            return self.generator.set(sum, value);
        }
        let matrix = self.written();
        let address = self.address(matrix);
        let old = if self.percent(50) {
            self.generator.func.load(self.element, address, matrix.array.mem)
        } else {
            self.operand()
        };
        let value = self.combined(old);
        self.generator.store(address, matrix.array.mem, value);
    }
}
