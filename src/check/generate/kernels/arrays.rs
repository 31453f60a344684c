//! The arrays of a kernel, and statements whose interest is in their addresses.

use super::{Kernel, resized};
use crate::check::generate::expr::ANY;
use crate::check::generate::memory::Array;
use crate::interp::Value;
use crate::rtl::{Data, ExprId, Flags, Mem, Mode, Object, Op};

/// An array whose index moves by `stride` elements on each trip.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    array: Array,
    stride: i64,
}

/// Arrays.
impl Kernel<'_, '_> {
    /// A datum of so many elements: any bits, values at the limits, or small ones that often tie.
    fn filled(&mut self, mode: Mode, length: i64, is_written: bool) -> Array {
        let generator = &mut *self.generator;
        let mut data = Data::zeroed(length as u64 * u64::from(mode.bytes()), 8);
        let style = generator.random.below(3);
        for _ in 0..length {
            let random = &mut generator.random;
            let value = match style {
                0 if mode.is_int() => Value::from_bits(mode, random.bits()),
                1 if mode.is_int() && random.percent(70) => Value::int(mode, random.extreme_int(mode)),
                1 if mode.is_float() => Value::float(mode, random.pick(&[0.0, -0.0, 1.0, -1.0])),
                _ => random.value(mode, generator.is_wild),
            };
            data.bytes.extend(&value.bits().unwrap_or_default().to_le_bytes()[..mode.bytes() as usize]);
        }
        data.constant = !is_written;
        let symbol = generator.datum(&format!("a{}", generator.globals.symbols().count()), data);
        let mem = Mem { align: mode.bytes(), object: Object::Symbol(symbol), ..Mem::default() };
        Array { base: generator.func.symbol_address(generator.pointer, symbol), mode, mem, length: None }
    }

    fn argument(&mut self, mode: Mode) -> Array {
        Array { base: self.generator.random.pick(&self.pointers), mode, mem: Mem::default(), length: None }
    }

    /// A new array, of which each trip may touch the element at its index and `reach` more.
    pub(super) fn array(&mut self, mode: Mode, stride: i64, reach: i64, is_written: bool) -> Walk {
        if self.generator.random.percent(15) {
            return Walk { array: self.argument(mode), stride };
        }
        let mut array = self.filled(mode, stride.abs() * (self.most - 1) + reach + 1, is_written);
        if self.generator.random.percent(80) {
            // The trips that are not made have their elements at the start.
            let (most, pointer) = (self.most, self.generator.pointer);
            let count = resized(self.generator, self.count, Op::SExt, pointer);
            let func = &mut self.generator.func;
            let most = func.int(pointer, most);
            let unmade = func.binary(Op::Sub, most, count);
            let unused = func.binary_int(Op::Mul, unmade, stride.abs() * i64::from(mode.bytes()));
            let base = func.binary(Op::Add, array.base, unused);
            let base = self.before_loop(base);
            array.base = self.generator.func.reg(base);
        }
        Walk { array, stride }
    }

    fn any_array(&mut self, mode: Mode, is_written: bool) -> Walk {
        let is_strided = self.generator.nesting == 0 && self.generator.random.percent(15);
        let stride = self.generator.random.pick(if is_strided { &[2, 3, 4, 5, -2] } else { &[1, 1, 1, 1, -1] });
        self.array(mode, stride, 0, is_written)
    }

    /// The address of the element that is `offset` after this trip's.
    fn address(&mut self, Walk { array, stride }: Walk, offset: i64) -> ExprId {
        let generator = &mut *self.generator;
        let mode = generator.func[self.trip].mode;
        let flags = if generator.random.percent(85) { Flags::NSW } else { Flags::NONE };
        let mut index = self.trip;
        if stride < 0 {
            let last = generator.func.binary_int(Op::Add, self.count, -1);
            index = generator.func.flagged(Op::Sub, flags, last, index);
        }
        if stride.abs() != 1 {
            let stride = generator.func.int(mode, stride.abs());
            index = generator.func.flagged(Op::Mul, flags, index, stride);
        }
        let address = generator.element_at(array, index, false);
        generator.func.with_offset(address, offset * i64::from(array.mode.bytes()))
    }

    pub(super) fn element_of(&mut self, walk: Walk, offset: i64) -> ExprId {
        let address = self.address(walk, offset);
        let load = self.generator.func.load(walk.array.mode, address, walk.array.mem);
        self.generator.compute(load)
    }

    fn set_element(&mut self, walk: Walk, offset: i64, value: ExprId) {
        let address = self.address(walk, offset);
        self.generator.store(address, walk.array.mem, value);
    }

    /// This trip's element of a new array.
    pub(super) fn load(&mut self, mode: Mode) -> ExprId {
        let walk = self.any_array(mode, false);
        self.element_of(walk, 0)
    }

    pub(super) fn store(&mut self, value: ExprId) {
        let walk = self.any_array(self.generator.func[value].mode, true);
        self.set_element(walk, 0, value);
    }
}

/// Statements.
impl Kernel<'_, '_> {
    /// `if (c) a[i] = x; else a[i] = y;`, where an arm may also read `a[i]`, or leave it alone.
    pub(super) fn store_either_way(&mut self) {
        let mode = self.element();
        let walk = self.any_array(mode, true);
        self.branch(|kernel, _| {
            if kernel.generator.random.percent(30) {
                let old = kernel.element_of(walk, 0);
                kernel.share(old);
            }
            if kernel.generator.random.percent(90) {
                let value = kernel.value(mode);
                kernel.set_element(walk, 0, value);
            }
        });
    }

    /// Loads and stores in one array, some elements apart, or as far as an argument says.
    pub(super) fn at_a_distance(&mut self) {
        const OFFSETS: [i64; 10] = [0, 0, 0, 1, 2, 3, 4, 8, 16, 17];
        const MOST_BYTES: i64 = 31;
        let (mode, stride) = (self.element(), self.generator.random.pick(&[1, 1, 1, -1, 2]));
        let near = self.array(mode, stride, OFFSETS[OFFSETS.len() - 1] + MOST_BYTES, true);
        let mut far = near;
        if self.generator.random.percent(50) {
            // Integers may overlap in part.
            let unit = if mode.is_int() && self.generator.random.percent(30) { 1 } else { i64::from(mode.bytes()) };
            let (generator, pointer) = (&mut *self.generator, near.array.base);
            let any = generator.register(generator.pointer, 0);
            let steps = generator.func.binary_int(Op::And, any, MOST_BYTES);
            let bytes = generator.func.binary_int(Op::Mul, steps, unit);
            let base = generator.func.binary(Op::Add, pointer, bytes);
            let base = self.before_loop(base);
            (far.array.base, far.array.mem.align) = (self.generator.func.reg(base), 1);
        }
        for _ in 0..self.generator.random.pick(&[1, 1, 2]) {
            let random = &mut self.generator.random;
            let [from, to] = [(); 2].map(|()| (random.pick(&[near, far]), random.pick(&OFFSETS)));
            let (old, other) = (self.element_of(from.0, from.1), self.generator.leaf(mode, ANY));
            let new = self.generator.combined(old, other);
            self.set_element(to.0, to.1, new);
        }
    }

    /// Reads some fields of an array of structures, and writes those of that array or another, in any order.
    pub(super) fn fields(&mut self) {
        let (mode, count) = (self.element(), self.generator.random.between(2, 4));
        let (is_in_place, first) = (self.generator.random.percent(30), self.generator.random.between(0, count - 1));
        let read = self.generator.random.between(1, count);
        let from = self.array(mode, count, if is_in_place { count } else { read } - 1, is_in_place);
        for field in 0..read {
            if field == read - 1 || self.generator.random.percent(80) {
                let loaded = self.element_of(from, field);
                self.share(loaded);
            }
        }
        if self.generator.random.percent(40) {
            return self.map();
        }
        let to = if is_in_place { from } else { self.array(mode, count, count - 1, true) };
        for field in 0..count {
            let value = self.generator.expr(mode, 1, ANY);
            self.set_element(to, (first + field) % count, value);
            if is_in_place && self.generator.random.percent(20) {
                let field = self.generator.random.between(0, count - 1);
                let again = self.element_of(from, field);
                self.share(again);
            }
        }
    }

    /// `table[x & 15]`, read or now and then written.
    pub(super) fn look_up(&mut self) {
        const ENTRIES: i64 = 16;
        let (mode, is_written) = (self.element(), self.generator.random.percent(25));
        let (table, index_mode) =
            (self.filled(mode, ENTRIES, is_written), self.generator.random.pick(&self.generator.ints));
        let any = self.value(index_mode);
        let generator = &mut *self.generator;
        let (index, is_unsigned) = (generator.func.binary_int(Op::And, any, ENTRIES - 1), generator.random.percent(50));
        let address = generator.element_at(table, index, is_unsigned);
        if is_written {
            let value = generator.register(mode, ANY);
            return generator.store(address, table.mem, value);
        }
        let entry = generator.func.load(mode, address, table.mem);
        self.share(entry);
        self.map();
    }

    /// Runs of like stores in code that has no loop.
    pub(super) fn like_stores_once(&mut self) {
        (self.most, self.count) = (1, self.generator.func.int(self.generator.func[self.trip].mode, 1));
        self.trip = self.generator.func.int(self.generator.func[self.trip].mode, 0);
        for _ in 0..self.generator.random.between(1, 2) {
            let count = self.generator.random.pick(&[2, 3, 4, 4, 5, 8, 8, 16]);
            self.like_stores(count);
        }
    }

    pub(super) fn like_stores_each_trip(&mut self) {
        let count = self.generator.random.pick(&[2, 4, 4, 8]);
        self.like_stores(count);
    }

    /// `to[k] = from[k] op ...` for `count` neighbours, where `to` may lie on `from`.
    fn like_stores(&mut self, count: i64) {
        const MOST_SHIFT: i64 = 2;
        let mode = self.element();
        let overlaps = self.generator.random.percent(40);
        let to = self.array(mode, count, count - 1 + if overlaps { MOST_SHIFT } else { 0 }, true);
        let from = if overlaps { to } else { self.array(mode, count, count - 1, false) };
        let second = self.array(mode, count, count - 1, false);
        let random = &mut self.generator.random;
        let [to_shift, from_shift] = [(); 2].map(|()| if overlaps { random.between(0, MOST_SHIFT) } else { 0 });
        let ops: &[Op] = if mode.is_float() {
            &[Op::FAdd, Op::FSub, Op::FMul]
        } else {
            &[Op::Add, Op::Sub, Op::Mul, Op::Xor, Op::SMin]
        };
        let (op, shape, loads_come_first) = (random.pick(ops), random.below(5), random.percent(50));
        let (turn, is_reversed) = (random.pick(&[0, 0, 0, 1]), random.percent(15));
        let shared = self.generator.register(mode, ANY);
        let mut waiting = Vec::new();
        for place in (0..count).map(|place| (place + turn) % count) {
            let left = self.element_of(from, from_shift + if is_reversed { count - 1 - place } else { place });
            let op = if self.generator.random.percent(4) { self.generator.random.pick(ops) } else { op };
            let right = match shape {
                0 => None,
                1 => Some(shared),
                2 => Some(self.generator.constant(mode)),
                _ => Some(self.element_of(second, place)),
            };
            let value = right.map_or(left, |right| self.generator.operation(op, &[left, right]));
            let value =
                if self.generator.random.percent(10) { self.share(value) } else { self.generator.compute(value) };
            waiting.push((to_shift + place, value));
            if !loads_come_first {
                waiting.drain(..).for_each(|(offset, value)| self.set_element(to, offset, value));
            }
        }
        waiting.into_iter().for_each(|(offset, value)| self.set_element(to, offset, value));
    }
}
