//! Checks that the arguments and results which travel as floats are the integers that hold such floats.

use super::{Checked, VerifyErrorKind as Fault, ensure};
use crate::rtl::{Call, FloatFormat, Function, Mode, Passing, PassingKind};

pub(super) fn signature(func: &Function) -> Checked {
    let (params, results) = (&func.signature.params, &func.signature.results);
    passed(params.iter().map(|param| param.passing), |index| Some(func[params.get(index)?.reg].mode()))?;
    check(func.signature.result_formats.iter().copied(), |index| Some(results.get(index)?.0))
}

pub(super) fn call(func: &Function, call: &Call) -> Checked {
    let arguments = &call.arguments;
    passed(arguments.iter().map(|argument| argument.passing), |index| Some(func[arguments.get(index)?.value].mode))?;
    check(call.result_formats.iter().copied(), |index| Some(func[*call.results.get(index)?].mode()))
}

fn passed(passings: impl Iterator<Item = Passing> + Clone, mode_at: impl Fn(usize) -> Option<Mode>) -> Checked {
    let is_address = |passing: Passing| !matches!(passing.kind, PassingKind::Plain | PassingKind::Group { .. });
    ensure(!passings.clone().any(|passing| passing.format.is_some() && is_address(passing)), Fault::FloatFormat)?;
    check(passings.enumerate().filter_map(|(index, passing)| Some((index, passing.format?))), mode_at)
}

fn check(formats: impl Iterator<Item = (usize, FloatFormat)>, mode_at: impl Fn(usize) -> Option<Mode>) -> Checked {
    let mut end = 0;
    for (start, format) in formats {
        let fits = format.modes().iter().enumerate().all(|(part, &mode)| mode_at(start + part) == Some(mode));
        ensure(fits && start >= end, Fault::FloatFormat)?;
        end = start + format.modes().len();
    }
    Ok(())
}
