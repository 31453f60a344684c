//! The cases for the identities and detours by which the [`SimdBuilder`] does what a target lacks.

use super::{Area, Checker, Shape, builtin, variant_of_tiny};
use crate::passes::vector::lower::SimdBuilder;
use crate::rtl::{ExprId, Function, Globals, HashMap, InstKind, Mode, Op};
use crate::target::Target;

/// Operations on constants and on one another. `N` is `i32x4` and `W` is `i32x8`.
const SIMPLIFIED: &[&str] = &[
    "{add mul smin} %c, %d",
    "{add sub or xor shl lshr ashr mul and} %x, {0 1 -1}",
    "blend %m, ({shl lshr ashr} %x, {32 -1}), %y",
    "blend {0:N -1:N}, %x, %y",
    "blend %m, %x, %x",
    "blend (not %m), %x, %y",
    "not (not %x)",
    "permute %x, (elements.N [{0 3}, 1, {2 0}, 3])",
    "bitcast.{N i16x8} (bitcast.i8x16 %x)",
    "low.i32x2 (low.N %u)",
    "{low.N high.N low.i32x2} (concat.W %x, %y)",
    "{low high}.i32x2 (splat.N %s:i32)",
    "element.i32 (splat.N %s:i32), 1",
    "element.i32 (concat.W %x, %y), {0 3 4 6}",
    "element.i32 (insert %x, %s:i32, {0 2}), {0 1 2}",
    "concat.W (low.N %u), (high.N {%u %v})",
    "add (element.i32 %c, 1), 2",
];

/// A signalling NaN whose fraction shares no bit with that of the quiet NaN among the inputs, and other constants.
const TWO_NANS: &[&str] = &[
    "{fmin fmax} %s:f32x4, (bitcast.f32x4 {0x7f800001:i32x4 0:i32x4 0x80000000:i32x4 0x3f800000:i32x4})",
    "{fmin fmax} (bitcast.f64x2 0x7ff0000000000001:i64x2), %s:f64x2",
];

/// A machine that holds 32 bytes but computes with 16, as the first AVX did, and has no `blend`.
const HALF_WIDE: &[(&str, &str)] = &[
    ("modes = \"f32 f64\"", "modes = \"f32 f64 i16x8 i32x4 i16x16 i32x8\""),
    ("[modes]", "[modes]\nhalf = \"i16x8 i32x4\""),
    ("[families]", "[families]\nmoves = \"zip_low, zip_high, even, odd, slide, spack, upack\""),
    (
        "floats = [",
        r#"floats = [
  ["<alu>.half(a:r, b:r)", 4, 4],
  ["<cc>.half(a:r, b:r)", 4, 4],
  ["<moves>.half(a:r, b:r)", 4, 4],
  ["freeze.half(a:r)", 0, 0],
  ["low(a:r)", 0, 0],
  ["high(a:r)", 4, 4],
  ["concat(a:r, b:r)", 4, 4],"#,
    ),
];

/// Builds the function's code again, unless the target cannot hold its values or needs the stack for them.
fn rebuild(func: &mut Function, globals: &Globals, target: &Target) {
    let entry = func.entry();
    let sets: Vec<_> = func[entry].insts.iter().filter_map(|&id| func[id].as_set()).collect();
    let is_held = |tree: &ExprId| target.holds(func[*tree].mode);
    if !sets.iter().all(|(_, src)| is_held(src) && func[*src].operands().iter().all(is_held)) {
        return;
    }
    let mut builder = SimdBuilder::new(func, target, globals);
    let (mut values, mut result) = (HashMap::default(), None);
    for (reg, src) in sets {
        let mut expr = builder.func[src];
        expr.operands_mut().iter_mut().for_each(|operand| *operand = *values.get(operand).unwrap_or(operand));
        result = Some(builder.build(expr));
        values.extend(result.map(|value| (builder.func.reg(reg), value)));
    }
    if builder.has_used_stack() {
        return;
    }
    let code = builder.take_code();
    func[entry].insts.clear();
    code.into_iter().for_each(|each| _ = func.push(entry, each.inst));
    func.push(entry, InstKind::Return(result.into_iter().collect()).into());
}

/// Divisors and shift counts, without which some detours are not taken.
fn check_constant_operands(checker: &mut Checker, mode: Mode) {
    let bits = mode.element().bits();
    let counts: Vec<String> = (0..mode.count()).map(|index| ((index * 5 + bits - 1) % bits).to_string()).collect();
    let templates = [
        "{udiv urem sdiv srem} %x, %c".to_owned(),
        "{sdiv srem} %x, {0 -1} precise".to_owned(),
        format!("shl %x, (elements.N [{}])", counts.join(", ")),
        format!("ashr %x, {{1 {}}}", bits - 1),
    ];
    for template in &templates {
        Shape::parse(template, [mode; 2]).iter().for_each(|shape| checker.check(shape, usize::MAX));
    }
}

#[test]
fn every_simd_identity_is_right() {
    let cpus = [("x86_64", "x86-64"), ("x86_64", "x86-64-v2"), ("x86_64", "x86-64-v3"), ("aarch64", "armv8-a")];
    let mut targets = cpus.map(|(name, cpu)| builtin(name).with_cpu(cpu).unwrap()).to_vec();
    targets.push(variant_of_tiny(HALF_WIDE));
    let mut checker = Checker::new();
    for target in &targets {
        checker = checker.with(move |func, globals| rebuild(func, globals, target));
    }
    let is_number = |mode: &Mode| mode.element().is_int() || mode.element().is_float();
    let modes: Vec<Mode> = Mode::ALL.iter().copied().filter(is_number).collect();
    for operation in Shape::operations(&modes) {
        let (op, first) = (operation.op, operation.operands[0]);
        if !operation.mode.is_simd() && !first.is_simd() || op == Op::Freeze || op == Op::Select && first != Mode::I32 {
            continue;
        }
        checker.check(&Shape::of_operation(&operation, None), 1);
        if matches!(op, Op::Shl | Op::LShr | Op::AShr | Op::RotL | Op::RotR) {
            checker.check(&Shape::of_operation(&operation, Some(1)), if first == Mode::I8X16 { 256 } else { 4 });
        }
    }
    for template in [SIMPLIFIED, TWO_NANS].concat() {
        Shape::parse(template, [Mode::I32X4, Mode::I32X8]).iter().for_each(|shape| checker.check(shape, 8));
    }
    for &mode in Mode::SIMD {
        let count = u64::from(mode.count());
        let order: Vec<String> = (0..count).map(|index| ((index * 5 + 3) % count).to_string()).collect();
        let permute = format!("permute %x, (elements.{} [{}])", mode.as_integers(), order.join(", "));
        let insert = format!("insert %x, %s:{}, 0", mode.element());
        let element = format!("element.{} %x, 0", mode.element());
        for template in [&permute, &insert, &element] {
            Shape::parse(template, [mode; 2]).iter().for_each(|shape| checker.check(shape, 1));
        }
    }
    for mode in [Mode::I8X16, Mode::I16X8, Mode::I32X4, Mode::I64X2] {
        check_constant_operands(&mut checker, mode);
    }
    checker.finish(Area::Simd);
}
