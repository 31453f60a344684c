//! `loophoist targets`.

use std::fmt::{self, Write};

use super::options::load_target;
use super::{Failure, Status, output};
use crate::check;
use crate::target::Target;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  loophoist targets tiny --source > mine.toml\n  loophoist targets mine.toml")]
pub(super) struct Args {
    /// A built-in target or a target file, to check and show
    #[arg(value_name = "NAME|FILE")]
    target: Option<String>,
    /// Write a built-in target's file
    #[arg(long, requires = "target")]
    source: bool,
}

pub(super) fn run(args: &Args) -> Status {
    let mut text = String::new();
    match &args.target {
        None => {
            for name in Target::builtin_names() {
                writeln!(text, "{name:<10}{}", Target::builtin(name)?.description())?;
            }
        }
        Some(name) if args.source => {
            load_target(name)?;
            text += Target::builtin_text(name).ok_or_else(|| Failure::usage("`--source` is for built-in targets"))?;
        }
        Some(name) => {
            let target = load_target(name)?;
            describe(&mut text, &target)?;
            for cpu in target.cpu_names() {
                let patterns = target.with_cpu(cpu).map_err(Failure::new)?.pattern_count();
                writeln!(text, "cpu       {}: {patterns} patterns", cpu.replace(char::is_control, " "))?;
            }
        }
    }
    output::write(None, text.as_bytes())
}

fn describe(text: &mut String, target: &Target) -> fmt::Result {
    let plain = |words: &str| words.replace(char::is_control, " ");
    writeln!(text, "{}: {}", plain(target.name()), plain(target.description()))?;
    writeln!(text, "pointer   {}", target.pointer_mode())?;
    writeln!(text, "abi       {}", target.abi().map_or("none".to_owned(), |abi| format!("{abi:?}").to_lowercase()))?;
    writeln!(text, "patterns  {}", target.pattern_count())?;
    for class in target.classes() {
        let modes: Vec<&str> = class.modes().iter().map(|mode| mode.name()).collect();
        write!(text, "class     {} ({}): ", plain(&class.name), modes.join(" "))?;
        write!(text, "{} to allocate, {} of them kept across calls", class.allocatable, class.preserved)?;
        writeln!(text, "{}", if class.can_spill { "" } else { ", never spilled" })?;
        writeln!(text, "          {}", plain(&class.register_names().collect::<Vec<_>>().join(" ")))?;
    }
    // A line for each operation, with all of the modes in which it is missing.
    let missing = check::missing_patterns(target);
    for names in missing.chunk_by(|a, b| a.split('.').next() == b.split('.').next()) {
        writeln!(text, "lacks     {}", names.join(" "))?;
    }
    Ok(())
}
