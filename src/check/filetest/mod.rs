//! File tests: RTL text whose comments say what to run and what to expect. `docs/testing.md` lists
//! the directives.
//!
//! Unasked, each test is also verified after every pass, printed and read back, and interpreted
//! before and after.

mod directive;
mod execute;
mod log_buffer;
mod text;

use std::path::Path;

pub use log_buffer::LogBuffer;

use self::directive::{Directive, Expectation, Plan};
use crate::pipeline;
use crate::rtl::{self, Module};
use crate::source::{Diagnostic, with_line_feeds};
use crate::target::{Target, TargetError};

type Outcome<T = ()> = Result<T, Diagnostic>;

/// Runs the test in `text` on each of its targets, and returns the first expectation that fails.
///
/// Target files that it names are looked for in `folder`. `log` directives read `log`, which must
/// then be the process's logger.
pub fn run(text: &str, folder: &Path, log: &LogBuffer) -> Result<(), Diagnostic> {
    run_with(text, folder, log, &pipeline::Options::default())
}

/// As [`run`], but the directives start from these options, and so can name the passes that
/// [were added](pipeline::Options::add_pass) to them, and their settings.
pub fn run_with(text: &str, folder: &Path, log: &LogBuffer, options: &pipeline::Options) -> Result<(), Diagnostic> {
    let text = &*with_line_feeds(text);
    let plan = Plan::read(text, options.clone())?;
    let before = match rtl::parse(text) {
        Ok(module) => module,
        Err(error) => return expect_error(plan.directives.iter(), error),
    };
    round_trip(&before)?;
    for name in plan.target_names(&before) {
        let mut target = load_target(name, folder).map_err(whole)?;
        if let Some(limit) = plan.registers {
            target = target.with_register_limit(limit);
        }
        let directives: Vec<&Directive<'_>> = plan.directives.iter().filter(|each| each.applies_to(name)).collect();
        run_on(&plan, &directives, &before, &target, log)
            .map_err(|error| Diagnostic { message: format!("on {name}: {}", error.message), ..error })?;
    }
    Ok(())
}

/// A built-in target, one of their CPUs, or a file.
fn load_target(name: &str, folder: &Path) -> Result<Target, TargetError> {
    if Target::builtin_text(name).is_some() {
        return Target::builtin(name);
    }
    let mut builtins = Target::builtin_names().take_while(|_| !name.contains('.')).flat_map(Target::builtin);
    match builtins.find(|target| target.cpu_names().any(|cpu| cpu == name)) {
        Some(target) => target.with_cpu(name),
        None => Target::load(&folder.join(name).to_string_lossy()),
    }
}

fn run_on(
    plan: &Plan<'_>,
    directives: &[&Directive<'_>],
    before: &Module,
    target: &Target,
    log: &LogBuffer,
) -> Outcome {
    let mut after = before.clone();
    log.take();
    let outcome = match pipeline::optimise(&mut after, target, &plan.options) {
        Ok(outcome) => outcome,
        Err(error) => return expect_error(directives.iter().copied(), whole(error)),
    };
    let log = log.take();
    rtl::verify(&after).map_err(whole)?;
    round_trip(&after)?;
    let with_result = |error: Diagnostic| error.with_help(format!("the result is\n{after}"));
    execute::compare(before, &after, target, directives.is_empty()).map_err(with_result)?;
    if plan.options.select {
        execute::natively(before, target, &plan.options).map_err(with_result)?;
    }

    let remarks: Vec<String> = outcome.remarks.iter().map(ToString::to_string).collect();
    for directive in directives {
        match directive.expectation {
            Expectation::Error => return Err(directive.failure("there was no error")),
            Expectation::Log { wanted } => text::find_line(directive, wanted, &log, "the log")?,
            Expectation::Remark { wanted } => text::find_line(directive, wanted, &remarks, "the remarks")?,
            Expectation::Run => {
                execute::call(directive, before, target, "before")?;
                execute::call(directive, &after, target, "after").map_err(with_result)?;
            }
            _ => {}
        }
    }
    execute::output(directives, &after, target)?;
    (0..before.functions.len()).try_for_each(|index| {
        let own: Vec<_> = directives.iter().copied().filter(|directive| directive.function == index).collect();
        text::check_function(&own, before, &after, index)
    })
}

fn whole(error: impl ToString) -> Diagnostic {
    Diagnostic::whole(error.to_string())
}

/// Succeeds if the directives expect this error.
fn expect_error<'a>(directives: impl Iterator<Item = &'a Directive<'a>>, error: Diagnostic) -> Outcome {
    let mut expected = directives.filter(|directive| directive.expectation == Expectation::Error).peekable();
    if expected.peek().is_none() {
        return Err(error);
    }
    let lines = [error.to_string()];
    expected.try_for_each(|directive| text::find_line(directive, true, &lines, "the error"))
}

fn round_trip(module: &Module) -> Outcome {
    let text = module.to_string();
    let fault = match rtl::parse(&text) {
        Ok(again) if again.to_string() == text => return Ok(()),
        Ok(again) => format!("reads back as\n{again}"),
        Err(error) => format!("does not read back: {error}"),
    };
    Err(whole("the module does not survive printing").with_help(format!("its text\n{text}\n{fault}")))
}
