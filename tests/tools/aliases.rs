//! Aliases and indirect functions, in executables and shared libraries.

use super::MACHINES;
use super::linking::Build;

#[test]
fn two_names_are_one_object_unless_one_is_replaced() {
    let ours = r#"static int cell = 1; __thread int own = 3;
        extern int first __attribute__((alias("cell"))), second __attribute__((weak, alias("cell")));
        extern __thread int other __attribute__((alias("own")));
        static __attribute__((noinline)) int scale(int x, int by) { return x * by; }
        int product(int, int) __attribute__((alias("scale"))), hook(int, int) __attribute__((weak, alias("scale")));
        __attribute__((visibility("hidden"))) int inner(int, int) __attribute__((alias("product")));
        static void *choose(void) { return scale; }
        int chosen(int, int) __attribute__((ifunc("choose")));
        static int local(int, int) __attribute__((ifunc("choose")));
        int sum(int n) {
            int total = 0;
            for (int i = 0; i < n; i++) { second += 2; total += cell; first++; other++; total += own; }
            return total + scale(n, 2) + inner(n, 10) + hook(n, 100) + local(n, 1000);
        }"#;
    let main = r#"int printf(const char *, ...), sum(int), product(int, int), chosen(int, int);
        #ifdef REPLACE
        int hook(int x, int y) { return 0; }
        #endif
        int main(void) { printf("%d %d %d", sum(3), product(6, 7), chosen(2, 4)); }"#;
    for (machine, build) in MACHINES.map(|machine| (machine, Build::new(machine))) {
        build.write("main.c", main);
        build.ours("a.c", "-Xclang -disable-llvm-passes", ours);
        assert_eq!(build.run("main.c a.c.s"), "3369 42 8", "{machine}");
        assert_eq!(build.run("-DREPLACE main.c a.c.s"), "3069 42 8", "{machine}");
        build.ours("a.c", "-Xclang -disable-llvm-passes -fPIC", ours);
        build.gcc("-shared a.c.s -o a.so");
        assert_eq!(build.run("-DREPLACE main.c ./a.so"), "3069 42 8", "{machine}");
    }
}

#[test]
fn an_alias_may_have_an_offset_or_be_in_a_comdat() {
    let ir = r#"$group = comdat any
        @table = internal global [4 x i32] [i32 1, i32 2, i32 3, i32 4]
        @tail = alias [3 x i32], getelementptr (i8, ptr @table, i64 4)
        @last = dso_local alias i32, getelementptr (i8, ptr @tail, i64 8)
        @complete = weak_odr unnamed_addr alias i32 (), ptr @base
        define weak_odr i32 @base() comdat($group) { ret i32 7 }
        define i32 @bump() {
          store i32 40, ptr @last
          %x = load i32, ptr getelementptr (i8, ptr @tail, i64 8)
          ret i32 %x
        }"#;
    let main = r#"int printf(const char *, ...), complete(void), bump(void); extern int tail[3], last;
        int main(void) { int x = bump(); printf("%d %d %d %d", x, tail[0], last, complete()); }"#;
    for (machine, build) in MACHINES.map(|machine| (machine, Build::new(machine))) {
        build.write("main.c", main);
        build.ours("a.ll", "-O0", ir);
        build.ours(
            "b.ll",
            "-O0",
            &ir.lines().filter(|line| line.contains("group") || line.contains("@base")).collect::<Vec<_>>().join("\n"),
        );
        assert_eq!(build.run("main.c b.ll.s a.ll.s"), "40 2 40 7", "{machine}");
    }
}
