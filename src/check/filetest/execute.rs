//! The parts of a test that interpret its code.

use super::directive::{Directive, Expectation};
use super::{Outcome, text, whole};
use crate::check::{self, CheckOptions};
use crate::interp::{self, Interpreter, Stream, Value};
use crate::pipeline::Options;
use crate::rtl::{Mode, Module};
use crate::target::Target;

/// Enough for any test, and little enough that an endless loop fails soon.
const FUEL: u64 = 50_000_000;

fn interpreter<'a>(module: &'a Module, target: &'a Target) -> Outcome<Interpreter<'a>> {
    let options = interp::Options { fuel: FUEL, ..Default::default() };
    let mut interpreter = Interpreter::new(module, target, options).map_err(whole)?;
    interpreter.set_host(interp::MovingCollector::default());
    Ok(interpreter)
}

/// Checks that the passes kept the behaviour. If that is all that the test checks, it must be shown.
pub(super) fn compare(before: &Module, after: &Module, target: &Target, is_only_check: bool) -> Outcome {
    let comparison = check::compare(before, after, target, &CheckOptions::default());
    match comparison.difference {
        Some(difference) => Err(whole(format!("the passes changed the behaviour: {difference}"))),
        None if is_only_check && !comparison.passed() => {
            Err(whole("the test expects nothing, and no run is conclusive"))
        }
        None => Ok(()),
    }
}

/// Checks that the machine code of each function that other modules can call does what its RTL did.
#[cfg(feature = "cli")]
pub(super) fn natively(module: &Module, target: &Target, options: &Options) -> Outcome {
    let machine = check::native::Machine::new(target).map_err(whole)?;
    let reports = check::native::check_module(&machine, module, target, options).map_err(whole)?;
    match reports.iter().find_map(|report| report.failure.as_ref()) {
        Some(failure) => Err(whole(failure)),
        None if !reports.iter().any(check::Report::passed) => Err(whole("no run of the machine code is conclusive")),
        None => Ok(()),
    }
}

#[cfg(not(feature = "cli"))]
pub(super) fn natively(_: &Module, _: &Target, _: &Options) -> Outcome {
    Err(whole("running machine code needs the feature `cli`"))
}

/// Checks the `output` directives, in order, against the lines that `main` prints.
pub(super) fn output(directives: &[&Directive<'_>], module: &Module, target: &Target) -> Outcome {
    let mut expected = directives.iter().filter(|directive| directive.expectation == Expectation::Output).peekable();
    let Some(first) = expected.peek() else { return Ok(()) };
    let mut interpreter = interpreter(module, target)?;
    interpreter.run_main(&["test"]).map_err(|stop| first.failure(stop.to_string()))?;
    let printed = String::from_utf8_lossy(interpreter.output(Stream::Out));
    let mut lines = printed.lines();
    match expected.find(|directive| !lines.any(|line| text::matches(line, directive.text))) {
        Some(missing) => Err(missing.failure("no later line matches").with_help(format!("the output is\n{printed}"))),
        None => Ok(()),
    }
}

/// Checks a directive such as `run: @f(1, 2.5) = 3`.
pub(super) fn call(directive: &Directive<'_>, module: &Module, target: &Target, when: &str) -> Outcome {
    let malformed = || directive.failure("expected `@NAME(ARGUMENTS) = RESULTS`");
    let (call, expected) = directive.text.split_once('=').unwrap_or((directive.text, ""));
    let (name, arguments) =
        call.trim().strip_suffix(')').and_then(|call| call.split_once('(')).ok_or_else(malformed)?;
    let name = name.strip_prefix('@').ok_or_else(malformed)?;
    let func = module.function(name).ok_or_else(|| directive.failure(format!("there is no function `@{name}`")))?;

    let mut interpreter = interpreter(module, target)?;
    let params = func.signature.params.iter().map(|param| func[param.reg].mode());
    let arguments = values(arguments, params, &interpreter);
    let arguments = arguments.ok_or_else(|| directive.failure("the arguments do not suit the parameters"))?;
    let listed = |values: Vec<Value>| values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
    let found = interpreter.call(name, &arguments).map_or_else(|stop| format!("stop {stop}"), listed);
    let is_right = match expected.trim().strip_prefix("stop") {
        Some(cause) => found.starts_with("stop") && text::matches(&found, cause),
        None => {
            let expected = values(expected, func.signature.results.iter().map(|result| result.0), &interpreter);
            found == listed(expected.ok_or_else(|| directive.failure("the results do not suit the function"))?)
        }
    };
    if is_right { Ok(()) } else { Err(directive.failure(format!("{when} the passes this gives `{found}`"))) }
}

/// A value of each mode. A four-lane or SIMD value is a number for each lane or element, in brackets of any kind.
fn values(text: &str, modes: impl Iterator<Item = Mode>, interpreter: &Interpreter<'_>) -> Option<Vec<Value>> {
    let mut words = text.split([',', ' ', '(', ')', '<', '>']).filter(|word| !word.is_empty());
    let mut value = |mode: Mode| {
        let word = words.next()?;
        Some(match mode {
            _ if word == "poison" => Value::poison(mode),
            Mode::V4F32 => {
                let mut lane = || words.next()?.parse().ok();
                Value::vector([word.parse().ok()?, lane()?, lane()?, lane()?])
            }
            Mode::F32 | Mode::F64 => Value::float(mode, word.parse().ok()?),
            _ if mode.is_simd() => {
                let rest = words.by_ref().take(mode.count() as usize - 1).collect::<Vec<_>>().join(" ");
                let modes = std::iter::repeat_n(mode.element(), mode.count() as usize);
                let elements = values(&format!("{word} {rest}"), modes, interpreter)?;
                Value::from_lanes(mode, |index| elements[usize::from(index)].bits())
            }
            _ => match (word.strip_prefix('@'), word.strip_prefix("0x")) {
                (Some(symbol), _) => Value::from_bits(mode, interpreter.address_of(symbol)?),
                (_, Some(digits)) => Value::from_bits(mode, u64::from_str_radix(digits, 16).ok()?),
                _ => Value::int(mode, word.parse::<i128>().ok()? as i64),
            },
        })
    };
    let values = modes.map(&mut value).collect();
    if words.next().is_none() { values } else { None }
}
