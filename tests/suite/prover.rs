//! What the prover must and must not accept, where random faults would seldom tell.

use loophoist::check::{optimise_proved, prove_module};
use loophoist::passes::{Changed, Pass};
use loophoist::pipeline::Options;
use loophoist::rtl::{self, Evaluated, ExprId, Function, InstKind, Mode, Op, evaluate};
use quickcheck::Gen;

use crate::random::{numbers, target};

fn is_proved(before: &str, after: &str) -> bool {
    let [before, after] = [before, after].map(|text| rtl::parse(&format!("rtl 1\ndeclare @g\n{text}")).unwrap());
    prove_module(&before, &after, target("x86_64")).is_ok()
}

/// The text with each of some parts replaced.
fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

const COUNT: &str = "function @f(%p:i64, %q:i64, %n:i32, %d:i32) -> i32 {
entry:
  %sum = 0
  jump loop
loop:
  %x = load.i32 [%p]
  %sum = add %sum, %x
  %n = sub %n, 1
  branch (ne %n, 0), loop, done
done:
  return %sum
}";

#[test]
fn no_endless_run_is_added_or_promised_away() {
    let spinning = edited(COUNT, &[("done:\n", "done:\n  branch (eq %sum, 7), done, out\nout:\n")]);
    assert!(!is_proved(COUNT, &spinning));
    assert!(!is_proved(&spinning, COUNT));
    let promised = edited(COUNT, &[("loop:", "loop: must_progress")]);
    assert!(!is_proved(COUNT, &promised));
    assert!(is_proved(&promised, &edited(&promised, &[("sub %n, 1", "add %n, -1")])));
}

#[test]
fn an_error_moves_up_only_past_what_is_certain_to_end() {
    let late = edited(COUNT, &[("return %sum", "return udiv %sum, %d")]);
    let early = |text: &str| edited(text, &[("  jump loop", "  %t = udiv 1, %d\n  jump loop")]);
    assert!(!is_proved(&late, &early(&late)));
    let ending = edited(&late, &[("loop:", "loop: must_progress")]);
    assert!(is_proved(&ending, &early(&ending)));
    let calling = edited(&ending, &[("done:\n", "done:\n  call @g()\n")]);
    assert!(!is_proved(&calling, &early(&calling)));
}

#[test]
fn a_new_test_needs_a_frozen_operand() {
    let tested = |value: &str| {
        edited(COUNT, &[("  jump loop", &format!("  branch (eq {value}, 0), zero, loop\nzero:\n  jump loop"))])
    };
    assert!(!is_proved(COUNT, &tested("%d")));
    assert!(is_proved(COUNT, &tested("(freeze %d)")));
}

#[test]
fn one_freeze_does_not_become_two() {
    let body = |text: &str| format!("function @f(%a:i32) -> i32 {{\nentry:\n  {text}\n}}");
    let (one, two) = (body("%x = freeze %a\n  return sub %x, %x"), body("return sub (freeze %a), (freeze %a)"));
    assert!(is_proved(&one, &body("return 0")));
    assert!(!is_proved(&one, &two));
}

#[test]
fn a_store_is_put_off_only_where_nothing_can_see_that() {
    let storing = edited(
        COUNT,
        &[("  %x = load.i32 [%p]\n", "  %x = %d\n"), ("  %n = sub", "  store.i32 [%q], %sum\n  %n = sub")],
    );
    let sunk =
        |text: &str| edited(text, &[("  store.i32 [%q], %sum\n", ""), ("done:\n", "done:\n  store.i32 [%q], %sum\n")]);
    assert!(is_proved(&storing, &sunk(&storing)));
    for witness in ["%x = load.i32 [%p]", "%x:i32 = call @g()", "%x = load.i32 [%q + 2]", "%x = %d\n  store.i8 [%p], 1"]
    {
        let seen = edited(&storing, &[("%x = %d", witness)]);
        let [seen, late] = [seen.clone(), sunk(&seen)]
            .map(|text| edited(&text, &[("  %n = sub", "  store.i8 [%p + 9], 0\n  %n = sub")]));
        assert!(!is_proved(&seen, &late), "{witness}");
    }
}

#[test]
fn no_store_is_invented() {
    let text = "function @f(%p:i64, %c:i32) {
        entry:
          %x = load.i32 [%p]
          branch (ne %c, 0), write, done
        write:
          store.i32 [%p], 1
          jump done
        done:
          return
        }";
    let always = edited(text, &[("store.i32 [%p], 1", "%x = 1"), ("return", "store.i32 [%p], %x\n  return")]);
    assert!(!is_proved(text, &always));
}

#[test]
fn a_spill_is_read_back_only_as_it_was_written() {
    let spilled = |reload: &str| {
        let store = "  slot #s size 8 align 4\nentry:\n  store.i32 [#s] {in #s, private}, %d\n";
        edited(
            COUNT,
            &[("entry:\n", store), ("return %sum", &format!("return add %sum, load.i32 {reload} {{in #s, private}}"))],
        )
    };
    let plain = edited(COUNT, &[("return %sum", "return add %sum, %d")]);
    assert!(is_proved(&plain, &spilled("[#s]")));
    assert!(!is_proved(&plain, &spilled("[#s + 2]")));
    assert!(!is_proved(&plain, &edited(&spilled("[#s]"), &[("size 8", "size 2")])));
}

#[test]
fn alias_groups_need_a_test_of_the_last_byte() {
    let plain = "function @f(%p:i64, %q:i64) {
        entry:
          %i:i64 = 0
          jump loop
        loop:
          store.i32 [%p + %i * 4], load.i32 [%q]
          %i = add %i, 1
          branch (lt %i, 100), loop, done
        done:
          return
        }";
    let guarded = |reach: u32| {
        let fast = format!(
            "branch (geu (freeze (add (sub %q, %p), 3)), {reach}), loop.1, loop
            loop.1: alias_domain 0
              store.i32 [%p + %i * 4] {{group 0 of 0 apart 0x2}}, load.i32 [%q] {{group 1 of 0 apart 0x1}}
              %i = add %i, 1
              branch (lt %i, 100), loop.1, done"
        );
        edited(plain, &[("jump loop", &fast)])
    };
    assert!(is_proved(plain, &guarded(403)));
    assert!(!is_proved(plain, &guarded(402)));
}

#[test]
fn alias_groups_may_rest_on_a_loaded_bound_and_a_stride() {
    let plain = "function @f(%p:i64, %q:i64, %stride:i64) {
        entry:
          %i:i64 = 0
          %first = zext.i64 load.i8 [%q]
          branch (gt %first, 0), before, done
        before:
          jump loop
        loop:
          store.i8 [add %p, (mul %i, %stride)], 0
          %i = add %i, 1
          branch (lt %i, (zext.i64 load.i8 [%q])), loop, done
        done:
          return
        }";
    let fast = "branch (ltu (freeze %stride), 1000), apart, loop
        apart:
          branch (gtu (freeze (sub %q, %p)), (freeze (mul %stride, (add %first, -1)))), loop.1, loop
        loop.1: alias_domain 0
          store.i8 [add %p, (mul %i, %stride)] {group 0 of 0 apart 0x2}, 0
          %i = add %i, 1
          branch (lt %i, (zext.i64 load.i8 [%q] {group 1 of 0 apart 0x1})), loop.1, done";
    let guarded = edited(plain, &[("jump loop", fast)]);
    assert!(is_proved(plain, &guarded));
    for fault in
        [("gtu (freeze", "geu (freeze"), ("%first, -1", "%first, -2"), ("ltu (freeze %stride)", "lt (freeze %stride)")]
    {
        assert!(!is_proved(plain, &edited(&guarded, &[fault])), "{fault:?}");
    }
    let [plain, stale] = [plain, &guarded].map(|text| edited(text, &[("before:", "before:\n store.i8 [%q], 100")]));
    assert!(!is_proved(&plain, &stale));
}

#[test]
fn a_load_is_safe_between_two_accesses_to_one_object() {
    let text = "function @f(%p:i64, %c:i32) -> i32 {
        entry:
          %x = add (load.i32 [%p] {in argument 0}), (load.i32 [%p + 8] {in argument 0})
          branch (ne %c, 0), more, done
        more:
          %y = load.i32 [%p + 4] {in argument 0}
          return %y
        done:
          return %x
        }";
    let load = "%y = load.i32 [%p + 4] {in argument 0}\n";
    let hoisted = edited(text, &[(load, ""), ("entry:\n", &format!("entry:\n{load}"))]);
    assert!(is_proved(text, &hoisted));
    let [text, hoisted] = [text, &hoisted].map(|text| edited(text, &[("%p + 4", "%p + 9")]));
    assert!(!is_proved(&text, &hoisted));
}

#[test]
fn proofs_alone_leave_unknown_what_a_test_would_refute() {
    let careless = Pass::new("careless", "returns zero", |func, _| {
        let (last, zero) = (func.terminator(func.layout()[2]), func.int(Mode::I32, 0));
        func[last].kind = InstKind::Return([zero].into());
        Changed::Instructions
    });
    let mut options = Options::default();
    options.passes = Some(vec![careless]);
    let verdicts = |passes: &[&str]| {
        let mut module = rtl::parse(&format!("rtl 1\n{COUNT}")).unwrap();
        optimise_proved(&mut module, target("x86_64"), &options, passes).unwrap().1.to_string()
    };
    assert_eq!(verdicts(&[]), "validated careless: 0 proved, 0 tested, 1 unknown, 0 refuted\n");
    assert_eq!(verdicts(&["licm"]), "");
}

/// A random tree of bytes over `%a` and `%b`.
fn tree(source: &mut Gen, depth: u32) -> String {
    const CONSTANTS: &[i32] = &[0, 1, 2, 3, 4, 7, 12, 15, 64, 127, -128, -16, -2, -1];
    let constant = *source.choose(CONSTANTS).unwrap();
    if depth == 0 {
        return (*source.choose(&["%a", "%a", "%b"]).unwrap()).to_owned();
    }
    let (left, count) = (tree(source, depth - 1), constant & 7);
    let mut any = |words: &'static str| *source.choose(&words.split(' ').collect::<Vec<_>>()).unwrap();
    let flag = any("  .nsw .nuw");
    match any("wrap wrap both both bits bits shift divide wide select leaf") {
        "wrap" => format!("({}{flag} {left}, {constant})", any("add sub mul")),
        "both" => format!(
            "({} {left}, {})",
            any("add add.nsw sub sub.nuw mul.nsw and or xor smin umax"),
            tree(source, depth - 1)
        ),
        "bits" => format!("({} {left}, {constant})", any("and or or.disjoint xor")),
        "shift" => format!("({} {left}, {count})", any("shl shl.nsw shl.nuw lshr lshr.exact ashr")),
        "divide" => format!("({} {left}, {})", any("udiv sdiv urem srem"), count + 2),
        "wide" => format!("(trunc{flag}.i8 (lshr (add ({}.i16 {left}), {constant}), 1))", any("sext zext zext.nneg")),
        "select" => format!("(select {}, {left}, {constant})", condition(source, depth - 1)),
        _ => left,
    }
}

fn condition(source: &mut Gen, depth: u32) -> String {
    let cond = *source.choose(&["eq", "ne", "lt", "le", "gt", "ltu", "geu", "saddo", "umulo"]).unwrap();
    let other = match *source.choose(&[None, None, Some(0), Some(1), Some(8), Some(100), Some(-1)]).unwrap() {
        Some(constant) => constant.to_string(),
        None => tree(source, depth.saturating_sub(1)),
    };
    format!("({cond} {}, {other})", tree(source, depth))
}

/// The value of a tree; none for poison.
fn value(func: &Function, tree: ExprId, arguments: [u64; 2]) -> Option<u64> {
    let (expr, mut operands) = (&func[tree], [0; 3]);
    match expr.op {
        Op::Reg(reg) => return Some(arguments[usize::from(reg != func.signature.params[0].reg)]),
        Op::Select => {
            let arm = if value(func, expr.operand(0), arguments)? != 0 { 1 } else { 2 };
            return value(func, expr.operand(arm), arguments);
        }
        _ => {}
    }
    for (bits, &operand) in operands.iter_mut().zip(expr.operands()) {
        *bits = value(func, operand, arguments)?;
    }
    let from = expr.operands().first().map_or(Mode::I8, |&operand| func[operand].mode);
    match evaluate(expr.op, expr.flags, expr.mode, from, &operands[..expr.operands().len()]) {
        Evaluated::Value(bits) => Some(bits),
        _ => None,
    }
}

/// Claims that two conditions rule out a third. Each that is proved is tried on all pairs of bytes.
#[test]
fn what_the_solver_proves_about_bytes_is_true() {
    const PROVED: usize = 80;
    let function = |result: &str| format!("function @f(%a:i8, %b:i8) -> i32 {{\nentry:\n  return {result}\n}}");
    let mut source = numbers();
    let proved = (0..40 * PROVED).filter(|_| {
        let [first, second, third] = [1, 1, 2].map(|depth| condition(&mut source, depth));
        let before = function(&format!("select {first}, (select {second}, {third}, 0), 0"));
        if !is_proved(&before, &function("0")) {
            return false;
        }
        let module = rtl::parse(&format!("rtl 1\n{before}")).unwrap();
        let func = &module.functions[0];
        let InstKind::Return(results) = &func[func.terminator(func.entry())].kind else { panic!("{before}") };
        let is_wrong = |&both: &u64| value(func, results[0], [both >> 8, both & 255]).is_some_and(|bits| bits != 0);
        assert_eq!((0..1 << 16).find(is_wrong), None, "{before}");
        true
    });
    assert_eq!(proved.take(PROVED).count(), PROVED);
}
