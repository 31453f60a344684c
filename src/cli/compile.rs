//! `loophoist compile`.

use std::mem;
use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Status, output};
use crate::backend::{self, BackendOptions, Unit};
use crate::check::Validation;
use crate::pipeline::{Compilation, Level};
use crate::rtl::{Function, Module};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist compile prog.ll -o prog.s && cc prog.s -lm\n  loophoist compile -t r300 shader.rtl"
)]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to write the assembly [default: standard output]
    #[arg(short, long, value_name = "OUT.s")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let mut options = args.pipeline.options()?;
    (options.select, options.simd) = (true, true);
    let backend = BackendOptions {
        check_allocation: options.verify_each,
        threads: options.threads,
        for_size: options.level == Level::Os,
    };
    let positions = if args.pipeline.shows_positions() { Positions::FromText } else { Positions::AsWritten };
    let Input { mut module, target, source } = Input::load_to_compile(&args.input, &args.pipeline.target, positions)?;
    drop(source);
    let assembly = if args.pipeline.validate || target.abi().is_none() {
        args.pipeline.optimise(&mut module, &target, &options)?;
        backend::compile(&module, &target, &backend)?
    } else {
        let mut compilation = Compilation::new(&target, &options);
        compilation.module_stage(&mut module)?;
        let Module { globals, functions } = &mut module;
        let unit = Unit::new(globals, functions.iter().map(|func| func.symbol), &target, &backend)?;
        // Each function's memory is used again for the next, as fresh pages are slow to get.
        let finish =
            |number, func: &mut Function| unit.compile(number, &mem::replace(func, Function::new(func.symbol)));
        let compiled = compilation.finish_each(globals, functions, finish)?;
        args.pipeline.report(&compilation.outcome, Validation::default(), globals)?;
        unit.join(&compiled.into_iter().collect::<Result<Vec<_>, _>>()?)
    };
    // The process is about to end, and freeing takes time.
    mem::forget((module, target));
    output::write(args.output.as_deref(), assembly.as_bytes())
}
