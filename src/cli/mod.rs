//! The `loophoist` command: a module per subcommand, and what they share. `docs/cli.md` describes it.

mod assembler;
mod cc;
mod check;
mod compile;
mod explain;
mod failure;
mod fuzz;
mod input;
mod opt;
mod options;
mod output;
mod passes;
mod reduce;
mod refusals;
mod run;
#[cfg(unix)]
mod run_native;
mod targets;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;

/// How a subcommand ends.
type Status = Result<ExitCode, Failure>;

const EXAMPLES: &str = "\
Examples:
  loophoist cc -O2 prog.c -o prog              stand in for the C compiler
  loophoist run --cost examples/blur.ll        optimise, interpret, and compare costs
  loophoist compile prog.ll -o prog.s          then link with `cc prog.s`
  loophoist opt prog.rtl --passes licm,dce     run two passes and print the RTL
  loophoist explain prog.ll                    what left each loop, what stayed and why

IN is LLVM IR text or RTL text; `-` is standard input. Make LLVM IR with
  clang -O1 -S -emit-llvm prog.c
RUST_LOG=loophoist=debug traces every decision.";

/// A loop optimiser at the register-transfer level
#[derive(Parser)]
#[command(name = "loophoist", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Stand in for `cc`: clang parses, loophoist optimises, the system links
    Cc(cc::Args),
    /// The same for `c++`
    #[command(name = "c++")]
    Cxx(cc::Args),
    /// Optimise a program and write assembly or an object
    Compile(compile::Args),
    /// Optimise a program and write RTL
    Opt(opt::Args),
    /// Optimise a program and interpret its `main`, or run it natively
    Run(run::Args),
    /// Say per loop what moved, what stayed and why
    Explain(explain::Args),
    /// Check every pass on a program, or that one file behaves as another
    Check(check::Args),
    /// Run file tests
    Test(test::Args),
    /// Check the passes on random functions
    Fuzz(fuzz::Args),
    /// Shrink a program while a command keeps succeeding on it
    Reduce(reduce::Args),
    /// List the targets, or check and show one
    Targets(targets::Args),
    /// List the passes and their settings
    Passes,
    /// Write a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Does what the process's arguments ask.
pub fn main() -> ExitCode {
    let command = command_by_name().unwrap_or_else(|| Cli::parse().command);
    // File tests read the log, so that subcommand installs a logger of its own.
    if !matches!(command, Command::Test(_)) {
        logger().init();
    }
    let status = match command {
        Command::Cc(args) => cc::run(&args, cc::Language::C),
        Command::Cxx(args) => cc::run(&args, cc::Language::Cxx),
        Command::Compile(args) => compile::run(&args),
        Command::Opt(args) => opt::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Test(args) => test::run(&args),
        Command::Fuzz(args) => fuzz::run(&args),
        Command::Reduce(args) => reduce::run(&args),
        Command::Targets(args) => targets::run(&args),
        Command::Passes => passes::run(),
        Command::Completions { shell } => completions(shell),
    };
    status.unwrap_or_else(Failure::report)
}

/// A link to this program that is named as a compiler is one, for tools that take a single word.
fn command_by_name() -> Option<Command> {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next()?);
    let args = cc::Args { arguments: arguments.collect() };
    match program.file_name()?.to_str()?.rsplit('-').next()? {
        "cc" => Some(Command::Cc(args)),
        "c++" => Some(Command::Cxx(args)),
        _ => None,
    }
}

fn logger() -> env_logger::Builder {
    let mut builder = env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("off"));
    builder.format_timestamp(None);
    builder
}

fn completions(shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "loophoist", &mut script);
    output::write(None, &script)
}
