//! The passes' own claims hold, and those with a planted fault are refuted and never proved.

use std::ops::ControlFlow;

use super::{Subject, Verdict};
use crate::check::compare::Program;
use crate::check::random::Random;
use crate::check::{Case, optimise_validated};
use crate::passes::claim::{Claims, Turn};
use crate::passes::{Changed, Context, Pass};
use crate::pipeline::{Options, optimise_observed};
use crate::rtl::{self, Function, Globals, Inst, InstId, InstKind, Module, Op};
use crate::target::Target;

const RANDOM_FAULTS: usize = 30;

const ONE_LOOP: &str = "function @f(%a:i64, %b:i64, %n:i32) {
  %i:i32 = 0
  branch (gt %n, 0), loop, done
loop:
  %at = shl (sext.i64 %i), 2
  %x = load.i32 [add %a, (shl (sext.i64 (add.nsw %i, -9)), 2)]
  store.i32 [add %a, %at], (add %x, load.i32 [add %b, %at])
  %i = add.nsw %i, 1
  branch (lt %i, %n), loop, done
done:
  return
}";

const TWO_STATEMENTS: &str = "function @f(%a:i64, %b:i64, %n:i32) {
  %i:i32 = 0
  %hash:i32 = 0
  branch (gt %n, 0), loop, done
loop:
  %at = shl (sext.i64 %i), 2
  store.i32 [add %a, %at], 5
  %hash = xor (mul %hash, 7), load.i32 [add %a, (shl (sext.i64 (add.nsw %i, -3)), 2)]
  store.i32 [add %b, %at], %hash
  %i = add.nsw %i, 1
  branch (lt %i, %n), loop, done
done:
  return
}";

const TWO_LOOPS: &str = "function @f(%a:i64, %b:i64) {
  %i:i64 = 0
  jump first
first:
  store.i32 [add %a, (shl %i, 2)], 5
  %i = add %i, 1
  branch (lt %i, 20), first, between
between:
  %j:i64 = 0
  jump second
second:
  store.i32 [add %b, (shl %j, 2)], load.i32 [add %a, (shl (add %j, -1), 2)]
  %j = add %j, 1
  branch (lt %j, 20), second, done
done:
  return
}";

const NEST: &str = "function @f(%a:i64, %b:i64) {
  %i:i64 = 0
  jump outer
outer:
  %j:i64 = 0
  jump inner
inner:
  %at = add (shl %j, 6), (shl %i, 2)
  %above = add (shl (add %j, -3), 6), (shl (add %i, -1), 2)
  store.i32 [add %a, %at], (add load.i32 [add %a, %above], load.i32 [add %b, (add %at, 28)])
  %j = add %j, 1
  branch (lt %j, 12), inner, next
next:
  %i = add %i, 1
  branch (lt %i, 8), outer, done
done:
  return
}";

const ONE_BLOCK: &str = "function @f(%a:i64, %k:f32) {
  %b = add %a, 36
  store.f32 [%a], (fmul load.f32 [%b], %k)
  store.f32 [%a + 4], (fmul load.f32 [%b + 4], %k)
  store.f32 [%a + 8], (fmul load.f32 [%b + 8], %k)
  store.f32 [%a + 12], (fmul load.f32 [%b + 12], %k)
  return
}";

fn with_simd() -> Target {
    Target::builtin("x86_64").unwrap().with_cpu("x86-64-v3").unwrap()
}

/// Each round of claims about a module's first function, with its pass.
fn claims_about(module: &Module, target: &Target, options: &Options) -> Vec<(&'static str, Claims)> {
    let mut all = Vec::new();
    optimise_observed(&mut module.clone(), target, options, |step| {
        all.extend(step.claims.iter().filter(|_| step.index == 0).map(|claims| (step.pass, claims.clone())));
        ControlFlow::Continue(())
    })
    .unwrap();
    all
}

/// For each claim, the verdict of the proof and that of traces.
fn verdicts(module: &Module, claims: &Claims, target: &Target) -> Vec<(Verdict, Verdict)> {
    let (subject, mut traced) =
        (Subject::new(claims, &module.globals), vec![Verdict::Unknown; claims.reorderings.len()]);
    subject.trace(&mut traced, (&Program::of(module), 0), target, &Case::check_options());
    subject.prove().into_iter().zip(traced).collect()
}

/// As if the pass had asked for no test at run time.
fn drop_guards(claims: &mut Claims) {
    let func = &mut claims.func;
    for (_, inst) in func.all_insts().collect::<Vec<_>>() {
        if let (InstKind::Branch { targets, .. }, Some(fallback)) = (&func[inst].kind, func[inst].fallback()) {
            func[inst] = Inst::jump(targets[usize::from(targets[0] == fallback)]);
        }
    }
}

/// As if the analysis had misread a subscript.
fn change_constant(claims: &mut Claims, constant: [i64; 2]) {
    let func = &mut claims.func;
    for (_, inst) in func.all_insts().filter(|&(_, inst)| func[inst].as_set().is_some()).collect::<Vec<_>>() {
        replace_constant(func, inst, constant);
    }
}

fn replace_constant(func: &mut Function, inst: InstId, [old, new]: [i64; 2]) {
    let mut replace =
        |func: &mut Function, leaf| if func.as_int(leaf) == Some(old) { func.int(func[leaf].mode, new) } else { leaf };
    func.map_inst_trees(inst, |func, tree| func.rewrite(tree, &mut replace));
}

/// As if the pass had taken every load for invariant.
fn hoist_loads(claims: &mut Claims) {
    let turns = claims.reorderings.iter_mut().flat_map(|claim| &mut claim.turns);
    turns.filter(|turn| !turn.1.is_store).for_each(|turn| turn.2 = Turn::First);
}

fn lose_stores(claims: &mut Claims) {
    claims.reorderings.iter_mut().for_each(|claim| claim.turns.retain(|turn| !turn.1.is_store));
}

/// Changes a constant of the guard or of the original code, or the width, or two turns.
fn plant_at_random(claims: &mut Claims, globals: &Globals, random: &mut Random) {
    let reached: Vec<InstId> = Subject::new(claims, globals).chains.insts().collect();
    let (func, claim) = (&mut claims.func, &mut claims.reorderings[0]);
    match random.below(6) {
        0 => claim.width = claim.width.saturating_mul(2),
        1 => {
            let [first, second] = [(); 2].map(|()| random.below(claim.turns.len()));
            (claim.turns[first].2, claim.turns[second].2) = (claim.turns[second].2, claim.turns[first].2);
        }
        _ => {
            let mut constants = Vec::new();
            for inst in
                reached.into_iter().filter(|&inst| func.has_inst(inst) && claim.turns.iter().all(|turn| turn.0 != inst))
            {
                func.for_each_leaf(&func[inst], |leaf| {
                    constants.extend(if let Op::Int(value) = leaf { Some((inst, value)) } else { None })
                });
            }
            let (inst, old) = random.pick(&constants);
            let new = random.pick(&[0, -4, -old, old / 2, old - 1, old + 1, old - 4, old + 4]);
            replace_constant(func, inst, [old, new]);
        }
    }
}

fn plant(pass: &str, setting: Option<(&str, &str)>, text: &str, constant: [i64; 2]) {
    let module = rtl::parse(&format!("rtl 1\n{text}")).unwrap();
    let target = if pass == "fuse" { Target::builtin("x86_64").unwrap() } else { with_simd() };
    let mut options = Options::default();
    options.only(["flatten", "copy-prop", pass]).unwrap();
    setting.into_iter().for_each(|(key, value)| options.set(key, value).unwrap());
    let (_, claims) = claims_about(&module, &target, &options).pop().expect("the pass has work");
    assert_eq!(verdicts(&module, &claims, &target), [(Verdict::Proved, Verdict::Traced)]);

    let is_refuted = |name: &str, fault: &dyn Fn(&mut Claims)| {
        let mut faulty = claims.clone();
        fault(&mut faulty);
        let found = verdicts(&module, &faulty, &target);
        assert!(matches!(found[..], [(Verdict::Unknown, Verdict::Refuted(_))]), "{name}: {found:?}");
    };
    is_refuted("a misread subscript", &|claims| change_constant(claims, constant));
    is_refuted("a lost store", &lose_stores);
    if pass != "slp" {
        is_refuted("a lost guard", &drop_guards);
        is_refuted("a hoisted load", &hoist_loads);
    }
    if pass == "vectorize" {
        is_refuted("too many lanes", &|claims| claims.reorderings[0].width = 16);
    } else if pass == "vectorize-outer" {
        is_refuted("repeated trips", &|claims| claims.reorderings[0].repeats = true);
    }

    let (mut random, mut proved, mut refuted) = (Random::new(1, 0), 0, 0);
    for _ in 0..RANDOM_FAULTS {
        let mut faulty = claims.clone();
        (0..2).for_each(|_| plant_at_random(&mut faulty, &module.globals, &mut random));
        match &verdicts(&module, &faulty, &target)[0] {
            (Verdict::Proved, Verdict::Refuted(difference)) => panic!("a false claim is proved: {difference}"),
            (Verdict::Proved, _) => proved += 1,
            (_, Verdict::Refuted(_)) => refuted += 1,
            _ => {}
        }
    }
    assert!(proved > 0 && refuted > 0, "{proved} proved, {refuted} refuted");
}

macro_rules! planted {
    ($($test:ident: $pass:literal, $setting:expr, $text:ident, $constant:expr;)*) => {$(
        #[test]
        fn $test() {
            plant($pass, $setting, $text, $constant);
        }
    )*};
}

planted! {
    faults_in_vectors: "vectorize", Some(("vectorize.width", "8")), ONE_LOOP, [-9, -7];
    faults_in_outer_vectors: "vectorize-outer", Some(("vectorize-outer.width", "8")), NEST, [-3, 3];
    faults_in_packed_blocks: "slp", None, ONE_BLOCK, [36, -4];
    faults_in_interchange: "interchange", Some(("interchange.always", "true")), NEST, [-3, 3];
    faults_in_tiling: "tile", Some(("tile.size", "8")), NEST, [-3, 3];
    faults_in_jamming: "jam", Some(("jam.factor", "8")), NEST, [-3, 3];
    faults_in_fusion: "fuse", None, TWO_LOOPS, [-1, 1];
    faults_in_distribution: "distribute", Some(("distribute.always", "true")), TWO_STATEMENTS, [-3, 3];
}

#[test]
fn no_claim_about_generated_code_is_refuted() {
    let (target, mut fixed) = (with_simd(), Options::default());
    // Traces need the callees that the function had.
    ["inline", "arguments", "dead-functions"].into_iter().for_each(|pass| fixed.disable(pass).unwrap());
    let (mut proved, mut traced) = (0, 0);
    for number in 0..100 {
        let case = Case::generate(1, number, &target, &fixed);
        for (pass, claims) in claims_about(&case.module, &target, &case.options) {
            for (proof, trace) in verdicts(&case.module, &claims, &target) {
                assert!(!matches!(trace, Verdict::Refuted(_)), "case {number}, {pass}: {trace:?}");
                proved += u32::from(proof == Verdict::Proved);
                traced += u32::from(trace == Verdict::Traced);
            }
        }
    }
    assert!(proved > 50 && traced > 25, "{proved} proved, {traced} traced");
}

#[test]
fn a_false_claim_stops_validation() {
    fn careless(func: &mut Function, cx: &mut Context<'_>) -> Changed {
        let changed = (crate::passes::vector::vectorize::PASS.run)(func, cx);
        cx.claims.iter_mut().flatten().for_each(drop_guards);
        changed
    }
    let validated = |last: Pass| {
        let mut options = Options::default();
        options.only(["flatten", "copy-prop"]).unwrap();
        options.set("vectorize.width", "8").unwrap();
        options.passes.iter_mut().for_each(|passes| passes.push(last));
        optimise_validated(&mut rtl::parse(&format!("rtl 1\n{ONE_LOOP}")).unwrap(), &with_simd(), &options).unwrap().1
    };
    let right = validated(crate::passes::vector::vectorize::PASS).to_string();
    let expected = "validated vectorize: 0 proved, 1 tested, 0 unknown, 0 refuted\n\
                    dependences vectorize: 1 proved, 0 traced, 0 unknown, 0 refuted\n";
    assert!(right.ends_with(expected), "{right}");
    let wrong = validated(Pass::new("careless", "forgets its tests", careless));
    assert_eq!((wrong.tallies["careless"].refuted, wrong.dependences["careless"].refuted), (1, 1));
    let message = wrong.refutation.unwrap().to_string();
    assert!(message.contains("reverses a dependence from `store.i32"), "{message}");
}
