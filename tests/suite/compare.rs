//! What the comparison of two modules finds, what it allows, and the commands built on it.

use loophoist::check::{Case, CheckOptions, Comparison, Symptom, check_passes, compare, reduce};
use loophoist::passes::{Changed, Context, Pass};
use loophoist::pipeline::{Options, find_pass};
use loophoist::rtl::{self, ExprId, Function, Module, Op};

use crate::random::target;

fn module(body: &str) -> Module {
    let head = "rtl 1\ndata @g size 8 align 4\nfunction @f(%a:i32, %b:i32, %p:i64, %q:i64, %x:f64) -> i32 {\nentry:";
    rtl::parse(&format!("{head}\n{}\n}}", body.replace("; ", "\n"))).unwrap_or_else(|error| panic!("{body}: {error}"))
}

fn compared(before: &str, after: &str) -> Comparison {
    let mut options = CheckOptions::default();
    options.runs = 60;
    compare(&module(before), &module(after), target("tiny"), &options)
}

#[test]
fn a_run_that_never_ends_may_end_only_if_its_loop_must_progress() {
    let spinning = "jump spin; spin:; branch (eq (and %a, 1), 1), spin, done; done:; return 0";
    let difference = compared(spinning, "return 0").difference.unwrap();
    assert_eq!(difference.what, "before, it never ends; after, it returns");
    assert!(compared(spinning, spinning).passed());
    assert!(compared(&spinning.replace("spin:", "spin: must_progress"), "return 0").passed());
}

#[test]
fn each_kind_of_difference_is_found() {
    let guarded = "branch %b, yes, no; yes:; return (udiv %a, %b); no:; return 0";
    for (before, after, what) in [
        ("return (sub %a, %b)", "return (sub %b, %a)", "it returns"),
        ("return (sub %a, %b)", "return (sub.nuw %a, %b)", "it returns poison"),
        (guarded, &format!("%early = udiv %a, %b; {guarded}"), "division by zero"),
        ("store.i32 [@g + 4], %a; return 0", "return 0", "at @g+4"),
        (
            "store.i32 [%p], 1; store.i32 [%q], 2; return 0",
            "store.i32 [%q], 2; store.i32 [%p], 1; return 0",
            "at buffer0+0",
        ),
        ("%r = load.i64 [%p]; store.i32 [%r + 8], 77; return 0", "return 0", "at buffer1+8 ends as 77"),
        ("%v = load.i32 [%p] {volatile}; return 0", "return 0", "effect 1 is a volatile load"),
        ("call @one(); call @two(); return 0", "call @two(); call @one(); return 0", "effect 1 is `one()`"),
        ("%v = load.i32 [@g]; call @any(%a); return %v", "call @any(%a); return load.i32 [@g]", "it returns"),
        ("%c:i32 = call @putchar(65:i32); return 0", "%c:i32 = call @putchar(66:i32); return 0", "output is \"A\""),
        (
            "store.i32 [@g], 77; %v = udiv %a, %b precise; return 0",
            "%v = udiv %a, %b precise; store.i32 [@g], 77; return 0",
            "@g+0",
        ),
        ("return 0", "jump again; again:; jump again", "it does not end"),
        ("store.f64 [%p], (fmul %x, 0.0); return 0", "store.f64 [%p], 0.0; return 0", "at buffer0+4"),
        ("store.i32 [%p], 1; return load.i32 [%q]", "store.i32 [%p], 1; return load.i32 [%q] {read_only}", "read-only"),
        (
            "%v = freeze (shl %a, 40); return (sub %v, %v)",
            "%w = shl %a, 40; return (sub (freeze %w), (freeze %w))",
            "it returns",
        ),
    ] {
        let found = compared(before, after).difference.map(|difference| difference.to_string());
        assert!(found.as_ref().is_some_and(|found| found.contains(what)), "{before}: {found:?}");
    }
}

#[test]
fn refinements_are_allowed() {
    for (before, after) in [
        ("return (add.nsw %a, 2147483647)", "return (add %a, 2147483647)"),
        ("%unused = udiv %a, %b; return 0", "return 0"),
        ("store.i32 [%p], (shl %a, 40); return 0", "store.i32 [%p], 5; return 0"),
        ("store.f64 [%p], (fmul %x, -1.0); return 0", "store.f64 [%p], (fneg %x); return 0"),
        ("branch %a, yes, no; yes:; %v:i32 = 7; jump no; no:; return %v", "return 7"),
        ("%v = load.i32 [%p] {read_only}; store.i32 [%q], 1; return %v", "store.i32 [%q], 1; return load.i32 [%p]"),
    ] {
        let comparison = compared(before, after);
        assert!(comparison.passed(), "{before}: {comparison:?}");
    }
}

#[test]
fn no_conclusive_run_is_no_pass() {
    let comparison = compared("unreachable", "return 1");
    assert!(!comparison.passed() && comparison.difference.is_none());
    assert_eq!((comparison.runs, comparison.obstacle.as_deref()), (60, Some("unreachable code is reached in `f`")));
}

fn subtract_backwards(func: &mut Function, _: &mut Context<'_>) -> Changed {
    let insts: Vec<_> = func.all_insts().map(|(_, inst)| inst).collect();
    let swap = &mut |func: &mut Function, node: ExprId| match *func[node].operands() {
        [left, right] if func[node].op == Op::Sub => func.binary(Op::Sub, right, left),
        _ => node,
    };
    let changed = insts.into_iter().filter(|&inst| func.map_inst_trees(inst, |func, tree| func.rewrite(tree, swap)));
    Changed::Instructions.when(changed.count() > 0)
}

const BACKWARDS: Pass = Pass::new("backwards", "swaps the operands of subtractions", subtract_backwards);

fn between_good_passes(pass: Pass) -> Options {
    let mut options = Options::default();
    options.passes = Some(vec![*find_pass("flatten").unwrap(), pass, *find_pass("copy-prop").unwrap()]);
    options
}

const PROGRAM: &str = "rtl 1
function @sum(%a:i32) -> i32 {
  return (add (mul %a, 3), 1)
}
function @difference(%a:i32) -> i32 {
  return (sub (mul %a, 3), 1)
}
function @main() -> i32 {
  %one:i32 = call @sum(4:i32)
  %two:i32 = call @difference(%one)
  return (and %two, 63)
}";

#[test]
fn the_guilty_pass_and_function_are_named() {
    let (program, mut options) = (rtl::parse(PROGRAM).unwrap(), CheckOptions::default());
    for use_main in [true, false] {
        options.use_main = use_main;
        assert!(check_passes(&program, target("tiny"), &Options::default(), &options).passed());
        let failure =
            check_passes(&program, target("tiny"), &between_good_passes(BACKWARDS), &options).failure.unwrap();
        assert_eq!((failure.pass, failure.function.as_str()), (Some("backwards"), "difference"));
    }
    let panicking = between_good_passes(Pass::new("nervous", "panics", |_, _| panic!("on purpose")));
    let failure = check_passes(&program, target("tiny"), &panicking, &options).failure.unwrap();
    assert_eq!((failure.pass, failure.symptom), (Some("nervous"), Symptom::Panic("on purpose".into())));
}

#[test]
fn a_failing_case_shrinks_to_a_few_instructions_and_one_pass() {
    let (target, options) = (target("tiny"), between_good_passes(BACKWARDS));
    let cases = (0..20).map(|number| Case::generate(1, number, target, &options));
    let failures = cases.filter_map(|case| case.check(target).failure.map(|failure| (case, failure)));
    let (case, failure) = failures.min_by_key(|(case, _)| case.module.to_string().len()).unwrap();
    let (small, failure) = case.shrink(target, &failure);
    let text = small.to_file_test("tiny", &failure);
    assert!(small.module.functions[0].inst_count() <= 12 && text.contains("; passes: backwards\n"), "{text}");
    assert!(small.check(target).failure.is_some() && rtl::parse(&text).is_ok(), "{text}");
}

#[test]
fn reduction_keeps_only_what_is_asked_for() {
    let small = reduce(&rtl::parse(PROGRAM).unwrap(), |module| module.to_string().contains("mul"));
    assert_eq!(
        (small.functions.len(), small.globals.symbols().len(), small.functions[0].inst_count()),
        (1, 1, 1),
        "{small}"
    );
}

#[cfg(all(feature = "cli", unix))]
#[test]
fn the_commands_report_and_set_their_status() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("program", PROGRAM.to_owned()),
        ("swapped", PROGRAM.replace("mul %a, 3", "mul 3, %a")),
        ("rewritten", PROGRAM.replace("mul %a, 3", "mul (urem %a, 100), 3")),
        ("wrong", PROGRAM.replace("sub", "add")),
        ("undefined", PROGRAM.replace("return", "unreachable ;")),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    for (arguments, status, words) in [
        ("check program", 0, "runs were conclusive"),
        ("check program swapped", 0, "proved for all inputs"),
        ("check program rewritten", 0, "as tested: 1 of 1 runs were conclusive"),
        ("check program wrong", 1, "before, it returns 38; after, it returns 40"),
        ("check undefined", 1, "nothing was checked: 0 of"),
        ("check program wrong --passes dce", 2, "cannot be used with"),
        ("opt program --validate", 0, "validated flatten: 3 proved, 0 tested, 0 unknown, 0 refuted"),
        ("fuzz --cases 20 -t tiny", 0, "20 cases, 20 conclusive"),
        ("fuzz --cases 0", 1, "nothing was checked"),
        ("reduce program -- grep -q sub", 0, "reduced from 5 to 1 instructions"),
        ("reduce program -- grep -q udiv", 1, "does not succeed on `program` itself"),
        ("reduce program -- ./missing", 1, "cannot run `./missing`"),
    ] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_loophoist"));
        let output = command.args(arguments.split(' ')).current_dir(folder.path()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(words), "{arguments}: {text}");
    }
}

/// A body that calls `@fail`, which does not return, if the condition holds.
fn checking(set_up: &str, condition: &str) -> String {
    format!("{set_up}; branch ({condition}), bad, good; bad:; call @fail(%a); unreachable; good:; return 0")
}

#[test]
fn a_test_that_random_inputs_never_fail_cannot_be_dropped_or_added_unseen() {
    for (set_up, condition) in [
        ("%s = add %a, %b", "lt (and (xor %s, %a), (xor %s, %b)), 0"),
        ("%w = mul (sext.i64 %a), (sext.i64 %b)", "ne %w, (sext.i64 (trunc.i32 %w))"),
        ("%t = add (mul %a, 3), 7", "eq %t, 3000007"),
        ("%t = and (eq %a, 70000), (eq %b, -90000)", "ne %t, 0"),
        ("%t = load.i32 [%p + 8]", "eq (sub %t, %a), 123456"),
        ("%t = fmul %x, 2.0", "and (fgt %t, 1.0e20), (flt %t, 1.0e21)"),
        ("branch (eq %a, 5000), inner, good; inner:; %t = %b", "eq %t, 6000"),
    ] {
        let compared = |before: &str, after: &str| {
            compare(&module(before), &module(after), target("tiny"), &CheckOptions::default())
        };
        let (with, without) = (checking(set_up, condition), checking(set_up, "eq 0:i32, 1"));
        assert!(compared(&with, &without).difference.is_some(), "dropping {condition}");
        assert!(compared(&without, &with).difference.is_some(), "adding {condition}");
        let same = compared(&with, &with);
        assert!(same.passed() && same.untested.is_empty(), "{condition}: {same:?}");
    }
}

#[test]
fn a_bound_that_is_off_by_one_is_found() {
    for (set_up, before, after) in [
        ("%t = add %a, %b", "gt %t, 100000", "ge %t, 100000"),
        ("%t = udiv %a, 1000", "gtu %t, 5000", "gtu %a, 5001000"),
        ("%t = %x", "flt %t, -7.0e10", "fle %t, -7.0e10"),
    ] {
        assert!(compared(&checking(set_up, before), &checking(set_up, after)).difference.is_some(), "{after}");
    }
}

#[test]
fn what_no_run_reached_is_listed() {
    let body = checking("%t = mul %a, %a", "eq (and %t, 3), 2");
    let untested: Vec<String> = compared(&body, &body).untested.iter().map(ToString::to_string).collect();
    assert_eq!(untested, ["`f`: no run went to `bad` from `branch (eq (and %t, 3), 2), bad, good`"]);

    let text = "rtl 1\nfunction @idle() {\nentry:\nreturn\n}\nfunction @main() -> i32 {\nentry:\n%n:i32 = 3\n\
                branch %n, yes, no\nyes:\nreturn 0\nno:\ncall @idle()\nreturn 1\n}";
    let program = rtl::parse(text).unwrap();
    let report = check_passes(&program, target("tiny"), &Options::default(), &CheckOptions::default());
    let untested: Vec<String> = report.comparison.untested.iter().map(ToString::to_string).collect();
    assert_eq!(untested, ["`idle`: no run entered it", "`main`: no run went to `no` from `branch %n, yes, no`"]);
}
