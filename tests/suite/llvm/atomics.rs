//! Atomic operations: what calls of their functions may do, and the rules of the verifier.

use loophoist::rtl::{self, Atomic, AtomicOp, Builder, MemoryOrder, Mode, Module};

use super::{import, run};

#[test]
fn a_call_that_synchronises_may_touch_any_memory_whatever_llvm_inferred() {
    let effects_of_call = |order: &str| {
        let module = import(&format!(
            "define void @inner(ptr %p) memory(argmem: readwrite) {{\natomicrmw add ptr %p, i32 1 {order}\nret void\n}}
            define void @outer(ptr %p) memory(argmem: readwrite) {{\ncall void @inner(ptr %p)\nret void\n}}
            define void @f(ptr %p) {{\ncall void @outer(ptr %p)\nret void\n}}"
        ));
        let func = module.function("f").unwrap();
        func.all_insts().find_map(|(_, id)| func[id].effects()).unwrap()
    };
    assert!(effects_of_call("monotonic").only_arguments);
    assert!(!effects_of_call("acquire").only_arguments);
}

#[test]
fn pointers_scopes_and_misaligned_cells_are_read() {
    let text = r#"define i64 @f(i64 %x) {
          %cell = alloca ptr
          %value = alloca i64
          store atomic volatile ptr null, ptr %cell syncscope("singlethread") release, align 8
          fence syncscope("singlethread") seq_cst
          cmpxchg weak volatile ptr %cell, ptr null, ptr %value syncscope("agent") acq_rel monotonic
          %pointer = atomicrmw volatile xchg ptr %cell, ptr null acquire
          store i64 1, ptr %value
          store i64 %x, ptr %pointer
          %result = load i64, ptr %value
          ret i64 %result
        }"#;
    assert_eq!(run(text, 42), 42);
    assert!(import(text).to_string().contains("atomic signal_fence seq_cst"));
    let misaligned = import(&text.replace("release, align 8", "release, align 2")).to_string();
    assert!(misaligned.contains("call @__atomic_compare_exchange"), "{misaligned}");
}

#[test]
fn vectors_and_halves_are_updated_as_their_bits() {
    for (ty, input, expected) in
        [("<2 x float>", "<float 1.0, float 2.0>", 0x4080_0000_4000_0000), ("half", "0xH3C00", 0x4000)]
    {
        let update = format!("atomicrmw fadd ptr %cell, {ty} {input} seq_cst");
        let start = "define i64 @f(i64 %x) {\n%cell = alloca i64\nstore i64 %x, ptr %cell";
        let text = format!("{start}\n{update}\n{update}\n%bits = load i64, ptr %cell\nret i64 %bits\n}}");
        assert_eq!(run(&text, 0), expected);
    }
}

#[test]
fn the_builder_and_the_text_agree() {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "f", &[Mode::I16]);
    let (p, old) = (b.param(Mode::I64, "p"), b.variable(Mode::I16, "old"));
    b.atomic(Atomic::new(AtomicOp::UMax, MemoryOrder::AcqRel), &[p.into(), 7.into()], &[old]);
    b.ret(&[old.into()]);
    b.finish().unwrap();
    assert!(module.to_string().contains("%old:i16 = atomic umax acq_rel(%p, 7:i16)"), "{module}");
}

#[test]
fn malformed_operations_are_refused() {
    for (code, cause) in [
        ("%v:i32 = atomic load release(%p)", "cannot release"),
        ("atomic store acquire(%p, 1)", "cannot acquire"),
        ("atomic fence relaxed", "cannot be relaxed"),
        ("atomic add relaxed(%p, 1)", "expected 1 results"),
        ("%v:i32 = atomic add relaxed(%p)", "expected 2 operands"),
        ("%v:i32 = atomic add relaxed(%p, %p)", "one mode"),
        ("%v:f32 = atomic load relaxed(%p)", "integers"),
        ("%v:i32, %w:i32 = atomic compare_exchange_pair relaxed(%p, 1, 2, 3, 4)", "i64"),
        ("%v:i32 = atomic load acquire(%p) pure", "cannot be changed"),
        ("%v:i32 = atomic load consume(%p)", "a memory order"),
    ] {
        let error = rtl::parse(&format!("rtl 1\nfunction @f(%p:i64) {{\n{code}\nreturn\n}}")).unwrap_err();
        assert!(error.line == 3 && error.message.contains(cause), "{code}: {error}");
    }
}
