//! `loophoist run --native` needs no other program.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{LOOPHOIST, stdout_of};

fn prints_what_it_should(source: &Path, options: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let ir = folder.path().join("program.ll");
    let flags = ["-O1", "-ffp-contract=off", "-S", "-emit-llvm", "-o"];
    stdout_of(Command::new("clang-22").args(flags).arg(&ir).arg(source));
    let output = stdout_of(Command::new(LOOPHOIST).args(["run", "--native"]).args(options).arg(&ir).env("PATH", ""));
    assert_eq!(output, std::fs::read_to_string(source.with_extension("out")).unwrap(), "{}", source.display());
}

fn programs(folder: &str) -> Vec<PathBuf> {
    let paths = Path::new("bench/programs").join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|end| end == "c")).collect();
    assert!(sources.len() > 10);
    sources
}

#[test]
fn kernels() {
    programs("kernels").iter().for_each(|source| prints_what_it_should(source, &[]));
}

#[test]
fn vectors() {
    programs("vectors").iter().for_each(|source| prints_what_it_should(source, &["--cpu", "native"]));
}

#[test]
fn exceptions_and_the_library_of_cxx() {
    prints_what_it_should(Path::new("bench/programs/languages/ledger_rollback.cpp"), &[]);
}
