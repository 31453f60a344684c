//! The system's tools that assemble, link and run code for a target.

use std::fs::{self, File};
use std::io;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::target::{Abi, Target};

const RUNNER: &str = include_str!("runner.c");

/// Why nothing can be run. It is no fault of the code under test.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("target `{}` has no backend, so there is no machine code to run", .0.escape_debug())]
    NoBackend(String),
    #[error("cannot start `{tool}`, which is needed to {purpose}: {error}")]
    Missing { tool: String, purpose: String, error: io::Error },
    #[error("`{tool}` cannot {action}:\n{message}")]
    Failed { tool: String, action: &'static str, message: String },
    #[error("cannot use a temporary file: {0}")]
    File(#[from] io::Error),
}

/// A C compiler, perhaps an emulator, and a folder that holds the compiled runner.
pub(crate) struct Machine {
    architecture: &'static str,
    compiler: String,
    emulator: Option<String>,
    folder: TempDir,
}

impl Machine {
    /// Finds the tools, and tries them.
    pub(crate) fn new(target: &Target) -> Result<Machine, ToolError> {
        let architecture = match target.abi() {
            Some(Abi::SysV) => "x86_64",
            Some(Abi::Lp64d) => "riscv64",
            Some(Abi::Aapcs64) => "aarch64",
            None => return Err(ToolError::NoBackend(target.name().to_owned())),
        };
        let is_host = architecture == std::env::consts::ARCH && cfg!(target_os = "linux");
        let machine = Machine {
            architecture,
            compiler: if is_host { "cc".to_owned() } else { format!("{architecture}-linux-gnu-gcc") },
            emulator: (!is_host || !host_has_cpu(target)).then(|| format!("qemu-{architecture}")),
            folder: tempfile::tempdir()?,
        };
        fs::write(machine.folder.path().join("runner.c"), RUNNER)?;
        let output = machine.compile(&["-O1", "-U_FORTIFY_SOURCE", "-c", "runner.c"])?;
        if !output.status.success() {
            return Err(machine.compiler_error("compile the runner", complaint(&output)));
        }
        Ok(machine)
    }

    pub(super) fn compiler_error(&self, action: &'static str, message: String) -> ToolError {
        ToolError::Failed { tool: self.compiler.clone(), action, message }
    }

    fn compile(&self, arguments: &[&str]) -> Result<Output, ToolError> {
        let output = Command::new(&self.compiler).args(arguments).current_dir(&self.folder).output();
        output.map_err(|error| self.missing(&self.compiler, "assemble and link", error))
    }

    fn missing(&self, tool: &str, verb: &str, error: io::Error) -> ToolError {
        ToolError::Missing { tool: tool.to_owned(), purpose: format!("{verb} {} code", self.architecture), error }
    }

    /// Makes a program of the assembly and the runner. The inner error is what the assembler or the linker says.
    pub(super) fn link(&self, assembly: &str) -> Result<Result<(), String>, ToolError> {
        fs::write(self.folder.path().join("batch.s"), assembly)?;
        let output = self.compile(&["batch.s", "runner.o", "-static", "-s", "-lm", "-o", "batch"])?;
        Ok(if output.status.success() { Ok(()) } else { Err(complaint(&output)) })
    }

    /// Runs the program that was linked last, and returns its replies. They stop short if a call has killed it.
    pub(super) fn run(&self, requests: &[u8]) -> Result<Vec<u8>, ToolError> {
        /// The runner's status when the system has refused it something.
        const GAVE_UP: i32 = 2;
        let [program, input, output] = ["batch", "requests", "replies"].map(|name| self.folder.path().join(name));
        fs::write(&input, requests)?;
        let mut command = Command::new(self.emulator.as_ref().map_or(program.as_os_str(), AsRef::as_ref));
        if self.emulator.is_some() {
            command.arg(&program);
        }
        let tool = command.get_program().display().to_string();
        command.current_dir(&self.folder).stdin(File::open(input)?).stdout(File::create(&output)?);
        let ended = command.output().map_err(|error| self.missing(&tool, "run", error))?;
        let replies = fs::read(output)?;
        if ended.status.code() == Some(GAVE_UP)
            || ended.status.code().is_some_and(|code| code != 0) && replies.is_empty()
        {
            return Err(ToolError::Failed { tool, action: "run the cases", message: complaint(&ended) });
        }
        Ok(replies)
    }
}

/// Whether this processor has all the instructions of the target's CPU. Only x86-64 has levels that one may lack.
fn host_has_cpu(target: &Target) -> bool {
    let Ok(levels) = Target::builtin("x86_64") else { return false };
    let place = |cpu: Option<&str>| levels.cpu_names().position(|name| Some(name) == cpu);
    match place(target.cpu().or(target.default_cpu())) {
        Some(wanted) => levels.with_cpu("native").is_ok_and(|host| place(host.cpu()) >= Some(wanted)),
        None => true,
    }
}

/// The first lines of what a tool has said.
fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr).lines().take(4).collect::<Vec<_>>().join("\n");
    if said.is_empty() { format!("it ended with {}", output.status) } else { said }
}
