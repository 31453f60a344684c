//! What the importer tells the passes about memory, calls and loops. A wrong fact is a miscompilation.

use loophoist::rtl::{Effects, InstKind, Mem, Module, Object, UnrollHint};

use super::import;

const PRELUDE: &str = "
@hidden = internal global i32 0
@open = global i32 0
@table = constant [2 x i32] [i32 1, i32 2]
declare void @use(ptr)
declare noalias ptr @malloc(i64)
declare i32 @setjmp(ptr) returns_twice
";

fn function(body: &str) -> Module {
    import(&format!(
        "{PRELUDE}define void @f(ptr noalias %own, ptr %any, i1 %c, i64 %i) {{\nentry:\n{body}\nret void\n}}"
    ))
}

fn accesses(module: &Module) -> Vec<Mem> {
    let (func, mut found) = (module.function("f").unwrap(), Vec::new());
    func.all_insts().for_each(|(_, inst)| func.for_each_access(&func[inst], |access| found.push(func[access.mem])));
    found
}

/// The description of a store through `%p`, after some code.
fn store_after(code: &str) -> Mem {
    *accesses(&function(&format!("{code}\n%q = getelementptr i32, ptr %p, i64 %i\nstore i32 1, ptr %q")))
        .last()
        .unwrap()
}

#[test]
fn objects_are_followed_through_phis_selects_and_variables() {
    for code in [
        "%n = getelementptr i8, ptr %own, i64 4\n%p = select i1 %c, ptr %own, ptr %n",
        "%p = select i1 %c, ptr %own, ptr null",
        "br label %l\nl:\n%p = phi ptr [ %own, %entry ], [ %n, %l ]\n%n = getelementptr i8, ptr %p, i64 4\n\
         %e = icmp eq ptr %n, %any\nbr i1 %e, label %x, label %l\nx:",
        "%v = alloca ptr\nstore ptr %own, ptr %v\n%p = load ptr, ptr %v",
    ] {
        let mem = store_after(code);
        assert_eq!((mem.object, mem.private), (Object::Argument(0), true), "{code}");
    }
    let plain = store_after("%p = bitcast ptr %any to ptr");
    assert_eq!((plain.object, plain.private), (Object::Argument(1), false));
}

#[test]
fn a_pointer_of_two_objects_or_of_an_integer_is_unknown() {
    for code in [
        "%p = select i1 %c, ptr %own, ptr @open",
        "%p = load ptr, ptr %own",
        "%n = ptrtoint ptr %own to i64\n%p = inttoptr i64 %n to ptr",
        "%n = getelementptr i8, ptr null, i64 %i\n%p = select i1 %c, ptr %own, ptr %n",
        "%v = alloca ptr\nstore ptr %own, ptr %v\ncall void @use(ptr %v)\n%p = load ptr, ptr %v",
    ] {
        let mem = store_after(code);
        assert_eq!((mem.object, mem.private), (Object::Unknown, false), "{code}");
    }
}

const ESCAPES: [&str; 7] = [
    "call void @use(ptr P)",
    "store ptr P, ptr %any",
    "%n = ptrtoint ptr P to i64",
    "%n = select i1 %c, ptr P, ptr %any",
    "%n = insertvalue { ptr, i64 } poison, ptr P, 0",
    "call void @llvm.memset.p0.i64(ptr P, i8 0, i64 %i, i1 false)",
    "%v = alloca ptr\nstore ptr P, ptr %v\nstore ptr %any, ptr %v",
];

#[test]
fn an_object_is_private_until_it_escapes() {
    for source in ["alloca [9 x i32]", "alloca i32, i64 %i", "call ptr @malloc(i64 64)", "bitcast ptr %own to ptr"] {
        let alone = store_after(&format!("%p = {source}"));
        assert!(alone.private && alone.object != Object::Unknown, "{source}");
        for escape in ESCAPES.into_iter().chain(["%j = call i32 @setjmp(ptr %any)"]) {
            let mem = store_after(&format!("%p = {source}\n{}", escape.replace('P', "%p")));
            assert!(!mem.private && mem.object != Object::Unknown, "{source}, {escape}");
        }
    }
}

#[test]
fn an_internal_global_is_unescaped_until_it_escapes() {
    let unescaped =
        |module: Module, name| module.globals[module.globals.find(name).unwrap()].final_data().unwrap().unescaped;
    assert!(unescaped(function("store i32 1, ptr @hidden"), "hidden"));
    assert!(!unescaped(function("store i32 1, ptr @open"), "open"));
    for escape in ESCAPES.into_iter().chain(["store i64 ptrtoint (ptr P to i64), ptr %any"]) {
        assert!(!unescaped(function(&escape.replace('P', "@hidden")), "hidden"), "{escape}");
    }
    assert!(!unescaped(import(&format!("{PRELUDE}@pointer = global ptr @hidden")), "hidden"));
}

#[test]
fn an_internal_global_is_constant_if_its_borrowers_only_read() {
    let is_constant = |linkage: &str, code: &str| {
        let module = import(&format!(
            "{PRELUDE}@shape = internal global [2 x i32] [i32 64, i32 3]
            define void @f() {{\ncall void @outer(i32 0, ptr @shape)\nret void\n}}
            define internal void @outer(i32 %n, ptr %s) {{\ncall void @inner(ptr %s, ptr @open)\nret void\n}}
            define {linkage} void @inner(ptr %s, ptr %other) {{
            %p = getelementptr i32, ptr %s, i64 1\n{code}\nret void\n}}"
        ));
        module.globals[module.globals.find("shape").unwrap()].final_data().unwrap().constant
    };
    let reads = "%k = load i32, ptr %p\nstore i32 %k, ptr %other";
    assert!(is_constant("internal", reads));
    assert!(!is_constant("weak", reads));
    for code in [
        "store i32 1, ptr %p",
        "store i32 1, ptr @shape",
        "store ptr %p, ptr %other",
        "call void @use(ptr %p)",
        "call void @inner(ptr %other, ptr %p)\nstore i32 1, ptr %other",
        "%k = load volatile i32, ptr %p",
        "%k = atomicrmw add ptr %p, i32 1 monotonic",
        "%q = select i1 true, ptr %p, ptr %other\nstore i32 1, ptr %q",
    ] {
        assert!(!is_constant("internal", code), "{code}");
    }
}

#[test]
fn only_loads_of_constants_are_read_only() {
    let code = "load i32, ptr @table\nload i32, ptr %any, !invariant.load !{}\nload i32, ptr @open\nload volatile i32, ptr @table";
    let read_only: Vec<bool> = accesses(&function(code)).iter().map(|mem| mem.read_only).collect();
    assert_eq!(read_only, [true, true, false, false]);
}

#[test]
fn variables_become_registers_unless_memory_is_needed() {
    let slots = |code: &str| {
        let module = function(&format!("%v = alloca i64\n%w = getelementptr i8, ptr %v, i64 4\n{code}"));
        module.function("f").unwrap().slots().len()
    };
    assert_eq!(slots("store i32 1, ptr %v\nstore float 1.0, ptr %w\nload i32, ptr %v"), 0);
    assert_eq!(slots("call void @llvm.lifetime.start.p0(ptr %v)\nstore i64 1, ptr %v"), 0);
    for code in [
        "store volatile i64 1, ptr %v",
        "store i64 1, ptr %v\nload i32, ptr %w",
        "store i64 1, ptr %v\nload double, ptr %v",
        "store i64 1, ptr %w",
        "store ptr %w, ptr %any",
        "store i64 1, ptr %v\ncall i32 @setjmp(ptr %any)",
    ] {
        assert_eq!(slots(code), 1, "{code}");
    }
}

fn effects(on_callee: &str, on_call: &str) -> Effects {
    let text = format!(
        "define void @f(ptr %p) {{\ncall void @g(ptr {on_call}\nret void\n}}\ndeclare void @g(ptr) #0\nattributes #0 = {{ {on_callee} }}"
    );
    let module = import(&text);
    let func = module.function("f").unwrap();
    func.all_insts().find_map(|(_, inst)| func[inst].effects()).unwrap()
}

#[test]
fn attributes_in_both_spellings_give_effects() {
    assert_eq!(effects("noinline \"tune-cpu\"=\"generic\" alignstack=16", "%p)"), Effects::UNKNOWN);
    assert_eq!(effects("readnone nounwind", "%p) willreturn speculatable"), Effects::NONE);
    for (callee, call, expected) in [
        ("memory(none)", "%p)", [false, false, false]),
        ("readonly", "%p)", [true, false, false]),
        ("memory(read)", "%p) argmemonly", [true, false, true]),
        ("argmemonly writeonly", "%p)", [false, true, true]),
        ("memory(argmem: readwrite)", "%p)", [true, true, true]),
        ("memory(read, argmem: write)", "%p)", [true, true, false]),
        ("memory(argmem: read, inaccessiblemem: write)", "%p)", [true, true, false]),
        ("memory(none)", "byval(i64) %p)", [true, false, false]),
    ] {
        let found = effects(callee, call);
        assert_eq!([found.reads_memory, found.writes_memory, found.only_arguments], expected, "{callee}, {call}");
    }
}

#[test]
fn metadata_gives_tags_weights_hints_and_positions() {
    let module = import(
        r#"define void @f(ptr %p, i32 %n) {
        entry:
          br label %head
        head:
          #dbg_value(ptr %p, !23, !DIExpression(), !20)
          %field = getelementptr i8, ptr %p, i64 4
          store i32 0, ptr %field, !tbaa !4, !dbg !20
          switch i32 %n, label %exit [ i32 7, label %head ], !prof !5, !llvm.loop !6
        exit:
          ret void
        }
        !0 = !{!"root"}
        !1 = !{!"omnipotent char", !0, i64 0}
        !2 = !{!"int", !1, i64 0}
        !3 = !{!"size", !2, i64 0, !2, i64 4}
        !4 = !{!3, !2, i64 4}
        !5 = !{!"branch_weights", !"expected", i32 1, i32 2000}
        !6 = distinct !{!6, !7, !8}
        !7 = !{!"llvm.loop.mustprogress"}
        !8 = !{!"llvm.loop.unroll.count", i32 4}
        !20 = !DILocation(line: 33, column: 5, scope: !21)
        !21 = distinct !DISubprogram(name: "f", file: !22, flags: DIFlagPrototyped | DIFlagAllCallsDescribed)
        !22 = !DIFile(filename: "a.c", directory: "/")
        !23 = !DILocalVariable(name: "p", type: !24)
        !24 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !25, size: 64)
        !25 = !DICompositeType(tag: DW_TAG_structure_type, size: 64, elements: !26)
        !26 = !{!27, !28}
        !27 = !DIDerivedType(tag: DW_TAG_member, name: "height", size: 32)
        !28 = !DIDerivedType(tag: DW_TAG_member, name: "width", size: 32, offset: 32)"#,
    );
    let (globals, func) = (&module.globals, module.function("f").unwrap());
    let tag = accesses(&module)[0].type_tag.unwrap();
    assert_eq!((&*globals[tag.base].name, &*globals[tag.access].name, tag.offset), ("size", "int", 4));
    let head = func.layout()[1];
    assert_eq!((func[head].hints.must_progress, func[head].hints.unroll), (true, UnrollHint::Count(4)));
    assert!(matches!(&func[func.terminator(head)].kind, InstKind::Switch(switch) if switch.weights == [2000, 1]));
    let origin = func[func[head].insts[0]].origin;
    assert_eq!((&globals[origin.file.unwrap()], origin.line, origin.column), ("a.c", 33, 5));
    assert_eq!(&globals[origin.subject.unwrap()], "p->width");
}

#[test]
fn an_expected_value_gives_weights() {
    let weights = |call: &str, exit: &str| {
        let module =
            import(&format!("define void @f(i64 %x) {{\n%e = call i64 {call}\n{exit}\na: ret void\nb: ret void\n}}"));
        let func = &module.functions[0];
        match &func[func.terminator(func.entry())].kind {
            InstKind::Branch { weights, .. } => weights.unwrap().to_vec(),
            InstKind::Switch(switch) => switch.weights.clone(),
            other => panic!("{other:?}"),
        }
    };
    let branch = |cond| format!("%c = icmp {cond} i64 %e, 0\nbr i1 %c, label %a, label %b");
    assert_eq!(weights("@llvm.expect.i64(i64 %x, i64 0)", &branch("ne")), [1, 2000]);
    assert_eq!(weights("@llvm.expect.i64(i64 %x, i64 0)", &branch("eq")), [2000, 1]);
    assert_eq!(
        weights("@llvm.expect.with.probability.i64(i64 %x, i64 1, double 0.75)", &branch("ne")),
        [750_000, 250_000]
    );
    let switch = "switch i64 %e, label %a [i64 4, label %b i64 5, label %b]";
    assert_eq!(weights("@llvm.expect.i64(i64 %x, i64 5)", switch), [1, 2000, 1]);
}
