//! Runs the examples in the manual. Those in Rust are run as doc tests of the crate.

use std::path::{Path, PathBuf};

use crate::files::files_under;

/// Each fenced block of this language, with its page.
fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let fence = format!("```{language}\n");
    let mut blocks = Vec::new();
    for page in
        files_under("docs", "md").into_iter().chain(Some(PathBuf::from("README.md")).filter(|page| page.exists()))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        blocks.extend(
            text.split(&fence).skip(1).map(|rest| (page.clone(), rest.split("```").next().unwrap().to_owned())),
        );
    }
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn each_rtl_module_passes_as_a_file_test() {
    for (page, text) in blocks("rtl").into_iter().filter(|(_, text)| text.contains("rtl 1\n")) {
        let outcome = loophoist::check::filetest::run(&text, Path::new(""), &Default::default());
        outcome.unwrap_or_else(|error| panic!("{}: {error}", page.display()));
    }
}

/// In a `console` block, `$ loophoist ...` must succeed and print the lines below it, in which `[..]`
/// stands for any text and `...` for any lines.
#[cfg(feature = "cli")]
#[test]
fn each_console_session_prints_what_it_shows() {
    for (_, session) in blocks("console") {
        for (command, shown) in session.split("$ loophoist ").skip(1).map(|step| step.split_once('\n').unwrap()) {
            let run = crate::cli::loophoist(&command.split(' ').collect::<Vec<_>>()).stderr_to_stdout().assert();
            run.success().stdout_eq(shown.split("$ ").next().unwrap());
        }
    }
}
