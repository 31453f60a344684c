//! The command as its users meet it.

use std::fs;
use std::process::Stdio;

use snapbox::cmd::Command;
use snapbox::str;

const EXAMPLE: &str = "examples/blur.ll";
const BROKEN: &str = "rtl 1\nfunction @f(%a:i32) -> i32 {\n  return (ad %a, 1)\n}\n";

pub fn loophoist(arguments: &[&str]) -> Command {
    let command = Command::new(env!("CARGO_BIN_EXE_loophoist"));
    command.args(arguments).env_remove("RUST_LOG").env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE")
}

pub fn stdout_of(arguments: &[&str]) -> String {
    String::from_utf8(loophoist(arguments).assert().success().get_output().stdout.clone()).unwrap()
}

fn stderr_of(command: Command, status: i32) -> String {
    String::from_utf8(command.assert().code(status).get_output().stderr.clone()).unwrap()
}

#[test]
fn help_has_examples() {
    for arguments in [&["--help"][..], &["compile", "--help"], &["opt", "--help"], &["run", "--help"]] {
        assert!(stdout_of(arguments).contains("Examples:\n  loophoist "), "{arguments:?}");
    }
}

#[test]
fn a_mistyped_name_is_wrong_usage_and_gets_a_suggestion() {
    for (arguments, meant) in [
        (&["compil"][..], "compile"),
        (&["opt", EXAMPLE, "--stat"], "--stats"),
        (&["opt", EXAMPLE, "--passes", "dce,lcim"], "`licm`"),
        (&["opt", EXAMPLE, "--disable", "unrol"], "`unroll`"),
        (&["opt", EXAMPLE, "--print-after", "copyprop"], "`copy-prop`"),
        (&["opt", EXAMPLE, "--set", "licm.polcy=all"], "`licm.policy`"),
        (&["opt", EXAMPLE, "--set", "licm.policy=al"], "greedy"),
        (&["opt", EXAMPLE, "-t", "x86-64"], "`x86_64`"),
    ] {
        let message = stderr_of(loophoist(arguments), 2);
        assert!(message.contains(meant), "{message}");
    }
}

#[test]
fn an_error_shows_its_place() {
    loophoist(&["opt", "-"]).stdin(BROKEN).assert().code(1).stdout_eq("").stderr_eq(str![[r#"
error: expected an operation, found `ad`
 --> <stdin>:3:11
  |
3 |   return (ad %a, 1)
  |           ^^
  |
  = help: did you mean `add`?

"#]]);
}

#[test]
fn odd_input_is_refused_with_its_cause() {
    for (input, cause) in [
        (&b""[..], "empty"),
        (b"BC\xc0\xde", "bitcode"),
        (b"#include <stdio.h>\n", "C source"),
        (b"rtl 1\n\xff", "not UTF-8"),
        (b"rtl 1\ntarget \"../x.toml\"\n", "unknown target"),
    ] {
        let message = stderr_of(loophoist(&["opt", "-"]).stdin(input), 1);
        assert!(message.contains(cause), "{message}");
    }
    assert!(stderr_of(loophoist(&["opt", "missing.ll"]), 1).contains("cannot read `missing.ll`"));
    assert!(stderr_of(loophoist(&["compile", EXAMPLE, "-t", "riscv64"]), 1).contains("made for `x86_64`"));
    assert!(!stderr_of(loophoist(&["opt", "-"]).stdin("rtl 1\n\x1b[2J"), 1).contains('\x1b'));
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let is_coloured = |command: Command| stderr_of(command.stdin(BROKEN), 1).contains('\x1b');
    assert!(!is_coloured(loophoist(&["opt", "-"])));
    assert!(is_coloured(loophoist(&["opt", "-"]).env("CLICOLOR_FORCE", "1")));
    assert!(!is_coloured(loophoist(&["opt", "-"]).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")));
}

#[test]
fn a_closed_pipe_is_quiet() {
    for arguments in [&["opt", EXAMPLE][..], &["run", EXAMPLE], &["passes"], &["completions", "zsh"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_loophoist"));
        let output =
            command.args(arguments).env_remove("RUST_LOG").stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8_lossy(&output.stderr)),
            (Some(0), "".into()),
            "{arguments:?}"
        );
    }
}

#[test]
fn there_are_completions() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(stdout_of(&["completions", shell]).contains("verify-each"), "{shell}");
    }
}

#[test]
fn a_failed_run_keeps_the_output_file() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    fs::write(&out, "precious").unwrap();
    for subcommand in ["opt", "compile"] {
        loophoist(&[subcommand, "-", "-o"]).arg(&out).stdin(BROKEN).assert().code(1);
    }
    assert_eq!(fs::read_to_string(&out).unwrap(), "precious");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn output_goes_through_links_and_to_devices() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (link, file) = (folder.path().join("link"), folder.path().join("file"));
    symlink("file", &link).unwrap();
    let write_to_link = || loophoist(&["opt", "-O0", EXAMPLE, "-o"]).arg(&link).assert().success();
    write_to_link();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    write_to_link();
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().starts_with("rtl 1"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(stdout_of(&["opt", "-O0", EXAMPLE, "-o", "/dev/null"]), "");
}

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    for subcommand in ["opt", "compile"] {
        let with = |jobs| stdout_of(&[subcommand, EXAMPLE, "-j", jobs]);
        assert!(with("1") == with("3") && with("1") == with("0"), "{subcommand}");
    }
}

#[test]
fn the_example_gets_cheaper_and_optimised_rtl_reads_back() {
    const PRINTED: &str = "mean brightness 101.432\n";
    let run = loophoist(&["run", "--cost", EXAMPLE]).assert().success().stdout_eq(PRINTED);
    let table = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    let costs: Vec<u64> =
        table.lines().last().unwrap().split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(costs[..], [before, after] if after * 2 < before), "{table}");
    loophoist(&["run", "-O0", "-"]).stdin(stdout_of(&["opt", EXAMPLE])).assert().success().stdout_eq(PRINTED);
}

#[test]
fn run_passes_on_arguments_status_and_errors() {
    let program = "rtl 1\nfunction @main(%argc:i32, %argv:i64) -> i32 {\n  call @puts(load.i64 [%argv + 8])\n  return sdiv 14, (sub %argc, 2)\n}";
    loophoist(&["run", "-", "--", "-x", "b", "c"]).stdin(program).assert().code(7).stdout_eq("-x\n");
    let message = stderr_of(loophoist(&["run", "-O0", "-", "--", "a"]).stdin(program), 1);
    assert!(message.contains("division by zero") && message.contains("line 4"), "{message}");
}

#[test]
fn reports_go_to_standard_error() {
    let command = loophoist(&["opt", EXAMPLE, "--stats", "--time-passes", "--print-after", "licm"]);
    let output = command.env("RUST_LOG", "loophoist=debug").assert().success().get_output().clone();
    assert_eq!(String::from_utf8_lossy(&output.stdout), stdout_of(&["opt", EXAMPLE]));
    let reports = String::from_utf8_lossy(&output.stderr);
    for part in ["; after licm\nfunction @blur", "  licm: ", "ms  all passes", "loophoist::passes::licm"] {
        assert!(reports.contains(part), "{part}");
    }
}

#[test]
fn a_limit_of_the_interpreter_gives_its_number() {
    let message = stderr_of(loophoist(&["run", EXAMPLE, "--fuel", "123"]), 1);
    assert!(message.contains("the limit is 123 instructions; `--fuel` changes it"), "{message}");
}

#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused_before_it_takes_memory() {
    let folder = tempfile::tempdir().unwrap();
    let [large, many, one] = ["large.ll", "many.rtl", "one.rtl"].map(|name| folder.path().join(name));
    fs::File::create(&large).unwrap().set_len((1 << 30) + 1).unwrap();
    let zeros = |count| (0..count).map(|n| format!("data @g{n} = [zero 600000000, i8 1]\n")).collect::<String>();
    fs::write(&many, format!("rtl 1\n{}", zeros(2))).unwrap();
    fs::write(&one, format!("rtl 1\n{}", zeros(1))).unwrap();
    for (path, cause) in [
        (large, "the file is over the limit of 1024 MiB"),
        (many, "zeros are over the limit of 1024 MiB"),
        (one, "no memory for 600000000 zeros"),
    ] {
        let capped = ["-c", "ulimit -d 400000 && exec \"$0\" opt \"$1\"", env!("CARGO_BIN_EXE_loophoist")];
        let message = stderr_of(Command::new("sh").args(capped).arg(path), 1);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn carriage_returns_end_lines_in_errors_and_in_file_tests() {
    let shown = |text: String| stderr_of(loophoist(&["opt", "-"]).stdin(text), 1);
    assert_eq!(shown(BROKEN.replace('\n', "\r")), shown(BROKEN.into()));

    let folder = tempfile::tempdir().unwrap();
    let test = folder.path().join("wrong.rtl");
    fs::write(&test, "rtl 1\r; run: @f() = 2\rfunction @f() -> i32 {\r  return 1\r}\r").unwrap();
    let message = stderr_of(loophoist(&["test"]).arg(&test), 1);
    assert!(message.contains("wrong.rtl:2"), "{message}");
}

#[test]
fn a_failing_case_is_saved_in_a_new_folder() {
    let folder = tempfile::tempdir().unwrap();
    let [target, found] = ["no-branch.toml", "new/found"].map(|name| folder.path().join(name));
    let toy = fs::read_to_string("examples/toy.toml").unwrap();
    fs::write(&target, toy.lines().filter(|line| !line.contains("branch(")).collect::<Vec<_>>().join("\n")).unwrap();
    let fuzz = loophoist(&["fuzz", "--cases", "1", "--passes", "select", "-t"]).arg(&target).arg("-o").arg(&found);
    assert!(stderr_of(fuzz, 1).contains("no pattern for `branch("));
    assert!(fs::read_to_string(found.join("fuzz-toy-1-0.rtl")).unwrap().contains("; passes: select"));
}

#[test]
fn a_target_is_shown_with_all_that_it_lacks() {
    let shown = stdout_of(&["targets", "examples/toy.toml"]);
    assert!(
        shown.ends_with("lacks     far_tls.i32\nlacks     goto\nlacks     near_tls.i32\nlacks     table\n"),
        "{shown}"
    );
}
