//! Random loops, all of which end.

use super::expr::ANY;
use super::memory::Array;
use super::{Generator, Known, OpenLoop};
use crate::rtl::{
    BlockId, Cond, ExprId, Flags, Inst, InstKind, Linkage, Mode, Op, Reg, Symbol, SymbolKind, UnrollHint,
};

/// `for (counter = start; counter cond bound; counter += step)`.
#[derive(Clone, Copy)]
struct Count {
    start: ExprId,
    bound: ExprId,
    step: ExprId,
    cond: Cond,
    flags: Flags,
    /// Whether the counter stays small enough to index an array.
    is_index: bool,
    /// The array whose elements the counter points to.
    walks: Option<Array>,
}

impl Generator<'_> {
    pub(super) fn any_loop(&mut self) {
        let wild = usize::from(self.is_wild);
        self.choose(&[
            (12, Self::upward_loop),
            (3, Self::downward_loop),
            (3, Self::pointer_walk),
            (1, Self::filter_loop),
            (11, Self::stencil_loop),
            (2, Self::mixed_loop),
            (1, Self::shifting_loop),
            (1, Self::search_loop),
            (2, Self::best_loop),
            (7, Self::hoisting_loop),
            (4 * usize::from(self.depth() == 0), Self::image_loop),
            (1 + wild * 7, Self::loop_near_limit),
            (wild * 3, Self::tangle),
            (wild * 2, Self::halving_loop),
        ]);
    }

    /// A number of trips, mostly below 22; in an inner loop, fewer.
    pub(super) fn extent(&mut self, mode: Mode) -> ExprId {
        if self.random.percent(25) {
            return self
                .func
                .int(mode, self.random.pick(&[0, 1, 2, 3, 4, 4, 5, 8, 9, 16, 33][..11 - 2 * self.depth().min(3)]));
        }
        let small = self.find(|known, expr| known.is_index && expr.mode == Mode::I32);
        let mut extent = small.unwrap_or_else(|| self.func.int(Mode::I32, 6));
        if self.depth() > 1 || self.random.percent(if self.depth() == 0 { 15 } else { 40 }) {
            extent = self.func.binary_int(Op::And, extent, if self.depth() > 1 { 3 } else { 7 });
        }
        if mode != Mode::I32 {
            extent = self.func.convert(if mode < Mode::I32 { Op::Trunc } else { Op::SExt }, mode, extent);
        }
        if self.func[extent].is_leaf() { extent } else { self.compute(extent) }
    }

    fn counter_mode(&mut self) -> Mode {
        if self.random.percent(75) { Mode::I32 } else { self.random.pick(&self.ints) }
    }

    fn count(&mut self, start: ExprId, cond: Cond, bound: ExprId, step: i64) -> Count {
        let flags = if self.random.percent(80) { Flags::NSW } else { Flags::NONE };
        Count {
            start,
            bound,
            step: self.func.int(self.func[start].mode, step),
            cond,
            flags,
            is_index: true,
            walks: None,
        }
    }

    fn upward_loop(&mut self) {
        let mode = self.counter_mode();
        let first = self.random.pick(&[0, 0, 0, 0, 1, 2, -1]);
        let start = if self.random.percent(15) { self.extent(mode) } else { self.func.int(mode, first) };
        let (bound, step) = (self.extent(mode), self.random.pick(&[1, 1, 1, 1, 1, 2, 3, 4]));
        let cond = self.random.pick(&[Cond::Lt, Cond::Lt, Cond::Lt, Cond::Le]);
        let mut count = self.count(start, cond, bound, step);
        if self.random.percent(8) {
            let extra = self.extent(mode);
            let extra = self.func.binary_int(Op::And, extra, 3);
            let step = self.func.binary_int(Op::Add, extra, 1);
            count.step = self.compute(step);
        } else if self.random.percent(20) {
            // Tests that work only once the start is known to be below the bound.
            count.cond = if step == 1 { Cond::Ne } else { cond };
            if self.func.as_int(start).is_some_and(|start| start >= 0) && self.random.percent(50) {
                (count.cond, count.flags) = (Cond::Ltu, count.flags | Flags::NUW);
            }
            let guard = self.func.cmp(Cond::Lt, start, bound);
            return self.when(guard, |generator| generator.counted(count));
        }
        self.counted(count);
    }

    fn downward_loop(&mut self) {
        let mode = self.counter_mode();
        let (start, bound) = (self.extent(mode), self.func.int(mode, self.random.pick(&[0, 0, 0, 1, -1])));
        let (cond, step) = (self.random.pick(&[Cond::Gt, Cond::Ge]), self.random.pick(&[-1, -1, -1, -2, -3]));
        let count = self.count(start, cond, bound, step);
        self.counted(count);
    }

    fn pointer_walk(&mut self) {
        let array = self.random.pick(&self.arrays[..4]);
        let length = self.extent(Mode::I32);
        let length = self.func.binary_int(Op::And, length, 15);
        let end = self.element_at(array, length, false);
        let (end, size) = (self.compute(end), i64::from(array.mode.bytes()));
        let count = match self.random.below(4) {
            0 => self.count(end, Cond::Gtu, array.base, -size),
            1 => self.count(array.base, Cond::Ltu, end, size),
            _ => self.count(array.base, Cond::Ne, end, size),
        };
        self.counted(Count { flags: Flags::NONE, is_index: false, walks: Some(array), ..count });
    }

    /// A few trips that end at, or wrap past, a limit of the counter's mode.
    fn loop_near_limit(&mut self) {
        let mode = self.random.pick(&self.ints);
        let (size, upward) = (self.random.pick(&[1, 1, 1, 2, 3, 4, 7]), self.random.percent(60));
        let step = if upward { size } else { -size };
        let (signed, inclusive) = (self.random.percent(50), self.random.percent(30));
        let (limit, cond) = match (signed, upward) {
            (true, true) => (mode.signed_max(), if inclusive { Cond::Le } else { Cond::Lt }),
            (true, false) => (mode.signed_min(), if inclusive { Cond::Ge } else { Cond::Gt }),
            (false, true) => (-1, if inclusive { Cond::Leu } else { Cond::Ltu }),
            (false, false) => (0, if inclusive { Cond::Geu } else { Cond::Gtu }),
        };
        let wraps = self.random.percent(45);
        // The last bound from which one more step cannot wrap; or else one just past the limit.
        let margin = if wraps { -self.random.between(0, 4) * size } else { size - 1 + i64::from(inclusive) };
        let mut bound = self.func.int(mode, limit.wrapping_sub(margin * step.signum()));
        if self.random.percent(60) {
            let slack = self.extent(mode);
            let slack = self.func.binary_int(Op::And, slack, 3);
            let moved = self.func.binary(if upward { Op::Sub } else { Op::Add }, bound, slack);
            bound = self.compute(moved);
        }
        let trips = self.extent(mode);
        let trips = self.func.binary_int(Op::And, trips, 7);
        let distance = self.func.binary_int(Op::Mul, trips, step);
        let mut start = self.func.binary(Op::Sub, bound, distance);
        if !wraps && self.depth() == 0 && self.random.percent(25) {
            // From the far end, so that `bound - start` overflows.
            let huge = (mode.mask() >> self.random.between(3, 5)) as i64 * step.signum();
            bound = self.func.binary_int(Op::Sub, bound, huge);
            (start, bound) = (self.func.int(mode, limit.wrapping_add(step.signum())), self.compute(bound));
            let count = self.count(start, cond, bound, huge);
            return self.counted(Count { flags: Flags::NONE, is_index: false, ..count });
        }
        start = self.compute(start);
        let count = self.count(start, if wraps { Cond::Ne } else { cond }, bound, step);
        let promise = if signed {
            Flags::NSW
        } else if upward {
            Flags::NUW
        } else {
            Flags::NONE
        };
        let flags = if !wraps && self.random.percent(50) { promise } else { Flags::NONE };
        self.counted(Count { flags, is_index: mode == Mode::I8, ..count });
    }

    fn counted(&mut self, count: Count) {
        let mode = self.func[count.start].mode;
        let counter = self.func.named_reg(mode, ["i", "j", "l"].get(self.depth()).unwrap_or(&"h"));
        let [header, latch, exit] = [(); 3].map(|()| self.func.new_block());
        let value = self.func.reg(counter);
        let goes_on = self.func.cmp(count.cond, value, count.bound);
        let tests_first = self.random.percent(60);
        self.set(counter, count.start);
        // A byte that starts at its bound comes round to it again, after the most trips possible.
        let comes_round = mode == Mode::I8 && count.cond == Cond::Ne && self.depth() == 0;
        let first_trip_is_safe = comes_round || count.is_index && mode > Mode::I8 && count.cond.is_signed();
        let carried = self.carried_values(mode, count.start);
        if tests_first || first_trip_is_safe && self.random.percent(40) {
            self.jump(header, header);
        } else {
            self.branch(goes_on, header, exit);
            self.block = header;
        }
        self.add_hints(header);
        if tests_first {
            let body = self.func.new_block();
            self.branch(goes_on, body, exit);
            self.block = body;
        }
        let next = self.func.flagged(Op::Add, count.flags, value, count.step);
        let close = |generator: &mut Self| {
            let next = generator.compute(next);
            let tests_copy = generator.func.cmp(count.cond, next, count.bound);
            generator.set(counter, next);
            match tests_first {
                true => generator.push(Inst::jump(header)),
                false if generator.random.percent(50) => generator.branch(tests_copy, header, exit),
                false => generator.branch(goes_on, header, exit),
            }
        };
        self.body(OpenLoop { exit, latch, counter, start: count.start }, count.is_index, |generator| {
            generator.arrays.extend(count.walks.map(|array| Array { base: value, length: Some(1), ..array }));
            generator.use_carried(carried, count);
            if generator.is_wild && generator.random.percent(25) {
                // A second back edge.
                let condition = generator.condition(ANY);
                generator.when(condition, |generator| {
                    close(generator);
                    generator.block = generator.func.new_block();
                });
                generator.simple_statement();
            }
        });
        close(self);
        self.block = exit;
        carried.last.into_iter().for_each(|last| self.accumulate(self.func.reg(last)));
        if count.walks.is_none() && self.random.percent(25) {
            self.accumulate(value);
        }
    }

    /// Fills a loop, and goes on at its latch.
    pub(super) fn body(&mut self, open: OpenLoop, is_index: bool, fill: impl FnOnce(&mut Self)) {
        self.loops.push(open);
        self.scoped(|generator| {
            let tree = generator.func.reg(open.counter);
            generator.known.push(Known { tree, varies_at: generator.depth(), is_index });
            let checks = if generator.is_checked { generator.random.between(0, 3) } else { 0 };
            (0..checks).for_each(|_| generator.check());
            fill(generator);
            if generator.is_checked && generator.random.percent(40) {
                generator.check();
            }
        });
        self.loops.pop();
        self.jump(open.latch, open.latch);
    }

    fn add_hints(&mut self, header: BlockId) {
        let hints = &mut self.func[header].hints;
        hints.must_progress = self.random.percent(60);
        if self.random.percent(12) {
            let count = UnrollHint::Count(self.random.between(1, 5) as u32);
            hints.unroll = self.random.pick(&[count, count, UnrollHint::Enable, UnrollHint::Full, UnrollHint::Disable]);
        }
    }

    fn carried_values(&mut self, mode: Mode, start: ExprId) -> Carried {
        let mut carry = |chance, mode, first: Option<ExprId>| {
            self.random.percent(chance).then(|| {
                let (reg, first) = (self.func.new_reg(mode), first.unwrap_or_else(|| self.func.int(mode, 1)));
                self.set(reg, first);
                reg
            })
        };
        Carried {
            last: carry(25, Mode::I32, None),
            is_first: carry(14, Mode::I32, None),
            follower: carry(15, mode, Some(start)),
        }
    }

    fn use_carried(&mut self, carried: Carried, count: Count) {
        let depth = self.depth();
        if let Some(follower) = carried.follower {
            let next = self.func.binary_int(Op::Add, self.func.reg(follower), self.random.pick(&[1, 2, -1, 3]));
            self.set(follower, next);
            let is_index = count.is_index && self.func[next].mode >= Mode::I32;
            self.known.push(Known { tree: self.func.reg(follower), varies_at: depth, is_index });
        }
        if let Some(is_first) = carried.is_first {
            self.when(self.func.reg(is_first), Self::simple_statement);
            let zero = self.func.int(Mode::I32, 0);
            self.set(is_first, zero);
        }
        if self.is_wild && count.cond == Cond::Lt && self.func.as_int(count.start) == Some(0) && self.random.percent(30)
        {
            // It cannot fail, but only because the loop has made a trip.
            let quotient = self.division_by(count.bound);
            self.accumulate(quotient);
        }
        self.statements(3);
        if let Some(last) = carried.last {
            let (varying, factor) = (self.register(Mode::I32, depth), self.register(Mode::I32, ANY));
            let counter = self.loops.last().map_or(varying, |open| self.func.reg(open.counter));
            let counter = self.converted(counter, Mode::I32);
            let product = self.func.binary(Op::Mul, counter, factor);
            let tree = self.combined(product, varying);
            self.set(last, tree);
        }
    }

    /// A loop whose count no formula gives.
    fn halving_loop(&mut self) {
        let (counter, any) = (self.func.named_reg(Mode::I32, "bits"), self.register(Mode::I32, ANY));
        let start = self.func.binary_int(Op::And, any, 63);
        let start = self.compute(start);
        let [header, latch, exit] = [(); 3].map(|()| self.func.new_block());
        self.set(counter, start);
        self.jump(header, header);
        self.body(OpenLoop { exit, latch, counter, start }, true, |generator| generator.statements(3));
        let halved = self.func.binary_int(Op::LShr, self.func.reg(counter), 1);
        self.set(counter, halved);
        self.branch(self.func.reg(counter), header, exit);
        self.block = exit;
    }

    /// Blocks with edges at random, so often irreducible. Each uses up some fuel, so that they end.
    fn tangle(&mut self) {
        let (fuel, start) = (self.func.named_reg(Mode::I32, "fuel"), self.extent(Mode::I32));
        let blocks: Vec<BlockId> = (0..self.random.between(2, 4)).map(|_| self.func.new_block()).collect();
        let (exit, zero) = (self.func.new_block(), self.func.int(Mode::I32, 0));
        self.set(fuel, start);
        self.go_to_any(&blocks);
        for &block in &blocks {
            self.block = block;
            let less = self.func.binary_int(Op::Sub, self.func.reg(fuel), 1);
            self.set(fuel, less);
            let spent = self.func.cmp(Cond::Lt, self.func.reg(fuel), zero);
            self.leave_if(spent, exit);
            let latch = self.func.new_block();
            self.body(OpenLoop { exit, latch, counter: fuel, start }, true, |generator| generator.statements(2));
            self.go_to_any(&blocks);
        }
        self.block = exit;
    }

    fn go_to_any(&mut self, blocks: &[BlockId]) {
        let (condition, ways) = (self.condition(ANY), [(); 2].map(|()| self.random.pick(blocks)));
        if !self.random.percent(12) {
            return self.branch(condition, ways[0], ways[1]);
        }
        let [then, otherwise] = ways.map(|block| self.address_of_block(block));
        let address = self.func.select(condition, then, otherwise);
        self.push(InstKind::IndirectJump { address, targets: ways.into() });
    }

    fn address_of_block(&mut self, block: BlockId) -> ExprId {
        let mut symbol = Symbol::new(format!("label{}", self.globals.symbols().len()), SymbolKind::Label);
        symbol.linkage = Linkage::Internal;
        let label = *self.func[block].label.get_or_insert_with(|| self.globals.declare(symbol));
        self.func.symbol_address(self.pointer, label)
    }
}

/// Registers that a loop may carry besides its counter.
#[derive(Clone, Copy)]
struct Carried {
    /// Set on each trip, and read only after the loop.
    last: Option<Reg>,
    /// True on the first trip only.
    is_first: Option<Reg>,
    /// A second counter.
    follower: Option<Reg>,
}
