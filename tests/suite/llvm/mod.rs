//! The importer, judged by the interpreter and by the RTL that it writes.

mod arithmetic;
mod atomics;
mod attributes;
mod facts;
mod floats;
mod forms;
mod inlining;
mod meaning;
mod refusals;
mod report;

use loophoist::interp::{Interpreter, Options, Value};
use loophoist::rtl::{Mode, Module};
use loophoist::target::Target;

fn import(text: &str) -> Module {
    let module = loophoist::llvm::import(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    loophoist::rtl::verify(&module).unwrap_or_else(|error| panic!("{error}\n{text}"));
    module
}

/// What `i64 @f(i64)` gives.
fn run(text: &str, argument: i64) -> i64 {
    let (module, target) = (import(text), Target::builtin("x86_64").unwrap());
    let mut interpreter = Interpreter::new(&module, &target, Options::default()).unwrap();
    interpreter.call("f", &[Value::int(Mode::I64, argument)]).unwrap()[0].as_int().unwrap()
}
