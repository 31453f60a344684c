//! The schedule, and what the driver and the context promise to passes.

use loophoist::check::generate;
use loophoist::passes::{Changed, Context, Pass, Settings};
use loophoist::pipeline::{Error, Form, Level, Options, Outcome, PASSES, SCHEDULE, Stage, find_pass, optimise};
use loophoist::rtl::{self, Function, Mode, Op};

use crate::random::target;

const LOOP: &str = "rtl 1
function @f(%a:i32, %n:i32) -> i32 {
  %sum = add %a, %a
  branch %n, head, exit
head:
  %sum = add %sum, (mul %a, %a)
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}";

fn run_stages(text: &str, stages: &[Stage], mut options: Options) -> Result<Outcome, Error> {
    options.schedule = Some(stages.to_vec());
    options.verify_each = true;
    optimise(&mut rtl::parse(text).unwrap(), target("x86_64"), &options)
}

const WITNESS: Pass = Pass::new("witness", "counts its runs", |_, cx| {
    cx.count("runs", 1);
    Changed::Nothing
});

fn subtract_instead(func: &mut Function) {
    let first = func[func.entry()].insts[0];
    func.map_inst_trees(first, |func, sum| func.binary(Op::Sub, func[sum].operand(0), func[sum].operand(1)));
}

#[test]
fn each_stage_gets_the_form_that_it_needs() {
    for level in [Level::O1, Level::O2] {
        let mut form = Form::Any;
        for stage in SCHEDULE.iter().filter(|stage| stage.from <= level) {
            let name = stage.passes[0].name;
            let is_met = [Form::Any, form].contains(&stage.needs) || (form, stage.needs) == (Form::Split, Form::Flat);
            assert!(is_met, "`{name}` needs {:?} and gets {form:?}", stage.needs);
            let may_be_skipped = stage.for_loops || stage.for_lanes;
            assert!(!may_be_skipped || stage.leaves == stage.needs, "later stages rely on `{name}`");
            form = stage.leaves;
        }
    }
}

#[test]
fn each_stage_leaves_the_form_that_it_states() {
    const FLAT: Pass = Pass::new("is-flat", "", |func, cx| {
        let settings = Settings::default();
        let mut fresh = Context::new(cx.target, cx.globals, &settings);
        if fresh.run(find_pass("flatten").unwrap(), &mut func.clone()) != Changed::Nothing {
            cx.fail(format!("not flat:\n{}", func.show(cx.globals, &*func)));
        }
        Changed::Nothing
    });
    const SPLIT: Pass = Pass::new("is-split", "", |func, cx| {
        let chains = cx.chains(func);
        for inst in chains.insts() {
            let Some((dest, src)) = func[inst].as_plain_set() else { continue };
            let keeps_name = func[dest].is_hard() || [Mode::Flags, Mode::V4F32].contains(&func[dest].mode());
            let is_written_in_part = || {
                let mut found = false;
                chains
                    .insts()
                    .for_each(|other| func[other].for_each_dest(|each| found |= each == rtl::Dest::Low(dest)));
                found
            };
            if !chains.is_ssa(dest) && !func[src].is_leaf() && !keeps_name && !is_written_in_part() {
                cx.fail(format!("not split at `{}`", func.show(cx.globals, inst)));
            }
        }
        Changed::Nothing
    });
    const SELECTED: Pass = Pass::new("is-selected", "", |func, cx| {
        if !func.selected {
            cx.fail("not selected");
        }
        Changed::Nothing
    });
    let mut faults = Vec::new();
    for (place, stage) in SCHEDULE.iter().enumerate().filter(|(_, stage)| !stage.for_lanes) {
        let checks: &[Pass] = match stage.leaves {
            Form::Flat => &[FLAT],
            Form::Split => &[FLAT, SPLIT],
            Form::Selected => &[SELECTED],
            _ => continue,
        };
        let mut options = Options::default();
        options.schedule = Some([&SCHEDULE[..=place], &[Stage::scalar(stage.leaves, checks)]].concat());
        // Jump threading is the exception that `Form::Split` names.
        options.disable("simplify-cfg").unwrap();
        let target = target("x86_64");
        let fault = (0..12).find_map(|seed| optimise(&mut generate(seed, target), target, &options).err());
        faults.extend(
            fault.map(|fault| {
                format!("after `{}`: {}", stage.passes[0].name, fault.to_string().lines().next().unwrap())
            }),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_scheduled_pass_can_be_named() {
    for pass in SCHEDULE.iter().flat_map(|stage| [stage.passes, stage.follow_up]).flatten() {
        assert_eq!(find_pass(pass.name).unwrap().summary, pass.summary);
    }
}

#[test]
fn a_follow_up_runs_just_when_a_change_is_reported() {
    const UNCOUNTED: Pass = Pass::new("uncounted", "changes without asking", |func, _| {
        subtract_instead(func);
        Changed::Instructions
    });
    const IDLE: Pass = Pass::new("idle", "asks and changes nothing", |_, cx| {
        cx.allow("nothing");
        Changed::Nothing
    });
    let follow_ups = |passes| {
        let stage = Stage::scalar(Form::Any, passes).then(&[WITNESS]);
        run_stages(LOOP, &[stage], Options::default()).unwrap().statistics.total("witness")
    };
    assert_eq!(follow_ups(&[UNCOUNTED]), 1);
    assert_eq!(follow_ups(&[IDLE]), 0);
    // It gives the loop a preheader, and finds nothing to promote.
    assert_eq!(follow_ups(std::slice::from_ref(find_pass("promote").unwrap())), 0);
}

#[test]
fn verifying_catches_a_change_that_is_not_reported() {
    const SILENT: Pass = Pass::new("silent", "reads the same registers as before", |func, _| {
        subtract_instead(func);
        Changed::Nothing
    });
    let error = run_stages(LOOP, &[Stage::scalar(Form::Any, &[SILENT])], Options::default()).unwrap_err();
    assert_eq!(error.to_string(), "in `f`, pass `silent`: it changed instructions, but said that it had not");
}

#[test]
fn every_pass_returns_the_change_that_it_makes() {
    let (target, settings) = (target("x86_64"), Settings::default());
    let mut changing = std::collections::BTreeSet::new();
    for seed in 0..12 {
        let mut module = generate(seed, target);
        let mut options = Options::default();
        options.only(["flatten", "invert", "copy-prop"]).unwrap();
        optimise(&mut module, target, &options).unwrap();
        for (func, pass) in module.functions.iter().flat_map(|func| PASSES.iter().map(move |pass| (func, pass))) {
            let mut changed = func.clone();
            let reported = (pass.run)(&mut changed, &mut Context::new(target, &module.globals, &settings));
            // New preheaders and latches are no pass's own change, and hold only jumps.
            let work = |func: &Function| -> Vec<_> {
                func.all_insts().map(|(_, inst)| func[inst].clone()).filter(|inst| !inst.is_terminator()).collect()
            };
            if work(func) != work(&changed) {
                assert_ne!(reported, Changed::Nothing, "`{}` on seed {seed}", pass.name);
                changing.insert(pass.name);
            }
        }
    }
    assert!(
        ["peel", "unroll", "unswitch", "strength", "select"].iter().all(|pass| changing.contains(pass)),
        "{changing:?}"
    );
}

#[test]
fn a_combined_pass_gives_way_to_the_parts_that_are_enabled() {
    let ran = |disabled: &[&str]| {
        let mut options = Options::default();
        options.time_passes = true;
        disabled.iter().for_each(|name| options.disable(name).unwrap());
        let stage = Stage::scalar(Form::Any, std::slice::from_ref(find_pass("tidy").unwrap()));
        run_stages(LOOP, &[stage], options).unwrap().times.into_keys().collect::<Vec<_>>()
    };
    assert_eq!(ran(&[]), ["tidy"]);
    assert_eq!(ran(&["dce"]), ["copy-prop"]);
    assert_eq!(ran(&["copy-prop"]), ["dce"]);
    assert!(ran(&["copy-prop", "dce"]).is_empty());
}

#[test]
fn a_call_that_returns_twice_stops_the_passes_that_assume_otherwise() {
    const TRUSTING: Pass = WITNESS.assuming_single_return();
    let twice = "rtl 1\ndeclare @save\nfunction @f() {\n  call @save() effects(returns_twice)\n  return\n}";
    let runs = |text, passes| {
        run_stages(text, &[Stage::scalar(Form::Any, passes)], Options::default()).unwrap().statistics.total("witness")
    };
    assert_eq!([runs(twice, &[TRUSTING]), runs(twice, &[WITNESS]), runs(LOOP, &[TRUSTING])], [0, 1, 1]);
}

#[test]
fn analyses_are_kept_until_a_change_outdates_them() {
    let (mut module, settings) = (rtl::parse(LOOP).unwrap(), Settings::default());
    let (mut cx, func) = (Context::new(target("x86_64"), &module.globals, &settings), &mut module.functions[0]);
    let (flow, liveness) = (cx.flow(func), cx.liveness(func));
    cx.run(&WITNESS, func);
    assert!(std::sync::Arc::ptr_eq(&liveness, &cx.liveness(func)));
    assert_eq!(cx.run(find_pass("flatten").unwrap(), func), Changed::Instructions);
    assert!(std::sync::Arc::ptr_eq(&flow, &cx.flow(func)) && !std::sync::Arc::ptr_eq(&liveness, &cx.liveness(func)));
}
