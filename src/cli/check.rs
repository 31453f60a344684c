//! `loophoist check`.

use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::{PassArgs, TargetArgs};
use super::{Failure, Status, output};
use crate::check::{self, CheckOptions, Comparison};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  loophoist check prog.ll\n  loophoist check before.rtl after.rtl")]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Check that this file behaves as IN, and run no pass
    #[arg(value_name = "AFTER", conflicts_with_all = ["level", "passes", "disable", "set"])]
    after: Option<PathBuf>,
    /// Call each function on generated arguments, even if there is a `main`
    #[arg(long)]
    functions: bool,
    /// How many random inputs each function gets; more are then drawn from its comparisons
    #[arg(long, value_name = "N", default_value_t = CheckOptions::default().runs)]
    runs: u32,
    /// Picks the random inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Give up a run after this many instructions
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    passes: PassArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let mut pipeline = args.passes.options()?;
    // It checks what `compile` would do.
    pipeline.simd = true;
    let usual = CheckOptions::default();
    let (fuel, main_fuel) = (args.fuel.unwrap_or(usual.fuel), args.fuel.unwrap_or(usual.main_fuel));
    let options = CheckOptions { runs: args.runs, seed: args.seed, fuel, main_fuel, use_main: !args.functions };
    let Input { module, target, .. } = Input::load(&args.input, &args.target, Positions::FromText)?;
    if let Some(path) = &args.after {
        let after = Input::load(path, &args.target, Positions::FromText)?;
        let Err((function, unproved)) = check::prove_module(&module, &after.module, &target) else {
            return output::write(None, b"the two files behave alike: proved for all inputs\n");
        };
        let mut comparison = check::compare(&module, &after.module, &target, &options);
        if let Some(difference) = &mut comparison.difference {
            let suspect = after.module.function(&function).zip(unproved.inst);
            let suspect = suspect.map(|(func, inst)| func.show(&after.module.globals, inst).to_string());
            difference.instruction = difference.instruction.take().or(suspect);
            return Err(Failure::new(format_args!("`{}` behaves differently: {difference}", after.source.name)));
        }
        return conclude("the two files behave alike, as tested", &comparison);
    }
    let report = check::check_passes(&module, &target, &pipeline, &options);
    if let Some(failure) = report.failure {
        return Err(Failure::new(failure));
    }
    let changes: u32 = report.changes.values().sum();
    conclude(&format!("{changes} changes by {} passes keep behaviour", report.changes.len()), &report.comparison)
}

fn conclude(finding: &str, comparison: &Comparison) -> Status {
    let Comparison { runs, conclusive, obstacle, untested, .. } = comparison;
    let why = obstacle.as_ref().map_or(String::new(), |why| format!("; in the first that was not, {why}"));
    if *conclusive == 0 {
        return Err(Failure::new(format_args!("nothing was checked: 0 of {runs} runs were conclusive{why}")));
    }
    let mut text = format!("{finding}: {conclusive} of {runs} runs were conclusive{why}\n");
    text.extend(untested.iter().map(|each| format!("not tested: {each}\n")));
    output::write(None, text.as_bytes())
}
