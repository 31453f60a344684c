//! Every integer operation at native, odd and two-limb widths, against Rust's own 128-bit arithmetic.

use loophoist::interp::{Interpreter, Options, Value};
use loophoist::rtl::Mode;
use loophoist::target::Target;

use super::{import, run};

const WIDTHS: [u32; 13] = [1, 2, 7, 8, 16, 24, 32, 48, 64, 65, 80, 127, 128];

#[derive(Clone, Copy)]
struct Width(u32);

impl Width {
    fn wrap(self, value: u128) -> u128 {
        value & u128::MAX >> (128 - self.0)
    }

    fn signed(self, value: u128) -> i128 {
        (value << (128 - self.0)) as i128 >> (128 - self.0)
    }

    fn signed_range(self) -> std::ops::RangeInclusive<i128> {
        i128::MIN >> (128 - self.0)..=i128::MAX >> (128 - self.0)
    }

    fn clamp(self, value: i128) -> u128 {
        value.clamp(*self.signed_range().start(), *self.signed_range().end()) as u128
    }

    fn samples(self) -> Vec<u128> {
        let (top, mixed) = (1 << (self.0 - 1), 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835_u128);
        let all = [0, 1, 5, 63, 64, 70, u64::MAX.into(), 1 << 64, top, top - 1, mixed, !mixed, u128::MAX];
        let mut samples = all.map(|sample| self.wrap(sample)).to_vec();
        samples.sort_unstable();
        samples.dedup();
        samples
    }
}

/// The right result, or none where LLVM defines none.
type Reference = fn(Width, u128, u128) -> Option<u128>;

/// Checks code that sets `%r` from `%a` and `B`, all of type `T`, with `B` both variable and constant.
fn check(code: &str, reference: Reference) {
    let target = Target::builtin("x86_64").unwrap();
    for width in WIDTHS.map(Width).into_iter().filter(|width| !code.contains("bswap") || width.0 % 16 == 0) {
        let samples = width.samples();
        let function = |name: &str, b: &str| {
            let body = format!("%a = trunc i128 %x to T\n%b = trunc i128 %y to T\n{code}\n%z = zext T %r to i128");
            let body = body.replace('T', &format!("i{}", width.0)).replace('B', b);
            format!("define i128 @{name}(i128 %x, i128 %y) {{\n{body}\nret i128 %z\n}}\n")
        };
        let constants = samples.iter().map(|&b| function(&format!("f{b}"), &width.signed(b).to_string()));
        let module = import(&constants.chain([function("f", "%b")]).collect::<String>());
        let mut options = Options::default();
        options.unspecified = 1;
        let mut interpreter = Interpreter::new(&module, &target, options).unwrap();
        for (&a, &b) in samples.iter().flat_map(|a| samples.iter().map(move |b| (a, b))) {
            let Some(expected) = reference(width, a, b) else { continue };
            let arguments = [a, a >> 64, b, b >> 64].map(|limb| Value::from_bits(Mode::I64, limb as u64));
            for name in ["f".to_owned(), format!("f{b}")] {
                let limbs = interpreter.call(&name, &arguments).unwrap();
                let found =
                    limbs[0].bits().zip(limbs[1].bits()).map(|(low, high)| u128::from(high) << 64 | u128::from(low));
                assert_eq!(found, Some(width.wrap(expected)), "{code} in @{name}, i{}, on {a:#x} and {b:#x}", width.0);
            }
        }
    }
}

fn shift(width: Width, count: u128) -> Option<u32> {
    (count < width.0.into()).then_some(count as u32)
}

fn quotient(width: Width, a: u128, b: u128) -> Option<i128> {
    width.signed(a).checked_div(width.signed(b)).filter(|quotient| width.signed_range().contains(quotient))
}

#[test]
fn binary_operators() {
    let cases: [(&str, Reference); 13] = [
        ("add", |_, a, b| Some(a.wrapping_add(b))),
        ("sub", |_, a, b| Some(a.wrapping_sub(b))),
        ("mul", |_, a, b| Some(a.wrapping_mul(b))),
        ("and", |_, a, b| Some(a & b)),
        ("or", |_, a, b| Some(a | b)),
        ("xor", |_, a, b| Some(a ^ b)),
        ("udiv", |_, a, b| a.checked_div(b)),
        ("urem", |_, a, b| a.checked_rem(b)),
        ("sdiv", |w, a, b| quotient(w, a, b).map(|quotient| quotient as u128)),
        ("srem", |w, a, b| quotient(w, a, b).map(|_| (w.signed(a) % w.signed(b)) as u128)),
        ("shl", |w, a, b| shift(w, b).map(|count| a << count)),
        ("lshr", |w, a, b| shift(w, b).map(|count| a >> count)),
        ("ashr", |w, a, b| shift(w, b).map(|count| (w.signed(a) >> count) as u128)),
    ];
    for (operator, reference) in cases {
        check(&format!("%r = {operator} T %a, B"), reference);
    }
    check("%r = sub T B, %a", |_, a, b| Some(b.wrapping_sub(a)));
    check("%r = shl T B, %a", |w, a, b| shift(w, a).map(|count| b << count));
}

#[test]
fn comparisons() {
    let cases: [(&str, Reference); 6] = [
        ("eq", |_, a, b| Some((a == b).into())),
        ("ne", |_, a, b| Some((a != b).into())),
        ("ult", |_, a, b| Some((a < b).into())),
        ("uge", |_, a, b| Some((a >= b).into())),
        ("sle", |w, a, b| Some((w.signed(a) <= w.signed(b)).into())),
        ("sgt", |w, a, b| Some((w.signed(a) > w.signed(b)).into())),
    ];
    for (predicate, reference) in cases {
        check(&format!("%c = icmp {predicate} T %a, B\n%r = zext i1 %c to T"), reference);
        check(
            &format!(
                "%c = icmp {predicate} T %a, B\n%n = xor i1 %c, true\n%f = freeze i1 %n\n%r = select i1 %f, T 0, T 1"
            ),
            reference,
        );
    }
}

#[test]
fn intrinsics_of_two_operands() {
    let cases: [(&str, Reference); 10] = [
        ("umin", |_, a, b| Some(a.min(b))),
        ("umax", |_, a, b| Some(a.max(b))),
        ("smin", |w, a, b| Some(w.signed(a).min(w.signed(b)) as u128)),
        ("smax", |w, a, b| Some(w.signed(a).max(w.signed(b)) as u128)),
        ("uadd.sat", |w, a, b| Some(a.saturating_add(b).min(w.wrap(u128::MAX)))),
        ("usub.sat", |_, a, b| Some(a.saturating_sub(b))),
        ("sadd.sat", |w, a, b| Some(w.clamp(w.signed(a).saturating_add(w.signed(b))))),
        ("ssub.sat", |w, a, b| Some(w.clamp(w.signed(a).saturating_sub(w.signed(b))))),
        ("ucmp", |_, a, b| Some(a.cmp(&b) as i128 as u128)),
        ("scmp", |w, a, b| Some(w.signed(a).cmp(&w.signed(b)) as i128 as u128)),
    ];
    for (name, reference) in cases {
        check(&format!("%r = call T @llvm.{name}.T(T %a, T B)"), reference);
    }
}

#[test]
fn overflow() {
    fn unsigned(width: Width, exact: Option<u128>) -> Option<u128> {
        Some(exact.is_none_or(|exact| exact != width.wrap(exact)).into())
    }
    fn signed(width: Width, exact: Option<i128>) -> Option<u128> {
        Some(exact.is_none_or(|exact| !width.signed_range().contains(&exact)).into())
    }
    let cases: [(&str, Reference); 6] = [
        ("uadd", |w, a, b| unsigned(w, a.checked_add(b))),
        ("usub", |w, a, b| unsigned(w, a.checked_sub(b))),
        ("umul", |w, a, b| unsigned(w, a.checked_mul(b))),
        ("sadd", |w, a, b| signed(w, w.signed(a).checked_add(w.signed(b)))),
        ("ssub", |w, a, b| signed(w, w.signed(a).checked_sub(w.signed(b)))),
        ("smul", |w, a, b| signed(w, w.signed(a).checked_mul(w.signed(b)))),
    ];
    for (name, reference) in cases {
        let call = format!("%p = call {{ T, i1 }} @llvm.{name}.with.overflow.T(T %a, T B)");
        check(&format!("{call}\n%o = extractvalue {{ T, i1 }} %p, 1\n%r = select i1 %o, T 1, T 0"), reference);
    }
}

#[test]
fn bit_manipulation() {
    fn funnel(width: Width, high: u128, low: u128, left: u32) -> Option<u128> {
        Some(high.unbounded_shl(left) | low.unbounded_shr(width.0 - left))
    }
    check("%r = call T @llvm.ctpop.T(T %a)", |_, a, _| Some(a.count_ones().into()));
    check("%r = call T @llvm.ctlz.T(T %a, i1 false)", |w, a, _| Some((a.leading_zeros() + w.0 - 128).into()));
    check("%r = call T @llvm.cttz.T(T %a, i1 false)", |w, a, _| Some(a.trailing_zeros().min(w.0).into()));
    check("%r = call T @llvm.abs.T(T %a, i1 false)", |w, a, _| Some(w.signed(a).unsigned_abs()));
    check("%r = call T @llvm.bswap.T(T %a)", |w, a, _| Some(a.swap_bytes() >> (128 - w.0)));
    check("%r = call T @llvm.bitreverse.T(T %a)", |w, a, _| Some(a.reverse_bits() >> (128 - w.0)));
    check("%r = call T @llvm.fshl.T(T %a, T %a, T B)", |w, a, b| funnel(w, a, a, (b % u128::from(w.0)) as u32));
    check("%r = call T @llvm.fshl.T(T %a, T 5, T B)", |w, a, b| funnel(w, a, w.wrap(5), (b % u128::from(w.0)) as u32));
    check("%r = call T @llvm.fshr.T(T 5, T %a, T B)", |w, a, b| funnel(w, 5, a, w.0 - (b % u128::from(w.0)) as u32));
}

#[test]
fn values_of_more_than_two_limbs() {
    let high_half = "%p = sext T %a to i300\n%q = sext T B to i300\n%m = mul i300 %p, %q\n%s = ashr i300 %m, 290";
    check(&format!("{high_half}\n%r = trunc i300 %s to T"), |w, a, b| {
        Some((w.signed(a).signum() * w.signed(b).signum()).min(0) as u128)
    });
    let shifts = "%p = zext T %a to i300\n%q = zext T B to i300\n%n = add i300 %q, 100\n%s = shl i300 %p, %n";
    check(&format!("{shifts}\n%t = lshr i300 %s, %n\n%r = trunc i300 %t to T"), |_, a, b| (b <= 70).then_some(a));
}

#[test]
fn a_store_writes_only_the_bytes_of_its_type() {
    let code = "%m = alloca i128\nstore volatile i128 -1, ptr %m\nstore T %a, ptr %m\n%l = load T, ptr %m\n\
                %w = load i128, ptr %m\n%v = zext T %l to i128\n%d = xor i128 %w, %v\n\
                %n = call i128 @llvm.cttz.i128(i128 %d, i1 false)\n%r = trunc i128 %n to T";
    check(code, |w, _, _| Some(w.0.next_multiple_of(8).into()));
}

#[test]
fn a_switch_works_at_every_width() {
    let code = "switch T %a, label %other [ T B, label %same ]\nsame:\nbr label %other\nother:\n%r = phi T [ 0, %0 ], [ 1, %same ]";
    let module = |bits: u32, case: &str| {
        let code = code.replace('T', &format!("i{bits}")).replace('B', case);
        format!(
            "define i64 @f(i64 %x) {{\n%a = sext i64 %x to i{bits}\n{code}\n%z = zext i{bits} %r to i64\nret i64 %z\n}}"
        )
    };
    for bits in [1, 3, 8, 40, 128] {
        assert_eq!([-1, 0].map(|argument| run(&module(bits, "-1"), argument)), [1, 0], "i{bits}");
    }
    assert_eq!(run(&module(128, "18446744073709551615"), -1), 0);
}

const FLOATS: [f64; 12] =
    [0.0, -0.0, 1e-310, -1e-310, 0.9, -1.5, 200.5, -3e9, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn on_float(code: &str, value: f64) -> i64 {
    run(
        &format!("define i64 @f(i64 %x) {{\n%a = bitcast i64 %x to double\n{code}\nret i64 %r\n}}"),
        value.to_bits() as i64,
    )
}

#[test]
fn saturating_conversions() {
    for value in FLOATS {
        let convert = |name: &str, ty: &str, extension: &str| {
            on_float(
                &format!("%c = call {ty} @llvm.{name}.sat.{ty}.f64(double %a)\n%r = {extension} {ty} %c to i64"),
                value,
            )
        };
        assert_eq!(convert("fptosi", "i8", "sext"), i64::from(value as i8), "{value}");
        assert_eq!(convert("fptoui", "i8", "zext"), i64::from(value as u8), "{value}");
        assert_eq!(convert("fptosi", "i32", "sext"), i64::from(value as i32), "{value}");
        assert_eq!(convert("fptoui", "i64", "zext"), value as u64 as i64, "{value}");
    }
}

#[test]
fn float_classes() {
    let classes = [6, 5, 7, 4, 8, 3, 8, 3, 8, 9, 2, 1];
    for (value, class) in FLOATS.into_iter().zip(classes) {
        for mask in (0..10).map(|bit| 1 << bit).chain([0, 3, 0x204, 0x1f8, 0x108, 0x3ff]) {
            let code = format!("%c = call i1 @llvm.is.fpclass.f64(double %a, i32 {mask})\n%r = zext i1 %c to i64");
            assert_eq!(on_float(&code, value), mask >> class & 1, "{value} in {mask:#x}");
        }
    }
}
