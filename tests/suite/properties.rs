//! Properties of the passes and the parsers, on random input.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use loophoist::check::{Case, CheckOptions, compare, generate};
use loophoist::pipeline::{Options, PASSES, Step, optimise, optimise_observed};
use loophoist::rtl;
use loophoist::target::Target;
use quickcheck::{Arbitrary, Gen, TestResult};

use crate::random::{Seed, holds, target, targets};

#[test]
fn every_pass_alone_keeps_behaviour_on_every_target() {
    fn property(seed: Seed) -> TestResult {
        let mut runs = targets().iter().flat_map(|target| PASSES.iter().map(move |pass| (target, pass))).zip(0..);
        let failure = runs.find_map(|((target, pass), number)| {
            let mut options = Options::default();
            // A pass must be right on any RTL, but finds most to do in the form that these two make.
            let preparation = if (seed.0 ^ number).is_multiple_of(2) { &[][..] } else { &["flatten", "copy-prop"] };
            options.only(preparation.iter().copied().chain([pass.name])).unwrap();
            options.verify_each = true;
            Some(Seed(seed.0 ^ number).keeps_behaviour(target, &options)).filter(TestResult::is_failure)
        });
        failure.unwrap_or_else(TestResult::passed)
    }
    holds(10, property as fn(Seed) -> TestResult);
}

#[test]
fn the_pipeline_and_random_orders_keep_behaviour() {
    holds(1200, (|seed: Seed| seed.keeps_behaviour(seed.target(), &Options::default())) as fn(Seed) -> TestResult);
}

/// With this policy the rules of legality alone decide what moves.
#[test]
fn hoisting_all_that_is_legal_keeps_behaviour() {
    fn property(seed: Seed) -> TestResult {
        let mut options = Options::default();
        let passes =
            [&["licm"][..], &["flatten", "licm"], &["flatten", "copy-prop", "invert", "copy-prop", "licm", "promote"]];
        options.only(passes[seed.0 as usize % 3].iter().copied()).unwrap();
        options.set("licm.policy", "all").unwrap();
        seed.keeps_behaviour(target("tiny"), &options)
    }
    holds(1500, property as fn(Seed) -> TestResult);
}

struct Floors {
    /// A target, or a CPU of x86-64.
    target: &'static str,
    /// Some passes wait to be told that our backend follows, and that no other module will come.
    is_whole_program: bool,
    cases: u64,
    /// The passes that must change more than each share of the cases.
    shares: &'static [(f64, &'static str)],
}

/// A pass that changes no case is not tested, so each has a floor on a target where it finds work.
const FLOORS: &[Floors] = &[
    Floors {
        target: "x86_64",
        is_whole_program: false,
        cases: 400,
        shares: &[(0.2, "licm reassociate promote sink invert peel unroll unswitch version widen strength")],
    },
    Floors {
        target: "x86-64-v3",
        is_whole_program: false,
        cases: 500,
        shares: &[
            (0.2, "flatten copy-prop tidy trim const-prop fold simplify-cfg simplify-early cse expand"),
            (0.2, "vectorize unroll-full select coalesce"),
            (0.05, "carry delay implied dead-loop"),
            (0.02, "dce if-convert slp float-counter"),
            (0.01, "unselect vectorize-outer distribute"),
            (0.004, "contract switch-table simd-fold carry-best join-loads"),
        ],
    },
    Floors {
        target: "riscv64",
        is_whole_program: true,
        cases: 600,
        shares: &[
            (0.05, "inline dead-functions private split-slots dse pre first-need checks closed-form"),
            (0.02, "arguments spell-overflow bit-count jam"),
            (0.01, "share-slots tail-recursion split-branch find-overflow hoist-regions end-flag shorten split"),
            (0.01, "interchange idiom switch-table-early switch-thread divide"),
            (0.004, "short-copies tile fuse merge-bytes polls roots"),
        ],
    },
    Floors {
        target: "r300",
        is_whole_program: false,
        cases: 200,
        shares: &[
            (0.1, "lane-rename lane-mask lane-fold lane-copy lane-select"),
            (0.01, "lane-cse lane-combine lane-split presubtract"),
        ],
    },
];

#[test]
fn every_pass_has_a_floor() {
    let floors = FLOORS.iter().flat_map(|floors| floors.shares);
    let listed: BTreeSet<&str> = floors.flat_map(|floor| floor.1.split(' ')).collect();
    let passes: BTreeSet<&str> = PASSES.iter().map(|pass| pass.name).collect();
    let odd: Vec<_> = listed.symmetric_difference(&passes).collect();
    assert!(odd.is_empty(), "these are passes without a floor, or floors without a pass: {odd:?}");
}

fn passes_that_change(mut case: Case, target: &Target) -> BTreeSet<&'static str> {
    let limited = case.registers.map(|limit| target.clone().with_register_limit(limit));
    let (mut passes, functions) = (BTreeSet::new(), case.module.functions.len());
    let note = |step: Step<'_>| {
        passes.insert(step.pass);
        ControlFlow::Continue(())
    };
    optimise_observed(&mut case.module, limited.as_ref().unwrap_or(target), &case.options, note).unwrap();
    if case.module.functions.len() < functions {
        passes.insert("dead-functions");
    }
    passes
}

#[test]
fn every_pass_changes_more_of_the_cases_than_its_floor() {
    let mut shortfalls = Vec::new();
    for &Floors { target: name, is_whole_program, cases, shares } in FLOORS {
        let target = Target::builtin(name).or_else(|_| target("x86_64").with_cpu(name)).unwrap();
        let mut changed: BTreeMap<&str, u64> = BTreeMap::new();
        let mut options = Options::default();
        if is_whole_program {
            options.simd = true;
            options.set("module.closed", "true").unwrap();
        }
        for number in 0..cases {
            let passes = passes_that_change(Case::generate(1, number, &target, &options), &target);
            passes.into_iter().for_each(|pass| *changed.entry(pass).or_default() += 1);
        }
        for &(share, passes) in shares {
            for (pass, count) in passes.split(' ').map(|pass| (pass, changed.get(pass).copied().unwrap_or(0))) {
                if count as f64 <= share * cases as f64 {
                    shortfalls.push(format!("on {name}, {pass} changes only {count} of {cases} cases"));
                }
            }
        }
    }
    assert!(shortfalls.is_empty(), "{shortfalls:#?}");
}

#[test]
fn cases_for_simd_are_often_vectorised_and_keep_their_behaviour() {
    const CASES: u64 = 120;
    let target = target("x86_64").with_cpu("x86-64-v3").unwrap();
    let mut options = Options::default();
    options.set("vectorize.width", "0").unwrap();
    let mut vectorised = 0;
    for number in 0..CASES {
        let report = Case::generate(1, number, &target, &options).check(&target);
        assert!(report.failure.is_none(), "case {number} fails");
        vectorised += u64::from(report.changes.contains_key("vectorize"));
    }
    assert!(vectorised > CASES / 3, "only {vectorised} of {CASES} cases are vectorised");
}

#[test]
fn text_round_trips_before_and_after_the_passes() {
    fn property(seed: Seed) -> TestResult {
        seed.module_has(|module| {
            rtl::verify(module).map_err(|error| error.to_string())?;
            let mut optimised = module.clone();
            optimise(&mut optimised, seed.target(), &Options::default()).map_err(|error| error.to_string())?;
            let mut few_runs = CheckOptions::default();
            few_runs.runs = 2;
            [module, &optimised].into_iter().try_for_each(|module| {
                let text = module.to_string();
                let read = rtl::parse(&text).map_err(|error| error.to_string())?;
                match compare(module, &read, seed.target(), &few_runs).difference {
                    Some(difference) => Err(difference.to_string()),
                    None if read.to_string() != text => Err(format!("it reads back as\n{read}")),
                    None => Ok(()),
                }
            })
        })
    }
    holds(150, property as fn(Seed) -> TestResult);
}

/// One slip in a text. Places wrap around its length.
#[derive(Clone, Debug)]
enum Slip {
    Cut(usize),
    Drop(usize, usize),
    Insert(usize, &'static str),
    /// Puts the word at the second place in that of the word at the first.
    Confuse(usize, usize),
    /// Copies the line at the second place to before that at the first.
    Repeat(usize, usize),
}

impl Arbitrary for Slip {
    fn arbitrary(source: &mut Gen) -> Slip {
        let [at, other] = [(); 2].map(|()| (Seed::arbitrary(source).0 >> 16) as usize);
        let oddities = [
            "\"",
            "(",
            ")",
            "[",
            "{",
            "}",
            "\n",
            "-",
            "0",
            "99999999999999999999",
            "4294967296",
            "é",
            "\\",
            "\0",
            "%",
            ".",
        ];
        match at % 10 {
            0 => Slip::Cut(other),
            1 | 2 => Slip::Drop(at, 1 + other % 12),
            3..6 => Slip::Insert(at, oddities[other % oddities.len()]),
            6..9 => Slip::Confuse(at, other),
            _ => Slip::Repeat(at, other),
        }
    }
}

/// The text with a few of the slips; with many, hardly any would get past the first error.
fn slipped(text: &str, slips: &[Slip]) -> String {
    let mut text = text.to_owned();
    for slip in slips.iter().take(1 + slips.len() % 3) {
        let place = |at: usize| text.floor_char_boundary(at % (text.len() + 1));
        let around = |at: usize, is_edge: fn(char) -> bool| {
            let (head, tail) = text.split_at(place(at));
            head.trim_end_matches(|letter| !is_edge(letter)).len()
                ..head.len() + tail.find(is_edge).unwrap_or(tail.len())
        };
        let word = |at| around(at, |letter| !letter.is_alphanumeric());
        let line = |at| around(at, |letter| letter == '\n');
        let (range, replacement) = match *slip {
            Slip::Cut(at) => (place(at)..text.len(), String::new()),
            Slip::Drop(at, length) => (place(at)..text.floor_char_boundary(place(at) + length), String::new()),
            Slip::Insert(at, oddity) => (place(at)..place(at), oddity.to_owned()),
            Slip::Confuse(at, other) => (word(at), text[word(other)].to_owned()),
            Slip::Repeat(at, other) => (line(at).start..line(at).start, format!("{}\n", &text[line(other)])),
        };
        text.replace_range(range, &replacement);
    }
    text
}

/// Whatever a parser accepts must verify, and the passes and the interpreter must cope with it.
fn is_sound(module: &rtl::Module, target: &Target) -> TestResult {
    if let Err(error) = rtl::verify(module) {
        return TestResult::error(format!("{error}\n{module}"));
    }
    let mut brief = CheckOptions::default();
    (brief.runs, brief.fuel, brief.main_fuel) = (2, 2000, 2000);
    let mut optimised = module.clone();
    // A pass may refuse what the target cannot do.
    if optimise(&mut optimised, target, &Options::default()).is_ok() {
        compare(module, &optimised, target, &brief);
    }
    TestResult::from_bool(rtl::verify(&optimised).is_ok())
}

#[test]
fn no_slip_in_rtl_causes_a_panic() {
    fn property(seed: Seed, slips: Vec<Slip>) -> TestResult {
        let text = match seed.0 % 2 {
            0 => include_str!("data/everything.rtl").to_owned(),
            _ => generate(seed.0, seed.target()).to_string(),
        };
        rtl::parse(&slipped(&text, &slips)).map_or(TestResult::passed(), |module| is_sound(&module, seed.target()))
    }
    holds(2000, property as fn(Seed, Vec<Slip>) -> TestResult);
}

#[cfg(feature = "llvm")]
#[test]
fn no_slip_in_llvm_ir_causes_a_panic() {
    fn property(slips: Vec<Slip>) -> TestResult {
        let module = loophoist::llvm::import(&slipped(include_str!("data/sample.ll"), &slips));
        module.map_or(TestResult::passed(), |module| is_sound(&module, target("x86_64")))
    }
    assert!(loophoist::llvm::import(include_str!("data/sample.ll")).is_ok());
    holds(1500, property as fn(Vec<Slip>) -> TestResult);
}

#[test]
fn no_slip_in_a_target_file_causes_a_panic() {
    fn property(seed: Seed, slips: Vec<Slip>) -> TestResult {
        let text = slipped(Target::builtin_text(seed.target().name()).unwrap(), &slips);
        Target::from_toml(&text, "slipped.toml")
            .map_or(TestResult::passed(), |target| is_sound(&generate(seed.0, &target), &target))
    }
    holds(500, property as fn(Seed, Vec<Slip>) -> TestResult);
}
