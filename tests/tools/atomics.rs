//! Atomic operations on each machine: under contention, and one by one beside LLVM's code for them.

use std::fmt::Write;
use std::process::Command;

use super::backend::{compile, link_and_run, write_file};
use super::linking::Build;
use super::{LOOPHOIST, MACHINES, stdout_of};

#[test]
fn threads_that_count_through_each_operation_lose_nothing() {
    for machine in MACHINES {
        let (build, flags) = (Build::new(machine), if machine == "x86_64" { "-mcx16" } else { "" });
        let assembly = build.ours("main.c", flags, include_str!("data/counting_threads.c"));
        assert_eq!(assembly.contains("__atomic_"), machine == "riscv64");
        assert_eq!(build.run("main.c.s -pthread -latomic"), "counted\n", "{machine}");
    }
}

const ON_INTEGERS: &str = "xchg add sub and nand or xor min max umin umax uinc_wrap udec_wrap usub_cond usub_sat";
const ON_FLOATS: &str = "xchg fadd fsub fmin fmax fminimum fmaximum";
const ORDERS: [&str; 5] = ["monotonic", "acquire", "release", "acq_rel", "seq_cst"];

/// Instructions that set `%old` from `%p` and `%x`, each with its type and width.
fn operations(widths: &[u32]) -> Vec<(String, u32, String)> {
    let mut all = Vec::new();
    let integers = widths.iter().map(|&bits| (format!("i{bits}"), bits, ON_INTEGERS));
    for (ty, bits, words) in integers.chain([("float".into(), 32, ON_FLOATS), ("double".into(), 64, ON_FLOATS)]) {
        let align = format!("align {}", bits / 8);
        let mut add = |code: String| all.push((ty.clone(), bits, code));
        for (word, order) in words.split(' ').zip(ORDERS.iter().cycle()) {
            add(format!("%old = atomicrmw {word} ptr %p, {ty} %x {order}, {align}"));
            // x86-64 has other code for these if their result is unused.
            if bits <= 64 && ["add", "sub", "and", "or", "xor"].contains(&word) {
                add(format!("atomicrmw {word} ptr %p, {ty} %x {order}, {align}\n%old = freeze {ty} %x"));
            }
        }
        for (load, store) in [("unordered", "monotonic"), ("acquire", "release"), ("seq_cst", "seq_cst")] {
            let stored = format!("store atomic {ty} %x, ptr %p {store}, {align}");
            add(format!("%old = load atomic {ty}, ptr %p {load}, {align}\nfence acq_rel\n{stored}"));
        }
        if words == ON_INTEGERS {
            add(format!(
                "%both = cmpxchg ptr %p, {ty} %x, {ty} 77 release acquire, {align}
                %found = extractvalue {{{ty}, i1}} %both, 0
                %same = extractvalue {{{ty}, i1}} %both, 1
                %old = select i1 %same, {ty} 5, {ty} %found"
            ));
        }
    }
    all
}

/// A function for each operation, which prints a hash of its results and of all the bytes around its cell.
fn program(machine: &str, widths: &[u32]) -> String {
    let mut text = format!(
        r#"target triple = "{machine}-linux-gnu"
        @format = constant [8 x i8] c"%d %lx\0A\00"
        @cells = global [2 x i64] [i64 1234567890123456789, i64 -987654321987654321], align 16
        @inputs = constant [7 x i64] [i64 0, i64 1, i64 -1, i64 128, i64 -4611545278788583297, i64 4614256657638195456, i64 3]
        declare i32 @printf(ptr, ...)
        attributes #0 = {{ "target-features"="{}" }}
        define i64 @mix(i64 %hash, i128 %old) noinline {{
          %bytes = load i128, ptr @cells
          %wide = mul i128 %bytes, 99194853094755497
          %sum = add i128 %wide, %old
          %folded = urem i128 %sum, 18446744073709551557
          %word = trunc i128 %folded to i64
          %scaled = mul i64 %hash, 1000003
          %new = add i64 %scaled, %word
          ret i64 %new
        }}
        "#,
        match machine {
            "x86_64" => "+cx16",
            "riscv64" => "+m,+a,+f,+d,+c",
            _ => "+neon",
        },
    );
    let mut calls = String::new();
    for (index, (ty, bits, code)) in operations(widths).into_iter().enumerate() {
        // Every pair of inputs meets at every place in the cells. The bits of a float are never a NaN.
        let value = |name: &str, place: &str| {
            let convert =
                if ty.starts_with('i') { format!("trunc i256 %{name}.2") } else { format!("sitofp i64 %{name}.1") };
            format!(
                "%{name}.0 = getelementptr i64, ptr @inputs, i64 {place}
                %{name}.1 = load i64, ptr %{name}.0
                %{name}.2 = sext i64 %{name}.1 to i256
                %{name} = {convert} to {ty}"
            )
        };
        let (first, input, places) = (value("first", "%row"), value("x", "%column"), 128 / bits);
        let widen = if bits == 128 { "bitcast" } else { "zext" };
        let _ = write!(
            text,
            "define void @f{index}() #0 {{
              br label %loop
            loop:
              %i = phi i64 [0, %0], [%next, %loop]
              %hash = phi i64 [0, %0], [%mixed, %loop]
              %row = udiv i64 %i, 7
              %column = urem i64 %i, 7
              %place = urem i64 %i, {places}
              %p = getelementptr {ty}, ptr @cells, i64 %place
              {first}
              {input}
              store {ty} %first, ptr %p
              {code}
              %bits = bitcast {ty} %old to i{bits}
              %wide = {widen} i{bits} %bits to i128
              %mixed = call i64 @mix(i64 %hash, i128 %wide)
              %next = add i64 %i, 1
              %more = icmp ult i64 %next, 49
              br i1 %more, label %loop, label %exit, !llvm.loop !0
            exit:
              call i32 (ptr, ...) @printf(ptr @format, i32 {index}, i64 %mixed)
              ret void
            }}\n"
        );
        let _ = writeln!(calls, "call void @f{index}()");
    }
    text + &format!(
        "define i32 @main() {{\n{calls}ret i32 0\n}}\n!0 = !{{!0, !1}}\n!1 = !{{!\"llvm.loop.unroll.disable\"}}"
    )
}

#[test]
fn each_operation_gives_what_llvm_does() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        // For 16 bytes RISC-V calls the library, just as LLVM does.
        let widths = if machine == "riscv64" { &[8, 16, 32, 64][..] } else { &[8, 16, 32, 64, 128] };
        let ir = write_file(folder.path(), "each.ll", &program(machine, widths));
        let object = ir.with_extension("o");
        let flags = [&format!("--target={machine}-linux-gnu"), "-w", "-c", "-o"];
        stdout_of(Command::new("clang-22").args(flags).arg(&object).arg(&ir));
        let expected = link_and_run(machine, &[&object, "-latomic".as_ref()]);
        assert_eq!(expected.lines().count(), operations(widths).len());
        if machine == "aarch64" {
            assert_eq!(stdout_of(Command::new(LOOPHOIST).arg("run").arg(&ir)), expected, "interpreted");
        }
        assert_eq!(link_and_run(machine, &[&compile(&ir, &["-O1"])]), expected, "{machine}");
    }
}

/// An emulator on a strongly ordered host would not miss a barrier, so this reads the code.
#[test]
fn orders_get_the_instructions_of_the_usual_mappings() {
    let folder = tempfile::tempdir().unwrap();
    for (code, expected) in [
        ("%v:i32 = atomic load relaxed(%p)", ["movl", "lw", "ldr"]),
        ("%v:i32 = atomic load acquire(%p)", ["movl", "lw;fence r, rw", "ldar"]),
        ("%v:i32 = atomic load seq_cst(%p)", ["movl", "fence rw, rw;lw;fence r, rw", "ldar"]),
        ("atomic store release(%p, %p)", ["mov", "fence rw, w;sd", "stlr"]),
        ("atomic store seq_cst(%p, %p)", ["movq;xchg", "fence rw, w;sd;fence rw, rw", "stlr"]),
        ("%v:i64 = atomic or acquire(%p, %p)", ["lock or", "amoor.d.aq", "ldaxr;orr;stxr;cbnz"]),
        ("%v:i64 = atomic add release(%p, %p)", ["lock add", "amoadd.d.rl", "ldxr;add;stlxr;cbnz"]),
        (
            "%v:i64 = atomic compare_exchange seq_cst(%p, %p, %p)",
            ["movq;lock cmpxchg", "lr.d.aqrl;bne;sc.d.rl;bnez", "ldaxr;cmp;b.ne;stlxr;cbnz"],
        ),
        ("atomic fence acquire", ["", "fence r, rw", "dmb ishld"]),
        ("atomic fence release", ["", "fence rw, w", "dmb ish"]),
        ("atomic fence seq_cst", ["mfence", "fence rw, rw", "dmb ish"]),
        ("atomic signal_fence seq_cst", ["", "", ""]),
    ] {
        let input = write_file(folder.path(), "one.rtl", &format!("rtl 1\nfunction @f(%p:i64) {{\n{code}\nreturn\n}}"));
        for (machine, expected) in MACHINES.into_iter().zip(expected) {
            let assembly = std::fs::read_to_string(compile(&input, &["-t", machine])).unwrap();
            let lines =
                assembly.lines().filter_map(|line| line.strip_prefix('\t')).filter(|line| !line.starts_with('.'));
            let found: Vec<&str> = lines.take_while(|&line| line != "ret").collect();
            let wanted: Vec<&str> = expected.split_terminator(';').collect();
            let is_same = |(line, start): (&&str, &&str)| format!("{line} ").starts_with(&format!("{start} "));
            assert!(found.len() == wanted.len() && found.iter().zip(&wanted).all(is_same), "{code}: {found:?}");
        }
    }
}
