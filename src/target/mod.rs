//! Machines as data: register classes, instruction patterns and costs, read from target files.
//!
//! `docs/targets.md` describes the files.

mod cost;
mod cpu;
mod error;
mod grammar;
mod immediate;
mod index;
mod lanes;
mod load;
mod matcher;
mod memo;
mod opaque;
mod pattern;
mod probe;
mod registers;
#[cfg(feature = "cli")]
mod samples;
pub mod selection;
mod settings;
mod shape;
mod shown;
mod table;
mod template;
mod unmatched;
mod validate;

pub use cost::Cost;
pub use error::TargetError;
#[cfg(feature = "backend")]
pub(crate) use immediate::is_bitmask;
pub(crate) use lanes::{Flaw, LaneRules, is_presubtraction};
#[cfg(feature = "backend")]
pub(crate) use matcher::{Binding, LARGEST_ADDEND};
pub(crate) use matcher::{Bindings, Matcher, Path, Price, Role, Unfolding, View};
#[cfg(feature = "backend")]
pub(crate) use pattern::RuleId;
pub(crate) use pattern::{Action, Grammar, Place, Rule};
pub use probe::AddressShape;
#[cfg(feature = "backend")]
pub(crate) use registers::Register;
pub use registers::{HardRegister, RegClass};
#[cfg(feature = "cli")]
pub(crate) use samples::{Sample, Sampler, Tree, TreeKind};
pub use settings::{FloatRules, Limits};
#[cfg(feature = "backend")]
pub(crate) use shown::Shown;
#[cfg(feature = "backend")]
pub(crate) use template::{Label, Piece, RESULTS, Show};

use crate::rtl::{Extension, Mode};

/// A calling convention, and with it a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abi {
    /// System V for x86-64.
    SysV,
    /// LP64D for RISC-V.
    Lp64d,
    /// AAPCS64 for AArch64.
    Aapcs64,
}

/// All that passes and the backend know about a machine.
#[derive(Clone, Debug)]
pub struct Target {
    name: String,
    description: String,
    pointer_mode: Mode,
    abi: Option<Abi>,
    classes: Vec<RegClass>,
    class_by_mode: [Option<usize>; Mode::ALL.len()],
    stack_pointer: Option<String>,
    frame_pointer: Option<String>,
    limits: Limits,
    float_rules: FloatRules,
    lanes: Option<LaneRules>,
    /// What patterns leave in a register above an `i32` result.
    pub(crate) upper_bits: Extension,
    /// Assembly that templates refer to, for the end of each file.
    pub(crate) trailer: String,
    pub(crate) grammar: Grammar,
    /// How many rules come from extended files, and so may be replaced.
    inherited_rules: usize,
    operations: probe::Operations,
    cpus: Vec<cpu::Cpu>,
    default_cpu: Option<String>,
    /// The CPU whose files have been read.
    cpu: Option<String>,
    /// On x86-64, whether the backend's own moves of floats take their AVX form.
    pub(crate) uses_vex: bool,
}

impl Target {
    fn blank() -> Target {
        Target {
            name: String::new(),
            description: String::new(),
            pointer_mode: Mode::I64,
            abi: None,
            classes: Vec::new(),
            class_by_mode: Default::default(),
            stack_pointer: None,
            frame_pointer: None,
            limits: Limits::default(),
            float_rules: FloatRules::default(),
            lanes: None,
            upper_bits: Extension::None,
            trailer: String::new(),
            grammar: Grammar::default(),
            inherited_rules: 0,
            operations: probe::Operations::default(),
            cpus: Vec::new(),
            default_cpu: None,
            cpu: None,
            uses_vex: false,
        }
    }

    /// How the names start of the library functions that its patterns call.
    pub(crate) fn library_stems(&self) -> impl Iterator<Item = &str> {
        self.grammar.rules.iter().filter(|rule| rule.notes.call).filter_map(|rule| match rule.text.first()? {
            template::Piece::Text(stem) => Some(&**stem),
            _ => None,
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One line about it, for people.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The integer mode of addresses.
    #[inline]
    pub fn pointer_mode(&self) -> Mode {
        self.pointer_mode
    }

    /// Its calling convention; a target without one has no backend.
    pub fn abi(&self) -> Option<Abi> {
        self.abi
    }

    /// How many instruction patterns and operand alternatives it has, once families are expanded.
    pub fn pattern_count(&self) -> usize {
        self.grammar.rules.len()
    }

    /// How far the loop passes may grow code.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Where its floats may depart from IEEE 754.
    pub fn float_rules(&self) -> FloatRules {
        self.float_rules
    }
}
