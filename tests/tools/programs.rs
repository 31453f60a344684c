//! The benchmark programs and random C programs print what they should.

use std::process::Command;

use super::{LOOPHOIST, MACHINES, stdout_of};

const PROGRAMS: [&str; 3] = ["bench/programs/kernels", "bench/programs/traps", "bench/programs/libraries"];

fn score(arguments: &[&str]) {
    stdout_of(Command::new("bench/tools/score").env("LOOPHOIST", LOOPHOIST).args(arguments));
}

fn check(options: &[&str]) {
    score(&[&["check"], &PROGRAMS[..], options].concat());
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
        check(&["-t", machine, "--options=--registers 11"]);
    }
}

#[test]
fn without_optimisation() {
    check(&["--options=-O0"]);
}

#[test]
fn in_the_interpreter() {
    // stb_sprintf reads whole words past the end of a string, which the interpreter reports.
    check(&["--interpret", "--skip", "sprintf.c"]);
}

#[test]
fn from_other_front_ends() {
    for clang in ["clang-14", "clang-22"] {
        for level in ["-O0 -g", "-O2 -fno-vectorize -fno-slp-vectorize"] {
            check(&[&format!("--front={clang} {level}")]);
        }
    }
}

#[test]
fn random_programs() {
    for machine in MACHINES {
        score(&["csmith", "-t", machine, "1", "12"]);
    }
}
