//! An embedder's own passes: their places, who knows their names, and what they can ask.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use loophoist::check::{self, Case, filetest};
use loophoist::passes::{Changed, Context, Overlap, Setting, Settings};
use loophoist::pipeline::{Anchor, Level, Options, OwnPass, SCHEDULE, optimise};
use loophoist::rtl::{self, Access, Cond, Function, InstId, Op};

use crate::random::target;

const LOOP: &str = "rtl 1
function @f(%a:i32, %n:i32) -> i32 {
  %sum = sdiv %a, 2
  jump head
head:
  %sum = xor (add %sum, (mul %a, %a)), %n
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}";

fn idle(name: &'static str) -> OwnPass {
    OwnPass::new(name, "does nothing", |_, _| Changed::Nothing)
}

fn optimised(text: &str, options: &Options) -> String {
    let mut module = rtl::parse(text).unwrap();
    optimise(&mut module, target("x86_64"), options).unwrap();
    module.to_string()
}

#[test]
fn a_pass_runs_once_at_its_anchor_at_every_level() {
    let anchors = [
        ("end", Anchor::END),
        ("selected", Anchor::after("select")),
        ("after", Anchor::after("licm").nth(1)),
        ("before", Anchor::before("licm")),
        ("inlined", Anchor::after("inline")),
        ("start", Anchor::START),
    ];
    for level in [Level::O0, Level::O1, Level::O2] {
        let (mut options, log) = (Options::at_level(level), Arc::new(Mutex::new(Vec::new())));
        options.select = true;
        for (name, anchor) in anchors {
            let log = log.clone();
            let watch = move |func: &mut Function, cx: &mut Context<'_>| {
                let flow = cx.flow(func);
                let multiplies = |inst: InstId| func.show(cx.globals, inst).to_string().contains("mul");
                let in_loop =
                    func.all_insts().any(|(block, inst)| multiplies(inst) && flow.loops.block_depth(block) > 0);
                log.lock().unwrap().push((name, in_loop, func.selected));
                Changed::Nothing
            };
            options.add_pass(anchor, OwnPass::new(name, "watches", watch)).unwrap();
        }
        optimised(LOOP, &options);
        let stays = level != Level::O2;
        let early = ["start", "inlined", "before"].map(|name| (name, true, false));
        let late = [("after", stays, false), ("selected", stays, true), ("end", stays, true)];
        assert_eq!(*log.lock().unwrap(), [early, late].concat(), "{level:?}");
    }
}

#[test]
fn idle_passes_round_every_stage_change_nothing() {
    let (mut options, pass, mut seen) = (Options::default(), idle("idle"), Vec::new());
    for stage in SCHEDULE {
        let name = stage.passes[0].name;
        let nth = seen.iter().filter(|names: &&Vec<&str>| names.contains(&name)).count();
        options.add_pass(Anchor::before(name).nth(nth), pass.clone()).unwrap();
        options.add_pass(Anchor::after(name).nth(nth), pass.clone()).unwrap();
        seen.push(stage.passes.iter().map(|pass| pass.name).collect());
    }
    assert_eq!(optimised(LOOP, &options), optimised(LOOP, &Options::default()));
}

#[test]
fn threads_share_the_state_and_disabling_stops_the_pass() {
    let text = (0..20).fold("rtl 1\n".to_owned(), |text, at| text + &format!("function @f{at}() {{\n  return\n}}\n"));
    let (mut options, runs) = (Options::default(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    let count = OwnPass::new("count", "counts its runs", move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        Changed::Nothing
    });
    options.threads = 4;
    options.add_pass(Anchor::before("cse"), count.clone()).unwrap();
    options.add_pass(Anchor::after("cse"), count).unwrap();
    optimised(&text, &options);
    assert_eq!(runs.load(Ordering::Relaxed), 40);
    options.disable("count").unwrap();
    optimised(&text, &options);
    assert_eq!(runs.load(Ordering::Relaxed), 40);
}

#[test]
fn a_pass_without_a_place_or_a_name_of_its_own_is_refused() {
    let mut options = Options::default();
    options.add_pass(Anchor::after("licm"), idle("mine")).unwrap();
    let mut refusal = |anchor, name| options.add_pass(anchor, idle(name)).unwrap_err().to_string();
    assert_eq!(refusal(Anchor::END, "mine"), "cannot add pass `mine`: another pass has that name");
    assert_eq!(refusal(Anchor::END, "licm"), "cannot add pass `licm`: another pass has that name");
    assert_eq!(refusal(Anchor::after("licn"), "other"), "there is no pass `licn`; did you mean `licm`?");
    assert!(refusal(Anchor::after("select").nth(1), "other").ends_with("numbered 0 to 0"));
    assert!(options.disable("mien").is_err());
    options.schedule = Some(SCHEDULE[..1].to_vec());
    let error = optimise(&mut rtl::parse(LOOP).unwrap(), target("x86_64"), &options).unwrap_err();
    assert_eq!(error.to_string(), "cannot add pass `mine`: no stage has `licm`");
}

const RASH: Setting = Setting::flag("halve.rash", false, "shift negative numbers too");

/// Options with a pass that divides by two with a shift, which is right only for what is not negative.
fn halving() -> Options {
    let halve = OwnPass::new("halve", "divides with a shift", |func, cx| {
        let mut changed = false;
        for (block, inst) in func.all_insts().collect::<Vec<_>>() {
            changed |= func.map_inst_trees(inst, |func, tree| match (func[tree].op, func[tree].operands()) {
                (Op::SDiv, &[value, by])
                    if func.as_int(by) == Some(2)
                        && (cx.flag(&RASH)
                            || cx.signed_range(func, value, block).is_some_and(|it| *it.start() >= 0)) =>
                {
                    func.binary_int(Op::AShr, value, 1)
                }
                _ => tree,
            });
            cx.invalidate(Changed::Instructions.when(changed));
        }
        Changed::Instructions.when(changed)
    });
    let mut options = Options::default();
    options.add_pass(Anchor::START, halve.with_settings(&[RASH])).unwrap();
    options
}

#[test]
fn file_tests_know_the_pass_and_its_settings() {
    let run = |head: &str, value: &str| {
        let text = format!("rtl 1\n; {head}\nfunction @f(%x:i32) -> i32 {{\n  return sdiv {value}, 2\n}}");
        filetest::run_with(&text, Path::new(""), &Default::default(), &halving())
    };
    run("passes: halve\n; check: ashr", "(and %x, 255)").unwrap();
    run("passes: halve\n; unchanged", "%x").unwrap();
    run("level: O0\n; disable: halve\n; unchanged", "(and %x, 255)").unwrap();
    run("passes: halve\n; set: halve.rash=true\n; check: ashr", "(and %x, 255)").unwrap();
    assert!(run("passes: halve\n; set: halve.rash=true", "%x").is_err());
}

#[test]
fn the_checks_blame_the_pass() {
    let (module, target, mut options) = (rtl::parse(LOOP).unwrap(), target("x86_64"), halving());
    options.set("halve.rash", "true").unwrap();
    let failure = check::check_passes(&module, target, &options, &Default::default()).failure.unwrap();
    assert_eq!(failure.pass, Some("halve"));
    let (_, validation) = check::optimise_validated(&mut module.clone(), target, &options).unwrap();
    assert_eq!(validation.refutation.unwrap().pass, "halve");

    let mut case = Case::generate(1, 0, target, &options);
    (case.module, case.options) = (module.clone(), options);
    let (small, failure) = case.shrink(target, &failure);
    assert!(small.to_file_test("x86_64", &failure).contains("; passes: halve\n; set: halve.rash="));
    let mut lists =
        (0..12).filter_map(|number| Case::generate(1, number, target, &halving()).options.passes).peekable();
    assert!(lists.peek().is_some() && lists.all(|passes| passes.iter().any(|pass| pass.name == "halve")));

    let mut options = Options::default();
    options.add_pass(Anchor::after("cse"), OwnPass::new("crash", "panics", |_, _| panic!("planted"))).unwrap();
    let failure = check::check_passes(&module, target, &options, &Default::default()).failure.unwrap();
    assert_eq!(failure.pass, Some("crash"));

    let lie = OwnPass::new("lie", "hides its change", |func, _| {
        let first = func[func.entry()].insts[0];
        func[first].origin.tag = 1;
        Changed::Nothing
    });
    let mut options = Options::default();
    options.verify_each = true;
    options.add_pass(Anchor::END, lie).unwrap();
    let error = optimise(&mut module.clone(), target, &options).unwrap_err().to_string();
    assert!(error.contains("pass `lie`: it changed instructions"), "{error}");
}

/// Gives `ask` a function, and the instruction with each tag from 1 on.
fn asking(text: &str, ask: impl FnOnce(&mut Context<'_>, &mut Function, &[InstId])) {
    let (mut module, settings) = (rtl::parse(text).unwrap(), Settings::default());
    let func = &mut module.functions[0];
    let tagged: Vec<_> = func.all_insts().map(|(_, inst)| inst).filter(|&inst| func[inst].origin.tag != 0).collect();
    ask(&mut Context::new(target("x86_64"), &module.globals, &settings), func, &tagged);
}

fn access(func: &Function, inst: InstId) -> Access {
    let mut found = None;
    func.for_each_access(&func[inst], |access| found = Some(access));
    found.unwrap()
}

#[test]
fn a_pass_can_ask_about_aliasing() {
    let text = "rtl 1\nfunction @f(%p:i64, %q:i64) {
        store.i32 [%p], 1 tag 1
        %a = load.i32 [%p] tag 2
        %b = load.i32 [%p + 4] tag 3
        %c = load.i32 [%q] {read_only} tag 4
        %d = load.i32 [%q] tag 5
        call @writer() tag 6
        call @reader() effects(reads) tag 7
        return\n}";
    asking(text, |cx, func, insts| {
        let at = |index: usize| access(func, insts[index]);
        let overlaps = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (1, 3)].map(|(a, b)| cx.overlap(func, at(a), at(b)));
        use Overlap::{Disjoint, Possible, Same};
        assert_eq!(overlaps, [Same, Disjoint, Disjoint, Possible, Disjoint, Possible]);
        assert_eq!([0, 5, 6].map(|inst| cx.may_write(func, insts[inst], at(2))), [false, true, false]);
        assert_eq!([1, 2, 6].map(|inst| cx.may_read(func, insts[inst], at(0))), [true, false, true]);
    });
}

const SHIFT: &str = "rtl 1\nfunction @f(%p:i64, %q:i64, %n:i64) {
    %next:i64 = 0
    jump head
head:
    %i = %next
    %at = add %p, (shl %i, 2)
    %x = load.i32 [%at] tag 1
    %k = load.i32 [%q] {read_only} tag 2
    store.i32 [%at + 8], (add %x, %k) tag 3
    %step = add.nsw %i, 1
    %next = %step
    branch (lt %step, %n), head, exit
exit:
    return\n}";

#[test]
fn a_pass_can_ask_about_dependences() {
    let found = |text: &str| {
        let mut found = None;
        asking(text, |cx, func, _| {
            let id = cx.flow(func).loops.all().next().unwrap();
            let tag = |(inst, _): (InstId, Access)| func[inst].origin.tag;
            let all = cx.dependences(func, id);
            found = all.map(|all| all.iter().map(|it| (tag(it.earlier()), tag(it.later()), it.trips())).collect());
        });
        found
    };
    assert_eq!(found(SHIFT), Some(vec![(1, 3, Some(-2..=-2))]));
    assert_eq!(found(&SHIFT.replace("{read_only}", "")), Some(vec![(1, 3, Some(-2..=-2)), (2, 3, None)]));
    assert_eq!(found(&SHIFT.replace("%i = %next", "%i = %next\ncall @g()")), None);
    asking(SHIFT, |cx, func, insts| {
        let id = cx.flow(func).loops.all().next().unwrap();
        assert!(!cx.may_write(func, insts[2], access(func, insts[0])));
        assert_eq!([0, 1].map(|load| cx.may_write_in_loop(func, id, access(func, insts[load]))), [true, false]);
    });
}

#[test]
fn a_pass_can_ask_about_integers() {
    let text = "rtl 1\nfunction @f(%i:i32, %n:i32, %x:f64) {
        branch (ltu %i, 10), small, exit
    small:
        %a = sub %i, 3 tag 1
        %b = %n tag 2
        %c = %x tag 3
        jump exit
    lost:
        jump exit
    exit:
        return\n}";
    asking(text, |cx, func, insts| {
        let [entry, small, lost, _] = func.layout().try_into().unwrap();
        let [less, n, float] = [0, 1, 2].map(|index| func[insts[index]].as_set().unwrap().1);
        let (i, three) = (func[less].operands()[0], func[less].operands()[1]);
        assert_eq!(cx.signed_range(func, less, small), Some(-3..=6));
        let ranges = [small, entry, lost].map(|block| cx.unsigned_range(func, i, block).unwrap());
        assert_eq!(ranges, [0..=9, 0..=u32::MAX.into(), 0..=u32::MAX.into()]);
        assert_eq!(cx.signed_range(func, float, small), None);
        let pairs = [(three, three), (i, n), (float, float)];
        assert_eq!(pairs.map(|(a, b)| cx.decide(func, Cond::Ne, a, b, small)), [Some(false), None, None]);
        let ten = func.int(rtl::Mode::I32, 10);
        assert_eq!([small, entry].map(|block| cx.decide(func, Cond::Lt, less, ten, block)), [Some(true), None]);
    });
}
