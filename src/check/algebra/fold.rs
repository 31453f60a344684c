//! The cases for `fold`. [`Shape::parse`] explains the letters.

use super::shape::alternatives;
use super::{Area, Checker, Shape, builtin, run};
use crate::interp::{self, Interpreter, Value};
use crate::passes::rule::APPLIED;
use crate::passes::scalar::fold;
use crate::rtl::{self, Mode};
use crate::target::Target;

const CONDITIONS: &str = "{eq ne lt le gt ge ltu leu gtu geu}";
const FLOAT_CONDITIONS: &str = "{feq fne flt fle fgt fge ford fueq fune fult fule fugt fuge funo}";
const BINARY: &str =
    "{add sub mul smulh umulh sdiv udiv srem urem and or xor shl lshr ashr rotl rotr smin smax umin umax}";
const UNARY: &str = "{neg not abs clz ctz popcount bswap}";

/// `and` and `or` with a constant give an operand known bits.
const INTEGERS: &[&str] = &[
    "BINARY %x, {%c %x}",
    "BINARY %c, %x",
    "UNARY (UNARY %x)",
    "UNARY %c",
    "add (add %x, %c), %d",
    "add (sub %c, %x), %d",
    "add (not %x), %c",
    "{add sub} %x, (neg %y)",
    "add (neg %y), %x",
    "{add sub} %x, ({add sub} %y, %x)",
    "{add sub} ({add sub} %y, %x), %x",
    "sub %x, ({add sub} %x, %y)",
    "sub (add %x, %y), %x",
    "sub (add %x, %c), (add %x, %d)",
    "sub %x, (add %x, %c)",
    "sub (add %x, %c), %x",
    "sub %c, (add %x, %d)",
    "sub (add %x, %y), (add %z, {%x %y})",
    "{neg abs} (sub %x, %y)",
    "{mul shl} (mul %x, %c), %d",
    "mul (shl %x, %c), %d",
    "{sdiv srem urem ashr smin smax umin umax} (and %x, %c), %d",
    "{smin umax} (or %x, %c), %d",
    "{urem smax umin and or xor} (and %x, %c), (or %y, %d)",
    "abs (and %x, %c)",
    "{and or xor} ({and or xor} %x, %c), %d",
    "{and or xor} ({and or xor} %x, %y), %x",
    "xor (CONDITIONS.N %x, {%y 5}), 1",
    "{shl lshr ashr} ({shl lshr ashr} %x, %c), %d",
    "{shl lshr ashr} ({shl lshr ashr} %x, %c), %c",
    "or (shl %x, %c), (lshr %x, %d)",
    "or (shl %x, %y), (lshr %x, (sub BITS, %y))",
    "or (lshr %x, %y), (shl %x, (sub BITS, %y))",
    "or (shl %x, (and %y, TOP)), (lshr %x, (and (neg %y), TOP))",
    "or (lshr %x, (and %y, TOP)), (shl %x, (and (sub BITS, %y), TOP))",
    "{saddo uaddo ssubo usubo smulo umulo} %x, %c",
    "CONDITIONS %x, {%c %x}",
    "CONDITIONS %c, %x",
    "CONDITIONS (add %x, %c), %d",
    "{eq ne lt ltu} (add %x, %c), %x",
    "{eq gt} (add %x, %c), (add %x, %d)",
    "{eq ne le} ({sub xor} %x, %y), 0",
    "{eq ne lt} (neg %x), %c",
    "{eq ne gt} (srem %x, %c), 0",
    "{eq ne} (and ({lshr ashr} %x, %c), %d), 0",
    "and (sub %c, %x), %d",
    "and (sub BITS, %x), TOP",
    "{eq lt ge leu gtu} ({and or} %x, %c), %d",
    "{eq ne lt geu} (select (lt %x, 3), %c, %d), %e",
    "{eq lt gtu} (ashr (shl (ltu.N %x, 3), TOP), TOP), %c",
    "select %c, %x, %y",
    "select %x, %y, %y",
    "select (CONDITIONS %x, %y), %x, %y",
    "select (CONDITIONS %x, %y), %y, %x",
    "select (CONDITIONS %x, 0), %x, (neg %x)",
    "select (CONDITIONS %x, 0), (neg %x), %x",
    "select (lt %x, %c), {0:N 1:N}, {0 1}",
    "select (lt %x, %c), ({lt ge gt}.N %x, %c), {0 1}",
    "select (lt %x, %c), {0 1}, ({lt ge gt}.N %x, %c)",
];

/// `N` is narrower than `W`.
const CONVERSIONS: &[&str] = &[
    "{sext zext}.W (and %x, %c)",
    "trunc.N ({sext zext}.W %x)",
    "trunc.N (and %u, %k)",
    "{sext zext}.W (trunc.N %u)",
    "{sext zext}.W (trunc.N (and %u, %k))",
    "CONDITIONS ({sext zext}.W %x), %k",
    "CONDITIONS (sext.W %x), (sext.W %y)",
    "CONDITIONS (zext.W %x), (zext.W %y)",
    "{eq lt} (sext.W %x), (zext.W %y)",
    "{eq gt} ({sext zext}.W (trunc.N (lt.W %x, 3))), %k",
    "utof.f32 %x",
    "utof.f64 (and %x, %c)",
];

/// With a third mode, which is wider than both.
const THREE_MODES: &[&str] = &[
    "{sext zext}.i64 ({sext zext}.W %x)",
    "trunc.W ({sext zext}.i64 %x)",
    "trunc.N ({sext zext}.i64 %u)",
    "trunc.N (trunc.W %wide:i64)",
    "{sext zext}.i64 (trunc.N %u)",
    "{sext zext}.W (trunc.N %wide:i64)",
];

/// `W` is the mode of addresses.
const ADDRESSES: &[&str] = &[
    "load.i64 [add %k, %l]",
    "load.i64 [add (add %u, %k), %l]",
    "load.i64 [add %u, (add %v, %k)]",
    "load.i64 [add %u, ({shl mul} (add %v, %k), {2 12})]",
    "load.i64 [add 4096, ({sext zext}.W (add %x, %c))]",
    "load.i64 [add %u, ({sext zext}.W (add %x, %c))]",
];

const FLOATS: &[&str] = &[
    "{fadd fsub fmul fdiv fmin fmax} %x, %c",
    "{fadd fsub fmul fdiv} %c, %x",
    "{fneg fabs} ({fneg fabs} %x)",
    "bitcast.N (bitcast.iBITS %x)",
    "select ({flt fuge feq} %x, %y), {0 1}, {0 1}",
    "select ({flt feq fune} %x, %y), %x, %y",
];

/// `N` is `f32` and `W` is `f64`.
const FLOAT_CONVERSIONS: &[&str] = &[
    "fnarrow.N (fext.W %x)",
    "fext.W (fnarrow.N %u)",
    "{feq flt fuge} (fext.W %x), %k",
    "FLOAT_CONDS (fext.W %x), (fext.W %y)",
    "xor (FLOAT_CONDS %x, %y), 1",
];

/// Rules about data and loops need the interpreter. Each function is run on every byte.
const PROGRAMS: &[&str] = &[
    "data @bytes constant size 16 = [i8 1, 2, 3, 4, 250, 251, 252, 253, 9]
     function @f(%x:i8) -> i64 {\n return zext.i64 (load.{i8 i16 i32} [@bytes + {0 3 7 12}])\n}",
    "data @cell = [i64 7, 8]
     data @table constant = [i64 1, @cell + 8, 2]
     function @f(%x:i8) -> i64 {\n return load.i64 [@table + {0 4 8 12 16}]\n}",
    "function @f(%x:i8) -> i16 {\n return load.i16 [add (pool.i16 [3, 1000, 5]), {0 1 2 4}]\n}",
    "data @cell = [i64 7]
     declare @absent weak
     function @f(%x:i8) -> i32 {\n return {eq ne} {@cell @absent}, {0 1}\n}",
    "function @f(%x:i8) -> i8 {
       %start = {and or} %x, {-4 3}
       %phi = %start
       %sum:i8 = 0
       jump head
     head:
       %i = %phi
       %low = and %i, {1 3 7}
       %sum = add (mul %sum, 3), %low
       %next = add %i, {2 4 -8}
       %phi = %next
       branch (ltu %next, 100), head, done
     done:
       return %sum
     }",
    "function @f(%x:i8) -> i8 {
       %start:i8 = {%x 0 126}
       %later = add{_ .nsw} %start, STEP
       %leading = %later
       %trailing = %start
       %sum:i8 = 0
       %trips:i8 = 0
       jump head
     head:
       %i = %leading
       %old = %trailing
       %sum = add (mul %sum, 3), %old
       %next = add{_ .nsw .nuw} %i, STEP
       %trips = add %trips, 1
       %leading = %next
       %trailing = %i
       branch (ltu {%next %trips}, 5), head, done
     done:
       return %sum
     }",
];

fn check_all(checker: &mut Checker<'_>, templates: &[&str], modes: [Mode; 2], most_constants: usize) {
    for template in templates {
        let groups =
            [("CONDITIONS", CONDITIONS), ("FLOAT_CONDS", FLOAT_CONDITIONS), ("BINARY", BINARY), ("UNARY", UNARY)];
        let template = groups.iter().fold((*template).to_owned(), |text, (name, words)| text.replace(name, words));
        Shape::parse(&template, modes).iter().for_each(|shape| checker.check(shape, most_constants));
    }
}

fn check_program(checker: &mut Checker<'_>, text: &str, target: &Target) {
    let before = rtl::parse(&format!("rtl 1\n{text}\n")).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    let mut after = before.clone();
    APPLIED.take();
    run(&fold::PASS, &mut after.functions[0], &before.globals, target);
    let rules = APPLIED.take();
    let [mut old, mut new] =
        [&before, &after].map(|module| Interpreter::new(module, target, interp::Options::default()).unwrap());
    checker.cases += 1;
    for input in (0..256).map(|bits| [Value::from_bits(Mode::I8, bits)]) {
        checker.inputs += 1;
        let Some(wanted) = old.call("f", &input).ok().filter(|results| !results[0].is_poison()) else { continue };
        if new.call("f", &input) != Ok(wanted) {
            return checker.faults.push(format!("on {} the rules {rules:?} spoil\n{before}as\n{after}", input[0]));
        }
        checker.checked.extend(&rules);
    }
}

#[test]
fn every_rule_of_fold_is_right() {
    let targets = [builtin("x86_64")];
    let mut checker = Checker::of_pass(fold::PASS, &targets);
    check_all(&mut checker, INTEGERS, [Mode::I8; 2], 500);
    check_all(&mut checker, INTEGERS, [Mode::I32; 2], 8);
    check_all(&mut checker, INTEGERS, [Mode::I64; 2], 24);
    // Rules also meet where no shape above foresees it.
    check_all(&mut checker, &["BINARY (BINARY %x, %c), {%d %x}", "BINARY (UNARY %x), %c"], [Mode::I8; 2], 3);
    for modes in [[Mode::I8, Mode::I16], [Mode::I32, Mode::I64]] {
        check_all(&mut checker, CONVERSIONS, modes, 256);
    }
    check_all(&mut checker, THREE_MODES, [Mode::I8, Mode::I16], 1);
    check_all(&mut checker, ADDRESSES, [Mode::I8, Mode::I64], 24);
    check_all(&mut checker, FLOATS, [Mode::F32; 2], 100);
    check_all(&mut checker, FLOATS, [Mode::F64; 2], 100);
    check_all(&mut checker, FLOAT_CONVERSIONS, [Mode::F32, Mode::F64], 24);
    for program in PROGRAMS {
        let steps: &[&str] = if program.contains("STEP") { &["1", "-3"] } else { &[""] };
        for text in steps.iter().flat_map(|step| alternatives(&program.replace("STEP", step))) {
            check_program(&mut checker, &text, &targets[0]);
        }
    }
    checker.finish(Area::Fold);
}
