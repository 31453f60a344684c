//! All that a module is refused for is reported at once.

use loophoist::llvm::{self, ImportError, Options};

fn error(text: &str) -> ImportError {
    llvm::import_reporting_all(text, &Options::default()).map(drop).expect_err(text)
}

const MODULE: &str = r#"@far = addrspace(1) global i32 0
declare x86_vectorcallcc void @odd()
define void @_ZN5space5firstEi(i32 %n) !dbg !1 {
  call void @llvm.unknown.one(), !dbg !2
  call void @llvm.unknown.one()
  call void @llvm.unknown.two(), !dbg !3
  ret void
}
define void @_ZN5krate6second17h0123456789abcdefE() naked {
  call void @llvm.unknown.one()
  ret void
}
!0 = !DIFile(filename: "a.cpp", directory: "/")
!1 = distinct !DISubprogram(name: "first", file: !0, line: 10)
!2 = !DILocation(line: 11, scope: !1)
!3 = !DILocation(line: 500, scope: !1, inlinedAt: !4)
!4 = !DILocation(line: 12, scope: !1)
"#;

#[test]
fn each_kind_is_listed_once_with_demangled_names_and_source_lines() {
    let error = error(MODULE);
    let users = |construct: &str| {
        let refusal = error.refusals.iter().find(|refusal| refusal.message.contains(construct)).expect(construct);
        let line = |each: &llvm::Occurrence| each.source.as_ref().map_or(0, |source| source.1);
        refusal.occurrences.iter().map(|each| (each.symbol.as_deref().unwrap(), line(each))).collect::<Vec<_>>()
    };
    assert_eq!(users("address space"), [("`far`", 0)]);
    assert_eq!(users("x86_vectorcallcc"), [("`odd`", 0)]);
    assert_eq!(users("naked"), [("`krate::second`", 0)]);
    assert_eq!(users("unknown.one"), [("`krate::second`", 0), ("`space::first(int)`", 11)]);
    assert_eq!(users("unknown.two"), [("`space::first(int)`", 12)]);
    assert_eq!((error.refusals.len(), error.first.line), (5, 1));
}

#[test]
fn ir_that_is_not_valid_gives_its_first_fault() {
    let error = error("define void @_Z1fv() {\n%x = ad i32 1, 1\nret void\n}");
    assert!(error.refusals.is_empty() && error.first.message.contains("`f()`"), "{error}");
}

#[cfg(feature = "cli")]
#[test]
fn many_refusals_make_a_short_report() {
    let function = |n| format!("define void @f{n}() {{\ncall void @llvm.unknown.{}()\nret void\n}}\n", n % 15);
    let command = crate::cli::loophoist(&["compile", "-"]).stdin((0..1500).map(function).collect::<String>());
    let report = String::from_utf8(command.assert().code(1).get_output().stderr.clone()).unwrap();
    assert!((0..15).all(|n| report.contains(&format!("`llvm.unknown.{n}` is not supported"))), "{report}");
    assert!(
        report.contains("in `f15`") && report.contains("and in 97 more") && report.lines().count() < 150,
        "{report}"
    );
}
