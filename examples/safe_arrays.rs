//! Lowers a loop of a safe language just as it is written, with a null check and a bounds check on each access, checked
//! arithmetic and a poll. Then it runs the loop before and after optimising, and makes its checks fail.
//!
//! ```text
//! fn total(prices, counts, n) { sum = 0; for i in 0..n { sum += prices[i] * counts[i] }; return sum }
//! ```
//!
//! `cargo run --no-default-features --example safe_arrays`

use std::error::Error;

use loophoist::interp::{self, Host, Interpreter, Request, Stop, Value};
use loophoist::pipeline::{self, Level, Options};
use loophoist::rtl::{BlockId, Builder, Cond, Data, Effects, ExprId, InstKind, Mem, Mode, Module, Op, Operand, Reg};
use loophoist::rtl::{Symbol, SymbolKind};
use loophoist::target::Target;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// An array is its length and then its elements, all of this many bytes.
const WORD: i64 = 8;
/// The weights of a poll's finding work, and of its not.
const POLL_ODDS: [u32; 2] = [1, 100_000];

struct Lowering<'a> {
    builder: Builder<'a>,
}

impl Lowering<'_> {
    /// Calls a function of the runtime that never returns, if the condition holds.
    fn fail_if(&mut self, condition: ExprId, report: &str, values: &[Operand]) {
        let builder = &mut self.builder;
        let (failure, next) = (builder.block(report), builder.block("ok"));
        builder.branch(condition, failure, next);
        builder.switch_to(failure);
        let callee = builder.address_of(Mode::I64, report);
        builder.call(callee, values, &[], Effects::NEVER_RETURNS);
        builder.push(InstKind::Unreachable);
        builder.switch_to(next);
    }

    fn element(&mut self, array: Reg, index: Reg) -> Reg {
        let is_null = self.builder.cmp(Cond::Eq, array, 0);
        self.fail_if(is_null, "null_pointer", &[]);
        let length = self.builder.load(Mode::I64, array, Mem::default());
        let length = self.builder.compute(length);
        let is_outside = self.builder.cmp(Cond::Geu, index, length);
        self.fail_if(is_outside, "out_of_bounds", &[index.into(), length.into()]);

        let builder = &mut self.builder;
        let (offset, elements) = (builder.binary(Op::Mul, index, WORD), builder.binary(Op::Add, array, WORD));
        let address = builder.binary(Op::Add, elements, offset);
        let element = builder.load(Mode::I64, address, Mem::default());
        builder.compute(element)
    }

    /// `test` is the test of overflow that belongs to `op`.
    fn checked(&mut self, op: Op, test: Op, left: Reg, right: Reg) -> Reg {
        let result = self.builder.binary(op, left, right);
        let result = self.builder.compute(result);
        let overflows = self.builder.overflows(test, left, right);
        self.fail_if(overflows, "overflow", &[]);
        result
    }

    /// Calls the runtime if it has set its flag. The arrays may move meanwhile.
    fn poll(&mut self) {
        let builder = &mut self.builder;
        let targets: [BlockId; 2] = [builder.block("yield"), builder.block("go_on")];
        let (flag, mut mem) = (builder.address_of(Mode::I64, "poll_flag"), Mem::default());
        mem.volatile = true;
        let condition = builder.load(Mode::I32, flag, mem);
        builder.push(InstKind::Branch { condition, targets, weights: Some(POLL_ODDS) });
        builder.switch_to(targets[0]);
        let callee = builder.address_of(Mode::I64, "yield");
        builder.safepoint(callee, &[], &[]);
        builder.fall_into(targets[1]);
    }
}

fn lower() -> Result<Module> {
    let mut module = Module::default();
    module.globals.declare(Symbol::new("poll_flag", SymbolKind::Data(Data::zeroed(4, 4))));
    let mut builder = Builder::new(&mut module, "total", &[Mode::I64]);
    let [prices, counts, n] = ["prices", "counts", "n"].map(|name| builder.param(Mode::I64, name));
    let arrays = [prices, counts].map(|array| builder.reference(array));
    let [sum, i] = ["sum", "i"].map(|name| builder.variable(Mode::I64, name));
    builder.set(sum, 0);
    let each = builder.begin_counted_loop(i, 0, n);

    let mut this = Lowering { builder };
    let [price, count] = arrays.map(|array| this.element(array, i));
    let cost = this.checked(Op::Mul, Op::SMulOverflows, price, count);
    let more = this.checked(Op::Add, Op::SAddOverflows, sum, cost);
    this.builder.set(sum, more);
    this.poll();
    this.builder.end_loop(each);
    this.builder.ret(&[sum.into()]);
    this.builder.finish()?;
    Ok(module)
}

/// Every call of the runtime that these runs make is a failure. It is written down, and ends the program.
struct Runtime<'a> {
    failure: &'a mut String,
}

impl Host for Runtime<'_> {
    fn call(&mut self, request: &mut Request<'_>) -> std::result::Result<(), Stop> {
        let values: Vec<String> = request.inputs.iter().map(Value::to_string).collect();
        *self.failure = format!("{}({})", request.name, values.join(", "));
        Err(Stop::Abort)
    }
}

/// How a call of `total` ends, and how many instructions it takes.
fn run(module: &Module, target: &Target, arrays: [&[i64]; 2], n: i64) -> Result<(String, u64)> {
    let mut failure = String::new();
    let mut interpreter = Interpreter::new(module, target, interp::Options::default())?;
    interpreter.set_host(Runtime { failure: &mut failure });
    let mut arguments = Vec::new();
    for elements in arrays {
        let words = [elements.len() as i64].into_iter().chain(elements.iter().copied());
        let bytes: Vec<u8> = words.flat_map(i64::to_le_bytes).collect();
        arguments.push(Value::from_bits(Mode::I64, interpreter.memory_mut().allocate(&bytes)?));
    }
    arguments.push(Value::int(Mode::I64, n));
    let (outcome, instructions) = (interpreter.call("total", &arguments), interpreter.counts().instructions);
    drop(interpreter);
    match outcome {
        Ok(results) => Ok((results[0].to_string(), instructions)),
        Err(Stop::Abort) => Ok((failure, instructions)),
        Err(stop) => Err(stop.into()),
    }
}

fn main() -> Result<()> {
    let target = Target::builtin("riscv64")?;
    let (plain, mut optimised) = (lower()?, lower()?);
    let mut options = Options::at_level(Level::O2);
    options.remarks = true;
    let outcome = pipeline::optimise(&mut optimised, &target, &options)?;
    let hoisted: Vec<_> =
        outcome.remarks.iter().filter(|remark| (remark.pass, remark.code) == ("checks", "hoisted")).collect();
    hoisted.iter().for_each(|remark| println!("{remark}"));
    assert_eq!(hoisted.len(), 4, "two null checks and two bounds checks leave the loop");

    let (numbers, huge): (Vec<i64>, _) = ((1..=100).collect(), [1 << 61; 100]);
    let cases: [(&[i64], &str); 3] =
        [(&numbers, "338350"), (&numbers[..60], "out_of_bounds(60, 60)"), (&huge, "overflow()")];
    for (counts, expected) in cases {
        let (first, before) = run(&plain, &target, [&numbers, counts], 100)?;
        let (second, after) = run(&optimised, &target, [&numbers, counts], 100)?;
        println!("{second}, in {before} instructions before and {after} after");
        assert_eq!([first, second], [expected; 2]);
    }
    Ok(())
}
