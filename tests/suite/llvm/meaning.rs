//! Intrinsics, assembly and linkage keep their meaning.

use loophoist::interp::{self, Interpreter, Value};
use loophoist::llvm;
use loophoist::pipeline;
use loophoist::rtl::{self, Mode, Module};
use loophoist::target::Target;

use super::{import, run};

fn optimised(text: &str, builtins: bool) -> Module {
    let mut options = llvm::Options::default();
    options.builtins = builtins;
    let mut module = llvm::import_with(text, &options).unwrap();
    let mut options = pipeline::Options::default();
    options.verify_each = true;
    pipeline::optimise(&mut module, &Target::builtin("x86_64").unwrap(), &options).unwrap();
    assert_eq!(rtl::parse(&module.to_string()).unwrap().to_string(), module.to_string());
    module
}

#[test]
fn inline_copies_and_fills_of_any_length_call_nothing() {
    // Gives a digest of the whole buffer, so a byte too many shows as well.
    let text = |suffix: &str| {
        format!(
            "@buffer = global [400 x i8] zeroinitializer
            define i64 @f(i64 %n) {{
              %to = getelementptr i8, ptr @buffer, i64 201
              call void @llvm.memset{suffix}.p0.i64(ptr @buffer, i8 7, i64 131, i1 false)
              call void @llvm.memset{suffix}.p0.i64(ptr @buffer, i8 9, i64 %n, i1 false)
              call void @llvm.memcpy{suffix}.p0.p0.i64(ptr %to, ptr @buffer, i64 %n, i1 false)
              br label %loop
            loop:
              %i = phi i64 [ 0, %0 ], [ %next, %loop ]
              %digest = phi i64 [ 0, %0 ], [ %new, %loop ]
              %p = getelementptr i64, ptr @buffer, i64 %i
              %word = load i64, ptr %p, align 1
              %scaled = mul i64 %digest, 31
              %new = add i64 %scaled, %word
              %next = add i64 %i, 1
              %more = icmp ult i64 %next, 50
              br i1 %more, label %loop, label %exit
            exit:
              ret i64 %new
            }}"
        )
    };
    assert!(!optimised(&text(".inline"), false).to_string().contains("call"));
    for length in [0, 1, 7, 8, 9, 128, 199] {
        assert_eq!(run(&text(".inline"), length), run(&text(""), length));
    }
    let patterned = "define void @f(ptr %p) {\ncall void @llvm.memset.pattern(ptr %p, i32 1, i64 4, i1 0)\nret void\n}";
    assert!(llvm::import(patterned).unwrap_err().message.contains("memset.pattern"));
}

#[test]
fn assembly_with_a_side_effect_runs_on_each_trip_with_its_inputs() {
    let text = r#"define void @f(i64 %n, i64 %x) {
          br label %loop
        loop:
          %i = phi i64 [ 0, %0 ], [ %next, %loop ]
          %work = udiv i64 %x, %n
          %same = call i64 asm sideeffect "", "=r,0,r"(i64 %i, i64 %work)
          %next = add i64 %same, 1
          %more = icmp ult i64 %next, %n
          br i1 %more, label %loop, label %exit, !llvm.loop !0
        exit:
          ret void
        }
        !0 = !{!0, !1}
        !1 = !{!"llvm.loop.mustprogress"}"#;
    for (builtins, effect) in [(false, "call @loophoist.barrier"), (true, "opaque loophoist.asm")] {
        let text = optimised(text, builtins).to_string();
        assert!(text.contains(effect) && text.contains("udiv") && text.contains("branch"), "{text}");
    }
}

#[test]
fn assembly_hides_a_value_from_passes_but_not_from_the_interpreter() {
    let text = "define i64 @f(i64 %x) {\n%y = call i64 asm \"\", \"=r,0\"(i64 %x)\n%z = sub i64 %y, %x\nret i64 %z\n}";
    let (module, target) = (optimised(text, true), Target::builtin("x86_64").unwrap());
    assert!(module.to_string().contains("sub"));
    let mut interpreter = Interpreter::new(&module, &target, interp::Options::default()).unwrap();
    assert_eq!(interpreter.call("f", &[Value::int(Mode::I64, 1234)]).unwrap()[0].as_int(), Some(0));
}

#[test]
fn the_interpreter_stops_at_assembly_that_is_not_empty() {
    let module = super::import("define i64 @f() {\n%y = call i64 asm \"rdrand $0\", \"=r\"()\nret i64 %y\n}");
    let target = Target::builtin("x86_64").unwrap();
    let mut interpreter = Interpreter::new(&module, &target, interp::Options::default()).unwrap();
    assert!(interpreter.call("f", &[]).unwrap_err().to_string().contains("inline assembly"));
}

#[test]
fn prefetches_are_kept_only_on_request_and_hinder_nothing() {
    let text = "define void @warm(ptr %p) noinline {
          call void @llvm.prefetch.p0(ptr %p, i32 1, i32 0, i32 1)
          ret void
        }
        define void @f(ptr %to, ptr %scale, i64 %n) {
          call void @warm(ptr %to)
          br label %loop
        loop:
          %i = phi i64 [ 0, %0 ], [ %next, %loop ]
          %p = getelementptr inbounds i64, ptr %to, i64 %i
          %ahead = getelementptr i64, ptr %p, i64 64
          call void @llvm.prefetch.p0(ptr %ahead, i32 0, i32 3, i32 1)
          %factor = load i64, ptr %scale
          %old = load i64, ptr %p
          %new = mul i64 %old, %factor
          store i64 %new, ptr %p
          %next = add nsw i64 %i, 1
          %more = icmp slt i64 %next, %n
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }";
    let [dropped, kept] = [false, true].map(|builtins| optimised(text, builtins).to_string());
    assert!(!dropped.contains("opaque"), "{dropped}");
    assert!(kept.contains("call @warm") && kept.contains("loophoist.prefetch.w0"), "{kept}");
    // The loop is still versioned, so that the factor leaves it, and each copy of the body has its prefetch.
    assert!(dropped.contains("alias_domain") && kept.contains("alias_domain"), "{kept}");
    assert_eq!(kept.matches("loophoist.prefetch.r3").count(), kept.matches("store").count(), "{kept}");
}

#[test]
fn invariant_regions_are_promises() {
    let text = "@g = global i64 5
        define i64 @f(i64 %x) {
          %token = call ptr @llvm.invariant.start.p0(i64 8, ptr @g)
          %value = load i64, ptr @g
          call void @llvm.invariant.end.p0(ptr %token, i64 8, ptr @g)
          ret i64 %value
        }";
    assert_eq!(run(text, 0), 5);
}

#[test]
fn both_lanes_of_a_pair_are_compared_converted_and_selected() {
    let text = "define i64 @f(i64 %x) {
          %ints = bitcast i64 %x to <2 x i32>
          %floats = sitofp <2 x i32> %ints to <2 x float>
          %negative = fcmp olt <2 x float> %floats, zeroinitializer
          %size = call <2 x float> @llvm.fabs.v2f32(<2 x float> %floats)
          %wide = fpext <2 x float> %size to <2 x double>
          %chosen = select <2 x i1> %negative, <2 x double> %wide, <2 x double> <double 1.0, double 2.0>
          %whole = fptoui <2 x double> %chosen to <2 x i16>
          %swapped = shufflevector <2 x i16> %whole, <2 x i16> poison, <2 x i32> <i32 1, i32 0>
          %packed = bitcast <2 x i16> %swapped to i32
          %positive = xor <2 x i1> %negative, splat (i1 true)
          %mask = bitcast <2 x i1> %positive to i2
          %low = zext i32 %packed to i64
          %bits = zext i2 %mask to i64
          %high = shl i64 %bits, 32
          %result = or i64 %high, %low
          ret i64 %result
        }";
    assert_eq!(run(text, 9 << 32 | 0xffff_fffb), 0x2_0005_0002);
    assert_eq!(run(text, -7 << 32 | 3), 0x1_0001_0007);
}

#[test]
fn an_initialiser_that_may_be_replaced_is_not_folded() {
    let text = |global: &str, interposition: u8| {
        format!(
            "@g = {global} i64 41\ndefine i64 @f() {{\n%x = load i64, ptr @g\nret i64 %x\n}}
            !llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"SemanticInterposition\", i32 {interposition}}}"
        )
    };
    for (global, interposition, is_folded) in [
        ("constant", 0, true),
        ("constant", 1, false),
        ("protected constant", 1, true),
        ("internal externally_initialized constant", 0, false),
    ] {
        let text = optimised(&text(global, interposition), false).to_string();
        assert_eq!(!text.contains("load"), is_folded, "{text}");
    }
}

#[test]
fn linkage_survives_rtl_text() {
    let imported = import(
        r#"$"a group" = comdat any
        @a = common hidden global i32 0
        @b = linkonce_odr protected thread_local(initialexec) global i32 1, comdat($"a group")
        @c = global i32 0 #0
        @llvm.used = appending global [1 x ptr] [ptr @c], section "llvm.metadata"
        attributes #0 = { "bss-section"="zeros" }"#,
    );
    let reread = rtl::parse(&imported.to_string()).unwrap();
    assert!(reread.globals.separate_sections);
    for name in ["a", "b", "c"] {
        let [before, after] = [&imported, &reread].map(|module| &module.globals[module.globals.find(name).unwrap()]);
        assert_eq!(before, after);
    }
}

#[test]
fn lines_are_counted_with_any_line_end() {
    for end in ["\n", "\r", "\r\n"] {
        let text = ["; note", "define i64 @f(i64 %x) {", "%y = mul i64 %x, %x", "ret i64 %y", "}"].join(end);
        assert!(llvm::import_with_origins(&text, "f.ll").unwrap().to_string().contains("at 3"), "{end:?}");
        assert_eq!(llvm::import(&text.replace("mul", "mule")).unwrap_err().line, 3, "{end:?}");
    }
}
