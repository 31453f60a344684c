//! Machines with 32 bits and few patterns: what passes may make for them, and what `select` refuses.

use loophoist::check::{Case, missing_patterns};
use loophoist::interp::{Interpreter, Value};
use loophoist::pipeline::{self, Options};
use loophoist::rtl::{self, Mode};
use loophoist::target::Target;

const CASES: u64 = 60;

fn toy() -> Target {
    Target::load("examples/toy.toml").unwrap()
}

/// The file that the manual gives as the least that a target needs.
fn minimum() -> Target {
    let page = std::fs::read_to_string("docs/targets.md").unwrap();
    let section = page.split_once("## The minimum").unwrap().1;
    let text = section.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    Target::from_toml(text, "minimum.toml").unwrap()
}

/// `toy` with a floating-point unit, whose doubles are wider than its integers.
fn toy_with_floats() -> Target {
    let text = r#"
        extends = "toy.toml"
        classes.float = { modes = "f32 f64", registers = "f0..f7" }
        families.float = "fadd, fsub, fmul, fdiv"
        families.order = "feq, flt, fle"
        families.change = "stof, ftos, fext, fnarrow"
        patterns.floats = [
          ["<float>(a:r, b:r)", 12, 4], ["<order>(a:r, b:r)", 8, 4], ["<change>(a:r)", 8, 4],
          ["bitcast.f32(a:r)", 4, 4], ["bitcast.i32(a:r)", 4, 4], ["select.f64(c:r, a:r, b:r)", 4, 4],
        ]"#;
    Target::from_toml(text, "examples/floats.toml").unwrap()
}

fn selected(body: &str, target: &Target) -> Result<String, String> {
    let text = format!("rtl 1\nfunction @f(%p:i32, %x:f64, %v:v4f32) {{\nentry:\n{body}\n  return\n}}");
    let mut module = rtl::parse_with_origins(&text, "in.rtl").unwrap();
    let mut options = Options::default();
    options.only(["select"]).unwrap();
    pipeline::optimise(&mut module, target, &options).map_err(|error| error.to_string())?;
    Ok(module.to_string())
}

#[test]
fn an_instruction_without_a_pattern_is_an_error_that_names_it() {
    for (body, pattern) in [
        ("%y = load.i32 [%p]\n store [%p], %y", "load.i32"),
        ("%y = fadd %x, %x\n call @g(%y)", "fadd.f64"),
        ("%y = sext.i64 %p\n call @g(%y)", "sext.i64(i32)"),
        ("%y = fadd %v, %v\n call @g(%y)", "fadd.v4f32"),
    ] {
        let without_loads = Target::from_toml("extends = 'toy.toml'\nwithout = 'load'", "examples/less.toml").unwrap();
        let error = selected(body, &without_loads).unwrap_err();
        assert!(error.contains(&format!("no pattern for `{pattern}`")) && error.contains("at in.rtl:4:1"), "{error}");
    }
    let no_product = Target::from_toml("extends = 'riscv64'\nwithout = 'mul'", "less.toml").unwrap();
    assert!(selected("%y = mul %p, %p\n call @g(%y)", &no_product).unwrap_err().contains("no pattern for `mul.i64`"));
}

#[test]
fn a_switch_needs_no_table() {
    let body = "switch %p, [0: a, 1: b, 2: a, 3: b, 4: a, 5: b, default: c]\na:\n call @g()\n jump b\nb:\n call @g()\n jump c\nc:";
    assert!(!selected(body, &toy()).unwrap().contains("table"));
}

#[test]
fn fixed_addresses_take_the_mode_of_pointers() {
    let text = selected("slot #0 size 8 align 4\n store.i32 [#0 + 4], %p\n call @g()", &toy()).unwrap();
    assert!(!text.contains("i64"), "{text}");
}

#[test]
fn the_minimum_has_all_arithmetic_but_division() {
    let missing = missing_patterns(&minimum());
    assert_eq!(
        missing,
        [
            "far.i32",
            "far_tls.i32",
            "goto",
            "load.i32",
            "near.i32",
            "near_tls.i32",
            "sdiv.i32",
            "slot.i32",
            "store.i32",
            "table",
            "udiv.i32"
        ]
    );
}

#[test]
fn constants_divide_and_high_products_need_only_the_minimum() {
    let target = minimum();
    let edges = [0, 1, 2, 3, 6, 7, 8, 641, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, 0x8000_0001, u32::MAX];
    for y in edges.into_iter().skip(1) {
        let results = format!("(udiv %x, {y}), (urem %x, {y}), (umulh %x, {y}), (smulh %x, {y})");
        let text = format!("rtl 1\nfunction @f(%x:i32) -> i32, i32, i32, i32 {{\n return {results}\n}}");
        let (mut module, mut options) = (rtl::parse(&text).unwrap(), Options::default());
        options.only(["select"]).unwrap();
        pipeline::optimise(&mut module, &target, &options).unwrap();
        let mut interpreter = Interpreter::new(&module, &target, Default::default()).unwrap();
        for x in edges {
            let unsigned = u64::from(x) * u64::from(y);
            let signed = i64::from(x as i32) * i64::from(y as i32);
            let expected = [x / y, x % y, (unsigned >> 32) as u32, (signed >> 32) as u32];
            let value = |bits: u32| Value::from_bits(Mode::I32, bits.into());
            assert_eq!(interpreter.call("f", &[value(x)]).unwrap(), expected.map(value), "{x} and {y}");
        }
    }
}

#[test]
fn random_cases_keep_their_behaviour_and_gain_no_wider_mode() {
    for target in [toy(), minimum(), toy_with_floats()] {
        let mut conclusive = 0;
        for number in 0..CASES {
            let mut case = Case::generate(1, number, &target, &Options::default());
            let report = case.check(&target);
            if let Some(failure) = report.failure {
                panic!("case {number} on {}: {failure}", target.name());
            }
            conclusive += u64::from(report.comparison.conclusive > 0);
            pipeline::optimise(&mut case.module, &target, &case.options).unwrap();
            let text = case.module.to_string();
            let wide = text.lines().find(|line| line.contains(":i64") || line.contains(".i64"));
            assert_eq!(wide, None, "case {number} on {}", target.name());
        }
        assert!(conclusive > CASES * 3 / 4, "only {conclusive} cases were conclusive on {}", target.name());
    }
}
