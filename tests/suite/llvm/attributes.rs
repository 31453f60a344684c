//! Attributes and module flags are known promises, or are honoured, or are refused by name.

use loophoist::llvm;
use loophoist::pipeline::{self, Options};
use loophoist::rtl::{self, FunctionAttributes, Module};
use loophoist::target::Target;

use super::import;

const INTEGERS: &str = "i32 @f(i32 %x) #0 {\nret i32 %x\n}";
const FLOATS: &str = "double @f(double %x) #0 {\nret double %x\n}";

/// The attributes are on line 2.
fn module(machine: &str, attributes: &str, function: &str) -> String {
    format!("target triple = \"{machine}-linux-gnu\"\nattributes #0 = {{ {attributes} }}\ndefine {function}")
}

/// The flag is on line 2.
fn with_flag(machine: &str, flag: &str, rest: &str) -> String {
    format!("target triple = \"{machine}-linux-gnu\"\n!0 = !{{i32 1, {flag}}}\n!llvm.module.flags = !{{!0}}\n{rest}")
}

fn assert_refused(text: &str, name: &str) {
    let error = llvm::import(text).map(drop).expect_err(text);
    assert!(error.message.contains(&format!("`{name}`")) && error.line == 2 && error.help.is_some(), "{error}");
}

fn attributes_of(module: &Module, name: &str) -> FunctionAttributes {
    module.globals[module.globals.find(name).unwrap()].attributes.clone()
}

#[test]
fn an_unknown_name_is_refused_wherever_it_stands() {
    assert_refused(&module("x86_64", "nounwind novel", INTEGERS), "novel");
    assert_refused(&module("x86_64", r#""novel"="1""#, INTEGERS), "novel");
    assert_refused(&with_flag("x86_64", r#"!"novel", i32 1"#, ""), "novel");
    for line in [
        "declare void @f(i32 novel)",
        r#"declare void @f(i32 "novel")"#,
        "declare novel i32 @f()",
        "@g = global i32 0, novel",
        "@g = global i32 0 \"novel\"",
        "define void @f() { call void @f() novel\nret void }",
        "define void @f() { call void @f() [ \"novel\"(i32 1) ]\nret void }",
    ] {
        assert_refused(&format!("\n{line}"), "novel");
    }
}

#[test]
fn what_we_lack_is_refused_unless_it_is_turned_off_or_only_declared() {
    for (attribute, name) in [
        ("safestack", "safestack"),
        (r#""zero-call-used-regs"="all""#, "zero-call-used-regs"),
        (r#""patchable-function"="prologue-short-redirect""#, "patchable-function"),
        (r#""target-features"="+sse2,+retpoline-indirect-calls""#, "+retpoline-indirect-calls"),
        (r#""target-features"="sse2""#, "target-features"),
    ] {
        assert_refused(&module("x86_64", attribute, INTEGERS), name);
        import(&format!("declare void @g() #0\nattributes #0 = {{ {attribute} }}"));
    }
    import(&module("x86_64", r#""zero-call-used-regs"="skip" "target-features"="+seses,-seses""#, INTEGERS));
    import(&with_flag("aarch64", r#"!"ptrauth-elf-got", i32 0"#, ""));
    assert_refused("\ndefine void @f() !kcfi_type !0 {\nret void\n}", "kcfi_type");
}

#[test]
fn other_abis_and_code_models_are_refused() {
    assert_refused(&with_flag("riscv64", r#"!"target-abi", !"lp64""#, ""), "lp64");
    assert_refused(&with_flag("x86_64", r#"!"Code Model", i32 4"#, ""), "Code Model");
    assert_refused("\n@g = global i32 0, code_model \"large\"", "code_model");
    let (medium, large_datum) = (r#"!"Code Model", i32 3"#, "@g = global [70000 x i8] zeroinitializer");
    assert_refused(&with_flag("x86_64", medium, large_datum), "Code Model");
    import(&with_flag("x86_64", medium, "@g = global i8 0"));
    import(&with_flag("riscv64", medium, large_datum));
    assert_refused(&module("riscv64", r#""target-features"="+64bit,+a,+d,+f""#, INTEGERS), "-m");
}

#[test]
fn a_machine_without_floats_takes_only_integer_code() {
    for (machine, features, name) in [
        ("x86_64", "+sse,-sse2", "-sse2"),
        ("x86_64", "+soft-float", "+soft-float"),
        ("aarch64", "-fp-armv8", "-fp-armv8"),
        ("riscv64", "+64bit,+m", "-d"),
    ] {
        let attribute = format!(r#""target-features"="{features}""#);
        assert_refused(&module(machine, &attribute, FLOATS), name);
        assert!(attributes_of(&import(&module(machine, &attribute, INTEGERS)), "f").no_implicit_float);
    }
    let counts = "i64 @f(i64 %x) #0 {\n%n = call i64 @llvm.ctpop.i64(i64 %x)\nret i64 %n\n}";
    assert_refused(&module("aarch64", r#""target-features"="-neon""#, counts), "-neon");
}

#[test]
fn the_processor_is_kept_for_each_function_and_in_text() {
    let written = r#"noimplicitfloat "target-cpu"="haswell" "target-features"="+fma,+avx2,-fma""#;
    let imported = import(&(module("x86_64", written, INTEGERS) + "\ndefine void @g() {\nret void\n}"));
    for module in [&imported, &rtl::parse(&imported.to_string()).unwrap()] {
        let attributes = attributes_of(module, "f");
        assert_eq!(attributes.cpu.as_deref(), Some("haswell"));
        assert_eq!(["avx2", "fma", "bmi"].map(|name| attributes.features.get(name)), [Some(true), Some(false), None]);
        assert!(attributes.no_implicit_float);
        assert_eq!(attributes_of(module, "g"), FunctionAttributes::default());
    }
}

#[test]
fn jump_tables_can_be_forbidden() {
    let cases: String = (0..8).map(|case| format!("i32 {case}, label %b{case} ")).collect();
    let arms: String = (0..8).map(|case| format!("b{case}:\nnotail call void @f(i32 {case})\nret void\n")).collect();
    let function = format!("void @f(i32 %x) #0 {{\nswitch i32 %x, label %b0 [{cases}]\n{arms}}}");
    for is_forbidden in [false, true] {
        let mut module = import(&module("x86_64", &format!(r#""no-jump-tables"="{is_forbidden}""#), &function));
        let mut options = Options::default();
        options.select = true;
        pipeline::optimise(&mut module, &Target::builtin("x86_64").unwrap(), &options).unwrap();
        assert_eq!(module.to_string().contains("  table "), !is_forbidden);
    }
}

#[test]
fn a_trap_can_be_a_call() {
    let function = "void @f() {\ncall void @llvm.trap() #0\nunreachable\n}";
    let text = import(&module("x86_64", r#""trap-func-name"="halt""#, function)).to_string();
    assert!(text.contains("call @halt()") && !text.contains("loophoist.trap"), "{text}");
}

#[test]
fn null_may_be_an_object() {
    let function = "i32 @f(ptr noalias %p, i1 %c) #0 {
        %either = select i1 %c, ptr %p, ptr null
        %x = load i32, ptr %either
        ret i32 %x
    }";
    assert!(import(&module("x86_64", "", function)).to_string().contains("private"));
    assert!(!import(&module("x86_64", "null_pointer_is_valid", function)).to_string().contains("private"));
}
