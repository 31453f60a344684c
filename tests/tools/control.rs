//! Calls that must be jumps, the addresses of frames, and the `va_arg` instruction.

use super::MACHINES;
use super::linking::Build;

#[test]
fn musttail_calls_take_no_stack() {
    let source = include_str!("data/tail_calls.c");
    for machine in MACHINES {
        let build = Build::new(machine);
        for flags in ["-O0 -fstack-protector-all", "-Xclang -disable-llvm-passes -fno-optimize-sibling-calls"] {
            build.ours("main.c", flags, source);
            assert_eq!(build.run("main.c.s"), "4000492 1.5 154\n", "{machine} {flags}");
        }
        build.ours_again("-O0 -o plain.s");
        assert_eq!(build.run("plain.s"), "4000492 1.5 154\n", "{machine}");
    }
}

#[test]
fn musttail_passes_on_unnamed_arguments_and_swaps_structs() {
    let thunk = r#"declare i32 @printf(ptr, ...)
        declare void @spoil()
        define i32 @thunk(ptr %format, ...) {
          call void @spoil()
          %rest = getelementptr i8, ptr %format, i64 1
          %count = musttail call i32 (ptr, ...) @printf(ptr %rest, ...)
          ret i32 %count
        }
        declare i64 @second(ptr byval([5 x i64]), ptr byval([5 x i64]))
        define i64 @first(ptr byval([5 x i64]) %a, ptr byval([5 x i64]) %b) {
          %result = musttail call i64 @second(ptr byval([5 x i64]) %b, ptr byval([5 x i64]) %a)
          ret i64 %result
        }"#;
    let main = r#"#include <stdio.h>
        typedef struct { long x[5]; } five;
        int thunk(const char *, ...); long first(five, five);
        void spoil(void) { char text[99]; snprintf(text, 99, "%g %g %Lg %d %d %d", 9., 9., 9.L, 9, 9, 9); puts(text); }
        long second(five a, five b) { return 100 * a.x[4] + 10 * b.x[0] + b.x[4]; }
        int main(void) {
            thunk("x%d %g %Lg %d %d %d %d %d %d %d %d", 1, 2.5, 3.5L, 4, 5, 6, 7, 8, 9, 10, 11);
        #ifdef __x86_64__
            return first((five){1, 0, 0, 0, 2}, (five){3, 0, 0, 0, 4}) != 412;
        #endif
        }"#;
    for machine in MACHINES {
        let build = Build::new(machine);
        build.ours("thunk.ll", "-O0", thunk);
        build.write("main.c", main);
        assert_eq!(build.run("main.c thunk.ll.s"), "9 9 9 9 9 9\n1 2.5 3.5 4 5 6 7 8 9 10 11", "{machine}");
    }
}

#[test]
fn preserve_none_works_both_ways_with_clang() {
    let source = r#"int printf(const char *, ...);
        typedef __attribute__((preserve_none)) long handler(long n, int a, long b, long c, long d, __int128 e, long f, long g, long h, double x);
        handler step0, step1;
        long drive0(long), drive1(long);
        static handler *volatile next = OTHER(step);
        __attribute__((preserve_none)) long OWN(step)(long n, int a, long b, long c, long d, __int128 e, long f, long g, long h, double x) {
            if (n % 400000 == 0) printf("%ld ", a + 2 * b + 3 * c + 4 * d + 5 * (long)(e >> 64) + 6 * f + 7 * g + 8 * h + (long)x);
            if (n == 0) return a;
            __attribute__((musttail)) return next(n - 1, a + 1, c, d, b, e, g, h, f, x + 1);
        }
        /* Its caller's values, and its own, must outlast the call. */
        long OWN(drive)(long n) { return n + OTHER(step)(n, 1, 2, 3, 4, (__int128)5 << 64, 6, 7, 8, 9); }
        #ifdef MAIN
        int main(int count, char **words) {
            double scale = count * 1.5;
            for (long i = count, sum = 0; i < 4; i++) sum += i * drive0(800000 + i) + drive1(i), printf("%g,", sum * scale);
        }
        #endif"#;
    let sides = ["-DOWN(x)=x##0 -DOTHER(x)=x##1 -DMAIN", "-DOWN(x)=x##1 -DOTHER(x)=x##0"];
    for machine in ["x86_64", "aarch64"] {
        let build = Build::new(machine);
        for (side, flags) in sides.into_iter().enumerate() {
            build.ours(&format!("side{side}.c"), flags, source);
            build.clang(&format!("-O2 {flags} -c side{side}.c"));
        }
        let expected = build.run("side0.o side1.o");
        for files in ["side0.c.s side1.o", "side0.o side1.c.s", "side0.c.s side1.c.s"] {
            assert_eq!(build.run(files), expected, "{machine} {files}");
        }
    }
}

#[test]
fn what_cannot_be_right_is_refused_by_name() {
    let many = ["i64 1"; 12].join(", ");
    for (machine, call, cause) in [
        ("aarch64", format!("musttail call void %g({many})"), "`musttail` call has more arguments on the stack"),
        ("x86_64", "musttail call preserve_nonecc void %g()".into(), "calling convention of its function"),
        ("x86_64", format!("call preserve_nonecc void %g({many})"), "up to 10 integers"),
        ("aarch64", "call preserve_nonecc void %g(i8 1)".into(), "32 or 64 bits"),
        ("riscv64", "call preserve_nonecc void %g()".into(), "no `preserve_none`"),
        ("x86_64", "call tailcc void %g()".into(), "`tailcc`"),
        ("aarch64", "call void %g(x86_fp80 1.0)".into(), "`x86_fp80`"),
    ] {
        let output = Build::new(machine).compile_ir(&format!("define void @f(ptr %g) {{\n{call}\nret void\n}}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{call}: {message}");
    }
}

#[test]
fn frames_and_the_thread_are_where_the_other_compiler_finds_them() {
    let ours = r#"void **slot(void) __asm__("llvm.addressofreturnaddress.p0");
        extern void *seen[8];
        static __attribute__((noinline)) void look(void) {
            seen[0] = __builtin_frame_address(1), seen[1] = __builtin_frame_address(2);
            seen[2] = __builtin_return_address(1), seen[3] = __builtin_return_address(2);
        }
        void inner(void) {
            look();
            seen[4] = __builtin_frame_address(0), seen[5] = *slot(), seen[6] = __builtin_thread_pointer();
            seen[7] = __builtin_return_address(0);
        }
        long ticks(char *code) {
            unsigned long start = __builtin_readcyclecounter();
            for (volatile int i = 0; i < 100000; i++) {}
            __builtin___clear_cache(code, code + 8);
            return __builtin_readcyclecounter() - start;
        }"#;
    let main = r#"int printf(const char *, ...); void inner(void); long ticks(char *); void *seen[8];
        __attribute__((noinline)) void outer(void) {
            inner();
            printf("%d%d%d", seen[0] == seen[4], seen[1] == __builtin_frame_address(0), seen[2] == seen[7]);
            int same_but_for_signature = (unsigned)(long)seen[5] == (unsigned)(long)seen[7];
            printf("%d%d", seen[3] == __builtin_return_address(0), same_but_for_signature);
            printf("%d", seen[6] == __builtin_thread_pointer());
        }
        int main(void) { outer(); printf("%d", ticks((char *)seen) > 0); }"#;
    for machine in MACHINES {
        let build = Build::new(machine);
        build.ours("ours.c", if machine == "aarch64" { "-mbranch-protection=pac-ret" } else { "" }, ours);
        build.write("main.c", main);
        build.clang("-O1 -fno-omit-frame-pointer -c main.c");
        assert_eq!(build.run("main.o ours.c.s"), "1111111", "{machine}");
    }
}

#[test]
fn the_va_arg_instruction_reads_registers_and_then_the_stack() {
    let main = r#"#include <stdarg.h>
        #include <stdio.h>
        int next_i32(va_list *); double next_double(va_list *); long double next_wide(va_list *); __int128 next_i128(va_list *);
        void show(int rounds, ...) {
            va_list list;
            va_start(list, rounds);
            while (rounds--) {
                printf("%d ", next_i32(&list)), printf("%g ", next_double(&list));
                printf("%Lg ", next_wide(&list)), printf("%d,", (int)(next_i128(&list) >> 64));
            }
        }
        #define ROUND(n) n##1, n##2., n##3.L, (__int128)n##4 << 64
        int main(void) { show(9, ROUND(1), ROUND(2), ROUND(3), ROUND(4), ROUND(5), ROUND(6), ROUND(7), ROUND(8), ROUND(9)); }"#;
    let expected: String = (1..=9).map(|n| format!("{n}1 {n}2 {n}3 {n}4,")).collect();
    for machine in MACHINES {
        let (build, wide) = (Build::new(machine), if machine == "x86_64" { "x86_fp80" } else { "fp128" });
        let readers = [("i32", "i32"), ("double", "double"), ("wide", wide), ("i128", "i128")].map(|(name, ty)| {
            format!("define {ty} @next_{name}(ptr %list) {{\n%x = va_arg ptr %list, {ty}\nret {ty} %x\n}}\n")
        });
        build.ours("next.ll", "-O0", &readers.concat());
        build.write("main.c", main);
        assert_eq!(build.run("main.c next.ll.s"), expected, "{machine}");
    }
}
