//! Every SIMD operation in every mode, on each CPU, against the interpreter.

use std::fmt::Write;
use std::process::Command;

use loophoist::rtl::{self, Mode};

use super::backend::{compile, link_and_run, write_file};
use super::{LOOPHOIST, stdout_of};

const CPUS: [(&str, &[&str]); 5] = [
    ("x86_64", &["--cpu", "x86-64"]),
    ("x86_64", &["--cpu", "x86-64-v2"]),
    ("x86_64", &["--cpu", "x86-64-v3"]),
    ("aarch64", &[]),
    ("riscv64", &[]),
];

const UNARY: &str = "neg not abs clz ctz popcount bswap fneg fabs floor ceil \
    reduce_add reduce_smin reduce_smax reduce_umin reduce_umax";
const BINARY: &str = "add sub mul smulh umulh and or xor smin smax umin umax uavg uabd sadd_sat uadd_sat ssub_sat \
    usub_sat fadd fsub fmul fdiv fmin fmax copysign zip_low zip_high even odd slide \
    eq ne lt le gt ge ltu leu gtu geu feq fne flt fle fgt fge fune fult fuge";
/// These are tried with a result of every mode.
const CONVERSIONS: &str = "sext zext trunc fext fnarrow stof utof bitcast low high ssum usum";
const BINARY_CONVERSIONS: &str = "concat spack upack sdot";

/// Trees over `%a`, `%b`, the mask `%m` and the scalar `%s`, none of which gives poison. Many do not verify.
fn candidates(mode: Mode) -> Vec<String> {
    let mut trees: Vec<String> = UNARY.split_whitespace().map(|op| format!("{op} %a")).collect();
    trees.extend(BINARY.split_whitespace().map(|op| format!("{op} %a, %b")));
    // An operand that shares its register with the result must not be read after that is written.
    trees.extend(["slide %a, %a", "zip_high %a, %a", "odd %a, %a", "blend %m, %a, %m"].map(String::from));
    for to in Mode::SIMD {
        trees.extend(CONVERSIONS.split_whitespace().map(|op| format!("{op}.{to} %a")));
        trees.extend(BINARY_CONVERSIONS.split_whitespace().map(|op| format!("{op}.{to} %a, %b")));
        trees.extend([format!("ftos.{to} %a"), format!("ftou.{to} (fabs %a)")]);
    }
    let (last, longest_shift) = (mode.count() - 1, mode.element().bits() - 1);
    for op in ["shl", "lshr", "ashr", "rotl"] {
        trees.extend([format!("{op} %a, 3"), format!("{op} %a, (and %b, {longest_shift})")]);
    }
    let order: Vec<u32> = (0..mode.count()).map(|lane| (5 * lane + 3) % mode.count()).collect();
    trees.extend([
        format!("permute %a, elements.{} {order:?}", mode.as_integers()),
        format!("splat.{mode} %s"),
        format!("element %a, {last}"),
        format!("insert %a, %s, {last}"),
        format!("blend %m, (load.{mode} [masked %q, %m]), %a"),
    ]);
    trees.extend(["blend %m, %a, %b", "mask_bits %m", "any %m", "sqrt (fabs %a)", "fma %a, %b, %a"].map(String::from));
    trees
}

fn function(name: &str, mode: Mode, tree: &str) -> String {
    let (element, less) = (mode.element(), if mode.element().is_float() { "flt" } else { "lt" });
    format!(
        "function @{name}(%p:i64, %q:i64) {{\n%a = load.{mode} [%p]\n%b = load.{mode} [%q]\n\
         %s = load.{element} [%q]\n%m:{} = {less} %a, %b\n%r = {tree}\nstore [@out], %r\nreturn\n}}\n",
        mode.as_integers()
    )
}

/// Eight words of each kind of element, with the ends of the integers' ranges.
const DATA: &str = "data @out size 32 align 32\n\
    data @ints = [i64 0x7f80ff0001fe8081, 0x8000000000000000, -1, 0x7fff80007fffffff, \
    0x80807f0103fe7f81, 0x8000000080008000, 0x0123456789abcdef, 0x7fff8000ffffffff]\n\
    data @f32 = [f32 1.5, -2.25, 100.75, 3.0, -0.5, 7.125, -99.5, 0.1, 2.5, -2.25, -7.0, 64.5, 0.25, 9.0, 1.0, -0.3]\n\
    data @f64 = [f64 1.5, -2.25, 100.75, -0.1, 2.5, -2.25, -7.0, 64.5]\n\
    data @format constant = [\"%s: %lx %lx %lx %lx\\n\\0\"]\ndeclare @printf\n\
    function @show(%name:i64) {\n%n:i32 = call @printf(@format, ..., %name, load.i64 [@out], load.i64 [@out + 8], \
    load.i64 [@out + 16], load.i64 [@out + 24])\nstore.i64x4 [@out], 0\nreturn\n}\n";

/// Runs a program on each CPU, and compares its lines with the interpreter's.
fn assert_runs_as_interpreted(text: &str, options: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let input = write_file(folder.path(), "simd.rtl", text);
    let expected = stdout_of(Command::new(LOOPHOIST).args(["run", "-O0"]).arg(&input));
    assert!(!expected.is_empty());
    let mut faults = String::new();
    for (machine, cpu) in CPUS {
        let found = link_and_run(machine, &[&compile(&input, &[&["-t", machine], cpu, options].concat())]);
        assert_eq!(found.lines().count(), expected.lines().count(), "{machine} {cpu:?}");
        for (found, expected) in found.lines().zip(expected.lines()).filter(|(found, expected)| found != expected) {
            writeln!(faults, "{machine} {cpu:?}\n  found    {found}\n  expected {expected}").unwrap();
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn every_operation_gives_what_the_interpreter_does() {
    let (mut text, mut main, mut count) = (format!("rtl 1\n{DATA}"), String::new(), 0);
    for &mode in Mode::SIMD {
        let data = if mode.element().is_float() { mode.element().to_string() } else { "ints".into() };
        for tree in candidates(mode) {
            let code = function(&format!("case{count}"), mode, &tree);
            if rtl::parse(&format!("rtl 1\nextern @out\n{code}")).is_ok() {
                writeln!(text, "{code}data @name{count} constant = [\"{mode} {tree}\\0\"]").unwrap();
                writeln!(main, "call @case{count}(@{data}, (add @{data}, 32))\ncall @show(@name{count})").unwrap();
                count += 1;
            }
        }
    }
    assert!(count > 1000, "only {count} operations verify");
    assert_runs_as_interpreted(&format!("{text}function @main() -> i32 {{\n{main}return 0\n}}\n"), &["-O0"]);
}

#[test]
fn vectors_survive_calls_and_a_shortage_of_registers() {
    const LIVE: usize = 40;
    let mut text = format!("rtl 1\n{DATA}data @name = [\"v\\0\"]\nfunction @main() -> i32 {{\n");
    for (index, mode) in ["i32x8", "i16x8", "i8x8", "i64x4"].iter().cycle().take(LIVE).enumerate() {
        writeln!(text, "%v{index} = add load.{mode} [@ints + {}] {{volatile}}, {index}", index % 32).unwrap();
    }
    (0..LIVE).for_each(|index| writeln!(text, "store [@out], %v{index}\ncall @show(@name)").unwrap());
    assert_runs_as_interpreted(&format!("{text}return 0\n}}\n"), &["--verify-each"]);
}

#[test]
fn each_x86_level_uses_only_its_own_instructions() {
    let folder = tempfile::tempdir().unwrap();
    let text = "rtl 1\nfunction @f(%p:i64, %x:i64) -> i64 {\n\
        store.i32x4 [%p], smin load.i32x4 [%p], 5\nreturn popcount %x\n}\n";
    let input = write_file(folder.path(), "levels.rtl", text);
    let uses = |cpu: &str| {
        let assembly = std::fs::read_to_string(compile(&input, &["--cpu", cpu])).unwrap();
        ["popcnt", "pminsd", "vpminsd"].map(|name| assembly.contains(name))
    };
    assert_eq!(["x86-64", "x86-64-v2", "x86-64-v3"].map(uses), [[false; 3], [true, true, false], [true; 3]]);
}
