//! Holds machine code to the interpreter: the passes, the backend and the assembler are all under test.
//!
//! The interpreter runs the original RTL, and each conclusive run is recorded. Many compiled modules are then linked
//! into one program with `runner.c`, which repeats each run with guard pages round its objects.

mod batch;
mod machine;
mod patterns;
mod program;

use std::ops::ControlFlow;

use self::batch::Verdict;
pub(crate) use self::machine::{Machine, ToolError};
pub(crate) use self::patterns::{PatternReport, SavedSamples};
use self::program::{Placement, Program, is_callable};
use super::compare::{Recording, with_portable_calls};
pub(crate) use super::passes::BACKEND;
use super::passes::catching;
use super::{Case, CheckOptions, Difference, Failure, Report, Symptom, check_passes};
use crate::backend::BackendOptions;
use crate::pipeline::{Level, Options, Step, optimise_observed};
use crate::rtl::{Function, Linkage, Module};
use crate::target::Target;

/// One function to compile and call.
struct Trial<'a> {
    /// With calls that machine code can make.
    module: Module,
    function: usize,
    placement: Placement,
    target: &'a Target,
    pipeline: Options,
    options: CheckOptions,
}

/// A report for each case, whose first function is called. `first` is the number of the first case.
pub(crate) fn check_cases(
    machine: &Machine,
    cases: &[Case],
    first: u64,
    target: &Target,
) -> Result<Vec<Report>, ToolError> {
    let targets: Vec<_> = cases.iter().map(|case| case.limited(target)).collect();
    let trials = cases.iter().zip(&targets).zip(0..).map(|((case, target), index)| {
        // Most overruns go upwards.
        let placement = if first.wrapping_add(index) % 4 == 3 { Placement::AtStart } else { Placement::AtEnd };
        Trial { placement, ..Trial::new(&case.module, target, &case.options, Case::check_options()) }
    });
    check(machine, &trials.collect::<Vec<_>>())
}

/// Reports for each function that other modules can call, with its data against each of their guard pages.
pub(crate) fn check_module(
    machine: &Machine,
    module: &Module,
    target: &Target,
    pipeline: &Options,
) -> Result<Vec<Report>, ToolError> {
    let is_visible = |&index: &usize| module.globals[module.functions[index].symbol].linkage != Linkage::Internal;
    let mut trials = Vec::new();
    for function in (0..module.functions.len()).filter(is_visible) {
        for placement in [Placement::AtEnd, Placement::AtStart] {
            trials.push(Trial { function, placement, ..Trial::new(module, target, pipeline, CheckOptions::default()) });
        }
    }
    check(machine, &trials)
}

fn check(machine: &Machine, trials: &[Trial<'_>]) -> Result<Vec<Report>, ToolError> {
    let mut reports = vec![Report::default(); trials.len()];
    let (mut programs, mut owners) = (Vec::new(), Vec::new());
    for (index, trial) in trials.iter().enumerate() {
        match trial.compile(index, &mut reports[index]) {
            Ok(Some(program)) => {
                programs.push(program);
                owners.push(index);
            }
            Ok(None) => {}
            Err(symptom) => reports[index].failure = Some(trial.blame(symptom)),
        }
    }
    for ((verdict, program), index) in batch::run(machine, &programs)?.into_iter().zip(&programs).zip(owners) {
        let trial = &trials[index];
        reports[index].failure =
            trial.symptom(verdict, program, &mut reports[index]).map(|symptom| trial.blame(symptom));
    }
    Ok(reports)
}

impl<'a> Trial<'a> {
    fn new(module: &Module, target: &'a Target, pipeline: &Options, options: CheckOptions) -> Self {
        let pipeline = Options { select: true, simd: true, ..pipeline.clone() };
        let options = CheckOptions { use_main: false, ..options };
        Trial {
            module: with_portable_calls(module),
            function: 0,
            placement: Placement::AtEnd,
            target,
            pipeline,
            options,
        }
    }

    fn name(&self) -> String {
        let func = self.module.functions.get(self.function);
        func.map_or("", |func| self.module.globals[func.symbol].name()).to_owned()
    }

    fn optimised(&self, report: &mut Report) -> Result<Module, Symptom> {
        let mut module = self.module.clone();
        let count = |step: Step<'_>| {
            *report.changes.entry(step.pass).or_default() += 1;
            ControlFlow::Continue(())
        };
        let outcome = catching(|| optimise_observed(&mut module, self.target, &self.pipeline, count));
        outcome.map_err(Symptom::Panic)?.map_err(|error| Symptom::Error(error.to_string()))?;
        Ok(module)
    }

    /// `None` if the runner cannot call the function.
    fn compile(&self, number: usize, report: &mut Report) -> Result<Option<Program>, Symptom> {
        let is_entry =
            |func: &&Function| self.module.globals[func.symbol].linkage != Linkage::Internal && is_callable(func);
        let Some(func) = self.module.functions.get(self.function).filter(is_entry) else { return Ok(None) };
        let optimised = self.optimised(report)?;
        let backend = BackendOptions {
            check_allocation: self.pipeline.verify_each,
            for_size: self.pipeline.level == Level::Os,
            ..BackendOptions::default()
        };
        let program = catching(|| Program::new(number, optimised, func.symbol, self.placement, self.target, &backend));
        let mut program = program.map_err(Symptom::Panic)?.map_err(|error| Symptom::Error(error.to_string()))?;
        (program.runs, report.comparison) =
            Recording::of_function(&self.module, self.function, self.target, &self.options);
        Ok(Some(program))
    }

    /// What is wrong, if anything is. A run that differs only in what RTL leaves open becomes inconclusive.
    fn symptom(&self, verdict: Verdict, program: &Program, report: &mut Report) -> Option<Symptom> {
        let differences = match verdict {
            Verdict::Rejected(message) => return Some(Symptom::Error(format!("its assembly is refused: {message}"))),
            Verdict::Ran(differences) => differences,
        };
        for (index, what) in differences {
            let run = &program.runs[index];
            if run.depends_on_machine(&self.module, self.function, self.target, self.options.fuel) {
                report.comparison.conclusive -= 1;
                continue;
            }
            let arguments = run.arguments().iter().map(|&argument| run.describe(argument)).collect();
            return Some(Symptom::Differs(Difference { function: self.name(), arguments, what, instruction: None }));
        }
        None
    }

    /// Names the pass at fault, if the interpreter finds one on the same inputs, and else the backend.
    fn blame(&self, symptom: Symptom) -> Failure {
        check_passes(&self.module, self.target, &self.pipeline, &self.options).failure.unwrap_or_else(|| {
            let mut input = self.optimised(&mut Report::default()).unwrap_or_else(|_| self.module.clone());
            // The reducer makes instructions that the target lacks.
            input.functions.iter_mut().for_each(|func| func.selected = false);
            Failure { pass: Some(BACKEND), function: self.name(), symptom, input }
        })
    }
}
