//! Options of passes. Each pass declares its own, and the same declaration serves `--set`, the
//! listing and the pass.

use std::collections::BTreeMap;

/// The values that a setting takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    /// `true` or `false`, held as 1 or 0.
    Flag,
    /// A whole number from 0 to this.
    Number(u64),
    /// One of these words, held as its index.
    Choice(&'static [&'static str]),
}

/// One option of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Such as `licm.policy`.
    pub key: &'static str,
    /// The values that it takes.
    pub kind: SettingKind,
    /// Its value unless set.
    pub default: u64,
    /// One line about it.
    pub summary: &'static str,
}

impl Setting {
    /// A setting that is on or off.
    pub const fn flag(key: &'static str, default: bool, summary: &'static str) -> Setting {
        Setting { key, kind: SettingKind::Flag, default: default as u64, summary }
    }

    /// A setting from 0 to `most`.
    pub const fn number(key: &'static str, default: u64, most: u64, summary: &'static str) -> Setting {
        Setting { key, kind: SettingKind::Number(most), default, summary }
    }

    /// A setting that is one of `words`, by default the first.
    pub const fn choice(key: &'static str, words: &'static [&'static str], summary: &'static str) -> Setting {
        Setting { key, kind: SettingKind::Choice(words), default: 0, summary }
    }

    fn words(&self) -> &'static [&'static str] {
        match self.kind {
            SettingKind::Flag => &["false", "true"],
            SettingKind::Number(_) => &[],
            SettingKind::Choice(words) => words,
        }
    }

    /// The value that a text stands for.
    pub fn parse(&self, text: &str) -> Option<u64> {
        match self.kind {
            SettingKind::Number(most) => text.parse().ok().filter(|&number| number <= most),
            _ => self.words().iter().position(|&word| word == text).map(|index| index as u64),
        }
    }

    /// The text of a value.
    pub fn format(&self, value: u64) -> String {
        self.words().get(value as usize).map_or_else(|| value.to_string(), |&word| word.to_owned())
    }

    /// What it takes, in words.
    pub fn expected(&self) -> String {
        match self.kind {
            SettingKind::Number(u64::MAX) => "a whole number".to_owned(),
            SettingKind::Number(most) => format!("a whole number up to {most}"),
            _ => self.words().join(" or "),
        }
    }
}

/// The settings that differ from their defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    values: BTreeMap<&'static str, u64>,
}

impl Settings {
    /// The value of a setting.
    pub fn get(&self, setting: &Setting) -> u64 {
        self.values.get(setting.key).copied().unwrap_or(setting.default)
    }

    /// Gives a setting a value, which is clamped to those that it takes.
    pub fn set(&mut self, setting: &Setting, value: u64) {
        let most = match setting.kind {
            SettingKind::Number(most) => most,
            _ => setting.words().len().saturating_sub(1) as u64,
        };
        self.values.insert(setting.key, value.min(most));
    }

    /// The key and value of each setting that was set.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.values.iter().map(|(&key, &value)| (key, value))
    }
}
