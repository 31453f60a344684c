//! Our code beside gcc's in one program, and code too large for short branches.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{LOOPHOIST, MACHINES, stdout_of};

const ABI: &str = "tests/tools/data/abi.c";

/// Links assembly, objects and C into a program.
pub(super) fn build(machine: &str, parts: &[&Path]) -> PathBuf {
    let program = parts[0].with_extension("exe");
    stdout_of(
        Command::new(format!("{machine}-linux-gnu-gcc")).args(parts).args(["-static", "-lm", "-o"]).arg(&program),
    );
    program
}

pub(super) fn link_and_run(machine: &str, parts: &[&Path]) -> String {
    stdout_of(Command::new(format!("qemu-{machine}")).arg(build(machine, parts)))
}

/// LLVM IR for a C file, from clang with these flags.
pub(super) fn ir_of(folder: &Path, machine: &str, source: &Path, flags: &[&str]) -> PathBuf {
    let ir = folder.join(format!("{machine}.ll"));
    let mut clang = Command::new("clang-22");
    clang.arg(format!("--target={machine}-linux-gnu")).args(["-O1", "-S", "-emit-llvm"]).args(flags);
    stdout_of(clang.arg(source).arg("-o").arg(&ir));
    ir
}

/// Our assembly for a C file.
pub(super) fn from_c(folder: &Path, machine: &str, source: &Path, flags: &[&str]) -> PathBuf {
    compile(&ir_of(folder, machine, source, flags), &["--verify-each"])
}

pub(super) fn write_file(folder: &Path, name: &str, text: &str) -> PathBuf {
    let path = folder.join(name);
    std::fs::write(&path, text).unwrap();
    path
}

/// The message with which an input is refused.
pub(super) fn refusal(input: &Path, options: &[&str]) -> String {
    let output = Command::new(LOOPHOIST).arg("compile").args(options).arg(input).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    message
}

pub(super) fn compile(input: &Path, options: &[&str]) -> PathBuf {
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

#[test]
fn a_variadic_function_saves_whole_vector_registers() {
    let folder = tempfile::tempdir().unwrap();
    let ours = "#include <stdarg.h>\nvoid take(va_list *);\n\
                void pass(int n, ...) { va_list list; va_start(list, n); take(&list); va_end(list); }";
    let theirs = r#"#include <stdarg.h>
        #include <stdio.h>
        typedef long pair __attribute__((vector_size(16)));
        void pass(int, ...);
        void take(va_list *list) {
            for (int i = 0; i < 9; i++) { pair p = va_arg(*list, pair); printf("%ld%ld ", p[0], p[1]); }
        }
        #define P(n) (pair){n, n + 1}
        int main(void) { pass(0, P(0), P(1), P(2), P(3), P(4), P(5), P(6), P(7), P(8)); }"#;
    let (ours, theirs) = (write_file(folder.path(), "ours.c", ours), write_file(folder.path(), "theirs.c", theirs));
    for machine in MACHINES {
        let assembly = from_c(folder.path(), machine, &ours, &[]);
        assert_eq!(link_and_run(machine, &[&assembly, &theirs]), "01 12 23 34 45 56 67 78 89 ", "{machine}");
    }
}

/// A call that passes so many bytes by value, and after them, on the stack, a 5 that the callee checks.
fn passing_by_value(folder: &Path, size: u64) -> PathBuf {
    let params: Vec<String> = (0..8).map(|index| format!("%r{index}:i64")).collect();
    let (params, arguments) = (params.join(", "), ["0:i64"; 8].join(", "));
    let text = format!(
        "rtl 1\ndata @bytes size {size}\n\
         function @main() -> i32 {{\n  \
           %status:i32 = call @callee(@bytes by_value {size} align 8, {arguments}, 5:i32)\n  return %status\n}}\n\
         function @callee(%p:i64 by_value {size} align 8, {params}, %last:i32) -> i32 weak {{\n  \
           return ne %last, 5\n}}\n"
    );
    write_file(folder, "by_value.rtl", &text)
}

#[test]
fn an_argument_may_be_as_large_as_a_frame_and_no_larger() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        let program = build(machine, &[&compile(&passing_by_value(folder.path(), 20 << 20), &["-t", machine])]);
        stdout_of(Command::new(format!("qemu-{machine}")).args(["-s", "64M"]).arg(program));
        let call = "rtl 1\nfunction @f(%p:i64) {\n  call @g(%p by_value 2147483647 align 1)\n  return\n}\n";
        let callee = "rtl 1\nfunction @f(%p:i64 by_value 4294967295 align 1) -> i64 {\n  return %p\n}\n";
        for text in [call, callee] {
            let message = refusal(&write_file(folder.path(), "huge.rtl", text), &["-t", machine]);
            assert!(message.contains("more than 1024 MiB of the stack"), "{message}");
        }
    }
}

#[test]
fn values_that_live_across_thousands_of_blocks_keep_their_values() {
    const VALUES: usize = 600;
    let mut text = "#include <stdio.h>\nvolatile long seed = 7;\nint main(void) {\n".to_owned();
    (0..VALUES).for_each(|k| writeln!(text, "{} v{k} = seed + {k};", ["long", "int", "double"][k % 3]).unwrap());
    text += "unsigned long sum = 0;\nfor (long trip = 0; trip < seed; trip++) {\n";
    for k in 0..VALUES {
        writeln!(text, "if ((sum >> 5) % 3 == {}) sum = sum * 31 + (long)v{k} + seed;", k % 3).unwrap();
    }
    text += "}\nprintf(\"%lu\\n\", sum);\n}\n";
    let folder = tempfile::tempdir().unwrap();
    let source = write_file(folder.path(), "live.c", &text);
    for machine in MACHINES {
        let ir = ir_of(folder.path(), machine, &source, &[]);
        let assembly = ir.with_extension("s");
        let mut command = Command::new(LOOPHOIST);
        command
            .env("RUST_LOG", "loophoist::backend=debug")
            .args(["compile", "-O1", "--verify-each"])
            .arg(&ir)
            .arg("-o")
            .arg(&assembly);
        let log = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(log.contains("long-lived values get a home"), "{machine}: {log}");
        assert_eq!(link_and_run(machine, &[&assembly]), link_and_run(machine, &[&source]), "{machine}");
    }
}
