//! The listing for a four-lane machine: its instructions, with temporaries, inputs, outputs and
//! constant slots assigned. Nothing spills, so a program that needs too many is refused.

mod assign;
mod constants;
mod print;

use super::BackendError;
use crate::rtl::Module;
use crate::target::{LaneRules, Target};

/// Lists a module whose instructions have been selected.
pub(super) fn write(module: &Module, target: &Target, rules: &LaneRules) -> Result<String, BackendError> {
    let mut text = String::new();
    for func in &module.functions {
        let refusal = |cause| BackendError::Function { name: module.globals[func.symbol].name().to_owned(), cause };
        if func.personality().is_some() {
            return Err(refusal("a four-lane machine cannot catch exceptions".into()));
        }
        let places = assign::Places::new(func, &module.globals, target, rules).map_err(refusal)?;
        let constants = constants::Constants::new(func, &module.globals, rules).map_err(refusal)?;
        let gap = if text.is_empty() { "" } else { "\n" };
        text += &format!("{gap}{}", print::Listing::new(func, &module.globals, rules, &places, &constants));
    }
    Ok(text)
}

fn within(limit: u32, needed: usize, what: &str) -> Result<(), String> {
    if needed <= limit as usize {
        Ok(())
    } else {
        Err(format!("it does not fit: it needs {needed} {what}, and the target has {limit}"))
    }
}
