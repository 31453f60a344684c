//! Random statements with effects: calls, opaque instructions, traps and the stack.

use super::Generator;
use super::expr::ANY;
use crate::rtl::{
    Effects, ExprId, Extension, FrameOp, Function, Inst, InstKind, Linkage, Mem, Mode, Op, Opaque, Param, Symbol,
    SymbolKind,
};

const READS: Effects = Effects { reads_memory: true, ..Effects::NONE };
const WRITES: Effects = Effects { writes_memory: true, ..READS };

/// Functions that are never defined, so the checker mocks them by these effects.
const UNKNOWN_FUNCTIONS: &[(&str, Effects)] = &[
    ("pure", Effects::NONE),
    ("peek", READS),
    ("poke", WRITES),
    ("anything", Effects::UNKNOWN),
    ("barrier", Effects { convergent: true, ..Effects::NONE }),
];

impl Generator<'_> {
    pub(super) fn effect(&mut self) {
        self.choose(&[
            (8, Self::unknown_call),
            (4, Self::checked_division),
            (2, Self::partial_call),
            (2, Self::call_with_pointer),
            (3, Self::helper_call),
            (6, Self::protected_call),
            (5, Self::volatile_access),
            (3, Self::precise_division),
            (1, Self::stack_allocation),
        ]);
    }

    /// A path that is said to be rare, whatever the truth, and that spoils what the loop reads.
    pub(super) fn rare_path(&mut self) {
        let [slow, join] = [(); 2].map(|()| self.func.new_block());
        let condition = self.condition(ANY);
        self.push(InstKind::Branch { condition, targets: [slow, join], weights: Some([1, 1000]) });
        self.block = slow;
        self.scoped(|generator| {
            generator.choose(&[(3, Self::unknown_call), (1, Self::helper_call), (2, Self::simple_statement)]);
        });
        self.jump(join, join);
        self.simple_statement();
    }

    /// A call or, on a target without a backend, perhaps an opaque instruction.
    fn request(&mut self, name: &str, inputs: &[ExprId], effects: Effects) {
        let result = self.func.new_reg(Mode::I32);
        if self.target.abi().is_none() && self.random.percent(40) {
            self.push(InstKind::Opaque(Box::new(Opaque::new(name, inputs, &[result], effects, 12))));
        } else {
            self.call(name, inputs, &[result], effects);
        }
        if self.random.percent(80) {
            self.accumulate(self.func.reg(result));
        }
    }

    fn unknown_call(&mut self) {
        let ((name, effects), within) = (self.random.pick(UNKNOWN_FUNCTIONS), self.random.pick(&[0, 0, ANY]));
        let input = self.leaf(Mode::I32, within);
        self.request(name, &[input], effects);
        if self.random.percent(25) {
            self.simple_statement();
            self.request(name, &[input], effects);
        }
    }

    /// A division after a call that may not come back when the divisor is zero.
    fn checked_division(&mut self) {
        let divisor = self.risky_divisor(Mode::I32);
        let (name, effects) = self.random.pick(&[
            ("insist", Effects { always_returns: false, ..Effects::NONE }),
            ("require", Effects { may_throw: true, ..Effects::NONE }),
        ]);
        self.request(name, &[divisor], effects);
        let quotient = self.division_by(divisor);
        self.accumulate(quotient);
    }

    /// A pure call that fails for zero, behind its test.
    fn partial_call(&mut self) {
        let input = self.risky_divisor(Mode::I32);
        self.guarded(input, |generator| {
            generator.request("partial", &[input], Effects { may_fail: true, ..Effects::NONE })
        });
    }

    fn call_with_pointer(&mut self) {
        let array = self.place(false, true);
        if !array.mem.private {
            let (name, effects) = self.random.pick(&[("scan", READS), ("fill", WRITES)]);
            self.request(name, &[array.base], Effects { only_arguments: true, ..effects });
        }
    }

    /// Calls a function of the module that changes a cell which nothing outside it can reach.
    fn helper_call(&mut self) {
        let cell = self.hidden_cell();
        if self.globals.find("bump").is_none() {
            let mut symbol = Symbol::new("bump", SymbolKind::Function);
            symbol.linkage = Linkage::Internal;
            let mut helper = Function::new(self.globals.declare(symbol));
            let (block, by, old) = (helper.new_block(), helper.new_reg(Mode::I32), helper.new_reg(Mode::I32));
            helper.signature.params.push(Param::new(by));
            helper.signature.results.push((Mode::I32, Extension::None));
            let (address, mem) = (helper.intern(self.func[cell.base]), helper.intern_mem(cell.mem));
            let load = helper.load(Mode::I32, address, cell.mem);
            let sum = helper.binary(Op::Add, helper.reg(old), helper.reg(by));
            helper.push(block, Inst::set(old, load));
            if self.random.percent(75) {
                helper.push(block, Inst::store(address, mem, sum));
            }
            helper.push(block, InstKind::Return([sum].into()).into());
            self.helpers.push(helper);
        }
        let (by, result) = (self.leaf(Mode::I32, 0), self.func.new_reg(Mode::I32));
        self.call("bump", &[by], &[result], Effects::UNKNOWN);
        let load = self.func.load(cell.mode, cell.base, cell.mem);
        self.accumulate(self.func.reg(result));
        self.accumulate(load);
    }

    /// A division whose trap must come after the store before it.
    fn precise_division(&mut self) {
        self.update_cell();
        let divisor = self.risky_divisor(Mode::I32);
        let (quotient, result) = (self.division_by(divisor), self.func.new_reg(Mode::I32));
        let mut inst = Inst::set(result, quotient);
        inst.precise = true;
        self.push(inst);
        // One that is not precise, and that only the trap keeps from failing.
        let next = if self.random.percent(50) { self.division_by(divisor) } else { self.func.reg(result) };
        self.accumulate(next);
    }

    fn stack_allocation(&mut self) {
        let [mark, dest] = [(); 2].map(|()| self.func.new_reg(self.pointer));
        let (size, value) = (self.func.int(self.pointer, 16), self.leaf(Mode::I32, ANY));
        self.push(InstKind::Frame(FrameOp::Save(mark)));
        self.push(InstKind::Frame(FrameOp::Allocate { dest, size, align: 8 }));
        self.store(self.func.reg(dest), Mem::default(), value);
        self.simple_statement();
        let load = self.func.load(Mode::I32, self.func.reg(dest), Mem::default());
        self.accumulate(load);
        self.push(InstKind::Frame(FrameOp::Restore(self.func.reg(mark))));
    }
}
