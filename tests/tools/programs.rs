//! The benchmark programs and random C programs print what they should.

use std::process::Command;

use super::{LOOPHOIST, MACHINES, stdout_of};

const PROGRAMS: [&str; 3] = ["bench/programs/kernels", "bench/programs/traps", "bench/programs/libraries"];
const LOOP_SHAPES: [&str; 4] =
    ["bench/programs/vectors", "bench/programs/nests", "bench/programs/checked", "bench/programs/missed"];

fn score(arguments: &[&str]) {
    stdout_of(Command::new("bench/tools/score").env("LOOPHOIST", LOOPHOIST).args(arguments));
}

fn check(options: &[&str]) {
    score(&[&["check"], &PROGRAMS[..], options].concat());
}

/// Without the libraries, which take as long to compile as all the rest.
fn check_small(options: &[&str]) {
    score(&[&["check"], &PROGRAMS[..2], options].concat());
}

#[test]
fn on_every_machine() {
    for machine in MACHINES {
        check(&["-t", machine, "--options=--verify-each"]);
    }
}

#[test]
fn with_few_registers() {
    for machine in MACHINES {
        let check = if machine == "x86_64" { check } else { check_small };
        check(&["-t", machine, "--options=--registers 11 --verify-each"]);
    }
}

#[test]
fn further_kernels() {
    for machine in MACHINES {
        score(&["check", "bench/programs/more", "bench/programs/unseen", "-t", machine, "--options=--verify-each"]);
    }
}

#[test]
fn vectors_nests_and_checks() {
    for machine in MACHINES {
        score(&[&["check", "-t", machine, "--options=--verify-each"], &LOOP_SHAPES[..]].concat());
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn with_avx2() {
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2")) {
        eprintln!("not run: this processor is older than x86-64-v3");
        return;
    }
    check(&[&["--cflags=-march=x86-64-v3", "--options=--verify-each"], &LOOP_SHAPES[..]].concat());
}

#[test]
fn traps_that_clang_would_spring_first() {
    let front = "--front=clang-22 -O2 -Xclang -disable-llvm-passes";
    for machine in MACHINES {
        score(&["check", "bench/programs/traps/raw", "-t", machine, front, "--options=--verify-each"]);
    }
}

#[test]
fn code_of_safe_languages() {
    let mut modules = 0;
    for entry in std::fs::read_dir("bench/programs/safe").unwrap() {
        stdout_of(Command::new(LOOPHOIST).arg("check").arg(entry.unwrap().path()));
        modules += 1;
    }
    assert!(modules > 0);
}

#[test]
fn corners_of_c() {
    for machine in MACHINES {
        score(&["check", "tests/tools/data/hazards", "-t", machine, "--options=--verify-each"]);
    }
}

#[test]
fn without_optimisation() {
    check(&["--options=-O0"]);
}

#[test]
fn in_the_interpreter() {
    // stb_sprintf reads whole words past the end of a string, which the interpreter reports. The other two
    // set up guard pages with `mmap`, which it does not provide.
    check(&["--interpret", "--skip=sprintf.c", "--skip=interleaved_order.c", "--skip=peel_short_loops.c"]);
}

#[test]
fn from_other_front_ends() {
    for clang in ["clang-14", "clang-22"] {
        for level in ["-O0 -g", "-O2"] {
            // Two traps catch clang 14's own optimiser: its IR prints the wrong sums, whoever compiles it.
            let is_sprung = clang == "clang-14" && level.starts_with("-O2");
            let skipped: &[&str] =
                if is_sprung { &["--skip=float_counter_gaps.c", "--skip=apart_within_one_trip.c"] } else { &[] };
            let check = if level == "-O2" { check } else { check_small };
            check(&[&[format!("--front={clang} {level}").as_str()], skipped].concat());
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn everyday_c_cpp_and_rust() {
    score(&["check", "bench/programs/languages", "--front=clang-22 -O2"]);
}

#[test]
fn random_programs() {
    for machine in MACHINES {
        score(&["csmith", "-t", machine, "1", "12"]);
    }
}

#[test]
fn a_nest_so_deep_that_values_get_homes_before_allocation() {
    let folder = tempfile::tempdir().unwrap();
    let [input, assembly, program] = ["nest.ll", "nest.s", "nest"].map(|name| folder.path().join(name));
    std::fs::write(&input, stdout_of(Command::new("bench/tools/stress").args(["nest", "10000"]))).unwrap();
    let mut compile = Command::new(LOOPHOIST);
    compile.env("RUST_LOG", "loophoist::backend=debug").args(["compile", "-O1", "-o"]).args([&assembly, &input]);
    let log = String::from_utf8(compile.output().unwrap().stderr).unwrap();
    assert!(log.contains("long-lived values get a home on the stack"), "{log}");
    stdout_of(Command::new("cc").arg("-o").args([&program, &assembly]));
    let interpreted = stdout_of(Command::new(LOOPHOIST).args(["run", "-O0"]).arg(&input));
    assert_eq!(stdout_of(&mut Command::new(program)), interpreted);
}
