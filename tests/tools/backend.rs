//! Our code beside gcc's in one program, and code too large for short branches.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{LOOPHOIST, MACHINES, stdout_of};

const ABI: &str = "tests/tools/data/abi.c";

fn link_and_run(machine: &str, parts: &[&PathBuf]) -> String {
    let program = parts[0].with_extension("exe");
    stdout_of(Command::new(format!("{machine}-linux-gnu-gcc")).args(parts).args(["-static", "-o"]).arg(&program));
    stdout_of(Command::new(format!("qemu-{machine}")).arg(&program))
}

fn compile(input: &Path, options: &[&str]) -> PathBuf {
    let assembly = input.with_extension("s");
    stdout_of(Command::new(LOOPHOIST).arg("compile").args(options).arg(input).arg("-o").arg(&assembly));
    assembly
}

#[test]
fn calls_go_both_ways_between_our_code_and_gccs() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        let [callee, caller] = ["-DCALLEE", "-DCALLER"].map(|half| {
            let [object, ir] = ["o", "ll"].map(|kind| folder.path().join(format!("{machine}{half}.{kind}")));
            let flags = ["-O1", "-ffp-contract=off", "-funwind-tables", half, ABI];
            stdout_of(Command::new(format!("{machine}-linux-gnu-gcc")).args(flags).args(["-c", "-o"]).arg(&object));
            let target = format!("--target={machine}-linux-gnu");
            stdout_of(Command::new("clang-22").args(flags).args([&target, "-S", "-emit-llvm", "-o"]).arg(&ir));
            (object, ir)
        });
        let expected = link_and_run(machine, &[&callee.0, &caller.0]);
        assert_eq!(expected.lines().count(), 8);
        for options in [&["--verify-each"][..], &["-O0", "--registers", "11"]] {
            assert_eq!(link_and_run(machine, &[&compile(&callee.1, options), &caller.0]), expected, "{machine} callee");
            assert_eq!(link_and_run(machine, &[&compile(&caller.1, options), &callee.0]), expected, "{machine} caller");
        }
    }
}

#[test]
fn branches_reach_across_more_than_a_megabyte() {
    const STEPS: u64 = 140_000;
    let mut text = String::from(
        "rtl 1\ndeclare @printf\ndata @format internal constant size 5 align 1 = [\"%lu\\n\\0\"]\n\
         function @main() -> i32 {\nentry:\n  %i:i64 = 0\n  %x:i64 = 1\n  jump loop\n\
         loop:\n  %odd:i64 = and %i, 1\n  branch (ne %odd, 0), long, latch\nlong:\n",
    );
    (0..STEPS).for_each(|step| writeln!(text, "  %x = add %x, {}\n  %x = xor %x, %i", 100 + step % 900).unwrap());
    text.push_str("  jump latch\nlatch:\n  %i = add %i, 1\n  branch (lt %i, 4), loop, done\n");
    text.push_str("done:\n  %n:i32 = call @printf(@format, ..., %x)\n  return 0\n}\n");
    let expected = [1, 3].into_iter().fold(1, |x, i| (0..STEPS).fold(x, |x, step| (x + 100 + step % 900) ^ i));

    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("far.rtl");
    std::fs::write(&input, text).unwrap();
    for machine in MACHINES {
        assert_eq!(link_and_run(machine, &[&compile(&input, &["-O0", "-t", machine])]), format!("{expected}\n"));
    }
}

/// A program made of these LLVM IR lines, for a machine.
fn from_llvm(folder: &Path, machine: &str, lines: &[&str]) -> PathBuf {
    let input = folder.join(format!("{machine}.ll"));
    std::fs::write(&input, format!("target triple = \"{machine}-unknown-linux-gnu\"\n{}", lines.join("\n"))).unwrap();
    compile(&input, &[])
}

#[test]
fn a_result_is_sign_extended_only_if_its_call_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let program = [
        "define weak zeroext i32 @low(i64 %x) {",
        "  %low = trunc i64 %x to i32",
        "  ret i32 %low",
        "}",
        "define i32 @main() {",
        "  %low = call zeroext i32 @low(i64 4294967295)",
        "  %wrong = icmp ne i32 %low, -1",
        "  %status = zext i1 %wrong to i32",
        "  ret i32 %status",
        "}",
    ];
    for machine in MACHINES {
        assert_eq!(link_and_run(machine, &[&from_llvm(folder.path(), machine, &program)]), "");
    }
}

#[test]
fn an_address_below_a_thread_local_array_links() {
    let folder = tempfile::tempdir().unwrap();
    let program = [
        "@days = internal thread_local global [64 x i32] zeroinitializer",
        "@base = global ptr null",
        "define i32 @main() {",
        "  store volatile ptr getelementptr (i32, ptr @days, i64 -100), ptr @base",
        "  %base = load volatile ptr, ptr @base",
        "  %first = getelementptr i32, ptr %base, i64 100",
        "  %status = load i32, ptr %first",
        "  ret i32 %status",
        "}",
    ];
    for machine in MACHINES {
        assert_eq!(link_and_run(machine, &[&from_llvm(folder.path(), machine, &program)]), "");
    }
}

#[test]
fn a_trap_does_not_call_the_programs_own_abort() {
    let folder = tempfile::tempdir().unwrap();
    let program = [
        "declare void @exit(i32)",
        "define void @abort() {",
        "  call void @exit(i32 0)",
        "  unreachable",
        "}",
        "define i32 @main() {",
        "  call void @llvm.trap()",
        "  unreachable",
        "}",
    ];
    let (assembly, executable) = (from_llvm(folder.path(), "x86_64", &program), folder.path().join("trap"));
    stdout_of(Command::new("cc").arg(&assembly).arg("-o").arg(&executable));
    assert_eq!(Command::new(executable).status().unwrap().code(), None, "a signal should end it");
}

#[test]
fn names_stay_names() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        let input = folder.path().join("names.rtl");
        std::fs::copy("tests/tools/data/names.rtl", &input).unwrap();
        assert_eq!(link_and_run(machine, &[&compile(&input, &["-O0", "-t", machine])]), "a\"; .err\\\n 15\n");
    }
}

#[test]
fn a_loop_copies_registers_only_to_pass_arguments() {
    let path = "tests/tools/data/moves.rtl";
    let assembly = stdout_of(Command::new(LOOPHOIST).args(["compile", "-t", "riscv64", "--verify-each", path]));
    let functions: Vec<&str> = assembly.split(".globl").skip(1).collect();
    assert_eq!(functions.len(), 2);
    for function in functions {
        let (_, from_loop) = function.split_once(".L").unwrap();
        let mut copies = from_loop.lines().filter_map(|line| line.trim().strip_prefix("mv "));
        assert!(copies.all(|copy| copy.starts_with("a0") || copy.starts_with("a1")), "{function}");
    }
}
