//! `loophoist explain`, and the `--remarks` and `--dot` options of other subcommands.

use std::path::PathBuf;

use super::input::{Input, Positions};
use super::options::{PassArgs, TargetArgs};
use super::{Failure, Status, output};
use crate::cfg::Flow;
use crate::dataflow::{LiveRegisters, ReachingDefinitions};
use crate::passes::Remark;
use crate::report::{self, Explanation};
use crate::rtl::{Globals, Module};
use crate::source;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist explain prog.ll --function blur\n  loophoist explain prog.ll --html prog.html\n\n\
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
    #[command(flatten)]
    remarks: RemarkArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    passes: PassArgs,
}

pub(super) fn run(args: &Args) -> Status {
    let mut options = args.passes.options()?;
    // It explains what `compile` would do.
    options.simd = true;
    let Input { source, module, target } = Input::load(&args.input, &args.target, Positions::FromText)?;
    if let Some(name) = args.function.iter().find(|name| module.function(name).is_none()) {
        return Err(unknown_function(name, &module));
    }
    let mut explanation = Explanation::new(module, &target, &options)?;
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
