//! What the x86-64 backend makes of small functions. regalloc2's checker proves each allocation.

use loophoist::backend::{self, BackendOptions};
use loophoist::pipeline::{self, Options};
use loophoist::rtl;
use loophoist::target::Target;

/// The instructions and labels of a module whose functions may call `@g`. No pass but `select` changes them.
fn compiled(functions: &str) -> Vec<String> {
    let mut module = rtl::parse(&format!("rtl 1\ndeclare @g\n{functions}")).unwrap();
    let target = Target::builtin("x86_64").unwrap();
    let mut options = Options::default();
    (options.select, options.simd, options.level) = (true, true, pipeline::Level::O0);
    pipeline::optimise(&mut module, &target, &options).unwrap();
    let mut options = BackendOptions::default();
    options.check_allocation = true;
    let text = backend::compile(&module, &target, &options).unwrap();
    text.lines().filter(|line| !line.starts_with("\t.")).map(|line| line.trim().to_owned()).collect()
}

fn count(lines: &[String], text: &str) -> usize {
    lines.iter().filter(|line| line.contains(text)).count()
}

/// The lines from the first label that a later branch leads to, up to that branch.
fn first_loop(lines: &[String]) -> &[String] {
    let from = |(top, line): (usize, &String)| {
        let label = line.strip_suffix(':').filter(|label| label.starts_with(".L"))?;
        Some(&lines[top..][..lines[top..].iter().position(|line| line.ends_with(label))?])
    };
    lines.iter().enumerate().find_map(from).unwrap()
}

fn each(variables: usize, line: impl Fn(usize) -> String) -> String {
    (0..variables).map(|index| line(index) + "\n").collect()
}

/// `middle` comes between the loads of some variables and their stores.
fn with_variables(variables: usize, middle: &str) -> String {
    let loads = each(variables, |index| format!("%v{index} = load.i64 [%p + {}]", 8 * index));
    let stores = each(variables, |index| format!("store.i64 [%p + {}], %v{index}", 8 * index));
    format!("function @f(%p:i64, %n:i64) {{\n{loads}{middle}\n{stores}return\n}}\n")
}

#[test]
fn a_rare_call_costs_the_hot_path_no_spill_or_copy() {
    let steps = each(10, |index| format!("%v{index} = xor %v{index}, %n"));
    let middle = format!(
        "jump head\nhead:\n{steps}branch (eq %v0, 77), rare, next weights(1, 1000)\nrare:\ncall @g()\njump next\n\
         next:\n%n = sub %n, 1\nbranch %n, head, done\ndone:"
    );
    let lines = compiled(&with_variables(10, &middle));
    let body = first_loop(&lines);
    assert_eq!((count(body, "xor"), count(body, "mov"), count(body, "(%rsp)")), (10, 0, 0), "{lines:#?}");
}

#[test]
fn values_that_a_loop_does_not_read_make_way_for_its_own() {
    let steps = each(10, |index| format!("%v{index} = xor %v{index}, %n"));
    let middle = format!("jump head\nhead:\n{steps}%n = sub %n, 1\nbranch %n, head, done\ndone:");
    let lines = compiled(&with_variables(30, &middle));
    let body = first_loop(&lines);
    assert_eq!((count(body, "xor"), count(body, "mov"), count(body, "(%rsp)")), (10, 0, 0), "{lines:#?}");
}

/// Cycles of moves run through registers and slots alike. With the most variables, regalloc2 takes over.
#[test]
fn variables_may_take_each_others_places() {
    for variables in [2, 13, 14, 40, 300] {
        let shifts = each(variables - 1, |index| format!("%v{index} = %v{}", index + 1));
        let middle = format!(
            "jump head\nhead:\n%first = %v0\n{shifts}%v{} = %first\n%n = sub %n, 1\nbranch %n, head, done\ndone:",
            variables - 1
        );
        let lines = compiled(&with_variables(variables, &middle));
        assert_eq!(count(&lines, "(%rsp)") > 0, variables > 2, "{lines:#?}");
    }
}

#[test]
fn equal_tails_are_shared_unless_they_may_trap() {
    for (mark, stores) in [("", 1), (" precise", 2)] {
        let arm =
            |name: &str, at: u32| format!("{name}:\nstore.i64 [%p + {at}], %n\nstore.i64 [%p], 77{mark}\njump join\n");
        let (first, second) = (arm("first", 8), arm("second", 16));
        let lines = compiled(&with_variables(6, &format!("branch %n, first, second\n{first}{second}join:")));
        assert_eq!(count(&lines, "$77"), stores, "{lines:#?}");
    }
}

#[test]
fn a_call_before_a_shared_return_is_a_jump_only_if_its_result_is_returned() {
    for (result, jumps) in [("%called", 1), ("%x", 0)] {
        let lines = compiled(&format!(
            "function @f(%x:i64) -> i64 {{\n%r:i64 = 0\nbranch %x, slow, done\n\
             slow:\n%called:i64 = call @g(%x)\n%r = {result}\njump done\ndone:\nreturn %r\n}}\n"
        ));
        assert_eq!((count(&lines, "jmp g"), count(&lines, "call g")), (jumps, 1 - jumps), "{lines:#?}");
    }
}

#[test]
fn one_multiplication_gives_both_halves() {
    for (attributes, mnemonic) in [("", "mulq"), ("features \"+bmi,+bmi2,+lzcnt\"", "mulx")] {
        let lines = compiled(&format!(
            "function @f(%x:i64, %y:i64) -> i64 {attributes} {{\n\
             %low = mul %x, %y\n%high = umulh %y, %x\nreturn sub %low, %high\n}}\n"
        ));
        assert_eq!((count(&lines, "mul"), count(&lines, mnemonic)), (1, 1), "{lines:#?}");
    }
}

#[test]
fn bit_instructions_need_all_their_features_and_bring_no_others() {
    for (features, shifts) in [("+bmi,+bmi2,+lzcnt", 1), ("+bmi,+lzcnt", 0), ("+sse2", 0)] {
        let lines = compiled(&format!(
            "function @f(%x:i64, %n:i64) -> i64 features \"{features}\" {{\nreturn popcount (shl %x, %n)\n}}\n"
        ));
        assert_eq!((count(&lines, "shlx"), count(&lines, "popcnt")), (shifts, 0), "{lines:#?}");
    }
}
