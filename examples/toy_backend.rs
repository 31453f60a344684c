//! A whole little compiler around loophoist: it parses a language with loops, lowers it through the
//! builder, optimises it for an invented machine, prints it with its own emitter, and runs it.
//!
//! `cargo run --no-default-features --example toy_backend`

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Write;

use loophoist::interp::{self, Counts, Host, Interpreter, Request, Stop, Value};
use loophoist::pipeline::{self, Level, Options};
use loophoist::rtl::{Builder, Dest, Effects, ExprId, InstKind, Mode, Module, Names, Op, Operand, Reg};
use loophoist::target::Target;
use loophoist::target::selection::{OperandKind, Part};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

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

/// Prints selected code. The templates of `toy.toml` spell all but copies, jumps and returns.
fn emit(module: &Module, target: &Target) -> Result<String> {
    let func = &module.functions[0];
    let names = Names::new(func);
    let leaf = |tree: ExprId| match func[tree].op {
        Op::Reg(reg) => Ok(names.reg(reg).to_owned()),
        Op::Int(value) => Ok(format!("#{value}")),
        other => Err(format!("the language has no {}", other.name())),
    };
    // A real backend would first allocate registers, by the constraints of `Selection::registers`.
    let spell = |part: &Part<'_>| match part {
        Part::Text(text) => Ok(text.to_string()),
        Part::Number(number) => Ok(number.to_string()),
        Part::Label(block) => Ok(names.block(*block).to_owned()),
        Part::Register(operand, _) if let OperandKind::Input { tree, .. } = operand.kind => leaf(tree),
        Part::Register(operand, _) if let OperandKind::Output { reg, .. } = operand.kind => Ok(names.reg(reg).into()),
        other => Err(format!("the language has no {other:?}")),
    };
    let mut text = String::new();
    for &block in func.layout() {
        writeln!(text, "{}:", names.block(block))?;
        for inst in func[block].insts.iter().map(|&id| &func[id]) {
            let line = match (target.selection(func, &module.globals, inst), &inst.kind) {
                // Each template of this machine is one instruction.
                (Some(selection), _) => selection.instructions()[0].iter().map(spell).collect::<Result<_, _>>()?,
                (None, &InstKind::Set { dest: Dest::Reg(reg), src }) => {
                    format!("move {}, {}", names.reg(reg), leaf(src)?)
                }
                (None, InstKind::Jump(to)) => format!("jump {}", names.block(*to)),
                (None, InstKind::Return(values)) => format!("ret {}", leaf(values[0])?),
                (None, other) => return Err(format!("the machine has no {other:?}").into()),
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
    fn opaque(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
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
    println!("{PROGRAM}\n\n{}", emit(&module, &target)?);
    println!("before: result {plain_result}, {} instructions, cost {}", plain.instructions, plain.cost);
    println!("after:  result {result}, {} instructions, cost {}", optimised.instructions, optimised.cost);
    assert_eq!(result, plain_result);
    assert!(optimised.cost < plain.cost);
    Ok(())
}
