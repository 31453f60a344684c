//! `loophoist opt`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use super::explain::{self, Facts};
use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Status, output};
use crate::target::Target;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist opt prog.ll -O0 -o prog.rtl\n  loophoist opt prog.rtl --passes licm --set licm.policy=greedy"
)]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to write the RTL [default: standard output]
    #[arg(short, long, value_name = "OUT.rtl")]
    output: Option<PathBuf>,
    /// Leave out source positions, subjects and tags
    #[arg(long)]
    no_origins: bool,
    /// Write control-flow graphs for Graphviz instead of RTL, with these facts
    #[arg(long, value_name = "FACTS", num_args = 0..=1, require_equals = true, default_missing_value = "none")]
    dot: Option<Facts>,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let options = args.pipeline.options()?;
    let mut input = ManuallyDrop::new(Input::load(&args.input, &args.pipeline.target, Positions::AsWritten)?);
    let Input { module, target, .. } = &mut *input;
    args.pipeline.optimise(module, target, &options)?;
    if Target::builtin_text(target.name()).is_some() {
        module.globals.target = Some(target.name().to_owned());
    }
    let text = match args.dot {
        Some(facts) => explain::graphs(module, facts),
        None if args.no_origins => format!("{module:#}"),
        None => module.to_string(),
    };
    output::write(args.output.as_deref(), text.as_bytes())
}
