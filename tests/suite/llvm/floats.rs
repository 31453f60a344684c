//! The conversions and tests of floats without a mode, against their definitions.

use loophoist::interp::{Interpreter, Options, Value};
use loophoist::rtl::Mode;
use loophoist::target::Target;

use super::{import, run};

/// The name of a 16-bit format, the bits of its fraction, and the bits of its infinity.
const FORMATS: [(&str, i32, i64); 2] = [("half", 10, 0x7c00), ("bfloat", 7, 0x7f80)];

/// The value of a positive number. Infinity counts as the next power of two.
fn value_of(bits: i64, fraction: i32) -> f64 {
    let (field, bias) = ((bits >> fraction) as i32, (1 << (14 - fraction)) - 1);
    let significand = bits & ((1 << fraction) - 1) | i64::from(field > 0) << fraction;
    significand as f64 * 2f64.powi(field.max(1) - bias - fraction)
}

#[test]
fn every_16_bit_float_widens_exactly_and_every_tie_rounds_to_even() {
    for (ty, fraction, infinity) in FORMATS {
        let module = import(&format!(
            "define double @widen({ty} %x) {{\n%y = fpext {ty} %x to double\nret double %y\n}}
             define {ty} @narrow(double %x) {{\n%y = fptrunc double %x to {ty}\nret {ty} %y\n}}
             define {ty} @narrow_single(float %x) {{\n%y = fptrunc float %x to {ty}\nret {ty} %y\n}}"
        ));
        let target = Target::builtin("riscv64").unwrap();
        let mut interpreter = Interpreter::new(&module, &target, Options::default()).unwrap();
        let mut call = |name, argument| interpreter.call(name, &[argument]).unwrap()[0].bits().unwrap();
        for bits in 0..infinity {
            let (exact, sign) = (value_of(bits, fraction), bits & 2);
            let signed = |value: f64| if sign == 0 { value } else { -value };
            assert_eq!(call("widen", Value::int(Mode::I16, bits | sign << 14)), signed(exact).to_bits());
            let tie = exact.midpoint(value_of(bits + 1, fraction));
            for (value, nearest) in [(tie.next_down(), bits), (tie, bits + (bits & 1)), (tie.next_up(), bits + 1)] {
                assert_eq!(call("narrow", Value::float(Mode::F64, signed(value))) as i64, nearest | sign << 14);
            }
            assert_eq!(call("narrow_single", Value::float(Mode::F32, tie)) as i64, bits + (bits & 1), "{ty} {tie}");
        }
    }
}

/// What the last line of `code` gives, which is called `%r` and has the type `ty`.
fn result(code: &str, ty: &str) -> i64 {
    run(
        &format!(
            "define i64 @f(i64 %x) {{\n{code}\n%wide = sext {ty} %r to i128\n%low = trunc i128 %wide to i64\nret i64 %low\n}}"
        ),
        0,
    )
}

#[test]
fn saturating_conversions_stop_at_the_limits() {
    for ty in ["half", "bfloat", "x86_fp80", "fp128"] {
        let (infinity, minus_infinity, nan) = ("0x7FF0000000000000", "0xFFF0000000000000", "0x7FF8000000000000");
        for (op, int, value, expected) in [
            ("fptosi", "i8", "127.5", 127),
            ("fptosi", "i8", "-3.5", -3),
            ("fptosi", "i8", "-130.0", -128),
            ("fptoui", "i8", "256.0", -1),
            ("fptoui", "i8", "-1.0", 0),
            ("fptosi", "i64", infinity, i64::MAX),
            ("fptosi", "i64", minus_infinity, i64::MIN),
            ("fptosi", "i32", nan, 0),
        ] {
            assert_eq!(result(&format!("%r = call {int} @llvm.{op}.sat({ty} {value})"), int), expected, "{ty} {value}");
        }
    }
}

#[test]
fn integers_of_any_width_round_once() {
    for (ty, precision) in [("bfloat", 8), ("x86_fp80", 64), ("fp128", 113)] {
        // Just above a tie, by a bit that every narrower intermediate would lose; and the tie itself.
        let (top, unit) = (120, 121 - precision);
        for (sticky, units) in [(1, 1), (0, 0)] {
            let code = format!(
                "%top = shl i300 1, {top}\n%half = shl i300 1, {}\n%tie = or i300 %top, %half
                 %above = or i300 %tie, {sticky}\n%negative = sub i300 0, %above
                 %real = sitofp i300 %negative to {ty}\n%back = fptosi {ty} %real to i300
                 %rest = add i300 %back, %top\n%units = ashr i300 %rest, {unit}\n%r = trunc i300 %units to i64",
                unit - 1
            );
            assert_eq!(result(&code, "i64"), -units, "{ty}");
        }
    }
}

#[test]
fn minima_order_zeros_and_treat_nan_as_asked() {
    for ty in ["half", "bfloat", "x86_fp80", "fp128"] {
        let (nan, [is_nan, minus_zero, plus_zero, positive]) = ("0x7FF8000000000000", [3, 32, 64, 256]);
        for (op, left, right, class) in [
            ("minimum", "0.0", "-0.0", minus_zero),
            ("maximum", "0.0", "-0.0", plus_zero),
            ("maximum", "1.0", nan, is_nan),
            ("minnum", nan, "1.0", positive),
            ("maxnum", "1.0", "-2.0", positive),
        ] {
            let code = format!(
                "%m = call {ty} @llvm.{op}({ty} {left}, {ty} {right})\n%r = call i1 @llvm.is.fpclass({ty} %m, i32 {class})"
            );
            assert_eq!(result(&code, "i1"), -1, "{ty} {op} {left} {right}");
        }
    }
}

#[test]
fn the_interpreter_says_what_it_cannot_compute() {
    for (ty, cause) in [("x86_fp80", "long double"), ("fp128", "__addtf3")] {
        let module = import(&format!("define {ty} @f() {{\n%x = fadd {ty} 1.0, 2.0\nret {ty} %x\n}}"));
        let target = Target::builtin("x86_64").unwrap();
        let stop = Interpreter::new(&module, &target, Options::default()).unwrap().call("f", &[]).unwrap_err();
        assert!(stop.to_string().contains(cause), "{stop}");
    }
}
