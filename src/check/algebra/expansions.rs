//! The cases for `expand`, and for the expansions in `select`.

use super::shape::variable;
use super::{Area, Checker, Shape, builtin, variant_of_tiny};
use crate::passes::machine::select;
use crate::passes::scalar::expand;
use crate::rtl::{Cond, Expr, Mode, Op};

fn check_all(checker: &mut Checker<'_>, template: &str, modes: [Mode; 2], most_constants: usize) {
    Shape::parse(template, modes).iter().for_each(|shape| checker.check(shape, most_constants));
}

#[test]
fn every_division_and_product_by_a_constant_is_right() {
    // This machine divides a byte as real ones do a whole register, so those sequences are checked exhaustively too.
    let bytes = [
        ("wide = \"i32 i64\"", "wide = \"i8 i32 i64\""),
        ("mul.wide", "mul.i8"),
        (">.i64(a:r, b:r)", ">.i8(a:r, b:r)"),
    ];
    let targets = [builtin("x86_64"), builtin("riscv64"), builtin("i386"), builtin("tiny"), variant_of_tiny(&bytes)];
    let mut checker = Checker::of_pass(expand::PASS, &targets);
    for &mode in Mode::INTEGERS {
        check_all(&mut checker, "{sdiv udiv srem urem mul} %x, %c", [mode; 2], 256);
        check_all(&mut checker, "xor ({srem urem} %x, %y), ({sdiv udiv} %x, %y)", [mode; 2], 1);
    }
    check_all(&mut checker, "zext.W %x", [Mode::I32, Mode::I64], 1);
    checker.finish(Area::Expand);
}

#[test]
fn every_expansion_of_select_is_right() {
    let no_divider = variant_of_tiny(&[("[\"udiv.wide(a:r, b:r)\", 80, 4],", "")]);
    let mut targets = ["x86_64", "aarch64", "riscv64", "i386", "tiny"].map(builtin).to_vec();
    let short_words = [("[\"<product>.i64(a:r, b:r)\", 16, 4],", ""), ("i32 i64", "i32"), ("i64", "i32")];
    targets.extend([no_divider, variant_of_tiny(&short_words)]);
    let mut checker = Checker::of_pass(select::PASS, &targets);
    let scalars = [Mode::I8, Mode::I16, Mode::I32, Mode::I64, Mode::F32, Mode::F64];
    for operation in Shape::operations(&scalars) {
        let gives_truth = matches!(operation.op, Op::Cmp(_)) || operation.op.tests_overflow();
        // Other modes of a truth value differ by one conversion, whatever is tested.
        if operation.op == Op::Freeze || gives_truth && operation.mode != Mode::I32 && operation.op != Op::Cmp(Cond::Lt)
        {
            continue;
        }
        checker.check(&Shape::of_operation(&operation, None), 1);
        if operation.operands.len() == 2 {
            checker.check(&Shape::of_operation(&operation, Some(0)), 1);
            checker.check(&Shape::of_operation(&operation, Some(1)), 4);
        }
    }
    for mode in [Mode::I8, Mode::I32, Mode::I64] {
        check_all(&mut checker, "{udiv rotl saddo ssubo} %x, %c", [mode; 2], 256);
        check_all(&mut checker, "sub 0, %x", [mode; 2], 1);
        check_all(&mut checker, "mul %x, {1 8 -128}", [mode; 2], 1);
        check_all(&mut checker, "{sdiv srem udiv} %x, %y precise", [mode; 2], 1);
    }
    for template in [
        "select ({and or} (lt %x, %y), (ltu %y, %z)), %x, %z",
        "select (select (lt %x, %y), (ltu %y, %z), 0), %x, %z",
        "select (select (lt %x, %y), 1, (ltu %y, %z)), %x, %z",
        "xor (select ({lt ge gtu leu} %x, %y), 1:N, 2), ({smin smax umin umax} %y, %x)",
    ] {
        check_all(&mut checker, template, [Mode::I32; 2], 1);
    }
    check_all(&mut checker, "{fmin fmax} %x, %c", [Mode::F32; 2], 100);
    for &cond in Cond::ALL {
        let shape = Shape::build(|func| {
            let operands =
                ["x", "y"].map(|name| variable(func, if cond.is_float() { Mode::F64 } else { Mode::I32 }, name));
            let flags = func.intern(Expr::new(Op::Compare, Mode::Flags, &operands));
            func.convert(Op::Test(cond), Mode::I32, flags)
        });
        checker.check(&shape, 1);
    }
    checker.finish(Area::Select);
}
