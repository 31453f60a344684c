//! Division by constants, as `fold` and `expand` rewrite it, against Rust's own.

use std::fmt::Write;

use loophoist::interp::{self, Interpreter, Value};
use loophoist::pipeline::{self, Options};
use loophoist::rtl::{self, Mode};
use loophoist::target::Target;

/// Every byte, or else the small numbers and the neighbours of each power of two and of ten.
fn samples(mode: Mode) -> Vec<i64> {
    let powers = (0..64).map(|bit| 1 << bit).chain((0..19).map(|digits| 10i64.pow(digits)));
    let near = powers.flat_map(|power| [power.wrapping_sub(1), power, power.wrapping_add(1)]);
    let small = 0..if mode == Mode::I8 { 128 } else { 30 };
    let mut samples: Vec<_> =
        small.chain(near).flat_map(|value| [mode.wrap(value), mode.wrap(value.wrapping_neg())]).collect();
    samples.sort_unstable();
    samples.dedup();
    samples
}

#[test]
fn quotients_and_remainders_are_exact() {
    for (name, &mode) in
        ["x86_64", "aarch64"].into_iter().flat_map(|name| Mode::INTEGERS.iter().map(move |mode| (name, mode)))
    {
        let target = Target::builtin(name).unwrap();
        let divisors: Vec<_> = samples(mode).into_iter().filter(|divisor| !matches!(divisor, 0 | -1)).collect();
        let mut text = "rtl 1\n".to_owned();
        for (index, divisor) in divisors.iter().enumerate() {
            writeln!(text, "function @f{index}(%x:{mode}) -> {mode}, {mode}, {mode}, {mode} {{\nentry:").unwrap();
            for op in ["sdiv", "srem", "udiv", "urem"] {
                writeln!(text, "%{op}:{mode} = {op} %x, {divisor}").unwrap();
            }
            text += "return %sdiv, %srem, %udiv, %urem\n}\n";
        }
        let mut module = rtl::parse(&text).unwrap();
        let mut options = Options::default();
        options.only(["fold", "expand"]).unwrap();
        let outcome = pipeline::optimise(&mut module, &target, &options).unwrap();
        assert!(outcome.statistics.total("expand") > 0 || name != "x86_64");

        let mut interpreter = Interpreter::new(&module, &target, interp::Options::default()).unwrap();
        let dividends = samples(mode);
        for (index, &divisor) in divisors.iter().enumerate() {
            // Errors show first just below the largest multiples of the divisor.
            let top =
                [mode.signed_max() / divisor * divisor, (mode.mask() - mode.mask() % mode.unsigned(divisor)) as i64];
            let edges =
                top.into_iter().flat_map(|multiple| [multiple, multiple.wrapping_sub(1), 1i64.wrapping_sub(multiple)]);
            for x in dividends.iter().copied().chain(edges.map(|edge| mode.wrap(edge))) {
                let (a, b) = (mode.unsigned(x), mode.unsigned(divisor));
                let expected =
                    [x / divisor, x % divisor, (a / b) as i64, (a % b) as i64].map(|value| Value::int(mode, value));
                let got = interpreter.call(&format!("f{index}"), &[Value::int(mode, x)]).unwrap();
                assert_eq!(got, expected, "{x} by {divisor} in {mode} on {name}");
            }
        }
    }
}
