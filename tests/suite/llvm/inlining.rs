//! What the importer keeps for the module stage, judged by what that stage then does.

use loophoist::llvm;
use loophoist::pipeline::{self, Level, Options};
use loophoist::rtl::Module;

use super::import;
use crate::random::target;

fn optimised(mut module: Module, options: &Options) -> Module {
    pipeline::optimise(&mut module, target("x86_64"), options).unwrap();
    module
}

#[test]
fn linkage_and_attributes_decide_what_is_inlined_and_dropped() {
    // Whether the call stays, and whether the body does.
    let fate = |linkage: &str, attribute: &str, at_call: &str| {
        let text = format!(
            "define {linkage} i32 @g(i32 %x) {attribute} {{\n  ret i32 %x\n}}
            define i32 @f(i32 %x) {{\n  %r = call i32 @g(i32 %x) {at_call}\n  ret i32 %r\n}}"
        );
        let mut closed = Options::default();
        closed.set("module.closed", "true").unwrap();
        let module = optimised(import(&text), &closed);
        (module.to_string().contains("call @g"), module.function("g").is_some())
    };
    assert_eq!(fate("", "", ""), (false, true));
    assert_eq!(fate("internal", "", ""), (false, false));
    assert_eq!(fate("linkonce_odr", "", ""), (false, false));
    assert_eq!(fate("weak_odr", "", ""), (false, true));
    assert_eq!(fate("linkonce", "", ""), (true, true));
    assert_eq!(fate("weak", "alwaysinline", ""), (true, true));
    assert_eq!(fate("internal", "noinline", ""), (true, true));
    assert_eq!(fate("internal", "", "noinline"), (true, true));
}

#[test]
fn slots_share_memory_only_if_their_lifetimes_are_apart() {
    let frame = |order: [&str; 4], level| {
        let marks = order.map(|mark| {
            let (kind, slot) = mark.split_once(' ').unwrap();
            let used = if kind == "start" { format!("call void @use(ptr {slot})") } else { String::new() };
            format!("call void @llvm.lifetime.{kind}.p0(ptr {slot})\n{used}\n")
        });
        let text = format!(
            "declare void @use(ptr)\ndefine void @f() {{\n%a = alloca [100 x i8]\n%b = alloca [60 x i8]\n{}ret void\n}}",
            marks.concat()
        );
        assert!(!import(&text).to_string().contains("lifetime"));
        let mut reading = llvm::Options::default();
        reading.builtins = true;
        let module = optimised(llvm::import_with(&text, &reading).unwrap(), &Options::at_level(level));
        assert!(!module.to_string().contains("lifetime"));
        let func = &module.functions[0];
        func.slots().map(|slot| func[slot].size).sum::<u64>()
    };
    assert_eq!(frame(["start %a", "end %a", "start %b", "end %b"], Level::O2), 100);
    assert_eq!(frame(["start %a", "start %b", "end %a", "end %b"], Level::O2), 160);
    assert_eq!(frame(["start %a", "end %a", "start %b", "end %b"], Level::O0), 160);
}

#[test]
fn a_noalias_scope_holds_in_a_loop_that_does_not_declare_it() {
    let has_groups = |before: &str, inside: &str| {
        let text = format!(
            "define void @f(ptr %p, ptr %q, i1 %more) {{
            entry:
              {before}
              br label %loop
            loop:
              {inside}
              %x = load i32, ptr %q, !noalias !0
              store i32 %x, ptr %p, !alias.scope !0
              br i1 %more, label %loop, label %done
            done:
              ret void
            }}\n!0 = !{{!1}}\n!1 = distinct !{{!1, !2}}\n!2 = distinct !{{!2}}"
        );
        import(&text).to_string().contains("group 1 of 0 apart 0x1")
    };
    let declaration = "call void @llvm.experimental.noalias.scope.decl(metadata !0)";
    assert!(has_groups(declaration, ""));
    assert!(!has_groups("", declaration));
}

#[test]
fn any_number_of_threads_inlines_alike() {
    let link = |number: usize| {
        let next = if number < 30 { format!("call i32 @g{}(i32 %y)", number + 1) } else { "add i32 %y, 1".to_owned() };
        format!(
            "define i32 @g{number}(i32 %x) {{\n%y = mul i32 %x, %x\n%r = {next}\n%s = xor i32 %r, %x\nret i32 %s\n}}\n"
        )
    };
    let module = import(&(0..=30).map(link).collect::<String>());
    let with = |threads| {
        let mut options = Options::default();
        options.threads = threads;
        optimised(module.clone(), &options).to_string()
    };
    assert_eq!(with(1), with(4));
    assert!(!with(1).contains("call @g30"));
}

#[test]
fn a_copy_of_another_modules_function_is_inlined_and_never_emitted() {
    let optimised_with = |code: &str, level| {
        let text = format!(
            "define available_externally i32 @g(i32 %x) {{\n{code}\nret i32 %x\n}}
            define i32 @f(i32 %x) {{\n  %r = call i32 @g(i32 %x)\n  ret i32 %r\n}}"
        );
        assert!(import(&text).function("g").is_none());
        let mut reading = llvm::Options::default();
        reading.builtins = true;
        let module = optimised(llvm::import_with(&text, &reading).unwrap(), &Options::at_level(level));
        assert!(module.function("g").is_none() && !module.to_string().contains("inline_only"));
        module.to_string()
    };
    assert!(!optimised_with("", Level::O2).contains("call @g"));
    assert!(optimised_with("", Level::O0).contains("call @g"));
    assert!(optimised_with("%w = zext i32 %x to i4096", Level::O2).contains("call @g"));
}
