//! Objects, as far as no linker is needed to judge them. `tests/tools/objects.rs` links and runs them.

use loophoist::backend::{BackendError, BackendOptions, compile, compile_object};
use loophoist::pipeline::{Options, optimise};
use loophoist::rtl::{Data, Module, Symbol, SymbolKind};
use loophoist::target::Target;
use object::{Object, ObjectSection, ObjectSymbol};

const MACHINES: [&str; 3] = ["x86_64", "aarch64", "riscv64"];
const NEGATE: &str = "rtl 1\nfunction @negate(%x:f64) -> f64 {\n  return (fneg %x)\n}";

fn selected(text: &str, target: &Target) -> Module {
    let mut module = loophoist::rtl::parse(text).unwrap();
    let mut options = Options::default();
    options.select = true;
    optimise(&mut module, target, &options).unwrap();
    module
}

fn object(text: &str, target: &Target) -> Result<Vec<u8>, BackendError> {
    compile_object(&selected(text, target), target, &BackendOptions::default())
}

fn datum(size: u64, bytes: Vec<u8>) -> SymbolKind {
    let mut data = Data::zeroed(size, 4);
    data.bytes = bytes;
    SymbolKind::Data(data)
}

/// x86-64 as release 0.1.0 saved it, with one change.
fn changed_x86(from: &str, to: &str) -> Target {
    let text = include_str!("data/release-0.1.0/targets/x86_64.toml");
    assert!(text.contains(from));
    Target::from_toml(&text.replace(from, to), "changed.toml").unwrap()
}

#[test]
fn the_object_is_the_same_for_any_number_of_threads() {
    let function = |n| format!("function @f{n}(%x:f64) -> f64 {{\n  return (fmul (fneg %x), {n}.25)\n}}\n");
    let text = format!("rtl 1\n{}", (0..12).map(function).collect::<String>());
    for target in MACHINES.map(|name| Target::builtin(name).unwrap()) {
        let module = selected(&text, &target);
        let [one, many] = [1, 4].map(|threads| {
            let mut options = BackendOptions::default();
            options.threads = threads;
            compile_object(&module, &target, &options).unwrap()
        });
        assert!(one == many);
        let file = object::File::parse(&*one).unwrap();
        assert_eq!(file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text).count(), 12);
    }
}

#[test]
fn a_large_array_starts_on_a_cache_line_unless_its_place_is_asked_for() {
    let target = Target::builtin("x86_64").unwrap();
    for (size, section, expected) in [(512, None, 64), (508, None, 4), (512, Some("table"), 4)] {
        let mut module = selected(NEGATE, &target);
        let mut array = Symbol::new("array", datum(size, vec![1]));
        array.section = section.map(String::from);
        module.globals.declare(array);
        let bytes = compile_object(&module, &target, &BackendOptions::default()).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        assert_eq!(file.section_by_name(section.unwrap_or(".data")).unwrap().align(), expected);
    }
}

#[test]
fn a_trailer_gives_its_constants_to_the_templates_that_name_them() {
    let target = changed_x86(".Lsign64:\t.quad 0x8000000000000000, 0", ".Lsign64: .zero 7; .byte 0x80; .long 5, -1");
    let bytes = object(NEGATE, &target).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let (_, relocation) = file.section_by_name(".text").unwrap().relocations().next().unwrap();
    let object::RelocationTarget::Symbol(symbol) = relocation.target() else { panic!("{relocation:?}") };
    let start = file.symbol_by_index(symbol).unwrap().address() as usize;
    let constants = file.section_by_name(".rodata.cst16").unwrap().data().unwrap();
    assert_eq!(constants[start..][..16], [0, 0, 0, 0, 0, 0, 0, 0x80, 5, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]);
}

#[test]
fn what_only_an_assembler_can_read_is_refused_and_shown() {
    let x86 = || Target::builtin("x86_64").unwrap();
    let inline = "rtl 1\nfunction @f() {\n  asm \"nop\" \"\"()\n  return\n}";
    for (text, target, shown) in [
        (NEGATE, changed_x86("xorps", "frobnicate"), "cannot encode `frobnicate .Lsign64(%rip), %xmm0`"),
        (NEGATE, changed_x86("\t.p2align 4\n", "\t.incbin \"x\"\n"), "`.incbin \"x\"` in its trailer"),
        (inline, x86(), "\"f\": it has inline assembly"),
    ] {
        let error = object(text, &target).unwrap_err().to_string();
        assert!(error.contains(shown), "{error}");
        compile(&selected(text, &target), &target, &BackendOptions::default()).unwrap();
    }
    let mut module = Module::default();
    module.globals.assembly.push("nop".into());
    assert!(matches!(compile_object(&module, &x86(), &Default::default()), Err(BackendError::Object { .. })));
}

#[test]
fn zeros_take_no_room_and_other_huge_data_are_refused() {
    let target = Target::builtin("x86_64").unwrap();
    let with_first_bytes = |bytes| {
        let mut module = Module::default();
        module.globals.declare(Symbol::new("huge", datum(1 << 40, bytes)));
        compile_object(&module, &target, &BackendOptions::default())
    };
    let bytes = with_first_bytes(vec![0]).unwrap();
    assert_eq!(object::File::parse(&*bytes).unwrap().section_by_name(".bss").unwrap().size(), 1 << 40);
    assert!(with_first_bytes(vec![1]).unwrap_err().to_string().contains("\".data\" is too large"));
}

#[test]
fn more_sections_than_a_header_can_count_keep_their_symbols() {
    let mut module = Module::default();
    module.globals.separate_sections = true;
    for number in 0..70_000u32 {
        module.globals.declare(Symbol::new(format!("d{number}"), datum(4, (!number).to_le_bytes().into())));
    }
    let bytes = compile_object(&module, &Target::builtin("x86_64").unwrap(), &BackendOptions::default()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let section = file.section_by_index(file.symbol_by_name("d69999").unwrap().section_index().unwrap()).unwrap();
    assert_eq!(section.data().unwrap(), (!69_999u32).to_le_bytes());
}

#[cfg(feature = "cli")]
#[test]
fn the_name_of_the_output_chooses_its_kind_unless_that_is_given() {
    use crate::cli::loophoist;
    let folder = tempfile::tempdir().unwrap();
    let compile = |flags: &str| {
        let arguments = ["compile", "-"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>();
        loophoist(&arguments).current_dir(folder.path()).stdin(NEGATE).assert()
    };
    for (file, flags, is_object) in
        [("a.o", "", true), ("b.s", "", false), ("c.s", " --emit=obj", true), ("d.o", " --emit=asm", false)]
    {
        compile(&format!("-o {file}{flags}")).success();
        assert_eq!(std::fs::read(folder.path().join(file)).unwrap().starts_with(b"\x7fELF"), is_object, "{file}");
    }
    assert!(compile("--emit=obj").success().get_output().stdout.starts_with(b"\x7fELF"));
    compile("-t r300 -o e.o").code(1);
    assert!(!folder.path().join("e.o").exists());
}
