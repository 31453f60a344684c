//! Reads what line tables need from the metadata: the compile unit, the directories of files, and where functions start.

use super::lexer::unescape_text;
use super::metadata::{Metadata, Node};
use crate::rtl::{Globals, NameId, Origin, SourceUnit, join_path};

impl Metadata<'_> {
    /// The position of the function that a `!DISubprogram` describes, if its unit asks for line tables. The first such
    /// unit becomes the module's source.
    pub fn function_origin(&mut self, node: Node, globals: &mut Globals) -> Option<Origin> {
        let fields = self.fields(node);
        let unit = self.fields(fields.get("unit").node()?);
        // Clang tracks positions for its own remarks too, and says so thus.
        unit.get("emissionKind").text().filter(|&kind| kind != "NoDebug")?;
        if globals.source.is_none() {
            let (file, directory) = self.name_and_directory(unit.get("file").node()?)?;
            globals.source = Some(SourceUnit::new(file, directory));
        }
        let line = |key| u32::try_from(fields.get(key).int()?).ok().filter(|&line| line != 0);
        let line = line("scopeLine").or_else(|| line("line"))?;
        Some(Origin { file: self.file_of(node, globals), line, ..Origin::default() })
    }

    /// The name of a `!DIFile`. It stays short, for messages, unless a file in another directory has it already.
    pub fn file_name(&mut self, file: Node, globals: &mut Globals) -> Option<NameId> {
        let (name, directory) = self.name_and_directory(file)?;
        let (short, path) = (globals.intern_name(&name), join_path(&directory, &name));
        if path == name {
            return Some(short);
        }
        if *self.directories.entry(short).or_insert_with(|| directory.clone()) != directory {
            return Some(globals.intern_name(&path));
        }
        if let Some(source) = globals.source.as_mut().filter(|source| source.directory != directory) {
            source.set_directory_of(short, directory);
        }
        Some(short)
    }

    fn name_and_directory(&self, file: Node) -> Option<(String, String)> {
        let fields = self.fields(file);
        let text = |key| Some(unescape_text(fields.get(key).text()?).to_string());
        Some((text("filename")?, text("directory").unwrap_or_default()))
    }
}
