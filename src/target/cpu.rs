//! CPUs: variants of one target, each with further files of patterns.
//!
//! Reading those takes as long as compiling a small function, so it waits until a CPU is first used.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use super::error::{Fault, Source};
use super::load::read_text;
use super::table::Entry;
use super::{Target, TargetError};
use crate::rtl::{Function, FunctionAttributes, Globals};

/// The files that the CPUs of built-in targets name.
const BUILTIN: &[(&str, &str)] = &[
    ("x86_64/baseline", include_str!("../../targets/x86_64/baseline.toml")),
    ("x86_64/sse2", include_str!("../../targets/x86_64/sse2.toml")),
    ("x86_64/sse4", include_str!("../../targets/x86_64/sse4.toml")),
    ("x86_64/avx2", include_str!("../../targets/x86_64/avx2.toml")),
    ("x86_64/bmi", include_str!("../../targets/x86_64/bmi.toml")),
    ("x86_64/v3", include_str!("../../targets/x86_64/v3.toml")),
    ("aarch64/neon", include_str!("../../targets/aarch64/neon.toml")),
];

const CPU_KEYS: &[&str] = &["files", "features", "processors", "variant_of"];

/// Whether the machine that this program runs on has a feature, by LLVM's name for it.
fn host_has(feature: &str) -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! detect {
            ($($feature:tt)*) => { [$(($feature, std::arch::is_x86_feature_detected!($feature))),*] };
        }
        let detected = detect!("sse2" "popcnt" "ssse3" "sse4.1" "sse4.2" "avx" "avx2" "bmi1" "bmi2" "fma" "lzcnt");
        detected.contains(&(if feature == "bmi" { "bmi1" } else { feature }, true))
    }
    #[cfg(not(target_arch = "x86_64"))]
    (cfg!(target_arch = "aarch64") && feature == "neon")
}

/// One of a target's CPUs. Each has all that the one before it has, not counting variants.
#[derive(Clone, Debug, Default)]
pub(super) struct Cpu {
    name: String,
    /// The path and text of each.
    files: Vec<(String, Cow<'static, str>)>,
    /// What its patterns need beyond those of the CPU before, by LLVM's names.
    features: Vec<String>,
    /// Other processors that have those features.
    processors: Vec<String>,
    /// The CPU that it adds its features to, if later CPUs need not have them.
    variant_of: Option<String>,
    pub(super) loaded: OnceLock<Result<Box<Target>, TargetError>>,
}

impl Cpu {
    /// A file is built in, or lies beside the target's own.
    fn read_files(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        for name in entry.string()?.split_whitespace() {
            let path = Path::new(entry.source.path).with_file_name(name);
            self.files.push(match BUILTIN.iter().find(|builtin| builtin.0 == name) {
                Some(&(_, text)) => (name.to_owned(), text.into()),
                None => (path.to_string_lossy().into(), read_text(&path).map_err(|fault| entry.error(fault))?.into()),
            });
        }
        Ok(())
    }
}

/// CPUs.
impl Target {
    /// Reads a `[cpus.NAME]` table.
    pub(super) fn read_cpu(&mut self, table: &Entry<'_>) -> Result<(), TargetError> {
        let mut cpu = Cpu { name: table.name.into(), ..Cpu::default() };
        for entry in table.table()? {
            let words = entry.string()?.split_whitespace().map(String::from);
            match entry.name {
                "files" => cpu.read_files(&entry)?,
                "features" => cpu.features = words.collect(),
                "processors" => cpu.processors = words.collect(),
                "variant_of" => {
                    let base = self.find_cpu(entry.string()?).map_err(|fault| entry.error(fault))?;
                    cpu.variant_of = Some(base.name.clone());
                }
                _ => return Err(entry.unknown_key(CPU_KEYS)),
            }
        }
        match self.cpus.iter_mut().find(|known| known.name == cpu.name) {
            Some(known) => *known = cpu,
            None => self.cpus.push(cpu),
        }
        Ok(())
    }

    pub(super) fn read_default_cpu(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let name = entry.string()?;
        self.find_cpu(name).map_err(|fault| entry.error(fault))?;
        self.default_cpu = Some(name.into());
        Ok(())
    }

    /// The CPUs that [`Target::with_cpu`] knows.
    pub fn cpu_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.cpus.iter().map(|cpu| cpu.name.as_str())
    }

    /// The CPU of a function that names none, when our own backend follows.
    pub fn default_cpu(&self) -> Option<&str> {
        self.default_cpu.as_deref()
    }

    /// The CPU that [`Target::with_cpu`] chose.
    pub fn cpu(&self) -> Option<&str> {
        self.cpu.as_deref()
    }

    /// This target with the instructions of one CPU, whichever one a function names. `native` is the CPU
    /// that this program runs on. Optimised RTL may then hold SIMD values.
    pub fn with_cpu(&self, name: &str) -> Result<Target, TargetError> {
        let not_here = || Fault::new("this machine is none of its CPUs");
        let cpu = match name {
            "native" => self.best_cpu(|_, feature| host_has(feature)).ok_or_else(not_here),
            _ => self.find_cpu(name),
        };
        self.load_cpu(cpu.map_err(|fault| fault.in_file(&self.name))?)
    }

    /// The target whose instructions a function may use: that of the last CPU whose features its
    /// attributes grant. With SIMD values and no such attribute, it gets the default CPU.
    pub fn for_function(&self, func: &Function, globals: &Globals) -> Result<&Target, TargetError> {
        self.for_attributes(&globals[func.symbol].attributes, func.has_simd())
    }

    /// For passes whose result goes to someone who has asked for no CPU. A function's attributes then only
    /// take away what the default CPU has, and add nothing.
    pub(crate) fn at_most_default(&self, attributes: &FunctionAttributes) -> Result<&Target, TargetError> {
        let mut earlier = self.cpus.iter().take_while(|cpu| Some(&cpu.name) != self.default_cpu.as_ref());
        let granted = self
            .granted(attributes)
            .map(|cpu| self.cpus.iter().find(|base| cpu.variant_of.as_ref() == Some(&base.name)).unwrap_or(cpu));
        self.loaded(granted.filter(|granted| earlier.any(|cpu| cpu.name == granted.name)))
    }

    pub(crate) fn for_attributes(
        &self,
        attributes: &FunctionAttributes,
        wants_simd: bool,
    ) -> Result<&Target, TargetError> {
        let default = self.cpus.iter().find(|cpu| wants_simd && self.default_cpu.as_ref() == Some(&cpu.name));
        self.loaded(self.granted(attributes).or(default))
    }

    /// The CPU of a function whose attributes say anything about that.
    fn granted(&self, attributes: &FunctionAttributes) -> Option<&Cpu> {
        if attributes.cpu.is_none() && attributes.features.is_empty() {
            return None;
        }
        let is_named = |name: &String| attributes.cpu.as_ref() == Some(name);
        let named = self.cpus.iter().position(|cpu| is_named(&cpu.name) || cpu.processors.iter().any(is_named));
        let is_implied = |place: usize| match self.cpus[place].variant_of {
            Some(_) => named == Some(place),
            None => place <= named.unwrap_or(0),
        };
        let has = |place: usize, feature: &str| attributes.features.get(feature).unwrap_or(is_implied(place));
        self.best_cpu(has).or(self.cpus.first())
    }

    fn loaded<'a>(&'a self, cpu: Option<&'a Cpu>) -> Result<&'a Target, TargetError> {
        let Some(cpu) = cpu else { return Ok(self) };
        cpu.loaded.get_or_init(|| self.load_cpu(cpu).map(Box::new)).as_deref().map_err(Clone::clone)
    }

    /// The last CPU up to which every feature passes the test, or a variant of it that passes too. The test also gets
    /// the place of the feature's CPU.
    fn best_cpu(&self, has: impl Fn(usize, &str) -> bool) -> Option<&Cpu> {
        let is_reached = |(place, cpu): &(usize, &Cpu)| cpu.features.iter().all(|feature| has(*place, feature));
        let all = || self.cpus.iter().enumerate();
        let (_, base) = all().filter(|(_, cpu)| cpu.variant_of.is_none()).take_while(is_reached).last()?;
        let variant = all().filter(|(_, cpu)| cpu.variant_of.as_ref() == Some(&base.name)).find(is_reached);
        Some(variant.map_or(base, |(_, cpu)| cpu))
    }

    fn find_cpu(&self, name: &str) -> Result<&Cpu, Fault> {
        self.cpus.iter().find(|cpu| cpu.name == name).ok_or_else(|| {
            let known = self.cpu_names().collect::<Vec<_>>().join(", ");
            let advice = if known.is_empty() { "this target has none".into() } else { format!("give one of {known}") };
            Fault::unknown("CPU", name, std::iter::empty()).or_suggest(advice)
        })
    }

    fn load_cpu(&self, cpu: &Cpu) -> Result<Target, TargetError> {
        let mut target = Target { cpus: Vec::new(), default_cpu: None, cpu: Some(cpu.name.clone()), ..self.clone() };
        for (path, text) in &cpu.files {
            target.inherited_rules = target.grammar.rules.len();
            target.read_overlay(Source { is_builtin: matches!(text, Cow::Borrowed(_)), ..Source::new(path, text) })?;
        }
        target.finish();
        Ok(target)
    }
}
