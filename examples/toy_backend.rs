//! A whole little compiler around loophoist: it parses a language with loops, lowers it through the
//! builder, optimises it for an invented machine, prints it with its own emitter, and runs it.
//!
//! `cargo run --no-default-features --example toy_backend`

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Write;

use loophoist::interp::{self, Counts, Host, Interpreter, Request, Stop, Value};
use loophoist::pipeline::{self, Level, Options};
use loophoist::rtl::{Builder, Dest, Effects, ExprId, Function, InstKind, Mode, Module, Names, Op, Operand, Reg};
use loophoist::target::Target;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// `width` and `height` are the inputs. Tokens are separated by spaces.
const PROGRAM: &str = "\
sum = 0
for y < height
  for x < width
    sum = sum + gcd ( width , height ) * y + x * ( width + 3 )
  end
end
return sum";

/// What the machine's `gcd` instruction costs, where a simple one costs 4.
const GCD_COST: u32 = 120;

/// Parses the language, and builds RTL as it goes.
struct Lowering<'a> {
    builder: Builder<'a>,
    variables: HashMap<&'a str, Reg>,
    /// The rest of the current line, last token first.
    tokens: Vec<&'a str>,
}

impl<'a> Lowering<'a> {
    fn program(module: &'a mut Module, source: &'a str) -> Result<()> {
        let mut builder = Builder::new(module, "toy", &[Mode::I32]);
        let variables = ["width", "height"].map(|name| (name, builder.param(Mode::I32, name))).into();
        let mut this = Lowering { builder, variables, tokens: Vec::new() };
        let mut loops = Vec::new();
        for (number, line) in (1..).zip(source.lines()) {
            // Whatever becomes of an instruction, it keeps this tag.
            this.builder.set_tag(number);
            this.tokens = line.split_whitespace().rev().collect();
            match this.token()? {
                "for" => {
                    let counter = this.target_variable("<")?;
                    let end = this.sum()?;
                    loops.push(this.builder.begin_counted_loop(counter, 0, end));
                }
                "end" => this.builder.end_loop(loops.pop().ok_or("`end` without `for`")?),
                "return" => {
                    let value = this.sum()?;
                    this.builder.ret(&[value]);
                }
                name => {
                    this.tokens.push(name);
                    let (variable, value) = (this.target_variable("=")?, this.sum()?);
                    this.builder.set(variable, value);
                }
            }
        }
        this.builder.finish()?;
        Ok(())
    }

    fn token(&mut self) -> Result<&'a str> {
        Ok(self.tokens.pop().ok_or("the line ends too soon")?)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected `{token}`").into()) }
    }

    /// A variable that is about to be set, and the token after it.
    fn target_variable(&mut self, then: &str) -> Result<Reg> {
        let name = self.token()?;
        self.expect(then)?;
        Ok(*self.variables.entry(name).or_insert_with(|| self.builder.variable(Mode::I32, name)))
    }

    fn chain(&mut self, sign: &str, op: Op, part: fn(&mut Self) -> Result<Operand>) -> Result<Operand> {
        let mut value = part(self)?;
        while self.eat(sign) {
            let right = part(self)?;
            value = self.builder.binary(op, value, right).into();
        }
        Ok(value)
    }

    fn sum(&mut self) -> Result<Operand> {
        self.chain("+", Op::Add, |this| this.chain("*", Op::Mul, Self::atom))
    }

    fn atom(&mut self) -> Result<Operand> {
        let value = match self.token()? {
            "(" => self.sum()?,
            "gcd" => {
                self.expect("(")?;
                let (left, (), right) = (self.sum()?, self.expect(",")?, self.sum()?);
                // RTL has no such operation, so loophoist is told only its operands, effects and cost.
                let result = self.builder.variable(Mode::I32, "gcd");
                self.builder.opaque("gcd", &[left, right], &[result], Effects::NONE, GCD_COST);
                result.into()
            }
            word => {
                let variable = self.variables.get(word).map(|&reg| Operand::Reg(reg));
                return Ok(variable.or(word.parse().ok().map(Operand::Int)).ok_or(format!("`{word}` is unknown"))?);
            }
        };
        self.expect(")")?;
        Ok(value)
    }
}

/// Prints selected code, in which each instruction matches a pattern of `toy.toml`.
fn emit(func: &Function) -> Result<String> {
    let names = Names::new(func);
    let operand = |tree: ExprId| match func[tree].op {
        Op::Reg(reg) => names.reg(reg).to_owned(),
        Op::Int(value) => format!("#{value}"),
        other => format!("<{}>", other.name()),
    };
    let operands = |trees: &[ExprId]| trees.iter().map(|&tree| operand(tree)).collect::<Vec<_>>().join(", ");
    let mut text = String::new();
    for &block in func.layout() {
        writeln!(text, "{}:", names.block(block))?;
        for inst in func[block].insts.iter().map(|&id| &func[id]) {
            let line = match &inst.kind {
                &InstKind::Set { dest: Dest::Reg(reg), src } => match func[src].operands() {
                    [] => format!("move {}, {}", names.reg(reg), operand(src)),
                    sources => format!("{} {}, {}", func[src].op.name(), names.reg(reg), operands(sources)),
                },
                &InstKind::Set { dest: Dest::Mem { address, .. }, src } => {
                    format!("store {}", operands(&[address, src]))
                }
                InstKind::Opaque(opaque) => {
                    let result = opaque.outputs[0].reg().ok_or("an opaque instruction sets registers")?;
                    format!("{} {}, {}", opaque.name, names.reg(result), operands(&opaque.inputs))
                }
                &InstKind::Branch { condition, targets, .. } => {
                    let [then, otherwise] = targets.map(|target| names.block(target));
                    match func[condition].operands() {
                        [] => format!("bnz {}, {then}, {otherwise}", operand(condition)),
                        both => format!("b{} {}, {then}, {otherwise}", func[condition].op.name(), operands(both)),
                    }
                }
                InstKind::Jump(target) => format!("jump {}", names.block(*target)),
                InstKind::Return(values) => format!("ret {}", operands(values)),
                other => return Err(format!("the machine has no {other:?}").into()),
            };
            match inst.origin.tag {
                0 => writeln!(text, "    {line}")?,
                tag => writeln!(text, "    {line:<40} ; line {tag}")?,
            }
        }
    }
    Ok(text)
}

/// Tells the interpreter what `gcd` computes.
struct ToyMachine;

impl Host for ToyMachine {
    fn opaque(&mut self, request: &mut Request<'_>) -> std::result::Result<(), Stop> {
        let [mut a, mut b] = [0, 1].map(|index| request.inputs[index].bits().unwrap_or(0));
        while b != 0 {
            (a, b) = (b, a % b);
        }
        request.outputs[0] = Value::from_bits(Mode::I32, a);
        Ok(())
    }
}

fn compile_and_run(target: &Target, level: Level) -> Result<(Module, Value, Counts)> {
    let mut module = Module::default();
    Lowering::program(&mut module, PROGRAM)?;
    let mut options = Options::at_level(level);
    options.select = true;
    // The machine has little room for code.
    options.disable("unroll")?;
    pipeline::optimise(&mut module, target, &options)?;

    let mut interpreter = Interpreter::new(&module, target, interp::Options::default())?;
    interpreter.set_host(ToyMachine);
    let result = interpreter.call("toy", &[Value::int(Mode::I32, 96), Value::int(Mode::I32, 54)])?[0];
    let counts = interpreter.counts();
    drop(interpreter);
    Ok((module, result, counts))
}

fn main() -> Result<()> {
    let target = Target::from_toml(include_str!("toy.toml"), "toy.toml")?;
    let (_, plain_result, plain) = compile_and_run(&target, Level::O0)?;
    let (module, result, optimised) = compile_and_run(&target, Level::O2)?;
    println!("{PROGRAM}\n\n{}", emit(&module.functions[0])?);
    println!("before: result {plain_result}, {} instructions, cost {}", plain.instructions, plain.cost);
    println!("after:  result {result}, {} instructions, cost {}", optimised.instructions, optimised.cost);
    assert_eq!(result, plain_result);
    assert!(optimised.cost < plain.cost);
    Ok(())
}
