//! Typed reading of TOML tables, in which every error names its key and line.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Fault, Source};
use super::{Cost, TargetError};
use crate::rtl::Mode;

/// The largest count or cost that a target file may state, so that sums of them cannot overflow.
const LARGEST_NUMBER: u32 = 1_000_000;

/// One value of a target file, with its key.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub(super) source: Source<'a>,
    /// The last part of the key.
    pub(super) name: &'a str,
    parent: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

/// The entries of a table, in the order of the file.
pub(super) fn entries<'a>(source: Source<'a>, parent: &str, table: &'a DeTable<'a>) -> Vec<Entry<'a>> {
    let entry = |(key, value): (&'a Spanned<_>, &'a Spanned<DeValue<'a>>)| {
        let name: &std::borrow::Cow<'a, str> = key.get_ref();
        Entry { source, name, parent: parent.into(), offset: key.span().start, value: value.get_ref() }
    };
    let mut entries: Vec<Entry<'a>> = table.iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.offset);
    entries
}

impl<'a> Entry<'a> {
    fn key(&self) -> String {
        if self.parent.is_empty() { self.name.into() } else { format!("{}.{}", self.parent, self.name) }
    }

    /// Places a fault at this entry.
    pub(super) fn error(&self, fault: Fault) -> TargetError {
        self.source.error(self.offset, &self.key(), fault)
    }

    /// Says that this entry's key is none of the `known` ones.
    pub(super) fn unknown_key(&self, known: &[&str]) -> TargetError {
        self.error(Fault::unknown("key", self.name, known.iter().copied()))
    }

    fn expected(&self, what: &str) -> TargetError {
        self.error(Fault::new(format!("expected {what}")))
    }

    pub(super) fn table(&self) -> Result<Vec<Entry<'a>>, TargetError> {
        let table = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(entries(self.source, &self.key(), table))
    }

    /// The items of an array, each with the array's key and its own line.
    pub(super) fn items(&self) -> Result<impl Iterator<Item = Entry<'a>>, TargetError> {
        let array = self.value.as_array().ok_or_else(|| self.expected("an array"))?;
        Ok(array.iter().map(|item| Entry { offset: item.span().start, value: item.get_ref(), ..self.clone() }))
    }

    pub(super) fn string(&self) -> Result<&'a str, TargetError> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub(super) fn boolean(&self) -> Result<bool, TargetError> {
        self.value.as_bool().ok_or_else(|| self.expected("`true` or `false`"))
    }

    pub(super) fn number(&self) -> Result<u32, TargetError> {
        let number = self.value.as_integer().and_then(|int| u32::from_str_radix(int.as_str(), int.radix()).ok());
        number
            .filter(|&number| number <= LARGEST_NUMBER)
            .ok_or_else(|| self.expected(&format!("a whole number from 0 to {LARGEST_NUMBER}")))
    }

    /// A pair `[speed, size]`.
    pub(super) fn cost(&self) -> Result<Cost, TargetError> {
        match self.items()?.map(|item| item.number()).collect::<Result<Vec<_>, _>>()?[..] {
            [speed, size] => Ok(Cost { speed, size }),
            _ => Err(self.expected("a cost, as `[speed, size]`")),
        }
    }
}

pub(super) fn mode_named(name: &str) -> Result<Mode, Fault> {
    Mode::from_name(name).ok_or_else(|| Fault::unknown("mode", name, Mode::ALL.iter().map(|mode| mode.name())))
}
