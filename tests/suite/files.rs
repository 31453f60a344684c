//! Finds files for the tests that look at the repository.

use std::path::PathBuf;

/// The files with this extension in a folder and those below it, sorted.
pub fn files_under(folder: &str, extension: &str) -> Vec<PathBuf> {
    let (mut pending, mut files) = (vec![PathBuf::from(folder)], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files.sort();
    files
}
