//! Random loops over objects that a collector moves. No address is ever shown, so runs can be compared.

use std::num::NonZeroU16;

use super::Generator;
use super::expr::ANY;
use crate::interp::MovingCollector;
use crate::rtl::{Cond, Data, Effects, ExprId, Flags, Inst, InstKind, Mem, Mode, Op, Reg};

/// Each object has one reference, and then this many 32-bit elements.
const ELEMENTS: i64 = 24;

impl Generator<'_> {
    /// Two objects, and a loop that walks over them and polls.
    pub(super) fn collected_loop(&mut self) {
        let [first, second] = [(); 2].map(|()| self.new_object());
        self.store(self.func.reg(first), Mem::default(), self.func.reg(second));
        let [i, cursor] = [(); 2].map(|()| self.func.new_reg(self.pointer));
        let (zero, start) = (self.func.int(self.pointer, 0), self.field(first, None));
        self.set(i, zero);
        self.set(cursor, start);
        let bound = self.register(Mode::I32, 0);
        let bound = self.func.binary_int(Op::And, bound, 15);
        let bound = self.converted(bound, self.pointer);
        let bound = self.compute(bound);

        let [header, exit] = [(); 2].map(|()| self.func.new_block());
        self.jump(header, header);
        for _ in 0..self.random.between(1, 3) {
            self.object_statement([first, second], i, cursor);
        }
        self.poll();
        if self.random.percent(40) {
            self.object_statement([first, second], i, cursor);
        }
        let one = self.func.int(self.pointer, 1);
        let (next, stepped) = (
            self.func.flagged(Op::Add, Flags::NSW, self.func.reg(i), one),
            self.func.with_offset(self.func.reg(cursor), 4),
        );
        self.set(i, next);
        self.set(cursor, stepped);
        let more = self.func.cmp(Cond::Le, self.func.reg(i), bound);
        self.branch(more, header, exit);
        self.block = exit;
        for address in [self.field(first, None), self.field(second, Some(i)), self.func.reg(cursor)] {
            let address = self.func.with_offset(address, 4);
            let load = self.func.load(Mode::I32, address, Mem::default());
            self.accumulate(load);
        }
    }

    fn safepoint(&mut self, name: &str, arguments: &[ExprId], results: &[Reg]) {
        self.call(name, arguments, results, Effects::UNKNOWN);
        let call = self.func.terminator(self.block);
        if let InstKind::Call(call) = &mut self.func[call].kind {
            call.safepoint = Some(Vec::new());
        }
    }

    fn new_reference(&mut self) -> Reg {
        let reg = self.func.named_reg(self.pointer, "object");
        self.func.references.push(reg);
        reg
    }

    fn new_object(&mut self) -> Reg {
        let (object, counts) = (self.new_reference(), [1, 4 * ELEMENTS].map(|count| self.func.int(Mode::I32, count)));
        self.safepoint(MovingCollector::NEW, &counts, &[object]);
        object
    }

    fn field(&mut self, object: Reg, index: Option<Reg>) -> ExprId {
        let first = self.func.with_offset(self.func.reg(object), self.pointer.bytes().into());
        let Some(index) = index else { return first };
        let offset = self.func.binary_int(Op::Shl, self.func.reg(index), 2);
        self.func.binary(Op::Add, first, offset)
    }

    fn object_statement(&mut self, [first, second]: [Reg; 2], i: Reg, cursor: Reg) {
        let address = |generator: &mut Self| match generator.random.below(6) {
            0 => generator.func.reg(cursor),
            1 => generator.field(second, None),
            2 => {
                let (field, load) = (generator.new_reference(), generator.func.reg(first));
                let load = generator.func.load(generator.pointer, load, Mem::default());
                generator.set(field, load);
                generator.field(field, Some(i))
            }
            3 => {
                let (condition, arm) = (generator.condition(ANY), generator.field(second, Some(i)));
                let either = generator.func.select(condition, arm, generator.func.reg(cursor));
                generator.compute(either)
            }
            4 => generator.field(first, Some(i)),
            _ => generator.field(second, Some(i)),
        };
        let (from, to) = (address(self), address(self));
        if self.random.percent(15) {
            self.safepoint("collect", &[], &[]);
        }
        let (load, more) = (self.func.load(Mode::I32, from, Mem::default()), self.leaf(Mode::I32, ANY));
        let sum = self.func.binary(Op::Add, load, more);
        if self.random.percent(70) { self.store(to, Mem::default(), sum) } else { self.accumulate(sum) }
    }

    /// A safepoint on a path that is said to be rare. Its flag may be a poll that can be skipped.
    fn poll(&mut self) {
        let condition = if self.random.percent(50) {
            let flag = self.globals.find("flag").unwrap_or_else(|| self.datum("flag", Data::zeroed(4, 4)));
            let poll = NonZeroU16::new(self.random.pick(&[0, 1, 3, 4, 8, 100]));
            let address = self.func.symbol_address(self.pointer, flag);
            self.func.load(Mode::I32, address, Mem { volatile: true, poll, ..Mem::default() })
        } else {
            self.condition(ANY)
        };
        let [slow, join] = [(); 2].map(|()| self.func.new_block());
        self.push(Inst::from(InstKind::Branch { condition, targets: [slow, join], weights: Some([1, 1000]) }));
        self.block = slow;
        self.safepoint("collect", &[], &[]);
        self.jump(join, join);
    }
}
