//! `loophoist run`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{Input, Positions, Source};
use super::options::PipelineArgs;
use super::{Failure, Status, output};
use crate::interp::{self, Counts, Interpreter, Stop};
use crate::rtl::{Function, Module};
use crate::source::Diagnostic;
use crate::target::Target;

/// What a shell reports for a program that aborts.
const ABORTED: u8 = 128 + 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  loophoist run --cost prog.ll\n  loophoist run --native prog.ll -- first second")]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    pub(super) input: PathBuf,
    /// Also run the program unoptimised, and show executed instructions and cost before and after
    #[arg(long)]
    cost: bool,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", default_value_t = interp::Options::default().fuel)]
    fuel: u64,
    /// Compile into memory and run that, in place of interpreting
    #[arg(long, conflicts_with_all = ["cost", "fuel"])]
    native: bool,
    /// With --native, load this shared library besides those of C and C++
    #[arg(long, value_name = "LIB.so", requires = "native")]
    pub(super) library: Vec<OsString>,
    /// With --native, name the functions for `perf` in /tmp/perf-PID.map
    #[arg(long, requires = "native")]
    pub(super) perf_map: bool,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    pub(super) pipeline: PipelineArgs,
}

impl Args {
    /// The program's `argv`.
    pub(super) fn words(&self) -> Vec<&[u8]> {
        let words = std::iter::once(self.input.as_os_str()).chain(self.arguments.iter().map(OsString::as_os_str));
        words.map(OsStr::as_encoded_bytes).collect()
    }

    fn limits(&self) -> interp::Options {
        interp::Options { fuel: self.fuel, ..Default::default() }
    }

    fn describe(&self, stop: &Stop) -> String {
        let advice = if *stop == Stop::OutOfFuel { "; `--fuel` changes it" } else { "" };
        stop.with_limit(&self.limits()) + advice
    }
}

pub(super) fn find_main<'a>(module: &'a Module, source: &Source) -> Result<&'a Function, Failure> {
    module.function("main").ok_or_else(|| {
        let error = Diagnostic::whole("the program has no `main`");
        source.failure(&error.with_help("`loophoist check` runs each function on generated arguments"))
    })
}

pub(super) fn run(args: &Args) -> Status {
    if args.native {
        #[cfg(unix)]
        return super::run_native::run(args);
        #[cfg(not(unix))]
        return Err(Failure::new("`--native` needs Linux"));
    }
    let options = args.pipeline.options()?;
    let Input { source, mut module, target } = Input::load(&args.input, &args.pipeline.target, Positions::FromText)?;
    find_main(&module, &source)?;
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
    let status = match interpreter.run_main(&args.words()) {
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
