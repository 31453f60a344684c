//! `loophoist run --native`.

use snapbox::cmd::{Command, OutputAssert};

use crate::cli::loophoist;

const PROGRAM: &str = r#"rtl 1
data @first constant = ["constructor\0"]
data @handled constant = ["handler\0"]
data @last constant = ["destructor\0"]
constructor @before
destructor @after
function @before() internal {
  call @puts(@first)
  return
}
function @handler() internal {
  call @puts(@handled)
  return
}
function @after() internal {
  call @puts(@last)
  return
}
function @main(%count:i32, %words:i64) -> i32 {
  call @atexit(@handler)
  call @puts(load.i64 [%words + 8])
  branch (eq %count, 2), done, fail
fail:
  call @abort()
  unreachable
done:
  return 7
}
"#;

fn run(options: &[&str], text: &str) -> OutputAssert {
    loophoist(&[&["run", "-"], options].concat()).env("PATH", "").stdin(text.to_owned()).assert()
}

#[test]
fn a_program_starts_and_ends_as_in_the_interpreter() {
    for how in ["-O2", "--native"] {
        run(&[how, "--", "one"], PROGRAM).code(7).stdout_eq("constructor\none\nhandler\ndestructor\n");
        run(&[how, "--", "one", "two"], PROGRAM).code(134).stdout_eq("constructor\none\n");
        run(&[how], "rtl 1\nfunction @main() {\n call @labs(9:i64) no_tail\n return\n}").code(0);
    }
}

#[test]
fn a_program_has_its_threads_and_its_children_to_itself() {
    let outlived = r#"rtl 1
data @late constant = ["late\0"]
data @thread align 8 size 8
function @work(%unused:i64) -> i64 internal {
  call @usleep(1000:i32)
  call @puts(@late)
  return 0
}
function @main() {
  call @pthread_create(@thread, 0:i64, @work, 0:i64)
  call @pthread_exit(0:i64)
  return
}"#;
    run(&["--native", "-j2"], outlived).code(0).stdout_eq("late\n");
    let childs_signal = "rtl 1
data @status align 4 size 4
function @main() -> i32 {
  %child:i32 = call @fork()
  branch (eq %child, 0), failing, waiting
failing:
  call @abort()
  unreachable
waiting:
  call @wait(@status)
  return and (load.i32 [@status]), 127
}";
    run(&["--native"], childs_signal).code(6);
}

#[test]
fn what_cannot_run_is_refused() {
    let missing = "rtl 1\nfunction @main() {\n call @nowhere()\n return\n}";
    run(&["--native"], missing).code(1).stderr_eq("error: nothing defines `nowhere`\n");
    run(&["--native"], "rtl 1\n").code(1).stderr_eq("error: the program has no `main`\n...");
    run(&["--native", "-t", "tiny"], missing).code(1).stderr_eq("error: code for `tiny` cannot run [..]\n");
    run(&["--native"], &format!("{missing}\ntarget i386")).code(1).stderr_eq("error: code for `i386` cannot [..]\n");
    run(&["--native", "--library", "./none.so"], missing).code(1).stderr_eq("error: cannot load a library: [..]\n");
    run(&["--native", "--cost"], "").code(2);
}

#[test]
fn a_further_library_can_be_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libanswer.so");
    let compiler = Command::new("cc").args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&library);
    compiler.stdin("int answer(void) { return 42; }").assert().success();
    let text = "rtl 1\nfunction @main() -> i32 {\n %status:i32 = call @answer()\n return %status\n}";
    run(&["--native", "--library", library.to_str().unwrap()], text).code(42);
}
