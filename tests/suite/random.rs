//! What the property tests share.

use loophoist::check::{Case, generate, reduce};
use loophoist::pipeline::Options;
use loophoist::rtl::Module;
use loophoist::target::Target;
use quickcheck::{Arbitrary, Gen, QuickCheck, TestResult, Testable};

/// Picks a case. It does not shrink, as a smaller seed is no smaller case; the reducer does that.
#[derive(Clone, Copy, Debug)]
pub struct Seed(pub u64);

impl Arbitrary for Seed {
    fn arbitrary(source: &mut Gen) -> Seed {
        // A number alone is too often 0 or a limit.
        Seed((0..3).fold(0, |seed: u64, _| seed.rotate_left(21) ^ u64::arbitrary(source)))
    }
}

/// The same numbers on every run.
pub fn numbers() -> Gen {
    Gen::from_size_and_seed(40, 1)
}

/// Checks a property on so many cases, the same ones on every run.
pub fn holds(cases: u64, property: impl Testable) {
    QuickCheck::new().rng(numbers()).tests(cases).max_tests(cases * 10).min_tests_passed(cases).quickcheck(property);
}

pub fn targets() -> &'static [Target] {
    static TARGETS: std::sync::OnceLock<Vec<Target>> = std::sync::OnceLock::new();
    TARGETS.get_or_init(|| Target::builtin_names().map(|name| Target::builtin(name).unwrap()).collect())
}

pub fn target(name: &str) -> &'static Target {
    targets().iter().find(|target| target.name() == name).unwrap()
}

impl Seed {
    pub fn target(self) -> &'static Target {
        &targets()[(self.0 >> 8) as usize % targets().len()]
    }

    /// Runs a case of the fuzzer, and shows a failure as a shrunken file test.
    pub fn keeps_behaviour(self, target: &Target, fixed: &Options) -> TestResult {
        let case = Case::generate(self.0, 0, target, fixed);
        let report = case.check(target);
        match report.failure {
            Some(failure) => {
                let (case, failure) = case.shrink(target, &failure);
                TestResult::error(case.to_file_test(target.name(), &failure))
            }
            None if report.comparison.conclusive == 0 => TestResult::discard(),
            None => TestResult::passed(),
        }
    }

    /// Checks something about a generated module, and shows the smallest module that it is false of.
    pub fn module_has(self, property: impl Fn(&Module) -> Result<(), String>) -> TestResult {
        let module = generate(self.0, self.target());
        if property(&module).is_ok() {
            return TestResult::passed();
        }
        let smallest = reduce(&module, |module| property(module).is_err());
        TestResult::error(format!("{}\n{smallest}", property(&smallest).unwrap_err()))
    }
}
