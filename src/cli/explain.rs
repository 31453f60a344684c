//! `loophoist explain`, and the `--remarks` and `--dot` options of other subcommands.

use std::ffi::OsString;
use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::{PassArgs, TargetArgs};
use super::{Failure, Status, output};
use crate::cfg::Flow;
use crate::dataflow::{LiveRegisters, ReachingDefinitions};
use crate::interp;
use crate::passes::Remark;
use crate::report::{self, Explanation, RunError};
use crate::rtl::{Globals, Module};
use crate::source::{self, Diagnostic};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist explain prog.ll --function blur\n  loophoist explain prog.ll --html prog.html\n  \
                        loophoist explain prog.ll --run -- first second\n\n\
                        Make the IR with clang's -g to get lines and expressions of the source."
)]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Explain only this function; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Write a self-contained web page instead of text
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Rank the loops by running `main` in the interpreter, instead of estimating
    #[arg(long)]
    run: bool,
    /// End that run after this many instructions, and use its counts so far
    #[arg(long, value_name = "N", requires = "run", default_value_t = interp::Options::default().fuel)]
    fuel: u64,
    /// The arguments of that run
    #[arg(last = true, value_name = "ARGS", requires = "run")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    remarks: RemarkArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    passes: PassArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let mut options = args.passes.options()?;
    let Input { source, module, target } = Input::load_to_compile(&args.input, &args.target, Positions::FromText)?;
    // It explains what `compile` would do.
    (options.select, options.simd) = (target.abi().is_some(), true);
    if let Some(name) = args.function.iter().find(|name| module.function(name).is_none()) {
        return Err(unknown_function(name, &module));
    }
    let mut explanation = if !args.run {
        Explanation::new(module, &target, &options)?
    } else if module.function("main").is_none() {
        let error = Diagnostic::whole("`--run` needs a `main`, and the program has none");
        return Err(source.failure(&error.with_help("`llvm-link -S` joins the files of a program")));
    } else {
        let words = std::iter::once(args.input.as_os_str()).chain(args.arguments.iter().map(OsString::as_os_str));
        let words: Vec<&[u8]> = words.map(|word| word.as_encoded_bytes()).collect();
        let limits = interp::Options { fuel: args.fuel, ..Default::default() };
        Explanation::of_run(module, &target, &options, &words, limits.clone()).map_err(|error| match error {
            RunError::Pipeline(error) => error.into(),
            RunError::Stopped(stop) => Failure::new(format_args!("{}: {}", source.name, stop.with_limit(&limits))),
        })?
    };
    explanation.retain_functions(|name| args.function.is_empty() || args.function.iter().any(|wanted| wanted == name));
    if args.remarks.are_wanted() {
        args.remarks.write(&explanation.remarks(), explanation.globals())?;
    }
    let text = if args.html.is_some() { explanation.html(&source.name) } else { explanation.to_string() };
    output::write(args.html.as_deref(), text.as_bytes())
}

fn unknown_function(name: &str, module: &Module) -> Failure {
    let mut names = module.functions.iter().map(|func| module.globals[func.symbol].name());
    // Rust's mangled names hold the plain ones.
    let advice = match source::nearest(name, names.clone()).or_else(|| names.find(|known| known.contains(name))) {
        Some(known) => format!("did you mean `{}`?", known.escape_debug()),
        None => "it may have been inlined".to_owned(),
    };
    Failure::usage(format!("the input defines no function `{}`; {advice}", name.escape_debug()))
}

/// Where to write the records of decisions.
#[derive(clap::Args)]
pub(super) struct RemarkArgs {
    /// Write every decision as JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    remarks: Option<PathBuf>,
}

impl RemarkArgs {
    pub(super) fn are_wanted(&self) -> bool {
        self.remarks.is_some()
    }

    pub(super) fn write(&self, remarks: &[Remark], globals: &Globals) -> Result<(), Failure> {
        let write = |path| output::write(Some(path), report::json_lines(remarks, globals).as_bytes()).map(drop);
        self.remarks.as_deref().map_or(Ok(()), write)
    }
}

/// What `--dot` shows beside the code.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Facts {
    /// Nothing
    None,
    /// The live registers
    Liveness,
    /// The definitions that reach each block
    Reaching,
}

/// One graph for each function.
pub(super) fn graphs(module: &Module, facts: Facts) -> String {
    let graphs = module.functions.iter().map(|func| match facts {
        Facts::None => report::dot(func, &module.globals),
        Facts::Liveness => report::dot_with_facts(func, &module.globals, &LiveRegisters::new(func, &Flow::new(func))),
        Facts::Reaching => report::dot_with_facts(func, &module.globals, &ReachingDefinitions::new(func)),
    });
    graphs.collect()
}
