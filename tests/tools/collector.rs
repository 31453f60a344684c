//! Stack maps, read by a collector in C that moves every object at every safepoint.

use std::path::Path;

use super::MACHINES;
use super::backend::{compile, link_and_run, write_file};

#[test]
fn a_moving_collector_finds_every_root() {
    let folder = tempfile::tempdir().unwrap();
    let program = write_file(folder.path(), "collected.rtl", include_str!("data/collected.rtl"));
    // Not every C compiler gives the collector's own frames unwind tables by default.
    let collector = [Path::new("-funwind-tables"), Path::new("tests/tools/data/collector.c")];
    for machine in MACHINES {
        for level in ["-O0", "-O2"] {
            let assembly = compile(&program, &["-t", machine, level, "--verify-each"]);
            let printed = link_and_run(machine, &[&assembly, collector[0], collector[1]]);
            assert_eq!(printed, "337 moved\n", "{machine} {level}");
        }
    }
}
