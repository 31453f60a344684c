//! Attributes and module flags. Each is a mere promise, or is honoured, or is refused by name: `table`
//! says which, and what it does not know is refused.

mod frames;
mod requests;
mod table;

use std::sync::LazyLock;

use super::fault::quoted;
use super::lexer::unescape_text;
use super::{Fault, Result};
use crate::rtl::HashMap;

pub(super) use requests::Requests;
use table::{Record, TABLE};

/// Where a name stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// On a parameter, an argument or a result. Calling conventions stand there too.
    Value,
    /// On a function or a call.
    Function,
    Global,
    /// Metadata on a function or a global.
    Attachment,
    /// In `!llvm.module.flags`. It holds for every function.
    Flag,
    /// In `"target-features"`, with its sign.
    Feature,
}

#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// A fact, a permission or advice: the code is right whether it is used or not.
    Promise,
    /// All our code is as it asks.
    Met,
    /// It is honoured by the code that reads the construct it stands on.
    Parsed,
    /// It is recorded in [`Requests`].
    Honoured(Record),
    /// With the way round. It is still accepted where it is turned off, or where no code is made for it.
    Refused(&'static str),
}

/// A name as it is written in the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attribute<'a> {
    pub place: Place,
    pub name: &'a str,
    /// What follows its `=`, or the number in its brackets, still escaped; else empty.
    pub value: &'a str,
    pub offset: u32,
}

/// The table, made ready for look-up.
#[derive(Default)]
struct Index {
    names: HashMap<(Place, &'static str), Treatment>,
    prefixes: Vec<(Place, &'static str, Treatment)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for &(place, names, treatment) in TABLE {
        for name in names.split(", ") {
            match name.strip_suffix('*') {
                Some(prefix) => index.prefixes.push((place, prefix, treatment)),
                None => _ = index.names.insert((place, name), treatment),
            }
        }
    }
    index
});

impl<'a> Attribute<'a> {
    pub fn new(place: Place, name: &'a str, offset: u32) -> Attribute<'a> {
        Attribute { place, name, value: "", offset }
    }

    /// Its row of the table. An unknown name may ask for anything, so it is refused, except where the
    /// language says that it cannot.
    pub fn treatment(&self) -> Result<Treatment> {
        if let Some(&treatment) = INDEX.names.get(&(self.place, self.name)) {
            return Ok(treatment);
        }
        let by_prefix = INDEX.prefixes.iter().find(|row| row.0 == self.place && self.name.starts_with(row.1));
        match (by_prefix, self.place) {
            (Some(&(.., treatment)), _) => Ok(treatment),
            (None, Place::Feature | Place::Attachment) => Ok(Treatment::Promise),
            (None, _) => {
                let help = "take it out if the program is right without it, or build this file with another compiler";
                Err(Fault::with_help(format!("{self} is not known"), help).at(self.offset))
            }
        }
    }

    /// Refuses it, if the table does.
    pub fn admit(&self) -> Result<()> {
        match self.treatment()? {
            Treatment::Refused(help) if self.is_on() => Err(self.refusal(help)),
            _ => Ok(()),
        }
    }

    pub fn refusal(&self, help: &'static str) -> Fault {
        Fault::unsupported(self, help).at(self.offset)
    }

    /// Front ends often write an attribute with a value that turns it off.
    pub fn is_on(&self) -> bool {
        !matches!(self.value, "false" | "none" | "skip" | "0" | "xray-never")
    }

    pub fn text(&self) -> String {
        unescape_text(self.value).into_owned()
    }
}

impl std::fmt::Display for Attribute<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self.place {
            Place::Value | Place::Global => "attribute",
            Place::Function => "function attribute",
            Place::Attachment => "metadata",
            Place::Flag => "module flag",
            Place::Feature => "target feature",
        };
        write!(out, "the {kind} {}", quoted(self.name))?;
        if !self.value.is_empty() {
            write!(out, " with the value {}", quoted(self.value))?;
        }
        Ok(())
    }
}
