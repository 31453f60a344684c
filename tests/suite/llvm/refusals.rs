//! What is refused, and how: with a place, a cause and a way round, and never with a panic.

use loophoist::llvm::{self, MAX_NESTING};
use loophoist::source::Diagnostic;

fn refusal(text: &str) -> Diagnostic {
    llvm::import(text).map(drop).expect_err(text)
}

fn in_function(code: &str) -> Diagnostic {
    refusal(&format!("declare void @g()\ndefine void @kernel(ptr %p, i32 %n) {{\n{code}\nret void\n}}"))
}

#[test]
fn unsupported_constructs_name_the_function_the_line_and_a_way_round() {
    for (code, construct, help) in [
        ("%v = load <vscale x 4 x i32>, ptr %p", "scalable vector", "without SVE"),
        ("%h = sitofp i32 %n to ppc_fp128", "ppc_fp128", "fp128"),
        ("%v = load atomic i256, ptr %p seq_cst, align 32", "atomic", "another compiler"),
        ("%pad = cleanuppad within none []", "cleanuppad", "DWARF"),
        ("call void asm unwind \"nop\", \"\"()", "`unwind`", "another compiler"),
        ("call x86_vectorcallcc void @g()", "x86_vectorcallcc", "another compiler"),
        ("%w = zext i32 %n to i4096", "1024 bits", "another compiler"),
        ("%w = load [1000000000 x {}], ptr %p", "256 members", "memcpy"),
    ] {
        let error = in_function(code);
        assert!(error.message.contains("`kernel`") && error.message.contains(construct), "{error}");
        assert!(error.line == 3 && error.help.as_ref().is_some_and(|text| text.contains(help)), "{error}");
    }
    assert!(refusal("target triple = \"arm64-apple-macosx\"").help.unwrap().contains("--target"));
    assert!(refusal("@a = external global i32\n@b = alias i32, ptr @a").message.contains("needs a definition"));
    assert!(refusal("@a = alias i32, ptr @b\n@b = alias i32, ptr @a").message.contains("cycle"));
}

#[test]
fn invalid_functions_are_placed() {
    for (code, cause) in [
        ("%x = add i32 %n, %missing", "never defined"),
        ("%x = add i64 %n, 1", "another type"),
        ("invoke void @g() to label %a unwind label %a a:", "`landingpad`"),
        ("%x = landingpad { ptr, i32 } catch ptr %p", "a global or null"),
        ("resume i32 %n a:", "{ ptr, i32 }"),
        ("%n = add i32 1, 1", "defined twice"),
        ("%x = add i32 %x, 1", "does not define it"),
        ("%x = fadd i32 %n, %n", "needs a float"),
        ("%x = ad i32 %n, 1", "not an instruction"),
        ("%x = call i64 @llvm.smin.i32(i32 %n, i32 %n)", "this type"),
        ("%x = call i32 @llvm.smin.i32(i32 %n)", "2 arguments"),
        ("call void @absent()", "never declared"),
        ("musttail call void @g()\ncall void @g()", "only by the return"),
        ("call void @g() #7", "never defined"),
        ("br label %0\nnext:", "entry block"),
        ("%x = \x1b[32madd i32 1, 1", "control character U+001B"),
        ("%x = load i32, ptr %p, align 3", "power of two"),
    ] {
        let error = in_function(code);
        assert!(error.line == 3 && error.message.contains(cause), "{code}: {error}");
    }
}

#[test]
fn limits_are_refused_without_exhausting_stack_or_memory() {
    let nested = |open: &str, close: &str, depth: usize| format!("{}i8{}", open.repeat(depth), close.repeat(depth));
    let global = |ty: &str| format!("@g = global {ty} zeroinitializer");
    assert!(llvm::import(&global(&nested("[1 x ", "]", MAX_NESTING as usize - 1))).is_ok());
    let chain: String = (0..100_000).map(|index| format!("%t{index} = type {{ %t{} }}\n", index + 1)).collect();
    let sum = format!("@g = global i64 {}1{}", "add (i64 1, i64 ".repeat(100_000), ")".repeat(100_000));
    for (text, cause) in [
        (global(&nested("[1 x ", "]", 100_000)), "nest"),
        (global(&nested("{", "}", 100_000)), "nest"),
        (chain + &global("%t0"), "nest"),
        (sum, "nest"),
        (format!("%t = type {{ %t }}\n{}", global("%t")), "contains itself"),
        (global("[4000000000 x i8]"), "limit"),
        (global("[18446744073709551615 x [9 x i64]]"), "too large"),
        ("@g = global { [2000000000 x i8], i8 } { [2000000000 x i8] zeroinitializer, i8 1 }".to_owned(), "limit"),
        ("define void @f() {\n%a = alloca [4000000000 x i8]\nret void\n}".to_owned(), "limit"),
    ] {
        let error = llvm::import(&text).map(drop).unwrap_err();
        assert!(error.message.contains(cause) && error.line > 0, "{error}");
    }
}

/// Cuts a file short at every word, and replaces each of its words by each of a few others.
#[test]
fn damaged_input_never_panics() {
    let text = r#"%s = type <{ i8 , [2 x i24] }>
    @g = internal global %s <{ i8 1 , [2 x i24] [ i24 2 , i24 3 ] }> , align 4
    @l = global ptr blockaddress ( @f , %b )
    define { i128 , <2 x float> } @f ( ptr byval ( %s ) %p , i128 %w , double %d ) #0 {
      %a = alloca [4 x i64] , i32 2
      %q = getelementptr inbounds %s , ptr @g , i128 %w , i32 1 , i64 1
      %x = load i24 , ptr %q , !tbaa !0 , !dbg !0
      store i24 %x , ptr %a
      %m = call i128 @llvm.fshl.i128 ( i128 %w , i128 5 , i128 %w )
      %o = call { i128 , i1 } @llvm.smul.with.overflow.i128 ( i128 %w , i128 %m )
      %c = extractvalue { i128 , i1 } %o , 1
      %e = call double @llvm.fmuladd.f64 ( double %d , double %d , double 1.0 )
      %v = bitcast double %e to <2 x float>
      call void @llvm.memcpy.p0.p0.i64 ( ptr %a , ptr %p , i64 7 , i1 false )
      br i1 %c , label %b , label %z , !prof !0
    b: %h = phi i128 [ %m , %0 ] , [ 1 , %b ]
      switch i128 %h , label %z [ i128 7 , label %b ] , !llvm.loop !0
    z: %r = insertvalue { i128 , <2 x float> } undef , <2 x float> %v , 1
      ret { i128 , <2 x float> } %r
    }
    attributes #0 = { memory ( argmem: read ) }
    !0 = !{ !0 , !0 , i64 0 }"#;
    loophoist::rtl::verify(&llvm::import(text).unwrap()).unwrap();
    let words: Vec<&str> = text.split(' ').filter(|word| !word.is_empty()).collect();
    let others =
        ["", "i1", "ptr", "void", "label", "{}", "double", "%w", "%b", "%a", "-1", "undef", "\"", "(", "ret", "é"];
    let mut refused = 0;
    for index in 0..words.len() {
        let (before, after) = (words[..index].join(" "), words[index + 1..].join(" "));
        for damaged in others.iter().map(|other| format!("{before} {other} {after}")).chain([before.clone()]) {
            refused += usize::from(llvm::import(&damaged).is_err());
        }
    }
    assert!(refused > words.len() * others.len() / 2);
}

#[test]
fn vectors_with_wrong_types_are_errors() {
    for (line, cause) in [
        ("%r = load <0 x i32>, ptr %p", "at least one element"),
        ("%r = load <2000 x i32>, ptr %p", "more than 1024"),
        ("%r = shufflevector <4 x i32> %v, <4 x i32> %v, <2 x i32> <i32 0, i32 8>", "mask"),
        ("%r = extractvalue <4 x i32> %v, 3", "not members"),
        ("%r = fadd <4 x i32> %v, %v", "needs a float"),
        ("%r = bitcast <4 x i32> %v to <4 x i16>", "one size"),
        ("%r = zext <4 x i32> %v to <8 x i64>", "one length"),
        ("%r = call <2 x i32> @llvm.vector.extract(<4 x i32> %v, i64 3)", "does not have"),
        ("%r = call <4 x i32> @llvm.x86.sse2.pmadd.wd(<4 x i32> %v, <4 x i32> %v)", "types of its intrinsic"),
        ("%r = call <4 x i32> @llvm.aarch64.neon.addp.v4i32(<4 x i32> %v, <4 x i32> %v)", "not supported"),
    ] {
        let text = format!("define void @f(ptr %p, <4 x i32> %v) {{\n{line}\nret void\n}}");
        let message = loophoist::llvm::import(&text).unwrap_err().message;
        assert!(message.contains(cause), "{line}: {message}");
    }
}

#[test]
fn a_vector_result_that_reaches_the_x87_is_refused() {
    let function = "define <3 x double> @f() {\nret <3 x double> zeroinitializer\n}";
    let module = |machine: &str| format!("target triple = \"{machine}-linux-gnu\"\n{function}");
    assert!(refusal(&module("x86_64")).message.contains("three doubles"));
    assert!(llvm::import(&module("aarch64")).is_ok());
}
