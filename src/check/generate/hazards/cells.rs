//! Indexes and values that a loop loads from a cell which does change, though a test for overlap would like it not to.

use super::Scene;
use crate::check::generate::memory::Array;
use crate::rtl::{Cond, ExprId, Mode, Op};

/// Where the array starts, after the cells.
const ARRAY: i64 = 64;
/// The index of an element that no counter alone gets to.
const FAR: i64 = 40;

/// Both ends of `to[i] = *from + 1`, where `from` is `to[FAR]`.
#[derive(Clone, Copy)]
struct Map {
    to: Array,
    from: Array,
}

impl Scene<'_, '_> {
    /// Two pointers to one cell.
    fn aliased_cell(&mut self, offset: i64, mode: Mode, which: usize) -> [Array; 2] {
        [(); 2].map(|()| {
            let base = self.disguised(offset);
            self.typed(base, mode, which)
        })
    }

    fn map(&mut self) -> Map {
        let (to, from) = (self.disguised(ARRAY), self.disguised(ARRAY + 4 * FAR));
        Map { to: self.typed(to, Mode::I32, 1), from: self.typed(from, Mode::I32, 1) }
    }

    /// `shift` gives what is added to the index. Overlap is tested in the order of the accesses, so that varies.
    fn map_element(&mut self, map: Map, trip: ExprId, shift: impl FnOnce(&mut Self) -> ExprId) {
        let early = self.generator.random.percent(60).then(|| self.read(map.from));
        let (shift, trip) = (shift(self), self.generator.converted(trip, Mode::I64));
        let (index, old) =
            (self.generator.func.binary(Op::Add, trip, shift), early.unwrap_or_else(|| self.read(map.from)));
        let (element, new) = (self.at(map.to, index), self.generator.func.binary_int(Op::Add, old, 1));
        self.write(element, new);
    }

    /// A distance by which an early trip's element is moved onto `from`.
    fn onto_source(&mut self) -> ExprId {
        self.generator.func.int(Mode::I64, FAR - self.generator.random.between(0, 2))
    }

    /// The same cell, by an address that is no linear function of the trip, and has no small range.
    fn erratic(&mut self, cell: Array, trip: ExprId) -> Array {
        let square = self.generator.func.binary(Op::Mul, trip, trip);
        let zero = self.generator.func.binary_int(Op::And, square, -4096);
        self.at(cell, zero)
    }

    /// Reads a cell before and after adding to it, and returns the difference.
    fn observed_step(&mut self, [cell, alias]: [Array; 2], step: ExprId, trip: ExprId) -> ExprId {
        let before = self.read(cell);
        let alias = if self.generator.random.percent(75) { self.erratic(alias, trip) } else { alias };
        let raised = self.generator.func.binary(Op::Add, before, step);
        self.write(alias, raised);
        let after = self.read(cell);
        self.generator.func.binary(Op::Sub, after, before)
    }

    /// An index that depends on a cell which the same trip has just written.
    pub(super) fn index_from_cell(&mut self) {
        let (cells @ [cell, alias], map, distance) =
            (self.aliased_cell(0, Mode::I64, 0), self.map(), self.onto_source());
        let cancels = self.generator.random.percent(50);
        if !cancels {
            let stale = self.poison(Mode::I64);
            self.write(alias, stale);
        }
        self.repeat(true, |scene, trip| {
            scene.map_element(map, trip, |scene| {
                if cancels {
                    return scene.observed_step(cells, distance, trip);
                }
                scene.write(alias, distance);
                scene.read(cell)
            });
        });
    }

    /// An index that an earlier loop has read from a cell, which has changed since.
    pub(super) fn resumed_index(&mut self) {
        let ([cell, alias], map, distance) = (self.aliased_cell(0, Mode::I64, 0), self.map(), self.onto_source());
        let (log, start) = (self.disguised(1024), self.generator.func.new_reg(Mode::I64));
        self.write(alias, distance);
        self.repeat(false, |scene, trip| {
            let trip = if scene.generator.random.percent(50) {
                scene.generator.func.binary_int(Op::And, trip, 7)
            } else {
                trip
            };
            let (value, entry) = (scene.read(cell), scene.at(Array { base: log, ..cell }, trip));
            scene.generator.set(start, value);
            scene.write(entry, value);
        });
        let later = self.generator.func.int(Mode::I64, self.generator.random.pick(&[0, FAR + 1]));
        self.write(cell, later);
        self.repeat(true, |scene, trip| scene.map_element(map, trip, |scene| scene.generator.func.reg(start)));
    }

    /// A value that each trip loads for the next. The first may be poison, or the loop may write its cell after all.
    pub(super) fn relayed_value(&mut self) {
        // With a type of its own, what is stored to the cell does not keep the map from being versioned.
        let which = self.generator.random.pick(&[1, 2, 2]);
        let ([cell, alias], map) = (self.aliased_cell(16, Mode::I32, which), self.map());
        let (steps, is_rewritten) = (self.aliased_cell(0, Mode::I64, 0), self.generator.random.percent(50));
        let [five, seven, zero] = [5, 7, 0].map(|value| self.generator.func.int(Mode::I32, value));
        let first = if is_rewritten { five } else { self.poison(Mode::I32) };
        self.write(alias, first);
        let (first, done) = (self.read(cell), self.generator.func.new_block());
        let relay = self.variable(first);
        if is_rewritten {
            let is_empty = self.generator.func.cmp(Cond::Le, first, zero);
            self.generator.leave_if(is_empty, done);
        } else {
            self.write(alias, seven);
        }
        self.repeat(false, |scene, trip| {
            let mut value = scene.generator.func.reg(relay);
            if is_rewritten {
                let distance = scene.generator.func.int(Mode::I64, scene.generator.random.pick(&[4, 8, -4]));
                let step = scene.observed_step(steps, distance, trip);
                let func = &mut scene.generator.func;
                let moved = func.binary(Op::Add, cell.base, step);
                let back = func.binary(Op::Sub, moved, distance);
                scene.write(Array { base: back, ..cell }, seven);
                let fixed = scene.read(map.from);
                value = scene.generator.func.binary(Op::Add, value, fixed);
            }
            let element = scene.at(map.to, trip);
            scene.write(element, value);
            let next = scene.read(cell);
            scene.generator.set(relay, next);
        });
        self.generator.jump(done, done);
    }
}
