//! `loophoist test`.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::input::Source;
use super::{Failure, Status, logger, output};
use crate::check::filetest::{self, LogBuffer};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  loophoist test tests/filetests/licm")]
pub(super) struct Args {
    /// Test files, or folders to search for `.rtl` files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub(super) fn run(args: &Args) -> Status {
    let log: &LogBuffer = Box::leak(Box::new(LogBuffer::forwarding_to(logger().build())));
    log::set_logger(log).map_err(Failure::new)?;
    log::set_max_level(log::LevelFilter::Trace);

    let files = find_tests(&args.paths)?;
    let failed = files.iter().filter_map(|path| run_file(path, log).err()).map(Failure::report).count();
    output::write(None, format!("{} passed, {failed} failed\n", files.len() - failed).as_bytes())?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_file(path: &Path, log: &LogBuffer) -> Result<(), Failure> {
    let source = Source::read(path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    // A pass that panics fails its test, and the others still run.
    match panic::catch_unwind(AssertUnwindSafe(|| filetest::run(&source.text, folder, log))) {
        Ok(outcome) => outcome.map_err(|error| source.failure(&error)),
        Err(_) => Err(Failure::new(format_args!("`{}` panicked", source.name))),
    }
}

fn find_tests(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let (mut folders, mut files): (Vec<PathBuf>, Vec<PathBuf>) = paths.iter().cloned().partition(|path| path.is_dir());
    while let Some(folder) = folders.pop() {
        let unreadable = |error| Failure::io(format_args!("read `{}`", folder.display()), &error);
        for entry in folder.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            // Links to folders are not followed, as they may form a cycle.
            if entry.file_type().map_err(unreadable)?.is_dir() {
                folders.push(entry.path());
            } else if entry.path().extension().is_some_and(|extension| extension == "rtl") {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    if files.is_empty() { Err(Failure::new("no `.rtl` file was found")) } else { Ok(files) }
}
