//! `loophoist cc`, run from a shell as build systems run it.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{LOOPHOIST, stdout_of};

/// A folder in which shell commands find `loophoist`, and `$CC` is `loophoist cc`.
pub(super) struct Shell(TempDir);

const MAIN: (&str, &str) = ("main.c", "int value(void);\nint main(void) { return value() - 42; }\n");
const VALUE: (&str, &str) = ("value.c", "int value(void) { return 42; }\n");

impl Shell {
    pub(super) fn with(files: &[(&str, &str)]) -> Shell {
        let shell = Shell(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| std::fs::write(shell.0.path().join(name), text).unwrap());
        std::fs::create_dir(shell.0.path().join("tmp")).unwrap();
        shell
    }

    fn command(&self, script: &str) -> Command {
        let path = format!("{}:{}", Path::new(LOOPHOIST).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).env("TMPDIR", self.0.path().join("tmp"));
        command.env("PATH", path).env("CC", "loophoist cc").env("LOOPHOIST_CLANG", "clang-22").env("NO_COLOR", "1");
        command
    }

    pub(super) fn run(&self, script: &str) -> String {
        stdout_of(&mut self.command(script))
    }

    /// The messages of a script that must end with status 1.
    fn errors(&self, script: &str) -> String {
        let output = self.command(script).output().unwrap();
        let messages = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{script}\n{messages}");
        messages
    }
}

/// A block whose first line is a comment is the file that it names. In a session, `$ ` starts a command, and the other
/// lines are what the commands print.
#[test]
fn the_commands_of_the_manual_print_what_it_shows() {
    let page = std::fs::read_to_string("docs/cc.md").unwrap();
    let (shell, mut sessions) = (Shell::with(&[]), 0);
    for (language, text) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        if language == "sh-session" {
            let script: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
            let shown: Vec<&str> = text.lines().filter(|line| !line.starts_with("$ ")).collect();
            assert_eq!(shell.run(&script.join("\n")).lines().collect::<Vec<_>>(), shown, "{text}");
            sessions += 1;
        } else {
            let name = text.lines().next().unwrap().split_once(' ').unwrap().1;
            std::fs::write(shell.0.path().join(name), text).unwrap();
        }
    }
    assert_eq!(sessions, 4);
}

#[test]
fn inputs_of_every_kind_link_in_their_order() {
    let shell = Shell::with(&[
        ("a $b.c", "extern int word; int value(void); int main(void) { return value() + word - 49; }"),
        ("word.S", ".data\n.globl word\nword: .long SEVEN\n.section .note.GNU-stack,\"\"\n"),
        VALUE,
        ("other.txt", "int value(void) { return 1; }"),
        ("flags", "-O2 -DSEVEN=7 'a $b.c' word.S"),
    ]);
    for clang in ["clang-14", "clang-22"] {
        shell.run(&format!(
            "export LOOPHOIST_CLANG={clang}
            $CC -fPIC -shared value.c -o libvalue.so
            $CC -x c -c - -o other.o < other.txt
            ar rc libother.a other.o
            $CC @flags -L. -lvalue -lother -Wl,-rpath,. -o first
            ./first"
        ));
    }
    shell.run("$CC @flags -L. -lother -lvalue -Wl,-rpath,. -o second; ./second || test $? = 215");
    assert_eq!(shell.run("ls tmp"), "");
}

#[test]
fn the_code_is_ours_and_the_front_end_sees_the_level() {
    let source = "#ifndef __OPTIMIZE__\n#error\n#endif
        static int twice(int x) { return x + x; }
        void add(int *restrict to, int *from, int n) { for (int i = 0; i < n; i++) to[i] += twice(from[i]); }";
    let shell = Shell::with(&[("add.c", source)]);
    let assembly = |flags| shell.run(&format!("$CC --target=x86_64-linux-gnu {flags} -S add.c -o -"));
    let wide = assembly("-O2 -march=x86-64-v3");
    assert!(wide.contains("%ymm") && !wide.contains("twice") && !wide.contains("clang"), "{wide}");
    assert!(!assembly("-O2 -fno-vectorize -fno-slp-vectorize").contains("%xmm"));
    assert!(assembly("-O2 -Xloophoist=--disable=inline").contains("twice"));
}

#[test]
fn what_must_be_inlined_is_inlined_at_every_level() {
    let source = "extern inline __attribute__((gnu_inline, always_inline)) int nowhere(int x) { return x - 1; }
        int main(int argc, char **argv) { return nowhere(argc); }";
    Shell::with(&[("main.c", source)]).run("for level in 0 2; do $CC -O$level main.c; ./a.out; done");
}

#[test]
fn dependency_files_name_the_object() {
    let shell = Shell::with(&[("a.c", "#include \"a.h\"\nint a = A;"), ("a.h", "#define A 3"), VALUE]);
    assert_eq!(shell.run("mkdir out; $CC -MMD -c a.c -o out/x.o; cat out/x.d"), "out/x.o: a.c a.h\n");
    assert_eq!(shell.run("$CC -MMD -MT all -MF deps -S a.c; test -s a.s; cat deps"), "all: a.c a.h\n");
    assert_eq!(shell.run("$CC -MM value.c a.c"), "value.o: value.c\na.o: a.c a.h\n");
}

#[test]
fn the_probes_of_a_configure_script_get_true_answers() {
    let probe = |name| format!("char {name}(); int main(void) {{ return {name}(); }}");
    let shell = Shell::with(&[("sin.c", &probe("cbrt")), ("bad.c", "int x = ;"), MAIN, VALUE]);
    assert!(shell.errors("$CC -w sin.c").contains("cbrt"));
    shell.run("$CC -w sin.c -lm; $CC -fsyntax-only main.c; test ! -e main.o; $CC -c main.c -o /dev/null");
    shell.run("$CC -c value.c -o - > piped.o; $CC main.c piped.o; ./a.out");
    shell.errors("$CC -fsyntax-only bad.c");
    shell.errors("$CC -fno-such-flag -c main.c");
    assert!(shell.errors("$CC").contains("no input files"));
    assert_eq!(shell.run("echo __SIZEOF_LONG__ | $CC -E -P -").trim(), "8");
    assert_eq!(shell.run("$CC -dumpmachine"), shell.run("clang-22 -dumpmachine"));
    let version = shell.run("ln -s $(command -v loophoist) my-cc; ./my-cc --version");
    assert!(version.starts_with("loophoist cc") && version.contains("clang version 22"), "{version}");
    assert!(shell.run("$CC -v main.c value.c 2>&1").contains(" -lc "));
}

#[test]
fn objects_from_cxx_link_with_its_library() {
    let source = "int main() { int *volatile p = new int(0); int result = *p; delete p; return result; }";
    Shell::with(&[("new.cpp", source), VALUE]).run("$CC -c new.cpp; $CC new.o value.c; ./a.out");
}

#[test]
fn a_link_of_very_many_arguments_works_and_builds_repeat() {
    let many = "-Wl,--no-undefined\n".repeat(8000);
    Shell::with(&[MAIN, VALUE, ("many", &many)])
        .run("$CC -g main.c value.c @many -o one; ./one; $CC -g main.c value.c -o two; cmp one two");
}

#[test]
fn a_refused_file_is_an_error_with_its_lines_and_leaves_no_output() {
    let source = "namespace space {
        int unused() { int never; return 0; }
        int first(int __attribute__((address_space(256))) *p) { return *p; }
        int second(long n) {
            return *(int __attribute__((address_space(256))) *)n;
        }}";
    let shell = Shell::with(&[("far.cpp", source), VALUE]);
    let messages = shell.errors("$CC -O2 -Wall -c far.cpp value.c");
    for once in ["warning: unused variable", "error: an address space", "in `space::second(long)`, at far.cpp:5"] {
        assert_eq!(messages.matches(once).count(), 1, "{once}\n{messages}");
    }
    assert!(messages.contains("`space::first("), "{messages}");
    assert_eq!(shell.run("ls *.o tmp"), "value.o\n\ntmp:\n");
}

#[test]
fn flags_that_would_be_lost_are_refused_by_name() {
    let shell = Shell::with(&[MAIN, VALUE]);
    for flag in [
        "-fsanitize=address",
        "--coverage",
        "-fprofile-generate",
        "-flto",
        "-emit-llvm",
        "-fintegrated-as",
        "-femulated-tls",
        "-mllvm -inline-threshold=5",
    ] {
        let messages = shell.errors(&format!("$CC {flag} -c value.c"));
        assert!(messages.contains(&format!("`{flag}`")), "{messages}");
    }
    assert!(shell.errors("$CC --target=arm-linux-gnueabi -c value.c").contains("arm"));
    shell.run("test ! -e value.o; $CC -fsanitize=undefined -fsanitize-trap=undefined -c main.c");
}

#[test]
fn a_missing_clang_is_named() {
    let shell = Shell::with(&[VALUE]);
    assert!(shell.errors(&format!("PATH=. LOOPHOIST_CLANG= {LOOPHOIST} cc value.c")).contains("needs clang"));
    assert!(shell.errors("LOOPHOIST_CLANG=./absent $CC value.c").contains("cannot run clang as `./absent`"));
}

#[test]
fn an_early_return_may_test_floats_that_are_unordered() {
    let source = "int puts(const char *);
        __attribute__((noinline)) int same(double x, double y) { if (x != y) return 0; puts(\"same\"); return 1; }
        int main(void) { return same(1, 2) + same(__builtin_nan(\"\"), 2) + same(2, 2) - 1; }";
    assert_eq!(Shell::with(&[("same.c", source)]).run("$CC -O2 same.c; ./a.out"), "same\n");
}

#[test]
fn fortified_calls_know_their_buffers_and_go_where_they_cannot_fail() {
    let source = r#"#include <stdlib.h>
        #include <string.h>
        char global[20];
        long word(const void *from) { long value; memcpy(&value, from, sizeof value); return value; }
        void *clear(void *to, size_t length) { return memset(to, 0, length); }
        int main(int argc, char **argv) {
            char local[16];
            memcpy(local + 2, global, atoi(argv[1]));
            memset(global + 4, 0, atoi(argv[2]));
            return clear(local, 16) != local || word(local);
        }"#;
    let shell = Shell::with(&[("copy.c", source)]);
    let assembly = shell.run("$CC -O2 -D_FORTIFY_SOURCE=2 -Xloophoist=--verify-each -S copy.c; $CC copy.s; cat copy.s");
    assert_eq!(
        [assembly.matches("__memcpy_chk").count(), assembly.matches("__memset_chk").count()],
        [1, 1],
        "{assembly}"
    );
    shell.run("./a.out 14 16");
    for lengths in ["15 16", "14 17"] {
        assert!(shell.errors(&format!("./a.out {lengths} || exit 1")).contains("buffer overflow detected"));
    }
}
