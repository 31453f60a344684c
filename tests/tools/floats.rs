//! `long double`, `fp128`, `half` and `bfloat`, bit for bit against clang's code and across calls to and from it.

use super::linking::Build;

const SOURCE: &str = include_str!("data/floats.c");
const FLAGS: &str = "-fno-math-errno -ffp-contract=off -Xclang -ffloat16-excess-precision=none -DTRIALS=1500";

/// Makes `clangN.s` and `oursN.c.s` of each part.
fn build_parts(machine: &'static str) -> Build {
    let build = Build::new(machine);
    for part in 1..=3 {
        build.ours(&format!("ours{part}.c"), &format!("{FLAGS} -DPART={part}"), SOURCE);
        build.clang(&format!("-O1 {FLAGS} -DPART={part} -c ours{part}.c -o clang{part}.o"));
    }
    build
}

fn assert_same_lines(found: &str, expected: &str, what: &str) {
    let wrong: Vec<_> = found.lines().zip(expected.lines()).filter(|pair| pair.0 != pair.1).collect();
    assert!(wrong.is_empty() && found.len() == expected.len(), "{what}: {wrong:?}");
}

#[test]
fn results_and_calls_agree_with_clang() {
    let mut expected = String::new();
    for machine in ["x86_64", "aarch64", "riscv64"] {
        let build = build_parts(machine);
        // RISC-V's libgcc cannot convert a half, but its types are those of AArch64.
        let operations = if machine == "riscv64" { "ours1.c.s" } else { "clang1.o" };
        if machine != "riscv64" {
            expected = build.run("clang1.o clang2.o clang3.o -lm");
            assert!(expected.lines().count() > 70, "{expected}");
        }
        assert_same_lines(&build.run("ours1.c.s ours2.c.s clang3.o -lm"), &expected, machine);
        assert_same_lines(&build.run(&format!("{operations} clang2.o ours3.c.s -lm")), &expected, machine);
    }
}
