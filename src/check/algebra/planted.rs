//! Wrong rules, to show that the checks can fail.

use super::{Area, Checker, Shape, builtin};
use crate::passes::scalar::fold;
use crate::rtl::Mode;

/// What the checker says of a rule that rewrites one shape as another. Both must read their variables in one order.
fn verdict(from: &str, to: &str, mode: Mode) -> String {
    let [from, to] = [from, to].map(|template| Shape::parse(template, [mode; 2]).remove(0));
    let mut checker = Checker::new().with(|func, _| *func = to.case(&[], 0));
    checker.check(&from, 1);
    checker.faults.concat()
}

#[test]
fn wrong_rules_are_caught() {
    for (from, to, mode, symptom) in [
        ("sdiv %x, 4", "ashr %x, 2", Mode::I8, "and not"),
        // These are wrong for a single input.
        ("lt (neg %x), 0", "gt %x, 0", Mode::I8, "on [Some(80)]"),
        ("ltu %x, (add %x, 1)", "leu %x, -1", Mode::I64, "on [Some(ffffffffffffffff)]"),
        // These give the right bits, but add poison or an error.
        ("add (add.nsw %x, 100), 100", "add.nsw %x, -56", Mode::I8, "is poison"),
        ("select (ne %x, 0), %y, 0", "and (neg (ne.N %x, 0)), %y", Mode::I8, "None] element 0 is poison"),
        ("neg %x", "sdiv %x, -1", Mode::I8, "an error is added"),
        ("sdiv %x, %y precise", "trunc.N (sdiv (sext.i32 %x), (sext.i32 %y))", Mode::I8, "a trap is lost"),
        ("fadd %x, 0.0", "fmul %x, 1.0", Mode::F32, "is 0x80000000 and not 0x0"),
        ("blend %m, %x, %y", "or (and %m, %x), (and (not %m), %y)", Mode::I32X4, "is poison"),
        ("uavg %x, %y", "lshr (add (add %x, %y), 1), 1", Mode::I8X16, "and not"),
    ] {
        let verdict = verdict(from, to, mode);
        assert!(verdict.contains(symptom), "`{from}` as `{to}`: {verdict}");
    }
    assert_eq!(verdict("udiv %x, 4", "lshr %x, 2", Mode::I8), "");
    assert_eq!(verdict("fadd.nsz %x, 0.0", "fmul %x, 1.0", Mode::F32), "");
}

#[test]
#[should_panic(expected = "no case applies the rules")]
fn a_rule_that_no_case_applies_fails_the_test() {
    let targets = [builtin("x86_64")];
    let mut checker = Checker::of_pass(fold::PASS, &targets);
    checker.check(&Shape::parse("add %x, %c", [Mode::I8; 2])[0], 256);
    assert!(checker.checked.contains("x + 0"));
    checker.finish(Area::Fold);
}
