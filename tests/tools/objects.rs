//! The objects that we write ourselves: they hold what the assembler's do for the same text, and they link and run.

use super::linking::Build;
use super::{LOOPHOIST, MACHINES, stdout_of};

const EVERYTHING: &str = include_str!("data/objects.c");
const EXCEPTIONS: &str = include_str!("data/exceptions.cpp");

/// Makes `ours.o`, and `theirs.o` by way of the assembler.
fn make_both(build: &Build, input: &str) {
    for output in ["ours.o", "theirs.s"] {
        stdout_of(&mut build.command(LOOPHOIST, &format!("compile {input} -t {} -o {output}", build.machine)));
    }
    let flags = if build.machine == "riscv64" { "-mno-relax" } else { "" };
    build.gcc(&format!("{flags} -c theirs.s -o theirs.o"));
}

fn tool(build: &Build, name: &str, flags: &str) -> String {
    stdout_of(&mut build.command(&format!("{}-linux-gnu-{name}", build.machine), flags))
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

/// The name, value, size, type, binding, visibility and section of each symbol that has a name of its own.
fn symbols(build: &Build, object: &str) -> Vec<String> {
    let listing = tool(build, "objdump", &format!("--syms {object}"));
    let is_named = |line: &&str| {
        let name = line.rsplit([' ', '\t']).next().unwrap();
        line.contains('\t')
            && !name.starts_with(['.', '$'])
            && !line.contains(" d  ")
            && name != "_GLOBAL_OFFSET_TABLE_"
    };
    sorted(listing.lines().filter(is_named).map(str::to_owned))
}

/// The name, type, size, entry size, flags and alignment of each section that is loaded and not empty.
fn sections(build: &Build, object: &str) -> Vec<String> {
    let listing = build.readelf(&format!("--sections {object}"));
    let rows =
        listing.lines().filter_map(|line| match line.split_once(']')?.1.split_whitespace().collect::<Vec<_>>()[..] {
            [name, kind, _, _, size, entry, flags, _, _, align] if flags.contains('A') && size != "000000" => {
                (name != ".eh_frame").then(|| [name, kind, size, entry, flags, align].join(" "))
            }
            _ => None,
        });
    sorted(rows)
}

/// Links an object alone. Gives all the bytes of the program but for `.eh_frame`, and the rows of that.
fn linked(build: &Build, object: &str) -> (String, Vec<String>) {
    let flags = "-e 0 --no-relax --sort-section=name --unresolved-symbols=ignore-all --defsym=__dso_handle=0";
    tool(build, "objcopy", &format!("-R .eh_frame -R .riscv.attributes {object} bare.o"));
    tool(build, "ld", &format!("{flags} bare.o -o bare"));
    tool(build, "ld", &format!("{flags} {object} -o whole"));
    let frames = build.readelf("--debug-dump=frames-interp whole");
    let entries = frames.split("\n\n").filter_map(|entry| Some(entry.split_once(" pc=")?.1.trim().to_owned()));
    (tool(build, "objdump", "--full-contents bare"), entries.collect())
}

fn assert_same_lines<T: AsRef<str>>(ours: &[T], theirs: &[T], what: &str) {
    assert!(!theirs.is_empty(), "{what}");
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert_eq!(ours.as_ref(), theirs.as_ref(), "{what}");
    }
    assert_eq!(ours.len(), theirs.len(), "{what}");
}

fn assert_same_as_the_assemblers(build: &Build) {
    let what = build.machine;
    assert_same_lines(&symbols(build, "ours.o"), &symbols(build, "theirs.o"), what);
    assert_same_lines(&sections(build, "ours.o"), &sections(build, "theirs.o"), what);
    let [(our_bytes, our_rows), (their_bytes, their_rows)] = ["ours.o", "theirs.o"].map(|object| linked(build, object));
    assert_same_lines(&Vec::from_iter(our_bytes.lines()), &Vec::from_iter(their_bytes.lines()), what);
    assert_same_lines(&our_rows, &their_rows, what);
}

fn hardening(machine: &str) -> &'static str {
    match machine {
        "x86_64" => "-fcf-protection",
        "aarch64" => "-mbranch-protection=bti+pac-ret+b-key",
        _ => "",
    }
}

#[test]
fn each_kind_of_symbol_and_section_is_as_the_assembler_makes_it_and_works_in_a_library() {
    let expected = "first second d33 even 7 13 2 aligned 7 5 0 6 19 11 42 5.555 -84 last\n";
    for build in MACHINES.map(Build::new) {
        build.ours("all.c", &format!("-fPIC -fsanitize=function {}", hardening(build.machine)), EVERYTHING);
        make_both(&build, "in.ll");
        assert_same_as_the_assemblers(&build);
        build.write("main.c", "int report(int); int main(int count, char **words) { report(count); }");
        build.gcc("-shared -Wl,-z,text ours.o -o liball.so");
        assert_eq!(build.run("main.c -L. -lall"), expected, "{}", build.machine);
        assert_eq!(build.run("main.c ours.o -Wl,--gc-sections"), expected, "{}", build.machine);
        assert!(build.readelf("--syms program").contains(" kept\n"));
        assert!(build.readelf("--segments program").lines().any(|line| line.contains("STACK") && line.contains("RW ")));
    }
}

#[test]
fn exceptions_cross_our_objects_and_libraries() {
    // An assembler keeps the constants of x86-64's trailer even if nothing names them.
    let source = format!("{EXCEPTIONS}\ndouble negated(double x) {{ return -x; }}");
    let mut outputs = Vec::new();
    for build in MACHINES.map(Build::new) {
        build.ours("throw.cpp", "-std=c++14 -fPIC -DTHROWER", EXCEPTIONS);
        build.ours_again("-o throw.o");
        build.gcc("-shared -Wl,-z,text throw.o -lstdc++ -o libthrow.so");
        build.ours("catch.cpp", &format!("-std=c++14 -ffunction-sections {}", hardening(build.machine)), &source);
        make_both(&build, "in.ll");
        assert_same_as_the_assemblers(&build);
        outputs.push(build.run("ours.o -L. -lthrow -lstdc++"));
        if build.machine == "aarch64" {
            assert!(build.readelf("--debug-dump=frames ours.o").contains("RB\""));
        }
        if build.machine == "x86_64" {
            outputs.push(build.run("ours.o throw.o -Wl,--gc-sections -lstdc++"));
            outputs.push(build.run("theirs.o throw.cpp.s -lstdc++"));
        }
    }
    assert!(outputs[0].ends_with("0 11 base 99 terminated\n"), "{}", outputs[0]);
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
}

#[test]
fn a_group_goes_whole_with_its_tables_and_relocations() {
    let module = r#"$shared = comdat any
        $unnamed = comdat any
        @shared = linkonce_odr global i32 0, comdat
        @"odd name" = internal constant [2 x ptr] [ptr @shared, ptr @up], comdat($shared)
        @relative = weak_odr constant [2 x i32] [i32 7, i32 trunc (i64 sub (i64 ptrtoint (ptr @shared to i64), i64 ptrtoint (ptr @relative to i64)) to i32)], comdat($unnamed)
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 7, ptr @up, ptr @shared }]
        define internal void @up() comdat($shared) {
          %cell = load volatile ptr, ptr @"odd name"
          %old = load i32, ptr %cell
          %new = add i32 %old, 1
          store i32 %new, ptr %cell
          ret void
        }
        define weak double @names_the_trailer(double %x) {
          %negated = fneg double %x
          ret double %negated
        }"#;
    let main = r#"int printf(const char *, ...); extern int shared, relative[2];
        int main(void) { printf("%d %d", shared, (char *)relative + relative[1] == (char *)&shared); }"#;
    for build in MACHINES.map(Build::new) {
        assert!(build.compile_ir(module).status.success());
        make_both(&build, "in.ll");
        assert_same_as_the_assemblers(&build);
        build.write("main.c", main);
        assert_eq!(build.run("main.c ours.o ours.o theirs.o"), "1 1", "{}", build.machine);
    }
}

#[test]
fn stack_maps_are_as_the_assembler_makes_them() {
    for build in MACHINES.map(Build::new) {
        build.write("in.rtl", include_str!("data/collected.rtl"));
        make_both(&build, "in.rtl");
        let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| {
            tool(&build, "ld", &format!("-e 0 --no-relax --unresolved-symbols=ignore-all {object} -o whole"));
            tool(&build, "objdump", "--full-contents --section=loophoist_stack_maps whole")
        });
        assert!(ours == theirs && ours.contains("Contents"), "{ours}{theirs}");
    }
}

#[test]
fn inline_assembly_goes_through_the_assembler_and_nothing_else_does() {
    let build = Build::new("x86_64");
    let without_tools = |flags: &str| build.command(LOOPHOIST, flags).env("PATH", "").output().unwrap();
    build.ours("plain.c", "", "int main(void) { __asm__ volatile(\"\" ::: \"memory\"); }");
    assert!(without_tools("compile in.ll -o plain.o").status.success());
    assert_eq!(build.run("plain.o"), "");

    let source = r#"int printf(const char *, ...);
        int main(void) { int x; __asm__("movl $42, %0" : "=r"(x)); printf("%d", x); }"#;
    build.ours("main.c", "", source);
    let refused = without_tools("compile in.ll -o main.o");
    assert!(refused.status.code() == Some(1) && String::from_utf8_lossy(&refused.stderr).contains("inline assembly"));
    build.ours_again("-o main.o");
    assert_eq!(build.run("main.o"), "42");

    for (arguments, runs_assembler) in [("plain.c", false), ("main.c", true), ("plain.c -Wa,--no-warn", true)] {
        let mut cc = build.command(LOOPHOIST, &format!("cc -v -g -I. -c {arguments} -o cc.o"));
        let log = String::from_utf8(cc.output().unwrap().stderr).unwrap();
        assert_eq!(log.contains("as --64"), runs_assembler, "{log}");
        let file = arguments.split(' ').next().unwrap();
        assert!(build.readelf("--syms cc.o").contains(&format!("ABS {file}\n")), "{arguments}");
    }
}

#[test]
fn risc_v_objects_say_whether_they_are_compressed() {
    let build = Build::new("riscv64");
    for (flags, size, is_compressed) in [("-march=rv64gc", " 2 FUNC", true), ("-march=rv64g", " 4 FUNC", false)] {
        build.ours("empty.c", flags, "void empty(void) {}");
        build.ours_again("-o empty.o");
        let listing = build.readelf("--syms --file-header --arch-specific empty.o");
        assert!(listing.contains(size) && listing.contains("double-float ABI"), "{listing}");
        assert_eq!([listing.contains("RVC"), listing.contains("_c2p0")], [is_compressed; 2], "{listing}");
    }
}
