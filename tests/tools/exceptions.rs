//! Exceptions through our code, by the system's unwinder.

use std::process::Command;

use super::linking::Build;
use super::{LOOPHOIST, MACHINES, stdout_of};

const SOURCE: &str = include_str!("data/exceptions.cpp");

#[test]
fn handlers_find_what_those_of_gcc_do() {
    let peer = Build::new(std::env::consts::ARCH);
    peer.write("all.cpp", SOURCE);
    peer.gcc("-std=c++14 -w -DTHROWER -c all.cpp");
    let expected = peer.run("-std=c++14 -w all.cpp all.o -lstdc++");
    assert!(expected.ends_with("0 11 base 99 terminated\n"), "{expected}");

    for machine in MACHINES {
        let build = Build::new(machine);
        let hardening = match machine {
            "x86_64" => "-fcf-protection",
            "aarch64" => "-mbranch-protection=standard",
            _ => "",
        };
        build.ours("throw.cpp", "-std=c++14 -fPIC -DTHROWER", SOURCE);
        build.gcc("-shared -Wl,-z,text throw.cpp.s -lstdc++ -o libthrow.so");
        // Without LLVM's passes, all inlining is ours.
        for (flags, others) in [
            ("", "throw.cpp.s -Wl,--gc-sections"),
            (&format!("-Xclang -disable-llvm-passes -fstack-protector-all {hardening}"), "-L. -lthrow"),
        ] {
            build.ours("catch.cpp", &format!("-std=c++14 {flags}"), SOURCE);
            assert_eq!(build.run(&format!("catch.cpp.s {others} -lstdc++")), expected, "{machine} {flags}");
        }
    }
}

#[test]
fn a_call_that_returns_tests_nothing() {
    let source = "long risky(long); long f(long a) { try { return risky(a); } catch (...) { return 0; } }";
    let assembly = Build::new("x86_64").ours("f.cpp", "", source);
    let returning = &assembly[assembly.find("call _Z5riskyl").unwrap()..assembly.find("\tret").unwrap()];
    assert!(["test", "cmp", "\tj", "mov", "xor"].iter().all(|word| !returning.contains(word)), "{assembly}");
}

/// No front end writes these, but a pass may leave them.
#[test]
fn a_call_need_not_be_next_to_its_branch() {
    let module = "rtl 1
        declare @__gxx_personality_v0
        extern @_ZTIi
        exception @_ZTIi
        function @f(%a:i32, %b:i32) -> i32 {
          %x:i32 = call @risky(%a) handler(%first, %e1, %s1) @__gxx_personality_v0 [catch @_ZTIi]
          %y:i32 = call @risky(%b) handler(%second, %e2, %s2) @__gxx_personality_v0 [catch_all]
          %sum = add (select %first, %s1, %x), (mul (select %second, %s2, %y), 10)
          branch (and %first, %second), both, done
        both:
          %thrown:i64 = call @__cxa_begin_catch(%e1)
          %sum = add %sum, (load.i32 [%thrown])
          jump done
        done:
          return %sum
        }";
    let main = r#"extern "C" int printf(const char *, ...), f(int, int);
        extern "C" int risky(int n) { if (n == 0) throw 700; return n; }
        int main() { printf("%d %d %d %d", f(3, 4), f(0, 4), f(3, 0), f(0, 0)); }"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.rtl");
    std::fs::write(&path, module).unwrap();
    for machine in MACHINES {
        let build = Build::new(machine);
        build.write("main.cpp", main);
        build.gcc("-c main.cpp");
        for level in ["-O0", "-O2"] {
            let options = ["compile", "--verify-each", "-t", machine, level];
            build.write("f.s", &stdout_of(Command::new(LOOPHOIST).args(options).arg(&path)));
            assert_eq!(build.run("main.o f.s -lstdc++"), "43 42 13 712", "{machine} {level}");
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn programs_that_use_their_standard_libraries() {
    let programs = ["ledger_rollback.cpp", "mixer_unwind.rs"].map(|name| format!("bench/programs/languages/{name}"));
    let options = ["--front=clang-22 -O2", "--options=--verify-each"];
    stdout_of(Command::new("bench/tools/score").env("LOOPHOIST", LOOPHOIST).arg("check").args(programs).args(options));
}
