//! The file in which `perf` looks for the names of code that is in no ELF file.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use super::{Error, FunctionRange};

pub(super) struct PerfMap(File);

impl PerfMap {
    /// Other JITs of the process may append to it too. Anyone can guess its name, so a symbolic link is not followed.
    pub(super) fn open() -> Result<PerfMap, Error> {
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let file = File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path);
        file.map(PerfMap).map_err(Error::system("open the perf map in `/tmp`"))
    }

    pub(super) fn write(&self, functions: &[FunctionRange]) -> Result<(), Error> {
        let mut lines = String::new();
        for FunctionRange { name, addresses } in functions {
            let _ = writeln!(lines, "{:x} {:x} {}", addresses.start, addresses.len(), name.escape_debug());
        }
        // One write, so that the lines of two threads do not mix.
        (&self.0).write_all(lines.as_bytes()).map_err(Error::system("write the perf map"))
    }
}
