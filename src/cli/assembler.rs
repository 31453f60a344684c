//! Runs the system's assembler, for an object whose module has inline assembly.

use std::fs;
use std::process::{Command, Stdio};

use super::{Failure, output};
use crate::target::Abi;

pub(super) fn assemble(text: &str, abi: Abi) -> Result<Vec<u8>, Failure> {
    let (machine, flags): (_, &[&str]) = match abi {
        Abi::SysV => ("x86_64", &["--64"]),
        Abi::Aapcs64 => ("aarch64", &[]),
        Abi::Lp64d => ("riscv64", &["-march=rv64gc", "-mabi=lp64d"]),
    };
    let is_native = cfg!(target_os = "linux") && machine == std::env::consts::ARCH;
    let program = if is_native { "as".to_owned() } else { format!("{machine}-linux-gnu-as") };
    let why = "inline assembly needs the system's assembler; `--emit=asm` writes the text for it";

    let folder = tempfile::Builder::new().prefix("loophoist").tempdir();
    let folder = folder.map_err(|error| Failure::io("make a temporary folder", &error))?;
    let (source, object) = (folder.path().join("module.s"), folder.path().join("module.o"));
    fs::write(&source, text).map_err(|error| Failure::io("write a temporary file", &error))?;
    let mut command = Command::new(&program);
    command.args(flags).arg(&source).arg("-o").arg(&object).stdin(Stdio::null());
    let result =
        command.output().map_err(|error| Failure::io(format_args!("run `{program}`"), &error).with_note(why))?;
    output::note(&String::from_utf8_lossy(&result.stderr));
    if !result.status.success() {
        return Err(Failure::new(format_args!("`{program}` ended with {}", result.status)).with_note(why));
    }
    fs::read(&object).map_err(|error| Failure::io("read the object", &error))
}
