//! `loophoist fuzz`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, panic};

use indicatif::{ProgressBar, ProgressStyle};

use super::options::{PassArgs, TargetArgs, load_target};
use super::{Failure, Status, output};
use crate::check::native::{self, BACKEND, Machine, PatternReport, SavedSamples};
use crate::check::{self, Case};
use crate::pipeline::PASSES;
use crate::target::Target;

/// How many cases are linked into one program.
const NATIVE_BATCH: usize = 50;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist fuzz --cases 20000 -t riscv64\n  loophoist fuzz --passes copy-prop,licm\n  loophoist fuzz --native --cpu x86-64-v3\n  loophoist fuzz --patterns -t my.toml"
)]
pub(super) struct Args {
    /// Picks the cases
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many cases to run
    #[arg(long, value_name = "N", default_value_t = 1000)]
    cases: u64,
    /// The number of the first case
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: u64,
    /// Go on after a failure, and save the first of each pass
    #[arg(long)]
    keep_going: bool,
    /// The folder in which failures are saved; it is made if need be
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Run the machine code too, under QEMU if it is for another machine
    #[arg(long)]
    native: bool,
    /// Run each pattern of the target as machine code on boundary values, in place of random cases
    #[arg(long, conflicts_with_all = ["seed", "cases", "first", "keep_going", "output", "registers", "passes", "disable", "set", "level"])]
    patterns: bool,
    /// Save the samples of the patterns in this folder, as one module of RTL for each CPU
    #[arg(long, value_name = "DIR", requires = "patterns")]
    save_samples: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    passes: PassArgs,
}

#[derive(Default)]
struct Totals {
    cases: u64,
    conclusive_cases: u64,
    runs: u64,
    conclusive_runs: u64,
    /// In how many cases each pass changed something.
    changed: BTreeMap<&'static str, u64>,
    failed: BTreeMap<Option<&'static str>, u64>,
}

pub(super) fn run(args: &Args) -> Status {
    let mut fixed = args.passes.options()?;
    fixed.simd = true;
    let name = args.target.target.as_deref().unwrap_or(Target::DEFAULT_NAME);
    let target = args.target.with_cpu(load_target(name)?)?;
    if args.patterns {
        return run_patterns(&target, args.save_samples.as_deref());
    }
    fixed.select = args.native;
    let machine = args.native.then(|| Machine::new(&target)).transpose()?;
    let check = |cases: &[Case], first: u64| match &machine {
        Some(machine) => native::check_cases(machine, cases, first, &target),
        None => Ok(cases.iter().map(|case| case.check(&target)).collect()),
    };
    let generate = |number: u64| {
        let mut case = Case::generate(args.seed, number, &target, &fixed);
        case.registers = args.target.registers.map(Into::into).or(case.registers);
        case
    };
    // The bar draws nothing unless standard error is a terminal.
    let bar = ProgressBar::new(args.cases)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {eta} left")?);
    let mut totals = Totals::default();
    let (end, batch) = (args.first.saturating_add(args.cases), if args.native { NATIVE_BATCH } else { 1 });
    'batches: for first in (args.first..end).step_by(batch) {
        let cases: Vec<Case> = (first..end).take(batch).map(generate).collect();
        for ((report, case), number) in check(&cases, first)?.into_iter().zip(&cases).zip(first..end) {
            totals.add(&report);
            bar.inc(1);
            let Some(failure) = report.failure else { continue };
            if totals.failed[&failure.pass] == 1 {
                let again = |case: &Case| check(std::slice::from_ref(case), number).ok()?.pop()?.failure;
                bar.suspend(|| save(args, number, name, &target, shrink(case, &failure, &target, again)))?;
            }
            if !args.keep_going {
                break 'batches;
            }
        }
    }
    bar.finish_and_clear();
    output::write(None, totals.table()?.as_bytes())?;
    if totals.conclusive_cases == 0 && totals.failed.is_empty() {
        return Err(Failure::new("nothing was checked: no case was conclusive"));
    }
    Ok(if totals.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Checks the patterns of the target's CPU, or else of each of its CPUs.
fn run_patterns(target: &Target, folder: Option<&Path>) -> Status {
    let mut report = PatternReport::default();
    report.saved = folder.map(|_| SavedSamples::default());
    let mut check = |target: &Target| -> Result<(), Failure> {
        report.check(target)?;
        if let (Some(folder), Some(saved)) = (folder, &mut report.saved) {
            make_folder(folder)?;
            let name = target.cpu().unwrap_or("base").replace(|letter: char| !letter.is_alphanumeric(), "-");
            output::write(Some(&folder.join(format!("{name}.rtl"))), saved.take_module().as_bytes())?;
        }
        Ok(())
    };
    check(target)?;
    for cpu in target.cpu_names() {
        check(&target.with_cpu(cpu)?)?;
    }
    for fault in &report.faults {
        Failure::new(fault).report();
    }
    let mut text = String::new();
    report.unreached().try_for_each(|pattern| writeln!(text, "not reached: {pattern}"))?;
    let (count, unreached, wrong) = (report.count(), report.unreached().count(), report.faults.len());
    writeln!(text, "{count} patterns, {} samples, {unreached} not reached, {wrong} wrong", report.samples)?;
    output::write(None, text.as_bytes())?;
    Ok(if unreached + wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn shrink(
    case: &Case,
    failure: &check::Failure,
    target: &Target,
    check_again: impl Fn(&Case) -> Option<check::Failure>,
) -> (Case, check::Failure) {
    // A panic has been shown once; shrinking would show it hundreds of times more.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    // The interpreter is far quicker than the linker, if it sees the fault too.
    let shrunk = match case.check(target).failure {
        Some(interpreted) => case.shrink(target, &interpreted),
        None => case.shrink_by(failure, check_again),
    };
    panic::set_hook(hook);
    shrunk
}

fn save(
    args: &Args,
    number: u64,
    name: &str,
    target: &Target,
    (case, failure): (Case, check::Failure),
) -> Result<(), Failure> {
    let is_built_in = Target::builtin_names().any(|built_in| built_in == name);
    let name = if is_built_in {
        target.cpu().or(target.default_cpu()).unwrap_or(name).to_owned()
    } else {
        std::path::absolute(name)?.display().to_string()
    };
    let stem: String = target.name().chars().filter(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    let path = args.output.join(format!("fuzz-{stem}-{}-{number}.rtl", args.seed));
    Failure::new(format_args!("case {number}: {failure}")).report();
    make_folder(&args.output)?;
    output::write(Some(&path), case.to_file_test(&name, &failure).as_bytes())?;
    output::note(&format!("saved as the file test `{}`\n", path.display()));
    Ok(())
}

fn make_folder(path: &Path) -> Result<(), Failure> {
    fs::create_dir_all(path).map_err(|error| Failure::io(format_args!("make the folder `{}`", path.display()), &error))
}

impl Totals {
    fn add(&mut self, report: &check::Report) {
        self.cases += 1;
        self.conclusive_cases += u64::from(report.comparison.conclusive > 0);
        self.runs += u64::from(report.comparison.runs);
        self.conclusive_runs += u64::from(report.comparison.conclusive);
        report.changes.keys().for_each(|&pass| *self.changed.entry(pass).or_default() += 1);
        report.failure.iter().for_each(|failure| *self.failed.entry(failure.pass).or_default() += 1);
    }

    fn table(&self) -> Result<String, std::fmt::Error> {
        let mut table = format!("{:<14}{:>8}{:>8}\n", "pass", "changes", "fails");
        for pass in PASSES {
            let share = self.changed.get(pass.name).map_or(0.0, |&changed| 100.0 * changed as f64 / self.cases as f64);
            writeln!(table, "{:<14}{share:>7.1}%{:>8}", pass.name, self.failed.get(&Some(pass.name)).unwrap_or(&0))?;
        }
        if let Some(failed) = self.failed.get(&Some(BACKEND)) {
            writeln!(table, "{BACKEND:<14}{failed:>16}")?;
        }
        let (Totals { cases, conclusive_cases, runs, conclusive_runs, .. }, failed) =
            (self, self.failed.values().sum::<u64>());
        writeln!(
            table,
            "{cases} cases, {conclusive_cases} conclusive ({conclusive_runs} of {runs} runs), {failed} failed"
        )?;
        Ok(table)
    }
}
