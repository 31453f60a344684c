//! Every row of the x86-64 encoder's tables, and every kind of address. The lines reach the encoder as the templates
//! of opaque instructions.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use loophoist::backend::{self, BackendError, BackendOptions};
use loophoist::rtl::{self, Module};
use loophoist::target::Target;

use super::compare_module;

const NEAR: &str = "8(%rbp)";
const INDEXED: &str = "(%r12,%r13,4)";

/// x86-64 with its registers spelled so that the allocator's first choices need a REX prefix, and are the bases and
/// bytes that have special encodings.
pub(super) fn with_awkward_registers() -> Target {
    let text = r#"extends = "x86_64"
        [classes.gpr.names]
        i64 = "%r12 %r13 %rbp %r14 %r15 %rsi %rdi %rax %rcx %rdx %rbx %r8..%r11 %rsp"
        i32 = "%r12d %r13d %ebp %r14d %r15d %esi %edi %eax %ecx %edx %ebx %r8d %r9d %r10d %r11d %esp"
        i16 = "%r12w %r13w %bp %r14w %r15w %si %di %ax %cx %dx %bx %r8w %r9w %r10w %r11w %sp"
        i8 = "%r12b %r13b %bpl %r14b %r15b %sil %dil %al %cl %dl %bl %r8b %r9b %r10b %r11b %spl"
        [classes.sse.names]
        f32 = "%xmm0 %xmm8..%xmm15 %xmm1..%xmm7"
        f64 = "%xmm0 %xmm8..%xmm15 %xmm1..%xmm7"
        i8x16 = "%xmm0 %xmm8..%xmm15 %xmm1..%xmm7"
        i8x32 = "%ymm0 %ymm8..%ymm15 %ymm1..%ymm7""#;
    Target::from_toml(text, "awkward.toml").unwrap()
}

/// A target on which opaque instruction `nN` is template N.
fn target_with(templates: &[impl AsRef<str>]) -> Target {
    let add = |target: Target, (number, template): (usize, &_)| {
        target.with_opaque(&format!("n{number:05}"), "(s:near)", AsRef::<str>::as_ref(template)).unwrap()
    };
    templates.iter().enumerate().fold(Target::builtin("x86_64").unwrap(), add)
}

fn module_with(number: usize) -> Module {
    let data = "data @datum internal size 64 align 8";
    rtl::parse(&format!("rtl 1\n{data}\nfunction @f() {{\n  opaque n{number:05}(@datum) effects(writes)\n  return\n}}"))
        .unwrap()
}

/// For each line, why we refuse it, if we do.
fn refusals(lines: &[impl AsRef<str>]) -> Vec<Option<BackendError>> {
    let (target, options) = (target_with(lines), BackendOptions::default());
    (0..lines.len()).map(|number| backend::compile_object(&module_with(number), &target, &options).err()).collect()
}

fn compare_lines(lines: &[String]) {
    compare_module("x86_64", &target_with(&[lines.join("; ")]), &module_with(0), "lines");
}

/// Those that the assembler takes without a complaint, and without AVX-512.
fn valid(lines: Vec<String>) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("all.s"), format!(".arch .noavx512f; {}\n", lines.join("\n"))).unwrap();
    let mut assembler = Command::new("x86_64-linux-gnu-as");
    let output = assembler.arg("all.s").current_dir(folder.path()).output().unwrap();
    let complaints = String::from_utf8(output.stderr).unwrap();
    let wrong: BTreeSet<usize> = complaints.lines().filter_map(|line| line.split(':').nth(1)?.parse().ok()).collect();
    assert!(!wrong.is_empty(), "{complaints}");
    (1..).zip(lines).filter(|(number, _)| !wrong.contains(number)).map(|(_, line)| line).collect()
}

fn mnemonics(table: &str) -> Vec<String> {
    let source = fs::read_to_string(format!("src/backend/binary/x86_64/table/{table}.rs")).unwrap();
    source.split('"').skip(1).step_by(2).map(String::from).collect()
}

/// For instructions whose operands have one size: its suffix, its accumulator, a low and a high register.
fn general_operands([accumulator, low, high]: [&str; 3]) -> Vec<String> {
    let lists = format!(
        "{low}; {high}; {low}, {high}; {accumulator}, {high}; {high}, {accumulator}; {NEAR}, {high}; {low}, {INDEXED}; \
         %cl, {high}; %ah, {low}; %dx, {low}; %edx, {low}; {low}, {high}, {accumulator}; {INDEXED}, {high}, {low}; \
         {high}, {INDEXED}, {low}; %cl, {high}, {low}; $5, {high}, {low}; $500, {INDEXED}, {low}; $1, {high}; \
         $-128, {accumulator}; $128, {accumulator}; $128, {high}; $4294967295, {high}; $5000000000, {high}"
    );
    lists.split("; ").map(String::from).collect()
}

fn vector_operands() -> Vec<String> {
    let mut lists = vec![String::new(), NEAR.to_owned()];
    for (first, second) in [("%xmm", "%xmm"), ("%ymm", "%ymm"), ("%xmm", "%ymm"), ("%ymm", "%xmm")] {
        let shapes = format!(
            "{first}1, {second}10; {first}9, {second}2; {first}9, {second}2, {second}3; {first}1, {second}12, {second}13; \
             {first}9, 4(%rax,{second}12,4), {first}1"
        );
        lists.extend(shapes.split("; ").map(String::from));
    }
    for v in ["%xmm", "%ymm"] {
        let shapes = format!(
            "{INDEXED}, {v}2; {v}11, {NEAR}; {NEAR}, {v}2, {v}11; {v}2, {v}11, {INDEXED}; {v}2, %r9d; \
             {v}0, {v}1, {v}9; {v}9, {v}1, {v}2, {v}3; {v}1, {INDEXED}, {v}2, {v}3"
        );
        lists.extend(shapes.split("; ").map(String::from));
    }
    lists.extend(
        ["%r9d, %xmm2", "%rsi, %xmm2", "%xmm9, %rsi", "%r9d, %xmm2, %xmm9", "%rsi, %xmm2, %xmm9"].map(String::from),
    );
    lists.iter().flat_map(|list| [list.clone(), format!("$7, {list}")]).collect()
}

#[test]
fn every_row_with_all_kinds_of_operands() {
    let sizes = [["%al", "%sil", "%r9b"], ["%ax", "%si", "%r9w"], ["%eax", "%esi", "%r9d"], ["%rax", "%rsi", "%r9"]];
    let (mut lines, mut names) = (Vec::new(), BTreeSet::new());
    let mut add = |name: &str, suffix: &str, lists: &[String]| {
        lines.extend(lists.iter().map(|list| format!("{name}{suffix} {list}")));
    };
    let conditions = "o no b c nae ae nb nc e z ne nz be na a nbe s ns p pe np po l nge ge nl le ng g nle".split(' ');
    let bare = ["", NEAR, "*%r9", "*8(%rax)", "%st(1)", "%st(1), %st"].map(String::from);
    let with_suffix = format!("; {NEAR}; $3; $300; $1, {NEAR}; $100, {NEAR}; $200, {NEAR}; %cl, {NEAR}; {NEAR}, %r9");
    let with_suffix: Vec<String> = with_suffix.split("; ").map(String::from).collect();
    for name in mnemonics("general") {
        add(&name, "", &bare);
        for (suffix, registers) in ["b", "w", "l", "q"].into_iter().zip(sizes) {
            add(&name, "", &general_operands(registers));
            add(&name, suffix, &with_suffix);
        }
        names.insert(name);
    }
    for condition in conditions {
        add("set", condition, &["%sil".into(), INDEXED.into()]);
        add("cmov", condition, &["%r9, %rax".into()]);
    }
    let vectors = vector_operands();
    let predicates = ["cmpltps", "cmpordsd", "cmpneq_oqpd", "cmptrue_usss"].map(String::from);
    for name in [mnemonics("floats"), mnemonics("integers")].concat().into_iter().chain(predicates) {
        add(&name, "", &vectors);
        if !name.starts_with('v') {
            add("v", &name, &vectors);
        }
        names.insert(name);
    }

    // The assembler also takes old and odd spellings, such as `divl %ecx, %eax`, which we may refuse.
    let lines = valid(lines);
    let taken: Vec<String> =
        refusals(&lines).into_iter().zip(&lines).filter(|each| each.0.is_none()).map(|each| each.1.clone()).collect();
    assert!(taken.len() * 100 > lines.len() * 95, "we take {} of {} lines", taken.len(), lines.len());
    let spelled: BTreeSet<&str> = taken.iter().filter_map(|line| line.split(' ').next()).collect();
    for name in names {
        let spellings = [name.clone(), format!("{name}q"), format!("v{name}")];
        assert!(spellings.iter().any(|each| spelled.contains(each.as_str())), "no line has `{name}`");
    }
    compare_lines(&taken);
}

#[test]
fn every_kind_of_address_prefix_and_branch() {
    let bases = "%rax %rcx %rdx %rbx %rsp %rbp %rsi %rdi %r8 %r9 %r10 %r11 %r12 %r13 %r14 %r15".split(' ');
    let mut lines = Vec::new();
    for base in bases.chain([""]) {
        for index in ["", ",%rbp,8", ",%r12", ",%r13,2"].into_iter().filter(|index| base.len() + index.len() > 0) {
            for offset in ["", "0", "127", "128", "-128", "-129", "{s}+4", "%fs:", "%gs:2147483647"] {
                lines.push(format!(
                    "lock addw $1, {offset}({base}{index}); vpxor {offset}({base}{index}), %ymm1, %ymm2"
                ));
            }
        }
    }
    let others = "leal 4(%eax,%r9d,2), %ecx; movq %fs:0, %rax; movl 16, %eax; rep movsb; rep bsfw %ax, %r9w; \
        notrack call *%r11; rex64; nop; movabsq ${s}, %rax; movq ${s}, %rax; movl ${s}+8, %eax; cmpl $1000, {s}(%rip); \
        pshufd $1, {s}(%rip), %xmm9; movq {s}@GOTPCREL(%rip), %rax; movl {s}@GOTPCREL(%rip), %eax; \
        call *{s}@GOTPCREL(%rip); subq {s}@GOTPCREL(%rip), %r9; movq {s}@GOTPCREL(%rip), %xmm0";
    lines.push(others.to_owned());
    for distance in 124..130 {
        let filler = vec!["nop"; distance].join("; ");
        lines.push(format!("jne 1f; {filler}; 1:; {filler}; jg 1b; jmp 2f; {filler}; 2:; {filler}; jmp 2b"));
    }
    compare_lines(&lines);
}

#[test]
fn what_has_no_encoding_is_refused() {
    let cases = [
        ("vpternlogd $1, %xmm0, %xmm1, %xmm2", "the instruction is unknown"),
        ("jx 1f; 1:", "the instruction is unknown"),
        ("cmpgeps %xmm0, %xmm1", "the instruction is unknown"),
        ("addq %eax, %rbx", "no form"),
        ("add $1, (%rax)", "no form"),
        ("addq $2147483648, %rax", "out of range"),
        ("movb $256, %al", "out of range"),
        ("pshufd $256, %xmm0, %xmm1", "out of range"),
        ("movb ${s}, %al", "no form"),
        ("paddd %ymm0, %ymm1", "no form"),
        ("vpaddd %xmm0, %ymm1, %ymm2", "no form"),
        ("vcvtpd2ps (%rax), %xmm0", "no form"),
        ("movl (%rax,%xmm1), %eax", "no form"),
        ("movaps %xmm16, %xmm0", "unknown register"),
        ("movb %ah, %sil", "REX"),
        ("movl 2147483648(%rax), %eax", "does not fit"),
        ("movl (%rax,%rsp), %eax", "cannot be an index"),
        ("movl (%rax,%rcx,3), %eax", "a scale is"),
        ("movl (%rax,%ecx), %eax", "registers of an address"),
        ("movl (%rax, %eax", "an operand is neither"),
        ("movq {s}@tpoff(%rip), %rax", "does not suit"),
        ("lock addl %eax, %ecx", "needs an operand in memory"),
        ("jmp %rax", "`*`"),
    ];
    for (refusal, (line, cause)) in refusals(&cases.map(|case| case.0)).into_iter().zip(cases) {
        let message = refusal.unwrap_or_else(|| panic!("`{line}` is taken")).to_string();
        assert!(message.contains(cause), "`{line}`: {message}");
    }
}
