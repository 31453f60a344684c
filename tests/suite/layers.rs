//! Checks the shape of the source: what each folder may use, and how long a file may be.

use std::path::Path;

use crate::files::files_under;

const LONGEST_FILE: usize = 600;

/// What each module of the crate may use besides itself. One that is not listed may use nothing.
const LAYERS: &[(&str, &str)] = &[
    ("rtl", "source"),
    ("target", "source rtl"),
    ("cfg", "rtl"),
    ("dataflow", "rtl cfg"),
    ("analysis", "rtl target cfg dataflow"),
    ("passes", "rtl target cfg dataflow analysis"),
    ("pipeline", "source threads rtl target cfg dataflow analysis passes"),
    ("llvm", "source rtl target cfg dataflow analysis"),
    ("interp", "rtl target cfg dataflow analysis"),
    ("backend", "threads rtl target cfg dataflow analysis"),
    ("jit", "rtl target pipeline backend"),
    ("check", "source rtl target cfg dataflow analysis passes pipeline llvm interp backend"),
    ("report", "source rtl target cfg dataflow analysis passes pipeline llvm interp backend check"),
    ("cli", "source rtl target cfg dataflow analysis passes pipeline llvm interp backend jit check report"),
];

/// The code of a file without its comments and unit tests.
fn code_of(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path from the crate's root; `{` for a group of them.
fn modules_used(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).map(|path| {
        let end = path.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(path.len());
        &path[..end.max(1)]
    })
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let mut checked = 0;
    for path in files_under("src", "rs").iter().filter(|path| !path.ends_with("tests.rs")) {
        let own = path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs");
        let allowed = LAYERS.iter().find(|layer| layer.0 == own).map_or("", |layer| layer.1);
        for used in modules_used(&code_of(path)).filter(|&used| used != own) {
            assert!(allowed.split(' ').any(|name| name == used), "{} uses `crate::{used}`", path.display());
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn no_pass_names_a_machine() {
    let paths = [files_under("src/passes", "rs"), files_under("src/analysis", "rs")].concat();
    for path in paths.into_iter().filter(|path| !path.ends_with("tests.rs")) {
        let code = code_of(&path);
        for name in loophoist::target::Target::builtin_names().map(|name| format!("\"{name}\"")).chain(["Abi::".into()])
        {
            assert!(!code.contains(&name), "{} names {name}", path.display());
        }
    }
}

#[test]
fn no_file_is_too_long() {
    for path in files_under("src", "rs") {
        let lines = std::fs::read_to_string(&path).unwrap().lines().count();
        assert!(lines <= LONGEST_FILE, "{} has {lines} lines", path.display());
    }
}

#[test]
fn what_an_embedder_holds_can_cross_threads() {
    use loophoist::{passes, pipeline, rtl, source, target};
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(rtl::Module, rtl::Builder<'_>, target::Target, pipeline::Options, pipeline::Outcome, passes::Pass)>(
    );
    is_shareable::<(source::Diagnostic, rtl::VerifyError, target::TargetError, pipeline::Error, loophoist::interp::Stop)>(
    );
}
