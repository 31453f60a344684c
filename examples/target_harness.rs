//! A test harness for a target file of your own, and for a pass of your own.
//!
//! `cargo run --example target_harness -- [TARGET.toml [CASES]]`

use std::error::Error;
use std::path::Path;

use loophoist::check::filetest::{self, LogBuffer};
use loophoist::check::{self, Case, CheckOptions};
use loophoist::passes::{Changed, Context, Pass};
use loophoist::pipeline::Options;
use loophoist::rtl::{self, Function, InstId, Op};
use loophoist::target::Target;

/// A variant of `tiny` that stands in for your target.
const DEFAULT_TARGET: &str = "
extends = 'tiny'
name = 'tinier'
[classes.gpr]
registers = 'r0..r5 fp sp'
";

const FILE_TEST: &str = "rtl 1
; not in loops: mul
; run: @f(3, 4) = 36
function @f(%a:i32, %n:i32) -> i32 {
  %sum = 0
  jump head
head:
  %sum = add %sum, (mul %a, %a)
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}";

/// A pass with a fault, to show what the checks find: `x / 2` is not `x >> 1` when `x` is negative.
const HALVE: Pass = Pass::new("halve", "divides by two with a shift", halve);

fn halve(func: &mut Function, _: &mut Context<'_>) -> Changed {
    let mut changed = false;
    for inst in func.all_insts().map(|(_, inst)| inst).collect::<Vec<InstId>>() {
        changed |= func.map_inst_trees(inst, |func, tree| match (func[tree].op, func[tree].operands()) {
            (Op::SDiv, &[value, by]) if func.as_int(by) == Some(2) => func.binary_int(Op::AShr, value, 1),
            _ => tree,
        });
    }
    Changed::Instructions.when(changed)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().filter(|path| path.ends_with(".toml"));
    let cases = arguments.next().and_then(|cases| cases.parse().ok()).unwrap_or(100);
    let target = path.as_deref().map_or_else(|| Target::from_toml(DEFAULT_TARGET, "tinier.toml"), Target::load)?;
    let name = path.as_deref().unwrap_or("tiny");

    // Random functions through the pipeline. A failure is shrunk and printed as a file test.
    for number in 0..cases {
        let case = Case::generate(1, number, &target, &Options::default());
        if let Some(failure) = case.check(&target).failure {
            let (small, failure) = case.shrink(&target, &failure);
            println!("{}", small.to_file_test(name, &failure));
            return Err(failure.to_string().into());
        }
    }
    println!("{cases} random cases keep their behaviour on {}", target.name());

    filetest::run(&format!("; targets: {name}\n{FILE_TEST}"), Path::new(""), &LogBuffer::default())?;
    println!("the file test passes on {name}");

    let module = rtl::parse("rtl 1\nfunction @half(%x:i32) -> i32 {\n  return sdiv %x, 2\n}")?;
    let mut options = Options::default();
    options.passes = Some(vec![HALVE]);
    let report = check::check_passes(&module, &target, &options, &CheckOptions::default());
    println!("the faulty pass is caught: {}", report.failure.ok_or("the checks missed the fault")?);
    Ok(())
}
