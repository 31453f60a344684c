//! Runs passes over a module: the [`PASSES`], their [`SCHEDULE`], options, statistics and threads.

mod audit;
mod driver;
mod module_stage;
mod options;
mod own;
mod schedule;
mod table;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use driver::{Compilation, Observer, Phase};
pub use driver::{optimise, optimise_observed};
pub use options::{GENERAL_SETTINGS, Level, Options, find_pass};
pub use own::{Anchor, OwnPass};
pub use schedule::{Form, SCHEDULE, Stage};
pub use table::PASSES;

use crate::passes::claim::Claims;
use crate::passes::{Remark, Statistics};
use crate::rtl::{Function, Globals, VerifyError};

/// Why the pipeline could not be set up or finished.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No pass has this name.
    #[error("there is no pass `{}`{}", name.escape_debug(), did_you_mean(*suggestion))]
    UnknownPass {
        /// As given.
        name: String,
        /// A like name.
        suggestion: Option<&'static str>,
    },
    /// No setting has this key.
    #[error("there is no setting `{}`{}", key.escape_debug(), did_you_mean(*suggestion))]
    UnknownSetting {
        /// As given.
        key: String,
        /// A like key.
        suggestion: Option<&'static str>,
    },
    /// A setting does not take this value.
    #[error("`{key}` takes {expected}, not `{}`", value.escape_debug())]
    BadValue {
        /// The setting.
        key: &'static str,
        /// As given.
        value: String,
        /// What it takes.
        expected: String,
    },
    /// A pass of the embedder's own has no place, or no name to itself.
    #[error("cannot add pass `{name}`: {cause}")]
    OwnPass {
        /// Its name.
        name: &'static str,
        /// What stands in the way.
        cause: String,
    },
    /// The input does not verify.
    #[error("the input is not valid RTL: {0}")]
    InvalidInput(VerifyError),
    /// A pass cannot handle a function, or left it broken.
    #[error("in `{}`, pass `{pass}`: {cause}", function.escape_debug())]
    Pass {
        /// The pass.
        pass: &'static str,
        /// The function's name.
        function: String,
        /// What went wrong.
        cause: String,
    },
}

fn did_you_mean(suggestion: Option<&str>) -> String {
    suggestion.map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

/// A function's text after one run of a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dump {
    /// The pass.
    pub pass: &'static str,
    /// The function, as RTL text.
    pub text: String,
}

/// What a run of the pipeline has to say. Lists have the module stage first, and then follow the order of the
/// module's functions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// What the passes did.
    pub statistics: Statistics,
    /// Their decisions, if [`Options::remarks`] asks.
    pub remarks: Vec<Remark>,
    /// The time in each pass, its analyses included, if [`Options::time_passes`] asks.
    pub times: BTreeMap<&'static str, Duration>,
    /// What [`Options::print_after`] asks for.
    pub dumps: Vec<Dump>,
}

/// One run of a pass that changed a function. Identifiers that both versions have mean the same.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The pass.
    pub pass: &'static str,
    /// The function's place in the module that was given.
    pub index: usize,
    /// The module's symbols.
    pub globals: &'a Globals,
    /// The function as it was.
    pub before: &'a Function,
    /// The function as it is.
    pub after: &'a Function,
    /// What the pass says of the accesses that it has reordered.
    pub(crate) claims: &'a [Claims],
}
