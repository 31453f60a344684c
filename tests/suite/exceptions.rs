//! Handlers as an embedder meets them: through the builder, the interpreter and the verifier.

use loophoist::interp::{Cause, Host, Interpreter, Options, Request, Stop, Value};
use loophoist::rtl::{self, Builder, Clause, Cond, Mode, Module, Op, Symbol, SymbolId, SymbolKind};
use loophoist::target::Target;

/// `raise(n)` returns 5 for 0, and otherwise throws an exception at address `100 * n`, of the `n`th type.
struct Thrower([SymbolId; 3]);

impl Host for Thrower {
    fn call(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        request.outputs[0] = Value::from_bits(Mode::I64, 5);
        match request.inputs[0].bits().unwrap() {
            0 => Ok(()),
            n => Err(Stop::exception(100 * n, Some(self.0[n as usize - 1]))),
        }
    }
}

/// A function that calls another, and gives the address of an exception of one type plus its selector.
fn catcher(module: &mut Module, [name, callee]: [&str; 2], clauses: &[Clause]) {
    let personality = module.globals.declare(Symbol::new("personality", SymbolKind::Function));
    let wanted = module.globals.add_exception_type(clauses[0].types()[0]);
    let mut b = Builder::new(module, name, &[Mode::I64]);
    let (n, result) = (b.param(Mode::I64, "n"), b.variable(Mode::I64, "result"));
    let (handler, [thrown, caught, onward]) =
        (b.handler(personality, clauses), ["thrown", "caught", "onward"].map(|name| b.block(name)));
    let callee = b.address_of(Mode::I64, callee);
    b.invoke(callee, &[n.into()], &[result], &handler, thrown);
    b.ret(&[result.into()]);
    b.switch_to(thrown);
    let is_wanted = b.cmp(Cond::Eq, handler.selector, i64::from(wanted));
    b.branch(is_wanted, caught, onward);
    b.switch_to(caught);
    let selector = b.convert(Op::SExt, Mode::I64, handler.selector);
    let sum = b.binary(Op::Add, handler.exception, selector);
    b.ret(&[sum.into()]);
    b.switch_to(onward);
    b.resume(&handler);
    b.finish().unwrap();
}

#[test]
fn an_exception_goes_to_the_innermost_call_that_asks_for_it() {
    let mut module = Module::default();
    let types = ["a", "b", "c"].map(|name| module.globals.declare(Symbol::new(name, SymbolKind::ExternalData)));
    catcher(&mut module, ["inner", "raise"], &[Clause::Catch(types[0]), Clause::Cleanup]);
    catcher(&mut module, ["outer", "inner"], &[Clause::Catch(types[1])]);
    let target = Target::builtin("x86_64").unwrap();
    let mut optimised = module.clone();
    loophoist::pipeline::optimise(&mut optimised, &target, &Default::default()).unwrap();
    assert!(!optimised.to_string().contains("call @inner"), "{optimised}");

    for module in [&module, &optimised] {
        let mut interpreter = Interpreter::new(module, &target, Options::default()).unwrap();
        interpreter.set_host(Thrower(types));
        let mut outer = |n| interpreter.call("outer", &[Value::from_bits(Mode::I64, n)]).map(|got| got[0].as_int());
        assert_eq!([0, 1, 2].map(&mut outer), [5, 102, 203].map(|result| Ok(Some(result))));
        let Err(Stop::Trap(fault)) = outer(3) else { panic!("nothing catches the third type") };
        assert_eq!(fault.cause, Cause::Exception { address: 300, kind: Some(types[2]) });
    }
}

#[test]
fn a_faulty_handler_is_placed() {
    for (line, cause) in [
        ("call @g() handler(%t, %e, %s) @p []", "clauses is empty"),
        ("call @g() handler(%t, %e, %s) @p [catch @x]", "`exception` line"),
        ("call @g() handler(%t, %e, %s) @x [cleanup]", "a personality"),
        ("call @g() handler(%t, %e, %s) @g [cleanup]", "one personality"),
        ("call @g() handler(%t, %e, %s) @p [cleanup] pure", "may_throw"),
        ("call @g() handler(%t, %e, %t) @p [cleanup]", "set twice"),
        ("call @g() handler(%wide:i64, %e, %s) @p [cleanup]", "mode i32"),
        ("call @g() handler(%t, %e, %s) @p [finally]", "a clause"),
        ("call @g() resume", "takes an exception"),
        ("call @g(%e, %s) resume handler(%t, %e, %s) @p [cleanup]", "no handler"),
    ] {
        let first = "call @g() handler(%t, %e, %s) @p [cleanup]";
        let text = format!("rtl 1\ndeclare @p\nextern @x\nfunction @f() {{\n{first}\n{line}\nreturn\n}}");
        let error = rtl::parse(&text).unwrap_err();
        assert!(error.line == 6 && error.message.contains(cause), "{line}: {error}");
    }
}
