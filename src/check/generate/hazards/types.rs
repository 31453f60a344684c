//! Memory whose type changes. A tag promises only that a load never reads what a store of another type wrote, so
//! such a store may still follow a load or a store, and a load that never runs promises nothing.

use super::Scene;
use crate::check::generate::memory::Array;
use crate::rtl::{Data, ExprId, Mode, Op};

impl Scene<'_, '_> {
    /// The same bytes as each of two types. If they `may_be_declared`, they are often a datum, which keeps the second.
    fn two_views(&mut self, may_be_declared: bool) -> [Array; 2] {
        let is_declared = may_be_declared && self.generator.random.percent(50);
        let base = if is_declared { self.new_datum(Data::zeroed(256, 8)).1 } else { self.own };
        let random = &mut self.generator.random;
        let (integer, float) = random.pick(&[(Mode::I32, Mode::F32), (Mode::I64, Mode::F64)]);
        let (second, alias) = (random.pick(&[integer, float]), self.nearly_always(base));
        [self.typed(base, integer, 0), self.typed(alias, second, 1)]
    }

    fn write_trip(&mut self, array: Array, trip: ExprId) {
        let value = self.generator.func.binary_int(Op::Add, trip, self.generator.random.between(1, 99));
        let value = self.generator.converted(value, array.mode);
        self.write(array, value);
    }

    /// A cell that a loop writes on every trip or hardly ever, before or after an array that lies on it.
    pub(super) fn retyping_loop(&mut self) {
        let is_rare = self.generator.random.percent(50);
        let [cell, array] = self.two_views(is_rare);
        if is_rare || self.generator.random.percent(30) {
            let first = self.generator.constant(cell.mode);
            let mem = self.generator.random.pick(&[cell.mem, array.mem, Default::default()]);
            self.write(Array { mem, ..cell }, first);
        }
        self.repeat(!is_rare, |scene, trip| {
            let mask = scene.generator.random.pick(if is_rare { &[1, -1] } else { &[1, 3] });
            let index = scene.generator.func.binary_int(Op::And, trip, mask);
            let (element, is_cell_first) = (scene.at(array, index), scene.generator.random.percent(70));
            for is_cell in [is_cell_first, !is_cell_first] {
                match (is_cell, is_rare) {
                    (true, true) => scene.hardly_ever(trip, |scene| scene.write_trip(cell, trip)),
                    (true, false) => scene.write_trip(cell, trip),
                    (false, _) => scene.write_trip(element, trip),
                }
            }
        });
    }

    /// More values than there are registers, whose memory is given to another type before they are used.
    pub(super) fn loads_before_reuse(&mut self) {
        let [keys, reused] = self.two_views(false);
        let mut loaded = Vec::new();
        for index in 0..self.generator.random.pick(&[8, 16, 16, 32]) {
            let address = self.generator.func.with_offset(keys.base, index * i64::from(keys.mode.bytes()));
            loaded.push(self.read(Array { base: address, ..keys }));
        }
        self.repeat(true, |scene, trip| {
            let element = scene.at(reused, trip);
            scene.write_trip(element, trip);
        });
        let sum = self.variable(loaded[0]);
        self.repeat(true, |scene, trip| {
            // This keeps their address in a register.
            let element = scene.at(Array { mem: Default::default(), ..keys }, trip);
            loaded.push(scene.read(element));
            for key in loaded {
                let func = &mut scene.generator.func;
                let mixed = func.binary(Op::Xor, func.reg(sum), key);
                let mixed = func.binary_int(Op::Mul, mixed, 3);
                scene.generator.set(sum, mixed);
            }
        });
        self.generator.accumulate(self.generator.func.reg(sum));
    }

    /// Loops that would read a cell as one type, between stores and loads of the type that it has.
    pub(super) fn guarded_type(&mut self) {
        let [wrong, alias] = self.two_views(true);
        for _ in 0..self.generator.random.between(2, 3) {
            let value = self.generator.constant(alias.mode);
            self.write(alias, value);
            self.repeat(false, |scene, trip| {
                scene.hardly_ever(trip, |scene| {
                    let value = scene.read(wrong);
                    scene.generator.accumulate(value);
                });
            });
        }
        let value = self.read(Array { base: wrong.base, ..alias });
        self.write(Array { base: self.other, ..alias }, value);
    }
}
