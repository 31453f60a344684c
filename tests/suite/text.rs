//! The text form, the verifier and the builder.

use loophoist::rtl::{
    Builder, Cond, Effects, Function, Inst, MAX_TREE_SIZE, Mode, Module, Op, Place, VerifyErrorKind, parse,
    parse_with_origins, verify,
};

/// Uses every field of the model, and is written as the printer would write it.
const EVERYTHING: &str = include_str!("data/everything.rtl");

fn in_function(body: &str) -> String {
    format!("rtl 1\nfunction @f(%a:i32, %p:i64, %v:v4f32) {{\n{body}\n  return\n}}\n")
}

#[test]
fn every_field_survives_parsing_and_printing() {
    snapbox::assert_data_eq!(parse(EVERYTHING).unwrap().to_string(), snapbox::Data::text(EVERYTHING).raw());
}

#[test]
fn shorthand_means_what_the_long_form_does() {
    for (short, long) in [
        ("%x = add mul %a, 3, 0xffffffff ; comment", "%x:i32 = add (mul %a, 3), -1"),
        ("%w.xy = mul %v.xy, 2", "%w.xy = fmul %v.xyyy, <2.0>"),
        ("sat %w = -%v", "sat %w.xyzw = -%v"),
        ("store [%p - %p + 1], load.f32 [8]", "store.f32 [(sub %p, %p) + 1], load.f32 [8]"),
        ("%x:i16 = load [%p]", "%x:i16 = load.i16 [%p]"),
        ("%9 = %later\n%later:f32 = 1", "%0:f32 = %later"),
        ("call @undeclared(\n1,\n2,\n)", "call @undeclared(1, 2)"),
    ] {
        let printed = parse(&in_function(short)).unwrap().to_string();
        assert!(printed.contains(&format!("  {long}\n")), "{short} gave\n{printed}");
    }
}

#[test]
fn faults_are_reported_at_their_line() {
    let deep = format!("%x = {}%a", "neg ".repeat(MAX_TREE_SIZE));
    let nested = format!("%x = {}%a", "(".repeat(100_000));
    for (body, message) in [
        ("%x = ad %a, 1", "did you mean `add`?"),
        ("%x = add %b, 1", "`%b` has no known mode"),
        ("%x = add %a, %p", "there is no `add` from (i32, i64) to i32"),
        ("%x = and.nsw %a, 1", "`and` cannot have the flag `nsw`"),
        ("%x:i8 = 256", "`256` is not a value of mode i8"),
        ("%x = sext %a", "needs a mode"),
        ("%a = %p", "expected a value of mode i32, found i64"),
        ("%a:i64 = 1", "has mode i32 elsewhere"),
        ("low %a = %a", "cannot have mode i32"),
        ("%v.yx = %v", "is no write mask"),
        ("%a = 1 clobbers(%p)", "only hard registers"),
        ("parallel (%a = 1), (%a = 2)", "set twice"),
        ("parallel (store [%p], 1), (store [%p], 2)", "more stores"),
        ("%x = load.i32 [%p] {align 3}", "not a power of two"),
        ("%x = load.i32 [@nowhere]", "is not declared"),
        ("jump nowhere", "is no block"),
        ("return", "more follow"),
        ("return 1\nb:", "expected 0 results, found 1"),
        ("switch %a, [1: b, 1: b, default: b]\nb:", "the case 1 repeats"),
        ("indirect %p, [b]\nb:", "with a label"),
        ("%a = 1 subject \"\\q\"", "wrong escape"),
        ("%a = 1 ~", "unexpected character"),
        (&deep, "more than 256 nodes"),
        (&nested, "more than 256 nodes"),
    ] {
        let error = parse(&in_function(body)).unwrap_err();
        assert!(error.line == 3 && error.to_string().contains(message), "{message}: {error}");
    }
    let error = parse(&in_function("top:\n  jump top\nb:")).unwrap_err();
    assert_eq!((error.line, error.message.as_str()), (4, "no edge may lead to the entry block"));
    assert!(parse("rtl 2").unwrap_err().message.contains("version 2"));
}

#[test]
fn no_damage_to_a_file_makes_the_parser_panic() {
    let mut accepted = 0;
    for (start, _) in EVERYTHING.char_indices() {
        let end = EVERYTHING.ceil_char_boundary(start + 1 + start % 3);
        let filler = ["", "\n", "(", "\"", ":", "9999999999", ".x", "-", "}"][start % 9];
        if let Ok(module) = parse(&format!("{}{filler}{}", &EVERYTHING[..start], &EVERYTHING[end..])) {
            let printed = module.to_string();
            assert_eq!(parse(&printed).unwrap().to_string(), printed);
            accepted += 1;
        }
        let _ = parse(&EVERYTHING[..start]);
    }
    assert!(accepted > 20);
}

#[test]
fn repeated_and_odd_names_stay_apart() {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "\"\\\n", &[]);
    for name in ["x", "x", "x.1", "", "0", "a.xy", "é ;", "x"] {
        let reg = b.variable(Mode::I32, name);
        b.set(reg, 1);
        let block = b.block(name);
        b.fall_into(block);
    }
    b.ret(&[]);
    b.finish().unwrap();
    let printed = module.to_string();
    let again = parse(&printed).unwrap();
    assert_eq!((again.functions[0].reg_bound(), again.functions[0].layout().len()), (8, 9));
    assert_eq!(again.to_string(), printed);
    assert!(printed.contains("%x.2:i32") && printed.contains("x.3:\n"), "{printed}");
}

#[test]
fn instructions_can_take_their_origin_from_the_text() {
    let module = parse_with_origins(&in_function("  %a = 1\n  %a = 2 at \"f.c\":9"), "f.rtl").unwrap();
    assert!(module.to_string().contains("file \"f.rtl\" {\nb0:\n  %a = 1 at 3:3\n  %a = 2 at \"f.c\":9:0\n"));
    assert!(!format!("{module:#}").contains(" at "));
}

#[test]
fn the_verifier_refuses_identifiers_of_other_functions() {
    let large = parse(EVERYTHING).unwrap();
    let other: &Function = large.function("scalars").unwrap();
    let mut refused = 0;
    for (_, id) in other.all_insts().filter(|&(_, id)| !matches!(other[id].kind, loophoist::rtl::InstKind::Unreachable))
    {
        let mut small = parse("rtl 1\nfunction @f() {\n return\n}").unwrap();
        let func = &mut small.functions[0];
        let foreign = func.push_before_terminator(func.entry(), other[id].clone());
        let error = verify(&small).unwrap_err();
        assert!(matches!((error.place, &error.kind), (Place::Inst(at), VerifyErrorKind::Foreign(_)) if at == foreign));
        refused += 1;
    }
    assert!(refused > 20);
}

#[test]
fn the_builder_stamps_origins_and_lays_out_loops() {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "f", &[Mode::I64]);
    let n = b.param(Mode::I64, "n");
    let open = b.begin_loop();
    let positive = b.cmp(Cond::Gt, n, 0);
    b.leave_unless(&open, positive);
    b.set_position("f.toy", 2, 5);
    b.set_tag(7);
    b.opaque("halve", &[n.into()], &[n], Effects::NONE, 8);
    b.end_loop(open);
    b.ret(&[0.into()]);
    b.finish().unwrap();
    let printed = module.to_string();
    assert!(printed.contains("branch (gt %n, 0), body, done\nbody:\n  %n = opaque halve(%n) cost 8 at 2:5 tag 7\n"));
    assert!(printed.find("next:") < printed.find("done:"));
}

#[test]
fn the_builder_reports_mistakes_and_adds_nothing() {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "f", &[]);
    let (narrow, wide) = (b.param(Mode::I32, "narrow"), b.param(Mode::I64, "wide"));
    let sum = b.binary(Op::Add, narrow, wide);
    b.push(Inst::set(narrow, sum));
    b.ret(&[]);
    let error = b.finish().unwrap_err().to_string();
    assert_eq!(error, "in @f, `%narrow = add %narrow, %wide`: there is no `add` from (i32, i64) to i32");

    let mut b = Builder::new(&mut module, "g", &[]);
    b.compute(sum);
    b.ret(&[]);
    assert!(matches!(b.finish().unwrap_err().kind, VerifyErrorKind::Foreign(_)));
    assert!(module.functions.is_empty());
}

#[test]
fn any_line_ends_give_the_same_module_and_the_same_places() {
    let text = format!("; a comment first\n{EVERYTHING}");
    let broken = in_function("  ; a comment\n  %x = ad %a, 1");
    for end in ["\r", "\r\n"] {
        let printed = |text: &str| parse_with_origins(text, "in.rtl").unwrap().to_string();
        assert_eq!(printed(&text.replace('\n', end)), printed(&text));
        assert_eq!(parse(&broken.replace('\n', end)).unwrap_err(), parse(&broken).unwrap_err());
    }
}
