//! Short functions round one or two situations that statements picked one by one would hardly ever form: those in
//! which passes have gone wrong, and those that the rarer passes wait for.

mod cells;
mod conventions;
mod cycles;
mod joins;
mod shuffles;
mod speculation;
mod types;

use super::memory::Array;
use super::{Generator, Weighted};
use crate::rtl::{AliasType, Cond, ExprId, Flags, Mem, Mode, Op, Reg, TypeTag};

/// The situation that is being built, with memory that no other statement touches.
struct Scene<'a, 'b> {
    generator: &'a mut Generator<'b>,
    /// An argument whose first bytes can always be read.
    own: ExprId,
    /// An argument of which nothing is known.
    other: ExprId,
    /// Unrelated types.
    tags: [TypeTag; 3],
}

pub(super) fn function(generator: &mut Generator<'_>) {
    generator.declare_scalars();
    generator.declare_memory();
    let [own, other] = ["own", "other"].map(|name| generator.param(generator.pointer, name));
    generator
        .func
        .signature
        .params
        .iter_mut()
        .filter(|param| param.reg == own)
        .for_each(|param| param.dereferenceable = 16);
    generator.declare_variables();
    let root = generator.globals.add_type(AliasType::new("reused", Vec::new()));
    let tags = ["first", "second", "third"].map(|name| {
        let id = generator.globals.add_type(AliasType::new(name, vec![(0, root)]));
        TypeTag { base: id, access: id, offset: 0 }
    });
    let (own, other) = (generator.func.reg(own), generator.func.reg(other));
    let mut scene = Scene { generator, own, other, tags };
    let in_memory: &[Weighted<Scene<'_, '_>>] = &[
        (3, Scene::retyping_loop),
        (2, Scene::loads_before_reuse),
        (2, Scene::guarded_type),
        (5, Scene::index_from_cell),
        (3, Scene::resumed_index),
        (4, Scene::relayed_value),
    ];
    let others: &[Weighted<Scene<'_, '_>>] = &[
        (3, Scene::guarded_member),
        (3, Scene::guarded_detour),
        (2, Scene::null_check),
        (3, Scene::poison_step),
        (2, Scene::extreme_division),
        (3, Scene::idle_cycle),
        (1, Scene::constant_address),
        (5, Scene::shuffles),
        (5, Scene::short_copy),
        (2, Scene::short_comparison),
        (2, Scene::piecewise_copy),
        (4, Scene::reload_after_join),
        (2, Scene::narrow_result),
        (2, Scene::aligned_argument),
        (2, Scene::second_return),
        (2, Scene::placed_data),
        (6, |scene| scene.generator.switch_in_loop()),
        (3, |scene| scene.generator.collected_loop()),
        (4, |scene| scene.generator.idiom()),
    ];
    // Two of the first kind would mostly break each other's type tags.
    if scene.generator.random.percent(75) {
        scene.generator.weighted(in_memory)(&mut scene);
    }
    for _ in 0..scene.generator.random.between(1, 2) {
        scene.generator.weighted(others)(&mut scene);
    }
    if generator.random.percent(70) {
        let bound = generator.extent(Mode::I32);
        generator.simple_loop(
            |_| bound,
            |generator, _| {
                generator.first_trip();
                generator.simple_statement();
            },
        );
    }
    // The late `switch-table` has work only where a switch has been kept for vectors in vain.
    if generator.target.simd_bytes() > 0 && generator.random.percent(60) {
        generator.switch_in_loop();
    }
    generator.finish();
}

impl Generator<'_> {
    /// One of the first three arguments, which are mostly small.
    fn any_argument(&mut self, mode: Mode) -> ExprId {
        let argument = self.random.pick(&self.known[..3]);
        self.converted(argument.tree, mode)
    }
}

impl Scene<'_, '_> {
    /// A pointer that is `offset` bytes into `own` on nearly every run, though no pass can tell.
    fn disguised(&mut self, offset: i64) -> ExprId {
        let usual = self.generator.func.with_offset(self.own, offset);
        self.nearly_always(usual)
    }

    fn nearly_always(&mut self, usual: ExprId) -> ExprId {
        let generator = &mut *self.generator;
        let (any, unlikely) =
            (generator.known[0].tree, generator.func.int(Mode::I32, generator.random.between(100, 100_000)));
        let is_usual = generator.func.cmp(Cond::Ne, any, unlikely);
        let either = generator.func.select(is_usual, usual, self.other);
        generator.compute(either)
    }

    /// Elements of one of the types.
    fn typed(&self, base: ExprId, mode: Mode, which: usize) -> Array {
        Array { base, mode, mem: Mem { type_tag: Some(self.tags[which]), ..Mem::default() }, length: None }
    }

    fn read(&mut self, array: Array) -> ExprId {
        let load = self.generator.func.load(array.mode, array.base, array.mem);
        self.generator.compute(load)
    }

    fn write(&mut self, array: Array, value: ExprId) {
        self.generator.store(array.base, array.mem, value);
    }

    fn at(&mut self, array: Array, index: ExprId) -> Array {
        Array { base: self.generator.element_at(array, index, false), ..array }
    }

    /// A value that is poison on about half of the runs.
    fn poison(&mut self, mode: Mode) -> ExprId {
        let generator = &mut *self.generator;
        let any = generator.any_argument(mode);
        let odd = generator.func.binary_int(Op::And, any, 1);
        let value = if generator.random.percent(50) {
            let (count, one) =
                (generator.func.binary_int(Op::Mul, odd, mode.bits().into()), generator.func.int(mode, 1));
            generator.func.binary(Op::Shl, one, count)
        } else {
            let largest = generator.func.int(mode, mode.signed_max());
            let sum = generator.func.flagged(Op::Add, Flags::NSW, odd, largest);
            generator.func.binary_int(Op::And, sum, 1)
        };
        generator.compute(value)
    }

    /// `i = 0; do fill(i) while (++i < n)`, perhaps behind a test that there is a trip to make.
    fn repeat(&mut self, may_skip: bool, fill: impl FnOnce(&mut Self, ExprId)) {
        let generator = &mut *self.generator;
        let mode = generator.random.pick(&[Mode::I32, generator.pointer]);
        let bound = generator.any_argument(mode);
        let bound = generator.func.binary_int(Op::And, bound, generator.random.pick(&[15, -1]));
        let (bound, zero, one) = (generator.compute(bound), generator.func.int(mode, 0), generator.func.int(mode, 1));
        let (counter, [header, exit]) = (self.variable(zero), [(); 2].map(|()| self.generator.func.new_block()));
        let generator = &mut *self.generator;
        let trip = generator.func.reg(counter);
        let goes_on = generator.func.cmp(Cond::Lt, trip, bound);
        if may_skip && generator.random.percent(50) {
            generator.branch(goes_on, header, exit);
            generator.block = header;
        } else {
            generator.jump(header, header);
        }
        fill(self, trip);
        let generator = &mut *self.generator;
        let next = generator.func.flagged(Op::Add, Flags::NSW, trip, one);
        generator.set(counter, next);
        generator.branch(goes_on, header, exit);
        generator.block = exit;
    }

    /// Runs `fill` under a test of the trip that hardly ever holds.
    fn hardly_ever(&mut self, trip: ExprId, fill: impl FnOnce(&mut Self)) {
        let generator = &mut *self.generator;
        let any = generator.converted(generator.known[1].tree, generator.func[trip].mode);
        let (square, [then, join]) =
            (generator.func.binary(Op::Mul, trip, trip), [(); 2].map(|()| generator.func.new_block()));
        let (mixed, far) =
            (generator.func.binary(Op::Xor, square, any), generator.func.int(generator.func[trip].mode, 1000));
        let is_far = generator.func.cmp(generator.random.pick(&[Cond::Gt, Cond::Gtu]), mixed, far);
        generator.branch(is_far, then, join);
        generator.block = then;
        fill(self);
        self.generator.jump(join, join);
    }

    fn variable(&mut self, first: ExprId) -> Reg {
        let reg = self.generator.func.new_reg(self.generator.func[first].mode);
        self.generator.set(reg, first);
        reg
    }
}
