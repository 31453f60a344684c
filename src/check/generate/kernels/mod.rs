//! Functions for the vectorisers: one loop over arrays, a search, or runs of like stores.
//!
//! A loop makes any count from none to three vectors, and most arrays end with the last element that it
//! touches, so that a vector which goes too far is an error.

mod arithmetic;
mod arrays;
mod carried;

use super::expr::ANY;
use super::{Generator, Known, Weighted};
use crate::rtl::{BlockId, Cond, ExprId, Flags, Inst, Mode, Op, Reg, VectorHint};

/// The arguments of a run are seldom above this, so every array has room for so many trips.
const LARGEST_ARGUMENT: i64 = 21;

/// The loop that is being filled.
struct Kernel<'a, 'b> {
    generator: &'a mut Generator<'b>,
    /// Takes what must be computed before the loop.
    preheader: BlockId,
    /// How many trips it makes, and the most that this can be.
    count: ExprId,
    most: i64,
    /// The number of the trip, in the mode of `count`.
    trip: ExprId,
    /// Two arguments, which may point into one buffer.
    pointers: [ExprId; 2],
}

pub(super) fn function(generator: &mut Generator<'_>) {
    let narrow = generator.random.pick(&generator.ints);
    for (name, mode) in [("n", Mode::I32), ("m", Mode::I32), ("c", narrow)] {
        generator.scalar_param(mode, name);
    }
    let pointers = ["p", "q"].map(|name| generator.param(generator.pointer, name));
    let pointers = pointers.map(|reg| generator.func.reg(reg));
    let (result, zero) = (generator.func.named_reg(Mode::I32, "result"), generator.func.int(Mode::I32, 0));
    generator.set(result, zero);
    generator.variables.push(result);
    generator.is_wild = generator.random.percent(40);

    let width = generator.random.pick(&[2, 4, 4, 4, 8, 8, 16, 16, 32]);
    let most = 3 * width + 1;
    let (count, preheader) = (trip_count(generator, most), generator.block);
    let counter = generator.func.named_reg(generator.func[count].mode, "i");
    let (trip, zero) = (generator.func.reg(counter), generator.func.int(generator.func[count].mode, 0));
    generator.set(counter, zero);
    let start = generator.func.new_block();
    generator.jump(start, start);

    let hint = if generator.random.percent(70) { VectorHint::Width(width as u32) } else { VectorHint::None };
    let mut kernel = Kernel { generator, preheader, count, most: most.max(LARGEST_ARGUMENT), trip, pointers };
    match kernel.generator.random.below(10) {
        0 => kernel.like_stores_once(),
        1 => kernel.counted_loop(counter, hint, |kernel, exit| kernel.search(exit)),
        _ => kernel.counted_loop(counter, hint, |kernel, _| kernel.statements()),
    }
    generator.finish();
}

/// A constant, an argument, or a mix of two arguments that is at most `most`.
fn trip_count(generator: &mut Generator<'_>, most: i64) -> ExprId {
    let (n, m) = (generator.known[0].tree, generator.known[1].tree);
    let count = match generator.random.below(10) {
        0 => generator.func.int(Mode::I32, generator.random.between(0, most)),
        1 | 2 if most <= LARGEST_ARGUMENT => n,
        _ => {
            let spread = generator.func.binary_int(Op::Mul, m, 11);
            let mixed = generator.func.binary(Op::Add, n, spread);
            generator.func.binary_int(Op::URem, mixed, most + 1)
        }
    };
    let mode = generator.random.pick(&[Mode::I32, generator.pointer]);
    let count = resized(generator, count, Op::SExt, mode);
    generator.compute(count)
}

/// An integer in another mode, extended by `extension` if that is wider.
fn resized(generator: &mut Generator<'_>, value: ExprId, extension: Op, mode: Mode) -> ExprId {
    let from = generator.func[value].mode;
    if from == mode {
        value
    } else {
        generator.func.convert(if from < mode { extension } else { Op::Trunc }, mode, value)
    }
}

impl Kernel<'_, '_> {
    /// Tests at the top or at the bottom. `fill` is given the block after the loop.
    fn counted_loop(&mut self, counter: Reg, hint: VectorHint, fill: fn(&mut Self, BlockId)) {
        let generator = &mut *self.generator;
        let [body, exit] = [(); 2].map(|()| generator.func.new_block());
        let (goes_on, tests_at_top) =
            (generator.func.cmp(Cond::Lt, self.trip, self.count), generator.random.percent(30));
        let header = if tests_at_top { generator.block } else { body };
        generator.func[header].hints.vectorize = hint;
        generator.branch(goes_on, body, exit);
        generator.block = body;
        if generator.random.percent(25) {
            self.share(self.trip);
        }
        fill(self, exit);

        let generator = &mut *self.generator;
        let one = generator.func.int(generator.func[self.trip].mode, 1);
        let next = generator.func.flagged(Op::Add, Flags::NSW, self.trip, one);
        generator.set(counter, next);
        if tests_at_top {
            generator.push(Inst::jump(header));
        } else {
            generator.branch(goes_on, header, exit);
        }
        generator.block = exit;
    }

    fn statements(&mut self) {
        for _ in 0..self.generator.random.between(1, 2) {
            let mode = self.element();
            let loaded = self.load(mode);
            self.share(loaded);
        }
        for _ in 0..self.generator.random.pick(&[1, 1, 2, 2, 3]) {
            self.statement();
        }
    }

    fn statement(&mut self) {
        let outermost = usize::from(self.generator.nesting == 0);
        let choices: &[Weighted<Self>] = &[
            (8, Self::map),
            (8, Self::reduction),
            (if self.generator.nesting < 2 { 6 } else { 0 }, Self::two_ways),
            (2, Self::store_either_way),
            (2, Self::last_match),
            (outermost * 5, Self::best_and_place),
            (outermost * 3, Self::previous_value),
            (outermost * 2, Self::second_counter),
            (outermost, Self::recurrence),
            (outermost * 4, Self::at_a_distance),
            (outermost * 4, Self::fields),
            (outermost * 2, Self::look_up),
            (outermost, Self::like_stores_each_trip),
        ];
        self.generator.weighted(choices)(self);
    }

    /// Makes a value of this trip one that later expressions may read.
    fn share(&mut self, value: ExprId) -> ExprId {
        let tree = self.generator.compute(value);
        self.generator.known.push(Known { tree, varies_at: 1, is_index: false });
        tree
    }

    /// A register that is set before the loop.
    fn before_loop(&mut self, first: ExprId) -> Reg {
        let func = &mut self.generator.func;
        let reg = func.new_reg(func[first].mode);
        func.push_before_terminator(self.preheader, Inst::set(reg, first));
        reg
    }

    fn element(&mut self) -> Mode {
        let generator = &mut *self.generator;
        let is_float = !generator.floats.is_empty() && generator.random.percent(25);
        generator.random.pick(if is_float { &generator.floats } else { &generator.ints })
    }

    /// A test of something that changes from trip to trip.
    fn condition(&mut self) -> ExprId {
        if self.generator.random.percent(25) {
            return self.generator.condition(ANY);
        }
        let left = self.varying();
        self.compared(left)
    }

    fn compared(&mut self, left: ExprId) -> ExprId {
        let generator = &mut *self.generator;
        let mode = generator.func[left].mode;
        let cond = generator.random.pick(if mode.is_float() { &Cond::ALL[10..] } else { &Cond::ALL[..10] });
        let right = if generator.random.percent(50) { generator.constant(mode) } else { generator.leaf(mode, ANY) };
        generator.func.cmp(cond, left, right)
    }

    fn varying(&mut self) -> ExprId {
        self.generator.find(|known, expr| known.varies_at == 1 && expr.is_leaf()).unwrap_or(self.trip)
    }

    fn map(&mut self) {
        let mode = self.element();
        let value = self.value(mode);
        self.store(value);
    }

    /// Ends the current block with a branch, and fills each arm. They meet again afterwards.
    fn branch(&mut self, mut fill: impl FnMut(&mut Self, usize)) {
        let condition = self.condition();
        let [then, otherwise, join] = [(); 3].map(|()| self.generator.func.new_block());
        self.generator.branch(condition, then, otherwise);
        self.generator.nesting += 1;
        for (way, arm) in [then, otherwise].into_iter().enumerate() {
            let known = self.generator.known.len();
            self.generator.block = arm;
            fill(self, way);
            self.generator.known.truncate(known);
            self.generator.jump(join, join);
        }
        self.generator.nesting -= 1;
    }

    /// Arms that have statements of their own, or that each give one register a value.
    fn two_ways(&mut self) {
        if self.generator.random.percent(60) {
            let arms = self.generator.random.pick(&[1, 1, 2]);
            return self.branch(|kernel, way| {
                if way < arms {
                    kernel.statement();
                }
            });
        }
        let mode = self.element();
        let merged = self.generator.func.new_reg(mode);
        self.branch(|kernel, _| {
            let value = kernel.value(mode);
            kernel.generator.set(merged, value);
        });
        let merged = self.share(self.generator.func.reg(merged));
        self.store(merged);
    }

    /// Leaves at an element that passes some tests, and shows at which.
    fn search(&mut self, exit: BlockId) {
        let mode = self.element();
        for _ in 0..self.generator.random.pick(&[1, 1, 2]) {
            let array = self.array(mode, 1, 0, false);
            let loaded = self.element_of(array, 0);
            self.share(loaded);
        }
        for _ in 0..self.generator.random.pick(&[1, 1, 2]) {
            let mut found = self.condition();
            if self.generator.random.percent(70) {
                // Two tests at once let more trips pass.
                let (other, zero) = (self.condition(), self.generator.func.int(Mode::I32, 0));
                let func = &mut self.generator.func;
                let both = [func.binary(Op::And, found, other), func.select(found, other, zero)];
                found = self.generator.random.pick(&both);
            }
            self.generator.leave_if(found, exit);
        }
        self.generator.variables.extend(self.generator.func.as_reg(self.trip));
    }
}
