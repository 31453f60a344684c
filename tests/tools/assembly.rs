//! Inline and module-level assembly on each machine.

use super::MACHINES;
use super::backend::{compile, link_and_run, refusal, write_file};
use super::linking::Build;

#[test]
fn constraints_modifiers_and_clobbers_are_honoured() {
    let source_of = |file: &str| std::fs::read_to_string(format!("tests/tools/data/assembly/{file}")).unwrap();
    for machine in MACHINES {
        let build = Build::new(machine);
        build.write("common.h", &source_of("common.h"));
        for flags in ["", "-fno-omit-frame-pointer -Xclang -disable-llvm-passes"] {
            build.ours("main.c", flags, &source_of(&format!("{machine}.c")));
            assert_eq!(build.run("main.c.s"), "done\n", "{machine} {flags}");
        }
    }
}

/// As rustc writes it.
#[test]
fn intel_syntax_and_calls_from_assembly_work() {
    let text = r#"target triple = "x86_64-linux-gnu"
        module asm ".intel_syntax"
        module asm "misalignment: lea rax, [rsp + 8]; and eax, 15; ret"
        module asm ".att_syntax"
        @format = constant [8 x i8] c"%ld %ld\00"
        @global = dso_local global i64 100
        declare i32 @printf(ptr, ...)
        define i64 @leaf(i64 %x) noinline {
          %kept = alloca i64
          store volatile i64 %x, ptr %kept
          %both = call {i64, i64} asm sideeffect alignstack inteldialect "call misalignment", "={ax},={r11},~{flags}"()
          %misalignment = extractvalue {i64, i64} %both, 0
          %again = load volatile i64, ptr %kept
          %sum = add i64 %misalignment, %again
          ret i64 %sum
        }
        define i32 @main() {
          %cell = alloca i64
          store i64 20, ptr %cell
          %sum = call i64 asm inteldialect "mov ${0:k}, $1; add $0, $2; add $0, $3; $(bad$|add $0, $4$) ${:comment} $$",
            "=&r,i,*m,*m,m"(i32 3, ptr elementtype(i64) %cell, ptr elementtype(i64) @global, i64 4000)
          %leaf = call i64 @leaf(i64 5)
          call i32 (ptr, ...) @printf(ptr @format, i64 %sum, i64 %leaf)
          ret i32 0
        }"#;
    let folder = tempfile::tempdir().unwrap();
    let assembly = compile(&write_file(folder.path(), "intel.ll", text), &["--verify-each"]);
    assert_eq!(link_and_run("x86_64", &[&assembly]), "4123 5");
}

#[test]
fn what_is_not_honoured_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (machine, call, cause) in [
        ("x86_64", r#"void asm "fld $0", "t"(double 1.0)"#, r#"constraint "t" is not supported"#),
        ("x86_64", r#"void asm "int $0", "i"(i64 %x)"#, "needs a constant"),
        ("x86_64", r#"void asm "shl $0", "I"(i64 32)"#, "does not allow its constant"),
        ("x86_64", r#"void asm "inc ${0:y}", "r"(i64 %x)"#, "modifier 'y'"),
        ("x86_64", r#"void asm "inc ${0:h}", "{si}"(i64 %x)"#, "modifier 'h'"),
        ("x86_64", r#"void asm "nop", "~{rsp}"()"#, r#"clobbers "rsp""#),
        ("x86_64", r#"void asm "nop", "~{rbp}"()"#, "`%rbp`"),
        ("x86_64", r#"void asm "nop", "{ax},{eax}"(i64 %x, i64 1)"#, "a register that another has"),
        ("x86_64", r#"void asm "nop", "Q,Q,Q,Q,~{rbx}"(i64 1, i64 2, i64 3, i64 4)"#, "more registers"),
        ("x86_64", r#"i128 asm "rdtsc", "=A"()"#, "not one register"),
        ("x86_64", r#"void asm "inc $1", "r"(i64 %x)"#, "no constraint"),
        ("x86_64", r#"void asm "inc $0", "r,0"(i64 %x, i64 %x)"#, "only to an output"),
        ("aarch64", r#"void asm "nop", "@3Upa"(i64 %x)"#, "@3Upa"),
        ("aarch64", r#"void asm inteldialect "nop", ""()"#, "only for x86-64"),
        ("riscv64", r#"void asm "nop", "{gp}"(i64 %x)"#, "{gp}"),
    ] {
        let function = format!("define void @f(i64 %x) \"frame-pointer\"=\"all\" {{\ncall {call}\nret void\n}}");
        let input = write_file(folder.path(), "in.ll", &format!("target triple = \"{machine}-linux-gnu\"\n{function}"));
        let message = refusal(&input, &[]);
        assert!(message.lines().next().unwrap().contains(cause), "{call}: {message}");
    }
}
