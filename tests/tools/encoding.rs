//! Our objects against those that the GNU assembler makes of our assembly: the same bytes, and the same relocations.

mod compare;
mod risc;
mod x86_64;

use std::fs;
use std::path::Path;
use std::process::Command;

use loophoist::backend::{self, BackendOptions};
use loophoist::rtl::{self, Module};
use loophoist::target::Target;

use super::{LOOPHOIST, MACHINES, stdout_of};

const RELEASE: &str = "tests/suite/data/release-0.1.0";

/// For a module that has been through `select`.
fn compare_module(machine: &str, target: &Target, module: &Module, name: &str) {
    let options = BackendOptions::default();
    let assembly = backend::compile(module, target, &options).unwrap_or_else(|error| panic!("{name}: {error}"));
    let object = backend::compile_object(module, target, &options).unwrap_or_else(|error| panic!("{name}: {error}"));
    compare::assert_same(machine, &assembly, &object, name);
}

/// For any input of the command.
fn compare_file(machine: &str, input: &Path, options: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let [assembly, object] = ["out.s", "out.o"].map(|name| {
        let output = folder.path().join(name);
        stdout_of(Command::new(LOOPHOIST).arg("compile").args(options).arg(input).arg("-o").arg(&output));
        fs::read(output).unwrap()
    });
    let name = format!("{} {}", input.display(), options.join(" "));
    compare::assert_same(machine, str::from_utf8(&assembly).unwrap(), &object, &name);
}

fn compare_c(machine: &str, source: &Path, flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let ir = folder.path().join(source.file_name().unwrap()).with_extension("ll");
    let mut front = Command::new("bench/tools/front");
    front.args([source, &ir]).arg(format!("--target={machine}-linux-gnu"));
    stdout_of(front.args(["-idirafter", "/usr/include"]).args(flags));
    compare_file(machine, &ir, &["-t", machine]);
}

/// C, C++ or Rust, as its own compiler optimises it for x86-64.
fn compare_optimised(source: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let ir = folder.path().join(source.file_name().unwrap()).with_extension("ll");
    let front: &[&str] = match source.extension().is_some_and(|extension| extension == "rs") {
        true => &["rustc", "--edition=2021", "-O", "-Ccodegen-units=1", "--emit=llvm-ir"],
        false => &["clang-22", "-O2", "-S", "-emit-llvm"],
    };
    stdout_of(Command::new(front[0]).args(&front[1..]).arg(source).arg("-o").arg(&ir));
    compare_file("x86_64", &ir, &["-t", "x86_64"]);
}

/// For the folder that `fuzz --patterns --save-samples` has filled. The test that runs the patterns calls this.
pub(super) fn compare_pattern_samples(machine: &str, folder: &Path) {
    let mut targets = vec![Target::builtin(machine).unwrap()];
    targets.extend((machine == "x86_64").then(x86_64::with_awkward_registers));
    let mut samples = 0;
    for cpu in targets[0].cpu_names().map(Some).chain([None]) {
        let name = format!("{}.rtl", cpu.unwrap_or("base"));
        let module = rtl::parse(&fs::read_to_string(folder.join(&name)).unwrap()).unwrap();
        samples += module.functions.len();
        for target in &targets {
            let with_cpu = cpu.map(|cpu| target.with_cpu(cpu).unwrap());
            compare_module(machine, with_cpu.as_ref().unwrap_or(target), &module, &format!("{machine} {name}"));
        }
    }
    assert!(samples > 300, "{machine} has only {samples} samples");
}

#[test]
fn saved_programs_with_the_target_files_of_the_last_release() {
    let mut programs = 0;
    for entry in fs::read_dir(format!("{RELEASE}/rtl")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if let Some(machine) = MACHINES.into_iter().find(|machine| name.starts_with(machine)) {
            compare_file(machine, &path, &["-t", &format!("{RELEASE}/targets/{machine}.toml")]);
            programs += 1;
        }
    }
    assert_eq!(programs, 13);
}

/// The instructions that come from the backend's own code and not from patterns.
#[test]
fn frames_atomics_and_thread_local_data() {
    for machine in MACHINES {
        let source = Path::new("tests/tools/data/encoding.c");
        compare_c(machine, source, &["-fPIC", "-fstack-clash-protection", "-fstack-protector-strong"]);
        let protection: &[&str] = match machine {
            "x86_64" => &["-fcf-protection", "-march=x86-64-v3"],
            "aarch64" => &["-mbranch-protection=standard"],
            _ => &[],
        };
        compare_c(machine, source, &[&["-fPIE", "-fno-omit-frame-pointer"], protection].concat());
    }
}

#[test]
#[ignore = "it compiles every program eight times"]
fn every_benchmark_program() {
    let mut programs = 0;
    for folder in fs::read_dir("bench/programs").unwrap().map(|entry| entry.unwrap().path()) {
        // These need the sources of other projects.
        if !folder.is_dir() || folder.ends_with("real") {
            continue;
        }
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("c" | "cpp" | "rs") if path.starts_with("bench/programs/languages") => compare_optimised(&path),
                Some("c") => {
                    MACHINES.into_iter().for_each(|machine| compare_c(machine, &path, &[]));
                    compare_c("x86_64", &path, &["-march=x86-64-v3"]);
                }
                Some("rtl") => MACHINES.into_iter().for_each(|machine| compare_file(machine, &path, &["-t", machine])),
                _ => continue,
            }
            programs += 1;
        }
    }
    assert!(programs > 200, "{programs}");
}
