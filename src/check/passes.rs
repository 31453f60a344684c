//! Checks each pass of a compilation, and names the first that goes wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::compare::{Baseline, Program};
use super::{CheckOptions, Comparison, Difference, compare};
use crate::passes::module::{arguments, dead_functions};
use crate::pipeline::{self, Compilation, Observer, Phase, optimise, optimise_observed};
use crate::rtl::{Function, Globals, Module, verify_function};
use crate::target::Target;

/// What a failure names in place of a pass, if the RTL is right and the machine code is not.
pub(crate) const BACKEND: &str = "backend";

/// How a pass went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symptom {
    /// Its result behaves differently.
    Differs(Difference),
    /// It gave up, or its result does not verify or is no longer legal.
    Error(String),
    /// It panicked, with this message.
    Panic(String),
}

/// A pass that went wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Its name, if that could be found out.
    pub pass: Option<&'static str>,
    /// The function that it was working on.
    pub function: String,
    /// What happened.
    pub symptom: Symptom,
    /// The module as the pass was given it.
    pub input: Module,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = match self.pass {
            Some(BACKEND) => "the backend".to_owned(),
            Some(name) => format!("pass `{name}`"),
            None => "a pass".to_owned(),
        };
        let function = self.function.escape_debug();
        match &self.symptom {
            Symptom::Differs(difference) => write!(out, "{pass} changes what `{function}` does: {difference}"),
            Symptom::Error(cause) => write!(out, "{pass} fails on `{function}`: {cause}"),
            Symptom::Panic(message) => write!(out, "{pass} panics on `{function}`: {message}"),
        }
    }
}

/// What checking a compilation found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many runs of each pass changed a function.
    pub changes: BTreeMap<&'static str, u32>,
    /// All runs of the interpreter together.
    pub comparison: Comparison,
    /// The first pass that went wrong.
    pub failure: Option<Failure>,
}

impl Report {
    /// Whether some run was conclusive and no pass went wrong.
    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.comparison.passed()
    }
}

/// Optimises a copy of a module that verifies, and compares it with the original after each pass,
/// as [`compare`] does. A panic in a pass is caught and reported.
pub fn check_passes(module: &Module, target: &Target, pipeline: &pipeline::Options, options: &CheckOptions) -> Report {
    let (mut compilation, mut module) = (Compilation::new(target, pipeline), module.clone());
    let mut report = Report::default();
    for phase in Phase::ALL {
        let input = module.clone();
        let run = |observer: Observer<'_>| compilation.run(phase, &mut module, Some(observer)).map(drop);
        let history = History::record(&input, target, pipeline, run);
        let mut part = match phase {
            Phase::Inline if history.is_empty() => continue,
            Phase::Interfaces if history.is_empty() && module.functions.len() == input.functions.len() => continue,
            Phase::Interfaces => history.check_end(&input, &module, options),
            _ => history.check(options),
        };
        part.changes.into_iter().for_each(|(pass, count)| *report.changes.entry(pass).or_default() += count);
        // What no run reached is told in terms of the input, which only the first phase to change it has.
        if report.comparison.runs > 0 {
            part.comparison.untested.clear();
        }
        report.comparison.absorb(part.comparison);
        report.failure = part.failure;
        if report.failure.is_some() {
            break;
        }
    }
    report
}

/// As [`check_passes`], but looks at each pass only if the end result is wrong, which is much quicker.
pub(super) fn check_result(
    module: &Module,
    target: &Target,
    pipeline: &pipeline::Options,
    options: &CheckOptions,
) -> Report {
    let (mut result, mut changes) = (module.clone(), BTreeMap::new());
    let count = |step: pipeline::Step<'_>| {
        *changes.entry(step.pass).or_default() += 1;
        ControlFlow::Continue(())
    };
    let finished = matches!(catching(|| optimise_observed(&mut result, target, pipeline, count)), Ok(Ok(_)));
    if result.functions.len() < module.functions.len() {
        changes.insert(dead_functions::PASS.name, 1);
    }
    let comparison = (finished
        && result.functions.iter().all(|func| is_well_formed(func, &result.globals, target).is_ok()))
    .then(|| compare(module, &result, target, options));
    match comparison.filter(|comparison| comparison.difference.is_none()) {
        Some(comparison) => Report { changes, comparison, failure: None },
        None => check_passes(module, target, pipeline, options),
    }
}

/// Every version that each function went through.
struct History<'a> {
    original: Program<'a>,
    target: &'a Target,
    /// For each function, each pass that changed it, with the result.
    versions: Vec<Vec<(&'static str, Function)>>,
    /// What ended the compilation early: the function, the pass and how.
    breakdown: Option<(usize, Option<&'static str>, Symptom)>,
}

impl<'a> History<'a> {
    /// Watches `run` take a copy of the module through one phase.
    fn record(
        module: &'a Module,
        target: &'a Target,
        options: &pipeline::Options,
        run: impl FnOnce(Observer<'_>) -> Result<(), pipeline::Error>,
    ) -> History<'a> {
        let versions = vec![Vec::new(); module.functions.len()];
        let mut history = History { original: Program::of(module), target, versions, breakdown: None };
        let mut latest = 0;
        let mut observer = |step: pipeline::Step<'_>| {
            latest = step.index;
            if let Err(cause) = is_well_formed(step.after, step.globals, target) {
                history.breakdown = Some((step.index, Some(step.pass), Symptom::Error(cause)));
                return ControlFlow::Break(());
            }
            history.versions[step.index].push((step.pass, step.after.clone()));
            ControlFlow::Continue(())
        };
        match catching(|| {
            crate::rtl::verify(module).map_err(pipeline::Error::InvalidInput).and_then(|()| run(&mut observer))
        }) {
            Ok(Ok(_)) => {}
            Ok(Err(pipeline::Error::Pass { pass, function, cause })) => {
                let index = module.functions.iter().position(|func| module.globals[func.symbol].name() == function);
                history.breakdown = Some((index.unwrap_or(latest), Some(pass), Symptom::Error(cause)));
            }
            Ok(Err(error)) => history.breakdown = Some((latest, None, Symptom::Error(error.to_string()))),
            Err(message) => {
                let (index, pass) = history.find_panic(latest, options, &message).unzip();
                history.breakdown = Some((index.unwrap_or(latest), pass, Symptom::Panic(message)));
            }
        }
        history
    }

    /// Tries each pass on the functions that were not finished, to see which panics in the same way.
    fn find_panic(&self, from: usize, options: &pipeline::Options, message: &str) -> Option<(usize, &'static str)> {
        let mut suspects =
            (from..self.versions.len()).flat_map(|index| options.candidates().map(move |pass| (index, pass)));
        let (index, pass) = suspects.find(|&(index, &pass)| {
            let functions = vec![self.version(index, usize::MAX).clone()];
            let mut module = Module { globals: self.original.globals.clone(), functions };
            let options = pipeline::Options { passes: Some(vec![pass]), select: false, ..options.clone() };
            catching(|| optimise(&mut module, self.target, &options)).is_err_and(|other| other == message)
        })?;
        Some((index, pass.name))
    }

    /// A function after so many changes, or after all.
    fn version(&self, index: usize, changes: usize) -> &Function {
        let versions = &self.versions[index];
        versions[..changes.min(versions.len())].last().map_or(self.original.functions[index], |version| &version.1)
    }

    fn is_empty(&self) -> bool {
        self.breakdown.is_none() && self.versions.iter().all(Vec::is_empty)
    }

    /// A report of the changes, with nothing checked yet.
    fn changes(&self) -> Report {
        let mut report = Report::default();
        self.versions.iter().flatten().for_each(|version| *report.changes.entry(version.0).or_default() += 1);
        report
    }

    /// Checks only the module that the phase ended with, as its steps mean nothing apart.
    fn check_end(&self, input: &Module, end: &Module, options: &CheckOptions) -> Report {
        let mut report = self.changes();
        if let Some((index, pass, symptom)) = self.breakdown.clone() {
            report.failure = Some(self.failure(index, 0, pass, symptom));
            return report;
        }
        report.comparison = compare(input, end, self.target, options);
        report.failure = report.comparison.difference.clone().map(|difference| Failure {
            pass: Some(if self.is_empty() { dead_functions::PASS.name } else { arguments::PASS.name }),
            function: difference.function.clone(),
            symptom: Symptom::Differs(difference),
            input: input.clone(),
        });
        report
    }

    fn check(&self, options: &CheckOptions) -> Report {
        let mut report = self.changes();
        if let Some(main) = Baseline::of_main(&self.original, self.target, options) {
            self.check_whole(&main, &mut report);
            if report.comparison.conclusive > 0 {
                report.comparison.untested = main.untested();
            }
        }
        if report.comparison.conclusive == 0 {
            for index in 0..self.versions.len() {
                if report.failure.is_none() {
                    self.check_function(index, options, &mut report);
                }
            }
        }
        if report.failure.is_none()
            && let Some((index, pass, symptom)) = self.breakdown.clone()
        {
            report.failure = Some(self.failure(index, usize::MAX, pass, symptom));
        }
        report
    }

    fn check_function(&self, index: usize, options: &CheckOptions, report: &mut Report) {
        let mut baseline = Baseline::of_function(&self.original, index, self.target, options);
        baseline.add_boundaries_of(&self.original.with(index, self.version(index, usize::MAX)), options);
        report.comparison.untested.extend(baseline.untested());
        let compare = |changes| baseline.compare(&self.original.with(index, self.version(index, changes)));
        for changes in 1..=self.versions[index].len().max(1) {
            if self.note(index, changes, compare(changes), report) {
                return;
            }
        }
    }

    /// Runs the whole program once per round, in which every function takes its next change.
    fn check_whole(&self, main: &Baseline<'_>, report: &mut Report) {
        let count = self.versions.len();
        let compare = |round: usize, advanced: usize| {
            let version = |index| self.version(index, if index < advanced { round } else { round - 1 });
            main.compare(&Program { globals: self.original.globals, functions: (0..count).map(version).collect() })
        };
        let rounds = if main.is_conclusive() { self.versions.iter().map(Vec::len).max().unwrap_or(0) } else { 0 };
        for round in 1..=rounds.max(1) {
            let mut comparison = compare(round, count);
            let (mut good, mut bad) = (0, count);
            while comparison.difference.is_some() && bad - good > 1 {
                let middle = good.midpoint(bad);
                match compare(round, middle) {
                    worse if worse.difference.is_some() => (comparison, bad) = (worse, middle),
                    _ => good = middle,
                }
            }
            if self.note(bad - 1, round, comparison, report) {
                return;
            }
        }
    }

    /// Adds the comparison of a function after so many changes, and returns whether it failed.
    fn note(&self, index: usize, changes: usize, comparison: Comparison, report: &mut Report) -> bool {
        if let Some(difference) = comparison.difference.clone() {
            let pass = self.versions[index].get(changes - 1).map(|version| version.0);
            report.failure = Some(self.failure(index, changes - 1, pass, Symptom::Differs(difference)));
        }
        report.comparison.absorb(comparison);
        report.failure.is_some()
    }

    fn failure(&self, index: usize, changes: usize, pass: Option<&'static str>, symptom: Symptom) -> Failure {
        let Program { globals, functions } = self.original.with(index, self.version(index, changes));
        let function = globals[functions[index].symbol].name().to_owned();
        let input = Module { globals: globals.clone(), functions: functions.into_iter().cloned().collect() };
        Failure { pass, function, symptom, input }
    }
}

/// Whether a function verifies and, if it is selected, has only instructions that the target has.
fn is_well_formed(func: &Function, globals: &Globals, target: &Target) -> Result<(), String> {
    verify_function(func, globals).map_err(|error| error.to_string())?;
    let target = target.for_function(func, globals).map_err(|error| error.to_string())?;
    match func.all_insts().find(|&(_, inst)| func.selected && !target.is_legal(func, globals, &func[inst])) {
        Some((_, inst)) => Err(format!("the target has no instruction `{}`", func.show(globals, inst))),
        None => Ok(()),
    }
}

/// The result, or the message of a panic.
pub(super) fn catching<T>(run: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
        let fixed = || payload.downcast_ref::<&str>().map(|&message| message.to_owned());
        payload.downcast_ref::<String>().cloned().or_else(fixed).unwrap_or_default()
    })
}
