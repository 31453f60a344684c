//! What `explain` says of where the time goes: shares, spills and inlined calls.

use loophoist::interp::{self, Stop};
use loophoist::pipeline::Options;
use loophoist::report::{Explanation, RunError};
use loophoist::rtl;
use loophoist::target::Target;

/// The nest looks far hotter than it is. `chase` makes 5,000 trips for each argument, and is inlined into `main`.
const PROGRAM: &str = r#"rtl 1
data @cell = [i32 1]
function @chase(%n:i32) -> i32 always_inline entry_count 2 file "a.c" {
  %x = 1 at 2:1
  jump head at 2:1
head:
  %x = xor (mul %x, 31), (load.i32 [@cell] {volatile}) at 4:1 subject "x * 31 ^ cell"
  %n = sub %n, 1 at 3:1
  branch (gt %n, 0), head, exit weights(4999, 1) at 3:1
exit:
  return %x at 5:1
}
function @nest(%n:i32) no_inline entry_count 0 file "a.c" {
  %i = 0
  jump outer
outer:
  %j = 0
  jump inner
inner:
  store.i32 [@cell] {volatile}, %j at 12:1
  %j = add %j, 1 at 11:1
  branch (lt %j, %n), inner, next at 11:1
next:
  %i = add %i, 1 at 10:1
  branch (lt %i, %n), outer, exit at 10:1
exit:
  return
}
function @main(%count:i32) -> i32 entry_count 1 file "a.c" {
  %x:i32 = call @chase((mul %count, 5000)) at 20:3
  store.i32 [@cell] {volatile}, %x at 20:1
  branch (gt %count, 9), rare, exit at 21:3
rare:
  call @nest(%count) at 22:3
  jump exit
exit:
  return (udiv %x, (sub 3, %count))
}
"#;

fn options() -> Options {
    let mut options = Options::default();
    options.select = true;
    options.disable("unroll").unwrap();
    options
}

fn x86_64() -> Target {
    Target::builtin("x86_64").unwrap()
}

fn without_profile() -> rtl::Module {
    let mut module = rtl::parse(&PROGRAM.replace(" weights(4999, 1)", "")).unwrap();
    module.functions.iter_mut().for_each(|func| func.entry_count = None);
    module
}

fn run(arguments: &[&str], fuel: u64) -> Result<Explanation, RunError> {
    let mut limits = interp::Options::default();
    limits.fuel = fuel;
    Explanation::of_run(without_profile(), &x86_64(), &options(), arguments, limits)
}

fn headings(explanation: &Explanation) -> Vec<String> {
    explanation.to_string().lines().filter(|line| line.contains(": loop in ")).map(str::to_owned).collect()
}

/// A figure in the note with this code about the loop at a line of a function.
fn figure(explanation: &Explanation, code: &str, (function, line): (&str, u32), name: &str) -> f64 {
    let mut notes = explanation.remarks().into_iter().filter(|note| note.code == code && note.function == function);
    let note = notes.find(|note| note.site.as_ref().unwrap().origin.line == line).unwrap();
    note.figures.iter().find(|figure| figure.0 == name).unwrap().1
}

#[test]
fn an_estimate_is_called_one() {
    let explanation = Explanation::new(without_profile(), &x86_64(), &options()).unwrap();
    assert!(explanation.to_string().starts_with("Shares are estimates"), "{explanation}");
    assert!(headings(&explanation)[0].starts_with("a.c:11: loop in `nest`, depth 2, an estimated"), "{explanation}");
    assert!(figure(&explanation, "estimated-share", ("nest", 11), "share") > 0.4);
}

#[test]
fn a_profile_ranks_loops_and_follows_inlined_calls() {
    let explanation = Explanation::new(rtl::parse(PROGRAM).unwrap(), &x86_64(), &options()).unwrap();
    assert!(headings(&explanation)[0].ends_with("of the cost, by the profile"), "{explanation}");
    let share = |place| figure(&explanation, "profiled-share", place, "share");
    // One of the two calls of `chase` is that in `main`, so the other is left for its own body.
    for place in [("main", 3), ("chase", 3)] {
        assert!((0.4..0.6).contains(&share(place)), "{explanation}");
    }
    assert_eq!(share(("nest", 11)), 0.0);
}

#[cfg(feature = "llvm")]
#[test]
fn entry_counts_are_imported() {
    let count = |number: &str| {
        let text =
            format!("define void @f() !prof !0 {{\n ret void\n}}\n!0 = !{{!\"function_entry_count\", i64 {number}}}\n");
        loophoist::llvm::import(&text).unwrap().functions[0].entry_count
    };
    assert_eq!([count("5000000000"), count("0"), count("-1")], [Some(5_000_000_000), Some(0), None]);
}

#[test]
fn a_run_counts_trips() {
    let explanation = run(&["program", "argument"], 1_000_000).unwrap();
    let headings = headings(&explanation);
    assert!(
        headings[0].starts_with("a.c:3: loop in `main`") && headings[0].ends_with("in 10000 trips"),
        "{explanation}"
    );
    assert!(
        headings.len() == 4 && headings[1..].iter().all(|line| line.ends_with("not reached in the run")),
        "{explanation}"
    );
    assert!(figure(&explanation, "counted-share", ("main", 3), "share") > 0.99);
}

#[test]
fn a_run_that_ends_early_says_so() {
    let explanation = run(&["program"], 1000).unwrap();
    assert!(explanation.to_string().contains("an unfinished run"), "{explanation}");
    assert!((100.0..500.0).contains(&figure(&explanation, "counted-share", ("main", 3), "trips")));
    assert!(matches!(run(&["divides", "by", "zero"], 1_000_000), Err(RunError::Stopped(Stop::Error(_)))));
}

#[test]
fn an_inlined_loop_names_its_call_in_every_form() {
    let explanation = run(&["program"], 1_000_000).unwrap();
    assert!(explanation.to_string().contains("\n  Inlined from `chase`, called at a.c:20\n"), "{explanation}");
    #[cfg(feature = "report")]
    {
        let records = loophoist::report::json_lines(&explanation.remarks(), explanation.globals());
        assert!(records.contains(r#""inlined":[{"callee":"chase","column":3,"file":"a.c","line":20}]"#), "{records}");
        let page = explanation.html("a");
        assert!(page.contains("Inlined from <code>chase</code>, called at a.c:20") && page.contains("in 5000 trips"));
    }
}

#[test]
fn inlined_calls_and_entry_counts_survive_text() {
    let mut module = rtl::parse(PROGRAM).unwrap();
    loophoist::pipeline::optimise(&mut module, &x86_64(), &Options::default()).unwrap();
    let text = module.to_string();
    assert!(text.contains(r#"at 3:1 inlined("chase" at 20:3)"#) && text.contains("entry_count 2"), "{text}");
    assert_eq!(rtl::parse(&text).unwrap().to_string(), text);
}

/// One loop that carries so many variables, each of which needs the one before it.
#[cfg(feature = "backend")]
fn crowded(variables: usize) -> rtl::Module {
    let each = |line: &dyn Fn(usize) -> String| (1..=variables).map(line).collect::<String>();
    let starts = each(&|index| format!("%v{index} = load.i64 [%p + {}]\n", 8 * index));
    let steps = each(&|index| format!("%v{index} = mul %v{index}, %v{}\n", index - 1));
    let text = format!(
        "rtl 1\nfunction @f(%p:i64) -> i64 {{\n{starts}jump head\nhead:\n%v0 = load.i64 [%p] {{volatile}}\n{steps}\
         branch (ne %v{variables}, 0), head, exit at 7:1\nexit:\nreturn %v1\n}}\n"
    );
    rtl::parse(&text).unwrap()
}

#[cfg(feature = "backend")]
#[test]
fn spills_are_those_of_the_assembly() {
    let (target, options) = (Target::builtin("riscv64").unwrap(), options());
    for (variables, spills) in [(4, false), (40, true)] {
        let mut module = crowded(variables);
        let explanation = Explanation::new(module.clone(), &target, &options).unwrap();
        loophoist::pipeline::optimise(&mut module, &target, &options).unwrap();
        let assembly = loophoist::backend::compile(&module, &target, &Default::default()).unwrap();
        // The loop runs from the only label that a later line jumps to.
        let lines: Vec<&str> = assembly.lines().map(str::trim).collect();
        let back_edge = |(top, line): (usize, &&str)| {
            let label = line.strip_suffix(':').filter(|label| label.starts_with(".L"))?;
            Some(&lines[top..][..lines[top..].iter().position(|line| line.ends_with(label))?])
        };
        let body = lines.iter().enumerate().find_map(back_edge).expect(&assembly);
        for (name, opcode) in [("reloads", "ld "), ("spills", "sd ")] {
            let written = body.iter().filter(|line| line.starts_with(opcode) && line.ends_with("(sp)")).count();
            let told = figure(&explanation, "moves", ("f", 7), name);
            // A move on the back edge misses the last trip.
            assert!((0.9 * written as f64..=written as f64 + 0.01).contains(&told), "{told} {name} in\n{assembly}");
            assert_eq!(written > 0, spills);
        }
        let text = explanation.to_string();
        assert_eq!(text.contains("Kept on the stack\n    allocate: `v"), spills, "{text}");
        #[cfg(feature = "report")]
        assert_eq!(explanation.html("a").contains("Kept on the stack"), spills);
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_runs_main_with_its_arguments() {
    let explain = |arguments: &[&str], text: &str| {
        let command = crate::cli::loophoist(&[&["explain", "-", "--disable", "unroll"], arguments].concat());
        let output = command.stdin(text.to_owned()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for (arguments, text, status, words) in [
        (&["--run", "--", "one"][..], PROGRAM, 0, "in 10000 trips"),
        (&["--run", "--fuel", "500"], PROGRAM, 0, "unfinished"),
        (&["--run", "--", "by", "zero"], PROGRAM, 1, "division"),
        (&["--run"], &PROGRAM.replace("@main", "@start"), 1, "needs a `main`"),
        (&["--fuel", "500"], PROGRAM, 2, "--run"),
    ] {
        let (code, message) = explain(arguments, text);
        assert!(code == status && message.contains(words), "{arguments:?} gives {code}: {message}");
    }
}
