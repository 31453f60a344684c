//! What the source asks of the code of one function.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// Requests about how a function is compiled. None of them changes what it computes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The processor that it is for, by LLVM's name, such as `x86-64-v3`.
    pub cpu: Option<String>,
    /// What is added to that processor's instruction set, or taken from it.
    pub features: Features,
    /// No pass may bring float or vector registers into it, as its callers may not have saved them.
    pub no_implicit_float: bool,
    /// A `switch` must not become a jump through a table.
    pub no_jump_tables: bool,
    /// If it is in another linked image, calls take its address from the global offset table, and
    /// do not pass through the procedure linkage table.
    pub no_plt: bool,
}

impl FunctionAttributes {
    /// Each attribute that is only on or off, with its word in RTL text.
    pub(super) fn switches(&mut self) -> impl Iterator<Item = (&'static str, &mut bool)> {
        [
            ("no_implicit_float", &mut self.no_implicit_float),
            ("no_jump_tables", &mut self.no_jump_tables),
            ("no_plt", &mut self.no_plt),
        ]
        .into_iter()
    }
}

/// Features of a processor that are turned on or off, by LLVM's names. It displays as `+avx2,-fma`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features(Option<Arc<BTreeMap<String, bool>>>);

impl Features {
    /// Reads a list such as `+avx2,-fma`, in which the last mention of a name counts. Gives nothing
    /// if an entry has no sign.
    pub fn parse(list: &str) -> Option<Features> {
        let entries = list.split(',').filter(|entry| !entry.is_empty());
        let signed = entries.map(|entry| match entry.split_at_checked(1)? {
            ("+", name) => Some((name, true)),
            ("-", name) => Some((name, false)),
            _ => None,
        });
        signed.collect()
    }

    /// Whether a feature is on, if it is mentioned. Otherwise the processor decides.
    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.as_ref()?.get(name).copied()
    }

    /// Each feature that is mentioned and whether it is on, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().flat_map(|features| features.iter()).map(|(name, &is_on)| (name.as_str(), is_on))
    }

    /// Whether none is mentioned.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<'a> FromIterator<(&'a str, bool)> for Features {
    fn from_iter<I: IntoIterator<Item = (&'a str, bool)>>(entries: I) -> Features {
        let mut features = BTreeMap::new();
        features.extend(entries.into_iter().map(|(name, is_on)| (name.to_owned(), is_on)));
        Features((!features.is_empty()).then(|| Arc::new(features)))
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, is_on)) in self.iter().enumerate() {
            write!(out, "{}{}{name}", if index > 0 { "," } else { "" }, if is_on { '+' } else { '-' })?;
        }
        Ok(())
    }
}
