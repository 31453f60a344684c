//! Target files: what they answer, how they extend one another, and what is said of wrong ones.

use loophoist::check::missing_patterns;
use loophoist::rtl::{Cond, Mode, Op};
use loophoist::target::{AddressShape, Target, TargetError};

fn builtin(name: &str) -> Target {
    Target::builtin(name).unwrap()
}

fn extending(base: &str, rest: &str) -> Result<Target, TargetError> {
    Target::from_toml(&format!("extends = \"{base}\"\n{rest}"), "mine.toml")
}

#[test]
fn every_builtin_target_loads_under_its_own_name() {
    for name in Target::builtin_names() {
        assert_eq!(builtin(name).name(), name);
    }
}

#[test]
fn machines_differ_in_addresses_and_immediates() {
    let machines = ["x86_64", "riscv64", "aarch64"].map(builtin);
    let address = |offset, scale| {
        machines.each_ref().map(|each| each.is_legal_address(AddressShape { offset, scale }, Mode::F64))
    };
    assert_eq!(address(8, 0), [true, true, true]);
    assert_eq!(address(4096, 0), [true, false, true]);
    assert_eq!(address(4097, 0), [true, false, false]);
    assert_eq!(address(0, 8), [true, false, true]);
    assert_eq!(address(0, 4), [true, false, false]);
    assert_eq!(address(8, 8), [true, false, false]);

    let immediate = |op, value| machines.each_ref().map(|each| each.is_legal_immediate(op, Mode::I64, value));
    assert_eq!(immediate(Op::Add, 4000), [true, false, true]);
    assert_eq!(immediate(Op::And, 0x5555_5555_5555_5555), [false, false, true]);
    assert_eq!(immediate(Op::Cmp(Cond::Lt), 100), [true, false, true]);

    assert_eq!(machines.each_ref().map(|each| each.has_op(Op::Select, Mode::I64)), [true, false, true]);
    assert_eq!(machines.each_ref().map(|each| each.allows_post_increment(Mode::I32, 4)), [false, false, true]);
    assert_eq!(machines.each_ref().map(Target::fuses_compare_and_branch), [false, true, false]);
    assert_eq!(
        machines.each_ref().map(|each| each.extension_is_free(Op::SExt, Mode::I32, Mode::I64)),
        [false, true, false]
    );
}

#[test]
fn a_register_limit_keeps_what_calls_need() {
    let counts = |target: Target| (target.classes()[0].allocatable, target.classes()[0].preserved);
    assert_eq!(counts(builtin("x86_64")), (15, 6));
    assert_eq!(counts(builtin("x86_64").with_register_limit(11)), (11, 2));
    assert_eq!(counts(builtin("x86_64").with_register_limit(1)), (9, 1));
}

#[test]
fn a_file_changes_only_what_it_names() {
    let changes = "without = \"popcount\"\nlimits.peel_size = 7\npatterns.slow = [[\"mul.words(a:tied, b:rm)\", 99, 4, \"imul {b}, {d}\"]]";
    let (base, target) = (builtin("x86_64"), extending("x86_64", changes).unwrap());
    assert_eq!(target.name(), "mine");
    assert_eq!((target.limits().peel_size, target.limits().invert_size), (7, base.limits().invert_size));
    assert_eq!(target.op_cost(Op::Mul, Mode::I64).speed, 99);
    assert!(base.has_op(Op::Popcount, Mode::I64) && !target.has_op(Op::Popcount, Mode::I64));
}

#[test]
fn an_error_names_the_line_the_key_and_the_cause() {
    let pattern = |shape: &str, template: &str| format!("[patterns]\nmine = [\n[\"{shape}\", 4, 4, \"{template}\"]]");
    let cases = [
        ("pointr = \"i64\"".into(), 2, "pointr", "unknown key `pointr`; did you mean `pointer`?"),
        ("[limits]\npeel_size = -1".into(), 3, "limits.peel_size", "expected a whole number"),
        ("[classes.gpr]\npreserved = \"rbxx\"".into(), 3, "classes.gpr.preserved", "did you mean `rbx`?"),
        ("[classes.more]\nregisters = \"r0..r99999\"".into(), 3, "classes.more.registers", "more than 1024"),
        ("abi = 3 3".into(), 2, "", "not a TOML file"),
        ("[forms]\nself = [[\"a:self\", 0, 0, \"{a}\"]]".into(), 3, "forms.self", "only the forms before it"),
        (pattern("ad(a:r, b:r)", "x"), 4, "patterns.mine", "did you mean `add`?"),
        (pattern("add(a:r)", "x"), 4, "patterns.mine", "expected `,` before `)`"),
        (pattern("add(a:r, b:rcxx)", "x"), 4, "patterns.mine", "did you mean `rcx`?"),
        (pattern("add(a:tied, b:tied)", "x"), 4, "patterns.mine", "only one operand"),
        (pattern("<alux>(a:r, b:r)", "x"), 4, "patterns.mine", "did you mean `alu`?"),
        (pattern("add(a:r, b:r)", "add {c}"), 4, "patterns.mine", "names `c`, which is not an operand"),
        (pattern("add(a:r, b:r)", "add {a"), 4, "patterns.mine", "`{` without a `}`"),
        (pattern("add(a:r, b:r)", ""), 4, "patterns.mine", "empty template"),
        (pattern(&"neg(".repeat(100_000), "x"), 4, "patterns.mine", "a shape has at most"),
    ];
    for (text, line, key, message) in cases {
        let error = extending("x86_64", &text).unwrap_err();
        assert_eq!((error.file.as_str(), error.line, error.key.as_str()), ("mine.toml", line, key), "{error}");
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!(Target::load("riscv").unwrap_err().to_string().contains("did you mean `riscv64`?"));
    assert!(Target::from_toml("", "empty.toml").unwrap_err().cause.contains("no register class"));
}

#[test]
fn files_load_however_they_were_saved_and_cannot_extend_themselves() {
    let folder = tempfile::tempdir().unwrap();
    let load = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        Target::load(folder.path().join(name).to_str().unwrap())
    };
    let text = "\u{feff}extends = \"tiny\"\r\nname\t= \"größe\"";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load("utf8.toml", text.as_bytes()).unwrap().name(), "größe");
    assert_eq!(load("utf16.toml", &utf16).unwrap().name(), "größe");
    assert_eq!(load("beside.toml", b"extends = \"utf16.toml\"").unwrap().classes()[0].allocatable, 8);
    assert!(load("cycle.toml", b"extends = \"cycle.toml\"").unwrap_err().cause.contains("extend one another"));
}

#[test]
fn carriage_returns_end_lines() {
    let text = Target::builtin_text("tiny").unwrap();
    let loaded = Target::from_toml(&text.replace('\n', "\r"), "old.toml").unwrap();
    assert_eq!(loaded.pattern_count(), builtin("tiny").pattern_count());
    assert_eq!(extending("tiny", "# a comment\r\rpointr = 1\r").unwrap_err().line, 4);
}

#[test]
fn builtin_files_pass_the_checks_of_any_other_and_lack_nothing() {
    for name in Target::builtin_names() {
        let copy = Target::from_toml(Target::builtin_text(name).unwrap(), "copy.toml").unwrap();
        assert_eq!(missing_patterns(&copy), [""; 0], "{name}");
    }
}

#[test]
fn what_a_file_cannot_mean_is_refused() {
    let pattern = |shape: &str| format!("[patterns]\nmine = [[\"{shape}\", 4, 4]]");
    let cases = [
        ("[immediates]\nshort = \"127..-128\"".into(), "`127..-128` holds no number; write `-128..127`"),
        ("[immediates]\nshort = \"1..7/8\"".into(), "`1..7/8` holds no number"),
        ("[immediates]\nnear = \"0..7\"".into(), "a built-in kind of operand has this name"),
        ("[immediates]\nri = \"0..7\"".into(), "both a form and a set of immediates"),
        ("\n[classes.more]\nregisters = \"x0 r3\"".into(), "register `r3` is also in class `gpr`"),
        ("\n[classes.more]\nregisters = \"x0\"\nmodes = \"f32\"".into(), "`f32` is also held by class `fpr`"),
        ("\n[classes.fpr]\nreserved = \"f0..f3\"".into(), "all of its registers are reserved"),
        ("\npointer = \"i32\"\nclasses.gpr.modes = \"i64\"".into(), "no class holds `i32`, the mode of pointers"),
        (pattern("mul.f32(a:r, b:r)"), "`mul` cannot have those modes; did you mean `fmul`?"),
        (pattern("fadd.int(a:r, b:r)"), "did you mean `add`?"),
        (pattern("add.i32(a:r.i64, b:r)"), "`add` cannot have those modes"),
        (pattern("add(a:r, fmul(b:r, c:r))"), "`add` cannot have those modes"),
        (pattern("branch(lt(a:r.f32, b:r))"), "did you mean `flt`?"),
        (pattern("sext.i8(a:r)"), "`sext` cannot have those modes"),
        (pattern("<alu>.f64(a:r, b:r)"), "never matches"),
        (pattern("s:slot.f32"), "an operand cannot have those modes"),
        (pattern("store(a:r.f64, b:r)"), "an address is an integer"),
    ];
    for (text, message) in cases {
        let error = extending("tiny", &text).unwrap_err();
        assert!(error.line == 3 && error.to_string().contains(message), "{error}");
    }
    let error = extending("x86_64", "classes.gpr.reserved = \"\"").unwrap_err();
    assert!(error.cause.contains("would use the stack pointer"), "{error}");
    // Only the row `trunc` of this family is idle.
    extending("tiny", &pattern("<resize>.i64(a:r)")).unwrap();
}

#[test]
fn all_that_is_missing_is_listed_at_once() {
    let target = extending("tiny", "without = \"udiv sqrt popcount smulh\"").unwrap();
    assert_eq!(missing_patterns(&target), ["sqrt.f32", "sqrt.f64", "udiv.i64"]);
}
