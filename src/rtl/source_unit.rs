//! What a line table needs to know besides the positions of instructions.

use super::{Globals, IndexMap, NameId};

/// The source that a module was made from. The backend writes line tables for a module that [has one](Globals::source).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceUnit {
    /// The main file. A position that names no file is in it.
    pub file: String,
    /// Where relative names start. If it is empty, a debugger looks in its own directory.
    pub directory: String,
    /// The files whose names start somewhere else, with that directory.
    pub(crate) elsewhere: IndexMap<NameId, String>,
}

impl SourceUnit {
    /// With this main file and directory.
    pub fn new(file: impl Into<String>, directory: impl Into<String>) -> SourceUnit {
        SourceUnit { file: file.into(), directory: directory.into(), elsewhere: IndexMap::default() }
    }

    /// Says that the relative name of this file starts at another directory than the unit's.
    pub fn set_directory_of(&mut self, file: NameId, directory: impl Into<String>) {
        self.elsewhere.insert(file, directory.into());
    }

    /// The path of a position's file: absolute, or relative to the unit's directory.
    pub fn path(&self, globals: &Globals, file: Option<NameId>) -> String {
        let Some(file) = file else { return self.file.clone() };
        join_path(self.elsewhere.get(&file).map_or("", String::as_str), &globals[file])
    }
}

/// These are paths on the target, so the host's rules for them do not apply.
pub(crate) fn join_path(directory: &str, name: &str) -> String {
    if directory.is_empty() || name.starts_with('/') {
        return name.to_owned();
    }
    format!("{}/{name}", directory.trim_end_matches('/'))
}
