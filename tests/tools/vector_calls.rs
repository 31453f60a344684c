//! Vectors passed between our code and clang's, in both directions.

use std::fmt::Write;
use std::process::Command;

use super::backend::{compile, link_and_run, write_file};
use super::stdout_of;
use super::vectors::{differences, program};

const CPUS: [(&str, &str); 4] =
    [("x86_64", "-march=x86-64"), ("x86_64", "-march=x86-64-v3"), ("aarch64", "-O2"), ("riscv64", "-O2")];

/// Builds each of two files with clang and with us, and gives what the program prints with clang's objects alone, with
/// our first file, and with our second.
fn mixed_outputs(machine: &str, flag: &str, extension: &str, sources: [&str; 2]) -> [String; 3] {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [0, 1].map(|side| {
        let source = write_file(folder.path(), &format!("source{side}.{extension}"), sources[side]);
        let [ir, object] = ["ll", "o"].map(|kind| folder.path().join(format!("side{side}.{kind}")));
        let clang = || {
            let mut command = Command::new("clang-22");
            command.args([&format!("--target={machine}-linux-gnu"), flag, "-w", "-ffp-contract=off", "-o"]);
            command
        };
        stdout_of(clang().args([&ir, &source]).args(["-O2", "-S", "-emit-llvm"]));
        stdout_of(clang().args([&object, &ir]).args(["-O1", "-c"]));
        [object, compile(&ir, &[])]
    });
    [(0, 0), (1, 0), (0, 1)].map(|(a, b)| link_and_run(machine, &[&first[a], &second[b]]))
}

#[test]
fn c_passes_vectors_and_structs_of_them() {
    let source = include_str!("data/vector_calls.c");
    for (machine, flag) in CPUS {
        let [expected, calling, called] =
            mixed_outputs(machine, flag, "c", [source, &format!("#define CALLEE\n{source}")]);
        assert!(expected.lines().count() > 10);
        assert_eq!([&calling, &called], [&expected; 2], "{machine} {flag}");
    }
}

/// clang turns most of these into integers or pointers, but LLVM's own passes and other front ends do not.
#[test]
fn llvm_passes_vectors_that_c_does_not() {
    let types = [
        (1, "i32"),
        (1, "double"),
        (2, "i8"),
        (4, "i8"),
        (3, "i16"),
        (2, "i32"),
        (3, "float"),
        (2, "ptr"),
        (4, "i1"),
        (16, "i1"),
        (32, "i1"),
        (16, "i32"),
        (32, "i64"),
    ];
    for (machine, flag) in &CPUS[..3] {
        let attributes = if flag.ends_with("v3") { "\"target-cpu\"=\"x86-64-v3\"" } else { "" };
        let (mut cases, mut callees) = (Vec::new(), String::new());
        // clang 22 crashes on three floats that AArch64 passes on the stack.
        let types = types.into_iter().filter(|&ty| *machine != "aarch64" || ty != (3, "float"));
        for (number, (count, element)) in types.enumerate() {
            let ty = format!("<{count} x {element}>");
            // Of eleven arguments, the last two are on the stack.
            let arguments = (0..11).map(|index| format!("{ty} %v{index}")).collect::<Vec<_>>().join(", ");
            let header = format!("{ty} @pick{number}({arguments}, i32 %which) {attributes}");
            writeln!(
                callees,
                "define {header} {{\n%first = icmp eq i32 %which, 0\n%second = icmp eq i32 %which, 1\n\
                 %late = select i1 %second, {ty} %v9, {ty} %v10\n%r = select i1 %first, {ty} %v1, {ty} %late\n\
                 ret {ty} %r\n}}"
            )
            .unwrap();
            let mut body = String::new();
            for index in 0..11 {
                let address = format!("ptr getelementptr (i8, ptr @data, i64 {}), align 1", 17 * index);
                writeln!(body, "%v{index} = load {ty}, {address}").unwrap();
            }
            for which in 0..3 {
                writeln!(body, "%r{which} = call {ty} @pick{number}({arguments}, i32 {which})").unwrap();
                writeln!(body, "store {ty} %r{which}, ptr getelementptr (i8, ptr @out, i64 {})", 256 * which).unwrap();
            }
            cases.push(format!(
                "declare {header}\ndefine void @case{number}() noinline {attributes} {{\n{body}ret void\n}}\n"
            ));
        }
        let [expected, calling, called] = mixed_outputs(machine, flag, "ll", [&program(&cases), &callees]);
        let faults = [calling, called].map(|found| differences(flag, &cases, &found, &expected)).concat();
        assert!(faults.is_empty(), "{machine}: {faults}");
    }
}
