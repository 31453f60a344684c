//! Runs every file test, and shows that each kind of directive can fail.

use std::path::Path;

use loophoist::check::filetest::{self, LogBuffer};

#[cfg(feature = "cli")]
#[test]
fn every_file_test_passes() {
    let output =
        std::process::Command::new(env!("CARGO_BIN_EXE_loophoist")).args(["test", "tests/filetests"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

const COUNTDOWN: &str = "rtl 1
; passes: dce
function @f(%n:i32) -> i32 {
entry:
  %dead = mul %n, %n
  %sum = 0
  jump head
head:
  %sum = add %sum, %n
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}
function @main() -> i32 {
  call @puts(@greeting)
  return 0
}
data @greeting = [\"a;b\\nc\\0\"]
";

fn run(directives: &str) -> Result<(), String> {
    let text = COUNTDOWN.replace("entry:", &format!("{directives}\nentry:"));
    filetest::run(&text, Path::new(""), &LogBuffer::default()).map_err(|error| error.message)
}

#[test]
fn true_expectations_hold() {
    for directives in [
        "; check: %sum = 0\n; next: jump\n; not: %sum = 0\n; check: branch gt ..., head",
        "; not: mul\n; count: 2 %sum =",
        "; check in loop head: add\n; not outside loop head: add\n; count in block exit: 1 %sum\n; not in loops: return",
        "; run: @f(3) = 6\n; output: a;b\n; output: c",
        "; targets: tiny x86_64\n; check on tiny: add\n; not remark: mul\n; note: only prose",
    ] {
        assert_eq!(run(directives), Ok(()), "{directives}");
    }
    assert_eq!(run("; error: there is no `add`\n%x = add %n, 1:i8"), Ok(()));
}

#[test]
fn false_expectations_fail() {
    for (directives, message) in [
        ("; check: mul", "no later line"),
        ("; check: sub\n; check: add", "no later line"),
        ("; check: %sum = 0\n; next: add", "the next line"),
        ("; check: jump\n; not: sub\n; check: return", "this matches"),
        ("; count: 1 %sum =", "2 instructions match"),
        ("; check outside loops: add", "no instruction there"),
        ("; not in loop exit: add", "is in no loop"),
        ("; not in block gone: add", "there is no block"),
        ("; unchanged", "the function changed"),
        ("; log: anything", "not in the log"),
        ("; remark: anything", "not in the remarks"),
        ("; run: @f(3) = 7", "gives `6`"),
        ("; run: @f(3, 4) = 6", "do not suit"),
        ("; run: @f(3) = stop", "gives `6`"),
        ("; output: c\n; output: a", "no later line"),
        ("; error: anything", "there was no error"),
        ("; chekc: add", "did you mean `check:`"),
        ("; check on tiny: add", "not among"),
        ("; passes: dec", "there is no pass"),
    ] {
        let found = run(directives).unwrap_err();
        assert!(found.contains(message), "{directives}: {found}");
    }
}
