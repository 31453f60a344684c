//! `fuzz --native` and `fuzz --patterns`: machine code against the interpreter.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::backend::write_file;
use super::{LOOPHOIST, MACHINES, stdout_of};

/// All that a command prints. It must fail, as a check does.
fn failure_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

/// x86-64 without SIMD, with some patterns added or replaced.
fn changed_target(folder: &Path, patterns: &str) -> PathBuf {
    let text = loophoist::target::Target::builtin_text("x86_64").unwrap();
    let (start, end) = (text.find("default_cpu").unwrap(), text.find("[limits]").unwrap());
    write_file(folder, "scalar.toml", &[&text[..start], &text[end..]].concat());
    write_file(folder, "changed.toml", &format!("extends = \"scalar.toml\"\n[patterns]\nchanged = [{patterns}]\n"))
}

#[test]
fn every_pattern_of_every_cpu_is_reached_right_and_encoded_as_by_the_assembler() {
    for machine in MACHINES {
        let (samples, mut fuzz) = (tempfile::tempdir().unwrap(), Command::new(LOOPHOIST));
        let report = stdout_of(fuzz.args(["fuzz", "--patterns", "-t", machine, "--save-samples"]).arg(samples.path()));
        assert!(report.ends_with(" 0 not reached, 0 wrong\n"), "{machine}: {report}");
        super::encoding::compare_pattern_samples(machine, samples.path());
    }
}

#[test]
fn a_wrong_pattern_and_one_that_never_wins_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"extends = "riscv64"
        [patterns]
        changed = [
          ["zext(a:r.i8)", 4, 4, "andi {d}, {a}, 127"],
          ["mul.i64(a:r, b:r)", 400, 4, "mul {d}, {a}, {b}"],
        ]"#;
    let target = write_file(folder.path(), "changed.toml", text);
    let report = failure_of(Command::new(LOOPHOIST).args(["fuzz", "--patterns", "-t"]).arg(target));
    assert!(report.contains("`zext(a:r.i8)`: interpreted, the word at byte"), "{report}");
    assert!(report.contains("not reached: `mul.i64(a:r, b:r)`\n"), "{report}");
}

#[test]
fn random_cases_run_as_interpreted() {
    let folder = tempfile::tempdir().unwrap();
    for target in [["--cpu", "x86-64-v3"], ["-t", "riscv64"], ["-t", "aarch64"]] {
        let mut command = Command::new(LOOPHOIST);
        let report =
            stdout_of(command.args(["fuzz", "--native", "--cases", "30", "-o"]).arg(folder.path()).args(target));
        let conclusive = report.lines().last().unwrap().split(' ').nth(2).unwrap();
        assert!(conclusive.parse::<u32>().unwrap() > 20, "{report}");
    }
}

#[test]
fn a_fault_of_the_backend_is_named_shrunk_and_saved() {
    let folder = tempfile::tempdir().unwrap();
    let target = changed_target(folder.path(), r#"["k:zero.int", 4, 2, "xorl {d.i32}, {d.i32}; ud2"]"#);
    let mut command = Command::new(LOOPHOIST);
    let report =
        failure_of(command.args(["fuzz", "--native", "--cases", "5", "-t"]).arg(target).arg("-o").arg(folder.path()));
    assert!(
        report.contains("the backend changes what `f` does") && report.contains("an illegal instruction"),
        "{report}"
    );
    let saved = report.split('`').find(|word| word.ends_with(".rtl")).unwrap();
    let text = std::fs::read_to_string(saved).unwrap();
    assert!(text.contains("; backend: runs") && text.lines().count() < 30, "{text}");
    assert!(failure_of(Command::new(LOOPHOIST).args(["test", saved])).contains("an illegal instruction"));
}

#[test]
fn a_load_one_byte_too_wide_meets_a_guard_page() {
    let folder = tempfile::tempdir().unwrap();
    changed_target(folder.path(), r#"["load.i8(m:address)", 1, 3, "movzwl {m}, {d.i32}; movzbl {d}, {d.i32}"]"#);
    let bodies = [
        "function @f(%p:i64) -> i8 {\n  return load.i8 [%p]\n}",
        "data @byte size 1 align 1\nfunction @f() -> i8 {\n  return load.i8 [@byte]\n}",
    ];
    for body in bodies {
        let test = |target: &str| {
            let mut command = Command::new(LOOPHOIST);
            let text = format!("rtl 1\n; targets: {target}\n; backend: runs\n{body}\n");
            command.arg("test").arg(write_file(folder.path(), "byte.rtl", &text));
            command
        };
        stdout_of(&mut test("scalar.toml"));
        let report = failure_of(&mut test("changed.toml"));
        assert!(report.contains("touches a guard page"), "{report}");
    }
}

#[test]
fn the_high_bits_of_a_datums_address_are_not_blamed_on_the_backend() {
    let folder = tempfile::tempdir().unwrap();
    let text =
        "rtl 1\n; backend: runs\ndata @byte size 1 align 1\nfunction @f() -> i64 {\n  return lshr @byte, 20\n}\n";
    let report = failure_of(Command::new(LOOPHOIST).arg("test").arg(write_file(folder.path(), "bits.rtl", text)));
    assert!(report.contains("no run of the machine code is conclusive"), "{report}");
}

#[test]
fn a_missing_tool_or_backend_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(LOOPHOIST);
    let report = failure_of(command.args(["fuzz", "--native", "-t", "riscv64"]).env("PATH", folder.path()));
    assert!(report.contains("cannot start `riscv64-linux-gnu-gcc`, which is needed to assemble and link"), "{report}");
    let report = failure_of(Command::new(LOOPHOIST).args(["fuzz", "--native", "-t", "tiny"]));
    assert!(report.contains("target `tiny` has no backend"), "{report}");
}
