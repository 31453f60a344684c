//! Programs saved as RTL by 0.1.0 still become code that prints what they did, with its target files too.

use std::fs;
use std::process::Command;

use super::{LOOPHOIST, MACHINES, stdout_of};

const SAVED: &str = "tests/suite/data/release-0.1.0";

#[test]
fn saved_programs_run_natively() {
    let folder = tempfile::tempdir().unwrap();
    let [assembly, executable] = ["program.s", "program"].map(|name| folder.path().join(name));
    let mut programs = 0;
    for entry in fs::read_dir(format!("{SAVED}/rtl")).unwrap() {
        let path = entry.unwrap().path();
        let parts: Vec<&str> = path.file_stem().unwrap().to_str().unwrap().splitn(3, '-').collect();
        let [machine, _, name] = parts[..] else { continue };
        if !MACHINES.contains(&machine) {
            continue;
        }
        programs += 1;
        let expected = fs::read_to_string(format!("{SAVED}/rtl/{name}.out")).unwrap();
        for target in [machine, &format!("{SAVED}/targets/{machine}.toml")] {
            stdout_of(Command::new(LOOPHOIST).args(["compile", "-t", target, "-o"]).args([&assembly, &path]));
            let mut link = Command::new(format!("{machine}-linux-gnu-gcc"));
            stdout_of(link.args(["-static", "-o"]).args([&executable, &assembly]).arg("-lm"));
            let printed = stdout_of(Command::new(format!("qemu-{machine}")).arg(&executable));
            assert_eq!(printed, expected, "{} for {target}", path.display());
        }
    }
    assert_eq!(programs, 13);
}
