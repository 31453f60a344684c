//! Our objects in executables and shared libraries, beside those of other compilers.

use std::process::{Command, Output};

use tempfile::TempDir;

use super::{LOOPHOIST, MACHINES, stdout_of};

/// A folder in which files are built for one machine. Flags have spaces between them.
pub struct Build {
    pub machine: &'static str,
    folder: TempDir,
}

impl Build {
    pub fn new(machine: &'static str) -> Build {
        Build { machine, folder: tempfile::tempdir().unwrap() }
    }

    pub fn command(&self, program: &str, flags: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).args(flags.split_whitespace());
        command
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.folder.path().join(file), text).unwrap();
    }

    /// Takes C, C++ or LLVM IR through clang and us. Gives the assembly, which is also in `FILE.s`.
    pub fn ours(&self, file: &str, flags: &str, source: &str) -> String {
        self.write(file, source);
        let fixed = "-O2 -w -fno-vectorize -fno-slp-vectorize -S -emit-llvm -o in.ll";
        stdout_of(
            &mut self.command("clang-22", &format!("--target={}-linux-gnu {fixed} {flags} {file}", self.machine)),
        );
        let assembly = stdout_of(&mut self.command(LOOPHOIST, "compile --verify-each in.ll"));
        self.write(&format!("{file}.s"), &assembly);
        assembly
    }

    /// Compiles the IR of the last call of [`Build::ours`] with other options.
    pub fn ours_again(&self, options: &str) {
        stdout_of(&mut self.command(LOOPHOIST, &format!("compile in.ll {options}")));
    }

    pub fn clang(&self, flags: &str) {
        stdout_of(&mut self.command("clang-22", &format!("--target={}-linux-gnu -w {flags}", self.machine)));
    }

    /// Runs gcc, which must not even warn.
    pub fn gcc(&self, flags: &str) {
        let mut gcc = self.command(&format!("{}-linux-gnu-gcc", self.machine), flags);
        stdout_of(gcc.args(["-O1", "-Wa,--fatal-warnings", "-Wl,--fatal-warnings,-rpath,$ORIGIN"]));
    }

    /// Links a program, and gives what it prints.
    pub fn run(&self, flags: &str) -> String {
        self.gcc(&format!("{flags} -o program"));
        if self.machine == std::env::consts::ARCH {
            return stdout_of(&mut self.command(self.folder.path().join("program").to_str().unwrap(), ""));
        }
        let machine = self.machine;
        stdout_of(&mut self.command(&format!("qemu-{machine}"), &format!("-L /usr/{machine}-linux-gnu program")))
    }

    pub fn readelf(&self, flags: &str) -> String {
        stdout_of(&mut self.command("readelf", &format!("--wide {flags}")))
    }

    pub fn compile_ir(&self, lines: &str) -> Output {
        self.write("in.ll", &format!("target triple = \"{}-linux-gnu\"\n{lines}", self.machine));
        self.command(LOOPHOIST, "compile in.ll -o in.s").output().unwrap()
    }
}

#[test]
fn a_library_has_its_own_thread_locals_in_each_thread_even_from_dlopen() {
    // The array is more than the loader can add to the static block after the program has started.
    let library = "static __thread int own = 5; __thread int shared = 7; extern __thread int host;
        static __thread volatile char large[1 << 20];
        double next(double x) { large[own] = 1; return x + ++own * 100 + ++shared * 10 + host; }";
    let program = r#"#include <dlfcn.h>
        #include <pthread.h>
        #include <stdio.h>
        __thread int host = 3;
        void *work(void *next) {
            for (int i = 0; i < 2; i++) printf("%g %d,", ((double (*)(double))next)(0.5), host);
            return 0;
        }
        int main(void) {
            void *next = dlsym(dlopen("./own.so", RTLD_NOW), "next");
            pthread_t other;
            work(next);
            pthread_create(&other, 0, work, next);
            pthread_join(other, 0);
        }"#;
    for build in MACHINES.map(Build::new) {
        build.ours("own.c", "-fPIC", library);
        build.gcc("-shared own.c.s -o own.so");
        build.write("main.c", program);
        assert_eq!(build.run("main.c -rdynamic"), "683.5 3,793.5 3,".repeat(2), "{}", build.machine);
    }
}

#[test]
fn each_thread_local_model_is_used_where_it_is_asked_for() {
    let source = r#"int printf(const char *, ...); extern __thread int far; __thread int near[4] = {1, 2};
        int main(int count, char **words) { near[count] += far; printf("%d", near[1]); }"#;
    let relocations = [
        ("x86_64", ["TLSGD", "GOTTPOFF", "_TPOFF32"]),
        ("aarch64", ["TLSDESC", "TLSIE", "TLSLE"]),
        ("riscv64", ["TLS_GD", "TLS_GOT", "TPREL"]),
    ];
    for (machine, relocations) in relocations {
        let build = Build::new(machine);
        build.write("far.c", "__thread int far = 40;");
        for (flags, expected) in [
            ("-fPIC", [true, false, false]),
            ("-fPIC -ftls-model=local-dynamic", [true, false, false]),
            ("-fPIC -ftls-model=initial-exec", [false, true, false]),
            ("-fPIE", [false, true, true]),
            ("-fPIE -ftls-model=local-exec", [false, false, true]),
        ] {
            build.ours("main.c", flags, source);
            build.gcc("-c main.c.s -o main.o");
            let listed = build.readelf("--relocs main.o");
            assert_eq!(relocations.map(|name| listed.contains(name)), expected, "{machine} {flags}");
            assert_eq!(build.run("main.o far.c"), "42", "{machine} {flags}");
        }
    }
}

#[test]
fn an_interposable_body_proves_nothing() {
    let library = "__attribute__((noinline)) int hook(int x) { return x; } const int step = 1;
        int run(int n) { int sum = 0; while (n--) sum += hook(1) * *(const int *volatile){&step}; return sum; }";
    let program = r#"int printf(const char *, ...), run(int), calls; const int step = 10;
        int hook(int x) { return ++calls; }
        int main(void) { printf("%d", run(4)); }"#;
    let build = Build::new("x86_64");
    build.ours("hook.c", "-fPIC -fsemantic-interposition", library);
    build.gcc("-shared hook.c.s -o hook.so");
    build.write("main.c", program);
    assert_eq!(build.run("main.c ./hook.so"), "100");
}

#[test]
fn visibility_reaches_the_symbol_table_and_libraries_link() {
    let source = r#"__attribute__((visibility("protected"))) int guarded;
        extern __attribute__((visibility("hidden"))) int inside;
        int open; int other(void);
        int sum(void) { return ++guarded + inside + open + other(); }"#;
    for build in MACHINES.map(Build::new) {
        build.write("inside.c", "int inside;");
        build.ours("sum.c", "-fPIC -fno-semantic-interposition -fno-plt", source);
        build.gcc("-shared -fPIC sum.c.s inside.c -o sum.so");
        let exported = build.readelf("--dyn-syms sum.so");
        assert!(exported.lines().any(|line| line.contains("PROTECTED") && line.ends_with(" guarded")), "{exported}");
        assert!(!exported.contains("inside"), "{exported}");
        let relocations = build.readelf("--relocs sum.so");
        let is_lazy = relocations.lines().any(|line| line.contains("JUMP_SLOT") && line.contains("other"));
        // For RISC-V, clang ignores `-fno-plt`.
        assert!(!is_lazy || build.machine == "riscv64", "{relocations}");
    }
    let build = Build::new("x86_64");
    assert!(build.compile_ir("declare hidden void @absent()\ndefine i32 @main() {\nret i32 0\n}").status.success());
    assert_eq!(build.run("in.s"), "");
}

#[test]
fn the_largest_common_symbol_wins() {
    for build in MACHINES.map(Build::new) {
        let main = r#"int printf(const char *, ...); int table[2], after[8]; void fill(void);
            int main(void) { fill(); printf("%d %d", table[1], after[0] | after[7]); }"#;
        build.ours("small.c", "-fcommon", main);
        build.ours(
            "large.c",
            "-fcommon",
            "int table[64]; void fill(void) { for (int i = 0; i < 64; i++) table[i] = 7; }",
        );
        assert_eq!(build.run("small.c.s large.c.s"), "7 0");
        assert!(build.readelf("--syms program").lines().any(|line| line.contains(" 256 ") && line.ends_with(" table")));
    }
}

#[test]
fn the_linker_keeps_one_comdat_with_its_tables_and_constructors() {
    let shared = r#"extern "C" int printf(const char *, ...), __start_plugins[], __stop_plugins[];
        __attribute__((used, section("plugins"))) inline int entry = 5;
        inline int greeted = printf("once ");
        __attribute__((noinline)) inline void say(int n) {
            switch (n) {
            case 0: printf("a"); break; case 1: printf("%d ", n); break; case 2: printf("c%d", n); break;
            case 3: printf("d%d%d", n, n); break; case 4: printf("e%c", n); break; case 5: printf("f%f", 1.0);
            }
        }"#;
    let main = r#"int main(int n, char **) { say(n); printf("%d", int(__stop_plugins - __start_plugins)); }"#;
    for build in MACHINES.map(Build::new) {
        let flags = "-std=c++17 -fno-threadsafe-statics -fno-exceptions";
        let first = build.ours("a.cpp", flags, &format!("{shared} void other(int n) {{ say(n); }}"));
        assert!(first.contains(".data.rel.ro._Z3sayi"), "{first}");
        build.ours("b.cpp", flags, &format!("{shared} {main}"));
        assert_eq!(build.run("a.cpp.s b.cpp.s"), "once 1 1");
    }
}

#[test]
fn a_constructor_goes_with_the_comdat_of_its_datum() {
    let build = Build::new("x86_64");
    let module = r#"$key = comdat any
        @key = linkonce_odr global i32 0, comdat
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @up, ptr @key }]
        define internal void @up() {
          %old = load i32, ptr @key
          %new = add i32 %old, 1
          store i32 %new, ptr @key
          ret void
        }"#;
    assert!(build.compile_ir(module).status.success());
    build.write("main.c", r#"int printf(const char *, ...); extern int key; int main(void) { printf("%d", key); }"#);
    assert_eq!(build.run("main.c in.s in.s"), "1");
}

#[test]
fn the_linker_can_drop_all_that_is_unused_and_not_retained() {
    let source = r#"int printf(const char *, ...);
        __attribute__((used, retain)) static const char kept_text[] = "1.0";
        __attribute__((retain, used, section("notes"))) int kept_number = 1;
        __attribute__((retain, used)) void kept_code(void) {}
        int unused_number = 3, used = 4, unused_zero; void unused_code(void) { printf("never"); }
        int rel(void) { static volatile int ro = 1; return ++ro; }
        int main(void) { printf("%d", used + rel()); }"#;
    for build in MACHINES.map(Build::new) {
        build.ours("main.c", "-ffunction-sections -fdata-sections", source);
        assert_eq!(build.run("main.c.s -Wl,--gc-sections"), "6");
        let symbols = build.readelf("--syms program");
        assert_eq!((symbols.matches(" kept_").count(), symbols.matches(" unused_").count()), (3, 0), "{symbols}");
    }
}

#[test]
fn a_pragma_names_a_section_for_each_kind_of_contents() {
    let source = r#"#pragma clang section bss="zeros" data="values" rodata="fixed" relro="links" text="code"
        int zero, value = 1; const int constant = 2; int *const link = &value; int function(void) { return 3; }
        __attribute__((section("own"))) int chosen = 4;"#;
    let build = Build::new("x86_64");
    build.ours("pragma.c", "", source);
    build.gcc("-c pragma.c.s -o pragma.o");
    let sections = build.readelf("--sections pragma.o");
    for (name, kind, flags) in [
        ("zeros", "NOBITS", "WA"),
        ("values", "PROGBITS", "WA"),
        ("fixed", "PROGBITS", "A"),
        ("links", "PROGBITS", "WA"),
        ("code", "PROGBITS", "AX"),
        ("own", "PROGBITS", "WA"),
    ] {
        let is_it = |line: &str| [name, kind, flags].iter().all(|word| line.split(' ').any(|each| each == *word));
        assert!(sections.lines().any(is_it), "{name}: {sections}");
    }
}

#[test]
fn a_name_or_a_section_assembles_or_is_refused() {
    for build in MACHINES.map(Build::new) {
        let names = ["x0", "sp", "lsl", "a0", "rax", "and", "$1", "*p", "a+b", "%hi(x)", ":lo12:x", "1b", "%rax"];
        for name in names {
            let module = format!(
                "@\"{name}\" = global i32 1\ndefine i32 @main() {{\n%x = load volatile i32, ptr @\"{name}\"\n\
                 %status = sub i32 %x, 1\nret i32 %status\n}}"
            );
            let compiled = build.compile_ir(&module);
            if build.machine == "x86_64" && name.starts_with('%') {
                assert!(String::from_utf8_lossy(&compiled.stderr).contains("register"));
            } else {
                assert!(compiled.status.success(), "{name}");
                assert_eq!(build.run("in.s"), "");
            }
        }
    }
    for (module, cause) in [
        ("@a = global i32 1, section \".bss.a\"", "only zeros"),
        ("@a = global i32 1, section \"s\"\n@b = thread_local global i32 1, section \"s\"", "thread-local"),
        ("$c = comdat largest", "largest"),
        ("@a = global i32 1, comdat($c)", "never defined"),
    ] {
        let refused = Build::new("x86_64").compile_ir(module);
        assert!(
            refused.status.code() == Some(1) && String::from_utf8_lossy(&refused.stderr).contains(cause),
            "{module}"
        );
    }
}

#[test]
fn risc_v_without_compressed_instructions_gets_none() {
    let build = Build::new("riscv64");
    for (flags, size) in [("-march=rv64gc", " 2 FUNC"), ("-march=rv64g", " 4 FUNC")] {
        build.ours("empty.c", flags, "void empty(void) {}");
        build.gcc("-c empty.c.s -o empty.o");
        assert!(build.readelf("--syms empty.o").contains(size), "{flags}");
    }
}
