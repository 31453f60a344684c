//! One run of a program that clang's driver asks for: its own front end, the assembler or the linker.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use super::{Log, Session};
use crate::cli::Failure;

/// Arguments of more bytes than this go into a response file, as the system may not pass them on.
const LONGEST_COMMAND: usize = 100_000;

#[derive(Clone)]
pub(super) struct Job {
    program: OsString,
    pub arguments: Vec<OsString>,
}

impl Job {
    /// Reads a line that `-###` printed.
    pub fn parse(line: &[u8]) -> Option<Job> {
        let mut words = shlex::bytes::split(line)?.into_iter().map(os_string);
        Some(Job { program: words.next()?, arguments: words.collect() })
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    /// The argument after the last such flag.
    pub fn value(&self, flag: &str) -> Option<&OsStr> {
        self.arguments.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_os_str())
    }

    /// The arguments that are text, as all flags are.
    pub fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.arguments.iter().filter_map(|argument| argument.to_str())
    }

    pub fn triple(&self) -> &str {
        self.value("-triple").and_then(OsStr::to_str).unwrap_or_default()
    }

    pub fn machine(&self) -> &str {
        self.triple().split('-').next().unwrap_or_default()
    }

    pub fn is_front_end(&self) -> bool {
        self.arguments.first().is_some_and(|first| first == "-cc1")
    }

    /// Whether it is a step from one source to its object.
    pub fn is_for_one_file(&self) -> bool {
        let name = Path::new(&self.program).file_name().unwrap_or_default().to_string_lossy();
        let is_clang = self.words().next().is_some_and(|first| first.starts_with("-cc1"));
        is_clang || matches!(name.rsplit('-').next(), Some("as" | "objcopy"))
    }

    /// Whether it is one that we do in clang's place.
    pub fn makes_assembly(&self) -> bool {
        self.is_front_end() && self.has("-S")
    }

    /// The object that this job assembles from a file, if it asks for nothing that our own object would lack.
    pub fn plain_object_of(&self, text: &OsStr) -> Option<&Path> {
        let mut words = self.arguments.iter().filter(|&argument| argument != text);
        while let Some(word) = words.next() {
            let is_plain = match word.to_str()? {
                "-o" | "-I" => words.next().is_some(),
                "-mabi" => words.next()? == "lp64d",
                "-march" => has_compressed_instructions(words.next()?.to_str()?),
                "--64" | "-EL" | "-fpic" | "-fno-pic" | "-mno-relax" | "--noexecstack" | "-g" => true,
                word => ["-I", "-gdwarf", "-march=armv", "-mcpu="].iter().any(|start| word.starts_with(start)),
            };
            if !is_plain {
                return None;
            }
        }
        self.value("-o").map(Path::new)
    }

    pub fn without(&self, is_dropped: impl Fn(&str) -> bool) -> Job {
        let kept = self.arguments.iter().filter(|argument| !argument.to_str().is_some_and(&is_dropped));
        Job { program: self.program.clone(), arguments: kept.cloned().collect() }
    }

    pub fn run(&self, session: &Session<'_>, log: &mut Log) -> Result<(), Failure> {
        if session.is_verbose {
            log.extend(format!("{self}\n").bytes());
        }
        let name = Path::new(&self.program).display();
        let cannot_run = |error: io::Error| Failure::io(format_args!("run `{name}`"), &error);
        let mut command = Command::new(&self.program);
        let response_file = self.response_file(session.folder).map_err(cannot_run)?;
        match &response_file {
            Some(file) => {
                command.arg(&self.arguments[0]).arg([OsStr::new("@"), file.path().as_ref()].join("".as_ref()))
            }
            None => command.args(&self.arguments),
        };
        let output = command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).output().map_err(cannot_run)?;
        log.extend(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(()),
            Some(1) if self.is_front_end() => Err(Failure::already_told()),
            code => {
                // A program that was killed has not removed what it began to write.
                let begun = self.value("-o").map(Path::new).filter(|file| code.is_none() && file.is_file());
                if let Some(file) = begun.filter(|file| !file.is_symlink() && !self.is_front_end()) {
                    _ = std::fs::remove_file(file);
                }
                Err(Failure::new(format_args!("`{name}` ended with {}", output.status)))
            }
        }
    }

    /// A file with all arguments but the first, which tells clang what to be, if they are too long.
    fn response_file(&self, folder: &Path) -> io::Result<Option<NamedTempFile>> {
        if self.arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() <= LONGEST_COMMAND {
            return Ok(None);
        }
        let words = self.arguments[1..].iter().map(|argument| argument.as_encoded_bytes());
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&shlex::bytes::try_join(words).map_err(io::Error::other)?)?;
        Ok(Some(file))
    }
}

/// As a shell would take it. CMake and libtool read the linker's line, so only what needs quotes has them.
impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for word in [&self.program].into_iter().chain(&self.arguments).map(|word| word.to_string_lossy()) {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "+-./:@_=,".contains(letter);
            if !word.is_empty() && word.chars().all(is_plain) {
                write!(out, " {word}")?;
            } else {
                write!(out, " {}", shlex::try_quote(&word).map_err(|_| fmt::Error)?)?;
            }
        }
        Ok(())
    }
}

/// Whether the name of a RISC-V machine, such as `rv64gc` or `rv64i2p1_c2p0`, has the extension `c`.
fn has_compressed_instructions(name: &str) -> bool {
    name.split('_').any(|part| part.split(['z', 's', 'x']).next().is_some_and(|letters| letters.contains('c')))
}

#[cfg(unix)]
fn os_string(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

#[cfg(not(unix))]
fn os_string(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}
