//! `loophoist passes`.

use std::fmt::{self, Write};

use super::{Status, output};
use crate::passes::Setting;
use crate::pipeline::{GENERAL_SETTINGS, PASSES};

pub(super) fn run() -> Status {
    let width = PASSES.iter().map(|pass| pass.name.len()).max().unwrap_or(0) + 2;
    let mut text = String::new();
    for pass in PASSES {
        writeln!(text, "{:width$}{}", pass.name, pass.summary)?;
        settings(&mut text, pass.settings, width)?;
    }
    writeln!(text, "\nFor all passes:")?;
    settings(&mut text, GENERAL_SETTINGS, width)?;
    output::write(None, text.as_bytes())
}

fn settings(text: &mut String, settings: &[Setting], indent: usize) -> fmt::Result {
    settings.iter().try_for_each(|setting| {
        let default = if setting.default == u64::MAX { "none".to_owned() } else { setting.format(setting.default) };
        writeln!(text, "{:indent$}--set {}: {}", "", setting.key, setting.summary)?;
        writeln!(text, "{:indent$}      {}; default {default}", "", setting.expected())
    })
}
