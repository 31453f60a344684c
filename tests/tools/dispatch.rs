//! An interpreter with more variables than preserved registers.

use std::path::Path;

use super::MACHINES;
use super::backend::{from_c, link_and_run};

const DISPATCH: &str = "tests/tools/data/dispatch.c";
const HANDLERS: usize = 6;

#[test]
fn an_interpreter_is_right_and_each_handler_jumps_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        // LLVM would make nested loops of some handlers, which then have no jump to copy.
        let assembly = from_c(folder.path(), machine, Path::new(DISPATCH), &["-Xclang", "-disable-llvm-passes"]);
        assert_eq!(link_and_run(machine, &[&assembly]), "112537533\n", "{machine}");
        if machine == "x86_64" {
            let jumps = std::fs::read_to_string(&assembly).unwrap().matches("jmp *").count();
            assert!(jumps >= HANDLERS, "only {jumps} indirect jumps");
        }
    }
}
