//! Random cases for the pipeline: a generated module, with passes and settings to run on it.

use std::borrow::Cow;
use std::fmt::Write;
use std::mem::discriminant;

use super::generate::{generate_for_simd, generate_hazard, generate_nests};
use super::passes::{BACKEND, check_result};
use super::random::Random;
use super::{CheckOptions, Failure, Report, generate, reduce};
use crate::passes::nests::{interchange, jam, tile};
use crate::passes::vector::vectorize::{WIDTH, outer};
use crate::passes::{Pass, Setting, SettingKind};
use crate::pipeline::{self, GENERAL_SETTINGS, Level, PASSES, find_pass};
use crate::rtl::{Mode, Module};
use crate::target::Target;

/// How many inputs a case runs on. They are the first of those that `check` and file tests use.
const RUNS: u32 = 12;
const FUEL: u64 = 20_000;
/// The percentage of cases that are short functions round a rare situation.
const HAZARDS: usize = 15;
/// The settings that reorder a nest whatever the price, and values for each. Whoever fixes one wants nests.
const SHAPES: [(&Setting, &[u64]); 4] = [
    (&interchange::ALWAYS, &[1]),
    (&tile::SIZE, &[2, 3, 4]),
    (&outer::WIDTH, &[2, 4, 8, 16]),
    (&jam::FACTOR, &[2, 3, 4]),
];

/// A module, and how to optimise it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// What is optimised.
    pub module: Module,
    /// The passes and their settings.
    pub options: pipeline::Options,
    /// A limit on the target's registers.
    pub registers: Option<u32>,
}

impl Case {
    /// Case `number` of a seed. It mostly runs a whole pipeline, and otherwise passes in a random
    /// order; settings are random too. Whatever `fixed` says of passes and settings holds for it, and the passes
    /// that were added to `fixed` take part.
    pub fn generate(seed: u64, number: u64, target: &Target, fixed: &pipeline::Options) -> Case {
        let mut random = Random::new(seed, number);
        let has_simd = target.simd_bytes() > 0 || (fixed.simd && target.default_cpu().is_some());
        // Whoever fixes the width of vectors wants cases that have them.
        let has_fixed_width = fixed.settings.iter().any(|(key, _)| key == WIDTH.key);
        let has_fixed_shape = fixed.settings.iter().any(|(key, _)| SHAPES.iter().any(|shape| shape.0.key == key));
        let has_nests =
            has_fixed_shape || (target.pointer_mode() == Mode::I64 && !has_fixed_width && random.percent(15));
        let is_hazard = target.abi().is_some()
            && target.pointer_mode() == Mode::I64
            && !(has_fixed_width || has_nests)
            && Random::new(!seed, number).percent(HAZARDS);
        let module = if is_hazard {
            generate_hazard(random.bits(), target)
        } else if has_nests {
            generate_nests(random.bits(), target)
        } else if has_simd && (has_fixed_width || random.percent(50)) {
            generate_for_simd(random.bits(), target)
        } else {
            generate(random.bits(), target)
        };
        let mut options = fixed.clone();
        if fixed.passes.is_none() && fixed.level == Level::O2 {
            match random.below(20) {
                0 => options.level = Level::Os,
                1..7 if is_hazard => options.passes = Some(loop_passes_alone(&mut random)),
                1..7 => options.passes = Some(random_order(&mut random)),
                _ => {}
            }
            if let Some(passes) = &mut options.passes {
                fixed.own_passes().for_each(|&own| passes.insert(random.below(passes.len() + 1), own));
            }
        }
        for setting in GENERAL_SETTINGS.iter().chain(fixed.candidates().flat_map(|pass| pass.settings)) {
            if random.percent(12) && fixed.settings.iter().all(|(key, _)| key != setting.key) {
                options.settings.set(setting, random_value(&mut random, setting));
            }
        }
        // Otherwise the price would keep most forms from ever being vectorised.
        if has_simd && !has_fixed_width && random.percent(50) {
            options.settings.set(&WIDTH, random.pick(&[2, 4, 4, 8, 8, 16, 32]));
        }
        if has_nests && !has_fixed_shape && random.percent(70) {
            let (setting, values) = random.pick(&SHAPES);
            options.settings.set(setting, random.pick(values));
        }
        // Most hazards lie under guards that the price would keep anything from leaving.
        if is_hazard && random.percent(30) && fixed.settings.iter().all(|(key, _)| key != "licm.policy") {
            options.set("licm.policy", "all").expect("it is a built-in setting");
        }
        Case { module, options, registers: random.percent(20).then(|| random.between(3, 8) as u32) }
    }

    /// Optimises the module and compares the result with it.
    pub fn check(&self, target: &Target) -> Report {
        check_result(&self.module, &self.limited(target), &self.options, &Case::check_options())
    }

    pub(super) fn limited<'a>(&self, target: &'a Target) -> Cow<'a, Target> {
        self.registers.map_or(Cow::Borrowed(target), |limit| Cow::Owned(target.clone().with_register_limit(limit)))
    }

    pub(super) fn check_options() -> CheckOptions {
        CheckOptions { runs: RUNS, fuel: FUEL, ..CheckOptions::default() }
    }

    /// The smallest case found that fails as this one does, with the guilty pass alone if that will do.
    pub fn shrink(&self, target: &Target, failure: &Failure) -> (Case, Failure) {
        self.shrink_by(failure, |case| case.check(target).failure)
    }

    pub(crate) fn shrink_by(&self, failure: &Failure, check: impl Fn(&Case) -> Option<Failure>) -> (Case, Failure) {
        let fails = |case: &Case| {
            let same = |other: &Failure| {
                other.pass == failure.pass && discriminant(&other.symptom) == discriminant(&failure.symptom)
            };
            check(case).filter(same)
        };
        let mut best = self.clone();
        let mut simplify = |change: &dyn Fn(&mut Case)| {
            let mut candidate = best.clone();
            change(&mut candidate);
            if fails(&candidate).is_some() {
                best = candidate;
            }
        };
        let guilty = self.options.candidates().find(|pass| Some(pass.name) == failure.pass);
        let passes = if failure.pass == Some(BACKEND) { Some(Vec::new()) } else { guilty.map(|&pass| vec![pass]) };
        simplify(&|case| (case.module, case.options.passes) = (failure.input.clone(), passes.clone()));
        simplify(&|case| case.options.level = Level::O2);
        simplify(&|case| case.registers = None);
        for setting in all_settings(&self.options) {
            simplify(&|case| case.options.settings.set(setting, setting.default));
        }
        best.module = reduce(&best.module, |module| fails(&Case { module: module.clone(), ..best.clone() }).is_some());
        let failure = fails(&best).unwrap_or_else(|| failure.clone());
        (best, failure)
    }

    /// The case as a file test for the target with this name or path.
    pub fn to_file_test(&self, target: &str, failure: &Failure) -> String {
        let mut text = format!("; Found by fuzzing: {}\n; targets: {target}\n", failure.to_string().replace('\n', " "));
        let mut directive = |name: &str, value: &dyn std::fmt::Display| _ = writeln!(text, "; {name}: {value}");
        let options = &self.options;
        if options.select {
            directive("backend", &"runs");
        }
        match &options.passes {
            Some(passes) if passes.is_empty() => directive("level", &"O0"),
            Some(passes) => directive("passes", &passes.iter().map(|pass| pass.name).collect::<Vec<_>>().join(", ")),
            None => directive("level", &format_args!("{:?}", options.level)),
        }
        let mut changed: Vec<&Setting> =
            all_settings(options).filter(|each| options.settings.get(each) != each.default).collect();
        changed.sort_by_key(|setting| setting.key);
        changed.dedup();
        for setting in changed {
            directive("set", &format_args!("{}={}", setting.key, setting.format(options.settings.get(setting))));
        }
        self.registers.iter().for_each(|limit| directive("registers", limit));
        text + &self.module.to_string()
    }
}

fn all_settings(options: &pipeline::Options) -> impl Iterator<Item = &'static Setting> {
    let passes = options.known_passes().chain(options.passes.iter().flatten());
    GENERAL_SETTINGS.iter().chain(passes.flat_map(|pass| pass.settings))
}

/// Most passes find little without the forms that these two make, so they often come in between.
fn random_order(random: &mut Random) -> Vec<Pass> {
    let tidy = random.pick(&[0, 50, 100]);
    let mut passes = Vec::new();
    let add_if = |passes: &mut Vec<Pass>, wanted: bool, name| {
        if wanted {
            passes.extend(find_pass(name).ok())
        }
    };
    add_if(&mut passes, random.percent(60), "flatten");
    for _ in 0..random.between(1, 12) {
        add_if(&mut passes, random.percent(tidy), "copy-prop");
        passes.push(random.pick(PASSES));
    }
    passes
}

/// The clean-up passes see through many hazards before a loop pass can meet them.
fn loop_passes_alone(random: &mut Random) -> Vec<Pass> {
    let mut names = vec!["flatten"];
    for name in ["invert", "licm", "version", "promote", "peel", "strength", "licm", "cse"] {
        if random.percent(70) {
            names.extend(["copy-prop", name]);
        }
    }
    names.into_iter().flat_map(find_pass).copied().collect()
}

fn random_value(random: &mut Random, setting: &Setting) -> u64 {
    match setting.kind {
        SettingKind::Flag => 1 - setting.default,
        SettingKind::Choice(words) => random.below(words.len()) as u64,
        SettingKind::Number(u64::MAX) => random.below(400) as u64,
        SettingKind::Number(_) => {
            random.pick(&[0, 1, 2, 3, 5, 8, setting.default / 2, setting.default * 2, setting.default * 4])
        }
    }
}
