//! Validates a compilation while it runs: each change is proved right or, failing that, tested.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::compare::{Baseline, Program};
use super::order::{Subject, Verdict};
use super::prove::Prover;
use super::{CheckOptions, Comparison, Difference, Kinship, Unproved, compare, prove};
use crate::passes::module::arguments;
use crate::pipeline::{self, Compilation, Outcome, Phase, Step};
use crate::rtl::{Globals, IdMap, Module};
use crate::target::Target;

/// The whole program is run once for each change that has no other evidence, so it must be short.
const MAIN_FUEL: u64 = 30_000_000;

/// The verdicts on the runs of one pass that changed something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Right for all inputs.
    pub proved: u32,
    /// Right in every conclusive run, of which there was at least one.
    pub tested: u32,
    /// Not proved, and no run was conclusive.
    pub unknown: u32,
    /// Wrong in some run.
    pub refuted: u32,
    /// The time spent on proofs, those that failed too.
    pub proof_time: Duration,
}

/// A change that is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refutation {
    /// The pass that made it.
    pub pass: &'static str,
    /// The function that it was made in.
    pub function: String,
    /// A run that shows it. Unless an instruction fails in it, it names the one where the proof did.
    pub counterexample: Difference,
}

impl fmt::Display for Refutation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "pass `{}` changes what `{}` does: {}",
            self.pass,
            self.function.escape_debug(),
            self.counterexample
        )
    }
}

/// The verdicts on a compilation. It is displayed as one line per pass, and one more for each that has made claims.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Validation {
    /// By pass.
    pub tallies: BTreeMap<&'static str, Tally>,
    /// By pass, the verdicts on its claims that a new order of accesses reverses no dependence. There is one for each
    /// loop, nest or block. A claim that is tested has held in traces of the original.
    pub dependences: BTreeMap<&'static str, Tally>,
    /// The change at which the compilation was stopped. The module is then as that change left it.
    pub refutation: Option<Refutation>,
}

impl fmt::Display for Validation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tallies.iter().try_for_each(|(pass, Tally { proved, tested, unknown, refuted, .. })| {
            writeln!(out, "validated {pass}: {proved} proved, {tested} tested, {unknown} unknown, {refuted} refuted")
        })?;
        self.dependences.iter().try_for_each(|(pass, Tally { proved, tested, unknown, refuted, .. })| {
            writeln!(out, "dependences {pass}: {proved} proved, {tested} traced, {unknown} unknown, {refuted} refuted")
        })
    }
}

/// As [`optimise`](pipeline::optimise), on one thread, with a verdict on every change.
pub fn optimise_validated(
    module: &mut Module,
    target: &Target,
    options: &pipeline::Options,
) -> Result<(Outcome, Validation), pipeline::Error> {
    validate(module, target, options, None)
}

/// As [`optimise_validated`], but nothing is run, so a change that is not proved is unknown. If any `passes`
/// are named, only they get verdicts.
pub fn optimise_proved(
    module: &mut Module,
    target: &Target,
    options: &pipeline::Options,
    passes: &[&str],
) -> Result<(Outcome, Validation), pipeline::Error> {
    validate(module, target, options, Some(passes))
}

fn validate(
    module: &mut Module,
    target: &Target,
    options: &pipeline::Options,
    proofs_only: Option<&[&str]>,
) -> Result<(Outcome, Validation), pipeline::Error> {
    let (runs_tests, passes) = (proofs_only.is_none(), proofs_only.unwrap_or_default());
    crate::rtl::verify(module).map_err(pipeline::Error::InvalidInput)?;
    let checks = CheckOptions { runs: 12, fuel: 50_000, main_fuel: MAIN_FUEL, ..CheckOptions::default() };
    let (mut compilation, mut validation) = (Compilation::new(target, options), Validation::default());
    for phase in Phase::ALL {
        let original = module.clone();
        if phase == Phase::Interfaces {
            let mut has_changed = false;
            let mut note = |_: Step<'_>| {
                has_changed = true;
                ControlFlow::Continue(())
            };
            _ = compilation.run(phase, module, Some(&mut note))?;
            // To drop a function that nothing refers to needs no test.
            if has_changed && runs_tests {
                validation.add_test(arguments::PASS.name, compare(&original, module, target, &checks));
            } else if has_changed && is_wanted(passes, arguments::PASS.name) {
                validation.tallies.entry(arguments::PASS.name).or_default().unknown += 1;
            }
        } else {
            let mut validator = Validator {
                original: Program::of(&original),
                target,
                options: checks.clone(),
                runs_tests,
                passes,
                prover: Prover::default(),
                current: None,
                alone: None,
                whole: None,
                validation: &mut validation,
            };
            _ = compilation.run(phase, module, Some(&mut |step| validator.judge(&step)))?;
        }
        if validation.refutation.is_some() {
            break;
        }
    }
    Ok((compilation.outcome, validation))
}

fn is_wanted(passes: &[&str], pass: &str) -> bool {
    passes.is_empty() || passes.contains(&pass)
}

impl Validation {
    /// Counts a change that was not proved, by how its runs went.
    fn add_test(&mut self, pass: &'static str, comparison: Comparison) {
        let tally = self.tallies.entry(pass).or_default();
        match comparison.difference {
            None if comparison.conclusive == 0 => tally.unknown += 1,
            None => tally.tested += 1,
            Some(counterexample) => {
                tally.refuted += 1;
                self.refutation = Some(Refutation { pass, function: counterexample.function.clone(), counterexample });
            }
        }
    }
}

struct Validator<'a> {
    original: Program<'a>,
    target: &'a Target,
    options: CheckOptions,
    runs_tests: bool,
    passes: &'a [&'a str],
    prover: Prover,
    /// The function that the last step was about.
    current: Option<usize>,
    /// The runs of that function on generated inputs, and of the program, once they are needed.
    alone: Option<Baseline<'a>>,
    whole: Option<Option<Baseline<'a>>>,
    validation: &'a mut Validation,
}

impl Validator<'_> {
    fn judge(&mut self, step: &Step<'_>) -> ControlFlow<()> {
        if self.current.replace(step.index) != Some(step.index) {
            self.prover.forget();
            self.alone = None;
        }
        if !is_wanted(self.passes, step.pass) {
            self.prover.forget();
            return ControlFlow::Continue(());
        }
        self.judge_claims(step)?;
        let start = Instant::now();
        let proof = self.prover.prove(step.before, step.after, Kinship::Edited, step.globals, self.target);
        let tally = self.validation.tallies.entry(step.pass).or_default();
        tally.proof_time += start.elapsed();
        let Err(Unproved { why, inst }) = proof else {
            tally.proved += 1;
            return ControlFlow::Continue(());
        };
        let function = step.globals[step.after.symbol].name();
        let inst = || inst.map(|inst| step.after.show(step.globals, inst).to_string());
        log::debug!(
            "{} on `{}` is not proved: {why}: {}",
            step.pass,
            function.escape_debug(),
            inst().unwrap_or_default()
        );
        let [before, after] = [step.before, step.after].map(|func| func.show(step.globals, func));
        log::trace!("before:\n{before}after:\n{after}");
        if !self.runs_tests {
            tally.unknown += 1;
            return ControlFlow::Continue(());
        }

        // Earlier steps have passed, so a difference from the original is this step's.
        let (original, target, options) = (&self.original, self.target, &self.options);
        let changed = original.with(step.index, step.after);
        let alone = self.alone.get_or_insert_with(|| Baseline::of_function(original, step.index, target, options));
        let mut comparison = alone.compare(&changed);
        if comparison.conclusive == 0 {
            let whole = self.whole.get_or_insert_with(|| Baseline::of_main(original, target, options));
            whole.iter().filter(|whole| whole.calls(step.index)).for_each(|whole| comparison = whole.compare(&changed));
        }
        self.validation.add_test(step.pass, comparison);
        let Some(refutation) = &mut self.validation.refutation else { return ControlFlow::Continue(()) };
        refutation.function = function.to_owned();
        refutation.counterexample.instruction = refutation.counterexample.instruction.take().or_else(inst);
        ControlFlow::Break(())
    }

    /// A false claim refutes its step. A true one leaves the step still to be proved or tested.
    fn judge_claims(&mut self, step: &Step<'_>) -> ControlFlow<()> {
        for claims in step.claims {
            let (start, tally) = (Instant::now(), self.validation.dependences.entry(step.pass).or_default());
            let subject = Subject::new(claims, step.globals);
            let mut verdicts = subject.prove();
            tally.proof_time += start.elapsed();
            if self.runs_tests {
                subject.trace(&mut verdicts, (&self.original, step.index), self.target, &self.options);
            }
            for verdict in verdicts {
                match verdict {
                    Verdict::Proved => tally.proved += 1,
                    Verdict::Traced => tally.tested += 1,
                    Verdict::Unknown => tally.unknown += 1,
                    Verdict::Refuted(difference) => {
                        tally.refuted += 1;
                        let comparison = Comparison { difference: Some(difference), ..Comparison::default() };
                        self.validation.add_test(step.pass, comparison);
                        return ControlFlow::Break(());
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Tries to prove that each function of `after` refines the one with its name in `before`. The two
/// modules must verify, and declare the same things in the same order for there to be a proof.
pub fn prove_module(before: &Module, after: &Module, target: &Target) -> Result<(), (String, Unproved)> {
    if !same_globals(&before.globals, &after.globals) || before.functions.len() != after.functions.len() {
        return Err((String::new(), Unproved { why: "the modules declare different things", inst: None }));
    }
    let mut bodies = IdMap::default();
    after.functions.iter().for_each(|func| bodies[func.symbol] = Some(func));
    before.functions.iter().try_for_each(|old| {
        let new = bodies[old.symbol].ok_or(Unproved { why: "the function is missing", inst: None });
        let proof = new.and_then(|new| prove(old, new, Kinship::Separate, &before.globals, target));
        proof.map_err(|unproved| (before.globals[old.symbol].name().to_owned(), unproved))
    })
}

fn same_globals(first: &Globals, second: &Globals) -> bool {
    first.symbols().map(|id| &first[id]).eq(second.symbols().map(|id| &second[id]))
        && first.types().map(|id| &first[id]).eq(second.types().map(|id| &second[id]))
        && first.exception_types().eq(second.exception_types())
        && (&first.constructors, &first.destructors) == (&second.constructors, &second.destructors)
}
