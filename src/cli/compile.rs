//! `loophoist compile`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Status, output};
use crate::backend::{self, BackendOptions};
use crate::pipeline::Level;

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
    options.select = true;
    // The process is about to end, and freeing a large module takes time.
    let mut input = ManuallyDrop::new(Input::load(&args.input, &args.pipeline.target, Positions::FromText)?);
    let Input { module, target, .. } = &mut *input;
    args.pipeline.optimise(module, target, &options)?;
    let backend = BackendOptions {
        check_allocation: options.verify_each,
        threads: options.threads,
        for_size: options.level == Level::Os,
    };
    let assembly = backend::compile(module, target, &backend)?;
    output::write(args.output.as_deref(), assembly.as_bytes())
}
