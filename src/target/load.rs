//! Finding and reading target files.

use std::io::Read;
use std::path::Path;

use toml::Spanned;
use toml::de::DeTable;

use super::error::{Fault, Source};
use super::probe::Operations;
use super::table::{Entry, entries, mode_named};
use super::{Abi, RegClass, Target, TargetError};
use crate::rtl::{Extension, Mode};
use crate::source::with_line_feeds;

/// The target files that are built in.
const BUILTIN: &[(&str, &str)] = &[
    ("x86_64", include_str!("../../targets/x86_64.toml")),
    ("riscv64", include_str!("../../targets/riscv64.toml")),
    ("aarch64", include_str!("../../targets/aarch64.toml")),
    ("i386", include_str!("../../targets/i386.toml")),
    ("r300", include_str!("../../targets/r300.toml")),
    ("tiny", include_str!("../../targets/tiny.toml")),
];

/// How many files one chain of `extends` may have.
const LONGEST_CHAIN: usize = 16;

/// The keys of a target file, in the order in which they are read: later ones refer to earlier ones.
const KEYS: &[&str] = &[
    "extends",
    "name",
    "description",
    "pointer",
    "abi",
    "encoding",
    "cpus",
    "default_cpu",
    "modes",
    "classes",
    "stack_pointer",
    "frame_pointer",
    "limits",
    "float",
    "lanes",
    "upper_bits",
    "trailer",
    "immediates",
    "suffixes",
    "families",
    "without",
    "forms",
    "patterns",
    "opaque",
];

/// The keys that the file of a CPU may have: it adds instructions, and leaves calls and frames as they are.
const CPU_KEYS: &[&str] = &[
    "encoding",
    "modes",
    "classes",
    "limits",
    "immediates",
    "suffixes",
    "families",
    "without",
    "forms",
    "patterns",
    "opaque",
];

const ENCODINGS: &[(&str, bool)] = &[("legacy", false), ("vex", true)];

const ABIS: &[(&str, Option<Abi>)] =
    &[("sysv", Some(Abi::SysV)), ("lp64d", Some(Abi::Lp64d)), ("aapcs64", Some(Abi::Aapcs64)), ("none", None)];

const UPPER_BITS: &[(&str, Extension)] =
    &[("zero", Extension::Zero), ("sign", Extension::Sign), ("unspecified", Extension::None)];

/// Loading.
impl Target {
    /// The target for input that names none.
    pub(crate) const DEFAULT_NAME: &str = "x86_64";

    /// The names of the built-in targets.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> + Clone {
        BUILTIN.iter().map(|builtin| builtin.0)
    }

    /// The target file of a built-in target.
    pub fn builtin_text(name: &str) -> Option<&'static str> {
        BUILTIN.iter().find(|builtin| builtin.0 == name).map(|builtin| builtin.1)
    }

    /// The built-in target with this name.
    pub fn builtin(name: &str) -> Result<Target, TargetError> {
        Target::from_toml(Target::builtin_text(name).ok_or_else(|| unknown_target(name).in_file(name))?, name)
    }

    /// The built-in target with this name, or else the target in the file at this path.
    pub fn load(name_or_path: &str) -> Result<Target, TargetError> {
        let (path, text) = find(name_or_path, Path::new("")).map_err(|fault| fault.in_file(name_or_path))?;
        Target::from_toml(&text, &path)
    }

    /// The target that this text describes. `path` names it in errors, and a file that it `extends`
    /// is looked for beside `path`.
    pub fn from_toml(text: &str, path: &str) -> Result<Target, TargetError> {
        let mut target = Target::blank();
        target.read_file(Source::new(path, text), 1)?;
        target.finish();
        Ok(target)
    }

    /// Builds the tables that follow from the patterns.
    pub(super) fn finish(&mut self) {
        // For `%tprel_hi(x+8)`, GNU as 2.40 adds the place of `x` in its section twice.
        self.grammar.offsets_thread_locals = self.abi != Some(Abi::Lp64d);
        self.grammar.index();
        self.operations = Operations::probe(self);
    }

    /// Reads one file of a CPU.
    pub(super) fn read_overlay(&mut self, source: Source<'_>) -> Result<(), TargetError> {
        let source = Source { text: &with_line_feeds(source.text), ..source };
        let document = parse(source)?;
        let entries = ordered_entries(source, document.get_ref());
        for entry in &entries {
            if !CPU_KEYS.contains(&entry.name) {
                return Err(entry.unknown_key(CPU_KEYS));
            }
            self.read_entry(entry)?;
        }
        self.validate(&entries)
    }

    fn read_file(&mut self, source: Source<'_>, depth: usize) -> Result<(), TargetError> {
        let source = Source { text: &with_line_feeds(source.text), ..source };
        let document = parse(source)?;
        let entries = ordered_entries(source, document.get_ref());
        for entry in &entries {
            if entry.name == "extends" {
                self.read_base(entry, source.path, depth)?;
            } else {
                self.read_entry(entry)?;
            }
        }
        self.validate(&entries)?;
        if depth == 1 {
            self.validate_roles().map_err(|(key, fault)| match entries.iter().find(|entry| entry.name == key) {
                Some(entry) => entry.error(fault),
                None => fault.in_file(source.path),
            })?;
        }
        if entries.iter().all(|entry| entry.name != "name") {
            self.name = Path::new(source.path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(())
    }

    fn read_base(&mut self, entry: &Entry<'_>, path: &str, depth: usize) -> Result<(), TargetError> {
        if depth == LONGEST_CHAIN {
            let fault = Fault::new(format!("more than {LONGEST_CHAIN} files extend one another"));
            return Err(entry.error(fault.suggest("look for a file that extends itself")));
        }
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let (path, text) = find(entry.string()?, folder).map_err(|fault| entry.error(fault))?;
        self.read_file(Source::new(&path, &text), depth + 1)?;
        self.inherited_rules = self.grammar.rules.len();
        Ok(())
    }

    fn read_entry(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let place = |fault| entry.error(fault);
        match entry.name {
            "name" => self.name = entry.string()?.into(),
            "description" => self.description = entry.string()?.into(),
            "pointer" => self.pointer_mode = pointer_mode(entry.string()?).map_err(place)?,
            "abi" => self.abi = choice("calling convention", entry.string()?, ABIS).map_err(place)?,
            "encoding" => self.uses_vex = choice("encoding", entry.string()?, ENCODINGS).map_err(place)?,
            "cpus" => entry.table()?.iter().try_for_each(|cpu| self.read_cpu(cpu))?,
            "default_cpu" => self.read_default_cpu(entry)?,
            "classes" => entry.table()?.iter().try_for_each(|class| self.read_class(class))?,
            "stack_pointer" => self.stack_pointer = Some(self.read_register(entry)?),
            "frame_pointer" => self.frame_pointer = Some(self.read_register(entry)?),
            "limits" => self.limits.read(entry)?,
            "float" => self.float_rules.read(entry)?,
            "lanes" => self.lanes.get_or_insert_default().read(entry)?,
            "upper_bits" => self.upper_bits = choice("extension", entry.string()?, UPPER_BITS).map_err(place)?,
            "trailer" => self.trailer = entry.string()?.into(),
            "modes" => entry.table()?.iter().try_for_each(|set| self.grammar.read_mode_set(set))?,
            "immediates" => entry.table()?.iter().try_for_each(|set| self.grammar.read_immediates(set))?,
            "suffixes" => entry.table()?.iter().try_for_each(|table| self.grammar.read_suffixes(table))?,
            "families" => entry.table()?.iter().try_for_each(|family| self.grammar.read_family(family))?,
            "without" => self.grammar.read_without(entry)?,
            "forms" => entry.table()?.iter().try_for_each(|form| self.read_form(form))?,
            "patterns" => entry.table()?.iter().try_for_each(|group| self.read_rules(group, None))?,
            "opaque" => entry.table()?.iter().try_for_each(|list| self.read_opaque(list))?,
            _ => return Err(entry.unknown_key(KEYS)),
        }
        Ok(())
    }

    fn read_register(&self, entry: &Entry<'_>) -> Result<String, TargetError> {
        let name = entry.string()?;
        self.register_named(name).map(|_| name.into()).map_err(|fault| entry.error(fault))
    }

    fn read_class(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let index = self.classes.iter().position(|class| class.name == entry.name).unwrap_or_else(|| {
            self.classes.push(RegClass::new(entry.name));
            self.classes.len() - 1
        });
        self.classes[index].read(entry, &self.grammar)?;
        for &mode in Mode::ALL {
            self.class_by_mode[mode as usize] = self.classes.iter().position(|class| class.modes.contains(&mode));
        }
        Ok(())
    }
}

fn parse(source: Source<'_>) -> Result<Spanned<DeTable<'_>>, TargetError> {
    DeTable::parse(source.text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        source.error(offset, "", Fault::new(format!("not a TOML file: {}", error.message())))
    })
}

fn ordered_entries<'a>(source: Source<'a>, document: &'a DeTable<'a>) -> Vec<Entry<'a>> {
    let mut entries = entries(source, "", document);
    entries.sort_by_key(|entry| KEYS.iter().position(|&key| key == entry.name));
    entries
}

fn pointer_mode(name: &str) -> Result<Mode, Fault> {
    let mode = mode_named(name)?;
    if matches!(mode, Mode::I32 | Mode::I64) { Ok(mode) } else { Err(Fault::new("a pointer is `i32` or `i64`")) }
}

fn choice<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T, Fault> {
    let found = choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1);
    found.ok_or_else(|| Fault::unknown(what, name, choices.iter().map(|choice| choice.0)))
}

fn unknown_target(name: &str) -> Fault {
    let names: Vec<&str> = Target::builtin_names().collect();
    let fault = Fault::unknown("target", name, names.iter().copied());
    fault.or_suggest(format!("give one of {}, or the path of a target file", names.join(", ")))
}

/// The path and text of a built-in target, or of a file relative to `folder`.
fn find(name: &str, folder: &Path) -> Result<(String, String), Fault> {
    if let Some(text) = Target::builtin_text(name) {
        return Ok((name.into(), text.into()));
    }
    let path = folder.join(name);
    if !path.exists() && !name.contains(['.', '/', '\\']) {
        return Err(unknown_target(name));
    }
    Ok((path.to_string_lossy().into_owned(), read_text(&path)?))
}

pub(super) fn read_text(path: &Path) -> Result<String, Fault> {
    const LARGEST_FILE: u64 = 4 << 20;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.map_err(|error| Fault::new(format!("cannot read {path:?}: {error}")))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Fault::new(format!("a target file may have at most {} MiB", LARGEST_FILE >> 20)));
    }
    crate::source::decode(&bytes).map(Into::into).map_err(|error| match error.help {
        Some(help) => Fault::new(error.message).suggest(help),
        None => Fault::new(error.message),
    })
}
