//! A `precise` instruction traps in machine code just when it does in the interpreter.

use std::fmt::Write;
use std::path::Path;

use loophoist::interp::{Interpreter, Options, Stop, Value};
use loophoist::rtl::Mode;
use loophoist::target::Target;

use super::MACHINES;
use super::backend::{compile, link_and_run, write_file};

const NUMBERS: [i64; 10] = [0, 1, 2, 7, -1, -128, -32768, -1 << 31, 1 << 32, i64::MIN];

/// The bodies of functions of `%a` and `%b`, each of which traps for some of the numbers.
fn bodies() -> Vec<String> {
    let mut bodies = Vec::new();
    for op in ["sdiv", "srem", "udiv", "urem"] {
        bodies.push(format!("%r = {op} %a, %b precise; return %r"));
        for mode in ["i8", "i16", "i32"] {
            bodies.push(format!("%r = {op} (trunc.{mode} %a), (trunc.{mode} %b) precise; return sext.i64 %r"));
        }
        bodies.push(format!("%unread = {op} %a, %b precise; return 3"));
        bodies.push(format!("%r = {op} %a, 0 precise; return %r"));
        bodies.push(format!("store.i64 [@word], {op} %a, %b precise; return load.i64 [@word]"));
        bodies.push(format!("%r = {op} (splat.i64x2 %a), (splat.i64x2 %b) precise; return element %r, 1"));
    }
    let others = [
        "%r = sdiv %a, -1 precise; return %r",
        "%r = srem %a, -1 precise; return %r",
        "%r = sdiv %a, (udiv 7, %b) precise; return %r",
        "%n = and %a, 3; jump loop; loop:; %n = add %n, -1; %r = sdiv 9, %b precise; branch (gt %n, 0), loop, out; out:; return %r",
        "%unread = load.i64 [select (eq %a, 0), %a, @word] precise; return 3",
        "branch (ltu %a, %b), fine, bad; fine:; return 1; bad:; unreachable precise",
        "switch %a, [0: x, 1: y, 2: x, 3: y, 4: y, 5: x, default: bad]; x:; return 5; y:; return 6; bad:; unreachable precise",
        "table %a, [x, y, x] precise; x:; return 5; y:; return 6",
        "%old:i32 = atomic load relaxed(add @aligned, (and %a, 7)) precise; return 3",
        "%old:i16 = atomic or relaxed(add @aligned, (and %a, 7), trunc.i16 %b) precise; return 3",
        "indirect (select (eq %a, 0), @p, @q), [p] precise; p: label @p; return 5; q: label @q; return 6",
        "%to:i64 = select (eq %a, 0), @r, @s; branch %b, x, y; x:; indirect %to, [r] precise; y:; indirect %to, [r, s]; \
         r: label @r; return 5; s: label @s; return 6",
    ];
    bodies.extend(others.map(String::from));
    bodies
}

fn program(bodies: &[String]) -> String {
    let mut text = String::from("rtl 1\ndata @word size 8\ndata @aligned size 16\n");
    let numbers = NUMBERS.map(|number| number.to_string()).join(", ");
    writeln!(text, "data @numbers = [i64 {numbers}]\ndata @number_count = [i64 {}]", NUMBERS.len()).unwrap();
    let cases: String = (0..bodies.len()).map(|index| format!("i64 @f{index}, ")).collect();
    writeln!(text, "data @cases = [{cases}i64 0]").unwrap();
    for (index, body) in bodies.iter().enumerate() {
        writeln!(text, "function @f{index}(%a:i64, %b:i64) -> i64 {{\n{}\n}}", body.replace("; ", "\n")).unwrap();
    }
    text
}

#[test]
fn precise_instructions_trap_as_interpreted() {
    let (folder, bodies) = (tempfile::tempdir().unwrap(), bodies());
    let text = program(&bodies);
    let (module, target) = (loophoist::rtl::parse(&text).unwrap(), Target::builtin("x86_64").unwrap());
    let mut expected = Vec::new();
    for (index, body) in bodies.iter().enumerate() {
        for pair in NUMBERS.into_iter().flat_map(|a| NUMBERS.map(|b| [a, b])) {
            let mut interpreter = Interpreter::new(&module, &target, Options::default()).unwrap();
            let arguments = pair.map(|number| Value::from_bits(Mode::I64, number as u64));
            let outcome = match interpreter.call(&format!("f{index}"), &arguments) {
                Ok(results) => results[0].as_int().unwrap().to_string(),
                Err(Stop::Trap(_)) => "trap".to_owned(),
                Err(stop) => panic!("`{body}` of {pair:?}: {stop}"),
            };
            expected.push((body, pair, outcome));
        }
        assert!(expected.iter().any(|(own, _, outcome)| *own == body && outcome == "trap"), "`{body}` never traps");
    }

    let input = write_file(folder.path(), "traps.rtl", &text);
    for machine in MACHINES {
        let released = format!("tests/suite/data/release-0.1.0/targets/{machine}.toml");
        for options in [["-t", machine, "-O0"], ["-t", machine, "-O2"], ["-t", &released, "-O1"]] {
            let assembly = compile(&input, &[&options[..], &["--verify-each"]].concat());
            let printed = link_and_run(machine, &[&assembly, Path::new("tests/tools/data/traps.c")]);
            assert_eq!(printed.lines().count(), expected.len());
            for (line, (body, pair, outcome)) in printed.lines().zip(&expected) {
                assert_eq!(line, outcome, "`{body}` of {pair:?}, with {options:?}");
            }
        }
    }
}
