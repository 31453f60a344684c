//! The many ways to write and to save the same program.

use loophoist::source::{self, Kind};

use super::{import, run};

const SWAP: &str = "; Größe
target triple = \"x86_64-pc-linux-gnu\"
%struct.pair = type { i8, i64, %struct.pair* }
@\"größe \\22;}\" = internal global %struct.pair { i8 1, i64 100, %struct.pair* @\"größe \\22;}\" }

define i64 @f(i64 %n) {
  br label %head
head:
  %a = phi i64 [ 1, %0 ], [ %b, %head ]
  %b = phi i64 [ 2, %0 ], [ %a, %head ]
  %i = phi i64 [ %n, %0 ], [ %next, %head ], [ 9, %orphan ]
  %next = add nsw i64 %i, -1
  %more = icmp sgt i64 %next, 0
  br i1 %more, label %head, label %exit
orphan:
  br label %head
exit:
  %base = load i64, i64* getelementptr inbounds (%struct.pair, %struct.pair* @\"größe \\22;}\", i32 0, i32 1)
  %sum = add i64 %a, %base
  ret i64 %sum
}
";

#[test]
fn phis_swap_and_typed_pointers_are_read() {
    assert_eq!([1, 2, 3].map(|trips| run(SWAP, trips)), [101, 102, 101]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| "\u{feff}".encode_utf16().chain(SWAP.encode_utf16()).flat_map(unit).collect();
    let variants: [Vec<u8>; 7] = [
        SWAP.replace('\n', "\r").into(),
        format!("\u{feff}{SWAP}").into(),
        SWAP.replace('\n', "\r\n").into(),
        SWAP.replace("  ", "\t").into(),
        SWAP.trim_end().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in variants {
        let text = source::decode(&bytes).unwrap();
        assert_eq!(source::kind_of(&text), Ok(Kind::Llvm));
        assert_eq!(import(&text).to_string(), import(SWAP).to_string());
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_eq!(source::kind_of("; a note\n\nrtl 1\n"), Ok(Kind::Rtl));
    let cases: [(&[u8], &str, &str); 6] = [
        (b"BC\xC0\xDE\x35\x14", "bitcode", "llvm-dis"),
        (b"\x7FELF\x02\x01", "object file", "-emit-llvm"),
        (b"#include <stdio.h>\n", "C source", "-emit-llvm"),
        (b"int main(void) { return 0; }", "C source", "-emit-llvm"),
        (b"", "empty", "-emit-llvm"),
        (b"; fine\n; caf\xE9\n", "line 2, column 6", "UTF-8"),
    ];
    for (bytes, what, help) in cases {
        let error = source::decode(bytes).and_then(|text| source::kind_of(&text)).unwrap_err().to_string();
        assert!(error.contains(what) && error.contains(help), "{error}");
    }
}

#[test]
fn aggregates_and_float_pairs_cross_calls() {
    let text = "
    define { <2 x float>, i1, i24 } @make(<2 x float> %v, [2 x i64] %w) {
      %flipped = shufflevector <2 x float> %v, <2 x float> poison, <2 x i32> <i32 1, i32 0>
      %scaled = fmul <2 x float> %flipped, splat (float 0x4024000000000000)
      %x = extractvalue [2 x i64] %w, 1
      %t = trunc i64 %x to i24
      %a = insertvalue { <2 x float>, i1, i24 } { <2 x float> undef, i1 true, i24 0 }, <2 x float> %scaled, 0
      %b = insertvalue { <2 x float>, i1, i24 } %a, i24 %t, 2
      ret { <2 x float>, i1, i24 } %b
    }
    define i64 @f(i64 %x) {
      %w = insertvalue [2 x i64] zeroinitializer, i64 %x, 1
      %r = call { <2 x float>, i1, i24 } @make(<2 x float> <float 1.0, float 2.5>, [2 x i64] %w)
      %v = extractvalue { <2 x float>, i1, i24 } %r, 0
      %lane = extractelement <2 x float> %v, i64 0
      %whole = fptosi float %lane to i64
      %narrow = extractvalue { <2 x float>, i1, i24 } %r, 2
      %wide = sext i24 %narrow to i64
      %sum = add i64 %whole, %wide
      ret i64 %sum
    }";
    assert_eq!(run(text, 0x1ff_fffd), 22);
}

#[test]
fn relative_tables_aliases_and_empty_assembly_work() {
    let text = r#"
    @a = private constant i8 11
    @b = private constant i8 22
    @table = private constant [2 x i32] [
      i32 trunc (i64 sub (i64 ptrtoint (ptr @a to i64), i64 ptrtoint (ptr @table to i64)) to i32),
      i32 trunc (i64 sub (i64 ptrtoint (ptr @b to i64), i64 ptrtoint (ptr @table to i64)) to i32)]
    @f = unnamed_addr alias i64 (i64), ptr @g
    define i64 @g(i64 %offset) {
      %hidden = call i64 asm sideeffect "", "=r,0"(i64 %offset)
      call void asm sideeffect "", "~{memory}"()
      %p = call ptr @llvm.load.relative.i64(ptr @table, i64 %hidden)
      %byte = load i8, ptr %p
      %result = zext i8 %byte to i64
      ret i64 %result
    }"#;
    assert_eq!([0, 4].map(|offset| run(text, offset)), [11, 22]);
}

#[test]
fn a_short_move_may_overlap() {
    let text = r#"
    @text = global [16 x i8] c"0123456789abcdef"
    define i64 @f(i64 %at) {
      call void @llvm.memmove.p0.p0.i64(ptr getelementptr (i8, ptr @text, i64 1), ptr @text, i64 15, i1 false)
      %byte = trunc i64 %at to i8
      call void @llvm.memset.p0.i64(ptr getelementptr (i8, ptr @text, i64 13), i8 %byte, i64 3, i1 false)
      %p = getelementptr i8, ptr @text, i64 %at
      %word = load i64, ptr %p, align 1
      ret i64 %word
    }"#;
    assert_eq!(&run(text, 8).to_le_bytes(), b"789ab\x08\x08\x08");
}

#[test]
fn the_triple_and_the_layout_decide_sizes() {
    let size = |head: &str| {
        let module = import(&format!("{head}\n@g = global {{ i8, i128, ptr }} zeroinitializer"));
        (
            module.globals.target.clone().unwrap(),
            module.globals[module.globals.find("g").unwrap()].final_data().unwrap().size,
        )
    };
    assert_eq!(size("target triple = \"aarch64-unknown-linux-gnu\""), ("aarch64".to_owned(), 48));
    assert_eq!(size("target datalayout = \"e-i64:64\"\ntarget triple = \"x86_64-linux\""), ("x86_64".to_owned(), 32));
    assert_eq!(size("target datalayout = \"e-p:32:32\"\ntarget triple = \"i686-linux\""), ("i386".to_owned(), 24));
}
