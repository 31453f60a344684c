//! `loophoist compile`.

use std::mem;
use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Failure, Status, output, refusals};
use crate::backend::{self, BackendOptions, Unit};
use crate::check::Validation;
use crate::pipeline::{Compilation, Level, Options};
use crate::rtl::{Function, Module};
use crate::target::Target;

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
    let options = args.pipeline.options()?;
    let positions = if args.pipeline.shows_positions() { Positions::FromText } else { Positions::AsWritten };
    let Input { mut module, target, source } = Input::load_to_compile(&args.input, &args.pipeline.target, positions)?;
    drop(source);
    let assembly = assembly(&mut module, &target, &args.pipeline, options)?;
    // The process is about to end, and freeing takes time.
    mem::forget((module, target));
    output::write(args.output.as_deref(), assembly.as_bytes())
}

/// Takes a module through the passes and the backend, which use it up.
pub(super) fn assembly(
    module: &mut Module,
    target: &Target,
    pipeline: &PipelineArgs,
    mut options: Options,
) -> Result<String, Failure> {
    (options.select, options.simd) = (true, true);
    let backend = BackendOptions {
        check_allocation: options.verify_each,
        threads: options.threads,
        for_size: options.level == Level::Os,
    };
    if pipeline.validate || target.abi().is_none() {
        pipeline.optimise(module, target, &options)?;
        return backend::compile(module, target, &backend).map_err(|error| refusals::by_backend(vec![error]));
    }
    let mut compilation = Compilation::new(target, &options);
    compilation.module_stage(module).map_err(refusals::by_pass)?;
    let Module { globals, functions } = module;
    let unit = Unit::new(globals, functions.iter().map(|func| func.symbol), target, &backend)?;
    // Each function's memory is used again for the next, as fresh pages are slow to get.
    let finish = |number, func: &mut Function| unit.compile(number, &mem::replace(func, Function::new(func.symbol)));
    let results = compilation.finish_each(globals, functions, finish).map_err(refusals::by_pass)?;
    pipeline.report(&compilation.outcome, Validation::default(), globals)?;
    if results.iter().any(Result::is_err) {
        return Err(refusals::by_backend(results.into_iter().filter_map(Result::err).collect()));
    }
    Ok(unit.join(&results.into_iter().flatten().collect::<Vec<_>>()))
}
