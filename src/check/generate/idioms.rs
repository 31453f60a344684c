//! Loops that C programs often have and that statements picked one by one would seldom form.

use super::expr::ANY;
use super::memory::Array;
use super::{Generator, Known, OpenLoop};
use crate::rtl::{Cond, Data, ExprId, Flags, Mem, Mode, Op};

impl Generator<'_> {
    /// `for (i = 0; i < bound; i++)`, with the bound worked out anew on each trip.
    pub(super) fn simple_loop(
        &mut self,
        bound: impl FnOnce(&mut Self) -> ExprId,
        fill: impl FnOnce(&mut Self, ExprId),
    ) {
        let (counter, start) = (self.func.named_reg(Mode::I32, "at"), self.func.int(Mode::I32, 0));
        let [header, body, latch, exit] = [(); 4].map(|()| self.func.new_block());
        let (value, one) = (self.func.reg(counter), self.func.int(Mode::I32, 1));
        self.set(counter, start);
        self.jump(header, header);
        self.func[header].hints.must_progress = true;
        let bound = bound(self);
        let goes_on = self.func.cmp(Cond::Lt, value, bound);
        self.branch(goes_on, body, exit);
        self.block = body;
        self.body(OpenLoop { exit, latch, counter, start }, true, |generator| {
            fill(generator, value);
            if generator.random.percent(30) {
                generator.statement();
            }
        });
        let next = self.func.flagged(Op::Add, Flags::NSW, value, one);
        self.set(counter, next);
        self.jump(header, exit);
    }

    pub(super) fn long_array(&mut self, writable: bool) -> Array {
        let array = self.random.pick(&self.arrays[..4]);
        if writable && array.mem.read_only { self.arrays[0] } else { array }
    }

    /// `if (test) out[kept++] = ...`: a counter that only some trips step, and that may wrap if narrow.
    pub(super) fn filter_loop(&mut self) {
        let (out, bound) = (self.long_array(true), self.extent(Mode::I32));
        let mode = if self.ints.contains(&Mode::I8) && self.random.percent(15) { Mode::I8 } else { Mode::I32 };
        let first = self.random.pick(if mode == Mode::I8 { &[0, 124, 252] } else { &[0, 0, -3] });
        let (kept, first) = (self.func.named_reg(mode, "kept"), self.func.int(mode, first));
        let flags = if mode == Mode::I32 && self.random.percent(90) { Flags::NSW } else { Flags::NONE };
        self.set(kept, first);
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                let (element, limit) = (generator.load(false, Mode::I32, ANY), generator.leaf(Mode::I32, 0));
                let condition = generator.func.cmp(generator.random.pick(&Cond::ALL[..10]), element, limit);
                generator.when(condition, |generator| {
                    let (index, unsigned) =
                        (generator.func.reg(kept), mode == Mode::I8 && generator.random.percent(60));
                    let (address, value) =
                        (generator.element_at(out, index, unsigned), generator.converted(counter, out.mode));
                    generator.store(address, out.mem, value);
                    let (op, step) =
                        generator.random.pick(&[(Op::Add, 1), (Op::Add, 1), (Op::Add, 2), (Op::Add, -1), (Op::Sub, 1)]);
                    let step = generator.func.int(mode, if mode == Mode::I8 { 1 } else { step });
                    let next = generator.func.flagged(op, flags, index, step);
                    generator.set(kept, next);
                    generator.known.push(Known { tree: index, varies_at: generator.depth(), is_index: false });
                    if generator.random.percent(30) {
                        let wide = generator.converted(index, generator.pointer);
                        generator.accumulate(wide);
                    }
                });
            },
        );
        self.accumulate(self.func.reg(kept));
    }

    /// `b[i] = a[i - 1] op a[i] ...`, where `b` may be `a`, so that one trip reads what another did.
    pub(super) fn stencil_loop(&mut self) {
        let (from, bound) = (self.long_array(false), self.extent(Mode::I32));
        let to = if !from.mem.read_only && self.random.percent(50) { from } else { self.long_array(true) };
        let neighbour = |generator: &mut Self, array: Array, counter: ExprId, distance: i64| {
            let distance = generator.func.int(Mode::I32, distance);
            let index = generator.func.flagged(Op::Add, Flags::NSW, counter, distance);
            generator.element_at(array, index, false)
        };
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                let mut sum = generator.leaf(from.mode, ANY);
                let lowest = generator.random.between(-2, 0);
                for distance in lowest..=lowest + generator.random.between(0, 2) {
                    let address = neighbour(generator, from, counter, distance);
                    let load = generator.func.load(from.mode, address, from.mem);
                    let combined = generator.combined(sum, load);
                    sum = generator.compute(combined);
                }
                if generator.random.percent(25) {
                    return generator.accumulate(sum);
                }
                let distance = generator.random.pick(&[0, 0, 1, -1]);
                let (address, value) = (neighbour(generator, to, counter, distance), generator.converted(sum, to.mode));
                generator.store(address, to.mem, value);
            },
        );
    }

    /// Several statements over neighbouring elements, some of which wait for the trip before, as distribution needs.
    pub(super) fn mixed_loop(&mut self) {
        let bound = self.extent(Mode::I32);
        let near = |generator: &mut Self, array: Array, counter: ExprId| {
            let distance = generator.func.int(Mode::I32, generator.random.pick(&[0, 0, 0, 1, -1, -2]));
            let index = generator.func.flagged(Op::Add, Flags::NSW, counter, distance);
            generator.element_at(array, index, false)
        };
        let statement = |generator: &mut Self, counter: ExprId| {
            let (from, to) = (generator.long_array(false), generator.long_array(true));
            let address = near(generator, from, counter);
            let load = generator.func.load(from.mode, address, from.mem);
            let mut value = generator.compute(load);
            for _ in 0..generator.random.between(0, 8) {
                let other = generator.leaf(from.mode, 0);
                let combined = generator.combined(value, other);
                value = generator.compute(combined);
            }
            if generator.random.percent(20) {
                return generator.accumulate(value);
            }
            let (address, value) = (near(generator, to, counter), generator.converted(value, to.mode));
            generator.store(address, to.mem, value);
        };
        self.simple_loop(
            |_| bound,
            |generator, counter| {
                for _ in 0..generator.random.between(2, 3) {
                    if generator.random.percent(15) {
                        let condition = generator.condition(0);
                        generator.when(condition, |generator| statement(generator, counter));
                    } else {
                        statement(generator, counter);
                    }
                }
            },
        );
    }

    /// `for (i = 0; i < image->width; i++) image->pixels[i] = ...`, where the pixels may lie on the width.
    pub(super) fn image_loop(&mut self) {
        const WIDTH: i64 = 8;
        const PIXELS: i64 = 64;
        let image = self.datum("image", Data::zeroed(72, 8));
        let image = self.func.symbol_address(self.pointer, image);
        let [width, pixels] = [WIDTH, PIXELS].map(|offset| self.func.with_offset(image, offset));
        let mode = if self.ints.contains(&Mode::I8) { Mode::I8 } else { Mode::I32 };
        let (condition, extent) = (self.condition(0), self.extent(Mode::I32));
        let own = self.func.with_offset(image, self.random.pick(&[0, 4, WIDTH]));
        let base = self.func.select(condition, own, self.arrays[0].base);
        self.store(pixels, Mem::default(), base);
        let extent = self.func.binary_int(Op::And, extent, 15);
        self.store(width, Mem::default(), extent);
        if self.random.percent(60) {
            // Keeps those stores from being forwarded to the loop.
            self.update_cell();
        }
        let bound = self.func.named_reg(Mode::I32, "width");
        self.simple_loop(
            |generator| {
                let load = generator.func.load(Mode::I32, width, Mem::default());
                generator.set(bound, load);
                generator.func.reg(bound)
            },
            |generator, counter| {
                if generator.random.percent(50) {
                    generator.accumulate(generator.func.reg(bound));
                }
                let base = generator.func.load(generator.pointer, pixels, Mem::default());
                let array = Array { base: generator.compute(base), mode, mem: Mem::default(), length: None };
                let (address, any) = (generator.element_at(array, counter, false), generator.register(mode, ANY));
                // Only the low byte of the width can become other than zero, so the loop stays short.
                let (place, zero) = (generator.func.binary_int(Op::And, counter, 3), generator.func.int(mode, 0));
                let small = generator.func.binary_int(Op::And, any, 7);
                let value = generator.func.select(place, zero, small);
                generator.store(address, array.mem, value);
            },
        );
    }

    /// `sum += (float) i * x`.
    pub(super) fn float_of_counter(&mut self) {
        let depth = self.depth();
        let counter = self.find(|known, expr| known.varies_at == depth && expr.mode.is_int() && expr.is_leaf());
        let (Some(counter), false) = (counter, self.floats.is_empty()) else { return };
        let mode = self.random.pick(&self.floats);
        let (float, factor) = (self.converted(counter, mode), self.leaf(mode, 0));
        let (product, array) = (self.func.binary(Op::FMul, float, factor), self.long_array(true));
        if array.mode == mode { self.store(array.base, array.mem, product) } else { self.accumulate(product) }
    }

    /// A store that a later one makes dead, unless something in between reads it.
    pub(super) fn overwritten_store(&mut self) {
        let cell = self.place(true, true);
        let first = self.leaf(cell.mode, ANY);
        self.store(cell.base, cell.mem, first);
        if self.random.percent(60) {
            self.statement();
        }
        let second = self.leaf(cell.mode, ANY);
        self.store(cell.base, cell.mem, second);
    }
}
