//! Finds clang, and asks its driver what a command line means.

use std::env;
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use super::Language;
use super::job::Job;
use crate::cli::{Failure, Status};

/// The versions of clang whose IR we read.
const VERSIONS: std::ops::RangeInclusive<u32> = 14..=22;
const VARIABLE: &str = "LOOPHOIST_CLANG";

/// How the lines start that clang prints about itself under `-###`, after the one with its version.
const BANNER: &[&str] = &["Target: ", "Thread model: ", "InstalledDir: ", "Build config: ", "Configuration file: "];

pub(super) struct Driver<'a> {
    clang: PathBuf,
    arguments: &'a [&'a OsStr],
    temporary_folder: &'a Path,
}

/// What clang would do.
pub(super) struct Plan {
    pub jobs: Vec<Job>,
    /// What it printed in answer to a query such as `--version`.
    pub answer: String,
    pub has_failed: bool,
    /// All else that it printed, by lines.
    remarks: Vec<String>,
}

impl<'a> Driver<'a> {
    pub fn find(arguments: &'a [&'a OsStr], temporary_folder: &'a Path) -> Result<Driver<'a>, Failure> {
        let named = env::var_os(VARIABLE).filter(|name| !name.is_empty()).map(PathBuf::from);
        let Some(clang) = named.or_else(on_path) else {
            let (oldest, newest) = VERSIONS.into_inner();
            let failure = Failure::new("`loophoist cc` needs clang to parse C and C++, and there is none on the path");
            return Err(failure.with_note(format_args!("install clang {oldest} to {newest}, or set {VARIABLE} to it")));
        };
        Ok(Driver { clang, arguments, temporary_folder })
    }

    fn command(&self, language: Language, own_flags: &[&str]) -> Command {
        let mut command = Command::new(&self.clang);
        command.arg(if language == Language::Cxx { "--driver-mode=g++" } else { "--driver-mode=gcc" });
        // Ours come first, so that the user's override them.
        command.args(own_flags).args(self.arguments);
        command
    }

    fn cannot_run(&self, error: &io::Error) -> Failure {
        Failure::io(format_args!("run clang as `{}`", self.clang.display()), error)
    }

    pub fn plan(&self, language: Language) -> Result<Plan, Failure> {
        // With the system's assembler, making code is a job of its own, whose output is text.
        let mut flags = vec!["-###", "--start-no-unused-arguments", "-fno-integrated-as"];
        // Clang's messages reach the terminal through us.
        if io::stderr().is_terminal() && anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never {
            flags.push("-fcolor-diagnostics");
        }
        flags.push("--end-no-unused-arguments");
        let mut command = self.command(language, &flags);
        let output = command.env("TMPDIR", self.temporary_folder).stdin(Stdio::null()).output();
        let output = output.map_err(|error| self.cannot_run(&error))?;

        let (mut jobs, mut remarks) = (Vec::new(), Vec::new());
        for line in output.stderr.split(|&byte| byte == b'\n') {
            if line.starts_with(b" \"") {
                jobs.push(Job::parse(line).ok_or_else(|| Failure::new("an argument may not hold a line break"))?);
            } else if !line.is_empty() && line != b" (in-process)" {
                remarks.push(String::from_utf8_lossy(line).into_owned());
            }
        }
        // Under `-###`, older versions succeed even after an error.
        let has_error = remarks.iter().any(|line| is_error(line));
        if !output.status.success() && !has_error {
            let failure = Failure::new(format_args!("`{}` ended with {}", self.clang.display(), output.status));
            return Err(remarks.iter().fold(failure, Failure::with_note));
        }
        Ok(Plan { jobs, answer: String::from_utf8_lossy(&output.stdout).into_owned(), has_failed: has_error, remarks })
    }

    /// Lets clang do the whole command, which must have no jobs.
    pub fn run(&self, language: Language) -> Status {
        let status = self.command(language, &[]).status().map_err(|error| self.cannot_run(&error))?;
        if status.success() { Ok(ExitCode::SUCCESS) } else { Err(Failure::already_told()) }
    }
}

impl Plan {
    /// The driver's warnings and errors, and if asked what it says of itself.
    pub fn messages(&self, with_banner: bool) -> String {
        let is_banner = |line: &str| line.contains("clang version ") || BANNER.iter().any(|it| line.starts_with(it));
        self.remarks.iter().filter(|line| with_banner || !is_banner(line)).map(|line| format!("{line}\n")).collect()
    }
}

fn on_path() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let mut names = ["clang".to_owned()].into_iter().chain(VERSIONS.rev().map(|version| format!("clang-{version}")));
    names.find_map(|name| env::split_paths(&path).map(|folder| folder.join(&name)).find(|file| file.is_file()))
}

/// `clang: error: ...`, perhaps in colour.
fn is_error(line: &str) -> bool {
    let plain = anstream::adapter::strip_str(line).to_string();
    plain.split(": ").take(2).any(|part| part == "error" || part == "fatal error")
}
