//! The tests that need clang, LLVM, qemu, cross compilers or Chromium. `.ci/run` installs those; a
//! test fails when its tool is missing. Run them with `cargo test --test tools`.

mod aliases;
mod assembly;
mod atomics;
mod backend;
mod cc;
mod collector;
mod control;
mod dispatch;
mod encoding;
mod exceptions;
mod explain;
mod floats;
mod frames;
mod lines;
mod linking;
mod llvm;
mod native;
mod objects;
mod opaque;
mod programs;
mod release;
mod run_native;
mod simd;
mod traps;
mod unwind;
mod vector_calls;
mod vectors;

use std::process::Command;

const LOOPHOIST: &str = env!("CARGO_BIN_EXE_loophoist");
const MACHINES: [&str; 3] = ["x86_64", "riscv64", "aarch64"];

/// What a command prints. It must succeed.
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} ended with {}\n{stdout}{stderr}", output.status);
    stdout
}
