//! Line tables, as debuggers and symbolisers read them, from assembly and from our own objects.

use super::MACHINES;
use super::cc::Shell;

/// The flags with which `cc` writes the object itself, and with which it goes through the assembler.
const OUTPUTS: [&str; 2] = ["", "-save-temps"];

const CRASH: (&str, &str) = ("crash.c", include_str!("data/lines/crash.c"));

const HEADER: (&str, &str) = (
    "wrap.h",
    "extern \"C\" int mark(int);
inline int leaf(int x) {
    return mark(x) * 3;
}
inline int middle(int x) {
    return leaf(x + 1) + 7;
}
__attribute__((noinline)) inline int shared(int x) {
    return middle(x) ^ x;
}
",
);
const FIRST: (&str, &str) = ("first.cpp", "#include \"wrap.h\"\nint unused(int x) { return shared(x) + 1; }\n");
const SECOND: (&str, &str) = (
    "second.cpp",
    "#include \"wrap.h\"
extern \"C\" __attribute__((weak)) int mark(int x) { return x; }
int main(int count, char **) { return shared(count) + 1; }
",
);

/// Prints the frames of the call of `mark` in `program`, the innermost first.
fn frames_of_call(machine: &str) -> String {
    format!(
        "llvm-dwarfdump-22 --verify --quiet *.o
         at=$({machine}-linux-gnu-objdump -d program | awk '/<mark>$/ {{ print $1 }}' | tr -d :)
         {machine}-linux-gnu-addr2line -Cfips -e program $at"
    )
}

#[test]
fn gdb_tells_the_lines_of_a_crash() {
    let shell = Shell::with(&[CRASH]);
    for (level, output) in [("-O2", OUTPUTS[0]), ("-O2", OUTPUTS[1]), ("-O0", OUTPUTS[0])] {
        let commands = "-ex 'break outer' -ex run -ex continue -ex backtrace";
        let log = shell.run(&format!("$CC {level} -g {output} crash.c -o crash; gdb -nx -batch {commands} ./crash"));
        for part in ["1, outer () at crash.c:14", "inner () at crash.c:10", "in outer () at crash.c:16", "crash.c:18"] {
            assert!(log.contains(part), "{level} {output}: no `{part}` in\n{log}");
        }
    }
}

/// The linker drops one copy of `shared`, and `unused`.
#[test]
fn inlined_calls_are_frames_on_every_machine() {
    let shell = Shell::with(&[HEADER, FIRST, SECOND]);
    let expected =
        "leaf(int) at wrap.h:3\n (inlined by) middle(int) at wrap.h:6\n (inlined by) shared(int) at wrap.h:9\n";
    for (machine, output) in MACHINES.into_iter().flat_map(|machine| OUTPUTS.map(|output| (machine, output))) {
        shell.run(&format!("$CC --target={machine}-linux-gnu -O2 -g -c {output} first.cpp second.cpp"));
        shell.run(&format!("{machine}-linux-gnu-gcc first.o second.o -Wl,--gc-sections -o program"));
        let frames = shell.run(&frames_of_call(machine));
        assert_eq!(frames, expected, "{machine} {output}");
    }
}

#[test]
fn a_tower_of_calls_that_clang_has_inlined_stays_whole() {
    let wrappers: String =
        (1..12).map(|at| format!("static int f{at}(int x) {{ return f{}(x) * x; }}\n", at - 1)).collect();
    let first = "__attribute__((weak)) int mark(int x) { return x; } static int f0(int x) { return mark(x) + 1; }";
    let shell = Shell::with(&[("tower.c", &format!("{first}\n{wrappers}int main(int n) {{ return f11(n); }}"))]);
    let build =
        "clang-22 -w -O2 -g -S -emit-llvm tower.c; loophoist compile tower.ll -o tower.o; cc tower.o -o program";
    let frames = shell.run(&format!("{build}\n{}", frames_of_call("x86_64"))).replace(" (inlined by) ", "");
    let expected: String = (0..12).map(|at| format!("f{at} at tower.c:{}\n", at + 1)).collect();
    assert_eq!(frames, expected + "main at tower.c:13\n");
}

#[test]
fn lines_change_no_code_and_are_the_same_in_both_outputs() {
    let root = std::env::current_dir().unwrap().join("bench/programs");
    let programs = ["vectors/tone_curve.c", "checked/grade_book.c", "kernels/stack_machine.c"];
    for (machine, program) in MACHINES.into_iter().zip(programs) {
        let (path, tools) = (root.join(program).display().to_string(), format!("{machine}-linux-gnu"));
        let rows = Shell::with(&[]).run(&format!(
            "cc=\"$CC --target={tools} -O2 {path}\"; $cc -c -o plain.o; $cc -c -g -o ours.o
             llvm-dwarfdump-22 --verify --quiet ours.o
             for each in plain ours; do {tools}-objdump -dr $each.o | grep -v 'file format' > $each.code; done
             cmp plain.code ours.code
             $cc -S -g -o theirs.s; {tools}-gcc -c theirs.s
             for each in ours theirs; do
                 llvm-dwarfdump-22 --debug-line $each.o | awk '/^0x/ {{ print {address}$2, $3, $4, $9 }}' > $each.rows
             done
             diff ours.rows theirs.rows; cat ours.rows",
            // There the assembler leaves room for the linker's relaxation.
            address = if machine == "riscv64" { "" } else { "$1, " }
        ));
        assert!(rows.lines().count() > 30, "{rows}");
    }
}

#[test]
fn cc_follows_the_flags() {
    let shell = Shell::with(&[CRASH]);
    let dump = |flags: &str| shell.run(&format!("$CC -O1 {flags} -c -o a.o; llvm-dwarfdump-22 -a a.o"));
    for flags in ["crash.c", "-g -g0 crash.c", "-x c - < crash.c"] {
        assert!(!dump(flags).contains("DW_TAG"), "{flags}");
    }
    assert!(dump("-gline-tables-only crash.c").contains("(\"inner\")"));
    assert!(dump("-g -fdebug-prefix-map=$(pwd -P)=/src crash.c").contains("DW_AT_decl_file\t(\"/src/crash.c\")"));
    // Clang names this file by the directory that it shares with the current one.
    let elsewhere =
        "mkdir build; cd build; $CC -g -c $(dirname $(pwd -P))/crash.c; addr2line -e crash.o -j .text.main 0";
    let place = shell.run(elsewhere);
    assert!(std::path::Path::new(place.trim_end().strip_suffix(":18").unwrap()).is_file(), "{place}");
}

#[test]
fn names_stay_text() {
    let text = r#"rtl 1
source "a\n.abort" in "/\"; .abort"
function @f(%x:i32) -> i32 {
  %y = mul %x, %x at "b\"\n.abort #":7:70000 inlined("g\"\n.abort" at "":4294967295:1)
  return %y at 3:1
}"#;
    let shell = Shell::with(&[("odd.rtl", text)]);
    for build in ["loophoist compile odd.rtl -o odd.o", "loophoist compile odd.rtl | as -o odd.o"] {
        let frames = shell.run(&format!("{build}; llvm-dwarfdump-22 --verify --quiet odd.o; addr2line -fi -e odd.o 0"));
        assert!(frames.starts_with("g\"\n.abort\n/\"; .abort/b\"\n.abort #:7\nf\n"), "{frames}");
    }
}

#[test]
fn rtl_has_lines_only_on_request() {
    let shell = Shell::with(&[("f.rtl", "rtl 1\nfunction @f(%x:i32) -> i32 {\n  return mul %x, %x\n}")]);
    assert!(!shell.run("loophoist compile f.rtl --remarks remarks").contains(".loc"));
    assert_eq!(shell.run("loophoist compile -g f.rtl -o f.o; addr2line -s -e f.o 0"), "f.rtl:3\n");
}

/// The loop is vectorised and unrolled, and the division leaves it.
#[test]
fn the_code_of_a_loop_counts_for_its_statements() {
    let source = "void scale(float *restrict a, float *b, float x, float y, int n) {
    for (int i = 0; i < n; i++) {
        float ratio = x / y;
        float term = b[i] * ratio;
        a[i] -= term;
    }
}";
    let assembly = Shell::with(&[("scale.c", source)]).run("$CC -O2 -g -S scale.c -o -");
    let (mut line, mut found) = ("", std::collections::BTreeSet::new());
    for words in assembly.lines().map(|text| text.split_whitespace().collect::<Vec<_>>()) {
        match words[..] {
            [".loc", _, number, ..] => line = number,
            [name @ ("divss" | "mulps" | "mulss" | "subps" | "subss"), ..] => _ = found.insert((name, line)),
            _ => {}
        }
    }
    assert_eq!(Vec::from_iter(found), [("divss", "3"), ("mulps", "4"), ("mulss", "4"), ("subps", "5"), ("subss", "5")]);
}
