//! `Target::selection`, and the patterns of opaque instructions.

use loophoist::pipeline::{self, Options};
use loophoist::rtl::{self, Function, InstKind, Module, Names, Op};
use loophoist::target::Target;
use loophoist::target::selection::{Constraint, Operand, OperandKind, Part, Selection};

use crate::files::files_under;

fn module(body: &str) -> Module {
    let header = "rtl 1\ndata @table internal size 64 align 8\nfunction @f(%x:i32, %y:i32, %p:i64, %u:f64) {";
    rtl::parse(&format!("{header}\n{body}\nyes:\n  return\nno:\n  return\n}}")).unwrap()
}

/// What `ask` makes of the first instruction of a body.
fn first<T>(target: &Target, body: &str, ask: impl Fn(&Function, Selection<'_>) -> T) -> Option<T> {
    let ending = if body.starts_with("branch") { "" } else { "\n  jump yes" };
    let module = module(&format!("  {body}{ending}"));
    let func = &module.functions[0];
    Some(ask(func, target.selection(func, &module.globals, &func[func[func.entry()].insts[0]])?))
}

fn spell(func: &Function, instructions: &[Vec<Part<'_>>]) -> String {
    let names = Names::new(func);
    let part = |part: &Part<'_>| match *part {
        Part::Text(text) => text.to_owned(),
        Part::Number(number) => number.to_string(),
        Part::Register(operand, mode) => match operand.kind {
            OperandKind::Input { tree, .. } if let Op::Reg(reg) = func[tree].op => format!("{}:{mode}", names.reg(reg)),
            OperandKind::Output { reg, .. } => format!("{}:{mode}", names.reg(reg)),
            _ => format!("{}:{mode}", operand.name),
        },
        Part::Address(_, addend) => format!("address+{addend}"),
        Part::Label(block) => names.block(block).to_owned(),
        Part::Pooled(mode, ref elements) => format!("pool.{mode}{elements:x?}"),
        ref other => panic!("{other:?}"),
    };
    instructions.iter().map(|parts| parts.iter().map(part).collect::<String>()).collect::<Vec<_>>().join("; ")
}

fn text(target: &Target, body: &str) -> Option<String> {
    first(target, body, |func, selection| spell(func, &selection.instructions()))
}

/// Each register's letter and constraint, and then the clobbers.
fn constraints(target: &Target, body: &str) -> String {
    let name = |hard: loophoist::target::HardRegister| target.classes()[hard.class].register_names().nth(hard.index);
    let describe = |operand: &Operand<'_>| {
        let (OperandKind::Input { constraint, .. }
        | OperandKind::Output { constraint, .. }
        | OperandKind::Temporary(constraint)) = operand.kind
        else {
            panic!("{operand:?} is no register")
        };
        match constraint {
            Constraint::Fixed(hard) => format!("{}:{}", operand.name, name(hard).unwrap()),
            Constraint::Tied(other) => format!("{}={other}", operand.name),
            other => format!("{}:{other:?}", operand.name),
        }
    };
    let all = |_: &Function, selection: Selection<'_>| {
        let clobbers = selection.clobbers().into_iter().map(|hard| format!("~{}", name(hard).unwrap()));
        selection.registers().into_iter().map(describe).chain(clobbers).collect::<Vec<_>>().join(" ")
    };
    first(target, body, all).unwrap()
}

fn x86_64() -> Target {
    Target::builtin("x86_64").unwrap()
}

#[test]
fn templates_are_filled_in() {
    for (body, expected) in [
        ("%r = add (load.i32 [%p + 8]), %x", "addl 8(%p:i64), %r:i32"),
        ("%r = load.i8 [@table + 4]", "movzbl address+4(%rip), %r:i32"),
        ("%r = fmul %u, 2.0", "mulsd pool.f64[4000000000000000](%rip), %r:f64"),
        ("%r = select (lt %x, 5), %x, %y", "cmpl $5, %x:i32; cmovl %x:i32, %r:i32"),
        ("%r = uaddo %x, 5", "movl %x:i32, t:i32; addl $5, t:i32; setc %r:i8; movzbl %r:i8, %r:i32"),
        ("%r = trunc.i32 %p", ""),
        ("branch (ne (and %p, 4294967296), 0), yes, no", "btq $32, %p:i64; jc yes"),
    ] {
        assert_eq!(text(&x86_64(), body).as_deref(), Some(expected), "{body}");
    }
    let inverted = |func: &Function, selection: Selection<'_>| Some(spell(func, &selection.inverted_branch()?));
    assert_eq!(
        first(&x86_64(), "branch (ltu %x, %y), yes, no", inverted).unwrap().unwrap(),
        "cmpl %y:i32, %x:i32; jae no"
    );
    assert_eq!(first(&x86_64(), "%r = select (lt %x, 5), %x, %y", inverted).unwrap(), None);
}

#[test]
fn an_allocator_learns_ties_fixed_registers_and_clobbers() {
    assert_eq!(constraints(&x86_64(), "%r = sub %x, (load.i32 [%p])"), "a=d b:Register d=a");
    assert_eq!(constraints(&x86_64(), "%r = shl %x, %y"), "a=d c:rcx d=a");
    assert_eq!(constraints(&x86_64(), "%r = sdiv %x, %y"), "a:rax b:Spillable d:rax t:rdx");
    assert_eq!(constraints(&x86_64(), "%r = srem %x, %y"), "a:rax b:Spillable d:rdx ~rax");
    let notes = |body| first(&x86_64(), body, |_, selection| (selection.writes_early(), selection.is_call())).unwrap();
    assert_eq!(["%r = srem %x, %y", "%r = exp2 %u"].map(notes), [(true, false), (false, true)]);
}

#[test]
fn what_no_pattern_matches_has_no_selection() {
    for body in ["%r = %x", "%r = mul (add %x, %y), (sub %x, %y)", "%r:i32 = opaque crc(%x)"] {
        assert_eq!(text(&x86_64(), body), None, "{body}");
    }
}

#[test]
fn after_select_all_but_copies_and_control_have_one() {
    let mut selected = 0;
    for name in ["x86_64", "aarch64", "riscv64", "tiny"] {
        let target = Target::builtin(name).unwrap();
        for path in files_under("bench/programs/safe", "rtl").iter().step_by(3) {
            let mut module = rtl::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
            let mut options = Options::default();
            options.select = true;
            pipeline::optimise(&mut module, &target, &options).unwrap();
            for func in &module.functions {
                for inst in func.all_insts().map(|(_, id)| &func[id]) {
                    let has_pattern = match inst.kind {
                        InstKind::Set { dest, src } => dest.reg().is_none() || func.as_reg(src).is_none(),
                        InstKind::Branch { .. } | InstKind::Parallel(_) => true,
                        _ => false,
                    };
                    let selection = target.selection(func, &module.globals, inst);
                    assert_eq!(selection.is_some(), has_pattern, "{name}, {}: {inst:?}", path.display());
                    selected += selection.map_or(0, |selection| selection.instructions().len());
                }
            }
        }
    }
    assert!(selected > 300, "{selected}");
}

#[test]
fn an_opaque_instruction_takes_the_cheapest_pattern_that_suits_it() {
    let file = r#"extends = "x86_64"
        [opaque]
        mix = [
          ["(a:tied, b:r) -> d:r", 4, 4, "mix{d.s} {b}, {d}"],
          ["(a:r.i32, k:count) -> d:r.i32", 4, 4, "mixi ${k}, {a}, {d}"],
          ["(a:rax) -> d:rax, e:rdx; clobber rcx", 4, 4, "split"],
        ]"#;
    let target = Target::from_toml(file, "mine.toml").unwrap();
    for (body, expected) in [
        ("%r:i32 = opaque mix(%x, %y)", Some("mixl %y:i32, %r:i32")),
        ("%r:i32 = opaque mix(%x, 9:i32)", Some("mixi $9, %x:i32, %r:i32")),
        ("%r:i32 = opaque mix(%x, 99:i32)", Some("mixl b:i32, %r:i32")),
        // A tie or a named register cannot cross classes.
        ("%r:i32 = opaque mix(%u, %y)", None),
        ("%r:i32, %s:i32 = opaque mix(%u)", None),
        ("%r:i32 = opaque mix(%x)", None),
    ] {
        assert_eq!(text(&target, body).as_deref(), expected, "{body}");
    }
    assert_eq!(constraints(&target, "%r:i32, %s:i64 = opaque mix(%x)"), "a:rax d:rax e:rdx ~rcx");
}

#[test]
fn select_lists_what_an_opaque_instruction_destroys() {
    let target = Target::builtin("tiny").unwrap().with_opaque("mix", "(a:r) -> d:r; clobber r3", "").unwrap();
    let mut module =
        rtl::parse("rtl 1\nfunction @f(%x:i32) -> i32 {\n  %r:i32 = opaque mix(%x)\n  return %r\n}").unwrap();
    let mut options = Options::default();
    options.select = true;
    pipeline::optimise(&mut module, &target, &options).unwrap();
    assert!(module.to_string().contains("r3"), "{module}");
}

#[test]
fn a_wrong_signature_is_refused() {
    for (name, signature, template, cause) in [
        ("loophoist.asm", "()", "nop", "are built in"),
        ("f", "a:r", "nop", "expected `(`"),
        ("f", "(a:r", "nop", "expected `,`"),
        ("f", "(add(a:r, b:r))", "nop", "an input of an opaque instruction is"),
        ("f", "() -> e:r", "nop", "the results are `d` and then `e`"),
        ("f", "() -> d:spillable", "nop", "the results are `d` and then `e`"),
        ("f", "() -> d:r, e:r, f:r", "nop", "expected the end of the signature"),
        ("f", "(a:tied)", "nop", "`tied` needs a last result"),
        ("f", "(a:tied) -> d:rax", "nop", "`tied` needs a last result"),
        ("f", "(a:rax, b:rax)", "nop", "`rax` has two uses at once"),
        ("f", "() -> d:rax; clobber rax", "nop", "`rax` has two uses at once"),
        ("f", "(a:rdx); temp t:rdx", "nop", "`rdx` has two uses at once"),
        ("f", "(a:rax) -> d:rax; early", "nop", "`rax` has two uses at once"),
        ("f", "(); clobber rsp", "nop", "`rsp` is reserved"),
        ("f", "() -> d:r; result rax", "nop", "write `-> d:REGISTER`"),
        ("f", "(); call", "abort", "cannot have the notes"),
        ("f", "(a:r)", "incl {d}", "names `d`, which is not an operand"),
    ] {
        let error = x86_64().with_opaque(name, signature, template).unwrap_err().to_string();
        assert!(error.contains(&format!("key `opaque.{name}`")) && error.contains(cause), "{signature}: {error}");
    }
}
