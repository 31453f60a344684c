//! Attributes that shape frames, entries and exits, from clang's flags to programs that run.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use super::backend::{build, compile, from_c, ir_of, link_and_run, refusal, write_file};
use super::unwind::FRAMES;
use super::{LOOPHOIST, MACHINES, stdout_of};

const SIGSEGV: i32 = 11;

/// A folder to work in, for one machine.
struct Bench {
    machine: &'static str,
    folder: tempfile::TempDir,
}

impl Bench {
    fn new(machine: &'static str) -> Bench {
        Bench { machine, folder: tempfile::tempdir().unwrap() }
    }

    fn assemble(&self, source: &str, flags: &[&str]) -> std::path::PathBuf {
        from_c(self.folder.path(), self.machine, &write_file(self.folder.path(), "ours.c", source), flags)
    }

    fn text(&self, source: &str, flags: &[&str]) -> String {
        std::fs::read_to_string(self.assemble(source, flags)).unwrap()
    }

    /// What a program prints whose first half is ours and whose second is gcc's.
    fn run(&self, ours: &str, flags: &[&str], theirs: &str) -> String {
        link_and_run(self.machine, &[&self.assemble(ours, flags), &write_file(self.folder.path(), "theirs.c", theirs)])
    }

    fn refusal(&self, source: &str, flags: &[&str]) -> String {
        let source = write_file(self.folder.path(), "ours.c", source);
        refusal(&ir_of(self.folder.path(), self.machine, &source, flags), &[])
    }

    fn tool(&self, name: &str) -> Command {
        Command::new(format!("{}-linux-gnu-{name}", self.machine))
    }

    /// What `readelf` with this option says of the object file.
    fn read_object(&self, assembly: &Path, option: &str) -> String {
        let object = assembly.with_extension("o");
        stdout_of(self.tool("gcc").arg("-c").arg(assembly).arg("-o").arg(&object));
        stdout_of(self.tool("readelf").args(["-W", option]).arg(&object))
    }
}

fn frames() -> String {
    std::fs::read_to_string(FRAMES).unwrap()
}

/// The instructions of one function.
fn body<'a>(assembly: &'a str, name: &str) -> Vec<&'a str> {
    let lines = assembly.split_once(&format!("\n{name}:\n")).unwrap().1.lines().map(str::trim);
    lines.take_while(|&line| line != ".cfi_endproc").filter(|line| !line.starts_with('.')).collect()
}

#[test]
fn an_early_return_runs_without_a_frame() {
    for machine in ["x86_64", "aarch64", "riscv64"] {
        let bench = Bench::new(machine);
        let branches_first = |flags: &[&str]| {
            let text = bench.text(&frames(), flags);
            let is_branch = |line: &&str| line.starts_with(['j', 'b']);
            let mut first = body(&text, "returns_early").into_iter().take_while(|line| !is_branch(line));
            first.all(|line| !line.contains("sp") && !line.starts_with("push"))
        };
        assert!(branches_first(&["-fomit-frame-pointer"]), "{machine}");
        assert!(!branches_first(&["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]), "{machine}");
    }
}

#[test]
fn a_branch_whose_ways_meet_at_once_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let text = "rtl 1\nfunction @f(%x:i64) -> i64 {\nbranch %x, a, b\na:\njump c\nb:\njump c\nc:\nreturn %x\n}\n";
    let assembly = compile(&write_file(folder.path(), "meet.rtl", text), &["-O0", "-t", "riscv64"]);
    assert_eq!(body(&std::fs::read_to_string(assembly).unwrap(), "f"), ["ret"]);
}

#[test]
fn a_fill_calls_the_library_unless_builtins_are_forbidden() {
    let (bench, fill) = (Bench::new("x86_64"), "void f(int *a, int n) { for (int i = 0; i < n; i++) a[i] = 0; }");
    let calls = |flag| bench.text(fill, &["-mllvm", "-disable-loop-idiom-all", flag]).contains("memset");
    assert!(calls("-fno-builtin-strlen") && !calls("-fno-builtin-memset") && !calls("-ffreestanding"));
}

#[test]
fn a_probed_stack_cannot_step_over_one_guard_page() {
    let ours = "void use(char *, ...);
        void fixed(long n) { char b[300000]; use(b); }
        void unrolled(long n) { char b[7000]; use(b); }
        void grows(long n) { use(__builtin_alloca(n), 1, 2, 3, 4, 5, 6, 7, 8, 9); use(0); }
        void aligned(long n) { _Alignas(1 << 19) char b[16]; use(b); }";
    // The stack starts a kilobyte above the guard, and there is writable memory below that.
    let theirs = "#include <stdlib.h>\n#include <sys/mman.h>\n#include <ucontext.h>\n#include <unistd.h>
        void fixed(long), unrolled(long), grows(long), aligned(long);
        static void (*const cases[])(long) = {fixed, unrolled, grows, aligned};
        static int which;
        void use(char *p, ...) { _exit(0); }
        static void start(void) { cases[which](300000); }
        int main(int count, char **arguments) {
            static ucontext_t context;
            char *memory = mmap(0, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            char *guard = (char *)(((long)memory + (2 << 20)) & -(1L << 19)) + 65536;
            mprotect(guard, 4096, PROT_NONE);
            which = atoi(arguments[1]);
            getcontext(&context);
            context.uc_stack = (stack_t){.ss_sp = guard + 4096, .ss_size = 1024};
            makecontext(&context, start, 0);
            return setcontext(&context);
        }";
    for bench in MACHINES.map(Bench::new) {
        let theirs = write_file(bench.folder.path(), "theirs.c", theirs);
        for (flag, signal) in [("-fno-stack-clash-protection", None), ("-fstack-clash-protection", Some(SIGSEGV))] {
            let program = build(bench.machine, &[&bench.assemble(ours, &[flag]), &theirs]);
            for case in ["0", "1", "2", "3"] {
                let mut qemu = Command::new(format!("qemu-{}", bench.machine));
                let status = qemu.current_dir(&bench.folder).arg(&program).arg(case).output().unwrap().status;
                assert_eq!(status.signal(), signal, "{} {flag} {case}", bench.machine);
            }
        }
    }
}

const OVERFLOW: &str = "void fill(void *, long *, long);
    long f(long n) { struct { long a, b, c, d, e, f; } scalars; char bytes[32]; fill(bytes, &scalars.a, n); return scalars.a; }";

/// Overflows the array by nothing, and then by one byte.
const OVERFLOWER: &str = "#include <stdio.h>\n#include <stdlib.h>
    long f(long), own_guard = 0x123456789;
    void fill(char *bytes, long *scalar, long n) { *scalar = 7; while (n--) bytes[n] = ~bytes[n]; }
    void __stack_chk_fail(void) { puts(\"smashed\"); exit(0); }
    int main(void) { printf(\"%ld \", f(32)); f(33); puts(\"missed\"); }";

#[test]
fn a_stack_protector_notices_one_byte_too_many() {
    for bench in MACHINES.map(Bench::new) {
        let in_thread: &[&str] = match bench.machine {
            "x86_64" => &["-mstack-protector-guard-reg=fs", "-mstack-protector-guard-offset=48"],
            // The driver takes only `sp_el0`, which a program cannot read.
            "aarch64" => &["-Xclang=-mstack-protector-guard=sysreg", "-Xclang=-mstack-protector-guard-reg=tpidr_el0"],
            _ => {
                &["-mstack-protector-guard=tls", "-mstack-protector-guard-reg=tp", "-mstack-protector-guard-offset=-16"]
            }
        };
        let mut variants = vec![
            vec!["-fstack-protector"],
            vec!["-fstack-protector-strong"],
            [&["-fstack-protector-all"], in_thread].concat(),
        ];
        if bench.machine == "x86_64" {
            assert!(bench.text(OVERFLOW, &variants[2]).contains("%fs:48"));
            variants.push(vec![
                "-fstack-protector",
                "-mstack-protector-guard=global",
                "-mstack-protector-guard-symbol=own_guard",
            ]);
            assert!(bench.text(OVERFLOW, &variants[3]).contains("own_guard"));
        }
        for flags in variants {
            assert_eq!(bench.run(OVERFLOW, &flags, OVERFLOWER), "7 smashed\n", "{} {flags:?}", bench.machine);
        }
    }
}

#[test]
fn each_level_of_stack_protector_picks_its_functions() {
    let source = "void use(void *);
        void none(void) { use(0); }
        void scalar(void) { long x; use(&x); }
        void small(void) { char b[4]; use(b); }
        void nested(void) { struct { int n; char b[8]; } s; use(&s); }
        void grows(long n) { use(__builtin_alloca(n)); }";
    let names = ["none", "scalar", "small", "nested", "grows"];
    for (flags, first) in [
        (&["-fstack-protector"][..], 3),
        (&["-fstack-protector", "--param=ssp-buffer-size=4"], 2),
        (&["-fstack-protector-strong"], 1),
        (&["-fstack-protector-all"], 0),
    ] {
        let text = Bench::new("x86_64").text(source, flags);
        let is_protected = |name: &&str| body(&text, name).iter().any(|line| line.contains("__stack_chk_fail"));
        assert_eq!(names.into_iter().filter(is_protected).collect::<Vec<_>>(), names[first..], "{flags:?}");
    }
}

#[test]
fn frame_records_form_a_chain() {
    let ours = "#include <stdarg.h>\nvoid walk(void *); void *volatile returns[4];
        #define LINK(n) __attribute__((noinline)) void link##n
        #define NOTE(n) returns[n] = __builtin_return_address(0)
        LINK(0)(long n) { char b[5000]; NOTE(0); walk(b); }
        LINK(1)(long n) { _Alignas(64) volatile char b[64], c[n]; NOTE(1); link0(b[0] = c[0] = n); b[1] = 0; }
        LINK(2)(long n, ...) { va_list l; va_start(l, n); NOTE(2); link1(va_arg(l, long)); va_end(l); }
        LINK(3)(long n) { NOTE(3); link2(n, n); returns[0] = (void *)n; }";
    let theirs = "#include <stdio.h>\nextern void *volatile returns[4]; void link3(long);
        #ifdef __riscv\n#define RECORD(pointer) ((void **)(pointer) - 2)\n#else\n#define RECORD(pointer) (pointer)\n#endif
        void walk(void *unused) {
            void **record = RECORD(__builtin_frame_address(0));
            for (int i = 0; i < 4; i++) { record = RECORD(record[0]); printf(\"%d\", record[1] == returns[i]); }
        }
        int main(void) { link3(40); }";
    for bench in MACHINES.map(Bench::new) {
        assert_eq!(bench.run(ours, &["-fno-omit-frame-pointer"], theirs), "1111", "{}", bench.machine);
        let leaf =
            |flag| body(&bench.text("int f(int x) { return x; }", &["-fno-omit-frame-pointer", flag]), "f").len();
        assert!(leaf("-momit-leaf-frame-pointer") <= 2 && leaf("-mno-omit-leaf-frame-pointer") >= 4);
    }
}

#[test]
fn a_function_realigns_the_stack_for_its_callees() {
    let ours = "long offset(void); __attribute__((force_align_arg_pointer)) long f(void) { return offset(); }";
    let theirs = r#"#include <stdio.h>
        __asm__(".globl offset; offset: leaq 8(%rsp), %rax; andl $15, %eax; ret; askew: call f; ret");
        long askew(void);
        int main(void) { printf("%ld", askew()); }"#;
    assert_eq!(Bench::new("x86_64").run(ours, &[], theirs), "0");
    for bench in MACHINES.map(Bench::new) {
        let ir = format!(
            "target triple = \"{}-unknown-linux-gnu\"\ndefine i32 @main() alignstack(256) {{\n\
             %sp = call ptr @llvm.stacksave()\n%n = ptrtoint ptr %sp to i32\n%low = and i32 %n, 255\nret i32 %low\n}}",
            bench.machine
        );
        let assembly = compile(&write_file(bench.folder.path(), "aligned.ll", &ir), &[]);
        assert_eq!(link_and_run(bench.machine, &[&assembly]), "");
    }
}

#[test]
fn without_a_red_zone_nothing_is_below_the_stack_pointer() {
    let is_below = |flag| {
        let text = Bench::new("x86_64").text(&frames(), &[flag]);
        text.split([' ', '\t']).any(|word| word.starts_with('-') && word.contains("(%rsp"))
    };
    assert!(is_below("-mred-zone") && !is_below("-mno-red-zone"));
}

#[test]
fn a_reserved_register_is_left_alone() {
    let copy = |index: usize| format!("long a{index} = p[{index}];");
    let (loads, stores): (String, String) = (0..30).map(|index| (copy(index), format!("*p = a{index};"))).unzip();
    let source = format!("void f(volatile long *p, void (*g)(void)) {{ {loads} {stores} g(); }}");
    let cases = [
        ("aarch64", ["-ffixed-x18", "-ffixed-x9", "-ffixed-x20"], ["x18", "x9", "x20"]),
        ("riscv64", ["-ffixed-x9", "-ffixed-x6", "-ffixed-x18"], ["s1", "t1", "s2"]),
    ];
    for (machine, flags, registers) in cases {
        let bench = Bench::new(machine);
        let used = |flags| {
            let text = bench.text(&source, flags);
            registers.map(|register| text.split(|c: char| !c.is_alphanumeric()).any(|word| word == register))
        };
        assert_eq!((used(&[]), used(&flags)), ([true; 3], [false; 3]));
    }
    let message = Bench::new("aarch64").refusal(&source, &["-ffixed-x1"]);
    assert!(message.contains("`x1`, which is reserved"), "{message}");
}

const SETJMP: &str = "#include <setjmp.h>\njmp_buf there; int f(void) { return setjmp(there) + 1; }";

#[test]
fn landing_pads_stand_wherever_an_indirect_jump_may_lead() {
    let cases = [
        ("x86_64", "-fcf-protection", ["endbr64", "endbr64"], "IBT, SHSTK"),
        ("aarch64", "-mbranch-protection=bti+pac-ret", ["bti c", "bti j"], "BTI, PAC"),
    ];
    for (machine, flag, [for_calls, for_jumps], properties) in cases {
        let bench = Bench::new(machine);
        let text = bench.text(&frames(), &[flag]);
        let first_after = |label: &str| body(&text, label)[0];
        let functions = text.lines().filter_map(|line| line.strip_prefix("\t.type ")?.strip_suffix(",@function"));
        assert_eq!(functions.map(first_after).collect::<Vec<_>>(), [for_calls; 18]);
        let in_tables = text.lines().filter_map(|line| line.strip_prefix("\t.8byte .L"));
        let targets: Vec<_> =
            in_tables.map(|label| first_after(&format!(".L{}", label.trim_end_matches("+0")))).collect();
        assert!(targets.len() >= 8 && targets.iter().all(|&first| first == for_jumps), "{targets:?}");

        let text = bench.text(SETJMP, &[flag]);
        assert!(body(&text, "f").windows(2).any(|pair| pair[0].contains("setjmp") && pair[1] == for_jumps), "{text}");
        let notes = bench.read_object(&bench.assemble("int only_data;", &[flag]), "-n");
        assert!(notes.contains(properties), "{notes}");
    }
    let unchecked = "__attribute__((nocf_check)) int f(int (*g)(void) __attribute__((nocf_check))) { return g(); }";
    let text = Bench::new("x86_64").text(unchecked, &["-fcf-protection"]);
    assert!(text.contains("notrack call *") && !text.contains("endbr64"), "{text}");
}

/// qemu enforces BTI in a program that is marked for it, which one without the C library can be.
#[test]
fn code_runs_where_branch_targets_and_signatures_are_enforced() {
    let bench = Bench::new("aarch64");
    let start =
        write_file(bench.folder.path(), "start.s", ".globl _start\n_start: bti c; bl main; mov x8, 93; svc 0\n");
    let succeeds = |flag| {
        let (assembly, program) = (bench.assemble(&frames(), &[flag]), bench.folder.path().join("enforced"));
        let link = ["-static", "-nostdlib", "-Wl,-z,force-bti", "-o"];
        stdout_of(bench.tool("gcc").arg(&assembly).arg(&start).args(link).arg(&program));
        let mut qemu = Command::new("qemu-aarch64");
        qemu.current_dir(&bench.folder).args(["-cpu", "max"]).arg(&program).output().unwrap().status.success()
    };
    assert!(succeeds("-mbranch-protection=standard") && succeeds("-mbranch-protection=bti+pac-ret+leaf+b-key"));
    assert!(!succeeds("-mbranch-protection=pac-ret"));
    let signs = |flag| {
        let text = bench.text(&frames(), &[flag]);
        ["next", "small"].map(|name| body(&text, name)[0].starts_with("pac").then(|| body(&text, name)[0].to_owned()))
    };
    assert_eq!(signs("-mbranch-protection=pac-ret"), [None, Some("paciasp".into())]);
    assert_eq!(signs("-mbranch-protection=pac-ret+leaf+b-key"), [Some("pacibsp".into()), Some("pacibsp".into())]);
}

#[test]
fn hooks_get_the_function_and_its_caller() {
    let ours = "void *caller; double f(long n, double x) { caller = __builtin_return_address(0); return n * x; }";
    let theirs = r#"#include <stdio.h>
        extern void *caller;
        static void *seen;
        double f(long, double);
        void __cyg_profile_func_enter(void *function, void *from) { seen = from; printf("in%d ", function == f); }
        void __cyg_profile_func_exit(void *function, void *from) { printf("out%d ", function == f && from == seen); }
        void mcount(void *from) { seen = from; printf("mcount "); }
        void _mcount(void *from) { mcount(from); }
        int main(void) {
            double product = f(3, 2.5);
            printf("%g %d", product, seen == caller && (char *)caller - (char *)main < 200UL);
        }"#;
    for bench in MACHINES.map(Bench::new) {
        let signing = if bench.machine == "aarch64" { "-mbranch-protection=pac-ret" } else { "-w" };
        for flag in ["-finstrument-functions", "-finstrument-functions-after-inlining"] {
            assert_eq!(bench.run(ours, &[flag, signing], theirs), "in1 out1 7.5 1", "{} {flag}", bench.machine);
        }
        assert_eq!(bench.run(ours, &["-pg", signing], theirs), "mcount 7.5 1", "{}", bench.machine);
    }
    let text = Bench::new("x86_64").text(ours, &["-pg", "-mfentry", "-fcf-protection"]);
    assert_eq!(body(&text, "f")[..2], ["endbr64", "call __fentry__@PLT"]);
}

#[test]
fn patchable_entries_are_nops_and_are_listed() {
    let ours = "int f(void) { return 5; } inline int g(void) { return 6; } int (*keep)(void) = g;";
    for bench in MACHINES.map(Bench::new) {
        let assembly = bench.assemble(ours, &["-xc++", "-fpatchable-function-entry=5,2"]);
        let text = std::fs::read_to_string(&assembly).unwrap();
        assert!(text.contains(":\n\tnop\n\tnop\n_Z1fv:"), "{text}");
        assert_eq!(body(&text, "_Z1fv").iter().take_while(|&&line| line == "nop").count(), 3);
        let groups = bench.read_object(&assembly, "-g");
        assert!(groups.contains("__patchable_function_entries"), "{groups}");
        let theirs = r#"#include <stdio.h>
            extern char *__start___patchable_function_entries[], _Z1fv[];
            int main(void) { printf("%ld", _Z1fv - __start___patchable_function_entries[0]); }"#;
        let two_nops = if bench.machine == "x86_64" {
            "2"
        } else if bench.machine == "riscv64" {
            "4"
        } else {
            "8"
        };
        let theirs = write_file(bench.folder.path(), "theirs.c", theirs);
        assert_eq!(link_and_run(bench.machine, &[&assembly, &theirs]), two_nops);
    }
}

#[test]
fn a_call_stays_a_call_when_asked() {
    let source = "int plain(void); __attribute__((not_tail_called)) int marked(void);
        int f(void) { return plain(); } int g(void) { return marked(); }";
    for bench in MACHINES.map(Bench::new) {
        let returns = |flag| {
            let text = bench.text(source, &[flag]);
            ["f", "g"].map(|name| body(&text, name).contains(&"ret"))
        };
        assert_eq!(returns("-foptimize-sibling-calls"), [false, true]);
        assert_eq!(returns("-fno-optimize-sibling-calls"), [true, true]);
    }
}

#[test]
fn where_alignment_is_strict_a_packed_member_is_accessed_by_bytes_or_aligned_words() {
    let ours = "struct __attribute__((packed)) P { char c; long n; double x; short s; };
        void step(struct P *p, struct P *q) { q->n = p->n + 1; q->x = p->x * 2; q->s = -p->s; }
        void copy(char *to, char *from) { __builtin_memcpy(to, from, 11); __builtin_memset(to + 11, 1, 8); }";
    let theirs = r#"#include <stdio.h>
        struct __attribute__((packed)) P { char c; long n; double x; short s; } p = {0, 0x11223344556677ff, 1.25, 300}, q;
        void step(struct P *, struct P *), copy(void *, void *);
        int main(void) { step(&p, &q); printf("%lx %g %d ", q.n, q.x, q.s); copy(&q, &p); printf("%lx %d", q.n, q.s); }"#;
    for (machine, byte_accesses) in [("aarch64", ["ldrb", "strb"]), ("riscv64", ["lbu", "sb"])] {
        let bench = Bench::new(machine);
        let is_strict = |flag| {
            let text = bench.text(ours, &[flag]);
            let lines = [body(&text, "step"), body(&text, "copy")].concat();
            let is_aligned_load = |place: usize| {
                let base = lines[place].rsplit(['[', '(']).next().unwrap().split([',', ']', ')']).next().unwrap();
                let sets_base = |line: &&&str| line.split(' ').nth(1) == Some(&format!("{base},"));
                let last_set = lines[..place].iter().rfind(sets_base);
                lines[place].starts_with('l')
                    && last_set.is_some_and(|line| line.starts_with("and") && line.ends_with("-8"))
            };
            let mut accesses =
                (0..lines.len()).filter(|&place| lines[place].contains(['[', '(']) && !lines[place].contains("sp"));
            accesses
                .all(|place| byte_accesses.contains(&lines[place].split(' ').next().unwrap()) || is_aligned_load(place))
        };
        assert!(is_strict("-mstrict-align") && !is_strict("-mno-strict-align"), "{machine}");
        assert_eq!(is_strict("-w"), machine == "riscv64");
        assert_eq!(bench.run(ours, &["-mstrict-align"], theirs), "1122334455667800 2.5 -300 11223344556677ff 257");
    }
}

#[test]
fn what_a_machine_cannot_have_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("riscv64", "landing_pads", "`landing_pads`"),
        ("x86_64", "sign_return_address all", "`sign_return_address`"),
        ("aarch64", "fentry", "`fentry`"),
        ("aarch64", "stack_protector @f guard \"fs\" 40", "cannot be at \"fs\""),
        ("x86_64", "reserve \"x18\"", "\"x18\", which is no register"),
        ("riscv64", "reserve \"t6\"", "`t6`, which is reserved"),
        ("riscv64", "reserve \"s0\" frame_pointer all", "`s0`, which is reserved"),
        ("x86_64", "probe_stack 16", "`probe_stack`"),
        ("x86_64", "patchable_entry 4000000000", "`patchable_entry`"),
    ];
    for (machine, attribute, expected) in cases {
        let input = write_file(folder.path(), "f.rtl", &format!("rtl 1\nfunction @f() {attribute} {{\n  return\n}}\n"));
        let message = refusal(&input, &["-t", machine]);
        assert!(message.contains(expected), "{message}");
    }
    let marked = write_file(folder.path(), "marked.rtl", "rtl 1\nprotection shadow_stack\n");
    assert!(refusal(&marked, &["-t", "riscv64"]).contains("`shadow_stack`"));

    let cases = [
        ("riscv64", r#""branch-target-enforcement""#, "branch-target-enforcement"),
        ("x86_64", r#""sign-return-address"="all""#, "sign-return-address"),
        ("aarch64", r#""sign-return-address"="often""#, "often"),
        ("aarch64", r#""fentry-call"="true""#, "fentry-call"),
        ("x86_64", r#""probe-stack"="__chkstk""#, "__chkstk"),
        ("x86_64", r#""instrument-function-entry"="unheard_of""#, "unheard_of"),
        ("x86_64", r#""frame-pointer"="some""#, "frame-pointer"),
    ];
    for (machine, attribute, expected) in cases {
        let ir =
            format!("target triple = \"{machine}-unknown-linux-gnu\"\ndefine void @f() {attribute} {{\nret void\n}}");
        let message = refusal(&write_file(folder.path(), "f.ll", &ir), &[]);
        assert!(message.lines().next().unwrap().contains(expected), "{message}");
    }
}

#[test]
fn the_attributes_survive_rtl_text() {
    let flags = [
        "-fstack-protector-strong",
        "-fstack-clash-protection",
        "-finstrument-functions-after-inlining",
        "-fpatchable-function-entry=3,1",
        "-mstackrealign",
        "-fno-omit-frame-pointer",
    ];
    let own: [&[&str]; 3] = [
        &["-fcf-protection", "-mno-red-zone", "-pg", "-mfentry"],
        &["-ffixed-x9", "-fno-optimize-sibling-calls"],
        &["-mbranch-protection=bti+pac-ret+b-key", "-ffixed-x18"],
    ];
    for (bench, own) in MACHINES.map(Bench::new).into_iter().zip(own) {
        let ir = ir_of(bench.folder.path(), bench.machine, Path::new(FRAMES), &[&flags, own].concat());
        let rtl = write_file(
            bench.folder.path(),
            "text.rtl",
            &stdout_of(Command::new(LOOPHOIST).args(["opt", "-O0"]).arg(&ir)),
        );
        let [direct, by_text] = [ir, rtl].map(|input| std::fs::read_to_string(compile(&input, &["-O0"])).unwrap());
        // Symbols come in another order, and so private ones get other numbers.
        let code = |text: &str| text.lines().filter(|line| !line.contains(".Ls")).map(String::from).collect::<Vec<_>>();
        let end = |text: &str| text.rfind(".cfi_endproc").unwrap();
        assert_eq!(code(&direct[..end(&direct)]), code(&by_text[..end(&by_text)]), "{}", bench.machine);
    }
}
