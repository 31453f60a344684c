//! Opaque instructions that a target file gives their code.

use std::process::Command;

use super::backend::{compile, link_and_run, refusal, write_file};
use super::{LOOPHOIST, stdout_of};

/// `mix` is `2a + b`. `divide` gives a quotient and a remainder, and destroys a register that calls preserve.
/// `Push` and `memcpy` add to memory, under names that must not be mistaken for the backend's own.
const TARGETS: [(&str, &str); 3] = [
    (
        "x86_64",
        r#"mix = [["(a:tied.i64, b:rmi) -> d:r; temp t:d", 4, 4, "movq {b}, {t}; leaq ({t},{d},2), {d}"]]
        divide = [["(a:rax, b:r) -> d:rax, e:r; temp t:rdx; clobber rbx", 4, 4, "cqto; idivq {b}; movq $-1, %rbx; movq {t}, {e}"]]
        Push = [["(m:address, a:ri)", 4, 4, "addq {a}, {m}"]]
        memcpy = [["(m:address, a:ri)", 4, 4, "addq {a}, {m}"]]"#,
    ),
    (
        "aarch64",
        r#"mix = [["(a:r, b:r) -> d:r", 4, 4, "add {d}, {b}, {a}, lsl #1"]]
        divide = [["(a:r, b:x3) -> d:r, e:r; early; temp t:x19", 4, 4, "sdiv {t}, {a}, {b}; msub {e}, {t}, {b}, {a}; mov {d}, {t}"]]
        Push = [["(p:r, a:r); temp t:a", 4, 4, "ldr {t}, [{p}]; add {t}, {t}, {a}; str {t}, [{p}]"]]
        memcpy = [["(p:r, a:r); temp t:a", 4, 4, "ldr {t}, [{p}]; add {t}, {t}, {a}; str {t}, [{p}]"]]"#,
    ),
    (
        "riscv64",
        r#"mix = [["(a:r, b:r) -> d:r; early", 4, 4, "slli {d}, {a}, 1; add {d}, {d}, {b}"]]
        divide = [["(a:r, b:r) -> d:a2, e:r; early; clobber s1", 4, 4, "div {d}, {a}, {b}; rem {e}, {a}, {b}; li s1, -1"]]
        Push = [["(p:r, a:r); temp t:a", 4, 4, "ld {t}, 0({p}); add {t}, {t}, {a}; sd {t}, 0({p})"]]
        memcpy = [["(p:r, a:r); temp t:a", 4, 4, "ld {t}, 0({p}); add {t}, {t}, {a}; sd {t}, 0({p})"]]"#,
    ),
];

const OURS: &str = "rtl 1
data @total size 8 align 8
function @digest(%n:i64) -> i64 {
  %sum:i64 = 0
  jump head
head:
  %quotient:i64, %rest:i64 = opaque divide(%n, 7:i64)
  %both:i64 = opaque mix(%quotient, %rest)
  %more:i64 = opaque mix(5000000000:i64, %both)
  %last:i64 = opaque mix(%more, 3:i64)
  opaque Push(@total, %quotient) effects(reads, writes)
  opaque memcpy(@total, 1:i64) effects(reads, writes)
  %sum = xor (add %sum, %last), %more
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}";

/// Its loop keeps values in the registers that calls preserve.
const CALLER: &str = r#"#include <stdio.h>
extern long total, digest(long);
__attribute__((optimize("O2"))) int main(void) {
  for (long n = 20; n < 23; n++) { long sum = digest(n); printf("%ld %ld\n", sum, total); }
}"#;

fn expected() -> String {
    let mut total = 0;
    let line = |n: i64| {
        let mut sum = 0;
        for n in (1..=n).rev() {
            let more = 10_000_000_000 + 2 * (n / 7) + n % 7;
            (sum, total) = ((sum + 2 * more + 3) ^ more, total + n / 7 + 1);
        }
        format!("{sum} {total}\n")
    };
    (20..23).map(line).collect()
}

fn target_file(machine: &str, patterns: &str) -> String {
    format!("extends = \"{machine}\"\n[opaque]\n{patterns}\n")
}

#[test]
fn they_run_on_every_machine() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, caller] =
        [("ours.rtl", OURS), ("main.c", CALLER)].map(|(name, text)| write_file(folder.path(), name, text));
    for (machine, patterns) in TARGETS {
        let target = write_file(folder.path(), "mine.toml", &target_file(machine, patterns));
        let assembly = compile(&ours, &["--verify-each", "-t", target.to_str().unwrap()]);
        assert_eq!(link_and_run(machine, &[&assembly, &caller]), expected(), "{machine}");
        let object = ours.with_extension("o");
        stdout_of(Command::new(LOOPHOIST).args(["compile", "-t"]).args([&target, &ours]).arg("-o").arg(&object));
        assert_eq!(link_and_run(machine, &[&object, &caller]), expected(), "{machine}, as an object");
    }
}

#[test]
fn one_without_code_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let ours = write_file(folder.path(), "ours.rtl", OURS);
    let refused = |patterns: &str, options: &[&str]| {
        let target = write_file(folder.path(), "mine.toml", &target_file("x86_64", patterns));
        refusal(&ours, &[&["-t", target.to_str().unwrap()], options].concat())
    };
    let all = TARGETS[0].1;
    for (patterns, options, cause) in [
        (all.replace("mix =", "other ="), &[][..], "\"mix\" has no machine code; give it a pattern"),
        (all.replace("tied.i64", "tied.i32"), &[], "no pattern of opaque instruction \"mix\" has the operands of"),
        (
            all.replace("clobber rbx", "clobber r14"),
            &["--registers", "10"],
            "needs `%r14`, which the limit on registers",
        ),
    ] {
        let message = refused(&patterns, options);
        assert!(message.contains(cause), "{message}");
    }
}
