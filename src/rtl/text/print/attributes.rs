//! Prints the attributes that shape a function's frame.

use std::fmt::{self, Formatter};

use crate::rtl::text::spelling::Spelled;
use crate::rtl::{FunctionAttributes, Globals, Scope, StackGuard, SymbolId};

/// Those that have a value.
pub(super) fn frame_attributes(
    out: &mut Formatter<'_>,
    globals: &Globals,
    attributes: &FunctionAttributes,
) -> fmt::Result {
    let name = |symbol: SymbolId| Spelled::Symbol(globals[symbol].name());
    let mut attributes = attributes.clone();
    for (word, number) in attributes.numbers() {
        number.map_or(Ok(()), |number| write!(out, " {word} {number}"))?;
    }
    for (word, scope) in attributes.scopes() {
        let known = Scope::WORDS.into_iter().find(|known| known.0 == *scope);
        known.map_or(Ok(()), |(_, scope)| write!(out, " {word} {scope}"))?;
    }
    for register in &attributes.reserved_registers {
        write!(out, " reserve {}", Spelled::String(register))?;
    }
    if let Some(protector) = &attributes.stack_protector {
        write!(out, " stack_protector {} guard ", name(protector.on_failure))?;
        match &protector.guard {
            StackGuard::Symbol(symbol) => write!(out, "{}", name(*symbol))?,
            StackGuard::Thread { register, offset } => write!(out, "{} {offset}", Spelled::String(register))?,
        }
    }
    let hooks = [
        ("mcount", attributes.mcount.as_slice()),
        ("entry_hook", &attributes.entry_hooks),
        ("exit_hook", &attributes.exit_hooks),
    ];
    for (word, list) in hooks {
        list.iter().try_for_each(|&hook| write!(out, " {word} {}", name(hook)))?;
    }
    Ok(())
}
