//! Writes results, so that a failed run leaves an existing file as it was.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{Failure, Status};

/// The most symbolic links in a row, as on Linux.
const LONGEST_LINK_CHAIN: usize = 40;

/// Writes a result to a file, or to standard output for none or `-`.
pub(super) fn write(path: Option<&Path>, bytes: &[u8]) -> Status {
    match path.filter(|&path| path != Path::new("-")) {
        Some(path) => {
            replace(path, bytes).map_err(|error| Failure::io(format_args!("write `{}`", path.display()), &error))?
        }
        None => {
            let mut out = io::stdout().lock();
            out.write_all(bytes).and_then(|()| out.flush()).map_err(|error| Failure::io("write the output", &error))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes what is not a result to standard error. Failing to does not fail the command.
pub(super) fn note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // A device or pipe, or a descriptor by its name such as /dev/stdout, cannot be renamed over.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name));
    if is_descriptor || existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return fs::OpenOptions::new().append(true).open(path)?.write_all(bytes);
    }
    let path = follow_links(path)?;
    let mut builder = tempfile::Builder::new();
    // As for any new file, less the umask.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The library's own errors name the temporary file, which means nothing to the user.
    fs::metadata(folder)?;
    let mut file = builder.prefix(".loophoist").tempfile_in(folder).map_err(|error| error.kind())?;
    if let Some(metadata) = existing {
        if metadata.permissions().readonly() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// The file that a path leads to, which need not exist.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..LONGEST_LINK_CHAIN {
        let Ok(link) = fs::read_link(&path) else { return Ok(path) };
        path = path.parent().unwrap_or(Path::new("")).join(link);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
