//! What to run, and what to report about it.

use super::{Anchor, Error, OwnPass, PASSES, Stage};
use crate::passes::{Context, Pass, Setting, Settings};
use crate::source::nearest;

/// How much to optimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Nothing.
    O0,
    /// The scalar passes.
    O1,
    /// Everything.
    #[default]
    O2,
    /// Everything that does not grow code.
    Os,
}

/// Stops transforming after this many, for bisecting.
pub(super) const LIMIT: Setting =
    Setting::number("limit", u64::MAX, u64::MAX, "stop after this many transformations, for bisecting");

/// The settings that belong to no one pass.
pub const GENERAL_SETTINGS: &[Setting] = &[LIMIT, Context::GROWTH, Context::ALIAS_TYPES];

/// How to run the pipeline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Which passes run, unless `passes` says.
    pub level: Level,
    /// Run just these, in this order. They may be an embedder's own.
    pub passes: Option<Vec<Pass>>,
    /// The stages to run in place of [`SCHEDULE`](super::SCHEDULE), unless `passes` says.
    pub schedule: Option<Vec<Stage>>,
    /// Leave out the passes with these names or families.
    pub disabled: Vec<&'static str>,
    /// The options of passes.
    pub settings: Settings,
    /// A backend follows: end with every instruction legal, whatever else runs.
    pub select: bool,
    /// Our own backend follows, so code may hold SIMD values: those of each function's CPU, or else of the
    /// target's default CPU. Without this, only a target that has SIMD patterns itself gets any.
    pub simd: bool,
    /// Verify the function, and the cached analyses, after each pass.
    pub verify_each: bool,
    /// Keep [`Remark`](crate::passes::Remark)s.
    pub remarks: bool,
    /// Measure each pass.
    pub time_passes: bool,
    /// Keep the function's text after each run of these passes.
    pub print_after: Vec<&'static str>,
    /// How many functions to optimise at once, with the `parallel` feature; 0 means 1.
    pub threads: usize,
    /// See [`Options::add_pass`].
    pub(crate) own: Vec<(Anchor, OwnPass)>,
}

impl Options {
    /// The defaults, at this level.
    pub fn at_level(level: Level) -> Options {
        Options { level, ..Options::default() }
    }

    /// Runs just the passes with these names, in this order.
    pub fn only<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
        self.passes = Some(names.into_iter().map(|name| self.find_pass(name).copied()).collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Leaves out a pass, and those of its family.
    pub fn disable(&mut self, name: &str) -> Result<(), Error> {
        self.disabled.push(self.find_pass(name)?.name);
        Ok(())
    }

    pub(super) fn find_pass(&self, name: &str) -> Result<&Pass, Error> {
        find_among(self.known_passes(), name)
    }

    pub(super) fn disables(&self, pass: &Pass) -> bool {
        self.disabled.contains(&pass.name) || self.disabled.contains(&pass.family)
    }

    /// Whether a pass [on the whole module](Pass::on_module) is to run.
    pub(super) fn enables(&self, pass: &Pass) -> bool {
        let is_listed = |passes: &Vec<Pass>| passes.iter().any(|each| each.name == pass.name);
        !self.disables(pass) && self.passes.as_ref().map_or(self.level > Level::O0, is_listed)
    }

    /// Gives a setting of a pass a value, as `--set KEY=VALUE` does.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let all_settings = || GENERAL_SETTINGS.iter().chain(self.known_passes().flat_map(|pass| pass.settings));
        let setting = all_settings().find(|setting| setting.key == key).ok_or_else(|| Error::UnknownSetting {
            key: key.to_owned(),
            suggestion: nearest(key, all_settings().map(|setting| setting.key)),
        })?;
        let bad_value = || Error::BadValue { key: setting.key, value: value.to_owned(), expected: setting.expected() };
        self.settings.set(setting, setting.parse(value).ok_or_else(bad_value)?);
        Ok(())
    }
}

/// The built-in pass with this name.
pub fn find_pass(name: &str) -> Result<&'static Pass, Error> {
    find_among(PASSES.iter(), name)
}

fn find_among<'a>(passes: impl Iterator<Item = &'a Pass> + Clone, name: &str) -> Result<&'a Pass, Error> {
    passes.clone().find(|pass| pass.name == name).ok_or_else(|| Error::UnknownPass {
        name: name.to_owned(),
        suggestion: nearest(name, passes.map(|pass| pass.name)),
    })
}
