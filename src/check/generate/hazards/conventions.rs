//! What only machine code can get wrong: frames, alignment and the placing of data. And calls of the C library.

use super::Scene;
use crate::rtl::{Cond, Data, Effects, ExprId, Function, InstKind, Mem, Mode, Op, PassingKind, SymbolId};

const COPIES: Effects = Effects { reads_memory: true, writes_memory: true, only_arguments: true, ..Effects::NONE };
/// So many arguments live across a call, so that a frame holds its caller's registers.
const KEPT: usize = 4;
/// Room for a `jmp_buf` on every machine.
const JUMP_BUFFER: u64 = 1024;

fn volatile() -> Mem {
    Mem { volatile: true, ..Mem::default() }
}

impl Scene<'_, '_> {
    pub(super) fn new_datum(&mut self, data: Data) -> (SymbolId, ExprId) {
        let generator = &mut *self.generator;
        let symbol = generator.datum(&format!("placed{}", generator.globals.symbols().len()), data);
        (symbol, generator.func.symbol_address(Mode::I64, symbol))
    }

    /// `memcpy`, `memmove` or `memset` of a few bytes, between a store and a load.
    pub(super) fn short_copy(&mut self) {
        let generator = &mut *self.generator;
        let (name, length) = (generator.random.pick(&["memcpy", "memmove", "memset"]), generator.random.between(0, 34));
        let [to, from] = [0, if name == "memcpy" { 48 } else { 0 }].map(|start| {
            let address = generator.func.with_offset(self.other, start + generator.random.between(0, 9));
            generator.compute(address)
        });
        let (value, length) = (generator.leaf(Mode::I32, 0), generator.func.int(Mode::I64, length));
        generator.store(from, Mem::default(), value);
        let source = if name == "memset" { generator.constant(Mode::I32) } else { from };
        generator.call(name, &[to, source, length], &[], COPIES);
        let copied = generator.func.load(Mode::I32, to, Mem::default());
        generator.accumulate(copied);
    }

    /// `memcmp` of a few bytes that are equal but for one, which may lie just past them.
    pub(super) fn short_comparison(&mut self) {
        let generator = &mut *self.generator;
        let (length, copy) = (generator.random.between(1, 24), generator.func.with_offset(self.other, 48));
        let copy = generator.compute(copy);
        let [compared, copied] = [length, 32].map(|bytes| generator.func.int(Mode::I64, bytes));
        generator.call("memcpy", &[copy, self.other, copied], &[], COPIES);
        let place = generator.func.with_offset(copy, generator.random.between(0, length + 2));
        let byte = generator.leaf(Mode::I8, 0);
        generator.store(place, Mem::default(), byte);
        let (result, zero) = (generator.func.new_reg(Mode::I32), generator.func.int(Mode::I32, 0));
        generator.call("memcmp", &[self.other, copy, compared], &[result], Effects { writes_memory: false, ..COPIES });
        let cond = generator.random.pick(&[Cond::Eq, Cond::Ne, Cond::Eq, Cond::Lt]);
        let test = generator.func.cmp(cond, generator.func.reg(result), zero);
        generator.accumulate(test);
    }

    /// A scalar that is copied into a slot by its bytes, nearly always in their order, and mostly read whole.
    pub(super) fn piecewise_copy(&mut self) {
        let generator = &mut *self.generator;
        let slot = generator.func.new_slot(4, 4);
        let slot = generator.func.slot_address(Mode::I64, slot);
        for offset in 0..4 {
            let from = if generator.random.percent(95) { offset } else { 3 - offset };
            let (from, to) = (generator.func.with_offset(self.other, from), generator.func.with_offset(slot, offset));
            let byte = generator.func.load(Mode::I8, from, Mem::default());
            generator.store(to, Mem::default(), byte);
        }
        let mode = if generator.random.percent(80) { Mode::I32 } else { Mode::I16 };
        let read = generator.func.load(mode, slot, Mem::default());
        generator.accumulate(read);
    }

    /// A callee that shows how its copy of an argument is aligned, after others that take the stack too.
    pub(super) fn aligned_argument(&mut self) {
        let generator = &mut *self.generator;
        let [plain, aligned] =
            [(8 * generator.random.between(1, 5) as u32, 8), (64, generator.random.pick(&[16, 32, 64]))];
        let helper = generator.define(Function::new(generator.func.symbol), |helper| {
            let mut sum = helper.func.int(Mode::I64, 0);
            for (index, (size, align)) in [plain, aligned].into_iter().enumerate() {
                let copy = helper.param(Mode::I64, "copy");
                helper.func.signature.params[index].passing.kind = PassingKind::ByValue { size, align };
                let func = &mut helper.func;
                let last = func.with_offset(func.reg(copy), i64::from(size) - 8);
                for term in [
                    func.binary_int(Op::And, func.reg(copy), i64::from(align) - 1),
                    func.load(Mode::I64, last, Mem::default()),
                ] {
                    sum = func.binary(Op::Add, sum, term);
                }
            }
            helper.func.convert(Op::Trunc, Mode::I32, sum)
        });
        // The backend refuses such a call from a function that allocates at run time, as this one may.
        let caller = generator.define(Function::new(generator.func.symbol), |caller| {
            let source = caller.param(Mode::I64, "source");
            let first = PassingKind::ByValue { size: plain.0, align: plain.1 };
            let result = caller.call_helper(helper, &[caller.func.reg(source); 2], first);
            let call = caller.func.terminator(caller.block);
            if let InstKind::Call(call) = &mut caller.func[call].kind {
                call.arguments[1].passing.kind = PassingKind::ByValue { size: aligned.0, align: aligned.1 };
            }
            result
        });
        self.keep_apart(caller);
        let generator = &mut *self.generator;
        let first = generator.func.load(Mode::I64, self.other, Mem::default());
        generator.accumulate(first);
        let result = generator.call_helper(caller, &[self.other], PassingKind::Plain);
        generator.accumulate(result);
        generator.globals[generator.func.symbol].function_align = generator.random.pick(&[1, 64, 256]);
    }

    /// A result of which the callee need set only the low bits, used where all of a register counts.
    pub(super) fn narrow_result(&mut self) {
        let generator = &mut *self.generator;
        let mode = generator.random.pick(&[Mode::I8, Mode::I16, Mode::I32, Mode::I32]);
        let (input, result) = (generator.leaf(Mode::I32, 0), generator.func.new_reg(mode));
        generator.call("narrow", &[input], &[result], Effects::NONE);
        let (result, limit) = (generator.func.reg(result), generator.leaf(mode, 0));
        let condition = generator.func.cmp(generator.random.pick(&Cond::ALL[..10]), result, limit);
        generator.when(condition, |generator| generator.simple_statement());
        let wide = generator.converted(result, Mode::I64);
        generator.store(self.other, Mem::default(), wide);
    }

    fn keep_apart(&mut self, function: SymbolId) {
        let attributes = &mut self.generator.globals[function].attributes;
        (attributes.no_inline, attributes.always_inline) = (true, false);
    }

    /// A function that calls `setjmp`, and whose last call uses the stack and then makes that return again.
    pub(super) fn second_return(&mut self) {
        let [buffer, tries] = [JUMP_BUFFER, 4].map(|size| self.new_datum(Data::zeroed(size, 16)).0);
        let generator = &mut *self.generator;
        let attempt = generator.define(Function::new(generator.func.symbol), |attempt| {
            let [buffer, tries] = [buffer, tries].map(|symbol| attempt.func.symbol_address(Mode::I64, symbol));
            let (seed, slot) = (attempt.param(Mode::I32, "seed"), attempt.func.new_slot(128, 8));
            let (seed, scratch) = (attempt.func.reg(seed), attempt.func.slot_address(Mode::I64, slot));
            let [zero, one] = [0, 1].map(|value| attempt.func.int(Mode::I32, value));
            let [scratch_size, buffer_size] = [128, JUMP_BUFFER as i64].map(|size| attempt.func.int(Mode::I64, size));
            attempt.call("memset", &[scratch, seed, scratch_size], &[], Effects::UNKNOWN);
            let tried = attempt.func.load(Mode::I32, tries, volatile());
            let is_first = attempt.func.cmp(Cond::Eq, tried, zero);
            attempt.when(is_first, |attempt| {
                attempt.store(tries, volatile(), one);
                attempt.call("longjmp", &[buffer, one], &[], Effects::NEVER_RETURNS);
            });
            // What the library keeps there differs between machines.
            attempt.call("memset", &[buffer, zero, buffer_size], &[], Effects::UNKNOWN);
            seed
        });
        let run = generator.define(Function::new(generator.func.symbol), |run| {
            let [buffer, tries] = [buffer, tries].map(|symbol| run.func.symbol_address(Mode::I64, symbol));
            let kept = [(); KEPT].map(|()| run.param(Mode::I32, "kept")).map(|reg| run.func.reg(reg));
            let (again, zero) = (run.func.new_reg(Mode::I32), run.func.int(Mode::I32, 0));
            for _ in 0..2 {
                run.call("anything", &kept, &[], Effects::UNKNOWN);
            }
            run.store(tries, volatile(), zero);
            run.call("setjmp", &[buffer], &[again], Effects { returns_twice: true, ..Effects::UNKNOWN });
            run.call_helper(attempt, &[run.func.reg(again)], PassingKind::Plain)
        });
        self.keep_apart(attempt);
        let arguments = [(); KEPT].map(|()| self.generator.leaf(Mode::I32, 0));
        let result = self.generator.call_helper(run, &arguments, PassingKind::Plain);
        self.generator.accumulate(result);
    }

    /// A constant and a variable that share a section, or are thread-local, read by way of an address far from them.
    pub(super) fn placed_data(&mut self) {
        let is_thread_local = self.generator.random.percent(50);
        let is_constant_first = self.generator.random.percent(70);
        for constant in [is_constant_first, !is_constant_first] {
            let bytes = self.generator.random.bits().to_le_bytes().to_vec();
            let (symbol, address) = self.new_datum(Data { constant, bytes, ..Data::zeroed(16, 8) });
            let generator = &mut *self.generator;
            let symbol = &mut generator.globals[symbol];
            (symbol.thread_local, symbol.section) = (is_thread_local, (!is_thread_local).then(|| "shared".to_owned()));
            let (away, far) =
                (generator.random.pick(&[-400, -(1 << 20), 1 << 20]), generator.func.int(Mode::I32, 1000));
            let (is_usual, aside) =
                (generator.func.cmp(Cond::Ne, generator.known[0].tree, far), generator.func.with_offset(address, away));
            let aside = generator.func.select(is_usual, aside, self.other);
            let aside = generator.compute(aside);
            let back = generator.func.with_offset(aside, -away);
            let value = generator.func.load(Mode::I32, back, Mem::default());
            generator.accumulate(value);
            if !constant {
                generator.store(address, Mem::default(), generator.func.reg(generator.variables[0]));
            }
        }
    }
}
