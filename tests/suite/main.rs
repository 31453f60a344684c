//! The tests that need only Rust and a C compiler.

#[cfg(feature = "cli")]
mod cli;
mod compare;
mod division;
mod docs;
mod explain;
mod files;
mod filetests;
mod interpreter;
mod layers;
#[cfg(feature = "llvm")]
mod llvm;
mod oracles;
mod properties;
mod random;
mod shaders;
mod targets;
mod text;
mod trip_counts;
mod unroll;
mod validator;

use std::path::PathBuf;

/// The files with this extension in a folder and those below it, sorted.
fn files_under(folder: &str, extension: &str) -> Vec<PathBuf> {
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
