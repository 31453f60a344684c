//! Calls of functions that the module defines, and the aggregates on the stack that such calls leave behind.

use std::mem;

use super::expr::ANY;
use super::memory::Array;
use super::{DEEPEST_NEST, Generator, Known};
use crate::rtl::{
    Call, Cond, Effects, ExprId, Extension, Function, InstKind, Lifetime, Linkage, Mem, Mode, Object, Op, PassingKind,
    Symbol, SymbolId, SymbolKind,
};

const MOST_HELPERS: usize = 4;
/// The arrays and cells that every function under test starts with: three arguments' and two of data.
const DECLARED: usize = 5;
/// The place of the `no_alias` argument among them.
const RESTRICTED: usize = 2;
const AGGREGATE_SIZE: u32 = 16;

impl Generator<'_> {
    pub(super) fn module_call(&mut self) {
        if self.helpers.len() >= MOST_HELPERS || self.depth() > 1 || self.cells.len() < DECLARED {
            return self.aggregate();
        }
        self.choose(&[
            (5, |generator| generator.call_like_self(|helper| helper.statements(3))),
            (3, |generator| generator.call_like_self(Self::any_loop)),
            (3, |generator| generator.call_like_self(Self::accumulate_load)),
            (2, |generator| generator.call_like_self(Self::throwing_body)),
            (3, Self::recursive_call),
            (3, Self::restricted_calls),
            (3, Self::aggregate),
        ]);
    }

    /// Defines a function. `fill` starts in its entry, with nothing in scope, and gives the result.
    pub(super) fn define(&mut self, mut func: Function, fill: impl FnOnce(&mut Self) -> ExprId) -> SymbolId {
        let mut symbol = Symbol::new(format!("helper{}", self.globals.symbols().len()), SymbolKind::Function);
        symbol.linkage = if self.random.percent(70) { Linkage::Internal } else { Linkage::Global };
        symbol.attributes.no_inline = self.random.percent(30);
        symbol.attributes.always_inline = self.random.percent(30);
        func.symbol = self.globals.declare(symbol);
        func.signature.results = vec![(Mode::I32, Extension::None)];
        let block = mem::replace(&mut self.block, func.new_block());
        let caller = mem::replace(&mut self.func, func);
        let scope = (mem::take(&mut self.known), mem::take(&mut self.arrays), mem::take(&mut self.cells));
        let loops = mem::take(&mut self.loops);
        let result = fill(self);
        self.push(InstKind::Return([result].into()));
        ((self.known, self.arrays, self.cells), self.loops, self.block) = (scope, loops, block);
        let helper = mem::replace(&mut self.func, caller);
        self.helpers.push(helper);
        self.helpers[self.helpers.len() - 1].symbol
    }

    pub(super) fn call_helper(&mut self, helper: SymbolId, arguments: &[ExprId], first: PassingKind) -> ExprId {
        let (callee, result) = (self.func.symbol_address(self.pointer, helper), self.func.new_reg(Mode::I32));
        let mut call = Call::new(callee, arguments, &[result], Effects::UNKNOWN);
        call.arguments[0].passing.kind = first;
        self.push(InstKind::Call(Box::new(call)));
        self.func.reg(result)
    }

    /// Calls a function with the parameters and the memory of this one, so that any statement can be its body.
    fn call_like_self(&mut self, body: fn(&mut Self)) {
        let mut func = self.func.clone();
        func.set_layout(Vec::new());
        let params: Vec<ExprId> = func.signature.params.iter().map(|param| func.reg(param.reg)).collect();
        let known: Vec<Known> = self.known.iter().copied().filter(|known| params.contains(&known.tree)).collect();
        let [mut arrays, mut cells] = [&self.arrays, &self.cells].map(|list| list[..DECLARED].to_vec());
        if arrays[RESTRICTED].mem.private {
            (arrays[RESTRICTED], cells[RESTRICTED]) = (arrays[RESTRICTED + 1], cells[RESTRICTED + 1]);
        }
        let helper = self.define(func, |helper| {
            (helper.known, helper.arrays, helper.cells) = (known.clone(), arrays, cells);
            for reg in helper.variables.clone() {
                let first = helper.leaf(helper.func[reg].mode(), 0);
                helper.set(reg, first);
                helper.known.push(Known { tree: helper.func.reg(reg), varies_at: DEEPEST_NEST + 1, is_index: false });
            }
            body(helper);
            for reg in helper.variables.clone().into_iter().skip(1) {
                if helper.func[reg].mode().is_int() {
                    let value = helper.converted(helper.func.reg(reg), Mode::I32);
                    let sum = helper.func.binary(Op::Xor, helper.func.reg(helper.variables[0]), value);
                    helper.set(helper.variables[0], sum);
                }
            }
            helper.func.reg(helper.variables[0])
        });
        let mut arguments = params;
        for _ in 0..self.random.between(1, 2) {
            for argument in &mut arguments {
                if known.iter().any(|known| known.tree == *argument && known.is_index) && self.random.percent(30) {
                    *argument = self.func.int(Mode::I32, self.random.between(0, 5));
                }
            }
            let result = self.call_helper(helper, &arguments, PassingKind::Plain);
            if self.globals.find("risky").is_some() && self.random.percent(60) {
                self.catch(Some(result));
            }
            self.accumulate(result);
            self.simple_statement();
        }
    }

    /// Calls a function that walks an array by calling itself, and may combine what it finds with the result.
    fn recursive_call(&mut self) {
        let array = self.arrays[0];
        let helper = self.define(Function::new(self.func.symbol), |helper| {
            let [pointer, left, seed] = [(helper.pointer, "p"), (Mode::I32, "left"), (Mode::I32, "seed")]
                .map(|(mode, name)| helper.param(mode, name))
                .map(|reg| helper.func.reg(reg));
            let (result, zero) = (helper.func.new_reg(Mode::I32), helper.func.int(Mode::I32, 0));
            let (mem, goes_on) =
                (Mem { object: Object::Argument(0), ..array.mem }, helper.func.cmp(Cond::Gt, left, zero));
            helper.set(result, seed);
            helper.when(goes_on, |helper| {
                let load = helper.func.load(array.mode, pointer, mem);
                let mut found = helper.converted(load, Mode::I32);
                if helper.random.percent(60) {
                    found = helper.compute(found);
                }
                let next = helper.func.with_offset(pointer, array.mode.bytes().into());
                if helper.random.percent(30) {
                    helper.store(next, mem, load);
                }
                let (fewer, mixed) =
                    (helper.func.binary_int(Op::Sub, left, 1), helper.func.binary(Op::Xor, seed, left));
                let seed = helper.random.pick(&[seed, mixed, left]);
                let mut rest = helper.call_helper(helper.func.symbol, &[next, fewer, seed], PassingKind::Plain);
                if helper.random.percent(75) {
                    let op = helper.random.pick(&[Op::Add, Op::Add, Op::Mul, Op::Xor, Op::SMin, Op::UMax, Op::Sub]);
                    rest = helper.operation(op, &[found, rest]);
                }
                helper.set(result, rest);
            });
            helper.func.reg(result)
        });
        let (count, seed) = (self.register(Mode::I32, ANY), self.leaf(Mode::I32, ANY));
        let count = self.func.binary_int(Op::And, count, 7);
        let result = self.call_helper(helper, &[array.base, count, seed], PassingKind::Plain);
        self.accumulate(result);
    }

    /// Calls a function with two `no_alias` pointers, which are apart in each call, and change places in the next.
    fn restricted_calls(&mut self) {
        const LENGTH: i64 = 4;
        let array = self.arrays[0];
        let helper = self.define(Function::new(self.func.symbol), |helper| {
            let [to, from] = [(0, "to"), (1, "from")].map(|(index, name)| {
                let reg = helper.param(helper.pointer, name);
                helper.func.signature.params[index as usize].no_alias = true;
                let mem = Mem { object: Object::Argument(index), private: helper.random.percent(50), ..array.mem };
                Array { base: helper.func.reg(reg), mem, ..array }
            });
            let from = Array { mem: Mem { read_only: helper.random.percent(50), ..from.mem }, ..from };
            let count = helper.param(Mode::I32, "count");
            // No further statement may join the loop's body, as it would have no arrays.
            let (counter, zero) = (helper.func.new_reg(Mode::I32), helper.func.int(Mode::I32, 0));
            let [head, exit] = [(); 2].map(|()| helper.func.new_block());
            helper.set(counter, zero);
            helper.jump(head, head);
            let element = helper.element_at(to, helper.func.reg(counter), false);
            let address = helper.random.pick(&[element, element, to.base]);
            let [old, step] = [(address, to), (from.base, from)].map(|(at, it)| helper.func.load(it.mode, at, it.mem));
            let sum = helper.func.binary(if array.mode.is_int() { Op::Add } else { Op::FAdd }, old, step);
            helper.store(address, to.mem, sum);
            let next = helper.func.binary_int(Op::Add, helper.func.reg(counter), 1);
            helper.set(counter, next);
            let goes_on = helper.func.cmp(Cond::Lt, helper.func.reg(counter), helper.func.reg(count));
            helper.branch(goes_on, head, exit);
            helper.block = exit;
            helper.func.reg(counter)
        });
        let (other, count) =
            (self.func.with_offset(array.base, LENGTH * i64::from(array.mode.bytes())), self.leaf(Mode::I32, ANY));
        let count = self.func.binary_int(Op::And, count, LENGTH - 1);
        let swaps = self.func.binary_int(Op::And, self.func.reg(self.variables[0]), 1);
        let [first, second] = [(array.base, other), (other, array.base)].map(|(a, b)| self.func.select(swaps, a, b));
        let pointers =
            if self.random.percent(50) { [array.base, other] } else { [first, second].map(|it| self.compute(it)) };
        for [to, from] in [pointers, [pointers[1], pointers[0]]].into_iter().take(self.random.between(1, 2) as usize) {
            let result = self.call_helper(helper, &[to, from, count], PassingKind::Plain);
            self.accumulate(result);
        }
    }

    /// Fills a slot, copies it to another, and uses parts of any size, here or in a callee.
    fn aggregate(&mut self) {
        let slots = [(); 2].map(|()| self.func.new_slot(AGGREGATE_SIZE.into(), 8));
        let [first, second] = slots.map(|slot| self.func.slot_address(self.pointer, slot));
        let is_marked = self.random.percent(50);
        let mark = |generator: &mut Self, mark: Lifetime, address| {
            if is_marked {
                generator.push(mark.mark(address));
            }
        };
        mark(self, Lifetime::Start, first);
        for offset in (0..i64::from(AGGREGATE_SIZE)).step_by(4) {
            let (address, value) = (self.func.with_offset(first, offset), self.leaf(Mode::I32, ANY));
            self.store(address, Mem::default(), value);
        }
        self.use_parts(first, true);
        mark(self, Lifetime::Start, second);
        for offset in (0..i64::from(AGGREGATE_SIZE)).step_by(self.pointer.bytes() as usize) {
            let [from, to] = [first, second].map(|base| self.func.with_offset(base, offset));
            let value = self.func.load(self.pointer, from, Mem::default());
            self.store(to, Mem::default(), value);
        }
        mark(self, Lifetime::End, first);
        if self.helpers.len() < MOST_HELPERS && self.random.percent(60) {
            let by_value = PassingKind::ByValue { size: AGGREGATE_SIZE, align: 8 };
            let passing = if self.random.percent(60) { by_value } else { PassingKind::Plain };
            let variables = mem::take(&mut self.variables);
            let helper = self.define(Function::new(self.func.symbol), |helper| {
                let (pointer, sum) = (helper.param(helper.pointer, "parts"), helper.func.new_reg(Mode::I32));
                helper.func.signature.params[0].passing.kind = passing;
                helper.variables = vec![sum];
                let first = helper.constant(Mode::I32);
                helper.set(sum, first);
                helper.use_parts(helper.func.reg(pointer), true);
                helper.func.reg(sum)
            });
            self.variables = variables;
            let result = self.call_helper(helper, &[second], passing);
            self.accumulate(result);
        }
        self.use_parts(second, false);
        mark(self, Lifetime::End, second);
    }

    fn use_parts(&mut self, base: ExprId, may_store: bool) {
        for _ in 0..self.random.between(1, 3) {
            let is_store = may_store && self.random.percent(40);
            // The bits of a NaN may change, so floats are only stored.
            let mode = self.random.pick(if is_store && !self.floats.is_empty() { &self.floats } else { &self.ints });
            let mode = if self.random.percent(50) { self.random.pick(&self.ints) } else { mode };
            let address = self.func.with_offset(
                base,
                self.random.between(0, (AGGREGATE_SIZE - mode.bytes()).into()) & -i64::from(mode.bytes()),
            );
            if is_store {
                let value = self.leaf(mode, 0);
                self.store(address, Mem::default(), value);
            } else {
                let load = self.func.load(mode, address, Mem::default());
                self.accumulate(load);
            }
        }
    }
}
