//! A conjunction of tests that are made before a loop.

use crate::analysis::dependence::{Dependences, OverlapTest};
use crate::analysis::induction::{Atoms, Emitter, Form};
use crate::rtl::{BlockId, Cond, ExprId, Function, HashSet, Inst, InstKind, Mode, Op, Origin, Reg};

/// The weights of a usual predicate's holding and failing.
const ODDS: [u32; 2] = [2000, 1];

/// Comparisons that must all hold. Each is made only if those before it have held.
pub(crate) struct Predicates {
    /// Computes the operands. What it emits after the last comparison runs once all have held.
    pub(crate) emitter: Emitter,
    /// Whether operands may be poison, or of no use to the loop, and so must be frozen.
    pub(crate) may_meet_poison: bool,
    /// The weights of each one's holding and failing.
    pub(crate) odds: [u32; 2],
    tests: Vec<Test>,
    /// A comparison of constants fails.
    pub(super) never_hold: bool,
    origin: Origin,
}

/// A comparison, after the code that it needs.
struct Test {
    code: Vec<Inst>,
    condition: ExprId,
    sweep: Option<Sweep>,
}

/// Makes a test a loop: its comparison must hold for each `index` from 0 to `last`.
struct Sweep {
    index: Reg,
    last: ExprId,
    code: Vec<Inst>,
}

/// The bytes of a span over all trips. If its step is no constant, `travel` adds to `length`.
struct Extent {
    low: Form,
    length: Form,
    travel: Option<ExprId>,
}

impl Predicates {
    pub(crate) fn new(origin: Origin) -> Predicates {
        Predicates {
            odds: ODDS,
            emitter: Emitter::new(origin),
            may_meet_poison: false,
            tests: Vec::new(),
            never_hold: false,
            origin,
        }
    }

    /// How many comparisons there are.
    pub(crate) fn count(&self) -> usize {
        self.tests.len()
    }

    /// How many instructions they take.
    pub(crate) fn size(&self) -> usize {
        self.tests
            .iter()
            .map(|test| test.code.len() + test.sweep.as_ref().map_or(1, |sweep| sweep.code.len() + 4))
            .sum()
    }

    /// Adds a comparison of two leaves, unless they are constants for which it holds.
    pub(crate) fn require(&mut self, func: &mut Function, cond: Cond, mut left: ExprId, mut right: ExprId) {
        if let [Some(first), Some(second)] = [left, right].map(|leaf| func.as_int(leaf)) {
            let mode = func[left].mode;
            if cond.holds(mode, mode.unsigned(first), mode.unsigned(second)) {
                return;
            }
            self.never_hold = true;
        }
        if self.may_meet_poison {
            (left, right) = (self.emitter.frozen(func, left), self.emitter.frozen(func, right));
        }
        let condition = func.cmp(cond, left, right);
        if self.tests.iter().all(|known| known.condition != condition) {
            self.tests.push(Test { code: std::mem::take(&mut self.emitter.code), condition, sweep: None });
        }
    }

    /// Adds a comparison that must hold for each number from 0 to `last`. `compare` makes it for one of them.
    pub(super) fn require_for_each(
        &mut self,
        func: &mut Function,
        last: ExprId,
        compare: impl FnOnce(&mut Function, &mut Emitter, ExprId) -> (Cond, ExprId, ExprId),
    ) {
        let (index, mut emitter) = (func.new_reg(func[last].mode), Emitter::new(self.origin));
        let number = func.reg(index);
        let (cond, left, right) = compare(func, &mut emitter, number);
        let (left, right) = (emitter.frozen(func, left), self.emitter.frozen(func, right));
        let (condition, sweep) = (func.cmp(cond, left, right), Some(Sweep { index, last, code: emitter.code }));
        self.tests.push(Test { code: std::mem::take(&mut self.emitter.code), condition, sweep });
    }

    /// Adds a test that the dependence analysis has asked for.
    pub(crate) fn require_passes(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        dependences: &Dependences<'_>,
        test: &OverlapTest,
    ) {
        let mode = func[dependences.references[0].access.address].mode;
        let mut spans = test.spans;
        let (mut left, cond, right) = if let Some(harmful) = &test.harmful_gaps {
            // One unsigned comparison tests both ends of a range.
            let [from, to] = spans.map(|span| &dependences.spans[span].base.as_ref().expect("it is affine").start);
            let gap = self.emitter.form(func, atoms, &to.minus(from).offset(-harmful.start()), mode);
            (gap, Cond::Gtu, func.int(mode, harmful.end() - harmful.start()))
        } else {
            // Two spans overlap just when the last byte of the first, counted from the start of the second
            // and wrapping, is below the sum of their lengths less one.
            spans.sort_by_key(|&span| !dependences.spans[span].is_cell());
            let [first, second] = spans.map(|span| self.extent(func, atoms, dependences, span, mode));
            let mut sum_less_one = |form: Form, travels: &[Option<ExprId>]| {
                let leaf = self.emitter.form(func, atoms, &form.offset(-1), mode);
                travels.iter().flatten().fold(leaf, |sum, &travel| self.emitter.binary(func, Op::Add, sum, travel))
            };
            let last = sum_less_one(first.low.plus(&first.length).minus(&second.low), &[first.travel]);
            let lengths = sum_less_one(first.length.plus(&second.length), &[first.travel, second.travel]);
            (last, Cond::Geu, lengths)
        };
        if !self.may_meet_poison && spans.iter().any(|&span| !dependences.spans[span].must_execute) {
            left = self.emitter.frozen(func, left);
        }
        self.require(func, cond, left, right);
    }

    /// Adds the tests of what the dependence analysis has taken for granted.
    pub(crate) fn require_no_wraps(&mut self, func: &mut Function, atoms: &Atoms, dependences: &Dependences<'_>) {
        let (Some(bound), false) = (&dependences.bound, dependences.no_wraps.is_empty()) else { return };
        if bound.exit.max > u32::MAX.into() {
            let (count, most) =
                (self.emitter.form(func, atoms, &bound.back_edges, Mode::I64), func.int(Mode::I64, u32::MAX.into()));
            self.require(func, Cond::Leu, count, most);
        }
        for no_wrap in &dependences.no_wraps {
            let (least, most) = (no_wrap.range.least as i64, no_wrap.range.most as i64);
            let above_least = self.emitter.form(func, atoms, &no_wrap.last.offset(-least), Mode::I64);
            // The access may be one that no trip makes.
            let (above_least, length) = (self.emitter.frozen(func, above_least), func.int(Mode::I64, most - least));
            self.require(func, Cond::Leu, above_least, length);
        }
    }

    /// The extent of a span, with the predicates under which working it out cannot overflow.
    fn extent(
        &mut self,
        func: &mut Function,
        atoms: &Atoms,
        dependences: &Dependences<'_>,
        span: usize,
        mode: Mode,
    ) -> Extent {
        let base = dependences.bounded_base(span).expect("only a bounded span is tested");
        let span = &dependences.spans[span];
        let mut extent =
            Extent { low: base.start.offset(span.first), length: (span.end - span.first).into(), travel: None };
        let Some(bound) = dependences.bound.as_ref().filter(|_| !base.step.is_zero()) else { return extent };
        let longest_travel = 1u128 << (mode.bits() - 3);
        let longest_symbolic_step = 1i64 << (mode.bits() / 2 - 2);
        let stride = u128::from(span.step().unwrap_or(longest_symbolic_step).unsigned_abs());
        let most_trips = (longest_travel / stride).min(i32::MAX as u128) as i64;
        if !bound.comes_first {
            // If the count is poison, only the first trip runs, and any count covers that.
            let count_mode = if bound.exit.max <= mode.mask() { mode } else { Mode::I64 };
            let count = self.emitter.form(func, atoms, &bound.back_edges, count_mode);
            let (count, limit) = (self.emitter.frozen(func, count), func.int(count_mode, most_trips));
            self.require(func, Cond::Leu, count, limit);
            let count = self.emitter.resized(func, count, mode, false);
            return Extent { travel: Some(self.emitter.scaled(func, count, stride as i64)), ..extent };
        } else if u128::from(bound.exit.max) * stride > longest_travel {
            let count_mode = if bound.exit.max <= mode.mask() { mode } else { Mode::I64 };
            let count = self.emitter.form(func, atoms, &bound.back_edges, count_mode);
            let limit = func.int(count_mode, most_trips);
            self.require(func, Cond::Leu, count, limit);
        }
        if let Some(step) = span.step() {
            extent.length.add_scaled(&bound.back_edges, step.abs());
            extent.low.add_scaled(&bound.back_edges, step.min(0));
        } else {
            // A negative step fails this too.
            let step = self.emitter.form(func, atoms, &base.step, mode);
            let step = self.emitter.frozen(func, step);
            let limit = func.int(mode, longest_symbolic_step - 1);
            self.require(func, Cond::Leu, step, limit);
            let count = self.emitter.form(func, atoms, &bound.back_edges, mode);
            extent.travel = Some(self.emitter.binary(func, Op::Mul, step, count));
        }
        extent
    }

    /// The registers that the code reads and does not set. `None` if it can fail, and so cannot move up.
    pub(super) fn inputs(&self, func: &Function) -> Option<Vec<Reg>> {
        let (mut inputs, mut own) = (Vec::new(), HashSet::default());
        if self.tests.iter().any(|test| test.sweep.is_some()) {
            return None;
        }
        let tests = self.tests.iter().map(|test| (&test.code, Some(test.condition)));
        for (code, test) in tests.chain([(&self.emitter.code, None)]) {
            for inst in code {
                let (reg, src) = inst.as_plain_set()?;
                if func.has_load(src) || func.has_unsafe_division(src) {
                    return None;
                }
                func.for_each_use(inst, |read, _| inputs.push(read));
                own.insert(reg);
            }
            inputs.extend(test.iter().flat_map(|&test| func[test].operands()).filter_map(|&leaf| func.as_reg(leaf)));
        }
        inputs.retain(|reg| !own.contains(reg));
        Some(inputs)
    }

    /// Freezes all that is compared, for tests that will be made where the loop might not have run.
    pub(super) fn freeze(&mut self, func: &mut Function) {
        for Test { code, condition, .. } in &mut self.tests {
            let mut emitter = Emitter::new(self.origin);
            *condition = func.map_operands(*condition, |func, leaf| emitter.frozen(func, leaf));
            code.append(&mut emitter.code);
        }
    }

    /// Makes a block for each comparison, and returns the first. They lead to the start of `holds` if all
    /// hold, and otherwise to `fails`, which must be right in either case.
    pub(crate) fn emit(self, func: &mut Function, holds: BlockId, fails: BlockId) -> BlockId {
        let afterwards: Vec<_> = self.emitter.code.into_iter().map(|inst| func.new_inst(inst)).collect();
        func[holds].insts.splice(..0, afterwards);
        self.tests.into_iter().rev().fold(holds, |next, test| test.emit(func, [next, fails], self.odds, self.origin))
    }
}

impl Test {
    fn emit(self, func: &mut Function, [holds, fails]: [BlockId; 2], odds: [u32; 2], origin: Origin) -> BlockId {
        let fill = |func: &mut Function, block: BlockId, code: Vec<Inst>, end: Vec<Inst>| {
            for inst in code.into_iter().chain(end.into_iter().map(|inst| inst.at(origin))) {
                func.push(block, inst);
            }
        };
        let test = |holds: BlockId| {
            let branch = InstKind::Branch { condition: self.condition, targets: [holds, fails], weights: Some(odds) };
            Inst { has_fallback: true, ..Inst::from(branch) }
        };
        let first = func.new_block();
        let Some(Sweep { index, last, code }) = self.sweep else {
            fill(func, first, self.code, vec![test(holds)]);
            return first;
        };
        let (header, latch, zero) = (func.new_block(), func.new_block(), func.int(func[last].mode, 0));
        func[header].hints.secondary = true;
        let next = func.binary_int(Op::Add, func.reg(index), 1);
        let more = func.cmp(Cond::Leu, func.reg(index), last);
        fill(func, first, self.code, vec![Inst::set(index, zero), Inst::jump(header)]);
        fill(func, header, code, vec![test(latch)]);
        fill(func, latch, Vec::new(), vec![Inst::set(index, next), Inst::branch(more, header, holds)]);
        first
    }
}
