//! The passes that look across calls, and those that finish their work. `docs/passes/inline.md` describes them, and
//! `pipeline::module_stage` has their order.

pub(crate) mod arguments;
pub(crate) mod dead_functions;
pub(crate) mod inline;
pub(crate) mod object_size;
pub(crate) mod private;
pub(crate) mod share_slots;
pub(crate) mod tail_recursion;

use crate::rtl::{Call, Function, FunctionAttributes, Globals, Mem, Object};

/// Whether a call passes just what a function takes, in the same way, and expects no more than it gives.
fn suits(caller: &Function, call: &Call, callee: &Function) -> bool {
    let passed = call.arguments.iter().map(|argument| (caller[argument.value].mode, argument.passing.kind));
    let taken = callee.signature.params.iter().map(|param| (callee[param.reg].mode(), param.passing.kind));
    let expected = call.results.iter().map(|&reg| caller[reg].mode());
    let given = callee.signature.results.iter().map(|result| result.0).take(call.results.len());
    call.convention == callee.signature.convention
        && !call.resumes
        && call.named_arguments.is_none()
        && !callee.signature.variadic
        && passed.eq(taken)
        && expected.eq(given)
}

/// Whether every call of the function's symbol does what its body here does.
fn has_known_body(func: &Function, globals: &Globals) -> bool {
    !globals[func.symbol].is_replaceable() || globals[func.symbol].attributes.one_definition
}

/// Whether a profiler or a tracer is to see each entry to the function.
fn is_instrumented(attributes: &FunctionAttributes) -> bool {
    attributes.fentry
        || attributes.mcount.is_some()
        || !(attributes.entry_hooks.is_empty() && attributes.exit_hooks.is_empty())
        || attributes.patchable_entry.or(attributes.patchable_prefix).is_some_and(|nops| nops > 0)
}

/// What still holds of an access when its function's call becomes only a part of a longer one. `read_only` and `private`
/// speak of one call, and outlast it only for constants and for memory that the call itself makes.
fn beyond_one_call(mem: Mem, globals: &Globals) -> Mem {
    let is_constant = matches!(mem.object, Object::Symbol(id) if globals[id].final_data().is_some_and(|d| d.constant));
    let is_own = matches!(mem.object, Object::Slot(_) | Object::Allocation(_));
    Mem { read_only: mem.read_only && is_constant, private: mem.private && is_own, ..mem }
}
