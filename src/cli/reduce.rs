//! `loophoist reduce`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use indicatif::ProgressBar;

use super::input::{Input, Positions};
use super::options::TargetArgs;
use super::{Failure, Status, output};
use crate::check::reduce;
use crate::rtl::{Function, Module};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  loophoist reduce big.ll -o small.rtl -- sh -c 'loophoist check \"$0\" 2>&1 | grep -q licm'"
)]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Write the RTL here, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Is run with the path of an RTL file added, and succeeds if that still shows the fault
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    target: TargetArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let Input { source, module, .. } = Input::load(&args.input, &args.target, Positions::AsWritten)?;
    let folder = tempfile::tempdir().map_err(|error| Failure::io("make a temporary folder", &error))?;
    let path = folder.path().join("candidate.rtl");
    let succeeds = |candidate: &Module| {
        std::fs::write(&path, candidate.to_string()).map_err(|error| Failure::io("write a temporary file", &error))?;
        let mut command = Command::new(&args.command[0]);
        command.args(&args.command[1..]).arg(&path).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let status = command
            .status()
            .map_err(|error| Failure::io(format_args!("run `{}`", args.command[0].display()), &error))?;
        Ok::<_, Failure>(status.success())
    };
    if !succeeds(&module)? {
        return Err(Failure::new(format_args!("the command does not succeed on `{}` itself, as RTL", source.name)));
    }
    let spinner = ProgressBar::new_spinner();
    let mut failure = None;
    let smallest = reduce(&module, |candidate| {
        let kept = failure.is_none() && succeeds(candidate).map_err(|error| failure = Some(error)).unwrap_or(false);
        if kept {
            spinner.set_message(format!("{} instructions", instructions(candidate)));
        }
        spinner.tick();
        kept
    });
    spinner.finish_and_clear();
    failure.map_or(Ok(()), Err)?;
    output::note(&format!("reduced from {} to {} instructions\n", instructions(&module), instructions(&smallest)));
    output::write(args.output.as_deref(), smallest.to_string().as_bytes())
}

fn instructions(module: &Module) -> usize {
    module.functions.iter().map(Function::inst_count).sum()
}
