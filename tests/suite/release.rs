//! RTL text and target files saved by 0.1.0 still load whole, and mean what they did.

use std::fs;
use std::path::Path;

use loophoist::check::{CheckOptions, compare, missing_patterns};
use loophoist::interp::{self, Interpreter, Stream};
use loophoist::pipeline::{self, Options};
use loophoist::rtl::{self, Module};
use loophoist::target::Target;

use crate::files::files_under;

const SAVED: &str = "tests/suite/data/release-0.1.0";

fn saved_target(name: &str) -> Target {
    Target::load(&format!("{SAVED}/targets/{name}.toml")).unwrap_or_else(|error| panic!("{error}"))
}

fn parse(path: &Path) -> Module {
    rtl::parse(&fs::read_to_string(path).unwrap()).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[test]
fn target_files_load_with_all_of_their_patterns() {
    let counts = [("x86_64", 197), ("aarch64", 294), ("riscv64", 154), ("i386", 147), ("tiny", 86), ("r300", 0)];
    for (name, patterns) in counts {
        let target = saved_target(name);
        assert_eq!(target.pattern_count(), patterns, "{name}");
        assert_eq!(missing_patterns(&target), [""; 0], "{name}");
    }
    assert_eq!(saved_target("toy").pattern_count(), 34);
}

#[test]
fn text_is_printed_as_it_was_read() {
    let mut files = files_under(&format!("{SAVED}/rtl"), "rtl");
    files.push(Path::new(SAVED).join("everything.rtl"));
    assert_eq!(files.len(), 23);
    for path in files {
        let saved = fs::read_to_string(&path).unwrap();
        snapbox::assert_data_eq!(parse(&path).to_string(), snapbox::Data::text(saved).raw());
    }
}

/// Optimises and compiles each module for the target that `load` gives for its name.
fn optimise_and_compile(load: fn(&str) -> Target) {
    let mut files = files_under(&format!("{SAVED}/rtl"), "rtl");
    files.push(Path::new(SAVED).join("lighting.rtl"));
    for path in files {
        let (before, name) = (parse(&path), path.file_stem().unwrap().to_str().unwrap());
        let target = load(before.globals.target.as_deref().unwrap());
        for func in before.functions.iter().filter(|func| func.selected) {
            let is_legal = func.all_insts().all(|(_, id)| target.is_legal(func, &before.globals, &func[id]));
            assert!(is_legal, "{name}: `{}` no longer matches the patterns", before.globals[func.symbol].name());
        }

        let (mut after, mut options) = (before.clone(), Options::default());
        options.select = true;
        pipeline::optimise(&mut after, &target, &options).unwrap_or_else(|error| panic!("{name}: {error}"));
        if before.function("main").is_some() {
            let mut interpreter = Interpreter::new(&after, &target, interp::Options::default()).unwrap();
            assert_eq!(interpreter.run_main(&["main"]), Ok(0), "{name}");
            let program = name.splitn(3, '-').last().unwrap();
            let expected = fs::read(path.with_file_name(format!("{program}.out"))).unwrap();
            assert_eq!(interpreter.output(Stream::Out), expected, "{name}");
        } else {
            let comparison = compare(&before, &after, &target, &CheckOptions::default());
            assert!(comparison.passed(), "{name}: {comparison:?}");
        }
        #[cfg(feature = "backend")]
        if target.abi().is_some() || name.contains("shaders") {
            let compiled = loophoist::backend::compile(&after, &target, &Default::default());
            compiled.unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}

#[test]
fn modules_compile_for_the_built_in_targets() {
    optimise_and_compile(|name| Target::builtin(name).unwrap());
}

#[test]
fn modules_compile_for_the_saved_targets() {
    optimise_and_compile(saved_target);
}
