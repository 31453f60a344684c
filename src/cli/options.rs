//! The options that subcommands share, and running the pipeline as they ask.

use std::fmt::Write;
use std::num::NonZero;
use std::time::Duration;

use super::explain::RemarkArgs;
use super::{Failure, output};
use crate::check::{self, Validation};
use crate::pipeline::{self, Level, Options, Outcome};
use crate::rtl::{Globals, Module};
use crate::target::Target;

/// Which machine.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub(super) struct TargetArgs {
    /// A built-in target or a target file [default: the input's own, else x86_64]
    #[arg(short, long, value_name = "NAME|FILE")]
    pub(super) target: Option<String>,
    /// Its CPU: x86-64, x86-64-bmi, x86-64-v2, x86-64-avx2, x86-64-v3, armv8-a or native [default: each function's own]
    #[arg(long, value_name = "NAME")]
    pub(super) cpu: Option<String>,
    /// Use only N registers of each larger class
    #[arg(long, value_name = "N")]
    pub(super) registers: Option<NonZero<u32>>,
}

impl TargetArgs {
    /// The target that `-t` names, before [`TargetArgs::limit`].
    pub(super) fn asked(&self) -> Result<Option<Target>, Failure> {
        self.target.as_deref().map(load_target).transpose()
    }

    /// Applies `--cpu`.
    pub(super) fn with_cpu(&self, target: Target) -> Result<Target, Failure> {
        match &self.cpu {
            Some(cpu) => target.with_cpu(cpu).map_err(Failure::usage),
            None => Ok(target),
        }
    }

    /// Applies `--cpu` and `--registers`.
    pub(super) fn limit(&self, target: Target) -> Result<Target, Failure> {
        let mut target = self.with_cpu(target)?;
        if let Some(limit) = self.registers {
            target = target.with_register_limit(limit.get());
        }
        Ok(target)
    }
}

/// A mistyped name is wrong usage; a wrong file is refused input.
pub(super) fn load_target(name_or_path: &str) -> Result<Target, Failure> {
    let is_file = std::path::Path::new(name_or_path).exists() || name_or_path.contains(['.', '/']);
    Target::load(name_or_path).map_err(if is_file { Failure::new } else { Failure::usage })
}

/// Which passes run, and how.
#[derive(clap::Args)]
#[command(next_help_heading = "Passes")]
pub(super) struct PassArgs {
    /// 0: nothing; 1: scalar passes; 2: everything; s: nothing that grows code
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2", value_parser = ["0", "1", "2", "s"], overrides_with = "level")]
    level: String,
    /// Run just these passes, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Option<Vec<String>>,
    /// Leave out these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    disable: Vec<String>,
    /// Give a setting a value; `loophoist passes` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Check the structure of the code after each pass
    #[arg(long)]
    verify_each: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, as in `unroll.factor=4`")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl PassArgs {
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::at_level(match self.level.as_str() {
            "0" => Level::O0,
            "1" => Level::O1,
            "s" => Level::Os,
            _ => Level::O2,
        });
        options.verify_each = self.verify_each;
        if let Some(passes) = &self.passes {
            options.only(passes.iter().map(String::as_str).filter(|name| !name.is_empty())).map_err(Failure::usage)?;
        }
        self.disable.iter().try_for_each(|name| options.disable(name)).map_err(Failure::usage)?;
        self.set.iter().try_for_each(|(key, value)| options.set(key, value)).map_err(Failure::usage)?;
        Ok(options)
    }
}

/// All the options of a subcommand that optimises one program.
#[derive(clap::Args)]
pub(super) struct PipelineArgs {
    #[command(flatten)]
    pub(super) target: TargetArgs,
    #[command(flatten)]
    passes: PassArgs,
    /// Optimise N functions at once; 0 is one per processor
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    jobs: usize,
    /// Prove each change right, or else test it
    #[arg(long, help_heading = "Passes")]
    pub(super) validate: bool,
    /// With --validate, test nothing: only try to prove all passes, or these
    #[arg(long, value_name = "PASS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(requires = "validate", help_heading = "Passes")]
    proofs_only: Option<Vec<String>>,
    /// Show what each pass did
    #[arg(long, help_heading = "Reports")]
    stats: bool,
    /// Show how long each pass took
    #[arg(long, help_heading = "Reports")]
    time_passes: bool,
    /// Show each function after each run of these passes
    #[arg(long, value_name = "PASS", value_delimiter = ',', help_heading = "Reports")]
    print_after: Vec<String>,
    #[command(flatten)]
    remarks: RemarkArgs,
}

impl PipelineArgs {
    /// Call this before reading the input, so that wrong usage is reported first.
    pub(super) fn options(&self) -> Result<Options, Failure> {
        let mut options = self.passes.options()?;
        // More threads than processors gain nothing, and a huge number would exhaust the system.
        let processors = || std::thread::available_parallelism().map_or(1, NonZero::get);
        options.threads = match self.jobs {
            0 => processors(),
            1 => 1,
            jobs => jobs.min(4 * processors()),
        };
        options.remarks = self.remarks.are_wanted();
        options.time_passes = self.time_passes;
        for name in &self.print_after {
            options.print_after.push(pipeline::find_pass(name).map_err(Failure::usage)?.name);
        }
        Ok(options)
    }

    /// Runs the pipeline, and writes the reports that were asked for.
    pub(super) fn optimise(&self, module: &mut Module, target: &Target, options: &Options) -> Result<Outcome, Failure> {
        let (outcome, validation) = match self.validate {
            true if let Some(names) = &self.proofs_only => {
                let passes = names.iter().map(|name| pipeline::find_pass(name).map(|pass| pass.name));
                check::optimise_proved(module, target, options, &passes.collect::<Result<Vec<_>, _>>()?)?
            }
            true => check::optimise_validated(module, target, options)?,
            false => (pipeline::optimise(module, target, options)?, Validation::default()),
        };
        self.report(&outcome, validation, &module.globals).map(|()| outcome)
    }

    /// Whether anything that is asked for would show where instructions came from.
    pub(super) fn shows_positions(&self) -> bool {
        let is_logged = log::max_level() >= log::Level::Debug;
        is_logged || self.validate || self.remarks.are_wanted() || !self.print_after.is_empty()
    }

    /// Writes the reports that were asked for, and fails if validation did.
    pub(super) fn report(&self, outcome: &Outcome, validation: Validation, globals: &Globals) -> Result<(), Failure> {
        self.remarks.write(&outcome.remarks, globals)?;
        let mut report = String::new();
        for dump in &outcome.dumps {
            writeln!(report, "; after {}\n{}", dump.pass, dump.text)?;
        }
        if self.stats {
            outcome
                .statistics
                .iter()
                .try_for_each(|(pass, kind, count)| writeln!(report, "{count:>9}  {pass}: {kind}"))?;
        }
        if self.time_passes {
            let mut times: Vec<(&str, Duration)> = outcome.times.iter().map(|(&pass, &time)| (pass, time)).collect();
            times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
            times.push(("all passes", outcome.times.values().sum()));
            let tallies = validation.tallies.values().chain(validation.dependences.values());
            times.extend(self.validate.then(|| ("proofs", tallies.map(|tally| tally.proof_time).sum())));
            times
                .iter()
                .try_for_each(|(pass, time)| writeln!(report, "{:>9.3} ms  {pass}", time.as_secs_f64() * 1e3))?;
        }
        output::note(&format!("{report}{validation}"));
        validation.refutation.map_or(Ok(()), |refutation| Err(Failure::new(refutation)))
    }
}
