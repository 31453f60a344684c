//! `loophoist run`.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Failure, Status, output};
use crate::interp::{self, Counts, Interpreter, Stop};
use crate::rtl::Module;
use crate::source::Diagnostic;
use crate::target::Target;

/// What a shell reports for a program that aborts.
const ABORTED: u8 = 128 + 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  loophoist run --cost prog.ll\n  loophoist run prog.ll -- first second")]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Also run the program unoptimised, and show executed instructions and cost before and after
    #[arg(long)]
    cost: bool,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", default_value_t = interp::Options::default().fuel)]
    fuel: u64,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

impl Args {
    fn limits(&self) -> interp::Options {
        interp::Options { fuel: self.fuel, ..Default::default() }
    }

    fn describe(&self, stop: &Stop) -> String {
        let advice = if *stop == Stop::OutOfFuel { "; `--fuel` changes it" } else { "" };
        stop.with_limit(&self.limits()) + advice
    }
}

pub(super) fn run(args: &Args) -> Status {
    let options = args.pipeline.options()?;
    let Input { source, mut module, target } = Input::load(&args.input, &args.pipeline.target, Positions::FromText)?;
    if module.function("main").is_none() {
        let error = Diagnostic::whole("the program has no `main`");
        return Err(source.failure(&error.with_help("`loophoist check` runs each function on generated arguments")));
    }
    let original = args.cost.then(|| module.clone());
    args.pipeline.optimise(&mut module, &target, &options)?;

    let stdout = io::stdout().lock();
    let stdout: Box<dyn Write> = if stdout.is_terminal() { Box::new(stdout) } else { Box::new(BufWriter::new(stdout)) };
    let (status, after) = interpret(args, &module, &target, stdout, io::stderr()).map_err(|stop| match stop {
        Stop::Output(kind) => Failure::io("write the program's output", &kind.into()),
        _ => Failure::new(format_args!("{}: {}", source.name, args.describe(&stop))),
    })?;
    if let Some(original) = original {
        let (_, before) = interpret(args, &original, &target, io::sink(), io::sink()).map_err(|stop| {
            Failure::new(format_args!("{}, before optimisation: {}", source.name, args.describe(&stop)))
        })?;
        output::note(&cost_table(before, after, &target));
    }
    Ok(ExitCode::from(status))
}

fn interpret(
    args: &Args,
    module: &Module,
    target: &Target,
    out: impl Write,
    error: impl Write,
) -> Result<(u8, Counts), Stop> {
    let mut interpreter = Interpreter::new(module, target, args.limits())?;
    interpreter.stream_to(out, error);
    let words = std::iter::once(args.input.as_os_str()).chain(args.arguments.iter().map(OsString::as_os_str));
    let status = match interpreter.run_main(&words.map(|word| word.as_encoded_bytes()).collect::<Vec<_>>()) {
        Err(Stop::Abort) => ABORTED,
        status => status? as u8,
    };
    Ok((status, interpreter.counts()))
}

fn cost_table(before: Counts, after: Counts, target: &Target) -> String {
    let row = |name: &str, before: u64, after: u64| {
        let change = (after as f64 / before.max(1) as f64 - 1.0) * 100.0;
        format!("{name:<16}{before:>14}{after:>14}{change:>+8.1}%\n")
    };
    let heading = format!("{:<16}{:>14}{:>14}\n", format!("on {}", target.name().escape_debug()), "before", "after");
    heading + &row("instructions", before.instructions, after.instructions) + &row("cost", before.cost, after.cost)
}
