//! IR from real compilers, with the constructs that the benchmark programs lack.

use std::path::Path;
use std::process::Command;

use super::linking::Build;
use super::{LOOPHOIST, MACHINES, stdout_of};

const CONSTRUCTS: &str = "tests/tools/data/constructs.c";

/// Links statically, so that the panic routines of Rust's `core`, which never run, may be missing.
fn link_and_run(machine: &str, code: &Path) -> String {
    let program = code.with_extension("exe");
    let flags = ["-lm", "-static", "-Wl,--unresolved-symbols=ignore-all", "-o"];
    stdout_of(Command::new(format!("{machine}-linux-gnu-gcc")).arg(code).args(flags).arg(&program));
    stdout_of(Command::new(format!("qemu-{machine}")).arg(&program))
}

/// Compares the interpreter and the backend with what clang makes of `reference`.
fn check(machine: &str, ir: &Path, reference: &Path) {
    let (object, assembly) = (ir.with_extension("o"), ir.with_extension("s"));
    let flags = [&format!("--target={machine}-linux-gnu"), "-w", "-ffp-contract=off", "-c", "-o"];
    stdout_of(Command::new("clang-22").args(flags).arg(&object).arg(reference));
    let expected = link_and_run(machine, &object);
    assert!(!expected.is_empty());
    assert_eq!(stdout_of(Command::new(LOOPHOIST).arg("run").arg(ir)), expected, "{}", ir.display());
    stdout_of(Command::new(LOOPHOIST).args(["compile", "--verify-each"]).arg(ir).arg("-o").arg(&assembly));
    assert_eq!(link_and_run(machine, &assembly), expected, "{}", ir.display());
}

#[test]
fn c_constructs() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        for (clang, level) in [("clang-14", "-O0"), ("clang-14", "-O2"), ("clang-22", "-O0"), ("clang-22", "-O2")] {
            let ir = folder.path().join(format!("{machine}-{clang}{level}.ll"));
            let flags = [
                level,
                "-g",
                "-ffp-contract=off",
                "-fno-math-errno",
                "-fno-vectorize",
                "-fno-slp-vectorize",
                "-S",
                "-emit-llvm",
            ];
            let source = [&format!("--target={machine}-linux-gnu"), CONSTRUCTS, "-o"];
            stdout_of(Command::new(clang).args(flags).args(source).arg(&ir));
            check(machine, &ir, Path::new(CONSTRUCTS));
        }
    }
}

#[test]
fn a_rust_crate() {
    let folder = tempfile::tempdir().unwrap();
    for level in ["0", "2"] {
        let ir = folder.path().join(format!("level{level}.ll"));
        let flags = ["--edition=2024", "-g", "-Cpanic=abort", "-Cno-vectorize-loops", "-Cno-vectorize-slp"];
        let source = [&format!("-Copt-level={level}"), "--emit=llvm-ir", "tests/tools/data/no_std.rs", "-o"];
        stdout_of(Command::new("rustc").args(flags).args(source).arg(&ir));
        check(std::env::consts::ARCH, &ir, &ir);
    }
}

#[test]
fn a_program_goes_on_after_a_debug_trap() {
    // Only x86-64 stops after the instruction; elsewhere the handler must step over it.
    let source = r#"#define _GNU_SOURCE
        #include <signal.h>
        #include <stdio.h>
        static volatile int seen;
        static void handle(int number, siginfo_t *info, void *context) {
            seen = number;
        #if __aarch64__
            ((ucontext_t *)context)->uc_mcontext.pc += 4;
        #elif __riscv
            ((ucontext_t *)context)->uc_mcontext.__gregs[0] += 2;
        #endif
        }
        int main(void) {
            sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, 0);
            __builtin_debugtrap();
            printf("%d", seen == SIGTRAP);
        }"#;
    for build in MACHINES.map(Build::new) {
        build.ours("main.c", "", source);
        assert_eq!(build.run("main.c.s"), "1");
    }
}

#[test]
fn prefetches_and_empty_assembly_become_what_the_machine_has() {
    let source = r#"int printf(const char *, ...); long table[100] = {1, 2, 3};
        int main(int count, char **words) {
            long sum = 0;
            double half = 0.5;
            for (long i = 0; i < count * 100; i++) {
                __builtin_prefetch(table + i + 100000);
                __builtin_prefetch(table + i + 8, 1, 0);
                __asm__ volatile("" : "+r"(sum) : "r"(i * i), "m"(half), "i"(3));
                sum += table[i];
            }
            printf("%ld", sum);
        }"#;
    for (machine, flags, expected) in [
        ("x86_64", "", &["prefetcht0", "prefetchnta 64("][..]),
        ("aarch64", "", &["pldl1keep", "pstl1strm", "#64]"]),
        ("riscv64", "-march=rv64gc_zicbop", &["ori zero", ", 67\n"]),
        ("riscv64", "", &[]),
    ] {
        let build = Build::new(machine);
        let assembly = build.ours("main.c", flags, source);
        assert!(expected.iter().all(|word| assembly.contains(word)) && !assembly.contains("barrier"), "{assembly}");
        assert_eq!(assembly.contains("ori zero"), flags.contains("zicbop"));
        assert_eq!(build.run("main.c.s"), "6");
    }
}

#[test]
fn the_function_sanitizer_finds_each_type_before_its_function() {
    let source = r#"int printf(const char *, ...);
        __attribute__((no_sanitize("function"))) void __ubsan_handle_function_type_mismatch(void *at, void *callee) {
            printf("mismatch ");
        }
        __attribute__((aligned(64))) int same(int x) { return x; }
        int main(void) {
            int (*volatile right)(int) = same;
            long (*volatile wrong)(long) = (long (*)(long))same;
            printf("%d ", right(1));
            wrong(2);
            printf("%d", (int)((long)right % 64));
        }"#;
    for build in ["x86_64", "aarch64"].map(Build::new) {
        build.ours("main.c", "-fsanitize=function", source);
        assert_eq!(build.run("main.c.s"), "1 mismatch 0");
    }
}
