//! LLVM's instructions and intrinsics on vectors of many elements and lengths, against what clang makes of them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use super::backend::{compile, link_and_run, write_file};
use super::{LOOPHOIST, stdout_of};

/// Each element with its width, and the lengths that it is tried at.
const TYPES: [(&str, u32, &[u32]); 9] = [
    ("i1", 1, &[3, 16]),
    ("i8", 8, &[4, 32]),
    ("i16", 16, &[8, 12]),
    ("i24", 24, &[4]),
    ("i32", 32, &[1, 8]),
    ("i64", 64, &[4]),
    ("i128", 128, &[2]),
    ("float", 32, &[3, 8]),
    ("double", 64, &[2]),
];

/// A case is lines with `; ` between them, which compute `%r` from the vectors `%a` and `%b`, the mask `%m` and the
/// number `%i` of a lane. The type of `%r` stands first. `T` is the vector type, `E` its element, `M` the type of the
/// mask, `N` the length, and `S` the suffix of an intrinsic's name.
const FOR_ALL: &[&str] = &[
    "T: %r = select M %m, T %a, T %b",
    "T: %c = extractelement M %m, i32 0; %s = select i1 %c, T %a, T %b; %r = freeze T %s",
    "E: %r = extractelement T %a, i32 %i",
    "T: %e = extractelement T %b, i64 0; %r = insertelement T %a, E %e, i32 %i",
    "T: %e = extractelement T %b, i32 %i; %v = insertelement T poison, E %e, i32 0; \
     %r = shufflevector T %v, T poison, <N x i32> zeroinitializer",
    "T: %r = call T @llvm.vector.reverse.S(T %a)",
    "T: %s = insertvalue {i8, T} zeroinitializer, T %a, 1; store {i8, T} %s, ptr @buffer; \
     %t = load volatile {i8, T}, ptr @buffer; %r = extractvalue {i8, T} %t, 1",
    "T: br label %loop; loop:; %x = phi T [%a, %0], [%y, %loop]; %y = phi T [%b, %0], [%r, %loop]; \
     %k = phi i32 [0, %0], [%next, %loop]; %p = phi M [%m, %0], [%q, %loop]; %q = xor M %p, splat (i1 true); \
     %r = select M %p, T %y, T %x; %next = add i32 %k, 1; %more = icmp ule i32 %k, %i; \
     br i1 %more, label %loop, label %end; end:",
    "i32: %r = call i32 @llvm.experimental.cttz.elts.i32.vNi1(M %m, i1 false)",
];

/// For elements that lie in memory as an array's do.
const FOR_WHOLE_BYTES: &[&str] = &[
    "T: store T %a, ptr @buffer; %r = call T @llvm.masked.load.S.p0(ptr align 1 @buffer, M %m, T %b)",
    "T: store T %a, ptr @buffer; call void @llvm.masked.store.S.p0(T %b, ptr align 1 @buffer, M %m); \
     %r = load T, ptr @buffer",
    "T: store T %a, ptr @buffer; %s = call <N x i32> @llvm.stepvector.vNi32(); %h = lshr <N x i32> %s, splat (i32 1); \
     %p = getelementptr E, ptr @buffer, <N x i32> %h; %q = select M %m, <N x ptr> %p, <N x ptr> zeroinitializer; \
     %g = call T @llvm.masked.gather.S.vNp0(<N x ptr> align 1 %q, M %m, T %b); \
     call void @llvm.masked.scatter.S.vNp0(T %g, <N x ptr> align 1 %p, M splat (i1 true)); %r = load T, ptr @buffer",
    "T: store T %a, ptr @buffer; call void @llvm.masked.compressstore.S(T %b, ptr @buffer, M %m); \
     %n = xor M %m, splat (i1 true); %r = call T @llvm.masked.expandload.S(ptr @buffer, M %n, T %a)",
];

/// LLVM cannot compile these at every length.
const FOR_FOUR_LANES: &[&str] = &[
    "E: %r = call E @llvm.experimental.vector.extract.last.active.S(T %a, M %m, E zeroinitializer)",
    "T: %r = call T @llvm.vector.splice.S(T %a, T %b, i32 -1)",
    "T: %r = call T @llvm.experimental.vector.compress.S(T %a, M %m, T %b)",
    "T: %h = call <2 x E> @llvm.vector.extract(T %b, i64 0); %r = call T @llvm.vector.insert(T %a, <2 x E> %h, i64 2)",
    "T: %w = call <8 x E> @llvm.vector.interleave2(T %a, T %b); %v = call <8 x E> @llvm.vector.reverse(<8 x E> %w); \
     %d = call {T, T} @llvm.vector.deinterleave2(<8 x E> %v); %r = extractvalue {T, T} %d, 1",
    "M: %r = call M @llvm.get.active.lane.mask(i32 %i, i32 3)",
];

const FOR_INTEGERS: &[&str] = &[
    "T: %s = add T %a, %b; %d = sub T %s, splat (E 1); %p = mul T %d, %b; %r = xor T %p, %a",
    "T: %c = and T %b, splat (E H); %l = shl T %a, %c; %s = ashr T %l, %c; %u = lshr T %a, %c; %r = or T %s, %u",
    "T: %l = shl T %a, splat (E H); %s = ashr T %b, splat (E H); %u = lshr T %a, splat (E H); \
     %x = xor T %l, %s; %r = add T %x, %u",
    "T: %o = or T %b, splat (E 1); %q = udiv T %a, %o; %u = urem T %a, %o; %r = add T %q, %u",
    "M: %x = icmp slt T %a, %b; %y = icmp uge T %a, %b; %z = icmp ne T %a, %b; %w = xor M %x, %y; %r = and M %w, %z",
    "T: %x = call T @llvm.smin.S(T %a, T %b); %y = call T @llvm.abs.S(T %b, i1 false); \
     %r = call T @llvm.umax.S(T %x, T %y)",
    "T: %x = call T @llvm.ctlz.S(T %a, i1 false); %y = call T @llvm.ctpop.S(T %b); %r = sub T %x, %y",
    "T: %x = call T @llvm.sadd.sat.S(T %a, T %b); %r = call T @llvm.usub.sat.S(T %x, T %a)",
    "T: %x = call T @llvm.fshl.S(T %a, T %b, T %a); %r = call T @llvm.fshr.S(T %x, T %x, T splat (E 1))",
    "T: %o = call {T, M} @llvm.uadd.with.overflow.S(T %a, T %b); %s = extractvalue {T, M} %o, 0; \
     %c = extractvalue {T, M} %o, 1; %r = select M %c, T %a, T %s",
    "E: %x = call E @llvm.vector.reduce.add.S(T %a); %y = call E @llvm.vector.reduce.smax.S(T %b); \
     %z = call E @llvm.vector.reduce.mul.S(T %b); %w = xor E %x, %y; %r = add E %w, %z",
    "E: %x = call E @llvm.vector.reduce.or.S(T %a); %y = call E @llvm.vector.reduce.umin.S(T %b); %r = sub E %x, %y",
    "<N x double>: %x = sitofp T %a to <N x double>; %y = uitofp T %b to <N x double>; %r = fadd <N x double> %x, %y",
];

const FOR_WIDER_THAN_A_BIT: &[&str] = &[
    "T: %q = sdiv T %a, splat (E 7); %u = urem T %b, splat (E 10); %p = srem T %b, splat (E -4); \
     %s = add T %q, %u; %r = add T %s, %p",
    "T: %q = sdiv T %a, splat (E -3); %u = udiv T %b, splat (E 7); %r = xor T %q, %u",
    "T: %c = and T %b, splat (E 3); %x = call T @llvm.sshl.sat.S(T %a, T %c); %r = call T @llvm.ushl.sat.S(T %x, T %c)",
    "T: %x = sext M %m to T; %t = trunc T %a to M; %y = zext M %t to T; %r = add T %x, %y",
];

const FOR_FLOATS: &[&str] = &[
    "T: %s = fadd T %a, %b; %n = fneg T %s; %p = fmul T %n, %b; %r = fdiv T %p, splat (E 3.0)",
    "M: %x = fcmp ole T %a, %b; %y = fcmp une T %a, %b; %r = select M %x, M %y, M %m",
    "T: %x = call T @llvm.fabs.S(T %a); %s = call T @llvm.sqrt.S(T %x); %r = call T @llvm.copysign.S(T %s, T %b)",
    "T: %x = call T @llvm.floor.S(T %a); %y = call T @llvm.round.S(T %b); %r = call T @llvm.maxnum.S(T %x, T %y)",
    "T: %x = call T @llvm.fmuladd.S(T %a, T %b, T %a); %r = call T @llvm.fma.S(T %x, T %b, T %a)",
    "T: %s = sitofp M %m to T; %u = uitofp M %m to T; %x = fmul T %s, %a; %r = fadd T %x, %u",
    "T: %o = fadd T %a, splat (E 0.125); %n = select M %m, T splat (E 0x7FF8000000000000), T splat (E -0.0); %x = call T @llvm.minnum.S(T %n, T %o); \
     %y = call T @llvm.canonicalize.S(T %x); %r = call T @llvm.arithmetic.fence.S(T %y)",
    "<N x i16>: %r = fptosi T %a to <N x i16>",
    "<N x i8>: %r = call <N x i8> @llvm.fptoui.sat.vNi8.S(T %a)",
    "E: %d = fdiv T %a, splat (E 3.0); %r = call E @llvm.vector.reduce.fadd.S(E 0.5, T %d)",
    "E: %x = call reassoc E @llvm.vector.reduce.fadd.S(E 0.5, T %a); %y = call E @llvm.vector.reduce.fmin.S(T %b); \
     %z = call E @llvm.vector.reduce.fmaximum.S(T %b); %w = fadd E %x, %y; %r = fsub E %w, %z",
];

/// Masks of shuffles: the length of the result, and which lane of the two operands goes to each place.
fn shuffles(count: u32) -> Vec<Vec<u32>> {
    let each = |length: u32, lane: &dyn Fn(u32) -> u32| (0..length).map(|place| lane(place) % (2 * count)).collect();
    vec![
        each(2 * count, &|place| place % 2 * count + place / 2),
        each(2 * count, &|place| place % 4 * count / 2 + place / 4),
        each(count.div_ceil(2), &|place| 4 * place + 1),
        each(count, &|place| 3 * place + 2),
        each(count, &|place| place + count - 1),
        each(count, &|place| place / 2 * 6 + place % 2),
        each(count + 1, &|place| place * place + 5),
    ]
}

/// Conversions, bitcasts and shuffles, whose results have types of their own.
fn reshaping_cases(element: &str, bits: u32, count: u32) -> Vec<String> {
    let mut cases = Vec::new();
    for picks in shuffles(count) {
        let (length, picks) = (picks.len(), picks.iter().map(|pick| format!("i32 {pick}")).collect::<Vec<_>>());
        cases.push(format!("<{length} x E>: %r = shufflevector T %a, T %b, <{length} x i32> <{}>", picks.join(", ")));
    }
    let total = bits * count;
    let views =
        [1, 8, 12, 64].into_iter().filter(|&each| each != bits && total.is_multiple_of(each) && total / each <= 64);
    for view in views.map(|each| format!("<{} x i{each}>", total / each)).chain([format!("i{total}")]) {
        cases.push(format!("{view}: %r = bitcast T %a to {view}"));
    }
    // At other widths, clang 22 itself can get this wrong.
    if total.is_multiple_of(16) {
        cases
            .push(format!("T: %x = load i{total}, ptr @data; %y = lshr i{total} %x, 1; %r = bitcast i{total} %y to T"));
    }
    for other in [8, 32, 64].into_iter().filter(|&other| element.starts_with('i') && other != bits) {
        let cast = if other < bits { "trunc" } else { ["sext", "zext"][other as usize / 64] };
        cases.push(format!("<N x i{other}>: %r = {cast} T %a to <N x i{other}>"));
    }
    cases
}

/// The lines that give `%NAME` a value of type `T`, from this offset of the data. Floats are quarters.
fn input(name: &str, element: &str, offset: u32) -> String {
    let address = format!("ptr getelementptr (i8, ptr @data, i64 {offset}), align 1");
    let bytes = format!("%{name}.bytes = load <N x i8>, {address}");
    match element {
        "i1" => format!("{bytes}; %{name} = icmp slt <N x i8> %{name}.bytes, zeroinitializer"),
        "float" | "double" => format!(
            "{bytes}; %{name}.whole = sitofp <N x i8> %{name}.bytes to T; %{name} = fmul T %{name}.whole, splat (E 0.25)"
        ),
        _ => format!("%{name} = load T, {address}"),
    }
}

/// A function that leaves the result of a case in `@out`, with no bit that is not part of it.
fn function(number: usize, case: &str, (element, bits, count): (&str, u32, u32)) -> String {
    let (result, lines) = case.split_once(": ").unwrap();
    let inputs = [input("a", element, 0), input("b", element, 101), input("m", "i1", 203)].join("; ");
    let expand = |text: &str| {
        let suffix = format!("v{count}{}{bits}", if element.starts_with('i') { "i" } else { "f" });
        let longest_shift = (bits.next_power_of_two() / 2).saturating_sub(1).to_string();
        let text = text.replace('T', "<N x E>").replace('M', "<N x i1>").replace('H', &longest_shift);
        text.replace('N', &count.to_string()).replace('E', element).replace('S', &suffix).replace("; ", "\n")
    };
    let result = expand(result);
    let width = result.rsplit_once('i').and_then(|(_, width)| width.trim_end_matches('>').parse::<u32>().ok());
    let store = match width.filter(|width| !width.is_multiple_of(8)) {
        Some(width) => {
            let whole = result.replace(&format!("i{width}"), &format!("i{}", width.next_multiple_of(16)));
            format!("%whole = zext {result} %r to {whole}\nstore {whole} %whole, ptr @out")
        }
        None => format!("store {result} %r, ptr @out"),
    };
    let (inputs, lines, lane) = (expand(&inputs), expand(lines), number % count as usize);
    format!(
        "define void @case{number}() noinline {{\n%z = load volatile i32, ptr @zero\n%i = add i32 %z, {lane}\n\
         {inputs}\n{}\n{store}\nret void\n}}\n",
        lines.replace("%z", "%last")
    )
}

/// `@show` prints a hash of `@out`, and clears it.
pub const SUPPORT: &str = r#"
    @zero = global i32 0
    @buffer = global [256 x i64] zeroinitializer, align 1024
    @out = global [128 x i64] zeroinitializer, align 1024
    @format = constant [5 x i8] c"%lx\0A\00"
    declare i32 @printf(ptr, ...)
    define void @show() noinline {
      br label %loop
    loop:
      %i = phi i64 [0, %0], [%next, %loop]
      %hash = phi i64 [0, %0], [%mixed, %loop]
      %address = getelementptr i64, ptr @out, i64 %i
      %word = load i64, ptr %address
      store i64 0, ptr %address
      %product = mul i64 %hash, 1099511628211
      %mixed = add i64 %product, %word
      %next = add i64 %i, 1
      %more = icmp ult i64 %next, 128
      br i1 %more, label %loop, label %end
    end:
      %printed = call i32 (ptr, ...) @printf(ptr @format, i64 %mixed)
      ret void
    }
"#;

/// Bytes of every kind, of which many are at the ends of ranges.
pub fn data() -> String {
    let byte = |index: u32| match index.wrapping_mul(2_654_435_761).rotate_left(index % 7) >> 11 {
        random if random % 3 == 0 => [0, 0x7f, 0x80, 0xff][(random as usize >> 9) % 4],
        random => random as u8,
    };
    let bytes: String = (0..512).map(|index| format!("\\{:02X}", byte(index))).collect();
    format!("@data = global [512 x i8] c\"{bytes}\", align 1024\n")
}

/// A module whose `main` runs `@case0` and so on.
pub fn program(functions: &[String]) -> String {
    let calls: String =
        (0..functions.len()).map(|case| format!("call void @case{case}()\ncall void @show()\n")).collect();
    format!("{SUPPORT}{}{}define i32 @main() {{\n{calls}ret i32 0\n}}\n", data(), functions.concat())
}

/// Lists the functions whose lines differ.
pub fn differences(label: &str, functions: &[String], found: &str, expected: &str) -> String {
    assert_eq!([found, expected].map(|output| output.lines().count()), [functions.len(); 2], "{label}");
    let mut faults = String::new();
    for ((function, found), expected) in functions.iter().zip(found.lines()).zip(expected.lines()) {
        if found != expected {
            writeln!(faults, "{label}: wrong result of\n{function}").unwrap();
        }
    }
    faults
}

#[test]
fn every_instruction_gives_what_clang_does() {
    let mut functions = Vec::new();
    for (element, bits, counts) in TYPES {
        let is_integer = element.starts_with('i');
        for &count in counts {
            let groups = [
                (FOR_FOUR_LANES, count == 4 && bits.is_power_of_two()),
                (FOR_ALL, true),
                (FOR_WHOLE_BYTES, bits >= 8 && bits.is_power_of_two()),
                (FOR_INTEGERS, is_integer),
                (FOR_WIDER_THAN_A_BIT, is_integer && bits > 1),
                (FOR_FLOATS, !is_integer),
            ];
            let listed = groups.iter().filter(|group| group.1).flat_map(|group| group.0).map(|case| case.to_string());
            for case in listed.chain(reshaping_cases(element, bits, count)) {
                functions.push(function(functions.len(), &case, (element, bits, count)));
            }
        }
    }
    let (folder, text) = (tempfile::tempdir().unwrap(), program(&functions));
    let (portable, object) = (write_file(folder.path(), "cases.ll", &text), folder.path().join("cases.o"));
    stdout_of(Command::new("clang-22").args(["-w", "-c", "-o"]).args([&object, &portable]));
    let expected = link_and_run(std::env::consts::ARCH, &[&object]);
    let interpreted = stdout_of(Command::new(LOOPHOIST).args(["run", "-O0"]).arg(&portable));
    let mut faults = differences("interpreted", &functions, &interpreted, &expected);
    for (machine, cpu) in
        [("x86_64", "x86-64"), ("x86_64", "x86-64-v3"), ("aarch64", "generic"), ("riscv64", "generic")]
    {
        let text = text.replace("noinline {", &format!("noinline \"target-cpu\"=\"{cpu}\" {{"));
        let input = write_file(folder.path(), "ours.ll", &format!("target triple = \"{machine}-linux-gnu\"\n{text}"));
        let found = link_and_run(machine, &[&compile(&input, &[])]);
        faults += &differences(&format!("{machine} {cpu}"), &functions, &found, &expected);
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn machine_intrinsics_give_what_clang_does() {
    let builds = [("x86_64", "-march=x86-64"), ("x86_64", "-march=haswell -maes"), ("aarch64", "-march=armv8-a+crc")];
    for (machine, flags) in builds {
        let folder = tempfile::tempdir().unwrap();
        let [ir, object] = ["ours.ll", "theirs.o"].map(|name| folder.path().join(name));
        let clang = |input: &Path, output: &Path, stage: &str| {
            let options = format!("--target={machine}-linux-gnu -O1 -w {flags} {stage} -o");
            stdout_of(Command::new("clang-22").args(options.split(' ')).args([output, input]))
        };
        // LLVM's passes would replace many of them.
        clang(Path::new("tests/tools/data/machine_intrinsics.c"), &ir, "-Xclang -disable-llvm-passes -S -emit-llvm");
        clang(&ir, &object, "-c");
        let [expected, found] = [object, compile(&ir, &["--verify-each"])].map(|code| link_and_run(machine, &[&code]));
        let wrong: Vec<&str> = found.lines().zip(expected.lines()).filter(|(a, b)| a != b).map(|pair| pair.0).collect();
        assert!(wrong.is_empty() && found.lines().count() == expected.lines().count(), "{flags}: {wrong:#?}");
        assert!(expected.lines().count() > 100);
    }
}
