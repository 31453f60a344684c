//! A small language with checked arrays, from source text to a native call.
//!
//! The parser drives the builder, and lowers each bounds check where it stands. The optimiser takes the checks out of
//! the loops. One that fails calls the host, which looks up the line and unwinds through the compiled code.
//!
//! `cargo run --no-default-features --features jit --example jit`

#![allow(unsafe_code, reason = "only we know the signatures of what we compile")]

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;

use loophoist::jit::Jit;
use loophoist::pipeline::{Level, Options};
use loophoist::rtl::{Builder, Cond, Effects, ExprId, InstKind, Mem, Mode, Module, Op, Operand, Reg};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Numbers have 64 bits. An array is its length and then its elements.
const SOURCE: &str = "\
fn smooth(from[], to[], n) {
    total = 0
    for i below n {
        to[i] = from[i] + 2 * from[i + 1] + from[i + 2]
        total = total + to[i]
    }
    return total
}";

static JIT: LazyLock<Jit> = LazyLock::new(|| Jit::new().expect("this machine has a backend"));

extern "C-unwind" fn out_of_bounds(index: i64, length: i64) -> ! {
    let line = JIT.frames()[0].site().map_or(0, |site| site.line);
    panic::resume_unwind(Box::new(format!("line {line}: index {index} is outside an array of {length}")))
}

/// Words and single signs, each with its line, last first.
fn tokens(source: &str) -> Vec<(&str, u32)> {
    let mut tokens = Vec::new();
    for (mut rest, line) in source.lines().map(str::trim_start).zip(1..) {
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push((token, line));
            rest = after.trim_start();
        }
    }
    tokens.reverse();
    tokens
}

struct Compiler<'a> {
    tokens: Vec<(&'a str, u32)>,
    line: u32,
    builder: Builder<'a>,
    numbers: HashMap<&'a str, Reg>,
    arrays: HashMap<&'a str, Reg>,
}

/// Reading tokens.
impl<'a> Compiler<'a> {
    fn next(&mut self) -> Result<&'a str> {
        let (token, line) = self.tokens.pop().ok_or("the text ends early")?;
        self.line = line;
        self.builder.set_position("source", line, 0);
        Ok(token)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.tokens.pop_if(|(token, _)| *token == wanted).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) { Ok(()) } else { Err(format!("line {}: expected `{wanted}`", self.line).into()) }
    }
}

/// The grammar.
impl<'a> Compiler<'a> {
    /// `(a[], n) { STATEMENTS return SUM }`
    fn function(mut self) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")") {
            let name = self.next()?;
            let is_array = self.eat("[") && self.eat("]");
            let names = if is_array { &mut self.arrays } else { &mut self.numbers };
            names.insert(name, self.builder.param(Mode::I64, name));
            self.eat(",");
        }
        self.expect("{")?;
        self.statements_until("return")?;
        let result = self.sum()?;
        self.builder.ret(&[result]);
        self.expect("}")?;
        self.builder.finish()?;
        Ok(())
    }

    /// Each is `for i below SUM { STATEMENTS }`, `a[SUM] = SUM` or `x = SUM`.
    fn statements_until(&mut self, end: &str) -> Result<()> {
        while !self.eat(end) {
            let name = self.next()?;
            if name == "for" {
                let name = self.next()?;
                self.expect("below")?;
                let count = self.sum()?;
                let counter = self.variable(name);
                self.expect("{")?;
                let open = self.builder.begin_counted_loop(counter, 0, count);
                self.statements_until("}")?;
                self.builder.end_loop(open);
            } else if let Some(&array) = self.arrays.get(name) {
                let address = self.element(array)?;
                self.expect("=")?;
                let value = self.sum()?;
                self.builder.store(address, Mem::default(), value);
            } else {
                self.expect("=")?;
                let (value, variable) = (self.sum()?, self.variable(name));
                self.builder.set(variable, value);
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &'a str) -> Reg {
        *self.numbers.entry(name).or_insert_with(|| self.builder.variable(Mode::I64, name))
    }

    fn sum(&mut self) -> Result<Operand> {
        self.chain(&[("+", Op::Add), ("-", Op::Sub)], |this| this.chain(&[("*", Op::Mul)], Self::atom))
    }

    /// Operands with operators of one precedence between them.
    fn chain(&mut self, operators: &[(&str, Op)], operand: fn(&mut Self) -> Result<Operand>) -> Result<Operand> {
        let mut left = operand(self)?;
        while let Some(&(_, op)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            let right = operand(self)?;
            let result = self.builder.binary(op, left, right);
            left = self.builder.compute(result).into();
        }
        Ok(left)
    }

    /// `12`, `x` or `a[SUM]`.
    fn atom(&mut self) -> Result<Operand> {
        let token = self.next()?;
        if let Ok(number) = token.parse::<i64>() {
            Ok(self.builder.constant(Mode::I64, number).into())
        } else if let Some(&array) = self.arrays.get(token) {
            let address = self.element(array)?;
            let element = self.builder.load(Mode::I64, address, Mem::default());
            Ok(self.builder.compute(element).into())
        } else {
            Ok((*self.numbers.get(token).ok_or(format!("line {}: `{token}` has no value", self.line))?).into())
        }
    }

    /// Reads `[SUM]`, checks the index, and gives the element's address.
    fn element(&mut self, array: Reg) -> Result<ExprId> {
        self.expect("[")?;
        let index = self.sum()?;
        self.expect("]")?;
        let b = &mut self.builder;
        // No store changes a length.
        let mut constant = Mem::default();
        constant.read_only = true;
        let length = b.load(Mode::I64, array, constant);
        let (is_outside, failure, next) = (b.cmp(Cond::Geu, index, length), b.block("failure"), b.block("ok"));
        b.branch(is_outside, failure, next);
        b.switch_to(failure);
        let report = b.address_of(Mode::I64, "out_of_bounds");
        b.call(report, &[index, length.into()], &[], Effects::NEVER_RETURNS);
        b.push(InstKind::Unreachable);
        b.switch_to(next);
        let (elements, offset) = (b.binary(Op::Add, array, 8), b.binary(Op::Mul, index, 8));
        Ok(b.binary(Op::Add, elements, offset))
    }
}

fn parse(source: &str) -> Result<Module> {
    let (mut module, mut tokens) = (Module::default(), tokens(source));
    let (Some(("fn", line)), Some((name, _))) = (tokens.pop(), tokens.pop()) else {
        return Err("expected `fn`".into());
    };
    let builder = Builder::new(&mut module, name, &[Mode::I64]);
    Compiler { tokens, line, builder, numbers: HashMap::new(), arrays: HashMap::new() }.function()?;
    Ok(module)
}

fn main() -> Result<()> {
    JIT.bind("out_of_bounds", out_of_bounds as *const u8);
    let mut options = Options::at_level(Level::O2);
    options.remarks = true;
    let (code, outcome) = JIT.add_with(parse(SOURCE)?, options)?;
    let hoisted: Vec<_> = outcome.remarks.iter().filter(|it| (it.pass, it.code) == ("checks", "hoisted")).collect();
    hoisted.iter().for_each(|remark| println!("{remark}"));
    assert!(hoisted.len() >= 4, "the bounds checks leave the loop");

    // SAFETY: that is its signature. It checks each index, and each array below starts with its true length.
    let smooth = unsafe { code.function::<extern "C-unwind" fn(*const i64, *mut i64, i64) -> i64>("smooth")? };
    let array = |length: i64| -> Vec<i64> { [length].into_iter().chain(0..length).collect() };
    let (from, mut to) = (array(102), array(100));
    let total = smooth(from.as_ptr(), to.as_mut_ptr(), 100);
    println!("the total is {total}");
    assert_eq!((total, &to[1..4]), (20200, &[4, 8, 12][..]));

    // A check fails on the trip that it would have failed on, after the same stores.
    let (from, mut to) = (array(50), array(100));
    let failure = panic::catch_unwind(AssertUnwindSafe(|| smooth(from.as_ptr(), to.as_mut_ptr(), 100)));
    let message = failure.err().and_then(|payload| payload.downcast::<String>().ok()).ok_or("no check failed")?;
    println!("{message}");
    assert_eq!((&message[..], &to[48..50]), ("line 4: index 50 is outside an array of 50", &[192, 48][..]));
    Ok(())
}
