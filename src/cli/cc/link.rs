//! Links as `c++` does when `cc` is handed C++, so that one command serves as both.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use super::Language;
use super::driver::Driver;
use super::job::Job;
use crate::cli::Failure;

const CXX_EXTENSIONS: &[&str] = &["C", "cc", "cp", "cpp", "CPP", "cxx", "c++", "cppm", "ii"];

/// Whether one of the objects that a link names was compiled from C++. A make rule that only links does not say so.
pub(super) fn has_cxx_object(link: &Job) -> bool {
    let output = link.value("-o");
    let files = link.arguments.iter().filter(|&argument| Some(argument.as_os_str()) != output).map(Path::new);
    // What cannot be read is left for the linker to complain of.
    files.filter(|file| file.is_file()).filter_map(|file| File::open(file).ok()).any(is_cxx_object)
}

fn is_cxx_object(file: File) -> bool {
    let cache = ReadCache::new(file);
    let Ok(object) = object::File::parse(&cache) else { return false };
    object.kind() == object::ObjectKind::Relocatable
        && object.symbols().any(|symbol| {
            let name = symbol.name().unwrap_or_default();
            if symbol.kind() == SymbolKind::File {
                name.rsplit_once('.').is_some_and(|(_, extension)| CXX_EXTENSIONS.contains(&extension))
            } else {
                // Rust's names start as C++'s do, but none is in `std::` or is an operator `new` or `delete`.
                symbol.is_undefined()
                    && ["_ZSt", "_ZNSt", "_ZNKSt", "_Zn", "_Zd", "__gxx_"].iter().any(|it| name.starts_with(it))
            }
        })
}

/// The link that `c++` would make of the same command line.
pub(super) fn as_cxx(link: Job, driver: &Driver<'_>, temporary_folder: &Path) -> Result<Job, Failure> {
    let mut plan = driver.plan(Language::Cxx)?;
    let Some(mut cxx_link) = plan.jobs.pop() else { return Ok(link) };
    // Each plan invents its own names for the objects.
    let is_temporary = |argument: &OsString| Path::new(argument).starts_with(temporary_folder);
    let objects = link.arguments.into_iter().filter(is_temporary);
    for (argument, object) in cxx_link.arguments.iter_mut().filter(|argument| is_temporary(argument)).zip(objects) {
        *argument = object;
    }
    Ok(cxx_link)
}
